// Reads the settings files, and builds the Policy from them and from the flags.
//
// Two principles decide what happens to a file that is not quite right. A guard never gives way in
// silence: a ban holds wherever it was put, and one that can't be read stops the run. And a project
// can only narrow what is allowed, unless the user trusts it.
#include "guard.h"

Settings settings;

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
    return fail_as(ERR_USAGE, "unknown permission mode \"%s\"; use " MODE_NAMES, name);

  if (!may_widen && !mode_is_no_wider(mode, policy.mode)) {
    warning("ignored the project's permission mode %s; --trust-project accepts it", name);
    return true;
  }

  if (mode == MODE_BYPASS && bypass_ban)
    return fail_as(ERR_USAGE, "%s sets disableBypassPermissionsMode; use another permission mode",
                   bypass_ban);

  policy.mode = mode;
  if (may_widen)
    policy.never_ask = false;
  if (is_one_of_nocase(name, "dontAsk"))
    policy.never_ask = true;
  return true;
}

// ---- Rules ----

#define BAN_LISTS "deny disallowedTools ask"

static bool is_trusted(const SettingsFile *file) {
  return !file->project || policy.trust_project;
}

// A project's "./x" starts from its own folder, and a ban holds in the working directory too.
static bool add_rule(const SettingsFile *file, Verdict verdict, const Json *rule) {
  const char *cwd = places.cwd;
  const char *project = file->project;
  const char *root = or_else(project, path_parent(lasting, file->path));
  if (rule->type != JSON_STRING)
    return fail_as(ERR_USAGE, "a list of rules must hold strings only");

  Rules *rules = verdict == ALLOW && !is_trusted(file) ? &policy.untrusted : &policy.rules;
  if (!rules_add_entry(rules, verdict, rule->text, root, or_else(project, cwd)))
    return false;
  if (project && !equals(project, cwd) && verdict != ALLOW)
    return rules_add_entry(rules, verdict, rule->text, root, cwd);
  return true;
}

static bool add_ban_list(const SettingsFile *file, Verdict verdict, const Json *rules) {
  if (rules->type != JSON_ARRAY && rules->type != JSON_NULL)
    return fail_as(ERR_USAGE, "permissions.%s must be a list", rules->key);
  EACH_ITEM (rule, rules)
    if (!add_rule(file, verdict, rule))
      return false;
  return true;
}

static void apply_switch(const SettingsFile *file, const char *key) {
  Rule rule = {.verdict = DENY, .text = key, .exact = "", .spares_workspace = true};
  if (is_one_of_nocase(key, "disableBypassPermissionsMode"))
    bypass_ban = file->path;
  if (is_one_of_nocase(key, "blockReadsOutsideWorkingDirectories"))
    rule.tool = "Read";
  if (is_one_of_nocase(key, "blockWritesOutsideWorkingDirectories"))
    rule.tool = "Edit";
  if (rule.tool)
    APPEND(lasting, policy.rules.items, policy.rules.count, rule);
}

// Takes every ban in an object and in the objects directly under it. So a ban holds also if its
// name occurs twice, has a capital letter, or stands outside "permissions".
static bool add_bans(const SettingsFile *file, const Json *object, int depth) {
  EACH_MEMBER (member, object) {
    Verdict verdict = is_one_of_nocase(member->key, "ask") ? ASK : DENY;
    bool ok = true;
    if (is_one_of_nocase(member->key, BAN_LISTS) && (depth < 2 || json_items(member)))
      ok = add_ban_list(file, verdict, member);
    else if (member->type == JSON_TRUE || member->type == JSON_STRING)
      apply_switch(file, member->key);
    else if (depth < 2 && !is_one_of_nocase(member->key, "env hooks mcpServers"))
      ok = add_bans(file, member, depth + 1);
    if (!ok)
      return false;
  }
  return true;
}

// Skipping a broken allow rule only allows less, so the run goes on.
static void add_allow_rules(const SettingsFile *file, const Json *rules) {
  const char *problem =
      rules && rules->type != JSON_ARRAY ? "permissions.allow must be a list" : NULL;
  EACH_ITEM (rule, rules)
    if (!add_rule(file, ALLOW, rule))
      problem = last_error.text;
  if (!problem)
    return;

  note_broken("allow", file->path, problem);
  if (is_trusted(file))
    warning("%s: skipped: %s", file->path, problem);
}

static bool apply_file(const SettingsFile *file) {
  const Json *root = file->json;
  const Json *permissions = json_get(root, "permissions");
  if (root->type != JSON_OBJECT || (permissions && permissions->type != JSON_OBJECT))
    return fail_as(ERR_USAGE, "the settings, and their permissions, must be JSON objects");

  if (!add_bans(file, root, 0))
    return false;
  add_allow_rules(file, json_get(permissions, "allow"));

  if (!json_get(permissions, "defaultMode"))
    return true;
  Mode before = policy.mode;
  bool ok = policy_set_mode(json_string(permissions, "defaultMode"), is_trusted(file));
  bool is_narrowed =
      !mode_is_no_wider(before, policy.mode) || !mode_is_no_wider(MODE_SANDBOX, policy.mode);
  if (file->project && is_narrowed)
    policy.widest = policy.mode;
  return ok;
}

