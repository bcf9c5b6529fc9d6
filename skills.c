// Skills: instructions that the user wrote, which the model loads when they fit the task.
//
// A skill is a Markdown file, and this file does three things with it, in this order:
//
//   1. It parses the frontmatter, the fields at the top.
//   2. It lists each skill's name and description in the catalog, which is all that the model sees
//      at first. That costs one line for a skill, however long its body is.
//   3. It expands a body when the skill is called, by filling in its placeholders.
//
// The last part gathers the skills, and can wait for a second reading. The walk through directories
// and the rule for names are in base/, and the rights of a skill are in guard/.
#include "mote.h"

// ---- 1. The frontmatter ----
//
// The fields between two lines of "---" are meant to be YAML, but much of what people write is not
// valid YAML. So this reads what they mean: top-level fields, each flattened to one line of text.
// A list keeps its brackets and commas, and loses its dashes. Start at frontmatter_parse().

static size_t indent_of(const char *line) {
  return strspn(line, " \t");
}

static bool ends_line(const char *at) {
  at += indent_of(at);
  return *at == '\n' || *at == '\0';
}

static bool ends_value(const char *at) {
  return ends_line(at) || at[indent_of(at)] == '#';
}

static bool is_fence(const char *line) {
  return starts_with(line, "---") && ends_line(line + 3);
}

// If `line` starts a top-level field, returns where its value starts. Else returns NULL.
static const char *find_value(const char *line, size_t indent) {
  const char *key = line + indent_of(line);
  size_t key_len = strspn(key, ALNUM "_-\"'");
  if (!key_len || *key == '-' || indent_of(line) > indent)
    return NULL;

  const char *colon = key + key_len + indent_of(key + key_len);
  if (*colon != ':' || starts_with(colon, "://"))
    return NULL;
  return colon + 1;
}

// Reads the escape that starts at a backslash, and returns what follows it.
static const char *read_escape(const char *at, Buf *out) {
  size_t used = read_unicode_escape(at, strnlen(at, 12), out);
  if (used)
    return at + used;

  char letter = at[1];
  int digits = letter == 'x' ? 2 : 8;
  uint32_t code;
  if (is_in(letter, "xU") && read_hex(at + 2, digits, &code)) {
    utf8_encode(out, code);
    return at + 2 + digits;
  }

  // A backslash at the end of a line joins it to the next.
  if (letter == '\n')
    return at + 2 + indent_of(at + 2);

  // An escape that YAML lacks, as in C:\Users, stays as it is.
  if (!is_in(letter, "\"\\/ntr _")) {
    buf_putc(out, '\\');
    return at + 1;
  }
  buf_add(out, is_in(letter, "\"\\/") ? at + 1 : " ", 1);
  return at + 2;
}

// Returns the line after a quoted value, or NULL if the value is not wholly in quotes.
static const char *read_quoted(const char *at, Buf *out) {
  char quote = *at++;
  while (*at) {
    if (*at == '\\' && quote == '"') {
      at = read_escape(at, out);
    } else if (*at != quote) {
      buf_putc(out, *at++);
    } else if (starts_with(at, "''")) {
      buf_putc(out, '\'');
      at += 2;
    } else {
      return ends_value(at + 1) ? next_line(at) : NULL;
    }
  }
  return NULL;
}

// Tells whether a value is just the ">" or "|" that announces a block of text below it.
static bool opens_block(const char *value) {
  const char *mark = value + indent_of(value);
  return is_in(*mark, "|>") && ends_value(mark + 1 + strspn(mark + 1, "+-" DIGITS));
}

// Adds a line without its comment. Unlike in YAML, "#12" is text, as its author meant it to be.
static void add_without_comment(const char *text, Buf *out) {
  size_t len = 0;
  for (; text[len] && text[len] != '\n'; len++) {
    const char *at = text + len;
    if (*at == '#' && is_in(at[-1], SPACES) && (!at[1] || is_in(at[1], SPACES)))
      break;
  }
  buf_add(out, text, len);
}

// Reads a plain value, a list or a block, up to the next field. Returns that field's line.
static const char *read_unquoted(const char *value, size_t indent, Buf *out) {
  bool is_block = opens_block(value);
  if (!is_block)
    add_without_comment(value, out);

  const char *line = next_line(value);
  for (; *line && !find_value(line, indent); line = next_line(line)) {
    const char *text = line + indent_of(line);
    if (*text == '#' && indent_of(line) <= indent)
      continue;

    buf_putc(out, ' ');
    if (is_block)
      buf_add(out, text, strcspn(text, "\n"));
    else
      add_without_comment(starts_with(text, "- ") ? text + 2 : text, out);
  }
  return line;
}

