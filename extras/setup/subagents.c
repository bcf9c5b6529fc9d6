// The Agent tool, which hands a task to a child conversation and returns its answer.
//
// A child reads and searches in a context of its own, so only its conclusion takes room in the
// parent's. Its kind is a Profile: one of the two below, or a file in .claude/agents.
#include "setup.h"

enum { MAX_DESCRIPTION = 400 };

static const char *explorer_tool_names[] = {"Read", "Bash", "Grep", "Glob"};
static const List explorer_tools = {.items = explorer_tool_names,
                                    .count = COUNT(explorer_tool_names)};

static const Profile built_in[] = {
    {.name = "general-purpose", .description = "Does any task of several steps."},
    {.name = "Explore",
     .description = "Searches and reads, and changes nothing.",
     .tools = &explorer_tools,
     .must_not_write = true},
};

// ---- Agent files ----

// A rule such as `Bash(git:*)` names its tool. Returns NULL if the field is not there.
static const List *read_tool_names(Arena *arena, const char *field, const char *also) {
  if (!*field || starts_with_nocase(field, "all"))
    return NULL;

  List *names = arena_alloc(arena, sizeof *names);
  *names = split_rules(arena, arena_printf(arena, "%s %s", field, also));
  for (size_t i = 0; i < names->count; i++)
    names->items[i] = text_until(arena, names->items[i], "(");
  return names;
}

static Profile read_profile(const Agent *agent, Frontmatter *front, const Source *source) {
  Arena *arena = agent->arena;

  const char *description = frontmatter_take(front, "description");

  Profile profile = {
      .name = frontmatter_take(front, "name"),
      .description = summarize(arena, description, &(List){0}, MAX_DESCRIPTION),
      .prompt =
          or_else(fill_placeholders(arena, trim(arena, front->body), &source->variables), NULL)};
  profile.model = choose_child_model(agent, frontmatter_take(front, "model"));
  profile.skills = split_rules(arena, frontmatter_take(front, "skills"));
  profile.max_turns = strtol(frontmatter_take(front, "maxTurns"), NULL, 10);
  const char *tools = frontmatter_take(front, "tools");
  profile.tools = read_tool_names(arena, tools, "ToolSearch");
  profile.no_tools = read_tool_names(arena, frontmatter_take(front, "disallowedTools"), "");
  const char *mode = frontmatter_take(front, "permissionMode");
  profile.must_not_write = is_one_of_nocase(mode, "plan");
  if (*mode && !profile.must_not_write)
    list_add(arena, &front->keys, "permissionMode");
  if (is_one_of_nocase(mode, "default dontAsk"))
    profile.idle_guard = "permissionMode is ignored unless it is plan";
  if (strchr(tools, '('))
    profile.idle_guard = "a pattern in `tools` limits nothing; write a deny rule";

  if (source->plugin && *profile.name)
    profile.name = arena_printf(arena, "%s:%s", source->plugin, profile.name);
  return profile;
}

static void note_ignored(Agent *agent, Frontmatter *front, Profile *profile) {
  List ignored = {0};
  EACH_TEXT (key, &front->keys)
    if (*key)
      list_add(agent->arena, &ignored, key);
  if (ignored.count)
    note_left_out(
        agent, "agent", profile->name,
        arena_printf(agent->arena, "ignored fields: %s", join(agent->arena, &ignored, ", ")));
  if (*frontmatter_take(front, "hooks"))
    profile->idle_guard = "its hooks do not run; put them in a settings file";
}

// Returns what became of the file. The first agent of a name wins.
static Finding load_file(Agent *agent, const char *file, const Source *source, Error *err) {
  Arena *arena = agent->arena;
  Finding finding = {.kind = "agent", .name = file, .standing = BROKEN};
  Frontmatter front = {0};
  const char *folder = path_resolve(arena, "/", path_parent(arena, file));
  const char *placed = path_clean(arena, folder, path_name(file));
  if (!check_link(agent->policy, placed, source->is_trusted, err))
    return finding;
  if (!frontmatter_read(arena, file, &front, err))
    return finding;

  // People keep a README among their agents.
  finding.standing = LEFT_OUT;
  finding.note = "it has no frontmatter, so it is no agent";
  if (!front.head)
    return finding;

  Profile profile = read_profile(agent, &front, source);
  if (!*profile.name || !*profile.description) {
    fail(err, ERR_FAILED, "%s needs both a name and a description", file);
    return (Finding){.kind = "agent", .name = file, .standing = BROKEN};
  }
  finding.note = "an earlier agent has that name";
  if (agent_find_profile(agent, profile.name))
    return finding;

  note_ignored(agent, &front, &profile);
  APPEND(arena, agent->profiles, agent->profile_count, profile);
  return (Finding){.kind = "agent",
                   .name = profile.name,
                   .note = file,
                   .bytes = strlen(profile.name) + strlen(profile.description) + strlen("\n- : ")};
}

