// Removes what has expired: old checkpoints, the contents that only they needed, unused stores, and
// what earlier undos have saved.
#include "saved.h"

enum { KEPT_CHECKPOINTS = 10, KEPT_DAYS = 30 };

static void remove_old_folders(const char *part) {
  const char *parent = path_clean(store_arena, store_state, part);
  List names = {0};
  list_folder(store_arena, parent, &names);
  time_t oldest = time(NULL) - (time_t)KEPT_DAYS * 24 * 60 * 60;
  EACH_TEXT (name, &names) {
    const char *path = path_clean(store_arena, parent, name);
    struct stat info;
    if (lstat(path, &info) == 0 && info.st_mtime < oldest)
      remove_tree(path);
  }
}

// Nothing is removed if a list can't be read, since it might need any of the contents.
static void remove_unused_contents(void) {
  List names = {0};
  if (may_exist(store_path("checkpoints", SPARE)))
    list_add(store_arena, &names, SPARE);
  if (!checkpoints_list(&names))
    return;

  Map used = {0};
  EACH_TEXT (name, &names) {
    Arena scratch = {0};
    Snapshot snapshot = snapshot_load(&scratch, "checkpoints", name);
    EACH (const Entry, entry, &snapshot)
      if (!map_get(&used, entry->digest))
        map_put(store_arena, &used, arena_text(store_arena, entry->digest), name);
    arena_free(&scratch);
    if (!snapshot.count)
      return;
  }

  List digests = {0};
  list_folder(store_arena, store_path("contents", ""), &digests);
  EACH_TEXT (digest, &digests)
    if (!map_get(&used, digest))
      unlink(store_path("contents", digest));
}

// A checkpoint without a record may be a running job's. That job needs the later ones too, to tell
// its own changes from theirs.
void store_prune(void) {
  List names = {0};
  checkpoints_list(&names);
  bool is_idle = !store_is_in_use();
  size_t closed = 0;
  EACH_TEXT (name, &names)
    closed += is_idle || has_record(name);
  for (size_t i = 0; i + KEPT_CHECKPOINTS < closed && (is_idle || has_record(names.items[i])); i++)
    checkpoint_remove(names.items[i]);

  remove_unused_contents();
  remove_old_folders("undo");
  remove_old_folders("replaced");
}