static const char *read_value(const char *value, size_t indent, Buf *out) {
  const char *first = value + strspn(value, SPACES);
  const char *next = is_in(*first, "\"'") ? read_quoted(first, out) : NULL;
  if (next)
    return next;

  buf_cut(out, 0);
  return read_unquoted(value, indent, out);
}

static void read_head(Arena *arena, const char *line, Frontmatter *out) {
  // A line that is indented further than the first field belongs to the field above it.
  size_t indent = SIZE_MAX;

  while (*line) {
    const char *value = find_value(line, indent);
    if (!value) {
      line = next_line(line);
      continue;
    }
    indent = MIN(indent, indent_of(line));

    const char *key = line + strspn(line, " \t\"'");
    Buf *text = arena_buf(arena);
    line = read_value(value, indent, text);
    squeeze(text);
    list_add(arena, &out->keys, arena_copy(arena, key, strspn(key, ALNUM "_-")));
    list_add(arena, &out->values, buf_str(text));
  }
}

// Skips blank lines, and comments such as a licence's, which people put above the fields.
static const char *skip_preamble(const char *text) {
  for (;;) {
    text += strspn(text, SPACES);
    const char *end = starts_with(text, "<!--") ? strstr(text, "-->") : NULL;
    if (!end)
      return text;
    text = end + strlen("-->");
  }
}

bool frontmatter_parse(Arena *arena, const char *text, Frontmatter *out) {
  *out = (Frontmatter){.body = text};

  const char *fence = skip_preamble(text);
  if (is_fence(fence)) {
    const char *start = next_line(fence);
    const char *end = start;
    while (*end && !is_fence(end))
      end = next_line(end);
    if (!*end)
      return fail("its frontmatter is never closed; add a line of ---");

    out->head = replaced(arena, arena_copy(arena, start, end - start), NO_BREAK_SPACE, " ");
    read_head(arena, out->head, out);
    out->body = next_line(end);
  }

  while (*out->body && ends_line(out->body))
    out->body = next_line(out->body);
  return true;
}

bool frontmatter_read(Arena *arena, const char *file, Frontmatter *out) {
  const Buf *text = read_text(arena, file, MB);
  if (!text)
    return false;
  if (!frontmatter_parse(arena, text->data, out))
    return fail("%s: %s", file, last_error.text);
  return true;
}

// If `text` starts with `key`, returns what follows it. Case, dashes, underscores and spaces make
// no difference, so `allowedTools` is `allowed-tools`.
static const char *skip_key(const char *text, const char *key) {
  for (; *key; key++) {
    if (is_in(*key, "-_"))
      continue;
    text += strspn(text, "-_ ");
    if (tolower((uint8_t)*text) != tolower((uint8_t)*key))
      return NULL;
    text++;
  }
  return text;
}

static bool is_key(const char *text, const char *key) {
  const char *rest = skip_key(text, key);
  return rest && !*rest;
}

const char *frontmatter_get(const Frontmatter *front, const char *key) {
  const char *value = "";
  for (size_t i = 0; i < front->keys.count; i++)
    if (is_key(front->keys.items[i], key))
      value = front->values.items[i];
  return value;
}

const char *frontmatter_others(Arena *arena, const Frontmatter *front, const char *known) {
  List keys = split(arena, known, " ");
  List others = {0};
  EACH_TEXT (text, &front->keys) {
    bool is_known = false;
    EACH_TEXT (key, &keys)
      is_known = is_known || is_key(text, key);
    if (!is_known)
      list_add(arena, &others, text);
  }
  return join(arena, &others, ", ");
}

// Only the first word counts, so that `true #careful` and `"true",` are true.
static bool first_word_is(const char *value, const char *words) {
  value += strspn(value, " \t\"'`*");
  return is_listed(value, strspn(value, ALNUM), words, strncasecmp);
}

bool is_yes(const char *value) {
  return first_word_is(value, "true yes on y 1");
}

static bool is_no(const char *value) {
  return first_word_is(value, "false no off n 0");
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
  if (!sight_admits(target, is_trusted && !path_within(file, places.root)))
    return fail("%s is out of sight; see sandbox.filesystem.allowRead", target);
  return frontmatter_read(arena, target, out);
}

// ---- 2. The catalog ----

const char *skill_line(Arena *arena, const Skill *skill) {
  const char *description = skill->description->data;
  return arena_printf(arena, "- %s%s%s\n", skill->name, *description ? ": " : "", description);
}

