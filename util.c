// What every other file needs: buffers, errors, text, files, paths and the clock.
#include "mote.h"

#include <dirent.h>
#include <stdarg.h>

volatile sig_atomic_t caught_signal;

// ---- Memory ----

static void *or_exit(void *memory) {
  if (!memory) {
    fputs("mote: out of memory\n", stderr);
    _exit(1);
  }
  return memory;
}

static void buf_reserve(Buf *buf, size_t extra) {
  if (buf->data && buf->len + extra < buf->cap)
    return;
  buf->cap = buf->len + buf->len / 2 + extra + 64;
  buf->data = or_exit(realloc(buf->data, buf->cap));
}

void buf_add(Buf *buf, const void *bytes, size_t len) {
  buf_reserve(buf, len);
  if (len)
    memcpy(buf->data + buf->len, bytes, len);
  buf_cut(buf, buf->len + len);
}

void buf_puts(Buf *buf, const char *text) {
  buf_add(buf, text, strlen(text));
}

void buf_putc(Buf *buf, char c) {
  buf_add(buf, &c, 1);
}

static void buf_vprintf(Buf *buf, const char *format, va_list args) {
  va_list again;
  va_copy(again, args);
  buf_reserve(buf, 128);
  size_t len = (size_t)vsnprintf(buf->data + buf->len, buf->cap - buf->len, format, args);
  if (len >= buf->cap - buf->len) {
    buf_reserve(buf, len);
    vsnprintf(buf->data + buf->len, len + 1, format, again);
  }
  va_end(again);
  buf->len += len;
}

void buf_printf(Buf *buf, const char *format, ...) {
  va_list args;
  va_start(args, format);
  buf_vprintf(buf, format, args);
  va_end(args);
}

const char *buf_str(const Buf *buf) {
  return buf->data ? buf->data : "";
}

void buf_cut(Buf *buf, size_t len) {
  buf->len = len;
  if (buf->data)
    buf->data[len] = '\0';
}

void buf_move(Buf *to, Buf *from) {
  free(to->data);
  *to = *from;
  *from = (Buf){0};
}

size_t buf_replace(Buf *buf, const char *old, size_t old_len, const char *new, size_t new_len) {
  Buf out = {0};
  size_t count = 0;
  const char *at = buf_str(buf), *end = at + buf->len;
  for (const char *hit; (hit = memmem(at, end - at, old, old_len)); at = hit + old_len, count++) {
    buf_add(&out, at, hit - at);
    buf_add(&out, new, new_len);
  }
  if (count) {
    buf_add(&out, at, end - at);
    buf_move(buf, &out);
  }
  return count;
}

void buf_free(Buf *buf) {
  buf_move(buf, &(Buf){0});
}

// Each allocation is its own malloc, so that a sanitizer sees overruns.
struct Block {
  struct Block *next;
  Buf buf; // used by arena_buf()
  _Alignas(max_align_t) char bytes[];
};

void *arena_alloc(Arena *arena, size_t size) {
  struct Block *block = or_exit(malloc(sizeof *block + size));
  *block = (struct Block){.next = arena->blocks};
  arena->blocks = block;
  return memset(block->bytes, 0, size);
}

void *arena_extend(Arena *arena, void *items, size_t count, size_t size) {
  // The capacity is not stored: an array is full when its count is 0 or a power of two.
  if (count & (count - 1))
    return items;
  void *larger = arena_alloc(arena, (count ? 2 * count : 1) * size);
  return count ? memcpy(larger, items, count * size) : larger;
}

Buf *arena_buf(Arena *arena) {
  arena_alloc(arena, 0);
  return &arena->blocks->buf;
}

char *arena_copy(Arena *arena, const char *bytes, size_t len) {
  return memcpy(arena_alloc(arena, len + 1), bytes, len);
}

char *arena_take(Arena *arena, Buf *buf) {
  char *copy = arena_copy(arena, buf_str(buf), buf->len);
  buf_free(buf);
  return copy;
}

char *arena_printf(Arena *arena, const char *format, ...) {
  Buf text = {0};
  va_list args;
  va_start(args, format);
  buf_vprintf(&text, format, args);
  va_end(args);
  return arena_take(arena, &text);
}

