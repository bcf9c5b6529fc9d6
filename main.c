// The front ends. `mote -p` runs one job and prints its answer; plain `mote` is a prompt at a
// terminal. Both hand the agent a Frontend, through which it shows progress and asks the user.
#include "mote.h"

#include <termios.h>

#define MAX_STDIN (10 * MB)
enum { PATIENCE_MS = 3000 };

static void report(const Config *config, Error *err) {
  mask(&err->message, &config->keys);
  warning("%s", buf_str(&err->message));
}

// Reports the failure, and returns the exit status for it.
static int exit_status(const Config *config, Error *err) {
  if (caught_signal)
    fail_interrupted(err);
  report(config, err);
  return caught_signal ? 128 + caught_signal : err->kind == ERR_USAGE ? 2 : 1;
}

// ---- Listings ----

static void list_tools(void) {
  static const char row[] = "%-6s %-8s %-9s %-7s %-12s %-18s %-11s %s";
  static const char *const categories[] = {"read", "edit", "shell", "skill"},
                           *yes[] = {"no", "yes"};
  printf(row, "name", "version", "category", "risk", "side_effect", "requires_approval",
         "idempotent", "timeout\n");
  for (size_t i = 0; i < tool_registry.count; i++) {
    const Tool *tool = &tool_registry.tools[i];
    printf(row, tool->name, tool->version, categories[tool->category], risk_names[tool->risk],
           yes[tool->side_effect], yes[tool->requires_approval], yes[tool->idempotent], "");
    printf(tool->timeout_ms ? "%d s\n" : "none\n", tool->timeout_ms / 1000);
  }
}

static void describe_skill(const Skill *skill) {
  print_safely(stdout, "%s\n  file: %s\n", skill->name, skill->file);
  if (skill->shadowed_by) {
    print_safely(stdout, "  shadowed by: %s\n", skill->shadowed_by);
    return;
  }
  print_safely(stdout, "  description: %s\n", skill->description->data);
  if (!skill->for_model || !skill->for_user)
    printf("  not offered to: the %s\n", skill->for_model ? "user" : "model");
  if (skill->forks)
    puts("  context: fork");
  if (*skill->allowed_tools)
    print_safely(stdout, "  allowed-tools: %s%s\n", skill->allowed_tools,
                 skill->trusted ? "" : " (only with --trust-project)");
  if (*skill->ignored_fields)
    print_safely(stdout, "  ignored fields: %s\n", skill->ignored_fields);
  if (skill->for_model && !skill->has_description)
    warning("%s has no description, and the model chooses by it; add one", skill->file);
}

static int list_skills(const Config *config) {
  Skills skills;
  skills_discover(&skills, &config->policy);
  for (size_t i = 0; i < skills.count; i++)
    describe_skill(&skills.items[i]);
  for (size_t i = 0; i < skills.strays.count; i++)
    warning("%s is not a skill: it holds no SKILL.md", skills.strays.items[i]);
  if (!skills.count)
    puts("No skills. Put one in .claude/skills/NAME/SKILL.md.");
  return skills.failures > 0;
}

// ---- Print mode ----

static void show_progress(void *self, const char *what, const char *detail) {
  const Config *config = self;
  if (config->verbose || isatty(STDERR_FILENO))
    print_safely(stderr, "* %s %s\n", what, detail);
}

static bool read_stdin(const Config *config, Buf *input, Error *err) {
  if (isatty(STDIN_FILENO))
    return true;
  if (config->prompt && !wait_for(STDIN_FILENO, POLLIN, now_ms() + PATIENCE_MS) && !caught_signal) {
    warning("stdin stayed silent for 3 s, so it is skipped; add </dev/null not to wait");
    return true;
  }
  char bytes[16384];
  for (ssize_t got = 1; got && wait_for(STDIN_FILENO, POLLIN, NEVER);) {
    got = read(STDIN_FILENO, bytes, sizeof bytes);
    if (got < 0 && errno == EBADF) // as nohup leaves it
      break;
    if (got < 0 && errno != EAGAIN && errno != EINTR)
      return fail(err, ERR_USAGE, "can't read stdin: %s; redirect it from a file", strerror(errno));
    buf_add(input, bytes, got > 0 ? (size_t)got : 0);
    if (input->len > MAX_STDIN)
      return fail(err, ERR_USAGE, "stdin is over the limit of 10 MB; name the file in the prompt");
  }
  utf16_to_utf8(input);
  if (strspn(buf_str(input), SPACES) == input->len)
    buf_cut(input, 0);
  return !caught_signal || fail_interrupted(err);
}

