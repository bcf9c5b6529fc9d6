// Decides whether a call runs, runs confined, needs the user's word, or is refused.
//
// The decision is a pure function of the Policy and the Action. The first of these that applies
// settles it: a deny rule, a ban on changes, an ask rule, a protected path, an allow rule, and
// last the mode. permit() at the end of this file reads in that order.
#include "guard.h"

static Script split_if_command(Arena *arena, const Action *action) {
  if (action->tool->category != CATEGORY_SHELL)
    return (Script){0};
  return shell_split(arena, action->subject);
}

// ---- Rules ----

// One suspect is enough to deny a script, or to ask about it.
static const Rule *find_ban_in(const Policy *policy, Verdict verdict, const Action *action,
                               const Script *script) {
  const Rule *rule = policy_find(policy, verdict, action, action->subject);
  for (size_t i = 0; !rule && i < script->suspects.count; i++)
    rule = policy_find(policy, verdict, action, script->suspects.items[i]);
  return rule;
}

const Rule *find_ban(Arena *arena, const Policy *policy, Verdict verdict, const Action *action) {
  Script script = split_if_command(arena, action);
  return find_ban_in(policy, verdict, action, &script);
}

static bool is_allowed(const Policy *policy, Verdict verdict, const Action *action,
                       const Script *script) {
  if (action->tool->category != CATEGORY_SHELL)
    return policy_find(policy, verdict, action, action->subject);

  // A rule may cover the whole tool, or spell the script out. Otherwise the script must be
  // understood, and each of its commands must be allowed.
  if (policy_find(policy, verdict, action, NULL))
    return true;
  if (script->opaque || !script->commands.count)
    return false;
  EACH_TEXT (command, &script->commands)
    if (!policy_find(policy, verdict, action, command))
      return false;
  return true;
}

static Decision decide_by_rule(Arena *arena, const Rule *rule) {
  const char *kind = rule->verdict == DENY ? "deny" : "ask";
  return (Decision){.verdict = rule->verdict,
                    .reason = arena_printf(arena, "the %s rule %s covers it", kind, rule->text),
                    .remedy = "removing that rule",
                    .is_firm = true};
}

// ---- What is protected ----

// These files make git or an agent run things, or decide what is allowed.
static bool is_control_file(const char *path) {
  if (strcasestr(path, "/.git/") || ends_with_nocase(path, "/.git"))
    return true;
  return strcasestr(path, "/.claude/settings") && ends_with_nocase(path, ".json");
}

static bool is_protected(const Policy *policy, const Action *action) {
  const List *stores = &policy->places.stores;
  if (!action->target)
    return false;
  if (path_within_any(action->target, stores) || path_within_any(action->link, stores))
    return true;

  if (action->tool->category != CATEGORY_EDIT)
    return false;
  if (action->is_user_file && ends_with(action->target, ".json"))
    return true;
  return is_control_file(action->target) || is_control_file(action->link);
}

bool policy_guards(const Policy *policy, const char *target) {
  const Tool reader = {.name = "", .category = CATEGORY_READ};
  Action action = {.tool = &reader, .subject = target, .link = target, .target = target};

  // A rule against all reading hides the tool. It is not meant for skills and instructions.
  const Rule *rule = policy_find(policy, DENY, &action, NULL);
  return (rule && rule->pattern) || path_within_any(target, &policy->places.stores);
}

bool policy_lets_walk(const Policy *policy, const Tool *tool, const char *link,
                      const char *target) {
  Action action = {.tool = tool, .subject = link, .link = link, .target = target};
  if (policy_find(policy, DENY, &action, NULL) || policy_find(policy, ASK, &action, NULL))
    return false;
  return policy->mode == MODE_BYPASS || !is_protected(policy, &action);
}

// Tells whether removing what this shell word names would take the repository's history along.
static bool names_git_folder(Arena *arena, const Places *places, const char *cwd,
                             const char *word) {
  Buf *path = arena_buf(arena);
  buf_puts(path, path_from_home(arena, places->home, word));
  buf_replace(path, "${PWD}", cwd);
  buf_replace(path, "$PWD", cwd);
  const char *glob = path_clean(arena, cwd, path->data);

  const char *vital = path_clean(arena, places->root, ".git/objects");
  for (; !equals(vital, "/"); vital = path_parent(arena, vital))
    if (fnmatch(glob, vital, FNM_PATHNAME | FNM_PERIOD) == 0)
      return true;
  return false;
}

static bool removes_git_folder(Arena *arena, const Places *places, const Script *script) {
  const char *cwd = places->cwd;
  for (size_t i = 0; i < script->suspects.count; i++) {
    const char *command = script->suspects.items[i];
    if (starts_with(command, "cd ") && (i == 0 || script->suspects.items[i - 1] != command))
      cwd = path_clean(arena, cwd, path_from_home(arena, places->home, command + strlen("cd ")));
    if (!starts_with(command, "rm "))
      continue;

    // A `cd` in a subshell does not last, so in such a script both folders are considered.
    List words = split(arena, command + strlen("rm "), " ");
    EACH_TEXT (word, &words) {
      if (names_git_folder(arena, places, cwd, word))
        return true;
      if (script->opaque && names_git_folder(arena, places, places->cwd, word))
        return true;
    }
  }
  return false;
}

