// Where the servers that speak chat-completions differ, so that completions.c need not know.
//
// Each comment names who needs the exception. A server that needs none is not harmed by it.
#include "model.h"

// ---- Writing a request ----

// The cap has two names. OpenAI's newer models refuse the old one, Ollama ignores the new one, and
// Mistral refuses it. This guesses, and takes the other name once the guess has been refused.
static const char *cap_name(const Turn *turn) {
  if (is_rejected("max_tokens"))
    return "max_completion_tokens";
  if (is_rejected("max_completion_tokens") || endpoint.provider->is_openrouter)
    return "max_tokens";

  bool is_openai =
      fnmatch("gpt-[5-9]*", turn->model, 0) == 0 || fnmatch("o[1-9]*", turn->model, 0) == 0;
  return is_openai ? "max_completion_tokens" : "max_tokens";
}

// Claude caches only on request, and only OpenRouter is known to pass that on.
bool takes_cache_marks(const Turn *turn) {
  return endpoint.provider->is_openrouter && strcasestr(turn->model, "claude") &&
         !is_rejected("cache_control");
}

// OpenRouter always reports the usage, and has its own field for the effort.
void quirks_write_options(const Turn *turn, Buf *out) {
  bool is_openrouter = endpoint.provider->is_openrouter;
  json_printf(out, "%s: %g", cap_name(turn), (double)turn->reply.cap);
  if (takes_cache_marks(turn))
    json_printf(out, CACHE_MARK);
  if (!is_openrouter && !is_rejected("stream_options"))
    json_printf(out, "'stream_options': {'include_usage': true}");
  if (chat_effort())
    json_printf(out, is_openrouter ? "'reasoning': {'effort': %s}" : "'reasoning_effort': %s",
                chat_effort());
}

// Each part of the reasoning is an object whose members go back into the message.
static void write_members(const char *part, Buf *out) {
  Arena arena = {0};
  EACH_MEMBER (field, json_parse_text(&arena, part))
    if (!is_rejected(field->key))
      json_printf(out, "%s: %p", field->key, field);
  arena_free(&arena);
}

// DeepSeek and Kimi want `reasoning_content` with every reply, also with one that had none.
void quirks_write_reasoning(const Reasoning *reasoning, Buf *out) {
  const char *plain = reasoning ? reasoning->plain : NULL;
  write_members(plain, out);
  if (reasoning)
    write_members(reasoning->sealed, out);
  if (is_rejected(NO_THOUGHTS) && !strstr(or_else(plain, ""), "\"reasoning_content\":"))
    json_printf(out, "'reasoning_content': ''");
}

// Gemma's and Devstral's templates insist that the user and the assistant take turns, and Mistral
// rejects a user message that comes straight after a tool's result.
void quirks_write_filler(Role previous, Role next, Buf *out) {
  if (previous == ROLE_ASSISTANT && next == ROLE_ASSISTANT)
    json_printf(out, "{'role': 'user', 'content': %s}", "Go on.");
  if (previous != ROLE_ASSISTANT && next == ROLE_USER) {
    json_printf(out, "{'role': 'assistant', 'content': 'Noted.'");
    quirks_write_reasoning(NULL, out);
    json_printf(out, "}");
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

// Ollama gives every call the index 0, and Gemini gives none. The signs of another call are a name
// together with a new id, or together with a second object after a whole one.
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

// Among the calls with the fragment's index, it is the one with its id, or else the last. Servers
// leave out or repeat either of the two.
Draft *quirks_find_call(Reply *reply, const Json *fragment) {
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
    return reply_add_call(reply, index, "", "");
  return found;
}

// ---- Reading reasoning ----

// Servers send reasoning as a text, under one of two names, or as a list of blocks, under one of
// these. It must go back under the same name.
static const char *const list_fields[] = {"reasoning_details", "thinking_blocks",
                                          "reasoning_items"};

// Nothing says where a block starts. A piece continues the last one if that is like it, and has no
// signature yet.
static void add_piece(Arena *arena, Blocks *list, const Json *piece) {
  double index = json_number(piece, "index");
  const Block *last = list->count ? &list->items[list->count - 1] : NULL;
  bool is_open = last && *last->text_key && !last->signature->len;
  if (is_open && json_has(piece, "type", last->type) && index == last->index)
    blocks_extend(list, last, piece);
  else
    blocks_add(arena, list, index, piece);
}

void quirks_read_reasoning(Stream *stream, const Json *delta) {
  json_add_text(stream->thoughts, delta, "reasoning_content");
  json_add_text(stream->reasoning, delta, "reasoning");
  for (size_t i = 0; i < COUNT(list_fields); i++)
    EACH_ITEM (piece, json_get(delta, list_fields[i]))
      add_piece(stream->arena, &stream->lists[i], piece);
}

// Makes one object of the members that were written.
static void enclose(Arena *arena, Buf **members) {
  if ((*members)->len)
    *members = buf_of(arena, arena_printf(arena, "{%s}", (*members)->data));
}

void quirks_keep_reasoning(Stream *stream) {
  Reply *reply = stream->reply;

  // DeepSeek wants `reasoning_content` back even if it came empty. OpenRouter's `reasoning` only
  // repeats the text of its list.
  if (stream->thoughts->data)
    json_printf(reply->plain, "'reasoning_content': %s", stream->thoughts->data);
  if (stream->reasoning->len && !stream->lists[0].count)
    json_printf(reply->plain, "'reasoning': %s", stream->reasoning->data);
  for (size_t i = 0; i < COUNT(list_fields); i++)
    blocks_keep(&stream->lists[i], list_fields[i], reply);

  enclose(stream->arena, &reply->plain);
  enclose(stream->arena, &reply->sealed);
}
