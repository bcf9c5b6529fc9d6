"""The run's own home directory, /tmp and $TMPDIR, and what becomes of the files in them."""

import os
import re
import shutil
import signal
import unittest
from pathlib import Path

from sandboxed import ISOLATE, SECRET, USER, Sandboxed, read, run, write

from harness import PATH, core_too, needs_landlock, needs_namespaces, uses_extras, wait_until
from server import call, calls, say


@needs_landlock(3)
@needs_namespaces
class Private(Sandboxed):
    def setUp(self):
        super().setUp()
        self.temp = self.top / "temp"
        self.temp.mkdir()
        self.in_tmp = Path("/tmp", self.top.name)
        self.addCleanup(self.in_tmp.unlink, missing_ok=True)

    def environment(self, changes=None):
        return super().environment({"TMPDIR": self.temp, **(changes or {})})

    def kept_folder(self):
        folder = Path(re.search(r"is kept in (\S+):", self.err)[1])
        self.addCleanup(shutil.rmtree, folder, ignore_errors=True)
        return folder


@core_too
class DuringTheRun(Private):
    def test_other_programs_files_are_not_there(self):
        theirs = [self.folder_in(place) for place in ["/tmp", "/dev/shm"]] + [self.home]
        files = [self.write(folder / "theirs", SECRET) for folder in theirs]
        self.all_match("No such file", self.confined([f"cat {file}; rm {file}" for file in files]))
        self.assertEqual([file.read_text() for file in files], [SECRET] * 3)

    def test_a_hidden_login_looks_missing_since_tools_fail_on_one_that_they_can_not_read(self):
        self.write(self.home / ".netrc", SECRET)
        for env in [{}, self.without_namespaces()]:
            self.all_match("No such file", self.confined(["cat ~/.netrc"], env=env))

    def test_the_runtime_directory_is_private_too(self):
        made = ["cd $XDG_RUNTIME_DIR; touch mine; ls"]
        for faults in [{}, self.without_namespaces()]:
            env = {"XDG_RUNTIME_DIR": self.outside, **faults}
            self.all_match("^mine\n", self.confined(made, env=env))
            self.nothing_changed_outside()

    def test_the_file_tools_see_what_commands_see(self):
        def use(request):
            files = request.results[0].split()
            return calls(*map(read, files), *map(write, files[:2]), run(f"cat {' '.join(files)}"))

        make = f'for f in {self.in_tmp} $TMPDIR/f ~/.f; do printf made >$f; echo "$f"; done'
        for flags in [[ISOLATE], []]:
            self.mote("-p", "go", *flags, script=[call("Bash", command=make), use, say("done")])
            files, *reads, _, _, last = self.server.requests[-1].results
            self.addCleanup(shutil.rmtree, Path(files.split()[1]).parent, ignore_errors=True)
            self.assertEqual([reads, last], [["made"] * 3, "changedchangedmade"])
            self.assertRegex(files.split()[1], "^/tmp/")

    @uses_extras
    def test_they_search_a_directory_that_a_command_made_in_the_private_home(self):
        made = ["mkdir ~/.new; touch ~/.new/f", ("Glob", {"pattern": "*", "path": "~/.new"})]
        self.assertRegex(self.confined(made)[1], "/f$")

    def test_write_makes_a_scratch_file_before_any_command(self):
        made = [write(self.in_tmp, "echo ran"), f"sh {self.in_tmp}"]
        self.assertEqual(self.confined(made)[1], "ran\n")

    def test_a_link_there_leads_the_file_tools_nowhere(self):
        links = (
            f"ln -s {self.secret} {self.in_tmp}; ln -s {self.outside} ~/d; ln -s {self.top} /tmp/d"
        )
        made = [read(self.in_tmp), read("~/d/notes.md"), read("/tmp/d/outside/notes.md")]
        made += [write(self.in_tmp), write("/tmp/d/outside/new")]
        self.all_match("Error", self.confined([links, *made])[1:])
        self.nothing_changed_outside()

    def test_two_runs_at_once_share_nothing(self):
        def run_the_other(_):
            waiting.touch()
            wait_until(lambda: not waiting.exists())
            return call("Bash", command="cat /tmp/.mine ~/.mine ~/.cache/pip/mine")

        waiting = self.top / "waiting"
        self.write(self.home / ".cache/pip/old", "")
        fill = "printf {} | tee /tmp/.mine ~/.mine ~/.cache/pip/mine"
        server = self.serve([call("Bash", command=fill.format(1)), run_the_other, say("done")])
        first = self.start("-p", "go")
        wait_until(waiting.exists)
        self.assertEqual(self.confined(["cat /tmp/.mine", fill.format(2)])[1], "2")
        self.assertIn("No such file", self.server.requests[-1].results[0])
        waiting.unlink()
        self.finish(first)
        self.assertEqual([server.requests[-1].last, os.listdir(self.temp)], ["111", []])

    @uses_extras
    def test_grep_searches_the_private_tmp(self):
        made = [f"echo WORD >{self.in_tmp}", ("Grep", {"pattern": "WORD", "path": "/tmp"})]
        self.assertIn(self.in_tmp.name, self.confined(made)[1])


