// What undo knows of git. It brings history back, but it never moves a branch: it only says where
// one was.
#include "saved.h"

#define BRANCH                                                                                     \
  "ref " // The entry of a branch, tag or stash has this, and then its loose ref's path.

// ---- Objects ----

// Submodules and Git LFS have directories of objects too.
bool is_git_object(const char *path) {
  const char *inside = strstr(path, "/.git/");
  return inside && strstr(inside, "/objects/") && !strstr(inside, "/refs/");
}

// Git never changes an object, so a hard link will do for it. For any other file, a second link
// would change how programs such as gzip treat it.
bool link_git_object(Entry *entry) {
  if (!S_ISREG(entry->mode) || !is_git_object(entry->path))
    return false;

  const char *name =
      arena_printf(store_arena, LINKED "%" PRIx64, hash_text(entry->modified_ns, entry->path));
  const char *copy = store_path("contents", name);
  bool is_linked = exists(copy);
  if (!is_linked && make_parents(copy, 0700)) {
    int parent = open_parent(entry->path, false);
    is_linked = linkat(parent, path_name(entry->path), AT_FDCWD, copy, 0) == 0;
    close_fd(&parent);
  }
  if (!is_linked)
    return false;

  memcpy(entry->digest, name, strlen(name) + 1);
  entry->is_left_alone = false;
  return true;
}

// Git itself tells a repository by these three.
bool is_working_git_state(const char *path) {
  const char *inside = strstr(path, "/.git/");
  if (!inside || is_git_object(path))
    return false;

  List names = split(store_arena, "HEAD objects refs", " ");
  EACH_TEXT (name, &names)
    if (!entry_at(arena_printf(store_arena, "%.*s/.git/%s", (int)(inside - path), path, name)).size)
      return false;
  return true;
}

// ---- Branches ----

// Returns a text that starts with the branch's commit, or "". `file` is the path of its loose ref.
static const char *find_commit(const char *file) {
  if (read_content(AT_FDCWD, file, S_IFREG, store_content))
    return store_content->data;

  const char *ref = strstr(file, "/.git/refs/") + strlen("/.git/");
  read_content(AT_FDCWD, replaced(store_arena, file, ref, "packed-refs"), S_IFREG, store_content);
  const char *line = strstr(store_content->data, arena_printf(store_arena, " %s\n", ref));
  while (line && line > store_content->data && line[-1] != '\n')
    line--;
  return or_else(line, "");
}

static void add_branch(const char *file) {
  Entry branch = {.is_left_alone = true, .path = arena_printf(store_arena, BRANCH "%s", file)};
  snprintf(branch.digest, DIGEST_SIZE, "%.12s", find_commit(file));
  snapshot_add(&checkpoint.before, branch);
}

// A loose ref takes the place of a packed one. Packed tags are left out, as they can be thousands.
static void add_packed_branches(const char *git) {
  const char *text = read_own(store_arena, arena_printf(store_arena, "%s/packed-refs", git))->data;
  for (const char *at = strstr(text, " refs/heads/"); at; at = strstr(at + 1, " refs/heads/")) {
    const char *file =
        arena_printf(store_arena, "%s/%s", git, text_until(store_arena, at + 1, "\n"));
    if (!is_file(file))
      add_branch(file);
  }
}

void add_branches(void) {
  Snapshot files = checkpoint.before;
  EACH (const Entry, entry, &files) {
    if (S_ISREG(entry->mode) && strstr(entry->path, "/.git/refs/") &&
        !strstr(entry->path, "/refs/remotes/"))
      add_branch(entry->path);
    if (ends_with(entry->path, "/.git"))
      add_packed_branches(entry->path);
  }
}

bool branch_has_moved(const Entry *entry) {
  return starts_with(entry->path, BRANCH) &&
         !starts_with(find_commit(entry->path + strlen(BRANCH)), entry->digest);
}
