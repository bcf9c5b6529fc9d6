// The front end for programs: JSON Lines in and out, in the shapes of Claude Code's stream-json.
//
// Every message is printed as it happens, and each task ends with a result line. With
// --input-format stream-json, each user message on stdin is a task of the same conversation.
#include "sdk.h"

#define MAX_LINE (32 * MB)

static const char *input_format = "text";
static bool is_front_end;
static bool has_introduced;
static Buf unread;  // The line that is coming in
static List queue;  // User messages, as lines
static size_t done; // How many have been worked on
static bool is_working, was_interrupted;
static Error bad_input;  // Says why a line was skipped or refused, if one was
static bool lacks_guard; // The caller asked for one that mote does not have.

// ---- Output ----

static void put_findings(const char *key, const char *kind, Buf *line) {
  static const char *const statuses[] = {"connected", "disabled", "failed"};
  json_printf(line, "%s: [", key);
  EACH (const Finding, finding, &findings) {
    if (equals(finding->kind, kind))
      json_printf(line, "{'name': %s, 'status': %s}", finding->name, statuses[finding->standing]);
  }
  json_printf(line, "]");
}

static void introduce_once(void) {
  if (has_introduced)
    return;
  has_introduced = true;

  List tools = {0};
  List skill_names = skills_named(lasting, false);
  List agents = {0};
  EACH_IN (const Offer, tool, agent.main.history.tools, agent.main.history.tool_count)
    list_add(lasting, &tools, tool->name);

  EACH (const Finding, finding, &findings)
    if (equals(finding->kind, "agent") && finding->standing == LOADED)
      list_add(lasting, &agents, finding->name);

  Buf line = {0};
  json_printf(&line,
              "{'type': 'system', 'subtype': 'init', 'cwd': %s, 'model': %s, 'permissionMode': %s",
              places.cwd, endpoint.model, mode_name());
  json_put_list(&line, "tools", &tools);
  json_put_list(&line, "slash_commands", &skill_names);
  json_put_list(&line, "skills", &skill_names);
  json_put_list(&line, "agents", &agents);
  put_findings("mcp_servers", "MCP server", &line);
  put_findings("plugins", "plugin", &line);
  print_json(&line);
}

// Starts a line about a message, and leaves the one block of its content open.
static void open_block(const Event *event, const char *reply_id, const char *type, Buf *line) {
  const char *role = reply_id ? "assistant" : "user";
  json_printf(line, "{'type': %s, 'parent_tool_use_id': %s, 'message': {'role': %s", role,
              event->parent_id, role);
  if (reply_id) {
    json_printf(line, "'id': %s, 'type': 'message', 'model': %s, 'stop_reason': null", reply_id,
                conversation->turn.model);
    write_usage(&conversation->turn.reply.usage, line);
  }
  json_printf(line, "'content': [{'type': %s", type);
}

// A reply takes a line for its text and one for each call, all with the same id.
static void send_reply(const Event *event) {
  const Message *message = event->message;
  Arena arena = {0};
  const char *id = arena_printf(&arena, "msg_%s", random_uuid(&arena));
  Buf line = {0};

  if (!is_blank(answer_of(message->text))) {
    open_block(event, id, "text", &line);
    json_printf(&line, "'text': %s}]}", answer_of(message->text));
    print_json(&line);
  }

  EACH_IN (const Call, call, message->calls, message->call_count) {
    open_block(event, id, "tool_use", &line);

    // The input is written anew, because the model's own spacing may have line ends in it.
    json_printf(&line, "'id': %s, 'name': %s, 'input': %p}]}", call->id, call->name,
                json_parse_text(&arena, call->input));
    print_json(&line);
  }
  arena_free(&arena);
}

// ---- Input ----

static void note_bad_input(const char *what, const char *why) {
  fail_usage("%s: %s", what, why);
  warning("%s", last_error.text);
  bad_input = last_error;
}

static void interrupt(void) {
  if (is_working && !caught_signal) {
    was_interrupted = true;
    caught_signal = SIGINT;
  }
}

