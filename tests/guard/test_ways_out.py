"""Only the user opens a way out of the sandbox, and the model is told which there are."""

import json

from harness import BYPASS, Case, core_too, needs_landlock, uses_extras

PLAN, DEFAULT = "--permission-mode=plan", "--permission-mode=default"


class WaysOut(Case):
    def escapes(self, *flags, command="touch ../escaped", **more):
        self.result = self.tool("Bash", *flags, command=command, **more)
        mark = self.top / "escaped"
        has_escaped = mark.exists()
        mark.unlink(missing_ok=True)
        return has_escaped


@core_too
@needs_landlock(2)
class Commands(WaysOut):
    def test_a_rule_on_the_command_line_and_bypass_mode_let_a_command_out(self):
        self.assertFalse(self.escapes())
        for flag in "--allowedTools=Bash", "--allowedTools=Bash(touch:*)", BYPASS:
            self.assertTrue(self.escapes(flag), flag)

    def test_a_rule_in_the_settings_only_spares_the_question(self):
        self.settings(self.home, allow=["Bash"])
        self.assertFalse(self.escapes(DEFAULT, command="touch made ../escaped"))
        self.assertEqual(self.read("made"), b"")
        self.assertFalse(self.escapes(unconfined=True))
        self.assertIn("it asks to run outside the sandbox", self.result)

    @uses_extras
    def test_so_does_a_hooks_allow(self):
        answer = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
        hook = {
            "type": "command",
            "command": f"echo '{json.dumps({'hookSpecificOutput': answer})}'",
        }
        self.configure(self.home, hooks={"PreToolUse": [{"hooks": [hook]}]})
        self.assertFalse(self.escapes(DEFAULT, command="touch made ../escaped"))
        self.assertEqual(self.read("made"), b"")
        self.assertFalse(self.escapes(unconfined=True))

    def test_excluded_commands_must_cover_the_whole_line(self):
        self.configure(self.home, sandbox={"excludedCommands": ["touch *"]})
        self.assertTrue(self.escapes())
        for command in "touch ../escaped; true", "touch $(echo ../escaped)", "touch a >../escaped":
            self.assertFalse(self.escapes(command=command), command)
        for flag in PLAN, "--isolate", DEFAULT:
            self.assertFalse(self.escapes(flag), flag)

    def test_a_projects_excluded_commands_need_trust(self):
        self.configure(self.project, sandbox={"excludedCommands": ["touch *"]})
        self.assertFalse(self.escapes())
        self.assertTrue(self.escapes("--trust-project"))

    def test_a_ban_on_leaving_holds_against_all_but_excluded_commands(self):
        self.configure(self.project, sandbox={"allowUnsandboxedCommands": False})
        for flag in "--allowedTools=Bash", BYPASS:
            self.assertFalse(self.escapes(flag), flag)
            self.assertFalse(self.escapes(flag, unconfined=True), flag)
            self.assertIn("allowUnsandboxedCommands is false", self.result)

        self.configure(self.home, sandbox={"excludedCommands": ["touch *"]})
        self.assertTrue(self.escapes())

    def test_an_excluded_command_that_can_not_be_read_is_named(self):
        for pattern, is_named in ("touch *", False), ("", True):
            self.configure(self.home, sandbox={"excludedCommands": [pattern]})
            self.first_request()
            self.assertEqual("in excludedCommands" in self.err, is_named, pattern)

    def test_true_is_no_ban(self):
        self.configure(self.home, sandbox={"allowUnsandboxedCommands": True})
        self.assertTrue(self.escapes("--allowedTools=Bash"))


