// Finds the MCP servers that the user has configured, and reads how each is to be reached.
//
// They come from --mcp-config, ~/.claude.json, .mcp.json and plugins. Nothing is started here.
#include "mcp.h"

enum { START_MS = 30000, CALL_MS = 600000, SHORTEST_SECRET = 8 };

// ---- Finding servers ----

List mcp_configs;
Servers servers;

void mcp_report(const char *name, const char *problem) {
  warning("skipped the MCP server %s: %s", name, problem);
  note_broken("server", name, problem);
}

static void add_texts(Arena *arena, const Json *array, List *texts) {
  EACH_ITEM (item, array)
    list_add(arena, texts, json_text(item));
}

// Returns NULL if the server is to be started.
static const char *why_left_out(const Server *server, const List *disabled) {
  if (list_has(disabled, server->name))
    return "it is disabled in the settings";
  if (!server->source.is_trusted)
    return why_untrusted();

  EACH (Server, each, &servers)
    if (equals(each->group, server->group))
      return arena_printf(lasting, "the one in %s is shadowed by the one in %s",
                          server->source.path, each->source.path);
  return NULL;
}

static void add_servers(Source source, const List *disabled) {
  if (source.json && !json_is(source.json, JSON_OBJECT))
    mcp_report(source.path, "the servers must be a JSON object of names");

  EACH_MEMBER (entry, source.json) {
    Server server = {.name = entry->key, .source = source, .entry = entry};
    if (source.plugin)
      server.name = arena_printf(lasting, "plugin:%s:%s", source.plugin, entry->key);
    server.group =
        legal_name(lasting, arena_printf(lasting, "mcp__%s", server.name), NAME_CHARACTERS, '_');

    const char *reason = why_left_out(&server, disabled);
    if (!reason || !source.is_trusted)
      tell_if_isolated("server", server.name, &source);
    if (reason)
      note_left_out("server", server.name, reason);
    else
      APPEND(lasting, servers.items, servers.count, server);
  }
}

static bool add_flagged_servers(const char *operand) {
  bool is_text = operand[strspn(operand, SPACES)] == '{';
  const Json *file = json_read_operand(lasting, operand);
  if (!file)
    return fail_as(ERR_USAGE, "--mcp-config: %s", last_error.text);

  Source source = {.path = is_text ? "--mcp-config" : operand,
                   .json = unwrap(file, "mcpServers"),
                   .is_trusted = true};
  if (!json_is(source.json, JSON_OBJECT))
    return fail_as(ERR_USAGE, "--mcp-config: the servers must be a JSON object of names");
  add_servers(source, &(List){0});
  return true;
}

static Source read_user_file(void) {
  if (!places.home)
    return (Source){0};

  const char *problem;
  Source file = {.path = path_clean(lasting, places.home, ".claude.json"), .is_trusted = true};
  file.json = read_optional_json(file.path, &problem);
  if (problem)
    mcp_report(file.path, problem);
  return file;
}

// The first server of a name wins, so the strongest source is read first.
static void add_configured_servers(void) {
  const List *folders = &places.project;
  const Sources *others = &setup.servers;
  Source user = read_user_file();
  const Json *file = user.json;

  List disabled = {0};
  List declined = {0}; // Disabled as far as .mcp.json goes
  EACH_TEXT (folder, folders) {
    const Json *project = json_get(json_get(file, "projects"), folder);
    add_texts(lasting, json_get(project, "disabledMcpServers"), &disabled);
    add_texts(lasting, json_get(project, "disabledMcpServers"), &declined);
    add_texts(lasting, json_get(project, "disabledMcpjsonServers"), &declined);
    user.json = json_get(project, "mcpServers");
    add_servers(user, &disabled);
  }

  EACH (const SettingsFile, each, &settings)
    add_texts(lasting, json_get(each->json, "disabledMcpjsonServers"), &declined);
  EACH (const Source, source, others)
    add_servers(*source, source->plugin ? &disabled : &declined);

  user.json = json_get(file, "mcpServers");
  add_servers(user, &disabled);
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
  return true;
}

// ---- Reading a server's entry ----

// People write ports and time-outs with quotes or without.
static const char *scalar_text(const Json *scalar) {
  return scalar && scalar->text ? scalar->text : "";
}

// Returns the value in the last NAME=value entry for this name, or NULL.
static const char *find_variable(const List *entries, const char *name) {
  for (size_t i = entries->count; i > 0; i--) {
    const char *entry = entries->items[i - 1];
    if (starts_with(entry, name) && entry[strlen(name)] == '=')
      return entry + strlen(name) + 1;
  }
  return NULL;
}

