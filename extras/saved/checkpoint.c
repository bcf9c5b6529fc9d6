// Takes snapshots of the working directory, stores them, and finds what has changed since.
//
// Each working directory has a store, in undo/ in the state folder:
//
//   contents/     each file's bytes, once, named by their digest
//   checkpoints/  a list of entries for each checkpoint, named so that they sort by age
//   spare         the last list that was dropped, whose stamps still save reading
//
// A file appears there by a rename, and contents appear before the list that names them. So the
// store is sound wherever mote is killed.
#include "saved.h"

#include <dirent.h>
#include <inttypes.h>
#include <sys/file.h>

enum { KEPT_CHECKPOINTS = 10, KEPT_DAYS = 30, MAX_ENTRIES = 100000, FORMAT_VERSION = 1 };
#define MAX_CONTENT (10 * MB)
#define MAX_TOTAL (1024 * MB)
#define RECORD_SIZE offsetof(Entry, path)

// ---- The store ----

static const char *in_store(const Store *store, const char *name) {
  return arena_printf(store->arena, "%s/%s", store->folder, name);
}

static const char *content_path(const Store *store, const char *digest) {
  return arena_printf(store->arena, "%s/contents/%s", store->folder, digest);
}

static void write_digest(const char *bytes, size_t len, char digest[static DIGEST_SIZE]) {
  uint64_t first = hash_bytes(0, bytes, len);
  snprintf(digest, DIGEST_SIZE, "%016" PRIx64 "%016" PRIx64, first, hash_bytes(first, bytes, len));
}

static bool lock_store(Store *store, Error *err) {
  const char *path = in_store(store, "lock");
  if (make_parents(path, 0700))
    store->lock = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (store->lock < 0)
    return fail_errno(err, "make", store->folder);

  // This marks the store as in use, so that it is not removed for its age.
  utimensat(AT_FDCWD, store->folder, NULL, 0);

  while (flock(store->lock, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || caught_signal)
      return fail_errno(err, "lock", path);
    pause_for(10);
  }
  return true;
}

bool store_open(Store *store, Arena *arena, const Config *config, Error *err) {
  const Places *places = &config->policy.places;
  *store = (Store){.arena = arena, .places = places, .root = -1, .lock = -1};
  if (!config->state_folder)
    return fail(err, ERR_FAILED, "neither HOME nor XDG_STATE_HOME is set");
  store->state = path_resolve(arena, "/", config->state_folder);

  const char *cwd = places->cwd;
  if (equals(cwd, or_else(places->home, "")))
    return fail(err, ERR_FAILED, "this is the home folder");
  if (equals(cwd, "/") || path_within(cwd, store->state) || path_within_any(cwd, &places->stores))
    return fail(err, ERR_FAILED, "mote takes no checkpoints of %s", cwd);

  store->root = open(cwd, OPEN_FOLDER);
  if (store->root < 0)
    return fail_errno(err, "open", cwd);

  char name[DIGEST_SIZE];
  write_digest(cwd, strlen(cwd), name);
  store->folder = arena_printf(arena, "%s/undo/%s", config->state_folder, name);
  return lock_store(store, err);
}

void store_close(Store *store) {
  close_fd(&store->root);
  close_fd(&store->lock);
}

int store_open_parent(const Store *store, const char *path) {
  Arena arena = {0};
  List names = split(&arena, path, "/");
  int folder = -1;
  errno = EINVAL;
  if (!list_has(&names, ".."))
    folder = fcntl(store->root, F_DUPFD_CLOEXEC, 0);

  for (size_t i = 1; i + 1 < names.count && folder >= 0; i++) {
    int inner = openat(folder, names.items[i], OPEN_FOLDER);
    close(folder);
    folder = inner;
  }
  arena_free(&arena);
  return folder;
}

static bool write_private(const char *path, const Buf *bytes) {
  int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (fd < 0)
    return false;

  bool is_written = write_all(fd, bytes->data, bytes->len);
  bool is_closed = close(fd) == 0;
  return is_written && is_closed;
}

static bool store_write(const Store *store, const char *path, const Buf *bytes, Error *err) {
  if (!make_parents(path, 0700))
    return fail_errno(err, "write in", store->folder);

  const char *draft = in_store(store, "draft");
  bool has_draft = write_private(draft, bytes);
  if (has_draft && rename(draft, path) == 0)
    return true;

  fail_errno(err, "write in", store->folder);
  unlink(draft);
  return false;
}