void skills_catalog(Buf *out) {
  buf_puts(out, "\n\nYou have access to the following skills:\n\n");
  EACH (const Skill, skill, &skills)
    if (skill->for_model)
      buf_puts(out, skill_line(lasting, skill));
  buf_puts(out, "\nIf a skill matches the user's request, call the Skill tool with its name\n"
                "and follow the instructions it returns.");
}

// Returns how many bytes of a description the catalog shows, which is `most` or fewer.
static size_t shown_length(const Buf *text, size_t most) {
  enum { MOST_CHARACTERS = 1534 }; // One that is cut gains dots, and then has at most 1,536.
  size_t len = 0;
  uint32_t code;
  for (int i = 0; i < MOST_CHARACTERS && len < text->len; i++)
    len += utf8_decode(text->data + len, text->len - len, &code);
  return MIN(len, most);
}

// Tells whether the catalog fits its budget if no description is longer than `most`.
static bool catalog_fits(size_t most) {
  size_t size = 256; // This allows for the sentences around the list.
  EACH (const Skill, skill, &skills)
    if (skill->for_model && size <= skills.budget)
      size += strlen("- : \n") + strlen(skill->name) + shown_length(skill->description, most);
  return size <= skills.budget;
}

// Returns whether the model loses any of a description.
static bool shorten_descriptions(void) {
  // A binary search finds the greatest length at which all the descriptions fit.
  size_t most = 0;
  for (size_t step = 4096; step; step /= 2)
    if (catalog_fits(most + step))
      most += step;

  bool has_lost = false;
  EACH (const Skill, skill, &skills) {
    size_t len = shown_length(skill->description, most);
    has_lost |= skill->for_model && len < skill->description->len;
    shorten(skill->description, len);
  }
  return has_lost;
}

// ---- 3. Expansion ----

// This makes one pass over the text, so that no value is ever taken for a placeholder itself.
const char *expand_placeholders(Arena *arena, const char *text, const Variables *fixed,
                                Matcher *match, void *context) {
  Buf *out = arena_buf(arena);
  while (*text) {
    Placeholder found = {0};
    EACH (const Variable, each, fixed)
      if (starts_with(text, each->name))
        found = (Placeholder){strlen(each->name), each->value};
    if (!found.value && match)
      found = match(text, context);

    if (found.value) {
      buf_puts(out, found.value);
    } else {
      found.len = 1 + strcspn(text + 1, "$\\{");
      buf_add(out, text, found.len);
    }
    text += found.len;
  }
  return buf_str(out);
}

typedef struct {
  const char *all;
  List words;
  bool *is_taken; // For each word, whether a placeholder has taken it
} Arguments;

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
  while (!is_blank(text)) {
    Buf *word = arena_buf(arena);
    text = read_word(text + strspn(text, SPACES), word);
    list_add(arena, &args.words, buf_str(word));
  }
  args.is_taken = arena_alloc(arena, args.words.count);
  return args;
}

// Returns the word with that number, or NULL if there is none.
static const char *take_word(Arguments *args, size_t number) {
  if (number >= args->words.count)
    return NULL;
  args->is_taken[number] = true;
  return args->words.items[number];
}

// Matches $ARGUMENTS[2], $ARGUMENTS and $2, and the backslash that keeps one of them as it is.
static Placeholder match_argument(const char *at, void *context) {
  Arguments *args = context;
  if (starts_with(at, "\\\\"))
    return (Placeholder){2, "\\\\"};
  if (starts_with(at, "\\$") && (is_in(at[2], DIGITS) || starts_with(at + 2, "ARGUMENTS")))
    return (Placeholder){2, "$"};

  char *end;
  if (starts_with(at, "$ARGUMENTS")) {
    const char *after = at + strlen("$ARGUMENTS");
    if (*after == '[' && is_in(after[1], DIGITS)) {
      size_t number = strtoul(after + 1, &end, 10);
      if (*end == ']')
        return (Placeholder){end + 1 - at, or_else(take_word(args, number), "")};
    }
    if (!is_in(*after, ALNUM "_")) {
      memset(args->is_taken, true, args->words.count);
      return (Placeholder){after - at, args->all};
    }
  }

  // A price such as $1.50 stays, and so does the $7 of an awk script if there is no such word.
  if (*at == '$' && is_in(at[1], DIGITS)) {
    size_t number = strtoul(at + 1, &end, 10);
    bool is_price = is_in(*end, ".,") && is_in(end[1], DIGITS);
    if (!is_price && !is_in(*end, ALNUM "_"))
      return (Placeholder){end - at, take_word(args, number)};
  }
  return (Placeholder){0};
}

