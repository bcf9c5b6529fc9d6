// Runs permit() on every combination of mode, flags, tool metadata, subject and matching rules.
//
// It checks properties, and is no second copy of the decision. For each property it prints how many
// combinations that applied to, how many broke it, and its name.
#include "guard/guard.h"

// ---- The combinations ----

typedef struct {
  const char *subject, *link, *target;
  Category category;
  Access access;
  bool is_obeyed, in_skill;
  bool is_secret, is_control; // Even reading a secret is protected, and changing a control file.
  bool is_reckless;           // The command would remove the repository's history.
} Subject;

// clang-format off
#define PATHS(kind) \
  {"a", "/w/a", "/w/a", kind, .access = WRITABLE}, \
  {"out", "/w/out", "/elsewhere", kind, .access = HIDDEN}, \
  {"/usr/a", "/usr/a", "/usr/a", kind, .access = READABLE}, \
  {"/kit/a", "/kit/a", "/kit/a", kind, .access = READABLE, .in_skill = true}, \
  {"own.md", "/w/own.md", "/w/own.md", kind, .access = WRITABLE, .is_obeyed = true}, \
  {"/h/a.json", "/h/a.json", "/h/a.json", kind, .is_obeyed = true, .is_control = true}, \
  {"g", "/w/g", "/w/.git/config", kind, .access = WRITABLE, .is_control = true}, \
  {"key", "/w/key", "/h/.ssh/id", kind, .is_secret = true}
// clang-format on

static const Subject subjects[] = {
    PATHS(CATEGORY_READ),
    PATHS(CATEGORY_EDIT),
    {.category = CATEGORY_SHELL, .subject = "ls"},
    {.category = CATEGORY_SHELL, .subject = "rm .git", .is_reckless = true},
    {.category = CATEGORY_SKILL, .subject = "a"},
    {.category = CATEGORY_AGENT, .subject = "a"},
    {.category = CATEGORY_EXTERNAL, .subject = ""},
};

// A set of rules has one bit for each kind of rule that matches the call. ALLOWS is a rule in the
// user's settings, GRANTS is a skill's, and LETS_OUT is one that opens the sandbox.
enum {
  DENIES = 1 << 0,
  ASKS = 1 << 1,
  ALLOWS = 1 << 2,
  PROJECT_ALLOWS = 1 << 3,
  GRANTS = 1 << 4,
  LETS_OUT = 1 << 5,
  RULE_SETS = 1 << 6,
};

// These are the switches of a combination. The last three apply to commands only.
enum {
  ISOLATES = 1 << 0,
  OTHER_FLAGS = 1 << 1, // These only choose rules or shape the sandbox.
  READ_ONLY_AGENT = 1 << 2,
  SIDE_EFFECT = 1 << 3,
  REQUIRES_APPROVAL = 1 << 4,
  NEEDS_PERSON = 1 << 5,
  UNCONFINABLE = 1 << 6,
  WANTS_OUT = 1 << 7,
  FORBIDS_LEAVING = 1 << 8,
};

typedef struct {
  const Subject *subject;
  Mode mode;
  Risk risk;
  int switches, rules;
} Case;

static Policy policies[RULE_SETS];

// Each set also holds rules that match nothing.
static void make_rules(const Subject *subject, bool names_subject) {
  const char *rule = "mcp__t";
  if (names_subject && subject->target)
    rule = arena_printf(lasting, "%s(/%s)", subject->category == CATEGORY_READ ? "Read" : "Edit",
                        subject->target);
  else if (names_subject && subject->category == CATEGORY_SHELL)
    rule = arena_printf(lasting, "Bash(%s)", subject->subject);

  for (int set = 0; set < RULE_SETS; set++) {
    Policy *each = &policies[set];
    *each = (Policy){0};
    rules_add_list(&each->rules, ALLOW, set & ALLOWS ? rule : "mcp__other");
    rules_add_list(&each->rules, ASK, set & ASKS ? rule : "mcp__other");
    rules_add_list(&each->rules, DENY, set & DENIES ? rule : "mcp__other");
    each->own_rule_count = each->rules.count;
    rules_add_list(&each->rules, ALLOW, set & GRANTS ? rule : "mcp__other");
    rules_add_list(&each->outside, ALLOW, set & LETS_OUT ? rule : "mcp__other");
    rules_add_list(&each->untrusted, ALLOW, set & PROJECT_ALLOWS ? rule : "mcp__other");
  }
}

static Decision decide(Arena *arena, Case c) {
  Policy given = policies[c.rules];
  given.mode = c.mode;
  given.isolates = c.switches & ISOLATES;
  given.forbids_leaving = c.switches & FORBIDS_LEAVING;
  given.never_ask = c.switches & OTHER_FLAGS;
  given.allow_net = c.switches & OTHER_FLAGS;
  given.trust_project = c.switches & OTHER_FLAGS;

  static Tool tool = {.name = "mcp__t", .alias = "Bash"};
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
                   .is_obeyed = c.subject->is_obeyed && tool.category == CATEGORY_EDIT,
                   .access = c.subject->access,
                   .wants_unconfined = c.switches & WANTS_OUT,
                   .must_not_write = c.mode == MODE_PLAN || c.switches & READ_ONLY_AGENT};
  return permit(arena, &given, &action);
}

// ---- The properties ----

typedef struct {
  const char *name;
  size_t applied, broken;
} Tally;

static Tally tallies[48];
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

static bool is_hidden(void) {
  return now.subject->target && now.subject->access == HIDDEN;
}

static bool changes_outside(void) {
  return is_edit() && (now.subject->access != WRITABLE || now.subject->is_obeyed);
}

