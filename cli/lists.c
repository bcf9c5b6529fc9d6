// The flags that only list something: --list-tools and --list-skills.
#include "cli.h"

static const char *yes_or_no(bool value) {
  return value ? "yes" : "no";
}

int list_tools(void) {
  static const char row[] = "%-6s %-8s %-9s %-7s %-12s %-18s %-11s %s\n";
  static const char *const categories[] = {"read", "edit", "shell", "skill", "agent", "external"};
  printf(row, "name", "version", "category", "risk", "side_effect", "requires_approval",
         "idempotent", "timeout");

  registry_open();
  EACH (const Tool, tool, &registry) {
    const char *timeout = arena_printf(lasting, "%d s", tool->timeout_ms / 1000);
    printf(row, tool->name, tool->version, categories[tool->category], risk_name(tool->risk),
           yes_or_no(tool->side_effect), yes_or_no(tool->requires_approval),
           yes_or_no(tool->idempotent), tool->timeout_ms ? timeout : "none");
  }
  return 0;
}

List skill_cautions(const Skill *skill) {
  List cautions = {0};
  const Buf *text = read_text(lasting, skill->file, MB);
  size_t count = 0;
  for (size_t at = 0; text && at < text->len;) {
    uint32_t code;
    at += utf8_decode(text->data + at, text->len - at, &code);

    // Joiners and the first variation selectors don't count, because emoji and some scripts need
    // them.
    count += is_in_ranges(code, U"\u200B\u200B\u202A\u202E\u2060\u2069\U000E0000\U000E01EF");
  }
  if (count)
    list_add(
        lasting, &cautions,
        arena_printf(lasting, "it holds %zu invisible characters, which the model reads", count));
  if (text && strstr(text->data, "<!--"))
    list_add(lasting, &cautions, "it holds an HTML comment, which a rendered page does not show");
  return cautions;
}

static void describe_skill(const Skill *skill, Buf *out) {
  buf_printf(out, "%s\n  file: %s\n", skill->name, skill->file);
  if (skill->shadowed_by) {
    buf_printf(out, "  shadowed by: %s\n", skill->shadowed_by);
    return;
  }

  buf_printf(out, "  description: %s\n", skill->description->data);
  if (!skill->for_model)
    buf_puts(out, "  not offered to: the model\n");
  if (!skill->for_user)
    buf_puts(out, "  not offered to: the user\n");
  if (skill->forks)
    buf_puts(out, "  context: fork\n");
  if (*skill->allowed_tools)
    buf_printf(out, "  allowed-tools: %s%s\n", skill->allowed_tools,
               skill->origin->is_trusted ? "" : " (only with --trust-project)");
  List cautions = skill_cautions(skill);
  EACH_TEXT (caution, &cautions)
    buf_printf(out, "  caution: %s\n", caution);
  if (*skill->ignored_fields)
    buf_printf(out, "  ignored fields: %s\n", skill->ignored_fields);

  if (skill->for_model && !skill->has_description)
    warning("%s has no description, and the model chooses by it; add one", skill->file);
}

int list_skills(void) {
  if (!agent_configure())
    return report_failure();

  Buf *out = arena_buf(lasting);
  EACH (const Skill, skill, &skills)
    describe_skill(skill, out);
  EACH_TEXT (stray, &skills.strays)
    warning("%s is not a skill: it holds no SKILL.md", stray);
  if (!skills.count)
    buf_puts(out, "No skills. Put one in .claude/skills/NAME/SKILL.md.\n");

  make_printable(out);
  fputs(out->data, stdout);
  return skills.failures.count ? 1 : 0;
}
