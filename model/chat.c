// Asks the model for one turn, whatever the protocol, and keeps trying for as long as there is
// hope.
//
// chat_ask(), at the end of this file, makes an attempt. If the provider refuses and says what is
// wrong, the request is repaired and the repair is remembered. If the failure may pass, it waits
// and tries again. Anything else ends the run, with the provider's own words.
#include "model.h"

enum { DEFAULT_CAP = 16000, RAISED_CAP = 64000, SMALLEST_CAP = 256 };
enum { SMALLEST_CACHED = 4096 }; // No provider caches fewer than 1,024 tokens.

Chat chat = {
    .max_turns = 200, .timeout = 600, .max_retries = 5, .context_window = 128000, .http.fd = -1};

Limits *learned;

static void announce(const Turn *turn, Event event) {
  event.parent_id = turn->is_summary ? "summary" : NULL;
  chat.emit(event);
}

static void note(Turn *turn, int64_t wait_ms, const char *what, const char *detail) {
  const char *text = arena_printf(&turn->arena, "%s: %s", what, detail);
  announce(turn,
           (Event){.kind = EVENT_NOTE, .text = text, .len = strlen(text), .wait_ms = wait_ms});
}

// ---- Sizes ----

static void choose_limits(const char *model) {
  static Map limits_by_model;
  learned = (Limits *)map_get(&limits_by_model, model);
  if (learned)
    return;

  learned = arena_alloc(lasting, sizeof *learned);
  long usual_cap = MIN(DEFAULT_CAP, MAX(chat.context_window / 4, 1));
  *learned = (Limits){.window = chat.context_window,
                      .max_tokens = chat.max_tokens ? chat.max_tokens : usual_cap,
                      .room = SIZE_MAX,
                      .bytes_per_token = 4};
  map_put(lasting, &limits_by_model, arena_text(lasting, model), learned);
}

// Returns the size of what every request carries besides the messages.
static size_t head_size(const History *history) {
  size_t size = strlen(history->system);
  EACH_IN (const Offer, tool, history->tools, history->tool_count)
    size += strlen(tool->description) + strlen(tool->schema) + 64;
  return size;
}

static long estimate_tokens(const Turn *turn) {
  return (long)((double)(head_size(turn->history) + turn->history->size) /
                learned->bytes_per_token);
}

// The messages may take the window, less the answer's share, a margin of a tenth and the head.
void chat_measure(Turn *turn) {
  enum { MAX_RESULT = 50000, MIN_RESULT = 1000 };
  History *history = turn->history;
  choose_limits(turn->model);
  double window = (double)learned->window * learned->bytes_per_token;
  double answer = MIN((double)learned->max_tokens * learned->bytes_per_token, window / 4);
  size_t room = (size_t)MAX((window - answer) * 0.9 - (double)head_size(history), 0);

  // A prompt can't be shortened, so one that is too large gets a little room to be worked on. The
  // real window may be larger, and the server will say if it is not.
  size_t prompt = history_prompt_size(history);
  history->room = MIN(MAX(room, prompt + prompt / 8), learned->room);
  history->result_room = MIN(MAX((size_t)window / 4, MIN_RESULT), MAX_RESULT);
}

// Some servers refuse a request unless the prompt and the cap together fit in the window.
static long choose_cap(const Turn *turn) {
  long prompt = estimate_tokens(turn);
  long left = learned->window - prompt - prompt / 10;

  // If by the estimate nothing fits, the real window may be larger. The server will say.
  if (left < SMALLEST_CAP)
    left = MAX(learned->window / 4, 1);
  return MIN(learned->max_tokens, left);
}

// ---- Writing the request ----

bool is_rejected(const char *field) {
  return list_has(&learned->rejected, field);
}

const char *chat_effort(void) {
  return is_rejected("effort") || is_rejected("reasoning_effort") ? NULL : chat.effort;
}

bool turn_caches_head(const Turn *turn) {
  return head_size(turn->history) >= SMALLEST_CACHED && !is_rejected("cache_control");
}

// A signature covers what precedes the messages too.
static uint64_t digest_head(const Turn *turn) {
  const History *history = turn->history;
  uint64_t digest = hash_text(hash_text(0, endpoint.protocol->name), turn->model);
  digest = hash_text(digest, history->system);
  EACH_IN (const Offer, tool, history->tools, history->tool_count)
    digest = hash_text(hash_text(hash_text(digest, tool->name), tool->description), tool->schema);
  return digest;
}

