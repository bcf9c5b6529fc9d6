// The built-in tools, and the registry that lists them.
//
// A new tool is one function and one entry in tools[], at the end of this file. A tool does its
// work and nothing else. The executor has already checked its arguments and its permission, and
// will trim its result.
#include "mote.h"

// ---- What the model has seen of each file ----

// Names the version of the file that is on disk. Returns NULL if there is no such file.
static const char *stamp(Arena *arena, const char *path) {
  struct stat info;
  if (stat(path, &info) != 0)
    return errno == ENOENT ? NULL : "unknown";
  return arena_printf(arena, "%ju %jd %jd", (uintmax_t)info.st_ino, (intmax_t)info.st_size,
                      (intmax_t)modified_ns(&info));
}

static void remember(Job *job) {
  Arena *arena = &conversation->history.arena;
  map_put(arena, &conversation->seen, arena_text(arena, job->action.target),
          stamp(arena, job->action.target));
}

static bool was_seen(Job *job) {
  return map_get(&conversation->seen, job->action.target) != NULL;
}

static bool changed_since_seen(Job *job) {
  const char *seen = map_get(&conversation->seen, job->action.target);
  const char *current = stamp(&job->arena, job->action.target);
  return seen && current && !equals(seen, current);
}

// ---- Read ----

// A line that is longer than a third of a page counts as several, so that `offset` can reach into
// it. Even a piece of nothing but invalid bytes, each of which becomes three, then fits on a page.
enum { MAX_PIECE = 16000 };

// Lines reads a file of any size through a small window.
typedef struct {
  int fd; // -1 once the end of the file is in the window
  Buf *window;
  size_t at;
} Lines;

// Makes sure that the window holds a whole piece, or else all the rest of the file.
static bool refill(Job *job, Lines *lines) {
  enum { STEP = 16384 };
  while (lines->fd >= 0 && lines->window->len - lines->at <= MAX_PIECE + 3) {
    buf_drop(lines->window, lines->at);
    lines->at = 0;

    ssize_t got = buf_read(lines->window, lines->fd, STEP);
    if (got < 0)
      return fail_errno("read", job->action.target);
    if (got == 0)
      close_fd(&lines->fd);
  }
  return true;
}

// Returns the length of the next line, or of a piece of it that ends between two characters.
static size_t measure_line(const char *text, size_t len, size_t room) {
  size_t longest = MIN(room / 3 - 3, MAX_PIECE);
  const char *newline = memchr(text, '\n', MIN(len, longest + 1));
  if (newline)
    return newline - text + 1;

  size_t piece = MIN(len, longest);
  while (piece < MIN(len, longest + 3) && (text[piece] & 0xC0) == 0x80)
    piece++;
  return piece;
}

// Adds a line to the page if it fits there, also when its invalid bytes have been replaced.
static bool add_line(Buf *page, const char *line, size_t len, size_t room) {
  Buf repaired = {0};
  if (utf8_span(line, len) < len) {
    buf_add(&repaired, line, len);
    utf8_repair(&repaired);
    line = repaired.data;
    len = repaired.len;
  }

  bool fits = page->len + len <= room;
  if (fits)
    buf_add(page, line, len);
  buf_free(&repaired);
  return fits;
}

