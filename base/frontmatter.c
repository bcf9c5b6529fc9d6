// Reads the fields at the top of a Markdown file, as skills, agents and rules have them.
//
// The fields between two lines of "---" are meant to be YAML, but much of what people write is not
// valid YAML. So this reads what they mean: top-level fields, each flattened to one line of text.
// A list keeps its brackets and commas, and loses its dashes.
#include "mote.h"

static size_t indent_of(const char *line) {
  return strspn(line, " \t");
}

static bool ends_line(const char *at) {
  at += indent_of(at);
  return *at == '\n' || *at == '\0';
}

static bool ends_value(const char *at) {
  return ends_line(at) || at[indent_of(at)] == '#';
}

static bool is_fence(const char *line) {
  return starts_with(line, "---") && ends_line(line + 3);
}

// If `line` starts a top-level field, returns where its value starts. Else returns NULL.
static const char *find_value(const char *line, size_t indent) {
  const char *key = line + indent_of(line);
  size_t key_len = strspn(key, ALNUM "_-\"'");
  if (!key_len || *key == '-' || indent_of(line) > indent)
    return NULL;

  const char *colon = key + key_len + indent_of(key + key_len);
  if (*colon != ':' || starts_with(colon, "://"))
    return NULL;
  return colon + 1;
}

// Reads the escape that starts at a backslash, and returns what follows it.
static const char *read_escape(const char *at, Buf *out) {
  size_t used = read_unicode_escape(at, strnlen(at, 12), out);
  if (used)
    return at + used;

  char letter = at[1];
  int digits = letter == 'x' ? 2 : 8;
  uint32_t code;
  if (is_in(letter, "xU") && read_hex(at + 2, digits, &code)) {
    utf8_encode(out, code);
    return at + 2 + digits;
  }

  // A backslash at the end of a line joins it to the next.
  if (letter == '\n')
    return at + 2 + indent_of(at + 2);

  // An escape that YAML lacks, as in C:\Users, stays as it is.
  if (!is_in(letter, "\"\\/ntr _")) {
    buf_putc(out, '\\');
    return at + 1;
  }
  buf_add(out, is_in(letter, "\"\\/") ? at + 1 : " ", 1);
  return at + 2;
}

// Returns the line after a quoted value, or NULL if the value is not wholly in quotes.
static const char *read_quoted(const char *at, Buf *out) {
  char quote = *at++;
  while (*at) {
    if (*at == '\\' && quote == '"') {
      at = read_escape(at, out);
    } else if (*at != quote) {
      buf_putc(out, *at++);
    } else if (starts_with(at, "''")) {
      buf_putc(out, '\'');
      at += 2;
    } else {
      return ends_value(at + 1) ? next_line(at) : NULL;
    }
  }
  return NULL;
}

// Tells whether a value is just the ">" or "|" that announces a block of text below it.
static bool opens_block(const char *value) {
  const char *mark = value + indent_of(value);
  return is_in(*mark, "|>") && ends_value(mark + 1 + strspn(mark + 1, "+-" DIGITS));
}

// Adds a line without its comment. Unlike in YAML, "#12" is text, as its author meant it to be.
static void add_without_comment(const char *text, Buf *out) {
  size_t len = 0;
  for (; text[len] && text[len] != '\n'; len++) {
    const char *at = text + len;
    if (*at == '#' && is_in(at[-1], SPACES) && (!at[1] || is_in(at[1], SPACES)))
      break;
  }
  buf_add(out, text, len);
}

// Reads a plain value, a list or a block, up to the next field. Returns that field's line.
static const char *read_unquoted(const char *value, size_t indent, Buf *out) {
  bool is_block = opens_block(value);
  if (!is_block)
    add_without_comment(value, out);

  const char *line = next_line(value);
  for (; *line && !find_value(line, indent); line = next_line(line)) {
    const char *text = line + indent_of(line);
    if (*text == '#' && indent_of(line) <= indent)
      continue;

    buf_putc(out, ' ');
    if (is_block)
      buf_add(out, text, strcspn(text, "\n"));
    else
      add_without_comment(starts_with(text, "- ") ? text + 2 : text, out);
  }
  return line;
}

static const char *read_value(const char *value, size_t indent, Buf *out) {
  const char *first = value + strspn(value, SPACES);
  const char *next = is_in(*first, "\"'") ? read_quoted(first, out) : NULL;
  if (next)
    return next;

  buf_cut(out, 0);
  return read_unquoted(value, indent, out);
}

