// mote, a terminal coding agent. This header is its contents page.
//
//   main.c      the two front ends: print, and the interactive prompt
//   config.c    flags, environment and settings files into one Config
//   agent.c     the loop: ask the model, run its calls, repeat
//   chat.c      one request to the model, with retries
//   stream.c    the bytes of a response into a Reply
//   history.c   the conversation: kept, saved, fitted to the window
//   executor.c  one tool call: validate, permit, run, trim, trace
//   tools.c     the registry, its schema, the five tools
//   skills.c    what users wrote for the model: skills and instructions
//   permit.c    run, confine, ask or deny
//   process.c   one shell command under a deadline; Landlock
//   http.c      HTTP/1.1 over TCP or TLS
//   json.c      parser, tree, writer
//   util.c      buffers, errors, text, files, paths, clock
//
// Calls go down that list only. C wants a type declared before its use, so the sections below
// come in the opposite order.
//
// A Buf or an Arena owns memory; every other pointer borrows. All zeroes is an empty Buf, Arena,
// List or Error. A function that can fail returns false or NULL, and fills its Error.
// json_parse() and the file readers take NULL for it, where the cause is of no interest.
#ifndef MOTE_H
#define MOTE_H

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MOTE_VERSION "0.1.0"
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define PRINTF(n) __attribute__((format(printf, n, (n) + 1)))
#define MB ((size_t)1 << 20)
#define KEY_MASK "[API key hidden]"
#define SPACES " \t\r\n"
#define DIGITS "0123456789"
#define ALNUM DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

// ---- util.c ----

// Growing bytes. They may hold NULs, and a NUL follows them. `data` is NULL until the first write.
typedef struct {
  char *data;
  size_t len, cap;
} Buf;

void buf_add(Buf *buf, const void *bytes, size_t len);
void buf_puts(Buf *buf, const char *text);
void buf_putc(Buf *buf, char c);
PRINTF(2) void buf_printf(Buf *buf, const char *format, ...);
const char *buf_str(const Buf *buf); // never NULL; valid until the Buf grows
void buf_cut(Buf *buf, size_t len);
void buf_move(Buf *to, Buf *from); // frees `to`, and leaves `from` empty
// Replaces every match of `old`, which is not empty, and returns their count.
size_t buf_replace(Buf *buf, const char *old, size_t old_len, const char *new, size_t new_len);
void buf_free(Buf *buf);

// Allocations that are freed together.
typedef struct {
  struct Block *blocks;
} Arena;

void *arena_alloc(Arena *arena, size_t size); // zeroed
// Returns `items`, or a copy of them, with room for one more.
void *arena_extend(Arena *arena, void *items, size_t count, size_t size);
Buf *arena_buf(Arena *arena); // a Buf that is freed with the arena
char *arena_copy(Arena *arena, const char *bytes, size_t len);
char *arena_take(Arena *arena, Buf *buf); // frees the Buf
PRINTF(2) char *arena_printf(Arena *arena, const char *format, ...);
void arena_free(Arena *arena);

typedef struct {
  const char **items;
  size_t count;
} List;

void list_add(Arena *arena, List *list, const char *item);
bool list_has(const List *list, const char *item);

typedef enum {
  ERR_FAILED,
  ERR_USAGE,     // the user must change a flag or a file: exit 2
  ERR_MISSING,   // no such file
  ERR_LIMIT,     // input past one of mote's limits
  ERR_TRANSIENT, // the same thing may work if tried again
  ERR_OVERFLOW,  // the request does not fit the model's context
  ERR_MAX_TURNS,
  ERR_MAX_BUDGET,
} ErrorKind;

typedef struct {
  ErrorKind kind;
  Buf message;
} Error;

// All three return false. The arguments of fail() may include the message that it replaces.
PRINTF(3) bool fail(Error *err, ErrorKind kind, const char *format, ...);
bool fail_errno(Error *err, const char *verb, const char *path);
bool fail_interrupted(Error *err);

