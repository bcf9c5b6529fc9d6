// Works out where a text lands on a screen, so that the cursor can be moved within it.
//
// The terminal does the wrapping, which keeps a long line whole when it is copied or the window is
// resized. This file only predicts it.
#include "terminal.h"

// The static build has no locale for wcwidth(), so the common ranges are listed here, in order.
// clang-format off
static const struct {
  uint32_t first, last;
  int width;
} ranges[] = {
  {0x0300, 0x036F, 0},   {0x0591, 0x05BD, 0},   {0x064B, 0x065F, 0},   {0x0E34, 0x0E3A, 0},
  {0x0E47, 0x0E4E, 0},   {0x1100, 0x115F, 2},   {0x1160, 0x11FF, 0},   {0x200B, 0x200F, 0},
  {0x20D0, 0x20FF, 0},   {0x2705, 0x2705, 2},   {0x2728, 0x2728, 2},   {0x274C, 0x274C, 2},
  {0x2B50, 0x2B50, 2},   {0x2E80, 0x3098, 2},   {0x3099, 0x309A, 0},   {0x309B, 0xA4CF, 2},
  {0xAC00, 0xD7A3, 2},   {0xF900, 0xFAFF, 2},   {0xFE00, 0xFE0F, 0},   {0xFE30, 0xFE6F, 2},
  {0xFF01, 0xFF60, 2},   {0xFFE0, 0xFFE6, 2},   {0x1F300, 0x1F64F, 2}, {0x1F680, 0x1F6FF, 2},
  {0x1F7E0, 0x1F7F0, 2}, {0x1F900, 0x1FAFF, 2}, {0x20000, 0x3FFFF, 2},
};
// clang-format on

int char_width(uint32_t code) {
  for (size_t i = 0; i < COUNT(ranges) && ranges[i].first <= code; i++)
    if (code <= ranges[i].last)
      return ranges[i].width;
  return 1;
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
