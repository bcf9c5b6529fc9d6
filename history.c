// The conversation: kept in a form that every provider accepts, saved, and fitted to the window.
//
// A message is serialised once, when it is added, and those bytes are sent on every later turn.
// The saved file is JSON Lines: a header, then a record for each message, appended before the
// message has any effect. docs/scripting.md describes it.
#include "mote.h"

#include <fcntl.h>
#include <sys/file.h>

enum { FORMAT_VERSION = 1 };

static const char *const role_names[] = {[ROLE_SYSTEM] = "system",
                                         [ROLE_USER] = "user",
                                         [ROLE_ASSISTANT] = "assistant",
                                         [ROLE_TOOL] = "tool"};

// ---- Saving ----

static const char *saved_path(History *history, const char *id) {
  return arena_printf(&history->arena, "%s/%s.jsonl", history->folder, id);
}

static bool create_file(History *history, Buf *header) {
  json_open(header, NULL, '{');
  json_put_number(header, "format", FORMAT_VERSION);
  json_put_string(header, "cwd", history->cwd);
  json_close(header, "}\n");
  const char *path = saved_path(history, history->id);
  if (make_parents(path, 0700))
    history->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
  return history->fd >= 0 && !flock(history->fd, LOCK_EX);
}

static void save(History *history, const Message *message) {
  if (!history->saves || message->role == ROLE_SYSTEM)
    return;
  Buf record = {0};
  bool ok = history->fd >= 0 || create_file(history, &record);
  json_open(&record, NULL, '{');
  if (message->role == ROLE_ASSISTANT)
    json_put_string(&record, "model", history->model);
  if (message->pinned)
    json_put_raw(&record, "pinned", "true");
  json_put_raw(&record, "message", message->json.data);
  json_close(&record, "}\n");
  if (!ok || !write_all(history->fd, record.data, record.len)) {
    warning("can't save the conversation in %s: %s; going on without", history->folder,
            strerror(errno));
    history->saves = false; // a later record would leave a gap
  }
  buf_free(&record);
}

// ---- Adding messages ----

static Buf text_message(Role role, const char *call_id, const char *text, size_t len) {
  Buf json = {0};
  json_open(&json, NULL, '{');
  json_put_string(&json, "role", role_names[role]);
  if (call_id)
    json_put_string(&json, "tool_call_id", call_id);
  json_put_bytes(&json, "content", text, len);
  json_close(&json, "}");
  return json;
}

// Takes over `json`. A tool result answers the next open call.
static const Message *keep(History *history, Role role, Buf json, bool pinned) {
  mask(&json, history->keys);
  history->messages =
      arena_extend(&history->arena, history->messages, history->count, sizeof(Message));
  const char *call_id = role == ROLE_TOOL ? history->calls[history->answered++].id : NULL;
  history->messages[history->count] = (Message){role, json, call_id, pinned};
  history->bytes += json.len;
  return &history->messages[history->count++];
}

void history_begin(History *history, const char *system_prompt) {
  Buf id = {0};
  for (const char *c = "xxxxxxxx-xxxx-4xxx-axxx-"; *c; c++) // a random UUID
    buf_printf(&id, *c == 'x' ? "%x" : "%c", *c == 'x' ? random_below(16) : (uint32_t)*c);
  buf_printf(&id, "%06x%06x", random_below(1 << 24), random_below(1 << 24));
  history->id = arena_take(&history->arena, &id);
  history->fd = -1;
  keep(history, ROLE_SYSTEM, text_message(ROLE_SYSTEM, NULL, system_prompt, strlen(system_prompt)),
       false);
}

void history_add_user(History *history, const Buf *text) {
  save(history,
       keep(history, ROLE_USER, text_message(ROLE_USER, NULL, text->data, text->len), false));
}

const Call *history_next_call(const History *history) {
  return history->answered < history->call_count ? &history->calls[history->answered] : NULL;
}

