// mote, a terminal coding agent. This header is the contents page of its core.
//
//   main.c         start-up, and the choice of a front end
//   print.c        the front end behind -p: one job, one answer
//   task.c         what the user typed, into a message; skills started by /name
//   agent.c        the loop: ask the model, run its calls, repeat
//   stalls.c       noticing that the model is stuck, and what to tell it
//   config.c       the flags, and the places of a run
//   settings.c     the settings files
//   provider.c     the endpoint and its key, from the environment
//   chat.c         one request to the model, with retries and mends
//   refusal.c      what a provider's error means
//   completions.c  the chat-completions wire format, both ways
//   stream.c       the bytes of a response into events, and a Reply
//   executor.c     one tool call: validate, permit, run, trim
//   extension.c    the seams that extras plug into
//   history.c      the conversation, and fitting it to the window
//   tools.c        the registry, and its five tools
//   schema.c       a tool's parameters, as a schema and as a check
//   edit.c         changing a text, and saving it without loss
//   skills.c       finding skills, and expanding one
//   frontmatter.c  the fields at the top of a Markdown file
//   permit.c       the decision: run, confine, ask or deny
//   rules.c        reading and matching permission rules
//   shell.c        a command line into its commands
//   sandbox.c      what a confined command may reach
//   keeper.c       the kernel's side of that: namespaces and Landlock
//   process.c      a child process under a deadline
//   http.c         HTTP/1.1 over TCP or TLS
//   json.c         parser, tree, writer
//   files.c        files and paths
//   text.c         UTF-8, and small operations on text
//   util.c         memory, errors, waiting
//
// Calls go down that list only. C wants a type declared before its use, so the sections below
// come in the opposite order.
//
// A Buf or an Arena owns memory, and every other pointer borrows. A struct of all zeroes is an
// empty Buf, Arena, List, Map or Error. A function that can fail returns false or NULL and fills
// its Error, which may be NULL where the cause is of no interest.
#ifndef MOTE_H
#define MOTE_H

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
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

#define MOTE_VERSION "0.2.0"
#define COUNT(array) (sizeof(array) / sizeof *(array))
#undef MIN // Some systems' headers have their own.
#undef MAX
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF(n) __attribute__((format(printf, n, (n) + 1)))
#define MB ((size_t)1 << 20)
#define KEY_MASK "[API key hidden]"
#define SPACES " \t\r\n"
#define DIGITS "0123456789"
#define ALNUM DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

typedef struct Agent Agent;
typedef struct Config Config;
typedef struct Conversation Conversation;
typedef struct Job Job;
typedef struct Protocol Protocol;
typedef struct Tool Tool;

// ---- util.c ----

// A Buf is a run of bytes that grows. They may hold NULs, and one more NUL always follows them.
// `data` is NULL until the first write.
typedef struct {
  char *data;
  size_t len, cap;
} Buf;

char *buf_room(Buf *buf, size_t len); // Makes room for `len` more bytes, and returns its start.
void buf_add(Buf *buf, const void *bytes, size_t len);
void buf_puts(Buf *buf, const char *text);
void buf_putc(Buf *buf, char c);
PRINTF(2) void buf_printf(Buf *buf, const char *format, ...);
void buf_vprintf(Buf *buf, const char *format, va_list args);
void buf_separate(Buf *buf, const char *separator); // Adds it unless the Buf is empty.
const char *buf_str(const Buf *buf); // This is never NULL, and is valid until the Buf grows.
void buf_cut(Buf *buf, size_t len);  // Sets the length.
void buf_drop(Buf *buf, size_t len); // Removes bytes from the start.
void buf_move(Buf *to, Buf *from);   // Frees `to`, and leaves `from` empty.
size_t buf_replace(Buf *buf, const char *old, const char *new); // Returns the count of matches.
void buf_free(Buf *buf);

// An Arena holds allocations that are freed together.
typedef struct {
  struct Block *blocks;
} Arena;

void *arena_alloc(Arena *arena, size_t size); // The memory is zeroed.
// Returns `items`, or a copy of them, with room for one more.
void *arena_extend(Arena *arena, void *items, size_t count, size_t size);
Buf *arena_buf(Arena *arena); // Returns a Buf that is freed with the arena.
char *arena_copy(Arena *arena, const char *bytes, size_t len);
char *arena_text(Arena *arena, const char *text);
char *arena_take(Arena *arena, Buf *buf); // Copies the bytes, and frees the Buf.
PRINTF(2) char *arena_printf(Arena *arena, const char *format, ...);
void arena_free(Arena *arena);

// Appends `item` to an array that grows in an arena.
#define APPEND(arena, items, count, item)                                                          \
  ((items) = arena_extend(arena, items, count, sizeof *(items)), (items)[(count)++] = (item))

typedef struct {
  const char **items;
  size_t count;
} List;

void list_add(Arena *arena, List *list, const char *item);
bool list_has(const List *list, const char *item);

// A Map is a hash table from texts to pointers. It borrows both.
typedef struct {
  struct Slot *slots;
  size_t count, cap;
} Map;

void map_put(Arena *arena, Map *map, const char *key, const void *value);
const void *map_get(const Map *map, const char *key); // Returns NULL if the key is absent.
// This hash is quick, and is no defence against an attacker. `seed` may be an earlier hash.
uint64_t hash_bytes(uint64_t seed, const char *bytes, size_t len);

