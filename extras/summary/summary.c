// Has the model summarise a conversation before its old exchanges are cut.
//
// The request is the conversation as it stands and one more message, so the provider's cache hits.
// It is made on a copy, and so nothing changes if it fails. The core then cuts without a summary.
#include "summary.h"

enum { MOST_ROUNDS = 4 };

static const char request[] =
    "[The context is nearly full. Call no tool. Write a summary of this conversation, which will "
    "take its place: the user's goals and wishes, the decisions, the agreed plan in full, what is "
    "done, what is open, and the files that matter. Use at most %zu words.%s%s]";

static const char insistence[] =
    "[A tool can't be called now. Write a summary of this conversation, as plain text.]";

static void add_request(History *copy, const char *text) {
  history_add(copy,
              &(Message){.role = ROLE_USER, .text = text, .is_interjection = true, .pinned = true});
}

// Copies the start of the conversation, as far as it fits. The turns from `end` on stay in the
// conversation anyway. If earlier ones are left off too, the summary can't cover them, and so `end`
// moves back.
static History copy_what_fits(const History *history, size_t *end) {
  History copy = history_copy(history);
  if (history_cuttable(history, *end) > history->room)
    history_thin(&copy);

  // A reply must not be separated from its results.
  bool lacks_results = false;
  while (copy.size > copy.room || lacks_results) {
    const Message *last = &copy.items[--copy.count];
    copy.size -= last->size;
    lacks_results = last->role == ROLE_TOOL;
  }
  *end = MIN(*end, copy.count);
  return copy;
}

// Models that are in the middle of a job may answer with its next call, so they are asked twice.
static bool ask_until_answered(Turn *turn) {
  for (int attempt = 0; attempt < 2; attempt++) {
    if (attempt)
      add_request(turn->history, insistence);
    if (!chat_ask(turn))
      return false;
    if (turn_is_answer(turn))
      return true;
  }
  return fail("the model did not write a whole summary");
}

// Asks for the summary, and keeps it in the history.
static bool ask(History *history, size_t *end, const char *focus) {
  enum { MOST_WORDS = 2000, BYTES_PER_WORD = 7 };
  size_t words = MIN(history->room / 8 / BYTES_PER_WORD, MOST_WORDS);
  const char *text =
      arena_printf(&history->arena, request, words, *focus ? " Attend to this: " : "", focus);
  size_t wanted_end = *end;
  History copy = copy_what_fits(history, end);
  add_request(&copy, text);

  // If little but the last summary fits into the request, a new one would gain nothing.
  bool is_useless = *end < wanted_end && !history_gains_by_cut(history, *end);
  Turn turn = {.history = &copy, .model = conversation->turn.model, .is_summary = true};
  bool ok = is_useless ? fail_as(ERR_LIMIT, "one message or turn fills the window")
                       : ask_until_answered(&turn);

  if (ok) {
    Buf *summary = buf_of(&history->arena, answer_of(turn.message.text));
    shorten(summary, MAX(history->room / 3, 1000));
    history->summary = summary->data;
  }
  arena_free(&turn.arena);
  history_close(&copy);
  return ok;
}

// Replaces the messages before `end` by a summary.
static bool compact(size_t end, const char *trigger, const char *focus) {
  History *history = &conversation->history;
  Compaction compaction = {
      .trigger = trigger, .focus = buf_of(&history->arena, focus), .size_before = history->size};
  Event event = {.kind = EVENT_COMPACTING, .compaction = &compaction};
  emit(event);
  if (compaction.is_blocked)
    return fail("a hook prevented the summary");
  if (!ask(history, &end, compaction.focus->data))
    return false;

  compaction.kept = history->count - end;
  history_cut(history, end);
  event.kind = EVENT_COMPACTED;
  event.text = history->summary;
  emit(event);
  return true;
}

static bool compact_now(const char *focus) {
  if (!conversation->history.count)
    return fail("there is nothing to summarise; add -c to go on with a conversation");

  conversation->turn.model = endpoint.model;
  if (!compact(conversation->history.count, "manual", focus))
    return false;
  conversation->turn.reply.usage = (Usage){0};
  warning("summarised the conversation in %zu bytes", strlen(conversation->history.summary));
  return true;
}

static const SlashCommand commands[] = {
    {.name = "compact",
     .operand = "[FOCUS]",
     .help = "summarise the conversation",
     .run = compact_now,
     .is_task = true},
    {0},
};

static bool on_event(const Event *event) {
  if (event->kind != EVENT_FULL)
    return true;

  const History *history = &conversation->history;

  // A conversation that is resumed in a smaller window takes several summaries, each of a part.
  bool ok = true;
  for (int round = 0; ok && round < MOST_ROUNDS && history_needs_cut(history); round++)
    ok = compact(history_recent(history), "auto", "");
  if (!ok && !caught_signal)
    warning("old exchanges go without a summary: %s", last_error.text);
  return true;
}

const Extension summary_extension = {.commands = commands, .on_event = on_event};
