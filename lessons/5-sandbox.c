// Lesson 5: a shell, and a sandbox.
//
// This is lesson 3 with two tools that run commands. Nobody can tell from a command's text all that
// it will do, so confine() has the kernel refuse every write outside the working directory.
#include "http.h"
#include "json.h"

#include <sys/syscall.h>
#include <sys/wait.h>

enum { MAX_TOKENS = 1024, MAX_TURNS = 10, TIMEOUT_MS = 600000, MAX_OUTPUT = 20000 };

typedef struct {
  Arena arena; // Owns all the memory
  Http http;
  const char *path, *headers, *model;
  Buf *tools, *messages; // JSON objects, one to a line
} Agent;

typedef struct {
  const char *name, *description;
} Param;

typedef struct {
  const char *name, *description;
  Param params[3]; // Required strings. One without a name ends them.
  bool is_confined;
} Tool;

// ---- Asking the model ----

static bool choose_endpoint(Agent *agent) {
  const char *key = env("OPENROUTER_API_KEY");
  if (!key || !is_visible_ascii(key))
    return fail_usage("set OPENROUTER_API_KEY to your key, or try lessons/play.py");

  Url url;
  const char *base = or_else(env("OPENROUTER_BASE_URL"), "https://openrouter.ai/api/v1");
  if (!url_parse(&agent->arena, base, &url))
    return fail_usage("OPENROUTER_BASE_URL: %s", last_error.text);

  const char *slash = ends_with(url.path, "/") ? "" : "/";
  agent->path = arena_printf(&agent->arena, "%s%schat/completions", url.path, slash);
  agent->headers = arena_printf(&agent->arena, "Authorization: Bearer %s\r\n", key);
  agent->model = or_else(env("MOTE_MODEL"), "anthropic/claude-haiku-4.5");
  return http_open(&agent->http, &url, TIMEOUT_MS);
}

// Sends the body, and returns the JSON that comes back, or NULL.
static const Json *post(Agent *agent, const Buf *body) {
  print_safely(STDERR_FILENO, ">>> POST %s\n%s\n\n", agent->path, body->data);
  HttpRequest request = {
      .method = "POST", .path = agent->path, .headers = agent->headers, .body = body};
  Response response = {0};
  bool ok = http_request(&agent->http, &request, &response);
  while (ok && response.state != HTTP_DONE)
    ok = http_receive(&agent->http, &response, TIMEOUT_MS);

  int status = response.status;
  const char *text = arena_take(&agent->arena, &response.body);
  http_finish(&agent->http, &response);
  if (!ok)
    return NULL;
  print_safely(STDERR_FILENO, "<<< %d\n%s\n\n", status, text);

  // An error may also come with the status 200.
  const Json *reply = json_parse_text(&agent->arena, text);
  const Json *error = json_get(reply, "error");
  if (status == 200 && reply && !error)
    return reply;
  fail("HTTP %d: %s", status, or_else(json_string(error, "message"), text));
  return NULL;
}

// Returns the model's next message, or NULL. In a template, ' stands for ".
static const Json *ask(Agent *agent) {
  Buf *body = arena_buf(&agent->arena);
  json_printf(body, "{'model': %s, 'max_tokens': %g", agent->model, (double)MAX_TOKENS);
  json_printf(body, "\n'tools': [%p]", json_raw(agent->tools->data));
  json_printf(body, "\n'messages': [%p]}", json_raw(agent->messages->data));

  const Json *reply = post(agent, body);
  const Json *choice = json_items(json_get(reply, "choices"));
  const Json *message = json_get(choice, "message");
  if (json_has(choice, "finish_reason", "length"))
    warning("the reply was cut off at %d tokens", MAX_TOKENS);
  if (reply && !message)
    fail("the reply holds no message");
  return message;
}

// ---- The sandbox ----

#ifdef SYS_landlock_restrict_self // Only Linux has it.
#include <linux/landlock.h>
#include <sys/prctl.h>

