// Reads the command line, and finds out where the run takes place.
//
// Flags are rows of a table, each with the place where its value goes. An extension brings rows of
// its own, so a build without that extension does not know its flags.
#include "cli.h"

Config config = {.output_format = "text", .transcript = ""};

static Flag *all_flags; // Those of the core, and then those of each extension
static size_t flag_count;
static List added_folders;
static bool takes_names; // A flag takes the operands, so they are no prompt.
static const char *clashing_flag;

// ---- Flags ----

static void print_flag(const Flag *flag) {
  const char *alias = strchr(flag->names, ' ');
  int width = alias && strlen(alias) == 3 ? printf(" %s, ", alias) : printf("      ");
  width += printf("%s %s", text_until(lasting, flag->names, " "), flag->operand);
  printf("%*s%s\n", 38 - width, "", flag->help);
}

static int print_help(void) {
  puts("Usage: mote [FLAGS] [PROMPT]\n\nA coding agent. With -p it does one job and exits.\n\n"
       "  mote -p \"Fix the failing test\"\n"
       "  git diff | mote -p --permission-mode plan \"Review this\"\n"
       "  mote -p --isolate \"/release-notes v1.2\"");
  List headings = split(lasting,
                        "Run a job|Choose what it may do|Work with skills|See what it does|Resume "
                        "or undo|Set limits|Set it up",
                        "|");
  for (Purpose purpose = 0; purpose < headings.count; purpose++) {
    printf("\n%s:\n", headings.items[purpose]);
    EACH_IN (const Flag, flag, all_flags, flag_count)
      if (flag->purpose == purpose)
        print_flag(flag);
  }

  puts("\nSet OPENROUTER_API_KEY, ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENAI_BASE_URL.\nThe last "
       "two need --model.\n"
       "Exit status: 0 answered, 1 the run failed, 2 wrong usage or setup.");
  return 0;
}

static int print_version(void) {
  puts("mote " MOTE_VERSION);
  return 0;
}

// clang-format off
static const Flag flags[] = {
  {FOR_JOBS, "--print -p", "", "print the answer to PROMPT and exit", .on = &config.print},
  {FOR_JOBS, "--model", "NAME", "the model to use, instead of $MOTE_MODEL", .text = &chat.model},
  {FOR_JOBS, "--effort", "LEVEL", "the reasoning effort, such as low or high", .text = &chat.effort},
  {FOR_JOBS, "--output-format", "FORMAT", "text or json", .text = &config.output_format},
  {FOR_JOBS, "--append-system-prompt", "TEXT", "add to the system prompt", .text = &agent.append_system_prompt},
  {FOR_JOBS, "--system-prompt", "TEXT", "replace the system prompt", .text = &agent.system_prompt},
  {FOR_SAFETY, "--isolate", "", "trust no project, and let no command leave the sandbox", .on = &policy.isolates},
  {FOR_SAFETY, "--allow-env", "NAME", "pass this environment variable to commands", .list = &sandbox.passed_variables},
  {FOR_SAFETY, "--allow-net", "", "give sandboxed commands the whole network", .on = &policy.allow_net},
  {FOR_SAFETY, "--permission-mode", "MODE", MODE_NAMES, .text = &settings.mode},
  {FOR_SAFETY, "--dangerously-skip-permissions", "", "the same as bypassPermissions", .on = &settings.bypass},
  {FOR_SAFETY, "--allowedTools --allowed-tools", "RULES", "allow these, as in 'Edit,Bash(git push:*)'", .list = &settings.allowed},
  {FOR_SAFETY, "--disallowedTools --disallowed-tools", "RULES", "deny these in every mode", .list = &settings.denied},
  {FOR_SAFETY, "--add-dir", "DIR", "add a directory to the workspace", .list = &added_folders},
  {FOR_SAFETY, "--trust-project", "", "use the project's allow rules, hooks and MCP servers", .on = &policy.trust_project},
  {FOR_SKILLS, "--list-skills", "", "show and check the skills", .run = list_skills},
  {FOR_SEEING, "--verbose", "", "show progress on stderr", .on = &config.verbose},
  {FOR_LIMITS, "--max-turns", "N", "fail after this many replies (200)", .size = &chat.max_turns},
  {FOR_LIMITS, "--max-tokens", "N", "the most tokens in one reply (16000)", .size = &chat.max_tokens},
  {FOR_LIMITS, "--max-budget-usd", "USD", "stop once this much is spent", .amount = &chat.max_budget},
  {FOR_LIMITS, "--max-total-tokens", "N", "stop after this many input and output tokens", .size = &chat.max_total_tokens},
  {FOR_LIMITS, "--timeout", "SECONDS", "how long the server or stdin may be silent (600)", .amount = &chat.timeout},
  {FOR_LIMITS, "--max-retries", "N", "how often to retry a request (5)", .count = &chat.max_retries},
  {FOR_LIMITS, "--context-window", "N", "the model's context window, in tokens (128000)", .size = &chat.context_window},
  {FOR_SETUP, "--protocol", "NAME", "the API format, if not the provider's usual one", .text = &chat.protocol},
  {FOR_SETUP, "--settings", "FILE", "more settings, in a file or as JSON", .list = &settings.operands},
  {FOR_SETUP, "--setting-sources", "LIST", "which settings files to read (user,project,local)", .text = &settings.sources},
  {FOR_SETUP, "--list-tools", "", "show the built-in tools and their metadata", .run = list_tools},
  {FOR_SETUP, "--help -h", "", "show this help", .run = print_help},
  {FOR_SETUP, "--version", "", "show the version", .run = print_version},
  {0},
};
// clang-format on

