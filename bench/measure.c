// measure FILE COMMAND...: runs the command, and writes to FILE its CPU time and wall time in ms
// and its peak RSS in KB, children included. A parent in Python would count its own pages too.
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static double in_ms(struct timeval time) {
  return (double)time.tv_sec * 1e3 + (double)time.tv_usec / 1e3;
}

int main(int argc, char **argv) {
  if (argc < 3)
    return 2;
  double started = now_ms();
  pid_t child = fork();
  if (child == 0) {
    execvp(argv[2], argv + 2);
    perror(argv[2]);
    _exit(127);
  }
  int status;
  struct rusage usage;
  if (child < 0 || wait4(child, &status, 0, &usage) < 0)
    return 2;
  double wall = now_ms() - started;
  FILE *out = fopen(argv[1], "w");
  if (!out)
    return 2;
  fprintf(out, "%f %f %ld\n", in_ms(usage.ru_utime) + in_ms(usage.ru_stime), wall, usage.ru_maxrss);
  return fclose(out) || status;
}
