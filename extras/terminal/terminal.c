// The front end of plain `mote`: read a line, act on it, and repeat. terminal.h lists its parts.
//
// A line is a /command, a !command for the shell, or else a message for the model.
#include "terminal.h"

static bool is_front_end;
static Buf shell_log; // !commands and their output, for the next message
static Mode briefed_mode;
static bool is_leaving;

// ---- A message ----

// The file is read by a call like any of the model's, so the same rules and hooks apply.
static void attach(Arena *arena, const char *path, Task *task) {
  Buf *arguments = arena_buf(arena);
  json_printf(arguments, "{'file_path': %s}", path);

  Call call = {.id = "attachment", .name = "Read", .arguments = arguments->data};
  Job job = {.call = &call};
  executor_run(&job);

  if (job.outcome == OUTCOME_OK) {
    buf_separate(task->input, "\n\n");
    buf_printf(task->input, "[The user attached %s:]\n", path);
    buf_append(task->input, &job.output.text);
    buf_paragraph(task->input, job.context.data, job.context.len);
    EACH_TEXT (image, &job.images)
      list_add(arena, &task->images, arena_text(arena, image));
  } else if (!caught_signal) {
    warning("can't attach @%s, so the message goes without it", path);
  }
  job_free(&job);
}

// The user has read the start of a reply and may refer to it, so the model must know it too.
static void keep_stopped_reply(Arena *arena) {
  const char *shown = arena_text(arena, answer_of(transcript_reply()));
  if (!is_blank(shown))
    agent_add((Message){.role = ROLE_ASSISTANT, .text = shown});
}

static void show_usage(Arena *arena, const Usage *before) {
  const Usage *after = &chat.usage;
  Buf *line = arena_buf(arena);
  buf_printf(line, "%.0f tokens in, %.0f out", after->input - before->input,
             after->output - before->output);
  if (after->has_cost)
    buf_printf(line, ", $%.4f ($%.4f in all)", after->cost - before->cost, after->cost);

  const Turn *turn = &conversation->turn;
  double used = turn->reply.usage.input + turn->reply.usage.output;
  if (used > 0)
    buf_printf(line, ", context %.0f%% full", 100 * used / (double)learned->window);
  screen_line(DIM, "%s", line->data);
}

static Task open_task(Arena *arena, const char *message) {
  Task task = task_open(arena, message);
  buf_append(task.input, &shell_log);

  // What a skill allowed for the last message must not cover this one's files.
  policy.rules.count = policy.own_rule_count;
  List paths = find_mentions(arena, message);
  EACH_TEXT (path, &paths)
    if (!caught_signal)
      attach(arena, path, &task);
  return task;
}

static bool send_message(Arena *arena, const char *message) {
  Task task = open_task(arena, message);
  if (caught_signal)
    return fail_interrupted();

  Usage before = chat.usage;
  bool ok = task_run(&task);
  if (caught_signal)
    keep_stopped_reply(arena);
  transcript_end_reply();
  if (chat.turns)
    show_usage(arena, &before);
  return ok;
}

// ---- A !command ----

// The user typed it, so no rule or sandbox applies.
static void run_shell(Arena *arena, const char *text) {
  Output result = {0};
  Buf *output = &result.text;
  Command command = {.text = text, .deadline = NEVER, .output = &result};
  if (!command_run(&command))
    buf_printf(output, "\nError: %s", last_error.text);
  trim_output(&result);

  buf_separate(&shell_log, "\n\n");
  buf_printf(&shell_log, "[The user ran a command:]\n$ %s\n", text);
  buf_append(&shell_log, output);

  make_printable(output);
  screen_write(arena_take(arena, output));
}

// ---- /commands ----

static bool show_help(const char *args) {
  static const char keys[] = "Type a task. \\ and Enter, or Alt-Enter, adds a line.\n"
                             "Esc or Ctrl-C stops a turn, and keeps the conversation.\n"
                             "Shift-Tab changes the mode. What you send during a job steers it.\n"
                             "Up recalls a message, and Tab completes a /name or an @path.\n"
                             "To refuse a call and say why, answer: n REASON\n"
                             "  @PATH          attach a file or an image\n"
                             "  !COMMAND       run it, and show the model the output";
  (void)args;
  screen_line(PLAIN, "%s", keys);

  EACH (const SlashCommand, command, &slash_commands) {
    const char *usage = arena_printf(lasting, "/%s %s", command->name, command->operand);
    if (command_at(usage))
      screen_line(PLAIN, "  %-14s %s", usage, command->help);
  }
  List names = skills_named(lasting, false);
  screen_line(PLAIN, "  /NAME ARGS     start a skill: %s",
              or_else(join(lasting, &names, ", "), "none"));
  return true;
}

static bool start_anew(const char *args) {
  (void)args;
  buf_cut(&shell_log, 0);
  screen_line(DIM, "This is a new conversation.");
  return agent_begin();
}

static bool leave(const char *args) {
  (void)args;
  is_leaving = true;
  return true;
}

