// --json-schema: the model answers through a tool whose parameters are the schema.
//
// Models keep to a tool's schema better than to a format that is described in words, and a call
// that does not match can be sent back like any other.
#include "typed.h"

enum { MAX_MISSES = 5 };
static const char tool_name[] = "StructuredOutput";

static const char *operand;
static const Json *schema;
static MendedSchema parameters;
static bool is_wrapped; // The answer is no object, so the model gives it as the parameter "value".
static bool has_answer;
static int misses; // Counted for each task

static bool run(Job *job) {
  if (conversation->parent)
    return fail("only the main conversation answers through this tool");

  const Json *value = schema_restore(&job->arena, &parameters, job->args);
  if (is_wrapped && value->child && !value->child->next && equals(value->child->key, "value"))
    value = value->child;
  const char *faults = schema_faults(&job->arena, value);
  if (*faults) {
    misses++;
    return fail_as(misses < MAX_MISSES ? ERR_FAILED : ERR_WRONG_SHAPE,
                   "the answer does not match the schema:\n%s", faults);
  }

  const char *answer = json_write(&job->arena, value);
  agent_conclude(answer, strlen(answer));
  has_answer = true;
  buf_puts(&job->output.text, "The answer is accepted.");
  return true;
}

static bool is_in_main(const Tool *tool) {
  (void)tool;
  return !conversation->parent_id;
}

// Providers take only an object at the top of a tool's schema.
static MendedSchema make_parameters(void) {
  const Json *top =
      json_get(schema, "$ref") ? json_follow(lasting, schema, json_string(schema, "$ref")) : schema;
  is_wrapped = !json_has(top, "type", "object") && !json_get(top, "properties");

  Buf *wrapper = arena_buf(lasting);
  json_printf(wrapper, "{'properties': {'value': %p}, 'required': ['value']}", schema);
  return schema_mend(schema, is_wrapped ? json_parse_text(lasting, wrapper->data) : schema);
}

static bool configure(void) {
  if (!operand)
    return true;

  schema = json_read_operand(lasting, operand);
  if (!schema || !schema_review(schema))
    return fail_usage("--json-schema: %s", last_error.text);

  parameters = make_parameters();
  registry_add(
      (Tool){.name = tool_name,
             .description = "Give your final answer. Call this once, when the task is done.",
             .version = "1",
             .schema = parameters.text,
             .category = CATEGORY_EXTERNAL,
             .risk = RISK_LOW,
             .run = run,
             .is_shown = is_in_main});
  return true;
}

static bool begin(void) {
  if (schema && !executor_offers(registry_find(tool_name)))
    return fail_usage("--json-schema needs the tool %s, which a rule denies", tool_name);
  return true;
}

static bool stop(Buf *follow_up) {
  if (!schema)
    return true;
  if (has_answer) {
    buf_cut(&result_members, 0);
    json_printf(&result_members, "'structured_output': %p", json_raw(conversation->answer->data));
    return true;
  }

  misses++;
  if (misses >= MAX_MISSES || agent.is_halted)
    return fail_as(ERR_WRONG_SHAPE, "the model gave no answer that matches --json-schema");
  buf_separate(follow_up, "\n\n");
  buf_puts(follow_up, "[Give your answer by calling StructuredOutput.]");
  return true;
}

// clang-format off
static const Flag flags[] = {
  {FOR_JOBS, "--json-schema", "SCHEMA", "answer with JSON of that shape", .text = &operand},
  {0},
};
// clang-format on

static bool on_event(const Event *event) {
  if (event->kind == EVENT_CONFIGURE)
    return configure();
  if (event->kind == EVENT_BEGIN)
    return begin();
  if (event->kind == EVENT_STOP)
    return stop(event->out);
  if (event->kind == EVENT_TURN && !event->parent_id)
    has_answer = false;
  if (event->kind == EVENT_DONE)
    misses = 0;
  return true;
}

const Extension typed_extension = {.flags = flags, .on_event = on_event};
