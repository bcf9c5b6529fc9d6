"""Text is UTF-8. Any other encoding is named, never guessed at, and never damaged."""

from harness import Case, core_too
from server import say

WORDS = "Проверка"


@core_too
class Encodings(Case):
    def test_a_settings_file_in_another_encoding_stops_the_run(self):
        text = f'{{\n"permissions": {{"deny": ["Read({WORDS})"]}}}}'
        for encoding, cause in [
            ("cp1251", "not UTF-8"),
            ("gbk", "not UTF-8"),
            ("utf-16", "UTF-16"),
            ("utf-16-be", "not UTF-8"),
        ]:
            self.write(self.home / ".claude/settings.json", text.encode(encoding))
            self.fails(2, f"settings.json.*{cause}.*iconv", "-p", "go")
        self.assertEqual(self.server.connections, 0)

    def test_a_skill_in_another_encoding_is_named_and_not_offered(self):
        file = self.skill("check", fields=f"description: {WORDS}")
        file.write_bytes(file.read_text().encode("cp1251"))
        self.assertNotIn("Skill", self.first_request().tools)
        self.assertRegex(self.err, "check/SKILL.md.*not UTF-8.*iconv")

    def test_read_names_utf_16(self):
        for encoding in ["utf-16-le", "utf-16-be"]:
            self.write("f", f"\ufeff{WORDS}".encode(encoding))
            self.assertRegex(self.tool("Read", file_path="f"), "^Error: .*/f is UTF-16.*iconv")

    def test_utf_16_on_stdin_is_refused(self):
        self.fails(2, "stdin is UTF-16.*iconv", "-p", "go", input=WORDS.encode("utf-16"))

    def test_a_byte_order_mark_is_skipped(self):
        self.write("f", WORDS.encode("utf-8-sig"))
        self.assertEqual(self.tool("Read", file_path="f"), WORDS)
        self.skill("check", "THE BODY")
        self.mote("-p", input="/check".encode("utf-8-sig"), script=[say("ok")])
        self.assertIn("THE BODY", self.server.requests[0].last)

    def test_no_tool_changes_a_files_encoding(self):
        read = ("Read", {"file_path": "f"})
        write = ("Write", {"file_path": "f", "content": f"{WORDS}=2"})
        edit = ("Edit", {"file_path": "f", "old_string": "1", "new_string": WORDS})
        for encoding in ["cp1251", "utf-16"]:
            before = f"{WORDS}=1".encode(encoding)
            for made in [[write], [edit], [read, write]]:
                self.write("f", before)
                self.assertRegex(self.results(made)[-1], "^Error: .*iconv")
                self.assertEqual(self.read("f"), before)

    def test_what_the_model_could_not_read_is_not_dropped(self):
        before = f"# {WORDS}\na=1".encode("cp1251")
        self.write("f", before)
        made = [
            ("Read", {"file_path": "f"}),
            ("Write", {"file_path": "f", "content": "# ?\na=2"}),
            ("Edit", {"file_path": "f", "old_string": "a=1", "new_string": "a=3"}),
        ]
        self.assertRegex(self.results(made)[1], "^Error: .*not UTF-8")
        self.assertEqual(self.read("f"), before.replace(b"a=1", b"a=3"))
