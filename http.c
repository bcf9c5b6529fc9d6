// An HTTP/1.1 client. It has a parser for URLs, a parser for responses, and one kept-alive
// connection for each server, direct or through a proxy.
//
// The socket never blocks, so that every wait has a deadline and ends at a signal. No other file
// knows of OpenSSL.
#include "http.h"

#include <glob.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

// A static build embeds the build machine's root certificates, in DER, one after another.
static const uint8_t embedded_roots[] = {
#ifdef MOTE_STATIC
#include "build/roots.inc"
#endif
    0};

#define MAX_HEAD ((size_t)64 * 1024)
#define MAX_RESPONSE (64 * MB)
#define MAX_IDLE_SECONDS 60
#define HEX_DIGITS DIGITS "abcdefABCDEF"

// ---- URLs ----

// The host is as in `example.org` or `[::1]`, and a port may follow it.
static bool parse_authority(Arena *arena, Url *url) {
  bool has_brackets = *url->authority == '[';
  const char *host = url->authority + has_brackets;
  size_t len = strspn(host, has_brackets ? HEX_DIGITS ":." : ALNUM ".-_");
  if (!len || (has_brackets && host[len] != ']'))
    return false;
  url->host = arena_copy(arena, host, len);

  const char *rest = or_else(host + len + has_brackets, url->tls ? ":443" : ":80");
  url->port = rest + 1;
  url->endpoint = arena_printf(arena, has_brackets ? "[%s]%s" : "%s%s", url->host, rest);
  long port = strtol(url->port, NULL, 10);
  return *rest == ':' && is_made_of(url->port, DIGITS) && port > 0 && port < 65536;
}

bool url_parse(Arena *arena, const char *text, Url *url) {
  if (!is_visible_ascii(text))
    return fail_usage("it holds a space or a character that must be %%-encoded");

  *url = (Url){.tls = starts_with_nocase(text, "https://")};
  if (!url->tls && !starts_with_nocase(text, "http://"))
    return fail_usage("it must start with http:// or https://");

  const char *start = strstr(text, "://") + 3;
  const char *path = start + strcspn(start, "/?#");
  const char *query = path + strcspn(path, "?#");
  url->authority = arena_copy(arena, start, path - start);
  url->path = arena_copy(arena, path, query - path);
  url->query = arena_copy(arena, query, strcspn(query, "#"));

  const char *at_sign = strrchr(url->authority, '@');
  if (at_sign) {
    url->userinfo = arena_copy(arena, url->authority, at_sign - url->authority);
    url->authority = at_sign + 1;
  }

  if (!parse_authority(arena, url))
    return fail_usage("its host or port is not valid");
  return true;
}

// ---- The response parser ----

const char *http_header(const Response *response, const char *name) {
  size_t len = strlen(name);
  for (const char *line = buf_str(&response->head); *line; line += strlen(line) + 1) {
    if (starts_with_nocase(line, name) && line[len] == ':') {
      const char *value = line + len + 1;
      return value + strspn(value, " \t");
    }
  }
  return "";
}

static bool fail_too_large(void) {
  return fail_as(ERR_LIMIT, "the response is over the limit of 64 MB");
}

// Reads the size of a body, in base 10, or of a chunk, in base 16 and perhaps with extensions.
static bool parse_size(Response *response, const char *text, int base) {
  size_t digits = strspn(text, base == 16 ? HEX_DIGITS : DIGITS);
  bool ends_well = text[digits] == '\0' || (base == 16 && is_in(text[digits], "; \t"));
  if (!digits || !ends_well)
    return fail_as(ERR_TRANSIENT, "the response gives a malformed length");

  unsigned long long size = strtoull(text, NULL, base);
  if (size > MAX_RESPONSE)
    return fail_too_large();
  response->remaining = (size_t)size;
  return true;
}

static bool parse_status_line(Response *response, const char *line) {
  if (fnmatch("HTTP/1.[! ] [1-9][0-9][0-9]*", line, 0) != 0 || isdigit((uint8_t)line[12]))
    return fail("the server does not speak HTTP/1.1; check the base URL");

  response->status = (int)strtol(line + strlen("HTTP/1.1 "), NULL, 10);
  response->keep_alive = starts_with(line, "HTTP/1.1");
  return true;
}

