// The executor is the only way to run a tool, whoever supplied it.
//
// A call passes through these steps, in executor_run() at the end of this file:
//
//   look up    Is there such a tool?
//   describe   Are the arguments valid, and what would the call do?
//   authorize  May it? This may mean asking the user.
//   attempt    Run it, and again if that is safe and may help.
//   trim       Cut the result to a size that the model can take.
//
// The executor knows no tool by name. A tool's category tells it what the subject of a call is: a
// path to resolve, a command to confine, or a skill to look up. Whatever goes wrong becomes the
// result, because the model can often mend its own mistake.
#include "mote.h"

enum { MAX_ATTEMPTS = 3, RETRY_PAUSE_MS = 50, MAX_SUMMARY = 160 };

// The front end has made itself known by now, and stays.
void executor_open(Executor *executor, Agent *agent) {
  executor->agent = agent;
  executor->registry = registry_open(agent->arena);
  executor->denials = arena_buf(agent->arena);
  executor->sandbox = (Sandbox){.arena = agent->arena,
                                .places = agent->places,
                                .processes = &agent->processes,
                                .never_writes = agent->policy->mode == MODE_PLAN,
                                .keeper = {.allow_net = agent->policy->allow_net}};
}

// ---- Extensions ----

void *extension_state(const Extensions *extensions, const Extension *extension) {
  EACH_EXTENSION (each, extensions)
    if (each->does == extension)
      return each->self;
  return NULL;
}

void emit(Agent *agent, Event event) {
  event.agent = agent;
  EACH_EXTENSION (each, agent->extensions)
    if (each->does->observe)
      each->does->observe(each->self, &event);
}

// ---- Which tools there are ----

static bool is_called(const Tool *tool, const char *name) {
  return equals(tool->name, name) || (tool->alias && equals(tool->alias, name));
}

const Tool *executor_find(const Executor *executor, const char *name) {
  EACH (const Tool, tool, &executor->registry)
    if (is_called(tool, name))
      return tool;
  return NULL;
}

bool tool_is_listed(const List *patterns, const Tool *tool) {
  for (size_t i = 0; patterns && i < patterns->count; i++)
    if (tool_goes_by(tool, patterns->items[i]))
      return true;
  return false;
}

static bool exists_in(const Scope *scope, const Tool *tool) {
  // A child can't start an agent, and a fork can't load a skill, so the nesting has an end.
  if (tool->category == CATEGORY_AGENT && scope->parent_id)
    return false;
  if (tool->category == CATEGORY_SKILL && scope->is_fork)
    return false;

  if (tool_is_listed(scope->no_tools, tool) || (scope->parent && !exists_in(scope->parent, tool)))
    return false;
  return !scope->tools || tool_is_listed(scope->tools, tool);
}

// Returns the facts that hold for every call of a tool.
static Action general_action(Executor *executor, const Scope *scope, const Tool *tool) {
  Action action = {.tool = tool, .subject = ""};
  action.must_not_write = scope->must_not_write || executor->agent->policy->mode == MODE_PLAN;
  if (tool->category == CATEGORY_SHELL && action.must_not_write)
    action.why_unconfinable = sandbox_why_unconfinable(&executor->sandbox, CONFINED_READ_ONLY);
  return action;
}

bool executor_offers(Executor *executor, const Scope *scope, const Tool *tool) {
  if (!exists_in(scope, tool))
    return false;
  if (tool->category == CATEGORY_SKILL && !scope->state.skills->offered)
    return false;

  Action action = general_action(executor, scope, tool);
  return !policy_hides(executor->agent->policy, &action);
}

static bool look_up(Executor *executor, Job *job) {
  const Tool *tool = executor_find(executor, job->call->name);
  if (tool && exists_in(job->scope, tool)) {
    job->tool = tool;
    return true;
  }

  fail(&job->error, ERR_FAILED, "unknown tool \"%s\"; the tools are:", job->call->name);
  EACH (const Tool, each, &executor->registry) {
    tool = each;
    if (executor_offers(executor, job->scope, tool))
      buf_printf(&job->error.message, " %s", tool->name);
  }
  return false;
}

// ---- What a call would do ----

static bool parse_arguments(Job *job) {
  const char *arguments = job->call->arguments;
  job->args = json_parse(&job->arena, arguments, strlen(arguments), &job->error);
  if (!job->args)
    return fail(&job->error, ERR_FAILED, "the arguments are not valid JSON: %s",
                error_text(&job->error));
  return true;
}

// The subject is what rules look at: the value of the tool's first parameter.
static const char *find_subject(const Job *job) {
  const Param *first = job->tool->params;
  if (!first->name)
    return "";
  return or_else(json_string(job->args, first->name), or_else(first->fallback, ""));
}

// A skill is judged under its own names, by whatever name it was called. It may be a new one.
static void describe_skill(Job *job) {
  Skills *skills = job->scope->state.skills;
  skills_scan(skills);
  const Skill *skill = skills_find(skills, job->action.subject);
  if (skill) {
    job->action.subject = skill->name;
    job->action.alias = skill->alias;
  }
}

