// Changes a text, and saves it, without damaging anything that was not meant.
//
// Models write "\n" whatever a file uses. So a match is sought with every line end read as "\n",
// and the new text then gets the line ends of the lines that it replaces.
#include "base.h"

#ifdef __linux__
#include <sys/xattr.h>
#endif

// ---- Finding the matches ----

static const char *find(const char *at, const Buf *text, const Buf *part) {
  return memmem(at, text->data + text->len - at, part->data, part->len);
}

static bool same_bytes(const Buf *a, const Buf *b) {
  return a->len == b->len && memcmp(a->data, b->data, a->len) == 0;
}

static Buf *copy_of(Arena *arena, const Buf *text) {
  Buf *copy = arena_buf(arena);
  buf_append(copy, text);
  return copy;
}

static Buf *without_crs(Arena *arena, const Buf *text) {
  Buf *copy = copy_of(arena, text);
  buf_replace(copy, "\r\n", "\n");
  return copy;
}

static size_t count_matches(const Buf *text, const Buf *part) {
  size_t count = 0;
  for (const char *at = find(text->data, text, part); at; at = find(at + part->len, text, part))
    count++;
  return count;
}

static bool fail_no_match(Arena *arena, const Buf *text, const Buf *old) {
  Buf *loose_text = copy_of(arena, text);
  Buf *loose_old = copy_of(arena, old);
  buf_replace(loose_text, NO_BREAK_SPACE, " ");
  squeeze(loose_text);
  squeeze(loose_old);

  const char *advice = "copy it exactly from the file";
  if (loose_old->len && find(loose_text->data, loose_text, loose_old))
    advice = "the file has it with other white space, so check tabs, spaces and indentation";
  return fail("old_string was found 0 times; %s", advice);
}

// ---- Replacing them ----

// plan_edit() sets these. An edit is worked out on a view of the file, which may lack its CRs.
static const Buf *file, *view, *sought, *replacement;

// Moves through the file by `count` bytes of the view.
static const char *advance(const char *at, size_t count) {
  if (view->len == file->len)
    return at + count;
  for (size_t i = 0; i < count; i++)
    at += at[0] == '\r' && at[1] == '\n' ? 2 : 1;
  return at;
}

// Tells whether the line at `at` ends in CRLF. A last line without an end is like the one before.
static bool line_has_cr(const char *at) {
  const char *end = memchr(at, '\n', file->data + file->len - at);
  if (!end)
    for (end = at; end > file->data && *end != '\n'; end--)
      continue;
  return end > file->data && end[-1] == '\r';
}

// Adds the new text in place of the file's bytes from `at` to `end`.
static void add_replacement(const char *at, const char *end, Buf *out) {
  if (view->len == file->len) {
    buf_append(out, replacement);
    return;
  }

  for (size_t i = 0; i < replacement->len; i++) {
    char c = replacement->data[i];
    bool is_bare_newline = c == '\n' && (i == 0 || replacement->data[i - 1] != '\r');
    if (is_bare_newline && line_has_cr(at))
      buf_putc(out, '\r');
    buf_putc(out, c);

    // The next line of the new text stands for the next line of the match, if there is one.
    const char *newline = c == '\n' ? memchr(at, '\n', end - at) : NULL;
    if (newline && newline + 1 < end)
      at = newline + 1;
  }
}

static bool replace_matches(Buf *out) {
  const char *in_file = file->data;
  const char *in_view = view->data;
  for (;;) {
    const char *match = find(in_view, view, sought);
    if (!match)
      break;
    const char *start = advance(in_file, match - in_view);
    const char *end = advance(start, sought->len);
    buf_add(out, in_file, start - in_file);
    add_replacement(start, end, out);
    in_file = end;
    in_view = match + sought->len;

    if (caught_signal)
      return fail_interrupted();
    if (out->len > MAX_FILE)
      break;
  }

  buf_add(out, in_file, file->data + file->len - in_file);
  if (out->len > MAX_FILE)
    return fail_as(ERR_LIMIT, "the result would be over the limit of 64 MB");
  if (same_bytes(out, file))
    return fail("that would change nothing; new_string must differ");
  return true;
}

static void plan_edit(Arena *arena, const Buf *text, const Buf *old, const Buf *new) {
  file = text;
  view = without_crs(arena, text);
  sought = without_crs(arena, old);
  replacement = without_crs(arena, new);

  // An edit that is about the line ends themselves is taken to the byte.
  if (same_bytes(sought, replacement) || memchr(sought->data, '\r', sought->len)) {
    view = text;
    sought = old;
  }

  // A model that copied CRs into the old text has only copied them into the new text too. Any
  // others are meant.
  if (sought->len == old->len)
    replacement = new;
}

size_t edit_text(Arena *arena, const Buf *text, const Buf *old, const Buf *new, bool every,
                 Buf *out) {
  if (!old->len)
    return fail("old_string is empty, so it has 0 matches; Write makes a file");

  plan_edit(arena, text, old, new);
  size_t count = count_matches(view, sought);
  if (count == 0)
    return fail_no_match(arena, view, sought);

  // A second match that overlaps the first also leaves in doubt which one is meant.
  const char *first = find(view->data, view, sought);
  if (!every && find(first + 1, view, sought))
    return fail("old_string was found %zu times; widen it or set replace_all", MAX(count, 2));
  return replace_matches(out) ? count : 0;
}

