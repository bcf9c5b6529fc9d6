// Reads what the user types, at the prompt and also while the agent works.
//
// There is one thread. The core calls tend() during every wait, and tend() reads the keys and
// redraws the footer. Keys go to the draft of the next message, unless a question is on the screen.
// An answer has an editor of its own, so nothing that was typed ahead can become one.
#include "terminal.h"

enum {
  KEPT_MESSAGES = 1000,
  LONGEST_KEPT = 100000,
  LONGEST_CHOICES = 1000, // Tab shows this many bytes of them.
  ESCAPE_PAUSE_MS = 50,   // The bytes of one sequence come closer together than this.
  TYPING_PAUSE_MS = 700,  // Someone who has paused for this long is not in the middle of a word.
  STATUS_DELAY_MS = 250,  // The status line stays away while text streams, or it would flicker.
};

Console console;

static Keyboard keyboard;
static const char *prompt = "> ";
static Editor draft, answer;
static bool is_answered;
static List entered; // The messages of this run. Those after `taken` wait for their turn.
static size_t taken;
static const char *history_path; // NULL if messages are not kept
static int64_t started_ms, typed_ms;

// ---- Earlier messages, which are kept as one JSON string to a line ----

static void load_history(void) {
  if (!may_save())
    return;
  history_path = path_clean(lasting, places.state, "history");

  Arena arena = {0};
  Buf *file = read_file(&arena, history_path, MAX_FILE);
  List lines = split(&arena, file ? file->data : "", "\n");
  size_t dropped = lines.count - MIN(lines.count, KEPT_MESSAGES);
  Buf *kept = arena_buf(&arena);
  for (size_t i = dropped; i < lines.count; i++) {
    const char *message = json_text(json_parse_text(lasting, lines.items[i]));
    buf_printf(kept, "%s\n", lines.items[i]);
    if (*message)
      list_add(lasting, &draft.earlier, message);
  }

  if (dropped > KEPT_MESSAGES)
    save_file(real_path(history_path), kept);
  arena_free(&arena);
}

