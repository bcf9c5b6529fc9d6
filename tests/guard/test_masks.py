"""A deny rule on a path binds commands, as do denyRead, denyWrite and sandbox.credentials."""

from harness import Case, core_too, needs, needs_landlock, needs_namespaces, uses_extras
from server import call, say


@core_too
@needs_landlock(2)
@needs_namespaces
class Masks(Case):
    def output(self, commands, *flags):
        return "".join(self.results([("Bash", {"command": each}) for each in commands], *flags))

    def test_a_denied_file_can_not_be_read_moved_or_changed(self):
        for path in ".env", "deep/er/.env", "a.pem", "keys/a/b":
            self.write(path, "PRIVATE")
        self.write("open", "PUBLIC")
        self.settings(self.project, deny=["Read(.env)", "Read(*.pem)", "Read(keys/**)"])
        tries = ["grep -r P .", "cp .env b; cat b", "mv .env c; cat c", "ln .env d; cat d"]
        tries += [
            "mv deep e; cat e/er/.env",
            "umount .env; cat .env",
            "echo x >.env",
            "rm -rf keys",
        ]
        output = self.output(tries)
        self.assertEqual(["PUBLIC" in output, "PRIVATE" in output], [True, False])
        self.assertIn(f"a deny rule keeps commands from {self.project}/.env", output)
        self.assertEqual([self.read(".env"), self.read("keys/a/b")], [b"PRIVATE"] * 2)

    def test_a_file_that_may_not_be_edited_can_be_read(self):
        self.write("a/b/lock", "OLD")
        tries = [
            "cat a/b/lock",
            "echo x >a/b/lock",
            "mv a c; mkdir -p a/b; echo x >a/b/lock",
            "touch a/b/new",
        ]
        self.assertIn("OLD", self.output(tries, "--disallowedTools=Edit(/a/b/lock)"))
        self.assertEqual([self.read("a/b/lock"), self.read("a/b/new")], [b"OLD", b""])

    def test_an_ask_rule_masks_nothing(self):
        self.write("a", "TEXT")
        self.settings(self.home, ask=[f"Read(/{self.project}/a)", f"Edit(/{self.project}/b)"])
        self.assertEqual(self.bash("cp a b"), "[No output.]")
        self.assertEqual(self.read("b"), b"TEXT")

    def test_a_denied_path_that_is_not_there_yet_is_not_made(self):
        rules = "--disallowedTools=Edit(./deploy.sh),Edit(./ci/**)"
        output = self.output(["mkdir ci; echo x | tee deploy.sh ci/job other"], rules)
        self.assertEqual(output.count("was put back, because a deny rule covers it"), 2)
        self.assertEqual(
            [path.name for path in self.project.rglob("*") if path.is_file()], ["other"]
        )

    @needs("git")
    def test_git_does_not_commit_a_hidden_file_as_empty_or_gone(self):
        self.write(".env", "PRIVATE")
        self.make_repository()
        result = self.bash(
            "touch new; git add -A; git commit -qam x", "--disallowedTools=Read(./.env)"
        )
        self.assertIn("so git must be told to leave it out", result)
        self.assertEqual(self.shell("git show HEAD:.env"), "PRIVATE")

    def test_the_sandboxs_own_settings(self):
        self.write("a", "PRIVATE")
        self.write("b", "OLD")
        self.write("c", "PRIVATE")
        paths = {"denyRead": ["a"], "denyWrite": ["./b"]}
        credentials = {"files": [{"path": "c", "mode": "deny"}]}
        self.configure(self.project, sandbox={"filesystem": paths, "credentials": credentials})
        output = self.output(["cat a b c; echo x >b"]) + self.tool("Read", file_path="a")
        self.assertEqual(["OLD" in output, "PRIVATE" in output], [True, False])
        self.assertEqual(self.read("b"), b"OLD")

    def test_deny_read_may_have_the_project_and_opened_paths_as_exceptions(self):
        self.write(self.home / ".npmrc", "a=PRIVATE")
        self.write(self.top / "data/open/a", "PUBLIC")
        self.write(self.top / "data/b", "PRIVATE")
        self.write("c", "MINE")
        paths = {
            "denyRead": [str(self.top), str(self.top / "data")],
            "allowRead": [f"{self.top}/data/open"],
        }
        self.configure(self.home, sandbox={"filesystem": paths})
        output = self.bash("cat c ../data/open/a ../data/b ~/.npmrc", "--add-dir=../data/open")
        self.assertEqual(["MINEPUBLIC" in output, "PRIVATE" in output], [True, False])

    def check_exception(self, folder, **options):
        opened, denied = (
            self.write(folder / "open/a", "PUBLIC"),
            self.write(folder / "b", "PRIVATE"),
        )
        paths = {"denyRead": [str(folder)], "allowRead": [str(opened.parent)]}
        self.configure(self.home, sandbox={"filesystem": paths})
        for path in opened, denied:
            made = [("Bash", {"command": f"cat {path}"}), ("Read", {"file_path": str(path)})]
            seen = [path.read_text() in each for each in self.results(made, **options)]
            self.assertEqual(seen, [path == opened] * 2)

    def test_a_denied_directory_with_an_exception_is_hidden_whatever_shows_its_parent(self):
        self.check_exception(self.project / "data")
        self.check_exception(self.top / "typed/data", prompt=f"See {self.top}/typed")
        for faults in {}, self.faults(FAULT_UNSHARE=1):
            env = {"PYTHONPATH": self.top / "kit", **faults}
            self.check_exception(self.top / "kit/data", env=env)

    def test_a_ban_on_reading_all_but_the_project_leaves_the_project(self):
        inner = self.write(self.home / "code/a", "MINE").parent
        for denied in "~", "/", str(inner):
            self.configure(self.home, sandbox={"filesystem": {"denyRead": [denied]}})
            for env in {}, self.faults(FAULT_UNSHARE=1):
                result = self.bash("cp a ~/.b && cp ~/.b c && cat c", cwd=inner, env=env)
                self.assertIn("MINE", result, denied)

    @uses_extras
    def test_motes_state_stays_hidden_in_a_directory_that_the_user_names(self):
        path = self.write(self.top / "data/state/mote/old.jsonl", "PRIVATE")
        made = [("Bash", {"command": f"cat {path}"}), ("Read", {"file_path": str(path)})]
        env = {"XDG_STATE_HOME": self.top / "data/state"}
        self.assertNotIn("PRIVATE", "".join(self.results(made, prompt="See ../data", env=env)))

    def test_a_path_that_is_both_opened_and_denied_is_hidden(self):
        path = self.write(self.top / "data/a", "PRIVATE")
        both = [str(path.parent)]
        self.configure(self.home, sandbox={"filesystem": {"denyRead": both, "allowRead": both}})
        self.assertNotIn("PRIVATE", self.bash(f"cat {path}"))

    def test_a_ban_that_can_not_be_read_stops_the_run(self):
        for paths, words in (
            ({"denyRead": "a"}, "must be a list"),
            ({"denyWrite": [""]}, "needs a path"),
        ):
            self.configure(self.project, sandbox={"filesystem": paths})
            self.fails(2, words, "-p", "go")

    def test_a_file_deep_in_a_toolchain(self):
        self.write(self.top / "kit/sub/deep/a.pem", "PRIVATE")
        self.write(self.top / "kit/sub/deep/b", "PUBLIC")
        rule = f"--disallowedTools=Read(/{self.top}/kit/sub/**/*.pem)"
        output = self.bash("cat ../kit/sub/deep/*", rule, env={"PYTHONPATH": self.top / "kit"})
        self.assertEqual(["PUBLIC" in output, "PRIVATE" in output], [True, False])

    def test_a_ban_on_editing_the_whole_workspace(self):
        self.write("sub/a", "OLD")
        self.output(["echo x >sub/a; touch new"], "--disallowedTools=Edit(./**)")
        self.assertEqual([self.read("sub/a"), (self.project / "new").exists()], [b"OLD", False])

    def test_deny_write_has_no_exception_for_the_project(self):
        self.write("a", "OLD")
        self.configure(self.project, sandbox={"filesystem": {"denyWrite": ["."]}})
        self.assertIn("OLD", self.bash("echo x >a; cat a"))

    def test_a_ban_by_name_lets_the_files_directory_be_renamed(self):
        self.write("a/x.lock", "OLD")
        self.output(["mv a b; echo x >b/x.lock"], "--disallowedTools=Edit(*.lock)")
        self.assertEqual(self.read("b/x.lock"), b"OLD")

    @uses_extras
    def test_motes_state_in_the_workspace_can_not_be_moved_away(self):
        env = {"XDG_STATE_HOME": self.project / "a/b"}
        self.bash("mv a/b a/c; mv a d", env=env)
        saved = [path.parent for path in self.project.rglob("*.jsonl")]
        self.assertEqual(saved, [self.project / "a/b/mote"])

    @uses_extras
    def test_a_file_that_a_pattern_covers_is_hidden_from_the_next_message_on(self):
        def save(_):
            self.write("sub/a.pem", "PRIVATE")
            return say("saved")

        self.write("sub/b", "")
        cat = call("Bash", command="cat sub/a.pem")
        script = [cat, save, cat, say("done")]
        self.converse(["go", "go"], "--disallowedTools=Read(*.pem)", script=script)
        self.assertNotIn(b"PRIVATE", self.server.requests[-1].raw)

    def test_a_file_of_the_system(self):
        self.assertNotIn(
            "root", self.bash("cat /etc/passwd", "--disallowedTools=Read(//etc/passwd)")
        )

    def test_a_skills_ban_binds_the_commands_after_it(self):
        self.write("a", "PRIVATE")
        self.skill("careful", fields="description: d\ndisallowed-tools: Read(a)")
        cat = ("Bash", {"command": "cat a"})
        before, _, after = self.results([cat, ("Skill", {"name": "careful"}), cat])
        self.assertEqual(["PRIVATE" in before, "PRIVATE" in after], [True, False])

    @uses_extras
    def test_a_file_that_the_user_saves_between_messages_stays_hidden(self):
        def save(_):
            self.write("new", "PRIVATE").rename(self.project / ".env")
            self.write("sub/.env", "PRIVATE")
            return say("saved")

        self.write(".env", "PRIVATE")
        cat = call("Bash", command="cat .env sub/.env")
        self.converse(
            ["go", "go"], "--disallowedTools=Read(.env)", script=[cat, save, cat, say("done")]
        )
        self.assertNotIn(b"PRIVATE", self.server.requests[-1].raw)

    def test_so_does_the_file_that_a_rule_names_if_it_appears_during_a_message(self):
        def save(_):
            self.write(".env", "PRIVATE")
            return cat

        cat = call("Bash", command="cat .env")
        self.mote("-p", "go", "--disallowedTools=Read(./.env)", script=[cat, save, say("done")])
        self.assertNotIn(b"PRIVATE", self.server.requests[-1].raw)
        self.assertEqual(self.read(".env"), b"PRIVATE")

    def test_the_users_skills_stay_read_only_in_the_workspace(self):
        self.skill("tidy", "OLD", place="kit/skills")
        (self.home / ".claude").mkdir()
        (self.home / ".claude/skills").symlink_to(self.project / "kit/skills")
        self.output(["echo x >kit/skills/tidy/SKILL.md", "mv kit moved", "touch kit/other"])
        self.tool("Write", file_path="kit/skills/tidy/SKILL.md", content="x")
        self.assertIn(b"OLD", self.read("kit/skills/tidy/SKILL.md"))
        self.assertEqual(self.read("kit/other"), b"")

    def test_without_namespaces_the_gap_is_named_once(self):
        self.write(".env", "PRIVATE")
        made = [("Bash", {"command": "true"})] * 2
        self.results(made, "--disallowedTools=Read(.env)", env=self.faults(FAULT_UNSHARE=1))
        self.assertEqual(self.err.count("no rule keeps commands from paths in the workspace"), 1)
