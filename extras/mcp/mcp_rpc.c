// JSON-RPC with an MCP server, over either of the protocol's two transports:
//
//   stdio            The server is a child process, and each message is a line.
//   streamable HTTP  Each message is a POST, whose response is JSON or a stream of events.
//
// A connection has one exchange at a time. Beginning it and awaiting it are separate steps, so
// that several servers can work at once. While mote waits, the server may send requests of its own.
#include "mcp.h"

#define MAX_RECEIVED (32 * MB) // From a program, during one exchange. http.c has its own limit.
enum { MAX_REDIRECTS = 5, LOG_KEPT = 8192, LOG_SHOWN = 300 };
enum { CONNECT_MS = 10000, APART_MS = 3000, RECEIVE_MS = 20 };

static bool is_http(const Rpc *rpc) {
  return rpc->url.host != NULL;
}

// Several exchanges may be under way at once, so each keeps its own cause.
static void fail_exchange(Rpc *rpc) {
  rpc->exchange.state = RPC_FAILED;
  rpc->exchange.error = last_error;
}

// ---- Sending ----

// Writes as much as the pipe takes. The rest goes when the server has read some.
static void flush_unsent(Rpc *rpc) {
  ssize_t wrote = write(rpc->child.input, buf_str(&rpc->unsent), rpc->unsent.len);
  if (wrote >= 0)
    buf_drop(&rpc->unsent, (size_t)wrote);
  else if (errno != EAGAIN)
    close_fd(&rpc->child.input);
}

static void send_line(Rpc *rpc, const Buf *message) {
  buf_printf(&rpc->unsent, "%s\n", message->data);
  flush_unsent(rpc);
}

static HttpRequest make_request(Rpc *rpc, const char *method, const Buf *body) {
  Buf *headers = arena_buf(&rpc->exchange.arena);
  buf_printf(headers, "%sAccept: application/json, text/event-stream\r\n", rpc->headers);
  if (rpc->session)
    buf_printf(headers, "Mcp-Session-Id: %s\r\n", rpc->session);
  if (rpc->version && is_visible_ascii(rpc->version))
    buf_printf(headers, "MCP-Protocol-Version: %s\r\n", rpc->version);

  const char *path = or_else(rpc->http.url.path, "/");
  return (HttpRequest){.method = method, .path = path, .headers = headers->data, .body = body};
}

// Sends a message that is no exchange of its own, and whose response is of no interest. With HTTP
// it has a connection of its own, because the usual one may be in the middle of a stream.
static bool send_apart(Rpc *rpc, const char *method, const Buf *body) {
  if (!is_http(rpc)) {
    send_line(rpc, body);
    return true;
  }

  Http http = {.url = rpc->http.url, .proxy = rpc->http.proxy, .timeout_ms = APART_MS, .fd = -1};
  HttpRequest request = make_request(rpc, method, body);
  Response response = {0};

  // A signal may be the very reason for the request, so only a further one cuts it short.
  int earlier_signal = caught_signal;
  caught_signal = 0;
  bool ok = http_request(&http, &request, &response);
  if (earlier_signal)
    caught_signal = earlier_signal;

  http_finish(&http, &response);
  http_close(&http);
  return ok;
}

// ---- What the server sends ----

// mote declares no capabilities, so it refuses every request but a ping.
static bool answer_request(Rpc *rpc, const Json *request) {
  Buf *answer = arena_buf(&rpc->exchange.arena);
  json_printf(answer, "{'jsonrpc': '2.0', 'id': %p", json_get(request, "id"));
  if (json_has(request, "method", "ping"))
    json_printf(answer, "'result': {}}");
  else
    json_printf(answer, "'error': {'code': -32601, 'message': %s}}", "Method not found");
  return send_apart(rpc, "POST", answer);
}

