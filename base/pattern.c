// Reads a regular expression as ripgrep does, and makes steps of it, by Thompson's construction.
//
// Models write their patterns for ripgrep. The C library's regcomp() reads many of them otherwise,
// knows no UTF-8 in a static program, and can't be interrupted. So mote has its own.
//
//   a|b   FORK to b, a, JUMP past b, b
//   a*    FORK past the JUMP, a, JUMP to the FORK
//   a?    FORK past a, a
//
// Whatever is not understood here is an error, so that no pattern can mean something else.
#include "base.h"

enum { MAX_STEPS = 5000, MAX_NESTING = 100 };

static Arena *memory;
static const char *at;
static const char *problem;
static bool ignores_case;

// Reading ends at the first problem.
static bool refuse(const char *why) {
  problem = or_else(problem, why);
  at = "";
  return false;
}

static bool accept(const char *text) {
  bool is_next = starts_with(at, text);
  if (is_next)
    at += strlen(text);
  return is_next;
}

// ---- Sets of characters ----

// The functions here read a set, and on the way tell whether it holds the character `code`.

bool is_word_character(uint32_t code) {
  return is_in_ranges(code, U"09AZ__az") || is_letter(code);
}

static uint32_t read_hex_escape(int digits) {
  bool has_braces = accept("{");
  if (has_braces)
    digits = (int)strcspn(at, "}");

  uint32_t code;
  if (!digits || !read_hex(at, digits, &code))
    return refuse("an escape lacks its hexadecimal digits");
  at += digits;
  if (has_braces && !accept("}"))
    return refuse("a { is never closed");
  return code;
}

static uint32_t read_character(void) {
  static const char letters[] = "afnrtv";
  if (accept("\\x"))
    return read_hex_escape(2);
  if (accept("\\u"))
    return read_hex_escape(4);

  bool is_escaped = accept("\\");
  if (!*at)
    return refuse("it ends too early");
  if (is_escaped && is_in(*at, letters))
    return (uint32_t) "\a\f\n\r\t\v"[strchr(letters, *at++) - letters];
  if (is_escaped && is_in(*at, ALNUM))
    return refuse("back-references, \\p and some other escapes are not supported");

  uint32_t code;
  at += utf8_decode(at, 4, &code);
  return code;
}

static bool is_between(uint32_t code, uint32_t first, uint32_t last) {
  if (code >= first && code <= last)
    return true;
  return ignores_case && fold_case(code) >= fold_case(first) && fold_case(code) <= fold_case(last);
}

// Reads a class such as \d, a character, or in brackets a range.
static bool read_member(uint32_t code, bool in_brackets) {
  if (*at == '\\' && is_in(at[1], "dDsSwW")) {
    char letter = at[1];
    at += 2;
    bool holds = is_word_character(code);
    if (is_in(letter, "dD"))
      holds = is_in_ranges(code, U"09٠٩۰۹०९０９");
    if (is_in(letter, "sS"))
      holds = is_in_ranges(code, U"\t\r  \xA0\xA0\u2000\u200A\u202F\u202F\u3000\u3000");
    return holds != is_in(letter, "DSW");
  }

  uint32_t first = read_character();
  uint32_t last = first;
  if (in_brackets && !starts_with(at, "-]") && accept("-"))
    last = read_character();
  if (last < first)
    return refuse("a range runs backwards");
  if (!in_brackets && first == '\n')
    return refuse("a match can't span lines");
  return is_between(code, first, last);
}

// Reads what follows the "[:" of a class such as [:alpha:].
static bool read_named_class(uint32_t code) {
  char name[8];
  snprintf(name, sizeof name, "%.*s", (int)strcspn(at, ":"), at);
  at += strlen(name);
  if (!wctype(name) || !accept(":]"))
    return refuse("a class in [: :] is unknown");

  bool has_any_case = ignores_case && is_one_of_nocase(name, "lower upper");
  return code < 128 && iswctype(code, wctype(has_any_case ? "alpha" : name));
}

static bool read_set(uint32_t code) {
  if (accept("."))
    return true;
  if (!accept("["))
    return read_member(code, false);

  // A "]" that comes first is a member.
  bool is_negated = accept("^");
  bool holds = false;
  do {
    if (accept("[:"))
      holds |= read_named_class(code);
    else if (accept("[") || accept("&&") || accept("~~") || accept("--"))
      refuse("classes can't be nested or combined");
    else
      holds |= read_member(code, true);
  } while (!problem && !accept("]"));
  return holds != is_negated;
}

bool step_takes(const Step *step, uint32_t code) {
  at = step->text;
  return read_set(code);
}

// ---- Steps ----

static void add_step(Steps *steps, Step step) {
  if (steps->count == MAX_STEPS)
    refuse("it is too large");
  else
    APPEND(memory, steps->items, steps->count, step);
}

static void add_jump(Steps *steps, StepKind kind, size_t length) {
  add_step(steps, (Step){.kind = kind, .jump = (long)length});
}

