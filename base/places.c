// Finds where a run takes place: the project, the home folder, and what in that must be guarded.
#include "base.h"

#include <pwd.h>

Places places;

static void add_link_targets(const char *folder, int depth, List *paths) {
  List names = {0};
  if (depth == 0 || !list_folder(lasting, folder, &names))
    return;

  EACH_TEXT (name, &names) {
    const char *target = path_resolve(lasting, folder, name);

    // A link to a socket, such as an SSH agent's, leads to nothing that can be read or changed.
    bool leads_out = !path_within(target, folder) && (is_file(target) || is_folder(target));
    if (leads_out && !path_within_any(target, paths))
      list_add(lasting, paths, target);
    add_link_targets(target, depth - 1, paths);
  }
}

// Adds these paths in a folder, and the target of each link that lies a few levels below them.
static void add_paths(const char *folder, const char *names, List *paths) {
  enum { DEPTH = 3 };
  List wanted = split(lasting, folder ? names : "", " ");
  EACH_TEXT (name, &wanted) {
    const char *path = real_path(path_clean(lasting, folder, name));
    list_add(lasting, paths, path);
    add_link_targets(path, DEPTH, paths);
  }
}

const List *find_user_files(void) {
  static List files;
  if (!files.count) {
    add_paths(places.config, "settings.json skills commands agents hooks rules .claude.json",
              &files);
    add_paths(places.home, ".agents/skills .claude.json", &files);
  }
  return &files;
}

// Walks up from the working directory. The folders passed on the way to the first .git are the
// project, and those passed on the way to any further one enclose it.
static void find_project(void) {
  List passed = {0};
  for (const char *at = places.cwd;; at = path_parent(lasting, at)) {
    list_add(lasting, &passed, at);
    if (exists(path_clean(lasting, at, ".git"))) {
      List *folders = places.root ? &places.enclosing : &places.project;
      list_extend(lasting, folders, &passed);
      passed = (List){0};
      places.root = or_else(places.root, at);
    }
    if (equals(at, "/"))
      break;
  }

  if (!places.root) {
    places.root = places.cwd;
    list_add(lasting, &places.project, places.cwd);
  }
}

const char *look_up_home(void) {
  use_built_in_lookups();
  const struct passwd *user = getpwuid(getuid());
  return user ? user->pw_dir : NULL;
}

static void find_home(void) {
  const char *home = env("HOME") ? env("HOME") : look_up_home();
  if (!home)
    return;

  places.home = path_resolve(lasting, places.cwd, home);
  add_paths(places.home, ".ssh .aws .gnupg .netrc .git-credentials", &places.credentials);
}

static void find_config_folder(void) {
  const char *named = env("CLAUDE_CONFIG_DIR");
  if (named)
    places.config = path_clean(lasting, places.cwd, path_from_home(lasting, named));
  else if (places.home)
    places.config = path_clean(lasting, places.home, ".claude");
}

static void find_state_folder(void) {
  const char *state = or_else(env("XDG_STATE_HOME"), "");
  if (*state == '/')
    places.state = path_clean(lasting, "/", arena_printf(lasting, "%s/mote", state));
  else if (places.home)
    places.state = path_clean(lasting, places.home, ".local/state/mote");
}

bool may_save(void) {
  return places.state && !places.saves_nothing;
}

bool is_home(const char *folder) {
  return places.home && equals(folder, places.home);
}

bool find_places(void) {
  char cwd[PATH_MAX];
  if (!getcwd(cwd, sizeof cwd))
    return fail_usage("no working directory (%s); cd to one", strerror(errno));

  places.cwd = arena_text(lasting, cwd);
  find_home();
  find_project();
  find_config_folder();
  find_state_folder();
  places.shared_temp = real_path("tmp");
  places.temp = path_clean(lasting, places.cwd, or_else(env("TMPDIR"), "/tmp"));
  list_add(lasting, &places.workspace, places.cwd);
  return true;
}
