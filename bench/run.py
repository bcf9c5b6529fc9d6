"""Runs the benchmark, or the named parts of it, and exits with 1 if a target is missed.

A whole run with the usual repeats also rewrites the tables in docs/performance.md and the README.
It all runs in network and mount namespaces of its own, so no program can reach anything but the
instant server. `make bench` builds the programs and starts it.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from first_build import measure_first_build
from peers import comparison, fetch_peers, headline, measure_peers, versions
from repository import measure_repository
from sandbox import measure_sandbox
from search import measure_search
from timing import PATH, ROOT, Report, Target, shell, table
from turns import measure_skills, measure_turns

# Each part has a function, and the number of runs whose median it takes.
PARTS = {
    "peers": (measure_peers, 21),
    "turns": (measure_turns, 21),
    "skills": (measure_skills, 11),
    "repository": (measure_repository, 21),
    "search": (measure_search, 5),
    "sandbox": (measure_sandbox, 21),
    "build": (measure_first_build, 3),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {' '.join(PARTS)}")
    parser.add_argument("--runs", type=int, help="how often to repeat each job")
    parser.add_argument("--offline", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    for name in set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {name}; choose from: {' '.join(PARTS)}")
    if arguments.runs is not None and arguments.runs < 1:
        parser.error("--runs must be at least 1")
    return arguments


def run_again_offline() -> int:
    as_root = ["--map-root-user"] if os.getuid() else []
    again = ["unshare", "--net", "--mount", *as_root, sys.executable, *sys.argv, "--offline"]
    return subprocess.run(again, env={"PATH": PATH}, check=False).returncode


def run_part(name: str, top: Path, runs: int | None) -> Report:
    """Runs one part in a directory of its own, and shows on stderr what each of its jobs took."""
    measure_part, usual_runs = PARTS[name]
    (top / name).mkdir()
    report = measure_part(top / name, runs or usual_runs)

    rows = [
        [job, f"{each.cpu_ms:,.1f}", f"{each.wall_ms:,.1f}", f"{each.rss_mb:,.1f}"]
        for job, each in report.figures.items()
    ]
    print(table([[name, "CPU, ms", "Wall, ms", "RSS, MB"], *rows]), file=sys.stderr)
    return report


def machine() -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{os.cpu_count()} cores of {processor[0] if processor else platform.machine()}"


def verdicts(targets: list[Target]) -> str:
    rows = []
    for title, value, most in targets:
        digits = 2 if value < 1 else 3
        shown = f"{value:.0f}" if value > 999 else f"{value:.{digits}g}"
        rows.append([title, shown, f"{most:g}" + ("" if value <= most else " **(missed)**")])
    return table([["Target", "Measured", "At most"], *rows])


def fill(page: Path, mark: str, text: str) -> None:
    before, _, after = page.read_text().split(mark)
    page.write_text(f"{before}{mark}{text}\n{mark}{after}")


def main() -> int:
    arguments = parse_arguments()
    names = [name for name in PARTS if name in arguments.parts or not arguments.parts]
    if not arguments.offline:
        if "peers" in names:
            fetch_peers()
        return run_again_offline()

    text = ""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        top = Path(scratch)
        shell("ip link set lo up", top)
        reports = {name: run_part(name, top, arguments.runs) for name in names}
        if "peers" in reports:
            text = f"Measured on {machine()} with {versions(top)}.\n\n"
            text += comparison(reports["peers"].figures) + "\n"

    targets = [target for report in reports.values() for target in report.targets]
    text += verdicts(targets) if targets else ""
    print(text)
    if not arguments.parts and not arguments.runs:
        fill(ROOT / "docs/performance.md", "<!-- make bench -->\n", text)
        fill(ROOT / "README.md", "<!-- headline -->\n", headline(reports["peers"].figures))
    return any(value > most for _, value, most in targets)


if __name__ == "__main__":
    sys.exit(main())
