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

Frontend frontend;
Buf denials;

// ---- Which tools there are ----

bool tool_is_listed(const List *patterns, const Tool *tool) {
  for (size_t i = 0; patterns && i < patterns->count; i++)
    if (tool_goes_by(tool, patterns->items[i]))
      return true;
  return false;
}

static bool exists_in(const Conversation *scope, const Tool *tool) {
  // A child can't start an agent, and a fork can't load a skill, so the nesting has an end.
  const Profile *profile = &scope->profile;
  if (tool->category == CATEGORY_AGENT && scope->parent)
    return false;
  if (tool->category == CATEGORY_SKILL && profile->is_fork)
    return false;

  if (tool_is_listed(profile->no_tools, tool) || (scope->parent && !exists_in(scope->parent, tool)))
    return false;

  // The main conversation's list chooses among mote's own tools only. A child's covers those of
  // other programs too, which have a group.
  bool is_exempt = tool->category == CATEGORY_EXTERNAL && (!scope->parent || !tool->group);
  return !profile->tools || is_exempt || tool_is_listed(profile->tools, tool);
}

// Returns the facts that hold for every call of a tool.
static Action general_action(const Tool *tool) {
  Action action = {.category = tool->category, .tool = tool, .subject = ""};
  action.must_not_write = conversation->profile.must_not_write || policy.mode == MODE_PLAN;
  sandbox.can_ask = frontend.approve && !policy.never_ask;
  if (tool->category == CATEGORY_SHELL)
    action.why_unconfinable = sandbox_why_unconfinable();
  return action;
}

bool executor_offers(const Tool *tool) {
  if (!exists_in(conversation, tool) || (tool->category == CATEGORY_SKILL && !skills.offered))
    return false;
  Action action = general_action(tool);
  return !policy_hides(&action);
}

// Some models call a skill as if it were a tool. The tool that loads skills then takes the call.
static const Tool *find_skill_loader(const char *name) {
  EACH (const Tool, tool, &registry)
    if (tool->category == CATEGORY_SKILL && skills_find(name))
      return tool;
  return NULL;
}

static bool look_up(Job *job) {
  const Tool *tool = registry_find(job->call->name);
  if (!tool)
    tool = find_skill_loader(job->call->name);
  if (tool && exists_in(conversation, tool)) {
    job->tool = tool;
    return true;
  }

  Buf *names = buf_of(&job->arena, "");
  EACH (const Tool, each, &registry)
    if (executor_offers(each))
      buf_printf(names, " %s", each->name);
  return fail("unknown tool \"%s\"; the tools are:%s", job->call->name, names->data);
}

// ---- What a call would do ----

// The model has made up the names of these arguments, so their values become the skill's words.
static Json *arguments_for_skill(Job *job) {
  Buf *words = buf_of(&job->arena, json_text(job->args));
  for (const Json *value = job->args->child; value; value = value->next) {
    bool is_word = value->type == JSON_STRING || value->type == JSON_NUMBER || !value->key;
    buf_separate(words, " ");
    if (!is_word)
      buf_printf(words, "%s=", value->key);
    buf_puts(words, value->type == JSON_STRING ? value->text : json_write(&job->arena, value));
  }

  // After a body that has no use for them, they would only distract a small model from it.
  if (!skills_find(job->call->name)->takes_arguments)
    buf_cut(words, 0);

  const Param *params = job->tool->params;
  Buf *json = arena_buf(&job->arena);
  json_printf(json, "{%s: %s, %s: %s}", params[0].name, job->call->name, params[1].name,
              words->data);
  return json_parse_text(&job->arena, json->data);
}

static bool parse_arguments(Job *job) {
  const char *arguments = job->call->arguments;
  job->args = json_parse(&job->arena, arguments, strlen(arguments));
  if (!job->args)
    return fail("the arguments are not valid JSON: %s", last_error.text);
  if (!registry_find(job->call->name))
    job->args = arguments_for_skill(job);
  return true;
}

// The subject is what rules look at: the value of the tool's first parameter.
static const char *find_subject(const Job *job) {
  const Param *first = job->tool->params;
  if (!first->name)
    return "";
  return or_else(json_string(job->args, first->name), or_else(first->fallback, ""));
}