// `answer` is NULL after a failure.
static void write_json_result(const Agent *agent, const Buf *answer, const Error *err,
                              int64_t duration_ms, Buf *out) {
  const Usage *usage = &agent->chat.usage;
  double uncached = usage->input - MIN(usage->input, usage->cache_read + usage->cache_write);
  const char *failure = err->kind == ERR_MAX_TURNS    ? "error_max_turns"
                        : err->kind == ERR_MAX_BUDGET ? "error_max_budget_usd"
                                                      : "error_during_execution";
  json_open(out, NULL, '{');
  json_put_string(out, "type", "result");
  json_put_string(out, "subtype", answer ? "success" : failure);
  json_put_raw(out, "is_error", answer ? "false" : "true");
  if (!answer) {
    json_open(out, "errors", '[');
    json_put_string(out, NULL, buf_str(&err->message));
    json_close(out, "]");
  } else {
    json_put_bytes(out, "result", answer->data, answer->len);
  }
  json_put_string(out, "session_id", agent->main.history.id);
  json_put_number(out, "num_turns", (double)agent->turns);
  json_put_number(out, "duration_ms", (double)duration_ms);
  json_put_number(out, "total_cost_usd", usage->cost);
  json_open(out, "usage", '{');
  json_put_number(out, "input_tokens", uncached);
  json_put_number(out, "output_tokens", usage->output);
  json_put_number(out, "cache_creation_input_tokens", usage->cache_write);
  json_put_number(out, "cache_read_input_tokens", usage->cache_read);
  json_close(out, "}");
  json_open(out, "permission_denials", '[');
  json_put_raw(out, NULL, buf_str(agent->executor.denials));
  json_close(out, "]}");
}

// Without an operand, stdin is the prompt and may start with /name, unless it is not even text.
static const Buf *run_job(Agent *agent, Error *err) {
  const char *prompt = agent->config->prompt;
  Buf *input = arena_buf(agent->config->arena);
  if (!read_stdin(agent->config, input, err))
    return NULL;
  if (!prompt && strlen(buf_str(input)) == input->len)
    return agent_run(agent, buf_str(input), &(Buf){0}, err);
  return agent_run(agent, prompt ? prompt : "", input, err);
}

static int print_mode(Config *config, Error *err) {
  config->frontend = (Frontend){config, .show_step = show_progress};
  Agent agent;
  Buf *out = arena_buf(config->arena);
  int64_t started = now_ms();
  const Buf *answer = agent_open(&agent, config, err) ? run_job(&agent, err) : NULL;
  int status = answer ? 0 : exit_status(config, err);
  if (config->json_output && (status != 2 || agent.turns))
    write_json_result(&agent, answer, err, now_ms() - started, out);
  else if (answer)
    buf_add(out, answer->data, answer->len);
  agent_close(&agent);
  mask(out, &config->keys);
  if (isatty(STDOUT_FILENO))
    make_printable(out);
  buf_puts(out, out->len ? "\n" : "");
  bool written =
      write_all(STDOUT_FILENO, out->data, out->len) || fail_errno(err, "write", "stdout");
  return written ? status : exit_status(config, err);
}

// ---- The interactive prompt ----

typedef struct {
  const Config *config;
  const char *dim, *bold, *plain; // escape sequences, or all ""
  Buf *line;                      // as typed
  Buf *held;                      // streamed text that may be the start of a key
  bool mid_line;
} Terminal;

static void show_held(Terminal *terminal, size_t len) {
  Buf *held = terminal->held;
  if (!len)
    return;
  print_safely(stdout, "%.*s", (int)len, held->data);
  fflush(stdout);
  terminal->mid_line = held->data[len - 1] != '\n';
  memmove(held->data, held->data + len, held->len - len);
  buf_cut(held, held->len - len);
}

static bool may_start_key(const List *keys, const char *text) {
  for (size_t i = 0; i < keys->count; i++)
    if (starts_with(keys->items[i], text))
      return true;
  return false;
}

static void show_text(void *self, const char *bytes, size_t len) {
  Terminal *terminal = self;
  Buf *held = terminal->held;
  buf_add(held, bytes, len);
  buf_replace(held, "", 1, "", 0); // a NUL would cut the text short
  mask(held, &terminal->config->keys);
  size_t safe = 0;
  while (safe < held->len && !may_start_key(&terminal->config->keys, held->data + safe))
    safe++;
  show_held(terminal, safe);
}

static void end_line(Terminal *terminal) {
  show_held(terminal, terminal->held->len);
  if (terminal->mid_line)
    putchar('\n');
  terminal->mid_line = false;
}

static void show_step(void *self, const char *what, const char *detail) {
  Terminal *terminal = self;
  end_line(terminal);
  fputs(terminal->dim, stdout);
  print_safely(stdout, "* %s %s", what, detail);
  puts(terminal->plain);
}

// The terminal does the editing. A line that ends in a backslash goes on. Returns NULL on Ctrl-D
// and on a signal.
static const char *read_line(Terminal *terminal, const char *prompt) {
  Buf *line = terminal->line;
  printf("%s%s%s", terminal->bold, prompt, terminal->plain);
  fflush(stdout);
  buf_cut(line, 0);
  for (char c; wait_for(STDIN_FILENO, POLLIN, NEVER) && read(STDIN_FILENO, &c, 1) == 1;) {
    if (c != '\n')
      buf_putc(line, c);
    else if (ends_with(buf_str(line), "\\"))
      line->data[line->len - 1] = '\n';
    else
      return trim(terminal->config->arena, buf_str(line));
  }
  putchar('\n');
  return NULL;
}

