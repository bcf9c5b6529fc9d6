// The conversation, in a form that belongs to no protocol.
//
// The model remembers nothing, so every request carries all of it. That has two consequences. One
// bad message would make the provider refuse every later request, so each is mended as it is
// added. And a long conversation outgrows the model's window, so old parts must be left out.
#include "model.h"

// An image costs about 1,600 tokens, however many bytes it has.
enum { IMAGE_SIZE = 6400, MESSAGE_OVERHEAD = 64 };

void history_open(History *history, const List *keys) {
  *history = (History){.keys = keys, .system = "", .result_room = MAX_RESULT};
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
  for (size_t i = 0; i < message->call_count; i++)
    size += MESSAGE_OVERHEAD + strlen(message->calls[i].input);
  return size;
}

static const Buf *keep_masked(History *history, const char *text, size_t len) {
  Buf *copy = arena_buf(&history->arena);
  buf_add(copy, text, len);
  mask_keys(copy, history->keys);
  return copy;
}

static const char *keep_optional(History *history, const char *text) {
  if (!text || !*text)
    return NULL;
  return keep_masked(history, text, strlen(text))->data;
}

// Keeps the server's id if every provider would take it back, and otherwise makes one.
static const char *legal_id(History *history, const char *wanted) {
  const char *id = arena_text(&history->arena, wanted);
  while (!*id || strlen(id) > 40 || !is_made_of(id, ALNUM "_-") || map_get(&history->call_ids, id))
    id = arena_printf(&history->arena, "c%08x", random_below(UINT32_MAX));
  map_put(&history->arena, &history->call_ids, id, id);
  return id;
}

static const char *legal_name(History *history, const char *wanted) {
  char *name = arena_copy(&history->arena, wanted, strnlen(wanted, 64));
  for (char *c = name; *c; c++)
    if (!is_in(*c, ALNUM "_-"))
      *c = '_';
  return name;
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
    calls[i] = (Call){.id = legal_id(history, call->id),
                      .name = legal_name(history, call->name),
                      .arguments = arena_text(&history->arena, call->arguments),
                      .input = legal_input(history, call->arguments),
                      .extra = keep_optional(history, call->extra)};
  }
  return calls;
}

static Reasoning keep_reasoning(History *history, const Reasoning *reasoning) {
  return (Reasoning){.model = keep_optional(history, reasoning->model),
                     .protocol = keep_optional(history, reasoning->protocol),
                     .plain = keep_optional(history, reasoning->plain),
                     .sealed = keep_optional(history, reasoning->sealed),
                     .prefix = reasoning->prefix};
}

