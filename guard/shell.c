// Splits a shell command line into its commands, for the permission rules to look at.
//
// It is not a shell, and does not understand everything. It errs on the safe side for both kinds
// of rule. What it does not understand makes the script opaque, and no pattern allows an opaque
// script. It also keeps looking there for suspects, which are anything that a deny rule might mean.
#include "guard.h"

enum { MAX_NESTING = 32 };

// A command follows one of these words at once.
static const char keywords[] = "! { if then elif else while until do coproc";
// A command follows one of these programs somewhere, after its options.
static const char wrappers[] = "builtin busybox command doas env eval exec flock function ionice "
                               "nice noglob nohup setsid stdbuf sudo time timeout watch xargs";
// These programs take a script as an argument.
static const char shells[] = "sh bash dash ksh zsh eval trap";
static const char find_actions[] = "-exec -execdir -ok -okdir -delete";

// These belong to the split that is under way.
static Arena *memory;
static Script script;
static int depth;

// A here-document starts on the line after the command that names it.
typedef struct {
  List end_words;
  bool expand; // One of the words is unquoted, so the shell runs the substitutions in the text.
} Heredocs;

// These belong to the text that is being read: the command line, or a piece of it that may run.
static const char *at;
static Heredocs pending;

static void scan_commands(char closer);

static void make_opaque(void) {
  script.opaque = true;
}

static void scan_script(void) {
  scan_commands('\0');
}

// Looks for suspects in a piece of text, and then goes on where it was. All else in it is dropped.
static void scan_inner(const char *text, void (*scan)(void)) {
  const char *outer_at = at;
  Heredocs outer_pending = pending;
  Script outer = script;

  at = text;
  pending = (Heredocs){0};
  scan();

  at = outer_at;
  pending = outer_pending;
  outer.suspects = script.suspects;
  script = outer;
}

// ---- Words ----

// Moves past the next `quote`, and returns what came before it.
static const char *scan_quoted(char quote, bool has_escapes) {
  const char *start = at;
  while (*at && *at != quote) {
    if (has_escapes && at[0] == '\\' && at[1])
      at++;
    at++;
  }

  const char *text = arena_copy(memory, start, at - start);
  if (*at)
    at++;
  else
    make_opaque();
  return text;
}

// Reads what follows an opening backtick.
static void scan_backticks(void) {
  scan_inner(scan_quoted('`', true), scan_script);
  make_opaque();
}

// Finds each `$(...)` and backtick in a text where quotes and comments mean nothing.
static void scan_substitutions(void) {
  while (*at) {
    char c = *at++;
    if (c == '\\' && *at) {
      at++;
    } else if (c == '`') {
      scan_backticks();
    } else if (c == '$' && *at == '(') {
      at++;
      scan_commands(')');
    }
  }
}

// Reads a `{name:-any text}` after a "$". Spaces and "#" inside the braces end nothing.
static void scan_expansion(void) {
  const char *start = at;
  int open = 0;
  do {
    if (*at == '{')
      open++;
    if (*at == '}')
      open--;
    at++;
  } while (*at && open > 0);

  // If the braces were misjudged, they held real commands, so they are searched for those too.
  const char *text = arena_copy(memory, start, at - start);
  scan_inner(text, scan_substitutions);
  scan_inner(text, scan_script);
  make_opaque();
}

// Reads what follows a "$". Only $NAME and ${NAME} are sure to run nothing.
static void scan_dollar(Buf *word, bool in_quotes) {
  const char *start = at;
  if (*start == '(') {
    at++;
    scan_commands(')');
    return;
  }
  if (*start == '\'' && !in_quotes) {
    at++;
    buf_puts(word, scan_quoted('\'', true));
    make_opaque();
    return;
  }

  // Bash takes $"text" for "text", translated.
  if (*start != '"' || in_quotes)
    buf_putc(word, '$');
  if (*start == '{' && start[1 + strspn(start + 1, ALNUM "_")] != '}')
    scan_expansion();
  if (*start == '[' || *start == '\\')
    make_opaque();
}

// Reads one word, and returns it without its quotes.
static const char *scan_word(void) {
  Buf word = {0};
  bool in_quotes = false;
  while (*at && (in_quotes || !is_in(*at, " \t\n;&|()<>"))) {
    char c = *at++;
    const char *rest = at;
    if (c == '"') {
      in_quotes = !in_quotes;
    } else if (c == '\\' && *rest) {
      at++;
      if (*rest != '\n')
        buf_putc(&word, *rest);
    } else if (c == '\'' && !in_quotes) {
      buf_puts(&word, scan_quoted('\'', false));
    } else if (c == '`') {
      scan_backticks();
    } else if (c == '$') {
      scan_dollar(&word, in_quotes);
    } else {
      buf_putc(&word, c);
    }
  }

  // Bash takes `{PATH}>/dev/null` for an order to set that variable.
  bool sets_variable = ends_with(buf_str(&word), "}") && is_in(*at, "<>");
  if (in_quotes || sets_variable)
    make_opaque();
  return arena_take(memory, &word);
}

// ---- Redirections ----

