// What several extras share. Each directory here is a capability, and these files are not.
//
//   extras.c     the list of the extras that were built
//   pattern.c    a regular expression as ripgrep reads it, into steps
//   automaton.c  running those steps over a line
//   letters.c    the letters of any script, and their case
//   ignore.c     reading .gitignore files, and matching their rules
//   schemas.c    others' JSON Schemas, in a form that providers accept
#ifndef SHARED_H
#define SHARED_H

#include "json.h"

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

// ---- letters.c ----

bool is_letter(uint32_t code);     // It is a letter beyond ASCII.
uint32_t fold_case(uint32_t code); // Returns the small letter for a capital.

// ---- ignore.c ----

// An IgnoreFile holds the rules of one file, and leads on to the weaker files. NULL has no rules.
// Every path is absolute.
typedef struct IgnoreFile IgnoreFile;

// Puts the rules in `file`, which apply below `folder`, in front of `weaker`. It may be missing.
const IgnoreFile *ignore_read(Arena *arena, const char *file, const char *folder,
                              const IgnoreFile *weaker);
// Does so for the .gitignore of each folder from `top` down to the one that holds `path`. There are
// no rules for a path outside `top`.
const IgnoreFile *ignore_above(Arena *arena, const char *top, const char *path,
                               const IgnoreFile *weaker);
// Judges the path itself. A walk does not enter an ignored folder, and so never asks what is in it.
bool is_ignored(const IgnoreFile *rules, const char *path, bool names_folder);

// ---- schemas.c ----

typedef struct {
  const char *text; // The schema that is sent
  Map own_names;    // For each name that the model knows, the parameter's own
} MendedSchema;

// This is a group of JSON Schema's keywords. Each field is a space-separated list.
typedef struct {
  const char *names;
  const char *takes; // The types that their own value may have.
  const char *tests; // The types of value that they test. Others pass.
} Keywords;

// Returns NULL for a keyword that mote does not know.
const Keywords *find_keywords(const char *name);
bool keyword_is_valid(const Json *keyword); // The present draft allows it this value.
const char *type_name(const Json *value);
bool names_type(const Json *keyword, const char *type); // For "type", which may be a list
// Follows a reference such as "#/$defs/Point" or "#/anyOf/0". Returns NULL if it leads nowhere.
const Json *json_follow(Arena *arena, const Json *root, const char *ref);
// References start from `root`. The result lasts as long as the run.
MendedSchema schema_mend(const Json *root, const Json *schema);
// Returns the model's arguments as the schema's author expects them.
const Json *schema_restore(Arena *arena, const MendedSchema *schema, const Json *args);

#endif
