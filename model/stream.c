// Cuts the body of a response into JSON events, and holds the Reply that they add up to.
//
// The body is either server-sent events, which are lines such as `data: {...}` with a blank line
// after each, or one JSON document. Servers differ in nearly every detail, so this is tolerant of
// form. It is strict about one thing: a turn that has not come whole is no turn.
#include "model.h"

enum { MAX_CALLS = 1000 };

// ---- Events ----

Stream stream_open(Arena *arena, bool (*on_event)(Stream *, const Json *)) {
  return (Stream){.arena = arena,
                  .on_event = on_event,
                  .line = arena_buf(arena),
                  .data = arena_buf(arena),
                  .error = arena_buf(arena),
                  .thoughts = arena_buf(arena),
                  .reasoning = arena_buf(arena)};
}

bool stream_fail(Stream *stream, const Json *error) {
  json_printf(stream->error, "%p", error);
  return fail_as(ERR_TRANSIENT, "the provider sent an error in place of a turn");
}

// Hands the event that has been collected to the protocol.
static bool dispatch(Stream *stream) {
  if (is_blank(buf_str(stream->data)))
    return true;

  Arena arena = {0};
  const Json *event = json_parse(&arena, stream->data->data, stream->data->len);
  buf_cut(stream->data, 0);

  // Damage may not happen again, but a limit would only be hit once more.
  bool ok = false;
  if (event)
    ok = stream->on_event(stream, event);
  else
    fail_as(last_error.kind == ERR_LIMIT ? ERR_LIMIT : ERR_TRANSIENT,
            "the reply is not valid JSON: %s", last_error.text);
  arena_free(&arena);
  return ok;
}

static bool take_data(Stream *stream, const char *value, size_t len) {
  Buf *data = stream->data;
  bool is_last = starts_with(value, "[DONE]");

  // Some servers leave out the blank line. Within one JSON text, "{" never follows "}".
  bool starts_event = *value == '{' && data->len && data->data[data->len - 1] == '}';
  if ((is_last || starts_event) && !dispatch(stream))
    return false;

  stream->has_events = true;
  if (is_last) {
    stream->is_whole = true;
    stream->is_done = true;
  } else {
    buf_separate(data, "\n");
    buf_add(data, value, len);
  }
  return true;
}

static bool take_line(Stream *stream) {
  const char *line = buf_str(stream->line);
  if (!stream->line->len)
    return dispatch(stream);

  // Some local servers report a failure on a line of their own making.
  if (starts_with(line, "error:") || *line == '{')
    return stream_fail(stream, json_raw(or_else(strchr(line, '{'), line)));

  // Other lines are comments that keep the connection alive, or only repeat the event's type.
  if (!starts_with(line, "data:"))
    return true;
  size_t skipped = strlen("data:") + strspn(line + strlen("data:"), " ");
  return take_data(stream, line + skipped, stream->line->len - skipped);
}

// A line ends in CR, in LF or in both.
static bool take_byte(Stream *stream, char byte) {
  bool ends_crlf = stream->after_cr && byte == '\n';
  stream->after_cr = byte == '\r';
  if (byte != '\r' && byte != '\n') {
    buf_putc(stream->line, byte);
    return true;
  }

  bool ok = ends_crlf || take_line(stream);
  buf_cut(stream->line, 0);
  return ok;
}

bool stream_feed(Stream *stream, const char *bytes, size_t len) {
  for (const char *at = bytes; at < bytes + len && !stream->is_done; at++) {
    // The first byte that is not a space, or part of a byte-order mark, tells the kind of body.
    if (!stream->first_byte && !is_in(*at, SPACES BYTE_ORDER_MARK)) {
      stream->first_byte = *at;
      stream->is_document = is_in(*at, "{[");
    }

    if (stream->is_document)
      buf_putc(stream->data, *at);
    else if (stream->first_byte && !take_byte(stream, *at))
      return false;
  }
  return true;
}

bool stream_finish(Stream *stream) {
  bool ok = take_line(stream) && dispatch(stream);

  // Once the turn is whole, a torn last event costs the usage at most.
  if (!ok && (!stream->is_whole || stream->error->len))
    return false;
  if (!stream->is_whole)
    return fail_as(ERR_TRANSIENT, "the reply ended early");
  return true;
}

// ---- The reply ----

// Providers keep inventing reasons for a turn that broke off, so only these count as whole.
static Ending judge_reason(const char *reason) {
  if (is_one_of_nocase(reason,
                       "stop tool_calls tool_call function_call tool_use end_turn stop_sequence "
                       "eos eos_token end end_of_turn endoftext complete completed finished"))
    return END_WHOLE;
  if (is_one_of_nocase(reason, "length max_tokens max_output_tokens model_length"))
    return END_CAP;
  if (is_one_of_nocase(reason, "model_context_window_exceeded"))
    return END_WINDOW;
  if (mentions_nocase(reason, "malformed_function_call"))
    return END_GARBLED;
  if (mentions_nocase(
          reason, "content_filter|refusal|sensitive|safety|recitation|prohibited|guardrail|policy"))
    return END_REFUSED;
  return END_BROKEN;
}

