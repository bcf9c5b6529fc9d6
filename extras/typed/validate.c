// Checks a value against the part of JSON Schema that Pydantic and Zod write.
//
// A schema is a set of keywords, each of which is one test. The schema is reviewed before the run,
// and refused if it has a keyword that would go unchecked.
#include "typed.h"

enum { MAX_FAULTS = 8000 }; // In bytes

// These belong to the review or the validation that is under way.
static Arena *memory;
static const Json *root;
static Map visited;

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
    count += !is_continuation(value->text[i]);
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
  return a->type != JSON_STRING || (a->len == b->len && memcmp(a->text, b->text, a->len) == 0);
}

// Tells whether `first`, or any item after it, equals the value.
static bool is_among(const Json *value, const Json *first) {
  while (first && !are_equal(value, first))
    first = first->next;
  return first != NULL;
}

// Past 2 to the 53rd, every double is whole.
static bool is_whole(double number) {
  bool may_have_fraction = number < 0x1p53 && number > -0x1p53;
  return !may_have_fraction || number == (double)(int64_t)number;
}

// A double can't hold a step such as 0.01 exactly, so the last digits of that quotient don't count.
static bool is_multiple(double number, double step) {
  const char *quotient = arena_printf(memory, "%.*g", is_whole(step) ? 17 : 15, number / step);
  return is_whole(strtod(quotient, NULL));
}

// ---- Keywords ----

static const char *find_faults(const Json *schema, const Json *value, const char *path);

// This is for the keywords that need no more explanation than their own text.
static bool meets(const Json *keyword, const Json *value, const char *path) {
  const char *key = keyword->key;
  double size = measure(value);
  double bound = measure(keyword);
  if (equals(key, "type"))
    return names_type(keyword, type_name(value)) ||
           (value->type == JSON_NUMBER && is_whole(size) && names_type(keyword, "integer"));
  if (equals(key, "const"))
    return are_equal(keyword, value);
  if (equals(key, "enum"))
    return is_among(value, keyword->child);
  if (equals(key, "not"))
    return *find_faults(keyword, value, path);
  if (equals(key, "pattern"))
    return pattern_matches(keyword->text, value->text, value->len);
  if (equals(key, "multipleOf"))
    return is_multiple(size, bound);

  if (equals(key, "uniqueItems")) {
    EACH_ITEM (item, value)
      if (is_among(item, item->next))
        return keyword->type == JSON_FALSE;
    return true;
  }

  // All that are left are bounds.
  if (size == bound)
    return !starts_with(key, "exclusive");
  return (size > bound) == (strcasestr(key, "min") != NULL);
}

// For "anyOf" and "oneOf". The fault says what is wrong with each branch that does not match.
static void check_branches(const Json *branches, const Json *value, const char *path, Buf *faults) {
  Buf *reasons = arena_buf(memory);
  size_t count = 0;
  EACH_ITEM (branch, branches) {
    const char *wrong = find_faults(branch, value, path);
    if (*wrong)
      buf_printf(reasons, " (%s)", summarize(memory, wrong, 500));
    else
      count++;
  }
  if (count == 0 || (count > 1 && equals(branches->key, "oneOf")))
    buf_printf(faults, "%s matches %zu of the schemas in %s%s\n", path, count, branches->key,
               buf_str(reasons));
}

static void check_keyword(const Json *keyword, const Json *value, const char *path, Buf *faults) {
  const char *key = keyword->key;
  if (equals(key, "$ref")) {
    buf_puts(faults, find_faults(json_follow(memory, root, keyword->text), value, path));
  } else if (equals(key, "allOf")) {
    EACH_ITEM (branch, keyword)
      buf_puts(faults, find_faults(branch, value, path));
  } else if (is_one_of_nocase(key, "anyOf oneOf")) {
    check_branches(keyword, value, path, faults);
  } else if (equals(key, "required")) {
    EACH_ITEM (name, keyword)
      if (!find_member(value, json_text(name)))
        buf_printf(faults, "%s.%s is required, but missing\n", path, json_text(name));
  } else if (!meets(keyword, value, path)) {
    buf_printf(faults, "%s does not meet \"%s\": %.300s\n", path, key, json_write(memory, keyword));
  }
}

