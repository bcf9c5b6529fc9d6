"""Read, Write, Edit and Bash: they damage nothing, and never hang."""

import os
import re
import resource
import signal
import sys
import unittest

from harness import (
    BYPASS,
    KEY,
    RELEASE,
    TARGET,
    Case,
    core_too,
    is_running,
    needs_namespaces,
    uses_extras,
    wait_until,
)
from server import call, say


@core_too
class Read(Case):
    def pages(self, path):
        """Follows each page's advice to the end of the file."""
        pages = []

        def reader(request):
            if request.wants_summary:
                return say("Reading on.")
            if not request.results:
                return call("Read", file_path=path)
            self.assertLessEqual(len(request.last.encode()), 50_000)
            more = re.search(r"\n\[[^\n]*offset=(\d+)\.\]$", request.last)
            pages.append(request.last[: more.start()] if more else request.last)
            return call("Read", file_path=path, offset=int(more[1])) if more else say("done")

        self.mote("-p", "go", "--max-turns=400", "--context-window=40000", script=reader)
        return pages

    def test_text_comes_as_it_is(self):
        table = {
            b"a\r\n\tb": "a\r\n\tb",
            b"caf\xe9": "caf\ufffd",
            b"": "[The file is empty.]",
        }
        paths = [self.write(f"f{i}", content) for i, content in enumerate(table)]
        self.assertEqual(
            self.results([("Read", {"file_path": str(path)}) for path in paths]),
            list(table.values()),
        )

    def test_offset_and_limit(self):
        self.write("f", "1\n2\n3\n4\n")
        self.assertEqual(self.tool("Read", file_path="f", offset=3, limit=None), "3\n4\n")
        self.assertRegex(
            self.tool("Read", file_path="f", offset=2, limit=2), r"^2\n3\n\n\[.*offset=4"
        )
        self.assertIn("there are 4 lines", self.tool("Read", file_path="f", offset=9))

    def test_what_is_not_text_is_a_quick_error(self):
        os.mkfifo(self.project / "fifo")
        os.symlink("loop", self.project / "loop")
        self.write("binary", b"\x7fELF\0\0")
        table = {
            "fifo": "FIFO",
            "/dev/zero": "device",
            ".": "directory",
            "binary": "binary",
            "loop": "loop",
            "no": "No such",
        }
        for words, result in zip(
            table.values(), self.results([("Read", {"file_path": path}) for path in table], BYPASS)
        ):
            self.assertRegex(result, f"^Error: .*{words}")

    def test_a_long_file_comes_in_pages(self):
        text = "".join(f"line {number}\n" for number in range(30_000))
        self.write("f", text)
        self.assertEqual("".join(self.pages("f")), text)

    def test_a_9_mb_line_is_never_cut_inside_a_character(self):
        text = "aé€😀" * 900_000
        self.write("f", text)
        self.assertTrue("".join(self.pages("f")) == text)

    def test_a_result_takes_at_most_a_quarter_of_a_small_window(self):
        self.write("f", "a line of the file\n" * 4000)
        made = [("Read", {"file_path": "f"}), ("Bash", {"command": "cat f"})]
        page, output = self.results(made, BYPASS, "--context-window=8192")
        self.assertTrue(7000 < len(page) <= 8192 and 7000 < len(output) <= 8192)
        self.assertIn("offset=", page)

    def test_invalid_bytes_count_as_replaced(self):
        self.write("f", b"\x80" * 100_000)
        self.assertEqual("".join(self.pages("f")), "\ufffd" * 100_000)


