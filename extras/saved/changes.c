// Closes a checkpoint: finds what the message has changed, and saves that as its record.
#include "saved.h"

// ---- Comparing ----

static bool has_changed(const Entry *then, Entry *now) {
  if (!then->is_left_alone || (S_ISREG(then->mode) && *then->digest))
    return !entry_matches(then, now);
  return entry_is_lost(then, now);
}

// Records whatever a directory holds that the checkpoint does not list.
static bool scan_new_paths(Scan *scan, int parent, const char *path) {
  DIR *folder = open_folder(parent, path);
  if (!folder)
    return true;

  List paths = {0};
  bool ok = list_paths(folder, path, &paths);
  closedir(folder);
  EACH_TEXT (inner, &paths)
    if (ok && !snapshot_find(&checkpoint.before, inner))
      ok = scan_tree(scan, inner);
  return ok;
}

static bool compare(Scan *scan, int parent, const Entry *then) {
  Entry now = entry_in(parent, then->path);
  if (now.stamp && now.stamp == then->stamp)
    return true;

  if (then->is_left_alone)
    now = entry_at(then->path);
  if (has_changed(then, &now))
    APPEND(store_arena, scan->found->items, scan->found->count, now);
  return !S_ISDIR(now.mode) || now.is_left_alone || scan_new_paths(scan, parent, now.path);
}

// This scan has no limits, since a flood of new files must be undone too.
static bool find_changes(void) {
  Scan scan = {.found = &checkpoint.record};
  map_put(store_arena, &scan.folders_met, places.cwd, ".");

  // Neighbours in the list mostly have the same parent, which then stays open.
  const char *previous = "";
  int parent = -1;
  bool ok = true;
  EACH (const Entry, then, &checkpoint.before) {
    size_t len = path_name(then->path) - then->path;
    if (parent < 0 || path_name(previous) != previous + len ||
        strncmp(previous, then->path, len) != 0) {
      close_fd(&parent);
      parent = open_parent(then->path, false);
    }
    previous = then->path;
    ok = ok && compare(&scan, parent, then);
  }
  close_fd(&parent);

  EACH (Entry, entry, &checkpoint.record)
    if (ok && entry_lacks_digest(entry))
      entry_read(entry);
  return ok;
}

// ---- Closing it ----

// What is new and left alone is no change, and a new folder is judged by what it holds.
static bool has_changes(void) {
  const Snapshot *record = &checkpoint.record;
  for (size_t i = 0; i < record->count; i++) {
    const Entry *entry = &record->items[i];
    bool holds_next = i + 1 < record->count && path_within(entry[1].path, entry->path);
    if (snapshot_find(&checkpoint.before, entry->path) || (!entry->is_left_alone && !holds_next))
      return true;
  }
  return false;
}

// NULL stands for a path that is not there.
static bool is_same(const Entry *a, const Entry *b) {
  return a && b ? a->mode == b->mode && equals(a->digest, b->digest) : a == b;
}

// A job also sees what other jobs in its folder have changed meanwhile. A change is theirs to undo
// if it came after this job's last call, and if one of them has recorded just the same.
static void leave_out_work_of(const char *name) {
  int64_t idle_ns = checkpoint.idle_ns;
  if (!idle_ns || file_time_ns(store_path("records", name)) <= idle_ns)
    return;
  Snapshot before = snapshot_load(store_arena, "checkpoints", name);
  Snapshot after = snapshot_load(store_arena, "records", name);

  Snapshot *record = &checkpoint.record;
  int64_t began_ns = file_time_ns(store_path("prompts", name));
  size_t kept = 0;
  EACH (const Entry, entry, record) {
    const Entry *theirs = snapshot_find(&after, entry->path);
    bool came_later = MAX(began_ns, file_time_ns(entry->path)) > idle_ns;
    if (!theirs || !came_later || !is_same(entry, theirs) ||
        !is_same(snapshot_find(&checkpoint.before, entry->path),
                 snapshot_find(&before, entry->path)))
      record->items[kept++] = *entry;
  }
  record->count = kept;
}

// A job that others have overtaken takes the next number, so that it is not the first to be pruned.
static void make_newest(const char *newest) {
  const char *old = checkpoint.name;
  if (!checkpoint.idle_ns || strcmp(old, newest) >= 0)
    return;

  const char *name = checkpoint_name_after(newest, strchr(old, '-') + 1);
  if (rename(store_path("checkpoints", old), store_path("checkpoints", name)) == 0) {
    rename(store_path("prompts", old), store_path("prompts", name));
    checkpoint.name = name;
  }
}

bool checkpoint_close(void) {
  if (!find_changes())
    return false;

  List names = {0};
  checkpoints_list(&names);
  EACH_TEXT (name, &names)
    leave_out_work_of(name);
  if (has_changes()) {
    make_newest(names.count ? names.items[names.count - 1] : "");
    return snapshot_save("records", checkpoint.name, &checkpoint.record);
  }

  checkpoint.record.count = 0;
  checkpoint_drop();
  return true;
}
