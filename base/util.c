// What every other file needs: memory, errors, waiting and chance.
//
// Memory has two owners. A Buf grows as bytes are added to it, and an Arena frees many
// allocations at once. Running out of memory is the only failure that exits on the spot.
#include "base.h"

#ifdef __APPLE__
#include <sys/random.h>
#endif
#if defined(MOTE_STATIC) && defined(__GLIBC__)
#include <nss.h>
#endif

static Arena lasting_arena;
Arena *const lasting = &lasting_arena;
Error last_error = {.text = ""};
Foreground foreground;
volatile sig_atomic_t caught_signal;

static void *or_exit(void *memory) {
  if (!memory) {
    fputs("mote: out of memory\n", stderr);
    _exit(1);
  }
  return memory;
}

// ---- Buffers ----

char *buf_room(Buf *buf, size_t len) {
  if (!buf->data || buf->len + len >= buf->cap) {
    buf->cap = buf->len + buf->len / 2 + len + 64;
    buf->data = or_exit(realloc(buf->data, buf->cap));
  }
  return buf->data + buf->len;
}

void buf_add(Buf *buf, const void *bytes, size_t len) {
  char *end = buf_room(buf, len);
  if (len)
    memcpy(end, bytes, len);
  buf_cut(buf, buf->len + len);
}

void buf_append(Buf *buf, const Buf *other) {
  buf_add(buf, other->data, other->len);
}

void buf_puts(Buf *buf, const char *text) {
  buf_add(buf, text, strlen(text));
}

void buf_putc(Buf *buf, char c) {
  *buf_room(buf, 1) = c;
  buf_cut(buf, buf->len + 1);
}

void buf_vprintf(Buf *buf, const char *format, va_list args) {
  char *text;
  int len = vasprintf(&text, format, args);
  buf_add(buf, or_exit(len < 0 ? NULL : text), (size_t)len);
  free(text);
}

void buf_printf(Buf *buf, const char *format, ...) {
  va_list args;
  va_start(args, format);
  buf_vprintf(buf, format, args);
  va_end(args);
}

void buf_separate(Buf *buf, const char *separator) {
  if (buf->len)
    buf_puts(buf, separator);
}

void buf_paragraph(Buf *buf, const char *text, size_t len) {
  if (!len)
    return;
  buf_separate(buf, "\n\n");
  buf_add(buf, text, len);
}

ssize_t buf_read(Buf *buf, int fd, size_t most) {
  ssize_t got = read(fd, buf_room(buf, most), most);
  buf_cut(buf, buf->len + (size_t)MAX(got, 0));
  return got;
}

const char *buf_str(const Buf *buf) {
  return buf->data ? buf->data : "";
}

void buf_cut(Buf *buf, size_t len) {
  buf->len = len;
  if (buf->data)
    buf->data[len] = '\0';
}

void buf_drop(Buf *buf, size_t len) {
  if (!len)
    return;
  memmove(buf->data, buf->data + len, buf->len - len);
  buf_cut(buf, buf->len - len);
}

void buf_move(Buf *to, Buf *from) {
  free(to->data);
  *to = *from;
  *from = (Buf){0};
}

