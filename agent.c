// The agent: ask the model, run the calls that it makes, and repeat until it answers.
//
// The loop is converse(). Around it are what starts a conversation (the system prompt), what
// starts a job (the user's message, with any /skill in it), and forks.
#include "mote.h"

#include <fcntl.h>

static const char base_prompt[] =
    "You are mote, a coding agent in a terminal. Do the user's task with your tools, check your "
    "work, then answer briefly. If an answer format is requested, follow it exactly.";

// ---- Conversations ----

// A fork gets no skills, and is not saved.
static void open_conversation(Agent *agent, Conversation *conversation, bool is_fork) {
  const Config *config = agent->config;
  *conversation =
      (Conversation){.bench.skills = is_fork ? NULL : &agent->skills,
                     .history = {.model = config->endpoint.model,
                                 .cwd = config->policy.places.cwd,
                                 .folder = config->state_folder,
                                 .keys = &config->keys,
                                 .saves = !is_fork && !config->no_saving && config->state_folder}};
  Buf prompt = {0};
  if (config->system_prompt)
    buf_puts(&prompt, config->system_prompt);
  else
    buf_printf(&prompt, "%s\nWorking directory: %s", base_prompt, config->policy.places.cwd);
  if (config->policy.mode == MODE_PLAN)
    buf_puts(&prompt, "\nThis is plan mode: look and advise, but change nothing.");
  buf_puts(&prompt, buf_str(&agent->instructions));
  if (executor_offer(&agent->executor, &conversation->bench, &conversation->tools))
    skills_catalog(&agent->skills, &prompt);
  if (config->append_system_prompt)
    buf_printf(&prompt, "\n\n%s", config->append_system_prompt);
  history_begin(&conversation->history, prompt.data);
  buf_free(&prompt);
}

static void close_conversation(Conversation *conversation) {
  history_close(&conversation->history);
  arena_free(&conversation->bench.arena);
  buf_free(&conversation->tools);
}

// ---- The loop ----

static bool converse(Agent *agent, Conversation *conversation, Buf *answer, Error *err);

// Runs `text`, a skill's body, in a conversation of its own, and replaces it by the answer.
static bool run_fork(Agent *agent, Buf *text, Error *err) {
  Conversation fork;
  open_conversation(agent, &fork, true);
  history_add_user(&fork.history, text);
  bool ok = converse(agent, &fork, text, err);
  close_conversation(&fork);
  return ok;
}

static bool run_call(Agent *agent, Conversation *conversation, const Call *call, Error *err) {
  if (caught_signal)
    return fail_interrupted(err);
  Result result = {0};
  bool ok = executor_run(&agent->executor, &conversation->bench, call, &result, err);
  if (result.skill)
    skill_grant_tools(&agent->skills, result.skill, &agent->config->policy);
  if (result.skill && result.skill->forks) {
    result.skill = NULL;
    ok = run_fork(agent, &result.text, err);
    if (!ok) {
      buf_cut(&result.text, 0);
      buf_printf(&result.text, "Error: the skill did not finish: %s", err->message.data);
    }
    executor_trim(&agent->executor, &result);
  }
  history_add_result(&conversation->history, &result.text, result.skill != NULL);
  buf_free(&result.text);
  return ok;
}

static bool within_limits(const Agent *agent, Error *err) {
  const Config *config = agent->config;
  if (agent->turns >= config->max_turns)
    return fail(err, ERR_MAX_TURNS,
                "no answer after %ld turns; raise --max-turns, or go on with -c", agent->turns);
  if (config->max_budget > 0 && agent->chat.usage.cost >= config->max_budget)
    return fail(err, ERR_MAX_BUDGET, "the budget is spent, at $%.4f; raise --max-budget-usd",
                agent->chat.usage.cost);
  return true;
}

// Gets one turn from the model, and adds it to the history.
static bool take_turn(Agent *agent, Conversation *conversation, Buf *text, Error *err) {
  Reply reply = {0};
  if (!chat_ask(&agent->chat, &conversation->history, &conversation->tools, &reply, err))
    return false;
  agent->turns++;
  if (agent->config->max_budget > 0 && !reply.usage.has_cost && !agent->warned_of_cost) {
    warning("the provider reports no cost, so --max-budget-usd can't stop this run");
    agent->warned_of_cost = true;
  }
  if (reply.call_count || !is_blank(buf_str(&reply.text)))
    history_add_reply(&conversation->history, &reply);
  buf_move(text, &reply.text);
  Ending ending = reply.ending;
  reply_free(&reply);
  if (ending == ENDED_AT_CAP)
    return fail(err, ERR_FAILED, "the answer was cut off by the token cap; raise --max-tokens");
  if (ending == ENDED_BY_FILTER)
    return fail(err, ERR_FAILED,
                "the provider's content filter cut the answer off; reword the task");
  return true;
}

static bool converse(Agent *agent, Conversation *conversation, Buf *answer, Error *err) {
  while (within_limits(agent, err) && take_turn(agent, conversation, answer, err)) {
    const Call *call = history_next_call(&conversation->history);
    if (!call)
      return true;
    for (; call; call = history_next_call(&conversation->history))
      if (!run_call(agent, conversation, call, err))
        return false;
  }
  return false;
}

// ---- Starting a job ----