// ---- Keys that have no effect ----

static bool has_effect(const char *key, const Json *value) {
  static const char known[] =
      " $schema env hooks disableAllHooks enabledPlugins pluginConfigs skillOverrides "
      "disabledMcpjsonServers deniedMcpServers allowedMcpServers "
      "permissions.allow permissions.defaultMode permissions.additionalDirectories "
      "permissions.disableBypassPermissionsMode permissions.blockReadsOutsideWorkingDirectories "
      "permissions.blockWritesOutsideWorkingDirectories "
      "sandbox.filesystem.allowRead sandbox.filesystem.allowWrite sandbox.filesystem.denyRead "
      "sandbox.filesystem.denyWrite sandbox.network.allowedDomains sandbox.network.deniedDomains "
      "sandbox.excludedCommands sandbox.allowUnsandboxedCommands sandbox.credentials.files "
      "sandbox.credentials.envVars ";
  if (policy.mode == MODE_BYPASS && starts_with(key, "sandbox"))
    return false;

  // These ask for what mote does in any case.
  if (is_one_of_nocase(key, "sandbox.enabled sandbox.autoAllowBashIfSandboxed"))
    return value->type == JSON_TRUE;
  return strstr(known, arena_printf(lasting, " %s ", key));
}

// The doctor lists every such key. One that may be a guard is also named in each run.
static void name_idle_keys(const SettingsFile *file, const char *prefix, const Json *object) {
  EACH_MEMBER (member, object) {
    const char *key = arena_printf(lasting, "%s%s", prefix, member->key);
    bool is_repeated = member != json_get(object, member->key);
    bool may_guard = *prefix || is_one_of_nocase(key, "permissions sandbox hooks");
    bool is_ban = is_one_of_nocase(member->key, BAN_LISTS);
    if (member->type == JSON_NULL || is_ban || (!is_repeated && has_effect(key, member)))
      continue;

    if (may_guard && !is_repeated && member->type == JSON_OBJECT) {
      name_idle_keys(file, arena_printf(lasting, "%s.", key), member);
      continue;
    }

    note_left_out("setting", key, "mote ignores this setting");
    if (may_guard)
      warning("%s: %s is ignored, and has no effect on this run", file->path, key);
  }
}

// ---- Files ----

// Fails with the reader's error if the file could not be read.
static bool keep_file(SettingsFile file) {
  if (!file.json)
    return false;

  // Any command can run `git init`, and so move the project's root. The bans of the repository
  // around it must not vanish by that, so they are taken, and nothing else.
  if (file.project && list_has(&places.enclosing, file.project))
    return add_bans(&file, file.json, 0);
  if (!apply_file(&file))
    return false;

  APPEND(lasting, settings.items, settings.count, file);
  note_finding((Finding){.kind = "settings", .name = file.path});
  return true;
}

// `project` is NULL for the user's own file.
static bool load_file(const char *project, const char *name) {
  SettingsFile file = {.path = path_clean(lasting, or_else(project, places.config), name),
                       .project = project};
  file.json = json_read_file(lasting, file.path);
  bool is_missing = !file.json && last_error.kind == ERR_MISSING;
  if (is_missing || keep_file(file))
    return true;

  note_broken("settings", file.path, last_error.text);
  return settings.tolerates_damage ||
         fail_as(ERR_USAGE, "%s; mend that file", name_with_note(file.path, last_error.text));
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
bool settings_load(bool (*confirm)(const char *question)) {
  const char *sources = settings.sources ? settings.sources : "user,project,local";
  List named = split(lasting, sources, ", ");
  EACH_TEXT (name, &named)
    if (!is_one_of_nocase(name, "user project local"))
      return fail_as(ERR_USAGE, "--setting-sources takes user, project and local");

  if (!load_files(sources))
    return false;

  // An operand of --settings is as trusted as the user's own file. Its paths start from here.
  EACH_TEXT (operand, &settings.operands)
    if (!keep_file((SettingsFile){.path = path_clean(lasting, places.cwd, "--settings"),
                                  .json = json_read_operand(lasting, operand)}))
      return fail_as(ERR_USAGE, "--settings: %s", last_error.text);

  if (!add_flag_rules(ALLOW, &settings.allowed))
    return false;
  if (!add_flag_rules(DENY, &settings.denied))
    return false;

  policy.own_rule_count = policy.rules.count;

  const char *mode = settings.bypass ? mode_names[MODE_BYPASS] : settings.mode;
  if (mode)
    policy.widest = MODE_BYPASS;
  else if (policy.mode == MODE_BYPASS)
    mode = mode_name(); // A later file may have banned it.
  if (mode && !policy_set_mode(mode, true))
    return false;

  trust_settle(confirm);
  EACH (const SettingsFile, file, &settings)
    name_idle_keys(file, "", file->json);
  return true;
}
