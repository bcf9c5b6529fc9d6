// Sees to it that a confined command leaves nothing that git or mote would later run or obey.
//
// The workspace holds git's configuration and hooks, and the project's settings. Freezing those
// would break `git remote add`, so they are compared with a survey from before the command, and a
// change is put back. That also needs no namespaces.
#include "guard.h"

typedef enum {
  PLAIN,      // Any change to this file, or to one below it, is put back.
  DENIED,     // A deny rule names it, but it is not there yet, and so has no mask.
  GIT_CONFIG, // Only the settings that name a program or another file are.
  POINTER,    // It says where a repository lies, and may lead only to one that is watched.
} Kind;

typedef struct {
  const char *path;
  Kind kind;
  const char *git; // It belongs to the repository in this folder, and may go with that.

  // A survey fills these in.
  mode_t mode;
  ino_t inode;
  const Buf *content; // Of a link, this is its target.
} Watched;

typedef struct {
  Arena arena;
  Watched *items;
  size_t count;
} Survey;

static Survey wanted; // What is to be watched
static Survey before; // How that was before the command

static List repositories, pointers; // All that the last search of the workspace found
static uint64_t indexes;            // Sums up the state of their indexes at that time.
static bool has_searched;
static bool is_armed; // `before` counts, because confined code may be running.

// ---- Finding the repositories ----

// A command may have taken the owner's rights away, to hide something or to keep it in place.
static bool list_unlocked(Arena *arena, const char *folder, List *names) {
  if (list_folder(arena, folder, names))
    return true;
  return errno == EACCES && access(folder, X_OK) == 0 && chmod(folder, 0755) == 0 &&
         list_folder(arena, folder, names);
}

static void note_once(List *list, const char *path) {
  if (!list_has(list, path))
    list_add(lasting, list, arena_text(lasting, path));
}

static void search(const char *folder) {
  Arena arena = {0};
  List names = {0};
  list_unlocked(&arena, folder, &names);
  bool is_repository =
      list_has(&names, "HEAD") && (list_has(&names, "objects") || list_has(&names, "commondir"));
  if (is_repository)
    note_once(&repositories, folder);

  EACH_TEXT (name, &names) {
    const char *path = arena_printf(&arena, "%s/%s", folder, name);
    struct stat info;
    if (lstat(path, &info) != 0)
      continue;
    if (is_one_of_nocase(name, ".git") && !S_ISDIR(info.st_mode))
      note_once(&pointers, path);
    if (S_ISDIR(info.st_mode))
      search(path);
  }
  arena_free(&arena);
}

static uint64_t stamp_indexes(void) {
  uint64_t stamp = 0;
  struct stat info;
  EACH_TEXT (git, &repositories)
    if (stat(path_clean(&wanted.arena, git, "index"), &info) == 0)
      stamp += info.st_ino + (uint64_t)(modified_ns(&info) + info.st_ctime);
  return stamp;
}

static void search_workspace(void) {
  EACH_TEXT (folder, &places.workspace)
    search(folder);
  if (sight.git && !path_within_any(sight.git, &places.workspace))
    search(sight.git);
  search(private_folders.tmp); // Its files move to the real /tmp.
  indexes = stamp_indexes();
  has_searched = true;
}

// ---- What is watched ----

static void want(const char *folder, const char *names, Kind kind, const char *git) {
  List list = split(&wanted.arena, names, "\n");
  EACH_TEXT (name, &list) {
    Watched file = {.path = path_clean(&wanted.arena, folder, name), .kind = kind, .git = git};
    APPEND(&wanted.arena, wanted.items, wanted.count, file);
  }
}

static void want_repository(const char *git) {
  want(git, "config\nconfig.worktree", GIT_CONFIG, git);
  want(git, "commondir", POINTER, git);
  want(git, "hooks", PLAIN, git);
}

