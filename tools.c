// The tools, the registry that lists them, and the schema that the model sees.
//
// A new tool is one function and one entry in tools[]. A tool does its work and nothing else:
// the executor has checked its arguments and its permission, and will trim its result.
#include "mote.h"

#ifdef __linux__
#include <sys/xattr.h>
#endif

#define MAX_FILE (64 * MB) // of a file that must be held whole

// ---- What the model has seen of each file ----

// Names the version of the file that is on disk. NULL if there is none.
static const char *stamp(const Invocation *call) {
  struct stat info;
  if (stat(call->path, &info))
    return NULL;
  return arena_printf(call->bench->arena, "%ju %jd %jd %s", (uintmax_t)info.st_ino,
                      (intmax_t)info.st_size, (intmax_t)modified_ns(&info), call->path);
}

static void remember(const Invocation *call) {
  Workbench *bench = call->bench;
  const char *version = stamp(call);
  list_add(bench->arena, &bench->seen, arena_copy(bench->arena, call->path, strlen(call->path)));
  list_add(bench->arena, &bench->seen, version ? version : "");
}

static bool changed_since_seen(const Invocation *call) {
  const List *seen = &call->bench->seen;
  const char *version = stamp(call);
  return version && list_has(seen, call->path) && !list_has(seen, version);
}

// ---- Read ----

// A longer line counts as several, so that `offset` can reach into it. Even a piece of nothing
// but invalid bytes, each three once replaced, fits on a page.
enum { MAX_PIECE = 16000, MAX_PAGE = MAX_RESULT - 1000 };

// Opens a text file as a stream of UTF-8. Only UTF-16 has to be read whole.
static FILE *open_text(const Invocation *call, Error *err) {
  int fd = open_file(call->path, err);
  if (fd < 0)
    return NULL;
  char start[8192];
  ssize_t got = pread(fd, start, sizeof start, 0);
  size_t len = got > 0 ? (size_t)got : 0;
  if (!is_utf16(start, len) && !memchr(start, '\0', len))
    return fdopen(fd, "r");
  close(fd);
  if (is_utf16(start, len)) {
    Buf *text = read_file(call->arena, call->path, MAX_FILE, err);
    if (!text)
      return NULL;
    utf16_to_utf8(text);
    if (strlen(text->data) == text->len)
      return fmemopen(text->data, text->len, "r");
  }
  fail(err, ERR_FAILED, "%s is a binary file; look into it with Bash", call->path);
  return NULL;
}

// Reads a line, or a piece of a long one that ends between two characters.
static bool read_line(FILE *file, Buf *line) {
  char bytes[MAX_PIECE + 4];
  size_t len = 0;
  for (int c = 0; c != '\n' && (c = getc_unlocked(file)) != EOF; bytes[len++] = (char)c)
    if (len >= MAX_PIECE && c != '\n' && ((c & 0xC0) != 0x80 || len == MAX_PIECE + 3)) {
      ungetc(c, file);
      break;
    }
  buf_cut(line, 0);
  buf_add(line, bytes, len);
  return len > 0;
}

static bool read_page(const Invocation *call, FILE *file, Buf *page, Error *err) {
  double offset = json_number(call->args, "offset"), limit = json_number(call->args, "limit");
  Buf *line = arena_buf(call->arena);
  long number = 1, first = offset > 1 ? (long)offset : 1;
  for (; read_line(file, line); number++) {
    if (number % 256 == 0 && (now_ms() >= call->deadline || caught_signal))
      return fail(err, ERR_FAILED, "timed out or interrupted at line %ld", number);
    if (number < first)
      continue;
    utf8_repair(line);
    if (page->len + line->len > MAX_PAGE || (limit > 0 && number - first >= (long)limit)) {
      const char *why = page->data[page->len - 1] == '\n' ? "There is more" : "This line goes on";
      buf_printf(page, "\n[%s. To go on, Read with offset=%ld.]", why, number);
      return true;
    }
    buf_add(page, line->data, line->len);
  }
  if (ferror(file))
    return fail_errno(err, "read", call->path);
  if (!page->len && first > 1)
    return fail(err, ERR_FAILED, "that offset is past the end: there are %ld lines", number - 1);
  buf_puts(page, page->len ? "" : "[The file is empty.]");
  return true;
}

