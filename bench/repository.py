"""Measures a checkpoint and a Grep of a whole repository, beside `git status` and `grep -r`."""

from pathlib import Path

from instant import NEEDLE, Job, Server
from timing import Case, Program, Report, measure, medians, mote, shell, shell_program


def make_repository(directory: Path) -> Path:
    """Returns the one file that holds the word to search for."""
    for number in range(5000):
        file = directory / f"part{number // 50}/file{number}.c"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"int value{number};\n" * 50)
    file.write_text(f"// {NEEDLE} at the end of {file.name}\n")

    # Git reads again any file that is as new as its index, so the files get a second to age.
    identity = "-c user.name=bench -c user.email=bench@example.invalid"
    shell(f"sleep 1; git init -q; git add .; git {identity} commit -qm all; git gc -q", directory)
    return file


def measure_repository(top: Path, runs: int) -> Report:
    server, work = Server(), top / "work"
    haystack = make_repository(work)

    def case(program: Program, tool: str = "") -> Case:
        return lambda: measure(program, server, work, Job([haystack] if tool else [], tool))

    # The store outlasts each run. The first checkpoint fills it, in the round that is not measured.
    checkpoint = case(mote(XDG_STATE_HOME=str(top / "state")), "Bash")

    got = medians(
        {
            "checkpoint": checkpoint,
            "no checkpoint": case(mote("--no-session-persistence"), "Bash"),
            "git status": case(shell_program("git status")),
            "Grep": case(mote(), "Grep"),
            "grep -r": case(shell_program(f"grep -r --exclude-dir=.git {NEEDLE} .")),
        },
        runs,
    )
    cpu = {name: figures.cpu_ms for name, figures in got.items()}
    undo_cpu = cpu["checkpoint"] - cpu["no checkpoint"]
    return Report(
        got,
        [
            ("CPU to checkpoint 5,000 files, over `git status`", undo_cpu / cpu["git status"], 2),
            ("CPU to Grep them, over `grep -r`", cpu["Grep"] / cpu["grep -r"], 2.5),
        ],
    )
