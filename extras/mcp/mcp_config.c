// Finds the MCP servers that the user has configured, and reads how each is to be reached.
//
// They come from --mcp-config, ~/.claude.json, .mcp.json and plugins. Nothing is started here.
#include "mcp.h"

enum { START_MS = 30000, CALL_MS = 600000, SHORTEST_SECRET = 8 };

int mcp_start_ms;

static Server server; // The one that is being read

// ---- Reading a server's entry ----

// People write ports and time-outs with quotes or without.
static const char *scalar_text(const Json *scalar) {
  return scalar && scalar->text ? scalar->text : "";
}

// Returns the value that the server would see, or NULL. The last entry for a name counts.
static const char *look_up(const char *name) {
  const char *prefix = arena_printf(lasting, "%s=", name);
  const char *value = getenv(name);
  EACH_TEXT (entry, &server.env)
    if (starts_with(entry, prefix))
      value = entry + strlen(prefix);
  return value;
}

// Finds a ${NAME} or a ${NAME:-default}. Unlike in a shell, an empty value beats the default.
static Placeholder match_variable(const char *at, void *unused) {
  (void)unused;
  const char *end = starts_with(at, "${") ? strchr(at, '}') : NULL;
  if (!end)
    return (Placeholder){0};

  char *name = text_until(lasting, at + strlen("${"), "}");
  char *fallback = strstr(name, ":-");
  if (fallback) {
    *fallback = '\0';
    fallback += strlen(":-");
  }

  const char *value = look_up(name);
  return (Placeholder){.len = end + 1 - at, .value = value ? value : fallback};
}

// Replaces each ${...} that has a value. The others stay as they are.
static const char *expand(const Json *scalar) {
  Buf *out = buf_of(lasting, expand_placeholders(lasting, scalar_text(scalar),
                                                 &server.source.variables, match_variable, NULL));

  // Not even an entry that spells out mote's key hands it to a server.
  mask_keys(out);
  return out->data;
}

// Any long word in a header or a variable may be a credential, which no message must show.
static const char *expand_secret(const Json *value) {
  const char *text = expand(value);
  List words = split(lasting, text, SPACES);
  EACH_TEXT (word, &words)
    if (strlen(word) >= SHORTEST_SECRET)
      list_add(lasting, &server.secrets, word);
  return text;
}

static bool read_program(const Json *entry) {
  const Json *args = json_get(entry, "args");
  const Json *variables = json_get(entry, "env");
  if (!*json_string(entry, "command"))
    return fail("it needs a \"command\", or a \"url\" with \"type\": \"http\"");
  if ((args && !json_is(args, JSON_ARRAY)) || (variables && !json_is(variables, JSON_OBJECT)))
    return fail("\"args\" must be an array, and \"env\" an object");

  list_add(lasting, &server.argv, expand(json_get(entry, "command")));
  EACH_ITEM (arg, args)
    list_add(lasting, &server.argv, expand(arg));

  EACH_MEMBER (each, variables) {
    const char *value = expand_secret(each);
    list_add(lasting, &server.env, arena_printf(lasting, "%s=%s", each->key, value));
  }
  return true;
}

static bool read_endpoint(const Json *entry) {
  const char *url = expand(json_get(entry, "url"));
  if (!url_parse(lasting, url, &server.url))
    return fail("its \"url\" is no valid http:// or https:// URL");

  Buf *lines = arena_buf(lasting);
  EACH_MEMBER (each, json_get(entry, "headers")) {
    const char *value = expand_secret(each);
    if (!*each->key || !is_made_of(each->key, NAME_CHARACTERS ".") || strpbrk(value, "\r\n"))
      return fail("one of its headers has an illegal name, or a line break");
    buf_printf(lines, "%s: %s\r\n", each->key, value);
  }
  server.headers = buf_str(lines);
  return true;
}

static int read_timeout(const char *milliseconds, int fallback) {
  long value = strtol(or_else(milliseconds, ""), NULL, 10);
  return value > 0 ? (int)MIN(value, INT_MAX) : fallback;
}

// Fills in how the server is to be reached.
static bool read_entry(const Json *entry) {
  list_extend(lasting, &server.env, &child_env);
  list_add(lasting, &server.env, arena_printf(lasting, "CLAUDE_PROJECT_DIR=%s", places.root));
  list_extend(lasting, &server.env, &server.source.env);

  mcp_start_ms = read_timeout(look_up("MCP_TIMEOUT"), START_MS);
  server.call_ms = read_timeout(look_up("MCP_TOOL_TIMEOUT"), CALL_MS);
  server.call_ms = read_timeout(scalar_text(json_get(entry, "timeout")), server.call_ms);

  const char *type = or_else(json_string(entry, "type"), "stdio");
  if (is_one_of_nocase(type, "stdio"))
    return read_program(entry);
  if (is_one_of_nocase(type, "http streamable-http"))
    return read_endpoint(entry);
  return fail("the type \"%s\" is not supported, only \"stdio\" and \"http\"", type);
}

// ---- Finding servers ----

List mcp_configs;
Servers servers;

