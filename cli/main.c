// Start-up: prepare the process, read the command line, and hand the run to a front end.
#include "cli.h"

static void note_signal(int number) {
  caught_signal = number;
}

// A signal only sets a flag. Every wait ends when it is set, so mote can stop its children first.
static void catch_signals(void) {
  static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGALRM, SIGUSR1, SIGUSR2};
  bool is_under_nohup = signal(SIGHUP, SIG_IGN) == SIG_IGN;
  struct sigaction action = {.sa_handler = note_signal};
  for (size_t i = 0; i < COUNT(endings); i++)
    if (endings[i] != SIGHUP || !is_under_nohup)
      sigaction(endings[i], &action, NULL);

  // A write that fails is reported where it happens.
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  signal(SIGCHLD, SIG_DFL);
}

// If one of these were closed, a socket or a file would take its place, and get what is printed.
static void open_standard_streams(void) {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
    if (fcntl(fd, F_GETFD) < 0)
      open("/dev/null", O_RDONLY);
}

static int run(void) {
  int status = config.run ? config.run() : PASS;
  EACH (const Extension, each, &extensions)
    if (status == PASS && each->run)
      status = each->run();

  status = finish_run(status);
  agent_close();
  return status;
}

int main(int argc, char **argv) {
  open_standard_streams();
  catch_signals();

  int status = config_load(argc > 0 ? argv + 1 : argv) ? run() : report_failure();
  if (fflush(stdout) != 0 && status == 0)
    return 1;
  return status;
}
