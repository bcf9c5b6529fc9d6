// Reaches what mote's command line can't: the parsers, the decision, and another registry.
//
//   probe PARSER                        describes each input on stdin ("LENGTH\nBYTES")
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

static int parse_all(const char *parser) {
  Arena arena = {0};
  char *bytes;
  for (size_t len; next_input(&arena, &bytes, &len);) {
    Buf out = {0};
    if (!describe_input(parser, bytes, len, 2000, &out))
      abort();
    puts(out.data);
    buf_free(&out);
  }
  return 0;
}

static void decide_all(const Policy *policy, const Tool *tool) {
  Arena arena = {0};
  char *bytes;
  for (size_t len; next_input(&arena, &bytes, &len);) {
    Request request = {tool, .subject = arena_copy(&arena, bytes, len)};
    if (tool->category == CATEGORY_READ || tool->category == CATEGORY_EDIT) {
      request.link = path_clean(&arena, policy->places.cwd, request.subject);
      request.target = path_resolve(&arena, policy->places.cwd, request.subject);
    }
    Decision decision = permit(&arena, policy, &request);
    const char *verdicts[] = {decision.confined ? "confine" : "allow", "ask", "deny"};
    puts(verdicts[decision.verdict]);
  }
}

static bool fail_transiently(const Invocation *call, Result *result, Error *err) {
  (void)call, (void)result;
  errno = EIO;
  return fail_errno(err, "read", "the disk");
}

static void change_tool(Tool *tool, const char *field, const char *value) {
  int number = (int)strtol(value, NULL, 10);
  if (starts_with(field, "description="))
    tool->description = value;
  else if (starts_with(field, "name="))
    tool->name = value;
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
  else if (starts_with(field, "side_effect="))
    tool->side_effect = number;
  else if (starts_with(field, "timeout_ms="))
    tool->timeout_ms = number;
  else if (starts_with(field, "idempotent="))
    tool->idempotent = number, tool->run = fail_transiently;
  else if (strcmp(field, "nothing=") != 0)
    abort();
}

static void ignore_step(void *self, const char *what, const char *detail) {
  (void)self, (void)what, (void)detail;
}

// Prints three lines of JSON: the trace, the schemas on offer, and the result.
static void call_tool(Config *config, const Tool *tool, const char *name, const char *arguments) {
  config->frontend.show_step = ignore_step;
  config->trace_fd = STDOUT_FILENO;
  Executor executor = executor_open((Registry){tool, 1}, config, NULL);
  Workbench bench = {.arena = config->arena};
  Reply reply = reply_open(config->arena);
  const Call *call = reply_add_call(&reply, 0);
  buf_puts(call->id, "id");
  buf_puts(call->name, name);
  buf_puts(call->arguments, arguments);
  Result result = {0};
  executor_run(&executor, &bench, call, &result, NULL);
  Buf *out = arena_buf(config->arena);
  json_open(out, NULL, '[');
  executor_offer(&executor, &bench, out);
  json_close(out, "]\n");
  put_buf(out, NULL, &result.output.text);
  puts(out->data);
  buf_free(&result.output.text);
  sandbox_close(&executor.sandbox);
}

int main(int argc, char **argv) {
  if (argc == 2)
    return parse_all(argv[1]);
  bool is_call = !strcmp(argv[1], "call");
  Arena arena = {0};
  Config config;
  Error err = {0};
  if (!config_load(&config, &arena, argv + (is_call ? 5 : 3), &err))
    abort();
  buf_free(&err.message);
  const Tool *found = tool_registry.tools;
  while (strcmp(found->name, argv[2]) != 0)
    found++;
  Tool tool = *found;
  if (is_call) {
    change_tool(&tool, argv[4], argv[4] + strcspn(argv[4], "=") + 1);
    call_tool(&config, &tool, argv[2], argv[3]);
  } else {
    decide_all(&config.policy, &tool);
  }
  arena_free(&arena);
  return 0;
}
