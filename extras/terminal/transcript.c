// Shows what happens: the model's text as it streams, each call, and a few lines of each result.
// It also asks for approvals, where nothing is left out.
//
// A subagent's calls are indented. Its text is not shown, because its answer comes as a result.
#include "terminal.h"

// What is held back is looked at again with each piece, so a mark that stays open is given up.
enum { LONGEST_HELD = 1000 };
enum { SUCCESS_LINES = 3, FAILURE_LINES = 8, DIFF_LINES = 24 };

static Screen *screen_of(const Transcript *transcript) {
  return &transcript->console->screen;
}

// ---- The model's text ----

static bool may_start_key(const List *keys, const char *text) {
  EACH_TEXT (key, keys)
    if (starts_with(key, text))
      return true;
  return false;
}

// Holds back an end that the next piece might make into an API key, a CRLF or a Markdown mark.
static void show_held(Transcript *transcript, bool is_whole) {
  Screen *screen = screen_of(transcript);
  Buf *held = &transcript->held;
  if (!is_whole && ends_with(buf_str(held), "\r"))
    return;
  mask_keys(held, screen->keys);
  make_printable(held);

  size_t len = is_whole ? held->len : 0;
  while (len < held->len && !may_start_key(screen->keys, held->data + len))
    len++;

  Arena arena = {0};
  const char *text = arena_copy(&arena, buf_str(held), len);
  if (screen->is_styled) {
    Buf *styled = arena_buf(&arena);
    len = markdown_render(&transcript->markdown, text, is_whole || len > LONGEST_HELD, styled);
    text = buf_str(styled);
  }
  screen_write(screen, text);
  buf_drop(held, len);
  arena_free(&arena);
}

static void show_answer(Transcript *transcript, bool is_whole) {
  const char *reply = buf_str(&transcript->reply);
  const char *answer = answer_of(reply);
  size_t start = answer + strspn(answer, "\r\n") - reply;
  start = MAX(start, transcript->taken);

  buf_add(&transcript->held, reply + start, transcript->reply.len - start);
  transcript->taken = transcript->reply.len;
  show_held(transcript, is_whole);
}

static void show_text(Transcript *transcript, const char *text, size_t len) {
  Buf *reply = &transcript->reply;
  buf_add(reply, text, len);

  // The answer starts after a <think> block, so nothing is shown while one may be opening.
  if (!starts_with("<think>", reply->data + strspn(reply->data, SPACES)))
    show_answer(transcript, false);
}

void transcript_end_reply(Transcript *transcript) {
  show_answer(transcript, true);
  if (transcript->reply.len)
    screen_end_line(screen_of(transcript));

  buf_free(&transcript->reply);
  buf_free(&transcript->held);
  *transcript = (Transcript){.console = transcript->console};
}

void transcript_show_last_exchange(Transcript *transcript, const History *history) {
  enum { LONGEST_PROMPT = 400 };
  size_t start = history->count;
  while (start &&
         (history->items[start - 1].role != ROLE_USER || history->items[start - 1].is_aside))
    start--;
  if (!start)
    return;

  Arena arena = {0};
  const Message *typed = &history->items[start - 1];
  const char *prompt = arena_copy(&arena, typed->text, typed->len - typed->added_len);
  screen_line(screen_of(transcript), DIM, "> %s",
              summarize(&arena, prompt, history->keys, LONGEST_PROMPT));
  arena_free(&arena);

  const Message *last = history_last(history);
  if (last->role == ROLE_ASSISTANT)
    show_text(transcript, last->text, last->len);
  transcript_end_reply(transcript);
}

// ---- Calls and results ----

// An Excerpt says which lines of a text to show, and how.
typedef struct {
  const char *indent;
  size_t most_lines, most_bytes; // The bytes are counted for each line.
  bool from_end, is_diff;
  const char *style;
} Excerpt;

static size_t count_lines(const char *text) {
  size_t count = 0;
  for (const char *line = text; *line; line = next_line(line))
    count++;
  return count;
}

