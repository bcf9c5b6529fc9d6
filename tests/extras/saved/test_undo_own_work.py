"""An undo takes back one message's work, all of it, and nothing else."""

import os
import random
import shutil
import signal
import stat
import threading
from pathlib import Path

from test_terminal import AtTerminal
from test_undo import BIG, UndoCase, remove, scramble, tree, walk

from harness import BYPASS, PATIENCE, ROOT, wait_until
from server import call, say


def writing(path, content="new"):
    return ("Write", {"file_path": str(path), "content": content})


class OwnWork(UndoCase):
    def names(self):
        return [str(path.relative_to(self.project)) for path in walk(self.project)]

    def test_later_work_stays_also_in_a_folder_that_mote_made(self):
        self.write("notes", "old")
        self.write("gone", "old")
        self.change("mkdir -p made/empty; echo >made/file")
        self.write("made/mine", "mine")
        self.write("notes", "new")
        (self.project / "gone").unlink()
        self.undo()
        self.assertEqual(
            [self.names(), self.read("notes")], [["made", "made/mine", "notes"], b"new"]
        )

    def test_a_file_comes_back_into_a_folder_that_was_deleted_since(self):
        self.write("a/b/file", "old")
        self.change("echo new >a/b/file")
        shutil.rmtree(self.project / "a")
        self.assertEqual(self.undo(), "restored ./a/b/file (changed again since)\n")
        self.assertEqual(self.read("a/b/file"), b"old")

    def test_a_message_that_is_undone_already_is_still_one_step(self):
        self.change("echo >first")
        self.mote("-p", "make\nit", BYPASS, script=[call("Bash", command="echo >a"), say("done")])
        (self.project / "a").unlink()
        self.assertEqual([self.undo(), self.names()], ["", ["first"]])
        self.assertEqual(self.err, 'mote: taking back the message "make it"\n')

    def test_a_damaged_record_changes_nothing(self):
        self.change("echo >a")
        (record,) = self.stored("records/*")
        record.write_bytes(record.read_bytes()[1:])
        self.fails(1, "damaged, so nothing was changed", "--undo")
        self.assertEqual(self.names(), ["a"])

    def test_an_undo_that_is_killed_at_its_last_line_goes_no_further(self):
        self.change("echo >first")
        self.write("a", "old")
        self.change("rm a")
        self.undo(-signal.SIGKILL, self.faults(FAULT_KILL_WRITE="restored ./a"))
        self.undo()
        self.assertEqual(self.names(), ["a", "first"])

    def test_an_undo_beside_a_running_message_refuses(self):
        go_on = threading.Event()

        def later(_):
            go_on.wait(PATIENCE)
            return call("Bash", command="echo >b")

        self.serve([call("Bash", command="echo >a"), later, say("done")])
        process = self.start("-p", "go", BYPASS)
        wait_until((self.project / "a").exists)
        self.fails(1, "at work in this directory", "--undo")
        go_on.set()
        self.finish(process)
        self.undo()
        self.assertEqual(self.names(), [])

    def test_only_that_conversation_is_told_and_only_once(self):
        self.change("echo >$(echo tamarind | tr a-z A-Z)")
        self.undo()
        told = [self.first_request(*flags).last for flags in (["-c"], ["-c"], [])]
        self.assertRegex(told[0], r"undone .*\n\./TAMARIND$")
        self.assertEqual(told[1:], ["go", "go"])

    def test_a_prompt_that_is_refused_does_not_use_up_the_note(self):
        self.change("echo >made")
        self.undo()
        self.mote("-p", "/misspelt", "-c", status=2)
        self.assertIn("undone", self.first_request("-c").last)

    def test_a_later_conversation_is_told_too(self):
        self.change("echo >made")
        self.tool("Read", file_path="made")
        self.undo()
        self.assertRegex(self.first_request("-c").last, r"undone .*\n\./made$")

    def test_a_damaged_conversation_does_not_stop_an_undo(self):
        self.write(self.home / ".local/state/mote/cut.jsonl", '{"format"')
        self.check_round_trip("echo >made")

    def test_an_undo_that_is_killed_still_tells_the_model(self):
        self.change("echo >made")
        self.undo(-signal.SIGKILL, self.faults(FAULT_KILL_WRITE="removed  ./made"))
        self.assertIn("undone", self.first_request("-c").last)

    def take_store_of(self, release):
        self.change("true")
        (store,) = [lock.parent for lock in self.stored("lock")]
        shutil.rmtree(store)
        shutil.copytree(ROOT / f"tests/data/store-of-{release}", store)

    def check_sample(self, release, lost):
        """The first message edited src/a, made `made` and wrote the ignored dist/app. The second
        removed `tool`, `link` and dist/data."""
        self.take_store_of(release)
        files = {".gitignore": "dist\n", "dist/app": "new\n", "src/a": "two\n", "made": "\n"}
        for name, content in files.items():
            self.write(name, content).chmod(0o644)

        self.assertCountEqual(self.undo().splitlines(), [f"restored ./{name}" for name in lost])
        self.assertEqual([self.read("tool"), self.read("link")], [b"exit 0\n", b"two\n"])
        self.undo()
        self.assertEqual([self.read("src/a"), self.read("dist/app")], [b"one\n", b"built\n"])
        self.assertNotIn("made", self.names())
        self.nothing_to_undo()

    def test_a_store_of_0_4_0(self):
        self.check_sample("0.4.0", ["tool", "link"])

    def test_a_store_of_0_5_0(self):
        self.check_sample("0.5.0", ["tool", "link", "dist/data"])
        self.assertEqual(self.read("dist/data"), b"data\n")

    def test_a_store_of_0_2_0(self):
        """Its first message edited src/a and made `made`. Its second removed `tool` and `link`."""
        self.take_store_of("0.2.0")
        files = {".gitignore": "cache\n", "cache/x": "x", "src/a": "two\n", "made": "\n"}
        for name, content in files.items():
            self.write(name, content).chmod(0o644)
        self.sparse("large", BIG)

        self.undo()
        self.assertRegex(self.err, "^mote: .*no record.*every change since.*\n$")
        self.assertEqual(os.readlink(self.project / "link"), "src/a")
        self.assertEqual((self.project / "tool").stat().st_mode & 0o777, 0o755)
        self.assertEqual([self.read("tool"), self.read("src/a")], [b"exit 0\n", b"two\n"])

        self.assertEqual(self.undo().splitlines()[1:], ["removed  ./made", "restored ./src/a"])
        self.assertEqual([self.read("src/a"), self.read("cache/x")], [b"one\n", b"x"])
        self.nothing_to_undo()