static void limit_skills(const Json *names) {
  static List only;
  only.count = 0;
  EACH_ITEM (name, names)
    list_add(lasting, &only, arena_text(lasting, json_text(name)));

  skills.only = &only;
  skills_scan();
  agent_brief();
}

// Any option that mote does not know may be a guard, so only these few are passed over.
static bool initialize(const Json *request) {
  static const char harmless[] =
      "subtype excludeDynamicSections forwardSubagentText systemPromptSnapshot";
  EACH_MEMBER (option, request) {
    bool is_unset = option->type == JSON_NULL || (option->type == JSON_OBJECT && !option->child);
    if (equals(option->key, "skills") && option->type == JSON_ARRAY && !is_working)
      limit_skills(option);
    else if (!is_unset && !is_one_of_nocase(option->key, harmless))
      return fail("mote can't take this \"%s\" from the calling program; hooks go in a settings "
                  "file, and agents in .claude/agents",
                  option->key);
  }
  return true;
}

static bool obey(const char *subtype, const Json *request) {
  if (equals(subtype, "initialize"))
    return initialize(request);
  if (!equals(subtype, "interrupt"))
    return fail("mote does not support %s; it knows initialize and interrupt", subtype);
  interrupt();
  return true;
}

static void answer_control(const Json *message) {
  const Json *request = json_get(message, "request");
  const char *subtype = json_string(request, "subtype");
  bool ok = obey(subtype, request);

  Buf line = {0};
  json_printf(&line, "{'type': 'control_response', 'response': {'subtype': %s, 'request_id': %p",
              ok ? "success" : "error", json_get(message, "request_id"));
  if (ok)
    json_printf(&line, "'response': {}}");
  else
    json_printf(&line, "'error': %s}", last_error.text);
  print_json(&line);

  // The caller may have sent prompts already that count on the guard that was refused.
  if (!ok && is_one_of_nocase(subtype, "initialize set_permission_mode")) {
    note_bad_input("stopping", last_error.text);
    lacks_guard = true;
    interrupt();
  }
}

static void take_line(Buf *line) {
  Arena arena = {0};
  const Json *message = NULL;
  if (line->len > MAX_LINE)
    fail("it is over the limit of 32 MB");
  else if (skip_byte_order_mark(line, "it"))
    message = json_parse(&arena, buf_str(line), line->len);

  if (json_has(message, "type", "user"))
    list_add(lasting, &queue, arena_take(lasting, line));
  else if (json_has(message, "type", "control_request"))
    answer_control(message);
  else if (message && !json_has(message, "type", "keep_alive"))
    note_bad_input("skipped a line of stdin", "its type must be user or control_request");
  else if (!message && strspn(buf_str(line), SPACES) < line->len)
    note_bad_input("skipped a line of stdin that is not JSON", last_error.text);
  buf_free(line);
  arena_free(&arena);
}

// This runs during every wait, so that a control request is answered while the model works.
static void read_input(void) {
  if (!is_ready(foreground.fd, POLLIN))
    return;

  char bytes[65536];
  ssize_t got = read(foreground.fd, bytes, sizeof bytes);
  if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) {
    foreground.fd = -1;
    take_line(&unread);
  }

  for (ssize_t at = 0; at < got;) {
    size_t len = line_length(bytes + at, got - at);
    if (unread.len <= MAX_LINE)
      buf_add(&unread, bytes + at, len);
    at += (ssize_t)len;
    if (bytes[at - 1] == '\n')
      take_line(&unread);
  }
}

