// Puts the files back as they were before a message, with --undo or /undo.
//
// A checkpoint is taken before the first call of a task that may change anything, and is dropped
// again if the task has changed nothing. An undo compares the newest checkpoint with the present
// state, and mends the differences one by one. The checkpoint stays until all are mended, so an
// undo that has failed or was killed can simply be run again.
//
// An undo destroys nothing: whatever is in its way is moved to a new folder, the refuge. It never
// writes into an existing file, and reaches each folder through no link.
#include "saved.h"

typedef struct {
  bool wants_undo;
  const Config *config;
  bool has_tried; // This task has tried to take its checkpoint.
  Arena arena;    // That checkpoint until the task ends
  Snapshot snapshot;
  const char *file; // NULL if there is no checkpoint
  bool has_warned;
  bool must_tell_model;
} Undo;

// ---- A checkpoint for each task ----

static bool configure(void *self, Agent *agent, Error *err) {
  (void)err;
  Undo *undo = self;
  undo->config = agent->config;
  return true;
}

static void take_checkpoint(Undo *undo, Error *err) {
  Store store;
  if (store_open(&store, &undo->arena, undo->config, err))
    undo->file = checkpoint_take(&store, &undo->snapshot, err);

  // Half a checkpoint must not leave the disk full.
  if (!undo->file && undo->snapshot.added_contents && !caught_signal)
    store_prune(&store);
  store_close(&store);
}

static void before_run(Undo *undo, const Job *job) {
  if (!job->tool->side_effect || job->decision.confinement == CONFINED_READ_ONLY)
    return;
  if (undo->has_tried || !may_save(undo->config))
    return;
  undo->has_tried = true;

  Error err = {0};
  take_checkpoint(undo, &err);
  if (!undo->file && !undo->has_warned && !caught_signal) {
    warning("there is no undo: %s; going on without", error_text(&err));
    undo->has_warned = true;
  }
  buf_free(&err.message);
}

static bool has_changes(const Changes *changes) {
  return changes->to_remove.count || changes->to_restore.count;
}

static void keep_or_drop(const Undo *undo, const Store *store) {
  Changes changes = {0};
  if (!checkpoint_compare(store, &undo->snapshot, &changes, NULL))
    return;

  if (!has_changes(&changes))
    checkpoint_drop(store, undo->file);
  if (has_changes(&changes) || undo->snapshot.added_contents)
    store_prune(store);
}

static void end_task(Undo *undo) {
  if (undo->file) {
    Store store;
    if (store_open(&store, &undo->arena, undo->config, NULL))
      keep_or_drop(undo, &store);
    store_close(&store);
  }

  arena_free(&undo->arena);
  undo->snapshot = (Snapshot){0};
  undo->file = NULL;
  undo->has_tried = false;
}

static void observe(void *self, const Event *event) {
  if (event->kind == EVENT_RUN)
    before_run(self, event->job);
  if (event->kind == EVENT_DONE)
    end_task(self);
}

// ---- The steps of an undo ----

typedef struct {
  const Store *store;
  Snapshot checkpoint;
  Changes changes;
  Buf *content;
  const char *refuge; // Made when it is first needed
  size_t failures;
} Rollback;

// A UndoStep works on the file `name` in the open folder `parent`. If it fails, it sets errno.
typedef bool UndoStep(Rollback *rollback, int parent, const char *name, const Entry *entry);

static bool copy_bytes(int from, int to) {
  char block[65536];
  for (;;) {
    ssize_t got = read(from, block, sizeof block);
    if (got <= 0)
      return got == 0;
    if (!write_all(to, block, (size_t)got))
      return false;
  }
}

// A FIFO or a socket holds nothing that could be copied.
static bool copy_out(Rollback *rollback, int parent, const char *name, mode_t mode,
                     const char *copy) {
  if (S_ISLNK(mode)) {
    if (!read_content(parent, name, mode, rollback->content))
      return false;
    return symlink(rollback->content->data, copy) == 0;
  }
  if (!S_ISREG(mode))
    return true;

  int from = openat(parent, name, OPEN_FILE);
  if (from < 0)
    return false;
  int to = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & 0777);
  bool ok = to >= 0 && copy_bytes(from, to) && fsync(to) == 0;
  close(from);
  close_fd(&to);
  return ok;
}

// The refuge is named at once, so that the user knows of it even if the undo is killed.
static bool open_refuge(Rollback *rollback) {
  if (rollback->refuge)
    return true;

  rollback->refuge = store_make_refuge(rollback->store);
  if (!rollback->refuge)
    return false;
  print_safely(STDOUT_FILENO, "What is replaced or removed is saved in %s\n", rollback->refuge);
  return true;
}

