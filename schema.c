// One table of parameters serves twice: it is described to the model as a JSON Schema, and the
// model's arguments are checked against it. So the two can never disagree.
#include "mote.h"

static const char *const type_names[] = {
    [PARAM_STRING] = "string",
    [PARAM_CONTENT] = "string",
    [PARAM_INTEGER] = "integer",
    [PARAM_BOOLEAN] = "boolean",
};

const char *tool_schema(const Tool *tool) {
  // Every turn asks for every schema, so each is written only once for each state of the sandbox.
  static Map written[2];
  bool may_leave = tool->category == CATEGORY_SHELL && sandbox_may_be_left();
  const char *known = or_else(tool->schema, map_get(&written[may_leave], tool->name));
  if (known)
    return known;

  Buf *out = arena_buf(lasting);
  json_printf(out, "{'type': 'object', 'properties': {");
  for (const Param *param = tool->params; param->name; param++)
    if (!param->lifts_sandbox || may_leave)
      json_printf(out, "%s: {'type': %s, 'description': %s}", param->name, type_names[param->type],
                  param->description);

  json_printf(out, "}, 'required': [");
  for (const Param *param = tool->params; param->name; param++)
    if (param->required)
      json_printf(out, "%s", param->name);
  json_printf(out, "]}");
  map_put(lasting, &written[may_leave], tool->name, out->data);
  return out->data;
}

// Many models send "7" for 7, and "true" for true. What they mean is not in doubt.
static void convert_text(Json *value) {
  const Json *meant = json_parse_text(lasting, lower_case(lasting, json_text(value)));
  if (meant && meant->type < JSON_STRING) {
    value->type = meant->type;
    value->text = meant->text;
  }
}

static bool check_value(const Param *param, Json *args, Json *value) {
  bool fits = value->type == JSON_STRING;
  if (param->type == PARAM_STRING && fits && strlen(value->text) != value->len)
    return fail("the parameter %s holds a NUL byte", param->name);

  if (param->type == PARAM_BOOLEAN) {
    convert_text(value);
    fits = value->type == JSON_TRUE || value->type == JSON_FALSE;
  } else if (param->type == PARAM_INTEGER) {
    convert_text(value);
    double number = json_number(args, param->name);
    fits = value->type == JSON_NUMBER && number >= 0 && number == (double)(int64_t)number;
  }
  return fits || fail("the parameter %s must be a %s%s", param->name,
                      param->type == PARAM_INTEGER ? "non-negative " : "", type_names[param->type]);
}

// An argument that comes under its alias is renamed, so that all else knows only one name.
static Json *find_argument(Json *args, const Param *param) {
  Json *value = json_get(args, param->name);
  if (value || !param->alias)
    return value;

  value = json_get(args, param->alias);
  if (value) {
    value->key = param->name;
    value->key_len = strlen(param->name);
  }
  return value;
}

// A parameter that was dropped in silence, such as `cwd` or `append`, could make the call do harm.
static bool is_taken(const Tool *tool, const Json *argument) {
  const char *key = argument->key;
  for (const Param *param = tool->params; param->name; param++)
    if (equals(key, param->name) || (param->alias && equals(key, param->alias)))
      return strlen(key) == argument->key_len;

  const char *pair = arena_printf(lasting, "%s=%s", key, or_else(argument->text, ""));
  return argument->type == JSON_NULL || equals(key, "description") ||
         is_one_of_nocase(key, tool->harmless) || is_one_of_nocase(pair, tool->harmless);
}

bool tool_validate(const Tool *tool, Json *args) {
  if (!json_is(args, JSON_OBJECT))
    return fail("the arguments must be a JSON object");

  // A tool that brings its own schema checks its own arguments.
  EACH_MEMBER (argument, args)
    if (!tool->schema && !is_taken(tool, argument))
      return fail("the parameter %s is unknown, so nothing was done", argument->key);

  for (const Param *param = tool->params; param->name; param++) {
    Json *value = find_argument(args, param);
    if (!value && param->required)
      return fail("the required parameter %s is missing", param->name);
    if (value && !check_value(param, args, value))
      return false;
  }
  return true;
}
