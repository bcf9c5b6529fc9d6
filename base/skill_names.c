// The names of skills.
//
// A skill is listed by the shortest ending of its path that no other skill has, and answers to the
// longer ones too. So kit/skills/web/test is `test`, or `web:test` if there is an api/test as well.
#include "skill_walk.h"

// A plugin's skill answers to each name with its prefix and without. Returns the one with it.
static const char *add_name(Skill *skill, const char *name) {
  const char *full = arena_printf(scanned, "%s%s", skill->origin->prefix, name);
  list_add(scanned, &skill->names, full);
  if (*skill->origin->prefix)
    list_add(scanned, &skill->names, full + strlen(skill->origin->prefix));
  return full;
}

void list_names(Arena *scratch, Skill *skill, const char *field) {
  const Origin *origin = skill->origin;
  const char *folder = path_parent(scratch, skill->file);
  const char *own = path_name(folder);
  List parts = split(scratch, path_below(folder, origin->folder), "/");

  // The file commands/a/b.md is always listed as a:b.
  if (origin->holds_commands) {
    const char *path = path_below(skill->file, origin->folder);
    path = arena_copy(scratch, path, strlen(path) - MIN(strlen(path), strlen(".md")));
    add_name(skill, path_name(path));
    own = replaced(scratch, path, "/", ":");
    parts.count = 0;
  }
  const char *ending = own;
  add_name(skill, own);

  // A field with spaces is only a title. In a plugin, the field takes the directory's place.
  if (*field && is_made_of(field, ALNUM "_-.:")) {
    add_name(skill, field);
    if (*origin->prefix && !origin->holds_commands && !strchr(field, ':'))
      ending = field;
  }
  list_add(scanned, &skill->endings, add_name(skill, ending));

  // Directories that are hidden, or are called "skills", tell no skills apart.
  const char *path = own;
  for (size_t i = parts.count; i > 1; i--) {
    const char *group = parts.items[i - 2];
    path = arena_printf(scratch, "%s:%s", group, path);
    if (equals(group, "skills"))
      continue;

    add_name(skill, path);
    add_name(skill, arena_printf(scratch, "%s:%s", group, own));
    if (*group != '.') {
      ending = arena_printf(scratch, "%s:%s", group, ending);
      list_add(scanned, &skill->endings, add_name(skill, ending));
    }
  }
  skill->name = skill->endings.items[skill->endings.count - 1];
}

static Arena claims_arena; // Lasts while the names are being chosen

// Returns the skill that claimed this key first, or NULL if none has yet.
static Skill *claim(Map *claims, const char *key, Skill *skill) {
  Skill *first = (Skill *)map_get(claims, key);
  if (!first)
    map_put(&claims_arena, claims, key, skill);
  return first;
}

static int compare_skills(const void *left, const void *right) {
  const Skill *a = left;
  const Skill *b = right;
  int order = strcmp(a->name, b->name);
  return order ? order : a->rank - b->rank;
}

void choose_names(void) {
  Map paths = {0}, texts = {0}, endings = {0}, shared = {0};

  // A skill is shadowed by an earlier one that has its whole path, or of which it is a copy. Those
  // outside any group come first, because a user who copies one out of a collection means to use
  // it.
  for (int grouped = 0; grouped <= 1; grouped++) {
    EACH (Skill, skill, &skills) {
      if ((skill->endings.count > 1) != grouped)
        continue;
      Skill *first = claim(&paths, skill->name, skill);
      Skill *original =
          claim(&texts, arena_printf(&claims_arena, "%s %s", *skill->endings.items, skill->version),
                skill);
      if (original) {
        list_extend(scanned, &original->names, &skill->names);
        first = original;
      }
      if (first)
        skill->shadowed_by = first->file;

      EACH_TEXT (ending, &skill->endings)
        if (!first && claim(&endings, ending, skill))
          claim(&shared, ending, skill);
    }
  }

  EACH (Skill, skill, &skills)
    for (size_t i = skill->endings.count; i > 0; i--)
      if (!map_get(&shared, skill->endings.items[i - 1]))
        skill->name = skill->endings.items[i - 1];
  arena_free(&claims_arena);

  if (skills.count)
    qsort(skills.items, skills.count, sizeof *skills.items, compare_skills);
}

// If several skills answer to the name, the first is found only if `takes_first` is set.
static const Skill *find_named(const char *name, bool takes_first) {
  const Skill *first = NULL;
  size_t count = 0;
  EACH (const Skill, skill, &skills) {
    if (skill->shadowed_by || !list_has(&skill->names, name))
      continue;
    if (equals(skill->name, name))
      return skill;
    if (!first || skill->rank < first->rank)
      first = skill;
    count++;
  }
  return count == 1 || (first && takes_first && list_has(&first->endings, name)) ? first : NULL;
}

static bool is_known_prefix(const char *word) {
  const char *prefix = arena_printf(lasting, "%s:", word);
  EACH (const Skill, skill, &skills)
    EACH_TEXT (name, &skill->names)
      if (starts_with(name, prefix))
        return true;
  return false;
}

const Skill *skills_find(const char *name) {
  // A model that takes a skill for a tool may give it a capital, as the tools have.
  const Skill *skill = find_named(name, true);
  if (!skill)
    skill = find_named(lower_case(lasting, name), true);
  if (skill || is_in(*name, "./") || strlen(name) > NAME_MAX)
    return skill;

  // People write `toolkit:plans` or `owner/repo@plans` for a skill that was copied out of there.
  // A prefix that is known is never dropped, since a skill of another group is not the one meant.
  for (List parts = split(lasting, name, ":/@"); parts.count; parts.items++, parts.count--) {
    skill = find_named(join(lasting, &parts, ":"), false);
    if (skill || is_known_prefix(*parts.items))
      break;
  }
  return skill;
}

// Counts the pairs of letters that two names share, as a part of all their letters.
static double likeness(const char *name, const char *wrong) {
  size_t len = strnlen(wrong, 100);
  double shared = 0;
  for (size_t i = 1; i < len; i++)
    shared += strcasestr(name, (char[]){wrong[i - 1], wrong[i], '\0'}) != NULL;
  return shared / (double)(len + strlen(name));
}

List skills_named(Arena *arena, bool for_model) {
  List names = {0};
  EACH (const Skill, skill, &skills)
    if (for_model ? skill->for_model : skill->for_user)
      list_add(arena, &names, skill->name);
  return names;
}

const char *skills_nearest(Arena *arena, const char *name, bool for_model) {
  enum { MOST = 8 };
  List all = skills_named(arena, for_model);
  List nearest = {0};
  while (nearest.count < MIN(all.count, MOST)) {
    const char *best = NULL;
    EACH_TEXT (each, &all)
      if (!list_has(&nearest, each) && (!best || likeness(each, name) > likeness(best, name)))
        best = each;
    list_add(arena, &nearest, best);
  }
  return arena_printf(arena, "the %s are: %s", nearest.count < MOST ? "skills" : "nearest",
                      or_else(join(arena, &nearest, ", "), "none"));
}
