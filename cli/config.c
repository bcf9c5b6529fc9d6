// Reads the command line, and finds out where the run takes place.
//
// Flags are rows of a table, each with the place where its value goes. An extension brings rows of
// its own, so a build without that extension does not know its flags.
#include "cli.h"

// ---- Flags ----

#define AT(field) offsetof(Config, field)
// clang-format off
static const Flag flags[] = {
  {"--print", "-p", "", "print the answer to PROMPT and exit", FLAG_SWITCH, AT(print)},
  {"--model", NULL, "NAME", "the model; else $MOTE_MODEL", FLAG_TEXT, AT(chat.model)},
  {"--protocol", NULL, "NAME", "the wire format; else it follows from the key", FLAG_TEXT, AT(chat.protocol)},
  {"--effort", NULL, "LEVEL", "how hard the model thinks, as in low or high", FLAG_TEXT, AT(chat.effort)},
  {"--max-turns", NULL, "N", "replies before giving up (200)", FLAG_SIZE, AT(chat.max_turns)},
  {"--max-tokens", NULL, "N", "cap on a reply (16000)", FLAG_SIZE, AT(chat.max_tokens)},
  {"--max-budget-usd", NULL, "USD", "stop once this much is spent", FLAG_AMOUNT, AT(chat.max_budget)},
  {"--max-total-tokens", NULL, "N", "stop once this many are used, in and out", FLAG_SIZE, AT(chat.max_total_tokens)},
  {"--timeout", NULL, "SECONDS", "of silence from the server (600)", FLAG_AMOUNT, AT(chat.timeout)},
  {"--max-retries", NULL, "N", "for each request (5)", FLAG_COUNT, AT(chat.max_retries)},
  {"--context-window", NULL, "N", "in tokens (128000)", FLAG_SIZE, AT(chat.context_window)},
  {"--system-prompt", NULL, "TEXT", "replace mote's own", FLAG_TEXT, AT(agent.system_prompt)},
  {"--append-system-prompt", NULL, "TEXT", "add to it", FLAG_TEXT, AT(agent.append_system_prompt)},
  {"--permission-mode", NULL, "MODE", MODE_NAMES, FLAG_TEXT, AT(permissions.mode)},
  {"--dangerously-skip-permissions", NULL, "", "the same as bypassPermissions", FLAG_SWITCH, AT(permissions.bypass)},
  {"--allowedTools", "--allowed-tools", "RULES", "as in 'Edit,Bash(make:*)'", FLAG_LIST, AT(permissions.allowed)},
  {"--disallowedTools", "--disallowed-tools", "RULES", "denied in every mode", FLAG_LIST, AT(permissions.denied)},
  {"--settings", NULL, "FILE", "more settings, in a file or as JSON", FLAG_TEXT, AT(permissions.settings)},
  {"--setting-sources", NULL, "LIST", "settings to read (user,project,local)", FLAG_TEXT, AT(permissions.sources)},
  {"--add-dir", NULL, "DIR", "add a folder to the workspace", FLAG_LIST, AT(added_folders)},
  {"--allow-net", NULL, "", "give confined commands the machine's network", FLAG_SWITCH, AT(policy.allow_net)},
  {"--trust-project", NULL, "", "let its files allow and run things", FLAG_SWITCH, AT(policy.trust_project)},
  {"--no-session-persistence", NULL, "", "save nothing", FLAG_SWITCH, AT(saves_nothing)},
  {"--output-format", NULL, "FORMAT", "text or json", FLAG_TEXT, AT(output_format)},
  {"--verbose", NULL, "", "show progress on stderr", FLAG_SWITCH, AT(verbose)},
  {"--list-tools", NULL, "", "show the built-in tools and their metadata", FLAG_SWITCH, AT(list_tools)},
  {"--list-skills", NULL, "", "show and check the skills", FLAG_SWITCH, AT(list_skills)},
  {"--help", "-h", "", "show this", FLAG_SWITCH, AT(help)},
  {"--version", NULL, "", "show the version", FLAG_SWITCH, AT(version)},
  {0},
};
// clang-format on

