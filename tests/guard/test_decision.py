"""Properties of permit(), over every combination of its inputs. They are in support/decisions.c."""

import subprocess
import unittest

from harness import DECISIONS, PATIENCE, TARGET

PROMISES = {
    "a deny wins",
    "plan never writes",
    "--isolate never runs unconfined",
    "nothing untrusted widens",
    "only the user opens a way out",
}


@unittest.skipIf(TARGET, "is about the usual build")
class EveryCombination(unittest.TestCase):
    def check(self, *arguments):
        options = {"capture_output": True, "text": True, "env": {}, "timeout": PATIENCE}
        done = subprocess.run([DECISIONS, *arguments], check=False, **options)
        self.assertEqual([done.returncode, done.stderr], [0, ""])
        rows = [line.split(" ", 2) for line in done.stdout.splitlines()]
        self.assertLessEqual(PROMISES, {name for _, _, name in rows})
        self.assertEqual([name for applied, _, name in rows if applied == "0"], [])
        self.assertEqual([name for _, broken, name in rows if broken != "0"], [])

    def test_with_rules_for_a_whole_tool(self):
        self.check()

    def test_with_rules_for_one_path_or_command(self):
        self.check("by subject")
