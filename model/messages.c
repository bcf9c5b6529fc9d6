// Anthropic's Messages protocol, which unlike its chat-completions endpoint caches and thinks.
//
// A message is a list of blocks: text, thinking, a call (`tool_use`) or a result. A reply's
// thinking must go back untouched and in its place among the other blocks. So a reply with thinking
// keeps a layout: all its blocks, with an empty marker where each call stands.
#include "model.h"

// ---- Writing a request ----

static void write_head(const Turn *turn, Buf *out) {
  const History *history = turn->history;
  json_printf(out, "{'model': %s, 'stream': true, 'max_tokens': %g", turn->model,
              (double)turn->reply.cap);

  // At the top level, this mark follows the end of the conversation as it grows.
  if (!is_rejected(turn, "cache_control"))
    json_printf(out, "'cache_control': {'type': 'ephemeral'}");
  if (turn_effort(turn))
    json_printf(out, "'output_config': {'effort': %s}", turn_effort(turn));

  // A provider caches only as far as a mark. With this one, other jobs can share the head.
  if (!is_blank(history->system))
    json_printf(
        out,
        turn_caches_head(turn)
            ? "'system': [{'type': 'text', 'text': %s, 'cache_control': {'type': 'ephemeral'}}]"
            : "'system': %s",
        history->system);

  write_tools(turn, "{'name': %s, 'description': %s, 'input_schema': %p}", out);
  json_printf(out, "'messages': [");
}

// The provider refuses a block of text that is only white space.
static void write_text(const char *text, size_t len, Buf *out) {
  if (strspn(text, SPACES) == len)
    return;
  json_printf(out, "{'type': 'text', 'text': %.*s}", (int)len, text);
}

// Takes the parts of a URL such as "data:image/png;base64,iVBOR...".
static void write_image(const char *url, Buf *out) {
  const char *type = url + strlen("data:");
  json_printf(out,
              "{'type': 'image', 'source': {'type': 'base64', 'media_type': %.*s, 'data': %s}}",
              (int)strcspn(type, ";"), type, strchr(url, ',') + 1);
}

static void write_content(const Message *message, Buf *out) {
  if (!message->images.count) {
    bool is_empty = strspn(message->text, SPACES) == message->len;
    if (is_empty)
      json_printf(out, "'content': %s", "[Only white space.]");
    else
      json_printf(out, "'content': %.*s", (int)message->len, message->text);
    return;
  }

  json_printf(out, "'content': [");
  write_text(message->text, message->len, out);
  EACH_TEXT (image, &message->images)
    write_image(image, out);
  json_printf(out, "]");
}

// All the results of a turn go into one user message.
static void write_result_of_call(const History *history, size_t index, Buf *out) {
  const Message *message = &history->items[index];
  if (history->items[index - 1].role != ROLE_TOOL)
    json_printf(out, "{'role': 'user', 'content': [");

  json_printf(out, "{'type': 'tool_result', 'tool_use_id': %s", message->call_id);
  write_content(message, out);
  // The provider takes only text in a result with this mark. The text says "Error" anyway.
  if (message->is_error && !message->images.count)
    json_printf(out, "'is_error': true");
  json_printf(out, "}");

  if (index + 1 == history->count || history->items[index + 1].role != ROLE_TOOL)
    json_printf(out, "]}");
}

static void write_call(const Call *call, Buf *out) {
  json_printf(out, "{'type': 'tool_use', 'id': %s, 'name': %s, 'input': %p}", call->id, call->name,
              json_raw(call->input));
}

