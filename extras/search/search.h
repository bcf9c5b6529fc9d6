// Grep and Glob, for a model that can't search with a shell.
//
//   search.c     the two tools, and their output
//   walk.c       the files that a search visits
//   automaton.c  running a pattern over a line
//   pattern.c    a regular expression as ripgrep reads it, into steps
#ifndef SEARCH_H
#define SEARCH_H

#include "extras/globs/globs.h"
#include "extras/ignore/ignore.h"
#include "extras/letters/letters.h"
#include "mote.h"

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

void automaton_open(Steps pattern, const Job *job); // automaton_close() must follow.
// Returns where the first match in a line ends, or NULL. It gives up if the job must stop.
const char *automaton_find(const char *line, const char *end);
void automaton_close(void);
bool must_stop(const Job *job); // The time is up, or a signal has come.

// ---- walk.c ----

typedef struct {
  Variables files;   // Each has its name for the model, and its resolved path as the value.
  Variables skipped; // Each might have matched. It has its name, and the reason as the value.
} Finds;

// Lists the files at or below the call's path that match the globs, in the order of their names.
bool find_files(Job *job, const List *globs, Finds *finds);

#endif
