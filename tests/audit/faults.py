"""Lists the small faults that can be planted in the code that decides what may run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

RULES = "test_permissions test_guards test_rules test_settings test_refusals"
SIGHT = "test_sight test_read_only test_isolation test_typed_paths test_ways_out test_private test_explain"

# Each file has the functions that are mutated, or "*" for all, and the tests that get their chance
# at those faults. None of the functions mounts or sends a signal.
TARGETS = {
    "guard/rules.c": ("*", f"{RULES} test_grants test_masks test_skill_names"),
    "guard/shell.c": ("*", "test_permissions test_guards test_rules test_shell_reader"),
    "guard/settings.c": ("*", RULES),
    "guard/permit.c": ("*", f"{RULES} test_decision test_ways_out test_search test_subagents"),
    "guard/trust.c": ("*", "test_permissions test_settings test_setups test_at_terminal test_mcp"),
    "guard/grants.c": ("*", "test_grants"),
    "guard/skill_rules.c": ("*", "test_grants test_skills test_skill_names test_requests"),
    "guard/hosts.c": ("*", "test_host_rules test_gate"),
    "guard/sight.c": ("*", f"{SIGHT} test_masks test_sandbox"),
    "guard/toolchains.c": ("*", f"{SIGHT} test_toolchains"),
    "guard/openings.c": ("*", f"{SIGHT} test_masks test_secrets test_settings test_setups"),
    "guard/masks.c": ("*", "test_masks test_watch"),
    "guard/secrets.c": ("*", "test_secrets test_read_only test_isolation test_watch"),
    "guard/watch.c": (
        "want_repository want_what_is_named list_wanted names_a_program is_news watch_covers",
        "test_watch test_ways_out test_masks",
    ),
    "guard/sandbox.c": (
        "sandbox_may_be_left sandbox_locate",
        f"{SIGHT} test_sandbox test_at_terminal",
    ),
    "executor.c": (
        "exists_in describe_path describe_command job_advise apply_advice judge authorize",
        f"{RULES} {SIGHT} test_hooks test_subagents test_sandbox test_watch test_masks test_at_terminal test_mcp",
    ),
    "base/files.c": ("walk_path path_within path_within_any touches_any", f"{RULES} test_paths"),
    "base/globs.c": ("name_matches glob_matches", f"{RULES} test_paths"),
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
    (r"\b(HIDDEN|READABLE)\b", "WRITABLE"),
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
    for file, (wanted, _) in TARGETS.items():
        function = ""
        for number, line in enumerate((root / file).read_text().split("\n"), 1):
            if head := FUNCTION_HEAD.match(line):
                function = head[1]
            elif line == "}":
                function = ""
            elif function and (wanted == "*" or function in wanted.split()):
                yield from faults_in_line(file, number, function, line)