static bool in_skill_folder(const Skills *skills, const char *path) {
  EACH (const Skill, skill, skills)
    if (!skill->origin.holds_commands && path_within(path, skill->folder))
      return true;
  return false;
}

static bool is_user_file(Executor *executor, const char *path) {
  if (!executor->user_files.count)
    executor->user_files = find_user_files(executor->agent->arena, executor->agent->places);
  return path_within_any(path, &executor->user_files);
}

static bool describe_path(Executor *executor, Job *job) {
  const Places *places = executor->agent->places;
  Action *action = &job->action;
  const char *path = path_from_home(&job->arena, places->home, action->subject);

  action->link = path_clean(&job->arena, places->cwd, path);
  action->target = path_resolve(&job->arena, places->cwd, path);
  if (!*action->target)
    return fail(&job->error, ERR_FAILED, "%s is a loop of symbolic links", action->subject);

  action->in_skill_folder = in_skill_folder(job->scope->state.skills, action->target);
  if (job->tool->category == CATEGORY_EDIT)
    action->is_user_file = is_user_file(executor, action->target);
  return true;
}

static void describe_command(Executor *executor, Job *job) {
  Action *action = &job->action;
  if (!action->must_not_write && executor->agent->policy->mode == MODE_SANDBOX)
    action->why_unconfinable = sandbox_why_unconfinable(&executor->sandbox, CONFINED);

  for (const Param *param = job->tool->params; param->name; param++)
    if (param->lifts_sandbox && json_true(job->args, param->name))
      action->wants_unconfined = true;
}

// Gathers the facts that the permission rests on, so that the decision itself needs no I/O.
static bool describe(Executor *executor, Job *job) {
  if (!tool_validate(job->tool, job->args, &job->error))
    return false;

  job->action = general_action(executor, job->scope, job->tool);
  job->action.subject = find_subject(job);
  if (job->tool->category == CATEGORY_SKILL)
    describe_skill(job);
  job->summary = summarize(&job->arena, job->action.subject, executor->agent->keys, MAX_SUMMARY);

  Category category = job->tool->category;
  if (category == CATEGORY_READ || category == CATEGORY_EDIT)
    return describe_path(executor, job);
  if (category == CATEGORY_SHELL)
    describe_command(executor, job);
  return true;
}

// Finds the tool, checks the call, and lets the extensions have their say.
static bool prepare(Executor *executor, Job *job) {
  if (!look_up(executor, job) || !parse_arguments(job) || !describe(executor, job))
    return false;

  const Json *original = job->args;
  EACH_EXTENSION (each, executor->agent->extensions)
    if (each->does->before_call)
      each->does->before_call(each->self, job);

  // Arguments that an extension has changed are checked and judged like any others.
  return job->args == original || describe(executor, job);
}

const char *job_target(const Job *job) {
  return or_else(job->action.target, job->action.subject);
}

static Invocation invocation_of(Executor *executor, Job *job) {
  int timeout_ms = job->tool->timeout_ms;
  return (Invocation){.tool = job->tool,
                      .id = job->call->id,
                      .args = job->args,
                      .path = job->action.target,
                      .deadline = timeout_ms ? now_ms() + timeout_ms : NEVER,
                      .room = job->scope->history->result_room,

                      .sandbox = &executor->sandbox,
                      .confinement = job->decision.confinement,
                      .state = &job->scope->state,
                      .arena = &job->arena};
}

// ---- Whether it may ----

void job_advise(Job *job, Verdict verdict, const char *reason) {
  if (job->advice_reason && job->advice >= verdict)
    return;
  job->advice = verdict;
  job->advice_reason = reason;
}

// An extension may always make a decision stricter. It may turn a question into a yes only if no
// rule demands that the user be asked.
static void apply_advice(Job *job) {
  Decision *decision = &job->decision;
  if (!job->advice_reason || decision->verdict == DENY)
    return;

  if (job->advice != ALLOW) {
    decision->verdict = job->advice;
    decision->reason = job->advice_reason;
    decision->remedy = NULL;
    decision->lacks_sandbox = false;
  } else if (!decision->is_firm) {
    decision->verdict = ALLOW;
  }
}

static bool deny(Executor *executor, Job *job) {
  job->outcome = OUTCOME_DENIED;
  json_printf(executor->denials, "{'tool_name': %s, 'tool_use_id': %s, 'tool_input': %p}",
              job->tool->name, job->call->id, job->args);
  return false;
}

static bool deny_by_policy(Executor *executor, Job *job) {
  const Decision *decision = &job->decision;
  Error *err = &job->error;
  fail(err, ERR_FAILED, "permission denied for %s(%s): %s", job->tool->name, job->summary,
       decision->reason);
  if (decision->remedy)
    buf_printf(&err->message, "; %s would allow it", decision->remedy);
  mask_keys(&err->message, executor->agent->keys);

  // Without a sandbox and with nobody to ask, no later command could run either, so the run ends.
  if (decision->lacks_sandbox && !executor->frontend.approve)
    err->kind = ERR_USAGE;
  else
    warning("%s", error_text(err));
  return deny(executor, job);
}

