// mote, a terminal coding agent. The files at the top level tell the story of one job:
//
//   agent.c     the loop: ask the model, run its calls, repeat
//   executor.c  one tool call: validate, permit, run, trim
//   tools.c     the registry, and its five tools
//   schema.c    a tool's parameters, as a schema and as a check
//   skills.c    finding skills, listing them, and expanding one
//   http.c      HTTP/1.1 over TCP or TLS
//   json.c      parser, tree, writer
//
// The rest lies in folders, each with one header. Calls go one way only:
//
//   cli/  ->  the first five above  ->  model/, guard/  ->  http.c, json.c  ->  base/
//
// C wants a type declared before its use, so the sections of a header go from the bottom up.
#ifndef MOTE_H
#define MOTE_H

#include "guard/guard.h"
#include "model/model.h"

typedef struct Agent Agent;
typedef struct Config Config;
typedef struct Conversation Conversation;
typedef struct Job Job;

// ---- skills.c ----

typedef struct {
  List keys, values; // Each value is on one line.
  const char *head;  // The text between the fences, or NULL if there are none
  const char *body;
} Frontmatter;

bool frontmatter_parse(Arena *arena, const char *text, Frontmatter *out, Error *err);
bool frontmatter_read(Arena *arena, const char *file, Frontmatter *out, Error *err);
// Returns the value of a field, or "". It blanks the key, so the keys that remain are the ignored.
const char *frontmatter_take(Frontmatter *front, const char *key);
// Tells whether any line near the top sets this switch, however it is spelled or placed.
bool frontmatter_hints(const Frontmatter *front, const char *key);
bool is_yes(const char *value);
bool is_no(const char *value);

// An Origin is what the skills of one folder have in common.
typedef struct {
  const char *folder;
  const char *prefix;  // Their names start with this. A plugin's skill is named by its `name`.
  Variables variables; // Further placeholders, such as ${NAME}
  bool holds_commands; // Each Markdown file in the folder is a skill.
  bool is_trusted, is_projects;
} Origin;

typedef struct {
  const char *name, *file, *folder;
  const char *alias; // The name that its folder gives it
  Origin origin;
  Buf *description; // What the model sees
  const char *allowed_tools, *denied_tools, *ignored_fields;
  const char *profile;     // The kind of agent that a fork runs as, or ""
  const char *shadowed_by; // The file of an earlier skill of this name, or NULL
  bool for_model, for_user, is_nested, forks, has_description, has_hooks;
  size_t rank; // Its place in the order of discovery
  size_t body_len;
} Skill;

typedef struct {
  const Policy *policy;
  Origin *origins;
  size_t origin_count;
  size_t budget;    // The bytes that the catalog may take
  bool can_rank;    // An extension lists the skills if they don't fit, so none is shortened.
  Map first_grants; // Each file's allowed-tools at the start of the run
  bool was_scanned;

  Arena arena;  // Holds all that follows, until the next scan
  Skill *items; // Sorted by name
  size_t count;
  size_t offered; // How many the model may call
  bool is_ranked; // They don't fit.
  List failures;  // Why skills could not be loaded
  List strays;    // Folders among the skills that hold none
} Skills;

void skills_open(Skills *skills, const Policy *policy, size_t budget); // Adds the usual origins.
void skills_add_origin(Skills *skills, Origin origin);
void skills_scan(Skills *skills); // Reads them all afresh. Only the first scan gives warnings.
// Fails if `file`, whose folder is resolved, is a link that could send secrets to the model.
bool check_link(const Policy *policy, const char *file, bool is_trusted, Error *err);
const Skill *skills_find(const Skills *skills, const char *name);
void skill_list(const Skill *skill, Buf *out); // Adds its line of the catalog.
void skills_catalog(const Skills *skills, Buf *out);
// Lists the few names that are nearest to a wrong one, of those for the model or else the user.
const char *skills_nearest(Arena *arena, const Skills *skills, const char *name, bool for_model);
bool skill_expand(const Skills *skills, const Skill *skill, const char *args, Buf *out, Error *err);
// Applies its disallowed-tools, and a trusted allowed-tools, until the user's next message.
void skill_apply_rules(const Skill *skill, Policy *policy);

// ---- schema.c ----
const char *tool_schema(Arena *arena, const Tool *tool);      // Describes the parameters, in JSON.
bool tool_validate(const Tool *tool, Json *args, Error *err); // Also converts "7" and "true".

// ---- tools.c ----

// ToolState is what the tools remember during one conversation.
typedef struct {
  Arena *arena;
  Skills *skills;
  List loaded; // Tools that are shown because a search has found them
  // The Skill tool hands each body that it loads to the agent, which may run it as a fork.
  Agent *agent;
  bool (*apply_skill)(const Invocation *call, Result *result, Error *err);
  Map seen; // Maps each file that the model has seen to a stamp of that version
} ToolState;

// All that a Result points to lasts as long as the call's arena.
struct Result {
  Output output;
  Buf advice;                // Follows the output, and any error
  List images;               // data: URLs
  const Skill *skill;        // Set if the output is that skill's body
  const Buf *before, *after; // Set if a file's text is changed
};

