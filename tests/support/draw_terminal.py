"""Draws docs/terminal.svg from a real screen: ./mote in tmux, against the scripted server.

Run `make && python3 tests/support/draw_terminal.py`. Only the model's replies and token counts are made up.
"""

import html
import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from harness import KEY, PATH, RELEASE, ROOT, wait_until
from server import Server, call, calls, say

COLUMNS, ROWS = 80, 40
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 19, 16
PLAIN, DIM, BACKGROUND = "#d8dee9", 0.6, "#1c2028"
COLOURS = {0: PLAIN, 31: "#f47a7a", 32: "#8fd18b", 33: "#e8c877", 36: "#7cc9d9", 39: PLAIN}

FILES = {
    "slug.py": 'import re\n\n\ndef slug(title):\n    words = re.split(r"\\W", title.lower())\n'
    '    return "-".join(words)\n',
    "check.py": 'import sys\nfrom slug import slug\n\ngot = slug("Hello, world!")\n'
    'if got != "hello-world":\n    sys.exit(f"FAIL: wanted hello-world, got {got}")\n'
    'print("1 passed")\n',
}
SCRIPT = [
    call("Bash", command="python3 -B check.py"),
    calls(
        (
            "Edit",
            {
                "file_path": "slug.py",
                "old_string": 're.split(r"\\W"',
                "new_string": 're.findall(r"\\w+"',
            },
        ),
        ("Bash", {"command": "python3 -B check.py"}),
        text="Splitting leaves an empty word after each punctuation mark.",
    ),
    say(
        "Fixed. `slug()` now collects the words with `re.findall`, and the check passes.",
        usage={"prompt_tokens": 4210, "completion_tokens": 186, "cost": 0.0051},
    ),
    call("Bash", command="git push", unconfined=True),
]
# Each piece is typed once the screen ends in its pattern.
TYPED = [
    (r"help\.\n>", "The check fails. Fix @slug.py\r"),
    (r"full\n\n>", "Push it\r"),
    (r"\[a\]lways:", "n open a pull request instead"),
    (r"instead", ""),
]


def capture(top: Path) -> str:
    """Plays the job, and returns the screen with its styles."""
    project = top / "project"
    project.mkdir()
    for name, text in FILES.items():
        (project / name).write_text(text)
    environment = {
        "HOME": str(top),
        "PATH": PATH,
        "OPENROUTER_BASE_URL": Server(SCRIPT).url,
        "OPENROUTER_API_KEY": KEY,
    }

    def tmux(*args: object) -> str:
        command = ["tmux", "-u", "-f", os.devnull, "-S", str(top / "socket"), *map(str, args)]
        return subprocess.check_output(command, env=environment, cwd=project, text=True)

    mote = shlex.join([str(RELEASE), "--model", "scripted"])
    tmux("new-session", "-d", "-x", COLUMNS, "-y", ROWS, mote)
    try:
        for pattern, keys in TYPED:
            wait_until(lambda end=pattern: re.search(end + r"\s*$", tmux("capture-pane", "-p")))
            tmux("send-keys", "-l", keys)
        return tmux("capture-pane", "-p", "-e").rstrip()
    finally:
        tmux("kill-server")


def draw(screen: str) -> str:
    rows = screen.split("\n")
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, len(rows) * CELL_HEIGHT + 2 * MARGIN
    font = 'font-family="monospace" font-size="14"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" {font}>',
        "<title>mote fixes a failing check, and asks before it pushes</title>",
        f'<rect width="100%" height="100%" rx="8" fill="{BACKGROUND}"/>',
    ]

    colour, opacity, weight = PLAIN, 1.0, "normal"
    for number, row in enumerate(rows):
        spans = ""
        for codes, text in re.findall(r"\x1b\[([\d;]+)m|([^\x1b]+)", row):
            for code in map(int, re.findall(r"\d+", codes)):
                colour = COLOURS.get(code, colour)
                opacity = {0: 1, 2: DIM}.get(code, opacity)
                weight = {0: "normal", 1: "bold"}.get(code, weight)
            if text:
                spans += f'<tspan fill="{colour}" fill-opacity="{opacity}" font-weight="{weight}">{html.escape(text)}</tspan>'
        baseline = MARGIN + 14 + number * CELL_HEIGHT
        parts.append(f'<text x="{MARGIN}" y="{baseline}" xml:space="preserve">{spans}</text>')
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    # A home under /tmp would be open to confined commands, so mote would ask about each.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        captured = capture(Path(folder))
    assert folder not in captured, "the picture would show a scratch path"
    (ROOT / "docs/terminal.svg").write_text(draw(captured))
