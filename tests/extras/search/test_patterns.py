"""A search means what it does in ripgrep, or is an error, and says what it has skipped."""

import os
import random
import re
import signal
import subprocess

from test_search import SearchCase
from test_terminal import QUESTION, AtTerminal

from harness import PATH, needs, wait_until
from server import call, say

ATOMS = r"""a b A é É 語 1 _ - \- \. . \d \D \w \W \s \S \t \x61 \u00e9 \x{8a9e} [ab] [^a] [a-z] [^\n]
[^\x00-\x7F] [\u4e00-\u9fa5] [[:upper:]] []a] [\w-] [^\W_] (a|b1) (?:ab|) (?P<n>b)
[:=] [:a] [Z-a] [1-B] [^_-é] [А-п] я Я""".split()


class Meaning(SearchCase):
    def numbers(self, result):
        return [*map(int, re.findall(r"^f:(\d+):", result, re.MULTILINE))]

    @needs("rg")
    def test_random_patterns_match_as_in_ripgrep(self):
        chance = random.Random(5)
        lines = ["".join(chance.choices("aabAéÉ語1_-. \t]:zяЯП", k=n % 7)) for n in range(150)]
        self.write("f", "\n".join(lines) + "\n")

        def piece():
            repeat = chance.choice(
                ["", "", "", "*", "+", "?", "{2}", "{1,2}", "{2,}", "{3,}", "+?"]
            )
            return chance.choice(ATOMS) + repeat + chance.choice([""] * 8 + [r"\b"])

        def pattern():
            body = "".join(piece() for _ in range(chance.randint(1, 3))).replace("<n>", "<m>", 1)
            body = chance.choice(["", "", "^"]) + body + chance.choice(["", "", "$", "|^1"])
            return chance.choice(["", "", "(?i)"]) + body

        patterns = [pattern() for _ in range(250)]
        found = self.each("Grep", [{"pattern": p, "output_mode": "content"} for p in patterns])
        for each, result in zip(patterns, found):
            peer = ["rg", "-Hn", "-e", each, "f"]
            wanted = subprocess.run(
                peer, cwd=self.project, env={"PATH": PATH}, capture_output=True, check=False
            )
            self.assertEqual(wanted.stderr, b"")
            self.assertEqual(self.numbers(result), self.numbers(wanted.stdout.decode()), each)

    def test_ignoring_case_adds_only_the_other_case_of_a_ranges_letters(self):
        lines = ["_", "[", "q", "Q", "z", "A", "я", "п"]
        self.write("f", "\n".join(lines))
        wanted = {"[0-Z]": "qQzA", "[Z-a]": "_[zA", "[^@-R]": "_[zяп", "[Р-Я]": "я"}
        calls = [{"pattern": p, "-i": True, "output_mode": "content"} for p in wanted]
        found = ["".join(lines[n - 1] for n in self.numbers(f)) for f in self.each("Grep", calls)]
        self.assertEqual(found, list(wanted.values()))

    def test_many_letters_and_many_states(self):
        chance = random.Random(2)
        letters = ["a", "b"] * 3000 + [chr(code) for code in range(0x4E00, 0x6000)]
        lines = ["".join(chance.choices(letters, k=60)) for _ in range(600)]
        self.write("f", "\n".join(lines))
        pattern = "a.{14}b[\u4e00-\u4e80]"
        wanted = [n for n, line in enumerate(lines, 1) if re.search(pattern, line)]
        self.assertEqual(self.numbers(self.grep(pattern, output_mode="content")), wanted)

    def test_a_nul_far_into_a_file_shifts_no_line(self):
        self.write("f", "text\n" * 40_000 + "a\0b\nc\n\0fig\0!\nd\n")
        found = self.grep("fig", output_mode="content", **{"-C": 2}).replace("\ufffd", "?")
        self.assertEqual(found, "f-40001-a?b\nf-40002-c\nf:40003:?fig?!\nf-40004-d\n")

    def test_what_is_not_understood_is_an_error(self):
        self.write("f", "aa\n")
        patterns = r"""(a)\1 \p{L} a(?=a) (?<!b)a (?s)a a{ a{2,1} a{,2} *a a) [b-a] [a&&b] [[:no:]]
            [:alpha:] \xZ \x{61 a\nb a\ \h (a{99}){99}""".split()
        patterns += ["(" * 500, "a" * 3000]
        calls = [{"pattern": pattern} for pattern in patterns]
        calls += [
            {"pattern": "a", **more}
            for more in [{"type": "cobol"}, {"-v": True}, {"output_mode": "x"}, {"offset": 1}]
        ]
        calls += [{"pattern": "a", "glob": glob} for glob in ["*.{c", "[a", "{a,b}" * 12]]
        for arguments, result in zip(calls, self.each("Grep", calls)):
            self.assertRegex(result, "^Error", arguments)

    def test_lists_of_globs_types_and_where_a_glob_starts(self):
        for name in ["Makefile", "my notes.txt", "src/a.ts", "src/b.tsx", "src/x/c.ts"]:
            self.write(name, "x")
        wanted = [
            ({"glob": "*.ts, *.tsx"}, "src/a.ts|src/b.tsx|src/x/c.ts"),
            ({"glob": "*.ts !x"}, "src/a.ts"),
            ({"glob": "my notes.txt"}, "my notes.txt"),
            ({"glob": "src/*.ts", "path": "src"}, "src/a.ts"),
            ({"glob": "!*.tsx", "type": "ts"}, "src/a.ts|src/x/c.ts"),
            ({"glob": "x/"}, "src/x/c.ts"),
            ({"type": "make"}, "Makefile"),
        ]
        found = self.each("Grep", [{"pattern": "x", **more} for more, _ in wanted])
        self.assertEqual(["|".join(f.splitlines()[1:]) for f in found], [w for _, w in wanted])

    def test_odd_lines(self):
        self.write("f", "\ufeffusing\n10%\r99%\rfailed\n" + "é" * 900 + "needle" + "x" * 900)
        calls = [{"pattern": p, "output_mode": "content"} for p in ["^using", "fail", "n.edle"]]
        first, second, third = self.each("Grep", calls)
        self.assertEqual([first, self.numbers(second)], ["f:1:using\n", [2]])
        self.assertRegex(third, r"^f:3:\.\.\.é+needlex+\.\.\.\n$")

    def test_context_across_the_edges_of_the_window(self):
        lines = [f"{n} " + "." * (n % 700) for n in range(1, 4001)]
        self.write("f", "\n".join(lines))
        found = self.grep("^\\d*00 ", output_mode="content", head_limit=0, **{"-B": 2, "-A": 1})
        shown = re.findall(r"^f[-:](\d+)[-:](\d+) ", found, re.MULTILINE)
        wanted = [str(n) for n in range(2, 4001) if n % 100 in (98, 99, 0, 1)]
        self.assertEqual(shown, [(n, n) for n in wanted][: len(shown)])
        self.assertGreater(len(shown), 100)

    def test_a_signal_ends_a_search_in_one_line(self):
        self.write("f", "".join(random.Random(1).choices("ab ", k=30_000_000)))
        self.serve([call("Grep", pattern=r"\s.{900}x")])
        process = self.start("-p", "go")
        wait_until(lambda: self.server.requests)
        process.terminate()
        self.finish(process, 128 + signal.SIGTERM)


