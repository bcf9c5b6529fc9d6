// --isolate: nothing that the model, a skill or a repository does can read the user's files outside
// the workspace, change any, or reach anything on the network that the user did not name.
//
// This file lists what stays in sight. The one list serves the kernel, for commands, and
// is_in_sight(), for all that mote reads itself. permit() sees to it that no command runs outside.
#include "guard.h"

extern char **environ;

// ---- What is in sight ----

// A hidden path hides nothing that was brought into sight below it.
static bool is_visible(const char *path) {
  EACH_TEXT (root, &sandbox.readable) {
    bool is_seen = path_within(path, root);
    EACH_TEXT (hidden, &sandbox.hidden)
      is_seen = is_seen && !(path_within(hidden, root) && path_within(path, hidden));
    if (is_seen)
      return true;
  }
  return path_within_any(path, &places.workspace);
}

bool isolation_show(const char *path) {
  const char *target = path_resolve(lasting, "/", path);
  if (touches_any(target, &places.credentials))
    return false;
  if (exists(target) && !is_visible(target))
    list_add(lasting, &sandbox.readable, target);
  return true;
}

// Root could read password hashes and host keys. What the system keeps from others is hidden.
static void hide_what_is_private(const char *folder) {
  List names = {0};
  list_folder(lasting, folder, &names);
  EACH_TEXT (name, &names) {
    const char *path = path_clean(lasting, folder, name);
    struct stat info;
    if (lstat(path, &info) != 0 || !(info.st_mode & S_IROTH))
      list_add(lasting, &sandbox.hidden, path);
    else if (S_ISDIR(info.st_mode))
      hide_what_is_private(path);
  }
}

// Containers keep projects in /usr/src, and some systems keep homes in /usr.
static void show_system(void) {
  hide_what_is_private("/etc");
  hide_what_is_private("/usr/local/etc");
  list_add(lasting, &sandbox.hidden, "/usr/src");
  list_add(lasting, &sandbox.hidden, or_else(places.home, "/usr/home"));
  list_extend(lasting, &sandbox.hidden, &places.credentials);

  List folders =
      split(lasting, "/usr /etc /bin /sbin /lib /lib64 /nix/store /etc/resolv.conf", " ");
  EACH_TEXT (folder, &folders)
    list_add(lasting, &sandbox.readable, path_resolve(lasting, "/", folder));
}

// The folder above one on PATH is never shown, because ~/.cargo and ~/.local hold tokens. A folder
// on PATH that is in sight already may be a stranger's, and so may the links in it.
static void show_toolchain(const char *folder) {
  if (*folder != '/' || is_visible(path_clean(lasting, "/", folder)))
    return;
  isolation_show(folder);

  const char *parent = path_parent(lasting, path_resolve(lasting, "/", folder));
  List siblings = split(
      lasting, "bin lib lib64 libexec include versions version plugins pyenv.d pyvenv.cfg", " ");
  EACH_TEXT (name, &siblings) {
    const char *target = path_resolve(lasting, parent, name);
    if (!is_home(parent) && path_within(target, parent))
      isolation_show(target);
  }
}

// A link that lies right among the user's skills counts if it leads to a skill. The user made it.
static void show_users_folder(const char *name) {
  const char *folder = path_resolve(lasting, places.home, name);
  List names = {0};
  list_folder(lasting, folder, &names);
  isolation_show(folder);

  EACH_TEXT (each, &names) {
    const char *target = path_resolve(lasting, folder, each);
    if (!path_within(target, folder) && is_file(path_clean(lasting, target, "SKILL.md")))
      isolation_show(target);
  }
}

#define USERS_FOLDERS ".claude/skills .agents/skills .claude/commands .claude/agents .rustup"

void isolation_open(void) {
  if (policy.trust_project)
    warning("--isolate trusts no project, so --trust-project has no effect");
  policy.trust_project = false;
  sandbox.passed_variables = split(lasting, join(lasting, &sandbox.passed_variables, ","), ",");

  show_system();
  List folders = split(lasting, places.home ? USERS_FOLDERS : "", " ");
  EACH_TEXT (name, &folders)
    show_users_folder(name);

  List path = split(lasting, or_else(env("PATH"), ""), ":");
  EACH_TEXT (folder, &path)
    show_toolchain(folder);
  List homes = split(lasting, "JAVA_HOME GOROOT RUSTUP_HOME", " ");
  EACH_TEXT (name, &homes)
    if (env(name) && !is_visible(env(name)))
      isolation_show(env(name));
  is_in_sight = is_visible;
}

// ---- A command's surroundings ----

