// Claude Code's names for models: haiku, sonnet, opus and fable.
//
// A name is resolved where it is chosen, so every request and every display has the model's id.
#include "model.h"

typedef struct {
  const char *name, *variable;
  const char *direct_id, *gateway_id;
} Family;

static const Family families[] = {
    {"haiku", "ANTHROPIC_DEFAULT_HAIKU_MODEL", "claude-haiku-5-5", "anthropic/claude-haiku-5.5"},
    {"sonnet", "ANTHROPIC_DEFAULT_SONNET_MODEL", "claude-sonnet-5-6",
     "anthropic/claude-sonnet-5.6"},
    {"opus", "ANTHROPIC_DEFAULT_OPUS_MODEL", "claude-opus-5-6", "anthropic/claude-opus-5.6"},
    {"fable", "ANTHROPIC_DEFAULT_FABLE_MODEL", "claude-fable-5-2", "anthropic/claude-fable-5.2"},
};

// With this suffix, Claude Code's users ask for a large window. No provider knows it.
static const char *without_suffix(const char *name) {
  return ends_with_nocase(name, "[1m]") ? arena_copy(lasting, name, strlen(name) - strlen("[1m]"))
                                        : name;
}

static const Family *find_family(const char *name) {
  EACH_IN (const Family, family, families, COUNT(families))
    if (is_one_of_nocase(name, family->name))
      return family;
  return NULL;
}

static const char *id_of(const Family *family, bool is_for_gateway) {
  const char *usual = is_for_gateway ? family->gateway_id : family->direct_id;
  return without_suffix(trim(lasting, or_else(env(family->variable), usual)));
}

// Any other server gets the name as it is, since a gateway may know it.
const char *resolve_model(const char *name) {
  name = without_suffix(name);
  const Family *family = find_family(name);
  const char *host = endpoint.url.host;
  if (family &&
      (env(family->variable) || is_one_of_nocase(host, "api.anthropic.com openrouter.ai")))
    return id_of(family, is_one_of_nocase(host, "openrouter.ai"));
  return name;
}

// A name of Claude means nothing to a provider that does not serve it, and the parent's model is
// the only sign of whether this one does.
const char *choose_child_model(const char *wanted) {
  const char *parents = or_else(endpoint.model, "");
  wanted = without_suffix(wanted);
  const Family *family = find_family(wanted);
  bool is_claude = family || starts_with(wanted, "claude-");
  if (is_one_of_nocase(wanted, "inherit default") || (is_claude && !strcasestr(parents, "claude")))
    return NULL;
  if (!family)
    return or_else(wanted, NULL);
  return strcasestr(parents, family->name) ? NULL
                                           : id_of(family, starts_with(parents, "anthropic/"));
}
