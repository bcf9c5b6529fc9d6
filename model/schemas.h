// JSON Schemas that others have written: in a form that providers accept, and the arguments of a
// call in the form that the author meant.
#ifndef SCHEMAS_H
#define SCHEMAS_H

#include "json.h"

typedef struct {
  const char *text; // The schema that is sent
  Map own_names;    // For each name that the model knows, the parameter's own
} MendedSchema;

// The keyword "type" has one name, or a list of them.
bool names_type(const Json *keyword, const char *type);
// Follows a reference such as "#/$defs/Point" or "#/anyOf/0". Returns NULL if it leads nowhere.
const Json *json_follow(Arena *arena, const Json *root, const char *ref);
// References start from `root`. The result lasts as long as the run.
MendedSchema schema_mend(const Json *root, const Json *schema);
// Returns the model's arguments as the schema's author expects them, as the text of one object.
const char *schema_restore(Arena *arena, const MendedSchema *schema, const Json *args);

#endif
