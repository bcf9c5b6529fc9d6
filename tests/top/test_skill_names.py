"""Finding skills in cloned collections, and the names that they answer to."""

import os

from test_skills import Skills

from harness import core_too, uses_extras
from server import call, say


@core_too
class Walk(Skills):
    def test_any_depth_hidden_groups_and_each_folder_once(self):
        for name in [
            "a/skills/.curated/one",
            "b/plugins/p/v/1/skills/two",
            "b/skills/three",
            "b/.mirror/three",
            "b/node_modules/x/no",
            ".disabled",
        ]:
            self.skill(name, fields=f"description: {name}")
        for number in range(30):
            os.symlink("..", self.project / f".claude/skills/b/link{number}")
        self.assertEqual(
            self.catalog(),
            {
                "one": "a/skills/.curated/one",
                "two": "b/plugins/p/v/1/skills/two",
                "three": "b/skills/three",
            },
        )

    def test_skills_below_a_skill_are_found_but_its_samples_are_not(self):
        for path in ["kit", "kit/ship", "kit/more/skills/qa", "kit/assets/demo", "kit/tests/bad"]:
            self.skill(path, path)
        os.symlink("gone", self.project / ".claude/skills/kit/tool")
        self.assertEqual([list(self.catalog()), self.err], [["kit", "qa", "ship"], ""])

    def test_a_skill_is_read_afresh_when_it_is_called(self):
        file = self.skill("a", "OLD")

        def change(_):
            file.write_text("NEW")
            self.skill("b")
            return call("Skill", skill="a")

        self.mote("-p", "go", script=[change, call("Skill", name="c"), say("done")])
        self.assertRegex("|".join(self.server.requests[-1].results), r"NEW\|.*skills are: a, b$")


@core_too
class Names(Skills):
    def setUp(self):
        super().setUp()
        self.skill("api/test", "API", "name: api-checks")
        self.skill("web/test", "WEB", "name: web-checks")
        self.skill("plans", "PLANS")

    def test_each_name_gives_its_own_skill(self):
        names = ["api:test", "web:test", "web-checks", "test", "toolkit:plans"]
        self.assertEqual(
            self.bodies(*[(n, n) for n in names]),
            [
                f"{body}\n\nARGUMENTS: {name}"
                for body, name in zip(["API", "WEB", "WEB", "API", "PLANS"], names)
            ],
        )
        self.assertEqual(list(self.catalog()), ["api:test", "plans", "web:test"])
        self.assertIn("no skill", self.tool("Skill", name="ios:test"))

    def test_a_rule_binds_it_under_each(self):
        for banned in ["web:test", "web-checks", "web:*"]:
            for name in ["web:test", "web-checks"]:
                result = self.tool("Skill", f"--disallowedTools=Skill({banned})", name=name)
                self.assertIn("deny rule", result)

    @uses_extras
    def test_a_short_name_must_be_unambiguous(self):
        for plugin, name in [("p", "lint"), ("q", "lint"), ("q", "ship")]:
            self.skill(name, f"{plugin} {name}", place=f"{plugin}/skills")
        made = [("Skill", {"name": name}) for name in ["ship", "lint", "p:ship"]]
        results = self.results(made, "--plugin-dir=p", "--plugin-dir=q")
        self.assertRegex("|".join(results), r"(?s)q ship\|[^|]*no skill[^|]*\|[^|]*no skill")


