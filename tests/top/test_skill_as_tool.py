"""A call of an unknown tool that has a skill's name is a call of the Skill tool."""

from harness import Case, core_too


@core_too
class SkillAsTool(Case):
    def test_it_loads_the_skill_with_the_values_as_its_arguments(self):
        self.skill("apple", "Pick <$ARGUMENTS>.")
        wanted = {
            "Pick <>.": {},
            "Pick <all trees>.": {"status": "all trees"},
            "Pick <east 3 ripe=true>.": {"row": "east", "count": 3, "ripe": True},
        }
        results = self.results([("apple", arguments) for arguments in wanted.values()])
        for text, result in zip(wanted, results, strict=True):
            self.assertIn(text, result)

    def test_the_guards_of_the_skill_tool_hold(self):
        self.skill("apple", "BODY")
        self.skill("pear", "BODY", "description: Pears.\ndisable-model-invocation: true")
        self.assertIn("only the user may start", self.tool("pear"))
        for rule in "Skill", "Skill(apple)":
            self.assertIn("deny rule", self.tool("apple", "--disallowedTools", rule))

    def test_a_tool_wins_over_a_skill_of_its_name(self):
        self.skill("Read", "BODY")
        self.write("a.txt", "TEXT")
        self.assertIn("TEXT", self.tool("Read", file_path="a.txt"))

    def test_another_name_is_still_unknown(self):
        self.skill("apple")
        self.assertIn('unknown tool "plum"', self.tool("plum"))
