// Lists what is in the workspace, or what has changed there since a checkpoint.
//
// Both are the same walk. It reads a file only where its stamp and its size don't tell enough, and
// it does not enter what is left alone: .git, ignored folders, and mote's own.
#include "saved.h"

enum { MAX_ENTRIES = 100000 };
#define MAX_CONTENT (10 * MB)
#define MAX_TOTAL (1024 * MB)

const Entry *snapshot_find(const Snapshot *snapshot, const char *path) {
  return map_get(&snapshot->by_path, path);
}

// ---- One entry ----

static int64_t started_ns; // When the last walk began. Nothing that has changed since gets a stamp.

static int64_t to_ns(struct timespec time) {
  return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

int64_t clock_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return to_ns(now);
}

// A file that has just changed can change again within the same tick of the file system's clock,
// so it gets no stamp. A time without a fraction suggests ticks of up to two seconds.
static uint64_t stamp_of(const struct stat *info) {
#ifdef __APPLE__
  struct timespec changed = info->st_ctimespec;
#else
  struct timespec changed = info->st_ctim;
#endif
  int64_t tick_ns = changed.tv_nsec ? 25000000 : 2025000000;
  if (to_ns(changed) >= started_ns - tick_ns)
    return 0;

  uint64_t facts[] = {info->st_size, modified_ns(info), to_ns(changed), info->st_ino,
                      info->st_mode};
  return hash_bytes(0, (const char *)facts, sizeof facts);
}

int64_t born_ns(int folder, const char *name) {
#ifdef STATX_BTIME
  struct statx info;
  if (statx(folder, name, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &info) != 0)
    note_failure(name);
  else if (info.stx_mask & STATX_BTIME)
    return to_ns((struct timespec){info.stx_btime.tv_sec, info.stx_btime.tv_nsec});
#endif
  (void)folder;
  (void)name;
  return 0;
}

static DIR *open_folder(int parent, const char *path) {
  DIR *folder = open_listing(parent, path_name(path));
  if (!folder)
    note_failure(path);
  return folder;
}

static void leave_folder_alone(int parent, Entry *entry) {
  entry->is_left_alone = true;
  DIR *folder = open_folder(parent, entry->path);
  if (!folder)
    return;
  entry->size = next_entry(folder) != NULL;
  if (errno)
    note_failure(entry->path);
  closedir(folder);
}

// What can't be examined is left alone. If `parent` is -1, errno must tell why.
static Entry examine(int parent, const char *path) {
  const char *name = path_name(path);
  struct stat info;
  if (parent < 0 || fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) != 0)
    return (Entry){.path = path, .is_left_alone = note_failure(path)};

  Entry entry = {.stamp = stamp_of(&info),
                 .size = S_ISDIR(info.st_mode) ? 0 : info.st_size,
                 .mode = S_ISLNK(info.st_mode) ? S_IFLNK : info.st_mode,
                 .owner = info.st_uid,
                 .group = info.st_gid,
                 .path = path};
  bool is_ordinary = S_ISREG(entry.mode) || S_ISLNK(entry.mode) || S_ISDIR(entry.mode);
  entry.is_left_alone = !is_ordinary || entry.size > MAX_CONTENT || equals(name, ".git");

  // An inode is used again at once, so it takes a time as well to make an identity.
  if (S_ISDIR(entry.mode) || entry.size > MAX_CONTENT) {
    int64_t time_ns = entry.size ? modified_ns(&info) : born_ns(parent, name);
    uint64_t facts[] = {info.st_ino, entry.size, time_ns};
    write_digest((const char *)facts, sizeof facts, entry.digest);
  }
  return entry;
}

const char *entry_path(const char *absolute) {
  if (path_within(absolute, places.cwd))
    return arena_printf(store_arena, ".%s", absolute + strlen(places.cwd));
  return arena_text(store_arena, absolute);
}

