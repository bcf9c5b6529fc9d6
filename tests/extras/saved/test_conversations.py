"""Saved conversations, signals, and going on after any interruption."""

import json
import resource
import signal

from harness import BYPASS, ROOT, Case, is_running, wait_until
from server import call, calls, error, say

HANG = "echo $$ >shell; sleep 600 & echo $! >pid; echo early; echo ran >>log; wait"


class Conversations(Case):
    def saved(self):
        (file,) = self.top.rglob("*.jsonl")
        return file

    def said(self, *flags, **options):
        return [
            message["content"] for message in self.first_request(*flags, **options).messages[1:]
        ]

    def start_hanging(self, *more_calls):
        self.serve([calls(("Bash", {"command": HANG}), *more_calls)])
        process = self.start("-p", "job", BYPASS)
        wait_until((self.project / "log").exists)
        return process

    def test_continue_and_resume(self):
        first = json.loads(self.mote("-p", "one", "--output-format=json", script=[say("1")]))[
            "session_id"
        ]
        self.assertEqual(self.saved(), self.home / f".local/state/mote/{first}.jsonl")
        self.assertEqual(
            [self.saved().stat().st_mode & 0o777, self.saved().parent.stat().st_mode & 0o777],
            [0o600, 0o700],
        )
        self.mote("-p", "two", script=[say("2")])
        self.mote("-p", "elsewhere", script=[say("3")], cwd=self.home)
        self.assertEqual(self.said("-c"), ["two", "2", "go"])
        self.assertEqual(self.said("-r", first, cwd=self.home), ["one", "1", "go"])
        self.assertEqual(
            json.loads(self.mote("-p", "x", "-c", "--output-format=json", script=[say("4")]))[
                "session_id"
            ],
            first,
        )

    def test_where_it_is_saved_or_not(self):
        self.first_request("--no-session-persistence")
        self.assertEqual(list(self.home.iterdir()), [])
        state = {"XDG_STATE_HOME": self.top / "state"}
        self.first_request(env=state)
        self.assertEqual(self.saved().parent, self.top / "state/mote")
        before = self.saved().read_bytes()
        self.assertEqual(len(self.said("-c", "--no-session-persistence", env=state)), 3)
        self.assertEqual(self.saved().read_bytes(), before)

    def test_what_can_not_be_resumed_is_left_alone(self):
        self.fails(2, "no conversation was saved", "-p", "go", "-c")
        self.first_request()
        self.fails(2, "prompt is empty", "-p", "-c")
        self.fails(2, "no conversation", "-p", "go", "-r", f"../mote/{self.saved().stem}")
        header, user, answer = self.saved().read_text().splitlines(keepends=True)
        orphan = '{"message":{"role":"tool","tool_call_id":"x","content":"y"}}\n'
        for words, text in [
            ("newer mote", header.replace(":1,", ":2,") + user),
            ("damaged at line 2", header + user[:20] + "\n" + answer),
            ("damaged at line 3", header + user + orphan),
        ]:
            self.saved().write_text(text)
            self.fails(2, words, "-p", "go", "-c")
            self.assertEqual(self.saved().read_text(), text)

    def test_a_file_cut_at_any_point_resumes(self):
        self.write("f", "é")
        self.mote(
            "-p",
            "job",
            BYPASS,
            script=[
                calls(("Read", {"file_path": "f"}), ("Bash", {"command": "echo >>log"})),
                say("end"),
            ],
        )
        whole = self.saved().read_bytes()
        ends = [at for at, byte in enumerate(whole) if byte == ord("\n")]
        for cut in [end + offset for end in ends for offset in (0, 1, 2, 30)]:
            self.saved().write_bytes(whole[:cut])
            request = self.first_request("-c", BYPASS)
            self.assertEqual(request.results[:1], ["é"] if cut >= ends[2] else [])
            self.assertTrue(
                self.saved().read_bytes().startswith(whole[: whole.rfind(b"\n", 0, cut) + 1])
            )
            self.assertEqual(
                self.first_request("-c", BYPASS).messages[: len(request.messages)], request.messages
            )
        self.assertEqual(self.read("log"), b"\n")

    def test_after_kill_9_only_an_idempotent_call_runs_again(self):
        self.write("f", "text")
        process = self.start_hanging(("Read", {"file_path": "f"}))
        self.fails(2, "in use by another run", "-p", "go", "-c")
        process.kill()
        self.finish(process, -signal.SIGKILL)
        try:
            self.assertEqual(self.mote("-p", "-c", BYPASS, script=[say("ok")]), "ok\n")
        finally:
            self.shell("kill $(cat pid)")
        interrupted, repeated = self.server.requests[0].results
        self.assertEqual(
            ["interrupted" in interrupted, repeated, self.read("log")], [True, "text", b"ran\n"]
        )

    def test_a_signal_takes_the_commands_group_along(self):
        for number in [signal.SIGINT, signal.SIGTERM]:
            process = self.start_hanging(("Write", {"file_path": "x", "content": ""}))
            process.send_signal(number)
            self.assertEqual(self.finish(process, 128 + number), "")
            wait_until(
                lambda: (
                    not is_running(int(self.read("pid")))
                    and not is_running(int(self.read("shell")))
                )
            )
            self.assertRegex(self.first_request("-c").results[0], "(?s)early.*interrupted")
            self.assertFalse((self.project / "x").exists())
            (self.project / "log").unlink()

    def test_a_signal_ends_any_wait(self):
        for reply in [[600], error(429, "x", "Retry-After: 119\r\n")]:
            self.serve([reply])
            process = self.start("-p", "go", "--output-format=json")
            wait_until(lambda: self.server.requests)
            process.terminate()
            self.assertEqual(json.loads(self.finish(process, 143))["errors"], ["interrupted"])

    def test_a_cut_off_answer_is_kept(self):
        self.fails(1, "token cap", "-p", "job", script=[say("half", "length")])
        self.assertEqual(self.said("-c"), ["job", "half", "go"])

    def test_if_saving_fails_it_warns_once_and_goes_on(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

        self.write("f", "x" * 5000)
        for options in [{"env": {"XDG_STATE_HOME": self.project / "f"}}, {"preexec_fn": limit}]:
            self.assertEqual(
                self.mote(
                    "-p", "job", script=[call("Read", file_path="f")] * 2 + [say("ok")], **options
                ),
                "ok\n",
            )
            self.assertEqual(self.err.count("can't save"), 1)
        self.assertEqual(self.said("-c")[0], "job")

    def test_format_1_opens_whole(self):
        """tests/data/format-1.jsonl was saved by mote 0.1.0. It must never be changed."""
        text = (ROOT / "tests/data/format-1.jsonl").read_text()
        self.write(self.home / ".local/state/mote/old.jsonl", text)
        stored = [json.loads(line)["message"] for line in text.splitlines()[1:]]
        self.assertEqual(len(stored), 8)
        del stored[5]["reasoning_details"]  # It was signed after another system prompt.
        self.assertEqual(self.first_request("-r", "old").messages[1:-1], stored)

    def test_the_later_of_two_quick_runs_is_the_last(self):
        for number in range(12):
            self.first_request(prompt=f"job {number}")
        times = [file.stat().st_mtime_ns for file in self.home.rglob("*.jsonl")]
        self.assertEqual([len(set(times)), self.said("-c")[0]], [12, "job 11"])

    def test_session_id(self):
        name = "3f2b8c1e-7a4d-4e6f-9b0a-5c1d2e3f4a5b"
        self.first_request("--session-id", name, prompt="named")
        self.assertEqual(self.said("-r", name)[0], "named")
        self.fails(2, "exists already", "-p", "go", "--session-id", name)
        self.fails(2, "-c or -r", "-p", "go", "-c", "--session-id", name)
        self.fails(2, "UUID", "-p", "go", "--session-id", "../x")

    def test_a_skill_that_format_1_pinned_outlasts_other_output(self):
        text = (ROOT / "tests/data/format-1.jsonl").read_text()
        text = text.replace("one word", "one word" + " please" * 200).replace(
            "Tree 40", "x" * 20000
        )
        for pinned in [True, False]:
            marked = text.replace('"pinned":true', f'"pinned":{json.dumps(pinned)}')
            self.write(self.home / ".local/state/mote/old.jsonl", marked)
            sent = self.first_request("-r", "old", "--context-window=4000").raw
            self.assertEqual([b"one word" in sent, b"xxx" in sent], [pinned, False])
