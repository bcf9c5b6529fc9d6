// Decides whether the project may run things, and applies the settings that depend on that.
//
// Opening a repository that was just cloned must not run its code or widen anything. So a project's
// hooks, servers, plugins, variables and directories count only with --trust-project, or after a
// yes to the list of them. That yes is kept together with the list, and lapses when it changes.
#include "setup.h"

Setup *setup_of(const Agent *agent) {
  return extension_state(agent->extensions, &setup_extension);
}

bool settings_are_trusted(const Agent *agent, const SettingsFile *file) {
  return !file->project || setup_of(agent)->trusts_project;
}

const Json *servers_in(const Json *file) {
  return json_get(file, "mcpServers") ? json_get(file, "mcpServers") : file;
}

void agent_note(Agent *agent, Finding finding) {
  APPEND(agent->arena, agent->findings, agent->finding_count, finding);
}

void note_left_out(Agent *agent, const char *kind, const char *name, const char *why) {
  agent_note(agent, (Finding){.kind = kind, .name = name, .standing = LEFT_OUT, .note = why});
}

const char *fill_placeholders(Arena *arena, const char *text, const Variables *variables) {
  Buf *filled = arena_buf(arena);
  buf_puts(filled, text);
  EACH (const Variable, variable, variables)
    buf_replace(filled, variable->name, variable->value);
  return filled->data;
}

static const Json *sandbox_paths_in(const SettingsFile *file, const char *key) {
  return json_get(json_get(json_get(file->json, "sandbox"), "filesystem"), key);
}

static const Json *directories_in(const SettingsFile *file) {
  return json_get(json_get(file->json, "permissions"), "additionalDirectories");
}

// ---- What the project asks for ----

typedef struct {
  Arena *arena;
  Buf *shown; // The user is shown this, with a line for each thing.
  Buf *exact; // All the JSON behind those lines
  List kinds;
} Demands;

static void add_demand(Demands *demands, const char *kind, const char *name, const char *detail) {
  buf_printf(demands->shown, "  %s: %s%s%s\n", kind, name, *name && *detail ? " " : "", detail);
  if (!list_has(&demands->kinds, kind))
    list_add(demands->arena, &demands->kinds, kind);
}

// Adds each member of an object, or each item of an array.
static void add_demands(Demands *demands, const char *kind, const Json *all) {
  for (const Json *each = all ? all->child : NULL; each; each = each->next) {
    add_demand(demands, kind, or_else(each->key, ""), json_write(demands->arena, each));
    if (each->key)
      json_printf(demands->exact, "%s:", each->key);
    json_printf(demands->exact, "%p", each);
  }
}

static void add_hook_demands(Demands *demands, const Source *source) {
  json_put_members(demands->exact, source->json, "");
  HookList hooks = hooks_in(demands->arena, source);
  EACH (const Hook, hook, &hooks) {
    const char *command = json_string(hook->handler, "command");
    bool is_simple = *command && !json_get(hook->handler, "args");
    add_demand(demands, "hooks", hook->event,
               is_simple ? command : json_write(demands->arena, hook->handler));
  }
}

static Demands list_demands(const Setup *setup, const Agent *agent) {
  Arena *arena = agent->arena;
  Demands demands = {.arena = arena, .shown = arena_buf(arena), .exact = arena_buf(arena)};
  EACH (const Source, source, &setup->hooks)
    if (!source->is_trusted)
      add_hook_demands(&demands, source);
  EACH (const Source, source, &setup->servers)
    add_demands(&demands, "MCP servers", source->json);

  EACH (const SettingsFile, file, &agent->settings) {
    if (!file->project)
      continue;
    if (!setup->is_bare)
      add_demands(&demands, "plugins", json_get(file->json, "enabledPlugins"));
    add_demands(&demands, "env", json_get(file->json, "env"));
    add_demands(&demands, "directories", directories_in(file));
    add_demands(&demands, "writable folders", sandbox_paths_in(file, "allowWrite"));
  }
  return demands;
}

// ---- Whether it gets it ----

// The record is a file for each folder, which holds exactly what the user said yes to.
static const char *record_path(const Config *config) {
  const char *cwd = config->policy.places.cwd;
  unsigned long long name = hash_text(0, cwd);
  return arena_printf(config->arena, "%s/trust/%016llx", config->state_folder, name);
}

static bool was_trusted(const Config *config, const Buf *record) {
  if (!config->state_folder)
    return false;
  const Buf *saved = read_file(config->arena, record_path(config), MAX_FILE, NULL);
  return saved && equals(saved->data, record->data);
}