bool store_read(const Store *store, const Entry *entry, Buf *out, Error *err) {
  const char *path = content_path(store, entry->digest);
  char digest[DIGEST_SIZE] = "none";
  if (read_content(AT_FDCWD, path, S_IFREG, out))
    write_digest(out->data, out->len, digest);
  if (equals(digest, entry->digest))
    return true;

  // An empty spare vouches for no content, so the next checkpoint stores this one afresh.
  store_write(store, in_store(store, "spare"), &(Buf){0}, NULL);
  return fail(err, ERR_FAILED, "the copy of %s is missing or damaged", entry->path);
}

const char *store_make_refuge(const Store *store) {
  char date[32] = "";
  time_t now = time(NULL);
  struct tm local;
  if (localtime_r(&now, &local))
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", &local);

  char *path = arena_printf(store->arena, "%s/replaced/%s-XXXXXX", store->state, date);
  return make_parents(path, 0700) ? mkdtemp(path) : NULL;
}

// ---- Ignore rules ----

// The rules form a chain from the last line of the innermost .gitignore, which is the strongest.
typedef struct IgnoreRule {
  const char *glob;
  const char *base; // The glob starts from this folder. If it is NULL, it matches a name anywhere.
  bool is_negated;
  const struct IgnoreRule *weaker;
} IgnoreRule;

// Puts the lines of `file`, which is the .gitignore of `folder`, in front of `rules`.
static const IgnoreRule *read_rules(Arena *arena, const char *file, const char *folder,
                                    const IgnoreRule *rules) {
  const Buf *text = read_text(arena, file, MAX_CONTENT, NULL);
  List lines = split(arena, text ? text->data : "", "\n");
  for (size_t i = 0; i < lines.count; i++) {
    const char *line = lines.items[i];
    bool is_negated = *line == '!';
    if (*line == '#')
      continue;
    if (is_negated)
      line++;

    // Only folders are judged, so a slash at the end makes no difference.
    size_t len = strlen(line);
    while (len && is_in(line[len - 1], " /"))
      len--;
    const char *glob = arena_copy(arena, line, len);

    // "a/**" matches what is inside a, and not a itself.
    if (ends_with(glob, "/**"))
      glob = arena_printf(arena, "%s/*", glob);

    IgnoreRule *rule = arena_alloc(arena, sizeof *rule);
    *rule = (IgnoreRule){.glob = glob + strspn(glob, "/"),
                         .base = strchr(glob, '/') ? folder : NULL,
                         .is_negated = is_negated,
                         .weaker = rules};
    rules = rule;
  }
  return rules;
}

static bool is_ignored(const IgnoreRule *rules, const char *folder) {
  for (const IgnoreRule *rule = rules; rule; rule = rule->weaker) {
    const char *subject = rule->base ? folder + strlen(rule->base) + 1 : path_name(folder);
    if (glob_matches(rule->glob, subject, false))
      return !rule->is_negated;
  }
  return false;
}

// ---- Scanning the working directory ----

// A Scan lists the entries, and reads no content.
typedef struct {
  const Store *store;
  const Snapshot *earlier; // An entry whose stamp is the same here takes its digest from here.
  bool is_comparison;      // `earlier` is a checkpoint, and decides what is left alone.
  Snapshot *snapshot;
  Buf *path;
  int64_t started_ns;
  uint64_t total_size;
} Scan;

typedef struct {
  const IgnoreRule *now, *then; // `then` holds the rules of the checkpoint in a comparison.
} Ignores;

const Entry *snapshot_find(const Snapshot *snapshot, const char *path) {
  return map_get(&snapshot->by_path, path);
}

// A Buf grows in place, which saves much copying in a large folder.
static void add_entry(Arena *arena, Snapshot *snapshot, const Entry *entry) {
  if (!snapshot->memory)
    snapshot->memory = arena_buf(arena);
  buf_add(snapshot->memory, entry, sizeof *entry);
  snapshot->entries = (Entry *)snapshot->memory->data;
  snapshot->count++;
}

static void index_entries(Arena *arena, Snapshot *snapshot) {
  for (size_t i = 0; i < snapshot->count; i++)
    map_put(arena, &snapshot->by_path, snapshot->entries[i].path, &snapshot->entries[i]);
}