typedef enum {
  ERR_FAILED,
  ERR_USAGE,     // The user must change a flag or a file. The exit status is 2.
  ERR_MISSING,   // There is no such file.
  ERR_LIMIT,     // The input is past one of mote's limits.
  ERR_TRANSIENT, // The same thing may work if it is tried again.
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
const char *error_text(const Error *err);

// A front end that must stay alive during a job, to read keys or to draw, registers itself here.
// This and the signal flag are mote's only mutable globals.
typedef struct {
  void *self;
  int fd;                    // Input on this descriptor wakes tend(). It may be -1.
  void (*tend)(void *self);  // This is called several times a second during any wait.
  void (*clear)(void *self); // This is called before a warning is printed.
} Foreground;

extern Foreground foreground;
extern volatile sig_atomic_t caught_signal;

#define NEVER INT64_MAX
int64_t now_ms(void);
// These return true when a descriptor is ready, and false when the deadline or a signal comes.
bool wait_for_any(const struct pollfd *watched, size_t count, int64_t deadline);
bool wait_for(int fd, short events, int64_t deadline);
bool is_ready(int fd, short events); // Does not wait.
void pause_for(int64_t ms);
bool write_all(int fd, const char *bytes, size_t len);
uint32_t random_below(uint32_t bound);
const char *random_uuid(Arena *arena);
const char *env(const char *name); // Returns NULL if the variable is unset or blank.
void use_built_in_lookups(void);   // This must come before any look-up of a host or a user.

// ---- text.c ----

#define NOT_UTF8 0x110000U // utf8_decode() gives this for a byte that starts no valid character.
size_t utf8_decode(const char *bytes, size_t len, uint32_t *code); // Returns the bytes used.
void utf8_encode(Buf *out, uint32_t code);        // An invalid code becomes U+FFFD.
size_t utf8_span(const char *bytes, size_t len);  // Counts the valid bytes at the start.
void utf8_repair(Buf *text);                      // Invalid bytes become U+FFFD.
size_t utf8_floor(const char *text, size_t at);   // Finds the start of the character at `at`.
size_t ascii_span(const char *bytes, size_t len); // Counts the ASCII bytes at the start.
bool is_utf16(const char *bytes, size_t len);     // Judges by the byte-order mark.
void utf16_to_utf8(Buf *text);                    // Leaves any other text as it is.
void windows_to_utf8(Buf *text);                  // Reads invalid bytes as Windows-1252.
bool read_hex(const char *text, int digits, uint32_t *value); // Needs exactly that many digits.
// Reads a \uXXXX, or two that make a pair. Returns the bytes used, or 0 if there is no escape.
size_t read_unicode_escape(const char *bytes, size_t len, Buf *out);
void base64_encode(Buf *out, const char *bytes, size_t len);

bool equals(const char *a, const char *b);
bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
bool starts_with_nocase(const char *text, const char *prefix);
bool ends_with_nocase(const char *text, const char *suffix);
bool is_one_of(const char *word, const char *words);  // Spaces part the words. Case is ignored.
bool mentions(const char *text, const char *phrases); // Bars part the phrases. Case is ignored.
bool is_in(char c, const char *set);                  // A NUL is in no set.
bool is_made_of(const char *text, const char *set);   // An empty text is made of any set.
bool is_blank(const char *text);
bool is_visible_ascii(const char *text);
const char *or_else(const char *text, const char *fallback); // Takes NULL and "" for absent.
const char *next_line(const char *line);                     // Returns "" after the last line.
const char *trim(Arena *arena, const char *text);
List split(Arena *arena, const char *text, const char *separators); // No piece is empty.
char *join(Arena *arena, const List *list, const char *separator);
void squeeze(Buf *text);                     // Puts it on one line, with single spaces.
void shorten(Buf *text, size_t most);        // A text that was cut ends in "...".
void mask_keys(Buf *text, const List *keys); // Replaces each API key by KEY_MASK.
// Returns a copy that is masked, squeezed and shortened.
const char *summarize(Arena *arena, const char *text, const List *keys, size_t most);
void make_printable(Buf *text); // Takes out whatever a terminal would obey.
PRINTF(2) void print_safely(int fd, const char *format, ...);
PRINTF(1) void warning(const char *format, ...); // Prints one line on stderr.

// ---- files.c ----

int open_file(const char *path, Error *err); // Opens a regular file for reading, or returns -1.
Buf *read_file(Arena *arena, const char *path, size_t limit, Error *err);
// Reads what a person saved, in whatever encoding, as UTF-8 with \n line ends.
Buf *read_text(Arena *arena, const char *path, size_t limit, Error *err);
void close_fd(int *fd); // Closes the descriptor if it is open, and sets it to -1.
bool make_parents(const char *path, mode_t mode);
void remove_tree(const char *path); // Follows no links.
int64_t modified_ns(const struct stat *info);
bool exists(const char *path);
bool is_file(const char *path);
bool is_folder(const char *path);
bool list_folder(Arena *arena, const char *path, List *names); // Sorts the names. Sets errno.
// Adds the resolved path, and the target of each link that lies a few levels below it.
void add_with_link_targets(Arena *arena, const char *path, List *paths);
// Returns a folder's resolved path the first time, and NULL if a link has led back to it.
const char *visit_once(Arena *arena, const char *folder, List *visited);

// These make `path` absolute from `base`, without "." or "..". The path need not exist.
// path_resolve() also follows links. For a loop of them it gives "", which lies in no folder.
const char *path_clean(Arena *arena, const char *base, const char *path);
const char *path_resolve(Arena *arena, const char *base, const char *path);
const char *path_parent(Arena *arena, const char *path);
const char *path_name(const char *path);
const char *path_from_home(Arena *arena, const char *home, const char *path); // Expands "~/".
bool path_within(const char *path, const char *folder);
bool path_within_any(const char *path, const List *folders);

// Places says where a run takes place. Every path is absolute, with its links resolved.
typedef struct {
  const char *cwd;
  const char *home; // This is NULL if there is none.
  const char *root; // This is the git root, or `cwd` outside a repository.
  List project;     // These are the folders from `cwd` up to the root.
  List enclosing;   // These are the folders above the root that lie in an outer repository.
  List workspace;   // These are `cwd` and the added folders.
  List stores;      // These hold credentials.
} Places;

// Lists the user's own settings, skills and instructions, and whatever they link to.
List find_user_files(Arena *arena, const Places *places);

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
  const char *key;  // This is the name of an object's member.
  const char *text; // This holds a string's bytes, or any other scalar as it was written.
  size_t key_len, len;
  struct Json *child, *next;
} Json;

Json *json_parse(Arena *arena, const char *bytes, size_t len, Error *err);
Json *json_parse_text(Arena *arena, const char *text); // Returns NULL for NULL too.
// Reads a file that a person saved. An empty one counts as {}. The error names the file.
Json *json_read_file(Arena *arena, const char *path, Error *err);