// A history that can't be saved is not worth a warning: saving the conversation will give one.
static void remember(const char *message) {
  List *earlier = &draft.earlier;
  bool is_repeat = earlier->count && equals(earlier->items[earlier->count - 1], message);
  if (is_repeat || is_blank(message))
    return;
  list_add(lasting, earlier, message);

  if (!history_path || strlen(message) > LONGEST_KEPT || !make_parents(history_path, 0700))
    return;

  int fd = open(history_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (fd < 0)
    return;

  Buf line = {0};
  json_printf(&line, "%s\n", message);
  write_masked(fd, &line);
  close(fd);
  buf_free(&line);
}

// ---- The footer ----

static Editor *active_editor(void) {
  return console.phase == PHASE_QUESTION ? &answer : &draft;
}

const char *console_peek(void) {
  return taken < entered.count ? entered.items[taken] : NULL;
}

static const char *newest_line(const Buf *text) {
  size_t start = text->len;
  while (start && is_in(text->data[start - 1], SPACES))
    start--;
  return text->data + line_start(text, start);
}

static void write_status(Arena *arena, Buf *out) {
  Buf *status = arena_buf(arena);
  buf_printf(status, "Working (%d s, Esc to stop)", (int)((now_ms() - started_ms) / 1000));

  if (console.output && console.output->len)
    buf_printf(status, "\n  %s",
               summarize(arena, newest_line(console.output), MAX(screen.columns - 3, 4)));
  if (console_peek())
    buf_printf(status, "\nNext: %s", summarize(arena, console_peek(), 30));
  screen_style(out, DIM, status->data);
}

// Adds the prompt and as much of the text as fits on the screen, and returns the cursor's offset.
static size_t write_input(Arena *arena, Buf *out) {
  enum { SPARE_ROWS = 4 };
  const Editor *editor = active_editor();
  Buf *input = arena_buf(arena);
  screen_style(input, BOLD, prompt);
  size_t cursor = input->len + editor->cursor;
  buf_puts(input, buf_str(&editor->text));
  if (!screen.is_dumb)
    cursor = layout_crop(input, cursor, screen.columns, MAX(screen.rows - SPARE_ROWS, 1));

  buf_separate(out, "\n");
  cursor += out->len;
  buf_puts(out, input->data);
  return cursor;
}

static void draw(void) {
  bool is_working = console.phase == PHASE_WORK;
  if (console.phase == PHASE_COMMAND || (is_working && screen.is_dumb))
    return;

  Arena arena = {0};
  Buf *footer = arena_buf(&arena);
  bool shows_input = !is_working || draft.text.len;
  bool is_quiet = now_ms() - screen.written_ms >= STATUS_DELAY_MS;
  if (is_working && (is_quiet || shows_input || console_peek()))
    write_status(&arena, footer);

  size_t cursor = shows_input ? write_input(&arena, footer) : footer->len;
  screen_set_footer(footer, cursor);
  arena_free(&arena);
}

// Leaves the prompt and the whole of a text in the transcript.
static void echo(const char *text) {
  Buf line = {0};
  screen_style(&line, BOLD, prompt);
  screen_style(&line, PLAIN, text);
  screen_keep_footer(&line);
  buf_free(&line);
}

// ---- Keys ----

static void show_completions(void) {
  List choices = complete_word(lasting, &draft);
  if (choices.count)
    screen_line(DIM, "%s", summarize(lasting, join(lasting, &choices, " "), LONGEST_CHOICES));
}

// Messages that wait were written before the user changed their mind, so they go back to the draft.
static void stop_work(void) {
  caught_signal = SIGINT;
  List waiting = {0};
  for (; console_peek(); taken++)
    list_add(lasting, &waiting, console_peek());
  if (draft.text.len)
    list_add(lasting, &waiting, editor_take(&draft, lasting));
  editor_insert(&draft, join(lasting, &waiting, "\n"));
}

// A pasted API key is masked at once, so that it is neither shown nor kept.
static void mask_typed_keys(void) {
  Editor *editor = active_editor();
  EACH_TEXT (key, &api_keys)
    if (buf_replace(&editor->text, key, KEY_MASK))
      editor->cursor = editor->text.len;
}

static void edit(const Press *press) {
  bool is_complete = editor_press(active_editor(), press);
  if (!is_complete)
    return;

  if (console.phase == PHASE_QUESTION) {
    is_answered = true;
    return;
  }

  mask_typed_keys();
  const char *message = editor_take(&draft, lasting);
  if (is_blank(message) && console.phase != PHASE_PROMPT)
    return;
  list_add(lasting, &entered, message);
  remember(message);
}

// On an empty line, Ctrl-D declines a question, and otherwise leaves mote.
static void end_input(void) {
  if (console.phase != PHASE_QUESTION) {
    list_add(lasting, &entered, "/exit");
    return;
  }
  editor_insert(&answer, "no");
  is_answered = true;
}

static void handle_press(const Press *press) {
  Editor *editor = active_editor();
  PressKind kind = press->kind;
  bool is_stop = kind == PRESS_INTERRUPT || kind == PRESS_ESCAPE;

  if (is_stop && console.phase != PHASE_PROMPT)
    stop_work();
  else if (kind == PRESS_INTERRUPT)
    echo(arena_printf(lasting, "%s^C", editor_take(editor, lasting)));
  else if (kind == PRESS_END_OF_FILE && !editor->text.len)
    end_input();
  else if (kind == PRESS_QUIT)
    caught_signal = SIGQUIT;
  else if (kind == PRESS_SUSPEND)
    screen_suspend();
  else if (kind == PRESS_CLEAR)
    screen_clear();
  else if (kind == PRESS_TAB && editor == &draft)
    show_completions();
  else if (kind == PRESS_BACK_TAB && editor == &draft)
    mode_cycle();
  else
    edit(press);
}

// Keys that follow a whole line or a stop belong to whatever comes next, so they are left for it.
static bool wants_keys(void) {
  if (caught_signal)
    return false;
  if (console.phase == PHASE_PROMPT)
    return !console_peek();
  return !is_answered;
}

static void read_bytes(void) {
  if (!is_ready(STDIN_FILENO, POLLIN))
    return;

  char bytes[4096];
  ssize_t got = read(STDIN_FILENO, bytes, sizeof bytes);
  if (got > 0) {
    keyboard_feed(&keyboard, bytes, (size_t)got);
    typed_ms = now_ms();
  } else if (got == 0 || (errno != EINTR && errno != EAGAIN)) {
    caught_signal = SIGHUP;
  }
}

static void tend(void) {
  screen_tend();
  read_bytes();

  Press press;
  bool has_paused = now_ms() - typed_ms >= ESCAPE_PAUSE_MS;
  while (wants_keys() && keyboard_next(&keyboard, has_paused, &press))
    handle_press(&press);

  // A long paste is drawn once, when all of it has come.
  if (!wants_keys() || (keyboard.is_pasting && !has_paused))
    return;
  mask_typed_keys();
  draw();
}

static void await_keys(void) {
  wait_for(STDIN_FILENO, POLLIN, now_ms() + ESCAPE_PAUSE_MS);
}

// ---- Messages and answers ----

static void await_line(Phase phase, const char *words) {
  screen_end_line();
  console.phase = phase;
  prompt = words;
  tend();
  while (wants_keys())
    await_keys();
}

const char *console_take(void) {
  const char *message = console_peek();
  taken++;
  echo(message);
  return message;
}

const char *console_read(void) {
  await_line(PHASE_PROMPT, "> ");
  return caught_signal ? NULL : console_take();
}

static bool is_typing(void) {
  if (keyboard.is_pasting || is_ready(STDIN_FILENO, POLLIN))
    return true;
  return draft.text.len && now_ms() - typed_ms < TYPING_PAUSE_MS;
}

const char *console_ask(const char *question) {
  // The question waits for a pause, so that the end of "okay" is not taken for a yes.
  tend();
  while (!caught_signal && is_typing())
    await_keys();

  Phase phase = console.phase;
  await_line(PHASE_QUESTION, question);
  const char *typed = editor_take(&answer, lasting);
  echo(typed);

  is_answered = false;
  console.phase = phase;
  prompt = "> ";
  return caught_signal ? NULL : trim(lasting, typed);
}

void console_start_work(void) {
  console.phase = PHASE_WORK;
  started_ms = now_ms();
}

void console_open(void) {
  load_history();
  screen_open();
  console_start_work();
  foreground = (Foreground){.fd = STDIN_FILENO, .tend = tend, .clear = screen_end_line};
}

void console_close(void) {
  foreground = (Foreground){0};
  screen_close();
}
