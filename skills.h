// Skills, and the frontmatter of their files. This is a part of mote.h.

// ---- frontmatter.c ----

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
bool is_no(const char *value);
// Tells whether any line near the top sets this switch, however it is spelled or placed.
bool frontmatter_hints(const Frontmatter *front, const char *key);
void add_first_paragraph(const char *body, Buf *out); // Adds the heading if there is no other text.

// ---- skills.c ----

// Reads a skill or an agent. Fails if the file is a link that could send secrets to the model.
// `folder` holds the file, and has its links resolved.
bool frontmatter_read_checked(Arena *arena, const char *file, const char *folder, bool is_trusted,
                              Frontmatter *out);

// An Origin is what the skills of one folder have in common.
typedef struct {
  const char *folder;
  const char *prefix;  // Their names start with this. A plugin's skill is named by its `name`.
  Variables variables; // Further placeholders, such as ${NAME}
  bool holds_commands; // Each Markdown file in the folder is a skill.
  bool is_trusted, is_projects;
} Origin;

typedef struct {
  const char *name, *file, *folder;
  List names; // All that it answers to, and that rules know it by
  const Origin *origin;
  Buf *description; // What the model sees
  const char *allowed_tools, *denied_tools, *ignored_fields;
  const char *profile;     // The kind of agent that a fork runs as, or ""
  const char *shadowed_by; // The file of an earlier skill of this name, or NULL
  const char *own_name;    // What its `name` field says
  bool for_model, for_user, forks, has_description, has_hooks;
  // Of two skills with one name, that with the lower placing wins.
  enum { PLAIN_SKILL, GROUPED_SKILL, HIDDEN_SKILL } placing;
  size_t rank;     // Its place in the order of discovery
  uint64_t digest; // Of its body, if it lies in a group
  size_t body_len;
} Skill;

typedef struct {
  size_t budget; // The bytes that the catalog may take
  bool can_rank; // An extension lists the skills if they don't fit, so none is shortened.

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
// Reads the skill of that name afresh. If there is none, it scans, since the skill may be new.
const Skill *skills_reload(const char *name);
const Skill *skills_find(const char *name); // May return NULL.

void skill_list(const Skill *skill, Buf *out); // Adds its line of the catalog.
void skills_catalog(Buf *out);
List skills_named(Arena *arena, bool for_model); // Lists those for the model, or else the user.
const char *skills_nearest(Arena *arena, const char *name, bool for_model); // For a wrong name
bool skill_expand(const Skill *skill, const char *args, Buf *out);
Rules skill_grants(const Skill *skill); // Reads its allowed-tools, if it is trusted.
// Applies its grants and bans until the user's next message. What the model must know goes to
// `told`.
void skill_apply_rules(const Skill *skill, Buf *told);
