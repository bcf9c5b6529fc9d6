// Instruction files: CLAUDE.md, AGENTS.md, the rules directories, and whatever they import.
//
// Most join the system prompt. Those that concern only some files, which are a subdirectory's own
// and the rules with `paths`, are added to a tool's result when it first touches such a file.
#include "setup.h"

// A PathRule is a rule file that waits for a path to match.
typedef struct {
  const char *file;
  Rules paths;
  bool is_users;
} PathRule;

static Buf briefing;      // Joins the system prompt
static Map briefed_files; // Have been read into it
static PathRule *path_rules;
static size_t path_rule_count;

// Files and their imports are gathered into one text: at the start, and again after a call.
static Arena *memory;
static Buf *out;
static Map *seen;     // Each file is read once, so a cycle of imports ends.
static bool is_users; // The user's own files may import from anywhere.

static bool is_at_start(void) {
  return out == &briefing;
}

static void add_file(const char *path);

static void note(const char *path, Standing standing, const char *why, size_t bytes) {
  if (is_at_start())
    note_finding(standing, "instructions", path, why)->bytes = bytes;
}

// ---- Imports ----

// Reads the path after an "@". It may be in quotes, or have a backslash before each space.
static const char *read_import(const char *at) {
  if (is_in(*at, "\"'"))
    return text_until(memory, at + 1, "\"'\n");

  Buf *path = arena_buf(memory);
  for (; *at && !is_in(*at, SPACES) && path->len < PATH_MAX; at++) {
    if (starts_with(at, "\\ "))
      at++;
    buf_putc(path, *at);
  }
  return buf_str(path);
}

// "@word" is an import only if it names a file. Sentences and Markdown put all sorts of marks
// after one, as in `**@plan.md**:` or `@style.md#naming`, so it is cut at each in turn.
static void add_import(const char *importer, const char *word) {
  const char *folder = path_parent(memory, importer);
  char *name = arena_text(memory, path_from_home(memory, read_import(word)));

  enum { MAX_TRIES = 8 };
  for (int tries = 0; *name && tries < MAX_TRIES; tries++) {
    const char *path = path_clean(memory, folder, name);
    if (is_file(path)) {
      add_file(path);
      return;
    }

    size_t len = strlen(name) - 1;
    if (!is_in(name[len], "._"))
      while (len && !is_in(name[len], ",;:!?()[]*#|>\"'"))
        len--;
    name[len] = '\0';
  }
}

// An "@" inside a word is an email address, and one in code is only being shown.
static void add_imports(const char *importer, const char *text) {
  const char *fence = ""; // This opened the block of code, and only its like closes that.
  for (const char *line = text; *line; line = next_line(line)) {
    const char *first = line + strspn(line, " \t");
    size_t len = strspn(first, *first == '~' ? "~" : "`");
    bool in_fence = *fence;
    if (in_fence && starts_with(first, fence))
      fence = "";
    else if (!in_fence && len >= 3 && !memchr(first + len, '`', strcspn(first + len, "\n")))
      fence = arena_copy(memory, first, len);

    bool in_span = false;
    for (const char *at = first; !in_fence && *at && *at != '\n'; at++) {
      if (*at == '`' && at[1] != '`')
        in_span = !in_span;
      if (*at != '@' || in_span || (at > first && !is_in(at[-1], " \t*_([|>\"'")))
        continue;
      add_import(importer, at + 1);
      at += strcspn(at, SPACES) - 1;
    }
  }
}

// ---- One file ----

// Returns why a file must not be read, or NULL. A project must not send the user's secrets to
// the model by importing them or linking to them.
static const char *why_forbidden(const char *target) {
  if (!is_users && !path_within(target, places.root))
    return "they lie outside the project";
  if (!is_users && !is_in_sight(target))
    return "the sandbox hides them";
  return policy_guards(target) ? "reading that file is denied" : NULL;
}

static bool is_known(const char *target, const char *heading) {
  if (map_get(seen, target) || map_get(&briefed_files, target))
    return true;

  // What was added earlier counts only while it is still there. Compaction may have removed it.
  return !is_at_start() && history_holds(&conversation->history, heading);
}

static void add_file(const char *path) {
  enum { MAX_FILES = 1000 };
  const char *target = path_resolve(memory, "/", path);
  const char *heading = arena_printf(memory, "Instructions from %s:\n\n", target);
  if (is_known(target, heading) || seen->count > MAX_FILES)
    return;

  const char *forbidden = why_forbidden(target);
  if (forbidden) {
    warning("skipped the instructions in %s: %s", path, forbidden);
    note(path, LEFT_OUT, forbidden, 0);
    return;
  }

  Buf *text = read_text(memory, target, 4 * MB);
  if (!text) {
    report_broken("instructions", arena_text(lasting, path), last_error.text);
    return;
  }
  map_put(memory, seen, target, target);

  size_t before = out->len;
  buf_printf(out, "\n\n%s%s", heading, text->data);
  note(target, LOADED, NULL, out->len - before);

  buf_replace(text, NO_BREAK_SPACE, " ");
  add_imports(target, text->data);
}