static bool is_passed(Arena *arena, const char *entry) {
  static const char harmless[] =
      "PATH LANG LANGUAGE LC_ALL LC_CTYPE TZ TERM NO_COLOR CI USER LOGNAME LD_LIBRARY_PATH "
      "JAVA_HOME "
      "GOROOT RUSTUP_HOME RUSTUP_TOOLCHAIN PYENV_ROOT PYENV_VERSION VIRTUAL_ENV CONDA_PREFIX "
      "GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL";
  const char *name = text_until(arena, entry, "=");
  return is_one_of_nocase(name, harmless) || list_has(&sandbox.passed_variables, name);
}

List isolation_env(Arena *arena) {
  List passed = {0};
  for (char **entry = environ; *entry; entry++)
    if (is_passed(arena, *entry))
      list_add(arena, &passed, *entry);
  EACH_TEXT (entry, &child_env)
    if (is_passed(arena, entry))
      list_add(arena, &passed, entry);
  return passed;
}

// Of git's configuration, only the user's name and address are copied. The rest may hold tokens.
static void copy_identity(const char *file, Buf *out) {
  const Buf *text = read_text(lasting, path_clean(lasting, places.home, file), MB);
  bool is_users = false;
  for (const char *line = text ? text->data : ""; *line; line = next_line(line)) {
    line += strspn(line, " \t");
    if (*line == '[')
      is_users = starts_with_nocase(line, "[user]");
    if (is_users && is_one_of_nocase(text_until(lasting, line, " \t="), "name email"))
      buf_printf(out, "%s\n", text_until(lasting, line, "\n"));
  }
}

// Programs and skills look for their folders under ~, so the private home has links to them.
static void link_into(const char *home, const char *name) {
  const char *link = path_clean(lasting, home, name);
  const char *target = path_resolve(lasting, places.home, name);
  if (exists(target) && make_parents(link, 0700) && symlink(target, link) != 0 && errno != EEXIST)
    warning("can't link %s into the private home: %s", target, strerror(errno));
}

static void furnish_home(const char *home) {
  Buf *identity = buf_of(lasting, "[safe]\ndirectory = *\n[user]\n");
  copy_identity(".config/git/config", identity);
  copy_identity(".gitconfig", identity);
  save_file(path_clean(lasting, home, ".gitconfig"), identity);

  List names = split(lasting, USERS_FOLDERS, " ");
  EACH_TEXT (path, &sandbox.readable)
    if (path_within(path, places.home))
      list_add(lasting, &names, path_below(path, places.home));
  EACH_TEXT (name, &names)
    link_into(home, name);
}

// ---- Starting ----

static void tell_what_is_weaker(void) {
  int abi = landlock_abi();
  if (!keeper.has_namespaces)
    warning("this machine refuses namespaces, so --isolate is weaker: commands can change the "
            "modes and times of your files%s, and have no loopback, /tmp or /dev/shm",
            abi < 3 ? ", and empty them" : "");
  if (abi < 6)
    warning("on this kernel, isolated commands can send signals to your other processes");
  if (policy.allow_net)
    warning("--allow-net gives isolated commands the whole network");

  // Git needs the repository's root, and in a worktree also the main repository's own folder.
  const char *needed = places.root;
  if (is_visible(needed))
    needed = find_git_folder(lasting, needed);
  if (needed && !is_visible(needed))
    warning("git needs a folder that is out of sight; give --add-dir %s", needed);
}

bool isolation_start(void) {
  if (policy.mode == MODE_BYPASS)
    return fail_as(ERR_USAGE,
                   "--isolate can't go with bypassPermissions; choose another --permission-mode");
  const char *home = sandbox_scratch();
  if (!home)
    return fail_as(ERR_USAGE, "--isolate needs a folder in %s: %s; set TMPDIR", places.temp,
                   strerror(errno));

  keeper.private_temp = path_clean(lasting, home, "tmp");
  mkdir(keeper.private_temp, 0700);
  if (places.home)
    furnish_home(home);
  list_add(lasting, &sandbox.writable, home);
  list_add(lasting, &sandbox.writable, keeper.private_temp);

  sandbox_prepare(CONFINED);
  const char *why_not = sandbox_why_unconfinable(CONFINED);
  if (why_not || !keeper_start())
    return fail_as(ERR_USAGE, "--isolate is not possible here: %s",
                   or_else(why_not, "the kernel refuses to confine a process"));

  // Java heeds neither HOME nor TMPDIR.
  const char *variables = arena_printf(
      lasting,
      "HOME=%1$s\nTMPDIR=%2$s\nJDK_JAVA_OPTIONS='-Duser.home=%1$s' '-Djava.io.tmpdir=%2$s'", home,
      keeper.has_namespaces ? "/tmp" : keeper.private_temp);
  List entries = split(lasting, variables, "\n");
  list_extend(lasting, &sandbox.env, &entries);
  tell_what_is_weaker();
  return true;
}
