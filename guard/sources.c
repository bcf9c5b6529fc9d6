// Finds the hooks and the servers that the settings and the project name, in whatever shape.
//
// Nothing is run here. The question of trust and the code that runs them both use this one reading.
#include "guard.h"

Setup setup;

const Json *read_if_there(const char *kind, const char *path) {
  const Json *json = json_read_file(lasting, path);
  if (!json && last_error.kind != ERR_MISSING)
    report_broken(kind, path, last_error.text);
  return json;
}

const Json *unwrap(const Json *json, const char *key) {
  return json_get(json, key) ? json_get(json, key) : json;
}

// A group holds a matcher and a list of handlers. People also write a handler in its place, or
// leave the list around the groups out, and a guard must not be lost to that.
static void add_group(const Source *source, const char *event, const Json *group, HookList *found) {
  const Json *handlers = json_get(group, "hooks");
  Hook hook = {.event = event,
               .matcher = json_string(group, "matcher"),
               .handler = handlers ? handlers : group,
               .source = source};
  if (!json_is(handlers, JSON_ARRAY))
    APPEND(lasting, found->items, found->count, hook);
  for (hook.handler = json_items(handlers); hook.handler; hook.handler = hook.handler->next)
    APPEND(lasting, found->items, found->count, hook);
}

HookList hooks_in(const Source *source) {
  HookList found = {0};
  if (!json_is(source->json, JSON_OBJECT) && source->json->child)
    add_group(source, "nameless", source->json, &found);

  EACH_MEMBER (event, source->json) {
    if (event->type == JSON_OBJECT)
      add_group(source, event->key, event, &found);
    EACH_ITEM (group, event)
      add_group(source, event->key, group, &found);
  }
  return found;
}

void sources_find(void) {
  if (setup.is_bare)
    return;

  EACH (const SettingsFile, file, &settings) {
    Source source = {.path = file->path,
                     .json = json_get(file->json, "hooks"),
                     .project = file->project,
                     .is_trusted = !file->project};
    if (source.json)
      APPEND(lasting, setup.hooks.items, setup.hooks.count, source);
  }

  if (setup.is_strict_mcp)
    return;

  // The nearest file comes first.
  EACH_TEXT (folder, &places.project) {
    Source source = {.path = path_clean(lasting, folder, ".mcp.json")};
    source.json = unwrap(read_if_there("server", source.path), "mcpServers");
    if (source.json)
      APPEND(lasting, setup.servers.items, setup.servers.count, source);
  }
}
