// Skills: instructions that the user wrote, which the model loads when they fit the task.
//
// The model is shown only each skill's name and description, in the catalog. That costs a line
// for each, however long their bodies are. A body is read from disk when the skill is called, and
// its placeholders are then filled in.
//
// This file reads one skill, and then finds them all. The catalog and expansion come last, and are
// the parts to read first.
#include "mote.h"

enum { MAX_DESCRIPTION = 1536 };

Skills skills;

static Origin *origins;
static size_t origin_count;
static bool was_scanned;
static Map first_versions; // Each guarded skill as it was when the run began, by its file

// These belong to the last scan.
static Arena scanned;
static Map visited; // The folders that it has walked
static Map grouped; // The first skill of each name among those that lie in a group

// ---- Reading one skill ----

static void read_description(Arena *arena, const Frontmatter *front, Skill *skill) {
  Buf *text = buf_of(arena, frontmatter_get(front, "description"));
  buf_putc(text, ' ');
  buf_puts(text, frontmatter_get(front, "when_to_use"));

  // A skill without a description is described by its first paragraph.
  skill->has_description = !is_blank(text->data);
  if (!skill->has_description)
    add_first_paragraph(front->body, text);
  squeeze(text);
  skill->description = text;
}

static bool read_switch(const Frontmatter *front, const Skill *skill, const char *key, bool usual) {
  const char *value = frontmatter_get(front, key);
  if (!*value)
    return usual;
  if (is_yes(value))
    return true;
  if (is_no(value))
    return false;

  if (!was_scanned)
    warning("%s: %s must be true or false, not \"%s\"; it is ignored", skill->file, key, value);
  return usual;
}

// Codex keeps its switch for skills that only the user may start in a file of its own.
static bool is_users_alone_in_codex(Arena *scratch, const Skill *skill) {
  const char *file = path_clean(scratch, skill->folder, "agents/openai.yaml");
  const Buf *text = read_text(scratch, file, MB);
  const char *key = text ? strstr(text->data, "allow_implicit_invocation:") : NULL;
  return key && is_no(strchr(key, ':') + 1);
}

// These fields always have an effect. `context` and `agent` have one only in a fork.
#define SKILL_FIELDS                                                                               \
  "name description when_to_use allowed-tools disallowed-tools user-invocable "                    \
  "disable-model-invocation"

static void read_fields(Arena *scratch, const Frontmatter *front, Skill *skill) {
  skill->own_name = arena_text(&scanned, frontmatter_get(front, "name"));
  skill->digest = skill->placing == GROUPED_SKILL ? hash_text(0, front->body) : 0;
  read_description(&scanned, front, skill);
  skill->body_len = strlen(front->body);
  skill->allowed_tools = arena_text(&scanned, frontmatter_get(front, "allowed-tools"));
  skill->denied_tools = arena_text(&scanned, frontmatter_get(front, "disallowed-tools"));
  skill->has_hooks = *frontmatter_get(front, "hooks");
  skill->forks = is_one_of_nocase(frontmatter_get(front, "context"), "fork");
  skill->profile = skill->forks ? arena_text(&scanned, frontmatter_get(front, "agent")) : "";
  skill->for_user = read_switch(front, skill, "user-invocable", true);

  // This switch is a guard, so it holds even where the fields around it could not be read.
  static const char user_only[] = "disable-model-invocation";
  bool is_user_only = read_switch(front, skill, user_only, false);
  skill->for_model = !is_user_only && !frontmatter_hints(front, user_only) &&
                     !is_users_alone_in_codex(scratch, skill);

  const char *known = skill->forks ? SKILL_FIELDS " context agent" : SKILL_FIELDS;
  skill->ignored_fields = arena_text(&scanned, frontmatter_others(scratch, front, known));
}

