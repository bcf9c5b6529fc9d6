// Plugins: folders that bundle skills, commands, agents, hooks and servers under one name.
//
// They come from --plugin-dir, and from those that Claude Code has installed and the settings
// enable. This file only finds their parts, and hands each to the code that reads that kind.
#include "setup.h"

typedef struct {
  List folders; // Come from --plugin-dir
  List names;   // The plugins that are loaded
} Plugins;

typedef struct {
  Agent *agent;
  Arena *arena;
  const char *name, *root;
  const Json *manifest;
  Source source;   // What its hooks and servers have in common
  Variables shown; // The placeholders that may reach the model
} Plugin;

static void report_broken(Agent *agent, const char *name, const char *why) {
  warning("in the plugin %s: %s", name, why);
  agent_note(agent, (Finding){.kind = "plugin",
                              .name = name,
                              .standing = BROKEN,
                              .note = arena_text(agent->arena, why)});
}

// Returns NULL if the file is not there, or is broken, which is then reported.
static const Json *read_optional(Agent *agent, const char *name, const char *path) {
  Error err = {0};
  const Json *json = json_read_file(agent->arena, path, &err);
  if (!json && err.kind != ERR_MISSING)
    report_broken(agent, name, error_text(&err));
  buf_free(&err.message);
  return json;
}

// ---- The parts of one plugin ----

static void add_named_path(const Plugin *plugin, const Json *name, List *paths) {
  if (!json_is(name, JSON_STRING))
    return;
  const char *path = path_clean(plugin->arena, plugin->root, name->text);
  if (!exists(path))
    report_broken(plugin->agent, plugin->name, arena_printf(plugin->arena, "%s is missing", path));
  else if (!list_has(paths, path))
    list_add(plugin->arena, paths, path);
}

// Each part has a usual place, and the manifest may name more, as one path or as a list.
static List find_part(const Plugin *plugin, const char *key, const char *usual) {
  List paths = {0};
  list_add(plugin->arena, &paths, path_clean(plugin->arena, plugin->root, usual));

  const Json *named = json_get(plugin->manifest, key);
  add_named_path(plugin, named, &paths);
  EACH_ITEM (item, named)
    add_named_path(plugin, item, &paths);
  return paths;
}

// A manifest may name one skill, command or agent, where mote scans the folder that holds it.
static List find_folders(const Plugin *plugin, const char *key) {
  List paths = find_part(plugin, key, key);
  List folders = {0};
  EACH_TEXT (each, &paths) {
    const char *path = each;
    if (is_file(path))
      path = path_parent(plugin->arena, path);
    if (path_within(path, plugin->root) && !list_has(&folders, path))
      list_add(plugin->arena, &folders, path);
  }
  return folders;
}

static void add_source(const Plugin *plugin, Sources *sources, const char *path, const Json *json) {
  Source source = plugin->source;
  source.path = path;
  source.json = json;
  if (!json)
    source.variables = plugin->shown;
  APPEND(plugin->arena, sources->items, sources->count, source);
}

static const Json *unwrap(const Json *json, const char *key) {
  return json_get(json, key) ? json_get(json, key) : json;
}

// Hooks and servers stand in files of their own, or in the manifest itself.
static void add_json_part(const Plugin *plugin, const char *key, const char *usual, Sources *out) {
  List paths = find_part(plugin, key, usual);
  EACH_TEXT (path, &paths) {
    const Json *json = read_optional(plugin->agent, plugin->name, path);
    if (json)
      add_source(plugin, out, path, unwrap(json, key));
  }

  const Json *inline_json = json_get(plugin->manifest, key);
  if (json_is(inline_json, JSON_OBJECT))
    add_source(plugin, out, plugin->root, unwrap(inline_json, key));
}

static void add_skills(const Plugin *plugin, const char *key) {
  Arena *arena = plugin->arena;
  Origin origin = {.prefix = arena_printf(arena, "%s:", plugin->name),
                   .variables = plugin->shown,
                   .holds_commands = equals(key, "commands"),
                   .is_trusted = true};

  // A plugin of one skill may keep it at its root.
  List folders = find_folders(plugin, key);
  bool has_folder = is_folder(path_clean(arena, plugin->root, key));
  if (!origin.holds_commands && !has_folder && is_file(path_clean(arena, plugin->root, "SKILL.md")))
    list_add(arena, &folders, plugin->root);

  EACH_TEXT (folder, &folders) {
    origin.folder = folder;
    skills_add_origin(&plugin->agent->skills, origin);
  }
}

