// The tools of MCP servers.
//
//   mcp.c         their tools
//   mcp_config.c  which servers there are, and which may start
//   mcp_rpc.c     the connection to a server
#ifndef MCP_H
#define MCP_H

#include "extras/shared.h"
#include "mote.h"

#define NAME_CHARACTERS ALNUM "_-"

typedef enum { RPC_DONE, RPC_WAITING, RPC_FAILED } RpcState;

// A server that is starting passes through these stages in order, unless an exchange fails.
typedef enum { INITIALIZING, CONFIRMING, LISTING, UP } Stage;

typedef struct {
  // mcp_config.c sets these. A program has `argv` and `env`, and an endpoint `url` and `headers`.
  const char *name, *group;
  Source source;
  int call_ms;
  List argv, env;
  Url url;
  const char *headers; // Whole lines, each ended by CRLF
  List secrets;        // Masked in what the server logs

  // mcp_rpc.c keeps these.
  bool is_open;
  Child child;
  Buf unsent, line, log; // Belong to the program's stdin, stdout and stderr
  Http http;
  const char *session, *revision; // Each is sent in a header once it is known.

  // These belong to its last exchange: one message, and what became of it. The next one frees them.
  Arena arena;
  double id; // Of the last request
  bool is_request;
  RpcState state;
  const Json *result; // Set when a request is done
  Error error;        // Its kind is ERR_MISSING if the server has forgotten the session.
  Buf *message;
  size_t received;
  int redirects;
  Response response;
  Stream stream;

  // mcp.c keeps these.
  Stage stage;
  int restarts, pages;
  bool wants_list;
  const char *version, *instructions;
  List tools; // Their definitions, as the server lists them
  Map listed; // Their names
} Server;

// ---- mcp_rpc.c ----

bool rpc_is_alive(const Server *server);

// Begins an exchange, and starts a server that is closed. It waits for an HTTP connection to be
// made, but for no reply. Without `params` the message is a notification.
void rpc_send(Server *server, const char *method, const char *params);
void rpc_cancel(Server *server); // Tells the server that the last request is no longer wanted.

// Waits for news from any server whose exchange is waiting, and serves them all once. At the
// deadline or at a signal they all fail, and the result is false.
bool rpc_await(int64_t deadline);

void rpc_close(Server *server); // Stops a program at once.
void rpc_close_all(void);       // Gives the programs a moment to exit first.

// ---- mcp_config.c ----

typedef struct {
  Server *items;
  size_t count;
} Servers;

extern List mcp_configs; // The operands of --mcp-config
extern Servers servers;  // mcp_find_servers() lists those that are to be started.
extern int mcp_start_ms; // It also sets how long they may take to start.

bool mcp_find_servers(void);

#endif
