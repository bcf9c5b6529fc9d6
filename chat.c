// Asks the model for one turn over the chat-completions protocol: the request, what a refusal
// means, and when to try again.
#include "mote.h"

enum { FIRST_PAUSE_MS = 500, LONGEST_PAUSE_MS = 8000, LONGEST_RETRY_AFTER_MS = 120000 };

// ---- The request ----

// OpenAI's newer models refuse the old name; Ollama ignores the new one, and Mistral refuses it.
static const char *token_cap_name(const Config *config) {
  bool is_openai = ends_with(config->url.host, "api.openai.com") ||
                   !fnmatch("gpt-[5-9]*", config->model, 0) ||
                   !fnmatch("o[1-9]*", config->model, 0);
  return is_openai && !config->provider->is_openrouter ? "max_completion_tokens" : "max_tokens";
}

// The messages come last, so that each request starts with the bytes of the one before.
static void write_request(Chat *chat, const History *history) {
  const Config *config = chat->config;
  Buf *body = chat->body;
  buf_cut(body, 0);
  json_open(body, NULL, '{');
  json_put_string(body, "model", config->model);
  json_put_raw(body, "stream", "true");
  json_put_number(body, token_cap_name(config), (double)config->max_tokens);
  if (config->provider->is_openrouter && strcasestr(config->model, "claude"))
    json_put_raw(body, "cache_control", "{\"type\":\"ephemeral\"}");
  if (!config->provider->is_openrouter && !ends_with(config->url.host, "mistral.ai"))
    json_put_raw(body, "stream_options", "{\"include_usage\":true}");
  if (history->tools->len) {
    json_open(body, "tools", '[');
    json_put_raw(body, NULL, history->tools->data);
    json_close(body, "]");
  }
  json_open(body, "messages", '[');
  history_write(history, body);
  json_close(body, "]}");
}

// ---- Refusals ----

static const char overflow_signs[] =
    "maximum context length|context_length_exceeded|prompt is too long|input is too long|"
    "exceeds the context window|exceeds the maximum number of tokens|too large for model|"
    "available context size|reduce the length of the messages|greater than the context length";
// These come with 429, but no wait would help.
static const char quota_signs[] =
    "exceeded your current quota|insufficient_quota|Request too large";

static bool mentions(Arena *arena, const char *text, const char *signs) {
  List phrases = split(arena, signs, "|");
  for (size_t i = 0; i < phrases.count; i++)
    if (strcasestr(text, phrases.items[i]))
      return true;
  return false;
}

// Adds the provider's own words, from whichever shape of error it uses. Returns its code, or 0.
static int explain(Arena *arena, const char *body, Buf *words) {
  const Json *root = json_parse(arena, body, strlen(body), NULL);
  root = json_items(root) ? json_items(root) : root;
  const Json *error = json_get(root, "error") ? json_get(root, "error") : root;
  const char *message = json_is(error, JSON_STRING) ? error->text : json_string(error, "message");
  const char *upstream = json_string(json_get(error, "metadata"), "raw");
  for (bool in_tag = false; !*message && *body; body++) { // perhaps a page of HTML
    in_tag = *body == '<' || (in_tag && body[-1] != '>');
    buf_add(words, in_tag ? " " : body, 1);
  }
  buf_printf(words, *upstream ? "%s: %s" : "%s%s", message, upstream);
  double code = json_number(error, "code");
  return code >= 400 && code < 600 ? (int)code : 0;
}

static const char *advise(Arena *arena, const Config *config, int status) {
  if (status == 401 || status == 403)
    return arena_printf(arena, "; check %s", config->provider->key_variable);
  if (status == 402 || status == 429)
    return "; check the account's credit and limits";
  if (status == 407)
    return "; check the proxy's password";
  if (status < 500 && status != 408)
    return arena_printf(arena, "; check --model and %s", config->provider->url_variable);
  return "";
}

// An error inside a 200 is judged by its own code, and is transient if it has none.
static bool fail_refused(const Config *config, Arena *arena, int status, const char *body,
                         Error *err) {
  Buf *words = arena_buf(arena);
  int code = explain(arena, body, words);
  int judged = status / 100 != 2 ? status : code ? code : 500;
  ErrorKind kind = judged == 408 || judged == 429 || judged >= 500 ? ERR_TRANSIENT : ERR_FAILED;
  if (mentions(arena, body, quota_signs))
    kind = ERR_FAILED;
  else if (judged != 429 && mentions(arena, body, overflow_signs))
    kind = ERR_OVERFLOW;
  return fail(err, kind, "%s answered %sHTTP %d: %s%s", config->url.authority,
              status == judged ? "" : "an error inside ", status,
              summarize(arena, words->data, &config->keys, 500),
              kind == ERR_OVERFLOW ? "" : advise(arena, config, judged));
}

// Returns 0 if the server names no delay.
static double retry_after_ms(const Response *response) {
  const char *exact = http_header(response, "Retry-After-Ms");
  const char *when = http_header(response, "Retry-After");
  struct tm date = {0};
  if (*exact)
    return strtod(exact, NULL);
  if (strptime(when, "%a, %d %b %Y %H:%M:%S", &date))
    return difftime(timegm(&date), time(NULL)) * 1000;
  return strtod(when, NULL) * 1000;
}

// ---- One attempt ----