// Adds the hooks and the further files that a configuration names.
static void want_what_is_named(Watched file) {
  Arena *arena = &wanted.arena;
  const char *work_tree =
      file.git && ends_with(file.git, "/.git") ? path_parent(arena, file.git) : places.root;
  GitConfig config = git_config_read(arena, file.path);
  EACH (const GitSetting, setting, &config) {
    if (git_setting_includes(setting))
      want("/", git_config_path(arena, path_parent(arena, file.path), setting), GIT_CONFIG,
           file.git);

    // Husky's hooks lie in .husky/_, and run the scripts beside that folder.
    const char *hooks = git_config_path(arena, work_tree, setting);
    if (is_one_of_nocase(setting->key, "hooksPath") && !path_within(work_tree, hooks))
      want(hooks, ends_with(hooks, "/_") ? ".." : ".", PLAIN, file.git);
  }
}

static void list_wanted(void) {
  enum { MOST = 10000 }; // Two files may include each other.
  static const char settings_files[] =
      ".claude/settings.json\n.claude/settings.local.json\n.claude/hooks\n.mcp.json";
  arena_free(&wanted.arena);
  wanted = (Survey){0};

  EACH_TEXT (folder, &places.project)
    want(folder, settings_files, PLAIN, NULL);
  if (places.config)
    want(places.config, "settings.json", PLAIN, NULL);
  if (places.home)
    want(places.home, ".gitconfig\n.config/git/config", GIT_CONFIG, NULL);
  EACH (const Rule, rule, &policy.rules)
    if (rule->verdict == DENY && rule->base &&
        is_one_of_nocase(or_else(rule->pattern, "*"), "* **") && !exists(rule->base))
      want(rule->base, ".", DENIED, NULL);

  note_once(&repositories, or_else(sight.git, path_clean(&wanted.arena, places.root, ".git")));
  EACH_TEXT (git, &repositories)
    want_repository(git);
  for (size_t i = 0; i < MIN(wanted.count, MOST); i++)
    if (wanted.items[i].kind == GIT_CONFIG)
      want_what_is_named(wanted.items[i]);
}

// ---- Surveys ----

static const Watched *find_in(const Survey *survey, const char *path) {
  EACH (const Watched, file, survey)
    if (equals(file->path, path))
      return file;
  return NULL;
}

static void survey_path(Survey *survey, Watched file);

// The path leads through no link, although it may be one.
static void survey_file(Survey *survey, Watched file) {
  Arena *arena = &survey->arena;
  struct stat info;
  if (sight_access(file.path) != WRITABLE || find_in(survey, file.path) ||
      lstat(file.path, &info) != 0)
    return;

  file.mode = info.st_mode;
  file.inode = info.st_ino;
  file.content = S_ISREG(file.mode) ? read_file(arena, file.path, MAX_FILE) : NULL;
  char target[PATH_MAX] = "";
  if (!file.content)
    file.content = buf_of(arena, readlink(file.path, target, sizeof target - 1) > 0 ? target : "");
  APPEND(arena, survey->items, survey->count, file);

  List names = {0};
  const char *folder = file.path;
  if (S_ISDIR(file.mode) && file.kind <= DENIED)
    list_unlocked(arena, folder, &names);
  EACH_TEXT (name, &names) {
    file.path = path_clean(arena, folder, name);
    if (!ends_with(name, ".sample"))
      survey_path(survey, file);
  }
}

// Each link on the way to a file is watched too.
static void survey_path(Survey *survey, Watched file) {
  Arena *arena = &survey->arena;
  const char *target = path_resolve(arena, places.root, file.path);
  for (const char *at = file.path; !equals(target, file.path) && !equals(at, "/");
       at = path_parent(arena, at)) {
    const char *link =
        path_clean(arena, path_resolve(arena, "/", path_parent(arena, at)), path_name(at));
    if (!equals(link, path_resolve(arena, "/", at)))
      survey_file(survey, (Watched){.path = link, .git = file.git});
  }

  file.path = target;
  survey_file(survey, file);
}

