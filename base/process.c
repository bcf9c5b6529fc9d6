// Runs a child process under a deadline, and makes sure that all it starts can be stopped.
//
// Between mote and each child stands a small process, the minder:
//
//   mote ── minder ── child ── whatever the child starts
//
// Orphans are handed to the minder, so a process that leaves its group or forks twice can still
// be found. The minder also stays for as long as any background job does, and discards what that
// job prints. Without it the job would block on a full pipe, or die of SIGPIPE when mote exits.
#include "base.h"

#include <sys/select.h>
#include <sys/socket.h>
#include <sys/wait.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#define MINDER_NAME "mote-minder"

List child_env;

static bool has_left_jobs;

// ---- Finding and ending processes ----

typedef struct {
  pid_t pid, parent;
  const char *name;
  bool is_found;
} Process;

typedef struct {
  Process *items;
  size_t count;
} ProcessTable;

// Reads /proc, where a process's line starts as "PID (NAME) STATE PARENT". The table is empty
// where there is no /proc.
static ProcessTable read_process_table(Arena *arena) {
  ProcessTable table = {0};
  Error callers = last_error; // Processes vanish as this reads, which is no failure.
  List names = {0};
  list_folder(arena, "/proc", &names);

  EACH_TEXT (name, &names) {
    if (!is_made_of(name, DIGITS))
      continue;
    Buf *line = read_file(arena, arena_printf(arena, "/proc/%s/stat", name), MB);
    char *name_end = line ? strrchr(line->data, ')') : NULL;
    if (!name_end || starts_with(name_end, ") Z"))
      continue;

    *name_end = '\0';
    Process process = {.pid = (pid_t)strtol(name, NULL, 10),
                       .parent = (pid_t)strtol(name_end + strlen(") S"), NULL, 10),
                       .name = next_word(line->data, "(")};
    APPEND(arena, table.items, table.count, process);
  }
  last_error = callers;
  return table;
}

static void find_descendants(const ProcessTable *table, pid_t parent) {
  EACH (Process, process, table) {
    if (process->parent == parent && !process->is_found) {
      process->is_found = true;
      find_descendants(table, process->pid);
    }
  }
}

// Sends a signal to all that runs below a minder, and returns whether there was anything.
static bool signal_tree(const Child *child, int number) {
  Arena arena = {0};
  ProcessTable table = read_process_table(&arena);
  if (child->minder > 0)
    find_descendants(&table, child->minder);

  bool found = false;
  EACH (Process, process, &table)
    if (process->is_found && kill(process->pid, number) == 0)
      found = true;
  arena_free(&arena);

  // Without /proc, or if the minder was killed, only the child's own group can be found.
  if (!found && !child->state.exited && !child->state.is_apart && child->state.leader > 0)
    found = kill(-child->state.leader, number) == 0;
  return found;
}

// Repeats a signal until nothing is left to get it, or until the time is up.
static void signal_until_gone(const Child *child, int number) {
  enum { GRACE_MS = 1000 };
  int64_t deadline = now_ms() + GRACE_MS;
  while (signal_tree(child, number) && now_ms() < deadline)
    poll(NULL, 0, 10);
}

// SIGTERM comes first, so that programs such as git can remove their locks.
void process_stop(const Child *child) {
  if (!signal_tree(child, SIGTERM))
    return;
  signal_until_gone(child, SIGCONT);
  signal_until_gone(child, SIGKILL);
}

// ---- The minder ----

static void close_from(int first) {
#ifdef SYS_close_range
  if (syscall(SYS_close_range, first, ~0U, 0) == 0)
    return;
#endif
  long limit = MIN(sysconf(_SC_OPEN_MAX), 65536);
  for (int fd = first; fd < limit; fd++)
    close(fd);
}

static void close_up_to(int *fds, int last) {
  for (int i = 0; i <= last; i++)
    close_fd(&fds[i]);
}