// Reasoning goes back only to the model that made it. The signed part of it goes back only if all
// that stands before it is still what it was.
static void write_next_message(const Turn *turn, Wire *wire) {
  const Message *message = &turn->history->items[wire->written];
  Reasoning reasoning = message->reasoning;
  bool is_own = equals(or_else(reasoning.model, ""), turn->model) &&
                equals(or_else(reasoning.protocol, ""), endpoint.protocol->name);
  if (reasoning.prefix != wire->digest)
    reasoning.sealed = NULL;

  // Other models reject the ids that Kimi makes. A result shares its call's id, and so changes too.
  EACH_IN (const Call, call, message->calls, message->call_count)
    while (!is_own && strpbrk(call->id, ".:"))
      *strpbrk(call->id, ".:") = '_';

  size_t start = wire->bytes->len;
  endpoint.protocol->write_message(turn, wire->written, is_own ? &reasoning : NULL, wire->bytes);
  wire->digest = hash_bytes(wire->digest, wire->bytes->data + start, wire->bytes->len - start);
  wire->written++;
}

// The messages come last, so each request is the one before with a few more bytes. That is what
// lets a provider's cache hit, and only the new messages need to be written.
static void write_request(Turn *turn) {
  Wire *wire = &turn->history->wire;
  uint64_t digest = digest_head(turn);
  uint64_t form = digest + (turn->reply.cap << 8) + learned->rejected.count;
  if (wire->form == form) {
    buf_cut(wire->bytes, wire->bytes->len - strlen("]}"));
  } else {
    *wire = (Wire){.bytes = wire->bytes, .digest = digest, .form = form};
    buf_cut(wire->bytes, 0);
    endpoint.protocol->write_head(turn, wire->bytes);
  }

  while (wire->written < turn->history->count)
    write_next_message(turn, wire);
  json_printf(wire->bytes, "]}");
}

// ---- Reading the response ----

// Passes on the text that has come since the last time.
static void show_text(Turn *turn) {
  Reply *reply = &turn->reply;
  if (reply->text->len > reply->shown)
    announce(turn, (Event){.kind = EVENT_TEXT,
                           .text = reply->text->data + reply->shown,
                           .len = reply->text->len - reply->shown});
  reply->shown = reply->text->len;
}

static bool is_web_page(const Response *response, const Stream *stream) {
  if (stream->has_events || !stream->first_byte || is_in(stream->first_byte, ":{["))
    return false;
  return !strcasestr(http_header(response, "Content-Type"), "event-stream");
}

static bool read_stream(Turn *turn, Response *response, Stream *stream) {
  for (;;) {
    if (!stream_feed(stream, buf_str(&response->body), response->body.len))
      return false;
    buf_append(turn->received, &response->body);
    buf_cut(&response->body, 0);
    show_text(turn);
    if (response->state == HTTP_DONE)
      break;

    // Once the turn is whole, only its usage and the connection are still worth a wait.
    int64_t most_ms = stream->is_done ? 500 : stream->is_whole ? 10000 : NEVER;
    if (http_receive(&chat.http, response, MIN(chat.http.timeout_ms, most_ms)))
      continue;
    if (!stream->is_whole || last_error.kind != ERR_TRANSIENT)
      return false;
    break;
  }

  if (is_web_page(response, stream))
    return fail("%s answered with a page, not a chat completion; check %s", endpoint.url.authority,
                endpoint.provider->url_variable);
  if (!stream_finish(stream))
    return false;

  endpoint.protocol->finish(stream);
  markup_read_calls(&turn->reply);
  return true;
}

static void read_error_body(Response *response, Buf *out) {
  while (response->state != HTTP_DONE && response->body.len < MB)
    if (!http_receive(&chat.http, response, chat.http.timeout_ms))
      break;

  const char *body = buf_str(&response->body);
  buf_puts(out, is_blank(body) ? "no message" : body);
  if (response->status / 100 == 3)
    buf_printf(out, " (moved to %s)", http_header(response, "Location"));
}

