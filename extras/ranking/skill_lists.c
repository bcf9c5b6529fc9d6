// Lists skills for the model when they don't all fit in the catalog, or have changed.
//
// A description that is cut loses the "Use when..." that the choice rests on. So none is cut:
// each message brings the skills that match it best and the names of the next ones, and the model
// can search for the others. The lists follow the messages, so what was sent before never changes,
// and a provider's cache hits.
#include "ranking.h"

// With the two tools and the sentences about skills, a list adds at most 12 KB to a request.
enum { MAX_LIST = 10800, MAX_FOUND = 6000, MAX_PRINTED = 20, LONGEST_IDLE = 200 };

// Models seldom search unless they are told to, because a plausible neighbour is usually listed.
#define SEARCH_ADVICE                                                                              \
  "The list of skills only matches words. Unless a listed skill is made for the task, call "       \
  "SkillSearch, in English."

static const char *given_request; // The operand of --match-skills
static Map versions; // Each skill's name, to the version that was there at the last message

static Matches rank_skills(Arena *arena, const char *request) {
  Matches matches = {0};
  EACH (const Skill, skill, &skills) {
    Match match = {.item = skill,
                   .name = skill->name,
                   .description = skill->description->data,
                   .file = skill->file,
                   .body_len = skill->body_len};
    if (skill->for_model)
      APPEND(arena, matches.items, matches.count, match);
  }
  rank(arena, request, &matches);
  return matches;
}

// ---- Lists ----

static void add_unless_shown(const char *line, const History *shown, Buf *out) {
  if (!shown || (!strstr(shown->system, line) && !history_holds(shown, line)))
    buf_puts(out, line);
}

// Describes the best matches, and gives a fifth of the room to the names of the next ones. What the
// conversation still shows is not listed again. It takes its room all the same, or a request that
// is repeated would bring ever worse matches.
static const char *list_matches(Arena *arena, const Matches *matches, const History *shown,
                                size_t room) {
  Buf *out = arena_buf(arena);
  Buf *names = arena_buf(arena);
  size_t room_for_names = room / 5;
  room -= room_for_names;

  EACH (const Match, match, matches) {
    size_t len = strlen("- : \n") + strlen(match->name) + strlen(match->description);
    if (len <= room) {
      room -= len;
      add_unless_shown(skill_line(arena, match->item), shown, out);
    } else if (names->len < room_for_names || match->is_named) {
      buf_printf(names, " %s", match->name);
    }
  }

  if (names->len)
    add_unless_shown(arena_printf(arena, "More, by name only:%s\n", names->data), shown, out);
  return buf_str(out);
}

static size_t list_room(void) {
  return MIN(skills.budget, MAX_LIST);
}

// Returns the lines of the project's own skills, if all of them fit in half of a list.
static const char *list_own_skills(Arena *arena) {
  Buf *lines = arena_buf(arena);
  EACH (const Skill, skill, &skills)
    if (skill->for_model && skill->origin->is_projects)
      buf_puts(lines, skill_line(arena, skill));
  return lines->len <= list_room() / 2 ? buf_str(lines) : "";
}

static bool has_skills(void) {
  return executor_offers(registry_find("SkillSearch"));
}

static void brief(Buf *system) {
  if (!skills.is_ranked || !has_skills())
    return;

  const char *own = list_own_skills(&conversation->history.arena);
  buf_printf(
      system,
      "\n\nYou have access to %zu skills. Those that seem to match a message are listed after it, "
      "and SkillSearch finds the others. If a skill matches the user's request, call the Skill "
      "tool with its name and follow the instructions it returns.%s%s",
      skills.offered, *own ? " The project has these:\n\n" : "", own);
}

// Notes each skill's version, and lists those that differ from the last time.
static Matches find_changed(Arena *arena) {
  Matches changed = {0};
  EACH (const Skill, skill, &skills) {
    if (!skill->for_model || equals(skill->version, or_else(map_get(&versions, skill->name), "")))
      continue;
    map_put(lasting, &versions, arena_text(lasting, skill->name),
            arena_text(lasting, skill->version));
    APPEND(arena, changed.items, changed.count,
           ((Match){.item = skill, .name = skill->name, .description = skill->description->data}));
  }
  return changed;
}

