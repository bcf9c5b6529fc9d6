// Decides whether a call runs, runs confined, needs the user's word, or is refused.
//
// Three parts: a shell splitter, the rules, and the decision. Only adding a rule touches the disk;
// the decision is a pure function of the Policy and the Request.
#include "mote.h"

// ---- Splitting a shell command ----
//
// It errs in the safe direction for both kinds of rule. What it does not understand makes the
// script opaque, which no pattern allows; and it keeps looking there for something to deny.

enum { MAX_NESTING = 32 };

// Words that the command follows at once; that it follows somewhere; that take a script.
static const char keywords[] = "! { if then elif else while until do coproc";
static const char wrappers[] = "builtin busybox command doas env exec flock function ionice nice "
                               "noglob nohup setsid stdbuf sudo time timeout watch xargs";
static const char shells[] = "sh bash dash ksh zsh eval trap";
static const char find_actions[] = "-exec -execdir -ok -okdir -delete";

typedef struct {
  Arena *arena;
  Script *script;
  const char *at;
  const char *heredoc; // the word that ends a here-document which starts on the next line
  int depth;
} Scanner;

static void scan_commands(Scanner *s, char closer);

// Looks for suspects in a piece of text that may be run as a script of its own.
static void scan_inner(Scanner *s, const char *text, size_t len) {
  Script inner = {.suspects = s->script->suspects};
  scan_commands(&(Scanner){s->arena, &inner, arena_copy(s->arena, text, len), NULL, s->depth},
                '\0');
  s->script->suspects = inner.suspects;
}

// Moves past the next `quote`, and returns the length of what came before it.
static size_t skip_quoted(Scanner *s, char quote, bool escapes) {
  const char *start = s->at;
  while (*s->at && *s->at != quote)
    s->at += escapes && s->at[0] == '\\' && s->at[1] ? 2 : 1;
  size_t len = s->at - start;
  s->script->opaque |= !*s->at;
  s->at += *s->at == quote;
  return len;
}

// Reads what follows a "$". Only $NAME and ${NAME} are sure to run nothing.
static void scan_dollar(Scanner *s, Buf *word, bool in_quotes) {
  const char *start = s->at;
  if (*start == '(') {
    s->at++;
    scan_commands(s, ')');
  } else if (*start == '\'' && !in_quotes) {
    s->at++;
    s->script->opaque = true;
    buf_add(word, start + 1, skip_quoted(s, '\'', true));
  } else {
    bool is_complex = *start == '{' && start[1 + strspn(start + 1, ALNUM "_")] != '}';
    s->script->opaque |= is_complex || *start == '[' || *start == '\\';
    buf_putc(word, '$');
  }
}

static const char *scan_word(Scanner *s) {
  Buf word = {0};
  bool in_quotes = false;
  while (*s->at && (in_quotes || !strchr(" \t\n;&|()<>", *s->at))) {
    char c = *s->at++;
    const char *start = s->at;
    s->script->opaque |= c == '`';
    if (c == '"')
      in_quotes = !in_quotes;
    else if (c == '\\' && *start)
      buf_add(&word, start, *s->at++ != '\n');
    else if (c == '\'' && !in_quotes)
      buf_add(&word, start, skip_quoted(s, '\'', false));
    else if (c == '`')
      scan_inner(s, start, skip_quoted(s, '`', true));
    else if (c == '$')
      scan_dollar(s, &word, in_quotes);
    else
      buf_putc(&word, c);
  }
  bool sets_variable = ends_with(buf_str(&word), "}") && (*s->at == '<' || *s->at == '>');
  s->script->opaque |= in_quotes || sets_variable; // as in {PATH}>/dev/null
  return arena_take(s->arena, &word);
}

