// What users wrote for the model: skills, and the instructions in CLAUDE.md or AGENTS.md.
//
// Discovery keeps each skill's frontmatter only. A body is read from disk when it is called.
#include "mote.h"

#include <ctype.h>

enum { MAX_DESCRIPTION = 1536, MAX_CATALOG = 32768 };
#define MAX_SKILL_FILE MB
#define MAX_INSTRUCTION_FILE (4 * MB)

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

// Unlike YAML, "#12" after a space is text, as its author meant it to be.
static bool is_comment(const char *at) {
  return at[0] == '#' && strchr(SPACES, at[1]);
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

// Reads the escape after a backslash. One that YAML lacks, as in C:\Users, stays as it is.
static const char *read_escape(const char *at, Buf *out) {
  int digits = *at == 'x' ? 2 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
  uint32_t code, low;
  if (digits && read_hex(at + 1, digits, &code)) {
    at += 1 + digits;
    bool is_pair =
        starts_with(at, "\\u") && read_hex(at + 2, 4, &low) && join_surrogates(code, low);
    utf8_encode(out, is_pair ? join_surrogates(code, low) : code);
    return at + (is_pair ? 6 : 0);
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
      at = read_escape(at, out);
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
  const char *first = value + indent_of(value);
  bool is_block =
      strspn(first, "|>") == 1 && ends_value(first + 1 + strspn(first + 1, "+-" DIGITS));
  const char *line = is_block ? next_line(value) : value;
  for (; *line && (line == value || !find_value(line, indent)); line = next_line(line)) {
    const char *text = line + indent_of(line), *end = text + strcspn(text, "\n");
    if (line != value && *text == '#' && indent_of(line) <= indent)
      continue;
    if (!is_block && line != value && starts_with(text, "- "))
      text += 2;
    for (const char *at = text; !is_block && (at = memchr(at, '#', end - at)); at++)
      if (is_comment(at) && strchr(SPACES, at[-1])) {
        end = at;
        break;
      }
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
    read_fields(arena, arena_copy(arena, start, end - start), out);
    out->body = next_line(end);
  }
  while (*out->body && ends_line(out->body))
    out->body = next_line(out->body);
  return true;
}

// ---- Discovery ----

// `text` owns the bytes that the frontmatter's body points into.
static bool read_skill(Arena *arena, const char *file, Buf *text, Frontmatter *out, Error *err) {
  if (!read_text(file, MAX_SKILL_FILE, text, err))
    return false;
  return frontmatter_parse(arena, buf_str(text), out, err) ||
         fail(err, ERR_FAILED, "%s: %s", file, err->message.data);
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

static bool read_switch(const char *value, bool *on) {
  bool yes = is_one_of(value, "true yes on y 1"), no = is_one_of(value, "false no off n 0");
  *on = yes || (*on && !no);
  return yes || no;
}

static void apply_fields(Arena *arena, const Frontmatter *front, Skill *skill) {
  const char *description = "", *when = "";
  bool hidden = false;
  Buf text = {0};
  for (size_t i = 0; i < front->keys.count; i++) {
    const char *key = front->keys.items[i], *value = front->values.items[i];
    bool understood = true;
    if (is_one_of(key, "description"))
      description = value;
    else if (is_one_of(key, "when_to_use"))
      when = value;
    else if (is_one_of(key, "allowed-tools"))
      skill->allowed_tools = arena_copy(arena, value, strlen(value));
    else if (is_one_of(key, "disable-model-invocation"))
      understood = read_switch(value, &hidden);
    else if (is_one_of(key, "user-invocable"))
      understood = read_switch(value, &skill->for_user);
    else if (is_one_of(key, "context") && is_one_of(value, "fork"))
      skill->forks = true;
    else if (!is_one_of(key, "name") || strcmp(value, skill->name) != 0)
      buf_printf(&text, text.len ? ", %s" : "%s", key);
    if (!understood)
      warning("%s: %s must be true or false, not \"%s\"; it is ignored", skill->file, key, value);
  }
  skill->ignored_fields = arena_take(arena, &text);
  skill->for_model = !hidden;
  skill->has_description = *description || *when;
  if (skill->has_description)
    buf_printf(&text, "%s %s", description, when);
  else
    add_first_paragraph(front->body, &text);
  squeeze(&text);
  size_t end = 0;
  for (int count = 0; end < text.len && count < MAX_DESCRIPTION; count++)
    end += utf8_decode(text.data + end, text.len - end, &(uint32_t){0});
  skill->is_shortened = end < text.len;
  shorten(&text, end);
  skill->description = arena_take(arena, &text);
}

static void report_failure(Skills *skills, Error *err) {
  warning("skipped a skill: %s", err->message.data);
  buf_free(&err->message);
  skills->failures++;
}

// Takes a skill whose name, file and folder are known, and whose folder is resolved.
static void add_skill(Skills *skills, Skill skill) {
  Arena scratch = {0};
  Buf text = {0};
  Error err = {0};
  Frontmatter front = {0};
  const char *target = path_resolve(&scratch, skill.folder, strrchr(skill.file, '/') + 1);
  // A link in a cloned repository must not send the user's secrets to the model.
  if (!skill.trusted && (!ends_with(target, ".md") || policy_guards(skills->policy, target)))
    fail(&err, ERR_FAILED, "%s leads to %s, which a project may not read; see --trust-project",
         skill.file, *target ? target : "a loop of links");
  if (!err.message.len && read_skill(&scratch, skill.file, &text, &front, &err)) {
    skill.for_user = true;
    skill.rank = skills->count;
    apply_fields(&skills->arena, &front, &skill);
    skills->items = arena_extend(&skills->arena, skills->items, skills->count, sizeof skill);
    skills->items[skills->count++] = skill;
  } else {
    report_failure(skills, &err);
  }
  buf_free(&text);
  arena_free(&scratch);
}

// Lists a folder. One that is not there is no failure, unless it is a broken link.
static List list_or_report(Skills *skills, const char *folder) {
  List names = {0};
  Error err = {0};
  struct stat info;
  if (list_folder(&skills->arena, folder, &names))
    return names;
  bool is_plain_file = errno == ENOTDIR;
  fail_errno(&err, "open", folder);
  if (!is_plain_file && (err.kind != ERR_MISSING || !lstat(folder, &info)))
    report_failure(skills, &err);
  buf_free(&err.message);
  return names;
}

// Returns the path of SKILL.md, in whatever case it is spelled, or NULL.
static const char *find_skill_file(Skills *skills, const char *folder) {
  const char *usual = path_clean(&skills->arena, folder, "SKILL.md");
  if (!access(usual, F_OK))
    return usual;
  size_t failures = skills->failures;
  List names = list_or_report(skills, folder);
  for (size_t i = 0; i < names.count; i++)
    if (is_one_of(names.items[i], "SKILL.md"))
      return path_clean(&skills->arena, folder, names.items[i]);
  if (failures == skills->failures)
    list_add(&skills->arena, &skills->strays, folder);
  return NULL;
}

static void scan_skills(Skills *skills, const char *folder, bool trusted) {
  Arena *arena = &skills->arena;
  List names = list_or_report(skills, folder);
  const char *resolved = names.count ? path_resolve(arena, "/", folder) : "";
  for (size_t i = 0; i < names.count; i++) {
    const char *name = names.items[i];
    const char *file =
        *name == '.' ? NULL : find_skill_file(skills, path_clean(arena, folder, name));
    if (file)
      add_skill(skills,
                (Skill){name, file, path_resolve(arena, resolved, name), .trusted = trusted});
  }
}

// commands/a/b.md is the skill a:b. `visited` stops a loop of links.
static void scan_commands(Skills *skills, const char *folder, const char *prefix, bool trusted,
                          List *visited) {
  Arena *arena = &skills->arena;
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
  Arena *arena = &skills->arena;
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
  size_t size = 0;
  for (size_t i = 0; i < skills->count; i++) {
    const Skill *skill = &skills->items[i];
    if (skill->for_model)
      size += strlen("- : \n") + strlen(skill->name) + strnlen(skill->description, most);
  }
  return size;
}

// Finds the greatest length at which the descriptions fit, and shortens the longer ones to it.
static void fit_catalog(Skills *skills) {
  const size_t budget = MAX_CATALOG - 256; // less the sentences around the list
  size_t most = catalog_size(skills, SIZE_MAX) <= budget ? SIZE_MAX : 0, shortened = 0;
  for (size_t step = 4096; step && most != SIZE_MAX; step /= 2)
    if (catalog_size(skills, most + step) <= budget)
      most += step;
  for (size_t i = 0; i < skills->count; i++) {
    Skill *skill = &skills->items[i];
    if (skill->for_model && strlen(skill->description) > most) {
      Buf text = {0};
      buf_puts(&text, skill->description);
      shorten(&text, most);
      skill->description = arena_take(&skills->arena, &text);
      skill->is_shortened = true;
    }
    shortened += skill->for_model && skill->is_shortened;
  }
  if (shortened)
    warning("shortened the description of %zu skill(s) to fit the catalog's budget (1,536 "
            "characters each, 32 KB in all); see --list-skills",
            shortened);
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
    const Skill *skill = &skills->items[i];
    if (skill->for_model)
      buf_printf(out, "- %s%s%s\n", skill->name, *skill->description ? ": " : "",
                 skill->description);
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

// One pass, so that no value is ever scanned again. `args` is NULL to fill in folders only.
static void substitute(const Skills *skills, const Skill *skill, const char *body, Arguments *args,
                       Buf *out) {
  static const char skill_dir[] = "${CLAUDE_SKILL_DIR}", project_dir[] = "${CLAUDE_PROJECT_DIR}";
  for (size_t len; *body; body += len) {
    const char *value = NULL;
    len = 0;
    if (starts_with(body, skill_dir)) {
      value = skill->folder;
      len = strlen(skill_dir);
    } else if (starts_with(body, project_dir)) {
      value = skills->policy->places.root;
      len = strlen(project_dir);
    } else if (starts_with(body, "\\\\")) {
      value = "\\\\";
      len = 2;
    } else if (starts_with(body, "\\$") &&
               (isdigit((uint8_t)body[2]) || starts_with(body + 2, "ARGUMENTS"))) {
      value = "$";
      len = 2;
    } else if (*body == '$' && args) {
      len = match_argument(body, args, &value);
    }
    if (len) {
      buf_puts(out, value);
    } else {
      len = 1 + strcspn(body + 1, "$\\");
      buf_add(out, body, len);
    }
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

bool skill_expand(const Skills *skills, const Skill *skill, const char *args, Buf *out,
                  Error *err) {
  Arena arena = {0};
  Buf text = {0};
  Frontmatter front = {0};
  bool ok = read_skill(&arena, skill->file, &text, &front, err);
  if (ok) {
    Arguments arguments = {args, split_words(&arena, args), false};
    buf_printf(out, "Base directory for this skill: %s\n\n", skill->folder);
    if (has_inline_command(front.body))
      buf_puts(out, "First run each command marked !`like this` with Bash, and use its output "
                    "in its place.\n\n");
    substitute(skills, skill, front.body, &arguments, out);
    if (!arguments.taken && !is_blank(args))
      buf_printf(out, "\n\nARGUMENTS: %s", args);
  }
  buf_free(&text);
  arena_free(&arena);
  return ok;
}

void skill_grant_tools(const Skills *skills, const Skill *skill, Policy *policy) {
  Buf rules = {0};
  substitute(skills, skill, skill->allowed_tools ? skill->allowed_tools : "", NULL, &rules);
  if (skill->trusted)
    policy_grant_skill(policy, buf_str(&rules));
  buf_free(&rules);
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

// "@word" is an import only if it names a file, with or without the sentence's punctuation.
static void queue_import(Instructions *all, const char *importer, const char *word) {
  Arena *arena = &all->arena;
  for (size_t len = strcspn(word, SPACES); len; len--) {
    const char *name =
        path_from_home(arena, all->policy->places.home, arena_copy(arena, word, len));
    const char *path = path_clean(arena, path_parent(arena, importer), name);
    if (is_file(path))
      queue_file(all, path);
    if (is_file(path) || !strchr(".,;:!?)", word[len - 1]))
      return;
  }
}

static void queue_imports(Instructions *all, const char *importer, const char *text) {
  bool in_fence = false;
  for (const char *line = text; *line; line = next_line(line)) {
    const char *first = line + indent_of(line);
    in_fence ^= starts_with(first, "```") || starts_with(first, "~~~");
    bool in_span = false;
    for (const char *at = first; !in_fence && *at && *at != '\n'; at++) {
      in_span ^= *at == '`' && at[1] != '`';
      if (*at == '@' && !in_span && (at == first || strchr(" \t(", at[-1])))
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
    Buf text = {0};
    Error err = {0};
    path = all->files.items[all->read];
    if (read_text(path, MAX_INSTRUCTION_FILE, &text, &err)) {
      buf_printf(out, "\n\nInstructions from %s:\n\n%s", path, buf_str(&text));
      queue_imports(all, path, buf_str(&text));
    } else {
      warning("skipped instructions: %s", err.message.data);
    }
    buf_free(&err.message);
    buf_free(&text);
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
