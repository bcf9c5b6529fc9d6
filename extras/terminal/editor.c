// The line editor: a text, a cursor, and what each key does to them. The keys are readline's.
//
// Most keys name a place in the text, and either move the cursor there or delete as far as there.
#include "terminal.h"

// ---- Places in the text ----

// An accent goes with the letter before it, so the cursor never parts them.
static bool is_boundary(const Buf *text, size_t at) {
  if (at == 0 || at == text->len)
    return true;

  uint32_t code;
  utf8_decode(text->data + at, text->len - at, &code);
  return !is_continuation(text->data[at]) && char_width(code) > 0;
}

static size_t char_left(const Buf *text, size_t at) {
  if (at)
    at--;
  while (!is_boundary(text, at))
    at--;
  return at;
}

static size_t char_right(const Buf *text, size_t at) {
  if (at < text->len)
    at++;
  while (!is_boundary(text, at))
    at++;
  return at;
}

#define NOT_IN_WORDS SPACES "!\"#$%&'()*+,-./:;<=>?@[\\]^`{|}~"

static size_t word_left(const Buf *text, size_t at, const char *separators) {
  while (at && is_in(text->data[at - 1], separators))
    at--;
  while (at && !is_in(text->data[at - 1], separators))
    at--;
  return at;
}

static size_t word_right(const Buf *text, size_t at) {
  at += strspn(buf_str(text) + at, NOT_IN_WORDS);
  return at + strcspn(buf_str(text) + at, NOT_IN_WORDS);
}

size_t line_start(const Buf *text, size_t at) {
  while (at && text->data[at - 1] != '\n')
    at--;
  return at;
}

static size_t line_end(const Buf *text, size_t at) {
  return at + strcspn(buf_str(text) + at, "\n");
}

static size_t target_of(const Buf *text, size_t at, PressKind kind) {
  switch (kind) {
  case PRESS_LEFT:
  case PRESS_BACKSPACE:
    return char_left(text, at);
  case PRESS_RIGHT:
  case PRESS_DELETE:
  case PRESS_END_OF_FILE:
    return char_right(text, at);
  case PRESS_WORD_LEFT:
  case PRESS_CUT_WORD_LEFT:
    return word_left(text, at, NOT_IN_WORDS);
  case PRESS_WORD_RIGHT:
  case PRESS_CUT_WORD_RIGHT:
    return word_right(text, at);
  case PRESS_HOME:
  case PRESS_CUT_TO_HOME:
    return line_start(text, at);
  case PRESS_END:
  case PRESS_CUT_TO_END:
    return line_end(text, at);
  case PRESS_CUT_TO_SPACE:
    return word_left(text, at, SPACES);
  default:
    return at;
  }
}

// ---- Changing it ----

void editor_insert(Editor *editor, const char *text) {
  Buf tail = {0};
  buf_puts(&tail, text);
  make_printable(&tail);
  size_t added = tail.len;
  buf_puts(&tail, buf_str(&editor->text) + editor->cursor);

  buf_cut(&editor->text, editor->cursor);
  buf_append(&editor->text, &tail);
  editor->cursor += added;
  buf_free(&tail);
}

static void delete_to(Editor *editor, size_t target, bool to_clipboard) {
  Buf *text = &editor->text;
  size_t start = MIN(editor->cursor, target);
  size_t end = MAX(editor->cursor, target);
  if (start == end)
    return;

  if (to_clipboard) {
    buf_cut(&editor->clipboard, 0);
    buf_add(&editor->clipboard, text->data + start, end - start);
  }
  memmove(text->data + start, text->data + end, text->len - end);
  buf_cut(text, text->len - (end - start));
  editor->cursor = start;
}

static void replace_text(Editor *editor, const char *text) {
  buf_cut(&editor->text, 0);
  editor->cursor = 0;
  editor_insert(editor, text);
}

// ---- Up and Down ----

static void recall(Editor *editor, bool is_up) {
  const List *earlier = &editor->earlier;
  if (editor->recalled == (is_up ? earlier->count : 0))
    return;
  if (!editor->recalled)
    buf_move(&editor->unsent, &editor->text);

  editor->recalled = is_up ? editor->recalled + 1 : editor->recalled - 1;
  if (editor->recalled)
    replace_text(editor, earlier->items[earlier->count - editor->recalled]);
  else
    replace_text(editor, buf_str(&editor->unsent));
}

// These keys move between the lines of a text, and past its edges to other messages. A message that
// was just recalled is passed in one step, however many lines it has.
static void move_vertically(Editor *editor, bool is_up) {
  const Buf *text = &editor->text;
  size_t start = line_start(text, editor->cursor);
  size_t end = line_end(text, editor->cursor);
  bool is_at_edge = is_up ? start == 0 : end == text->len;
  if (is_at_edge || (editor->recalled && editor->cursor == text->len)) {
    recall(editor, is_up);
    return;
  }

  size_t target = is_up ? line_start(text, start - 1) : end + 1;
  size_t limit = line_end(text, target);
  for (size_t at = start; at < editor->cursor && target < limit; at = char_right(text, at))
    target = char_right(text, target);
  editor->cursor = target;
}

// ---- One press ----

bool editor_press(Editor *editor, const Press *press) {
  size_t target = target_of(&editor->text, editor->cursor, press->kind);
  switch (press->kind) {
  case PRESS_ENTER:
    if (!editor->cursor || editor->text.data[editor->cursor - 1] != '\\')
      return true;
    editor->text.data[editor->cursor - 1] = '\n';
    break;
  case PRESS_TEXT:
    editor_insert(editor, press->text);
    break;
  case PRESS_NEWLINE:
    editor_insert(editor, "\n");
    break;
  case PRESS_YANK:
    editor_insert(editor, buf_str(&editor->clipboard));
    break;
  case PRESS_UP:
  case PRESS_DOWN:
    move_vertically(editor, press->kind == PRESS_UP);
    break;
  case PRESS_BACKSPACE:
  case PRESS_DELETE:
  case PRESS_END_OF_FILE:
    delete_to(editor, target, false);
    break;
  case PRESS_CUT_TO_HOME:
  case PRESS_CUT_TO_END:
  case PRESS_CUT_TO_SPACE:
  case PRESS_CUT_WORD_LEFT:
  case PRESS_CUT_WORD_RIGHT:
    delete_to(editor, target, true);
    break;
  default:
    editor->cursor = target;
  }
  return false;
}

const char *editor_take(Editor *editor, Arena *arena) {
  editor->cursor = 0;
  editor->recalled = 0;
  return arena_take(arena, &editor->text);
}
