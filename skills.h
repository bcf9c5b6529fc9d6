// Skills, and the frontmatter of their files. This is a part of mote.h. The type Skill is in
// base/skill_walk.h.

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

void skills_open(void); // Adds the usual origins.
void skills_add_origin(Origin origin);
// Reads them all afresh, after which no earlier `Skill *` may be used. Only the first scan warns.
void skills_scan(void);

const char *skill_line(Arena *arena, const Skill *skill); // Returns its line of the catalog.
void skills_catalog(Buf *out);
// Adds a skill's body to `out`, and applies its grants and bans until the user's next message.
bool skill_expand(Arena *arena, const Skill *skill, const char *args, Buf *out);
