// Reads the shapes in which people write hooks and servers, and keeps the list of what was found.
#include "setup.h"

// ---- Findings ----

Findings findings;

void note_finding(Finding finding) {
  APPEND(lasting, findings.items, findings.count, finding);
}

void note_left_out(const char *kind, const char *name, const char *why) {
  note_finding((Finding){.kind = kind, .name = name, .standing = LEFT_OUT, .note = why});
}

void note_broken(const char *kind, const char *name, const char *why) {
  note_finding(
      (Finding){.kind = kind, .name = name, .standing = BROKEN, .note = arena_text(lasting, why)});
}

// ---- Shapes ----

const Json *read_optional_json(const char *path, const char **problem) {
  const Json *json = json_read_file(lasting, path);
  *problem = json || last_error.kind == ERR_MISSING ? NULL : last_error.text;
  return json;
}

const Json *unwrap(const Json *json, const char *key) {
  return json_get(json, key) ? json_get(json, key) : json;
}

const char *fill_placeholders(const char *text, const Variables *variables) {
  EACH (const Variable, variable, variables)
    text = replaced(lasting, text, variable->name, variable->value);
  return text;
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
