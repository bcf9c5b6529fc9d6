// Print mode, the front end behind `mote -p`: it does one task, and prints the answer.
//
// Only the answer goes to stdout, so that a script can use it. Progress goes to stderr, and the
// trace to its own file. Both are written by listening to the stream of events, as any extension
// can.
#include "cli.h"

#define MAX_STDIN (10 * MB)
enum { STDIN_TIMEOUT_MS = 3000 };

Buf result_members;

static const char *trace_path;
static int trace_fd;
static bool is_front_end, shows_progress;
static bool awaits_input; // Stdin was silent at the start, and has not ended since.

int report_failure(void) {
  if (caught_signal)
    fail_interrupted();
  warning("%s", last_error.text);

  if (caught_signal)
    return 128 + caught_signal;
  return last_error.kind == ERR_USAGE ? 2 : 1;
}

// ---- Progress and the trace ----

static void show_progress(const Event *event) {
  if (event->kind == EVENT_CALL && shows_progress)
    print_safely(STDERR_FILENO, "* %s %s\n", event->job->call->name, event->job->summary);
  else if (shows_progress)
    print_safely(STDERR_FILENO, "* %s\n", event->text);
  else if (event->wait_ms >= 1000)
    warning("%s", event->text); // A long pause in silence would look like a hang.
}

// The cause usually stands at the end. A denial has had its warning.
static void show_failure(const Job *job) {
  const Buf *text = &job->output.text;
  if (job->outcome != OUTCOME_DENIED)
    print_safely(STDERR_FILENO, "  failed: %s\n",
                 summarize(lasting,
                           text->data + utf8_floor(text->data, text->len - MIN(text->len, 600)),
                           600));
}

const char *outcome_name(Outcome outcome) {
  static const char *const names[] = {"invalid", "refused", "error", "ok"};
  return names[outcome];
}

static const char *decision_name(const Job *job) {
  if (job->outcome == OUTCOME_DENIED)
    return "deny";
  if (job->was_approved)
    return "approved";
  if (!job->attempts)
    return "none";
  return job->decision.confinement == UNCONFINED ? "allow" : "confine";
}

static void write_trace(const Job *job) {
  Buf line = {0};
  json_printf(&line,
              "{'tool': %s, 'version': %s, 'risk': %s, 'id': %s, 'subject': %s, 'decision': %s, "
              "'attempts': %g, 'duration_ms': %g, 'outcome': %s}\n",
              job->call->name, job->tool ? job->tool->version : "",
              job->tool ? risk_name(job->tool->risk) : "", job->call->id, job->summary,
              decision_name(job), (double)job->attempts, (double)job->duration_ms,
              outcome_name(job->outcome));

  if (!write_masked(trace_fd, &line))
    warning("can't write the trace: %s", strerror(errno));
  buf_free(&line);
}

