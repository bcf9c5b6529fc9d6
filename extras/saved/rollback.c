// Takes back the changes of one message, which its record lists, and touches no other path.
//
// The checkpoint and its record stay until every path is mended, so an undo that has failed or was
// killed can simply be run again.
//
// An undo destroys nothing: whatever is in its way is saved in a new directory, the refuge. It
// never writes into an existing file, and reaches each directory through no link.
#include "saved.h"

// A Change is one path that the message changed.
typedef struct {
  Entry then; // Before the message
  const Entry *after;
  const char *source; // If it is set, what lies there is moved to the path.
  bool is_done, was_changed_again;
} Change;

// These belong to the undo that is under way.
static Change *changes;    // One for each entry of the record
static Map restored;       // The same changes, by the digest that they restore
static int64_t began_ns;   // When the message began to work, or 0
static const char *refuge; // Made when it is first needed
static bool has_failed;    // Another run may do better.
static bool has_lost;      // Something that was not stored is gone.
static bool has_kept;      // A new file stays.

// After a look at a path has failed, nothing more is changed, since it may have hidden anything.
static bool must_stop(void) {
  return caught_signal || *last_error.text;
}

// ---- The steps ----

// Each step makes one path what an entry says, and sets errno if it fails. These belong to the
// present one.
static const Entry *goal;
static int parent;        // The directory that holds its path
static const char *name;  // The name in that directory
static const char *saved; // Where in the refuge it has put something, or NULL

