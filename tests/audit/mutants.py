"""Plants each small fault in turn in the code that decides, and counts those that a test catches.

Arguments such as `guard/shell.c` or `guard/shell.c:120` choose among the faults. A fault is left
aside if it does not compile, if it compiles to the same code, or if harmless.txt gives the reason
why it changes nothing.
"""

import collections
import importlib
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from faults import Fault, list_faults
from jail import run_in_jail

ROOT = Path(__file__).resolve().parents[2]
IN_JAIL = Path("/run/mutant")
GOAL = 98

# These tests get their chance at the faults in each file.
GUARD = "test_permissions test_guards test_rules test_settings test_refusals test_shell_reader"
NEAREST = {
    "guard/shell.c": "test_permissions test_guards test_rules test_shell_reader",
    "guard/permit.c": f"{GUARD} test_decision test_grants test_search",
    "guard/rules.c": f"{GUARD} test_grants test_skill_names",
    "guard/grants.c": "test_grants",
    "guard/isolation.c": "test_isolation",
    "guard/settings.c": GUARD,
    "base/files.c": f"{GUARD} test_paths",
    "guard/hosts.c": "test_host_rules",
    "skills.c": "test_grants test_permissions.Settings test_guards.Skills test_refusals.Protection "
    "test_a_skill_lifts and_hooks_are_named",
}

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

seconds: dict[str, float] = {}  # How long each test takes
catches: collections.Counter[tuple[str, str]] = collections.Counter()  # By function and test


def nearest_tests(file: str) -> list[str]:
    return [name for name in TESTS if any(word in name for word in NEAREST[file].split())]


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


def check_without_faults(file: str) -> bytes | None:
    """Times those of the file's tests that are new, which must pass. Returns its plain code."""
    text = (ROOT / file).read_text()
    tests = [each for each in nearest_tests(file) if each not in seconds]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compile_source(text, file, "checked", folder)
        link_programs(file, "checked", folder)
        failure = first_failure(tests, "checked", folder)

        code = compile_source(text, file, "plain", folder)
        link_programs(file, "plain", folder)
        for test in tests:
            start = time.monotonic()
            failure = failure or first_failure([test], "plain", folder)
            seconds[test] = time.monotonic() - start
    if failure:
        sys.exit(f"{failure} fails without any fault")
    return code


def try_fault(job: tuple[Fault, bytes | None]) -> tuple[Fault, str]:
    fault, original = job

    # Quick tests come first, and those that have caught faults nearby.
    def cost(test: str) -> float:
        return seconds[test] / (1 + 30 * catches[fault.function, test] + 3 * catches["", test])

    with tempfile.TemporaryDirectory() as name:
        for kind in KINDS:
            code = compile_source(fault.plant(ROOT), fault.file, kind, Path(name))
            if code is None or code == original:
                return fault, "the same code" if code else "not compiled"

            link_programs(fault.file, kind, Path(name))
            if test := first_failure(sorted(nearest_tests(fault.file), key=cost), kind, Path(name)):
                catches.update([(fault.function, test), ("", test)])
                return fault, "caught"
    return fault, "missed"


def read_harmless(faults: list[Fault]) -> set[str]:
    lines = Path(__file__).with_name("harmless.txt").read_text().splitlines()
    names = {line for line in lines if line and not line.startswith("#")}
    if stale := names - {fault.name for fault in faults}:
        sys.exit(f"harmless.txt names faults that are gone: {stale}")
    return names


def main() -> int:
    faults = list(list_faults(ROOT))
    harmless = read_harmless(faults)
    if wanted := set(sys.argv[1:]):
        faults = [each for each in faults if wanted & {each.file, f"{each.file}:{each.number}"}]

    originals = {file: check_without_faults(file) for file in {each.file for each in faults}}
    jobs = [(each, originals[each.file]) for each in faults if each.name not in harmless]
    counts = collections.Counter({"shown to be harmless": len(faults) - len(jobs)})
    with multiprocessing.get_context("fork").Pool() as pool:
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
