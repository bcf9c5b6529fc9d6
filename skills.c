// What users wrote for the model: skills, and the instructions in CLAUDE.md or AGENTS.md.
//
// Discovery keeps each skill's frontmatter only. A body is read from disk when it is called.
#include "mote.h"

enum { MAX_DESCRIPTION = 1536, MAX_CATALOG = 32768 };
#define NO_BREAK_SPACE "\xC2\xA0" // as in text copied from a web page

static const char *next_line(const char *line) {
  line += strcspn(line, "\n");
  return line + (*line == '\n');
}

static size_t indent_of(const char *line) {
  return strspn(line, " \t");
}

static bool ends_line(const char *at) {
  return strchr("\n", at[indent_of(at)]); // which finds the final NUL too
}

// ---- Frontmatter ----
//
// Not all of YAML, but what people write, valid or not: top-level fields, each flattened to one
// line of text. A list keeps its brackets and commas, and loses its dashes.

static bool is_fence(const char *line) {
  return starts_with(line, "---") && ends_line(line + 3);
}

static bool ends_value(const char *at) {
  return ends_line(at) || at[indent_of(at)] == '#';
}

// If `line` starts a top-level field, returns where its value starts.
static const char *find_value(const char *line, size_t indent) {
  const char *key = line + indent_of(line), *colon = key + strspn(key, ALNUM "_-\"'");
  bool has_key = colon > key && *key != '-' && indent_of(line) <= indent;
  colon += indent_of(colon);
  return has_key && *colon == ':' && !starts_with(colon, "://") ? colon + 1 : NULL;
}

// Reads the escape that starts at a backslash. One that YAML lacks, as in C:\Users, stays as it is.
static const char *read_escape(const char *at, Buf *out) {
  size_t used = read_unicode_escape(at, strnlen(at, 12), out);
  if (used)
    return at + used;
  int digits = *++at == 'x' ? 2 : *at == 'U' ? 8 : 0;
  uint32_t code;
  if (digits && read_hex(at + 1, digits, &code)) {
    utf8_encode(out, code);
    return at + 1 + digits;
  }
  if (*at == '\n')
    return at + 1 + indent_of(at + 1);
  bool is_known = *at && strchr("\"\\/ntr _", *at);
  buf_add(out, !is_known ? "\\" : strchr("\"\\/", *at) ? at : " ", 1);
  return at + is_known;
}

// Returns the line after a quoted value, or NULL if the value is not wholly in quotes.
static const char *read_quoted(const char *at, Buf *out) {
  char quote = *at++;
  while (*at) {
    char c = *at++;
    if (c == '\\' && quote == '"')
      at = read_escape(at - 1, out);
    else if (c != quote)
      buf_putc(out, c);
    else if (quote == '\'' && *at == '\'')
      buf_putc(out, *at++);
    else
      return ends_value(at) ? next_line(at) : NULL;
  }
  return NULL;
}

// Reads a plain value, a list, or a block after ">" or "|". Returns the line after it.
static const char *read_unquoted(const char *value, size_t indent, Buf *out) {
  const char *mark = value + indent_of(value);
  bool is_block = strspn(mark, "|>") == 1 && ends_value(mark + 1 + strspn(mark + 1, "+-" DIGITS));
  const char *line = is_block ? next_line(value) : value;
  for (; *line && (line == value || !find_value(line, indent)); line = next_line(line)) {
    const char *text = line + indent_of(line), *end = text + strcspn(text, "\n");
    if (line != value && *text == '#' && indent_of(line) <= indent)
      continue;
    if (!is_block && line != value && starts_with(text, "- "))
      text += 2;
    // Unlike in YAML, "#12" after a space is text, as its author meant it to be.
    for (const char *at = text; !is_block && at < end; at++)
      if (*at == '#' && strchr(SPACES, at[-1]) && strchr(SPACES, at[1]))
        end = at;
    buf_add(out, text, end - text);
    buf_putc(out, ' ');
  }
  return line;
}