class Slash(AtTerminal):
    def test_it_takes_back_only_its_own_conversation(self):
        self.chat([call("Write", file_path="own", content="x"), say("1")])
        self.type("write\n")
        self.bash("echo >other", BYPASS)
        self.assertIn("removed  ./own", self.type("/undo\n"))
        self.assertIn("nothing to undo in this conversation", self.type("/undo\n"))
        self.assertEqual(os.listdir(self.project), ["other"])


class InTurns(UndoCase):
    """mote and a user change one tree at random, in turns, with undos between."""

    def scramble(self, chance):
        scramble(self.project, chance, chance.randrange(1, 9), self.top / "outside")

    def clear_the_way(self, before, changed):
        """Removes the user's work where an undo would fail and ask for just that."""
        for name in sorted(changed & before.keys()):
            parents = [str(parent) for parent in Path(name).parents]
            present = tree(self.project)
            for other, (mode, _) in present.items():
                blocks_parent = other in parents and not stat.S_ISDIR(mode)
                fills_place = other.startswith(name + "/") and not stat.S_ISDIR(before[name][0])
                if (blocks_parent or fills_place) and other not in changed:
                    remove(self.project / other)

    def check_undo(self, before, after):
        changed = {name for name in before | after if before.get(name) != after.get(name)}
        self.clear_the_way(before, changed)
        present = tree(self.project)
        self.undo()
        result = tree(self.project)

        for name in before | present | result:
            wanted = before.get(name) if name in changed else present.get(name)
            holds_more = any(other.startswith(name + "/") for other in result)
            if wanted or not holds_more:
                self.assertEqual(result.get(name), wanted, name)

        # Whatever the user had put in place of mote's version is saved, and the listing says so.
        newer = [name for name in changed if present.get(name) not in (None, after.get(name))]
        for name in newer:
            if not stat.S_ISDIR(present[name][0]) and present[name] != result.get(name):
                self.assertEqual(tree(self.refuge())[name], present[name])
                self.assertIn("the newer version is in", self.out)

    def test_random_turns(self):
        for seed in range(5):
            chance = random.Random(seed)
            shutil.rmtree(self.home / ".local", ignore_errors=True)
            scramble(self.project, chance, 30, self.top / "outside")
            messages = []
            for turn in chance.choices(["mote", "user", "undo"], k=24):
                before = tree(self.project)
                if turn == "user":
                    self.scramble(chance)
                elif turn == "mote":
                    self.change_by(lambda chance=chance: self.scramble(chance))
                    if tree(self.project) != before:
                        messages = [*messages[-9:], (before, tree(self.project))]
                elif messages:
                    self.check_undo(*messages.pop())
                else:
                    self.nothing_to_undo()


class Beyond(UndoCase):
    def setUp(self):
        super().setUp()
        self.library = self.write(self.top / "library/file", "old").parent

    def test_write_and_edit_are_covered_everywhere(self):
        self.write(".gitignore", "dist\nfresh\n")
        self.write("dist/app", "old")
        self.write("large", "old" + "\n" * BIG)
        before = [tree(self.project), tree(self.library)]
        paths = ["dist/app", "dist/app", "dist/a/b", "fresh/a", "../library/file", "../library/a/b"]
        edit = ("Edit", {"file_path": "large", "old_string": "old", "new_string": "new"})
        self.results([*map(writing, paths), edit], BYPASS)
        self.assertEqual([self.read(path)[:3] for path in [*paths, "large"]], [b"new"] * 7)
        self.undo()
        self.assertEqual([tree(self.project), tree(self.library)], before)
        self.assertEqual((self.refuge() / f"_outside{self.library}/file").read_text(), "new")

    def test_added_folders(self):
        self.write(self.library / ".gitignore", "build\n")
        self.write(self.library / "inner/file", "old")
        self.configure(self.home, permissions={"additionalDirectories": [f"{self.library}/inner"]})
        before = [tree(self.project), tree(self.library)]
        for added in [self.library, self.top]:
            command = "echo >here; cd ../library; echo >file; echo >new; rm -r inner"
            self.change(command, "--add-dir", added)
            self.assertEqual(len(self.undo().splitlines()), 6)
            self.assertEqual([tree(self.project), tree(self.library)], before)

    def test_an_added_folder_past_the_limits_is_left_out(self):
        for number in range(103):
            self.sparse(self.library / str(number), BIG - 1)
        self.change("echo >a", "--add-dir", self.library, "--add-dir", self.top)
        self.assertRegex(self.err, f"^mote: .*{self.library} is left out .*1 GB.*\n$")
        self.assertEqual(self.undo().splitlines()[1:], ["removed  ./a"])