static const char *advise(Arena *arena, const ApiError *problem) {
  int status = problem->status;
  if (chat.http.proxy.host && !endpoint.url.tls && status != 407)
    return "; the answer may be the proxy's, so check HTTP_PROXY and NO_PROXY";
  if (problem->kind != API_FINAL && problem->kind != API_RATE)
    return "";
  if (status == 401 || status == 403)
    return arena_printf(arena, "; check %s", endpoint.key_variable);
  if (status == 402 || status == 429)
    return "; check the account's credit and limits";
  if (status == 407)
    return "; check the proxy's password";
  if (problem->names_cap)
    return "; check --max-tokens";
  return arena_printf(arena, "; check --model and %s", endpoint.provider->url_variable);
}

static void fail_with_api_error(Arena *arena, int status, const ApiError *problem) {
  bool may_pass = problem->kind == API_TRANSIENT || problem->kind == API_RATE;
  fail_as(may_pass ? ERR_TRANSIENT : ERR_FAILED, "%s answered %sHTTP %d: %s%s",
          endpoint.url.authority, status == problem->status ? "" : "an error inside ", status,
          summarize(arena, problem->words, 500), advise(arena, problem));
}

// ---- Learning from the counts ----

static void add_usage(Usage *total, const Usage *usage) {
  total->input += usage->input;
  total->output += usage->output;
  total->cache_read += usage->cache_read;
  total->cache_write += usage->cache_write;
  total->cost += usage->cost;
  total->has_cost |= usage->has_cost;
}

// Tells whether a count is a usual size of a window. Servers count a token or two otherwise.
static bool is_round(long tokens) {
  return (tokens + 2) % 1024 <= 4;
}

// Counts the characters of a text, of which few tokens hold more than seven. Spaces and repeats
// don't count, since one token may hold a long run of dashes. Chinese, Japanese and Korean
// characters count twice.
static long count_letters(const char *text) {
  long count = 0;
  for (const uint8_t *at = (const uint8_t *)text; *at; at++)
    count += (isgraph(*at) && *at != at[1]) + (*at >= 0xC0 && *at != 0xE2) + (*at >= 0xE3);
  return count;
}

// A server that truncates in silence gives itself away by its count of tokens, which is the size
// of a window, or is far too low for the text, or stands still while the conversation grows.
static bool is_truncated(const Turn *turn, const Turn *before) {
  // Some servers count their cached tokens apart.
  const Usage *usage = &turn->reply.usage;
  long tokens = (long)(usage->input + usage->cache_read);
  if (tokens < 1024 || (long)turn->size < 4 * tokens || turn->reply.ending != END_WHOLE)
    return false;
  if (tokens == learned->window)
    return true;

  // Only prompts and results count, since a chat template may rightly leave out parts of a reply.
  // What is new starts at the last reply.
  long letters = 0;
  long new_letters = 0;
  long new_size = 0;
  EACH (const Message, message, turn->history) {
    if (message->role == ROLE_ASSISTANT)
      new_letters = new_size = 0;
    long count = message->role == ROLE_ASSISTANT ? 0 : count_letters(message->text);
    letters += count;
    new_letters += count;
    new_size += (long)message->size;
  }
  if (is_round(tokens) && letters > 5 * tokens)
    return true;

  // Some servers count only what was not in their cache.
  if (2 * new_size > 5 * tokens)
    return new_letters > 7 * tokens;

  // After a prompt the count may rightly fall, because earlier thinking is then left out.
  const Usage *last = &before->reply.usage;
  bool has_grown =
      turn->size > before->size + 2000 && history_last(turn->history)->role == ROLE_TOOL;
  bool stands_still = usage->input <= last->input && usage->cache_read <= last->cache_read;
  return letters > 7 * tokens || (has_grown && stands_still);
}

static void learn_from_usage(Turn *turn) {
  const Usage *usage = &turn->reply.usage;
  add_usage(&chat.usage, usage);
  chat.tokens += usage->input + usage->output;

  // The ratio is capped, because a server that truncates reports too few tokens.
  if (usage->input >= 1)
    learned->bytes_per_token = MIN((double)turn->size / usage->input, 4);

  // A server gives the same reason for a full window as for a cap. But then the reply stops at no
  // round length, and the whole either reaches the known window or has the round size of one.
  long total = (long)(usage->input + usage->output);
  bool is_odd = (long)usage->output % 256 && usage->output < (double)turn->reply.cap / 2;
  bool is_full = total >= learned->window / 20 * 19 || is_round(total);
  if (turn->reply.ending == END_CAP && is_odd && is_full && usage->input >= 1500)
    turn->reply.ending = END_WINDOW;
}

