"""Runs the tests, several at a time, and ends with the line 'N passed, N failed'."""

import multiprocessing
import sys
import unittest
from pathlib import Path


def flatten(suite):
    for item in suite:
        yield from flatten(item) if isinstance(item, unittest.TestSuite) else [item]


def run_one(index):
    result = unittest.TestResult()
    TESTS[index].run(result)
    problems = [f"FAILED {test}\n{text}" for test, text in result.failures + result.errors]
    return problems, [f"skipped {test.id()}: {why}" for test, why in result.skipped]


LIVE = "--live" in sys.argv
WORDS = [word for word in sys.argv[1:] if word != "--live"]
FOUND = unittest.TestLoader().discover(Path(__file__).parent, "live.py" if LIVE else "test_*.py")
TESTS = [test for test in flatten(FOUND) if not WORDS or any(word in test.id() for word in WORDS)]

if __name__ == "__main__":
    passed = failed = 0
    with multiprocessing.get_context("fork").Pool(1 if LIVE else 4) as pool:
        for problems, skips in pool.imap_unordered(run_one, range(len(TESTS))):
            for text in problems + skips:
                print(text, flush=True)
            failed += bool(problems)
            passed += not problems and not skips
    print(f"{passed} passed, {failed} failed")
    sys.exit(1 if failed or not passed else 0)
