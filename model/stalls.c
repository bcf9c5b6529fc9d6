// Notices when a conversation is going nowhere, and says what to tell the model about it.
//
// A model that is told what went wrong usually does better at the next turn. One that does not
// would spend the user's money until --max-turns, so each kind of stall is tolerated only so often.
#include "model.h"

enum { MAX_NUDGES = 3 };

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
  if (markup_has_call(answer))
    return (Stall){.problem = "tool calls were written as text; check that the model and its "
                              "server support tools",
                   .nudge = "[You wrote a tool call as text, and it was not run. Make the call "
                            "again, with valid JSON and no other text, or give your answer.]"};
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