// ---- One attempt ----

static bool exchange(Turn *turn, ApiError *problem) {
  Arena *arena = &turn->arena;
  HttpRequest request = {
      .method = "POST",
      .path = arena_printf(arena, "%s%s", endpoint.url.path, endpoint.protocol->path),
      .headers = endpoint.headers,
      .body = turn->history->wire.bytes};
  Response response = {0};
  Stream stream = stream_open(arena, endpoint.protocol->read_event);
  stream.reply = &turn->reply;

  bool ok = http_request(&chat.http, &request, &response);
  if (ok && response.status / 100 == 2)
    ok = read_stream(turn, &response, &stream);
  else if (ok)
    read_error_body(&response, stream.error);

  if (stream.error->len) {
    *problem = api_error_read(arena, &response, stream.error->data, request.body->data);
    fail_with_api_error(arena, response.status, problem);
    ok = false;
  }
  turn->status = response.status;
  buf_append(turn->received, &response.body);
  http_finish(&chat.http, &response);
  return ok;
}

// Fails if the same request might well get a better reply.
static bool check_reply(const Turn *turn) {
  const Reply *reply = &turn->reply;
  if (reply->ending == END_BROKEN)
    return fail_as(ERR_TRANSIENT, "the reply broke off, with the reason \"%.100s\"", reply->reason);

  // After a tool's result, silence is the model's choice, and the same request would get it again.
  bool is_empty = !turn->message.call_count && is_blank(answer_of(turn->message.text));
  if (is_empty && reply->ending == END_WHOLE && history_last(turn->history)->role != ROLE_TOOL)
    return fail_as(ERR_TRANSIENT, "the model's reply is empty");
  return true;
}

static bool attempt(Turn *turn, ApiError *problem) {
  Turn before = *turn;
  arena_free(&turn->arena);
  turn->message = (Message){0};
  turn->received = arena_buf(&turn->arena);
  turn->reply = reply_open(&turn->arena);
  turn->reply.cap = choose_cap(turn);
  turn->size = head_size(turn->history) + turn->history->size;

  write_request(turn);
  announce(turn, (Event){.kind = EVENT_REQUEST});
  int64_t started = now_ms();
  bool ok = chat.stand_in ? chat.stand_in(turn) : exchange(turn, problem);
  show_text(turn);
  chat.waited_ms += now_ms() - started;
  learn_from_usage(turn);

  if (ok && is_truncated(turn, &before)) {
    *problem =
        (ApiError){.kind = API_TOO_LARGE, .body = "", .window = (long)turn->reply.usage.input};
    return fail("%s read only %ld tokens of about %zu, so its context window is too small",
                endpoint.url.authority, problem->window, turn->size / 4);
  }

  // The same request would get the same call again, so this counts as a turn, and the model is
  // told.
  if (problem->kind == API_GARBLED)
    turn->reply.ending = END_GARBLED;
  else if (!ok)
    return false;

  turn->message = reply_message(&turn->reply);
  turn->message.reasoning.model = turn->model;
  turn->message.reasoning.protocol = endpoint.protocol->name;
  turn->message.reasoning.prefix = turn->history->wire.digest;
  return check_reply(turn);
}

// ---- Compaction ----

// Returns whether anything went.
static bool fit(Turn *turn) {
  History *history = turn->history;
  size_t before = history->size;
  chat_measure(turn);
  if (before <= history->room)
    return false;

  if (!turn->is_summary && history_needs_cut(history))
    announce(turn, (Event){.kind = EVENT_FULL});
  if (!caught_signal)
    history_fit(history);

  if (history->size >= before)
    return false;
  warning("compaction left out %zu KB of the conversation (see --context-window)",
          (before - history->size + 1023) / 1024);
  return true;
}

// Without a figure to go by, a quarter less is tried. If nothing can go, nothing was learned.
static bool cut_by_a_quarter(Turn *turn) {
  size_t room = learned->room;
  learned->room = turn->history->size / 4 * 3;
  if (fit(turn))
    return true;
  learned->room = room;
  return false;
}

