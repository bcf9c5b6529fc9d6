// floor PORT FILE: the least that any agent could do. It sends the request bodies in FILE, each
// after its length, over one connection, and reads each reply. It parses nothing.
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static char body[1 << 22];

static int connect_to(const char *port) {
  struct sockaddr_in address = {.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)strtol(port, NULL, 10)),
                                .sin_addr = {htonl(INADDR_LOOPBACK)}};
  int fd = socket(AF_INET, SOCK_STREAM, 0);
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  return connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ? fd : -1;
}

static bool exchange(int fd, size_t len) {
  char head[128];
  int head_len = snprintf(head, sizeof head,
                          "POST /v1/chat/completions HTTP/1.1\r\nContent-Length: %zu\r\n\r\n", len);
  struct iovec parts[] = {{.iov_base = head, .iov_len = (size_t)head_len},
                          {.iov_base = body, .iov_len = len}};
  if (writev(fd, parts, 2) != (ssize_t)(head_len + len))
    return false;

  char reply[4096];
  for (size_t got = 0; got < sizeof reply;) {
    ssize_t more = read(fd, reply + got, sizeof reply - got);
    if (more <= 0)
      return false;
    got += (size_t)more;
    if (memmem(reply, got, "[DONE]\n\n", 8))
      return true;
  }
  return false;
}

int main(int argc, char **argv) {
  int fd = argc == 3 ? connect_to(argv[1]) : -1;
  if (fd < 0)
    return 2;

  int file = open(argv[2], O_RDONLY);
  for (size_t len; read(file, &len, sizeof len) == sizeof len;)
    if (len > sizeof body || read(file, body, len) != (ssize_t)len || !exchange(fd, len))
      return 1;
  puts("done");
  return 0;
}
