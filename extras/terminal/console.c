// Reads what the user types, at the prompt and also while the agent works.
//
// There is one thread. The core calls tend() during every wait, and tend() reads the keys and
// redraws the footer. Keys go to the draft of the next message, unless a question is on the screen.
// An answer has an editor of its own, so nothing that was typed ahead can become one.
#include "terminal.h"

enum {
  KEPT_MESSAGES = 1000,
  LONGEST_KEPT = 100000,
  ESCAPE_PAUSE_MS = 50,  // The bytes of one sequence come closer together than this.
  TYPING_PAUSE_MS = 700, // Someone who has paused for this long is not in the middle of a word.
  STATUS_DELAY_MS = 250, // The status line stays away while text streams, or it would flicker.
};

// ---- Earlier messages, which are kept as one JSON string to a line ----

static void load_history(Console *console) {
  const Config *config = console->agent->config;
  if (!may_save(config))
    return;
  console->history_path = path_clean(config->arena, config->state_folder, "history");

  Arena arena = {0};
  Buf *file = read_file(&arena, console->history_path, MAX_FILE, NULL);
  List lines = split(&arena, file ? file->data : "", "\n");
  List kept = {0};
  for (size_t i = lines.count - MIN(lines.count, KEPT_MESSAGES); i < lines.count; i++) {
    const char *message = json_text(json_parse_text(&arena, lines.items[i]));
    list_add(&arena, &kept, lines.items[i]);
    if (*message)
      list_add(config->arena, &console->draft.earlier, arena_text(config->arena, message));
  }

  if (file && lines.count > 2 * kept.count) {
    buf_cut(file, 0);
    buf_printf(file, "%s\n", join(&arena, &kept, "\n"));
    save_file(console->history_path, file, NULL);
  }
  arena_free(&arena);
}

// A history that can't be saved is not worth a warning: saving the conversation will give one.
static void remember(Console *console, const char *message) {
  List *earlier = &console->draft.earlier;
  bool is_repeat = earlier->count && equals(earlier->items[earlier->count - 1], message);
  if (is_repeat || is_blank(message))
    return;
  list_add(console->agent->arena, earlier, message);

  const char *path = console->history_path;
  if (!path || strlen(message) > LONGEST_KEPT || !make_parents(path, 0700))
    return;

  int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (fd < 0)
    return;

  Buf line = {0};
  json_printf(&line, "%s", message);
  buf_putc(&line, '\n');
  write_all(fd, line.data, line.len);
  close(fd);
  buf_free(&line);
}

// ---- The footer ----

static Editor *active_editor(Console *console) {
  return console->phase == PHASE_QUESTION ? &console->answer : &console->draft;
}

static bool has_waiting(const Console *console) {
  return console->taken < console->entered.count;
}

static const char *newest_line(const Buf *text) {
  size_t start = text->len;
  while (start && is_in(text->data[start - 1], SPACES))
    start--;
  while (start && text->data[start - 1] != '\n')
    start--;
  return text->data + start;
}

static void write_status(const Console *console, Arena *arena, Buf *out) {
  const Screen *screen = &console->screen;
  int64_t now = now_ms();
  Buf *status = arena_buf(arena);
  if (now < console->retry_ms)
    buf_printf(status, "Retrying in %d s", (int)((console->retry_ms - now + 999) / 1000));
  else
    buf_puts(status, console->activity);
  buf_printf(status, " (%d s, Esc to stop)", (int)((now - console->started_ms) / 1000));

  if (console->output && console->output->len)
    buf_printf(
        status, "\n  %s",
        summarize(arena, newest_line(console->output), screen->keys, MAX(screen->columns - 3, 4)));
  if (has_waiting(console)) {
    const char *next = console->entered.items[console->taken];
    buf_printf(status, "\nNext: %s", summarize(arena, next, screen->keys, 30));
  }
  if (console->entered.count > console->taken + 1)
    buf_printf(status, " (+%zu)", console->entered.count - console->taken - 1);
  screen_style(screen, out, DIM, status->data);
}

// Adds the prompt and as much of the text as fits on the screen, and returns the cursor's offset.
static size_t write_input(Console *console, Arena *arena, Buf *out) {
  enum { SPARE_ROWS = 4 };
  const Screen *screen = &console->screen;
  const Editor *editor = active_editor(console);
  Buf *input = arena_buf(arena);
  screen_style(screen, input, BOLD, console->prompt);
  size_t cursor = input->len + editor->cursor;
  buf_puts(input, buf_str(&editor->text));
  if (!screen->is_dumb)
    cursor = layout_crop(input, cursor, screen->columns, MAX(screen->rows - SPARE_ROWS, 1));

  buf_separate(out, "\n");
  cursor += out->len;
  buf_puts(out, input->data);
  return cursor;
}

