"""What undo keeps of git's history, ignored directories and large files."""

import os
import re
import shutil
import signal
import tempfile
import time
import unittest

from test_undo import BIG, HUGE, UndoCase, tree

from harness import BYPASS, TARGET, needs, needs_landlock, wait_until
from server import call

MB = 2**20


class Backups(UndoCase):
    def setUp(self):
        super().setUp()
        self.write(".gitignore", "data/\ncache/\nmodules/\n")
        self.write("part/data/deep/results", "a week of runs")
        self.write("part/data/empty", "")

    def flood(self, folder, count):
        first = self.write(f"{folder}/first", folder)
        for number in range(count):
            os.link(first, f"{first}{number}")

    def test_what_was_removed_or_emptied_comes_back(self):
        self.sparse("dump", BIG)
        self.write("small", "small")
        (self.project / "part/data/link").symlink_to("deep")
        for command in [
            "rm -r part dump",
            "rm -r part/data/*",
            ": >part/data/deep/results; : >dump",
            "echo >part/data/deep/results",
            "mv part/data dataset; mv dump moved",
            "mv dump small",
            "mv part/data dataset; ln -s ../dataset part/data",
            "mv part/data/deep/results .",
            "echo >>dump; cp dump copy",
        ]:
            with self.subTest(command):
                self.check_round_trip(command)

    def test_other_changes_in_an_ignored_directory_stay(self):
        self.change("echo rebuilt >part/data/deep/results; echo >part/data/new")
        self.nothing_to_undo()

    def test_a_backup_replaces_nothing_that_was_made_since(self):
        self.change("rm -r part/data")
        self.write("part/data/deep/results", "newer")
        self.assertEqual(self.undo(), "restored ./part/data/empty\n")
        self.assertEqual(self.read("part/data/deep/results"), b"newer")

    def test_a_file_that_was_removed_and_made_again_comes_back(self):
        if self.shell("stat -c %W .gitignore 2>/dev/null || echo 0").strip() in ("0", "?"):
            self.skipTest("needs a file system that knows when a file was made")
        again = "rm -r part/data/deep; mkdir part/data/deep; seq 100 >part/data/deep/results"
        self.check_round_trip(again)

        self.change(again)
        self.write("part/data/deep/results", "the user's")
        self.undo()
        self.assertEqual(self.read("part/data/deep/results"), b"the user's")

    def test_old_build_output_does_not_pass_for_fresh(self):
        results = self.project / "part/data/deep/results"
        os.utime(results, (1000, 1000))
        self.change("rm -r part")
        self.undo()
        self.assertEqual(results.stat().st_mtime, 1000)

    def test_only_the_objects_of_a_large_history_get_a_second_link(self):
        names = ["dump", "part/data/large", ".git/refs/heads/objects/a", ".git/objects/a"]
        for name in names:
            self.sparse(name, 65 * MB)
        self.change("echo >a")
        self.assertEqual([(self.project / name).stat().st_nlink for name in names], [1, 1, 1, 2])

    def test_a_history_past_the_limit_in_bytes_comes_back_by_its_links(self):
        self.sparse(".git/objects/pack/all", HUGE)
        self.change("rm -r .git")
        self.undo()
        self.assertEqual((self.project / ".git/objects/pack/all").stat().st_size, HUGE)

    def test_a_linked_object_that_was_emptied_in_place_is_named(self):
        self.sparse(".git/objects/pack/all", 65 * MB)
        self.change(": >.git/objects/pack/all; rm part/data/empty")
        self.assertEqual(self.undo(status=1), "restored ./part/data/empty\n")
        self.assertIn("can't restore ./.git/objects/pack/all:", self.err)

    def test_a_directory_with_too_many_entries_is_left_out_and_named(self):
        self.flood("modules", 10_000)
        self.change("rm -r modules part")
        self.assertNotIn("modules", [path.read_text() for path in self.stored("contents/*")])
        self.undo(status=1)
        self.assertIn("can't restore ./modules:", self.err)
        self.assertEqual(self.read("part/data/deep/results"), b"a week of runs")

    def test_a_left_out_directory_that_has_lost_some_files_is_named(self):
        self.flood("modules/deep", 10_000)
        for name in "abc":
            self.sparse(f"cache/raw/{name}", 100 * MB)
        for command, lost in [
            ("rm cache/raw/a", "cache"),
            ("find modules -type f -delete", "modules"),
        ]:
            self.change(command)
            self.undo(status=1)
            self.assertEqual(re.findall(r"can't restore \./(\w+):", self.err), [lost])

    def test_a_left_out_directory_that_has_only_grown_is_no_change(self):
        self.flood("modules/deep", 10_000)
        self.sparse("cache/raw/a", 200 * MB)
        self.sparse("cache/raw/b", 200 * MB)
        self.change("echo >cache/raw/c; echo >modules/deep/new")
        self.nothing_to_undo()

    def test_history_comes_first_and_then_the_smallest(self):
        for folder, count in [("modules", 3000), ("cache", 2000), (".git", 6000)]:
            self.flood(folder, count)
        self.change("rm modules/* cache/first .git/first")
        self.assertCountEqual(
            self.undo(status=1).splitlines(), ["restored ./cache/first", "restored ./.git/first"]
        )

    def test_large_files_share_the_limit_in_bytes(self):
        self.sparse("larger", 250 * MB)
        self.sparse("large", BIG)
        self.sparse("part/data/huge", HUGE)
        self.change("rm large* part/data/huge part/data/empty")
        self.assertCountEqual(
            self.undo(status=1).splitlines(), ["restored ./large", "restored ./part/data/empty"]
        )
        self.assertRegex(self.err, r"can't restore \./larger:.*\n.*can't restore \./part/data/huge")

    def test_what_was_left_out_is_moved_back_if_it_was_renamed(self):
        self.flood("modules", 10_000)
        self.sparse("log", HUGE)
        self.sparse("log.1", HUGE + 1)

        def inodes():
            return {path.name: path.lstat().st_ino for path in self.project.iterdir()}

        before = inodes()
        for command in ["mv modules cache", "mv log.1 log.2; mv log log.1; echo >log"]:
            self.change(command)
            self.assertRegex(self.undo(), r"moved    \./(cache|log.2) back to \./(modules|log.1)\n")
            self.assertEqual(inodes(), before)

    def test_neither_of_two_swapped_files_displaces_the_other(self):
        self.sparse("a", HUGE)
        self.sparse("b", HUGE + 1)
        self.change("mv a c; mv b a; mv c b")
        self.undo(status=1)
        self.assertCountEqual(
            [(self.project / name).stat().st_size for name in "ab"], [HUGE, HUGE + 1]
        )

    def test_a_new_file_that_may_hold_what_is_lost_stays(self):
        self.sparse("huge", HUGE)
        self.change("echo >first")
        write = ("Write", {"file_path": "written", "content": "new"})
        self.results([("Bash", {"command": "echo packed >huge.gz; rm huge"}), write], BYPASS)
        self.assertEqual(self.undo(status=1).splitlines()[1:], ["removed  ./written"])
        self.assertRegex(self.err, r"can't restore \./huge:.*\n.*\./huge\.gz stays.*\n.*all else")
        self.assertEqual(self.undo().splitlines()[1:], ["removed  ./first"])

    def test_a_file_that_was_moved_in_stays_but_a_copy_with_an_old_time_goes(self):
        if TARGET or self.shell("stat -c %W . || echo 0") == "0\n":
            self.skipTest("needs the times of birth")
        self.write(self.top / "report", "the only one")
        time.sleep(0.05)
        self.change("cp -p ../report copy; echo >>copy; touch -t 200001010000 copy; mv ../report .")
        self.assertEqual(self.undo(status=1).splitlines()[1:], ["removed  ./copy"])
        self.assertEqual(self.read("report"), b"the only one")

    def test_a_backup_expires_with_its_checkpoint(self):
        self.write(".git/objects/a", "a week of runs too")
        self.change("rm -r part .git")
        for count in range(10):
            self.change(f"echo {count} >count")
        self.assertNotIn("week", "".join(path.read_text() for path in self.stored("contents/*")))


