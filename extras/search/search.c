// The tools Grep and Glob, with the parameters and the output that they have in Claude Code.
//
// Both make lines of output, of which one page is kept and all are counted. "Nothing found" must
// mean that mote looked, so whatever was skipped is said.
#include "search.h"

Search search;

static Buf *page;
static size_t offset, limit; // Of the lines on the page. The limit may be 0, for none.
static size_t lines, shown;  // In all, and on the page
static size_t before, after; // Grep's lines of context

static size_t number_or(const char *name, size_t fallback) {
  const Json *args = search.job->args;
  return json_get(args, name) ? (size_t)json_number(args, name) : fallback;
}

static void open_search(Job *job, size_t usual_limit) {
  search = (Search){.job = job, .arena = &job->arena};
  page = arena_buf(&job->arena);
  lines = 0;
  shown = 0;
  offset = number_or("offset", 0);
  limit = number_or("head_limit", usual_limit);
}

// ---- The output ----

// Counts one more line, and returns whether that belongs on the page.
static bool count_line(void) {
  enum { SPARE = 1200 }; // This is for the line, and for the notes at the end.
  bool is_full = shown == limit || page->len + SPARE > conversation->history.result_room;
  lines++;
  if (lines <= offset || (shown && is_full))
    return false;
  shown++;
  return true;
}

// Of a long line, the part around `focus` is kept. It is masked before it is cut, since no mask
// would find half a key.
static void add_excerpt(const char *line, const char *focus, const char *end) {
  enum { MAX_LINE = 500, MAX_LEAD = 300 };
  Buf text = {0};
  size_t focus_at = focus - line;
  buf_add(&text, line, end - line - (end > line && end[-1] == '\r'));
  mask_keys(&text);
  if (text.len > MAX_LINE && focus_at > MAX_LEAD) {
    buf_drop(&text, utf8_floor(text.data, MIN(focus_at, text.len) - MAX_LEAD));
    buf_puts(page, "...");
  }

  // A NUL would end the text, so it is shown as an invalid byte is.
  for (size_t i = 0; i < text.len; i++)
    if (!text.data[i])
      text.data[i] = '\xFF';
  utf8_repair(&text);
  shorten(&text, MAX_LINE);
  buf_printf(page, "%s\n", text.data);
  buf_free(&text);
}

// Beside a result the reasons are enough. Without one, the model needs the names to go on.
static void tell_skipped(Buf *out) {
  Arena *arena = search.arena;
  List told = {0};
  EACH (const Variable, each, &search.skipped) {
    const char *text =
        lines ? each->value : arena_printf(arena, "%s (%s)", each->name, each->value);
    if (told.count < 20 && !list_has(&told, text))
      list_add(arena, &told, text);
  }
  if (!told.count)
    return;
  if (!ends_with(buf_str(out), "\n"))
    buf_putc(out, '\n');
  buf_printf(out, "[Skipped: %s. To search such a place, give it as `path`.]",
             summarize(arena, join(arena, &told, ", "), 300));
}

static bool finish_page(const char *if_empty) {
  Job *job = search.job;
  if (is_out_of_time(job->deadline))
    return fail("timed out or interrupted; search a smaller directory");
  if (lines && !shown)
    return fail("that offset is past the end: there are %zu lines", lines);

  size_t end = offset + shown;
  buf_puts(&job->output.text, or_else(page->data, if_empty));
  if (end < lines)
    buf_printf(&job->output.text, "[There are %zu lines. To go on, use offset=%zu.]", lines, end);
  tell_skipped(&job->output.text);
  return true;
}

// ---- Glob ----

static bool run_glob(Job *job) {
  open_search(job, 100);
  if (!find_files(json_string(job->args, "pattern")))
    return false;

  EACH (const Variable, file, &search.files)
    if (count_line())
      buf_printf(page, "%s\n", file->name);
  return finish_page("No files found");
}

// ---- Grep, in one file ----

enum { STEP = 131072 };

// A file of any size is seen through a window, which keeps the lines that may still be shown as
// context.
static const char *file_name;
static int fd; // -1 once the end of the file is in the window
static Buf window;
static size_t line_start;  // Of the present line, in the window
static size_t line_number; // Of the present line
static size_t last_shown;  // The number of that line, or 0

// Returns where the line starts that lies `count` lines before the present one.
static size_t line_before(size_t count) {
  size_t at = line_start;
  for (; count > 0 && at > 0; count--) {
    at--;
    while (at > 0 && window.data[at - 1] != '\n')
      at--;
  }
  return at;
}

// Returns NULL if the window ends first.
static const char *line_end(const char *line) {
  return memchr(line, '\n', buf_str(&window) + window.len - line);
}

