// Permission rules, such as `Bash(git push:*)` and `Read(./.env)`: reading them, and matching them.
//
// One written rule may be kept as several simple ones, which keeps the matching plain. A ban is a
// deny rule or an ask rule. Where a rule could mean several things, a ban covers them all, and an
// allow rule covers only what it surely names.
#include "guard.h"

// A rule with one of these names covers every tool of that Category.
static const char *const category_names[] = {
    [CATEGORY_READ] = "Read",   [CATEGORY_EDIT] = "Edit",   [CATEGORY_SHELL] = "Bash",
    [CATEGORY_SKILL] = "Skill", [CATEGORY_AGENT] = "Agent", [CATEGORY_EXTERNAL] = "",
};

// Settings are shared with Claude Code, so a rule for one of its tools is not a typing mistake.
static const char known_tools[] =
    "Read Write Edit Bash Skill Agent Task Glob Grep LS MultiEdit NotebookEdit NotebookRead "
    "WebFetch WebSearch TodoWrite TodoRead BashOutput KillShell KillBash SlashCommand PowerShell "
    "AskUserQuestion EnterPlanMode ExitPlanMode LSP ToolSearch SkillSearch StructuredOutput "
    "Monitor TaskOutput TaskStop TaskCreate TaskUpdate TaskGet TaskList";

static bool is_ban(Verdict verdict) {
  return verdict != ALLOW;
}

// ---- Reading rules ----

// These belong to the list that is being read: where its rules go, and where "/x" and "./x" start.
static Rules *kept;
static const char *slash_base, *dot_base;
static Rule draft; // The rule that is being read. A copy is kept for each of its readings.

static void keep_rule(const char *pattern) {
  draft.pattern = pattern;
  APPEND(lasting, kept->items, kept->count, draft);
}

// A final " *" or ":*" stands for any arguments or none. In the name of a skill or an agent, it
// also stands for whatever follows a colon.
static void keep_text_rule(void) {
  char *text = arena_text(lasting, trim(lasting, draft.exact));
  bool is_prefix = ends_with(text, ":*") || ends_with(text, " *");
  if (is_prefix)
    text[strlen(text) - strlen(ends_with(text, ": *") ? ": *" : ":*")] = '\0';

  // The rule is split as a command would be, so that quotes and spacing don't matter.
  Script script = shell_split(lasting, text);
  const char *pattern =
      !script.opaque && script.commands.count == 1 ? *script.commands.items : text;

  // Only "*" is special in it.
  pattern = replaced(lasting, pattern, "\\", "\\\\");
  pattern = replaced(lasting, pattern, "[", "\\[");
  pattern = replaced(lasting, pattern, "?", "\\?");

  keep_rule(pattern);
  const char *rest = is_one_of_nocase(draft.tool, "Bash") ? " *" : "[ :]*";
  if (is_prefix)
    keep_rule(arena_printf(lasting, "%s%s", pattern, rest));
}

// Moves the directories before the glob's first wildcard into the rule's base. A glob that starts
// with a slash is absolute.
static void keep_glob(const char *base, const char *glob) {
  size_t literal = strcspn(glob, "*?[");
  if (glob[literal])
    while (literal && glob[literal - 1] != '/')
      literal--;
  const char *start = arena_copy(lasting, glob, literal);

  draft.base = path_clean(lasting, base, start);
  keep_rule(glob + literal);

  // What is banned is also banned at the place that it links to.
  if (is_ban(draft.verdict)) {
    draft.base = path_resolve(lasting, base, start);
    keep_rule(glob + literal);
  }
}

static void keep_path_rule(void) {
  const char *glob = draft.exact;
  if (starts_with(glob, "~/") || equals(glob, "~")) {
    if (places.home)
      keep_glob(places.home, glob + strspn(glob, "~/"));
    return;
  }

  // Two slashes mean the root of the disk. One means the project's root, but people often mean the
  // disk's by that too.
  if (starts_with(glob, "/")) {
    keep_glob(slash_base, glob + 1);
    bool starts_with_name = strcspn(glob + 1, "*?[") >= strcspn(glob + 1, "/") && glob[1];
    if (is_ban(draft.verdict) && starts_with_name)
      keep_glob("/", glob);
    return;
  }

  // A bare name matches at any depth, and so does any ban.
  keep_glob(dot_base, glob);
  const char *slash = strchr(glob, '/');
  if (!slash || !slash[1] || is_ban(draft.verdict))
    keep_glob(dot_base, arena_printf(lasting, "**/%s", glob));
}