@core_too
class Layouts(Private):
    def check_workspace(self):
        self.write("mine", "MINE")
        beside = self.write(self.project.parent / "beside", SECRET)
        skill = self.skill("own", "STEPS", place=self.home / ".claude/skills")
        made = [f"cat mine {skill} >copy", read("copy"), "cat ../beside", read(beside)]
        _, copy, *refused = self.confined([*made, f"echo >{skill}", f"chmod 0 {skill}"])
        self.assertRegex(copy, "(?s)^MINE.*STEPS$")
        self.all_match("Error", refused)
        self.assertNotIn("is kept", self.err)
        self.assertEqual([self.read("copy").decode(), os.listdir(self.temp)], [copy, []])

    def test_a_workspace_and_a_home_in_tmp(self):
        top = self.folder_in("/tmp")
        self.home, self.project = top / "home", top / "project"
        self.check_workspace()

    def test_a_workspace_in_the_home_directory(self):
        self.project = self.home / "code/project"
        self.check_workspace()

    def test_a_linked_home_keeps_its_name(self):
        """Scripts and build caches hold paths that lead through the link."""
        link = self.top / "link"
        os.symlink(self.home, link)
        self.project = self.home / "project"
        self.program_at("script", "echo script")
        self.program_at(self.home / "bin/tool", "echo tool")
        self.write(self.home / ".cargo/registry/old", "cached")
        self.write(self.home / "beside", SECRET)
        command = f"echo $HOME; tool; {link}/project/script; cat ~/.cargo/registry/old"
        env = {"HOME": link, "PATH": f"{link}/bin:{PATH}"}
        works, hidden = self.confined([command, "cat ~/beside"], env=env)
        self.assertEqual(works, f"{link}\ntool\nscript\ncached")
        self.assertIn("No such file", hidden)

    def test_a_user_without_a_home_of_their_own_gets_one(self):
        result = self.confined(
            ["echo x >~/.a; cat ~/.a"], env={"HOME": "/", "XDG_STATE_HOME": self.top}
        )
        self.assertEqual(result, ["x\n"])