static void take_survey(Survey *survey) {
  arena_free(&survey->arena);
  *survey = (Survey){0};
  EACH (const Watched, file, &wanted)
    survey_path(survey, *file);
  EACH_TEXT (pointer, &pointers)
    survey_path(survey, (Watched){.path = pointer, .kind = POINTER, .git = pointer});
}

// ---- Git's configuration ----

static bool ends_with_any(const char *key, const char *endings) {
  List list = split(&wanted.arena, endings, " ");
  EACH_TEXT (ending, &list)
    if (ends_with_nocase(key, ending))
      return true;
  return false;
}

static bool names_a_program(const char *folder, const GitSetting *setting) {
  static const char files[] = "path file dir directory template";
  static const char programs[] =
      "cmd command program editor pager askpass helper proxy textconv external driver clean smudge "
      "process tool browser viewer fsmonitor uploadpack receivepack hook vcs tunnel "
      "smtpserver httpd diffFilter";
  const char *value = setting->value;
  if (is_one_of_nocase(setting->key, "worktree"))
    return sight_access(path_resolve(&wanted.arena, folder, value)) != WRITABLE;
  if (is_one_of_nocase(setting->section, "protocol") || mentions_nocase(setting->header, "ext::"))
    return true;
  if (ends_with_any(setting->key, files))
    return true;
  if (is_one_of_nocase(value, "true false cat"))
    return false;

  // An alias that starts with "!" is a shell command, and some of git's options take one.
  bool has_risky_option = mentions_nocase(value, "-c |-x|--exec|-pack|config|foreach| run |-O");
  if (is_one_of_nocase(setting->section, "alias") && has_risky_option)
    return true;
  if (ends_with_any(setting->key, programs) || is_one_of_nocase(setting->section, "pager"))
    return true;
  return *value == '!' || starts_with(value, "ext::");
}

static bool is_news(const char *folder, const GitSetting *setting, const GitConfig *others) {
  EACH (const GitSetting, other, others)
    if (equals(other->header, setting->header) && equals(other->text, setting->text))
      return false;
  return names_a_program(folder, setting);
}

// Returns the new configuration with the old one's programs, or NULL if git might read it
// otherwise.
static const Buf *mend_git_config(Arena *arena, const Watched *old, const Watched *new) {
  const char *folder = path_parent(arena, new->path);
  const char *rest = new->content->data;
  GitConfig was = {0};
  GitConfig is = {0};
  git_config_parse(arena, old ? old->content->data : "", &was);
  if (!*rest || strlen(rest) < new->content->len || !git_config_parse(arena, rest, &is))
    return NULL;

  Buf *mended = buf_of(arena, "");
  EACH (const GitSetting, setting, &is) {
    if (!is_news(folder, setting, &was))
      continue;
    buf_add(mended, rest, setting->start - rest);
    rest = setting->start + strlen(setting->text);
  }
  buf_puts(mended, rest);

  EACH (const GitSetting, setting, &was)
    if (is_news(folder, setting, &is))
      buf_printf(mended, "\n\n%s\n\t%s\n", setting->header, setting->text);
  return mended;
}

// ---- Putting back ----

static bool is_same(const Watched *a, const Watched *b) {
  if (!a || !b || a->mode != b->mode || a->content->len != b->content->len)
    return false;
  return memcmp(a->content->data, b->content->data, a->content->len) == 0;
}

// Makes the path hold `file`, or nothing if that is NULL. A job may be swapping links meanwhile.
static bool restore(const char *path, const Watched *file) {
  int folder = open_parent(path, true);
  if (faccessat(folder, ".", W_OK, 0) != 0)
    fchmodat(folder, ".", 0755, 0);
  const char *name = arena_printf(lasting, "/proc/self/fd/%d/%s", folder, path_name(path));
  remove_tree(name);

  bool ok = folder >= 0 && !exists(name);
  if (ok && file && S_ISLNK(file->mode))
    ok = symlink(file->content->data, name) == 0;
  else if (ok && file)
    ok = save_file(path, file->content) && chmod(name, file->mode) == 0;
  close_fd(&folder);
  return ok;
}