static void add_list(Buf *out, const char *heading, const char *lines) {
  if (!*lines)
    return;
  buf_separate(out, "\n");
  buf_printf(out, "[%s]\n%s", heading, lines);
}

static void hear(Prompt *prompt) {
  if (!has_skills())
    return;

  Arena arena = {0};
  Matches matches = conversation->parent ? (Matches){0} : find_changed(&arena);
  const char *news = list_matches(&arena, &matches, NULL, list_room() / 2);
  add_list(prompt->context, "These skills are new, or have changed:", news);

  matches = skills.is_ranked ? rank_skills(&arena, prompt->typed) : (Matches){0};
  // The late words of a long message weigh little, so there any match counts.
  if (matches.count &&
      (matches.items->score >= IDLE_SCORE || strlen(prompt->typed) > LONGEST_IDLE)) {
    size_t used = MAX(strlen(list_own_skills(&arena)), strlen(news));
    const char *lines = list_matches(&arena, &matches, &conversation->history, list_room() - used);
    add_list(prompt->list, SEARCH_ADVICE " Skills that may match this message:", lines);
  } else if (matches.has_subject) {
    buf_puts(prompt->list, "[No skill matches this message. " SEARCH_ADVICE "]");
  }
  arena_free(&arena);
}

// ---- SkillSearch ----

const char *read_query(Job *job) {
  const char *query = json_string(job->args, "query");
  if (!is_blank(query))
    return query;
  fail("the required parameter query is missing; give it a few words");
  return NULL;
}

static bool run_search(Job *job) {
  const char *query = read_query(job);
  if (!query)
    return false;

  Matches matches = rank_skills(&job->arena, query);
  const char *lines =
      list_matches(&job->arena, &matches, NULL, MIN(conversation->history.result_room, MAX_FOUND));
  buf_puts(&job->output.text,
           or_else(lines, "No skill has any of those words. Try others, or English ones."));
  return true;
}

static bool has_unlisted(const Tool *tool) {
  (void)tool;
  return skills.is_ranked;
}

// Its group makes whatever rule or list names the Skill tool cover this one too.
static const Tool search_tool = {
    .name = "SkillSearch",
    .description =
        "Find skills that are not listed, by keywords for the task. Most are described in English.",
    .version = "1",
    .group = "Skill",
    .schema = QUERY_SCHEMA,
    .category = CATEGORY_SKILL,
    .risk = RISK_LOW,
    .idempotent = true,
    .run = run_search,
    .is_shown = has_unlisted,
};

// ---- --match-skills ----

static int print_matches(void) {
  if (!agent_configure())
    return report_failure();

  Matches matches = rank_skills(lasting, given_request);
  EACH_IN (const Match, match, matches.items, MIN(matches.count, MAX_PRINTED))
    print_safely(STDOUT_FILENO, "%5.2f  %s: %s\n", match->score, match->name,
                 join(lasting, &match->words, " "));
  if (!matches.count)
    warning("no skill shares a telling word with that request");
  return 0;
}

// clang-format off
static const Flag flags[] = {
  {FOR_SKILLS, "--match-skills", "REQUEST", "show the skills that match it best", .text = &given_request, .run = print_matches},
  {0},
};
// clang-format on

static bool on_event(const Event *event) {
  if (event->kind == EVENT_CONFIGURE) {
    skills.can_rank = true;
    registry_add(search_tool);
  }
  if (event->kind == EVENT_BRIEF)
    brief(event->out);
  if (event->kind == EVENT_BEGIN)
    find_changed(&conversation->history.arena);
  if (event->kind == EVENT_PROMPT)
    hear(event->prompt);
  return true;
}

const Extension skill_lists_extension = {.flags = flags, .on_event = on_event};
