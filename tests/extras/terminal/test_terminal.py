"""The interactive front end, through a pseudo-terminal, and on a real screen in tmux."""

import fcntl
import json
import os
import re
import select
import shlex
import signal
import struct
import subprocess
import sys
import termios
import threading

from harness import (
    BYPASS,
    CHECKED,
    KEY,
    PATIENCE,
    ROOT,
    Case,
    is_running,
    needs,
    needs_landlock,
    needs_namespaces,
    wait_until,
)
from server import DONE, STREAM_HEAD, call, chunk, delta, error, say, stream

DEFAULT = "--permission-mode=default"
PROMPT, QUESTION = "\n> $", r"\nAllow\? .*: $"
UP, LEFT, ESC = "\x1b[A", "\x1b[D", "\x1b"
PASTE, END_PASTE = "\x1b[200~", "\x1b[201~"
COLUMNS = 200


def replay(output):
    """Returns the rows that the output leaves on a screen. What mote should not send stays in."""
    rows, row, column = [""], 0, 0
    pattern = r"\x1b\[(\d*)([ACJKm])|\x1b\[\?2004[hl]|(.)"
    for count, command, char in re.findall(pattern, output.decode(errors="replace"), re.DOTALL):
        if command == "A":
            row -= int(count)
        elif command == "C":
            column += int(count)
        elif command == "J":
            rows[row:] = [rows[row][:column]]
        elif command == "K":
            rows[row] = rows[row][:column]
        elif char in ("\r", "\b"):
            column = 0 if char == "\r" else column - 1
        elif char:
            if char == "\n" or column == COLUMNS:
                row, column = row + 1, 0
                rows += [""] * (row == len(rows))
            if char != "\n":
                rows[row] = rows[row][:column].ljust(column) + char + rows[row][column + 1 :]
                column += 1
    return rows


def stalled(text):
    """A reply that starts, and never ends."""
    return [STREAM_HEAD + chunk(delta(content=text)), 600]


def in_pieces(*texts):
    pieces = [STREAM_HEAD]
    for text in texts:
        pieces += [chunk(delta(content=text)), 0.02]
    return [*pieces, chunk(delta("stop") + DONE), chunk(b"")]


