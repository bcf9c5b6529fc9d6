// The chat-completions protocol, which nearly every provider and local server speaks.
//
// A request lists the tools and the messages. The reply comes as chunks, each with a `delta` that
// adds a little to the text, to the reasoning or to a call. No other file knows these shapes.
#include "model.h"

// ---- Writing a request ----

// The cap has two names. OpenAI's newer models refuse the old one, Ollama ignores the new one, and
// Mistral refuses it. This guesses, and takes the other name once the guess has been refused.
static const char *cap_name(const Turn *turn) {
  if (is_rejected(turn, "max_tokens"))
    return "max_completion_tokens";
  if (is_rejected(turn, "max_completion_tokens") || endpoint.provider->is_openrouter)
    return "max_tokens";

  bool is_openai = ends_with_nocase(endpoint.url.host, "api.openai.com") ||
                   fnmatch("gpt-[5-9]*", turn->model, 0) == 0 ||
                   fnmatch("o[1-9]*", turn->model, 0) == 0;
  return is_openai ? "max_completion_tokens" : "max_tokens";
}

static bool takes_cache_marks(const Turn *turn) {
  return endpoint.provider->is_openrouter && strcasestr(turn->model, "claude") &&
         !is_rejected(turn, "cache_control");
}

static void write_openrouter_options(const Turn *turn, Buf *out) {
  if (takes_cache_marks(turn))
    json_printf(out, "'cache_control': {'type': 'ephemeral'}");

  if (turn_effort(turn))
    json_printf(out, "'reasoning': {'effort': %s}", turn_effort(turn));
}

static void write_options(const Turn *turn, Buf *out) {
  if (!is_rejected(turn, "stream_options"))
    json_printf(out, "'stream_options': {'include_usage': true}");
  if (turn_effort(turn))
    json_printf(out, "'reasoning_effort': %s", turn_effort(turn));
}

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
  json_printf(out, "{'model': %s, 'stream': true, %s: %g", turn->model, cap_name(turn),
              (double)turn->reply.cap);
  if (endpoint.provider->is_openrouter)
    write_openrouter_options(turn, out);
  else
    write_options(turn, out);

  write_tools(turn,
              "{'type': 'function', 'function': {'name': %s, 'description': %s, 'parameters': %p}}",
              out);

  // A provider caches only as far as a mark. With this one, other jobs can share the head.
  const char *system = turn->history->system;
  if (turn_caches_head(turn) && takes_cache_marks(turn))
    json_printf(out,
                "'messages': [{'role': 'system', 'content': [{'type': 'text', 'text': %s, "
                "'cache_control': {'type': 'ephemeral'}}]}",
                system);
  else
    json_printf(out, "'messages': [{'role': 'system', 'content': %s}", system);
}

// Some templates insist that the user and the assistant take turns, and Mistral rejects a user
// message that comes straight after a tool's result.
static void write_filler(const Turn *turn, Buf *out) {
  json_printf(out, "{'role': 'assistant', 'content': 'Noted.'");
  if (turn->limits->wants_thoughts)
    json_printf(out, "'reasoning_content': ''");
  json_printf(out, "}");
}

static void write_user(const char *text, size_t len, const List *images, Buf *out) {
  if (!images->count) {
    json_printf(out, "{'role': 'user', 'content': %.*s}", (int)len, text);
    return;
  }

  json_printf(out, "{'role': 'user', 'content': [{'type': 'text', 'text': %.*s}", (int)len, text);
  EACH_TEXT (image, images)
    json_printf(out, "{'type': 'image_url', 'image_url': {'url': %s}}", image);
  json_printf(out, "]}");
}

// A result can hold only text here, so the images of a turn's results follow the last of them.
static void write_images_of_results(const Turn *turn, size_t last, Buf *out) {
  const History *history = turn->history;
  size_t first = last;
  while (history->items[first - 1].role == ROLE_TOOL)
    first--;

  Arena arena = {0};
  List images = {0};
  for (size_t i = first; i <= last; i++)
    list_extend(&arena, &images, &history->items[i].images);

  if (images.count) {
    static const char caption[] = "These are the images from the tool results above.";
    write_filler(turn, out);
    write_user(caption, strlen(caption), &images, out);
  }
  arena_free(&arena);
}

