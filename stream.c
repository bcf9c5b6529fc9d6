// Assembles one Reply from the bytes of a response: server-sent events, or one JSON document.
//
// Providers disagree on nearly every detail of a stream, so this is tolerant of form. It is strict
// about one thing: a turn that has not come whole is no turn. It does no I/O.
#include "mote.h"

enum { MAX_CALLS = 1000 }; // in one turn

// ---- Tool calls ----

// Whether a fragment that bears a name, and the same index or none, still starts another call.
static bool starts_another(Arena *arena, const Call *call, const char *id, const Json *arguments) {
  if (*id && call->id->len && strcmp(id, call->id->data) != 0)
    return true;
  // Without a new id, the sign is a second object after a whole one.
  bool opens = json_is(arguments, JSON_OBJECT) ||
               (json_is(arguments, JSON_STRING) && *arguments->text == '{');
  return opens && json_parse(arena, buf_str(call->arguments), call->arguments->len, NULL);
}

// Finds the call that a fragment belongs to: among those of its index, the one with its id, else
// the last.
static Call *find_call(Reply *reply, const Json *fragment) {
  const Json *function = json_get(fragment, "function");
  const char *id = json_string(fragment, "id");
  double index = json_get(fragment, "index") ? json_number(fragment, "index") : -1;
  Call *last = NULL, *same_id = NULL;
  for (size_t i = 0; i < reply->call_count; i++) {
    if (index >= 0 && reply->calls[i].index != index)
      continue;
    last = &reply->calls[i];
    if (*id && !strcmp(id, buf_str(last->id)))
      same_id = last;
  }
  Call *call = same_id ? same_id : last;
  if (!call || (*json_string(function, "name") && call->name->len &&
                starts_another(reply->arena, call, id, json_get(function, "arguments"))))
    return reply_add_call(reply, index);
  return call;
}

static void merge_call(Call *call, const Json *fragment) {
  const Json *function = json_get(fragment, "function"),
             *extra = json_get(fragment, "extra_content");
  const Json *arguments = json_get(function, "arguments");
  const char *name = json_string(function, "name");
  if (!call->id->len)
    buf_puts(call->id, json_string(fragment, "id"));
  if (strcmp(name, buf_str(call->name)) != 0) // it may come again, or in pieces
    buf_puts(call->name, name);
  json_add_text(call->arguments, function, "arguments");
  if (arguments && arguments->type != JSON_STRING) {
    buf_cut(call->arguments, 0);
    json_put(call->arguments, NULL, arguments);
  }
  if (extra && !call->extra->len)
    json_put(call->extra, NULL, extra);
}

// Drops the calls that never got a name, and all of them if the turn was cut short.
static void settle_calls(Reply *reply) {
  size_t kept = 0;
  for (size_t i = 0; i < reply->call_count; i++) {
    Call *call = &reply->calls[i];
    if (strspn(buf_str(call->arguments), SPACES) == call->arguments->len)
      buf_puts(call->arguments, "{}");
    if (call->name->len && !reply->cut_off_by)
      reply->calls[kept++] = *call;
  }
  reply->call_count = kept;
}

// ---- Reasoning ----

static bool continues_thought(const Json *piece, const Json *next) {
  return !strcmp(json_string(piece, "type"), "reasoning.text") &&
         !strcmp(json_string(next, "type"), "reasoning.text") &&
         json_number(piece, "index") == json_number(next, "index") &&
         !*json_string(piece, "signature");
}

// A thought streams in pieces, with its signature last, and must go back as the one block that
// was signed. Writes the run of pieces that starts at `first`, and returns what follows it.
static const Json *join_thought(const Json *first, Buf *out) {
  const Json *last = first;
  while (continues_thought(last, last->next))
    last = last->next;
  if (last == first) {
    json_put(out, NULL, first);
    return first->next;
  }
  Buf text = {0};
  for (const Json *piece = first; piece && piece != last->next; piece = piece->next)
    buf_puts(&text, json_string(piece, "text"));
  json_open(out, NULL, '{');
  for (const Json *field = first->child; field; field = field->next)
    if (!is_one_of(field->key, "text signature"))
      json_put(out, field->key, field);
  json_put_string(out, "text", buf_str(&text));
  if (*json_string(last, "signature"))
    json_put_string(out, "signature", json_string(last, "signature"));
  json_close(out, "}");
  buf_free(&text);
  return last->next;
}

static void settle_details(Reply *reply, Buf *pieces) {
  json_close(pieces, "]");
  const Json *piece = json_items(json_parse(reply->arena, pieces->data, pieces->len, NULL));
  if (!piece)
    return;
  json_open(reply->details, NULL, '[');
  while (piece)
    piece = join_thought(piece, reply->details);
  json_close(reply->details, "]");
}

// ---- One chunk ----

// `is_message` marks the message of a plain reply, in which every entry is a call of its own.
static void merge_delta(Stream *stream, const Json *delta, bool is_message) {
  Reply *reply = stream->reply;
  json_add_text(reply->text, delta, "content");
  for (const Json *part = json_items(json_get(delta, "content")); part; part = part->next)
    json_add_text(reply->text, part, "text");
  json_add_text(reply->reasoning, delta, "reasoning_content");
  for (const Json *part = json_items(json_get(delta, "reasoning_details")); part; part = part->next)
    json_put(stream->details, NULL, part);
  for (const Json *call = json_items(json_get(delta, "tool_calls")); call; call = call->next)
    if (reply->call_count <= MAX_CALLS)
      merge_call(is_message ? reply_add_call(reply, -1) : find_call(reply, call), call);
}

