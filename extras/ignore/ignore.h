// What git ignores. Undo and the search tools both ask here.
//
//   ignore.c  reading .gitignore files, and matching their rules
#ifndef IGNORE_H
#define IGNORE_H

#include "base/base.h"

// An IgnoreFile holds the rules of one file, and leads on to the weaker files. NULL has no rules.
// Every path is absolute.
typedef struct IgnoreFile IgnoreFile;

// Puts the rules in `file`, which apply below `folder`, in front of `weaker`. It may be missing.
const IgnoreFile *ignore_read(Arena *arena, const char *file, const char *folder,
                              const IgnoreFile *weaker);
// Does so for the .gitignore of each folder from `top` down to the one that holds `path`. There are
// no rules for a path outside `top`.
const IgnoreFile *ignore_above(Arena *arena, const char *top, const char *path,
                               const IgnoreFile *weaker);
// Judges the path itself. A walk does not enter an ignored folder, and so never asks what is in it.
bool is_ignored(const IgnoreFile *rules, const char *path, bool names_folder);

#endif
