// Gives the model the tools of MCP servers.
//
// Servers are found in --mcp-config, ~/.claude.json, .mcp.json and plugins, and all start side by
// side. Each tool of theirs becomes a Tool in the registry, so the executor judges and runs it like
// any other. A server that fails costs a warning or an error result, and never the run.
//
// In order, this file finds servers, reads their entries, mends their schemas, shakes hands with
// them, calls their tools, and ties all that into the run. rpc.c carries the messages.
#include "extras.h"
#include "rpc.h"

#define NAME_CHARACTERS ALNUM "_-"
#define MAX_IMAGE (5 * MB)
enum { START_MS = 30000, CALL_MS = 600000, EXIT_MS = 500, MAX_RESTARTS = 3 };
enum { MAX_PAGES = 100, MAX_TOOLS = 256, MAX_NAME = 64, MAX_PROSE = 4096, MAX_CAUSE = 500 };
enum { MAX_DEFINITION = 131072, MAX_INLINED = 65536, MAX_REF_DEPTH = 8, SHORTEST_SECRET = 8 };

// A server that is starting passes through the stages between DOWN and UP in order.
typedef enum { DOWN, OPENING, INITIALIZING, CONFIRMING, LISTING, UP } Stage;

typedef struct Server Server;

// A Remote is a tool as its server lists it.
typedef struct {
  Server *server;
  const Json *json;
} Remote;

struct Server {
  const char *name, *group;
  Source source;
  const Json *entry;
  int start_ms, call_ms;
  Rpc rpc;
  Stage stage;
  int restarts, pages;
  bool wants_list;
  const char *version, *instructions;
  Remote *tools;
  size_t tool_count;
  Map listed; // This holds the names that the server gives its tools.
};

typedef struct {
  List configs; // These are the operands of --mcp-config.
  Agent *agent;
  Arena *arena;
  Server *servers;
  size_t count;
} Mcp;

// ---- Finding servers ----

static void note(Mcp *mcp, const char *name, Standing standing, const char *text) {
  if (standing == BROKEN)
    warning("skipped the MCP server %s: %s", name, text);
  agent_note(mcp->agent,
             (Finding){.kind = "server", .name = name, .standing = standing, .note = text});
}

static char *make_legal(char *name) {
  for (char *at = name; *at; at++)
    if (!is_in(*at, NAME_CHARACTERS))
      *at = '_';
  return name;
}

static void add_texts(Arena *arena, const Json *array, List *texts) {
  for (const Json *item = json_items(array); item; item = item->next)
    list_add(arena, texts, json_text(item));
}

// Returns NULL if the server is to be started.
static const char *why_left_out(const Mcp *mcp, const Server *server, const List *disabled) {
  if (list_has(disabled, server->name))
    return "it is disabled in the settings";
  if (!server->source.is_trusted)
    return NEEDS_TRUST;

  for (size_t i = 0; i < mcp->count; i++)
    if (equals(mcp->servers[i].group, server->group))
      return arena_printf(mcp->arena, "the one in %s is shadowed by the one in %s",
                          server->source.path, mcp->servers[i].source.path);
  return NULL;
}

static void add_servers(Mcp *mcp, Source source, const List *disabled) {
  if (source.json && !json_is(source.json, JSON_OBJECT))
    note(mcp, source.path, BROKEN, "the servers must be a JSON object of names");

  for (const Json *entry = json_members(source.json); entry; entry = entry->next) {
    Server server = {.name = entry->key, .source = source, .entry = entry};
    if (source.plugin)
      server.name = arena_printf(mcp->arena, "plugin:%s:%s", source.plugin, entry->key);
    server.group = make_legal(arena_printf(mcp->arena, "mcp__%s", server.name));

    const char *reason = why_left_out(mcp, &server, disabled);
    if (reason)
      note(mcp, server.name, LEFT_OUT, reason);
    else
      APPEND(mcp->arena, mcp->servers, mcp->count, server);
  }
}

