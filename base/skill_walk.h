// What a skill is, where skills are found, and what they are called. This is a part of base.h.
#ifndef SKILL_WALK_H
#define SKILL_WALK_H

#include "base.h"

// An Origin is what the skills of one directory have in common.
typedef struct {
  const char *folder;
  const char *prefix;  // Their names start with this. A plugin's skill is named by its `name`.
  Variables variables; // Further placeholders, such as ${NAME}
  bool holds_commands; // Each Markdown file in the directory is a skill.
  bool is_trusted, is_projects;
} Origin;

typedef struct {
  const char *name, *file, *folder;
  List names;   // All that it answers to, and that rules know it by
  List endings; // The names by which it could be listed, from the shortest
  const Origin *origin;
  Buf *description; // What the model sees
  const char *allowed_tools, *denied_tools, *ignored_fields;
  const char *profile;     // The kind of agent that a fork runs as, or ""
  const char *shadowed_by; // The file of an earlier skill of this name, or NULL
  const char *version;     // A hash of its description and its body
  bool for_model, for_user, is_user_only, forks, has_description;
  bool takes_arguments; // It may have a placeholder for them, or forks and so sees nothing else.
  int rank;             // Its place in the order of discovery
  size_t body_len;
} Skill;

typedef struct {
  size_t budget;    // The bytes that the catalog may take
  bool can_rank;    // An extension lists the skills if they don't fit, so none is shortened.
  const List *only; // If it is set, the next scan switches all other skills off.

  Skill *items; // Sorted by name
  size_t count;
  size_t offered;   // How many the model may call
  bool is_ranked;   // They don't fit.
  List failures;    // Why skills could not be loaded
  List strays;      // Directories among the skills that hold none
  Map visited;      // The directories that this scan has walked
  bool was_scanned; // Only the first scan warns.
} Skills;

extern Skills skills; // Each scan sets the fields from `items` on.

extern Arena *scanned; // Holds what the last scan found

// ---- skill_walk.c ----

// Lists the files of an origin's skills, each with its directory without links. It adds to the
// failures and the strays.
Variables find_skill_files(const Origin *origin);

// ---- skill_names.c ----

// Lists all that a skill answers to. `field` is what its `name` field says.
void list_names(Arena *scratch, Skill *skill, const char *field);

void choose_names(void);                         // Names all the skills, and sorts them.
const Skill *skills_find(const char *name);      // May return NULL.
List skills_named(Arena *arena, bool for_model); // Lists those for the model, or else the user.
const char *skills_nearest(Arena *arena, const char *name, bool for_model); // For a wrong name

#endif