// The accessors take NULL, or a value of the wrong type, and then give NULL, "", 0 or false. So
// they can be chained. A member that is null counts as absent.
bool json_is(const Json *value, JsonType type);
Json *json_get(const Json *object, const char *key);
Json *json_items(const Json *array);    // Returns the first item. The others follow by `next`.
Json *json_members(const Json *object); // Likewise for an object.
const char *json_text(const Json *string);
const char *json_string(const Json *object, const char *key);
bool json_has(const Json *object, const char *key, const char *text); // Compares a string.
bool json_true(const Json *object, const char *key);
double json_number(const Json *object, const char *key);
void json_add_text(Buf *out, const Json *object, const char *key); // Keeps any NULs.

// The writer places the commas, and emits valid UTF-8 only. `key` is NULL outside an object.
void json_open(Buf *out, const char *key, char bracket);
void json_open_typed(Buf *out, const char *type); // Opens an object, and writes its "type".
void json_close(Buf *out, const char *brackets);
void json_put_bytes(Buf *out, const char *key, const char *bytes, size_t len);
void json_put_string(Buf *out, const char *key, const char *text); // NULL becomes null.
void json_put_number(Buf *out, const char *key, double number);
void json_put_bool(Buf *out, const char *key, bool value);
void json_put_list(Buf *out, const char *key, const List *texts);
void json_put_raw(Buf *out, const char *key, const char *json);
void json_put(Buf *out, const char *key, const Json *value);
// Copies an object's members, but for those that `except` names, with spaces between them.
void json_put_members(Buf *out, const Json *object, const char *except);
const char *json_write(Arena *arena, const Json *value);

// ---- http.c ----

typedef struct {
  bool tls;
  const char *host, *port, *path, *query;
  const char *authority; // This is the host and the port as they were written.
  const char *endpoint;  // This is the same, but never lacks the port.
  const char *userinfo;  // This stood before an "@". It is NULL if there was none.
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
  Buf head; // These are the header lines, each ended by a NUL.
  Buf line; // This is the line that is being read.
  Buf body; // This is what has come so far. The caller may empty it between reads.
  size_t received, remaining;
} Response;

// Http is one server, and the connection to it.
typedef struct {
  Url url, proxy; // `proxy.host` is NULL if there is no proxy.
  int64_t timeout_ms;
  const char *timeout_advice; // If it is set, this ends the message about a time-out.
  int fd;
  bool was_reached;
  struct ssl_ctx_st *tls_context;
  struct ssl_st *tls;
} Http;

typedef struct {
  const char *method, *path;
  const char *headers; // These are whole lines, each ended by CRLF.
  const Buf *body;     // This is JSON.
} HttpRequest;

bool url_parse(Arena *arena, const char *text, Url *url, Error *err);
bool http_parse(Response *response, const char *bytes, size_t len, Error *err); // Does no I/O.
const char *http_header(const Response *response, const char *name); // Returns "" if it is absent.
// Chooses a proxy from the environment. The connection is not made until the first request.
bool http_open(Http *http, Arena *arena, const Url *url, int64_t timeout_ms, Error *err);
// http_request() sends a request and reads the head of the response; http_send() only sends.
// http_receive() reads on, a piece at a time. http_finish() frees the response, and keeps the
// connection if it can serve again.
bool http_request(Http *http, const HttpRequest *request, Response *response, Error *err);
bool http_send(Http *http, const HttpRequest *request, Error *err);
bool http_receive(Http *http, Response *response, int64_t timeout_ms, Error *err);
void http_finish(Http *http, Response *response);
void http_close(Http *http);

// ---- process.c ----

// These are the descriptors that a child's minder gets. One that is not needed is -1.
enum {
  FD_STDIN,
  FD_STDOUT,
  FD_STDERR,
  FD_STDOUT_READER,
  FD_STDERR_READER,
  FD_LINK,     // The minder reports to mote on this socket.
  FD_LIFELINE, // If this closes without a byte, the minder ends all its processes.
  FD_RULESET,
  FD_COUNT
};

// A Launch says how to start a child.
typedef struct {
  List argv;
  List env;                     // These NAME=value entries are added to mote's environment.
  bool has_streams;             // It gets a stdin, and its stderr is kept apart from its stdout.
  bool dies_with_mote;          // Nothing that it starts may outlive mote.
  bool (*confine)(int ruleset); // If it is set, the child runs only if this succeeds.
  int fds[FD_COUNT];
} Launch;

typedef struct {
  pid_t minder, leader;
  int status;
  bool exited, left_jobs;
} ChildState;

typedef struct {
  ChildState state;
  int link, input, output, errors; // These are mote's ends. One that is closed is -1.
} Child;

typedef struct {
  Buf text;
  size_t dropped; // This many bytes were cut from the middle of a long text.
} Output;

// A Command is a shell command, and what became of it.
typedef struct {
  const char *text;
  List env;
  int64_t deadline;
  const Buf *input; // If it is set, this is its stdin, and its stderr goes to `errors`.
  Output *output, *errors;
  int exit_status; // This is -1 unless the shell exited by itself.
} Command;

// Processes holds what all the children of a run have in common.
typedef struct {
  Arena *arena;
  List env;       // These NAME=value entries go to every child.
  pid_t *minders; // These still had background jobs when their command returned.
  size_t minder_count;
} Processes;

// Starting a child has three steps, so that the keeper can take the middle one.
bool process_prepare(Processes *processes, Launch *launch, Child *child, Error *err);
_Noreturn void process_mind(Launch *launch); // This is called in a new process.
bool process_started(Launch *launch, Child *child, Error *err);
bool process_start(Processes *processes, Launch *launch, Child *child, Error *err); // All three.
void process_stop(Child *child); // Ends the child and all that it started.
void process_release(Processes *processes, Child *child);
void keep_only(int *fds, size_t count); // Renumbers these descriptors, and closes all others.

Launch command_launch(Arena *arena, const Command *command);
// These fail unless the command exits with 0. command_run() runs it unconfined.
bool command_finish(Processes *processes, Command *command, Child *child, Error *err);
bool command_run(Processes *processes, Command *command, Error *err);
void processes_report_jobs(const Processes *processes);

