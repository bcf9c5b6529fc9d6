"""Guards never give way in silence, and files are never damaged."""

import os
import random

from harness import BYPASS, PROBE, Case, core_too
from server import call, say

RM = '"Bash(rm:*)"'


@core_too
class Bans(Case):
    def is_denied(self, *flags, command="rm -f v", **options):
        return "deny rule" in self.bash(command, BYPASS, *flags, **options)

    def test_a_list_holds_wherever_it_stands(self):
        for form in [
            '{"deny":[R]}',
            '{"permissions":{"deny":[R],"deny":[]}}',
            '{"permissions":{"deny":[R]},"permissions":{}}',
            '{"Permissions":{"Deny":[R]}}',
            '{"permission":{"deny":[R]}}',
            '{"permissions":{"permissions":{"deny":[R]}}}',
            '{"disallowedTools":[R]}',
            '{"permissions":{"deny":["bash( rm: * )"]}}',
        ]:
            self.write(".claude/settings.json", form.replace("R]", RM + "]"))
            self.assertTrue(self.is_denied(), form)

    def test_one_that_can_not_hold_is_reported(self):
        for permissions, words in [
            ({"denny": ["Bash"]}, "permissions.denny is ignored"),
            ({"deny": ["Bsh(rm:*)"]}, "there is no tool Bsh"),
        ]:
            self.settings(self.project, **permissions)
            self.first_request()
            self.assertIn(words, self.err)
        self.settings(self.project, deny=["WebFetch", "mcp__a__*"], allow=["Bash(make:*)", "x("])
        self.first_request()
        self.assertEqual(self.err, "")

    def test_a_second_rule_is_not_the_prompt(self):
        flags = ["--disallowedTools", "Bash(git:*)", "Bash(rm:*)", "Write"]
        self.mote("-p", *flags, input=b"tidy", script=[call("Bash", command="rm v"), say("ok")])
        first, second = self.server.requests
        self.assertEqual([first.last, "Write" in first.tools], ["tidy", False])
        self.assertIn("deny rule", second.last)
        self.mote("-p", "--disallowedTools", "Bash", "Read the docs", script=[say("ok")])
        self.assertEqual(self.server.requests[0].last, "Read the docs")

    def test_a_new_git_root_cuts_off_no_ban_and_inherits_no_allowance(self):
        self.write(".git/HEAD", "")
        self.write("app/.git/HEAD", "")
        self.settings(self.project, deny=["Bash(rm:*)"], allow=["Write"])
        self.assertTrue(self.is_denied(cwd=self.project / "app"))
        outside = {"file_path": "../x", "content": "", "cwd": self.project / "app"}
        self.assertIn("denied", self.tool("Write", "--trust-project", **outside))

    def test_one_slash_bans_an_absolute_path_but_allows_none(self):
        secret = self.write(self.top / "secret", "x")
        rule = f"--disallowedTools=Read({secret})"
        self.assertIn("deny rule", self.tool("Read", rule, file_path=str(secret)))
        rule = f"--allowedTools=Edit({secret})"
        self.assertIn("denied", self.tool("Write", rule, file_path=str(secret), content=""))

    def test_a_pattern_is_checked_against_a_links_own_name(self):
        os.symlink(self.write("plain", "x"), self.project / "key.pem")
        made = [("Read", {"file_path": "key.pem"}), ("Read", {"file_path": "plain"})]
        by_link, by_target = self.results(made, "--disallowedTools=Read(*.pem)")
        self.assertEqual(["deny rule" in by_link, by_target], [True, "x"])

    def test_a_path_is_protected_by_its_own_name_too(self):
        plain = self.write("plain", "x")
        for link in (self.project / ".git/hooks/pre-commit", self.home / ".ssh/a/b/c/d/key"):
            link.parent.mkdir(parents=True)
            link.symlink_to(plain)
            result = self.tool("Write", "--allowedTools=Write", file_path=str(link), content="")
            self.assertEqual(["protected" in result, self.read("plain")], [True, b"x"])

    def test_a_skills_folder_outside_the_workspace_is_open_to_reading_only(self):
        self.write(".git/HEAD", "")
        file = str(self.skill("a"))
        made = [("Read", {"file_path": file}), ("Write", {"file_path": file, "content": ""})]
        read, written = self.results(made, cwd=self.write("part/f", "").parent)
        self.assertEqual(["Body" in read, "outside the workspace" in written], [True, True])

    def test_a_skill_is_judged_under_its_own_name(self):
        self.skill("plans")
        self.assertIn("Body", self.tool("Skill", name="kit:plans"))
        rule = "--disallowedTools=Skill(plans)"
        self.assertIn("deny rule", self.tool("Skill", rule, name="kit:plans"))

    def test_an_empty_file_or_a_broken_allow_rule_does_not_stop_the_run(self):
        self.write(".claude/settings.local.json", " \n")
        self.settings(self.home, allow=["END)", 7, "Bash(echo:*)"], deny=["Bash(rm:*)"])
        self.assertEqual(self.bash("echo hi", "--permission-mode=default"), "hi\n")
        self.assertIn("settings.json: skipped", self.err)
        self.assertTrue(self.is_denied())

    def test_ignored_allow_rules_are_mentioned_when_they_would_have_helped(self):
        self.settings(self.project, allow=["Edit(x)"])
        for mode, path, is_mentioned in [
            ("auto", "x", 0),
            ("default", "y", 0),
            ("default", "x", 1),
        ]:
            self.tool("Write", f"--permission-mode={mode}", file_path=path, content="")
            self.assertEqual("--trust-project" in self.err, is_mentioned)

    def test_setting_sources(self):
        self.settings(self.project, deny=["Bash(rm:*)"])
        self.assertFalse(self.is_denied("--setting-sources=user,local"))
        self.assertTrue(self.is_denied("--setting-sources=project"))
        self.fails(2, "user, project and local", "-p", "go", "--setting-sources=all")


