// JSON by RFC 8259: a parser that builds a tree, accessors, and a writer.
//
// The grammar is strict. Bytes above ASCII pass through the parser unchecked, because a server
// may split a character between two events; the writer replaces any that are not UTF-8.
#include "mote.h"

enum { MAX_DEPTH = 256 };

// Each escape's letter, and below it the byte that it stands for.
static const char escape_names[] = "\"\\bfnrt/";
static const char escape_bytes[] = "\"\\\b\f\n\r\t/";

typedef struct {
  Arena *arena;
  const char *start, *at, *end;
  Error *err;
} Parser;

// ---- Tokens ----

static bool fail_here(Parser *p, ErrorKind kind, const char *problem) {
  size_t line = 1, column = 1;
  for (const char *c = p->start; c < p->at; c++) {
    line += *c == '\n';
    column = *c == '\n' ? 1 : column + 1;
  }
  return fail(p->err, kind, "line %zu, column %zu: %s", line, column, problem);
}

static bool syntax_error(Parser *p, const char *problem) {
  return fail_here(p, ERR_FAILED, problem);
}

// Consumes one byte if it is in `set`.
static bool accept(Parser *p, const char *set) {
  bool found = p->at < p->end && *p->at && strchr(set, *p->at);
  p->at += found;
  return found;
}

static bool accept_many(Parser *p, const char *set) {
  const char *before = p->at;
  while (accept(p, set))
    continue;
  return p->at > before;
}

static bool accept_word(Parser *p, const char *word) {
  size_t len = strlen(word);
  bool found = (size_t)(p->end - p->at) >= len && !memcmp(p->at, word, len);
  p->at += found ? len : 0;
  return found;
}

static bool accept_token(Parser *p, const char *token) {
  accept_many(p, SPACES);
  return accept(p, token);
}

static bool scan_number(Parser *p) {
  bool negative = accept(p, "-");
  if (!accept(p, "0") && !accept_many(p, DIGITS))
    return syntax_error(p, negative ? "expected a digit" : "expected a value");
  if (accept(p, ".") && !accept_many(p, DIGITS))
    return syntax_error(p, "expected a digit");
  if (!accept(p, "eE"))
    return true;
  accept(p, "+-");
  return accept_many(p, DIGITS) || syntax_error(p, "expected a digit");
}

static bool scan_escape(Parser *p, Buf *out) {
  size_t used = read_unicode_escape(p->at, p->end - p->at, out);
  p->at += used;
  if (used)
    return true;
  if (!accept(p, "\\"))
    return syntax_error(p, p->at < p->end ? "control character in a string" : "unclosed string");
  if (!accept(p, escape_names))
    return syntax_error(p, "unknown escape");
  buf_putc(out, escape_bytes[strchr(escape_names, p->at[-1]) - escape_names]);
  return true;
}

static bool needs_escape(char c) {
  return (uint8_t)c < ' ' || c == '"' || c == '\\';
}

// Reads what follows an opening quote.
static bool scan_string(Parser *p, const char **text, size_t *len) {
  Buf out = {0};
  bool ok = true;
  while (ok && !accept(p, "\"")) {
    const char *run = p->at;
    while (p->at < p->end && !needs_escape(*p->at))
      p->at++;
    buf_add(&out, run, p->at - run);
    ok = p->at > run || scan_escape(p, &out);
  }
  *len = out.len;
  *text = arena_take(p->arena, &out);
  return ok;
}

// ---- The tree ----

static bool parse_value(Parser *p, Json *value, int depth);

static bool parse_key(Parser *p, Json *member) {
  if (!accept_token(p, "\""))
    return syntax_error(p, "expected a name in double quotes");
  return scan_string(p, &member->key, &member->key_len) &&
         (accept_token(p, ":") || syntax_error(p, "expected ':'"));
}

// Reads what follows an opening bracket or brace.
static bool parse_children(Parser *p, Json *parent, int depth) {
  bool is_object = parent->type == JSON_OBJECT;
  const char *closer = is_object ? "}" : "]";
  if (depth > MAX_DEPTH)
    return fail_here(p, ERR_LIMIT, "JSON is nested past the depth limit of 256");
  if (accept_token(p, closer))
    return true;
  Json **link = &parent->child;
  do {
    Json *child = *link = arena_alloc(p->arena, sizeof *child);
    link = &child->next;
    if ((is_object && !parse_key(p, child)) || !parse_value(p, child, depth))
      return false;
  } while (accept_token(p, ","));
  return accept_token(p, closer) ||
         syntax_error(p, is_object ? "expected ',' or '}'" : "expected ',' or ']'");
}