static void remember_trust(const Config *config, const Buf *record) {
  if (!may_save(config))
    return;
  const char *path = record_path(config);
  if (!make_parents(path, 0700) || !save_file(path, record, NULL))
    warning("can't remember that in %s: %s", path, strerror(errno));
}

static bool decide_trust(const Setup *setup, const Agent *agent) {
  const Config *config = agent->config;
  if (config->policy.trust_project)
    return true;
  Demands demands = list_demands(setup, agent);
  if (!demands.kinds.count)
    return false;

  Buf *record = arena_buf(config->arena);
  buf_printf(record, "%s\n%s%s\n", config->policy.places.cwd, demands.shown->data,
             demands.exact->data);
  if (was_trusted(config, record))
    return true;

  const Frontend *frontend = &agent->executor.frontend;
  const char *question = arena_printf(
      config->arena, "This project's settings would run or change these, outside the sandbox:\n%s",
      demands.shown->data);
  if (frontend->confirm && frontend->confirm(frontend->self, question)) {
    remember_trust(config, record);
    return true;
  }

  warning("left out the project's %s; --trust-project, or a yes at the terminal, allows them",
          join(config->arena, &demands.kinds, ", "));
  return false;
}

// ---- Finding hooks and servers ----

static void find_hooks(Setup *setup, const Agent *agent) {
  EACH (const SettingsFile, file, &agent->settings) {
    Source source = {.path = file->path,
                     .json = json_get(file->json, "hooks"),
                     .project = file->project,
                     .is_trusted = !file->project};
    if (source.json)
      APPEND(agent->arena, setup->hooks.items, setup->hooks.count, source);
  }
}

// The nearest file comes first.
static void find_servers(Setup *setup, Agent *agent) {
  Arena *arena = agent->arena;
  const List *project = &agent->places->project;
  EACH_TEXT (folder, project) {
    Error err = {0};
    Source source = {.path = path_clean(arena, folder, ".mcp.json")};
    source.json = servers_in(json_read_file(arena, source.path, &err));

    if (source.json) {
      APPEND(arena, setup->servers.items, setup->servers.count, source);
    } else if (err.kind != ERR_MISSING) {
      warning("skipped the servers in %s", error_text(&err));
      agent_note(agent, (Finding){.kind = "server",
                                  .name = source.path,
                                  .standing = BROKEN,
                                  .note = arena_text(arena, error_text(&err))});
    }
    buf_free(&err.message);
  }
}

static void trust_all(Sources *sources) {
  EACH (Source, source, sources)
    source->is_trusted = true;
}

// ---- Variables and directories ----

// The variables go to mote's children, and not to mote, so no file can move its endpoint.
static void add_variable(Agent *agent, const Json *value) {
  const Config *config = agent->config;
  Finding finding = {.kind = "env", .name = value->key};
  const char *entry = arena_printf(config->arena, "%s=%s", value->key, or_else(value->text, ""));

  if (!value->text || !*value->key || strchr(value->key, '=')) {
    finding.standing = BROKEN;
    finding.note = "it must be a name with a text or a number";
    warning("skipped the variable \"%s\" in the settings: %s", value->key, finding.note);
  } else if (config->endpoint.key && equals(value->text, config->endpoint.key)) {
    finding.standing = LEFT_OUT;
    finding.note = "it holds mote's key";
  } else if (value->type != JSON_NULL) {
    list_add(config->arena, &agent->processes.env, entry);
    if (mentions_nocase(value->key,
                        "_PROXY|ANTHROPIC_|OPENAI_|OPENROUTER_|MOTE_|SSL_CERT_|CLAUDE_CODE_")) {
      finding.standing = LEFT_OUT;
      finding.note = "it reaches commands, but does not apply to mote itself";
    }
  }
  agent_note(agent, finding);
}

// `base` is where a relative path starts.
static void add_folder(Agent *agent, const char *kind, const char *base, const Json *name,
                       List *folders) {
  Arena *arena = agent->arena;
  const char *path = path_from_home(arena, agent->places->home, json_text(name));
  const char *folder = path_resolve(arena, base, path);
  if (ends_with(folder, "/**"))
    folder = path_parent(arena, folder);

  // Settings are shared between machines, so a folder that is missing here is no error.
  if (!*path || !is_folder(folder)) {
    note_left_out(agent, kind, folder, "there is no such folder");
    return;
  }
  list_add(arena, folders, folder);
  agent_note(agent, (Finding){.kind = kind, .name = folder});
}

