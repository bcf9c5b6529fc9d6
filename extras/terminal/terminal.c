// The front end of plain `mote`: read a line, act on it, and repeat. terminal.h lists its parts.
//
// A line is a /command, a !command for the shell, or else a message for the model.
#include "terminal.h"

typedef struct {
  Agent *agent; // NULL unless the terminal is the front end
  Console console;
  Transcript transcript;
  Buf shell_log; // !commands and their output, for the next message
  Mode briefed_mode;
  bool is_leaving;
} Terminal;

static Terminal *terminal_of(const Agent *agent) {
  return extension_state(agent->extensions, &terminal_extension);
}

// ---- A message ----

// The file is read by a call like any of the model's, so the same rules and hooks apply.
static void attach(Terminal *terminal, Arena *arena, const char *path, Task *task) {
  Agent *agent = terminal->agent;
  if (!exists(path_from_home(arena, agent->places->home, path))) {
    warning("can't attach @%s: there is no such file", path);
    return;
  }

  Buf *arguments = arena_buf(arena);
  json_printf(arguments, "{'file_path': %s}", path);

  Call call = {.id = "attachment", .name = "Read", .arguments = arguments->data};
  Job job = {.call = &call, .scope = &agent->main.scope};
  executor_run(&agent->executor, &job);

  if (job.outcome == OUTCOME_OK) {
    buf_separate(task->input, "\n\n");
    buf_printf(task->input, "[The user attached %s:]\n", path);
    buf_add(task->input, job.result.output.text.data, job.result.output.text.len);
    if (job.context.len)
      buf_printf(task->input, "\n\n%s", job.context.data);
    EACH_TEXT (image, &job.result.images)
      list_add(arena, &task->images, arena_text(arena, image));
  } else if (!caught_signal) {
    warning("can't attach @%s, so the message goes without it", path);
  }
  job_free(&job);
}

// The user has read the start of a reply and may refer to it, so the model must know it too.
static void keep_stopped_reply(Terminal *terminal, Arena *arena) {
  const char *shown = arena_text(arena, answer_of(buf_str(&terminal->transcript.reply)));
  if (!is_blank(shown))
    agent_add(terminal->agent, &terminal->agent->main,
              (Message){.role = ROLE_ASSISTANT, .text = shown});
}

// Returns the share of the window that is in use, by the provider's count if there is one.
static double fullness(const Chat *chat, const Turn *turn) {
  const Limits *limits = map_get(&chat->limits, turn->model);
  const Usage *usage = &turn->reply.usage;
  if (usage->input >= 1)
    return (usage->input + usage->output) / (double)limits->window;
  return (double)turn->history->size / (double)MAX(turn->history->whole, 1);
}

static void show_usage(Terminal *terminal, Arena *arena, const Usage *before) {
  Agent *agent = terminal->agent;
  const Usage *after = &agent->chat.usage;
  Buf *line = arena_buf(arena);
  buf_printf(line, "%.0f tokens in, %.0f out", after->input - before->input,
             after->output - before->output);
  if (after->has_cost)
    buf_printf(line, ", $%.4f ($%.4f in all)", after->cost - before->cost, after->cost);

  buf_printf(line, ", context %.0f%% full", 100 * fullness(&agent->chat, &agent->main.turn));
  screen_line(&terminal->console.screen, DIM, "%s", line->data);
}

static Task open_task(Terminal *terminal, Arena *arena, const char *message) {
  Agent *agent = terminal->agent;
  Task task = task_open(arena, message);
  buf_add(task.input, terminal->shell_log.data, terminal->shell_log.len);

  // What a skill allowed for the last message must not cover this one's files.
  agent->policy->rule_count = agent->own_rules;
  List paths = find_mentions(arena, message);
  for (size_t i = 0; i < paths.count && !caught_signal; i++)
    attach(terminal, arena, paths.items[i], &task);
  return task;
}

static bool send_message(Terminal *terminal, Arena *arena, const char *message, Error *err) {
  Agent *agent = terminal->agent;
  Task task = open_task(terminal, arena, message);
  if (caught_signal)
    return fail_interrupted(err);

  Usage before = agent->chat.usage;
  bool ok = task_run(agent, &task, err);
  if (caught_signal)
    keep_stopped_reply(terminal, arena);
  transcript_end_reply(&terminal->transcript);
  if (agent->chat.turns)
    show_usage(terminal, arena, &before);
  return ok;
}

// ---- A !command ----

