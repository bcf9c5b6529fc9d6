// Finds each SKILL.md below a directory of skills.
//
// People copy single skills there, link them in, and clone whole collections. A collection may keep
// its skills in group/NAME, in kit/skills/.curated/NAME, or deeper still, and may have a SKILL.md
// of its own above them.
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

// Samples and bundled files lie beside a SKILL.md, or beside a collection's skills/.
static bool may_hold_skills(const char *name, bool is_among_samples) {
  static const char samples[] =
      "SKILL.md assets evals examples fixtures references scripts template templates test tests";
  if (is_among_samples && is_one_of_nocase(name, samples))
    return false;
  return !is_one_of_nocase(name, ".git .venv node_modules");
}

// `parent` is the directory above, with its links resolved.
static void walk_folder(SkillWalk *walk, const char *folder, const char *parent, int depth) {
  Arena *arena = walk->arena;
  List names = list_or_report(walk, folder);
  const char *resolved = names.count ? path_resolve(arena, parent, path_name(folder)) : "";

  // Only a plugin may be a skill itself. A hidden directory is a group, or a skill that was put
  // away.
  bool may_be_skill = depth ? *path_name(folder) != '.' : *walk->scope;
  const char *file = NULL;
  EACH_TEXT (name, &names)
    if (!file && may_be_skill && is_one_of_nocase(name, "SKILL.md"))
      file = path_clean(arena, folder, name);
  if (file && is_first_visit(walk, resolved, path_name(folder)))
    variables_add(arena, &walk->files, file, resolved);
  if (names.count && !is_first_visit(walk, resolved, ""))
    return;

  // Each clone has a limit of its own, so that a huge one hides no skill beside it.
  walk->walked = depth > 1 ? walk->walked + (names.count > 0) : 0;
  if (walk->walked == MOST_FOLDERS && !walk->is_quiet)
    warning("stopped looking for skills at %s, after %d directories", folder, MOST_FOLDERS);

  // Hidden directories come last, since they often mirror the others, and the first of a name wins.
  bool has_samples = file || (depth && list_has(&names, "skills"));
  SkillWalk before = *walk;
  for (int hidden = 0; hidden <= 1 && depth < DEEPEST; hidden++) {
    EACH_TEXT (name, &names) {
      bool has_room = !depth || walk->walked < MOST_FOLDERS;
      if (has_room && (*name == '.') == hidden && may_hold_skills(name, has_samples))
        walk_folder(walk, path_clean(arena, folder, name), resolved, depth + 1);
    }
  }

  // A broken link among a skill's own files is no skill that failed to load.
  if (file)
    walk->failures = before.failures;
  else if (depth == 1 && may_be_skill && walk->files.count == before.files.count &&
           walk->failures.count == before.failures.count)
    report_stray(walk, folder, &names);
}

void find_skill_files(SkillWalk *walk, const char *folder) {
  walk->files = (Variables){0};
  walk_folder(walk, folder, path_resolve(walk->arena, "/", path_parent(walk->arena, folder)), 0);
}
