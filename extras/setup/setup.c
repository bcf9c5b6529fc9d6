// Decides whether the project may run things, and applies the settings that depend on that.
//
// Opening a repository that was just cloned must not run its code or widen anything. So a project's
// hooks, servers, plugins, variables and directories count only with --trust-project, or after a
// yes to the list of them. That yes is kept together with the list, and lapses when it changes.
#include "setup.h"

Setup setup;

static List chosen_tools; // The operands of --tools

const char *shown_mode_name(void) {
  return policy.mode == MODE_SANDBOX ? "sandbox" : mode_name();
}

const char *why_untrusted(void) {
  return policy.isolates ? "with --isolate, only your own count"
                         : "it is the project's, and needs --trust-project";
}

void tell_if_isolated(const char *kind, const char *name, const Source *source) {
  if (policy.isolates)
    warning(source->is_trusted ? "your own %s runs outside the sandbox: %s (%s)"
                               : "--isolate leaves out the %s %s (%s)",
            kind, name, source->path);
}

bool settings_are_trusted(const SettingsFile *file) {
  return !file->project || setup.trusts_project;
}

static const Json *sandbox_paths_in(const SettingsFile *file, const char *key) {
  return json_get(json_get(json_get(file->json, "sandbox"), "filesystem"), key);
}

static const Json *directories_in(const SettingsFile *file) {
  return json_get(json_get(file->json, "permissions"), "additionalDirectories");
}

// ---- What the project asks for ----

static Buf shown; // The user is shown this, with a line for each thing.
static Buf exact; // All the JSON behind those lines
static List kinds;

static void add_demand(const char *kind, const char *name, const char *detail) {
  buf_printf(&shown, "  %s: %s%s%s\n", kind, name, *name && *detail ? " " : "", detail);
  if (!list_has(&kinds, kind))
    list_add(lasting, &kinds, kind);
}

// Adds each member of an object, or each item of an array.
static void add_demands(const char *kind, const Json *all) {
  for (const Json *each = all ? all->child : NULL; each; each = each->next) {
    add_demand(kind, or_else(each->key, ""), json_write(lasting, each));
    if (each->key)
      json_printf(&exact, "%s:", each->key);
    json_printf(&exact, "%p", each);
  }
}

static void add_hook_demands(const Source *source) {
  json_put_members(&exact, source->json, "");
  HookList named = hooks_in(source);
  EACH (const Hook, hook, &named) {
    const char *command = json_string(hook->handler, "command");
    bool is_simple = *command && !json_get(hook->handler, "args");
    add_demand("hooks", hook->event, is_simple ? command : json_write(lasting, hook->handler));
  }
}

static void list_demands(void) {
  EACH (const Source, source, &setup.hooks)
    if (!source->is_trusted)
      add_hook_demands(source);
  EACH (const Source, source, &setup.servers)
    add_demands("MCP servers", source->json);

  EACH (const SettingsFile, file, &settings) {
    if (!file->project)
      continue;
    if (!setup.is_bare)
      add_demands("plugins", json_get(file->json, "enabledPlugins"));
    add_demands("env", json_get(file->json, "env"));
    add_demands("directories", directories_in(file));
    add_demands("hosts",
                json_get(json_get(json_get(file->json, "sandbox"), "network"), "allowedDomains"));
    add_demands("writable folders", sandbox_paths_in(file, "allowWrite"));
  }
}

// ---- Whether it gets it ----

// The record is a file for each folder, which holds exactly what the user said yes to.
static const char *record_path(void) {
  const char *cwd = places.cwd;
  unsigned long long name = hash_text(0, cwd);
  return arena_printf(lasting, "%s/trust/%016llx", places.state, name);
}

static bool was_trusted(const Buf *record) {
  if (!places.state)
    return false;
  const Buf *saved = read_file(lasting, record_path(), MAX_FILE);
  return saved && equals(saved->data, record->data);
}

static void remember_trust(const Buf *record) {
  if (!may_save())
    return;
  const char *path = record_path();
  if (!make_parents(path, 0700) || !save_file(path_resolve(lasting, "/", path), record))
    warning("can't remember that in %s: %s", path, strerror(errno));
}

