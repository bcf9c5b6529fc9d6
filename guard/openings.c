// Reads how the user has opened the sandbox further, or narrowed it: the `sandbox` object of the
// settings, --allowedTools and --allow-env.
//
// Any settings file may narrow it. Only the user's own, or those of a trusted project, open it.
#include "guard.h"

static const Json *section_of(const SettingsFile *file, const char *name) {
  return json_get(json_get(file->json, "sandbox"), name);
}

// Unlike in a rule, "/x" is absolute here.
static const char *read_path(const SettingsFile *file, const Json *name) {
  const char *base = or_else(file->project, path_parent(lasting, file->path));
  const char *text = equals(json_text(name), "~") ? "~/" : json_text(name);
  const char *path = path_resolve(lasting, base, path_from_home(lasting, text));
  return ends_with(path, "/**") ? path_parent(lasting, path) : path;
}

// ---- Opening ----

static void open_paths(const SettingsFile *file, const char *key, Access access) {
  EACH_ITEM (name, json_get(section_of(file, "filesystem"), key)) {
    const char *path = read_path(file, name);
    bool is_too_much =
        holds_home(path) || (policy.isolates && touches_any(path, &places.credentials));

    // Settings are shared between machines, so a path that is missing here is no error.
    if (!settings_are_trusted(file))
      note_left_out(key, path, why_untrusted());
    else if (policy.isolates && access == WRITABLE)
      note_left_out(key, path, "with --isolate, only --add-dir makes a directory writable");
    else if (!*json_text(name) || !exists(path))
      note_left_out(key, path, "there is no such path");
    else if (is_too_much)
      warning("%s: %s can't open %s, since credentials lie there; name the paths in it", file->path,
              key, path);
    else {
      list_add(lasting, &sight.opened, path);
      sight_open_data(path, access);
      note_finding(LOADED, key, path, NULL);
    }
  }
}

static void exclude_commands(const SettingsFile *file) {
  EACH_ITEM (pattern, settings_are_trusted(file) ? section_of(file, "excludedCommands") : NULL) {
    const char *rule = arena_printf(lasting, "Bash(%s)", json_text(pattern));
    if (!rules_add_entry(&policy.outside, ALLOW, rule, places.cwd, places.cwd))
      warning("%s: in excludedCommands, %s", file->path, last_error.text);
  }
}

// A rule on the command line opens whatever it covers. One in the settings must name a path.
static void find_ways_out(void) {
  Rules given = {0};
  EACH_TEXT (list, &settings.allowed)
    rules_add_list(&given, ALLOW, list);
  EACH (const Rule, rule, &given)
    if (!policy.forbids_leaving || !is_one_of_nocase(rule->tool, "Bash"))
      APPEND(lasting, policy.outside.items, policy.outside.count, *rule);

  EACH (const Rule, rule, &policy.rules)
    if (rule->verdict == ALLOW && rule->base)
      APPEND(lasting, policy.outside.items, policy.outside.count, *rule);
  EACH (const SettingsFile, file, &settings)
    exclude_commands(file);

  // If every command can read everything, hiding it from the file tools would only hinder.
  if (sandbox_is_lifted())
    rules_add_list(&policy.outside, ALLOW, "Read");
}

// ---- Narrowing ----

// A rule could have no exception, so a folder that holds an opened path is hidden as a place.
static void deny_path(const char *tool, const char *path) {
  bool has_exception = path_within(places.cwd, path);
  EACH_TEXT (opened, &sight.opened)
    has_exception = has_exception || (path_within(opened, path) && !equals(opened, path));

  if (has_exception && equals(tool, "Read")) {
    list_add(lasting, &sight.denied, path);
    sight_hide(path);
  } else {
    rules_add_entry(&policy.rules, DENY, arena_printf(lasting, "%s(/%s)", tool, path), "/", "/");
  }
}

// An entry of sandbox.credentials is an object, which holds the text under `member`.
static bool read_ban(const SettingsFile *file, const Json *list, const char *member,
                     const char *tool) {
  if (list && list->type != JSON_ARRAY)
    return fail_usage("%s: in sandbox, %s must be a list", file->path, list->key);

  EACH_ITEM (entry, list) {
    const Json *name = entry->type == JSON_OBJECT ? json_get(entry, member) : entry;
    if (is_blank(json_text(name)))
      return fail_usage("%s: in sandbox, each entry of a ban needs a %s", file->path, member);
    if (tool)
      deny_path(tool, read_path(file, name));
    else
      list_add(lasting, &sandbox.denied_variables, name->text);
  }
  return true;
}

static bool narrow(const SettingsFile *file) {
  const Json *paths = section_of(file, "filesystem");
  const Json *credentials = section_of(file, "credentials");
  const Json *may_leave = section_of(file, "allowUnsandboxedCommands");
  if (may_leave && may_leave->type != JSON_TRUE)
    policy.forbids_leaving = true;

  return read_ban(file, json_get(paths, "denyRead"), "path", "Read") &&
         read_ban(file, json_get(paths, "denyWrite"), "path", "Edit") &&
         read_ban(file, json_get(credentials, "files"), "path", "Read") &&
         read_ban(file, json_get(credentials, "envVars"), "name", NULL);
}

// ---- All together ----

bool sandbox_configure(void) {
  sandbox.passed_variables = split(lasting, join(lasting, &sandbox.passed_variables, ","), ", ");
  EACH (const SettingsFile, file, &settings) {
    open_paths(file, "allowWrite", WRITABLE);
    open_paths(file, "allowRead", READABLE);
  }

  EACH (const SettingsFile, file, &settings)
    if (!narrow(file) && !settings.tolerates_damage)
      return false;
  policy.own_rule_count = policy.rules.count;

  sight_open();
  if (!policy.isolates)
    find_ways_out();

  // Nothing could keep these from a command that runs outside.
  EACH (const SettingsFile, file, &settings)
    if (section_of(file, "credentials") && (sandbox_is_bypassed() || sandbox_is_lifted()) &&
        !settings.tolerates_damage)
      return fail_usage(
          "%s sets sandbox.credentials, which can't hold while all commands run outside "
          "the sandbox; drop the flag that lets them out",
          file->path);
  return true;
}
