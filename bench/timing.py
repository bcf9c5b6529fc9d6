"""What the parts of the benchmark share: running a job, and taking medians."""

import random
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from instant import Job, Server

ROOT = Path(__file__).resolve().parent.parent
COPIES = ROOT / "build/copies"
MOTE, SMALL = COPIES / "mote-static", COPIES / "mote-small"
PATH = "/usr/bin:/bin:/usr/sbin:/sbin"

Launch = tuple[list[str | Path], dict[str, str]]  # a command, and its environment
Program = Callable[[str, Path], Launch]  # takes the server's URL and a fresh home directory
Target = tuple[str, float, float]  # a title, the measured value, and the most that it may be


def mote(*flags: str, program: Path = MOTE, prompt: str = "go", **variables: str) -> Program:
    """The limits are raised so that 300 turns are all sent, with nothing left out."""
    limits = ["--max-turns=400", "--context-window=1000000"]
    key = {"OPENROUTER_API_KEY": "dummy" * 8}
    return lambda url, _: (
        [program, "-p", prompt, *limits, *flags],
        {"OPENROUTER_BASE_URL": f"{url}/v1", **key, **variables},
    )


def shell_program(script: str, *arguments: str | Path) -> Program:
    return lambda _, __: (["sh", "-c", f"echo done; exec {script}", "sh", *arguments], {})


@dataclass
class Figures:
    cpu_ms: float
    wall_ms: float
    rss_mb: float
    job: Job


@dataclass
class Report:
    """What one part of the benchmark found."""

    figures: dict[str, Figures]
    targets: list[Target]


Case = Callable[[], Figures]  # runs one job once


def shell(script: str, directory: Path) -> str:
    environment = {"PATH": PATH, "HOME": str(directory)}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=directory, env=environment, capture_output=True, check=False
    )
    if done.returncode:
        sys.exit(f"{script}\n{done.stderr.decode()}")
    return done.stdout.decode()


def measure(program: Program, server: Server, directory: Path, job: Job) -> Figures:
    """Runs one job, and stops the benchmark unless the program really did it."""
    home, report = directory.parent / "home", directory.parent / "report"
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    command, variables = program(server.url, home)
    server.job = job
    done = subprocess.run(
        [ROOT / "build/measure", report, *command],
        cwd=directory,
        env={"HOME": str(home), "PATH": PATH, **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=300,
        check=False,
    )
    if done.returncode or b"done" not in done.stdout or job.files_returned != len(job.files):
        sys.exit(f"{command[0]} did not do the job:\n{done.stderr.decode()[-2000:]}")
    cpu, wall, rss = map(float, report.read_text().split())
    return Figures(cpu, wall, rss * 1024 / 1e6, job)


def medians(cases: dict[str, Case], runs: int) -> dict[str, Figures]:
    """The cases take turns, so that a slow spell of the machine falls on all of them.

    Their order is shuffled, because each is slowed by what the one before left to be cleaned up.
    One more round comes first, to warm the caches.
    """
    shuffler = random.Random(1)
    orders = [shuffler.sample(list(cases), len(cases)) for _ in range(runs + 1)]
    rounds = [{name: cases[name]() for name in order} for order in orders][1:]
    return {
        name: Figures(
            statistics.median(one[name].cpu_ms for one in rounds),
            statistics.median(one[name].wall_ms for one in rounds),
            statistics.median(one[name].rss_mb for one in rounds),
            rounds[-1][name].job,
        )
        for name in cases
    }


def table(rows: list[list[str]]) -> str:
    head, *body = (f"| {' | '.join(row)} |\n" for row in rows)
    return head + "|-" * len(rows[0]) + "|\n" + "".join(body)
