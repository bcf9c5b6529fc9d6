// Runs one shell command under a deadline, confined by Landlock if asked.
//
// Landlock only grants: once a kind of access is handled, whatever no rule allows is refused.
// So a credential store is hidden by granting everything that lies beside the path to it.
#include "mote.h"

#include <ftw.h>
#include <sys/wait.h>
#ifdef __linux__
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#endif

// ---- What a confined command may write ----

typedef struct {
  const char *program;         // that uses it; NULL for any
  const char *variable, *base; // where it lies: $variable, else ~/base
  const char *part;            // what of that is writable; a folder unless it starts with a dot
} Cache;

static const Cache caches[] = {
    {NULL, "XDG_CACHE_HOME", ".cache", ""},
    {"npm", "npm_config_cache", ".npm", ""},
    {"go", "GOPATH", "go", "pkg"},
    {"cargo", "CARGO_HOME", ".cargo", "registry"},
    {"cargo", "CARGO_HOME", ".cargo", "git"},
    {"cargo", "CARGO_HOME", ".cargo", ".package-cache"},
    {"cargo", "CARGO_HOME", ".cargo", ".package-cache-mutate"},
    {"cargo", "CARGO_HOME", ".cargo", ".global-cache"},
};

static const char *cache_path(Arena *arena, const Places *places, const Cache *cache) {
  const char *base = env(cache->variable);
  if (!base || *base != '/')
    base = places->home ? arena_printf(arena, "%s/%s", places->home, cache->base) : NULL;
  else if (ends_with(cache->variable, "PATH")) // a list, of which the first is used
    base = arena_copy(arena, base, strcspn(base, ":"));
  return base ? path_resolve(arena, "/", arena_printf(arena, "%s/%s", base, cache->part)) : "";
}

static bool is_on_path(Arena *arena, const char *program) {
  List folders = split(arena, env("PATH") ? env("PATH") : "", ":");
  for (size_t i = 0; i < folders.count; i++)
    if (is_file(arena_printf(arena, "%s/%s", folders.items[i], program)))
      return true;
  return false;
}

