// OpenAI's Responses protocol, the only one on which its newer models can both reason and use
// tools.
//
// A conversation is one flat list of items: messages, reasoning, calls and their outputs. mote asks
// the server to store nothing, so it keeps each reply's items itself and replays them in order.
#include "model.h"

// ---- Writing a request ----

static void write_head(const Turn *turn, Buf *out) {
  json_printf(out, "{'model': %s, 'stream': true, 'store': false, 'max_output_tokens': %g",
              turn->model, (double)turn->reply.cap);
  if (!is_rejected(turn, "include"))
    json_printf(out, "'include': ['reasoning.encrypted_content']");
  if (turn_effort(turn))
    json_printf(out, "'reasoning': {'effort': %s}", turn_effort(turn));

  json_printf(out, "'instructions': %s", turn->history->system);

  // Without `strict`, the server may make every optional parameter compulsory.
  write_tools(
      turn,
      "{'type': 'function', 'name': %s, 'description': %s, 'parameters': %p, 'strict': false}",
      out);
  json_printf(out, "'input': [");
}

static void write_content(const char *key, const Message *message, Buf *out) {
  if (!message->images.count) {
    json_printf(out, "%s: %.*s", key, (int)message->len, message->text);
    return;
  }

  json_printf(out, "%s: [{'type': 'input_text', 'text': %.*s}", key, (int)message->len,
              message->text);
  EACH_TEXT (image, &message->images)
    json_printf(out, "{'type': 'input_image', 'image_url': %s}", image);
  json_printf(out, "]");
}

// The item's own id ties a call to the reasoning before it, so it goes back only along with that.
static void write_call(const Call *call, const char *item_id, Buf *out) {
  json_printf(out, "{'type': 'function_call'");
  if (*item_id)
    json_printf(out, "'id': %s", item_id);
  json_printf(out, "'call_id': %s, 'name': %s, 'arguments': %s}", call->id, call->name,
              call->input);
}

static void write_answer(const Message *message, Buf *out) {
  json_printf(out,
              "{'type': 'message', 'role': 'assistant', 'content': [{'type': 'output_text', "
              "'text': %.*s}]}",
              (int)message->len, message->text);
}

static void write_reply(const Message *message, const Reasoning *reasoning, Buf *out) {
  Arena arena = {0};
  const char *items = reasoning ? or_else(reasoning->sealed, reasoning->plain) : NULL;
  const Json *item = json_items(json_parse_text(&arena, items));
  if (!item && !is_blank(message->text))
    write_answer(message, out);

  // The calls come from the history, which has mended their ids and arguments.
  size_t written = 0;
  for (; item; item = item->next) {
    if (!json_has(item, "type", "function_call"))
      json_printf(out, "%p", item);
    else if (written < message->call_count)
      write_call(&message->calls[written++], json_string(item, "id"), out);
  }
  while (written < message->call_count)
    write_call(&message->calls[written++], "", out);
  arena_free(&arena);
}

static void write_message(const Turn *turn, size_t index, const Reasoning *reasoning, Buf *out) {
  const Message *message = &turn->history->items[index];
  switch (message->role) {
  case ROLE_USER:
    json_printf(out, "{'role': 'user'");
    write_content("content", message, out);
    json_printf(out, "}");
    break;
  case ROLE_ASSISTANT:
    write_reply(message, reasoning, out);
    break;
  case ROLE_TOOL:
    json_printf(out, "{'type': 'function_call_output', 'call_id': %s", message->call_id);
    write_content("output", message, out);
    json_printf(out, "}");
    break;
  }
}

// ---- Reading a reply ----

typedef struct {
  Buf *json;         // The items so far, parted by commas
  Buf *bare;         // The same without reasoning, and without the ids that tie items to it
  size_t text_start; // The text of the message that is being streamed starts here.
  bool has_any, has_open_call, has_phase, has_reasoning, is_sealed;
} Items;

static Items *items_of(Stream *stream) {
  if (!stream->state) {
    Items *items = arena_alloc(stream->arena, sizeof *items);
    items->json = arena_buf(stream->arena);
    items->bare = arena_buf(stream->arena);
    stream->state = items;
  }
  return stream->state;
}