static void draw(Console *console) {
  Screen *screen = &console->screen;
  bool is_working = console->phase == PHASE_WORK;
  if (console->phase == PHASE_COMMAND || (is_working && screen->is_dumb))
    return;

  Arena arena = {0};
  Buf *footer = arena_buf(&arena);
  bool shows_input = !is_working || console->draft.text.len;
  bool is_quiet = now_ms() - screen->written_ms >= STATUS_DELAY_MS;
  if (is_working && (is_quiet || shows_input || has_waiting(console)))
    write_status(console, &arena, footer);

  size_t cursor = shows_input ? write_input(console, &arena, footer) : footer->len;
  screen_set_footer(screen, footer, cursor);
  arena_free(&arena);
}

// Leaves the prompt and the whole of a text in the transcript.
static void echo(Console *console, const char *text) {
  Buf line = {0};
  screen_style(&console->screen, &line, BOLD, console->prompt);
  screen_style(&console->screen, &line, PLAIN, text);
  screen_keep_footer(&console->screen, &line);
  buf_free(&line);
}

// ---- Keys ----

static void show_completions(Console *console) {
  enum { MOST_CHOICES = 60 };
  Arena arena = {0};
  List choices = complete_word(&arena, console->agent, &console->draft);
  size_t left_out = choices.count - MIN(choices.count, MOST_CHOICES);
  choices.count -= left_out;

  if (choices.count)
    screen_line(&console->screen, DIM, "%s", join(&arena, &choices, " "));
  if (left_out)
    screen_line(&console->screen, DIM, "... and %zu more", left_out);
  arena_free(&arena);
}

// Messages that wait were written before the user changed their mind, so they go back to the draft.
static void stop_work(Console *console) {
  caught_signal = SIGINT;
  Editor *draft = &console->draft;
  draft->cursor = 0;
  for (size_t i = console->taken; i < console->entered.count; i++) {
    editor_insert(draft, console->entered.items[i]);
    if (i + 1 < console->entered.count || draft->cursor < draft->text.len)
      editor_insert(draft, "\n");
  }
  draft->cursor = draft->text.len;
  console->taken = console->entered.count;
}

// A pasted API key is masked at once, so that it is neither shown nor kept.
static void mask_typed_keys(Console *console) {
  Editor *editor = active_editor(console);
  EACH_TEXT (key, console->screen.keys)
    if (buf_replace(&editor->text, key, KEY_MASK))
      editor->cursor = editor->text.len;
}

static void edit(Console *console, const Press *press) {
  bool is_complete = editor_press(active_editor(console), press);
  if (!is_complete)
    return;

  if (console->phase == PHASE_QUESTION) {
    console->is_answered = true;
    return;
  }

  mask_typed_keys(console);
  Arena *arena = console->agent->arena;
  const char *message = editor_take(&console->draft, arena);
  if (is_blank(message) && console->phase != PHASE_PROMPT)
    return;
  list_add(arena, &console->entered, message);
  remember(console, message);
}

// On an empty line, Ctrl-D declines a question, and otherwise leaves mote.
static void end_input(Console *console) {
  if (console->phase != PHASE_QUESTION) {
    list_add(console->agent->arena, &console->entered, "/exit");
    return;
  }
  editor_insert(&console->answer, "no");
  console->is_answered = true;
}

static void discard_draft(Console *console) {
  Arena arena = {0};
  echo(console, arena_printf(&arena, "%s^C", editor_take(&console->draft, &arena)));
  arena_free(&arena);
}

void console_show_mode(Console *console) {
  const Policy *policy = console->agent->policy;
  screen_line(&console->screen, DIM, "The mode is %s.",
              policy->mode == MODE_SANDBOX ? "sandbox" : mode_name(policy));
}

static void cycle_mode(Console *console) {
  mode_cycle(console->agent);
  console_show_mode(console);
}