// Decides, once the head is whole, how the end of the body will be known.
static bool begin_body(Response *response) {
  const char *length = http_header(response, "Content-Length");
  if (strcasestr(http_header(response, "Connection"), "close"))
    response->keep_alive = false;

  if (response->status < 200) {
    // This was an interim response. The real one follows.
    response->status = 0;
    buf_cut(&response->head, 0);
  } else if (response->status == 204 || response->status == 304) {
    response->state = HTTP_DONE;
  } else if (ends_with_nocase(http_header(response, "Transfer-Encoding"), "chunked")) {
    response->state = HTTP_CHUNK_SIZE;
  } else if (!*length) {
    response->state = HTTP_BODY_TO_CLOSE;
    response->keep_alive = false;
  } else {
    if (!parse_size(response, length, 10))
      return false;
    response->state = response->remaining ? HTTP_BODY : HTTP_DONE;
  }
  return true;
}

static bool parse_line(Response *response, const char *line) {
  switch (response->state) {
  case HTTP_HEAD:
    // Blank lines may come before the status line.
    if (!response->status)
      return !*line || parse_status_line(response, line);
    if (!*line)
      return begin_body(response);
    buf_add(&response->head, line, strlen(line) + 1);
    return true;

  case HTTP_CHUNK_SIZE:
    if (!parse_size(response, line, 16))
      return false;
    response->state = response->remaining ? HTTP_CHUNK : HTTP_TRAILER;
    return true;

  case HTTP_CHUNK_END:
    if (*line)
      return fail_as(ERR_TRANSIENT, "a chunk of the response is longer than it says");
    response->state = HTTP_CHUNK_SIZE;
    return true;

  default:
    if (!*line)
      response->state = HTTP_DONE;
    return true;
  }
}

// Takes bytes up to the end of a line, and sets `len` to how many those were.
static bool take_line(Response *response, const char *bytes, size_t *len) {
  Buf *line = &response->line;
  const char *newline = memchr(bytes, '\n', *len);
  if (newline)
    *len = newline - bytes + 1;

  size_t before = response->state == HTTP_HEAD ? response->received : line->len;
  if (before + *len > MAX_HEAD)
    return fail_as(ERR_LIMIT, "the response's headers are over the limit of 64 KB");
  buf_add(line, bytes, *len);
  if (!newline)
    return true;

  while (line->len && is_in(line->data[line->len - 1], SPACES))
    buf_cut(line, line->len - 1);
  bool ok = parse_line(response, line->data);
  buf_cut(line, 0);
  return ok;
}

// Takes bytes of a body or a chunk whose size is known, and returns how many.
static size_t take_counted(Response *response, const char *bytes, size_t len) {
  size_t used = MIN(len, response->remaining);
  buf_add(&response->body, bytes, used);
  response->remaining -= used;

  if (!response->remaining)
    response->state = response->state == HTTP_BODY ? HTTP_DONE : HTTP_CHUNK_END;
  return used;
}

bool http_parse(Response *response, const char *bytes, size_t len) {
  while (len && response->state != HTTP_DONE) {
    size_t used = len;
    if (response->state == HTTP_BODY_TO_CLOSE)
      buf_add(&response->body, bytes, len);
    else if (response->state == HTTP_BODY || response->state == HTTP_CHUNK)
      used = take_counted(response, bytes, len);
    else if (!take_line(response, bytes, &used))
      return false;

    bytes += used;
    len -= used;
    response->received += used;
    if (response->received > MAX_RESPONSE)
      return fail_too_large();
  }

  // Bytes past the end would be taken for the start of the next response.
  if (len)
    response->keep_alive = false;
  return true;
}

static void response_free(Response *response) {
  buf_free(&response->head);
  buf_free(&response->line);
  buf_free(&response->body);
  *response = (Response){0};
}

// ---- Whom to trust ----

// All connections share the context. It is ready once tls_prepare() has succeeded.
static SSL_CTX *context;
static bool is_context_ready;

#define HASHED_DIRECTORY "/etc/ssl/certs"
static const char *const bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",                // Debian, Alpine
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora
    "/etc/pki/tls/certs/ca-bundle.crt",                  // older Fedora
    "/etc/ssl/ca-bundle.pem",                            // SUSE
    "/etc/ssl/cert.pem",                                 // Alpine, macOS, the BSDs
};

