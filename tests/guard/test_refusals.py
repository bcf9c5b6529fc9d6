"""What is refused although no rule names it, and the reason and remedy that a refusal gives."""

import json
import unittest
from pathlib import Path

from harness import BYPASS, PROBE, Case, needs_landlock
from server import call

PLAN, DEFAULT = "--permission-mode=plan", "--permission-mode=default"


class Protection(Case):
    def test_a_file_of_settings_needs_both_that_name_and_that_ending(self):
        self.decide("Write", [], allow=["a.json", ".claude/settings/a.md"])

    def test_removing_the_history_asks_by_whatever_path(self):
        self.write(".git/HEAD", "")
        self.decide(
            "Bash",
            [],
            ask=[
                "rm -r $PWD/.git",
                "rm -r ${PWD}/.git",
                "cd .git && rm -r objects",
                "(cd a); rm -r .git",
            ],
            confine=["cd a && rm -r .git", "echo $(rm -r b)"],
        )

    def test_a_projects_skill_does_not_link_to_a_file_that_is_denied(self):
        private = self.write("private.md", "---\ndescription: PRIVATE\n---\n")
        link = self.skill("a")
        link.unlink()
        link.symlink_to(private)
        self.assertIn("PRIVATE", self.first_request("--allowedTools=Read(private.md)").system)
        self.assertNotIn("PRIVATE", self.first_request("--disallowedTools=Read(private.md)").system)

    def test_a_skill_that_is_denied_is_not_listed(self):
        self.skill("a", fields="description: BANNED")
        self.skill("b", fields="description: WANTED")
        flags = ["--disallowedTools=Skill(a)", "--allowedTools=Skill(b)"]
        system = self.first_request(*flags).system
        self.assertEqual(["BANNED" in system, "WANTED" in system], [False, True])


class Walks(Case):
    def test_a_ban_hides_a_file_under_each_of_its_names(self):
        self.write("real/hidden", "text")
        self.write("real/shown", "text")
        (self.project / "link").symlink_to("real")
        found = self.tool(
            "Grep", "--disallowedTools=Read(./real/hidden)", pattern="text", path="link"
        )
        self.assertEqual(["/hidden" in found, "/shown" in found], [False, True], found)

    def test_a_protected_folder_is_searched_only_in_bypass_mode(self):
        self.write(self.home / ".ssh/id", "text")
        for flags, is_found in [([], False), ([BYPASS], True)]:
            found = self.tool("Grep", *flags, pattern="text", path=str(self.home))
            self.assertEqual(".ssh/id" in found, is_found, found)

    @needs_landlock(2)
    @unittest.skipUnless(Path("/etc/shadow").exists(), "needs a private file in /etc")
    def test_an_isolated_walk_lists_only_what_is_in_sight(self):
        found = self.tool("Glob", "--isolate", pattern="{shadow,passwd}", path="/etc")
        self.assertEqual(["/etc/shadow" in found, "/etc/passwd" in found], [False, True], found)


class Remedies(Case):
    def test_the_rule_for_a_path_names_the_kind_of_access(self):
        made = [("Glob", {"pattern": "*", "path": "../home"})]
        self.assertIn(f"'Read(/{self.home})' would", self.results(made, DEFAULT)[0])
        written = self.tool("Write", DEFAULT, file_path="a", content="")
        self.assertIn(f"'Edit(/{self.project}/a)' would", written)

    def test_a_command_is_quoted_only_if_it_can_be_pasted(self):
        table = {"a" * 199: True, "a" * 200: False, "echo 'a'": False, "ls *": False}
        results = self.results([("Bash", {"command": each}) for each in table], DEFAULT)
        for (command, is_quoted), result in zip(table.items(), results):
            rule = f"'Bash({command})'" if is_quoted else "Bash"
            self.assertIn(f"--allowedTools {rule} would allow it", result)

    def test_trust_is_the_remedy_where_the_project_allows_the_call(self):
        self.settings(self.project, allow=["Bash(ls)"])
        self.assertIn("; --trust-project would allow it", self.bash("ls", DEFAULT))

    def test_a_tool_that_must_stay_inside_and_names_no_path(self):
        given = ["Bash", json.dumps({"command": "ls"}), "risk=1", "--no-session-persistence"]
        self.assertIn("it is outside the workspace", self.mote("call", *given, program=PROBE))

    @needs_landlock(2)
    def test_plan_mode_lets_no_command_out(self):
        result = self.tool("Bash", PLAN, command="ls", unconfined=True)
        self.assertIn("plan mode changes nothing; --permission-mode sandbox would", result)

    def test_where_nothing_can_be_confined(self):
        env = self.faults(FAULT_ABI=-1)
        self.assertIn("plan mode changes nothing, and it can't be", self.bash("ls", PLAN, env=env))
        script = [call("Bash", command="ls")]
        self.fails(2, "--allowedTools Bash would allow it", "-p", "go", script=script, env=env)
