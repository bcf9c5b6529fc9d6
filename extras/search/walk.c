// Finds the files that a search may see: not what git ignores, and not what the rules guard.
//
// A path has two forms on the way. `link` is as the model would name it, and `target` has its links
// resolved. Rules apply to both.
#include "search.h"

void note_skipped(const char *name, const char *why) {
  variables_add(search.arena, &search.skipped, name, why);
}

// ---- Globs ----

// A glob without a slash matches a name at any depth. One with a slash may start from the working
// directory, as in ripgrep, or from the call's path.
static bool add_glob(const char *glob) {
  Arena *arena = search.arena;
  const char *start = search.job->action.link;
  const char *bracket = strrchr(glob, '[');
  if (strpbrk(glob, "{}") || (bracket && !strchr(bracket, ']')))
    return fail("the glob %s is not valid, or has too many choices", glob);

  List *globs = *glob == '!' ? &search.unwanted : &search.wanted;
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
  if (globs == &search.wanted && reaches_out)
    note_skipped(glob, "outside `path`");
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
static void walk_folder(const char *folder_link, const char *folder, const IgnoreFile *rules) {
  Job *job = search.job;
  Arena *arena = search.arena;
  List names = {0};
  if (!list_folder(arena, folder, &names))
    note_skipped(path_below(folder_link, places.cwd), "unreadable");
  rules = ignore_read(arena, path_clean(arena, folder, ".gitignore"), folder, rules);
  pause_for(0); // The front end must see a key that interrupts.

  for (size_t i = 0; i < names.count && !is_out_of_time(job->deadline); i++) {
    const char *target = path_clean(arena, folder, names.items[i]);
    const char *link = path_clean(arena, folder_link, names.items[i]);
    const char *name = path_below(link, places.cwd);
    struct stat info;
    if (ends_with(target, "/.git") || lstat(target, &info) != 0 ||
        matches_any(&search.unwanted, link))
      continue;

    bool may_hold_files = S_ISDIR(info.st_mode) || (S_ISLNK(info.st_mode) && is_folder(target));
    if (!may_hold_files && search.wanted.count && !matches_any(&search.wanted, link))
      continue;

    if (!policy_lets_walk(&job->action, link, target))
      note_skipped("some paths", "guarded by a rule");
    else if (is_ignored(rules, target, S_ISDIR(info.st_mode)))
      note_skipped(name, "ignored by git");
    else if (S_ISLNK(info.st_mode))
      note_skipped(name, "a link");
    else if (S_ISDIR(info.st_mode))
      walk_folder(link, target, rules);
    else if (S_ISREG(info.st_mode))
      variables_add(arena, &search.files, name, target);
  }
}

// The path itself has been permitted, and is searched even if git ignores it.
bool find_files(const char *globs) {
  Arena *arena = search.arena;
  const Action *action = &search.job->action;
  const char *path = action->target;
  List each_glob = globs_read(arena, globs, ",");
  EACH_TEXT (glob, &each_glob)
    if (!add_glob(glob))
      return false;

  if (!exists(path))
    return fail_errno("search", path);
  if (!is_folder(path)) {
    variables_add(arena, &search.files, action->subject, path);
    return true;
  }

  const char *exclude = path_clean(arena, places.root, ".git/info/exclude");
  const IgnoreFile *rules = ignore_read(arena, exclude, places.root, NULL);
  walk_folder(action->link, path, ignore_above(arena, places.root, path, rules));
  return true;
}