// No skill may come from among the credentials. A project's must also be a Markdown file that the
// model may read, because anyone can put a link into a repository.
bool frontmatter_read_checked(Arena *arena, const char *file, const char *folder, bool is_trusted,
                              Frontmatter *out) {
  const char *target = path_resolve(arena, folder, path_name(file));
  bool is_safe = !path_within_any(target, &places.credentials);
  if (!is_trusted)
    is_safe = ends_with_nocase(target, ".md") && !policy_guards(target);
  if (!is_safe)
    return fail("%s leads to %s, which may not be read as instructions%s", file,
                or_else(target, "a loop of links"), is_trusted ? "" : "; see --trust-project");
  if (is_in_sight && !is_in_sight(target))
    return fail("--isolate keeps %s out of sight; see sandbox.filesystem.allowRead", target);
  return frontmatter_read(arena, is_in_sight ? target : file, out);
}

// The model can write or edit a skill, and must not gain rights by that. So a skill allows no more
// than it did when the run began, and bans no less.
static void keep_first_guards(Skill *skill) {
  bool is_guarded = *skill->allowed_tools || *skill->denied_tools || !skill->for_model;
  if (!was_scanned && is_guarded) {
    Skill *copy = arena_alloc(lasting, sizeof *copy);
    copy->allowed_tools = arena_text(lasting, skill->allowed_tools);
    copy->denied_tools = arena_text(lasting, skill->denied_tools);
    copy->for_model = skill->for_model;
    map_put(lasting, &first_versions, arena_text(lasting, skill->file), copy);
  }

  const Skill *first = map_get(&first_versions, skill->file);
  if (!first || !equals(skill->allowed_tools, first->allowed_tools))
    skill->allowed_tools = "";
  if (first && !equals(skill->denied_tools, first->denied_tools))
    skill->denied_tools =
        arena_printf(&scanned, "%s, %s", first->denied_tools, skill->denied_tools);
  if (first && !first->for_model)
    skill->for_model = false;
}

// Reads the file into the skill. A failure changes nothing.
static bool load_skill(Skill *skill) {
  Arena scratch = {0};
  Frontmatter front = {.body = ""};
  bool ok = frontmatter_read_checked(&scratch, skill->file, skill->folder,
                                     skill->origin->is_trusted, &front);
  if (ok) {
    read_fields(&scratch, &front, skill);
    keep_first_guards(skill);
  }
  arena_free(&scratch);
  return ok;
}

// Returns what skillOverrides says of it. Only a trusted file can switch a skill back on.
static const char *find_override(const Skill *skill) {
  const char *value = "on";
  EACH (const SettingsFile, file, &settings) {
    EACH_MEMBER (entry, json_get(file->json, "skillOverrides")) {
      bool may_widen = !file->project || policy.trust_project;
      bool narrows =
          !is_one_of_nocase(json_text(entry), "on name-only") && !is_one_of_nocase(value, "off");
      if (list_has(&skill->names, entry->key) && (may_widen || narrows))
        value = json_text(entry);
    }
  }
  return value;
}

// An override that is not understood counts as "off".
static void apply_settings(Skill *skill) {
  const char *override = find_override(skill);
  if (!is_one_of_nocase(override, "on name-only user-invocable-only"))
    skill->for_user = false;
  if (is_one_of_nocase(override, "name-only"))
    buf_cut(skill->description, 0);

  Action action = {.category = CATEGORY_SKILL, .subject = skill->name, .aliases = skill->names};
  if (!is_one_of_nocase(override, "on name-only") || rules_find(&policy.rules, DENY, &action, NULL))
    skill->for_model = false;
}

// ---- Its names ----

static const char *add_name(Skill *skill, const char *prefix, const char *name) {
  if (*prefix)
    name = arena_printf(&scanned, "%s%s", prefix, name);
  if (!list_has(&skill->names, name))
    list_add(&scanned, &skill->names, name);
  return name;
}

