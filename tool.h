// What a tool says about itself. schema.c tells the model, and executor.c and guard/ enforce it.
#ifndef TOOL_H
#define TOOL_H

#include "json.h"

typedef struct Job Job;
typedef struct Tool Tool;

// A STRING may not hold a NUL, and CONTENT may. An INTEGER is not negative.
typedef enum { PARAM_STRING, PARAM_CONTENT, PARAM_INTEGER, PARAM_BOOLEAN } ParamType;
enum { MAX_PARAMS = 12 };

typedef struct {
  const char *name, *description;
  const char *alias; // A call may use this other name, and hooks see it too. It may be NULL.
  ParamType type;
  bool required;
  const char *fallback; // A string that is left out has this value.
  bool lifts_sandbox;   // If this boolean is true, the call asks to run unconfined.
} Param;

typedef enum {
  CATEGORY_READ,
  CATEGORY_EDIT,
  CATEGORY_SHELL,
  CATEGORY_SKILL,
  CATEGORY_AGENT,
  CATEGORY_EXTERNAL
} Category;
typedef enum { RISK_LOW, RISK_MEDIUM, RISK_HIGH } Risk;

struct Tool {
  const char *name, *description, *version;
  const char *alias;            // Calls and rules may use this other name. It may be NULL.
  const char *group;            // A rule with this name covers the tool too. It may be NULL.
  Param params[MAX_PARAMS + 1]; // Rules look at the first. One without a name ends them.
  // Any other parameter is an error, but for `description` and these, which change nothing. Spaces
  // separate them. NAME takes any value, and NAME=VALUE only that one.
  const char *harmless;
  const char *schema;     // A tool that is found at run time has this, and no params.
  Category category;      // Says which rules apply
  Risk risk;              // The mode `sandbox` reads this.
  bool requires_approval; // The mode `default` reads this.
  bool needs_person;      // Each call needs the user's yes, whatever the mode and the rules.
  bool side_effect;       // The mode `plan` reads this.
  bool idempotent;        // It may be run again after a transient failure or a crash.
  int timeout_ms;         // 0 if its work is short and must not stop halfway
  bool (*run)(Job *job);
  // If it is set, this works out the change without making it, before the user is asked.
  bool (*preview)(Job *job);
  // If it is set, the model is shown the tool only while this is true. A call runs either way.
  bool (*is_shown)(const Tool *tool);
  void *context; // For the tool's own use
};

#endif