Entry entry_at(const char *path) {
  int parent = open_parent(path, false);
  Entry entry = examine(parent, path);
  if (S_ISDIR(entry.mode))
    leave_folder_alone(parent, &entry);
  close_fd(&parent);
  return entry;
}

bool entry_lacks_digest(const Entry *entry) {
  return entry->mode && !entry->is_left_alone && !*entry->digest;
}

void entry_read(Entry *entry) {
  int parent = open_parent(entry->path, false);
  if (parent >= 0 && read_content(parent, path_name(entry->path), entry->mode, store_content)) {
    write_digest(store_content->data, store_content->len, entry->digest);
  } else {
    note_failure(entry->path);
    entry->is_left_alone = true;
  }
  close_fd(&parent);
}

// Reads the present file only if nothing else tells.
bool entry_matches(const Entry *known, Entry *now) {
  if (now->mode != known->mode)
    return false;
  if (!now->mode || S_ISDIR(now->mode))
    return true;
  if (now->size != known->size)
    return false;

  if (!known->is_left_alone && (now->is_left_alone || !*now->digest))
    entry_read(now);
  return equals(now->digest, known->digest);
}

bool entry_is_lost(const Entry *then, const Entry *now) {
  if (!S_ISDIR(then->mode) && then->size <= MAX_CONTENT)
    return false;
  return (now->mode & S_IFMT) != (then->mode & S_IFMT) || now->size < then->size;
}

// ---- The walk ----

// These belong to the walk that is under way.
static const Snapshot *earlier; // An entry whose stamp is the same here takes its digest from here.
static Snapshot *found;
static Map folders_met; // By their absolute paths, since one root may lie in another
static Buf here;        // The path of the present entry
static uint64_t total_size;

// In a comparison, `earlier` is a checkpoint. It decides what is left alone, and this says which of
// its entries have been met. Otherwise it is NULL.
static bool *was_met;

typedef struct {
  const IgnoreFile *now, *then; // `then` holds the rules of the checkpoint in a comparison.
} Ignores;

static bool covers_folder(const char *folder, bool is_known, Ignores ignores) {
  if (equals(folder, store_state) || list_has(&places.credentials, folder) ||
      strlen(folder) >= PATH_MAX)
    return false;

  // What a checkpoint covers stays covered, whatever has become of the rules.
  if (is_known || equals(folder, places.cwd))
    return true;
  return !is_ignored(ignores.now, folder, true) && !is_ignored(ignores.then, folder, true);
}

static Ignores add_own_rules(const char *folder, Ignores ignores) {
  const char *file = arena_printf(store_arena, "%s/.gitignore", here.data);
  ignores.now = ignore_read(store_arena, file, folder, ignores.now);

  const Entry *then = snapshot_find(earlier, file);
  if (was_met && then) {
    file = store_path("contents", then->digest);
    ignores.then = ignore_read(store_arena, file, folder, ignores.then);
  }
  return ignores;
}

// A comparison has no limits, since a flood of new files must be undone too. It also outlasts a
// signal unless it is long, since an interrupted task must still drop a needless checkpoint.
static bool check_limits(void) {
  bool has_too_many = found->count > MAX_ENTRIES;
  if (caught_signal && (has_too_many || !was_met))
    return fail_interrupted();
  if (was_met)
    return true;

  if (has_too_many)
    return fail_as(ERR_LIMIT, "this folder holds more than 100,000 files");
  if (total_size > MAX_TOTAL)
    return fail_as(ERR_LIMIT, "this folder holds more than 1 GB");
  return true;
}

static bool has_changed(const Entry *then, Entry *now) {
  if (!then->is_left_alone || (S_ISREG(then->mode) && *then->digest))
    return !entry_matches(then, now);
  return entry_is_lost(then, now);
}

