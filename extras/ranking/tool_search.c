// Keeps the tools of other programs out of the requests when there are too many of them.
//
// The model is told their names, and ToolSearch loads those that it needs. Only what the model is
// shown changes. Every tool stays in the registry, so a call to one that was not loaded still runs.
#include "ranking.h"

// Providers take 128 tools, and up to 12 of those are mote's own.
enum { MAX_TOOLS = 116, MAX_FOUND = 5 };

static bool is_needed;

static size_t size_of(const Tool *tool) {
  return strlen(tool->name) + strlen(tool->description) + strlen(tool->schema);
}

static bool is_loaded(const Tool *tool) {
  return list_has(&conversation->loaded, tool->name);
}

// Lists the tools of other programs that the conversation may use, or all of them.
static Matches list_deferred(Arena *arena, bool wants_all) {
  Matches matches = {0};
  EACH (const Tool, tool, &registry) {
    Match match = {.item = tool, .name = tool->name, .description = tool->description};
    if (tool->group && tool->category == CATEGORY_EXTERNAL && (wants_all || executor_offers(tool)))
      APPEND(arena, matches.items, matches.count, match);
  }
  return matches;
}

static bool all_fit(const Matches *tools) {
  size_t size = 0;
  EACH (const Match, match, tools)
    size += size_of(match->item);
  return size <= skills.budget && tools->count <= MAX_TOOLS;
}

// The tools that were loaded longest ago make way, once all together take a quarter of the window.
static void load(const Tool *tool) {
  List loaded = {0};
  size_t size = size_of(tool);
  list_add(lasting, &loaded, tool->name);

  EACH_TEXT (name, &conversation->loaded) {
    if (name == tool->name)
      continue;
    size += size_of(registry_find(name));
    if (size <= 4 * skills.budget && loaded.count < MAX_TOOLS)
      list_add(lasting, &loaded, name);
  }
  conversation->loaded = loaded;
}

static bool run_search(Job *job) {
  const char *query = read_query(job);
  if (!query)
    return false;

  Matches matches = list_deferred(&job->arena, false);
  rank(&job->arena, query, &matches);

  // The best is loaded last, so that it is the last to make way.
  size_t count = MIN(matches.count, MAX_FOUND);
  while (count < matches.count && matches.items[count].is_named)
    count++;
  for (size_t i = count; i-- > 0;)
    load(matches.items[i].item);

  Buf *out = &job->output.text;
  buf_puts(out, count ? "These tools can now be called:" : "No tool has any of those words.");
  for (size_t i = 0; i < count && i < conversation->loaded.count; i++)
    buf_printf(out, " %s", conversation->loaded.items[i]);
  return true;
}

static bool has_unloaded(const Tool *tool) {
  (void)tool;
  Arena arena = {0};
  size_t count = list_deferred(&arena, false).count;
  arena_free(&arena);
  return count > conversation->loaded.count;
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

static void start(void) {
  Matches tools = list_deferred(lasting, true);

  is_needed = !all_fit(&tools);
  if (!is_needed)
    return;

  EACH (const Match, match, &tools)
    ((Tool *)match->item)->is_shown = is_loaded;
  registry_add(search_tool);
}

// A conversation that may use only a few of the tools gets those at once.
static void brief(Buf *system) {
  if (!is_needed)
    return;

  Arena *arena = &conversation->history.arena;
  Matches tools = list_deferred(arena, false);
  List names = {0};
  EACH (const Match, match, &tools)
    list_add(arena, &names, match->name);

  if (all_fit(&tools))
    conversation->loaded = names;
  else
    buf_printf(system, "\n\nThere are %zu more tools, which ToolSearch loads: %s", names.count,
               summarize(arena, join(arena, &names, " "), skills.budget));
}

static bool on_event(const Event *event) {
  if (event->kind == EVENT_START)
    start();
  if (event->kind == EVENT_BRIEF)
    brief(event->out);
  return true;
}

const Extension tool_search_extension = {.on_event = on_event};
