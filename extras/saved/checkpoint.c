// A checkpoint's life in the store. It is taken before a message changes anything, grows by the
// files that Write and Edit reach beyond it, and is closed with a record of what has changed.
#include "saved.h"

enum { KEPT_CHECKPOINTS = 10, KEPT_DAYS = 30 };

// Format 2 added absolute paths, entries for what is not there, and identities. The layout is that
// of format 1. The number only seeds the checksum, so that 0.2.0 refuses what it would misread.
enum { FIRST_FORMAT = 1, FORMAT = 2 };
#define ENTRY_SIZE offsetof(Entry, path)

Checkpoint checkpoint;

// ---- Lists of entries ----

// The file holds each entry as it lies in memory, followed by its path, and ends with a checksum.
static bool snapshot_save(const char *part, const char *name, const Snapshot *snapshot) {
  Buf bytes = {0};
  EACH (const Entry, entry, snapshot) {
    buf_add(&bytes, entry, ENTRY_SIZE);
    buf_add(&bytes, entry->path, strlen(entry->path) + 1);
  }

  uint64_t checksum = hash_bytes(FORMAT, bytes.data, bytes.len);
  buf_add(&bytes, &checksum, sizeof checksum);
  bool ok = store_write(store_path(part, name), &bytes);
  buf_free(&bytes);
  return ok;
}

static void index_entries(Arena *arena, Snapshot *snapshot) {
  EACH (const Entry, entry, snapshot)
    map_put(arena, &snapshot->by_path, entry->path, entry);
}

static bool strip_checksum(Buf *bytes) {
  uint64_t checksum;
  if (bytes->len < sizeof checksum)
    return false;

  size_t len = bytes->len - sizeof checksum;
  memcpy(&checksum, bytes->data + len, sizeof checksum);
  buf_cut(bytes, len);
  return checksum == hash_bytes(FORMAT, bytes->data, len) ||
         checksum == hash_bytes(FIRST_FORMAT, bytes->data, len);
}

bool snapshot_load(Arena *arena, const char *file, Snapshot *snapshot) {
  Buf *bytes = read_file(arena, file, 1024 * MB);
  if (!bytes)
    return false;
  if (!strip_checksum(bytes))
    return fail("the checkpoint is damaged");

  for (size_t at = 0; at + ENTRY_SIZE < bytes->len;) {
    Entry entry = {.path = bytes->data + at + ENTRY_SIZE};
    memcpy(&entry, bytes->data + at, ENTRY_SIZE);
    entry.digest[sizeof entry.digest - 1] = '\0';
    APPEND(arena, snapshot->items, snapshot->count, entry);
    at += ENTRY_SIZE + strlen(entry.path) + 1;
  }
  index_entries(arena, snapshot);
  return true;
}

// Loads a list that mote can do without, so a failure is not reported.
static bool snapshot_try(Arena *arena, const char *file, Snapshot *snapshot) {
  Error earlier = last_error;
  bool ok = snapshot_load(arena, file, snapshot);
  last_error = earlier;
  return ok;
}

// ---- Taking a checkpoint ----

bool checkpoints_list(List *names) {
  const char *folder = store_path("checkpoints", "");
  return list_folder(store_arena, folder, names) || !note_failure(folder);
}

static void remove_checkpoint(const char *name) {
  unlink(store_path("checkpoints", name));
  unlink(store_path("records", name));
  unlink(store_path("prompts", name));
}

void checkpoint_drop(void) {
  rename(store_path("checkpoints", checkpoint.name), store_spare);
  remove_checkpoint(checkpoint.name);
}

// A copy that is there already is compared, which mends one that was damaged.
static bool store_contents(void) {
  Buf *copy = arena_buf(store_arena);
  EACH (Entry, entry, &checkpoint.before) {
    if (caught_signal)
      return fail_interrupted();
    if (!entry_lacks_digest(entry))
      continue;

    pause_for(0); // The front end must see a key that interrupts.
    entry_read(entry);
    if (entry->is_left_alone)
      continue;

    const char *path = store_path("contents", entry->digest);
    if (read_content(AT_FDCWD, path, S_IFREG, copy) && copy->len == store_content->len &&
        memcmp(copy->data, store_content->data, copy->len) == 0)
      continue;
    if (!store_write(path, store_content))
      return false;
    checkpoint.added_contents = true;
  }
  return true;
}

// A name comes round again, and must not inherit a record.
static const char *name_after(const char *newest, const char *id) {
  const char *name = arena_printf(store_arena, "%09lu-%s", strtoul(newest, NULL, 10) + 1, id);
  remove_checkpoint(name);
  return name;
}

void checkpoint_take(void) {
  List names = {0};
  if (!checkpoints_list(&names))
    return;
  const char *newest = names.count ? names.items[names.count - 1] : "";

  // Without a sound earlier list, every file is read.
  Snapshot earlier = {0};
  const char *file = exists(store_spare) ? store_spare : store_path("checkpoints", newest);
  snapshot_try(store_arena, file, &earlier);

  // The scan comes first, so that nothing is copied from a folder that is past the limits.
  if (!scan_workspace(&earlier) || !store_contents())
    return;

  Snapshot *snapshot = &checkpoint.before;
  const char *name = name_after(newest, agent.id);

  // If nothing has changed since the spare was dropped, it serves again. A scan borrows the paths
  // of the earlier snapshot, so equal entries have equal bytes.
  file = store_path("checkpoints", name);
  bool is_unchanged = snapshot->count == earlier.count &&
                      memcmp(snapshot->items, earlier.items, earlier.count * sizeof(Entry)) == 0;
  if (is_unchanged && rename(store_spare, file) == 0) {
    *snapshot = earlier;
  } else {
    index_entries(store_arena, snapshot);
    if (!snapshot_save("checkpoints", name, snapshot))
      return;
    unlink(store_spare);
  }
  checkpoint.name = name;
}

