"""Undo beside other runs in the same directory."""

import itertools
import os
import threading
import time

from test_undo import UndoCase, tree

from harness import BYPASS, PATIENCE
from server import call, say


class SideBySide(UndoCase):
    def held(self, command):
        """Starts a job that runs the command and then waits. Returns a function that ends it."""
        has_run, may_end = threading.Event(), threading.Event()

        def answer(_):
            has_run.set()
            may_end.wait(PATIENCE)
            return say("done")

        self.serve([call("Bash", command=command), answer])
        process = self.start("-p", command, BYPASS)
        self.assertTrue(has_run.wait(PATIENCE))
        time.sleep(0.02)  # The file system's clock is coarse.
        return lambda: (may_end.set(), self.finish(process))

    def test_idle_jobs_cost_no_other_its_undo(self):
        self.write("a", "old")
        self.change("echo new >a")
        idle = [self.held("true") for _ in range(11)]
        self.change("echo >b")
        for end in idle:
            end()
        self.undo()
        self.undo()
        self.assertEqual([os.listdir(self.project), self.read("a")], [["a"], b"old"])

    def test_a_job_that_others_overtake_keeps_its_checkpoint(self):
        self.write("a", "old")
        end = self.held("echo new >a")
        for number in range(11):
            self.change(f"echo >other{number}")
        end()
        self.undo()
        self.assertEqual([self.read("a"), len(os.listdir(self.project))], [b"old", 12])

    def test_a_file_that_two_jobs_changed_gets_its_first_version_back(self):
        self.write("a", "old")
        end = self.held("echo first >a")
        self.change("echo second >a")
        end()
        self.undo()
        self.assertEqual(self.read("a"), b"old")

    def test_a_job_keeps_its_change_though_an_idle_one_saw_it_and_ended_first(self):
        end_idle = self.held("true")
        end = self.held("echo >a")
        end_idle()
        end()
        self.undo()
        self.assertIn("echo >a", self.err)


class Overlapping(UndoCase):
    """The second run begins while the first has drafts in the directory."""

    def setUp(self):
        super().setUp()
        for name in ("a", "away", "reverted"):
            self.write(name, "original")
        self.before = tree(self.project)

    def steps(self, *commands):
        """Starts a run. Each call of the result lets it do one more command, or end."""
        asked, allowed = threading.Semaphore(0), threading.Semaphore(0)
        replies = [*(call("Bash", command=command) for command in commands), say("done")]

        def answer(_):
            asked.release()
            allowed.acquire(timeout=PATIENCE)
            return replies.pop(0)

        self.serve([answer] * len(replies))
        process = self.start("-p", "go", BYPASS)
        self.assertTrue(asked.acquire(timeout=PATIENCE))

        def step():
            is_last = len(replies) == 1
            allowed.release()
            if is_last:
                self.finish(process)
            else:
                self.assertTrue(asked.acquire(timeout=PATIENCE))
            time.sleep(0.02)  # The file system's clock is coarse.

        return step

    def test_undoing_both_ends_where_they_began_in_any_order_of_steps(self):
        for order in sorted(set(itertools.permutations("1122"))):
            first = self.steps(
                "echo draft | tee a reverted >scratch; rm away",
                "echo final >a; printf original | tee reverted >away; rm -f scratch",
            )
            second = self.steps("echo b >b", "echo second | tee -a reverted >>scratch")
            for run in ("1", "2", *order):
                (first if run == "1" else second)()
            for _ in range(2):
                self.undo()
                self.assertNotIn(
                    b"draft\n", [content for _, content in tree(self.project).values()]
                )
            self.assertEqual(tree(self.project), self.before, order)

    def test_what_the_first_had_finished_is_not_the_second_ones_to_undo(self):
        first, second = self.steps("echo final >a"), self.steps("echo >b")
        for step in (first, second, first, second):
            step()
        self.assertEqual(self.undo().splitlines()[1:], ["removed  ./b"])
