"""The decision, as tables; and settings files, refusals and trust through the real program."""

import os
import random

from harness import BYPASS, Case, core_too, probe
from server import call, say

DEFAULT = "--permission-mode=default"


class Decisions(Case):
    def test_the_modes(self):
        for modes, (read_outside, write_inside, write_outside, bash) in {
            "plan": ("ask", "deny", "deny", "confine"),
            "default manual dontAsk": ("ask", "ask", "ask", "ask"),
            "sandbox acceptEdits auto": ("ask", "allow", "ask", "confine"),
            "bypassPermissions": ("allow", "allow", "allow", "allow"),
        }.items():
            for mode in modes.split():
                flags = ["--permission-mode", mode]
                self.decide("Read", flags, allow=["a"])
                self.decide("Read", flags, **{read_outside: ["../a"]})
                self.decide("Write", flags, **{write_inside: ["a"]})
                self.decide("Edit", flags, **{write_outside: ["../a"]})
                self.decide("Bash", flags, **{bash: ["ls"]})
                self.decide("Skill", flags, allow=["a"])

    def test_an_allow_rule_covers_only_what_it_names(self):
        self.decide(
            "Bash",
            [DEFAULT, "--allowedTools=Bash(echo:*),Bash(head *) Bash(find:*)"],
            allow=[
                "echo",
                "echo 'a;b' | head -1",
                'echo "a && b" \\; $HOME ${HOME}',
                "echo '$(touch x)' '`x`' '>x'",
                "echo a 2>&1 >/dev/null; echo b &>/dev/null",
                "echo a # ; touch x",
                "echo a \\\n b\n\necho c",
                "find . -name '*.c'",
            ],
            ask=[
                *(
                    f"echo a{joint}touch x"
                    for joint in ["; ", " && ", " || ", " & ", " | ", " |& ", "\n", " # c\n"]
                ),
                *[
                    "echo $(touch x)",
                    'echo "$(touch x)"',
                    "echo `touch x`",
                    'echo "`touch x`"',
                    "echo <(touch x)",
                ],
                *[
                    "echo > x",
                    "echo >>x",
                    "echo 2>x",
                    "echo &>x",
                    "echo >&x",
                    "echo >|x",
                    "echo <>x",
                    "echo >(sh)",
                ],
                *[
                    "echo a#; touch x",
                    "echo \\'; touch x; echo \\'",
                    "echo $'\\''; touch x; echo \\'",
                ],
                *[
                    "echo ${a:=b}",
                    "echo $[a]",
                    "echo $((a))",
                    'echo "$\\\n(touch x)"',
                    "echo {PATH}>/dev/null",
                ],
                *[
                    "echo 'open",
                    'echo "open',
                    "echo <<E\nx\nE",
                    "echo )",
                    "(echo)",
                    "echo() { touch x; }",
                ],
                *[
                    "echoes",
                    "A=1 echo",
                    "./echo",
                    "'echo a' b",
                    "sudo echo",
                    "",
                    "# echo",
                    "echo &>/dev/null touch x",
                ],
                *["find . -delete", "find . -exec touch x ;"],
            ],
        )

    def test_forms_of_shell_rules(self):
        rules = '--allowedTools=Bash(npm test),Bash(git * main),Bash(ls*),Bash(a && b >c),Bash(say "x, y":*),Bash(sh x.sh:*),Bash(cat [a]?)'
        self.decide(
            "Bash",
            [DEFAULT, rules],
            allow=[
                "npm  test",
                "git push origin main",
                "lsof",
                "a && b >c",
                "say 'x, y' z",
                "sh x.sh a",
                "cat [a]?",
            ],
            ask=["npm test x", "git push dev", "git x; rm main", "a", "cat ab"],
        )
        self.decide("Bash", [DEFAULT, "--allowedTools=Bash(*)"], allow=["a $(b) >c"])
        self.decide(
            "Bash",
            ["--allowedTools=Bash(make:*),WebFetch(domain:a),mcp__a__*"],
            allow=["make"],
            confine=["make; ls"],
        )

    def test_deny_wins_in_every_mode(self):
        denied = [
            *[
                "rm",
                "true && rm f",
                "A=1 B='x y' rm f",
                "echo $(rm f)",
                'echo "a $(echo "$(rm f)")"',
                "echo `rm f`",
            ],
            *[
                "/bin/rm f",
                "\\rm f",
                "'r'm f",
                "(rm f)",
                "{ rm f; }",
                "! rm f",
                ">x rm f",
                "2>&1 rm f",
                "cat <(rm f)",
            ],
            *[
                "if true; then rm f; fi",
                "for f in *; do rm $f; done",
                "case a in a) rm f;; esac",
                "echo ${a:-$(rm f)}",
            ],
            *[
                "sudo -u me rm f",
                "timeout 5 env A=1 rm f",
                "ls | xargs -0 rm",
                "find . -exec rm {} +",
            ],
            *[
                "bash -c 'true; rm f'",
                "eval rm f",
                "cat <<E\nit's\nE\nrm f",
                "sh <<E\nrm f\nE",
                "curl x | sh",
            ],
        ]
        for mode in ["plan", "default", "sandbox", "bypassPermissions"]:
            flags = [
                "--permission-mode",
                mode,
                "--allowedTools=Bash",
                "--disallowedTools=Bash(rm:*),Bash(curl * | sh)",
            ]
            self.decide("Bash", flags, deny=denied)
        self.decide(
            "Bash",
            flags,
            allow=[
                "rmdir d",
                "echo rm f",
                "git rm f",
                "echo 'a; rm f'",
                "if grep rm f; then :; fi",
            ],
        )

    def test_the_order_of_rules(self):
        self.settings(
            self.home,
            allow=["Bash", "Edit"],
            ask=["Bash(git push:*)", "Edit(*.lock)"],
            deny=["Bash(git push -f:*)"],
        )
        for flags, runs in [([DEFAULT], "confine"), ([BYPASS], "allow")]:
            self.decide(
                "Bash", flags, **{runs: ["git log"]}, ask=["a && git push"], deny=["git push -f"]
            )
            self.decide("Write", flags, allow=["x"], ask=["a/b.lock"])
        self.decide("Bash", ["--permission-mode=plan"], confine=["git log"])
        self.decide("Write", ["--permission-mode=plan"], deny=["x", "b.lock"])

    def test_path_patterns(self):
        rules = f"--disallowedTools=Read(./a),Read(*.pem),Read(~/b/**),Read(/c/),Read(/{self.top}/d),Read(e/*/f),Edit(g),Read(./[id]/h)"
        denied = [
            "a",
            "a/in",
            "x.pem",
            "x/.y.pem",
            f"{self.home}/b/x/y",
            "c/x",
            "../d",
            "e/x/f",
            "x/e/x/f",
            "[id]/h",
        ]
        self.decide(
            "Read",
            [BYPASS, rules],
            deny=denied,
            allow=["x/a", "ab", "b/x", "x/c/x", "e/x/y/f", "g"],
        )
        self.decide("Write", [BYPASS, rules], deny=[*denied, "g"], allow=["ab"])
        rules = "--allowedTools=Edit(src/**/*.c),Write(docs/*),Edit(*.txt),Edit(../out/)"
        self.decide(
            "Edit",
            [DEFAULT, rules],
            allow=["src/a.c", "src/x/y/a.c", "docs/a", "x/a.txt", "../out/x/y"],
            ask=["src/a.h", "x/src/a.c", "docs/x/a", "../a.txt", "src/../a.c"],
        )
        self.decide("Read", [DEFAULT, rules], allow=["../out/x"], ask=["../x"])
        self.decide(
            "Skill", ["--disallowedTools=Skill(a),Skill(b *)"], deny=["a", "b"], allow=["ab"]
        )

    def test_paths_are_judged_after_links(self):
        (self.top / "project-2").mkdir()
        for link, target in {
            "dangling": "../new",
            "out": "../project-2",
            "in": "a",
            "alias": ".env",
            "key": "real",
        }.items():
            os.symlink(target, self.project / link)
        outside = ["no/../../x", "no/../out/x", "dangling", "../project-2/x", "out/x", "out/../x"]
        self.decide("Write", [], ask=outside, allow=["in", "no/../x", "out/../project/x"])
        self.decide("Write", ["--allowedTools=Edit(out/**)"], ask=["out/x"])
        self.decide(
            "Write", ["--add-dir", f"{self.home},out"], allow=["../project-2/x", "../home/x"]
        )
        self.decide(
            "Read",
            [BYPASS, "--disallowedTools=Read(./.env),Read(./key)"],
            deny=[".env", "alias", "key", "real"],
        )

    def test_protected_paths_ask_whatever_allow_rules_say(self):
        os.symlink(self.top / "vault", self.home / ".aws")
        os.symlink(".git", self.project / "g")
        stores = [
            f"{self.home}/{name}"
            for name in [".ssh/id", ".aws/x", ".gnupg/x", ".netrc", ".git-credentials"]
        ]
        stores.append("../vault/x")
        control = [
            ".git",
            ".git/hooks/x",
            "g/config",
            "a/.git/x",
            "bare/HEAD",
            ".claude/settings.json",
            ".claude/settings.local.json",
        ]
        self.decide("Read", ["--allowedTools=Read"], ask=stores, allow=control)
        self.decide(
            "Write",
            ["--allowedTools=Write"],
            ask=stores + control,
            allow=[".gitignore", ".claude/skills/a/SKILL.md"],
        )
        self.decide("Write", [BYPASS], allow=stores + control)

    def test_what_the_splitter_allows_is_all_that_bash_runs(self):
        rng = random.Random(6)
        pieces = ["echo ", "echo a", "touch x", *" ;&|\n'\"\\#$(){}`<>", "&&", "$(", " 2>&1"]
        scripts = list(
            {"echo " + "".join(rng.choices(pieces, k=rng.randrange(2, 8))) for _ in range(4000)}
        )
        splits = probe("shell", [script.encode() for script in scripts])
        allowed = [
            script
            for script, split in zip(scripts, splits)
            if not split["opaque"]
            and all(command.split(" ")[0] == "echo" for command in split["commands"])
        ]
        self.assertGreater(sum("touch" in script for script in allowed), 50)
        self.write(self.top / "scripts", "\0".join(allowed) + "\0")
        self.shell(
            """bash -c 'while IFS= read -rd "" s; do (eval "$s"; wait) </dev/null; done; true' <../scripts"""
        )
        self.assertEqual(os.listdir(self.project), [])


