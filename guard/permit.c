// Decides whether a call runs, runs confined, needs the user's word, or is refused.
//
// The decision is a pure function of the Policy and the Action. The first of these that applies
// settles it: a deny rule, a ban on changes, a sandbox that can't be left, an ask rule, a protected
// path, a way out of the sandbox, an allow rule, and last the mode. permit() at the end of this
// file reads in that order.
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

// These files make git or an agent run things, or decide what is allowed. A file named HEAD can
// turn its directory into a repository.
static bool is_control_file(const char *path) {
  if (strcasestr(path, "/.git/") || ends_with_nocase(path, "/.git") || ends_with(path, "/HEAD"))
    return true;
  return strcasestr(path, "/.claude/settings") && ends_with_nocase(path, ".json");
}

static bool is_protected(const Action *action) {
  const List *credentials = &places.credentials;
  if (!action->target)
    return false;

  // A credential store is in sight only if the user has opened it.
  bool is_credential =
      path_within_any(action->target, credentials) || path_within_any(action->link, credentials);
  if (action->category != CATEGORY_EDIT)
    return is_credential && action->access == HIDDEN;
  if (is_credential || (action->is_obeyed && ends_with(action->target, ".json")))
    return true;
  return is_control_file(action->target) || is_control_file(action->link);
}

bool policy_guards(const char *target) {
  Action action = {.category = CATEGORY_READ, .subject = target, .link = target, .target = target};

  // A rule against all reading hides the tool. It is not meant for skills and instructions.
  EACH (const Rule, rule, &policy.rules)
    if (rule->verdict == DENY && rule->pattern && rule_covers(rule, &action, NULL))
      return true;
  return is_protected(&action);
}