// Returns the end of the present line, or NULL if there is none. Every line ends in a line feed.
static const char *read_line(void) {
  for (;;) {
    const char *end = line_end(buf_str(&window) + line_start);
    if (end || fd < 0)
      return end;

    size_t needless = line_before(before);
    buf_drop(&window, needless);
    line_start -= needless;

    bool must_end = is_out_of_time(search.job->deadline) || window.len > MAX_FILE;
    ssize_t got = must_end ? -1 : buf_read(&window, fd, MAX(STEP, window.len));
    if (got < 0)
      note_skipped(file_name, "unreadable, or too large");
    if (got <= 0)
      close_fd(&fd);
    if (got == 0 && window.len > line_start)
      buf_putc(&window, '\n');
  }
}

// Shows the present line, in which `match` may be, after those that are due as its context.
static void show_lines(const char *match) {
  size_t unshown = line_number - last_shown - 1;
  bool is_apart = !last_shown || unshown > before;
  if ((before || after) && lines && is_apart && count_line())
    buf_puts(page, "--\n");

  for (long back = (long)MIN(unshown, before); back >= 0; back--) {
    if (!count_line())
      continue;
    const char *line = window.data + line_before(back);
    bool is_match = match && back == 0;
    buf_printf(page, is_match ? "%s:%zu:" : "%s-%zu-", file_name, line_number - back);
    add_excerpt(line, is_match ? match : line, line_end(line));
  }
  last_shown = line_number;
}

// Returns the count of lines that match.
static size_t grep_lines(bool shows_lines) {
  size_t count = 0;
  size_t last_due = 0; // The number of the last line in the latest match's context
  for (const char *end = read_line(); end; end = read_line()) {
    const char *match = automaton_find(window.data + line_start, end);
    line_number++;
    if (match) {
      count++;
      last_due = line_number + after;
    }
    if (shows_lines && line_number <= last_due)
      show_lines(match);
    line_start = end + 1 - window.data;
  }
  return count;
}

// A binary file has a NUL near its start. It is not searched, but mentioned if it may match.
static size_t grep_file(const Variable *file, bool shows_lines, List *binaries) {
  file_name = file->name;
  fd = open_file(file->value);
  line_start = 0;
  line_number = 0;
  last_shown = 0;
  if (fd < 0)
    note_skipped(file_name, "unreadable");
  read_line();

  size_t count = 0;
  if (!skip_byte_order_mark(&window, file_name))
    note_skipped(file_name, "UTF-16");
  else if (!memchr(buf_str(&window), '\0', window.len))
    count = grep_lines(shows_lines);
  else if (window.len >= STEP || grep_lines(false))
    list_add(search.arena, binaries, file_name);

  close_fd(&fd);
  buf_free(&window);
  return count;
}

// ---- Grep ----

// These are the commonest of ripgrep's types, and a few other names for them.
static const char types[] =
    " c=*.{c,h,H} cpp=*.{cpp,cc,cxx,C,hpp,hh,hxx,h,H,inl} cs=*.cs csharp=*.cs css=*.{css,scss} "
    "cmake={*.cmake,CMakeLists.txt} csv=*.csv dart=*.dart docker=*Dockerfile* go=*.go "
    "h=*.{h,hh,hpp} "
    "html=*.{htm,html,ejs} java=*.{java,jsp,jspx,properties} js=*.{js,jsx,mjs,cjs,vue} "
    "javascript=*.{js,jsx,mjs,cjs,vue} json=*.{json,sarif} kotlin=*.{kt,kts} lua=*.lua "
    "make={[Mm]akefile,[Mm]akefile.{am,in},GNUmakefile,*.mk,*.mak} markdown=*.{md,mdx,markdown} "
    "md=*.{md,mdx,markdown} php=*.{php,phtml} py=*.{py,pyi} python=*.{py,pyi} "
    "ruby={*.rb,*.gemspec,*.rake,Gemfile,Rakefile} rust=*.rs scala=*.{scala,sbt} "
    "sh={*.{sh,bash,zsh,ksh},.bashrc,.zshrc,.profile} sql=*.{sql,psql} swift=*.swift "
    "tf=*.{tf,tfvars} "
    "toml={*.toml,Cargo.lock} ts=*.{ts,tsx,cts,mts} typescript=*.{ts,tsx,cts,mts} txt=*.txt "
    "vue=*.vue xml=*.{xml,xsd,xsl,xslt} yaml=*.{yaml,yml} ";

// As in ripgrep, a glob that names files takes the place of the type.
static bool find_chosen_files(const Job *job) {
  Arena *arena = search.arena;
  const char *given = json_string(job->args, "glob");
  const char *type = json_string(job->args, "type");
  const char *known = strcasestr(types, arena_printf(arena, " %s=", type));
  if (*type && !known)
    return fail("the type %s is not known; give a glob, such as *.%s", type, type);

  bool uses_type = known && (!*given || *given == '!');
  const char *typed = uses_type ? text_until(arena, strchr(known, '=') + 1, " ") : "";

  // A space may separate two globs, or belong to a name.
  const char *separated = replaced(arena, given, " ", ",");
  return find_files(arena_printf(arena, "%s,%s,%s", typed, given, separated));
}