// People also write a ban with braces, commas, backslashes or $HOME. It covers each such reading.
static void keep_path_readings(void) {
  keep_path_rule();
  if (!is_ban(draft.verdict) || !strpbrk(draft.exact, "{,\\$"))
    return;

  List globs = globs_read(lasting, replaced(lasting, draft.exact, "\\", "/"), ",");
  EACH_TEXT (glob, &globs) {
    draft.exact = replaced(lasting, trim(lasting, glob), "$HOME", "~");
    if (*draft.exact)
      keep_path_rule();
  }
}

static bool takes_path(void) {
  return is_one_of_nocase(draft.tool, "Read Edit");
}

bool names_a_tool(const char *name) {
  return is_one_of_nocase(name, known_tools) || starts_with_nocase(name, "mcp__");
}

// This one pattern on a parameter can be matched, because the Action records that parameter.
static bool bans_leaving(const Rule *rule) {
  return is_ban(rule->verdict) &&
         is_one_of_nocase(rule->exact, "dangerouslyDisableSandbox:true unconfined:true");
}

// A pattern is matched against a command, a file's path or a name, and against no other parameter.
// So none can be matched for a search, or for a tool of another program.
static bool is_understood(void) {
  static const char parameters[] =
      "command timeout unconfined dangerouslyDisableSandbox file_path offset limit content "
      "old_string new_string replace_all name skill args subagent_type prompt description model";
  const char *pattern = draft.exact;
  if (mentions_nocase(draft.tool, "mcp__|*|Grep|Glob"))
    return false;
  if (bans_leaving(&draft))
    return true;

  // `timeout` and `command` are also programs.
  bool names_parameter =
      strchr(pattern, ':') &&
      is_one_of_nocase(trim(lasting, text_until(lasting, pattern, ":")), parameters) &&
      !starts_with(pattern, "timeout:*") && !starts_with(pattern, "command:*");
  bool is_list = strstr(pattern, "*,") && !takes_path();
  bool has_variable = is_in(*pattern, "$%") && !mentions_nocase(pattern, "$HOME/|${HOME}/");
  return !names_parameter && !is_list && !(has_variable && takes_path());
}

// A ban that can never match is a guard that the user only believes to be there.
static void check_ban(void) {
  draft.exact = trim(lasting, replaced(lasting, draft.exact, NO_BREAK_SPACE, " "));
  if (!names_a_tool(draft.tool) && !strchr(draft.tool, '*')) {
    warning("the rule %s has no effect, because there is no tool %s", draft.text, draft.tool);
  } else if (*draft.exact == '!') {
    warning("the rule %s has no effect, because mote makes no exceptions to a rule", draft.text);
  } else if (!equals(draft.exact, "*") && !is_understood()) {
    warning("mote can't match the pattern of the rule %s, so the rule covers every call of %s",
            draft.text, draft.tool);
    draft.exact = "*";
    draft.is_widened = true;
  }
}

static bool add_rule(Verdict verdict, const char *text) {
  size_t name_len = strspn(text, ALNUM "_-*.:");
  const char *rest = text + name_len + strspn(text + name_len, " ");
  bool has_pattern = *rest == '(' && ends_with(rest, ")") && strlen(rest) > 2;
  if (!name_len || (*rest && !has_pattern))
    return fail_usage("\"%s\" is not a rule; write Tool or Tool(pattern)", text);

  draft = (Rule){.verdict = verdict,
                 .text = arena_text(lasting, text),
                 .tool = arena_copy(lasting, text, name_len),
                 .exact = has_pattern ? arena_copy(lasting, rest + 1, strlen(rest) - 2) : "*"};
  if (has_pattern && is_one_of_nocase(draft.tool, "Write"))
    draft.tool = category_names[CATEGORY_EDIT];
  if (is_ban(verdict))
    check_ban();

  if (equals(draft.exact, "*"))
    keep_rule(NULL);
  else if (takes_path())
    keep_path_readings();
  else
    keep_text_rule();
  return true;
}

// With brackets and quotes among the separators, this also reads a YAML list.
static const char separators[] = SPACES ",[]\"'";

static size_t measure_piece(const char *text) {
  size_t len = 0;
  for (int depth = 0; text[len] && (depth > 0 || !is_in(text[len], separators)); len++)
    depth += (text[len] == '(') - (text[len] == ')');
  return len;
}

// What follows a bare name, and can't be a rule itself, was meant as its pattern. Taken apart,
// `Bash (git status)` or `Bash ls` would allow all of Bash.
static size_t measure_rule(Arena *arena, const char *text) {
  size_t len = measure_piece(text);
  size_t gap = strspn(text + len, separators);
  const char *next = text + len + gap;
  bool is_parted = memchr(text + len, ',', gap) && *next != '(';
  bool is_rule =
      !*next || isupper((uint8_t)*next) || starts_with(next, "mcp__") ||
      (islower((uint8_t)*text) && names_a_tool(text_until(arena, next, SPACES ",[]\"'(")));
  if (is_parted || (is_rule && text[len] != '[') || !names_a_tool(arena_copy(arena, text, len)) ||
      text[len - 1] == ')')
    return len;
  return len + gap + measure_piece(next);
}