// A skill answers to the name of its folder and to its `name` field, with its plugin's prefix or
// without. One in kit/skills/web/test also answers to kit:test and web:test.
static void name_skill(Skill *skill, const List *groups) {
  const char *prefix = skill->origin->prefix;
  const char *given = skill->name;
  const char *colon = strrchr(given, ':');
  add_name(skill, "", colon ? colon + 1 : given);
  skill->name = add_name(skill, prefix, given);

  if (*skill->own_name && is_made_of(skill->own_name, ALNUM "_-.:")) {
    add_name(skill, "", skill->own_name);
    const char *chosen = add_name(skill, prefix, skill->own_name);
    if (*prefix && !skill->origin->holds_commands && !strchr(skill->own_name, ':'))
      skill->name = chosen;
  }

  const char *qualified = skill->name;
  EACH_TEXT (group, groups)
    if (!equals(group, "skills"))
      qualified = add_name(skill, arena_printf(&scanned, "%s%s:", prefix, group), given);

  // Two groups may each have a skill `test`. Unless it is a copy, the second goes by its group.
  const uint64_t *first = map_get(&grouped, skill->name);
  if (skill->placing == GROUPED_SKILL && first && *first != skill->digest)
    skill->name = qualified;
  else if (skill->placing == GROUPED_SKILL)
    map_put(&scanned, &grouped, skill->name,
            arena_copy(&scanned, (char *)&skill->digest, sizeof *first));
}

// ---- Discovery ----

static void report_skipped(void) {
  if (!was_scanned)
    warning("skipped a skill: %s", last_error.text);
  list_add(&scanned, &skills.failures, last_error.text);
}

static void add_skill(Skill skill, const List *groups) {
  skill.rank = skills.count;
  EACH_TEXT (group, groups)
    skill.placing = *group == '.' ? HIDDEN_SKILL : MAX(skill.placing, GROUPED_SKILL);

  if (load_skill(&skill)) {
    name_skill(&skill, groups);
    apply_settings(&skill);
    APPEND(&scanned, skills.items, skills.count, skill);
  } else {
    report_skipped();
  }
}

// Lists a folder. One that is not there is no failure, unless it is a broken link.
static List list_or_report(const char *folder) {
  List names = {0};
  if (list_folder(&scanned, folder, &names) || errno == ENOTDIR)
    return names;

  fail_errno("open", folder);
  struct stat link;
  if (last_error.kind != ERR_MISSING || lstat(folder, &link) == 0)
    report_skipped();
  return names;
}

// Tells the user of something that lies among the skills, but holds none.
static void report_stray(const char *path, const List *names) {
  bool was_meant = ends_with_nocase(path, ".md") && !is_one_of_nocase(path_name(path), "README.md");
  EACH_TEXT (name, names)
    was_meant = was_meant || strcasestr(name, "skill");

  if (was_meant && !was_scanned)
    warning("skipped %s: a skill must be saved as skills/NAME/SKILL.md", path);
  else if (is_folder(path))
    list_add(&scanned, &skills.strays, path);
}

// A collection that was cloned whole has its skills in group/NAME, in kit/skills/.curated/NAME or
// deeper still. Beside its skills/ it may keep samples, which are not meant to be used.
static bool may_hold_skills(const char *name, const List *neighbours) {
  if (list_has(neighbours, "skills") &&
      is_one_of_nocase(name, "examples template templates test tests"))
    return false;
  return !is_one_of_nocase(name, ".git .venv node_modules");
}

// Adds the skill in a folder, or else those below it. `resolved` is the folder without links.
static void scan_folder(const Origin *origin, const char *folder, const char *resolved, int depth) {
  enum { DEEPEST = 8, MOST_FOLDERS = 20000 };
  const char *key =
      *origin->prefix ? arena_printf(&scanned, "%s%s", origin->prefix, resolved) : resolved;
  if (map_get(&visited, key))
    return;

  // Most folders are skills, and need not be listed.
  bool may_be_skill = depth > 0 ? *path_name(folder) != '.' : *origin->prefix;
  List names = {0};
  const char *file = path_clean(&scanned, folder, "SKILL.md");
  bool is_skill = may_be_skill && exists(file);
  if (!is_skill)
    names = list_or_report(folder);
  EACH_TEXT (name, &names) {
    if (may_be_skill && is_one_of_nocase(name, "SKILL.md")) {
      file = path_clean(&scanned, folder, name);
      is_skill = true;
    }
  }

  if (is_skill) {
    List groups =
        depth > 1 ? split(&scanned, path_below(path_parent(&scanned, folder), origin->folder), "/")
                  : (List){0};
    add_skill(
        (Skill){.origin = origin, .name = path_name(folder), .file = file, .folder = resolved},
        &groups);
    return;
  }

  size_t before = skills.count + skills.failures.count;
  if (names.count)
    map_put(&scanned, &visited, key, key);
  if (names.count && visited.count == MOST_FOLDERS)
    warning("stopped looking for skills at %s, after %d folders", folder, MOST_FOLDERS);
  EACH_TEXT (name, &names)
    if (depth < DEEPEST && visited.count < MOST_FOLDERS &&
        may_hold_skills(name, depth ? &names : &(List){0}))
      scan_folder(origin, path_clean(&scanned, folder, name),
                  path_resolve(&scanned, resolved, name), depth + 1);

  if (depth == 1 && *path_name(folder) != '.' && skills.count + skills.failures.count == before)
    report_stray(folder, &names);
}

