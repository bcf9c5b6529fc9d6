// Runs hooks as Claude Code does.
//
// A hook gets a line of JSON on stdin. It blocks by exiting with 2, or it prints a decision in
// JSON. Any other failure is reported, and lets the work go on unless the hook fails closed.
#include "setup.h"

enum { MAX_HOOK_TEXT = 10000 };

Firing firing;
static Arena memory;
Arena *const firing_arena = &memory;

void firing_open(const char *event, Job *job) {
  arena_free(firing_arena);
  firing = (Firing){.event = event,
                    .job = job,
                    .fields = arena_buf(firing_arena),
                    .context = arena_buf(firing_arena),
                    .reasons = arena_buf(firing_arena)};

  // A tool of another program may have had its name cut for the model. Hooks see the full one.
  if (job)
    firing.subject = job->tool->category == CATEGORY_EXTERNAL
                         ? or_else(job->tool->alias, job->tool->name)
                         : job->tool->name;
}

// The limit is for each text by itself, so that a long one does not push out the next.
static void add_hook_text(Buf *out, const char *text) {
  Buf *paragraph = buf_of(firing_arena, trim(firing_arena, text));
  shorten(paragraph, MAX_HOOK_TEXT);
  buf_paragraph(out, paragraph->data, paragraph->len);
}

static void block(const char *reason) {
  add_hook_text(firing.reasons, is_blank(reason) ? "(The hook gave no reason.)" : reason);
}

// ---- What a hook is given ----

static void write_call(Buf *out) {
  const Job *job = firing.job;
  json_printf(out, "'tool_name': %s, 'tool_use_id': %s, 'tool_input': {", firing.subject,
              job->call->id);

  // Hooks expect a path to be absolute, so that they can compare it with their own. A skill has the
  // name under which it is listed, by whatever name it was called.
  const Param *first = job->tool->params;
  const char *written = "";
  if (job->action.link) {
    const char *path =
        path_from_home(firing_arena, or_else(json_string(job->args, first->name), "."));
    json_printf(out, "%s: %s", first->name, path_clean(firing_arena, places.cwd, path));
    written = first->name;
  } else if (first->alias) {
    json_printf(out, "%s: %s, %s: %s", first->name, job->action.subject, first->alias,
                job->action.subject);
    written = arena_printf(firing_arena, "%s %s", first->name, first->alias);
  }
  json_put_members(out, job->args, written);
  json_printf(out, "}");
}

// Hooks pick the result apart by the names that Claude Code gives to each kind of tool's.
static void write_response(const Job *job, Buf *out) {
  const char *text = buf_str(&job->output.text);
  Category category = job->tool->category;
  if (category == CATEGORY_SHELL)
    json_printf(out, "'tool_response': {'stdout': %s, 'stderr': '', 'interrupted': false}", text);
  else if (category == CATEGORY_READ)
    json_printf(out, "'tool_response': {'type': 'text', 'file': {'filePath': %s, 'content': %s}}",
                job->action.link, text);
  else if (category == CATEGORY_EDIT)
    json_printf(out, "'tool_response': {'filePath': %s}", job->action.link);
  else
    json_printf(out, "'tool_response': {'content': %s}", text);
}

static const Buf *write_input(void) {
  Buf *out = arena_buf(firing_arena);
  json_printf(out,
              "{'session_id': %s, 'transcript_path': %s, 'cwd': %s, 'permission_mode': %s, "
              "'hook_event_name': %s",
              agent.id, config.transcript, places.cwd, mode_name(), firing.event);
  if (conversation->parent)
    json_printf(out, "'agent_id': %s, 'agent_type': %s", conversation->parent_id,
                conversation->profile.name);

  if (firing.job)
    write_call(out);
  // This is written anew for each hook, since an earlier one may have taken a secret out of it.
  if (equals(firing.event, "PostToolUse"))
    write_response(firing.job, out);
  if (firing.fields->len)
    json_printf(out, "%p", json_raw(firing.fields->data));
  json_printf(out, "}\n");
  mask_keys(out);
  return out;
}

static Command command_of(const Hook *hook) {
  double seconds = json_number(hook->handler, "timeout");
  if (seconds <= 0)
    seconds = equals(firing.event, "UserPromptSubmit") ? 30 : 600;

  Command command = {.text = hook->command,
                     .deadline = now_ms() + (int64_t)(MIN(seconds, 1e6) * 1000),
                     .input = write_input()};
  list_extend(firing_arena, &command.env, &firing.env);
  list_extend(firing_arena, &command.env, &hook->source.env);
  list_add(firing_arena, &command.env,
           arena_printf(firing_arena, "CLAUDE_PROJECT_DIR=%s", hook->source.project));
  return command;
}

