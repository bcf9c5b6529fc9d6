// Print mode, the front end behind `mote -p`: it does one task, and prints the answer.
//
// Only the answer goes to stdout, so that a script can use it. Progress goes to stderr, and the
// trace to its own file. Both are written by listening to the stream of events, as any extension
// can.
#include "cli.h"

#define MAX_STDIN (10 * MB)
enum { PATIENCE_MS = 3000 }; // After this much silence on stdin, the user is told.

Buf result_members;

static const char *trace_path;
static int trace_fd;
static bool shows_progress;
static int64_t started_ms;        // Of the present task. It stays 0 unless results are printed.
static int printed_status = PASS; // Of the last result
static bool has_lost_output;

int report_failure(void) {
  if (caught_signal == SIGPIPE)
    return 1; // print_output() has named the cause.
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

// ---- Standard input ----

// Node and others leave a socket on stdin that never gets a byte. The model is told all the same,
// because it may have been a slow command.
static void skip_idle_socket(void) {
  History *history = &conversation->history;
  warning("stdin is a silent socket, so the task starts without it; add </dev/null not to wait");
  history->system = arena_printf(&history->arena,
                                 "%s\n\nThere was no input on stdin. If the task needs some, say "
                                 "that it is missing, and do not guess.",
                                 history->system);
}

// Reads to the end of stdin, as any filter does.
static bool read_input(Buf *input) {
  struct stat info;
  bool may_be_idle = config.prompt && fstat(STDIN_FILENO, &info) == 0 && S_ISSOCK(info.st_mode);
  bool has_warned = false;
  for (;;) {
    int64_t deadline = now_ms() + (int64_t)(chat.timeout * 1000);
    bool is_slow = !wait_for(STDIN_FILENO, POLLIN, MIN(deadline, now_ms() + PATIENCE_MS));
    if (caught_signal)
      return fail_interrupted();
    if (is_slow && may_be_idle && !input->len) {
      skip_idle_socket();
      return true;
    }
    if (is_slow && !has_warned && now_ms() < deadline) {
      warning("waiting for input on stdin; if there is none, add </dev/null");
      has_warned = true;
    }
    if (!wait_for(STDIN_FILENO, POLLIN, deadline))
      return fail("stdin was silent for %g s without ending; add </dev/null, or raise --timeout",
                  chat.timeout);

    // nohup leaves a stdin that is open for writing only.
    ssize_t got = buf_read(input, STDIN_FILENO, 16384);
    if (got == 0 || (got < 0 && errno == EBADF))
      return true;
    if (got < 0 && errno != EAGAIN && errno != EINTR)
      return fail_usage("can't read stdin: %s; redirect it from a file", strerror(errno));
    if (input->len > MAX_STDIN)
      return fail_usage("stdin is over the limit of 10 MB; name the file in the prompt");
  }
}

// Makes an image, a prompt, or text after the prompt out of what was piped in.
static bool take_input(Task *task) {
  static const char not_utf8[] = "stdin is not UTF-8; convert it with iconv";
  Buf *input = task->input;
  if (input->len && image_type(input)) {
    list_add(lasting, &task->images, image_url(lasting, input));
    buf_cut(input, 0);
    buf_puts(input, "[This image was piped in.]");
  }
  if (!skip_byte_order_mark(input, "stdin"))
    return fail_usage("%s", last_error.text);
  if (strspn(buf_str(input), SPACES) == input->len)
    buf_cut(input, 0);

  // A diff or a log may have a few stray bytes, which become U+FFFD. A prompt must arrive whole.
  if (!is_utf8(input) && !config.prompt)
    return fail_usage(not_utf8);
  if (!is_utf8(input))
    warning(not_utf8);

  // Without an operand, stdin is the prompt and may start with /name, unless it holds a NUL.
  if (!config.prompt && strlen(buf_str(input)) == input->len)
    task->prompt = arena_take(lasting, input);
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

// If nobody reads any more, there is no point in going on, so that ends the run as a signal does.
static void print_output(Buf *out) {
  if (isatty(STDOUT_FILENO))
    make_printable(out);
  buf_separate(out, "\n");

  if (!write_masked(STDOUT_FILENO, out))
    has_lost_output = true;
  if (has_lost_output && !caught_signal) {
    warning("can't write stdout: %s", strerror(errno));
    caught_signal = SIGPIPE;
  }
  buf_free(out);
}

void print_json(Buf *line) {
  json_printf(line, "'session_id': %s, 'uuid': %s}", agent.id, random_uuid(lasting));
  print_output(line);
}

void begin_result(void) {
  started_ms = now_ms();
  chat.waited_ms = 0;
  chat.turns = 0;
  buf_cut(&denials, 0);
}

void print_result(int status) {
  printed_status = status;
  const Buf *answer = conversation->answer;
  Buf out = {0};
  if (equals(config.output_format, "text")) {
    if (status == 0)
      buf_append(&out, answer);
    print_output(&out);
    return;
  }

  json_printf(&out, "{'type': 'result', 'subtype': %s, 'is_error': %p",
              status ? failure_name(last_error.kind) : "success", json_bool(status));
  if (status)
    json_printf(&out, "'errors': [%s]", last_error.text);
  else
    json_printf(&out, "'result': %.*s", (int)answer->len, answer->data);
  if (status == 0 && result_members.len)
    json_printf(&out, "%p", json_raw(result_members.data));

  json_printf(&out, "'num_turns': %g, 'duration_ms': %g, 'duration_api_ms': %g", (double)chat.turns,
              (double)(now_ms() - started_ms), (double)chat.waited_ms);
  write_usage(&chat.usage, &out);
  json_printf(&out, "'total_cost_usd': %g, 'permission_denials': [%p]", chat.usage.cost,
              json_raw(buf_str(&denials)));
  print_json(&out);
}

// The last result is printed from the final status, so that the two can't disagree.
int finish_run(int status) {
  bool is_wrong_from_start = status == 2 && !chat.turns;
  if (started_ms && status != printed_status && !is_wrong_from_start)
    print_result(status);
  return has_lost_output && status == 0 ? report_failure() : status;
}

// ---- The run ----

int run_one_task(void) {
  begin_result();
  if (!agent_open())
    return report_failure();

  Task task = task_open(lasting, or_else(config.prompt, ""));
  bool has_read = isatty(STDIN_FILENO) || read_input(task.input);
  return has_read && take_input(&task) && task_run(&task) ? 0 : report_failure();
}

static int run(void) {
  shows_progress = config.verbose || isatty(STDERR_FILENO);
  if (equals(config.output_format, "text") || equals(config.output_format, "json"))
    return run_one_task();

  fail_usage("unknown --output-format \"%s\"; use text or json, or see --help",
             config.output_format);
  return report_failure();
}

// clang-format off
static const Flag flags[] = {
  {FOR_SEEING, "--trace", "FILE", "append a JSON line for each tool call", .text = &trace_path},
  {FOR_SESSIONS, "--no-session-persistence", "", "save no conversation and no checkpoint", .on = &places.saves_nothing},
  {0},
};
// clang-format on

static bool on_event(const Event *event) {
  if (trace_path && event->kind == EVENT_START) {
    trace_fd = open(trace_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (trace_fd < 0)
      return fail_usage("can't open %s: %s; check --trace", trace_path, strerror(errno));
  }
  if (started_ms && (event->kind == EVENT_CALL || event->kind == EVENT_NOTE))
    show_progress(event);
  if (shows_progress && event->kind == EVENT_RESULT && event->job->outcome != OUTCOME_OK)
    show_failure(event->job);
  if (trace_path && event->kind == EVENT_RESULT)
    write_trace(event->job);
  return true;
}

const Extension print_extension = {.flags = flags, .run = run, .on_event = on_event};
