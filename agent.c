// The agent: ask the model, run the calls that it makes, and repeat until it answers.
//
// The loop is converse(). Around it are what starts a conversation (the system prompt), what
// starts a job (the user's message, with any /skill in it), and forks.
#include "mote.h"

static const char base_prompt[] =
    "You are mote, a coding agent in a terminal. Do the user's task with your tools, check your "
    "work, then answer briefly. If an answer format is requested, follow it exactly.";

// A fork gets no skills, and is not saved.
static void open_conversation(Agent *agent, Conversation *conversation, bool is_fork) {
  const Config *config = agent->config;
  History *history = &conversation->history;
  history_open(history, config, !is_fork && !config->no_saving && config->state_folder);
  conversation->bench = (Workbench){is_fork ? NULL : &agent->skills, .arena = &history->arena};
  Buf *prompt = arena_buf(&history->turn);
  if (config->system_prompt)
    buf_puts(prompt, config->system_prompt);
  else
    buf_printf(prompt, "%s\nWorking directory: %s", base_prompt, config->policy.places.cwd);
  if (config->policy.mode == MODE_PLAN)
    buf_puts(prompt, "\nThis is plan mode: look and advise, but change nothing.");
  buf_puts(prompt, buf_str(agent->instructions));
  if (executor_offer(&agent->executor, &conversation->bench, history->tools))
    skills_catalog(&agent->skills, prompt);
  if (config->append_system_prompt)
    buf_printf(prompt, "\n\n%s", config->append_system_prompt);
  history_add(history, ROLE_SYSTEM, prompt->data, prompt->len, false);
}

// ---- The loop ----

static bool converse(Agent *agent, Conversation *conversation, Error *err);

// Runs `text`, a skill's body, in a conversation of its own, and replaces it by the outcome.
static bool run_fork(Agent *agent, Buf *text, Error *err) {
  Conversation fork;
  open_conversation(agent, &fork, true);
  history_add(&fork.history, ROLE_USER, text->data, text->len, false);
  bool ok = converse(agent, &fork, err);
  buf_cut(text, 0);
  if (ok)
    buf_move(text, fork.history.reply.text);
  else
    buf_printf(text, "Error: the skill did not finish: %s", err->message.data);
  history_close(&fork.history);
  return ok;
}

static bool run_call(Agent *agent, Conversation *conversation, const Call *call, Error *err) {
  if (caught_signal)
    return fail_interrupted(err);
  Result result = {0};
  Buf *text = &result.output.text;
  bool ok = executor_run(&agent->executor, &conversation->bench, call, &result, err);
  if (result.skill)
    skill_grant_tools(result.skill, &agent->config->policy);
  if (result.skill && result.skill->forks) {
    result.skill = NULL;
    ok = run_fork(agent, text, err);
    executor_trim(&agent->executor, &result);
  }
  if (!text->len) // which some providers refuse
    buf_puts(text, "[No output.]");
  history_add(&conversation->history, ROLE_TOOL, text->data, text->len, result.skill != NULL);
  buf_free(text);
  return ok;
}

static bool within_limits(const Agent *agent, Error *err) {
  const Config *config = agent->config;
  if (agent->turns >= config->max_turns)
    return fail(err, ERR_MAX_TURNS, "no answer after %ld turns; raise --max-turns", agent->turns);
  if (config->max_budget > 0 && agent->chat.usage.cost >= config->max_budget)
    return fail(err, ERR_MAX_BUDGET, "the budget is spent, at $%.4f; raise --max-budget-usd",
                agent->chat.usage.cost);
  return true;
}

// Gets one turn from the model, and adds it to the history.
static bool take_turn(Agent *agent, History *history, Error *err) {
  const Reply *reply = &history->reply;
  if (!chat_ask(&agent->chat, history, err))
    return false;
  agent->turns++;
  if (agent->config->max_budget > 0 && !reply->usage.has_cost && !agent->warned_of_cost) {
    warning("the provider reports no cost, so --max-budget-usd can't stop this run");
    agent->warned_of_cost = true;
  }
  if (!reply_is_empty(reply))
    history_add_reply(history);
  return !reply->cut_off_by ||
         fail(err, ERR_FAILED, "the answer was cut off by %s", reply->cut_off_by);
}

// On success the answer is the text of the last reply.
static bool converse(Agent *agent, Conversation *conversation, Error *err) {
  History *history = &conversation->history;
  while (within_limits(agent, err) && take_turn(agent, history, err)) {
    if (!history->reply.call_count)
      return true;
    for (const Call *call; (call = history_next_call(history));)
      if (!run_call(agent, conversation, call, err))
        return false;
  }
  return false;
}

// ---- Starting a job ----

