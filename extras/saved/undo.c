// Takes back what a message did to the files, with --undo or /undo.
//
// A checkpoint is taken before the first call of a message that may change anything. When the
// message ends, the paths that differ from it are recorded, and an undo reverts just those. If
// there are none, the checkpoint is dropped.
#include "saved.h"

typedef struct {
  bool wants_undo;
  bool has_warned;

  // The rest belongs to the present message.
  Arena arena;
  const Agent *agent; // Set by its first call
  const char *prompt; // Its start, or NULL

  bool has_tried; // It has tried to take its checkpoint.
  Checkpoint checkpoint;
  int claim; // Keeps an undo away while there is a checkpoint
} Undo;

// ---- A checkpoint for each message ----

static void take_checkpoint(Undo *undo, const Store *store, Error *err) {
  Checkpoint *checkpoint = &undo->checkpoint;
  checkpoint_take(store, checkpoint, undo->agent->id, err);

  // Half a checkpoint must not leave the disk full.
  if (!checkpoint->name) {
    if (checkpoint->before.added_contents && !caught_signal)
      store_prune(store);
    return;
  }

  undo->claim = store_lock(store, "running", LOCK_SH);
  Buf *prompt = arena_buf(&undo->arena);
  buf_puts(prompt, or_else(undo->prompt, ""));
  store_write(store, store_path(store, "prompts", checkpoint->name), prompt, NULL);
}

static void before_run(Undo *undo, const Job *job) {
  undo->agent = job->scope->state.agent;
  const Config *config = undo->agent->config;
  if (!job->tool->side_effect || job->decision.confinement == CONFINED_READ_ONLY)
    return;
  if (!may_save(config) || (undo->has_tried && !job->action.target))
    return;

  Error err = {0};
  Store store;
  if (store_open(&store, &undo->arena, config, &err)) {
    if (!undo->has_tried)
      take_checkpoint(undo, &store, &err);
    if (undo->checkpoint.name && job->action.target)
      checkpoint_cover(&store, &undo->checkpoint, job->action.target, &err);
  }
  close_fd(&store.lock);
  undo->has_tried = true;

  if (err.message.len && !undo->has_warned && !caught_signal) {
    warning("there is no undo: %s; going on without", error_text(&err));
    undo->has_warned = true;
  }
  buf_free(&err.message);
}

static void end_message(void *self) {
  Undo *undo = self;
  Checkpoint *checkpoint = &undo->checkpoint;
  if (checkpoint->name) {
    Store store;
    if (store_open(&store, &undo->arena, undo->agent->config, NULL)) {
      checkpoint_close(&store, checkpoint, NULL);
      if (checkpoint->record.count || checkpoint->before.added_contents)
        store_prune(&store);
    }
    close_fd(&undo->claim);
    close_fd(&store.lock);
  }

  arena_free(&undo->arena);
  *undo = (Undo){.has_warned = undo->has_warned};
}

// A message that is typed in the middle of a job ends the one before it.
static void begin_message(void *self, Agent *agent, Prompt *prompt) {
  Undo *undo = self;
  const Config *config = agent->config;
  if (prompt->to->profile || !config->state_folder)
    return;

  end_message(undo);
  undo->prompt = summarize(&undo->arena, prompt->typed, agent->keys, 60);

  const char *note = arena_printf(&undo->arena, NOTE_PATH, config->state_folder, agent->id);
  const Buf *paths = read_file(&undo->arena, note, MB, NULL);
  if (!paths)
    return;

  unlink(note);
  buf_separate(prompt->context, "\n\n");
  buf_printf(
      prompt->context,
      "The user has undone changes to these paths; read them again before relying on them:%s",
      paths->data);
}

static void observe(void *self, const Event *event) {
  if (event->kind == EVENT_RUN)
    before_run(self, event->job);
  if (event->kind == EVENT_DONE)
    end_message(self);
}

// ---- An undo ----

// A missing record is made now, and saved, so that a second run does the same as the first.
static bool load_checkpoint(const Store *store, Checkpoint *checkpoint, Error *err) {
  const char *file = store_path(store, "checkpoints", checkpoint->name);
  if (!snapshot_load(store->arena, file, &checkpoint->before, err))
    return false;

  file = store_path(store, "records", checkpoint->name);
  if (exists(file))
    return snapshot_load(store->arena, file, &checkpoint->record, err);
  if (!checkpoint_close(store, checkpoint, err))
    return false;

  warning("a message has no record of what it changed, so %s",
          checkpoint->record.count ? "every change since it began is taken back"
                                   : "it is passed over, as nothing has changed since");
  return true;
}

// The id of a conversation may be "", for any.
static bool go_back(const Store *store, const char *conversation, Error *err) {
  int claim = store_lock(store, "running", LOCK_EX);
  if (claim < 0)
    return fail(err, ERR_FAILED, "mote is at work in this folder; undo when it has finished");
  close(claim);

  List names = checkpoints_list(store);
  for (size_t i = names.count; i > 0; i--) {
    Checkpoint checkpoint = {.name = names.items[i - 1]};
    if (!ends_with(checkpoint.name, conversation))
      continue;
    if (!load_checkpoint(store, &checkpoint, err))
      return fail_unusable(store, checkpoint.name, err);
    if (checkpoint.record.count)
      return roll_back(store, &checkpoint, err);
  }
  return fail(err, ERR_FAILED, "there is nothing to undo in this %s",
              *conversation ? "conversation" : "folder");
}

// For --undo, no conversation is open.
static bool undo_command(Agent *agent, const char *args, Error *err) {
  if (!is_blank(args))
    return fail(err, ERR_USAGE, "undo takes no arguments; run it again to go further back");

  Arena arena = {0};
  Store store;
  bool ok = store_open(&store, &arena, agent->config, err);
  if (ok)
    ok = go_back(&store, agent->id, err);
  else
    fail(err, ERR_FAILED, "there is nothing to undo: %s", error_text(err));

  close_fd(&store.lock);
  arena_free(&arena);
  return ok;
}

// This reads no settings, since the change to be undone may have broken them.
static int run(void *self, Agent *agent, Error *err) {
  if (!((Undo *)self)->wants_undo)
    return PASS;
  if (!undo_command(agent, or_else(agent->config->prompt, ""), err))
    return report_failure(agent->config, err);
  return 0;
}

// clang-format off
static const Flag flags[] = {
  {"--undo", NULL, "", "put back the files that the last message changed", FLAG_SWITCH, offsetof(Undo, wants_undo)},
  {0},
};

static const SlashCommand commands[] = {
  {"undo", "", "put back the files that the last message changed", undo_command, false},
  {0},
};
// clang-format on

const Extension undo_extension = {
    .size = sizeof(Undo),
    .flags = flags,
    .commands = commands,
    .run = run,
    .prompt = begin_message,
    .observe = observe,
    .close = end_message,
};