@core_too
class WriteAndEdit(Case):
    def edit(self, before, old, new, **more):
        self.write("f", before)
        self.result = self.tool("Edit", file_path="f", old_string=old, new_string=new, **more)
        return self.read("f")

    def test_write_gives_exactly_the_bytes_and_makes_folders(self):
        self.tool("Write", file_path="a/b/c", content="é\0\r\nx")
        self.assertEqual(self.read("a/b/c"), "é\0\r\nx".encode())
        self.assertEqual(os.listdir(self.project / "a/b"), ["c"])

    def test_only_regular_files_are_written(self):
        os.mkfifo(self.project / "fifo")
        for path in ["fifo", "."]:
            self.assertIn("not a regular file", self.tool("Write", file_path=path, content="x"))

    def test_line_ends(self):
        self.assertEqual(self.edit(b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz"), b"x\r\ny\r\nz\r\nc\r\n")
        self.assertEqual(self.edit(b"a\r\nb\r\n", "b", "x\ny"), b"a\r\nx\r\ny\r\n")
        self.assertEqual(self.edit(b"a\r\nb\r\n", "a\r\nb", "x\r\ny\nz"), b"x\r\ny\r\nz\r\n")
        self.assertEqual(self.edit(b"a\nb\r\nc\r\n", "b\nc", "x\ny"), b"a\nx\r\ny\r\n")
        self.assertEqual(self.edit(b"a\r\nb\nc\n", "b\nc", "x\ny"), b"a\r\nx\ny\n")

    def test_every_other_byte_is_unchanged(self):
        self.assertEqual(
            self.edit(b"\xef\xbb\xbfa caf\xe9\0", "a ", "b "), b"\xef\xbb\xbfb caf\xe9\0"
        )
        self.assertEqual(self.edit(b"a", "a", ""), b"")

    def test_a_doubtful_match_changes_nothing(self):
        for text, old, words in [
            (b"a a a", "a", "3 times"),
            (b"b", "a", "0 times"),
            (b"b", "", "empty"),
            (b"aaa", "aa", "2 times"),
        ]:
            self.assertEqual(self.edit(text, old, "x"), text)
            self.assertIn(words, self.result)
        self.assertEqual(self.edit("a".encode("utf-16"), "a", "xy"), "a".encode("utf-16"))
        self.assertIn("iconv", self.result)
        self.assertEqual(self.edit(b"a a a", "a", "aa", replace_all=True), b"aa aa aa")

    def test_mode_owner_and_links_are_kept(self):
        script, linked = self.write("script", "old"), self.write("linked", "old text")
        owner = (1234, 5678) if os.getuid() == 0 else (os.getuid(), os.getgid())
        os.chown(script, *owner)
        script.chmod(0o2750)
        os.symlink("script", self.project / "soft")
        os.link(linked, self.project / "hard")
        edit = {"file_path": "soft", "old_string": "old", "new_string": "new"}
        self.results([("Edit", edit), ("Write", {"file_path": "hard", "content": "new"})])
        self.assertEqual([self.read("script"), self.read("linked")], [b"new", b"new"])
        self.assertEqual(os.readlink(self.project / "soft"), "script")
        info = script.stat()
        self.assertEqual((info.st_mode & 0o7777, info.st_uid, info.st_gid), (0o2750, *owner))

    def test_extended_attributes_are_kept(self):
        try:
            os.setxattr(self.write("f", "a"), "user.note", b"kept")
        except OSError:
            self.skipTest("needs extended attributes")
        self.assertEqual(self.edit(b"a", "a", "b"), b"b")
        self.assertEqual(os.getxattr(self.project / "f", "user.note"), b"kept")

    def two_big_writes(self):
        return [
            ("Write", {"file_path": name, "content": "x" * 300_000}) for name in ("plain", "hard")
        ]

    def test_a_failed_write_leaves_the_old_content(self):
        self.write("plain", "old")
        os.link(self.write("linked", "old"), self.project / "hard")

        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

        for result in self.results(self.two_big_writes(), preexec_fn=limit):
            self.assertIn("File too large", result)
        self.assertEqual(
            {path.name: path.read_text() for path in self.project.iterdir()},
            dict.fromkeys(["plain", "linked", "hard"], "old"),
        )

    @needs_namespaces
    def test_a_full_disk_leaves_the_old_content(self):
        setup = 'mount -t tmpfs -o size=64k none . && cd "$PWD" && printf old | tee plain >linked && ln linked hard && exec "$@"'
        program = ["unshare", "--mount", "sh", "-c", setup, "sh", *self.program]
        *writes, after = self.results(
            [*self.two_big_writes(), ("Bash", {"command": "ls -A; cat *"})], BYPASS, program=program
        )
        self.assertEqual([("No space left" in result) for result in writes], [True, True])
        self.assertEqual(after, "hard\nlinked\nplain\noldoldold")

    def test_a_kill_during_a_write_leaves_the_old_content(self):
        self.write("f", "old")
        script = [call("Write", file_path="f", content="NEW content")]
        self.mote(
            "-p",
            "go",
            script=script,
            env=self.faults(FAULT_KILL_WRITE="NEW"),
            status=-signal.SIGKILL,
        )
        self.assertEqual(self.read("f"), b"old")

    def test_write_is_refused_after_a_change_on_disk(self):
        self.write("f", "one")
        read, write = (
            ("Read", {"file_path": "f"}),
            ("Write", {"file_path": "./f", "content": "mine"}),
        )
        edit = ("Edit", {"file_path": "f", "old_string": "one", "new_string": "1"})
        change = ("Bash", {"command": "echo two >>f"})
        results = self.results([read, change, write, edit, write, read, write, write], BYPASS)
        self.assertEqual(
            ["Read it again" in results[i] for i in (2, 4, 6, 7)], [True, True, False, False]
        )
        self.assertEqual(results[5], "1two\n")

    def test_the_mask_is_not_written_over_a_key(self):
        self.write(".env", f"KEY={KEY}\n")
        script = [
            call("Read", file_path=".env"),
            lambda r: call("Write", file_path=".env", content=r.last + "A=1\n"),
            say("ok"),
        ]
        self.mote("-p", "go", script=script)
        self.assertIn("Edit around it", self.server.requests[-1].last)
        self.assertEqual(self.read(".env").decode(), f"KEY={KEY}\n")


@core_too
class Bash(Case):
    def test_output_and_status(self):
        self.assertEqual(
            self.bash("pwd; echo b >&2; exit 3", BYPASS),
            f"{self.project}\nb\n\nError: exit status 3",
        )
        self.assertEqual(self.bash("true", BYPASS), "[No output.]")
        self.assertEqual(self.bash("kill -9 $$", BYPASS), "Error: killed by signal 9")
        self.assertEqual(self.bash("yes | head -1", BYPASS), "y\n")

    def test_sh_stands_in_for_bash(self):
        self.assertEqual(self.bash("echo $0", BYPASS), "bash\n")
        self.assertEqual(self.bash("echo $0", BYPASS, env={"PATH": self.home}), "sh\n")

    def test_a_background_job_neither_holds_the_call_nor_dies_with_it(self):
        job = "(until [ -e go ]; do sleep 0.01; done; echo log; touch lived) & echo ok"
        wait = {
            "command": "touch go; until [ -e lived ]; do sleep 0.01; done; echo lived",
            "timeout": 20_000,
        }
        self.assertEqual(
            self.results([("Bash", {"command": job}), ("Bash", wait)], BYPASS), ["ok\n", "lived\n"]
        )

    def test_there_is_no_input_to_wait_for(self):
        self.assertRegex(self.bash("cat; read -r x </dev/tty", BYPASS), "/dev/tty: No such device")

    @unittest.skipUnless(sys.platform == "linux", "needs /proc")
    def test_a_timeout_kills_the_group_and_keeps_the_output(self):
        command = "trap '' TERM; sleep 600 & echo $! >pid; echo early; wait"
        self.assertRegex(
            self.tool("Bash", BYPASS, command=command, timeout=1500), "^early\n\nError: timed out"
        )
        wait_until(lambda: not is_running(int(self.read("pid"))))

    def test_a_gigabyte_of_invalid_output_in_constant_memory(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (64 << 20, 64 << 20))

        command = r"echo head; tr '\0' '\377' </dev/zero | head -c 1000000000; echo tail"
        result = self.bash(command, BYPASS, program=[RELEASE], preexec_fn=limit)
        self.assertRegex(
            result, "^head\n\ufffd+\n\\[\\.\\.\\. \\d{9,} bytes cut \\.\\.\\.\\]\n\ufffd+tail\n$"
        )
        self.assertLessEqual(len(result.encode()), 50_000)

    def test_the_count_of_what_was_cut(self):
        head, cut, tail = re.split(
            r"\n\[\.\.\. (\d+) bytes cut \.\.\.\]\n", self.bash("yes | head -c 3000000", BYPASS)
        )
        self.assertEqual(len(head) + int(cut) + len(tail), 3_000_000)


@core_too
class Key(Case):
    @unittest.skipIf(TARGET == "arm64", "QEMU keeps a copy of the environment, out of mote's reach")
    def test_it_reaches_no_child(self):
        env = {"COPY": f"Bearer {KEY}", "OPENAI_API_KEY": "short", "OTHER": "kept"}
        self.bash("env >seen; cat /proc/$PPID/environ >>seen", BYPASS, env=env)
        self.assertIn(b"OTHER=kept", self.read("seen"))
        self.assertNotRegex(self.read("seen").decode(), f"{KEY}|short|API_KEY=[^\0]")

    @uses_extras
    def test_it_is_masked_everywhere(self):
        self.write("f", f"key={KEY}")
        script = [
            call("Read", file_path="f"),
            call("Bash", command=f"echo {KEY}"),
            say(f"It is {KEY}"),
        ]
        flags = ["--verbose", "--trace=trace", "--permission-mode=default", "--output-format=json"]
        self.mote("-p", f"my key is {KEY}", *flags, script=script)
        saved = next(self.home.rglob("*.jsonl")).read_text()
        for text in [
            self.out,
            self.err,
            saved,
            self.read("trace").decode(),
            self.server.requests[-1].raw.decode(),
        ]:
            self.assertIn("[API key hidden]", text)
            self.assertNotIn(KEY, text)

    def test_a_dummy_is_not_masked(self):
        self.write("f", "ollama")
        self.assertEqual(
            self.tool("Read", file_path="f", env={"OPENROUTER_API_KEY": "ollama"}), "ollama"
        )
