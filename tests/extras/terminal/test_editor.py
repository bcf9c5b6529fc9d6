"""The parts of the terminal that do no I/O, through tests/editor_probe.c."""

import json
import random
import re
import subprocess
import unicodedata
import unittest

from harness import ROOT

LEFT, RIGHT, UP, DOWN = "\x1b[D", "\x1b[C", "\x1b[A", "\x1b[B"
HOME, END, DELETE, BACKSPACE = "\x1b[H", "\x1b[F", "\x1b[3~", "\x7f"
PASTE, END_PASTE = "\x1b[200~", "\x1b[201~"
WHOLE = 1 << 20


def probe(command, number, inputs):
    inputs = [item if isinstance(item, bytes) else item.encode() for item in inputs]
    done = subprocess.run(
        [ROOT / "build/editor-probe", command, str(number)],
        input=b"".join(b"%d\n%s" % (len(item), item) for item in inputs),
        capture_output=True,
        env={},
        check=False,
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    outputs = [json.loads(line) for line in done.stdout.split(b"\n")[:-1]]
    assert len(outputs) == len(inputs)
    return outputs


def samples(pieces, longest, count=300, seed=1):
    chance = random.Random(seed)
    return [chance.choices(pieces, k=chance.randrange(longest)) for _ in range(count)]


def edit_by_the_book(keys):
    """A second editor, for one line: returns what stands before and after the cursor."""
    before = after = ""
    for key in keys:
        if key == LEFT:
            before, after = before[:-1], before[-1:] + after
        elif key == RIGHT:
            before, after = before + after[:1], after[1:]
        elif key == HOME:
            before, after = "", before + after
        elif key == END:
            before, after = before + after, ""
        elif key == BACKSPACE:
            before = before[:-1]
        elif key == DELETE:
            after = after[1:]
        elif key == "\x15":
            before = ""
        elif key == "\x0b":
            after = ""
        elif key == "\x17":
            before = re.sub(r"\S* *$", "", before, count=1)
        else:
            before += key
    return before, after


class Editing(unittest.TestCase):
    def test_each_key(self):
        cases = {
            "ab\x02\x02\x06": "a|b",
            "ab\x1bOD": "a|b",
            "ab\x01": "|ab",
            "ab\x1b[1~\x05": "ab|",
            "ab\x01\x04": "|b",
            "a src/é_x\x1bb": "a src/|é_x",
            "one two\x01\x1b[1;5C": "one| two",
            "one two\x01\x1bd": "| two",
            "a src/x\x1b\x7f": "a src/|",
            "a src/x \x17": "a |",
            "one two\x17\x01\x19": "two|one ",
            "ae\u0301" + LEFT: "a|e\u0301",
            "ae\u0301" + BACKSPACE: "a|",
            "a\\\rb\x1b\rc": "a\nb\nc|",
            "one\x1b\rtwo\x15": "one\n|",
            "世界x\x1b\rab" + UP: "世界|x\nab",
            "abc\x1b\rd" + UP + END + DOWN: "abc\nd|",
            "a\rb\rnew" + UP * 3: "a|",
            "a\rb\rnew" + UP * 2 + DOWN * 3: "new|",
            "a\rb\x1b\rc\r" + UP * 2: "a|",
            "a\x1b[15~\x1b[<0;1;1M\x00\x1bzb": "ab|",
            "\u202e\x9b": "\ufffd\ufffd|",
            PASTE + "a\r\n\tb\x1b[31m\x03\\\rc" + END_PASTE: "a\n\tb\\\nc|",
        }
        for (keys, wanted), got in zip(cases.items(), probe("type", 1, cases)):
            self.assertEqual(got["before"] + "|" + got["after"], wanted, repr(keys))

    def test_only_a_lone_escape_is_the_esc_key(self):
        inputs = ["\x1b", "\x1b\x1b", UP, "\x1b[", PASTE + "\x1b"]
        self.assertEqual([got["escapes"] for got in probe("type", 1, inputs)], [1, 2, 0, 0, 0])

    def test_it_agrees_with_a_second_editor(self):
        moves = [LEFT, LEFT, RIGHT, HOME, END, BACKSPACE, DELETE, "\x15", "\x0b", "\x17"]
        typed = samples([*"ab  é世😀" * 4, *moves], 60)
        for keys, got in zip(typed, probe("type", 1, map("".join, typed))):
            self.assertEqual((got["before"], got["after"]), edit_by_the_book(keys), keys)

    def test_any_bytes_in_any_pieces_give_the_same_printable_text(self):
        keys = [UP, DOWN, LEFT, PASTE, END_PASTE, "\x1b", "\x1b[", "\r\n", "世", "\u0301", "\\"]
        pieces = [key.encode() for key in keys] * 12 + [bytes([byte]) for byte in range(256)]
        inputs = [b"".join(sample) for sample in samples(pieces, 80, count=1000)]
        whole = probe("type", WHOLE, inputs)
        for size in [1, 2, 5]:
            self.assertEqual(probe("type", size, inputs), whole)
        for got in whole:
            self.assertTrue(got["is_valid"])
            self.assertNotRegex(got["before"] + got["after"], "[\x00-\x08\x0b-\x1f\x7f-\x9f]")

    def test_a_paste_is_sent_whole_and_only_on_enter(self):
        texts = ["".join(sample) + "." for sample in samples([*"a \\\t\n/!世"], 200)]
        pastes = [PASTE + text.replace("\n", "\r") + END_PASTE for text in texts]
        self.assertEqual([got["sent"] for got in probe("type", 7, pastes)], [[]] * len(texts))
        sent = probe("type", 7, [paste + "\r\n" for paste in pastes])
        self.assertEqual([got["sent"] for got in sent], [[text] for text in texts])


class Layout(unittest.TestCase):
    @staticmethod
    def count_rows(text, columns):
        rows = 0
        for line in text.split("\n"):
            rows, used = rows + 1, 0
            for char in line:
                width = 2 if unicodedata.east_asian_width(char) == "W" else 1
                width -= unicodedata.combining(char) > 0
                rows, used = (rows + 1, width) if used + width > columns else (rows, used + width)
        return rows

    def test_a_cropped_text_fills_its_rows_and_keeps_the_cursor(self):
        pieces = [*"aaaaé世😀한\n", "e\u0301"]
        halves = [["".join(half) for half in samples(pieces, 30, seed=seed)] for seed in [1, 2]]
        for columns in [2, 7, 40]:
            cropped = probe("crop", columns, map("\0".join, zip(*halves)))
            for before, after, got in zip(*halves, cropped):
                self.assertTrue(before.endswith(got["before"]) and after.startswith(got["after"]))
                self.assertEqual(got["rows"], min(self.count_rows(before + after, columns), 3))


class Markdown(unittest.TestCase):
    @staticmethod
    def styles(styled):
        """Pairs each character with the number of its style."""
        pairs, style = [], "0"
        for code, char in re.findall(r"\x1b\[(\d+)m|(.)", styled, re.DOTALL):
            style = code or style
            pairs += [(char, style)] if char else []
        return pairs, style

    def test_marks(self):
        cases = {
            "## A `b`\nc": {"1": "## A `", "36": "`b", "0": "\nc"},
            "a **b** c": {"0": "a ** c", "1": "*b*"},
            "```\n# **x**\n```\nd": {"36": "``\n# **x**\n``", "0": "``\nd"},
            "2 ** 3\na ` b\nc # d": {"0": "2 *\na \nc # d", "1": "* 3", "36": "` b"},
        }
        for wanted, got in zip(cases.values(), probe("render", WHOLE, cases)):
            by_style = {}
            for char, style in self.styles(got["styled"])[0]:
                by_style[style] = by_style.get(style, "") + char
            self.assertEqual(by_style, wanted)

    def test_pieces_make_no_difference_and_the_text_stays_as_written(self):
        texts = list(map("".join, samples([*"ab *`#\n", "**", "```", "# "], 30, count=1000)))

        def render(size):
            return [self.styles(got["styled"]) for got in probe("render", size, texts)]

        whole = render(WHOLE)
        self.assertEqual(render(1), whole)
        self.assertEqual(render(3), whole)
        for text, (pairs, last_style) in zip(texts, whole):
            self.assertEqual(["".join(char for char, _ in pairs), last_style], [text, "0"])


class Diff(unittest.TestCase):
    @staticmethod
    def apply(diff, old):
        new, rest = [], list(old)
        for line in diff.splitlines(keepends=True):
            while line[0] == "@" and len(new) + 1 < int(line.split()[-1]):
                new.append(rest.pop(0))
            if line[0] in " -":
                assert rest.pop(0) == line[1:]
            if line[0] in " +":
                new.append(line[1:])
        return new + rest

    def test_only_what_is_near_a_change_is_shown(self):
        old = "".join(f"{number}\n" for number in range(1, 100))
        new = old.replace("\n10\n", "\nten\n").replace("\n50\n", "\n")
        self.assertEqual(
            probe("diff", 0, [f"{old}\0{new}"])[0]["diff"],
            "@@ line 8\n 8\n 9\n-10\n+ten\n 11\n 12\n@@ line 48\n 48\n 49\n-50\n 51\n 52\n",
        )

    def test_the_diff_turns_the_old_text_into_the_new(self):
        chance = random.Random(1)
        lines = [f"{letter}\n" for letter in "abcdef"]
        pairs = [([], lines), (lines, []), (["a\n"] * 700, ["b\n"] * 900 + ["a\n"])]
        for old in samples(lines, 40):
            new = list(old)
            for _ in range(chance.randrange(4)):
                at = chance.randint(0, len(new))
                new[at : at + chance.randrange(3)] = chance.choices(lines, k=chance.randrange(3))
            pairs.append((old, new))
        diffs = probe("diff", 0, ["".join([*old, "\0", *new]) for old, new in pairs])
        for (old, new), got in zip(pairs, diffs):
            self.assertEqual(self.apply(got["diff"], old), new)
            self.assertEqual(got["diff"] == "", old == new)
