// A run's private home and /tmp: making them, finding files in them, and keeping what a job leaves.
//
// Where there are namespaces, they are mounted over the real ones, so that no tool sees a path
// change. $TMPDIR is a third folder, which has the same path inside the sandbox and outside.
#include "guard.h"

#include <sys/file.h>

// A folder has this mode until its run has tidied it, and is locked for as long as that run lives.
enum { UNTIDIED = S_ISVTX | 0700 };

PrivateFolders private_folders;

// ---- What a run leaves ----

// A file that is empty may be only the point on which another was mounted.
static bool holds_work(const char *path) {
  struct stat info = {0};
  lstat(path, &info);
  List names = {0};
  if (S_ISDIR(info.st_mode))
    list_folder(lasting, path, &names);

  EACH_TEXT (name, &names)
    if (holds_work(path_clean(lasting, path, name)))
      return true;
  return S_ISREG(info.st_mode) && info.st_size > 0;
}

// Dot-files are what tools keep for themselves, and go. The rest moves to `real`,
// unless that has a file of the name already. A link never moves, since it could mislead other
// programs. Returns the names of the work that is left in the folder.
static const char *tidy(const char *folder, const char *real) {
  List names = {0};
  if (has_no_link(folder) && chmod(folder, 0700) == 0)
    list_folder(lasting, folder, &names);

  List kept = {0};
  EACH_TEXT (name, &names) {
    const char *path = path_clean(lasting, folder, name);
    const char *place = path_clean(lasting, real, name);
    struct stat info;
    if (*name != '.' && has_no_link(path) && lstat(place, &info) != 0)
      rename(path, place);

    if (*name != '.' && holds_work(path))
      list_add(lasting, &kept, name);
    else
      remove_tree(path);
  }
  rmdir(folder);
  return summarize(lasting, join(lasting, &kept, ", "), 300);
}

static void tidy_after_killed_runs(const char *parent) {
  List names = {0};
  list_folder(lasting, parent, &names);
  EACH_TEXT (name, &names) {
    const char *folder = path_clean(lasting, parent, name);
    int fd = starts_with(name, "mote-") ? open(folder, OPEN_FOLDER) : -1;
    struct stat info;
    bool is_untidied = fstat(fd, &info) == 0 && info.st_mode == (S_IFDIR | UNTIDIED);
    if (is_untidied && info.st_uid == geteuid() && flock(fd, LOCK_EX | LOCK_NB) == 0)
      tidy(folder, folder);
    close_fd(&fd);
  }
}

// `title` is NULL for a folder whose files the user knows by their true paths.
static void hand_over(const char *folder, const char *real, const char *title) {
  if (policy.isolates)
    remove_tree(folder);
  const char *kept = tidy(folder, or_else(real, folder));
  if (*kept && title)
    warning("what the job left in its private %s is kept in %s: %s", title, folder, kept);
}

void private_close(void) {
  if (!private_folders.home)
    return;

  // Go keeps its downloads under a plain name.
  const char *modules = path_clean(lasting, private_folders.home, "go/pkg");
  if (has_no_link(modules))
    remove_tree(modules);

  hand_over(private_folders.tmp, places.shared_temp, "/tmp");
  hand_over(private_folders.home, NULL, "home directory");
  hand_over(private_folders.temp, NULL, NULL);
  remove_tree(private_folders.caches);
}

// ---- Making the folders ----

const char *private_make(const char *parent) {
  char *folder = arena_printf(lasting, "%s/mote-XXXXXX", real_path(parent));
  if (!mkdtemp(folder))
    private_folders.problem =
        arena_printf(lasting, "no directory can be made in %s; set TMPDIR", parent);
  return folder;
}

static const char *make_for_run(const char *parent, Access access) {
  const char *folder = private_make(parent);
  flock(open(folder, OPEN_FOLDER), LOCK_EX);
  chmod(folder, UNTIDIED);
  sight_add((Place){.path = folder, .access = access});
  return folder;
}

void private_put(const char *folder, const char *path, const char *variable) {
  sight_open_place(
      (Place){.path = path, .source = folder, .access = WRITABLE, .variable = variable});
}

void private_open(void) {
  tidy_after_killed_runs(places.shared_temp);
  tidy_after_killed_runs(real_path(places.temp));

  // Files can be moved to the real /tmp only from its own disk.
  const char *near_tmp = access(places.shared_temp, W_OK) == 0 ? places.shared_temp : places.temp;
  private_folders.temp = make_for_run(near_tmp, WRITABLE);
  private_folders.tmp = make_for_run(near_tmp, WRITABLE);
  private_folders.home = make_for_run(places.temp, WRITABLE);
  private_folders.caches = make_for_run(places.temp, HIDDEN);

  bool has_home = places.home && !is_home("/");
  private_put(private_folders.tmp, "/tmp", NULL);
  private_put(private_folders.home, has_home ? or_else(env("HOME"), places.home) : "/home/mote",
              "HOME");
}

// ---- Finding files in them ----

const char *private_counterpart(Arena *arena, const char *path) {
  const Place *place = sight_find(path);
  return place->source ? path_clean(arena, place->source, path_below(path, place->path)) : NULL;
}

bool private_link(const char *target, const char *path) {
  int folder = open_parent(path, true);
  bool ok = symlinkat(target, folder, path_name(path)) == 0;
  close(folder);
  return ok;
}

// Without mounts, links must stand in for them.
void private_link_places(void) {
  EACH (const Place, place, &sight) {
    const char *folder = private_counterpart(lasting, path_parent(lasting, place->path));
    if (folder && place->access != HIDDEN &&
        sight_access(or_else(place->source, place->path)) != CACHED_OR_EMPTY)
      private_link(place->path, path_clean(lasting, folder, path_name(place->path)));
  }
}
