"""Checkpoints, and putting the files back with --undo."""

import fcntl
import os
import random
import re
import resource
import shutil
import signal
import socket
import stat
import tempfile
import time
import unittest
from pathlib import Path

from harness import BYPASS, Case, needs, wait_until
from server import call, say

BIG = 10 * 2**20 + 1
HUGE = 256 * 2**20 + 1  # Undo keeps no copy of such a file.
NOBODY = 65534
NAMES = ["a", "b", "c", "a b", "line\nend", os.fsdecode(b"\xff\xfe"), "-x", ".hidden"]


def tree(folder):
    """Maps each path to its mode, and to its bytes or its link's target."""
    found = {}
    for path in [folder, *walk(folder)]:
        mode = path.lstat().st_mode
        content = None
        if stat.S_ISLNK(mode):
            content = os.readlink(path)
        elif stat.S_ISREG(mode):
            content = path.read_bytes()
        found[str(path.relative_to(folder))] = (mode, content)
    return found


def walk(folder):
    for path in sorted(folder.iterdir()):
        yield path
        if is_real_folder(path):
            yield from walk(path)


def is_real_folder(path):
    return path.is_dir() and not path.is_symlink()


def remove(path):
    if is_real_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def scramble(folder, chance, steps, outside):
    for _ in range(steps):
        parent = chance.choice([folder, *filter(is_real_folder, walk(folder))])
        path = parent / chance.choice(NAMES)
        kind = chance.choice(["file", "file", "folder", "folder", "link", "mode", "edit", "none"])
        if kind in ("mode", "edit") and (path.is_symlink() or not path.exists()):
            continue
        if kind == "mode":
            path.chmod(chance.choice([0o700, 0o750, 0o777]))
        elif kind == "edit" and path.is_file():
            path.write_bytes(chance.randbytes(path.stat().st_size))
        else:
            remove(path)
        if kind == "file":
            path.write_bytes(chance.randbytes(chance.choice([0, 1, 9, 9000])))
        elif kind == "folder":
            path.mkdir()
        elif kind == "link":
            path.symlink_to(chance.choice([outside, outside / "a", "nowhere", "."]))


class UndoCase(Case):
    @property
    def options(self):
        """Says how mote is started."""
        return {}

    def change(self, command, *flags, **options):
        return self.bash(command, BYPASS, *flags, **self.options, **options)

    def change_by(self, function):
        """Runs one message, during which `function` changes the files."""

        def answer(_):
            function()
            return say("done")

        self.mote("-p", "go", BYPASS, script=[call("Bash", command="true"), answer])

    def undo(self, status=0, env=None, **options):
        env = {"OPENROUTER_API_KEY": None, **(env or {})}
        return self.mote("--undo", status=status, env=env, **self.options, **options)

    def nothing_to_undo(self):
        self.fails(1, "nothing to undo", "--undo", **self.options)

    def refuge(self):
        return Path(re.search("saved in (.*)", self.out)[1])

    def stored(self, part):
        return sorted(self.home.glob(f".local/state/mote/undo/*/{part}"))

    def check_round_trip(self, command):
        before = tree(self.project)
        self.change(command)
        self.undo()
        self.assertEqual(tree(self.project), before)
        self.nothing_to_undo()

    def sparse(self, path, size):
        os.truncate(self.write(path, ""), size)


