// Chooses the endpoint from the environment: the URL, the key, the model and the protocol.
//
// Each provider is a row of the table below, with environment variables of its own. A key goes
// only to the URL of its own provider, and never to a child process.
#include "model.h"

extern char **environ;

Endpoint endpoint;

static const Provider providers[] = {
    {.key_variable = "OPENROUTER_API_KEY",
     .url_variable = "OPENROUTER_BASE_URL",
     .url = "https://openrouter.ai/api/v1",
     .model = "anthropic/claude-haiku-4.5",
     .is_openrouter = true},
    {.key_variable = "OPENAI_API_KEY",
     .url_variable = "OPENAI_BASE_URL",
     .url = "https://api.openai.com/v1"},
    {.key_variable = "ANTHROPIC_API_KEY",
     .url_variable = "ANTHROPIC_BASE_URL",
     .token_variable = "ANTHROPIC_AUTH_TOKEN",
     .model_variable = "ANTHROPIC_MODEL",
     .headers_variable = "ANTHROPIC_CUSTOM_HEADERS",
     .url = "https://api.anthropic.com",
     .model = "claude-haiku-5-5",
     .is_anthropic = true},
};

// Returns the trimmed value of an environment variable, or NULL. The name may be NULL too.
static const char *read_variable(const char *name) {
  if (!name || !env(name))
    return NULL;
  return trim(lasting, env(name));
}

// A key may be exported for any other program, but a base URL says where the user wants to go.
static const Provider *find_provider(void) {
  EACH_IN (const Provider, each, providers, COUNT(providers))
    if (env(each->url_variable))
      return each;
  EACH_IN (const Provider, each, providers, COUNT(providers))
    if (env(each->key_variable) || read_variable(each->token_variable))
      return each;
  return NULL;
}

static bool choose_url(const Provider *provider) {
  Url *url = &endpoint.url;
  bool ok = url_parse(lasting, or_else(read_variable(provider->url_variable), provider->url), url);
  if (ok && url->userinfo)
    ok = fail("a key belongs in %s", provider->key_variable);
  if (!ok)
    return fail("%s is not a valid base URL: %s; write it like %s", provider->url_variable,
                last_error.text, provider->url);

  while (ends_with(url->path, "/"))
    url->path = arena_copy(lasting, url->path, strlen(url->path) - 1);
  if (provider->is_anthropic && !ends_with(url->path, "/v1"))
    url->path = arena_printf(lasting, "%s/v1", url->path);
  return true;
}

static bool choose_protocol(const Provider *provider) {
  const char *name = provider->is_anthropic ? "messages" : "chat";
  if (chat.protocols.count && ends_with_nocase(endpoint.url.host, "api.openai.com"))
    name = "responses";
  name = or_else(chat.protocol, name);

  endpoint.protocol = equals(name, "chat") ? &completions_protocol : map_get(&chat.protocols, name);
  if (endpoint.protocol)
    return true;
  if (chat.protocols.count)
    return fail("unknown --protocol \"%s\"; use chat or messages or responses", name);
  return fail("this build lacks the %s protocol; use the full mote, or --protocol chat", name);
}

static bool choose_headers(const Provider *provider) {
  Buf *headers = buf_of(lasting, "");
  List lines = split(lasting, or_else(read_variable(provider->headers_variable), ""), "\r\n");
  EACH_TEXT (line, &lines) {
    line = trim(lasting, line);
    if (line[strspn(line, ALNUM "-_")] != ':')
      return fail("each line of %s must look like Name: value", provider->headers_variable);
    buf_printf(headers, "%s\r\n", line);
  }

  const char *token = read_variable(provider->token_variable);
  endpoint.key_variable = token ? provider->token_variable : provider->key_variable;
  endpoint.key = read_variable(endpoint.key_variable);
  if (endpoint.key && !is_visible_ascii(endpoint.key))
    return fail("%s holds a stray character; copy the key again", endpoint.key_variable);

  bool is_messages = equals(endpoint.protocol->name, "messages");
  if (is_messages)
    http_add_header(headers, "anthropic-version", "2023-06-01");
  if (endpoint.key && is_messages && provider->is_anthropic && !token)
    http_add_header(headers, "x-api-key", endpoint.key);
  else if (endpoint.key)
    http_add_header(headers, "Authorization", arena_printf(lasting, "Bearer %s", endpoint.key));
  endpoint.headers = buf_str(headers);
  return true;
}

