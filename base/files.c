// Files, folders and paths.
//
// Permissions are judged on paths that may not exist yet, so paths are resolved here by hand,
// where realpath() would fail.
#include "base.h"

// Where there is such a flag, it opens a folder that may be passed through but not listed.
#ifndef O_PATH
#define O_PATH 0
#endif

bool (*is_in_sight)(const char *path);

// ---- Opening ----

int open_parent(const char *path, bool makes_folders) {
  Arena arena = {0};
  List names = split(&arena, path, "/");
  int folder = open(*path == '/' ? "/" : ".", OPEN_FOLDER | O_PATH);

  for (size_t i = 0; i + 1 < names.count && folder >= 0; i++) {
    int inner = openat(folder, names.items[i], OPEN_FOLDER | O_PATH);
    if (inner < 0 && errno == ENOENT && makes_folders &&
        (mkdirat(folder, names.items[i], 0777) == 0 || errno == EEXIST))
      inner = openat(folder, names.items[i], OPEN_FOLDER | O_PATH);
    close(folder);
    folder = inner;
  }
  arena_free(&arena);
  return folder;
}

static int open_in_sight(const char *path, int flags) {
#ifdef SYS_openat2
  // Most paths have no link in them, and Linux can make sure of that in one call.
  enum { THROUGH_NO_LINK = 4 };
  uint64_t how[] = {flags, 0, THROUGH_NO_LINK};
  int direct = (int)syscall(SYS_openat2, AT_FDCWD, path, how, sizeof how);
  if (direct >= 0 || errno == ENOENT)
    return direct;
#endif

  Arena arena = {0};
  int fd = -1;
  if (is_in_sight && is_in_sight(path_clean(&arena, places.cwd, path))) {
    const char *target = path_resolve(&arena, places.cwd, path);
    errno = EACCES;
    int folder = is_in_sight(target) ? open_parent(target, false) : -1;
    if (folder >= 0)
      fd = openat(folder, path_name(target), flags | O_NOFOLLOW);
    close_fd(&folder);
  } else {
    fd = open(path, flags);
  }
  arena_free(&arena);
  return fd;
}

// ---- Reading ----

