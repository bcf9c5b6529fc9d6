// The flags that choose what is loaded, and the environment variables that the settings give.
#include "setup.h"

static List chosen_tools; // The operands of --tools

// The variables go to mote's children, and not to mote, so no file can move its endpoint.
static void add_variable(const SettingsFile *file, const Json *value) {
  static const char own_names[] =
      "_PROXY|ANTHROPIC_|OPENAI_|OPENROUTER_|MOTE_|SSL_CERT_|CLAUDE_CODE_";
  const char *name = value->key;
  if (!settings_are_trusted(file)) {
    note_left_out("env", name, why_untrusted());
  } else if (!value->text || !*name || strchr(name, '=')) {
    report_broken("env", name, "it must be a name with a text or a number");
  } else if (endpoint.key && equals(value->text, endpoint.key)) {
    note_left_out("env", name, "it holds mote's key");
  } else if (value->type != JSON_NULL) {
    list_add(lasting, &child_env, arena_printf(lasting, "%s=%s", name, value->text));
    if (mentions_nocase(name, own_names))
      note_left_out("env", name, "it reaches commands, but does not apply to mote itself");
    else
      note_finding(LOADED, "env", name, NULL);
  }
}

const char *why_outside(void) {
  if (sandbox_is_bypassed())
    return "bypassPermissions runs commands outside the sandbox";
  return sandbox_is_lifted() ? "a rule lets every command run outside the sandbox" : NULL;
}

bool registry_has(const char *name) {
  EACH (const Tool, tool, &registry)
    if (tool_goes_by(tool, name))
      return true;
  return false;
}

// By now every tool is in the registry.
static void begin(void) {
  static bool has_begun;
  EACH_TEXT (name, &chosen_tools)
    if (!has_begun && agent.profile.tools && !registry_has(name) && !starts_with(name, "mcp__"))
      warning("--tools: mote has no tool %s", name);
  has_begun = true;
}

static void configure(void) {
  EACH (const SettingsFile, file, &settings) {
    EACH_MEMBER (variable, json_get(file->json, "env"))
      add_variable(file, variable);
    if (json_get(file->json, "sandbox") && why_outside())
      warning("%s: its sandbox settings bind no command: %s", file->path, why_outside());
  }

  // --tools chooses among mote's own tools.
  const char *named = join(lasting, &chosen_tools, " ");
  if (chosen_tools.count && !is_one_of_nocase(named, "default"))
    agent.profile.tools = &chosen_tools;
  chosen_tools = split_rules(lasting, named);
}

// clang-format off
static const Flag flags[] = {
  {FOR_SETUP, "--bare", "", "no instructions, hooks, agents, servers or plugins", .on = &setup.is_bare},
  {FOR_SAFETY, "--tools", "TOOLS", "only these built-in tools, as in Read,Grep", .list = &chosen_tools},
  {FOR_SETUP, "--strict-mcp-config", "", "no servers but those of --mcp-config", .on = &setup.is_strict_mcp},
  {0},
};
// clang-format on

static bool on_event(const Event *event) {
  if (event->kind == EVENT_CONFIGURE)
    configure();
  if (event->kind == EVENT_BEGIN)
    begin();
  return true;
}

const Extension setup_extension = {.flags = flags, .on_event = on_event};