// A confined command can't make its cache in the home folder, so mote does, for the programs
// that the command might run.
static void make_caches(const Places *places, const char *command) {
  Arena arena = {0};
  for (const Cache *cache = caches; cache < caches + COUNT(caches); cache++) {
    const char *path = cache_path(&arena, places, cache), *program = cache->program;
    bool wanted = !program || strstr(command, program) || is_on_path(&arena, program);
    if (!wanted || !access(path, F_OK) || !make_parents(path, 0777))
      continue;
    if (*cache->part == '.')
      close(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    else
      mkdir(path, 0700);
  }
  arena_free(&arena);
}

// Returns the text of one of git's small files, or "".
static const char *read_git_file(Arena *arena, const char *folder, const char *name) {
  const Buf *text = read_text(arena, arena_printf(arena, "%s/%s", folder, name), MB, NULL);
  return text ? trim(arena, text->data) : "";
}

// In a worktree or a submodule, .git is a file that points elsewhere. Anyone can ship such a
// file, so it counts only if the other end says that it has a work tree.
static void add_git_folders(Sandbox *sandbox) {
  Arena *arena = sandbox->arena;
  const char *root = sandbox->places->root, *dot_git = path_clean(arena, root, ".git");
  const char *pointer = read_git_file(arena, root, ".git");
  const char *git =
      path_resolve(arena, root, starts_with(pointer, "gitdir: ") ? pointer + 8 : ".git");
  const char *common = path_resolve(arena, git, read_git_file(arena, git, "commondir"));
  const char *way_back = path_resolve(arena, git, read_git_file(arena, git, "gitdir"));
  if (!strcmp(way_back, dot_git) && path_within(git, common))
    git = common;
  else if (strcmp(git, dot_git) != 0 && !strstr(read_git_file(arena, git, "config"), "worktree ="))
    return;
  if (*read_git_file(arena, git, "HEAD"))
    list_add(arena, &sandbox->writable, git);
}

static void add_working_folders(Sandbox *sandbox, const char *temp) {
  Arena *arena = sandbox->arena;
  const Places *places = sandbox->places;
  const char *shared[] = {"/tmp", "/dev/shm", temp};
  for (size_t i = 0; i < places->workspace.count; i++)
    list_add(arena, &sandbox->writable, places->workspace.items[i]);
  for (size_t i = 0; i < COUNT(shared); i++)
    list_add(arena, &sandbox->writable, path_resolve(arena, places->cwd, shared[i]));
  for (size_t i = 0; i < COUNT(caches); i++)
    list_add(arena, &sandbox->writable, cache_path(arena, places, &caches[i]));
  add_git_folders(sandbox);
}

// Returns a path that must be out of reach and yet lies in a writable folder, or NULL.
static const char *find_exposed(Sandbox *sandbox) {
  const Places *places = sandbox->places;
  for (size_t i = 0; i < places->stores.count; i++)
    if (path_within_any(places->stores.items[i], &sandbox->writable))
      return places->stores.items[i];
  for (size_t i = 0; i < sandbox->writable.count; i++)
    if (path_within_any(sandbox->writable.items[i], &places->stores))
      return sandbox->writable.items[i];
  const char *settings[] = {".claude", ".claude/settings.json"};
  for (size_t i = 0; places->home && i < COUNT(settings); i++) {
    const char *path = path_resolve(sandbox->arena, places->home, settings[i]);
    if (path_within_any(path, &sandbox->writable))
      return path;
  }
  return NULL;
}

// ---- Landlock ----

#ifdef __linux__
// From <linux/landlock.h>, which may be older than the kernel that mote is copied to.
enum {
  FS_READ_FILE = 1 << 0 | 1 << 2, // with execution
  FS_READ_DIR = 1 << 3,
  FS_FILE_ACCESS = FS_READ_FILE | 1 << 1 | 1 << 14, // all that applies to a file
  FS_ALL_ABI_2 = (1 << 14) - 1,                     // up to moves across folders
  FS_ALL_ABI_3 = (1 << 15) - 1,                     // and truncation
  FS_MAKE_DEVICE = 1 << 6 | 1 << 11,
  NET_BIND_AND_CONNECT = 3, // from ABI 4
  SCOPE_SIGNAL = 2,         // from ABI 6
  ASK_FOR_VERSION = 1,
  RULE_PATH_BENEATH = 1,
};

static const char *const devices[] = {"/dev/null",    "/dev/zero", "/dev/full", "/dev/random",
                                      "/dev/urandom", "/dev/tty",  "/dev/ptmx", "/dev/pts"};

static int landlock_abi(void) {
  return (int)syscall(SYS_landlock_create_ruleset, NULL, 0, ASK_FOR_VERSION);
}

// A path that is missing or a link is passed over, which can only grant less.
static void grant(int ruleset, const char *path, uint64_t access) {
  struct __attribute__((packed)) {
    uint64_t access;
    int32_t fd;
  } rule = {access, open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC)};
  struct stat info;
  if (rule.fd < 0)
    return;
  if (!fstat(rule.fd, &info) && !S_ISLNK(info.st_mode)) {
    rule.access &= S_ISDIR(info.st_mode) ? access : FS_FILE_ACCESS;
    syscall(SYS_landlock_add_rule, ruleset, RULE_PATH_BENEATH, &rule, 0);
  }
  close(rule.fd);
}

static void grant_reading(Arena *arena, int ruleset, const List *stores) {
  List above = {0}; // the folders on the way to a store
  for (size_t i = 0; i < stores->count; i++)
    for (const char *at = stores->items[i]; !access(at, F_OK) && strcmp(at, "/") != 0;)
      if (!list_has(&above, at = path_parent(arena, at)))
        list_add(arena, &above, at);
  grant(ruleset, "/", above.count ? FS_READ_DIR : FS_READ_DIR | FS_READ_FILE);
  for (size_t i = 0; i < above.count; i++) {
    List names = {0};
    list_folder(arena, above.items[i], &names);
    for (size_t j = 0; j < names.count; j++) {
      const char *path = path_clean(arena, above.items[i], names.items[j]);
      if (!list_has(&above, path) && !path_within_any(path, stores))
        grant(ruleset, path, FS_READ_FILE);
    }
  }
}