// The file commands/a/b.md is the skill a:b.
static void scan_commands(const Origin *origin) {
  Arena *arena = &scanned;
  List files = find_markdown(arena, origin->folder);
  EACH_TEXT (file, &files) {
    char *name = replaced(arena, path_below(file, origin->folder), "/", ":");
    name[strlen(name) - MIN(strlen(name), strlen(".md"))] = '\0';
    add_skill((Skill){.origin = origin,
                      .name = name,
                      .file = file,
                      .folder = path_resolve(arena, "/", path_parent(arena, file))},
              &(List){0});
  }
}

void skills_add_origin(Origin origin) {
  APPEND(lasting, origins, origin_count, origin);
}

static void add_place(const char *place, bool is_projects) {
  static const char *const folders[] = {".claude/skills", ".agents/skills", ".claude/commands"};
  for (size_t i = 0; i < COUNT(folders); i++)
    skills_add_origin((Origin){.folder = path_clean(lasting, place, folders[i]),
                               .prefix = "",
                               .holds_commands = ends_with(folders[i], "commands"),
                               .is_trusted = !is_projects || policy.trust_project,
                               .is_projects = is_projects});
}

void skills_open(void) {
  // The catalog may take a sixteenth of the window, at four bytes a token.
  skills.budget = MIN(chat.context_window / 4, 32768);
  if (places.home)
    add_place(places.home, false);
  EACH_TEXT (folder, &places.project)
    if (!is_home(folder))
      add_place(folder, true);
}

// ---- The catalog ----

static int compare_skills(const void *left, const void *right) {
  const Skill *a = left;
  const Skill *b = right;
  if (!equals(a->name, b->name))
    return strcmp(a->name, b->name);
  if (a->placing != b->placing)
    return a->placing < b->placing ? -1 : 1;
  return a->rank < b->rank ? -1 : 1;
}

// Of the skills with one name, the first that was found wins, and shadows the others. One in a
// collection gives way to any that is not.
static void resolve_names(void) {
  if (skills.count)
    qsort(skills.items, skills.count, sizeof *skills.items, compare_skills);

  size_t kept = 0;
  const Skill *winner = NULL;
  EACH (const Skill, each, &skills) {
    Skill skill = *each;
    if (!winner || !equals(winner->name, skill.name)) {
      winner = &skills.items[kept];
    } else if (equals(winner->folder, skill.folder)) {
      continue; // The same skill, reached again through a link
    } else {
      skill.shadowed_by = winner->file;
      skill.for_model = false;
      skill.for_user = false;
    }

    if (skill.for_model)
      skills.offered++;
    skills.items[kept++] = skill;
  }
  skills.count = kept;
}

// Returns how many bytes the first `count` characters of a text take.
static size_t bytes_of_characters(const Buf *text, size_t count) {
  if (text->len <= count)
    return text->len;

  size_t at = 0;
  uint32_t code;
  for (size_t i = 0; i < count && at < text->len; i++)
    at += utf8_decode(text->data + at, text->len - at, &code);
  return at;
}

// Returns the size that the catalog would have if no description were longer than `most`.
static size_t catalog_size(size_t most) {
  size_t size = 256; // This allows for the sentences around the list.
  EACH (const Skill, skill, &skills) {
    if (skill->for_model)
      size += strlen("- : \n") + strlen(skill->name) +
              MIN(bytes_of_characters(skill->description, MAX_DESCRIPTION), most);
  }
  return size;
}