// ---- Replacing a whole text ----

Buf *keep_style(Arena *arena, const Buf *old, const Buf *text) {
  bool lacks_mark =
      starts_with(old->data, BYTE_ORDER_MARK) && !starts_with(text->data, BYTE_ORDER_MARK);
  Buf *out = buf_of(arena, lacks_mark ? BYTE_ORDER_MARK : "");
  buf_append(out, text);

  // If a file has both kinds, the commoner one wins, unless the model has written its own CRs.
  size_t ends = count_matches(old, buf_of(arena, "\n"));
  size_t crlfs = count_matches(old, buf_of(arena, "\r\n"));
  bool is_deliberate = crlfs < ends && strchr(text->data, '\r');
  if (2 * crlfs > ends && !is_deliberate) {
    buf_replace(out, "\r\n", "\n");
    buf_replace(out, "\n", "\r\n");
  }
  return out;
}

// ---- Saving ----

static bool copy_rights(int from, int to) {
  struct stat old;
  if (fstat(from, &old) != 0 || fchown(to, old.st_uid, old.st_gid) != 0)
    return false;

#ifdef __linux__
  // Extended attributes hold a file's ACL, among other things. One that only the system may set is
  // passed over. One that the disk loses is a failure.
  char names[65536]; // These sizes are the kernel's limits.
  char value[65536];
  errno = 0;
  ssize_t len = flistxattr(from, names, sizeof names);
  for (ssize_t at = 0; at < len; at += (ssize_t)strlen(names + at) + 1) {
    ssize_t size = fgetxattr(from, names + at, value, sizeof value);
    if (size >= 0)
      fsetxattr(to, names + at, value, (size_t)size, 0);
  }
  if (errno == ENOSPC || errno == EDQUOT || errno == EIO)
    return false;
#endif
  return fchmod(to, old.st_mode & 07777) == 0;
}

bool replace_file(int folder, const char *name, Replacement how, const Buf *text) {
  int fd = openat(folder, how.draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, how.mode);
  if (fd < 0)
    return false;

  bool ok = write_all(fd, text->data, text->len);
  ok = ok && (how.model < 0 || copy_rights(how.model, fd));
  ok = ok && (!how.syncs || fsync(fd) == 0);
  ok = close(fd) == 0 && ok;
  if (ok && renameat(folder, how.draft, folder, name) == 0)
    return true;

  int cause = errno;
  unlinkat(folder, how.draft, 0);
  errno = cause;
  return false;
}

static bool write_part(int fd, const Buf *text, size_t from, size_t to) {
  if (lseek(fd, (off_t)from, SEEK_SET) < 0)
    return false;
  return write_all(fd, buf_str(text) + from, to - from);
}

// Writes the part that grows the file first, so that a full disk leaves the old content.
static bool overwrite_file(int fd, off_t old_size, const Buf *text) {
  size_t shared = MIN(text->len, (size_t)old_size);
  bool ok = write_part(fd, text, shared, text->len) && write_part(fd, text, 0, shared);
  bool is_cut = ftruncate(fd, ok ? (off_t)text->len : old_size) == 0;
  return ok && is_cut && fsync(fd) == 0;
}

static bool save_in(int folder, const char *name, const Buf *text) {
  char draft[16];
  snprintf(draft, sizeof draft, ".mote-%08x", random_below(UINT32_MAX));
  Replacement how = {.draft = draft, .mode = 0666, .model = -1, .syncs = true};

  struct stat old;
  if (fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW) != 0)
    return errno == ENOENT && replace_file(folder, name, how, text);
  errno = EISDIR; // save_file() takes this for anything but a regular file.
  if (!S_ISREG(old.st_mode))
    return false;
  how.mode = 0600;

  // A program that is running can't be opened for writing, but can be replaced.
  int flags = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
  how.model = openat(folder, name, O_WRONLY | flags);
  if (how.model < 0 && errno == ETXTBSY)
    how.model = openat(folder, name, O_RDONLY | flags);
  if (how.model < 0)
    return false;

  // A hard link, a mount point, a file in a closed folder and another user's file can only be
  // written in place.
  errno = EBUSY;
  bool ok = old.st_nlink == 1 && replace_file(folder, name, how, text);
  if (!ok && (errno == EBUSY || errno == EACCES || errno == EPERM))
    ok = overwrite_file(how.model, old.st_size, text);
  close(how.model);
  return ok;
}

bool save_file(const char *path, const Buf *text) {
  int folder = open_parent(path, true);
  bool ok = folder >= 0 && save_in(folder, path_name(path), text);
  close_fd(&folder);
  if (!ok && errno == EISDIR)
    return fail("%s is not a regular file", path);
  return ok || fail_errno("write", path);
}
