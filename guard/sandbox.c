// Decides what a confined command may reach, and tells the model when that was in its way.
//
// A command may write in the workspace, in temporary folders and in build caches. Inside those,
// git's hooks and the user's own settings are frozen. The keeper has the kernel enforce all this.
#include "guard.h"

Sandbox sandbox;

static List scratch; // Holds the one folder that a read-only command may write in
static bool is_prepared_for_writing;
static const char *exposed; // A guarded path that a command could reach, or NULL

// ---- Build caches ----

// Only the parts are writable, so the settings and the programs beside them are not.
typedef struct {
  const char *programs, *markers; // Its users, and the files that mark their projects
  const char *variable, *base;    // It lies in $variable, or else in ~/base.
  const char *parts;              // One that does not end in a slash is a file.
} Cache;

// clang-format off
static const Cache caches[] = {
  {"", "", "XDG_CACHE_HOME", ".cache", "/"},
  {"npm npx", "package.json", "npm_config_cache", ".npm", "/"},
  {"pnpm pnpx", "pnpm-lock.yaml", "PNPM_HOME", ".local/share/pnpm", "store/"},
  {"yarn", "yarn.lock", "YARN_GLOBAL_FOLDER", ".yarn/berry", "cache/ index/ metadata/"},
  {"bun bunx", "bun.lock bun.lockb", "BUN_INSTALL", ".bun", "install/cache/"},
  {"go", "go.mod", "GOPATH", "go", "pkg/"},
  {"cargo", "Cargo.toml", "CARGO_HOME", ".cargo", "registry/ git/ .package-cache .package-cache-mutate .global-cache"},
  {"gradle gradlew", "*.gradle *.gradle.kts", "GRADLE_USER_HOME", ".gradle", "caches/ wrapper/ daemon/ native/ .tmp/"},
  {"mvn mvnw", "pom.xml", "MAVEN_USER_HOME", ".m2", "repository/ wrapper/"},
  {"dotnet nuget", "*.sln *.[cfv][sb]proj", "NUGET_PACKAGES", ".nuget/packages", "/"},
  {"dotnet nuget", "*.sln *.[cfv][sb]proj", "XDG_DATA_HOME", ".local/share", "NuGet/http-cache/ NuGet/v3-cache/"},
};
// clang-format on

// Each path ends as its part does. There are none if the cache has no place.
static List cache_paths(Arena *arena, const Cache *cache) {
  const char *base = or_else(env(cache->variable), "");
  if (*base != '/' && !places.home)
    return (List){0};

  // GOPATH is a list of folders, and Go uses the first.
  if (*base != '/')
    base = path_clean(arena, places.home, cache->base);
  else if (ends_with(cache->variable, "PATH"))
    base = text_until(arena, base, ":");

  List paths = split(arena, cache->parts, " ");
  EACH (const char *, path, &paths)
    *path = arena_printf(arena, "%s/%s", base, *path);
  return paths;
}

// A program may run if the command names it, or from a Makefile or a script of its own project.
static bool may_use(Arena *arena, const Cache *cache, const List *words, const List *files) {
  EACH_TEXT (word, words)
    if (is_one_of_nocase(path_name(word), cache->programs))
      return true;

  List markers = split(arena, cache->markers, " ");
  EACH_TEXT (marker, &markers)
    EACH_TEXT (file, files)
      if (fnmatch(marker, file, 0) == 0)
        return true;
  return !*cache->programs;
}