// Only /dev/null and copies of a descriptor, such as 2>&1, are harmless.
static void scan_redirection(Scanner *s) {
  s->at += strspn(s->at, DIGITS);
  size_t arrows = strspn(s->at, "<>");
  bool is_heredoc = arrows == 2 && starts_with(s->at, "<<"), is_copy = s->at[arrows] == '&';
  s->at += arrows;
  s->at += is_copy || *s->at == (is_heredoc ? '-' : '|');
  s->at += strspn(s->at, " \t");
  const char *target = scan_word(s);
  bool harmless =
      is_copy ? *target && !target[strspn(target, DIGITS)] : !strcmp(target, "/dev/null");
  s->script->opaque |= is_heredoc || !harmless;
  if (is_heredoc)
    s->heredoc = target;
}

// Each line is scanned alone: it may be fed to a shell, yet a stray quote must not hide the rest.
static void scan_heredoc(Scanner *s) {
  while (s->heredoc && *s->at) {
    const char *line = s->at + strspn(s->at, "\t");
    size_t len = strcspn(line, "\n");
    s->at = line + len + (line[len] == '\n');
    if (len == strlen(s->heredoc) && starts_with(line, s->heredoc))
      s->heredoc = NULL;
    else
      scan_inner(s, line, len);
  }
}

static void end_command(Scanner *s, List *words) {
  if (!words->count)
    return;
  Buf joined = {0};
  for (size_t i = 0; i < words->count; i++)
    buf_printf(&joined, i ? " %s" : "%s", words->items[i]);
  const char *rest = arena_take(s->arena, &joined);
  list_add(s->arena, &s->script->commands, rest);
  s->script->opaque |= strchr(words->items[0], ' ') != NULL;
  bool is_first = true, wrapped = false, scripted = false;
  for (size_t i = 0; i < words->count; rest += strlen(words->items[i++]) + 1) {
    const char *word = words->items[i], *name = strrchr(word, '/') ? strrchr(word, '/') + 1 : word;
    if (scripted)
      scan_inner(s, word, strlen(word));
    if (is_first || wrapped) {
      list_add(s->arena, &s->script->suspects, rest);
      list_add(s->arena, &s->script->suspects, rest + (name - word)); // /bin/rm is rm
      scripted |= is_one_of(name, shells);
      wrapped |= is_one_of(name, wrappers) || !strcmp(name, "eval");
    }
    is_first &= !*word || is_one_of(word, keywords) || strchr(word, '=');
    if (is_one_of(word, find_actions) && ends_with(words->items[0], "find"))
      wrapped = s->script->opaque = true;
  }
  *words = (List){0};
}

// Scans up to `closer`, and past it if that is a parenthesis.
static void scan_commands(Scanner *s, char closer) {
  List words = {0};
  s->depth++;
  while (*s->at && *s->at != closer && s->depth <= MAX_NESTING) {
    char c = *s->at, after_digits = s->at[strspn(s->at, DIGITS)];
    if (c == ' ' || c == '\t' || starts_with(s->at, "\\\n")) {
      s->at += c == '\\' ? 2 : 1;
    } else if (c == '#') {
      s->at += strcspn(s->at, "\n");
    } else if (after_digits == '<' || after_digits == '>') {
      scan_redirection(s);
    } else if (strchr(";&|\n()", c)) {
      end_command(s, &words);
      s->at++;
      s->script->opaque |= c == ')';
      if (c == '(')
        scan_commands(s, ')');
      if (c == '\n')
        scan_heredoc(s);
    } else {
      list_add(s->arena, &words, scan_word(s));
    }
  }
  end_command(s, &words);
  s->depth--;
  s->script->opaque |= closer == ')';
  s->at += *s->at == ')';
}

Script shell_split(Arena *arena, const char *command) {
  Script script = {0};
  scan_commands(&(Scanner){.arena = arena, .script = &script, .at = command}, '\0');
  return script;
}

// ---- Reading rules ----
//
// One written rule may become several simple ones, which keeps the matching plain.

static const char *const rule_names[] = {"Read", "Edit", "Bash", "Skill"}; // by Category

static void keep_rule(Policy *policy, Rule rule, const char *pattern) {
  rule.pattern = pattern;
  policy->rules = arena_extend(policy->arena, policy->rules, policy->rule_count, sizeof rule);
  policy->rules[policy->rule_count++] = rule;
}

