// The agent: ask the model, run the calls that it makes, and repeat until it answers.
//
// The loop comes first, and everything else in mote serves those few lines. Then come its two
// halves, what opens a conversation, child conversations, and the start and the end of a run.
#include "mote.h"

#include <sys/utsname.h>

Agent agent = {.id = ""};
Conversation *conversation = &agent.main;
Extensions extensions;

// ---- The loop ----

bool agent_converse(void) {
  conversation->answer = NULL;
  while (!conversation->answer && !agent.is_halted) {
    if (!agent_take_turn())
      return false;

    while (history_next_call(&conversation->history) && !agent.is_halted)
      if (!agent_run_call())
        return false;
  }

  if (!conversation->answer)
    agent_conclude("", 0);
  return true;
}

// ---- Asking the model ----

// Brings the tools that the model sees up to date, and returns whether one of them loads skills.
static bool offer_tools(void) {
  History *history = &conversation->history;
  Arena *arena = &conversation->offers;
  arena_free(arena);
  history->tool_count = 0;

  bool loads_skills = false;
  EACH (const Tool, tool, &registry) {
    if (!executor_offers(tool) || (tool->is_shown && !tool->is_shown(tool)))
      continue;
    Offer offer = {tool->name, tool->description, tool_schema(tool)};
    APPEND(arena, history->tools, history->tool_count, offer);
    loads_skills |= tool->category == CATEGORY_SKILL;
  }
  return loads_skills;
}

static const char *current_model(void) {
  return or_else(conversation->profile.model, or_else(endpoint.model, ""));
}

// Gets one turn from the model, and adds it to the conversation.
bool agent_take_turn(void) {
  Turn *turn = &conversation->turn;
  long max_turns = conversation->profile.max_turns;
  if (max_turns > 0 && conversation->turns >= max_turns)
    return fail("the agent was cut short at its limit of %ld turns, so its work may be unfinished. "
                "It last said: %s",
                max_turns, turn->message.text);
  conversation->turns++;

  agent_add_late_input();
  emit((Event){.kind = EVENT_TURN});
  offer_tools();
  turn->model = current_model();
  if (!chat_ask(turn))
    return false;

  // No provider takes an empty message back.
  if (turn->message.call_count || !is_blank(turn->message.text))
    agent_add(turn->message);

  const char *nudge;
  if (!stalls_check_turn(&conversation->stalls, turn, &nudge))
    return false;
  if (nudge)
    agent_interject(nudge);

  // A sound reply without a call is the answer.
  const Message *last = history_last(&conversation->history);
  if (!nudge && !last->call_count) {
    const char *answer = answer_of(last->text);
    agent_conclude(answer, last->text + last->len - answer);
  }
  return true;
}

void agent_conclude(const char *answer, size_t len) {
  Buf *copy = arena_buf(&conversation->history.arena);
  buf_add(copy, answer, len);
  conversation->answer = copy;
}

// ---- Running the model's calls ----

// Most failures are for the model to deal with. These few would only happen again.
static bool ends_the_run(ErrorKind kind) {
  return kind == ERR_USAGE || kind == ERR_MAX_TURNS || kind == ERR_MAX_BUDGET ||
         kind == ERR_WRONG_SHAPE;
}

// Runs the next call, and adds its result. This fails only if the whole run must end.
bool agent_run_call(void) {
  if (caught_signal)
    return fail_interrupted();

  Job job = {.call = history_next_call(&conversation->history)};
  executor_run(&job);
  bool has_failed = job.outcome != OUTCOME_OK;
  Buf *result = &job.output.text;

  const char *arguments = job.args ? json_write(&job.arena, job.args) : job.call->arguments;
  const char *call = arena_printf(&job.arena, "%s(%s)", job.call->name, arguments);
  bool goes_on = stalls_check_call(&conversation->stalls, call, has_failed, result);
  if (has_failed && ends_the_run(job.error.kind))
    goes_on = fail_as(job.error.kind, "%s", job.error.text);

  if (job.context.len)
    buf_printf(result, "\n\n%s", job.context.data);
  agent_add((Message){.role = ROLE_TOOL,
                      .text = buf_str(result),
                      .len = result->len,
                      .images = job.images,
                      .is_error = has_failed,
                      .skill = job.skill ? job.skill->name : NULL,
                      .pinned = job.skill != NULL});
  job_free(&job);
  return goes_on;
}

