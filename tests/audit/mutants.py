"""Plants small faults, one at a time, in the code that decides, and counts those that a test catches.

It tries them in a fixed random order, so a run that --minutes cuts short is a fair sample. Arguments
such as `guard/shell.c` or `guard/shell.c:120` choose among the faults. A fault is left aside if it
does not compile, if it compiles to the same code, or if harmless.txt says why it changes nothing.
"""

import argparse
import collections
import importlib
import math
import multiprocessing
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
import unittest
from functools import cache
from pathlib import Path

from faults import TARGETS, Fault, list_faults
from jail import run_in_jail

ROOT = Path(__file__).resolve().parents[2]
IN_JAIL = Path("/run/mutant")
GOAL = 98
PROCESSES = multiprocessing.get_context("fork")

# The plain build is quick. Only a fault that survives it is tried under the sanitizers too.
KINDS = {
    "plain": ["-O2"],
    "checked": ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
}
MAINS = {
    "mote": "cli/main",
    "probe": "tests/support/probe",
    "decisions": "tests/support/decisions",
}

os.environ.update(MOTE_BUILD=str(IN_JAIL), MOTE_PATIENCE="60")
sys.path.append(str(ROOT / "tests"))
TESTS: dict[str, unittest.TestCase] = {
    name: test for test, name in importlib.import_module("run").find_tests([])
}

seconds: dict[str, float] = {}  # How long each test takes, if it passes without any fault
catches: collections.Counter[tuple[str, str]] = collections.Counter()  # By function and test


def nearest_tests(file: str) -> list[str]:
    modules = TARGETS[file][1].split()
    return [name for name in TESTS if name.split(".")[0] in modules]


def compile_source(text: str, file: str, kind: str, folder: Path) -> bytes | None:
    (folder / "source.c").write_text(text)
    includes = [f"-I{ROOT}", f"-I{(ROOT / file).parent}"]
    command = ["cc", "-std=c11", "-D_GNU_SOURCE", *includes, *KINDS[kind], "-c", "source.c"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    return None if done.returncode else (folder / "source.o").read_bytes()


def link_programs(file: str, kind: str, folder: Path) -> None:
    built = ROOT / "build" / kind
    others = [each for each in os.environ["LIBRARY"].split() if each != file]
    objects = [built / Path(each).with_suffix(".o") for each in others]
    for program, main in MAINS.items():
        command = ["cc", *KINDS[kind], "-o", program, "source.o", built / f"{main}.o", *objects]
        subprocess.run([*map(str, command), "-lssl", "-lcrypto"], cwd=folder, check=True)


def first_failure(names: list[str], kind: str, folder: Path) -> str:
    def run_tests() -> str:
        # A fault may loop without end. The sanitizers need more addresses than any limit allows.
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10) if kind == "plain" else (60, 60))
        if kind == "plain":
            resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))

        for name in names:
            result = unittest.TestResult()
            TESTS[name].run(result)
            if not result.wasSuccessful():
                return name
        return ""

    return run_in_jail(run_tests, {ROOT: ROOT, IN_JAIL: folder})


def time_test(job: tuple[str, Path]) -> float | None:
    """Returns how long a test takes on the plain build, or None if it fails on either build."""
    test, top = job
    if first_failure([test], "checked", top / "checked"):
        return None
    start = time.monotonic()
    return None if first_failure([test], "plain", top / "plain") else time.monotonic() - start


def time_tests(files: list[str]) -> None:
    tests = sorted({test for file in files for test in nearest_tests(file)})
    with tempfile.TemporaryDirectory() as name, PROCESSES.Pool() as pool:
        top, file = Path(name), files[0]
        for kind in KINDS:
            (top / kind).mkdir()
            compile_source((ROOT / file).read_text(), file, kind, top / kind)
            link_programs(file, kind, top / kind)

        for test, took in zip(tests, pool.imap(time_test, [(test, top) for test in tests])):
            if took is None:
                print(f"{test} fails without any fault, so it is not used", flush=True)
            else:
                seconds[test] = took


@cache
def original_code(file: str) -> bytes | None:
    with tempfile.TemporaryDirectory() as name:
        return compile_source((ROOT / file).read_text(), file, "plain", Path(name))


def try_fault(job: tuple[Fault, float]) -> tuple[Fault, str]:
    fault, deadline = job
    if time.monotonic() > deadline:
        return fault, "not tried"

    # Quick tests come first, and those that have caught faults nearby.
    def cost(test: str) -> float:
        return seconds[test] / (
            1 + 30 * catches[fault.function, test] + 5 * catches[fault.file, test]
        )

    tests = sorted(seconds.keys() & nearest_tests(fault.file), key=cost)
    with tempfile.TemporaryDirectory() as name:
        for kind in KINDS:
            code = compile_source(fault.plant(ROOT), fault.file, kind, Path(name))
            if code is None or code == original_code(fault.file):
                return fault, "the same code" if code else "not compiled"

            link_programs(fault.file, kind, Path(name))
            if test := first_failure(tests, kind, Path(name)):
                catches.update([(fault.function, test), (fault.file, test)])
                return fault, "caught"
    return fault, "missed"


def read_harmless(faults: list[Fault]) -> set[str]:
    lines = Path(__file__).with_name("harmless.txt").read_text().splitlines()
    names = {line for line in lines if line and not line.startswith("#")}
    if stale := names - {fault.name for fault in faults}:
        sys.exit(f"harmless.txt names faults that are gone: {stale}")
    return names


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places", nargs="*", help="a file, or a file and a line")
    parser.add_argument(
        "--minutes", type=float, default=math.inf, help="how long to start new faults"
    )
    arguments = parser.parse_args()

    faults = list(list_faults(ROOT))
    harmless = read_harmless(faults)
    if wanted := set(arguments.places):
        faults = [each for each in faults if wanted & {each.file, f"{each.file}:{each.number}"}]
    if not faults:
        parser.error(f"there is no fault there; the files are: {' '.join(TARGETS)}")
    random.Random(1).shuffle(faults)
    time_tests(sorted({each.file for each in faults}))

    deadline = time.monotonic() + 60 * arguments.minutes
    jobs = [(each, deadline) for each in faults if each.name not in harmless]
    counts = collections.Counter({"shown to be harmless": len(faults) - len(jobs)})
    with PROCESSES.Pool() as pool:
        for fault, outcome in pool.imap_unordered(try_fault, jobs):
            counts[outcome] += 1
            if outcome == "missed":
                print(f"missed {fault.file}:{fault.number} {fault.name}", flush=True)

    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    share = 100 * counts["caught"] / max(counts["caught"] + counts["missed"], 1)
    print(f"The tests caught {share:.1f}%. The goal is {GOAL}%.")
    return share < GOAL


if __name__ == "__main__":
    sys.exit(main())
