// The only way to run a tool: find it, validate, permit, run, trim, trace.
//
// All that it knows of a tool is its metadata. Whatever goes wrong becomes a result that the
// model can act on.
#include "mote.h"

enum { MAX_ATTEMPTS = 3, RETRY_PAUSE_MS = 50, MAX_SUMMARY = 160 };

// One call on its way through.
typedef struct {
  const Call *call;
  const Tool *tool;
  Invocation invocation;
  Request request;
  Decision decision;
  const char *summary; // the subject, fit to be shown
  const char *verdict; // for the trace
  int attempts;
  Arena arena;
} Job;

// ---- The tools on offer ----

static const char *obstacle_for(Executor *executor, const Tool *tool) {
  return tool->category == CATEGORY_SHELL ? sandbox_obstacle(&executor->sandbox) : NULL;
}

static bool exists_here(const Tool *tool, const Workbench *bench) {
  return tool->category != CATEGORY_SKILL || bench->skills;
}

static bool is_offered(Executor *executor, const Workbench *bench, const Tool *tool) {
  if (!exists_here(tool, bench) || (tool->category == CATEGORY_SKILL && !bench->skills->offered))
    return false;
  const Policy *policy = &executor->config->policy; // only plan needs the sandbox so soon
  return !policy_hides(policy, tool,
                       policy->mode == MODE_PLAN ? obstacle_for(executor, tool) : NULL);
}

bool executor_offer(Executor *executor, const Workbench *bench, Buf *schemas) {
  bool loads_skills = false;
  for (size_t i = 0; i < executor->registry.count; i++) {
    const Tool *tool = &executor->registry.tools[i];
    if (is_offered(executor, bench, tool)) {
      tool_schema(tool, schemas);
      loads_skills |= tool->category == CATEGORY_SKILL;
    }
  }
  return loads_skills;
}

const Tool *executor_find(const Executor *executor, const char *name) {
  for (size_t i = 0; i < executor->registry.count; i++)
    if (!strcmp(executor->registry.tools[i].name, name))
      return &executor->registry.tools[i];
  return NULL;
}

// ---- The steps of a call ----

static bool look_up(Executor *executor, Job *job, Error *err) {
  const Workbench *bench = job->invocation.bench;
  job->tool = executor_find(executor, job->call->name->data);
  if (job->tool && exists_here(job->tool, bench))
    return true;
  fail(err, ERR_FAILED, "unknown tool \"%s\"; the tools are:", job->call->name->data);
  for (size_t i = 0; i < executor->registry.count; i++)
    if (is_offered(executor, bench, &executor->registry.tools[i]))
      buf_printf(&err->message, " %s", executor->registry.tools[i].name);
  return false;
}

static bool validate(Job *job, Error *err) {
  const Buf *arguments = job->call->arguments;
  job->invocation.args = json_parse(&job->arena, arguments->data, arguments->len, err);
  if (!job->invocation.args)
    return fail(err, ERR_FAILED, "the arguments are not valid JSON: %s", err->message.data);
  return tool_validate(job->tool, job->invocation.args, err);
}

static bool in_skill_folder(const Skills *skills, const char *path) {
  for (size_t i = 0; skills && i < skills->count; i++)
    if (!skills->items[i].is_command && path_within(path, skills->items[i].folder))
      return true;
  return false;
}

// Gathers the facts that the permission rests on.
static bool describe(Executor *executor, Job *job, Error *err) {
  const Places *places = &executor->config->policy.places;
  const Tool *tool = job->tool;
  const char *subject =
      tool->params->name ? json_string(job->invocation.args, tool->params->name) : "";
  job->request = (Request){tool, subject, .obstacle = obstacle_for(executor, tool)};
  job->summary = summarize(&job->arena, subject, &executor->config->keys, MAX_SUMMARY);
  if (tool->category != CATEGORY_READ && tool->category != CATEGORY_EDIT)
    return true;
  const char *path = path_from_home(&job->arena, places->home, subject);
  job->request.link = path_clean(&job->arena, places->cwd, path);
  job->request.target = job->invocation.path = path_resolve(&job->arena, places->cwd, path);
  job->request.in_skill_folder = in_skill_folder(executor->skills, job->request.target);
  return *job->request.target || fail(err, ERR_FAILED, "%s is a loop of symbolic links", subject);
}

// Shows every argument whole: the user can't approve what they have not seen.
static Buf *write_question(Job *job) {
  Buf *question = arena_buf(&job->arena);
  buf_printf(question, "%s needs your approval: %s.\n", job->tool->name, job->decision.reason);
  for (const Param *param = job->tool->params; param->name; param++) {
    const Json *value = json_get(job->invocation.args, param->name);
    Buf *shown = arena_buf(&job->arena);
    if (param == job->tool->params && job->request.target)
      buf_puts(shown, job->request.target);
    else if (value)
      buf_add(shown, value->text, value->len);
    const char *gap = buf_replace(shown, "\n", 1, "\n    | ", 7) ? "\n    | " : " ";
    make_printable(shown);
    if (value)
      buf_printf(question, "  %s:%s%s\n", param->name, gap, buf_str(shown));
  }
  return question;
}

static bool user_approves(Executor *executor, Job *job) {
  const Config *config = executor->config;
  const char *subject = job->request.target ? job->request.target : job->request.subject;
  const char *deed = arena_printf(config->arena, "%d %s", job->tool->category, subject);
  if (list_has(&executor->approved, deed))
    return true;
  Buf *question = write_question(job);
  mask(question, &config->keys);
  Answer answer = config->frontend.ask(config->frontend.self, question->data);
  if (answer == ANSWER_ALWAYS)
    list_add(config->arena, &executor->approved, deed);
  return answer != ANSWER_NO;
}

