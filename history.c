// The conversation: kept in a form that every provider accepts, saved, and fitted to the window.
//
// A message is serialised once, when it is added, and those bytes are sent on every later turn.
// The saved file is JSON Lines: a header, then a record for each message, appended before the
// message has any effect. docs/scripting.md describes it.
#include "mote.h"

#include <sys/file.h>

enum { FORMAT_VERSION = 1 };

static const char *const role_names[] = {"system", "user", "assistant", "tool"}; // by Role

// ---- Saving ----

static const char *saved_path(History *history, const char *id) {
  return arena_printf(&history->arena, "%s/%s.jsonl", history->config->state_folder, id);
}

static void stop_saving(History *history) {
  const char *why = strerror(errno);
  warning("can't save %s: %s; going on without", saved_path(history, history->id), why);
  history->saves = false; // for good, since a later record would leave a gap
}

static bool create_file(History *history, Buf *header) {
  json_open(header, NULL, '{');
  json_put_number(header, "format", FORMAT_VERSION);
  json_put_string(header, "cwd", history->config->policy.places.cwd);
  json_close(header, "}\n");
  const char *path = saved_path(history, history->id);
  if (make_parents(path, 0700))
    history->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
  return history->fd >= 0 && !flock(history->fd, LOCK_EX);
}

static void save(History *history, const Message *message) {
  Buf record = {0};
  bool is_open = history->fd >= 0 || create_file(history, &record);
  json_open(&record, NULL, '{');
  if (message->role == ROLE_ASSISTANT)
    json_put_string(&record, "model", history->config->model);
  if (message->pinned)
    json_put_raw(&record, "pinned", "true");
  json_put_raw(&record, "message", message->json->data);
  json_close(&record, "}\n");
  if (!is_open || !write_all(history->fd, record.data, record.len))
    stop_saving(history);
  buf_free(&record);
}

// ---- Adding messages ----

void history_open(History *history, const Config *config, bool saves) {
  *history = (History){config, .saves = saves, .fd = -1};
  history->tools = arena_buf(&history->arena);
  char *uuid = arena_printf(&history->arena, "xxxxxxxx-xxxx-4xxx-axxx-xxxxxxxxxxxx");
  history->id = uuid;
  while ((uuid = strchr(uuid, 'x')))
    *uuid = "0123456789abcdef"[random_below(16)];
}

static void keep(History *history, Message message) {
  mask(message.json, &history->config->keys);
  history->messages =
      arena_extend(&history->arena, history->messages, history->count, sizeof message);
  history->messages[history->count++] = message;
  history->bytes += message.json->len;
  if (history->saves && message.role != ROLE_SYSTEM)
    save(history, &message);
}

static void write_text(const Message *message, const char *text, size_t len) {
  json_open(message->json, NULL, '{');
  json_put_string(message->json, "role", role_names[message->role]);
  if (message->call_id)
    json_put_string(message->json, "tool_call_id", message->call_id);
  json_put_bytes(message->json, "content", text, len);
  json_close(message->json, "}");
}

void history_add(History *history, Role role, const char *text, size_t len, bool pinned) {
  Message message = {role, arena_buf(&history->arena), .pinned = pinned};
  if (role == ROLE_TOOL)
    message.call_id = history->call_ids.items[history->call_ids.count - history->unanswered--];
  write_text(&message, text, len);
  keep(history, message);
}

const Call *history_next_call(const History *history) {
  const Reply *reply = &history->reply;
  return history->unanswered ? &reply->calls[reply->call_count - history->unanswered] : NULL;
}

Reply reply_open(Arena *arena) {
  return (Reply){arena, arena_buf(arena), arena_buf(arena), .details = arena_buf(arena)};
}

Call *reply_add_call(Reply *reply, double index) {
  Arena *arena = reply->arena;
  reply->calls = arena_extend(arena, reply->calls, reply->call_count, sizeof(Call));
  Call *call = &reply->calls[reply->call_count++];
  *call = (Call){arena_buf(arena), arena_buf(arena), arena_buf(arena), arena_buf(arena), index};
  return call;
}

bool reply_is_empty(const Reply *reply) {
  return !reply->call_count && is_blank(buf_str(reply->text));
}

Reply *history_new_reply(History *history) {
  arena_free(&history->turn);
  history->reply = reply_open(&history->turn);
  return &history->reply;
}

// Keeps the server's id and name if every provider would take them back; else makes them so.
static void make_legal(History *history, const Call *call) {
  Buf *id = call->id;
  while (!id->len || id->len > 40 || strspn(id->data, ALNUM "_-") < id->len ||
         list_has(&history->call_ids, id->data)) {
    buf_cut(id, 0);
    buf_printf(id, "c%08x", random_below(UINT32_MAX));
  }
  list_add(&history->arena, &history->call_ids, arena_copy(&history->arena, id->data, id->len));
  buf_cut(call->name, MIN(call->name->len, 64));
  for (char *c = call->name->data; *(c += strspn(c, ALNUM "_-"));)
    *c = '_';
}