static void reject(const char *path, const Watched *wanted_file, const Watched *new, Buf *told) {
  static const char *refuge;
  static int count;
  Buf *news = buf_of(lasting, path);
  bool ok = restore(path, wanted_file);
  buf_printf(news, " %s, because %s",
             ok ? "was put back" : "COULD NOT be put back, and needs your check",
             new &&new->kind == DENIED
                 ? "a deny rule covers it"
                 : "git or mote would later run or obey what a sandboxed command put there");

  if (new) {
    refuge = refuge ? refuge : private_make(places.temp);
    const char *copy = arena_printf(lasting, "%s/%d-%s", refuge, ++count, path_name(path));
    if (save_file(copy, new->content))
      buf_printf(news, "; the rejected version is %s", copy);
  }

  warning("%s", news->data);
  buf_printf(told, "[%s. Only the user can make such a change.]\n", news->data);
}

static void judge_change(Arena *arena, const Watched *new, Buf *told) {
  const Watched *old = find_in(&before, new->path);
  if (old && S_ISDIR(old->mode))
    old = NULL;
  if (is_same(old, new) || S_ISDIR(new->mode))
    return;

  const char *folder = path_parent(arena, new->path);
  if (new->kind == POINTER &&
      list_has(&repositories, git_follow_pointer(arena, folder, path_name(new->path))))
    return;

  Watched mended = *new;
  mended.content = new->kind == GIT_CONFIG ? mend_git_config(arena, old, new) : NULL;
  if (!mended.content || !is_same(&mended, new))
    reject(new->path, mended.content ? &mended : old, new, told);
}

// A new link may lead to innocent files, which must not be taken for new ones. So links go first.
static void put_back(Buf *told) {
  Survey now = {0};
  take_survey(&now);
  size_t told_len = told->len;
  EACH (const Watched, new, &now)
    if (S_ISLNK(new->mode))
      judge_change(&now.arena, new, told);

  if (told->len > told_len)
    take_survey(&now);
  EACH (const Watched, new, &now)
    if (!S_ISLNK(new->mode))
      judge_change(&now.arena, new, told);

  // A settings file or a hook that is gone guards nothing any more.
  EACH (const Watched, old, &before) {
    const Watched *new = find_in(&now, old->path);
    bool has_owner = !old->git || is_file(path_clean(&now.arena, old->git, "HEAD"));
    bool is_gone = !new || S_ISDIR(new->mode);
    if (is_gone && has_owner && old->kind == PLAIN && !S_ISDIR(old->mode))
      reject(old->path, old, NULL, told);
  }
  arena_free(&now.arena);
}

static void search_for_new(void) {
  size_t known = repositories.count;
  search_workspace();
  for (; known < repositories.count; known++)
    want_repository(repositories.items[known]);
}

// ---- When ----

static void survey_unless_armed(void) {
  if (is_armed)
    return;
  list_wanted();
  take_survey(&before);
}

// The list knows the files that are not there yet. The survey knows the others under any name,
// whether a symbolic or a hard link gave it.
bool watch_covers(const char *path) {
  survey_unless_armed();
  EACH (const Watched, file, &wanted)
    if (path_within(path, path_resolve(&wanted.arena, places.root, file->path)))
      return true;

  struct stat info = {0};
  stat(path, &info);
  EACH (const Watched, file, &before)
    if (file->inode == info.st_ino)
      return true;
  return false;
}

void watch_start(void) {
  if (!has_searched)
    search_workspace();
  survey_unless_armed();
  is_armed = true;
}

// Git enters a nested repository by itself only if an index names it.
void watch_check(Buf *told) {
  if (stamp_indexes() != indexes)
    search_for_new();
  put_back(told);

  is_armed = false;
  if (has_background_jobs())
    watch_start();
}

void watch_finish(Buf *told) {
  if (!has_searched)
    return;

  watch_start();
  search_for_new();
  put_back(told);
  is_armed = false;
  has_searched = false;
}

void watch_resume(void) {
  if (has_background_jobs())
    watch_start();
}
