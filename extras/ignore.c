// Reads .gitignore files, and matches their rules.
//
// Trying every rule on every path would take quadratic time. So each rule is filed under a key,
// which is the literal start or end of its glob, and a path meets only the rules whose key it has.
#include "shared.h"

enum { MAX_KEY = 255 };

typedef struct IgnoreRule {
  const char *glob;
  size_t line;      // Of two rules that match, the later one decides.
  bool is_anchored; // It matches the path below the file's folder, and not a name at any depth.
  bool is_negated, needs_folder;
  const struct IgnoreRule *earlier; // Has the same key
} IgnoreRule;

struct IgnoreFile {
  size_t folder_len;
  Map rules; // The last rule of each key
  bool has_key_of_len[MAX_KEY + 1];
  const IgnoreFile *weaker;
};

// ---- Reading ----

static const char *choose_key(Arena *arena, const IgnoreFile *file, const char *glob) {
  static const char special[] = "*?[]\\";
  const char *start = arena_copy(arena, glob, MIN(strcspn(glob, special), MAX_KEY));

  const char *end = glob + strlen(glob);
  while (end > glob && !is_in(end[-1], special) && strlen(end) < MAX_KEY)
    end--;
  end += strspn(end, "/"); // "**/a" also matches a plain "a".

  bool is_start_free = *start && !map_get(&file->rules, start);
  return is_start_free || !*end ? start : end;
}

static void add_rule(Arena *arena, IgnoreFile *file, const char *text, size_t line) {
  IgnoreRule *rule = arena_alloc(arena, sizeof *rule);
  rule->line = line;
  rule->is_negated = *text == '!';

  // Spaces at the end don't count, unless a backslash escapes them.
  Buf *glob = buf_of(arena, text + rule->is_negated);
  while (ends_with(glob->data, " ") && !ends_with(glob->data, "\\ "))
    buf_cut(glob, glob->len - 1);

  rule->needs_folder = ends_with(glob->data, "/");
  buf_cut(glob, glob->len - rule->needs_folder);

  // "a/**" matches what is inside a, and not a itself.
  if (ends_with(glob->data, "/**"))
    buf_puts(glob, "/*");
  rule->is_anchored = strchr(glob->data, '/');
  rule->glob = glob->data + strspn(glob->data, "/");

  const char *key = choose_key(arena, file, rule->glob);
  rule->earlier = map_get(&file->rules, key);
  map_put(arena, &file->rules, key, rule);
  file->has_key_of_len[strlen(key)] = true;
}

const IgnoreFile *ignore_read(Arena *arena, const char *file, const char *folder,
                              const IgnoreFile *weaker) {
  Error earlier = last_error; // Most folders have no such file, which is no failure.
  Buf *text = read_file(arena, file, 10 * MB);
  last_error = earlier;
  if (!text)
    return weaker;

  IgnoreFile *rules = arena_alloc(arena, sizeof *rules);
  rules->folder_len = strlen(folder);
  rules->weaker = weaker;

  // As git does, this takes the rules as bytes, in whatever encoding.
  buf_replace(text, BYTE_ORDER_MARK, "");
  List lines = split(arena, text->data, "\r\n");
  for (size_t i = 0; i < lines.count; i++)
    if (*lines.items[i] != '#')
      add_rule(arena, rules, lines.items[i], i);
  return rules;
}

const IgnoreFile *ignore_above(Arena *arena, const char *top, const char *path,
                               const IgnoreFile *weaker) {
  if (!path_within(path, top))
    return NULL;
  if (equals(path, top))
    return weaker;

  const char *folder = path_parent(arena, path);
  weaker = ignore_above(arena, top, folder, weaker);
  return ignore_read(arena, path_clean(arena, folder, ".gitignore"), folder, weaker);
}

// ---- Matching ----

// Returns the last rule of this one file that matches, or NULL.
static const IgnoreRule *find_rule(const IgnoreFile *file, const char *path, bool names_folder) {
  const char *name = path_name(path);
  size_t path_len = strlen(path);
  const IgnoreRule *last = NULL;

  for (size_t len = 0; len <= MIN(path_len, MAX_KEY); len++) {
    const char *spots[] = {path, name, path + path_len - len};
    for (size_t i = 0; i < COUNT(spots) && file->has_key_of_len[len]; i++) {
      char key[MAX_KEY + 1];
      *stpncpy(key, spots[i], len) = '\0';

      const IgnoreRule *rule = map_get(&file->rules, key);
      for (; rule && (!last || rule->line > last->line); rule = rule->earlier)
        if ((names_folder || !rule->needs_folder) &&
            glob_matches(rule->glob, rule->is_anchored ? path : name, false))
          last = rule;
    }
  }
  return last;
}

bool is_ignored(const IgnoreFile *rules, const char *path, bool names_folder) {
  for (; rules; rules = rules->weaker) {
    const char *below = path + rules->folder_len;
    const IgnoreRule *rule = find_rule(rules, below + strspn(below, "/"), names_folder);
    if (rule)
      return !rule->is_negated;
  }
  return false;
}