List split_rules(Arena *arena, const char *list) {
  List rules = {0};
  for (list += strspn(list, separators); *list; list += strspn(list, separators)) {
    size_t len = measure_rule(arena, list);
    list_add(arena, &rules, arena_copy(arena, list, len));
    list += len;
  }
  return rules;
}

static bool add_rules(Rules *rules, Verdict verdict, List texts, const char *root,
                      const char *cwd) {
  kept = rules;
  slash_base = root;
  dot_base = cwd;
  EACH_TEXT (text, &texts)
    if (!add_rule(verdict, trim(lasting, text)))
      return false;
  return true;
}

bool rules_add_entry(Rules *rules, Verdict verdict, const char *entry, const char *root,
                     const char *cwd) {
  // People put several rules into one entry. If the pieces are no rules, the entry is taken whole,
  // as this one must be:  Bash(echo ") x")
  List pieces = split_rules(lasting, entry);
  bool is_list = pieces.count != 1;
  EACH_TEXT (piece, &pieces)
    is_list &= strchr(piece, '(') ? ends_with(piece, ")") : names_a_tool(piece);
  return add_rules(rules, verdict, is_list ? pieces : (List){&entry, 1}, root, cwd);
}

bool rules_add_list(Rules *rules, Verdict verdict, const char *list) {
  return add_rules(rules, verdict, split_rules(lasting, list), places.cwd, places.cwd);
}

bool looks_like_rule(const char *text) {
  List rules = split_rules(lasting, text);
  EACH_TEXT (rule, &rules)
    if (!names_a_tool(text_until(lasting, rule, "(")) ||
        !(isupper((uint8_t)*rule) || strpbrk(rule, "(_")))
      return false;
  return rules.count > 0;
}

// ---- Matching rules ----

static bool covers_path(const Rule *rule, const char *path) {
  if (!path || !path_within(path, rule->base))
    return false;

  const char *below = path_below(path, rule->base);
  bool names_folder = !*rule->pattern || ends_with(rule->pattern, "/");
  return glob_matches(rule->pattern, below, names_folder || is_ban(rule->verdict));
}

bool tool_goes_by(const Tool *tool, const char *pattern) {
  const char *names[] = {tool->name, tool->alias, tool->group};
  for (size_t i = 0; i < COUNT(names); i++)
    if (names[i] && fnmatch(pattern, names[i], FNM_CASEFOLD) == 0)
      return true;
  return false;
}

static bool names_tool(const Rule *rule, const Action *action) {
  // A wildcard may allow tools only within one group, so that `mcp__*` allows nothing.
  const Tool *tool = action->tool;
  bool is_in_group = tool && tool->group && starts_with_nocase(rule->tool, tool->group) &&
                     rule->tool[strlen(tool->group)] == '_';
  if (strchr(rule->tool, '*') && !is_ban(rule->verdict) && !is_in_group)
    return false;
  return (tool && tool_goes_by(tool, rule->tool)) ||
         fnmatch(rule->tool, category_names[action->category], FNM_CASEFOLD) == 0;
}

static bool applies_to(const Rule *rule, const Action *action) {
  if (names_tool(rule, action))
    return true;
  if (!rule->base)
    return false;

  // What may not be read may not be edited, and what may be edited may be read.
  if (rule->verdict == DENY)
    return action->category == CATEGORY_EDIT;
  return !is_ban(rule->verdict) && action->category == CATEGORY_READ;
}

bool rule_covers(const Rule *rule, const Action *action, const char *text) {
  if (!applies_to(rule, action))
    return false;
  if (rule->spares_workspace)
    return action->target && !path_within_any(action->target, &places.workspace);
  if (!rule->pattern)
    return true;
  if (bans_leaving(rule))
    return action->wants_unconfined;

  // A link's own name can bring it under a ban, but only its target can be allowed.
  if (rule->base && is_ban(rule->verdict) && covers_path(rule, action->link))
    return true;
  if (rule->base)
    return covers_path(rule, action->target);

  if (equals(rule->exact, action->subject))
    return true;
  EACH_TEXT (alias, &action->aliases)
    if (fnmatch(rule->pattern, alias, 0) == 0)
      return true;
  return text && fnmatch(rule->pattern, text, 0) == 0;
}

const Rule *rules_find(const Rules *rules, Verdict verdict, const Action *action,
                       const char *text) {
  EACH (const Rule, rule, rules) {
    if (rule->verdict == verdict && rule_covers(rule, action, text))
      return rule;
  }
  return NULL;
}
