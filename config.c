// Turns the flags, the environment and the settings files into one Config.
#include "mote.h"

#include <pwd.h>
#ifdef MOTE_STATIC
#include <nss.h>
#endif

// ---- Flags ----

typedef enum { SWITCH, TEXT, TEXTS, COUNT_FROM_0, COUNT_FROM_1, AMOUNT } FlagType;

typedef struct {
  const char *name, *alias, *operand;
  FlagType type;
  size_t offset; // of its field in Config
  const char *help;
} Flag;

#define MODES "plan, default, sandbox or bypassPermissions"
#define KEY_ADVICE "Set OPENROUTER_API_KEY; or OPENAI_API_KEY or OPENAI_BASE_URL, with --model."
#define AT(field) offsetof(Config, field)
// clang-format off
static const Flag flags[] = {
  {"--print", "-p", "", SWITCH, AT(print), "print the answer to PROMPT and exit"},
  {"--model", NULL, "NAME", TEXT, AT(model), "the model; else $MOTE_MODEL"},
  {"--max-turns", NULL, "N", COUNT_FROM_1, AT(max_turns), "replies before giving up (200)"},
  {"--max-tokens", NULL, "N", COUNT_FROM_1, AT(max_tokens), "cap on a reply (16000)"},
  {"--max-budget-usd", NULL, "USD", AMOUNT, AT(max_budget), "stop once this much is spent"},
  {"--timeout", NULL, "SECONDS", AMOUNT, AT(timeout), "of silence from the server (600)"},
  {"--max-retries", NULL, "N", COUNT_FROM_0, AT(max_retries), "for each request (5)"},
  {"--context-window", NULL, "N", COUNT_FROM_1, AT(context_window), "in tokens (128000)"},
  {"--system-prompt", NULL, "TEXT", TEXT, AT(system_prompt), "replace mote's own"},
  {"--append-system-prompt", NULL, "TEXT", TEXT, AT(append_system_prompt), "add to it"},
  {"--permission-mode", NULL, "MODE", TEXT, AT(mode_name), MODES},
  {"--dangerously-skip-permissions", NULL, "", SWITCH, AT(bypass), "the same as bypassPermissions"},
  {"--allowedTools", "--allowed-tools", "RULES", TEXTS, AT(allowed), "as in 'Edit,Bash(make:*)'"},
  {"--disallowedTools", "--disallowed-tools", "RULES", TEXTS, AT(denied), "denied in every mode"},
  {"--add-dir", NULL, "DIR", TEXTS, AT(added_folders), "add a folder to the workspace"},
  {"--allow-net", NULL, "", SWITCH, AT(policy.allow_net), "let confined commands use TCP"},
  {"--trust-project", NULL, "", SWITCH, AT(policy.trust_project), "let its files allow things"},
  {"--output-format", NULL, "FORMAT", TEXT, AT(output_format), "text or json"},
  {"--verbose", NULL, "", SWITCH, AT(verbose), "show progress on stderr"},
  {"--trace", NULL, "FILE", TEXT, AT(trace_file), "append a JSON line for each tool call"},
  {"--continue", "-c", "", SWITCH, AT(resume_latest), "go on with this folder's last conversation"},
  {"--resume", "-r", "ID", TEXT, AT(resume_id), "go on with that conversation"},
  {"--no-session-persistence", NULL, "", SWITCH, AT(no_saving), "save nothing"},
  {"--list-tools", NULL, "", SWITCH, AT(list_tools), "show the tools and their metadata"},
  {"--list-skills", NULL, "", SWITCH, AT(list_skills), "show and check the skills"},
  {"--help", "-h", "", SWITCH, AT(help), "show this"},
  {"--version", NULL, "", SWITCH, AT(version), "show the version"},
};

static const Config defaults = {
  .max_turns = 200, .max_tokens = 16000, .timeout = 600, .max_retries = 5, .context_window = 128000,
  .output_format = "text", .policy.mode = MODE_SANDBOX, .trace_fd = -1,
};
// clang-format on