static void keep_only(int *fds, size_t count) {
  int first = STDERR_FILENO + 1;
  int past_last = first + (int)count;

  // They are moved out of the way first, because their new numbers may be among their old ones.
  // Both steps leave a -1 as it is.
  for (size_t i = 0; i < count; i++)
    fds[i] = fcntl(fds[i], F_DUPFD, past_last);

  for (size_t i = 0; i < count; i++) {
    int slot = first + (int)i;
    close(slot);
    fds[i] = dup2(fds[i], slot);
    fcntl(slot, F_SETFD, FD_CLOEXEC);
  }
  close_from(past_last);

  close(STDIN_FILENO);
  open("/dev/null", O_RDWR);
  dup2(STDIN_FILENO, STDOUT_FILENO);
  dup2(STDIN_FILENO, STDERR_FILENO);
}

// A new program inherits blocked and ignored signals, and would be surprised by mote's.
static void reset_signals(void) {
  signal(SIGPIPE, SIG_DFL);
  signal(SIGXFSZ, SIG_DFL);
  signal(SIGTERM, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
}

static _Noreturn void become_child(Launch *launch) {
  // In a session of its own it has a group that can be killed, and no terminal to wait on.
  setsid();
  reset_signals();

  const int *fds = launch->fds;
  dup2(fds[FD_STDOUT], STDOUT_FILENO);
  dup2(fds[FD_STDERR] >= 0 ? fds[FD_STDERR] : fds[FD_STDOUT], STDERR_FILENO);
  dup2(fds[FD_STDIN], STDIN_FILENO); // Without one, it keeps /dev/null.
  EACH_TEXT (entry, &launch->env)
    putenv((char *)entry);

  if (launch->confine && !launch->confine()) {
    perror("the command was not run, because confining it failed");
    _exit(126);
  }

  list_add(lasting, &launch->argv, NULL);
  char **argv = (char **)launch->argv.items;
  execvp(argv[0], argv);
  if (errno == ENOENT && equals(argv[0], "bash")) {
    argv[0] = "sh";
    execv("/bin/sh", argv);
  }

  const char *cause = errno == E2BIG ? "the command is too long" : strerror(errno);
  fprintf(stderr, "can't start %s: %s\n", argv[0], cause);
  _exit(127);
}

// Collects the children that have ended, and returns whether any are left.
static bool reap_children(ChildState *state) {
  for (;;) {
    int status;
    pid_t pid = waitpid(-1, &status, WNOHANG);
    if (pid <= 0)
      return pid == 0;
    if (pid == state->leader) {
      state->status = status;
      state->exited = true;
    }
  }
}

// Reads and discards what is waiting, and closes the descriptor at its end.
static void drain(int *fd) {
  char bytes[16384];
  if (is_ready(*fd, POLLIN) && read(*fd, bytes, sizeof bytes) <= 0)
    close_fd(fd);
}

static void wake_up(int number) {
  (void)number;
}

// Sleeps until a child ends or a descriptor needs care. The child's output is mote's to read for
// as long as mote holds the link.
static void await_news(const int *fds) {
  fd_set watched;
  FD_ZERO(&watched);
  for (int i = FD_LINK; i < FD_COUNT; i++) {
    bool is_motes = i != FD_LINK && i != FD_LIFELINE && fds[FD_LINK] >= 0;
    if (fds[i] >= 0 && !is_motes)
      FD_SET(fds[i], &watched);
  }

  // SIGCHLD is let through during this call only, so that none can slip in just before it.
  sigset_t others;
  sigfillset(&others);
  sigdelset(&others, SIGCHLD);
  pselect(STDERR_FILENO + 1 + FD_COUNT, &watched, NULL, NULL, NULL, &others);
}

// Acts on the descriptors, and returns false if everything must end because mote has.
static bool heed_mote(Launch *launch) {
  int *fds = launch->fds;
  drain(&fds[FD_LINK]);
  if (fds[FD_LINK] < 0) {
    drain(&fds[FD_STDOUT_READER]);
    drain(&fds[FD_STDERR_READER]);
  }

  if (is_ready(fds[FD_LIFELINE], POLLIN))
    return false;
  return fds[FD_LINK] >= 0 || !launch->dies_with_mote;
}

void become_helper(const char *name, int *fds, size_t count) {
  setsid();
  foreground = (Foreground){0};
  caught_signal = 0;
  keep_only(fds, count);
#ifdef __linux__
  prctl(PR_SET_NAME, name, 0, 0, 0);
#endif
  (void)name;

  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, NULL);
}