static bool has_hashed_directory(void) {
  glob_t hashed;
  bool found = glob(HASHED_DIRECTORY "/*.0", GLOB_NOSORT, NULL, &hashed) == 0;
  globfree(&hashed);
  return found;
}

static void load_bundle(X509_STORE *store) {
  for (size_t i = 0; i < COUNT(bundles); i++)
    if (X509_STORE_load_locations(store, bundles[i], NULL))
      return;

  // The embedded roots serve only on a machine that has no list of its own.
  if (has_hashed_directory())
    return;
  const uint8_t *next = embedded_roots;
  for (;;) {
    X509 *root = d2i_X509(NULL, &next, embedded_roots + sizeof embedded_roots - next);
    if (!root)
      return;
    X509_STORE_add_cert(store, root);
    X509_free(root);
  }
}

// Parsing a bundle takes longer than all the rest of a short job, so it is done only if the
// hashed directory holds no issuer for the server's chain.
static int verify_chain(X509_STORE_CTX *check, void *unused) {
  (void)unused;
  STACK_OF(X509) *chain = X509_STORE_CTX_get0_untrusted(check);
  X509 *issuer = NULL;
  for (int i = sk_X509_num(chain) - 1; i >= 0 && !issuer; i--)
    X509_STORE_CTX_get1_issuer(&issuer, check, sk_X509_value(chain, i));

  if (!issuer)
    load_bundle(X509_STORE_CTX_get0_store(check));
  X509_free(issuer);

  ERR_clear_error();
  return X509_verify_cert(check) > 0;
}

static bool tls_prepare(void) {
#ifdef MOTE_STATIC
  // OpenSSL's configuration could name shared objects, which a static program can't load. Its
  // clean-up at exit would only take time.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
#endif
  SSL_CTX_free(context);
  context = SSL_CTX_new(TLS_client_method());
  if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))
    return fail("can't start OpenSSL; check its configuration");
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);

  // As in curl, a trusted certificate need not be a root. Companies often hand out an intermediate.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);

  // Many servers just hang up. The layers above can tell a whole reply from a part of one.
  SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);

  const char *file = env("SSL_CERT_FILE");
  const char *directory = env("SSL_CERT_DIR");
  if (!file && !directory) {
    directory = HASHED_DIRECTORY;
    SSL_CTX_set_cert_verify_callback(context, verify_chain, NULL);
  }
  if (!SSL_CTX_load_verify_locations(context, file, directory))
    return fail_usage("can't read a certificate from %s; check SSL_CERT_FILE", file);
  return true;
}

// ---- Moving bytes ----

typedef enum { HANDSHAKE, SEND, RECEIVE } Transfer;

// Returns the machine at the other end of the socket.
static const Url *peer(const Http *http) {
  return http->proxy.host ? &http->proxy : &http->url;
}

static bool fail_silent(const Http *http) {
  if (caught_signal)
    return fail_interrupted();
  return fail_as(ERR_TRANSIENT, "timed out after %g s of silence from %s%s",
                 (double)http->timeout_ms / 1000, peer(http)->authority,
                 or_else(http->timeout_advice, ""));
}

// Does what read() or write() would, errno included. On EAGAIN, `events` says what to wait for.
static ssize_t tls_step(Http *http, Transfer step, char *bytes, size_t len, short *events) {
  ERR_clear_error();
  int size = (int)MIN(len, MB);
  int moved;
  if (step == HANDSHAKE)
    moved = SSL_connect(http->tls);
  else if (step == SEND)
    moved = SSL_write(http->tls, bytes, size);
  else
    moved = SSL_read(http->tls, bytes, size);

  int code = SSL_get_error(http->tls, moved);
  if (code == SSL_ERROR_NONE)
    return moved;
  if (code == SSL_ERROR_ZERO_RETURN && step == RECEIVE)
    return 0;

  *events = code == SSL_ERROR_WANT_WRITE ? POLLOUT : POLLIN;
  if (code == SSL_ERROR_WANT_READ || code == SSL_ERROR_WANT_WRITE)
    errno = EAGAIN;
  else
    errno = code == SSL_ERROR_SSL ? EPROTO : ECONNRESET;
  return -1;
}

