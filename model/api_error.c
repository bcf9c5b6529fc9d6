// Works out what a provider's error means: whether to wait, to send less, or to give up.
//
// A status alone does not tell. A 429 may be a limit for this minute, a spent quota, or a request
// that is too large, and providers say which only in words. So this file reads the words, with
// rules that name no provider.
#include "model.h"

static const char overflow_signs[] =
    "context length|context_length|context window|context_window|context size|context limit|"
    "prompt length|prompt is too long|input length|input is too long|token limit|too many tokens|"
    "maximum number of tokens|too large for model|reduce the length|exceeds the limit of|n_ctx";
static const char cap_signs[] = "max_tokens|max_completion_tokens|max_output_tokens|"
                                "maxOutputTokens|max_new_tokens|output tokens|completion tokens";

// The server could not make a call of what the model wrote.
static const char garbled_signs[] =
    "parse tool call|parsing tool call|parse tool "
    "calls|tool_use_failed|malformed_function_call|Failed to parse input at";

// The codes of a turn that a policy has stopped, such as bio_policy. A code ends its line.
static const char policy_signs[] = "_policy\n|policy_violation|content_filter\n";

// No wait would lift these.
static const char quota_signs[] = "insufficient_quota|spend_limit|hard_limit|PerDay";

// ---- The provider's own words ----

static const char *strip_tags(Arena *arena, const char *page) {
  char *text = arena_text(arena, page);
  for (char *tag = strchr(text, '<'); tag; tag = strchr(tag, '<'))
    memset(tag, ' ', strcspn(tag, ">"));
  return replaced(arena, text, " >", " ");
}

// An error may stand alone, under "error", or in an array.
static const Json *find_error(Arena *arena, const char *body) {
  const Json *root = json_parse_text(arena, body);
  if (json_items(root))
    root = json_items(root);
  return json_get(root, "error") ? json_get(root, "error") : root;
}

// Adds the members in which providers describe an error. The others may echo the request.
static void add_own_text(const Json *value, Buf *out) {
  static const char own[] =
      "error errors message msg detail details code type status param loc "
      "reason metadata raw violations quotaId retryDelay retry_after error_code error_type";
  if (value->text)
    buf_printf(out, "%s %s\n", or_else(value->key, ""), value->text);
  for (const Json *part = value->child; part; part = part->next)
    if (!part->key || is_one_of_nocase(part->key, own))
      add_own_text(part, out);
}

// A message may quote the request too. A single word in quotes is more likely a field's name.
static void blank_quotations(Buf *text, const char *request) {
  for (char *at = strpbrk(text->data, "'\"`"); at; at = strpbrk(at + 1, "'\"`")) {
    size_t len = strcspn(at + 1, (char[]){*at, '\n', '\0'});
    if (memchr(at + 1, ' ', len) && memmem(request, strlen(request), at + 1, len))
      memset(at + 1, ' ', len);
  }
}

static const char *find_words(Arena *arena, const Json *error, const char *body) {
  const char *message = or_else(json_text(error), json_string(error, "message"));
  if (!*message)
    message = strip_tags(arena, body);

  // A gateway may hide the real cause behind a message of its own.
  const char *upstream = json_string(json_get(error, "metadata"), "raw");
  return *upstream ? arena_printf(arena, "%s: %s", message, upstream) : message;
}

// An error inside a 200 has a number or a name of its own. With neither it counts as transient.
static int status_of_error(const Json *error, const char *body) {
  double code = json_number(error, "code");
  if (code >= 400 && code < 600)
    return (int)code;

  if (has_words_nocase(body, "rate_limit|insufficient_quota"))
    return 429;
  if (has_words_nocase(body, "invalid_request|invalid_prompt|not_found_error"))
    return 400;
  if (has_words_nocase(body, "authentication_error|permission_error|billing_error"))
    return 403;
  return 500;
}

// ---- Delays ----

// Reads a duration such as "2.5s", "20 ms", "1m30s" or "7 seconds". A bare number is in seconds.
static double read_duration_ms(const char *text) {
  double total = 0;
  while (is_in(*text, DIGITS)) {
    char *unit;
    double amount = strtod(text, &unit);
    unit += strspn(unit, " ");

    double scale = 1000;
    if (starts_with(unit, "ms") || starts_with(unit, "milli"))
      scale = 1;
    else if (*unit == 'm')
      scale = 60e3;
    else if (*unit == 'h')
      scale = 3600e3;
    total += amount * scale;
    text = unit + strspn(unit, "hms");
  }
  return total;
}

static double delay_in_body(Arena *arena, const char *body) {
  List leads =
      split(arena, "retryDelay|retry_after|retry after|retry in|again in|again after", "|");
  EACH_TEXT (lead, &leads) {
    const char *at = strcasestr(body, lead);
    const char *after = at ? at + strlen(lead) : "";
    double delay = read_duration_ms(after + strspn(after, " :\"\\"));
    if (delay > 0)
      return delay;
  }
  return 0;
}