// Every call needs a result, also one that a signal or a crash left open.
static bool settle_open_calls(Agent *agent, Error *err) {
  Buf note = {0};
  buf_puts(&note, "Error: this call was interrupted. It may or may not have taken effect; check "
                  "before you repeat it.");
  bool ok = true;
  for (const Call *call; ok && (call = history_next_call(&agent->main.history));) {
    if (executor_may_repeat(&agent->executor, call))
      ok = run_call(agent, &agent->main, call, err);
    else
      history_add_result(&agent->main.history, &note, false);
  }
  buf_free(&note);
  return ok;
}

static const Skill *skill_at(const Agent *agent, const char *word) {
  return *word == '/' ? skills_find(&agent->skills, word + 1, strcspn(word + 1, SPACES)) : NULL;
}

static const char *next_word(const char *at) {
  at += strcspn(at, SPACES);
  return at + strspn(at, SPACES);
}

// A first word that is no skill must be plainly a path, or a mistyped name would go unnoticed.
static bool check_plain_prompt(const Agent *agent, const char *prompt, Error *err) {
  Arena arena = {0};
  const char *word = arena_copy(&arena, prompt, strcspn(prompt, SPACES));
  bool ok = *word != '/' || strchr(word + 1, '/') || !access(word, F_OK) ||
            fail(err, ERR_USAGE, "there is no skill %s; the skills are: %s", word,
                 skills_names(&arena, &agent->skills, false));
  arena_free(&arena);
  return ok;
}

static bool add_skill(Agent *agent, const Skill *skill, const char *args, const Buf *input,
                      Buf *message, Error *err) {
  if (!skill->for_user)
    return fail(err, ERR_USAGE,
                "only the model may start the skill %s (user-invocable is false); "
                "describe the task instead",
                skill->name);
  Buf text = {0};
  bool ok = skill_expand(&agent->skills, skill, args, &text, err);
  skill_grant_tools(&agent->skills, skill, &agent->config->policy);
  if (skill->forks) {
    buf_puts(&text, input->len ? "\n\n" : "");
    buf_add(&text, input->data, input->len);
    ok = ok && run_fork(agent, &text, err);
    buf_printf(message,
               "I ran the skill %s in a conversation of its own. Do not call it again; "
               "give me its answer, which is:\n\n",
               skill->name);
  } else {
    buf_printf(message,
               "%sThe skill %s is already loaded, so do not call the Skill tool for it. "
               "Follow its instructions:\n\n",
               message->len ? "\n\n" : "", skill->name);
  }
  buf_add(message, text.data, text.len);
  buf_free(&text);
  return ok;
}

// In "/a /b words", both skills get the words. A skill that forks stands alone.
static bool compose(Agent *agent, const char *prompt, const Buf *input, Buf *message, Error *err) {
  const char *first = prompt + strspn(prompt, SPACES), *args = first;
  const Skill *skill = skill_at(agent, first);
  if (skill && skill->forks)
    return add_skill(agent, skill, next_word(first), input, message, err);
  if (!skill && !check_plain_prompt(agent, first, err))
    return false;
  if (!skill && *first)
    buf_puts(message, prompt);
  while ((skill = skill_at(agent, args)) && !skill->forks)
    args = next_word(args);
  for (const char *word = first; word < args; word = next_word(word))
    if (!add_skill(agent, skill_at(agent, word), args, input, message, err))
      return false;
  buf_puts(message, message->len && input->len ? "\n\n" : "");
  buf_add(message, input->data, input->len);
  return true;
}

bool agent_run(Agent *agent, const char *prompt, const Buf *input, Buf *answer, Error *err) {
  History *history = &agent->main.history;
  agent->turns = 0;
  policy_revoke_skills(&agent->config->policy);
  Buf message = {0};
  bool ok = settle_open_calls(agent, err) && compose(agent, prompt, input, &message, err);
  if (ok && message.len)
    history_add_user(history, &message);
  buf_free(&message);
  if (ok && !history_awaits_model(history))
    return fail(err, ERR_USAGE, "the prompt is empty; give one, as in: mote -p \"task\"");
  return ok && converse(agent, &agent->main, answer, err);
}

bool agent_open(Agent *agent, Config *config, const Frontend *frontend, Error *err) {
  *agent = (Agent){config, .chat = chat_open(&config->endpoint, frontend, &config->keys)};
  skills_discover(&agent->skills, &config->policy);
  instructions_gather(&config->policy, &agent->instructions);
  agent->executor =
      executor_open(tools_registry(), &config->policy, &agent->skills, frontend, &config->keys);
  open_conversation(agent, &agent->main, false);
  if (config->trace_file) {
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;
    if ((agent->executor.trace_fd = open(config->trace_file, flags, 0600)) < 0)
      return fail(err, ERR_USAGE, "can't open %s: %s; check --trace", config->trace_file,
                  strerror(errno));
  }
  if (config->resume_id || config->resume_latest)
    return history_resume(&agent->main.history, config->resume_id, err);
  if (!config->state_folder && !config->no_saving)
    warning("can't save the conversation without HOME or XDG_STATE_HOME; going on without");
  return true;
}

void agent_clear(Agent *agent) {
  close_conversation(&agent->main);
  open_conversation(agent, &agent->main, false);
}

void agent_close(Agent *agent) {
  close_conversation(&agent->main);
  chat_close(&agent->chat);
  executor_close(&agent->executor);
  buf_free(&agent->instructions);
  arena_free(&agent->skills.arena);
}
