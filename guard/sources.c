// Finds the MCP servers that the project names.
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

void sources_find(void) {
  if (setup.is_bare || setup.is_strict_mcp)
    return;

  // The nearest file comes first.
  EACH_TEXT (folder, &places.project) {
    Source source = {.path = path_clean(lasting, folder, ".mcp.json")};
    source.json = unwrap(read_if_there("MCP server", source.path), "mcpServers");
    if (source.json)
      APPEND(lasting, setup.servers.items, setup.servers.count, source);
  }
}
