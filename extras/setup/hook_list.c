// Finds the hooks in the settings and in plugins, and tells the user of each that can't run.
#include "setup.h"

HookList hooks;

static const char supported_events[] =
    "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure Stop PreCompact";
// These would happen in mote too, so the user must know that their hooks do not run.
static const char missed_events[] =
    "SessionEnd SubagentStart SubagentStop PermissionRequest PostCompact";
// Nothing in mote corresponds to these.
static const char foreign_events[] =
    "Notification Setup StopFailure TeammateIdle TaskCreated TaskCompleted "
    "ConfigChange CwdChanged FileChanged InstructionsLoaded PermissionDenied PostToolBatch "
    "WorktreeCreate WorktreeRemove Elicitation ElicitationResult UserPromptExpansion "
    "PreModelSwitch PostModelSwitch MessageDisplay DirectoryAdded";

// Plain names with "|" or "," between them are exact. Anything else is already an expression.
static const char *to_pattern(const char *matcher) {
  if (is_blank(matcher) || equals(matcher, "*"))
    return "^";
  if (!is_made_of(matcher, ALNUM "_-|, "))
    return arena_printf(lasting, "(?i)%s", matcher);
  List names = split(lasting, matcher, "|, ");
  return arena_printf(lasting, "(?i)^(%s)$", join(lasting, &names, "|"));
}

static bool hook_matches(const Hook *hook, const char *subject) {
  return subject && pattern_matches(hook->pattern, subject, strlen(subject));
}

static bool hook_matches_tool(const Hook *hook, const Tool *tool) {
  return hook_matches(hook, tool->name) || hook_matches(hook, tool->alias);
}

bool hook_applies(const Hook *hook) {
  const Job *job = firing.job;
  if (strcasecmp(hook->event, firing.event) != 0)
    return false;
  if (!job)
    return !firing.subject || hook_matches(hook, firing.subject);
  return hook_matches_tool(hook, job->tool) &&
         (!hook->filter.count || find_ban(firing_arena, &hook->filter, ASK, &job->action));
}

static void add_quoted(const Source *source, const char *word, Buf *out) {
  word = expand_placeholders(lasting, word, &source->variables, NULL, NULL);
  word = replaced(lasting, word, "${CLAUDE_PROJECT_DIR}", source->project);
  buf_printf(out, " '%s'", replaced(lasting, word, "'", "'\\''"));
}

// A handler with `args` names a program and its arguments, which no shell may read into.
static const char *read_command(const Source *source, const Json *handler) {
  const char *command = json_string(handler, "command");
  if (!json_get(handler, "args"))
    return command;

  Buf *line = buf_of(lasting, "exec");
  add_quoted(source, command, line);
  EACH_ITEM (arg, json_get(handler, "args"))
    add_quoted(source, json_text(arg), line);
  return line->data;
}

// An untrusted project may switch its own hooks off, but not the user's, which may be guards.
static bool are_disabled(void) {
  bool disabled = false;
  EACH (const SettingsFile, file, &settings) {
    if (json_get(file->json, "disableAllHooks") && settings_are_trusted(file))
      disabled = json_true(file->json, "disableAllHooks");
  }
  return disabled;
}

static bool can_match(const Hook *hook) {
  if (strcasestr(hook->event, "ToolUse")) {
    EACH (const Tool, tool, &registry)
      if (hook_matches_tool(hook, tool))
        return true;
    return false;
  }

  if (is_one_of_nocase(hook->event, "UserPromptSubmit Stop"))
    return true;
  bool is_start = is_one_of_nocase(hook->event, "SessionStart");
  List subjects = split(lasting, is_start ? "startup resume clear compact" : "manual auto", " ");
  EACH_TEXT (subject, &subjects)
    if (hook_matches(hook, subject))
      return true;
  return false;
}

// These reasons are the user's own wish, or change nothing, and so get no warning.
static const char *why_idle(const Hook *hook) {
  if (!hook->source.is_trusted)
    return why_untrusted();
  if (are_disabled())
    return "disableAllHooks is set";
  return is_one_of_nocase(hook->event, foreign_events) ? "this event does not happen in mote"
                                                       : NULL;
}

static const char *why_unsupported(const Hook *hook) {
  if (is_one_of_nocase(hook->event, missed_events))
    return "mote does not run hooks for this event";
  if (!equals(or_else(json_string(hook->handler, "type"), "command"), "command"))
    return "mote runs hooks of the type command only";
  return NULL;
}