static void write_reply(const Message *message, const Reasoning *reasoning, Buf *out) {
  Arena arena = {0};
  const char *layout = reasoning ? or_else(reasoning->sealed, reasoning->plain) : NULL;
  const Json *block = json_items(json_parse_text(&arena, layout));
  json_printf(out, "{'role': 'assistant', 'content': [");
  if (!block)
    write_text(message->text, message->len, out);

  // The calls come from the history, which has mended their ids and arguments.
  size_t written = 0;
  for (; block; block = block->next) {
    if (!json_has(block, "type", "tool_use"))
      json_printf(out, "%p", block);
    else if (written < message->call_count)
      write_call(&message->calls[written++], out);
  }
  while (written < message->call_count)
    write_call(&message->calls[written++], out);

  json_printf(out, "]}");
  arena_free(&arena);
}

static void write_message(const Turn *turn, size_t index, const Reasoning *reasoning, Buf *out) {
  const Message *message = &turn->history->items[index];
  switch (message->role) {
  case ROLE_USER:
    json_printf(out, "{'role': 'user'");
    write_content(message, out);
    json_printf(out, "}");
    break;
  case ROLE_ASSISTANT:
    write_reply(message, reasoning, out);
    break;
  case ROLE_TOOL:
    write_result_of_call(turn->history, index, out);
    break;
  }
}

// ---- Reading a reply ----

typedef struct {
  const char *type;
  double index;
  const char *whole; // The block as it started. It is all there is of a redacted one.
  Buf *text;         // Its text, its thinking, or the arguments of its call
  Buf *signature;
} Block;

typedef struct {
  Block *items;
  size_t count;
  double uncached; // The provider counts these input tokens apart from the cached ones.
} Blocks;

static Blocks *blocks_of(Stream *stream) {
  if (!stream->state)
    stream->state = arena_alloc(stream->arena, sizeof(Blocks));
  return stream->state;
}

static bool start_call(Reply *reply, Block *block, const Json *start) {
  Draft *draft = reply_add_call(reply, block->index);
  if (!draft)
    return false;
  buf_puts(draft->id, json_string(start, "id"));
  buf_puts(draft->name, json_string(start, "name"));

  // In a stream the input starts as {}, and the real one follows in pieces.
  if (json_members(json_get(start, "input")))
    json_printf(draft->arguments, "%p", json_get(start, "input"));
  block->text = draft->arguments;
  return true;
}

// A block's start and its deltas name their fields alike.
static void extend_block(Reply *reply, const Block *block, const Json *piece) {
  json_add_text(reply->text, piece, "text");
  json_add_text(block->text, piece, "text");
  json_add_text(block->text, piece, "thinking");
  json_add_text(block->text, piece, "partial_json");
  json_add_text(block->signature, piece, "signature");
}

static bool start_block(Stream *stream, double index, const Json *start) {
  Arena *arena = stream->arena;
  Block block = {.type = arena_text(arena, json_string(start, "type")),
                 .index = index,
                 .whole = json_write(arena, start),
                 .text = arena_buf(arena),
                 .signature = arena_buf(arena)};
  if (equals(block.type, "tool_use") && !start_call(stream->reply, &block, start))
    return false;

  extend_block(stream->reply, &block, start);
  Blocks *blocks = blocks_of(stream);
  APPEND(arena, blocks->items, blocks->count, block);
  return true;
}

static bool read_delta(Stream *stream, const Json *event) {
  enum { SEARCHED = 1000 }; // A delta's block is always among the last few.
  const Blocks *blocks = blocks_of(stream);
  for (size_t i = blocks->count; i-- > 0 && blocks->count - i <= SEARCHED;) {
    if (blocks->items[i].index == json_number(event, "index")) {
      extend_block(stream->reply, &blocks->items[i], json_get(event, "delta"));
      return true;
    }
  }
  return fail_as(ERR_TRANSIENT, "the reply continues a block that it never started");
}

static void update_count(double *count, const Json *usage, const char *key) {
  if (json_get(usage, key))
    *count = json_number(usage, key);
}