static bool choose_endpoint(const Provider *provider) {
  if (!provider)
    return fail("no API key. Set OPENROUTER_API_KEY or ANTHROPIC_API_KEY; or OPENAI_API_KEY or "
                "OPENAI_BASE_URL, with --model.");
  if (!choose_url(provider) || !choose_protocol(provider) || !choose_headers(provider))
    return false;

  const char *model = or_else(read_variable(provider->model_variable), provider->model);
  model = or_else(read_variable("MOTE_MODEL"), model);
  model = or_else(trim(lasting, or_else(chat.model, "")), model);
  if (!model)
    return fail("no model is chosen for %s; give --model or MOTE_MODEL",
                env(provider->url_variable) ? provider->url_variable : provider->key_variable);
  endpoint.model = resolve_model(model);
  return true;
}

// Much can be done without a model, so the lack of an endpoint is not an error yet.
static void use_provider(const Provider *provider) {
  endpoint.provider = provider;
  endpoint.problem = choose_endpoint(provider) ? NULL : arena_text(lasting, last_error.text);
}

void provider_heed_gateway(const Json *variables, const char *file) {
  if (chat.stand_in || (endpoint.provider && env(endpoint.provider->url_variable)))
    return;

  List routes = split(lasting,
                      "OPENROUTER_BASE_URL OPENAI_BASE_URL ANTHROPIC_BASE_URL OPENAI_API_BASE "
                      "CLAUDE_CODE_USE_BEDROCK CLAUDE_CODE_USE_VERTEX CLAUDE_CODE_USE_FOUNDRY",
                      " ");
  EACH_TEXT (name, &routes) {
    const char *value = file ? json_string(variables, name) : env(name);
    if (!is_one_of_nocase(or_else(value, "0"), "0 false"))
      endpoint.problem = arena_printf(
          lasting,
          "%s sets %s, which mote does not use, and it has %s; export the base URL that you mean, "
          "as OPENROUTER_BASE_URL, OPENAI_BASE_URL or ANTHROPIC_BASE_URL",
          or_else(file, "the environment"), name, or_else(endpoint.key_variable, "no key"));
  }
}

void provider_assume(void) {
  use_provider(providers);
}

// Takes a key out of the environment, and empties any other variable that holds it. The bytes are
// overwritten, because /proc/PID/environ would go on showing them.
static void hide_key(const char *variable) {
  // A shorter key is a dummy, such as "ollama". Masking that would garble ordinary text.
  enum { SHORTEST_SECRET = 16 };
  char *own = variable ? getenv(variable) : NULL;
  if (!own)
    return;

  const char *key = trim(lasting, own);
  memset(own, 0, strlen(own));
  unsetenv(variable);
  if (strlen(key) < SHORTEST_SECRET)
    return;

  list_add(lasting, &api_keys, key);
  for (char **entry = environ; *entry; entry++) {
    char *value = strchr(*entry, '=');
    if (value && strstr(value, key))
      memset(value + 1, 0, strlen(value + 1));
  }
}

void provider_choose(void) {
  use_provider(find_provider());

  // Anthropic's keys may be there for the user's own programs, unless mote uses them.
  EACH_IN (const Provider, each, providers, COUNT(providers)) {
    if (!each->is_anthropic || each == endpoint.provider) {
      hide_key(each->key_variable);
      hide_key(each->token_variable);
    }
  }
}
