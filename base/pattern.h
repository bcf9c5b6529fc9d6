// Regular expressions and globs. This is a part of base.h.

#include <wctype.h>

// ---- pattern.c ----

// Grep reads a pattern as ripgrep does, and runs it on one line at a time. Hooks and schemas read
// it as JavaScript does: ^ and $ are the ends of the whole text, and \d and \w know only ASCII.
typedef enum { RIPGREP, JAVASCRIPT } Dialect;

// A Range is some characters in a row, or else the class that a letter names, such as 'w' for \w.
typedef struct {
  uint32_t first, last;
  char letter;
} Range;

typedef struct {
  Range *items;
  size_t count;
  bool is_negated;
} CharacterSet;

typedef enum {
  STEP_TAKE, // Takes one character, if that is in the set.
  STEP_TEST, // Goes on if the place is of the kind that its sign names, such as ^ or \b.
  STEP_FORK, // Goes on at the next step, and also as a jump would.
  STEP_JUMP,
} StepKind;

typedef struct {
  StepKind kind;
  CharacterSet set;
  char sign;
  long jump;        // Counted in steps from this one
  bool is_counting; // It is one of the copies before the loop, in a repeat such as .{100,}
} Step;

// A text matches if some way through the steps gets past the last of them.
typedef struct {
  Step *items;
  size_t count;
} Steps;

typedef struct {
  Arena arena;
  Dialect dialect;
  bool ignores_case; // The sets then hold the small letter for each of their capitals.
  Steps steps;
} Regex;

extern Regex regex; // The pattern that was read last

// Fails for whatever it does not understand. A pattern that starts with (?i) ignores case.
bool pattern_read(const char *pattern, Dialect dialect);

// ---- automaton.c ----

void automaton_start(int64_t deadline); // Must follow pattern_read().
// Returns where the first match in a text ends, or NULL. It gives up at the deadline.
const char *automaton_find(const char *text, const char *end);
// Does all three, for a JavaScript pattern. One that can't be read matches nothing.
bool pattern_matches(const char *pattern, const char *text, size_t len);
bool is_out_of_time(int64_t deadline); // The time is up, or a signal has come.

// ---- globs.c ----

// Splits a list of globs at any `separators` outside braces. Each choice in braces, as in
// `*.{c,h}`, gives a glob of its own. A glob that keeps a brace was not understood, or has too many
// choices.
List globs_read(Arena *arena, const char *list, const char *separators);