size_t buf_replace(Buf *buf, const char *old, const char *new) {
  size_t old_len = strlen(old);
  const char *at = buf_str(buf);
  const char *end = at + buf->len;
  Buf out = {0};
  size_t count = 0;

  for (;;) {
    const char *match = memmem(at, end - at, old, old_len);
    if (!match)
      break;
    buf_add(&out, at, match - at);
    buf_puts(&out, new);
    at = match + old_len;
    count++;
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

// ---- Arenas ----

// Each allocation is a malloc() of its own, so that a sanitizer can see an overrun.
struct Allocation {
  struct Allocation *next;
  Buf buf; // Only arena_buf() uses this.
  _Alignas(max_align_t) char bytes[];
};

void *arena_alloc(Arena *arena, size_t size) {
  struct Allocation *block = or_exit(calloc(1, sizeof *block + size));
  block->next = arena->blocks;
  arena->blocks = block;
  return block->bytes;
}

void *arena_extend(Arena *arena, void *items, size_t count, size_t size) {
  if (count == 0)
    return arena_alloc(arena, size);

  // The capacity is not stored, because it is always the next power of two.
  bool is_full = (count & (count - 1)) == 0;
  if (!is_full)
    return items;
  return memcpy(arena_alloc(arena, 2 * count * size), items, count * size);
}

Buf *arena_buf(Arena *arena) {
  arena_alloc(arena, 0);
  return &arena->blocks->buf;
}

Buf *buf_of(Arena *arena, const char *text) {
  Buf *buf = arena_buf(arena);
  buf_puts(buf, text);
  return buf;
}

char *arena_copy(Arena *arena, const char *bytes, size_t len) {
  char *copy = arena_alloc(arena, len + 1);
  memcpy(copy, bytes, len);
  return copy;
}

char *arena_text(Arena *arena, const char *text) {
  return arena_copy(arena, text, strlen(text));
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
  while (arena->blocks) {
    struct Allocation *block = arena->blocks;
    arena->blocks = block->next;
    free(block->buf.data);
    free(block);
  }
}

// ---- Lists and maps ----

void list_add(Arena *arena, List *list, const char *item) {
  APPEND(arena, list->items, list->count, item);
}

void list_extend(Arena *arena, List *list, const List *more) {
  EACH_TEXT (item, more)
    list_add(arena, list, item);
}

bool list_has(const List *list, const char *item) {
  EACH_TEXT (each, list)
    if (equals(each, item))
      return true;
  return false;
}

void variables_add(Arena *arena, Variables *variables, const char *name, const char *value) {
  Variable variable = {.name = name, .value = value};
  APPEND(arena, variables->items, variables->count, variable);
}

// Multiplying by an odd number carries low bits upwards, and the shifts bring them down again.
static uint64_t mix(uint64_t value) {
  value *= 0x9E3779B97F4A7C15U;
  value ^= value >> 32;
  value *= 0xD6E8FEB86659FD93U;
  return value ^ value >> 29;
}

uint64_t hash_bytes(uint64_t seed, const char *bytes, size_t len) {
  uint64_t hash = mix(seed + len + 1);
  uint64_t word;
  for (; len >= sizeof word; len -= sizeof word) {
    memcpy(&word, bytes, sizeof word);
    hash = mix(hash ^ word);
    bytes += sizeof word;
  }

  word = 0;
  memcpy(&word, bytes, len);
  return mix(hash ^ word);
}

// A Map is a tree in which each two bits of a key's hash choose the next branch. So it stays
// shallow, and never has to be rebuilt as it grows.
struct MapNode {
  const char *key;
  const void *value;
  struct MapNode *branches[4];
};

// Returns the link to the node that holds the key, or else the empty link where it belongs.
static struct MapNode **find_link(struct MapNode **link, const char *key) {
  for (uint64_t hash = hash_text(0, key); *link && !equals((*link)->key, key); hash >>= 2)
    link = &(*link)->branches[hash & 3];
  return link;
}

void map_put(Arena *arena, Map *map, const char *key, const void *value) {
  struct MapNode **link = find_link(&map->root, key);
  if (!*link) {
    *link = arena_alloc(arena, sizeof **link);
    map->count++;
  }
  (*link)->key = key;
  (*link)->value = value;
}

const void *map_get(const Map *map, const char *key) {
  struct MapNode *root = map->root;
  const struct MapNode *node = *find_link(&root, key);
  return node ? node->value : NULL;
}

// ---- Errors ----

bool fail_as(ErrorKind kind, const char *format, ...) {
  Buf message = {0};
  va_list args;
  va_start(args, format);
  buf_vprintf(&message, format, args);
  va_end(args);

  last_error = (Error){.kind = kind, .text = arena_take(lasting, &message)};
  return false;
}

bool fail_errno(const char *verb, const char *path) {
  ErrorKind kind = ERR_FAILED;
  if (errno == ENOENT || errno == ENOTDIR)
    kind = ERR_MISSING;
  if (errno == EIO || errno == ESTALE || errno == EAGAIN)
    kind = ERR_TRANSIENT;
  return fail_as(kind, "can't %s %s: %s", verb, path, strerror(errno));
}

bool fail_interrupted(void) {
  return fail("interrupted");
}

// ---- Waiting ----

int64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool is_out_of_time(int64_t deadline) {
  return caught_signal || now_ms() >= deadline;
}

bool wait_for_any(const struct pollfd *watched, size_t count, int64_t deadline) {
  // A signal may land just before poll() starts, so no single poll() is long.
  enum { LONGEST_POLL_MS = 100 };

  // The front end's descriptor is polled too, so that it can act at once.
  struct pollfd all[count + 1];
  for (size_t i = 0; i < count; i++)
    all[i] = watched[i];

  while (!caught_signal) {
    all[count] = (struct pollfd){.fd = foreground.tend ? foreground.fd : -1, .events = POLLIN};
    int64_t left = MAX(deadline - now_ms(), 0);
    int ready = poll(all, count + 1, (int)MIN(left, LONGEST_POLL_MS));
    if (foreground.tend)
      foreground.tend();

    if (ready > (all[count].revents ? 1 : 0))
      return true;
    if (left == 0)
      break;
  }
  return false;
}

bool wait_for(int fd, short events, int64_t deadline) {
  struct pollfd watched = {.fd = fd, .events = events};
  return wait_for_any(&watched, 1, deadline);
}

bool is_ready(int fd, short events) {
  struct pollfd watched = {.fd = fd, .events = events};
  return poll(&watched, 1, 0) > 0;
}

void pause_for(int64_t ms) {
  wait_for_any(NULL, 0, now_ms() + ms);
}

// Once a signal has come, this writes only what fits without waiting, so that a reader who has
// stopped reading can't keep mote from exiting.
bool write_all(int fd, const char *bytes, size_t len) {
  while (len) {
    if (caught_signal && !is_ready(fd, POLLOUT)) {
      errno = EINTR;
      return false;
    }

    ssize_t wrote = write(fd, bytes, caught_signal ? MIN(len, PIPE_BUF) : len);
    if (wrote >= 0) {
      bytes += wrote;
      len -= (size_t)wrote;
    } else if (errno == EAGAIN) {
      poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 100);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

// ---- Chance, and the environment ----

uint32_t random_below(uint32_t bound) {
  // This fails only on a kernel that is too old for mote's other needs too.
  uint32_t value;
  if (getentropy(&value, sizeof value) != 0)
    abort();
  return value % bound;
}

const char *random_uuid(Arena *arena) {
  char *uuid = arena_text(arena, "xxxxxxxx-xxxx-4xxx-axxx-xxxxxxxxxxxx");
  for (char *c = uuid; *c; c++)
    if (*c == 'x')
      *c = "0123456789abcdef"[random_below(16)];
  return uuid;
}

const char *env(const char *name) {
  const char *value = getenv(name);
  if (!value || !value[strspn(value, SPACES)])
    return NULL;
  return value;
}

// Whatever nsswitch.conf says, a static program must not load a shared object to look a name up.
void use_built_in_lookups(void) {
#if defined(MOTE_STATIC) && defined(__GLIBC__)
  __nss_configure_lookup("hosts", "files dns");
  __nss_configure_lookup("passwd", "files");
#endif
}
