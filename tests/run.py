"""Runs the tests, several at a time, and ends with the line 'N passed, N failed'."""

import copy
import importlib
import multiprocessing
import signal
import sys
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE / "support"))

from harness import BUILD, CORE, TARGET


def flatten(suite):
    for item in suite:
        yield from flatten(item) if isinstance(item, unittest.TestSuite) else [item]


def variants(test):
    """Yields the test with its name, and again for mote-core if it needs no extra."""
    yield test, test.id()
    method = getattr(test, test.id().rsplit(".", 1)[1], None)
    is_usual_build = not TARGET and not BUILD
    if (
        getattr(test, "runs_on_core", False)
        and not hasattr(method, "uses_extras")
        and is_usual_build
    ):
        again = copy.copy(test)
        again.program = (CORE,)
        yield again, f"{test.id()} on mote-core"


def run_one(index):
    test, name = TESTS[index]
    result = unittest.TestResult()
    test.run(result)
    problems = [f"FAILED {name}: {part}\n{text}" for part, text in result.failures + result.errors]
    return problems, [f"skipped {name}: {why}" for _, why in result.skipped]


def find_tests(words, pattern="test_*.py"):
    files = sorted(HERE.rglob(pattern))
    sys.path += [str(file.parent) for file in files]
    modules = [importlib.import_module(file.stem) for file in files]
    return [
        (test, name)
        for found in flatten(map(unittest.TestLoader().loadTestsFromModule, modules))
        for test, name in variants(found)
        if not words or any(word in name for word in words)
    ]


if __name__ == "__main__":
    # nohup and a shell's & ignore these, mote would inherit that, and tests send them.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        signal.signal(number, signal.SIG_DFL)

    LIVE = "--live" in sys.argv
    WORDS = [word for word in sys.argv[1:] if word != "--live"]
    TESTS = find_tests(WORDS, "live.py") if LIVE else find_tests(WORDS)

    # Tests that build mote take the longest. Started last, they would leave the other workers idle.
    TESTS.sort(key=lambda pair: not pair[1].startswith("test_shipping"))
    passed = failed = 0
    with multiprocessing.get_context("fork").Pool(1 if LIVE else 6) as pool:
        for problems, skips in pool.imap_unordered(run_one, range(len(TESTS))):
            for text in problems + skips:
                print(text, flush=True)
            failed += bool(problems)
            passed += not problems and not skips
    print(f"{passed} passed, {failed} failed")
    sys.exit(1 if failed or not passed else 0)