@core_too
@needs_landlock(2)
class Files(WaysOut):
    def setUp(self):
        super().setUp()
        self.notes = self.write(self.top / "more/notes", "PRIVATE")

    def reach(self, *flags):
        """Tells whether Read, a command, Write and a command that writes get at ../more."""
        made = [
            ("Read", {"file_path": "../more/notes"}),
            ("Bash", {"command": "cat ../more/notes"}),
            ("Write", {"file_path": "../more/a", "content": ""}),
            ("Bash", {"command": "touch ../more/b"}),
        ]
        return tuple(int("Error" not in each) for each in self.results(made, *flags))

    def test_a_rule_in_the_settings_must_name_the_path(self):
        self.settings(self.home, allow=["Read", "Edit"])
        self.assertEqual(self.reach(), (0, 0, 0, 0))
        self.settings(
            self.home, allow=[f"Read(/{self.top}/more/**)"], ask=[f"Edit(/{self.top}/more/**)"]
        )
        self.assertEqual(self.reach(), (1, 0, 0, 0))

    def test_a_refusal_names_what_would_open_the_path(self):
        self.assertIn(
            "--add-dir or sandbox.filesystem.allowRead",
            self.tool("Read", file_path="../more/notes"),
        )
        refused = self.tool("Write", file_path="../more/a", content="")
        self.assertIn(f"--add-dir {self.top}/more", refused)

    def test_an_empty_entry_opens_nothing(self):
        self.write(self.home / ".claude/own", "PRIVATE")
        self.configure(self.home, sandbox={"filesystem": {"allowRead": [""]}})
        self.assertNotIn("PRIVATE", self.bash("cat ~/.claude/own"))

    def test_flags(self):
        self.assertEqual(self.reach("--allowedTools=Read"), (1, 0, 0, 0))
        self.assertEqual(self.reach("--allowedTools=Bash"), (1, 1, 0, 1))
        self.assertEqual(self.reach("--add-dir=../more"), (1, 1, 1, 1))

    def test_allow_read_and_allow_write(self):
        for key, wanted in ("allowRead", (1, 1, 0, 0)), ("allowWrite", (1, 1, 1, 1)):
            self.configure(self.project, sandbox={"filesystem": {key: ["../more/**", "../none"]}})
            self.assertEqual(self.reach(), (0, 0, 0, 0))
            self.assertEqual(self.reach("--trust-project"), wanted)

    def test_in_isolation_only_reading_can_be_opened(self):
        for key, wanted in ("allowRead", (1, 1, 0, 0)), ("allowWrite", (0, 0, 0, 0)):
            self.configure(self.home, sandbox={"filesystem": {key: [str(self.notes.parent)]}})
            self.assertEqual(self.reach("--isolate"), wanted)

    @uses_extras
    def test_the_doctor_says_which_paths_are_open_and_why_others_are_not(self):
        self.configure(self.project, sandbox={"filesystem": {"allowWrite": ["../more", "../none"]}})
        self.assertRegex(self.mote("--doctor"), "left out +allowWrite .*more: .*trust")
        self.assertRegex(self.mote("--doctor", "--trust-project"), "ok +allowWrite .*more")
        self.assertRegex(self.out, "left out +allowWrite .*none: there is no such path")

        self.configure(self.home, sandbox={"filesystem": {"allowWrite": [f"{self.top}/more"]}})
        self.assertRegex(self.mote("--doctor", "--isolate"), "more: with --isolate, only --add-dir")

    @uses_extras
    def test_a_rule_opens_a_directory_to_a_search(self):
        rule = f"--allowedTools=Read(/{self.top}/more/**)"
        self.assertIn("notes", self.tool("Glob", rule, pattern="*", path="../more"))

    def test_one_file_of_credentials_can_be_opened_but_not_the_whole_home(self):
        self.write(self.home / ".netrc", "LOGIN")
        for path, flags, is_open in [
            ("~", [], 0),
            ("~/.netrc", [], 1),
            ("~/.netrc", ["--isolate"], 0),
        ]:
            self.configure(self.home, sandbox={"filesystem": {"allowRead": [path]}})
            self.assertEqual("LOGIN" in self.bash("cat ~/.netrc", *flags), is_open)
            self.assertEqual("since credentials lie there" in self.err, not is_open)


@core_too
@needs_landlock(4)
class WhatTheModelIsTold(Case):
    def told(self, *flags, **options):
        return self.first_request(*flags, **options).system

    def test_the_limits(self):
        usual = "the workspace, /tmp and a temporary ~ whose dot-files do not last"
        for flags, folders, network in [
            ([], usual, "a private loopback only"),
            ([PLAN], "$TMPDIR", "a private loopback only"),
            (["--allow-net"], usual, "open"),
        ]:
            wanted = f"They can write only in {folders}, and the network is {network}."
            self.assertIn(wanted, self.told(*flags))

    def test_a_rule_for_all_commands_leaves_no_sandbox_to_speak_of(self):
        system = self.told("--allowedTools=Bash")
        self.assertIn("A rule allows all commands, so they run outside the sandbox.", system)
        self.assertNotIn("loopback", system)

    def test_the_commands_that_leave_it_are_listed(self):
        permissions = {"allow": ["Bash(make:*)"]}
        self.configure(
            self.home, permissions=permissions, sandbox={"excludedCommands": ["docker *"]}
        )
        self.assertIn(
            "if a line has nothing else: Bash(ls), Bash(docker *).",
            self.told("--allowedTools=Write,Read,Bash(ls),Bash(ls)"),
        )

    def test_a_long_list_costs_few_bytes(self):
        usual = self.told()
        self.assertNotIn("run outside", usual)
        self.configure(self.home, sandbox={"excludedCommands": [f"tool{n} *" for n in range(200)]})
        self.assertIn(len(self.told()) - len(usual), range(200, 420))

    def test_no_command_leaves_in_plan_mode_or_in_isolation(self):
        for flag in PLAN, "--isolate":
            system = self.told(flag, "--allowedTools=Bash")
            self.assertIn("Commands run in a sandbox", system)
            self.assertNotIn("run outside", system)
        self.assertIn("Nothing can leave it", system)

    def test_no_sandbox_is_promised_where_there_is_none(self):
        self.assertNotIn("run in a sandbox", self.told(BYPASS))
        self.assertIn("There is no sandbox", self.told(env=self.faults(FAULT_ABI=-1)))

    def test_unconfined_is_not_offered_where_nobody_could_grant_it(self):
        self.assertNotIn("unconfined", json.dumps(self.first_request().tools["Bash"]))
