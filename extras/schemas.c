// Mends a schema, so that every provider accepts it.
//
// Schemas are generated from types, with references and alternatives, and providers each take only
// a part of JSON Schema. What is lost here is only looser, and the original is still checked.
#include "shared.h"

enum { MAX_INLINED = 65536, MAX_REF_DEPTH = 8 };

// ---- Keywords ----

#define ANY "null boolean number string array object"

// One that tests nothing is an annotation, or else holds the schemas for a value's parts.
static const Keywords known[] = {
    {"type", "string array", ANY},
    {"const", ANY, ANY},
    {"enum anyOf oneOf allOf", "array", ANY},
    {"not", "object boolean", ANY},
    {"$ref", "string", ANY},
    {"minimum maximum exclusiveMinimum exclusiveMaximum multipleOf", "number", "number"},
    {"minLength maxLength", "number", "string"},
    {"pattern", "string", "string"},
    {"minItems maxItems", "number", "array"},
    {"uniqueItems", "boolean", "array"},
    {"minProperties maxProperties", "number", "object"},
    {"required", "array", "object"},
    {"items", "object boolean array", ""},
    {"prefixItems examples", "array", ""},
    {"additionalItems additionalProperties propertyNames", "object boolean", ""},
    {"properties patternProperties $defs definitions discriminator", "object", ""},
    {"$schema $id id $comment title description format contentEncoding contentMediaType", "string",
     ""},
    {"deprecated readOnly writeOnly", "boolean", ""},
    {"default example", ANY, ""},
};

const Keywords *find_keywords(const char *name) {
  EACH_IN (const Keywords, group, known, COUNT(known))
    if (is_listed(name, strlen(name), group->names, strncmp))
      return group;
  return NULL;
}

const char *type_name(const Json *value) {
  static const char *const names[] = {"null",   "boolean", "boolean", "number",
                                      "string", "array",   "object"};
  return names[value->type];
}

bool keyword_is_valid(const Json *keyword) {
  const Keywords *group = find_keywords(keyword->key);
  if (equals(keyword->key, "type") && keyword->type == JSON_STRING)
    return is_listed(keyword->text, keyword->len, ANY " integer", strncmp);
  return !group || strstr(group->takes, type_name(keyword));
}

bool names_type(const Json *keyword, const char *type) {
  EACH_ITEM (each, keyword)
    if (names_type(each, type))
      return true;
  return equals(json_text(keyword), type);
}

// ---- References ----

const Json *json_follow(Arena *arena, const Json *root, const char *ref) {
  const Json *target = *ref == '#' ? root : NULL;
  List steps = split(arena, ref, "#/");
  EACH_TEXT (step, &steps) {
    const Json *item = json_items(target);
    for (long skipped = strtol(step, NULL, 10); item && skipped > 0; skipped--)
      item = item->next;
    target = item ? item : json_get(target, step);
  }
  return target;
}

// Some providers reject a $ref, so each is replaced by what it refers to.
static Arena scratch;
static const Json *root_schema;
static List open_refs; // Being replaced, each within the one before it
static Buf *inlined;

static void put_schema(const Json *schema);

static void put_keyword(const Json *keyword) {
  // Zod writes a tuple as a list under "items", which the present draft calls "prefixItems".
  bool is_tuple = equals(keyword->key, "items") && keyword->type == JSON_ARRAY;
  json_printf(inlined, "%s:", is_tuple ? "prefixItems" : keyword->key);

  // These hold data, in which "$ref" means nothing.
  if (is_one_of_nocase(keyword->key, "const default enum examples")) {
    json_printf(inlined, "%p", keyword);
    return;
  }
  if (!is_one_of_nocase(keyword->key, "properties patternProperties")) {
    put_schema(keyword);
    return;
  }

  json_printf(inlined, "{");
  EACH_MEMBER (property, keyword) {
    json_printf(inlined, "%s:", property->key);
    put_schema(property);
  }
  json_printf(inlined, "}");
}

// Writes a schema's own keywords, and then those that only the target of its $ref has. What only an
// older draft allows, such as `"required": true`, would fail the request, and is left out.
static void put_keywords(const Json *schema, Map *written) {
  EACH_MEMBER (each, schema) {
    // Draft 4 makes a bound exclusive with a flag beside it.
    const Json *bound = json_get(schema, ends_with(each->key, "Minimum") ? "minimum" : "maximum");
    if (each->type == JSON_TRUE && starts_with(each->key, "exclusiveM") && bound)
      json_printf(inlined, "%s: %p", each->key, bound);

    bool serves_refs = *each->key == '$' ||
                       is_one_of_nocase(each->key, "definitions discriminator additionalItems");
    if (serves_refs || map_get(written, each->key) || !keyword_is_valid(each))
      continue;
    map_put(&scratch, written, each->key, each);
    put_keyword(each);
  }

  // Where a reference is circular or goes too far, any value is allowed.
  const char *ref = json_string(schema, "$ref");
  bool is_too_far = open_refs.count == MAX_REF_DEPTH || inlined->len > MAX_INLINED;
  if (!*ref || is_too_far || list_has(&open_refs, ref))
    return;
  list_add(&scratch, &open_refs, ref);
  put_keywords(json_follow(&scratch, root_schema, ref), written);
  open_refs.count--;
}

