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

Console console = {.prompt = "> "};

// ---- Earlier messages, which are kept as one JSON string to a line ----

static void load_history(void) {
  if (!may_save())
    return;
  console.history_path = path_clean(lasting, places.state, "history");

  Arena arena = {0};
  Buf *file = read_file(&arena, console.history_path, MAX_FILE);
  List lines = split(&arena, file ? file->data : "", "\n");
  size_t dropped = lines.count - MIN(lines.count, KEPT_MESSAGES);
  Buf *kept = arena_buf(&arena);
  for (size_t i = dropped; i < lines.count; i++) {
    const char *message = json_text(json_parse_text(lasting, lines.items[i]));
    buf_printf(kept, "%s\n", lines.items[i]);
    if (*message)
      list_add(lasting, &console.draft.earlier, message);
  }

  if (dropped > KEPT_MESSAGES)
    save_file(path_resolve(lasting, "/", console.history_path), kept);
  arena_free(&arena);
}

// A history that can't be saved is not worth a warning: saving the conversation will give one.
static void remember(const char *message) {
  List *earlier = &console.draft.earlier;
  bool is_repeat = earlier->count && equals(earlier->items[earlier->count - 1], message);
  if (is_repeat || is_blank(message))
    return;
  list_add(lasting, earlier, message);

  const char *path = console.history_path;
  if (!path || strlen(message) > LONGEST_KEPT || !make_parents(path, 0700))
    return;

  int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (fd < 0)
    return;

  Buf line = {0};
  json_printf(&line, "%s", message);
  buf_putc(&line, '\n');
  write_masked(fd, &line);
  close(fd);
  buf_free(&line);
}

// ---- The footer ----

static Editor *active_editor(void) {
  return console.phase == PHASE_QUESTION ? &console.answer : &console.draft;
}

const char *console_peek(void) {
  return console.taken < console.entered.count ? console.entered.items[console.taken] : NULL;
}

static const char *newest_line(const Buf *text) {
  size_t start = text->len;
  while (start && is_in(text->data[start - 1], SPACES))
    start--;
  return text->data + line_start(text, start);
}

static void write_status(Arena *arena, Buf *out) {
  int64_t now = now_ms();
  Buf *status = arena_buf(arena);
  if (now < console.retry_ms)
    buf_printf(status, "Retrying in %d s", (int)((console.retry_ms - now + 999) / 1000));
  else
    buf_puts(status, "Working");
  buf_printf(status, " (%d s, Esc to stop)", (int)((now - console.started_ms) / 1000));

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
  screen_style(input, BOLD, console.prompt);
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
  bool shows_input = !is_working || console.draft.text.len;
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
  screen_style(&line, BOLD, console.prompt);
  screen_style(&line, PLAIN, text);
  screen_keep_footer(&line);
  buf_free(&line);
}

// ---- Keys ----

static void show_completions(void) {
  Arena arena = {0};
  List choices = complete_word(&arena, &console.draft);
  if (choices.count)
    screen_line(DIM, "%s", summarize(&arena, join(&arena, &choices, " "), LONGEST_CHOICES));
  arena_free(&arena);
}

// Messages that wait were written before the user changed their mind, so they go back to the draft.
static void stop_work(void) {
  caught_signal = SIGINT;
  Editor *draft = &console.draft;
  draft->cursor = 0;
  for (size_t i = console.taken; i < console.entered.count; i++) {
    editor_insert(draft, console.entered.items[i]);
    if (i + 1 < console.entered.count || draft->cursor < draft->text.len)
      editor_insert(draft, "\n");
  }
  draft->cursor = draft->text.len;
  console.taken = console.entered.count;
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
    console.is_answered = true;
    return;
  }

  mask_typed_keys();
  const char *message = editor_take(&console.draft, lasting);
  if (is_blank(message) && console.phase != PHASE_PROMPT)
    return;
  list_add(lasting, &console.entered, message);
  remember(message);
}

// On an empty line, Ctrl-D declines a question, and otherwise leaves mote.
static void end_input(void) {
  if (console.phase != PHASE_QUESTION) {
    list_add(lasting, &console.entered, "/exit");
    return;
  }
  editor_insert(&console.answer, "no");
  console.is_answered = true;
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
  else if (kind == PRESS_TAB && editor == &console.draft)
    show_completions();
  else if (kind == PRESS_BACK_TAB && editor == &console.draft)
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
  return !console.is_answered;
}

static void read_bytes(void) {
  if (!is_ready(STDIN_FILENO, POLLIN))
    return;

  char bytes[4096];
  ssize_t got = read(STDIN_FILENO, bytes, sizeof bytes);
  if (got > 0) {
    keyboard_feed(&console.keyboard, bytes, (size_t)got);
    console.typed_ms = now_ms();
  } else if (got == 0 || (errno != EINTR && errno != EAGAIN)) {
    caught_signal = SIGHUP;
  }
}

static void tend(void) {
  screen_tend();
  read_bytes();

  Press press;
  bool has_paused = now_ms() - console.typed_ms >= ESCAPE_PAUSE_MS;
  while (wants_keys() && keyboard_next(&console.keyboard, has_paused, &press))
    handle_press(&press);

  // A long paste is drawn once, when all of it has come.
  if (!wants_keys() || (console.keyboard.is_pasting && !has_paused))
    return;
  mask_typed_keys();
  draw();
}

static void await_keys(void) {
  wait_for(STDIN_FILENO, POLLIN, now_ms() + ESCAPE_PAUSE_MS);
}

// ---- Messages and answers ----

static void await_line(Phase phase, const char *prompt) {
  screen_end_line();
  console.phase = phase;
  console.prompt = prompt;
  tend();
  while (wants_keys())
    await_keys();
}

const char *console_take(void) {
  const char *message = console_peek();
  console.taken++;
  echo(message);
  return message;
}

const char *console_read(void) {
  await_line(PHASE_PROMPT, "> ");
  return caught_signal ? NULL : console_take();
}

static bool is_typing(void) {
  if (console.keyboard.is_pasting || is_ready(STDIN_FILENO, POLLIN))
    return true;
  return console.draft.text.len && now_ms() - console.typed_ms < TYPING_PAUSE_MS;
}

const char *console_ask(const char *prompt) {
  // The question waits for a pause, so that the end of "okay" is not taken for a yes.
  tend();
  while (!caught_signal && is_typing())
    await_keys();

  Phase phase = console.phase;
  await_line(PHASE_QUESTION, prompt);
  const char *answer = editor_take(&console.answer, lasting);
  echo(answer);

  console.is_answered = false;
  console.phase = phase;
  console.prompt = "> ";
  return caught_signal ? NULL : trim(lasting, answer);
}

void console_start_work(void) {
  console.phase = PHASE_WORK;
  console.started_ms = now_ms();
  console.retry_ms = 0;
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