static bool read_call(Stream *stream, const Json *item) {
  Draft *draft = reply_add_call(stream->reply, -1);
  if (!draft)
    return false;
  buf_puts(draft->id, json_string(item, "call_id"));
  buf_puts(draft->name, json_string(item, "name"));
  json_add_text(draft->arguments, item, "arguments");
  if (json_is(json_get(item, "arguments"), JSON_OBJECT))
    json_printf(draft->arguments, "%p", json_get(item, "arguments"));

  Buf *out = items_of(stream)->json;
  json_printf(out, "{'type': 'function_call', 'id': %s}", json_string(item, "id"));
  json_printf(items_of(stream)->bare, "{'type': 'function_call'}");
  return true;
}

// The finished message repeats the text of its deltas. It is taken from here only if none came.
static void read_answer(Stream *stream, const Json *item) {
  Items *items = items_of(stream);
  Reply *reply = stream->reply;
  bool was_streamed = reply->text->len > items->text_start;
  EACH_ITEM (part, json_get(item, "content")) {
    if (!was_streamed)
      json_add_text(reply->text, part, "text");
    json_add_text(reply->refusal, part, "refusal");
  }

  if (reply->text->len > items->text_start) {
    json_printf(items->json, "%p", item);
    json_printf(items->bare, "{");
    json_put_members(items->bare, item, "id");
    json_printf(items->bare, "}");
  }
  items->text_start = reply->text->len;
  if (json_get(item, "phase"))
    items->has_phase = true;
}

static bool read_item(Stream *stream, const Json *item) {
  Items *items = items_of(stream);
  items->has_any = true;
  if (json_has(item, "type", "function_call"))
    return read_call(stream, item);
  if (json_has(item, "type", "message"))
    read_answer(stream, item);

  if (json_has(item, "type", "reasoning")) {
    json_printf(items->json, "%p", item);
    items->has_reasoning = true;
    if (*json_string(item, "encrypted_content"))
      items->is_sealed = true;
  }
  return true;
}

// `status` is how the response ended, which the event's type says too.
static bool read_ending(Stream *stream, const Json *response, const char *status) {
  Reply *reply = stream->reply;
  reply_read_usage(reply, json_get(response, "usage"), "input_tokens", "output_tokens");
  if (json_get(response, "error") || equals(status, "failed") || !*status)
    return stream_fail(stream, response);

  // The response lists all its items again, which matters if they did not come one by one.
  const Json *item = items_of(stream)->has_any ? NULL : json_items(json_get(response, "output"));
  for (; item; item = item->next)
    if (!read_item(stream, item))
      return false;

  // Some local servers say "completed" even when the cap has cut the reply off.
  const char *reason = json_string(json_get(response, "incomplete_details"), "reason");
  if (!*reason && reply->cap && reply->usage.output == (double)reply->cap)
    reason = "max_output_tokens";
  stream_end(stream, or_else(reason, status));
  stream->is_done = true;
  return true;
}

static bool read_event(Stream *stream, const Json *event) {
  const char *type = json_string(event, "type");
  if (stream->is_document)
    return read_ending(stream, event, json_string(event, "status"));
  if (equals(type, "error") || json_get(event, "error"))
    return stream_fail(stream, event);

  if (equals(type, "response.output_text.delta"))
    json_add_text(stream->reply->text, event, "delta");
  if (equals(type, "response.output_item.done"))
    return read_item(stream, json_get(event, "item"));

  // A call that the cap cuts off is announced, but may never be finished.
  if (equals(type, "response.output_item.added"))
    items_of(stream)->has_open_call = json_has(json_get(event, "item"), "type", "function_call");

  if (!is_one_of_nocase(type, "response.completed response.incomplete response.failed"))
    return true;
  const Json *response = json_get(event, "response");
  const char *status = or_else(json_string(response, "status"), type + strlen("response."));
  return read_ending(stream, response, status);
}

static void finish(Stream *stream) {
  const Items *items = items_of(stream);
  Reply *reply = stream->reply;
  if (items->has_open_call && reply->ending != END_WHOLE)
    reply_add_call(reply, -1);

  // Text that came without its item would be missing from the replay.
  if (reply->text->len != items->text_start)
    return;
  if (items->has_phase || items->has_reasoning)
    buf_printf(items->is_sealed ? reply->sealed : reply->plain, "[%s]", buf_str(items->json));

  // Each message's phase must go back even when the sealed reasoning no longer can.
  if (items->has_phase && items->is_sealed)
    buf_printf(reply->plain, "[%s]", buf_str(items->bare));
}

const Protocol responses_protocol = {
    .name = "responses",
    .path = "/responses",
    .headers = "",
    .optional_fields = "include effort",
    .home_host = "api.openai.com",
    .is_offered_by_errors = true,
    .write_head = write_head,
    .write_message = write_message,
    .read_event = read_event,
    .finish = finish,
};
