"""Measures the first run of your_program.sh on a fresh clone, beside that of release 0.4.0."""

import shlex
import shutil
import statistics
from pathlib import Path

from instant import Job, Server
from timing import ROOT, Figures, Report, measure, mote, shell

COMMITS = {"0.4.0": "98d683e", "last commit": "HEAD"}


def measure_first_build(top: Path, runs: int) -> Report:
    server, clone, work = Server(), top / "clone", top / "work"
    work.mkdir()

    def first_run(commit: str) -> Figures:
        shutil.rmtree(clone, ignore_errors=True)
        shell(
            f"git clone -qn {shlex.quote(str(ROOT))} clone; git -C clone checkout -q {commit}", top
        )
        return measure(mote(program=clone / "your_program.sh"), server, work, Job([]))

    # A build is long enough to need no warming up.
    rounds = [{name: first_run(commit) for name, commit in COMMITS.items()} for _ in range(runs)]
    share = statistics.median(one["last commit"].cpu_ms / one["0.4.0"].cpu_ms for one in rounds)
    return Report(
        rounds[-1], [("CPU for the first `./your_program.sh`, over 0.4.0's", share, 0.55)]
    )