// With these, root could read mote's memory through /proc in spite of Landlock.
static bool drop_capabilities(void) {
  enum { PERFMON = 38 };
  const int dropped[] = {CAP_SYS_ADMIN, CAP_SYS_PTRACE, CAP_SYS_RAWIO, CAP_SYS_MODULE, PERFMON};
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct sets[2];
  if (syscall(SYS_capget, &header, sets))
    return false;
  for (size_t i = 0; i < COUNT(dropped); i++) {
    struct __user_cap_data_struct *set = &sets[dropped[i] / 32];
    set->permitted &= ~(1U << dropped[i] % 32);
    set->effective &= set->permitted;
    set->inheritable &= set->permitted;
  }
  return !syscall(SYS_capset, &header, sets);
}

// Confines the calling process and all its future children.
static bool confine(Sandbox *sandbox) {
  struct {
    uint64_t files, network, scopes;
  } handled = {sandbox->abi >= 3 ? FS_ALL_ABI_3 : FS_ALL_ABI_2,
               sandbox->abi >= 4 && !sandbox->allow_net ? NET_BIND_AND_CONNECT : 0,
               sandbox->abi >= 6 ? SCOPE_SIGNAL : 0};
  int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
  if (ruleset < 0)
    return false;
  grant_reading(sandbox->arena, ruleset, &sandbox->places->stores);
  for (size_t i = 0; i < COUNT(devices); i++)
    grant(ruleset, devices[i], handled.files & FS_FILE_ACCESS);
  for (size_t i = 0; i < sandbox->writable.count; i++)
    grant(ruleset, sandbox->writable.items[i], handled.files & ~(uint64_t)FS_MAKE_DEVICE);
  return drop_capabilities() && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
         !syscall(SYS_landlock_restrict_self, ruleset, 0);
}
#else
static int landlock_abi(void) {
  return 0;
}

static bool confine(Sandbox *sandbox) {
  (void)sandbox;
  return false;
}
#endif

static const char *prepare_sandbox(Sandbox *sandbox) {
  Arena *arena = sandbox->arena;
  const char *temp = env("TMPDIR") ? env("TMPDIR") : "/tmp";
  sandbox->abi = landlock_abi();
  if (sandbox->abi < 2)
    return "this kernel lacks Landlock ABI 2";
  if (sandbox->read_only) {
    const char *scratch = mkdtemp(arena_printf(arena, "%s/mote-XXXXXX", temp));
    if (!scratch)
      return arena_printf(arena, "no folder can be made in %s", temp);
    sandbox->scratch = path_resolve(arena, sandbox->places->cwd, scratch);
    list_add(arena, &sandbox->writable, sandbox->scratch);
  } else {
    add_working_folders(sandbox, temp);
  }
  const char *exposed = find_exposed(sandbox);
  return exposed ? arena_printf(arena, "%s lies in a writable folder", exposed) : NULL;
}

const char *sandbox_obstacle(Sandbox *sandbox) {
  if (!sandbox->prepared)
    sandbox->obstacle = prepare_sandbox(sandbox);
  sandbox->prepared = true;
  return sandbox->obstacle;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *where) {
  (void)info, (void)type, (void)where;
  remove(path);
  return 0;
}

