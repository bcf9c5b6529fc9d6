// Checks a value against the part of JSON Schema that Pydantic and Zod write.
//
// A schema is a set of keywords, each of which is one test, and applies to one type of value.
#include "typed.h"

// These are the keywords that are checked, by the type of value that each must have.
#define ANY_TYPE " const "
#define SCHEMA_TYPE ANY_TYPE "additionalProperties additionalItems items "
static const char *const checked_by_type[] = {
    [JSON_NULL] = ANY_TYPE,
    [JSON_FALSE] = SCHEMA_TYPE,
    [JSON_TRUE] = SCHEMA_TYPE,
    [JSON_NUMBER] = ANY_TYPE "minimum maximum exclusiveMinimum exclusiveMaximum minLength "
                             "maxLength minItems maxItems minProperties maxProperties ",
    [JSON_STRING] = ANY_TYPE "type $ref ",
    [JSON_ARRAY] = ANY_TYPE "type enum anyOf oneOf allOf required items prefixItems ",
    [JSON_OBJECT] = SCHEMA_TYPE "properties ",
};
static const char remarks[] = "$schema $id $comment $defs definitions title description default "
                              "examples deprecated readOnly writeOnly discriminator";

typedef struct {
  Arena *arena;
  const Json *root;
  Map verdicts; // For each reference and value that have met: "" for a match, and else what is
                // wrong
} Validator;

static Validator validator; // The one that is under way

// The validator and the review both ask here, so what one skips the other warns of.
static bool is_checked(const Json *keyword) {
  const char *known = checked_by_type[keyword->type];
  for (const char *at = strstr(known, keyword->key); at && keyword->key_len;
       at = strstr(at + 1, keyword->key))
    if (at > known && at[-1] == ' ' && at[keyword->key_len] == ' ')
      return true;
  return false;
}

// ---- Values ----

// Unlike json_get(), this finds a member that is null.
static const Json *find_member(const Json *object, const char *key) {
  EACH_MEMBER (member, object)
    if (equals(member->key, key))
      return member;
  return NULL;
}

// Returns a number itself, or else how many characters, items or members a value has.
static double measure(const Json *value) {
  if (value->type == JSON_NUMBER)
    return strtod(value->text, NULL);

  double count = 0;
  for (size_t i = 0; value->type == JSON_STRING && i < value->len; i++)
    count += (value->text[i] & 0xC0) != 0x80;
  for (const Json *part = value->child; part; part = part->next)
    count++;
  return count;
}

static bool are_equal(const Json *a, const Json *b) {
  if (!b || a->type != b->type || measure(a) != measure(b))
    return false;

  const Json *next = b->child;
  for (const Json *part = a->child; part; part = part->next, next = next->next)
    if (!are_equal(part, part->key ? find_member(b, part->key) : next))
      return false;
  return a->type != JSON_STRING || equals(a->text, b->text);
}

static bool has_type(const Json *value, const Json *type) {
  static const char *const names[] = {"null",   "boolean", "boolean", "number",
                                      "string", "array",   "object"};

  // Past 2 to the 53rd, every double is whole.
  double number = measure(value);
  bool is_whole = number > 0x1p53 || number < -0x1p53 || number == (double)(int64_t)number;
  return names_type(type, names[value->type]) ||
         (value->type == JSON_NUMBER && is_whole && names_type(type, "integer"));
}

static bool is_within_bound(const Json *value, const Json *bound) {
  JsonType type = ends_with(bound->key, "imum") ? JSON_NUMBER : JSON_OBJECT;
  if (ends_with(bound->key, "Length"))
    type = JSON_STRING;
  if (ends_with(bound->key, "Items"))
    type = JSON_ARRAY;
  if (value->type != type)
    return true;

  if (measure(value) == measure(bound))
    return !starts_with(bound->key, "exclusive");
  return (measure(value) > measure(bound)) == has_words_nocase(bound->key, "min|minimum");
}

// ---- Keywords ----

static bool check(const Json *schema, const Json *value, const char *path);

// Counts the branches that match. The error says what is wrong with each of the others.
static size_t count_matches(const Json *branches, const Json *value, const char *path) {
  Buf reasons = {0};
  size_t count = 0;
  EACH_ITEM (branch, branches) {
    if (check(branch, value, path))
      count++;
    else if (reasons.len < 3000)
      buf_printf(&reasons, "; %.300s", last_error.text);
  }
  fail("%s matches %zu of the schemas in %s%s", path, count, branches->key, buf_str(&reasons));
  buf_free(&reasons);
  return count;
}

