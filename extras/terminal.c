// The front end of plain `mote`: a prompt at a terminal, with the answers streamed as they come.
#include "extras.h"

#include <termios.h>

typedef struct {
  Agent *agent;                   // This is NULL unless the terminal is the front end.
  const char *dim, *bold, *plain; // These are escape sequences, or all "".
  Buf *line;
  Buf *held; // This streamed text may be the start of a key, so it is not shown yet.
  bool mid_line;
} Terminal;

static void put(const char *text) {
  write_all(STDOUT_FILENO, text, strlen(text));
}

static void show_held(Terminal *terminal, size_t len) {
  if (!len)
    return;
  print_safely(STDOUT_FILENO, "%.*s", (int)len, terminal->held->data);
  terminal->mid_line = terminal->held->data[len - 1] != '\n';
  buf_drop(terminal->held, len);
}

static bool may_start_key(const List *keys, const char *text) {
  for (size_t i = 0; i < keys->count; i++)
    if (starts_with(keys->items[i], text))
      return true;
  return false;
}

static void show_text(Terminal *terminal, const char *text) {
  const List *keys = &terminal->agent->config->keys;
  Buf *held = terminal->held;
  buf_puts(held, text);
  mask_keys(held, keys);

  size_t safe = 0;
  while (safe < held->len && !may_start_key(keys, held->data + safe))
    safe++;
  show_held(terminal, safe);
}

static void end_line(Terminal *terminal) {
  show_held(terminal, terminal->held->len);
  if (terminal->mid_line)
    put("\n");
  terminal->mid_line = false;
}

static void show_step(Terminal *terminal, const char *what, const char *detail) {
  end_line(terminal);
  put(terminal->dim);
  print_safely(STDOUT_FILENO, "* %s %s", what, detail);
  put(terminal->plain);
  put("\n");
}

static void observe(void *self, const Event *event) {
  Terminal *terminal = self;
  if (!terminal->agent)
    return;
  if (event->kind == EVENT_TEXT)
    show_text(terminal, event->text);
  if (event->kind == EVENT_CALL)
    show_step(terminal, event->job->call->name, event->job->summary);
  if (event->kind == EVENT_NOTE)
    show_step(terminal, event->text, "");
}

// A line that ends in a backslash goes on. Returns NULL on Ctrl-D and on a signal.
static const char *read_line(Terminal *terminal, const char *prompt) {
  Buf *line = terminal->line;
  put(terminal->bold);
  put(prompt);
  put(terminal->plain);
  buf_cut(line, 0);

  for (char c; wait_for(STDIN_FILENO, POLLIN, NEVER) && read(STDIN_FILENO, &c, 1) == 1;) {
    if (c != '\n')
      buf_putc(line, c);
    else if (ends_with(buf_str(line), "\\"))
      line->data[line->len - 1] = '\n';
    else
      return trim(terminal->agent->config->arena, buf_str(line));
  }
  put("\n");
  return NULL;
}

// Shows every argument whole, because the user can't approve what they have not seen.
static void show_arguments(const Terminal *terminal, const Job *job) {
  for (const Json *value = json_members(job->args); value; value = value->next) {
    Buf shown = {0};
    json_add_text(&shown, job->args, value->key);
    if (value->type != JSON_STRING)
      json_put(&shown, NULL, value);
    const char *gap = buf_replace(&shown, "\n", "\n    | ") ? "\n    | " : " ";
    mask_keys(&shown, &terminal->agent->config->keys);
    make_printable(&shown);
    print_safely(STDOUT_FILENO, "  %s:%s%s\n", value->key, gap, buf_str(&shown));
    buf_free(&shown);
  }
}

static Answer approve(void *self, const Job *job, Buf *reason) {
  (void)reason;
  tcflush(STDIN_FILENO, TCIFLUSH); // What was typed ahead is no answer.
  print_safely(STDOUT_FILENO, "%s needs your approval: %s.\n", job->tool->name,
               job->decision.reason);
  show_arguments(self, job);

  for (;;) {
    const char *word = read_line(self, "Allow? [y]es, [n]o, [a]lways: ");
    if (!word || is_one_of(word, "n no"))
      return ANSWER_NO;
    if (is_one_of(word, "y yes a always"))
      return is_one_of(word, "y yes") ? ANSWER_YES : ANSWER_ALWAYS;
  }
}

static void take_task(Terminal *terminal, const char *prompt, Error *err) {
  Agent *agent = terminal->agent;
  Usage before = agent->chat.usage;
  Task task = task_open(agent->config->arena, prompt);
  bool ok = task_run(agent, &task, err);
  if (caught_signal == SIGINT)
    terminal->mid_line = true; // The terminal has echoed ^C.
  end_line(terminal);
  if (!ok)
    report_failure(agent->config, err);
  if (!agent->turns)
    return;

  const Usage *after = &agent->chat.usage;
  put(terminal->dim);
  print_safely(STDOUT_FILENO, "%.0f tokens in, %.0f out", after->input - before.input,
               after->output - before.output);
  if (after->has_cost)
    print_safely(STDOUT_FILENO, ", $%.4f ($%.4f in all)", after->cost - before.cost, after->cost);
  put(terminal->plain);
  put("\n");
}

static void prompt_loop(Terminal *terminal, Error *err) {
  static const char help[] = "Type a task. End a line with \\ to go on in the next.\n"
                             "Ctrl-C stops a turn, and keeps the conversation.\n"
                             "  /clear      start a new conversation\n"
                             "  /exit       leave, as Ctrl-D does\n"
                             "  /NAME ARGS  start a skill:";
  Agent *agent = terminal->agent;
  const char *typed = or_else(agent->config->prompt, "");

  while (typed && !equals(typed, "/exit")) {
    if (equals(typed, "/help"))
      print_safely(STDOUT_FILENO, "%s %s\n", help,
                   skills_names(agent->config->arena, &agent->skills, false));
    else if (equals(typed, "/clear"))
      agent_begin(agent, err);
    else if (*typed)
      take_task(terminal, typed, err);

    // Ctrl-C only brings a new prompt. Ctrl-D and the other signals end the loop.
    do {
      if (caught_signal == SIGINT)
        caught_signal = 0;
      typed = read_line(terminal, "> ");
    } while (!typed && caught_signal == SIGINT);
  }
}

static bool wants_run(void *self, const Config *config) {
  (void)self;
  if (config->print || !equals(config->output_format, "text"))
    return false;
  return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

static int run(void *self, Agent *agent, Error *err) {
  Terminal *terminal = self;
  bool is_plain = env("NO_COLOR") || equals(or_else(env("TERM"), ""), "dumb");
  *terminal = (Terminal){.agent = agent,
                         .dim = is_plain ? "" : "\033[2m",
                         .bold = is_plain ? "" : "\033[1m",
                         .plain = is_plain ? "" : "\033[0m",
                         .line = arena_buf(agent->config->arena),
                         .held = arena_buf(agent->config->arena)};
  agent->executor.frontend = (Frontend){.self = terminal, .approve = approve};
  if (!agent_open(agent, err))
    return report_failure(agent->config, err);

  print_safely(STDOUT_FILENO, "mote " MOTE_VERSION " with %s. Type /help for help.\n",
               agent->chat.endpoint.model);
  prompt_loop(terminal, err);
  return caught_signal ? report_failure(agent->config, err) : 0;
}

const Extension terminal_extension = {
    .size = sizeof(Terminal), .wants_run = wants_run, .run = run, .observe = observe};