void arena_free(Arena *arena) {
  for (struct Block *next; arena->blocks; arena->blocks = next) {
    next = arena->blocks->next;
    free(arena->blocks->buf.data);
    free(arena->blocks);
  }
}

void list_add(Arena *arena, List *list, const char *item) {
  list->items = arena_extend(arena, list->items, list->count, sizeof *list->items);
  list->items[list->count++] = item;
}

bool list_has(const List *list, const char *item) {
  for (size_t i = 0; i < list->count; i++)
    if (!strcmp(list->items[i], item))
      return true;
  return false;
}

// ---- Errors ----

bool fail(Error *err, ErrorKind kind, const char *format, ...) {
  if (!err)
    return false;
  Buf message = {0};
  va_list args;
  va_start(args, format);
  buf_vprintf(&message, format, args);
  va_end(args);
  buf_move(&err->message, &message);
  err->kind = kind;
  return false;
}

bool fail_errno(Error *err, const char *verb, const char *path) {
  ErrorKind kind = errno == ENOENT || errno == ENOTDIR ? ERR_MISSING : ERR_FAILED;
  if (errno == EIO || errno == ESTALE || errno == EAGAIN)
    kind = ERR_TRANSIENT;
  return fail(err, kind, "can't %s %s: %s", verb, path, strerror(errno));
}

bool fail_interrupted(Error *err) {
  return fail(err, ERR_FAILED, "interrupted");
}

// ---- Text ----

size_t utf8_decode(const char *bytes, size_t len, uint32_t *code) {
  static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
  uint8_t lead = (uint8_t)bytes[0];
  *code = lead < 0x80 ? lead : NOT_UTF8;
  size_t size = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || size > len)
    return 1;
  uint32_t value = lead & (0x7FU >> size);
  for (size_t i = 1; i < size; i++) {
    if ((bytes[i] & 0xC0) != 0x80)
      return 1;
    value = value << 6 | (bytes[i] & 0x3F);
  }
  if (value < smallest[size] || value >= NOT_UTF8 || (value >= 0xD800 && value <= 0xDFFF))
    return 1;
  *code = value;
  return size;
}

void utf8_encode(Buf *out, uint32_t code) {
  static const uint8_t leads[] = {0x00, 0xC0, 0xE0, 0xF0};
  if (code >= NOT_UTF8 || (code >= 0xD800 && code <= 0xDFFF))
    code = 0xFFFD;
  int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  buf_putc(out, (char)(leads[more] | code >> 6 * more));
  while (more--)
    buf_putc(out, (char)(0x80 | (code >> 6 * more & 0x3F)));
}

// Returns how many bytes at the start are valid UTF-8.
static size_t utf8_span(const char *bytes, size_t len) {
  size_t at = 0;
  while (at < len) {
    uint64_t eight = UINT64_MAX; // most text is ASCII, which is skipped a word at a time
    if (len - at >= sizeof eight)
      memcpy(&eight, bytes + at, sizeof eight);
    uint32_t code = 0;
    size_t size = eight & 0x8080808080808080U ? utf8_decode(bytes + at, len - at, &code) : 8;
    if (code == NOT_UTF8)
      break;
    at += size;
  }
  return at;
}

// Replaces each invalid byte by U+FFFD, or by what it means in Windows-1252.
static void replace_invalid(Buf *text, bool as_windows) {
  static const uint16_t from_0x80[] = u"€�‚ƒ„…†‡ˆ‰Š‹Œ�Ž��‘’“”•–—˜™š›œ�žŸ";
  if (utf8_span(text->data, text->len) == text->len)
    return;
  Buf out = {0};
  for (size_t at = 0; at < text->len; at++) {
    size_t valid = utf8_span(text->data + at, text->len - at);
    buf_add(&out, text->data + at, valid);
    at += valid;
    uint8_t byte = (uint8_t)text->data[at];
    if (at < text->len)
      utf8_encode(&out, !as_windows ? NOT_UTF8 : byte < 0xA0 ? from_0x80[byte - 0x80] : byte);
  }
  buf_move(text, &out);
}

void utf8_repair(Buf *text) {
  replace_invalid(text, false);
}

