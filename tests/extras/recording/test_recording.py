"""Seeing what mote sends: --dry-run, --record and --verbose."""

import json
import os
import resource
import sys
import threading

from harness import BYPASS, KEY, NO_OPENROUTER, ROOT, Case, wait_until
from server import CLOSE, DONE, STREAM_HEAD, call, calls, chunk, delta, error, say, stream, turn


class DryRun(Case):
    def test_it_prints_the_bytes_of_the_real_request(self):
        self.skill("tidy", "Tidy $ARGUMENTS.")
        self.write("CLAUDE.md", 'Say "grüß" and \\ 🙂.')
        for protocol in ["chat", "messages", "responses"]:
            args = ["-p", "/tidy the shed", f"--protocol={protocol}"]
            shown = self.mote(*args, "--dry-run", script=[turn(text="ok")], input=b"piped")
            self.assertEqual([self.server.connections, self.err], [0, ""])
            self.mote(*args, input=b"piped")
            self.assertEqual(shown.encode(), self.server.requests[0].raw)

    def test_it_needs_no_key_and_saves_nothing(self):
        shown = self.mote("--dry-run", "go", env=NO_OPENROUTER | {"HTTPS_PROXY": self.proxy()})
        self.assertEqual([self.server.connections, list(self.home.iterdir())], [0, []])
        self.assertEqual(shown.encode(), self.first_request().raw)

    def proxy(self):
        return f"http://127.0.0.1:{self.serve([]).port}"

    def test_it_leaves_a_saved_conversation_as_it_is(self):
        self.first_request(prompt="first")
        (saved,) = self.home.rglob("*.jsonl")
        before = [saved.read_bytes(), saved.stat().st_mtime_ns]
        shown = self.mote("-p", "second", "-c", "--dry-run")
        self.assertEqual([saved.read_bytes(), saved.stat().st_mtime_ns], before)
        self.assertEqual(shown.encode(), self.first_request("-c", prompt="second").raw)

    def test_hooks_and_servers_shape_it_and_the_key_is_masked(self):
        self.configure(self.home, hooks={"UserPromptSubmit": [{"command": "echo HOOKED"}]})
        options = json.dumps({"log": str(self.top / "log")})
        arguments = [str(ROOT / "tests/support/mcp_stdio.py"), options]
        servers = json.dumps({"db": {"command": sys.executable, "args": arguments}})
        shown = self.mote("-p", f"use {KEY}", "--dry-run", f"--mcp-config={servers}")
        self.assertRegex(shown, r"mcp__db__.*use \[API key hidden\].*HOOKED")

    def test_it_is_never_ignored(self):
        self.tool("Write", file_path="made", content="x")
        self.serve([])
        for other in ["--undo", "--test-skills", "--replay=tape", "--record=tape"]:
            self.fails(2, "can't go with", "--dry-run", other)
            self.fails(2, "can't go with", other, "--dry-run")
        self.assertEqual([os.listdir(self.project), self.server.connections], [["made"], 0])

    def test_output_that_is_lost_is_a_failure(self):
        with open("/dev/null") as read_only:
            self.fails(1, "can't write stdout", "-p", "go", "--dry-run", stdout=read_only)


