// Shows what goes over the wire: the first request with --dry-run, and everything with --record.
//
// Each exchange is kept as it came, for people. The reply is kept once more in one neutral form,
// for a replay, which so needs to know no protocol.
#include "recording.h"

#include <sys/file.h>

const char *trouble;

static const char *record_path;
static int tape = -1;
static bool holds_earlier; // The file still holds an earlier recording.
static Buf waiting;        // Lines that are not in the file yet

// ---- --dry-run ----

static bool print_request(Turn *turn) {
  if (!write_masked(STDOUT_FILENO, turn->history->wire.bytes))
    return fail_errno("write", "stdout");
  agent_close();
  exit(0);
}

// This only prepares the run, which a front end then takes.
static int prepare_dry_run(void) {
  chat.stand_in = print_request;
  config.print = true;
  places.saves_nothing = true;
  if (!endpoint.provider)
    provider_assume();
  return PASS;
}

// ---- The lines of a recording ----

// The form is that of a chat completion that is not streamed.
static void write_reply(Arena *arena, const Reply *reply, Buf *line) {
  static const char *const reasons[] = {[END_WHOLE] = "stop",
                                        [END_CAP] = "length",
                                        [END_WINDOW] = "model_context_window_exceeded",
                                        [END_REFUSED] = "refusal",
                                        [END_GARBLED] = "malformed_function_call"};
  json_printf(line, "{'choices': [{'finish_reason': %s, 'message': {'content': %s, 'tool_calls': [",
              reasons[reply->ending], buf_str(reply->text));
  EACH_IN (const Draft, call, reply->drafts, reply->draft_count) {
    json_printf(line, "{'id': %s, 'function': {'name': %s, 'arguments':", buf_str(call->id),
                buf_str(call->name));
    const Json *arguments = json_parse_text(arena, call->arguments->data);
    if (json_is(arguments, JSON_OBJECT))
      json_printf(line, "%p}}", arguments);
    else
      json_printf(line, "%s}}", buf_str(call->arguments));
  }
  json_printf(line, "]}}]}");
}

static void write_exchange(Arena *arena, const Event *event, Buf *line) {
  const Turn *turn = event->turn;
  json_printf(line, "{'request': %p, 'status': %g, 'response': %s, 'error': %s",
              json_parse_text(arena, turn->history->wire.bytes->data), (double)turn->status,
              buf_str(turn->received), event->text);
  if (!event->text) {
    json_printf(line, "%s:", turn->is_summary ? "summary" : "reply");
    write_reply(arena, &turn->reply, line);
  }
  json_printf(line, "}");
}

// An earlier recording is replaced only by the first reply, and so not by a run that merely fails.
// Saving stops for good after a failure, because a later line would leave a gap.
static void save_line(const Buf *line, bool is_reply) {
  buf_printf(&waiting, "%s\n", line->data);
  if (tape < 0 || (holds_earlier && !is_reply))
    return;

  bool is_ready = fchmod(tape, 0600) == 0 && (!holds_earlier || ftruncate(tape, 0) == 0);
  holds_earlier = false;
  if (!is_ready || !write_masked(tape, &waiting)) {
    fail_errno("write", record_path);
    trouble = last_error.text;
    close_fd(&tape);
  }
  buf_free(&waiting);
}

static void record_event(const Event *event) {
  Arena arena = {0};
  Buf *line = arena_buf(&arena);
  const Message *message = event->message;
  const Job *job = event->job;
  if (event->kind == EVENT_RESPONSE && record_path)
    write_exchange(&arena, event, line);
  if (event->kind == EVENT_MESSAGE && message->role == ROLE_USER && !message->is_interjection)
    json_printf(line, "{'prompt': %.*s}", (int)(message->len - message->added_len), message->text);
  if (event->kind == EVENT_RESULT) {
    json_printf(line, "{'result': %s, 'tool': %s, 'subject': %s, 'outcome': %s",
                job->output.text.data, job->call->name, job->summary, outcome_name(job->outcome));
    json_printf(line, job->was_hindered ? "'hindered': true}" : "}");
  }

  if (line->len && replay_path)
    replay_compare(job ? "result" : "prompt", json_parse_text(&arena, line->data));
  else if (line->len)
    save_line(line, event->kind == EVENT_RESPONSE && !event->text);
  arena_free(&arena);

  if (trouble)
    agent.is_halted = true;
}

// ---- The extension ----

static bool begin(void) {
  if (tape >= 0)
    return true;

  // Of two directories that may hold one another, the inner one comes first.
  sight_complete();
  Buf *header = arena_buf(lasting);
  json_printf(
      header,
      "{'recording': %g, 'tmpdir': %s, 'private_home': %s, 'cwd': %s, 'root': %s, 'home': %s}",
      (double)RECORDING_FORMAT, private_folders.temp, private_folders.home, places.cwd, places.root,
      places.home);
  if (!record_path) {
    replay_begin(json_parse_text(lasting, header->data));
    return true;
  }
  if (chat.stand_in)
    return fail_usage("--record can't go with --dry-run or --replay");

  // A FIFO must not block this.
  errno = EINVAL;
  tape =
      open(record_path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
  if (tape < 0 || flock(tape, LOCK_EX | LOCK_NB) != 0 || !is_file(record_path))
    return fail_usage("can't record to %s: %s; it must be a plain file that no other run writes",
                      record_path, strerror(errno));
  holds_earlier = lseek(tape, 0, SEEK_END) > 0;
  save_line(header, false);
  return true;
}

// clang-format off
static const Flag flags[] = {
  {FOR_SEEING, "--dry-run", "", "print the first request, and send nothing", .run = prepare_dry_run},
  {FOR_SEEING, "--record", "FILE", "keep every request and response", .text = &record_path},
  {FOR_SEEING, "--replay", "FILE", "run the tools again, with the recorded model", .text = &replay_path, .run = replay_run},
  {0},
};
// clang-format on

static bool on_event(const Event *event) {
  if (!record_path && !replay_path)
    return true;
  if (event->kind == EVENT_BEGIN)
    return begin();
  if (event->kind == EVENT_STOP && trouble)
    return fail("%s", trouble);
  if (event->kind == EVENT_DONE && holds_earlier && conversation->history.count)
    warning("the model gave no reply, so %s keeps the earlier recording", record_path);
  record_event(event);
  return true;
}

const Extension recording_extension = {.flags = flags, .on_event = on_event};