// Each verdict is kept, or a recursive union would take exponential time. That also ends a loop.
static bool check_reference(const char *ref, const Json *value, const char *path) {
  Arena *arena = validator.arena;
  const char *key = arena_printf(arena, "%p %s", (const void *)value, ref);
  const char *verdict = map_get(&validator.verdicts, key);
  if (!verdict) {
    map_put(arena, &validator.verdicts, key, "the schema refers to itself without end");
    bool ok = check(json_follow(arena, validator.root, ref), value, path);
    verdict = ok ? "" : arena_printf(arena, "%.1000s", last_error.text);
    map_put(arena, &validator.verdicts, key, verdict);
  }
  return !*verdict || fail("%s", verdict);
}

static bool check_keyword(const Json *keyword, const Json *value, const char *path) {
  const char *key = keyword->key;
  if (equals(key, "$ref"))
    return check_reference(keyword->text, value, path);
  if (equals(key, "anyOf"))
    return count_matches(keyword, value, path) > 0;
  if (ends_with(key, "Of"))
    return (double)count_matches(keyword, value, path) ==
           (equals(key, "oneOf") ? 1 : measure(keyword));

  bool ok = !equals(key, "enum");
  EACH_ITEM (item, keyword) {
    if (equals(key, "enum") && are_equal(item, value))
      ok = true;
    if (equals(key, "required") && value->type == JSON_OBJECT &&
        !find_member(value, json_text(item)))
      return fail("%s.%s is required, but missing", path, json_text(item));
  }

  if (equals(key, "type"))
    ok = has_type(value, keyword);
  else if (equals(key, "const"))
    ok = are_equal(keyword, value);
  else if (has_words_nocase(key, "min|max|minimum|maximum"))
    ok = is_within_bound(value, keyword);
  return ok ||
         fail("%s does not meet \"%s\": %.300s", path, key, json_write(validator.arena, keyword));
}

// Checks each member or item of a value against the schema for it.
static bool check_parts(const Json *schema, const Json *value, const char *path) {
  const Json *others =
      json_get(schema, "patternProperties") ? NULL : json_get(schema, "additionalProperties");
  EACH_MEMBER (member, value) {
    const Json *own = json_get(json_get(schema, "properties"), member->key);
    if (!check(own ? own : others, member,
               arena_printf(validator.arena, "%s.%s", path, member->key)))
      return false;
  }

  // Older drafts write a tuple as a list under "items".
  const Json *rest = json_get(schema, "items");
  const Json *own = json_items(json_items(rest) ? rest : json_get(schema, "prefixItems"));
  if (json_items(rest))
    rest = json_get(schema, "additionalItems");
  size_t index = 0;
  EACH_ITEM (item, value) {
    if (!check(own ? own : rest, item, arena_printf(validator.arena, "%s[%zu]", path, index++)))
      return false;
    own = own ? own->next : NULL;
  }
  return true;
}

// A schema that is NULL takes any value.
static bool check(const Json *schema, const Json *value, const char *path) {
  if (json_is(schema, JSON_FALSE))
    return fail("%s is not allowed", path);

  bool ok = true;
  EACH_MEMBER (keyword, schema)
    if (ok && is_checked(keyword))
      ok = check_keyword(keyword, value, path);
  if (ok && json_members(schema))
    ok = check_parts(schema, value, path);

  return ok;
}

bool schema_validate(Arena *arena, const Json *schema, const Json *value) {
  validator = (Validator){.arena = arena, .root = schema};
  return check(schema, value, "$");
}

// ---- The schema itself ----

bool schema_review(Arena *arena, const Json *root, const Json *schema) {
  if (schema->type != JSON_OBJECT && schema->type != JSON_TRUE && schema->type != JSON_FALSE)
    warning("--json-schema: %s is no schema, and is not checked", json_write(arena, schema));

  EACH_MEMBER (keyword, schema) {
    const char *key = keyword->key;
    if (equals(key, "$ref") && !json_follow(arena, root, json_text(keyword)))
      return fail_as(ERR_USAGE, "the reference \"%s\" is not to a part of the schema",
                     json_text(keyword));
    bool is_voided = equals(key, "additionalProperties") && json_get(schema, "patternProperties");
    if (is_voided || (!is_checked(keyword) && !is_one_of_nocase(key, remarks)))
      warning("--json-schema: \"%s\" is not checked", key);

    if (keyword->type == JSON_OBJECT &&
        is_one_of_nocase(key, "items additionalItems additionalProperties")) {
      if (!schema_review(arena, root, keyword))
        return false;
    } else if (is_one_of_nocase(
                   key, "properties $defs definitions anyOf oneOf allOf prefixItems items")) {
      for (const Json *part = keyword->child; part; part = part->next)
        if (!schema_review(arena, root, part))
          return false;
    }
  }
  return true;
}