void config_print_help(void) {
  puts("Usage: mote [FLAGS] [PROMPT]\n\nA coding agent; interactive unless -p is given.\n");
  for (const Flag *flag = flags; flag < flags + COUNT(flags); flag++) {
    bool has_letter = flag->alias && strlen(flag->alias) == 2;
    int width = printf("  %s%s %s %s", has_letter ? flag->alias : "  ", has_letter ? "," : " ",
                       flag->name, flag->operand);
    printf("%*s%s\n", 38 - width, "", flag->help);
  }
  puts("\n" KEY_ADVICE "\nExit status: 0 answered, 1 the run failed, 2 wrong usage or setup.");
}

static const Flag *find_flag(const char *name) {
  for (const Flag *flag = flags; flag < flags + COUNT(flags); flag++)
    if (!strcmp(name, flag->name) || (flag->alias && !strcmp(name, flag->alias)))
      return flag;
  return NULL;
}

static bool set_flag(Config *config, const Flag *flag, const char *value, Error *err) {
  void *field = (char *)config + flag->offset;
  double number = strtod(value, NULL);
  bool is_count = *value && !value[strspn(value, DIGITS)];
  bool is_amount = !value[strspn(value, DIGITS ".")] && strchr(value, '.') == strrchr(value, '.');
  if (flag->type == SWITCH)
    *(bool *)field = true;
  else if (flag->type == TEXT)
    *(const char **)field = value;
  else if (flag->type == TEXTS)
    list_add(config->arena, field, value);
  else if (flag->type == AMOUNT && is_amount && number > 0)
    *(double *)field = MIN(number, 1e9);
  else if (flag->type != AMOUNT && is_count && number >= (flag->type == COUNT_FROM_1))
    *(long *)field = (long)MIN(number, 1e9);
  else
    return fail(err, ERR_USAGE, "%s takes a %snumber%s", flag->name,
                flag->type == AMOUNT ? "" : "whole ", flag->type == COUNT_FROM_0 ? "" : " above 0");
  return true;
}

static bool read_flags(Config *config, char **args, Error *err) {
  for (bool past_flags = false; *args;) {
    const char *arg = *args++;
    if (!past_flags && !strcmp(arg, "--")) {
      past_flags = true;
    } else if (past_flags || arg[0] != '-' || strchr(SPACES, arg[1])) {
      if (config->prompt)
        return fail(err, ERR_USAGE, "there is more than one prompt; put it all in quotes");
      config->prompt = arg;
    } else {
      const char *name = arena_copy(config->arena, arg, strcspn(arg, "="));
      const char *value = strchr(arg, '=') ? strchr(arg, '=') + 1 : NULL;
      const Flag *flag = find_flag(name);
      if (!flag)
        return fail(err, ERR_USAGE, "unknown flag %s; see --help", name);
      if (flag->type == SWITCH ? value != NULL : !value && !(value = *args++))
        return fail(err, ERR_USAGE, "%s takes %s value; see --help", name, value ? "no" : "a");
      if (!set_flag(config, flag, value ? value : "", err))
        return false;
    }
  }
  config->json_output = !strcmp(config->output_format, "json");
  return config->json_output || !strcmp(config->output_format, "text") ||
         fail(err, ERR_USAGE, "--output-format is text or json, not \"%s\"", config->output_format);
}

// ---- Places ----

// The workspace comes from a list, but a folder may also have a comma in its name.
static bool add_folders(Config *config, const char *list, Error *err) {
  Arena *arena = config->arena;
  Places *places = &config->policy.places;
  size_t len = is_folder(list) ? strlen(list) : strcspn(list, ",");
  const char *name = arena_copy(arena, list, len);
  const char *folder = path_resolve(arena, places->cwd, path_from_home(arena, places->home, name));
  if (!len || !is_folder(folder))
    return fail(err, ERR_USAGE, "--add-dir \"%s\" is not a folder; make it first", name);
  list_add(arena, &places->workspace, folder);
  return !list[len] || add_folders(config, list + len + 1, err);
}

