// JSON Schemas that others have written: in a form that providers accept, and the arguments of a
// call in the form that the author meant.
#ifndef SCHEMAS_H
#define SCHEMAS_H

#include "json.h"

typedef struct {
  const char *text; // The schema that is sent
  Map own_names;    // For each name that the model knows, the parameter's own
} MendedSchema;

// This is a group of JSON Schema's keywords. Each field is a space-separated list.
typedef struct {
  const char *names;
  const char *takes; // The types that their own value may have.
  const char *tests; // The types of value that they test. Others pass.
} Keywords;

const Keywords *
find_keywords(const char *name);            // Returns NULL for a keyword that mote does not know.
bool keyword_is_valid(const Json *keyword); // The present draft allows it this value.
const char *type_name(const Json *value);
bool names_type(const Json *keyword, const char *type); // For "type", which may be a list
// Follows a reference such as "#/$defs/Point" or "#/anyOf/0". Returns NULL if it leads nowhere.
const Json *json_follow(Arena *arena, const Json *root, const char *ref);
// References start from `root`. The result lasts as long as the run.
MendedSchema schema_mend(const Json *root, const Json *schema);
// Returns the model's arguments as the schema's author expects them.
const Json *schema_restore(Arena *arena, const MendedSchema *schema, const Json *args);

#endif