static const char *diff_style(char sign) {
  if (sign == '+')
    return GREEN;
  return sign == '-' ? RED : DIM;
}

static void show_excerpt(Screen *screen, const Buf *source, Excerpt excerpt) {
  // Keys are masked first, because half of one would not be found in a line that was cut.
  Arena arena = {0};
  Buf *text = arena_buf(&arena);
  buf_add(text, source->data, source->len);
  mask_keys(text, screen->keys);
  make_printable(text);

  List lines = split(&arena, buf_str(text), "\n");
  size_t shown = MIN(lines.count, excerpt.most_lines);
  size_t left_out = lines.count - shown;
  size_t first = excerpt.from_end ? left_out : 0;
  if (first)
    screen_line(screen, DIM, "%s... %zu more", excerpt.indent, left_out);

  for (size_t i = first; i < first + shown; i++) {
    buf_cut(text, 0);
    buf_puts(text, lines.items[i]);
    shorten(text, excerpt.most_bytes);
    const char *style = excerpt.is_diff ? diff_style(*lines.items[i]) : excerpt.style;
    screen_line(screen, style, "%s%s", excerpt.indent, text->data);
  }

  if (left_out && !first)
    screen_line(screen, DIM, "%s... %zu more", excerpt.indent, left_out);
  arena_free(&arena);
}

static void show_diff(Screen *screen, const Result *result, Excerpt excerpt) {
  Buf diff = {0};
  diff_write(result->before, result->after, &diff);
  if (!diff.len)
    buf_puts(&diff, "No line changes.");

  excerpt.is_diff = true;
  show_excerpt(screen, &diff, excerpt);
  buf_free(&diff);
}

static void show_call(Screen *screen, const Job *job) {
  enum { LONGEST_ARGUMENTS = 160 };
  Arena arena = {0};
  const char *subject = job->summary;
  if (job->tool && job->tool->schema)
    subject = summarize(&arena, job->call->arguments, screen->keys, LONGEST_ARGUMENTS);

  const char *indent = job->scope->parent_id ? "    " : "";
  screen_line(screen, BOLD, "%s* %s %s", indent, job->call->name, subject);
  arena_free(&arena);
}

static void show_result(Transcript *transcript, const Job *job) {
  // A denial has been shown already, as a warning or as the user's own no.
  if (job->outcome == OUTCOME_DENIED)
    return;

  Screen *screen = screen_of(transcript);
  const Result *result = &job->result;
  const Buf *output = &result->output.text;
  const char *indent = job->scope->parent_id ? "      " : "  ";
  Category category = job->tool ? job->tool->category : CATEGORY_EXTERNAL;
  Excerpt excerpt = {.indent = indent,
                     .most_lines = SUCCESS_LINES,
                     .most_bytes = MAX(screen->columns - (int)strlen(indent), 20),
                     .from_end = category == CATEGORY_SHELL,
                     .style = DIM};

  if (job->outcome != OUTCOME_OK) {
    excerpt.most_lines = FAILURE_LINES;
    excerpt.most_bytes = 400;
    excerpt.style = RED;
    show_excerpt(screen, output, excerpt);
  } else if (result->after) {
    excerpt.most_lines = DIFF_LINES;
    if (!transcript->showed_diff)
      show_diff(screen, result, excerpt);
  } else if (result->skill || (category == CATEGORY_READ && !result->images.count)) {
    size_t count = count_lines(output->data);
    screen_line(screen, DIM, "%s%zu %s", indent, count, count == 1 ? "line" : "lines");
  } else {
    show_excerpt(screen, output, excerpt);
  }
}