// ---- What it says ----

static const char members[] =
    "\"decision\"|\"hookSpecificOutput\"|\"permissionDecision\"|\"continue\"|\"systemMessage\"";

// Profiles and version managers print lines of their own, so a decision may start on any line.
// Among such lines, JSON counts only if it has a member that a decision has.
static const Json *find_decision(const char *said) {
  enum { MOST_TRIES = 100 };
  const char *last = strrchr(said, '}');
  const Json *decision = *said == '{' ? json_parse_text(firing_arena, said) : NULL;

  const char *at = mentions_nocase(said, members) ? strchr(said, '{') : NULL;
  for (int tries = 0; !decision && at && at < last && tries < MOST_TRIES; tries++) {
    decision = json_parse(firing_arena, at, last + 1 - at);
    if (!decision)
      decision = json_parse(firing_arena, at, strcspn(at, "\n"));
    if (decision && !mentions_nocase(json_write(firing_arena, decision), members))
      decision = NULL;
    at = strchr(next_line(at), '{');
  }
  return decision;
}

// A new result has the shape of the tool's response, or is a text, or a list of blocks of text.
static void add_output(const Json *value, Buf *out) {
  if (value->type == JSON_STRING)
    buf_paragraph(out, value->text, value->len);
  for (const Json *part = value->child; part; part = part->next)
    if (!part->key || is_one_of_nocase(part->key, "stdout stderr file content text"))
      add_output(part, out);
}

static void replace_output(const Json *output, Job *job) {
  buf_cut(&job->output.text, 0);
  job->output.dropped = 0;
  job->images.count = 0;
  add_output(output, &job->output.text);
}

static void apply_permission(const char *word, const char *reason) {
  if (is_one_of_nocase(word, "deny block")) {
    block(reason);
  } else if (is_one_of_nocase(word, "allow approve")) {
    firing.was_allowed = true;
  } else if (*word && !is_one_of_nocase(word, "continue")) {
    // A word that means nothing may be a misspelled "deny", so it counts as "ask".
    firing.ask_reason = arena_printf(firing_arena, "a hook decided \"%s\": %s", word, reason);
    if (!is_one_of_nocase(word, "ask"))
      warning("a %s hook decided \"%s\", which means nothing; use deny, ask or allow", firing.event,
              word);
  }
}

static const char *find_reason(const Json *decision) {
  return or_else(json_string(unwrap(decision, "hookSpecificOutput"), "permissionDecisionReason"),
                 json_string(decision, "reason"));
}

// People leave the wrapper out, and a guard must not be lost to that.
static void apply_decision(const Json *decision) {
  const Json *specific = unwrap(decision, "hookSpecificOutput");
  apply_permission(json_string(decision, "decision"), find_reason(decision));
  apply_permission(json_string(specific, "permissionDecision"), find_reason(decision));
  add_hook_text(firing.context, json_string(specific, "additionalContext"));

  // New arguments must last as long as the call.
  Job *job = firing.job;
  const Json *input = json_get(specific, "updatedInput");
  if (input && job && !job->attempts)
    job->args = json_parse_text(&job->arena, json_write(firing_arena, input));

  EACH_MEMBER (member, job && job->attempts ? specific : NULL)
    if (is_one_of_nocase(member->key, "updatedToolOutput updatedMCPToolOutput") &&
        member->type != JSON_NULL)
      replace_output(member, job);

  if (*json_string(decision, "systemMessage"))
    warning("%s", json_string(decision, "systemMessage"));
  if (json_is(json_get(decision, "continue"), JSON_FALSE)) {
    warning("a %s hook ended the task: %s", firing.event,
            or_else(json_string(decision, "stopReason"), "it gave no reason"));
    agent.is_halted = true;
  }
}

static void report_failed(const Hook *hook, const char *cause, const char *said) {
  const char *report = arena_printf(firing_arena, "the %s hook `%s` failed (%s)%s%s", firing.event,
                                    summarize(firing_arena, hook->command, 80), cause,
                                    *said ? ": " : "", summarize(firing_arena, said, 300));
  if (hook->fails_closed)
    block(report);
  else if (!caught_signal)
    warning("%s", report);
}