// Makes a pattern for fnmatch() in which only "*" is special. A final " *" or ":*" stands for
// any arguments or none.
static void keep_text_rule(Policy *policy, Rule rule) {
  Arena *arena = policy->arena;
  bool is_prefix = ends_with(rule.exact, ":*") || ends_with(rule.exact, " *");
  const char *text = arena_copy(arena, rule.exact, strlen(rule.exact) - (is_prefix ? 2 : 0));
  Script script = shell_split(arena, text); // so that quotes and spacing don't matter
  if (!script.opaque && script.commands.count == 1)
    text = script.commands.items[0];
  Buf escaped = {0};
  for (; *text; text++)
    buf_printf(&escaped, strchr("?[\\", *text) ? "\\%c" : "%c", *text);
  const char *pattern = arena_take(arena, &escaped);
  keep_rule(policy, rule, pattern);
  if (is_prefix)
    keep_rule(policy, rule, arena_printf(arena, "%s *", pattern));
}

// Moves the glob's literal start into the base. What is denied is also denied where it links to.
static void keep_glob(Policy *policy, Rule rule, const char *base, const char *glob) {
  size_t literal = strcspn(glob, "*?[");
  while (glob[literal] && literal && glob[literal - 1] != '/')
    literal--;
  const char *start = arena_copy(policy->arena, glob, literal);
  rule.base = path_clean(policy->arena, base, start);
  keep_rule(policy, rule, glob + literal);
  if (rule.verdict == ALLOW)
    return;
  rule.base = path_resolve(policy->arena, base, start);
  keep_rule(policy, rule, glob + literal);
}

static void keep_path_rule(Policy *policy, Rule rule, const char *root, const char *cwd) {
  const char *glob = rule.exact, *slash = strchr(glob, '/');
  if (starts_with(glob, "//")) {
    keep_glob(policy, rule, "/", glob + 2);
  } else if (starts_with(glob, "~/")) {
    if (policy->places.home)
      keep_glob(policy, rule, policy->places.home, glob + 2);
  } else if (slash == glob) {
    keep_glob(policy, rule, root, glob + 1);
  } else {
    keep_glob(policy, rule, cwd, glob);
    if (!slash || !slash[1] || rule.verdict != ALLOW) // these match at any depth
      keep_glob(policy, rule, cwd, arena_printf(policy->arena, "**/%s", glob));
  }
}

bool policy_add_rule(Policy *policy, Verdict verdict, const char *text, const char *root,
                     const char *cwd, Error *err) {
  Arena *arena = policy->arena;
  size_t len = strlen(text), name_len = strspn(text, ALNUM "_-*.:");
  bool has_pattern = text[name_len] == '(' && text[len - 1] == ')' && len > name_len + 2;
  if (!name_len || (text[name_len] && !has_pattern))
    return fail(err, ERR_USAGE, "\"%s\" is not a rule; write Tool or Tool(pattern)", text);
  Rule rule = {verdict, arena_copy(arena, text, len), .tool = arena_copy(arena, text, name_len)};
  rule.exact = has_pattern ? arena_copy(arena, text + name_len + 1, len - name_len - 2) : "*";
  if (has_pattern && is_one_of(rule.tool, "Write"))
    rule.tool = rule_names[CATEGORY_EDIT];
  if (!strcmp(rule.exact, "*"))
    keep_rule(policy, rule, NULL);
  else if (is_one_of(rule.tool, "Read Edit"))
    keep_path_rule(policy, rule, root, cwd);
  else
    keep_text_rule(policy, rule);
  return true;
}

bool policy_add_list(Policy *policy, Verdict verdict, const char *list, Error *err) {
  static const char separators[] = SPACES ",[]\"'"; // which also reads a YAML list
  const char *cwd = policy->places.cwd;
  while (*(list += strspn(list, separators))) {
    size_t len = 0;
    for (int depth = 0; list[len] && (depth > 0 || !strchr(separators, list[len])); len++)
      depth += (list[len] == '(') - (list[len] == ')');
    if (!policy_add_rule(policy, verdict, arena_copy(policy->arena, list, len), cwd, cwd, err))
      return false;
    list += len;
  }
  return true;
}