static Map origins; // For each group of tools, the file that was first to name its server
static const char *unclear_list; // A list in the settings that was not understood
static List disabled;
static List declined; // These are disabled only as far as .mcp.json goes.

static void add_names(List *names, const Json *owner, const char *key) {
  EACH_ITEM (item, json_get(owner, key))
    list_add(lasting, names, json_text(item));
}

static bool is_on_list(const SettingsFile *file, const char *key) {
  const Json *list = json_get(file->json, key);
  bool is_clear = !list || list->type == JSON_ARRAY;
  bool is_named = false;
  EACH_ITEM (entry, list) {
    const char *name = json_string(entry, "serverName");
    is_clear &= *name && !strchr(name, '*') && !entry->child->next;
    is_named |= equals(name, server.name);
  }
  if (!is_clear)
    unclear_list = arena_printf(lasting, "%s: %s", file->path, key);
  return is_named;
}

// Returns NULL if the server is to be started.
static const char *why_left_out(void) {
  const char *stronger = map_get(&origins, server.group);
  bool is_declined =
      ends_with(server.source.path, "/.mcp.json") && list_has(&declined, server.name);
  if (is_declined || list_has(&disabled, server.name))
    return "it is disabled in the settings";
  if (!server.source.is_trusted)
    return why_untrusted();
  if (stronger)
    return arena_printf(lasting, "the one in %s is shadowed by the one in %s", server.source.path,
                        stronger);

  // Each file's lists hold by themselves, so a project can't widen the user's allowlist.
  EACH (const SettingsFile, file, &settings) {
    bool has_allowlist = json_get(file->json, "allowedMcpServers");
    if (is_on_list(file, "deniedMcpServers") ||
        (has_allowlist && !is_on_list(file, "allowedMcpServers"))) {
      const char *reason = arena_printf(lasting, "it is not allowed by %s", file->path);
      warning("MCP server skipped: %s: %s", server.name, reason);
      return reason;
    }
  }
  return NULL;
}

static void add_server(Source source, const Json *entry) {
  server = (Server){.name = entry->key, .source = source};
  if (source.plugin)
    server.name = arena_printf(lasting, "plugin:%s:%s", source.plugin, entry->key);
  server.group =
      legal_name(lasting, arena_printf(lasting, "mcp__%s", server.name), NAME_CHARACTERS, '_');

  const char *reason = why_left_out();
  if (!reason || !source.is_trusted)
    tell_if_isolated("server", server.name, &source);
  if (reason) {
    note_left_out("MCP server", server.name, reason);
    return;
  }

  map_put(lasting, &origins, server.group, source.path);
  if (read_entry(entry))
    APPEND(lasting, servers.items, servers.count, server);
  else
    report_broken("MCP server", server.name, last_error.text);
}

static void add_servers(Source source) {
  if (source.json && !json_is(source.json, JSON_OBJECT))
    report_broken("MCP server", source.path, "the servers must be a JSON object of names");
  EACH_MEMBER (entry, source.json)
    add_server(source, entry);
}

static bool add_flagged_servers(const char *operand) {
  const Json *file = json_read_operand(lasting, operand);
  Source source = {.path = "--mcp-config", .json = unwrap(file, "mcpServers"), .is_trusted = true};
  if (!json_is(source.json, JSON_OBJECT))
    return fail_usage("--mcp-config: %s",
                      file ? "the servers must be a JSON object of names" : last_error.text);
  add_servers(source);
  return true;
}

// The first server of a name wins, so the strongest source is read first.
static void add_configured_servers(void) {
  // Claude Code keeps this file beside ~/.claude, but inside $CLAUDE_CONFIG_DIR.
  const char *owner = env("CLAUDE_CONFIG_DIR") ? places.config : places.home;
  Source user = {.path = owner ? path_clean(lasting, owner, ".claude.json") : "",
                 .is_trusted = true};
  const Json *file = read_if_there("MCP server", user.path);

  EACH_TEXT (folder, &places.project) {
    const Json *project = json_get(json_get(file, "projects"), folder);
    add_names(&disabled, project, "disabledMcpServers");
    add_names(&declined, project, "disabledMcpjsonServers");
    user.json = json_get(project, "mcpServers");
    add_servers(user);
  }

  EACH (const SettingsFile, each, &settings)
    add_names(&declined, each->json, "disabledMcpjsonServers");
  EACH (const Source, source, &setup.servers)
    add_servers(*source);

  user.json = json_get(file, "mcpServers");
  add_servers(user);
}

bool mcp_find_servers(void) {
  if (setup.is_bare && mcp_configs.count)
    warning("--bare starts no servers, so --mcp-config is ignored");
  if (setup.is_bare)
    return true;

  // A later flag beats an earlier one.
  for (size_t i = mcp_configs.count; i > 0; i--)
    if (!add_flagged_servers(mcp_configs.items[i - 1]))
      return false;
  if (!setup.is_strict_mcp)
    add_configured_servers();

  // A list that is not understood might have been meant to keep any server from starting.
  if (unclear_list)
    return fail_usage("%s must be a list of entries such as {\"serverName\": \"git\"}; mote can't "
                      "enforce any other kind",
                      unclear_list);
  return true;
}