void history_add_result(History *history, const Buf *text, bool pinned) {
  const char *content = text->len ? text->data : "[No output.]"; // some providers refuse ""
  Buf json = text_message(ROLE_TOOL, history_next_call(history)->id, content,
                          text->len ? text->len : strlen(content));
  save(history, keep(history, ROLE_TOOL, json, pinned));
}

static void forget_calls(History *history) {
  arena_free(&history->call_arena);
  history->call_count = history->answered = 0;
}

static const Call *open_call(History *history, const char *id, const char *name,
                             const char *arguments, size_t len) {
  Arena *arena = &history->call_arena;
  list_add(&history->arena, &history->call_ids, id = arena_copy(&history->arena, id, strlen(id)));
  history->calls = arena_extend(arena, history->calls, history->call_count, sizeof(Call));
  history->calls[history->call_count] =
      (Call){id, arena_copy(arena, name, strlen(name)), arena_copy(arena, arguments, len), len};
  return &history->calls[history->call_count++];
}

// Keeps the server's id if every provider would take it; else makes one that they all do.
static const char *legal_id(History *history, const char *id) {
  while (!*id || strlen(id) > 40 || id[strspn(id, ALNUM "_-")] || list_has(&history->call_ids, id))
    id = arena_printf(&history->call_arena, "c%08x", random_below(UINT32_MAX));
  return id;
}

static const char *legal_name(Arena *arena, const Buf *name) {
  char *legal = arena_copy(arena, name->data, MIN(strlen(name->data), 64));
  for (char *c = legal; *(c += strspn(c, ALNUM "_-"));)
    *c = '_';
  return legal;
}

// The executor gets the arguments as they came. The provider gets them back only as an object
// that is valid JSON, with no half of a surrogate pair in it.
static void put_arguments(Buf *json, const Call *call) {
  Arena arena = {0};
  Buf rewritten = {0};
  const Json *args = json_parse(&arena, call->arguments, call->arguments_len, NULL);
  if (!json_is(args, JSON_OBJECT))
    buf_puts(&rewritten, "{}");
  else if (strcasestr(call->arguments, "\\ud"))
    json_put(&rewritten, NULL, args);
  json_put_string(json, "arguments", rewritten.len ? rewritten.data : call->arguments);
  buf_free(&rewritten);
  arena_free(&arena);
}

static void put_call(History *history, const CallDraft *draft, Buf *json) {
  const Call *call = open_call(history, legal_id(history, buf_str(&draft->id)),
                               legal_name(&history->call_arena, &draft->name),
                               draft->arguments.data, draft->arguments.len);
  json_open(json, NULL, '{');
  json_put_string(json, "id", call->id);
  json_put_string(json, "type", "function");
  json_open(json, "function", '{');
  json_put_string(json, "name", call->name);
  put_arguments(json, call);
  json_close(json, "}");
  if (draft->extra.len)
    json_put_raw(json, "extra_content", draft->extra.data);
  json_close(json, "}");
}

void history_add_reply(History *history, const Reply *reply) {
  forget_calls(history);
  Buf json = {0};
  json_open(&json, NULL, '{');
  json_put_string(&json, "role", role_names[ROLE_ASSISTANT]);
  if (is_blank(buf_str(&reply->text)))
    json_put_raw(&json, "content", "null");
  else
    json_put_bytes(&json, "content", reply->text.data, reply->text.len);
  if (reply->reasoning.data) // even if it came empty
    json_put_bytes(&json, "reasoning_content", reply->reasoning.data, reply->reasoning.len);
  if (reply->details.len)
    json_put_raw(&json, "reasoning_details", reply->details.data);
  if (reply->call_count)
    json_open(&json, "tool_calls", '[');
  for (size_t i = 0; i < reply->call_count; i++)
    put_call(history, &reply->calls[i], &json);
  json_close(&json, reply->call_count ? "]}" : "}");
  save(history, keep(history, ROLE_ASSISTANT, json, false));
}

