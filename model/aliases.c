// Claude Code's names for models: haiku, sonnet, opus and fable.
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

// Any other server gets the name as it is, since a gateway may know it.
const char *resolve_model(const char *name) {
  name = without_suffix(name);
  const Family *family = find_family(name);
  const char *host = endpoint.url.host;
  if (!family)
    return name;
  if (env(family->variable))
    return without_suffix(trim(lasting, env(family->variable)));
  if (is_one_of_nocase(host, "api.anthropic.com"))
    return family->direct_id;
  return is_one_of_nocase(host, "openrouter.ai") ? family->gateway_id : name;
}

// A name of Claude means nothing to a provider that does not serve it, and the parent's model is
// the only sign of whether this one does.
const char *choose_child_model(const char *wanted) {
  const char *parents = or_else(endpoint.model, "");
  wanted = without_suffix(wanted);
  const Family *family = find_family(wanted);
  bool serves_claude = strcasestr(parents, "claude");
  if (family && serves_claude && !strcasestr(parents, family->name))
    return without_suffix(or_else(env(family->variable), starts_with(parents, "anthropic/")
                                                             ? family->gateway_id
                                                             : family->direct_id));

  if (family || !*wanted || is_one_of_nocase(wanted, "inherit default"))
    return NULL;
  return starts_with(wanted, "claude-") && !serves_claude ? NULL : wanted;
}
