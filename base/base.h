// What any program needs, and all of mote stands on.
//
//   process.c      a child process under a deadline
//   globs.c        matching globs, and the choices in their braces
//   pages.c        reading a long file in pages, or an image
//   edit.c         changing a text, and saving it without loss
//   places.c       the working directory, the project and the home directory
//   skill_names.c  the names of skills
//   skill_walk.c   finding the skills in a directory
//   files.c        files and paths
//   text.c         UTF-8, and small operations on text
//   util.c         memory, errors, waiting
//
// A Buf or an Arena owns memory, and every other pointer borrows. A struct of all zeroes is an
// empty Buf, Arena, List or Map. A function that can fail returns false or NULL, and leaves the
// cause in `last_error`.
//
// What a process has exactly one of is a global. Each says who sets it, and when.
#ifndef BASE_H
#define BASE_H

#include <ctype.h>
#include <dirent.h>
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
#ifdef __linux__
#include <sys/syscall.h>
#endif

#define MOTE_VERSION "0.5.0"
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
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define ALNUM DIGITS LETTERS
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define NO_BREAK_SPACE "\xC2\xA0" // Text that was copied from a web page often has these.

// ---- util.c ----

// A Buf is a run of bytes that grows. They may hold NULs, and one more NUL always follows them.
// `data` is NULL until the first write.
typedef struct {
  char *data;
  size_t len, cap;
} Buf;

char *buf_room(Buf *buf, size_t len); // Makes room for `len` more bytes, and returns its start.
void buf_add(Buf *buf, const void *bytes, size_t len);
void buf_append(Buf *buf, const Buf *other);
void buf_puts(Buf *buf, const char *text);
void buf_putc(Buf *buf, char c);
PRINTF(2) void buf_printf(Buf *buf, const char *format, ...);
void buf_vprintf(Buf *buf, const char *format, va_list args);
void buf_separate(Buf *buf, const char *separator);         // Adds it unless the Buf is empty.
void buf_paragraph(Buf *buf, const char *text, size_t len); // Adds any text after a blank line.
ssize_t buf_read(Buf *buf, int fd, size_t most); // Adds what one read() gives, and returns as that.
const char *buf_str(const Buf *buf);             // Never NULL, and valid until the Buf grows
void buf_cut(Buf *buf, size_t len);              // Sets the length.
void buf_drop(Buf *buf, size_t len);             // Removes bytes from the start.
void buf_move(Buf *to, Buf *from);               // Frees `to`, and leaves `from` empty.
size_t buf_replace(Buf *buf, const char *old, const char *new); // Returns the count of matches.
void buf_free(Buf *buf);

// An Arena holds allocations that are freed together.
typedef struct {
  struct Allocation *blocks;
} Arena;

void *arena_alloc(Arena *arena, size_t size); // The memory is zeroed.
// Returns `items`, or a copy of them, with room for one more.
void *arena_extend(Arena *arena, void *items, size_t count, size_t size);
Buf *arena_buf(Arena *arena);                // Returns a Buf that is freed with the arena.
Buf *buf_of(Arena *arena, const char *text); // Likewise, and it starts with this text.
char *arena_copy(Arena *arena, const char *bytes, size_t len);
char *arena_text(Arena *arena, const char *text);
char *arena_take(Arena *arena, Buf *buf); // Copies the bytes, and frees the Buf.
PRINTF(2) char *arena_printf(Arena *arena, const char *format, ...);
void arena_free(Arena *arena);

// This arena lasts as long as the run. It is left for the system to free, which is much faster.
extern Arena *const lasting;

// Appends `item` to an array that grows in an arena.
#define APPEND(arena, items, count, item)                                                          \
  ((items) = arena_extend(arena, items, count, sizeof *(items)), (items)[(count)++] = (item))

typedef struct {
  const char **items;
  size_t count;
} List;

// These loop over an array, a struct with `items` and a `count`, or a List. None may grow
// meanwhile.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names, not values.
#define EACH_IN(Type, item, items, count)                                                          \
  for (Type *item = (items); item && item < (items) + (count); item++)
