// Anthropic's Messages protocol, which unlike its chat-completions endpoint caches and thinks.
//
// A message is a list of blocks: text, thinking, a call (`tool_use`) or a result. A reply's
// thinking must go back untouched and in its place among the other blocks. blocks.c keeps them.
#include "protocols.h"

// ---- Writing a request ----

static void write_head(const Turn *turn, Buf *out) {
  const History *history = turn->history;
  json_printf(out, "{'model': %s, 'stream': true, 'max_tokens': %g", turn->model,
              (double)turn->reply.cap);

  // At the top level, this mark follows the end of the conversation as it grows.
  if (!is_rejected("cache_control"))
    json_printf(out, CACHE_MARK);
  if (chat_effort())
    json_printf(out, "'output_config': {'effort': %s}", chat_effort());

  // A provider caches only as far as a mark. With this one, other jobs can share the head.
  if (!is_blank(history->system))
    json_printf(out, turn_caches_head(turn) ? "'system':" CACHED_TEXT : "'system': %s",
                history->system);

  write_tools(turn, "{'name': %s, 'description': %s, 'input_schema': %p}", out);
  json_printf(out, "'messages': [");
}

// Takes the parts of a URL such as "data:image/png;base64,iVBOR...".
static void write_image(const char *url, Buf *out) {
  const char *type = url + strlen("data:");
  json_printf(out,
              "{'type': 'image', 'source': {'type': 'base64', 'media_type': %.*s, 'data': %s}}",
              (int)strcspn(type, ";"), type, strchr(url, ',') + 1);
}

// The provider refuses a text that is only white space.
static void write_text_and_images(const Message *message, Buf *out) {
  json_printf(out, "'content':");
  if (message->images.count)
    json_printf(out, "[{'type': 'text', 'text':");
  if (strspn(message->text, SPACES) == message->len)
    json_printf(out, "%s", "[No text.]");
  else
    json_printf(out, "%.*s", (int)message->len, message->text);
  if (!message->images.count)
    return;

  json_printf(out, "}");
  EACH_TEXT (image, &message->images)
    write_image(image, out);
  json_printf(out, "]");
}

// All the results of a turn go into one user message.
static void write_result_of_call(const History *history, size_t index, Buf *out) {
  const Message *message = &history->items[index];
  if (message[-1].role != ROLE_TOOL)
    json_printf(out, "{'role': 'user', 'content': [");

  json_printf(out, "{'type': 'tool_result', 'tool_use_id': %s", message->call_id);
  write_text_and_images(message, out);
  // The provider takes only text in a result with this mark. The text says "Error" anyway.
  if (message->is_error && !message->images.count)
    json_printf(out, "'is_error': true");
  json_printf(out, "}");

  if (history_ends_results(history, index))
    json_printf(out, "]}");
}

static void write_call(const Call *call, const Json *block, Buf *out) {
  (void)block;
  json_printf(out, "{'type': 'tool_use', 'id': %s, 'name': %s, 'input': %p}", call->id, call->name,
              json_raw(call->input));
}

static void write_message(const Turn *turn, size_t index, const Reasoning *reasoning, Buf *out) {
  const Message *message = &turn->history->items[index];
  if (message->role == ROLE_TOOL) {
    write_result_of_call(turn->history, index, out);
  } else if (message->role == ROLE_USER) {
    json_printf(out, "{'role': 'user'");
    write_text_and_images(message, out);
    json_printf(out, "}");
  } else {
    json_printf(out, "{'role': 'assistant', 'content': [");
    blocks_write(message, reasoning, "{'type': 'text', 'text': %.*s}", write_call, out);
    json_printf(out, "]}");
  }
}

// ---- Reading a reply ----

static bool start_block(Stream *stream, double index, const Json *start) {
  Block *block = blocks_add(stream->arena, &stream->blocks, index, start);
  json_add_text(stream->reply->text, start, "text");
  if (!equals(block->type, "tool_use"))
    return true;

  Draft *draft =
      reply_add_call(stream->reply, index, json_string(start, "id"), json_string(start, "name"));
  if (!draft)
    return false;

  // In a stream the input starts as {}, and the real one follows in pieces.
  if (json_members(json_get(start, "input")))
    json_printf(draft->arguments, "%p", json_get(start, "input"));
  block->text = draft->arguments;
  return true;
}

static bool read_delta(Stream *stream, double index, const Json *delta) {
  enum { SEARCHED = 1000 }; // A delta's block is always among the last few.
  Blocks *blocks = &stream->blocks;
  for (size_t i = blocks->count; i-- > 0 && blocks->count - i <= SEARCHED;) {
    const Block *block = &blocks->items[i];
    if (block->index == index) {
      blocks_extend(blocks, block, delta);
      json_add_text(block->text, delta, "partial_json");
      json_add_text(stream->reply->text, delta, "text");
      return true;
    }
  }
  return fail_as(ERR_TRANSIENT, "the reply continues a block that it never started");
}

static void update_count(double *count, const Json *usage, const char *key) {
  if (json_get(usage, key))
    *count = json_number(usage, key);
}

// The counts are running totals, and each event has only some of them. Here the input tokens
// don't include the cached ones.
static void read_usage(Reply *reply, const Json *report) {
  Usage *usage = &reply->usage;
  usage->input -= usage->cache_read + usage->cache_write;
  update_count(&usage->input, report, "input_tokens");
  update_count(&usage->cache_read, report, "cache_read_input_tokens");
  update_count(&usage->cache_write, report, "cache_creation_input_tokens");
  update_count(&usage->output, report, "output_tokens");
  usage->input += usage->cache_read + usage->cache_write;
  reply_read_cost(reply, report);
}

static void read_ending(Stream *stream, const Json *ending) {
  json_add_text(stream->reply->refusal, json_get(ending, "stop_details"), "explanation");
  if (*json_string(ending, "stop_reason"))
    stream_end(stream, json_string(ending, "stop_reason"));
}

// A server may also answer with the whole message at once.
static bool read_whole_message(Stream *stream, const Json *message) {
  EACH_ITEM (block, json_get(message, "content"))
    if (!start_block(stream, -1, block))
      return false;
  read_ending(stream, message);
  stream_end(stream, "");
  return true;
}

static bool read_event(Stream *stream, const Json *event) {
  const char *type = json_string(event, "type");
  read_usage(stream->reply, json_get(json_get(event, "message"), "usage"));
  read_usage(stream->reply, json_get(event, "usage"));
  if (json_get(event, "error") || (stream->is_document && !equals(type, "message")))
    return stream_fail(stream, event);

  if (equals(type, "message"))
    return read_whole_message(stream, event);
  if (equals(type, "content_block_start"))
    return start_block(stream, json_number(event, "index"), json_get(event, "content_block"));
  if (equals(type, "content_block_delta"))
    return read_delta(stream, json_number(event, "index"), json_get(event, "delta"));

  if (equals(type, "message_delta"))
    read_ending(stream, json_get(event, "delta"));
  if (equals(type, "message_stop")) {
    stream_end(stream, "");
    stream->is_done = true;
  }
  return true;
}

static void finish(Stream *stream) {
  blocks_keep(&stream->blocks, NULL, stream->reply);
}

const Protocol messages_protocol = {
    .name = "messages",
    .path = "/messages",
    .optional_fields = "cache_control effort",
    .write_head = write_head,
    .write_message = write_message,
    .read_event = read_event,
    .finish = finish,
};

const Extension messages_extension = {.protocol = &messages_protocol};
