// Describes one path as it is now, and compares it with an earlier description.
//
// A file is read only where its stamp and its size don't tell enough.
#include "saved.h"

#define WANT_BIRTH 0x800

#ifdef __APPLE__
#define st_ctim st_ctimespec
#endif

static int64_t to_ns(struct timespec time) {
  return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

int64_t clock_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return to_ns(now);
}

void set_file_time(int fd, int64_t time_ns) {
  struct timespec time = {time_ns / 1000000000, time_ns % 1000000000};
  futimens(fd, (struct timespec[]){time, time});
}

// A file that has just changed can change again within the same tick of the file system's clock,
// so it gets no stamp. A time without a fraction suggests ticks of up to two seconds.
static uint64_t stamp_of(const struct stat *info) {
  int64_t changed_ns = to_ns(info->st_ctim);
  int64_t tick_ns = info->st_ctim.tv_nsec ? 25000000 : 2025000000;
  if (changed_ns >= store_opened_ns - tick_ns)
    return 0;

  uint64_t facts[] = {info->st_size, modified_ns(info), changed_ns, info->st_ino, info->st_mode};
  return hash_bytes(0, (const char *)facts, sizeof facts);
}

bool entry_is_untouched(const Entry *entry) {
  struct stat info;
  return entry->stamp && lstat(entry->path, &info) == 0 && stamp_of(&info) == entry->stamp;
}

// musl 1.2.3 has no statx(), so this asks the kernel, which gives 0 for a time that it lacks.
int64_t born_ns(const char *path) {
  // These are the 256 bytes of the kernel's struct statx, of which only the time of birth matters.
  struct {
    char before[80];
    int64_t seconds;
    uint32_t nanoseconds;
    char after[164];
  } info = {0};
#ifdef SYS_statx
  if (syscall(SYS_statx, AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, WANT_BIRTH, &info) != 0 &&
      errno != ENOSYS)
    note_failure(path);
#endif
  (void)path;
  return to_ns((struct timespec){info.seconds, info.nanoseconds});
}

// An inode is used again at once, so it takes a time as well to make an identity.
void write_identity(const char *path, int64_t made_ns, char digest[static DIGEST_SIZE]) {
  struct stat info = {0};
  lstat(path, &info);
  uint64_t size = S_ISDIR(info.st_mode) ? 0 : info.st_size;
  uint64_t facts[] = {info.st_ino, size, size ? modified_ns(&info) : made_ns};
  write_digest((const char *)facts, sizeof facts, digest);
}

DIR *open_folder(int parent, const char *path) {
  DIR *folder = open_listing(parent, path_name(path));
  if (!folder)
    note_failure(path);
  return folder;
}

Entry entry_in(int parent, const char *path) {
  const char *name = path_name(path);
  struct stat info;
  if (parent < 0 || fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) != 0)
    return (Entry){.path = path, .is_left_alone = note_failure(path)};

  Entry entry = {.stamp = stamp_of(&info),
                 .size = S_ISDIR(info.st_mode) ? 0 : info.st_size,
                 .mode = S_ISLNK(info.st_mode) ? S_IFLNK : info.st_mode,
                 .owner = info.st_uid,
                 .group = info.st_gid,
                 .is_backup = equals(name, ".git"),
                 .modified_ns = modified_ns(&info),
                 .path = path};
  bool is_ordinary = S_ISREG(entry.mode) || S_ISLNK(entry.mode) || S_ISDIR(entry.mode);
  entry.is_left_alone = !is_ordinary || entry.size > MAX_BACKUP_BYTES;
  return entry;
}

const char *entry_path(const char *absolute) {
  if (path_within(absolute, places.cwd))
    return arena_printf(store_arena, ".%s", absolute + strlen(places.cwd));
  return arena_text(store_arena, absolute);
}

Entry entry_at(const char *path) {
  int parent = open_parent(path, false);
  Entry entry = entry_in(parent, path);
  DIR *folder = S_ISDIR(entry.mode) ? open_folder(parent, path) : NULL;
  close_fd(&parent);
  entry.is_left_alone |= S_ISDIR(entry.mode);
  if (!folder)
    return entry;

  entry.size = next_entry(folder) != NULL;
  if (errno)
    note_failure(path);
  closedir(folder);
  return entry;
}

uint64_t count_below(int parent, const char *name, uint64_t count) {
  DIR *folder = open_listing(parent, name);
  if (!folder)
    return count;

  for (name = next_entry(folder); name && count <= MAX_BACKUP_ENTRIES; name = next_entry(folder))
    count = count_below(dirfd(folder), name, count + 1);
  closedir(folder);
  return count;
}

bool entry_has_content(const Entry *entry) {
  return entry->mode && !S_ISDIR(entry->mode) && !entry->is_left_alone;
}

void entry_read(Entry *entry) {
  if (!entry_has_content(entry) || *entry->digest)
    return;

  int parent = open_parent(entry->path, false);
  if (parent >= 0 && read_content(parent, path_name(entry->path), entry->mode, store_content)) {
    write_digest(store_content->data, store_content->len, entry->digest);
  } else {
    note_failure(entry->path);
    entry->is_left_alone = true;
  }
  close_fd(&parent);
}

bool entry_matches(const Entry *known, Entry *now) {
  if (now->mode != known->mode)
    return false;
  if (!entry_has_content(known))
    return true;
  if (now->size != known->size)
    return false;

  entry_read(now);
  return equals(now->digest, known->digest);
}

bool entry_has_changed(const Entry *then, Entry *now) {
  // Any change to an object is damage, as from a `sed -i` over all files.
  bool is_copied_object = is_git_object(then->path) && !starts_with(then->digest, LINKED);
  if (!then->is_left_alone && (!then->is_backup || is_copied_object))
    return !entry_matches(then, now);

  // A bare `echo >file` leaves a newline.
  bool is_gone = (now->mode & S_IFMT) != (then->mode & S_IFMT);
  bool is_emptied = now->size < then->size && now->size <= (S_ISREG(now->mode) ? 1 : 0);

  // With no copy, it is a loss already if a file has shrunk, or a directory has fewer entries. Git
  // packs its objects by itself.
  if (then->is_left_alone) {
    uint64_t size =
        S_ISDIR(now->mode) && then->is_backup ? count_below(AT_FDCWD, now->path, 0) : now->size;
    bool has_shrunk = size < then->size && !ends_with(then->path, "/.git");
    return then->size && (is_gone || is_emptied || has_shrunk);
  }

  // An undo that failed may have made a directory, and not yet given it its mode.
  bool is_unfinished = S_ISDIR(then->mode) && now->mode != then->mode;
  return (is_gone || is_emptied || is_unfinished) && !is_working_git_state(then->path);
}

bool entry_was_replaced(const Entry *then, Entry *now) {
  return entry_has_content(then) && !strstr(then->path, "/.git/") &&
         born_ns(then->path) >= message_began_ns(checkpoint.name) && !entry_matches(then, now);
}