// The counts are running totals, and each event has only some of them.
static void read_usage(Stream *stream, const Json *report) {
  Usage *usage = &stream->reply->usage;
  Blocks *blocks = blocks_of(stream);
  update_count(&blocks->uncached, report, "input_tokens");
  update_count(&usage->cache_read, report, "cache_read_input_tokens");
  update_count(&usage->cache_write, report, "cache_creation_input_tokens");
  update_count(&usage->output, report, "output_tokens");
  usage->input = blocks->uncached + usage->cache_read + usage->cache_write;
  reply_read_cost(stream->reply, report);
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
  read_usage(stream, json_get(json_get(event, "message"), "usage"));
  read_usage(stream, json_get(event, "usage"));
  if (json_get(event, "error") || (stream->is_document && !equals(type, "message")))
    return stream_fail(stream, event);

  if (equals(type, "message"))
    return read_whole_message(stream, event);
  if (equals(type, "content_block_start"))
    return start_block(stream, json_number(event, "index"), json_get(event, "content_block"));
  if (equals(type, "content_block_delta"))
    return read_delta(stream, event);

  if (equals(type, "message_delta"))
    read_ending(stream, json_get(event, "delta"));
  if (equals(type, "message_stop")) {
    stream_end(stream, "");
    stream->is_done = true;
  }
  return true;
}

static void write_layout(const Blocks *blocks, Buf *out) {
  json_printf(out, "[");
  EACH (const Block, block, blocks) {
    if (equals(block->type, "text")) {
      write_text(buf_str(block->text), block->text->len, out);
    } else if (equals(block->type, "thinking")) {
      json_printf(out, "{'type': 'thinking', 'thinking': %.*s, 'signature': %s}",
                  (int)block->text->len, block->text->data, buf_str(block->signature));
    } else if (equals(block->type, "redacted_thinking")) {
      json_printf(out, "%p", json_raw(block->whole));
    } else if (equals(block->type, "tool_use")) {
      json_printf(out, "{'type': 'tool_use'}");
    }
  }
  json_printf(out, "]");
}

// Local servers think too, but sign nothing.
static void finish(Stream *stream) {
  const Blocks *blocks = blocks_of(stream);
  bool has_thinking = false;
  bool is_signed = false;
  EACH (const Block, block, blocks) {
    has_thinking = has_thinking || ends_with(block->type, "thinking");
    is_signed = is_signed || block->signature->len || equals(block->type, "redacted_thinking");
  }

  if (has_thinking)
    write_layout(blocks, is_signed ? stream->reply->sealed : stream->reply->plain);
}

static bool complete_endpoint(void) {
  if (!ends_with(endpoint.url.path, "/v1"))
    endpoint.url.path = arena_printf(lasting, "%s/v1", endpoint.url.path);

  List lines = split(lasting, trim(lasting, or_else(env("ANTHROPIC_CUSTOM_HEADERS"), "")), "\r\n");
  EACH_TEXT (line, &lines) {
    line = trim(lasting, line);
    if (line[strspn(line, ALNUM "-_")] != ':')
      return fail_as(ERR_USAGE, "each line of ANTHROPIC_CUSTOM_HEADERS must look like Name: value");
    endpoint.headers = arena_printf(lasting, "%s%s\r\n", endpoint.headers, line);
  }
  return true;
}

static const Provider anthropic = {
    .key_variable = "ANTHROPIC_API_KEY",
    .token_variable = "ANTHROPIC_AUTH_TOKEN",
    .url_variable = "ANTHROPIC_BASE_URL",
    .model_variable = "ANTHROPIC_MODEL",
    .key_header = "x-api-key",
    .url = "https://api.anthropic.com",
    .complete = complete_endpoint,
    .model = "claude-haiku-4-5",
};

const Protocol messages_protocol = {
    .name = "messages",
    .path = "/messages",
    .headers = "anthropic-version: 2023-06-01\r\n",
    .optional_fields = "cache_control effort",
    .provider = &anthropic,
    .write_head = write_head,
    .write_message = write_message,
    .read_event = read_event,
    .finish = finish,
};