#define NOT_UTF8 0x110000U // what utf8_decode() gives for a byte that starts no valid character
size_t utf8_decode(const char *bytes, size_t len, uint32_t *code); // returns the bytes used
void utf8_encode(Buf *out, uint32_t code);                         // an invalid one as U+FFFD
void utf8_repair(Buf *text);                                       // invalid bytes become U+FFFD
size_t utf8_floor(const char *text, size_t at); // the start of the character at `at`
// Reads exactly `digits` hex digits. It stops at the first byte that is not one.
bool read_hex(const char *text, int digits, uint32_t *value);
// Reads a \uXXXX, or two that make a pair. Returns the bytes used, or 0 if there is none.
size_t read_unicode_escape(const char *bytes, size_t len, Buf *out);
bool is_utf16(const char *bytes, size_t len); // by its byte-order mark
void utf16_to_utf8(Buf *text);                // if it is UTF-16
bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix); // ignores case
bool is_one_of(const char *word, const char *words);  // likewise; spaces part `words`
bool is_blank(const char *text);
bool is_visible_ascii(const char *text);
const char *trim(Arena *arena, const char *text);
void squeeze(Buf *text); // onto one line, with single spaces
List split(Arena *arena, const char *text, const char *separators); // no piece is empty
void shorten(Buf *text, size_t most);   // to at most `most` bytes, ending in "..." if cut
void mask(Buf *text, const List *keys); // hides API keys
// Returns a copy that is masked, squeezed and shortened.
const char *summarize(Arena *arena, const char *text, const List *keys, size_t most);
void make_printable(Buf *text); // takes out what a terminal would obey
PRINTF(2) void print_safely(FILE *out, const char *format, ...);
PRINTF(1) void warning(const char *format, ...); // one line on stderr

const char *env(const char *name);           // NULL if unset or empty
int open_file(const char *path, Error *err); // a regular file, for reading; else -1
Buf *read_file(Arena *arena, const char *path, size_t limit, Error *err);
// Reads what a person saved, in whatever encoding, as UTF-8 with \n line ends.
Buf *read_text(Arena *arena, const char *path, size_t limit, Error *err);
bool write_all(int fd, const char *bytes, size_t len);
bool make_parents(const char *path, mode_t mode);
int64_t modified_ns(const struct stat *info);
bool is_file(const char *path);
bool is_folder(const char *path);
bool list_folder(Arena *arena, const char *path, List *names); // sorted; sets errno

// Where a run takes place. Every path is absolute, with links resolved.
typedef struct {
  const char *cwd;
  const char *home; // NULL if there is none
  List project;     // the folders from cwd up to the git root; cwd alone outside a repository
  const char *root; // the last of those
  List workspace;   // cwd and --add-dir
  List stores;      // of credentials
} Places;

// Makes `path` absolute from `base`, without "." or "..". Neither needs the path to exist.
// path_resolve() also follows links, and gives "", which lies nowhere, for a loop of them.
const char *path_clean(Arena *arena, const char *base, const char *path);
const char *path_resolve(Arena *arena, const char *base, const char *path);
const char *path_parent(Arena *arena, const char *path);
const char *path_from_home(Arena *arena, const char *home, const char *path); // expands "~/"
bool path_within(const char *path, const char *folder);
bool path_within_any(const char *path, const List *folders);

extern volatile sig_atomic_t caught_signal;
#define NEVER INT64_MAX
int64_t now_ms(void);
// Polls until `fd` is ready (true), or the deadline or a signal comes. With fd -1 it sleeps.
bool wait_for(int fd, short events, int64_t deadline);
uint32_t random_below(uint32_t bound);

// ---- json.c ----

typedef enum {
  JSON_NULL,
  JSON_FALSE,
  JSON_TRUE,
  JSON_NUMBER,
  JSON_STRING,
  JSON_ARRAY,
  JSON_OBJECT
} JsonType;

typedef struct Json {
  JsonType type;
  const char *key, *text; // a member's name; a string's bytes, or any other scalar as written
  size_t key_len, len;
  struct Json *child, *next;
} Json;

