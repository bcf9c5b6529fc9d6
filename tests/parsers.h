// Runs each parser that does no I/O, and describes what it made as JSON. For probe.c and fuzz.c.
#include "mote.h"

// Feeds `first` bytes, then the rest in pieces of `step`.
typedef void Describe(const char *bytes, size_t len, size_t first, size_t step, Buf *out);

static void put_buf(Buf *out, const char *key, const Buf *buf) {
  json_put_bytes(out, key, buf_str(buf), buf->len);
}

static void put_list(Buf *out, const char *key, const List *list) {
  json_open(out, key, '[');
  for (size_t i = 0; i < list->count; i++)
    json_put_string(out, NULL, list->items[i]);
  json_close(out, "]");
}

static void describe_http(const char *bytes, size_t len, size_t first, size_t step, Buf *out) {
  Response response = {0};
  Error err = {0};
  bool ok = http_parse(&response, bytes, first, &err);
  for (size_t at = first; ok && at < len; at += step)
    ok = http_parse(&response, bytes + at, MIN(step, len - at), &err);
  if (ok) {
    json_put_number(out, "status", response.status);
    json_put_raw(out, "done", response.state == HTTP_DONE ? "true" : "false");
    json_put_raw(out, "keep_alive", response.keep_alive ? "true" : "false");
    json_put_string(out, "x", http_header(&response, "X"));
    put_buf(out, "body", &response.body);
  } else {
    put_buf(out, "error", &err.message);
  }
  http_finish(&(Http){.fd = -1}, &response);
  buf_free(&err.message);
}

static void describe_stream(const char *bytes, size_t len, size_t first, size_t step, Buf *out) {
  Arena arena = {0};
  Reply reply = reply_open(&arena);
  Stream stream = stream_open(&reply);
  Error err = {0};
  bool ok = stream_feed(&stream, bytes, first, &err);
  for (size_t at = first; ok && at < len; at += step)
    ok = stream_feed(&stream, bytes + at, MIN(step, len - at), &err);
  if (ok && stream_finish(&stream, &err)) {
    put_buf(out, "text", reply.text);
    put_buf(out, "details", reply.details);
    json_open(out, "calls", '[');
    for (size_t i = 0; i < reply.call_count; i++) {
      json_open(out, NULL, '[');
      put_buf(out, NULL, reply.calls[i].name);
      put_buf(out, NULL, reply.calls[i].arguments);
      json_close(out, "]");
    }
    json_close(out, "]");
  } else {
    put_buf(out, "error", &err.message);
  }
  arena_free(&arena);
  buf_free(&err.message);
}

// Aborts unless the result is the same byte by byte, and at up to `splits` points of splitting.
static void describe_however_split(Describe *describe, const char *bytes, size_t len, size_t splits,
                                   Buf *out) {
  Buf whole = {0};
  describe(bytes, len, len, 1, &whole);
  for (size_t first = 0; first < len; first += 1 + len / splits) {
    Buf split = {0};
    describe(bytes, len, first, first ? len : 1, &split);
    if (strcmp(buf_str(&whole), buf_str(&split)) != 0) {
      fprintf(stderr, "split at %zu:\n%s\n%s\n", first, whole.data, split.data);
      abort();
    }
    buf_free(&split);
  }
  json_put_raw(out, NULL, buf_str(&whole));
  buf_free(&whole);
}

// Returns false if there is no such parser.
static bool describe_input(const char *parser, const char *bytes, size_t len, size_t splits,
                           Buf *out) {
  Arena arena = {0};
  Error err = {0};
  const char *text = arena_copy(&arena, bytes, len);
  bool known = true;
  json_open(out, NULL, '{');
  if (!strcmp(parser, "json")) {
    const Json *value = json_parse(&arena, bytes, len, &err);
    if (value)
      json_put(out, "value", value);
  } else if (!strcmp(parser, "string")) {
    json_put_bytes(out, "value", bytes, len);
  } else if (is_one_of(parser, "http stream")) {
    describe_however_split(*parser == 'h' ? describe_http : describe_stream, bytes, len, splits,
                           out);
  } else if (!strcmp(parser, "frontmatter")) {
    Frontmatter front;
    if (frontmatter_parse(&arena, text, &front, &err)) {
      put_list(out, "keys", &front.keys);
      put_list(out, "values", &front.values);
    }
  } else if (!strcmp(parser, "shell")) {
    Script script = shell_split(&arena, text);
    put_list(out, "commands", &script.commands);
    json_put_raw(out, "opaque", script.opaque ? "true" : "false");
  } else {
    known = false;
  }
  if (err.message.len)
    put_buf(out, "error", &err.message);
  json_close(out, "}");
  buf_free(&err.message);
  arena_free(&arena);
  return known;
}
