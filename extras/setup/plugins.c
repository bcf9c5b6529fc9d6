// Plugins: directories that bundle skills, commands, agents, hooks and servers under one name.
//
// They come from --plugin-dir, and from those that Claude Code has installed and the settings
// enable. This file only finds their parts, and hands each to the code that reads that kind.
#include "setup.h"

Sources plugin_hooks, plugin_agents;

static List given_folders; // Come from --plugin-dir
static List loaded_names;

// These belong to the plugin that is being loaded.
static const char *plugin_name, *root;
static const Json *manifest;
static Source common;   // What its hooks and servers have in common
static Variables shown; // The placeholders that may reach the model

static const char *in_plugin(const char *name) {
  return path_clean(lasting, root, name);
}

// Claude Code keeps the plugins that it installs, and their data, in one directory.
static const char *in_claude_store(const char *name) {
  return arena_printf(lasting, "%s/plugins/%s", or_else(places.config, "/dev/null"), name);
}

// ---- The parts of one plugin ----

// The manifest gives one path, or a list of them.
static void add_named_paths(const Json *name, List *paths) {
  EACH_ITEM (item, name)
    add_named_paths(item, paths);
  if (!json_is(name, JSON_STRING))
    return;

  const char *path = in_plugin(name->text);
  if (!exists(path))
    report_broken("plugin file", path, "the manifest names it, but it is missing");
  else if (!list_has(paths, path))
    list_add(lasting, paths, path);
}

// Each part has a usual place, and the manifest may name more.
static List find_part(const char *key, const char *usual) {
  List paths = {0};
  list_add(lasting, &paths, in_plugin(usual));
  add_named_paths(json_get(manifest, key), &paths);
  return paths;
}

// A manifest may name one skill, command or agent, where mote scans the directory that holds it.
static List find_folders(const char *key) {
  List paths = find_part(key, key);
  List folders = {0};
  EACH_TEXT (each, &paths) {
    const char *path = is_file(each) ? path_parent(lasting, each) : each;
    if (path_within(path, root) && !list_has(&folders, path))
      list_add(lasting, &folders, path);
  }
  return folders;
}

static void add_source(Sources *sources, const char *path, const Json *json) {
  Source source = common;
  source.path = path;
  source.json = json;
  APPEND(lasting, sources->items, sources->count, source);
}

// Hooks and servers stand in files of their own, or in the manifest itself.
static void add_json_part(const char *key, const char *usual, Sources *out) {
  List paths = find_part(key, usual);
  EACH_TEXT (path, &paths) {
    const Json *json = read_if_there("plugin file", path);
    if (json)
      add_source(out, path, unwrap(json, key));
  }

  const Json *inline_json = json_get(manifest, key);
  if (json_is(inline_json, JSON_OBJECT))
    add_source(out, root, unwrap(inline_json, key));
}

static void add_skills(const char *key) {
  Origin origin = {.prefix = arena_printf(lasting, "%s:", plugin_name),
                   .variables = shown,
                   .holds_commands = equals(key, "commands"),
                   .is_trusted = true};

  // A plugin of one skill may keep it at its root.
  List folders = find_folders(key);
  bool has_folder = is_folder(in_plugin(key));
  if (!origin.holds_commands && !has_folder && is_file(in_plugin("SKILL.md")))
    list_add(lasting, &folders, root);

  EACH_TEXT (folder, &folders) {
    origin.folder = folder;
    skills_add_origin(origin);
  }
}

// ---- Its variables ----

static void add_variable(const char *name, const char *value, bool is_secret) {
  const char *placeholder = arena_printf(lasting, "${%s}", name);
  variables_add(lasting, &common.variables, placeholder, value);
  if (!is_secret)
    variables_add(lasting, &shown, placeholder, value);

  char *variable = replaced(lasting, name, "user_config.", "CLAUDE_PLUGIN_OPTION_");
  for (char *at = variable; *at; at++)
    *at = (char)toupper((uint8_t)*at);
  list_add(lasting, &common.env, arena_printf(lasting, "%s=%s", variable, value));
}

// A project must not choose what a plugin runs with, so only the user's settings give values.
static void add_variables(const char *id) {
  // This is the directory that Claude Code uses, so that both find the same data.
  const char *data =
      path_clean(lasting, in_claude_store("data"), legal_name(lasting, id, ALNUM "_-", '-'));
  if (!policy.isolates)
    make_parents(arena_printf(lasting, "%s/", data), 0700);
  add_variable("CLAUDE_PLUGIN_ROOT", root, false);
  add_variable("CLAUDE_PLUGIN_DATA", data, false);

  EACH_MEMBER (option, json_get(manifest, "userConfig")) {
    const Json *value = json_get(option, "default");
    EACH (const SettingsFile, file, &settings) {
      const Json *configs = file->project ? NULL : json_get(file->json, "pluginConfigs");
      const Json *own = json_get(configs, json_get(configs, id) ? id : plugin_name);
      const Json *given = json_get(json_get(own, "options"), option->key);
      value = given ? given : value;
    }

    const char *name = arena_printf(lasting, "user_config.%s", option->key);
    if (value)
      add_variable(name, value->text ? value->text : json_write(lasting, value),
                   json_true(option, "sensitive"));
    else
      note_left_out("plugin", plugin_name,
                    arena_printf(lasting, "%s has no value in pluginConfigs", name));
  }
}