size_t utf8_floor(const char *text, size_t at) {
  while (at && (text[at] & 0xC0) == 0x80)
    at--;
  return at;
}

bool read_hex(const char *text, int digits, uint32_t *value) {
  *value = 0;
  for (int i = 0; i < digits; i++) {
    int c = tolower((uint8_t)text[i]);
    if (!isxdigit(c))
      return false;
    *value = *value << 4 | (uint32_t)(isdigit(c) ? c - '0' : c - 'a' + 10);
  }
  return true;
}

// Returns 0 unless the two are a UTF-16 pair.
static uint32_t join_surrogates(uint32_t high, uint32_t low) {
  bool is_pair = high >> 10 == 0xD800 >> 10 && low >> 10 == 0xDC00 >> 10;
  return is_pair ? 0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF)) : 0;
}

size_t read_unicode_escape(const char *bytes, size_t len, Buf *out) {
  uint32_t units[2] = {0};
  size_t used = 0;
  while (used < 12 && used + 6 <= len && !memcmp(bytes + used, "\\u", 2) &&
         read_hex(bytes + used + 2, 4, &units[used / 6]))
    used += 6;
  uint32_t pair = used == 12 ? join_surrogates(units[0], units[1]) : 0;
  if (used)
    utf8_encode(out, pair ? pair : units[0]);
  return pair ? 12 : MIN(used, 6);
}

bool is_utf16(const char *bytes, size_t len) {
  return len >= 2 && (!memcmp(bytes, "\xFF\xFE", 2) || !memcmp(bytes, "\xFE\xFF", 2));
}

static uint32_t utf16_unit(const Buf *text, size_t at) {
  const uint8_t *bytes = (const uint8_t *)text->data;
  size_t high = bytes[0] == 0xFF;
  return at + 1 < text->len ? (uint32_t)bytes[at + high] << 8 | bytes[at + !high] : NOT_UTF8;
}

void utf16_to_utf8(Buf *text) {
  if (!is_utf16(text->data, text->len))
    return;
  Buf out = {0};
  buf_puts(&out, "");
  for (size_t at = 2; at < text->len;) {
    uint32_t unit = utf16_unit(text, at), pair = join_surrogates(unit, utf16_unit(text, at + 2));
    utf8_encode(&out, pair ? pair : unit);
    at += pair ? 4 : 2;
  }
  buf_move(text, &out);
}

bool starts_with(const char *text, const char *prefix) {
  return !strncmp(text, prefix, strlen(prefix));
}

bool ends_with(const char *text, const char *suffix) {
  size_t len = strlen(text), suffix_len = strlen(suffix);
  return len >= suffix_len && !strcasecmp(text + len - suffix_len, suffix);
}

bool is_one_of(const char *word, const char *words) {
  for (size_t len; *words; words += len + (words[len] == ' ')) {
    len = strcspn(words, " ");
    if (!strncasecmp(word, words, len) && !word[len])
      return true;
  }
  return false;
}

bool is_blank(const char *text) {
  return !text[strspn(text, SPACES)];
}

bool is_visible_ascii(const char *text) {
  while (isgraph((uint8_t)*text))
    text++;
  return !*text;
}

const char *trim(Arena *arena, const char *text) {
  text += strspn(text, SPACES);
  size_t len = strlen(text);
  while (len && strchr(SPACES, text[len - 1]))
    len--;
  return arena_copy(arena, text, len);
}

List split(Arena *arena, const char *text, const char *separators) {
  List pieces = {0};
  char *rest = arena_copy(arena, text, strlen(text));
  for (char *piece; (piece = strtok_r(rest, separators, &rest));)
    list_add(arena, &pieces, piece);
  return pieces;
}

void squeeze(Buf *text) {
  size_t len = 0;
  for (size_t at = 0; at < text->len; at++) {
    if ((uint8_t)text->data[at] > ' ')
      text->data[len++] = text->data[at];
    else if (len && text->data[len - 1] != ' ')
      text->data[len++] = ' ';
  }
  buf_cut(text, len - (len && text->data[len - 1] == ' '));
}

void shorten(Buf *text, size_t most) {
  if (text->len <= most)
    return;
  buf_cut(text, most > 3 ? utf8_floor(text->data, most - 3) : 0);
  buf_puts(text, text->len ? "..." : "");
}

