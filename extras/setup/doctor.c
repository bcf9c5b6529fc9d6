// `mote --doctor` and /doctor: a list of all that mote found, and what became of each thing.
//
// An ordinary run is silent about what is fine, and about what makes no difference. This is where
// a user can see both. It needs no key, and asks no model.
#include "setup.h"

static bool is_broken;

static void add(Standing standing, const char *kind, const char *name, const char *note) {
  static const char *const standings[] = {"ok", "left out", "BROKEN", "note", "not tried"};
  print_safely(STDOUT_FILENO, "%-9s %-13s %s\n", standings[standing], kind,
               name_with_note(name, note));
  is_broken |= standing == BROKEN;
}

static const char *with_size(const char *text, size_t bytes) {
  return bytes ? arena_printf(lasting, "%s (%zu bytes a request)", text, bytes) : text;
}

// Having no key is not broken, but variables that are set wrongly are.
static void add_endpoint(void) {
  if (endpoint.problem) {
    add(endpoint.provider ? BROKEN : LEFT_OUT, "endpoint", "none", endpoint.problem);
    return;
  }

  const Url *url = &endpoint.url;
  add(NOT_TRIED, "endpoint",
      arena_printf(lasting, "%s://%s%s%s", url->tls ? "https" : "http", url->authority, url->path,
                   endpoint.protocol->path),
      arena_printf(lasting, "the model is %s, with %s", endpoint.model,
                   endpoint.key ? endpoint.key_variable : "no key"));
}

static void add_sandbox(void) {
  sandbox_prepare();
  const char *why_not = or_else(why_outside(), sandbox_why_unconfinable());
  if (why_not)
    add(LEFT_OUT, "sandbox", "none", why_not);
  else
    add(LOADED, "sandbox", arena_printf(lasting, "Landlock ABI %d", landlock_abi()),
        or_else(sandbox_gaps(), sandbox_promise()));
}

// One written rule is kept as several, which stand together.
static void add_rules(const Rule *rules, size_t count, const char *why_left_out) {
  static const char *const kinds[] = {[DENY] = "deny", [ASK] = "ask", [ALLOW] = "allow"};
  EACH_IN (const Rule, rule, rules, count) {
    if (rule > rules && rule[-1].verdict == rule->verdict && equals(rule[-1].text, rule->text))
      continue;
    const char *why =
        or_else(why_left_out, registry_has(rule->tool) ? NULL : "mote has no such tool here");
    add(why ? LEFT_OUT : LOADED, kinds[rule->verdict], rule->text, why);
  }
}

static void add_skill(const Skill *skill) {
  const char *name = skill->name;
  bool is_listed = skill->for_model && !skills.is_ranked;
  size_t bytes = is_listed ? strlen(name) + skill->description->len + strlen("- : \n") : 0;
  const char *file = with_size(skill->file, bytes);

  if (skill->shadowed_by)
    add(LEFT_OUT, "skill", name,
        arena_printf(lasting, "%s is shadowed by %s", file, skill->shadowed_by));
  else if (skill->for_model && !skill->has_description)
    add(NOTED, "skill", name,
        arena_printf(lasting, "%s has no description, and the model chooses by that", file));
  else if (!skill->body_len)
    add(NOTED, "skill", name, arena_printf(lasting, "%s has no body", file));
  else
    add(LOADED, "skill", name, file);

  List cautions = skill_cautions(skill);
  EACH_TEXT (caution, &cautions)
    add(NOTED, "skill", name, caution);
  if (*skill->ignored_fields)
    add(NOTED, "skill", name, name_with_note("ignored fields", skill->ignored_fields));
}

static void print_report(void) {
  add_endpoint();
  add_sandbox();
  add(LOADED, "mode", policy.mode == MODE_SANDBOX ? "sandbox" : mode_name(), NULL);
  add_rules(policy.rules.items, policy.own_rule_count, NULL);
  add_rules(policy.untrusted.items, policy.untrusted.count, why_untrusted());

  EACH (const Skill, skill, &skills)
    add_skill(skill);
  EACH_TEXT (stray, &skills.strays)
    add(LEFT_OUT, "skill", stray, "it holds no SKILL.md");
  EACH_TEXT (failure, &skills.failures)
    add(BROKEN, "skill", failure, NULL);

  EACH (const Finding, each, &findings)
    add(each->standing, each->kind, with_size(name_with_note(each->name, each->note), each->bytes),
        NULL);
}

// Servers are started, because only they can say which tools they have. No hook is run.
static int run(void) {
  settings.tolerates_damage = true;
  if (!agent_configure() || !agent_start())
    return report_failure();
  hooks_load();
  print_report();
  return is_broken;
}

static bool run_command(const char *args) {
  (void)args;
  print_report();
  return true;
}

// clang-format off
static const Flag flags[] = {
  {FOR_SEEING, "--doctor", "", "list all that is set up, and what is wrong with it", .run = run},
  {0},
};
// clang-format on

static const SlashCommand commands[] = {
    {.name = "doctor", .operand = "", .help = "list all that is set up", .run = run_command},
    {0},
};

const Extension doctor_extension = {
    .flags = flags,
    .commands = commands,
};