static void write_result_of_call(const Turn *turn, size_t index, Buf *out) {
  const History *history = turn->history;
  const Message *message = &history->items[index];
  json_printf(out, "{'role': 'tool', 'tool_call_id': %s, 'content': %.*s}", message->call_id,
              (int)message->len, message->text);

  if (index + 1 == history->count || history->items[index + 1].role != ROLE_TOOL)
    write_images_of_results(turn, index, out);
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

// Each part of the reasoning is an object whose members go back into the message.
static void write_reasoning(const Turn *turn, const char *part, Buf *out) {
  Arena arena = {0};
  EACH_MEMBER (field, json_parse_text(&arena, part))
    if (!is_rejected(turn, field->key))
      json_printf(out, "%s: %p", field->key, field);
  arena_free(&arena);
}

static void write_reply(const Turn *turn, const Message *message, const Reasoning *reasoning,
                        Buf *out) {
  json_printf(out, "{'role': 'assistant'");
  if (is_blank(message->text))
    json_printf(out, "'content': null");
  else
    json_printf(out, "'content': %.*s", (int)message->len, message->text);

  if (reasoning) {
    write_reasoning(turn, reasoning->plain, out);
    write_reasoning(turn, reasoning->sealed, out);
  }

  bool has_thoughts = reasoning && strstr(or_else(reasoning->plain, ""), "\"reasoning_content\":");
  if (turn->limits->wants_thoughts && !has_thoughts)
    json_printf(out, "'reasoning_content': ''");

  completions_write_calls(message, reasoning != NULL, out);
  json_printf(out, "}");
}

static void write_message(const Turn *turn, size_t index, const Reasoning *reasoning, Buf *out) {
  const History *history = turn->history;
  const Message *message = &history->items[index];
  bool follows_reply = index > 0 && message[-1].role == ROLE_ASSISTANT;
  switch (message->role) {
  case ROLE_USER:
    if (index > 0 && !follows_reply)
      write_filler(turn, out);
    write_user(message->text, message->len, &message->images, out);
    break;
  case ROLE_ASSISTANT:
    if (follows_reply)
      json_printf(out, "{'role': 'user', 'content': %s}", "Go on.");
    write_reply(turn, message, reasoning, out);
    break;
  case ROLE_TOOL:
    write_result_of_call(turn, index, out);
    break;
  }
}

// ---- Reading calls ----

// Tells whether the arguments so far are a whole object. It goes on from where it last stopped,
// so that asking after every fragment stays linear.
static bool has_whole_arguments(Draft *draft) {
  const Buf *text = draft->arguments;
  for (; draft->scanned < text->len; draft->scanned++) {
    char c = text->data[draft->scanned];
    if (c == '"')
      draft->in_string = !draft->in_string;
    else if (draft->in_string && c == '\\')
      draft->scanned++;
    else if (!draft->in_string && is_in(c, "{}"))
      draft->depth += c == '{' ? 1 : -1;
  }
  return draft->depth == 0 && strchr(buf_str(text), '{');
}

// Tells whether a fragment that seems to continue this call really starts another. The signs are
// a name together with a new id, or together with a second object after a whole one.
static bool starts_another(Draft *draft, const Json *fragment) {
  const Json *function = json_get(fragment, "function");
  if (!*json_string(function, "name") || !draft->name->len)
    return false;

  const char *id = json_string(fragment, "id");
  if (*id && draft->id->len && !equals(id, draft->id->data))
    return true;

  const Json *arguments = json_get(function, "arguments");
  bool opens_object = json_is(arguments, JSON_OBJECT) || *json_text(arguments) == '{';
  return opens_object && has_whole_arguments(draft);
}

// Finds the call that a fragment belongs to. Among those with its index, that is the one with its
// id, or else the last. Servers leave out or repeat either of the two.
static Draft *find_call(Reply *reply, const Json *fragment) {
  const char *id = json_string(fragment, "id");
  double index = json_get(fragment, "index") ? json_number(fragment, "index") : -1;

  Draft *found = NULL;
  for (size_t i = reply->draft_count; i-- > 0;) {
    Draft *draft = &reply->drafts[i];
    if (index >= 0 && draft->index != index)
      continue;
    bool is_match = !*id || equals(id, buf_str(draft->id));
    if (!found || is_match)
      found = draft;
    if (is_match)
      break;
  }

  if (!found || starts_another(found, fragment))
    return reply_add_call(reply, index);
  return found;
}

static void merge_call(Draft *draft, const Json *fragment) {
  if (!draft->id->len)
    buf_puts(draft->id, json_string(fragment, "id"));

  // The name may come again with each fragment, or come in pieces.
  const Json *function = json_get(fragment, "function");
  const char *name = json_string(function, "name");
  if (!equals(name, buf_str(draft->name)))
    buf_puts(draft->name, name);

  const Json *arguments = json_get(function, "arguments");
  json_add_text(draft->arguments, function, "arguments");
  if (arguments && arguments->type != JSON_STRING) {
    buf_cut(draft->arguments, 0);
    json_printf(draft->arguments, "%p", arguments);
  }

  const Json *extra = json_get(fragment, "extra_content");
  if (extra && !draft->extra->len)
    json_printf(draft->extra, "%p", extra);
}

// ---- Reading reasoning ----

// Servers send reasoning as a text or as a list of blocks, under one of these names. It must go
// back under the same name.
static const char *const text_fields[] = {"reasoning_content", "reasoning"};
static const char *const list_fields[] = {"reasoning_details", "thinking_blocks",
                                          "reasoning_items"};

// A Thought is one entry of such a list. It streams in pieces, with any signature last, and must go
// back as the one block that was signed.
typedef struct {
  const char *type, *text_key;
  double index;
  Buf *others, *text, *signature;
} Thought;

typedef struct {
  Thought *blocks;
  size_t count;
  bool is_signed;
} ThoughtList;

typedef struct {
  Buf *texts[COUNT(text_fields)];
  ThoughtList lists[COUNT(list_fields)];
} Thoughts;

static Thoughts *thoughts_of(Stream *stream) {
  if (!stream->state) {
    Thoughts *thoughts = arena_alloc(stream->arena, sizeof *thoughts);
    for (size_t i = 0; i < COUNT(text_fields); i++)
      thoughts->texts[i] = arena_buf(stream->arena);
    stream->state = thoughts;
  }
  return stream->state;
}

// Returns the member that holds the text in blocks of this type, or NULL if they come whole.
static const char *text_key_of(const char *type) {
  if (equals(type, "reasoning.text"))
    return "text";
  if (equals(type, "reasoning.summary"))
    return "summary";
  return equals(type, "thinking") ? "thinking" : NULL;
}

static bool continues_block(const ThoughtList *list, const Json *piece) {
  if (!list->count)
    return false;
  const Thought *last = &list->blocks[list->count - 1];
  if (!last->text_key || last->signature->len)
    return false;
  return json_has(piece, "type", last->type) && json_number(piece, "index") == last->index;
}

static void merge_block(Arena *arena, ThoughtList *list, const Json *piece) {
  if (!continues_block(list, piece)) {
    Thought block = {.type = arena_text(arena, json_string(piece, "type")),
                     .text_key = text_key_of(json_string(piece, "type")),
                     .index = json_number(piece, "index"),
                     .others = arena_buf(arena),
                     .text = arena_buf(arena),
                     .signature = arena_buf(arena)};
    const char *merged = block.text_key ? arena_printf(arena, "%s signature", block.text_key) : "";
    json_put_members(block.others, piece, merged);
    APPEND(arena, list->blocks, list->count, block);
  }

  Thought *block = &list->blocks[list->count - 1];
  if (block->text_key) {
    // LiteLLM sends the whole text once more, along with the signature.
    const char *text = json_string(piece, block->text_key);
    if (!*json_string(piece, "signature") || !equals(text, buf_str(block->text)))
      buf_puts(block->text, text);
    buf_puts(block->signature, json_string(piece, "signature"));
  }

  // Gemini's signatures don't cover the conversation, and each must go back whatever has changed.
  if (starts_with(json_string(piece, "format"), "google-gemini"))
    return;
  EACH_MEMBER (member, piece)
    if (is_one_of_nocase(member->key, "signature data encrypted_content") && *json_text(member))
      list->is_signed = true;
}

static void merge_reasoning(Stream *stream, const Json *delta) {
  Thoughts *thoughts = thoughts_of(stream);
  for (size_t i = 0; i < COUNT(text_fields); i++)
    json_add_text(thoughts->texts[i], delta, text_fields[i]);

  for (size_t i = 0; i < COUNT(list_fields); i++)
    EACH_ITEM (piece, json_get(delta, list_fields[i]))
      merge_block(stream->arena, &thoughts->lists[i], piece);
}

static void write_blocks(const char *field, const ThoughtList *list, Buf *out) {
  json_printf(out, "%s: [", field);
  EACH_IN (const Thought, block, list->blocks, list->count) {
    json_printf(out, "{%p", json_raw(buf_str(block->others)));
    if (block->text_key)
      json_printf(out, "%s: %s", block->text_key, buf_str(block->text));
    if (block->signature->len)
      json_printf(out, "'signature': %s", block->signature->data);
    json_printf(out, "}");
  }
  json_printf(out, "]");
}

static void close_or_empty(Buf *object) {
  if (object->len > 1)
    json_printf(object, "}");
  else
    buf_cut(object, 0);
}

static void finish(Stream *stream) {
  const Thoughts *thoughts = thoughts_of(stream);
  Reply *reply = stream->reply;
  json_printf(reply->plain, "{");
  json_printf(reply->sealed, "{");

  // DeepSeek wants `reasoning_content` back even if it came empty. OpenRouter's `reasoning` only
  // repeats the text of its list.
  const Buf *content = thoughts->texts[0];
  const Buf *reasoning = thoughts->texts[1];
  if (content->data)
    json_printf(reply->plain, "%s: %.*s", text_fields[0], (int)content->len, content->data);
  if (reasoning->len && !thoughts->lists[0].count)
    json_printf(reply->plain, "%s: %.*s", text_fields[1], (int)reasoning->len, reasoning->data);

  for (size_t i = 0; i < COUNT(list_fields); i++) {
    const ThoughtList *list = &thoughts->lists[i];
    if (list->count)
      write_blocks(list_fields[i], list, list->is_signed ? reply->sealed : reply->plain);
  }
  close_or_empty(reply->plain);
  close_or_empty(reply->sealed);
}

// ---- Reading a chunk ----

// In a reply that is not streamed, every entry of `tool_calls` is a whole call.
static bool merge_delta(Stream *stream, const Json *delta, bool is_streamed) {
  Reply *reply = stream->reply;
  json_add_text(reply->text, delta, "content");
  EACH_ITEM (part, json_get(delta, "content"))
    json_add_text(reply->text, part, "text");
  json_add_text(reply->refusal, delta, "refusal");
  merge_reasoning(stream, delta);

  EACH_ITEM (call, json_get(delta, "tool_calls")) {
    Draft *draft = is_streamed ? find_call(reply, call) : reply_add_call(reply, -1);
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
    .headers = "",
    .optional_fields =
        "max_tokens max_completion_tokens stream_options cache_control reasoning_effort effort "
        "reasoning_content reasoning reasoning_details thinking_blocks",
    .write_head = write_head,
    .write_message = write_message,
    .read_event = read_event,
    .finish = finish,
};