static bool fail_handshake(const Http *http) {
  const char *host = http->url.authority;
  long verdict = SSL_get_verify_result(http->tls);
  if (verdict != X509_V_OK)
    return fail("the certificate of %s was refused: %s; check the URL and the clock, or name "
                "its authority in SSL_CERT_FILE",
                host, X509_verify_cert_error_string(verdict));

  const char *reason = or_else(ERR_reason_error_string(ERR_peek_error()), "protocol error");
  return fail("TLS with %s failed: %s; it must speak TLS 1.2 or later", host, reason);
}

// Takes one step, and waits if need be. Returns the bytes moved, 0 at the end of input, or -1.
static ssize_t transfer(Http *http, Transfer step, char *bytes, size_t len, int64_t timeout_ms) {
  short events = step == SEND ? POLLOUT : POLLIN;
  int64_t deadline = now_ms() + timeout_ms;
  do {
    ssize_t moved;
    if (http->tls)
      moved = tls_step(http, step, bytes, len, &events);
    else if (step == SEND)
      moved = write(http->fd, bytes, len);
    else
      moved = read(http->fd, bytes, len);
    if (moved >= 0 && !caught_signal)
      return moved;
  } while (errno == EAGAIN && wait_for(http->fd, events, deadline));

  if (caught_signal || now_ms() >= deadline)
    fail_silent(http);
  else if (step == HANDSHAKE && errno == EPROTO)
    fail_handshake(http);
  else
    fail_as(ERR_TRANSIENT, "lost the connection to %s: %s", peer(http)->authority, strerror(errno));
  return -1;
}

static bool send_all(Http *http, const Buf *bytes) {
  for (size_t done = 0; done < bytes->len;) {
    ssize_t sent = transfer(http, SEND, bytes->data + done, bytes->len - done, http->timeout_ms);
    if (sent < 0)
      return false;
    done += (size_t)sent;
  }
  return true;
}

bool http_receive(Http *http, Response *response, int64_t timeout_ms) {
  char bytes[16384];
  ssize_t got = transfer(http, RECEIVE, bytes, sizeof bytes, timeout_ms);
  if (got < 0)
    return false;
  http->heard_at = time(NULL);
  if (got > 0)
    return http_parse(response, bytes, (size_t)got);

  if (response->state != HTTP_BODY_TO_CLOSE)
    return fail_as(ERR_TRANSIENT, "%s closed the connection early", peer(http)->authority);
  response->state = HTTP_DONE;
  return true;
}

static bool receive_head(Http *http, Response *response) {
  while (response->state == HTTP_HEAD)
    if (!http_receive(http, response, http->timeout_ms))
      return false;
  return true;
}

// ---- Proxies ----

// Loopback never goes through a proxy, which would see the request and then try its own loopback.
// An entry of NO_PROXY is "*", or a host or a domain with perhaps a port.
static bool skips_proxy(const Url *url) {
  if (starts_with(url->host, "127.") && is_made_of(url->host, DIGITS "."))
    return true;

  const char *list = or_else(env("no_proxy"), env("NO_PROXY"));
  list = arena_printf(lasting, "%s,%s", or_else(list, ""),
                      "localhost,localhost.,0.0.0.0,::,::1,0:0:0:0:0:0:0:1,::ffff:127.0.0.1");
  List entries = split(lasting, list, SPACES ",");
  const char *names[] = {url->host, url->authority, url->endpoint};

  // With a dot before both, a domain matches whole labels only.
  EACH_TEXT (entry, &entries) {
    const char *domain = arena_printf(lasting, ".%s", entry + strspn(entry, "*."));
    for (size_t j = 0; j < COUNT(names); j++)
      if (ends_with_nocase(arena_printf(lasting, ".%s", names[j]), domain))
        return true;
  }
  return list_has(&entries, "*");
}

bool http_open(Http *http, const Url *url, int64_t timeout_ms) {
  *http = (Http){.url = *url, .timeout_ms = timeout_ms, .fd = -1};

  const char *variable = url->tls ? "https_proxy" : "http_proxy";
  if (!env(variable))
    variable = url->tls ? "HTTPS_PROXY" : "HTTP_PROXY";
  if (!env(variable) || skips_proxy(url))
    return true;

  const char *proxy = trim(lasting, env(variable));
  if (!strstr(proxy, "://"))
    proxy = arena_printf(lasting, "http://%s", proxy);
  if (!url_parse(lasting, proxy, &http->proxy) || http->proxy.tls)
    return fail_usage("%s must look like http://[user:password@]host:port", variable);
  return true;
}

