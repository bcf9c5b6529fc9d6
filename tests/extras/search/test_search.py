"""Grep and Glob, and the matcher of ignore rules that they share with undo."""

import os
import random
import re

from harness import BYPASS, KEY, Case, needs, needs_landlock
from server import call, say


class SearchCase(Case):
    def each(self, tool, arguments, *flags):
        return self.results([(tool, one) for one in arguments], *flags)

    def grep(self, pattern, *flags, **arguments):
        return self.tool("Grep", *flags, pattern=pattern, **arguments)


class Output(SearchCase):
    def setUp(self):
        super().setUp()
        self.write("a.py", "1\nfig\n3\n4\n5\n6\nfig fig\r\nFIG")
        self.write("src/b.c", "fig\n")
        self.write("src/deep/c.h", "plum\n")
        self.write("binary", b"fig\n\0")

    def test_the_three_modes(self):
        modes = [{}, {"output_mode": "content"}, {"output_mode": "count"}]
        self.assertEqual(
            self.each("Grep", [{"pattern": p, **mode} for p in ("fig", "pear") for mode in modes]),
            [
                "Found 2 files\na.py\nsrc/b.c\n",
                "a.py:2:fig\na.py:7:fig fig\nsrc/b.c:1:fig\n",
                "a.py:2\nsrc/b.c:1\n\nFound 3 total occurrences across 2 files.\n",
                "No files found",
                "No matches found",
                "No matches found",
            ],
        )

    def test_context(self):
        options = [{"-C": 1}, {"context": 2, "-A": 0, "-i": True, "path": "a.py"}]
        self.assertEqual(
            self.each("Grep", [{"pattern": "fig", "output_mode": "content", **o} for o in options]),
            [
                (
                    "a.py-1-1\na.py:2:fig\na.py-3-3\n--\na.py-6-6\na.py:7:fig fig\na.py-8-FIG\n--\n"
                    "src/b.c:1:fig\n"
                ),
                "a.py-1-1\na.py:2:fig\n--\na.py-5-5\na.py-6-6\na.py:7:fig fig\na.py:8:FIG\n",
            ],
        )

    def test_a_choice_of_files(self):
        options = [{"type": "c"}, {"glob": "!*.py"}, {"glob": "*.{c,h}"}, {"path": "src"}]
        found = self.each("Grep", [{"pattern": "f.g", **option} for option in options])
        self.assertEqual(found, ["Found 1 file\nsrc/b.c\n"] * 4)

    def test_globs(self):
        wanted = {
            "*.py": "a.py",
            "*.h": "src/deep/c.h",
            "**/*.{py,{c,x}}": "a.py src/b.c",
            "./src/*": "src/b.c",
            "{src,lib}/**": "src/b.c src/deep/c.h",
            f"{self.project}/b*": "binary",
            "{": "Error: the glob { is not valid, or has too many choices",
        }
        found = self.each("Glob", [{"pattern": pattern} for pattern in wanted])
        self.assertEqual([" ".join(each.split()) for each in found], list(wanted.values()))
        self.assertEqual(self.tool("Glob", pattern="deep/*", path="src"), "src/deep/c.h\n")

    def test_a_languages_name_a_flag_in_the_pattern_and_the_tools_flag(self):
        self.write("x.rs", "Kumquat\n")
        found = self.tool("Grep", "--tools=Grep", pattern="(?i)KUMQ", type="rust")
        self.assertEqual(
            [found, list(self.server.requests[0].tools)], ["Found 1 file\nx.rs\n", ["Grep"]]
        )

    def test_claude_codes_other_parameters_are_taken_only_if_they_change_nothing(self):
        idle = {"pattern": "plum", "-n": True, "-o": False, "multiline": False, "description": "d"}
        calls = [idle, {**idle, "-o": True}, {**idle, "multiline": True}]
        taken, *refused = self.each("Grep", calls)
        self.assertEqual(taken, "Found 1 file\nsrc/deep/c.h\n")
        self.assertRegex("|".join(refused), r"^Error: .*-o.*\|Error: .*multiline")

        calls = [{"pattern": "*", "head_limit": 1}, {"pattern": "*", "type": "c"}]
        self.assertRegex("|".join(self.each("Glob", calls)), r"^a\.py\n\[There.*\|Error: .*type")

    def test_mistakes(self):
        mistakes = [{"pattern": "f(g"}, {"pattern": "[a"}, {"pattern": "f", "path": "none"}]
        self.assertRegex(
            "|".join(self.each("Grep", mistakes)), r"^(Error: .*not valid.*\|){2}Error: .*No such"
        )

    def test_pages(self):
        for number in range(101):
            self.write(f"many/{number:03}", "pear\n")
        first, second = self.each("Glob", [{"pattern": "many/*", "offset": n} for n in (0, 100)])
        self.assertRegex(first, r"^many/000\n(.*\n){99}\[.*101 lines.*offset=100\.\]$")
        self.assertEqual(second, "many/100\n")
        self.assertRegex(
            self.grep("pear", offset=3, head_limit=2),
            r"^Found 101 files\nmany/003\nmany/004\n\[.*offset=5\.\]$",
        )

    def test_a_page_fits_the_result_and_cuts_no_key_in_half(self):
        self.write("long", (b"pear" + b"\xff" * 160 + KEY.encode() + b"x" * 900 + b"\n") * 300)
        page = self.grep("pear", output_mode="content", head_limit=0)
        *lines, note = page.split("\n")
        self.assertEqual(
            [line.split(":")[1] for line in lines], [*map(str, range(1, len(lines) + 1))]
        )
        self.assertIn(f"offset={len(lines)}.", note)
        self.assertNotIn(KEY[:4], page)


