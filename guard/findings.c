// Keeps the list of what the user has set up, and of what became of each thing.
#include "guard.h"

Findings findings;

void note_finding(Finding finding) {
  APPEND(lasting, findings.items, findings.count, finding);
}

void note_left_out(const char *kind, const char *name, const char *why) {
  note_finding((Finding){.kind = kind, .name = name, .standing = LEFT_OUT, .note = why});
}

void note_broken(const char *kind, const char *name, const char *why) {
  note_finding(
      (Finding){.kind = kind, .name = name, .standing = BROKEN, .note = arena_text(lasting, why)});
}

// An error about a file already names it.
const char *name_with_note(const char *name, const char *note) {
  if (!note)
    return name;
  return *name == '/' && strstr(note, name) ? note : arena_printf(lasting, "%s: %s", name, note);
}

void report_broken(const char *kind, const char *name, const char *why) {
  warning("%s skipped: %s", kind, name_with_note(name, why));
  note_broken(kind, name, why);
}