// Fills in the paths that a skill may name, and its arguments unless `args` is NULL.
static const char *fill_in(Arena *arena, const Skill *skill, const char *text, Arguments *args) {
  Variables fixed = {0};
  variables_add(arena, &fixed, "${CLAUDE_SKILL_DIR}", skill->folder);
  variables_add(arena, &fixed, "{baseDir}", skill->folder);
  variables_add(arena, &fixed, "${CLAUDE_PROJECT_DIR}", places.root);
  EACH (const Variable, variable, &skill->origin->variables)
    variables_add(arena, &fixed, variable->name, variable->value);
  return expand_placeholders(arena, text, &fixed, args ? match_argument : NULL, args);
}

bool skill_expand(Arena *arena, const Skill *skill, const char *given, Buf *out) {
  // The body is read only now. Its links are followed afresh, since a command may have moved them.
  const char *folder = path_resolve(arena, "/", path_parent(arena, skill->file));
  Frontmatter front = {.body = ""};
  if (!frontmatter_read_checked(arena, skill->file, folder, skill->origin->is_trusted, &front))
    return false;
  buf_printf(out, "Base directory for this skill: %s\n\n", skill->folder);

  // Loading a skill runs nothing. Left to the model, such commands pass the permission rules.
  const char *lines = arena_printf(arena, "\n%s", front.body);
  if (mentions_nocase(lines, "\n!`| !`|\t!`"))
    buf_puts(out, "First run each command marked !`like this` with Bash, and use its output.\n\n");
  if (strstr(lines, "\n```!"))
    buf_puts(out, "First run each block that opens with ```! with Bash, and use its output.\n\n");

  Arguments args = split_arguments(arena, given);
  buf_puts(out, fill_in(arena, skill, front.body, &args));

  // No word that the user typed may be lost.
  if (memchr(args.is_taken, false, args.words.count))
    buf_printf(out, "\n\nARGUMENTS: %s", given);

  const char *allowed = skill->origin->is_trusted ? skill->allowed_tools : "";
  grants_apply(fill_in(lasting, skill, allowed, NULL),
               fill_in(lasting, skill, skill->denied_tools, NULL), skill->file);
  if (strstr(skill->ignored_fields, "hooks"))
    warning("%s: the hooks of a skill do not run; put them in a settings file", skill->file);
  return true;
}

// ---- Gathering the skills ----

static Origin *origins;
static size_t origin_count;

void skills_add_origin(Origin origin) {
  APPEND(lasting, origins, origin_count, origin);
}

// `claude` stands for .claude in that place. Either may be NULL, for a user without a home.
static void add_place(const char *place, const char *claude, bool is_projects) {
  const char *bases[] = {claude, place, claude};
  const char *folders[] = {"skills", ".agents/skills", "commands"};
  for (size_t i = 0; i < COUNT(folders); i++)
    if (bases[i])
      skills_add_origin((Origin){.folder = path_clean(lasting, bases[i], folders[i]),
                                 .prefix = "",
                                 .holds_commands = equals(folders[i], "commands"),
                                 .is_trusted = !is_projects || policy.trust_project,
                                 .is_projects = is_projects});
}

void skills_open(void) {
  // The catalog may take a sixteenth of the window, at four bytes a token.
  skills.budget = MIN(chat.context_window / 4, 32768);
  add_place(places.home, places.config, false);
  EACH_TEXT (folder, &places.project)
    if (!is_home(folder))
      add_place(folder, path_clean(lasting, folder, ".claude"), true);
}

// Adds the first paragraph of a body, or its heading if it has no other text.
static void add_first_paragraph(const char *body, Buf *out) {
  const char *start = body;
  while (*start && (*start == '#' || ends_line(start)))
    start = next_line(start);
  if (!*start)
    start = body + strspn(body, "#");

  const char *end = start;
  while (!ends_line(end))
    end = next_line(end);
  buf_add(out, start, end - start);
}

static bool read_switch(const Frontmatter *front, const Skill *skill, const char *key, bool usual) {
  const char *value = frontmatter_get(front, key);
  if (is_yes(value) || is_no(value))
    return is_yes(value);
  if (*value && !skills.was_scanned)
    warning("%s: %s must be true or false, not \"%s\"; it is ignored", skill->file, key, value);
  return usual;
}

