// Reads the settings files, and builds the Policy from them and from the flags.
//
// Two principles decide what happens to a file that is not quite right. A guard never gives way in
// silence: a ban holds wherever it was put, and one that can't be read stops the run. And a project
// can only narrow what is allowed, unless the user trusts it.
#include "guard.h"

// ---- The mode ----

static const char *const mode_names[] = {
    [MODE_PLAN] = "plan",
    [MODE_DEFAULT] = "default manual dontAsk",
    [MODE_SANDBOX] = "sandbox acceptEdits auto",
    [MODE_BYPASS] = "bypassPermissions",
};

const char *mode_name(const Policy *policy) {
  if (policy->mode == MODE_DEFAULT)
    return policy->never_ask ? "dontAsk" : "default";
  return policy->mode == MODE_SANDBOX ? "acceptEdits" : mode_names[policy->mode];
}

// `plan` and `default` each allow something that the other does not, so neither is narrower.
bool mode_is_no_wider(Mode mode, Mode than) {
  return mode == than || (mode < than && than >= MODE_SANDBOX);
}

bool policy_set_mode(Policy *policy, const char *name, bool may_widen, Error *err) {
  name = trim(policy->arena, name);
  Mode mode = MODE_PLAN;
  while (mode < MODE_BYPASS && !is_one_of_nocase(name, mode_names[mode]))
    mode++;
  if (!is_one_of_nocase(name, mode_names[mode]))
    return fail(err, ERR_USAGE, "unknown permission mode \"%s\"; use " MODE_NAMES, name);

  if (!may_widen && !mode_is_no_wider(mode, policy->mode)) {
    warning("ignored the project's permission mode %s; --trust-project accepts it", name);
    return true;
  }

  policy->mode = mode;
  if (may_widen)
    policy->never_ask = false;
  if (is_one_of_nocase(name, "dontAsk"))
    policy->never_ask = true;
  return true;
}

// ---- Rules ----

// A Layer is one file that is being applied to the policy.
typedef struct {
  Policy *policy;
  SettingsFile *file;
  bool is_trusted;
} Layer;

static void report_problem(const Layer *layer, const char *problem) {
  layer->file->problem = problem;
  warning("%s: %s", layer->file->path, problem);
}

// A project's "./x" starts from its own folder, and a ban holds in the working directory too.
static bool add_rule(const Layer *layer, Verdict verdict, const Json *rule, Error *err) {
  Policy *policy = layer->policy;
  const char *cwd = policy->places.cwd;
  const char *project = layer->file->project;
  const char *root = or_else(project, path_parent(policy->arena, layer->file->path));
  if (rule->type != JSON_STRING)
    return fail(err, ERR_USAGE, "a list of rules must hold strings only");

  if (!policy_add_entry(policy, verdict, rule->text, root, or_else(project, cwd), err))
    return false;
  if (project && !equals(project, cwd) && (verdict == DENY || verdict == ASK))
    return policy_add_entry(policy, verdict, rule->text, root, cwd, err);
  return true;
}

static bool add_ban_list(const Layer *layer, Verdict verdict, const Json *rules, Error *err) {
  if (rules->type != JSON_ARRAY && rules->type != JSON_NULL)
    return fail(err, ERR_USAGE, "permissions.%s must be a list", rules->key);
  EACH_ITEM (rule, rules)
    if (!add_rule(layer, verdict, rule, err))
      return false;
  return true;
}

// Takes every list of bans in an object and in the objects directly under it. So a list holds also
// if its name occurs twice, has a capital letter, or stands outside "permissions".
static bool add_bans(const Layer *layer, const Json *object, int depth, Error *err) {
  EACH_MEMBER (member, object) {
    bool ok = true;
    if (is_one_of_nocase(member->key, "deny disallowedTools") && (depth < 2 || json_items(member)))
      ok = add_ban_list(layer, DENY, member, err);
    else if (is_one_of_nocase(member->key, "ask") && json_items(member))
      ok = add_ban_list(layer, ASK, member, err);
    else if (depth < 2 && !is_one_of_nocase(member->key, "env hooks mcpServers"))
      ok = add_bans(layer, member, depth + 1, err);
    if (!ok)
      return false;
  }
  return true;
}

// A list under any other name was probably meant as one of these.
static bool check_names(const Layer *layer, const Json *permissions, Error *err) {
  static const char known[] = "allow ask deny disallowedTools additionalDirectories";
  const Json *ask = json_get(permissions, "ask");
  if (ask && ask->type != JSON_ARRAY)
    return fail(err, ERR_USAGE, "permissions.ask must be a list");

  EACH_MEMBER (member, permissions)
    if (json_items(member) && !is_one_of_nocase(member->key, known))
      report_problem(layer, arena_printf(layer->policy->arena,
                                         "permissions.%s is ignored; use allow, ask or deny",
                                         member->key));
  return true;
}

// Skipping a broken allow rule only allows less, so the run goes on.
static void add_allow_rules(const Layer *layer, const Json *rules) {
  Verdict verdict = layer->is_trusted ? ALLOW : UNTRUSTED;
  Error err = {0};
  if (rules && rules->type != JSON_ARRAY)
    fail(&err, ERR_USAGE, "permissions.allow must be a list");
  EACH_ITEM (rule, rules)
    add_rule(layer, verdict, rule, &err);

  if (err.message.len) {
    const char *problem = arena_printf(layer->policy->arena, "skipped: %s", error_text(&err));
    layer->file->problem = problem;
    if (layer->is_trusted)
      report_problem(layer, problem);
  }
  buf_free(&err.message);
}

