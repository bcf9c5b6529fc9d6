// Each working directory has a store, in undo/ in the state directory:
//
//   contents/     each file's bytes, once, named by their digest; or a hard link to a git object
//   checkpoints/  the entries before each message, named so that they sort by age
//   prompts/      under the same name, how that message starts; its time is when the work began
//   records/      likewise, the entries that it changed, as it left them
//   spare         the last checkpoint that was dropped, whose stamps still save reading
//
// A file appears there by a rename, and contents appear before the list that names them. So the
// store is sound wherever mote is killed.
#include "saved.h"

static Arena memory;
Arena *const store_arena = &memory;
const char *store_state, *store_folder;
int64_t store_opened_ns;
Buf *store_content;

static int lock = -1;

// ---- Failures ----

bool was_refused(void) {
  return errno == EACCES || errno == EPERM || errno == EINVAL || errno == ENAMETOOLONG;
}

bool note_failure(const char *path) {
  if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)
    return false;
  if (!was_refused() || path_within(path, store_folder))
    fail_errno("read", path);
  return true;
}

bool may_exist(const char *path) {
  return exists(path) || note_failure(path);
}

// ---- Files of the workspace ----

void write_digest(const char *bytes, size_t len, char digest[static DIGEST_SIZE]) {
  uint64_t first = hash_bytes(0, bytes, len);
  snprintf(digest, DIGEST_SIZE, "%016" PRIx64 "%016" PRIx64, first, hash_bytes(first, bytes, len));
}

bool read_content(int folder, const char *name, mode_t mode, Buf *out) {
  buf_cut(out, 0);
  if (S_ISLNK(mode)) {
    ssize_t len = readlinkat(folder, name, buf_room(out, PATH_MAX), PATH_MAX);
    buf_cut(out, (size_t)MAX(len, 0));
    return len > 0;
  }

  int fd = openat(folder, name, OPEN_FILE);
  if (fd < 0)
    return false;

  struct stat info;
  errno = ENOENT; // What is no longer a regular file counts as gone.
  ssize_t got = fstat(fd, &info) == 0 && S_ISREG(info.st_mode) ? 1 : -1;
  while (got > 0)
    got = buf_read(out, fd, 65536);
  close(fd);
  return got == 0;
}

// ---- Opening the store ----

const char *store_path(const char *part, const char *name) {
  return arena_printf(store_arena, "%s/%s/%s", store_folder, part, name);
}

int store_lock(const char *name, int kind) {
  const char *path = store_path(".", name);
  int fd =
      make_parents(path, 0700) ? open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600) : -1;
  if (fd >= 0 && flock(fd, kind | LOCK_NB) != 0)
    close_fd(&fd);
  if (fd < 0 && errno != EWOULDBLOCK)
    fail_errno("make", store_folder);
  return fd;
}

bool store_is_in_use(void) {
  int claim = store_lock("running", LOCK_EX);
  return claim < 0 || close(claim) != 0;
}

bool store_accepts(const char *folder) {
  if (is_home(folder) || equals(folder, "/") || path_within(folder, store_state) ||
      path_within_any(folder, &places.credentials))
    return fail("mote takes no checkpoints of /, the home directory, its own state or credentials");
  return true;
}

bool store_pause(int64_t ms) {
  Error earlier = last_error; // The front end's failures are not the store's.
  pause_for(ms);
  last_error = earlier;
  return !caught_signal || fail_interrupted();
}

bool store_open(void) {
  store_opened_ns = clock_ns();
  last_error.text = "";
  store_content = buf_of(store_arena, "");
  if (!places.state)
    return fail("neither HOME nor XDG_STATE_HOME is set");
  store_state = path_resolve(store_arena, "/", places.state);

  if (!store_accepts(places.cwd))
    return false;

  char name[DIGEST_SIZE];
  write_digest(places.cwd, strlen(places.cwd), name);
  store_folder = arena_printf(store_arena, "%s/undo/%s", store_state, name);

  // This marks the store as in use, so that it is not removed for its age.
  utimensat(AT_FDCWD, store_folder, NULL, 0);

  do
    lock = store_lock("lock", LOCK_EX);
  while (lock < 0 && errno == EWOULDBLOCK && store_pause(10));
  return lock >= 0;
}

void store_close(void) {
  close_fd(&lock);
  arena_free(store_arena);
}

// ---- Writing and reading ----

int64_t file_time_ns(const char *path) {
  struct stat info;
  if (stat(path, &info) == 0)
    return modified_ns(&info);
  note_failure(path);
  return 0;
}

Buf *read_own(Arena *arena, const char *path) {
  Buf *text = buf_of(arena, "");
  if (!read_content(AT_FDCWD, path, S_IFREG, text))
    note_failure(path);
  return text;
}

bool store_write(const char *path, const Buf *bytes) {
  // A run that was killed may have left its draft.
  Replacement how = {.draft = store_path(".", "draft"), .mode = 0600, .model = -1};
  unlink(how.draft);
  if (!make_parents(path, 0700) || !replace_file(AT_FDCWD, path, how, bytes))
    return fail_errno("write in", store_folder);
  return true;
}

bool store_read(const Entry *entry) {
  const char *path = store_path("contents", entry->digest);
  if (!read_content(AT_FDCWD, path, S_IFREG, store_content) && note_failure(path))
    return false;

  char digest[DIGEST_SIZE];
  write_digest(store_content->data, store_content->len, digest);
  if (equals(digest, entry->digest) || starts_with(entry->digest, LINKED))
    return true;

  // An empty spare vouches for no content, so the next checkpoint stores this one afresh.
  store_write(store_path("checkpoints", SPARE), &(Buf){0});
  return fail("the copy of %s is missing or damaged", entry->path);
}