class Patterns(SearchCase):
    def test_they_match_as_in_python(self):
        lines = ["a1", "a b", "a_b", "a-b", "a]b", "a\\b", "a\tb", "abab", "cab", "<a'", "a.b", ""]
        lines.append("x" * 200_000)
        patterns = [
            r"a\d",
            r"a\D",
            r"^\w+$",
            r"a\Wb",
            r"a\sb",
            r"^\S+$",
            r"\bab",
            r"\Bab",
            r"^(?:ab){2}$",
            r"a[\d\s]",
            r"a[^\w\s]b",
            r"a[\]\-]b",
            r"a[x\-z]b",
            r"a[\\]b",
            r"a\.b",
            r"a\tb",
            r"\<a\'",
            r"^a.+?b$",
            r"^c+?a",
            r"a1|^cab",
            r"^$",
            r"[\s\S]b",
            r"a[^\]]b",
            r"a[\D]b",
        ]
        patterns.append("^x.*y|x.*z")
        self.write("f", "\n".join(lines) + "\n")
        found = self.each("Grep", [{"pattern": p, "output_mode": "content"} for p in patterns])
        for pattern, result in zip(patterns, found):
            wanted = [n for n, line in enumerate(lines, 1) if re.search(pattern, line[:2000])]
            self.assertEqual(
                [*map(int, re.findall(r"^f:(\d+):", result, re.MULTILINE))], wanted, pattern
            )
            self.assertNotIn("Error", result)


class Reach(SearchCase):
    @needs("git")
    def test_random_rules_ignore_what_git_ignores(self):
        chance = random.Random(3)
        names = ["a", "b", "ab", "a.o", "b.o", "a ", "#a"]
        parts = [*names, "*", "*.o", "a*", "?", "[ab]", "**", "*b*", "a\\ ", "\\#a"]

        def rules():
            return "".join(
                chance.choice(["", "", "/", "!", "!/"])
                + "/".join(chance.choices(parts, k=chance.choice([1, 2, 2, 3])))
                + chance.choice(["\n", "\n", "/\n", "  \n"])
                for _ in range(4)
            )

        self.make_repository()
        self.write(".git/info/exclude", "b.o\n!0/b.o\n")
        for top in range(60):
            for _ in range(30):
                folders = chance.choices(names[:3], k=chance.randrange(3))
                self.write("/".join([str(top), *folders, chance.choice(names[3:])]), "x")
            self.write(f"{top}/.gitignore", rules())
            self.write(f"{top}/a/.gitignore", rules())

        wanted = self.shell("git ls-files -z --others --exclude-standard").split("\0")[:-1]
        found = self.grep("", head_limit=0).splitlines()[1:-1]
        self.assertEqual(sorted(found), sorted(wanted))

    def test_rules_above_the_path_count_but_not_against_the_path_itself(self):
        self.write(".gitignore", "*.log\nbuild\n")
        for name in ("src/a", "src/a.log", "build/b"):
            self.write(name, "")
        found = self.each("Glob", [{"pattern": "*", "path": path} for path in ("src", "build")])
        self.assertRegex("|".join(found), r"^src/a\n\[Skipped: ignored by git\..*\|build/b\n$")

    def test_guarded_paths_are_not_visited(self):
        for name in ("open", ".env", "secret/a", "asks", "real/key", self.home / ".ssh/id"):
            self.write(name, "fig")
        links = {"to-file": ".env", "to-folder": "secret", "alias": "real", "loop": "."}
        for name, target in links.items():
            (self.project / name).symlink_to(target)
        os.mkfifo(self.project / "fifo")
        deny = ["Read(./.env)", "Read(secret/**)", "Read(**/alias/key)"]
        self.settings(self.home, deny=deny, ask=["Read(asks)"])

        paths = [".", "alias", "to-file", "to-folder", str(self.home)]
        for tool, pattern in [("Grep", "fig"), ("Glob", "[!s]*")]:
            found = self.each(
                tool,
                [{"pattern": pattern, "path": path} for path in paths],
                "--no-session-persistence",
                "--allowedTools=Read",
            )
            self.assertRegex(
                re.sub(r"(?<=found)\n\[Skipped.*?\]|\[Skipped.*?\]", "", "|".join(found)),
                r"^(Found 2 files\n)?open\nreal/key\n\|No files found\|(.*denied.*\|){2}No files found$",
            )


class Offers(SearchCase):
    def offers_them(self, *flags):
        names = self.first_request(*flags).tools
        self.assertEqual("Grep" in names, "Glob" in names)
        return "Grep" in names

    @needs_landlock(2)
    def test_only_where_a_shell_can_not_search_unasked(self):
        wanted = {
            (): False,
            (BYPASS,): False,
            ("--permission-mode=plan",): False,
            ("--permission-mode=default", "--allowedTools=Bash(grep:*)"): False,
            ("--permission-mode=default",): True,
            ("--disallowedTools=Bash",): True,
            ("--tools=Bash,Grep,Glob",): True,
            ("--disallowedTools=Bash,Read",): False,
            (f"--add-dir={self.home}",): True,
        }
        self.assertEqual({flags: self.offers_them(*flags) for flags in wanted}, wanted)

    def test_an_agent_that_names_one(self):
        self.write(
            ".claude/agents/finder.md",
            "---\nname: finder\ndescription: d\ntools: Bash, Grep\n---\nLook.",
        )
        script = [call("Agent", subagent_type="finder", prompt="look"), say("seen"), say("done")]
        self.mote("-p", "go", BYPASS, script=script)
        self.assertEqual(list(self.server.requests[1].tools), ["Bash", "Grep"])