@needs("git")
class History(UndoCase):
    def setUp(self):
        super().setUp()
        self.write("sub/a", "one")
        self.make_repository()
        self.shell("git branch -M main; git branch topic/old; git gc -q")
        self.shell("echo two >sub/a; git commit -qam two; git branch loose")
        self.last, self.first = self.shell("git log --format=%H").split()

    def branches_named(self):
        lines = [line.split("refs/heads/") for line in self.err.splitlines()]
        return {line[1].split()[0]: line[1].split()[-1] for line in lines if len(line) > 1}

    def test_a_removed_repository_comes_back_whole(self):
        for command in ["find . -mindepth 1 -delete", "find . -type f -delete", "rm -r .git/refs"]:
            self.check_round_trip(command)
        self.change("rm -rf .git")
        self.undo()
        self.assertEqual([self.branches_named(), self.shell("git fsck; git status -s")], [{}, ""])

    def test_also_from_a_subdirectory(self):
        before = tree(self.project)
        self.change("rm -rf ../.git", cwd=self.project / "sub")
        self.undo(cwd=self.project / "sub")
        self.assertEqual(tree(self.project), before)

    @unittest.skipUnless(os.access("/dev/shm", os.W_OK), "needs a second file system")
    def test_also_where_no_link_can_be_made(self):
        env = {"XDG_STATE_HOME": tempfile.mkdtemp(dir="/dev/shm")}
        self.addCleanup(shutil.rmtree, env["XDG_STATE_HOME"])
        before = tree(self.project)
        self.change("rm -rf .git", env=env)
        self.undo(env=env)
        self.assertEqual(tree(self.project), before)

    def test_a_repository_that_works_gets_only_its_objects_back(self):
        self.change("rm -rf .git; git init -q -b other")
        self.undo()
        self.assertEqual(self.shell(f"git branch; git show {self.last}:sub/a"), "two\n")
        self.assertEqual(self.branches_named()["main"], self.last[:12])

    def test_so_does_one_that_the_user_has_made_since(self):
        self.change("rm -rf .git")
        self.shell("git init -q -b other")
        self.undo()
        self.assertEqual(self.shell(f"git branch; git show {self.first}:sub/a"), "one")

    def test_moved_and_deleted_branches_are_named_and_their_commits_come_back(self):
        self.change(
            "git reset -q --hard HEAD~; git branch -qD loose topic/old; "
            "git reflog expire --expire=now --all; git gc -q --prune=now"
        )
        self.undo()
        last, first = self.last[:12], self.first[:12]
        self.assertEqual(self.branches_named(), {"main": last, "loose": last, "topic/old": first})
        self.assertEqual(self.shell("git branch --format='%(objectname)'"), self.first + "\n")
        self.assertEqual(self.shell(f"git show {last}:sub/a"), "two\n")

    def test_a_message_that_only_moved_a_packed_branch_is_one_step(self):
        self.change("git branch -f topic/old main")
        self.assertEqual([self.undo(), self.branches_named()], ["", {"topic/old": self.first[:12]}])

    def test_a_dropped_stash_and_a_deleted_tag_are_named(self):
        self.shell("git tag v1; echo three >sub/a; git stash -q")
        stash = self.shell("git rev-parse stash")[:12]
        self.change("git stash clear; git tag -d v1; git gc -q --prune=now")
        self.assertNotIn("/objects/", self.undo())
        self.assertRegex(self.err, f"refs/stash back; it was at {stash}")
        self.assertRegex(self.err, f"refs/tags/v1 back; it was at {self.last[:12]}")
        self.assertEqual(self.shell(f"git show {stash}:sub/a"), "three\n")

    def test_packing_the_branches_or_adding_one_moves_none(self):
        self.change("git pack-refs --all; git branch new; git status")
        self.nothing_to_undo()

    def test_objects_that_were_damaged_in_place_come_back(self):
        for damage in ["truncate -s0", "sed -i s/P/Q/", "shred -xn1"]:
            with self.subTest(damage):
                self.check_round_trip(
                    f"chmod -R u+w .git/objects; find .git/objects -type f | xargs {damage}"
                )

    def test_a_worktree_keeps_the_history_that_it_shares(self):
        self.shell("git worktree add -q ../tree loose")
        self.change(
            "git reset -q --hard HEAD~; rm -r ../project/.git/objects/*", cwd=self.top / "tree"
        )
        self.undo(cwd=self.top / "tree")
        self.assertEqual(self.branches_named(), {"loose": self.last[:12]})
        self.assertEqual(self.shell(f"git show {self.last}:sub/a"), "two\n")


