// One task: what the user typed becomes a message, and the agent works on it until it is done.
//
// Most prompts are sent as they are. One that starts with /name loads that skill at once, so the
// model does not have to choose it.
#include "cli.h"

SlashCommands slash_commands;

Task task_open(Arena *arena, const char *typed) {
  sight_add_typed(typed);
  return (Task){.prompt = typed, .input = arena_buf(arena)};
}

// ---- Writing the message ----

// The message is put together in these. They last as long as the task.
static Arena *memory;
static Buf *message;
static Buf *skill_names; // Of those whose bodies are in the message

// Returns the skill that a text starts with, as /name, or NULL.
static const Skill *skill_at(const char *text) {
  if (*text != '/')
    return NULL;

  // In "/api/test fails", the first word is a path, though a skill may be called "test".
  const char *name = text_until(memory, text + 1, SPACES);
  bool is_path = strchr(name, '/') && !strchr(name, '@');
  return is_path ? NULL : skills_find(name);
}

static Buf *load_skill(const Skill *skill, const char *args) {
  if (!skill->for_user) {
    fail_usage(skill->for_model ? "only the model may start %s; describe the task"
                                : "the skill %s is switched off; see skillOverrides",
               skill->name);
    return NULL;
  }

  Buf *body = arena_buf(memory);
  return skill_expand(memory, skill, args, body) ? body : NULL;
}

static bool add_skill(const Skill *skill, const char *args) {
  const Buf *body = load_skill(skill, args);
  if (!body)
    return false;

  buf_separate(message, "\n\n");
  buf_printf(message, "The skill %s is already loaded, so do not call it. Follow it", skill->name);
  if (history_holds_skill(&conversation->history, body->data)) {
    buf_puts(message, " again, as it stands above.");
    return true;
  }
  buf_separate(skill_names, ", ");
  buf_puts(skill_names, skill->name);
  buf_putc(message, ':');
  buf_paragraph(message, body->data, body->len);
  return true;
}

// A skill that forks runs at once, and gets the input too.
static bool add_fork(const Task *task, const Skill *skill, const char *args) {
  Buf *text = load_skill(skill, args);
  if (!text)
    return false;
  buf_paragraph(text, task->input->data, task->input->len);
  if (!agent_run_fork(skill, skill->name, text))
    return false;

  buf_printf(message,
             "The skill %s has already run, so do not call it. Give me its answer:", skill->name);
  buf_paragraph(message, text->data, text->len);
  return true;
}

// In "/a /b words", both skills get the words.
static bool add_skills(const char *typed) {
  const char *args = typed;
  while (skill_at(args) && !skill_at(args)->forks)
    args = next_word(args, SPACES);

  for (const char *word = typed; word < args; word = next_word(word, SPACES))
    if (!add_skill(skill_at(word), args))
      return false;
  return true;
}

// A first word that is no skill must plainly be a path, or a mistyped name would go unnoticed.
static bool check_first_word(const char *typed) {
  const char *word = text_until(memory, typed, SPACES);
  if (*word != '/' || strchr(word + 1, '/') || exists(word))
    return true;
  return fail_usage("there is no skill %s; %s", word, skills_nearest(memory, word, false));
}

static bool compose(const Task *task) {
  const char *typed = trim(memory, task->prompt);
  const Skill *skill = skill_at(typed);
  if (skill && skill->forks)
    return add_fork(task, skill, next_word(typed, SPACES));

  if (skill && !add_skills(typed))
    return false;
  if (!skill && !check_first_word(typed))
    return false;
  if (!skill && *typed)
    buf_puts(message, task->prompt);

  buf_paragraph(message, task->input->data, task->input->len);
  return true;
}

// ---- Working on it ----

const SlashCommand *command_at(const char *typed) {
  if (*typed != '/')
    return NULL;
  const char *name = text_until(lasting, typed + 1, SPACES);

  // A skill of the user's takes the place of a command, but for the three that must always work.
  const Skill *skill = skills_find(name);
  if (skill && skill->for_user && !is_one_of_nocase(name, "help clear exit"))
    return NULL;

  EACH (const SlashCommand, command, &slash_commands)
    if (equals(command->name, name))
      return command;
  return NULL;
}

// The extensions see the prompt before anything is done about it. They may add to it, or halt it.
bool task_add_message(Arena *arena, const Task *task) {
  Prompt prompt;
  config.input = task->input;
  if (!agent_hear(arena, or_else(task->prompt, buf_str(task->input)), &prompt))
    return false;
  if (agent.is_halted)
    return true;

  memory = arena;
  message = arena_buf(arena);
  skill_names = arena_buf(arena);
  if (!compose(task))
    return false;
  if (message->len)
    agent_add_prompt(&prompt, (Message){.role = ROLE_USER,
                                        .text = message->data,
                                        .len = message->len,
                                        .images = task->images,
                                        .skill = skill_names->data,
                                        .is_interjection = task->is_late,
                                        .pinned = task->is_late});

  const Message *last = history_last(&conversation->history);
  if (!last || last->role == ROLE_ASSISTANT)
    return fail_usage("the prompt is empty; give one, as in: mote -p \"task\"");
  return true;
}

static bool work(Arena *arena, const Task *task) {
  if (!agent_answer_open_calls())
    return false;

  const char *typed = trim(arena, task->prompt);
  const SlashCommand *command = command_at(typed);
  if (command && command->is_task)
    return command->run(next_word(typed, SPACES));
  if (!task_add_message(arena, task))
    return false;

  Buf *follow_up = arena_buf(arena);
  do {
    if (!agent_converse())
      return false;
    if (!agent.is_halted && agent_add_late_input())
      continue;

    // An extension may send the model back to work although it has answered.
    buf_cut(follow_up, 0);
    if (!emit((Event){.kind = EVENT_STOP, .out = follow_up}))
      return false;
    if (!follow_up->len || agent.is_halted)
      break;
    agent_interject(follow_up->data);
  } while (!caught_signal);

  if (caught_signal)
    return fail_interrupted();
  if (agent.is_halted && !conversation->answer->len)
    return fail("the task was stopped before the model answered");
  return true;
}

bool task_run(const Task *task) {
  // The limit on turns, and whatever skills have allowed, last for one task.
  chat.turns = 0;
  agent.is_halted = false;
  conversation->stalls = (Stalls){0};
  policy.rules.count = policy.own_rule_count;
  agent_conclude("", 0);
  buf_cut(&result_members, 0);

  // Skills may have changed since the start, unless this is the first task of a script.
  if (conversation->history.count || frontend.approve)
    skills_scan();

  Arena arena = {0};
  bool ok = work(&arena, task);
  arena_free(&arena);

  sandbox_end_task();
  emit((Event){.kind = EVENT_DONE});
  return ok;
}