static void read_fields(Arena *arena, const char *line, Frontmatter *out) {
  size_t indent = SIZE_MAX; // of the first field, once there is one
  while (*line) {
    const char *value = find_value(line, indent), *key = line + strspn(line, " \t\"'");
    if (!value) {
      line = next_line(line);
      continue;
    }
    indent = MIN(indent, indent_of(line));
    Buf text = {0};
    const char *first = value + strspn(value, SPACES);
    line = *first == '"' || *first == '\'' ? read_quoted(first, &text) : NULL;
    if (!line) {
      buf_cut(&text, 0);
      line = read_unquoted(value, indent, &text);
    }
    squeeze(&text);
    list_add(arena, &out->keys, arena_copy(arena, key, strspn(key, ALNUM "_-")));
    list_add(arena, &out->values, arena_take(arena, &text));
  }
}

bool frontmatter_parse(Arena *arena, const char *text, Frontmatter *out, Error *err) {
  *out = (Frontmatter){.body = text};
  text += strspn(text, SPACES);
  if (is_fence(text)) {
    const char *start = next_line(text), *end = start;
    while (*end && !is_fence(end))
      end = next_line(end);
    if (!*end)
      return fail(err, ERR_FAILED, "its frontmatter is never closed; add a line of ---");
    Buf *fields = arena_buf(arena);
    buf_add(fields, start, end - start);
    buf_replace(fields, NO_BREAK_SPACE, 2, " ", 1);
    read_fields(arena, fields->data, out);
    out->body = next_line(end);
  }
  while (*out->body && ends_line(out->body))
    out->body = next_line(out->body);
  return true;
}

// ---- Discovery ----

static bool read_skill(Arena *arena, const char *file, Frontmatter *out, Error *err) {
  const Buf *text = read_text(arena, file, MB, err);
  return text && (frontmatter_parse(arena, text->data, out, err) ||
                  fail(err, ERR_FAILED, "%s: %s", file, err->message.data));
}

// A heading serves only if no prose follows it.
static void add_first_paragraph(const char *body, Buf *out) {
  const char *start = body;
  while (*start && (*start == '#' || ends_line(start)))
    start = next_line(start);
  const char *end = start = *start ? start : body + strspn(body, "#");
  while (!ends_line(end))
    end = next_line(end);
  buf_add(out, start, end - start);
}

// Returns the value of a field, or "". Its key is struck out, so that those left are the ignored.
static const char *take_field(Frontmatter *front, const char *key) {
  const char *value = "";
  for (size_t i = 0; i < front->keys.count; i++)
    if (!strcasecmp(front->keys.items[i], key)) {
      value = front->values.items[i];
      front->keys.items[i] = "";
    }
  return value;
}

static bool take_switch(Frontmatter *front, const Skill *skill, const char *key, bool usual) {
  const char *value = take_field(front, key);
  bool yes = is_one_of(value, "true yes on y 1"), no = is_one_of(value, "false no off n 0");
  if (*value && !yes && !no)
    warning("%s: %s must be true or false, not \"%s\"; it is ignored", skill->file, key, value);
  return yes || (usual && !no);
}

static void apply_fields(Arena *arena, Frontmatter *front, Skill *skill) {
  Buf *text = skill->description = arena_buf(arena);
  buf_printf(text, "%s %s", take_field(front, "description"), take_field(front, "when_to_use"));
  skill->has_description = !is_blank(text->data);
  if (!skill->has_description)
    add_first_paragraph(front->body, text);
  squeeze(text);
  skill->for_model = !take_switch(front, skill, "disable-model-invocation", false);
  skill->for_user = take_switch(front, skill, "user-invocable", true);
  const char *context = take_field(front, "context");
  skill->forks = is_one_of(context, "fork");
  skill->allowed_tools = trim(arena, take_field(front, "allowed-tools"));
  Buf ignored = {0};
  buf_puts(&ignored, *context && !skill->forks ? "context" : "");
  for (size_t i = 0; i < front->keys.count; i++) {
    const char *key = front->keys.items[i];
    if (*key && (strcasecmp(key, "name") != 0 || strcmp(front->values.items[i], skill->name) != 0))
      buf_printf(&ignored, ignored.len ? ", %s" : "%s", key);
  }
  skill->ignored_fields = arena_take(arena, &ignored);
}

