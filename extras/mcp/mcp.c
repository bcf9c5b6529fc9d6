// Gives the model the tools of MCP servers.
//
// The servers all start side by side. Each tool of theirs becomes a Tool in the registry, so the
// executor judges and runs it like any other. A server that fails costs a warning or an error
// result, and never the run.
#include "mcp.h"

#define MAX_IMAGE (5 * MB)
enum { MAX_RESTARTS = 3, MAX_PAGES = 100, MAX_TOOLS = 1000, MAX_NAME = 64 };
enum { MAX_PROSE = 4096, MAX_CAUSE = 500, MAX_DEFINITION = 131072 };

// A Remote is one of a server's tools.
typedef struct {
  Server *server;
  const char *name; // As the server knows it
  MendedSchema schema;
} Remote;

// ---- The handshake ----

static const char greeting[] =
    "{\"protocolVersion\":\"2025-11-25\",\"capabilities\":{},"
    "\"clientInfo\":{\"name\":\"mote\",\"version\":\"" MOTE_VERSION "\"}}";

static const char *cut_prose(const char *text) {
  Buf *prose = buf_of(lasting, text);
  shorten(prose, MAX_PROSE);
  return prose->data;
}

static Stage take_greeting(Server *server) {
  const Json *result = server->result;
  server->revision = or_else(cut_prose(json_string(result, "protocolVersion")), NULL);
  server->version = cut_prose(json_string(json_get(result, "serverInfo"), "version"));
  server->instructions = cut_prose(json_string(result, "instructions"));

  // The model keeps the tools that it was offered, so they are not listed again after a restart.
  server->wants_list = !server->pages && json_get(json_get(result, "capabilities"), "tools");
  rpc_send(server, "notifications/initialized", NULL);
  return CONFIRMING;
}

// A tool that is listed twice counts once.
static void keep_tool(Server *server, const Json *tool) {
  const char *name = cut_prose(json_string(tool, "name"));
  if (!*name || map_get(&server->listed, name))
    return;
  map_put(lasting, &server->listed, name, server);

  const char *definition = json_write(&server->arena, tool);
  if (strlen(definition) > MAX_DEFINITION)
    warning("left out the tool %.64s of the MCP server %s: it is too large", name, server->name);
  else
    list_add(lasting, &server->tools, arena_text(lasting, definition));
}

// Keeps the tools on one page of the list, and asks for the next page if there is one.
static Stage take_page(Server *server) {
  const Json *tool = json_items(json_get(server->result, "tools"));
  for (; tool && server->listed.count < MAX_TOOLS; tool = tool->next)
    keep_tool(server, tool);

  const char *cursor = json_string(server->result, "nextCursor");
  server->pages++;
  if (tool || (*cursor && server->pages == MAX_PAGES)) {
    warning("left out the tools of the MCP server %s past %d tools or %d pages", server->name,
            MAX_TOOLS, MAX_PAGES);
    return UP;
  }
  if (!*cursor)
    return UP;

  Buf *params = arena_buf(lasting);
  json_printf(params, "{'cursor': %s}", cursor);
  rpc_send(server, "tools/list", params->data);
  return LISTING;
}

// Takes the next step, now that the exchange of this stage is done. Returns the new stage.
static Stage advance(Server *server) {
  if (server->stage == INITIALIZING)
    return take_greeting(server);
  if (server->stage == LISTING)
    return take_page(server);
  if (!server->wants_list)
    return UP;
  rpc_send(server, "tools/list", "{}");
  return LISTING;
}

static void launch(Server *server) {
  server->stage = INITIALIZING;
  rpc_close(server);
  rpc_send(server, "initialize", greeting);
}

// Brings the launched servers up, side by side. One that is not UP afterwards has the cause in its
// last exchange.
static void shake_hands(void) {
  int64_t deadline = now_ms() + mcp_start_ms;
  for (;;) {
    int64_t began = now_ms();
    bool is_any_waiting = false;
    EACH (Server, server, &servers) {
      while (server->stage != UP && server->state == RPC_DONE)
        server->stage = advance(server);
      if (server->stage != UP && server->state == RPC_FAILED)
        rpc_close(server);
      is_any_waiting |= server->state == RPC_WAITING;
    }
    if (!is_any_waiting)
      return;

    // The time that it took to connect to one server does not count against the others.
    deadline += now_ms() - began;
    rpc_await(deadline);
  }
}