// Also reads the hook's filter. A matcher or a filter that can't be read then covers every call.
static const char *why_broken(Hook *hook) {
  const Json *handler = hook->handler;
  if (!pattern_read(hook->pattern, JAVASCRIPT)) {
    hook->pattern = to_pattern("*");
    return name_with_note("mote can't read its matcher", last_error.text);
  }
  if (!rules_add_list(&hook->filter, ASK, json_string(handler, "if"))) {
    hook->filter.count = 0;
    return "its `if` is not a rule";
  }

  if (!is_one_of_nocase(hook->event, supported_events))
    return "there is no such event";
  if (is_blank(json_string(handler, "command")))
    return "it has no command";
  if (!json_get(handler, "args") && strstr(hook->command, "${user_config."))
    return "a shell would run what is in ${user_config.*}; use `args`, or $CLAUDE_PLUGIN_OPTION_*";
  return NULL;
}

// A guard that can't run must not let through the calls that it was meant to judge.
static bool must_fail_closed(const Hook *hook, Standing standing) {
  if (is_one_of_nocase(hook->event, "Stop") || json_true(hook->handler, "async"))
    return false;
  if (standing == BROKEN && is_one_of_nocase(hook->event, "PreToolUse"))
    return true;
  return is_one_of_nocase(json_string(hook->handler, "onFailure"), "block");
}

static void load_hook(Hook hook) {
  const Source *source = &hook.source;
  hook.command = read_command(source, hook.handler);
  hook.pattern = to_pattern(hook.matcher);
  const char *broken = why_broken(&hook);
  const char *idle = why_idle(&hook);
  hook.problem = or_else(idle, or_else(why_unsupported(&hook), broken));
  bool warns = hook.problem && !idle;

  // A matcher for tools that mote lacks guards nothing. Any other is a mistake.
  if (!hook.problem && !can_match(&hook)) {
    const char *first = text_until(lasting, hook.matcher, "|");
    hook.problem = arena_printf(lasting, "its matcher %s matches nothing in mote", hook.matcher);
    warns = !strstr(first, "mcp") && (!looks_like_rule(first) || strchr(first, '('));
  }

  Standing standing = LOADED;
  if (hook.problem)
    standing = hook.problem == broken ? BROKEN : LEFT_OUT;
  const char *name =
      arena_printf(lasting, "%s %s", hook.event, summarize(lasting, hook.command, 60));
  note_finding(standing, "hook", name, or_else(hook.problem, source->path));
  if (warns)
    warning("left out a %s hook in %s: %s", hook.event, source->path, hook.problem);
  if (!hook.problem || !source->is_trusted)
    tell_if_isolated("hook", name, source);

  hook.fails_closed = must_fail_closed(&hook, standing);
  if (!hook.problem || (hook.fails_closed && !are_disabled()))
    APPEND(lasting, hooks.items, hooks.count, hook);
}

// An event has a list of groups, and a group has a matcher and a list of handlers. People leave out
// any of these layers, and a guard must not be lost to that.
static void load_layer(Hook hook, const Json *json) {
  hook.matcher = or_else(hook.matcher, json_string(json, "matcher"));
  hook.handler = json;
  if (json->type == JSON_ARRAY) {
    EACH_ITEM (item, json)
      load_layer(hook, item);
  } else if (json_get(json, "hooks")) {
    load_layer(hook, json_get(json, "hooks"));
  } else {
    load_hook(hook);
  }
}

static void load_source(Source source) {
  source.project = or_else(source.project, places.root);
  EACH_ITEM (group, source.json)
    load_layer((Hook){"nameless", .source = source}, group);

  // A text may be a description, but under an event's name it was meant to be a hook.
  EACH_MEMBER (event, source.json)
    if (event->child || (*json_text(event) && is_one_of_nocase(event->key, supported_events)))
      load_layer((Hook){event->key, .source = source}, event);
}

void hooks_load(void) {
  if (setup.is_bare)
    return;

  EACH (const SettingsFile, file, &settings)
    load_source((Source){.path = file->path,
                         .json = json_get(file->json, "hooks"),
                         .project = file->project,
                         .is_trusted = settings_are_trusted(file)});
  EACH (const Source, source, &plugin_hooks)
    load_source(*source);
}
