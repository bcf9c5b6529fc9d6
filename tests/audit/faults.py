"""Lists the small faults that can be planted in the code that decides what may run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# Each file has a pattern for the functions that are mutated. None of them mounts or sends a signal.
TARGETS = {
    "guard/rules.c": ".*",
    "guard/shell.c": ".*",
    "guard/settings.c": ".*",
    "guard/permit.c": ".*",
    "guard/grants.c": ".*",
    "guard/isolation.c": "is_visible|isolation_show|is_passed",
    "base/files.c": r"take_link|walk_path|path_\w+|touches_any|next_name|\w+_matches",
    "guard/hosts.c": ".*",
    "skills.c": "keep_first_guards|find_override|apply_settings|skill_grants|may_leave_sandbox"
    "|skill_apply_rules",
}

# These are patterns, each with what takes its place.
CHANGES = [
    (" == ", " != "),
    (" != ", " == "),
    (" < ", " <= "),
    (" <= ", " < "),
    (" > ", " >= "),
    (" >= ", " > "),
    (r"&&", "||"),
    (r"\|\|", "&&"),
    (r"!(?!=)", ""),
    (r"\btrue\b", "false"),
    (r"\bfalse\b", "true"),
    (r" [-+] [12]\b", ""),
    (r"\b(DENY|ASK)\b", "ALLOW"),
    (r"\bCONFINED(_READ_ONLY)?\b", "UNCONFINED"),
    (r"\bif \((?=[^|]*$)", "if (false && "),
    (r"(?<=^  ) *(\w+\(.*\)|[\w.>*-]+(\+\+|--| \+?= .*)|break|continue|return);$", ";"),
]

LITERAL_OR_COMMENT = re.compile(r""""(\\.|[^"\\])*"|'(\\.|[^'\\])*'|//.*""")
FUNCTION_HEAD = re.compile(r"\w[^(=]*?(\w+)\(.*[{,]$")


@dataclass(frozen=True)
class Fault:
    file: str
    number: int  # Of the line, from 1
    function: str
    line: str  # As it is with the fault
    name: str  # This marks the change in the line, and so outlasts edits elsewhere in the file.

    def plant(self, root: Path) -> str:
        lines = (root / self.file).read_text().split("\n")
        lines[self.number - 1] = self.line
        return "\n".join(lines)


def blank_out(match: re.Match[str]) -> str:
    return "" if match[0].startswith("//") else "_" * len(match[0])


def faults_in_line(file: str, number: int, function: str, line: str) -> Iterator[Fault]:
    code = LITERAL_OR_COMMENT.sub(blank_out, line).rstrip()
    for pattern, new in CHANGES:
        for match in re.finditer(pattern, code):
            before, after = line[: match.start()], line[match.end() : len(code)]
            old = line[match.start() : match.end()]
            marked = f"{before.lstrip()}«{old.strip()}→{new.strip()}»{after}"
            yield Fault(file, number, function, before + new + after, f"{function}: {marked}")


def list_faults(root: Path) -> Iterator[Fault]:
    for file, wanted in TARGETS.items():
        function = ""
        for number, line in enumerate((root / file).read_text().split("\n"), 1):
            if head := FUNCTION_HEAD.match(line):
                function = head[1]
            elif line == "}":
                function = ""
            elif function and re.fullmatch(wanted, function):
                yield from faults_in_line(file, number, function, line)