static bool read_page(Job *job, Lines *lines, Buf *page) {
  long first = (long)MAX(json_number(job->args, "offset"), 1);
  long limit = (long)json_number(job->args, "limit");
  size_t room = conversation->history.result_room;
  room -= MAX(room / 50, 100); // This leaves space for the note at the end.

  // Most files are short, valid and wanted whole, and so need not be taken apart into lines.
  Buf *window = lines->window;
  bool is_whole = first == 1 && !limit && lines->fd < 0 && window->len <= room;
  if (is_whole && utf8_span(window->data, window->len) == window->len)
    buf_move(page, window);

  long number = 1;
  for (; lines->at < lines->window->len; number++) {
    if (number % 1024 == 0 && (now_ms() >= job->deadline || caught_signal))
      return fail("timed out or interrupted at line %ld", number);

    const char *line = lines->window->data + lines->at;
    size_t len = measure_line(line, lines->window->len - lines->at, room);
    bool is_past_limit = limit > 0 && number - first >= limit;
    if (is_past_limit || (number >= first && !add_line(page, line, len, room))) {
      const char *why = page->data[page->len - 1] == '\n' ? "There is more" : "This line goes on";
      buf_printf(page, "\n[%s. To go on, Read with offset=%ld.]", why, number);
      return true;
    }

    lines->at += len;
    if (!refill(job, lines))
      return false;
  }

  if (!page->len && first > 1)
    return fail("that offset is past the end: there are %ld lines", number - 1);
  if (!page->len)
    buf_puts(page, "[The file is empty.]");
  return true;
}

const char *image_type(const Buf *start) {
  if (starts_with(start->data, "\x89PNG\r\n\x1A\n"))
    return "image/png";
  if (starts_with(start->data, "\xFF\xD8\xFF"))
    return "image/jpeg";
  if (starts_with(start->data, "GIF87a") || starts_with(start->data, "GIF89a"))
    return "image/gif";
  if (start->len >= 12 && starts_with(start->data, "RIFF") && starts_with(start->data + 8, "WEBP"))
    return "image/webp";
  return NULL;
}

const char *image_url(Arena *arena, const Buf *bytes) {
  Buf *url = arena_buf(arena);
  buf_printf(url, "data:%s;base64,", image_type(bytes));
  base64_encode(url, bytes->data, bytes->len);
  return url->data;
}

static bool read_image(Job *job, const char *type) {
  const Buf *bytes = read_file(&job->arena, job->action.target, 5 * MB);
  if (!bytes)
    return false;

  list_add(&job->arena, &job->images, image_url(&job->arena, bytes));
  buf_printf(&job->output.text, "[%s is an image: %s, %zu bytes.]", job->action.target, type,
             bytes->len);
  return true;
}

static bool read_open_file(Job *job, Lines *lines) {
  if (!refill(job, lines))
    return false;
  const char *type = image_type(lines->window);
  if (type)
    return read_image(job, type);

  // Only UTF-16 has to be read whole.
  if (is_utf16(lines->window->data, lines->window->len)) {
    close_fd(&lines->fd);
    lines->window = read_file(&job->arena, job->action.target, MAX_FILE);
    if (!lines->window)
      return false;
    utf16_to_utf8(lines->window);
  }

  if (memchr(lines->window->data, '\0', MIN(lines->window->len, 8192)))
    return fail("%s is a binary file; look into it with Bash", job->action.target);
  return read_page(job, lines, &job->output.text);
}

static bool run_read(Job *job) {
  Lines lines = {.fd = open_file(job->action.target), .window = arena_buf(&job->arena)};
  if (lines.fd < 0)
    return false;

  bool ok = read_open_file(job, &lines);
  close_fd(&lines.fd);
  if (ok)
    remember(job);
  return ok;
}

// ---- Write and Edit ----

static const Buf *text_argument(Job *job, const char *name) {
  Buf *text = arena_buf(&job->arena);
  json_add_text(text, job->args, name);
  return text;
}

// The model sees a file in another encoding with U+FFFD for what could not be decoded, and writes
// UTF-8 only. So only ASCII can go back into such a file unharmed, and nothing into UTF-16.
static bool check_encoding(const char *path, const Buf *file, const Buf *new) {
  if (is_utf16(file->data, file->len))
    return fail("%s is UTF-16, which this would damage; use iconv", path);

  bool is_utf8 = utf8_span(file->data, file->len) == file->len;
  if (!is_utf8 && ascii_span(new->data, new->len) < new->len)
    return fail("%s is not UTF-8, so this would damage it; Edit only its ASCII parts, or use iconv",
                path);
  return true;
}

