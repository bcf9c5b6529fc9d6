// Decides whether a call runs, runs confined, needs the user's word, or is refused.
//
// The decision is a pure function of the Policy and the Action. The first of these that applies
// settles it: a deny rule, a ban on changes, --isolate, an ask rule, a protected path, an allow
// rule, and last the mode. permit() at the end of this file reads in that order.
#include "guard.h"

Policy policy = {.mode = MODE_SANDBOX, .widest = MODE_BYPASS};

static Script split_if_command(Arena *arena, const Action *action) {
  if (action->category != CATEGORY_SHELL)
    return (Script){0};
  return shell_split(arena, action->subject);
}

// ---- Rules ----

// One suspect is enough to deny a script, or to ask about it.
static const Rule *find_ban_in(const Rules *rules, Verdict verdict, const Action *action,
                               const Script *script) {
  const Rule *rule = rules_find(rules, verdict, action, action->subject);
  for (size_t i = 0; !rule && i < script->suspects.count; i++)
    rule = rules_find(rules, verdict, action, script->suspects.items[i]);
  return rule;
}

const Rule *find_ban(Arena *arena, const Rules *rules, Verdict verdict, const Action *action) {
  Script script = split_if_command(arena, action);
  return find_ban_in(rules, verdict, action, &script);
}

static bool is_allowed(const Rules *rules, const Action *action, const Script *script) {
  if (action->category != CATEGORY_SHELL)
    return rules_find(rules, ALLOW, action, action->subject);

  // A rule may cover the whole tool, or spell the script out. Otherwise the script must be
  // understood, and each of its commands must be allowed.
  if (rules_find(rules, ALLOW, action, NULL))
    return true;
  if (script->opaque || !script->commands.count)
    return false;
  EACH_TEXT (command, &script->commands)
    if (!rules_find(rules, ALLOW, action, command))
      return false;
  return true;
}

bool is_within_limits(Arena *arena, const Rules *limits, const Action *action) {
  Script script = split_if_command(arena, action);
  EACH (Rule, rule, limits) {
    Rule whole = {.verdict = ALLOW, .tool = rule->tool};
    if (rule_covers(&whole, action, NULL))
      return is_allowed(limits, action, &script);
  }
  return true;
}

// ---- What is protected ----

// These files make git or an agent run things, or decide what is allowed.
static bool is_control_file(const char *path) {
  if (strcasestr(path, "/.git/") || ends_with_nocase(path, "/.git"))
    return true;
  return strcasestr(path, "/.claude/settings") && ends_with_nocase(path, ".json");
}

static bool is_protected(const Action *action) {
  const List *credentials = &places.credentials;
  if (!action->target)
    return false;
  if (path_within_any(action->target, credentials) || path_within_any(action->link, credentials))
    return true;

  if (action->category != CATEGORY_EDIT)
    return false;
  if (action->is_user_file && ends_with(action->target, ".json"))
    return true;
  return is_control_file(action->target) || is_control_file(action->link);
}

bool policy_guards(const char *target) {
  Action action = {.category = CATEGORY_READ, .subject = target, .link = target, .target = target};

  // A rule against all reading hides the tool. It is not meant for skills and instructions.
  const Rule *rule = rules_find(&policy.rules, DENY, &action, NULL);
  return (rule && rule->pattern) || is_protected(&action);
}

// The call itself has been permitted. So an ask rule or a protection that covers its own path has
// had the user's yes, and hides nothing below that path.
bool policy_lets_walk(const Action *call, const char *link, const char *target) {
  Action action = *call;
  action.subject = link;
  action.link = link;
  action.target = target;
  if (is_in_sight && !is_in_sight(target))
    return false;

  EACH (const Rule, rule, &policy.rules)
    if (rule->verdict != ALLOW && rule_covers(rule, &action, NULL) &&
        !rule_covers(rule, call, NULL))
      return false;
  return policy.mode == MODE_BYPASS || !is_protected(&action) || is_protected(call);
}