// The minder reports twice: when the child has started, and when it has exited.
_Noreturn void process_mind(Launch *launch) {
  int *fds = launch->fds;
  become_helper(MINDER_NAME, fds, FD_COUNT);
#ifdef __linux__
  prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
#endif
  sigaction(SIGCHLD, &(struct sigaction){.sa_handler = wake_up}, NULL);

  ChildState state = {.is_apart = getppid() == 0, .leader = fork()};
  if (state.leader == 0)
    become_child(launch);
  if (state.leader < 0)
    _exit(1);

  close_up_to(fds, FD_STDOUT);
  write_all(fds[FD_LINK], (char *)&state, sizeof state);

  for (;;) {
    bool was_running = !state.exited;
    state.left_jobs = reap_children(&state);
    if (!state.left_jobs) {
      write_all(fds[FD_LIFELINE], "", 1);
      close_fd(&fds[FD_LIFELINE]);
    }
    if (was_running && state.exited)
      write_all(fds[FD_LINK], (char *)&state, sizeof state);

    // Where orphans are not handed to the minder, only the open pipe tells of them.
    if (!state.left_jobs && fds[FD_STDOUT_READER] < 0)
      _exit(0);

    await_news(fds);
    if (!heed_mote(launch)) {
      process_stop(&(Child){.minder = getpid(), .state = state});
      _exit(0);
    }
  }
}

// ---- Starting a child ----

// mote's end does not block. No other child inherits either end, because become_helper() closes
// them.
static bool open_pipe(int *reader, int *writer, const int *motes_end) {
  int ends[2];
  if (pipe(ends) != 0)
    return false;
  *reader = ends[0];
  *writer = ends[1];
  return fcntl(*motes_end, F_SETFL, O_NONBLOCK) == 0;
}

static bool open_channels(Launch *launch, Child *child) {
  int *fds = launch->fds;
  int link[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, link) != 0)
    return false;
  child->link = link[0];
  fds[FD_LINK] = link[1];

  if (!open_pipe(&child->output, &fds[FD_STDOUT], &child->output))
    return false;
  fds[FD_STDOUT_READER] = child->output;
  if (!launch->has_streams)
    return true;

  if (!open_pipe(&child->errors, &fds[FD_STDERR], &child->errors))
    return false;
  fds[FD_STDERR_READER] = child->errors;
  return open_pipe(&fds[FD_STDIN], &child->input, &child->input);
}

static void close_motes_ends(Child *child) {
  close_fd(&child->input);
  close_fd(&child->output);
  close_fd(&child->errors);
  close_fd(&child->link);
}

bool process_prepare(Launch *launch, Child *child) {
  *child = (Child){.link = -1, .input = -1, .output = -1, .errors = -1};
  memset(launch->fds, -1, sizeof launch->fds);

  if (open_channels(launch, child))
    return true;
  fail_errno("make", "a pipe");
  close_up_to(launch->fds, FD_LINK);
  close_motes_ends(child);
  return false;
}

// Reads one of the minder's reports. This fails if the minder is gone.
static bool read_report(Child *child) {
  ssize_t got;
  do {
    got = recv(child->link, &child->state, sizeof child->state, MSG_WAITALL);
  } while (got < 0 && errno == EINTR);
  return got > 0;
}

bool process_started(Launch *launch, Child *child) {
  close_up_to(launch->fds, FD_LINK);
  if (read_report(child))
    return true;
  close_motes_ends(child);
  return fail("can't start %s: no process could be made", launch->argv.items[0]);
}

bool process_start(Launch *launch, Child *child) {
  if (!process_prepare(launch, child))
    return false;
  child->minder = fork();
  if (child->minder == 0)
    process_mind(launch);
  return process_started(launch, child);
}

void process_release(Child *child) {
  close_motes_ends(child);
  has_left_jobs |= child->state.left_jobs;

  // This collects the minders that have ended by now.
  while (waitpid(-1, NULL, WNOHANG) > 0)
    continue;
}

// ---- Reading a command's output ----

typedef enum { IN_TEXT, IN_ESCAPE, IN_PARAMETERS, IN_TITLE } EscapeState;