static void put_schema(const Json *schema) {
  if (json_is(schema, JSON_ARRAY)) {
    json_printf(inlined, "[");
    EACH_ITEM (item, schema)
      put_schema(item);
    json_printf(inlined, "]");
    return;
  }
  if (!json_is(schema, JSON_OBJECT)) {
    json_printf(inlined, "%p", schema);
    return;
  }

  Map written = {0};
  json_printf(inlined, "{");
  put_keywords(schema, &written);

  // OpenAI rejects an array whose items are not described.
  const Json *items = map_get(&written, "items");
  if (json_is(items, JSON_ARRAY) || (!items && names_type(map_get(&written, "type"), "array")))
    json_printf(inlined, "'items': {}");
  json_printf(inlined, "}");
}

// ---- The top of a schema ----

// Lists the properties of a schema and of all its branches, each with its own schema as text.
static void list_properties(const Json *schema, Variables *properties) {
  EACH_MEMBER (each, json_get(schema, "properties"))
    variables_add(&scratch, properties, each->key, json_write(&scratch, each));

  EACH_MEMBER (keyword, schema)
    if (ends_with(keyword->key, "Of"))
      EACH_ITEM (branch, keyword)
        list_properties(branch, properties);
}

// A parameter that several branches describe may be whatever any of them allows.
static const char *unite(const Variables *properties, const char *name) {
  List choices = {0};
  EACH (const Variable, each, properties)
    if (equals(each->name, name) && !list_has(&choices, each->value))
      list_add(&scratch, &choices, each->value);
  return arena_printf(&scratch, choices.count > 1 ? "{\"anyOf\":[%s]}" : "%s",
                      join(&scratch, &choices, ","));
}

// Returns the name under which the model knows a parameter.
static const char *legal_parameter(const char *name) {
  if (*name && strlen(name) <= 64 && is_made_of(name, ALNUM "_-."))
    return arena_text(lasting, name);
  return arena_printf(lasting, "%.56s_%04x", legal_name(&scratch, name, ALNUM "_-", '_'),
                      (uint16_t)hash_text(0, name));
}

// One schema that a provider dislikes would fail every request. They all want a plain object with
// properties at the top, and plain names for those.
MendedSchema schema_mend(const Json *root, const Json *schema) {
  root_schema = root;
  inlined = arena_buf(&scratch);
  put_schema(schema);
  schema = json_parse_text(&scratch, inlined->data);

  Variables properties = {0};
  list_properties(schema, &properties);

  Map own_names = {0};
  Buf *out = arena_buf(lasting);
  json_printf(out, "{'type': 'object', 'properties': {");
  EACH (const Variable, property, &properties) {
    const char *name = legal_parameter(property->name);
    if (!map_get(&own_names, name))
      json_printf(out, "%s: %p", name, json_raw(unite(&properties, property->name)));
    map_put(lasting, &own_names, name, arena_text(lasting, property->name));
  }
  json_printf(out, "}");

  for (Json *name = json_items(json_get(schema, "required")); name; name = name->next) {
    name->text = legal_parameter(json_text(name));
    name->len = strlen(name->text);
    name->type = JSON_STRING;
  }
  json_put_members(out, schema, "type properties allOf anyOf oneOf not enum");
  json_printf(out, "}");

  arena_free(&scratch);
  return (MendedSchema){.text = out->data, .own_names = own_names};
}

// ---- Arguments ----

// Returns the schema, or that branch of it, which takes values of this type. Else returns NULL.
static const Json *branch_for(const Json *schema, const char *type) {
  EACH_MEMBER (keyword, schema)
    EACH_ITEM (branch, ends_with(keyword->key, "Of") ? keyword : NULL) {
      const Json *found = branch_for(branch, type);
      if (found)
        return found;
    }
  return names_type(json_get(schema, "type"), type) ? schema : NULL;
}

// Models often send a list or an object as text. That is not in doubt if no text would do.
static void parse_texts(Arena *arena, const Json *schema, Json *value) {
  const Json *parsed =
      branch_for(schema, "string") ? NULL : json_parse_text(arena, json_text(value));
  if (parsed && !parsed->text && branch_for(schema, type_name(parsed))) {
    value->type = parsed->type;
    value->text = NULL;
    value->child = parsed->child;
  }

  schema = branch_for(schema, type_name(value));
  const Json *properties = json_get(schema, "properties");
  for (Json *part = value->child; part; part = part->next)
    parse_texts(arena, part->key ? json_get(properties, part->key) : json_get(schema, "items"),
                part);
}

const Json *schema_restore(Arena *arena, const MendedSchema *schema, const Json *args) {
  Json *copy = json_parse_text(arena, json_write(arena, args));
  parse_texts(arena, json_parse_text(arena, schema->text), copy);
  for (Json *member = copy->child; member; member = member->next) {
    member->key = or_else(map_get(&schema->own_names, member->key), member->key);
    member->key_len = strlen(member->key);
  }
  return copy;
}