class Spellings(Case):
    def test_two_rules_in_one_entry(self):
        self.settings(self.home, deny=["Bash(rm:*), Bash(mv:*)", 'Bash(echo ") x")'])
        commands = ["rm a", "mv a b", 'echo ") x"', "echo y"]
        results = self.results([("Bash", {"command": each}) for each in commands], BYPASS)
        self.assertEqual(["deny rule" in each for each in results], [True, True, True, False])

    def test_setting_sources_in_capitals(self):
        self.settings(self.home, deny=["Read(f)"])
        self.assertIn(
            "deny rule", self.tool("Read", "--setting-sources=User,Project", file_path="f")
        )

    def test_the_advised_rule_works_and_allows_no_more(self):
        made = [("Bash", {"command": f"echo {word}"}) for word in "ab"]
        made += [("Write", {"file_path": name, "content": ""}) for name in "ab"]
        mode = "--permission-mode=default"
        rules = [each.split("'")[1] for each in self.results(made, mode)[::2]]
        results = self.results(made, mode, "--allowedTools", *rules)
        self.assertEqual(["denied" in each for each in results], [False, True, False, True])


@core_too
class Shell(Case):
    def test_deny_looks_into_documents_strings_and_past_options(self):
        table = {
            "cat >o <<E\nit's $(rm v)\nE": "deny",
            "cat >o <<E\n# Undo with `rm v`\nE": "deny",
            "cat <<A <<B\nit's\nA\n'$(rm v)\nB": "deny",
            "cat >o <<'E'\nDon't run `rm v`\nE": "allow",
            "cat <<E `true\nrm v\nE\n`\nE": "deny",
            "bash <<< 'rm v'": "deny",
            "echo ${x:-a #b}; rm v": "deny",
            "echo ${x:-'$(rm v)'": "deny",
            "git -C . push": "deny",
            "git --no-pager -c a=b push -f": "deny",
            "sudo -u me /usr/bin/git --git-dir=x push": "deny",
            "git commit -m push": "allow",
            "git -C . log push": "allow",
        }
        framed = b"".join(b"%d\n%s" % (len(line), line.encode()) for line in table)
        flags = [BYPASS, "--disallowedTools=Bash(rm:*),Bash(git push:*)"]
        verdicts = self.mote("decide", "Bash", *flags, program=PROBE, input=framed).split()
        self.assertEqual(dict(zip(table, verdicts)), table)


@core_too
class Skills(Case):
    def test_user_only_holds_however_it_is_spelled(self):
        for number, text in enumerate(
            [
                "---\ndisable-model-invocation: true #careful\n---\nB",
                "---\ndisable_model_invocation: 'yes',\n---\nB",
                "---\ndisableModelInvocation:TRUE\n---\nB",
                "---\nmetadata:\n  disable-model-invocation: true\n---\nB",
                "---\ndisable-model-invocation: true\ndisable-model-invocation: no\n---\nB",
                "<!-- MIT -->\n---\ndisable-model-invocation: true\n---\nB",
                "# Deploy\n+++\ndisable-model-invocation = true\n+++\nB",
            ]
        ):
            self.write(f".claude/skills/s{number}/SKILL.md", text)
        self.skill("about", "Write\ndisable-model-invocation: true\nto hide a skill.")
        self.assertRegex(self.first_request().system, r"skills:\n\n- about: [^\n]*\n\nIf")

    def test_a_link_into_a_store_opens_nothing(self):
        secret = self.write(self.home / ".ssh/notes.md", "SECRET")
        (self.home / ".claude/commands").mkdir(parents=True)
        os.symlink(secret, self.home / ".claude/commands/own.md")
        self.skill("a")
        self.skill("b")
        self.write(self.home / ".ssh/SKILL.md", "SECRET")
        relink = f"cd .claude/skills; ln -sf {secret} a/SKILL.md; rm -r b; ln -s ~/.ssh b"
        made = [("Bash", {"command": relink}), *[("Skill", {"name": n}) for n in ("a", "b", "own")]]
        self.results(made, "--trust-project", "--allowedTools=Bash")
        self.assertNotIn(b"SECRET", self.server.requests[-1].raw)


