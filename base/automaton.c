// Runs a pattern's steps over a line, in one pass.
//
// All the ways through the steps are followed at once, so no pattern can take exponential time. A
// State is the set of steps that they have reached. It remembers where each character has led from
// it, and so most characters cost a single look-up.
#include "base.h"

// The states are forgotten after so many moves had to be worked out. That limits their memory.
enum { MOST_MOVES = 4000 };

// The key has a byte for each step, '1' if a way has reached it. One more is for the end of the
// steps, and the last tells what came before: '^' for nothing, 'w' for a word's character, or ' '.
typedef struct State {
  const char *key;
  struct State *next[128];
} State;

static State found; // Stands for any state in which the line has matched

static Steps steps;
static int64_t gives_up_at;
static Arena memory;
static Map states;
static State *start;
static int moves;

bool is_out_of_time(int64_t deadline) {
  return caught_signal || now_ms() >= deadline;
}

static char *empty_key(Arena *arena, char before) {
  // NOLINTNEXTLINE(bugprone-suspicious-memset-usage): a key is a text of digits.
  char *key = memset(arena_alloc(arena, steps.count + 3), '0', steps.count + 1);
  key[steps.count + 1] = before;
  return key;
}

static State *state_of(const char *key) {
  State *state = (State *)map_get(&states, key);
  if (!state) {
    state = arena_alloc(&memory, sizeof *state);
    state->key = key;
    map_put(&memory, &states, key, state);
  }
  return state;
}

// A CR counts as a line's end too, so that $ works in a file from Windows.
static bool passes_test(char sign, char before, uint32_t after) {
  bool follows_word = before == 'w';
  bool precedes_word = is_word_character(after);
  if (is_in(sign, "^A"))
    return before == '^';
  if (is_in(sign, "$z"))
    return after == '\n' || after == '\r';
  if (follows_word == precedes_word)
    return sign == 'B';
  return sign == 'b' || sign == (precedes_word ? '<' : '>');
}

// Follows one way as far as it goes without taking a character, and notes in `next` where taking
// `code` leads. `passed` has the steps that were met on the way.
static void follow(size_t index, uint32_t code, char *passed, char *next) {
  while (passed[index] == '0') {
    passed[index] = '1';
    if (index == steps.count)
      return;

    const Step *step = &steps.items[index];
    if (step->kind == STEP_TAKE && (code < 128 ? step->ascii[code] : step_takes(step, code)))
      next[index + 1] = '1';
    if (step->kind == STEP_FORK)
      follow(index + 1, code, passed, next);
    if (step->kind == STEP_TEST && passes_test(*step->text, passed[steps.count + 1], code))
      index++;
    else
      index += step->jump;
  }
}

// A match may start anywhere, so a new way starts at the first step before each character.
static State *move(State *from, uint32_t code) {
  moves++;
  char *passed = empty_key(&memory, from->key[steps.count + 1]);
  char *next = empty_key(&memory, is_word_character(code) ? 'w' : ' ');
  for (size_t i = 0; i <= steps.count; i++)
    if (i == 0 || from->key[i] == '1')
      follow(i, code, passed, next);

  // Of the ways that count, the furthest can do all that the others can. So the states stay few.
  bool is_behind = false;
  for (size_t i = steps.count; i-- > 0;) {
    is_behind = steps.items[i].is_counting && (is_behind || next[i + 1] == '1');
    if (is_behind)
      next[i] = '0';
  }

  State *to = passed[steps.count] == '1' ? &found : state_of(next);
  if (code < COUNT(from->next)) // NOLINT(bugprone-sizeof-expression): the items are pointers.
    from->next[code] = to;
  return to;
}

// Returns the new version of `kept`.
static State *forget_states(const State *kept) {
  Arena old = memory;
  memory = (Arena){0};
  states = (Map){0};
  moves = 0;

  start = state_of(empty_key(&memory, '^'));
  State *state = kept ? state_of(arena_text(&memory, kept->key)) : start;
  arena_free(&old);
  return state;
}

const char *automaton_find(const char *line, const char *end) {
  if ((size_t)(end - line) < steps.shortest)
    return NULL;

  if (steps.word_len && !memmem(line, end - line, steps.word, steps.word_len))
    return NULL;

  State *state = start;
  for (const char *at = line; at <= end;) {
    uint32_t code = at < end ? (uint8_t)*at : '\n';
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers.
    State *next = code < COUNT(state->next) ? state->next[code] : NULL;
    size_t size = 1;
    if (!next) {
      if (moves >= MOST_MOVES && is_out_of_time(gives_up_at))
        return NULL;
      if (moves >= MOST_MOVES)
        state = forget_states(state);
      if (at < end)
        size = utf8_decode(at, end - at, &code);
      next = move(state, code);
    }

    if (next == &found)
      return at;
    state = next;
    at += size;
  }
  return NULL;
}

void automaton_open(Steps pattern, int64_t deadline) {
  steps = pattern;
  gives_up_at = deadline;
  forget_states(NULL);
}

void automaton_close(void) {
  arena_free(&memory);
}