// Reads the body into the stream, and shows the text as it comes.
static bool read_stream(Chat *chat, Response *response, Stream *stream, Error *err) {
  const Config *config = chat->config;
  const Buf *text = stream->reply->text;
  bool connected = true;
  while (connected) {
    size_t shown = text->len;
    if (!stream_feed(stream, buf_str(&response->body), response->body.len, err))
      return false;
    buf_cut(&response->body, 0);
    if (config->frontend.show_text && text->len > shown)
      config->frontend.show_text(config->frontend.self, text->data + shown, text->len - shown);
    if (response->state == HTTP_DONE)
      break;
    // Once the turn is whole, only its usage and the connection are still worth a wait.
    int64_t patience = stream->done ? 500 : stream->is_whole ? 10000 : NEVER;
    connected = http_receive(&chat->http, response, MIN(patience, chat->http.timeout_ms), err);
  }
  if (!connected && (!stream->is_whole || err->kind != ERR_TRANSIENT))
    return false;
  bool is_page = !strchr(":{[", stream->first_byte) && !stream->has_events;
  if (is_page && !strcasestr(http_header(response, "Content-Type"), "event-stream"))
    return fail(err, ERR_FAILED, "%s answered with a page, not a chat completion; check %s",
                config->url.authority, config->provider->url_variable);
  return stream_finish(stream, err);
}

static bool read_refusal(Chat *chat, Response *response, Buf *refusal, Error *err) {
  while (response->state != HTTP_DONE && response->body.len < MB &&
         http_receive(&chat->http, response, chat->http.timeout_ms, err))
    continue;
  buf_puts(refusal, is_blank(buf_str(&response->body)) ? "no message" : response->body.data);
  if (response->status / 100 == 3)
    buf_printf(refusal, " (moved to %s)", http_header(response, "Location"));
  return false;
}

static void count_usage(Chat *chat, const Usage *usage) {
  chat->usage.input += usage->input;
  chat->usage.output += usage->output;
  chat->usage.cache_read += usage->cache_read;
  chat->usage.cache_write += usage->cache_write;
  chat->usage.cost += usage->cost;
  chat->usage.has_cost |= usage->has_cost;
  if (usage->input >= 1) // at most 4, since a server that truncates reports too few tokens
    chat->bytes_per_token = MIN((double)chat->body->len / usage->input, 4);
}

static bool attempt(Chat *chat, Reply *reply, Error *err) {
  Response response = {0};
  Stream stream = stream_open(reply);
  bool ok = http_post(&chat->http, chat->body, &response, err) &&
            (response.status / 100 == 2 ? read_stream(chat, &response, &stream, err)
                                        : read_refusal(chat, &response, stream.refusal, err));
  if (stream.refusal->len)
    fail_refused(chat->config, reply->arena, response.status, stream.refusal->data, err);
  if (ok && reply_is_empty(reply) && !reply->cut_off_by)
    ok = fail(err, ERR_TRANSIENT, "the model's reply is empty");
  count_usage(chat, &reply->usage);
  chat->retry_after_ms = ok ? 0 : retry_after_ms(&response);
  http_finish(&chat->http, &response);
  return ok;
}

// ---- Trying again ----

// The bytes that the messages may take: the window, less the answer, a margin and the tools.
static size_t room_for_messages(const Chat *chat, const Buf *tools) {
  const Config *config = chat->config;
  long tokens = config->context_window - MIN(config->max_tokens, config->context_window / 4);
  size_t room = (size_t)((double)tokens * chat->bytes_per_token * 0.9);
  return MIN(room - MIN(room, tools->len), chat->learned_room);
}

// The provider knows better than the estimate, now and for the rest of the run.
static bool make_room(Chat *chat, History *history, Error *err) {
  chat->config->frontend.show_step(chat->config->frontend.self, "Making room:", err->message.data);
  chat->learned_room = history->bytes / 4 * 3;
  if (history_fit(history, chat->learned_room, true) ||
      history_fit(history, chat->learned_room, false))
    return true;
  return fail(err, ERR_FAILED,
              "%s; nothing more can be left out, so shorten the prompt or lower --max-tokens",
              err->message.data);
}

// Waits before another attempt, or fails if there should be none.
static bool await_retry(Chat *chat, long retries, Error *err) {
  if (err->kind != ERR_TRANSIENT)
    return false;
  if (retries >= chat->config->max_retries)
    return fail(err, ERR_FAILED, "%s; gave up after %ld retries, so try again later",
                err->message.data, retries);
  if (chat->retry_after_ms > LONGEST_RETRY_AFTER_MS)
    return fail(err, ERR_FAILED, "%s; try again in %.0f s, as it asks", err->message.data,
                chat->retry_after_ms / 1000);
  int64_t pause = MIN(FIRST_PAUSE_MS << MIN(retries, 8), LONGEST_PAUSE_MS);
  pause -= random_below((uint32_t)pause / 4);
  if (chat->retry_after_ms > 0)
    pause = (int64_t)chat->retry_after_ms + 1;
  chat->config->frontend.show_step(chat->config->frontend.self, "Retrying:", err->message.data);
  wait_for(-1, 0, now_ms() + pause);
  return true;
}

bool chat_ask(Chat *chat, History *history, Error *err) {
  history_fit(history, room_for_messages(chat, history->tools), true);
  for (long retries = 0; !caught_signal;) {
    write_request(chat, history);
    if (attempt(chat, history_new_reply(history), err))
      return true;
    if (err->kind == ERR_OVERFLOW ? !make_room(chat, history, err)
                                  : !await_retry(chat, retries++, err))
      return false;
  }
  return fail_interrupted(err);
}

Chat chat_open(const Config *config) {
  Http http = {&config->url, config->proxy.host ? &config->proxy : NULL, config->key,
               (int64_t)(config->timeout * 1000), .fd = -1};
  return (Chat){config, http, arena_buf(config->arena), .bytes_per_token = 4,
                .learned_room = SIZE_MAX};
}
