// A run's private home and /tmp: making them, finding files in them, and keeping what a job leaves.
//
// Where there are namespaces, they are mounted over the real ones, so that no tool sees a path
// change. $TMPDIR is a third folder, which has the same path inside the sandbox and outside.
#include "guard.h"

PrivateFolders private_folders;

const char *private_make(const char *parent) {
  char *folder = arena_printf(lasting, "%s/mote-XXXXXX", path_resolve(lasting, "/", parent));
  if (!mkdtemp(folder))
    private_folders.problem =
        arena_printf(lasting, "no directory can be made in %s; set TMPDIR", parent);
  return folder;
}

static const char *make_writable(const char *parent) {
  const char *folder = private_make(parent);
  sight_add((Place){.path = folder, .access = WRITABLE});
  return folder;
}

static void put_over(const char *path, const char *folder, const char *variable) {
  if (!list_has(&places.workspace, path))
    sight_add((Place){.path = path, .source = folder, .access = WRITABLE, .variable = variable});
}

void private_open(void) {
  // Files can be moved to the real /tmp only from its own disk.
  const char *near_tmp = access(places.shared_temp, W_OK) == 0 ? places.shared_temp : places.temp;
  private_folders.temp = make_writable(near_tmp);
  private_folders.tmp = make_writable(near_tmp);
  private_folders.home = make_writable(places.temp);
  private_folders.caches = private_make(places.temp);

  put_over(places.shared_temp, private_folders.tmp, NULL);
  put_over(places.home && !is_home("/") ? places.home : "/home/mote", private_folders.home, "HOME");
}

// Without mounts, links must stand in for them. A command may have put links of its own in the way.
void private_link_places(void) {
  EACH (const Place, outer, &sight) {
    EACH (const Place, inner, &sight) {
      bool is_linked = outer->variable && !inner->variable && inner->access != CACHED_OR_EMPTY;
      if (!is_linked || !path_within(inner->path, outer->path))
        continue;

      const char *link = path_clean(lasting, outer->source, path_below(inner->path, outer->path));
      int folder = open_parent(link, true);
      if (symlinkat(inner->path, folder, path_name(link)) != 0 && folder >= 0 && errno != EEXIST)
        warning("can't link %s into the private home: %s", inner->path, strerror(errno));
      close_fd(&folder);
    }
  }
}

const char *private_counterpart(Arena *arena, const char *path) {
  const Place *place = sight_find(path);
  return place->source ? path_clean(arena, place->source, path_below(path, place->path)) : NULL;
}

// ---- The end of the run ----

// A file that is empty may be only the point on which another was mounted.
static bool holds_work(const char *path) {
  struct stat info;
  if (lstat(path, &info) != 0 || !S_ISDIR(info.st_mode))
    return is_file(path) && S_ISREG(info.st_mode) && info.st_size > 0;

  List names = {0};
  list_folder(lasting, path, &names);
  EACH_TEXT (name, &names)
    if (holds_work(path_clean(lasting, path, name)))
      return true;
  return false;
}

// Dot-files and Go's modules are what tools keep for themselves, and go. The rest moves to `real`,
// unless that is NULL or has a file of the name already. Whatever is left then is kept and named.
static void hand_over(const char *folder, const char *real, const char *title) {
  List names = {0};
  if (!policy.isolates && equals(path_resolve(lasting, "/", folder), folder))
    list_folder(lasting, folder, &names);

  List kept = {0};
  EACH_TEXT (name, &names) {
    const char *path = path_clean(lasting, folder, name);
    const char *place = path_clean(lasting, or_else(real, folder), name);
    struct stat info;
    if (*name != '.' && lstat(place, &info) != 0)
      rename(path, place);

    if (*name != '.' && !equals(name, "go") && holds_work(path))
      list_add(lasting, &kept, name);
    else
      remove_tree(path);
  }

  if (kept.count)
    warning("what the job left in its private %s is kept in %s: %s", title, folder,
            summarize(lasting, join(lasting, &kept, ", "), 300));
  else
    remove_tree(folder);
}

void private_close(void) {
  if (!private_folders.home)
    return;

  hand_over(private_folders.tmp, places.shared_temp, "/tmp");
  hand_over(private_folders.home, NULL, "home directory");
  remove_tree(private_folders.caches);
  if (policy.isolates || !holds_work(private_folders.temp))
    remove_tree(private_folders.temp);
}
