// The command line, and the front end behind -p.
//
//   main.c    start-up, and the choice of a front end
//   print.c   one job, one answer
//   task.c    what the user typed, into a message; skills started by /name
//   config.c  the flags
#ifndef CLI_H
#define CLI_H

#include "mote.h"

// ---- config.c ----

// Extras is all that a build adds to the core. A NULL ends each array.
typedef struct {
  const Extension *const *extensions;
  const Protocol *const *protocols;
} Extras;

Extras list_extras(void);
bool config_load(Config *config, Arena *arena, const Extension *front_end, char **args, Error *err);
void config_print_help(const Config *config);
bool may_save(const Config *config); // There is a state folder, and the user lets mote use it.

// ---- task.c ----

typedef struct {
  const char *prompt; // What the user typed. It may start with /name.
  Buf *input;         // Plain text that follows the prompt
  List images;
  bool is_late; // It was sent during another task, and joins that.
  Buf *answer;
} Task;

Task task_open(Arena *arena, const char *prompt);
const SlashCommand *find_command(const Agent *agent, const char *name); // May return NULL.
// Adds the task's message to the main conversation, unless an extension blocks it.
bool task_add_message(Agent *agent, Arena *arena, const Task *task, Error *err);
// Runs one task. An empty one goes on with an unfinished conversation.
bool task_run(Agent *agent, Task *task, Error *err);

// ---- print.c ----

extern const Extension print_extension;
int report_failure(const Config *config, Error *err); // Prints it, and returns the exit status.
// Opens the agent, and runs the task that the operand and stdin give. Returns the answer, or NULL.
const Buf *run_command_line_task(Agent *agent, Error *err);
void write_usage(const Usage *usage, Buf *out);
// Writes the members of a JSON result. `answer` is NULL after a failure.
void write_result(const Agent *agent, const Buf *answer, const Error *err, int64_t duration_ms,
                  Buf *out);

#endif
