// Lists a directory tree. It reads no content, and it does not enter what is left alone: .git,
// ignored directories, credential stores and mote's state directory.
#include "saved.h"

enum { MAX_ENTRIES = 100000 };
#define MAX_TOTAL (1024 * MB)

// A scan without limits outlasts a signal unless it is long, because an interrupted task must still
// record its changes.
static bool check_limits(const Scan *scan) {
  bool has_too_many = scan->found->count > MAX_ENTRIES;
  if (has_too_many && caught_signal)
    return fail_interrupted();
  if (scan->has_limits && (has_too_many || scan->total_size > MAX_TOTAL))
    return fail("this directory holds more than %s", has_too_many ? "100,000 files" : "1 GB");
  return true;
}

static bool add_entry(Scan *scan, Entry entry) {
  APPEND(store_arena, scan->found->items, scan->found->count, entry);
  if (!entry.is_left_alone)
    scan->total_size += entry.size;
  return check_limits(scan);
}

static bool is_off_limits(const char *folder) {
  return equals(folder, store_state) || list_has(&places.credentials, folder) ||
         strlen(folder) >= PATH_MAX;
}

bool list_paths(DIR *folder, const char *path, List *paths) {
  for (const char *name = next_entry(folder); name; name = next_entry(folder))
    list_add(store_arena, paths, arena_printf(store_arena, "%s/%s", path, name));

  // Files that a listing has missed would later pass for new ones.
  if (errno)
    return fail_errno("list", path);
  return true;
}

static bool scan_entry(Scan *scan, int parent, const char *path, const IgnoreFile *rules) {
  Entry entry = entry_in(parent, path);
  if (!entry.mode && !entry.is_left_alone)
    return true;
  if (!S_ISDIR(entry.mode))
    return add_entry(scan, entry);

  // One directory of the workspace may lie inside another.
  const char *absolute = path_clean(store_arena, places.cwd, path);
  if (map_get(&scan->folders_met, absolute))
    return true;
  map_put(store_arena, &scan->folders_met, absolute, path);

  DIR *folder = NULL;
  bool is_excluded = !equals(path, ".") && is_ignored(rules, absolute, true);
  if (!entry.is_left_alone && !is_excluded && !is_off_limits(absolute))
    folder = open_folder(parent, path);
  if (!folder) {
    leave_folder_alone(parent, &entry);
    return add_entry(scan, entry);
  }

  List paths = {0};
  rules =
      ignore_read(store_arena, path_clean(store_arena, absolute, ".gitignore"), absolute, rules);
  bool ok = add_entry(scan, entry) && list_paths(folder, path, &paths);
  EACH_TEXT (inner, &paths)
    ok = ok && scan_entry(scan, dirfd(folder), inner, rules);
  closedir(folder);
  return ok;
}

bool scan_tree(Scan *scan, const char *path) {
  // The rules above a directory count too, up to the git root or the added directory that holds it.
  const char *absolute = path_clean(store_arena, places.cwd, path);
  const char *top = places.root;
  EACH_TEXT (folder, &places.workspace)
    if (!path_within(absolute, top))
      top = folder;
  const IgnoreFile *rules = is_folder(path) ? ignore_above(store_arena, top, absolute, NULL) : NULL;

  int parent = open_parent(path, false);
  bool ok = scan_entry(scan, parent, path, rules);
  close_fd(&parent);
  return ok;
}

// A directory that is past the limits keeps its own entry, or all in it could later pass for new.
static void scan_added_folder(Scan *scan, const char *folder) {
  size_t count = scan->found->count;
  uint64_t size_without = scan->total_size;
  if (store_accepts(folder) && scan_tree(scan, entry_path(folder)))
    return;

  fail("%s is left out (%s)", folder, last_error.text);
  scan->total_size = size_without;
  if (scan->found->count > count) {
    scan->found->items[count].is_left_alone = true;
    scan->found->count = count + 1;
  }
}

bool scan_workspace(void) {
  Scan scan = {.found = &checkpoint.before, .has_limits = true};
  if (!scan_tree(&scan, "."))
    return false;

  for (size_t i = 1; i < places.workspace.count; i++)
    scan_added_folder(&scan, places.workspace.items[i]);
  return true;
}
