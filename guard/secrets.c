// Keeps secrets out of a command's environment variables, and out of its copies of tools' settings.
//
// A secret is known by its name, such as GITHUB_TOKEN, or by the shape of its value. A false alarm
// only withholds something, which the user can then pass by name.
#include "guard.h"

extern char **environ;

// ---- What looks like a secret ----

static bool matches_any(const char *text, const char *patterns, int flags) {
  Arena arena = {0};
  List list = split(&arena, patterns, "|");
  bool matches = false;
  EACH_TEXT (pattern, &list)
    matches = matches || fnmatch(pattern, text, flags) == 0;
  arena_free(&arena);
  return matches;
}

// Digits separate words too, as in API_KEY2.
static bool is_secret_name(const char *name) {
  static const char patterns[] =
      "*secret*|*passw*|*passphrase*|*credential*|*webhook*|*cookie*|*bearer*|*token_*|*pass_*|"
      "*key_*|*keys_*|*keybase*|*auth_*|*authorization*|*authident*|*extraheader*|*jwt*|*mnemonic*|"
      "*api_token*|?*_pwd_*|*_pw_*|*_psw_*|*_pat_*|*_creds_*|*_sk_*|*_login_|*_dsn_*|*_salt_*|"
      "_op_session_*|_bw_session_";
  const char *words = arena_printf(lasting, "_%s_", legal_name(lasting, name, LETTERS, '_'));
  return !starts_with(name, "GIT_CONFIG_KEY_") && matches_any(words, patterns, FNM_CASEFOLD);
}

// Returns the "user:password@" of a URL at the start of `rest`, as a length. `rest` follows "://".
static size_t measure_login(const char *rest) {
  // A password may hold a slash. A port is no password.
  const char *colon = rest + strcspn(rest, SPACES "/:");
  bool has_password = *colon == ':' && !isdigit((uint8_t)colon[1]);
  size_t len = strcspn(rest, has_password ? SPACES "\"'<" : SPACES "/\"'<");
  while (len && rest[len - 1] != '@')
    len--;
  return starts_with(rest, "git@") ? 0 : len;
}

static bool is_secret_value(const char *value) {
  enum { SHORTEST_TOKEN = 20 };
  static const char prefixes[] =
      "gh[pousr]_*|github_pat_*|glpat-*|sk-*|[sr]k_live_*|xox?-*|A[KS]IA*|"
      "AIza*|npm_*|hf_*|pypi-*|eyJ*|dop_v1_*";
  List words = split(lasting, legal_name(lasting, value, ALNUM "_-", ' '), " ");
  EACH_TEXT (word, &words)
    if (strlen(word) >= SHORTEST_TOKEN && matches_any(word, prefixes, 0))
      return true;

  for (const char *url = strstr(value, "://"); url; url = strstr(url + 1, "://"))
    if (measure_login(url + strlen("://")))
      return true;
  return mentions_nocase(
      replaced(lasting, value, " ", ""),
      "PRIVATEKEY|password=|passwd=|pwd=|token=|secret=|key=|sig=|password:|token:|"
      "password\"|token\"|secret\"|bearer|authorization:|@tcp(|hooks.slack.com");
}

// ---- Environment variables ----

static bool is_passed(const char *name, const char *value) {
  static const char harmless[] =
      "PATH LANG LANGUAGE LC_ALL LC_CTYPE TZ TERM NO_COLOR CI USER LOGNAME LD_LIBRARY_PATH "
      "JAVA_HOME GOROOT RUSTUP_HOME RUSTUP_TOOLCHAIN PYENV_ROOT PYENV_VERSION VIRTUAL_ENV "
      "CONDA_PREFIX GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL";
  if (matches_any(name, join(lasting, &sandbox.denied_variables, "|"), 0))
    return false;
  if (list_has(&sandbox.passed_variables, name))
    return true;
  if (policy.isolates)
    return is_one_of_nocase(name, harmless);
  return is_one_of_nocase(name, "PATH PWD") || !(is_secret_name(name) || is_secret_value(value));
}

// Each entry is judged once. Hooks may add more to `child_env` later.
const Environment *sort_variables(void) {
  static Environment sorted;
  List all = {0};
  for (char **entry = environ; !sorted.has_own && *entry; entry++)
    list_add(lasting, &all, *entry);
  sorted.has_own = true;
  while (sorted.added_count < child_env.count)
    list_add(lasting, &all, child_env.items[sorted.added_count++]);

  EACH_TEXT (entry, &all) {
    const char *name = text_until(lasting, entry, "=");
    if (is_passed(name, entry + strlen(name)))
      list_add(lasting, &sorted.passed, entry);
    else
      list_add(lasting, &sorted.withheld, name);

    // Git refuses to run if one of the settings that it counts is missing.
    if (starts_with(name, "GIT_CONFIG_") && list_has(&sorted.withheld, name))
      list_add(lasting, &sandbox.env, "GIT_CONFIG_COUNT=0");
  }
  return &sorted;
}

