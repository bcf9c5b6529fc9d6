// Tells the model what the sandbox is, and what it was in the way of.
//
// A hidden file only looks missing, so the words of a command and of its complaints are looked up
// on the machine. Nothing is blamed on the sandbox that it does not really hide or refuse.
#include "guard.h"

// ---- Before any command ----

const char *sandbox_promise(void) {
  bool may_write = policy.mode != MODE_PLAN;
  if (may_write && sandbox_is_lifted())
    return "A rule allows all commands, so they run outside the sandbox.";
  if (sandbox_why_unconfinable())
    return "There is no sandbox on this machine, so commands need the user's permission.";

  Buf *promise = arena_buf(lasting);
  buf_printf(promise,
             "Commands run in a sandbox: they see the project and its toolchains, not the user's "
             "other files. They can write only in %s, and the network is %s.",
             may_write ? "the workspace, /tmp and a temporary ~ whose dot-files do not last"
                       : "$TMPDIR",
             policy.allow_net ? "open" : or_else(sandbox.hosts, "a private loopback only"));

  List leaving = {0};
  EACH (const Rule, rule, &policy.outside)
    if (may_write && is_one_of_nocase(rule->tool, "Bash") && !list_has(&leaving, rule->text))
      list_add(lasting, &leaving, rule->text);
  if (leaving.count)
    buf_printf(promise,
               " These run outside it, with the real /tmp, if a line has nothing else: %s.",
               summarize(lasting, join(lasting, &leaving, ", "), 300));

  const List *withheld = &sort_variables()->withheld;
  if (policy.isolates)
    buf_puts(promise, " Nothing can leave it, and most environment variables are withheld.");
  else if (withheld->count)
    buf_printf(promise, " These environment variables are withheld: %s.",
               summarize(lasting, join(lasting, withheld, " "), 600));
  return promise->data;
}

const char *sandbox_gaps(void) {
  Buf *gaps = buf_of(lasting, "");
  if (!keeper.namespaces)
    buf_printf(gaps,
               "commands have no loopback, terminal or /tmp (only $TMPDIR, so LibreOffice fails), "
               "caches are read-only, "
               "and the modes and times of your other files can change%s; ",
               landlock_abi() < 3 ? ", and those files can be emptied" : "");
  if (!keeper.namespaces && (masks.count || sight.denied.count))
    buf_puts(gaps, "no rule keeps commands from paths in the workspace; ");
  if (keeper.namespaces < ALL_NAMESPACES)
    buf_printf(gaps, "other processes' arguments are visible%s",
               landlock_abi() < 6 ? ", and they can be signalled" : "");
  return gaps->len ? arena_printf(lasting,
                                  "this machine refuses namespaces, so the sandbox is weaker: %s",
                                  gaps->data)
                   : NULL;
}

// ---- After one ----

static List reasons; // Those found for the present command

static void add_reason(const char *reason) {
  enum { MOST = 5 };
  if (reasons.count < MOST && !list_has(&reasons, reason))
    list_add(lasting, &reasons, reason);
}

static const char *explain_hidden(const char *path) {
  if (!is_file(path) && !is_folder(path))
    return "%s is a socket or a device of the machine; sandbox.excludedCommands would let the "
           "command out";
  if (is_folder(path) && sight_may_show(path))
    return "%1$s exists, but is out of sight; --add-dir %1$s or sandbox.filesystem.allowRead would "
           "open it";
  return "%s exists, but is out of sight; sandbox.filesystem.allowRead or allowWrite would open a "
         "path there";
}

// A path was only part of a command, or a program could not find it, or could not change it.
typedef enum { MENTIONED, MISSED, REFUSED } Sign;

// What does not exist yet could not be made, if its directory is closed. But a file that is missing
// beside the workspace, or the socket of a service that is not running, is just missing.
static bool may_blame_parent(const char *parent, Sign sign) {
  bool is_just_missing = path_within(places.cwd, parent) || equals(parent, "/run");
  return sign == REFUSED || (sign == MISSED && !is_just_missing);
}

static void explain_path(Arena *arena, const char *word, Sign sign) {
  word = replaced(arena, equals(word, "~") ? "~/" : word, "$HOME/", "~/");
  const char *path = path_resolve(arena, places.cwd, path_from_home(arena, word));
  const char *private = keeper.namespaces ? private_counterpart(arena, path) : NULL;
  bool is_in_tmp = private && path_within(private, private_folders.tmp);
  if (is_one_of_nocase(text_until(arena, path + strspn(path, "/"), "/"), "proc dev sys") ||
      (is_in_tmp && exists(private)))
    return;

  if (!exists(path) && !private && may_blame_parent(path_parent(arena, path), sign))
    path = path_parent(arena, path);
  if (!exists(path) || equals(path, "/"))
    return;

  const char *reason = NULL;
  if (policy_guards(path) && sight_access(path) != HIDDEN)
    reason = "a deny rule keeps commands from %s, so git must be told to leave it out; removing "
             "that rule would open it";
  else if (sight_access(path) == HIDDEN)
    reason = explain_hidden(path);
  else if (sign == REFUSED && sight_access(path) < WRITABLE &&
           (is_folder(path) || access(path, X_OK) != 0))
    reason = "%s is read-only; --add-dir or sandbox.filesystem.allowWrite would open it";
  if (reason)
    add_reason(arena_printf(lasting, reason, path));
}