static int64_t to_ns(struct timespec time) {
  return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

// A file that has just changed can change again within the same tick of the file system's clock,
// so it gets no stamp. A time without a fraction suggests ticks of up to two seconds.
static uint64_t stamp_of(const Scan *scan, const struct stat *info) {
#ifdef __APPLE__
  struct timespec changed = info->st_ctimespec;
#else
  struct timespec changed = info->st_ctim;
#endif
  int64_t tick_ns = changed.tv_nsec ? 25000000 : 2025000000;
  if (to_ns(changed) >= scan->started_ns - tick_ns)
    return 0;

  uint64_t facts[] = {info->st_size, modified_ns(info), to_ns(changed), info->st_ino,
                      info->st_mode};
  return hash_bytes(0, (const char *)facts, sizeof facts);
}

static Entry make_entry(const Scan *scan, const Entry *earlier, const struct stat *info) {
  Entry entry = {.stamp = stamp_of(scan, info),
                 .size = S_ISDIR(info->st_mode) ? 0 : info->st_size,
                 .mode = S_ISLNK(info->st_mode) ? S_IFLNK : info->st_mode,
                 .owner = info->st_uid,
                 .group = info->st_gid};
  entry.path = earlier ? earlier->path : arena_text(scan->store->arena, scan->path->data);
  if (earlier && entry.stamp && entry.stamp == earlier->stamp)
    memcpy(entry.digest, earlier->digest, sizeof entry.digest);

  bool is_ordinary = S_ISREG(entry.mode) || S_ISLNK(entry.mode) || S_ISDIR(entry.mode);
  bool was_left_alone = scan->is_comparison && earlier && earlier->is_left_alone;
  if (!is_ordinary || was_left_alone || entry.size > MAX_CONTENT || ends_with(entry.path, "/.git"))
    entry.is_left_alone = true;
  return entry;
}

static const char *absolute_path(const Scan *scan) {
  return arena_printf(scan->store->arena, "%s%s", scan->store->places->cwd, scan->path->data + 1);
}

static bool covers_folder(const Scan *scan, const Entry *earlier, Ignores ignores) {
  const Store *store = scan->store;
  const char *folder = absolute_path(scan);
  if (equals(folder, store->state) || list_has(&store->places->stores, folder))
    return false;
  if (strlen(folder) >= PATH_MAX)
    return false;

  // What a checkpoint covers stays covered, whatever has become of the rules.
  if (equals(folder, store->places->cwd) || (scan->is_comparison && earlier))
    return true;
  return !is_ignored(ignores.now, folder) && !is_ignored(ignores.then, folder);
}

static Ignores add_own_rules(const Scan *scan, Ignores ignores) {
  Arena *arena = scan->store->arena;
  const char *folder = absolute_path(scan);
  const char *file = arena_printf(arena, "%s/.gitignore", folder);
  ignores.now = read_rules(arena, file, folder, ignores.now);

  const char *path = arena_printf(arena, "%s/.gitignore", scan->path->data);
  const Entry *then = snapshot_find(scan->earlier, path);
  if (scan->is_comparison && then)
    ignores.then = read_rules(arena, content_path(scan->store, then->digest), folder, ignores.then);
  return ignores;
}

// A comparison has no limits, since a flood of new files must be undone too. It also outlasts a
// signal unless it is long, since an interrupted task must still drop a needless checkpoint.
static bool check_limits(const Scan *scan, Error *err) {
  bool has_too_many = scan->snapshot->count > MAX_ENTRIES;
  if (caught_signal && (has_too_many || !scan->is_comparison))
    return fail_interrupted(err);
  if (scan->is_comparison)
    return true;

  if (has_too_many)
    return fail(err, ERR_LIMIT, "this folder holds more than 100,000 files");
  if (scan->total_size > MAX_TOTAL)
    return fail(err, ERR_LIMIT, "this folder holds more than 1 GB");
  return true;
}

static bool scan_entry(Scan *scan, int parent, const char *name, Ignores ignores, Error *err);

static bool scan_folder(Scan *scan, DIR *folder, Ignores ignores, Error *err) {
  size_t len = scan->path->len;
  for (;;) {
    errno = 0;
    const struct dirent *child = readdir(folder);
    if (!child)
      break;
    if (equals(child->d_name, ".") || equals(child->d_name, ".."))
      continue;

    buf_putc(scan->path, '/');
    buf_puts(scan->path, child->d_name);
    if (!scan_entry(scan, dirfd(folder), child->d_name, ignores, err))
      return false;
    buf_cut(scan->path, len);
  }

  // Files that a listing has missed would later pass for new ones.
  if (errno)
    return fail_errno(err, "list", scan->path->data);
  return true;
}

static DIR *open_listing(int parent, const char *name) {
  int fd = openat(parent, name, OPEN_FOLDER);
  if (fd < 0)
    return NULL;

  DIR *folder = fdopendir(fd);
  if (!folder)
    close(fd);
  return folder;
}

// What can't be examined or opened is still listed, as left alone.
static bool scan_entry(Scan *scan, int parent, const char *name, Ignores ignores, Error *err) {
  struct stat info = {0};
  if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) != 0 && errno == ENOENT)
    return true;
  if (!check_limits(scan, err))
    return false;

  const Entry *earlier = snapshot_find(scan->earlier, scan->path->data);
  Entry entry = make_entry(scan, earlier, &info);
  DIR *folder = NULL;
  if (S_ISDIR(entry.mode) && !entry.is_left_alone) {
    if (covers_folder(scan, earlier, ignores))
      folder = open_listing(parent, name);
    entry.is_left_alone = !folder;
  }

  add_entry(scan->store->arena, scan->snapshot, &entry);
  if (!entry.is_left_alone)
    scan->total_size += entry.size;
  if (!folder)
    return true;

  bool ok = scan_folder(scan, folder, add_own_rules(scan, ignores), err);
  closedir(folder);
  return ok;
}

