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

// read_page() sets these. The file is closed once its end is in the window.
static const char *file_path;
static int file;
static Buf window;
static size_t used; // Counts the bytes at the window's start that have been passed

// Makes sure that the window holds a whole piece, or else all the rest of the file.
static bool refill(void) {
  while (file >= 0 && window.len - used <= LONGEST_PIECE) {
    buf_drop(&window, used);
    used = 0;

    ssize_t got = buf_read(&window, file, LONGEST_PIECE);
    if (got < 0)
      return fail_errno("read", file_path);
    if (got == 0)
      close_fd(&file);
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

static bool fill_page(Page *page) {
  size_t taken = 0; // The most that the page can take once its invalid bytes are replaced
  long number = 1;
  for (; used < window.len; number++) {
    if (number % 1024 == 0 && is_out_of_time(page->deadline))
      return fail("timed out or interrupted at line %ld", number);

    const char *start = window.data + used;
    size_t len = measure_piece(start, window.len - used, page->room);
    if (number >= page->first) {
      taken += utf8_span(start, len) == len ? len : 3 * len;
      bool is_past_limit = page->limit && number - page->first >= page->limit;
      if (is_past_limit || taken > page->room) {
        page->next = number;
        return true;
      }
      buf_add(page->text, start, len);
    }

    used += len;
    if (!refill())
      return false;
  }

  if (!page->text->len && page->first > 1)
    return fail("that offset is past the end: there are %ld lines", number - 1);
  return true;
}

// The first bytes tell what kind of file it is.
static bool read_open_file(Arena *arena, Page *page) {
  if (!refill() || !skip_byte_order_mark(&window, file_path))
    return false;

  if (image_type(&window)) {
    page->image = read_file(arena, file_path, 5 * MB);
    return page->image;
  }
  if (strlen(window.data) < MIN(window.len, 8192))
    return fail("%s is a binary file; look into it with Bash", file_path);
  buf_room(page->text, window.len); // Growing it line by line is slow with musl.
  return fill_page(page);
}

bool read_page(Arena *arena, const char *path, Page *page) {
  file_path = path;
  file = open_file(path);
  used = 0;

  bool ok = file >= 0 && read_open_file(arena, page);
  close_fd(&file);
  buf_cut(&window, 0);
  return ok;
}