class Restoring(UndoCase):
    def test_it_lists_what_it_did_and_saves_what_it_replaces(self):
        self.write("kept", "same")
        self.write("src/edited", "old")
        self.change("echo new >src/edited; echo made >'new\nfile'")
        self.write("src/edited", "the user's")

        listing = self.undo().splitlines()[1:]
        remark = f"(changed again since; the newer version is in {self.refuge()}/src/edited)"
        self.assertEqual(listing, ["removed  ./new\\nfile", f"restored ./src/edited {remark}"])
        self.assertEqual(self.read("src/edited"), b"old")
        self.assertEqual((self.refuge() / "src/edited").read_text(), "the user's")
        self.assertEqual((self.refuge() / "new\nfile").read_text(), "made\n")
        for folder in (self.refuge(), *self.stored("contents")):
            self.assertEqual(folder.stat().st_mode & 0o777, 0o700)

    def test_write_and_edit_in_one_message_are_one_step(self):
        self.write("a", "one")
        edit = {"file_path": "a", "old_string": "one", "new_string": "two"}
        write = {"file_path": "new/b", "content": "b"}
        self.results([("Read", {"file_path": "a"}), ("Edit", edit), ("Write", write)], BYPASS)
        self.assertEqual(self.read("a"), b"two")
        self.undo()
        self.assertEqual([self.read("a"), os.listdir(self.project)], [b"one", ["a"]])

    def test_random_trees_come_back_exactly(self):
        outside = self.top / "outside"
        self.write(outside / "a", "not mote's")
        untouched = tree(outside)
        chance = random.Random(11)
        for _ in range(4):
            scramble(self.project, chance, 60, outside)
            states = []
            for _ in range(3):
                states.append(tree(self.project))
                self.change_by(lambda: scramble(self.project, chance, 30, outside))
            for state in reversed(states):
                self.undo()
                self.assertEqual(tree(self.project), state)
        self.assertEqual(tree(outside), untouched)

    def test_a_change_that_keeps_size_and_time(self):
        self.write("a", "one")
        self.write("model", "")
        self.shell("touch -r model a")
        time.sleep(0.05)
        self.check_round_trip("printf two >a; touch -r model a")

    def test_nothing_is_written_through_a_link(self):
        outside = self.write(self.top / "outside/file", "outside").parent
        for name in ("folder/file", "soft", "hard"):
            self.write(name, "inside")
        untouched = tree(outside)
        self.check_round_trip(
            f"rm -r *; ln -s {outside} folder; ln -s {outside}/file soft; ln {outside}/file hard"
        )
        self.assertEqual(tree(outside), untouched)

    def test_a_link_to_a_moved_directory_does_not_hide_its_files(self):
        self.write("src/inner/file", "old")
        time.sleep(0.05)
        self.check_round_trip("mv src real; ln -s real src")

    def test_it_works_when_the_settings_are_broken(self):
        self.write(".claude/settings.json", "{}")
        self.check_round_trip("echo { >.claude/settings.json")

    @needs("git")
    def test_git_clean_and_reset(self):
        self.write(".gitignore", ".env\n")
        self.write("tracked", "committed")
        self.make_repository()
        files = {"tracked": b"edited", "untracked": b"new", ".env": b"secret"}
        for name, content in files.items():
            self.write(name, content)
        self.change("git reset --hard && git clean -fdx")
        self.undo()
        self.assertEqual({name: self.read(name) for name in files}, files)

    @unittest.skipUnless(os.access("/dev/shm", os.W_OK), "needs a second file system")
    def test_a_state_folder_on_another_file_system(self):
        state = tempfile.mkdtemp(dir="/dev/shm")
        self.addCleanup(shutil.rmtree, state)
        self.write("a", "old")
        self.change("echo new >a; ln -s a link", env={"XDG_STATE_HOME": state})
        self.undo(env={"XDG_STATE_HOME": state})
        self.assertEqual([self.read("a"), os.listdir(self.project)], [b"old", ["a"]])
        self.assertEqual((self.refuge() / "link").read_text(), "new\n")


