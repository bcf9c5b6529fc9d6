// Start-up: prepare the process, read the command line, and hand the run to a front end.
//
// A few flags only list something, and are answered here.
#include "cli.h"

// ---- Listings ----

static const char *yes_or_no(bool value) {
  return value ? "yes" : "no";
}

static void list_tools(Arena *arena) {
  static const char row[] = "%-6s %-8s %-9s %-7s %-12s %-18s %-11s %s\n";
  static const char *const categories[] = {"read", "edit", "shell", "skill", "agent", "external"};
  printf(row, "name", "version", "category", "risk", "side_effect", "requires_approval",
         "idempotent", "timeout");

  Registry registry = registry_open(arena);
  EACH (const Tool, tool, &registry) {
    const char *timeout = arena_printf(arena, "%d s", tool->timeout_ms / 1000);
    printf(row, tool->name, tool->version, categories[tool->category], risk_name(tool->risk),
           yes_or_no(tool->side_effect), yes_or_no(tool->requires_approval),
           yes_or_no(tool->idempotent), tool->timeout_ms ? timeout : "none");
  }
}

static void describe_skill(const Skill *skill, Buf *out) {
  buf_printf(out, "%s\n  file: %s\n", skill->name, skill->file);
  if (skill->shadowed_by) {
    buf_printf(out, "  shadowed by: %s\n", skill->shadowed_by);
    return;
  }

  buf_printf(out, "  description: %s\n", skill->description->data);
  if (!skill->for_model || !skill->for_user)
    buf_printf(out, "  not offered to: the %s\n", skill->for_model ? "user" : "model");
  if (skill->forks)
    buf_puts(out, "  context: fork\n");
  if (*skill->allowed_tools)
    buf_printf(out, "  allowed-tools: %s%s\n", skill->allowed_tools,
               skill->origin.is_trusted ? "" : " (only with --trust-project)");
  if (*skill->ignored_fields)
    buf_printf(out, "  ignored fields: %s\n", skill->ignored_fields);

  if (skill->for_model && !skill->has_description)
    warning("%s has no description, and the model chooses by it; add one", skill->file);
}

static int list_skills(Agent *agent, Error *err) {
  if (!agent_configure(agent, err))
    return report_failure(agent->config, err);

  const Skills *skills = &agent->skills;
  Buf *out = arena_buf(agent->arena);
  EACH (const Skill, skill, skills)
    describe_skill(skill, out);
  EACH_TEXT (stray, &skills->strays)
    warning("%s is not a skill: it holds no SKILL.md", stray);
  if (!skills->count)
    buf_puts(out, "No skills. Put one in .claude/skills/NAME/SKILL.md.\n");

  make_printable(out);
  fputs(out->data, stdout);
  return skills->failures.count ? 1 : 0;
}

// ---- Start-up ----

static void note_signal(int number) {
  caught_signal = number;
}

// A signal only sets a flag. Every wait ends when it is set, so mote can stop its children first.
static void catch_signals(void) {
  static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGALRM, SIGUSR1, SIGUSR2};
  bool is_under_nohup = signal(SIGHUP, SIG_IGN) == SIG_IGN;
  struct sigaction action = {.sa_handler = note_signal};
  for (size_t i = 0; i < COUNT(endings); i++)
    if (endings[i] != SIGHUP || !is_under_nohup)
      sigaction(endings[i], &action, NULL);

  // A write that fails is reported where it happens.
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  signal(SIGCHLD, SIG_DFL);
}

// If one of these were closed, a socket or a file would take its place, and get what is printed.
static void open_standard_streams(void) {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
    if (fcntl(fd, F_GETFD) < 0)
      open("/dev/null", O_RDONLY);
}

// Print mode comes last among the extensions, and takes any run that no other wants.
static int run_front_end(Agent *agent, Error *err) {
  int status = PASS;
  EACH_EXTENSION (each, agent->extensions)
    if (status == PASS && each->does->run)
      status = each->does->run(each->self, agent, err);
  return status;
}

static int run(Config *config, Error *err) {
  if (config->help) {
    config_print_help(config);
    return 0;
  }
  if (config->version) {
    puts("mote " MOTE_VERSION);
    return 0;
  }
  if (config->list_tools) {
    list_tools(config->arena);
    return 0;
  }

  Agent *agent = agent_new(config);
  int status = config->list_skills ? list_skills(agent, err) : run_front_end(agent, err);
  agent_close(agent);
  return status;
}

int main(int argc, char **argv) {
  open_standard_streams();
  catch_signals();

  // What lasts as long as the run is left for the system to free, which is much faster.
  static Arena arena;
  Config config;
  Error err = {0};
  char **args = argc > 0 ? argv + 1 : argv;
  bool ok = config_load(&config, &arena, &print_extension, args, &err);
  int status = ok ? run(&config, &err) : report_failure(&config, &err);

  buf_free(&err.message);
  if (fflush(stdout) != 0 && status == 0)
    return 1;
  return status;
}
