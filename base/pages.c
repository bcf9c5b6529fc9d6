// Reads a file of any size one page at a time, through a small window. An image is read whole.
//
// A very long line counts as several, so that a page can start inside it. Such a piece takes at
// most a third of a page, because an invalid byte becomes three when it is replaced.
#include "base.h"

enum { LONGEST_PIECE = 16000 };

// ---- Images ----

const char *image_type(const Buf *start) {
  if (starts_with(start->data, "\x89PNG\r\n\x1A\n"))
    return "image/png";
  if (starts_with(start->data, "\xFF\xD8\xFF"))
    return "image/jpeg";
  if (starts_with(start->data, "GIF87a") || starts_with(start->data, "GIF89a"))
    return "image/gif";
  if (start->len >= 12 && starts_with(start->data, "RIFF") && starts_with(start->data + 8, "WEBP"))
    return "image/webp";
  return NULL;
}

const char *image_url(Arena *arena, const Buf *bytes) {
  Buf *url = arena_buf(arena);
  buf_printf(url, "data:%s;base64,", image_type(bytes));
  base64_encode(url, bytes->data, bytes->len);
  return url->data;
}

// ---- Text ----

typedef struct {
  const char *path;
  int fd;    // It is closed once the end of the file is in the window.
  Buf bytes; // Those before `at` have been used.
  size_t at;
} Window;

// Makes sure that the window holds a whole piece, or else all the rest of the file.
static bool refill(Window *window) {
  while (window->fd >= 0 && window->bytes.len - window->at <= LONGEST_PIECE) {
    buf_drop(&window->bytes, window->at);
    window->at = 0;

    ssize_t got = buf_read(&window->bytes, window->fd, LONGEST_PIECE);
    if (got < 0)
      return fail_errno("read", window->path);
    if (got == 0)
      close_fd(&window->fd);
  }
  return true;
}

// Returns the length of the next line, or of a piece of it that ends between two characters.
static size_t measure_piece(const char *text, size_t len, size_t room) {
  size_t longest = MIN(room / 3, LONGEST_PIECE);
  size_t piece = line_length(text, MIN(len, longest));
  size_t whole = piece == longest ? utf8_floor(text, piece) : 0;
  return whole ? whole : piece;
}

static bool fill_page(Window *window, Buf *piece, Page *page) {
  long number = 1;
  for (; window->at < window->bytes.len; number++) {
    if (number % 1024 == 0 && is_out_of_time(page->deadline))
      return fail("timed out or interrupted at line %ld", number);

    const char *start = window->bytes.data + window->at;
    size_t len = measure_piece(start, window->bytes.len - window->at, page->room);
    if (number >= page->first) {
      buf_cut(piece, 0);
      buf_add(piece, start, len);
      utf8_repair(piece);

      bool is_past_limit = page->limit && number - page->first >= page->limit;
      if (is_past_limit || page->text->len + piece->len > page->room) {
        page->next = number;
        return true;
      }
      buf_add(page->text, piece->data, piece->len);
    }

    window->at += len;
    if (!refill(window))
      return false;
  }

  if (!page->text->len && page->first > 1)
    return fail("that offset is past the end: there are %ld lines", number - 1);
  return true;
}

// The first bytes tell what kind of file it is.
static bool read_open_file(Arena *arena, Window *window, Page *page) {
  Buf *start = &window->bytes;
  if (!refill(window) || !skip_byte_order_mark(start, window->path))
    return false;

  if (image_type(start)) {
    page->image = read_file(arena, window->path, 5 * MB);
    return page->image;
  }
  if (strlen(start->data) < MIN(start->len, 8192))
    return fail("%s is a binary file; look into it with Bash", window->path);
  return fill_page(window, arena_buf(arena), page);
}

bool read_page(Arena *arena, const char *path, Page *page) {
  Window window = {.path = path, .fd = open_file(path)};
  bool ok = window.fd >= 0 && read_open_file(arena, &window, page);
  close_fd(&window.fd);
  buf_free(&window.bytes);
  return ok;
}
