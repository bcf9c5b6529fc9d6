// The chat-completions protocol, which nearly every provider and local server speaks.
//
// A request lists the tools and the messages. The reply comes as chunks, each with a `delta` that
// adds a little to the text, to the reasoning or to a call. Where servers differ from one
// another, quirks.c knows how.
#include "model.h"

// ---- Writing a request ----

void write_tools(const Turn *turn, const char *template, Buf *out) {
  // Some providers reject an empty list.
  if (!turn->history->tool_count)
    return;
  json_printf(out, "'tools': [");
  EACH_IN (const Offer, tool, turn->history->tools, turn->history->tool_count)
    json_printf(out, template, tool->name, tool->description, json_raw(tool->schema));
  json_printf(out, "]");
}

static void write_head(const Turn *turn, Buf *out) {
  json_printf(out, "{'model': %s, 'stream': true", turn->model);
  quirks_write_options(turn, out);
  write_tools(turn,
              "{'type': 'function', 'function': {'name': %s, 'description': %s, 'parameters': %p}}",
              out);

  // A provider caches only as far as a mark. With this one, other jobs can share the head.
  bool is_marked = turn_caches_head(turn) && takes_cache_marks(turn);
  json_printf(out, "'messages': [{'role': 'system', 'content':");
  json_printf(out, is_marked ? CACHED_TEXT : "%s", turn->history->system);
  json_printf(out, "}");
}

void write_content(const Message *message, const char *text_type, const char *image_template,
                   Buf *out) {
  if (!message->images.count) {
    json_printf(out, "%.*s", (int)message->len, message->text);
    return;
  }

  json_printf(out, "[{'type': %s, 'text': %.*s}", text_type, (int)message->len, message->text);
  EACH_TEXT (image, &message->images)
    json_printf(out, image_template, image);
  json_printf(out, "]");
}

static void write_user(const Message *message, Buf *out) {
  json_printf(out, "{'role': 'user', 'content':");
  write_content(message, "text", "{'type': 'image_url', 'image_url': {'url': %s}}", out);
  json_printf(out, "}");
}

// A result can hold only text here, so the images of a turn's results follow the last of them.
static void write_images_of_results(Arena *arena, const Message *last, Buf *out) {
  static const char caption[] = "These are the images from the tool results above.";
  const Message *result = last;
  while (result[-1].role == ROLE_TOOL)
    result--;

  List images = {0};
  for (; result <= last; result++)
    list_extend(arena, &images, &result->images);
  if (images.count) {
    quirks_write_filler(ROLE_TOOL, ROLE_USER, out);
    write_user(&(Message){.text = caption, .len = strlen(caption), .images = images}, out);
  }
}

void completions_write_calls(const Message *message, bool with_extras, Buf *out) {
  if (!message->call_count)
    return;

  json_printf(out, "'tool_calls': [");
  EACH_IN (const Call, call, message->calls, message->call_count) {
    json_printf(out, "{'id': %s, 'type': 'function', 'function': {'name': %s, 'arguments': %s}",
                call->id, call->name, call->input);

    // Gemini rejects a call of its own that comes back without this.
    if (with_extras && call->extra)
      json_printf(out, "'extra_content': %p", json_raw(call->extra));
    json_printf(out, "}");
  }
  json_printf(out, "]");
}

static void write_reply(const Message *message, const Reasoning *reasoning, Buf *out) {
  json_printf(out, "{'role': 'assistant'");
  if (is_blank(message->text))
    json_printf(out, "'content': null");
  else
    json_printf(out, "'content': %.*s", (int)message->len, message->text);

  quirks_write_reasoning(reasoning, out);
  completions_write_calls(message, reasoning != NULL, out);
  json_printf(out, "}");
}

static void write_message(const Turn *turn, size_t index, const Reasoning *reasoning, Buf *out) {
  const Message *message = &turn->history->items[index];
  if (index > 0)
    quirks_write_filler(message[-1].role, message->role, out);

  if (message->role == ROLE_USER)
    write_user(message, out);
  else if (message->role == ROLE_ASSISTANT)
    write_reply(message, reasoning, out);
  else
    json_printf(out, "{'role': 'tool', 'tool_call_id': %s, 'content': %.*s}", message->call_id,
                (int)message->len, message->text);

  if (history_ends_results(turn->history, index))
    write_images_of_results(&turn->history->arena, message, out);
}

// ---- Reading a reply ----

static void merge_call(Draft *draft, const Json *fragment) {
  if (!draft->id->len)
    buf_puts(draft->id, json_string(fragment, "id"));

  // The name may come again with each fragment, or come in pieces.
  const Json *function = json_get(fragment, "function");
  const char *name = json_string(function, "name");
  if (!equals(name, buf_str(draft->name)))
    buf_puts(draft->name, name);

  draft_add_arguments(draft, function);

  const Json *extra = json_get(fragment, "extra_content");
  if (extra && !draft->extra->len)
    json_printf(draft->extra, "%p", extra);
}

// In a reply that is not streamed, every entry of `tool_calls` is a whole call.
static bool merge_delta(Stream *stream, const Json *delta, bool is_streamed) {
  Reply *reply = stream->reply;
  json_add_text(reply->text, delta, "content");
  EACH_ITEM (part, json_get(delta, "content"))
    json_add_text(reply->text, part, "text");
  json_add_text(reply->refusal, delta, "refusal");
  quirks_read_reasoning(stream, delta);

  EACH_ITEM (call, json_get(delta, "tool_calls")) {
    Draft *draft = is_streamed ? quirks_find_call(reply, call) : reply_add_call(reply, -1, "", "");
    if (!draft)
      return false;
    merge_call(draft, call);
  }
  return true;
}

static bool read_event(Stream *stream, const Json *chunk) {
  if (json_get(chunk, "usage"))
    reply_read_usage(stream->reply, json_get(chunk, "usage"), "prompt_tokens", "completion_tokens");

  const Json *choice = json_items(json_get(chunk, "choices"));
  const char *reason = json_string(choice, "finish_reason");
  if (json_get(choice, "error"))
    return stream_fail(stream, choice);
  if (json_get(chunk, "error") || equals(reason, "error") || (stream->is_document && !choice))
    return stream_fail(stream, chunk);

  const Json *delta = json_get(choice, "delta");
  if (!merge_delta(stream, delta ? delta : json_get(choice, "message"), delta != NULL))
    return false;
  if (*reason || stream->is_document)
    stream_end(stream, reason);
  return true;
}

const Protocol completions_protocol = {
    .name = "chat",
    .path = "/chat/completions",
    .optional_fields =
        "max_tokens max_completion_tokens stream_options cache_control reasoning_effort effort "
        "reasoning_content reasoning reasoning_details thinking_blocks",
    .write_head = write_head,
    .write_message = write_message,
    .read_event = read_event,
    .finish = quirks_keep_reasoning,
};
