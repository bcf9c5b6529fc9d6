// Reaches what mote's command line can't: the parsers, the decision, and another registry.
//
//   probe PARSER                        describes each input on stdin ("LENGTH\nBYTES")
//   probe hosts                         judges a host by two lists; see judge_host()
//   probe paths                         compares two paths; see compare_paths()
//   probe mode FLAGS...                 tells the mode that the settings and the flags come to
//   probe decide TOOL FLAGS...          decides on each subject on stdin, framed likewise
//   probe call TOOL ARGS CHANGE FLAGS...  runs a call after one change (field=value) to the tool
#include "parsers.h"

// The input gets a block of just its size, so that ASan sees a read past it.
static bool next_input(Arena *arena, char **bytes, size_t *len) {
  char line[32];
  arena_free(arena);
  if (!fgets(line, sizeof line, stdin))
    return false;
  *len = strtoul(line, NULL, 10);
  *bytes = arena_alloc(arena, *len);
  return fread(*bytes, 1, *len, stdin) == *len;
}

static void add_patterns(const Json *texts, Variables *patterns, Buf *out) {
  *patterns = (Variables){0};
  json_printf(out, "%s: [", texts->key);
  EACH_ITEM (text, texts) {
    if (!hosts_add(patterns, json_text(text)))
      json_printf(out, "{'error': %s, 'usage': %p}", last_error.text,
                  json_bool(last_error.kind == ERR_USAGE));
  }
  EACH (const Variable, pattern, patterns)
    json_printf(out, "[%s, %s]", pattern->name, pattern->value);
  json_printf(out, "]");
}

// The question has the lists "allow" and "deny", a "host" and a "port". The host is judged both as
// one that a command asks for, and as the address to which a name has led.
static void judge_host(Arena *arena, const Json *question, Buf *out) {
  json_printf(out, "{");
  add_patterns(json_get(question, "allow"), &allowed_hosts, out);
  add_patterns(json_get(question, "deny"), &denied_hosts, out);

  const char *host = json_text(json_get(question, "host"));
  const char *port = json_text(json_get(question, "port"));
  const char *spelling = host_spelling(arena, host);
  if (spelling)
    json_printf(out, "'spelling': %s", spelling);
  json_printf(out, "'as_host': %p, 'as_address': %p}",
              json_bool(spelling && is_host_allowed(spelling, port)),
              json_bool(is_address_allowed(host, port)));
}

// The question has a "path" and a "base", which also stands for a glob. The home is /home/me.
static void compare_paths(Arena *arena, const Json *question, Buf *out) {
  const char *path = json_text(json_get(question, "path"));
  const char *base = json_text(json_get(question, "base"));
  List folders = {0};
  list_add(arena, &folders, base);
  places.home = "/home/me";

  json_printf(out, "{'clean': %s, 'resolved': %s, 'from_home': %s, 'below': %s",
              path_clean(arena, base, path), path_resolve(arena, base, path),
              path_from_home(arena, path), path_below(path, base));
  json_printf(out, "'touches': %p, 'matches': %p}", json_bool(touches_any(path, &folders)),
              json_bool(glob_matches(base, path, false)));
}

static int parse_all(const char *parser) {
  Arena arena = {0};
  char *bytes;
  for (size_t len; next_input(&arena, &bytes, &len);) {
    Buf out = {0};
    if (equals(parser, "hosts"))
      judge_host(&arena, json_parse(&arena, bytes, len), &out);
    else if (equals(parser, "paths"))
      compare_paths(&arena, json_parse(&arena, bytes, len), &out);
    else if (!describe_input(parser, bytes, len, 2000, &out))
      abort();
    puts(out.data);
    buf_free(&out);
  }
  return 0;
}

