// An HTTP/1.1 client, over TCP or TLS.
#ifndef HTTP_H
#define HTTP_H

#include "base/base.h"

typedef struct {
  bool tls;
  const char *host, *port, *path, *query;
  const char *authority; // The host and the port as they were written
  const char *endpoint;  // The same, but never lacks the port
  const char *userinfo;  // Stood before an "@". It is NULL if there was none.
} Url;

typedef enum {
  HTTP_HEAD,
  HTTP_BODY,
  HTTP_BODY_TO_CLOSE,
  HTTP_CHUNK_SIZE,
  HTTP_CHUNK,
  HTTP_CHUNK_END,
  HTTP_TRAILER,
  HTTP_DONE
} HttpState;

typedef struct {
  HttpState state;
  int status;
  bool keep_alive;
  Buf head; // The header lines, each ended by a NUL
  Buf line; // The line that is being read
  Buf body; // What has come so far. The caller may empty it between reads.
  size_t received, remaining;
} Response;

// Http is one server, and the connection to it.
typedef struct {
  Url url, proxy; // `proxy.host` is NULL if there is no proxy.
  int64_t timeout_ms;
  const char *timeout_advice; // If it is set, this ends the message about a time-out.
  // If it is set, a direct connection is made only to an address that this accepts.
  bool (*accepts)(const char *address);
  int fd;
  Buf early; // Came through a tunnel along with the proxy's answer
  bool was_reached;
  time_t heard_at; // When the server last sent anything
  struct ssl_st *tls;
} Http;

typedef struct {
  const char *method, *path;
  const char *headers; // Whole lines, each ended by CRLF
  const Buf *body;     // JSON
} HttpRequest;

bool url_parse(Arena *arena, const char *text, Url *url);
bool http_parse(Response *response, const char *bytes, size_t len);  // Does no I/O.
const char *http_header(const Response *response, const char *name); // Returns "" if it is absent.
// Chooses a proxy from the environment. The connection is not made until the first request.
bool http_open(Http *http, const Url *url, int64_t timeout_ms);
bool http_connect(Http *http); // Connects now, through any tunnel, but starts no TLS.
void http_start_head(const Http *http, const char *method, const char *path, Buf *head);
// Adds a header unless there is one of that name, so that a user's own replaces mote's.
void http_add_header(Buf *headers, const char *name, const char *value);
// http_request() sends a request and reads the head of the response; http_send() only sends.
// http_receive() reads on, a piece at a time. http_finish() frees the response, and keeps the
// connection if it can serve again.
bool http_request(Http *http, const HttpRequest *request, Response *response);
bool http_send(Http *http, const HttpRequest *request);
bool http_receive(Http *http, Response *response, int64_t timeout_ms);
void http_finish(Http *http, Response *response);
void http_close(Http *http);

#endif