// ---- Its variables ----

// `variable` is its name in the environment.
static void add_variable(Plugin *plugin, const char *name, char *variable, const char *value,
                         bool is_secret) {
  Arena *arena = plugin->arena;
  const char *placeholder = arena_printf(arena, "${%s}", name);
  variables_add(arena, &plugin->source.variables, placeholder, value);
  if (!is_secret)
    variables_add(arena, &plugin->shown, placeholder, value);

  for (char *at = variable; *at; at++)
    *at = (char)toupper((uint8_t)*at);
  list_add(arena, &plugin->source.env, arena_printf(arena, "%s=%s", variable, value));
}

// It is the folder that Claude Code uses, so that both find the same data.
static const char *make_data_folder(const Plugin *plugin, const char *id) {
  char *name = arena_text(plugin->arena, id);
  for (char *at = name; *at; at++)
    if (!is_in(*at, ALNUM "_-"))
      *at = '-';

  const char *folder = arena_printf(plugin->arena, "%s/.claude/plugins/data/%s",
                                    or_else(plugin->agent->places->home, "/dev/null"), name);
  make_parents(arena_printf(plugin->arena, "%s/", folder), 0700);
  return folder;
}

// A project must not choose what a plugin runs with, so only the user's settings give values.
static void add_variables(Plugin *plugin, const char *id) {
  Arena *arena = plugin->arena;
  add_variable(plugin, "CLAUDE_PLUGIN_ROOT", (char[]){"CLAUDE_PLUGIN_ROOT"}, plugin->root, false);
  add_variable(plugin, "CLAUDE_PLUGIN_DATA", (char[]){"CLAUDE_PLUGIN_DATA"},
               make_data_folder(plugin, id), false);

  EACH_MEMBER (option, json_get(plugin->manifest, "userConfig")) {
    const Json *value = json_get(option, "default");
    EACH (const SettingsFile, file, &plugin->agent->settings) {
      const Json *configs = file->project ? NULL : json_get(file->json, "pluginConfigs");
      const Json *config = json_get(configs, json_get(configs, id) ? id : plugin->name);
      const Json *given = json_get(json_get(config, "options"), option->key);
      value = given ? given : value;
    }

    const char *name = arena_printf(arena, "user_config.%s", option->key);
    if (value)
      add_variable(plugin, name, arena_printf(arena, "CLAUDE_PLUGIN_OPTION_%s", option->key),
                   value->text ? value->text : json_write(arena, value),
                   json_true(option, "sensitive"));
    else
      note_left_out(plugin->agent, "plugin", plugin->name,
                    arena_printf(arena, "%s has no value in pluginConfigs", name));
  }
}

// ---- One plugin ----

static void add_programs(const Plugin *plugin) {
  const char *bin = path_clean(plugin->arena, plugin->root, "bin");
  if (!is_folder(bin))
    return;

  List *variables = &plugin->agent->processes.env;
  const char *path = or_else(env("PATH"), "/usr/bin:/bin");
  EACH_TEXT (variable, variables)
    if (starts_with(variable, "PATH="))
      path = variable + strlen("PATH=");
  list_add(plugin->arena, variables, arena_printf(plugin->arena, "PATH=%s:%s", path, bin));
}

static void load_plugin(Plugins *plugins, Agent *agent, const char *folder, const char *id) {
  Arena *arena = agent->arena;
  const char *fallback = id ? text_until(arena, id, "@") : path_name(folder);
  Plugin plugin = {.agent = agent, .arena = arena, .root = folder};
  plugin.manifest =
      read_optional(agent, fallback, path_clean(arena, folder, ".claude-plugin/plugin.json"));
  plugin.name = or_else(json_string(plugin.manifest, "name"), fallback);

  if (list_has(&plugins->names, plugin.name)) {
    note_left_out(agent, "plugin", plugin.name, "an earlier plugin has that name");
    return;
  }
  list_add(arena, &plugins->names, plugin.name);

  if (json_get(plugin.manifest, "lspServers") || exists(path_clean(arena, folder, ".lsp.json")) ||
      ends_with(plugin.name, "-lsp"))
    note_left_out(agent, "plugin", plugin.name,
                  "mote runs no LSP servers; any other parts are loaded");
  else
    agent_note(agent, (Finding){.kind = "plugin", .name = plugin.name, .note = folder});

  Setup *setup = setup_of(agent);
  plugin.source = (Source){.plugin = plugin.name, .is_trusted = true};
  add_variables(&plugin, id ? id : arena_printf(arena, "%s@inline", plugin.name));
  add_skills(&plugin, "skills");
  add_skills(&plugin, "commands");
  add_programs(&plugin);
  add_json_part(&plugin, "hooks", "hooks/hooks.json", &setup->hooks);
  add_json_part(&plugin, "mcpServers", ".mcp.json", &setup->servers);
  List folders = find_folders(&plugin, "agents");
  EACH_TEXT (each, &folders)
    add_source(&plugin, &setup->agent_folders, each, NULL);
}

