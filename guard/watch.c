// Tells the user when a call changes something that can make a program run later, unconfined.
//
// A command may write anywhere in the project, and so in its settings, in its list of servers and
// in git's configuration. Such a change is often wanted, so it is reported and not refused. After
// each call with a side effect, a survey of those few small files is compared with the last one.
#include "guard.h"

// A git setting names a program, or a file that may name one, if its name ends in one of these.
static const char risky_keys[] =
    "hookspath fsmonitor editor pager askpass helper gitproxy textconv external driver clean "
    "smudge process program tool guitool difffilter browser viewer path templatedir uploadpack "
    "receivepack packobjectshook vcs tunnel smtpserver httpd";

typedef struct {
  Arena arena;
  List names; // Files and settings, as the user is told of them
  Map values; // Maps each name to a text that changes with it
} Survey;

static Survey survey; // The newest
static bool has_survey;

// A git setting may have several values.
static void add_value(const char *name, const char *value) {
  Arena *arena = &survey.arena;
  const char *others = map_get(&survey.values, name);
  if (!others)
    list_add(arena, &survey.names, name);
  map_put(arena, &survey.values, name, arena_printf(arena, "%s\n%s", or_else(others, ""), value));
}

// The mode counts, because it makes a hook run. A file that can't be read is known by its time.
static void add_file(const char *path) {
  struct stat info;
  if (stat(path, &info) != 0)
    return;

  const Buf *text = read_file(&survey.arena, path, MB);
  unsigned long long version = modified_ns(&info);
  if (text)
    version = hash_bytes(0, text->data, text->len);
  add_value(path, arena_printf(&survey.arena, "%o %llx", info.st_mode, version));
}

// ---- git ----

static bool is_risky(const char *section, const char *key, const char *value) {
  if (is_one_of_nocase(key, risky_keys) || mentions_nocase(key, "cmd|command") ||
      is_one_of_nocase(section, "pager"))
    return true;

  // An alias that starts with "!" is a shell command, and so is an address that starts with
  // "ext::".
  value += strspn(value, SPACES "=\"\\");
  return *value == '!' || starts_with(value, "ext::") || strstr(section, "ext::");
}

// Measures a text up to one of `stops`. A backslash hides the next character, even a line end.
static size_t span_until(const char *text, const char *stops) {
  size_t len = 0;
  while (text[len] && !is_in(text[len], stops))
    len += text[len] == '\\' && text[len + 1] ? 2 : 1;
  return len;
}

// Reads `[diff "pdf"]` as diff.pdf, and returns the text from its end on.
static const char *read_section(const char *text, Buf *section) {
  buf_cut(section, 0);
  buf_add(section, text + 1, strcspn(text + 1, SPACES "\"]"));
  text += strcspn(text, "\"]\n");
  if (*text != '"')
    return text;

  size_t len = span_until(text + 1, "\"\n");
  buf_putc(section, '.');
  buf_add(section, text + 1, len);
  return text + 1 + len;
}

// A backslash joins two lines, but not in a comment. To miss nothing, the second line is read both
// as the rest of the value and as a line of its own.
static const char *read_setting(const char *path, const char *section, const char *text) {
  Arena *arena = &survey.arena;
  size_t len = strspn(text, ALNUM "-");
  const char *key = arena_copy(arena, text, len);
  const char *value = arena_copy(arena, text + len, span_until(text + len, "\n"));
  if (is_risky(section, key, value))
    add_value(arena_printf(arena, "%s.%s in %s", section, key, path), value);
  return next_line(text);
}

// A file that can't be read as text is watched as a whole.
static void add_git_config(const char *path) {
  const Buf *file = read_file(&survey.arena, path, MB);
  if (!file || strlen(file->data) != file->len) {
    add_file(path);
    return;
  }

  Buf *section = arena_buf(&survey.arena);
  for (const char *text = file->data; *text;) {
    if (*text == '[')
      text = read_section(text, section);
    else if (is_in(*text, ALNUM))
      text = read_setting(path, buf_str(section), text);
    else if (is_in(*text, "#;"))
      text = next_line(text);
    else
      text++;
  }
}

static void add_git(const char *git) {
  Arena *arena = &survey.arena;
  add_git_config(path_clean(arena, git, "config"));
  add_git_config(path_clean(arena, git, "config.worktree"));
  add_file(path_clean(arena, git, "commondir")); // This sends git to another configuration.

  const char *folder = path_clean(arena, git, "hooks");
  List names = {0};
  list_folder(arena, folder, &names);
  EACH_TEXT (name, &names)
    if (!ends_with(name, ".sample"))
      add_file(path_clean(arena, folder, name));
}

// ---- Watching ----

static void take_survey(void) {
  survey = (Survey){0};
  has_survey = true;
  List files =
      split(&survey.arena, ".claude/settings.json .claude/settings.local.json .mcp.json", " ");
  EACH_TEXT (folder, &places.project)
    EACH_TEXT (file, &files)
      add_file(path_clean(&survey.arena, folder, file));

  const char *git = find_git_folder(&survey.arena, places.root);
  if (git)
    add_git(git);
}

void watch_after_call(void) {
  if (!has_survey)
    return;

  Survey last = survey;
  take_survey();
  EACH_TEXT (name, &survey.names) {
    const char *before = or_else(map_get(&last.values, name), "");
    if (!equals(before, map_get(&survey.values, name)))
      warning("%s was changed; check it, since it can make a program run", name);
  }
  EACH_TEXT (each, &last.names)
    if (!map_get(&survey.values, each))
      warning("%s was removed", each);

  arena_free(&last.arena);
}

void watch_before_call(void) {
  if (!has_survey)
    take_survey();
}

// What changes between two tasks is the user's own doing, unless a background job is at work.
void watch_end_task(void) {
  watch_after_call();
  if (has_background_jobs())
    return;
  arena_free(&survey.arena);
  has_survey = false;
}