// ---- Matching rules ----

static const char *next_name(const char *path) {
  path += strcspn(path, "/");
  return path + strspn(path, "/");
}

static bool name_matches(const char *glob, const char *path) {
  Arena arena = {0};
  const char *pattern = arena_copy(&arena, glob, strcspn(glob, "/"));
  const char *name = arena_copy(&arena, path, strcspn(path, "/"));
  bool matches = !strcmp(pattern, name) || !fnmatch(pattern, name, 0);
  arena_free(&arena);
  return matches;
}

// Matches name by name, as gitignore does. After a mismatch the last "**" takes one name more.
static bool path_matches(const Rule *rule, const char *path) {
  if (!path_within(path, rule->base))
    return false;
  const char *glob = rule->pattern, *after_stars = NULL, *taken = NULL;
  bool covers_contents = rule->verdict != ALLOW || !*glob || ends_with(glob, "/");
  path += strlen(rule->base);
  path += *path == '/';
  while (*glob || (*path && !covers_contents)) {
    if (starts_with(glob, "**") && strcspn(glob, "/") == 2) {
      glob = after_stars = next_name(glob);
      taken = path;
    } else if (*glob && *path && name_matches(glob, path)) {
      glob = next_name(glob);
      path = next_name(path);
    } else if (after_stars && *taken) {
      glob = after_stars;
      path = taken = next_name(taken);
    } else {
      return false;
    }
  }
  return true;
}

static bool applies_to(const Rule *rule, const Tool *tool) {
  if (!strcasecmp(rule->tool, rule_names[tool->category]) || !strcasecmp(rule->tool, tool->name))
    return true;
  if (!rule->base)
    return rule->verdict != ALLOW && !fnmatch(rule->tool, tool->name, 0);
  // What may not be read may not be edited, and what may be edited may be read.
  return (rule->verdict == DENY && tool->category == CATEGORY_EDIT) ||
         (rule->verdict == ALLOW && tool->category == CATEGORY_READ);
}

// `text` is one command, or a skill's name. A link can bring a path under a ban, but only its
// target can be allowed.
static const Rule *find_rule(const Policy *policy, Verdict verdict, const Request *request,
                             const char *text) {
  for (size_t i = 0; i < policy->rule_count; i++) {
    const Rule *rule = &policy->rules[i];
    if (rule->verdict != verdict || !applies_to(rule, request->tool))
      continue;
    if (!rule->pattern || (!rule->base && !strcmp(rule->exact, request->subject)))
      return rule;
    if (!rule->base && text && !fnmatch(rule->pattern, text, 0))
      return rule;
    if (rule->base && request->target &&
        (path_matches(rule, request->target) ||
         (verdict != ALLOW && path_matches(rule, request->link))))
      return rule;
  }
  return NULL;
}

// One suspect is enough to deny a script, or to ask about it.
static const Rule *find_ban(const Policy *policy, Verdict verdict, const Request *request,
                            const Script *script) {
  const Rule *rule = find_rule(policy, verdict, request, request->subject);
  for (size_t i = 0; !rule && i < script->suspects.count; i++)
    rule = find_rule(policy, verdict, request, script->suspects.items[i]);
  return rule;
}

// A script is allowed by a rule that covers the tool or spells it all out, or if it is understood
// and each of its commands is allowed.
static bool is_allowed(const Policy *policy, const Request *request, const Script *script) {
  bool is_shell = request->tool->category == CATEGORY_SHELL;
  if (find_rule(policy, ALLOW, request, is_shell ? NULL : request->subject))
    return true;
  for (size_t i = 0; i < script->commands.count; i++)
    if (!find_rule(policy, ALLOW, request, script->commands.items[i]))
      return false;
  return script->commands.count && !script->opaque;
}

// ---- The decision ----

static bool can_confine(const Tool *tool, const char *obstacle) {
  return tool->category == CATEGORY_SHELL && !obstacle;
}

