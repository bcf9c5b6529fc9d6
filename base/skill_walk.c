// Finds each SKILL.md below a directory of skills.
//
// People copy single skills there, link them in, and clone whole collections. A collection may keep
// its skills in group/NAME, in kit/skills/.curated/NAME, or deeper still, and may have a SKILL.md
// of its own above them.
#include "skill_walk.h"

enum { DEEPEST = 8, MOST_FOLDERS = 20000 };

Skills skills;
Arena *scanned;

static const char *scope; // A directory is walked only once for each plugin, and once outside any.
static Variables files;
static Arena scratch;
static size_t walked; // Counts the directories of the present clone

static bool is_first_visit(const char *resolved, const char *name) {
  const char *key = arena_printf(scanned, "%s %s %s", scope, name, resolved);
  bool is_first = !map_get(&skills.visited, key);
  map_put(scanned, &skills.visited, key, key);
  return is_first;
}

// A directory that is not there is no failure, unless it is a broken link. A link may lead out of
// the sandbox's sight, so its target is listed. Whoever reads a file there checks that it may.
static List list_or_report(const char *folder, const char *resolved) {
  List names = {0};
  if (list_folder(&scratch, or_else(resolved, folder), &names) || errno == ENOTDIR)
    return names;

  if (!*resolved)
    errno = ELOOP;
  fail_errno("open", folder);
  if (last_error.kind != ERR_MISSING || lstat(folder, &(struct stat){0}) == 0)
    list_add(scanned, &skills.failures, last_error.text);
  return names;
}

// Tells the user of something that lies among the skills, but holds none.
static void report_stray(const char *path, const List *names) {
  bool was_meant = ends_with_nocase(path, ".md") && !ends_with_nocase(path, "/README.md");
  EACH_TEXT (name, names)
    was_meant = was_meant || strcasestr(name, "skill");

  if (was_meant && !skills.was_scanned)
    warning("skipped %s: a skill must be saved as skills/NAME/SKILL.md", path);
  else if (is_folder(path))
    list_add(scanned, &skills.strays, arena_text(scanned, path));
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
static void walk_folder(const char *folder, const char *parent, int depth) {
  const char *resolved = path_resolve(&scratch, parent, path_name(folder));
  List names = list_or_report(folder, resolved);

  // Only a plugin may be a skill itself. A hidden directory is a group, or a skill that was put
  // away.
  bool may_be_skill = depth ? *path_name(folder) != '.' : *scope;
  const char *file = NULL;
  EACH_TEXT (name, &names)
    if (!file && may_be_skill && is_one_of_nocase(name, "SKILL.md"))
      file = path_clean(&scratch, folder, name);
  if (file && is_first_visit(resolved, path_name(folder)))
    variables_add(scanned, &files, arena_text(scanned, file), arena_text(scanned, resolved));
  if (names.count && !is_first_visit(resolved, ""))
    return;

  // Each clone has a limit of its own, so that a huge one hides no skill beside it.
  walked = depth > 1 ? walked + (names.count > 0) : 0;
  if (walked == MOST_FOLDERS && !skills.was_scanned)
    warning("stopped looking for skills at %s, after %d directories", folder, MOST_FOLDERS);

  // Hidden directories come last, since they often mirror the others, and the first of a name wins.
  bool has_samples = file || (depth && list_has(&names, "skills"));
  List failures = skills.failures;
  size_t found = files.count + failures.count;
  for (int hidden = 0; hidden <= 1 && depth < DEEPEST; hidden++) {
    EACH_TEXT (name, &names) {
      bool has_room = !depth || walked < MOST_FOLDERS;
      if (has_room && (*name == '.') == hidden && may_hold_skills(name, has_samples))
        walk_folder(path_clean(&scratch, folder, name), resolved, depth + 1);
    }
  }

  // A broken link among a skill's own files is no skill that failed to load.
  if (file)
    skills.failures = failures;
  else if (depth == 1 && may_be_skill && files.count + skills.failures.count == found)
    report_stray(folder, &names);
}

Variables find_skill_files(const Origin *origin) {
  const char *folder = origin->folder;
  scope = origin->prefix;
  files = (Variables){0};
  if (!origin->holds_commands) {
    walk_folder(folder, path_resolve(scanned, "/", path_parent(scanned, folder)), 0);
    arena_free(&scratch);
    return files;
  }

  List commands = find_markdown(scanned, folder);
  EACH_TEXT (file, &commands)
    variables_add(scanned, &files, file, path_resolve(scanned, "/", path_parent(scanned, file)));
  return files;
}
