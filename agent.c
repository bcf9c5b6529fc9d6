// The agent: ask the model, run the calls that it makes, and repeat until it answers.
//
// The loop is agent_converse(), in the middle of this file, and everything else in mote serves
// those few lines. Before it comes what opens a conversation. After it come child conversations,
// which are the same loop with a history of their own, and then the start and end of a run.
#include "mote.h"

#include <sys/utsname.h>

static const char base_prompt[] =
    "You are mote, a coding agent in a terminal. Do the user's task with your tools, check your "
    "work, then answer briefly. If an answer format is requested, follow it exactly.";

// ---- Opening a conversation ----

// Tells the model what it can't know by itself.
static void describe_surroundings(const Agent *agent, Buf *out) {
  const Policy *policy = agent->policy;
  buf_printf(out, "\nWorking directory: %s", policy->places.cwd);

  time_t now = time(NULL);
  struct tm today;
  struct utsname system;
  if (localtime_r(&now, &today) && uname(&system) >= 0)
    buf_printf(out, "\nDate: %d-%02d-%02d. System: %s on %s.", today.tm_year + 1900,
               today.tm_mon + 1, today.tm_mday, system.sysname, system.machine);

  if (policy->mode == MODE_SANDBOX || policy->mode == MODE_PLAN)
    buf_printf(out, "\n%s", sandbox_promise(&agent->executor.sandbox, policy->mode));
}

// Brings the tools that the model sees up to date, and returns whether one of them loads skills.
static bool offer_tools(Agent *agent, Conversation *conversation) {
  History *history = &conversation->history;
  const Scope *scope = &conversation->scope;
  const Registry *registry = &agent->executor.registry;
  bool loads_skills = false;

  size_t count = 0;
  EACH (const Tool, tool, registry) {
    if (!executor_offers(&agent->executor, scope, tool) ||
        (tool->is_shown && !tool->is_shown(tool, scope)))
      continue;
    if (tool->category == CATEGORY_SKILL)
      loads_skills = true;

    // Most turns change nothing, and so keep the provider's cache.
    if (count == history->tool_count || history->tools[count].name != tool->name) {
      Offer offer = {.name = tool->name,
                     .description = tool->description,
                     .schema = tool_schema(&history->arena, tool)};
      offer.size = strlen(offer.description) + strlen(offer.schema) + 64;
      history_keep_tools(history, count);
      APPEND(&history->arena, history->tools, history->tool_count, offer);
    }
    count++;
  }

  if (count < history->tool_count)
    history_keep_tools(history, count);
  return loads_skills;
}

void agent_brief(Agent *agent, Conversation *conversation) {
  bool has_skills = offer_tools(agent, conversation);
  const Config *config = agent->config;
  const char *role = conversation->profile ? conversation->profile->prompt : NULL;
  Buf *prompt = arena_buf(&conversation->history.arena);

  if (!role && config->agent.system_prompt) {
    buf_puts(prompt, config->agent.system_prompt);
  } else {
    buf_puts(prompt, or_else(role, base_prompt));
    describe_surroundings(agent, prompt);
  }
  if (config->policy.mode == MODE_PLAN)
    buf_puts(prompt, "\nThis is plan mode: look and advise, but change nothing.");

  EACH_EXTENSION (each, agent->extensions)
    if (each->does->brief)
      each->does->brief(each->self, conversation, prompt);
  if (has_skills && !agent->skills.is_ranked)
    skills_catalog(&agent->skills, prompt);
  if (config->agent.append_system_prompt)
    buf_printf(prompt, "\n\n%s", config->agent.append_system_prompt);

  mask_keys(prompt, &config->keys);
  conversation->history.system = prompt->data;
  history_drop_seals(&conversation->history);
}

// The Skill tool has put a skill's body into the result. What becomes of it is decided here.
static bool apply_skill(const Invocation *call, Result *result, Error *err) {
  Agent *agent = call->state->agent;
  const Skill *skill = result->skill;
  Buf *text = &result->output.text;
  skill_apply_rules(skill, agent->policy);

  // A fork's body runs in a conversation of its own, and only the answer comes back.
  if (skill->forks) {
    result->skill = NULL;
    if (!agent_run_fork(agent, skill, call->id, text, err))
      return fail(err, err->kind, "the skill did not finish: %s", error_text(err));
  } else if (history_holds_skill(&agent->current->history, text->data)) {
    result->skill = NULL;
    buf_cut(text, 0);
    buf_printf(text, "The skill %s is already loaded above, and has not changed. Follow it.",
               skill->name);
  }
  return true;
}

