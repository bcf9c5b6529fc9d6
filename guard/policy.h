// Rules, and the settings that they come from. This is a part of guard.h.

// ---- shell.c ----

// An allow rule must cover all the commands of a script that is not opaque. A ban needs one
// suspect.
typedef struct {
  List commands; // The simple commands, unquoted
  List suspects; // Whatever might run, behind `sudo` or `A=1` too
  bool opaque;   // The script does more than its commands say.
} Script;

Script shell_split(Arena *arena, const char *command);

// ---- rules.c ----

typedef enum { DENY, ASK, ALLOW } Verdict;

typedef struct {
  Verdict verdict;
  const char *text;      // The rule as it was written
  const char *tool;      // The part before the parenthesis
  const char *exact;     // The part inside it
  const char *pattern;   // NULL if the rule covers the whole tool
  const char *base;      // A path pattern starts from this directory. It is NULL in other rules.
  bool spares_workspace; // The rule covers only paths outside the workspace.
  bool is_widened;       // Its pattern could not be matched, so it covers the whole tool.
} Rule;

typedef struct {
  Rule *items;
  size_t count;
} Rules;

typedef enum {
  HIDDEN,
  LINKED, // It is only a symbolic link to another place.
  READABLE,
  CACHED,          // What commands write there lasts for the run. Failing that, it is read-only.
  CACHED_OR_EMPTY, // Likewise, but failing that it starts empty.
  WRITABLE,
} Access;

// An Action is what a call would do, with every fact about it that takes I/O to learn.
typedef struct {
  Category category;
  const Tool *tool;          // NULL in a question about all the tools of the category
  const char *subject;       // The command, the skill's name or the path
  List aliases;              // All the names of a skill
  const char *link, *target; // A path before and after its links are resolved
  const char *why_unconfinable;
  Access access; // What the sandbox allows at the target
  bool in_skill_folder;
  bool is_obeyed;        // It is a file that git or mote would later run or obey.
  bool wants_unconfined; // The model asked to leave the sandbox.
  bool must_not_write;   // Plan mode, or the conversation is a read-only one
} Action;

// In a path pattern, "/x" starts from `root` and "./x" from `cwd`.
bool rules_add_entry(Rules *rules, Verdict verdict, const char *entry, const char *root,
                     const char *cwd);
List split_rules(Arena *arena, const char *list);
bool rules_add_list(Rules *rules, Verdict verdict, const char *list);
bool names_a_tool(const char *name); // It is one of mote's or of Claude Code's.
bool looks_like_rule(const char *text);
// Every name of a tool that a user writes is matched here. Case makes no difference.
bool tool_goes_by(const Tool *tool, const char *pattern);
// A rule may cover the action, or `text`, which is one command of it and may be NULL.
bool rule_covers(const Rule *rule, const Action *action, const char *text);
const Rule *rules_find(const Rules *rules, Verdict verdict, const Action *action, const char *text);

// ---- settings.c ----

typedef enum { MODE_PLAN, MODE_DEFAULT, MODE_SANDBOX, MODE_BYPASS } Mode;

typedef struct {
  Mode mode;
  Mode widest; // The project has narrowed the mode to this, and no flag has overruled it.
  bool isolates, never_ask, allow_net, trust_project;
  bool forbids_leaving; // Only excludedCommands lets a command out.
  Rules rules;
  size_t own_rule_count; // Skills added the rules after these, until the user's next message.
  Rules outside;         // What these cover may leave the sandbox.
  Rules untrusted;       // The project's allow rules, which only explain a refusal
} Policy;

extern Policy policy; // The flags and settings_load() set it.

typedef struct {
  const char *path;
  const char *project; // Its project directory, or NULL for the user's own file
  const Json *json;
} SettingsFile;

typedef struct {
  const char *mode, *sources; // The mode is NULL unless its flag was given.
  List operands;              // Those of --settings
  bool bypass;
  List allowed, denied;
  bool tolerates_damage; // A broken file is only noted. That is for a run that uses no tool.

  SettingsFile *items; // In order from the weakest to the strongest
  size_t count;
} Settings;

extern Settings settings; // The flags set the fields before `items`.

#define MODE_NAMES "plan, default, sandbox or bypassPermissions"
// This asks the user whether to trust the project. It is NULL if nobody is there.
typedef bool Confirm(const char *question);
bool settings_load(Confirm *confirm);
bool mode_is_no_wider(Mode mode, Mode than);
bool policy_set_mode(const char *name, bool may_widen);
const char *mode_name(void); // Returns the name that Claude Code has for it.

// ---- findings.c ----

typedef enum { LOADED, LEFT_OUT, BROKEN, NOTED, NOT_TRIED } Standing;

// A Finding is one thing that the user has set up, and what became of it.
typedef struct {
  const char *kind, *name;
  Standing standing;
  const char *note; // May be NULL
  size_t bytes;     // It adds this much to each request.
} Finding;

typedef struct {
  Finding *items;
  size_t count;
} Findings;

extern Findings findings;

// The result is valid until the next one is noted.
Finding *note_finding(Standing standing, const char *kind, const char *name, const char *note);
void note_left_out(const char *kind, const char *name, const char *why);
void report_broken(const char *kind, const char *name, const char *why); // Also warns.
const char *name_with_note(const char *name, const char *note);          // `note` may be NULL.

// ---- sources.c ----

// A Source is a piece of JSON that names hooks or servers, and says where it came from.
typedef struct {
  const char *path;
  const Json *json;    // Maps each event to its hooks, or each name to a server
  const char *project; // The directory whose .claude/ holds it, or NULL
  const char *plugin;  // NULL unless it is a plugin's
  Variables variables; // A plugin's placeholders, such as ${CLAUDE_PLUGIN_ROOT}
  List env;            // The same, as NAME=value
  bool is_trusted;     // If it is not, it must be listed as left out, and not run.
} Source;

typedef struct {
  Source *items;
  size_t count;
} Sources;

// Setup is what the project would have mote run. Plugins add to it.
typedef struct {
  bool is_bare;       // No instructions, hooks, agents, servers or plugins are loaded.
  bool is_strict_mcp; // Only the servers of --mcp-config count.
  Sources servers;
} Setup;

extern Setup setup; // Flags set the first two fields, and settings_load() the servers.

void sources_find(void);                               // Marks the project's as untrusted.
const Json *unwrap(const Json *json, const char *key); // Gives `json` itself if it lacks the key.
// Returns NULL if the file is missing. It does so too for a broken one, which it reports.
const Json *read_if_there(const char *kind, const char *path);

// ---- trust.c ----

// Decides whether the project may run things, and adds the directories that count to the workspace.
void trust_settle(Confirm *confirm);
bool settings_are_trusted(const SettingsFile *file); // It may run things, and open the sandbox.
const char *why_untrusted(void); // Says why something of the project's or a plugin's is left out.
// With --isolate, tells the user of a hook or a server that runs unconfined, or that does not run.
void tell_if_isolated(const char *kind, const char *name, const Source *source);
