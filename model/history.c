// The conversation, in a form that belongs to no protocol.
//
// The model remembers nothing, so every request carries all of it. That has two consequences. One
// bad message would make the provider refuse every later request, so each is repaired as it is
// added. And a long conversation outgrows the model's window, which window.c deals with.
#include "model.h"

// An image costs about 1,600 tokens, however many bytes it has.
enum { IMAGE_SIZE = 6400 };
#define MESSAGE_OVERHEAD ((size_t)64)

void history_open(History *history) {
  *history = (History){.system = ""};
  history->wire.bytes = arena_buf(&history->arena);
}

void history_close(History *history) {
  arena_free(&history->arena);
}

// ---- Adding messages ----

// Signed reasoning is not counted, because most of its bytes are the signature.
static size_t measure(const Message *message) {
  size_t size = MESSAGE_OVERHEAD + message->len + message->images.count * IMAGE_SIZE;
  size += strlen(or_else(message->reasoning.plain, ""));
  EACH_IN (const Call, call, message->calls, message->call_count)
    size += 2 * MESSAGE_OVERHEAD + strlen(call->input);
  return size;
}

static const Buf *keep_masked(History *history, const char *text, size_t len) {
  Buf *copy = arena_buf(&history->arena);
  buf_add(copy, text, len);
  mask_keys(copy);
  return copy;
}

static const char *keep_optional(History *history, const char *text) {
  if (!text || !*text)
    return NULL;
  return keep_masked(history, text, strlen(text))->data;
}

// Keeps the server's id if every provider would take it back, and otherwise makes one. Kimi's, as
// in functions.Read:0, are the only place where its own format names the tool, so they keep that
// shape.
static const char *legal_id(History *history, const Call *call) {
  Arena *arena = &history->arena;
  const char *id = arena_text(arena, call->id);
  bool is_kimis = fnmatch("functions.*:[0-9]*", id, 0) == 0 && is_made_of(id, ALNUM "_-.:");
  for (size_t number = history->call_ids.count; is_kimis && map_get(&history->call_ids, id);
       number++)
    id = arena_printf(arena, "%.*s:%zu", (int)strcspn(id, ":"), id, number);
  while (!is_kimis && (!*id || strlen(id) > 40 || !is_made_of(id, ALNUM "_-") ||
                       map_get(&history->call_ids, id)))
    id = arena_printf(arena, "c%08x", random_below(UINT32_MAX));
  map_put(arena, &history->call_ids, id, id);
  return id;
}

// Providers take arguments back only as a JSON object, with no half of a surrogate pair in it.
static const char *legal_input(History *history, const char *arguments) {
  Arena arena = {0};
  const Json *args = json_parse_text(&arena, arguments);
  bool is_valid_text = utf8_span(arguments, strlen(arguments)) == strlen(arguments);
  if (!json_is(args, JSON_OBJECT))
    arguments = "{}";
  else if (!is_valid_text || strstr(arguments, "\\ud") || strstr(arguments, "\\uD"))
    arguments = json_write(&arena, args);

  const char *input = keep_optional(history, arguments);
  arena_free(&arena);
  return input;
}

static Call *keep_calls(History *history, const Message *message) {
  Call *calls = arena_alloc(&history->arena, message->call_count * sizeof *calls);
  for (size_t i = 0; i < message->call_count; i++) {
    const Call *call = &message->calls[i];
    const char *name = arena_printf(&history->arena, "%.64s", call->name);
    calls[i] = (Call){.id = legal_id(history, call),
                      .name = legal_name(&history->arena, name, ALNUM "_-", '_'),
                      .arguments = arena_text(&history->arena, call->arguments),
                      .input = legal_input(history, call->arguments),
                      .extra = keep_optional(history, call->extra)};
  }
  return calls;
}

const Message *history_add(History *history, const Message *message) {
  Arena *arena = &history->arena;
  size_t len = message->len ? message->len : strlen(message->text);
  const Buf *text = keep_masked(history, message->text, len);
  Message kept = *message;
  kept.text = text->data;
  kept.len = text->len;
  kept.added_len = MIN(kept.added_len, kept.len);
  kept.list_len = MIN(kept.list_len, kept.added_len);
  kept.skill = keep_optional(history, kept.skill);
  kept.images = (List){0};
  EACH_TEXT (image, &message->images)
    list_add(arena, &kept.images, arena_text(arena, image));

  if (kept.role == ROLE_ASSISTANT) {
    kept.calls = keep_calls(history, message);

    kept.reasoning.model = keep_optional(history, kept.reasoning.model);
    kept.reasoning.protocol = keep_optional(history, kept.reasoning.protocol);
    kept.reasoning.plain = keep_optional(history, kept.reasoning.plain);
    kept.reasoning.sealed = keep_optional(history, kept.reasoning.sealed);
    history->next_call = kept.calls;
    history->unanswered = kept.call_count;
  }

  if (kept.role == ROLE_TOOL) {
    kept.call_id = history->next_call->id;
    history->next_call++;
    history->unanswered--;
  }

  kept.size = measure(&kept);
  history->size += kept.size;
  APPEND(arena, history->items, history->count, kept);
  return history_last(history);
}

const Message *history_last(const History *history) {
  return history->count ? &history->items[history->count - 1] : NULL;
}

const Call *history_next_call(const History *history) {
  return history->unanswered ? history->next_call : NULL;
}

bool history_ends_results(const History *history, size_t index) {
  const Message *message = &history->items[index];
  return message->role == ROLE_TOOL &&
         (index + 1 == history->count || message[1].role != ROLE_TOOL);
}

bool history_holds(const History *history, const char *text) {
  EACH (const Message, message, history)
    if (message->role != ROLE_ASSISTANT && memmem(message->text, message->len, text, strlen(text)))
      return true;
  return false;
}

// A body that was loaded with other arguments may start alike, so its end must match too.
bool history_holds_skill(const History *history, const char *body) {
  EACH (const Message, message, history) {
    const char *at = message->skill ? strstr(message->text, body) : NULL;
    const char *rest = at ? at + strlen(body) : "none";
    if (!*rest || (starts_with(rest, "\n\n") && !starts_with(rest, "\n\nARGUMENTS: ")))
      return true;
  }
  return false;
}

// ---- Changing messages ----

bool history_drop_seals(History *history) {
  bool had_any = false;
  EACH (Message, message, history) {
    had_any = had_any || message->reasoning.sealed;
    message->reasoning.sealed = NULL;
  }
  history->wire.form = 0;
  return had_any;
}

void history_rewrite(History *history, Message *message, const char *text, size_t len) {
  message->text = text;
  message->len = len;
  message->added_len = 0;
  message->list_len = 0;

  history->size -= message->size;
  message->size = measure(message);
  history->size += message->size;
  history_drop_seals(history);
}

bool history_drop_images(History *history) {
  bool had_any = false;
  EACH (Message, message, history) {
    // An answer to a prompt whose image was left out would be no answer, so the request must fail.
    bool is_new_prompt = message->role == ROLE_USER && message == history_last(history);
    if (!message->images.count || is_new_prompt)
      continue;
    const char *text = arena_printf(
        &history->arena, "%s\n[The image can't be shown to you, because the provider refused it.]",
        message->text);
    message->images.count = 0;
    history_rewrite(history, message, text, strlen(text));
    had_any = true;
  }

  return had_any;
}
