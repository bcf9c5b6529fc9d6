// The keeper is the process from which all confined commands descend.
//
// It is started at a run's first confined command, and starts all the others. So they share what it
// has set up for itself, in namespaces.c and in kernel.c. Each command then adds a Landlock ruleset
// of its own, which says where it may write. When mote closes the lifeline, or dies, they all end.
#include "guard.h"

#include <sys/socket.h>
#include <sys/wait.h>

Keeper keeper;

// ---- Orders from mote to the keeper ----

// These three of a Launch's descriptors come with an order: FD_STDOUT and the next two.
enum { PASSED_COUNT = 3, PASSED_SIZE = PASSED_COUNT * sizeof(int) };

// An order is followed by `len` bytes: the arguments and then the variables, each ended by a NUL.
// The keeper answers with the id of the minder that it has started.
static struct {
  size_t len, argument_count;
  Confinement confinement;
} order;

static union {
  struct cmsghdr header;
  char bytes[CMSG_SPACE(PASSED_SIZE)];
} rights = {{.cmsg_len = CMSG_LEN(PASSED_SIZE), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};

static struct msghdr envelope = {.msg_iov = &(struct iovec){&order, sizeof order},
                                 .msg_iovlen = 1,
                                 .msg_control = &rights,
                                 .msg_controllen = sizeof rights};

static bool send_order(const Launch *launch, Confinement confinement) {
  Buf texts = {0};
  EACH_TEXT (argument, &launch->argv)
    buf_add(&texts, argument, strlen(argument) + 1);
  EACH_TEXT (entry, &launch->env)
    buf_add(&texts, entry, strlen(entry) + 1);

  order.len = texts.len;
  order.argument_count = launch->argv.count;
  order.confinement = confinement;
  memcpy(rights.bytes + CMSG_LEN(0), launch->fds + FD_STDOUT, PASSED_SIZE);
  bool ok = sendmsg(keeper.socket, &envelope, 0) == sizeof order &&
            write_all(keeper.socket, texts.data, texts.len);
  buf_free(&texts);
  return ok;
}

// ---- The keeper ----

#ifdef __linux__

static bool receive_order(Arena *arena, int socket, Launch *launch) {
  if (recvmsg(socket, &envelope, MSG_WAITALL) != sizeof order || envelope.msg_flags)
    return false;
  memset(launch->fds, -1, sizeof launch->fds);
  memcpy(launch->fds + FD_STDOUT, rights.bytes + CMSG_LEN(0), PASSED_SIZE);

  char *texts = arena_alloc(arena, order.len);
  if (recv(socket, texts, order.len, MSG_WAITALL) != (ssize_t)order.len)
    return false;
  for (const char *at = texts; at < texts + order.len; at += strlen(at) + 1) {
    bool is_argument = launch->argv.count < order.argument_count;
    list_add(arena, is_argument ? &launch->argv : &launch->env, at);
  }
  return true;
}

static bool confine_as_ordered(void) {
  return kernel_confine(order.confinement);
}

// Starts a minder for each order, until mote closes the socket.
static void serve(int socket, int lifeline) {
  Arena arena = {0};
  for (;;) {
    Launch launch = {.confine = confine_as_ordered};
    if (!receive_order(&arena, socket, &launch))
      return;

    launch.fds[FD_LIFELINE] = lifeline;
    pid_t minder = fork();
    if (minder == 0)
      process_mind(&launch);
    write_all(socket, (char *)&minder, sizeof minder);
    for (int i = 0; i < PASSED_COUNT; i++)
      close(launch.fds[FD_STDOUT + i]);
    arena_free(&arena);
  }
}

// Commands can list their minders' arguments, which are mote's, and may hold a secret.
static void forget_arguments(void) {
  const Buf *arguments = read_file(lasting, "/proc/self/cmdline", 64 * MB);
  if (arguments && equals(arguments->data, program_invocation_name))
    memset(program_invocation_name, 0, arguments->len);
}

static _Noreturn void become_keeper(int socket, int lifeline) {
  int fds[] = {socket, lifeline};
  become_helper("mote-keeper", fds, COUNT(fds));
  is_in_sight = NULL;
  forget_arguments();

  if (!keeper.namespaces)
    private_link_places();
  else if (!namespaces_enter(fds[1]))
    _exit(1);
  if (!kernel_restrict_keeper())
    _exit(1);
  clearenv(); // A command gets only the variables in its order.

  // One byte tells mote that all is ready.
  signal(SIGCHLD, SIG_IGN); // Its minders must leave no zombies.
  write_all(fds[0], "", 1);
  serve(fds[0], fds[1]);

  // As that signal is ignored, this returns only when all the children have ended.
  wait(NULL);
  _exit(0);
}

#endif

// ---- Mote's side, which sandbox.c never calls on other systems ----

// A minder that is killed never reports its end, so no job can hide by killing it.
static size_t busy_minders;

bool has_background_jobs(void) {
  char byte;
  while (busy_minders && recv(keeper.lifeline, &byte, 1, MSG_DONTWAIT) > 0)
    busy_minders--;
  return busy_minders;
}

// A command may have stopped the keeper, so the wait has a limit.
void keeper_close(void) {
  if (!keeper.is_running)
    return;

  report_background_jobs(keeper.pid, "these background jobs end with the sandbox");
  close(keeper.lifeline);
  shutdown(keeper.socket, SHUT_WR);
  poll(&(struct pollfd){.fd = keeper.socket}, 1, 3000);
  close(keeper.socket);
  keeper.is_running = false;
  busy_minders = 0;
}

static bool try_start(void) {
  int sockets[2];
  int lifeline[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0 ||
      socketpair(AF_UNIX, SOCK_STREAM, 0, lifeline) != 0)
    return false;

  keeper.pid = fork();
#ifdef __linux__
  if (keeper.pid == 0)
    become_keeper(sockets[1], lifeline[0]);
#endif

  close(sockets[1]);
  close(lifeline[0]);
  keeper.socket = sockets[0];
  keeper.lifeline = lifeline[1];
  keeper.is_running = true;

  char ready;
  if (read(keeper.socket, &ready, 1) != 1)
    keeper_close();
  return keeper.is_running;
}

bool keeper_start(void) {
  // A live keeper sends nothing unasked.
  if (keeper.is_running && !is_ready(keeper.socket, POLLIN))
    return true;
  keeper_close();

  // Only the first keeper may settle for less. A command could have made a later one fail.
  keeper.generation++;
  if (keeper.generation == 1)
    keeper.namespaces = ALL_NAMESPACES;
  while (!try_start()) {
    if (keeper.generation > 1 || !keeper.namespaces || caught_signal)
      return fail("the command was not run, because confining it failed");
    keeper.namespaces--;
  }
  return true;
}

bool keeper_launch(Launch *launch, Confinement confinement, Child *child) {
  if (!keeper_start() || !process_prepare(launch, child))
    return false;

  busy_minders++;

  // After half an order the keeper can't be given another. process_started() then finds no minder.
  if (!send_order(launch, confinement) ||
      read(keeper.socket, &child->minder, sizeof child->minder) <= 0)
    keeper_close();
  return process_started(launch, child);
}
