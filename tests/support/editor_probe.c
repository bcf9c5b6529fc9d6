// Drives the parts of the terminal that do no I/O, for tests/test_editor.py.
//
// Usage: editor-probe COMMAND NUMBER. Each input on stdin is its length, a line break and its
// bytes, and each gets one line of JSON. NUMBER is the size of the pieces in which an input
// arrives, or for `crop` the width of the screen.
#include "extras/terminal/terminal.h"

static void editor_free(Editor *editor) {
  buf_free(&editor->text);
  buf_free(&editor->clipboard);
  buf_free(&editor->unsent);
}

// Every message that is sent can be recalled, as at the terminal.
static void type(Arena *arena, const Buf *input, size_t piece, Buf *out) {
  Keyboard keyboard = {0};
  Editor editor = {0};
  size_t escapes = 0;
  for (size_t at = 0; at < input->len; at += piece) {
    keyboard_feed(&keyboard, input->data + at, MIN(piece, input->len - at));
    bool has_paused = at + piece >= input->len;
    for (Press press; keyboard_next(&keyboard, has_paused, &press);) {
      if (press.kind == PRESS_ESCAPE)
        escapes++;
      if (editor_press(&editor, &press))
        list_add(arena, &editor.earlier, editor_take(&editor, arena));
    }
  }

  const char *text = buf_str(&editor.text);
  json_put_list(out, "sent", &editor.earlier);
  json_printf(out, "'before': %.*s, 'after': %s, 'is_valid': %p, 'escapes': %g", (int)editor.cursor,
              text, text + editor.cursor,
              json_bool(utf8_span(text, editor.cursor) == editor.cursor), (double)escapes);
  editor_free(&editor);
  buf_free(&keyboard.bytes);
}

static void render(Arena *arena, const Buf *input, size_t piece, Buf *out) {
  Markdown markdown = {0};
  Buf *styled = arena_buf(arena);
  for (size_t at = 0; at < input->len; at += piece) {
    Buf *text = arena_buf(arena);
    buf_add(text, input->data + at, MIN(piece, input->len - at));
    markdown_render(&markdown, text);
    buf_puts(styled, buf_str(text));
  }
  json_printf(out, "'styled': %s", buf_str(styled));
}

// A NUL parts the input into two texts: two versions, or what stands before and after the cursor.
static void halve(const Buf *input, Buf *first, Buf *second) {
  buf_puts(first, input->data);
  buf_puts(second, input->data + strlen(input->data) + 1);
}

static void compare(Arena *arena, const Buf *input, Buf *out) {
  Buf *before = arena_buf(arena);
  Buf *after = arena_buf(arena);
  Buf *diff = arena_buf(arena);
  halve(input, before, after);
  diff_write(before, after, diff);
  json_printf(out, "'diff': %s", buf_str(diff));
}

static void crop(Arena *arena, const Buf *input, int columns, Buf *out) {
  enum { ROWS = 3 };
  Buf *text = arena_buf(arena);
  halve(input, text, text);
  size_t cursor = layout_crop(text, strlen(input->data), columns, ROWS);
  json_printf(out, "'before': %.*s, 'after': %s, 'rows': %g", (int)cursor, text->data,
              text->data + cursor, (double)(layout_end(text->data, text->len, columns).row + 1));
}

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  size_t number = strtoul(argv[2], NULL, 10);

  for (char head[32]; fgets(head, sizeof head, stdin);) {
    Arena arena = {0};
    Buf *input = arena_buf(&arena);
    size_t len = strtoul(head, NULL, 10);
    buf_cut(input, fread(buf_room(input, len), 1, len, stdin));

    Buf *out = arena_buf(&arena);
    json_printf(out, "{");
    if (equals(argv[1], "type"))
      type(&arena, input, number, out);
    else if (equals(argv[1], "render"))
      render(&arena, input, number, out);
    else if (equals(argv[1], "diff"))
      compare(&arena, input, out);
    else
      crop(&arena, input, (int)number, out);
    json_printf(out, "}");
    puts(out->data);
    arena_free(&arena);
  }
  return 0;
}
