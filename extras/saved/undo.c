// Takes back what a message did to the files, with --undo or /undo.
//
// A checkpoint is taken before the first call of a message that may change anything. When the
// message ends, the paths that differ from it are recorded, and an undo reverts just those. If
// there are none, the checkpoint is dropped.
#include "saved.h"

#define NOTE_START                                                                                 \
  "The user has undone changes to these paths; read them again before relying on them:"

static bool has_warned;

// The rest belongs to the present message.
static const char *opening_words = "";
static const char *note; // The file that would tell the model of an undo

static bool has_tried; // It has tried to take its checkpoint.

static int running; // Keeps an undo away while there is a checkpoint
static pid_t watcher;
static int lifeline[2]; // The watcher waits for this pipe to close.

// ---- A checkpoint for each message ----

// Forks a process that makes the record if mote is killed. Without one, an undo would take back the
// user's later work too.
static void start_watcher(void) {
  enum { COMMANDS_END_MS = 300 }; // mote's end stops its commands, which may write a last time.
  watcher = pipe(lifeline) == 0 ? fork() : -1;
  if (watcher != 0)
    return;

  become_helper("mote-undo", lifeline, 1);
  wait_for(lifeline[0], POLLIN, NEVER);
  pause_for(COMMANDS_END_MS);
  if (exists(store_folder) && store_open() && checkpoint_load() && !has_record(checkpoint.name))
    checkpoint_close();
  _exit(0);
}

static void stop_watcher(void) {
  if (watcher < 0)
    return;
  kill(watcher, SIGKILL);
  waitpid(watcher, NULL, 0);
  close(lifeline[0]);
  close(lifeline[1]);
}

static void take_checkpoint(void) {
  checkpoint_take();

  // Half a checkpoint must not leave the disk full.
  if (!checkpoint.name) {
    if (checkpoint.added_contents && !caught_signal)
      store_prune();
    return;
  }

  start_watcher();
  running = store_lock("running", LOCK_SH);
  store_write(store_path("prompts", checkpoint.name), buf_of(store_arena, opening_words));
}

// Closes the store, and warns of the first failure of a run.
static void leave_store(void) {
  store_close();
  if (*last_error.text && !has_warned && !caught_signal) {
    warning(checkpoint.name ? "an undo may be incomplete: %s"
                            : "there is no undo: %s; going on without",
            last_error.text);
    has_warned = true;
  }
}

static void before_run(const Job *job) {
  if (!job->tool->side_effect || job->decision.confinement == CONFINED_READ_ONLY)
    return;

  // The sandbox's private home and /tmp end with the run.
  const char *target = job->action.target;
  if (target && job->action.access == WRITABLE && !sight_find(target)->holds_user_data)
    return;
  if (!may_save() || (has_tried && !target))
    return;

  if (store_open()) {
    if (!has_tried)
      take_checkpoint();
    if (checkpoint.name && target && checkpoint_load())
      checkpoint_cover(target);
  }
  leave_store();
  has_tried = true;
}

static void end_message(void) {
  if (checkpoint.name) {
    bool is_open = store_open();
    close_fd(&running);
    if (is_open && checkpoint_load()) {
      checkpoint_close();
      if (checkpoint.record.count || checkpoint.added_contents)
        store_prune();
    }
    leave_store();
    stop_watcher();
  }

  opening_words = "";
  has_tried = false;
  checkpoint = (Checkpoint){0};
}

// A message that is typed in the middle of a job ends the one before it.
static void begin_message(Prompt *prompt) {
  if (conversation->parent || !places.state)
    return;

  end_message();
  opening_words = summarize(lasting, prompt->typed, 60);

  note = arena_printf(lasting, NOTE_PATH, places.state, agent.id);
  const Buf *paths = read_file(lasting, note, 1024 * MB);
  if (!paths)
    return;

  buf_separate(prompt->context, "\n\n");
  buf_printf(prompt->context, NOTE_START "%s", paths->data);
}

// A prompt may yet be blocked or refused, so its note stays until the conversation holds it.
static void remove_note_if_told(const Message *message) {
  if (note && may_save() && message->role == ROLE_USER && strstr(message->text, NOTE_START))
    unlink(note);
}

// ---- An undo ----

// A missing record is made now, and saved, so that a second run does the same as the first.
static bool load_checkpoint(void) {
  if (!checkpoint_load())
    return false;

  if (has_record(checkpoint.name)) {
    checkpoint.record = snapshot_load(store_arena, "records", checkpoint.name);
    return check_loaded(&checkpoint.record);
  }
  if (!checkpoint_close())
    return false;

  warning("a message has no record of what it changed, so %s",
          checkpoint.record.count ? "every change since it began is taken back"
                                  : "it is passed over, as nothing has changed since");
  return true;
}

// For --undo, no conversation is open, so the id is "", which fits any.
static bool go_back(void) {
  if (store_is_in_use())
    return fail("%s", or_else(last_error.text,
                              "mote is at work in this directory; undo when it has finished"));

  List names = {0};
  if (!checkpoints_list(&names))
    return false;
  for (size_t i = names.count; i > 0; i--) {
    checkpoint = (Checkpoint){.name = names.items[i - 1]};
    if (!ends_with(checkpoint.name, agent.id))
      continue;
    if (!load_checkpoint())
      return fail_unusable();
    if (checkpoint.record.count)
      return roll_back();
  }
  return fail("there is nothing to undo in this %s", *agent.id ? "conversation" : "directory");
}

static bool undo_command(const char *args) {
  if (!is_blank(args))
    return fail_usage("undo takes no arguments; run it again to go further back");

  bool ok = store_open() ? go_back() : fail("there is nothing to undo: %s", last_error.text);
  checkpoint = (Checkpoint){0};
  store_close();
  return ok;
}

// This reads no settings, since the change to be undone may have broken them.
static int run(void) {
  return undo_command(or_else(config.prompt, "")) ? 0 : report_failure();
}

// clang-format off
static const Flag flags[] = {
  {FOR_SESSIONS, "--undo", "", "put back the files that the last message changed", .run = run},
  {0},
};

static const SlashCommand commands[] = {
  {"undo", "", "put back the files that the last message changed", undo_command, false},
  {0},
};
// clang-format on

static bool on_event(const Event *event) {
  if (event->kind == EVENT_PROMPT)
    begin_message(event->prompt);
  if (event->kind == EVENT_MESSAGE)
    remove_note_if_told(event->message);
  if (event->kind == EVENT_RUN)
    before_run(event->job);
  if (event->kind == EVENT_RESULT && event->job->tool && event->job->tool->side_effect)
    checkpoint.idle_ns = clock_ns();
  if (event->kind == EVENT_DONE || event->kind == EVENT_CLOSE)
    end_message();
  return true;
}

const Extension undo_extension = {.flags = flags, .commands = commands, .on_event = on_event};