// Reads a redirection, such as `>out`, `2>&1` or `<<END`. It leaves the script understood only if
// it leads to /dev/null or copies a descriptor.
static void scan_redirection(void) {
  at += strspn(at, DIGITS);
  bool is_herestring = starts_with(at, "<<<");
  bool is_heredoc = !is_herestring && starts_with(at, "<<");
  at += strspn(at, "<>");

  bool is_copy = *at == '&';
  if (is_copy || *at == (is_heredoc ? '-' : '|'))
    at++;
  at += strspn(at, " \t");

  const char *written = at;
  const char *target = scan_word();
  if (is_herestring)
    scan_inner(target, scan_script);
  if (is_heredoc) {
    list_add(memory, &pending.end_words, target);
    if (strlen(target) == (size_t)(at - written))
      pending.expand = true;
  }

  bool is_harmless = equals(target, "/dev/null");
  if (is_copy)
    is_harmless = *target && is_made_of(target, DIGITS);
  if (is_heredoc || !is_harmless)
    make_opaque();
}

// Reads a here-document. It may be fed to a shell, so each line is searched as a script. The
// lines are taken one by one, so that a stray quote in one does not hide the rest.
static void scan_heredoc(const char *end_word) {
  const char *start = at;
  while (*at) {
    const char *line = text_until(memory, at + strspn(at, "\t"), "\n");
    at = next_line(at);
    if (equals(line, end_word))
      break;
    scan_inner(line, scan_script);
  }

  if (pending.expand)
    scan_inner(arena_copy(memory, start, at - start), scan_substitutions);
}

// ---- Commands ----

// `git -C dir push` may be `git push`. Nothing tells which options take a value, so any word that
// follows an option, or follows an option's possible value, may be where the options end.
static void suspect_past_options(const List *words, size_t program, const char *rest) {
  enum { MAX_OPTIONS = 64, MAX_REST = 4096 };
  const char *name = path_name(words->items[program]);
  rest += strlen(words->items[program]) + 1;

  size_t end = MIN(words->count, program + MAX_OPTIONS);
  for (size_t i = program + 1; i + 1 < end; i++) {
    bool is_option = *words->items[i] == '-';
    bool may_be_value = *words->items[i - 1] == '-';
    if (!is_option && !may_be_value)
      return;

    rest += strlen(words->items[i]) + 1;
    list_add(memory, &script.suspects, arena_printf(memory, "%s %.*s", name, MAX_REST, rest));
  }
}

// `rest` is the command from word `program` on.
static void suspect(const List *words, size_t program, const char *rest) {
  const char *word = words->items[program];
  list_add(memory, &script.suspects, rest);

  // A rule for `rm` means `/bin/rm` too.
  if (strchr(word, '/'))
    list_add(memory, &script.suspects, rest + (path_name(word) - word));
  if (*word != '-')
    suspect_past_options(words, program, rest);
}

// A variable, as in `$SUDO rm`, may be empty or name a wrapper.
static bool precedes_program(const char *word) {
  return !*word || is_one_of_nocase(word, keywords) || strchr(word, '=') || *path_name(word) == '$';
}

static void find_suspects(const List *words, const char *command) {
  bool is_first = true;
  bool is_wrapped = false;
  bool is_script = false;

  for (size_t i = 0; i < words->count; i++) {
    const char *word = words->items[i];
    if (is_script)
      scan_inner(word, scan_script);

    if (is_first || is_wrapped) {
      suspect(words, i, command);
      is_script = is_script || is_one_of_nocase(path_name(word), shells);
      is_wrapped = is_wrapped || is_one_of_nocase(path_name(word), wrappers);
    }
    is_first = is_first && precedes_program(word);

    if (is_one_of_nocase(word, find_actions) && ends_with(words->items[0], "find")) {
      is_wrapped = true;
      make_opaque();
    }
    command += strlen(word) + 1;
  }
}

static void end_command(List *words) {
  if (!words->count)
    return;

  const char *command = join(memory, words, " ");
  list_add(memory, &script.commands, command);
  find_suspects(words, command);

  // Once it is unquoted, `'echo a' b` would pass for a call of echo.
  if (strchr(words->items[0], ' '))
    make_opaque();
  *words = (List){0};
}

// Reads one of `; & | ( )`, or a line end with the here-documents that follow it.
static void scan_separator(void) {
  char c = *at++;
  if (c == '(')
    scan_commands(')');
  else if (c == ')')
    make_opaque();
  if (c != '\n')
    return;

  EACH_TEXT (end_word, &pending.end_words)
    scan_heredoc(end_word);
  pending = (Heredocs){0};
}

// Scans up to `closer`, and past it if that is a parenthesis.
static void scan_commands(char closer) {
  List words = {0};
  depth++;

  while (*at && *at != closer && depth <= MAX_NESTING) {
    if (is_in(*at, " \t")) {
      at++;
    } else if (starts_with(at, "\\\n")) {
      at += 2;
    } else if (*at == '#') {
      at += strcspn(at, "\n");
    } else if (is_in(at[strspn(at, DIGITS)], "<>")) {
      scan_redirection();
    } else if (is_in(*at, ";&|\n()")) {
      end_command(&words);
      scan_separator();
    } else {
      list_add(memory, &words, scan_word());
    }
  }

  end_command(&words);
  depth--;
  if (closer == ')')
    make_opaque();
  if (*at == ')')
    at++;
}

Script shell_split(Arena *arena, const char *command) {
  memory = arena;
  script = (Script){0};
  at = command;
  pending = (Heredocs){0};
  scan_script();
  return script;
}
