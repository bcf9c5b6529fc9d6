// Compaction: keeps a conversation within one budget, the history's `room`.
//
// history_fit(), at the end of this file, takes three steps, from the harmless to the harmful:
//
//   thin     Old output and old lists of skills go.
//   cut      Whole old exchanges go, and a mark takes their place. It may hold a summary.
//   squeeze  The largest messages are abridged, whatever their age.
//
// An exchange is a prompt and all the work on it. A turn is a reply with its results, which
// providers take only together. Every change costs the provider's cached prefix, so thinning and
// cutting take all that is old at once.
#include "model.h"

#define SMALL ((size_t)400) // A message of this size is not worth abridging.

// ---- What stays ----

static bool opens_exchange(const Message *message) {
  return message->role == ROLE_USER && !message->is_interjection;
}

// Returns where the exchange that is being worked on starts, or the count if the last is finished.
static size_t find_current(const History *history) {
  size_t after = history->count;
  if (after && history->items[after - 1].role == ROLE_ASSISTANT)
    return after;
  while (after && !opens_exchange(&history->items[after - 1]))
    after--;
  return after ? after - 1 : history->count;
}

// The current prompt, its skills and what the user has added to it say what is to be done.
static bool is_essential(const History *history, size_t current, size_t index) {
  return index == current || (index > current && history->items[index].pinned);
}

size_t history_prompt_size(const History *history) {
  size_t current = find_current(history);
  size_t size = 0;
  for (size_t i = current; i < history->count; i++) {
    const Message *message = &history->items[i];
    if (message->role == ROLE_USER && is_essential(history, current, i))
      size += message->size - message->added_len;
  }
  return size;
}

size_t history_cuttable(const History *history, size_t end) {
  size_t current = find_current(history);
  size_t size = 0;
  for (size_t i = 0; i < end; i++)
    if (!is_essential(history, current, i))
      size += history->items[i].size;
  return size;
}

size_t history_recent(const History *history) {
  size_t current = find_current(history);
  size_t start = history->count;
  size_t size = 0;
  for (size_t i = history->count; i-- > 0;) {
    const Message *message = &history->items[i];
    size += message->size;
    if (size > history->room / 8 && start < history->count)
      break;
    if (opens_exchange(message) || (i > current && message->role == ROLE_ASSISTANT))
      start = i;
  }
  return start;
}

// ---- Thinning and squeezing ----

// Removes the last `len` of the bytes that extensions have added to a prompt.
static void drop_end(History *history, Message *message, size_t len) {
  size_t own = message->len - message->added_len;
  size_t kept = MAX(utf8_floor(message->text, message->len - len), own);
  history_rewrite(history, message, arena_copy(&history->arena, message->text, kept), kept);
  message->added_len = kept - own;
}

// A result is removed. Any other message keeps its start and its end, where its point usually is.
static void abridge(History *history, Message *message) {
  // The calls are copied, because a copy of the history shares them.
  Arena *arena = &history->arena;
  size_t size = message->call_count * sizeof(Call);
  if (size)
    message->calls = memcpy(arena_alloc(arena, size), message->calls, size);
  EACH_IN (Call, call, message->calls, message->call_count)
    if (strlen(call->input) > SMALL)
      call->input = "{}";

  // The first line of a skill names its directory, where the model can still read it.
  const char *text = message->text;
  if (message->role == ROLE_TOOL && message->skill)
    text = arena_printf(
        arena, "%s\n[The skill %s was removed to fit the context. Read its file there, in parts.]",
        text_until(arena, text, "\n"), message->skill);
  else if (message->role == ROLE_TOOL)
    text = "[Output removed to fit the context. Get it again in smaller parts.]";
  else if (message->len > 3 * SMALL)
    text =
        arena_printf(arena, "%.*s\n[Removed to fit the context.]\n%s", (int)utf8_floor(text, SMALL),
                     text, text + utf8_floor(text, message->len - SMALL));

  message->images.count = 0;
  message->skill = NULL;
  message->pinned = false;
  history_rewrite(history, message, text, strlen(text));
}

void history_thin(History *history) {
  size_t current = find_current(history);
  size_t recent = history_recent(history);
  for (size_t i = 0; i < recent; i++) {
    Message *message = &history->items[i];
    if (i < current && message->list_len)
      drop_end(history, message, message->list_len);

    // An old message that fills the room by itself can't even be summarised.
    bool is_output = message->role == ROLE_TOOL && !message->pinned && message->size > SMALL / 2;
    if (is_output || (i < current && message->size > history->room))
      abridge(history, message);
  }
}

static bool is_over(const History *history) {
  return history->size > history->room;
}