// A confined command can't make its cache in the home folder, so mote makes it beforehand.
static void make_caches(const char *command) {
  Arena arena = {0};
  List words = split(&arena, command, SPACES ";&|()`'\"");
  List files = {0};
  list_folder(&arena, places.cwd, &files);

  EACH_IN (const Cache, cache, caches, COUNT(caches)) {
    List paths = may_use(&arena, cache, &words, &files) ? cache_paths(&arena, cache) : (List){0};
    EACH_TEXT (path, &paths)
      if (!exists(path) && make_parents(path, 0700) && !ends_with(path, "/"))
        close(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  }
  arena_free(&arena);
}

// ---- Git's folder ----

// Returns the text of one of git's small files, or "".
static const char *read_git_file(Arena *arena, const char *folder, const char *name) {
  const Buf *text = read_text(arena, path_clean(arena, folder, name), MB);
  return text ? trim(arena, text->data) : "";
}

const char *find_git_folder(Arena *arena, const char *root) {
  const char *dot_git = path_clean(arena, root, ".git");
  const char *git = path_resolve(arena, root, ".git");
  if (equals(git, dot_git) && is_folder(git))
    return git;

  // In a worktree or a submodule, .git is a file that points elsewhere. Anyone can ship such a
  // file, so it counts only if the other end says that it has a work tree.
  const char *pointer = read_git_file(arena, root, ".git");
  if (starts_with(pointer, "gitdir: "))
    git = path_resolve(arena, root, pointer + strlen("gitdir: "));
  if (!*read_git_file(arena, git, "HEAD"))
    return NULL;

  const char *common = path_resolve(arena, git, read_git_file(arena, git, "commondir"));
  const char *way_back = path_resolve(arena, git, read_git_file(arena, git, "gitdir"));
  if (equals(way_back, dot_git) && path_within(git, common))
    return common;
  return strstr(read_git_file(arena, git, "config"), "worktree =") ? git : NULL;
}

// ---- What is writable, and what is frozen ----

// A scratch home, as in HOME=$(mktemp -d), holds the next run's settings. A temporary folder with
// the home in it stays closed, and the scratch folder takes its place.
static bool holds_home(const char *temp) {
  Arena arena = {0};
  bool holds = places.home && path_within(places.home, path_resolve(&arena, "/", temp));
  arena_free(&arena);
  return holds;
}

static void add_temp_folders(List *writable) {
  const char *folders[] = {"/tmp", "/dev/shm", places.temp};
  for (size_t i = 0; i < COUNT(folders); i++)
    if (!holds_home(folders[i]))
      list_add(lasting, writable, path_resolve(lasting, "/", folders[i]));

  if (holds_home(places.temp) && sandbox_scratch()) {
    list_extend(lasting, writable, &scratch);
    list_add(lasting, &sandbox.env, arena_printf(lasting, "TMPDIR=%s", sandbox_scratch()));
  }
}

static void find_writable(void) {
  List *writable = &sandbox.writable;
  list_extend(lasting, writable, &places.workspace);
  if (policy.isolates)
    return;

  add_temp_folders(writable);
  for (size_t i = 0; i < COUNT(caches); i++) {
    List paths = cache_paths(lasting, &caches[i]);
    EACH_TEXT (path, &paths)
      list_add(lasting, writable, path_resolve(lasting, "/", path));
  }

  const char *git = find_git_folder(lasting, places.root);
  if (git)
    list_add(lasting, writable, git);
}

// Pins a path and the folders above it. Otherwise one of those could be moved away and replaced.
static void pin_upwards(const char *path) {
  const char *parent = path_parent(lasting, path);
  bool can_be_moved = path_within_any(parent, &sandbox.writable);
  if (!can_be_moved || list_has(&places.workspace, path))
    return;

  pin_upwards(parent);
  if (!list_has(&keeper.pinned, path))
    list_add(lasting, &keeper.pinned, path);
}

static void freeze(const char *path) {
  pin_upwards(path_parent(lasting, path));
  list_add(lasting, &keeper.frozen, path);
}

// A hook would run unconfined at the user's next commit.
static void freeze_hooks(const char *root) {
  const char *git = find_git_folder(lasting, root);
  if (!git || !path_within_any(git, &sandbox.writable))
    return;

  const char *hooks = path_clean(lasting, git, "hooks");
  const char *target = path_resolve(lasting, git, "hooks");
  if (policy.mode != MODE_PLAN)
    mkdir(hooks, 0777);
  if (exists(target) && path_within_any(target, &sandbox.writable))
    freeze(target);
  if (!equals(hooks, target))
    pin_upwards(hooks);
}

// Freezes the user's own files where a command could reach them. Returns one that can't be
// frozen, or NULL.
static const char *freeze_user_files(void) {
  List files = find_user_files();
  const char *reachable = NULL;
  EACH_TEXT (path, &files) {
    if (!touches_any(path, &sandbox.writable))
      continue;
    if (!exists(path))
      return path;
    freeze(path);
    reachable = path;
  }
  if (!reachable)
    return NULL;

  bool is_frozen = keeper_start() && keeper.has_namespaces;
  return is_frozen ? NULL : reachable;
}

// Landlock can't hide what lies in a writable folder.
static const char *find_exposed_credentials(const List *writable) {
  EACH_TEXT (path, &places.credentials)
    if (touches_any(path, writable))
      return path;
  return NULL;
}

static void prepare_for_writing(void) {
  // A run that has left plan mode needs a new keeper, in which the guarded paths are frozen.
  keeper_close();
  is_prepared_for_writing = true;
  find_writable();
  exposed = find_exposed_credentials(&sandbox.writable);
  if (exposed)
    return;

  freeze_hooks(places.root);
  EACH_TEXT (folder, &places.workspace)
    if (!equals(folder, places.root))
      freeze_hooks(folder);
  exposed = freeze_user_files();
}

const char *sandbox_scratch(void) {
  if (!scratch.count) {
    char *folder = arena_printf(lasting, "%s/mote-XXXXXX", path_resolve(lasting, "/", places.temp));
    if (!mkdtemp(folder))
      return NULL;
    list_add(lasting, &scratch, folder);
  }
  return scratch.items[0];
}

void sandbox_prepare(Confinement confinement) {
  // An isolated keeper is never replaced, so it must be ready for any later mode.
  bool may_write = policy.mode != MODE_PLAN || policy.isolates;
  if (may_write && !is_prepared_for_writing && !sandbox_why_unconfinable(confinement))
    prepare_for_writing();
}

const char *sandbox_why_unconfinable(Confinement confinement) {
  if (landlock_abi() < 2)
    return "this kernel lacks Landlock ABI 2";

  if (confinement == CONFINED) {
    const char *path = or_else(exposed, find_exposed_credentials(&places.workspace));
    return path ? arena_printf(lasting, "%s lies in a writable folder", path) : NULL;
  }

  if (path_within_any(places.temp, &places.credentials))
    return "$TMPDIR lies among credentials";
  if (!is_folder(places.temp) || access(places.temp, W_OK) != 0)
    return arena_printf(lasting, "no folder can be made in %s; set TMPDIR", places.temp);
  return NULL;
}

// ---- Telling the model ----

const char *sandbox_promise(void) {
  const char *leaving = grants_leaving(&policy.rules, false);
  Action any_command = {.category = CATEGORY_SHELL, .subject = ""};
  if (*leaving && rules_find(&policy.rules, ALLOW, &any_command, NULL))
    return "A rule allows all commands, so they run outside the sandbox.";
  if (sandbox_why_unconfinable(policy.mode == MODE_PLAN ? CONFINED_READ_ONLY : CONFINED))
    return "There is no sandbox on this machine, so commands need the user's permission.";

  const char *folders = holds_home("/tmp") && !policy.isolates ? "the workspace and $TMPDIR"
                                                               : "the workspace and /tmp";
  Buf *promise = arena_buf(lasting);
  buf_printf(promise,
             "Commands run in a sandbox: they can write only in %s, and the network is %s.",
             policy.mode == MODE_PLAN ? "$TMPDIR" : folders,
             policy.allow_net ? "open" : or_else(sandbox.hosts, "a private loopback only"));
  if (policy.isolates)
    buf_puts(promise, " Nothing can leave it. The user's other files and variables are out of "
                      "sight, and ~ and /tmp are private to commands.");
  if (*leaving)
    buf_printf(promise, " These run outside it, if a command has nothing else: %s.",
               summarize(lasting, leaving, 300));
  return promise->data;
}

const char *sandbox_gaps(void) {
  if (policy.isolates)
    return "This machine refuses namespaces, so there is no loopback, /tmp or /dev/shm. Use "
           "$TMPDIR.";

  const char *network = "TCP is closed, on loopback too; UDP and MPTCP are open";
  if (policy.allow_net || landlock_abi() < 4)
    network = "the network is open";
  return arena_printf(lasting,
                      "This machine refuses namespaces, so Landlock alone confines commands. Files "
                      "are confined, but .git/hooks is not protected; %s.",
                      network);
}

// These are the words with which programs report what the sandbox refuses.
static const char file_signs[] =
    "Permission denied|Operation not permitted|Read-only file "
    "system|Device or resource busy|EACCES|EPERM:|EROFS|unable to create temporary object|unpacker "
    "error|failed to sign|failed to write commit object";
static const char network_signs[] =
    "Network is unreachable|Could not resolve|failure in name resolution|Connection refused|"
    "Name or service not known|Failed to connect|Couldn't connect|ENETUNREACH|EAI_AGAIN|"
    "ECONNREFUSED|ENOTFOUND";

// A pipe or a list can hide a failure behind a status of 0. But a lone command that succeeds has
// only shown those words, and 126 is the shell's answer to a file that is not executable, or is out
// of sight.
static bool may_have_hit_a_limit(const Command *command) {
  if (command->exit_status == 0)
    return strpbrk(command->text, "|;&\n") != NULL;
  return command->exit_status != 126 || policy.isolates;
}

static const char isolation_advice[] =
    " With --isolate, a folder outside the workspace needs --add-dir or "
    "sandbox.filesystem.allowRead, and a variable --allow-env. The machine's sockets stay closed.";

static void explain_confinement(Confinement confinement, const Command *command, Buf *advice) {
  const char *output = buf_str(&command->output->text);
  bool is_offline = !policy.allow_net;
  bool blames_files = mentions_nocase(output, file_signs);
  bool blames_network = is_offline && mentions_nocase(output, network_signs);
  if (!may_have_hit_a_limit(command) || (!blames_files && !blames_network))
    return;

  buf_separate(advice, "\n");
  buf_puts(advice, "It ran confined.");
  if (blames_files && confinement == CONFINED_READ_ONLY)
    buf_puts(advice, " It could write only in $TMPDIR, because this conversation must change "
                     "nothing (see --permission-mode).");
  else if (blames_files && policy.isolates)
    buf_puts(advice, isolation_advice);
  else if (blames_files)
    buf_puts(advice,
             " It could not read credentials or signing keys, change git's hooks, or write outside "
             "the workspace and /tmp (the user can widen the sandbox with --add-dir).");

  // Without namespaces, the network too is refused with "Permission denied".
  if (blames_network || (is_offline && !keeper.has_namespaces))
    buf_printf(advice, " The machine's network, its own servers included, needs %s.",
               or_else(sandbox.network_flags, "--allow-net"));

  // An isolated run is often a stranger's job, whose answer may leave the refusal out.
  if (policy.isolates)
    warning("the sandbox may have refused `%s`. %s", summarize(lasting, command->text, 60),
            advice->data);
  if (confinement == CONFINED)
    buf_puts(advice,
             sandbox.can_ask && !policy.isolates
                 ? " If the task needs more, set `unconfined` to ask the user."
                 : " Nobody can grant more in this run, so say in your answer what it needs.");
}

static void explain_gaps_once(Buf *advice) {
  static bool has_explained;
  if (keeper.has_namespaces || has_explained)
    return;

  has_explained = true;
  buf_printf(advice, "[%s]", sandbox_gaps());
  if (landlock_abi() < 4 && !policy.allow_net && !policy.isolates)
    warning("this kernel's Landlock confines files only: the network is open to commands");
}

// ---- Running ----

static bool start_confined(const List *writable, Launch *launch, Child *child) {
  if (!keeper_start())
    return false;
  if (!process_prepare(launch, child))
    return false;

  // If the launch fails, process_started() finds no minder, and closes what was opened.
  keeper_launch(launch, writable);
  return process_started(launch, child);
}

bool sandbox_run(Confinement confinement, Command *command, Buf *advice) {
  if (confinement == UNCONFINED)
    return command_run(command);

  sandbox_prepare(confinement);
  if (confinement == CONFINED_READ_ONLY && !sandbox_scratch())
    return fail_errno("make a folder in", places.temp);

  Arena arena = {0};
  List common = policy.isolates ? isolation_env(&arena) : child_env;
  Launch launch = command_launch(&arena, command, &common);
  list_extend(&arena, &launch.env, &sandbox.env);
  const List *writable = &sandbox.writable;
  if (confinement == CONFINED_READ_ONLY) {
    writable = &scratch;
    list_add(&arena, &launch.env, arena_printf(&arena, "TMPDIR=%s", writable->items[0]));
  } else if (!policy.isolates) {
    make_caches(command->text);
  }

  Child child;
  bool ok = start_confined(writable, &launch, &child);
  if (ok) {
    ok = command_finish(command, &child);
    explain_gaps_once(advice);
    explain_confinement(confinement, command, advice);
  }
  arena_free(&arena);
  return ok;
}

bool sandbox_may_be_left(void) {
  return !policy.isolates;
}

void sight_add_typed(const char *text) {
  (void)text;
}

void sandbox_close(void) {
  keeper_close();
  if (scratch.count)
    remove_tree(scratch.items[0]);
}