static bool scan_all(Scan *scan, Error *err) {
  Arena *arena = scan->store->arena;
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  scan->started_ns = to_ns(now);
  scan->path = arena_buf(arena);
  buf_puts(scan->path, ".");

  // The rules of the repository above the working directory count too.
  const List *project = &scan->store->places->project;
  const IgnoreRule *outer = NULL;
  for (size_t i = project->count; i > 1; i--) {
    const char *folder = project->items[i - 1];
    const char *base = equals(folder, "/") ? "" : folder;
    outer = read_rules(arena, path_clean(arena, folder, ".gitignore"), base, outer);
  }

  Ignores ignores = {.now = outer, .then = scan->is_comparison ? outer : NULL};
  if (!scan_entry(scan, scan->store->root, ".", ignores, err))
    return false;
  return check_limits(scan, err);
}

// ---- Reading contents ----

static bool read_regular(int fd, Buf *out) {
  struct stat info;
  if (fstat(fd, &info) != 0 || !S_ISREG(info.st_mode))
    return false;

  size_t step = MIN((size_t)info.st_size, MAX_CONTENT) + 4096;
  while (out->len <= MAX_CONTENT) {
    ssize_t got = buf_read(out, fd, step);
    if (got <= 0)
      return got == 0;
    step = 4096;
  }
  return false;
}

bool read_content(int folder, const char *name, mode_t mode, Buf *out) {
  buf_cut(out, 0);
  if (S_ISLNK(mode)) {
    ssize_t len = readlinkat(folder, name, buf_room(out, PATH_MAX), PATH_MAX);
    buf_cut(out, (size_t)MAX(len, 0));
    return len > 0;
  }

  int fd = openat(folder, name, OPEN_FILE);
  bool ok = fd >= 0 && read_regular(fd, out);
  close_fd(&fd);
  return ok;
}

static bool lacks_digest(const Entry *entry) {
  return !entry->is_left_alone && !S_ISDIR(entry->mode) && !*entry->digest;
}

// Reads an entry from the working directory and sets its digest. An unreadable one is left alone.
static void read_entry(const Store *store, Entry *entry, Buf *content) {
  int parent = store_open_parent(store, entry->path);
  if (parent >= 0 && read_content(parent, path_name(entry->path), entry->mode, content))
    write_digest(content->data, content->len, entry->digest);
  else
    entry->is_left_alone = true;
  close_fd(&parent);
}