static const char *model_of(const Agent *agent, const Profile *profile) {
  return or_else(profile ? profile->model : NULL, or_else(agent->chat.endpoint.model, ""));
}

// `profile` and `parent_id` are NULL for the main conversation.
static void open_conversation(Agent *agent, Conversation *conversation, const Profile *profile,
                              const char *parent_id) {
  History *history = &conversation->history;
  *conversation = (Conversation){.profile = profile};
  history_open(history, agent->keys);

  conversation->turn =
      (Turn){.history = history, .model = model_of(agent, profile), .parent_id = parent_id};
  conversation->scope = (Scope){.parent_id = parent_id,
                                .tools = agent->tools,
                                .history = history,
                                .state = {.arena = &history->arena,
                                          .skills = &agent->skills,
                                          .agent = agent,
                                          .apply_skill = apply_skill}};
  if (profile) {
    conversation->scope.tools = profile->tools;
    conversation->scope.no_tools = profile->no_tools;
    conversation->scope.must_not_write =
        profile->must_not_write || agent->current->scope.must_not_write;
    conversation->scope.is_fork = profile->is_fork;
    conversation->scope.parent = &agent->current->scope;
  }

  agent_brief(agent, conversation);
  chat_measure(&agent->chat, &conversation->turn);
}

static void close_conversation(Conversation *conversation) {
  arena_free(&conversation->turn.arena);
  history_close(&conversation->history);
}

void agent_add(Agent *agent, Conversation *conversation, Message message) {
  if (!message.len)
    message.len = strlen(message.text);
  const Message *added = history_add(&conversation->history, &message);
  emit(
      agent,
      (Event){.kind = EVENT_MESSAGE, .parent_id = conversation->scope.parent_id, .message = added});
}

void agent_add_aside(Agent *agent, Conversation *conversation, const char *text) {
  agent_add(agent, conversation, (Message){.role = ROLE_USER, .text = text, .is_aside = true});
}

Prompt agent_hear(Agent *agent, Arena *arena, Conversation *to, const char *typed) {
  Prompt prompt = {.to = to, .typed = typed, .context = arena_buf(arena), .list = arena_buf(arena)};
  EACH_EXTENSION (each, agent->extensions)
    if (each->does->prompt && !is_blank(typed) && !prompt.is_blocked)
      each->does->prompt(each->self, agent, &prompt);
  return prompt;
}

void agent_add_prompt(Agent *agent, const Prompt *prompt, Message message) {
  Buf text = {0};
  buf_add(&text, message.text, message.len);
  buf_paragraph(&text, prompt->context->data, prompt->context->len);
  size_t list_start = text.len;
  buf_paragraph(&text, prompt->list->data, prompt->list->len);

  message.added_len = text.len - message.len;
  message.list_len = text.len - list_start;
  message.text = text.data;
  message.len = text.len;
  agent_add(agent, prompt->to, message);
  buf_free(&text);
}

// ---- Running the model's calls ----

// Most failures are for the model to deal with. These few would only happen again.
static bool ends_the_run(ErrorKind kind) {
  return kind == ERR_USAGE || kind == ERR_MAX_TURNS || kind == ERR_MAX_BUDGET ||
         kind == ERR_WRONG_SHAPE;
}

// Two failures are the same if the tool, the arguments and the result all are.
static uint64_t hash_failure(Job *job) {
  const char *arguments = job->args ? json_write(&job->arena, job->args) : job->call->arguments;
  const Buf *text = &job->result.output.text;
  uint64_t hash = hash_text(0, job->call->name);
  hash = hash_text(hash, arguments);
  return hash_bytes(hash, text->data, text->len);
}

static bool check_repeats(Stalls *stalls, Job *job, Error *err) {
  enum { REPEATS_BEFORE_WARNING = 3, MAX_REPEATS = 10 };

  // A call that succeeds may be repeated without end, as when the model waits for something.
  if (job->outcome == OUTCOME_OK) {
    stalls->repeats = 0;
    return true;
  }

  uint64_t failure = hash_failure(job);
  stalls->repeats = failure == stalls->last_failure ? stalls->repeats + 1 : 1;
  stalls->last_failure = failure;

  if (stalls->repeats >= MAX_REPEATS)
    return fail(err, ERR_FAILED, "the model repeated the same failing call %d times: %s(%s)",
                stalls->repeats, job->call->name, job->summary);
  if (stalls->repeats >= REPEATS_BEFORE_WARNING) {
    buf_separate(&job->context, "\n\n");
    buf_printf(&job->context,
               "[This same call has now failed in the same way %d times. Do not repeat it; try "
               "something else.]",
               stalls->repeats);
  }
  return true;
}

