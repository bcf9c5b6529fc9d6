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
  const char *key;  // This is the name of an object's member.
  const char *text; // This holds a string's bytes, or any other scalar as it was written.
  size_t key_len, len;
  struct Json *child, *next;
} Json;

Json *json_parse(Arena *arena, const char *bytes, size_t len, Error *err);
Json *json_parse_text(Arena *arena, const char *text); // Returns NULL for NULL too.
// Reads a file that a person saved. An empty one counts as {}. The error names the file.
Json *json_read_file(Arena *arena, const char *path, Error *err);

// The accessors take NULL, or a value of the wrong type, and then give NULL, "", 0 or false. So
// they can be chained. A member that is null counts as absent.
bool json_is(const Json *value, JsonType type);
Json *json_get(const Json *object, const char *key);
Json *json_items(const Json *array);    // Returns the first item. The others follow by `next`.
Json *json_members(const Json *object); // Likewise for an object.
const char *json_text(const Json *string);
const char *json_string(const Json *object, const char *key);
bool json_has(const Json *object, const char *key, const char *text); // Compares a string.
bool json_true(const Json *object, const char *key);
double json_number(const Json *object, const char *key);
void json_add_text(Buf *out, const Json *object, const char *key); // Keeps any NULs.

// The writer places the commas, and emits valid UTF-8 only. `key` is NULL outside an object.
void json_open(Buf *out, const char *key, char bracket);
void json_open_typed(Buf *out, const char *type); // Opens an object, and writes its "type".
void json_close(Buf *out, const char *brackets);
void json_put_bytes(Buf *out, const char *key, const char *bytes, size_t len);
void json_put_string(Buf *out, const char *key, const char *text); // NULL becomes null.
void json_put_number(Buf *out, const char *key, double number);
void json_put_bool(Buf *out, const char *key, bool value);
void json_put_list(Buf *out, const char *key, const List *texts);
void json_put_raw(Buf *out, const char *key, const char *json);
void json_put(Buf *out, const char *key, const Json *value);
// Copies an object's members, but for those that `except` names, with spaces between them.
void json_put_members(Buf *out, const Json *object, const char *except);
const char *json_write(Arena *arena, const Json *value);

#endif
