// Plays the model's side of a recording. The tools really run, and this run's guards judge them.
//
// Prompts, replies and results are taken in their order. Summaries have an order of their own, so
// it does no harm if compaction comes at another turn. Exchanges that failed are passed over.
#include "recording.h"

const char *replay_path;

static Json **lines;
static size_t line_count;
static Variables moves; // Each recorded directory, and this run's. The deepest comes first.

// ---- Moving paths ----

// In a command, a directory with a space or a quote in its name must stay one word. So the quote
// that is open is closed around it.
static void add_path(const char *path, bool is_command, Buf *out) {
  if (!is_command || is_made_of(path, ALNUM "/._-")) {
    buf_puts(out, path);
    return;
  }

  char quote[2] = "";
  for (const char *at = buf_str(out); *at; at++) {
    if (*at == '\\' && *quote != '\'' && at[1])
      at++;
    else if (*quote ? *at == *quote : is_in(*at, "'\""))
      *quote = (char)(*quote ? 0 : *at);
  }
  buf_printf(out, "%s'%s'%s", quote, replaced(lasting, path, "'", "'\\''"), quote);
}

// Only a whole path moves: /work is not the start of /workshop, nor the end of /my/work or of
// ~/work. Nor is it the host in http://work, or the tag </work>.
static const Variable *move_at(const char *text, const char *at) {
  char before = (char)(at > text ? at[-1] : ' ');
  bool is_host = at - text >= 2 && starts_with(at - 2, ":/");
  if (is_host || is_in(before, ALNUM "._-~*)}]"))
    return NULL;

  EACH (const Variable, move, &moves) {
    if (!starts_with(at, move->name))
      continue;
    const char *end = at + strlen(move->name);
    bool is_tag = before == '<' && *end != '/';
    if (!is_tag && !is_in(end[*end == '.'], ALNUM "_-+@~"))
      return move;
  }
  return NULL;
}

static void move_paths(Json *value) {
  for (Json *part = value->child; part; part = part->next)
    move_paths(part);
  if (value->type != JSON_STRING)
    return;

  Buf *out = arena_buf(lasting);
  for (const char *at = value->text; at < value->text + value->len;) {
    const Variable *move = move_at(value->text, at);
    if (move)
      add_path(move->value, equals(or_else(value->key, ""), "command"), out);
    else
      buf_putc(out, *at);
    at += move ? strlen(move->name) : 1;
  }
  value->text = buf_str(out);
  value->len = out->len;
}

// ---- Playing ----

// Takes the first line that has this member out of the recording. Returns NULL if none is left, or
// if a result is due first. So a subagent whose request had failed gets no reply of its parent's.
static const Json *take_next(const char *key) {
  EACH_IN (Json *, place, lines, line_count) {
    Json *line = *place;
    if (json_get(line, key)) {
      *place = NULL;
      move_paths(json_get(line, key));
      return line;
    }
    if (json_get(line, "result") && !equals(key, "summary"))
      break;
  }
  return NULL;
}

static bool play_reply(Turn *turn) {
  const char *key = turn->is_summary ? "summary" : "reply";
  const Json *reply = json_get(take_next(key), key);
  Stream stream = stream_open(&turn->arena, NULL);
  stream.reply = &turn->reply;
  stream.is_document = true;
  if (!completions_protocol.read_event(&stream, reply))
    return fail("%s ends early, is damaged, or is of another job: it has no %s here", replay_path,
                key);
  return true;
}

// Empty lines before it are shown too, or piped input that is missing would not be seen.
static const char *first_line(const char *text) {
  size_t len = strspn(text, "\n");
  len += strcspn(text + len, "\n");
  return replaced(lasting, arena_copy(lasting, text, len), "\n", "\\n");
}