// The call itself has been permitted. So an ask rule or a protection that covers its own path has
// had the user's yes, and hides nothing below that path.
bool policy_lets_walk(const Action *call, const char *link, const char *target) {
  Action action = *call;
  action.subject = link;
  action.link = link;
  action.target = target;
  bool was_let_out = call->access == HIDDEN && path_within(target, call->target);
  if (!was_let_out && !is_in_sight(target))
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

// ---- Questions ----

// The remedy is a rule for just this call, unless that could not be pasted into a shell.
static const char *rule_for(Arena *arena, const Action *action) {
  const char *rule = action->tool->name;
  const char *subject =
      action->target ? arena_printf(arena, "/%s", action->target) : action->subject;
  if (action->target)
    rule = action->tool->side_effect ? "Edit" : "Read";
  if (*subject && strlen(subject) < 200 && !strpbrk(subject, "'()*\n"))
    rule = arena_printf(arena, "'%s(%s)'", rule, subject);
  return arena_printf(arena, "--allowedTools %s", rule);
}

// Returns NULL if the call stays inside the sandbox.
static const char *why_it_leaves(Arena *arena, const Action *action) {
  if (action->category == CATEGORY_SHELL && action->why_unconfinable)
    return arena_printf(arena, "it can't be confined: %s", action->why_unconfinable);
  if (action->wants_unconfined)
    return "it asks to run outside the sandbox";
  if (action->category == CATEGORY_READ && action->access == HIDDEN)
    return "that path is out of sight";
  if (action->category == CATEGORY_EDIT && action->is_obeyed)
    return "git or mote would later run or obey that file";
  if (action->category == CATEGORY_EDIT && action->access != WRITABLE)
    return "it is outside the workspace";
  return NULL;
}

// Names what would bring a path into the sandbox. Returns NULL if nothing would.
static const char *how_to_open(Arena *arena, const Action *action) {
  if (!action->target || action->is_obeyed)
    return NULL;
  if (action->category == CATEGORY_READ)
    return "--add-dir or sandbox.filesystem.allowRead";
  return arena_printf(arena, "--add-dir %s", path_parent(arena, action->target));
}

// Returns NULL if the mode lets the call run unasked.
static const char *why_mode_asks(Arena *arena, Mode mode, const Action *action,
                                 const Script *script) {
  const Tool *tool = action->tool;
  bool is_inside =
      action->target && (action->access == WRITABLE ||
                         (action->in_skill_folder && action->category == CATEGORY_READ));
  if (mode == MODE_DEFAULT && tool->requires_approval)
    return "this permission mode asks first";
  if (mode == MODE_DEFAULT ? action->target != NULL : tool->risk == RISK_MEDIUM)
    return is_inside ? NULL : "it is outside the workspace";

  if (mode == MODE_DEFAULT || tool->risk != RISK_HIGH)
    return NULL;
  if (action->category != CATEGORY_SHELL)
    return "it can't be confined, and may act outside the workspace";
  return removes_git_folder(arena, script) ? "it would remove the repository's history" : NULL;
}

// ---- The decision ----

static Decision deny(const char *reason, const char *remedy) {
  return (Decision){.verdict = DENY, .reason = reason, .remedy = remedy};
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

static Confinement choose_confinement(const Policy *policy, const Action *action, bool leaves) {
  if (action->category != CATEGORY_SHELL)
    return UNCONFINED;
  if (action->must_not_write)
    return CONFINED_READ_ONLY;
  if (policy->isolates)
    return CONFINED;

  bool is_bypassed = policy->mode == MODE_BYPASS && !policy->forbids_leaving;
  return leaves || is_bypassed ? UNCONFINED : CONFINED;
}

// Where no sandbox is possible, the user's own allow rules let a command run without one.
static Decision ask_to_leave(Arena *arena, const Policy *policy, const Action *action,
                             const Script *script) {
  Rules own = {.items = policy->rules.items, .count = policy->own_rule_count};
  if (action->why_unconfinable && is_allowed(&own, action, script))
    return (Decision){.verdict = ALLOW, .confinement = UNCONFINED};

  const char *remedy = action->why_unconfinable ? "--allowedTools Bash" : rule_for(arena, action);
  if (how_to_open(arena, action))
    remedy = arena_printf(arena, "%s, or %s", how_to_open(arena, action), remedy);
  Decision decision = ask_firmly(UNCONFINED, why_it_leaves(arena, action), remedy);
  decision.lacks_sandbox = action->why_unconfinable && policy->mode == MODE_SANDBOX;
  return decision;
}

Decision permit(Arena *arena, const Policy *policy, const Action *action) {
  Script script = split_if_command(arena, action);
  const Rule *rule = find_ban_in(&policy->rules, DENY, action, &script);
  if (rule)
    return deny(arena_printf(arena, "the deny rule %s covers it", rule->text),
                "removing that rule");

  const char *who = policy->mode == MODE_PLAN ? "plan mode" : "this agent";
  if (action->must_not_write && action->why_unconfinable)
    return deny(
        arena_printf(arena, "%s changes nothing, and %s", who, why_it_leaves(arena, action)), NULL);
  if (would_change_things(action))
    return deny(arena_printf(arena, "%s changes nothing", who),
                policy->mode == MODE_PLAN ? "--permission-mode sandbox" : "another agent");

  // Nothing overrules these two: no rule, no hook, and no yes.
  const char *why_leaving = why_it_leaves(arena, action);
  bool is_let_out = is_allowed(&policy->outside, action, &script);
  if (why_leaving && policy->isolates)
    return deny(arena_printf(arena, "%s, and --isolate has no way out", why_leaving),
                how_to_open(arena, action));
  if (why_leaving && policy->forbids_leaving && !is_let_out && action->category == CATEGORY_SHELL)
    return deny(
        arena_printf(arena, "%s, and sandbox.allowUnsandboxedCommands is false", why_leaving),
        "sandbox.excludedCommands");

  Confinement confinement = choose_confinement(policy, action, why_leaving || is_let_out);
  Decision decision = {.verdict = ALLOW, .confinement = confinement};
  rule = find_ban_in(&policy->rules, ASK, action, &script);
  if (rule)
    return ask_firmly(confinement, arena_printf(arena, "the ask rule %s covers it", rule->text),
                      "removing that rule");
  if (action->tool->needs_person)
    return ask_firmly(confinement, "its maker wants a person to approve each call",
                      "a yes at the terminal");

  if (policy->mode == MODE_BYPASS ||
      (policy->mode == MODE_PLAN && confinement == CONFINED_READ_ONLY))
    return decision;
  if (is_protected(action))
    return ask_firmly(confinement, "that path is protected",
                      policy->isolates ? "a yes at the terminal"
                                       : "--dangerously-skip-permissions");
  if (why_leaving && !is_let_out)
    return ask_to_leave(arena, policy, action, &script);
  if (is_allowed(&policy->rules, action, &script))
    return decision;

  decision.reason = why_mode_asks(arena, policy->mode, action, &script);
  if (decision.reason) {
    decision.verdict = ASK;
    bool lacks_trust = is_allowed(&policy->untrusted, action, &script);
    decision.remedy = lacks_trust ? "--trust-project" : rule_for(arena, action);
  }
  return decision;
}
