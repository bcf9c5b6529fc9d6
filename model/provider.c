// Chooses the endpoint from the environment: the URL, the key, the model and the protocol.
//
// Each provider has its own variables, and the first provider with any of them set is used. A key
// goes only to the URL of its own provider, and never to a child process.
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
};

// Returns the trimmed value of a variable, or NULL. The name may be NULL too.
static const char *read_variable(const char *name) {
  if (!name || !env(name))
    return NULL;
  return trim(lasting, env(name));
}

// ---- The provider and its protocol ----

static bool is_set_up(const Provider *provider) {
  if (provider->token_variable && env(provider->token_variable))
    return true;
  return env(provider->key_variable) || env(provider->url_variable);
}

static bool choose_provider(void) {
  if (endpoint.provider)
    return true;
  EACH_IN (const Provider, each, providers, COUNT(providers)) {
    if (is_set_up(each)) {
      endpoint.provider = each;
      return true;
    }
  }

  fail_as(ERR_USAGE, "no API key. Set OPENROUTER_API_KEY");
  for (const Protocol *const *other = endpoint.others; *other; other++) {
    const Provider *provider = (*other)->provider;
    if (provider && is_set_up(provider)) {
      endpoint.provider = provider;
      endpoint.protocol = *other;
      return true;
    }
    if (provider)
      fail_as(ERR_USAGE, "%s or %s", last_error.text, provider->key_variable);
  }
  return fail_as(ERR_USAGE, "%s; or OPENAI_API_KEY or OPENAI_BASE_URL, with --model.",
                 last_error.text);
}

static void choose_protocol_by_host(void) {
  for (const Protocol *const *other = endpoint.others; *other; other++)
    if ((*other)->home_host && ends_with_nocase(endpoint.url.host, (*other)->home_host))
      endpoint.protocol = *other;
}

// A protocol that the user has named is kept for the whole run.
static bool choose_protocol_by_name(const char *name) {
  static const Protocol *const none[] = {NULL};
  const Protocol *const *others = endpoint.others;
  endpoint.others = none;
  endpoint.protocol = &completions_protocol;
  if (equals(name, completions_protocol.name))
    return true;

  fail_as(ERR_USAGE, "unknown --protocol \"%s\"; use %s", name, completions_protocol.name);
  for (; *others; others++) {
    if (equals(name, (*others)->name)) {
      endpoint.protocol = *others;
      return true;
    }
    fail_as(ERR_USAGE, "%s or %s", last_error.text, (*others)->name);
  }
  return false;
}

// ---- Its variables ----

static bool choose_key(void) {
  const Provider *provider = endpoint.provider;
  endpoint.key_variable = provider->key_variable;
  if (read_variable(provider->token_variable))
    endpoint.key_variable = provider->token_variable;

  endpoint.key = read_variable(endpoint.key_variable);
  if (endpoint.key && !is_visible_ascii(endpoint.key))
    return fail_as(ERR_USAGE, "%s holds a stray character; copy the key again",
                   endpoint.key_variable);
  return true;
}

static bool parse_base_url(const Provider *provider, Url *url) {
  const char *base = or_else(read_variable(provider->url_variable), provider->url);
  if (!url_parse(lasting, base, url))
    return false;
  if (url->userinfo)
    return fail_as(ERR_USAGE, "a key belongs in %s", provider->key_variable);
  return true;
}

static bool choose_url(void) {
  const Provider *provider = endpoint.provider;
  Url *url = &endpoint.url;
  if (!parse_base_url(provider, url))
    return fail_as(ERR_USAGE, "%s is not a valid base URL: %s; write it like %s",
                   provider->url_variable, last_error.text, provider->url);

  while (ends_with(url->path, "/"))
    url->path = arena_copy(lasting, url->path, strlen(url->path) - 1);
  return true;
}

static bool choose_model(void) {
  const Provider *provider = endpoint.provider;
  const char *choices[] = {chat.model, read_variable("MOTE_MODEL"),
                           read_variable(provider->model_variable), provider->model};
  for (size_t i = 0; i < COUNT(choices); i++) {
    endpoint.model = choices[i];
    if (choices[i] && !is_blank(choices[i]))
      return true;
  }
  return fail_as(ERR_USAGE, "no model is chosen; give --model or MOTE_MODEL");
}

static bool choose_endpoint(void) {
  if (!choose_provider() || !choose_key())
    return false;
  if (!choose_url() || !choose_model())
    return false;
  if (endpoint.provider->complete && !endpoint.provider->complete())
    return false;

  if (chat.protocol)
    return choose_protocol_by_name(chat.protocol);
  choose_protocol_by_host();
  return true;
}

// ---- Hiding the keys ----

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

static void find_endpoint(void) {
  endpoint.problem = choose_endpoint() ? NULL : last_error.text;
}

void provider_assume(void) {
  endpoint.provider = providers;

  find_endpoint();
}

// Much can be done without a model, so the lack of an endpoint is not an error yet.
void provider_choose(void) {
  static const Protocol *const others[] = {&messages_protocol, &responses_protocol, NULL};
  endpoint = (Endpoint){.headers = "", .protocol = &completions_protocol, .others = others};
  find_endpoint();

  // Any other provider's keys may be there for the user's own programs, unless mote uses them.
  EACH_IN (const Provider, provider, providers, COUNT(providers))
    hide_key(provider->key_variable);
  if (endpoint.provider) {
    hide_key(endpoint.provider->key_variable);
    hide_key(endpoint.provider->token_variable);
  }
}
