// Keeps the list of what the user has set up, and of what became of each thing.
#include "guard.h"

Findings findings;

Finding *note_finding(Standing standing, const char *kind, const char *name, const char *note) {
  Finding finding = {kind, name, standing, .note = note};
  APPEND(lasting, findings.items, findings.count, finding);
  return &findings.items[findings.count - 1];
}

void note_left_out(const char *kind, const char *name, const char *why) {
  note_finding(LEFT_OUT, kind, name, why);
}

// An error about a file already names it.
const char *name_with_note(const char *name, const char *note) {
  if (!note)
    return name;
  return *name == '/' && strstr(note, name) ? note : arena_printf(lasting, "%s: %s", name, note);
}

void report_broken(const char *kind, const char *name, const char *why) {
  warning("%s skipped: %s", kind, name_with_note(name, why));
  note_finding(BROKEN, kind, name, why);
}