static bool run_read(const Invocation *call, Result *result, Error *err) {
  FILE *file = open_text(call, err);
  if (!file)
    return false;
  bool ok = read_page(call, file, &result->output.text, err);
  fclose(file);
  if (ok)
    remember(call);
  return ok;
}

// ---- Write and Edit ----

// Gives the new file the owner, the extended attributes (ACLs among them) and the mode of the old.
static bool copy_identity(int fd, const char *path, const struct stat *old) {
  if (fchown(fd, old->st_uid, old->st_gid))
    return false;
#ifdef __linux__
  char names[65536], value[65536]; // the kernel's limits
  ssize_t len = listxattr(path, names, sizeof names);
  for (const char *name = names; len > 0 && name < names + len; name += strlen(name) + 1) {
    ssize_t size = getxattr(path, name, value, sizeof value);
    if (size >= 0)
      fsetxattr(fd, name, value, (size_t)size, 0);
  }
#else
  (void)path;
#endif
  return !fchmod(fd, old->st_mode & 07777);
}

// Writes a new file and renames it over the old, which so stays whole whatever happens.
// Returns 0 or an errno, as the next function does.
static int replace_file(const Invocation *call, const struct stat *old, const Buf *text) {
  const char *folder = path_parent(call->arena, call->path);
  const char *temp = arena_printf(call->arena, "%s/.mote-%08x", folder, random_below(UINT32_MAX));
  int fd = open(temp, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? 0600 : 0666);
  if (fd < 0)
    return errno;
  bool ok = write_all(fd, text->data, text->len) && (!old || copy_identity(fd, call->path, old));
  int problem = ok && !fsync(fd) && !rename(temp, call->path) ? 0 : errno;
  if (problem)
    unlink(temp);
  close(fd);
  return problem;
}

static bool write_part(int fd, const Buf *text, size_t from, size_t to) {
  return lseek(fd, (off_t)from, SEEK_SET) >= 0 && write_all(fd, buf_str(text) + from, to - from);
}

// Writes the part that grows the file first, so that a full disk leaves the old content.
static int overwrite_file(const char *path, const struct stat *old, const Buf *text) {
  int fd = open(path, O_WRONLY | O_CLOEXEC);
  if (fd < 0)
    return errno;
  size_t both = MIN(text->len, (size_t)old->st_size);
  int problem = write_part(fd, text, both, text->len) && write_part(fd, text, 0, both) ? 0 : errno;
  if (ftruncate(fd, problem ? old->st_size : (off_t)text->len) || fsync(fd))
    problem = errno;
  close(fd);
  return problem;
}

static bool save_file(const Invocation *call, const Buf *text, Error *err) {
  const char *path = call->path;
  struct stat old;
  bool exists = !stat(path, &old);
  if (exists && !S_ISREG(old.st_mode))
    return fail(err, ERR_FAILED, "%s is not a regular file", path);
  if (exists ? access(path, W_OK) != 0 : errno != ENOENT || !make_parents(path, 0777))
    return fail_errno(err, "write", path);
  int problem = exists && old.st_nlink > 1 ? EBUSY : replace_file(call, exists ? &old : NULL, text);
  // A hard link, a mount point, a closed folder or another's file can only be written in place.
  if (exists && (problem == EBUSY || problem == EACCES || problem == EPERM))
    problem = overwrite_file(path, &old, text);
  errno = problem;
  return !problem || fail_errno(err, "write", path);
}

static Buf *text_argument(const Invocation *call, const char *name, bool as_crlf) {
  Buf *text = arena_buf(call->arena);
  json_add_text(text, call->args, name);
  if (as_crlf) {
    buf_replace(text, "\r\n", 2, "\n", 1);
    buf_replace(text, "\n", 1, "\r\n", 2);
  }
  return text;
}

static bool run_write(const Invocation *call, Result *result, Error *err) {
  const Buf *content = text_argument(call, "content", false);
  if (changed_since_seen(call))
    return fail(err, ERR_FAILED, "%s changed since you read it; Read it again first", call->path);
  // The model never sees the API key, so it would write the mask over it.
  bool has_mask = strstr(content->data, KEY_MASK);
  const Buf *old = has_mask ? read_file(call->arena, call->path, MAX_FILE, NULL) : NULL;
  if (old && !strstr(old->data, KEY_MASK))
    return fail(err, ERR_FAILED, "this would replace a key by " KEY_MASK "; Edit around it");
  if (!save_file(call, content, err))
    return false;
  remember(call);
  buf_printf(&result->output.text, "Wrote %zu bytes to %s", content->len, call->path);
  return true;
}

