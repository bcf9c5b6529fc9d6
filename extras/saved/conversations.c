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
static const char *last_target = ""; // The file that the last call was about
static int file_fd = -1;             // -1 until the first message

// ---- Saving ----

// Returns the path of its file.
static const char *name_conversation(const char *id) {
  agent.id = arena_text(lasting, id);
  const char *path = arena_printf(lasting, "%s/%s.jsonl", or_else(places.state, ""), id);
  config.transcript = may_save() ? path : "";
  return path;
}

// Saving stops for good, because a later record would leave a gap.
static void stop_saving(void) {
  warning("can't save %s: %s; going on without", config.transcript, strerror(errno));
  is_saving = false;
}

// The lock keeps other runs from resuming the conversation. Not every file system has locks.
static bool open_for_saving(int flags) {
  file_fd = open(config.transcript, flags | O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0600);
  return file_fd >= 0 && (flock(file_fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK);
}

static void write_record(Arena *arena, const Message *message, Buf *out) {
  json_printf(out, "{");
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

  const Reasoning *reasoning = &message->reasoning;
  if (message->role == ROLE_ASSISTANT)
    json_printf(out, "'model': %s, 'protocol': %s, 'reasoning': %s, 'sealed': %s, 'prefix': %s",
                reasoning->model, reasoning->protocol, reasoning->plain, reasoning->sealed,
                arena_printf(arena, "%" PRIx64, reasoning->prefix));
  if (message->images.count)
    json_put_list(out, "images", &message->images);

  // After -c, the paths that the user has typed must still be in sight.
  if (sight.typed.count)
    json_put_list(out, "typed", &sight.typed);
  sight.typed.count = 0;

  // After -c, Write must still know which version of a file the model has seen.
  const char *version = map_get(&conversation->seen, last_target);
  if (version && message->call_id)
    json_printf(out, "'seen': {%s: %s}", last_target, version);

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

  bool is_open =
      file_fd >= 0 || (make_parents(config.transcript, 0700) && open_for_saving(O_CREAT | O_EXCL));
  if (!is_open || !write_masked(file_fd, out))
    stop_saving();
  has_written = true;
  arena_free(&arena);
}

// ---- Loading ----

static Reasoning read_reasoning(Arena *arena, const Json *record) {
  Reasoning reasoning = {.model = json_string(record, "model"),
                         .protocol = json_string(record, "protocol"),
                         .plain = json_string(record, "reasoning"),
                         .sealed = json_string(record, "sealed"),
                         .prefix = strtoull(json_string(record, "prefix"), NULL, 16)};
  if (*reasoning.protocol)
    return reasoning;

  // mote 0.1.0 kept reasoning inside the message. What was signed there was signed after a system
  // prompt that no longer exists, so only the rest can go back.
  const Json *message = json_get(record, "message");
  const char *left_out = "role content tool_calls";
  EACH_ITEM (detail, json_get(message, "reasoning_details"))
    if (*json_string(detail, "signature") || json_get(detail, "data"))
      left_out = "role content tool_calls reasoning_details";

  Buf *plain = buf_of(arena, "{");
  json_put_members(plain, message, left_out);
  buf_putc(plain, '}');
  reasoning.plain = plain->data;
  reasoning.protocol = completions_protocol.name;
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
  EACH_ITEM (path, json_get(record, "typed"))
    sight_add_typed(json_text(path));
  sight.typed.count = 0;
  EACH_MEMBER (file, json_get(record, "seen"))
    map_put(&history->arena, &conversation->seen, arena_text(&history->arena, file->key),
            arena_text(&history->arena, json_text(file)));

  const Call *open_call = history_next_call(history);
  message.role = open_call ? ROLE_TOOL : ROLE_USER;
  if (!open_call && json_has(saved, "role", role_names[ROLE_ASSISTANT])) {
    message.role = ROLE_ASSISTANT;
    message.reasoning = read_reasoning(arena, record);
    read_calls(arena, saved, &message);
  } else if (!json_has(saved, "role", role_names[message.role]) || !json_is(content, JSON_STRING) ||
             !json_has(saved, "tool_call_id", open_call ? open_call->id : "")) {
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
    const char *line = text->data + at;
    size_t len = line_length(line, text->len - at);
    bool has_end = memchr(line, '\n', len);
    const Json *record = json_parse(arena, line, len);
    double format = json_number(record, "format");
    if (number == 1 && format > FORMAT_VERSION)
      return fail_usage("%s was saved by a newer mote; upgrade to open it", path);

    bool is_sound = number == 1 ? format >= 1 : (!record && !has_end) || load_record(arena, record);
    if (!is_sound)
      return fail_usage("%s is damaged at line %zu; mend it, or start anew", path, number);
    if (!has_end && is_saving)
      if (record ? !write_all(file_fd, "\n", 1) : ftruncate(file_fd, (off_t)at) != 0)
        return fail_errno("mend", path);
    at += len;
  }
  return true;
}

static bool load(const char *id) {
  const char *path = name_conversation(id);
  if (!is_made_of(id, ALNUM "_-") || (!exists(path) && errno == ENOENT))
    return fail_usage("there is no conversation \"%s\"; see the ids in %s", id, places.state);

  if (is_saving && !open_for_saving(0)) {
    if (errno == EWOULDBLOCK)
      return fail_usage("the conversation %s is in use by another run; wait for it", id);
    stop_saving();
  }

  Arena arena = {0};
  bool ok = load_lines(&arena, path);
  arena_free(&arena);
  return ok;
}

// ---- Listing ----

// Returns the next line as JSON, or NULL.
static const Json *read_record(Arena *arena, FILE *file) {
  char *line = NULL;
  size_t size = 0;
  const Json *record = getline(&line, &size, file) > 0 ? json_parse_text(arena, line) : NULL;
  free(line);
  return record;
}

// Fills in a conversation if it was saved in the directory `cwd`. Sets errno if it fails.
static bool describe(Arena *arena, const char *path, const char *cwd, SavedConversation *one) {
  struct stat info;
  if (stat(path, &info) != 0)
    return false;
  FILE *file = S_ISREG(info.st_mode) ? fopen(path, "r") : NULL;
  if (!file)
    return !S_ISREG(info.st_mode);

  Arena scratch = {0};
  const struct tm *time = localtime(&info.st_mtime);
  if (time && json_has(read_record(&scratch, file), "cwd", cwd)) {
    const Json *first = read_record(&scratch, file);
    Buf *prompt = buf_of(&scratch, json_string(json_get(first, "message"), "content"));
    buf_cut(prompt, prompt->len - MIN(prompt->len, read_size(first, "added_bytes")));

    char date[32];
    strftime(date, sizeof date, "%F %R", time);
    one->summary = arena_printf(arena, "%s  %s", date, summarize(&scratch, prompt->data, 60));
    one->modified_ns = modified_ns(&info);
  }
  arena_free(&scratch);

  bool ok = !ferror(file);
  fclose(file);
  return ok;
}

// What can't be read is left out of the list, so -c may take an older conversation.
static void warn_unread(const char *path) {
  if (errno != ENOENT)
    warning("can't read %s: %s", path, strerror(errno));
}

static int compare_by_age(const void *left, const void *right) {
  const SavedConversation *a = left;
  const SavedConversation *b = right;
  return (a->modified_ns < b->modified_ns) - (a->modified_ns > b->modified_ns);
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
    SavedConversation one = {.id = text_until(arena, name, ".")};
    if (ends_with(name, ".jsonl") && !describe(arena, path, cwd->data, &one))
      warn_unread(path);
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
  if (has_written)
    set_file_time(file_fd, clock_ns());
  has_written = false;

  if (file_fd >= 0 && close(file_fd) != 0 && is_saving)
    stop_saving();
  file_fd = -1;
}

static bool resume(const char *id) {
  if (!places.state)
    return fail_usage("there are no saved conversations; set HOME or XDG_STATE_HOME");
  if (id)
    return load(id);

  SavedConversations saved = conversations_list(lasting);
  if (!saved.count)
    return fail_usage("no conversation was saved in this directory; start one without -c");
  return load(saved.items[0].id);
}

static bool take_new_id(void) {
  const char *id = new_id;
  new_id = NULL;
  if (strlen(id) != strlen(agent.id) || id[8] != '-' || !is_made_of(id, DIGITS "abcdefABCDEF-"))
    return fail_usage("--session-id takes a UUID, such as %s", agent.id);

  name_conversation(id);
  if (exists(config.transcript))
    return fail_usage("the conversation %s exists already; go on with it by -r", id);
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
    return fail_usage("--session-id names a new conversation, so it can't go with -c or -r");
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
    last_target = arena_text(lasting, or_else(event->job->action.target, ""));
  if (event->kind == EVENT_MESSAGE || event->kind == EVENT_COMPACTED)
    save_event(event);
  return true;
}

const Extension conversations_extension = {.flags = flags, .on_event = on_event};
