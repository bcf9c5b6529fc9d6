// Runs a pattern's steps over a text, in one pass.
//
// All the ways through the steps are followed at once, so no pattern can take exponential time. A
// State is the set of steps that they have reached. It remembers where each character has led from
// it, and so most characters cost only a look-up.
#include "shared.h"

// The states are forgotten once there are so many. That limits their memory.
enum { MAX_STATES = 4000, END_OF_TEXT = NOT_UTF8 + 1 };

// The key has a byte for each step, '1' if a way has reached it. One more is for the end of the
// steps, and the last tells what came before: '^' for nothing, 'w' for a word's character, or ' '.
//
// The first 128 of `next` are for ASCII. The others lead to pages for 128 further characters each.
// A page is a State without a key.
typedef struct State {
  const char *key;
  struct State *next[256];
} State;

static State found; // Stands for any state in which the text has matched

static const Step *steps;
static size_t step_count;
static int64_t search_deadline;
static Arena memory;
static Map states;
static State *start;
static int state_count;

// ---- Characters ----

// The letter names a class as in \d, \s and \w. A capital names the opposite.
static bool is_in_class(uint32_t code, char letter) {
  bool knows_it = code < (regex.dialect == RIPGREP ? NOT_UTF8 : 128);
  bool holds = knows_it && (is_in_ranges(code, U"09AZ__az") || is_letter(code));
  if (is_in(letter, "dD"))
    holds = knows_it && is_in_ranges(code, U"09٠٩۰۹०९０９");
  if (is_in(letter, "sS"))
    holds = is_in_ranges(code, U"\t\r  \xA0\xA0\u2000\u200A\u202F\u202F\u3000\u3000");
  return holds != is_in(letter, "DSW");
}

static bool is_in_set(uint32_t code, const CharacterSet *set) {
  EACH (const Range, range, set)
    if (range->letter ? is_in_class(code, range->letter)
                      : code >= range->first && code <= range->last)
      return !set->is_negated;
  return set->is_negated;
}

// For Grep a CR ends a line too, so that $ works in a file from Windows.
static bool passes_test(char sign, char before, uint32_t after) {
  bool follows_word = before == 'w';
  bool precedes_word = is_in_class(after, 'w');
  if (is_in(sign, "^A"))
    return before == '^';
  if (is_in(sign, "$z"))
    return after == END_OF_TEXT || (after == '\r' && regex.dialect == RIPGREP);
  if (follows_word == precedes_word)
    return sign == 'B';
  return sign == 'b' || sign == (precedes_word ? '<' : '>');
}

// ---- States ----

static State *new_state(void) {
  state_count++;
  return arena_alloc(&memory, sizeof(State));
}

static State *state_of(const char *key) {
  State *state = (State *)map_get(&states, key);
  if (!state) {
    state = new_state();
    state->key = arena_text(&memory, key);
    map_put(&memory, &states, state->key, state);
  }
  return state;
}

// Returns the place in which a state remembers where this character leads.
static State **link_for(State *state, uint32_t code) {
  if (code < 128)
    return &state->next[code];

  State **page = link_for(state, code / 128) + 128;
  if (!*page)
    *page = new_state();
  return &(*page)->next[code % 128];
}

// Writes the key of a state that no way has reached.
static void clear_key(char *key, char before) {
  sprintf(key, "%0*d%c", (int)step_count + 1, 0, before);
}

// Returns the new version of `kept`.
static State *forget_states(const State *kept) {
  Arena old = memory;
  memory = (Arena){0};
  states = (Map){0};
  state_count = 0;

  char key[step_count + 3];
  clear_key(key, '^');
  start = state_of(key);
  State *state = kept ? state_of(kept->key) : start;
  arena_free(&old);
  return state;
}

// ---- Moves ----

// Follows one way as far as it goes without taking a character, and notes in `next` where taking
// `code` leads. `passed` has the steps that were met on the way.
static void follow(size_t index, uint32_t code, char *passed, char *next) {
  while (passed[index] == '0') {
    passed[index] = '1';
    if (index == step_count)
      return;

    const Step *step = &steps[index];
    if (step->kind == STEP_TAKE && is_in_set(code, &step->set))
      next[index + 1] = '1';
    if (step->kind == STEP_FORK)
      follow(index + 1, code, passed, next);
    if (step->kind == STEP_TEST && passes_test(step->sign, passed[step_count + 1], code))
      index++;
    else
      index += step->jump;
  }
}

// A match may start anywhere, so a new way starts at the first step before each character.
static State *move(const State *from, uint32_t code) {
  char passed[step_count + 3];
  char next[step_count + 3];
  clear_key(passed, from->key[step_count + 1]);
  clear_key(next, is_in_class(code, 'w') ? 'w' : ' ');
  for (size_t i = 0; i <= step_count; i++)
    if (i == 0 || from->key[i] == '1')
      follow(i, code, passed, next);

  // Of the ways that count, the furthest can do all that the others can. So the states stay few.
  bool is_behind = false;
  for (size_t i = step_count; i-- > 0;) {
    is_behind = steps[i].is_counting && (is_behind || next[i + 1] == '1');
    if (is_behind)
      next[i] = '0';
  }
  return passed[step_count] == '1' ? &found : state_of(next);
}

const char *automaton_find(const char *text, const char *end) {
  State *state = start;
  for (const char *at = text; at <= end;) {
    uint32_t code = at < end ? (uint8_t)*at : END_OF_TEXT;
    size_t size = at < end && code >= 128 ? utf8_decode(at, end - at, &code) : 1;
    State **link = link_for(state, code);
    if (!*link)
      *link = move(state, regex.ignores_case ? fold_case(code) : code);

    state = *link;
    if (state == &found)
      return at;
    if (state_count > MAX_STATES) {
      state = forget_states(state);
      if (is_out_of_time(search_deadline))
        break;
    }
    at += size;
  }
  return NULL;
}

void automaton_start(int64_t deadline) {
  steps = regex.steps.items;
  step_count = regex.steps.count;
  search_deadline = deadline;
  forget_states(NULL);
}

bool pattern_matches(const char *pattern, const char *text, size_t len) {
  if (!pattern_read(pattern, JAVASCRIPT))
    return false;
  automaton_start(NEVER);
  return automaton_find(text, text + len) != NULL;
}
