// Closes a checkpoint: finds what the message has changed, and saves that as its record.
#include "saved.h"

// ---- Comparing ----

// The scan has no limits, since a flood of new files must be undone too.
static bool find_changes(void) {
  Scan scan = {0};

  // Once a link has appeared, it may lead to a directory that was moved with its files untouched.
  bool has_new_link = false;
  EACH (const Entry, then, &checkpoint.before) {
    // A directory's stamp says nothing of what lies deeper, which matters if that has no entries.
    if (!has_new_link && !then->is_left_alone && entry_is_untouched(then))
      continue;

    Entry now = entry_at(then->path);
    has_new_link |= S_ISDIR(then->mode) && S_ISLNK(now.mode);
    if (S_ISDIR(now.mode))
      now.is_left_alone = then->is_left_alone;
    if (entry_has_changed(then, &now) || entry_was_replaced(then, &now) || branch_has_moved(then))
      snapshot_add(&scan.found, now);

    bool may_hold_new = S_ISDIR(now.mode) && !now.is_left_alone && !then->is_backup;
    bool is_closed = access(now.path, R_OK) != 0 && was_refused();
    if (may_hold_new && !is_closed && !scan_inside(&scan, now.path))
      return false;
  }

  checkpoint.record = scan.found;
  EACH (Entry, entry, &checkpoint.record)
    entry_read(entry);
  return true;
}

// ---- Other runs in the same directory ----

// A job also sees what other jobs in its directory have changed meanwhile. A change is theirs to
// undo if it came after this job's last call, and if one of them has recorded just the same.
static void leave_out_work_of(const char *name) {
  int64_t idle_ns = checkpoint.idle_ns;
  if (!idle_ns || file_time_ns(store_path("records", name)) <= idle_ns)
    return;
  Snapshot after = snapshot_load(store_arena, "records", name);

  Snapshot *record = &checkpoint.record;
  int64_t began_ns = message_began_ns(name);
  size_t kept = 0;
  EACH (Entry, entry, record) {
    const Entry *theirs = snapshot_find(&after, entry->path);
    bool came_later = MAX(began_ns, entry->modified_ns) > idle_ns;
    if (!theirs || !came_later || !entry_matches(theirs, entry))
      record->items[kept++] = *entry;
  }
  record->count = kept;
}

// A run that is still at work may keep the state in which this one leaves a path.
static bool is_draft(Entry first, Entry later, bool has_ended) {
  if (first.is_left_alone || later.is_left_alone || later.is_backup ||
      entry_matches(&first, &later))
    return false;
  Entry now = entry_at(later.path);
  return has_ended || !entry_matches(&later, &now);
}

// A run that began during this message has its drafts in its checkpoint. They are replaced by what
// was there before, so that undoing both runs, in either order, ends where the first one began.
static void withdraw_drafts_from(const char *name) {
  int64_t began_ns = message_began_ns(checkpoint.name);
  if (!began_ns || message_began_ns(name) <= began_ns)
    return;

  Snapshot later = snapshot_load(store_arena, "checkpoints", name);
  bool has_ended = has_record(name);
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

  const char *name = checkpoint_name_after(newest, next_word(old, "-"));
  if (rename(store_path("checkpoints", old), store_path("checkpoints", name)) == 0) {
    rename(store_path("prompts", old), store_path("prompts", name));
    checkpoint.name = name;
  }
}

// ---- Closing ----

bool checkpoint_close(void) {
  if (!find_changes())
    return false;

  List names = {0};
  checkpoints_list(&names);
  const char *newest = "";
  EACH_TEXT (name, &names) {
    leave_out_work_of(name);
    withdraw_drafts_from(name);
    newest = name;
  }

  // What is new and left alone, such as a first node_modules, is no change.
  bool has_changes = false;
  EACH (const Entry, entry, &checkpoint.record)
    has_changes |= !entry->is_left_alone || snapshot_find(&checkpoint.before, entry->path);
  if (has_changes) {
    make_newest(newest);
    return snapshot_save("records", checkpoint.name, &checkpoint.record);
  }

  checkpoint.record.count = 0;
  checkpoint_drop();
  return true;
}
