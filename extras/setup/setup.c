// The flags that choose what is loaded, and the environment variables that the settings give.
#include "setup.h"

static List chosen_tools; // The operands of --tools

// ---- Variables and directories ----

// The variables go to mote's children, and not to mote, so no file can move its endpoint.
static void add_variable(const Json *value) {
  Finding finding = {.kind = "env", .name = value->key};
  const char *entry = arena_printf(lasting, "%s=%s", value->key, or_else(value->text, ""));

  if (!value->text || !*value->key || strchr(value->key, '=')) {
    finding.standing = BROKEN;
    finding.note = "it must be a name with a text or a number";
    warning("skipped the variable \"%s\" in the settings: %s", value->key, finding.note);
  } else if (endpoint.key && equals(value->text, endpoint.key)) {
    finding.standing = LEFT_OUT;
    finding.note = "it holds mote's key";
  } else if (value->type != JSON_NULL) {
    list_add(lasting, &child_env, entry);
    if (mentions_nocase(value->key,
                        "_PROXY|ANTHROPIC_|OPENAI_|OPENROUTER_|MOTE_|SSL_CERT_|CLAUDE_CODE_")) {
      finding.standing = LEFT_OUT;
      finding.note = "it reaches commands, but does not apply to mote itself";
    }
  }
  note_finding(finding);
}

static void apply_settings(const SettingsFile *file) {
  bool is_trusted = settings_are_trusted(file);
  EACH_MEMBER (variable, json_get(file->json, "env")) {
    if (is_trusted)
      add_variable(variable);
    else
      note_left_out("env", variable->key, why_untrusted());
  }
}

bool registry_has(const char *name) {
  EACH (const Tool, tool, &registry)
    if (tool_goes_by(tool, name))
      return true;
  return false;
}

// --tools chooses among mote's own tools.
static void choose_tools(void) {
  const char *named = join(lasting, &chosen_tools, " ");
  if (!chosen_tools.count || is_one_of_nocase(named, "default"))
    return;

  chosen_tools = split_rules(lasting, named);
  agent.profile.tools = &chosen_tools;
}

// By now every tool is in the registry.
static void begin(void) {
  static bool has_begun;
  for (size_t i = 0; agent.profile.tools && !has_begun && i < chosen_tools.count; i++)
    if (!registry_has(chosen_tools.items[i]) && !starts_with(chosen_tools.items[i], "mcp__"))
      warning("--tools: mote has no tool %s", chosen_tools.items[i]);
  has_begun = true;
}

static void configure(void) {
  EACH (const SettingsFile, file, &settings)
    apply_settings(file);

  choose_tools();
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