static bool take_message(Rpc *rpc, const Json *message) {
  // The method is looked at first, because the server's ids may be the same as mote's.
  const Json *id = json_get(message, "id");
  if (json_get(message, "method"))
    return !id || answer_request(rpc, message);

  // A reply to a request that was given up is dropped. An error without an id means that the
  // server could not read the request.
  Exchange *exchange = &rpc->exchange;
  const Json *error = json_get(message, "error");
  bool is_awaited = json_get(error, "code") != NULL;
  if (id)
    is_awaited = json_number(message, "id") == exchange->id;
  if (!is_awaited || exchange->state != RPC_WAITING)
    return true;

  if (error)
    return fail("%s (error %.0f)", or_else(json_string(error, "message"), json_text(error)),
                json_number(error, "code"));

  // The message is about to be freed, so the result is copied.
  const char *result = json_write(&exchange->arena, json_get(message, "result"));
  exchange->result = json_parse_text(&exchange->arena, result);
  exchange->state = RPC_DONE;
  return true;
}

// ---- A program's output ----

// Reads once, and returns how many bytes came. The descriptor is closed at its end.
static size_t read_some(int *fd, Buf *into) {
  enum { PIECE = 65536 };
  ssize_t got = buf_read(into, *fd, PIECE);
  if (got == 0)
    close_fd(fd);

  return (size_t)MAX(got, 0);
}

// The end of what a program wrote on stderr usually says why it failed.
static void add_log(Rpc *rpc) {
  Buf *log = &rpc->log;
  mask_secrets(log, &rpc->secrets);
  squeeze(log);
  if (!log->len)
    return;

  size_t start = utf8_floor(log->data, log->len - MIN(log->len, LOG_SHOWN));
  fail_as(last_error.kind, "%s; it last said: %s", last_error.text, log->data + start);
}

// A line of a log is skipped. A reply that is not JSON, as with Python's NaN, would be awaited in
// vain.
static bool take_line(Rpc *rpc, const char *line) {
  Arena arena = {0};
  const Json *message = json_parse_text(&arena, line);
  bool is_reply = *line == '{' && strstr(line, "\"jsonrpc\"") && !strstr(line, "\"method\"");
  bool ok = !message && is_reply ? fail("its reply is not valid JSON") : take_message(rpc, message);
  arena_free(&arena);
  return ok;
}

// Takes each line that the last `fresh` bytes complete.
static void take_lines(Rpc *rpc, size_t fresh) {
  Buf *text = &rpc->line;
  size_t start = 0;
  for (size_t at = text->len - fresh; at < text->len; at++) {
    if (text->data[at] != '\n')
      continue;

    text->data[at] = '\0';
    if (!take_line(rpc, text->data + start))
      fail_exchange(rpc);
    start = at + 1;
  }
  buf_drop(text, start);
}

static bool serve_program(Rpc *rpc) {
  Child *child = &rpc->child;
  bool has_exited = is_ready(child->link, POLLIN);
  flush_unsent(rpc);
  size_t fresh = read_some(&child->output, &rpc->line);

  // A program would block if its stderr were left to fill up.
  read_some(&child->errors, &rpc->log);
  buf_drop(&rpc->log, rpc->log.len - MIN(rpc->log.len, LOG_KEPT));

  rpc->exchange.received += fresh;
  if (rpc->exchange.received > MAX_RECEIVED) {
    rpc_close(rpc, 0);
    return fail("it sent more than 32 MB");
  }

  // All that a program wrote before it exited still counts.
  take_lines(rpc, fresh);
  if (fresh || (!has_exited && child->output >= 0))
    return true;

  fail("it has exited");
  add_log(rpc);
  rpc_close(rpc, 0);
  return false;
}

// ---- An HTTP response ----

static bool take_event(Stream *stream, const Json *event) {
  return take_message(stream->state, event);
}

static bool post(Rpc *rpc) {
  Exchange *exchange = &rpc->exchange;
  exchange->stream = stream_open(&exchange->arena, take_event);
  exchange->stream.state = rpc;

  HttpRequest request = make_request(rpc, "POST", exchange->message);
  return http_send(&rpc->http, &request);
}

