// An HTTP/1.1 client for one endpoint: URLs, a response parser that does no I/O, and one
// kept-alive connection, direct or through a proxy. No other file knows of OpenSSL.
#include "mote.h"

#include <glob.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>

// `make static` generates this file from the build machine's bundle of root certificates.
static const char embedded_roots[] = {
#ifdef MOTE_STATIC
#include "build/roots.inc"
#endif
    0};

#define MAX_HEAD ((size_t)64 * 1024)
#define MAX_RESPONSE (64 * MB)

// ---- URLs ----

static bool parse_authority(Arena *arena, Url *url) {
  const char *at = url->authority;
  bool is_ipv6 = *at == '[';
  size_t len = is_ipv6 ? strspn(at + 1, DIGITS "abcdefABCDEF:.") : strspn(at, ALNUM ".-_");
  url->host = arena_copy(arena, at + is_ipv6, len);
  at += is_ipv6 + len;
  if (!len || (is_ipv6 && *at++ != ']'))
    return false;
  url->port = *at == ':' ? at + 1 : url->tls ? "443" : "80";
  url->endpoint = *at ? url->authority : arena_printf(arena, "%s:%s", url->authority, url->port);
  long port = strtol(url->port, NULL, 10);
  return (!*at || *at == ':') && !url->port[strspn(url->port, DIGITS)] && port > 0 && port < 65536;
}

bool url_parse(Arena *arena, const char *text, Url *url, Error *err) {
  if (!is_visible_ascii(text))
    return fail(err, ERR_USAGE, "it holds a space or a character that must be %%-encoded");
  *url = (Url){.tls = !strncasecmp(text, "https://", 8)};
  if (!url->tls && strncasecmp(text, "http://", 7) != 0)
    return fail(err, ERR_USAGE, "it must start with http:// or https://");
  text += url->tls ? 8 : 7;
  const char *path = text + strcspn(text, "/?#"), *query = path + strcspn(path, "?#");
  char *authority = arena_copy(arena, text, path - text), *at_sign = strrchr(authority, '@');
  url->userinfo = at_sign ? arena_copy(arena, authority, at_sign - authority) : NULL;
  url->authority = at_sign ? at_sign + 1 : authority;
  url->path = arena_copy(arena, path, query - path);
  url->query = arena_copy(arena, query, strcspn(query, "#"));
  return parse_authority(arena, url) || fail(err, ERR_USAGE, "its host or port is not valid");
}

// ---- The response parser ----

const char *http_header(const Response *response, const char *name) {
  size_t len = strlen(name);
  const char *line = buf_str(&response->head), *end = line + response->head.len;
  for (; line < end; line += strlen(line) + 1)
    if (!strncasecmp(line, name, len) && line[len] == ':')
      return line + len + 1 + strspn(line + len + 1, " \t");
  return "";
}

static bool fail_too_large(Error *err) {
  return fail(err, ERR_LIMIT, "the response is over the limit of 64 MB");
}

// Reads the size of a body (base 10) or of a chunk (base 16, perhaps with extensions).
static bool parse_size(Response *response, const char *text, int base, Error *err) {
  size_t digits = strspn(text, base == 16 ? DIGITS "abcdefABCDEF" : DIGITS);
  if (!digits || !strchr(base == 16 ? "; \t" : "", text[digits]))
    return fail(err, ERR_TRANSIENT, "the response gives a malformed length");
  unsigned long long size = strtoull(text, NULL, base);
  response->remaining = (size_t)size;
  return size <= MAX_RESPONSE || fail_too_large(err);
}

static bool parse_status_line(Response *response, const char *line, Error *err) {
  if (!starts_with(line, "HTTP/1.") || strcspn(line, " ") != 8 || !line[8] ||
      strspn(line + 9, DIGITS) != 3 || line[9] == '0')
    return fail(err, ERR_FAILED, "the server does not speak HTTP/1.1; check the base URL");
  response->status = (int)strtol(line + 9, NULL, 10);
  response->keep_alive = line[7] == '1';
  return true;
}

