// --json-schema: the model answers through a tool whose parameters are the schema.
//
// Models keep to a tool's schema better than to a format that is described in words, and a call
// that does not match can be sent back like any other.
#include "typed.h"

enum { MAX_MISSES = 5 };

typedef struct {
  const char *operand;
  const Json *schema;
  bool is_wrapped; // The answer is no object, so the model gives it as the parameter "value".
  int misses;      // Counted for each task
} Typed;

static bool run(const Invocation *call, Result *result, Error *err) {
  Typed *typed = call->tool->context;
  Agent *agent = call->state->agent;
  if (agent->current->profile)
    return fail(err, ERR_FAILED, "only the main conversation answers through this tool");

  const Json *value = call->args;
  if (typed->is_wrapped && value->child && !value->child->next &&
      equals(value->child->key, "value"))
    value = value->child;
  if (!schema_validate(call->arena, typed->schema, value, err)) {
    typed->misses++;
    return fail(err, typed->misses < MAX_MISSES ? ERR_FAILED : ERR_WRONG_SHAPE,
                "the answer does not match the schema: %s", error_text(err));
  }

  agent->typed_answer = json_write(agent->arena, value);
  buf_puts(&result->output.text, "The answer is accepted.");
  return true;
}

static bool is_in_main(const Tool *tool, const Scope *scope) {
  (void)tool;
  return !scope->parent_id;
}

// Providers take only an object at the top of a tool's schema.
static const char *write_parameters(Arena *arena, Typed *typed) {
  const Json *schema = typed->schema;
  const Json *top =
      json_get(schema, "$ref") ? json_follow(arena, schema, json_string(schema, "$ref")) : schema;
  typed->is_wrapped = !json_has(top, "type", "object") && !json_get(top, "properties");

  Buf *out = arena_buf(arena);
  json_printf(out, "{'type': 'object'");
  if (typed->is_wrapped)
    json_printf(out, "'properties': {'value': %p}, 'required': ['value']", top);
  else
    json_put_members(out, top, "type $defs definitions");
  EACH_MEMBER (member, schema)
    if (is_one_of_nocase(member->key, "$defs definitions"))
      json_printf(out, "%s: %p", member->key, member);
  json_printf(out, "}");
  return out->data;
}

static bool configure(void *self, Agent *agent, Error *err) {
  Typed *typed = self;
  if (!typed->operand)
    return true;

  typed->schema = json_read_operand(agent->arena, typed->operand, err);
  if (typed->schema && typed->schema->type != JSON_OBJECT)
    return fail(err, ERR_USAGE, "--json-schema takes a JSON object");
  if (!typed->schema || !schema_review(agent->arena, typed->schema, typed->schema, err))
    return fail(err, ERR_USAGE, "--json-schema: %s", error_text(err));

  registry_add(
      agent->arena, &agent->executor.registry,
      (Tool){.name = "StructuredOutput",
             .description = "Give your final answer. Call this once, when the task is done.",
             .version = "1",
             .schema = write_parameters(agent->arena, typed),
             .category = CATEGORY_EXTERNAL,
             .risk = RISK_LOW,
             .run = run,
             .is_shown = is_in_main,
             .context = typed});
  return true;
}

static bool stop(void *self, Agent *agent, const char *answer, Buf *follow_up, Error *err) {
  (void)answer;
  Typed *typed = self;
  if (!typed->schema || agent->typed_answer)
    return true;

  typed->misses++;
  if (typed->misses >= MAX_MISSES || agent->is_halted)
    return fail(err, ERR_WRONG_SHAPE, "the model gave no answer that matches --json-schema");
  buf_separate(follow_up, "\n\n");
  buf_puts(follow_up, "[Give your answer by calling StructuredOutput.]");
  return true;
}

static void observe(void *self, const Event *event) {
  if (event->kind == EVENT_DONE)
    ((Typed *)self)->misses = 0;
}

// clang-format off
static const Flag flags[] = {
  {"--json-schema", NULL, "SCHEMA", "answer with JSON of that shape", FLAG_TEXT, offsetof(Typed, operand)},
  {0},
};
// clang-format on

const Extension typed_extension = {.size = sizeof(Typed),
                                   .flags = flags,
                                   .configure = configure,
                                   .stop = stop,
                                   .observe = observe};
