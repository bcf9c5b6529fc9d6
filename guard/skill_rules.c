// Decides who may start a skill, and what an edited skill may still allow.
#include "guard.h"

static Map first_versions; // Each skill as it was when the run began, by its file

// The model can write or edit a skill, and must not gain rights by that. So a skill allows no more
// than it did when the run began, and bans no less.
static void keep_first_guards(Skill *skill) {
  if (!skills.was_scanned)
    map_put(lasting, &first_versions, skill->file, skill);

  const Skill *first = map_get(&first_versions, skill->file);
  if (!first || !equals(skill->allowed_tools, first->allowed_tools))
    skill->allowed_tools = "";
  if (first && !equals(skill->denied_tools, first->denied_tools))
    skill->denied_tools = arena_printf(scanned, "%s, %s", first->denied_tools, skill->denied_tools);
  if (first && first->is_user_only)
    skill->is_user_only = true;
}

// Applies skillOverrides and the deny rules. An override that is not understood counts as "off".
static void apply_settings(Skill *skill) {
  const char *override = "on";
  EACH (const SettingsFile, file, &settings) {
    EACH_MEMBER (entry, json_get(file->json, "skillOverrides")) {
      // Only a trusted file can switch a skill back on.
      bool may_widen = !file->project || policy.trust_project;
      bool narrows =
          !is_one_of_nocase(json_text(entry), "on name-only") && !is_one_of_nocase(override, "off");
      if (list_has(&skill->names, entry->key) && (may_widen || narrows))
        override = json_text(entry);
    }
  }

  bool is_wanted = !skills.only;
  EACH_TEXT (name, &skill->names)
    is_wanted = is_wanted || list_has(skills.only, name);
  if (skill->shadowed_by || !is_wanted)
    override = "off";

  Action action = {.category = CATEGORY_SKILL, .subject = skill->name, .aliases = skill->names};
  bool is_denied = rules_find(&policy.rules, DENY, &action, NULL);
  skill->for_model =
      is_one_of_nocase(override, "on name-only") && !skill->is_user_only && !is_denied;
  skill->for_user &= is_one_of_nocase(override, "on name-only user-invocable-only");
  if (is_one_of_nocase(override, "name-only"))
    buf_cut(skill->description, 0);
}

void skill_settle_rights(Skill *skill) {
  keep_first_guards(skill);
  apply_settings(skill);
}
