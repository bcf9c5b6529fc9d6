// `mote --doctor` and /doctor: a list of all that mote found, and what became of each thing.
//
// An ordinary run is silent about what is fine, and about what makes no difference. This is where
// a user can see both. It needs no key, and asks no model.
#include "setup.h"

typedef struct {
  bool is_wanted;
} Doctor;

typedef struct {
  Buf *text;
  size_t broken;
} Report;

static void add(Report *report, Finding finding) {
  static const char *const standings[] = {"ok", "left out", "BROKEN"};
  buf_printf(report->text, "%-9s %-13s ", standings[finding.standing], finding.kind);

  // An error about a file already names it.
  if (!finding.note)
    buf_puts(report->text, finding.name);
  else if (finding.name[0] == '/' && strstr(finding.note, finding.name))
    buf_puts(report->text, finding.note);
  else
    buf_printf(report->text, "%s: %s", finding.name, finding.note);
  if (finding.bytes)
    buf_printf(report->text, " (%zu bytes a request)", finding.bytes);
  buf_putc(report->text, '\n');

  if (finding.standing == BROKEN)
    report->broken++;
}

// Having no key is not broken, but variables that are set wrongly are.
static void add_endpoint(Report *report, const Agent *agent) {
  const Config *config = agent->config;
  const Endpoint *endpoint = &agent->chat.endpoint;
  Finding finding = {.kind = "endpoint", .name = "none", .note = config->no_endpoint};
  if (config->no_endpoint) {
    finding.standing = endpoint->provider ? BROKEN : LEFT_OUT;
    add(report, finding);
    return;
  }

  const Url *url = &endpoint->url;
  finding.name = arena_printf(config->arena, "%s://%s%s%s", url->tls ? "https" : "http",
                              url->authority, url->path, endpoint->protocol->path);
  finding.note = arena_printf(config->arena, "the model is %s, with %s", endpoint->model,
                              endpoint->key ? endpoint->key_variable : "no key");
  add(report, finding);
}

static const char *describe_sandbox(Arena *arena, Sandbox *sandbox, Mode mode) {
  if (!sandbox->keeper.has_namespaces)
    return sandbox_gaps(sandbox);
  return arena_printf(arena, "%s Git's hooks are protected, and signals are %s.",
                      sandbox_promise(sandbox, mode),
                      sandbox->keeper.abi >= 6 ? "confined" : "not confined");
}

static void add_sandbox(Report *report, Agent *agent) {
  Arena *arena = agent->arena;
  Sandbox *sandbox = &agent->executor.sandbox;
  Mode mode = agent->policy->mode;
  Confinement confinement = mode == MODE_PLAN ? CONFINED_READ_ONLY : CONFINED;
  const char *why_not = sandbox_why_unconfinable(sandbox, confinement);
  if (!why_not && !keeper_start(&sandbox->keeper, NULL))
    why_not = "the kernel refuses to confine a process";

  Finding finding = {.kind = "sandbox", .name = "none", .standing = LEFT_OUT, .note = why_not};
  if (!why_not)
    finding = (Finding){.kind = "sandbox",
                        .name = arena_printf(arena, "Landlock ABI %d", sandbox->keeper.abi),
                        .note = describe_sandbox(arena, sandbox, mode)};
  add(report, finding);
  add(report, (Finding){.kind = "mode", .name = mode_name(agent->policy)});
}

static bool names_a_tool(const Agent *agent, const char *name) {
  EACH (const Tool, tool, &agent->executor.registry)
    if (tool_goes_by(tool, name))
      return true;
  return false;
}

static void add_settings(Report *report, const Agent *agent) {
  EACH (const SettingsFile, file, &agent->settings) {
    add(report, (Finding){.kind = "settings",
                          .name = file->path,
                          .standing = file->problem ? BROKEN : LOADED,
                          .note = file->problem});
  }

  // One written rule is kept as several, which stand together.
  static const char *const kinds[] = {"allow", "ask", "deny", "allow"};
  const Policy *policy = agent->policy;
  for (size_t i = 0; i < agent->own_rules; i++) {
    const Rule *rule = &policy->rules[i];
    if (i > 0 && rule[-1].verdict == rule->verdict && equals(rule[-1].text, rule->text))
      continue;
    Finding finding = {.kind = kinds[rule->verdict], .name = rule->text};
    if (rule->verdict == UNTRUSTED) {
      finding.standing = LEFT_OUT;
      finding.note = NEEDS_TRUST;
    } else if (!names_a_tool(agent, rule->tool)) {
      finding.standing = LEFT_OUT;
      finding.note = "mote has no such tool here";
    }
    add(report, finding);
  }
}

static Finding describe_skill(Arena *arena, const Skill *skill, bool is_ranked) {
  Finding finding = {.kind = "skill", .name = skill->name, .note = skill->file};
  if (skill->shadowed_by) {
    finding.standing = LEFT_OUT;
    finding.note = arena_printf(arena, "%s is shadowed by %s", skill->file, skill->shadowed_by);
  }

  if (skill->for_model && !is_ranked)
    finding.bytes = strlen(skill->name) + skill->description->len + strlen("- : \n");
  return finding;
}

static void add_skills(Report *report, const Agent *agent) {
  const Skills *skills = &agent->skills;
  EACH (const Skill, skill, skills) {
    add(report, describe_skill(agent->arena, skill, skills->is_ranked));
    if (*skill->ignored_fields)
      add(report, (Finding){.kind = "skill",
                            .name = skill->name,
                            .standing = LEFT_OUT,
                            .note = arena_printf(agent->arena, "ignored fields: %s",
                                                 skill->ignored_fields)});
  }
  EACH_TEXT (stray, &skills->strays)
    add(report,
        (Finding){
            .kind = "skill", .name = stray, .standing = LEFT_OUT, .note = "it holds no SKILL.md"});
  EACH_TEXT (failure, &skills->failures)
    add(report, (Finding){.kind = "skill", .name = failure, .standing = BROKEN});
}

// Returns how many things are broken.
static size_t print_report(Agent *agent) {
  Report report = {.text = arena_buf(agent->arena)};
  const Hooks *hooks = extension_state(agent->extensions, &hooks_extension);
  hooks_check_matchers(agent, &hooks->list);
  add_endpoint(&report, agent);
  add_sandbox(&report, agent);
  add_settings(&report, agent);
  add_skills(&report, agent);
  EACH_IN (const Finding, finding, agent->findings, agent->finding_count)
    add(&report, *finding);

  mask_keys(report.text, agent->keys);
  print_safely(STDOUT_FILENO, "%s", report.text->data);
  return report.broken;
}

// Servers are started, because only they can say which tools they have. No hook is run.
static int run(void *self, Agent *agent, Error *err) {
  if (!((const Doctor *)self)->is_wanted)
    return PASS;

  agent->settings.tolerates_damage = true;
  if (!agent_start(agent, err))
    return report_failure(agent->config, err);
  return print_report(agent) ? 1 : 0;
}

static bool run_command(Agent *agent, const char *args, Error *err) {
  (void)args;
  (void)err;
  print_report(agent);
  return true;
}

static const Flag flags[] = {
    {.name = "--doctor",
     .operand = "",
     .help = "list all that is set up, and what is wrong with it",
     .type = FLAG_SWITCH,
     .offset = offsetof(Doctor, is_wanted)},
    {0},
};

static const SlashCommand commands[] = {
    {.name = "doctor", .operand = "", .help = "list all that is set up", .run = run_command},
    {0},
};

const Extension doctor_extension = {
    .size = sizeof(Doctor),
    .flags = flags,
    .commands = commands,
    .run = run,
};