// Decides, once the head is whole, how the end of the body will be known.
static bool begin_body(Response *response, Error *err) {
  const char *length = http_header(response, "Content-Length");
  if (strcasestr(http_header(response, "Connection"), "close"))
    response->keep_alive = false;
  if (response->status < 200) { // an interim reply: the real one follows
    response->status = 0;
    buf_cut(&response->head, 0);
  } else if (response->status == 204 || response->status == 304) {
    response->state = HTTP_DONE;
  } else if (ends_with(http_header(response, "Transfer-Encoding"), "chunked")) {
    response->state = HTTP_CHUNK_SIZE;
  } else if (!*length) {
    response->state = HTTP_BODY_TO_CLOSE;
    response->keep_alive = false;
  } else if (parse_size(response, length, 10, err)) {
    response->state = response->remaining ? HTTP_BODY : HTTP_DONE;
  } else {
    return false;
  }
  return true;
}

static bool parse_line(Response *response, const char *line, Error *err) {
  switch (response->state) {
  case HTTP_HEAD:
    if (!response->status)
      return !*line || parse_status_line(response, line, err);
    buf_add(&response->head, line, strlen(line) + 1);
    return *line || begin_body(response, err);
  case HTTP_CHUNK_SIZE:
    if (!parse_size(response, line, 16, err))
      return false;
    response->state = response->remaining ? HTTP_CHUNK : HTTP_TRAILER;
    return true;
  case HTTP_CHUNK_END:
    response->state = HTTP_CHUNK_SIZE;
    return !*line || fail(err, ERR_TRANSIENT, "a chunk of the response is longer than it says");
  default:
    response->state = *line ? HTTP_TRAILER : HTTP_DONE;
    return true;
  }
}

static bool take_line(Response *response, const char *bytes, size_t *len, Error *err) {
  Buf *line = &response->line;
  const char *newline = memchr(bytes, '\n', *len);
  *len = newline ? (size_t)(newline - bytes) + 1 : *len;
  if ((response->state == HTTP_HEAD ? response->received : line->len) + *len > MAX_HEAD)
    return fail(err, ERR_LIMIT, "the response's headers are over the limit of 64 KB");
  buf_add(line, bytes, *len);
  if (!newline)
    return true;
  while (line->len && strchr(SPACES, line->data[line->len - 1]))
    buf_cut(line, line->len - 1);
  bool ok = parse_line(response, line->data, err);
  buf_cut(line, 0);
  return ok;
}

bool http_parse(Response *response, const char *bytes, size_t len, Error *err) {
  while (len && response->state != HTTP_DONE) {
    size_t used = len;
    if (response->state == HTTP_BODY_TO_CLOSE) {
      buf_add(&response->body, bytes, used);
    } else if (response->state == HTTP_BODY || response->state == HTTP_CHUNK) {
      used = MIN(len, response->remaining);
      buf_add(&response->body, bytes, used);
      response->remaining -= used;
      if (!response->remaining)
        response->state = response->state == HTTP_BODY ? HTTP_DONE : HTTP_CHUNK_END;
    } else if (!take_line(response, bytes, &used, err)) {
      return false;
    }
    bytes += used;
    len -= used;
    response->received += used;
    if (response->received > MAX_RESPONSE)
      return fail_too_large(err);
  }
  response->keep_alive &= !len; // bytes past the end would be taken for the next response
  return true;
}

// ---- Whom to trust ----

#define HASHED_FOLDER "/etc/ssl/certs"
static const char *const bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",                // Debian, Alpine
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora
    "/etc/pki/tls/certs/ca-bundle.crt",                  // older Fedora
    "/etc/ssl/ca-bundle.pem",                            // SUSE
    "/etc/ssl/cert.pem",                                 // Alpine, the BSDs
};

static void load_bundle(X509_STORE *store) {
  for (size_t i = 0; i < COUNT(bundles); i++)
    if (X509_STORE_load_locations(store, bundles[i], NULL))
      return;
  glob_t hashed;
  bool has_store = !glob(HASHED_FOLDER "/*.0", GLOB_NOSORT, NULL, &hashed);
  globfree(&hashed);
  if (has_store) // the machine has its own idea of whom to trust
    return;
  BIO *pem = BIO_new_mem_buf(embedded_roots, -1);
  for (X509 *root; (root = PEM_read_bio_X509(pem, NULL, NULL, NULL)); X509_free(root))
    X509_STORE_add_cert(store, root);
  BIO_free(pem);
}

