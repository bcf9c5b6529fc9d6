// Two kinds of word in a message mean something to mote: a /command at its start, and an @path
// anywhere. This file finds them, and completes them for Tab.
//
// A backslash keeps a space inside a path, which is how terminals write a file that is dropped in.
#include "terminal.h"

// In here an escaped space is one byte of its own, so that white space always separates words.
#define ESCAPED_SPACE "\1"

List find_mentions(Arena *arena, const char *message) {
  List paths = {0};
  List words = split(arena, replaced(arena, message, "\\ ", ESCAPED_SPACE), SPACES);
  EACH_TEXT (word, &words) {
    if (*word != '@')
      continue;
    char *path = replaced(arena, word + 1, ESCAPED_SPACE, " ");

    // In "see @main.c, please", the comma belongs to the sentence.
    for (size_t len = strlen(path); len && is_in(path[len - 1], ".,;:!?)") && !exists(path); len--)
      path[len - 1] = '\0';
    if (*path && !list_has(&paths, path))
      list_add(arena, &paths, path);
  }
  return paths;
}

// ---- Completing. A choice ends in a space, or in a slash if more can follow. ----

static void offer(Arena *arena, List *choices, const char *typed, const char *choice) {
  if (starts_with(choice, typed) && !list_has(choices, choice))
    list_add(arena, choices, choice);
}

static List offer_commands(Arena *arena, const char *typed) {
  List choices = {0};
  EACH (const SlashCommand, command, &slash_commands)
    offer(arena, &choices, typed, arena_printf(arena, "/%s ", command->name));

  EACH (const Skill, skill, &skills)
    if (skill->for_user)
      offer(arena, &choices, typed, arena_printf(arena, "/%s ", skill->name));
  return choices;
}

static List offer_files(Arena *arena, const char *folder, const char *typed) {
  folder = path_from_home(arena, replaced(arena, folder, ESCAPED_SPACE, " "));
  folder = path_clean(arena, places.cwd, folder);
  List names = {0};
  list_folder(arena, folder, &names);

  List choices = {0};
  EACH_TEXT (each, &names) {
    const char *name = replaced(arena, each, " ", ESCAPED_SPACE);
    char ending = is_folder(path_clean(arena, folder, each)) ? '/' : ' ';
    if (*name != '.' || *typed)
      offer(arena, &choices, typed, arena_printf(arena, "%s%c", name, ending));
  }
  return choices;
}

static const char *common_start(Arena *arena, const List *choices) {
  const char *first = choices->items[0];
  size_t len = strlen(first);
  for (size_t i = 1; i < choices->count; i++)
    while (strncmp(first, choices->items[i], len) != 0)
      len--;
  return arena_copy(arena, first, utf8_floor(first, len));
}

List complete_word(Arena *arena, Editor *editor) {
  const char *text = arena_copy(arena, buf_str(&editor->text), editor->cursor);
  text = replaced(arena, text, "\\ ", ESCAPED_SPACE);
  const char *typed = text;
  while (strpbrk(typed, SPACES))
    typed = next_word(typed, SPACES);

  List choices = {0};
  if (*typed == '/' && typed == text) {
    choices = offer_commands(arena, typed);
  } else if (*typed == '@') {
    const char *slash = strrchr(typed, '/');
    const char *folder = arena_copy(arena, typed + 1, slash ? slash - typed : 0);
    typed += 1 + strlen(folder);
    choices = offer_files(arena, folder, typed);
  }
  if (!choices.count)
    return choices;

  const char *common = common_start(arena, &choices);
  if (strlen(common) <= strlen(typed))
    return choices;
  editor_insert(editor, replaced(arena, common + strlen(typed), ESCAPED_SPACE, "\\ "));
  return (List){0};
}