// A proxy reads a plain request itself, where it only carries the bytes of one over TLS.
static bool is_relayed(const Http *http) {
  return http->proxy.host && !http->url.tls;
}

static void add_proxy_credentials(Buf *head, const Url *proxy) {
  if (!proxy->userinfo)
    return;

  Buf plain = {0};
  for (const char *at = proxy->userinfo; *at; at++) {
    uint32_t byte;
    if (*at == '%' && read_hex(at + 1, 2, &byte))
      at += 2;
    else
      byte = (uint8_t)*at;
    buf_putc(&plain, (char)byte);
  }
  if (!strchr(proxy->userinfo, ':'))
    buf_putc(&plain, ':');

  buf_puts(head, "Proxy-Authorization: Basic ");
  base64_encode(head, plain.data, plain.len);
  buf_puts(head, "\r\n");
  buf_free(&plain);
}

static bool open_tunnel(Http *http) {
  const char *endpoint = http->url.endpoint;
  Buf head = {0};
  buf_printf(&head, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", endpoint, endpoint);
  add_proxy_credentials(&head, &http->proxy);
  buf_puts(&head, "\r\n");

  Response response = {0};
  bool ok = send_all(http, &head) && receive_head(http, &response);
  int status = response.status;
  buf_move(&http->early, &response.body);
  response_free(&response);
  buf_free(&head);

  if (ok && status / 100 != 2)
    return fail_as(
        status >= 500 ? ERR_TRANSIENT : ERR_FAILED,
        "the proxy %s refused a tunnel to %s (HTTP %d); check HTTPS_PROXY and its password",
        http->proxy.authority, endpoint, status);
  return ok;
}

// ---- Connecting ----

void http_close(Http *http) {
  SSL_free(http->tls);
  http->tls = NULL;
  close_fd(&http->fd);
  buf_free(&http->early);
}

// Returns 0, or the errno of the failure.
static int try_address(Http *http, const struct addrinfo *address) {
  char text[64] = "";
  if (http->accepts && !http->proxy.host) {
    getnameinfo(address->ai_addr, address->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST);
    if (!http->accepts(text))
      return EACCES;
  }

  http->fd = socket(address->ai_family, SOCK_STREAM, 0);
  if (http->fd < 0)
    return errno;
  fcntl(http->fd, F_SETFD, FD_CLOEXEC);
  fcntl(http->fd, F_SETFL, O_NONBLOCK);
  setsockopt(http->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

  // A dead route, such as broken IPv6, must not hold up the addresses after it.
  int64_t timeout_ms = http->timeout_ms;
  if (address->ai_next)
    timeout_ms = MIN(timeout_ms, 3000);

  int problem = ETIMEDOUT;
  if (connect(http->fd, address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS)
    problem = errno;
  else if (wait_for(http->fd, POLLOUT, now_ms() + timeout_ms))
    getsockopt(http->fd, SOL_SOCKET, SO_ERROR, &problem, &(socklen_t){sizeof problem});

  if (problem)
    http_close(http);
  return problem;
}

static bool open_socket(Http *http) {
  // An address that has never answered is probably mistyped. One that has may be restarting.
  ErrorKind kind = http->was_reached ? ERR_TRANSIENT : ERR_FAILED;
  const char *advice = http->proxy.host ? "check the proxy variables" : "check the base URL";
  const Url *url = peer(http);

  use_built_in_lookups();
  struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
  struct addrinfo *addresses;
  // musl compares the names in /etc/hosts by their bytes.
  int problem = getaddrinfo(lower_case(lasting, url->host), url->port, &hints, &addresses);
  if (problem == EAI_AGAIN)
    kind = ERR_TRANSIENT;
  if (problem)
    return fail_as(kind, "can't look up %s: %s; %s", url->host, gai_strerror(problem), advice);

  for (const struct addrinfo *next = addresses; next && http->fd < 0; next = next->ai_next)
    problem = try_address(http, next);
  freeaddrinfo(addresses);

  if (problem == ETIMEDOUT)
    return fail_silent(http);
  if (problem)
    return fail_as(kind, "can't connect to %s: %s; %s, and that the server is running",
                   url->authority, strerror(problem), advice);
  http->was_reached = true;
  return true;
}

// An IP address is checked against the certificate's addresses, and is never sent as SNI.
static bool expect_host(SSL *tls, const char *host) {
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host))
    return true;
  return X509_VERIFY_PARAM_set1_host(SSL_get0_param(tls), host, 0) &&
         SSL_set_tlsext_host_name(tls, host);
}

static bool start_tls(Http *http) {
  is_context_ready = is_context_ready || tls_prepare();
  if (!is_context_ready)
    return false;

  http->tls = SSL_new(context);
  if (!http->tls || !SSL_set_fd(http->tls, http->fd) || !expect_host(http->tls, http->url.host))
    return fail("can't set up TLS for %s; check the base URL", http->url.host);
  return transfer(http, HANDSHAKE, NULL, 0, http->timeout_ms) > 0;
}

bool http_connect(Http *http) {
  http_close(http);
  if (!open_socket(http))
    return false;
  return !http->url.tls || !http->proxy.host || open_tunnel(http);
}

static bool reconnect(Http *http) {
  return http_connect(http) && (!http->url.tls || start_tls(http));
}

// ---- One request ----

void http_start_head(const Http *http, const char *method, const char *path, Buf *head) {
  const Url *url = &http->url;
  buf_printf(head, "%s ", method);
  if (is_relayed(http))
    buf_printf(head, "http://%s", url->authority);
  buf_printf(head, "%s%s HTTP/1.1\r\nHost: %s\r\n", path, url->query, url->authority);
  if (is_relayed(http))
    add_proxy_credentials(head, &http->proxy);
}

void http_add_header(Buf *headers, const char *name, const char *value) {
  for (const char *line = buf_str(headers); *line; line = next_line(line))
    if (starts_with_nocase(line, name) && line[strlen(name)] == ':')
      return;
  buf_printf(headers, "%s: %s\r\n", name, value);
}

static bool send_request(Http *http, const HttpRequest *request) {
  Buf head = {0};
  http_start_head(http, request->method, request->path, &head);
  buf_puts(&head, request->headers);
  http_add_header(&head, "User-Agent", "mote/" MOTE_VERSION);
  http_add_header(&head, "Content-Type", "application/json");
  buf_printf(&head, "Accept-Encoding: identity\r\nContent-Length: %zu\r\n\r\n", request->body->len);

  bool ok = send_all(http, &head) && send_all(http, request->body);
  buf_free(&head);
  return ok;
}

bool http_send(Http *http, const HttpRequest *request) {
  return reconnect(http) && send_request(http, request);
}

static bool exchange(Http *http, const HttpRequest *request, Response *response) {
  // A server may refuse a request and hang up before it has read all of it. Its answer still
  // counts.
  bool was_sent = send_request(http, request);
  if (!was_sent && !is_ready(http->fd, POLLIN))
    return false;

  bool ok = receive_head(http, response);
  if (!was_sent)
    response->keep_alive = false;
  return ok;
}

static bool can_reuse(const Http *http) {
  // A router may forget an idle connection without telling either end. This goes by the wall
  // clock, because the monotonic one stops while a laptop sleeps.
  bool is_recent = llabs(time(NULL) - http->heard_at) < MAX_IDLE_SECONDS;

  // An idle connection has nothing to read, unless the server has closed it.
  return http->fd >= 0 && is_recent && !is_ready(http->fd, POLLIN);
}

bool http_request(Http *http, const HttpRequest *request, Response *response) {
  if (can_reuse(http)) {
    int64_t deadline = now_ms() + http->timeout_ms;
    if (exchange(http, request, response))
      return true;

    // The server may also close it just as the request goes out. That is no failure either.
    if (response->received || caught_signal || now_ms() >= deadline)
      return false;
  }

  return reconnect(http) && exchange(http, request, response);
}

void http_finish(Http *http, Response *response) {
  // Some proxies pass later requests on unread, with the password that was meant for the proxy.
  if (response->state != HTTP_DONE || !response->keep_alive || is_relayed(http))
    http_close(http);
  response_free(response);
}