// The headers may hold credentials, so they follow a redirect only within the same origin.
static bool follow_redirect(Rpc *rpc) {
  Exchange *exchange = &rpc->exchange;
  const char *origin =
      arena_printf(lasting, "%s://%s/", rpc->url.tls ? "https" : "http", rpc->url.authority);
  const char *location = http_header(&exchange->response, "Location");
  if (*location == '/')
    location = arena_printf(lasting, "%s%s", origin, location + 1);

  Url url;
  if (!starts_with_nocase(location, origin) || !url_parse(lasting, location, &url))
    return fail("it redirects to another origin, or to no valid URL");
  if (exchange->redirects == MAX_REDIRECTS)
    return fail("it redirects without end");

  exchange->redirects++;
  http_finish(&rpc->http, &exchange->response);
  rpc->http.url = url;
  return post(rpc);
}

static bool take_http_error(Rpc *rpc) {
  const Response *response = &rpc->exchange.response;
  if (response->status == 307 || response->status == 308)
    return follow_redirect(rpc);
  if (response->status == 401)
    return fail("it wants a login (HTTP 401); OAuth is not supported, so give it a valid token "
                "in \"headers\"");
  if (response->status == 404 && rpc->session) {
    rpc->session = NULL;
    return fail_as(ERR_MISSING, "it has forgotten the session (HTTP 404)");
  }

  // The body may say why.
  if (response->state != HTTP_DONE)
    return true;
  return fail("HTTP %d %s", response->status, buf_str(&response->body));
}

static bool take_body(Rpc *rpc) {
  Exchange *exchange = &rpc->exchange;
  Response *response = &exchange->response;
  const char *session = http_header(response, "Mcp-Session-Id");
  if (!rpc->session && *session && is_visible_ascii(session))
    rpc->session = arena_text(lasting, session);

  // All that a notification gets is the status.
  if (!exchange->id) {
    exchange->state = RPC_DONE;
    return true;
  }

  if (!stream_feed(&exchange->stream, buf_str(&response->body), response->body.len))
    return false;
  buf_cut(&response->body, 0);

  if (response->state != HTTP_DONE)
    return true;

  // The last event may be the reply. If it is not, none can follow.
  if (stream_finish(&exchange->stream))
    fail("the reply ended early");
  return exchange->state == RPC_DONE;
}

static bool serve_http(Rpc *rpc) {
  Response *response = &rpc->exchange.response;
  if (!is_ready(rpc->http.fd, POLLIN))
    return true;

  // What came may have been meant for TLS alone. The silence after that is no failure.
  int64_t silent_at = now_ms() + RECEIVE_MS;
  if (!http_receive(&rpc->http, response, RECEIVE_MS))
    return caught_signal || (last_error.kind == ERR_TRANSIENT && now_ms() >= silent_at);

  if (response->state == HTTP_HEAD)
    return true;
  if (response->status / 100 != 2)
    return take_http_error(rpc);
  return take_body(rpc);
}

// ---- Exchanges ----

// A reply that has come whole stands, whatever goes wrong after it.
static void settle(Rpc *rpc, bool ok) {
  Exchange *exchange = &rpc->exchange;
  if (!ok && exchange->state == RPC_WAITING)
    fail_exchange(rpc);
  if (is_http(rpc) && exchange->state != RPC_WAITING)
    http_finish(&rpc->http, &exchange->response);
}

static void clear_exchange(Rpc *rpc) {
  arena_free(&rpc->exchange.arena);
  rpc->exchange = (Exchange){0};
}

void rpc_send(Rpc *rpc, const char *method, const char *params) {
  Exchange *exchange = &rpc->exchange;
  clear_exchange(rpc);
  exchange->state = RPC_WAITING;
  exchange->message = arena_buf(&exchange->arena);

  json_printf(exchange->message, "{'jsonrpc': '2.0', 'method': %s", method);
  if (params) {
    rpc->last_id++;
    exchange->id = rpc->last_id;
    json_printf(exchange->message, "'id': %g, 'params': %p", exchange->id, json_raw(params));
  }
  json_printf(exchange->message, "}");

  if (is_http(rpc)) {
    bool ok = post(rpc);
    settle(rpc, ok);
    return;
  }

  send_line(rpc, exchange->message);
  if (!params)
    exchange->state = RPC_DONE;
}

