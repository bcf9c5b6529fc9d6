// Makes the deny rules on paths bind commands: each file that one covers gets a mount on top of it.
//
// A file is hidden behind a device that can't be opened, so that git never takes it for an empty or
// a deleted one. The user's own settings and skills, where they lie in the workspace, become
// read-only in the same way.
#include "guard.h"

PlaceList masks;
static Arena memory;

static void add_mask(const char *path, Access access) {
  Place mask = {.path = arena_text(&memory, path), .access = access};
  APPEND(&memory, masks.items, masks.count, mask);
}

// A mount point can't be renamed. Without these, a command could move a file out from under its
// rule.
static void pin_parents(const char *path) {
  const char *parent = path_parent(&memory, path);
  if (sight_access(path_parent(&memory, parent)) != WRITABLE || list_has(&places.workspace, parent))
    return;
  EACH (const Place, mask, &masks)
    if (equals(mask->path, parent))
      return;

  pin_parents(parent);
  add_mask(parent, WRITABLE);
}

static bool is_denied(Category category, const char *path) {
  Action action = {.category = category, .subject = path, .link = path, .target = path};
  EACH (const Rule, rule, &policy.rules)
    if (rule->verdict == DENY && rule->base && rule_covers(rule, &action, NULL))
      return true;
  return false;
}

static bool may_hold_denied(const char *folder) {
  EACH (const Rule, rule, &policy.rules)
    if (rule->verdict == DENY && rule->base && path_within(folder, rule->base))
      return true;
  return sight_find(folder)->hides_dot_files;
}

// Past so many masks, a folder is hidden as a whole rather than file by file.
static void cover(const char *path, bool descends, bool is_frozen) {
  enum { MANY = 1000 };
  struct stat info;
  if (lstat(path, &info) != 0)
    return;
  descends = descends && S_ISDIR(info.st_mode) && may_hold_denied(path);

  Arena arena = {0};
  bool is_hidden = sight_access(path) == HIDDEN ||
                   (is_denied(CATEGORY_READ, path) && (!descends || masks.count > MANY));
  bool freezes = !is_frozen && sight_access(path) == WRITABLE && is_denied(CATEGORY_EDIT, path);
  const char *moved = arena_printf(&arena, "%s/elsewhere/%s", places.cwd, path_name(path));
  if (freezes && !is_denied(CATEGORY_EDIT, moved))
    pin_parents(path);
  if (is_hidden || freezes)
    add_mask(path, is_hidden ? HIDDEN : READABLE);

  List names = {0};
  if (descends && !is_hidden)
    list_folder(&arena, path, &names);
  EACH_TEXT (name, &names) {
    const char *inner = path_clean(&arena, path, name);
    if (sight_find(inner) == sight_find(path))
      cover(inner, true, is_frozen || freezes);
  }
  arena_free(&arena);
}

// The system and the caches are large, so they are searched only below a folder that a rule names.
void masks_find(void) {
  arena_free(&memory);
  masks = (PlaceList){0};

  EACH (const Place, place, &sight)
    if (place->access > LINKED && !place->source)
      cover(place->path, place->holds_user_data, false);
  EACH (const Rule, rule, &policy.rules) {
    const Place *place = rule->verdict == DENY && rule->base ? sight_find(rule->base) : NULL;
    bool is_covered = place && place->holds_user_data && may_hold_denied(place->path);
    if (place && !is_covered && sight_access(rule->base) != HIDDEN)
      cover(rule->base, true, false);
  }

  // What undo has kept is hidden, but could be moved away with a directory above it.
  if (places.state)
    pin_parents(path_resolve(&memory, "/", places.state));

  EACH_TEXT (path, find_user_files()) {
    EACH (const Place, place, &sight) {
      const char *inner = path_within(path, place->path) ? path : place->path;
      bool overlaps = path_within(inner, path) && path_within(inner, place->path);
      if (overlaps && place->holds_user_data && place->access == WRITABLE && exists(inner)) {
        pin_parents(inner);
        add_mask(inner, READABLE);
      }
    }
  }
}