static const Config defaults = {
    .output_format = "text",
    .chat = {.max_turns = 200, .timeout = 600, .max_retries = 5, .context_window = 128000},
    .policy = {.mode = MODE_SANDBOX, .widest = MODE_BYPASS},
};

static void print_flags(const Flag *table) {
  for (const Flag *flag = table; flag && flag->name; flag++) {
    bool has_letter = flag->alias && strlen(flag->alias) == 2;
    int width = has_letter ? printf("  %s, ", flag->alias) : printf("      ");
    width += printf("%s %s", flag->name, flag->operand);
    printf("%*s%s\n", 38 - width, "", flag->help);
  }
}

void config_print_help(const Config *config) {
  puts("Usage: mote [FLAGS] [PROMPT]\n\nA coding agent. With -p it does one job and exits.\n");
  print_flags(flags);
  EACH_EXTENSION (each, &config->extensions)
    print_flags(each->does->flags);

  printf("\nSet OPENROUTER_API_KEY");
  for (const Protocol *const *other = list_extras().protocols; *other; other++)
    if ((*other)->provider)
      printf(" or %s", (*other)->provider->key_variable);
  puts("; or OPENAI_API_KEY or OPENAI_BASE_URL, with --model.\n"
       "Exit status: 0 answered, 1 the run failed, 2 wrong usage or setup.");
}

// An Option is a flag, together with the place for its value.
typedef struct {
  const Flag *flag;
  void *field;
} Option;

static Option find_in_table(const Flag *table, void *values, const char *name) {
  for (const Flag *flag = table; flag && flag->name; flag++)
    if (equals(name, flag->name) || (flag->alias && equals(name, flag->alias)))
      return (Option){.flag = flag, .field = (char *)values + flag->offset};
  return (Option){0};
}

static Option find_option(Config *config, const char *name) {
  Option option = find_in_table(flags, config, name);
  EACH_EXTENSION (each, &config->extensions)
    if (!option.flag)
      option = find_in_table(each->does->flags, each->self, name);
  return option;
}

static bool set_number(Option option, const char *value, Error *err) {
  const Flag *flag = option.flag;
  double number = MIN(strtod(value, NULL), 1e9);

  if (flag->type == FLAG_AMOUNT) {
    bool is_decimal = is_made_of(value, DIGITS ".") && strchr(value, '.') == strrchr(value, '.');
    if (!is_decimal || number <= 0)
      return fail(err, ERR_USAGE, "%s takes a number above 0", flag->name);
    *(double *)option.field = number;
    return true;
  }

  bool is_whole = *value && is_made_of(value, DIGITS);
  if (flag->type == FLAG_SIZE && (!is_whole || number == 0))
    return fail(err, ERR_USAGE, "%s takes a whole number above 0", flag->name);
  if (!is_whole)
    return fail(err, ERR_USAGE, "%s takes a whole number", flag->name);
  *(long *)option.field = (long)number;
  return true;
}

static bool set_option(Config *config, Option option, const char *value, Error *err) {
  switch (option.flag->type) {
  case FLAG_SWITCH:
    *(bool *)option.field = true;
    return true;
  case FLAG_TEXT:
    *(const char **)option.field = value;
    return true;
  case FLAG_LIST:
    list_add(config->arena, option.field, value);
    return true;
  default:
    return set_number(option, value, err);
  }
}

// Reads one flag with its value, which follows an "=" or is the next argument. Returns the
// arguments after those, or NULL.
static char **read_flag(Config *config, char **args, Error *err) {
  const char *arg = *args++;
  const char *name = text_until(config->arena, arg, "=");
  const char *value = strchr(arg, '=') ? strchr(arg, '=') + 1 : NULL;
  Option option = find_option(config, name);
  if (!option.flag) {
    fail(err, ERR_USAGE, "unknown flag %s; see --help", name);
    return NULL;
  }

  // A switch that shows an operand takes any number of them, wherever they stand.
  bool needs_value = option.flag->type != FLAG_SWITCH;
  if (!needs_value && *option.flag->operand)
    config->takes_names = true;
  if (needs_value && !value && *args)
    value = *args++;
  if (needs_value != (value != NULL)) {
    fail(err, ERR_USAGE, "%s takes %s value; see --help", name, needs_value ? "a" : "no");
    return NULL;
  }
  if (!set_option(config, option, value, err))
    return NULL;

  // Claude Code takes several rules after one flag. Taken for the prompt, a ban would be lost.
  bool takes_rules = is_one_of_nocase(option.flag->operand, "RULES TOOLS");
  while (takes_rules && *args && looks_like_rule(*args))
    list_add(config->arena, option.field, *args++);
  return args;
}

