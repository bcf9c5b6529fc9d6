// Finding the right skill, or the right tool, among thousands.
//
//   evals.c        --test-skills: does the model choose as the author expects?
//   tool_search.c  ToolSearch, for more MCP tools than fit
//   skill_lists.c  the skills that each message brings, SkillSearch and --match-skills
//   rank.c         scoring texts against a request
//   words.c        a text into words, in any script
#ifndef RANKING_H
#define RANKING_H

#include "cli/cli.h"
#include "extras/shared.h"

// ---- words.c ----

enum { LONGEST_WORD = 40 };

// Words reads a text. The caller sets `at`, and zeroes the rest.
typedef struct {
  const char *at;
  const char *start;           // Where the current word stands in the text
  char stem[LONGEST_WORD + 5]; // That word, in lower case and without its ending
  size_t len;
} Words;

bool words_next(Words *words); // Returns false at the end of the text.

// ---- rank.c ----

// A message whose best match is below this matches nothing.
#define IDLE_SCORE 0.25

typedef struct {
  const void *item; // For the caller
  const char *name, *description;
  const char *file; // Holds its body, or is NULL
  size_t body_len;
  double score;  // In units of the most that a single word can give
  bool is_named; // The request holds its name.
  List words;    // The first few that it shares with the request
} Match;

typedef struct {
  Match *items;
  size_t count;
  bool has_subject; // The request has a telling word, which "yes, go on" has not.
} Matches;

// Keeps those that share a word with the request, and puts the best first.
void rank(Arena *arena, const char *request, Matches *matches);

// ---- skill_lists.c ----

#define QUERY_SCHEMA                                                                               \
  "{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\"}},\"required\":[\"query\"]" \
  "}"
const char *read_query(Job *job); // Returns NULL if there is none.

#endif
