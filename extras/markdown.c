// Styles the little of Markdown that helps at a terminal: headings, **bold**, `code` and fences.
//
// A mark counts only if it is closed on its own line, so `2 ** 3` and `**kwargs` stay as written.
// The text after an open mark therefore waits for the closing one, or for the end of the line.
#include "terminal.h"

#define END_BOLD "\033[22m"
#define END_COLOR "\033[39m"

static void add_styled(Buf *out, const char *style, const char *text, size_t len) {
  buf_printf(out, "%s%.*s" RESET, style, (int)len, text);
}

// Renders `len` bytes of one line, and returns how many it could. `goes_on` says that more of the
// line is still to come.
static size_t render_spans(const char *text, size_t len, bool goes_on, Buf *out) {
  size_t at = 0;
  while (at < len) {
    const char *start = text + at;
    size_t left = len - at;
    if (goes_on && left <= 2 && strncmp(start, "**", left) == 0)
      break;

    bool is_code = *start == '`';
    bool is_bold = left > 2 && starts_with(start, "**") && !is_in(start[2], " */");
    size_t mark = is_bold ? 2 : 1;
    const char *end = is_code || is_bold ? memmem(start + mark, left - mark, start, mark) : NULL;
    if (!end && goes_on && (is_code || is_bold))
      break;
    if (!end || end == start + mark) {
      buf_putc(out, *start);
      at++;
      continue;
    }

    size_t inner = end - start - mark;
    if (is_code) {
      buf_printf(out, CYAN "%.*s" END_COLOR, (int)inner, start + mark);
    } else {
      buf_puts(out, BOLD);
      render_spans(start + mark, inner, false, out);
      buf_puts(out, END_BOLD);
    }
    at += inner + 2 * mark;
  }
  return at;
}

static size_t render_line(Markdown *markdown, const char *text, size_t len, bool goes_on,
                          Buf *out) {
  size_t indent = strspn(text, " ");
  bool may_be_block = !markdown->mid_line && (indent == len || is_in(text[indent], "#`"));
  if (may_be_block && goes_on)
    return 0;

  if (may_be_block && starts_with(text + indent, "```")) {
    markdown->in_code_block = !markdown->in_code_block;
    add_styled(out, DIM, text, len);
    return len;
  }
  if (markdown->in_code_block) {
    add_styled(out, CYAN, text, len);
    return len;
  }

  size_t level = strspn(text, "#");
  if (!may_be_block || !level || text[level] != ' ')
    return render_spans(text, len, goes_on, out);

  buf_puts(out, BOLD);
  render_spans(text + level + 1, len - level - 1, false, out);
  buf_puts(out, RESET);
  return len;
}

size_t markdown_render(Markdown *markdown, const char *text, bool is_whole, Buf *out) {
  const char *line = text;
  while (*line) {
    size_t len = strcspn(line, "\n");
    size_t used = render_line(markdown, line, len, !line[len] && !is_whole, out);
    if (!line[len]) {
      markdown->mid_line = markdown->mid_line || used > 0;
      return line + used - text;
    }

    buf_putc(out, '\n');
    markdown->mid_line = false;
    line += len + 1;
  }
  return line - text;
}