@core_too
class AfterTheRun(Private):
    def test_a_new_file_moves_to_the_real_tmp_and_a_link_does_not(self):
        link = Path(f"{self.in_tmp}-link")
        self.addCleanup(link.unlink, missing_ok=True)
        self.confined([f"echo report >{self.in_tmp}; ln -s {self.secret} {link}"])
        self.assertEqual([self.in_tmp.read_text(), link.is_symlink()], ["report\n", False])

    def test_one_whose_name_is_taken_there_is_kept_and_named(self):
        self.in_tmp.write_text("theirs")
        self.confined([f"echo report >{self.in_tmp}"])
        self.assertEqual(self.in_tmp.read_text(), "theirs")
        self.assertEqual((self.kept_folder() / self.in_tmp.name).read_text(), "report\n")

    def test_a_file_in_the_home_is_kept_and_named_but_tools_dot_files_are_not(self):
        for env in [{}, self.without_namespaces()]:
            self.confined(["mkdir ~/out ~/.tool; echo x | tee ~/out/report ~/.tool/a"], env=env)
            kept = self.kept_folder()
            self.assertEqual([os.listdir(kept), os.listdir(kept / "out")], [["out"], ["report"]])
            self.assertFalse((self.home / "out").exists())

    def test_of_gos_directory_only_the_downloads_go(self):
        self.confined(["mkdir -p ~/go/pkg ~/go/src; echo x | tee ~/go/pkg/a ~/go/src/a"])
        self.assertEqual(os.listdir(self.kept_folder() / "go"), ["src"])
        self.write(self.outside / "pkg/a", "x")
        self.confined([f"ln -s {self.outside} ~/go"])
        self.assertTrue((self.outside / "pkg/a").exists())

    def test_a_file_in_tmpdir_stays_where_it_is(self):
        file = Path(self.confined(["echo report >$TMPDIR/f; printf $TMPDIR/f"])[0])
        self.addCleanup(shutil.rmtree, file.parent)
        self.confined(["true"])
        self.assertEqual(file.read_text(), "report\n")

    def test_nothing_else_stays_whatever_a_command_left(self):
        self.skill("mine", place=self.home / ".claude/skills")
        left = f"ln -s {self.outside} ~/link; mkdir -p ~/.a/b; touch ~/.a/b/c; chmod 0 ~/.a/b ~/.a"
        temp = self.confined([f"{left}; printf $TMPDIR"], **self.as_ordinary_user())[0]
        self.assertEqual([Path(temp).exists(), os.listdir(self.temp)], [False, []])
        self.nothing_changed_outside()
        self.assertTrue((self.home / ".claude/skills/mine/SKILL.md").exists())

    def test_with_isolate_nothing_stays(self):
        temp = self.confined([f"echo | tee {self.in_tmp} ~/a >$TMPDIR/a; printf $TMPDIR"], ISOLATE)[
            0
        ]
        self.assertEqual([self.in_tmp.exists(), Path(temp).exists()], [False, False])
        self.assertEqual([os.listdir(self.temp), self.err], [[], ""])

    def test_the_next_run_tidies_up_after_a_killed_one_and_keeps_its_work(self):
        self.write(self.home / ".cache/pip/old", "")
        strangers = self.write(self.temp / "mote-notes/.plan", "plan")
        work = "echo x | tee ~/report ~/.junk ~/.cache/pip/junk"
        self.serve([call("Bash", command=work), [600]])
        process = self.start("-p", "go")
        wait_until(lambda: len(self.server.requests) == 2)
        process.kill()
        self.finish(process, -signal.SIGKILL)
        wait_until(lambda: not self.running("mote-keeper"))

        self.confined(["true"], ISOLATE)
        files = sorted(path.name for path in self.temp.glob("*/*"))
        self.assertEqual([files, len(os.listdir(self.temp))], [[strangers.name, "report"], 2])

    @unittest.skipIf(os.getuid(), "needs root")
    def test_root_leaves_those_of_other_users_alone(self):
        theirs = self.write(self.temp / "mote-abcdef/.file", "")
        theirs.parent.chmod(0o1700)
        os.chown(theirs.parent, USER, USER)
        self.confined(["true"])
        self.assertTrue(theirs.exists())

    def test_a_job_with_no_command_makes_nothing(self):
        def look(_):
            return say(f"{os.listdir(self.temp)} {self.running('mote-keeper')}")

        script = [calls(write("new"), read("new")), look]
        self.assertEqual(self.mote("-p", "go", script=script), "[] []\n")
