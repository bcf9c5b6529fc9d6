// A Claude Code set-up: all that the user and the project have configured beyond permissions.
//
//   doctor.c        the list of all that was found
//   watch.c         telling the user when a call changes the settings
//   subagents.c     the Agent tool
//   hooks.c         the user's commands, run at fixed points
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
  const Json *json;                 // Maps each event to its hooks, or each name to a server
  const char *plugin, *plugin_root; // NULL unless it is a plugin's
  bool is_trusted;                  // If it is not, it must be listed as left out, and not run.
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
  Sources hooks;         // Come from the settings and from plugins
  Sources servers;       // Come from the project's .mcp.json and from plugins
  Sources agent_folders; // Have no JSON, and come from plugins
} Setup;

#define NEEDS_TRUST "it is the project's, and needs --trust-project"

extern const Extension setup_extension;
Setup *setup_of(const Agent *agent);
bool settings_are_trusted(const Agent *agent, const SettingsFile *file); // It may run things.
const Json *servers_in(const Json *file); // The wrapper "mcpServers" may be there or not.

#endif