static void handle_press(Console *console, const Press *press) {
  Editor *editor = active_editor(console);
  PressKind kind = press->kind;
  bool is_stop = kind == PRESS_INTERRUPT || kind == PRESS_ESCAPE;

  if (is_stop && console->phase != PHASE_PROMPT)
    stop_work(console);
  else if (kind == PRESS_INTERRUPT)
    discard_draft(console);
  else if (kind == PRESS_END_OF_FILE && !editor->text.len)
    end_input(console);
  else if (kind == PRESS_QUIT)
    caught_signal = SIGQUIT;
  else if (kind == PRESS_SUSPEND)
    screen_suspend(&console->screen);
  else if (kind == PRESS_CLEAR)
    screen_clear(&console->screen);
  else if (kind == PRESS_TAB && editor == &console->draft)
    show_completions(console);
  else if (kind == PRESS_BACK_TAB && editor == &console->draft)
    cycle_mode(console);
  else
    edit(console, press);
}

// Keys that follow a whole line or a stop belong to whatever comes next, so they are left for it.
static bool wants_keys(const Console *console) {
  if (caught_signal)
    return false;
  if (console->phase == PHASE_PROMPT)
    return !has_waiting(console);
  return !console->is_answered;
}

static void read_bytes(Console *console) {
  if (!is_ready(STDIN_FILENO, POLLIN))
    return;

  char bytes[4096];
  ssize_t got = read(STDIN_FILENO, bytes, sizeof bytes);
  if (got > 0) {
    keyboard_feed(&console->keyboard, bytes, (size_t)got);
    console->typed_ms = now_ms();
  } else if (got == 0 || (errno != EINTR && errno != EAGAIN)) {
    caught_signal = SIGHUP;
  }
}

static void tend(void *self) {
  Console *console = self;
  screen_tend(&console->screen);
  read_bytes(console);

  Press press;
  bool has_paused = now_ms() - console->typed_ms >= ESCAPE_PAUSE_MS;
  while (wants_keys(console) && keyboard_next(&console->keyboard, has_paused, &press))
    handle_press(console, &press);

  // A long paste is drawn once, when all of it has come.
  if (!wants_keys(console) || (console->keyboard.is_pasting && !has_paused))
    return;
  mask_typed_keys(console);
  draw(console);
}

static void await_keys(void) {
  wait_for(STDIN_FILENO, POLLIN, now_ms() + ESCAPE_PAUSE_MS);
}

// ---- Messages and answers ----

static void await_line(Console *console, Phase phase, const char *prompt) {
  screen_end_line(&console->screen);
  console->phase = phase;
  console->prompt = prompt;
  tend(console);
  while (wants_keys(console))
    await_keys();
}

const char *console_peek(const Console *console) {
  return has_waiting(console) ? console->entered.items[console->taken] : NULL;
}

const char *console_take(Console *console) {
  const char *message = console_peek(console);
  console->taken++;
  echo(console, message);
  return message;
}

const char *console_read(Console *console) {
  await_line(console, PHASE_PROMPT, "> ");
  return caught_signal ? NULL : console_take(console);
}

static bool is_typing(const Console *console) {
  if (console->keyboard.is_pasting || is_ready(STDIN_FILENO, POLLIN))
    return true;
  return console->draft.text.len && now_ms() - console->typed_ms < TYPING_PAUSE_MS;
}

const char *console_ask(Console *console, const char *prompt) {
  // The question waits for a pause, so that the end of "okay" is not taken for a yes.
  tend(console);
  while (!caught_signal && is_typing(console))
    await_keys();

  Phase phase = console->phase;
  await_line(console, PHASE_QUESTION, prompt);
  Arena *arena = console->agent->arena;
  const char *answer = editor_take(&console->answer, arena);
  echo(console, answer);

  console->is_answered = false;
  console->phase = phase;
  console->prompt = "> ";
  return caught_signal ? NULL : trim(arena, answer);
}

void console_start_work(Console *console) {
  console->phase = PHASE_WORK;
  console->activity = "Working";
  console->started_ms = now_ms();
  console->retry_ms = 0;
}

static void make_way(void *self) {
  Console *console = self;
  screen_end_line(&console->screen);
}

void console_open(Console *console, Agent *agent) {
  *console = (Console){.agent = agent, .prompt = "> "};
  load_history(console);
  screen_open(&console->screen, agent->keys);
  console_start_work(console);
  foreground = (Foreground){.self = console, .fd = STDIN_FILENO, .tend = tend, .clear = make_way};
}

void console_close(Console *console) {
  foreground = (Foreground){0};
  screen_close(&console->screen);
  editor_free(&console->draft);
  editor_free(&console->answer);
  buf_free(&console->keyboard.bytes);
}
