// Hooks: the user's own commands, run at fixed points of a task, as Claude Code runs them.
//
// A hook gets a line of JSON on stdin. It blocks by exiting with 2, or it prints a decision in
// JSON. Any other failure lets the work go on, as it does in Claude Code, but is reported here.
#include "setup.h"

#include <regex.h>

enum { MAX_STOP_BLOCKS = 8, MAX_HOOK_TEXT = 10000 };

static const char supported_events[] =
    "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure Stop";
// These would happen in mote too, so the user must know that their hooks do not run.
static const char missed_events[] = "SessionEnd SubagentStart SubagentStop PermissionRequest";
// Nothing in mote corresponds to these.
static const char foreign_events[] =
    "Notification PreCompact PostCompact Setup StopFailure TeammateIdle TaskCreated TaskCompleted "
    "ConfigChange CwdChanged FileChanged InstructionsLoaded PermissionDenied PostToolBatch "
    "WorktreeCreate WorktreeRemove Elicitation ElicitationResult UserPromptExpansion";

typedef struct {
  const char *event, *command;
  const char *pattern; // Its matcher as a regular expression, or NULL to match anything
  Policy filter;       // If this has rules, the hook runs only for calls that they cover.
  int64_t timeout_ms;
  const Source *source;
} Hook;

typedef struct {
  Agent *agent;
  Hook *items;
  size_t count;
  Buf *opening;    // SessionStart's text waits here for the next message.
  bool has_begun;  // There has been a conversation before this one.
  int stop_blocks; // Counted for each task
} Hooks;

// ---- Reading the settings ----

// Plain names with "|" or "," between them are exact. Anything else is already an expression.
static const char *to_pattern(Arena *arena, const char *matcher) {
  if (is_blank(matcher) || equals(matcher, "*"))
    return NULL;
  if (is_made_of(matcher, ALNUM "_-|, ")) {
    List names = split(arena, matcher, "|, ");
    return arena_printf(arena, "^(%s)$", join(arena, &names, "|"));
  }

  // These are the parts of JavaScript's dialect that matchers use and POSIX spells otherwise.
  Buf *pattern = arena_buf(arena);
  buf_puts(pattern, matcher);
  buf_replace(pattern, "(?:", "(");
  buf_replace(pattern, "\\d", "[0-9]");
  buf_replace(pattern, "\\w", "[[:alnum:]_]");
  return pattern->data;
}

