"""Prints the size of each directory of the product in C tokens, and fails if mote is over a limit.

A token is a name, a number, a literal or an operator. Comments and layout cost nothing.
"""

import collections
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PRODUCT = ["*", "base/*", "cli/*", "guard/*", "model/*", "extras/**/*"]

COMMENT = r"//[^\n]*|/\*.*?\*/"
LITERAL = r"""(?P<quote>["'])(?:\\.|(?!(?P=quote))[^\\])*(?P=quote)"""
OPERATOR = r"->|(?P<doubled>[-+&|<>])(?P=doubled)|[-+*/%&|^<>=!]=|\S"
PIECE = re.compile(rf"(?P<comment>{COMMENT})|{LITERAL}|\w+|{OPERATOR}", re.DOTALL)


def count_tokens(file: Path) -> int:
    return sum(piece["comment"] is None for piece in PIECE.finditer(file.read_text()))


def main() -> int:
    sizes: collections.Counter[str] = collections.Counter()
    for place in PRODUCT:
        for file in ROOT.glob(f"{place}.[ch]"):
            sizes[f"{file.parent.relative_to(ROOT)}/"] += count_tokens(file)
    for folder, size in sorted(sizes.items()):
        print(f"{size:8,}  {folder}")

    core = sum(size for folder, size in sizes.items() if not folder.startswith("extras/"))
    totals = [
        ("C files at the top level", len(list(ROOT.glob("*.c"))), 7),
        ("Tokens at the top level", sizes["./"], 27_000),
        ("Tokens outside extras/", core, 100_000),
        ("Tokens in all", sum(sizes.values()), 175_000),
    ]
    for name, size, limit in totals:
        print(f"{name}: {size:,} of at most {limit:,}")
    return any(size > limit for _, size, limit in totals)


if __name__ == "__main__":
    sys.exit(main())