const Message *history_add(History *history, const Message *message) {
  Arena *arena = &history->arena;
  const Buf *text = keep_masked(history, message->text, message->len);
  Message kept = {.role = message->role,
                  .text = text->data,
                  .len = text->len,
                  .added_len = MIN(message->added_len, text->len),
                  .list_len = MIN(message->list_len, text->len),
                  .skill = keep_optional(history, message->skill),
                  .is_error = message->is_error,
                  .pinned = message->pinned};
  for (size_t i = 0; i < message->images.count; i++)
    list_add(arena, &kept.images, arena_text(arena, message->images.items[i]));

  if (kept.role == ROLE_ASSISTANT) {
    kept.calls = keep_calls(history, message);
    kept.call_count = message->call_count;
    kept.reasoning = keep_reasoning(history, &message->reasoning);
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
  APPEND(arena, history->messages, history->count, kept);
  return history_last(history);
}

const Message *history_last(const History *history) {
  return history->count ? &history->messages[history->count - 1] : NULL;
}

const Call *history_next_call(const History *history) {
  return history->unanswered ? history->next_call : NULL;
}

bool history_holds(const History *history, const char *text) {
  size_t len = strlen(text);
  for (size_t i = 0; i < history->count; i++) {
    const Message *message = &history->messages[i];
    if (message->role != ROLE_ASSISTANT && memmem(message->text, message->len, text, len))
      return true;
  }
  return false;
}

// A body that was loaded with other arguments may start alike, so its end must match too.
bool history_holds_skill(const History *history, const char *body) {
  for (size_t i = 0; i < history->count; i++) {
    const char *at = history->messages[i].skill ? strstr(history->messages[i].text, body) : NULL;
    const char *rest = at ? at + strlen(body) : "none";
    if (!*rest || (starts_with(rest, "\n\n") && !starts_with(rest, "\n\nARGUMENTS: ")))
      return true;
  }
  return false;
}

// ---- Changing messages ----

bool history_drop_seals(History *history) {
  bool had_any = false;
  for (size_t i = 0; i < history->count; i++) {
    Reasoning *reasoning = &history->messages[i].reasoning;
    had_any = had_any || reasoning->sealed;
    reasoning->sealed = NULL;
  }
  history->wire.form = 0;
  return had_any;
}

void history_keep_tools(History *history, size_t count) {
  history->tool_count = count;
  history_drop_seals(history);
}

// A signature covers all that came before it, so after any change the signed reasoning must go.
static bool finish_change(History *history, bool has_changed) {
  if (has_changed)
    history_drop_seals(history);
  return has_changed;
}

static void replace_text(History *history, Message *message, const char *text) {
  message->text = text;
  message->len = strlen(text);
  message->images = (List){0};

  history->size -= message->size;
  message->size = measure(message);
  history->size += message->size;
}

bool history_drop_images(History *history) {
  bool had_any = false;
  for (size_t i = 0; i < history->count; i++) {
    Message *message = &history->messages[i];
    if (!message->images.count)
      continue;
    const char *note = "[The image can't be shown to you, because the provider refused it.]";
    replace_text(history, message, arena_printf(&history->arena, "%s\n%s", message->text, note));
    had_any = true;
  }
  return finish_change(history, had_any);
}

// ---- Fitting the window ----

static const char removed_mark[] =
    "[Output removed to fit the context. Get it again in smaller parts.]";

// The user's messages and the bodies of skills say what is to be done, so they stay.
static bool is_essential(const Message *message) {
  return message->role == ROLE_USER || message->pinned;
}

// Returns where the recent turns start: the last one, and as many before it as fit in `budget`.
static size_t find_recent_turns(const History *history, size_t budget) {
  size_t start = history->count;
  size_t size = 0;
  for (size_t i = history->count; i-- > 0;) {
    const Message *message = &history->messages[i];
    if (!is_essential(message))
      size += message->size;
    if (size > budget && start < history->count)
      break;
    if (message->role == ROLE_ASSISTANT)
      start = i;
  }
  return start;
}

static void remove_old_results(History *history, size_t end, size_t target) {
  for (size_t i = 0; i < end && history->size > target; i++) {
    Message *message = &history->messages[i];
    bool is_worth_it = message->size > MESSAGE_OVERHEAD + 2 * sizeof removed_mark;
    if (message->role == ROLE_TOOL && !message->pinned && is_worth_it)
      replace_text(history, message, removed_mark);
  }
}

// A turn is a reply with its results. It goes whole or not at all, because providers refuse a call
// without its result, and a result without its call.
static void drop_old_turns(History *history, size_t end, size_t target) {
  Message *messages = history->messages;
  size_t kept = 0;

  for (size_t first = 0; first < history->count;) {
    bool stays = first >= end || history->size <= target || is_essential(&messages[first]);
    size_t next = first + 1;
    for (; next < history->count && messages[next].role == ROLE_TOOL; next++)
      stays = stays || messages[next].pinned;

    for (; first < next; first++) {
      if (stays)
        messages[kept++] = messages[first];
      else
        history->size -= messages[first].size;
    }
  }
  history->count = kept;
}

bool history_fit(History *history, size_t room) {
  size_t before = history->size;
  if (before <= room)
    return false;

  size_t essential = 0;
  for (size_t i = 0; i < history->count; i++)
    if (is_essential(&history->messages[i]))
      essential += history->messages[i].size;
  size_t spare = room - MIN(room, essential);
  size_t end = find_recent_turns(history, room / 8);

  // Every cut costs the provider's cached prefix, so each one makes room for many turns.
  remove_old_results(history, end, essential + spare / 3);
  if (history->size > essential + spare / 4 * 3)
    drop_old_turns(history, end, essential + spare / 2);
  return finish_change(history, history->size < before);
}

// Keeps the start and the end of a message, which is where its point usually is.
static void abridge(History *history, Message *message) {
  enum { KEPT = 500 };
  for (size_t i = 0; i < message->call_count; i++)
    if (strlen(message->calls[i].input) > KEPT)
      message->calls[i].input = "{}";

  const char *text = message->text;
  if (message->role == ROLE_TOOL) {
    text = removed_mark;
  } else if (message->len > 3 * (size_t)KEPT) {
    int head = (int)utf8_floor(text, KEPT);
    const char *tail = text + utf8_floor(text, message->len - KEPT);
    text =
        arena_printf(&history->arena, "%.*s\n[Removed to fit the context.]\n%s", head, text, tail);
  }
  replace_text(history, message, text);
}

// Finds the largest message below `limit` that may be cut. The user's newest may not.
static Message *find_largest(const History *history, size_t limit) {
  Message *largest = NULL;
  bool is_newest_of_user = true;
  for (size_t i = history->count; i-- > 0;) {
    Message *message = &history->messages[i];
    bool must_stay = message->pinned || (message->role == ROLE_USER && is_newest_of_user);
    if (message->role == ROLE_USER)
      is_newest_of_user = false;
    if (!must_stay && message->size < limit && (!largest || message->size >= largest->size))
      largest = message;
  }
  return largest;
}

bool history_squeeze(History *history, size_t room) {
  enum { SMALL = 2000 };
  size_t before = history->size;
  size_t limit = SIZE_MAX;

  while (history->size > room) {
    Message *largest = find_largest(history, limit);
    if (!largest || largest->size < SMALL)
      break;

    // One that does not shrink must not be picked again.
    size_t size = largest->size;
    abridge(history, largest);
    if (largest->size >= size)
      limit = size;
  }
  return finish_change(history, history->size < before);
}
