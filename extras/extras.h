// The contents page of the extras. Each adds one capability to the core.
//
//   conversations.c  saving, listing and resuming conversations
//   setup.c          trust in the project, and the settings that need it
//   plugins.c        bundles of skills, agents, hooks and servers
//   instructions.c   CLAUDE.md, AGENTS.md and rules
//   hooks.c          the user's commands, run at fixed points
//   subagents.c      the Agent tool
//   watch.c          telling the user when a call changes the settings
//   doctor.c         the list of all that was found
//   stream_json.c    the front end for programs
//   messages.c       Anthropic's protocol
//   responses.c      OpenAI's newer protocol
//
// Three capabilities have several jobs, and so several files, with a header of their own:
//
//   mcp_rpc.c        MCP: the connection to a server
//   mcp_config.c     MCP: which servers there are
//   mcp_schema.c     MCP: their schemas, in a form that providers accept
//   mcp.c            MCP: their tools
//
//   checkpoint.c     undo: snapshots of the working directory
//   undo.c           undo: putting one back
//
//   keyboard.c       the terminal: bytes into key presses
//   layout.c         the terminal: where a text lands on a screen
//   editor.c         the terminal: the line editor
//   markdown.c       the terminal: light Markdown
//   diff.c           the terminal: the lines that an edit changes
//   screen.c         the terminal: raw mode, and drawing
//   complete.c       the terminal: /commands, @paths and Tab
//   console.c        the terminal: reading messages and answers
//   transcript.c     the terminal: events into lines, and approvals
//   terminal.c       the terminal: its loop, and its commands
//
// One file lists them all for the core:
//
//   extras.c         the extensions and the protocols
//
// An extra may call the core, and any extra that stands before it in that list.
#ifndef EXTRAS_H
#define EXTRAS_H

#include "../mote.h"

// ---- conversations.c ----

typedef struct {
  const char *id;
  int64_t modified_ns;
  const char *summary; // This is its date and the start of its first prompt.
} SavedConversation;

typedef struct {
  SavedConversation *items; // The newest comes first.
  size_t count;
} SavedConversations;

extern const Extension conversations_extension;
const char *state_folder(const Config *config); // Returns NULL if there is no home for one.
bool may_save(const Config *config); // There is a state folder, and the user lets mote use it.
const char *conversation_path(const Agent *agent); // Returns "" if it is not saved.
SavedConversations conversations_list(Arena *arena, const Config *config); // Lists this folder's.
// Puts a saved conversation in the place of the main one. After a failure, that is a new one.
bool conversation_resume(Agent *agent, const char *id, Error *err);

// ---- setup.c ----

// A Source is a piece of JSON that names hooks or servers, and says where it came from.
typedef struct {
  const char *path;
  const Json *json;                 // This maps each event to its hooks, or each name to a server.
  const char *plugin, *plugin_root; // These are NULL unless it is a plugin's.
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
  Sources hooks;         // These come from the settings and from plugins.
  Sources servers;       // These come from the project's .mcp.json and from plugins.
  Sources agent_folders; // These have no JSON, and come from plugins.
} Setup;

#define NEEDS_TRUST "it is the project's, and needs --trust-project"

extern const Extension setup_extension;
Setup *setup_of(const Agent *agent);
bool settings_count(const Agent *agent, const SettingsFile *file); // It may run things.
const Json *servers_in(const Json *file); // The wrapper "mcpServers" may be there or not.
List find_markdown(Arena *arena, const char *folder); // Looks at every depth.

// ---- The others, which no extra calls ----

extern const Protocol messages_protocol, responses_protocol;
extern const Extension plugins_extension, instructions_extension, hooks_extension;
extern const Extension subagents_extension, mcp_extension, doctor_extension, stream_json_extension;
extern const Extension undo_extension, watch_extension, terminal_extension;

#endif