// Tells whether removing what this shell word names would take the repository's history along.
static bool names_git_folder(Arena *arena, const char *cwd, const char *word) {
  Buf *path = buf_of(arena, path_from_home(arena, word));
  buf_replace(path, "${PWD}", cwd);
  buf_replace(path, "$PWD", cwd);
  const char *glob = path_clean(arena, cwd, path->data);

  const char *vital = path_clean(arena, places.root, ".git/objects");
  for (; !equals(vital, "/"); vital = path_parent(arena, vital))
    if (fnmatch(glob, vital, FNM_PATHNAME | FNM_PERIOD) == 0)
      return true;
  return false;
}

static bool removes_git_folder(Arena *arena, const Script *script) {
  const char *cwd = places.cwd;
  EACH_TEXT (command, &script->suspects) {
    if (starts_with(command, "cd "))
      cwd = path_clean(arena, cwd, path_from_home(arena, command + strlen("cd ")));
    if (!starts_with(command, "rm "))
      continue;

    // A `cd` in a subshell does not last, so in such a script both folders are considered.
    List words = split(arena, command + strlen("rm "), " ");
    EACH_TEXT (word, &words) {
      if (names_git_folder(arena, cwd, word))
        return true;
      if (script->opaque && names_git_folder(arena, places.cwd, word))
        return true;
    }
  }
  return false;
}

// ---- The mode ----

// The functions here get the decision that would run the call as freely as a rule or a yes can.
// They make it stricter where they must.

// The remedy is a rule for just this call, unless that could not be pasted into a shell.
static void ask_because(Arena *arena, const Action *action, const char *reason,
                        Decision *decision) {
  const char *rule = action->tool->name;
  const char *subject =
      action->target ? arena_printf(arena, "/%s", action->target) : action->subject;
  if (action->target)
    rule = action->tool->side_effect ? "Edit" : "Read";
  if (*subject && strlen(subject) < 200 && !strpbrk(subject, "'()*\n"))
    rule = arena_printf(arena, "'%s(%s)'", rule, subject);

  decision->verdict = ASK;
  decision->reason = reason;
  decision->remedy = arena_printf(arena, "--allowedTools %s", rule);
}

static void run_only_inside(Arena *arena, const Action *action, Decision *decision) {
  const char *target = action->target;
  bool reads_skill = action->in_skill_folder && action->category == CATEGORY_READ;
  if (!target) {
    ask_because(arena, action, "it is outside the workspace", decision);
  } else if (action->is_user_file) {
    ask_because(arena, action, "it is one of the user's own settings or skills", decision);
  } else if (!path_within_any(target, &places.workspace) && !reads_skill) {
    ask_because(arena, action, "it is outside the workspace", decision);
    decision->remedy =
        arena_printf(arena, "--add-dir %s or %s", path_parent(arena, target), decision->remedy);
  }
}

static void run_only_confined(Arena *arena, const Action *action, const Script *script,
                              Decision *decision) {
  if (action->category != CATEGORY_SHELL) {
    ask_because(arena, action, "it can't be confined, and may act outside the workspace", decision);
  } else if (action->wants_unconfined) {
    ask_because(arena, action, "it asks to run outside the sandbox", decision);
  } else if (action->why_unconfinable) {
    const char *reason = arena_printf(arena, "it can't be confined: %s", action->why_unconfinable);
    ask_because(arena, action, reason, decision);
    decision->remedy = "--allowedTools Bash"; // No later command could be confined either.
    decision->lacks_sandbox = true;
  } else if (removes_git_folder(arena, script)) {
    ask_because(arena, action, "it would remove the repository's history", decision);
  } else if (decision->confinement == UNCONFINED) {
    decision->confinement = CONFINED;
  }
}

static void apply_mode(Arena *arena, Mode mode, const Action *action, const Script *script,
                       Decision *decision) {
  const Tool *tool = action->tool;
  if (mode == MODE_DEFAULT && tool->requires_approval)
    ask_because(arena, action, "this permission mode asks first", decision);
  else if (mode == MODE_DEFAULT ? action->target != NULL : tool->risk == RISK_MEDIUM)
    run_only_inside(arena, action, decision);
  else if (mode != MODE_DEFAULT && tool->risk == RISK_HIGH)
    run_only_confined(arena, action, script, decision);
}

