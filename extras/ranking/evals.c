// `mote --test-skills`: does the model choose each skill when its author expects that, and only
// then?
//
// Each request in a skill's evals/ folder is sent as a real run would send it. Models often look
// around first, so they get a few replies. Only searches for skills are answered, and nothing runs.
#include "ranking.h"

enum { MOST_REPLIES = 4 };

static long repeats = 1;
static size_t passed, failed;
static List skipped; // The fields of the cases that mote does not use. Any may be a check.

// ---- One case ----

static List chosen; // The skills that the model has asked for
static Buf *deeds;  // All that it has done, for the report

// Returns whether the call is a search, which may run.
static bool note_call(const Call *call) {
  const Tool *tool = registry_find(call->name);
  buf_printf(deeds, " called %s %s", call->name, summarize(lasting, call->input, 80));
  if (tool && tool->category != CATEGORY_SKILL)
    return false;

  // A model may also call a skill as if it were a tool.
  const char *name = call->name;
  if (tool) {
    Json *args = json_parse_text(lasting, call->input);
    if (!tool->params->name)
      return true;
    name = tool_validate(tool, args) ? json_string(args, tool->params->name) : "";
  }

  const Skill *skill = skills_find(name);
  if (skill && !list_has(&chosen, skill->name))
    list_add(lasting, &chosen, arena_text(lasting, skill->name));
  return false;
}

// Lists the skills that the model asks for first. Fails if no reply could be had.
static bool ask(const char *request) {
  static const Message not_run = {
      .role = ROLE_TOOL,
      .text = "This call was not run: only skills can be loaded now. Go on with what you know."};
  chosen.count = 0;
  deeds = arena_buf(lasting);
  chat.turns = 0;
  if (!agent_begin())
    return false;
  Prompt prompt;
  if (!agent_hear(lasting, request, &prompt))
    return false;
  agent_add_prompt(&prompt, (Message){.role = ROLE_USER, .text = request, .len = strlen(request)});

  History *history = &conversation->history;
  for (int i = 0; i < MOST_REPLIES && !chosen.count && !conversation->answer; i++) {
    if (!agent_take_turn())
      return false;
    for (const Call *call = history_next_call(history); call; call = history_next_call(history))
      if (!note_call(call))
        agent_add(not_run);
      else if (!agent_run_call())
        return false;
  }

  if (conversation->answer)
    buf_printf(deeds, " answered \"%s\"", summarize(lasting, conversation->answer->data, 120));
  return true;
}

// An `expected_skill` that is null, or names another skill, means that this one must not load.
static bool should_trigger(const char *name, const Json *each) {
  const Skill *skill = skills_find(name);
  EACH_MEMBER (member, each) {
    const char *value = or_else(member->text, "");
    if (equals(member->key, "should_trigger"))
      return is_yes(value);
    if (equals(member->key, "expected_skill"))
      return skill && (list_has(&skill->names, value) || skills_find(value) == skill);
  }
  return true;
}

static void report_unreadable(const char *file, const char *why) {
  warning("can't test with %s: %s", file, why);
  failed++;
}

static bool run_case(const char *name, const char *file, const Json *each) {
  const char *request = or_else(json_string(each, "query"), or_else(json_string(each, "prompt"),
                                                                    json_string(each, "question")));
  if (is_blank(request)) {
    report_unreadable(file, "a case has no query, prompt or question");
    return true;
  }

  EACH_MEMBER (member, each)
    if (!is_one_of_nocase(member->key,
                          "query prompt question should_trigger expected_skill id name") &&
        (member->child || member->len) && !list_has(&skipped, member->key))
      list_add(lasting, &skipped, member->key);

  const char *summary = summarize(lasting, request, 200);
  warning("case %zu, %s: %.60s", passed + failed + 1, name, summary);
  bool is_wanted = should_trigger(name, each);
  const char *failure = "";
  long good = 0;
  for (long i = 0; i < repeats; i++) {
    bool has_replied = ask(request);
    bool is_whole = conversation->turn.reply.ending == END_WHOLE;
    if (!has_replied && is_whole)
      return false;

    // A reply that broke off shows nothing, not even that no skill would have been loaded.
    bool was_chosen = list_has(&chosen, name);
    if (is_whole && (is_wanted ? was_chosen && chosen.count == 1 : !was_chosen))
      good++;
    else if (is_whole)
      failure = arena_printf(lasting, "; the model chose %s, and%s",
                             or_else(join(lasting, &chosen, ", "), "no skill"), buf_str(deeds));
    else
      failure = has_replied ? "; the last reply was cut off"
                            : arena_printf(lasting, "; %s", last_error.text);
  }

  bool has_passed = 2 * good >= repeats;
  passed += has_passed;
  failed += !has_passed;
  if (!has_passed || repeats > 1)
    print_safely(STDOUT_FILENO, "%s %s should %sload for \"%s\"%s%s\n",
                 has_passed ? "PASS" : "FAIL", name, is_wanted ? "" : "not ", summary,
                 repeats > 1 ? arena_printf(lasting, " (%ld of %ld)", good, repeats) : "", failure);
  return true;
}

// ---- Files of cases ----

static bool run_file(const char *name, const char *file) {
  const Json *cases = json_read_file(lasting, file);
  const char *problem = cases ? "it holds no list of cases" : last_error.text;
  if (json_is(cases, JSON_OBJECT))
    cases = json_get(cases, json_get(cases, "evals") ? "evals" : "cases");

  if (!json_is(cases, JSON_ARRAY) && ends_with_nocase(file, ".json"))
    report_unreadable(file, problem);

  EACH_ITEM (each, cases)
    if (!run_case(name, file, each))
      return false;
  return true;
}

static bool test_skill(const char *name) {
  const Skill *skill = skills_find(name);
  if (!skill || !skill->for_model)
    return fail_usage("the model has no skill %s; %s", name, skills_nearest(lasting, name, true));

  // A search scans afresh, so only what lies in `lasting` may be kept.
  name = arena_text(lasting, skill->name);
  const char *folder = path_clean(lasting, skill->folder, "evals");
  List files = {0};
  list_folder(lasting, folder, &files);
  EACH_TEXT (file, &files)
    if (!run_file(name, path_clean(lasting, folder, file)))
      return false;
  return true;
}

static bool test_skills(void) {
  places.saves_nothing = true;

  // A hook would run, and would do so for every case.
  config.runs_no_hooks = true;
  if (!agent_open())
    return false;

  List names = config.operands;
  EACH (const Skill, skill, &skills)
    if (!config.operands.count && skill->for_model && !skill->origin->holds_commands)
      list_add(lasting, &names, skill->name);

  EACH_TEXT (name, &names)
    if (!test_skill(name))
      return false;
  if (!passed && !failed)
    return fail("there are no cases; put some in a skill's evals/triggers.json");
  return true;
}

static int run(void) {
  if (!test_skills())
    return report_failure();
  if (skipped.count)
    warning("only the choice of skill was checked, and not: %s", join(lasting, &skipped, ", "));
  print_safely(STDOUT_FILENO, "%zu passed, %zu failed\n", passed, failed);
  return failed > 0;
}

// clang-format off
static const Flag flags[] = {
  {FOR_SKILLS, "--test-skills", "[NAME...]", "try the requests in their evals/ on the model", .run = run},
  {FOR_SKILLS, "--repeat", "N", "try each so often; it passes at a half or more", .size = &repeats},
  {0},
};
// clang-format on

const Extension evals_extension = {.flags = flags};