// Every call needs a result, also one that a signal or a crash left open.
static bool settle_open_calls(Agent *agent, Error *err) {
  static const char note[] = "Error: this call was interrupted, and may or may not have run.";
  for (const Call *call; (call = history_next_call(&agent->main.history));) {
    const Tool *tool = executor_find(&agent->executor, call->name->data);
    if (!tool || !tool->idempotent)
      history_add(&agent->main.history, ROLE_TOOL, note, strlen(note), false);
    else if (!run_call(agent, &agent->main, call, err))
      return false;
  }
  return true;
}

static const Skill *skill_at(const Agent *agent, const char *word) {
  return *word == '/' ? skills_find(&agent->skills, word + 1, strcspn(word + 1, SPACES)) : NULL;
}

static const char *next_word(const char *at) {
  at += strcspn(at, SPACES);
  return at + strspn(at, SPACES);
}

static void add_paragraph(Buf *message, const char *text, size_t len) {
  buf_puts(message, message->len && len ? "\n\n" : "");
  buf_add(message, text, len);
}

// Adds a skill that the user named. One that forks gets the input too, and runs at once.
static bool add_skill(Agent *agent, const Skill *skill, const char *args, const Buf *input,
                      Buf *message, Error *err) {
  if (!skill->for_user)
    return fail(err, ERR_USAGE, "only the model may start %s; describe the task", skill->name);
  Buf *text = arena_buf(&agent->main.history.turn);
  if (!skill_expand(skill, args, text, err))
    return false;
  skill_grant_tools(skill, &agent->config->policy);
  add_paragraph(text, input->data, skill->forks ? input->len : 0);
  if (skill->forks && !run_fork(agent, text, err))
    return false;
  const char *state = skill->forks ? "has already run, so do not call it. Give me its answer"
                                   : "is already loaded, so do not call it. Follow it";
  buf_printf(message, "%sThe skill %s %s:", message->len ? "\n\n" : "", skill->name, state);
  add_paragraph(message, text->data, text->len);
  return true;
}

// In "/a /b words", both skills get the words. A skill that forks stands alone.
static bool compose(Agent *agent, const char *prompt, const Buf *input, Buf *message, Error *err) {
  Arena *arena = &agent->main.history.turn;
  const char *first = trim(arena, prompt), *args = first;
  const char *word = arena_copy(arena, first, strcspn(first, SPACES));
  const Skill *skill = skill_at(agent, first);
  if (skill && skill->forks)
    return add_skill(agent, skill, next_word(first), input, message, err);
  // A first word that is no skill must be plainly a path, or a mistyped name would go unnoticed.
  if (!skill && *word == '/' && !strchr(word + 1, '/') && access(word, F_OK))
    return fail(err, ERR_USAGE, "there is no skill %s; the skills are: %s", word,
                skills_names(arena, &agent->skills, false));
  if (!skill && *first)
    buf_puts(message, prompt);
  while ((skill = skill_at(agent, args)) && !skill->forks)
    args = next_word(args);
  for (word = first; word < args; word = next_word(word))
    if (!add_skill(agent, skill_at(agent, word), args, input, message, err))
      return false;
  add_paragraph(message, input->data, input->len);
  return true;
}

const Buf *agent_run(Agent *agent, const char *prompt, const Buf *input, Error *err) {
  History *history = &agent->main.history;
  Buf *message = arena_buf(&history->turn);
  agent->turns = 0;
  agent->config->policy.rule_count = agent->own_rules;
  if (!settle_open_calls(agent, err) || !compose(agent, prompt, input, message, err))
    return NULL;
  if (message->len)
    history_add(history, ROLE_USER, message->data, message->len, false);
  Role last = history->messages[history->count - 1].role;
  bool has_task = last == ROLE_USER || last == ROLE_TOOL ||
                  fail(err, ERR_USAGE, "the prompt is empty; give one, as in: mote -p \"task\"");
  return has_task && converse(agent, &agent->main, err) ? history->reply.text : NULL;
}

bool agent_open(Agent *agent, Config *config, Error *err) {
  *agent = (Agent){config, .chat = chat_open(config), .own_rules = config->policy.rule_count};
  skills_discover(&agent->skills, &config->policy);
  instructions_gather(&config->policy, agent->instructions = arena_buf(config->arena));
  agent->executor = executor_open(tool_registry, config, &agent->skills);
  open_conversation(agent, &agent->main, false);
  if (config->resume_id || config->resume_latest)
    return history_resume(&agent->main.history, config->resume_id, err);
  if (!config->state_folder && !config->no_saving)
    warning("can't save the conversation without HOME or XDG_STATE_HOME; going on without");
  return true;
}

void agent_clear(Agent *agent) {
  history_close(&agent->main.history);
  open_conversation(agent, &agent->main, false);
}

void agent_close(Agent *agent) {
  history_close(&agent->main.history);
  http_close(&agent->chat.http);
  sandbox_close(&agent->executor.sandbox);
}