static void merge_usage(Usage *usage, const Json *report) {
  const Json *details = json_get(report, "prompt_tokens_details");
  if (report)
    *usage = (Usage){.input = json_number(report, "prompt_tokens"),
                     .output = json_number(report, "completion_tokens"),
                     .cache_read = json_number(details, "cached_tokens"),
                     .cache_write = json_number(details, "cache_write_tokens"),
                     .cost = json_number(report, "cost"),
                     .has_cost = json_is(json_get(report, "cost"), JSON_NUMBER)};
}

static bool merge_chunk(Stream *stream, const Json *chunk, Error *err) {
  Reply *reply = stream->reply;
  const Json *choice = json_items(json_get(chunk, "choices"));
  const char *reason = json_string(choice, "finish_reason");
  merge_usage(&reply->usage, json_get(chunk, "usage"));
  if (json_get(chunk, "error") || json_get(choice, "error") || !strcmp(reason, "error") ||
      (stream->is_document && !choice)) {
    json_put(stream->refusal, NULL, json_get(choice, "error") ? choice : chunk);
    return fail(err, ERR_TRANSIENT, "the provider sent an error in place of a turn");
  }
  const Json *delta = json_get(choice, "delta");
  merge_delta(stream, delta ? delta : json_get(choice, "message"), !delta);
  stream->is_whole |= *reason || stream->is_document;
  if (is_one_of(reason, "length max_tokens model_length"))
    reply->cut_off_by = "the token cap; raise --max-tokens";
  if (is_one_of(reason, "content_filter"))
    reply->cut_off_by = "the provider's content filter; reword the task";
  return reply->call_count <= MAX_CALLS ||
         fail(err, ERR_FAILED, "the model's turn is over the limit of %d calls", MAX_CALLS);
}

// ---- Events ----

Stream stream_open(Reply *reply) {
  Arena *arena = reply->arena;
  Stream stream = {reply, arena_buf(arena), arena_buf(arena), arena_buf(arena),
                   .refusal = arena_buf(arena)};
  json_open(stream.details, NULL, '[');
  return stream;
}

static bool dispatch(Stream *stream, Error *err) {
  Arena arena = {0};
  bool ok = is_blank(buf_str(stream->data));
  const Json *chunk = ok ? NULL : json_parse(&arena, stream->data->data, stream->data->len, err);
  if (chunk)
    ok = merge_chunk(stream, chunk, err);
  else if (!ok) // a limit would only be hit again
    fail(err, err->kind == ERR_LIMIT ? ERR_LIMIT : ERR_TRANSIENT, "the reply is not valid JSON: %s",
         err->message.data);
  buf_cut(stream->data, 0);
  arena_free(&arena);
  return ok;
}

static bool take_line(Stream *stream, const Buf *line, Error *err) {
  const char *text = buf_str(line);
  if (!line->len)
    return dispatch(stream, err);
  if (starts_with(text, "error:") || *text == '{') { // as some local servers report a failure
    buf_puts(stream->refusal, strchr(text, '{') ? strchr(text, '{') : text);
    return fail(err, ERR_TRANSIENT, "the provider sent an error in place of a turn");
  }
  if (!starts_with(text, "data:"))
    return true;
  const char *value = text + 5 + strspn(text + 5, " ");
  bool is_done = starts_with(value, "[DONE]");
  // Some servers leave out the blank line. Within one JSON text, "{" never follows "}".
  Buf *data = stream->data;
  bool is_next = *value == '{' && data->len && data->data[data->len - 1] == '}';
  if ((is_done || is_next) && !dispatch(stream, err))
    return false;
  stream->has_events = true;
  stream->done = is_done;
  stream->is_whole |= is_done;
  if (!is_done) {
    buf_puts(data, data->len ? "\n" : "");
    buf_add(data, value, line->len - (value - text));
  }
  return true;
}

bool stream_feed(Stream *stream, const char *bytes, size_t len, Error *err) {
  const char *end = bytes + len;
  // The first byte that is not a space, or part of a byte-order mark, tells the kind of body.
  while (!stream->first_byte && bytes < end && strchr(SPACES "\xEF\xBB\xBF", *bytes))
    bytes++;
  if (!stream->first_byte && bytes < end)
    stream->first_byte = *bytes;
  stream->is_document = stream->first_byte == '{' || stream->first_byte == '[';
  if (stream->is_document)
    buf_add(stream->data, bytes, end - bytes);
  while (!stream->is_document && !stream->done && bytes < end) {
    bool ends_crlf = stream->after_cr && *bytes == '\n';
    const char *stop = bytes;
    while (stop < end && *stop != '\n' && *stop != '\r')
      stop++;
    buf_add(stream->line, bytes, stop - bytes);
    stream->after_cr = stop < end && *stop == '\r';
    if (stop == end)
      break;
    bytes = stop + 1;
    if (!ends_crlf && !take_line(stream, stream->line, err))
      return false;
    buf_cut(stream->line, 0);
  }
  return true;
}

bool stream_finish(Stream *stream, Error *err) {
  // After a finish_reason, a torn last event costs the usage at most.
  bool ok = take_line(stream, stream->line, err) && dispatch(stream, err);
  if (!ok && (!stream->is_whole || stream->refusal->len || stream->is_document))
    return false;
  if (!stream->is_whole)
    return fail(err, ERR_TRANSIENT, "the reply ended early");
  settle_calls(stream->reply);
  settle_details(stream->reply, stream->details);
  utf8_repair(stream->reply->text);
  return true;
}