static void shorten_all(void) {
  // A binary search finds the greatest length at which all the descriptions fit.
  size_t most = 0;
  for (size_t step = 4096; step; step /= 2)
    if (catalog_size(most + step) <= skills.budget)
      most += step;

  size_t shortened = 0;
  EACH (const Skill, skill, &skills) {
    Buf *text = skill->description;
    size_t before = text->len;
    if (bytes_of_characters(text, MAX_DESCRIPTION) < before)
      shorten(text, bytes_of_characters(text, MAX_DESCRIPTION - 3) + 3);
    shorten(text, most);
    if (skill->for_model && text->len != before)
      shortened++;
  }

  if (shortened && !was_scanned)
    warning("shortened %zu description(s) to fit the catalog; see --list-skills", shortened);
}

void skills_scan(void) {
  Arena *arena = &scanned;
  arena_free(arena);
  skills.count = 0;
  skills.offered = 0;
  skills.failures = (List){0};
  skills.strays = (List){0};
  visited = (Map){0};
  grouped = (Map){0};

  EACH_IN (const Origin, origin, origins, origin_count) {
    if (origin->holds_commands)
      scan_commands(origin);
    else if (lstat(origin->folder, &(struct stat){0}) == 0)
      scan_folder(origin, origin->folder, path_resolve(arena, "/", origin->folder), 0);
  }

  resolve_names();
  skills.is_ranked = skills.can_rank && catalog_size(SIZE_MAX) > skills.budget;
  if (!skills.is_ranked)
    shorten_all();
  was_scanned = true;
}

const Skill *skills_find(const char *name) {
  const Skill *found = NULL;
  size_t count = 0;
  EACH (const Skill, skill, &skills) {
    if (equals(skill->name, name))
      return skill;
    if (!skill->shadowed_by && list_has(&skill->names, name)) {
      found = skill;
      count++;
    }
  }
  const char *colon = strchr(name, ':');
  if (count || !colon)
    return count == 1 ? found : NULL;

  // Skills refer to each other as `toolkit:plans`, also after they were copied out of the toolkit.
  // A skill that belongs to another group or plugin is not the one that is meant.
  found = skills_find(colon + 1);
  bool is_loose = found && found->placing == PLAIN_SKILL && !*found->origin->prefix;
  return is_loose && equals(found->name, colon + 1) ? found : NULL;
}

const Skill *skills_reload(const char *name) {
  Skill *skill = (Skill *)skills_find(name);
  if (skill && load_skill(skill)) {
    apply_settings(skill);
    return skill;
  }
  skills_scan();
  return skills_find(name);
}

void skill_list(const Skill *skill, Buf *out) {
  buf_printf(out, "- %s%s%s\n", skill->name, skill->description->len ? ": " : "",
             skill->description->data);
}

void skills_catalog(Buf *out) {
  buf_puts(out, "\n\nYou have access to the following skills:\n\n");
  EACH (const Skill, skill, &skills)
    if (skill->for_model)
      skill_list(skill, out);
  buf_puts(out, "\nIf a skill matches the user's request, call the Skill tool with its name\n"
                "and follow the instructions it returns.");
}

// Counts the pairs of letters that two names share, as a part of all their letters.
static double likeness(const char *name, const char *wrong) {
  size_t len = strnlen(wrong, 100);
  double shared = 0;
  for (size_t i = 1; i < len; i++)
    shared += strcasestr(name, (char[]){wrong[i - 1], wrong[i], '\0'}) != NULL;
  return shared / (double)(len + strlen(name));
}

List skills_named(Arena *arena, bool for_model) {
  List names = {0};
  EACH (const Skill, skill, &skills)
    if (for_model ? skill->for_model : skill->for_user)
      list_add(arena, &names, skill->name);
  return names;
}

const char *skills_nearest(Arena *arena, const char *name, bool for_model) {
  enum { MOST = 8 };
  List all = skills_named(arena, for_model);
  List nearest = {0};
  while (nearest.count < MIN(all.count, MOST)) {
    const char *best = NULL;
    EACH_TEXT (each, &all)
      if (!list_has(&nearest, each) && (!best || likeness(each, name) > likeness(best, name)))
        best = each;
    list_add(arena, &nearest, best);
  }
  return arena_printf(arena, "the %s are: %s", nearest.count < MOST ? "skills" : "nearest",
                      or_else(join(arena, &nearest, ", "), "none"));
}

