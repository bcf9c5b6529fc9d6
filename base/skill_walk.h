// The walk that finds skills. This is a part of base.h.
#include "base.h"

// ---- skill_walk.c ----

// A SkillWalk gathers what lies in directories of skills. The caller sets the first three fields.
typedef struct {
  Arena *arena;
  const char *scope; // A directory is walked only once for each scope.
  bool is_quiet;     // Its warnings have been given before.

  Variables files; // Each SKILL.md. The value is its directory, with the links resolved.
  List failures;   // Why directories could not be opened
  List strays;     // Directories among the skills that hold none
  Map visited;
  size_t walked; // Counts the directories of the present clone
} SkillWalk;

void find_skill_files(SkillWalk *walk, const char *folder); // Sets `files`, and adds to the rest.