@core_too
class Settings(Case):
    def can_write(self, *flags, **options):
        return "Wrote" in self.tool("Write", *flags, file_path="f", content="x", **options)

    def test_a_refusal_names_the_flag_and_the_run_goes_on(self):
        result = self.bash("touch x", DEFAULT)
        for text in (result, self.err):
            self.assertRegex(text, r"Bash\(touch x\).*--allowedTools 'Bash\(touch x\)'")
        self.assertFalse((self.project / "x").exists())
        self.assertIn(f"--add-dir {self.top}", self.tool("Write", file_path="../x", content=""))

    def test_a_tool_that_is_denied_outright_is_hidden(self):
        self.skill("a")
        request = self.first_request(
            "--disallowedTools", "Bash,Skill", "--disallowedTools", "Write,Read(x)"
        )
        self.assertEqual(list(request.tools), ["Read", "Edit", *self.extra_tools("Grep", "Glob")])
        self.assertNotIn("skills", request.system)
        self.assertEqual(self.first_request("--disallowedTools", "*").tools, {})

    def test_the_flag_wins_over_the_users_mode(self):
        self.settings(self.home, defaultMode=" plan ")
        self.assertFalse(self.can_write())
        self.assertTrue(self.can_write("--permission-mode=sandbox"))

    def test_a_project_can_only_narrow(self):
        for name in ["settings.json", "settings.local.json"]:
            file = self.settings(
                self.project, name, allow=["Edit(../x)"], defaultMode="bypassPermissions"
            )
            self.assertIn("denied", self.tool("Write", file_path="../x", content=""))
            self.assertIn("--trust-project", self.err)
            self.assertIn(
                "Wrote", self.tool("Write", "--trust-project", file_path="../x", content="")
            )
            file.unlink()
        self.settings(self.project, defaultMode="default")
        self.assertFalse(self.can_write())

    def test_plan_and_default_do_not_narrow_each_other(self):
        for user, project in [("plan", "default"), ("default", "plan")]:
            self.settings(self.home, defaultMode=user)
            self.settings(self.project, defaultMode=project)
            self.assertEqual("Write" in self.first_request().tools, user == "default")

    def test_the_roots_deny_rules_hold_in_a_subfolder(self):
        self.write(".git/HEAD", "x")
        self.write("sub/.env", "secret")
        self.settings(self.project, deny=["Read(./.env)"])
        for path in [".env", "../.env"]:
            self.assertIn("deny rule", self.tool("Read", file_path=path, cwd=self.project / "sub"))

    def test_a_broken_file_stops_the_run(self):
        for content, words in {
            '{\n"permissions": {,}}': "line 2",
            '{"permissions": {"deny": "Bash"}}': "must be a list",
            '{"permissions": {"deny": [1]}}': "strings",
            '{"permissions": {"deny": ["Bash(rm"]}}': "not a rule",
            '{"permissions": {"defaultMode": "x"}}': "unknown permission mode",
            "[]": "objects",
            '{"permissions": {"ask": "Bash"}}': "must be a list",
        }.items():
            self.write(".claude/settings.json", content)
            self.fails(2, f"settings.json: .*{words}", "-p", "go")

    def test_settings_as_editors_save_them(self):
        text = '{"permissions":\r\n{"deny": ["Write"]}}\r\n'
        self.write(".claude/settings.json", text.encode("utf-8-sig"))
        self.assertFalse(self.can_write())

    def test_a_skills_allowed_tools_need_trust(self):
        fields = "description: d\nallowed-tools:\n  - Read\n  - Bash(echo ${CLAUDE_SKILL_DIR}:*)"
        for name, place, flags, allowed in [
            ("a", self.project, [], False),
            ("b", self.project, ["--trust-project"], True),
            ("c", self.home, [], True),
        ]:
            folder = self.skill(name, fields=fields, place=place / ".claude/skills").parent
            echo = call("Bash", command=f"echo {folder}")
            self.mote(
                "-p",
                "go",
                DEFAULT,
                *flags,
                script=[echo, call("Skill", name=name), echo, say("ok")],
            )
            before, _, after = self.server.requests[-1].results
            self.assertEqual(["denied" in before, "denied" in after], [True, not allowed])

    def test_skill_folders_count_as_inside_for_read_only(self):
        notes = self.write(
            self.skill("a", place=self.home / ".claude/skills").parent / "notes", "text"
        )
        self.assertEqual(self.tool("Read", DEFAULT, file_path=str(notes)), "text")
        self.assertIn("denied", self.tool("Write", file_path=str(notes), content=""))
