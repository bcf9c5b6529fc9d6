// The front end for programs: JSON Lines in and out, in the shapes of Claude Code's stream-json.
//
// Every message is printed as it happens, and each task ends with a result line. With
// --input-format stream-json, each user message on stdin is a task of the same conversation.
#include "sdk.h"

#define MAX_LINE (32 * MB)

typedef struct {
  const char *input_format;
  Agent *agent; // NULL unless this is the front end
  bool has_introduced;
  Buf *input;  // Bytes that don't make a whole line yet
  List queue;  // User messages, as lines
  size_t done; // How many have been worked on
  bool is_working, was_interrupted, has_bad_input, cant_write;
  bool is_skipping; // The line that is being read is over the limit.
} Streamer;

// ---- Output ----

// If nobody reads any more, there is no point in going on.
static void send_line(Streamer *streamer, Buf *line) {
  json_printf(line, "}\n");
  mask_keys(line, streamer->agent->keys);
  if (!write_all(STDOUT_FILENO, line->data, line->len) && !caught_signal) {
    streamer->cant_write = errno != EPIPE;
    if (streamer->cant_write)
      warning("can't write stdout: %s", strerror(errno));
    caught_signal = SIGPIPE;
  }
  buf_free(line);
}

static void put_uuid(Buf *line) {
  Arena arena = {0};
  json_printf(line, "'uuid': %s", random_uuid(&arena));
  arena_free(&arena);
}

static void put_findings(const Agent *agent, const char *key, const char *kind, Buf *line) {
  static const char *const statuses[] = {"connected", "disabled", "failed"};
  json_printf(line, "%s: [", key);
  EACH_IN (const Finding, finding, agent->findings, agent->finding_count) {
    if (!equals(finding->kind, kind))
      continue;
    json_printf(line, "{'name': %s, 'status': %s}", finding->name, statuses[finding->standing]);
  }
  json_printf(line, "]");
}

static void introduce_once(Streamer *streamer) {
  const Agent *agent = streamer->agent;
  if (streamer->has_introduced)
    return;
  streamer->has_introduced = true;

  Arena arena = {0};
  List tools = {0};
  List skills = {0};
  List agents = {0};
  EACH_IN (const Offer, tool, agent->main.history.tools, agent->main.history.tool_count)
    list_add(&arena, &tools, tool->name);
  EACH (const Skill, skill, &agent->skills)
    if (skill->for_user)
      list_add(&arena, &skills, skill->name);
  EACH_IN (const Profile, profile, agent->profiles, agent->profile_count)
    list_add(&arena, &agents, profile->name);

  Buf line = {0};
  json_printf(&line,
              "{'type': 'system', 'subtype': 'init', 'cwd': %s, 'model': %s, 'permissionMode': %s, "
              "'tools': %-s, 'slash_commands': %-s, 'skills': %-s, 'agents': %-s",
              agent->places->cwd, agent->chat.endpoint.model, mode_name(agent->policy),
              json_list(&arena, &tools), json_list(&arena, &skills), json_list(&arena, &skills),
              json_list(&arena, &agents));
  put_findings(agent, "mcp_servers", "server", &line);
  put_findings(agent, "plugins", "plugin", &line);
  json_printf(&line, "'session_id': %s", agent->id);
  put_uuid(&line);
  send_line(streamer, &line);
  arena_free(&arena);
}

// Starts a line about a message, and leaves the one block of its content open.
static void open_block(const Agent *agent, const Event *event, const char *reply_id,
                       const char *type, Buf *line) {
  const char *role = reply_id ? "assistant" : "user";
  json_printf(line, "{'type': %s, 'parent_tool_use_id': %s, 'session_id': %s", role,
              event->parent_id, agent->id);
  put_uuid(line);

  json_printf(line, "'message': {'role': %s", role);
  if (reply_id) {
    json_printf(line, "'id': %s, 'type': 'message', 'model': %s, 'stop_reason': null", reply_id,
                agent->current->turn.model);
    write_usage(&agent->current->turn.reply.usage, line);
  }
  json_printf(line, "'content': [{'type': %s", type);
}

static void send_block(Streamer *streamer, Buf *line) {
  json_printf(line, "}]}");
  send_line(streamer, line);
}

// A reply takes a line for its text and one for each call, all with the same id.
static void send_reply(Streamer *streamer, const Event *event) {
  const Message *message = event->message;
  Arena arena = {0};
  const char *id = arena_printf(&arena, "msg_%s", random_uuid(&arena));
  Buf line = {0};

  if (!is_blank(answer_of(message->text))) {
    open_block(streamer->agent, event, id, "text", &line);
    json_printf(&line, "'text': %s", answer_of(message->text));
    send_block(streamer, &line);
  }

  EACH_IN (const Call, call, message->calls, message->call_count) {
    open_block(streamer->agent, event, id, "tool_use", &line);
    json_printf(&line, "'id': %s, 'name': %s", call->id, call->name);

    // The model's own spacing may have line ends in it.
    json_printf(&line, "'input': %p", json_parse_text(&arena, call->input));
    send_block(streamer, &line);
  }
  arena_free(&arena);
}

