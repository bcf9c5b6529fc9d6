// Chooses which of .git, the ignored directories and the large files a checkpoint keeps.
//
// They share one limit. Git's history comes first, and then the smallest. A directory is kept whole
// or not at all, and what does not fit is left alone.
#include "saved.h"

static const Amount limit = {MAX_BACKUP_ENTRIES, MAX_BACKUP_BYTES};

typedef struct {
  size_t index; // Of its entry in the checkpoint
  Scan scan;
  uint64_t rank; // The lowest comes first.
} Candidate;

static int compare_ranks(const void *left, const void *right) {
  const Candidate *a = left;
  const Candidate *b = right;
  return (a->rank > b->rank) - (a->rank < b->rank);
}

// A directory that had too many entries is not counted again until its own listing changes. So a
// large node_modules costs time only once.
static bool measure_folder(Scan *scan, Entry *entry, const Snapshot *earlier) {
  const Entry *known = snapshot_find(earlier, entry->path);
  if (known && known->size > MAX_BACKUP_ENTRIES && entry_is_untouched(known)) {
    entry->size = known->size;
    return false;
  }

  bool fits = access(entry->path, R_OK) == 0 && scan_inside(scan, entry->path);
  entry->size = scan->total.entries;
  return fits;
}

void add_backups(const Snapshot *earlier) {
  Snapshot *snapshot = &checkpoint.before;
  Candidate *candidates = NULL;
  size_t count = 0;
  EACH (Entry, entry, snapshot) {
    Scan scan = {.total.bytes = entry->size, .limit = limit, .is_backup = true};
    if (S_ISDIR(entry->mode) ? !entry->is_backup || !measure_folder(&scan, entry, earlier)
                             : entry->size <= LARGE_FILE)
      continue;

    uint64_t share =
        MAX(scan.total.entries * MAX_BACKUP_BYTES / MAX_BACKUP_ENTRIES, scan.total.bytes);
    Candidate candidate = {entry - snapshot->items, scan,
                           ends_with(entry->path, "/.git") ? 0 : share};
    APPEND(store_arena, candidates, count, candidate);
  }
  if (count)
    qsort(candidates, count, sizeof *candidates, compare_ranks);

  Amount used = {0};
  EACH_IN (const Candidate, each, candidates, count) {
    Amount with = {used.entries + each->scan.total.entries, used.bytes + each->scan.total.bytes};
    bool fits = amount_fits(with, limit);
    snapshot->items[each->index].is_left_alone = !fits;
    if (!fits)
      continue;

    used = with;
    EACH (const Entry, entry, &each->scan.found)
      snapshot_add(snapshot, *entry);
  }
}
