// The tools, the registry that lists them, and the schema that the model sees.
//
// A new tool is one function and one entry in tools[]. A tool does its work and nothing else:
// the executor has checked its arguments and its permission, and will trim its result.
#include "mote.h"

#include <fcntl.h>
#ifdef __linux__
#include <sys/xattr.h>
#endif

#define MAX_WHOLE_FILE (64 * MB)

// ---- What the model has seen of each file ----

struct SeenFile {
  const char *path;
  struct stat info;
  struct SeenFile *next;
};

static struct SeenFile *find_seen(const Invocation *call) {
  struct SeenFile *seen = call->bench->seen;
  while (seen && strcmp(seen->path, call->path) != 0)
    seen = seen->next;
  return seen;
}

static void remember(const Invocation *call) {
  Workbench *bench = call->bench;
  struct SeenFile *seen = find_seen(call);
  if (!seen) {
    seen = arena_alloc(&bench->arena, sizeof *seen);
    seen->path = arena_copy(&bench->arena, call->path, strlen(call->path));
    seen->next = bench->seen;
    bench->seen = seen;
  }
  stat(call->path, &seen->info);
}

static bool changed_since_seen(const Invocation *call) {
  const struct SeenFile *seen = find_seen(call);
  struct stat now;
  return seen && !stat(call->path, &now) &&
         (now.st_ino != seen->info.st_ino || now.st_size != seen->info.st_size ||
          now.st_mtim.tv_sec != seen->info.st_mtim.tv_sec ||
          now.st_mtim.tv_nsec != seen->info.st_mtim.tv_nsec);
}

// ---- Read ----

// A longer line counts as several, so that `offset` can reach into it. Even a piece of nothing
// but invalid bytes, each three once replaced, fits on a page.
enum { MAX_PIECE = 16000, MAX_PAGE = MAX_RESULT - 1000 };

// Opens a text file as a stream of UTF-8. `decoded` backs the stream of a UTF-16 file.
static FILE *open_text(const char *path, Buf *decoded, Error *err) {
  int fd = open_file(path, err);
  if (fd < 0)
    return NULL;
  char start[8192];
  ssize_t got = pread(fd, start, sizeof start, 0);
  size_t len = got > 0 ? (size_t)got : 0;
  bool is_wide = is_utf16(start, len);
  if (!is_wide && !memchr(start, '\0', len))
    return fdopen(fd, "r");
  close(fd);
  if (is_wide && !read_file(path, MAX_WHOLE_FILE, decoded, err))
    return NULL;
  utf16_to_utf8(decoded);
  if (is_wide && strlen(buf_str(decoded)) == decoded->len)
    return decoded->len ? fmemopen(decoded->data, decoded->len, "r") : fopen("/dev/null", "re");
  fail(err, ERR_FAILED, "%s is a binary file; look into it with Bash", path);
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
  long long first = offset > 1 ? (long long)offset : 1, number = 1;
  Buf line = {0};
  while (number < first && now_ms() < call->deadline && !caught_signal && read_line(file, &line))
    number++;
  for (; number >= first && read_line(file, &line); number++) {
    utf8_repair(&line);
    if (page->len + line.len > MAX_PAGE || (limit > 0 && (double)(number - first) >= limit)) {
      buf_printf(page, "\n[%s. To go on, Read with offset=%lld.]",
                 page->data[page->len - 1] == '\n' ? "There is more" : "This long line goes on",
                 number);
      break;
    }
    buf_add(page, line.data, line.len);
  }
  if (ferror(file))
    fail_errno(err, "read", call->path);
  else if (!page->len && !feof(file))
    fail(err, ERR_FAILED, "timed out before line %lld of %s", first, call->path);
  else if (!page->len && first > 1)
    fail(err, ERR_FAILED, "offset %lld is past the end: there are %lld lines", first, number - 1);
  buf_free(&line);
  return !ferror(file) && (page->len || first == 1);
}

