"""`make mutants` names files, functions and tests that exist."""

import sys
import unittest

from harness import ROOT

sys.path.append(str(ROOT / "tests/audit"))

from faults import TARGETS, list_faults


class Mutants(unittest.TestCase):
    def test_each_named_function_gets_a_fault(self):
        found = {(fault.file, fault.function) for fault in list_faults(ROOT)}
        named = {(file, name) for file, (names, _) in TARGETS.items() for name in names.split()}
        self.assertEqual({pair for pair in named - found if pair[1] != "*"}, set())

    def test_each_named_test_exists(self):
        named = {name for _, tests in TARGETS.values() for name in tests.split()}
        self.assertEqual(named - {file.stem for file in ROOT.glob("tests/**/test_*.py")}, set())
