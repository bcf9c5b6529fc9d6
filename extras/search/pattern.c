// Models write regular expressions for ripgrep. This translates them into POSIX's extended ones.
#include "search.h"

// Returns what the escape at `text` stands for inside brackets, or NULL if it is no class.
static const char *class_at(const char *text) {
  static const char letters[] = "dDwWsSt";
  static const char *const classes[] = {
      "0-9", "\x01-/:-\xff", "[:alnum:]_", "\x01-/:-@[-^`{-\x7f", "[:space:]", "!-\xff", "\t"};
  if (*text != '\\' || !is_in(text[1], letters))
    return NULL;
  return classes[strchr(letters, text[1]) - letters];
}

// POSIX has no escapes inside brackets: "]" must come first there, and "-" last. Returns the place
// of the closing bracket.
static const char *translate_brackets(Arena *arena, const char *text, Buf *out) {
  const char *opening = text[1] == '^' ? "[^" : "[";
  const char *first = "";
  const char *last = "";
  Buf *members = arena_buf(arena);

  for (text += strlen(opening); *text && *text != ']'; text++) {
    const char *class = class_at(text);
    bool is_escaped = *text == '\\' && text[1];
    text += is_escaped;
    if (class)
      buf_puts(members, class);
    else if (*text == ']')
      first = "]";
    else if (*text == '-' && is_escaped)
      last = "-";
    else
      buf_putc(members, *text);
  }

  buf_printf(out, "%s%s%s%s", opening, first, buf_str(members), last);
  return text;
}

const char *translate_pattern(Arena *arena, const char *text) {
  Buf *out = arena_buf(arena);
  while (*text) {
    if (class_at(text)) {
      buf_printf(out, "[%s]", class_at(text));
      text += 2;
    } else if (*text == '\\' && text[1]) {
      // To regcomp(), \< and \' would be anchors.
      buf_printf(out, is_in(text[1], REGEX_SIGNS ALNUM) ? "\\%c" : "%c", text[1]);
      text += 2;
    } else if (*text == '[') {
      text = translate_brackets(arena, text, out);
    } else {
      // Whether a line matches does not depend on a repeat being lazy, or a group capturing.
      buf_putc(out, *text);
      bool is_lazy = is_in(*text, "*+?}") && text[1] == '?';
      text += starts_with(text, "(?:") ? 3 : 1 + is_lazy;
    }
  }

  // regexec() starts afresh at each byte, which is quadratic in a long line. This needs one pass.
  return arena_printf(arena, "^.*(%s)", buf_str(out));
}
