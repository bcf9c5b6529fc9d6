// Highlights the little of Markdown that helps at a terminal: headings, **bold**, `code` and
// fences.
//
// The marks stay as they were written, as in an editor. So nothing has to wait for a closing mark,
// and one that was not meant, as in `2 ** 3`, costs only a style until the end of its line.
#include "terminal.h"

static const char *style_of(const Markdown *markdown) {
  if (markdown->in_block || markdown->in_code)
    return CYAN;
  return markdown->is_bold ? BOLD : PLAIN;
}

static void step(Markdown *markdown, char c) {
  bool starts_line = !markdown->last;
  markdown->repeats = c == markdown->last ? markdown->repeats + 1 : 1;
  markdown->last = c;
  bool is_prose = !markdown->in_block && !markdown->in_code;

  if (c == '\n')
    *markdown = (Markdown){.in_block = markdown->in_block};
  else if (c == '`' && markdown->repeats == 3)
    markdown->in_block = !markdown->in_block;
  else if (c == '`')
    markdown->in_code = !markdown->in_code;
  else if (is_prose && ((c == '#' && starts_line) || (c == '*' && markdown->repeats == 2)))
    markdown->is_bold = !markdown->is_bold;
}

void markdown_render(Markdown *markdown, Buf *piece) {
  Buf out = {0};
  const char *shown = PLAIN;
  EACH_IN (const char, byte, piece->data, piece->len) {
    step(markdown, *byte);
    if (!equals(style_of(markdown), shown)) {
      shown = style_of(markdown);
      buf_printf(&out, RESET "%s", shown);
    }
    buf_putc(&out, *byte);
  }
  if (*shown)
    buf_puts(&out, RESET);
  buf_move(piece, &out);
}