#define EACH(Type, item, all) EACH_IN (Type, item, (all)->items, (all)->count)
#define EACH_TEXT(text, list)                                                                      \
  for (const char *text, **text##_at = (list)->items;                                              \
       text##_at && text##_at < (list)->items + (list)->count && (text = *text##_at); text##_at++)
// NOLINTEND(bugprone-macro-parentheses)

void list_add(Arena *arena, List *list, const char *item);
void list_extend(Arena *arena, List *list, const List *more);
bool list_has(const List *list, const char *item);

typedef struct {
  const char *name, *value;
} Variable;

typedef struct {
  Variable *items;
  size_t count;
} Variables;

void variables_add(Arena *arena, Variables *variables, const char *name, const char *value);

// A Map leads from texts to pointers. It borrows both.
typedef struct {
  struct MapNode *root;
  size_t count;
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
  ERR_WRONG_SHAPE, // No answer had the shape that was asked for.
} ErrorKind;

typedef struct {
  ErrorKind kind;
  const char *text; // It is never freed, so an Error can be kept by copying it.
} Error;

// As with errno, this says why the last call failed, and any later failure replaces it.
extern Error last_error;

// These all set `last_error` and return false. Their arguments may include the text they replace.
PRINTF(2) bool fail_as(ErrorKind kind, const char *format, ...);
#define fail(...) fail_as(ERR_FAILED, __VA_ARGS__)
#define fail_usage(...) fail_as(ERR_USAGE, __VA_ARGS__)
bool fail_errno(const char *verb, const char *path);
bool fail_interrupted(void);

// A front end that must stay alive during a job, to read keys or to draw, registers itself here.
typedef struct {
  int fd;              // Input on this descriptor wakes tend(). It may be -1.
  void (*tend)(void);  // Called several times a second during any wait
  void (*clear)(void); // Called before a warning is printed
} Foreground;

extern Foreground foreground;
extern volatile sig_atomic_t caught_signal;

#define NEVER INT64_MAX
int64_t now_ms(void);
bool is_out_of_time(int64_t deadline); // The time is up, or a signal has come.
// These return true when a descriptor is ready, and false when the deadline or a signal comes.
bool wait_for_any(const struct pollfd *watched, size_t count, int64_t deadline);
bool wait_for(int fd, short events, int64_t deadline);
bool is_ready(int fd, short events); // Does not wait.
void pause_for(int64_t ms);
bool write_all(int fd, const char *bytes, size_t len);
uint32_t random_below(uint32_t bound);
const char *random_uuid(Arena *arena);
const char *env(const char *name); // Returns NULL if the variable is unset or blank.
void use_built_in_lookups(void);   // Must come before any look-up of a host or a user

// ---- text.c ----

#define NOT_UTF8 0x110000U // utf8_decode() gives this for a byte that starts no valid character.
size_t utf8_decode(const char *bytes, size_t len, uint32_t *code); // Returns the bytes used.
void utf8_encode(Buf *out, uint32_t code);       // An invalid code becomes U+FFFD.
size_t utf8_span(const char *bytes, size_t len); // Counts the valid bytes at the start.
void utf8_repair(Buf *text);                     // Invalid bytes become U+FFFD.
size_t utf8_floor(const char *text, size_t at);  // Finds the start of the character at `at`.
bool is_utf16(const Buf *text);                  // Judges by the byte-order mark.
bool is_ascii(const Buf *text);
bool is_utf8(const Buf *text);
bool is_continuation(char byte); // It is not the first byte of its character.
// Takes the mark off the start of UTF-8, and fails for UTF-16. The error calls the text `name`.
bool skip_byte_order_mark(Buf *text, const char *name);
bool read_hex(const char *text, int digits, uint32_t *value); // Needs exactly that many digits.
// Reads a \uXXXX, or two that make a pair. Returns the bytes used, or 0 if there is no escape.
size_t read_unicode_escape(const char *bytes, size_t len, Buf *out);
void base64_encode(Buf *out, const char *bytes, size_t len);

bool equals(const char *a, const char *b);
bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);
bool starts_with_nocase(const char *text, const char *prefix);
bool ends_with_nocase(const char *text, const char *suffix);

// `words` are separated by spaces, and `phrases` by bars.
typedef int Comparison(const char *, const char *, size_t); // strncmp() or strncasecmp()
bool is_listed(const char *word, size_t len, const char *words, Comparison *compare);
bool is_one_of_nocase(const char *word, const char *words);
bool mentions_nocase(const char *text, const char *phrases);
bool has_words_nocase(const char *text, const char *phrases); // Finds whole words only.

bool is_in(char c, const char *set);                            // A NUL is in no set.
bool is_made_of(const char *text, const char *set);             // An empty text is made of any set.
bool is_in_ranges(uint32_t code, const uint_least32_t *ranges); // They are pairs of first and last.
bool is_blank(const char *text);
bool is_visible_ascii(const char *text);
const char *or_else(const char *text, const char *fallback);     // Takes NULL and "" for absent.
const char *next_line(const char *line);                         // Returns "" after the last line.
const char *next_word(const char *text, const char *separators); // Likewise.
size_t line_length(const char *bytes, size_t len); // Measures the first line, with any newline.
size_t count_lines(const char *text);
const char *trim(Arena *arena, const char *text);
char *text_until(Arena *arena, const char *text, const char *stops); // Copies up to any of them.
uint64_t hash_text(uint64_t seed, const char *text);
List split(Arena *arena, const char *text, const char *separators); // No piece is empty.
char *join(Arena *arena, const List *list, const char *separator);
// Replaces each character that is not `allowed` by `filler`, in a copy.
char *legal_name(Arena *arena, const char *name, const char *allowed, char filler);
char *lower_case(Arena *arena, const char *text);
char *replaced(Arena *arena, const char *text, const char *old, const char *new);
void squeeze(Buf *text);              // Puts it on one line, with single spaces.
void shorten(Buf *text, size_t most); // A text that was cut ends in "...".
// Returns a copy that is masked, squeezed and shortened.
const char *summarize(Arena *arena, const char *text, size_t most);