bool history_awaits_model(const History *history) {
  Role last = history->messages[history->count - 1].role;
  return last == ROLE_USER || last == ROLE_TOOL;
}

void history_write(const History *history, Buf *out) {
  Role previous = ROLE_SYSTEM;
  for (size_t i = 0; i < history->count; i++) {
    const Message *message = &history->messages[i];
    if (!message->json.len)
      continue;
    if (previous == ROLE_TOOL && message->role == ROLE_USER) { // which Mistral refuses
      Buf filler = text_message(ROLE_ASSISTANT, NULL, "[Stopped.]", strlen("[Stopped.]"));
      json_put_raw(out, NULL, filler.data);
      buf_free(&filler);
    }
    json_put_raw(out, NULL, "");
    buf_add(out, message->json.data, message->json.len);
    previous = message->role;
  }
}

// ---- Fitting the window ----

static void replace_message(History *history, Message *message, Buf json) {
  history->bytes = history->bytes + json.len - message->json.len;
  buf_move(&message->json, &json);
}

static void mask_results(History *history, size_t end, size_t target) {
  static const char mark[] = "[Output removed to fit the context. If you need it, get it again, "
                             "in small parts.]";
  for (size_t i = 0; i < end && history->bytes > target; i++) {
    Message *message = &history->messages[i];
    if (message->role == ROLE_TOOL && !message->pinned && message->json.len > 3 * sizeof mark)
      replace_message(history, message,
                      text_message(ROLE_TOOL, message->call_id, mark, strlen(mark)));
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
      replace_message(history, &messages[i], (Buf){0});
  }
}

bool history_fit(History *history, size_t room, bool spare_last_turn) {
  size_t before = history->bytes, end = history->count;
  if (before <= room)
    return false;
  while (spare_last_turn && end && history->messages[--end].role != ROLE_ASSISTANT)
    continue;
  // Every cut costs the provider's cached prefix, so each one makes room for many turns.
  mask_results(history, end, room / 2);
  if (history->bytes > room / 4 * 3 && (spare_last_turn || history->bytes == before))
    drop_turns(history, end, room / 2);
  return history->bytes < before;
}

// ---- Resuming ----

static bool was_saved_here(const History *history, const char *path) {
  char *line = NULL;
  FILE *file = fopen(path, "re");
  ssize_t len = file ? getline(&line, &(size_t){0}, file) : -1;
  Arena arena = {0};
  Buf cwd = {0};
  buf_puts(&cwd, history->cwd);
  utf8_repair(&cwd); // as the writer did
  bool same =
      len > 0 && !strcmp(json_string(json_parse(&arena, line, (size_t)len, NULL), "cwd"), cwd.data);
  if (file)
    fclose(file);
  free(line);
  buf_free(&cwd);
  arena_free(&arena);
  return same;
}

static const char *newest_id(History *history) {
  List names = {0};
  const char *id = NULL;
  int64_t newest = 0;
  list_folder(&history->arena, history->folder, &names);
  for (size_t i = 0; i < names.count; i++) {
    const char *name = names.items[i], *path = path_clean(&history->arena, history->folder, name);
    struct stat info;
    if (!ends_with(name, ".jsonl") || stat(path, &info) || !S_ISREG(info.st_mode))
      continue;
    int64_t changed = (int64_t)info.st_mtim.tv_sec * 1000000 + info.st_mtim.tv_nsec / 1000;
    if (changed >= newest && was_saved_here(history, path)) {
      newest = changed;
      id = arena_copy(&history->arena, name, strlen(name) - strlen(".jsonl"));
    }
  }
  return id;
}

