// A Claude Code set-up: all that the user and the project have configured beyond permissions.
//
//   doctor.c        the list of all that was found
//   watch.c         telling the user when a call changes the settings
//   subagents.c     the Agent tool
//   hooks.c         the fixed points at which the user's commands run
//   hook_run.c      running those, and reading what they decide
//   hook_list.c     finding them in the settings
//   instructions.c  CLAUDE.md, AGENTS.md and rules
//   plugins.c       bundles of skills, agents, hooks and servers
//   setup.c         trust in the project, and the settings that need it
//   sources.c       the shapes in which hooks and servers are written; what was found
#ifndef SETUP_H
#define SETUP_H

#include "cli/cli.h"

// ---- sources.c ----

typedef enum { LOADED, LEFT_OUT, BROKEN, NOTED, NOT_TRIED } Standing;

// A Finding is one thing that the user has set up, and what became of it.
typedef struct {
  const char *kind, *name;
  Standing standing;
  const char *note; // May be NULL
  size_t bytes;     // It adds this much to each request.
} Finding;

typedef struct {
  Finding *items;
  size_t count;
} Findings;

extern Findings findings;

void note_finding(Finding finding);
void note_left_out(const char *kind, const char *name, const char *why);
void note_broken(const char *kind, const char *name, const char *why);
// Returns NULL if the file is not there. It does so too for a broken one, and then sets `problem`.
const Json *read_optional_json(const char *path, const char **problem);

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

typedef struct {
  const char *event, *matcher;
  const Json *handler;
  const Source *source;
  const char *command;
  const char *pattern; // The matcher as a regular expression, or NULL to match anything
  Rules filter;        // If there are any, the hook runs only for calls that they cover.
  int64_t timeout_ms;
  size_t finding; // Its place among the findings
} Hook;

typedef struct {
  Hook *items;
  size_t count;
} HookList;

// Lists every hook that a source names, in whatever shape. It sets the first four fields of each.
HookList hooks_in(const Source *source);
// People leave a wrapper such as "hooks" out.
const Json *unwrap(const Json *json, const char *key);
const char *fill_placeholders(const char *text, const Variables *variables);

// ---- setup.c ----

// Setup is what the user and the project have configured beyond permissions.
typedef struct {
  bool is_bare;        // No instructions, hooks, agents, servers or plugins are loaded.
  bool is_strict_mcp;  // Only the servers of --mcp-config count.
  bool trusts_project; // The project may run things.

  Sources hooks;         // Come from the settings and from plugins
  Sources servers;       // Come from the project's .mcp.json and from plugins
  Sources agent_folders; // Have no JSON, and come from plugins
} Setup;

extern Setup setup; // It is complete once every extension has been configured.

const char *why_untrusted(void); // Says why something of the project's or a plugin's is left out.
// With --isolate, tells the user of a hook or a server that runs unconfined, or that does not run.
void tell_if_isolated(const char *kind, const char *name, const Source *source);
bool settings_are_trusted(const SettingsFile *file); // It may run things.

const char *shown_mode_name(void);   // As --help has it
bool registry_has(const char *name); // Some tool goes by that name.

// ---- hook_list.c ----

extern HookList hooks; // Those that can run

void hooks_load(void); // Reports the others.
bool hook_matches(const Hook *hook, const char *subject);
void hooks_check_matchers(void); // Must follow the last new tool.

// ---- hook_run.c ----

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

extern Firing firing; // The event that is being dealt with

void firing_open(const char *event, Job *job);  // `job` may be NULL.
void add_hook_text(Buf *out, const char *text); // Adds it as a paragraph of limited length.
void fire(void);
void collect_async_hooks(Buf *context); // Adds what those that have ended say.

// ---- subagents.c ----

typedef struct {
  Profile profile;
  const char *description;
  List skills;            // Those that it starts with
  const char *idle_guard; // A guard in its file that mote can't enforce, or NULL
} Subagent;

typedef struct {
  Subagent *items;
  size_t count;
} Subagents;

extern Subagents subagents; // They are loaded when the agent starts.

#endif
