// Reads the settings files, and builds the Policy from them and from the flags.
//
// Two principles decide what happens to a file that is not quite right. A guard never gives way in
// silence: a ban holds wherever it was put, and one that can't be read stops the run. And a project
// can only narrow what is allowed, unless the user trusts it.
#include "guard.h"

Settings settings = {.sources = "user,project,local"};

static SettingsFile file;      // The one that is being read
static const char *bypass_ban; // The file that sets disableBypassPermissionsMode, or NULL

// ---- The mode ----

static const char *const mode_names[] = {
    [MODE_PLAN] = "plan",
    [MODE_DEFAULT] = "default manual dontAsk",
    [MODE_SANDBOX] = "sandbox acceptEdits auto",
    [MODE_BYPASS] = "bypassPermissions",
};

const char *mode_name(void) {
  if (policy.mode == MODE_DEFAULT)
    return policy.never_ask ? "dontAsk" : "default";
  return policy.mode == MODE_SANDBOX ? "acceptEdits" : mode_names[policy.mode];
}

// `plan` and `default` each allow something that the other does not, so neither is narrower.
bool mode_is_no_wider(Mode mode, Mode than) {
  return mode == than || than == MODE_BYPASS || (than == MODE_SANDBOX && mode != MODE_BYPASS);
}

bool policy_set_mode(const char *name, bool may_widen) {
  name = trim(lasting, name);
  size_t mode = 0;
  while (mode < COUNT(mode_names) && !is_one_of_nocase(name, mode_names[mode]))
    mode++;
  if (mode == COUNT(mode_names))
    return fail_usage("unknown permission mode \"%s\"; use " MODE_NAMES, name);

  if (!may_widen && !mode_is_no_wider(mode, policy.mode)) {
    warning("ignored the project's permission mode %s; --trust-project accepts it", name);
    return true;
  }

  if (mode == MODE_BYPASS && bypass_ban)
    return fail_usage("%s sets disableBypassPermissionsMode; use another permission mode",
                      bypass_ban);

  policy.mode = mode;
  if (may_widen)
    policy.never_ask = false;
  if (is_one_of_nocase(name, "dontAsk"))
    policy.never_ask = true;
  return true;
}

// ---- Rules ----

// A project's "./x" starts from its own directory, and a ban holds in the working directory too.
static bool add_rule(Verdict verdict, const Json *rule) {
  const char *cwd = places.cwd;
  const char *project = file.project;
  const char *root = or_else(project, path_parent(lasting, file.path));
  if (rule->type != JSON_STRING)
    return fail_usage("a list of rules must hold strings only");

  Rules *rules =
      verdict == ALLOW && !settings_are_trusted(&file) ? &policy.untrusted : &policy.rules;
  if (!rules_add_entry(rules, verdict, rule->text, root, or_else(project, cwd)))
    return false;
  if (project && !equals(project, cwd) && verdict != ALLOW)
    return rules_add_entry(rules, verdict, rule->text, root, cwd);
  return true;
}

// One broken rule does not keep the others from being added.
static bool add_rules(Verdict verdict, const Json *list) {
  if (list->type != JSON_ARRAY)
    return fail_usage("permissions.%s must be a list", list->key);

  bool ok = true;
  EACH_ITEM (rule, list)
    ok &= add_rule(verdict, rule);
  return ok;
}

// ---- Keys ----

#define BAN_LISTS "deny disallowedTools ask"

// These keys have an effect. Most of them are read elsewhere.
static const char known_keys[] =
    "$schema env hooks disableAllHooks enabledPlugins pluginConfigs skillOverrides "
    "disabledMcpjsonServers deniedMcpServers allowedMcpServers "
    "permissions.allow permissions.defaultMode permissions.additionalDirectories "
    "permissions.disableBypassPermissionsMode permissions.blockReadsOutsideWorkingDirectories "
    "permissions.blockWritesOutsideWorkingDirectories "
    "sandbox.filesystem.allowRead sandbox.filesystem.allowWrite sandbox.filesystem.denyRead "
    "sandbox.filesystem.denyWrite sandbox.network.allowedDomains sandbox.network.deniedDomains "
    "sandbox.excludedCommands sandbox.allowUnsandboxedCommands sandbox.credentials.files "
    "sandbox.credentials.envVars";

// If these are true, they ask for what mote does in any case.
static const char default_keys[] =
    "sandbox.enabled sandbox.autoAllowBashIfSandboxed sandbox.network.strictAllowlist";

// Whatever stands under these may be a guard. Some are here for when they are misspelled, misplaced
// or repeated.
static const char guard_keys[] = "permissions permission sandbox hooks PreToolUse UserPromptSubmit "
                                 "ignorePatterns deniedMcpServers allowedMcpServers " BAN_LISTS;

static void apply_switch(const char *key) {
  Rule rule = {.verdict = DENY, .text = key, .spares_workspace = true};
  if (is_one_of_nocase(key, "disableBypassPermissionsMode"))
    bypass_ban = file.path;
  if (is_one_of_nocase(key, "blockReadsOutsideWorkingDirectories"))
    rule.tool = "Read";
  if (is_one_of_nocase(key, "blockWritesOutsideWorkingDirectories"))
    rule.tool = "Edit";
  if (rule.tool)
    APPEND(lasting, policy.rules.items, policy.rules.count, rule);
}

