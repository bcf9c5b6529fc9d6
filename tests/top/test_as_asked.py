"""A tool does what was asked, or nothing: no parameter is dropped, and no unseen text is lost."""

from harness import BYPASS, Case, core_too, uses_extras

READ = ("Read", {"file_path": "f"})
WRITE = ("Write", {"file_path": "f", "content": "new\n"})
LINES = "".join(f"line {number}\n" for number in range(1, 10))


def read(**page):
    return ("Read", {"file_path": "f", **page})


def edit(old, new):
    return ("Edit", {"file_path": "f", "old_string": old, "new_string": new})


@core_too
class Parameters(Case):
    def test_an_unknown_one_is_an_error_and_nothing_runs(self):
        self.write("f", "old")
        touch = {"command": "touch ran"}
        table = [
            ("Bash", touch, "cwd", "elsewhere"),
            ("Bash", touch, "run_in_background", True),
            ("Bash", touch, "Command", "true"),
            ("Bash", touch, "command\0", "true"),
            ("Write", WRITE[1], "append", True),
            ("Write", WRITE[1], "overwrite", False),
            ("Edit", edit("old", "new")[1], "dry_run", True),
            ("Read", READ[1], "start_line", 2),
        ]
        made = [(tool, {**known, name: value}) for tool, known, name, value in table]
        for (*_, name, _), result in zip(table, self.results(made, BYPASS)):
            self.assertRegex(result, f"^Error: .*{name.strip(chr(0))} is unknown")
        self.assertEqual([path.read_text() for path in self.project.iterdir()], ["old"])

    def test_one_that_changes_nothing_is_taken(self):
        idle = [
            {"description": "Says yes"},
            {"run_in_background": False},
            {"run_in_background": "false"},
            {"dangerouslyDisableSandbox": False},
            {"cwd": None},
        ]
        made = [("Bash", {"command": "echo yes", **each}) for each in idle]
        self.assertEqual(self.results(made, BYPASS), ["yes\n"] * len(idle))


@core_too
class Overwriting(Case):
    def last(self, *made):
        self.write("f", LINES)
        return self.results(made)[-1]

    def test_a_file_that_was_read_in_part_is_kept(self):
        for made in [
            [read(limit=3)],
            [read(offset=4)],
            [read(limit=3), read(offset=5)],
            [read(limit=3), edit("line 1", "line one")],
            [read(limit=3), edit("line 1\n", ""), read(offset=4)],
        ]:
            with self.subTest(made):
                self.assertRegex(self.last(*made, WRITE), "^Error: .*only a part")
                self.assertIn(b"line 9", self.read("f"))

    def test_a_file_that_was_read_whole_is_replaced(self):
        for made in [
            [read(limit=9)],
            [read(limit=3), read(offset=3, limit=3), read(offset=6)],
            [READ, read(offset=2, limit=1)],
            [READ, edit("line 1", "line one")],
            [WRITE, read(limit=1)],
            [read(limit=3), edit("line 1\n", ""), READ],
        ]:
            with self.subTest(made):
                self.assertRegex(self.last(*made, WRITE), r"^Wrote 4 bytes to \S+$")

    def test_a_file_that_was_only_edited_counts_as_never_read(self):
        self.assertIn("had not read", self.last(edit("line 1", "line one"), WRITE))

    def test_pages_of_two_versions_do_not_add_up(self):
        self.write("f", LINES)
        change = ("Bash", {"command": "echo other | dd of=f conv=notrunc; echo more >>f"})
        results = self.results([read(limit=3), change, read(offset=4), WRITE], BYPASS)
        self.assertIn("only a part", results[-1])

    def test_the_pages_that_read_makes_itself_count(self):
        self.write("f", "a line of the file\n" * 4000)
        self.assertRegex(self.results([READ, WRITE])[1], r"^Error: .*only a part.*offset=\d{4}")
        self.assertRegex(self.results([READ, read(offset=2000), WRITE])[2], "^Wrote")

    @uses_extras
    def test_what_was_read_is_known_after_continuing(self):
        for page, change, words in [
            ({"limit": 3}, None, "^Error: .*only a part"),
            ({}, "the user's own", "^Error: .*changed since"),
            ({}, None, r"^Wrote 4 bytes to \S+$"),
        ]:
            self.write("f", LINES)
            self.results([read(**page)])
            if change:
                self.write("f", change)
            self.assertRegex(self.results([WRITE], "-c")[-1], words)

    def test_line_ends_and_the_byte_order_mark_are_kept(self):
        for before, content, after in [
            ("a\r\nb\r\n", "x\ny\nz", "x\r\ny\r\nz"),
            ("a\r\nb", "a\r\nb\nc\n", "a\r\nb\r\nc\r\n"),
            ("\ufeffa\n", "x\n", "\ufeffx\n"),
            ("\ufeffa\r\n", "\ufeffx\n", "\ufeffx\r\n"),
            ("a\nb\nc\r\n", "x\ny\n", "x\ny\n"),
            ("a\r\nb\r\nc\n", "a\r\nx\r\nc\n", "a\r\nx\r\nc\n"),
            ("a\n", "x\r\n", "x\r\n"),
        ]:
            with self.subTest(before):
                self.write("f", before)
                result = self.results([READ, ("Write", {"file_path": "f", "content": content})])[1]
                self.assertEqual(self.read("f").decode(), after)
                self.assertEqual("line ends" in result, content != after)