// Parsing a bundle takes longer than all the rest of a short job, so it is done only if the
// hashed folder holds no issuer for the server's chain.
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

static bool tls_prepare(Http *http, Error *err) {
#ifdef MOTE_STATIC
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL); // it could name shared objects to load
#endif
  SSL_CTX *context = http->tls_context = SSL_CTX_new(TLS_client_method());
  if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))
    return fail(err, ERR_FAILED, "can't start OpenSSL; check its configuration");
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
  // Many servers just hang up. The layers above can tell a whole reply from a part.
  SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
  const char *file = env("SSL_CERT_FILE"), *folder = env("SSL_CERT_DIR");
  if (!file && !folder) {
    folder = HASHED_FOLDER;
    SSL_CTX_set_cert_verify_callback(context, verify_chain, NULL);
  }
  return SSL_CTX_load_verify_locations(context, file, folder) ||
         fail(err, ERR_USAGE, "can't read a certificate from %s; check SSL_CERT_FILE", file);
}

// ---- Moving bytes ----

typedef enum { HANDSHAKE, SEND, RECEIVE } Step;

static const char *peer_name(const Http *http) {
  return (http->proxy ? http->proxy : http->url)->authority;
}

static bool fail_silent(const Http *http, Error *err) {
  if (caught_signal)
    return fail_interrupted(err);
  return fail(err, ERR_TRANSIENT, "timed out after %g s of silence from %s (see --timeout)",
              (double)http->timeout_ms / 1000, peer_name(http));
}

// Does what read() or write() would, errno included, and says what to wait for on EAGAIN.
static ssize_t tls_step(Http *http, Step step, char *bytes, size_t len, short *events) {
  ERR_clear_error();
  errno = 0;
  int size = (int)MIN(len, MB);
  int moved = step == HANDSHAKE ? SSL_connect(http->tls)
              : step == SEND    ? SSL_write(http->tls, bytes, size)
                                : SSL_read(http->tls, bytes, size);
  int code = SSL_get_error(http->tls, moved);
  if (code == SSL_ERROR_NONE || (code == SSL_ERROR_ZERO_RETURN && step == RECEIVE))
    return moved > 0 ? moved : 0;
  *events = code == SSL_ERROR_WANT_WRITE ? POLLOUT : POLLIN;
  if (code == SSL_ERROR_WANT_READ || code == SSL_ERROR_WANT_WRITE)
    errno = EAGAIN;
  else
    errno = code == SSL_ERROR_SSL ? EPROTO : ECONNRESET;
  return -1;
}

static bool fail_handshake(const Http *http, Error *err) {
  long verdict = SSL_get_verify_result(http->tls);
  const char *host = http->url->authority, *reason = ERR_reason_error_string(ERR_peek_error());
  if (verdict != X509_V_OK)
    return fail(err, ERR_FAILED,
                "the certificate of %s was refused: %s; check the URL and the clock, or name "
                "its authority in SSL_CERT_FILE",
                host, X509_verify_cert_error_string(verdict));
  return fail(err, ERR_FAILED, "TLS with %s failed: %s; it must speak TLS 1.2 or later", host,
              reason ? reason : "protocol error");
}

// Takes one step, waiting if need be. Returns the bytes moved, 0 at the end of input, or -1.
static ssize_t transfer(Http *http, Step step, char *bytes, size_t len, int64_t timeout_ms,
                        Error *err) {
  short events = step == SEND ? POLLOUT : POLLIN;
  int64_t deadline = now_ms() + timeout_ms;
  ssize_t moved;
  do {
    if (http->tls)
      moved = tls_step(http, step, bytes, len, &events);
    else
      moved = step == SEND ? write(http->fd, bytes, len) : read(http->fd, bytes, len);
    if (moved >= 0 && !caught_signal)
      return moved;
  } while (errno == EAGAIN && wait_for(http->fd, events, deadline));
  if (caught_signal || now_ms() >= deadline)
    fail_silent(http, err);
  else if (step == HANDSHAKE && errno == EPROTO)
    fail_handshake(http, err);
  else
    fail(err, ERR_TRANSIENT, "lost the connection to %s: %s", peer_name(http), strerror(errno));
  return -1;
}

