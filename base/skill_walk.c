// Finds each SKILL.md below a directory of skills.
//
// People copy single skills there, link them in, and clone whole collections. A collection may keep
// its skills in group/NAME, in kit/skills/.curated/NAME, or deeper still.
#include "skill_walk.h"

enum { DEEPEST = 8, MOST_FOLDERS = 20000 };

static bool is_first_visit(SkillWalk *walk, const char *resolved, const char *name) {
  const char *key = arena_printf(walk->arena, "%s %s %s", walk->scope, name, resolved);
  bool is_first = !map_get(&walk->visited, key);
  map_put(walk->arena, &walk->visited, key, key);
  return is_first;
}

// A directory that is not there is no failure, unless it is a broken link.
static List list_or_report(SkillWalk *walk, const char *folder) {
  List names = {0};
  if (list_folder(walk->arena, folder, &names) || errno == ENOTDIR)
    return names;

  fail_errno("open", folder);
  if (last_error.kind != ERR_MISSING || lstat(folder, &(struct stat){0}) == 0)
    list_add(walk->arena, &walk->failures, last_error.text);
  return names;
}

// Tells the user of something that lies among the skills, but holds none.
static void report_stray(SkillWalk *walk, const char *path, const List *names) {
  bool was_meant = ends_with_nocase(path, ".md") && !ends_with_nocase(path, "/README.md");
  EACH_TEXT (name, names)
    was_meant = was_meant || strcasestr(name, "skill");

  if (was_meant && !walk->is_quiet)
    warning("skipped %s: a skill must be saved as skills/NAME/SKILL.md", path);
  else if (is_folder(path))
    list_add(walk->arena, &walk->strays, path);
}

// `resolved` is the directory without links.
static void walk_folder(SkillWalk *walk, const char *folder, const char *resolved, int depth) {
  Arena *arena = walk->arena;
  List names = list_or_report(walk, folder);

  // Only a plugin may be a skill itself. A hidden directory is a group, or a skill that was put
  // away.
  bool may_be_skill = depth ? *path_name(folder) != '.' : *walk->scope;
  EACH_TEXT (name, &names) {
    if (may_be_skill && is_one_of_nocase(name, "SKILL.md")) {
      if (is_first_visit(walk, resolved, path_name(folder)))
        variables_add(arena, &walk->files, path_clean(arena, folder, name), resolved);
      return;
    }
  }
  if (names.count && !is_first_visit(walk, resolved, ""))
    return;
  if (walk->visited.count == MOST_FOLDERS && !walk->is_quiet)
    warning("stopped looking for skills at %s, after %d directories", folder, MOST_FOLDERS);

  // Beside its skills/, a collection may keep samples, which are not meant to be used.
  bool has_samples = depth && list_has(&names, "skills");
  size_t before = walk->files.count + walk->failures.count;

  // Hidden directories come last, since they often mirror the others, and the first of a name wins.
  for (int hidden = 0; hidden <= 1 && depth < DEEPEST; hidden++) {
    EACH_TEXT (name, &names) {
      bool is_skipped =
          is_one_of_nocase(name, ".git .venv node_modules") ||
          (has_samples && is_one_of_nocase(name, "examples template templates test tests"));
      if (!is_skipped && (*name == '.') == hidden && walk->visited.count < MOST_FOLDERS)
        walk_folder(walk, path_clean(arena, folder, name), path_resolve(arena, resolved, name),
                    depth + 1);
    }
  }

  if (depth == 1 && may_be_skill && walk->files.count + walk->failures.count == before)
    report_stray(walk, folder, &names);
}

void find_skill_files(SkillWalk *walk, const char *folder) {
  walk->files = (Variables){0};
  walk_folder(walk, folder, path_resolve(walk->arena, "/", folder), 0);
}
