// The front ends. `mote -p` runs one job and prints its answer; plain `mote` is a prompt at a
// terminal. Both hand the agent a Frontend, through which it shows progress and asks the user.
#include "mote.h"

#include <fcntl.h>
#include <poll.h>
#include <termios.h>

#define MAX_STDIN (10 * MB)
enum { STDIN_PATIENCE_MS = 3000 };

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
  Registry registry = tools_registry();
  printf(row, "name", "version", "category", "risk", "side_effect", "requires_approval",
         "idempotent", "timeout\n");
  for (const Tool *tool = registry.tools; tool < registry.tools + registry.count; tool++) {
    printf(row, tool->name, tool->version, categories[tool->category], risk_name(tool->risk),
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
  print_safely(stdout, "  description: %s\n", skill->description);
  if (!skill->for_model || !skill->for_user)
    printf("  started by: %s\n", skill->for_model  ? "the model only"
                                 : skill->for_user ? "the user only"
                                                   : "nobody");
  if (skill->forks)
    puts("  context: fork");
  if (skill->allowed_tools)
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
    warning("%s is not a skill: a skill is a folder that holds a SKILL.md", skills.strays.items[i]);
  if (!skills.count)
    puts("No skills. Put one in .claude/skills/NAME/SKILL.md.");
  arena_free(&skills.arena);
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
  if (config->prompt && !wait_for(STDIN_FILENO, POLLIN, now_ms() + STDIN_PATIENCE_MS)) {
    if (!caught_signal)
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
  if (is_utf16(input->data, input->len))
    utf16_to_utf8(input);
  if (strspn(buf_str(input), SPACES) == input->len)
    buf_cut(input, 0);
  return !caught_signal || fail_interrupted(err);
}

// `err` is NULL after a success.
static void write_json_result(const Agent *agent, const Buf *answer, const Error *err,
                              int64_t duration_ms, Buf *out) {
  const Usage *usage = &agent->chat.usage;
  double uncached = usage->input - MIN(usage->input, usage->cache_read + usage->cache_write);
  json_open(out, NULL, '{');
  json_put_string(out, "type", "result");
  json_put_string(out, "subtype",
                  !err                          ? "success"
                  : err->kind == ERR_MAX_TURNS  ? "error_max_turns"
                  : err->kind == ERR_MAX_BUDGET ? "error_max_budget_usd"
                                                : "error_during_execution");
  json_put_raw(out, "is_error", err ? "true" : "false");
  if (err) {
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
  json_put_raw(out, NULL, buf_str(&agent->executor.denials));
  json_close(out, "]}");
}

// Without an operand, stdin is the prompt and may start with /name, unless it is not even text.
static bool run_job(Agent *agent, Buf *answer, Error *err) {
  const char *prompt = agent->config->prompt;
  Buf input = {0};
  bool ok = read_stdin(agent->config, &input, err);
  if (ok && !prompt && strlen(buf_str(&input)) == input.len)
    ok = agent_run(agent, buf_str(&input), &(Buf){0}, answer, err);
  else if (ok)
    ok = agent_run(agent, prompt ? prompt : "", &input, answer, err);
  buf_free(&input);
  return ok;
}

static int print_mode(Config *config, Error *err) {
  Frontend frontend = {config, .show_step = show_progress};
  Agent agent;
  Buf answer = {0}, out = {0};
  int64_t started = now_ms();
  bool ok = agent_open(&agent, config, &frontend, err) && run_job(&agent, &answer, err);
  int status = ok ? 0 : exit_status(config, err);
  if (config->json_output && (status != 2 || agent.turns))
    write_json_result(&agent, &answer, ok ? NULL : err, now_ms() - started, &out);
  else if (ok)
    buf_move(&out, &answer);
  mask(&out, &config->keys);
  if (isatty(STDOUT_FILENO))
    make_printable(&out);
  buf_puts(&out, out.len ? "\n" : "");
  if (!write_all(STDOUT_FILENO, out.data, out.len)) {
    fail_errno(err, "write", "the answer");
    status = exit_status(config, err);
  }
  agent_close(&agent);
  buf_free(&answer);
  buf_free(&out);
  return status;
}

// ---- The interactive prompt ----

typedef struct {
  const Config *config;
  const char *dim, *bold, *plain; // escape sequences, or all ""
  Buf held;                       // streamed text that may be the start of a key
  bool mid_line;
} Terminal;

static void show_held(Terminal *terminal, size_t len) {
  Buf shown = {0}, rest = {0};
  buf_add(&shown, buf_str(&terminal->held), len);
  buf_add(&rest, buf_str(&terminal->held) + len, terminal->held.len - len);
  buf_move(&terminal->held, &rest);
  make_printable(&shown);
  fputs(buf_str(&shown), stdout);
  fflush(stdout);
  if (shown.len)
    terminal->mid_line = shown.data[shown.len - 1] != '\n';
  buf_free(&shown);
}

static bool may_start_key(const List *keys, const char *text) {
  for (size_t i = 0; i < keys->count; i++)
    if (starts_with(keys->items[i], text))
      return true;
  return false;
}

static void show_text(void *self, const char *bytes, size_t len) {
  Terminal *terminal = self;
  Buf *held = &terminal->held;
  buf_add(held, bytes, len);
  mask(held, &terminal->config->keys);
  size_t safe = 0;
  while (safe < held->len && !may_start_key(&terminal->config->keys, held->data + safe))
    safe++;
  show_held(terminal, safe);
}

static void end_line(Terminal *terminal) {
  show_held(terminal, terminal->held.len);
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

// The terminal does the editing. A line that ends in a backslash goes on. Returns false on Ctrl-D
// and on a signal.
static bool read_line(Terminal *terminal, const char *prompt, Buf *line) {
  printf("%s%s%s", terminal->bold, prompt, terminal->plain);
  fflush(stdout);
  buf_cut(line, 0);
  for (char c; wait_for(STDIN_FILENO, POLLIN, NEVER) && read(STDIN_FILENO, &c, 1) == 1;) {
    if (c != '\n')
      buf_putc(line, c);
    else if (ends_with(buf_str(line), "\\"))
      line->data[line->len - 1] = '\n';
    else
      return true;
  }
  putchar('\n');
  return false;
}

static Answer ask_user(void *self, const char *question) {
  Terminal *terminal = self;
  tcflush(STDIN_FILENO, TCIFLUSH); // what was typed ahead is no answer
  print_safely(stdout, "%s", question);
  Buf line = {0};
  bool answered = false;
  while (!answered && read_line(terminal, "Allow? [y]es, [n]o, [a]lways: ", &line)) {
    squeeze(&line);
    answered = is_one_of(buf_str(&line), "y yes n no a always");
  }
  const char *word = answered ? line.data : "no";
  Answer answer = is_one_of(word, "y yes")      ? ANSWER_YES
                  : is_one_of(word, "a always") ? ANSWER_ALWAYS
                                                : ANSWER_NO;
  buf_free(&line);
  return answer;
}

static void show_help(const Agent *agent) {
  Arena arena = {0};
  print_safely(stdout,
               "Type a task. End a line with \\ to go on in the next.\n"
               "  /NAME ARGS  start a skill: %s\n"
               "  /clear      start a new conversation\n"
               "  /exit       leave, as Ctrl-D does\n"
               "Ctrl-C stops a turn, and keeps the conversation.\n",
               skills_names(&arena, &agent->skills, false));
  arena_free(&arena);
}

static void take_job(Terminal *terminal, Agent *agent, const char *prompt, Error *err) {
  Usage before = agent->chat.usage, *after = &agent->chat.usage;
  Buf answer = {0};
  bool ok = agent_run(agent, prompt, &(Buf){0}, &answer, err);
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
  buf_free(&answer);
}

static void prompt_loop(Terminal *terminal, Agent *agent, Error *err) {
  Buf line = {0};
  Arena arena = {0};
  while (!caught_signal || caught_signal == SIGINT) {
    caught_signal = 0;
    arena_free(&arena);
    bool has_line = read_line(terminal, "> ", &line);
    const char *typed = has_line ? trim(&arena, buf_str(&line)) : caught_signal ? "" : "/exit";
    if (!strcmp(typed, "/exit"))
      break;
    if (!strcmp(typed, "/help")) {
      show_help(agent);
    } else if (!strcmp(typed, "/clear")) {
      agent_clear(agent);
      puts("Started a new conversation.");
    } else if (*typed) {
      take_job(terminal, agent, typed, err);
    }
  }
  arena_free(&arena);
  buf_free(&line);
}

static int interactive_mode(Config *config, Error *err) {
  Terminal terminal = {config, "\033[2m", "\033[1m", "\033[0m", {0}, false};
  if (env("NO_COLOR") || (env("TERM") && !strcmp(env("TERM"), "dumb")))
    terminal.dim = terminal.bold = terminal.plain = "";
  Frontend frontend = {&terminal, show_text, show_step, ask_user};
  Agent agent;
  bool ok = agent_open(&agent, config, &frontend, err);
  if (ok) {
    print_safely(stdout, "mote " MOTE_VERSION " with %s. Type /help for help.\n",
                 config->endpoint.model);
    if (config->prompt)
      take_job(&terminal, &agent, config->prompt, err);
    prompt_loop(&terminal, &agent, err);
  }
  agent_close(&agent);
  buf_free(&terminal.held);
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
  Config config;
  Error err = {0};
  int status = 0;
  if (!config_load(&config, argv + (argc > 0), &err))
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
  config_free(&config);
  buf_free(&err.message);
  return fflush(stdout) && !status ? 1 : status;
}
