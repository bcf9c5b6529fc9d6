// Hooks: the user's own commands, run at fixed points of a task, as Claude Code runs them.
//
// This file says what each event gives its hooks, and what it makes of their answers.
#include "setup.h"

enum { MAX_STOP_BLOCKS = 8 };

static Buf opening;     // SessionStart's text waits here for the next message.
static bool has_begun;  // There has been a conversation before this one.
static int stop_blocks; // Counted for each task

static void add_texts(Buf *out, const Buf *texts) {
  buf_paragraph(out, texts->data, texts->len);
}

// ---- The start of a conversation ----

// Lists the NAME=value entries that a shell exports once it has run `script`.
static List list_exports(const char *script) {
  Output output = {0};
  Command command = {
      .text = script, .env = firing.env, .deadline = now_ms() + 10000, .output = &output};
  command_run(&command);

  List entries = {0};
  for (size_t at = 0; at < output.text.len; at += strlen(output.text.data + at) + 1)
    list_add(lasting, &entries, arena_text(lasting, output.text.data + at));
  buf_free(&output.text);
  return entries;
}

// A hook may write a script to $CLAUDE_ENV_FILE. Later commands get whatever that exports.
static void import_variables(void) {
  List before = list_exports("trap '/usr/bin/env -0' EXIT");
  List after = list_exports("trap '/usr/bin/env -0' EXIT; . \"$CLAUDE_ENV_FILE\" >/dev/null 2>&1");
  EACH_TEXT (entry, &after)
    if (!list_has(&before, entry))
      list_add(lasting, &child_env, entry);
}

static void start_session(const char *source) {
  if (!hooks.count)
    return;

  firing_open("SessionStart", NULL);
  firing.subject = source;
  json_printf(firing.fields, "'source': %s", source);

  char *file = arena_printf(firing_arena, "%s/mote-env-XXXXXX", places.temp);
  int fd = mkstemp(file);
  if (fd >= 0)
    list_add(firing_arena, &firing.env, arena_printf(firing_arena, "CLAUDE_ENV_FILE=%s", file));
  fire();

  struct stat info;
  if (stat(file, &info) == 0 && info.st_size)
    import_variables();
  unlink(file);
  close_fd(&fd);

  if (firing.reasons->len)
    warning("a SessionStart hook says: %s", firing.reasons->data);
  buf_move(&opening, firing.context);
}

static bool begin(void) {
  if (!has_begun && !config.runs_no_hooks)
    hooks_load();

  const char *source = has_begun ? "clear" : "startup";
  has_begun = true;
  agent.is_halted = false;
  start_session(conversation->history.count ? "resume" : source);
  return !agent.is_halted || fail("the conversation was stopped before it began");
}

// ---- Between turns ----

static void before_summary(Compaction *compaction) {
  firing_open("PreCompact", NULL);
  firing.subject = compaction->trigger;
  json_printf(firing.fields, "'trigger': %s, 'custom_instructions': %s", compaction->trigger,
              compaction->focus->data);
  fire();

  add_texts(compaction->focus, firing.context);
  compaction->is_blocked = firing.reasons->len > 0;
  if (compaction->is_blocked)
    warning("a PreCompact hook says: %s", firing.reasons->data);
}

// After /compact, the text of SessionStart waits for the next message. In a job it can't wait.
static void between_turns(const Event *event) {
  if (event->kind == EVENT_COMPACTING)
    before_summary(event->compaction);
  if (event->parent_id)
    return;

  if (event->kind == EVENT_COMPACTED)
    start_session("compact");
  if (event->kind == EVENT_TURN)
    collect_async_hooks(&opening);

  bool is_in_job = event->kind == EVENT_TURN ||
                   (event->kind == EVENT_COMPACTED && equals(event->compaction->trigger, "auto"));
  if (is_in_job && opening.len) {
    agent_interject(opening.data);
    buf_cut(&opening, 0);
  }
}

// ---- A message, and the end of the work on it ----

static bool hear(Prompt *prompt) {
  if (conversation->parent)
    return true;
  stop_blocks = 0;

  firing_open("UserPromptSubmit", NULL);

  // Piped text reaches the model too, so a hook must see it. It may be the whole prompt.
  Buf *text = buf_of(firing_arena, prompt->typed);
  if (config.input && config.input->data != prompt->typed)
    buf_paragraph(text, config.input->data, config.input->len);
  json_printf(firing.fields, "'prompt': %.*s", (int)text->len, text->data);
  fire();

  // Nobody is asked about a prompt, so a hook's question blocks it too.
  const char *reason = or_else(firing.reasons->data, firing.ask_reason);
  if (reason)
    return fail("a hook blocked the prompt: %s", reason);

  add_texts(prompt->context, &opening);
  add_texts(prompt->context, firing.context);
  buf_cut(&opening, 0);
  return true;
}

static bool stop(Buf *follow_up) {
  if (agent.is_halted)
    return true;

  firing_open("Stop", NULL);
  json_printf(firing.fields, "'stop_hook_active': %p, 'last_assistant_message': %s",
              json_bool(stop_blocks > 0), conversation->answer->data);
  fire();
  add_texts(firing.reasons, firing.context);

  if (!firing.reasons->len)
    return true;
  if (stop_blocks == MAX_STOP_BLOCKS)
    return fail("a Stop hook still rejects the work after %d more tries: %s", MAX_STOP_BLOCKS,
                firing.reasons->data);

  stop_blocks++;
  buf_separate(follow_up, "\n\n");
  buf_printf(follow_up, "A hook says that the task is not finished:\n\n%s", firing.reasons->data);
  return true;
}

// ---- Calls ----

// Among several hooks, deny wins over ask, and ask over allow.
static void before_call(Job *job) {
  firing_open("PreToolUse", job);
  fire();
  add_texts(&job->context, firing.context);

  if (firing.reasons->len)
    job_advise(job, DENY, arena_printf(&job->arena, "a hook blocked it: %s", firing.reasons->data));
  else if (agent.is_halted)
    job_advise(job, DENY, "a hook ended the task");
  else if (firing.ask_reason)
    job_advise(job, ASK, arena_text(&job->arena, firing.ask_reason));
  else if (firing.was_allowed)
    job_advise(job, ALLOW, "a hook allows it");
}

static void after_call(Job *job) {
  bool ok = job->outcome == OUTCOME_OK;
  firing_open(ok ? "PostToolUse" : "PostToolUseFailure", job);
  if (!ok)
    json_printf(firing.fields, "'error': %s", job->error.text);
  fire();

  if (firing.reasons->len) {
    buf_separate(&job->context, "\n\n");
    buf_printf(&job->context, "A hook says: %s", firing.reasons->data);
  }
  add_texts(&job->context, firing.context);
}

static bool on_event(const Event *event) {
  if (event->kind == EVENT_BEGIN)
    return begin();
  if (event->kind == EVENT_PROMPT)
    return hear(event->prompt);
  if (event->kind == EVENT_BEFORE_CALL)
    before_call(event->job);
  if (event->kind == EVENT_AFTER_CALL)
    after_call(event->job);
  if (event->kind == EVENT_STOP)
    return stop(event->out);
  between_turns(event);
  return true;
}

const Extension hooks_extension = {.on_event = on_event};