static Answer ask_user(void *self, const char *question) {
  tcflush(STDIN_FILENO, TCIFLUSH); // what was typed ahead is no answer
  print_safely(stdout, "%s", question);
  for (;;) {
    const char *word = read_line(self, "Allow? [y]es, [n]o, [a]lways: ");
    if (!word || is_one_of(word, "n no"))
      return ANSWER_NO;
    if (is_one_of(word, "y yes a always"))
      return is_one_of(word, "y yes") ? ANSWER_YES : ANSWER_ALWAYS;
  }
}

static const char help[] = "Type a task. End a line with \\ to go on in the next.\n"
                           "Ctrl-C stops a turn, and keeps the conversation.\n"
                           "  /clear      start a new conversation\n"
                           "  /exit       leave, as Ctrl-D does\n"
                           "  /NAME ARGS  start a skill:";

static void take_job(Terminal *terminal, Agent *agent, const char *prompt, Error *err) {
  Usage before = agent->chat.usage, *after = &agent->chat.usage;
  bool ok = agent_run(agent, prompt, &(Buf){0}, err);
  terminal->mid_line |= caught_signal == SIGINT; // the terminal has echoed ^C
  end_line(terminal);
  if (!ok)
    report(terminal->config, err);
  if (agent->turns) {
    printf("%s%.0f tokens in, %.0f out", terminal->dim, after->input - before.input,
           after->output - before.output);
    if (after->has_cost)
      printf(", $%.4f ($%.4f in all)", after->cost - before.cost, after->cost);
    puts(terminal->plain);
  }
}

static void prompt_loop(Terminal *terminal, Agent *agent, Error *err) {
  const char *typed = agent->config->prompt ? agent->config->prompt : "";
  while (typed && strcmp(typed, "/exit") != 0) {
    if (!strcmp(typed, "/help"))
      print_safely(stdout, "%s %s\n", help,
                   skills_names(agent->config->arena, &agent->skills, false));
    else if (!strcmp(typed, "/clear"))
      agent_clear(agent);
    else if (*typed)
      take_job(terminal, agent, typed, err);
    do { // Ctrl-C only brings a new prompt; Ctrl-D and other signals end the loop
      if (caught_signal == SIGINT)
        caught_signal = 0;
      typed = read_line(terminal, "> ");
    } while (!typed && caught_signal == SIGINT);
  }
}

static int interactive_mode(Config *config, Error *err) {
  Terminal terminal = {
      config, "\033[2m", "\033[1m", "\033[0m", arena_buf(config->arena), arena_buf(config->arena),
      false};
  if (env("NO_COLOR") || (env("TERM") && !strcmp(env("TERM"), "dumb")))
    terminal.dim = terminal.bold = terminal.plain = "";
  config->frontend = (Frontend){&terminal, show_text, show_step, ask_user};
  Agent agent;
  bool ok = agent_open(&agent, config, err);
  if (ok) {
    print_safely(stdout, "mote " MOTE_VERSION " with %s. Type /help for help.\n", config->model);
    prompt_loop(&terminal, &agent, err);
  }
  agent_close(&agent);
  return ok && !caught_signal ? 0 : exit_status(config, err);
}

// ---- Start-up ----

static void note_signal(int number) {
  caught_signal = number;
}

static void prepare_process(void) {
  // Were one of these closed, a socket or a saved conversation would take its place.
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
    if (fcntl(fd, F_GETFD) < 0)
      open("/dev/null", O_RDONLY);
  struct sigaction action = {.sa_handler = note_signal};
  sigaction(SIGINT, &action, NULL);
  sigaction(SIGTERM, &action, NULL);
  if (signal(SIGHUP, SIG_IGN) != SIG_IGN) // unless under nohup
    sigaction(SIGHUP, &action, NULL);
  signal(SIGCHLD, SIG_DFL);
  signal(SIGPIPE, SIG_IGN); // a failed write is reported where it happens
  signal(SIGXFSZ, SIG_IGN);
}

int main(int argc, char **argv) {
  prepare_process();
  Arena arena = {0};
  Config config;
  Error err = {0};
  int status = 0;
  if (!config_load(&config, &arena, argv + (argc > 0), &err))
    status = exit_status(&config, &err);
  else if (config.help)
    config_print_help();
  else if (config.version)
    puts("mote " MOTE_VERSION);
  else if (config.list_tools)
    list_tools();
  else if (config.list_skills)
    status = list_skills(&config);
  else if (config.print || config.json_output || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
    status = print_mode(&config, &err);
  else
    status = interactive_mode(&config, &err);
  arena_free(&arena);
  buf_free(&err.message);
  return fflush(stdout) && !status ? 1 : status;
}
