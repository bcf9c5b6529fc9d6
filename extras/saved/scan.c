// Lists what a checkpoint does not know yet: at first the whole workspace, and later what is new.
//
// The scan reads no content, and it does not enter what is left alone: .git, ignored directories,
// credential stores and mote's state directory.
#include "saved.h"

enum { MAX_ENTRIES = 100000 };
#define MAX_TOTAL (1024 * MB)

// A scan without limits outlasts a signal unless it is long, because an interrupted task must still
// record its changes.
static bool add_entry(Scan *scan, Entry entry) {
  APPEND(store_arena, scan->found->items, scan->found->count, entry);
  if (!entry.is_left_alone)
    scan->total_size += entry.size;

  bool has_too_many = scan->found->count > MAX_ENTRIES;
  if (has_too_many && caught_signal)
    return fail_interrupted();
  if (scan->has_limits && (has_too_many || scan->total_size > MAX_TOTAL))
    return fail("this directory holds more than 100,000 files or 1 GB");
  return true;
}

static bool is_off_limits(const char *folder) {
  return equals(folder, store_state) || list_has(&places.credentials, folder) ||
         strlen(folder) >= PATH_MAX;
}

static bool scan_entry(Scan *scan, int parent, const char *path, const IgnoreFile *rules);

// Adds what an open directory holds, and closes it. `rules` are those of the directories above it.
static bool scan_listing(Scan *scan, DIR *folder, const char *path, const IgnoreFile *rules) {
  const char *absolute = path_clean(store_arena, places.cwd, path);
  rules =
      ignore_read(store_arena, path_clean(store_arena, absolute, ".gitignore"), absolute, rules);

  bool ok = true;
  for (const char *name = next_entry(folder); name && ok; name = next_entry(folder)) {
    const char *inner = arena_printf(store_arena, "%s/%s", path, name);
    if (!snapshot_find(&checkpoint.before, inner))
      ok = scan_entry(scan, dirfd(folder), inner, rules);
  }

  // Files that a listing has missed would later pass for new ones.
  if (ok && errno)
    ok = fail_errno("list", path);
  closedir(folder);
  return ok;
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
  if (!entry.is_left_alone && !is_ignored(rules, absolute, true) && !is_off_limits(absolute))
    folder = open_folder(parent, path);
  if (!folder)
    return add_entry(scan, entry_at(path));

  add_entry(scan, entry);
  return scan_listing(scan, folder, path, rules);
}

bool scan_inside(Scan *scan, const char *path) {
  int parent = open_parent(path, false);
  DIR *folder = parent < 0 ? NULL : open_folder(parent, path);
  close_fd(&parent);
  if (!folder)
    return fail_errno("list", path);

  // The rules above a directory count too, up to the git root or the added directory that holds it.
  const char *absolute = path_clean(store_arena, places.cwd, path);
  const char *top = places.root;
  EACH_TEXT (added, &places.workspace)
    if (!path_within(absolute, top))
      top = added;
  return scan_listing(scan, folder, path, ignore_above(store_arena, top, absolute, NULL));
}

// An added directory that is past the limits keeps its own entry, or all in it could later pass for
// new.
bool scan_workspace(void) {
  Snapshot *found = &checkpoint.before;
  Scan scan = {.found = found, .has_limits = true};
  EACH_TEXT (folder, &places.workspace) {
    if (map_get(&scan.folders_met, folder) || !may_exist(folder))
      continue;
    map_put(store_arena, &scan.folders_met, folder, folder);

    const char *path = entry_path(folder);
    add_entry(&scan, entry_at(path));
    size_t count = found->count;
    uint64_t size_without = scan.total_size;
    if (found->items[count - 1].mode && store_accepts(folder) && scan_inside(&scan, path)) {
      found->items[count - 1].is_left_alone = false;
    } else if (count == 1) {
      return false;
    } else {
      fail("%s is left out (%s)", folder, last_error.text);
      found->count = count;
      scan.total_size = size_without;
    }
  }
  return true;
}