void mask(Buf *text, const List *keys) {
  for (size_t i = 0; i < keys->count; i++)
    buf_replace(text, keys->items[i], strlen(keys->items[i]), KEY_MASK, strlen(KEY_MASK));
}

const char *summarize(Arena *arena, const char *text, const List *keys, size_t most) {
  Buf *summary = arena_buf(arena);
  buf_puts(summary, text);
  mask(summary, keys);
  squeeze(summary);
  shorten(summary, most);
  return summary->data;
}

void make_printable(Buf *text) {
  Buf out = {0};
  for (size_t at = 0; at < text->len;) {
    uint32_t code;
    at += utf8_decode(text->data + at, text->len - at, &code);
    bool controls = (code < ' ' && code != '\n' && code != '\t') || (code >= 0x7F && code < 0xA0);
    bool reorders = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    if (code != '\r' || text->data[at] != '\n')
      utf8_encode(&out, controls || reorders ? NOT_UTF8 : code);
  }
  buf_move(text, &out);
}

void print_safely(FILE *out, const char *format, ...) {
  Buf text = {0};
  va_list args;
  va_start(args, format);
  buf_vprintf(&text, format, args);
  va_end(args);
  make_printable(&text);
  fputs(buf_str(&text), out);
  buf_free(&text);
}

void warning(const char *format, ...) {
  Buf text = {0};
  va_list args;
  va_start(args, format);
  buf_vprintf(&text, format, args);
  va_end(args);
  buf_replace(&text, "\n", 1, " ", 1);
  print_safely(stderr, "mote: %s\n", text.data);
  buf_free(&text);
}

// ---- Files ----

const char *env(const char *name) {
  const char *value = getenv(name);
  return value && !is_blank(value) ? value : NULL;
}

int open_file(const char *path, Error *err) {
  // Looks first, since merely opening a FIFO or a device can block or act.
  struct stat info;
  if (!stat(path, &info) && !S_ISREG(info.st_mode)) {
    const char *kind = S_ISDIR(info.st_mode) ? "a folder" : "a device, FIFO or socket";
    fail(err, ERR_FAILED, "%s is %s, not a regular file", path, kind);
    return -1;
  }
  int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  if (fd < 0)
    fail_errno(err, "read", path);
  return fd;
}

Buf *read_file(Arena *arena, const char *path, size_t limit, Error *err) {
  int fd = open_file(path, err);
  if (fd < 0)
    return NULL;
  Buf *out = arena_buf(arena);
  char chunk[16384];
  ssize_t got = 1;
  while (got > 0 && out->len <= limit && (got = read(fd, chunk, sizeof chunk)) >= 0)
    buf_add(out, chunk, (size_t)got);
  if (got < 0)
    fail_errno(err, "read", path);
  if (got > 0)
    fail(err, ERR_LIMIT, "%s is over the limit of %zu MB", path, limit / MB);
  close(fd);
  return got ? NULL : out;
}

Buf *read_text(Arena *arena, const char *path, size_t limit, Error *err) {
  Buf *text = read_file(arena, path, limit, err);
  if (!text)
    return NULL;
  utf16_to_utf8(text);
  if (strlen(text->data) != text->len) {
    fail(err, ERR_FAILED, "%s holds NUL bytes, so it is not text; save it as UTF-8", path);
    return NULL;
  }
  replace_invalid(text, true);
  buf_replace(text, "\xEF\xBB\xBF", 3, "", 0);
  if (strchr(text->data, '\r')) {
    buf_replace(text, "\r\r\n", 3, "\n", 1); // CRLF that was converted twice
    buf_replace(text, "\r\n", 2, "\n", 1);
    buf_replace(text, "\r", 1, "\n", 1);
  }
  return text;
}

bool write_all(int fd, const char *bytes, size_t len) {
  for (size_t done = 0; done < len;) {
    ssize_t wrote = write(fd, bytes + done, len - done);
    if (wrote > 0)
      done += (size_t)wrote;
    else if ((errno != EAGAIN && errno != EINTR) || !wait_for(fd, POLLOUT, NEVER))
      return false;
  }
  return true;
}