// An Invocation is what the executor hands to a tool.
struct Invocation {
  const Tool *tool;
  const char *id;
  const Json *args; // Have been checked against the tool's parameters
  const char *path; // In the categories read and edit, this is the path that was permitted.
  int64_t deadline;
  size_t room; // A longer result is cut in the middle.
  Sandbox *sandbox;
  Confinement confinement;
  ToolState *state;
  Arena *arena; // Freed after the call
};

typedef struct {
  Tool *items;
  size_t count;
} Registry;

Registry registry_open(Arena *arena); // Starts with the built-in tools.
void registry_add(Arena *arena, Registry *registry, Tool tool);
const char *risk_name(Risk risk);

// ---- executor.c ----

typedef enum { FLAG_SWITCH, FLAG_TEXT, FLAG_LIST, FLAG_COUNT, FLAG_SIZE, FLAG_AMOUNT } FlagType;

// A FLAG_COUNT is a whole number, a FLAG_SIZE is one above 0, and a FLAG_AMOUNT may be a fraction.
typedef struct {
  const char *name, *alias, *operand, *help;
  FlagType type;
  size_t offset; // Says where its value goes, in Config or in an extension's state
} Flag;

// A SlashCommand is typed as /name at the terminal.
typedef struct {
  const char *name, *operand, *help;
  bool (*run)(Agent *agent, const char *args, Error *err);
  bool is_task; // It may be given in place of a task, and so with -p too.
} SlashCommand;

typedef enum { LOADED, LEFT_OUT, BROKEN } Standing;

// A Finding is one thing that the user has set up, and what became of it.
typedef struct {
  const char *kind, *name;
  Standing standing;
  const char *note; // May be NULL
  size_t bytes;     // It adds this much to each request.
} Finding;

// A Prompt is a message that is about to join a conversation, and what extensions make of it.
typedef struct {
  Conversation *to;
  const char *typed;
  Buf *context; // Text for the model, which follows the message
  Buf *list;    // Skills, which follow that, and are the first thing to go when room is made
  bool is_blocked;
} Prompt;

enum { PASS = -1 };

// An Extension adds a capability. Every function is optional, and gets the extension's own state,
// which starts as `size` zero bytes. They are listed in the order in which they are called.
typedef struct {
  size_t size;
  const Flag *flags;            // One without a name ends them.
  const SlashCommand *commands; // Likewise.
  // The first extension that does not return PASS is the front end, and gives the exit status.
  int (*run)(void *self, Agent *agent, Error *err);
  // The settings have been read. This may add skills, and must start no process.
  bool (*configure)(void *self, Agent *agent, Error *err);
  bool (*start)(void *self, Agent *agent, Error *err);      // May add tools
  void (*brief)(void *self, Conversation *to, Buf *system); // Adds to a system prompt.
  bool (*begin)(void *self, Agent *agent, Error *err); // The main conversation has been opened.
  void (*prompt)(void *self, Agent *agent, Prompt *prompt);
  void (*before_call)(void *self, Job *job); // The call is valid, and has not been judged yet.
  void (*after_call)(void *self, Job *job);  // The call has run.
  // The model has answered, or was halted. Any text in `follow_up` sends it back to work.
  bool (*stop)(void *self, Agent *agent, const char *answer, Buf *follow_up, Error *err);
  void (*observe)(void *self, const Event *event);
  void (*close)(void *self);
} Extension;

typedef struct {
  const Extension *does;
  void *self;
} Instance;

typedef struct {
  Instance *items;
  size_t count;
} Extensions;

#define EACH_EXTENSION(each, extensions) EACH (const Instance, each, extensions)

void *extension_state(const Extensions *extensions, const Extension *extension);
void emit(Agent *agent, Event event);

// A Scope is what one conversation may use.
struct Scope {
  const Scope *parent;   // A child has only tools that its parent has.
  const char *parent_id; // NULL for the main conversation
  const List *tools;     // If it is set, only these tools exist.
  const List *no_tools;  // If it is set, these do not.
  bool must_not_write, is_fork;
  const History *history;
  ToolState state;
};

typedef enum { OUTCOME_INVALID, OUTCOME_DENIED, OUTCOME_ERROR, OUTCOME_OK } Outcome;

// A Job is one call on its way through the executor.
struct Job {
  Arena arena;
  const Call *call;
  Scope *scope;
  const Tool *tool; // NULL if there is no such tool
  Json *args;       // An extension may replace these before the call is judged.
  Action action;
  const char *summary; // The subject, fit to be shown
  // An extension may advise a verdict. It can tighten the decision, or spare a mere question.
  const char *advice_reason;
  Verdict advice;
  Decision decision;
  bool was_approved;
  int attempts;
  int64_t duration_ms;
  Outcome outcome;
  Result result;
  Buf context; // Extensions add text for the model here. It follows the result, and is not cut.
  Error error;
};

// A Frontend is how mote reaches the user. Each function is NULL where nobody is there for it.
typedef struct {
  void *self;
  bool (*approve)(void *self, const Job *job, Buf *reason);
  bool (*confirm)(void *self, const char *question);
  bool (*add_late_input)(Agent *agent); // Adds any input that has come since the prompt.
} Frontend;

