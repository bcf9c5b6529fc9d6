// Turns the flags, the environment and the settings files into one Config.
#include "mote.h"

#include <limits.h>
#include <pwd.h>
#include <stddef.h>
#ifdef MOTE_STATIC
#include <nss.h>
#endif

extern char **environ;

// ---- Flags ----

typedef enum { SWITCH, TEXT, TEXTS, COUNT_FROM_0, COUNT_FROM_1, AMOUNT } FlagType;

typedef struct {
  const char *name, *alias, *operand;
  FlagType type;
  size_t offset; // of its field in Config
  const char *help;
} Flag;

#define AT(field) offsetof(Config, field)
// clang-format off
static const Flag flags[] = {
  {"--print", "-p", "", SWITCH, AT(print), "print the answer to PROMPT and exit"},
  {"--model", NULL, "NAME", TEXT, AT(endpoint.model), "the model; else $MOTE_MODEL"},
  {"--max-turns", NULL, "N", COUNT_FROM_1, AT(max_turns), "replies before giving up (200)"},
  {"--max-tokens", NULL, "N", COUNT_FROM_1, AT(endpoint.max_tokens), "cap on a reply (16000)"},
  {"--max-budget-usd", NULL, "USD", AMOUNT, AT(max_budget), "stop once this much is spent"},
  {"--timeout", NULL, "SECONDS", AMOUNT, AT(endpoint.timeout), "of silence from the server (600)"},
  {"--max-retries", NULL, "N", COUNT_FROM_0, AT(endpoint.max_retries), "for each request (5)"},
  {"--context-window", NULL, "N", COUNT_FROM_1, AT(endpoint.context_window), "in tokens (128000)"},
  {"--system-prompt", NULL, "TEXT", TEXT, AT(system_prompt), "replace mote's own"},
  {"--append-system-prompt", NULL, "TEXT", TEXT, AT(append_system_prompt), "add to it"},
  {"--permission-mode", NULL, "MODE", TEXT, AT(mode_name),
   "plan, default, sandbox or bypassPermissions"},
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
// clang-format on

void config_print_help(void) {
  puts("Usage: mote [FLAGS] [PROMPT]\n\nA coding agent. Without -p, on a terminal, it is "
       "interactive.\n");
  for (const Flag *flag = flags; flag < flags + COUNT(flags); flag++) {
    bool has_letter = flag->alias && strlen(flag->alias) == 2;
    int width = printf("  %s%s %s %s", has_letter ? flag->alias : "  ", has_letter ? "," : " ",
                       flag->name, flag->operand);
    printf("%*s%s\n", 38 - width, "", flag->help);
  }
  puts("\nSet OPENROUTER_API_KEY; or OPENAI_API_KEY or OPENAI_BASE_URL, with --model.\n"
       "Exit status: 0 answered, 1 the run failed, 2 wrong usage or configuration.");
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
    list_add(&config->arena, field, value);
  else if (flag->type == AMOUNT && is_amount && number > 0)
    *(double *)field = MIN(number, 1e9);
  else if (flag->type != AMOUNT && is_count && number >= (flag->type == COUNT_FROM_1))
    *(long *)field = (long)MIN(number, 1e9);
  else
    return fail(err, ERR_USAGE, "%s takes a %snumber%s, not \"%s\"", flag->name,
                flag->type == AMOUNT ? "" : "whole ", flag->type == COUNT_FROM_0 ? "" : " above 0",
                value);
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
      const char *name = arena_copy(&config->arena, arg, strcspn(arg, "="));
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
  Arena *arena = &config->arena;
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
  for (const char *at = places->cwd;; at = path_parent(arena, at)) {
    list_add(arena, &places->project, at);
    if (!access(path_clean(arena, at, ".git"), F_OK))
      break;
    if (!strcmp(at, "/")) {
      places->project.count = 1;
      break;
    }
  }
  places->root = places->project.items[places->project.count - 1];
}

static bool find_places(Config *config, Error *err) {
  static const char *const stores[] = {".ssh", ".aws", ".gnupg", ".netrc", ".git-credentials"};
  Arena *arena = &config->arena;
  Places *places = &config->policy.places;
  places->cwd = getcwd(arena_alloc(arena, PATH_MAX), PATH_MAX);
  if (!places->cwd)
    return fail(err, ERR_USAGE, "can't find the working directory (%s); cd to one",
                strerror(errno));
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

static const char *const mode_names[] = {[MODE_PLAN] = "plan",
                                         [MODE_DEFAULT] = "default manual dontAsk",
                                         [MODE_SANDBOX] = "sandbox acceptEdits auto",
                                         [MODE_BYPASS] = "bypassPermissions"};

typedef struct {
  Config *config;
  const char *untrusted; // a project's file that tried to widen the permissions
  const char *unrun;     // a file that configures what mote does not run
} Settings;

// If `widened` is given, only a narrower mode is taken, and it tells whether one was not.
static bool set_mode(Policy *policy, const char *name, bool *widened, Error *err) {
  for (Mode mode = MODE_PLAN; mode <= MODE_BYPASS; mode++) {
    if (!is_one_of(name, mode_names[mode]))
      continue;
    bool narrows = mode == policy->mode || (mode < policy->mode && policy->mode >= MODE_SANDBOX);
    if (widened && !narrows) {
      *widened = true;
    } else {
      policy->mode = mode;
      policy->never_ask = is_one_of(name, "dontAsk") || (widened && policy->never_ask);
    }
    return true;
  }
  return fail(err, ERR_USAGE,
              "unknown permission mode \"%s\"; use plan, default, sandbox or "
              "bypassPermissions",
              name);
}

// A project's "./x" starts from its own folder, and a ban holds in the working directory too.
static bool add_rules(Policy *policy, Verdict verdict, const Json *rules, const char *root,
                      const char *start, Error *err) {
  const char *cwd = policy->places.cwd;
  if (rules && rules->type != JSON_ARRAY)
    return fail(err, ERR_USAGE, "permissions.%s must be a list", rules->key);
  for (const Json *rule = json_items(rules); rule; rule = rule->next) {
    if (rule->type != JSON_STRING)
      return fail(err, ERR_USAGE, "permissions.%s must hold strings only", rules->key);
    const char *text = trim(&policy->arena, rule->text);
    if (!policy_add_rule(policy, verdict, text, root, start, err))
      return false;
    if (verdict != ALLOW && strcmp(start, cwd) != 0)
      policy_add_rule(policy, verdict, text, root, cwd, err);
  }
  return true;
}

// `project` is NULL for the user's own settings.
static bool apply_settings(Settings *settings, const Json *root, const char *file,
                           const char *project, Error *err) {
  Policy *policy = &settings->config->policy;
  const Json *permissions = json_get(root, "permissions"), *allow = json_get(permissions, "allow");
  const Json *mode = json_get(permissions, "defaultMode");
  if (root->type != JSON_OBJECT || (permissions && permissions->type != JSON_OBJECT))
    return fail(err, ERR_USAGE, "the settings, and their permissions, must be JSON objects");
  for (const Json *member = root->child; member; member = member->next)
    if (member->child && is_one_of(member->key, "hooks enabledPlugins mcpServers"))
      settings->unrun = file;
  bool trusted = !project || policy->trust_project, widened = !trusted && json_items(allow);
  const char *base = project ? project : path_parent(&policy->arena, file);
  const char *start = project ? project : policy->places.cwd;
  bool ok = add_rules(policy, DENY, json_get(permissions, "deny"), base, start, err) &&
            add_rules(policy, ASK, json_get(permissions, "ask"), base, start, err) &&
            add_rules(policy, ALLOW, trusted ? allow : NULL, base, start, err) &&
            (!mode || set_mode(policy, json_string(permissions, "defaultMode"),
                               trusted ? NULL : &widened, err));
  if (widened)
    settings->untrusted = file;
  return ok;
}

// A file that can't be read stops the run, since going on would drop its deny rules.
static bool load_settings(Settings *settings, const char *folder, const char *name,
                          const char *project, Error *err) {
  Arena *arena = &settings->config->arena;
  const char *file = path_clean(arena, folder, name);
  Buf text = {0};
  bool ok = read_text(file, 4 * MB, &text, err) || err->kind == ERR_MISSING;
  if (ok && !is_blank(buf_str(&text))) {
    const Json *root = json_parse(arena, text.data, text.len, err);
    ok = root && apply_settings(settings, root, file, project, err);
  }
  buf_free(&text);
  return ok || fail(err, ERR_USAGE, "%s: %s; mend that file", file, err->message.data);
}

static bool load_all_settings(Config *config, Error *err) {
  const Places *places = &config->policy.places;
  Settings settings = {.config = config};
  if (places->home && !load_settings(&settings, places->home, ".claude/settings.json", NULL, err))
    return false;
  for (size_t i = places->project.count; i--;) {
    const char *folder = places->project.items[i];
    const char *servers = path_clean(&config->arena, folder, ".mcp.json");
    bool is_home = places->home && !strcmp(folder, places->home);
    if ((!is_home && !load_settings(&settings, folder, ".claude/settings.json", folder, err)) ||
        !load_settings(&settings, folder, ".claude/settings.local.json", folder, err))
      return false;
    if (is_file(servers))
      settings.unrun = servers;
  }
  if (settings.untrusted)
    warning("ignored what %s would allow; --trust-project accepts it", settings.untrusted);
  if (settings.unrun)
    warning("hooks, plugins and MCP servers are not run, though %s sets some", settings.unrun);
  return true;
}

static bool load_permissions(Config *config, Error *err) {
  Policy *policy = &config->policy;
  bool ok = load_all_settings(config, err);
  for (size_t i = 0; ok && i < config->allowed.count; i++)
    ok = policy_add_list(policy, ALLOW, config->allowed.items[i], err);
  for (size_t i = 0; ok && i < config->denied.count; i++)
    ok = policy_add_list(policy, DENY, config->denied.items[i], err);
  const char *mode = config->bypass ? mode_names[MODE_BYPASS] : config->mode_name;
  return ok && (!mode || set_mode(policy, mode, NULL, err));
}

// ---- The endpoint ----

typedef struct {
  const char *key_variable, *url_variable, *url, *model;
} Provider;

static const Provider providers[] = {
    {"OPENROUTER_API_KEY", "OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1",
     "anthropic/claude-haiku-4.5"},
    {"OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com/v1", NULL},
};

static const char *setting(Config *config, const char *name) {
  return env(name) ? trim(&config->arena, env(name)) : NULL;
}

// Takes the keys out of the environment, with any other variable that holds one. The bytes are
// wiped too, because /proc/PID/environ goes on showing them.
static void hide_keys(Config *config) {
  enum { SHORTEST_SECRET = 16 };
  for (size_t i = 0; i < COUNT(providers); i++) {
    const char *key = setting(config, providers[i].key_variable);
    if (key && strlen(key) >= SHORTEST_SECRET)
      list_add(&config->arena, &config->keys, key);
  }
  char **kept = environ;
  for (char **entry = environ; *entry; entry++) {
    bool is_secret = false;
    for (size_t i = 0; i < COUNT(providers); i++)
      is_secret |= starts_with(*entry, providers[i].key_variable) &&
                   (*entry)[strlen(providers[i].key_variable)] == '=';
    for (size_t i = 0; i < config->keys.count; i++)
      is_secret |= strstr(*entry, config->keys.items[i]) != NULL;
    if (is_secret)
      memset(*entry, 0, strlen(*entry));
    else
      *kept++ = *entry;
  }
  *kept = NULL;
}

// An entry of NO_PROXY is "*", or a host or a domain with perhaps a port.
static bool skips_proxy(Config *config, const Url *url) {
  Arena *arena = &config->arena;
  const char *list = env("no_proxy") ? env("no_proxy") : env("NO_PROXY");
  const char *host = arena_printf(arena, ".%s", url->host);
  const char *host_and_port = arena_printf(arena, "%s:%s", host, url->port);
  for (size_t len; list && *(list += strspn(list, SPACES ",")); list += len) {
    len = strcspn(list, SPACES ",");
    size_t skip = strspn(list, "*.");
    Buf entry = {0};
    buf_printf(&entry, ".%.*s", (int)(len - skip), list + skip);
    buf_replace(&entry, "[", 1, "", 0);
    buf_replace(&entry, "]", 1, "", 0);
    const char *suffix = arena_take(arena, &entry);
    if ((len == 1 && *list == '*') || ends_with(host, suffix) || ends_with(host_and_port, suffix))
      return true;
  }
  return false;
}

static bool choose_proxy(Config *config, Error *err) {
  Endpoint *endpoint = &config->endpoint;
  const char *name = endpoint->url.tls ? "https_proxy" : "http_proxy";
  if (!env(name))
    name = endpoint->url.tls ? "HTTPS_PROXY" : "HTTP_PROXY";
  const char *proxy = setting(config, name);
  if (!proxy || skips_proxy(config, &endpoint->url))
    return true;
  if (!strstr(proxy, "://"))
    proxy = arena_printf(&config->arena, "http://%s", proxy);
  return (url_parse(&config->arena, proxy, &endpoint->proxy, err) && !endpoint->proxy.tls) ||
         fail(err, ERR_USAGE, "%s must look like http://[user:password@]host:port", name);
}

static bool choose_endpoint(Config *config, Error *err) {
  Endpoint *endpoint = &config->endpoint;
  const Provider *provider = providers;
  while (!env(provider->key_variable) && !env(provider->url_variable))
    if (++provider == providers + COUNT(providers))
      return fail(err, ERR_USAGE,
                  "no API key; set OPENROUTER_API_KEY or OPENAI_API_KEY, or "
                  "OPENAI_BASE_URL for a local server");
  endpoint->is_openrouter = provider == providers;
  endpoint->key_variable = provider->key_variable;
  endpoint->url_variable = provider->url_variable;
  endpoint->key = setting(config, provider->key_variable);
  if (endpoint->key && !is_visible_ascii(endpoint->key))
    return fail(err, ERR_USAGE, "%s holds a space or a stray character; copy the key again",
                provider->key_variable);

  Url *url = &endpoint->url;
  const char *base = setting(config, provider->url_variable);
  if (!url_parse(&config->arena, base ? base : provider->url, url, err) ||
      (url->userinfo && !fail(err, ERR_USAGE, "a key belongs in %s", provider->key_variable)))
    return fail(err, ERR_USAGE, "%s is not a valid base URL: %s; write it like %s",
                provider->url_variable, err->message.data, provider->url);
  size_t len = strlen(url->path);
  while (len && url->path[len - 1] == '/')
    len--;
  url->path = arena_printf(&config->arena, "%.*s/chat/completions", (int)len, url->path);

  if (!endpoint->model || is_blank(endpoint->model))
    endpoint->model = env("MOTE_MODEL") ? setting(config, "MOTE_MODEL") : provider->model;
  if (!endpoint->model)
    return fail(err, ERR_USAGE, "no model is chosen; give --model NAME, or set MOTE_MODEL");
  return choose_proxy(config, err);
}

bool config_load(Config *config, char **args, Error *err) {
#ifdef MOTE_STATIC
  // Whatever nsswitch.conf says, use only what is built into glibc, and load no shared object.
  __nss_configure_lookup("hosts", "files dns");
  __nss_configure_lookup("passwd", "files");
#endif
  *config = (Config){
      .output_format = "text",
      .max_turns = 200,
      .policy.mode = MODE_SANDBOX,
      .endpoint = {
          .max_tokens = 16000, .max_retries = 5, .context_window = 128000, .timeout = 600}};
  bool ok = read_flags(config, args, err);
  if (ok && !config->help && !config->version && !config->list_tools)
    ok = find_places(config, err) && load_permissions(config, err) &&
         (config->list_skills || choose_endpoint(config, err));
  hide_keys(config);
  return ok;
}

void config_free(Config *config) {
  arena_free(&config->policy.arena);
  arena_free(&config->arena);
}
