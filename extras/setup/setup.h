// A Claude Code set-up: all that the user and the project have configured beyond permissions.
//
//   doctor.c        the list of all that was found
//   subagents.c     the Agent tool
//   hooks.c         the fixed points at which the user's commands run
//   hook_run.c      running those, and reading what they decide
//   hook_list.c     finding them in the settings
//   instructions.c  CLAUDE.md, AGENTS.md and rules
//   plugins.c       bundles of skills, agents, hooks and servers
//   setup.c         --bare, --tools, and the environment variables in the settings
#ifndef SETUP_H
#define SETUP_H

#include "cli/cli.h"
#include "extras/shared.h"

// ---- setup.c ----

const char *why_outside(void); // Says why no command is confined in this run, or returns NULL.
bool registry_has(const char *name); // Some tool goes by that name.

// ---- plugins.c ----

extern Sources plugin_hooks;
extern Sources plugin_agents; // Each is a directory, and has no JSON.

// ---- hook_list.c ----

typedef struct {
  const char *event, *matcher;
  const Json *handler;
  Source source;
  const char *command;
  const char *pattern; // The matcher as a regular expression
  Rules filter;        // If there are any, the hook runs only for calls that they cover.
  bool fails_closed;   // If it fails, that blocks what it was asked about.
  const char *problem; // If it is set, the hook can't run for this reason, and so always fails.
} Hook;

typedef struct {
  Hook *items;
  size_t count;
} HookList;

extern HookList hooks; // Those that can run, and the guards that can't

void hooks_load(void);               // Reports the others. It must follow the last new tool.
bool hook_applies(const Hook *hook); // To the event that is being dealt with

// ---- hook_run.c ----

// A Firing is one event: what its hooks are given, and what they say together.
typedef struct {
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

extern Firing firing;             // The event that is being dealt with
extern Arena *const firing_arena; // Lasts until the next one is opened

void firing_open(const char *event, Job *job); // `job` may be NULL.
void fire(void);
void collect_async_hooks(Buf *context); // Adds what those that have ended say.

#endif