// A link in a cloned repository must not send the user's secrets to the model.
static bool check_link(Arena *arena, const Policy *policy, const Skill *skill, Error *err) {
  const char *target = path_resolve(arena, skill->folder, strrchr(skill->file, '/') + 1);
  if (ends_with(target, ".md") && !policy_guards(policy, target))
    return true;
  return fail(err, ERR_FAILED, "%s leads to %s, which a project may not read; see --trust-project",
              skill->file, *target ? target : "a loop of links");
}

// Takes a skill whose name, file and folder are known, and whose folder is resolved.
static void add_skill(Skills *skills, Skill skill) {
  const Policy *policy = skills->policy;
  Arena scratch = {0};
  Error err = {0};
  Frontmatter front = {0};
  if ((skill.trusted || check_link(&scratch, policy, &skill, &err)) &&
      read_skill(&scratch, skill.file, &front, &err)) {
    skill.rank = skills->count;
    skill.project = policy->places.root;
    apply_fields(policy->arena, &front, &skill);
    skills->items = arena_extend(policy->arena, skills->items, skills->count, sizeof skill);
    skills->items[skills->count++] = skill;
  } else {
    warning("skipped a skill: %s", err.message.data);
    skills->failures++;
  }
  buf_free(&err.message);
  arena_free(&scratch);
}

// Lists a folder. One that is not there is no failure, unless it is a broken link.
static List list_or_report(Skills *skills, const char *folder) {
  List names = {0};
  int problem = list_folder(skills->policy->arena, folder, &names) ? 0 : errno;
  if (problem && problem != ENOTDIR && (problem != ENOENT || !lstat(folder, &(struct stat){0}))) {
    warning("skipped a skill: can't open %s: %s", folder, strerror(problem));
    skills->failures++;
  }
  return names;
}

// Returns the path of SKILL.md, in whatever case it is spelled, or NULL.
static const char *find_skill_file(Skills *skills, const char *folder) {
  Arena *arena = skills->policy->arena;
  const char *usual = path_clean(arena, folder, "SKILL.md");
  if (!access(usual, F_OK))
    return usual;
  List names = list_or_report(skills, folder);
  bool meant_as_one = ends_with(folder, ".md") && !ends_with(folder, "/README.md");
  for (size_t i = 0; i < names.count; i++) {
    const char *path = path_clean(arena, folder, names.items[i]);
    if (is_one_of(names.items[i], "SKILL.md"))
      return path;
    meant_as_one |=
        strcasestr(names.items[i], "skill") || is_file(path_clean(arena, path, "SKILL.md"));
  }
  if (meant_as_one)
    warning("skipped %s: a skill must be saved as skills/NAME/SKILL.md", folder);
  else if (is_folder(folder))
    list_add(arena, &skills->strays, folder);
  return NULL;
}

static void scan_skills(Skills *skills, const char *folder, bool trusted) {
  Arena *arena = skills->policy->arena;
  List names = list_or_report(skills, folder);
  const char *resolved = names.count ? path_resolve(arena, "/", folder) : "";
  for (size_t i = 0; i < names.count; i++) {
    const char *name = names.items[i], *path = path_clean(arena, folder, name);
    Skill skill = {name, .folder = path_resolve(arena, resolved, name), .trusted = trusted};
    if (*name != '.' && (skill.file = find_skill_file(skills, path)))
      add_skill(skills, skill);
  }
}

// commands/a/b.md is the skill a:b. `visited` stops a loop of links.
static void scan_commands(Skills *skills, const char *folder, const char *prefix, bool trusted,
                          List *visited) {
  Arena *arena = skills->policy->arena;
  List names = list_or_report(skills, folder);
  const char *resolved = names.count ? path_resolve(arena, "/", folder) : "";
  if (list_has(visited, resolved))
    return;
  list_add(arena, visited, resolved);
  for (size_t i = 0; i < names.count; i++) {
    const char *entry = names.items[i], *path = path_clean(arena, folder, entry);
    if (*entry == '.')
      continue;
    if (ends_with(entry, ".md") && !is_folder(path)) {
      const char *name = arena_printf(arena, "%s%.*s", prefix, (int)strlen(entry) - 3, entry);
      add_skill(skills, (Skill){name, path, resolved, .trusted = trusted, .is_command = true});
    } else {
      scan_commands(skills, path, arena_printf(arena, "%s%s:", prefix, entry), trusted, visited);
    }
  }
}