static bool apply_file(const Layer *layer, Error *err) {
  const Json *root = layer->file->json;
  const Json *permissions = json_get(root, "permissions");
  if (root->type != JSON_OBJECT || (permissions && permissions->type != JSON_OBJECT))
    return fail(err, ERR_USAGE, "the settings, and their permissions, must be JSON objects");

  if (!add_bans(layer, root, 0, err) || !check_names(layer, permissions, err))
    return false;
  add_allow_rules(layer, json_get(permissions, "allow"));

  if (!json_get(permissions, "defaultMode"))
    return true;
  Policy *policy = layer->policy;
  Mode before = policy->mode;
  bool ok =
      policy_set_mode(policy, json_string(permissions, "defaultMode"), layer->is_trusted, err);
  if (layer->file->project && (policy->mode < before || policy->mode < MODE_SANDBOX))
    policy->widest = policy->mode;
  return ok;
}

// ---- Files ----

static bool read_and_apply(Policy *policy, SettingsFile *file, Error *err) {
  file->json = json_read_file(policy->arena, file->path, err);
  if (!file->json)
    return false;

  bool is_trusted = !file->project || policy->trust_project;
  if (!apply_file(&(Layer){.policy = policy, .file = file, .is_trusted = is_trusted}, err))
    return fail(err, ERR_USAGE, "%s: %s", file->path, error_text(err));
  return true;
}

// `project` is NULL for the user's own file.
static bool load_file(Settings *settings, Policy *policy, const char *project, const char *name,
                      Error *err) {
  SettingsFile file = {.path =
                           path_clean(policy->arena, or_else(project, policy->places.home), name),
                       .project = project};
  if (!read_and_apply(policy, &file, err)) {
    if (err->kind == ERR_MISSING)
      return true;
    if (!settings->tolerates_damage)
      return fail(err, ERR_USAGE, "%s; mend that file", error_text(err));
    file.problem = arena_text(policy->arena, error_text(err));
  }

  APPEND(policy->arena, settings->items, settings->count, file);
  return true;
}

// Any command can run `git init`, and so move the project's root. The bans of the repository around
// it must not vanish by that, so they are taken, and nothing else.
static void load_enclosing_bans(Policy *policy, const char *folder, const char *name) {
  SettingsFile file = {.path = path_clean(policy->arena, folder, name), .project = folder};
  Layer layer = {.policy = policy, .file = &file};
  Error err = {0};

  file.json = json_read_file(policy->arena, file.path, &err);
  bool ok = file.json ? add_bans(&layer, file.json, 0, &err) : err.kind == ERR_MISSING;
  if (!ok)
    warning("skipped the rules of the enclosing repository in %s: %s", folder, error_text(&err));
  buf_free(&err.message);
}

static bool is_home(const Places *places, const char *folder) {
  return places->home && equals(folder, places->home);
}

static bool load_files(Settings *settings, Policy *policy, const char *sources, Error *err) {
  static const char shared[] = ".claude/settings.json";
  static const char local[] = ".claude/settings.local.json";
  const Places *places = &policy->places;

  bool reads_user = places->home && has_words_nocase(sources, "user");
  if (reads_user && !load_file(settings, policy, NULL, shared, err))
    return false;

  EACH_TEXT (folder, &places->enclosing) {
    if (!has_words_nocase(sources, "project"))
      break;
    if (!is_home(places, folder))
      load_enclosing_bans(policy, folder, shared);
    load_enclosing_bans(policy, folder, local);
  }

  for (size_t i = places->project.count; i-- > 0;) {
    const char *folder = places->project.items[i];
    bool reads_shared = !is_home(places, folder) && has_words_nocase(sources, "project");
    if (reads_shared && !load_file(settings, policy, folder, shared, err))
      return false;
    if (has_words_nocase(sources, "local") && !load_file(settings, policy, folder, local, err))
      return false;
  }
  return true;
}

// The operand of --settings is as trusted as the user's own file. Its paths start from here.
static bool load_operand(Settings *settings, Policy *policy, const char *operand, Error *err) {
  Arena *arena = policy->arena;
  SettingsFile file = {.path = path_clean(arena, policy->places.cwd, "--settings"),
                       .json = json_read_operand(arena, operand, err)};
  if (!file.json || !apply_file(&(Layer){.policy = policy, .file = &file, .is_trusted = true}, err))
    return fail(err, ERR_USAGE, "--settings: %s", error_text(err));
  APPEND(arena, settings->items, settings->count, file);
  return true;
}

static bool add_flag_rules(Policy *policy, Verdict verdict, const List *lists, Error *err) {
  EACH_TEXT (list, lists)
    if (!policy_add_list(policy, verdict, list, err))
      return false;
  return true;
}

// The sources go from the weakest to the strongest: the user, the project from its root down, and
// then the flags.
bool settings_load(Settings *settings, Policy *policy, const PolicyOptions *options, Error *err) {
  const char *sources = options->sources ? options->sources : "user,project,local";
  List named = split(policy->arena, sources, ", ");
  EACH_TEXT (name, &named)
    if (!is_one_of_nocase(name, "user project local"))
      return fail(err, ERR_USAGE, "--setting-sources takes user, project and local");

  if (!load_files(settings, policy, sources, err))
    return false;
  if (options->settings && !load_operand(settings, policy, options->settings, err))
    return false;
  if (!add_flag_rules(policy, ALLOW, &options->allowed, err))
    return false;
  if (!add_flag_rules(policy, DENY, &options->denied, err))
    return false;

  const char *mode = options->bypass ? mode_names[MODE_BYPASS] : options->mode;
  if (mode)
    policy->widest = MODE_BYPASS;
  return !mode || policy_set_mode(policy, mode, true, err);
}
