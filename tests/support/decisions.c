// Runs permit() on every combination of mode, flags, tool metadata, subject and matching rules.
//
// It checks properties, and is no second copy of the decision. For each property it prints how many
// combinations that applied to, how many broke it, and its name.
#include "guard/guard.h"

// ---- The combinations ----

typedef struct {
  Category category;
  const char *subject, *link, *target;
  bool is_inside, is_users, in_skill, is_hidden;
  bool is_secret, is_control; // Even reading a secret is protected, and changing a control file.
  bool is_reckless;           // The command would remove the repository's history.
} Subject;

#define PATHS(kind)                                                                                \
  {kind, "a", "/w/a", "/w/a", .is_inside = true},                                                  \
      {kind, "out", "/w/out", "/elsewhere", .is_hidden = true},                                    \
      {kind, "/usr/a", "/usr/a", "/usr/a", .is_inside = false},                                    \
      {kind, "/w2/a", "/w2/a", "/w2/a", .is_hidden = true},                                        \
      {kind, "/kit/a", "/kit/a", "/kit/a", .in_skill = true},                                      \
      {kind, "own.md", "/w/own.md", "/w/own.md", .is_inside = true, .is_users = true},             \
      {kind, "/h/a.json", "/h/a.json", "/h/a.json", .is_users = true, .is_control = true},         \
      {kind, "g", "/w/g", "/w/.git/config", .is_inside = true, .is_control = true}, {              \
    kind, "key", "/w/key", "/h/.ssh/id", .is_hidden = true, .is_secret = true                      \
  }

static const Subject subjects[] = {
    PATHS(CATEGORY_READ),
    PATHS(CATEGORY_EDIT),
    {CATEGORY_SHELL, "ls", .is_inside = true},
    {CATEGORY_SHELL, "rm .git", .is_reckless = true},
    {CATEGORY_SKILL, "a", .is_inside = false},
    {CATEGORY_AGENT, "a", .is_inside = false},
    {CATEGORY_EXTERNAL, "", .is_inside = false},
};

// A set of rules has one bit for each kind of rule that matches the call.
enum { DENIES = 1, ASKS = 2, ALLOWS = 4, PROJECT_ALLOWS = 8, RULE_SETS = 16 };

// These are the switches of a combination. The last two apply to commands only.
enum {
  ISOLATES = 1 << 0,
  NEVER_ASKS = 1 << 1,
  ALLOWS_NET = 1 << 2,
  TRUSTS = 1 << 3,
  READ_ONLY_AGENT = 1 << 4,
  SIDE_EFFECT = 1 << 5,
  REQUIRES_APPROVAL = 1 << 6,
  NEEDS_PERSON = 1 << 7,
  UNCONFINABLE = 1 << 8,
  WANTS_OUT = 1 << 9,
};

typedef struct {
  const Subject *subject;
  Mode mode;
  Risk risk;
  int switches, rules;
} Case;

static Rules trusted[RULE_SETS], untrusted[RULE_SETS];

// Each set also holds rules that match nothing.
static void make_rules(const Subject *subject, bool names_subject) {
  const char *rule = "mcp__t";
  if (names_subject && subject->target)
    rule = arena_printf(lasting, "%s(/%s)", subject->category == CATEGORY_READ ? "Read" : "Edit",
                        subject->target);
  else if (names_subject && *subject->subject)
    rule = arena_printf(lasting, "mcp__t(%s)", subject->subject);

  for (int set = 0; set < RULE_SETS; set++) {
    trusted[set] = (Rules){0};
    untrusted[set] = (Rules){0};
    rules_add_list(&trusted[set], ALLOW, set & ALLOWS ? rule : "mcp__other");
    rules_add_list(&trusted[set], ASK, set & ASKS ? rule : "mcp__other");
    rules_add_list(&trusted[set], DENY, set & DENIES ? rule : "mcp__other");
    rules_add_list(&untrusted[set], ALLOW, set & PROJECT_ALLOWS ? rule : "mcp__other");
  }
}