// The largest messages go first, then what extensions have added to the current prompt, and last
// the skills that were loaded for it. The user's own words stay.
static void squeeze_to_fit(History *history) {
  Message *prompt = history->items + find_current(history);
  for (size_t least = history->size; least > SMALL; least -= least / 4)
    EACH (Message, message, history)
      if (is_over(history) && message != prompt && !message->pinned && message->size > least)
        abridge(history, message);

  if (is_over(history) && prompt < history->items + history->count)
    drop_end(history, prompt, MIN(prompt->added_len, history->size - history->room));
  EACH (Message, message, history)
    if (is_over(history) && message != prompt && message->skill)
      abridge(history, message);
}

// ---- Cutting ----

static void add_mark(History *history) {
  Buf *text =
      buf_of(&history->arena,
             "[Earlier parts of this conversation, and of the work on the newest request, are left "
             "out to fit the context. Skills that they loaded are kept for reference only, and any "
             "that is gone can be loaded again.");
  if (history->summary)
    buf_printf(text, " This summarises %s:]\n\n%s",
               history->has_gap ? "only some of them, and the others went without a summary"
                                : "them",
               history->summary);
  else
    buf_putc(text, ']');
  history_add(history, &(Message){.role = ROLE_USER, .text = text->data, .is_interjection = true});
}

// Marks the turns before `end` that stay: those with an essential message, and the latest others
// with a skill, as far as they fit in a quarter of the room.
static void choose_kept(const History *history, size_t end, bool *stays) {
  size_t current = find_current(history);
  size_t left = history->room / 4;
  size_t turn_end = end;
  size_t answer = 0; // That of the exchange in which `start` lies, or 0
  for (size_t start = end; start-- > 0;) {
    const Message *first = &history->items[start];
    if (first->role == ROLE_TOOL)
      continue;
    if (first->role == ROLE_ASSISTANT && !first->call_count && !answer)
      answer = start;

    size_t size = 0;
    bool has_skill = false;
    bool must_stay = false;
    for (size_t i = start; i < turn_end; i++) {
      size += history->items[i].size;
      has_skill = has_skill || history->items[i].skill;
      must_stay = must_stay || is_essential(history, current, i);
    }

    // An old prompt that stays keeps its answer, or it would pass for one that is still open.
    bool keeps_answer = answer && start < current && opens_exchange(first);
    if (keeps_answer)
      size += history->items[answer].size;
    if (must_stay || (has_skill && size <= left)) {
      memset(stays + start, true, turn_end - start);
      stays[answer] |= keeps_answer;
      left -= must_stay ? 0 : size;
    }

    if (opens_exchange(first))
      answer = 0;
    turn_end = start;
  }
}

void history_cut(History *history, size_t end) {
  while (end && end < history->count && history->items[end].role == ROLE_TOOL)
    end--;
  bool *stays = arena_alloc(&history->arena, end);
  choose_kept(history, end, stays);

  // The mark comes first, unless the current prompt is the first message of all.
  size_t mark_at = find_current(history) == 0 ? 1 : 0;
  History old = *history;
  history->count = 0;
  history->size = 0;
  for (size_t i = 0; i <= old.count; i++) {
    if (i == mark_at)
      add_mark(history);
    if (i < old.count && (i >= end || stays[i])) {
      APPEND(&history->arena, history->items, history->count, old.items[i]);
      history->size += old.items[i].size;
    }
  }
  history_drop_seals(history);
}

History history_copy(const History *history) {
  History copy = *history;
  copy.arena = (Arena){0};
  copy.wire = (Wire){.bytes = arena_buf(&copy.arena)};
  copy.call_ids = (Map){0};
  copy.count = 0;
  EACH (const Message, message, history)
    APPEND(&copy.arena, copy.items, copy.count, *message);
  return copy;
}

// ---- All together ----

// Tells whether a cut at `end` would free enough to be worth it, beyond the mark that it leaves.
bool history_gains_by_cut(const History *history, size_t end) {
  size_t mark_size = strlen(or_else(history->summary, "")) + 2 * SMALL;
  return history_cuttable(history, end) > mark_size + history->room / 16;
}

// Thinning is tried on a copy. It is enough if it frees a quarter of what is not essential.
bool history_needs_cut(const History *history) {
  History thinned = history_copy(history);
  history_thin(&thinned);

  size_t essential = history->size - history_cuttable(history, history->count);
  bool is_too_full = is_over(history) && thinned.size > (3 * history->room + essential) / 4;
  bool needs_cut = is_too_full && history_gains_by_cut(&thinned, history_recent(history));
  history_close(&thinned);
  return needs_cut;
}

static void cut_without_summary(History *history, size_t end) {
  if (history->summary && !history->has_gap)
    warning("some old exchanges go without a summary");
  history->has_gap = true;
  history_cut(history, end);
}

void history_fit(History *history) {
  if (!is_over(history))
    return;

  bool needs_cut = history_needs_cut(history);
  history_thin(history);
  if (needs_cut)
    cut_without_summary(history, history_recent(history));
  squeeze_to_fit(history);

  // Many small messages may be too much together, even within the last turn.
  if (is_over(history) && history_gains_by_cut(history, history->count)) {
    cut_without_summary(history, history->count);
    squeeze_to_fit(history);
  }
}
