// Decides whether the project may run things, or widen what commands can reach.
//
// Opening a repository that was just cloned must not run its code or widen anything. So a project's
// hooks, servers, plugins, variables and directories count only with --trust-project, or after a
// yes to the list of them. That yes is kept together with the list, and lapses when it changes.
#include "guard.h"

static bool trusts_project;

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
  return !file->project || trusts_project;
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
    if (json_true(file->json, "disableAllHooks"))
      add_demand("hooks", "disableAllHooks", "");

    // The bans among the sandbox's settings need no trust, so they alone raise no question.
    const Json *options = json_get(file->json, "sandbox");
    if (options && mentions_nocase(json_write(lasting, options),
                                   "allowRead|allowWrite|allowedDomains|excludedCommands"))
      add_demands("sandbox settings", options);
  }
}

// ---- Whether it gets it ----

// The record is a file for each directory, which holds exactly what the user said yes to.
static const char *record_path(void) {
  unsigned long long name = hash_text(0, places.cwd);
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

static bool is_accepted(bool (*confirm)(const char *question)) {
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
  if (confirm && confirm(question)) {
    remember_trust(record);
    return true;
  }

  warning("left out the project's %s; --trust-project, or a yes at the terminal, allows them",
          join(lasting, &kinds, ", "));
  return false;
}

// ---- What follows from that ----

// Settings are shared between machines, so a directory that is missing here is no error.
static void add_directory(const SettingsFile *file, const char *name) {
  const char *base = or_else(file->project, places.cwd);
  const char *folder = path_resolve(lasting, base, path_from_home(lasting, name));
  if (ends_with(folder, "/**"))
    folder = path_parent(lasting, folder);

  if (!settings_are_trusted(file)) {
    note_left_out("directory", name, why_untrusted());
  } else if (!*name || !is_folder(folder)) {
    note_left_out("directory", folder, "there is no such directory");
  } else {
    list_add(lasting, &places.workspace, folder);
    note_finding((Finding){.kind = "directory", .name = folder});
  }
}

void trust_settle(bool (*confirm)(const char *question)) {
  sources_find();
  trusts_project = policy.trust_project || is_accepted(confirm);

  EACH (Source, source, &setup.hooks)
    source->is_trusted |= trusts_project;
  EACH (Source, source, &setup.servers)
    source->is_trusted = trusts_project;
  EACH (const SettingsFile, file, &settings)
    EACH_ITEM (name, directories_in(file))
      add_directory(file, json_text(name));
}