// Both texts must end in a newline, so that a line that was added at the end is the one that
// differs. A long line is shown from shortly before the difference.
static void show_difference(const char *what, const char *then, const char *now) {
  size_t same = 0;
  while (then[same] == now[same])
    same++;
  for (int lead = 0; lead < 100 && same && then[same - 1] != '\n'; lead++)
    same--;
  warning("%s differs from the recording: \"%.300s\" is now \"%.300s\"", what,
          first_line(then + same), first_line(now + same));
}

void replay_compare(const char *kind, const Json *now) {
  const Json *then = take_next(kind);
  const char *tool = json_string(now, "tool");
  const char *text = json_string(now, kind);
  const char *what =
      *tool ? arena_printf(lasting, "%s(%s)", tool, json_string(now, "subject")) : "the prompt";
  if (agent.is_halted)
    return;

  // mote 0.4.0 said so only in the result's text.
  bool was_hindered =
      json_true(then, "hindered") || strstr(json_string(then, kind), "It ran confined.");
  if (!then || !json_has(then, "tool", tool))
    trouble = arena_printf(lasting, "%s ends early, is damaged, or is of another job: it lacks %s",
                           replay_path, what);
  else if (!json_has(then, "outcome", json_string(now, "outcome")))
    trouble = arena_printf(lasting, "%s was \"%s\" in the recording, but is now \"%s\": %s", what,
                           json_string(then, "outcome"), json_string(now, "outcome"),
                           summarize(lasting, text, 4000));
  else if (json_true(now, "hindered") && !was_hindered)
    trouble = arena_printf(lasting, "the sandbox now hinders %s: %s", what,
                           summarize(lasting, text, 4000));
  else if (!json_has(then, kind, text))
    show_difference(what, arena_printf(lasting, "%s\n", json_string(then, kind)),
                    arena_printf(lasting, "%s\n", text));
}

// ---- The run ----

void replay_begin(const Json *header) {
  EACH_MEMBER (directory, header) {
    const char *recorded = json_string(*lines, directory->key);
    if (strlen(recorded) > 1 && json_is(directory, JSON_STRING))
      variables_add(lasting, &moves, recorded, directory->text);
  }
}

// Keeps a line without its request and its response. They are nearly all of a recording, and a
// replay never reads them.
static bool add_line(const char *text) {
  Arena arena = {0};
  const Json *whole = json_parse_text(&arena, text);
  bool is_sound = json_is(whole, JSON_OBJECT) || is_blank(text);
  Buf *rest = buf_of(&arena, "{");
  json_put_members(rest, whole, "request response");
  buf_putc(rest, '}');

  // NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers.
  APPEND(lasting, lines, line_count, json_parse_text(lasting, rest->data));
  arena_free(&arena);
  return is_sound || fail("%s is damaged at line %zu", replay_path, line_count);
}

// All is read first, so that no tool runs for a recording that is damaged.
static bool read_recording(void) {
  int fd = open_file(replay_path);
  if (fd < 0)
    return fail_usage("--replay: %s", last_error.text);

  FILE *file = fdopen(fd, "r");
  struct stat info;
  bool ok = fstat(fd, &info) == 0 && (size_t)info.st_size <= 1024 * MB;
  if (!ok)
    fail_usage("--replay: %s is over the limit of 1 GB", replay_path);

  char *text = NULL;
  size_t size = 0;
  while (ok && getline(&text, &size, file) > 0)
    ok = add_line(text);
  free(text);
  fclose(file);
  if (ok && (!lines || json_number(*lines, "recording") != RECORDING_FORMAT))
    return fail("%s is no recording, or is one of a newer mote", replay_path);
  return ok;
}

// A hook or a further prompt may go on after any answer, so only the end of the whole run shows
// that recorded work was left undone.
int replay_run(void) {
  chat.stand_in = play_reply;
  if (endpoint.problem)
    provider_assume();

  int status = read_recording() ? PASS : report_failure();
  EACH (const Extension, each, &extensions)
    if (status == PASS && each->run)
      status = each->run();

  if (status || !take_next("reply"))
    return status;
  fail("the run is over, but %s has more replies; is a prompt or a hook missing?", replay_path);
  return report_failure();
}
