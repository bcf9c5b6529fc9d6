// JSON by RFC 8259: a parser that builds a tree, accessors for the tree, and a writer.
//
// The grammar is strict, with one exception. Bytes above ASCII pass through the parser unchecked,
// because a server may split a character between two events. The writer replaces any that are
// not UTF-8, since one bad byte in a conversation would make a provider refuse every later turn.
#include "json.h"

enum { MAX_DEPTH = 256 };

// These are the letter of each escape and, below it, the byte that it stands for.
static const char escape_letters[] = "\"\\bfnrt/";
static const char escape_bytes[] = "\"\\\b\f\n\r\t/";

static bool needs_escape(char c) {
  return (uint8_t)c < ' ' || c == '"' || c == '\\';
}

// Counts the bytes at the start that can stand in a string as they are.
static size_t plain_span(const char *bytes, size_t len) {
  size_t count = 0;
  while (count < len && !needs_escape(bytes[count]))
    count++;
  return count;
}

// ---- Tokens ----

// json_parse() sets these: where the tree goes, the text, and how far it has been read.
static Arena *memory;
static const char *start, *at, *end;

static bool syntax_error(const char *problem) {
  size_t line = 1;
  size_t column = 1;
  for (const char *c = start; c < at; c++) {
    column++;
    if (*c == '\n') {
      line++;
      column = 1;
    }
  }
  return fail("line %zu, column %zu: %s", line, column, problem);
}

// Consumes the next byte if it is in `set`.
static bool accept(const char *set) {
  if (at == end || !is_in(*at, set))
    return false;
  at++;
  return true;
}

// Consumes all such bytes, and returns whether there were any.
static bool accept_many(const char *set) {
  const char *before = at;
  while (accept(set))
    continue;
  return at > before;
}

static bool accept_word(const char *word) {
  size_t len = strlen(word);
  if ((size_t)(end - at) < len || memcmp(at, word, len) != 0)
    return false;
  at += len;
  return true;
}

// Consumes white space, and then `sign` if it follows.
static bool accept_token(const char *sign) {
  accept_many(SPACES);
  return accept(sign);
}

static bool scan_number(void) {
  accept("-");
  if (!accept("0") && !accept_many(DIGITS))
    return syntax_error("expected a value");

  if (accept(".") && !accept_many(DIGITS))
    return syntax_error("expected a digit");

  if (!accept("eE"))
    return true;
  accept("+-");
  return accept_many(DIGITS) || syntax_error("expected a digit");
}

static bool scan_escape(Buf *out) {
  size_t used = read_unicode_escape(at, end - at, out);
  if (used) {
    at += used;
    return true;
  }

  if (at == end)
    return syntax_error("unclosed string");
  if (!accept("\\"))
    return syntax_error("control character in a string");
  if (!accept(escape_letters))
    return syntax_error("unknown escape");

  buf_putc(out, escape_bytes[strchr(escape_letters, at[-1]) - escape_letters]);
  return true;
}

// Reads what follows an opening quote.
static bool scan_string(const char **text, size_t *len) {
  Buf *out = arena_buf(memory);
  for (;;) {
    size_t plain = plain_span(at, end - at);
    buf_add(out, at, plain);
    at += plain;

    if (accept("\""))
      break;
    if (!scan_escape(out))
      return false;
  }

  *text = out->data;
  *len = out->len;
  return true;
}

// ---- The tree ----

static bool parse_value(Json *value, int depth);

static bool parse_key(Json *member) {
  if (!accept_token("\""))
    return syntax_error("expected a name in double quotes");
  if (!scan_string(&member->key, &member->key_len))
    return false;
  if (!accept_token(":"))
    return syntax_error("expected ':'");
  return true;
}

// Reads what follows an opening bracket or brace.
static bool parse_children(Json *parent, const char *closer, int depth) {
  if (depth > MAX_DEPTH)
    return fail_as(ERR_LIMIT, "JSON is nested past the depth limit of 256");
  if (accept_token(closer))
    return true;

  Json **link = &parent->child;
  do {
    Json *child = arena_alloc(memory, sizeof *child);
    *link = child;
    link = &child->next;

    if (parent->type == JSON_OBJECT && !parse_key(child))
      return false;
    if (!parse_value(child, depth))
      return false;
  } while (accept_token(","));

  if (!accept_token(closer))
    return syntax_error(*closer == '}' ? "expected ',' or '}'" : "expected ',' or ']'");
  return true;
}

static bool parse_literal(Json *value) {
  static const char *const words[] = {"null", "false", "true"}; // In the order of JsonType
  const char *first = at;
  while (value->type < JSON_NUMBER && !accept_word(words[value->type]))
    value->type++;
  if (value->type == JSON_NUMBER && !scan_number())
    return false;

  value->len = at - first;
  value->text = arena_copy(memory, first, value->len);
  return true;
}

static bool parse_value(Json *value, int depth) {
  if (accept_token("\"")) {
    value->type = JSON_STRING;
    return scan_string(&value->text, &value->len);
  }
  if (accept("[")) {
    value->type = JSON_ARRAY;
    return parse_children(value, "]", depth + 1);
  }
  if (accept("{")) {
    value->type = JSON_OBJECT;
    return parse_children(value, "}", depth + 1);
  }
  return parse_literal(value);
}

Json *json_parse(Arena *arena, const char *bytes, size_t len) {
  memory = arena;
  start = bytes;
  at = bytes;
  end = bytes + len;

  Json *value = arena_alloc(arena, sizeof *value);
  if (!parse_value(value, 0))
    return NULL;

  accept_many(SPACES);
  if (at != end) {
    syntax_error("text after the value");
    return NULL;
  }
  return value;
}

