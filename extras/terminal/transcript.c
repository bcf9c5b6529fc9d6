// Shows what happens: the model's text as it streams, each call, and a few lines of each result.
// It also asks for approvals, where nothing is left out.
//
// A subagent's calls are indented. Its text is not shown, because its answer comes as a result.
#include "terminal.h"

enum { SUCCESS_LINES = 3, FAILURE_LINES = 8, DIFF_LINES = 24 };

static Buf reply;    // What has come of the model's current reply
static size_t taken; // How much of it has been shown or skipped
static Markdown markdown;
static List always;      // The calls that the user has approved for the whole run
static bool showed_diff; // The current call's change was shown for approval.

// ---- The model's text ----

static bool may_start_key(const char *text) {
  EACH_TEXT (key, &api_keys)
    if (starts_with(key, text))
      return true;
  return false;
}

// Holds back an end that the next piece might make into an API key or a CRLF.
static void show_answer(bool is_whole) {
  mask_keys(&reply);
  const char *text = buf_str(&reply);
  const char *answer = answer_of(text);
  if (!*answer)
    return;
  size_t start = answer + strspn(answer, "\r\n") - text;
  start = MAX(start, taken);

  taken = is_whole ? reply.len : start;
  while (taken < reply.len && !may_start_key(text + taken) && !equals(text + taken, "\r"))
    taken++;

  Buf piece = {0};
  buf_add(&piece, text + start, taken - start);
  make_printable(&piece);
  if (screen.is_styled)
    markdown_render(&markdown, &piece);
  screen_write(buf_str(&piece));
  buf_free(&piece);
}

static void show_text(const char *text, size_t len) {
  buf_add(&reply, text, len);

  // The answer starts after a <think> block, so nothing is shown while one may be opening.
  if (!starts_with("<think>", reply.data + strspn(reply.data, SPACES)))
    show_answer(false);
}

const char *transcript_reply(void) {
  return buf_str(&reply);
}

void transcript_end_reply(void) {
  show_answer(true);
  if (reply.len)
    screen_end_line();

  buf_free(&reply);
  taken = 0;
  markdown = (Markdown){0};
}

void transcript_show_last_exchange(const History *history) {
  enum { LONGEST_PROMPT = 400 };
  size_t start = history->count;
  while (start &&
         (history->items[start - 1].role != ROLE_USER || history->items[start - 1].is_interjection))
    start--;
  if (!start)
    return;

  const Message *typed = &history->items[start - 1];
  const char *prompt = arena_copy(lasting, typed->text, typed->len - typed->added_len);
  screen_line(DIM, "> %s", summarize(lasting, prompt, LONGEST_PROMPT));

  const Message *last = history_last(history);
  if (last->role == ROLE_ASSISTANT)
    show_text(last->text, last->len);
  transcript_end_reply();
}

// ---- Calls and results ----

// An Excerpt says which lines of a text to show, and how.
typedef struct {
  const char *indent;
  size_t most_lines, most_bytes; // The bytes are counted for each line.
  bool from_end;
  const char *style; // NULL for a diff, in which each line has its own
} Excerpt;

static const char *diff_style(char sign) {
  if (sign == '+')
    return GREEN;
  return sign == '-' ? RED : DIM;
}

static void show_excerpt(const Buf *source, Excerpt excerpt) {
  Arena arena = {0};
  Buf *text = arena_buf(&arena);
  buf_append(text, source);
  make_printable(text);

  List lines = split(&arena, buf_str(text), "\n");
  size_t shown = MIN(lines.count, excerpt.most_lines);
  size_t left_out = lines.count - shown;
  size_t first = excerpt.from_end ? left_out : 0;
  if (first)
    screen_line(DIM, "%s... %zu more", excerpt.indent, left_out);

  for (size_t i = first; i < first + shown; i++) {
    text = buf_of(&arena, lines.items[i]);
    shorten(text, excerpt.most_bytes);
    const char *style = or_else(excerpt.style, diff_style(*text->data));
    screen_line(style, "%s%s", excerpt.indent, text->data);
  }

  if (left_out && !first)
    screen_line(DIM, "%s... %zu more", excerpt.indent, left_out);
  arena_free(&arena);
}

static void show_diff(const Job *job, Excerpt excerpt) {
  Buf diff = {0};
  diff_write(job->before, job->after, &diff);
  if (!diff.len)
    buf_puts(&diff, "No line changes.");

  excerpt.style = NULL;
  show_excerpt(&diff, excerpt);
  buf_free(&diff);
}

static void show_call(const Job *job) {
  enum { LONGEST_ARGUMENTS = 160 };
  const char *subject = job->summary;
  if (job->tool && job->tool->schema)
    subject = summarize(lasting, job->call->arguments, LONGEST_ARGUMENTS);

  const char *indent = conversation->parent_id ? "    " : "";
  screen_line(BOLD, "%s* %s %s", indent, job->call->name, subject);
}