// A path may hold spaces, so a phrase is taken apart only if it names nothing as a whole.
static void explain_words(Arena *arena, const char *text, Sign sign) {
  enum { MOST = 200 };
  List phrases = split(arena, text, "\n\"'`()<>;&|:,=‘’");
  List words = {0};
  EACH_TEXT (phrase, &phrases) {
    phrase = trim(arena, phrase);
    List parts = split(arena, phrase, exists(path_from_home(arena, phrase)) ? "" : SPACES);
    list_extend(arena, &words, &parts);
  }

  for (size_t i = 0; i < MIN(words.count, MOST); i++)
    explain_path(arena, words.items[i], sign);
}

static void explain_files(Arena *arena, Confinement confinement, const Command *command) {
  enum { MOST_LINES = 20 };
  static const char complaints[] =
      "No such file|not found|not exist|denied|Read-only|cannot|can't|"
      "could not|couldn't|unable to|failed to|ENOENT|EACCES|regular files|unsupported file type";
  const char *output = buf_str(&command->output->text);
  bool is_closed = confinement == CONFINED_READ_ONLY || !keeper.namespaces;
  const char *refusals = is_closed ? "Read-only file system|Permission denied|EACCES|EROFS"
                                   : "Read-only file system|EROFS";
  bool has_complained = has_words_nocase(output, refusals);
  if (has_complained && confinement == CONFINED_READ_ONLY)
    add_reason(
        "only $TMPDIR can change, because this conversation is read-only; see --permission-mode");

  explain_words(arena, command->text, MENTIONED);
  List lines = split(arena, output, "\n");
  size_t count = 0;
  EACH_TEXT (line, &lines) {
    if (count == MOST_LINES || !mentions_nocase(line, complaints))
      continue;
    count++;
    bool is_refusal = confinement == CONFINED && has_words_nocase(line, refusals);
    explain_words(arena, line, is_refusal ? REFUSED : MISSED);
  }

  // Git names paths from the repository's root, and a deny rule may have frozen any of them.
  bool is_part = sight_access(places.root) != WRITABLE;
  if (has_complained && !reasons.count && (is_part || keeper.namespaces))
    add_reason(is_part ? arena_printf(lasting,
                                      "only the workspace can change; --add-dir %s would open the "
                                      "rest of the repository",
                                      places.root)
                       : "a path is read-only, because it lies outside the workspace (see "
                         "--add-dir) or a rule denies editing it");
}

static void explain_others(const Command *command) {
  static const char network_signs[] = "Network is unreachable|Could not resolve|failure in name "
                                      "resolution|Name or service not known|"
                                      "ENETUNREACH|EAI_AGAIN|ENOTFOUND|Connection "
                                      "refused|ECONNREFUSED|Failed to connect|Couldn't connect";
  const char *output = buf_str(&command->output->text);

  // A pipe or a list can hide a failure. But a lone command that succeeds has only shown the words,
  // and so has one that reads a log.
  bool may_have_failed = command->exit_status != 0 || strpbrk(command->text, "|;&\n");
  if (is_one_of_nocase(text_until(lasting, command->text, " "), "cat grep rg head tail"))
    may_have_failed = strpbrk(command->text, ";&\n");
  if (may_have_failed && !policy.allow_net && has_words_nocase(output, network_signs))
    add_reason(arena_printf(lasting, "the machine's network, its own servers included, needs %s",
                            or_else(sandbox.network_flags, "--allow-net")));
  if (may_have_failed && mentions_nocase(output, "failed to sign|failed to write commit object"))
    add_reason("signing keys are out of sight; sandbox.excludedCommands would let the command out");

  EACH_TEXT (name, &sort_variables()->withheld) {
    bool is_named = strchr(name, '_') && may_have_failed && strstr(output, name);
    bool is_used =
        strstr(replaced(lasting, command->text, "${", "$"), arena_printf(lasting, "$%s", name));
    if ((is_named || is_used) && !is_one_of_nocase(name, "_ HOME TMPDIR PWD"))
      add_reason(arena_printf(lasting, "$%1$s is withheld; --allow-env %1$s would pass it", name));
  }
}

bool explain_refusals(Confinement confinement, const Command *command, Buf *advice) {
  Arena arena = {0};
  reasons = (List){0};
  explain_files(&arena, confinement, command);
  explain_others(command);
  arena_free(&arena);
  if (!reasons.count)
    return false;

  // The model's answer may leave a refusal out, so the user is told too.
  const char *all = join(lasting, &reasons, ". Also, ");
  warning("in the sandbox, %s", all);
  buf_printf(advice, "[In the sandbox, %s. %s]\n", all,
             confinement == CONFINED && sandbox_may_be_left()
                 ? "If the task needs more, set `unconfined` to ask the user."
                 : "Nobody can grant more in this run, so say in your answer what the task needs.");
  return true;
}