static bool send_all(Http *http, const Buf *bytes, Error *err) {
  ssize_t sent = 0;
  for (size_t done = 0; done < bytes->len && sent >= 0; done += (size_t)sent)
    sent = transfer(http, SEND, bytes->data + done, bytes->len - done, http->timeout_ms, err);
  return sent >= 0;
}

bool http_receive(Http *http, Response *response, int64_t timeout_ms, Error *err) {
  char bytes[16384];
  ssize_t got = transfer(http, RECEIVE, bytes, sizeof bytes, timeout_ms, err);
  if (got != 0)
    return got > 0 && http_parse(response, bytes, (size_t)got, err);
  if (response->state != HTTP_BODY_TO_CLOSE)
    return fail(err, ERR_TRANSIENT, "%s closed the connection early", peer_name(http));
  response->state = HTTP_DONE;
  return true;
}

static bool receive_head(Http *http, Response *response, Error *err) {
  while (response->state == HTTP_HEAD)
    if (!http_receive(http, response, http->timeout_ms, err))
      return false;
  return true;
}

static void response_free(Response *response) {
  buf_free(&response->head);
  buf_free(&response->line);
  buf_free(&response->body);
  *response = (Response){0};
}

// ---- Connecting ----

static void disconnect(Http *http) {
  SSL_free(http->tls);
  http->tls = NULL;
  if (http->fd >= 0)
    close(http->fd);
  http->fd = -1;
}