static void load_folder(Agent *agent, const Source *source) {
  Arena *arena = agent->arena;
  List files = find_markdown(arena, source->path);
  EACH_TEXT (file, &files) {
    Error err = {0};
    Finding finding = load_file(agent, file, source, &err);
    if (finding.standing == BROKEN) {
      warning("skipped an agent: %s", error_text(&err));
      finding.note = arena_text(arena, error_text(&err));
    }
    agent_note(agent, finding);
    buf_free(&err.message);
  }
}

// The project's agents win over the user's, those over plugins', and all over the built-in ones.
static void load_profiles(Agent *agent) {
  Arena *arena = agent->arena;
  const Policy *policy = agent->policy;
  const char *home = or_else(policy->places.home, "");

  EACH_TEXT (folder, &policy->places.project) {
    if (!equals(folder, home))
      load_folder(agent, &(Source){.path = path_clean(arena, folder, ".claude/agents"),
                                   .is_trusted = policy->trust_project});
  }
  if (*home)
    load_folder(agent,
                &(Source){.path = path_clean(arena, home, ".claude/agents"), .is_trusted = true});

  const Sources *plugins = &setup_of(agent)->agent_folders;
  EACH (const Source, source, plugins)
    load_folder(agent, source);
}

// ---- The tool ----

static bool run_agent(const Invocation *call, Result *result, Error *err) {
  Agent *agent = call->tool->context;
  const char *type = or_else(json_string(call->args, "subagent_type"), built_in[0].name);
  const Profile *profile = agent_find_profile(agent, type);
  if (!profile) {
    fail(err, ERR_FAILED, "there is no agent \"%s\"; the types are:", type);
    EACH_IN (const Profile, each, agent->profiles, agent->profile_count)
      buf_printf(&err->message, " %s", each->name);
    return false;
  }

  const char *prompt = json_string(call->args, "prompt");
  if (is_blank(prompt))
    return fail(err, ERR_FAILED, "the prompt is empty; give the agent its whole task");
  buf_puts(&result->output.text, prompt);
  return agent_run_child(agent, profile, call->id, &result->output.text, err);
}

// The tool itself changes nothing. Each call that the child makes is judged on its own.
static const Tool agent_tool = {
    .name = "Agent",
    .alias = "Task",
    .version = "1",
    .params = {{.name = "subagent_type",
                .description = "One of the types above",
                .fallback = "general-purpose"},
               {.name = "prompt",
                .description = "The whole task; the agent sees nothing else",
                .required = true}},
    .category = CATEGORY_AGENT,
    .risk = RISK_LOW,
    .run = run_agent,
};

static void register_tool(Agent *agent) {
  Arena *arena = agent->arena;
  Buf *description = arena_buf(arena);
  buf_puts(description,
           "Give a large task to a subagent with a fresh context, and get its answer.");
  EACH_IN (const Profile, profile, agent->profiles, agent->profile_count)
    buf_printf(description, "\n- %s: %s", profile->name, profile->description);

  Tool tool = agent_tool;
  tool.description = description->data;
  tool.context = agent;
  registry_add(arena, &agent->executor.registry, tool);
}

// With --bare the built-in profiles stay, so that a skill that forks as Explore is still read-only.
static bool start(void *self, Agent *agent, Error *err) {
  (void)self;
  (void)err;
  bool is_bare = setup_of(agent)->is_bare;
  if (!is_bare)
    load_profiles(agent);
  for (size_t i = 0; i < COUNT(built_in); i++)
    if (!agent_find_profile(agent, built_in[i].name))
      APPEND(agent->arena, agent->profiles, agent->profile_count, built_in[i]);

  if (!is_bare)
    register_tool(agent);
  return true;
}

// A child's first message brings the skills that its file names.
static void hear(void *self, Agent *agent, Prompt *prompt) {
  (void)self;
  const Profile *profile = prompt->to->profile;
  if (!profile)
    return;
  if (profile->idle_guard)
    warning("in the agent %s, %s", profile->name, profile->idle_guard);

  EACH_TEXT (name, &profile->skills) {
    const Skill *skill = skills_find(&agent->skills, name);
    buf_separate(prompt->context, "\n\n");
    if (skill && skill->for_model && skill_expand(&agent->skills, skill, "", prompt->context, NULL))
      skill_apply_rules(skill, agent->policy);
    else
      warning("the agent %s starts without the skill %s, which the model can't load", profile->name,
              name);
  }
}

const Extension subagents_extension = {.start = start, .prompt = hear};