// Returns the value that the server would see, or NULL.
static const char *look_up(const Server *server, const char *name) {
  const char *value = find_variable(&server->rpc.env, name);
  return value ? value : getenv(name);
}

// Reads "NAME" or "NAME:-default". Unlike in a shell, an empty value beats the default.
static const char *evaluate(const Server *server, char *placeholder) {
  char *separator = strstr(placeholder, ":-");
  if (separator)
    *separator = '\0';

  const char *value = look_up(server, placeholder);
  return !value && separator ? separator + strlen(":-") : value;
}

// Replaces each ${...} that has a value. The others stay as they are.
static const char *expand(const Server *server, const Json *scalar) {
  Buf *out = arena_buf(lasting);
  for (const char *at = fill_placeholders(scalar_text(scalar), &server->source.variables); *at;
       at++) {
    const char *end = starts_with(at, "${") ? strchr(at, '}') : NULL;
    const char *value = NULL;
    if (end)
      value = evaluate(server, arena_copy(lasting, at + 2, end - at - 2));

    if (value) {
      buf_puts(out, value);
      at = end;
    } else {
      buf_putc(out, *at);
    }
  }

  // Not even an entry that spells out mote's key hands it to a server.
  mask_keys(out);
  return buf_str(out);
}

// Any long word in a header or a variable may be a credential, which no message must show.
static const char *expand_secret(Server *server, const Json *value) {
  const char *text = expand(server, value);
  List words = split(lasting, text, SPACES);
  EACH_TEXT (word, &words)
    if (strlen(word) >= SHORTEST_SECRET)
      list_add(lasting, &server->rpc.secrets, word);
  return text;
}

// Like read_endpoint(), this returns what is wrong with the entry, or NULL.
static const char *read_program(Server *server) {
  const Json *args = json_get(server->entry, "args");
  const Json *variables = json_get(server->entry, "env");
  if (!*json_string(server->entry, "command"))
    return "it needs a \"command\", or a \"url\" with \"type\": \"http\"";
  if ((args && !json_is(args, JSON_ARRAY)) || (variables && !json_is(variables, JSON_OBJECT)))
    return "\"args\" must be an array, and \"env\" an object";

  list_add(lasting, &server->rpc.argv, expand(server, json_get(server->entry, "command")));
  EACH_ITEM (arg, args)
    list_add(lasting, &server->rpc.argv, expand(server, arg));

  EACH_MEMBER (each, variables) {
    const char *value = expand_secret(server, each);
    list_add(lasting, &server->rpc.env, arena_printf(lasting, "%s=%s", each->key, value));
  }
  return NULL;
}

static const char *read_endpoint(Server *server) {
  const char *url = expand(server, json_get(server->entry, "url"));
  if (!url_parse(lasting, url, &server->rpc.url))
    return "its \"url\" is no valid http:// or https:// URL";

  Buf *lines = arena_buf(lasting);
  const Json *headers = json_get(server->entry, "headers");
  EACH_MEMBER (each, headers) {
    const char *value = expand_secret(server, each);
    if (!*each->key || !is_made_of(each->key, NAME_CHARACTERS ".") || strpbrk(value, "\r\n"))
      return "one of its headers has an illegal name, or a line break";
    buf_printf(lines, "%s: %s\r\n", each->key, value);
  }
  server->rpc.headers = buf_str(lines);
  return NULL;
}

static int read_timeout(const char *milliseconds, int fallback) {
  long value = strtol(or_else(milliseconds, ""), NULL, 10);
  return value > 0 ? (int)MIN(value, INT_MAX) : fallback;
}

const char *mcp_read_entry(Server *server) {
  Rpc *rpc = &server->rpc;
  const char *root = places.root;

  list_extend(lasting, &rpc->env, &child_env);
  list_add(lasting, &rpc->env, arena_printf(lasting, "CLAUDE_PROJECT_DIR=%s", root));
  list_extend(lasting, &rpc->env, &server->source.env);

  server->start_ms = read_timeout(look_up(server, "MCP_TIMEOUT"), START_MS);
  server->call_ms = read_timeout(look_up(server, "MCP_TOOL_TIMEOUT"), CALL_MS);
  server->call_ms = read_timeout(scalar_text(json_get(server->entry, "timeout")), server->call_ms);

  const char *type = or_else(json_string(server->entry, "type"), "stdio");
  if (is_one_of_nocase(type, "stdio"))
    return read_program(server);
  if (is_one_of_nocase(type, "http streamable-http"))
    return read_endpoint(server);
  return arena_printf(lasting, "the type \"%s\" is not supported, only \"stdio\" and \"http\"",
                      type);
}
