// Finds where a run takes place: the project, the home folder, and what in that must be guarded.
#include "base.h"

#include <pwd.h>

static void add_link_targets(Arena *arena, const char *folder, int depth, List *paths) {
  List names = {0};
  if (depth == 0 || !list_folder(arena, folder, &names))
    return;

  EACH_TEXT (name, &names) {
    const char *target = path_resolve(arena, folder, name);

    // A link to a socket, such as an SSH agent's, leads to nothing that can be read or changed.
    bool leads_out = !path_within(target, folder) && (is_file(target) || is_folder(target));
    if (leads_out && !path_within_any(target, paths))
      list_add(arena, paths, target);
    add_link_targets(arena, target, depth - 1, paths);
  }
}

// Adds the path, and the target of each link that lies a few levels below it.
static void add_with_link_targets(Arena *arena, const char *path, List *paths) {
  enum { DEPTH = 3 };
  list_add(arena, paths, path);
  add_link_targets(arena, path, DEPTH, paths);
}

List find_user_files(Arena *arena, const Places *places) {
  static const char *const names[] = {
      ".claude/settings.json", ".claude/skills", ".claude/commands", ".claude/agents",
      ".claude/hooks",         ".claude/rules",  ".agents/skills",   ".claude.json",
  };

  List paths = {0};
  for (size_t i = 0; places->home && i < COUNT(names); i++)
    add_with_link_targets(arena, path_resolve(arena, places->home, names[i]), &paths);
  return paths;
}

// Walks up from the working directory. The folders passed on the way to the first .git are the
// project, and those passed on the way to any further one enclose it.
static void find_project(Arena *arena, Places *places) {
  List passed = {0};
  for (const char *at = places->cwd;; at = path_parent(arena, at)) {
    list_add(arena, &passed, at);
    if (exists(path_clean(arena, at, ".git"))) {
      List *folders = places->root ? &places->enclosing : &places->project;
      EACH_TEXT (folder, &passed)
        list_add(arena, folders, folder);
      passed = (List){0};
      places->root = or_else(places->root, at);
    }
    if (equals(at, "/"))
      break;
  }

  if (!places->root) {
    places->root = places->cwd;
    list_add(arena, &places->project, places->cwd);
  }
}

static const char *look_up_home(void) {
  use_built_in_lookups();
  const struct passwd *user = getpwuid(getuid());
  return user ? user->pw_dir : NULL;
}

static void find_home(Arena *arena, Places *places) {
  static const char *const stores[] = {".ssh", ".aws", ".gnupg", ".netrc", ".git-credentials"};
  const char *home = env("HOME") ? env("HOME") : look_up_home();
  if (!home)
    return;

  places->home = path_resolve(arena, places->cwd, home);
  for (size_t i = 0; i < COUNT(stores); i++)
    add_with_link_targets(arena, path_resolve(arena, places->home, stores[i]), &places->stores);
}

bool find_places(Arena *arena, Places *places, Error *err) {
  char cwd[PATH_MAX];
  if (!getcwd(cwd, sizeof cwd))
    return fail(err, ERR_USAGE, "no working directory (%s); cd to one", strerror(errno));

  places->cwd = arena_text(arena, cwd);
  find_home(arena, places);
  find_project(arena, places);
  list_add(arena, &places->workspace, places->cwd);
  return true;
}