class Skipped(SearchCase):
    def test_each_reason_is_said(self):
        self.write(".gitignore", "dist\n")
        self.write("dist/a", "fig")
        self.write("wide", "fig".encode("utf-16"))
        self.write("binary", b"\0\nfig")
        self.write("large", b"\0\n" * 100_000 + b"fig")
        self.write("other", b"plum\0")
        self.write("src/a", "")
        os.symlink("dist", self.project / "link")
        self.assertIn(
            "dist (ignored by git), link (a link), wide (UTF-16), binary (binary, and it may match), "
            "large (binary, and it may match). ",
            self.grep("^fig"),
        )
        self.assertIn("outside `path`", self.tool("Glob", pattern="../dist/*", path="src"))
        self.assertEqual(self.grep("fig", path="src"), "No files found")


class Approved(AtTerminal):
    def test_a_yes_covers_the_files_but_not_those_of_another_rule(self):
        self.write("open", "fig")
        self.write(".env", "fig")
        self.settings(self.home, ask=["Grep", "Read(.env)"])
        self.chat([call("Grep", pattern="fig"), say("done")])
        self.type("go\r", QUESTION)
        self.type("y\r")
        self.assertRegex(self.server.requests[-1].last, r"^Found 1 file\nopen\n\[Skipped: guarded")
