// Reads a client's request to the gate: `CONNECT host:port`, or a plain one for a whole URL.
//
// Only what was understood here is passed on, written anew. So the next server can't read the
// request otherwise, or find a second one in it.
#include "hosts.h"

enum { LONGEST_LINE = 8192 };

static bool read_first_line(Arena *arena, Petition *petition) {
  List words = split(arena, petition->line.data, SPACES);
  if (words.count != 3 || !is_made_of(words.items[0], ALNUM) ||
      strlen(petition->line.data) < petition->line.len)
    return fail("this is no HTTP request");

  Url *url = &petition->url;
  const char *target = words.items[1];
  bool is_tunnel = equals(words.items[0], "CONNECT");
  if (!url_parse(arena, is_tunnel ? arena_printf(arena, "https://%s", target) : target, url))
    return false;
  url->host = host_spelling(arena, url->host);
  if (!url->host || url->userinfo || url->tls != is_tunnel ||
      (is_tunnel && !equals(target, url->endpoint)))
    return fail("it must name a host and a port, or an http:// URL");

  // What follows the first line is the same in a request and in a response.
  static const char status[] = "HTTP/1.1 200\n";
  petition->method = words.items[0];
  return http_parse(&petition->rest, status, strlen(status));
}

bool petition_parse(Arena *arena, Petition *petition, const char *bytes, size_t len) {
  for (; len && !petition->method; bytes++, len--) {
    buf_putc(&petition->line, *bytes);
    if (petition->line.len > LONGEST_LINE)
      return fail_as(ERR_LIMIT, "its first line is over the limit of 8 KB");
    if (*bytes == '\n' && !read_first_line(arena, petition))
      return false;
  }
  return http_parse(&petition->rest, bytes, len);
}

bool petition_is_chunked(const Petition *petition) {
  return ends_with_nocase(http_header(&petition->rest, "Transfer-Encoding"), "chunked");
}

// A client may send several hosts' requests down one connection, so each gets one of its own.
bool petition_write_headers(const Petition *petition, Buf *out) {
  static const char own[] = "Host Connection Keep-Alive Upgrade Proxy-Connection "
                            "Proxy-Authorization Content-Length Transfer-Encoding";
  const Buf *head = &petition->rest.head;
  for (size_t at = 0; at < head->len; at += strlen(head->data + at) + 1) {
    const char *line = head->data + at;
    size_t len = strspn(line, ALNUM "-_.");
    if (!len || line[len] != ':' || strchr(line, '\r'))
      return fail("one of its headers is malformed");
    if (!is_listed(line, len, own, strncasecmp))
      buf_printf(out, "%s\r\n", line);
  }

  const char *length = http_header(&petition->rest, "Content-Length");
  if (petition_is_chunked(petition))
    buf_puts(out, "Transfer-Encoding: chunked\r\n");
  else if (*length)
    buf_printf(out, "Content-Length: %s\r\n", length);
  buf_puts(out, "Connection: close\r\n\r\n");
  return true;
}
