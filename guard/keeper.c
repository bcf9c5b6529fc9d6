// The keeper is the process from which all confined commands descend.
//
// It is started at a run's first confined command, and starts all the others. So they share what it
// has set up for itself, in namespaces.c and in kernel.c. Each command then adds a Landlock ruleset
// of its own, which says where it may write. When mote closes the lifeline, or dies, they all end.
#include "guard.h"

Keeper keeper;

#ifdef __linux__

#include <sys/socket.h>
#include <sys/wait.h>

// ---- Orders from mote to the keeper ----

// An Order is followed by `len` bytes: the arguments and then the variables, each ended by a NUL.
// The descriptors come with it. The keeper answers with the id of the minder that it has started.
typedef struct {
  size_t len, argument_count;
  Confinement confinement;
} Order;

static const int passed[] = {FD_STDOUT, FD_STDOUT_READER, FD_LINK};

static int rulesets[2]; // One for each way of being confined

typedef struct {
  struct msghdr header;
  struct iovec part;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof passed)];
} Envelope;

static void address_envelope(Envelope *envelope, Order *order) {
  *envelope = (Envelope){.part = {.iov_base = order, .iov_len = sizeof *order}};
  envelope->header = (struct msghdr){.msg_iov = &envelope->part,
                                     .msg_iovlen = 1,
                                     .msg_control = envelope->control,
                                     .msg_controllen = sizeof envelope->control};
}

static bool send_order(int socket, const Launch *launch, Confinement confinement) {
  Buf texts = {0};
  EACH_TEXT (argument, &launch->argv)
    buf_add(&texts, argument, strlen(argument) + 1);
  EACH_TEXT (entry, &launch->env)
    buf_add(&texts, entry, strlen(entry) + 1);

  Order order = {
      .len = texts.len, .argument_count = launch->argv.count, .confinement = confinement};
  Envelope envelope;
  address_envelope(&envelope, &order);
  struct cmsghdr *control = CMSG_FIRSTHDR(&envelope.header);
  control->cmsg_level = SOL_SOCKET;
  control->cmsg_type = SCM_RIGHTS;
  control->cmsg_len = CMSG_LEN(sizeof passed);
  for (size_t i = 0; i < COUNT(passed); i++)
    memcpy(CMSG_DATA(control) + i * sizeof(int), &launch->fds[passed[i]], sizeof(int));

  bool ok = sendmsg(socket, &envelope.header, 0) == sizeof order;
  if (ok)
    ok = write_all(socket, texts.data, texts.len);
  buf_free(&texts);
  return ok;
}

static bool receive_order(Arena *arena, int socket, Launch *launch) {
  Order order;
  Envelope envelope;
  address_envelope(&envelope, &order);
  if (recvmsg(socket, &envelope.header, MSG_WAITALL) != sizeof order)
    return false;

  struct cmsghdr *control = CMSG_FIRSTHDR(&envelope.header);
  if (!control || control->cmsg_len != CMSG_LEN(sizeof passed))
    return false;
  for (int i = 0; i < FD_COUNT; i++)
    launch->fds[i] = -1;
  launch->fds[FD_RULESET] = rulesets[order.confinement];
  for (size_t i = 0; i < COUNT(passed); i++)
    memcpy(&launch->fds[passed[i]], CMSG_DATA(control) + i * sizeof(int), sizeof(int));

  char *texts = arena_alloc(arena, order.len);
  if (recv(socket, texts, order.len, MSG_WAITALL) != (ssize_t)order.len)
    return false;
  for (const char *at = texts; at < texts + order.len; at += strlen(at) + 1) {
    bool is_argument = launch->argv.count < order.argument_count;
    list_add(arena, is_argument ? &launch->argv : &launch->env, at);
  }
  return true;
}

// ---- The keeper ----

// Starts a minder for each order, until mote closes the socket.
static void serve(int socket, int lifeline) {
  Arena arena = {0};
  for (;;) {
    Launch launch = {.confine = kernel_confine};
    if (!receive_order(&arena, socket, &launch))
      return;

    launch.fds[FD_LIFELINE] = lifeline;
    pid_t minder = fork();
    if (minder == 0)
      process_mind(&launch);
    write_all(socket, (char *)&minder, sizeof minder);
    for (size_t i = 0; i < COUNT(passed); i++)
      close(launch.fds[passed[i]]);
    arena_free(&arena);
  }
}

// Commands can list their minders' arguments, which are mote's, and may hold a secret.
static void forget_arguments(void) {
  const Buf *arguments = read_file(lasting, "/proc/self/cmdline", 64 * MB);
  if (arguments && equals(arguments->data, program_invocation_name))
    memset(program_invocation_name, 0, arguments->len);
  clearenv();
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
  rulesets[CONFINED_READ_ONLY] = kernel_ruleset(CONFINED_READ_ONLY);
  rulesets[CONFINED] = kernel_ruleset(CONFINED);
  if (!kernel_restrict_keeper())
    _exit(1);

  // One byte tells mote that all is ready.
  signal(SIGCHLD, SIG_IGN); // Its minders must leave no zombies.
  write_all(fds[0], "", 1);
  serve(fds[0], fds[1]);

  // As that signal is ignored, this returns only when all the children have ended.
  wait(NULL);
  _exit(0);
}

// ---- Mote's side ----

// A command may have stopped the keeper, so the wait has a limit.
void keeper_close(void) {
  if (!keeper.is_running)
    return;

  close_fd(&keeper.lifeline);
  shutdown(keeper.socket, SHUT_WR);
  poll(&(struct pollfd){.fd = keeper.socket}, 1, 3000);
  close_fd(&keeper.socket);
  keeper.is_running = false;
}

static bool try_start(void) {
  int sockets[2] = {-1, -1};
  int lifeline[2] = {-1, -1};
  keeper.pid = -1;
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0 &&
      pipe2(lifeline, O_CLOEXEC) == 0)
    keeper.pid = fork();
  if (keeper.pid == 0)
    become_keeper(sockets[1], lifeline[0]);

  close_fd(&sockets[1]);
  close_fd(&lifeline[0]);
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

  // After half an order the keeper can't be given another. process_started() then finds no minder.
  if (!send_order(keeper.socket, launch, confinement) ||
      read(keeper.socket, &child->minder, sizeof child->minder) <= 0)
    keeper_close();
  return process_started(launch, child);
}

#else

// Nothing confines a command on other systems, so sandbox.c never gets as far as the keeper.
int landlock_abi(void) {
  return 0;
}

bool keeper_start(void) {
  return false;
}

bool keeper_launch(Launch *launch, Confinement confinement, Child *child) {
  (void)launch;
  (void)confinement;
  (void)child;
  return false;
}

void keeper_close(void) {
}

#endif
