// What the kernel is told to refuse: by Landlock, by dropping capabilities, and by seccomp.
//
// Where there are namespaces, the mounts decide what a command can read and write. Elsewhere
// Landlock does. It can only grant, so a file is hidden by granting all that lies beside it.
#include "guard.h"

#ifdef __linux__
#include <sys/prctl.h>
#include <sys/socket.h>

// These come from the kernel's headers, which may be older than the kernel that mote runs on.
enum {
  CALL_IO_URING = 425,
  CALL_OPEN = 437,
  CALL_CREATE_RULESET = 444,
  CALL_ADD_RULE = 445,
  CALL_RESTRICT_SELF = 446,
  ASK_FOR_VERSION = 1,
  RULE_PATH_BENEATH = 1,
  THROUGH_NO_LINK = 4,

  FS_EXECUTE = 1 << 0,
  FS_WRITE_FILE = 1 << 1,
  FS_READ_FILE = 1 << 2,
  FS_READ_DIR = 1 << 3,
  FS_REMOVE_FILE = 1 << 5,
  FS_MAKE_FILE = 1 << 8,
  FS_MAKE_DEVICE = 1 << 6 | 1 << 11,
  FS_MOVE = 1 << 13,     // Came with ABI 2
  FS_TRUNCATE = 1 << 14, // Came with ABI 3
  FS_ALL = (1 << 15) - 1,
  FS_USE_SOCKET = 1 << 16, // Came with ABI 9, and covers only sockets that were made outside
  FS_READ = FS_EXECUTE | FS_READ_FILE | FS_READ_DIR,
  FS_ALL_OF_FILE = FS_EXECUTE | FS_READ_FILE | FS_WRITE_FILE | FS_TRUNCATE,
  SCOPE_ABSTRACT_SOCKET = 1, // Came with ABI 6
  SCOPE_SIGNAL = 2,          // Likewise
};

// ---- Landlock ----

// The seccomp filter below knows only two processors.
int landlock_abi(void) {
#if defined(__x86_64__) || defined(__aarch64__)
  return (int)syscall(CALL_CREATE_RULESET, NULL, 0, ASK_FOR_VERSION);
#else
  return 0;
#endif
}

// Returns a ruleset that refuses these kinds of access until rules grant them, or -1.
static int create_ruleset(uint64_t files, uint64_t scopes) {
  uint64_t handled[] = {files, 0, scopes};
  return (int)syscall(CALL_CREATE_RULESET, handled, sizeof handled, 0);
}

int open_without_links(const char *path) {
  uint64_t how[] = {O_PATH | O_NOFOLLOW | O_CLOEXEC, 0, THROUGH_NO_LINK};
  return (int)syscall(CALL_OPEN, AT_FDCWD, path, how, sizeof how);
}

// A path that is missing, or has a link anywhere in it, is passed over. That can only grant less.
static void grant(int ruleset, const char *path, uint64_t access) {
  struct __attribute__((packed)) {
    uint64_t access;
    int32_t fd;
  } rule = {.access = access, .fd = open_without_links(path)};
  if (rule.fd < 0)
    return;

  struct stat info;
  if (fstat(rule.fd, &info) == 0 && !S_ISDIR(info.st_mode))
    rule.access &= FS_ALL_OF_FILE;
  syscall(CALL_ADD_RULE, ruleset, RULE_PATH_BENEATH, &rule, 0);
  close(rule.fd);
}

// Grants reading at and below a path, but for what is hidden there. In a writable folder nothing
// can be hidden, since new files must be readable too.
static void grant_reading(int ruleset, const char *path, const List *hidden) {
  if (sight_access(path) == HIDDEN || list_has(hidden, path))
    return;

  bool holds_hidden = false;
  EACH_TEXT (inner, hidden)
    holds_hidden |= path_within(inner, path) && sight_access(path) != WRITABLE;
  grant(ruleset, path, holds_hidden ? FS_READ_DIR : FS_READ);

  List names = {0};
  if (holds_hidden)
    list_folder(lasting, path, &names);
  EACH_TEXT (name, &names)
    grant_reading(ruleset, path_clean(lasting, path, name), hidden);
}

