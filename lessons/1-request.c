// Lesson 1: one request.
//
// A model is a web service. It takes a list of messages as JSON, and gives one more message back.
// This program sends the user's prompt, shows both bodies on stderr, and prints the answer.
#include "http.h"
#include "json.h"

enum { MAX_TOKENS = 1024, TIMEOUT_MS = 600000 };

typedef struct {
  Arena arena; // Owns all the memory
  Http http;
  const char *path, *headers, *model;
  Buf *messages; // JSON objects, one to a line
} Agent;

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

// ---- The program ----

static bool answer(Agent *agent, const char *prompt) {
  Buf *system = arena_buf(&agent->arena);
  buf_puts(system, "You are a coding agent. Do the user's task, then answer briefly.");

  agent->messages = arena_buf(&agent->arena);
  json_printf(agent->messages, "\n{'role': 'system', 'content': %s}", system->data);
  json_printf(agent->messages, "\n{'role': 'user', 'content': %s}", prompt);

  const Json *message = ask(agent);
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
