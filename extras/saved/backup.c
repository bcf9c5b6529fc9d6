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

void add_backups(void) {
  Snapshot *snapshot = &checkpoint.before;
  Candidate *candidates = NULL;
  size_t count = 0;
  EACH (Entry, entry, snapshot) {
    Scan scan = {.total.bytes = entry->size, .limit = limit, .is_backup = true};
    bool is_directory = S_ISDIR(entry->mode);
    if (is_directory ? !entry->is_backup : entry->size <= LARGE_FILE)
      continue;
    if (is_directory && (access(entry->path, R_OK) != 0 || !scan_inside(&scan, entry->path)))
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
