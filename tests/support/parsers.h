// Runs each parser that does no I/O, and describes what it made as JSON. For probe.c and fuzz.c.
#include "cli/cli.h"

// A parser is fed `first` bytes, and then the rest in pieces of `step`.
typedef struct {
  const char *parser, *bytes;
  size_t len, first, step;
} Feed;

typedef void Describe(Feed feed, Buf *out);

static void put_buf(Buf *out, const char *key, const Buf *buf) {
  json_put_bytes(out, key, buf_str(buf), buf->len);
}

static void describe_http(Feed feed, Buf *out) {
  Response response = {0};
  Error err = {0};
  bool ok = http_parse(&response, feed.bytes, feed.first, &err);
  for (size_t at = feed.first; ok && at < feed.len; at += feed.step)
    ok = http_parse(&response, feed.bytes + at, MIN(feed.step, feed.len - at), &err);

  if (ok) {
    json_put_number(out, "status", response.status);
    json_put_bool(out, "done", response.state == HTTP_DONE);
    json_put_bool(out, "keep_alive", response.keep_alive);
    json_put_string(out, "x", http_header(&response, "X"));
    put_buf(out, "body", &response.body);
  } else {
    put_buf(out, "error", &err.message);
  }
  http_finish(&(Http){.fd = -1}, &response);
  buf_free(&err.message);
}

// The parser "stream" is that of chat-completions. The others go by their protocol's name.
static const Protocol *find_protocol(const char *parser) {
  for (const Protocol *const *other = list_extras().protocols; *other; other++)
    if (equals(parser, (*other)->name))
      return *other;
  return equals(parser, "stream") ? &completions_protocol : NULL;
}

// The reply is also written back into a request, which must then be valid JSON.
static void describe_reply(const Protocol *protocol, Reply *reply, Buf *out) {
  Message message = reply_message(reply);
  put_buf(out, "text", reply->text);
  json_put_number(out, "ending", reply->ending);
  json_open(out, "calls", '[');
  for (size_t i = 0; i < message.call_count; i++) {
    json_open(out, NULL, '[');
    json_put_string(out, NULL, message.calls[i].name);
    json_put_string(out, NULL, message.calls[i].arguments);
    json_close(out, "]");
  }
  json_close(out, "]");

  History history;
  history_open(&history, &(List){0});
  const Message *kept = history_add(&history, &message);
  Request request = {.history = &history, .refused = &(List){0}};
  Buf *written = arena_buf(reply->arena);
  json_open(written, NULL, '[');
  protocol->write_message(&request, 0, &kept->reasoning, written);
  json_close(written, "]");

  Error err = {0};
  if (!json_parse(reply->arena, written->data, written->len, &err) && err.kind != ERR_LIMIT)
    abort();
  buf_free(&err.message);
  history_close(&history);
}

static void describe_stream(Feed feed, Buf *out) {
  const Protocol *protocol = find_protocol(feed.parser);
  Arena arena = {0};
  Reply reply = reply_open(&arena);
  Stream stream = stream_open(&arena, protocol->read_event);
  stream.reply = &reply;

  Error err = {0};
  bool ok = stream_feed(&stream, feed.bytes, feed.first, &err);
  for (size_t at = feed.first; ok && at < feed.len; at += feed.step)
    ok = stream_feed(&stream, feed.bytes + at, MIN(feed.step, feed.len - at), &err);

  if (ok && stream_finish(&stream, &err)) {
    protocol->finish(&stream);
    describe_reply(protocol, &reply, out);
  } else {
    put_buf(out, "error", &err.message);
  }
  arena_free(&arena);
  buf_free(&err.message);
}

// Aborts unless the result is the same byte by byte, and at up to `splits` points of splitting.
static void describe_however_split(Describe *describe, Feed feed, size_t splits, Buf *out) {
  Buf whole = {0};
  describe(feed, &whole);

  for (feed.first = 0; feed.first < feed.len; feed.first += 1 + feed.len / splits) {
    Buf split = {0};
    feed.step = feed.first ? feed.len : 1;
    describe(feed, &split);
    if (!equals(buf_str(&whole), buf_str(&split))) {
      fprintf(stderr, "split at %zu:\n%s\n%s\n", feed.first, whole.data, split.data);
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
  Feed feed = {.parser = parser, .bytes = bytes, .len = len, .first = len, .step = 1};
  bool known = true;
  json_open(out, NULL, '{');
  if (!strcmp(parser, "json")) {
    const Json *value = json_parse(&arena, bytes, len, &err);
    if (value)
      json_put(out, "value", value);
  } else if (!strcmp(parser, "string")) {
    json_put_bytes(out, "value", bytes, len);
  } else if (equals(parser, "http")) {
    describe_however_split(describe_http, feed, splits, out);
  } else if (find_protocol(parser)) {
    describe_however_split(describe_stream, feed, splits, out);
  } else if (!strcmp(parser, "frontmatter")) {
    Frontmatter front;
    if (frontmatter_parse(&arena, text, &front, &err)) {
      json_put_list(out, "keys", &front.keys);
      json_put_list(out, "values", &front.values);
    }
  } else if (!strcmp(parser, "shell")) {
    Script script = shell_split(&arena, text);
    json_put_list(out, "commands", &script.commands);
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
