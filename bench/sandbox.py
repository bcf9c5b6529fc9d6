"""Measures what the sandbox costs a job with many commands, and a job with none.

Only wall time can be compared. The CPU time of sandboxed commands is not added to mote's.
"""

import re
import sys
from pathlib import Path

from instant import Job, Server
from timing import Case, Launch, Program, Report, measure, medians, mote, shell

COMMANDS = 60
CACHES = """.cargo/registry .npm/_cacache .m2/repository go/pkg/mod .cache/go-build .cache/pip
.cache/uv"""
SET_UP = r"clone|fork|mount|/tmp/mote-|/etc/shadow|\.cargo|\.npmrc"
SETTINGS = {
    ".gitconfig": "[user]\nname = bench\nemail = bench@example.invalid\n",
    ".npmrc": "fund=false\n//example.invalid/:_authToken=dummy\n",
    ".ssh/id_ed25519": "dummy\n",
}


def in_used_home(program: Program) -> Program:
    """Gives the program a developer's home directory, with package caches, settings and clutter."""
    packages = [f"{cache}/package{n}/file" for cache in CACHES.split() for n in range(20)]
    clutter = [f".program{n}/settings" for n in range(40)]
    files = dict.fromkeys(packages + clutter, "text\n") | SETTINGS

    def launch(url: str, home: Path) -> Launch:
        for name, text in files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)
        return program(url, home)

    return launch


def count_set_up(program: Program, server: Server, work: Path, job: Job) -> int:
    """Counts the system calls that set up a sandbox. Unlike time, that never varies."""
    log = work.parent / "calls"

    def traced(url: str, home: Path) -> Launch:
        command, variables = program(url, home)
        return ["strace", "-f", "-o", log, "-e", "trace=%file,%process", *command], variables

    measure(in_used_home(traced), server, work, job)
    return sum(bool(re.search(SET_UP, line)) for line in log.read_text().splitlines())


def measure_sandbox(top: Path, runs: int) -> Report:
    server, work = Server(), top / "work"
    work.mkdir()
    shell("git init -q", work)

    def commands(*flags: str) -> Case:
        names = [Path(str(number)) for number in range(COMMANDS)]
        return lambda: measure(in_used_home(mote(*flags)), server, work, Job(names, "Bash"))

    def is_sandboxed(*flags: str) -> bool:
        job = Job([], "Bash", {"command": f"cat {top}/home/.ssh/id_ed25519"})
        return measure(in_used_home(mote(*flags)), server, work, job).job.result != "dummy\n"

    if is_sandboxed("--allowedTools=Bash") or not is_sandboxed():
        sys.exit("commands should be sandboxed with no flags, and bare with --allowedTools=Bash")

    got = medians(
        {
            "bare": commands("--allowedTools=Bash"),
            "sandboxed": commands(),
            "isolated": commands("--isolate"),
        },
        runs,
    )
    slowdown = {name: figures.wall_ms / got["bare"].wall_ms for name, figures in got.items()}

    idle = count_set_up(mote(), server, work, Job([]))
    if not count_set_up(mote(), server, work, Job([Path("0")], "Bash")):
        sys.exit("the trace of a job with a command should show the sandbox being set up")
    return Report(
        got,
        [
            (f"Time of {COMMANDS} sandboxed commands, over bare", slowdown["sandboxed"], 1.5),
            ("The same with `--isolate`", slowdown["isolated"], 1.5),
            ("System calls that set up a sandbox for a job with no command", idle, 0),
        ],
    )