// A copy that is there already is compared, which mends one that was damaged.
static bool store_contents(const Store *store, Snapshot *snapshot, Error *err) {
  Buf *content = arena_buf(store->arena);
  Buf *copy = arena_buf(store->arena);
  for (size_t i = 0; i < snapshot->count; i++) {
    Entry *entry = &snapshot->entries[i];
    if (caught_signal)
      return fail_interrupted(err);
    if (!lacks_digest(entry))
      continue;

    pause_for(0); // The front end must see a key that interrupts.
    read_entry(store, entry, content);
    if (entry->is_left_alone)
      continue;

    const char *path = content_path(store, entry->digest);
    bool has_copy = read_content(AT_FDCWD, path, S_IFREG, copy) && copy->len == content->len;
    if (has_copy && memcmp(copy->data, content->data, copy->len) == 0)
      continue;
    if (!store_write(store, path, content, err))
      return false;
    snapshot->added_contents = true;
  }
  return true;
}

// ---- Checkpoints ----

List checkpoints_list(const Store *store) {
  const char *folder = in_store(store, "checkpoints");
  List files = {0};
  list_folder(store->arena, folder, &files);
  for (size_t i = 0; i < files.count; i++)
    files.items[i] = path_clean(store->arena, folder, files.items[i]);
  return files;
}

// The file holds each entry as it lies in memory, followed by its path, and ends with a checksum.
static bool checkpoint_save(const Store *store, const char *file, const Snapshot *snapshot,
                            Error *err) {
  Buf *bytes = arena_buf(store->arena);
  for (size_t i = 0; i < snapshot->count; i++) {
    const Entry *entry = &snapshot->entries[i];
    buf_add(bytes, entry, RECORD_SIZE);
    buf_add(bytes, entry->path, strlen(entry->path) + 1);
  }

  uint64_t checksum = hash_bytes(FORMAT_VERSION, bytes->data, bytes->len);
  buf_add(bytes, &checksum, sizeof checksum);
  return store_write(store, file, bytes, err);
}

static bool strip_checksum(Buf *bytes) {
  uint64_t checksum;
  if (bytes->len < sizeof checksum)
    return false;

  size_t len = bytes->len - sizeof checksum;
  memcpy(&checksum, bytes->data + len, sizeof checksum);
  buf_cut(bytes, len);
  return checksum == hash_bytes(FORMAT_VERSION, bytes->data, len);
}

static bool read_entries(Arena *arena, const char *file, Snapshot *snapshot, Error *err) {
  Buf *bytes = read_file(arena, file, MAX_TOTAL, err);
  if (!bytes)
    return false;
  if (!strip_checksum(bytes))
    return fail(err, ERR_FAILED, "the checkpoint is damaged");

  for (size_t at = 0; at + RECORD_SIZE < bytes->len;) {
    Entry entry = {.path = bytes->data + at + RECORD_SIZE};
    memcpy(&entry, bytes->data + at, RECORD_SIZE);
    entry.digest[sizeof entry.digest - 1] = '\0';
    add_entry(arena, snapshot, &entry);
    at += RECORD_SIZE + strlen(entry.path) + 1;
  }
  return true;
}

bool checkpoint_load(const Store *store, const char *file, Snapshot *snapshot, Error *err) {
  if (!read_entries(store->arena, file, snapshot, err))
    return false;
  index_entries(store->arena, snapshot);
  return true;
}

// A number comes round again after an undo, so a random part tells whose checkpoint it is.
static const char *name_after(const Store *store, const char *newest) {
  unsigned long number = strtoul(path_name(newest), NULL, 10) + 1;
  const char *id = random_uuid(store->arena);
  return arena_printf(store->arena, "%s/checkpoints/%09lu-%s", store->folder, number, id);
}

// A scan borrows the paths of the earlier snapshot, so equal entries have equal bytes.
static bool has_same_entries(const Snapshot *scanned, const Snapshot *earlier) {
  if (!scanned->count || scanned->count != earlier->count)
    return false;
  return memcmp(scanned->entries, earlier->entries, scanned->count * sizeof(Entry)) == 0;
}

const char *checkpoint_take(const Store *store, Snapshot *snapshot, Error *err) {
  List files = checkpoints_list(store);
  const char *newest = files.count ? files.items[files.count - 1] : "";
  const char *spare = in_store(store, "spare");

  // Without a sound earlier list, every file is read.
  Snapshot earlier = {0};
  checkpoint_load(store, exists(spare) ? spare : newest, &earlier, NULL);

  // The scan comes first, so that nothing is copied from a folder that is past the limits.
  Scan scan = {.store = store, .earlier = &earlier, .snapshot = snapshot};
  if (!scan_all(&scan, err))
    return NULL;
  if (!store_contents(store, snapshot, err))
    return NULL;

  // If nothing has changed since the spare was dropped, it serves again.
  const char *file = name_after(store, newest);
  if (has_same_entries(snapshot, &earlier) && rename(spare, file) == 0) {
    *snapshot = earlier;
    return file;
  }

  index_entries(store->arena, snapshot);
  if (!checkpoint_save(store, file, snapshot, err))
    return NULL;
  unlink(spare);
  return file;
}

