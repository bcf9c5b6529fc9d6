// Reads git's own files: its configuration, and the pointers between a work tree and its
// repository.
#include "guard.h"

// ---- The configuration ----

// Measures a text up to one of `stops`. A backslash hides the next character.
static size_t span_until(const char *text, const char *stops) {
  size_t len = 0;
  while (text[len] && !is_in(text[len], stops))
    len += text[len] == '\\' && text[len + 1] ? 2 : 1;
  return len;
}

// Measures a header such as [core] or [diff "pdf"], up to its closing bracket.
static size_t measure_header(const char *text) {
  size_t len = strcspn(text, "\"]\n");
  if (text[len] == '"')
    len += 1 + span_until(text + len + 1, "\"\n");
  return len + (text[len] == '"');
}

// A value ends at a comment, unless that is in quotes, and a backslash joins two lines.
static const char *read_value(const char *at, Buf *value) {
  bool is_quoted = false;
  for (; *at && !is_in(*at, is_quoted ? "\n" : "\n#;"); at++) {
    if (*at == '"') {
      is_quoted = !is_quoted;
      continue;
    }
    if (*at == '\\' && at[1])
      at += starts_with(at + 1, "\r\n") ? 2 : 1;
    if (*at != '\n')
      buf_putc(value, *at);
  }
  return at;
}

bool git_config_parse(Arena *arena, const char *text, GitConfig *config) {
  GitSetting setting = {.header = "", .section = ""};
  const char *at = starts_with(text, BYTE_ORDER_MARK) ? text + strlen(BYTE_ORDER_MARK) : text;
  for (at += strspn(at, SPACES); *at; at += strspn(at, SPACES)) {
    if (is_in(*at, "#;")) {
      at = next_line(at);
    } else if (*at == '[' && at[measure_header(at)] == ']') {
      setting.header = arena_copy(arena, at, measure_header(at) + 1);
      setting.section = text_until(arena, at + 1, SPACES ".]");
      at += strlen(setting.header);
    } else if (isalpha((uint8_t)*at)) {
      Buf *value = buf_of(arena, "");
      setting.start = at;
      setting.key = arena_copy(arena, at, strspn(at, ALNUM "-"));
      at = read_value(at + strlen(setting.key), value);
      setting.text = arena_copy(arena, setting.start, at - setting.start);
      setting.value = trim(arena, value->data + strspn(value->data, SPACES "="));
      APPEND(arena, config->items, config->count, setting);
    } else {
      return false;
    }
  }
  return true;
}

GitConfig git_config_read(Arena *arena, const char *file) {
  GitConfig config = {0};
  const Buf *text = read_file(arena, file, MB);
  if (text)
    git_config_parse(arena, text->data, &config);
  return config;
}

const char *git_config_path(Arena *arena, const char *base, const GitSetting *setting) {
  return path_clean(arena, base, path_from_home(arena, setting->value));
}

bool git_setting_includes(const GitSetting *setting) {
  return is_one_of_nocase(setting->section, "include includeIf");
}

// ---- Pointers ----

const char *git_follow_pointer(Arena *arena, const char *folder, const char *name) {
  const Buf *text = read_file(arena, path_clean(arena, folder, name), MB);
  const char *path = text ? trim(arena, text->data) : name;
  return path_resolve(arena, folder,
                      starts_with(path, "gitdir: ") ? path + strlen("gitdir: ") : path);
}

// In a worktree or a submodule, .git is a file that points elsewhere. Anyone can ship such a file,
// so it counts only if the other end points back.
const char *find_git_folder(Arena *arena, const char *root) {
  const char *dot_git = path_clean(arena, root, ".git");
  const char *git = git_follow_pointer(arena, root, ".git");
  if (equals(git, dot_git))
    return is_folder(git) ? git : NULL;
  if (!is_file(path_clean(arena, git, "HEAD")))
    return NULL;

  const char *common = git_follow_pointer(arena, git, "commondir");
  if (equals(git_follow_pointer(arena, git, "gitdir"), dot_git) && path_within(git, common))
    return common;

  GitConfig config = git_config_read(arena, path_clean(arena, git, "config"));
  EACH (const GitSetting, setting, &config)
    if (is_one_of_nocase(setting->key, "worktree") &&
        equals(path_resolve(arena, git, setting->value), root))
      return git;
  return NULL;
}