// A message's content is a text, or a list of blocks of text and images.
static bool run_message(Arena *arena, const char *line) {
  const Json *content = json_get(json_get(json_parse_text(arena, line), "message"), "content");
  Buf *prompt = arena_buf(arena);
  if (json_is(content, JSON_STRING))
    buf_add(prompt, content->text, content->len);

  List images = {0};
  EACH_ITEM (block, content) {
    const Json *source = json_get(block, "source");
    if (json_has(block, "type", "text")) {
      buf_separate(prompt, "\n\n");
      json_add_text(prompt, block, "text");
    } else if (json_has(block, "type", "image") && json_has(source, "type", "base64")) {
      list_add(arena, &images,
               arena_printf(arena, "data:%s;base64,%s", json_string(source, "media_type"),
                            json_string(source, "data")));
    } else {
      return fail_usage("a block of the type \"%s\" is neither text nor a base64 image",
                        json_string(block, "type"));
    }
  }

  Task task = task_open(arena, or_else(prompt->data, images.count ? "See the image." : ""));
  task.images = images;

  // As on stdin, a text with a NUL is plain input, and no /name.
  if (strlen(buf_str(prompt)) < prompt->len) {
    task.prompt = "";
    task.input = prompt;
  }
  return task_run(&task);
}

// ---- The run ----

static int work_on(const char *line) {
  Arena arena = {0};
  begin_result();

  is_working = true;
  bool ok = run_message(&arena, line);
  is_working = false;

  // An interruption that the caller asked for ends the task, and not the run.
  if (was_interrupted && caught_signal == SIGINT)
    caught_signal = 0;
  was_interrupted = false;

  int status = ok ? 0 : report_failure();
  introduce_once();
  print_result(status);
  arena_free(&arena);
  return status;
}

static int serve_messages(void) {
  if (!agent_open())
    return report_failure();

  int status = 0;
  foreground = (Foreground){.fd = STDIN_FILENO, .tend = read_input};
  while (!caught_signal && !lacks_guard && (foreground.fd >= 0 || done < queue.count)) {
    if (done < queue.count)
      status = work_on(queue.items[done++]);
    else
      wait_for(foreground.fd, POLLIN, NEVER);
  }
  foreground = (Foreground){0};

  if (caught_signal && status < 128)
    return report_failure();
  if (status || !bad_input.text)
    return status;
  last_error = bad_input;
  return 2;
}

static int serve_prompt(void) {
  int status = run_one_task();
  if (status != 2)
    introduce_once();
  return status;
}

static int run(void) {
  is_front_end = equals(config.output_format, "stream-json");
  if (equals(input_format, "text"))
    return is_front_end ? serve_prompt() : PASS;

  if (!equals(input_format, "stream-json"))
    fail_usage("--input-format is text or stream-json, not \"%s\"", input_format);
  else if (!is_front_end)
    fail_usage("--input-format stream-json needs --output-format stream-json");
  else if (config.prompt)
    fail_usage("with --input-format stream-json, the prompts come on stdin");
  else
    return serve_messages();
  return report_failure();
}

// clang-format off
static const Flag flags[] = {
  {FOR_JOBS, "--input-format", "FORMAT", "text or stream-json, which is an output format too", .text = &input_format},
  {0},
};
// clang-format on

static bool on_event(const Event *event) {
  if (!is_front_end || event->kind < EVENT_MESSAGE || event->kind >= EVENT_STOP)
    return true;
  introduce_once();
  if (event->kind == EVENT_COMPACTED && !event->parent_id) {
    size_t tokens = event->compaction->size_before / 4;
    Buf line = {0};
    json_printf(&line,
                "{'type': 'system', 'subtype': 'compact_boundary', "
                "'compact_metadata': {'trigger': %s, 'pre_tokens': %g}",
                event->compaction->trigger, (double)tokens);
    print_json(&line);
  }
  if (event->kind != EVENT_MESSAGE)
    return true;

  const Message *message = event->message;
  if (message->role == ROLE_ASSISTANT)
    send_reply(event);
  if (message->role == ROLE_TOOL) {
    Buf line = {0};
    open_block(event, NULL, "tool_result", &line);
    json_printf(&line, "'tool_use_id': %s, 'content': %.*s, 'is_error': %p}]}", message->call_id,
                (int)message->len, message->text, json_bool(message->is_error));
    print_json(&line);
  }
  return true;
}

const Extension stream_json_extension = {.flags = flags, .run = run, .on_event = on_event};