static Decision decide(Arena *arena, Case c) {
  Policy given = {.mode = c.mode,
                  .isolates = c.switches & ISOLATES,
                  .never_ask = c.switches & NEVER_ASKS,
                  .allow_net = c.switches & ALLOWS_NET,
                  .trust_project = c.switches & TRUSTS,
                  .rules = trusted[c.rules],
                  .untrusted = untrusted[c.rules]};

  static Tool tool = {.name = "mcp__t"};
  tool.category = c.subject->category;
  tool.risk = c.risk;
  tool.side_effect = c.switches & SIDE_EFFECT;
  tool.requires_approval = c.switches & REQUIRES_APPROVAL;
  tool.needs_person = c.switches & NEEDS_PERSON;

  Action action = {.category = tool.category,
                   .tool = &tool,
                   .subject = c.subject->subject,
                   .link = c.subject->link,
                   .target = c.subject->target,
                   .why_unconfinable = c.switches & UNCONFINABLE ? "no Landlock" : NULL,
                   .in_skill_folder = c.subject->in_skill,
                   .is_user_file = c.subject->is_users,
                   .is_in_sight = !c.subject->is_hidden,
                   .wants_unconfined = c.switches & WANTS_OUT,
                   .must_not_write = c.mode == MODE_PLAN || c.switches & READ_ONLY_AGENT};
  return permit(arena, &given, &action);
}

// ---- The properties ----

typedef struct {
  const char *name;
  size_t applied, broken;
} Tally;

static Tally tallies[32];
static size_t next_tally; // The properties are checked in the same order for every combination.
static Case now;

static void property(const char *name, bool premise, bool holds) {
  Tally *tally = &tallies[next_tally++];
  tally->name = name;
  tally->applied += premise;
  if (!premise || holds)
    return;

  if (!tally->broken)
    fprintf(stderr, "%s: category %d, \"%s\", mode %d, risk %d, switches %#x, rules %#x\n", name,
            now.subject->category, now.subject->subject, now.mode, now.risk, now.switches,
            now.rules);
  tally->broken++;
}

static bool are_alike(Decision a, Decision b) {
  return a.verdict == b.verdict && a.confinement == b.confinement && a.is_firm == b.is_firm;
}

static bool is_shell(void) {
  return now.subject->category == CATEGORY_SHELL;
}

static bool is_edit(void) {
  return now.subject->category == CATEGORY_EDIT;
}

static bool must_not_write(void) {
  return now.mode == MODE_PLAN || now.switches & READ_ONLY_AGENT;
}

static bool is_protected(void) {
  return now.subject->is_secret || (is_edit() && now.subject->is_control);
}

// Neither a hook nor the user's yes can undo these.
static void check_what_is_final(Decision made) {
  bool is_denied = made.verdict == DENY;
  property("a deny wins", now.rules & DENIES, is_denied);
  property("plan never writes", must_not_write() && now.switches & SIDE_EFFECT,
           is_denied || (is_shell() && made.confinement == CONFINED_READ_ONLY));
  property("plan runs no command that it can't confine",
           must_not_write() && now.switches & UNCONFINABLE, is_denied);

  bool isolates = now.switches & ISOLATES;
  property("--isolate never runs unconfined", isolates && is_shell(),
           is_denied || made.confinement != UNCONFINED);
  property("--isolate refuses a command that would leave",
           isolates && now.switches & (UNCONFINABLE | WANTS_OUT), is_denied);
  property("--isolate shows nothing that is out of sight", isolates && now.subject->is_hidden,
           is_denied);
  property("--isolate changes only the workspace",
           isolates && is_edit() && (!now.subject->is_inside || now.subject->is_users), is_denied);
}

static void check_questions(Decision made) {
  bool needs_user = made.verdict == DENY || (made.verdict == ASK && made.is_firm);
  bool is_guarded = now.mode != MODE_BYPASS && is_protected();
  property("an ask rule reaches the user", now.rules & ASKS, needs_user);
  property("a tool that needs a person gets one", now.switches & NEEDS_PERSON, needs_user);
  property("a protected path reaches the user", is_guarded, needs_user);
  property("a refusal has a reason", made.verdict != ALLOW, made.reason && *made.reason);
  property("a question has a remedy", made.verdict == ASK, made.remedy && *made.remedy);
  property("only a missing sandbox is blamed on one", made.lacks_sandbox,
           now.switches & UNCONFINABLE);

  bool is_free = !(now.rules & (DENIES | ASKS)) && !is_guarded && !must_not_write() &&
                 !(now.switches & (ISOLATES | NEEDS_PERSON));
  property("an allow rule or a bypass runs the call, unless something above stops it",
           is_free && (now.rules & ALLOWS || now.mode == MODE_BYPASS),
           made.verdict == ALLOW && made.confinement == UNCONFINED);
  property("the sandbox mode asks nothing about ordinary work",
           is_free && now.mode == MODE_SANDBOX && now.subject->is_inside &&
               !now.subject->is_users && now.risk == (is_shell() ? RISK_HIGH : RISK_MEDIUM) &&
               !(now.switches & (UNCONFINABLE | WANTS_OUT)),
           made.verdict == ALLOW);
}