// A comparison keeps only what has changed, and needs the digest of that.
static void keep_entry(const Entry *then, Entry *entry) {
  if (then ? !has_changed(then, entry) : !entry->mode && !entry->is_left_alone)
    return;
  if (was_met && entry_lacks_digest(entry))
    entry_read(entry);

  APPEND(store_arena, found->items, found->count, *entry);
  if (!entry->is_left_alone)
    total_size += entry->size;
}

static bool scan_entry(int parent, Ignores ignores);

static bool scan_folder(DIR *folder, Ignores ignores) {
  size_t len = here.len;
  for (const char *name = next_entry(folder); name; name = next_entry(folder)) {
    buf_putc(&here, '/');
    buf_puts(&here, name);
    if (!scan_entry(dirfd(folder), ignores))
      return false;
    buf_cut(&here, len);
  }

  // Files that a listing has missed would later pass for new ones.
  if (errno)
    return fail_errno("list", here.data);
  return true;
}

static bool scan_entry(int parent, Ignores ignores) {
  if (!check_limits())
    return false;

  const Entry *known = snapshot_find(earlier, here.data);
  const char *path = known ? known->path : arena_text(store_arena, here.data);
  Entry entry = examine(parent, path);
  if (known && entry.stamp && entry.stamp == known->stamp && !*entry.digest)
    memcpy(entry.digest, known->digest, sizeof entry.digest);

  const Entry *then = was_met ? known : NULL;
  if (then) {
    was_met[then - earlier->items] = true;
    entry.is_left_alone |= then->is_left_alone;
  }
  if (!S_ISDIR(entry.mode)) {
    keep_entry(then, &entry);
    return true;
  }

  const char *absolute = path_clean(store_arena, places.cwd, path);
  if (map_get(&folders_met, absolute))
    return true;
  map_put(store_arena, &folders_met, absolute, path);

  DIR *folder = NULL;
  if (!entry.is_left_alone && covers_folder(absolute, then, ignores))
    folder = open_folder(parent, path);
  if (!folder)
    leave_folder_alone(parent, &entry);
  keep_entry(then, &entry);
  if (!folder)
    return true;

  bool ok = scan_folder(folder, add_own_rules(absolute, ignores));
  closedir(folder);
  return ok;
}

static bool scan_root(const char *path) {
  started_ns = clock_ns();

  // The rules of the repository above a folder count too.
  const IgnoreFile *outer = NULL;
  if (is_folder(path))
    outer = ignore_above(store_arena, places.root, path_clean(store_arena, places.cwd, path), NULL);

  buf_puts(&here, path);
  int parent = open_parent(path, false);
  bool ok = scan_entry(parent, (Ignores){outer, was_met ? outer : NULL});
  close_fd(&parent);
  buf_free(&here);
  return ok && check_limits();
}

// A folder that is past the limits keeps its own entry, or all in it could later pass for new.
static void scan_added_folder(const char *folder) {
  size_t count = found->count;
  uint64_t size_without = total_size;
  if (store_accepts(folder) && scan_root(entry_path(folder)))
    return;

  fail("%s is left out (%s)", folder, last_error.text);
  total_size = size_without;
  if (found->count > count) {
    found->items[count].is_left_alone = true;
    found->count = count + 1;
  }
}

bool scan_workspace(const Snapshot *last) {
  earlier = last;
  found = &checkpoint.before;
  folders_met = (Map){0};
  total_size = 0;
  was_met = NULL;
  if (!scan_root("."))
    return false;

  for (size_t i = 1; i < places.workspace.count; i++)
    scan_added_folder(places.workspace.items[i]);
  return true;
}

// The first entry is the working directory. The walk from there does not meet the added folders,
// the single files that were covered later, or what is gone.
bool scan_changes(void) {
  earlier = &checkpoint.before;
  found = &checkpoint.record;
  folders_met = (Map){0};
  was_met = arena_alloc(store_arena, earlier->count * sizeof *was_met);
  for (size_t i = 0; i < earlier->count; i++)
    if (!was_met[i] && !scan_root(earlier->items[i].path))
      return false;
  return true;
}