Json *json_parse(Arena *arena, const char *bytes, size_t len, Error *err); // NULL on failure

// These take NULL or a value of the wrong type, and give NULL, "" or 0, so that they chain.
// A member that is null counts as absent.
bool json_is(const Json *value, JsonType type);
Json *json_get(const Json *object, const char *key);
Json *json_items(const Json *array); // the first; the others follow by `next`
const char *json_string(const Json *object, const char *key);
void json_add_text(Buf *out, const Json *object, const char *key); // a string, NULs and all
double json_number(const Json *object, const char *key);

// The writer places the commas, and emits valid UTF-8 only. `key` is NULL outside an object.
void json_open(Buf *out, const char *key, char bracket);
void json_close(Buf *out, const char *brackets);
void json_put_bytes(Buf *out, const char *key, const char *bytes, size_t len);
void json_put_string(Buf *out, const char *key, const char *text);
void json_put_number(Buf *out, const char *key, double number);
void json_put_raw(Buf *out, const char *key, const char *json);
void json_put(Buf *out, const char *key, const Json *value);

// ---- http.c ----

typedef struct {
  bool tls;
  const char *host, *port, *path, *query;
  const char *authority; // host and port as they were written
  const char *endpoint;  // the same, but never without the port
  const char *userinfo;  // what stood before an "@", or NULL
} Url;

typedef enum {
  HTTP_HEAD,
  HTTP_BODY,
  HTTP_BODY_TO_CLOSE,
  HTTP_CHUNK_SIZE,
  HTTP_CHUNK,
  HTTP_CHUNK_END,
  HTTP_TRAILER,
  HTTP_DONE
} HttpState;

typedef struct {
  HttpState state;
  int status;
  bool keep_alive;
  Buf head, line; // the header lines, each ended by a NUL; the line being read
  Buf body;       // what has come so far; the caller may empty it between reads
  size_t received, remaining;
} Response;

// One endpoint, and the connection to it. The caller sets the fields up to `fd`, and that to -1.
typedef struct {
  const Url *url, *proxy; // the proxy may be NULL
  const char *key;
  int64_t timeout_ms;
  int fd;
  bool was_reached;
  struct ssl_ctx_st *tls_context;
  struct ssl_st *tls;
} Http;

bool url_parse(Arena *arena, const char *text, Url *url, Error *err);
bool http_parse(Response *response, const char *bytes, size_t len, Error *err); // does no I/O
const char *http_header(const Response *response, const char *name);            // "" if absent
// Posts JSON and reads as far as the response's head. http_receive() reads on, a piece at a time,
// and http_finish() frees the response and keeps the connection if it can serve again.
bool http_post(Http *http, const Buf *body, Response *response, Error *err);
bool http_receive(Http *http, Response *response, int64_t timeout_ms, Error *err);
void http_finish(Http *http, Response *response);
void http_close(Http *http);

// ---- process.c ----

// What confines a command. The caller sets the fields up to `allow_net`.
typedef struct {
  Arena *arena;
  const Places *places;
  bool read_only, allow_net;
  bool prepared, warned;
  int abi;              // Landlock's version
  const char *obstacle; // why commands can't be confined, or NULL
  const char *scratch;  // $TMPDIR of a read-only sandbox
  List writable;
} Sandbox;

typedef struct {
  Buf text;
  size_t dropped; // bytes cut from the middle of a long text
} Output;

const char *sandbox_obstacle(Sandbox *sandbox); // prepares the sandbox on its first call
void sandbox_close(Sandbox *sandbox);
// Fails unless the command exits with 0. `sandbox` is NULL to run it unconfined.
bool process_run(const char *command, Sandbox *sandbox, int64_t deadline, Output *out, Error *err);

// ---- permit.c ----

typedef struct Tool Tool;
typedef enum { MODE_PLAN, MODE_DEFAULT, MODE_SANDBOX, MODE_BYPASS } Mode;
typedef enum { ALLOW, ASK, DENY } Verdict;

