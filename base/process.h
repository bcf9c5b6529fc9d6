// Where a run takes place, and its child processes. This is a part of base.h.

// ---- places.c ----

// Places says where a run takes place. Every path is absolute, with its links resolved.
typedef struct {
  const char *cwd;
  const char *home;        // NULL if there is none
  const char *root;        // The git root, or `cwd` outside a repository
  List project;            // The folders from `cwd` up to the root
  List enclosing;          // The folders above the root that lie in an outer repository
  List workspace;          // `cwd` and the added folders
  List credentials;        // Files and folders that hold them
  const char *temp;        // $TMPDIR or /tmp, with any links
  const char *shared_temp; // /tmp
  const char *config;      // $CLAUDE_CONFIG_DIR or ~/.claude, or NULL without either
  const char *state;       // mote's own folder, or NULL if there is no home for one
  bool saves_nothing;      // The user does not let mote write there.
} Places;

// find_places() sets these at start-up. Flags and settings then add to the workspace.
extern Places places;

bool find_places(void); // Fails if there is no working directory.
bool may_save(void);    // There is a state folder, and the user lets mote use it.
bool is_home(const char *folder);
const char *look_up_home(void); // Asks the user database, and may return NULL.
// Lists the user's own settings, skills and instructions, and whatever they link to.
const List *find_user_files(void);

// ---- process.c ----

// These are the descriptors that a child's minder gets. One that is not needed is -1.
enum {
  FD_STDIN,
  FD_STDERR,
  FD_STDOUT,
  FD_LINK, // The minder reports to mote on this socket.
  FD_STDOUT_READER,
  FD_STDERR_READER,
  FD_LIFELINE, // The minder writes a byte here once it has no processes, and ends them if it
               // closes.
  FD_COUNT
};

// A Launch says how to start a child.
typedef struct {
  List argv;
  List env;              // NAME=value entries for the environment. A later one wins.
  bool has_streams;      // It gets a stdin, and its stderr is kept apart from its stdout.
  bool dies_with_mote;   // Nothing that it starts may outlive mote.
  bool (*confine)(void); // If it is set, the child runs only if this succeeds.
  int fds[FD_COUNT];
} Launch;

typedef struct {
  bool is_apart; // It lies in a namespace, so its own ids mean nothing to mote.
  pid_t leader;
  int status;
  bool exited, left_jobs;
} ChildState;

typedef struct {
  pid_t minder;
  ChildState state;
  int link, input, output, errors; // mote's ends. One that is closed is -1.
} Child;

typedef struct {
  Buf text;
  size_t dropped; // Bytes cut from the middle of a long text
} Output;

// A Command is a shell command, and what became of it.
typedef struct {
  const char *text;
  List env;
  int64_t deadline;
  const Buf *input; // If it is set, this is its stdin, and its stderr goes to `errors`.
  Output *output, *errors;
  int exit_status; // -1 unless the shell exited by itself
} Command;

extern List child_env; // The settings and hooks add NAME=value entries for all children.

// Starting a child has three steps, so that the keeper can take the middle one.
bool process_prepare(Launch *launch, Child *child);
_Noreturn void process_mind(Launch *launch); // Runs in a new process
bool process_started(Launch *launch, Child *child);
bool process_start(Launch *launch, Child *child); // All three.
void process_stop(const Child *child);            // Ends the child and all that it started.
void process_release(Child *child);
// A fork of mote calls this first. It renumbers these descriptors, closes all others, and blocks
// every signal, so that a command's `pkill mote` can't end it.
void become_helper(const char *name, int *fds, size_t count);

Launch command_launch(Arena *arena, const Command *command, const List *common_env);
// These fail unless the command exits with 0. command_run() runs it unconfined.
bool command_finish(Command *command, Child *child);
bool command_run(Command *command);
// Names the jobs whose minders `starter` has started, after saying what becomes of them.
void report_background_jobs(pid_t starter, const char *fate);