class Record(Case):
    def setUp(self):
        super().setUp()
        self.tape = self.top / "tape.jsonl"

    def record(self, script, *args, prompt="go", **options):
        self.mote("-p", prompt, "--record", self.tape, *args, script=script, **options)
        return [json.loads(line) for line in self.tape.read_bytes().splitlines()]

    def test_the_lines_of_format_1(self):
        self.write("f", "text")
        lines = self.record([call("Read", file_path="f"), say("done")])
        header, prompt, first, result, last = lines
        places = {"cwd": str(self.project), "root": str(self.project), "home": str(self.home)}
        for name in ("tmpdir", "private_home"):
            self.assertRegex(header.pop(name), r"/mote-\w{6}$")
        self.assertEqual([header, prompt], [{"recording": 1, **places}, {"prompt": "go"}])
        self.assertEqual(list(first), ["request", "status", "response", "error", "reply"])
        self.assertEqual(
            first["reply"]["choices"][0]["message"]["tool_calls"],
            [{"id": "call_0_0", "function": {"name": "Read", "arguments": {"file_path": "f"}}}],
        )
        self.assertEqual(
            result, {"result": "text", "tool": "Read", "subject": "f", "outcome": "ok"}
        )
        self.assertEqual(last["reply"]["choices"][0]["message"]["content"], "done")

    def test_every_exchange_is_kept_as_it_came(self):
        torn = delta(content="half")
        events = [b": only on the wire\n\n", delta("stop", content="done"), DONE]
        script = [
            error(503, "busy", "Retry-After: 0.001\r\n"),
            [STREAM_HEAD + chunk(torn), CLOSE],
            stream(*events),
        ]
        exchanges = self.record(script)[2:]
        self.assertEqual(
            [each["request"] for each in exchanges], [each.body for each in self.server.requests]
        )
        self.assertEqual(
            [(each["status"], each["response"].encode(), "reply" in each) for each in exchanges],
            [
                (503, b'{"error": {"message": "busy", "code": 503}}', False),
                (200, torn, False),
                (200, b"".join(events), True),
            ],
        )
        self.assertEqual([bool(each["error"]) for each in exchanges], [True, True, False])

    def test_a_run_that_fails_can_be_explained(self):
        last = self.record([error(404, "no such model")], status=1)[-1]
        self.assertRegex(last["error"], "HTTP 404: no such model")
        self.tape.unlink()
        last = self.record([[CLOSE]], "--max-retries=0", status=1)[-1]
        self.assertEqual([last["status"], last["response"]], [0, ""])
        self.assertIn(last["error"], self.err)

    def test_only_a_reply_replaces_an_earlier_recording(self):
        good = self.record([say("done")])
        self.assertEqual(self.record([error(401, "bad key")], status=1), good)
        self.assertIn("keeps the earlier recording", self.err)

        lines = self.record([error(503, "busy", "Retry-After: 0.001\r\n"), say("done")])
        self.assertEqual([line.get("status") for line in lines], [None, None, 503, 200])
        self.assertNotIn("earlier recording", self.err)

    def test_the_key_is_in_no_line(self):
        self.write("secret", KEY)
        script = [
            error(503, f"{KEY} is busy", "Retry-After: 0.001\r\n"),
            calls(("Read", {"file_path": "secret"}), ("Read", {"file_path": KEY})),
            say(f"It is {KEY}"),
        ]
        for line in self.record(script, prompt=f"use {KEY}")[1:]:
            self.assertNotIn(KEY, json.dumps(line))
            self.assertIn("[API key hidden]", json.dumps(line))

    def test_only_the_user_can_read_it_and_an_old_one_is_replaced(self):
        lines = self.record([say("done")], umask=0)
        self.assertEqual(self.tape.stat().st_mode & 0o777, 0o600)
        self.tape.write_text("old\n" * 10000)
        self.tape.chmod(0o666)
        self.assertEqual(len(self.record([say("done")])), len(lines))
        self.assertEqual(self.tape.stat().st_mode & 0o777, 0o600)

    def test_wrong_usage_leaves_an_old_one_alone(self):
        self.tape.write_text("old")
        self.fails(2, "no API key", "-p", "go", "--record", self.tape, env=NO_OPENROUTER)
        self.fails(2, "can't go with", "-p", "go", "--record", self.tape, "--dry-run")
        self.fails(2, "no skill", "-p", "/misspelt", "--record", self.tape)
        self.assertEqual(self.tape.read_text(), "old")

    def test_what_is_no_plain_file_is_refused_before_any_request(self):
        self.write("precious", "mine")
        (self.project / "link").symlink_to("precious")
        os.mkfifo(self.project / "fifo")
        for path in ["none/tape", ".", "link", "fifo"]:
            self.fails(2, f"can't record to {path}: ", "-p", "go", "--record", path)
        self.assertEqual([self.read("precious"), self.server.connections], [b"mine", 0])

    def test_a_second_run_can_not_spoil_it(self):
        may_answer = threading.Event()
        self.addCleanup(may_answer.set)
        self.serve([lambda _: may_answer.wait() and say("done")])
        first = self.start("-p", "first", "--record", self.tape)
        wait_until(lambda: self.server.requests)
        self.fails(2, "no other run writes", "-p", "second", "--record", self.tape)
        may_answer.set()
        self.finish(first)
        self.assertEqual(self.mote("-p", "first", "--replay", self.tape), "done\n")
        self.assertEqual(self.err, "")

    def test_a_full_disk_stops_the_run(self):
        self.fails(
            1,
            "can't write .*tape.jsonl",
            *["-p", "go", "--record", self.tape, "--no-session-persistence"],
            script=[call("Write", file_path="made", content="x")],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        )
        self.assertFalse((self.project / "made").exists())

    def test_it_shows_what_test_skills_sent(self):
        self.skill("apple")
        self.write(".claude/skills/apple/evals/t.json", '[{"query": "a"}, {"query": "b"}]')
        self.mote("--test-skills", "--record", self.tape, script=call("Skill", name="apple"))
        lines = [json.loads(line) for line in self.tape.read_text().splitlines()]
        self.assertEqual([each["prompt"] for each in lines if "prompt" in each], ["a", "b"])


class Verbose(Case):
    def test_it_shows_which_call_failed_and_why(self):
        made = [
            ("Bash", {"command": "true"}),
            ("Bash", {"command": "seq 5000; echo the cause; exit 3"}),
            ("Read", {"file_path": "none"}),
            ("Read", {}),
            ("Fly", {}),
            ("Read", {"file_path": "private"}),
        ]
        flags = [BYPASS, "--disallowedTools=Read(private)"]
        self.results(made, *flags, "--verbose")
        expected = [
            r"\* Bash true",
            r"\* Bash seq .*",
            r"  failed: .{0,600} 5000 the cause .*3.*",
            r"\* Read none",
            r"  failed: .*No such file.*",
            r"\* Read ",
            r"  failed: .*path is missing",
            r"\* Fly ",
            r"  failed: .*unknown tool.*",
            r"\* Read private",
            r"mote: permission denied for Read\(private\).*",
        ]
        self.assertRegex(self.err, "^" + "\n".join(expected) + "\n$")
        self.results(made, *flags)
        self.assertNotIn("failed", self.err)
