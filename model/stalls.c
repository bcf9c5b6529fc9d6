// Notices when a conversation is going nowhere, and says what to tell the model about it.
//
// A model that is told what went wrong usually does better at the next turn. One that does not
// would spend the user's money until --max-turns, so each kind of stall is tolerated only so often.
#include "model.h"

enum { MAX_NUDGES = 3 };

// ---- Calls written as text ----

static bool names_an_offer(const History *history, const char *text) {
  EACH_IN (const Offer, tool, history->tools, history->tool_count)
    if (strstr(text, tool->name))
      return true;
  return false;
}

// Looks for the markup in which models are trained to write calls, which the server should have
// turned into a real call. In a block of code it is only being quoted, but for Gemma 3's own block.
static bool has_call_markup(const History *history, const char *text) {
  static const char *const openings[] = {"<tool_call", "<function=",   "<function_calls>",
                                         "<invoke ",   "[TOOL_CALLS]", "<|tool_call",
                                         "｜DSML｜",   "<｜tool▁call", "<start_function_call>"};
  bool in_code = false;
  for (const char *line = text; *line; line = next_line(line)) {
    if (!in_code && starts_with(line, "```tool_code"))
      return names_an_offer(history, line);
    if (starts_with(line + strspn(line, " "), "```"))
      in_code = !in_code;

    for (size_t i = 0; i < COUNT(openings) && !in_code; i++) {
      const char *at = memmem(line, strcspn(line, "\n"), openings[i], strlen(openings[i]));
      bool is_quoted = at && memchr(line, '`', at - line);
      if (at && !is_quoted && names_an_offer(history, at))
        return true;
    }
  }
  return false;
}

// Tells whether the whole text is a call in JSON, perhaps inside a block of code.
static bool is_call_in_json(const History *history, const char *text) {
  text += strspn(text, SPACES);
  if (starts_with(text, "```"))
    text = next_line(text);
  size_t len = strlen(text);
  while (len && is_in(text[len - 1], SPACES "`"))
    len--;

  Arena arena = {0};
  const Json *call = json_parse(&arena, text, len);
  if (json_items(call))
    call = json_items(call);
  bool has_arguments = json_get(call, "arguments") || json_get(call, "parameters");

  bool is_call = false;
  EACH_IN (const Offer, tool, history->tools, history->tool_count)
    if (has_arguments && json_has(call, "name", tool->name))
      is_call = true;
  arena_free(&arena);
  return is_call;
}

// ---- Turns ----

// A Stall is what went wrong with a turn, as the user and as the model are told it.
typedef struct {
  const char *problem, *nudge;
} Stall;

static Stall find_stall(const Turn *turn) {
  const char *answer = answer_of(turn->message.text);
  if (turn->reply.ending == END_GARBLED)
    return (Stall){.problem = "tool calls could not be parsed by the server",
                   .nudge = "[The server could not parse your tool call, so it was not run. Make "
                            "it again, with valid JSON, and in smaller parts if it was long.]"};
  if (turn->reply.ending != END_WHOLE)
    return (Stall){.problem = "tool calls were cut off by the token cap; raise --max-tokens",
                   .nudge = "[Your tool call was cut off by the limit on output tokens, and was "
                            "not run. Do the work in smaller parts.]"};
  if (turn->message.call_count)
    return (Stall){0};

  if (is_blank(answer))
    return (Stall){.problem = "replies were empty",
                   .nudge = "[Your reply was empty. Go on with the task, or give your answer.]"};
  if (has_call_markup(turn->history, answer) || is_call_in_json(turn->history, answer))
    return (Stall){.problem = "tool calls were written as text; check that the model and its "
                              "server support tools",
                   .nudge = "[You wrote a tool call as text, so it was not run. Make it a real "
                            "tool call, or give your answer.]"};
  return (Stall){0};
}

bool turn_is_answer(const Turn *turn) {
  return !turn->message.call_count && !find_stall(turn).nudge;
}

// Fails for an ending that no nudge can help.
static bool check_ending(const Reply *reply) {
  if (reply->refusal->len || strcasestr(reply->reason, "refusal"))
    return fail("the model refused: %s",
                or_else(reply->refusal->data, or_else(reply->text->data, "it gave no reason")));
  if (reply->ending == END_REFUSED)
    return fail("the answer was cut off by the provider's content filter; reword the task");

  if (reply->draft_count)
    return true;
  if (reply->ending == END_CAP)
    return fail("the answer was cut off by the token cap; raise --max-tokens");
  if (reply->ending == END_WINDOW)
    return fail("the answer was cut off because the model's context window is full; shorten the "
                "prompt, or give the server a larger context");
  return true;
}

bool stalls_check_turn(Stalls *stalls, const Turn *turn, const char **nudge) {
  if (!check_ending(&turn->reply))
    return false;

  Stall stall = find_stall(turn);
  *nudge = stall.nudge;
  stalls->nudges = stall.nudge ? stalls->nudges + 1 : 0;
  if (stalls->nudges > MAX_NUDGES)
    return fail("%d of the model's %s", stalls->nudges, stall.problem);
  return true;
}

// ---- Calls ----

bool stalls_check_call(Stalls *stalls, const char *call, bool has_failed, Buf *result) {
  enum { REPEATS_BEFORE_WARNING = 3, MAX_REPEATS = 10 };

  // A call that succeeds may be repeated without end, as when the model waits for something.
  if (!has_failed) {
    stalls->repeats = 0;
    return true;
  }

  uint64_t hash = hash_text(hash_text(0, call), buf_str(result));
  stalls->repeats = hash == stalls->last_failure ? stalls->repeats + 1 : 1;
  stalls->last_failure = hash;

  if (stalls->repeats >= MAX_REPEATS)
    return fail("the model repeated the same failing call %d times: %.200s", stalls->repeats, call);
  if (stalls->repeats >= REPEATS_BEFORE_WARNING)
    buf_printf(result,
               "\n\n[This same call has now failed in the same way %d times. Do not repeat it; try "
               "something else.]",
               stalls->repeats);
  return true;
}