// Makes a file of `store_content`. Only root can give it away, and one that gets another owner must
// not run with that one's rights.
static bool create_file(int folder, const char *file, const Entry *entry) {
  if (S_ISLNK(entry->mode))
    return symlinkat(store_content->data, folder, file) == 0;

  int fd = openat(folder, file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (fd < 0)
    return false;
  bool has_owner = fchown(fd, entry->owner, entry->group) == 0;
  mode_t mode = entry->mode & (has_owner ? 07777 : 0777);

  bool ok = has_owner || was_refused();
  ok = ok && write_all(fd, store_content->data, store_content->len) && fchmod(fd, mode) == 0;

  // Other files get a new time, so that make rebuilds. Old build output must not pass for fresh.
  if (entry->is_backup)
    set_file_time(fd, entry->modified_ns);
  return close(fd) == 0 && ok;
}

// The refuge is named at once, so that the user knows of it even if the undo is killed.
static bool open_refuge(void) {
  if (refuge)
    return true;

  char date[32];
  time_t now = time(NULL);
  strftime(date, sizeof date, "%Y%m%d-%H%M%S", localtime(&now));

  char *path = arena_printf(store_arena, "%s/replaced/%s-XXXXXX", store_state, date);
  if (!make_parents(path, 0700) || !mkdtemp(path))
    return false;
  refuge = path;
  print_safely(STDOUT_FILENO, "What is replaced or removed is saved in %s\n", path);
  return true;
}

// Lets the name be taken. A file or a link gets a place in the refuge, and a directory must be
// empty.
static bool give_up(void) {
  Entry now = entry_at(goal->path);
  if (!now.mode)
    return !now.is_left_alone;
  if (S_ISDIR(now.mode))
    return unlinkat(parent, name, AT_REMOVEDIR) == 0;
  if (!open_refuge())
    return false;

  const char *part = *goal->path == '/' ? "/_outside/" : "";
  saved = arena_printf(store_arena, "%s%s%s", refuge, part, goal->path + 1);
  if (!make_parents(saved, 0700))
    return false;

  // With a hard link, the file also stays where it is until another takes its name.
  if (linkat(parent, name, AT_FDCWD, saved, 0) == 0 || renameat(parent, name, AT_FDCWD, saved) == 0)
    return true;

  // The refuge may lie on another file system.
  return errno == EXDEV && read_content(parent, name, now.mode, store_content) &&
         create_file(AT_FDCWD, saved, &now);
}

static bool free_name(void) {
  return give_up() && (unlinkat(parent, name, 0) == 0 || errno == ENOENT);
}

// The old content is written out under another name first, so a full disk changes nothing.
static bool restore_file(void) {
  // An undo that was killed may have left this same draft.
  const char *draft = arena_printf(store_arena, ".mote-undo-%s", goal->digest);
  unlinkat(parent, draft, 0);

  if (store_read(goal) && create_file(parent, draft, goal) && give_up() &&
      renameat(parent, draft, parent, name) == 0)
    return true;

  int cause = errno;
  unlinkat(parent, draft, 0);
  errno = cause;
  return false;
}

static bool restore_folder(void) {
  if (!S_ISDIR(entry_at(goal->path).mode))
    if (!free_name() || mkdirat(parent, name, 0700) != 0)
      return false;

  // Only root can give a directory away.
  if (fchownat(parent, name, goal->owner, goal->group, AT_SYMLINK_NOFOLLOW) != 0 && !was_refused())
    return false;
  return fchmodat(parent, name, goal->mode & 07777, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool move_from(const char *source) {
  int folder = open_parent(source, false);
  bool ok = renameat(folder, path_name(source), parent, name) == 0;
  close_fd(&folder);
  return ok;
}

// A read-only directory is unlocked for the length of the step. If this fails, it sets errno.
static bool run_step(const char *source) {
  struct stat info;
  if (parent < 0 || fstat(parent, &info) != 0)
    return false;

  bool is_unlocked = !(info.st_mode & S_IWUSR) && !equals(goal->path, ".");
  if (is_unlocked)
    is_unlocked = fchmodat(parent, ".", (info.st_mode & 07777) | S_IWUSR, 0) == 0;
  bool ok = !goal->mode ? free_name() : S_ISDIR(goal->mode) ? restore_folder() : restore_file();
  if (ok && source)
    ok = move_from(source);
  if (is_unlocked && fchmodat(parent, ".", info.st_mode & 07777, 0) != 0)
    return false;
  return ok;
}

// Makes a path what it was, and lists it. A failure does not keep the others from their turn.
static void mend(Change *change) {
  goal = &change->then;
  if (change->is_done || goal->is_left_alone || must_stop())
    return;
  change->is_done = true;

  // After a failure, a missing directory may be one that is yet to get its own mode and owner back.
  parent = open_parent(goal->path, !has_failed);
  name = path_name(goal->path);
  saved = NULL;

  bool ok = run_step(change->source);
  close_fd(&parent);
  if (!ok) {
    if (!must_stop())
      warning("can't undo the change to %s: %s", goal->path, strerror(errno));
    has_failed = true;
    return;
  }

  // Git's objects would bury the other lines.
  if (is_git_object(goal->path))
    return;

  const char *remark = change->was_changed_again ? " (changed again since)" : "";
  if (*remark && saved)
    remark = arena_printf(store_arena, " (changed again since; the newer version is in %s)", saved);
  const char *done = goal->mode ? "restored" : "removed ";
  if (change->source)
    done = arena_printf(store_arena, "moved    %s back to", change->source);
  const char *line = arena_printf(store_arena, "%s %s%s", done, goal->path, remark);
  print_safely(STDOUT_FILENO, "%s\n", replaced(store_arena, line, "\n", "\\n"));
}

// ---- What was not stored ----

// Returns the change that took away what now lies at this path, if there is no copy of that.
static Change *recognize(const char *path) {
  char identity[DIGEST_SIZE];
  write_identity(path, born_ns(path), identity);
  if (!map_get(&restored, identity))
    write_identity(path, 0, identity); // As the mote-small of 0.4.0 stored it

  Change *change = (Change *)map_get(&restored, identity);
  return change && change->then.is_left_alone ? change : NULL;
}

// None takes the place of another, so in a chain of renames one move may allow an earlier one.
static void move_back_renamed(void) {
  EACH (const Entry, entry, &checkpoint.record) {
    Change *change = recognize(entry->path);
    if (!change || recognize(change->then.path) || has_failed || must_stop())
      continue;

    mend(&(Change){.then.path = change->then.path, .source = entry->path});
    change->is_done = true;
    move_back_renamed();
  }
}

// A new file may hold what is lost. One that is older than the message was moved here, perhaps from
// where no checkpoint reaches. It may go if its content comes back elsewhere, or if Write made it,
// which gave it an entry in the checkpoint.
static bool may_be_only_copy(const Entry *after) {
  if (snapshot_find(&checkpoint.before, after->path) || map_get(&restored, after->digest))
    return false;
  int64_t made_ns = born_ns(after->path);
  return has_lost || (made_ns && made_ns < began_ns);
}

// ---- All of a message ----

// A directory stays if it holds other things.
static void remove_new(Change *change) {
  Entry now = entry_at(change->then.path);
  bool has_content = now.mode && !S_ISDIR(now.mode);
  if (has_content && may_be_only_copy(change->after)) {
    warning("%s stays, since it may be the only copy of what it holds", now.path);
    has_kept = true;
  } else if (has_content || (now.mode && !now.size)) {
    mend(change);
  }
  change->is_done = true;
}

static void mend_all(void) {
  // What has not been moved back would pass for new, and be taken apart.
  move_back_renamed();
  if (has_failed)
    return;

  size_t count = checkpoint.record.count;
  EACH_IN (Change, change, changes, count) {
    if (change->then.is_left_alone && !change->is_done) {
      warning("can't restore %s: there is no copy of it", change->then.path);
      has_lost = true;
    }

    // Directories get their modes first, since one may have been closed.
    if (S_ISDIR(change->then.mode) && S_ISDIR(change->after->mode))
      mend(change);
  }

  for (size_t i = count; i-- > 0;)
    if (!changes[i].then.mode && !changes[i].is_done)
      remove_new(&changes[i]);

  // With its HEAD a repository works again, and then a second undo would add nothing but objects.
  EACH_IN (Change, change, changes, count)
    if (!ends_with(change->then.path, "/.git/HEAD"))
      mend(change);
  EACH_IN (Change, change, changes, count) {
    if (!has_failed)
      mend(change);
    if (branch_has_moved(&change->then))
      warning("undo does not move the %s back; it was at %s", change->then.path,
              change->then.digest);
  }
}

// Looks at one path before anything is mended, and checks that the store has what it takes.
static bool prepare(Change *change, const Entry *after) {
  const Entry *known = snapshot_find(&checkpoint.before, after->path);
  Entry then = known ? *known : (Entry){.path = after->path, .is_left_alone = after->is_left_alone};
  if (known)
    map_put(store_arena, &restored, known->digest, change);

  Entry now = entry_at(after->path);
  bool is_as_left = entry_matches(after, &now);
  bool is_done =
      !entry_has_changed(&then, &now) && !(is_as_left && entry_was_replaced(&then, &now));

  // A command that empties an object in place empties its hard link too.
  if (starts_with(then.digest, LINKED))
    then.is_left_alone = entry_at(store_path("contents", then.digest)).size != then.size;
  *change = (Change){then, after, .is_done = is_done, .was_changed_again = !is_as_left};
  return is_done || !entry_has_content(&then) || store_read(&then);
}

bool fail_unusable(void) {
  return fail("%s, so nothing was changed; to go further back, remove %s", last_error.text,
              store_path("checkpoints", checkpoint.name));
}

static void leave_note_for(const char *id) {
  enum { MAX_NAMED = 40 };

  const char *file = arena_printf(store_arena, NOTE_PATH, store_state, id);
  Buf *note = read_own(store_arena, file);
  for (size_t i = 0; i < checkpoint.record.count && i <= MAX_NAMED; i++)
    buf_printf(note, "\n%s", i < MAX_NAMED ? checkpoint.record.items[i].path : "and more");
  store_write(file, note);
}

// Any conversation that has gone on since the message began may have seen its work.
static void leave_notes(void) {
  const char *own_id = next_word(checkpoint.name, "-");
  leave_note_for(own_id);

  Error earlier = last_error; // A damaged conversation must not stop the undo.
  SavedConversations all = conversations_list(store_arena);
  last_error = earlier;
  EACH (const SavedConversation, one, &all)
    if (one->modified_ns >= began_ns && !equals(one->id, own_id))
      leave_note_for(one->id);
}

bool roll_back(void) {
  const Snapshot *record = &checkpoint.record;
  changes = arena_alloc(store_arena, record->count * sizeof *changes);
  restored = (Map){0};
  refuge = NULL;
  has_failed = has_lost = has_kept = false;

  for (size_t i = 0; i < record->count; i++)
    if (!prepare(&changes[i], &record->items[i]))
      return fail_unusable();

  began_ns = message_began_ns(checkpoint.name);
  if (began_ns)
    warning("taking back the message \"%s\"",
            read_own(store_arena, store_path("prompts", checkpoint.name))->data);

  // The notes come first, so that the model is told even if the undo is killed.
  leave_notes();
  mend_all();
  if (*last_error.text)
    warning("%s", last_error.text);
  if (has_failed || must_stop())
    return fail("the undo is not complete; run it again to do the rest");

  checkpoint_drop();
  if (has_lost || has_kept)
    return fail("all else is undone; another undo would take back the message before");
  return true;
}