// Takes every ban in an object, at any depth. So a ban holds also if its name occurs twice, has a
// capital letter, or stands outside "permissions". The doctor lists each key that has no effect,
// and one that may be a guard is also named in every run.
static bool read_keys(const char *prefix, const Json *object) {
  bool ok = true;
  EACH_MEMBER (member, object) {
    if (member->type == JSON_NULL)
      continue;
    if (member->type != JSON_FALSE)
      apply_switch(member->key);

    const char *mark = member == json_get(object, member->key) ? "" : "(repeated)";
    const char *key = arena_printf(lasting, "%s%s%s", prefix, member->key, mark);
    if (is_listed(key, strlen(key), known_keys, strncmp) ||
        (member->type == JSON_TRUE && is_one_of_nocase(key, default_keys)))
      continue;

    bool may_guard = is_one_of_nocase(text_until(lasting, key, ".("), guard_keys);
    if (!may_guard && !*prefix)
      note_left_out("setting", key, "mote ignores this setting");

    if (is_one_of_nocase(member->key, BAN_LISTS) && (may_guard || json_items(member))) {
      ok &= add_rules(is_one_of_nocase(member->key, "ask") ? ASK : DENY, member);
    } else if (member->type == JSON_OBJECT) {
      ok &= read_keys(arena_printf(lasting, "%s.", key), member);
    } else if (may_guard) {
      note_left_out("setting", key, "mote ignores this setting");
      warning("%s: %s is ignored, and has no effect on this run", file.path, key);
    }
  }
  return ok;
}

// ---- Files ----

static bool apply_file(void) {
  const Json *root = file.json;
  const Json *permissions = json_get(root, "permissions");
  if (root->type != JSON_OBJECT || (permissions && permissions->type != JSON_OBJECT))
    return fail_usage("the settings, and their permissions, must be JSON objects");

  if (!read_keys("", root))
    return false;

  // Skipping a broken allow rule only allows less, so the run goes on.
  const Json *allowed = json_get(permissions, "allow");
  bool is_broken = allowed && !add_rules(ALLOW, allowed);
  if (is_broken)
    note_finding(BROKEN, "allow", file.path, last_error.text);
  if (is_broken && settings_are_trusted(&file))
    warning("%s: skipped: %s", file.path, last_error.text);

  if (!json_get(permissions, "defaultMode"))
    return true;
  Mode before = policy.mode;
  bool ok = policy_set_mode(json_string(permissions, "defaultMode"), settings_are_trusted(&file));
  bool is_narrowed =
      !mode_is_no_wider(before, policy.mode) || !mode_is_no_wider(MODE_SANDBOX, policy.mode);
  if (file.project && is_narrowed)
    policy.widest = policy.mode;
  return ok;
}

// Fails with the reader's error if the file could not be read.
static bool keep_file(void) {
  if (!file.json)
    return false;

  // Any command can run `git init`, and so move the project's root. The bans of the repository
  // around it must not vanish by that, so they are taken, and nothing else.
  if (file.project && list_has(&places.enclosing, file.project))
    return read_keys("", file.json);
  if (!apply_file())
    return false;

  APPEND(lasting, settings.items, settings.count, file);
  note_finding(LOADED, "settings", file.path, NULL);
  return true;
}

// `project` is NULL for the user's own file.
static bool load_file(const char *project, const char *name) {
  file = (SettingsFile){.path = path_clean(lasting, or_else(project, places.config), name),
                        .project = project};
  file.json = json_read_file(lasting, file.path);
  bool is_missing = !file.json && last_error.kind == ERR_MISSING;
  if (is_missing || keep_file())
    return true;

  note_finding(BROKEN, "settings", file.path, last_error.text);
  return settings.tolerates_damage ||
         fail_usage("%s; mend that file", name_with_note(file.path, last_error.text));
}

static bool load_files(const char *sources) {
  bool reads_user = places.config && has_words_nocase(sources, "user");
  if (reads_user && !load_file(NULL, "settings.json"))
    return false;

  List folders = {0};
  list_extend(lasting, &folders, &places.project);
  list_extend(lasting, &folders, &places.enclosing);
  for (size_t i = folders.count; i-- > 0;) {
    const char *folder = folders.items[i];
    bool reads_shared = !is_home(folder) && has_words_nocase(sources, "project");
    if (reads_shared && !load_file(folder, ".claude/settings.json"))
      return false;
    if (has_words_nocase(sources, "local") && !load_file(folder, ".claude/settings.local.json"))
      return false;
  }
  return true;
}

static bool add_flag_rules(Verdict verdict, const List *lists) {
  EACH_TEXT (list, lists)
    if (!rules_add_list(&policy.rules, verdict, list))
      return false;
  return true;
}

// The sources go from the weakest to the strongest: the user, the project from its root down, and
// then the flags.
bool settings_load(Confirm *confirm) {
  List named = split(lasting, settings.sources, ", ");
  EACH_TEXT (name, &named)
    if (!is_one_of_nocase(name, "user project local"))
      return fail_usage("--setting-sources takes user, project and local");

  if (!load_files(settings.sources))
    return false;

  // An operand of --settings is as trusted as the user's own file. Its paths start from here.
  EACH_TEXT (operand, &settings.operands) {
    file = (SettingsFile){.path = path_clean(lasting, places.cwd, "--settings"),
                          .json = json_read_operand(lasting, operand)};
    if (!keep_file())
      return fail_usage("--settings: %s", last_error.text);
  }

  if (!add_flag_rules(ALLOW, &settings.allowed) || !add_flag_rules(DENY, &settings.denied))
    return false;

  const char *mode = settings.bypass ? mode_names[MODE_BYPASS] : settings.mode;
  if (mode)
    policy.widest = MODE_BYPASS;
  else if (policy.mode == MODE_BYPASS)
    mode = mode_name(); // A later file may have banned it.
  if (mode && !policy_set_mode(mode, true))
    return false;

  trust_settle(confirm);
  return true;
}
