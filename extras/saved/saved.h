// What mote keeps in its state folder.
//
//   undo.c           a checkpoint for each message; --undo and /undo
//   rollback.c       taking one message's changes back
//   checkpoint.c     the lists in a store: taking, loading and pruning them
//   scan.c           what is in the workspace, and what has changed there
//   store.c          the folder that holds copies of the files
//   conversations.c  saving, listing and resuming conversations
#ifndef SAVED_H
#define SAVED_H

#include "cli/cli.h"

#include <inttypes.h>
#include <sys/file.h>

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

SavedConversations conversations_list(Arena *arena); // Lists this folder's.
// Puts a saved conversation in the place of the main one. After a failure, that is a new one.
bool conversation_resume(const char *id);

// ---- store.c ----

#define OPEN_FILE (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC)

enum { DIGEST_SIZE = 35 }; // Holds 32 hex digits, and leaves an Entry without padding

// An Entry is one file, link or folder. The content of a link is its target.
typedef struct {
  uint64_t stamp; // While this stays the same, so does the content. It is 0 if that is not sure.
  uint64_t size;  // For a folder that is left alone, 1 unless it is empty
  uint32_t mode, owner, group; // The mode is 0 if nothing is there.
  // Names the content, or is "" if that was not read. A folder or a large file has its identity
  // here instead, by which it is known under another name.
  char digest[DIGEST_SIZE];
  bool is_left_alone; // Undo does not cover it, or anything in it that has no entry.
  const char *path;   // Starts with "." in the working directory, and is absolute elsewhere
} Entry;

// A store holds the checkpoints of one working directory. store_open() sets these.
extern Arena *store_arena; // All that the functions below return lasts as long as this.
extern const char *store_state, *store_folder; // mote's state folder, and the store's own
extern const char *store_spare;
extern Buf *store_content; // Of the file that was read last

bool store_open(Arena *arena); // Empties `last_error`, and waits for other runs.
void store_close(void);

bool was_refused(void); // Tells whether errno says that mote may not do that, now or ever.
// Follows a failed look at a path, and returns false if the cause is that nothing is there. Any
// other cause goes to `last_error`, except that the workspace may hold what mote may not read.
bool note_failure(const char *path);
bool may_exist(const char *path); // In doubt, it does.

bool store_accepts(const char *folder); // It may be copied whole.
// Returns a descriptor that holds an flock() on this file of the store, or -1. It does not wait,
// and a lock that another run holds is no error.
int store_lock(const char *name, int kind);
const char *store_path(const char *part, const char *name);
bool store_write(const char *path, const Buf *bytes);
int64_t file_time_ns(const char *path); // Returns when it was last written, or 0.
// Reads the stored content of an entry. Fails if the stored copy is missing or damaged.
bool store_read(const Entry *entry);

void write_digest(const char *bytes, size_t len, char digest[static DIGEST_SIZE]);

// Reads a file or, if `mode` says so, the target of a link.
bool read_content(int folder, const char *name, mode_t mode, Buf *out);

// ---- scan.c ----

typedef struct {
  Entry *items; // A folder comes before what it holds.
  size_t count;

  Map by_path; // Only a checkpoint needs this.
} Snapshot;

const Entry *snapshot_find(const Snapshot *snapshot, const char *path); // May return NULL.

int64_t clock_ns(void);                        // The time of day, as files have it
int64_t born_ns(int folder, const char *name); // Returns 0 if that is unknown.
const char *entry_path(const char *absolute);  // As an Entry has it
Entry entry_at(const char *path);              // As it is now. A folder is left alone.
bool entry_lacks_digest(const Entry *entry);
void entry_read(Entry *entry); // Sets the digest, or leaves the entry alone.
bool entry_matches(const Entry *known, Entry *now);
// Tells whether a folder or a large file that is left alone has gone, been emptied or shrunk.
bool entry_is_lost(const Entry *then, const Entry *now);

// Lists the workspace in `checkpoint.before`, and reads no content.
bool scan_workspace(const Snapshot *last);
// Fills `checkpoint.record` with the present state of each path that differs from the checkpoint.
bool scan_changes(void);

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

bool snapshot_load(Arena *arena, const char *file, Snapshot *snapshot);

bool checkpoints_list(List *names); // Lists their names. The oldest comes first.
void checkpoint_take(void);         // Sets the name if it succeeds.
// Makes sure that the checkpoint covers a file that is about to be written, wherever that lies.
void checkpoint_cover(const char *file);
// Saves the record. If nothing has changed, it drops the checkpoint, and leaves the record empty.
bool checkpoint_close(void);
void checkpoint_drop(void);
void store_prune(void);

// ---- rollback.c ----

// Lists the paths that were undone since a conversation last went on. The state folder and the
// conversation's id fill it in.
#define NOTE_PATH "%s/undone/%s"

// Drops the checkpoint once nothing is left to do. It may still fail, for what it can't restore.
bool roll_back(void);
// Adds to the error how to get past a checkpoint that can't be used.
bool fail_unusable(void);

#endif