// ---- The decision ----

static Decision deny(const char *reason, const char *remedy) {
  return (Decision){.verdict = DENY, .reason = reason, .remedy = remedy};
}

// Nothing overrules this: no rule, no hook, and no yes. Returns NULL if the call stays inside.
static const char *why_not_isolated(const Action *action) {
  if (action->category == CATEGORY_SHELL)
    return action->wants_unconfined ? "lets no command leave the sandbox"
                                    : action->why_unconfinable;
  if (action->category == CATEGORY_READ && !action->is_in_sight)
    return "keeps that path out of sight; --add-dir or sandbox.filesystem.allowRead would allow it "
           "(only Bash sees its own ~ and /tmp)";
  if (action->category == CATEGORY_EDIT &&
      (action->is_user_file || !path_within_any(action->target, &places.workspace)))
    return "lets only the workspace change; --add-dir would allow another folder";
  return NULL;
}

// Only the user may answer this question. No hook can.
static Decision ask_firmly(Confinement confinement, const char *reason, const char *remedy) {
  return (Decision){.verdict = ASK,
                    .confinement = confinement,
                    .reason = reason,
                    .remedy = remedy,
                    .is_firm = true};
}

// Where nothing may be changed, the only tool with side effects that can run is a confined shell.
static bool would_change_things(const Action *action) {
  if (!action->must_not_write || !action->tool->side_effect)
    return false;
  if (action->category != CATEGORY_SHELL)
    return true;
  return action->why_unconfinable || action->wants_unconfined;
}

bool policy_hides(const Action *action) {
  return would_change_things(action) || rules_find(&policy.rules, DENY, action, NULL);
}

Decision permit(Arena *arena, const Policy *policy, const Action *action) {
  Script script = split_if_command(arena, action);
  const Rule *rule = find_ban_in(&policy->rules, DENY, action, &script);
  if (rule)
    return deny(arena_printf(arena, "the deny rule %s covers it", rule->text),
                "removing that rule");

  if (action->must_not_write && action->why_unconfinable)
    return deny(arena_printf(arena, "%s changes nothing, and it can't be confined: %s",
                             policy->mode == MODE_PLAN ? "plan mode" : "this agent",
                             action->why_unconfinable),
                NULL);
  if (would_change_things(action) && policy->mode == MODE_PLAN)
    return deny("plan mode changes nothing", "--permission-mode sandbox");
  if (would_change_things(action))
    return deny("this agent changes nothing", "another agent");

  if (policy->isolates && why_not_isolated(action))
    return deny(arena_printf(arena, "--isolate %s", why_not_isolated(action)), NULL);

  // No rule and no approval lets a command write where nothing may be changed, or leave isolation.
  bool only_reads = action->must_not_write && action->tool->side_effect;
  Decision decision = {.verdict = ALLOW, .confinement = UNCONFINED};
  if (only_reads)
    decision.confinement = CONFINED_READ_ONLY;
  else if (policy->isolates && action->category == CATEGORY_SHELL)
    decision.confinement = CONFINED;

  rule = find_ban_in(&policy->rules, ASK, action, &script);
  if (rule)
    return ask_firmly(decision.confinement,
                      arena_printf(arena, "the ask rule %s covers it", rule->text),
                      "removing that rule");

  if (action->tool->needs_person)
    return ask_firmly(decision.confinement, "its maker wants a person to approve each call",
                      "a yes at the terminal");

  if (policy->mode == MODE_BYPASS || (policy->mode == MODE_PLAN && only_reads))
    return decision;
  if (is_protected(action))
    return ask_firmly(decision.confinement, "that path is protected",
                      policy->isolates ? "a yes at the terminal"
                                       : "--dangerously-skip-permissions");

  if (is_allowed(&policy->rules, action, &script))
    return decision;

  apply_mode(arena, policy->mode, action, &script, &decision);
  decision.lacks_trust = is_allowed(&policy->untrusted, action, &script);
  return decision;
}
