// Decides whether the project may run things, or widen what commands can reach.
//
// Opening a repository that was just cloned must not run its code or widen anything. So a project's
// hooks, servers, plugins, variables and directories count only with --trust-project, or after a
// yes to the list of them. That yes is kept together with the list, and lapses when it changes.
#include "guard.h"

// The flag or a yes has allowed the list. Rules and modes are read before that.
static bool was_accepted;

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
  return !file->project || policy.trust_project || was_accepted;
}

static const Json *directories_in(const SettingsFile *file) {
  return json_get(json_get(file->json, "permissions"), "additionalDirectories");
}

// ---- What the project asks for ----

// The question has a line for each thing, with all the JSON that the project gives for it.
static Buf question;
static List kinds;

static void add_demand(const char *kind, const Json *value) {
  buf_printf(&question, "  %s: %s%s%s\n", kind, or_else(value->key, ""), value->key ? " " : "",
             json_write(lasting, value));
  if (!list_has(&kinds, kind))
    list_add(lasting, &kinds, kind);
}

// Adds each member of an object, or each item of an array.
static void add_demands(const char *kind, const Json *all) {
  for (const Json *each = all ? all->child : NULL; each; each = each->next)
    add_demand(kind, each);
}

static void write_question(void) {
  buf_printf(&question, "The settings of %s would run or change these, outside the sandbox:\n",
             places.cwd);

  EACH (const SettingsFile, file, &settings) {
    if (!file->project)
      continue;
    if (!setup.is_bare) {
      add_demands("hooks", json_get(file->json, "hooks"));
      add_demands("plugins", json_get(file->json, "enabledPlugins"));
    }
    add_demands("env", json_get(file->json, "env"));
    add_demands("directories", directories_in(file));
    if (json_true(file->json, "disableAllHooks"))
      add_demand("hooks", json_get(file->json, "disableAllHooks"));

    // The bans among the sandbox's settings need no trust, so they alone raise no question.
    const Json *options = json_get(file->json, "sandbox");
    if (options && mentions_nocase(json_write(lasting, options),
                                   "allowRead|allowWrite|allowedDomains|excludedCommands"))
      add_demands("sandbox settings", options);
  }

  EACH (const Source, source, &setup.servers)
    add_demands("MCP servers", source->json);
}

// ---- Whether it gets it ----

// The record is a file for each directory, which holds the question that the user said yes to. So a
// change in its wording makes mote ask everyone again.
static bool has_approval(Confirm *confirm) {
  const char *record = arena_printf(lasting, "%s/trust/%016llx", or_else(places.state, "/dev/null"),
                                    (unsigned long long)hash_text(0, places.cwd));
  const Buf *saved = read_file(lasting, record, MAX_FILE);
  if (saved && equals(saved->data, question.data))
    return true;
  if (!confirm || !confirm(question.data))
    return false;

  if (may_save() && !(make_parents(record, 0700) && save_file(real_path(record), &question)))
    warning("can't remember that in %s: %s", record, strerror(errno));
  return true;
}

static bool is_accepted(Confirm *confirm) {
  write_question();
  if (!kinds.count)
    return false;
  if (!policy.isolates && has_approval(confirm))
    return true;

  warning(policy.isolates
              ? "--isolate leaves out the project's %s"
              : "left out the project's %s; --trust-project, or a yes at the terminal, allows them",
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
    note_finding(LOADED, "directory", folder, NULL);
  }
}

void trust_settle(Confirm *confirm) {
  sources_find();
  was_accepted = policy.trust_project || is_accepted(confirm);

  EACH (Source, source, &setup.servers)
    source->is_trusted = was_accepted;
  EACH (const SettingsFile, file, &settings)
    EACH_ITEM (name, directories_in(file))
      add_directory(file, json_text(name));
}