static const char *describe_failure(Server *server) {
  Buf *cause = buf_of(lasting, server->error.text);
  mask_secrets(cause, &server->secrets);
  return summarize(lasting, cause->data, MAX_CAUSE);
}

// ---- Results ----

// Base64 means nothing to a model, so what can't be shown as an image is only named.
static void add_media(const char *type, const char *base64, Job *job) {
  size_t size = strlen(base64) / 4 * 3;
  bool is_image = is_one_of_nocase(type, "image/png image/jpeg image/gif image/webp");
  bool is_valid = size > 0 && size <= MAX_IMAGE && is_made_of(base64, ALNUM "+/=");
  if (!is_image || !is_valid) {
    buf_printf(&job->output.text, "[%zu bytes of %s, which can't be shown.]", size,
               or_else(type, "data"));
    return;
  }

  list_add(&job->arena, &job->images, arena_printf(&job->arena, "data:%s;base64,%s", type, base64));
  buf_printf(&job->output.text, "[An image, %s.]", type);
}

static void add_block(const Json *block, Job *job) {
  Buf *text = &job->output.text;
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
    add_media(json_string(content, "mimeType"), base64, job);
}

// Returns the words of a text, without JSON's punctuation, and with a space on each side of each.
static const char *words_of(Arena *arena, const char *text) {
  List words = split(arena, text, SPACES "{}[]\":,");
  return arena_printf(arena, " %s ", join(arena, &words, " "));
}

// Many servers send a value both as structured content and as text. Python's SDK wraps it as
// {"result": value}, and gives each item of a list a block of its own.
static bool repeats_text(Arena *arena, const Json *value, const char *text) {
  if (json_get(value, "result") && !value->child->next)
    value = value->child;
  const char *written = value->text ? value->text : json_write(arena, value);
  return strstr(words_of(arena, text), words_of(arena, written));
}

static bool take_result(const Json *reply, Job *job) {
  Arena *arena = &job->arena;
  Buf *text = &job->output.text;
  EACH_ITEM (block, json_get(reply, "content"))
    add_block(block, job);

  const Json *structured = json_get(reply, "structuredContent");
  if (structured && !repeats_text(arena, structured, buf_str(text))) {
    buf_separate(text, "\n");
    buf_puts(text, json_write(arena, structured));
  }

  if (!json_true(reply, "isError"))
    return true;
  fail("%s", or_else(text->data, "the tool failed, and did not say why"));
  buf_cut(text, 0);
  return false;
}

// ---- Calls ----

// Makes one attempt at the call, and leaves its outcome in the server's exchange. A restart has a
// time-out of its own, and takes nothing from the call's.
static void attempt_call(Server *server, const char *params) {
  if (!rpc_is_alive(server)) {
    server->restarts++;
    launch(server);
    shake_hands();
    if (server->stage != UP)
      return;
  }

  rpc_send(server, "tools/call", params);
  int64_t deadline = now_ms() + server->call_ms;
  while (server->state == RPC_WAITING)
    if (!rpc_await(deadline))
      rpc_cancel(server);
}

static bool call_tool(Job *job) {
  const Remote *remote = job->tool->context;
  Server *server = remote->server;
  if (server->argv.count && server->restarts == MAX_RESTARTS && !rpc_is_alive(server))
    return fail("MCP server %s: it keeps exiting, and is not started again", server->name);

  Buf *params = arena_buf(&job->arena);
  const Json *arguments = schema_restore(&job->arena, &remote->schema, job->args);
  json_printf(params, "{'name': %s, 'arguments': %p}", remote->name, arguments);

  // A server that has forgotten the session has not run the call, so it is safe to repeat.
  attempt_call(server, params->data);
  if (server->error.kind == ERR_MISSING) {
    rpc_close(server);
    attempt_call(server, params->data);
  }

  if (server->state != RPC_DONE)
    return fail("MCP server %s: %s", server->name, describe_failure(server));
  return take_result(server->result, job);
}

