// The tools of MCP servers.
//
//   mcp.c         their tools
//   mcp_config.c  which servers there are, and which may start
//   mcp_rpc.c     the connection to a server
#ifndef MCP_H
#define MCP_H

#include "model/schemas.h"
#include "mote.h"

// ---- mcp_rpc.c ----

typedef enum { RPC_DONE, RPC_WAITING, RPC_FAILED } RpcState;

// An Exchange is one message to the server, and what became of it. The next one frees it.
typedef struct {
  Arena arena;
  RpcState state;
  const Json *result; // Set when a request is done
  Error error;        // Its kind is ERR_MISSING if the server has forgotten the session.
  double id;          // 0 for a notification
  Buf *message;
  size_t received;
  int redirects;
  Response response;
  Stream stream;
} Exchange;

// The caller sets the fields before `is_open`: `argv` and `env` for a program, or else `url` and
// `headers`.
typedef struct {
  List argv, env;
  Url url;
  const char *headers; // Whole lines, each ended by CRLF
  List secrets;        // Masked in what the server logs

  bool is_open;
  int last_id;
  Exchange exchange;
  Child child;
  Buf unsent, line, log; // Belong to the program's stdin, stdout and stderr
  Http http;
  const char *session, *version; // Each is sent in a header once it is known.
} Rpc;

// Ends any earlier connection, and makes a new one. A failure shows in the exchange.
bool rpc_open(Rpc *rpc);
bool rpc_is_alive(const Rpc *rpc);

// Begins an exchange. It waits for an HTTP connection to be made, but for no reply. Without
// `params` the message is a notification.
void rpc_send(Rpc *rpc, const char *method, const char *params);

// Serves these waiting connections until the exchange of at least one has ended. At the deadline
// or at a signal they all fail, and the result is false.
bool rpc_await(Rpc *const *all, size_t count, int64_t deadline);
void rpc_cancel(Rpc *rpc); // Tells the server that the last request is no longer wanted.

void rpc_hang_up(Rpc *rpc);                 // Asks a program to exit.
void rpc_close(Rpc *rpc, int64_t deadline); // Stops a program that has not exited by then.

// ---- mcp_config.c ----

#define NAME_CHARACTERS ALNUM "_-"

// A server that is starting passes through the stages between DOWN and UP in order.
typedef enum { DOWN, INITIALIZING, CONFIRMING, LISTING, UP } Stage;

typedef struct Server Server;

// A Remote is a tool as its server lists it.
typedef struct {
  Server *server;
  const Json *json;
  MendedSchema schema;
} Remote;

struct Server {
  const char *name, *group;
  Source source;
  const Json *entry;
  int start_ms, call_ms;
  Rpc rpc;
  Stage stage;
  int restarts, pages;
  bool wants_list;
  const char *version, *instructions;
  Remote *tools;
  size_t tool_count;
  Map listed; // The names that the server gives its tools
};

typedef struct {
  Server *items;
  size_t count;
} Servers;

extern List mcp_configs; // The operands of --mcp-config
extern Servers servers;  // mcp_find_servers() lists those that are to be started.

bool mcp_find_servers(void);
void mcp_report(const char *name, const char *problem);

#endif