static bool preview_write(Job *job) {
  if (changed_since_seen(job))
    return fail("%s changed since you read it; Read it again first", job->action.target);

  const Buf *content = text_argument(job, "content");
  const Buf *old = read_file(&job->arena, job->action.target, MAX_FILE);
  job->before = old ? old : arena_buf(&job->arena);
  job->after = content;
  if (!old)
    return true;

  // The model never sees the API key, so it would write the mask over it.
  if (strstr(content->data, KEY_MASK) && !strstr(old->data, KEY_MASK))
    return fail("this would replace a key by " KEY_MASK "; Edit around it");

  bool stems_from_old = was_seen(job) || strstr(content->data, "\xEF\xBF\xBD");
  return !stems_from_old || check_encoding(job->action.target, old, content);
}

static void describe_replaced(Job *job, const Buf *old, Buf *out) {
  const char *first = text_until(&job->arena, old->data, "\n");
  buf_printf(out, "\nIt replaced a file that you had not read: %zu bytes, %zu line(s)", old->len,
             count_lines(old->data));

  // A first line that was cut short could end in half a key, which no mask would find.
  if (strlen(first) <= 200)
    buf_printf(out, ", starting with: %s", first);
}

static bool run_write(Job *job) {
  if (!preview_write(job) || !save_file(job->action.target, job->after))
    return false;

  buf_printf(&job->output.text, "Wrote %zu bytes to %s", job->after->len, job->action.target);
  if (job->before->len && !was_seen(job))
    describe_replaced(job, job->before, &job->output.text);
  remember(job);
  return true;
}

// Works out the new text, and returns the count of matches, or 0.
static size_t prepare_edit(Job *job) {
  const Buf *text = read_file(&job->arena, job->action.target, MAX_FILE);
  const Buf *old = text_argument(job, "old_string");
  const Buf *new = text_argument(job, "new_string");
  if (!text || !check_encoding(job->action.target, text, new))
    return 0;

  Buf *edited = arena_buf(&job->arena);
  job->before = text;
  job->after = edited;
  return edit_text(text, old, new, json_true(job->args, "replace_all"), edited);
}

static bool preview_edit(Job *job) {
  return prepare_edit(job) > 0;
}

static bool run_edit(Job *job) {
  bool was_stale = changed_since_seen(job);
  size_t count = prepare_edit(job);
  if (!count || !save_file(job->action.target, job->after))
    return false;

  // If the file had changed behind the model's back, the model has still not seen all of it.
  if (!was_stale)
    remember(job);
  buf_printf(&job->output.text, "Replaced %zu match(es) in %s", count, job->action.target);
  return true;
}

// ---- Bash ----

static bool run_bash(Job *job) {
  // Nobody could close an editor or a pager, or type a password.
  static const char unattended[] =
      "EDITOR=true VISUAL=true GIT_EDITOR=true GIT_SEQUENCE_EDITOR=true PAGER=cat GIT_PAGER=cat "
      "GIT_TERMINAL_PROMPT=0";

  int64_t timeout_ms = (int64_t)json_number(job->args, "timeout");
  if (!timeout_ms)
    timeout_ms = 120000;

  Command command = {.text = json_string(job->args, "command"),
                     .deadline = MIN(now_ms() + timeout_ms, job->deadline),
                     .env = split(&job->arena, unattended, " "),
                     .output = &job->output};
  return sandbox_run(job->decision.confinement, &command, &job->remark);
}

// ---- Skill ----

static bool run_skill(Job *job) {
  const char *name = json_string(job->args, "name");
  const Skill *skill = skills_find(name);
  if (!skill)
    return fail("there is no skill \"%s\"; %s", name, skills_nearest(&job->arena, name, true));
  if (!skill->for_model && !skill->for_user)
    return fail("the skill %s is switched off", name);
  if (!skill->for_model)
    return fail("only the user may start the skill %s, by typing /%s", name, name);

  Buf *text = &job->output.text;
  if (!skill_expand(skill, json_string(job->args, "args"), text))
    return false;
  skill_apply_rules(skill, &job->context);

  // A fork's body runs in a conversation of its own, and only the answer comes back.
  if (skill->forks) {
    if (!agent_run_fork(skill, job->call->id, text))
      return fail_as(last_error.kind, "the skill did not finish: %s", last_error.text);
  } else if (history_holds_skill(&conversation->history, text->data)) {
    buf_cut(text, 0);
    buf_printf(text, "The skill %s is already loaded above, and has not changed. Follow it.",
               skill->name);
  } else {
    job->skill = skill;
  }
  return true;
}