// Returns 0, or the errno of the failure.
static int try_address(Http *http, const struct addrinfo *address) {
  int problem = ETIMEDOUT, on = 1;
  http->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (http->fd < 0)
    return errno;
  setsockopt(http->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  // A dead route, such as broken IPv6, must not hold up the addresses after it.
  int64_t patience = address->ai_next ? MIN(http->timeout_ms, 3000) : http->timeout_ms;
  if (connect(http->fd, address->ai_addr, address->ai_addrlen) && errno != EINPROGRESS)
    problem = errno;
  else if (wait_for(http->fd, POLLOUT, now_ms() + patience))
    getsockopt(http->fd, SOL_SOCKET, SO_ERROR, &problem, &(socklen_t){sizeof problem});
  if (problem)
    disconnect(http);
  return problem;
}

static bool open_socket(Http *http, Error *err) {
  // An address that has never answered is likely mistyped; one that has may be restarting.
  ErrorKind kind = http->was_reached ? ERR_TRANSIENT : ERR_FAILED;
  const Url *peer = http->proxy ? http->proxy : http->url;
  const char *advice = http->proxy ? "check the proxy variables" : "check the base URL";
  struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *addresses;
  int problem = getaddrinfo(peer->host, peer->port, &hints, &addresses);
  if (problem)
    return fail(err, problem == EAI_AGAIN ? ERR_TRANSIENT : kind, "can't look up %s: %s; %s",
                peer->host, gai_strerror(problem), advice);
  for (const struct addrinfo *next = addresses; next && http->fd < 0; next = next->ai_next)
    problem = try_address(http, next);
  freeaddrinfo(addresses);
  if (problem == ETIMEDOUT)
    return fail_silent(http, err);
  if (problem)
    return fail(err, kind, "can't connect to %s: %s; %s, and that the server is running",
                peer->authority, strerror(problem), advice);
  http->was_reached = true;
  return true;
}

static void add_proxy_credentials(Buf *head, const Url *proxy) {
  if (!proxy->userinfo)
    return;
  Arena arena = {0};
  Buf *plain = arena_buf(&arena);
  for (const char *at = proxy->userinfo; *at;) {
    uint32_t byte;
    bool is_escape = *at == '%' && read_hex(at + 1, 2, &byte);
    buf_putc(plain, (char)(is_escape ? byte : (uint8_t)*at));
    at += is_escape ? 3 : 1;
  }
  buf_puts(plain, strchr(proxy->userinfo, ':') ? "" : ":");
  char *base64 = arena_alloc(&arena, plain->len * 4 / 3 + 5);
  EVP_EncodeBlock((uint8_t *)base64, (uint8_t *)plain->data, (int)plain->len);
  buf_printf(head, "Proxy-Authorization: Basic %s\r\n", base64);
  arena_free(&arena);
}

static bool open_tunnel(Http *http, Error *err) {
  const Url *url = http->url;
  Buf head = {0};
  buf_printf(&head, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", url->endpoint, url->endpoint);
  add_proxy_credentials(&head, http->proxy);
  buf_puts(&head, "\r\n");
  Response response = {0};
  bool ok = send_all(http, &head, err) && receive_head(http, &response, err);
  if (ok && response.status / 100 != 2)
    ok = fail(err, response.status >= 500 ? ERR_TRANSIENT : ERR_FAILED,
              "the proxy %s refused a tunnel to %s (HTTP %d); check HTTPS_PROXY and its password",
              peer_name(http), url->endpoint, response.status);
  response_free(&response);
  buf_free(&head);
  return ok;
}

static bool start_tls(Http *http, Error *err) {
  if (!http->tls_context && !tls_prepare(http, err)) {
    http_close(http);
    return false;
  }
  const char *host = http->url->host;
  SSL *tls = http->tls = SSL_new(http->tls_context);
  bool ready = tls && SSL_set_fd(tls, http->fd);
  // An IP address is checked against the certificate's addresses, and is never sent as SNI.
  if (ready && !X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host))
    ready = SSL_set1_host(tls, host) && SSL_set_tlsext_host_name(tls, host);
  if (!ready)
    return fail(err, ERR_FAILED, "can't set up TLS for %s; check the base URL", host);
  return transfer(http, HANDSHAKE, NULL, 0, http->timeout_ms, err) > 0;
}

static bool open_connection(Http *http, Error *err) {
  if (!open_socket(http, err))
    return false;
  return !http->url->tls || ((!http->proxy || open_tunnel(http, err)) && start_tls(http, err));
}

// ---- One request ----

static bool exchange(Http *http, const Buf *body, Response *response, Error *err) {
  const Url *url = http->url;
  bool relayed = http->proxy && !url->tls; // the proxy reads such a request itself
  Buf head = {0};
  buf_printf(&head, "POST %s%s%s%s HTTP/1.1\r\nHost: %s\r\n", relayed ? "http://" : "",
             relayed ? url->authority : "", url->path, url->query, url->authority);
  if (relayed)
    add_proxy_credentials(&head, http->proxy);
  if (http->key)
    buf_printf(&head, "Authorization: Bearer %s\r\n", http->key);
  buf_puts(&head, "User-Agent: mote/" MOTE_VERSION "\r\nAccept-Encoding: identity\r\n");
  buf_printf(&head, "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n", body->len);
  bool sent = send_all(http, &head, err) && send_all(http, body, err);
  buf_free(&head);
  // A server may refuse a request and hang up before it has read all of it.
  bool ok = (sent || wait_for(http->fd, POLLIN, 0)) && receive_head(http, response, err);
  // Some proxies pass later requests on unread, with the password that was meant for them.
  response->keep_alive &= sent && !relayed;
  return ok;
}

bool http_post(Http *http, const Buf *body, Response *response, Error *err) {
  // An idle connection has nothing to say unless the server has closed it. It may also close it
  // just as the request goes out; that is no failure either.
  if (http->fd >= 0 && !wait_for(http->fd, POLLIN, 0)) {
    int64_t deadline = now_ms() + http->timeout_ms;
    bool ok = exchange(http, body, response, err);
    if (ok || response->received || response->line.len || caught_signal || now_ms() >= deadline)
      return ok;
  }
  disconnect(http);
  return open_connection(http, err) && exchange(http, body, response, err);
}

void http_finish(Http *http, Response *response) {
  if (response->state != HTTP_DONE || !response->keep_alive)
    disconnect(http);
  response_free(response);
}

void http_close(Http *http) {
  disconnect(http);
  SSL_CTX_free(http->tls_context);
  http->tls_context = NULL;
}