// The provider knows better than the estimate, now and for the rest of the run.
static bool send_less(Turn *turn, const ApiError *problem) {
  long cap = turn->reply.cap;
  long prompt = estimate_tokens(turn);

  long window = problem->window;
  if (window && window < learned->window) {
    learned->window = window;
    learned->max_tokens = MIN(learned->max_tokens, window / 4);
    bool cap_was_too_much = prompt + cap > window && learned->max_tokens < cap;
    if (fit(turn) || cap_was_too_much)
      return true;
  }

  if (problem->names_cap && cap > prompt && cap / 4 >= SMALLEST_CAP) {
    learned->max_tokens = cap / 4;
    return true;
  }
  return cut_by_a_quarter(turn);
}

// ---- Other repairs ----

// OpenAI's newer models refuse tools over chat-completions, and name the path to use.
static bool change_protocol(const ApiError *problem) {
  const Protocol *other = map_get(&chat.protocols, "responses");
  if (!other || chat.protocol || endpoint.protocol != &completions_protocol ||
      !strstr(problem->words, other->path))
    return false;
  endpoint.protocol = other;
  return true;
}

// Notes that the server rejects something, and returns whether that is news.
static bool learn_rejection(const char *what) {
  if (is_rejected(what))
    return false;
  list_add(lasting, &learned->rejected, what);
  return true;
}

static bool drop_field(Turn *turn, const ApiError *problem) {
  List fields = split(lasting, endpoint.protocol->optional_fields, " ");
  EACH_TEXT (field, &fields) {
    const char *as_sent = arena_printf(&turn->arena, "\"%s\":", field);
    if (strstr(turn->history->wire.bytes->data, as_sent) &&
        api_error_rejects_field(problem, field) && learn_rejection(field)) {
      if (mentions_nocase(field, "effort|cache"))
        warning("%s is rejected for %s, so the run goes on without it", field, turn->model);
      return true;
    }
  }
  return false;
}

static bool lower_cap(const Turn *turn, const ApiError *problem) {
  long cap = problem->names_cap ? api_error_lower_cap(problem, turn->reply.cap) : 0;
  if (!cap)
    return false;
  learned->max_tokens = cap;
  learned->knows_cap = true;
  return true;
}

// Thinking counts against the cap. A cap that mote has chosen itself is raised for it, once.
static bool raise_cap(const Turn *turn) {
  const Reply *reply = &turn->reply;
  bool has_thought = reply->plain->len || reply->sealed->len ||
                     answer_of(turn->message.text) != turn->message.text;
  bool is_silent = is_blank(turn->message.text) && !reply->draft_count;
  if (reply->ending != END_CAP || !(has_thought || is_silent) || chat.max_tokens ||
      learned->knows_cap)
    return false;

  learned->knows_cap = true;
  learned->max_tokens = RAISED_CAP;
  return choose_cap(turn) > reply->cap;
}

// Servers without vision often say only that the request is malformed.
static bool drop_images(Turn *turn, const ApiError *problem) {
  bool is_malformed = problem->status == 400 || problem->status == 415 || problem->status == 422;
  if (!is_malformed && !has_words_nocase(problem->body, "image|images|vision|multimodal"))
    return false;
  if (!history_drop_images(turn->history))
    return false;

  // A complaint about one image says nothing about the next.
  learned->rejects_images = !has_words_nocase(
      problem->body,
      "exceed|exceeds|exceeded|large|could not|corrupt|corrupted|decode|decoded|decoding");
  warning("the provider refused an image, so the model is told of it in words");
  return true;
}

// Returns whether the request has changed in a way that answers the error. Each repair can be made
// only a few times, so repairing always comes to an end.
static bool repair(Turn *turn, const ApiError *problem) {
  if (!problem->body || problem->kind == API_RATE || problem->kind == API_STOPPED)
    return false;
  if (problem->kind == API_TOO_LARGE)
    return send_less(turn, problem);

  if (problem->kind == API_FINAL) {
    if (change_protocol(problem) || drop_field(turn, problem) || lower_cap(turn, problem))
      return true;
    if (strstr(problem->body, "reasoning_content") && learn_rejection(NO_THOUGHTS))
      return true;
    if (has_words_nocase(problem->body, "signature|signatures|encrypted") &&
        history_drop_seals(turn->history))
      return true;
  }
  return drop_images(turn, problem);
}

// ---- Trying again ----