// A skill is judged as it is now, and under its own names, by whatever name it was called.
static void describe_skill(Action *action) {
  skills_scan();
  const Skill *skill = skills_find(action->subject);
  if (skill) {
    action->subject = skill->name;
    action->aliases = skill->names;
  }
}

static bool in_skill_folder(const char *path) {
  EACH (const Skill, skill, &skills)
    if (!skill->origin->holds_commands && path_within(path, skill->folder))
      return true;
  return false;
}

static bool describe_path(Job *job) {
  Action *action = &job->action;
  const char *path = path_from_home(&job->arena, action->subject);

  action->link = path_clean(&job->arena, places.cwd, path);
  action->target = path_resolve(&job->arena, places.cwd, path);
  if (!*action->target)
    return fail("%s is a loop of symbolic links", action->subject);

  bool writes = job->tool->category == CATEGORY_EDIT;
  action->target = sandbox_locate(&job->arena, action->target, writes);
  action->access = sight_access(action->target);
  action->in_skill_folder = in_skill_folder(action->target);
  action->is_obeyed = writes && (path_within_any(action->target, find_user_files()) ||
                                 watch_covers(action->target));
  return true;
}

static void describe_command(Job *job) {
  Action *action = &job->action;
  for (const Param *param = job->tool->params; param->name; param++)
    if (param->lifts_sandbox && json_true(job->args, param->name))
      action->wants_unconfined = true;
}

// Gathers the facts that the permission rests on, so that the decision itself needs no I/O.
static bool describe(Job *job) {
  if (!tool_validate(job->tool, job->args))
    return false;

  job->action = general_action(job->tool);
  job->action.subject = find_subject(job);
  if (job->tool->category == CATEGORY_SKILL)
    describe_skill(&job->action);
  job->summary = summarize(&job->arena, job->action.subject, MAX_SUMMARY);

  Category category = job->tool->category;
  if (category == CATEGORY_READ || category == CATEGORY_EDIT)
    return describe_path(job);
  if (category == CATEGORY_SHELL)
    describe_command(job);
  return true;
}

// Finds the tool, checks the call, and lets the extensions have their say.
static bool prepare(Job *job) {
  if (!look_up(job) || !parse_arguments(job) || !describe(job))
    return false;

  const Json *original = job->args;
  emit((Event){.kind = EVENT_BEFORE_CALL, .job = job});

  // Arguments that an extension has changed are checked and judged like any others.
  return job->args == original || describe(job);
}

// ---- Whether it may ----

