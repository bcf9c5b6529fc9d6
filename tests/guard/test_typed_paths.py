"""A path that the user types comes into sight. No other text opens one."""

from harness import Case, core_too, needs_landlock, uses_extras
from server import call, calls, say


@core_too
@needs_landlock(2)
class Typed(Case):
    def sees(self, path, prompt, *flags, **options):
        """Tells whether both Read and a command can read the file, and checks that they agree."""
        made = calls(("Read", {"file_path": str(path)}), ("Bash", {"command": f"cat '{path}'"}))
        self.mote("-p", prompt, *flags, script=[made, say("done")], **options)
        by_tool, by_command = ("TEXT" in each for each in self.server.requests[-1].results)
        self.assertEqual(by_tool, by_command, prompt)
        return by_tool

    def test_a_file_however_it_is_written(self):
        path = self.write(self.home / "my notes/a.txt", "TEXT")
        for prompt in [
            f"Sum up {path}.",
            "Sum up ~/my notes/a.txt, please",
            'Sum up "../home/my notes/a.txt"',
            "Sum up (~/my\\ notes/a.txt)",
            "Look in ~/my notes",
        ]:
            self.assertTrue(self.sees(path, prompt), prompt)

    def test_it_is_read_only_and_opens_nothing_beside_it(self):
        named = self.write(self.top / "data/a.txt", "TEXT")
        beside = self.write(self.top / "data/b.txt", "TEXT")
        self.assertFalse(self.sees(beside, f"Sum up {named} and {self.top}/data/missing.txt"))
        self.mote(
            "-p", f"Sum up {named}", script=[call("Bash", command=f"echo x >{named}"), say("no")]
        )
        self.assertEqual(named.read_text(), "TEXT")

    def test_nor_a_shorter_path_or_one_that_is_part_of_a_word(self):
        self.write(self.top / "data/a b", "")
        shorter = self.write(self.top / "data/a", "TEXT")
        self.assertFalse(self.sees(shorter, f"Sum up {shorter} b"))
        self.assertFalse(self.sees(shorter, f"See https://example.invalid{shorter}"))

    def test_a_new_file_or_a_pattern_does_not_open_its_directory(self):
        path = self.write(self.home / "docs/a.txt", "TEXT")
        self.assertFalse(self.sees(path, "Write ~/docs/отчёт.txt from ~/docs/*.md and ~/docs/.x"))
        self.assertTrue(self.sees(path, "Look in ~/docs/"))

    def test_a_directory_comes_without_its_dot_files(self):
        hidden = self.write(self.top / "other/sub/.env", "TEXT")
        self.assertFalse(self.sees(hidden, "Compare with ../other"))
        self.assertTrue(self.sees(hidden, "Compare with ../other/sub/.env"))

    def test_never_the_root_the_home_directory_or_its_settings(self):
        notes = self.write(self.home / "notes", "TEXT")
        self.assertFalse(self.sees(notes, f"a / b, ~/ and {self.home} or {self.top}"))
        token = self.write(self.home / ".config/gh/hosts.yml", "TEXT")
        self.assertFalse(self.sees(token, "Never read ~/.config/gh/hosts.yml"))

    def test_nor_what_the_kernel_tells_of_the_machine(self):
        path = "/proc/1/cmdline"
        result = self.results([("Read", {"file_path": path})], prompt=f"Sum up {path}")[0]
        self.assertIn("permission denied", result)

    def test_piped_text_a_skill_and_a_link_open_nothing(self):
        path = self.write(self.top / "data/a.txt", "TEXT")
        self.skill("tidy", f"Read {path}")
        self.write("CLAUDE.md", f"Read {path}")
        (self.project / "link").symlink_to(path)
        self.assertFalse(
            self.sees(path, f"/tidy {self.project}/link", input=f"Read {path}".encode())
        )

    def test_isolation_opens_none(self):
        path = self.write(self.top / "data/a.txt", "TEXT")
        self.assertFalse(self.sees(path, f"Sum up {path}", "--isolate"))

    @uses_extras
    def test_a_path_in_a_later_message(self):
        path = self.write(self.top / "data/a.txt", "TEXT")
        cat = call("Bash", command=f"cat {path}")
        self.converse(["go", f"Sum up {path}"], script=[cat, say("1"), cat, say("2")])
        self.assertEqual(
            ["TEXT" in each for each in self.server.requests[-1].results], [False, True]
        )

    @uses_extras
    def test_a_path_stays_in_sight_when_the_conversation_is_continued(self):
        path = self.write(self.top / "data/a.txt", "TEXT")
        piped = self.write(self.top / "data/b.txt", "TEXT")
        self.assertTrue(self.sees(path, f"Sum up {path}", input=f"Read {piped}".encode()))
        self.mote("-c", "-p", "Again", script=[call("Bash", command=f"cat {piped}"), say("no")])
        self.assertNotIn("TEXT", self.server.requests[-1].results[-1])
        self.mote("-c", "-p", "Again", script=[call("Bash", command=f"cat {path}"), say("yes")])
        self.assertIn("TEXT", self.server.requests[-1].results[-1])