// Overlapping matches count, since they too leave in doubt which one is meant.
static size_t count_matches(const Buf *text, const Buf *part) {
  size_t count = 0;
  const char *at = text->data, *end = at + text->len;
  for (; part->len && (at = memmem(at, end - at, part->data, part->len)); at++)
    count++;
  return count;
}

// The file's first line end is tried first, but a file may mix both kinds.
static bool match_is_crlf(const Invocation *call, const Buf *text) {
  const char *newline = memchr(text->data, '\n', text->len);
  bool crlf = newline && newline > text->data && newline[-1] == '\r';
  return count_matches(text, text_argument(call, "old_string", crlf)) ? crlf : !crlf;
}

static bool run_edit(const Invocation *call, Result *result, Error *err) {
  bool was_stale = changed_since_seen(call); // then the model still has not seen all of it
  Buf *text = read_file(call->arena, call->path, MAX_FILE, err);
  if (!text)
    return false;
  if (is_utf16(text->data, text->len))
    return fail(err, ERR_FAILED, "%s is UTF-16, which Edit can't change; use iconv", call->path);
  bool crlf = match_is_crlf(call, text);
  const Buf *old = text_argument(call, "old_string", crlf);
  const Buf *new = text_argument(call, "new_string", crlf);
  size_t count = count_matches(text, old);
  if (!old->len)
    return fail(err, ERR_FAILED, "old_string is empty, so it has 0 matches; Write makes a file");
  if (!count)
    return fail(err, ERR_FAILED, "old_string was found 0 times; copy it exactly from the file");
  if (count > 1 && !json_is(json_get(call->args, "replace_all"), JSON_TRUE))
    return fail(err, ERR_FAILED, "old_string was found %zu times; widen it or set replace_all",
                count);
  count = buf_replace(text, old->data, old->len, new->data, new->len);
  if (!save_file(call, text, err))
    return false;
  if (!was_stale)
    remember(call);
  buf_printf(&result->output.text, "Replaced %zu match(es) in %s", count, call->path);
  return true;
}

// ---- Bash ----

static bool run_bash(const Invocation *call, Result *result, Error *err) {
  double asked = json_number(call->args, "timeout");
  int64_t wanted = now_ms() + (asked > 0 ? (int64_t)asked : 120000);
  const char *command = json_string(call->args, "command");
  if (process_run(command, call->sandbox, MIN(wanted, call->deadline), &result->output, err))
    return true;
  if (call->sandbox && call->sandbox->read_only)
    buf_puts(&err->message, "\nIt ran confined by plan mode, and could write only in $TMPDIR "
                            "(the user can widen that with --permission-mode sandbox).");
  else if (call->sandbox)
    buf_puts(&err->message, "\nIt ran confined: it could not read credentials, or write outside "
                            "the workspace and /tmp (the user can widen that with --add-dir).");
  if (call->sandbox && !call->sandbox->allow_net)
    buf_puts(&err->message, " The network needs --allow-net.");
  return false;
}

// ---- Skill ----

static bool run_skill(const Invocation *call, Result *result, Error *err) {
  const Skills *skills = call->bench->skills;
  const char *name = json_string(call->args, "name");
  const Skill *skill = skills_find(skills, name, strlen(name));
  if (skill && !skill->for_model)
    return fail(err, ERR_FAILED, "only the user may start the skill %s, by typing /%s", name, name);
  if (!skill)
    return fail(err, ERR_FAILED, "there is no skill \"%s\"; the skills are: %s", name,
                skills_names(call->arena, skills, true));
  if (!skill_expand(skill, json_string(call->args, "args"), &result->output.text, err))
    return false;
  result->skill = skill;
  return true;
}

// ---- The registry ----

#define PATH_HELP "Relative to the working directory, or absolute"