// A Collector keeps a command's text without its colours, and of a progress bar only the last
// state.
typedef struct {
  int *fd;
  Output *output;
  EscapeState state;
  size_t returns; // Counts the CRs in the present line
} Collector;

// Returns the state after one more byte of an escape sequence, such as "ESC [ 3 2 m".
static EscapeState skip_escape(EscapeState state, char c) {
  if (state == IN_TITLE && c == '\033')
    return IN_ESCAPE;
  if (state == IN_TITLE)
    return c == '\a' || c == '\n' ? IN_TEXT : IN_TITLE;
  if (state == IN_ESCAPE && c == '[')
    return IN_PARAMETERS;
  if (state == IN_ESCAPE && c == ']')
    return IN_TITLE;

  bool goes_on = c >= ' ' && c < (state == IN_PARAMETERS ? '@' : '0');
  return goes_on ? state : IN_TEXT;
}

// Returns the words and separators before a text's first number, if that is a counter such as 40%
// or 2/5.
static const char *find_counter(Arena *arena, const char *text) {
  const char *number = text + strcspn(text, DIGITS);
  const char *after = number + strspn(number, DIGITS ".");
  bool is_fraction =
      *after == '/' && isdigit((uint8_t)after[1]) && after[1 + strspn(after + 1, DIGITS)] != '/';
  if (*after != '%' && !is_fraction)
    return NULL;
  const char *label = legal_name(arena, text_until(arena, text, DIGITS), ALNUM ",;\t", ' ');
  return replaced(arena, label, " ", "");
}

static char *find_piece_start(const Buf *text, char *end) {
  while (end > text->data && !is_in(end[-1], "\r\n"))
    end--;
  return end;
}

// A lone CR is data too, as in a Windows file whose columns were reordered. So the piece that has
// just ended replaces the one before it only if the line has several CRs, and both pieces count the
// same thing.
static void drop_old_progress(const Collector *collector) {
  if (collector->returns < 2)
    return;
  Buf *text = &collector->output->text;
  char *new = find_piece_start(text, text->data + text->len);
  if (new == text->data || new[-1] != '\r')
    return;

  Arena arena = {0};
  char *old = find_piece_start(text, new - 1);
  const char *counted = find_counter(&arena, arena_copy(&arena, old, new - old));
  const char *counts = find_counter(&arena, new);
  if (counts && (old == new - 1 || (counted && equals(counted, counts)))) {
    memmove(old, new, text->data + text->len - new);
    buf_cut(text, text->len - (new - old));
  }
  arena_free(&arena);
}

// A NUL must follow the bytes.
static void add_visible(Collector *collector, const char *bytes, size_t len) {
  for (const char *at = bytes; at < bytes + len;) {
    size_t used = 1;
    if (collector->state != IN_TEXT) {
      collector->state = skip_escape(collector->state, *at);
    } else if (*at == '\033') {
      collector->state = IN_ESCAPE;
    } else {
      collector->returns += *at == '\r';
      if (is_in(*at, "\r\n"))
        drop_old_progress(collector);
      if (*at == '\n')
        collector->returns = 0;
      used += strcspn(at + 1, "\033\r\n");
      buf_add(&collector->output->text, at, used);
    }
    at += used;
  }
}

// Reads once, and returns whether anything came. Only both ends of a long text are kept.
static bool collect(Collector *collector) {
  const size_t kept = 32768; // Two of these are more than a result can hold.
  char bytes[65536];
  ssize_t got = read(*collector->fd, bytes, sizeof bytes - 1);
  if (got == 0)
    close_fd(collector->fd);
  if (got <= 0)
    return false;
  bytes[got] = '\0';
  add_visible(collector, bytes, (size_t)got);

  Buf *text = &collector->output->text;
  if (text->len > 4 * MB) {
    memmove(text->data + kept, text->data + text->len - kept, kept);
    collector->output->dropped += text->len - 2 * kept;
    buf_cut(text, 2 * kept);
  }
  return true;
}

// ---- Shell commands ----