int open_file(const char *path) {
  // Merely opening a FIFO or a device can block or have an effect, so this looks first.
  struct stat info;
  if (stat(path, &info) != 0) {
    fail_errno("read", path);
    return -1;
  }
  if (!S_ISREG(info.st_mode)) {
    const char *kind = S_ISDIR(info.st_mode) ? "a directory" : "a device, FIFO or socket";
    fail("%s is %s, not a regular file", path, kind);
    return -1;
  }

  int fd = open_in_sight(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  if (fd < 0)
    fail_errno("read", path);
  return fd;
}

Buf *read_file(Arena *arena, const char *path, size_t limit) {
  int fd = open_file(path);
  if (fd < 0)
    return NULL;

  Buf *out = arena_buf(arena);
  ssize_t got = 1;
  while (got > 0 && out->len <= limit)
    got = buf_read(out, fd, MAX(out->len, 8192));

  if (got < 0)
    fail_errno("read", path);
  if (got > 0)
    fail_as(ERR_LIMIT, "%s is over the limit of %zu MB", path, limit / MB);
  close(fd);
  return got == 0 ? out : NULL;
}

Buf *read_text(Arena *arena, const char *path, size_t limit) {
  Buf *text = read_file(arena, path, limit);
  if (!text || !skip_byte_order_mark(text, path))
    return NULL;

  // No other encoding can be told from its bytes alone, and a wrong guess garbles a text in
  // silence.
  if (!is_utf8(text) || strlen(text->data) < text->len) {
    fail("%s is not UTF-8 text; convert it with iconv -f ITS-ENCODING -t UTF-8", path);
    return NULL;
  }

  if (!strpbrk(text->data, "\r\xEF"))
    return text;
  buf_replace(text, BYTE_ORDER_MARK, ""); // Files that were joined have more of these.
  buf_replace(text, "\r\r\n", "\n");      // This is a CRLF that was converted twice.
  buf_replace(text, "\r\n", "\n");
  buf_replace(text, "\r", "\n");
  return text;
}

void close_fd(int *fd) {
  if (*fd >= 0)
    close(*fd);
  *fd = -1;
}

// ---- Folders ----

DIR *open_listing(int parent, const char *name) {
  int fd = openat(parent, name, OPEN_FOLDER);
  return fd < 0 ? NULL : fdopendir(fd);
}

const char *next_entry(DIR *folder) {
  errno = 0;
  const struct dirent *child = readdir(folder);
  if (!child)
    return NULL;
  bool is_dots = equals(child->d_name, ".") || equals(child->d_name, "..");
  return is_dots ? next_entry(folder) : child->d_name;
}

bool make_parents(const char *path, mode_t mode) {
  Arena arena = {0};
  const char *parent = path_parent(&arena, path);
  bool ok = is_folder(parent);
  if (!ok && make_parents(parent, mode))
    ok = mkdir(parent, mode) == 0 || errno == EEXIST;
  arena_free(&arena);
  return ok;
}

// Each name is taken from an open folder, so a job that still runs can't lead this elsewhere.
static void remove_at(int parent, const char *name) {
  DIR *folder = open_listing(parent, name);

  // A directory may have no permissions at all.
  if (!folder && errno == EACCES && fchmodat(parent, name, 0700, AT_SYMLINK_NOFOLLOW) == 0)
    folder = open_listing(parent, name);
  if (folder) {
    fchmod(dirfd(folder), 0700);
    for (const char *inner = next_entry(folder); inner; inner = next_entry(folder))
      remove_at(dirfd(folder), inner);
    closedir(folder);
  }
  unlinkat(parent, name, folder ? AT_REMOVEDIR : 0);
}

void remove_tree(const char *path) {
  remove_at(AT_FDCWD, path);
}

int64_t modified_ns(const struct stat *info) {
#ifdef __APPLE__
  struct timespec time = info->st_mtimespec;
#else
  struct timespec time = info->st_mtim;
#endif
  return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

bool exists(const char *path) {
  return access(path, F_OK) == 0;
}

bool is_file(const char *path) {
  struct stat info;
  return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

bool is_folder(const char *path) {
  struct stat info;
  return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static int compare_texts(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool list_folder(Arena *arena, const char *path, List *names) {
  int fd = open_in_sight(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  DIR *folder = fd < 0 ? NULL : fdopendir(fd);
  if (!folder)
    return false;

  for (const char *name = next_entry(folder); name; name = next_entry(folder))
    list_add(arena, names, arena_text(arena, name));
  bool is_whole = !errno;
  closedir(folder);

  if (names->count)
    qsort(names->items, names->count, sizeof *names->items, compare_texts);
  return is_whole;
}

// `visited` stops a loop of links.
static void add_markdown(Arena *arena, const char *path, List *visited, List *files) {
  List names = {0};
  struct stat link;
  const char *resolved = path_resolve(arena, "/", path);
  if (!list_folder(arena, or_else(resolved, path), &names)) {
    if (errno == ENOTDIR ? ends_with_nocase(path, ".md") : lstat(path, &link) == 0)
      list_add(arena, files, path);
    return;
  }

  if (list_has(visited, resolved))
    return;
  list_add(arena, visited, resolved);

  EACH_TEXT (name, &names)
    if (*name != '.')
      add_markdown(arena, path_clean(arena, path, name), visited, files);
}

List find_markdown(Arena *arena, const char *folder) {
  List files = {0};
  add_markdown(arena, folder, &(List){0}, &files);
  return files;
}

// ---- Paths ----

// Walks one name at a time, as the kernel does, but goes on past names that don't exist. `base` is
// not walked again, also where the path starts with it.
static const char *walk_path(Arena *arena, const char *base, const char *path, bool follow) {
  enum { MAX_LINKS = 40 };
  int links = 0;
  Buf *done = arena_buf(arena);
  if (!equals(base, "/") && path_within(path, base))
    path = arena_printf(arena, ".%s", path + strlen(base));
  if (*path != '/' && !equals(base, "/"))
    buf_puts(done, base);

  for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
    const char *name = path;
    size_t len = strcspn(name, "/");
    path += len;

    bool only_dots = len <= 2 && strspn(name, ".") == len;
    if (only_dots && len == 2 && done->len)
      buf_cut(done, strrchr(done->data, '/') - done->data);
    if (only_dots)
      continue;

    size_t parent_len = done->len;
    buf_putc(done, '/');
    buf_add(done, name, len);
    char target[PATH_MAX];
    int target_len = follow ? (int)readlink(done->data, target, sizeof target) : 0;
    if (target_len <= 0)
      continue;

    // The walk goes on with the link's target, and then with the rest of the path.
    links++;
    if (links > MAX_LINKS)
      return "";
    buf_cut(done, *target == '/' ? 0 : parent_len);
    path = arena_printf(arena, "%.*s/%s", target_len, target, path);
  }
  return or_else(done->data, "/");
}

const char *path_clean(Arena *arena, const char *base, const char *path) {
  return walk_path(arena, base, path, false);
}

const char *path_resolve(Arena *arena, const char *base, const char *path) {
  return walk_path(arena, base, path, true);
}

const char *real_path(const char *path) {
  return path_resolve(lasting, "/", path);
}

const char *path_parent(Arena *arena, const char *path) {
  const char *slash = strrchr(path, '/');
  if (!slash || slash == path)
    return "/";
  return arena_copy(arena, path, slash - path);
}

const char *path_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

const char *path_from_home(Arena *arena, const char *path) {
  if (!places.home || !starts_with(path, "~/"))
    return path;
  return arena_printf(arena, "%s%s", places.home, path + 1);
}

const char *path_below(const char *path, const char *folder) {
  if (!path_within(path, folder))
    return path;
  path += strlen(folder);
  return path + strspn(path, "/");
}

bool path_within(const char *path, const char *folder) {
  if (!*folder || !starts_with(path, folder))
    return false;
  char next = path[strlen(folder)];
  return next == '\0' || next == '/' || equals(folder, "/");
}

bool path_within_any(const char *path, const List *folders) {
  EACH_TEXT (folder, folders)
    if (path_within(path, folder))
      return true;
  return false;
}

bool touches_any(const char *path, const List *folders) {
  EACH_TEXT (folder, folders)
    if (path_within(path, folder) || path_within(folder, path))
      return true;
  return false;
}