typedef struct {
  Verdict verdict;
  const char *text, *tool; // the rule as written, and its name part
  const char *pattern;     // NULL if the rule covers the whole tool
  const char *exact;       // the command that a Bash rule spells out
  const char *base;        // the folder that a path pattern starts from
} Rule;

typedef struct {
  Places places;
  Mode mode;
  bool never_ask, allow_net, trust_project;
  Rule *rules;
  size_t rule_count;
  Arena *arena;
} Policy;

// What a call would do, with every fact that takes I/O to learn.
typedef struct {
  const Tool *tool;
  const char *subject;       // the command, the skill's name or the path
  const char *link, *target; // a path before and after links are resolved
  bool in_skill_folder;
  const char *obstacle; // to confinement
} Request;

typedef struct {
  Verdict verdict;
  const char *reason, *remedy; // why it is not allowed, and what would allow it
  bool confined;               // if it runs
  bool unconfinable;           // it asks only because it can't be confined
} Decision;

typedef struct {
  List commands; // each simple command, unquoted
  List suspects; // whatever might run, behind `sudo` or `A=1` too
  bool opaque;   // it does more than its commands say
} Script;

// In a path pattern, "/x" starts from `root` and "./x" from `cwd`.
bool policy_add_rule(Policy *policy, Verdict verdict, const char *text, const char *root,
                     const char *cwd, Error *err);
bool policy_add_list(Policy *policy, Verdict verdict, const char *list, Error *err);

// Whether no call of the tool could run, so that the model need not see it.
bool policy_hides(const Policy *policy, const Tool *tool, const char *obstacle);
bool policy_guards(const Policy *policy, const char *target); // from being read
Script shell_split(Arena *arena, const char *command);
Decision permit(Arena *arena, const Policy *policy, const Request *request); // does no I/O

// ---- skills.c ----

typedef struct {
  List keys, values; // each value is on one line
  const char *body;
} Frontmatter;

typedef struct {
  const char *name, *file;
  const char *folder, *project; // ${CLAUDE_SKILL_DIR} and ${CLAUDE_PROJECT_DIR}
  Buf *description;             // as the model sees it
  const char *allowed_tools, *ignored_fields;
  const char *shadowed_by; // the file of an earlier skill of this name, or NULL
  bool for_model, for_user, forks, trusted, is_command, has_description;
  size_t rank; // in the order of discovery
} Skill;

typedef struct {
  const Policy *policy;
  Skill *items; // sorted by name
  size_t count;
  size_t offered;  // how many the model may call
  size_t failures; // how many could not be loaded
  List strays;     // folders among the skills that hold none
} Skills;

bool frontmatter_parse(Arena *arena, const char *text, Frontmatter *out, Error *err);
void skills_discover(Skills *skills, const Policy *policy); // warns of each that it skips
const Skill *skills_find(const Skills *skills, const char *name, size_t len);
void skills_catalog(const Skills *skills, Buf *out);
const char *skills_names(Arena *arena, const Skills *skills, bool for_model); // else for the user
bool skill_expand(const Skill *skill, const char *args, Buf *out, Error *err);
void skill_grant_tools(const Skill *skill, Policy *policy); // its allowed-tools, if trusted
void instructions_gather(const Policy *policy, Buf *out);

// ---- tools.c ----

typedef enum { CATEGORY_READ, CATEGORY_EDIT, CATEGORY_SHELL, CATEGORY_SKILL } Category;
typedef enum { RISK_LOW, RISK_MEDIUM, RISK_HIGH } Risk;
// A STRING may not hold a NUL; CONTENT may. An INTEGER is not negative.
typedef enum { PARAM_STRING, PARAM_CONTENT, PARAM_INTEGER, PARAM_BOOLEAN } ParamType;
enum { MAX_PARAMS = 8, MAX_RESULT = 50000 };

typedef struct {
  const char *name;
  ParamType type;
  bool required;
  const char *description;
} Param;