// Tells whether any line near the top turns this switch on, however it is spelled or placed.
// Without fences, the fields may stand anywhere before the first block of code. One that opens the
// file is no example, but the fields themselves.
static bool frontmatter_hints(const Frontmatter *front, const char *key) {
  const char *first = front->head ? front->head : front->body;
  for (const char *line = first; *line; line = next_line(line)) {
    if (!front->head && line > first && starts_with(line, "```"))
      break;
    const char *rest = skip_key(line + strspn(line, " \t\"'`*{"), key);
    if (rest && is_yes(rest + strspn(rest, " \t\"'`*:=")))
      return true;
  }
  return false;
}

// Codex keeps its switch for skills that only the user may start in a file of its own.
static bool is_users_alone_in_codex(Arena *scratch, const Skill *skill) {
  const char *file = path_clean(scratch, skill->folder, "agents/openai.yaml");
  const Buf *text = exists(file) ? read_text(scratch, file, MB) : NULL;
  const char *key = text ? strstr(text->data, "allow_implicit_invocation:") : NULL;
  return key && is_no(strchr(key, ':') + 1);
}

// These fields always have an effect. `context` and `agent` have one only in a fork.
#define SKILL_FIELDS                                                                               \
  "name description when_to_use allowed-tools disallowed-tools user-invocable "                    \
  "disable-model-invocation"

static const char *keep_field(const Frontmatter *front, const char *key) {
  return arena_text(scanned, frontmatter_get(front, key));
}

static void read_fields(Arena *scratch, const Frontmatter *front, Skill *skill) {
  Buf *text = arena_buf(scanned);
  buf_printf(text, "%s %s", frontmatter_get(front, "description"),
             frontmatter_get(front, "when_to_use"));
  skill->has_description = !is_blank(text->data);
  if (!skill->has_description)
    add_first_paragraph(front->body, text);
  squeeze(text);
  skill->description = text;

  skill->body_len = strlen(front->body);
  skill->version =
      arena_printf(scanned, "%jx", (uintmax_t)hash_text(hash_text(0, text->data), front->body));
  skill->allowed_tools = keep_field(front, "allowed-tools");
  skill->denied_tools = keep_field(front, "disallowed-tools");
  skill->forks = is_one_of_nocase(frontmatter_get(front, "context"), "fork");
  skill->takes_arguments = skill->forks || strchr(front->body, '$');
  skill->profile = keep_field(front, "agent");
  skill->for_user = read_switch(front, skill, "user-invocable", true);

  // This switch is a guard, so it holds even where the fields around it could not be read.
  static const char user_only[] = "disable-model-invocation";
  skill->is_user_only = read_switch(front, skill, user_only, false) ||
                        frontmatter_hints(front, user_only) ||
                        is_users_alone_in_codex(scratch, skill);

  const char *known = skill->forks ? SKILL_FIELDS " context agent" : SKILL_FIELDS;
  skill->ignored_fields = arena_text(scanned, frontmatter_others(scratch, front, known));
}

// `folder` holds the file, and has its links resolved.
static void add_skill(const Origin *origin, const char *file, const char *folder) {
  Skill skill = {.origin = origin, .file = file, .folder = folder, .rank = (int)skills.count};
  Arena scratch = {0};
  Frontmatter front = {.body = ""};
  if (frontmatter_read_checked(&scratch, file, folder, origin->is_trusted, &front)) {
    read_fields(&scratch, &front, &skill);
    list_names(&scratch, &skill, frontmatter_get(&front, "name"));
    APPEND(scanned, skills.items, skills.count, skill);
  } else {
    list_add(scanned, &skills.failures, last_error.text);
  }
  arena_free(&scratch);
}

void skills_scan(void) {
  // The guards keep the first scan. Each later one replaces the one before it.
  static Arena later;
  arena_free(&later);
  scanned = skills.was_scanned ? &later : lasting;
  skills.count = skills.offered = 0;
  skills.failures = skills.strays = (List){0};
  skills.visited = (Map){0};

  EACH_IN (const Origin, origin, origins, origin_count) {
    Variables files = find_skill_files(origin);
    EACH (const Variable, file, &files)
      add_skill(origin, file->name, file->value);
  }
  choose_names();
  EACH (Skill, skill, &skills) {
    skill_settle_rights(skill);
    skills.offered += skill->for_model;
  }

  skills.is_ranked = skills.can_rank && !catalog_fits(SIZE_MAX);
  bool is_shortened = !skills.is_ranked && shorten_descriptions();
  if (skills.was_scanned)
    return;

  skills.was_scanned = true;
  if (is_shortened)
    warning("shortened descriptions to fit the catalog; see --list-skills");
  EACH_TEXT (failure, &skills.failures)
    warning("skipped a skill: %s", failure);
}
