// Regular expressions and globs. This is a part of base.h.

#include <wctype.h>

// ---- pattern.c ----

typedef enum {
  STEP_TAKE, // Takes one character, if that is in the set.
  STEP_TEST, // Goes on if the place is of the kind that its sign names, such as ^ or \b.
  STEP_FORK, // Goes on at the next step, and also as a jump would.
  STEP_JUMP,
} StepKind;

typedef struct {
  StepKind kind;
  long jump;         // Counted in steps from this one
  const char *text;  // The set or the sign, where it stands in the pattern
  const bool *ascii; // Tells for each ASCII character whether it is in the set
  bool is_counting;  // It is one of the copies before the loop, in a repeat such as .{100,}
} Step;

// A line matches if some way through the steps gets past the last of them.
typedef struct {
  Step *items;
  size_t count;
  size_t shortest;  // No match has fewer characters.
  const char *word; // Every match holds these `word_len` bytes. Most lines lack them.
  size_t word_len;
} Steps;

// Fails for whatever it does not understand. The steps stay valid until the next call.
bool pattern_read(Arena *arena, const char *pattern, bool ignore_case, Steps *steps);
bool step_takes(const Step *step, uint32_t code);
bool is_word_character(uint32_t code);

// ---- automaton.c ----

void automaton_open(Steps pattern, int64_t deadline); // automaton_close() must follow.
// Returns where the first match in a line ends, or NULL. It gives up at the deadline.
const char *automaton_find(const char *line, const char *end);
void automaton_close(void);
bool is_out_of_time(int64_t deadline); // The time is up, or a signal has come.

// ---- globs.c ----

// Reads globs that `separators` part outside braces. Each choice in braces, as in `*.{c,h}`, gives
// a glob of its own. A glob that keeps a brace was not understood, or has too many choices.
List globs_read(Arena *arena, const char *list, const char *separators);
