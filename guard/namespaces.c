// Gives the keeper a view of the machine of its own:
//
//   - a file system that holds only the places in sight, read-only but for those that may change;
//   - a network in which there is only loopback;
//   - processes, terminals and shared memory of its own.
#include "guard.h"

#ifdef __linux__
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define OLD_ROOT "/.machine" // The machine's files lie here while the new root is being built.

// These come from the kernel's headers, which may be older than the kernel that mote runs on.
enum {
  CALL_OPEN_TREE = 428,
  CALL_MOVE_MOUNT = 429,
  CALL_SET_MOUNT = 442,
  AS_A_COPY = 1,
  FROM_DESCRIPTOR = 4,
  WHOLE_TREE = 0x8000,
  READ_ONLY = 1,
  NO_DEVICES = 4,
};

static bool write_setting(const char *path, const char *text) {
  int fd = open(path, O_WRONLY);
  bool ok = write_all(fd, text, strlen(text));
  close(fd);
  return ok;
}

// An ordinary user may make namespaces only inside a user namespace. Their ids map to themselves
// there, so their files keep their owner. Root would lose its rights over other users' files in
// one, and so does without if it may.
static bool make_namespaces(int kinds) {
  unsigned uid = geteuid();
  unsigned gid = getegid();
  if (unshare(kinds) == 0)
    return true;

  return unshare(kinds | CLONE_NEWUSER) == 0 && write_setting("/proc/self/setgroups", "deny") &&
         write_setting("/proc/self/uid_map", arena_printf(lasting, "%1$u %1$u 1", uid)) &&
         write_setting("/proc/self/gid_map", arena_printf(lasting, "%1$u %1$u 1", gid));
}

static bool start_loopback(void) {
  struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
  int fd = socket(AF_INET, SOCK_DGRAM, 0);
  bool ok = ioctl(fd, SIOCSIFFLAGS, &request) == 0;
  close(fd);
  return ok;
}

// ---- Mounts ----

static List unsealed; // Empty file systems, which become read-only once all is mounted in them

static bool restrict_mount(int fd, const char *path, int extent, uint64_t limits) {
  uint64_t attributes[4] = {limits};
  return syscall(CALL_SET_MOUNT, fd, path, AT_EMPTY_PATH | extent, attributes, sizeof attributes) ==
         0;
}

// Mounts a copy of what the descriptor names, and closes that.
static bool mount_copy(int source, const char *path, uint64_t limits) {
  int tree = (int)syscall(CALL_OPEN_TREE, source, "", AT_EMPTY_PATH | AS_A_COPY | WHOLE_TREE);
  bool ok = restrict_mount(tree, "", WHOLE_TREE, limits) &&
            syscall(CALL_MOVE_MOUNT, tree, "", AT_FDCWD, path, FROM_DESCRIPTOR) == 0;
  close(tree);
  close(source);
  return ok;
}

static bool mount_new(const char *type, const char *path, const char *options) {
  make_parents(arena_printf(lasting, "%s/", path), 0755);
  return mount(type, path, type, MS_NOSUID, options) == 0;
}

static int open_on_machine(const char *path) {
  return open_without_links(arena_printf(lasting, OLD_ROOT "%s", path));
}

// Writes to a cache go to a layer on top of it, which ends with the run. The dot in its name lets a
// later run remove it if this one is killed.
static bool mount_cache(int source, const Place *place) {
  const char *layer = arena_printf(lasting, OLD_ROOT "%s/.%llx", private_folders.caches,
                                   (unsigned long long)hash_text(0, place->path));
  const char *work = arena_printf(lasting, "%s-%d", layer, keeper.generation);
  mkdir(layer, 0755);
  mkdir(work, 0700);

  const char *options =
      arena_printf(lasting, "lowerdir=.,upperdir=%s,workdir=%s,userxattr,volatile", layer, work);
  if (fchdir(source) == 0 && mount_new("overlay", place->path, options))
    return true;
  if (place->access == CACHED_OR_EMPTY)
    return mount_copy(open_without_links(layer), place->path, 0);
  return mount_copy(source, place->path, READ_ONLY);
}

// Puts a mount on top of what the new root has at that path, if anything.
static bool mount_mask(const Place *mask) {
  struct stat info;
  if (lstat(mask->path, &info) != 0)
    return true;
  if (mask->access != HIDDEN)
    return mount_copy(open_without_links(mask->path), mask->path,
                      mask->access == WRITABLE ? 0 : READ_ONLY);
  if (!S_ISDIR(info.st_mode))
    return mount_copy(open_on_machine("/dev/null"), mask->path, READ_ONLY | NO_DEVICES);

  list_add(lasting, &unsealed, mask->path);
  return mount_new("tmpfs", mask->path, "mode=0111");
}

