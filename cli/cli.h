// The command line, and the front end behind -p.
//
//   main.c    start-up, and the choice of a front end
//   print.c   one job, one answer
//   task.c    what the user typed, into a message; skills started by /name
//   config.c  the flags
//   lists.c   --list-tools and --list-skills
#ifndef CLI_H
#define CLI_H

#include "mote.h"

// ---- config.c ----

// Config is what the command line gives the front ends. Other flags set the part that they concern.
typedef struct {
  const char *prompt, *output_format;
  const char *transcript; // The file in which an extension saves the conversation, or ""
  const Buf *input;       // The piped text of the prompt that the extensions are hearing
  List operands;          // The prompt, unless a flag takes names
  int (*run)(void);       // A flag has asked for this in place of a task. It may be NULL.
  bool print, verbose, runs_no_hooks;
} Config;

extern Config config; // config_load() sets it.

const Extension *const *list_extras(void); // All that a build adds to the core, ended by a NULL
bool config_load(char **args);

// ---- task.c ----

typedef struct {
  const char *prompt; // What the user typed. It may start with /name.
  Buf *input;         // Plain text that follows the prompt
  List images;
  bool is_late; // It was sent during another task, and joins that.
} Task;

// The paths that the user has typed come into sight, so `typed` must never be piped text.
Task task_open(Arena *arena, const char *typed);

typedef struct {
  SlashCommand *items;
  size_t count;
} SlashCommands;

extern SlashCommands slash_commands; // config_load() gathers those of all the extensions.

const SlashCommand *command_at(const char *typed); // Returns NULL unless it starts with one.
// Adds the task's message to the main conversation, unless an extension blocks it.
bool task_add_message(Arena *arena, const Task *task);
// Runs one task, and leaves its answer in the conversation. An empty task goes on with unfinished
// work.
bool task_run(const Task *task);

// ---- print.c ----

extern const Extension print_extension;
extern Buf result_members; // Extensions add members to the JSON result of the present task here.
const char *outcome_name(Outcome outcome);
void write_usage(const Usage *usage, Buf *out);
void print_json(Buf *line); // Ends an open object with its ids, prints it, and frees it.

// These return the exit status.
int report_failure(void);   // Prints `last_error`.
int run_one_task(void);     // Opens the agent, and runs what the operand and stdin give.
int finish_run(int status); // Prints the result, unless the last one printed had this status.

// A front end that runs several tasks prints a result for each, with these.
void begin_result(void);
void print_result(int status);

// ---- lists.c ----

int list_tools(void);
int list_skills(void);
List skill_cautions(const Skill *skill); // Lists what a user should know before they trust it.

#endif
