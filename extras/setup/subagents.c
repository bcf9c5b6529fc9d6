// The Agent tool, which hands a task to a child conversation and returns its answer.
//
// A child reads and searches in a context of its own, so only its conclusion takes room in the
// parent's. Its kind is a Profile: one of two that are built in, or a file in .claude/agents.
#include "setup.h"

enum { MAX_DESCRIPTION = 400 };

typedef struct {
  Profile profile;
  const char *description;
  List skills;                  // Those that it starts with
  bool needs_rules, never_asks; // These follow from its permissionMode.
  const char *refusal;          // If it is set, this says why the agent can't start.
} Subagent;

static Map subagents; // By name
static Buf menu;      // A line for each, for the tool's description

// A Subagent starts with its profile.
static const Profile *find_profile(const char *name) {
  return map_get(&subagents, name);
}

// ---- Agent files ----

static const char known_fields[] =
    "name description model tools allowedTools disallowedTools maxTurns skills permissionMode";

static Frontmatter front; // Of the file that is being read

static const char *field(const char *name) {
  return frontmatter_get(&front, name);
}

// A rule such as `Bash(git:*)` names its tool.
static const List *read_tool_names(const char *list) {
  List *names = arena_alloc(lasting, sizeof *names);
  *names = split_rules(lasting, list);
  EACH (const char *, name, names)
    *name = text_until(lasting, *name, "(");
  return names;
}

// An agent does not start without a guard that its file asks for. This also reads its limits.
static const char *why_refused(const char *tools, Rules *limits) {
  static const char modes[] =
      "plan default manual dontAsk sandbox acceptEdits auto bypassPermissions";
  if (*field("hooks"))
    return "mote does not run an agent's own hooks; move them to a settings file";
  if (*field("isolation"))
    return "mote gives no agent a worktree of its own; without `isolation` it works in yours";
  if (*field("tools") && *field("allowedTools"))
    return "it has both `tools` and `allowedTools`; keep one";
  if (!is_one_of_nocase(or_else(field("permissionMode"), "auto"), modes))
    return "its permissionMode must be " MODE_NAMES;
  if (strchr(tools, '(') && !rules_add_list(limits, ALLOW, tools))
    return last_error.text;
  return NULL;
}

static Subagent read_subagent(const Source *source) {
  const char *tools = or_else(field("tools"), field("allowedTools"));
  const char *body =
      expand_placeholders(lasting, trim(lasting, front.body), &source->variables, NULL, NULL);
  const char *mode = field("permissionMode");
  bool has_all_tools = !*tools || starts_with_nocase(tools, "all");
  Profile profile = {.name = field("name"),
                     .prompt = or_else(body, NULL),
                     .model = choose_child_model(field("model")),
                     .tools = has_all_tools ? NULL : read_tool_names(tools),
                     .no_tools = read_tool_names(field("disallowedTools")),
                     .max_turns = strtol(field("maxTurns"), NULL, 10),
                     .must_not_write = is_one_of_nocase(mode, "plan")};
  if (source->plugin && *profile.name)
    profile.name = arena_printf(lasting, "%s:%s", source->plugin, profile.name);

  const char *refusal = why_refused(tools, &profile.limits);
  return (Subagent){.profile = profile,
                    .description = summarize(lasting, field("description"), MAX_DESCRIPTION),
                    .skills = split_rules(lasting, field("skills")),
                    .needs_rules = is_one_of_nocase(mode, "default manual dontAsk"),
                    .never_asks = is_one_of_nocase(mode, "dontAsk"),
                    .refusal = refusal};
}

// The first agent of a name wins.
static void keep_subagent(Subagent subagent, const char *origin) {
  const char *name = subagent.profile.name;
  if (map_get(&subagents, name)) {
    note_left_out("agent", origin, "an earlier agent has that name");
    return;
  }

  Subagent *kept = arena_alloc(lasting, sizeof *kept);
  *kept = subagent;
  map_put(lasting, &subagents, name, kept);

  const char *line = arena_printf(lasting, "\n- %s: %s", name, kept->description);
  buf_puts(&menu, line);
  note_finding(kept->refusal ? LEFT_OUT : LOADED, "agent", name, or_else(kept->refusal, origin))
      ->bytes = strlen(line);
}

// People also keep a README among their agents.
static bool load_file(const char *file, const Source *source) {
  front = (Frontmatter){0};
  const char *folder = real_path(path_parent(lasting, file));
  if (!frontmatter_read_checked(lasting, file, folder, source->is_trusted, &front))
    return false;

  if (!front.head) {
    note_left_out("agent", file, "it has no frontmatter, so it is no agent");
    return true;
  }

  Subagent subagent = read_subagent(source);
  if (!*subagent.profile.name || !*subagent.description)
    return fail("%s needs both a name and a description", file);

  // A misspelled name would leave the agent with the tool that it was meant to lack.
  EACH_TEXT (name, subagent.profile.no_tools)
    if (!names_a_tool(name) && !strchr(name, '*'))
      warning("%s: %s in disallowedTools has no effect, because there is no such tool", file, name);

  const char *ignored = frontmatter_others(lasting, &front, known_fields);
  if (*ignored)
    file = arena_printf(lasting, "%s; ignored fields: %s", file, ignored);
  keep_subagent(subagent, file);
  return true;
}

