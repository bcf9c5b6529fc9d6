// What is in sight: one list of places, which serves the kernel for commands, and is_in_sight() for
// all that mote reads itself.
//
// The deepest place that holds a path decides, and of two at the same path the later one. A path
// that no place holds is hidden. The project's places are listed at start-up, and the machine's
// only when something needs them, so that a job with no command pays nothing.
#include "guard.h"

Sight sight;

// ---- The list ----

void sight_add(Place place) {
  APPEND(lasting, sight.items, sight.count, place);

  // The list stays in the order in which the places must be mounted.
  Place *at = &sight.items[sight.count - 1];
  for (; at > sight.items && strlen(at[-1].path) > strlen(place.path); at--)
    *at = at[-1];
  *at = place;
}

const Place *sight_find(const char *path) {
  static const Place nowhere = {.access = HIDDEN};
  const Place *deepest = &nowhere;
  EACH (const Place, place, &sight)
    if (place->access != LINKED && path_within(path, place->path))
      deepest = place;
  return deepest;
}

Access sight_access(const char *path) {
  const Place *place = sight_find(path);
  bool is_hidden_dot = place->hides_dot_files && strstr(path + strlen(place->path), "/.");
  return place->source || is_hidden_dot ? HIDDEN : place->access;
}

static bool is_visible(const char *path) {
  return sandbox_is_bypassed() || sight_access(path) != HIDDEN;
}

bool holds_home(const char *path) {
  return path_within(or_else(places.home, "/"), path);
}

bool has_no_link(const char *path) {
  return equals(real_path(path), path);
}

// The name by which a path was given must work too, although it may lead through links.
void sight_open_place(Place place) {
  place.name = path_clean(lasting, places.cwd, place.path);
  place.path = path_resolve(lasting, places.cwd, place.path);
  if (!equals(place.name, place.path))
    sight_add((Place){.path = place.name, .source = place.path, .access = LINKED});
  if (sight_access(place.path) < place.access)
    sight_add(place);
}

bool sight_may_show(const char *path) {
  const char *target = real_path(path);
  if (*path != '/' || holds_home(target) || path_within(places.shared_temp, target))
    return false;
  return !touches_any(target, &places.credentials) && !path_within_any(target, &sight.denied);
}

// A path that lies in the project may be a stranger's link, so it opens nothing.
static void show_place(Place place) {
  bool is_projects = sight_find(path_clean(lasting, "/", place.path))->holds_user_data;
  if (!is_projects && exists(place.path) && sight_may_show(place.path))
    sight_open_place(place);
}

void sight_show(const char *path, Access access) {
  show_place((Place){.path = path, .access = access});
}

// A path that is out of sight already is listed too, since a directory above it may be shown later.
void sight_hide(const char *path) {
  if (!list_has(&places.workspace, path))
    sight_add((Place){.path = path, .access = HIDDEN});
}

// ---- The project, and the user's skills ----

// A link that lies right among the user's skills counts if it leads to a skill. The user made it.
static void show_users_folder(const char *folder) {
  List names = {0};
  if (policy.isolates)
    list_folder(lasting, folder, &names);

  sight_show(folder, READABLE);
  EACH_TEXT (name, &names)
    if (is_file(arena_printf(lasting, "%s/%s/SKILL.md", folder, name)))
      sight_show(path_clean(lasting, folder, name), READABLE);
}

void sight_open_data(const char *path, Access access) {
  sight_open_place((Place){.path = path, .access = access, .holds_user_data = true});
}

void sight_open(void) {
  is_in_sight = is_visible;
  EACH_TEXT (folder, &places.workspace)
    sight_open_data(folder, WRITABLE);

  // A repository in the home folder itself holds the user's dot-files, and is not the project.
  if (!policy.isolates && sight_may_show(places.root)) {
    sight.git = find_git_folder(lasting, places.root);
    sight_open_data(places.root, READABLE);
    if (sight.git)
      sight_open_data(sight.git, WRITABLE);
  }

  List names = split(lasting, places.config ? "skills commands agents" : "", " ");
  EACH_TEXT (name, &names)
    show_users_folder(path_clean(lasting, places.config, name));
  show_users_folder(path_from_home(lasting, "~/.agents/skills"));
}

bool sight_admits(const char *file, bool is_users) {
  if (!policy.isolates && !is_visible(file) && is_one_of_nocase(path_name(file), "SKILL.md"))
    sight_show(path_parent(lasting, file), READABLE);
  return is_visible(file) || (is_users && !policy.isolates && ends_with_nocase(file, ".md"));
}

// ---- Paths that the user types ----

static void show_typed(const char *name) {
  const char *path = real_path(name);
  bool is_users_setting = places.home && *path_below(path, places.home) == '.';
  bool is_kernels = is_one_of_nocase(text_until(lasting, path + 1, "/"), "proc sys dev run");
  if (is_users_setting || is_kernels || !(is_file(path) || is_folder(path)))
    return;

  // What a job left in /tmp may be renewed by the next one. Another repository there may not.
  bool is_scratch = equals(path_parent(lasting, path), places.shared_temp) &&
                    !exists(path_clean(lasting, path, ".git"));
  list_add(lasting, &sight.typed, name);
  sight_complete();
  show_place((Place){.path = name,
                     .access = is_scratch ? WRITABLE : READABLE,
                     .holds_user_data = true,
                     .hides_dot_files = !is_scratch});
}

// A path may hold spaces, and punctuation may follow it. So the longest text that names one counts.
static void show_path_at(const char *text) {
  enum { LONGEST = 300 };
  Arena arena = {0};
  size_t len = MIN(strcspn(text, "\n"), LONGEST);
  for (; len > 0; len--) {
    bool may_end = text[len] == '.' ? !isalnum((uint8_t)text[len + 1])
                                    : !is_in(text[len], ALNUM "/_-") && !is_continuation(text[len]);

    // ~/docs/*.md, or a new file with a name in another script, does not name all of ~/docs.
    if (text[len - 1] == '/')
      may_end = may_end && strchr(SPACES "\"'`),.;", text[len]);

    const char *word = replaced(&arena, arena_copy(&arena, text, len), "\\ ", " ");
    const char *path = path_clean(&arena, places.cwd, path_from_home(&arena, word));
    if (may_end && exists(path)) {
      show_typed(arena_text(lasting, path));
      break;
    }
  }
  arena_free(&arena);
}

void sight_add_typed(const char *text) {
  sight.is_stale = true;
  for (const char *at = text; *at && !policy.isolates; at++) {
    bool starts_word = at == text || !is_in(at[-1], ALNUM "/.~:<*_-");
    if (starts_word && (*at == '/' || starts_with(at, "~/") || starts_with(at, "../")))
      show_path_at(at);
  }
}