@core_too
class Endings(Skills):
    def loads(self, *names):
        """Returns the first line of what each name loads."""
        return [body.split("\n")[0] for body in self.bodies(*[(name, name) for name in names])]

    def test_each_is_listed_by_its_shortest_ending_and_answers_to_longer_ones(self):
        for path in ["k/eu/skills/ops/up", "k/us/skills/ops/up", "k/jp/skills/ops/up", "k/dev/up"]:
            self.skill(path, path.split("/")[1])
        self.assertEqual(list(self.catalog()), ["dev:up", "eu:ops:up", "jp:ops:up", "us:ops:up"])
        self.assertEqual(
            self.loads("jp:ops:up", "k:jp:ops:up", "k:us:skills:ops:up", "eu:up", "k:dev:up", "up"),
            ["jp", "jp", "us", "eu", "dev", "dev"],
        )

    def test_a_copy_is_listed_once_and_answers_to_both_names(self):
        for path in ["k/a/same", "k/b/same", "k/b/other"]:
            self.skill(path, path.split("/")[-1])
        self.assertEqual(list(self.catalog()), ["other", "same"])
        self.assertEqual(self.loads("k:a:same", "k:b:same"), ["same", "same"])

    def test_a_copy_that_the_user_made_keeps_its_guards(self):
        self.skill("a-kit/ship", place=self.home / ".claude/skills")
        self.skill("ship", fields="description: Does things.\ndisable-model-invocation: true")
        self.assertEqual(self.catalog(), {})

    def test_a_clone_at_home_takes_no_name_from_the_project(self):
        self.skill("kit/review", "THEIRS", place=self.home / ".claude/skills")
        self.skill("review", "OURS")
        self.assertEqual(self.loads("review", "kit:review"), ["OURS", "THEIRS"])

    def test_only_an_unknown_prefix_is_dropped_and_only_for_one_skill(self):
        for path in ["kit/skills/pdf", "kit/eu/up", "kit/us/up", "web/lint"]:
            self.skill(path, path)
        self.assertEqual(
            self.loads("me/tools@pdf", "me/skills/pdf", "me/kit@pdf", "me@eu:up"),
            ["kit/skills/pdf"] * 3 + ["kit/eu/up"],
        )
        for result in self.loads("web:pdf", "me/web@pdf", "me@up", "a:" * 50_000 + "x"):
            self.assertIn("no skill", result)
        self.assertIn("kit/skills/pdf", self.first_request(prompt="/me/tools@pdf").last)
        self.assertEqual(self.first_request(prompt="/web/lint fails").last, "/web/lint fails")

    def test_a_rule_on_a_hidden_group_holds(self):
        self.skill("k/skills/.experimental/a")
        self.skill("k/skills/.curated/b")
        self.assertEqual(list(self.catalog("--disallowedTools=Skill(.experimental:*)")), ["b"])


@core_too
class Bodies(Skills):
    def test_base_dir_and_a_block_to_run(self):
        folder = self.skill("a", "{baseDir}/x {other}\n```!\nls\n```").parent
        self.assertRegex(
            self.tool("Skill", name="a"), f"(?s)First run each block.*{folder}/x {{other}}"
        )

    def test_the_switch_of_codex_holds_and_an_example_is_none(self):
        self.skill("mine")
        self.write(
            ".claude/skills/mine/agents/openai.yaml", "policy:\n  allow_implicit_invocation: no"
        )
        self.write(
            ".claude/commands/shows.md", "Text.\n```yaml\ndisable-model-invocation: true\n```"
        )
        self.write(".claude/commands/fenced.md", "```yaml\ndisable-model-invocation: true\n```")
        self.assertEqual(list(self.catalog()), ["shows"])

    def test_one_that_is_too_large_leaves_its_folder(self):
        folder = self.skill("big", "A step.\n" * 5000).parent
        self.assertRegex(
            self.tool("Skill", "--context-window=8000", name="big"), f"{folder}\n.*Read"
        )

    def test_only_a_whole_marked_command_is_to_be_run(self):
        for body, is_marked in {
            "!`date` now": True,
            "```!\nls\n```": True,
            "Wow!`code`": False,
            "- Status: !`git status`": True,
        }.items():
            self.skill("a", body)
            self.assertEqual("First run each" in self.tool("Skill", name="a"), is_marked, body)

    def test_the_arguments_follow_unless_every_word_was_taken(self):
        self.skill("a", "<$1> <$ARGUMENTS[0]>")
        self.assertEqual(
            self.bodies(("a", "x y"), ("a", "x y z")), ["<y> <x>", "<y> <x>\n\nARGUMENTS: x y z"]
        )

    def test_what_is_almost_a_placeholder_or_an_escape_stays(self):
        self.skill("a", "<$ARGUMENTS[0x> <$ARGUMENTS[1]> <$ARGUMENTS[2]>")
        given = r"one 'a\\b' c\d"
        loaded = self.tool("Skill", name="a", args=given)
        self.assertIn(rf"<{given}[0x> <a\\b> <c\d>", loaded)