// ---- Covering one more file ----

// Gives the path an entry, and so too each folder above it. Returns NULL for "/".
static Entry *list_path(const char *path) {
  Snapshot *snapshot = &checkpoint.before;
  if (!equals(path, "/") && !snapshot_find(snapshot, path)) {
    // What the checkpoint does not list in a folder that it covers was not there.
    const Entry *folder = list_path(path_parent(store_arena, path));
    Entry entry = {.path = path};
    if (!folder || folder->is_left_alone)
      entry = entry_at(path);

    APPEND(store_arena, snapshot->items, snapshot->count, entry);
    index_entries(store_arena, snapshot);
  }
  return (Entry *)snapshot_find(snapshot, path);
}

void checkpoint_cover(const char *file) {
  Snapshot *snapshot = &checkpoint.before;
  Entry *entry = list_path(entry_path(file));

  // Even a large file is stored now, unless a command has moved or changed it in the meantime.
  if (entry && entry->is_left_alone && S_ISREG(entry->mode) && entry->size <= MAX_FILE) {
    Entry now = entry_at(entry->path);
    if (entry_matches(entry, &now)) {
      entry->is_left_alone = false;
      *entry->digest = '\0';
    }
  }

  if (store_contents() && snapshot_save("checkpoints", checkpoint.name, snapshot))
    return;

  // The record must be made against what an undo will read.
  *snapshot = (Snapshot){0};
  snapshot_try(store_arena, store_path("checkpoints", checkpoint.name), snapshot);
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
  Snapshot before = {0};
  Snapshot after = {0};
  int64_t idle_ns = checkpoint.idle_ns;
  if (!idle_ns || file_time_ns(store_path("records", name)) <= idle_ns)
    return;
  snapshot_try(store_arena, store_path("checkpoints", name), &before);
  snapshot_try(store_arena, store_path("records", name), &after);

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

  const char *name = name_after(newest, strchr(old, '-') + 1);
  if (rename(store_path("checkpoints", old), store_path("checkpoints", name)) == 0) {
    rename(store_path("prompts", old), store_path("prompts", name));
    checkpoint.name = name;
  }
}

bool checkpoint_close(void) {
  if (!scan_changes())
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

// ---- Pruning ----

// A store holds a whole copy of its folder, which is of no use once that is gone and has no undo.
static bool is_abandoned(const char *path) {
  Error earlier = last_error;
  const Buf *folder = read_file(store_arena, path_clean(store_arena, path, "folder"), MB);
  last_error = earlier;

  List names = {0};
  list_folder(store_arena, path_clean(store_arena, path, "checkpoints"), &names);
  return folder && !names.count && !may_exist(folder->data);
}

static void remove_old_folders(const char *part) {
  const char *parent = path_clean(store_arena, store_state, part);
  List names = {0};
  list_folder(store_arena, parent, &names);
  time_t oldest = time(NULL) - (time_t)KEPT_DAYS * 24 * 60 * 60;
  EACH_TEXT (name, &names) {
    const char *path = path_clean(store_arena, parent, name);
    struct stat info;
    if (lstat(path, &info) == 0 && (info.st_mtime < oldest || is_abandoned(path)))
      remove_tree(path);
  }
}

static bool add_digests(const char *file, Map *digests) {
  Arena scratch = {0};
  Snapshot snapshot = {0};
  bool ok = snapshot_try(&scratch, file, &snapshot);
  EACH (const Entry, entry, &snapshot)
    if (!map_get(digests, entry->digest))
      map_put(store_arena, digests, arena_text(store_arena, entry->digest), file);
  arena_free(&scratch);
  return ok;
}

// Nothing is removed if a list can't be read, since it might need any of the contents.
static void remove_unused_contents(void) {
  List names = {0};
  if (!checkpoints_list(&names))
    return;
  if (may_exist(store_spare))
    list_add(store_arena, &names, "../spare");

  Map used = {0};
  EACH_TEXT (name, &names)
    if (!add_digests(store_path("checkpoints", name), &used))
      return;

  List digests = {0};
  list_folder(store_arena, store_path("contents", ""), &digests);
  EACH_TEXT (digest, &digests)
    if (!map_get(&used, digest))
      unlink(store_path("contents", digest));
}

// A checkpoint without a record may be a running job's. That job needs the later ones too, to tell
// its own changes from theirs.
void store_prune(void) {
  int claim = store_lock("running", LOCK_EX);
  bool others_run = claim < 0;
  close_fd(&claim);

  List names = {0};
  checkpoints_list(&names);
  size_t closed = 0;
  EACH_TEXT (name, &names)
    closed += !others_run || exists(store_path("records", name));
  for (size_t i = 0; i + KEPT_CHECKPOINTS < closed; i++) {
    if (others_run && !exists(store_path("records", names.items[i])))
      break;
    remove_checkpoint(names.items[i]);
  }

  remove_unused_contents();
  remove_old_folders("undo");
  remove_old_folders("replaced");
}
