// JSON: a parser that builds a tree, accessors for the tree, and a writer.
#ifndef JSON_H
#define JSON_H

#include "base/base.h"

typedef enum {
  JSON_NULL,
  JSON_FALSE,
  JSON_TRUE,
  JSON_NUMBER,
  JSON_STRING,
  JSON_ARRAY,
  JSON_OBJECT
} JsonType;

typedef struct Json {
  JsonType type;
  const char *key;  // The name of an object's member
  const char *text; // A string's bytes, or any other scalar as it was written
  size_t key_len, len;
  struct Json *child, *next;
} Json;

Json *json_parse(Arena *arena, const char *bytes, size_t len);
Json *json_parse_text(Arena *arena, const char *text); // Returns NULL for NULL too.
// Reads a file that a person saved. An empty one counts as {}. The error names the file.
Json *json_read_file(Arena *arena, const char *path);
Json *json_read_operand(Arena *arena, const char *operand); // An object, or its file

// The accessors take NULL, or a value of the wrong type, and then give NULL, "", 0 or false. So
// they can be chained. A member that is null counts as absent.
bool json_is(const Json *value, JsonType type);
Json *json_get(const Json *object, const char *key);
Json *json_items(const Json *array);    // Returns the first item. The others follow by `next`.
Json *json_members(const Json *object); // Likewise for an object.
// NOLINTBEGIN(bugprone-macro-parentheses): `each` is a name that is declared here.
#define EACH_ITEM(each, array) for (const Json *each = json_items(array); each; each = each->next)
#define EACH_MEMBER(each, object)                                                                  \
  for (const Json *each = json_members(object); each; each = each->next)
// NOLINTEND(bugprone-macro-parentheses)
const char *json_text(const Json *string);
const char *json_string(const Json *object, const char *key);
bool json_has(const Json *object, const char *key, const char *text); // Compares a string.
bool json_true(const Json *object, const char *key);
double json_number(const Json *object, const char *key);
void json_add_text(Buf *out, const Json *object, const char *key); // Keeps any NULs.

// Writes a piece of JSON, after a comma if one is due. It emits valid UTF-8 only. In the template,
// ' stands for ", and spaces are left out. The conversions mean what they do to printf(), so that
// the compiler checks each argument:
//
//   %s    a text, or NULL for null        %g  a double
//   %.*s  a text that may hold NULs       %p  a pointer to a Json, or NULL for null
PRINTF(2) void json_printf(Buf *out, const char *template, ...);
// These make a value for %p: of a text that is JSON already, and of a bool.
#define json_raw(json) (&(Json){.text = (json)})
#define json_bool(is_true) json_raw((is_true) ? "true" : "false")
// Copies an object's members, but for those that `except` names, with spaces between them.
void json_put_members(Buf *out, const Json *object, const char *except);
const char *json_write(Arena *arena, const Json *value);
void json_put_list(Buf *out, const char *key, const List *texts); // Adds a member, an array.

#endif