static double delay_in_headers(const Response *response) {
  const char *exact = http_header(response, "Retry-After-Ms");
  if (*exact)
    return strtod(exact, NULL);

  const char *when = http_header(response, "Retry-After");
  struct tm date = {0};
  if (strptime(when, "%a, %d %b %Y %H:%M:%S", &date))
    return difftime(timegm(&date), time(NULL)) * 1000;
  return strtod(when, NULL) * 1000;
}

// ---- Sizes ----

// Reads a number that may have commas in it, and moves past it.
static long read_count(const char **at) {
  long count = 0;
  for (; is_in(**at, DIGITS) || (**at == ',' && strspn(*at + 1, DIGITS) == 3); (*at)++)
    if (**at != ',' && count < 1000000000)
      count = count * 10 + (**at - '0');
  return count;
}

// The window is the number that closely follows one of these, as in "210000 tokens > 200000".
static long find_window(Arena *arena, const char *words) {
  enum { SMALLEST_WINDOW = 1024, NEARBY = 24 };
  List leads = split(arena, ">|length is|limit|maximum|context size|n_ctx", "|");
  EACH_TEXT (lead, &leads) {
    const char *start = or_else(strcasestr(words, lead), "");
    const char *at = start + MIN(strcspn(start, DIGITS), strlen(lead) + NEARBY);
    long window = read_count(&at);
    if (window >= SMALLEST_WINDOW)
      return window;
  }
  return 0;
}

// ---- The verdict ----

static ApiErrorKind classify(const ApiError *problem) {
  const char *body = problem->body;
  int status = problem->status;
  if (mentions_nocase(body, policy_signs))
    return API_STOPPED;
  if (status == 413 || has_words_nocase(body, "Request too large"))
    return API_TOO_LARGE;
  if (has_words_nocase(body, quota_signs))
    return API_FINAL;

  // The same words announce a spent quota and a limit for this minute. Only the latter has a delay.
  bool has_delay = problem->delay_ms > 0;
  if (status == 402 || has_words_nocase(body, "exceeded your current quota"))
    return has_delay ? API_RATE : API_FINAL;
  if (status == 429)
    return API_RATE;

  if (has_words_nocase(body, garbled_signs))
    return API_GARBLED;
  if (has_words_nocase(body, overflow_signs))
    return API_TOO_LARGE;
  return status == 408 || status >= 500 ? API_TRANSIENT : API_FINAL;
}

ApiError api_error_read(Arena *arena, const Response *response, const char *body,
                        const char *request) {
  enum { LONGEST = 8192 };
  const Json *error = find_error(arena, body);
  const char *words = find_words(arena, error, body);
  Buf *own = buf_of(arena, error ? "" : words);
  if (error)
    add_own_text(error, own);
  shorten(own, LONGEST);
  blank_quotations(own, request);
  body = own->data;

  ApiError problem = {.status = response->status,
                      .body = body,
                      .words = words,
                      .window = find_window(arena, words),
                      .names_cap = has_words_nocase(body, cap_signs),
                      .delay_ms = delay_in_headers(response)};
  if (response->status / 100 == 2)
    problem.status = status_of_error(error, body);
  if (!(problem.delay_ms > 0))
    problem.delay_ms = delay_in_body(arena, body);

  problem.kind = classify(&problem);
  return problem;
}

// ---- How to repair the request ----

bool api_error_rejects_field(const ApiError *problem, const char *field) {
  static const char rejections[] =
      "unsupported|not support|not supported|unknown|unrecognized|unexpected|"
      "extra_forbidden|not permitted|not allowed|instead";

  // It must stand as a whole name, because `reasoning` is also the start of `reasoning_effort`.
  const char *names = legal_name(lasting, problem->body, ALNUM "_", ' ');
  return has_words_nocase(problem->body, rejections) && is_one_of_nocase(field, names);
}

// The limit is the largest number in the message that is below the cap that was refused. A number
// inside a word, as in a model's name, is none, and neither is the status.
long api_error_lower_cap(const ApiError *problem, long cap) {
  enum { SMALLEST_CAP = 256 };
  long best = 0;
  for (const char *at = strpbrk(problem->words, DIGITS); at; at = strpbrk(at, DIGITS)) {
    bool is_in_word = at > problem->words && is_in(at[-1], ALNUM "-_");
    long count = read_count(&at);
    if (!is_in_word && count != problem->status && count >= SMALLEST_CAP && count < cap)
      best = MAX(best, count);
  }

  bool is_exclusive = has_words_nocase(problem->words, "(exclusive)");
  return best && is_exclusive ? best - 1 : best;
}