@needs("git")
@needs_landlock(3)
class Confined(UndoCase):
    """These run with no flags, and so in the sandbox."""

    def setUp(self):
        super().setUp()
        self.write("a", "one")
        self.make_repository()

    def test_a_command_can_not_damage_the_copies(self):
        for state in (self.home / "state", self.top / "state", self.project / "state"):
            before = tree(self.project / ".git/objects")
            env = {"XDG_STATE_HOME": state}
            folders = f".git/objects {state}/mote"
            self.bash(
                f"chmod -R u+w {folders}; find {folders} -type f -exec truncate -s0 {{}} +; "
                f"rm -rf a {state}; mv {state} moved",
                env=env,
            )
            self.undo(env=env)
            self.assertEqual(
                [self.read("a"), tree(self.project / ".git/objects")], [b"one", before]
            )

    def test_a_killed_run_leaves_a_record(self):
        self.serve([call("Bash", command="rm a; echo >made; sleep 60")])
        process = self.start("-p", "go")
        wait_until((self.project / "made").exists)
        process.kill()
        self.finish(process, -signal.SIGKILL)
        wait_until(lambda: self.stored("records/*"))
        self.write("later", "the user's")
        self.assertEqual(self.undo().splitlines()[1:], ["removed  ./made", "restored ./a"])

    def test_a_file_in_the_private_tmp_is_not_a_step(self):
        self.tool("Write", file_path=f"/tmp/.{self.top.name}", content="scratch")
        self.nothing_to_undo()
