"""The interactive prompt, through a pseudo-terminal."""

import fcntl
import os
import re
import select
import termios

from harness import BYPASS, KEY, PATIENCE, Case, is_running, wait_until
from server import DONE, STREAM_HEAD, call, chunk, delta, error, say, stream

DEFAULT = "--permission-mode=default"
QUESTION = r"Allow\? .*: $"


class Terminal(Case):
    def open(self, script, *args, env=None):
        self.serve(script)
        self.master, slave = os.openpty()
        self.addCleanup(os.close, self.master)
        self.process = self.start(
            *args,
            env={"NO_COLOR": "1", **(env or {})},
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)

    def expect(self, pattern="\n> $"):
        seen = b""
        while not re.search(pattern.encode(), seen):
            self.assertTrue(select.select([self.master], [], [], PATIENCE)[0], seen)
            seen += os.read(self.master, 65536).replace(b"\r\n", b"\n")
        return seen.decode()

    def chat(self, script, *args, **options):
        self.open(script, *args, **options)
        return self.expect()

    def type(self, keys, until="\n> $"):
        os.write(self.master, keys.encode())
        return self.expect(until)

    def leave(self, keys="\x04"):
        os.write(self.master, keys.encode())
        self.finish(self.process)

    def test_a_conversation(self):
        self.skill("a")
        usage = {"prompt_tokens": 120, "completion_tokens": 7, "cost": 0.01}
        self.chat(
            [
                call("Read", file_path="f"),
                say("First.", usage=usage),
                error(401, "No"),
                say("2"),
                say("3"),
            ]
        )
        self.assertEqual(
            self.type("one\n"),
            "one\n* Read f\nFirst.\n120 tokens in, 7 out, $0.0100 ($0.0100 in all)\n> ",
        )
        self.assertIn("401: No", self.type("two\\\nlines\n"))
        self.assertIn("start a skill: a", self.type("/help\n"))
        self.assertIn("no skill /b", self.type("/b\n"))
        self.type("/a\n")
        self.type("/clear\n")
        self.type("fresh\n")
        self.leave("/exit\n")
        *_, before, after = self.server.requests
        self.assertRegex(before.raw, rb"one.*First.*two\\nlines.*Body")
        self.assertEqual([message["content"] for message in after.messages[1:]], ["fresh"])

    def test_text_shows_as_it_streams_and_ctrl_c_keeps_the_conversation(self):
        self.chat([[STREAM_HEAD + chunk(delta(content="Thinking")), 600], say("Back.")])
        self.type("one\n", until="Thinking")
        self.assertIn("interrupted", self.type("\x03"))
        self.type("\x03")
        self.assertIn("Back.", self.type("two\n"))
        self.leave()
        self.assertEqual(
            [message["content"] for message in self.server.requests[1].messages[1:]], ["one", "two"]
        )

    def test_ctrl_c_stops_a_command(self):
        self.chat(
            [call("Bash", command="sleep 600 & echo $! >pid; touch up; wait"), say("Back.")], BYPASS
        )
        self.type("one\n", until=r"\* Bash")
        wait_until((self.project / "up").exists)
        self.type("\x03")
        wait_until(lambda: not is_running(int(self.read("pid"))))
        self.assertIn("Back.", self.type("two\n"))
        self.leave()

    def test_approvals(self):
        self.write("f", "old\n")
        append, edit = (
            call("Bash", command="echo x >>log"),
            call("Edit", file_path="f", old_string="old", new_string="a\nb"),
        )
        self.chat(
            [append, append, append, append, call("Bash", command="rm log"), edit, say("Done.")],
            DEFAULT,
        )
        self.assertIn("command: echo x >>log", self.type("go\n", QUESTION))
        for keys in ["what\n", "n\n", "y\n"]:
            self.assertNotIn("rm log", self.type(keys, QUESTION))
        self.assertIn("command: rm log", self.type("always\n", QUESTION))
        self.assertIn(
            "old_string: old\n  new_string:\n    | a\n    | b\n", self.type("no\n", QUESTION)
        )
        self.type("YES\n")
        self.leave()
        self.assertEqual([self.read("log"), self.read("f")], [b"x\nx\nx\n", b"a\nb\n"])
        self.assertIn("the user said no", self.server.requests[-1].results[0])

    def test_what_was_typed_ahead_is_no_answer(self):
        self.chat([call("Bash", command="touch x")], DEFAULT)
        self.type("go\ny\n", QUESTION)
        self.type("\x03")
        self.leave()
        self.assertFalse((self.project / "x").exists())

    def test_dont_ask_and_print_mode_refuse_without_asking(self):
        self.chat([call("Bash", command="ls"), say("Done.")], "--permission-mode=dontAsk")
        self.assertIn("permission denied", self.type("go\n"))
        self.leave()
        self.open([call("Bash", command="ls"), say("Done\x1b.")], "-p", "go", DEFAULT)
        self.assertRegex(
            self.expect("Done.*\n"), "^\\* Bash ls\nmote: permission denied.*\nDone\ufffd.\n$"
        )
        self.finish(self.process)

    def test_a_skills_tools_last_until_the_next_message(self):
        self.skill("a", fields="allowed-tools: Bash(ls)", place=self.home / ".claude/skills")
        self.chat(
            [call("Bash", command="ls"), say("1"), call("Bash", command="ls"), say("2")], DEFAULT
        )
        self.type("/a\n")
        self.type("again\n", QUESTION)
        self.type("n\n")
        self.leave()

    def test_control_characters_and_the_key_never_reach_the_terminal(self):
        nasty = "a\x1b[2J\x07\x08\rb\x9b\u202e"
        split_key = stream(delta(content=nasty + KEY[:9]))[0][: -len(chunk(b""))]
        self.chat(
            [
                call("Bash", command=nasty),
                [split_key, 0.2, chunk(delta(content=KEY[9:] + " d") + DONE), chunk(b"")],
            ],
            DEFAULT,
        )
        seen = self.type("go\n", QUESTION) + self.type("n\n")
        self.leave()
        self.assertNotRegex(seen, "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
        self.assertIn("[API key hidden] d\n", seen)

    def test_colour_and_a_first_prompt(self):
        self.open([say("Hello.")], "hi", env={"NO_COLOR": None})
        self.assertIn("Hello.\n\x1b[2m", self.expect("> \x1b"))
        self.leave()