static void decide_all(const Tool *tool) {
  Arena arena = {0};
  char *bytes;
  for (size_t len; next_input(&arena, &bytes, &len);) {
    Action action = {.category = tool->category,
                     .tool = tool,
                     .subject = arena_copy(&arena, bytes, len),
                     .must_not_write = policy.mode == MODE_PLAN};
    if (tool->category == CATEGORY_READ || tool->category == CATEGORY_EDIT) {
      action.link = path_clean(&arena, places.cwd, action.subject);
      action.target = path_resolve(&arena, places.cwd, action.subject);
      action.access = sight_access(action.target);
    }
    Decision decision = permit(&arena, &policy, &action);
    const char *verdicts[] = {[ALLOW] = decision.confinement == UNCONFINED ? "allow" : "confine",
                              [ASK] = "ask",
                              [DENY] = "deny"};
    puts(verdicts[decision.verdict]);
  }
}

static bool fail_transiently(Job *job) {
  (void)job;
  errno = EIO;
  return fail_errno("read", "the disk");
}

static void change_tool(Tool *tool, const char *field, const char *value) {
  int number = (int)strtol(value, NULL, 10);
  if (starts_with(field, "description="))
    tool->description = value;
  else if (starts_with(field, "name="))
    tool->name = value;
  else if (starts_with(field, "alias="))
    tool->name = "Other", tool->alias = value;
  else if (starts_with(field, "group="))
    tool->group = value;
  else if (starts_with(field, "fallback="))
    tool->params[0].fallback = value, tool->params[0].required = false;
  else if (starts_with(field, "lifts_sandbox="))
    tool->params[2].lifts_sandbox = number;
  else if (starts_with(field, "schema="))
    tool->schema = value;
  else if (starts_with(field, "version="))
    tool->version = value;
  else if (starts_with(field, "required="))
    tool->params[number].required = true;
  else if (starts_with(field, "category="))
    tool->category = (Category)number;
  else if (starts_with(field, "risk="))
    tool->risk = (Risk)number;
  else if (starts_with(field, "requires_approval="))
    tool->requires_approval = number;
  else if (starts_with(field, "needs_person="))
    tool->needs_person = number;
  else if (starts_with(field, "side_effect="))
    tool->side_effect = number;
  else if (starts_with(field, "timeout_ms="))
    tool->timeout_ms = number;
  else if (starts_with(field, "idempotent="))
    tool->idempotent = number, tool->run = fail_transiently;
  else if (strcmp(field, "nothing=") != 0)
    abort();
}

// Prints two lines of JSON after the trace: the tools on offer, and the result.
static void call_tool(Tool *tool, const char *name, const char *arguments) {
  registry = (Registry){.items = tool, .count = 1};
  if (!agent_begin())
    abort();
  Call call = {.id = "id", .name = name, .arguments = arguments};
  Job job = {.call = &call};
  executor_run(&job);

  const History *history = &agent.main.history;
  Buf *out = arena_buf(&job.arena);
  json_printf(out, "[");
  for (size_t i = 0; i < history->tool_count; i++)
    json_printf(out, "{'name': %s, 'description': %s, 'parameters': %p}", history->tools[i].name,
                history->tools[i].description, json_raw(history->tools[i].schema));
  json_printf(out, "]\n");
  json_printf(out, "%.*s", (int)job.output.text.len, job.output.text.data);
  puts(out->data);
  job_free(&job);
}

// Prints the mode, the widest one that the terminal may switch to, and whether anyone is asked.
static void tell_mode(void) {
  printf("%s ", mode_name());
  policy.mode = policy.widest;
  printf("%s %s\n", mode_name(), policy.never_ask ? "silent" : "asks");
}

int main(int argc, char **argv) {
  bool is_mode = equals(argv[1], "mode");
  bool is_call = equals(argv[1], "call");
  if (argc == 2 && !is_mode)
    return parse_all(argv[1]);

  if (!config_load(argv + (is_mode ? 2 : is_call ? 5 : 3)))
    abort();
  if (!agent_configure() || !agent_start())
    abort();

  if (is_mode) {
    tell_mode();
  } else if (is_call) {
    Tool tool = *registry_find(argv[2]);
    change_tool(&tool, argv[4], argv[4] + strcspn(argv[4], "=") + 1);
    call_tool(&tool, argv[2], argv[3]);
  } else {
    decide_all(registry_find(argv[2]));
  }
  agent_close();
  return 0;
}