// ---- keeper.c ----

// The keeper is the process from which all confined commands descend.
typedef struct {
  bool allow_net;
  List pinned, frozen; // These paths can't be moved, and these can't be changed at all.
  int abi;             // This is the version of Landlock.
  bool is_running, has_namespaces;
  pid_t pid;
  int socket, lifeline;
} Keeper;

int landlock_abi(void);
bool keeper_start(Keeper *keeper, Error *err); // Does nothing if it is running.
// Has the keeper start a child that can write only in `writable`, and can't read `hidden`.
bool keeper_launch(Keeper *keeper, Launch *launch, const List *writable, const List *hidden,
                   Error *err);
void keeper_close(Keeper *keeper); // After a signal, its background jobs end too.

// ---- sandbox.c ----

typedef enum { UNCONFINED, CONFINED, CONFINED_READ_ONLY } Confinement;

typedef struct {
  Arena *arena;
  const Places *places;
  Processes *processes;
  bool never_writes; // Every command of the run is confined to reading.
  Keeper keeper;
  bool is_prepared, has_explained;
  const char *why_unconfinable;
  List writable;
  List scratch; // This is the one folder that a read-only command may write in.
} Sandbox;

const char *find_git_folder(Arena *arena, const char *root); // Returns NULL if there is none.
// Returns NULL if commands can be confined in that way.
const char *sandbox_why_unconfinable(Sandbox *sandbox, Confinement confinement);
const char *sandbox_promise(const Sandbox *sandbox); // Describes it for the system prompt.
const char *sandbox_gaps(const Sandbox *sandbox);    // Describes it where namespaces are refused.
// Runs a command. Whatever the model should know about the sandbox is added to `advice`.
bool sandbox_run(Sandbox *sandbox, Confinement confinement, Command *command, Buf *advice,
                 Error *err);
void sandbox_close(Sandbox *sandbox);

// ---- shell.c ----

typedef struct {
  List commands; // These are the simple commands, unquoted.
  List suspects; // This is whatever might run, behind `sudo` or `A=1` too.
  bool opaque;   // The script does more than its commands say.
} Script;

Script shell_split(Arena *arena, const char *command);

// ---- rules.c ----

typedef enum { MODE_PLAN, MODE_DEFAULT, MODE_SANDBOX, MODE_BYPASS } Mode;
// UNTRUSTED marks a project's allow rule that does not count.
typedef enum { ALLOW, ASK, DENY, UNTRUSTED } Verdict;

typedef struct {
  Verdict verdict;
  const char *text;    // This is the rule as it was written.
  const char *tool;    // This is the part before the parenthesis.
  const char *exact;   // This is the part inside it.
  const char *pattern; // This is NULL if the rule covers the whole tool.
  const char *base;    // A path pattern starts from this folder. It is NULL in other rules.
} Rule;

typedef struct {
  Arena *arena;
  Places places;
  Mode mode;
  bool never_ask, allow_net, trust_project;
  Rule *rules;
  size_t rule_count;
} Policy;

// An Action is what a call would do, with every fact about it that takes I/O to learn.
typedef struct {
  const Tool *tool;
  const char *subject;       // This is the command, the skill's name or the path.
  const char *link, *target; // These are a path before and after its links are resolved.
  const char *why_unconfinable;
  bool in_skill_folder, is_user_file;
  bool wants_unconfined; // The model asked to leave the sandbox.
  bool must_not_write;   // This is plan mode, or the conversation is a read-only one.
} Action;

// In a path pattern, "/x" starts from `root` and "./x" from `cwd`.
bool policy_add_rule(Policy *policy, Verdict verdict, const char *text, const char *root,
                     const char *cwd, Error *err);
List split_rules(Arena *arena, const char *list);
bool policy_add_list(Policy *policy, Verdict verdict, const char *list, Error *err);
bool looks_like_rule(const char *text);
// Finds a rule that covers the action, or `text`, which is one command of it and may be NULL.
const Rule *policy_find(const Policy *policy, Verdict verdict, const Action *action,
                        const char *text);
bool glob_matches(const char *glob, const char *path, bool covers_contents); // As gitignore does.

// ---- permit.c ----

typedef struct {
  Verdict verdict;
  Confinement confinement;     // This applies if the call runs.
  const char *reason, *remedy; // These say why it is not allowed, and what would allow it.
  bool is_firm;                // A rule or a protected path asks, so only the user may answer.
  bool lacks_sandbox;          // It asks only because this machine can't confine it.
  bool lacks_trust;            // One of the project's ignored rules would have allowed it.
} Decision;

Decision permit(Arena *arena, const Policy *policy, const Action *action); // Does no I/O.
const Rule *find_ban(Arena *arena, const Policy *policy, Verdict verdict, const Action *action);
// Tells whether no call of the action's tool could run, so that the model need not see it.
bool policy_hides(const Policy *policy, const Action *action);
bool policy_guards(const Policy *policy, const char *target); // It must not be read unasked.

// ---- frontmatter.c ----

#define NO_BREAK_SPACE "\xC2\xA0" // Text that was copied from a web page often has these.

