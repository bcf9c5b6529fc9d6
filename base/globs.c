// Reads a list of globs, and spells out the choices in their braces.
#include "base.h"

enum { MAX_GLOBS = 1000 };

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
