// Preloaded into mote, to bring about what a test can't arrange from outside.
//
//   FAULT_ABI=N            the kernel reports Landlock ABI N
//   FAULT_RESTRICT=1       confining a process fails
//   FAULT_UNSHARE=1        namespaces are refused
//   FAULT_KILL_WRITE=TEXT  mote is killed halfway through a write that starts with TEXT
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

long syscall(long number, ...) {
  long args[6];
  va_list list;
  va_start(list, number);
  for (int i = 0; i < 6; i++)
    args[i] = va_arg(list, long);
  va_end(list);
  const char *abi = getenv("FAULT_ABI");
  if (number == SYS_landlock_create_ruleset && !args[0] && abi)
    return strtol(abi, NULL, 10);
  if (number == SYS_landlock_restrict_self && getenv("FAULT_RESTRICT")) {
    errno = EPERM;
    return -1;
  }
  long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
  return real(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

int unshare(int kinds) {
  if (!getenv("FAULT_UNSHARE"))
    return (int)syscall(SYS_unshare, kinds);
  errno = EPERM;
  return -1;
}

ssize_t write(int fd, const void *bytes, size_t len) {
  ssize_t (*real)(int, const void *, size_t) = dlsym(RTLD_NEXT, "write");
  const char *start = getenv("FAULT_KILL_WRITE");
  if (start && len >= strlen(start) && !memcmp(bytes, start, strlen(start))) {
    real(fd, bytes, len / 2);
    raise(SIGKILL);
  }
  return real(fd, bytes, len);
}