typedef struct {
  List keys, values; // Each value is on one line.
  const char *head;  // This is the text between the fences, or NULL if there are none.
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

// ---- skills.c ----

// An Origin is what the skills of one folder have in common.
typedef struct {
  const char *prefix; // Their names start with this.
  List variables;     // These are pairs of a placeholder and its value.
  bool is_trusted;
} Origin;

typedef struct {
  const char *name, *file, *folder;
  Origin origin;
  Buf *description; // This is what the model sees.
  const char *allowed_tools, *ignored_fields;
  const char *profile;     // A fork runs as this kind of agent. It may be "".
  const char *shadowed_by; // This is the file of an earlier skill of this name, or NULL.
  bool for_model, for_user, forks, is_command, has_description;
  size_t rank; // This is its place in the order of discovery.
} Skill;

typedef struct {
  const Policy *policy;
  Skill *items; // skills_index() sorts these by name.
  size_t count;
  size_t offered; // The model may call this many.
  List failures;  // These say why a skill could not be loaded.
  List strays;    // These folders lie among the skills, but hold none.
} Skills;

void skills_discover(Skills *skills, const Policy *policy); // Scans the usual places.
void skills_scan(Skills *skills, const char *folder, const Origin *origin);
void commands_scan(Skills *skills, const char *folder, const Origin *origin);
void skills_index(Skills *skills); // This must follow the last scan.
// Fails if `file`, whose folder is resolved, is a link that could send secrets to the model.
bool check_link(const Policy *policy, const char *file, bool is_trusted, Error *err);
const Skill *skills_find(const Skills *skills, const char *name);
void skills_catalog(const Skills *skills, Buf *out);
const char *skills_names(Arena *arena, const Skills *skills, bool for_model); // Else for the user.
bool skill_expand(const Skills *skills, const Skill *skill, const char *args, Buf *out, Error *err);
void skill_grant_tools(const Skill *skill, Policy *policy); // Applies a trusted allowed-tools.

// ---- edit.c ----

#define MAX_FILE (64 * MB) // This is the limit for a file that must be held whole.

// Writes `text`, with `old` replaced by `new`, to `out`. Returns the count of matches, or 0.
size_t edit_text(const Buf *text, const Buf *old, const Buf *new, bool every, Buf *out, Error *err);
bool save_file(const char *path, const Buf *text, Error *err); // A failure leaves the old content.

// ---- schema.c ----

// A STRING may not hold a NUL, and CONTENT may. An INTEGER is not negative.
typedef enum { PARAM_STRING, PARAM_CONTENT, PARAM_INTEGER, PARAM_BOOLEAN } ParamType;
enum { MAX_PARAMS = 8 };

typedef struct {
  const char *name, *description;
  ParamType type;
  bool required;
  const char *fallback; // A string that is left out has this value.
  bool lifts_sandbox;   // If this boolean is true, the call asks to run unconfined.
} Param;

const char *tool_schema(Arena *arena, const Tool *tool);      // Describes the parameters, in JSON.
bool tool_validate(const Tool *tool, Json *args, Error *err); // Also converts "7" and "true".

// ---- tools.c ----

typedef enum {
  CATEGORY_READ,
  CATEGORY_EDIT,
  CATEGORY_SHELL,
  CATEGORY_SKILL,
  CATEGORY_AGENT,
  CATEGORY_EXTERNAL
} Category;
typedef enum { RISK_LOW, RISK_MEDIUM, RISK_HIGH } Risk;
enum { MAX_RESULT = 50000 };

// ToolState is what the tools remember during one conversation.
typedef struct {
  Arena *arena;
  const Skills *skills;
  Map seen; // This maps each file that the model has seen to a stamp of that version.
} ToolState;

// All that a Result points to lasts as long as the call's arena.
typedef struct {
  Output output;
  Buf advice;                // This follows the output, and any error.
  List images;               // These are data: URLs.
  const Skill *skill;        // This is set if the output is that skill's body.
  const Buf *before, *after; // These are set if a file's text is changed.
} Result;

// An Invocation is what the executor hands to a tool.
typedef struct {
  const Tool *tool;
  const char *id;
  const Json *args; // These have been checked against the tool's parameters.
  const char *path; // In the categories read and edit, this is the path that was permitted.
  int64_t deadline;
  Sandbox *sandbox;
  Confinement confinement;
  ToolState *state;
  Arena *arena; // This is freed after the call.
} Invocation;

struct Tool {
  const char *name, *description, *version;
  const char *alias;            // Calls and rules may use this other name. It may be NULL.
  const char *group;            // A rule with this name covers the tool too. It may be NULL.
  Param params[MAX_PARAMS + 1]; // Rules look at the first. One without a name ends them.
  const char *schema;           // A tool that is found at run time has this, and no params.
  Category category;            // This says which rules apply.
  Risk risk;                    // The mode `sandbox` reads this.
  bool requires_approval;       // The mode `default` reads this.
  bool side_effect;             // The mode `plan` reads this.
  bool idempotent;              // It may be run again after a transient failure or a crash.
  int timeout_ms;               // This is 0 if its work is short and must not stop halfway.
  bool (*run)(const Invocation *call, Result *result, Error *err);
  // If it is set, this works out the change without making it, before the user is asked.
  bool (*preview)(const Invocation *call, Result *result, Error *err);
  void *context; // This is for the tool's own use.
};

typedef struct {
  Tool *tools;
  size_t count;
} Registry;

Registry registry_open(Arena *arena); // Starts with the built-in tools.
const char *risk_name(Risk risk);

// ---- history.c ----

typedef struct {
  const char *id, *name;
  const char *arguments; // The executor gets these, as the model wrote them.
  const char *input;     // The provider gets these back: always a valid JSON object.
  const char *extra;     // This JSON goes back to the same model with the call. It may be NULL.
} Call;

// A model's reasoning is JSON that only its protocol understands. Either part may be NULL.
typedef struct {
  const char *model, *protocol; // These made it, and only they take it back.
  const char *plain;
  const char *sealed; // This part is signed, so it is valid only after the same conversation.
  uint64_t prefix;    // This is the digest of that conversation.
} Reasoning;

typedef enum { ROLE_USER, ROLE_ASSISTANT, ROLE_TOOL } Role;

// A Message is the same whatever the protocol.
typedef struct {
  Role role;
  const char *text;
  size_t len;
  List images; // These are data: URLs.
  Call *calls;
  size_t call_count;
  Reasoning reasoning;
  const char *call_id; // A tool's result answers this call.
  bool is_error;
  bool pinned; // This result is a skill's body, which is never left out.
  size_t size; // This is what it takes of the window, in bytes.
} Message;

// An Offer is the model's view of one tool.
typedef struct {
  const char *name, *description, *schema;
} Offer;

// A Wire is the last request. The next one is the same bytes with more messages after them.
typedef struct {
  Buf *bytes;
  size_t written;  // It holds this many messages.
  uint64_t digest; // This covers all that a signature would.
  uint64_t form;   // This sums up the settings that it was written with; 0 if stale.
} Wire;

typedef struct {
  Arena arena;
  const List *keys; // These are masked in every message.
  const char *system;
  Offer *tools;
  size_t tool_count;
  Message *messages;
  size_t count;
  size_t size; // This is the sum of the messages' sizes.
  Map call_ids;
  const Call *next_call; // This is the first call without a result.
  size_t unanswered;
  Wire wire;
} History;

void history_open(History *history, const List *keys);
// Copies the message, mending what a provider would refuse. A result answers the next call.
const Message *history_add(History *history, const Message *message);
const Message *history_last(const History *history);   // Returns NULL if there is none.
const Call *history_next_call(const History *history); // Returns NULL if all have results.
bool history_holds(const History *history, const char *text);
// These four return whether anything went. history_fit() cuts old turns to well below `room`,
// and history_squeeze() then cuts the largest messages, whatever their age.
bool history_fit(History *history, size_t room);
bool history_squeeze(History *history, size_t room);
bool history_drop_images(History *history);
bool history_drop_seals(History *history);
void history_close(History *history);

// ---- extension.c ----

typedef enum {
  EVENT_REQUEST, // A request goes out.
  EVENT_TEXT,    // A piece of the model's text has come.
  EVENT_MESSAGE, // A message has joined a conversation.
  EVENT_CALL,    // A call is about to be judged and run.
  EVENT_RESULT,  // A call has ended.
  EVENT_NOTE,    // There is a retry or a mend that the user may like to know of.
} EventKind;

typedef struct {
  EventKind kind;
  const char *parent_id; // This is NULL in the main conversation, else the call that opened it.
  const char *text;      // A text or a note has this.
  size_t len;
  int64_t wait_ms; // A note may announce a wait.
  const Message *message;
  const Job *job; // A call or a result has this.
} Event;

typedef enum { FLAG_SWITCH, FLAG_TEXT, FLAG_LIST, FLAG_COUNT, FLAG_SIZE, FLAG_AMOUNT } FlagType;

// A FLAG_COUNT is a whole number, a FLAG_SIZE is one above 0, and a FLAG_AMOUNT may be a fraction.
typedef struct {
  const char *name, *alias, *operand, *help;
  FlagType type;
  size_t offset; // This says where its value goes, in Config or in an extension's state.
} Flag;

// A SlashCommand is typed as /name at the terminal.
typedef struct {
  const char *name, *operand, *help;
  bool (*run)(Agent *agent, const char *args, Error *err);
} SlashCommand;

typedef enum { LOADED, LEFT_OUT, BROKEN } Standing;

// A Finding is one thing that the user has set up, and what became of it.
typedef struct {
  const char *kind, *name;
  Standing standing;
  const char *note; // This may be NULL.
  size_t bytes;     // It adds this much to each request.
} Finding;

// An Extension adds a capability. Every function is optional, and gets the extension's own state,
// which starts as `size` zero bytes. They are listed in the order in which they are called.
typedef struct {
  size_t size;
  const Flag *flags;            // One without a name ends them.
  const SlashCommand *commands; // Likewise.
  // The first extension that wants the run is its front end, and returns the exit status.
  bool (*wants_run)(void *self, const Config *config);
  int (*run)(void *self, Agent *agent, Error *err);
  // The settings have been read. This may add skills, and must start no process.
  bool (*configure)(void *self, Agent *agent, Error *err);
  bool (*start)(void *self, Agent *agent, Error *err);            // This may add tools.
  void (*brief)(void *self, const Conversation *to, Buf *system); // Adds to a system prompt.
  bool (*begin)(void *self, Agent *agent, Error *err); // The main conversation has been opened.
  void (*prompt)(void *self, Agent *agent, const char *typed, Buf *message);
  void (*before_call)(void *self, Job *job); // The call is valid, and has not been judged yet.
  void (*before_run)(void *self, Job *job);  // The call has been permitted.
  void (*after_call)(void *self, Job *job);  // The call has run.
  // The model has answered. Any text that is added to `follow_up` sends it back to work.
  void (*stop)(void *self, Agent *agent, const char *answer, Buf *follow_up);
  void (*end_task)(void *self, Agent *agent); // The work on one message is over, well or badly.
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

// NOLINTBEGIN(bugprone-macro-parentheses): `each` is a name that is declared here.
#define EACH_EXTENSION(each, extensions)                                                           \
  for (const Instance *each = (extensions)->items;                                                 \
       (each) < (extensions)->items + (extensions)->count; (each)++)
// NOLINTEND(bugprone-macro-parentheses)

// Extras is all that a build adds to the core. A NULL ends each array.
typedef struct {
  const Extension *const *extensions;
  const Protocol *const *protocols;
} Extras;

Extras list_extras(void);
void extensions_add(Arena *arena, Extensions *extensions, const Extension *extension);
void *extension_state(const Extensions *extensions, const Extension *extension);
void emit(const Extensions *extensions, Event event);

// ---- executor.c ----

// A Scope is what one conversation may use.
typedef struct {
  const char *parent_id; // This is NULL for the main conversation.
  const List *tools;     // If it is set, only these tools exist.
  const List *no_tools;  // If it is set, these do not.
  bool must_not_write;
  const History *history;
  ToolState state;
} Scope;

typedef enum { OUTCOME_INVALID, OUTCOME_REFUSED, OUTCOME_ERROR, OUTCOME_OK } Outcome;

// A Job is one call on its way through the executor.
struct Job {
  Arena arena;
  const Call *call;
  Scope *scope;
  const Tool *tool; // This is NULL if there is no such tool.
  Json *args;       // An extension may replace these before the call is judged.
  Action action;
  const char *summary; // This is the subject, fit to be shown.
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

typedef enum { ANSWER_NO, ANSWER_YES, ANSWER_ALWAYS } Answer;

// A Frontend is how mote reaches the user. Each function is NULL where nobody is there for it.
typedef struct {
  void *self;
  Answer (*approve)(void *self, const Job *job, Buf *reason);
  bool (*confirm)(void *self, const char *question);
  void (*late_input)(void *self, Buf *out); // Adds any input that has come since the prompt.
} Frontend;

typedef struct {
  Arena *arena;
  Registry registry;
  const Policy *policy;
  const List *keys;
  const Extensions *extensions;
  Frontend frontend;
  Sandbox sandbox;
  List user_files; // These are found at the first edit.
  List approved;   // The user said "always" to these.
  Buf *denials;    // These are JSON objects, parted by commas.
  bool warned_of_trust;
} Executor;

Executor executor_open(const Policy *policy, const List *keys, const Extensions *extensions,
                       Processes *processes);
bool tool_is_called(const Tool *tool, const char *name);
const Tool *executor_find(const Executor *executor, const char *name);
bool executor_offers(Executor *executor, const Scope *scope, const Tool *tool);
const char *job_target(const Job *job); // Returns its resolved path, or else its subject.
// Runs `job->call` in `job->scope`. The result always has a text for the model, which says what
// went wrong if need be. job_free() must follow.
void executor_run(Executor *executor, Job *job);
void executor_trim(const Executor *executor, Result *result);
void job_free(Job *job);

// ---- stream.c ----

typedef struct {
  double input; // These are tokens, and include the cached ones.
  double output, cache_read, cache_write;
  double cost; // This is in US dollars.
  bool has_cost;
} Usage;

// A Draft is a call that is still coming in.
typedef struct {
  Buf *id, *name, *arguments, *extra;
  double index;   // This is the server's number for the call, or -1.
  size_t scanned; // This much of the arguments has been scanned for their end.
  int depth;      // This many braces are open at that point.
  bool in_string;
} Draft;

typedef enum {
  END_WHOLE,
  END_CAP,     // The cap on tokens cut it off.
  END_WINDOW,  // The context window filled up.
  END_REFUSED, // The model, or a filter, refused.
  END_BROKEN,  // The provider gave any other reason.
} Ending;

// A Reply is one turn of the model, as it comes in.
typedef struct {
  Arena *arena;
  Buf *text, *refusal;
  Buf *plain, *sealed; // These are the two parts of its Reasoning.
  Draft *drafts;
  size_t draft_count;
  Ending ending;
  const char *reason; // This is the provider's word for the ending.
  long cap;           // The request allowed this many tokens.
  Usage usage;
} Reply;

// A Stream cuts the body of a response into JSON events.
typedef struct Stream {
  Arena *arena;
  bool (*on_event)(struct Stream *stream, const Json *event, Error *err);
  Reply *reply;
  void *state;      // This is for on_event().
  Buf *line, *data; // These are the line and the event that are being read.
  Buf *error;       // This is the JSON of an error that came in place of a turn.
  char first_byte;
  bool is_document; // The body is one JSON document.
  bool has_events, after_cr;
  bool is_whole; // All that matters has come.
  bool is_done;  // Nothing more will come.
} Stream;

// None of these does I/O.
Stream stream_open(Arena *arena, bool (*on_event)(Stream *, const Json *, Error *));
bool stream_feed(Stream *stream, const char *bytes, size_t len, Error *err);
bool stream_finish(Stream *stream, Error *err); // Fails unless the stream is whole.
bool stream_fail(Stream *stream, const Json *error, Error *err);
void stream_end(Stream *stream, const char *reason); // Notes the provider's finish reason.
Reply reply_open(Arena *arena);
Draft *reply_add_call(Reply *reply, double index, Error *err); // Returns NULL past the limit.
void reply_read_cost(Reply *reply, const Json *usage);         // Some gateways add it to the usage.
Message reply_message(Reply *reply);     // Has no calls unless the reply is whole.
const char *answer_of(const char *text); // Skips a leading <think> block.

// ---- completions.c ----

// A Provider is a set of environment variables that choose an endpoint.
typedef struct {
  const char *key_variable, *url_variable;
  const char *token_variable, *model_variable, *headers_variable; // These may be NULL.
  const char *key_header;  // The key goes in this header, if it is set, and else as a Bearer token.
  const char *url, *model; // These are defaults.
  const char *url_suffix;  // If it is set, this completes the base URL.
  bool is_openrouter;
} Provider;

// A Request is all that a protocol needs to write one.
typedef struct {
  const History *history;
  const Provider *provider;
  const char *host, *model;
  const char *effort; // This may be NULL.
  long cap;
  const List *refused; // The server has refused these fields.
} Request;

struct Protocol {
  const char *name, *path, *headers;
  const char *optional_fields; // The writer can do without each of these, if it is refused.
  const Provider *provider;    // If it is set, these variables choose this protocol.
  const char *home_host;       // If it is set, this host gets this protocol by default.
  bool is_offered_by_refusals; // A refusal that names its path moves the run to it.
  // Writes the request as far as the "[" that opens its messages.
  void (*write_head)(const Request *request, Buf *out);
  // `reasoning` holds only what may go back. It is NULL for a reply of another model.
  void (*write_message)(const Request *request, size_t index, const Reasoning *reasoning, Buf *out);
  bool (*read_event)(Stream *stream, const Json *event, Error *err);
  void (*finish)(Stream *stream); // Completes the reply after the last event.
};

extern const Protocol completions_protocol;

// ---- refusal.c ----

typedef enum {
  REFUSAL_FINAL,
  REFUSAL_TRANSIENT,
  REFUSAL_RATE,      // There were too many requests or tokens for this minute.
  REFUSAL_TOO_LARGE, // A smaller request would pass.
} RefusalKind;

typedef struct {
  RefusalKind kind;
  int status;        // For an error inside a 200, this is the error's own code.
  const char *body;  // This is NULL if nothing was refused.
  const char *words; // This is the provider's own message.
  double delay_ms;   // This is 0 unless the provider names one.
} Refusal;

Refusal refusal_read(Arena *arena, const Response *response, const char *body);
bool refusal_names_cap(const Refusal *refusal);
bool refusal_rejects_field(const Refusal *refusal, const char *field);
long refusal_lower_cap(const Refusal *refusal, long cap); // Returns 0 if it names none.
long refusal_window(const Refusal *refusal);              // Returns 0 if it names none.

// ---- chat.c ----

typedef struct {
  const char *model, *protocol, *effort; // Each is NULL unless its flag was given.
  long max_tokens, max_retries, context_window;
  double timeout; // This is in seconds.
} ChatOptions;

typedef struct {
  const Provider *provider;
  const Protocol *protocol;
  const Protocol *const *others;  // The run may move to one of these. A NULL ends them.
  Url url;                        // This is the base URL.
  const char *key, *key_variable; // `key` may be NULL.
  const char *headers, *model;
} Endpoint;

// Limits is what mote has learned of one model from the provider's answers.
typedef struct {
  long window, max_tokens;
  size_t room; // The messages may take this many bytes, as far as refusals have shown.
  double bytes_per_token;
  List refused;
  bool refuses_images;
} Limits;

typedef struct {
  Arena *arena;
  Endpoint endpoint;
  ChatOptions options;
  const List *keys;
  const Extensions *extensions;
  Http http;
  Map limits;        // This maps each model's name to its Limits.
  Usage usage;       // This sums all requests so far.
  int64_t waited_ms; // This sums the time that they took.
  bool warned_of_truncation;
} Chat;

// A Turn is one exchange with the model. The caller sets the first three fields.
typedef struct {
  History *history;
  const char *model, *parent_id;
  Arena arena;
  Reply reply;
  Message message; // This is the reply, ready for the history.
  size_t size;     // This is the size of the request, as the history estimates it.
} Turn;

bool chat_open(Chat *chat, Error *err); // The caller has set the fields before `http`.
bool chat_ask(Chat *chat, Turn *turn, Error *err);
double chat_fullness(Chat *chat, const Turn *turn); // Returns the share of the window in use.

// ---- provider.c ----

// Chooses the endpoint. Whether or not that works, the keys are moved from the environment into
// `keys`, so that no child inherits them.
bool provider_choose(Arena *arena, const ChatOptions *options, const Protocol *const *others,
                     Endpoint *endpoint, List *keys, Error *err);

// ---- settings.c ----

typedef struct {
  const char *mode, *sources; // Each is NULL unless its flag was given.
  bool bypass;
  List allowed, denied;
} PolicyOptions;

typedef struct {
  const char *path;
  const char *project; // This is its project folder, or NULL for the user's own file.
  const Json *json;
  const char *problem; // If it is set, this says what in the file was skipped.
} SettingsFile;

// The files are in order from the weakest to the strongest.
typedef struct {
  SettingsFile *files;
  size_t count;
  bool tolerates_damage; // A broken file is only noted. That is for a run that uses no tool.
} Settings;

#define MODE_NAMES "plan, default, sandbox or bypassPermissions"
bool settings_load(Settings *settings, Policy *policy, const PolicyOptions *options, Error *err);
const char *mode_name(const Policy *policy); // Returns the name that Claude Code has for it.

// ---- config.c ----

typedef struct {
  const char *system_prompt, *append_system_prompt;
  long max_turns;
  double max_budget; // This is in US dollars, or 0 for none.
} AgentOptions;

// Config is what a run is given. Each lower part gets only its own piece of it.
struct Config {
  Arena *arena; // This lasts as long as the run.
  const char *prompt, *output_format;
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

bool config_load(Config *config, Arena *arena, const Extension *front_end, char **args, Error *err);
void config_print_help(const Config *config);

// ---- stalls.c ----

// Stalls counts the signs that a conversation is going nowhere.
typedef struct {
  int nudges, repeats;
  uint64_t last_failure;
} Stalls;

// Sets `nudge` to what the model must be told about its turn, or to NULL if the turn is sound.
bool stalls_check_turn(Stalls *stalls, const Turn *turn, const char **nudge, Error *err);
bool stalls_check_call(Stalls *stalls, Job *job, Error *err); // May add to the job's result.

// ---- agent.c ----

// A Profile is a kind of child conversation.
typedef struct {
  const char *name, *description;
  const char *prompt, *model;   // Each may be NULL, for the usual one.
  const List *tools, *no_tools; // See Scope.
  bool must_not_write;
} Profile;

struct Conversation {
  const Profile *profile; // This is NULL for the main conversation.
  History history;
  Scope scope;
  Turn turn;
  Stalls stalls;
};

struct Agent {
  Config *config;
  Settings settings;
  Skills skills;
  Profile *profiles;
  size_t profile_count;
  Finding *findings;
  size_t finding_count;
  Processes processes;
  Executor executor;
  Chat chat;
  const char *id; // This names the main conversation.
  Conversation main;
  const Conversation *current; // This is the conversation whose turn it is.
  size_t own_rules; // Skills granted the rules after these, until the user's next message.
  long turns;       // These are counted since the user's last message, children included.
  bool is_halted;   // An extension may set this to end the task without an answer.
  bool warned_of_cost;
};

void agent_init(Agent *agent, Config *config); // agent_close() must follow.
// Each of these three includes the one before it. Only agent_open() needs an endpoint.
bool agent_configure(Agent *agent, Error *err); // Reads the settings, and finds the skills.
bool agent_start(Agent *agent, Error *err);     // Has the extensions start what they need.
bool agent_open(Agent *agent, Error *err);      // Opens the main conversation.
bool agent_begin(Agent *agent, Error *err);     // Opens a new one in its place.
void agent_note(Agent *agent, Finding finding);
void agent_add(Agent *agent, Conversation *conversation, Message message);
const Profile *agent_find_profile(const Agent *agent, const char *name); // May return NULL.
bool agent_add_late_input(Agent *agent); // Returns whether there was any.
bool agent_answer_open_calls(Agent *agent, Error *err);
bool agent_converse(Agent *agent, Conversation *conversation, Buf *answer, Error *err);
// These run `text` in a child conversation, and replace it by the answer.
bool agent_run_child(Agent *agent, const Profile *profile, const char *id, Buf *text, Error *err);
bool agent_run_fork(Agent *agent, const Skill *skill, const char *id, Buf *text, Error *err);
void agent_close(Agent *agent);

// ---- task.c ----

typedef struct {
  const char *prompt; // This is what the user typed. It may start with /name.
  Buf *input;         // This plain text follows the prompt.
  List images;
  Buf *answer;
} Task;

Task task_open(Arena *arena, const char *prompt);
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