static bool plan_forbids(const Policy *policy, const Tool *tool, const char *obstacle) {
  return policy->mode == MODE_PLAN && tool->side_effect && !can_confine(tool, obstacle);
}

bool policy_hides(const Policy *policy, const Tool *tool, const char *obstacle) {
  return plan_forbids(policy, tool, obstacle) ||
         find_rule(policy, DENY, &(Request){.tool = tool, .subject = ""}, NULL);
}

bool policy_guards(const Policy *policy, const char *target) {
  const Tool reader = {.name = "", .category = CATEGORY_READ};
  Request request = {.tool = &reader, .subject = target, .link = target, .target = target};
  const Rule *rule = find_rule(policy, DENY, &request, NULL);
  return (rule && rule->pattern) || path_within_any(target, &policy->places.stores);
}

static bool is_protected(const Policy *policy, const Tool *tool, const char *path) {
  // These make git or an agent run things, or decide what is allowed.
  bool is_control = strcasestr(path, "/.git/") || ends_with(path, "/.git") ||
                    (strcasestr(path, "/.claude/settings") && ends_with(path, ".json"));
  return path_within_any(path, &policy->places.stores) ||
         (is_control && tool->category == CATEGORY_EDIT);
}

static Decision decide_by_mode(Arena *arena, const Policy *policy, const Request *request) {
  const Tool *tool = request->tool;
  const char *target = request->target, *obstacle = request->obstacle;
  const char *flag = arena_printf(arena, "--allowedTools %s", tool->name);
  bool inside = target && (path_within_any(target, &policy->places.workspace) ||
                           (request->in_skill_folder && tool->category == CATEGORY_READ));
  Decision run = {.verdict = ALLOW}, outside = {ASK, "it is outside the workspace", .remedy = flag};
  if (target)
    outside.remedy = arena_printf(arena, "--add-dir %s or %s", path_parent(arena, target), flag);

  if (policy->mode == MODE_DEFAULT && tool->requires_approval)
    return (Decision){ASK, "this permission mode asks first", .remedy = flag};
  if (policy->mode == MODE_DEFAULT)
    return target && !inside ? outside : run;
  if (policy->mode == MODE_PLAN || tool->risk == RISK_LOW)
    return run;
  if (tool->risk == RISK_MEDIUM)
    return inside ? run : outside;
  if (can_confine(tool, obstacle))
    return (Decision){ALLOW, .confined = true};
  const char *why =
      arena_printf(arena, "it can't be confined: %s", obstacle ? obstacle : "no shell");
  return (Decision){ASK, why, flag, .unconfinable = obstacle != NULL};
}

static Decision decide_by_rule(Arena *arena, const Rule *rule, bool confined) {
  const char *kind = rule->verdict == DENY ? "deny" : "ask";
  const char *reason = arena_printf(arena, "the %s rule %s covers it", kind, rule->text);
  return (Decision){rule->verdict, reason, "removing that rule", .confined = confined};
}

Decision permit(Arena *arena, const Policy *policy, const Request *request) {
  const Tool *tool = request->tool;
  Script script = shell_split(arena, tool->category == CATEGORY_SHELL ? request->subject : "");
  bool planning = policy->mode == MODE_PLAN && tool->side_effect;

  const Rule *rule = find_ban(policy, DENY, request, &script);
  if (rule)
    return decide_by_rule(arena, rule, false);
  if (plan_forbids(policy, tool, request->obstacle))
    return (Decision){DENY, "plan mode changes nothing", .remedy = "--permission-mode sandbox"};
  rule = find_ban(policy, ASK, request, &script);
  if (rule)
    return decide_by_rule(arena, rule, planning);
  if (planning || policy->mode == MODE_BYPASS)
    return (Decision){ALLOW, .confined = planning};
  if (request->target &&
      (is_protected(policy, tool, request->target) || is_protected(policy, tool, request->link)))
    return (Decision){ASK, "that path is protected", .remedy = "--dangerously-skip-permissions"};
  if (is_allowed(policy, request, &script))
    return (Decision){.verdict = ALLOW};
  return decide_by_mode(arena, policy, request);
}
