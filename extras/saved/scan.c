// Lists what a checkpoint does not know yet: at first the whole workspace, and later what is new.
//
// A scan reads no content. It never enters credential stores or mote's state directory, and it
// enters .git and ignored directories only for a backup.
#include "saved.h"

enum { MAX_ENTRIES = 100000 };
#define MAX_BYTES (1024 * MB)
#define COPIED_HISTORY (64 * MB)

void snapshot_add(Snapshot *snapshot, Entry entry) {
  APPEND(store_arena, snapshot->items, snapshot->count, entry);
}

// A scan outlasts a signal unless it is long, because an interrupted task must still record its
// changes.
static bool add_entry(Scan *scan, Entry entry) {
  // A hard link shares what a command writes into an object, so only a large history gets links.
  bool is_linked =
      scan->is_backup && scan->total.bytes + entry.size > COPIED_HISTORY && link_git_object(&entry);
  if (!is_linked && !entry.is_left_alone && (scan->is_backup || entry.size <= LARGE_FILE))
    scan->total.bytes += entry.size;
  scan->total.entries++;
  snapshot_add(&scan->found, entry);

  if (scan->total.entries > MAX_ENTRIES && caught_signal)
    return fail_interrupted();
  return !scan->limit.entries || amount_fits(scan->total, scan->limit);
}

bool amount_fits(Amount amount, Amount limit) {
  return amount.entries <= limit.entries && amount.bytes <= limit.bytes;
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
  entry.is_backup |= scan->is_backup;
  if (!S_ISDIR(entry.mode))
    return add_entry(scan, entry);

  // A directory of the workspace that lies inside another gets a scan of its own.
  const char *absolute = path_clean(store_arena, places.cwd, path);
  if (list_has(&places.workspace, absolute))
    return true;

  bool may_enter = !is_off_limits(absolute);
  bool is_for_backup = !scan->is_backup && (entry.is_backup || is_ignored(rules, absolute, true));
  DIR *folder = may_enter && !is_for_backup ? open_folder(parent, path) : NULL;
  if (!folder) {
    entry = entry_at(path);
    entry.is_backup = may_enter && is_for_backup;
    return add_entry(scan, entry);
  }

  add_entry(scan, entry);
  return scan_listing(scan, folder, path, rules);
}

bool scan_inside(Scan *scan, const char *path) {
  int parent = open_parent(path, false);
  DIR *folder = parent < 0 ? NULL : open_listing(parent, path_name(path));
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
  Scan scan = {.limit = {MAX_ENTRIES, MAX_BYTES}};
  List met = {0};
  EACH_TEXT (folder, &places.workspace) {
    if (list_has(&met, folder) || !may_exist(folder))
      continue;
    list_add(store_arena, &met, folder);

    const char *path = entry_path(folder);
    Entry entry = entry_at(path);
    snapshot_add(&scan.found, entry);
    Scan without = scan;
    if (entry.mode && store_accepts(folder) && scan_inside(&scan, path)) {
      scan.found.items[without.found.count - 1].is_left_alone = false;
      continue;
    }

    if (!amount_fits(scan.total, scan.limit))
      fail("it holds more than 100,000 files or 1 GB");
    fail("%s is left out (%s)", folder, last_error.text);
    if (met.count == 1)
      return false;
    scan = without;
  }

  // From a subdirectory or a worktree, a command can still reach the repository's history.
  if (sight.git && !path_within_any(sight.git, &places.workspace))
    snapshot_add(&scan.found, entry_at(sight.git));
  checkpoint.before = scan.found;
  return true;
}