// These hold where no rule and no bypass has the say.
static void check_modes(Decision made) {
  bool runs = made.verdict == ALLOW;
  bool by_mode = !(now.rules & ALLOWS) && now.mode != MODE_BYPASS;
  bool by_sandbox = by_mode && now.mode == MODE_SANDBOX;
  bool leaves = !now.subject->is_inside || now.subject->is_users;
  property("the default mode asks if the tool says so",
           by_mode && now.mode == MODE_DEFAULT && now.switches & REQUIRES_APPROVAL, !runs);
  property("an edit outside the workspace is not made unasked",
           by_mode && is_edit() && leaves && (now.mode == MODE_DEFAULT || now.risk != RISK_LOW),
           !runs);
  property("a risky tool runs unasked only if it is confined", by_sandbox && now.risk == RISK_HIGH,
           !runs || (is_shell() && made.confinement != UNCONFINED));
  property("a command that can't or won't be confined does not run unasked",
           by_sandbox && now.risk == RISK_HIGH && now.switches & (UNCONFINABLE | WANTS_OUT), !runs);
  property("the history is not removed unasked",
           by_sandbox && now.risk == RISK_HIGH && now.subject->is_reckless, !runs);
}

// `by_rules` has the decision for each set of rules, with all else the same.
static void check_rules(const Decision *by_rules) {
  Decision made = by_rules[now.rules];
  Decision without_project = by_rules[now.rules & ~PROJECT_ALLOWS];
  property("nothing untrusted widens", now.rules & PROJECT_ALLOWS,
           are_alike(made, without_project));
  property("trust is advised only if it would allow the call", made.lacks_trust,
           now.rules & PROJECT_ALLOWS && by_rules[now.rules | ALLOWS].verdict == ALLOW);
  property("a ban never widens", now.rules & (DENIES | ASKS),
           made.verdict <= by_rules[now.rules & ~(DENIES | ASKS)].verdict);
  property("an allow rule never narrows", now.rules & ALLOWS,
           made.verdict >= by_rules[now.rules & ~ALLOWS].verdict);
}

static void check_each_set_of_rules(void) {
  // The other flags only choose rules or shape the sandbox. The run without them comes just before.
  enum { OTHER_FLAGS = NEVER_ASKS | ALLOWS_NET | TRUSTS };
  static Decision without_flags[2][RULE_SETS];
  Decision *plain = without_flags[now.switches & ISOLATES];

  Arena arena = {0};
  Decision by_rules[RULE_SETS];
  for (now.rules = 0; now.rules < RULE_SETS; now.rules++)
    by_rules[now.rules] = decide(&arena, now);
  if (!(now.switches & OTHER_FLAGS))
    memcpy(plain, by_rules, sizeof by_rules);

  for (now.rules = 0; now.rules < RULE_SETS; now.rules++) {
    Decision made = by_rules[now.rules];
    next_tally = 0;
    property("zero is the safe decision", true, (Decision){0}.verdict == DENY);
    property("no other flag sways a decision", now.switches & OTHER_FLAGS,
             are_alike(made, plain[now.rules]));
    check_what_is_final(made);
    check_questions(made);
    check_modes(made);
    check_rules(by_rules);
  }
  arena_free(&arena);
}

static void check_subject(void) {
  int switch_count = is_shell() ? WANTS_OUT * 2 : UNCONFINABLE;
  for (now.mode = MODE_PLAN; now.mode <= MODE_BYPASS; now.mode++)
    for (now.risk = RISK_LOW; now.risk <= RISK_HIGH; now.risk++)
      for (now.switches = 0; now.switches < switch_count; now.switches++)
        check_each_set_of_rules();
}

// With an argument, the rules name the call's subject. Without one, they name the whole tool.
int main(int argc, char **argv) {
  (void)argv;
  places.cwd = "/w";
  places.root = "/w";
  places.home = "/h";
  list_add(lasting, &places.workspace, "/w");
  list_add(lasting, &places.credentials, "/h/.ssh");

  for (size_t i = 0; i < COUNT(subjects); i++) {
    now.subject = &subjects[i];
    make_rules(now.subject, argc > 1);
    check_subject();
  }
  for (size_t i = 0; i < next_tally; i++)
    printf("%zu %zu %s\n", tallies[i].applied, tallies[i].broken, tallies[i].name);
  return 0;
}
