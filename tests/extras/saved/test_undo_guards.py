"""What checkpoints and undo must never do."""

import os
import shutil
import signal
import time
import unittest

from test_undo import HUGE, NOBODY, UndoCase, tree

from harness import BYPASS
from server import CLOSE, call


class LinkedFolder(UndoCase):
    """After the message, a link to the outside takes the place of a folder on the way."""

    def check_outside_stays(self, command):
        self.write(".gitignore", "data")
        for folder in (self.project / "a", self.top / "outside"):
            for name in ("b/file", "b/inner/file", "b/data/file"):
                self.write(folder / name, folder.name)
        before = tree(self.project)
        self.change(f"cd a/b; {command}")
        self.shell(f"cd outside/b; {command}", self.top)
        outside = tree(self.top / "outside")

        (self.project / "a").rename(self.top / "aside")
        (self.project / "a").symlink_to(self.top / "outside")
        self.start("--undo").wait()
        self.assertEqual(tree(self.top / "outside"), outside)
        return before

    def check_fails_until_the_folder_is_back(self, command):
        before = self.check_outside_stays(command)
        self.undo(status=1)
        self.assertRegex(self.err, r"can't undo the change to \./a/b/")

        (self.project / "a").unlink()
        shutil.move(self.top / "aside", self.project / "a")
        self.undo()
        self.assertEqual(tree(self.project), before)

    def test_a_changed_file(self):
        self.check_fails_until_the_folder_is_back("echo new >file")

    def test_a_removed_folder(self):
        self.check_fails_until_the_folder_is_back("rm -r inner")

    def test_a_changed_mode(self):
        self.check_fails_until_the_folder_is_back("chmod 701 inner")

    def test_new_files_and_folders(self):
        self.check_outside_stays("echo >made; mkdir empty")


class Secrets(UndoCase):
    def copies(self):
        return [path.read_text() for path in self.stored("contents/*")]

    def test_only_the_user_can_read_a_copy(self):
        self.write(".env", "secret")
        self.change("rm .env", umask=0)
        self.assertEqual([path.stat().st_mode & 0o777 for path in self.stored("*s/*")], [0o600] * 4)

    def test_credentials_inside_the_workspace_are_not_copied(self):
        self.write(self.home / ".ssh/key", "secret")
        self.write("a", "plain")
        self.change("rm project/a", cwd=self.top)
        self.assertEqual(self.copies(), ["plain"])

        self.write(self.top / ".gitignore", "home")
        self.change("true", cwd=self.top)
        self.assertNotIn("secret", self.copies())

    def test_a_workspace_among_credentials_gets_no_checkpoint(self):
        key = self.write(self.home / ".ssh/keys/key", "secret")
        self.change("echo >a", cwd=key.parent)
        self.assertIn("takes no checkpoints", self.err)
        self.assertEqual(self.copies(), [])

    @unittest.skipUnless(os.geteuid() == 0, "needs root")
    def test_a_file_that_comes_back_with_another_owner_loses_set_user_id(self):
        self.program = (*self.program[:-1], shutil.copy(self.program[-1], self.top))
        self.shell(f"chown -R {NOBODY} {self.top}")
        tool = self.write("tool", "root's")
        tool.chmod(0o4755)
        self.change("rm -f tool", user=NOBODY, group=NOBODY)
        self.undo(user=NOBODY, group=NOBODY)
        self.assertEqual([tool.stat().st_uid, tool.stat().st_mode & 0o7777], [NOBODY, 0o755])


class Pruning(UndoCase):
    def test_copies_stay_while_a_checkpoint_can_not_be_read(self):
        self.write("a", "precious")
        self.change("rm a")
        (first,) = self.stored("checkpoints/*")
        sound = first.read_bytes()
        first.write_bytes(b"damaged")
        self.change("echo >b")

        first.write_bytes(sound)
        self.undo()
        self.undo()
        self.assertEqual(self.read("a"), b"precious")

    def test_it_follows_no_link_that_an_undo_has_put_aside(self):
        file = self.write(self.top / "outside/file", "outside")
        self.change(f"ln -s {file.parent} link")
        self.undo()
        refuge = self.refuge()
        os.utime(refuge, (0, 0))
        self.change("echo >a")
        self.assertEqual([refuge.exists(), file.exists()], [False, True])

    def test_a_killed_run_inherits_no_record_from_a_checkpoint_that_was_removed(self):
        self.write("a", "old")
        self.change("echo >first")
        self.stored("checkpoints/*")[0].unlink()

        def kill(_):
            process.kill()
            return [CLOSE]

        self.serve([call("Bash", command="rm a"), kill])
        process = self.start("-p", "go", "-c", BYPASS)
        self.finish(process, -signal.SIGKILL)
        self.undo()
        self.assertCountEqual(os.listdir(self.project), ["a", "first"])


class NothingIsLost(UndoCase):
    def test_a_change_that_keeps_size_and_time_and_is_no_longer_fresh(self):
        self.write("a", "one")
        self.shell("touch -t 200001010000 a")
        time.sleep(0.05)  # Only a file that is a little older gets a stamp.
        self.check_round_trip("printf two >a; touch -t 200001010000 a; sleep 0.05")

    def test_a_write_does_not_hide_that_a_large_file_was_emptied(self):
        self.sparse("dump", HUGE)
        write = ("Write", {"file_path": "dump", "content": "new"})
        self.results([("Bash", {"command": ": >dump"}), write], BYPASS)
        self.undo(status=1)
        self.assertIn("can't restore ./dump", self.err)
