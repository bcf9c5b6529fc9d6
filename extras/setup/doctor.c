// `mote --doctor` and /doctor: a list of all that mote found, and what became of each thing.
//
// An ordinary run is silent about what is fine, and about what makes no difference. This is where
// a user can see both. It needs no key, and asks no model.
#include "setup.h"

static bool is_broken;

static void add(Finding finding) {
  static const char *const standings[] = {"ok", "left out", "BROKEN", "note", "not tried"};

  // An error about a file already names it.
  const char *text = finding.name;
  if (finding.note && *text == '/' && strstr(finding.note, text))
    text = finding.note;
  else if (finding.note)
    text = arena_printf(lasting, "%s: %s", text, finding.note);
  if (finding.bytes)
    text = arena_printf(lasting, "%s (%zu bytes a request)", text, finding.bytes);
  print_safely(STDOUT_FILENO, "%-9s %-13s %s\n", standings[finding.standing], finding.kind, text);

  is_broken |= finding.standing == BROKEN;
}

// Having no key is not broken, but variables that are set wrongly are.
static void add_endpoint(void) {
  if (endpoint.problem) {
    add((Finding){.kind = "endpoint",
                  .name = "none",
                  .standing = endpoint.provider ? BROKEN : LEFT_OUT,
                  .note = endpoint.problem});
    return;
  }

  const Url *url = &endpoint.url;
  add((Finding){.kind = "endpoint",
                .name = arena_printf(lasting, "%s://%s%s%s", url->tls ? "https" : "http",
                                     url->authority, url->path, endpoint.protocol->path),
                .standing = NOT_TRIED,
                .note = arena_printf(lasting, "the model is %s, with %s", endpoint.model,
                                     endpoint.key ? endpoint.key_variable : "no key")});
}

static void add_sandbox(void) {
  Confinement confinement = policy.mode == MODE_PLAN ? CONFINED_READ_ONLY : CONFINED;
  sandbox_prepare(confinement);
  const char *why_not = sandbox_why_unconfinable(confinement);
  if (!why_not && !keeper_start())
    why_not = "the kernel refuses to confine a process";
  if (policy.mode == MODE_BYPASS || (policy.mode == MODE_DEFAULT && !policy.isolates))
    why_not = "in this mode, commands run outside it";

  const char *promise =
      arena_printf(lasting, "%s Git's hooks are protected, and signals are %s.", sandbox_promise(),
                   landlock_abi() >= 6 ? "confined" : "not confined");
  if (why_not)
    add((Finding){.kind = "sandbox", .name = "none", .standing = LEFT_OUT, .note = why_not});
  else
    add((Finding){.kind = "sandbox",
                  .name = arena_printf(lasting, "Landlock ABI %d", landlock_abi()),
                  .note = keeper.has_namespaces ? promise : sandbox_gaps()});
  add((Finding){.kind = "mode", .name = shown_mode_name()});
}

// One written rule is kept as several, which stand together.
static void add_rules(const Rule *rules, size_t count, const char *why_left_out) {
  static const char *const kinds[] = {[DENY] = "deny", [ASK] = "ask", [ALLOW] = "allow"};
  EACH_IN (const Rule, rule, rules, count) {
    if (rule > rules && rule[-1].verdict == rule->verdict && equals(rule[-1].text, rule->text))
      continue;
    const char *why =
        or_else(why_left_out, registry_has(rule->tool) ? NULL : "mote has no such tool here");
    add((Finding){.kind = kinds[rule->verdict],
                  .name = rule->text,
                  .standing = why ? LEFT_OUT : LOADED,
                  .note = why});
  }
}

static void add_settings(void) {
  EACH (const SettingsFile, file, &settings) {
    add((Finding){.kind = "settings",
                  .name = file->path,
                  .standing = file->problem ? BROKEN : LOADED,
                  .note = file->problem});
  }

  add_rules(policy.rules.items, policy.own_rule_count, NULL);
  add_rules(policy.untrusted.items, policy.untrusted.count, why_untrusted());
}

static void add_skill(const Skill *skill) {
  Finding finding = {.kind = "skill", .name = skill->name, .note = skill->file};
  bool lacks_description = skill->for_model && !skill->has_description;
  if (skill->shadowed_by) {
    finding.standing = LEFT_OUT;
    finding.note = arena_printf(lasting, "%s is shadowed by %s", skill->file, skill->shadowed_by);
  } else if (lacks_description || !skill->body_len) {
    finding.standing = NOTED;
    finding.note =
        arena_printf(lasting, "%s has no %s", skill->file,
                     lacks_description ? "description, and the model chooses by that" : "body");
  }

  if (skill->for_model && !skills.is_ranked)
    finding.bytes = strlen(skill->name) + skill->description->len + strlen("- : \n");
  add(finding);
}

static void add_skills(void) {
  EACH (const Skill, skill, &skills) {
    add_skill(skill);
    List cautions = skill_cautions(skill);
    if (*skill->ignored_fields)
      list_add(lasting, &cautions,
               arena_printf(lasting, "ignored fields: %s", skill->ignored_fields));
    EACH_TEXT (caution, &cautions)
      add((Finding){.kind = "skill", .name = skill->name, .standing = NOTED, .note = caution});
  }
  EACH_TEXT (stray, &skills.strays)
    add((Finding){
        .kind = "skill", .name = stray, .standing = LEFT_OUT, .note = "it holds no SKILL.md"});
  EACH_TEXT (failure, &skills.failures)
    add((Finding){.kind = "skill", .name = failure, .standing = BROKEN});
}

static void print_report(void) {
  hooks_check_matchers();
  add_endpoint();
  add_sandbox();
  add_settings();
  add_skills();
  EACH (const Finding, finding, &findings)
    add(*finding);
}

// Servers are started, because only they can say which tools they have. No hook is run.
static int run(void) {
  settings.tolerates_damage = true;
  if (!agent_start())
    return report_failure();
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
