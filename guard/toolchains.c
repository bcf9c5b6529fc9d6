// What a command needs of the machine to build and test: the system, toolchains, package caches,
// and the settings of git and of package managers.
//
// These are lists of what is shown, because no list of what to hide would ever be complete. Where a
// tool keeps a token beside its cache, as most do, only the named parts of its folder are shown.
#include "guard.h"

// The settings or a hook may have given commands another value than mote has. It is "" if unset.
static const char *value_of(const char *variable) {
  const char *value = or_else(env(variable), "");
  EACH_TEXT (entry, &child_env)
    if (equals(text_until(lasting, entry, "="), variable))
      value = strchr(entry, '=') + 1;
  return value;
}

static void show_parts(const char *folder, const char *parts, Access access) {
  List names = split(lasting, or_else(parts, ""), " ");
  EACH_TEXT (name, &names)
    sight_show(path_clean(lasting, folder, name), access);
}

// ---- The system ----

// Root could read password hashes and host keys. What the system keeps from others is hidden.
static void hide_what_is_private(const char *folder) {
  List names = {0};
  list_folder(lasting, folder, &names);
  EACH_TEXT (name, &names) {
    const char *path = path_clean(lasting, folder, name);
    struct stat info;
    if (lstat(path, &info) != 0 || !(info.st_mode & S_IROTH))
      sight_hide(path);
    else if (S_ISDIR(info.st_mode))
      hide_what_is_private(path);
  }
}

static void show_system(void) {
  static const char always[] =
      "/usr /etc /bin /sbin /lib /lib32 /lib64 /nix/store /etc/resolv.conf /sys/devices/system "
      "/sys/fs/cgroup /var/lib/libreoffice /var/spool/libreoffice /var/cache/fontconfig";
  static const char unless_isolated[] =
      "/opt /snap /gnu/store /home/linuxbrew /run/current-system/sw /var/lib/dpkg /var/lib/rpm "
      "/var/lib/apt/lists /var/lib/texmf /var/lib/gems /var/lib/ghc /System /Library/Developer";

  // Some systems keep homes in /usr, which the private home then covers.
  List folders = split(lasting, always, " ");
  EACH_TEXT (folder, &folders)
    sight_open_place((Place){.path = folder, .access = READABLE});
  if (!policy.isolates)
    show_parts("/", unless_isolated, READABLE);

  // Containers keep projects in /usr/src.
  sight_hide("/usr/src");
  sight_hide("/usr/home");
  hide_what_is_private("/etc");
  hide_what_is_private("/usr/local/etc");
}

// ---- Tools' own folders ----

// Each of the last four fields lists parts of the folder, where "." is the whole.
typedef struct {
  const char *variable, *base; // It lies in $variable, or else in ~/base.
  const char *shown;
  const char *settings;    // Commands get a copy of each, without its secrets.
  const char *caches;      // With --allow-net these are busy too, since downloads go there.
  const char *busy_caches; // Their tools can't work without writing there.
} ToolFolder;

enum { ISOLATED_TOOL_FOLDERS = 3 }; // With --isolate, only so many of the first count.

// clang-format off
static const ToolFolder tool_folders[] = {
  {"GIT_CONFIG_GLOBAL", ".gitconfig", .settings = "."},
  {"XDG_CONFIG_HOME", ".config", .shown = "git/ignore git/attributes", .settings = "git/config"},
  {"", "", .shown = ".rustup"},
  {"", "", .settings = ".yarnrc .yarnrc.yml .pip/pip.conf .m2/settings.xml .m2/toolchains.xml .bunfig.toml",
   .caches = ".m2/repository .m2/wrapper .yarn/berry/cache .bun/install/cache .ivy2/cache",
   .shown = ".local/lib .local/pipx .virtualenvs .pyenv .rbenv .volta .asdf .tool-versions "
            ".sdkman/candidates .conda/envs .ghcup .opam .fonts"},
  {"XDG_CONFIG_HOME", ".config", .settings = "pip/pip.conf uv/uv.toml go/env pnpm/rc", .shown = "mise/config.toml"},
  {"XDG_DATA_HOME", ".local/share", .caches = "pnpm/store NuGet", .shown = "pipx uv/tools uv/python virtualenvs mise fnm gem fonts"},
  {"XDG_CACHE_HOME", ".cache", .busy_caches = "uv go-build ccache zig deno",
   .caches = "pip pypoetry yarn pnpm node/corepack node-gyp ms-playwright puppeteer Cypress composer coursier pre-commit huggingface/hub"},
  {"XDG_RUNTIME_DIR", .base = ".runtime"},
  {"CARGO_HOME", ".cargo", .shown = "bin", .settings = "config.toml config", .caches = "registry git"},
  {"GOPATH", "go", .caches = "pkg"},
  {"GRADLE_USER_HOME", ".gradle", .settings = "gradle.properties", .caches = "caches wrapper jdks"},
  {"npm_config_cache", ".npm", .caches = "_cacache _npx"},
  {"NPM_CONFIG_CACHE", ".npm", .caches = "_cacache _npx"},
  {"NPM_CONFIG_USERCONFIG", ".npmrc", .settings = "."},
  {"PIP_CONFIG_FILE", ".config/pip/named.conf", .settings = "."},
  {"UV_CONFIG_FILE", ".config/uv/named.toml", .settings = "."},
  {"UV_CACHE_DIR", ".cache/uv", .busy_caches = "."},
  {"GOCACHE", ".cache/go-build", .busy_caches = "."},
  {"CCACHE_DIR", ".cache/ccache", .busy_caches = "."},
  {"CARGO_TARGET_DIR", ".cache/cargo-target", .busy_caches = "."},
};
// clang-format on

