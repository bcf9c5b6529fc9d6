"""Measures Grep against `grep -E`, on patterns of the kinds that models write."""

import random
import re
import sys
from functools import partial
from pathlib import Path

from instant import Job, Server
from timing import Case, Figures, Report, measure, medians, mote, shell, shell_program

LINES = 200_000
PATTERNS = [
    r"TODO|FIXME|XXX",
    r"\bparse_config\b",
    r"def \w+\(.*\):",
    r"^\s*(import|from)\s+\w+",
    r"class\s+[A-Z]\w*(\(.*\))?:",
    r"(get|set|load)_\w+\(",
    r"(?i)error|warning|fatal",
    r'https?://[^\s"]+',
    r"\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3}",
    r"\w+\s*=\s*\w+\.\w+\(.*,.*\)",
    r"\s+$",
    r"\S.{100,}",
    r"(?i)ошибка|предупреждение",
]
WORDS = """get set load parse config user request value index cache token path buffer result item
count name error retry stream"""
# Each kind of line has a weight. A letter in braces stands for a random name or number.
SHAPES = {
    "    {a} = {b}.{c}({d}, {n})": 20,
    "    if {a} and not {b}[{n}]:": 15,
    "        return {a}({b}) + {c}": 15,
    "    # The {a} of each {b} is kept until the {c} has its {d}.": 15,
    "    # Ошибка: значение не найдено в строке {n}.": 5,
    "    # Этот запрос будет повторён через {n} секунд.": 10,
    "": 15,
    "def {a}({b}, {c}={n}):": 8,
    "from {a} import {b}": 3,
    "class Base{n}({a}):": 2,
    '    log.Warning("{a} {b} {c} {d} did not match {b} {a} {d} {c} after {n} tries", {a})': 4,
    '    {a} = "https://example.com/{b}/{n}"  # TODO: 192.0.2.{n}': 1,
    "    {a} += {n}  ": 1,
}


def make_source(count: int) -> list[str]:
    chooser, words = random.Random(1), WORDS.split()
    lines = []
    for shape in chooser.choices(list(SHAPES), list(SHAPES.values()), k=count):
        names = {key: "_".join(chooser.sample(words, chooser.randint(1, 2))) for key in "abcd"}
        lines.append(shape.format(**names, n=chooser.randrange(256)) + "\n")
    return lines


def as_grep(pattern: str) -> str:
    """Returns the command that counts the same lines. `grep -E` lacks some of ripgrep's syntax."""
    flags = "-ciE" if pattern.startswith("(?i)") else "-cE"
    spelled = pattern.removeprefix("(?i)").replace(r"\d", "[0-9]").replace(r"[^\s", "[^[:space:]")
    locale = "" if pattern.isascii() else "env LC_ALL=C.UTF-8 "
    return f"{locale}grep {flags} '{spelled}'"


def measure_search(top: Path, runs: int) -> Report:
    server, work = Server(), top / "work"
    work.mkdir()
    lines = make_source(LINES)
    (work / "all").write_text("".join(lines))
    (work / "tenth").write_text("".join(lines[: LINES // 10]))

    def search(pattern: str, file: str, count: int) -> Figures:
        job = Job([], "Grep", {"pattern": pattern, "path": file, "output_mode": "count"})
        figures = measure(mote(), server, work, job)
        if not re.match(rf"{file}:{count}\b", job.result):
            sys.exit(f"grep finds {pattern} in {count} lines, but Grep says: {job.result}")
        return figures

    shown: dict[str, Figures] = {}
    slowness, growth = [], []
    for pattern in PATTERNS:
        grep = as_grep(pattern)
        cases: dict[str, Case] = {
            file: partial(search, pattern, file, int(shell(f"{grep} {file}", work)))
            for file in ("all", "tenth")
        }
        cases["grep"] = partial(measure, shell_program(f"{grep} all"), server, work, Job([]))
        got = medians(cases, runs)

        shown |= {f"Grep {pattern}": got["all"], grep: got["grep"]}
        slowness.append(got["all"].wall_ms / max(3 * got["grep"].wall_ms, 200))
        growth.append(got["all"].rss_mb / got["tenth"].rss_mb)

    return Report(
        shown,
        [
            ("Time of the worst Grep pattern, over its limit", max(slowness), 1),
            (f"Grep's RSS, {LINES:,} lines over {LINES // 10:,}", max(growth), 1.2),
        ],
    )
