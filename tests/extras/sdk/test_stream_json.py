"""JSON Lines in and out, by hand and through the real claude-agent-sdk."""

import json
import subprocess
import unittest

from harness import CHECKED, KEY, PEERS, Case, wait_until
from server import call, calls, error, say

OUT = "--output-format=stream-json"
SDK_PROGRAM = """
import asyncio, sys
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, query

def show(message):
    print(type(message).__name__, *[type(b).__name__ for b in getattr(message, "content", [])],
          *filter(None, [getattr(message, "result", None)]))

async def main():
    options = ClaudeAgentOptions(cli_path=sys.argv[1], allowed_tools=["Read"], max_turns=3)
    async for message in query(prompt="one", options=options):
        show(message)
    async with ClaudeSDKClient(options) as client:
        for prompt in ["two", "three"]:
            await client.query(prompt)
            async for message in client.receive_response():
                show(message)

asyncio.run(main())
"""


def user(content):
    return {"type": "user", "message": {"role": "user", "content": content}}


def control(subtype, **fields):
    return {
        "type": "control_request",
        "request_id": subtype,
        "request": {"subtype": subtype, **fields},
    }


class Output(Case):
    def lines(self, script, **options):
        out = self.mote("-p", "go", OUT, script=script, **options)
        return [json.loads(line) for line in out.splitlines()]

    def test_the_shapes(self):
        self.write("f", f"text {KEY}")
        first = calls(("Read", '{\n"file_path": "f"}'), ("Agent", {"prompt": "x"}), text="Looking.")
        init, *middle, result = self.lines([first, say("inner"), say("done")])
        self.assertEqual(
            [init["subtype"], init["cwd"], init["tools"][0]], ["init", str(self.project), "Read"]
        )
        blocks = [line["message"]["content"][0] for line in middle]
        self.assertEqual(
            [
                (line["type"], block["type"], line["parent_tool_use_id"])
                for line, block in zip(middle, blocks)
            ],
            [
                ("assistant", "text", None),
                ("assistant", "tool_use", None),
                ("assistant", "tool_use", None),
                ("user", "tool_result", None),
                ("assistant", "text", "call_0_1"),
                ("user", "tool_result", None),
                ("assistant", "text", None),
            ],
        )
        self.assertEqual(
            [blocks[1]["input"], blocks[3]["content"]],
            [{"file_path": "f"}, "text [API key hidden]"],
        )
        self.assertEqual(len({line["message"]["id"] for line in middle[:3]}), 1)
        self.assertEqual({line["session_id"] for line in [init, *middle]}, {result["session_id"]})
        self.assertEqual([result["result"], result["num_turns"]], ["done", 3])

    def test_a_failure_ends_with_a_result(self):
        _, result = self.lines([error(401, "Bad key")], status=1)
        self.assertEqual([result["is_error"], "Bad key" in result["errors"][0]], [True, True])
        self.fails(2, "prompt is empty", "-p", OUT)
        self.fails(2, "needs --output-format", "--input-format=stream-json")


class Input(Case):
    def open(self, script):
        self.serve(script)
        self.process = self.start(OUT, "--input-format=stream-json", stdin=subprocess.PIPE)

    def send(self, message, until):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()
        while (line := json.loads(self.process.stdout.readline()))["type"] != until:
            pass
        return line

    def test_odd_lines_lose_nothing_else(self):
        lines = [
            b"\xef\xbb\xbf" + json.dumps(user("a\0b")).encode(),
            b"x" * 70_000_000,
            json.dumps(user("next")).encode(),
        ]
        self.mote(
            OUT,
            "--input-format=stream-json",
            input=b"\n".join(lines),
            script=[say("1"), say("2")],
            status=2,
        )
        self.assertEqual([each.last for each in self.server.requests], ["a\0b", "next"])
        self.assertEqual(self.err.count("skipped a line"), 1)

    def test_a_full_disk_is_named(self):
        with open("/dev/full", "wb") as full:
            self.mote(OUT, "-p", "go", stdout=full, status=1)
        self.assertIn("No space left", self.err)

    def test_lines_are_handled_as_they_come(self):
        self.open([say("1"), [600], say("3")])
        for request, wanted in [
            (control("initialize", hooks=None), "success"),
            (control("rewind_files"), "error"),
        ]:
            response = self.send(request, "control_response")["response"]
            self.assertEqual(
                [response["subtype"], response["request_id"]], [wanted, request["request_id"]]
            )
        self.assertEqual(self.send(user("one"), "result")["result"], "1")

        self.process.stdin.write(json.dumps(user("two")).encode() + b"\n")
        self.process.stdin.flush()
        wait_until(lambda: len(self.server.requests) == 2)
        self.assertTrue(self.send(control("interrupt"), "result")["is_error"])

        image = {
            "type": "image",
            "source": {"type": "base64", "media_type": "image/png", "data": "AA"},
        }
        self.assertEqual(
            self.send(user([{"type": "text", "text": "three"}, image]), "result")["result"], "3"
        )
        self.finish(self.process)
        self.assertRegex(self.server.requests[2].raw, rb"one.*two.*three.*image/png;base64,AA")

    def test_a_bad_line_is_named_and_the_others_are_done(self):
        given = b"oops\n\n" + json.dumps(user("go")).encode()
        out = self.mote(
            OUT, "--input-format=stream-json", input=given, script=[say("ok")], status=2
        )
        *_, answered, last = map(json.loads, out.splitlines())
        self.assertEqual([answered["result"], last["is_error"]], ["ok", True])
        self.assertRegex(self.err, "^mote: skipped a line of stdin that is not JSON[^\n]*\n$")

    @unittest.skipUnless(list(PEERS.parent.glob("lib/*/*/claude_agent_sdk")), "needs the SDK")
    def test_the_real_sdk(self):
        self.write("f", "text")
        script = [call("Read", file_path="f"), say("1"), say("2"), say("3")]
        out = self.mote("-c", SDK_PROGRAM, CHECKED, script=script, program=[PEERS / "python"])
        self.assertEqual(
            out.splitlines(),
            [
                *["SystemMessage", "AssistantMessage ToolUseBlock", "UserMessage ToolResultBlock"],
                *["AssistantMessage TextBlock", "ResultMessage 1", "SystemMessage"],
                *["AssistantMessage TextBlock", "ResultMessage 2"],
                *["AssistantMessage TextBlock", "ResultMessage 3"],
            ],
        )
        said = [message["content"] for message in self.server.requests[-1].messages[1:]]
        self.assertEqual(said, ["two", "2", "three"])
