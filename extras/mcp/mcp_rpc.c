// JSON-RPC with an MCP server, over either of the protocol's two transports:
//
//   stdio            The server is a child process, and each message is a line.
//   streamable HTTP  Each message is a POST, whose response is JSON or a stream of events.
//
// A connection has one exchange at a time. Beginning it and awaiting it are separate steps, so
// that several servers can work at once. While mote waits, the server may send requests of its own.
#include "mcp.h"

#define MAX_RECEIVED (32 * MB) // From a program, during one exchange. http.c has its own limit.
enum { MAX_REDIRECTS = 5, READ_SIZE = 65536, LOG_KEPT = 8192, LOG_SHOWN = 300 };
enum { CONNECT_MS = 10000, APART_MS = 3000, RECEIVE_MS = 20, EXIT_MS = 500 };

static bool is_http(const Server *server) {
  return server->url.host != NULL;
}

static bool is_waiting(const Server *server) {
  return server->state == RPC_WAITING;
}

// Takes the outcome of one step of an exchange. Several may be under way at once, so each keeps its
// own cause. A reply that has come whole stands, whatever goes wrong after it.
static void settle(Server *server, bool ok) {
  if (!ok && is_waiting(server)) {
    server->state = RPC_FAILED;
    server->error = last_error;
  }
  if (is_http(server) && !is_waiting(server))
    http_finish(&server->http, &server->response);
}

// ---- Sending ----

// Writes as much as the pipe takes. The rest goes when the server has read some.
static void flush_unsent(Server *server) {
  ssize_t wrote = write(server->child.input, buf_str(&server->unsent), server->unsent.len);
  if (wrote >= 0)
    buf_drop(&server->unsent, (size_t)wrote);
  else if (errno != EAGAIN)
    close_fd(&server->child.input);
}

// It can't fail, since a program that has exited is noticed when its reply is awaited.
static bool send_line(Server *server, const Buf *message) {
  buf_printf(&server->unsent, "%s\n", message->data);
  flush_unsent(server);
  return true;
}

static HttpRequest make_request(Server *server, const char *method, const Buf *body) {
  Buf *headers = arena_buf(&server->arena);
  buf_printf(headers, "%sAccept: application/json, text/event-stream\r\n", server->headers);
  if (server->session)
    buf_printf(headers, "Mcp-Session-Id: %s\r\n", server->session);
  if (server->revision && is_visible_ascii(server->revision))
    buf_printf(headers, "MCP-Protocol-Version: %s\r\n", server->revision);

  const char *path = or_else(server->http.url.path, "/");
  return (HttpRequest){.method = method, .path = path, .headers = headers->data, .body = body};
}

