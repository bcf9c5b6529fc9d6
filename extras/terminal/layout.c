// Works out where a text lands on a screen, so that the cursor can be moved within it.
//
// The terminal does the wrapping, which keeps a long line whole when it is copied or the window is
// resized. This file only predicts it.
#include "terminal.h"

// The static build has no locale for wcwidth(), so the common ranges are listed here.
static const uint_least32_t without_width[] =
    U"\u0300\u036F\u0591\u05BD\u064B\u065F\u0E34\u0E3A\u0E47\u0E4E\u1160\u11FF\u200B\u200F\u20D0"
    U"\u20FF\u3099\u309A\uFE00\uFE0F";
static const uint_least32_t wide[] =
    U"\u1100\u115F\u2705\u2705\u2728\u2728\u274C\u274C\u2B50\u2B50\u2E80\uA4CF\uAC00\uD7A3\uF900"
    U"\uFAFF\uFE30\uFE6F\uFF01\uFF60\uFFE0\uFFE6\U0001F300\U0001F64F\U0001F680\U0001F6FF\U0001F7E0"
    U"\U0001F7F0\U0001F900\U0001FAFF\U00020000\U0003FFFF";

int char_width(uint32_t code) {
  if (is_in_ranges(code, without_width))
    return 0;
  return is_in_ranges(code, wide) ? 2 : 1;
}

// Moves past one character or one style, and returns its length.
static size_t advance(Position *position, const char *text, size_t len, int columns) {
  enum { TAB_STOP = 8 };
  uint32_t code;
  size_t size = utf8_decode(text, len, &code);
  if (code == '\033')
    return strcspn(text, "m") + 1;

  // A tab stops at the last column, and never wraps.
  if (code == '\t') {
    int stop = MIN((position->column / TAB_STOP + 1) * TAB_STOP, columns - 1);
    position->column = MAX(position->column, stop);
    return size;
  }

  int width = code == '\n' ? 0 : char_width(code);
  if (code == '\n' || position->column + width > columns)
    *position = (Position){.row = position->row + 1};
  position->column += width;
  return size;
}

Position layout_end(const char *text, size_t len, int columns) {
  Position position = {0};
  for (size_t at = 0; at < len;)
    at += advance(&position, text + at, len - at, columns);
  return position;
}

Position layout_cursor(const char *text, size_t len, int columns) {
  Position end = layout_end(text, len, columns);
  return end.column < columns ? end : (Position){.row = end.row + 1};
}

// Returns the offset of the line break or the character that opens a row, or else the length.
static size_t find_row(const Buf *text, int row, int columns) {
  Position position = {0};
  for (size_t at = 0; at < text->len;) {
    size_t size = advance(&position, text->data + at, text->len - at, columns);
    if (position.row >= row)
      return at;
    at += size;
  }
  return text->len;
}

size_t layout_crop(Buf *text, size_t cursor, int columns, int rows) {
  int first = MAX(layout_end(buf_str(text), cursor, columns).row - rows + 1, 0);
  buf_cut(text, find_row(text, first + rows, columns));
  if (!first)
    return cursor;

  size_t start = find_row(text, first, columns);
  if (text->data[start] == '\n')
    start++;
  buf_drop(text, start);
  return cursor - start;
}
