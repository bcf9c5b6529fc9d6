// Styles the little of Markdown that helps at a terminal: headings, **bold**, `code` and fences.
//
// A mark counts only if it is closed on its own line, so `2 ** 3` and `**kwargs` stay as written.
// The text after an open mark therefore waits for the closing one, or for the end of the line.
#include "terminal.h"

#define FENCE "```"
#define END_BOLD "\033[22m"
#define END_COLOR "\033[39m"

static void add_styled(Buf *out, const char *style, const char *text, size_t len) {
  buf_printf(out, "%s%.*s" RESET, style, (int)len, text);
}

// Tells whether a text starts with a mark, or is too short to say that it does not.
static bool may_be_mark(const char *text, size_t len, const char *mark) {
  return strncmp(text, mark, MIN(len, strlen(mark))) == 0;
}

// Returns the length of the mark that opens a span here, or 0. Neither `** 2` nor `**/` opens one.
static size_t measure_mark(const char *text, size_t len) {
  if (*text == '`')
    return 1;
  if (len > 2 && starts_with(text, "**") && !is_in(text[2], " */"))
    return 2;
  return 0;
}

// Renders `len` bytes of one line, and returns how many it could. `goes_on` says that more of the
// line is still to come.
static size_t render_spans(const char *text, size_t len, bool goes_on, Buf *out) {
  size_t at = 0;
  while (at < len) {
    const char *start = text + at;
    size_t left = len - at;
    size_t mark = measure_mark(start, left);
    const char *end = mark ? memmem(start + mark, left - mark, start, mark) : NULL;

    bool is_undecided = mark ? !end : left <= 2 && may_be_mark(start, left, "**");
    if (goes_on && is_undecided)
      break;
    if (!end || end == start + mark) {
      buf_putc(out, *start);
      at++;
      continue;
    }

    size_t inner = end - start - mark;
    if (*start == '`') {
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

// A fence or a heading is rendered only when all of its line has come.
static size_t render_line(Markdown *markdown, const char *text, size_t len, bool goes_on,
                          Buf *out) {
  size_t indent = strspn(text, " ");
  size_t level = markdown->mid_line ? 0 : strspn(text, "#");
  bool may_be_fence = !markdown->mid_line && may_be_mark(text + indent, len - indent, FENCE);
  if (goes_on && (may_be_fence || level))
    return 0;

  if (may_be_fence && starts_with(text + indent, FENCE)) {
    markdown->in_code_block = !markdown->in_code_block;
    add_styled(out, DIM, text, len);
    return len;
  }
  if (markdown->in_code_block) {
    add_styled(out, CYAN, text, len);
    return len;
  }
  if (!level || text[level] != ' ')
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