static void find_project(Arena *arena, Places *places) {
  const char *at = places->cwd;
  list_add(arena, &places->project, at);
  bool found;
  while (!(found = !access(path_clean(arena, at, ".git"), F_OK)) && strcmp(at, "/") != 0)
    list_add(arena, &places->project, at = path_parent(arena, at));
  places->root = found ? at : places->cwd;
  if (!found)
    places->project.count = 1;
}

static bool find_places(Config *config, Error *err) {
  static const char *const stores[] = {".ssh", ".aws", ".gnupg", ".netrc", ".git-credentials"};
  Arena *arena = config->arena;
  Places *places = &config->policy.places;
  places->cwd = getcwd(arena_alloc(arena, PATH_MAX), PATH_MAX);
  if (!places->cwd)
    return fail(err, ERR_USAGE, "no working directory (%s); cd to one", strerror(errno));
  const struct passwd *user = env("HOME") ? NULL : getpwuid(getuid());
  const char *home = user ? user->pw_dir : env("HOME"), *state = env("XDG_STATE_HOME");
  if (home) {
    places->home = path_resolve(arena, places->cwd, home);
    config->state_folder = path_clean(arena, places->home, ".local/state/mote");
    for (size_t i = 0; i < COUNT(stores); i++)
      list_add(arena, &places->stores, path_resolve(arena, places->home, stores[i]));
  }
  if (state && *state == '/')
    config->state_folder = path_clean(arena, state, "mote");
  find_project(arena, places);
  list_add(arena, &places->workspace, places->cwd);
  for (size_t i = 0; i < config->added_folders.count; i++)
    if (!add_folders(config, config->added_folders.items[i], err))
      return false;
  return true;
}

// ---- Permissions ----

// The names of each Mode.
static const char *const mode_names[] = {"plan", "default manual dontAsk",
                                         "sandbox acceptEdits auto", "bypassPermissions"};

static bool set_mode(Policy *policy, const char *name, bool may_widen, Error *err) {
  Mode mode = MODE_PLAN;
  name = trim(policy->arena, name);
  while (!is_one_of(name, mode_names[mode]))
    if (mode++ == MODE_BYPASS)
      return fail(err, ERR_USAGE, "unknown permission mode \"%s\"; use " MODES, name);
  if (may_widen || mode == policy->mode || (mode < policy->mode && policy->mode >= MODE_SANDBOX)) {
    policy->mode = mode;
    policy->never_ask = is_one_of(name, "dontAsk") || (policy->never_ask && !may_widen);
  } else {
    warning("ignored the project's permission mode %s; --trust-project accepts it", name);
  }
  return true;
}

// A project's "./x" starts from its own folder, and a ban holds in the working directory too.
static bool add_rules(Policy *policy, Verdict verdict, const Json *rules, const char *root,
                      const char *start, Error *err) {
  const char *cwd = policy->places.cwd;
  if (rules && rules->type != JSON_ARRAY)
    return fail(err, ERR_USAGE, "permissions.%s must be a list", rules->key);
  for (const Json *rule = rules ? rules->child : NULL; rule; rule = rule->next) {
    if (rule->type != JSON_STRING)
      return fail(err, ERR_USAGE, "permissions.%s must hold strings only", rules->key);
    const char *text = trim(policy->arena, rule->text);
    if (!policy_add_rule(policy, verdict, text, root, start, err))
      return false;
    if (verdict != ALLOW && strcmp(start, cwd) != 0)
      policy_add_rule(policy, verdict, text, root, cwd, err);
  }
  return true;
}

