// Grep and Glob, for a model that can't search with a shell.
//
//   search.c     the two tools, and their output
//   walk.c       the files that a search visits
#ifndef SEARCH_H
#define SEARCH_H

#include "extras/shared.h"
#include "mote.h"

// A Search is one call of Grep or Glob.
typedef struct {
  Job *job;
  Arena *arena;

  List wanted, unwanted; // Globs. One with a slash has been made absolute.
  Variables files;       // Each has its name for the model, and its resolved path as the value.
  Variables skipped;     // Each might have matched. It has its name, and the reason as the value.
} Search;

extern Search search; // The one that is under way

// ---- walk.c ----

// Lists the files at or below the call's path that match these comma-separated globs, in the order
// of their names.
bool find_files(const char *globs);
void note_skipped(const char *name, const char *why);

#endif
