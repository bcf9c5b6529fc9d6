"""The sandbox as a whole: what a command can change, machines without one, and ordinary work."""

import os
import shutil
import tempfile
from pathlib import Path

from harness import Case, core_too, needs, needs_landlock, needs_namespaces
from server import call, say

PLAN = "--permission-mode=plan"


class Confined(Case):
    def works(self, command, *flags, **options):
        result = self.bash(f"set -e; {command}; echo WORKED", *flags, **options)
        self.assertTrue(result.endswith("WORKED\n"), result)
        return result

    def blocked(self, commands, *flags, **options):
        results = self.results(
            [("Bash", {"command": each}) for each in commands], *flags, **options
        )
        for command, result in zip(commands, results, strict=True):
            self.assertRegex(result, "Error: .*exit status", command)
        return results[-1]


@needs_landlock(4)
@needs_namespaces
@core_too
class Limits(Confined):
    def test_writes_stay_in_the_workspace(self):
        outside = self.write(self.top / "outside", "old")
        os.symlink(outside, self.project / "link")
        commands = ["touch ../new", "echo x >link", "rm ../outside", "mv ../outside ."]
        self.blocked([*commands, "truncate -s0 link", "mknod disk b 1 1", "touch /usr/new"])
        self.assertEqual(outside.read_text(), "old")

        self.works("mkdir a b; touch a/f; mv a/f b; ln b/f a; rm $(mktemp) $(mktemp -p /dev/shm)")
        (self.top / "more").mkdir()
        self.works("touch ../more/f", "--add-dir=../more")
        self.assertTrue((self.top / "more/f").exists())

    def test_the_users_other_files_are_hidden_from_commands_and_file_tools(self):
        paths = [self.home / name for name in (".ssh/id", ".config/gh/hosts.yml", "notes")]
        paths.append(self.top / "other/.env")
        for path in paths:
            self.write(path, "PRIVATE")
        os.symlink(paths[-1], self.project / "link")
        names = [*map(str, paths), "link"]
        made = [("Bash", {"command": f"cat {name}"}) for name in names]
        made += [("Read", {"file_path": name}) for name in names]
        for env in {}, self.faults(FAULT_UNSHARE=1):
            for result in self.results(made, env=env):
                self.assertIn("Error", result)
                self.assertNotIn("PRIVATE", result)

    def test_the_machines_servers_need_a_flag(self):
        other = self.serve([])
        self.server = None
        connect = f"exec 3<>/dev/tcp/127.0.0.1/{other.port}"
        self.assertIn("--allow-net", self.blocked([connect]))
        self.assertEqual(other.connections, 0)
        self.works(connect, "--allow-net")

    def test_a_home_in_tmp_is_hidden_too(self):
        home = Path(tempfile.mkdtemp(prefix="mote-test-", dir="/tmp"))
        self.addCleanup(shutil.rmtree, home)
        self.write(home / "notes", "PRIVATE")
        result = self.bash("cat ~/notes; mkdir ~/.claude; touch made", env={"HOME": home})
        self.assertNotIn("PRIVATE", result)
        self.assertEqual([(home / ".claude").exists(), self.read("made")], [False, b""])

    @needs("git")
    def test_a_shipped_git_file_widens_nothing(self):
        self.shell("git init -q ../other")
        self.write(".git", f"gitdir: {self.top}/other/.git\n")
        self.blocked(["touch ../other/.git/hooks/x"])

    @needs("git")
    def test_plan_can_review_and_change_nothing(self):
        self.write("f", "old\n")
        self.make_repository()
        self.write("f", "new\n")
        result = self.works(
            "git diff >$TMPDIR/d; grep new $TMPDIR/d; git status -s; rm $TMPDIR/d", PLAN
        )
        self.assertEqual(result.splitlines(), ["+new", " M f", "WORKED"])
        self.assertEqual(list(self.server.requests[0].tools), ["Read", "Bash", *self.extra_tools()])
        self.blocked(
            ["touch x", "git commit -am x", "mktemp -p /tmp", "echo >f"],
            PLAN,
            "--allowedTools=Bash",
        )


