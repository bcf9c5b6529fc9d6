"""Which settings files count, what mode they come to, and what is said of a damaged one."""

import json
import re

from harness import BYPASS, PROBE, Case

RM = ["Bash(rm:*)"]
LOCAL = "settings.local.json"


class Modes(Case):
    def modes(self, user, project, *flags):
        """Returns the mode, the widest one that the terminal may switch to, and whether it asks."""
        for folder, mode in [(self.home, user), (self.project, project)]:
            self.settings(folder, **({"defaultMode": mode} if mode else {}))
        return self.mote("mode", *flags, program=PROBE).strip()

    def test_each_has_the_name_that_claude_code_gives_it(self):
        for given, name in {
            "plan": "plan",
            "manual": "default",
            "dontAsk": "dontAsk",
            "sandbox": "acceptEdits",
            "bypassPermissions": "bypassPermissions",
        }.items():
            self.assertEqual(self.modes(given, None).split()[0], name)

    def test_a_project_that_narrows_the_mode_sets_a_limit(self):
        for (user, project), wanted in {
            ("plan", None): "plan bypassPermissions asks",
            (None, "sandbox"): "acceptEdits bypassPermissions asks",
            (None, "plan"): "plan plan asks",
            ("plan", "plan"): "plan plan asks",
            ("bypassPermissions", "sandbox"): "acceptEdits acceptEdits asks",
        }.items():
            self.assertEqual([self.modes(user, project), self.err], [wanted, ""])

    def test_a_flag_lifts_that_limit(self):
        modes = self.modes(None, "plan", "--permission-mode=default")
        self.assertEqual(modes, "default bypassPermissions asks")

    def test_a_wider_mode_of_the_project_is_ignored_aloud(self):
        self.assertEqual(self.modes("plan", "sandbox"), "plan plan asks")
        self.assertIn("ignored the project's permission mode sandbox", self.err)

    def test_only_the_user_can_end_dont_ask(self):
        self.assertEqual(self.modes("dontAsk", "default"), "dontAsk dontAsk silent")
        modes = self.modes("dontAsk", None, "--permission-mode=default")
        self.assertEqual(modes, "default bypassPermissions asks")


class Sources(Case):
    def nest(self):
        """Makes the project a repository inside another, and returns the outer one."""
        outer = self.project
        self.write(".git/HEAD", "")
        self.project = self.write("inner/.git/HEAD", "").parents[1]
        return outer

    def test_the_users_file_can_be_left_out(self):
        self.settings(self.home, deny=RM)
        self.decide("Bash", [BYPASS, "--setting-sources=project"], allow=["rm f"])

    def test_both_files_of_an_enclosing_repository_ban(self):
        outer = self.nest()
        self.settings(outer, LOCAL, deny=RM)
        self.decide("Bash", [BYPASS], deny=["rm f"])
        self.assertEqual(self.err, "")
        self.decide("Bash", [BYPASS, "--setting-sources=user"], allow=["rm f"])

    def test_the_users_file_is_no_repositorys_although_the_home_is_one(self):
        self.write(self.home / ".git/HEAD", "")
        self.project = self.write(self.home / "inner/.git/HEAD", "").parents[1]
        self.settings(self.home, deny=RM)
        self.decide("Bash", [BYPASS, "--setting-sources=project"], allow=["rm f"])

    def test_a_damaged_one_stops_the_run(self):
        outer = self.nest()
        for content in ["{,}", '{"deny": [1]}']:
            file = self.write(outer / ".claude" / LOCAL, content)
            self.fails(2, f"{file}.*mend that file", "-p", "go")

    def test_an_enclosing_repository_allows_nothing(self):
        self.settings(self.nest(), allow=RM)
        self.decide("Bash", ["--permission-mode=default", "--trust-project"], ask=["rm f"])

    def test_a_projects_directories_need_trust(self):
        (self.top / "more").mkdir()
        self.settings(self.project, additionalDirectories=["../more"])
        self.decide("Write", [], ask=["../more/f"])
        self.decide("Write", ["--trust-project"], allow=["../more/f"])

    def test_each_settings_flag_counts(self):
        flags = [f"--settings={json.dumps({'deny': [f'Bash({each})']})}" for each in "ab"]
        self.decide("Bash", [BYPASS, *flags], deny=["a", "b"], allow=["c"])

    def test_a_projects_allowance_does_not_move_to_a_subfolder(self):
        self.write(".git/HEAD", "")
        self.settings(self.project, allow=["Edit(./a)"])
        self.project = self.write("part/f", "").parent
        flags = ["--permission-mode=default", "--trust-project"]
        self.decide("Write", flags, allow=["../a"], ask=["a"])

    def test_a_ban_holds_at_any_depth_but_a_name_is_no_ban(self):
        self.configure(self.project, a={"b": {"c": {"deny": RM}}})
        self.decide("Bash", [BYPASS], deny=["rm f"])
        for harmless in [
            {"a": {"deny": "text"}},
            {"skillOverrides": {"ask": "off"}},
            {"mcpServers": {"ask": {"command": "x", "args": ["rm f"]}}},
            {"pluginConfigs": {"deny": RM}},
        ]:
            self.configure(self.project, **harmless)
            self.decide("Bash", [BYPASS], allow=["rm f"])
            self.assertEqual(self.err, "")


