// A Claude Code set-up: all that the user and the project have configured beyond permissions.
//
//   doctor.c        the list of all that was found
//   watch.c         telling the user when a call changes the settings
//   subagents.c     the Agent tool
//   hooks.c         the fixed points at which the user's commands run
//   hook_run.c      running those, and reading what they decide
//   hook_list.c     finding them in the settings
//   models.c        haiku, sonnet and opus
//   instructions.c  CLAUDE.md, AGENTS.md and rules
//   plugins.c       bundles of skills, agents, hooks and servers
//   setup.c         trust in the project, and the settings that need it
#ifndef SETUP_H
#define SETUP_H

#include "cli/cli.h"

// ---- setup.c ----

// A Source is a piece of JSON that names hooks or servers, and says where it came from.
typedef struct {
  const char *path;
  const Json *json;    // Maps each event to its hooks, or each name to a server
  const char *project; // The folder whose .claude/ holds it, or NULL
  const char *plugin;  // NULL unless it is a plugin's
  Variables variables; // A plugin's placeholders, such as ${CLAUDE_PLUGIN_ROOT}
  List env;            // The same, as NAME=value
  bool is_trusted;     // If it is not, it must be listed as left out, and not run.
} Source;

typedef struct {
  Source *items;
  size_t count;
} Sources;

// Setup is what the user and the project have configured beyond permissions.
typedef struct {
  bool is_bare;          // No instructions, hooks, agents, servers or plugins are loaded.
  bool is_strict_mcp;    // Only the servers of --mcp-config count.
  bool trusts_project;   // The project may run things.
  List tools;            // The operands of --tools
  Sources hooks;         // Come from the settings and from plugins
  Sources servers;       // Come from the project's .mcp.json and from plugins
  Sources agent_folders; // Have no JSON, and come from plugins
} Setup;

#define NEEDS_TRUST "it is the project's, and needs --trust-project"

extern const Extension setup_extension;
Setup *setup_of(const Agent *agent);
bool settings_are_trusted(const Agent *agent, const SettingsFile *file); // It may run things.
const Json *servers_in(const Json *file); // The wrapper "mcpServers" may be there or not.

void agent_note(Agent *agent, Finding finding);
void note_left_out(Agent *agent, const char *kind, const char *name, const char *why);
const char *fill_placeholders(Arena *arena, const char *text, const Variables *variables);

// ---- models.c ----

// Turns haiku, sonnet or opus into a model's id, if it is known what the provider calls that.
const char *resolve_model(const Agent *agent, const char *name);
const char *choose_child_model(const Agent *agent, const char *wanted); // NULL for the parent's

// ---- hook_list.c ----

typedef struct {
  const char *event, *matcher;
  const Json *handler;
  const Source *source;
  const char *command;
  const char *pattern; // The matcher as a regular expression, or NULL to match anything
  Policy filter;       // If this has rules, the hook runs only for calls that they cover.
  int64_t timeout_ms;
  size_t finding; // Its place among the agent's findings
} Hook;

typedef struct {
  Hook *items;
  size_t count;
} HookList;

// Lists every hook that a source names, in whatever shape. It sets the first four fields of each.
HookList hooks_in(Arena *arena, const Source *source);
HookList hooks_load(Agent *agent); // Lists those that can run, and reports the others.
bool hook_matches(const Hook *hook, const char *subject);
void hooks_check_matchers(Agent *agent, const HookList *hooks); // Must follow the last new tool.

// ---- hook_run.c ----

// An async hook that has been started.
typedef struct {
  const Hook *hook;
  Child child;
  FILE *output;
  int64_t deadline;
} AsyncHook;

typedef struct {
  Agent *agent;
  HookList list;
  AsyncHook *started;
  size_t started_count;
  Buf *opening;    // SessionStart's text waits here for the next message.
  bool has_begun;  // There has been a conversation before this one.
  int stop_blocks; // Counted for each task
} Hooks;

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

Firing firing_open(Arena *arena, const char *event);
void add_hook_text(Buf *out, const char *text); // Adds it as a paragraph of limited length.
void fire(Hooks *hooks, Firing *firing);
void collect_async_hooks(Hooks *hooks, Buf *context); // Adds what those that have ended say.

// ---- hooks.c ----

extern const Extension hooks_extension;

#endif