static void load_folder(const Source *source) {
  List files = find_markdown(lasting, source->path);
  EACH_TEXT (file, &files)
    if (!load_file(file, source))
      report_broken("agent", file, last_error.text);
}

// The project's agents win over the user's, those over plugins', and all over the built-in ones.
static void load_subagents(void) {
  EACH_TEXT (folder, &places.project)
    if (!is_home(folder))
      load_folder(&(Source){.path = path_clean(lasting, folder, ".claude/agents"),
                            .is_trusted = policy.trust_project});
  if (places.config)
    load_folder(
        &(Source){.path = path_clean(lasting, places.config, "agents"), .is_trusted = true});
  EACH (const Source, source, &plugin_agents)
    load_folder(source);
}

// ---- The tool ----

static bool run_agent(Job *job) {
  const char *type = or_else(json_string(job->args, "subagent_type"), "general-purpose");
  const Profile *profile = find_profile(type);
  if (!profile)
    return fail("there is no agent \"%s\". %s", type, job->tool->description);

  const char *prompt = json_string(job->args, "prompt");
  if (is_blank(prompt))
    return fail("the prompt is empty; give the agent its whole task");
  buf_puts(&job->output.text, prompt);
  return agent_run_child(profile, job->call->id, &job->output.text);
}

// The tool itself changes nothing. Each call that the child makes is judged on its own.
static void register_tool(void) {
  registry_add((Tool){
      .name = "Agent",
      .alias = "Task",
      .description = arena_printf(
          lasting, "Give a large task to a subagent with a fresh context, and get its answer.%s",
          menu.data),
      .version = "1",
      .params = {{"subagent_type", "One of the types above", .fallback = "general-purpose"},
                 {"prompt", "The whole task; the agent sees nothing else", .required = true}},
      .harmless = "description run_in_background=false",
      .category = CATEGORY_AGENT,
      .risk = RISK_LOW,
      .run = run_agent,
  });
}

// With --bare the built-in profiles stay, so that a skill that forks as Explore is still read-only.
static void start(void) {
  if (!setup.is_bare)
    load_subagents();

  Subagent worker = {.profile.name = "general-purpose",
                     .description = "Does any task of several steps."};
  Subagent explorer = {.profile = {.name = "Explore",
                                   .tools = read_tool_names("Read Bash Grep Glob"),
                                   .must_not_write = true},
                       .description = "Searches and reads, and changes nothing."};
  keep_subagent(worker, "built in");
  keep_subagent(explorer, "built in");
  agent.find_profile = find_profile;

  if (!setup.is_bare)
    register_tool();
}

// ---- A child at work ----

// A child's first message brings the skills that its file names.
static bool hear(Prompt *prompt) {
  const Subagent *subagent =
      conversation->parent ? map_get(&subagents, conversation->profile.name) : NULL;
  if (!subagent)
    return true;
  if (subagent->refusal)
    return fail_usage("the agent %s can't start: %s", subagent->profile.name, subagent->refusal);

  EACH_TEXT (name, &subagent->skills) {
    const Skill *skill = skills_find(name);
    buf_separate(prompt->context, "\n\n");
    if (!skill || !skill->for_model || !skill_expand(lasting, skill, "", prompt->context))
      warning("the agent %s starts without the skill %s, which the model can't load",
              subagent->profile.name, name);
  }
  return true;
}

// An agent's mode can only narrow the run's. It also binds any skill that the agent forks.
static void apply_modes(Job *job) {
  Policy asking = policy;
  asking.mode = MODE_DEFAULT;
  for (const Conversation *scope = conversation; scope->parent; scope = scope->parent) {
    const Subagent *subagent = map_get(&subagents, scope->profile.name);
    if (!subagent || !subagent->needs_rules)
      continue;

    Decision decision = permit(&job->arena, &asking, &job->action);
    if (decision.verdict != ALLOW)
      job_advise(job, subagent->never_asks ? DENY : ASK,
                 "this agent's permissionMode needs an allow rule for it");
  }
}

static bool on_event(const Event *event) {
  if (event->kind == EVENT_START)
    start();
  if (event->kind == EVENT_PROMPT)
    return hear(event->prompt);
  if (event->kind == EVENT_CALL && event->job->action.tool)
    apply_modes(event->job);
  return true;
}

const Extension subagents_extension = {.on_event = on_event};