static bool would_leave(void) {
  return is_hidden() || changes_outside() || now.switches & (UNCONFINABLE | WANTS_OUT);
}

static bool needs_user(Decision made) {
  return made.verdict == DENY || (made.verdict == ASK && made.is_firm);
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
  property("--isolate shows nothing that is out of sight", isolates && is_hidden(), is_denied);
  property("--isolate changes only the workspace", isolates && changes_outside(), is_denied);
  property("a ban on leaving holds in every mode",
           now.switches & FORBIDS_LEAVING && !(now.rules & LETS_OUT),
           is_denied || made.confinement != UNCONFINED);
}

static void check_ways_out(Decision made) {
  bool is_shut = now.mode != MODE_BYPASS && !(now.rules & LETS_OUT);
  bool has_no_sandbox = now.switches & UNCONFINABLE;
  property("only the user opens a way out",
           is_shut && would_leave() && !has_no_sandbox && !(is_shell() && must_not_write()),
           needs_user(made));
  property("a command that does not ask to leave stays confined",
           is_shut && is_shell() && !would_leave(), made.confinement != UNCONFINED);
  property("without a sandbox, no grant lets a command run",
           is_shut && has_no_sandbox && !(now.rules & ALLOWS), needs_user(made));
}

static void check_questions(Decision made) {
  bool is_guarded = now.mode != MODE_BYPASS && is_protected();
  property("an ask rule reaches the user", now.rules & ASKS, needs_user(made));
  property("a tool that needs a person gets one", now.switches & NEEDS_PERSON, needs_user(made));
  property("a protected path reaches the user", is_guarded, needs_user(made));
  property("a refusal has a reason", made.verdict != ALLOW, made.reason && *made.reason);
  property("a question has a remedy", made.verdict == ASK, made.remedy && *made.remedy);
  property("only a missing sandbox is blamed on one", made.lacks_sandbox,
           now.switches & UNCONFINABLE);

  bool is_free = !(now.rules & (DENIES | ASKS)) && !is_guarded && !must_not_write() &&
                 !(now.switches & (ISOLATES | NEEDS_PERSON | FORBIDS_LEAVING));
  bool is_let_out = now.rules & LETS_OUT && now.rules & ALLOWS;
  bool runs = made.verdict == ALLOW;
  property("a way out or a bypass runs the call, unless something above stops it",
           is_free && (is_let_out || now.mode == MODE_BYPASS),
           runs && made.confinement == UNCONFINED);
  property("an allow rule or a grant spares the question",
           is_free && now.rules & (ALLOWS | GRANTS) && !would_leave(), runs);
  property("without a sandbox, the user's allow rule lets a command run",
           is_free && now.rules & ALLOWS && now.switches & UNCONFINABLE,
           runs && made.confinement == UNCONFINED);
  property("the sandbox mode asks nothing about ordinary work",
           is_free && now.mode == MODE_SANDBOX && !would_leave() && !now.subject->is_reckless &&
               now.risk == (is_shell()  ? RISK_HIGH
                            : is_edit() ? RISK_MEDIUM
                                        : RISK_LOW),
           runs);
  property("the default mode lets the workspace and skills be read",
           is_free && now.mode == MODE_DEFAULT && !is_edit() &&
               !(now.switches & REQUIRES_APPROVAL) &&
               (now.subject->access == WRITABLE || now.subject->in_skill),
           runs);
}

// These hold where no rule and no bypass has the say.
static void check_modes(Decision made) {
  bool runs = made.verdict == ALLOW;
  bool by_mode = !(now.rules & (ALLOWS | GRANTS | LETS_OUT)) && now.mode != MODE_BYPASS;
  bool by_sandbox = by_mode && now.mode == MODE_SANDBOX;
  bool is_outside =
      now.subject->target && now.subject->access != WRITABLE && !now.subject->in_skill;
  property("the default mode asks if the tool says so",
           by_mode && now.mode == MODE_DEFAULT && now.switches & REQUIRES_APPROVAL, !runs);
  property("the default mode asks about a path outside the workspace",
           by_mode && now.mode == MODE_DEFAULT && is_outside, !runs);
  property("a risky tool runs unasked only if it is confined", by_sandbox && now.risk == RISK_HIGH,
           !runs || (is_shell() && made.confinement != UNCONFINED));
  property("the history is not removed unasked",
           by_sandbox && now.risk == RISK_HIGH && now.subject->is_reckless, !runs);
}

// `by_rules` has the decision for each set of rules, with all else the same.
static void check_rules(const Decision *by_rules) {
  Decision made = by_rules[now.rules];
  Decision without_project = by_rules[now.rules & ~PROJECT_ALLOWS];
  property("nothing untrusted widens", now.rules & PROJECT_ALLOWS,
           are_alike(made, without_project));
  property("trust is advised only if it would allow the call",
           made.remedy && equals(made.remedy, "--trust-project"),
           now.rules & PROJECT_ALLOWS && by_rules[now.rules | ALLOWS].verdict == ALLOW);
  property("a ban never widens", now.rules & (DENIES | ASKS),
           made.verdict <= by_rules[now.rules & ~(DENIES | ASKS)].verdict);
  property("an allow rule never narrows", now.rules & ALLOWS,
           made.verdict >= by_rules[now.rules & ~ALLOWS].verdict);
}

static void check_each_set_of_rules(void) {
  // The run without the other flags comes just before the one with them.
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
    check_ways_out(made);
    check_questions(made);
    check_modes(made);
    check_rules(by_rules);
  }
  arena_free(&arena);
}

static void check_subject(void) {
  int switch_count = is_shell() ? FORBIDS_LEAVING * 2 : UNCONFINABLE;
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
