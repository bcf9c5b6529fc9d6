// Reads a regular expression, and makes steps of it, by Thompson's construction.
//
// Models write their patterns for ripgrep. The C library's regcomp() reads many of them otherwise,
// knows no UTF-8 in a static program, and can't be interrupted. So mote has its own.
//
//   a|b   FORK to b, a, JUMP past b, b
//   a*    FORK past the JUMP, a, JUMP to the FORK
//   a?    FORK past a, a
//
// Whatever is not understood here is an error, so that no pattern can mean something else.
#include "shared.h"

enum { MAX_STEPS = 5000, MAX_NESTING = 100 };

Regex regex;

static Arena memory;
static const char *at;
static const char *problem;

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

static uint32_t read_hex_escape(int digits) {
  bool has_braces = accept("{");
  if (has_braces)
    digits = (int)strcspn(at, "}");

  uint32_t code;
  if (!digits || !read_hex(at, digits, &code) || (has_braces && !at[digits]))
    return refuse("an escape lacks its hexadecimal digits, or its }");
  at += digits + has_braces;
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

static void add_range(CharacterSet *set, Range range) {
  APPEND(&memory, set->items, set->count, range);

  // No capital that fold_case() knows lies past this.
  uint32_t last = regex.ignores_case ? MIN(range.last, 0x1FFF) : 0;
  for (uint32_t code = range.first; code <= last; code++) {
    Range small = {.first = fold_case(code), .last = fold_case(code)};
    if (small.first != code)
      APPEND(&memory, set->items, set->count, small);
  }
}

// Reads a class such as \d, a character, or in brackets a range.
static Range read_range(bool in_brackets) {
  if (*at == '\\' && is_in(at[1], "dDsSwW")) {
    at += 2;
    return (Range){.letter = at[-1]};
  }

  uint32_t first = read_character();
  uint32_t last = first;
  if (in_brackets && !starts_with(at, "-]") && accept("-"))
    last = read_character();
  if (last < first)
    refuse("a range runs backwards");
  if (!in_brackets && first == '\n' && regex.dialect == RIPGREP)
    refuse("a match can't span lines");
  return (Range){.first = first, .last = last};
}

// Reads a class such as [:alpha:], if one comes next.
static bool accept_named_class(CharacterSet *set) {
  char name[8];
  int len = 0;
  if (sscanf(at, "[:%7[a-z]:]%n", name, &len) != 1 || !len || !wctype(name))
    return false;

  at += len;
  for (uint32_t code = 0; code < 128; code++)
    if (iswctype(code, wctype(name)))
      add_range(set, (Range){.first = code, .last = code});
  return true;
}

static CharacterSet read_set(void) {
  CharacterSet set = {.is_negated = accept(".")};
  if (set.is_negated) {
    add_range(&set, (Range){.first = '\n', .last = '\n'});
    return set;
  }

  if (accept_named_class(&set))
    refuse("a class such as [:alpha:] needs a second pair of brackets");
  if (!accept("[")) {
    add_range(&set, read_range(false));
    return set;
  }

  // A "]" that comes first is a member.
  set.is_negated = accept("^");
  do {
    if (accept_named_class(&set))
      continue;
    if (accept("[") || accept("&&") || accept("~~") || accept("--"))
      refuse("classes can't be nested or combined");
    add_range(&set, read_range(true));
  } while (!problem && !accept("]"));
  return set;
}

// ---- Steps ----

static void add_step(Steps *steps, Step step) {
  if (steps->count == MAX_STEPS)
    refuse("it is too large");
  else
    APPEND(&memory, steps->items, steps->count, step);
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
  bool has_name = accept("?P<") || accept("?<");
  if (has_name)
    at += strspn(at, ALNUM "_");
  if (has_name ? !accept(">") : !accept("?:") && *at == '?')
    refuse("there is no look-around, and the only flag is a (?i) at the start");
  if (depth == MAX_NESTING)
    refuse("it is nested too deeply");

  Steps steps = read_choice(depth + 1);
  if (!accept(")"))
    refuse("a ( is never closed");
  return steps;
}

static Steps read_atom(int depth) {
  if (accept("("))
    return read_group(depth);
  if (is_in(*at, "*+?{"))
    refuse("a repeat has nothing before it");

  Steps steps = {0};
  const char *sign = at + (*at == '\\');
  const char *escaped_signs = regex.dialect == RIPGREP ? "AzbB<>" : "AzbB";
  if (is_in(*sign, sign == at ? "^$" : escaped_signs)) {
    at = sign + 1;
    add_step(&steps, (Step){.kind = STEP_TEST, .sign = *sign});
  } else {
    add_step(&steps, (Step){.kind = STEP_TAKE, .set = read_set()});
  }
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

  Steps steps = {0};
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
  while (*at && !is_in(*at, "|)")) {
    Steps atom = read_atom(depth);
    while (is_in(*at, "*+?{"))
      atom = read_repeat(&atom);
    add_all(&steps, &atom);
  }
  return steps;
}

static Steps read_choice(int depth) {
  Steps first = read_sequence(depth);
  if (!accept("|"))
    return first;

  Steps rest = read_choice(depth);
  Steps steps = {0};
  add_jump(&steps, STEP_FORK, first.count + 2);
  add_all(&steps, &first);
  add_jump(&steps, STEP_JUMP, rest.count + 1);
  add_all(&steps, &rest);
  return steps;
}

bool pattern_read(const char *pattern, Dialect dialect) {
  enum { MAX_LENGTH = 2000 };
  arena_free(&memory);
  regex = (Regex){.dialect = dialect};
  problem = NULL;
  at = pattern;
  while (accept("(?i)"))
    regex.ignores_case = true;
  if (strlen(at) > MAX_LENGTH)
    refuse("it has over 2,000 bytes");

  regex.steps = read_choice(0);
  if (*at)
    refuse("a ) was never opened");
  if (problem)
    return fail("the pattern %.200s is not valid: %s; a literal ( [ or { needs a backslash",
                pattern, problem);
  return true;
}