void stream_end(Stream *stream, const char *reason) {
  Reply *reply = stream->reply;
  stream->is_whole = true;

  // A reason may come twice, and a later "stop" does not take back an earlier "length".
  if (*reason && reply->ending == END_WHOLE) {
    reply->ending = judge_reason(reason);
    reply->reason = arena_text(reply->arena, reason);
  }
}

Reply reply_open(Arena *arena) {
  return (Reply){.arena = arena,
                 .text = arena_buf(arena),
                 .refusal = arena_buf(arena),
                 .plain = arena_buf(arena),
                 .sealed = arena_buf(arena),
                 .reason = ""};
}

Draft *reply_add_call(Reply *reply, double index, const char *id, const char *name) {
  if (reply->draft_count == MAX_CALLS) {
    fail("the model's turn is over the limit of %d calls", MAX_CALLS);
    return NULL;
  }

  Arena *arena = reply->arena;
  Draft draft = {.id = buf_of(arena, id),
                 .name = buf_of(arena, name),
                 .arguments = arena_buf(arena),
                 .extra = arena_buf(arena),
                 .index = index};
  APPEND(arena, reply->drafts, reply->draft_count, draft);
  return &reply->drafts[reply->draft_count - 1];
}

// Some servers send the arguments as an object, and then whole.
void draft_add_arguments(const Draft *draft, const Json *function) {
  const Json *arguments = json_get(function, "arguments");
  json_add_text(draft->arguments, function, "arguments");
  if (arguments && arguments->type != JSON_STRING) {
    buf_cut(draft->arguments, 0);
    json_printf(draft->arguments, "%p", arguments);
  }
}

void reply_read_cost(Reply *reply, const Json *usage) {
  if (!json_is(json_get(usage, "cost"), JSON_NUMBER))
    return;
  reply->usage.has_cost = true;
  reply->usage.cost = json_number(usage, "cost");

  // With the user's own key at the upstream provider, `cost` is only the gateway's fee.
  if (json_true(usage, "is_byok"))
    reply->usage.cost += json_number(json_get(usage, "cost_details"), "upstream_inference_cost");
}

void reply_read_usage(Reply *reply, const Json *usage, const char *input, const char *output) {
  const Json *details = json_get(usage, arena_printf(reply->arena, "%s_details", input));
  reply->usage = (Usage){.input = json_number(usage, input),
                         .output = json_number(usage, output),
                         .cache_read = json_number(details, "cached_tokens"),
                         .cache_write = json_number(details, "cache_write_tokens")};
  reply_read_cost(reply, usage);
}

Message reply_message(Reply *reply) {
  utf8_repair(reply->text);
  Message message = {.role = ROLE_ASSISTANT, .text = buf_str(reply->text), .len = reply->text->len};
  if (reply->refusal->len)
    reply->ending = END_REFUSED;
  if (reply->ending != END_WHOLE)
    return message;

  message.reasoning = (Reasoning){.plain = reply->plain->data, .sealed = reply->sealed->data};
  EACH_IN (const Draft, draft, reply->drafts, reply->draft_count) {
    if (!*buf_str(draft->name))
      continue;

    // A NUL would end the arguments early, and could hide that they are not valid JSON.
    const char *arguments = buf_str(draft->arguments);
    if (strlen(arguments) < draft->arguments->len)
      arguments = "\1";

    Call call = {.id = buf_str(draft->id),
                 .name = draft->name->data,
                 .arguments = is_blank(arguments) ? "{}" : arguments,
                 .extra = draft->extra->data};
    APPEND(reply->arena, message.calls, message.call_count, call);
  }
  return message;
}

// Models whose server has no field for reasoning put it at the start of the text. A block that is
// never closed leaves no answer. The template may have opened the block, and then only its end is
// there. An answer that speaks of that tag has it in quotes, in code, or after its opening.
const char *answer_of(const char *text) {
  const char *end = strstr(text, "</think>");
  bool is_opened = starts_with(text + strspn(text, SPACES), "<think>");
  if (!end)
    return is_opened ? text + strlen(text) : text;

  const char *after = end + strlen("</think>");
  bool in_code = false;
  for (const char *line = text; line < end; line = next_line(line))
    in_code ^= starts_with(line, "```");
  const char *start = strstr(text, "<think>");
  bool is_quoted = in_code || (start && start < end) || (end > text && is_in(end[-1], " `\"'"));
  return is_opened || !is_quoted ? after + strspn(after, SPACES) : text;
}