@core_too
class CalledAsATool(Skills):
    def test_its_made_up_arguments_go_only_to_a_body_that_can_use_them(self):
        self.skill("fix", "Fix <$ARGUMENTS>.")
        self.skill("plain", "Do it.")
        made = [(name, {"issue": 4127, "where": "login"}) for name in ["fix", "plain"]]
        bodies = [result.split("\n\n", 1)[1].strip() for result in self.results(made)]
        self.assertEqual(bodies, ["Fix <4127 login>.", "Do it."])

    def test_it_may_have_a_capital(self):
        self.skill("plain", "Do it.")
        self.assertIn("Do it.", self.tool("Plain"))
        self.assertNotIn("Do it.", self.tool("Plain", "--disallowedTools=Skill(plain)"))

    def test_a_fork_gets_them_in_any_case(self):
        self.skill("look", "Look.", "description: d\ncontext: fork")
        self.mote("-p", "go", script=[call("look", at="login"), say("seen"), say("done")])
        self.assertIn("ARGUMENTS: login", self.server.requests[1].last)

    def test_every_guard_of_the_skill_tool_holds(self):
        self.skill("open", "SECRET")
        self.skill("mine", "SECRET", "description: d\ndisable-model-invocation: true")
        self.skill("other")
        for name, flags in [
            ("mine", []),
            ("open", ["--disallowedTools=Skill(open)"]),
            ("open", ["--disallowedTools=Skill"]),
        ]:
            (result,) = self.results([(name, {})], *flags)
            self.assertEqual([result[:5], "SECRET" in result], ["Error", False], flags)


class Oddities(Skills):
    def test_a_second_walk_repeats_no_warning(self):
        self.skill("a", fields="description: d\nuser-invocable: perhaps")
        self.write(".claude/skills/loose.md", "Steps.")
        self.write(".claude/skills/README.md", "About these.")
        self.assertIn("Error", self.tool("Skill", name="unknown"))
        counts = [self.err.count(word) for word in ["perhaps", "loose.md", "README.md"]]
        self.assertEqual(counts, [1, 1, 0])

    def test_the_switch_of_codex_may_be_on(self):
        self.skill("a")
        self.write(".claude/skills/a/agents/openai.yaml", "allow_implicit_invocation: true")
        self.assertEqual(list(self.catalog()), ["a"])

    def test_a_name_field_with_spaces_is_only_a_title(self):
        self.skill("a", fields="description: d\nname: My Skill")
        by_title, by_folder = self.results(
            [("Skill", {"name": each}) for each in ["My Skill", "a"]]
        )
        self.assertEqual(["Body." in by_title, "Body." in by_folder], [False, True])

    def test_the_walk_ends_at_eight_levels(self):
        self.skill("g/" * 7 + "near")
        self.skill("h/" * 8 + "far")
        self.assertEqual([name.split(":")[-1] for name in self.catalog()], ["near"])

    def test_a_huge_clone_is_cut_short_aloud_and_hides_no_other_skill(self):
        for number in range(20_001):
            self.write(self.home / f".claude/skills/kit/{number // 200}/{number}/file", "")
        self.skill("zoo/next", place=self.home / ".claude/skills")
        self.skill("group/ours")
        self.assertEqual(list(self.catalog()), ["next", "ours"])
        self.assertEqual(self.err.count("after 20000 directories"), 1)

    def test_in_a_plugin_a_command_keeps_its_files_name_and_a_skill_its_prefix(self):
        self.write("kit/commands/go.md", "---\ndescription: d\nname: other\n---\nBody.")
        self.skill("a", fields="description: d\nname: else:b", place="kit/skills")
        self.assertEqual(list(self.catalog("--plugin-dir=kit")), ["kit:a", "kit:go"])

    def test_a_skill_that_was_removed_meanwhile_is_an_error(self):
        file = self.skill("a")
        script = [call("Bash", command=f"rm {file}"), call("Skill", name="a"), say("done")]
        self.mote("-p", "go", "--allowedTools=Bash", script=script)
        self.assertRegex(self.server.requests[-1].last, "^Error")