void checkpoint_drop(const Store *store, const char *file) {
  if (rename(file, in_store(store, "spare")) != 0)
    unlink(file);
}

// ---- Comparing ----

// Reads the present file only if nothing else tells.
static bool is_unchanged(const Store *store, const Entry *then, Entry *now) {
  if (now->is_left_alone || now->mode != then->mode || now->size != then->size)
    return false;

  if (lacks_digest(now)) {
    Buf content = {0};
    read_entry(store, now, &content);
    buf_free(&content);
  }
  return equals(now->digest, then->digest);
}

bool checkpoint_compare(const Store *store, const Snapshot *snapshot, Changes *changes,
                        Error *err) {
  Arena *arena = store->arena;
  Snapshot *present = &changes->present;
  Scan scan = {.store = store, .earlier = snapshot, .is_comparison = true, .snapshot = present};
  if (!scan_all(&scan, err))
    return false;

  bool *is_intact = arena_alloc(arena, snapshot->count * sizeof *is_intact);
  Map must_stay = {0}; // These folders hold something that is left alone.
  for (size_t i = present->count; i > 0; i--) {
    Entry *now = &present->entries[i - 1];
    const Entry *then = snapshot_find(snapshot, now->path);
    if (then)
      is_intact[then - snapshot->entries] = is_unchanged(store, then, now);

    if (now->is_left_alone || map_get(&must_stay, now->path))
      map_put(arena, &must_stay, path_parent(arena, now->path), now);
    else if (!then || (S_ISDIR(now->mode) && !S_ISDIR(then->mode)))
      list_add(arena, &changes->to_remove, now->path);
  }

  for (size_t i = 0; i < snapshot->count; i++)
    if (!is_intact[i] && !snapshot->entries[i].is_left_alone)
      list_add(arena, &changes->to_restore, snapshot->entries[i].path);
  return true;
}

// ---- Pruning ----

static void remove_old_folders(Arena *arena, const char *parent) {
  List names = {0};
  list_folder(arena, parent, &names);
  time_t oldest = time(NULL) - (time_t)KEPT_DAYS * 24 * 60 * 60;
  for (size_t i = 0; i < names.count; i++) {
    const char *path = path_clean(arena, parent, names.items[i]);
    struct stat info;
    if (lstat(path, &info) == 0 && info.st_mtime < oldest)
      remove_tree(path);
  }
}

static bool add_digests(Arena *arena, const char *file, Map *digests) {
  Arena scratch = {0};
  Snapshot snapshot = {0};
  bool ok = read_entries(&scratch, file, &snapshot, NULL);
  for (size_t i = 0; i < snapshot.count; i++)
    if (!map_get(digests, snapshot.entries[i].digest))
      map_put(arena, digests, arena_text(arena, snapshot.entries[i].digest), file);
  arena_free(&scratch);
  return ok;
}

// Nothing is removed if a list can't be read, since it might need any of the contents.
static void remove_unused_contents(const Store *store) {
  Arena *arena = store->arena;
  List files = checkpoints_list(store);
  if (exists(in_store(store, "spare")))
    list_add(arena, &files, in_store(store, "spare"));

  Map used = {0};
  for (size_t i = 0; i < files.count; i++)
    if (!add_digests(arena, files.items[i], &used))
      return;

  List digests = {0};
  list_folder(arena, in_store(store, "contents"), &digests);
  for (size_t i = 0; i < digests.count; i++)
    if (!map_get(&used, digests.items[i]))
      unlink(content_path(store, digests.items[i]));
}

void store_prune(const Store *store) {
  List files = checkpoints_list(store);
  for (size_t i = 0; i + KEPT_CHECKPOINTS < files.count; i++)
    unlink(files.items[i]);

  remove_unused_contents(store);
  remove_old_folders(store->arena, path_clean(store->arena, store->state, "undo"));
  remove_old_folders(store->arena, path_clean(store->arena, store->state, "replaced"));
}