// A prompt may start with a dash too, as a list does: "- fix this".
static bool is_flag(const char *arg) {
  return arg[0] == '-' && arg[1] != '\0' && !is_in(arg[1], SPACES);
}

static bool read_arguments(Config *config, char **args, Error *err) {
  bool is_past_flags = false;
  while (args && *args) {
    if (!is_past_flags && equals(*args, "--")) {
      is_past_flags = true;
      args++;
    } else if (!is_past_flags && is_flag(*args)) {
      args = read_flag(config, args, err);
    } else {
      config->prompt = *args++;
      list_add(config->arena, &config->operands, config->prompt);
    }
  }

  if (args && config->operands.count > 1 && !config->takes_names)
    return fail(err, ERR_USAGE, "there is more than one prompt; put it all in quotes");
  return args != NULL;
}

// ---- Places ----

// The flag takes a list with commas, but a folder may also have a comma in its name.
static bool add_folders(Arena *arena, Places *places, const char *list, Error *err) {
  size_t len = is_folder(list) ? strlen(list) : strcspn(list, ",");
  const char *name = arena_copy(arena, list, len);
  const char *folder = path_resolve(arena, places->cwd, path_from_home(arena, places->home, name));
  if (!len || !is_folder(folder))
    return fail(err, ERR_USAGE, "--add-dir \"%s\" is not a folder; make it first", name);

  list_add(arena, &places->workspace, folder);
  return !list[len] || add_folders(arena, places, list + len + 1, err);
}

static bool find_workspace(Config *config, Error *err) {
  Places *places = &config->policy.places;
  if (!find_places(config->arena, places, err))
    return false;
  EACH_TEXT (list, &config->added_folders)
    if (!add_folders(config->arena, places, list, err))
      return false;

  const char *state = or_else(env("XDG_STATE_HOME"), "");
  if (*state == '/')
    config->state_folder =
        path_clean(config->arena, "/", arena_printf(config->arena, "%s/mote", state));
  else if (places->home)
    config->state_folder = path_clean(config->arena, places->home, ".local/state/mote");
  return true;
}

bool may_save(const Config *config) {
  return config->state_folder && !config->saves_nothing;
}

// ---- All together ----

// This definition is weak, so the linker prefers any other. It is what mote-core gets.
__attribute__((weak)) Extras list_extras(void) {
  static const Extension *const no_extensions[] = {NULL};
  static const Protocol *const no_protocols[] = {NULL};
  return (Extras){.extensions = no_extensions, .protocols = no_protocols};
}

static void extensions_add(Arena *arena, Extensions *extensions, const Extension *extension) {
  Instance instance = {.does = extension, .self = arena_alloc(arena, extension->size)};
  APPEND(arena, extensions->items, extensions->count, instance);
}

bool config_load(Config *config, Arena *arena, const Extension *front_end, char **args,
                 Error *err) {
  *config = defaults;
  config->arena = arena;
  config->policy.arena = arena;

  Extras extras = list_extras();
  for (const Extension *const *extension = extras.extensions; *extension; extension++)
    extensions_add(arena, &config->extensions, *extension);
  extensions_add(arena, &config->extensions, front_end);
  bool ok = read_arguments(config, args, err);

  // Much can be done without a model, so the lack of an endpoint is not an error yet.
  Error problem = {0};
  if (!provider_choose(arena, &config->chat, extras.protocols, &config->endpoint, &config->keys,
                       &problem))
    config->no_endpoint = arena_text(arena, error_text(&problem));
  buf_free(&problem.message);

  if (!ok || config->help || config->version)
    return ok;
  return find_workspace(config, err);
}