static void apply_settings(Agent *agent, const SettingsFile *file) {
  bool is_trusted = settings_are_trusted(agent, file);
  EACH_MEMBER (variable, json_get(file->json, "env")) {
    if (is_trusted)
      add_variable(agent, variable);
    else
      note_left_out(agent, "env", variable->key, NEEDS_TRUST);
  }

  EACH_ITEM (name, directories_in(file)) {
    if (is_trusted)
      add_folder(agent, "directory", or_else(file->project, agent->places->cwd), name,
                 &agent->places->workspace);
    else
      note_left_out(agent, "directory", json_text(name), NEEDS_TRUST);
  }

  const char *base = or_else(file->project, path_parent(agent->arena, file->path));
  EACH_ITEM (name, sandbox_paths_in(file, "allowWrite")) {
    if (is_trusted)
      add_folder(agent, "writable", base, name, &agent->executor.sandbox.writable);
    else
      note_left_out(agent, "writable", json_text(name), NEEDS_TRUST);
  }
}

// A ban that the sandbox can't enforce is a guard, and so is named in every run.
static void note_ignored_settings(Agent *agent, const SettingsFile *file) {
  static const char known[] =
      "$schema permissions allow ask deny disallowedTools env hooks disableAllHooks enabledPlugins "
      "pluginConfigs disabledMcpjsonServers sandbox";
  static const char why[] = "mote ignores this setting";
  EACH_MEMBER (member, file->json)
    if (!is_one_of_nocase(member->key, known))
      note_left_out(agent, "setting", member->key, why);
  EACH_MEMBER (member, json_get(file->json, "sandbox"))
    if (!equals(member->key, "filesystem"))
      note_left_out(agent, "sandbox", member->key, why);

  EACH_MEMBER (member, json_get(json_get(file->json, "sandbox"), "filesystem")) {
    if (!equals(member->key, "allowWrite"))
      note_left_out(agent, "sandbox", member->key, why);
    if (starts_with_nocase(member->key, "deny") && (member->child || member->text))
      warning("%s: sandbox.filesystem.%s is not enforced, so commands can still reach those paths",
              file->path, member->key);
  }
}

// --tools chooses among mote's own tools. Those that another flag or a server brings stay.
static void choose_tools(Setup *setup, Agent *agent) {
  Arena *arena = agent->arena;
  const char *named = join(arena, &setup->tools, " ");
  if (!setup->tools.count || is_one_of_nocase(named, "default"))
    return;

  setup->tools =
      split_rules(arena, arena_printf(arena, "%s mcp__* ToolSearch StructuredOutput", named));
  agent->tools = &setup->tools;
  EACH_TEXT (name, &setup->tools)
    if (!is_one_of_nocase(name, "Read Write Edit Bash Skill SkillSearch Agent Task Grep Glob "
                                "ToolSearch StructuredOutput") &&
        !starts_with(name, "mcp__"))
      warning("--tools: mote has no tool %s", name);
}

// The model may be changed at any time, and may then be an alias again.
static void observe(void *self, const Event *event) {
  (void)self;
  Endpoint *endpoint = &event->agent->chat.endpoint;
  if (event->kind == EVENT_TURN)
    endpoint->model = resolve_model(event->agent, endpoint->model);
}

static bool configure(void *self, Agent *agent, Error *err) {
  (void)err;
  Setup *setup = self;
  if (!setup->is_bare)
    find_hooks(setup, agent);
  if (!setup->is_bare && !setup->is_strict_mcp)
    find_servers(setup, agent);

  setup->trusts_project = decide_trust(setup, agent);
  if (setup->trusts_project) {
    trust_all(&setup->hooks);
    trust_all(&setup->servers);
  }

  EACH (const SettingsFile, file, &agent->settings) {
    apply_settings(agent, file);
    note_ignored_settings(agent, file);
  }

  choose_tools(setup, agent);
  if (agent->chat.endpoint.model)
    agent->chat.endpoint.model = resolve_model(agent, agent->chat.endpoint.model);
  return true;
}

#define AT(field) offsetof(Setup, field)
// clang-format off
static const Flag flags[] = {
  {"--bare", NULL, "", "no instructions, hooks, agents, servers or plugins", FLAG_SWITCH, AT(is_bare)},
  {"--tools", NULL, "TOOLS", "only these built-in tools, as in Read,Grep", FLAG_LIST, AT(tools)},
  {"--strict-mcp-config", NULL, "", "no servers but those of --mcp-config", FLAG_SWITCH, AT(is_strict_mcp)},
  {0},
};
// clang-format on

const Extension setup_extension = {
    .size = sizeof(Setup), .flags = flags, .configure = configure, .observe = observe};