typedef struct {
  Agent *agent;
  Registry registry;
  Frontend frontend;
  Sandbox sandbox;
  List user_files; // Found at the first edit
  Buf *denials;    // JSON objects, parted by commas
  bool warned_of_trust;
} Executor;

void executor_open(Executor *executor, Agent *agent);
bool tool_is_listed(const List *patterns, const Tool *tool); // Matches names as a deny rule does.
const Tool *executor_find(const Executor *executor, const char *name);
bool executor_offers(Executor *executor, const Scope *scope, const Tool *tool);
const char *job_target(const Job *job); // Returns its resolved path, or else its subject.
// Runs `job->call` in `job->scope`. The result always has a text for the model, which says what
// went wrong if need be. job_free() must follow.
void executor_run(Executor *executor, Job *job);
// Advises a verdict before the call is judged. Of several, the strictest wins.
void job_advise(Job *job, Verdict verdict, const char *reason);
void executor_trim(const Executor *executor, const Scope *scope, Result *result);
void job_free(Job *job);

// ---- agent.c ----

typedef struct {
  const char *system_prompt, *append_system_prompt;
} AgentOptions;

// Config is what a run is given. Each lower part gets only its own piece of it.
struct Config {
  Arena *arena; // Lasts as long as the run
  const char *prompt, *output_format;
  const char *state_folder; // NULL if there is no home for one
  List operands;            // The prompt, unless a flag takes names
  bool takes_names, saves_nothing, runs_no_hooks;
  bool print, verbose, help, version, list_tools, list_skills;
  List added_folders;
  AgentOptions agent;
  ChatOptions chat;
  PolicyOptions permissions;
  Policy policy;
  Endpoint endpoint;
  const char *no_endpoint; // If it is set, this says why none could be chosen.
  List keys;
  Extensions extensions;
};

// A Profile is a kind of child conversation.
typedef struct {
  const char *name, *description;
  const char *prompt, *model;   // Each may be NULL, for the usual one.
  const List *tools, *no_tools; // See Scope.
  List skills;                  // Those that it starts with
  long max_turns;               // 0 for no limit of its own
  const char *idle_guard;       // A guard in its file that mote can't enforce, or NULL
  bool must_not_write, is_fork;
} Profile;

struct Conversation {
  const Profile *profile; // NULL for the main conversation
  History history;
  Scope scope;
  Turn turn;
  Stalls stalls;
  long turns;
};

struct Agent {
  Config *config;
  // These five are parts of the config.
  Arena *arena;
  Policy *policy;
  Places *places;
  const List *keys;
  const Extensions *extensions;

  Settings settings;
  Skills skills;
  Profile *profiles;
  size_t profile_count;
  Finding *findings;
  size_t finding_count;
  Processes processes;
  Executor executor;
  Chat chat;
  const char *id;         // Names the main conversation
  const char *transcript; // The file in which that is saved, or ""
  Conversation main;
  Conversation *current;    // The conversation whose turn it is
  size_t own_rules;         // Skills granted the rules after these, until the user's next message.
  const List *tools;        // If it is set, the main conversation has only these.
  const char *typed_answer; // The JSON that the model has given through a tool, or NULL
  bool is_halted;           // An extension may set this to end the task without an answer.
};

Agent *agent_new(Config *config); // agent_close() must follow.
// Each of these three includes the one before it. Only agent_open() needs an endpoint.
bool agent_configure(Agent *agent, Error *err); // Reads the settings, and finds the skills.
bool agent_start(Agent *agent, Error *err);     // Has the extensions start what they need.
bool agent_open(Agent *agent, Error *err);      // Opens the main conversation.
bool agent_begin(Agent *agent, Error *err);     // Opens a new one in its place.
void agent_brief(Agent *agent, Conversation *conversation); // Writes its system prompt.

void agent_add(Agent *agent, Conversation *conversation, Message message);
void agent_add_aside(Agent *agent, Conversation *conversation, const char *text); // In mote's voice
// Shows a message to the extensions. Unless one blocks it, agent_add_prompt() then adds it.
Prompt agent_hear(Agent *agent, Arena *arena, Conversation *to, const char *typed);
void agent_add_prompt(Agent *agent, const Prompt *prompt, Message message);
const Profile *agent_find_profile(const Agent *agent, const char *name); // May return NULL.
bool agent_add_late_input(Agent *agent); // Returns whether there was any.
bool agent_answer_open_calls(Agent *agent, Error *err);
bool agent_take_turn(Agent *agent, Conversation *conversation, Error *err);
bool agent_converse(Agent *agent, Conversation *conversation, Buf *answer, Error *err);
// These run `text` in a child conversation, and replace it by the answer.
bool agent_run_child(Agent *agent, const Profile *profile, const char *id, Buf *text, Error *err);
bool agent_run_fork(Agent *agent, const Skill *skill, const char *id, Buf *text, Error *err);
void agent_close(Agent *agent); // Ends processes and connections. Its memory lasts until the exit.

#endif
