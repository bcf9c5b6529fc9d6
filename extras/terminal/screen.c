// The screen is a transcript that only grows, and below it a footer: the status line, and the text
// that is being typed. To add to the transcript, the footer is erased, and later drawn again.
//
// No position is stored. Each is worked out from the text and the present width, because a
// terminal wraps its lines anew when it is resized.
#include "terminal.h"

#include <sys/ioctl.h>
#include <termios.h>

Screen screen;

static struct termios found_modes; // They are restored on leaving.
static Buf open_line;              // The transcript's last line, if it has not been ended
static Buf footer;
static size_t footer_cursor; // The cursor is at this offset in the footer.

static void put(const char *text) {
  write_all(STDOUT_FILENO, text, strlen(text));
}

// Returns whether the width has changed.
static bool measure(void) {
  struct winsize size = {0};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);

  int before = screen.columns;
  screen.columns = size.ws_col ? size.ws_col : 80;
  screen.rows = size.ws_row ? size.ws_row : 24;
  return screen.columns != before;
}

// ---- The footer ----

static void move_cursor(Buf *out, int rows_up, int column) {
  buf_putc(out, '\r');
  if (rows_up > 0)
    buf_printf(out, "\033[%dA", rows_up);
  if (column > 0)
    buf_printf(out, "\033[%dC", column);
}

// Leaves the cursor at the end of the transcript.
static void erase_footer(Buf *out) {
  if (!footer.len)
    return;
  measure();
  move_cursor(out, layout_cursor(footer.data, footer_cursor, screen.columns).row, 0);

  // An erasure that starts in the top left corner makes tmux save the screen in its scrollback.
  buf_puts(out, " \033[J\r\033[K");

  int column = layout_cursor(buf_str(&open_line), open_line.len, screen.columns).column;
  if (column)
    move_cursor(out, 1, column);
  else
    buf_cut(&open_line, 0);
}

static void draw_footer(const Buf *text, size_t cursor, Buf *out) {
  int columns = screen.columns;
  if (!text->len)
    return;
  if (open_line.len)
    buf_putc(out, '\n');
  buf_puts(out, text->data);

  // A terminal wraps only when the next character comes, so a full row needs one.
  if (layout_end(text->data, text->len, columns).column == columns)
    buf_puts(out, " \r");

  Position end = layout_cursor(text->data, text->len, columns);
  Position wanted = layout_cursor(text->data, cursor, columns);
  if (cursor < text->len)
    move_cursor(out, end.row - wanted.row, wanted.column);
}

void screen_set_footer(const Buf *safe, size_t cursor) {
  const char *old = buf_str(&footer);
  const char *new = buf_str(safe);
  if (cursor == footer_cursor && equals(new, old))
    return;

  // A dumb terminal can only write on, so any other change takes a new line there.
  Buf out = {0};
  if (screen.is_dumb && starts_with(new, old)) {
    buf_puts(&out, new + footer.len);
  } else if (screen.is_dumb) {
    buf_printf(&out, "\n%s", new);
  } else {
    erase_footer(&out);
    draw_footer(safe, cursor, &out);
  }
  put(buf_str(&out));
  buf_free(&out);

  buf_cut(&footer, 0);
  buf_puts(&footer, new);
  footer_cursor = cursor;
}

static void hide_footer(void) {
  screen_set_footer(&(Buf){0}, 0);
}

static void forget_footer(void) {
  buf_cut(&footer, 0);
  buf_cut(&open_line, 0);
  footer_cursor = 0;
}

void screen_keep_footer(const Buf *safe) {
  screen_set_footer(safe, safe->len);
  put("\n");
  forget_footer();
  screen.written_ms = now_ms();
}

// ---- The transcript ----

void screen_style(Buf *out, const char *style, const char *text) {
  Buf safe = {0};
  buf_puts(&safe, text);
  make_printable(&safe);

  if (screen.is_styled && *style)
    buf_printf(out, "%s%s" RESET, style, buf_str(&safe));
  else
    buf_puts(out, buf_str(&safe));
  buf_free(&safe);
}

void screen_write(const char *safe) {
  if (!*safe)
    return;
  hide_footer();
  put(safe);
  screen.written_ms = now_ms();

  const char *newline = strrchr(safe, '\n');
  if (newline)
    buf_cut(&open_line, 0);
  buf_puts(&open_line, newline ? newline + 1 : safe);
}

void screen_end_line(void) {
  hide_footer();
  if (open_line.len)
    screen_write("\n");
}

void screen_line(const char *style, const char *format, ...) {
  Buf text = {0};
  va_list args;
  va_start(args, format);
  buf_vprintf(&text, format, args);
  va_end(args);

  Buf safe = {0};
  screen_style(&safe, style, text.data);
  buf_putc(&safe, '\n');
  screen_end_line();
  screen_write(safe.data);
  buf_free(&safe);
  buf_free(&text);
}

void screen_clear(void) {
  screen_end_line();
  if (!screen.is_dumb)
    put("\033[H\033[2J");
}

// ---- Raw mode ----

// SIGTSTP is blocked in raw mode, so it can stop mote only once the terminal has been restored.
static void mask_stop_signal(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTSTP);
  sigprocmask(how, &signals, NULL);
}

// Output is still processed, so the rest of mote can print as usual.
static void enter_raw_mode(void) {
  mask_stop_signal(SIG_BLOCK);
  tcdrain(STDIN_FILENO); // In the background this waits for `fg`, and so for the right modes.
  tcgetattr(STDIN_FILENO, &found_modes);

  struct termios raw = found_modes;
  raw.c_iflag &= ~(tcflag_t)(ICRNL | INLCR | IGNCR | ISTRIP);
  raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO | ISIG | IEXTEN);
  raw.c_cc[VMIN] = 1;
  raw.c_cc[VTIME] = 0;
  tcsetattr(STDIN_FILENO, TCSANOW, &raw);
  if (!screen.is_dumb)
    put("\033[?2004h"); // This has the terminal mark each paste.
}

void screen_close(void) {
  screen_end_line();
  if (!screen.is_dumb)
    put("\033[?2004l");
  tcsetattr(STDIN_FILENO, TCSANOW, &found_modes);
  mask_stop_signal(SIG_UNBLOCK);
}

void screen_suspend(void) {
  screen_close();
  kill(0, SIGTSTP);
  enter_raw_mode();
}

void screen_tend(void) {
  sigset_t pending;
  sigpending(&pending);
  if (sigismember(&pending, SIGTSTP)) {
    screen_close();
    enter_raw_mode();
  }

  // SIGSTOP gives no notice. The shell has then reset the modes, and written below the footer.
  struct termios modes;
  if (tcgetattr(STDIN_FILENO, &modes) == 0 && (modes.c_lflag & ICANON)) {
    forget_footer();
    enter_raw_mode();
  }

  bool was_resized = measure();
  if (was_resized)
    hide_footer();
}

void screen_open(void) {
  bool is_dumb = equals(or_else(env("TERM"), ""), "dumb");
  screen = (Screen){.is_dumb = is_dumb, .is_styled = !is_dumb && !env("NO_COLOR")};
  screen.written_ms = now_ms();
  measure();
  enter_raw_mode();
}