extern List api_keys; // They are taken from the environment at start-up.
void mask_secrets(Buf *text, const List *secrets); // Replaces each by KEY_MASK.
void mask_keys(Buf *text);
// Text leaves mote through one of these two, or else through the history. All three mask the keys.
bool write_masked(int fd, Buf *text);
void make_printable(Buf *text); // Takes out whatever a terminal would obey.
PRINTF(2) void print_safely(int fd, const char *format, ...);
PRINTF(1) void warning(const char *format, ...); // Prints one line on stderr.

// ---- files.c ----

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

// If this is set, a path that is in sight is read only if its links keep it in sight. That holds
// also for a link that is swapped at the last moment. --isolate sets it.
extern bool (*is_in_sight)(const char *path);

// Opens the folder that holds a path, through no link. Returns -1 and sets errno if it can't.
int open_parent(const char *path, bool makes_folders);
int open_file(const char *path); // Opens a regular file for reading, or returns -1.
Buf *read_file(Arena *arena, const char *path, size_t limit);
// Reads what a person saved, with \n line ends and no byte-order mark. Fails unless it is UTF-8.
Buf *read_text(Arena *arena, const char *path, size_t limit);
void close_fd(int *fd); // Closes the descriptor if it is open, and sets it to -1.
DIR *open_listing(int parent, const char *name); // Follows no link. May return NULL.
// Returns the next name but for "." and "..". At the end it returns NULL, with errno 0.
const char *next_entry(DIR *folder);
bool make_parents(const char *path, mode_t mode);
void remove_tree(const char *path); // Follows no links.
int64_t modified_ns(const struct stat *info);
bool exists(const char *path);
bool is_file(const char *path);
bool is_folder(const char *path);
bool list_folder(Arena *arena, const char *path, List *names); // Sorts the names. Sets errno.
// Lists the Markdown files at every depth, but for hidden ones. If a folder can't be opened, or a
// link is broken, it is listed too, so that the attempt to read it reports that.
List find_markdown(Arena *arena, const char *folder);

// These make `path` absolute from `base`, without "." or "..". The path need not exist.
// path_resolve() also follows links. For a loop of them it gives "", which lies in no folder.
const char *path_clean(Arena *arena, const char *base, const char *path);
const char *path_resolve(Arena *arena, const char *base, const char *path);
const char *real_path(const char *path); // Resolves an absolute path, for the whole run.
const char *path_parent(Arena *arena, const char *path);
const char *path_name(const char *path);
const char *path_from_home(Arena *arena, const char *path);   // Expands "~/".
const char *path_below(const char *path, const char *folder); // Leaves a path outside it as it is.
bool path_within(const char *path, const char *folder);
bool path_within_any(const char *path, const List *folders);
bool touches_any(const char *path, const List *folders); // It lies in one of them, or holds one.

// ---- globs.c ----

bool glob_matches(const char *glob, const char *path, bool covers_contents); // As gitignore does.
// Splits a list of globs at any `separators` outside braces. Each choice in braces, as in
// `*.{c,h}`, gives a glob of its own. A glob that keeps a brace was not understood, or has too many
// choices.
List globs_read(Arena *arena, const char *list, const char *separators);

// ---- pages.c ----

// Judges by the first bytes, and returns a media type, or NULL if it is no image.
const char *image_type(const Buf *start);
const char *image_url(Arena *arena, const Buf *bytes); // Returns a data: URL.

typedef struct {
  long first, limit; // The first line, from 1, and the most lines, or 0 for all that fit
  size_t room;       // The most bytes
  int64_t deadline;
  Buf *text;        // read_page() writes the lines here as valid UTF-8, and sets the fields below.
  long next;        // The line at which the next page starts, or 0 if this one is the last
  const Buf *image; // If the file is an image, these are its bytes, and there is no text.
} Page;

bool read_page(Arena *arena, const char *path, Page *page);

// ---- edit.c ----

#define MAX_FILE (64 * MB) // This is the limit for a file that must be held whole.

// Writes `text`, with `old` replaced by `new`, to `out`. Returns the count of matches, or 0.
size_t edit_text(Arena *arena, const Buf *text, const Buf *old, const Buf *new, bool every,
                 Buf *out);
// Returns a copy of a text that is to replace `old`, with the same line ends and byte-order mark.
Buf *keep_style(Arena *arena, const Buf *old, const Buf *text);

typedef struct {
  const char *draft; // The text is written under this name first. It must be free.
  mode_t mode;
  int model;  // The new file gets the owner and the rights of this open one, unless it is -1.
  bool syncs; // The text is on the disk before it takes the name.
} Replacement;

// This is the one way to replace a file. The old one stays whole whatever happens. Sets errno.
bool replace_file(int folder, const char *name, Replacement how, const Buf *text);
// Saves a file of the user's, with its rights. The path must have its links resolved.
bool save_file(const char *path, const Buf *text);

#include "process.h"

#endif