bool make_parents(const char *path, mode_t mode) {
  Arena arena = {0};
  const char *parent = path_parent(&arena, path);
  bool ok = is_folder(parent) ||
            (make_parents(parent, mode) && (!mkdir(parent, mode) || errno == EEXIST));
  arena_free(&arena);
  return ok;
}

int64_t modified_ns(const struct stat *info) {
  return (int64_t)((uint64_t)info->st_mtim.tv_sec * 1000000000 + (uint64_t)info->st_mtim.tv_nsec);
}

bool is_file(const char *path) {
  struct stat info;
  return !stat(path, &info) && S_ISREG(info.st_mode);
}

bool is_folder(const char *path) {
  struct stat info;
  return !stat(path, &info) && S_ISDIR(info.st_mode);
}

bool list_folder(Arena *arena, const char *path, List *names) {
  struct dirent **entries = NULL;
  int count = scandir(path, &entries, NULL, alphasort);
  for (int i = 0; i < count; free(entries[i++]))
    if (!is_one_of(entries[i]->d_name, ". .."))
      list_add(arena, names, arena_copy(arena, entries[i]->d_name, strlen(entries[i]->d_name)));
  free(entries);
  return count >= 0;
}

// ---- Paths ----

// Walks one name at a time, as the kernel does, but goes on past names that don't exist.
static const char *walk_path(Arena *arena, const char *base, const char *path, bool follow) {
  enum { MAX_LINKS = 40 };
  Buf done = {0};
  buf_puts(&done, *path == '/' || !strcmp(base, "/") ? "" : base);
  int links = 0;
  while (*path && links <= MAX_LINKS) {
    const char *name = path;
    size_t len = strcspn(name, "/"), before = done.len;
    path += len + (name[len] == '/');
    if (len == 2 && starts_with(name, "..") && done.len)
      buf_cut(&done, strrchr(done.data, '/') - done.data);
    if (len <= 2 && strspn(name, ".") == len)
      continue;
    buf_putc(&done, '/');
    buf_add(&done, name, len);
    char link[PATH_MAX];
    ssize_t link_len = follow ? readlink(done.data, link, sizeof link) : 0;
    if (link_len > 0) {
      links++;
      buf_cut(&done, link[0] == '/' ? 0 : before);
      path = arena_printf(arena, "%.*s/%s", (int)link_len, link, path);
    }
  }
  const char *result = arena_take(arena, &done);
  return links > MAX_LINKS ? "" : *result ? result : "/";
}

const char *path_clean(Arena *arena, const char *base, const char *path) {
  return walk_path(arena, base, path, false);
}

const char *path_resolve(Arena *arena, const char *base, const char *path) {
  return walk_path(arena, base, path, true);
}

const char *path_parent(Arena *arena, const char *path) {
  const char *slash = strrchr(path, '/');
  return slash && slash != path ? arena_copy(arena, path, slash - path) : "/";
}

const char *path_from_home(Arena *arena, const char *home, const char *path) {
  return home && starts_with(path, "~/") ? arena_printf(arena, "%s%s", home, path + 1) : path;
}

bool path_within(const char *path, const char *folder) {
  size_t len = strlen(folder);
  return len && starts_with(path, folder) && (len == 1 || !path[len] || path[len] == '/');
}

bool path_within_any(const char *path, const List *folders) {
  for (size_t i = 0; i < folders->count; i++)
    if (path_within(path, folders->items[i]))
      return true;
  return false;
}

// ---- Time and chance ----

int64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool wait_for(int fd, short events, int64_t deadline) {
  // A signal may land just before poll() starts, so no single poll() is long.
  for (int64_t left = 1; left > 0 && !caught_signal;) {
    left = deadline - now_ms();
    struct pollfd watched = {.fd = fd, .events = events};
    if (poll(&watched, 1, left > 0 ? (int)MIN(left, 250) : 0) > 0)
      return true;
  }
  return false;
}

uint32_t random_below(uint32_t bound) {
  uint32_t value;
  if (getentropy(&value, sizeof value)) // ids and jitter need variety, not secrecy
    value = (uint32_t)(clock() * 2654435761U + now_ms() + getpid());
  return value % bound;
}
