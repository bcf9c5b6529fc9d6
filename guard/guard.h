// What may run, and what confines it.
//
// The decision:
//
//   permit.c      run, confine, ask or deny
//   rules.c       reading and matching permission rules
//   shell.c       a command line into its commands
//   settings.c    the settings files and the mode, into a Policy
//   trust.c       whether the project may run things
//   sources.c     the MCP servers that the project names
//   findings.c    all that was set up, and what became of it
//   grants.c      the rules that a skill brings
//   skill_rules.c who may start a skill
//   hosts.c       which hosts and addresses a command may reach
//
// The sandbox:
//
//   sandbox.c     preparing it, and running a command in it
//   sight.c       the list of what is in sight, and the paths that the user types
//   toolchains.c  what that list has of the machine
//   openings.c    how the settings and the flags open or narrow it
//   masks.c       the files that deny rules keep from commands
//   private.c     the run's own home and /tmp
//   secrets.c     environment variables and copies of settings, without their secrets
//   watch.c       putting back what git or mote would later run or obey
//   git.c         reading git's configuration
//   explain.c     what the model is told of the sandbox and of its refusals
//
// What enforces it:
//
//   keeper.c      the process that starts confined commands
//   namespaces.c  its mounts, its network and its processes
//   kernel.c      Landlock, capabilities and seccomp
#ifndef GUARD_H
#define GUARD_H

#include "base/skill_walk.h"
#include "http.h"
#include "tool.h"

#include "policy.h"

// The first value is the safest, here as in Access, Verdict and Mode, so zeroes allow nothing.
typedef enum { CONFINED_READ_ONLY, CONFINED, UNCONFINED } Confinement;

// ---- sight.c ----

// A Place is a file, or a folder with all that is in it, as the sandbox has it.
typedef struct {
  const char *path;
  const char
      *source; // If it is set, this private folder lies over the path, or a link leads there.
  Access access;
  const char *variable; // If it is set, this environment variable names the place.
  const char *name;     // The path as it was given, which may lead through links
  bool holds_user_data; // It is no part of the system, of a toolchain or of a cache.
  bool hides_dot_files;
} Place;

typedef struct {
  Place *items;
  size_t count;
} PlaceList;

typedef struct {
  Place *items; // A folder comes before what lies in it.
  size_t count;
  const char *git; // The repository's git folder, or NULL
  List opened;     // The paths that the settings open
  List typed;      // The paths that the user has typed
  List denied;     // Nothing in these is shown, unless the user opens it.
  bool is_stale;   // The user may have changed files since the masks were found.
} Sight;

extern Sight sight;

void sight_add(Place place);
const Place *sight_find(const char *path); // Returns the place that decides, or an empty one.
Access sight_access(const char *path);     // Of the machine's own file, whose links are resolved
bool holds_home(const char *path);
bool has_no_link(const char *path);
bool sight_may_show(const char *path);            // Showing it would expose no home or credentials.
void sight_show(const char *path, Access access); // Does nothing unless it may be shown.
void sight_open_place(Place place);               // These two are for what the user has chosen.
void sight_open_data(const char *path, Access access);
void sight_hide(const char *path);
void sight_open(void); // From now on, a link in sight leads only to what is in sight.
// Tells whether a skill, a command or an agent may be read. A skill's folder comes into sight.
bool sight_admits(const char *file, bool is_users);
void sight_add_typed(const char *text); // Shows the paths that the user has typed.

// ---- toolchains.c, openings.c and masks.c ----

void sight_complete(void);    // Adds the private folders and the machine's places, once.
bool sandbox_configure(void); // Must follow settings_load().

extern PlaceList masks; // These are mounted last. A WRITABLE one only keeps a folder from moving.
void masks_find(void);

// ---- private.c ----

typedef struct {
  const char *home, *tmp;
  const char *temp;    // $TMPDIR
  const char *caches;  // Holds what commands write to the caches
  const char *problem; // If it is set, this says why some of these could not be made.
} PrivateFolders;

extern PrivateFolders private_folders; // All are NULL until sight_complete().

const char *private_make(const char *parent); // Makes a folder that only the user can enter.
void private_put(const char *folder, const char *path, const char *variable); // It covers `path`.
void private_open(void);
bool private_link(const char *target, const char *path); // Follows no link on the way to `path`.
void private_link_places(void);
// Returns where a path of the private home or /tmp really lies, or NULL for any other path.
const char *private_counterpart(Arena *arena, const char *path);
void private_close(void);

// ---- secrets.c ----

typedef struct {
  List passed;        // NAME=value entries
  List withheld;      // Names
  bool has_own;       // mote's own variables have been sorted,
  size_t added_count; // and so many of `child_env`.
} Environment;

const Environment *sort_variables(void);
void copy_without_secrets(const char *file, const char *copy);