// ---- Copies of settings ----

// The address of a mirror is kept, because a cache is of no use without it.
static const char *without_logins(const char *text) {
  Buf *out = buf_of(lasting, "");
  for (const char *url = strstr(text, "://"); url; url = strstr(text, "://")) {
    url += strlen("://");
    buf_add(out, text, url - text);
    text = url + measure_login(url);
  }
  buf_puts(out, text);
  return out->data;
}

static void copy_xml(const char *text, Buf *out) {
  while (*text) {
    size_t len = 1 + strcspn(text + 1, "<");
    const char *name = text_until(lasting, text + 1, SPACES "/>");
    bool is_secret = is_secret_name(name) || is_one_of_nocase(name, "servers proxies") ||
                     is_secret_value(arena_copy(lasting, text, len));
    if (is_secret && isalpha((uint8_t)*name) && !strstr(arena_copy(lasting, text, len), "/>")) {
      const char *end = strstr(text, arena_printf(lasting, "</%s", name));
      len = end ? (size_t)(end - text) + 1 + strcspn(end + 1, "<") : strlen(text);
    } else {
      buf_add(out, text, len);
    }
    text += len;
  }
}

// A secret may go on over further lines. So after one, all is left out up to a line that plainly
// starts a section, or another setting that is indented no deeper.
static void copy_lines(const char *text, Buf *out) {
  size_t secret_depth = SIZE_MAX;
  List lines = split(lasting, text, "\r\n");
  EACH_TEXT (line, &lines) {
    size_t depth = strspn(line, " \t");
    bool starts_anew = depth <= secret_depth && matches_any(line + depth, "[[]*|*[=:]*[!=]*", 0);
    if (starts_anew)
      secret_depth = SIZE_MAX;
    if (secret_depth != SIZE_MAX || is_in(line[depth], "#;"))
      continue;

    if (is_secret_name(text_until(lasting, line, "=")) || is_secret_value(line))
      secret_depth = depth;
    else
      buf_printf(out, "%s\n", line);
  }
}

static void copy_git_config(const char *file, const char *text, int depth, Buf *out);

static void copy_file(const char *file, const char *copy, int depth) {
  enum { DEEPEST = 10 };
  const Buf *text = policy_guards(file) || path_within_any(file, &sight.denied) || depth > DEEPEST
                        ? NULL
                        : read_file(lasting, file, MB);

  // In a container, the workspace often belongs to another user, and the setting for that is not
  // copied.
  bool trusts_all = policy.isolates && ends_with(copy, "/.gitconfig");
  Buf *out = buf_of(lasting, trusts_all ? "[safe]\ndirectory = *\n" : "");
  if (!text && trusts_all)
    save_file(copy, out);
  if (!text)
    return;

  if (strstr(path_below(copy, private_folders.home), "git"))
    copy_git_config(file, text->data, depth, out);
  else if (ends_with(copy, ".xml"))
    copy_xml(without_logins(text->data), out);
  else
    copy_lines(without_logins(text->data), out);
  save_file(copy, out);
}

// Without its includes git would commit under the wrong address, and without its ignore file it
// would commit too much.
static void copy_git_config(const char *file, const char *text, int depth, Buf *out) {
  GitConfig config = {0};
  git_config_parse(lasting, text, &config);
  EACH (const GitSetting, setting, &config) {
    const char *named = git_config_path(lasting, path_parent(lasting, file), setting);
    const char *header = replaced(lasting, setting->header, "~/", path_from_home(lasting, "~/"));
    bool is_needed = !policy.isolates || is_one_of_nocase(setting->key, "name email excludesFile");
    bool is_secret =
        is_secret_name(arena_printf(lasting, "%s.%s", setting->section, setting->key)) ||
        is_secret_value(header) || is_secret_value(setting->text);

    if (git_setting_includes(setting)) {
      const char *copy = arena_printf(lasting, "%s/.git-includes/%llx", private_folders.home,
                                      (unsigned long long)hash_text(0, named));
      copy_file(named, copy, depth + 1);
      buf_printf(out, "%s\npath = \"%s\"\n", header, copy);
    } else if (is_needed && !is_secret) {
      buf_printf(out, "%s\n%s\n", header, setting->text);
      if (is_one_of_nocase(setting->key, "excludesFile attributesFile hooksPath template") &&
          is_in(*setting->value, "/~"))
        sight_show(named, READABLE);
    }
  }
}

void copy_without_secrets(const char *file, const char *copy) {
  copy_file(file, copy, 0);
}