static void scan_place(Skills *skills, const char *place, bool trusted) {
  Arena *arena = skills->policy->arena;
  scan_skills(skills, path_clean(arena, place, ".claude/skills"), trusted);
  scan_skills(skills, path_clean(arena, place, ".agents/skills"), trusted);
  scan_commands(skills, path_clean(arena, place, ".claude/commands"), "", trusted, &(List){0});
}

static int compare_skills(const void *left, const void *right) {
  const Skill *a = left, *b = right;
  int by_name = strcmp(a->name, b->name);
  return by_name ? by_name : a->rank < b->rank ? -1 : 1;
}

// The first of a name wins. The same folder reached twice, through a link, shadows nothing.
static void settle_names(Skills *skills) {
  if (skills->count)
    qsort(skills->items, skills->count, sizeof *skills->items, compare_skills);
  size_t kept = 0;
  const Skill *winner = NULL;
  for (size_t i = 0; i < skills->count; i++) {
    Skill skill = skills->items[i];
    if (!winner || strcmp(winner->name, skill.name) != 0) {
      winner = &skills->items[kept];
    } else if (strcmp(winner->folder, skill.folder) != 0) {
      skill.shadowed_by = winner->file;
      skill.for_model = skill.for_user = false;
    } else {
      continue;
    }
    skills->offered += skill.for_model;
    skills->items[kept++] = skill;
  }
  skills->count = kept;
}

// ---- The catalog ----

static size_t catalog_size(const Skills *skills, size_t most) {
  size_t size = 256; // for the sentences around the list
  for (size_t i = 0; i < skills->count; i++) {
    const Skill *skill = &skills->items[i];
    if (skill->for_model)
      size += strlen("- : \n") + strlen(skill->name) + MIN(skill->description->len, most);
  }
  return size;
}

// Returns how many bytes the first `characters` of a text take.
static size_t measure(const Buf *text, size_t characters) {
  size_t at = 0;
  while (at < text->len && characters--)
    at += utf8_decode(text->data + at, text->len - at, &(uint32_t){0});
  return at;
}

// Finds the greatest length at which the descriptions fit, and shortens the longer ones to it.
static void fit_catalog(Skills *skills) {
  size_t most = 0, shortened = 0;
  for (size_t step = 4096; step; step /= 2)
    if (catalog_size(skills, most + step) <= MAX_CATALOG)
      most += step;
  for (size_t i = 0; i < skills->count; i++) {
    Buf *text = skills->items[i].description;
    size_t before = text->len;
    if (before > MAX_DESCRIPTION && measure(text, MAX_DESCRIPTION) < before)
      shorten(text, measure(text, MAX_DESCRIPTION - 3) + 3);
    shorten(text, most);
    shortened += skills->items[i].for_model && text->len != before;
  }
  if (shortened)
    warning("shortened %zu description(s) to fit the catalog; see --list-skills", shortened);
}

void skills_discover(Skills *skills, const Policy *policy) {
  *skills = (Skills){.policy = policy};
  const Places *places = &policy->places;
  if (places->home)
    scan_place(skills, places->home, true);
  for (size_t i = 0; i < places->project.count; i++)
    if (!places->home || strcmp(places->project.items[i], places->home) != 0)
      scan_place(skills, places->project.items[i], policy->trust_project);
  settle_names(skills);
  fit_catalog(skills);
}

const Skill *skills_find(const Skills *skills, const char *name, size_t len) {
  for (size_t i = 0; i < skills->count; i++)
    if (!strncmp(skills->items[i].name, name, len) && !skills->items[i].name[len])
      return &skills->items[i];
  return NULL;
}

void skills_catalog(const Skills *skills, Buf *out) {
  buf_puts(out, "\n\nYou have access to the following skills:\n\n");
  for (size_t i = 0; i < skills->count; i++) {
    const char *name = skills->items[i].name, *description = skills->items[i].description->data;
    if (skills->items[i].for_model)
      buf_printf(out, "- %s%s%s\n", name, *description ? ": " : "", description);
  }
  buf_puts(out, "\nIf a skill matches the user's request, call the Skill tool with its name\n"
                "and follow the instructions it returns.");
}

