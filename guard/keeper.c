// The keeper is the process from which all confined commands descend.
//
// It is started at a run's first confined command, and starts all the others. So they share what it
// has set up for itself, in namespaces.c and in kernel.c. Each command then adds a Landlock ruleset
// of its own, which says where it may write.
#include "guard.h"

Keeper keeper;

#ifdef __linux__

#include <sys/socket.h>
#include <sys/wait.h>

// ---- Orders from mote to the keeper ----

// An Order is followed by `len` bytes: the arguments and then the variables, each ended by a NUL.
// The descriptors come with it.
typedef struct {
  size_t len, argument_count;
} Order;

static const int passed[] = {FD_STDOUT, FD_STDOUT_READER, FD_LINK, FD_RULESET};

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

static bool send_order(int socket, const Launch *launch) {
  Buf texts = {0};
  EACH_TEXT (argument, &launch->argv)
    buf_add(&texts, argument, strlen(argument) + 1);
  EACH_TEXT (entry, &launch->env)
    buf_add(&texts, entry, strlen(entry) + 1);

  Order order = {.len = texts.len, .argument_count = launch->argv.count};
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

// Starts a minder for each order, until mote closes the socket. The namespaces then live on for
// as long as any job does.
static _Noreturn void serve(int socket, int lifeline) {
  Arena arena = {0};
  for (;;) {
    Launch launch = {.confine = kernel_confine};
    if (!receive_order(&arena, socket, &launch))
      _exit(0);

    launch.fds[FD_LIFELINE] = lifeline;
    if (fork() == 0)
      process_mind(&launch);
    for (size_t i = 0; i < COUNT(passed); i++)
      close(launch.fds[passed[i]]);
    arena_free(&arena);
  }
}

static _Noreturn void become_keeper(int socket, int lifeline) {
  int fds[] = {socket, lifeline};
  become_helper("mote-keeper", fds, COUNT(fds));
  signal(SIGCHLD, SIG_IGN); // Its minders must leave no zombies.

  if (keeper.has_namespaces && !namespaces_enter())
    _exit(1);
  if (!kernel_restrict_keeper())
    _exit(1);
  if (policy.isolates)
    clearenv();

  // One byte tells mote that all is ready.
  write_all(fds[0], "", 1);
  serve(fds[0], fds[1]);
}

static void forget_keeper(void) {
  close_fd(&keeper.socket);
  close_fd(&keeper.lifeline);
  if (keeper.pid > 0)
    waitpid(keeper.pid, NULL, WNOHANG);
  keeper.is_running = false;
}

static bool try_start(bool with_namespaces) {
  int sockets[2] = {-1, -1};
  int lifeline[2] = {-1, -1};
  keeper.has_namespaces = with_namespaces;
  keeper.pid = -1;
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 && pipe(lifeline) == 0)
    keeper.pid = fork();
  if (keeper.pid == 0)
    become_keeper(sockets[1], lifeline[0]);

  close_fd(&sockets[1]);
  close_fd(&lifeline[0]);
  keeper.socket = sockets[0];
  keeper.lifeline = lifeline[1];

  char ready;
  keeper.is_running = read(keeper.socket, &ready, 1) == 1;
  if (!keeper.is_running)
    forget_keeper();
  return keeper.is_running;
}

bool keeper_start(void) {
  // A live keeper sends nothing more.
  if (keeper.is_running && !is_ready(keeper.socket, POLLIN))
    return true;
  if (keeper.is_running)
    forget_keeper();

  // If a command has killed it, a new one takes its place, and must be no weaker. An isolated one
  // is not replaced, because the command may have changed the folders that it would be built from.
  if (keeper.pid && policy.isolates)
    return fail_as(ERR_USAGE, "the sandbox was killed, so no further command can run");
  bool must_have_namespaces = keeper.has_namespaces;
  if (try_start(true))
    return true;
  if (!must_have_namespaces && !caught_signal && try_start(false))
    return true;
  return fail("the command was not run, because confining it failed");
}

bool keeper_launch(Launch *launch, const List *writable) {
  launch->fds[FD_RULESET] = kernel_ruleset(writable);
  if (send_order(keeper.socket, launch))
    return true;

  // The keeper may have got half an order, so it can't be given another.
  fail_errno("start", "a confined command");
  forget_keeper();
  return false;
}

void keeper_close(void) {
  if (!keeper.is_running)
    return;

  // This byte tells the minders that mote ended well, and so that their jobs may live on. An
  // isolated job must not.
  if (!caught_signal && !policy.isolates)
    write_all(keeper.lifeline, "", 1);
  forget_keeper();
}

#else

// Nothing confines a command on other systems, so sandbox.c never gets as far as the keeper.
int landlock_abi(void) {
  return 0;
}

bool keeper_start(void) {
  return fail("only Linux can confine a command");
}

bool keeper_launch(Launch *launch, const List *writable) {
  (void)launch;
  (void)writable;

  return keeper_start();
}

void keeper_close(void) {
}

#endif