static const Tool tools[] = {
    {
        .name = "Read",
        .description = "Read a text file. Use it before changing one. Long files come in pages.",
        .version = "1",
        .params = {{"file_path", PARAM_STRING, true, PATH_HELP},
                   {"offset", PARAM_INTEGER, false, "The first line to read, from 1"},
                   {"limit", PARAM_INTEGER, false, "How many lines to read"}},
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
        .params = {{"name", PARAM_STRING, true, "The name of the skill to use"},
                   {"args", PARAM_STRING, false, "Optional arguments for the skill"}},
        .category = CATEGORY_SKILL,
        .risk = RISK_LOW,
        .run = run_skill,
    },
    {
        .name = "Write",
        .description = "Create a file, or replace all of one. To change a part, use Edit.",
        .version = "1",
        .params = {{"file_path", PARAM_STRING, true, PATH_HELP},
                   {"content", PARAM_CONTENT, true, "The whole content"}},
        .category = CATEGORY_EDIT,
        .risk = RISK_MEDIUM,
        .requires_approval = true,
        .side_effect = true,
        .run = run_write,
    },
    {
        .name = "Edit",
        .description = "Change part of a file by replacing exact text.",
        .version = "1",
        .params = {{"file_path", PARAM_STRING, true, PATH_HELP},
                   {"old_string", PARAM_CONTENT, true, "The text to replace; it must occur once"},
                   {"new_string", PARAM_CONTENT, true, "The text to put in its place"},
                   {"replace_all", PARAM_BOOLEAN, false, "Replace every occurrence"}},
        .category = CATEGORY_EDIT,
        .risk = RISK_MEDIUM,
        .requires_approval = true,
        .side_effect = true,
        .run = run_edit,
    },
    {
        .name = "Bash",
        .description = "Run a shell command: to search (grep, find), build, test or use git. Each "
                       "call starts afresh in the working directory, with no input.",
        .version = "1",
        .params = {{"command", PARAM_STRING, true, "The command to run"},
                   {"timeout", PARAM_INTEGER, false, "In ms: 120000 by default, at most 600000"}},
        .category = CATEGORY_SHELL,
        .risk = RISK_HIGH,
        .requires_approval = true,
        .side_effect = true,
        .timeout_ms = 600000,
        .run = run_bash,
    },
};

const Registry tool_registry = {tools, COUNT(tools)};

const char *const risk_names[] = {"low", "medium", "high"};

// ---- The schema, and validation by the same table ----

static const char *const type_names[] = {"string", "string", "integer", "boolean"}; // by ParamType

void tool_schema(const Tool *tool, Buf *out) {
  json_open(out, NULL, '{');
  json_put_string(out, "type", "function");
  json_open(out, "function", '{');
  json_put_string(out, "name", tool->name);
  json_put_string(out, "description", tool->description);
  json_open(out, "parameters", '{');
  json_put_string(out, "type", "object");
  json_open(out, "properties", '{');
  for (const Param *param = tool->params; param->name; param++) {
    json_open(out, param->name, '{');
    json_put_string(out, "type", type_names[param->type]);
    json_put_string(out, "description", param->description);
    json_close(out, "}");
  }
  json_close(out, "}");
  json_open(out, "required", '[');
  for (const Param *param = tool->params; param->name; param++)
    if (param->required)
      json_put_string(out, NULL, param->name);
  json_close(out, "]}}}");
}

static bool has_type(const Json *args, const Param *param) {
  const Json *value = json_get(args, param->name);
  double number = json_number(args, param->name);
  if (param->type == PARAM_INTEGER)
    return value->type == JSON_NUMBER && number >= 0 && number == (double)(int64_t)number;
  if (param->type == PARAM_BOOLEAN)
    return value->type == JSON_TRUE || value->type == JSON_FALSE;
  return value->type == JSON_STRING;
}

bool tool_validate(const Tool *tool, const Json *args, Error *err) {
  if (!json_is(args, JSON_OBJECT))
    return fail(err, ERR_FAILED, "the arguments must be a JSON object");
  for (const Param *param = tool->params; param->name; param++) {
    const Json *value = json_get(args, param->name);
    if (!value && param->required)
      return fail(err, ERR_FAILED, "the required parameter %s is missing", param->name);
    if (value && !has_type(args, param))
      return fail(err, ERR_FAILED, "the parameter %s must be a %s%s", param->name,
                  param->type == PARAM_INTEGER ? "non-negative " : "", type_names[param->type]);
    if (value && param->type == PARAM_STRING && strlen(value->text) != value->len)
      return fail(err, ERR_FAILED, "the parameter %s holds a NUL byte", param->name);
  }
  return true;
}