static void add_result(Agent *agent, Conversation *conversation, Job *job) {
  Buf *text = &job->result.output.text;
  if (job->context.len)
    buf_printf(text, "\n\n%s", job->context.data);

  agent_add(agent, conversation,
            (Message){.role = ROLE_TOOL,
                      .text = buf_str(text),
                      .len = text->len,
                      .images = job->result.images,
                      .is_error = job->outcome != OUTCOME_OK,
                      .skill = job->result.skill ? job->result.skill->name : NULL,
                      .pinned = job->result.skill != NULL});
}

// Runs the next call, and adds its result. This fails only if the whole run must end.
static bool run_call(Agent *agent, Conversation *conversation, Error *err) {
  if (caught_signal)
    return fail_interrupted(err);

  Job job = {.call = history_next_call(&conversation->history), .scope = &conversation->scope};
  executor_run(&agent->executor, &job);

  bool goes_on = check_repeats(&conversation->stalls, &job, err);
  if (job.outcome != OUTCOME_OK && ends_the_run(job.error.kind))
    goes_on = fail(err, job.error.kind, "%s", error_text(&job.error));

  add_result(agent, conversation, &job);
  job_free(&job);
  return goes_on;
}

// Every call needs a result, also one that a signal or a crash left open. Such a call may already
// have taken effect, so it is run again only if that can do no harm.
bool agent_answer_open_calls(Agent *agent, Error *err) {
  static const Message interrupted = {
      .role = ROLE_TOOL,
      .text = "Error: this call was interrupted, and may or may not have run.",
      .is_error = true};

  const History *history = &agent->main.history;
  while (history_next_call(history)) {
    const Tool *tool = executor_find(&agent->executor, history_next_call(history)->name);
    if (!tool || !tool->idempotent)
      agent_add(agent, &agent->main, interrupted);
    else if (!run_call(agent, &agent->main, err))
      return false;
  }
  return true;
}

// ---- Asking the model ----

bool agent_add_late_input(Agent *agent) {
  const Frontend *frontend = &agent->executor.frontend;
  return frontend->add_late_input && frontend->add_late_input(agent);
}

// Gets one turn from the model, and adds it to the conversation.
bool agent_take_turn(Agent *agent, Conversation *conversation, Error *err) {
  Turn *turn = &conversation->turn;
  const Profile *profile = conversation->profile;

  if (!profile)
    agent_add_late_input(agent);
  if (profile && profile->max_turns > 0 && conversation->turns >= profile->max_turns)
    return fail(err, ERR_FAILED,
                "the agent was cut short at its limit of %ld turns, so its work may be unfinished. "
                "It last said: %s",
                profile->max_turns, turn->message.text);
  conversation->turns++;

  emit(agent, (Event){.kind = EVENT_TURN, .parent_id = turn->parent_id});
  offer_tools(agent, conversation);
  turn->model = model_of(agent, profile);
  if (!chat_ask(&agent->chat, turn, err))
    return false;

  // No provider takes an empty message back.
  if (turn->message.call_count || !is_blank(turn->message.text))
    agent_add(agent, conversation, turn->message);

  const char *nudge;
  if (!stalls_check_turn(&conversation->stalls, turn, &nudge, err))
    return false;
  if (nudge)
    agent_add_aside(agent, conversation, nudge);
  return true;
}

// ---- The loop ----

bool agent_converse(Agent *agent, Conversation *conversation, Buf *answer, Error *err) {
  const History *history = &conversation->history;
  buf_cut(answer, 0);

  while (!agent->is_halted) {
    if (!agent_take_turn(agent, conversation, err))
      return false;

    while (history_next_call(history) && !agent->is_halted)
      if (!run_call(agent, conversation, err))
        return false;

    // An answer in a given shape comes through a tool.
    if (agent->typed_answer && !conversation->profile) {
      buf_puts(answer, agent->typed_answer);
      break;
    }

    // If the model has had the last word, there was no call to run, and that word is the answer.
    const Message *last = history_last(history);
    if (last->role == ROLE_ASSISTANT) {
      const char *start = answer_of(last->text);
      buf_add(answer, start, last->text + last->len - start);
      break;
    }
  }
  return true;
}

