// Skills, and the frontmatter of their files. This is a part of mote.h.

#include "base/skill_walk.h"

// ---- skills.c ----

typedef struct {
  List keys, values; // Each value is on one line.
  const char *head;  // The text between the fences, or NULL if there are none
  const char *body;
} Frontmatter;

bool frontmatter_parse(Arena *arena, const char *text, Frontmatter *out);
bool frontmatter_read(Arena *arena, const char *file, Frontmatter *out);
// Returns "" if the field is absent.
const char *frontmatter_get(const Frontmatter *front, const char *key);
// Lists the fields that are not among the `known` ones, which spaces part.
const char *frontmatter_others(Arena *arena, const Frontmatter *front, const char *known);
bool is_yes(const char *value);
// Reads a skill or an agent. Fails if the file is a link that could send secrets to the model.
// `folder` holds the file, and has its links resolved.
bool frontmatter_read_checked(Arena *arena, const char *file, const char *folder, bool is_trusted,
                              Frontmatter *out);

// A Placeholder is a piece of a text, and what replaces it. Its value is NULL if there is none.
typedef struct {
  size_t len;
  const char *value;
} Placeholder;

typedef Placeholder Matcher(const char *at, void *context);

// Replaces the `fixed` names, and whatever else `match` finds, unless that is NULL. A placeholder
// starts with "$", "{" or a backslash.
const char *expand_placeholders(Arena *arena, const char *text, const Variables *fixed,
                                Matcher *match, void *context);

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
  size_t rank; // Its place in the order of discovery
  size_t body_len;
} Skill;

typedef struct {
  size_t budget;    // The bytes that the catalog may take
  bool can_rank;    // An extension lists the skills if they don't fit, so none is shortened.
  const List *only; // If it is set, the next scan switches all other skills off.

  Skill *items; // Sorted by name
  size_t count;
  size_t offered; // How many the model may call
  bool is_ranked; // They don't fit.
  List failures;  // Why skills could not be loaded
  List strays;    // Folders among the skills that hold none
} Skills;

extern Skills skills; // Each scan sets the fields from `items` on.

void skills_open(void); // Adds the usual origins.
void skills_add_origin(Origin origin);
// Reads them all afresh, after which no earlier `Skill *` may be used. Only the first scan warns.
void skills_scan(void);
const Skill *skills_reload(const char *name); // Scans, and then finds it.
const Skill *skills_find(const char *name);   // May return NULL.

const char *skill_line(Arena *arena, const Skill *skill); // Returns its line of the catalog.
void skills_catalog(Buf *out);
List skills_named(Arena *arena, bool for_model); // Lists those for the model, or else the user.
const char *skills_nearest(Arena *arena, const char *name, bool for_model); // For a wrong name
bool skill_expand(const Skill *skill, const char *args, Buf *out);
// Applies its grants and bans until the user's next message.
void skill_apply_rules(const Skill *skill);