static bool add_flagged_servers(Mcp *mcp, const char *operand, Error *err) {
  bool is_text = operand[strspn(operand, SPACES)] == '{';
  const Json *file = is_text ? json_parse(mcp->arena, operand, strlen(operand), err)
                             : json_read_file(mcp->arena, operand, err);
  if (!file)
    return fail(err, ERR_USAGE, "--mcp-config: %s", error_text(err));

  Source source = {
      .path = is_text ? "--mcp-config" : operand, .json = servers_in(file), .is_trusted = true};
  if (!json_is(source.json, JSON_OBJECT))
    return fail(err, ERR_USAGE, "--mcp-config: the servers must be a JSON object of names");
  add_servers(mcp, source, &(List){0});
  return true;
}

static Source read_user_file(Mcp *mcp) {
  const char *home = mcp->agent->config->policy.places.home;
  if (!home)
    return (Source){0};

  Error err = {0};
  Source file = {.path = path_clean(mcp->arena, home, ".claude.json"), .is_trusted = true};
  file.json = json_read_file(mcp->arena, file.path, &err);
  if (!file.json && err.kind != ERR_MISSING)
    note(mcp, file.path, BROKEN, arena_text(mcp->arena, error_text(&err)));
  buf_free(&err.message);
  return file;
}