// The executor gets the arguments as they came. The provider gets them back only as an object
// that is valid JSON, with no half of a surrogate pair in it.
static const char *legal_arguments(Arena *arena, const Buf *arguments) {
  const Json *args = json_parse(arena, buf_str(arguments), arguments->len, NULL);
  if (!json_is(args, JSON_OBJECT))
    return "{}";
  if (!strcasestr(arguments->data, "\\ud"))
    return arguments->data;
  Buf *rewritten = arena_buf(arena);
  json_put(rewritten, NULL, args);
  return rewritten->data;
}

static void write_call(History *history, const Call *call, Buf *json) {
  make_legal(history, call);
  json_open(json, NULL, '{');
  json_put_string(json, "id", call->id->data);
  json_put_string(json, "type", "function");
  json_open(json, "function", '{');
  json_put_string(json, "name", call->name->data);
  json_put_string(json, "arguments", legal_arguments(&history->turn, call->arguments));
  json_close(json, "}");
  if (call->extra->len)
    json_put_raw(json, "extra_content", call->extra->data);
  json_close(json, "}");
}

void history_add_reply(History *history) {
  const Reply *reply = &history->reply;
  Buf *json = arena_buf(&history->arena);
  json_open(json, NULL, '{');
  json_put_string(json, "role", role_names[ROLE_ASSISTANT]);
  if (is_blank(buf_str(reply->text)))
    json_put_raw(json, "content", "null");
  else
    json_put_bytes(json, "content", reply->text->data, reply->text->len);
  if (reply->reasoning->data) // even if it came empty
    json_put_bytes(json, "reasoning_content", reply->reasoning->data, reply->reasoning->len);
  if (reply->details->len)
    json_put_raw(json, "reasoning_details", reply->details->data);
  if (reply->call_count)
    json_open(json, "tool_calls", '[');
  for (size_t i = 0; i < reply->call_count; i++)
    write_call(history, &reply->calls[i], json);
  json_close(json, reply->call_count ? "]}" : "}");
  history->unanswered = reply->call_count;
  keep(history, (Message){ROLE_ASSISTANT, .json = json});
}

void history_write(const History *history, Buf *out) {
  Role previous = ROLE_SYSTEM;
  for (size_t i = 0; i < history->count; i++) {
    const Message *message = &history->messages[i];
    if (!message->json->len)
      continue;
    if (previous == ROLE_TOOL && message->role == ROLE_USER) // which Mistral refuses
      write_text(&(Message){ROLE_ASSISTANT, .json = out}, "[Stopped.]", strlen("[Stopped.]"));
    json_put_raw(out, NULL, ""); // the comma
    buf_add(out, message->json->data, message->json->len);
    previous = message->role;
  }
}

// ---- Fitting the window ----

static void empty_message(History *history, const Message *message) {
  history->bytes -= message->json->len;
  buf_free(message->json);
}

static void mask_results(History *history, size_t end, size_t target) {
  static const char mark[] = "[Output removed to fit the context. Get it again in smaller parts.]";
  for (size_t i = 0; i < end && history->bytes > target; i++) {
    const Message *message = &history->messages[i];
    if (message->role == ROLE_TOOL && !message->pinned && message->json->len > 3 * sizeof mark) {
      empty_message(history, message);
      write_text(message, mark, strlen(mark));
      history->bytes += message->json->len;
    }
  }
}

// A turn is a reply with its results. It goes whole or not at all.
static void drop_turns(History *history, size_t end, size_t target) {
  Message *messages = history->messages;
  for (size_t first = 0, next; first < end && history->bytes > target; first = next) {
    bool stays = messages[first].role != ROLE_ASSISTANT;
    for (next = first + 1; next < history->count && messages[next].role == ROLE_TOOL; next++)
      stays |= messages[next].pinned;
    for (size_t i = first; i < next && !stays; i++)
      empty_message(history, &messages[i]);
  }
}

bool history_fit(History *history, size_t room, bool spare_last_turn) {
  size_t before = history->bytes, end = history->count;
  if (before <= room)
    return false;
  while (spare_last_turn && end && history->messages[--end].role != ROLE_ASSISTANT)
    continue;
  // Every cut costs the provider's cached prefix, so each one makes room for many turns.
  mask_results(history, end, room / 3);
  if (history->bytes > room / 4 * 3 && (spare_last_turn || history->bytes == before))
    drop_turns(history, end, room / 2);
  return history->bytes < before;
}

// ---- Resuming ----

static bool was_saved_here(History *history, const char *path) {
  char line[8 * PATH_MAX] = ""; // room for any header, however much of its path is escaped
  int fd = open_file(path, NULL);
  bool has_text = fd >= 0 && read(fd, line, sizeof line - 1) > 0;
  close(fd);
  const Json *header =
      has_text ? json_parse(&history->turn, line, strcspn(line, "\n"), NULL) : NULL;
  Buf *cwd = arena_buf(&history->turn);
  buf_puts(cwd, history->config->policy.places.cwd);
  utf8_repair(cwd); // as the writer did
  return !strcmp(json_string(header, "cwd"), cwd->data);
}