// Returns false if the record is not a message that can come next.
static bool load_record(History *history, const Json *record) {
  Json *message = json_get(record, "message");
  Role role = ROLE_TOOL;
  while (role != ROLE_SYSTEM && strcmp(json_string(message, "role"), role_names[role]) != 0)
    role--;
  const Call *open = history_next_call(history);
  if (role == ROLE_SYSTEM || (role == ROLE_TOOL) != (open != NULL) ||
      (open && strcmp(open->id, json_string(message, "tool_call_id")) != 0))
    return false;
  if (role == ROLE_ASSISTANT)
    forget_calls(history);
  // Reasoning is signed, and only the model that made it takes it back.
  bool is_foreign = strcmp(json_string(record, "model"), history->model) != 0;
  if (is_foreign) {
    json_remove(message, "reasoning_content");
    json_remove(message, "reasoning_details");
  }
  for (Json *call = json_items(json_get(message, "tool_calls")); call; call = call->next) {
    const Json *function = json_get(call, "function");
    const char *arguments = json_string(function, "arguments");
    open_call(history, json_string(call, "id"), json_string(function, "name"), arguments,
              strlen(arguments));
    if (is_foreign)
      json_remove(call, "extra_content");
  }
  Buf json = {0};
  json_put(&json, NULL, message);
  keep(history, role, json, json_is(json_get(record, "pinned"), JSON_TRUE));
  return true;
}

// Loads each line, and leaves the file ready for the next: a torn last line is cut off.
static bool load_lines(History *history, const char *path, const Buf *text, Error *err) {
  bool ok = true;
  for (size_t at = 0, len, number = 1; ok && at < text->len; at += len + 1, number++) {
    const char *line = text->data + at, *newline = memchr(line, '\n', text->len - at);
    len = newline ? (size_t)(newline - line) : text->len - at;
    Arena arena = {0};
    const Json *record = json_parse(&arena, line, len, err);
    if (number == 1 && json_number(record, "format") > FORMAT_VERSION)
      ok = fail(err, ERR_USAGE, "%s was saved by a newer mote; upgrade to open it", path);
    else if (!record && !newline && number > 1)
      ok = !history->saves || !ftruncate(history->fd, (off_t)at) || fail_errno(err, "mend", path);
    else if (number == 1 ? json_number(record, "format") < 1 : !load_record(history, record))
      ok = fail(err, ERR_USAGE, "%s is damaged at line %zu; mend it, or start anew", path, number);
    else if (!newline && history->saves)
      ok = write_all(history->fd, "\n", 1) || fail_errno(err, "mend", path);
    arena_free(&arena);
  }
  return ok && (text->len || fail(err, ERR_USAGE, "%s is empty; start anew", path));
}

bool history_resume(History *history, const char *id, Error *err) {
  if (!history->folder)
    return fail(err, ERR_USAGE, "there are no saved conversations; set HOME or XDG_STATE_HOME");
  if (!id && !(id = newest_id(history)))
    return fail(err, ERR_USAGE, "no conversation was saved in this folder; start one without -c");
  const char *path = saved_path(history, id);
  if (id[strspn(id, ALNUM "_-")] || !is_file(path))
    return fail(err, ERR_USAGE, "there is no conversation \"%s\"; see the ids in %s", id,
                history->folder);
  history->id = id;
  history->fd = history->saves ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
  if (history->saves && history->fd < 0) {
    warning("can't save to %s: %s; going on without", path, strerror(errno));
    history->saves = false;
  }
  if (history->saves && flock(history->fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
    return fail(err, ERR_USAGE, "the conversation %s is in use by another run; wait for it", id);
  Buf text = {0};
  bool ok = read_file(path, SIZE_MAX, &text, err) && load_lines(history, path, &text, err);
  buf_free(&text);
  return ok;
}

void history_close(History *history) {
  if (history->fd >= 0)
    close(history->fd);
  for (size_t i = 0; i < history->count; i++)
    buf_free(&history->messages[i].json);
  forget_calls(history);
  arena_free(&history->arena);
}