class Guards(Case):
    def test_a_ban_on_bypass_holds_from_any_file(self):
        for folder in [self.home, self.project]:
            file = self.settings(folder, disableBypassPermissionsMode="disable")
            self.first_request()
            for flag in [BYPASS, "--permission-mode=bypassPermissions"]:
                self.fails(2, f"{file} sets disableBypassPermissionsMode", "-p", "go", flag)
            file.unlink()

    def test_it_also_beats_an_earlier_files_mode(self):
        self.settings(self.home, defaultMode="bypassPermissions")
        self.settings(self.project, disableBypassPermissionsMode="disable")
        self.fails(2, "disableBypassPermissionsMode", "-p", "go")
        self.first_request("--permission-mode=sandbox")

    def test_file_tools_can_be_kept_to_the_workspace(self):
        (self.top / "more").mkdir()
        flags = [BYPASS, "--add-dir=../more"]
        for switch, kept, free in [("Reads", "Read", "Write"), ("Writes", "Write", "Read")]:
            self.settings(self.project, **{f"block{switch}OutsideWorkingDirectories": True})
            self.decide(kept, flags, deny=["../f"], allow=["f", "../more/f"])
            self.decide(free, flags, allow=["../f"])
        self.settings(self.project, blockReadsOutsideWorkingDirectories=False)
        self.decide("Read", flags, allow=["../f"])

    def named(self, text, *flags):
        self.write(self.home / ".claude/settings.json", text)
        self.first_request(*flags)
        return re.findall(r"settings.json: (\S+) is ignored", self.err)

    def test_a_key_that_may_be_a_guard_and_has_no_effect_is_named(self):
        for text, names in {
            '{"permissions": {"denny": ["Bash"], "new": true}}': "permissions.denny permissions.new",
            '{"sandbox": {"network": {"new": 1}, "enabled": false}}': "sandbox.network.new sandbox.enabled",
            '{"sandbox": {"filesystem": {"denyread": ["x"]}}}': "sandbox.filesystem.denyread",
            '{"sandbox": {"filesystem": ["x"]}}': "sandbox.filesystem",
            '{"Sandbox": {"allowUnsandboxedCommands": false}}': "Sandbox.allowUnsandboxedCommands",
            '{"hooks": {"Stop": []}, "hooks": {}}': "hooks(repeated).Stop",
            '{"PreToolUse": [], "DeniedMcpServers": []}': "PreToolUse DeniedMcpServers",
            '{"sandbox": {"autoAllowBashIfSandboxed": true, "failIfUnavailable": true}}': "sandbox.failIfUnavailable",
            '{"permissions": {"Deny": [], "new": null}, "sandbox": {"enabled": true}, "new": 1}': "",
        }.items():
            self.assertEqual(self.named(text), names.split(), text)

    def test_the_doctor_lists_each_key_that_has_no_effect_once(self):
        self.configure(self.home, statusLine={"type": "command"}, sandbox={"new": {"a": 1}}, env={})
        listed = re.findall(r"left out +setting +(\S+):", self.mote("--doctor"))
        self.assertEqual(listed, ["statusLine", "sandbox.new.a"])
        self.assertRegex(self.out, f"ok +settings +{self.home}/.claude/settings.json")


class Damage(Case):
    def test_any_file_stops_the_run(self):
        for file in [self.settings(self.home), self.settings(self.project, LOCAL)]:
            file.write_text("{,}")
            self.fails(2, f"{file}.*mend that file", "-p", "go")
            file.unlink()

    def test_so_does_one_in_another_encoding(self):
        text = json.dumps({"permissions": {"deny": ["Read(caf\u00e9)"]}}, ensure_ascii=False)
        for encoding in ["utf-16", "cp1252"]:
            file = self.write(".claude/settings.json", text.encode(encoding))
            self.fails(2, f"{file}.*iconv", "-p", "go")

    def test_permissions_must_be_an_object_in_a_flag_too(self):
        self.fails(2, "--settings: .*JSON objects", "-p", "go", '--settings={"permissions": []}')

    def test_null_is_an_empty_list(self):
        self.settings(self.home, deny=None)
        self.decide("Bash", [BYPASS], allow=["rm f"])

    def test_an_allow_list_that_is_none_is_named(self):
        self.settings(self.home, allow="Bash")
        self.first_request()
        self.assertIn("skipped: permissions.allow must be a list", self.err)

    def test_a_ban_that_is_no_list_stops_the_run_wherever_it_stands(self):
        for damaged in [{"deny": "Bash"}, {"permissions": {"ask": {}, "deny": []}}]:
            self.configure(self.home, **damaged)
            self.fails(2, "must be a list", "-p", "go")

    def test_the_doctor_shows_each_kind(self):
        for content, words in {
            "{,}": "line 1",
            json.dumps({"permissions": {"allow": ["x("]}}): "is not a rule",
        }.items():
            self.write(".claude/settings.json", content)
            self.assertRegex(self.mote("--doctor", status=1), f"settings.json.*{words}")