// Returns false at the deadline, even if a server never falls silent.
static bool await_activity(Rpc *const *all, size_t count, int64_t deadline) {
  if (now_ms() >= deadline)
    return false;

  struct pollfd watched[4 * count];
  size_t used = 0;
  for (size_t i = 0; i < count; i++) {
    const Child *child = &all[i]->child;
    if (is_http(all[i])) {
      watched[used++] = (struct pollfd){.fd = all[i]->http.fd, .events = POLLIN};
      continue;
    }
    watched[used++] = (struct pollfd){.fd = child->link, .events = POLLIN};
    watched[used++] = (struct pollfd){.fd = child->output, .events = POLLIN};
    watched[used++] = (struct pollfd){.fd = child->errors, .events = POLLIN};
    if (all[i]->unsent.len)
      watched[used++] = (struct pollfd){.fd = child->input, .events = POLLOUT};
  }
  return wait_for_any(watched, used, deadline);
}

bool rpc_await(Rpc *const *all, size_t count, int64_t deadline) {
  while (await_activity(all, count, deadline)) {
    bool has_ended = false;
    for (size_t i = 0; i < count; i++) {
      Rpc *rpc = all[i];
      bool ok = is_http(rpc) ? serve_http(rpc) : serve_program(rpc);
      settle(rpc, ok);
      if (rpc->exchange.state != RPC_WAITING)
        has_ended = true;
    }
    if (has_ended)
      return true;
  }

  for (size_t i = 0; i < count; i++) {
    fail("%s", caught_signal ? "interrupted" : "it did not answer in time");
    add_log(all[i]);
    settle(all[i], false);
  }
  return false;
}

void rpc_cancel(Rpc *rpc) {
  Buf *message = arena_buf(&rpc->exchange.arena);
  json_printf(
      message,
      "{'jsonrpc': '2.0', 'method': 'notifications/cancelled', 'params': {'requestId': %g}}",
      rpc->exchange.id);
  send_apart(rpc, "POST", message);
}

// ---- Connections ----

bool rpc_open(Rpc *rpc) {
  rpc_close(rpc, 0);
  clear_exchange(rpc);

  Launch launch = {.argv = rpc->argv, .env = rpc->env, .has_streams = true, .dies_with_mote = true};
  if (is_http(rpc))
    rpc->is_open = http_open(&rpc->http, &rpc->url, CONNECT_MS);
  else
    rpc->is_open = process_start(&launch, &rpc->child);

  if (!rpc->is_open)
    fail_exchange(rpc);
  return rpc->is_open;
}

// The minder of a program writes to the link when that program exits.
bool rpc_is_alive(const Rpc *rpc) {
  return rpc->is_open && (is_http(rpc) || !is_ready(rpc->child.link, POLLIN));
}

void rpc_hang_up(Rpc *rpc) {
  if (rpc->is_open && !is_http(rpc))
    close_fd(&rpc->child.input);
}

void rpc_close(Rpc *rpc, int64_t deadline) {
  if (!rpc->is_open)
    return;

  if (rpc->session)
    send_apart(rpc, "DELETE", &(Buf){0});
  if (is_http(rpc)) {
    http_close(&rpc->http);
  } else {
    // The id of a program that exited long ago may be another's by now, so it gets no signal. Its
    // minder ends whatever it left behind.
    wait_for(rpc->child.link, POLLIN, deadline);
    if (rpc_is_alive(rpc))
      process_stop(&rpc->child);
    process_release(&rpc->child);
  }

  buf_free(&rpc->unsent);
  buf_free(&rpc->line);
  buf_free(&rpc->log);
  rpc->is_open = false;
  rpc->session = NULL;
  rpc->version = NULL;
}
