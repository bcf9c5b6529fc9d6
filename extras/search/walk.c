// Finds the files that a search may see: not what git ignores, and not what the rules guard.
//
// A path has two forms on the way. `link` is as the model would name it, and `target` has its links
// resolved. Rules apply to both.
#include "search.h"

typedef struct {
  const Invocation *call;
  const char *glob;
  const char *start; // The call's path, before its links are resolved
  Variables files;
} Walk;

// Tries each choice in the braces, as in `*.{c,h}`. A glob without a slash matches at any depth.
static bool matches_glob(Arena *arena, const char *glob, const char *path) {
  if (*glob == '!')
    return !matches_glob(arena, glob + 1, path);

  const char *open = strrchr(glob, '{');
  const char *close = open ? strchr(open, '}') : NULL;
  if (!close)
    return glob_matches(starts_with(glob, "./") ? glob + 2 : glob,
                        strchr(glob, '/') ? path : path_name(path), false);

  for (const char *choice = open + 1; choice <= close; choice += strcspn(choice, ",}") + 1) {
    const char *chosen = arena_printf(arena, "%.*s%.*s%s", (int)(open - glob), glob,
                                      (int)strcspn(choice, ",}"), choice, close + 1);
    if (matches_glob(arena, chosen, path))
      return true;
  }
  return false;
}

static const char *path_below(const char *path, const char *folder) {
  if (!path_within(path, folder))
    return path;
  path += strlen(folder);
  return path + strspn(path, "/");
}

bool must_stop(const Invocation *call) {
  return caught_signal || now_ms() >= call->deadline;
}

// As in ripgrep, a link that the walk meets is not followed.
static void walk_folder(Walk *walk, const char *folder, const IgnoreFile *rules) {
  const Invocation *call = walk->call;
  const Policy *policy = call->state->agent->policy;
  Arena *arena = call->arena;
  List names = {0};
  list_folder(arena, folder, &names);
  rules = ignore_read(arena, path_clean(arena, folder, ".gitignore"), folder, rules);
  pause_for(0); // The front end must see a key that interrupts.

  for (size_t i = 0; i < names.count && !must_stop(call); i++) {
    const char *target = path_clean(arena, folder, names.items[i]);
    const char *below = path_below(target, call->path);
    const char *link = path_clean(arena, walk->start, below);
    struct stat info;
    if (ends_with(target, "/.git") || lstat(target, &info) != 0)
      continue;
    if (is_ignored(rules, target, S_ISDIR(info.st_mode)) ||
        !policy_lets_walk(policy, call->tool, link, target))
      continue;

    if (S_ISDIR(info.st_mode))
      walk_folder(walk, target, rules);
    if (S_ISREG(info.st_mode) && matches_glob(arena, walk->glob, *walk->glob == '/' ? link : below))
      variables_add(arena, &walk->files, path_below(link, policy->places.cwd), target);
  }
}

// The path itself has been permitted, and is searched even if git ignores it.
Variables find_files(const Invocation *call, const char *glob) {
  const Places *places = call->state->agent->places;
  Arena *arena = call->arena;
  const char *given = or_else(json_string(call->args, "path"), ".");
  Walk walk = {.call = call,
               .glob = glob,
               .start = path_clean(arena, places->cwd, path_from_home(arena, places->home, given))};
  if (is_file(call->path))
    variables_add(arena, &walk.files, given, call->path);

  const char *root = places->root;
  const IgnoreFile *rules =
      ignore_read(arena, path_clean(arena, root, ".git/info/exclude"), root, NULL);
  walk_folder(&walk, call->path, ignore_above(arena, root, call->path, rules));
  return walk.files;
}