// `project` is NULL for the user's own settings.
static bool apply_settings(Config *config, const Json *root, const char *file, const char *project,
                           Error *err) {
  Policy *policy = &config->policy;
  const Json *permissions = json_get(root, "permissions"), *allow = json_get(permissions, "allow");
  if (root->type != JSON_OBJECT || (permissions && permissions->type != JSON_OBJECT))
    return fail(err, ERR_USAGE, "the settings, and their permissions, must be JSON objects");
  for (const Json *member = root->child; member; member = member->next)
    if (member->child && is_one_of(member->key, "hooks enabledPlugins mcpServers"))
      config->has_extensions = true;
  bool trusted = !project || policy->trust_project;
  if (!trusted && json_items(allow))
    warning("ignored the allow rules in %s; --trust-project accepts them", file);
  const char *base = project ? project : path_parent(policy->arena, file);
  const char *start = project ? project : policy->places.cwd;
  return add_rules(policy, DENY, json_get(permissions, "deny"), base, start, err) &&
         add_rules(policy, ASK, json_get(permissions, "ask"), base, start, err) &&
         add_rules(policy, ALLOW, trusted ? allow : NULL, base, start, err) &&
         (!json_get(permissions, "defaultMode") ||
          set_mode(policy, json_string(permissions, "defaultMode"), trusted, err));
}

// A file that can't be read stops the run, since going on would drop its deny rules.
static bool load_settings(Config *config, const char *project, const char *name, Error *err) {
  const char *file =
      path_clean(config->arena, project ? project : config->policy.places.home, name);
  const Buf *text = read_text(config->arena, file, 4 * MB, err);
  if (!text && err->kind == ERR_MISSING)
    return true;
  const Json *root = text ? json_parse(config->arena, text->data, text->len, err) : NULL;
  return (root && apply_settings(config, root, file, project, err)) ||
         fail(err, ERR_USAGE, "%s: %s; mend that file", file, err->message.data);
}

// From the weakest source to the strongest: the user, the project from its root down, the flags.
static bool load_permissions(Config *config, Error *err) {
  Policy *policy = &config->policy;
  const char *home = policy->places.home;
  bool ok = !home || load_settings(config, NULL, ".claude/settings.json", err);
  for (size_t i = policy->places.project.count; ok && i--;) {
    const char *folder = policy->places.project.items[i];
    if (!home || strcmp(folder, home) != 0)
      ok = load_settings(config, folder, ".claude/settings.json", err);
    ok = ok && load_settings(config, folder, ".claude/settings.local.json", err);
    config->has_extensions |= is_file(path_clean(config->arena, folder, ".mcp.json"));
  }
  if (ok && config->has_extensions)
    warning("hooks, plugins and MCP servers are not run, though the settings name some");
  for (size_t i = 0; ok && i < config->allowed.count; i++)
    ok = policy_add_list(policy, ALLOW, config->allowed.items[i], err);
  for (size_t i = 0; ok && i < config->denied.count; i++)
    ok = policy_add_list(policy, DENY, config->denied.items[i], err);
  const char *mode = config->bypass ? mode_names[MODE_BYPASS] : config->mode_name;
  return ok && (!mode || set_mode(policy, mode, true, err));
}

// ---- The provider ----

static const Provider providers[] = {
    {"OPENROUTER_API_KEY", "OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1",
     "anthropic/claude-haiku-4.5", true},
    {"OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com/v1", NULL, false},
};

static const char *setting(Config *config, const char *name) {
  return env(name) ? trim(config->arena, env(name)) : NULL;
}

// Takes the keys out of the environment, and empties any other variable that holds one. The bytes
// are overwritten, because /proc/PID/environ would go on showing them.
static void hide_keys(Config *config) {
  enum { SHORTEST_SECRET = 16 };
  for (const Provider *provider = providers; provider < providers + COUNT(providers); provider++) {
    const char *key = setting(config, provider->key_variable),
               *own = getenv(provider->key_variable);
    bool is_secret = key && strlen(key) >= SHORTEST_SECRET;
    if (is_secret)
      list_add(config->arena, &config->keys, key);
    for (char **entry = environ; key && *entry; entry++) {
      char *value = *entry + strcspn(*entry, "=");
      if (value + 1 == own || (is_secret && strstr(value, key)))
        memset(value + 1, 0, strlen(value + 1));
    }
    unsetenv(provider->key_variable);
  }
}

