// What mote keeps in its state directory.
//
//   undo.c           a checkpoint for each message; --undo and /undo
//   rollback.c       taking one message's changes back
//   prune.c          removing what has expired
//   changes.c        recording what a message has changed
//   checkpoint.c     taking, saving and loading a checkpoint
//   git.c            git's objects and branches
//   backup.c         choosing which of .git, the ignored directories and the large files to keep
//   scan.c           listing a directory tree
//   entry.c          describing one path
//   store.c          the directory that holds copies of the files
//   conversations.c  saving, listing and resuming conversations
#ifndef SAVED_H
#define SAVED_H

#include "cli/cli.h"
#include "extras/shared.h"

#include <inttypes.h>
#include <sys/file.h>
#include <sys/wait.h>

// ---- conversations.c ----

typedef struct {
  const char *id;
  int64_t modified_ns;
  const char *summary; // Its date and the start of its first prompt
} SavedConversation;

typedef struct {
  SavedConversation *items; // The newest comes first.
  size_t count;
} SavedConversations;

SavedConversations conversations_list(Arena *arena); // Lists this directory's.
// Puts a saved conversation in the place of the main one. After a failure, that is a new one.
bool conversation_resume(const char *id);

// ---- store.c ----

#define OPEN_FILE (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC)

enum { DIGEST_SIZE = 34 }; // Holds 32 hex digits, and leaves an Entry without padding

// An Entry is one file, link or directory. The content of a link is its target.
typedef struct {
  uint64_t stamp; // While this stays the same, so does the content. It is 0 if that is not sure.
  // For a directory that was not entered, the size is 0 only if that is empty. For one that did not
  // fit among the backups, it counts the entries.
  uint64_t size;
  uint32_t mode, owner, group; // The mode is 0 if nothing is there.
  char digest[DIGEST_SIZE];    // Names the content, if that was read, or else what is left alone
  bool is_backup;      // It is in .git or an ignored directory, and comes back only if it is lost.
  bool is_left_alone;  // Undo has no copy of it, or of anything in it that has no entry.
  int64_t modified_ns; // Formats 1 and 2 end before this.
  const char *path;    // Starts with "." in the working directory, and is absolute elsewhere
} Entry;

// A store holds the checkpoints of one working directory. store_open() sets these.
extern Arena *const store_arena; // All that the functions below return lasts until store_close().
extern const char *store_state, *store_folder; // mote's state directory, and the store's own
extern int64_t store_opened_ns;                // Nothing that has changed since gets a stamp.
extern Buf *store_content;                     // The content of the file that was read last

// As the name of a checkpoint, this stands for the one that was dropped last.
#define SPARE "../spare"

bool store_open(void); // Empties `last_error`, and waits for other runs.
void store_close(void);
bool store_pause(int64_t ms); // Lets the front end read keys, and fails if the user interrupts.

bool was_refused(void); // Tells whether errno says that mote may not do that, now or ever.
// Follows a failed look at a path, and returns false if the cause is that nothing is there. Any
// other cause goes to `last_error`, except that the workspace may hold what mote may not read.
bool note_failure(const char *path);
bool may_exist(const char *path); // In doubt, it does.

bool store_accepts(const char *folder); // It may be copied whole.
// Returns a descriptor that holds an flock() on this file of the store, or -1. It does not wait,
// and a lock that another run holds is no error.
int store_lock(const char *name, int kind);
bool store_is_in_use(void); // A job is at work, or `last_error` says why that is unknown.
const char *store_path(const char *part, const char *name);
// Reads one of mote's own files. The text is empty if there is none.
Buf *read_own(Arena *arena, const char *path);
bool store_write(const char *path, const Buf *bytes);
int64_t file_time_ns(const char *path); // Returns when it was last written, or 0.
// Reads the stored content of an entry. Fails if the stored copy is missing or damaged.
bool store_read(const Entry *entry);

void write_digest(const char *bytes, size_t len, char digest[static DIGEST_SIZE]);

// Reads a file or, if `mode` says so, the target of a link.
bool read_content(int folder, const char *name, mode_t mode, Buf *out);

// ---- entry.c ----