static bool change_model(const char *name) {
  if (strpbrk(name, SPACES))
    return fail_usage("a model's name is one word, as in: /model NAME");
  if (*name)
    endpoint.model = resolve_model(arena_text(lasting, name));

  screen_line(PLAIN, "The model is %s.", endpoint.model);
  return true;
}

static bool change_mode(const char *name) {
  if (*name && !mode_change(name))
    return false;
  mode_show();
  return true;
}

static bool resume(const char *choice) {
  enum { MOST_LISTED = 20 };
  SavedConversations saved = conversations_list(lasting);
  if (!saved.count)
    return fail_usage("no conversation was saved in this directory");

  if (!*choice) {
    for (size_t i = 0; i < MIN(saved.count, MOST_LISTED); i++)
      screen_line(PLAIN, "%2zu  %s", i + 1, saved.items[i].summary);
    choice = console_ask("Resume which? ");
  }
  if (!choice || !*choice || equals(choice, "no"))
    return true;

  size_t number = is_made_of(choice, DIGITS) ? strtoul(choice, NULL, 10) : 0;
  if (number < 1 || number > saved.count)
    return fail_usage("choose a number from 1 to %zu", saved.count);

  buf_cut(&shell_log, 0);
  if (!conversation_resume(saved.items[number - 1].id))
    return fail_as(last_error.kind, "%s; this is a new conversation", last_error.text);
  transcript_show_last_exchange(&conversation->history);
  return true;
}

// clang-format off
static const SlashCommand commands[] = {
  {"help", "", "show this help", .run = show_help},
  {"clear", "", "start a new conversation", .run = start_anew},
  {"resume", "[N]", "resume a saved conversation", .run = resume},
  {"model", "[NAME]", "show or change the model", .run = change_model},
  {"mode", "[NAME]", "show or change the permission mode", .run = change_mode},
  {"exit", "", "quit, as Ctrl-D does", .run = leave},
  {0},
};
// clang-format on

// ---- The loop ----

// What the user sends during a job joins it after the next results. Commands wait for its end.
static bool steer(void) {
  size_t count = conversation->history.count;
  if (history_last(&conversation->history)->role != ROLE_TOOL)
    return false;

  Arena arena = {0};
  while (console_peek()) {
    const char *line = trim(&arena, console_peek());
    bool is_mode = starts_with(line, "/mode ");
    if (is_in(*line, "/!") && !is_mode)
      break;

    console_take();
    Task task = open_task(&arena, line);
    task.is_late = true;
    if (!(is_mode ? change_mode(line + strlen("/mode ")) : task_add_message(&arena, &task)))
      warning("%s", last_error.text);
  }
  arena_free(&arena);
  return conversation->history.count > count;
}

static bool act(Arena *arena, const char *line) {
  console_start_work();
  if (*line == '!') {
    run_shell(arena, line + 1);
    return true;
  }

  const SlashCommand *command = command_at(line);
  if (!command || command->is_task)
    return send_message(arena, line);

  console.phase = PHASE_COMMAND;
  return command->run(next_word(line, SPACES));
}

static void prompt_loop(void) {
  screen_line(PLAIN, "mote " MOTE_VERSION " with %s. Type /help for help.", endpoint.model);
  transcript_show_last_exchange(&conversation->history);

  const char *line = config.prompt;
  for (;;) {
    Arena arena = {0};
    bool has_line = line && !is_blank(line);
    bool ok = !has_line || act(&arena, trim(&arena, line));
    arena_free(&arena);
    if (is_leaving || (caught_signal && caught_signal != SIGINT))
      return;

    if (!ok)
      report_failure();
    screen_end_line();
    if (has_line)
      screen_write("\n");

    // SIGINT only stops what is being done. Any other signal has ended the run.
    if (caught_signal == SIGINT)
      caught_signal = 0;
    line = console_read();
  }
}

static int run(void) {
  bool is_interactive = !config.print && equals(config.output_format, "text");
  if (!is_interactive || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
    return PASS;

  is_front_end = true;
  frontend = (Frontend){
      .approve = transcript_approve, .confirm = transcript_confirm, .add_late_input = steer};

  console_open();
  bool ok = agent_open() && !caught_signal;
  if (ok)
    prompt_loop();
  console_close();

  is_front_end = false;
  return ok && !caught_signal ? 0 : report_failure();
}

static bool on_event(const Event *event) {
  if (!is_front_end)
    return true;
  transcript_observe(event);

  // The system prompt speaks of the mode. The tools change with it, so the cache is lost anyway.
  Mode mode = policy.mode;
  if (event->kind == EVENT_TURN && !event->parent_id && mode != briefed_mode)
    agent_brief();
  if (event->kind == EVENT_BRIEF && !event->parent_id)
    briefed_mode = mode;

  // The log is kept until a message has really taken it, which a mistyped /name does not.
  if (event->kind == EVENT_MESSAGE && event->message->role == ROLE_USER)
    buf_cut(&shell_log, 0);
  return true;
}

const Extension terminal_extension = {.commands = commands, .run = run, .on_event = on_event};