// These are Landlock's rights to change things. Nine bits stand for making and removing.
enum { WRITE = 1 << 1, MAKE_OR_REMOVE = 0x1FF << 4, TRUNCATE = 1 << 14 };

static bool grant(long ruleset, const char *path, uint64_t rights) {
  struct landlock_path_beneath_attr rule = {rights, open(path, O_PATH | O_CLOEXEC)};
  return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

// Confines this process for good, and all that it starts. Sets errno if it can't.
static bool confine(void) {
  long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
  uint64_t changes = WRITE | MAKE_OR_REMOVE | (version >= 3 ? TRUNCATE : 0);

  struct landlock_ruleset_attr refused = {.handled_access_fs = changes};
  long ruleset = syscall(SYS_landlock_create_ruleset, &refused, sizeof refused, 0);
  if (ruleset < 0 || !grant(ruleset, ".", changes) || !grant(ruleset, "/dev/null", WRITE))
    return false;

  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); // Landlock needs this promise that sudo will not work.
  return syscall(SYS_landlock_restrict_self, ruleset, 0) == 0;
}
#else
static bool confine(void) {
  errno = ENOSYS;
  return false;
}
#endif

// ---- The registry ----

// Only the child is confined. The agent keeps its rights.
static _Noreturn void become_shell(const char *command, bool is_confined, int output) {
  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  signal(SIGPIPE, SIG_DFL);
  unsetenv("OPENROUTER_API_KEY");

  if (is_confined && !confine())
    perror("The command was not run, because it needs Linux with Landlock");
  else
    execl("/bin/sh", "sh", "-c", command, NULL);
  _exit(126);
}

// Returns the start of the output, and whether the command succeeded.
static const char *run_command(Agent *agent, const Tool *tool, const Json *args) {
  int ends[2];
  pid_t child = pipe(ends) == 0 ? fork() : -1;
  if (child < 0)
    return "Error: no process could be started";
  if (child == 0)
    become_shell(json_string(args, "command"), tool->is_confined, ends[1]);

  Buf *output = arena_buf(&agent->arena);
  close(ends[1]);
  while (buf_read(output, ends[0], 4096) > 0)
    buf_cut(output, MIN(output->len, MAX_OUTPUT));
  close(ends[0]);

  int status = 0;
  waitpid(child, &status, 0);
  return arena_printf(&agent->arena, "%s[%s]", buf_str(output), status ? "Failed." : "Done.");
}

static const Tool tools[] = {
    {.name = "Shell", .description = "Run a command", .params = {{"command", "The command"}}},
    {.name = "Sandbox",
     .description = "Run a command that can write only in the working directory",
     .params = {{"command", "The command"}},
     .is_confined = true},
};

// ---- The schema, which is all that the model knows of a tool ----

static void write_schema(Buf *out, const Tool *tool) {
  json_printf(out, "\n{'type': 'function', 'function': {'name': %s, 'description': %s", tool->name,
              tool->description);
  json_printf(out, "\n'parameters': {'type': 'object', 'properties': {");
  for (const Param *param = tool->params; param->name; param++)
    json_printf(out, "%s: {'type': 'string', 'description': %s}", param->name, param->description);

  json_printf(out, "}, 'required': [");
  for (const Param *param = tool->params; param->name; param++)
    json_printf(out, "%s", param->name);
  json_printf(out, "]}}}");
}

// ---- The executor ----

static bool ask_user(Agent *agent, const Tool *tool, const Json *args) {
  print_safely(STDERR_FILENO, "Allow %s %s? [y/N] ", tool->name, json_write(&agent->arena, args));
  char line[256];
  return fgets(line, sizeof line, stdin) && is_one_of_nocase(trim(&agent->arena, line), "y yes");
}

static bool check_call(Agent *agent, const Tool *tool, const Json *args) {
  for (const Param *param = tool->params; param->name; param++)
    if (!json_is(json_get(args, param->name), JSON_STRING))
      return fail("give a JSON object with the string %s", param->name);

  if (!ask_user(agent, tool, args))
    return fail("the user said no");
  return true;
}