// Frees a name. A file or a link goes to the refuge, and a folder must be empty.
static bool set_aside(Rollback *rollback, int parent, const char *name, const Entry *entry) {
  struct stat info;
  if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) != 0)
    return errno == ENOENT;
  if (S_ISDIR(info.st_mode))
    return unlinkat(parent, name, AT_REMOVEDIR) == 0;
  if (!open_refuge(rollback))
    return false;

  const char *saved = path_clean(rollback->store->arena, rollback->refuge, entry->path);
  if (!make_parents(saved, 0700))
    return false;
  if (renameat(parent, name, AT_FDCWD, saved) == 0)
    return true;

  // The refuge may lie on another file system.
  if (errno != EXDEV)
    return false;
  if (!copy_out(rollback, parent, name, info.st_mode, saved))
    return false;
  return unlinkat(parent, name, 0) == 0;
}

// Only root can give a file away. One that gets another owner must not run with that one's rights.
static bool create_file(int parent, const char *name, const Entry *entry, const Buf *content) {
  if (S_ISLNK(entry->mode))
    return symlinkat(content->data, parent, name) == 0;

  int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (fd < 0)
    return false;
  bool has_owner = fchown(fd, entry->owner, entry->group) == 0;
  mode_t mode = entry->mode & (has_owner ? 07777 : 0777);

  bool is_written = write_all(fd, content->data, content->len) && fchmod(fd, mode) == 0;
  bool is_closed = close(fd) == 0;
  return is_written && is_closed;
}

// The old content is written out under another name first, so a full disk changes nothing.
static bool restore_file(Rollback *rollback, int parent, const char *name, const Entry *entry) {
  if (!store_read(rollback->store, entry, rollback->content, NULL)) {
    errno = EIO;
    return false;
  }

  Arena *arena = rollback->store->arena;
  const char *draft = arena_printf(arena, ".mote-undo-%s", random_uuid(arena));
  bool has_draft = create_file(parent, draft, entry, rollback->content);
  if (has_draft && set_aside(rollback, parent, name, entry))
    return renameat(parent, draft, parent, name) == 0;

  int cause = errno;
  unlinkat(parent, draft, 0);
  errno = cause;
  return false;
}

// Does nothing if there is no such folder. One that can't be opened is changed by its name.
static bool set_folder_mode(int parent, const char *name, mode_t mode) {
  struct stat info;
  if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) != 0)
    return errno == ENOENT;
  if (!S_ISDIR(info.st_mode) || info.st_mode == mode)
    return true;

  int fd = openat(parent, name, OPEN_FOLDER);
  if (fd < 0)
    return fchmodat(parent, name, mode & 07777, AT_SYMLINK_NOFOLLOW) == 0;
  bool ok = fchmod(fd, mode & 07777) == 0;
  close(fd);
  return ok;
}

static bool unlock_folder(Rollback *rollback, int parent, const char *name, const Entry *entry) {
  (void)rollback;
  return set_folder_mode(parent, name, entry->mode | S_IRWXU);
}

static bool finish_folder(Rollback *rollback, int parent, const char *name, const Entry *entry) {
  (void)rollback;
  return set_folder_mode(parent, name, entry->mode);
}

// The folder stays writable until finish_folder().
static bool restore_folder(Rollback *rollback, int parent, const char *name, const Entry *entry) {
  struct stat info;
  bool is_there = fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(info.st_mode);
  if (is_there)
    return unlock_folder(rollback, parent, name, entry);

  if (!set_aside(rollback, parent, name, entry))
    return false;
  if (mkdirat(parent, name, 0700) != 0)
    return false;

  // Only root can give a folder away.
  if (fchownat(parent, name, entry->owner, entry->group, AT_SYMLINK_NOFOLLOW) != 0)
    return errno == EPERM || errno == EINVAL;
  return true;
}

// ---- An undo ----

static bool run_step(Rollback *rollback, UndoStep *step, const Entry *entry) {
  int parent = store_open_parent(rollback->store, entry->path);
  bool ok = parent >= 0 && step(rollback, parent, path_name(entry->path), entry);
  close_fd(&parent);
  return ok;
}

// Lists the entry after `done`, if that is set. A failure does not keep the others from their turn.
static void mend(Rollback *rollback, UndoStep *step, const Entry *entry, const char *done) {
  if (caught_signal)
    return;

  if (!run_step(rollback, step, entry)) {
    warning("can't undo the change to %s: %s", entry->path, strerror(errno));
    rollback->failures++;
  } else if (done) {
    Buf *path = arena_buf(rollback->store->arena);
    buf_puts(path, entry->path);
    buf_replace(path, "\n", "\\n");
    print_safely(STDOUT_FILENO, "%s %s\n", done, path->data);
  }
}

static bool is_locked_folder(const Entry *entry) {
  return S_ISDIR(entry->mode) && !entry->is_left_alone && (entry->mode & S_IRWXU) != S_IRWXU;
}