const char *skills_names(Arena *arena, const Skills *skills, bool for_model) {
  Buf names = {0};
  for (size_t i = 0; i < skills->count; i++)
    if (for_model ? skills->items[i].for_model : skills->items[i].for_user)
      buf_printf(&names, names.len ? ", %s" : "%s", skills->items[i].name);
  return names.len ? arena_take(arena, &names) : "none";
}

// ---- Expanding a body ----

typedef struct {
  const char *all;
  List words;
  bool taken; // by some placeholder
} Arguments;

// Splits as a shell would, but a quote that is never closed, as in "it's", is a plain letter.
static List split_words(Arena *arena, const char *at) {
  List words = {0};
  while (*(at += strspn(at, SPACES))) {
    Buf word = {0};
    for (char quote = 0; *at && (quote || !strchr(SPACES, *at)); at++) {
      if (*at == '\\' && quote != '\'' && at[1] && strchr("\"'\\ ", at[1]))
        buf_putc(&word, *++at);
      else if (quote ? *at == quote : strchr("\"'", *at) && strchr(at + 1, *at))
        quote = (char)(quote ? 0 : *at);
      else
        buf_putc(&word, *at);
    }
    list_add(arena, &words, arena_take(arena, &word));
  }
  return words;
}

static bool is_word_char(char c) {
  return isalnum((uint8_t)c) || c == '_';
}

// If `at` starts with a placeholder for arguments, returns its length and gives its value.
static size_t match_argument(const char *at, Arguments *args, const char **value) {
  static const char whole[] = "$ARGUMENTS";
  bool is_named = starts_with(at, whole);
  const char *index = at + (is_named ? sizeof whole : 1);
  size_t digits = is_named && index[-1] != '[' ? 0 : strspn(index, DIGITS);
  size_t n = digits ? strtoul(index, NULL, 10) : SIZE_MAX;
  const char *word = n < args->words.count ? args->words.items[n] : NULL, *after = index + digits;
  size_t len = 0;
  if (is_named && digits && *after == ']') {
    len = after + 1 - at;
  } else if (is_named && !is_word_char(index[-1])) {
    word = args->all;
    len = strlen(whole);
  } else if (!is_named && word && !is_word_char(*after)) {
    bool is_price = (*after == '.' || *after == ',') && isdigit((uint8_t)after[1]);
    len = is_price ? 0 : after - at;
  }
  args->taken |= len && word;
  *value = word ? word : "";
  return len;
}

// Likewise for what needs no arguments: the two folders, and escapes.
static size_t match_fixed(const char *at, const Skill *skill, const char **value) {
  const char *table[][2] = {{"${CLAUDE_SKILL_DIR}", skill->folder},
                            {"${CLAUDE_PROJECT_DIR}", skill->project},
                            {"\\$ARGUMENTS", "$ARGUMENTS"},
                            {"\\\\", "\\\\"}};
  for (size_t i = 0; i < COUNT(table); i++) {
    *value = table[i][1];
    if (starts_with(at, table[i][0]))
      return strlen(table[i][0]);
  }
  *value = "$";
  return starts_with(at, "\\$") && isdigit((uint8_t)at[2]) ? 2 : 0;
}

// One pass, so that no value is ever scanned again.
static void substitute(const Skill *skill, const char *body, Arguments *args, Buf *out) {
  while (*body) {
    const char *value;
    size_t len = match_fixed(body, skill, &value), plain = 1 + strcspn(body + 1, "$\\");
    if (!len && *body == '$')
      len = match_argument(body, args, &value);
    buf_add(out, len ? value : body, len ? strlen(value) : plain);
    body += len ? len : plain;
  }
}

static bool has_inline_command(const char *body) {
  for (const char *at = body; (at = strstr(at, "!`")); at++) {
    size_t len = strcspn(at + 2, "`\n");
    if ((at == body || strchr(SPACES, at[-1])) && len && at[2 + len] == '`')
      return true;
  }
  return false;
}

