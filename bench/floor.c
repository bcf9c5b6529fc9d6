// floor PORT FILE: the least that any agent could do. It sends the request bodies in FILE, each
// after its length, over one connection, and reads each reply. It parses nothing.
//
// Built with -DWITH_TLS, it does so over TLS, and verifies the server as cheaply as OpenSSL allows.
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

#ifdef WITH_TLS
#include <openssl/ssl.h>

static SSL *tls;

static bool start(int fd) {
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
  SSL_CTX *context = SSL_CTX_new(TLS_client_method());
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
  SSL_CTX_load_verify_dir(context, "/etc/ssl/certs");

  tls = SSL_new(context);
  SSL_set_fd(tls, fd);
  X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), "127.0.0.1");
  return SSL_connect(tls) == 1;
}

static ssize_t send_both(int fd, const struct iovec parts[2]) {
  (void)fd;
  ssize_t sent = SSL_write(tls, parts[0].iov_base, (int)parts[0].iov_len);
  return sent + SSL_write(tls, parts[1].iov_base, (int)parts[1].iov_len);
}

static ssize_t receive(int fd, char *bytes, size_t len) {
  (void)fd;
  return SSL_read(tls, bytes, (int)len);
}
#else
static bool start(int fd) {
  (void)fd;
  return true;
}

static ssize_t send_both(int fd, const struct iovec parts[2]) {
  return writev(fd, parts, 2);
}

static ssize_t receive(int fd, char *bytes, size_t len) {
  return read(fd, bytes, len);
}
#endif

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
  if (send_both(fd, parts) != (ssize_t)(head_len + len))
    return false;

  char reply[4096];
  for (size_t got = 0; got < sizeof reply;) {
    ssize_t more = receive(fd, reply + got, sizeof reply - got);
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
  if (fd < 0 || !start(fd))
    return 2;

  int file = open(argv[2], O_RDONLY);
  for (size_t len; read(file, &len, sizeof len) == sizeof len;)
    if (len > sizeof body || read(file, body, len) != (ssize_t)len || !exchange(fd, len))
      return 1;
  puts("done");
  return 0;
}