static bool parse_value(Parser *p, Json *value, int depth) {
  if (accept_token(p, "[{")) {
    value->type = p->at[-1] == '[' ? JSON_ARRAY : JSON_OBJECT;
    return parse_children(p, value, depth + 1);
  }
  if (accept(p, "\"")) {
    value->type = JSON_STRING;
    return scan_string(p, &value->text, &value->len);
  }
  const char *start = p->at;
  if (accept_word(p, "null"))
    value->type = JSON_NULL;
  else if (accept_word(p, "false"))
    value->type = JSON_FALSE;
  else if (accept_word(p, "true"))
    value->type = JSON_TRUE;
  else if (scan_number(p))
    value->type = JSON_NUMBER;
  else
    return false;
  value->len = p->at - start;
  value->text = arena_copy(p->arena, start, value->len);
  return true;
}

Json *json_parse(Arena *arena, const char *bytes, size_t len, Error *err) {
  Parser p = {arena, bytes, bytes, bytes + len, err};
  Json *value = arena_alloc(arena, sizeof *value);
  if (!parse_value(&p, value, 0))
    return NULL;
  accept_many(&p, SPACES);
  return p.at == p.end || syntax_error(&p, "text after the value") ? value : NULL;
}

bool json_is(const Json *value, JsonType type) {
  return value && value->type == type;
}

Json *json_get(const Json *object, const char *key) {
  Json *found = NULL, *member = json_is(object, JSON_OBJECT) ? object->child : NULL;
  for (; member; member = member->next)
    if (!strcmp(member->key, key) && member->key_len == strlen(key))
      found = member; // the last one counts, as in most parsers
  return json_is(found, JSON_NULL) ? NULL : found;
}

Json *json_items(const Json *array) {
  return json_is(array, JSON_ARRAY) ? array->child : NULL;
}

const char *json_string(const Json *object, const char *key) {
  const Json *value = json_get(object, key);
  return json_is(value, JSON_STRING) ? value->text : "";
}

void json_add_text(Buf *out, const Json *object, const char *key) {
  const Json *value = json_get(object, key);
  if (json_is(value, JSON_STRING))
    buf_add(out, value->text, value->len);
}

double json_number(const Json *object, const char *key) {
  const Json *value = json_get(object, key);
  double number = json_is(value, JSON_NUMBER) ? strtod(value->text, NULL) : 0;
  return number < -1e15 ? -1e15 : MIN(number, 1e15); // so that sums and casts are safe
}

// ---- The writer ----

static void write_escape(Buf *out, char c) {
  const char *known = c ? strchr(escape_bytes, c) : NULL;
  if (known)
    buf_add(out, (char[]){'\\', escape_names[known - escape_bytes]}, 2);
  else
    buf_printf(out, "\\u%04x", c);
}

static void write_string(Buf *out, const char *bytes, size_t len) {
  buf_putc(out, '"');
  for (size_t at = 0; at < len;) {
    size_t run = at;
    while (at < len && (uint8_t)bytes[at] < 0x80 && !needs_escape(bytes[at]))
      at++;
    buf_add(out, bytes + run, at - run);
    if (at < len && needs_escape(bytes[at])) {
      write_escape(out, bytes[at++]);
    } else if (at < len) {
      uint32_t code;
      at += utf8_decode(bytes + at, len - at, &code);
      utf8_encode(out, code);
    }
  }
  buf_putc(out, '"');
}

static void begin_value(Buf *out, const char *key, size_t key_len) {
  if (out->len && !strchr("[{:\n", out->data[out->len - 1]))
    buf_putc(out, ',');
  if (key) {
    write_string(out, key, key_len);
    buf_putc(out, ':');
  }
}

void json_put_raw(Buf *out, const char *key, const char *json) {
  begin_value(out, key, key ? strlen(key) : 0);
  buf_puts(out, json);
}

void json_open(Buf *out, const char *key, char bracket) {
  json_put_raw(out, key, (char[]){bracket, '\0'});
}

void json_close(Buf *out, const char *brackets) {
  buf_puts(out, brackets);
}

void json_put_bytes(Buf *out, const char *key, const char *bytes, size_t len) {
  json_put_raw(out, key, "");
  write_string(out, bytes, len);
}

void json_put_string(Buf *out, const char *key, const char *text) {
  json_put_bytes(out, key, text, strlen(text));
}

void json_put_number(Buf *out, const char *key, double number) {
  json_put_raw(out, key, "");
  buf_printf(out, "%.15g", number);
}

void json_put(Buf *out, const char *key, const Json *value) {
  bool is_object = value->type == JSON_OBJECT;
  if (value->type == JSON_STRING) {
    json_put_bytes(out, key, value->text, value->len);
  } else if (is_object || value->type == JSON_ARRAY) {
    json_open(out, key, is_object ? '{' : '[');
    for (const Json *child = value->child; child; child = child->next) {
      if (is_object)
        begin_value(out, child->key, child->key_len);
      json_put(out, NULL, child);
    }
    json_close(out, is_object ? "}" : "]");
  } else {
    json_put_raw(out, key, value->text);
  }
}