// ---- The registry ----

#define FILE_PATH                                                                                  \
  { "file_path", "Relative to the working directory, or absolute", .required = true }

static const Tool tools[] = {
    {
        .name = "Read",
        .description = "Read a text file or an image. Use it before changing a file. Long files "
                       "come in pages.",
        .version = "1",
        .params = {FILE_PATH,
                   {"offset", "The first line to read, from 1", .type = PARAM_INTEGER},
                   {"limit", "How many lines to read", .type = PARAM_INTEGER}},
        .category = CATEGORY_READ,
        .risk = RISK_LOW,
        .idempotent = true,
        .timeout_ms = 30000,
        .run = run_read,
    },
    {
        .name = "Skill",
        .description = "Load a skill's instructions into the conversation",
        .version = "1",
        .params = {{"name", "The name of the skill to use", .alias = "skill", .required = true},
                   {"args", "Optional arguments for the skill", .type = PARAM_STRING}},
        .category = CATEGORY_SKILL,
        .risk = RISK_LOW,
        .run = run_skill,
    },
    {
        .name = "Write",
        .description = "Create a file, or replace all of one. To change a part, use Edit.",
        .version = "1",
        .params = {FILE_PATH,
                   {"content", "The whole content", .type = PARAM_CONTENT, .required = true}},
        .category = CATEGORY_EDIT,
        .risk = RISK_MEDIUM,
        .requires_approval = true,
        .side_effect = true,
        .run = run_write,
        .preview = preview_write,
    },
    {
        .name = "Edit",
        .description = "Change part of a file by replacing exact text.",
        .version = "1",
        .params = {FILE_PATH,
                   {"old_string", "The text to replace; it must occur once", .type = PARAM_CONTENT,
                    .required = true},
                   {"new_string", "The text to put in its place", .type = PARAM_CONTENT,
                    .required = true},
                   {"replace_all", "Replace every occurrence", .type = PARAM_BOOLEAN}},
        .category = CATEGORY_EDIT,
        .risk = RISK_MEDIUM,
        .requires_approval = true,
        .side_effect = true,
        .run = run_edit,
        .preview = preview_edit,
    },
    {
        .name = "Bash",
        .description = "Run a shell command: to search (grep, find), build, test or use git. Each "
                       "call starts afresh in the working directory, with no input.",
        .version = "1",
        .params = {{"command", "The command to run", .required = true},
                   {"timeout", "In ms: 120000 by default, at most 600000", .type = PARAM_INTEGER},
                   {"unconfined", "Ask to run outside the sandbox, only after it has refused",
                    .type = PARAM_BOOLEAN, .lifts_sandbox = true}},
        .category = CATEGORY_SHELL,
        .risk = RISK_HIGH,
        .requires_approval = true,
        .side_effect = true,
        .timeout_ms = 600000,
        .run = run_bash,
    },
};

Registry registry;

void registry_add(Tool tool) {
  APPEND(lasting, registry.items, registry.count, tool);
}

void registry_open(void) {
  EACH_IN (const Tool, tool, tools, COUNT(tools))
    registry_add(*tool);
}

const Tool *registry_find(const char *name) {
  EACH (const Tool, tool, &registry)
    if (equals(tool->name, name) || (tool->alias && equals(tool->alias, name)))
      return tool;
  return NULL;
}

const char *risk_name(Risk risk) {
  static const char *const names[] = {"low", "medium", "high"};
  return names[risk];
}