static bool decide_trust(void) {
  if (policy.trust_project)
    return true;
  list_demands();
  if (kinds.count && policy.isolates)
    warning("--isolate leaves out the project's %s", join(lasting, &kinds, ", "));
  if (!kinds.count || policy.isolates)
    return false;

  Buf *record = arena_buf(lasting);
  buf_printf(record, "%s\n%s%s\n", places.cwd, buf_str(&shown), buf_str(&exact));
  if (was_trusted(record))
    return true;

  const char *question = arena_printf(
      lasting, "This project's settings would run or change these, outside the sandbox:\n%s",
      buf_str(&shown));
  if (frontend.confirm && frontend.confirm(question)) {
    remember_trust(record);
    return true;
  }

  warning("left out the project's %s; --trust-project, or a yes at the terminal, allows them",
          join(lasting, &kinds, ", "));
  return false;
}

// ---- Finding hooks and servers ----

static void find_hooks(void) {
  EACH (const SettingsFile, file, &settings) {
    Source source = {.path = file->path,
                     .json = json_get(file->json, "hooks"),
                     .project = file->project,
                     .is_trusted = !file->project};
    if (source.json)
      APPEND(lasting, setup.hooks.items, setup.hooks.count, source);
  }
}

// The nearest file comes first.
static void find_servers(void) {
  const List *project = &places.project;
  EACH_TEXT (folder, project) {
    const char *problem;
    Source source = {.path = path_clean(lasting, folder, ".mcp.json")};
    source.json = unwrap(read_optional_json(source.path, &problem), "mcpServers");
    if (source.json)
      APPEND(lasting, setup.servers.items, setup.servers.count, source);
    if (problem) {
      warning("skipped a project's servers: %s", problem);
      note_broken("server", source.path, problem);
    }
  }
}

static void trust_all(Sources *sources) {
  EACH (Source, source, sources)
    source->is_trusted = true;
}

// ---- Variables and directories ----

// The variables go to mote's children, and not to mote, so no file can move its endpoint.
static void add_variable(const Json *value) {
  Finding finding = {.kind = "env", .name = value->key};
  const char *entry = arena_printf(lasting, "%s=%s", value->key, or_else(value->text, ""));

  if (!value->text || !*value->key || strchr(value->key, '=')) {
    finding.standing = BROKEN;
    finding.note = "it must be a name with a text or a number";
    warning("skipped the variable \"%s\" in the settings: %s", value->key, finding.note);
  } else if (endpoint.key && equals(value->text, endpoint.key)) {
    finding.standing = LEFT_OUT;
    finding.note = "it holds mote's key";
  } else if (value->type != JSON_NULL) {
    list_add(lasting, &child_env, entry);
    if (mentions_nocase(value->key,
                        "_PROXY|ANTHROPIC_|OPENAI_|OPENROUTER_|MOTE_|SSL_CERT_|CLAUDE_CODE_")) {
      finding.standing = LEFT_OUT;
      finding.note = "it reaches commands, but does not apply to mote itself";
    }
  }
  note_finding(finding);
}

// `base` is where a relative path starts.
static const char *find_named_path(const char *base, const Json *name) {
  const char *path = path_resolve(lasting, base, path_from_home(lasting, json_text(name)));
  return ends_with(path, "/**") ? path_parent(lasting, path) : path;
}

static void add_folder(const char *kind, const char *base, const Json *name, List *folders) {
  const char *folder = find_named_path(base, name);

  // Settings are shared between machines, so a folder that is missing here is no error.
  if (!*json_text(name) || !is_folder(folder)) {
    note_left_out(kind, folder, "there is no such folder");
    return;
  }
  list_add(lasting, folders, folder);
  note_finding((Finding){.kind = kind, .name = folder});
}