// Folders get their modes last, since a read-only one could not have been filled.
static void finish_folders(Rollback *rollback) {
  const Changes *changes = &rollback->changes;
  for (size_t i = changes->present.count; i > 0; i--) {
    const Entry *entry = &changes->present.entries[i - 1];
    if (is_locked_folder(entry) && !list_has(&changes->to_restore, entry->path))
      run_step(rollback, finish_folder, entry);
  }

  for (size_t i = changes->to_restore.count; i > 0; i--) {
    const Entry *entry = snapshot_find(&rollback->checkpoint, changes->to_restore.items[i - 1]);
    if (S_ISDIR(entry->mode))
      mend(rollback, finish_folder, entry, NULL);
  }
}

static void mend_all(Rollback *rollback) {
  const Changes *changes = &rollback->changes;
  const Snapshot *present = &changes->present;

  // A folder that can't be unlocked matters only if a later step fails in it.
  for (size_t i = 0; i < present->count; i++)
    if (is_locked_folder(&present->entries[i]))
      run_step(rollback, unlock_folder, &present->entries[i]);

  for (size_t i = 0; i < changes->to_remove.count; i++)
    mend(rollback, set_aside, &(Entry){.path = changes->to_remove.items[i]}, "removed ");

  for (size_t i = 0; i < changes->to_restore.count; i++) {
    const Entry *entry = snapshot_find(&rollback->checkpoint, changes->to_restore.items[i]);
    mend(rollback, S_ISDIR(entry->mode) ? restore_folder : restore_file, entry, "restored");
  }

  finish_folders(rollback);
}

static bool fail_unusable(const char *file, Error *err) {
  return fail(err, ERR_FAILED, "%s, so nothing was changed; to go further back, remove %s",
              error_text(err), file);
}

// Works out what an undo must do, and checks that the store has all that it takes.
static bool prepare(Rollback *rollback, const char *file, Error *err) {
  const Store *store = rollback->store;
  if (!checkpoint_load(store, file, &rollback->checkpoint, err))
    return fail_unusable(file, err);
  if (!checkpoint_compare(store, &rollback->checkpoint, &rollback->changes, err))
    return false;

  const List *paths = &rollback->changes.to_restore;
  for (size_t i = 0; i < paths->count; i++) {
    const Entry *entry = snapshot_find(&rollback->checkpoint, paths->items[i]);
    if (!S_ISDIR(entry->mode) && !store_read(store, entry, rollback->content, err))
      return fail_unusable(file, err);
  }
  return true;
}

// A checkpoint that equals the present state is passed over. A run that is killed leaves one.
static bool go_back(Undo *undo, const Store *store, Error *err) {
  List files = checkpoints_list(store);
  for (size_t count = files.count; count > 0; count--) {
    Rollback rollback = {.store = store, .content = arena_buf(store->arena)};
    if (!prepare(&rollback, files.items[count - 1], err))
      return false;
    if (!has_changes(&rollback.changes))
      continue;

    for (size_t i = count; i < files.count; i++)
      unlink(files.items[i]);
    undo->must_tell_model = true;
    mend_all(&rollback);
    if (rollback.failures || caught_signal)
      return fail(err, ERR_FAILED, "the undo is not complete; run it again to do the rest");

    checkpoint_drop(store, files.items[count - 1]);
    return true;
  }
  return fail(err, ERR_FAILED, "there is nothing to undo in this folder");
}

static bool undo_command(Agent *agent, const char *args, Error *err) {
  if (!is_blank(args))
    return fail(err, ERR_USAGE, "undo takes no arguments; run it again to go further back");

  Undo *undo = extension_state(&agent->config->extensions, &undo_extension);
  Arena arena = {0};
  Store store;
  bool ok = store_open(&store, &arena, agent->config, err);
  if (ok)
    ok = go_back(undo, &store, err);
  else
    fail(err, ERR_FAILED, "there is nothing to undo: %s", error_text(err));

  store_close(&store);
  arena_free(&arena);
  return ok;
}

// This reads no settings, since the change to be undone may have broken them.
static int run(void *self, Agent *agent, Error *err) {
  if (!((const Undo *)self)->wants_undo)
    return PASS;
  if (!undo_command(agent, or_else(agent->config->prompt, ""), err))
    return report_failure(agent->config, err);
  return 0;
}

static void tell_model(void *self, Agent *agent, Prompt *prompt) {
  (void)agent;
  Buf *message = prompt->context;
  Undo *undo = self;
  if (!undo->must_tell_model || prompt->to->profile)
    return;

  buf_separate(message, "\n\n");
  buf_puts(message, "The user has undone recent changes, so files are back in an earlier state. "
                    "Read a file again before you rely on it.");
  undo->must_tell_model = false;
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
    .configure = configure,
    .prompt = tell_model,
    .observe = observe,
};