// The user typed it, so no rule or sandbox applies.
static void run_shell(Terminal *terminal, Arena *arena, const char *text) {
  Agent *agent = terminal->agent;
  Result result = {0};
  Error failure = {0};
  Command command = {.text = text, .deadline = NEVER, .output = &result.output};
  bool ok = command_run(&agent->processes, &command, &failure);

  Buf *output = &result.output.text;
  executor_trim(&agent->executor, &agent->main.scope, &result);
  buf_separate(&terminal->shell_log, "\n\n");
  buf_printf(&terminal->shell_log, "[The user ran a command:]\n$ %s\n", text);
  buf_add(&terminal->shell_log, output->data, output->len);

  Screen *screen = &terminal->console.screen;
  make_printable(output);
  screen_write(screen, arena_take(arena, output));
  if (!ok) {
    screen_line(screen, RED, "Error: %s", error_text(&failure));
    buf_printf(&terminal->shell_log, "\nError: %s", error_text(&failure));
  }
  buf_free(&failure.message);
}

// ---- /commands ----

static bool show_help(Agent *agent, const char *args, Error *err) {
  static const char keys[] = "Type a task. \\ and Enter, or Alt-Enter, adds a line.\n"
                             "Esc or Ctrl-C stops a turn, and keeps the conversation.\n"
                             "Shift-Tab changes the mode. What you send during a job steers it.\n"
                             "Up recalls a message, and Tab completes a /name or an @path.\n"
                             "To refuse a call and say why, answer: n REASON\n"
                             "  @PATH          attach a file or an image\n"
                             "  !COMMAND       run it, and show the model the output";
  (void)args;
  (void)err;
  Arena *arena = agent->arena;
  Screen *screen = &terminal_of(agent)->console.screen;
  screen_line(screen, PLAIN, "%s", keys);

  EACH_EXTENSION (each, agent->extensions) {
    for (const SlashCommand *command = each->does->commands; command && command->name; command++) {
      const char *usage =
          arena_printf(arena, "%s %s", command->name, or_else(command->operand, ""));
      if (find_command(agent, command->name))
        screen_line(screen, PLAIN, "  /%-13s %s", usage, command->help);
    }
  }
  List names = {0};
  EACH (const Skill, skill, &agent->skills)
    if (skill->for_user)
      list_add(arena, &names, skill->name);
  screen_line(screen, PLAIN, "  /NAME ARGS     start a skill: %s",
              or_else(join(arena, &names, ", "), "none"));
  return true;
}

static bool start_anew(Agent *agent, const char *args, Error *err) {
  (void)args;
  Terminal *terminal = terminal_of(agent);
  buf_cut(&terminal->shell_log, 0);
  screen_line(&terminal->console.screen, DIM, "This is a new conversation.");
  return agent_begin(agent, err);
}

static bool leave(Agent *agent, const char *args, Error *err) {
  (void)args;
  (void)err;
  terminal_of(agent)->is_leaving = true;
  return true;
}

static bool change_model(Agent *agent, const char *name, Error *err) {
  if (strpbrk(name, SPACES))
    return fail(err, ERR_USAGE, "a model's name is one word, as in: /model NAME");
  if (*name)
    agent->chat.endpoint.model = arena_text(agent->arena, name);

  screen_line(&terminal_of(agent)->console.screen, PLAIN, "The model is %s.",
              agent->chat.endpoint.model);
  return true;
}

static bool change_mode(Agent *agent, const char *name, Error *err) {
  if (*name && !mode_change(agent, name, err))
    return false;
  console_show_mode(&terminal_of(agent)->console);
  return true;
}

static const char *ask_which(Console *console, const SavedConversations *saved) {
  enum { MOST_LISTED = 20 };
  for (size_t i = 0; i < MIN(saved->count, MOST_LISTED); i++)
    screen_line(&console->screen, PLAIN, "%2zu  %s", i + 1, saved->items[i].summary);
  return console_ask(console, "Resume which? ");
}

static bool resume(Agent *agent, const char *choice, Error *err) {
  Terminal *terminal = terminal_of(agent);
  SavedConversations saved = conversations_list(agent->arena, agent->config);
  if (!saved.count)
    return fail(err, ERR_USAGE, "no conversation was saved in this folder");

  if (!*choice)
    choice = ask_which(&terminal->console, &saved);
  if (!choice || !*choice || equals(choice, "no"))
    return true;

  size_t number = is_made_of(choice, DIGITS) ? strtoul(choice, NULL, 10) : 0;
  if (number < 1 || number > saved.count)
    return fail(err, ERR_USAGE, "choose a number from 1 to %zu", saved.count);

  buf_cut(&terminal->shell_log, 0);
  if (!conversation_resume(agent, saved.items[number - 1].id, err))
    return fail(err, err->kind, "%s; this is a new conversation", error_text(err));
  transcript_show_last_exchange(&terminal->transcript, &agent->main.history);
  return true;
}

static const SlashCommand commands[] = {
    {.name = "help", .help = "show this", .run = show_help},
    {.name = "clear", .help = "start a new conversation", .run = start_anew},
    {.name = "resume", .operand = "[N]", .help = "go back to a saved one", .run = resume},
    {.name = "model", .operand = "[NAME]", .help = "show or change the model", .run = change_model},
    {.name = "mode",
     .operand = "[NAME]",
     .help = "show or change the permission mode",
     .run = change_mode},
    {.name = "exit", .help = "leave, as Ctrl-D does", .run = leave},
    {0},
};