static void grant_each(int ruleset, const char *paths, uint64_t access) {
  List list = split(lasting, paths, " ");
  EACH_TEXT (path, &list)
    grant(ruleset, path, access);
}

// Confines the calling process, and all its future children.
static bool enforce(int ruleset) {
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         syscall(CALL_RESTRICT_SELF, ruleset, 0) == 0;
}

// What a command may read is settled once, for the keeper.
bool kernel_confine(Confinement confinement) {
  uint64_t files = landlock_abi() >= 3 ? FS_ALL : FS_ALL & ~FS_TRUNCATE;
  uint64_t writing = files & ~(uint64_t)FS_MAKE_DEVICE;
  int ruleset = create_ruleset(files, 0);
  grant(ruleset, "/", keeper.namespaces && confinement == CONFINED ? writing : FS_READ);
  grant(ruleset, private_folders.temp, writing);
  grant_each(ruleset, keeper.namespaces ? "/dev/pts " DEVICES : DEVICES, files & FS_ALL_OF_FILE);

  // Semaphores are files in /dev/shm. Other programs' files there can't be listed.
  if (keeper.namespaces || !policy.isolates)
    grant(ruleset, "/dev/shm", files & (FS_ALL_OF_FILE | FS_MAKE_FILE | FS_REMOVE_FILE));
  EACH (const Place, place, &sight)
    if (confinement == CONFINED && !keeper.namespaces && place->access == WRITABLE &&
        !place->source)
      grant(ruleset, place->path, writing);
  return enforce(ruleset);
}

static void grant_what_is_in_sight(int ruleset) {
  grant_each(ruleset, DEVICES " /proc", FS_READ);
  if (!policy.isolates)
    grant(ruleset, "/dev/shm", FS_READ_FILE);

  List hidden = {0};
  EACH (const Place, mask, &masks)
    if (mask->access == HIDDEN)
      list_add(lasting, &hidden, mask->path);
  EACH (const Place, place, &sight)
    if (place->access == HIDDEN || place->variable)
      list_add(lasting, &hidden, place->path);

  EACH (const Place, place, &sight)
    if (place->access != CACHED_OR_EMPTY)
      grant_reading(ruleset, place->path, &hidden);
}

// The keeper's own domain holds all the commands together, so they can still reach each other.
static bool enter_domain(void) {
  int abi = landlock_abi();
  int ruleset = create_ruleset(FS_MOVE | FS_READ | (abi >= 9 ? FS_USE_SOCKET : 0),
                               abi >= 6 ? SCOPE_SIGNAL | SCOPE_ABSTRACT_SOCKET : 0);

  // Some kernels forbid moving files between folders in any domain that does not grant it.
  grant(ruleset, "/", keeper.namespaces ? FS_MOVE | FS_READ : FS_MOVE);
  if (!keeper.namespaces)
    grant_what_is_in_sight(ruleset);

  // On some shared file systems, a grant has no effect.
  return enforce(ruleset) && list_folder(lasting, ".", &(List){0});
}

// ---- Capabilities ----

// With the usual few, root could leave the namespaces or read mote's memory. It keeps only what it
// needs for a workspace that belongs to another user, and for a server on a low port.
static bool drop_capabilities(void) {
  enum { CHOWN = 0, OVERRIDE = 1, OWNER = 3, LOW_PORTS = 10 };
  uint32_t kept = 1 << CHOWN | 1 << OVERRIDE | 1 << OWNER | 1 << LOW_PORTS;

  // The effective, the permitted and the inheritable ones each come in two halves.
  uint32_t header[] = {0x20080522, 0}; // The version of the call, and "this process"
  uint32_t sets[6];
  if (syscall(SYS_capget, header, sets) != 0)
    return false;
  for (size_t i = 0; i < COUNT(sets); i++)
    sets[i] &= i < 3 ? kept : 0;
  return syscall(SYS_capset, header, sets) == 0;
}