class AtTerminal(Case):
    def open(self, script, *args, env=None, program=None):
        self.serve(script)
        self.master, self.slave = os.openpty()
        self.addCleanup(os.close, self.master)
        self.addCleanup(os.close, self.slave)
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", 24, COLUMNS, 0, 0))
        self.modes, self.output = termios.tcgetattr(self.slave), b""
        self.process = self.start(
            *args,
            env={"NO_COLOR": "1", **(env or {})},
            program=program,
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def expect(self, pattern=PROMPT, first_row=0):
        while not re.search(pattern, seen := "\n".join(replay(self.output)[first_row:])):
            self.assertTrue(select.select([self.master], [], [], PATIENCE)[0], seen)
            self.drain()
        return seen

    def drain(self):
        while select.select([self.master], [], [], 0.01)[0]:
            self.output += os.read(self.master, 65536)

    def chat(self, script, *args, **options):
        self.open(script, *args, **options)
        return self.expect()

    def type(self, keys, until=PROMPT):
        """Returns the screen from the row that was the last, once that shows `until`."""
        first_row = len(replay(self.output)) - 1
        threading.Thread(target=os.write, args=[self.master, keys.encode()]).start()
        return self.expect(until, first_row)

    def leave(self, keys="\x04", status=0):
        os.write(self.master, keys.encode())
        wait_until(lambda: self.drain() or self.process.poll() is not None)
        self.finish(self.process, status)
        self.drain()
        self.assertEqual(termios.tcgetattr(self.slave), self.modes)
        self.assertEqual(self.output.count(b"\x1b[?2004h"), self.output.count(b"\x1b[?2004l"))

    def held(self, reply):
        """Returns a reply that waits for self.release()."""
        released = threading.Event()
        self.release = released.set
        return lambda _: released.wait(PATIENCE) and reply

    def contents(self):
        return [message["content"] for message in self.server.requests[-1].messages[1:]]


class Conversation(AtTerminal):
    def test_a_conversation(self):
        self.skill("a")
        self.write("f", "1\n2\n")
        usage = {"prompt_tokens": 120, "completion_tokens": 7, "cost": 0.01}
        script = [call("Read", file_path="f"), say("First.", usage=usage), error(401, "No")]
        self.chat([*script, say("2"), say("3")], "--context-window=12700")
        self.assertEqual(
            self.type("one\n"),
            "> one\n* Read f\n  2 lines\nFirst.\n"
            "120 tokens in, 7 out, $0.0100 ($0.0100 in all), context 1% full\n\n> ",
        )
        self.assertIn("401: No", self.type("two\\\nlines\n"))
        self.assertRegex(self.type("/help\n"), r"(?s)/resume.*/model.*start a skill: a")
        self.assertIn("no skill /b", self.type("/b\n"))
        self.type("/a\n")
        self.type("/clear\n")
        self.type("fresh\n")
        self.leave("/exit\n")
        self.assertRegex(self.server.requests[-2].raw, rb"one.*First.*two\\nlines.*Body")
        self.assertEqual(self.contents(), ["fresh"])

    def test_the_turn_count_starts_anew_with_each_message(self):
        look = call("Bash", command="true")
        self.chat([look, say("1"), look, say("2"), look, look], "--max-turns=2", BYPASS)
        self.assertIn("\n1\n", self.type("one\r"))
        self.assertIn("\n2\n", self.type("two\r"))
        self.assertIn("no answer after 2 turns", self.type("three\r"))
        self.leave()

    def test_model(self):
        self.chat([say("1")])
        self.type("/model other/one\r")
        self.assertIn("The model is other/one.", self.type("/model\r"))
        self.type("go\r")
        self.leave()
        self.assertEqual(self.server.requests[0].body["model"], "other/one")

    def test_a_skill_takes_the_place_of_a_command_but_not_of_exit(self):
        self.skill("model", "Draw the data model.")
        self.skill("exit")
        self.chat([say("1")])
        self.type("/model users\r")
        self.leave("/exit\r")
        self.assertIn("Draw the data model.", self.server.requests[0].last)

    def test_listing_and_resuming(self):
        for word in ["old", "new"]:
            self.mote("-p", f"{word} task", script=[say(f"<think>Hm.</think>The {word} answer.")])
        row = r"[0-9a-f-]{36}  \d{4}-\d\d-\d\d \d\d:\d\d  %s task\n"
        self.assertRegex(self.mote("--list-conversations"), f"^{row % 'new'}{row % 'old'}$")

        self.assertIn("\n> new task\nThe new answer.\n", self.chat([say("3")], "-c"))
        self.assertIn("from 1 to 2", self.type("/resume 3\r"))
        listed = self.type("/resume\r", r"which\? $")
        self.assertRegex(listed, r" 1 .* new task\n 2 .* old task\n")
        self.assertIn("\n> old task\nThe old answer.\n", self.type("2\r"))
        self.type("more\r")
        self.leave()
        self.assertEqual(self.contents()[::2], ["old task", "more"])


class Typing(AtTerminal):
    def test_a_long_paste_and_a_long_line_are_one_message_each(self):
        trace = "".join(f"\tat frame{number}(é.java)\n" for number in range(3000)) + "end"
        self.chat([say("1"), say("2")])
        self.type(PASTE + trace.replace("\n", "\r") + END_PASTE, until="\nend$")
        self.assertEqual(self.server.requests, [])
        self.assertLess(len(replay(self.output)), 24)
        self.type("\r")
        self.type("x" * 10000 + "\r")
        self.leave()
        self.assertEqual(self.contents(), [trace.strip(), "1", "x" * 10000])

    def test_ctrl_c_ends_a_paste_that_lost_its_closing_mark(self):
        self.chat([say("1")])
        self.type(PASTE + "lost", until="lost$")
        self.type("\x03")
        self.type("go\r")
        self.leave()
        self.assertEqual(self.contents(), ["go"])

    def test_messages_are_recalled_across_runs(self):
        history = self.home / ".local/state/mote/history"
        self.chat([say("1")])
        self.type(f"first\x1b\rwith {KEY}\r")
        self.leave()
        self.assertEqual(history.stat().st_mode & 0o777, 0o600)
        self.assertNotIn(KEY.encode(), history.read_bytes() + self.output)

        self.chat([say("1")], "--no-session-persistence")
        self.type(UP + "secret\r")
        self.leave()
        self.assertEqual(self.contents(), ["secret"])

        self.chat([say("1")])
        self.type(UP + "\r")
        self.leave()
        self.assertEqual(self.contents(), ["first\nwith [API key hidden]"])

    def test_a_long_history_is_cut_to_its_newest_messages(self):
        lines = [f'"{number}"\n' for number in range(2500)]
        history = self.write(self.home / ".local/state/mote/history", "".join(lines) + "damaged\n")
        self.chat([])
        self.type(UP, until="> 2499$")
        self.leave("\x03\x04")
        self.assertEqual(history.read_text(), "".join(lines[-999:]) + "damaged\n")

    def test_tab(self):
        self.skill("review")
        self.write("src/my notes.txt", "Buy milk.")
        self.write("src/main.c", "")
        self.chat([say("1")])
        self.assertIn("/resume /review", self.type("/r\t\t", until="\n> /re$"))
        self.type("v\t@s\tmy\t", until=r"> /review @src/my\\ notes.txt $")
        self.type("\r")
        self.leave()
        self.assertIn("Buy milk.", self.server.requests[0].last)

    def test_attachments_follow_the_rules_of_read(self):
        self.write("a.txt", "Apples.")
        self.write("secret", "Hidden.")
        self.write("p.png", b"\x89PNG\r\n\x1a\n....")
        self.chat([say("1")], "--disallowedTools=Read(./secret)")
        seen = self.type("see @a.txt, @p.png @secret @none me@a.txt\r")
        self.leave()
        self.assertEqual(re.findall(r"can't attach (@\w+)", seen), ["@secret", "@none"])
        raw = self.server.requests[0].raw
        self.assertRegex(raw, rb"see @a.txt.*Apples.*data:image/png;base64,")
        self.assertNotIn(b"Hidden", raw)

    def test_the_model_sees_a_commands_output_once_with_the_next_message(self):
        self.chat([say("1"), say("2")], "--permission-mode=plan")
        self.assertIn(
            "\n42\n\nError: exit status 3\n", self.type("!echo $((6*7)) | tee f; exit 3\r")
        )
        self.type("/mistyped\r")
        self.type("one\r")
        self.type("two\r")
        self.leave()
        self.assertEqual(self.read("f"), b"42\n")
        self.assertRegex(self.contents()[0], r"(?s)^one\n.*\$ echo .*\n42\n.*exit status 3$")
        self.assertEqual(self.contents()[2], "two")


class Seeing(AtTerminal):
    def test_results(self):
        self.write("f", "a\nb\nc\n")
        script = [
            call("Bash", command="seq 50; exit 2"),
            call("Bash", command="seq 5"),
            call("Edit", file_path="f", old_string="b", new_string="B"),
            call("Nothing"),
        ]
        self.chat([*script, say("Done.")], BYPASS)
        seen = self.type("go\r")
        self.leave()
        self.assertRegex(
            seen, r"exit 2\n  \.\.\. 43 more\n  44\n[^*]*  50\n  Error: exit status 2\n"
        )
        self.assertIn("* Bash seq 5\n  ... 2 more\n  3\n  4\n  5\n", seen)
        self.assertIn("* Edit f\n   a\n  -b\n  +B\n   c\n", seen)
        self.assertIn("  Error: unknown tool", seen)

    def test_the_calls_of_a_fork_are_indented(self):
        self.skill("a", fields="context: fork")
        self.chat([call("Bash", command="echo hi"), say("Inner."), say("Outer.")], BYPASS)
        self.assertIn("\n    * Bash echo hi\n      hi\nOuter.\n", self.type("/a\r"))
        self.leave()

    def test_the_status_line_shows_a_wait_and_leaves_no_trace(self):
        self.chat([error(429, "Busy", "Retry-After: 100\r\n")])
        self.type("go\r", until=r"Retrying in .*\nWorking \(\d+ s, Esc to stop\)$")
        self.type(ESC)
        self.assertNotIn("Esc to stop", self.expect())
        self.leave()

    def test_thoughts_are_not_shown(self):
        self.chat([in_pieces("<th", "ink>Hm.</th", "ink>", "\n\n", "A\r", "\nB"), say("<")])
        self.assertIn("> go\nA\nB\n", self.type("go\r"))
        self.assertIn("> go\n<\n", self.type("go\r"))
        self.leave()

    def test_control_characters_and_the_key_never_reach_the_terminal(self):
        nasty = "a\x1b[2J\x07\x08\rb\x9b\u202e"
        shown = "a\ufffd[2J\ufffd\ufffd\ufffdb\ufffd\ufffd"
        self.write("f", f"{KEY}\nold\n")
        split_key = stream(delta(content=nasty + KEY[:9]))[0][: -len(chunk(b""))]
        script = [
            call("Bash", command=f"echo '{nasty}'; cat f"),
            call("Edit", file_path="f", old_string="old", new_string=nasty),
            [split_key, 0.2, chunk(delta(content=KEY[9:] + " d") + DONE), chunk(b"")],
        ]
        self.chat(script, DEFAULT)
        seen = self.type("go\n", QUESTION) + self.type("y\n", QUESTION) + self.type("n\n")
        self.leave()
        self.assertNotRegex(seen, "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
        self.assertEqual(seen.count(shown), 3)
        self.assertIn("[API key hidden] d\n", seen)
        self.assertNotIn(KEY[:9].encode(), self.output)

    def test_colour_and_a_first_prompt(self):
        script = [call("Write", file_path="f", content="new\n"), in_pieces("A *", "*b*", "* `c`")]
        self.chat(script, "hi", BYPASS, env={"NO_COLOR": None})
        self.leave()
        self.assertIn(b"\x1b[32m  +new\x1b[0m", self.output)
        self.assertRegex(self.output, rb"\x1b\[1m\*b\*.*\x1b\[36m`c")

    def test_no_color_turns_off_styles_alone(self):
        self.chat([say("A **b**")])
        self.assertIn("> abc\nA **b**\n", self.type(f"ac{LEFT}b\r"))
        self.leave()
        self.assertIn(b"\x1b[?2004h", self.output)
        self.assertNotRegex(self.output, rb"\x1b\[\d*m")

    def test_a_dumb_terminal_gets_no_escape_and_takes_a_long_line(self):
        script = [call("Write", file_path="f", content="new\n"), say("A **b**")]
        self.chat(script, DEFAULT, env={"NO_COLOR": None, "TERM": "dumb"})
        self.type("ab", until="> ab$")
        self.type("\x7fc", until="> ac$")
        self.type("x" * 5000 + "\r", QUESTION)
        self.type("y\r")
        self.leave()
        self.assertEqual(self.contents()[0], "ac" + "x" * 5000)
        self.assertNotIn(b"\x1b", self.output)


class Steering(AtTerminal):
    def test_text_shows_as_it_streams_and_stays_after_ctrl_c_or_esc(self):
        self.chat([stalled("So far"), stalled("And then"), say("Back.")])
        self.type("one\n", until="So far")
        self.assertIn("interrupted", self.type("\x03"))
        self.type("dropped\x03")
        self.type("two\n", until="And then")
        self.assertIn("interrupted", self.type(ESC))
        self.assertIn("Back.", self.type("three\n"))
        self.leave()
        self.assertEqual(self.contents(), ["one", "So far", "two", "And then", "three"])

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

    def test_what_is_typed_during_a_turn_waits(self):
        self.chat([self.held(say("1")), say("2"), say("3")])
        self.type("one\rtwo\rthr", until="\nNext: two\n> thr$")
        self.release()
        self.expect("\n> two\n2\n.*\n\n> thr$")
        self.type("ee\r")
        self.leave()
        self.assertEqual(self.contents(), ["one", "1", "two", "2", "three"])

    def test_a_message_steers_a_job_whose_command_shows_its_newest_line(self):
        command = "seq 40 42; until [ -e go ]; do sleep 0.01; done"
        self.chat([call("Bash", command=command), say("With tabs.")], BYPASS)
        self.type("one\r", until=r"stop\)\n  42$")
        self.type("use tabs\r", until="Next: use tabs")
        self.write("go", "")
        self.expect("> use tabs\nWith tabs.")
        self.leave()
        self.assertEqual(self.contents()[-1], "use tabs")

    @needs_landlock(2)
    @needs_namespaces
    def test_a_plan_is_carried_out_where_it_was_made(self):
        (self.project / ".git/hooks").mkdir(parents=True)
        work = call("Bash", command="touch made .git/hooks/x")
        self.chat([work, say("Plan."), work, say("Done.")], "--permission-mode=plan")
        self.type("plan it\r")
        self.assertFalse((self.project / "made").exists())
        self.assertIn("The mode is sandbox", self.type("/mode sandbox\r"))
        self.type("do it\r")
        self.leave()
        self.assertEqual(
            [(self.project / name).exists() for name in ["made", ".git/hooks/x"]], [True, False]
        )
        last = self.server.requests[-1]
        self.assertEqual(["Write" in last.tools, "plan mode" in last.system], [True, False])

    def test_compact(self):
        self.chat([say("1"), say("SUMMED-UP"), say("2")])
        self.type("one\r")
        seen = self.type("/compact\r")
        self.assertEqual(
            ["summarised the conversation" in seen, "SUMMED-UP" in seen], [True, False]
        )
        self.type("two\r")
        self.leave()
        self.assertRegex("|".join(self.contents()), r"(?s)^\[Earlier.*SUMMED-UP\|Noted.\|two$")

    def test_a_message_that_steers_is_one_for_undo(self):
        first, second = (call("Write", file_path=name, content="") for name in "ab")
        self.chat([self.held(first), second, say("ok")])
        self.type("one\r", until="Working")
        self.type("two\r", until="Next: two")
        self.release()
        self.expect("\nok\n.*\n\n>")
        self.type("/undo\r")
        self.leave()
        self.assertEqual(os.listdir(self.project), ["a"])

    def test_shift_tab_never_bypasses_and_keeps_within_the_projects_mode(self):
        self.chat([], BYPASS)
        for mode in ["default", "sandbox", "plan", "default"]:
            self.type(ESC + "[Z", until=f"The mode is {mode}.\n>")
        self.leave()

        self.settings(self.project, defaultMode="default")
        self.chat([])
        self.type(ESC + "[Z", until="The mode is default.\n>")
        self.assertIn("rule that mode out", self.type("/mode sandbox\r"))
        self.leave()

    def test_shift_enter_a_paste_with_escapes_and_a_terminals_reply(self):
        self.chat([say("ok")])
        link = "\x1b]8;;file:///a\x1b\\a.c\x1b]8;;\a"
        replies = "\x1b]11;rgb:00/00/00\x1b\\\x1bP>|xterm\x1b\\\x1b[?62;c"
        self.type(
            f"1\x1b[13;2u2\x1b[27;2;13~{replies}\x1b[200~\x1b(B\x1b7{link}\x1b[201~\r", until="ok\n"
        )
        self.leave()
        self.assertEqual(self.contents(), ["1\n2\na.c"])

    @needs_landlock(2)
    def test_always_for_a_confined_command_does_not_lift_the_sandbox(self):
        ask = 'echo \'{"hookSpecificOutput": {"permissionDecision": "ask"}}\''
        self.configure(self.home, hooks={"PreToolUse": [{"command": ask}]})
        confined = call("Bash", command="true")
        self.chat([confined, confined, call("Bash", command="true", unconfined=True), say("ok")])
        self.type("go\r", QUESTION)
        self.assertIn("outside the sandbox", self.type("a\r", QUESTION))
        self.type("n\r")
        self.leave()

    def test_the_question_of_trust_shows_a_hook_in_the_short_form(self):
        self.configure(self.project, hooks={"Stop": {"command": "touch short"}})
        self.open([])
        self.assertIn('hooks: Stop {"command":"touch short"}', self.expect(r"\[N\]o:"))
        self.type("n\r")
        self.leave()

    def test_a_stop_returns_waiting_messages_to_the_editor(self):
        self.chat([stalled("So far")])
        self.type("one\r", until="So far")
        self.type("a\rb\rc", until=r"Next: a\n> c$")
        os.write(self.master, ESC.encode())
        self.expect("interrupted\n\n> a\nb\nc$")
        self.leave("\x03\x04")

    def test_approvals(self):
        self.write("f", "old\n")
        append = call("Bash", command="echo x >>log")
        misfit = call("Edit", file_path="f", old_string="none", new_string="")
        edit = call("Edit", file_path="f", old_string="old", new_string="a\nb")
        self.chat([*[append] * 4, call("Bash", command="rm\nlog"), misfit, edit, say("1")], DEFAULT)
        self.assertIn("command: echo x >>log\nAllow?", self.type("go\n", QUESTION))
        for keys in ["what\n", "\n", "yes but\n", "n\n", "y\n"]:
            self.assertNotIn("rm log", self.type(keys, QUESTION))
        self.assertIn("command:\n    | rm\n    | log\n", self.type("always\n", QUESTION))
        seen = self.type("no, keep the log\n", QUESTION)
        self.assertRegex(seen, r"(?s)Edit f\n  Error: .*Edit f\n.*\n  -old\n  \+a\n  \+b\n")
        self.assertNotIn("-old", self.type("YES\n"))
        self.leave()
        self.assertEqual([self.read("log"), self.read("f")], [b"x\nx\nx\n", b"a\nb\n"])
        results = self.server.requests[-1].results
        self.assertRegex(results[0], "the user said no$")
        self.assertRegex(results[4], "the user said no: keep the log$")

    def test_an_approval_shows_all_of_a_long_change(self):
        lines = [f"line {number} " + "x" * 150 for number in range(100)]
        self.chat([call("Write", file_path="f", content="\n".join(lines)), say("1")], DEFAULT)
        self.assertIn("".join(f"  +{line}\n" for line in lines), self.type("go\r", QUESTION))
        self.type("\x04")
        self.leave()
        self.assertFalse((self.project / "f").exists())

    def test_what_was_typed_ahead_is_no_answer(self):
        self.chat([call("Bash", command="touch x")], DEFAULT)
        self.type("go\ny\ny", QUESTION)
        self.type("\r", QUESTION)
        self.type("y\x03", until="\n> y\ny$")
        self.leave("\x03\x04")
        self.assertFalse((self.project / "x").exists())

    def test_dont_ask_and_print_mode_refuse_without_asking(self):
        self.chat([call("Bash", command="ls"), say("Done.")], "--permission-mode=dontAsk")
        self.assertIn("permission denied", self.type("go\n"))
        self.leave()
        self.open([call("Bash", command="ls"), say("Done\x1b.")], "-p", "go", DEFAULT)
        self.expect("Done.*\n")
        self.leave("")
        self.assertRegex(
            self.output.decode(), "^\\* Bash ls\r\nmote: permission denied.*\nDone\ufffd.\r\n$"
        )

    def test_always_covers_one_tool_of_a_server(self):
        options = {"log": str(self.top / "log"), "tools": [{"name": "one"}, {"name": "two"}]}
        args = [str(ROOT / "tests/support/mcp_stdio.py"), json.dumps(options)]
        servers = json.dumps({"s": {"command": sys.executable, "args": args}})
        made = [call(f"mcp__s__{name}") for name in ("one", "one", "two")]
        self.chat([*made, say("Done.")], "--mcp-config", servers)
        self.type("go\r", QUESTION)
        self.assertRegex(self.type("a\r", f"{PROMPT}|{QUESTION}"), f"(?s)s__two.*{QUESTION}")
        self.type("n\r")
        self.leave()

    def test_a_projects_default_mode_does_not_clear_dont_ask(self):
        self.settings(self.home, defaultMode="dontAsk")
        self.settings(self.project, defaultMode="default")
        self.chat([call("Bash", command="ls"), say("Done.")])
        self.assertIn("permission denied", self.type("go\r", f"{PROMPT}|{QUESTION}"))
        self.leave()

    def test_a_skills_tools_last_until_the_next_message(self):
        self.skill("a", fields="allowed-tools: Bash(ls)", place=self.home / ".claude/skills")
        self.chat(
            [call("Bash", command="ls"), say("1"), call("Bash", command="ls"), say("2")], DEFAULT
        )
        self.assertNotIn("Allow?", self.type("/a\n"))
        self.type("again\n", QUESTION)
        self.type("n\n")
        self.leave()

    def test_a_skills_tools_stay_in_the_sandbox(self):
        self.skill("a", fields="allowed-tools: Bash", place=self.home / ".claude/skills")
        self.chat([call("Skill", name="a"), call("Bash", command="touch in ../out"), say("1")])
        self.assertNotIn("Allow?", self.type("go\n"))
        self.leave()
        self.assertEqual([self.read("in"), (self.top / "out").exists()], [b"", False])

    def test_a_project_is_trusted_only_after_a_yes(self):
        hooks = {"Stop": [{"hooks": [{"type": "command", "command": "echo stopped"}]}]}
        self.write(".claude/settings.json", json.dumps({"hooks": hooks}))
        for answer, is_left_out in [("\r", True), ("y\r", False)]:
            self.open([])
            self.assertIn("echo stopped", self.expect(QUESTION))
            self.assertEqual("left out" in self.type(answer), is_left_out)
            self.leave()


class Leaving(AtTerminal):
    """leave() checks that the terminal is as it was found."""

    def test_signals_at_the_prompt_and_during_a_turn(self):
        for number in [signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT]:
            for keys in ["half", "go\r"]:
                self.chat([stalled("half")])
                self.type(keys, until="half")
                self.process.send_signal(number)
                self.leave("", status=128 + number)

    def test_an_error_at_the_start(self):
        self.open([], "-r", "none")
        self.leave("", status=2)
        self.assertIn(b"there is no conversation", self.output)

    def test_ctrl_z_and_sigtstp(self):
        job = 'sh -c \'echo $$ >pid; exec "$0"\' "$0"'
        pause = "echo Stopped.; read line; fg"
        self.open([say("Back.")], program=["sh", "-mc", f"{job}; {pause}; {pause}", CHECKED])
        self.expect()
        self.type("half", until="half$")
        self.type("\x1a", until="Stopped.\n$")
        self.assertEqual(termios.tcgetattr(self.slave), self.modes)
        self.type("\n", until="\n> half$")

        os.kill(int(self.read("pid")), signal.SIGTSTP)
        self.type("", until="Stopped.\n$")
        self.assertEqual(termios.tcgetattr(self.slave), self.modes)
        self.type("\n", until="\n> half$")
        self.assertIn("Back.", self.type("way\r"))
        self.leave()
        self.assertEqual(self.contents(), ["halfway"])


@needs("tmux")
class InTmux(Case):
    def tmux(self, *args):
        command = ["tmux", "-u", "-f", os.devnull, "-S", self.top / "socket", *map(str, args)]

        # The SIGCONT of a hang-up can cancel the stop that the leak checker waits for, for ever.
        variables = {"LC_ALL": "C.UTF-8", "SHELL": "/bin/sh", "LSAN_OPTIONS": "detect_leaks=0"}
        environment = self.environment(variables)
        return subprocess.check_output(command, env=environment, cwd=self.project, text=True)

    def open(self, script, columns):
        self.serve(script)
        command = shlex.join([str(CHECKED), "--model=m"])
        self.tmux("new-session", "-d", "-x", columns, "-y", 24, command)
        self.addCleanup(self.tmux, "kill-server")
        self.expect(r"help\.\n>$")

    def expect(self, pattern, cursor=None):
        """Waits for the screen, with wrapped rows joined, and for the cursor's column."""

        def is_there():
            screen = self.tmux("capture-pane", "-p", "-J", "-S", "-")
            self.screen = re.sub(" +$", "", screen, flags=re.MULTILINE).rstrip()
            column = int(self.tmux("display-message", "-p", "#{cursor_x}"))
            return re.search(pattern, self.screen) and cursor in (None, column)

        try:
            wait_until(is_there)
        except AssertionError:
            self.fail(self.screen)

    def type(self, keys):
        self.tmux("send-keys", "-l", keys)

    def test_wide_characters_that_wrap_and_a_resize(self):
        self.open([], 80)
        self.type("世" * 39)
        self.expect(r"help\.\n> 世{39}$", cursor=0)
        self.type("界" * 10 + LEFT * 3)
        self.expect(r"help\.\n> 世{39}界{10}$", cursor=14)
        self.tmux("resize-window", "-x", 40)
        self.type("\x01a")
        self.expect(r"^mote [^>]* help\.\n> a世{39}界{10}$", cursor=3)
        self.type("\x05")
        self.expect(r"^mote [^>]* help\.\n> a世{39}界{10}$", cursor=22)
        self.type("\x15b\x0c")
        wait_until(lambda: self.tmux("capture-pane", "-p").strip() == "> b")

    def test_typing_below_a_line_that_is_still_streaming(self):
        words = ["世界 and **more** word "] * 12
        self.open([in_pieces(*words)[:-2] + [600]], 40)
        self.type("go\rnext")
        self.expect(
            r"help\.\n> go\n(世界\s*and\s*\*\*more\*\*\s*word\s*){12}\nWorking \(.*\)\n> next$",
            cursor=6,
        )


class OtherExtras(AtTerminal):
    def test_undo_puts_files_back_and_the_model_is_told(self):
        self.write("f", "old")
        self.chat([call("Write", file_path="f", content="new"), say("1"), say("2")])
        self.type("change it\n")
        self.assertIn("restored ./f", self.type("/undo\n"))
        self.assertIn("nothing to undo", self.type("/undo\n"))
        self.type("again\n")
        self.assertRegex(self.type("/doctor\n"), "not tried +endpoint")
        self.leave()
        self.assertEqual(
            [self.read("f"), "undone" in self.server.requests[-1].last], [b"old", True]
        )

    def test_a_yes_to_a_project_is_remembered_until_its_settings_change(self):
        def hook(command):
            self.configure(self.project, hooks={"Stop": [{"hooks": [{"command": command}]}]})

        hook("echo >>ran")
        for answer, runs in [("\n", 0), ("y\n", 1)]:
            self.open([say("ok")])
            self.assertIn(
                'hooks: Stop [{"hooks":[{"command":"echo >>ran"}]}]', self.expect(QUESTION)
            )
            self.type(answer)
            self.type("go\n")
            self.leave()
            self.assertEqual((self.project / "ran").exists(), runs)

        self.first_request()
        self.assertEqual([self.read("ran"), self.err], [b"\n\n", ""])
        hook("echo changed >>ran")
        self.first_request()
        self.assertEqual([self.read("ran"), "--trust-project" in self.err], [b"\n\n", True])

    def test_leaving_the_sandbox_needs_a_yes(self):
        self.chat([call("Bash", command="touch ../x", unconfined=True), say("ok")])
        self.assertIn("Yes runs it outside the sandbox", self.type("go\n", QUESTION))
        self.type("y\n")
        self.leave()
        self.assertTrue((self.top / "x").exists())
