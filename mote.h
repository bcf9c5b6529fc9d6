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
#include "skills.h"

// ---- schema.c ----

const char *tool_schema(const Tool *tool);        // Describes the parameters, in JSON.
bool tool_validate(const Tool *tool, Json *args); // Also converts "7" and "true".

// ---- tools.c ----

typedef struct {
  Tool *items;
  size_t count;
} Registry;

extern Registry registry; // Extensions add their tools before the first request.

void registry_open(void); // Adds the built-in tools.
void registry_add(Tool tool);
const Tool *registry_find(const char *name); // May return NULL.
const char *risk_name(Risk risk);

// ---- executor.c ----

typedef enum { OUTCOME_INVALID, OUTCOME_DENIED, OUTCOME_ERROR, OUTCOME_OK } Outcome;

// A Job is one call on its way through the executor. All that it points to lasts as long as it.
struct Job {
  Arena arena;
  const Call *call;
  const Tool *tool;    // NULL if there is no such tool
  Json *args;          // They fit the tool's parameters. An extension may replace them.
  Action action;       // Its `target` is the path that was judged, and so the one to use.
  const char *summary; // The subject, fit to be shown

  // An extension may advise a verdict. It can tighten the decision, or spare a mere question.
  const char *advice_reason;
  Verdict advice;
  Decision decision;
  bool was_approved;

  // The tool must end by the deadline, and fills in the fields below it.
  int64_t deadline;
  Output output;
  bool was_hindered;         // The sandbox was in the way, whatever the exit status.
  Buf remark;                // Follows the output, and any error
  List images;               // data: URLs
  const Skill *skill;        // Set if the output is that skill's body
  const Buf *before, *after; // Set if a file's text is changed

  int attempts;
  int64_t duration_ms;
  Outcome outcome;
  Error error; // Holds the cause, unless the outcome is OUTCOME_OK
  Buf context; // Extensions add text for the model here. It follows the result, and is not cut.
};

// A Frontend is how mote reaches the user. Each function is NULL where nobody is there for it.
typedef struct {
  bool (*approve)(const Job *job, Buf *reason);
  bool (*confirm)(const char *question);
  bool (*add_late_input)(void); // Adds any input that has come since the prompt.
} Frontend;

extern Frontend frontend; // The front end sets it before it opens the agent.
extern Buf denials;       // The calls that were denied, as JSON objects parted by commas

bool tool_is_listed(const List *patterns, const Tool *tool); // Matches names as a deny rule does.
bool executor_offers(const Tool *tool);                      // To the present conversation
// Runs `job->call`. The output always has a text for the model, which says what went wrong if need
// be. job_free() must follow.
void executor_run(Job *job);
// Advises a verdict before the call is judged. Of several, the strictest wins.
void job_advise(Job *job, Verdict verdict, const char *reason);
void job_count_as_denied(const Job *job);
void trim_output(Output *output); // Cuts it to the size that one result may have.
void job_free(Job *job);

// ---- Extensions ----

// --help lists the flags by what they are for, in this order.
typedef enum {
  FOR_JOBS,
  FOR_SAFETY,
  FOR_SKILLS,
  FOR_SEEING,
  FOR_SESSIONS,
  FOR_LIMITS,
  FOR_SETUP
} Purpose;

// A Flag has one place for its value, and the kind of that place says what it takes.
typedef struct {
  Purpose purpose;
  const char *names; // Spaces part them. The first is the one that --help shows.
  const char *operand, *help;
  bool *on;
  const char **text;
  List *list;
  long *count;    // A whole number
  long *size;     // A whole number above 0
  double *amount; // A number above 0
  // If it is set, the flag runs this in place of a task. It returns the exit status.
  int (*run)(void);
} Flag;

// A SlashCommand is typed as /name at the terminal.
typedef struct {
  const char *name, *operand, *help;
  bool (*run)(const char *args);
  bool is_task; // It may be given in place of a task, and so with -p too.
} SlashCommand;

// A Prompt is a message that is about to join the conversation, and what extensions make of it.
typedef struct Prompt {
  const char *typed;
  Buf *context; // Text for the model, which follows the message
  Buf *list;    // Skills, which follow that, and are the first thing to go when room is made
} Prompt;

enum { PASS = -1 };

// An Extension adds a capability, and keeps its state in statics of its own. Each field may be
// NULL.
typedef struct {
  const Flag *flags;            // One without a name ends them.
  const SlashCommand *commands; // Likewise.
  // The first extension that does not return PASS is the front end, and gives the exit status.
  int (*run)(void);
  const Protocol *protocol;
  bool (*on_event)(const Event *event); // Hears every event; model.h lists them.
} Extension;

typedef struct {
  Extension *items;
  size_t count;
} Extensions;

extern Extensions extensions; // They are listed at start-up.

// ---- agent.c ----

// A Profile is a kind of conversation.
typedef struct {
  const char *name;
  const char *prompt, *model; // Each may be NULL, for the usual one.
  const List *tools;          // If it is set, only these tools exist.
  const List *no_tools;       // If it is set, these do not.
  Rules limits;   // A tool that one of these names may make only the calls that they cover.
  long max_turns; // 0 for no limit of its own
  bool must_not_write, is_fork;
} Profile;

typedef struct Conversation {
  // These two are NULL in the main conversation. A child has only tools that its parent has.
  struct Conversation *parent;
  const char *parent_id; // Names the call that opened it
  Profile profile;
  History history;
  Arena offers; // Holds the history's tools
  Turn turn;
  Stalls stalls;
  long turns;
  const Buf *answer; // NULL until the present task has one
  Map seen;          // Maps each file that the model has seen to a stamp of that version
  List loaded;       // Tools that are shown because a search has found them
} Conversation;

typedef struct {
  const char *system_prompt, *append_system_prompt; // Each is NULL unless its flag was given.
  Profile profile;                                  // Of the main conversation
  // If it is set, this finds the kind of agent that a skill forks as. It may return NULL.
  const Profile *(*find_profile)(const char *name);

  Conversation main;
  const char *id; // Names the main conversation
  bool is_halted; // An extension may set this to end the task without an answer.
} Agent;

extern Agent agent;                // Flags and extensions set the fields before `main`.
extern Conversation *conversation; // The one whose turn it is. All below works on that one.

// agent_open() includes the two before it, and is the only one that needs an endpoint.
bool agent_configure(void); // Reads the settings, and finds the skills.
bool agent_start(void);     // Has the extensions start what they need.
bool agent_open(void);      // Opens the main conversation.
bool agent_begin(void);     // Opens a new one in its place.
void agent_brief(void);     // Writes the system prompt.
void agent_close(void);     // Ends processes and connections.

bool emit(Event event); // Tells each extension in turn, and stops at the first that fails.
void agent_add(Message message);
void agent_interject(const char *text); // Adds a message in mote's own voice.
// Shows a message to the extensions. Unless one blocks it, agent_add_prompt() then adds it.
bool agent_hear(Arena *arena, const char *typed, Prompt *prompt);
void agent_add_prompt(const Prompt *prompt, Message message);
bool agent_add_late_input(void); // Returns whether there was any.
void agent_conclude(const char *answer, size_t len);
bool agent_run_call(void);
bool agent_answer_open_calls(void);
bool agent_take_turn(void);
bool agent_converse(void);
// These run `text` in a child conversation, and replace it by the answer.
bool agent_run_child(const Profile *profile, const char *id, Buf *text);
bool agent_run_fork(const Skill *skill, const char *id, Buf *text);

#endif