// Every call needs a result, also one that a signal or a crash left open. Such a call may already
// have taken effect, so it is run again only if that can do no harm.
bool agent_answer_open_calls(void) {
  static const Message interrupted = {
      .role = ROLE_TOOL,
      .text = "Error: this call was interrupted, and may or may not have run.",
      .is_error = true};

  const History *history = &conversation->history;
  while (history_next_call(history)) {
    const Tool *tool = registry_find(history_next_call(history)->name);
    if (!tool || !tool->idempotent)
      agent_add(interrupted);
    else if (!agent_run_call())
      return false;
  }
  return true;
}

// ---- Events and messages ----

bool emit(Event event) {
  if (!event.parent_id)
    event.parent_id = conversation->parent_id;

  // An event may follow a failure, whose cause must outlast whatever the listeners try.
  Error callers = last_error;
  EACH (const Extension, each, &extensions)
    if (each->on_event && !each->on_event(&event))
      return false;
  last_error = callers;
  return true;
}

void agent_add(Message message) {
  const Message *added = history_add(&conversation->history, &message);
  emit((Event){.kind = EVENT_MESSAGE, .message = added});
}

void agent_interject(const char *text) {
  agent_add((Message){.role = ROLE_USER, .text = text, .is_interjection = true});
}

bool agent_hear(Arena *arena, const char *typed, Prompt *prompt) {
  *prompt = (Prompt){.typed = typed, .context = arena_buf(arena), .list = arena_buf(arena)};
  return is_blank(typed) || emit((Event){.kind = EVENT_PROMPT, .prompt = prompt});
}

void agent_add_prompt(const Prompt *prompt, Message message) {
  Buf text = {0};
  buf_add(&text, message.text, message.len);
  buf_paragraph(&text, prompt->context->data, prompt->context->len);
  size_t list_start = text.len;
  buf_paragraph(&text, prompt->list->data, prompt->list->len);

  message.added_len = text.len - message.len;
  message.list_len = text.len - list_start;
  message.text = text.data;
  message.len = text.len;
  agent_add(message);
  buf_free(&text);
}

bool agent_add_late_input(void) {
  return !conversation->parent && frontend.add_late_input && frontend.add_late_input();
}

// ---- Opening a conversation ----

static const char base_prompt[] =
    "You are mote, a coding agent in a terminal. Do the user's task with your tools, check your "
    "work, then answer briefly. If an answer format is requested, follow it exactly.";

// Tells the model what it can't know by itself.
static void describe_surroundings(Buf *out) {
  buf_printf(out, "\nWorking directory: %s", places.cwd);

  time_t now = time(NULL);
  char date[16];
  struct utsname system;
  if (strftime(date, sizeof date, "%F", localtime(&now)) && uname(&system) >= 0)
    buf_printf(out, "\nDate: %s. System: %s on %s.", date, system.sysname, system.machine);

  if (policy.mode == MODE_SANDBOX || policy.mode == MODE_PLAN)
    buf_printf(out, "\n%s", sandbox_promise());
}