static bool start(void) {
  if (!trace_path)
    return true;

  trace_fd = open(trace_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (trace_fd < 0)
    return fail_as(ERR_USAGE, "can't open %s: %s; check --trace", trace_path, strerror(errno));
  return true;
}

// ---- Standard input ----

// Reads to the end of stdin, or until it has been silent for `timeout_ms`.
static bool read_input(int64_t timeout_ms, Buf *input) {
  enum { STEP = 16384 };
  while (wait_for(STDIN_FILENO, POLLIN, timeout_ms == NEVER ? NEVER : now_ms() + timeout_ms)) {
    ssize_t got = buf_read(input, STDIN_FILENO, STEP);

    // nohup leaves a stdin that is open for writing only.
    if (got == 0 || (got < 0 && errno == EBADF)) {
      awaits_input = false;
      break;
    }
    if (got < 0 && errno != EAGAIN && errno != EINTR)
      return fail_as(ERR_USAGE, "can't read stdin: %s; redirect it from a file", strerror(errno));
    if (input->len > MAX_STDIN)
      return fail_as(ERR_USAGE, "stdin is over the limit of 10 MB; name the file in the prompt");
  }

  utf16_to_utf8(input);
  if (strspn(buf_str(input), SPACES) == input->len)
    buf_cut(input, 0);
  if (caught_signal)
    return fail_interrupted();
  return true;
}

// Many callers leave a pipe on stdin that never gets a byte, so with a prompt it is not waited for
// long. But it may also be a slow command, so the model is told, and stdin is watched from then on.
static bool read_first_input(History *history, Buf *input) {
  static const char silence_note[] =
      "Stdin is a pipe, but no input had arrived on it when the task started. If the task needs "
      "that input and no later message brings it, say that it is missing, and do not guess.";
  if (isatty(STDIN_FILENO))
    return true;
  if (!config.prompt || wait_for(STDIN_FILENO, POLLIN, now_ms() + STDIN_TIMEOUT_MS))
    return read_input(NEVER, input);
  if (caught_signal)
    return fail_interrupted();

  warning("stdin stayed silent for 3 s, so the task starts without it; add </dev/null not to wait");
  history->system = arena_printf(&history->arena, "%s\n\n%s", history->system, silence_note);
  awaits_input = true;
  return true;
}

static bool add_late_input(void) {
  if (!awaits_input || !is_ready(STDIN_FILENO, POLLIN))
    return false;

  Buf *input = arena_buf(lasting);
  if (!read_input(STDIN_TIMEOUT_MS, input)) {
    warning("%s", last_error.text);
    awaits_input = false;
    buf_cut(input, 0);
  }
  if (!input->len)
    return false;

  Buf *text = buf_of(lasting, "[This piped input has arrived now. Use it for the task.]");
  buf_paragraph(text, input->data, input->len);
  agent_add((Message){.role = ROLE_USER,
                      .text = text->data,
                      .len = text->len,
                      .is_interjection = true,
                      .pinned = true});
  return true;
}

// ---- The result ----

void write_usage(const Usage *usage, Buf *out) {
  double cached = usage->cache_read + usage->cache_write;
  json_printf(out,
              "'usage': {'input_tokens': %g, 'output_tokens': %g, 'cache_creation_input_tokens': "
              "%g, 'cache_read_input_tokens': %g}",
              MAX(usage->input - cached, 0), usage->output, usage->cache_write, usage->cache_read);
}

static const char *failure_name(ErrorKind kind) {
  if (kind == ERR_MAX_TURNS)
    return "error_max_turns";
  if (kind == ERR_MAX_BUDGET)
    return "error_max_budget_usd";
  if (kind == ERR_WRONG_SHAPE)
    return "error_max_structured_output_retries";
  return "error_during_execution";
}

void write_result(bool ok, int64_t duration_ms, Buf *out) {
  const Buf *answer = conversation->answer;
  json_printf(out, "'type': 'result', 'subtype': %s, 'is_error': %p",
              ok ? "success" : failure_name(last_error.kind), json_bool(!ok));
  if (ok)
    json_printf(out, "'result': %.*s", (int)answer->len, answer->data);
  else
    json_printf(out, "'errors': [%s]", last_error.text);
  if (ok && result_members.len)
    json_printf(out, "%p", json_raw(result_members.data));

  json_printf(out, "'session_id': %s, 'num_turns': %g, 'duration_ms': %g, 'total_cost_usd': %g",
              agent.id, (double)chat.turns, (double)duration_ms, chat.usage.cost);
  write_usage(&chat.usage, out);
  json_printf(out, "'permission_denials': [%p]", json_raw(buf_str(&denials)));
}

static bool print_output(Buf *out) {
  if (isatty(STDOUT_FILENO))
    make_printable(out);
  buf_separate(out, "\n");

  if (!write_masked(STDOUT_FILENO, out))
    return fail_errno("write", "stdout");
  return true;
}

// ---- The run ----

bool run_command_line_task(void) {
  frontend.add_late_input = add_late_input;

  Task task = task_open(lasting, or_else(config.prompt, ""));
  if (!agent_open() || !read_first_input(&conversation->history, task.input))
    return false;

  if (task.input->len && image_type(task.input)) {
    list_add(lasting, &task.images, image_url(lasting, task.input));
    buf_cut(task.input, 0);
    buf_puts(task.input, "[This image was piped in.]");
  }

  // Without an operand, stdin is the prompt and may start with /name, unless it is not even text.
  bool is_text = strlen(buf_str(task.input)) == task.input->len;
  if (!config.prompt && is_text)
    task.prompt = arena_take(lasting, task.input);
  return task_run(&task);
}

static int run(void) {
  bool wants_json = equals(config.output_format, "json");
  if (!wants_json && !equals(config.output_format, "text")) {
    fail_as(ERR_USAGE, "unknown --output-format \"%s\"; use text or json, or see --help",
            config.output_format);
    return report_failure();
  }

  int64_t started = now_ms();
  is_front_end = true;
  shows_progress = config.verbose || isatty(STDERR_FILENO);
  bool ok = run_command_line_task();
  int status = ok ? 0 : report_failure();

  // Wrong usage that is found before the model's first reply gets no result.
  Buf *out = arena_buf(lasting);
  if (wants_json && (status != 2 || chat.turns)) {
    json_printf(out, "{");
    write_result(ok, now_ms() - started, out);
    json_printf(out, "}");
  } else if (ok) {
    buf_add(out, conversation->answer->data, conversation->answer->len);
  }

  if (!print_output(out))
    return report_failure();
  return status;
}

// clang-format off
static const Flag flags[] = {
  {FOR_SEEING, "--trace", "FILE", "append a JSON line for each tool call", .text = &trace_path},
  {FOR_SESSIONS, "--no-session-persistence", "", "save nothing", .on = &places.saves_nothing},
  {0},
};
// clang-format on

static bool on_event(const Event *event) {
  if (event->kind == EVENT_START)
    return start();
  if (is_front_end && (event->kind == EVENT_CALL || event->kind == EVENT_NOTE))
    show_progress(event);
  if (shows_progress && event->kind == EVENT_RESULT && event->job->outcome != OUTCOME_OK)
    show_failure(event->job);
  if (trace_path && event->kind == EVENT_RESULT)
    write_trace(event->job);
  return true;
}

const Extension print_extension = {.flags = flags, .run = run, .on_event = on_event};