class AsOrdinaryUser(UndoCase):
    """Modes don't bind root, so root runs these as another user."""

    @property
    def options(self):
        return {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}

    def setUp(self):
        super().setUp()
        self.program = (shutil.copy(self.program[0], self.top),)
        self.addCleanup(self.shell, "chmod -R u+rwx .")
        for name in ("locked/inner/file", "open/inner/file", "file"):
            self.write(name, name)
        self.shell("chmod -R a-w locked")
        if self.options:
            self.shell(f"chown -R {NOBODY}:{NOBODY} {self.top}")

    def test_read_only_folders(self):
        self.check_round_trip("chmod -R u+w locked; rm -r locked")
        self.check_round_trip("chmod u+w locked; echo >locked/new; chmod u-w locked")
        self.check_round_trip("mkdir -p new/inner; echo >new/inner/file; chmod -R a-w .")

    def test_what_was_made_unreadable(self):
        self.check_round_trip("chmod 0 file open/inner/file open/inner open; chmod 400 locked")

    def test_what_was_unreadable_is_left_alone(self):
        self.shell("chmod 0 file open")
        self.change("chmod 700 file open; echo >new")
        self.assertEqual(self.undo().splitlines()[1:], ["removed  ./new"])

    @unittest.skipUnless(os.geteuid() == 0, "needs root")
    def test_root_keeps_the_owner(self):
        self.bash("rm -r open", BYPASS)
        self.mote("--undo")
        owners = {path.stat().st_uid for path in walk(self.project)}
        self.assertEqual([self.read("open/inner/file"), owners], [b"open/inner/file", {NOBODY}])


class LeftAlone(UndoCase):
    def test_ignore_rules(self):
        self.write(
            ".gitignore", b"#c\r\nbuild/  \r\n/top\r\n#\xe9\nout*\n!outline\nall/**\n!all/kept"
        )
        self.write("sub/.gitignore", "\ufeff!build\ndeep/er\n")
        ignored = ["build", "x/build", "top", "output", "all/other", "sub/deep/er"]
        covered = ["#c", "x/top", "outline", "all", "all/kept", "sub/build", "deep/er"]
        for folder in ignored + covered:
            self.write(f"{folder}/file", "old")
        self.change("find . -name file | while read f; do printf new >$f; done")
        self.undo()
        restored = [name for name in ignored + covered if self.read(f"{name}/file") == b"old"]
        self.assertEqual(restored, covered)

    @needs("git")
    def test_the_rules_of_the_repository_above(self):
        self.write(".gitignore", "/part/build\n")
        self.write("part/build/file", "old")
        self.make_repository()
        self.change("printf new >build/file; echo >made", cwd=self.project / "part")
        self.assertEqual(self.undo(cwd=self.project / "part").splitlines()[1:], ["removed  ./made"])

    def test_spaces_at_the_end_of_a_rule(self):
        self.write(".gitignore", "one\\ \ntwo \n")
        for folder in ("one", "one ", "two", "two "):
            self.write(f"{folder}/file", "old")
        self.change('for folder in */; do echo new >"$folder/file"; done')
        self.assertCountEqual(
            self.undo().splitlines()[1:], ["restored ./one/file", "restored ./two /file"]
        )

    def test_changed_rules_lose_nothing(self):
        self.write(".gitignore", "build\ncache\n")
        self.write("build/file", "built")
        self.write("src/file", "old")
        self.change(
            "printf 'src\\nnode_modules' >.gitignore; echo new >src/file; "
            "echo new >build/file; mkdir -p new/node_modules; echo >new/node_modules/a; echo >new/b"
        )
        self.assertCountEqual(
            self.undo().splitlines()[1:],
            ["removed  ./new/b", "restored ./.gitignore", "restored ./src/file"],
        )

    def test_git_folders_and_special_files(self):
        self.write(".git/file", "old")
        self.write("module/.git", "old")
        os.mkfifo(self.project / "fifo")
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.project / "socket"))
        self.change("echo new >.git/file; echo new >module/.git; mkfifo another")
        self.nothing_to_undo()

    def test_a_folder_that_must_stay_is_reported(self):
        self.write("a", "old")
        self.write("b", "old")
        self.change("rm a b; mkdir -p a/.git")
        self.undo(status=1)
        self.assertRegex(self.err, r"can't undo the change to \./a: .*\n.*not complete")
        self.assertEqual(self.read("b"), b"old")
        self.shell("rmdir a/.git")
        self.undo()
        self.assertEqual(self.read("a"), b"old")

    def test_a_state_folder_inside_the_project(self):
        env = {"XDG_STATE_HOME": self.project / "state"}
        self.change("echo >a", env=env)
        self.assertEqual(self.undo(env=env).splitlines()[1:], ["removed  ./a"])
        self.fails(1, "nothing to undo", "--undo", env=env)