static bool ask_user(Executor *executor, Job *job) {
  // The user is shown the change itself, and is not asked about one that can't be made.
  Invocation invocation = invocation_of(executor, job);
  if (job->tool->preview && !job->tool->preview(&invocation, &job->result, &job->error)) {
    job->outcome = OUTCOME_ERROR;
    return false;
  }

  Buf *reason = arena_buf(&job->arena);
  if (executor->frontend.approve(executor->frontend.self, job, reason))
    return true;

  fail(&job->error, ERR_FAILED, "permission denied: the user said no");
  if (reason->len)
    buf_printf(&job->error.message, ": %s", reason->data);
  return deny(executor, job);
}

static bool can_ask(const Executor *executor) {
  return executor->frontend.approve && !executor->agent->policy->never_ask;
}

static bool authorize(Executor *executor, Job *job) {
  job->decision = permit(&job->arena, executor->agent->policy, &job->action);
  apply_advice(job);
  if (job->decision.verdict == ALLOW)
    return true;

  if (job->decision.verdict == DENY || !can_ask(executor))
    return deny_by_policy(executor, job);

  job->was_approved = ask_user(executor, job);
  return job->was_approved;
}

// ---- Running it ----

static bool attempt(Executor *executor, Job *job) {
  Invocation invocation = invocation_of(executor, job);
  for (;;) {
    job->attempts++;
    if (job->tool->run(&invocation, &job->result, &job->error))
      return true;

    bool may_help = job->error.kind == ERR_TRANSIENT && job->attempts < MAX_ATTEMPTS;
    if (!may_help || !job->tool->idempotent)
      return false;
    buf_cut(&job->result.output.text, 0);
    pause_for(RETRY_PAUSE_MS);
  }
}

static void run(Executor *executor, Job *job) {
  executor->sandbox.can_ask = can_ask(executor);
  emit(executor->agent, (Event){.kind = EVENT_RUN, .parent_id = job->scope->parent_id, .job = job});

  bool ok = caught_signal ? fail_interrupted(&job->error) : attempt(executor, job);
  job->outcome = ok ? OUTCOME_OK : OUTCOME_ERROR;

  EACH_EXTENSION (each, executor->agent->extensions)
    if (each->does->after_call)
      each->does->after_call(each->self, job);
}

// ---- The result ----

static void add_line(Buf *text, const char *prefix, const char *line) {
  if (!*line)
    return;
  buf_separate(text, "\n");
  buf_printf(text, "%s%s", prefix, line);
}

// A long result keeps its head and its tail, because a failure usually shows at one end.
void executor_trim(const Executor *executor, const Scope *scope, Result *result) {
  size_t room = scope->history->result_room;
  Buf *text = &result->output.text;
  mask_keys(text, executor->agent->keys);
  utf8_repair(text);
  if (result->skill || (text->len <= room && !result->output.dropped))
    return;

  size_t kept = MIN(room / 2 - 100, text->len / 2);
  size_t head = utf8_floor(text->data, kept);
  size_t tail = utf8_floor(text->data, text->len - kept);

  Buf trimmed = {0};
  buf_add(&trimmed, text->data, head);
  buf_printf(&trimmed, "\n[... %zu bytes cut ...]\n", tail - head + result->output.dropped);
  buf_add(&trimmed, text->data + tail, text->len - tail);
  buf_move(text, &trimmed);
}

static void complete_result(const Executor *executor, Job *job) {
  Buf *text = &job->result.output.text;
  if (job->outcome != OUTCOME_OK)
    add_line(text, "Error: ", error_text(&job->error));
  add_line(text, "", buf_str(&job->result.advice));
  executor_trim(executor, job->scope, &job->result);

  // Some providers reject an empty tool result.
  if (!text->len)
    buf_puts(text, "[No output.]");
}

// A project's allow rules are ignored in silence until that makes a difference to a call.
static void mention_trust(Executor *executor, const Job *job) {
  bool was_hindered = job->outcome == OUTCOME_DENIED || job->result.advice.len;
  if (!job->decision.lacks_trust || !was_hindered || executor->warned_of_trust)
    return;
  warning("the project's settings allow that call, but count only with --trust-project");
  executor->warned_of_trust = true;
}

void executor_run(Executor *executor, Job *job) {
  int64_t started = now_ms();
  Event event = {.kind = EVENT_CALL, .parent_id = job->scope->parent_id, .job = job};
  job->summary = "";

  bool is_valid = prepare(executor, job);
  emit(executor->agent, event);

  if (is_valid && authorize(executor, job))
    run(executor, job);
  complete_result(executor, job);
  mention_trust(executor, job);

  job->duration_ms = now_ms() - started;
  event.kind = EVENT_RESULT;
  emit(executor->agent, event);
}

void job_free(Job *job) {
  buf_free(&job->result.output.text);
  buf_free(&job->result.advice);
  buf_free(&job->context);
  buf_free(&job->error.message);
  arena_free(&job->arena);
}
