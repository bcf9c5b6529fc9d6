// `mote --test-skills`: does the model choose each skill when its author expects that, and only
// then?
//
// Each request in a skill's evals/ folder is sent as a real run would send it. Searches are
// answered, and the case ends at the model's first other move, so nothing is run.
#include "ranking.h"

typedef struct {
  bool is_wanted;
  Agent *agent;
  size_t passed, failed;
} Tester;

// ---- One case ----

static bool only_searches(const Agent *agent, const Message *reply) {
  EACH_IN (const Call, call, reply->calls, reply->call_count) {
    const Tool *tool = executor_find(&agent->executor, call->name);
    if (!tool || tool->category != CATEGORY_SKILL || !tool->schema)
      return false;
  }
  return reply->call_count > 0;
}

// Lists the skills that the model asks for first.
static bool ask(Agent *agent, const char *request, List *chosen, Error *err) {
  Arena *arena = agent->arena;
  Conversation *conversation = &agent->main;
  agent->chat.turns = 0;
  if (!agent_begin(agent, err))
    return false;
  Prompt prompt = agent_hear(agent, &conversation->history.arena, conversation, request);
  agent_add_prompt(agent, &prompt,
                   (Message){.role = ROLE_USER, .text = request, .len = strlen(request)});

  const Message *reply = &conversation->turn.message;
  do {
    // An answer that the cap cuts off has still chosen no skill.
    bool ok = agent_answer_open_calls(agent, err) && agent_take_turn(agent, conversation, err);
    if (!ok && conversation->turn.reply.ending == END_WHOLE)
      return false;
  } while (only_searches(agent, reply));

  EACH_IN (const Call, call, reply->calls, reply->call_count) {
    const char *name = json_string(json_parse_text(arena, call->arguments), "name");
    const Skill *skill = skills_find(&agent->skills, name);
    const Tool *tool = executor_find(&agent->executor, call->name);
    if (tool && tool->category == CATEGORY_SKILL && skill && !list_has(chosen, skill->name))
      list_add(arena, chosen, arena_text(arena, skill->name));
  }
  return true;
}

// An `expected_skill` that is null, or names another skill, means that this one must not load.
static bool should_trigger(const Agent *agent, const char *name, const Json *each) {
  EACH_MEMBER (member, each) {
    if (equals(member->key, "should_trigger"))
      return is_yes(or_else(member->text, ""));
    const Skill *expected = skills_find(&agent->skills, json_text(member));
    if (equals(member->key, "expected_skill"))
      return expected ? equals(expected->name, name)
                      : *json_text(member) && ends_with(name, member->text);
  }
  return true;
}

static void report_unreadable(Tester *tester, const char *file, const char *why) {
  warning("can't test with %s: %s", file, why);
  tester->failed++;
}

static bool run_case(Tester *tester, const char *name, const char *file, const Json *each,
                     Error *err) {
  Agent *agent = tester->agent;
  Arena *arena = agent->arena;
  const char *request = or_else(json_string(each, "query"), or_else(json_string(each, "prompt"),
                                                                    json_string(each, "question")));
  if (is_blank(request)) {
    report_unreadable(tester, file, "a case has no query, prompt or question");
    return true;
  }

  const char *summary = summarize(arena, request, agent->keys, 200);
  warning("case %zu, %s: %.60s", tester->passed + tester->failed + 1, name, summary);
  List chosen = {0};
  if (!ask(agent, request, &chosen, err))
    return false;

  bool is_wanted = should_trigger(agent, name, each);
  bool was_chosen = list_has(&chosen, name);
  if (is_wanted ? was_chosen && chosen.count == 1 : !was_chosen) {
    tester->passed++;
    return true;
  }
  tester->failed++;
  print_safely(STDOUT_FILENO, "FAIL %s should %sload for \"%s\"; the model chose %s\n", name,
               is_wanted ? "" : "not ", summary, or_else(join(arena, &chosen, ", "), "no skill"));
  return true;
}

// ---- Files of cases ----

static bool run_file(Tester *tester, const char *name, const char *file, Error *err) {
  buf_cut(&err->message, 0);
  const Json *cases = json_read_file(tester->agent->arena, file, err);
  if (json_is(cases, JSON_OBJECT))
    cases = json_get(cases, json_get(cases, "evals") ? "evals" : "cases");

  if (!json_is(cases, JSON_ARRAY) && ends_with_nocase(file, ".json"))
    report_unreadable(tester, file,
                      err->message.len ? error_text(err) : "it holds no list of cases");

  EACH_ITEM (each, cases)
    if (!run_case(tester, name, file, each, err))
      return false;
  return true;
}

static bool test_skill(Tester *tester, const char *name, Error *err) {
  Arena *arena = tester->agent->arena;
  const Skill *skill = skills_find(&tester->agent->skills, name);
  if (!skill || !skill->for_model)
    return fail(err, ERR_USAGE, "the model has no skill %s; %s", name,
                skills_nearest(arena, &tester->agent->skills, name, true));

  name = arena_text(arena, skill->name);
  const char *folder = path_clean(arena, skill->folder, "evals");
  List files = {0};
  list_folder(arena, folder, &files);
  EACH_TEXT (file, &files)
    if (!run_file(tester, name, path_clean(arena, folder, file), err))
      return false;
  return true;
}

static bool test_skills(Tester *tester, Error *err) {
  Agent *agent = tester->agent;
  Config *config = agent->config;
  config->saves_nothing = true;

  // A hook would run, and would do so for every case.
  config->runs_no_hooks = true;
  if (!agent_open(agent, err))
    return false;

  List names = config->operands;
  for (size_t i = 0; i < agent->skills.count && !config->operands.count; i++) {
    const Skill *skill = &agent->skills.items[i];
    if (skill->for_model && !skill->origin.holds_commands)
      list_add(config->arena, &names, arena_text(config->arena, skill->name));
  }

  EACH_TEXT (name, &names)
    if (!test_skill(tester, name, err))
      return false;
  if (!tester->passed && !tester->failed)
    return fail(err, ERR_FAILED, "there are no cases; put some in a skill's evals/triggers.json");
  return true;
}

static int run(void *self, Agent *agent, Error *err) {
  Tester *tester = self;
  if (!tester->is_wanted)
    return PASS;

  tester->agent = agent;
  if (!test_skills(tester, err))
    return report_failure(agent->config, err);
  print_safely(STDOUT_FILENO, "%zu passed, %zu failed\n", tester->passed, tester->failed);
  return tester->failed > 0;
}

// clang-format off
static const Flag flags[] = {
  {"--test-skills", NULL, "[NAME...]", "try the requests in their evals/ on the model", FLAG_SWITCH, offsetof(Tester, is_wanted)},
  {0},
};
// clang-format on

const Extension evals_extension = {.size = sizeof(Tester), .flags = flags, .run = run};
