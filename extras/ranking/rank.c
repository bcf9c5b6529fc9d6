// Scores texts against a request by the words that they share, with BM25F.
//
// A word counts for more the rarer it is among the texts, and the shorter the text that has it.
// Repeating it helps less each time. There is no index: each text is read once, and only the words
// of the request are counted.
#include "ranking.h"

enum { MOST_WORDS_NAMED = 8 };
enum { NAME, DESCRIPTION, BODY, FIELDS };
static const double field_weights[] = {[NAME] = 3, [DESCRIPTION] = 1, [BODY] = 0.1};

#define SATURATION 1.2
#define LENGTH_BIAS 0.75

static const char idle_words[] =
    "a about after again ahead all also an and any are as at be been but by can continue could did "
    "do does done fine for from get good great had has have hello help hi how i if in into is it "
    "its just let lets like look looks me more my need needs next no not now of ok okay on or our "
    "please proceed right should so some sure than thank thanks that the their them then there "
    "these they this to try us use used using want wants was we what when where which while who "
    "why will with would yes you your";

// A Term is one word of the request.
typedef struct {
  const char *typed;
  double weight;
  size_t texts;      // How many texts have it
  size_t newest_hit; // The place of its newest Hit
} Term;

// A Hit says how often one text has one term, weighted by where.
typedef struct {
  Term *term;
  Match *match;
  double amount;
} Hit;

// These hold the state of one ranking.
static Map terms;
static bool *may_be_term; // By a word's quick hash. This spares looking most words up.
static Buf hits;

static uint16_t quick_hash(const Words *words) {
  const char *stem = words->stem;
  return (uint16_t)(stem[0] * 1021 + stem[words->len / 2] * 67 + stem[words->len - 1] * 5 +
                    (int)words->len * 7919);
}

static void read_request(Arena *arena, const char *request, Matches *matches) {
  // An idle word is known as it was typed. Its stem may be another's, as with "not" and "notes".
  for (Words words = {.at = request}; words_next(&words);) {
    if (map_get(&terms, words.stem))
      continue;
    size_t len = MAX((size_t)(words.at - words.start), strnlen(words.start, words.len));
    const char *typed = arena_copy(arena, words.start, len);
    if (is_one_of_nocase(typed, idle_words))
      continue;

    // A request tends to state its subject first, but a question may also follow a long log.
    Term *term = arena_alloc(arena, sizeof *term);
    term->weight = MAX(1 / (1 + (double)terms.count / 30), 0.25);
    matches->has_subject |= words.len > 2;
    term->typed = typed;
    map_put(arena, &terms, arena_text(arena, words.stem), term);
    may_be_term[quick_hash(&words)] = true;
  }
}

static void count_words(Match *match, const char *text, double weight) {
  for (Words words = {.at = text}; words_next(&words);) {
    Term *term = may_be_term[quick_hash(&words)] ? (Term *)map_get(&terms, words.stem) : NULL;
    if (!term)
      continue;

    Hit *newest = term->texts ? (Hit *)hits.data + term->newest_hit : NULL;
    if (newest && newest->match == match) {
      newest->amount += weight;
      continue;
    }
    term->texts++;
    term->newest_hit = hits.len / sizeof(Hit);
    buf_add(&hits, &(Hit){.term = term, .match = match, .amount = weight}, sizeof(Hit));
  }
}

static void count_all(const Matches *matches) {
  double totals[FIELDS] = {1, 1, 1};
  EACH (const Match, match, matches) {
    totals[NAME] += (double)strlen(match->name);
    totals[DESCRIPTION] += (double)strlen(match->description);
    totals[BODY] += (double)match->body_len;
  }

  EACH (Match, match, matches) {
    if (caught_signal || !terms.count)
      return;
    Arena scratch = {0};
    const Buf *file = match->file ? read_file(&scratch, match->file, MB) : NULL;
    const char *body = file ? file->data + file->len - MIN(file->len, match->body_len) : "";
    const char *texts[] = {match->name, match->description, body};
    for (int field = 0; field < FIELDS; field++) {
      double length = (double)(strlen(texts[field]) * matches->count) / totals[field];
      count_words(match, texts[field],
                  field_weights[field] / (1 - LENGTH_BIAS + LENGTH_BIAS * length));
    }
    arena_free(&scratch);
  }
}

// Marks those that the request names in full, whatever their words are worth. A plugin's prefix may
// be left out.
static void find_named(Arena *arena, const char *request, const Matches *matches) {
  Map words = {0};
  List typed = split(arena, lower_case(arena, legal_name(arena, request, ALNUM "_-", ' ')), " ");
  EACH_TEXT (word, &typed)
    map_put(arena, &words, word, word);

  EACH (Match, match, matches) {
    const char *colon = strrchr(match->name, ':');
    const char *name = lower_case(arena, colon ? colon + 1 : match->name);
    match->is_named = map_get(&words, name) && !is_one_of_nocase(name, idle_words);

    // A name of several words is hardly there by chance. One such as "review" may be.
    if (match->is_named)
      match->score = strpbrk(name, "-_") ? 10 : IDLE_SCORE;
  }
}

// This is the logarithm of how rare a word is, to base 2. It joins the powers of two by straight
// lines, which is close enough, and needs no library.
static double rarity(size_t texts, size_t all) {
  double odds = ((double)all + 1) / ((double)texts + 0.5);
  int halvings = 0;
  for (; odds >= 2; halvings++)
    odds /= 2;
  return halvings + odds - 1;
}

static int compare_matches(const void *left, const void *right) {
  const Match *a = left;
  const Match *b = right;

  if (a->score == b->score)
    return strcmp(a->name, b->name);
  return a->score > b->score ? -1 : 1;
}

void rank(Arena *arena, const char *request, Matches *matches) {
  terms = (Map){0};
  may_be_term = arena_alloc(arena, UINT16_MAX + 1);
  read_request(arena, request, matches);
  find_named(arena, request, matches);
  count_all(matches);

  EACH_IN (const Hit, hit, (Hit *)hits.data, hits.len / sizeof(Hit)) {
    double weight = rarity(hit->term->texts, matches->count) / rarity(1, matches->count);
    hit->match->score += hit->term->weight * weight * hit->amount / (hit->amount + SATURATION);
    if (hit->match->words.count < MOST_WORDS_NAMED)
      list_add(arena, &hit->match->words, hit->term->typed);
  }
  buf_free(&hits);

  if (matches->count)
    qsort(matches->items, matches->count, sizeof *matches->items, compare_matches);
  while (matches->count && matches->items[matches->count - 1].score <= 0)
    matches->count--;
}
