// Saves each conversation as it goes, and resumes one with --continue or --resume.
//
// The file is JSON Lines: a header, and then a record for each message. A record is appended before
// its message has any effect, so after a crash the file tells what may have been done. The format
// is the same whatever the protocol, and docs/scripting.md describes it.
#include "saved.h"

enum { FORMAT_VERSION = 1 };

static const char *const role_names[] = {
    [ROLE_USER] = "user",
    [ROLE_ASSISTANT] = "assistant",
    [ROLE_TOOL] = "tool",
};

static const char *resume_id, *new_id;
static bool resumes_newest;

static bool is_saving, has_written;
static Buf seen;         // The version of a file that the model saw in the result that comes next
static int file_fd = -1; // -1 until the first message

static const char *path_of(const char *id) {
  return arena_printf(lasting, "%s/%s.jsonl", places.state, id);
}

// ---- Saving ----

static void name_conversation(const char *id) {
  agent.id = arena_text(lasting, id);
  config.transcript = may_save() ? path_of(id) : "";
}

// Saving stops for good, because a later record would leave a gap.
static void stop_saving(void) {
  warning("can't save %s: %s; going on without", config.transcript, strerror(errno));
  is_saving = false;
}

static bool create_file(void) {
  if (!make_parents(config.transcript, 0700))
    return false;
  file_fd = open(config.transcript, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
  return file_fd >= 0 && flock(file_fd, LOCK_EX) == 0;
}

static void write_reasoning(Arena *arena, const Reasoning *reasoning, Buf *out) {
  json_printf(out, "'model': %s, 'protocol': %s", reasoning->model, reasoning->protocol);
  if (reasoning->plain)
    json_printf(out, "'reasoning': %s", reasoning->plain);
  if (reasoning->sealed)
    json_printf(out, "'sealed': %s, 'prefix': %s", reasoning->sealed,
                arena_printf(arena, "%016" PRIx64, reasoning->prefix));
}

static void write_record(Arena *arena, const Message *message, Buf *out) {
  json_printf(out, "{");
  if (message->role == ROLE_ASSISTANT)
    write_reasoning(arena, &message->reasoning, out);
  if (message->pinned)
    json_printf(out, "'pinned': true");
  if (message->is_error)
    json_printf(out, "'is_error': true");
  if (message->is_interjection)
    json_printf(out, "'aside': true");
  if (message->skill)
    json_printf(out, "'skill': %s", message->skill);
  if (message->added_len)
    json_printf(out, "'added_bytes': %g, 'list_bytes': %g", (double)message->added_len,
                (double)message->list_len);
  if (seen.len)
    json_printf(out, "'seen': {%p}", json_raw(seen.data));
  buf_free(&seen);
  if (message->images.count)
    json_printf(out, "'images': %p", json_raw(json_list(arena, &message->images)));

  json_printf(out, "'message': {'role': %s", role_names[message->role]);
  if (message->call_id)
    json_printf(out, "'tool_call_id': %s", message->call_id);
  if (message->call_count && is_blank(message->text))
    json_printf(out, "'content': null");
  else
    json_printf(out, "'content': %.*s", (int)message->len, message->text);
  completions_write_calls(message, true, out);
  json_printf(out, "}}\n");
}

// After -c, Write must still know which version of a file the model has seen.
static void note_seen(const char *path) {
  const char *version = path ? map_get(&conversation->seen, path) : NULL;
  if (version)
    json_printf(&seen, "%s: %s", path, version);
}

// Saves a message, or the summary that has replaced the old ones.
static void save_event(const Event *event) {
  Arena arena = {0};
  Buf *out = arena_buf(&arena);
  if (file_fd < 0)
    json_printf(out, "{'format': %g, 'cwd': %s}\n", (double)FORMAT_VERSION, places.cwd);
  if (event->kind == EVENT_MESSAGE)
    write_record(&arena, event->message, out);
  else
    json_printf(
        out, "{'summary_keeps': %g, 'has_gap': %p, 'message': {'role': 'user', 'content': %s}}\n",
        (double)event->compaction->kept, json_bool(conversation->history.has_gap), event->text);

  bool is_open = file_fd >= 0 || create_file();
  if (!is_open || !write_masked(file_fd, out))
    stop_saving();
  has_written = true;
  arena_free(&arena);
}

// ---- Loading ----

// mote 0.1.0 kept reasoning inside the message. What was signed there was signed after a system
// prompt that no longer exists, so only the rest can go back.
static const char *read_old_reasoning(Arena *arena, const Json *message) {
  bool is_signed = false;
  EACH_ITEM (detail, json_get(message, "reasoning_details"))
    is_signed = is_signed || *json_string(detail, "signature") || json_get(detail, "data");

  Buf *out = arena_buf(arena);
  json_printf(out, "{");
  json_put_members(out, message,
                   is_signed ? "role content tool_calls reasoning_details"
                             : "role content tool_calls");
  json_printf(out, "}");
  return out->data;
}

static Reasoning read_reasoning(Arena *arena, const Json *record) {
  Reasoning reasoning = {.model = json_string(record, "model"),
                         .protocol = json_string(record, "protocol"),
                         .plain = json_string(record, "reasoning"),
                         .sealed = json_string(record, "sealed"),
                         .prefix = strtoull(json_string(record, "prefix"), NULL, 16)};
  if (!*reasoning.protocol) {
    reasoning.protocol = completions_protocol.name;
    reasoning.plain = read_old_reasoning(arena, json_get(record, "message"));
  }
  return reasoning;
}

static void read_calls(Arena *arena, const Json *saved, Message *message) {
  EACH_ITEM (each, json_get(saved, "tool_calls")) {
    const Json *function = json_get(each, "function");
    const Json *extra = json_get(each, "extra_content");
    Call call = {.id = json_string(each, "id"),
                 .name = json_string(function, "name"),
                 .arguments = json_string(function, "arguments"),
                 .extra = extra ? json_write(arena, extra) : NULL};
    APPEND(arena, message->calls, message->call_count, call);
  }
}

static size_t read_size(const Json *record, const char *key) {
  return (size_t)MAX(json_number(record, key), 0);
}

// Returns false if the record is not a message that can come next.
static bool load_record(Arena *arena, const Json *record) {
  History *history = &conversation->history;
  const Json *saved = json_get(record, "message");
  const Json *content = json_get(saved, "content");
  Message message = {.text = json_text(content),
                     .len = json_is(content, JSON_STRING) ? content->len : 0,
                     .is_error = json_true(record, "is_error"),
                     .pinned = json_true(record, "pinned"),
                     .is_interjection = json_true(record, "aside"),
                     .skill = json_string(record, "skill"),
                     .added_len = read_size(record, "added_bytes"),
                     .list_len = read_size(record, "list_bytes")};
  EACH_ITEM (image, json_get(record, "images"))
    if (strstr(json_text(image), ";base64,"))
      list_add(arena, &message.images, image->text);
  EACH_MEMBER (file, json_get(record, "seen"))
    map_put(&history->arena, &conversation->seen, arena_text(&history->arena, file->key),
            arena_text(&history->arena, json_text(file)));

  const Call *open_call = history_next_call(history);
  if (!open_call && json_has(saved, "role", role_names[ROLE_ASSISTANT])) {
    message.role = ROLE_ASSISTANT;
    message.reasoning = read_reasoning(arena, record);
    read_calls(arena, saved, &message);
  } else {
    message.role = open_call ? ROLE_TOOL : ROLE_USER;
    if (!json_has(saved, "role", role_names[message.role]) || !json_is(content, JSON_STRING))
      return false;
    if (!json_has(saved, "tool_call_id", open_call ? open_call->id : ""))
      return false;
  }

  // Before 0.3.0, only the call told which skill a result holds.
  if (message.pinned && open_call && !*message.skill)
    message.skill = json_string(json_parse_text(arena, open_call->input), "name");

  if (json_get(record, "summary_keeps") && !open_call) {
    history->has_gap = json_true(record, "has_gap");
    history->summary = arena_text(&history->arena, message.text);
    history_cut(history, history->count - MIN(history->count, read_size(record, "summary_keeps")));
  } else {
    history_add(history, &message);
  }
  return true;
}

// A last line without its end was being written during a crash. If it is whole, it gets its end,
// and otherwise it is cut off, so that the file is ready for the next record.
static bool load_lines(Arena *arena, const char *path) {
  const Buf *text = read_file(arena, path, SIZE_MAX);
  if (!text)
    return false;

  for (size_t number = 1, at = 0; number == 1 || at < text->len; number++) {
    const char *newline = memchr(text->data + at, '\n', text->len - at);
    size_t end = newline ? (size_t)(newline - text->data) : text->len;
    const Json *record = json_parse(arena, text->data + at, end - at);
    double format = json_number(record, "format");
    if (number == 1 && format > FORMAT_VERSION)
      return fail_as(ERR_USAGE, "%s was saved by a newer mote; upgrade to open it", path);

    bool is_sound = number == 1 ? format >= 1 : (!record && !newline) || load_record(arena, record);
    if (!is_sound)
      return fail_as(ERR_USAGE, "%s is damaged at line %zu; mend it, or start anew", path, number);
    if (!newline && is_saving)
      if (record ? !write_all(file_fd, "\n", 1) : ftruncate(file_fd, (off_t)at) != 0)
        return fail_errno("mend", path);
    at = end + 1;
  }
  return true;
}

static bool load(const char *id) {
  const char *path = path_of(id);
  if (!is_made_of(id, ALNUM "_-") || (!exists(path) && errno == ENOENT))
    return fail_as(ERR_USAGE, "there is no conversation \"%s\"; see the ids in %s", id,
                   places.state);

  name_conversation(id);
  if (is_saving) {
    file_fd = open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC);
    if (file_fd < 0)
      stop_saving();
  }
  if (is_saving && flock(file_fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return fail_as(ERR_USAGE, "the conversation %s is in use by another run; wait for it", id);

  Arena arena = {0};
  bool ok = load_lines(&arena, path);
  arena_free(&arena);
  return ok;
}

// ---- Listing ----

// What can't be read is left out of the list, so -c may take an older conversation.
static void warn_unread(const char *path) {
  if (errno != ENOENT)
    warning("can't read %s: %s", path, strerror(errno));
}

// Returns the next line as JSON, or NULL.
static const Json *read_record(Arena *arena, FILE *file) {
  char *line = NULL;
  size_t size = 0;
  ssize_t len = getline(&line, &size, file);
  const Json *record = len > 0 ? json_parse(arena, line, (size_t)len) : NULL;
  free(line);
  return record;
}

// Returns a line about a conversation, or NULL if it was not saved in the directory `cwd`.
static const char *summarize_file(Arena *arena, const char *path, const char *cwd, time_t when) {
  FILE *file = fopen(path, "r");
  if (!file) {
    warn_unread(path);
    return NULL;
  }

  Arena scratch = {0};
  const char *summary = NULL;
  if (json_has(read_record(&scratch, file), "cwd", cwd)) {
    char date[32] = "";
    struct tm time;
    if (localtime_r(&when, &time))
      strftime(date, sizeof date, "%Y-%m-%d %H:%M", &time);
    const Json *first = read_record(&scratch, file);
    const char *text = json_string(json_get(first, "message"), "content");
    const char *prompt = arena_copy(
        &scratch, text, strlen(text) - MIN(strlen(text), read_size(first, "added_bytes")));
    summary = arena_printf(arena, "%s  %s", date, summarize(&scratch, prompt, 60));
  }
  arena_free(&scratch);
  if (ferror(file))
    warn_unread(path);
  fclose(file);
  return summary;
}

static int compare_by_age(const void *left, const void *right) {
  const SavedConversation *a = left;
  const SavedConversation *b = right;
  if (a->modified_ns == b->modified_ns)
    return strcmp(b->id, a->id);
  return a->modified_ns > b->modified_ns ? -1 : 1;
}

SavedConversations conversations_list(Arena *arena) {
  SavedConversations saved = {0};
  List names = {0};
  if (places.state && !list_folder(arena, places.state, &names))
    warn_unread(places.state);

  // The directory's name is repaired as it was when the header was written.
  Buf *cwd = buf_of(arena, places.cwd);
  utf8_repair(cwd);

  EACH_TEXT (name, &names) {
    const char *path = path_clean(arena, places.state, name);
    struct stat info = {0};
    if (ends_with(name, ".jsonl") && stat(path, &info) != 0)
      warn_unread(path);
    if (!S_ISREG(info.st_mode))
      continue;

    SavedConversation one = {.id = arena_copy(arena, name, strlen(name) - strlen(".jsonl")),
                             .modified_ns = modified_ns(&info),
                             .summary = summarize_file(arena, path, cwd->data, info.st_mtime)};
    if (one.summary)
      APPEND(arena, saved.items, saved.count, one);
  }

  if (saved.count)
    qsort(saved.items, saved.count, sizeof *saved.items, compare_by_age);
  return saved;
}

static int print_list(void) {
  SavedConversations saved = conversations_list(lasting);
  EACH (const SavedConversation, one, &saved)
    print_safely(STDOUT_FILENO, "%s  %s\n", one->id, one->summary);
  if (!saved.count)
    warning("no conversation was saved in this directory");
  return 0;
}

// ---- Beginning a conversation ----

static void close_file(void) {
  // The file system's own clock is too coarse to tell which of two conversations was the later.
  struct timespec now[2];
  clock_gettime(CLOCK_REALTIME, now);
  now[1] = now[0];
  if (has_written)
    futimens(file_fd, now);
  has_written = false;
  if (file_fd >= 0 && close(file_fd) != 0 && is_saving)
    stop_saving();
  file_fd = -1;
}

static bool resume(const char *id) {
  if (!places.state)
    return fail_as(ERR_USAGE, "there are no saved conversations; set HOME or XDG_STATE_HOME");
  if (id)
    return load(id);

  SavedConversations saved = conversations_list(lasting);
  if (!saved.count)
    return fail_as(ERR_USAGE, "no conversation was saved in this directory; start one without -c");
  return load(saved.items[0].id);
}

static bool take_new_id(void) {
  const char *id = new_id;
  new_id = NULL;
  if (strlen(id) != strlen(agent.id) || id[8] != '-' || !is_made_of(id, DIGITS "abcdefABCDEF-"))
    return fail_as(ERR_USAGE, "--session-id takes a UUID, such as %s", agent.id);

  name_conversation(id);
  if (exists(config.transcript))
    return fail_as(ERR_USAGE, "the conversation %s exists already; go on with it by -r", id);
  return true;
}

static bool begin(void) {
  close_file();

  is_saving = may_save();
  name_conversation(agent.id);

  // A wish to resume holds for one beginning only, so that the next is a new conversation.
  const char *id = resume_id;
  bool resumes = id || resumes_newest;
  resume_id = NULL;
  resumes_newest = false;
  if (new_id && resumes)
    return fail_as(ERR_USAGE,
                   "--session-id names a new conversation, so it can't go with -c or -r");
  if (resumes)
    return resume(id);
  if (new_id && !take_new_id())
    return false;

  if (!is_saving && !places.saves_nothing)
    warning("can't save the conversation without HOME or XDG_STATE_HOME; going on without");
  return true;
}

bool conversation_resume(const char *id) {
  resume_id = id;
  if (agent_begin())
    return true;
  agent_begin();
  return false;
}

// clang-format off
static const Flag flags[] = {
  {FOR_SESSIONS, "--continue -c", "", "go on with this directory's last conversation", .on = &resumes_newest},
  {FOR_SESSIONS, "--resume -r", "ID", "go on with that conversation", .text = &resume_id},
  {FOR_SESSIONS, "--session-id", "UUID", "give the new conversation this id", .text = &new_id},
  {FOR_SESSIONS, "--list-conversations", "", "show this directory's, newest first", .run = print_list},
  {0},
};
// clang-format on

static bool on_event(const Event *event) {
  if (event->kind == EVENT_BEGIN)
    return begin();
  if (event->kind == EVENT_CLOSE)
    close_file();

  // A child conversation is not saved. Its answer is, as a result in the main one.
  if (event->parent_id || !is_saving)
    return true;
  if (event->kind == EVENT_RESULT)
    note_seen(event->job->action.target);
  if (event->kind == EVENT_MESSAGE || event->kind == EVENT_COMPACTED)
    save_event(event);
  return true;
}

const Extension conversations_extension = {.flags = flags, .on_event = on_event};