class Storing(UndoCase):
    def test_a_message_that_changed_nothing_is_not_a_step(self):
        self.nothing_to_undo()
        self.change("echo >a")
        self.change("touch a")
        self.write("later", "the user's")
        self.undo()
        self.assertEqual(os.listdir(self.project), ["later"])

    def test_a_dropped_checkpoint_serves_again(self):
        self.write("a", "old")
        time.sleep(0.05)  # A file gets its stamp only once it is a little older.
        self.change("true")
        self.check_round_trip("rm a")

    def test_ten_are_kept_and_contents_are_stored_once(self):
        for name in ("twin", "other twin", "count"):
            self.write(name, "0")
        for count in range(1, 14):
            self.change(f"printf {count} >count")
        self.change("true")
        contents = sorted(int(path.read_text()) for path in self.stored("contents/*"))
        self.assertEqual(contents, [0, *range(3, 14)])
        for count in range(12, 2, -1):
            self.undo()
            self.assertEqual(self.read("count"), b"%d" % count)
        self.nothing_to_undo()

    def test_what_was_replaced_is_kept_for_thirty_days(self):
        refuges = []
        for _ in range(2):
            self.change("echo >a")
            self.undo()
            refuges.append(self.refuge())
        abandoned = self.write(self.home / ".local/state/mote/undo/other/lock", "").parent
        for folder, days in zip([*refuges, abandoned], [29, 31, 31]):
            os.utime(folder, (time.time() - days * 86400,) * 2)
        self.change("echo >a")
        self.assertEqual([path.exists() for path in [*refuges, abandoned]], [True, False, False])

    def test_reading_and_unsaved_runs_take_no_checkpoint(self):
        self.write("a", "old")
        self.tool("Read", file_path="a")
        self.bash("cat a", "--permission-mode=plan")
        self.change("echo >a", "--no-session-persistence")
        self.assertEqual(self.stored("*"), [])

    def check_goes_on_without(self, why, **options):
        pairs = [("Bash", {"command": "echo ran"})] * 2
        self.assertEqual(self.results(pairs, BYPASS, **options), ["ran\n"] * 2)
        self.assertRegex(self.err, f"^mote: there is no undo: .*{why}.*\n$")
        self.assertEqual(self.stored("contents/*"), [])

    def test_the_home_folder(self):
        self.check_goes_on_without("home directory", cwd=self.home)

    def test_too_many_bytes(self):
        for number in range(103):
            self.sparse(str(number), BIG - 1)
        self.check_goes_on_without("1 GB")

    def test_too_many_files(self):
        for number in range(100_001):
            if number % 1000 == 0:
                first = self.write(f"{number}/first", "")
            else:
                os.link(first, f"{first}{number}")
        self.check_goes_on_without("100,000 files")

    def test_a_full_disk(self):
        for number in range(8):
            self.write(str(number), str(number))
        self.sparse("large", 2**20)
        self.check_goes_on_without("too large", preexec_fn=limit_file_size)


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**19, 2**19))