@core_too
class Files(Case):
    def edit(self, before, old, new, **more):
        self.write("f", before)
        self.result = self.tool("Edit", file_path="f", old_string=old, new_string=new, **more)
        return self.read("f")

    def test_text_that_is_not_utf_8_is_not_damaged(self):
        for before in ["José=1".encode("cp1252"), "José=1".encode("utf-16")]:
            self.write("f", before)
            script = [
                call("Read", file_path="f"),
                lambda r: call("Write", file_path="f", content=r.last + "\n"),
                call("Edit", file_path="f", old_string="1", new_string="é"),
                say("ok"),
            ]
            self.mote("-p", "go", script=script)
            self.assertEqual(self.read("f"), before)
            self.assertEqual(self.server.requests[-1].raw.count(b"use iconv"), 2)

    def test_a_write_over_an_unread_file_says_what_it_replaced(self):
        self.write("f", "first\nsecond\n")
        unread, known = self.results([("Write", {"file_path": "f", "content": "x"})] * 2)
        self.assertIn("not read: 13 bytes, 2 line(s), starting with: first", unread)
        self.assertNotIn("replaced", known)

    def test_edit_reports_only_a_change_that_it_made(self):
        self.assertEqual(self.edit(b"a\r\nb\r\n", "\r\n", "\n", replace_all=True), b"a\nb\n")
        self.assertEqual(self.edit(b"a\r\nb\r\n", "\r", "", replace_all=True), b"a\nb\n")
        for old, new in [("a", "a"), ("a\r\n", "a\r\n")]:
            self.edit(b"a\r\n", old, new)
            self.assertIn("Error: that would change nothing", self.result)

    def test_mixed_line_ends(self):
        self.assertEqual(self.edit(b"a\r\nb\nc\r\n", "a\nb\nc", "x\ny\nz"), b"x\r\ny\nz\r\n")
        self.assertEqual(self.edit(b"a\nb\r\na\r\nb", "a\nb", "x"), b"a\nb\r\na\r\nb")
        self.assertIn("2 times", self.result)
        self.assertEqual(
            self.edit(b"a\na\r\na", "a", "x\ny", replace_all=True), b"x\ny\nx\r\ny\r\nx\r\ny"
        )

    def test_random_edits_change_the_text_as_asked_and_no_byte_outside(self):
        rng = random.Random(7)
        made, wanted = [], []
        for number in range(150):
            lines = [f"line {n};" + rng.choice(["\n", "\r\n"]) for n in range(6)]
            start, end = sorted(rng.sample(range(7), 2))
            head, old, tail = ("".join(p) for p in (lines[:start], lines[start:end], lines[end:]))
            new = "new\n" * rng.randrange(4)
            self.write(f"f{number}", head + old + tail)
            edit = {"old_string": old.replace("\r", ""), "new_string": new}
            made.append(("Edit", {"file_path": f"f{number}", **edit}))
            wanted.append((head, new, tail))
        self.results(made)
        for number, (head, new, tail) in enumerate(wanted):
            text = self.read(f"f{number}").decode()
            self.assertTrue(text.startswith(head) and text.endswith(tail))
            self.assertEqual(text[len(head) : len(text) - len(tail)].replace("\r", ""), new)

    def test_edit_points_at_white_space(self):
        self.edit(b"\tif x {\n\t\ty\n", "    if x {\n        y", "z")
        self.assertIn("other white space", self.result)
        self.edit(b"\tif x {\n", "if y {", "z")
        self.assertNotIn("white space", self.result)

    def test_a_result_past_the_limit_is_refused(self):
        before = b"a b\n" * 100_000
        self.assertEqual(self.edit(before, " ", "x" * 3000, replace_all=True), before)
        self.assertIn("limit of 64 MB", self.result)