Json *json_parse_text(Arena *arena, const char *text) {
  if (!text)
    return NULL;
  return json_parse(arena, text, strlen(text));
}

Json *json_read_file(Arena *arena, const char *path) {
  Buf *text = read_text(arena, path, 64 * MB);
  if (!text)
    return NULL;
  if (is_blank(text->data))
    buf_puts(text, "{}");

  Json *value = json_parse(arena, text->data, text->len);
  if (!value)
    fail("%s: %s", path, last_error.text);
  buf_free(text);
  return value;
}

Json *json_read_operand(Arena *arena, const char *operand) {
  if (operand[strspn(operand, SPACES)] == '{')
    return json_parse(arena, operand, strlen(operand));
  return json_read_file(arena, operand);
}

// ---- Accessors ----

bool json_is(const Json *value, JsonType type) {
  return value && value->type == type;
}

Json *json_items(const Json *array) {
  return json_is(array, JSON_ARRAY) ? array->child : NULL;
}

Json *json_members(const Json *object) {
  return json_is(object, JSON_OBJECT) ? object->child : NULL;
}

Json *json_get(const Json *object, const char *key) {
  size_t len = strlen(key);

  // If a name occurs twice, the last one counts, as in most parsers.
  Json *found = NULL;
  for (Json *member = json_members(object); member; member = member->next)
    if (member->key_len == len && memcmp(member->key, key, len) == 0)
      found = member;
  return json_is(found, JSON_NULL) ? NULL : found;
}

const char *json_text(const Json *string) {
  return json_is(string, JSON_STRING) ? string->text : "";
}

const char *json_string(const Json *object, const char *key) {
  return json_text(json_get(object, key));
}

bool json_has(const Json *object, const char *key, const char *text) {
  return equals(json_string(object, key), text);
}

bool json_true(const Json *object, const char *key) {
  return json_is(json_get(object, key), JSON_TRUE);
}

double json_number(const Json *object, const char *key) {
  const Json *value = json_get(object, key);
  if (!json_is(value, JSON_NUMBER))
    return 0;

  // The number is clamped, so that sums and casts to integers are always safe.
  double number = strtod(value->text, NULL);
  return MAX(MIN(number, 1e15), -1e15);
}

void json_add_text(Buf *out, const Json *object, const char *key) {
  const Json *value = json_get(object, key);
  if (json_is(value, JSON_STRING))
    buf_add(out, value->text, value->len);
}

// ---- The writer ----

// Returns the end of what it wrote, which is at most six bytes.
static char *write_escape(char *to, char c) {
  const char *known = c ? strchr(escape_bytes, c) : NULL;
  if (!known)
    return to + snprintf(to, 7, "\\u%04x", c & 0xff);
  to[0] = '\\';
  to[1] = escape_letters[known - escape_bytes];
  return to + 2;
}

static void write_string(Buf *out, const char *bytes, size_t len) {
  static Buf text; // Its memory is kept for the next string.
  buf_cut(&text, 0);
  char *to = buf_room(&text, 6 * len);
  for (size_t i = 0; i < len; i++) {
    if (needs_escape(bytes[i]))
      to = write_escape(to, bytes[i]);
    else
      *to++ = bytes[i];
  }
  buf_cut(&text, to - text.data);
  utf8_repair(&text);

  buf_putc(out, '"');
  buf_append(out, &text);
  buf_putc(out, '"');
}

void json_put_members(Buf *out, const Json *object, const char *except) {
  EACH_MEMBER (member, object)
    if (!is_one_of_nocase(member->key, except))
      json_printf(out, "%.*s: %p", (int)member->key_len, member->key, member);
}

static void write_value(Buf *out, const Json *value) {
  if (json_is(value, JSON_STRING)) {
    write_string(out, value->text, value->len);
  } else if (json_is(value, JSON_OBJECT)) {
    buf_putc(out, '{');
    json_put_members(out, value, "");
    buf_putc(out, '}');
  } else if (json_is(value, JSON_ARRAY)) {
    buf_putc(out, '[');
    EACH_ITEM (item, value)
      json_printf(out, "%p", item);
    buf_putc(out, ']');
  } else {
    buf_puts(out, value && value->text ? value->text : "null");
  }
}

// Takes the next argument, as the conversion at `spec` says.
static void write_argument(Buf *out, const char *spec, va_list *args) {
  int len = *spec == '.' ? va_arg(*args, int) : 0;
  const char *text = is_in(*spec, "s.") ? va_arg(*args, const char *) : NULL;
  if (*spec == 'p')
    write_value(out, va_arg(*args, const Json *));
  else if (*spec == 'g')
    buf_printf(out, "%.15g", va_arg(*args, double));
  else if (*spec == '.')
    write_string(out, text, (size_t)len);
  else if (text)
    write_string(out, text, strlen(text));
  else
    buf_puts(out, "null");
}

void json_printf(Buf *out, const char *template, ...) {
  bool follows_value = out->len && !is_in(out->data[out->len - 1], "[{:\n");
  if (follows_value && !is_in(*template, "]}"))
    buf_putc(out, ',');

  va_list args;
  va_start(args, template);
  for (const char *c = template; *c; c++) {
    if (*c == '%') {
      write_argument(out, c + 1, &args);
      c += strcspn(c, "sgp");
    } else if (*c != ' ') {
      buf_putc(out, (char)(*c == '\'' ? '"' : *c));
    }
  }
  va_end(args);
}

const char *json_write(Arena *arena, const Json *value) {
  Buf *out = arena_buf(arena);
  write_value(out, value);
  return out->data;
}

void json_put_list(Buf *out, const char *key, const List *texts) {
  json_printf(out, "%s: [", key);
  EACH_TEXT (text, texts)
    json_printf(out, "%s", text);
  json_printf(out, "]");
}