// What tools remember during one conversation.
typedef struct {
  const Skills *skills; // NULL in a fork
  Arena *arena;
  List seen; // the files that the model has seen, and a stamp of each version
} Workbench;

typedef struct {
  Output output;
  const Skill *skill; // set if the output is that skill's body
} Result;

// What the executor hands to a tool.
typedef struct {
  const Json *args; // checked against the tool's params
  const char *path; // for the categories read and edit: the path that was permitted
  int64_t deadline;
  Sandbox *sandbox; // NULL if the call is not confined
  Workbench *bench;
  Arena *arena; // freed after the call
} Invocation;

struct Tool {
  const char *name, *description, *version;
  Param params[MAX_PARAMS + 1]; // permission rules look at the first; an empty one ends them
  Category category;            // which rules apply
  Risk risk;                    // read by the mode `sandbox`
  bool requires_approval;       // read by the mode `default`
  bool side_effect;             // read by the mode `plan`
  bool idempotent;              // may be run again after a transient failure or an interruption
  int timeout_ms;               // 0 for a tool whose work is short and must not stop halfway
  bool (*run)(const Invocation *call, Result *result, Error *err);
};

typedef struct {
  const Tool *tools;
  size_t count;
} Registry;

extern const Registry tool_registry;
extern const char *const risk_names[];
void tool_schema(const Tool *tool, Buf *out);
bool tool_validate(const Tool *tool, const Json *args, Error *err);

// ---- What a run is given: config.c fills this in, and the files from here on read it ----

typedef struct {
  const char *key_variable, *url_variable, *url, *model; // the last two are defaults
  bool is_openrouter;
} Provider;

typedef enum { ANSWER_NO, ANSWER_YES, ANSWER_ALWAYS } Answer;

// How the lower files reach the user. show_text and ask are NULL where nobody is there.
typedef struct {
  void *self;
  void (*show_text)(void *self, const char *bytes, size_t len);
  void (*show_step)(void *self, const char *what, const char *detail);
  Answer (*ask)(void *self, const char *question);
} Frontend;

typedef struct {
  Arena *arena; // lasts as long as the run
  // The flags; a text that was not given is NULL.
  const char *prompt, *model, *system_prompt, *append_system_prompt;
  const char *output_format, *mode_name, *trace_file, *resume_id;
  bool print, verbose, help, version, list_tools, list_skills, resume_latest, no_saving, bypass;
  long max_turns, max_tokens, max_retries, context_window;
  double max_budget, timeout; // in US dollars, or 0; in seconds
  List allowed, denied, added_folders;
  // What follows from them, the environment and the settings.
  const Provider *provider;
  Url url, proxy;                   // proxy.host is NULL for none
  const char *key, *state_folder;   // either may be NULL
  List keys;                        // to be masked
  bool json_output, has_extensions; // the latter: hooks, plugins or MCP servers
  int trace_fd;                     // -1 for none
  Policy policy;
  Frontend frontend; // set by main.c
} Config;

// ---- executor.c ----

typedef struct {
  Buf *id, *name, *arguments;
  Buf *extra;   // JSON that must go back unchanged: Gemini's thought signature
  double index; // the server's number for the call, or -1
} Call;

typedef struct {
  Registry registry;
  const Config *config;
  const Skills *skills;
  Sandbox sandbox;
  List approved; // what the user said "always" to
  Buf *denials;  // JSON objects, parted by commas
} Executor;

Executor executor_open(Registry registry, const Config *config, const Skills *skills);
// Writes the schemas of the tools on offer, parted by commas. Returns whether one loads skills.
bool executor_offer(Executor *executor, const Workbench *bench, Buf *schemas);
const Tool *executor_find(const Executor *executor, const char *name);
// Always fills `result`, with what went wrong if need be. Fails only if the whole run must end.
bool executor_run(Executor *executor, Workbench *bench, const Call *call, Result *result,
                  Error *err);
void executor_trim(const Executor *executor, Result *result);

// ---- history.c ----