static const Flag *find_flag(const char *name) {
  EACH_IN (const Flag, flag, all_flags, flag_count)
    if (is_listed(name, strlen(name), flag->names, strncmp))
      return flag;
  return NULL;
}

static bool set_number(const Flag *flag, const char *name, const char *value) {
  double number = MIN(strtod(value, NULL), 1e9);
  if (flag->amount) {
    bool is_decimal = is_made_of(value, DIGITS ".") && strchr(value, '.') == strrchr(value, '.');
    if (!is_decimal || number <= 0)
      return fail_usage("%s takes a number above 0", name);
    *flag->amount = number;
    return true;
  }

  if (!*value || !is_made_of(value, DIGITS) || (flag->size && number == 0))
    return fail_usage("%s takes a whole number%s", name, flag->size ? " above 0" : "");
  *(flag->size ? flag->size : flag->count) = (long)number;
  return true;
}

// Reads one flag with its value, which follows an "=" or is the next argument. Returns the
// arguments after those, or NULL.
static char **read_flag(char **args) {
  const char *arg = *args++;
  const char *name = text_until(lasting, arg, "=");
  const char *value = strchr(arg, '=') ? strchr(arg, '=') + 1 : NULL;
  const Flag *flag = find_flag(name);
  if (!flag) {
    fail_usage("unknown flag %s; see --help", name);
    return NULL;
  }

  // Operands in brackets are any number of names, wherever they stand.
  if (*flag->operand == '[')
    takes_names = true;
  bool needs_value = isupper((uint8_t)*flag->operand);
  if (needs_value && !value && *args)
    value = *args++;
  if (needs_value != (value != NULL)) {
    fail_usage("%s takes %s value; see --help", name, needs_value ? "a" : "no");
    return NULL;
  }

  // Only one flag can take the run. The other would be lost, as --dry-run would beside --undo.
  if (flag->run && config.run && config.run != flag->run)
    clashing_flag = name;
  if (flag->run && config.run != print_help)
    config.run = flag->run;
  if (flag->on)
    *flag->on = true;
  else if (flag->text)
    *flag->text = value;
  else if (flag->list)
    list_add(lasting, flag->list, value);
  else if (value && !set_number(flag, name, value))
    return NULL;

  // Claude Code takes several rules after one flag. Taken for the prompt, a ban would be lost.
  bool takes_rules = is_one_of_nocase(flag->operand, "RULES TOOLS");
  while (takes_rules && *args && looks_like_rule(*args))
    list_add(lasting, flag->list, *args++);
  return args;
}

// A prompt may start with a dash too, as a list does: "- fix this".
static bool is_flag(const char *arg) {
  return arg[0] == '-' && arg[1] != '\0' && !is_in(arg[1], SPACES);
}

static bool read_arguments(char **args) {
  bool is_past_flags = false;
  while (args && *args) {
    if (!is_past_flags && equals(*args, "--")) {
      is_past_flags = true;
      args++;
    } else if (!is_past_flags && is_flag(*args)) {
      args = read_flag(args);
    } else {
      config.prompt = *args++;
      list_add(lasting, &config.operands, config.prompt);
    }
  }

  if (args && config.operands.count > 1 && !takes_names)
    return fail_usage("there is more than one prompt; put it all in quotes");
  return args != NULL;
}

// ---- Places ----

// The flag takes a comma-separated list, but a directory may also have a comma in its name.
static bool add_folders(const char *list) {
  size_t len = is_folder(list) ? strlen(list) : strcspn(list, ",");
  const char *name = arena_copy(lasting, list, len);
  const char *folder = path_resolve(lasting, places.cwd, path_from_home(lasting, name));
  if (!len || !is_folder(folder))
    return fail_usage("--add-dir \"%s\" is not a directory; create it first", name);

  list_add(lasting, &places.workspace, folder);
  return !list[len] || add_folders(list + len + 1);
}

// ---- All together ----

// This definition is weak, so the linker prefers any other. It is what mote-core gets.
__attribute__((weak)) const Extension *const *list_extras(void) {
  static const Extension *const none[] = {NULL};
  return none;
}

static void add_flags(const Flag *table) {
  for (; table && table->names; table++)
    APPEND(lasting, all_flags, flag_count, *table);
}

static void add_extension(const Extension *extension) {
  APPEND(lasting, extensions.items, extensions.count, *extension);
  add_flags(extension->flags);
  if (extension->protocol)
    map_put(lasting, &chat.protocols, extension->protocol->name, extension->protocol);
  for (const SlashCommand *command = extension->commands; command && command->name; command++)
    APPEND(lasting, slash_commands.items, slash_commands.count, *command);
}

// Print mode comes last among the extensions, and takes any run that no other wants.
bool config_load(char **args) {
  add_flags(flags);
  for (const Extension *const *extension = list_extras(); *extension; extension++)
    add_extension(*extension);
  add_extension(&print_extension);

  bool ok = read_arguments(args);
  provider_choose();
  if (!ok || config.run == print_help || config.run == print_version)
    return ok;
  if (clashing_flag)
    return fail_usage("%s can't go with a flag before it; run mote once for each", clashing_flag);

  ok = find_places();
  EACH_TEXT (list, &added_folders)
    ok = ok && add_folders(list);
  return ok;
}
