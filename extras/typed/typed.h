// Answers in a shape that a script has asked for, with --json-schema.
//
//   typed.c     the StructuredOutput tool
//   validate.c  checking a value against a JSON Schema
#ifndef TYPED_H
#define TYPED_H

#include "cli/cli.h"
#include "model/schemas.h"

// Warns of each constraint that is not checked. Fails for a reference that leads nowhere.
bool schema_review(Arena *arena, const Json *root, const Json *schema);
// The error gives the path to the first part of the value that does not match.
bool schema_validate(Arena *arena, const Json *schema, const Json *value);

#endif
