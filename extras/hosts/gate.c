// The gate: an HTTP proxy that listens inside the sandbox, and connects from outside it.
//
//   mote ── gate ── one process for each connection ── one more for its way up
//
// So a connection that stalls holds up no other. The gate does not look into TLS. It tells mote of
// each refusal through a pipe, and it ends, with all its connections, when mote does.
#include "hosts.h"

#include <netinet/in.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { PATIENCE_MS = 30000 };

static int refusals[2]; // The pipe, which all the gates of a run share

// ---- One connection, in a process that ends with it ----

static int client;
static Petition petition;
static Http server;
static bool has_refused_address;
static char bytes[1 << 22]; // One read can then empty a socket, which speeds up downloads.

// Returns how many bytes came into `bytes`. That is 0 at the end, and after a failure.
static size_t receive(int fd, int64_t deadline) {
  ssize_t got = wait_for(fd, POLLIN, deadline) ? read(fd, bytes, sizeof bytes) : 0;
  return (size_t)MAX(got, 0);
}

static _Noreturn void answer(const char *status, const char *why) {
  dprintf(client, "HTTP/1.1 %s\r\nConnection: close\r\n\r\nmote's gate: %s\n", status, why);
  _exit(0);
}

// http.c words its errors for mote's own requests, and adds advice about those.
static _Noreturn void give_up(const char *status) {
  answer(status,
         replaced(lasting, text_until(lasting, last_error.text, ";"), "response", "request"));
}

// If the pipe is full, the line is dropped.
static _Noreturn void refuse(void) {
  const char *form = strchr(petition.url.host, ':') ? "[%s]:%s" : "%s:%s";
  const char *place = arena_printf(lasting, form, petition.url.host, petition.url.port);
  dprintf(refusals[1], "%.300s\n", place);
  answer("403 Forbidden", arena_printf(lasting, "%s is not allowed; see --allow-host", place));
}

static bool accepts(const char *address) {
  bool is_allowed = is_address_allowed(address, petition.url.port);
  has_refused_address |= !is_allowed;
  return is_allowed;
}

static _Noreturn void relay(int from, int to) {
  for (size_t got = receive(from, NEVER); got && write_all(to, bytes, got);)
    got = receive(from, NEVER);
  shutdown(to, SHUT_WR);
  _exit(0);
}

// Passes on one body, and nothing that follows it.
static _Noreturn void send_body(void) {
  Response *rest = &petition.rest;
  bool is_chunked = petition_is_chunked(&petition);
  while (rest->state != HTTP_BODY_TO_CLOSE) {
    Buf *body = &rest->body;
    if (is_chunked && body->len) {
      dprintf(server.fd, "%zx\r\n", body->len);
      buf_puts(body, "\r\n");
    }
    if (is_chunked && rest->state == HTTP_DONE)
      buf_puts(body, "0\r\n\r\n");
    if (!write_all(server.fd, body->data, body->len) || rest->state == HTTP_DONE)
      break;

    buf_cut(body, 0);
    size_t got = receive(client, NEVER);
    if (!got || !http_parse(rest, bytes, got)) {
      shutdown(server.fd, SHUT_RDWR);
      break;
    }
  }

  // Bytes left unread would reset the connection, and cut the answer short.
  while (receive(client, NEVER))
    continue;
  shutdown(server.fd, SHUT_WR);
  _exit(0);
}

// The client is told too that the connection serves only once.
static _Noreturn void pass_plain_request(const Buf *head) {
  write_all(server.fd, head->data, head->len);
  if (fork() == 0)
    send_body();

  size_t got = receive(server.fd, NEVER);
  const char *newline = memchr(bytes, '\n', got);
  size_t first = newline ? (size_t)(newline + 1 - bytes) : 0;
  write_all(client, bytes, first);
  if (newline)
    dprintf(client, "Connection: close\r\n");
  write_all(client, bytes + first, got - first);
  relay(server.fd, client);
}

static _Noreturn void pass_tunnel(void) {
  dprintf(client, "HTTP/1.1 200 OK\r\n\r\n");
  write_all(client, server.early.data, server.early.len);
  write_all(server.fd, petition.rest.body.data, petition.rest.body.len);
  if (fork() == 0)
    relay(client, server.fd);
  relay(server.fd, client);
}

// A name is looked up only once it is allowed, because a look-up is a way out too.
static _Noreturn void serve_client(void) {
  int64_t deadline = now_ms() + PATIENCE_MS;
  while (petition.rest.state == HTTP_HEAD) {
    size_t got = receive(client, deadline);
    if (!got || !petition_parse(lasting, &petition, bytes, got))
      give_up("400 Bad Request");
  }

  const Url *url = &petition.url;
  if (!is_host_allowed(url->host, url->port))
    refuse();
  if (!http_open(&server, url, PATIENCE_MS))
    give_up("502 Bad Gateway");

  Buf head = {0};
  http_start_head(&server, petition.method, or_else(url->path, "/"), &head);
  if (!petition_write_headers(&petition, &head))
    give_up("400 Bad Request");

  server.accepts = accepts;
  if (!http_connect(&server)) {
    if (has_refused_address)
      refuse();
    give_up("502 Bad Gateway");
  }

  fcntl(server.fd, F_SETFL, 0);
  if (url->tls)
    pass_tunnel();
  pass_plain_request(&head);
}

// ---- The gate ----

static _Noreturn void become_gate(int listener) {
  int fds[] = {listener, refusals[1]};
  become_helper("mote-gate", fds, COUNT(fds));
  signal(SIGCHLD, SIG_IGN);
  refusals[1] = fds[1];

  struct pollfd watched[] = {{.fd = fds[0], .events = POLLIN}, {.fd = fds[1]}};
  while (wait_for_any(watched, COUNT(watched), NEVER) && !is_ready(fds[1], 0)) {
    client = accept(fds[0], NULL, NULL);
    if (client >= 0 && fork() == 0)
      serve_client();
    close(client);
  }
  kill(0, SIGKILL);
  _exit(0);
}

// A socket belongs to the network in which it was made. So a child that shares mote's descriptors
// enters the keeper's namespaces, and makes one there in the place of `slot`.
static bool make_socket_inside(int slot) {
#ifdef __linux__
  enum { CALL_OPEN_PROCESS = 434 };
  int process = (int)syscall(CALL_OPEN_PROCESS, keeper.pid, 0);
  pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
  if (child == 0) {
    bool is_inside =
        setns(process, CLONE_NEWNET | CLONE_NEWUSER) == 0 || setns(process, CLONE_NEWNET) == 0;
    int fd = is_inside ? socket(AF_INET, SOCK_STREAM, 0) : -1;
    _exit(dup3(fd, slot, O_CLOEXEC) < 0 || close(fd) != 0);
  }

  int status = 1;
  if (child > 0)
    waitpid(child, &status, 0);
  close(process);
  return status == 0;
#else
  return slot < 0;
#endif
}

int gate_open(void) {
  if (!refusals[1] && pipe(refusals) != 0)
    return 0;
  fcntl(refusals[0], F_SETFL, O_NONBLOCK);
  fcntl(refusals[1], F_SETFL, O_NONBLOCK);

  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  int listener = dup(refusals[0]);
  bool ok = make_socket_inside(listener) &&
            bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
            listen(listener, SOMAXCONN) == 0;
  getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address});
  pid_t gate = ok ? fork() : -1;
  if (gate == 0)
    become_gate(listener);

  close(listener);
  return gate > 0 ? ntohs(address.sin_port) : 0;
}

void gate_read_refusals(Buf *out) {
  buf_read(out, refusals[0], MB);
}