Launch command_launch(Arena *arena, const Command *command, const List *common_env) {
  enum { LONGEST_ARGUMENT = 100000 };
  Launch launch = {.has_streams = command->input != NULL};
  list_extend(arena, &launch.env, common_env);
  list_extend(arena, &launch.env, &command->env);
  launch.argv = split(arena, "bash -c", " ");

  size_t len = strlen(command->text);
  if (len <= LONGEST_ARGUMENT) {
    list_add(arena, &launch.argv, command->text);
    return launch;
  }

  // Linux limits each argument to 128 KB, so a longer command goes in pieces that the shell joins.
  Buf *script = buf_of(arena, "eval \"set --; ");
  List pieces = {0};
  for (size_t at = 0; at < len; at += LONGEST_ARGUMENT) {
    list_add(arena, &pieces, arena_printf(arena, "%.*s", LONGEST_ARGUMENT, command->text + at));
    buf_printf(script, "${%zu}", pieces.count);
  }
  buf_puts(script, "\"");
  list_add(arena, &launch.argv, script->data);
  list_add(arena, &launch.argv, "bash");
  list_extend(arena, &launch.argv, &pieces);
  return launch;
}

// Writes as much of the input as the pipe takes, and closes it after the last byte.
static void feed(Child *child, const Buf *input, size_t *fed) {
  if (child->input < 0)
    return;
  ssize_t wrote = write(child->input, buf_str(input) + *fed, input->len - *fed);
  if (wrote > 0)
    *fed += (size_t)wrote;
  if (*fed == input->len || (wrote < 0 && errno != EAGAIN))
    close_fd(&child->input);
}

// Waits for the shell to exit, and not for its pipes to close, which a background job may hold.
static void await_exit(const Command *command, Child *child, Collector *output, Collector *errors) {
  size_t fed = 0;
  while (now_ms() < command->deadline) {
    struct pollfd watched[] = {{.fd = child->link, .events = POLLIN},
                               {.fd = child->output, .events = POLLIN},
                               {.fd = child->errors, .events = POLLIN},
                               {.fd = child->input, .events = POLLOUT}};
    if (!wait_for_any(watched, COUNT(watched), command->deadline))
      return;

    feed(child, command->input, &fed);
    collect(output);
    collect(errors);
    if (is_ready(child->link, POLLIN)) {
      read_report(child);
      return;
    }
  }
}

bool command_finish(Command *command, Child *child) {
  int64_t started = now_ms();
  Collector output = {.fd = &child->output, .output = command->output};
  Collector errors = {.fd = &child->errors, .output = command->errors};
  await_exit(command, child, &output, &errors);

  ChildState state = child->state;
  if (!state.exited)
    process_stop(child);

  // This is bounded, because a background job may go on writing.
  for (int i = 0; i < 32; i++)
    if (!collect(&output) && !collect(&errors))
      break;
  drop_old_progress(&output);
  process_release(child);

  command->exit_status = -1;
  if (!state.exited && caught_signal)
    return fail("the command was interrupted, and may have taken effect in part");
  if (!state.exited && now_ms() < command->deadline)
    return fail_as(ERR_MISSING, "the command was stopped, because its parent process was killed");
  if (!state.exited)
    return fail("timed out after %.1f s; all that it started was stopped",
                (double)(command->deadline - started) / 1000);
  if (WIFSIGNALED(state.status))
    return fail("killed by signal %d", WTERMSIG(state.status));

  command->exit_status = WEXITSTATUS(state.status);
  if (command->exit_status != 0)
    return fail("exit status %d", command->exit_status);
  return true;
}

bool command_run(Command *command) {
  Arena arena = {0};
  Launch launch = command_launch(&arena, command, &child_env);
  Child child;
  command->exit_status = -1;

  bool ok = process_start(&launch, &child) && command_finish(command, &child);
  arena_free(&arena);
  return ok;
}

// ---- Background jobs ----

void report_background_jobs(pid_t starter, const char *fate) {
  if (!has_left_jobs)
    return;

  ProcessTable table = read_process_table(lasting);
  EACH (Process, process, &table)
    if (process->parent == starter && equals(process->name, MINDER_NAME))
      find_descendants(&table, process->pid);

  List jobs = {0};
  EACH (Process, process, &table)
    if (process->is_found)
      list_add(lasting, &jobs, arena_printf(lasting, "%s (pid %d)", process->name, process->pid));
  if (jobs.count)
    warning("%s: %s", fate, join(lasting, &jobs, ", "));
}