class Mishaps(UndoCase):
    def setUp(self):
        super().setUp()
        for name in "abcdef":
            self.write(name, f"precious {name}")
        self.before = tree(self.project)

    def test_damage_changes_nothing(self):
        self.change("rm a b c; echo >new")
        after = tree(self.project)
        (content,) = [path for path in self.stored("contents/*") if path.read_text()[-1] == "b"]
        for file in (content, *self.stored("checkpoints/*")):
            good = file.read_bytes()
            for bad in (b"", good[:-1], bytes([good[0] ^ 1]) + good[1:]):
                file.write_bytes(bad)
                self.fails(1, "damaged, so nothing was changed", "--undo")
            file.write_bytes(good)
        content.unlink()
        self.fails(1, r"\./b is missing", "--undo")
        self.assertEqual(tree(self.project), after)

    def test_the_next_checkpoint_mends_a_damaged_copy(self):
        time.sleep(0.05)
        self.change("rm a")
        for path in self.stored("contents/*"):
            path.write_text("precious ?")
        self.undo(status=1)
        self.change("rm b")
        self.undo()
        self.assertEqual(self.read("b"), b"precious b")

    def test_a_killed_undo_can_be_run_again(self):
        self.change("for f in *; do echo changed >$f; done")
        self.undo(-signal.SIGKILL, self.faults(FAULT_KILL_WRITE="precious c"))
        self.undo()
        self.assertEqual(tree(self.project), self.before)
        saved = self.home.glob(".local/state/mote/replaced/*/?")
        self.assertEqual([path.read_text() for path in saved], ["changed\n"] * 6)

    def test_an_undo_on_a_full_disk_can_be_run_again(self):
        self.sparse("large", 2**20)
        self.change("echo new >large")
        after = tree(self.project)
        self.undo(status=1, preexec_fn=limit_file_size)
        self.assertEqual(tree(self.project), after)
        self.undo()
        self.assertEqual(self.read("large"), bytes(2**20))

    def test_a_killed_checkpoint_leaves_a_sound_store(self):
        self.mote(
            *("-p", "go", BYPASS),
            script=[call("Bash", command="rm a")],
            env=self.faults(FAULT_KILL_WRITE="precious c"),
            status=-signal.SIGKILL,
        )
        self.check_round_trip("rm *")

    def kill_after(self, command):
        done = self.top / "done"
        done.unlink(missing_ok=True)
        linger = f"while [ -e {self.top} ]; do sleep 0.1; done"
        self.serve([call("Bash", command=f"{command}; echo >{done}; {linger}")])
        process = self.start("-p", "go", BYPASS)
        wait_until(done.exists)
        process.kill()
        self.finish(process, -signal.SIGKILL)

    def test_a_killed_run_leaves_a_record_that_spares_later_work(self):
        self.kill_after("rm a; echo >made")
        wait_until(lambda: self.stored("records/*"))
        self.write("b", "the user's")
        self.write("later", "the user's")
        self.assertEqual(self.undo().splitlines()[1:], ["removed  ./made", "restored ./a"])

    def test_an_undo_right_after_a_kill(self):
        self.kill_after("rm a")
        self.undo()
        self.assertEqual(tree(self.project), self.before)
        self.nothing_to_undo()

    def test_without_a_record_every_change_since_is_taken_back(self):
        self.change("rm a")
        self.change("echo >made")
        for path in [*self.stored("records/*"), self.project / "made"]:
            path.unlink()
        self.undo()
        self.assertRegex(self.err, "no record.*passed over.*\n.*no record.*every change since")
        self.assertEqual(tree(self.project), self.before)

    def test_a_run_waits_for_the_store_until_a_signal_comes(self):
        self.change("true")
        with self.stored("lock")[0].open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.utime(self.stored("lock")[0].parent, (0, 0))
            self.serve([call("Bash", command="rm a")])
            process = self.start("-p", "go", BYPASS)
            wait_until(lambda: self.stored("lock")[0].parent.stat().st_mtime > 0)
            process.terminate()
            self.finish(process, 128 + signal.SIGTERM)
        self.assertNotIn("no undo", self.err)
        self.assertEqual(tree(self.project), self.before)

    def test_runs_at_the_same_time(self):
        processes = []
        for name in "abcd":
            self.serve([call("Bash", command=f"echo changed {name} >{name}"), say("done")])
            processes.append(self.start("-p", "go", BYPASS))
        for process in processes:
            self.finish(process)
        while self.start("--undo").wait() == 0:
            pass
        self.assertEqual(tree(self.project), self.before)
