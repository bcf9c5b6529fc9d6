// Finds the files that a search may see: not what git ignores, and not what the rules guard.
//
// A path has two forms on the way. `link` is as the model would name it, and `target` has its links
// resolved. Rules apply to both.
#include "search.h"

typedef struct {
  Job *job;
  List wanted, unwanted; // Globs. One with a slash has been made absolute.
  Finds *finds;
} Walk;

static Walk walk; // The one that is under way

// ---- Globs ----

// A glob without a slash matches a name at any depth. One with a slash may start from the working
// directory, as in ripgrep, or from the call's path.
static bool add_glob(const char *glob) {
  Arena *arena = &walk.job->arena;
  const char *start = walk.job->action.link;
  const char *bracket = strrchr(glob, '[');
  if (strpbrk(glob, "{}") || (bracket && !strchr(bracket, ']')))
    return fail("the glob %s is not valid, or has too many choices", glob);

  List *globs = *glob == '!' ? &walk.unwanted : &walk.wanted;
  glob = path_from_home(arena, glob + (*glob == '!'));
  if (ends_with(glob, "/"))
    glob = arena_printf(arena, "**/%s**", glob);
  if (!strchr(glob, '/')) {
    list_add(arena, globs, glob);
    return true;
  }

  const char *from_cwd = path_clean(arena, places.cwd, glob);
  list_add(arena, globs, from_cwd);
  list_add(arena, globs, path_clean(arena, start, glob + strspn(glob, "/")));

  const char *fixed = arena_printf(arena, "%s-", text_until(arena, glob, "*?["));
  const char *reach = path_parent(arena, path_clean(arena, places.cwd, fixed));
  bool reaches_out =
      starts_with(glob, "..") || (*glob != '*' && !path_within(reach, start) && is_folder(reach));
  if (globs == &walk.wanted && reaches_out)
    variables_add(arena, &walk.finds->skipped, glob, "outside `path`");
  return true;
}

static bool matches_any(const List *globs, const char *link) {
  EACH_TEXT (glob, globs)
    if (glob_matches(glob, *glob == '/' ? link : path_name(link), false))
      return true;
  return false;
}

// ---- The walk ----

// As in ripgrep, a link that the walk meets is not followed.
static void walk_folder(const char *folder, const IgnoreFile *rules) {
  Job *job = walk.job;
  Arena *arena = &job->arena;
  Variables *skipped = &walk.finds->skipped;
  List names = {0};
  if (!list_folder(arena, folder, &names))
    variables_add(arena, skipped, path_below(folder, places.cwd), "unreadable");
  rules = ignore_read(arena, path_clean(arena, folder, ".gitignore"), folder, rules);
  pause_for(0); // The front end must see a key that interrupts.

  for (size_t i = 0; i < names.count && !is_out_of_time(job->deadline); i++) {
    const char *target = path_clean(arena, folder, names.items[i]);
    const char *link = path_clean(arena, job->action.link, path_below(target, job->action.target));
    const char *name = path_below(link, places.cwd);
    struct stat info;
    if (ends_with(target, "/.git") || lstat(target, &info) != 0 ||
        matches_any(&walk.unwanted, link))
      continue;

    bool may_hold_files = S_ISDIR(info.st_mode) || (S_ISLNK(info.st_mode) && is_folder(target));
    if (!may_hold_files && walk.wanted.count && !matches_any(&walk.wanted, link))
      continue;

    if (!policy_lets_walk(&job->action, link, target))
      variables_add(arena, skipped, "some paths", "guarded by a rule");
    else if (is_ignored(rules, target, S_ISDIR(info.st_mode)))
      variables_add(arena, skipped, name, "ignored by git");
    else if (S_ISLNK(info.st_mode))
      variables_add(arena, skipped, name, "a link");
    else if (S_ISDIR(info.st_mode))
      walk_folder(target, rules);
    else if (S_ISREG(info.st_mode))
      variables_add(arena, &walk.finds->files, name, target);
  }
}

// The path itself has been permitted, and is searched even if git ignores it.
bool find_files(Job *job, const List *globs, Finds *finds) {
  Arena *arena = &job->arena;
  const char *path = job->action.target;
  walk = (Walk){.job = job, .finds = finds};
  EACH_TEXT (glob, globs)
    if (!add_glob(glob))
      return false;

  if (!exists(path))
    return fail_errno("search", path);
  if (!is_folder(path)) {
    variables_add(arena, &finds->files, job->action.subject, path);
    return true;
  }

  const char *exclude = path_clean(arena, places.root, ".git/info/exclude");
  const IgnoreFile *rules = ignore_read(arena, exclude, places.root, NULL);
  walk_folder(path, ignore_above(arena, places.root, path, rules));
  return true;
}