// ---- The loop ----

// What the user sends during a job joins it after the next results. Commands wait for its end.
static bool steer(Agent *agent) {
  Terminal *terminal = terminal_of(agent);
  Console *console = &terminal->console;
  size_t count = agent->main.history.count;
  if (history_last(&agent->main.history)->role != ROLE_TOOL)
    return false;

  Arena arena = {0};
  Error err = {0};
  while (console_peek(console)) {
    const char *line = trim(&arena, console_peek(console));
    bool is_mode = starts_with(line, "/mode ");
    if (is_in(*line, "/!") && !is_mode)
      break;

    console_take(console);
    Task task = open_task(terminal, &arena, line);
    task.is_late = true;
    if (!(is_mode ? change_mode(agent, line + strlen("/mode "), &err)
                  : task_add_message(agent, &arena, &task, &err)))
      warning("%s", error_text(&err));
  }
  buf_free(&err.message);
  arena_free(&arena);
  return agent->main.history.count > count;
}

static bool act(Terminal *terminal, Arena *arena, const char *line, Error *err) {
  console_start_work(&terminal->console);
  if (*line == '!') {
    run_shell(terminal, arena, line + 1);
    return true;
  }

  size_t len = strcspn(line, SPACES);
  const SlashCommand *command = NULL;
  if (*line == '/')
    command = find_command(terminal->agent, arena_copy(arena, line + 1, len - 1));
  if (!command || command->is_task)
    return send_message(terminal, arena, line, err);

  terminal->console.phase = PHASE_COMMAND;
  return command->run(terminal->agent, trim(arena, line + len), err);
}

// SIGINT only stops what is being done. Any other signal ends the run.
static bool must_end(const Terminal *terminal) {
  return terminal->is_leaving || (caught_signal && caught_signal != SIGINT);
}

static void take_line(Terminal *terminal, const char *line, Error *err) {
  Arena arena = {0};
  bool ok = act(terminal, &arena, trim(&arena, line), err);
  arena_free(&arena);
  if (must_end(terminal))
    return;

  if (!ok)
    report_failure(terminal->agent->config, err);
  screen_end_line(&terminal->console.screen);
  screen_write(&terminal->console.screen, "\n");
}

static void prompt_loop(Terminal *terminal, Error *err) {
  Agent *agent = terminal->agent;
  screen_line(&terminal->console.screen, PLAIN,
              "mote " MOTE_VERSION " with %s. Type /help for help.", agent->chat.endpoint.model);
  transcript_show_last_exchange(&terminal->transcript, &agent->main.history);

  const char *line = agent->config->prompt;
  for (;;) {
    if (line && !is_blank(line))
      take_line(terminal, line, err);
    if (must_end(terminal))
      return;

    if (caught_signal == SIGINT)
      caught_signal = 0;
    line = console_read(&terminal->console);
  }
}

static int run(void *self, Agent *agent, Error *err) {
  bool is_interactive = !agent->config->print && equals(agent->config->output_format, "text");
  if (!is_interactive || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
    return PASS;

  Terminal *terminal = self;
  terminal->agent = agent;
  terminal->transcript.console = &terminal->console;
  agent->executor.frontend = transcript_frontend(&terminal->transcript);
  agent->executor.frontend.add_late_input = steer;

  console_open(&terminal->console, agent);
  bool ok = agent_open(agent, err) && !caught_signal;
  if (ok)
    prompt_loop(terminal, err);
  console_close(&terminal->console);

  buf_free(&terminal->shell_log);
  terminal->agent = NULL;
  return ok && !caught_signal ? 0 : report_failure(agent->config, err);
}

static void observe(void *self, const Event *event) {
  Terminal *terminal = self;
  if (!terminal->agent)
    return;
  transcript_observe(&terminal->transcript, event);

  // The system prompt speaks of the mode. The tools change with it, so the cache is lost anyway.
  Mode mode = event->agent->policy->mode;
  if (event->kind == EVENT_TURN && !event->parent_id && mode != terminal->briefed_mode) {
    agent_brief(event->agent, &event->agent->main);
    terminal->briefed_mode = mode;
  }

  // The log is kept until a message has really taken it, which a mistyped /name does not.
  if (event->kind == EVENT_MESSAGE && event->message->role == ROLE_USER)
    buf_cut(&terminal->shell_log, 0);
}

static bool begin(void *self, Agent *agent, Error *err) {
  (void)err;
  ((Terminal *)self)->briefed_mode = agent->policy->mode;
  return true;
}

const Extension terminal_extension = {
    .size = sizeof(Terminal),
    .commands = commands,
    .run = run,
    .begin = begin,
    .observe = observe,
};