// Limits are counted by the minute, so the five default pauses for one add up to over a minute.
// The pauses vary at random, so that many clients don't all come back at once.
static int64_t choose_pause_ms(const ApiError *problem, long retries) {
  if (problem->delay_ms > 0)
    return (int64_t)problem->delay_ms + 1;

  int64_t doubled = (int64_t)1 << MIN(retries, 4);
  if (problem->kind == API_RATE)
    return doubled * (2000 + random_below(200));
  return doubled * (500 - random_below(125));
}

// Waits before another attempt, or fails if there should be none.
static bool await_retry(Turn *turn, const ApiError *problem, long retries) {
  enum { LONGEST_DELAY_MS = 120000 };
  if (problem->kind == API_TOO_LARGE)
    return fail("%s; nothing more can be left out, so shorten the prompt, lower --max-tokens, or "
                "use a larger context window",
                last_error.text);
  if (last_error.kind != ERR_TRANSIENT)
    return false;
  if (retries >= chat.max_retries)
    return fail("%s; gave up after %ld retries, so try again later", last_error.text, retries);
  if (problem->delay_ms > LONGEST_DELAY_MS)
    return fail("%s; try again in %.0f s, as it asks", last_error.text, problem->delay_ms / 1000);

  int64_t pause_ms = choose_pause_ms(problem, retries);
  const char *what = arena_printf(&turn->arena, "Retrying in %.1f s", (double)pause_ms / 1000);
  note(turn, pause_ms, what, last_error.text);
  pause_for(pause_ms);
  return true;
}

static bool check_limits(void) {
  double cost = chat.usage.cost;
  if (chat.turns >= chat.max_turns)
    return fail_as(ERR_MAX_TURNS, "no answer after %ld turns; raise --max-turns", chat.turns);
  if (chat.max_budget > 0 && cost >= chat.max_budget)
    return fail_as(ERR_MAX_BUDGET, "the budget is spent, at $%.4f; raise --max-budget-usd", cost);
  if (chat.max_total_tokens && chat.tokens >= (double)chat.max_total_tokens)
    return fail_as(ERR_MAX_BUDGET, "%.0f tokens are used; raise --max-total-tokens", chat.tokens);
  return true;
}

// Returns NULL unless the reply ran out of room, and more has now been made.
static const char *find_reason_to_ask_again(Turn *turn) {
  if (turn->reply.ending == END_WINDOW && cut_by_a_quarter(turn))
    return "the answer ran into the end of the window";
  return raise_cap(turn) ? "thinking filled the cap on tokens, so that is raised" : NULL;
}

// Fails if the limit on cost turns out to be of no use.
static bool count_turn(const Turn *turn) {
  chat.turns++;
  if (turn->reply.usage.input < 1)
    chat.tokens += (double)(turn->size + turn->message.len) / 4;

  bool lacks_cost = !chat.usage.has_cost && turn->reply.ending == END_WHOLE && !chat.stand_in;
  if (chat.max_budget > 0 && lacks_cost && !chat.max_total_tokens)
    return fail_usage("the provider reports no cost, so --max-budget-usd can't limit this "
                      "run; give --max-total-tokens");
  return true;
}

bool chat_ask(Turn *turn) {
  chat_measure(turn);
  if (!check_limits())
    return false;
  if (learned->rejects_images)
    history_drop_images(turn->history);

  // The request for a summary was made to fit already, and its few words go into the margin.
  if (!turn->is_summary)
    fit(turn);

  // The limits are checked each time round, because compaction may have taken a turn.
  long retries = 0;
  while (!caught_signal) {
    if (!check_limits())
      return false;

    ApiError problem = {0};
    bool ok = attempt(turn, &problem);
    const char *why_again = ok ? find_reason_to_ask_again(turn) : last_error.text;
    announce(turn, (Event){.kind = EVENT_RESPONSE, .turn = turn, .text = why_again});
    if (!why_again)
      return count_turn(turn);
    if (ok) {
      note(turn, 0, "Asking again", why_again);
      continue;
    }

    // A request that has been repaired is a new one, so it does not count as a retry.
    Error cause = last_error;
    bool is_repaired = repair(turn, &problem);
    last_error = cause;
    if (is_repaired) {
      const char *what = problem.kind == API_TOO_LARGE ? "Compacting" : "Repairing the request";
      note(turn, 0, what, last_error.text);
      continue;
    }

    if (!await_retry(turn, &problem, retries))
      return false;
    retries++;
  }
  return fail_interrupted();
}
