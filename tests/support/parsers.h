// Runs each parser that does no I/O, and describes what it made as JSON. For probe.c and fuzz.c.
#include "cli/cli.h"
#include "extras/hosts/hosts.h"
#include "extras/protocols/protocols.h"

// A parser is fed `first` bytes, and then the rest in pieces of `step`.
typedef struct {
  const char *parser, *bytes;
  size_t len, first, step;
} Feed;

typedef void Describe(Feed feed, Buf *out);

static void put_buf(Buf *out, const char *key, const Buf *buf) {
  json_printf(out, "%s: %.*s", key, (int)buf->len, buf_str(buf));
}

static void describe_http(Feed feed, Buf *out) {
  Response response = {0};
  bool ok = http_parse(&response, feed.bytes, feed.first);
  for (size_t at = feed.first; ok && at < feed.len; at += feed.step)
    ok = http_parse(&response, feed.bytes + at, MIN(feed.step, feed.len - at));

  if (ok) {
    json_printf(out, "'status': %g, 'done': %p, 'keep_alive': %p, 'x': %s", (double)response.status,
                json_bool(response.state == HTTP_DONE), json_bool(response.keep_alive),
                http_header(&response, "X"));
    put_buf(out, "body", &response.body);
  } else {
    json_printf(out, "'error': %s", last_error.text);
  }
  http_finish(&(Http){.fd = -1}, &response);
}

// The next server must find the same host that was judged, and only one end of the head.
static void describe_petition(Arena *arena, const Petition *petition, const Buf *headers,
                              Buf *out) {
  const Url *url = &petition->url;
  if (!equals(host_spelling(arena, url->host), url->host))
    abort();
  for (const char *line = headers->data; *next_line(line); line = next_line(line))
    if (!is_in(*line, ALNUM "-_.") || !starts_with(line + strcspn(line, "\r\n"), "\r\n"))
      abort();

  json_printf(out, "'method': %s, 'host': %s, 'port': %s, 'path': %s, 'query': %s",
              petition->method, url->host, url->port, url->path, url->query);
  json_printf(out, "'tunnel': %p, 'chunked': %p, 'done': %p", json_bool(url->tls),
              json_bool(petition_is_chunked(petition)),
              json_bool(petition->rest.state == HTTP_DONE));
  put_buf(out, "headers", headers);
  put_buf(out, "body", &petition->rest.body);
}

static void describe_gate(Feed feed, Buf *out) {
  Arena arena = {0};
  Petition petition = {0};
  bool ok = petition_parse(&arena, &petition, feed.bytes, feed.first);
  for (size_t at = feed.first; ok && at < feed.len; at += feed.step)
    ok = petition_parse(&arena, &petition, feed.bytes + at, MIN(feed.step, feed.len - at));

  Buf *headers = arena_buf(&arena);
  if (ok && petition.rest.state == HTTP_HEAD)
    json_printf(out, "'waits': true");
  else if (ok && petition_write_headers(&petition, headers))
    describe_petition(&arena, &petition, headers, out);
  else
    json_printf(out, "'error': %s, 'over_limit': %p", last_error.text,
                json_bool(last_error.kind == ERR_LIMIT));
  http_finish(&(Http){.fd = -1}, &petition.rest);
  buf_free(&petition.line);
  arena_free(&arena);
}

// The parser "stream" is that of chat-completions. The others go by their protocol's name.
static const Protocol *protocol_of(const char *parser) {
  if (equals(parser, "stream"))
    return &completions_protocol;
  if (equals(parser, "messages"))
    return &messages_protocol;
  return equals(parser, "responses") ? &responses_protocol : NULL;
}

// The reply is also written back into a request, which must then be valid JSON.
static void describe_reply(const Protocol *protocol, Reply *reply, Buf *out) {
  Message message = reply_message(reply);
  put_buf(out, "text", reply->text);
  json_printf(out, "'ending': %g, 'calls': [", (double)reply->ending);
  for (size_t i = 0; i < message.call_count; i++)
    json_printf(out, "[%s, %s]", message.calls[i].name, message.calls[i].arguments);
  json_printf(out, "]");

  History history;
  history_open(&history);
  const Message *kept = history_add(&history, &message);
  static Limits nothing;
  learned = &nothing;
  Turn turn = {.history = &history};
  Buf *written = arena_buf(reply->arena);
  json_printf(written, "[");
  protocol->write_message(&turn, 0, &kept->reasoning, written);
  json_printf(written, "]");

  if (!json_parse(reply->arena, written->data, written->len) && last_error.kind != ERR_LIMIT)
    abort();
  history_close(&history);
}

static void describe_stream(Feed feed, Buf *out) {
  const Protocol *protocol = protocol_of(feed.parser);
  Arena arena = {0};
  Reply reply = reply_open(&arena);
  Stream stream = stream_open(&arena, protocol->read_event);
  stream.reply = &reply;

  bool ok = stream_feed(&stream, feed.bytes, feed.first);
  for (size_t at = feed.first; ok && at < feed.len; at += feed.step)
    ok = stream_feed(&stream, feed.bytes + at, MIN(feed.step, feed.len - at));

  if (ok && stream_finish(&stream)) {
    protocol->finish(&stream);
    describe_reply(protocol, &reply, out);
  } else {
    json_printf(out, "'error': %s", last_error.text);
  }
  arena_free(&arena);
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
  json_printf(out, "%p", json_raw(buf_str(&whole)));
  buf_free(&whole);
}

// Returns false if there is no such parser.
static bool describe_input(const char *parser, const char *bytes, size_t len, size_t splits,
                           Buf *out) {
  Arena arena = {0};
  const char *text = arena_copy(&arena, bytes, len);
  Feed feed = {.parser = parser, .bytes = bytes, .len = len, .first = len, .step = 1};
  bool known = true;
  bool is_refused = false;
  json_printf(out, "{");
  if (!strcmp(parser, "json")) {
    const Json *value = json_parse(&arena, bytes, len);
    is_refused = !value;
    if (value)
      json_printf(out, "'value': %p", value);
  } else if (!strcmp(parser, "string")) {
    json_printf(out, "'value': %.*s", (int)len, bytes);
  } else if (equals(parser, "http")) {
    describe_however_split(describe_http, feed, splits, out);
  } else if (equals(parser, "gate")) {
    describe_however_split(describe_gate, feed, MIN(splits, 100), out);
  } else if (protocol_of(parser)) {
    describe_however_split(describe_stream, feed, splits, out);
  } else if (!strcmp(parser, "frontmatter")) {
    Frontmatter front;
    is_refused = !frontmatter_parse(&arena, text, &front);
    if (!is_refused) {
      json_put_list(out, "keys", &front.keys);
      json_put_list(out, "values", &front.values);
    }
  } else if (!strcmp(parser, "shell")) {
    Script script = shell_split(&arena, text);
    json_put_list(out, "commands", &script.commands);
    json_put_list(out, "suspects", &script.suspects);
    json_printf(out, "'opaque': %p", json_bool(script.opaque));
  } else if (!strcmp(parser, "rules")) {
    List rules = split_rules(&arena, text);
    json_put_list(out, "rules", &rules);
    json_printf(out, "'looks_like_rule': %p", json_bool(looks_like_rule(text)));
  } else {
    known = false;
  }
  if (is_refused)
    json_printf(out, "'error': %s", last_error.text);
  json_printf(out, "}");
  arena_free(&arena);
  return known;
}
