// Grep and Glob, for a model that can't search with a shell.
//
//   search.c     the two tools, and their output
//   walk.c       the files that a search visits
#ifndef SEARCH_H
#define SEARCH_H

#include "mote.h"

// ---- walk.c ----

typedef struct {
  Variables files;   // Each has its name for the model, and its resolved path as the value.
  Variables skipped; // Each might have matched. It has its name, and the reason as the value.
} Finds;

// Lists the files at or below the call's path that match the globs, in the order of their names.
bool find_files(Job *job, const List *globs, Finds *finds);

#endif