static bool run_read(const Invocation *call, Result *result, Error *err) {
  Buf decoded = {0};
  FILE *file = open_text(call->path, &decoded, err);
  bool ok = file && read_page(call, file, &result->text, err);
  if (ok)
    remember(call);
  if (ok && !result->text.len)
    buf_puts(&result->text, "[The file is empty.]");
  if (file)
    fclose(file);
  buf_free(&decoded);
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

// Writes a new file and renames it over the old, which so stays whole whatever happens. Sets errno.
static bool replace_file(const char *path, const struct stat *old, const char *bytes, size_t len) {
  Arena arena = {0};
  const char *temp = arena_printf(&arena, "%s/.mote-%08x.tmp", path_parent(&arena, path),
                                  random_below(UINT32_MAX));
  int fd = open(temp, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? 0600 : 0666);
  bool ok = fd >= 0 && write_all(fd, bytes, len) && (!old || copy_identity(fd, path, old)) &&
            !fsync(fd) && !rename(temp, path);
  int problem = errno;
  if (fd >= 0 && !ok)
    unlink(temp);
  if (fd >= 0)
    close(fd);
  arena_free(&arena);
  errno = problem;
  return ok;
}

// Writes the part that grows the file first, so that a full disk leaves the old content. Sets
// errno.
static bool overwrite_file(const char *path, const struct stat *old, const char *bytes,
                           size_t len) {
  int fd = open(path, O_WRONLY | O_CLOEXEC);
  if (fd < 0)
    return false;
  size_t shared = MIN(len, (size_t)old->st_size);
  bool ok = lseek(fd, (off_t)shared, SEEK_SET) >= 0 &&
            write_all(fd, bytes + shared, len - shared) && lseek(fd, 0, SEEK_SET) == 0 &&
            write_all(fd, bytes, shared);
  int problem = errno;
  ok = !ftruncate(fd, ok ? (off_t)len : old->st_size) && ok && !fsync(fd);
  close(fd);
  errno = problem;
  return ok;
}

static bool save_file(const char *path, const char *bytes, size_t len, Error *err) {
  struct stat old;
  if (stat(path, &old))
    return (errno == ENOENT && make_parents(path, 0777) && replace_file(path, NULL, bytes, len)) ||
           fail_errno(err, "write", path);
  if (!S_ISREG(old.st_mode))
    return fail(err, ERR_FAILED, "%s is not a regular file", path);
  if (access(path, W_OK))
    return fail_errno(err, "write", path);
  if (old.st_nlink == 1 && replace_file(path, &old, bytes, len))
    return true;
  // A hard link, a mount point, a closed folder or another's file can only be written in place.
  bool in_place = old.st_nlink > 1 || errno == EBUSY || errno == EACCES || errno == EPERM;
  return (in_place && overwrite_file(path, &old, bytes, len)) || fail_errno(err, "write", path);
}

// The model never sees the API key, so it would write the mask over it.
static bool would_lose_key(const Invocation *call, const char *content) {
  Buf old = {0};
  bool loses = strstr(content, KEY_MASK) && read_file(call->path, MAX_WHOLE_FILE, &old, NULL) &&
               !strstr(buf_str(&old), KEY_MASK);
  buf_free(&old);
  return loses;
}

static bool run_write(const Invocation *call, Result *result, Error *err) {
  const Json *content = json_get(call->args, "content");
  if (changed_since_seen(call))
    return fail(err, ERR_FAILED, "%s has changed on disk since you read it; Read it again first",
                call->path);
  if (would_lose_key(call, content->text))
    return fail(err, ERR_FAILED, "this would replace a key by " KEY_MASK "; Edit around it");
  if (!save_file(call->path, content->text, content->len, err))
    return false;
  remember(call);
  buf_printf(&result->text, "Wrote %zu bytes to %s", content->len, call->path);
  return true;
}

static void take_argument(const Invocation *call, const char *name, bool as_crlf, Buf *out) {
  const Json *argument = json_get(call->args, name);
  buf_cut(out, 0);
  buf_add(out, argument->text, argument->len);
  if (as_crlf) {
    buf_replace(out, "\r\n", 2, "\n", 1);
    buf_replace(out, "\n", 1, "\r\n", 2);
  }
}

// Overlapping matches count, since they too leave in doubt which one is meant.
static size_t count_matches(const Buf *text, const Buf *part) {
  size_t count = 0;
  const char *at = buf_str(text), *end = at + text->len;
  for (; part->len && (at = memmem(at, end - at, part->data, part->len)); at++)
    count++;
  return count;
}

// Returns how many matches were replaced, or 0 on failure.
static size_t edit_text(const Invocation *call, Buf *text, Error *err) {
  const char *newline = memchr(buf_str(text), '\n', text->len);
  bool as_crlf = newline && newline > text->data && newline[-1] == '\r';
  Buf old = {0}, new = {0};
  take_argument(call, "old_string", as_crlf, &old);
  if (!count_matches(text, &old)) // the file may mix both kinds of line end
    take_argument(call, "old_string", as_crlf = !as_crlf, &old);
  take_argument(call, "new_string", as_crlf, &new);
  size_t count = count_matches(text, &old), replaced = 0;
  if (!old.len)
    fail(err, ERR_FAILED, "old_string is empty, so it has 0 matches; Write makes a whole file");
  else if (!count)
    fail(err, ERR_FAILED, "old_string was found 0 times; Read the file and copy the text exactly");
  else if (count > 1 && !json_is(json_get(call->args, "replace_all"), JSON_TRUE))
    fail(err, ERR_FAILED,
         "old_string was found %zu times; give more of the text around it, or set "
         "replace_all",
         count);
  else
    replaced = buf_replace(text, old.data, old.len, new.data, new.len);
  buf_free(&old);
  buf_free(&new);
  return replaced;
}

static bool run_edit(const Invocation *call, Result *result, Error *err) {
  Buf text = {0};
  bool was_stale = changed_since_seen(call); // then the model still has not seen all of it
  bool ok = read_file(call->path, MAX_WHOLE_FILE, &text, err);
  if (ok && is_utf16(text.data, text.len))
    ok = fail(err, ERR_FAILED, "%s is UTF-16, which Edit can't change; use iconv", call->path);
  size_t count = ok ? edit_text(call, &text, err) : 0;
  ok = count && save_file(call->path, buf_str(&text), text.len, err);
  if (ok && !was_stale)
    remember(call);
  if (ok)
    buf_printf(&result->text, "Replaced %zu match%s in %s", count, count > 1 ? "es" : "",
               call->path);
  buf_free(&text);
  return ok;
}

// ---- Bash ----

static bool run_bash(const Invocation *call, Result *result, Error *err) {
  double asked = json_number(call->args, "timeout");
  int64_t wanted = now_ms() + (asked > 0 ? (int64_t)asked : 120000);
  if (process_run(json_string(call->args, "command"), call->sandbox, MIN(wanted, call->deadline),
                  &result->text, &result->dropped, err))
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
                skills_names(&call->bench->arena, skills, true));
  if (!skill_expand(skills, skill, json_string(call->args, "args"), &result->text, err))
    return false;
  result->skill = skill;
  return true;
}

// ---- The registry ----

static const Tool tools[] = {
    {
        .name = "Read",
        .description =
            "Read a text file. Use it before you change one. A long file comes in pages.",
        .version = "1",
        .params = {{"file_path", PARAM_STRING, true, "The path of the file"},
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
        .description = "Create a file, and its folders, or replace all of a file. To change a "
                       "part, use Edit.",
        .version = "1",
        .params = {{"file_path", PARAM_STRING, true, "The path of the file"},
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
        .params = {{"file_path", PARAM_STRING, true, "The path of the file"},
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

Registry tools_registry(void) {
  return (Registry){tools, COUNT(tools)};
}

const char *risk_name(Risk risk) {
  return (const char *[]){[RISK_LOW] = "low", [RISK_MEDIUM] = "medium", [RISK_HIGH] = "high"}[risk];
}

// ---- The schema, and validation by the same table ----

static const char *const type_names[] = {[PARAM_STRING] = "string",
                                         [PARAM_CONTENT] = "string",
                                         [PARAM_INTEGER] = "integer",
                                         [PARAM_BOOLEAN] = "boolean"};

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