static void observe(void *self, const Event *event) {
  Streamer *streamer = self;
  if (!streamer->agent || event->kind == EVENT_DONE)
    return;
  introduce_once(streamer);
  if (event->kind == EVENT_NOTE && event->wait_ms >= 1000)
    warning("%s", event->text);
  if (event->kind == EVENT_COMPACTED && !event->parent_id) {
    Buf line = {0};
    json_printf(&line,
                "{'type': 'system', 'subtype': 'compact_boundary', 'session_id': %s, "
                "'compact_metadata': {'trigger': %s, 'pre_tokens': %g}",
                event->agent->id, event->compaction->trigger,
                (double)(size_t)((double)event->compaction->size_before / 4));
    put_uuid(&line);
    send_line(streamer, &line);
  }
  if (event->kind != EVENT_MESSAGE)
    return;

  const Message *message = event->message;
  if (message->role == ROLE_ASSISTANT)
    send_reply(streamer, event);
  if (message->role == ROLE_TOOL) {
    Buf line = {0};
    open_block(streamer->agent, event, NULL, "tool_result", &line);
    json_printf(&line, "'tool_use_id': %s, 'content': %.*s, 'is_error': %d", message->call_id,
                (int)message->len, message->text, message->is_error);
    send_block(streamer, &line);
  }
}

// Prints the result of a task, and returns the exit status for it.
static int send_result(Streamer *streamer, const Buf *answer, int64_t started, Error *err) {
  const Agent *agent = streamer->agent;
  int status = answer ? 0 : report_failure(agent->config, err);
  introduce_once(streamer);

  Buf line = {0};
  json_printf(&line, "{");
  write_result(agent, answer, err, now_ms() - started, &line);
  json_printf(&line, "'duration_api_ms': %g", (double)agent->chat.waited_ms);
  put_uuid(&line);
  send_line(streamer, &line);
  return status;
}

// ---- Input ----

// Returns why a control request can't be done, or NULL once it has been.
static const char *obey(Streamer *streamer, const Json *request) {
  // The caller's hooks may be its guards, so they must not be accepted and then never called.
  if (json_has(request, "subtype", "initialize") && json_members(json_get(request, "hooks")))
    return "mote does not call hooks in the calling program; put them in a settings file";
  if (json_members(json_get(request, "agents")))
    return "mote takes no agents from the calling program; put them in .claude/agents";
  if (json_has(request, "subtype", "initialize"))
    return NULL;
  if (!json_has(request, "subtype", "interrupt"))
    return "mote does not support this control request; it knows initialize and interrupt";

  if (streamer->is_working && !caught_signal) {
    streamer->was_interrupted = true;
    caught_signal = SIGINT;
  }
  return NULL;
}

static void answer_control(Streamer *streamer, const Json *message) {
  const char *problem = obey(streamer, json_get(message, "request"));
  Buf line = {0};
  json_printf(&line, "{'type': 'control_response', 'response': {'subtype': %s, 'request_id': %p",
              problem ? "error" : "success", json_get(message, "request_id"));
  if (problem)
    json_printf(&line, "'error': %s", problem);
  else
    json_printf(&line, "'response': {}");
  json_printf(&line, "}");
  send_line(streamer, &line);
}

static void skip_input(Streamer *streamer, const char *why) {
  warning("skipped a line of stdin: %s", why);
  streamer->has_bad_input = true;
}

static void take_line(Streamer *streamer, const char *line, size_t len) {
  if (starts_with(line, BYTE_ORDER_MARK)) {
    line += 3;
    len -= 3;
  }

  Arena *lasting = streamer->agent->arena;
  Arena arena = {0};
  Error err = {0};
  const Json *message = json_parse(&arena, line, len, &err);

  if (json_has(message, "type", "user"))
    list_add(lasting, &streamer->queue, arena_copy(lasting, line, len));
  else if (json_has(message, "type", "control_request"))
    answer_control(streamer, message);
  else if (message && !json_has(message, "type", "keep_alive"))
    skip_input(streamer, "its type must be user or control_request");
  else if (!message && strspn(line, SPACES) < len)
    skip_input(streamer, arena_printf(&arena, "it is not JSON: %s", error_text(&err)));
  buf_free(&err.message);
  arena_free(&arena);
}

