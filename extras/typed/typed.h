// Answers in a shape that a script has asked for, with --json-schema.
//
//   typed.c     the StructuredOutput tool
//   validate.c  checking a value against a JSON Schema
#ifndef TYPED_H
#define TYPED_H

#include "cli/cli.h"
#include "extras/shared.h"

// Fails for a schema that has anything in it that could not be checked.
bool schema_review(const Json *schema);
// Returns a line for each way in which the value does not match the reviewed schema, or "" if it
// does.
const char *schema_faults(Arena *arena, const Json *value);

#endif