// The first server of a name wins, so the strongest source is read first.
static void add_configured_servers(Mcp *mcp) {
  const Settings *settings = &mcp->agent->settings;
  const List *folders = &mcp->agent->config->policy.places.project;
  const Sources *others = &setup_of(mcp->agent)->servers;
  Source user = read_user_file(mcp);
  const Json *file = user.json;

  List disabled = {0};
  List declined = {0}; // These are disabled as far as .mcp.json goes.
  for (size_t i = 0; i < folders->count; i++) {
    const Json *project = json_get(json_get(file, "projects"), folders->items[i]);
    add_texts(mcp->arena, json_get(project, "disabledMcpServers"), &disabled);
    add_texts(mcp->arena, json_get(project, "disabledMcpServers"), &declined);
    add_texts(mcp->arena, json_get(project, "disabledMcpjsonServers"), &declined);
    user.json = json_get(project, "mcpServers");
    add_servers(mcp, user, &disabled);
  }

  for (size_t i = 0; i < settings->count; i++)
    add_texts(mcp->arena, json_get(settings->files[i].json, "disabledMcpjsonServers"), &declined);
  for (size_t i = 0; i < others->count; i++)
    add_servers(mcp, others->items[i], others->items[i].plugin ? &disabled : &declined);

  user.json = json_get(file, "mcpServers");
  add_servers(mcp, user, &disabled);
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
  if (!value)
    value = find_variable(&server->rpc.processes->env, name);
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
static const char *expand(const Mcp *mcp, const Server *server, const Json *scalar) {
  Buf *out = arena_buf(mcp->arena);
  for (const char *at = scalar_text(scalar); *at; at++) {
    const char *end = starts_with(at, "${") ? strchr(at, '}') : NULL;
    const char *value = NULL;
    if (end)
      value = evaluate(server, arena_copy(mcp->arena, at + 2, end - at - 2));

    if (value) {
      buf_puts(out, value);
      at = end;
    } else {
      buf_putc(out, *at);
    }
  }

  // Not even an entry that spells out mote's key hands it to a server.
  mask_keys(out, &mcp->agent->config->keys);
  return buf_str(out);
}

// Any long word in a header or a variable may be a credential, which no message must show.
static const char *expand_secret(const Mcp *mcp, Server *server, const Json *value) {
  const char *text = expand(mcp, server, value);
  List words = split(mcp->arena, text, SPACES);
  for (size_t i = 0; i < words.count; i++)
    if (strlen(words.items[i]) >= SHORTEST_SECRET)
      list_add(mcp->arena, &server->rpc.secrets, words.items[i]);
  return text;
}

// Like read_endpoint() and read_entry(), this returns what is wrong with the entry, or NULL.
static const char *read_program(const Mcp *mcp, Server *server) {
  Arena *arena = mcp->arena;
  const Json *args = json_get(server->entry, "args");
  const Json *variables = json_get(server->entry, "env");
  if (!*json_string(server->entry, "command"))
    return "it needs a \"command\", or a \"url\" with \"type\": \"http\"";
  if ((args && !json_is(args, JSON_ARRAY)) || (variables && !json_is(variables, JSON_OBJECT)))
    return "\"args\" must be an array, and \"env\" an object";

  list_add(arena, &server->rpc.argv, expand(mcp, server, json_get(server->entry, "command")));
  for (const Json *arg = json_items(args); arg; arg = arg->next)
    list_add(arena, &server->rpc.argv, expand(mcp, server, arg));

  for (const Json *each = json_members(variables); each; each = each->next) {
    const char *value = expand_secret(mcp, server, each);
    list_add(arena, &server->rpc.env, arena_printf(arena, "%s=%s", each->key, value));
  }
  return NULL;
}

static const char *read_endpoint(const Mcp *mcp, Server *server) {
  const char *url = expand(mcp, server, json_get(server->entry, "url"));
  if (!url_parse(mcp->arena, url, &server->rpc.url, NULL))
    return "its \"url\" is no valid http:// or https:// URL";

  Buf *lines = arena_buf(mcp->arena);
  const Json *headers = json_get(server->entry, "headers");
  for (const Json *each = json_members(headers); each; each = each->next) {
    const char *value = expand_secret(mcp, server, each);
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

static const char *read_entry(const Mcp *mcp, Server *server) {
  Arena *arena = mcp->arena;
  Rpc *rpc = &server->rpc;
  const char *root = mcp->agent->config->policy.places.root;
  const char *plugin_root = server->source.plugin_root;
  rpc->processes = &mcp->agent->processes;
  list_add(arena, &rpc->env, arena_printf(arena, "CLAUDE_PROJECT_DIR=%s", root));
  if (plugin_root)
    list_add(arena, &rpc->env, arena_printf(arena, "CLAUDE_PLUGIN_ROOT=%s", plugin_root));

  server->start_ms = read_timeout(look_up(server, "MCP_TIMEOUT"), START_MS);
  server->call_ms = read_timeout(look_up(server, "MCP_TOOL_TIMEOUT"), CALL_MS);
  server->call_ms = read_timeout(scalar_text(json_get(server->entry, "timeout")), server->call_ms);

  const char *type = or_else(json_string(server->entry, "type"), "stdio");
  if (is_one_of(type, "stdio"))
    return read_program(mcp, server);
  if (is_one_of(type, "http streamable-http"))
    return read_endpoint(mcp, server);
  return arena_printf(arena, "the type \"%s\" is not supported, only \"stdio\" and \"http\"", type);
}

// ---- Mending a schema ----

// Some providers reject a $ref, so each is replaced by what it refers to.
typedef struct {
  Arena *arena;
  const Json *root;
  List open_refs; // These are being replaced, each within the one before it.
  Buf *out;
} Inliner;

// Follows a reference such as "#/$defs/Point" or "#/anyOf/0". Returns NULL if it leads nowhere.
static const Json *follow_ref(const Inliner *inliner, const char *ref) {
  const Json *target = *ref == '#' ? inliner->root : NULL;
  List steps = split(inliner->arena, ref, "#/");
  for (size_t i = 0; i < steps.count; i++) {
    const Json *item = json_items(target);
    for (long skipped = strtol(steps.items[i], NULL, 10); item && skipped > 0; skipped--)
      item = item->next;
    target = item ? item : json_get(target, steps.items[i]);
  }
  return target;
}

static void put_schema(Inliner *inliner, const char *key, const Json *schema);

static void put_keyword(Inliner *inliner, const Json *keyword) {
  // These hold data, in which "$ref" means nothing.
  if (is_one_of(keyword->key, "const default enum examples")) {
    json_put(inliner->out, keyword->key, keyword);
    return;
  }
  if (!is_one_of(keyword->key, "properties patternProperties")) {
    put_schema(inliner, keyword->key, keyword);
    return;
  }

  json_open(inliner->out, keyword->key, '{');
  for (const Json *property = json_members(keyword); property; property = property->next)
    put_schema(inliner, property->key, property);
  json_close(inliner->out, "}");
}

// Writes a schema's own keywords, and then those that only the target of its $ref has.
static void put_keywords(Inliner *inliner, const Json *schema, Map *written) {
  for (const Json *each = json_members(schema); each; each = each->next) {
    bool serves_refs = *each->key == '$' || is_one_of(each->key, "definitions discriminator");
    if (serves_refs || map_get(written, each->key))
      continue;
    map_put(inliner->arena, written, each->key, each);
    put_keyword(inliner, each);
  }

  // Where a reference is circular or goes too far, any value is allowed. The server checks it.
  const char *ref = json_string(schema, "$ref");
  List *open = &inliner->open_refs;
  bool is_too_far = open->count == MAX_REF_DEPTH || inliner->out->len > MAX_INLINED;
  if (!*ref || is_too_far || list_has(open, ref))
    return;
  list_add(inliner->arena, open, ref);
  put_keywords(inliner, follow_ref(inliner, ref), written);
  open->count--;
}

static void put_schema(Inliner *inliner, const char *key, const Json *schema) {
  Buf *out = inliner->out;
  if (json_is(schema, JSON_ARRAY)) {
    json_open(out, key, '[');
    for (const Json *item = json_items(schema); item; item = item->next)
      put_schema(inliner, NULL, item);
    json_close(out, "]");
    return;
  }
  if (!json_is(schema, JSON_OBJECT)) {
    json_put(out, key, schema);
    return;
  }

  Map written = {0};
  json_open(out, key, '{');
  put_keywords(inliner, schema, &written);

  // OpenAI rejects an array whose items are not described.
  if (equals(json_text(map_get(&written, "type")), "array") && !map_get(&written, "items"))
    json_put_raw(out, "items", "{}");
  json_close(out, "}");
}

// Writes the properties of a schema and of all its branches. The first of a name counts.
static void put_properties(Arena *arena, const Json *schema, Map *written, Buf *out) {
  for (const Json *each = json_members(json_get(schema, "properties")); each; each = each->next) {
    if (!map_get(written, each->key))
      json_put(out, each->key, each);
    map_put(arena, written, each->key, each);
  }

  for (const Json *each = json_members(schema); each; each = each->next)
    if (is_one_of(each->key, "allOf anyOf oneOf"))
      for (const Json *branch = json_items(each); branch; branch = branch->next)
        put_properties(arena, branch, written, out);
}

// One schema that a provider dislikes would fail every request. They all want a plain object with
// properties at the top.
static const char *mend_schema(Arena *arena, const Json *original) {
  Arena scratch = {0};
  Inliner inliner = {.arena = &scratch, .root = original, .out = arena_buf(&scratch)};
  put_schema(&inliner, NULL, original);
  const Json *schema = json_parse_text(&scratch, inliner.out->data);

  Buf *out = arena_buf(arena);
  json_open(out, NULL, '{');
  json_put_string(out, "type", "object");
  json_open(out, "properties", '{');
  put_properties(&scratch, schema, &(Map){0}, out);
  json_close(out, "}");
  json_put_members(out, schema, "type properties allOf anyOf oneOf not enum");
  json_close(out, "}");

  arena_free(&scratch);
  return out->data;
}

// ---- The handshake ----

static const char greeting[] =
    "{\"protocolVersion\":\"2025-11-25\",\"capabilities\":{},"
    "\"clientInfo\":{\"name\":\"mote\",\"version\":\"" MOTE_VERSION "\"}}";

static const char *cut_prose(Arena *arena, const char *text) {
  Buf *prose = arena_buf(arena);
  buf_puts(prose, text);
  shorten(prose, MAX_PROSE);
  return prose->data;
}

static void take_greeting(Arena *arena, Server *server, const Json *result) {
  server->rpc.version = or_else(cut_prose(arena, json_string(result, "protocolVersion")), NULL);
  server->version = cut_prose(arena, json_string(json_get(result, "serverInfo"), "version"));
  server->instructions = cut_prose(arena, json_string(result, "instructions"));

  // The model keeps the tools that it was offered, so they are not listed again after a restart.
  server->wants_list = !server->pages && json_get(json_get(result, "capabilities"), "tools");
}

static void keep_tool(Arena *arena, Server *server, const Json *tool) {
  const char *name = cut_prose(arena, json_string(tool, "name"));
  const char *definition = json_write(&server->rpc.exchange.arena, tool);
  map_put(arena, &server->listed, name, server);
  if (strlen(definition) > MAX_DEFINITION) {
    warning("left out the tool %.64s of the MCP server %s: it is too large", name, server->name);
    return;
  }

  Remote remote = {.server = server, .json = json_parse_text(arena, definition)};
  APPEND(arena, server->tools, server->tool_count, remote);
}

// Keeps the tools on one page of the list, and returns whether to ask for the next.
static bool take_page(Arena *arena, Server *server, const Json *page) {
  for (const Json *tool = json_items(json_get(page, "tools")); tool; tool = tool->next) {
    const char *name = json_string(tool, "name");
    if (!*name || map_get(&server->listed, name))
      continue;
    if (server->listed.count == MAX_TOOLS) {
      warning("left out the tools of the MCP server %s past %d", server->name, MAX_TOOLS);
      return false;
    }
    keep_tool(arena, server, tool);
  }

  server->pages++;
  bool has_more = *json_string(page, "nextCursor");
  if (has_more && server->pages == MAX_PAGES)
    warning("stopped listing the tools of the MCP server %s after %d pages", server->name,
            MAX_PAGES);
  return has_more && server->pages < MAX_PAGES;
}

// `previous` is NULL for the first page.
static void ask_for_page(Server *server, const Json *previous) {
  Buf params = {0};
  json_open(&params, NULL, '{');
  if (previous)
    json_put(&params, "cursor", json_get(previous, "nextCursor"));
  json_close(&params, "}");
  rpc_request(&server->rpc, "tools/list", params.data);
  buf_free(&params);
}

// Takes the next step, now that the exchange of this stage has ended. Returns the new stage.
static Stage advance(Server *server) {
  Rpc *rpc = &server->rpc;
  Arena *arena = rpc->processes->arena;
  if (rpc->exchange.state == RPC_FAILED) {
    rpc_close(rpc, 0);
    return DOWN;
  }

  switch (server->stage) {
  case OPENING:
    rpc_request(rpc, "initialize", greeting);
    return INITIALIZING;

  case INITIALIZING:
    take_greeting(arena, server, rpc->exchange.result);
    rpc_notify(rpc, "notifications/initialized");
    return CONFIRMING;

  case CONFIRMING:
    if (!server->wants_list)
      return UP;
    ask_for_page(server, NULL);
    return LISTING;

  default:
    if (!take_page(arena, server, rpc->exchange.result))
      return UP;
    ask_for_page(server, rpc->exchange.result);
    return LISTING;
  }
}

static bool is_starting(const Server *server) {
  return server->stage != DOWN && server->stage != UP;
}

static void launch(Server *server) {
  rpc_open(&server->rpc);
  server->stage = OPENING;
}

// Brings these launched servers up, side by side. One that is DOWN afterwards has the cause in its
// last exchange.
static void shake_hands(Server *servers, size_t count) {
  int64_t deadline = now_ms() + servers->start_ms;
  for (;;) {
    int64_t began = now_ms();
    Rpc *waiting[count];
    size_t waiting_count = 0;
    for (Server *server = servers; server < servers + count; server++) {
      while (is_starting(server) && server->rpc.exchange.state != RPC_WAITING)
        server->stage = advance(server);
      if (is_starting(server))
        waiting[waiting_count++] = &server->rpc;
    }
    if (!waiting_count)
      return;

    // The time that it took to connect to one server does not count against the others.
    deadline += now_ms() - began;
    rpc_await(waiting, waiting_count, deadline);
  }
}

static const char *describe_failure(Arena *arena, const Server *server) {
  return summarize(arena, error_text(&server->rpc.exchange.error), &server->rpc.secrets, MAX_CAUSE);
}

// ---- Results ----

// Base64 means nothing to a model, so what can't be shown as an image is only named.
static void add_media(Arena *arena, const char *type, const char *base64, Result *result) {
  size_t size = strlen(base64) / 4 * 3;
  bool is_image = is_one_of(type, "image/png image/jpeg image/gif image/webp");
  bool is_valid = size > 0 && size <= MAX_IMAGE && is_made_of(base64, ALNUM "+/=");
  if (!is_image || !is_valid) {
    buf_printf(&result->output.text, "[%zu bytes of %s, which can't be shown.]", size,
               or_else(type, "data"));
    return;
  }

  list_add(arena, &result->images, arena_printf(arena, "data:%s;base64,%s", type, base64));
  buf_printf(&result->output.text, "[An image, %s.]", type);
}

static void add_block(Arena *arena, const Json *block, Result *result) {
  Buf *text = &result->output.text;
  const Json *resource = json_get(block, "resource");
  buf_separate(text, "\n");

  if (json_has(block, "type", "resource_link")) {
    buf_printf(text, "[Link to %s: %s]", json_string(block, "name"), json_string(block, "uri"));
    return;
  }

  if (resource)
    buf_printf(text, "[Resource %s]\n", json_string(resource, "uri"));
  const Json *content = resource ? resource : block;
  const char *base64 = json_string(content, resource ? "blob" : "data");
  if (json_get(content, "text"))
    json_add_text(text, content, "text");
  else
    add_media(arena, json_string(content, "mimeType"), base64, result);
}

static bool block_holds(Arena *arena, const Json *block, const Json *value) {
  const char *text = json_string(block, "text");
  if (json_is(value, JSON_STRING) && equals(text, value->text))
    return true;
  const Json *parsed = json_parse_text(arena, text);
  return parsed && equals(json_write(arena, parsed), json_write(arena, value));
}

// Many servers send a value both as structured content and as text. Python's SDK wraps it as
// {"result": value}, and gives each item of a list a block of its own.
static bool blocks_hold(Arena *arena, const Json *blocks, const Json *value) {
  for (const Json *block = blocks; block; block = block->next)
    if (block_holds(arena, block, value))
      return true;

  const Json *member = json_members(value);
  if (member && !member->next && equals(member->key, "result"))
    return blocks_hold(arena, blocks, member);

  const Json *item = json_items(value);
  while (item && blocks && block_holds(arena, blocks, item)) {
    item = item->next;
    blocks = blocks->next;
  }
  return json_items(value) && !item;
}

static bool take_result(Arena *arena, const Json *reply, Result *result, Error *err) {
  Buf *text = &result->output.text;
  const Json *blocks = json_items(json_get(reply, "content"));
  for (const Json *block = blocks; block; block = block->next)
    add_block(arena, block, result);

  const Json *structured = json_get(reply, "structuredContent");
  if (structured && !blocks_hold(arena, blocks, structured)) {
    buf_separate(text, "\n");
    buf_puts(text, json_write(arena, structured));
  }

  if (!json_true(reply, "isError"))
    return true;
  fail(err, ERR_FAILED, "%s", or_else(text->data, "the tool failed, and did not say why"));
  buf_cut(text, 0);
  return false;
}

// ---- Calls ----

// Makes one attempt at the call, and leaves its outcome in the server's exchange. A restart has a
// time-out of its own, and takes nothing from the call's.
static void attempt_call(Server *server, const char *params, int timeout_ms) {
  Rpc *rpc = &server->rpc;
  if (!rpc_is_alive(rpc)) {
    server->restarts++;
    launch(server);
    shake_hands(server, 1);
    if (server->stage == DOWN)
      return;
  }

  rpc_request(rpc, "tools/call", params);
  if (rpc->exchange.state != RPC_WAITING)
    return;
  if (!rpc_await(&rpc, 1, now_ms() + timeout_ms))
    rpc_cancel(rpc);
}

static bool call_tool(const Invocation *call, Result *result, Error *err) {
  const Remote *remote = call->tool->context;
  Server *server = remote->server;
  Rpc *rpc = &server->rpc;
  bool is_program = rpc->argv.count > 0;
  if (is_program && server->restarts == MAX_RESTARTS && !rpc_is_alive(rpc))
    return fail(err, ERR_FAILED, "MCP server %s: it keeps exiting, and is not started again",
                server->name);

  Buf *params = arena_buf(call->arena);
  json_open(params, NULL, '{');
  json_put(params, "name", json_get(remote->json, "name"));
  json_put(params, "arguments", call->args);
  json_close(params, "}");

  // A server that has forgotten the session has not run the call, so it is safe to repeat.
  attempt_call(server, params->data, call->tool->timeout_ms);
  if (rpc->exchange.error.kind == ERR_MISSING) {
    rpc_close(rpc, 0);
    attempt_call(server, params->data, call->tool->timeout_ms);
  }

  if (rpc->exchange.state != RPC_DONE)
    return fail(err, ERR_FAILED, "MCP server %s: %s", server->name,
                describe_failure(call->arena, server));
  return take_result(call->arena, rpc->exchange.result, result, err);
}

// ---- The registry ----

// A name that is too long for providers, or is taken, is cut and ends in a hash.
static const char *choose_name(const Mcp *mcp, const char *full_name) {
  enum { KEPT = MAX_NAME - sizeof "_12345678" + 1 };
  const char *name = full_name;
  uint64_t hash = 0;
  while (strlen(name) > MAX_NAME || executor_find(&mcp->agent->executor, name)) {
    hash = hash_bytes(hash, full_name, strlen(full_name));
    name = arena_printf(mcp->arena, "%.*s_%08x", KEPT, full_name, (unsigned)(uint32_t)hash);
  }
  return name;
}

// A hint that is left out counts as the more dangerous answer.
static Tool describe_tool(const Mcp *mcp, Remote *remote) {
  Arena *arena = mcp->arena;
  const Server *server = remote->server;
  const char *own_name = json_string(remote->json, "name");
  const char *full_name = make_legal(arena_printf(arena, "%s__%s", server->group, own_name));
  const char *name = choose_name(mcp, full_name);

  const Json *hints = json_get(remote->json, "annotations");
  bool is_read_only = json_true(hints, "readOnlyHint");
  bool is_harmless = is_read_only && json_is(json_get(hints, "openWorldHint"), JSON_FALSE);

  return (Tool){.name = name,
                .description = cut_prose(arena, json_string(remote->json, "description")),
                .version = server->version,
                .alias = equals(name, full_name) ? NULL : full_name,
                .group = server->group,
                .schema = mend_schema(arena, json_get(remote->json, "inputSchema")),
                .category = CATEGORY_EXTERNAL,
                .risk = is_harmless ? RISK_LOW : RISK_HIGH,
                .requires_approval = !is_harmless,
                .side_effect = !is_read_only,
                .idempotent = is_read_only || json_true(hints, "idempotentHint"),
                .timeout_ms = server->call_ms,
                .run = call_tool,
                .context = remote};
}

static void register_tools(Mcp *mcp, Server *server) {
  Registry *registry = &mcp->agent->executor.registry;
  Finding finding = {.kind = "server", .name = server->name, .standing = LOADED};
  finding.note = arena_printf(mcp->arena, "%zu tool%s, from %s", server->tool_count,
                              server->tool_count == 1 ? "" : "s", server->source.path);
  if (server->tool_count)
    finding.bytes = strlen(server->instructions);

  for (size_t i = 0; i < server->tool_count; i++) {
    Tool tool = describe_tool(mcp, &server->tools[i]);
    APPEND(mcp->arena, registry->tools, registry->count, tool);
    finding.bytes += strlen(tool.name) + strlen(tool.description) + strlen(tool.schema);
  }
  agent_note(mcp->agent, finding);
}

// ---- The extension ----

static bool find_servers(Mcp *mcp, Error *err) {
  const Setup *setup = setup_of(mcp->agent);
  if (setup->is_bare && mcp->configs.count)
    warning("--bare starts no servers, so --mcp-config is ignored");
  if (setup->is_bare)
    return true;

  // A later flag beats an earlier one.
  for (size_t i = mcp->configs.count; i > 0; i--)
    if (!add_flagged_servers(mcp, mcp->configs.items[i - 1], err))
      return false;
  if (!setup->is_strict_mcp)
    add_configured_servers(mcp);
  return true;
}

static bool start(void *self, Agent *agent, Error *err) {
  Mcp *mcp = self;
  mcp->agent = agent;
  mcp->arena = agent->config->arena;
  if (!find_servers(mcp, err))
    return false;
  if (!mcp->count)
    return true;

  for (size_t i = 0; i < mcp->count; i++) {
    Server *server = &mcp->servers[i];
    const char *problem = read_entry(mcp, server);
    if (problem)
      note(mcp, server->name, BROKEN, problem);
    else
      launch(server);
  }

  shake_hands(mcp->servers, mcp->count);
  if (caught_signal)
    return fail_interrupted(err);

  // The order of the tools does not depend on who was quickest, so a cached prompt stays valid.
  for (size_t i = 0; i < mcp->count; i++) {
    Server *server = &mcp->servers[i];
    if (server->stage == UP)
      register_tools(mcp, server);
    else if (server->rpc.exchange.state == RPC_FAILED)
      note(mcp, server->name, BROKEN, describe_failure(mcp->arena, server));
  }
  return true;
}

static bool is_offered(const Mcp *mcp, const Server *server, const History *history) {
  for (size_t i = 0; i < history->tool_count; i++)
    if (executor_find(&mcp->agent->executor, history->tools[i].name)->group == server->group)
      return true;
  return false;
}

// A server's instructions go only to a conversation that has some of its tools.
static void brief(void *self, const Conversation *to, Buf *system) {
  const Mcp *mcp = self;
  for (size_t i = 0; i < mcp->count; i++) {
    const Server *server = &mcp->servers[i];
    if (is_offered(mcp, server, &to->history) && *server->instructions)
      buf_printf(system, "\n\nInstructions from the MCP server %s:\n%s", server->name,
                 server->instructions);
  }
}

// All are asked to exit first, so that they share one short wait.
static void close_servers(void *self) {
  Mcp *mcp = self;
  for (size_t i = 0; i < mcp->count; i++)
    rpc_hang_up(&mcp->servers[i].rpc);

  int64_t deadline = now_ms() + EXIT_MS;
  for (size_t i = 0; i < mcp->count; i++) {
    rpc_close(&mcp->servers[i].rpc, deadline);
    rpc_free(&mcp->servers[i].rpc);
  }
}

// clang-format off
static const Flag flags[] = {
  {"--mcp-config", NULL, "FILE", "MCP servers, in a file or as JSON", FLAG_LIST, offsetof(Mcp, configs)},
  {0},
};
// clang-format on

const Extension mcp_extension = {
    .size = sizeof(Mcp), .flags = flags, .start = start, .brief = brief, .close = close_servers};