// Returns 0 for a match, REG_NOMATCH, or another code if the pattern is broken.
static int try_pattern(const char *pattern, const char *text) {
  regex_t compiled;
  if (strstr(pattern, "(?") || regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
    return REG_BADPAT;
  int result = regexec(&compiled, text, 0, NULL, 0);
  regfree(&compiled);
  return result;
}

static void add_quoted(Buf *out, const char *word, const Source *source, const Places *places) {
  Buf text = {0};
  buf_puts(&text, word);
  buf_replace(&text, "${CLAUDE_PROJECT_DIR}", places->root);
  buf_replace(&text, "${CLAUDE_PLUGIN_ROOT}", or_else(source->plugin_root, ""));
  buf_replace(&text, "'", "'\\''");
  buf_printf(out, " '%s'", text.data);
  buf_free(&text);
}

// A handler with `args` names a program and its arguments, which no shell may read into.
static const char *read_command(const Agent *agent, const Source *source, const Json *handler) {
  const Places *places = agent->places;
  const char *command = json_string(handler, "command");
  if (!json_get(handler, "args"))
    return command;

  Buf *line = arena_buf(agent->arena);
  buf_puts(line, "exec");
  add_quoted(line, command, source, places);
  EACH_ITEM (arg, json_get(handler, "args"))
    add_quoted(line, json_text(arg), source, places);
  return line->data;
}

// An untrusted project may switch its own hooks off, but not the user's, which may be guards.
static bool are_disabled(const Agent *agent) {
  bool disabled = false;
  EACH (const SettingsFile, file, &agent->settings) {
    if (json_get(file->json, "disableAllHooks") && settings_are_trusted(agent, file))
      disabled = json_true(file->json, "disableAllHooks");
  }
  return disabled;
}

static Finding judged(Standing standing, const char *note) {
  return (Finding){.kind = "hook", .standing = standing, .note = note};
}

static Finding judge_hook(Hook *hook, const Json *handler) {
  if (!is_one_of_nocase(hook->event, supported_events) &&
      !is_one_of_nocase(hook->event, missed_events))
    return judged(BROKEN, "there is no such event");
  if (!is_one_of_nocase(hook->event, supported_events))
    return judged(LEFT_OUT, "mote does not run hooks for this event");
  if (!equals(or_else(json_string(handler, "type"), "command"), "command"))
    return judged(LEFT_OUT, "mote runs hooks of the type command only");
  if (is_blank(json_string(handler, "command")))
    return judged(BROKEN, "it has no command");

  if (hook->pattern && try_pattern(hook->pattern, "") == REG_BADPAT)
    return judged(BROKEN, "its matcher is not a regular expression that mote can read");
  if (!policy_add_list(&hook->filter, ASK, json_string(handler, "if"), NULL))
    return judged(BROKEN, "its `if` is not a rule");
  return judged(LOADED, hook->source->path);
}

static void load_hook(Hooks *hooks, Hook hook, const Json *handler) {
  Agent *agent = hooks->agent;
  Arena *arena = agent->arena;
  double timeout = json_number(handler, "timeout");
  if (timeout <= 0)
    timeout = is_one_of_nocase(hook.event, "UserPromptSubmit") ? 30 : 600;
  hook.timeout_ms = (int64_t)(MIN(timeout, 1e6) * 1000);
  hook.command = read_command(agent, hook.source, handler);
  hook.filter = (Policy){.arena = arena, .places = agent->config->policy.places};

  // The first three reasons are by the user's own wish, or change nothing, and get no warning.
  Finding finding;
  if (!hook.source->is_trusted) {
    finding = judged(LEFT_OUT, NEEDS_TRUST);
  } else if (are_disabled(agent)) {
    finding = judged(LEFT_OUT, "disableAllHooks is set");
  } else if (is_one_of_nocase(hook.event, foreign_events)) {
    finding = judged(LEFT_OUT, "this event does not happen in mote");
  } else {
    finding = judge_hook(&hook, handler);
    if (finding.standing != LOADED)
      warning("left out a %s hook in %s: %s", hook.event, hook.source->path, finding.note);
  }

  finding.name = arena_printf(arena, "%s %s", hook.event,
                              summarize(arena, hook.command, &agent->config->keys, 60));
  agent_note(agent, finding);
  if (finding.standing == LOADED)
    APPEND(arena, hooks->items, hooks->count, hook);
}

// A group holds a matcher and a list of handlers. People also write a handler in its place, or
// leave the list around the groups out, and a guard must not be lost to that.
static void load_group(Hooks *hooks, const Source *source, const char *event, const Json *group) {
  Hook hook = {.event = event,
               .pattern = to_pattern(hooks->agent->arena, json_string(group, "matcher")),
               .source = source};
  const Json *handlers = json_get(group, "hooks");
  if (!json_is(handlers, JSON_ARRAY))
    load_hook(hooks, hook, handlers ? handlers : group);
  EACH_ITEM (handler, handlers)
    load_hook(hooks, hook, handler);
}

static void load_source(Hooks *hooks, const Source *source) {
  if (!json_is(source->json, JSON_OBJECT) && source->json->child)
    load_group(hooks, source, "nameless", source->json);

  EACH_MEMBER (event, source->json) {
    if (event->type == JSON_OBJECT)
      load_group(hooks, source, event->key, event);
    EACH_ITEM (group, event)
      load_group(hooks, source, event->key, group);
  }
}

static bool configure(void *self, Agent *agent, Error *err) {
  (void)err;
  Hooks *hooks = self;
  hooks->agent = agent;
  hooks->opening = arena_buf(agent->arena);

  const Sources *sources = &setup_of(agent)->hooks;
  for (size_t i = 0; i < sources->count && !agent->config->runs_no_hooks; i++)
    load_source(hooks, &sources->items[i]);
  return true;
}

// ---- Running hooks ----

// A Firing is one event: what its hooks are given, and what they say together.
typedef struct {
  Arena *arena;
  const char *event;
  const char *subject; // Matchers are tried on this. It is NULL if the event has none.
  Job *job;            // Set if the event is about a call
  Buf *fields;         // The members of the input that belong to this event
  List env;
  Buf *context; // For the model
  Buf *reasons; // Say why it is blocked. It is not, if this is empty.
  bool was_allowed;
  const char *ask_reason;
} Firing;

static Firing firing_open(Arena *arena, const char *event) {
  return (Firing){.arena = arena,
                  .event = event,
                  .fields = arena_buf(arena),
                  .context = arena_buf(arena),
                  .reasons = arena_buf(arena)};
}

static void add_paragraph(Buf *out, const char *text) {
  if (is_blank(text))
    return;
  Buf paragraph = {0};
  buf_puts(&paragraph, text + strspn(text, SPACES));
  while (is_in(paragraph.data[paragraph.len - 1], SPACES))
    buf_cut(&paragraph, paragraph.len - 1);
  shorten(&paragraph, MAX_HOOK_TEXT);

  buf_separate(out, "\n\n");
  buf_puts(out, paragraph.data);
  buf_free(&paragraph);
}

static void block(const Firing *firing, const char *reason) {
  add_paragraph(firing->reasons, is_blank(reason) ? "(The hook gave no reason.)" : reason);
}

// Hooks expect a path to be absolute, so that they can compare it with their own.
static void write_call(const Places *places, const Firing *firing, Buf *out) {
  const Job *job = firing->job;
  json_printf(out, "'tool_name': %s, 'tool_use_id': %s, 'tool_input': {", firing->subject,
              job->call->id);

  const char *path_key = job->action.link ? job->tool->params[0].name : "";
  if (job->action.link) {
    const char *path =
        path_from_home(firing->arena, places->home, json_string(job->args, path_key));
    json_printf(out, "%s: %s", path_key, path_clean(firing->arena, places->cwd, path));
  }
  json_put_members(out, job->args, path_key);
  json_printf(out, "}");
}

static const Buf *write_input(const Agent *agent, const Firing *firing) {
  const Config *config = agent->config;
  Buf *out = arena_buf(firing->arena);
  json_printf(out,
              "{'session_id': %s, 'transcript_path': %s, 'cwd': %s, 'permission_mode': %s, "
              "'hook_event_name': %s",
              agent->id, agent->transcript, config->policy.places.cwd, mode_name(&config->policy),
              firing->event);
  if (agent->current->profile)
    json_printf(out, "'agent_id': %s, 'agent_type': %s", agent->current->scope.parent_id,
                agent->current->profile->name);

  if (firing->job)
    write_call(&config->policy.places, firing, out);
  if (firing->fields->len)
    json_printf(out, "%-s", firing->fields->data);
  json_printf(out, "}\n");
  mask_keys(out, &config->keys);
  return out;
}

static void apply_permission(Firing *firing, const char *decision, const char *reason) {
  if (is_one_of_nocase(decision, "deny block"))
    block(firing, reason);
  if (is_one_of_nocase(decision, "allow approve"))
    firing->was_allowed = true;
  if (is_one_of_nocase(decision, "ask"))
    firing->ask_reason = arena_printf(firing->arena, "a hook asks about it: %s", reason);
}

static void apply_decision(Agent *agent, Firing *firing, const Json *decision) {
  const Json *specific = json_get(decision, "hookSpecificOutput");
  apply_permission(firing, json_string(decision, "decision"), json_string(decision, "reason"));
  apply_permission(firing, json_string(specific, "permissionDecision"),
                   json_string(specific, "permissionDecisionReason"));
  add_paragraph(firing->context, json_string(specific, "additionalContext"));

  Json *input = json_get(specific, "updatedInput");
  if (input && firing->job && !firing->job->attempts)
    firing->job->args = input;

  if (*json_string(decision, "systemMessage"))
    warning("%s", json_string(decision, "systemMessage"));
  if (json_is(json_get(decision, "continue"), JSON_FALSE)) {
    warning("a %s hook ended the task: %s", firing->event,
            or_else(json_string(decision, "stopReason"), "it gave no reason"));
    agent->is_halted = true;
  }
}

static List hook_variables(const Agent *agent, const Hook *hook, const Firing *firing) {
  Arena *arena = firing->arena;
  const Source *source = hook->source;
  List variables = {0};
  EACH_TEXT (entry, &firing->env)
    list_add(arena, &variables, entry);

  const char *root = agent->places->root;
  list_add(arena, &variables, arena_printf(arena, "CLAUDE_PROJECT_DIR=%s", root));
  if (source->plugin)
    list_add(arena, &variables, arena_printf(arena, "CLAUDE_PLUGIN_ROOT=%s", source->plugin_root));
  return variables;
}

static void run_hook(Agent *agent, const Hook *hook, Firing *firing) {
  Arena *arena = firing->arena;
  const List *keys = &agent->config->keys;
  Output output = {0};
  Output errors = {0};
  Error err = {0};
  Command command = {.text = hook->command,
                     .env = hook_variables(agent, hook, firing),
                     .deadline = now_ms() + hook->timeout_ms,
                     .input = write_input(agent, firing),
                     .output = &output,
                     .errors = &errors};
  bool ok = command_run(&agent->processes, &command, &err);
  const char *said = trim(arena, buf_str(&output.text));
  const Json *decision = *said == '{' ? json_parse_text(arena, said) : NULL;

  // Only at these two events is plain output meant for the model.
  bool takes_text = is_one_of_nocase(firing->event, "SessionStart UserPromptSubmit");
  if (command.exit_status == 2)
    block(firing, buf_str(&errors.text));
  else if (decision)
    apply_decision(agent, firing, decision);
  else if (ok && takes_text)
    add_paragraph(firing->context, said);
  else if (ok && *said == '{')
    warning("a %s hook printed JSON that is not valid, so it is ignored", firing->event);

  if (!ok && command.exit_status != 2 && !caught_signal)
    warning("the %s hook `%s` failed (%s): %s", firing->event,
            summarize(arena, hook->command, keys, 80), error_text(&err),
            or_else(summarize(arena, buf_str(&errors.text), keys, 300), "it said nothing"));
  buf_free(&output.text);
  buf_free(&errors.text);
  buf_free(&err.message);
}

static bool matches(const Hook *hook, const Firing *firing) {
  const Job *job = firing->job;
  if (strcasecmp(hook->event, firing->event) != 0)
    return false;
  if (job && hook->filter.rule_count && !find_ban(firing->arena, &hook->filter, ASK, &job->action))
    return false;

  if (!hook->pattern || !firing->subject || try_pattern(hook->pattern, firing->subject) == 0)
    return true;
  return job && job->tool->alias && try_pattern(hook->pattern, job->tool->alias) == 0;
}

// The hooks run one after another, in the order of the settings. The same one runs only once.
static void fire(const Hooks *hooks, Firing *firing) {
  List done = {0};
  for (size_t i = 0; i < hooks->count && !caught_signal; i++) {
    const Hook *hook = &hooks->items[i];
    if (!matches(hook, firing))
      continue;

    const char *identity =
        arena_printf(firing->arena, "%s %s", or_else(hook->source->plugin, ""), hook->command);
    if (!list_has(&done, identity))
      run_hook(hooks->agent, hook, firing);
    list_add(firing->arena, &done, identity);
  }
}

static bool has_hooks(const Hooks *hooks, const char *event) {
  EACH (const Hook, hook, hooks)
    if (strcasecmp(hook->event, event) == 0)
      return true;
  return false;
}

// ---- The start of a conversation ----

// A hook may write `export NAME=value` lines to $CLAUDE_ENV_FILE, for later commands. Only a shell
// can tell what such a value is, so one is asked to print each.
static void import_variables(Agent *agent, Firing *firing, const char *file) {
  Arena *arena = firing->arena;
  const Buf *text = read_text(arena, file, MB, NULL);
  if (!text || !text->len)
    return;

  Buf *script = arena_buf(arena);
  buf_puts(script, ". \"$CLAUDE_ENV_FILE\" >/dev/null 2>&1");
  for (const char *at = strstr(text->data, "export "); at; at = strstr(at + 1, "export ")) {
    const char *start = at + strlen("export ");
    const char *name = arena_copy(arena, start, strspn(start, ALNUM "_"));
    if (*name)
      buf_printf(script, "; printf '%%s\\0' \"%s=$%s\"", name, name);
  }

  Output output = {0};
  Command command = {
      .text = script->data, .env = firing->env, .deadline = now_ms() + 10000, .output = &output};
  command_run(&agent->processes, &command, NULL);
  const char *entries = buf_str(&output.text);
  for (const char *at = entries; at < entries + output.text.len; at += strlen(at) + 1)
    list_add(agent->arena, &agent->processes.env, arena_text(agent->arena, at));
  buf_free(&output.text);
}

static bool begin(void *self, Agent *agent, Error *err) {
  (void)err;
  Hooks *hooks = self;
  if (!has_hooks(hooks, "SessionStart"))
    return true;

  Arena arena = {0};
  Firing firing = firing_open(&arena, "SessionStart");
  firing.subject = hooks->has_begun ? "clear" : "startup";
  if (agent->main.history.count)
    firing.subject = "resume";
  hooks->has_begun = true;
  json_printf(firing.fields, "'source': %s", firing.subject);

  char *file = arena_printf(&arena, "%s/mote-env-XXXXXX", or_else(env("TMPDIR"), "/tmp"));
  int fd = mkstemp(file);
  if (fd >= 0)
    list_add(&arena, &firing.env, arena_printf(&arena, "CLAUDE_ENV_FILE=%s", file));
  fire(hooks, &firing);
  if (fd >= 0) {
    import_variables(agent, &firing, file);
    unlink(file);
    close(fd);
  }

  if (firing.reasons->len)
    warning("a SessionStart hook says: %s", firing.reasons->data);
  buf_move(hooks->opening, firing.context);
  arena_free(&arena);
  return true;
}

// ---- A message, and the end of the work on it ----

static void hear(void *self, Agent *agent, Prompt *prompt) {
  (void)agent;
  Hooks *hooks = self;
  if (prompt->to->profile)
    return;
  hooks->stop_blocks = 0;
  if (!hooks->count)
    return;

  Arena arena = {0};
  Firing firing = firing_open(&arena, "UserPromptSubmit");
  json_printf(firing.fields, "'prompt': %s", prompt->typed);
  fire(hooks, &firing);

  if (firing.reasons->len) {
    warning("a hook blocked the prompt: %s", firing.reasons->data);
    prompt->is_blocked = true;
  } else {
    add_paragraph(prompt->context, buf_str(hooks->opening));
    add_paragraph(prompt->context, buf_str(firing.context));
    buf_cut(hooks->opening, 0);
  }
  arena_free(&arena);
}

static void stop(void *self, Agent *agent, const char *answer, Buf *follow_up) {
  (void)agent;
  Hooks *hooks = self;
  if (!has_hooks(hooks, "Stop"))
    return;

  Arena arena = {0};
  Firing firing = firing_open(&arena, "Stop");
  json_printf(firing.fields, "'stop_hook_active': %d, 'last_assistant_message': %s",
              hooks->stop_blocks > 0, answer);
  fire(hooks, &firing);

  if (firing.reasons->len && hooks->stop_blocks == MAX_STOP_BLOCKS) {
    warning("a Stop hook has blocked %d times, and is no longer obeyed: %s", MAX_STOP_BLOCKS,
            firing.reasons->data);
  } else if (firing.reasons->len) {
    hooks->stop_blocks++;
    add_paragraph(follow_up, "A hook says that the task is not finished:");
    add_paragraph(follow_up, firing.reasons->data);
  }
  arena_free(&arena);
}

// ---- Calls ----

// A tool of another program may have had its name cut for the model. Hooks see the full one.
static Firing firing_for_call(Job *job, const char *event) {
  const Tool *tool = job->tool;
  Firing firing = firing_open(&job->arena, event);
  firing.job = job;
  firing.subject = tool->category == CATEGORY_EXTERNAL && tool->alias ? tool->alias : tool->name;
  return firing;
}

// Among several hooks, deny wins over ask, and ask over allow.
static void before_call(void *self, Job *job) {
  const Hooks *hooks = self;
  if (!has_hooks(hooks, "PreToolUse"))
    return;

  Firing firing = firing_for_call(job, "PreToolUse");
  fire(hooks, &firing);
  add_paragraph(&job->context, buf_str(firing.context));

  if (firing.reasons->len)
    job_advise(job, DENY, arena_printf(&job->arena, "a hook blocked it: %s", firing.reasons->data));
  else if (hooks->agent->is_halted)
    job_advise(job, DENY, "a hook ended the task");
  else if (firing.ask_reason)
    job_advise(job, ASK, firing.ask_reason);
  else if (firing.was_allowed)
    job_advise(job, ALLOW, "a hook allows it");
}

// Hooks pick the result apart by the names that Claude Code gives to each kind of tool's.
static void write_response(const Job *job, Buf *out) {
  const char *text = buf_str(&job->result.output.text);
  json_printf(out, "'tool_response': {");
  if (job->tool->category == CATEGORY_SHELL) {
    json_printf(out, "'stdout': %s, 'stderr': %s, 'interrupted': false", text, "");
  } else if (job->tool->category == CATEGORY_READ) {
    json_printf(out, "'type': 'text', 'file': {'filePath': %s, 'content': %s}", job->action.link,
                text);
  } else if (job->tool->category == CATEGORY_EDIT) {
    json_printf(out, "'filePath': %s", job->action.link);
  } else {
    json_printf(out, "'content': %s", text);
  }
  json_printf(out, "}");
}

static void after_call(void *self, Job *job) {
  const Hooks *hooks = self;
  bool ok = job->outcome == OUTCOME_OK;
  const char *event = ok ? "PostToolUse" : "PostToolUseFailure";
  if (!has_hooks(hooks, event))
    return;

  Firing firing = firing_for_call(job, event);
  if (ok)
    write_response(job, firing.fields);
  else
    json_printf(firing.fields, "'error': %s", error_text(&job->error));
  fire(hooks, &firing);

  if (firing.reasons->len)
    add_paragraph(&job->context,
                  arena_printf(&job->arena, "A hook says: %s", firing.reasons->data));
  add_paragraph(&job->context, buf_str(firing.context));
}

const Extension hooks_extension = {
    .size = sizeof(Hooks),
    .configure = configure,
    .begin = begin,
    .prompt = hear,
    .before_call = before_call,
    .after_call = after_call,
    .stop = stop,
};
