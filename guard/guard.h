// What may run, and what confines it.
//
//   settings.c    the settings files and the mode, into a Policy
//   permit.c      the decision: run, confine, ask or deny
//   trust.c       whether the project may run things
//   sources.c     the hooks and servers that the settings name
//   findings.c    all that was set up, and what became of it
//   hosts.c       which hosts and addresses a command may reach
//   watch.c       the files that git or mote would later run or obey
//   grants.c      the rules that a skill brings
//   rules.c       reading and matching permission rules
//   shell.c       a command line into its commands
//   isolation.c   what --isolate leaves in sight, and a command's private home
//   sandbox.c     what a confined command may write
//   keeper.c      the process that starts confined commands
//   namespaces.c  its network and its mounts
//   kernel.c      Landlock, capabilities and seccomp
#ifndef GUARD_H
#define GUARD_H

#include "http.h"
#include "tool.h"

// ---- kernel.c and namespaces.c, which only the keeper calls ----

int landlock_abi(void);                   // Returns less than 1 where there is no Landlock.
int kernel_ruleset(const List *writable); // Returns a command's ruleset, or -1.
bool kernel_confine(int ruleset); // Confines the calling process, and all its future children.
bool kernel_restrict_keeper(void);
bool namespaces_enter(void);

// ---- keeper.c ----

typedef struct {
  const char *private_temp; // With --isolate, this folder takes the place of /tmp.
  List pinned, frozen;      // Paths that can't be moved, and paths that can't be changed at all

  bool is_running, has_namespaces;
  pid_t pid;
  int socket, lifeline;
} Keeper;

extern Keeper keeper;

bool keeper_start(void); // Does nothing if it is running.
// Has the keeper start a child that can write only in `writable`.
bool keeper_launch(Launch *launch, const List *writable);
void keeper_close(void); // After a signal, its background jobs end too.

// ---- sandbox.c ----

// The first value is the safest, here as in Verdict and Mode, so a struct of zeroes allows nothing.
typedef enum { CONFINED_READ_ONLY, CONFINED, UNCONFINED } Confinement;

typedef struct {
  bool can_ask; // A user is there to approve a command that wants to leave the sandbox.

  // Extensions may add to these before the first command.
  List writable;
  List readable;             // With --isolate, only these are in sight besides what is writable.
  List hidden;               // These are not, although they lie in a readable folder.
  List env;                  // NAME=value entries for confined commands only
  List passed_variables;     // The names that --allow-env gives
  const char *hosts;         // Describes the network, if commands can reach more than loopback
  const char *network_flags; // Names those that open it, if there are more than --allow-net
} Sandbox;

extern Sandbox sandbox;

const char *find_git_folder(Arena *arena, const char *root); // Returns NULL if there is none.
// Returns NULL if, as far as is known, commands can be confined in that way. It changes nothing.
const char *sandbox_why_unconfinable(Confinement confinement);
// Makes the folders that confinement needs, and starts the keeper. The answer above is then final.
void sandbox_prepare(Confinement confinement);
// Makes a folder of mote's own at the first call. May return NULL.
const char *sandbox_scratch(void);
const char *sandbox_promise(void); // Describes it for the system prompt.
const char *sandbox_gaps(void);    // Describes it where namespaces are refused.
// Runs a command. Whatever the model should know about the sandbox is added to `advice`.
bool sandbox_run(Confinement confinement, Command *command, Buf *advice);
bool sandbox_may_be_left(void);         // A command that asks to run outside might be let.
void sight_add_typed(const char *text); // Brings the paths that the user has typed into sight.
void sandbox_close(void);

// ---- isolation.c ----

void isolation_open(void); // From now on, only what is in sight can be read.
// Brings a path of the user's choice into sight. Refuses one that holds the home or credentials.
bool isolation_show(const char *path);
bool isolation_start(void);       // Starts the keeper, and says what this machine can't enforce.
List isolation_env(Arena *arena); // Lists all the variables of a command.

#include "policy.h"

// ---- hosts.c ----

// Each pattern has a host or *.domain as its name, and a port or "" as its value.
extern Variables allowed_hosts, denied_hosts;

// Returns the one spelling of a name or an address by which it is judged, or NULL if it is illegal.
const char *host_spelling(Arena *arena, const char *host);
bool hosts_load(const List *given); // Reads the settings, and the operands of --allow-host.
bool hosts_add(Variables *patterns, const char *text);
bool hosts_match(const Variables *patterns, const char *host, const char *port);
bool is_host_allowed(const char *host, const char *port);
bool is_address_allowed(const char *address, const char *port); // For one that a name has led to

// ---- watch.c ----

void watch_before_call(void);
void watch_after_call(void);
void watch_end_task(void);

// ---- grants.c ----

// These read a skill's lists. A mistyped entry grants nothing, and bans every tool that it names.
Rules grants_read(const char *list, const char *file);
void bans_apply(const char *list, const char *file);
// Applies both until the user's next message.
void grants_apply(const char *allowed, const char *denied, const char *file);
// Lists the rules by which a command, or else also an edit, would leave the sandbox.
const char *grants_leaving(const Rules *rules, bool with_edits);

// ---- permit.c ----

typedef struct {
  Verdict verdict;
  Confinement confinement;     // Applies if the call runs
  const char *reason, *remedy; // Say why it is not allowed, and what would allow it
  bool is_firm;                // A rule or a protected path asks, so only the user may answer.
  bool lacks_sandbox;          // It asks only because this machine can't confine it.
  bool lacks_trust;            // One of the project's ignored rules would have allowed it.
} Decision;

// This is a pure function. It reads its arguments and `places`, and does no I/O.
Decision permit(Arena *arena, const Policy *policy, const Action *action);
const Rule *find_ban(Arena *arena, const Rules *rules, Verdict verdict, const Action *action);
// Tells whether the allow rules cover the action, or else have no pattern for its tool.
bool is_within_limits(Arena *arena, const Rules *limits, const Action *action);
// Tells whether no call of the action's tool could run, so that the model need not see it.
bool policy_hides(const Action *action);
// A tool that walks a folder asks this of each path, before and after its links are resolved.
bool policy_lets_walk(const Action *call, const char *link, const char *target);
bool policy_guards(const char *target); // It must not be read unasked.

#endif