// ---- Expansion ----

typedef struct {
  const char *all;
  List words;
  bool was_used;
} Arguments;

// A Placeholder is a piece of a body, and what replaces it. Its length is 0 if there is none.
typedef struct {
  size_t len;
  const char *value;
} Placeholder;

// Reads one word as a shell would, and returns what follows it. A quote that is never closed, as
// in "it's", is a plain letter.
static const char *read_word(const char *at, Buf *word) {
  char quote = '\0';
  for (; *at && (quote || !is_in(*at, SPACES)); at++) {
    if (*at == '\\' && quote != '\'' && is_in(at[1], "\"'\\ ")) {
      at++;
      buf_putc(word, *at);
    } else if (*at == quote) {
      quote = '\0';
    } else if (!quote && is_in(*at, "\"'") && strchr(at + 1, *at)) {
      quote = *at;
    } else {
      buf_putc(word, *at);
    }
  }
  return at;
}

static Arguments split_arguments(Arena *arena, const char *text) {
  Arguments args = {.all = text};
  for (text += strspn(text, SPACES); *text; text += strspn(text, SPACES)) {
    Buf word = {0};
    text = read_word(text, &word);
    list_add(arena, &args.words, arena_take(arena, &word));
  }
  return args;
}

static bool is_word_char(char c) {
  return is_in(c, ALNUM "_");
}

// Returns the word whose number stands at `digits`, or NULL if there is none.
static const char *word_at(const Arguments *args, const char *digits) {
  size_t index = strtoul(digits, NULL, 10);
  return index < args->words.count ? args->words.items[index] : NULL;
}

// Matches `$ARGUMENTS` and `$ARGUMENTS[2]`.
static Placeholder match_named(const char *at, Arguments *args) {
  const char *after = at + strlen("$ARGUMENTS");
  size_t digits = *after == '[' ? strspn(after + 1, DIGITS) : 0;
  if (digits && after[1 + digits] == ']') {
    const char *word = word_at(args, after + 1);
    if (word)
      args->was_used = true;
    return (Placeholder){.len = after + digits + 2 - at, .value = or_else(word, "")};
  }

  if (is_word_char(*after))
    return (Placeholder){0};
  args->was_used = true;
  return (Placeholder){.len = after - at, .value = args->all};
}

// Matches `$2`, but not a price such as `$1.50`, or the `$7` of an awk script if there is no such
// argument.
static Placeholder match_numbered(const char *at, Arguments *args) {
  const char *word = word_at(args, at + 1);
  const char *after = at + 1 + strspn(at + 1, DIGITS);
  bool is_price = is_in(*after, ".,") && is_in(after[1], DIGITS);
  if (!word || is_word_char(*after) || is_price)
    return (Placeholder){0};

  args->was_used = true;
  return (Placeholder){.len = after - at, .value = word};
}

static Placeholder match_placeholder(const char *at, const Variables *fixed, Arguments *args) {
  EACH (const Variable, each, fixed)
    if (starts_with(at, each->name))
      return (Placeholder){.len = strlen(each->name), .value = each->value};

  if (starts_with(at, "\\$") && is_in(at[2], DIGITS))
    return (Placeholder){.len = 2, .value = "$"};
  if (starts_with(at, "$ARGUMENTS"))
    return match_named(at, args);
  if (*at == '$' && is_in(at[1], DIGITS))
    return match_numbered(at, args);
  return (Placeholder){0};
}

static Variables list_fixed_placeholders(Arena *arena, const Skill *skill) {
  Variables fixed = {0};
  variables_add(arena, &fixed, "${CLAUDE_SKILL_DIR}", skill->folder);
  variables_add(arena, &fixed, "{baseDir}", skill->folder);
  variables_add(arena, &fixed, "${CLAUDE_PROJECT_DIR}", places.root);
  variables_add(arena, &fixed, "\\$ARGUMENTS", "$ARGUMENTS");
  variables_add(arena, &fixed, "\\\\", "\\\\");
  EACH (const Variable, variable, &skill->origin->variables)
    APPEND(arena, fixed.items, fixed.count, *variable);
  return fixed;
}