int64_t clock_ns(void); // The time of day, as files have it
void set_file_time(int fd, int64_t time_ns);
int64_t born_ns(const char *path); // Returns 0 if that is unknown.
// Names a file or a directory in a way that outlasts a rename.
void write_identity(const char *path, int64_t made_ns, char digest[static DIGEST_SIZE]);
const char *entry_path(const char *absolute); // As an Entry has it
// Describes a path in the open directory `parent`. If that is -1, errno must tell why. What can't
// be examined is left alone.
Entry entry_in(int parent, const char *path);
// Returns `count` plus all that lies below a directory. It stops just past the backups' limit.
uint64_t count_below(int parent, const char *name, uint64_t count);
DIR *open_folder(int parent, const char *path); // May return NULL.
Entry entry_at(const char *path);               // As it is now. A directory is left alone.
bool entry_is_untouched(const Entry *entry); // Judges by the stamp, and follows links on the way.
bool entry_has_content(const Entry *entry);  // It is a file or a link, and is not left alone.
void entry_read(Entry *entry); // Sets a digest that is missing, or leaves the entry alone.
bool entry_matches(const Entry *known, Entry *now);
// Of a backup, or of what is left alone, only a loss counts as a change.
bool entry_has_changed(const Entry *then, Entry *now);
// A file was removed during the message, and another has taken its name. Only Linux can tell.
bool entry_was_replaced(const Entry *then, Entry *now);

// ---- scan.c ----

typedef struct {
  Entry *items; // A directory comes before what it holds.
  size_t count;
  Map by_path; // Only a snapshot that was loaded has this.
} Snapshot;

#define LARGE_FILE (10 * MB) // A larger file is kept only if it fits among the backups.

typedef struct {
  size_t entries;
  uint64_t bytes;
} Amount;

typedef struct {
  Snapshot found;
  Amount total, limit; // The limit may be 0, for none.
  bool is_backup;      // It lists .git or an ignored directory, where no rule excludes anything.
} Scan;

bool amount_fits(Amount amount, Amount limit);
// Adds all below a directory that `checkpoint.before` is not known to list. Past the limit, it
// returns false and sets no error.
bool scan_inside(Scan *scan, const char *path);
bool scan_workspace(void); // Fills `checkpoint.before`, but for the backups.
void snapshot_add(Snapshot *snapshot, Entry entry);

// ---- backup.c ----

enum { MAX_BACKUP_ENTRIES = 10000 };
#define MAX_BACKUP_BYTES (256 * MB)

void add_backups(void); // Completes `checkpoint.before`.

// ---- git.c ----

#define LINKED "link" // The digest of an object that is stored as a hard link starts with this.

bool is_git_object(const char *path);
bool link_git_object(Entry *entry); // Returns false for any other file, or if it needs a copy.
bool is_working_git_state(const char *path); // It lies in a .git that works, and is no object.
void add_branches(void); // Gives each branch an entry in `checkpoint.before`, with its commit.
bool branch_has_moved(const Entry *entry); // Is false for any other kind of entry

// ---- checkpoint.c ----

// A Checkpoint is the state of the workspace before one message.
typedef struct {
  const char *name; // A number, a dash and the conversation's id
  Snapshot before;
  Snapshot record;     // How the message left the paths that it changed
  int64_t idle_ns;     // The message's last call ended then. It is 0 if that is not known.
  bool added_contents; // It has made the store grow.
} Checkpoint;

extern Checkpoint checkpoint; // That of the present message, or the one that is being undone

const Entry *snapshot_find(const Snapshot *snapshot, const char *path); // May return NULL.
// Answers for any path. What a covered directory does not list was not there.
Entry snapshot_entry(const Snapshot *snapshot, const char *path);
bool snapshot_save(const char *part, const char *name, const Snapshot *snapshot);
// A list that is missing or damaged is empty, which a sound one never is.
Snapshot snapshot_load(Arena *arena, const char *part, const char *name);
bool check_loaded(const Snapshot *snapshot); // Fails with the cause if it is empty.

bool checkpoints_list(List *names);         // Lists their names. The oldest comes first.
int64_t message_began_ns(const char *name); // Returns 0 if that is unknown.
bool has_record(const char *name);
const char *checkpoint_name_after(const char *newest, const char *id);
void checkpoint_take(void); // Sets the name if it succeeds.
bool checkpoint_load(void); // Reads `before` afresh, as each opening of the store needs.
// Makes sure that the checkpoint covers a file that is about to be written, wherever that lies.
void checkpoint_cover(const char *file);
void checkpoint_drop(void); // Keeps its list as the spare.
void checkpoint_remove(const char *name);

// ---- changes.c ----

// Saves the record. If nothing has changed, it drops the checkpoint, and leaves the record empty.
bool checkpoint_close(void);

// ---- prune.c ----

void store_prune(void);

// ---- rollback.c ----

// This file lists the paths that were undone since a conversation last went on. The state directory
// and the conversation's id complete its path.
#define NOTE_PATH "%s/undone/%s"

// Drops the checkpoint once nothing is left to do. It may still fail, for what it can't restore.
bool roll_back(void);
// Adds to the error how to get past a checkpoint that can't be used.
bool fail_unusable(void);

#endif