@core_too
class WithoutConfinement(Confined):
    def ends_the_run(self, cause, **options):
        self.fails(
            2,
            f"{cause}.*--allowedTools Bash",
            "-p",
            "go",
            script=[call("Bash", command="touch x")],
            **options,
        )
        self.assertEqual(list(self.top.rglob("x")), [])

    def test_an_old_kernel(self):
        for abi in (-1, 1):
            self.ends_the_run("lacks Landlock", env=self.faults(FAULT_ABI=abi))
        old = self.faults(FAULT_ABI=1)
        self.assertEqual(
            list(self.first_request(PLAN, env=old).tools),
            ["Read", *self.extra_tools("Grep", "Glob")],
        )
        self.assertIn("plan mode", self.bash("touch x", PLAN, env=old))
        self.works("true", "--allowedTools=Bash", env=old)

    def test_there_the_users_own_allow_rule_lets_a_command_run(self):
        self.settings(self.home, allow=["Bash(touch:*)"])
        self.bash("touch x", env=self.faults(FAULT_ABI=-1))
        self.assertEqual(self.read("x"), b"")

    @needs_landlock(2)
    def test_a_workspace_that_holds_the_home_directory(self):
        for folder in self.home, self.top:
            self.ends_the_run("holds your credentials", cwd=folder)

    @needs_landlock(2)
    def test_plan_without_a_temporary_directory_runs_no_command_and_says_why(self):
        for folder in self.top / "none", self.write("file", ""):
            result = self.bash("touch x", PLAN, "--allowedTools=Bash", env={"TMPDIR": folder})
            self.assertRegex(result, "plan mode changes nothing.*no directory can be made in")
        self.assertFalse((self.project / "x").exists())

    @needs_landlock(2)
    def test_a_command_never_runs_if_confining_it_fails(self):
        self.ends_the_run("the kernel refuses to confine", env=self.faults(FAULT_RESTRICT=1))


@needs_landlock(2)
class OrdinaryWork(Confined):
    @needs("git")
    def test_git_in_a_subfolder_a_worktree_and_a_submodule(self):
        self.write("sub/f", "x")
        self.make_repository()
        self.shell(
            "git worktree add -q ../tree; git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q ../lib"
        )
        for folder in ["project/sub", "tree", "tree/sub", "project/lib"]:
            self.works(
                "date +%N >new; git add new; git commit -qm new; git gc -q", cwd=self.top / folder
            )

    @needs("git", "make", "cc")
    def test_a_job_of_twenty_turns_fixes_a_bug_with_no_flags(self):
        self.write(
            "sum.c",
            "int sum(int n) {\r\n  int s = 0;\r\n  for (int i = 1; i < n; i++)\r\n    s += i;\r\n  return s;\r\n}\r\n",
        )
        self.write("test.c", "int sum(int);\nint main(void) { return sum(4) != 10; }\n")
        self.write(
            "Makefile",
            "check: test\n\t./test && echo PASS\ntest: test.c sum.c\n\tcc -o test test.c sum.c\n",
        )
        self.write(".gitignore", "test\n")
        self.make_repository()
        fix = {
            "file_path": "sum.c",
            "old_string": "i < n; i++)\n    s",
            "new_string": "i <= n; i++)\n    s",
        }
        steps = [
            ("Bash", {"command": "ls"}, "sum.c"),
            ("Bash", {"command": "git log --oneline"}, "start"),
            ("Read", {"file_path": "Makefile"}, "check:"),
            ("Bash", {"command": "make"}, "exit status 2"),
            ("Read", {"file_path": "test.c"}, r"sum\(4\)"),
            ("Bash", {"command": "grep -n 'int sum' *.c"}, "sum.c:1"),
            ("Read", {"file_path": "sum.c"}, "i < n"),
            (
                "Write",
                {
                    "file_path": "try/t.c",
                    "content": "int sum(int);\nint main(void) { return sum(4); }\n",
                },
                "Wrote",
            ),
            ("Bash", {"command": "cc -o try/t try/t.c sum.c"}, "No output"),
            ("Bash", {"command": "try/t"}, "exit status 6"),
            ("Edit", {**fix, "old_string": "int"}, "4 times"),
            ("Edit", fix, "Replaced 1"),
            ("Read", {"file_path": "sum.c", "offset": 3, "limit": 1}, "i <= n"),
            ("Bash", {"command": "make -B"}, "\nPASS"),
            ("Bash", {"command": "git status -s"}, "try/"),
            ("Bash", {"command": "rm -r try"}, "No output"),
            ("Bash", {"command": "git diff --stat"}, "1 insertion"),
            ("Bash", {"command": "git add sum.c"}, "No output"),
            ("Bash", {"command": "git commit -m 'Include n in the sum'"}, "1 file changed"),
            ("Bash", {"command": "git status"}, "working tree clean"),
        ]
        script = [call(tool, **arguments) for tool, arguments, _ in steps]
        self.assertEqual(
            self.mote("-p", "fix the failing test", script=[*script, say("Fixed.")]), "Fixed.\n"
        )
        for (*_, wanted), result in zip(steps, self.server.requests[-1].results):
            self.assertRegex(result, wanted)
        self.assertEqual(self.shell("git status -s; git diff --numstat HEAD~"), "1\t1\tsum.c\n")