void sandbox_close(Sandbox *sandbox) {
  if (sandbox->scratch)
    nftw(sandbox->scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

// ---- The child ----

static _Noreturn void become_shell(const char *command, Sandbox *sandbox, int output) {
  setsid(); // a process group to kill, and no terminal to wait on
  signal(SIGPIPE, SIG_DFL);
  signal(SIGXFSZ, SIG_DFL);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  close(STDIN_FILENO);
  open("/dev/null", O_RDONLY);
  if (sandbox && sandbox->scratch)
    setenv("TMPDIR", sandbox->scratch, 1);
  if (sandbox && !confine(sandbox)) {
    perror("the command was not run, because confining it failed");
    _exit(126);
  }
  execlp("bash", "bash", "-c", command, (char *)NULL);
  execl("/bin/sh", "sh", "-c", command, (char *)NULL);
  perror("can't start a shell");
  _exit(127);
}

typedef struct {
  pid_t pid;
  int pipe; // -1 after its end
  int status;
  Output *output;
} Child;

// Reads once, keeping the head and the tail of the output. Returns whether anything came.
static bool collect(Child *child) {
  const size_t kept = 32768; // at each end; together more than a result can hold
  char bytes[65536];
  ssize_t got = child->pipe < 0 ? -1 : read(child->pipe, bytes, sizeof bytes);
  if (got == 0) {
    close(child->pipe);
    child->pipe = -1;
  }
  if (got <= 0)
    return false;
  Buf *output = &child->output->text;
  buf_add(output, bytes, (size_t)got);
  if (output->len > 8 * kept) {
    memmove(output->data + kept, output->data + output->len - kept, kept);
    child->output->dropped += output->len - 2 * kept;
    buf_cut(output, 2 * kept);
  }
  return true;
}

// Waits for the shell to exit, not for the pipe to close, which a background job may hold open.
static bool await_exit(Child *child, int64_t deadline, bool heed_signals) {
  for (int nap = 1; waitpid(child->pid, &child->status, WNOHANG) == 0;) {
    if (now_ms() >= deadline || (heed_signals && caught_signal))
      return false;
    struct pollfd watched = {.fd = child->pipe, .events = POLLIN};
    nap = poll(&watched, 1, nap) > 0 ? 1 : MIN(2 * nap, 50);
    collect(child);
  }
  return true;
}

// SIGTERM comes first, so that programs such as git can remove their locks.
static void kill_group(Child *child) {
  if (kill(-child->pid, SIGTERM))
    kill(child->pid, SIGKILL); // it has not even called setsid() yet
  bool exited = await_exit(child, now_ms() + 500, false);
  kill(-child->pid, SIGKILL);
  if (!exited)
    await_exit(child, now_ms() + 2000, false);
}

static bool spawn(Child *child, const char *command, Sandbox *sandbox, Error *err) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC))
    return fail_errno(err, "make", "a pipe");
  child->pid = fork();
  if (child->pid == 0)
    become_shell(command, sandbox, ends[1]);
  if (child->pid < 0) {
    fail_errno(err, "start", "a shell");
    close(ends[0]);
  }
  close(ends[1]);
  child->pipe = ends[0];
  return child->pid > 0 && !fcntl(child->pipe, F_SETFL, O_NONBLOCK);
}

bool process_run(const char *command, Sandbox *sandbox, int64_t deadline, Output *out, Error *err) {
  if (sandbox && sandbox->abi < 4 && !sandbox->allow_net && !sandbox->warned) {
    warning("this kernel's Landlock confines files only: the network is open to commands");
    sandbox->warned = true;
  }
  if (sandbox && !sandbox->read_only)
    make_caches(sandbox->places, command);
  Child child = {.output = out};
  int64_t started = now_ms();
  if (!spawn(&child, command, sandbox, err))
    return false;
  bool exited = await_exit(&child, deadline, true);
  if (!exited)
    kill_group(&child);
  for (int i = 0; i < 32 && collect(&child); i++) // bounded, as a background job may write on
    continue;
  // After a normal exit the pipe stays open, so that SIGPIPE does not kill such a job.
  if (!exited && child.pipe >= 0)
    close(child.pipe);
  if (!exited && caught_signal)
    return fail(err, ERR_FAILED, "the command was interrupted, and may have taken effect in part");
  if (!exited)
    return fail(err, ERR_FAILED, "timed out after %.1f s; its process group was killed",
                (double)(deadline - started) / 1000);
  if (WIFSIGNALED(child.status))
    return fail(err, ERR_FAILED, "killed by signal %d", WTERMSIG(child.status));
  return !child.status || fail(err, ERR_FAILED, "exit status %d", WEXITSTATUS(child.status));
}