static void read_head(Arena *arena, const char *line, Frontmatter *out) {
  // A line that is indented further than the first field belongs to the field above it.
  size_t indent = SIZE_MAX;

  while (*line) {
    const char *value = find_value(line, indent);
    if (!value) {
      line = next_line(line);
      continue;
    }
    indent = MIN(indent, indent_of(line));

    const char *key = line + strspn(line, " \t\"'");
    list_add(arena, &out->keys, arena_copy(arena, key, strspn(key, ALNUM "_-")));

    Buf text = {0};
    line = read_value(value, indent, &text);
    squeeze(&text);
    list_add(arena, &out->values, arena_take(arena, &text));
  }
}

// Skips blank lines, and comments such as a licence's, which people put above the fields.
static const char *skip_preamble(const char *text) {
  for (;;) {
    text += strspn(text, SPACES);
    const char *end = starts_with(text, "<!--") ? strstr(text, "-->") : NULL;
    if (!end)
      return text;
    text = end + strlen("-->");
  }
}

bool frontmatter_parse(Arena *arena, const char *text, Frontmatter *out) {
  *out = (Frontmatter){.body = text};

  const char *fence = skip_preamble(text);
  if (is_fence(fence)) {
    const char *start = next_line(fence);
    const char *end = start;
    while (*end && !is_fence(end))
      end = next_line(end);
    if (!*end)
      return fail("its frontmatter is never closed; add a line of ---");

    Buf *head = arena_buf(arena);
    buf_add(head, start, end - start);
    buf_replace(head, NO_BREAK_SPACE, " ");
    read_head(arena, head->data, out);
    out->head = head->data;
    out->body = next_line(end);
  }

  while (*out->body && ends_line(out->body))
    out->body = next_line(out->body);
  return true;
}

bool frontmatter_read(Arena *arena, const char *file, Frontmatter *out) {
  const Buf *text = read_text(arena, file, MB);
  if (!text)
    return false;
  if (!frontmatter_parse(arena, text->data, out))
    return fail("%s: %s", file, last_error.text);
  return true;
}

// If `text` starts with `key`, returns what follows it. Case, dashes, underscores and spaces make
// no difference, so `allowedTools` is `allowed-tools`.
static const char *skip_key(const char *text, const char *key) {
  for (; *key; key++) {
    if (is_in(*key, "-_"))
      continue;
    text += strspn(text, "-_ ");
    if (tolower((uint8_t)*text) != tolower((uint8_t)*key))
      return NULL;
    text++;
  }
  return text;
}

static bool is_key(const char *text, const char *key) {
  const char *rest = skip_key(text, key);
  return rest && !*rest;
}

const char *frontmatter_get(const Frontmatter *front, const char *key) {
  const char *value = "";
  for (size_t i = 0; i < front->keys.count; i++)
    if (is_key(front->keys.items[i], key))
      value = front->values.items[i];
  return value;
}

const char *frontmatter_others(Arena *arena, const Frontmatter *front, const char *known) {
  List keys = split(arena, known, " ");
  List others = {0};
  EACH_TEXT (text, &front->keys) {
    bool is_known = false;
    EACH_TEXT (key, &keys)
      is_known = is_known || is_key(text, key);
    if (!is_known)
      list_add(arena, &others, text);
  }
  return join(arena, &others, ", ");
}

// Only the first word counts, so that `true #careful` and `"true",` are true.
static bool first_word_is(const char *value, const char *words) {
  char word[8];
  value += strspn(value, " \t\"'`*");
  snprintf(word, sizeof word, "%.*s", (int)strspn(value, ALNUM), value);
  return is_one_of_nocase(word, words);
}

bool is_yes(const char *value) {
  return first_word_is(value, "true yes on y 1");
}

bool is_no(const char *value) {
  return first_word_is(value, "false no off n 0");
}

// Without fences, the fields may stand anywhere before the first block of code. One that opens the
// file is no example, but the fields themselves.
bool frontmatter_hints(const Frontmatter *front, const char *key) {
  const char *first = front->head ? front->head : front->body;
  for (const char *line = first; *line; line = next_line(line)) {
    if (!front->head && line > first && starts_with(line, "```"))
      break;
    const char *rest = skip_key(line + strspn(line, " \t\"'`*{"), key);
    if (rest && is_yes(rest + strspn(rest, " \t\"'`*:=")))
      return true;
  }
  return false;
}

void add_first_paragraph(const char *body, Buf *out) {
  const char *start = body;
  while (*start && (*start == '#' || ends_line(start)))
    start = next_line(start);
  if (!*start)
    start = body + strspn(body, "#");

  const char *end = start;
  while (!ends_line(end))
    end = next_line(end);
  buf_add(out, start, end - start);
}
