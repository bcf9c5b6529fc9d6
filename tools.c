// The built-in tools, and the registry that lists them.
//
// A new tool is one function and one entry in tools[], at the end of this file. A tool does its
// work and nothing else. The executor has already checked its arguments and its permission, and
// will trim its result.
#include "mote.h"

// ---- What the model has seen of each file ----

// Seen is what the model knows of a file. `conversation->seen` holds it as a text, which is saved
// with the conversation: the first line that is unread, and then a stamp of that version.
enum { NEVER_READ = 0, ALL_READ = INT_MAX };
typedef struct {
  long first_unread;
  bool is_stale; // The file has changed since.
} Seen;

// Names the version of the file that is on disk. Returns "" if there is none.
static const char *stamp(Job *job) {
  struct stat info;
  if (stat(job->action.target, &info) != 0)
    return errno == ENOENT ? "" : " unknown";
  return arena_printf(&job->arena, " %ju %jd %jd", (uintmax_t)info.st_ino, (intmax_t)info.st_size,
                      (intmax_t)modified_ns(&info));
}

static void remember(Job *job, long first_unread) {
  Arena *arena = &conversation->history.arena;
  map_put(arena, &conversation->seen, arena_text(arena, job->action.target),
          arena_printf(arena, "%ld%s", first_unread, stamp(job)));
}

static Seen recall(Job *job) {
  const char *text = map_get(&conversation->seen, job->action.target);
  const char *current = stamp(job);
  if (!text || !*current)
    return (Seen){.first_unread = NEVER_READ};

  char *version;
  long first_unread = strtol(text, &version, 10);
  return (Seen){.first_unread = first_unread, .is_stale = !equals(version, current)};
}

// Pages add up only if they are of one version, and leave no gap.
static void remember_page(Job *job, const Page *page) {
  Seen seen = recall(job);
  long first_unread = seen.is_stale ? 1 : MAX(seen.first_unread, 1);
  if (page->first <= first_unread)
    first_unread = page->next ? MAX(first_unread, page->next) : ALL_READ;
  remember(job, first_unread);
}

// ---- Read ----

static bool run_read(Job *job) {
  Buf *out = &job->output.text;
  size_t room = conversation->history.result_room;
  Page page = {.first = (long)MAX(json_number(job->args, "offset"), 1),
               .limit = (long)json_number(job->args, "limit"),
               .room = room - MAX(room / 50, 100), // This leaves space for the note at the end.
               .deadline = job->deadline,
               .text = out};
  if (!read_page(&job->arena, job->action.target, &page))
    return false;
  remember_page(job, &page);

  if (page.image) {
    list_add(&job->arena, &job->images, image_url(&job->arena, page.image));
    buf_printf(out, "[%s is an image: %s, %zu bytes.]", job->action.link, image_type(page.image),
               page.image->len);
  } else if (page.next) {
    const char *why = out->data[out->len - 1] == '\n' ? "There is more" : "This line goes on";
    buf_printf(out, "\n[%s. To go on, Read with offset=%ld.]", why, page.next);
  } else if (!out->len) {
    buf_puts(out, "[The file is empty.]");
  }
  return true;
}

// ---- Write and Edit ----

static const Buf *text_argument(Job *job, const char *name) {
  Buf *text = arena_buf(&job->arena);
  json_add_text(text, job->args, name);
  return text;
}

// The model sees a file in another encoding with U+FFFD for each byte that is not UTF-8, and it can
// write only UTF-8. So at best it can exchange one piece of ASCII for another there.
static bool check_encoding(Job *job, const Buf *file, bool changes_only_ascii) {
  if (is_utf8(file) || (changes_only_ascii && !is_utf16(file)))
    return true;
  return fail("%s is not UTF-8, so this would damage it; use iconv, or Edit only ASCII parts",
              job->action.link);
}

static bool preview_write(Job *job) {
  Seen seen = recall(job);
  bool was_read = seen.first_unread != NEVER_READ;
  if (seen.is_stale)
    return fail("%s changed since you read it; Read it again first", job->action.link);
  if (was_read && seen.first_unread != ALL_READ)
    return fail("you have read only a part of %s, so this would drop the rest; use Edit, or Read "
                "from offset=%ld to the end",
                job->action.link, seen.first_unread);

  const Buf *content = text_argument(job, "content");
  const Buf *old = read_file(&job->arena, job->action.target, MAX_FILE);
  job->before = old ? old : buf_of(&job->arena, "");
  job->after = keep_style(&job->arena, job->before, content);
  if (!old)
    return true;

  // The model never sees the API key, so it would write the mask over it.
  if (strstr(content->data, KEY_MASK) && !strstr(old->data, KEY_MASK))
    return fail("this would replace a key by " KEY_MASK "; Edit around it");
  return check_encoding(job, old, !was_read && is_ascii(content));
}

static bool run_write(Job *job) {
  bool was_read = recall(job).first_unread != NEVER_READ;
  if (!preview_write(job) || !save_file(job->action.target, job->after))
    return false;
  remember(job, ALL_READ);

  Buf *out = &job->output.text;
  buf_printf(out, "Wrote %zu bytes to %s", job->after->len, job->action.link);
  if (job->after->len != json_get(job->args, "content")->len)
    buf_puts(out, "\nIt keeps the line ends and any byte-order mark that the file had.");
  if (was_read || !job->before->len)
    return true;

  // The first line is never cut short, because no mask would find half a key.
  const char *first = text_until(&job->arena, job->before->data, "\n");
  buf_printf(out, "\nIt replaced a file that you had not read: %zu bytes, %zu line(s)",
             job->before->len, count_lines(job->before->data));
  if (strlen(first) <= 200)
    buf_printf(out, ", starting with: %s", first);
  return true;
}

// Works out the new text, and returns the count of matches, or 0.
static size_t prepare_edit(Job *job) {
  const Buf *text = read_file(&job->arena, job->action.target, MAX_FILE);
  const Buf *old = text_argument(job, "old_string");
  const Buf *new = text_argument(job, "new_string");
  if (!text || !check_encoding(job, text, is_ascii(new)))
    return 0;

  Buf *edited = arena_buf(&job->arena);
  job->before = text;
  job->after = edited;
  return edit_text(&job->arena, text, old, new, json_true(job->args, "replace_all"), edited);
}

static bool preview_edit(Job *job) {
  return prepare_edit(job) > 0;
}

static bool run_edit(Job *job) {
  Seen seen = recall(job);
  size_t count = prepare_edit(job);
  if (!count || !save_file(job->action.target, job->after))
    return false;
  buf_printf(&job->output.text, "Replaced %zu match(es) in %s", count, job->action.link);

  // An edit shows the model no more of the file, and may move the lines that it has not read.
  if (seen.first_unread != ALL_READ)
    seen.first_unread = MIN(seen.first_unread, 1);
  if (!seen.is_stale)
    remember(job, seen.first_unread);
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
  if (!skill_expand(&job->arena, skill, json_string(job->args, "args"), text))
    return false;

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
        .harmless = "append=false",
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
        .harmless = "run_in_background=false dangerouslyDisableSandbox=false",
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
