// OpenAI's Responses protocol, the only one on which its newer models can both reason and use
// tools.
//
// A conversation is one flat list of items: messages, reasoning, calls and their outputs. mote asks
// the server to store nothing, so it keeps each reply's items itself and replays them in order.
#include "protocols.h"

// ---- Writing a request ----

static void write_head(const Turn *turn, Buf *out) {
  json_printf(out, "{'model': %s, 'stream': true, 'store': false, 'max_output_tokens': %g",
              turn->model, (double)turn->reply.cap);
  if (!is_rejected("include"))
    json_printf(out, "'include': ['reasoning.encrypted_content']");
  if (chat_effort())
    json_printf(out, "'reasoning': {'effort': %s}", chat_effort());

  json_printf(out, "'instructions': %s", turn->history->system);

  // Without `strict`, the server may make every optional parameter compulsory.
  write_tools(
      turn,
      "{'type': 'function', 'name': %s, 'description': %s, 'parameters': %p, 'strict': false}",
      out);
  json_printf(out, "'input': [");
}

// The item's own id ties a call to the reasoning before it, so it goes back only along with that.
static void write_call(const Call *call, const Json *item, Buf *out) {
  json_printf(out, "{'type': 'function_call'");
  if (*json_string(item, "id"))
    json_printf(out, "'id': %p", json_get(item, "id"));
  json_printf(out, "'call_id': %s, 'name': %s, 'arguments': %s}", call->id, call->name,
              call->input);
}

static void write_message(const Turn *turn, size_t index, const Reasoning *reasoning, Buf *out) {
  static const char answer[] = "{'type': 'message', 'role': 'assistant', 'content': [{'type': "
                               "'output_text', 'text': %.*s}]}";
  const Message *message = &turn->history->items[index];
  if (message->role == ROLE_ASSISTANT) {
    blocks_write(message, reasoning, answer, write_call, out);
    return;
  }

  if (message->role == ROLE_USER)
    json_printf(out, "{'role': 'user', 'content':");
  else
    json_printf(out, "{'type': 'function_call_output', 'call_id': %s, 'output':", message->call_id);
  write_content(message, "input_text", "{'type': 'input_image', 'image_url': %s}", out);
  json_printf(out, "}");
}

// ---- Reading a reply ----

// The finished message repeats the text of its deltas. It is taken from here only if none came.
static void read_message(Stream *stream, const Json *item) {
  Reply *reply = stream->reply;
  bool was_streamed = reply->text->len > stream->text_in_blocks;
  EACH_ITEM (part, json_get(item, "content")) {
    if (!was_streamed)
      json_add_text(reply->text, part, "text");
    json_add_text(reply->refusal, part, "refusal");
  }
  stream->text_in_blocks = reply->text->len;
  if (json_has(item, "phase", "commentary"))
    stream->commentary_len = reply->text->len;
}

static bool read_item(Stream *stream, const Json *item) {
  blocks_add(stream->arena, &stream->blocks, -1, item);
  if (json_has(item, "type", "message"))
    read_message(stream, item);
  if (!json_has(item, "type", "function_call"))
    return true;

  Draft *draft =
      reply_add_call(stream->reply, -1, json_string(item, "call_id"), json_string(item, "name"));
  if (draft)
    draft_add_arguments(draft, item);
  return draft != NULL;
}

// `status` is how the response ended, which the event's type says too.
static bool read_ending(Stream *stream, const Json *response, const char *status) {
  Reply *reply = stream->reply;
  reply_read_usage(reply, json_get(response, "usage"), "input_tokens", "output_tokens");
  if (json_get(response, "error") || equals(status, "failed") || !*status)
    return stream_fail(stream, response);

  // The response lists all its items again, which matters if they did not come one by one.
  const Json *item = stream->blocks.count ? NULL : json_items(json_get(response, "output"));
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
    stream->has_open_call = json_has(json_get(event, "item"), "type", "function_call");

  if (!is_one_of_nocase(type, "response.completed response.incomplete response.failed"))
    return true;
  const Json *response = json_get(event, "response");
  const char *status = or_else(json_string(response, "status"), type + strlen("response."));
  return read_ending(stream, response, status);
}

static void finish(Stream *stream) {
  Reply *reply = stream->reply;
  if (stream->has_open_call && reply->ending != END_WHOLE)
    reply_add_call(reply, -1, "", "");

  // Text that came without its item would be missing from the replay.
  if (reply->text->len == stream->text_in_blocks)
    blocks_keep(&stream->blocks, NULL, reply);

  // Commentary says what the model is about to do. It is no part of an answer.
  if (!reply->draft_count)
    buf_drop(reply->text, stream->commentary_len);

  // Each message's phase must go back even when the sealed reasoning no longer can. For that case
  // the items are kept once more, without the reasoning and the ids that tie them to it.
  if (!strstr(buf_str(reply->sealed), "\"phase\":"))
    return;
  json_printf(reply->plain, "[");
  EACH_ITEM (item, json_parse_text(stream->arena, reply->sealed->data)) {
    if (json_has(item, "type", "reasoning"))
      continue;
    json_printf(reply->plain, "{");
    json_put_members(reply->plain, item, "id");
    json_printf(reply->plain, "}");
  }
  json_printf(reply->plain, "]");
}

const Protocol responses_protocol = {
    .name = "responses",
    .path = "/responses",
    .optional_fields = "include effort",
    .write_head = write_head,
    .write_message = write_message,
    .read_event = read_event,
    .finish = finish,
};

const Extension responses_extension = {.protocol = &responses_protocol};