static void run_hook(const Hook *hook) {
  Output output = {0};
  Output errors = {0};
  Command command = command_of(hook);
  command.output = &output;
  command.errors = &errors;

  // A hook runs outside the sandbox. It must find nothing that a background job has planted, and
  // its own changes must stay.
  if (has_background_jobs())
    watch_finish(arena_buf(firing_arena));
  bool ok = command_run(&command);
  const char *cause = last_error.text;
  sight.is_stale = true;
  watch_resume();

  buf_replace(&output.text, BYTE_ORDER_MARK, "");
  const char *said = trim(firing_arena, buf_str(&output.text));
  const Json *decision = find_decision(said);

  // Only at these events is plain output meant for the model.
  bool takes_text = is_one_of_nocase(firing.event, "SessionStart UserPromptSubmit PreCompact");
  if (command.exit_status == 2)
    block(arena_printf(firing_arena, "%s\n%s", find_reason(decision), buf_str(&errors.text)));
  else if (decision)
    apply_decision(decision);
  else if (ok && takes_text)
    add_hook_text(firing.context, said);

  // A hook that was meant for fewer calls than it got can't speak for this one.
  EACH (const Rule, rule, &hook->filter)
    if (rule->is_widened)
      firing.was_allowed = false;

  bool is_broken = !decision && (*said == '{' || mentions_nocase(said, members));
  if (ok ? is_broken : command.exit_status != 2)
    report_failed(hook, ok ? "it printed JSON that is not valid" : cause, buf_str(&errors.text));
  buf_free(&output.text);
  buf_free(&errors.text);
}

// ---- Async hooks ----

typedef struct {
  const Hook *hook; // NULL once it is finished
  Child child;
  FILE *output;
  int64_t deadline;
} AsyncHook;

static AsyncHook *running;
static size_t running_count;

// Its input and its output are files, so that neither it nor mote ever waits for the other.
static void start_async(const Hook *hook) {
  Command command = command_of(hook);
  command.text = arena_printf(firing_arena, "exec 2>/dev/null\n%s", command.text);
  Launch launch = command_launch(firing_arena, &command, &child_env);
  AsyncHook started = {.hook = hook, .output = tmpfile(), .deadline = command.deadline};
  FILE *input = tmpfile();

  bool ok =
      input && started.output && write_all(fileno(input), command.input->data, command.input->len);
  ok = ok && process_prepare(&launch, &started.child);
  if (ok) {
    lseek(fileno(input), 0, SEEK_SET);
    dup2(fileno(input), launch.fds[FD_STDIN]);
    dup2(fileno(started.output), launch.fds[FD_STDOUT]);
    if (fork() == 0)
      process_mind(&launch);
    ok = process_started(&launch, &started.child);
    close_fd(&started.child.input);
  }

  if (input)
    fclose(input);
  if (ok)
    APPEND(lasting, running, running_count, started);
  else
    warning("can't start an async %s hook: %s", hook->event, strerror(errno));
}

static void finish_async(AsyncHook *started, Buf *context) {
  firing_open(started->hook->event, NULL);
  Output ignored = {0};
  Command command = {.deadline = is_ready(started->child.link, POLLIN) ? NEVER : 0,
                     .output = &ignored,
                     .errors = &ignored};
  bool ok = command_finish(&command, &started->child);
  buf_free(&ignored.text);

  Buf *said = arena_buf(firing_arena);
  lseek(fileno(started->output), 0, SEEK_SET);
  buf_read(said, fileno(started->output), MB);
  fclose(started->output);

  const Json *decision = find_decision(said->data);
  add_hook_text(context, decision ? json_string(decision, "systemMessage") : said->data);
  add_hook_text(context, json_string(unwrap(decision, "hookSpecificOutput"), "additionalContext"));
  if (!ok || (decision && has_words_nocase(said->data, "\"deny\"|\"block\"")))
    report_failed(started->hook, ok ? "it tried to block, but is async" : last_error.text, "");
  started->hook = NULL;
}

void collect_async_hooks(Buf *context) {
  EACH_IN (AsyncHook, started, running, running_count)
    if (started->hook && (is_ready(started->child.link, POLLIN) || now_ms() >= started->deadline))
      finish_async(started, context);
}

// ---- Firing ----

// The hooks run one after another, in the order of the settings. One that is given twice, with
// the same options, runs only once.
void fire(void) {
  List done = {0};
  EACH (const Hook, hook, &hooks) {
    if (caught_signal || !hook_applies(hook))
      continue;

    const char *place =
        strstr(hook->command, "CLAUDE_PROJECT_DIR") ? hook->source.project : places.root;
    const char *identity = arena_printf(firing_arena, "%s %s", or_else(hook->source.plugin, place),
                                        json_write(firing_arena, hook->handler));
    if (list_has(&done, identity))
      continue;
    list_add(firing_arena, &done, identity);

    if (hook->problem)
      report_failed(hook, "it can't run", hook->problem);
    else if (json_true(hook->handler, "async"))
      start_async(hook);
    else
      run_hook(hook);
  }
}