static void record_denial(Executor *executor, const Job *job) {
  json_open(executor->denials, NULL, '{');
  json_put_string(executor->denials, "tool_name", job->tool->name);
  json_put_string(executor->denials, "tool_use_id", job->call->id->data);
  json_put(executor->denials, "tool_input", job->invocation.args);
  json_close(executor->denials, "}");
}

static bool authorize(Executor *executor, Job *job, Error *err) {
  const Config *config = executor->config;
  Decision decision = job->decision = permit(&job->arena, &config->policy, &job->request);
  bool asks = decision.verdict == ASK && config->frontend.ask && !config->policy.never_ask;
  if (decision.verdict == ALLOW || (asks && user_approves(executor, job))) {
    job->verdict = asks ? "approved" : decision.confined ? "confine" : "allow";
    job->invocation.sandbox = decision.confined ? &executor->sandbox : NULL;
    return true;
  }
  job->verdict = "deny";
  record_denial(executor, job);
  if (asks)
    return fail(err, ERR_FAILED, "permission denied: the user said no");
  // With nobody to ask, no later command could run either: the run ends.
  bool ends_run = decision.unconfinable && !config->frontend.ask;
  fail(err, ends_run ? ERR_USAGE : ERR_FAILED,
       "permission denied for %s(%s): %s; %s would allow it", job->tool->name, job->summary,
       decision.reason, decision.remedy);
  mask(&err->message, &config->keys);
  if (!ends_run)
    warning("%s", err->message.data);
  return false;
}

static bool attempt(Job *job, Result *result, Error *err) {
  const Tool *tool = job->tool;
  job->invocation.deadline = tool->timeout_ms ? now_ms() + tool->timeout_ms : NEVER;
  for (job->attempts = 1; !tool->run(&job->invocation, result, err); job->attempts++) {
    if (!tool->idempotent || err->kind != ERR_TRANSIENT || job->attempts == MAX_ATTEMPTS)
      return false;
    buf_cut(&result->output.text, 0);
    wait_for(-1, 0, now_ms() + RETRY_PAUSE_MS);
  }
  return true;
}

void executor_trim(const Executor *executor, Result *result) {
  Buf *text = &result->output.text, trimmed = {0};
  mask(text, &executor->config->keys);
  utf8_repair(text);
  if (result->skill || (text->len <= MAX_RESULT && !result->output.dropped))
    return;
  size_t kept = MIN(MAX_RESULT / 2 - 100, text->len / 2);
  size_t head = utf8_floor(text->data, kept), tail = utf8_floor(text->data, text->len - kept);
  buf_add(&trimmed, text->data, head);
  buf_printf(&trimmed, "\n[... %zu bytes cut ...]\n", tail - head + result->output.dropped);
  buf_add(&trimmed, text->data + tail, text->len - tail);
  buf_move(text, &trimmed);
}

static void trace(const Config *config, const Job *job, bool ok, int64_t duration_ms) {
  if (config->trace_fd < 0)
    return;
  Buf line = {0};
  json_open(&line, NULL, '{');
  json_put_string(&line, "tool", job->call->name->data);
  json_put_string(&line, "version", job->tool ? job->tool->version : "");
  json_put_string(&line, "risk", job->tool ? risk_names[job->tool->risk] : "");
  json_put_string(&line, "id", job->call->id->data);
  json_put_string(&line, "subject", job->summary);
  json_put_string(&line, "decision", job->verdict ? job->verdict : "none");
  json_put_number(&line, "attempts", job->attempts);
  json_put_number(&line, "duration_ms", (double)duration_ms);
  const char *failure = job->attempts ? "error" : job->verdict ? "refused" : "invalid";
  json_put_string(&line, "outcome", ok ? "ok" : failure);
  json_close(&line, "}\n");
  mask(&line, &config->keys);
  if (!write_all(config->trace_fd, line.data, line.len))
    warning("can't write the trace: %s", strerror(errno));
  buf_free(&line);
}

bool executor_run(Executor *executor, Workbench *bench, const Call *call, Result *result,
                  Error *err) {
  Job job = {call, .invocation.bench = bench, .summary = ""};
  job.invocation.arena = &job.arena;
  const Frontend *frontend = &executor->config->frontend;
  Error problem = {0};
  int64_t started = now_ms();

  bool ok = look_up(executor, &job, &problem) && validate(&job, &problem) &&
            describe(executor, &job, &problem);
  frontend->show_step(frontend->self, call->name->data, job.summary);
  ok = ok && authorize(executor, &job, &problem) && attempt(&job, result, &problem);

  Buf *text = &result->output.text;
  if (!ok)
    buf_printf(text, "%sError: %s", text->len ? "\n" : "", problem.message.data);
  executor_trim(executor, result);
  trace(executor->config, &job, ok, now_ms() - started);
  bool goes_on = problem.kind != ERR_USAGE || fail(err, ERR_USAGE, "%s", problem.message.data);
  buf_free(&problem.message);
  arena_free(&job.arena);
  return goes_on;
}

Executor executor_open(Registry registry, const Config *config, const Skills *skills) {
  const Policy *policy = &config->policy;
  Sandbox sandbox = {config->arena, &policy->places, policy->mode == MODE_PLAN,
                     .allow_net = policy->allow_net};
  return (Executor){registry, config, skills, sandbox, .denials = arena_buf(config->arena)};
}
