// The sandbox as a whole: whether there can be one, keeping it in step with what is in sight, and
// running a command in it.
//
// With no flags, the model, a skill and a repository see the project and its toolchains, and not
// the user's other files or secrets. They change no file outside the workspace, and reach no
// network. --isolate is the same sandbox with less in it, and with no way out.
#include "guard.h"

Sandbox sandbox;

static const char *refusal; // Why the keeper could never be started, or NULL

// ---- Whether there is one ----

const char *sandbox_why_unconfinable(void) {
  if (landlock_abi() < 2)
    return "this kernel lacks Landlock ABI 2";
  EACH_TEXT (folder, &places.workspace)
    if (holds_home(folder) || touches_any(folder, &places.credentials))
      return arena_printf(lasting, "%s holds your credentials; work in a project's own directory",
                          folder);
  return or_else(private_folders.problem, refusal);
}

bool sandbox_is_bypassed(void) {
  return policy.mode == MODE_BYPASS && !policy.forbids_leaving;
}

bool sandbox_is_lifted(void) {
  Action any_command = {.category = CATEGORY_SHELL, .subject = ""};
  return rules_find(&policy.outside, ALLOW, &any_command, NULL);
}

bool sandbox_may_be_left(void) {
  bool has_way_out = !policy.isolates && !policy.forbids_leaving && policy.mode != MODE_PLAN;
  return has_way_out && sandbox.can_ask;
}

// ---- Preparing it ----

// A mount holds on to the file that it was made from, also when an editor has replaced that.
static uint64_t digest_of_file(const char *path) {
  struct stat info = {0};
  lstat(path, &info);
  return hash_text(info.st_ino, path);
}

static uint64_t digest_of(const Place *items, size_t count) {
  uint64_t digest = 0;
  EACH_IN (const Place, place, items, count)
    if (!place->source)
      digest += digest_of_file(place->path);
  return digest;
}

// A search for denied files is dear. So within a message it is repeated only for a new rule, or
// when the very file that a rule names has come or gone.
static void renew_masks(void) {
  static uint64_t last_digest;
  uint64_t digest = 1;
  EACH (const Rule, rule, &policy.rules)
    if (rule->verdict == DENY && rule->base)
      digest += digest_of_file(rule->base);

  if (sight.is_stale || digest != last_digest)
    masks_find();
  sight.is_stale = false;
  last_digest = digest;
}

void sandbox_prepare(void) {
  static uint64_t last_digest;
  sight_complete();
  if (sandbox_why_unconfinable())
    return;
  renew_masks();

  // The keeper's view can't change, so a new view needs a new keeper.
  uint64_t digest = digest_of(sight.items, sight.count) + digest_of(masks.items, masks.count);
  digest += policy.mode == MODE_PLAN;
  if (digest != last_digest)
    keeper_close();
  last_digest = digest;

  bool is_first = !keeper.generation;
  bool has_started = keeper_start();
  if (is_first && has_started && sandbox_gaps())
    warning("%s", sandbox_gaps());
  if (is_first && !has_started)
    refusal = "the kernel refuses to confine a process here, as it may in a directory that WSL2 or "
              "Docker Desktop shares";
}

const char *sandbox_locate(Arena *arena, const char *path, bool writes) {
  if (sight_access(path) != HIDDEN || sandbox_is_bypassed())
    return path;
  sight_complete();

  // New files may go to the private /tmp. In the private home, an edit would only seem to last.
  const char *private = private_counterpart(arena, path);
  if (!private || sandbox_is_lifted())
    return path;
  bool is_meant = writes || equals(path, places.shared_temp)
                      ? path_within(private, private_folders.tmp)
                      : is_file(private) || (exists(private) && !exists(path));
  if (is_meant)
    sandbox_prepare();
  return is_meant && keeper.namespaces ? path_resolve(arena, "/", private) : path;
}

// ---- Running a command ----

static void set_variable(Arena *arena, Launch *launch, const char *name, const char *value) {
  list_add(arena, &launch->env, arena_printf(arena, "%s=%s", name, value));
}

static Launch plan_launch(Arena *arena, const Command *command) {
  Launch launch = command_launch(arena, command, &sort_variables()->passed);
  list_extend(arena, &launch.env, &sandbox.env);
  set_variable(arena, &launch, "TMPDIR", private_folders.temp);
  EACH (const Place, place, &sight)
    if (place->variable)
      set_variable(arena, &launch, place->variable,
                   keeper.namespaces ? place->name : place->source);

  // Java heeds neither HOME nor TMPDIR.
  if (!keeper.namespaces)
    set_variable(arena, &launch, "JDK_JAVA_OPTIONS",
                 arena_printf(arena, "'-Duser.home=%s' '-Djava.io.tmpdir=%s'", private_folders.home,
                              private_folders.temp));
  return launch;
}

static bool run_confined(Confinement confinement, Command *command) {
  Arena arena = {0};
  Launch launch = plan_launch(&arena, command);
  Child child;
  command->exit_status = -1;
  bool ok = keeper_launch(&launch, confinement, &child) && command_finish(command, &child);

  // What a command does after it has killed its minder can be ended only with all the rest.
  if (!ok && last_error.kind == ERR_MISSING)
    keeper_close();
  arena_free(&arena);
  return ok;
}

bool sandbox_run(Confinement confinement, Command *command, Buf *advice) {
  if (confinement == UNCONFINED)
    return command_run(command);

  watch_start();
  bool ok = run_confined(confinement, command);
  Error cause = last_error;
  watch_check(advice);
  sandbox.was_in_the_way = explain_refusals(confinement, command, advice);
  last_error = cause;

  if (advice->len)
    buf_cut(advice, advice->len - 1);
  return ok;
}

void sandbox_end_task(void) {
  Error cause = last_error;
  watch_finish(arena_buf(lasting));
  watch_resume();
  last_error = cause;
}

void sandbox_close(void) {
  keeper_close();
  sandbox_end_task();
  private_close();
}

// ---- --isolate ----

// Not even the project's settings may lead out of sight by a link, so this precedes reading them.
void isolation_open(void) {
  if (policy.trust_project)
    warning("--isolate trusts no project, so --trust-project has no effect");
  policy.trust_project = false;
  sight_open();
}

bool isolation_start(void) {
  if (policy.mode == MODE_BYPASS)
    return fail_usage(
        "--isolate can't go with bypassPermissions; choose another --permission-mode");
  sandbox_prepare();
  if (sandbox_why_unconfinable())
    return fail_usage("--isolate is not possible here: %s", sandbox_why_unconfinable());
  if (policy.allow_net)
    warning("--allow-net gives isolated commands the whole network");

  // Git needs the repository's root, and in a worktree also the main repository's own folder.
  const char *needed = places.root;
  if (is_in_sight(needed))
    needed = find_git_folder(lasting, needed);
  if (needed && !is_in_sight(needed))
    warning("git needs a directory that is out of sight; give --add-dir %s", needed);
  return true;
}