// This runs during every wait, so that a control request is answered while the model works.
static void read_input(void *self) {
  enum { STEP = 65536 };
  Streamer *streamer = self;
  Buf *input = streamer->input;
  if (!is_ready(foreground.fd, POLLIN))
    return;

  size_t searched = input->len;
  ssize_t got = buf_read(input, foreground.fd, STEP);
  if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) {
    foreground.fd = -1;
    buf_putc(input, '\n');
  }

  while (memchr(input->data + searched, '\n', input->len - searched)) {
    size_t len = (const char *)memchr(input->data, '\n', input->len) - input->data;
    if (!streamer->is_skipping)
      take_line(streamer, input->data, len);
    streamer->is_skipping = false;
    buf_drop(input, len + 1);
    searched = 0;
  }

  if (input->len > MAX_LINE) {
    if (!streamer->is_skipping)
      skip_input(streamer, "it is over the limit of 32 MB");
    streamer->is_skipping = true;
    buf_cut(input, 0);
  }
}

// A message's content is a text, or a list of blocks of text and images.
static Task read_task(Arena *arena, const char *line) {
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
      warning("skipped a block of the type \"%s\" in a message", json_string(block, "type"));
    }
  }

  Task task = task_open(arena, or_else(prompt->data, images.count ? "See the image." : ""));
  task.images = images;

  // As on stdin, a text with a NUL is plain input, and no /name.
  if (strlen(buf_str(prompt)) < prompt->len) {
    task.prompt = "";
    task.input = prompt;
  }
  return task;
}

// ---- The run ----

static int work_on(Streamer *streamer, const char *line, Error *err) {
  Agent *agent = streamer->agent;
  Arena arena = {0};
  Task task = read_task(&arena, line);
  int64_t started = now_ms();
  agent->chat.waited_ms = 0;
  buf_cut(agent->executor.denials, 0);

  streamer->is_working = true;
  bool ok = task_run(agent, &task, err);
  streamer->is_working = false;

  // An interruption that the caller asked for ends the task, and not the run.
  bool was_interrupted = streamer->was_interrupted && caught_signal == SIGINT;
  streamer->was_interrupted = false;
  if (was_interrupted)
    caught_signal = 0;

  int status = send_result(streamer, ok ? task.answer : NULL, started, err);
  arena_free(&arena);
  return was_interrupted ? 0 : status;
}

static int serve_messages(Streamer *streamer, Error *err) {
  Agent *agent = streamer->agent;
  if (!agent_open(agent, err))
    return report_failure(agent->config, err);

  int status = 0;
  streamer->input = arena_buf(agent->arena);
  foreground = (Foreground){.self = streamer, .fd = STDIN_FILENO, .tend = read_input};
  while (!caught_signal && (foreground.fd >= 0 || streamer->done < streamer->queue.count)) {
    if (streamer->done < streamer->queue.count)
      status = work_on(streamer, streamer->queue.items[streamer->done++], err);
    else
      wait_for(foreground.fd, POLLIN, NEVER);
  }
  foreground = (Foreground){0};

  if (caught_signal && status < 128)
    return report_failure(agent->config, err);
  return streamer->has_bad_input && !status ? 2 : status;
}

static int serve_prompt(Streamer *streamer, Error *err) {
  Agent *agent = streamer->agent;
  int64_t started = now_ms();
  const Buf *answer = run_command_line_task(agent, err);

  // As with --output-format json, wrong usage that is found at the start gets no result.
  if (!answer && err->kind == ERR_USAGE && !agent->chat.turns)
    return report_failure(agent->config, err);
  return send_result(streamer, answer, started, err);
}

static int serve(Streamer *streamer, const char *format, Error *err) {
  const Config *config = streamer->agent->config;
  if (equals(format, "text"))
    return serve_prompt(streamer, err);

  if (!equals(format, "stream-json"))
    fail(err, ERR_USAGE, "--input-format is text or stream-json, not \"%s\"", format);
  else if (!equals(config->output_format, "stream-json"))
    fail(err, ERR_USAGE, "--input-format stream-json needs --output-format stream-json");
  else if (config->prompt)
    fail(err, ERR_USAGE, "with --input-format stream-json, the prompts come on stdin");
  else
    return serve_messages(streamer, err);
  return report_failure(config, err);
}

static int run(void *self, Agent *agent, Error *err) {
  Streamer *streamer = self;
  const Config *config = agent->config;
  const char *format = or_else(streamer->input_format, "text");
  if (equals(format, "text") && !equals(config->output_format, "stream-json"))
    return PASS;

  streamer->agent = agent;
  int status = serve(streamer, format, err);
  return streamer->cant_write ? 1 : status;
}

static const Flag flags[] = {
    {.name = "--input-format",
     .operand = "FORMAT",
     .help = "text, or stream-json, which --output-format takes too",
     .type = FLAG_TEXT,
     .offset = offsetof(Streamer, input_format)},
    {0},
};

const Extension stream_json_extension = {
    .size = sizeof(Streamer),
    .flags = flags,
    .run = run,
    .observe = observe,
};