// ---- seccomp ----

// A filter is a program that the kernel runs before each system call.
enum { LOAD = 0x20, IF_EQUAL = 0x15, IF_AT_LEAST = 0x35, IF_HAS_BITS = 0x45, RETURN = 0x06 };
enum { THE_CALL = 0, THE_ARCHITECTURE = 4, FIRST_ARGUMENT = 16, SECOND_ARGUMENT = 24 };
enum { PASSES = 0x7FFF0000, FAILS = 0x50000 | EACCES };

#ifdef __x86_64__
#define ARCHITECTURE 0xC000003E
#else
#define ARCHITECTURE 0xC00000B7 // This is 64-bit Arm.
#endif

typedef struct {
  uint16_t code;
  uint8_t skip_if_true, skip_if_false;
  uint32_t operand;
} Instruction;

// Landlock governs few kinds of socket, so only those that are known to be safe can be made.
static bool filter_calls(void) {
  enum { NO_FAMILY = 0xFFFF };
  bool has_network = keeper.namespaces || policy.allow_net;

  // Namespaces hide the machine's Unix sockets, but for the abstract ones on a shared network.
  bool has_unix =
      landlock_abi() >= 9 || (keeper.namespaces && (!policy.allow_net || landlock_abi() >= 6));

  // clang-format off
  Instruction program[] = {
    // The calls of another architecture have other numbers.
    {LOAD, 0, 0, THE_ARCHITECTURE},
    {IF_EQUAL, 1, 0, ARCHITECTURE},
    {RETURN, 0, 0, FAILS},
    {LOAD, 0, 0, THE_CALL},

    // The first are x32's. A ring makes sockets unseen, and the others reach the user's keys.
    {IF_AT_LEAST, 4, 0, 0x40000000},
    {IF_EQUAL, 3, 0, CALL_IO_URING},
    {IF_EQUAL, 2, 0, SYS_keyctl},
    {IF_EQUAL, 1, 0, SYS_add_key},
    {IF_EQUAL, 0, 1, SYS_request_key},
    {RETURN, 0, 0, FAILS},

    // A pair of datagram sockets can send to any address. Their types are the ones with this bit.
    {IF_EQUAL, 0, 2, SYS_socketpair},
    {LOAD, 0, 0, SECOND_ARGUMENT},
    {IF_HAS_BITS, 6, 7, has_unix ? 0 : SOCK_DGRAM},

    {IF_EQUAL, 0, 6, SYS_socket},
    {LOAD, 0, 0, FIRST_ARGUMENT},
    {IF_EQUAL, 4, 0, has_unix ? AF_UNIX : NO_FAMILY},
    {IF_EQUAL, 3, 0, has_network ? AF_INET : NO_FAMILY},
    {IF_EQUAL, 2, 0, has_network ? AF_INET6 : NO_FAMILY},
    {IF_EQUAL, 1, 0, has_network ? AF_NETLINK : NO_FAMILY},
    {RETURN, 0, 0, FAILS},
    {RETURN, 0, 0, PASSES},
  };
  // clang-format on

  enum { AS_A_FILTER = 2 };
  struct {
    unsigned short count;
    const Instruction *instructions;
  } filter = {COUNT(program), program};
  return prctl(PR_SET_SECCOMP, AS_A_FILTER, &filter, 0, 0) == 0;
}

// The domain comes first, because root may need its capabilities to list the folders for that.
bool kernel_restrict_keeper(void) {
  return enter_domain() && drop_capabilities() && filter_calls();
}

#else

int landlock_abi(void) {
  return 0;
}

#endif