// Returns whether there is such a file.
static bool add_if_there(const char *folder, const char *name) {
  const char *path = path_clean(memory, folder, name);
  if (!exists(path))
    return false;
  add_file(path);
  return true;
}

// ---- Rules ----

// Reads a list of globs, which may be in brackets and quotes.
static List read_globs(const char *list) {
  if (*list == '[' && ends_with(list, "]"))
    list = arena_copy(lasting, list + 1, strlen(list) - 2);
  return globs_read(lasting, list, ", \"'");
}

static void add_rule(const char *file, const char *base) {
  Frontmatter front = {0};
  const char *paths = "";
  if (frontmatter_read(memory, path_resolve(memory, "/", file), &front))
    paths = frontmatter_get(&front, "paths");

  // The globs are matched as a permission rule's are. The final slash covers a directory's files.
  PathRule rule = {.file = file, .is_users = is_users};
  List globs = read_globs(paths);
  EACH_TEXT (glob, &globs)
    rules_add_entry(&rule.paths, ALLOW, arena_printf(lasting, "Read(%s/)", glob), base, base);
  if (!globs.count) {
    add_file(file);
    return;
  }

  APPEND(memory, path_rules, path_rule_count, rule);
  note(file, LOADED, arena_printf(memory, "added when a tool touches %s", paths), 0);
}

static void add_rules(const char *folder, const char *base) {
  List files = find_markdown(memory, folder);
  EACH_TEXT (file, &files)
    add_rule(file, base);
}

// ---- Directories ----

// AGENTS.md is for other agents too, so it gives way where the directory has a CLAUDE.md.
static void add_main_files(const char *folder) {
  bool has_plain = add_if_there(folder, "CLAUDE.md");
  bool has_tucked = add_if_there(folder, ".claude/CLAUDE.md");
  const char *agents = path_clean(memory, folder, "AGENTS.md");
  if (!exists(agents))
    return;

  if (!has_plain && !has_tucked)
    add_file(agents);
  else if (!map_get(seen, path_resolve(memory, "/", agents)))
    note(agents, LEFT_OUT, "its directory has a CLAUDE.md, which can import it", 0);
}

static void configure(void) {
  if (setup.is_bare)
    return;

  memory = lasting;
  out = &briefing;
  seen = &briefed_files;
  if (places.config) {
    is_users = true;
    add_main_files(places.config);
    add_rules(path_clean(lasting, places.config, "rules"), places.root);
  }

  is_users = false;
  for (size_t i = places.project.count; i-- > 0;) {
    const char *folder = places.project.items[i];
    add_main_files(folder);
    add_rules(path_clean(lasting, folder, ".claude/rules"), folder);
    add_if_there(folder, "CLAUDE.local.md");
  }
}

// The built-in Explore only searches, and has no use for instructions on how to work.
static void brief(Buf *system) {
  const Profile *profile = &conversation->profile;
  if (profile->prompt || !equals(or_else(profile->name, ""), "Explore"))
    buf_puts(system, buf_str(&briefing));
}

// Adds the files of each directory on the way down to `folder`, but for those read at the start.
static void add_subfolders(const char *folder) {
  if (!path_within(folder, places.root) || list_has(&places.project, folder))
    return;
  add_subfolders(path_parent(memory, folder));
  add_main_files(folder);
  add_if_there(folder, "CLAUDE.local.md");
}

static void after_call(Job *job) {
  const char *path = job->action.target;
  if (setup.is_bare || !path || job->outcome != OUTCOME_OK)
    return;

  memory = &job->arena;
  out = arena_buf(memory);
  seen = arena_alloc(memory, sizeof *seen);
  is_users = false;
  add_subfolders(path_parent(memory, path));

  Action touch = {.category = CATEGORY_READ, .target = path};
  EACH_IN (const PathRule, rule, path_rules, path_rule_count) {
    is_users = rule->is_users;
    if (rules_find(&rule->paths, ALLOW, &touch, NULL))
      add_file(rule->file);
  }

  if (out->len) {
    buf_separate(&job->context, "\n\n");
    buf_printf(&job->context, "[These instructions apply to that file.]%s", out->data);
  }
}

static bool on_event(const Event *event) {
  if (event->kind == EVENT_CONFIGURE)
    configure();
  if (event->kind == EVENT_BRIEF)
    brief(event->out);
  if (event->kind == EVENT_AFTER_CALL)
    after_call(event->job);
  return true;
}

const Extension instructions_extension = {.on_event = on_event};
