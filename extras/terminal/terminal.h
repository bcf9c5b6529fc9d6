// The interactive front end. It is a scrolling transcript, like a shell's.
//
//   terminal.c    its loop, and its commands
//   transcript.c  events into lines, and approvals
//   console.c     reading messages and answers
//   mode.c        changing the permission mode
//   complete.c    /commands, @paths and Tab
//   screen.c      raw mode, and drawing
//   diff.c        the lines that an edit changes
//   markdown.c    highlighting Markdown
//   editor.c      the line editor
//   layout.c      where a text lands on a screen
//   keyboard.c    bytes into key presses
//
// The last five do no I/O, so that they can be tested with random input.
#ifndef TERMINAL_H
#define TERMINAL_H

#include "extras/saved/saved.h"

#define PLAIN ""
#define BOLD "\033[1m"
#define DIM "\033[2m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define YELLOW "\033[33m"
#define CYAN "\033[36m"
#define RESET "\033[0m"

// ---- keyboard.c ----

typedef enum {
  PRESS_IGNORED,
  PRESS_TEXT,
  PRESS_LEFT,
  PRESS_RIGHT,
  PRESS_WORD_LEFT,
  PRESS_WORD_RIGHT,
  PRESS_HOME,
  PRESS_END,
  PRESS_UP,
  PRESS_DOWN,
  PRESS_BACKSPACE,
  PRESS_DELETE,
  PRESS_CUT_TO_HOME,
  PRESS_CUT_TO_END,
  PRESS_CUT_TO_SPACE,
  PRESS_CUT_WORD_LEFT,
  PRESS_CUT_WORD_RIGHT,
  PRESS_YANK,
  PRESS_NEWLINE,
  PRESS_ENTER,
  PRESS_TAB,
  PRESS_BACK_TAB,
  PRESS_ESCAPE,
  PRESS_INTERRUPT,
  PRESS_END_OF_FILE,
  PRESS_CLEAR,
  PRESS_SUSPEND,
  PRESS_QUIT,
} PressKind;

typedef struct {
  PressKind kind;
  char text[5]; // A PRESS_TEXT has one character here.
} Press;

typedef struct {
  Buf bytes;
  size_t used;
  bool is_pasting, after_cr;
} Keyboard;

void keyboard_feed(Keyboard *keyboard, const char *bytes, size_t len);
// Returns false until a whole press has come. `has_paused` says that no byte has come for a while.
bool keyboard_next(Keyboard *keyboard, bool has_paused, Press *press);

// ---- layout.c ----

// The texts here are printable, but may hold styles.
typedef struct {
  int row, column; // After a full row, the column equals the width of the screen.
} Position;

int char_width(uint32_t code);
Position layout_end(const char *text, size_t len, int columns);
Position layout_cursor(const char *text, size_t len, int columns); // A full row leads to the next.
// Cuts a text to the rows around the offset `cursor`, and returns what that offset has become.
size_t layout_crop(Buf *text, size_t cursor, int columns, int rows);

// ---- editor.c ----

typedef struct {
  Buf text;        // Always printable UTF-8
  size_t cursor;   // The offset of a character, or of the end
  Buf clipboard;   // What was last cut
  List earlier;    // Up and Down recall these messages. The newest comes last.
  size_t recalled; // The text is this many messages back, or 0 for a new one.
  Buf unsent;      // Was the text before the first of them was recalled
} Editor;

size_t line_start(const Buf *text, size_t at); // Finds the start of the line that holds `at`.
void editor_insert(Editor *editor, const char *text);
bool editor_press(Editor *editor, const Press *press); // Returns whether that completes the text.
const char *editor_take(Editor *editor, Arena *arena); // Leaves the editor empty.

// ---- markdown.c ----

typedef struct {
  bool in_block, in_code, is_bold;
  char last;      // The last byte of this line, or 0 at its start
  size_t repeats; // How many of that byte have come in a row
} Markdown;

// Puts styles into the next piece of a printable text. No style outlasts the piece.
void markdown_render(Markdown *markdown, Buf *piece);

// ---- diff.c ----

// Writes lines that start with "@", " ", "-" or "+", much as `diff -u` does.
void diff_write(const Buf *before, const Buf *after, Buf *out);

// ---- screen.c ----

typedef struct {
  bool is_dumb, is_styled;
  int columns, rows;
  int64_t written_ms; // The transcript last grew at this time.
} Screen;

extern Screen screen; // screen_open() sets it.

void screen_open(void); // screen_close() must follow.
void screen_close(void);
void screen_suspend(void); // Stops the job, as Ctrl-Z does, and returns after `fg`.
void screen_tend(void);    // Follows resizes, and signals that stop mote.
void screen_clear(void);
// Adds any text to `out`, in a form that is safe to show.
void screen_style(Buf *out, const char *style, const char *text);
void screen_write(const char *safe); // Adds to the transcript.
void screen_end_line(void);          // Also takes the footer away.
PRINTF(2) void screen_line(const char *style, const char *format, ...);
void screen_set_footer(const Buf *safe, size_t cursor);
void screen_keep_footer(const Buf *safe); // Draws it as part of the transcript.

// ---- complete.c ----

List find_mentions(Arena *arena, const char *message); // Lists the path of each @path, once.
// Completes the word before the cursor. If that adds nothing, it returns the choices.
List complete_word(Arena *arena, Editor *editor);

// ---- mode.c ----

bool mode_change(const char *name);
void mode_show(void);
void mode_cycle(void); // Moves to the next mode that the project allows, short of bypassing.

// ---- console.c ----

typedef enum {
  PHASE_PROMPT,   // mote waits for a message.
  PHASE_QUESTION, // mote waits for an answer.
  PHASE_WORK,     // The agent works, and a status line says so.
  PHASE_COMMAND,  // A /command prints for itself, so there is no footer.
} Phase;

typedef struct {
  Phase phase;
  const Buf *output; // Of the command that is running, or NULL
} Console;

extern Console console;

void console_open(void); // console_close() must follow.
void console_close(void);
void console_start_work(void);
const char *console_peek(void); // Returns the next message that waits, or NULL.
const char *console_take(void); // Shows that message, and ends its wait.
const char *console_read(void); // Returns NULL after a signal.
// Returns a line that was typed after the prompt appeared, or NULL if the user declines to answer.
const char *console_ask(const char *question);

// ---- transcript.c ----

void transcript_observe(const Event *event);
void transcript_end_reply(void);
void transcript_show_last_exchange(const History *history);
const char *transcript_reply(void); // Returns what has come of the model's current reply.
bool transcript_approve(const Job *job, Buf *reason);
bool transcript_confirm(const char *question);

#endif