// ---- git.c ----

typedef struct {
  const char *header;  // As it was written, such as [diff "pdf"]
  const char *section; // Its first word
  const char *key, *value;
  const char *text;  // The key and the value, as they were written
  const char *start; // Where that stands in the text that was parsed
} GitSetting;

typedef struct {
  GitSetting *items;
  size_t count;
} GitConfig;

bool git_config_parse(Arena *arena, const char *text, GitConfig *config);
GitConfig git_config_read(Arena *arena, const char *file); // Gives as much as can be read.
const char *git_config_path(Arena *arena, const char *base, const GitSetting *setting);
bool git_setting_includes(const GitSetting *setting);
// Returns where a file such as .git or commondir leads, or its own path if it is no such file.
const char *git_follow_pointer(Arena *arena, const char *folder, const char *name);
const char *find_git_folder(Arena *arena, const char *root); // Returns NULL if there is none.

// ---- watch.c ----

// Whatever is put back is named on stderr, and in `told`.
bool watch_covers(const char *path);
void watch_start(void);       // A confined command is about to run.
void watch_check(Buf *told);  // It has ended.
void watch_finish(Buf *told); // The user, or something outside the sandbox, is about to act.
void watch_resume(void);      // That is over, but background jobs may still be at work.

// ---- kernel.c and namespaces.c, which only the keeper calls ----

#define DEVICES "/dev/null /dev/zero /dev/full /dev/random /dev/urandom"

int landlock_abi(void); // Returns less than 1 where there is no Landlock.
int open_without_links(const char *path);
bool kernel_confine(Confinement confinement); // Limits where the calling command may write.
bool kernel_restrict_keeper(void);
bool namespaces_enter(int lifeline);

// ---- keeper.c ----

// Some containers allow namespaces, but not the new /proc that one for processes needs.
typedef enum { NO_NAMESPACES, SHARED_PROCESSES, ALL_NAMESPACES } Namespaces;

typedef struct {
  Namespaces namespaces;
  int generation; // Counts the keepers that this run has had
  bool is_running;
  pid_t pid;
  int socket, lifeline;
} Keeper;

extern Keeper keeper;

bool keeper_start(void); // Does nothing if it is running.
bool keeper_launch(Launch *launch, Confinement confinement, Child *child);
bool has_background_jobs(void); // Some confined process may still be running.
void keeper_close(void);        // Ends all confined processes, and waits for that.

// ---- explain.c ----

const char *sandbox_promise(void); // Describes it for the system prompt.
const char *sandbox_gaps(void);    // Says what the running keeper can't enforce, or returns NULL.
// Tells the user and the model what the sandbox was in the way of, and returns whether it was.
bool explain_refusals(Confinement confinement, const Command *command, Buf *advice);

// ---- sandbox.c ----

typedef struct {
  bool can_ask;          // A user is there to approve a command that wants to leave the sandbox.
  bool was_in_the_way;   // Of the last command
  List passed_variables; // The names that --allow-env gives
  List denied_variables; // The names that sandbox.credentials gives

  // Extensions may set these.
  List env;                  // NAME=value entries for confined commands only
  const char *hosts;         // Describes the network, if commands can reach more than loopback
  const char *network_flags; // Names those that open it, if there are more than --allow-net
} Sandbox;

extern Sandbox sandbox;

// Returns NULL if, as far as is known, commands can be confined. It changes nothing.
const char *sandbox_why_unconfinable(void);
bool sandbox_is_bypassed(void); // The mode lets commands and file tools out.
bool sandbox_is_lifted(void);   // A rule lets every command run outside it.
bool sandbox_may_be_left(void); // A command that asks to run outside might be let.
void sandbox_prepare(void);     // Starts the keeper. The first of these answers is then final.
// Returns the file that a file tool must use, so as to see at `path` what commands see there.
const char *sandbox_locate(Arena *arena, const char *path, bool writes);
// Runs a command. Whatever the model should know about the sandbox is added to `advice`.
bool sandbox_run(Confinement confinement, Command *command, Buf *advice);
void sandbox_end_task(void);
void sandbox_close(void);
void isolation_open(void);
bool isolation_start(void);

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

// ---- grants.c ----

// Applies a skill's two lists until the user's next message. A mistyped entry grants nothing, and
// bans every tool that it names.
void grants_apply(const char *allowed, const char *denied, const char *file);

// ---- skill_rules.c ----

void skill_settle_rights(Skill *skill); // Follows each scan of it.

// ---- permit.c ----

typedef struct {
  Verdict verdict;
  Confinement confinement;     // Applies if the call runs
  const char *reason, *remedy; // Say why it is not allowed, and what would allow it
  bool is_firm;                // Only the user may answer, and no hook.
  bool lacks_sandbox;          // It asks only because this machine can't confine it.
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