static void show_result(const Job *job) {
  // A denial has been shown already, as a warning or as the user's own no.
  if (job->outcome == OUTCOME_DENIED)
    return;

  const Buf *output = &job->output.text;
  const char *indent = conversation->parent_id ? "      " : "  ";
  Category category = job->tool ? job->tool->category : CATEGORY_EXTERNAL;
  Excerpt excerpt = {.indent = indent,
                     .most_lines = SUCCESS_LINES,
                     .most_bytes = MAX(screen.columns - (int)strlen(indent), 20),
                     .from_end = category == CATEGORY_SHELL,
                     .style = DIM};

  if (job->outcome != OUTCOME_OK) {
    excerpt.most_lines = FAILURE_LINES;
    excerpt.most_bytes = 400;
    excerpt.style = RED;
    show_excerpt(output, excerpt);
  } else if (job->after) {
    excerpt.most_lines = DIFF_LINES;
    if (!showed_diff)
      show_diff(job, excerpt);
  } else if (job->skill || (category == CATEGORY_READ && !job->images.count)) {
    size_t count = count_lines(output->data);
    screen_line(DIM, "%s%zu %s", indent, count, count == 1 ? "line" : "lines");
  } else {
    show_excerpt(output, excerpt);
  }
}

void transcript_observe(const Event *event) {
  if (event->kind == EVENT_TEXT) {
    if (!event->parent_id)
      show_text(event->text, event->len);
    return;
  }
  bool runs_command = event->kind == EVENT_RUN && event->job->tool->category == CATEGORY_SHELL;
  console.output = runs_command ? &event->job->output.text : NULL;
  if (event->kind == EVENT_RUN || event->kind == EVENT_DONE || event->kind == EVENT_RESPONSE)
    return;
  if (event->kind == EVENT_COMPACTING)
    screen_line(YELLOW, "* Compacting the conversation");
  if (event->kind == EVENT_RESULT) {
    show_result(event->job);
    return;
  }

  transcript_end_reply();
  if (event->kind == EVENT_CALL) {
    showed_diff = false;
    show_call(event->job);
  }
  if (event->kind == EVENT_NOTE)
    screen_line(YELLOW, "%s* %s", event->parent_id ? "    " : "", event->text);
}

// ---- Approvals ----

// Shows every argument whole, because the user can't approve what they have not seen.
static void show_arguments(const Json *args) {
  EACH_MEMBER (value, args) {
    Buf shown = {0};
    if (value->type == JSON_STRING)
      buf_add(&shown, value->text, value->len);
    else
      json_printf(&shown, "%p", value);
    make_printable(&shown);

    size_t breaks = buf_replace(&shown, "\n", "\n    | ");
    screen_line(PLAIN, "  %s:%s%s", value->key, breaks ? "\n    | " : " ", buf_str(&shown));
    buf_free(&shown);
  }
}

static void show_request(const Job *job) {
  screen_line(YELLOW, "%s needs your approval: %s.", job->tool->name, job->decision.reason);

  if (job->after) {
    Excerpt whole = {.indent = "  ", .most_lines = SIZE_MAX, .most_bytes = SIZE_MAX};
    screen_line(PLAIN, "  file: %s", job->action.target);
    show_diff(job, whole);
    showed_diff = true;
  } else {
    show_arguments(job->args);
  }

  if (job->tool->category == CATEGORY_SHELL && job->decision.confinement == UNCONFINED)
    screen_line(YELLOW, "Yes runs it outside the sandbox.");
}

bool transcript_approve(const Job *job, Buf *reason) {
  // "Always" covers the same command, confined as it is now, or the same file, or the same tool of
  // another program.
  Category category = job->tool->category;
  const char *name = category == CATEGORY_EXTERNAL ? job->tool->name : "";
  const char *key = arena_printf(lasting, "%d %d %s %s", category, job->decision.confinement, name,
                                 or_else(job->action.target, job->action.subject));
  if (list_has(&always, key))
    return true;

  show_request(job);
  for (;;) {
    const char *answer = console_ask("Allow? [y]es, [n]o, [a]lways: ");
    if (!answer)
      return false;
    if (is_one_of_nocase(answer, "a always"))
      list_add(lasting, &always, key);
    if (is_one_of_nocase(answer, "y yes a always"))
      return true;

    size_t len = strcspn(answer, SPACES ",.:");
    if (is_one_of_nocase(arena_copy(lasting, answer, len), "n no")) {
      buf_puts(reason, answer + len + strspn(answer + len, SPACES ",.:"));
      return false;
    }
    screen_line(DIM, "Type y, a or n, and Enter. A reason may follow the n.");
  }
}

bool transcript_confirm(const char *question) {
  screen_line(PLAIN, "%s", trim(lasting, question));
  const char *answer = console_ask("Allow? [y]es, [N]o: ");
  return answer && is_one_of_nocase(answer, "y yes");
}