static void add_all(Steps *steps, const Steps *more) {
  EACH (const Step, step, more)
    add_step(steps, *step);
}

static Steps read_choice(int depth);

static Steps read_group(int depth) {
  // Whether a line matches does not depend on what a group captures.
  bool has_name =
      !starts_with(at, "?<=") && !starts_with(at, "?<!") && (accept("?P<") || accept("?<"));
  if (has_name)
    at += strspn(at, ALNUM "_");
  if (!accept(has_name ? ">" : "?:") && *at == '?')
    refuse("there is no look-around, and the only flag is a (?i) at the start");
  if (depth == MAX_NESTING)
    refuse("it is nested too deeply");

  Steps steps = read_choice(depth + 1);
  if (!accept(")"))
    refuse("a ( is never closed");
  return steps;
}

static Steps read_atom(int depth) {
  Steps steps = {0};
  if (accept("("))
    return read_group(depth);
  if (is_in(*at, "*+?{") || starts_with(at, "[:"))
    refuse("a repeat or a class stands where it can't");

  const char *sign = at + (*at == '\\');
  if (is_in(*sign, sign == at ? "^$" : "AzbB<>")) {
    add_step(&steps, (Step){.kind = STEP_TEST, .text = sign});
    at = sign + 1;
    return steps;
  }

  const char *text = at;
  bool *ascii = arena_alloc(memory, 128);
  for (uint32_t code = 0; code < 128 && !problem; code++) {
    at = text;
    ascii[code] = read_set(code);
  }
  add_step(&steps, (Step){.kind = STEP_TAKE, .text = text, .ascii = ascii});
  steps.shortest = 1;
  return steps;
}

static size_t read_count(void) {
  size_t count = strtoul(at, NULL, 10);
  if (!is_in(*at, DIGITS) || count > MAX_STEPS)
    return refuse("a count in { } is missing, or too large");
  at += strspn(at, DIGITS);
  return count;
}

// Reads a sign such as * or {2,5}, and repeats the atom as that says.
static Steps read_repeat(const Steps *atom) {
  char sign = *at++;
  size_t least = sign == '+';
  size_t most = sign == '?' ? 1 : SIZE_MAX;
  if (sign == '{') {
    least = read_count();
    if (!accept(","))
      most = least;
    else if (*at != '}')
      most = read_count();
    if (!accept("}") || most < least)
      refuse("a count in { } is not valid");
  }
  accept("?"); // Whether a line matches does not depend on a repeat being lazy.

  Steps steps = {.shortest = least * atom->shortest};
  for (size_t i = 0; i < least; i++)
    add_all(&steps, atom);
  if (most == SIZE_MAX) {
    EACH (Step, step, &steps)
      step->is_counting = atom->count == 1;
    add_jump(&steps, STEP_FORK, atom->count + 2);
    add_all(&steps, atom);
    add_jump(&steps, STEP_JUMP, -atom->count - 1);
    return steps;
  }

  for (size_t left = most - least; left > 0 && !problem; left--) {
    add_jump(&steps, STEP_FORK, left * (atom->count + 1));
    add_all(&steps, atom);
  }
  return steps;
}

static Steps read_sequence(int depth) {
  Steps steps = {0};
  size_t plain = 0; // So many characters before `at` stand for themselves.
  while (*at && !is_in(*at, "|)")) {
    const char *start = at;
    Steps atom = read_atom(depth);
    while (is_in(*at, "*+?{"))
      atom = read_repeat(&atom);
    add_all(&steps, &atom);
    steps.shortest += atom.shortest;

    bool is_plain = at == start + 1 && !is_in(*start, ".^$") && !ignores_case;
    plain = is_plain ? plain + 1 : 0;
    if (plain > steps.word_len) {
      steps.word = at - plain;
      steps.word_len = plain;
    }
  }
  return steps;
}

static Steps read_choice(int depth) {
  Steps first = read_sequence(depth);
  if (!accept("|"))
    return first;

  Steps rest = read_choice(depth);
  Steps steps = {.shortest = MIN(first.shortest, rest.shortest)};
  add_jump(&steps, STEP_FORK, first.count + 2);
  add_all(&steps, &first);
  add_jump(&steps, STEP_JUMP, rest.count + 1);
  add_all(&steps, &rest);
  return steps;
}

bool pattern_read(Arena *arena, const char *pattern, bool ignore_case, Steps *steps) {
  enum { MAX_LENGTH = 2000 };
  memory = arena;
  at = pattern;
  problem = NULL;
  ignores_case = accept("(?i)") || ignore_case;
  if (strlen(pattern) > MAX_LENGTH)
    refuse("it has over 2,000 bytes");

  *steps = read_choice(0);
  if (*at)
    refuse("a ) was never opened");
  if (problem)
    return fail("the pattern is not valid: %s; a literal ( [ or { needs a backslash", problem);
  return true;
}