static bool run_grep(Job *job) {
  const char *pattern = json_string(job->args, "pattern");
  const char *mode = or_else(json_string(job->args, "output_mode"), "files_with_matches");
  if (json_true(job->args, "-i"))
    pattern = arena_printf(&job->arena, "(?i)%s", pattern);
  if (!is_one_of_nocase(mode, "files_with_matches content count"))
    return fail("output_mode is files_with_matches, content or count");

  open_search(job, 250);
  if (!pattern_read(pattern, RIPGREP) || !find_chosen_files(job))
    return false;

  size_t around = number_or("-C", number_or("context", 0));
  bool shows_lines = is_one_of_nocase(mode, "content");
  before = shows_lines ? number_or("-B", around) : 0;
  after = number_or("-A", around);

  bool shows_counts = is_one_of_nocase(mode, "count");
  size_t total = 0;
  List binaries = {0};
  automaton_start(job->deadline);
  EACH (const Variable, file, &search.files) {
    size_t count = is_out_of_time(job->deadline) ? 0 : grep_file(file, shows_lines, &binaries);
    total += count;
    if (count && !shows_lines && count_line())
      buf_printf(page, shows_counts ? "%s:%zu\n" : "%s\n", file->name, count);
  }

  bool shows_files = !shows_lines && !shows_counts;
  if (shown && shows_files)
    buf_printf(&job->output.text, "Found %zu file%s\n", lines, lines == 1 ? "" : "s");
  if (lines && shows_counts)
    buf_printf(page, "\nFound %zu total occurrences across %zu files.\n", total, lines);
  EACH_TEXT (name, &binaries)
    if (!lines)
      note_skipped(name, "binary, and it may match");
  return finish_page(shows_files ? "No files found" : "No matches found");
}

// ---- Offering them ----

// The tools are shown only where the model could not simply run grep. A skill's rules do not
// count, because any change to the list of tools would cost the provider's whole cache.
static bool is_shown(const Tool *tool) {
  const Tool *shell = NULL;
  EACH (const Tool, each, &registry)
    if (each->category == CATEGORY_SHELL)
      shell = each;
  if (tool_is_listed(conversation->profile.tools, tool) || !shell || !executor_offers(shell))
    return true;

  // This is asked several times a turn, and the answer changes only with the policy.
  static Policy judged = {.rules.count = SIZE_MAX};
  static bool can_grep;
  if (judged.mode == policy.mode && judged.rules.count == policy.own_rule_count)
    return !can_grep;
  judged = policy;
  judged.rules.count = policy.own_rule_count;

  Action action = {.category = CATEGORY_SHELL,
                   .tool = shell,
                   .subject = "grep -r word .",
                   .why_unconfinable = sandbox_why_unconfinable()};
  can_grep = permit(lasting, &judged, &action).verdict == ALLOW;
  return !can_grep;
}

static bool on_event(const Event *event) {
  if (event->kind != EVENT_START)
    return true;

  Tool tool = {
      .name = "Grep",
      .description =
          "Search files for a regular expression. It skips binary and git-ignored files.",
      .version = "1",
      .params =
          {
              {"path", "A file or directory; . by default", .fallback = "."},
              {"pattern", "For Grep a regular expression, and for Glob as in src/**/*.{c,h}",
               .required = true},
              {"offset", "Lines of output to skip", .type = PARAM_INTEGER},
              {"head_limit", "Most lines of output, or 0 for all", .type = PARAM_INTEGER},
              {"glob", "Only such files, as in *.{c,h}", .type = PARAM_STRING},
              {"type", "Without a glob, only this type, as in py or rust", .type = PARAM_STRING},
              {"output_mode", "files_with_matches (the default), content or count",
               .type = PARAM_STRING},
              {"-i", "Ignore case", .type = PARAM_BOOLEAN},
              {"-A", "Lines after a match", .type = PARAM_INTEGER},
              {"-B", "Lines before a match", .type = PARAM_INTEGER},
              {"-C", "Lines around a match", .type = PARAM_INTEGER},
              {"context", "The same as -C", .type = PARAM_INTEGER},
          },
      .harmless = "-n -o=false multiline=false",
      .category = CATEGORY_READ,
      .risk = RISK_LOW,
      .idempotent = true,
      .timeout_ms = 60000,
      .run = run_grep,
      .is_shown = is_shown,
  };

  registry_add(tool);

  // Glob has the same metadata, and the first four parameters.
  tool.name = "Glob";
  tool.description = "Find files by name. It skips what git ignores.";
  tool.params[4].name = NULL;
  tool.run = run_glob;
  registry_add(tool);
  return true;
}

const Extension search_extension = {.on_event = on_event};