// Runs one call, and returns the text for the model, or NULL.
static const char *execute(Agent *agent, const char *name, const Json *args) {
  for (const Tool *tool = tools; tool < tools + COUNT(tools); tool++)
    if (equals(tool->name, name))
      return check_call(agent, tool, args) ? run_command(agent, tool, args) : NULL;

  fail("there is no tool \"%s\"", name);
  return NULL;
}

// ---- The loop ----

// The arguments are JSON inside a string. A provider would not take bad ones back, so they go.
static const Json *arguments_of(Agent *agent, const Json *function) {
  const Json *args = json_parse_text(&agent->arena, json_string(function, "arguments"));
  return json_is(args, JSON_OBJECT) ? args : json_parse_text(&agent->arena, "{}");
}

static void add_calls(Agent *agent, const char *text, const Json *calls) {
  json_printf(agent->messages, "\n{'role': 'assistant', 'content': %s, 'tool_calls': [", text);
  for (const Json *call = calls; call; call = call->next) {
    const Json *function = json_get(call, "function");
    json_printf(agent->messages,
                "{'id': %s, 'type': 'function', 'function': {'name': %s, 'arguments': %s}}",
                json_string(call, "id"), json_string(function, "name"),
                json_write(&agent->arena, arguments_of(agent, function)));
  }
  json_printf(agent->messages, "]}");
}

// A failure is a result too, because the model can often fix its own mistake.
static void run_call(Agent *agent, const Json *call) {
  const Json *function = json_get(call, "function");
  const Json *args = arguments_of(agent, function);
  const char *result = execute(agent, json_string(function, "name"), args);
  if (!result)
    result = arena_printf(&agent->arena, "Error: %s", last_error.text);
  json_printf(agent->messages, "\n{'role': 'tool', 'tool_call_id': %s, 'content': %s}",
              json_string(call, "id"), result);
}

// Returns the first message without a call, which holds the answer, or NULL.
static const Json *converse(Agent *agent) {
  for (int turn = 0; turn < MAX_TURNS; turn++) {
    const Json *message = ask(agent);
    const Json *calls = json_items(json_get(message, "tool_calls"));
    if (!calls)
      return message;

    add_calls(agent, or_else(json_string(message, "content"), NULL), calls);
    for (const Json *call = calls; call; call = call->next)
      run_call(agent, call);
  }
  fail_as(ERR_MAX_TURNS, "no answer after %d turns", MAX_TURNS);
  return NULL;
}

// ---- The program ----

static bool answer(Agent *agent, const char *prompt) {
  agent->tools = arena_buf(&agent->arena);
  for (const Tool *tool = tools; tool < tools + COUNT(tools); tool++)
    write_schema(agent->tools, tool);

  Buf *system = arena_buf(&agent->arena);
  buf_puts(system, "You are a coding agent. Do the user's task, then answer briefly.");

  agent->messages = arena_buf(&agent->arena);
  json_printf(agent->messages, "\n{'role': 'system', 'content': %s}", system->data);
  json_printf(agent->messages, "\n{'role': 'user', 'content': %s}", prompt);

  const Json *message = converse(agent);
  if (message)
    print_safely(STDOUT_FILENO, "%s\n", json_string(message, "content"));
  return message != NULL;
}

int main(int argc, char **argv) {
  if (argc != 3 || !equals(argv[1], "-p")) {
    warning("usage: %s -p PROMPT", argv[0]);
    return 2;
  }
  signal(SIGPIPE, SIG_IGN); // A broken connection is then an error like any other.

  Agent agent = {.http = {.fd = -1}};
  bool ok = choose_endpoint(&agent);
  if (ok)
    ok = answer(&agent, argv[2]);
  if (!ok)
    warning("%s", last_error.text);

  http_close(&agent.http);
  arena_free(&agent.arena);
  return ok ? 0 : 1;
}
