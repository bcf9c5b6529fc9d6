// Has the model sum a conversation up, before its old exchanges are cut.
//
// The request is the conversation as it stands and one more message, so the provider's cache hits.
// It is made on a copy, and so nothing changes if it fails. The core then cuts without a summary.
#include "summary.h"

enum { MOST_ROUNDS = 4 };
enum { SHORTEST_ROOM = 2000 }; // A smaller one holds no useful summary.

static const char request[] =
    "[The context is nearly full. Call no tool. Write a summary of this conversation, which will "
    "take its place: the user's goals and wishes, the decisions, the agreed plan in full, what is "
    "done, what is open, and the files that matter. Use at most %zu words.%s%s]";

// Copies the conversation. If that is too large, the recent turns are left off, since they stay
// anyway. Then old output is, and last of all more turns, which `end` then no longer covers.
static History copy_what_fits(const History *history, size_t room, size_t *end) {
  History copy;
  history_open(&copy, history->keys);
  copy.system = history->system;
  copy.tools = history->tools;
  copy.tool_count = history->tool_count;
  copy.room = room;
  for (size_t i = 0; i < (history->size <= room ? history->count : *end); i++) {
    APPEND(&copy.arena, copy.items, copy.count, history->items[i]);
    copy.size += history->items[i].size;
  }

  if (copy.size > room)
    history_thin(&copy);
  while (copy.count && (copy.size > room ||
                        (copy.count < *end && history->items[copy.count].role == ROLE_TOOL))) {
    copy.count--;
    copy.size -= copy.items[copy.count].size;
  }
  *end = MIN(*end, copy.count);
  return copy;
}

// Asks for the summary, and keeps it in the history. Any call in the reply is ignored.
static bool ask(Agent *agent, History *history, size_t *end, const char *focus, Error *err) {
  enum { MOST_WORDS = 2000, BYTES_PER_WORD = 7 };
  size_t words = MIN(history->room / 8 / BYTES_PER_WORD, MOST_WORDS);
  const char *text =
      arena_printf(&history->arena, request, words, *focus ? " Attend to this: " : "", focus);
  History copy = copy_what_fits(history, history->most - MIN(history->most, 2 * strlen(text)), end);
  history_add(
      &copy,
      &(Message){
          .role = ROLE_USER, .text = text, .len = strlen(text), .is_aside = true, .pinned = true});

  Turn turn = {.history = &copy,
               .model = agent->current->turn.model,
               .parent_id = "summary",
               .is_summary = true};
  bool ok = *end ? chat_ask(&agent->chat, &turn, err)
                 : fail(err, ERR_LIMIT, "the first message fills the window");
  if (ok && (turn.reply.ending != END_WHOLE || is_blank(answer_of(turn.message.text))))
    ok = fail(err, ERR_FAILED, "the model did not write a whole summary");

  if (ok) {
    Buf *summary = arena_buf(&history->arena);
    buf_puts(summary, answer_of(turn.message.text));
    mask_keys(summary, history->keys);
    shorten(summary, MAX(history->room / 3, 1000));
    history->summary = summary->data;
  }
  arena_free(&turn.arena);
  history_close(&copy);
  return ok;
}

// Replaces the messages before `end` by a summary.
static bool compact(Agent *agent, size_t end, const char *trigger, const char *focus, Error *err) {
  History *history = &agent->current->history;
  Compaction compaction = {
      .trigger = trigger, .focus = arena_buf(&history->arena), .size_before = history->size};
  buf_puts(compaction.focus, focus);
  Event event = {.kind = EVENT_COMPACTING,
                 .parent_id = agent->current->scope.parent_id,
                 .compaction = &compaction};
  emit(agent, event);
  if (compaction.is_blocked)
    return fail(err, ERR_FAILED, "a hook prevented the summary");
  if (!ask(agent, history, &end, compaction.focus->data, err))
    return false;

  compaction.kept = history->count - end;
  history_cut(history, end);
  event.kind = EVENT_COMPACTED;
  event.text = history->summary;
  emit(agent, event);
  return true;
}

static void observe(void *self, const Event *event) {
  (void)self;
  Agent *agent = event->agent;
  if (event->kind != EVENT_FULL || agent->current->history.room < SHORTEST_ROOM)
    return;

  const History *history = &agent->current->history;
  Error err = {0};

  // A conversation that is resumed in a smaller window takes several summaries, each of a part.
  bool ok = true;
  for (int round = 0; ok && round < MOST_ROUNDS && history_needs_cut(history); round++)
    ok = compact(agent, history_recent(history, history->room / 8), "auto", "", &err);
  if (!ok && !caught_signal)
    warning("old exchanges go without a summary: %s", error_text(&err));
  buf_free(&err.message);
}

static bool compact_now(Agent *agent, const char *focus, Error *err) {
  Conversation *conversation = &agent->main;
  if (!conversation->history.count)
    return fail(err, ERR_FAILED, "there is nothing to sum up; add -c to go on with a conversation");

  conversation->turn.model = agent->chat.endpoint.model;
  if (!compact(agent, conversation->history.count, "manual", focus, err))
    return false;
  conversation->turn.reply.usage = (Usage){0};
  warning("summed the conversation up in %zu bytes", strlen(conversation->history.summary));
  return true;
}

static const SlashCommand commands[] = {
    {.name = "compact",
     .operand = "[FOCUS]",
     .help = "sum the conversation up",
     .run = compact_now,
     .is_task = true},
    {0},
};

const Extension summary_extension = {.commands = commands, .observe = observe};
