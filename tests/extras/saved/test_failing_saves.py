"""Conversations, checkpoints and undo, with each of their file operations failing in turn."""

import errno
import os

from test_undo import NOBODY, UndoCase, tree

from failing import Failing
from harness import BYPASS
from server import call, calls, say


class Conversations(Failing):
    def said(self):
        return [message["content"] for message in self.server.requests[-1].messages[1:]]

    def resumed(self):
        """Leaves out the reply that mote makes up where the saved ones end in a prompt."""
        self.first_request("-c", "--no-session-persistence")
        return [text for text in self.said()[:-1] if text != "Noted."]

    def check_saved(self, earlier, wanted, warnings):
        """What was saved before is whole. If the rest is not, mote has said why."""
        saved = self.resumed()
        self.assertEqual(saved, wanted[: max(len(saved), len(earlier))])
        if saved != wanted or self.failed().startswith("close"):
            self.assertIn(self.cause, warnings)

    def test_a_new_one(self):
        def scenario(env):
            self.mote("-p", "one", script=[say("1")], env=env)
            warnings = self.err
            if self.mote("--list-conversations"):
                self.check_saved([], ["one", "1"], warnings)
            else:
                self.assertIn(self.cause, warnings)

        functions = self.fail_each(scenario, "/.local/state", errno.ENOSPC)
        self.assertLessEqual({"mkdir", "open", "flock", "write", "close"}, functions)

    def test_going_on_after_a_crash(self):
        def scenario(env):
            self.mote("-p", "one", script=[say("1")])
            (file,) = self.home.rglob("*.jsonl")
            file.write_text(file.read_text() + '{"message":{"ro')

            self.serve([say("2")])
            if self.attempt("-p", "two", "-c", env=env) == 0:
                self.assertEqual(self.said(), ["one", "1", "two"])
            self.check_saved(["one", "1"], ["one", "1", "two", "2"], self.err)

        functions = self.fail_each(scenario, "/.local/state")
        self.assertLessEqual({"readdir", "getline", "read", "ftruncate", "write"}, functions)


class Scenes(Failing, UndoCase):
    def changed_by(self, command, env, *more_calls):
        """Runs a message, and returns the tree before it, the tree after it, and its warnings."""
        before = tree(self.project)
        self.serve([calls(("Bash", {"command": command}), *more_calls), say("done")])
        self.mote("-p", "go", BYPASS, env=env)
        return before, tree(self.project), self.err

    def check_old_or_new(self, before, after):
        """Each file is whole, and none is gone that both trees have. No other has appeared."""
        now = tree(self.project)
        for name in before | after | now:
            if name in before | after and (self.project / name).is_dir():
                continue
            self.assertIn(now.get(name), [before.get(name), after.get(name)], name)


class Checkpoints(Scenes):
    def check_undo(self, before, after, warnings):
        """An undo brings back all, unless mote has said why it can't."""
        if self.cause not in warnings:
            self.undo()
            self.assertEqual(tree(self.project), before)
        else:
            self.attempt("--undo", env={})
            self.check_old_or_new(before, after)

    def test_the_first(self):
        def scenario(env):
            self.write("folder/edited", "old")
            self.write("kept", "kept")
            (self.project / "link").symlink_to("kept")
            command = "echo new >folder/edited; echo >folder/made; rm link"
            self.check_undo(*self.changed_by(command, env))

        functions = self.fail_each(scenario, "/undo/")
        self.assertLessEqual({"readdir", "fstatat", "readlinkat", "write", "renameat"}, functions)

    def test_a_write_where_the_checkpoint_does_not_reach(self):
        def scenario(env):
            self.write(".gitignore", "out")
            self.write("out/file", "old")
            before = tree(self.project)
            result = self.tool("Write", BYPASS, file_path="out/file", content="new", env=env)
            self.check_undo(before, tree(self.project), self.err + result)

        self.assertIn("renameat", self.fail_each(scenario, "/undo/"))

    def test_an_earlier_one_stays_whole(self):
        def scenario(env):
            self.write("first", "precious")
            self.change("rm first")
            self.mote("-p", "go", "-c", BYPASS, script=[making, say("done")], env=env)
            for _ in range(2):
                if not (self.project / "first").exists():
                    self.undo()
            self.assertEqual(tree(self.project)["first"][1], b"precious")

        making = call("Write", file_path="second", content="new")
        self.assertIn("readdir", self.fail_each(scenario, "/undo/"))


class Undoing(Scenes):
    def check_undo(self, command, env, places=None):
        """An undo is whole or says why not. Run again, it is whole and has destroyed nothing."""
        before, after, _ = self.changed_by(command, places)
        self.write("later", "the user's")
        before["later"] = after["later"] = tree(self.project)["later"]

        if self.attempt("--undo", env={**env, **(places or {})}):
            self.assertIn(self.cause, self.err)
            self.check_old_or_new(before, after)
            self.undo(env=places)
        self.assertEqual(tree(self.project), before)

    def test_files_links_and_folders(self):
        def scenario(env):
            self.write("edited", "old").chmod(0o750)
            self.write("folder/gone", "gone")
            (self.project / "link").symlink_to("edited")
            owner = NOBODY if os.geteuid() == 0 else os.geteuid()
            owned = [self.project / "edited", self.project / "folder"]
            for path in owned:
                os.chown(path, owner, -1)

            self.check_undo("echo new >edited; rm -r folder link; echo made >made", env)
            self.assertEqual([path.stat().st_uid for path in owned], [owner, owner])
            saved = {path.read_text() for path in self.home.glob(".local/*/*/replaced/*/*")}
            self.assertEqual(saved, {"new\n", "made\n"})
            self.assertRegex(self.first_request("-c").last, r"undone (.|\n)*/edited")

        functions = self.fail_each(scenario, "/undo/")
        self.assertLessEqual({"mkdirat", "symlinkat", "fchown", "write", "renameat"}, functions)

    def test_an_ignored_directory_and_a_repository(self):
        def scenario(env):
            self.write(".gitignore", "data")
            for name in ("data/file", ".git/HEAD", ".git/objects/ab", ".git/refs/heads/main"):
                self.write(name, name)
            self.check_undo("rm -r data .git", env)

        self.assertIn("renameat", self.fail_each(scenario, "/undo/"))
