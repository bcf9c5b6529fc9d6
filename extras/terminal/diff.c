// Finds the lines that differ between two versions of a file, for a person to read.
//
// The two are walked side by side. Where they part, the nearest pair of equal lines joins them
// again. The result is always right and quick to find, though it is not always the shortest.
#include "terminal.h"

enum { FARTHEST = 400 };

typedef struct {
  const char *start;
  size_t len; // Includes the line break
} Line;

typedef struct {
  Line *lines;
  size_t count, at;
} Side;

static Side old, new;

static Side split_lines(Arena *arena, const Buf *text) {
  Side side = {0};
  for (size_t at = 0; at < text->len;) {
    Line line = {.start = text->data + at, .len = line_length(text->data + at, text->len - at)};
    APPEND(arena, side.lines, side.count, line);
    at += line.len;
  }
  return side;
}

// Tells whether the sides agree after skipping so many lines of each. Two ends agree too.
static bool agree(size_t removed, size_t added) {
  size_t i = old.at + removed;
  size_t j = new.at + added;
  if (i >= old.count || j >= new.count)
    return i >= old.count && j >= new.count;

  Line a = old.lines[i];
  Line b = new.lines[j];
  return a.len == b.len && memcmp(a.start, b.start, a.len) == 0;
}

static void write_lines(Side *side, size_t count, char sign, Buf *out) {
  size_t end = MIN(side->at + count, side->count);
  for (; side->at < end; side->at++) {
    Line line = side->lines[side->at];
    buf_putc(out, sign);
    buf_add(out, line.start, line.len);
    if (line.start[line.len - 1] != '\n')
      buf_putc(out, '\n');
  }
}

static void write_change(Buf *out) {
  for (size_t distance = 1; distance <= FARTHEST; distance++) {
    for (size_t removed = 0; removed <= distance; removed++) {
      if (!agree(removed, distance - removed))
        continue;
      write_lines(&old, removed, '-', out);
      write_lines(&new, distance - removed, '+', out);
      return;
    }
  }
  write_lines(&old, FARTHEST / 2, '-', out);
  write_lines(&new, FARTHEST / 2, '+', out);
}

void diff_write(const Buf *before, const Buf *after, Buf *out) {
  Arena arena = {0};
  old = split_lines(&arena, before);
  new = split_lines(&arena, after);

  size_t shown_until = 0; // The lines before this one follow a change closely.
  bool has_gap = false;
  while (old.at < old.count || new.at < new.count) {
    if (!agree(0, 0)) {
      write_change(out);
      shown_until = new.at + 2;
      continue;
    }

    // Two lines are shown on each side of a change.
    bool is_near = new.at < shown_until || !agree(1, 1) || !agree(2, 2);
    if (is_near && has_gap)
      buf_printf(out, "@@ line %zu\n", new.at + 1);
    has_gap = !is_near;
    old.at++;
    if (is_near)
      write_lines(&new, 1, ' ', out);
    else
      new.at++;
  }
  arena_free(&arena);
}