void job_advise(Job *job, Verdict verdict, const char *reason) {
  if (job->advice_reason && (verdict == ALLOW || job->advice == DENY))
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

void job_count_as_denied(const Job *job) {
  json_printf(&denials, "{'tool_name': %s, 'tool_use_id': %s, 'tool_input': %p}", job->tool->name,
              job->call->id, job->args);
}

static bool deny(Job *job) {
  job->outcome = OUTCOME_DENIED;
  job_count_as_denied(job);
  return false;
}

static bool deny_by_policy(Job *job) {
  const Decision *decision = &job->decision;
  fail("permission denied for %s(%s): %s", job->tool->name, job->summary, decision->reason);
  if (decision->remedy)
    fail("%s; %s would allow it", last_error.text, decision->remedy);

  // If commands can't be confined and nobody is there to approve them, every later command would be
  // denied too. A usage error ends the run instead.
  if (decision->lacks_sandbox && !frontend.approve)
    last_error.kind = ERR_USAGE;
  else
    warning("%s", last_error.text);
  return deny(job);
}

static bool ask_user(Job *job) {
  // The user is shown the change itself, and is not asked about one that can't be made.
  if (job->tool->preview && !job->tool->preview(job)) {
    job->outcome = OUTCOME_ERROR;
    return false;
  }

  Buf *reason = arena_buf(&job->arena);
  if (frontend.approve(job, reason))
    return true;

  fail("permission denied: the user said no%s%s", reason->len ? ": " : "", buf_str(reason));
  return deny(job);
}

static void judge(Job *job) {
  job->decision = permit(&job->arena, &policy, &job->action);
  for (const Conversation *scope = conversation; scope; scope = scope->parent)
    if (!is_within_limits(&job->arena, &scope->profile.limits, &job->action))
      job_advise(job, DENY, "this agent's list of tools does not cover it");
  apply_advice(job);
}

static bool authorize(Job *job) {
  judge(job);

  // The sandbox is prepared only for a command that may run. Preparing it can show that the command
  // can't be confined after all, so the call is then judged again.
  bool may_run =
      job->decision.verdict == ALLOW || (job->decision.verdict == ASK && sandbox.can_ask);
  if (may_run && job->decision.confinement != UNCONFINED) {
    sandbox_prepare();
    job->action.why_unconfinable = sandbox_why_unconfinable();
    judge(job);
  }

  if (job->decision.verdict == ALLOW)
    return true;
  if (job->decision.verdict == DENY || !sandbox.can_ask)
    return deny_by_policy(job);

  job->was_approved = ask_user(job);
  return job->was_approved;
}

// ---- Running it ----

static bool attempt(Job *job) {
  job->deadline = job->tool->timeout_ms ? now_ms() + job->tool->timeout_ms : NEVER;
  for (;;) {
    job->attempts++;
    if (job->tool->run(job))
      return true;

    bool may_help = last_error.kind == ERR_TRANSIENT && job->attempts < MAX_ATTEMPTS;
    if (!may_help || !job->tool->idempotent)
      return false;
    buf_cut(&job->output.text, 0);
    pause_for(RETRY_PAUSE_MS);
  }
}

static void run(Job *job) {
  // What runs outside the sandbox must find nothing planted, and its own changes must stay.
  bool is_outside = job->tool->side_effect && job->decision.confinement == UNCONFINED &&
                    (job->tool->category != CATEGORY_EDIT || job->action.is_obeyed);
  if (is_outside)
    watch_finish(&job->context);
  sandbox.was_in_the_way = false;
  emit((Event){.kind = EVENT_RUN, .job = job});

  bool ok = caught_signal ? fail_interrupted() : attempt(job);
  job->outcome = ok ? OUTCOME_OK : OUTCOME_ERROR;
  job->error = last_error;
  job->was_hindered = sandbox.was_in_the_way && job->tool->category == CATEGORY_SHELL;
  if (is_outside) {
    sight.is_stale = true;
    watch_resume();
  }
  emit((Event){.kind = EVENT_AFTER_CALL, .job = job});
}

// ---- The result ----

static void add_line(Buf *text, const char *prefix, const char *line) {
  if (!*line)
    return;
  buf_separate(text, "\n");
  buf_printf(text, "%s%s", prefix, line);
}

// A long result keeps its head and its tail, because a failure usually shows at one end.
void trim_output(Output *output) {
  size_t room = conversation->history.result_room;
  Buf *text = &output->text;
  mask_keys(text);
  utf8_repair(text);
  if (text->len <= room && !output->dropped)
    return;

  size_t kept = MIN(room / 2 - 100, text->len / 2);
  size_t head = utf8_floor(text->data, kept);
  size_t tail = utf8_floor(text->data, text->len - kept);

  Buf trimmed = {0};
  buf_add(&trimmed, text->data, head);
  buf_printf(&trimmed, "\n[... %zu bytes cut ...]\n", tail - head + output->dropped);
  buf_add(&trimmed, text->data + tail, text->len - tail);
  buf_move(text, &trimmed);
}

static void complete_result(Job *job) {
  Buf *text = &job->output.text;
  if (job->outcome != OUTCOME_OK)
    add_line(text, "Error: ", job->error.text);
  add_line(text, "", buf_str(&job->remark));

  // A skill's body is never cut, because its instructions must be followed whole.
  if (!job->skill)
    trim_output(&job->output);

  // Some providers reject an empty tool result.
  if (!text->len)
    buf_puts(text, "[No output.]");
}

void executor_run(Job *job) {
  int64_t started = now_ms();
  Event event = {.kind = EVENT_CALL, .job = job};
  job->summary = "";

  bool is_valid = prepare(job);
  emit(event);

  if (is_valid && authorize(job))
    run(job);
  else
    job->error = last_error;
  complete_result(job);

  job->duration_ms = now_ms() - started;
  event.kind = EVENT_RESULT;
  emit(event);
}

void job_free(Job *job) {
  buf_free(&job->output.text);
  buf_free(&job->remark);
  buf_free(&job->context);
  arena_free(&job->arena);
}
