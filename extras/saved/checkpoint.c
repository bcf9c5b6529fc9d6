// Takes a checkpoint before a message changes anything, and extends it by the files that Write and
// Edit reach beyond it.
#include "saved.h"

// The number of a format only seeds the checksum, so that a release refuses what it would misread.
// Format 2 added absolute paths and entries for what is not there, in the layout of format 1.
// Format 3 added backups, branches, and each entry's time.
enum { FORMAT = 3 };
#define ENTRY_SIZE offsetof(Entry, path)

Checkpoint checkpoint;

// ---- Lists of entries ----

// The file holds each entry as it lies in memory, followed by its path, and ends with a checksum.
bool snapshot_save(const char *part, const char *name, const Snapshot *snapshot) {
  Buf *bytes = arena_buf(store_arena);
  EACH (const Entry, entry, snapshot) {
    buf_add(bytes, entry, ENTRY_SIZE);
    buf_add(bytes, entry->path, strlen(entry->path) + 1);
  }

  uint64_t checksum = hash_bytes(FORMAT, bytes->data, bytes->len);
  buf_add(bytes, &checksum, sizeof checksum);
  return store_write(store_path(part, name), bytes);
}

const Entry *snapshot_find(const Snapshot *snapshot, const char *path) {
  return map_get(&snapshot->by_path, path);
}

Entry snapshot_entry(const Snapshot *snapshot, const char *path) {
  const Entry *known = snapshot_find(snapshot, path);
  if (known)
    return *known;
  bool is_unknown =
      equals(path, "/") || snapshot_entry(snapshot, path_parent(store_arena, path)).is_left_alone;
  return (Entry){.path = path, .is_left_alone = is_unknown};
}

static void index_entries(Arena *arena, Snapshot *snapshot) {
  EACH (const Entry, entry, snapshot)
    map_put(arena, &snapshot->by_path, entry->path, entry);
}

Snapshot snapshot_load(Arena *arena, const char *part, const char *name) {
  Snapshot snapshot = {0};
  Buf *bytes = read_own(arena, store_path(part, name));
  uint64_t checksum;
  if (bytes->len < sizeof checksum)
    return snapshot;

  size_t len = bytes->len - sizeof checksum;
  memcpy(&checksum, bytes->data + len, sizeof checksum);
  int format = FORMAT;
  while (format && checksum != hash_bytes(format, bytes->data, len))
    format--;

  size_t size = format < 3 ? offsetof(Entry, modified_ns) : ENTRY_SIZE;
  for (size_t at = 0; format && at + size < len;) {
    Entry entry = {.path = bytes->data + at + size};
    memcpy(&entry, bytes->data + at, size);
    entry.digest[sizeof entry.digest - 1] = '\0';
    APPEND(arena, snapshot.items, snapshot.count, entry);
    at += size + strlen(entry.path) + 1;
  }
  index_entries(arena, &snapshot);
  return snapshot;
}

bool checkpoint_load(void) {
  checkpoint.before = snapshot_load(store_arena, "checkpoints", checkpoint.name);
  return check_loaded(&checkpoint.before);
}

bool check_loaded(const Snapshot *snapshot) {
  return snapshot->count || fail("%s", or_else(last_error.text, "the checkpoint is damaged"));
}

// ---- Taking a checkpoint ----

bool checkpoints_list(List *names) {
  const char *folder = store_path("checkpoints", "");
  return list_folder(store_arena, folder, names) || !note_failure(folder);
}

int64_t message_began_ns(const char *name) {
  return file_time_ns(store_path("prompts", name));
}

bool has_record(const char *name) {
  return may_exist(store_path("records", name));
}

void checkpoint_remove(const char *name) {
  unlink(store_path("checkpoints", name));
  unlink(store_path("records", name));
  unlink(store_path("prompts", name));
}

void checkpoint_drop(void) {
  rename(store_path("checkpoints", checkpoint.name), store_path("checkpoints", SPARE));
  checkpoint_remove(checkpoint.name);
}

// A file whose stamp is the same as in the earlier list is stored already, and need not be read.
// Any other copy that is there already is written again, which mends one that was damaged.
static bool store_contents(const Snapshot *earlier) {
  EACH (Entry, entry, &checkpoint.before) {
    if (entry->is_left_alone && entry->size && !*entry->digest) {
      write_identity(entry->path, born_ns(entry->path), entry->digest);
      if (S_ISDIR(entry->mode) && entry->is_backup)
        entry->size = count_below(AT_FDCWD, entry->path, 0);
    }

    const Entry *known = snapshot_find(earlier, entry->path);
    if (known && entry_has_content(known) && entry->stamp && entry->stamp == known->stamp)
      memmove(entry->digest, known->digest, DIGEST_SIZE);
    if (!entry_has_content(entry) || *entry->digest)
      continue;

    if (!store_pause(0))
      return false;
    entry_read(entry);
    if (entry->is_left_alone)
      continue;
    if (!store_write(store_path("contents", entry->digest), store_content))
      return false;
    checkpoint.added_contents = true;
  }
  return true;
}

// A name comes round again, and must not inherit a record.
const char *checkpoint_name_after(const char *newest, const char *id) {
  const char *name = arena_printf(lasting, "%09lu-%s", strtoul(newest, NULL, 10) + 1, id);
  checkpoint_remove(name);
  return name;
}

// The scan comes first, so that nothing is copied from a directory that is past the limits.
void checkpoint_take(void) {
  List names = {0};
  if (!checkpoints_list(&names) || !scan_workspace())
    return;

  const char *newest = names.count ? names.items[names.count - 1] : "none";
  const char *spare = store_path("checkpoints", SPARE);
  Snapshot earlier = snapshot_load(store_arena, "checkpoints", exists(spare) ? SPARE : newest);
  add_backups();
  add_branches();

  const char *name = checkpoint_name_after(newest, agent.id);
  if (!store_contents(&earlier) || !snapshot_save("checkpoints", name, &checkpoint.before))
    return;
  unlink(spare);
  checkpoint.name = name;
}

// ---- Covering one more file ----

// Gives the path an entry, and so too each directory above it.
static void list_path(const char *path) {
  Snapshot *snapshot = &checkpoint.before;
  if (equals(path, "/") || snapshot_find(snapshot, path))
    return;

  list_path(path_parent(store_arena, path));
  Entry entry = snapshot_entry(snapshot, path);
  snapshot_add(snapshot, entry.is_left_alone ? entry_at(path) : entry);
  index_entries(store_arena, snapshot);
}

void checkpoint_cover(const char *file) {
  const char *path = entry_path(file);
  list_path(path);
  Entry *entry = (Entry *)snapshot_find(&checkpoint.before, path);
  if (!entry || S_ISDIR(entry->mode))
    return;

  // A large file that did not fit is stored now, unless a command has changed it in the meantime.
  if (S_ISREG(entry->mode) && entry->size <= MAX_FILE && entry_is_untouched(entry)) {
    entry->is_left_alone = false;
    entry->digest[0] = '\0';
  }
  entry->is_backup = false;
  if (store_contents(&checkpoint.before))
    snapshot_save("checkpoints", checkpoint.name, &checkpoint.before);
}