// ---- Installed plugins ----

// The strongest settings file that counts and names the plugin decides.
static bool is_enabled(const Agent *agent, const char *id) {
  bool enabled = false;
  EACH (const SettingsFile, file, &agent->settings) {
    const Json *value = json_get(json_get(file->json, "enabledPlugins"), id);
    if (value && settings_are_trusted(agent, file))
      enabled = value->type == JSON_TRUE;
  }
  return enabled;
}

// A plugin may be installed several times. One for this project wins over one for the user.
static const char *find_install_path(const Json *installs, const Places *places) {
  const char *path = json_string(installs, "installPath");
  EACH_ITEM (install, installs) {
    const char *project = json_string(install, "projectPath");
    if (path_within(places->cwd, project) || (!*project && !*path))
      path = json_string(install, "installPath");
  }
  return path;
}

static void load_installed(Plugins *plugins, Agent *agent, const char *id, const Json *installed) {
  Arena *arena = agent->arena;
  const Places *places = agent->places;
  const char *path = find_install_path(json_get(json_get(installed, "plugins"), id), places);
  if (!is_folder(path)) {
    report_broken(agent, id, "it is enabled, but Claude Code has not installed it here");
    return;
  }
  load_plugin(plugins, agent, path_resolve(arena, places->cwd, path), id);
}

// Lists the plugins that are enabled, and notes those that are named but are not.
static List find_enabled(Agent *agent) {
  Arena *arena = agent->arena;
  List seen = {0};
  List enabled = {0};
  EACH (const SettingsFile, file, &agent->settings) {
    const Json *entry = json_members(json_get(file->json, "enabledPlugins"));
    for (; entry; entry = entry->next) {
      if (list_has(&seen, entry->key))
        continue;
      list_add(arena, &seen, entry->key);

      const char *why = settings_are_trusted(agent, file) ? "it is not enabled" : NEEDS_TRUST;
      if (is_enabled(agent, entry->key))
        list_add(arena, &enabled, entry->key);
      else
        note_left_out(agent, "plugin", entry->key, why);
    }
  }
  return enabled;
}

static bool configure(void *self, Agent *agent, Error *err) {
  Plugins *plugins = self;
  Arena *arena = agent->arena;
  const Places *places = agent->places;
  if (setup_of(agent)->is_bare) {
    if (plugins->folders.count)
      warning("--plugin-dir has no effect with --bare");
    return true;
  }

  EACH_TEXT (each, &plugins->folders) {
    const char *name = path_from_home(arena, places->home, each);
    const char *folder = path_resolve(arena, places->cwd, name);
    if (!*name || !is_folder(folder))
      return fail(err, ERR_USAGE, "--plugin-dir \"%s\" is not a folder", name);
    load_plugin(plugins, agent, folder, NULL);
  }

  List enabled = find_enabled(agent);
  if (!enabled.count || !places->home)
    return true;
  const char *list = path_clean(arena, places->home, ".claude/plugins/installed_plugins.json");
  const Json *installed = read_optional(agent, "list", list);
  EACH_TEXT (id, &enabled)
    load_installed(plugins, agent, id, installed);
  return true;
}

static const Flag flags[] = {
    {.name = "--plugin-dir",
     .operand = "DIR",
     .help = "load the plugin in that folder",
     .type = FLAG_LIST,
     .offset = offsetof(Plugins, folders)},
    {0},
};

const Extension plugins_extension = {
    .size = sizeof(Plugins), .flags = flags, .configure = configure};
