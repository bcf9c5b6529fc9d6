// Preloaded into mote, to bring about what a test can't arrange from outside.
//
//   FAULT_ABI=N            the kernel reports Landlock ABI N
//   FAULT_RESTRICT=1       confining a process fails
//   FAULT_UNSHARE=1        namespaces are refused
//   FAULT_KILL_WRITE=TEXT  mote is killed halfway through a write that starts with TEXT
//
// These make one file operation fail. They leave mote's children alone, and failing.py sets them.
//
//   FAULT_FOLDER=PATH      operations in this folder are counted,
//   FAULT_FROM=TEXT        from the first one whose path holds TEXT
//   FAULT_LOG=FILE         gets a line for each: "ok" or "failed", the function and the path
//   FAULT_NTH=N            the Nth fails
//   FAULT_ERRNO=N          with this cause
//   FAULT_LASTS=1          and so does each later one
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static bool fails(const char *function, int fd, const char *name);

// ---- The kernel's guards ----

long syscall(long number, ...) {
  long args[6];
  va_list list;
  va_start(list, number);
  for (int i = 0; i < 6; i++)
    args[i] = va_arg(list, long);
  va_end(list);
  const char *abi = getenv("FAULT_ABI");
  if (number == SYS_landlock_create_ruleset && !args[0] && abi)
    return strtol(abi, NULL, 10);
  if (number == SYS_landlock_restrict_self && getenv("FAULT_RESTRICT")) {
    errno = EPERM;
    return -1;
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (number == SYS_statx && fails("statx", (int)args[0], (const char *)args[1]))
    return -1;
  long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
  return real(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

int unshare(int kinds) {
  if (!getenv("FAULT_UNSHARE"))
    return (int)syscall(SYS_unshare, kinds);
  errno = EPERM;
  return -1;
}

// ---- Counting file operations ----

static const char *counted_folder, *first_text;
static long failing_number, count;
static int cause, log_fd;
static bool lasts;
static pid_t mote_pid; // It is 0 if nothing is counted.

static long number_in(const char *variable) {
  const char *text = getenv(variable);
  return text ? strtol(text, NULL, 10) : 0;
}

__attribute__((constructor)) static void start_counting(void) {
  const char *log = getenv("FAULT_LOG");
  if (!log)
    return;

  log_fd = REAL(open)(log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  counted_folder = getenv("FAULT_FOLDER");
  first_text = getenv("FAULT_FROM");
  failing_number = number_in("FAULT_NTH");
  cause = (int)number_in("FAULT_ERRNO");
  lasts = number_in("FAULT_LASTS");
  mote_pid = getpid();
  unsetenv("FAULT_LOG");
}

// Returns the path of `name` in the open folder `fd`, or that of `fd` itself if the name is "".
static const char *whole_path(int fd, const char *name) {
  if (*name == '/')
    return name;

  char link[32] = "/proc/self/cwd";
  if (fd != AT_FDCWD)
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);

  static char path[2 * PATH_MAX];
  ssize_t len = REAL(readlink)(link, path, PATH_MAX);
  if (len < 0)
    return "";
  snprintf(path + len, PATH_MAX, "%s%s", *name ? "/" : "", name);
  return path;
}

// Counts an operation, if it is one of those that count. If it is to fail, this sets errno.
static bool fails(const char *function, int fd, const char *name) {
  if (!mote_pid || getpid() != mote_pid)
    return false;

  int earlier_errno = errno;
  const char *path = whole_path(fd, name);
  errno = earlier_errno;
  if (strstr(path, counted_folder) != path || (!count && !strstr(path, first_text)))
    return false;

  count++;
  bool is_due = count == failing_number || (lasts && count > failing_number);
  dprintf(log_fd, "%s %s %s\n", is_due ? "failed" : "ok", function, path);
  errno = is_due ? cause : earlier_errno;
  return is_due;
}

// ---- The operations ----

// The C library's headers have names of their own for these parameters.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses)

// Defines a function that either gives `failure` and has no effect, or does what it always does.
#define MAY_FAIL(type, failure, function, parameters, fd, name, ...)                               \
  type function parameters {                                                                       \
    return fails(#function, fd, name) ? failure : REAL(function)(__VA_ARGS__);                     \
  }
#define BY_PATH(type, function, parameters, ...)                                                   \
  MAY_FAIL(type, -1, function, parameters, AT_FDCWD, path, __VA_ARGS__)
#define BY_NAME(type, function, parameters, ...)                                                   \
  MAY_FAIL(type, -1, function, parameters, fd, name, __VA_ARGS__)
#define BY_FD(type, function, parameters, ...)                                                     \
  MAY_FAIL(type, -1, function, parameters, fd, "", __VA_ARGS__)

// clang-format off
BY_PATH(int, access, (const char *path, int mode), path, mode)
BY_PATH(int, lstat, (const char *path, struct stat *info), path, info)
BY_PATH(int, mkdir, (const char *path, mode_t mode), path, mode)
BY_PATH(ssize_t, readlink, (const char *path, char *out, size_t size), path, out, size)
BY_PATH(int, rename, (const char *path, const char *to), path, to)
BY_PATH(int, stat, (const char *path, struct stat *info), path, info)
BY_PATH(int, unlink, (const char *path), path)

BY_NAME(int, fchmodat, (int fd, const char *name, mode_t mode, int flags), fd, name, mode, flags)
BY_NAME(int, fchownat, (int fd, const char *name, uid_t owner, gid_t group, int flags), fd, name, owner, group, flags)
BY_NAME(int, fstatat, (int fd, const char *name, struct stat *info, int flags), fd, name, info, flags)
BY_NAME(int, linkat, (int fd, const char *name, int to_fd, const char *to, int flags), fd, name, to_fd, to, flags)
BY_NAME(int, mkdirat, (int fd, const char *name, mode_t mode), fd, name, mode)
BY_NAME(ssize_t, readlinkat, (int fd, const char *name, char *out, size_t size), fd, name, out, size)
BY_NAME(int, renameat, (int fd, const char *name, int to_fd, const char *to), fd, name, to_fd, to)
BY_NAME(int, symlinkat, (const char *target, int fd, const char *name), target, fd, name)
BY_NAME(int, unlinkat, (int fd, const char *name, int flags), fd, name, flags)
BY_NAME(int, utimensat, (int fd, const char *name, const struct timespec times[2], int flags), fd, name, times, flags)

BY_FD(int, fchmod, (int fd, mode_t mode), fd, mode)
BY_FD(int, fchown, (int fd, uid_t owner, gid_t group), fd, owner, group)
BY_FD(ssize_t, fgetxattr, (int fd, const char *key, void *out, size_t size), fd, key, out, size)
BY_FD(ssize_t, flistxattr, (int fd, char *out, size_t size), fd, out, size)
BY_FD(int, flock, (int fd, int kind), fd, kind)
BY_FD(int, fsetxattr, (int fd, const char *key, const void *value, size_t size, int flags), fd, key, value, size, flags)
BY_FD(int, fstat, (int fd, struct stat *info), fd, info)
BY_FD(int, fsync, (int fd), fd)
BY_FD(int, ftruncate, (int fd, off_t size), fd, size)
BY_FD(int, futimens, (int fd, const struct timespec times[2]), fd, times)
BY_FD(off_t, lseek, (int fd, off_t offset, int whence), fd, offset, whence)
BY_FD(ssize_t, read, (int fd, void *out, size_t size), fd, out, size)

MAY_FAIL(DIR *, NULL, fdopendir, (int fd), fd, "", fd)
MAY_FAIL(FILE *, NULL, fopen, (const char *path, const char *mode), AT_FDCWD, path, path, mode)
MAY_FAIL(char *, NULL, mkdtemp, (char *path), AT_FDCWD, path, path)
MAY_FAIL(struct dirent *, NULL, readdir, (DIR *folder), dirfd(folder), "", folder)
// clang-format on

static int open_in(int fd, const char *name, int flags, va_list rest) {
  mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
  return fails("open", fd, name) ? -1 : REAL(openat)(fd, name, flags, mode);
}

int openat(int fd, const char *name, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int opened = open_in(fd, name, flags, rest);
  va_end(rest);
  return opened;
}

int open(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int opened = open_in(AT_FDCWD, path, flags, rest);
  va_end(rest);
  return opened;
}

// Only a file that is open for writing can lose anything here. It is closed even by a failure.
int close(int fd) {
  bool has_failed =
      mote_pid && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY && fails("close", fd, "");
  int result = REAL(close)(fd);
  return has_failed ? -1 : result;
}

// The C library reads for a stream where nothing can step in, so the whole line fails.
static ssize_t read_line(char **line, size_t *size, int end, FILE *stream) {
  if (!fails("getline", fileno(stream), ""))
    return getdelim(line, size, end, stream);

  fputc(0, stream); // Writing where one may only read sets the mark that ferror() looks at.
  errno = cause;
  return -1;
}

ssize_t getline(char **line, size_t *size, FILE *stream) {
  return read_line(line, size, '\n', stream);
}

// An optimized build has this in the place of getline().
ssize_t __getdelim(char **line, size_t *size, int end, FILE *stream) {
  return read_line(line, size, end, stream);
}

// Every other write that counts is a short one, so that a failure can also come after half of it.
ssize_t write(int fd, const void *bytes, size_t len) {
  const char *start = getenv("FAULT_KILL_WRITE");
  if (start && len >= strlen(start) && !memcmp(bytes, start, strlen(start))) {
    REAL(write)(fd, bytes, len / 2);
    raise(SIGKILL);
  }

  long earlier_count = count;
  if (fails("write", fd, ""))
    return -1;

  static bool is_short;
  if (count > earlier_count) {
    is_short = !is_short && len > 1;
    len = is_short ? len / 2 : len;
  }
  return REAL(write)(fd, bytes, len);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses)
