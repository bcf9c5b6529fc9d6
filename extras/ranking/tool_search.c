// Keeps the tools of other programs out of the requests when there are too many of them.
//
// The model is told their names, and ToolSearch loads those that it needs. Only what the model is
// shown changes. Every tool stays in the registry, so a call to one that was not loaded still runs.
#include "ranking.h"

// Providers take 128 tools, and some of those are mote's own.
enum { MAX_TOOLS = 128, OWN_TOOLS = 12, MAX_FOUND = 5 };

static size_t size_of(const Tool *tool) {
  return strlen(tool->name) + strlen(tool->description) + strlen(tool->schema);
}

static bool is_loaded(const Tool *tool, const Scope *scope) {
  return list_has(&scope->state.loaded, tool->name);
}

// Lists the tools of other programs that a conversation may use, or all of them.
static Matches list_tools(Arena *arena, Agent *agent, const Scope *scope) {
  const Registry *registry = &agent->executor.registry;
  Matches matches = {0};
  EACH (const Tool, tool, registry) {
    Match match = {.item = tool, .name = tool->name, .description = tool->description};
    if (tool->group && tool->category == CATEGORY_EXTERNAL &&
        (!scope || executor_offers(&agent->executor, scope, tool)))
      APPEND(arena, matches.items, matches.count, match);
  }
  return matches;
}

static bool all_fit(const Matches *tools, size_t budget) {
  size_t size = 0;
  EACH (const Match, match, tools)
    size += size_of(match->item);
  return size <= budget && tools->count <= MAX_TOOLS - OWN_TOOLS;
}

// The tools that were loaded longest ago make way, once all together take a quarter of the window.
static void load(ToolState *state, const Tool *tool) {
  List before = state->loaded;
  size_t size = size_of(tool);
  state->loaded = (List){0};
  list_add(state->arena, &state->loaded, tool->name);

  for (size_t i = 0; i < before.count && state->loaded.count < MAX_TOOLS - OWN_TOOLS; i++) {
    if (before.items[i] == tool->name)
      continue;
    size += size_of(executor_find(&state->agent->executor, before.items[i]));
    if (size <= 4 * state->skills->budget)
      list_add(state->arena, &state->loaded, before.items[i]);
  }
}

static bool run_search(const Invocation *call, Result *result, Error *err) {
  const char *query = read_query(call, err);
  if (!query)
    return false;

  Agent *agent = call->state->agent;
  Matches matches = list_tools(call->arena, agent, &agent->current->scope);
  rank(call->arena, query, &matches);

  // The best is loaded last, so that it is the last to make way.
  size_t count = MIN(matches.count, MAX_FOUND);
  for (size_t i = count; i-- > 0;)
    load(call->state, matches.items[i].item);

  Buf *out = &result->output.text;
  buf_puts(out, count ? "These tools can now be called:" : "No tool has any of those words.");
  for (size_t i = 0; i < count && i < call->state->loaded.count; i++)
    buf_printf(out, " %s", call->state->loaded.items[i]);
  return true;
}

static bool has_unloaded(const Tool *tool, const Scope *scope) {
  (void)tool;
  Arena arena = {0};
  size_t count = list_tools(&arena, scope->state.agent, scope).count;
  arena_free(&arena);
  return count > scope->state.loaded.count;
}

static const Tool search_tool = {
    .name = "ToolSearch",
    .description =
        "Load tools that are listed by name only. Give their names, or keywords for the task.",
    .version = "1",
    .schema = QUERY_SCHEMA,
    .category = CATEGORY_EXTERNAL,
    .risk = RISK_LOW,
    .idempotent = true,
    .run = run_search,
    .is_shown = has_unloaded,
};

static bool start(void *self, Agent *agent, Error *err) {
  (void)err;
  Arena *arena = agent->arena;
  Matches tools = list_tools(arena, agent, NULL);
  bool *is_needed = self;
  *is_needed = !all_fit(&tools, agent->skills.budget);
  if (!*is_needed)
    return true;

  EACH (const Match, match, &tools)
    ((Tool *)match->item)->is_shown = is_loaded;
  registry_add(arena, &agent->executor.registry, search_tool);
  return true;
}

// A conversation that may use only a few of the tools gets those at once.
static void brief(void *self, Conversation *to, Buf *system) {
  if (!*(bool *)self)
    return;
  ToolState *state = &to->scope.state;
  Matches tools = list_tools(state->arena, state->agent, &to->scope);
  List names = {0};
  EACH (const Match, match, &tools)
    list_add(state->arena, &names, match->name);

  if (all_fit(&tools, state->skills->budget))
    state->loaded = names;
  else
    buf_printf(system, "\n\nThere are %zu more tools, which ToolSearch loads: %s", names.count,
               summarize(state->arena, join(state->arena, &names, " "), &(List){0},
                         state->skills->budget));
}

const Extension tool_search_extension = {.size = sizeof(bool), .start = start, .brief = brief};