// Sends a message that is no exchange of its own, and whose response is of no interest. With HTTP
// it has a connection of its own, because the usual one may be in the middle of a stream.
static bool send_apart(Server *server, const char *method, const Buf *body) {
  if (!is_http(server))
    return send_line(server, body);

  Http http = {
      .url = server->http.url, .proxy = server->http.proxy, .timeout_ms = APART_MS, .fd = -1};
  HttpRequest request = make_request(server, method, body);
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
static bool answer_request(Server *server, const Json *request) {
  Buf *answer = arena_buf(&server->arena);
  json_printf(answer, "{'jsonrpc': '2.0', 'id': %p", json_get(request, "id"));
  if (json_has(request, "method", "ping"))
    json_printf(answer, "'result': {}}");
  else
    json_printf(answer, "'error': {'code': -32601, 'message': %s}}", "Method not found");
  return send_apart(server, "POST", answer);
}

static bool take_message(Server *server, const Json *message) {
  // The method is looked at first, because the server's ids may be the same as mote's.
  const Json *id = json_get(message, "id");
  if (json_get(message, "method"))
    return !id || answer_request(server, message);

  // A reply to a request that was given up is dropped. An error without an id means that the
  // server could not read the request.
  const Json *error = json_get(message, "error");
  bool is_awaited = id ? json_number(message, "id") == server->id : json_get(error, "code") != NULL;
  if (!is_awaited || !is_waiting(server))
    return true;

  if (error)
    return fail("%s (error %.0f)", or_else(json_string(error, "message"), json_text(error)),
                json_number(error, "code"));

  // The message is about to be freed, so the result is copied.
  const char *result = json_write(&server->arena, json_get(message, "result"));
  server->result = json_parse_text(&server->arena, result);
  server->state = RPC_DONE;
  return true;
}

// ---- A program's output ----

// Reads once, and returns how many bytes came. The descriptor is closed at its end.
static size_t read_some(int *fd, Buf *into) {
  ssize_t got = buf_read(into, *fd, READ_SIZE);
  if (got == 0)
    close_fd(fd);

  return (size_t)MAX(got, 0);
}

// The end of what a program wrote on stderr usually says why it failed.
static void add_log(Server *server) {
  Buf *log = &server->log;
  mask_secrets(log, &server->secrets);
  squeeze(log);
  if (!log->len)
    return;

  size_t start = utf8_floor(log->data, log->len - MIN(log->len, LOG_SHOWN));
  fail_as(last_error.kind, "%s; it last said: %s", last_error.text, log->data + start);
}

// A line of a log is skipped. A reply that is not JSON, as with Python's NaN, would be awaited in
// vain.
static bool take_line(Server *server, const char *line) {
  Arena arena = {0};
  const Json *message = json_parse_text(&arena, line);
  bool is_reply = *line == '{' && strstr(line, "\"jsonrpc\"") && !strstr(line, "\"method\"");
  bool ok =
      !message && is_reply ? fail("its reply is not valid JSON") : take_message(server, message);
  arena_free(&arena);
  return ok;
}

// Takes each line that the last `fresh` bytes complete.
static void take_lines(Server *server, size_t fresh) {
  Buf *text = &server->line;
  size_t start = 0;
  for (size_t at = text->len - fresh; at < text->len; at++) {
    if (text->data[at] != '\n')
      continue;

    text->data[at] = '\0';
    bool ok = take_line(server, text->data + start);
    settle(server, ok);
    start = at + 1;
  }
  buf_drop(text, start);
}

static bool serve_program(Server *server) {
  Child *child = &server->child;
  bool has_exited = is_ready(child->link, POLLIN);
  flush_unsent(server);
  size_t fresh = read_some(&child->output, &server->line);

  // A program would block if its stderr were left to fill up.
  read_some(&child->errors, &server->log);
  buf_drop(&server->log, server->log.len - MIN(server->log.len, LOG_KEPT));

  server->received += fresh;
  if (server->received > MAX_RECEIVED) {
    rpc_close(server);
    return fail("it sent more than 32 MB");
  }

  // All that a program wrote before it exited still counts.
  take_lines(server, fresh);
  if (fresh || (!has_exited && child->output >= 0))
    return true;

  fail("it has exited");
  add_log(server);
  rpc_close(server);
  return false;
}

// ---- An HTTP response ----

static bool take_event(Stream *stream, const Json *event) {
  return take_message(stream->state, event);
}

static bool post(Server *server) {
  server->stream = stream_open(&server->arena, take_event);
  server->stream.state = server;

  HttpRequest request = make_request(server, "POST", server->message);
  return http_send(&server->http, &request);
}

// The headers may hold credentials, so they follow a redirect only within the same origin.
static bool follow_redirect(Server *server) {
  const char *origin =
      arena_printf(lasting, "%s://%s/", server->url.tls ? "https" : "http", server->url.authority);
  const char *location = http_header(&server->response, "Location");
  if (*location == '/')
    location = arena_printf(lasting, "%s%s", origin, location + 1);

  Url url;
  if (!starts_with_nocase(location, origin) || !url_parse(lasting, location, &url))
    return fail("it redirects to another origin, or to no valid URL");
  if (server->redirects == MAX_REDIRECTS)
    return fail("it redirects without end");

  server->redirects++;
  http_finish(&server->http, &server->response);
  server->http.url = url;
  return post(server);
}

static bool take_http_error(Server *server) {
  const Response *response = &server->response;
  if (response->status == 307 || response->status == 308)
    return follow_redirect(server);
  if (response->status == 401)
    return fail("it wants a login (HTTP 401); OAuth is not supported, so give it a valid token "
                "in \"headers\"");
  if (response->status == 404 && server->session) {
    server->session = NULL;
    return fail_as(ERR_MISSING, "it has forgotten the session (HTTP 404)");
  }

  // The body may say why.
  if (response->state != HTTP_DONE)
    return true;
  return fail("HTTP %d %s", response->status, buf_str(&response->body));
}

static bool take_body(Server *server) {
  Response *response = &server->response;
  const char *session = http_header(response, "Mcp-Session-Id");
  if (!server->session && *session && is_visible_ascii(session))
    server->session = arena_text(lasting, session);

  // All that a notification gets is the status.
  if (!server->is_request) {
    server->state = RPC_DONE;
    return true;
  }

  if (!stream_feed(&server->stream, buf_str(&response->body), response->body.len))
    return false;
  buf_cut(&response->body, 0);

  if (response->state != HTTP_DONE)
    return true;

  // The last event may be the reply. If it is not, none can follow.
  if (stream_finish(&server->stream))
    fail("the reply ended early");
  return server->state == RPC_DONE;
}

static bool serve_http(Server *server) {
  Response *response = &server->response;
  if (!is_ready(server->http.fd, POLLIN))
    return true;

  // What came may have been meant for TLS alone. The silence after that is no failure.
  int64_t silent_at = now_ms() + RECEIVE_MS;
  if (!http_receive(&server->http, response, RECEIVE_MS))
    return caught_signal || (last_error.kind == ERR_TRANSIENT && now_ms() >= silent_at);

  if (response->state == HTTP_HEAD)
    return true;
  if (response->status / 100 != 2)
    return take_http_error(server);
  return take_body(server);
}

// ---- Exchanges ----

static bool open_connection(Server *server) {
  if (is_http(server))
    return http_open(&server->http, &server->url, CONNECT_MS);

  Launch launch = {
      .argv = server->argv, .env = server->env, .has_streams = true, .dies_with_mote = true};
  return process_start(&launch, &server->child);
}

// A program does not answer a notification, so that exchange is done at once.
void rpc_send(Server *server, const char *method, const char *params) {
  arena_free(&server->arena);
  server->is_request = params;
  server->state = params || is_http(server) ? RPC_WAITING : RPC_DONE;
  server->error.kind = ERR_FAILED;
  server->received = server->redirects = 0;

  server->message = arena_buf(&server->arena);
  json_printf(server->message, "{'jsonrpc': '2.0', 'method': %s", method);
  if (params) {
    server->id++;
    json_printf(server->message, "'id': %g, 'params': %p", server->id, json_raw(params));
  }
  json_printf(server->message, "}");

  if (!server->is_open)
    server->is_open = open_connection(server);
  bool ok =
      server->is_open && (is_http(server) ? post(server) : send_line(server, server->message));
  settle(server, ok);
}

// Returns false at the deadline, even if a server never falls silent.
static bool await_activity(int64_t deadline) {
  struct pollfd watched[4 * servers.count];
  size_t used = 0;
  EACH (const Server, server, &servers) {
    if (!is_waiting(server))
      continue;
    if (is_http(server)) {
      watched[used++] = (struct pollfd){.fd = server->http.fd, .events = POLLIN};
      continue;
    }

    const Child *child = &server->child;
    watched[used++] = (struct pollfd){.fd = child->link, .events = POLLIN};
    watched[used++] = (struct pollfd){.fd = child->output, .events = POLLIN};
    watched[used++] = (struct pollfd){.fd = child->errors, .events = POLLIN};
    if (server->unsent.len)
      watched[used++] = (struct pollfd){.fd = child->input, .events = POLLOUT};
  }
  return now_ms() < deadline && wait_for_any(watched, used, deadline);
}

bool rpc_await(int64_t deadline) {
  bool is_in_time = await_activity(deadline);
  EACH (Server, server, &servers) {
    if (!is_waiting(server))
      continue;

    bool ok = false;
    if (is_in_time) {
      ok = is_http(server) ? serve_http(server) : serve_program(server);
    } else {
      fail("%s", caught_signal ? "interrupted" : "it did not answer in time");
      add_log(server);
    }
    settle(server, ok);
  }
  return is_in_time;
}

void rpc_cancel(Server *server) {
  Buf *message = arena_buf(&server->arena);
  json_printf(
      message,
      "{'jsonrpc': '2.0', 'method': 'notifications/cancelled', 'params': {'requestId': %g}}",
      server->id);
  send_apart(server, "POST", message);
}

// ---- Connections ----

// The minder of a program writes to the link when that program exits.
bool rpc_is_alive(const Server *server) {
  return server->is_open && (is_http(server) || !is_ready(server->child.link, POLLIN));
}

void rpc_close(Server *server) {
  if (!server->is_open)
    return;

  if (server->session)
    send_apart(server, "DELETE", &(Buf){0});
  if (is_http(server)) {
    http_close(&server->http);
  } else {
    // The id of a program that exited long ago may be another's by now, so it gets no signal. Its
    // minder ends whatever it left behind.
    if (rpc_is_alive(server))
      process_stop(&server->child);
    process_release(&server->child);
  }

  buf_free(&server->unsent);
  buf_free(&server->line);
  buf_free(&server->log);
  server->is_open = false;
  server->session = NULL;
  server->revision = NULL;
}

// All programs are asked to exit first, so that they share one short wait.
void rpc_close_all(void) {
  EACH (Server, server, &servers)
    if (server->is_open && !is_http(server))
      close_fd(&server->child.input);

  int64_t deadline = now_ms() + EXIT_MS;
  EACH (Server, server, &servers) {
    if (server->is_open && !is_http(server))
      wait_for(server->child.link, POLLIN, deadline);
    rpc_close(server);
  }
}