static bool mount_place(const Place *place) {
  if (place->access == HIDDEN)
    return mount_mask(place);
  if (place->access == LINKED) {
    private_link(place->source, place->path);
    return true;
  }

  // An earlier command may have put a link in the private home, to lead this into the old root.
  struct stat info;
  int source = open_on_machine(or_else(place->source, place->path));
  if (fstat(source, &info) != 0 || !has_no_link(place->path))
    return true;
  make_parents(arena_printf(lasting, S_ISDIR(info.st_mode) ? "%s/" : "%s", place->path), 0755);
  mknod(place->path, 0600, 0); // A file needs a file to be put on.
  if (!exists(place->path))
    return true;

  if (place->access == CACHED || place->access == CACHED_OR_EMPTY)
    return mount_cache(source, place);
  bool is_frozen =
      place->access == READABLE || (place->holds_user_data && policy.mode == MODE_PLAN);
  return mount_copy(source, place->path, is_frozen ? READ_ONLY : 0);
}

static bool mount_devices(void) {
  List devices = split(lasting, DEVICES " /dev/tty", " ");
  EACH_TEXT (device, &devices)
    if (!mount_place(&(Place){.path = device, .access = READABLE}))
      return false;

  List links = split(
      lasting,
      "/dev/fd /proc/self/fd /dev/stdin fd/0 /dev/stdout fd/1 /dev/stderr fd/2 /dev/ptmx pts/ptmx",
      " ");
  for (size_t i = 0; i < links.count; i += 2)
    private_link(links.items[i + 1], links.items[i]);
  return mount_new("devpts", "/dev/pts", "ptmxmode=0666") && mount_new("tmpfs", "/dev/shm", "");
}

// ---- Processes ----

// When the first process of a namespace ends, the kernel ends all the others. The minders get a
// moment to ask their jobs first.
static _Noreturn void become_init(int lifeline) {
  become_helper("mote-init", &lifeline, 1);
  signal(SIGCHLD, SIG_IGN);
  wait_for(lifeline, POLLIN, NEVER);

  int64_t deadline = now_ms() + 1500;
  while (kill(-1, 0) == 0 && now_ms() < deadline)
    pause_for(2);
  _exit(0);
}

// The keeper itself stays outside the namespace, so a child of it must mount /proc.
static bool mount_processes(int lifeline) {
  if (keeper.namespaces < ALL_NAMESPACES)
    return mount_place(&(Place){.path = "/proc", .access = READABLE});
  if (fork() == 0)
    become_init(lifeline);

  pid_t child = fork();
  if (child == 0)
    _exit(!mount_new("proc", "/proc", ""));
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0 && restrict_mount(AT_FDCWD, "/proc", 0, READ_ONLY);
}

// ---- All together ----

static bool enter_empty_root(void) {
  // Without this, the mounts would show in the rest of the machine too.
  if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0)
    return false;

  list_add(lasting, &unsealed, "/");
  const char *root = private_folders.caches;
  if (!mount_new("tmpfs", root, "mode=0755") || chdir(root) != 0 || mkdir("." OLD_ROOT, 0700) != 0)
    return false;
  return syscall(SYS_pivot_root, ".", "." OLD_ROOT) == 0;
}

static bool build_root(int lifeline) {
  if (!enter_empty_root() || !mount_processes(lifeline) || !mount_devices())
    return false;
  EACH (const Place, place, &sight)
    if (!mount_place(place))
      return false;
  EACH (const Place, mask, &masks)
    if (!mount_mask(mask))
      return false;

  if (umount2(OLD_ROOT, MNT_DETACH) != 0)
    return false;
  rmdir(OLD_ROOT);
  EACH_TEXT (path, &unsealed)
    restrict_mount(AT_FDCWD, path, 0, READ_ONLY);
  return chdir(places.cwd) == 0;
}

bool namespaces_enter(int lifeline) {
  int kinds = CLONE_NEWNS | CLONE_NEWIPC;
  if (keeper.namespaces == ALL_NAMESPACES)
    kinds |= CLONE_NEWPID;
  if (!policy.allow_net)
    kinds |= CLONE_NEWNET;

  if (!make_namespaces(kinds) || (!policy.allow_net && !start_loopback()))
    return false;
  return build_root(lifeline);
}

#endif