typedef struct {
  double input, output, cache_read, cache_write; // tokens; `input` includes the cached ones
  double cost;                                   // in US dollars
  bool has_cost;
} Usage;

// One turn of the model.
typedef struct {
  Arena *arena;
  Buf *text, *reasoning, *details; // `details` is a JSON array, or empty
  Call *calls;
  size_t call_count;
  const char *cut_off_by; // with the remedy; NULL if the turn is whole
  Usage usage;
} Reply;

typedef enum { ROLE_SYSTEM, ROLE_USER, ROLE_ASSISTANT, ROLE_TOOL } Role;

typedef struct {
  Role role;
  Buf *json;           // as it is sent; empty once dropped
  const char *call_id; // of a tool result
  bool pinned;         // a skill's body
} Message;

typedef struct {
  const Config *config;
  const char *id;
  bool saves;
  int fd;     // of the saved file, or -1
  Buf *tools; // the schemas on offer
  Message *messages;
  size_t count, bytes;
  List call_ids;     // all that were ever used
  Reply reply;       // the last one, which lives in `turn`
  size_t unanswered; // of its calls
  Arena arena, turn;
} History;

Reply reply_open(Arena *arena);
Call *reply_add_call(Reply *reply, double index);
bool reply_is_empty(const Reply *reply); // no provider takes such a message back
void history_open(History *history, const Config *config, bool saves);
bool history_resume(History *history, const char *id, Error *err); // NULL: the newest of cwd
// Adds a message of the system, of the user, or the result of the next call.
void history_add(History *history, Role role, const char *text, size_t len, bool pinned);
Reply *history_new_reply(History *history); // frees the last; fill it, then add it
void history_add_reply(History *history);
const Call *history_next_call(const History *history); // that has no result yet, or NULL
// If the messages exceed `room` bytes, cuts them well below it. Returns whether anything went.
bool history_fit(History *history, size_t room, bool spare_last_turn);
void history_write(const History *history, Buf *out);
void history_close(History *history);

// ---- stream.c ----

typedef struct {
  Reply *reply;
  Buf *line, *data, *details; // the line, the event and the reasoning details being read
  Buf *refusal;               // the JSON of an error that the provider sent in place of a turn
  char first_byte;
  bool is_document, has_events, after_cr;
  bool is_whole; // a finish_reason or [DONE] has come
  bool done;     // [DONE] has come
} Stream;

// None does I/O. stream_finish() fails unless a whole turn has come.
Stream stream_open(Reply *reply);
bool stream_feed(Stream *stream, const char *bytes, size_t len, Error *err);
bool stream_finish(Stream *stream, Error *err);

// ---- chat.c ----

typedef struct {
  const Config *config;
  Http http;
  Buf *body;
  Usage usage; // of all requests so far
  double bytes_per_token, retry_after_ms;
  size_t learned_room; // bytes for messages, as far as overflows have shown
} Chat;

Chat chat_open(const Config *config);
bool chat_ask(Chat *chat, History *history, Error *err); // fills history->reply

// ---- agent.c ----

typedef struct {
  History history;
  Workbench bench;
} Conversation;

typedef struct {
  Config *config;
  Skills skills;
  Executor executor;
  Chat chat;
  Conversation main;
  Buf *instructions;
  size_t own_rules; // those after them were granted by skills, until the user's next message
  long turns;       // since the user's last message, forks included
  bool warned_of_cost;
} Agent;

// agent_close() must follow, whether or not this fails.
bool agent_open(Agent *agent, Config *config, Error *err);
// Runs one job: a prompt, which may start with /name, then `input`, which is plain text. If both
// are empty it goes on with an unfinished conversation. The answer lasts until the next job.
const Buf *agent_run(Agent *agent, const char *prompt, const Buf *input, Error *err);
void agent_clear(Agent *agent);
void agent_close(Agent *agent);

// ---- config.c ----

bool config_load(Config *config, Arena *arena, char **args, Error *err);
void config_print_help(void);

#endif