// An entry of NO_PROXY is "*", or a host or a domain with perhaps a port.
static bool skips_proxy(Arena *arena, const Url *url) {
  const char *list = env("no_proxy") ? env("no_proxy") : env("NO_PROXY");
  List entries = split(arena, list ? list : "", SPACES ",");
  for (size_t i = 0; i < entries.count; i++) {
    const char *domain = entries.items[i] + strspn(entries.items[i], "*.");
    const char *suffix = arena_printf(arena, ".%s", domain);
    if (ends_with(arena_printf(arena, ".%s", url->host), suffix) ||
        ends_with(arena_printf(arena, ".%s", url->authority), suffix) ||
        ends_with(arena_printf(arena, ".%s", url->endpoint), suffix))
      return true;
  }
  return list_has(&entries, "*");
}

static bool choose_proxy(Config *config, Error *err) {
  const char *name = config->url.tls ? "https_proxy" : "http_proxy";
  if (!env(name))
    name = config->url.tls ? "HTTPS_PROXY" : "HTTP_PROXY";
  const char *proxy = setting(config, name);
  if (!proxy || skips_proxy(config->arena, &config->url))
    return true;
  if (!strstr(proxy, "://"))
    proxy = arena_printf(config->arena, "http://%s", proxy);
  return (url_parse(config->arena, proxy, &config->proxy, err) && !config->proxy.tls) ||
         fail(err, ERR_USAGE, "%s must look like http://[user:password@]host:port", name);
}

static bool choose_url(Config *config, const Provider *provider, Error *err) {
  Url *url = &config->url;
  const char *base = setting(config, provider->url_variable);
  if (!url_parse(config->arena, base ? base : provider->url, url, err) ||
      (url->userinfo && !fail(err, ERR_USAGE, "a key belongs in %s", provider->key_variable)))
    return fail(err, ERR_USAGE, "%s is not a valid base URL: %s; write it like %s",
                provider->url_variable, err->message.data, provider->url);
  size_t len = strlen(url->path);
  while (len && url->path[len - 1] == '/')
    len--;
  url->path = arena_printf(config->arena, "%.*s/chat/completions", (int)len, url->path);
  return true;
}

static bool choose_provider(Config *config, Error *err) {
  const Provider *provider = providers;
  while (!env(provider->key_variable) && !env(provider->url_variable))
    if (++provider == providers + COUNT(providers))
      return fail(err, ERR_USAGE, "no API key. " KEY_ADVICE);
  config->provider = provider;
  config->key = setting(config, provider->key_variable);
  if (config->key && !is_visible_ascii(config->key))
    return fail(err, ERR_USAGE, "%s holds a stray character; copy the key again",
                provider->key_variable);
  if (!config->model || is_blank(config->model))
    config->model = env("MOTE_MODEL") ? setting(config, "MOTE_MODEL") : provider->model;
  return choose_url(config, provider, err) && choose_proxy(config, err) &&
         (config->model || fail(err, ERR_USAGE, "no model is chosen; give --model or MOTE_MODEL"));
}

static bool open_trace(Config *config, Error *err) {
  const char *path = config->trace_file;
  if (path && (config->trace_fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)) < 0)
    return fail(err, ERR_USAGE, "can't open %s: %s; check --trace", path, strerror(errno));
  return true;
}

bool config_load(Config *config, Arena *arena, char **args, Error *err) {
#ifdef MOTE_STATIC
  // Whatever nsswitch.conf says, use only what is built into glibc, and load no shared object.
  __nss_configure_lookup("hosts", "files dns");
  __nss_configure_lookup("passwd", "files");
#endif
  *config = defaults;
  config->arena = config->policy.arena = arena;
  bool ok = read_flags(config, args, err);
  if (ok && !config->help && !config->version && !config->list_tools)
    ok = find_places(config, err) && load_permissions(config, err) &&
         (config->list_skills || (choose_provider(config, err) && open_trace(config, err)));
  hide_keys(config);
  return ok;
}
