// What mote keeps in its state folder.
//
//   undo.c           putting a checkpoint back
//   checkpoint.c     snapshots of the working directory, and their store
//   conversations.c  saving, listing and resuming conversations
#ifndef SAVED_H
#define SAVED_H

#include "cli/cli.h"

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

extern const Extension conversations_extension;
SavedConversations conversations_list(Arena *arena, const Config *config); // Lists this folder's.
// Puts a saved conversation in the place of the main one. After a failure, that is a new one.
bool conversation_resume(Agent *agent, const char *id, Error *err);

// ---- checkpoint.c ----

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define OPEN_FILE (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC)

enum { DIGEST_SIZE = 35 }; // Holds 32 hex digits, and leaves an Entry without padding

// An Entry is one file, link or folder. The content of a link is its target.
typedef struct {
  uint64_t stamp; // While this stays the same, so does the content. It is 0 if that is not sure.
  uint64_t size;
  uint32_t mode, owner, group;
  char digest[DIGEST_SIZE]; // Names the content. It is "" if there is none, or it was not read.
  bool is_left_alone;       // Undo does not cover it, or anything in it.
  const char *path;         // "." or starts with "./"
} Entry;

typedef struct {
  Entry *entries; // A folder comes before what it holds.
  size_t count;
  Buf *memory;         // The entries
  Map by_path;         // The present state has no need of this, and leaves it empty.
  bool added_contents; // Taking it has made the store grow.
} Snapshot;

// Changes says how to get from the present state back to a checkpoint.
typedef struct {
  Snapshot present;
  List to_remove;  // These paths were made since. A folder comes after what it holds.
  List to_restore; // Were changed or deleted. A folder comes before what it holds.
} Changes;

// A Store holds the checkpoints of one working directory. It is locked while it is open.
typedef struct {
  Arena *arena; // All that the functions below return lasts as long as this.
  const Places *places;
  const char *state, *folder; // mote's state folder, and the store's own
  int root, lock;             // `root` is the working directory.
} Store;

// store_close() must follow, even after a failure.
bool store_open(Store *store, Arena *arena, const Config *config, Error *err);
void store_close(Store *store);
// Opens the folder that holds an entry, through no link. Returns -1 and sets errno if it can't.
int store_open_parent(const Store *store, const char *path);
// Puts the content of an entry in `out`. Fails if the stored copy is missing or damaged.
bool store_read(const Store *store, const Entry *entry, Buf *out, Error *err);
const char *store_make_refuge(const Store *store); // Makes a folder for what an undo replaces.
void store_prune(const Store *store);

const Entry *snapshot_find(const Snapshot *snapshot, const char *path); // May return NULL.
// Reads a file of up to 10 MB or, if `mode` says so, the target of a link.
bool read_content(int folder, const char *name, mode_t mode, Buf *out);

// A checkpoint is a snapshot in the store. It is known by the path of its file.
List checkpoints_list(const Store *store); // The oldest comes first.
const char *checkpoint_take(const Store *store, Snapshot *snapshot, Error *err);
bool checkpoint_load(const Store *store, const char *file, Snapshot *snapshot, Error *err);
bool checkpoint_compare(const Store *store, const Snapshot *snapshot, Changes *changes, Error *err);
void checkpoint_drop(const Store *store, const char *file);

// ---- undo.c ----

extern const Extension undo_extension;

#endif