static const char *newest_id(History *history) {
  const char *folder = history->config->state_folder, *id = NULL;
  List names = {0};
  int64_t newest = INT64_MIN;
  list_folder(&history->turn, folder, &names);
  for (size_t i = 0; i < names.count; i++) {
    const char *name = names.items[i], *path = path_clean(&history->turn, folder, name);
    struct stat info;
    if (ends_with(name, ".jsonl") && !stat(path, &info) && modified_ns(&info) >= newest &&
        was_saved_here(history, path)) {
      newest = modified_ns(&info);
      id = arena_copy(&history->arena, name, strlen(name) - strlen(".jsonl"));
    }
  }
  return id;
}

// Reasoning is signed, and only the model that made it takes it back.
static void load_reply(History *history, const Json *message, bool with_reasoning) {
  Reply *reply = history_new_reply(history);
  json_add_text(reply->text, message, "content");
  json_add_text(reply->reasoning, with_reasoning ? message : NULL, "reasoning_content");
  if (with_reasoning && json_get(message, "reasoning_details"))
    json_put(reply->details, NULL, json_get(message, "reasoning_details"));
  for (const Json *saved = json_items(json_get(message, "tool_calls")); saved;
       saved = saved->next) {
    const Call *call = reply_add_call(reply, -1);
    buf_puts(call->id, json_string(saved, "id"));
    buf_puts(call->name, json_string(json_get(saved, "function"), "name"));
    buf_puts(call->arguments, json_string(json_get(saved, "function"), "arguments"));
    if (with_reasoning && json_get(saved, "extra_content"))
      json_put(call->extra, NULL, json_get(saved, "extra_content"));
  }
  history_add_reply(history);
}

// Returns false if the record is not a message that can come next.
static bool load_record(History *history, const Json *record) {
  const Json *message = json_get(record, "message"), *content = json_get(message, "content");
  const Call *call = history_next_call(history);
  Role role = call ? ROLE_TOOL : ROLE_USER;
  if (!call && !strcmp(json_string(message, "role"), role_names[ROLE_ASSISTANT])) {
    load_reply(history, message, !strcmp(json_string(record, "model"), history->config->model));
    return true;
  }
  bool fits = !strcmp(json_string(message, "role"), role_names[role]) &&
              json_is(content, JSON_STRING) &&
              !strcmp(json_string(message, "tool_call_id"), call ? call->id->data : "");
  bool pinned = json_is(json_get(record, "pinned"), JSON_TRUE);
  if (fits)
    history_add(history, role, content->text, content->len, pinned);
  return fits;
}

// Loads each line, and leaves the file ready for the next: a torn last line is cut off.
static bool load_lines(History *history, const char *path, const Buf *text, Error *err) {
  bool ok = true;
  for (size_t at = 0, len, number = 1; ok && (!at || at < text->len); at += len + 1, number++) {
    const char *line = text->data + at, *newline = memchr(line, '\n', text->len - at);
    len = newline ? (size_t)(newline - line) : text->len - at;
    Arena arena = {0};
    const Json *record = json_parse(&arena, line, len, NULL);
    if (number == 1 && json_number(record, "format") > FORMAT_VERSION)
      ok = fail(err, ERR_USAGE, "%s was saved by a newer mote; upgrade to open it", path);
    else if (!record && !newline && number > 1)
      ok = history->fd < 0 || !ftruncate(history->fd, (off_t)at) || fail_errno(err, "mend", path);
    else if (number == 1 ? json_number(record, "format") < 1 : !load_record(history, record))
      ok = fail(err, ERR_USAGE, "%s is damaged at line %zu; mend it, or start anew", path, number);
    else if (!newline && history->fd >= 0 && !write_all(history->fd, "\n", 1))
      ok = fail_errno(err, "mend", path);
    arena_free(&arena);
  }
  return ok;
}

bool history_resume(History *history, const char *id, Error *err) {
  const char *folder = history->config->state_folder;
  if (!folder)
    return fail(err, ERR_USAGE, "there are no saved conversations; set HOME or XDG_STATE_HOME");
  if (!id && !(id = newest_id(history)))
    return fail(err, ERR_USAGE, "no conversation was saved in this folder; start one without -c");
  const char *path = saved_path(history, history->id = id);
  if (id[strspn(id, ALNUM "_-")] || !is_file(path))
    return fail(err, ERR_USAGE, "there is no conversation \"%s\"; see the ids in %s", id, folder);
  if (history->saves && (history->fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC)) < 0)
    stop_saving(history);
  if (history->saves && flock(history->fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
    return fail(err, ERR_USAGE, "the conversation %s is in use by another run; wait for it", id);
  Arena arena = {0};
  const Buf *text = read_file(&arena, path, SIZE_MAX, err);
  history->saves = false; // what is being loaded is saved already
  bool ok = text && load_lines(history, path, text, err);
  history->saves = history->fd >= 0;
  arena_free(&arena);
  return ok;
}

void history_close(History *history) {
  if (history->fd >= 0)
    close(history->fd);
  arena_free(&history->turn);
  arena_free(&history->arena);
}