// ---- The mode ----

static const Decision just_run = {.verdict = ALLOW};

// The remedy is a rule for just this call, unless that could not be pasted into a shell.
static Decision ask_because(Arena *arena, const Action *action, const char *reason) {
  const char *rule = action->tool->name;
  const char *subject =
      action->target ? arena_printf(arena, "/%s", action->target) : action->subject;
  if (action->target)
    rule = action->tool->side_effect ? "Edit" : "Read";
  if (*subject && strlen(subject) < 200 && !strpbrk(subject, "'()*\n"))
    rule = arena_printf(arena, "'%s(%s)'", rule, subject);
  return (Decision){
      .verdict = ASK, .reason = reason, .remedy = arena_printf(arena, "--allowedTools %s", rule)};
}

static Decision run_only_inside(Arena *arena, const Policy *policy, const Action *action) {
  const char *target = action->target;
  if (!target)
    return ask_because(arena, action, "it is outside the workspace");
  if (action->is_user_file)
    return ask_because(arena, action, "it is one of the user's own settings or skills");

  if (path_within_any(target, &policy->places.workspace))
    return just_run;
  if (action->in_skill_folder && action->tool->category == CATEGORY_READ)
    return just_run;

  Decision decision = ask_because(arena, action, "it is outside the workspace");
  decision.remedy =
      arena_printf(arena, "--add-dir %s or %s", path_parent(arena, target), decision.remedy);
  return decision;
}

static Decision run_only_confined(Arena *arena, const Policy *policy, const Action *action,
                                  const Script *script) {
  if (action->tool->category != CATEGORY_SHELL)
    return ask_because(arena, action, "it can't be confined, and may act outside the workspace");
  if (action->wants_unconfined)
    return ask_because(arena, action, "it asks to run outside the sandbox");

  if (action->why_unconfinable) {
    const char *reason = arena_printf(arena, "it can't be confined: %s", action->why_unconfinable);
    Decision decision = ask_because(arena, action, reason);
    decision.remedy = "--allowedTools Bash"; // No later command could be confined either.
    decision.lacks_sandbox = true;
    return decision;
  }

  if (removes_git_folder(arena, &policy->places, script))
    return ask_because(arena, action, "it would remove the repository's history");
  return (Decision){.verdict = ALLOW, .confinement = CONFINED};
}

static Decision decide_by_mode(Arena *arena, const Policy *policy, const Action *action,
                               const Script *script) {
  const Tool *tool = action->tool;
  if (policy->mode == MODE_DEFAULT) {
    if (tool->requires_approval)
      return ask_because(arena, action, "this permission mode asks first");
    return action->target ? run_only_inside(arena, policy, action) : just_run;
  }

  if (tool->risk == RISK_LOW)
    return just_run;
  if (tool->risk == RISK_MEDIUM)
    return run_only_inside(arena, policy, action);
  return run_only_confined(arena, policy, action, script);
}

// ---- The decision ----

// Where nothing may be changed, the only tool with side effects that can run is a confined shell.
static bool would_change_things(const Action *action) {
  if (!action->must_not_write || !action->tool->side_effect)
    return false;
  if (action->tool->category != CATEGORY_SHELL)
    return true;
  return action->why_unconfinable || action->wants_unconfined;
}

bool policy_hides(const Policy *policy, const Action *action) {
  return would_change_things(action) || policy_find(policy, DENY, action, NULL);
}

static Decision decide(Arena *arena, const Policy *policy, const Action *action) {
  Script script = split_if_command(arena, action);

  const Rule *rule = find_ban_in(policy, DENY, action, &script);
  if (rule)
    return decide_by_rule(arena, rule);

  if (would_change_things(action) && policy->mode == MODE_PLAN)
    return (Decision){.verdict = DENY,
                      .reason = "plan mode changes nothing",
                      .remedy = "--permission-mode sandbox"};
  if (would_change_things(action))
    return (Decision){
        .verdict = DENY, .reason = "this agent changes nothing", .remedy = "another agent"};

  rule = find_ban_in(policy, ASK, action, &script);
  if (rule)
    return decide_by_rule(arena, rule);

  if (policy->mode == MODE_BYPASS || (policy->mode == MODE_PLAN && action->tool->side_effect))
    return just_run;

  if (is_protected(policy, action))
    return (Decision){.verdict = ASK,
                      .reason = "that path is protected",
                      .remedy = "--dangerously-skip-permissions",
                      .is_firm = true};

  if (is_allowed(policy, ALLOW, action, &script))
    return just_run;

  Decision decision = decide_by_mode(arena, policy, action, &script);
  decision.lacks_trust = is_allowed(policy, UNTRUSTED, action, &script);
  return decision;
}

Decision permit(Arena *arena, const Policy *policy, const Action *action) {
  Decision decision = decide(arena, policy, action);

  // No rule and no approval lets a command write where nothing may be changed.
  if (action->must_not_write && action->tool->side_effect)
    decision.confinement = CONFINED_READ_ONLY;
  return decision;
}