static void apply_settings(const SettingsFile *file) {
  bool is_trusted = settings_are_trusted(file);
  EACH_MEMBER (variable, json_get(file->json, "env")) {
    if (is_trusted)
      add_variable(variable);
    else
      note_left_out("env", variable->key, why_untrusted());
  }

  EACH_ITEM (name, directories_in(file)) {
    if (is_trusted)
      add_folder("directory", or_else(file->project, places.cwd), name, &places.workspace);
    else
      note_left_out("directory", json_text(name), why_untrusted());
  }

  const char *base = or_else(file->project, path_parent(lasting, file->path));
  EACH_ITEM (name, policy.isolates ? sandbox_paths_in(file, "allowRead") : NULL) {
    const char *path = find_named_path(base, name);
    if (!is_trusted)
      note_left_out("readable", path, why_untrusted());
    else if (!exists(path))
      warning("%s: allowRead names %s, which is not there", file->path, path);
    else if (!isolation_show(path))
      warning("%s: allowRead can't open %s, since credentials lie there; name the folders in it",
              file->path, path);
  }

  EACH_ITEM (name, sandbox_paths_in(file, "allowWrite")) {
    if (policy.isolates)
      note_left_out("writable", json_text(name),
                    "with --isolate, only --add-dir makes a folder writable");
    else if (is_trusted)
      add_folder("writable", base, name, &sandbox.writable);
    else
      note_left_out("writable", json_text(name), why_untrusted());
  }
}

// A ban that the sandbox can't enforce is a guard, and so is named in every run.
static void note_ignored_settings(const SettingsFile *file) {
  static const char known[] =
      "$schema permissions allow ask deny disallowedTools env hooks disableAllHooks enabledPlugins "
      "pluginConfigs disabledMcpjsonServers sandbox skillOverrides";
  static const char why[] = "mote ignores this setting";
  EACH_MEMBER (member, file->json)
    if (!is_one_of_nocase(member->key, known))
      note_left_out("setting", member->key, why);
  EACH_MEMBER (member, json_get(file->json, "sandbox"))
    if (!is_one_of_nocase(member->key, "filesystem network"))
      note_left_out("sandbox", member->key, why);

  EACH_MEMBER (member, json_get(json_get(file->json, "sandbox"), "filesystem")) {
    if (!is_one_of_nocase(member->key, "allowWrite allowRead"))
      note_left_out("sandbox", member->key, why);
    if (starts_with_nocase(member->key, "deny") && (member->child || member->text))
      warning("%s: sandbox.filesystem.%s is not enforced, so commands can still reach those paths",
              file->path, member->key);
  }
}

bool registry_has(const char *name) {
  EACH (const Tool, tool, &registry)
    if (tool_goes_by(tool, name))
      return true;
  return false;
}

// --tools chooses among mote's own tools.
static void choose_tools(void) {
  const char *named = join(lasting, &chosen_tools, " ");
  if (!chosen_tools.count || is_one_of_nocase(named, "default"))
    return;

  chosen_tools = split_rules(lasting, named);
  agent.profile.tools = &chosen_tools;
}

// By now every tool is in the registry.
static void begin(void) {
  static bool has_begun;
  for (size_t i = 0; agent.profile.tools && !has_begun && i < chosen_tools.count; i++)
    if (!registry_has(chosen_tools.items[i]) && !starts_with(chosen_tools.items[i], "mcp__"))
      warning("--tools: mote has no tool %s", chosen_tools.items[i]);
  has_begun = true;
}

static void configure(void) {
  if (!setup.is_bare)
    find_hooks();
  if (!setup.is_bare && !setup.is_strict_mcp)
    find_servers();

  setup.trusts_project = decide_trust();
  if (setup.trusts_project) {
    trust_all(&setup.hooks);
    trust_all(&setup.servers);
  }

  EACH (const SettingsFile, file, &settings) {
    apply_settings(file);
    note_ignored_settings(file);
  }

  choose_tools();
  if (endpoint.model)
    endpoint.model = resolve_model(endpoint.model);
}

// clang-format off
static const Flag flags[] = {
  {FOR_SETUP, "--bare", "", "no instructions, hooks, agents, servers or plugins", .on = &setup.is_bare},
  {FOR_SAFETY, "--tools", "TOOLS", "only these built-in tools, as in Read,Grep", .list = &chosen_tools},
  {FOR_SETUP, "--strict-mcp-config", "", "no servers but those of --mcp-config", .on = &setup.is_strict_mcp},
  {0},
};
// clang-format on

static bool on_event(const Event *event) {
  if (event->kind == EVENT_CONFIGURE)
    configure();
  if (event->kind == EVENT_BEGIN)
    begin();
  return true;
}

const Extension setup_extension = {.flags = flags, .on_event = on_event};