// ---- One plugin ----

static void add_programs(void) {
  const char *bin = in_plugin("bin");
  if (!is_folder(bin))
    return;

  // In isolation, the user's own hooks must not find a plugin's programs.
  List *variables = policy.isolates ? &sandbox.env : &child_env;
  const char *path = or_else(env("PATH"), "/usr/bin:/bin");
  EACH_TEXT (variable, variables)
    if (starts_with(variable, "PATH="))
      path = variable + strlen("PATH=");
  list_add(lasting, variables, arena_printf(lasting, "PATH=%s:%s", path, bin));
}

static void load_plugin(const char *folder, const char *id) {
  const char *fallback = id ? text_until(lasting, id, "@") : path_name(folder);
  sight_show(folder, READABLE);
  root = folder;
  shown = (Variables){0};
  manifest = read_if_there("plugin file", in_plugin(".claude-plugin/plugin.json"));
  plugin_name = or_else(json_string(manifest, "name"), fallback);

  if (list_has(&loaded_names, plugin_name)) {
    note_left_out("plugin", plugin_name, "an earlier plugin has that name");
    return;
  }
  list_add(lasting, &loaded_names, plugin_name);

  if (json_get(manifest, "lspServers") || exists(in_plugin(".lsp.json")) ||
      ends_with(plugin_name, "-lsp"))
    note_left_out("plugin", plugin_name, "mote runs no LSP servers; any other parts are loaded");
  else
    note_finding(LOADED, "plugin", plugin_name, folder);

  common = (Source){.plugin = plugin_name, .is_trusted = !policy.isolates};
  add_variables(id ? id : arena_printf(lasting, "%s@inline", plugin_name));
  add_skills("skills");
  add_skills("commands");
  add_programs();
  add_json_part("hooks", "hooks/hooks.json", &plugin_hooks);
  add_json_part("mcpServers", ".mcp.json", &setup.servers);

  // An agent's text reaches the model, so it gets no secrets.
  common.variables = shown;
  List folders = find_folders("agents");
  EACH_TEXT (each, &folders)
    add_source(&plugin_agents, each, NULL);
}

// ---- Installed plugins ----

// A plugin may be installed several times. One for this project wins over one for the user.
static const char *find_install_path(const Json *installs) {
  const char *path = json_string(installs, "installPath");
  EACH_ITEM (install, installs) {
    const char *project = json_string(install, "projectPath");
    if (path_within(places.cwd, project) || (!*project && !*path))
      path = json_string(install, "installPath");
  }
  return path;
}

static void load_installed(const char *id) {
  const Json *installed = read_if_there("plugin file", in_claude_store("installed_plugins.json"));
  const char *path = find_install_path(json_get(json_get(installed, "plugins"), id));
  if (is_folder(path))
    load_plugin(path_resolve(lasting, places.cwd, path), id);
  else
    report_broken("plugin", id, "it is enabled, but Claude Code has not installed it here");
}

// The strongest trusted file that names a plugin decides whether it is enabled.
static void load_enabled(void) {
  List decided = {0};
  for (size_t i = settings.count; i-- > 0;) {
    const SettingsFile *file = &settings.items[i];
    EACH_MEMBER (entry, json_get(file->json, "enabledPlugins")) {
      if (!settings_are_trusted(file)) {
        note_left_out("plugin", entry->key, why_untrusted());
      } else if (!list_has(&decided, entry->key)) {
        list_add(lasting, &decided, entry->key);
        if (entry->type == JSON_TRUE)
          load_installed(entry->key);
        else
          note_left_out("plugin", entry->key, "it is not enabled");
      }
    }
  }
}

static bool configure(void) {
  if (setup.is_bare) {
    if (given_folders.count)
      warning("--plugin-dir has no effect with --bare");
    return true;
  }

  EACH_TEXT (each, &given_folders) {
    const char *name = path_from_home(lasting, each);
    const char *folder = path_resolve(lasting, places.cwd, name);
    if (!*name || !is_folder(folder))
      return fail_usage("--plugin-dir \"%s\" is not a directory", name);
    load_plugin(folder, NULL);
  }

  load_enabled();
  return true;
}

// clang-format off
static const Flag flags[] = {
  {FOR_SKILLS, "--plugin-dir", "DIR", "load the plugin in that directory", .list = &given_folders},
  {0},
};
// clang-format on

static bool on_event(const Event *event) {
  return event->kind != EVENT_CONFIGURE || configure();
}

const Extension plugins_extension = {.flags = flags, .on_event = on_event};
