// Closes a checkpoint: finds what the message has changed, and saves that as its record.
#include "saved.h"

// ---- Comparing ----

// The scan has no limits, since a flood of new files must be undone too.
static bool find_changes(void) {
  Scan scan = {0};
  map_put(store_arena, &scan.folders_met, places.cwd, ".");

  // Once a link has appeared, it may lead to a directory that was moved with its files untouched.
  bool has_new_link = false;
  EACH (const Entry, then, &checkpoint.before) {
    if (!has_new_link && entry_is_untouched(then))
      continue;

    Entry now = entry_at(then->path);
    has_new_link |= S_ISDIR(then->mode) && S_ISLNK(now.mode);
    if (S_ISDIR(now.mode))
      now.is_left_alone = then->is_left_alone;
    if (entry_has_changed(then, &now) || branch_has_moved(then))
      snapshot_add(&scan.found, now);

    bool may_hold_new = S_ISDIR(now.mode) && !now.is_left_alone && !then->is_backup;
    bool is_closed = access(now.path, R_OK) != 0 && was_refused();
    if (may_hold_new && !is_closed && !scan_inside(&scan, now.path))
      return false;
  }

  checkpoint.record = scan.found;
  EACH (Entry, entry, &checkpoint.record)
    if (entry_lacks_digest(entry))
      entry_read(entry);
  return true;
}

// ---- Other runs in the same directory ----

static bool is_same(Entry a, Entry b) {
  return a.mode == b.mode && equals(a.digest, b.digest);
}

// A job also sees what other jobs in its directory have changed meanwhile. A change is theirs to
// undo if it came after this job's last call, and if one of them has recorded just the same.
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
    if (!theirs || !came_later || !is_same(*entry, *theirs) ||
        !is_same(snapshot_entry(&checkpoint.before, entry->path),
                 snapshot_entry(&before, entry->path)))
      record->items[kept++] = *entry;
  }
  record->count = kept;
}

// A run that is still at work may keep the state in which this one leaves a path.
static bool is_draft(Entry first, Entry later, bool has_ended) {
  if (first.is_left_alone || later.is_left_alone || later.is_backup || is_same(first, later))
    return false;
  Entry now = entry_at(later.path);
  return has_ended || !entry_matches(&later, &now);
}

// A run that began during this message has its drafts in its checkpoint. They are replaced by what
// was there before, so that undoing both runs, in either order, ends where the first one began.
static void withdraw_drafts_from(const char *name) {
  int64_t began_ns = file_time_ns(store_path("prompts", checkpoint.name));
  if (!began_ns || file_time_ns(store_path("prompts", name)) <= began_ns)
    return;

  Snapshot later = snapshot_load(store_arena, "checkpoints", name);
  bool has_ended = exists(store_path("records", name));
  EACH (Entry, entry, &later) {
    Entry first = snapshot_entry(&checkpoint.before, entry->path);
    if (is_draft(first, *entry, has_ended))
      *entry = first;
  }
  EACH (const Entry, first, &checkpoint.before)
    if (is_draft(*first, snapshot_entry(&later, first->path), has_ended))
      snapshot_add(&later, *first);
  if (later.count)
    snapshot_save("checkpoints", name, &later);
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

// ---- Closing ----

// What is new and left alone is no change, and a new directory is judged by what it holds.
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

bool checkpoint_close(void) {
  if (!find_changes())
    return false;

  List names = {0};
  checkpoints_list(&names);
  EACH_TEXT (name, &names) {
    leave_out_work_of(name);
    withdraw_drafts_from(name);
  }
  if (has_changes()) {
    make_newest(names.count ? names.items[names.count - 1] : "");
    return snapshot_save("records", checkpoint.name, &checkpoint.record);
  }

  checkpoint.record.count = 0;
  checkpoint_drop();
  return true;
}