// This makes one pass over the text, so that no value is ever taken for a placeholder itself.
static void substitute(const char *text, const Variables *fixed, Arguments *args, Buf *out) {
  while (*text) {
    Placeholder placeholder = match_placeholder(text, fixed, args);
    if (placeholder.len) {
      buf_puts(out, placeholder.value);
      text += placeholder.len;
    } else {
      size_t plain = 1 + strcspn(text + 1, "$\\{");
      buf_add(out, text, plain);
      text += plain;
    }
  }
}

// Looks for !`command`, which Claude Code runs as it loads a skill.
static bool has_inline_command(const char *body) {
  for (const char *at = strstr(body, "!`"); at; at = strstr(at + 1, "!`")) {
    size_t len = strcspn(at + 2, "`\n");
    bool starts_word = at == body || is_in(at[-1], SPACES);
    if (starts_word && len && at[2 + len] == '`')
      return true;
  }
  return false;
}

static void expand_body(Arena *arena, const Skill *skill, const char *body, const char *given,
                        Buf *out) {
  buf_printf(out, "Base directory for this skill: %s\n\n", skill->folder);

  // Loading a skill runs nothing. Left to the model, such commands pass the permission rules.
  if (has_inline_command(body))
    buf_puts(out, "First run each command marked !`like this` with Bash, and use its output.\n\n");
  if (starts_with(body, "```!") || strstr(body, "\n```!"))
    buf_puts(out, "First run each block that opens with ```! with Bash, and use its output.\n\n");

  Variables fixed = list_fixed_placeholders(arena, skill);
  Arguments args = split_arguments(arena, given);
  substitute(body, &fixed, &args, out);
  if (!args.was_used && !is_blank(given))
    buf_printf(out, "\n\nARGUMENTS: %s", given);
}

bool skill_expand(const Skill *skill, const char *args, Buf *out) {
  // The links are followed afresh, because a command may have changed them since discovery.
  Arena arena = {0};
  const char *folder = path_resolve(&arena, "/", path_parent(&arena, skill->file));
  Frontmatter front = {.body = ""};

  bool ok =
      frontmatter_read_checked(&arena, skill->file, folder, skill->origin->is_trusted, &front);
  if (ok)
    expand_body(&arena, skill, front.body, args, out);
  arena_free(&arena);
  return ok;
}

// ---- Its rules ----

static const char *expand_rules(const Skill *skill, const char *list) {
  Buf *rules = arena_buf(lasting);
  Variables fixed = list_fixed_placeholders(lasting, skill);
  substitute(list, &fixed, &(Arguments){.all = ""}, rules);
  return buf_str(rules);
}

Rules skill_grants(const Skill *skill) {
  return grants_read(expand_rules(skill, skill->origin->is_trusted ? skill->allowed_tools : ""),
                     skill->file);
}

// A grant may lift the sandbox, but never in silence. A user who is there is asked, once.
static bool may_leave_sandbox(const Skill *skill, const char *leaving) {
  static List accepted;
  const char *news = arena_printf(lasting, "the skill %s lets this run outside the sandbox: %s",
                                  skill->name, leaving);
  if (list_has(&accepted, news))
    return true;
  if (!frontend.confirm)
    warning("%s; --isolate prevents that", news);
  else if (!frontend.confirm(arena_printf(lasting, "If you agree, %s", news)))
    return false;
  list_add(lasting, &accepted, news);
  return true;
}

void skill_apply_rules(const Skill *skill, Buf *told) {
  bans_apply(expand_rules(skill, skill->denied_tools), skill->file);
  if (skill->has_hooks)
    warning("%s: the hooks of a skill do not run; put them in a settings file", skill->file);

  Rules grants = skill_grants(skill);
  const char *leaving = grants_leaving(&grants, true);
  if (*leaving && !may_leave_sandbox(skill, leaving))
    return;
  EACH (const Rule, rule, &grants)
    APPEND(lasting, policy.rules.items, policy.rules.count, *rule);

  if (*leaving) {
    buf_separate(told, "\n\n");
    buf_printf(told, "[These now run outside the sandbox: %s.]", leaving);
  }
}
