"""Status 0 means that the model answered what was asked, and the JSON result says the same."""

import json
import os
import socket

from harness import Case, core_too
from server import call, say


@core_too
class SlowInput(Case):
    def pipe(self):
        reader, writer = os.pipe()
        self.addCleanup(os.close, reader)
        self.writer = self.enterContext(open(writer, "wb", buffering=0))
        return reader

    def test_a_pipe_is_waited_for(self):
        self.serve([say("ok")])
        process = self.start("-p", "go", stdin=self.pipe())
        self.assertRegex(process.stderr.readline(), b"waiting.*stdin.*</dev/null")
        self.writer.write(b"the diff")
        self.writer.close()
        self.finish(process)
        self.assertEqual([each.last for each in self.server.requests], ["go\n\nthe diff"])

    def test_silence_fails_the_run_also_after_some_input(self):
        for start in [b"", b"half of it"]:
            reader = self.pipe()
            self.writer.write(start)
            self.fails(1, "stdin was silent.*--timeout", "-p", "go", "--timeout=0.3", stdin=reader)
        self.assertEqual(self.server.connections, 0)

    def test_an_idle_socket_is_skipped_and_the_model_is_told(self):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            request = self.first_request(stdin=theirs)
        self.assertIn("starts without it", self.err)
        self.assertEqual([request.last, "no input" in request.system], ["go", True])

    def test_input_that_is_not_utf_8_is_named(self):
        self.assertEqual(self.first_request(input=b"caf\xe9").last, "go\n\ncaf\ufffd")
        self.assertRegex(self.err, "stdin is not UTF-8.*iconv")
        self.fails(2, "stdin is not UTF-8", "-p", input="Проверка".encode("cp1251"))


class NoAnswer(Case):
    HALT = """echo '{"continue": false}'"""

    def result(self, event, command, script, status):
        self.configure(self.home, hooks={event: [{"command": command}]})
        results = []
        for form in ["json", "stream-json"]:
            out = self.mote("-p", "go", "--output-format", form, script=script[:], status=status)
            results.append(json.loads(out.splitlines()[-1]))
            self.assertEqual(results[-1]["is_error"], bool(status))
        return results[0]

    def test_a_blocked_prompt_is_a_failure(self):
        result = self.result("UserPromptSubmit", "echo NOT TODAY >&2; exit 2", [], 1)
        self.assertIn("NOT TODAY", result["errors"][0])

    def test_a_halt_before_the_answer_is_a_failure(self):
        for event in ["UserPromptSubmit", "PreToolUse", "PostToolUse"]:
            self.write("f", "text")
            self.result(event, self.HALT, [call("Read", file_path="f")], 1)

    def test_a_halt_after_the_answer_is_none(self):
        self.assertEqual(self.result("Stop", self.HALT, [say("ok")], 0)["result"], "ok")