static void check_member(const Json *schema, const Json *member, const char *path, Buf *faults) {
  Json *name = arena_alloc(memory, sizeof *name);
  *name = (Json){.type = JSON_STRING, .text = member->key, .len = member->key_len};
  buf_puts(faults, find_faults(json_get(schema, "propertyNames"), name,
                               arena_printf(memory, "the name of %s", path)));

  const Json *own = json_get(json_get(schema, "properties"), member->key);
  const Json *others = json_get(schema, "additionalProperties");
  EACH_MEMBER (each, json_get(schema, "patternProperties"))
    if (pattern_matches(each->key, member->key, member->key_len)) {
      buf_puts(faults, find_faults(each, member, path));
      others = NULL;
    }
  buf_puts(faults, find_faults(own ? own : others, member, path));
}

static void check_items(const Json *schema, const Json *value, const char *path, Buf *faults) {
  // Older drafts write a tuple as a list under "items".
  const Json *own = json_items(json_get(schema, "prefixItems"));
  const Json *rest = json_get(schema, "items");
  if (json_is(rest, JSON_ARRAY)) {
    own = rest->child;
    rest = json_get(schema, "additionalItems");
  }

  size_t index = 0;
  EACH_ITEM (item, value) {
    buf_puts(faults,
             find_faults(own ? own : rest, item, arena_printf(memory, "%s[%zu]", path, index++)));
    own = own ? own->next : NULL;
  }
}

// A schema that is NULL takes any value. Each result is kept, or a recursive union would take
// exponential time. That also ends a loop of references.
static const char *find_faults(const Json *schema, const Json *value, const char *path) {
  if (!json_members(schema))
    return json_is(schema, JSON_FALSE) ? arena_printf(memory, "%s is not allowed\n", path) : "";

  const char *key = arena_printf(memory, "%p %p", (void *)schema, (void *)value);
  if (map_get(&visited, key))
    return map_get(&visited, key);
  map_put(memory, &visited, key, "the schema refers to itself without end\n");

  Buf *faults = buf_of(memory, "");
  EACH_MEMBER (keyword, schema) {
    const Keywords *group = find_keywords(keyword->key);
    if (group && strstr(group->tests, type_name(value)))
      check_keyword(keyword, value, path, faults);
  }
  EACH_MEMBER (member, value)
    check_member(schema, member, arena_printf(memory, "%s.%s", path, member->key), faults);
  check_items(schema, value, path, faults);

  shorten(faults, MAX_FAULTS);
  map_put(memory, &visited, key, faults->data);
  return faults->data;
}

const char *schema_faults(Arena *arena, const Json *value) {
  memory = arena;
  visited = (Map){0};
  return find_faults(root, value, "$");
}

// ---- The schema itself ----

static bool review(const Json *schema);

static bool review_reference(const char *ref) {
  const Json *target = json_follow(lasting, root, ref);
  if (!target)
    return fail("the reference \"%s\" is not to a part of the schema", ref);
  if (map_get(&visited, ref))
    return true;
  map_put(lasting, &visited, ref, target);
  return review(target);
}

static bool review_keyword(const Json *keyword) {
  const char *key = keyword->key;
  if (!find_keywords(key) && !starts_with(key, "x-"))
    return fail("mote can't check \"%s\"; take it out, or correct its spelling", key);
  if (!keyword_is_valid(keyword))
    return fail("\"%s\" can't be %.100s", key, json_write(lasting, keyword));

  if (equals(key, "pattern"))
    return pattern_read(keyword->text, JAVASCRIPT);
  if (equals(key, "$ref"))
    return review_reference(keyword->text);
  if (keyword->type != JSON_ARRAY &&
      is_one_of_nocase(key, "items additionalItems additionalProperties propertyNames not"))
    return review(keyword);
  if (!is_one_of_nocase(key, "properties patternProperties anyOf oneOf allOf prefixItems items"))
    return true;

  for (const Json *part = keyword->child; part; part = part->next)
    if (!review(part) || (equals(key, "patternProperties") && !pattern_read(part->key, JAVASCRIPT)))
      return false;
  return true;
}

static bool review(const Json *schema) {
  EACH_MEMBER (keyword, schema)
    if (!review_keyword(keyword))
      return false;
  return strstr("object boolean", type_name(schema)) ||
         fail("%.100s is not a schema", json_write(lasting, schema));
}

bool schema_review(const Json *schema) {
  root = schema;
  return json_members(schema) ? review(schema) : fail("it must be a JSON object that is not empty");
}