void agent_brief(void) {
  bool has_skills = offer_tools();
  const char *role = conversation->profile.prompt;
  Buf *prompt = arena_buf(&conversation->history.arena);

  if (!role && agent.system_prompt) {
    buf_puts(prompt, agent.system_prompt);
  } else {
    buf_puts(prompt, or_else(role, base_prompt));
    describe_surroundings(prompt);
  }
  if (policy.mode == MODE_PLAN)
    buf_puts(prompt, "\nThis is plan mode: look and advise, but change nothing.");

  emit((Event){.kind = EVENT_BRIEF, .out = prompt});
  if (has_skills && !skills.is_ranked)
    skills_catalog(prompt);
  if (agent.append_system_prompt)
    buf_printf(prompt, "\n\n%s", agent.append_system_prompt);

  mask_keys(prompt);
  conversation->history.system = prompt->data;
}

static void open_conversation(void) {
  History *history = &conversation->history;
  history_open(history);
  conversation->turn = (Turn){.history = history, .model = current_model()};
  agent_brief();
  chat_measure(&conversation->turn);
}

static void close_conversation(void) {
  arena_free(&conversation->turn.arena);
  arena_free(&conversation->offers);
  history_close(&conversation->history);
}

// ---- Child conversations ----

// A child shares the run's rules, sandbox and limits. It sees nothing of its parent's history.
bool agent_run_child(const Profile *profile, const char *id, Buf *text) {
  Conversation child = {.parent = conversation, .parent_id = id, .profile = *profile};
  if (conversation->profile.must_not_write)
    child.profile.must_not_write = true;
  conversation = &child;
  open_conversation();

  Prompt prompt;
  bool ok = agent_hear(&child.history.arena, buf_str(text), &prompt);
  agent_add_prompt(&prompt, (Message){.role = ROLE_USER, .text = buf_str(text), .len = text->len});
  if (ok)
    ok = agent_converse();
  buf_cut(text, 0);
  if (ok)
    buf_append(text, child.answer);

  close_conversation();
  conversation = child.parent;
  return ok;
}

bool agent_run_fork(const Skill *skill, const char *id, Buf *text) {
  const Profile *named = agent.find_profile ? agent.find_profile(skill->profile) : NULL;
  if (!named && *skill->profile) {
    buf_cut(text, 0); // The caller must not follow it either.
    return fail("%s: there is no agent %s to run it; correct its `agent` field", skill->file,
                skill->profile);
  }

  Profile profile = named ? *named : (Profile){.name = "fork"};
  profile.is_fork = true;
  return agent_run_child(&profile, id, text);
}

// ---- The start and the end of a run ----

bool agent_configure(void) {
  if (policy.isolates)
    isolation_open();
  if (!settings_load(frontend.confirm) || !sandbox_configure())
    return false;
  EACH (const SettingsFile, file, &settings)
    if (!file->project || ends_with(file->path, ".local.json"))
      provider_heed_gateway(json_get(file->json, "env"), file->path);
  provider_heed_gateway(NULL, NULL);
  registry_open();
  skills_open();

  if (!emit((Event){.kind = EVENT_CONFIGURE}))
    return false;
  skills_scan();
  return true;
}

bool agent_start(void) {
  if (policy.isolates && !isolation_start())
    return false;
  return emit((Event){.kind = EVENT_START});
}

bool agent_begin(void) {
  close_conversation();
  agent.id = random_uuid(lasting);
  agent.main = (Conversation){.profile = agent.profile};
  open_conversation();
  return emit((Event){.kind = EVENT_BEGIN});
}

static bool is_callable(const char *name) {
  return registry_find(name) || skills_find(name);
}

bool agent_open(void) {
  if (!agent_configure())
    return false;
  if (endpoint.problem)
    return fail_usage("%s", endpoint.problem);
  chat.emit = emit;
  chat.is_callable = is_callable;
  if (!http_open(&chat.http, &endpoint.url, (int64_t)(chat.timeout * 1000)))
    return false;
  chat.http.timeout_advice = " (see --timeout)";
  return agent_start() && agent_begin();
}

void agent_close(void) {
  emit((Event){.kind = EVENT_CLOSE});
  if (!caught_signal)
    report_background_jobs(getpid(), "left running in the background");
  sandbox_close();
  http_close(&chat.http);
}