// Where a variable has moved a tool's folder, its counterpart in the private home is put there.
static void show_tool_folder(const ToolFolder *tool) {
  const char *folder = path_clean(lasting, or_else(places.home, "/dev/null"), tool->base);
  const char *private = path_clean(lasting, private_folders.home, tool->base);
  const char *moved = text_until(lasting, value_of(tool->variable), ":");
  if (*moved) {
    folder = path_clean(lasting, places.cwd, moved);
    if (sight_access(real_path(folder)) == WRITABLE || !sight_may_show(folder))
      return;
    private_put(private, folder, tool->variable);
    if (!equals(or_else(tool->settings, ""), "."))
      make_parents(arena_printf(lasting, "%s/", private), 0700);
  }

  show_parts(folder, tool->shown, READABLE);
  show_parts(folder, tool->caches, policy.allow_net ? CACHED_OR_EMPTY : CACHED);
  show_parts(folder, tool->busy_caches, CACHED_OR_EMPTY);
  List files = split(lasting, or_else(tool->settings, ""), " ");
  EACH_TEXT (file, &files)
    copy_without_secrets(path_clean(lasting, folder, file), path_clean(lasting, private, file));
}

// ---- Toolchains ----

// The folder above a folder of programs is shown only if it is known to be a toolchain, because
// others such as ~/.local hold tokens.
static void show_toolchain(const char *programs) {
  if (*programs != '/' || sight_access(path_clean(lasting, "/", programs)) != HIDDEN)
    return;
  sight_show(programs, READABLE);

  const char *parent = path_parent(lasting, real_path(programs));
  List parts = split(lasting,
                     "bin lib lib64 libexec include versions version plugins pyenv.d pyvenv.cfg "
                     "boot jmods release conf/logging conf/security conda-meta pkg/tool",
                     " ");
  EACH_TEXT (name, &parts) {
    const char *part = path_resolve(lasting, parent, name);
    if (!is_home(parent) && path_within(part, parent) && exists(part))
      sight_show(is_one_of_nocase(name, "conda-meta pkg/tool") ? parent : part, READABLE);
  }
}

// Many tools are installed as a link in such a directory.
static void show_linked_programs(const char *name) {
  const char *folder = real_path(path_from_home(lasting, name));
  List links = {0};
  if (sight_access(folder) == READABLE)
    list_folder(lasting, folder, &links);

  EACH_TEXT (link, &links) {
    const char *program = path_resolve(lasting, folder, link);
    const char *parent = path_parent(lasting, program);
    if (is_file(program) && access(program, X_OK) == 0)
      show_toolchain(ends_with(parent, "/bin") ? parent : program);
  }
}

// A virtual environment holds only a link to its interpreter.
static void show_interpreter(const char *venv) {
  const Buf *text = read_file(lasting, arena_printf(lasting, "%s/pyvenv.cfg", venv), MB);
  const char *line = text ? strstr(text->data, "home = ") : NULL;
  const char *programs = line ? text_until(lasting, line + strlen("home = "), "\n") : "";
  if (*programs == '/' && is_file(path_clean(lasting, programs, "python3")))
    show_toolchain(programs);
}

static void show_named_folders(const char *variables, Access access) {
  List names = split(lasting, variables, " ");
  EACH_TEXT (name, &names) {
    // The value may be one path with spaces in it, or a list of paths or of flags.
    sight_show(value_of(name), access);
    List words = split(lasting, value_of(name), " :;,=");
    EACH_TEXT (word, &words)
      sight_show(word + strspn(word, "-IL"), access);
  }
}

static void show_toolchains(void) {
  List path = split(lasting, value_of("PATH"), ":");
  EACH_TEXT (folder, &path)
    show_toolchain(folder);
  show_interpreter(value_of("VIRTUAL_ENV"));

  show_named_folders("JAVA_HOME GOROOT RUSTUP_HOME", READABLE);
  if (policy.isolates)
    return;

  show_linked_programs("~/bin");
  show_linked_programs("~/.local/bin");
  show_named_folders("GOMODCACHE PIP_CACHE_DIR NUGET_PACKAGES YARN_CACHE_FOLDER", CACHED);
  show_named_folders(
      "CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS RUSTFLAGS CGO_CFLAGS CGO_LDFLAGS CPATH "
      "C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH LD_PRELOAD PKG_CONFIG_PATH "
      "CMAKE_PREFIX_PATH OPENSSL_DIR PYTHONPATH PYTHONHOME VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT "
      "NODE_PATH CLASSPATH PERL5LIB RUBYLIB GEM_PATH GEM_HOME R_LIBS R_LIBS_USER MAVEN_HOME "
      "GRADLE_HOME ANDROID_HOME ANDROID_SDK_ROOT DOTNET_ROOT CUDA_HOME PLAYWRIGHT_BROWSERS_PATH "
      "PIP_FIND_LINKS UV_FIND_LINKS PIP_CERT SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE "
      "REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS",
      READABLE);
}

void sight_complete(void) {
  if (private_folders.home)
    return;

  private_open();
  show_system();
  EACH_IN (const ToolFolder, tool, tool_folders,
           policy.isolates ? ISOLATED_TOOL_FOLDERS : COUNT(tool_folders))
    show_tool_folder(tool);
  show_toolchains();

  // Java takes its home from the user database, and would miss a private one that lies elsewhere.
  if (places.home && !is_home(or_else(look_up_home(), "")))
    list_add(lasting, &sandbox.env,
             arena_printf(lasting, "JDK_JAVA_OPTIONS='-Duser.home=%s'", places.home));

  // These may lie in one of the folders above. Only the user may open them.
  EACH_TEXT (path, &places.credentials)
    if (!sight_find(path)->holds_user_data)
      sight_hide(path);
  if (places.state)
    sight_hide(real_path(places.state));
}
