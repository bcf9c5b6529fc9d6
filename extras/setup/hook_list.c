// Finds the hooks in the settings and in plugins, and tells the user of each that can't run.
#include "setup.h"

#include <regex.h>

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
    "WorktreeCreate WorktreeRemove Elicitation ElicitationResult UserPromptExpansion";

// Plain names with "|" or "," between them are exact. Anything else is already an expression.
static const char *to_pattern(Arena *arena, const char *matcher) {
  if (is_blank(matcher) || equals(matcher, "*"))
    return NULL;
  if (is_made_of(matcher, ALNUM "_-|, ")) {
    List names = split(arena, matcher, "|, ");
    return arena_printf(arena, "^(%s)$", join(arena, &names, "|"));
  }

  // These are the parts of JavaScript's dialect that matchers use and POSIX spells otherwise.
  matcher = replaced(arena, matcher, "(?:", "(");
  matcher = replaced(arena, matcher, "\\d", "[0-9]");
  return replaced(arena, matcher, "\\w", "[[:alnum:]_]");
}

// Returns 0 for a match, REG_NOMATCH, or another code if the pattern is broken.
static int try_pattern(const char *pattern, const char *text) {
  regex_t compiled;
  if (strstr(pattern, "(?") ||
      regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB | REG_ICASE) != 0)
    return REG_BADPAT;
  int result = regexec(&compiled, text, 0, NULL, 0);
  regfree(&compiled);
  return result;
}

bool hook_matches(const Hook *hook, const char *subject) {
  return !hook->pattern || !subject || try_pattern(hook->pattern, subject) == 0;
}

static void add_quoted(const Source *source, const char *word, Buf *out) {
  word = fill_placeholders(word, &source->variables);
  word = replaced(lasting, word, "${CLAUDE_PROJECT_DIR}", or_else(source->project, places.root));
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

static Finding judged(Standing standing, const char *note) {
  return (Finding){.kind = "hook", .standing = standing, .note = note};
}

static Finding judge_hook(Hook *hook) {
  const Json *handler = hook->handler;
  if (!is_one_of_nocase(hook->event, supported_events) &&
      !is_one_of_nocase(hook->event, missed_events))
    return judged(BROKEN, "there is no such event");
  if (!is_one_of_nocase(hook->event, supported_events))
    return judged(LEFT_OUT, "mote does not run hooks for this event");
  if (!equals(or_else(json_string(handler, "type"), "command"), "command"))
    return judged(LEFT_OUT, "mote runs hooks of the type command only");
  if (is_blank(json_string(handler, "command")))
    return judged(BROKEN, "it has no command");

  if (!json_get(handler, "args") && strstr(hook->command, "${user_config."))
    return judged(
        BROKEN,
        "a shell would run what is in ${user_config.*}; use `args`, or $CLAUDE_PLUGIN_OPTION_*");
  if (hook->pattern && try_pattern(hook->pattern, "") == REG_BADPAT)
    return judged(BROKEN, "its matcher is not a regular expression that mote can read");
  if (!rules_add_list(&hook->filter, ASK, json_string(handler, "if")))
    return judged(BROKEN, "its `if` is not a rule");
  return judged(LOADED, hook->source->path);
}

static void load_hook(Hook hook) {
  const Json *handler = hook.handler;
  double timeout = json_number(handler, "timeout");
  if (timeout <= 0)
    timeout = is_one_of_nocase(hook.event, "UserPromptSubmit") ? 30 : 600;
  hook.timeout_ms = (int64_t)(MIN(timeout, 1e6) * 1000);
  hook.command = read_command(hook.source, handler);
  hook.pattern = to_pattern(lasting, hook.matcher);
  hook.finding = findings.count;

  // The first three reasons are by the user's own wish, or change nothing, and get no warning.
  Finding finding;
  if (!hook.source->is_trusted) {
    finding = judged(LEFT_OUT, why_untrusted());
  } else if (are_disabled()) {
    finding = judged(LEFT_OUT, "disableAllHooks is set");
  } else if (is_one_of_nocase(hook.event, foreign_events)) {
    finding = judged(LEFT_OUT, "this event does not happen in mote");
  } else {
    finding = judge_hook(&hook);
    if (finding.standing != LOADED)
      warning("left out a %s hook in %s: %s", hook.event, hook.source->path, finding.note);
  }

  finding.name = arena_printf(lasting, "%s %s", hook.event, summarize(lasting, hook.command, 60));
  note_finding(finding);
  if (finding.standing == LOADED || !hook.source->is_trusted)
    tell_if_isolated("hook", finding.name, hook.source);
  if (finding.standing == LOADED)
    APPEND(lasting, hooks.items, hooks.count, hook);
}

void hooks_load(void) {
  EACH (const Source, source, &setup.hooks) {
    HookList named = hooks_in(source);
    EACH (const Hook, hook, &named)
      load_hook(*hook);
  }
}

static bool can_match(const Hook *hook) {
  if (strcasestr(hook->event, "ToolUse")) {
    EACH (const Tool, tool, &registry)
      if (hook_matches(hook, tool->name) || hook_matches(hook, or_else(tool->alias, tool->name)))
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

// A matcher for tools that mote lacks guards nothing. Any other that can't match is a mistake.
void hooks_check_matchers(void) {
  EACH (const Hook, hook, &hooks) {
    Finding *finding = &findings.items[hook->finding];
    if (finding->standing != LOADED || can_match(hook))
      continue;
    finding->standing = LEFT_OUT;
    finding->note = arena_printf(lasting, "its matcher %s matches nothing in mote", hook->matcher);

    const char *first = text_until(lasting, hook->matcher, "|");
    if (!strstr(first, "mcp") && (!looks_like_rule(first) || strchr(first, '(')))
      warning("left out a %s hook in %s: %s", hook->event, hook->source->path, finding->note);
  }
}