// ---- The registry ----

// A name that is too long for providers, or is taken, is cut and ends in a hash: 64 bytes in all.
static const char *choose_name(const char *full_name) {
  const char *name = full_name;
  uint64_t hash = 0;
  while (strlen(name) > MAX_NAME || registry_find(name)) {
    hash = hash_text(hash, full_name);
    name = arena_printf(lasting, "%.55s_%08x", full_name, (unsigned)hash);
  }
  return name;
}

// A hint that is left out counts as the more dangerous answer.
static Tool describe_tool(Server *server, const Json *json) {
  const char *own_name = json_string(json, "name");
  const char *full_name = arena_printf(lasting, "%s__%s", server->group,
                                       legal_name(lasting, own_name, NAME_CHARACTERS, '_'));
  const char *name = choose_name(full_name);

  const Json *schema = json_get(json, "inputSchema");
  Remote *remote = arena_alloc(lasting, sizeof *remote);
  *remote = (Remote){server, own_name, schema_mend(schema, schema)};

  const Json *hints = json_get(json, "annotations");
  bool is_read_only = json_true(hints, "readOnlyHint");
  bool is_harmless = is_read_only && json_is(json_get(hints, "openWorldHint"), JSON_FALSE);

  return (Tool){.name = name,
                .description = cut_prose(json_string(json, "description")),
                .version = server->version,
                .alias = equals(name, full_name) ? NULL : full_name,
                .group = server->group,
                .schema = remote->schema.text,
                .category = CATEGORY_EXTERNAL,
                .risk = is_harmless ? RISK_LOW : RISK_HIGH,
                .requires_approval = !is_harmless,
                .needs_person =
                    json_true(json_get(json, "_meta"), "anthropic/requiresUserInteraction"),
                .side_effect = !is_read_only,
                .idempotent = is_read_only || json_true(hints, "idempotentHint"),
                .timeout_ms = server->call_ms,
                .run = call_tool,
                .context = remote};
}

static void register_tools(Server *server) {
  size_t count = server->tools.count;
  size_t bytes = count ? strlen(server->instructions) : 0;
  EACH_TEXT (definition, &server->tools) {
    Tool tool = describe_tool(server, json_parse_text(lasting, definition));
    registry_add(tool);
    bytes += strlen(tool.name) + strlen(tool.description) + strlen(tool.schema);
  }

  const char *note = arena_printf(lasting, "%zu tool%s, from %s", count, count == 1 ? "" : "s",
                                  server->source.path);
  note_finding(LOADED, "MCP server", server->name, note)->bytes = bytes;
}

// ---- The extension ----

static bool start(void) {
  if (!mcp_find_servers())
    return false;

  EACH (Server, server, &servers)
    launch(server);

  shake_hands();
  if (caught_signal)
    return fail_interrupted();

  // The order of the tools does not depend on who was quickest, so a cached prompt stays valid.
  EACH (Server, server, &servers) {
    if (server->stage == UP)
      register_tools(server);
    else
      report_broken("MCP server", server->name, describe_failure(server));
  }
  return true;
}

// A server's instructions go only to a conversation that has some of its tools.
static void brief(const Server *server, Buf *system) {
  bool is_offered = false;
  EACH (const Tool, tool, &registry)
    is_offered |= tool->group == server->group && executor_offers(tool);
  if (is_offered && *server->instructions)
    buf_printf(system, "\n\nInstructions from the MCP server %s:\n%s", server->name,
               server->instructions);
}

// clang-format off
static const Flag flags[] = {
  {FOR_SETUP, "--mcp-config", "FILE", "MCP servers, in a file or as JSON", .list = &mcp_configs},
  {0},
};
// clang-format on

static bool on_event(const Event *event) {
  if (event->kind == EVENT_START)
    return start();
  if (event->kind == EVENT_BRIEF)
    EACH (const Server, server, &servers)
      brief(server, event->out);
  if (event->kind == EVENT_CLOSE)
    rpc_close_all();
  return true;
}

const Extension mcp_extension = {.flags = flags, .on_event = on_event};
