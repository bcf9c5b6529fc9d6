// Matches a glob against a path, and reads lists of globs with choices in braces.
#include "base.h"

enum { MAX_GLOBS = 1000 };

// Compares the first name of a glob with the first name of a path.
static bool name_matches(const char *glob, const char *path) {
  Arena arena = {0};
  const char *pattern = text_until(&arena, glob, "/");
  const char *name = text_until(&arena, path, "/");
  bool matches = equals(pattern, name) || fnmatch(pattern, name, 0) == 0;
  arena_free(&arena);
  return matches;
}

// Matches name by name. After a mismatch, the last "**" takes one name more and it tries again.
bool glob_matches(const char *glob, const char *path, bool covers_contents) {
  const char *after_stars = NULL;
  const char *taken = "";

  while (*glob || (*path && !covers_contents)) {
    if (starts_with(glob, "**") && strcspn(glob, "/") == 2) {
      glob = next_word(glob, "/");
      after_stars = glob;
      taken = path;
    } else if (*glob && *path && name_matches(glob, path)) {
      glob = next_word(glob, "/");
      path = next_word(path, "/");
    } else if (after_stars && *taken) {
      taken = next_word(taken, "/");
      glob = after_stars;
      path = taken;
    } else {
      return false;
    }
  }
  return true;
}

// The last brace that opens holds no other, so nested choices are taken from the inside out.
static void add_choices(Arena *arena, const char *glob, List *globs) {
  const char *open = strrchr(glob, '{');
  const char *close = open ? strchr(open, '}') : NULL;
  if (!close || globs->count >= MAX_GLOBS) {
    list_add(arena, globs, glob);
    return;
  }

  for (const char *choice = open + 1; choice <= close; choice += strcspn(choice, ",}") + 1) {
    const char *chosen = trim(arena, text_until(arena, choice, ",}"));
    add_choices(arena, arena_printf(arena, "%.*s%s%s", (int)(open - glob), glob, chosen, close + 1),
                globs);
  }
}

List globs_read(Arena *arena, const char *list, const char *separators) {
  List globs = {0};
  for (list += strspn(list, separators); *list; list += strspn(list, separators)) {
    size_t len = 0;
    for (int depth = 0; list[len] && (depth > 0 || !is_in(list[len], separators)); len++)
      depth += (list[len] == '{') - (list[len] == '}');
    add_choices(arena, arena_copy(arena, list, MIN(len, PATH_MAX)), &globs);
    list += len;
  }
  return globs;
}