// ---- Child conversations ----

// A child shares the run's rules, sandbox and limits. It sees nothing of its parent's history.
bool agent_run_child(Agent *agent, const Profile *profile, const char *id, Buf *text, Error *err) {
  Conversation child;
  open_conversation(agent, &child, profile, id);
  Prompt prompt = agent_hear(agent, &child.history.arena, &child, buf_str(text));
  agent_add_prompt(agent, &prompt,
                   (Message){.role = ROLE_USER, .text = buf_str(text), .len = text->len});

  Conversation *parent = agent->current;
  agent->current = &child;
  bool ok = agent_converse(agent, &child, text, err);
  agent->current = parent;
  close_conversation(&child);
  return ok;
}

const Profile *agent_find_profile(const Agent *agent, const char *name) {
  EACH_IN (const Profile, profile, agent->profiles, agent->profile_count)
    if (equals(profile->name, name))
      return profile;
  return NULL;
}

bool agent_run_fork(Agent *agent, const Skill *skill, const char *id, Buf *text, Error *err) {
  const Profile *named = agent_find_profile(agent, skill->profile);
  if (!named && *skill->profile)
    warning("%s: there is no agent %s, so the skill runs with every tool", skill->file,
            skill->profile);

  Profile profile = named ? *named : (Profile){.name = "fork"};
  profile.is_fork = true;

  return agent_run_child(agent, &profile, id, text, err);
}

// ---- The start and the end of a run ----

Agent *agent_new(Config *config) {
  Agent *agent = arena_alloc(config->arena, sizeof *agent);
  *agent = (Agent){.config = config,
                   .arena = config->arena,
                   .policy = &config->policy,
                   .places = &config->policy.places,
                   .keys = &config->keys,
                   .extensions = &config->extensions,
                   .id = "",
                   .transcript = "",
                   .processes = {.arena = config->arena}};
  agent->current = &agent->main;
  agent->chat = (Chat){.arena = config->arena,
                       .endpoint = config->endpoint,
                       .options = config->chat,
                       .keys = &config->keys,
                       .emit = emit,
                       .agent = agent,
                       .http = {.fd = -1}};
  return agent;
}

bool agent_configure(Agent *agent, Error *err) {
  Config *config = agent->config;
  if (!settings_load(&agent->settings, &config->policy, &config->permissions, err))
    return false;
  agent->own_rules = config->policy.rule_count;

  executor_open(&agent->executor, agent);

  // The catalog may take a sixteenth of the window, at four bytes a token.
  skills_open(&agent->skills, &config->policy, MIN(config->chat.context_window / 4, 32768));
  EACH_EXTENSION (each, agent->extensions)
    if (each->does->configure && !each->does->configure(each->self, agent, err))
      return false;
  skills_scan(&agent->skills);
  return true;
}

bool agent_start(Agent *agent, Error *err) {
  if (!agent_configure(agent, err))
    return false;
  EACH_EXTENSION (each, agent->extensions)
    if (each->does->start && !each->does->start(each->self, agent, err))
      return false;
  return true;
}

bool agent_begin(Agent *agent, Error *err) {
  close_conversation(&agent->main);
  agent->id = random_uuid(agent->arena);
  open_conversation(agent, &agent->main, NULL, NULL);

  EACH_EXTENSION (each, agent->extensions)
    if (each->does->begin && !each->does->begin(each->self, agent, err))
      return false;
  return true;
}

bool agent_open(Agent *agent, Error *err) {
  if (agent->config->no_endpoint)
    return fail(err, ERR_USAGE, "%s", agent->config->no_endpoint);
  if (!chat_open(&agent->chat, err) || !agent_start(agent, err))
    return false;
  return agent_begin(agent, err);
}

void agent_close(Agent *agent) {
  EACH_EXTENSION (each, agent->extensions)
    if (each->does->close)
      each->does->close(each->self);

  if (!caught_signal)
    processes_report_jobs(&agent->processes);
  sandbox_close(&agent->executor.sandbox);
  http_close(&agent->chat.http);
}