void transcript_observe(Transcript *transcript, const Event *event) {
  Console *console = transcript->console;
  if (event->kind == EVENT_TEXT) {
    if (!event->parent_id)
      show_text(transcript, event->text, event->len);
    return;
  }
  bool runs_command = event->kind == EVENT_RUN && event->job->tool->category == CATEGORY_SHELL;
  console->output = runs_command ? &event->job->result.output.text : NULL;
  if (event->kind == EVENT_RUN || event->kind == EVENT_DONE)
    return;
  if (event->kind == EVENT_COMPACTING)
    screen_line(&console->screen, YELLOW, "* Summing the conversation up");
  if (event->kind == EVENT_RESULT) {
    show_result(transcript, event->job);
    return;
  }

  transcript_end_reply(transcript);
  if (event->kind == EVENT_REQUEST)
    console->activity = "Thinking";
  if (event->kind == EVENT_CALL) {
    console->activity = "Running";
    show_call(&console->screen, event->job);
  }
  if (event->kind == EVENT_NOTE) {
    console->retry_ms = now_ms() + event->wait_ms;
    screen_line(&console->screen, YELLOW, "%s* %s", event->parent_id ? "    " : "", event->text);
  }
}

// ---- Approvals ----

// Shows every argument whole, because the user can't approve what they have not seen.
static void show_arguments(Screen *screen, const Json *args) {
  EACH_MEMBER (value, args) {
    Buf shown = {0};
    if (value->type == JSON_STRING)
      buf_add(&shown, value->text, value->len);
    else
      json_printf(&shown, "%p", value);
    make_printable(&shown);

    size_t breaks = buf_replace(&shown, "\n", "\n    | ");
    screen_line(screen, PLAIN, "  %s:%s%s", value->key, breaks ? "\n    | " : " ", buf_str(&shown));
    buf_free(&shown);
  }
}

static void show_request(Transcript *transcript, const Job *job) {
  Screen *screen = screen_of(transcript);
  screen_line(screen, YELLOW, "%s needs your approval: %s.", job->tool->name, job->decision.reason);

  if (job->result.after) {
    Excerpt whole = {.indent = "  ", .most_lines = SIZE_MAX, .most_bytes = SIZE_MAX};
    screen_line(screen, PLAIN, "  file: %s", job_target(job));
    show_diff(screen, &job->result, whole);
    transcript->showed_diff = true;
  } else {
    show_arguments(screen, job->args);
  }

  if (job->tool->category == CATEGORY_SHELL && job->decision.confinement == UNCONFINED)
    screen_line(screen, YELLOW, "Yes runs it outside the sandbox.");
}

static bool approve(void *self, const Job *job, Buf *reason) {
  Transcript *transcript = self;
  Console *console = transcript->console;
  Arena *arena = console->agent->arena;

  // "Always" covers the same command, confined as it is now, or the same file, or the same tool of
  // another program.
  Category category = job->tool->category;
  const char *name = category == CATEGORY_EXTERNAL ? job->tool->name : "";
  const char *key = arena_printf(arena, "%d %d %s %s", category, job->decision.confinement, name,
                                 job_target(job));
  if (list_has(&console->always, key))
    return true;

  show_request(transcript, job);
  for (;;) {
    const char *answer = console_ask(console, "Allow? [y]es, [n]o, [a]lways: ");
    if (!answer)
      return false;
    if (is_one_of_nocase(answer, "a always"))
      list_add(arena, &console->always, key);
    if (is_one_of_nocase(answer, "y yes a always"))
      return true;

    size_t len = strcspn(answer, SPACES ",.:");
    if (is_one_of_nocase(arena_copy(arena, answer, len), "n no")) {
      buf_puts(reason, answer + len + strspn(answer + len, SPACES ",.:"));
      return false;
    }
    screen_line(&console->screen, DIM, "Type y, a or n, and Enter. A reason may follow the n.");
  }
}

static bool confirm(void *self, const char *question) {
  Console *console = ((Transcript *)self)->console;
  screen_line(&console->screen, PLAIN, "%s", trim(console->agent->arena, question));
  const char *answer = console_ask(console, "Allow? [y]es, [N]o: ");
  return answer && is_one_of_nocase(answer, "y yes");
}

Frontend transcript_frontend(Transcript *transcript) {
  return (Frontend){.self = transcript, .approve = approve, .confirm = confirm};
}
