// The rules that a skill brings, in its `allowed-tools` and `disallowed-tools`.
//
// A skill is a stranger's text, and nobody is there to mend it. So a mistake in it does not end the
// run, as one in the settings does. It is read in the way that allows least.
#include "guard.h"

// Adds each entry by itself, so that a bad one costs no other. Returns the bad ones.
static List add_entries(Rules *rules, Verdict verdict, const char *list, const char *file) {
  List bad = {0};
  List entries = split_rules(lasting, list);
  EACH_TEXT (entry, &entries) {
    bool ok = rules_add_list(rules, verdict, entry);
    if (!ok)
      warning("%s: in %sallowed-tools, %s", file, verdict == DENY ? "dis" : "", last_error.text);

    // Several rules in one pair of parentheses, as in Bash(mv:*, rm:*), would match nothing.
    if (!ok || mentions_nocase(entry, "*,|);") || !names_a_tool(text_until(lasting, entry, " (")))
      list_add(lasting, &bad, entry);
  }
  return bad;
}

void grants_apply(const char *allowed, const char *denied, const char *file) {
  List bad = add_entries(&policy.rules, DENY, denied, file);
  List words = split(lasting, legal_name(lasting, join(lasting, &bad, " "), ALNUM "_-*", ' '), " ");
  EACH_TEXT (word, &words)
    if (names_a_tool(word))
      rules_add_list(&policy.rules, DENY, word);

  // A server of the user's runs unconfined, so in isolation no skill may open its tools.
  Rules grants = {0};
  add_entries(&grants, ALLOW, allowed, file);
  EACH (const Rule, rule, &grants)
    if (!policy.isolates || !starts_with_nocase(rule->tool, "mcp__"))
      APPEND(lasting, policy.rules.items, policy.rules.count, *rule);
}