bool skill_expand(const Skill *skill, const char *args, Buf *out, Error *err) {
  Arena arena = {0};
  Frontmatter front = {0};
  bool ok = read_skill(&arena, skill->file, &front, err);
  if (ok) {
    Arguments arguments = {args, split_words(&arena, args), false};
    buf_printf(out, "Base directory for this skill: %s\n\n", skill->folder);
    if (has_inline_command(front.body))
      buf_puts(out,
               "First run each command marked !`like this` with Bash, and use its output.\n\n");
    substitute(skill, front.body, &arguments, out);
    if (!arguments.taken && !is_blank(args))
      buf_printf(out, "\n\nARGUMENTS: %s", args);
  }
  arena_free(&arena);
  return ok;
}

void skill_grant_tools(const Skill *skill, Policy *policy) {
  Buf *rules = arena_buf(policy->arena);
  Error err = {0};
  substitute(skill, skill->allowed_tools, &(Arguments){.all = ""}, rules);
  if (skill->trusted && !policy_add_list(policy, ALLOW, buf_str(rules), &err))
    warning("%s: in allowed-tools, %s", skill->file, err.message.data);
  buf_free(&err.message);
}

// ---- CLAUDE.md and AGENTS.md ----

typedef struct {
  const Policy *policy;
  List files; // resolved, in the order found; so a cycle of imports ends
  size_t read;
  bool trusted;
  Arena arena;
} Instructions;

static void queue_file(Instructions *all, const char *path) {
  const char *target = path_resolve(&all->arena, "/", path);
  if (list_has(&all->files, target))
    return;
  if (!all->trusted && !path_within(target, all->policy->places.root))
    warning("skipped the instructions in %s: they lie outside the project", path);
  else if (policy_guards(all->policy, target))
    warning("skipped the instructions in %s: reading that file is denied", path);
  else
    list_add(&all->arena, &all->files, target);
}

// "@word" is an import only if it names a file, less any punctuation of the sentence around it.
static void queue_import(Instructions *all, const char *importer, const char *word) {
  Arena *arena = &all->arena;
  size_t len = strcspn(word, SPACES);
  while (len && strchr(".,;:!?)", word[len - 1]))
    len--;
  const char *name = path_from_home(arena, all->policy->places.home, arena_copy(arena, word, len));
  const char *path = path_clean(arena, path_parent(arena, importer), name);
  if (is_file(path))
    queue_file(all, path);
}

static void queue_imports(Instructions *all, const char *importer, const char *text) {
  bool in_fence = false;
  for (const char *line = text; *line; line = next_line(line)) {
    const char *first = line + indent_of(line);
    in_fence ^= starts_with(first, "```") || starts_with(first, "~~~");
    bool in_span = false;
    for (const char *at = first; !in_fence && *at && *at != '\n'; at++) {
      in_span ^= *at == '`' && at[1] != '`';
      if (*at == '@' && !in_span && (at == first || strchr(" \t", at[-1])))
        queue_import(all, importer, at + 1);
    }
  }
}

static void gather_folder(Instructions *all, const char *folder, Buf *out) {
  static const char *const names[] = {"CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"};
  const char *path = NULL;
  for (size_t i = 0; i < COUNT(names) && (!path || access(path, F_OK)); i++)
    path = path_clean(&all->arena, folder, names[i]);
  if (!access(path, F_OK))
    queue_file(all, path);
  for (; all->read < all->files.count; all->read++) {
    Error err = {0};
    path = all->files.items[all->read];
    Buf *text = read_text(&all->arena, path, 4 * MB, &err);
    if (text) {
      buf_printf(out, "\n\nInstructions from %s:\n\n%s", path, text->data);
      buf_replace(text, NO_BREAK_SPACE, 2, " ", 1);
      queue_imports(all, path, text->data);
    } else {
      warning("skipped instructions: %s", err.message.data);
    }
    buf_free(&err.message);
  }
}

void instructions_gather(const Policy *policy, Buf *out) {
  const Places *places = &policy->places;
  Instructions all = {policy, .trusted = true};
  if (places->home)
    gather_folder(&all, path_clean(&all.arena, places->home, ".claude"), out);
  all.trusted = false;
  for (size_t i = places->project.count; i--;)
    gather_folder(&all, places->project.items[i], out);
  arena_free(&all.arena);
}
