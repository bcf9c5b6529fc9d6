// Reads the settings files, and builds the Policy from them and from the flags.
//
// Two principles decide what happens to a file that is not quite right. A guard never gives way in
// silence: a ban holds wherever it was put, and one that can't be read stops the run. And a project
// can only narrow what is allowed, unless the user trusts it.
#include "guard.h"

Settings settings;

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

  policy.mode = mode;
  if (may_widen)
    policy.never_ask = false;
  if (is_one_of_nocase(name, "dontAsk"))
    policy.never_ask = true;
  return true;
}

// ---- Rules ----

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

// Takes every list of bans in an object and in the objects directly under it. So a list holds also
// if its name occurs twice, has a capital letter, or stands outside "permissions".
static bool add_bans(const SettingsFile *file, const Json *object, int depth) {
  EACH_MEMBER (member, object) {
    bool ok = true;
    if (is_one_of_nocase(member->key, "deny disallowedTools") && (depth < 2 || json_items(member)))
      ok = add_ban_list(file, DENY, member);
    else if (is_one_of_nocase(member->key, "ask") && json_items(member))
      ok = add_ban_list(file, ASK, member);
    else if (depth < 2 && !is_one_of_nocase(member->key, "env hooks mcpServers"))
      ok = add_bans(file, member, depth + 1);
    if (!ok)
      return false;
  }
  return true;
}

// A list under any other name was probably meant as one of these.
static bool check_names(const SettingsFile *file, const Json *permissions) {
  static const char known[] = "allow ask deny disallowedTools additionalDirectories";
  const Json *ask = json_get(permissions, "ask");
  if (ask && ask->type != JSON_ARRAY)
    return fail_as(ERR_USAGE, "permissions.ask must be a list");

  EACH_MEMBER (member, permissions)
    if (json_items(member) && !is_one_of_nocase(member->key, known))
      report_broken(
          "setting", file->path,
          arena_printf(lasting, "permissions.%s is ignored; use allow, ask or deny", member->key));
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

  if (!add_bans(file, root, 0) || !check_names(file, permissions))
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

// ---- Files ----

// Fails with the reader's error if the file could not be read.
static bool keep_file(SettingsFile file) {
  if (!file.json || !apply_file(&file))
    return false;

  APPEND(lasting, settings.items, settings.count, file);
  note_finding((Finding){.kind = "settings", .name = file.path});
  return true;
}

// `project` is NULL for the user's own file.
static bool load_file(const char *project, const char *name) {
  SettingsFile file = {.path = path_clean(lasting, or_else(project, places.home), name),
                       .project = project};
  file.json = json_read_file(lasting, file.path);
  bool is_missing = !file.json && last_error.kind == ERR_MISSING;
  if (is_missing || keep_file(file))
    return true;

  note_broken("settings", file.path, last_error.text);
  return settings.tolerates_damage ||
         fail_as(ERR_USAGE, "%s; mend that file", name_with_note(file.path, last_error.text));
}

// Any command can run `git init`, and so move the project's root. The bans of the repository around
// it must not vanish by that, so they are taken, and nothing else.
static void load_enclosing_bans(const char *folder, const char *name) {
  SettingsFile file = {.path = path_clean(lasting, folder, name), .project = folder};

  file.json = json_read_file(lasting, file.path);
  bool ok = file.json ? add_bans(&file, file.json, 0) : last_error.kind == ERR_MISSING;
  if (!ok)
    warning("skipped the rules of the enclosing repository in %s: %s", folder, last_error.text);
}

static bool load_files(const char *sources) {
  static const char shared[] = ".claude/settings.json";
  static const char local[] = ".claude/settings.local.json";

  bool reads_user = places.home && has_words_nocase(sources, "user");
  if (reads_user && !load_file(NULL, shared))
    return false;

  EACH_TEXT (folder, &places.enclosing) {
    if (!has_words_nocase(sources, "project"))
      break;
    if (!is_home(folder))
      load_enclosing_bans(folder, shared);
    load_enclosing_bans(folder, local);
  }

  for (size_t i = places.project.count; i-- > 0;) {
    const char *folder = places.project.items[i];
    bool reads_shared = !is_home(folder) && has_words_nocase(sources, "project");
    if (reads_shared && !load_file(folder, shared))
      return false;
    if (has_words_nocase(sources, "local") && !load_file(folder, local))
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
  trust_settle(confirm);

  const char *mode = settings.bypass ? mode_names[MODE_BYPASS] : settings.mode;
  if (mode)
    policy.widest = MODE_BYPASS;
  return !mode || policy_set_mode(mode, true);
}
