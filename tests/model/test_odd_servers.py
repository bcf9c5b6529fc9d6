"""What particular models and servers do, and what they insist on."""

import json

from harness import NO_OPENROUTER, Case, core_too, uses_extras
from protocols import responses_events
from server import DONE, call, delta, error, event, say, stream, turn


@core_too
class NoAnswer(Case):
    def test_markup_of_a_call(self):
        for text in [
            '<｜DSML｜function_calls>\n<｜DSML｜invoke name="Bash">',
            "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>Bash<｜tool▁sep｜>{}",
            "<start_function_call>call:Bash{}",
            "<|tool_call>call:Bash{}<tool_call|>",
            "Sure.\n```tool_code\nBash(command='ls')\n```",
        ]:
            self.assertEqual(self.mote("-p", "go", script=[say(text), say("done")]), "done\n")

    def test_thinking_that_has_only_its_end(self):
        for text, answer in [
            ("Hmm.</think>4", "4"),
            ("Hmm.\n</think>\n\n4", "4"),
            ("Close it with `</think>`.", None),
            ("Use <think>x</think>.", None),
            ("So:\n```\n</think>\n```", None),
        ]:
            self.assertEqual(self.mote("-p", "go", script=[say(text)]), f"{answer or text}\n")

    def test_a_call_that_the_server_could_not_parse(self):
        for reply in [
            error(500, "Failed to parse tool call arguments as JSON"),
            error(400, "tool_use_failed"),
            say("", "MALFORMED_FUNCTION_CALL"),
        ]:
            self.mote("-p", "go", "--max-retries=0", script=[reply, say("done")])
            self.assertIn("could not parse", self.server.requests[-1].last)
            self.fails(1, "could not be parsed", "-p", "go", script=[reply] * 4)

    def test_only_motes_own_cap_is_raised_for_thinking_and_once(self):
        full = stream(delta(reasoning_content="Hmm"), delta("length"), DONE)
        self.mote("-p", "go", script=[full, say("done")])
        self.assertEqual([r.body["max_tokens"] for r in self.server.requests], [16000, 64000])
        self.fails(1, "token cap", "-p", "go", script=[full, full])
        self.fails(1, "token cap", "-p", "go", "--max-tokens=999", script=[full])

    def test_a_proxy_is_named(self):
        proxy = self.serve([]).url
        variables = {
            "http_proxy": proxy[: -len("/v1")],
            "OPENROUTER_BASE_URL": "http://model.test/v1",
        }
        self.fails(1, "HTTP_PROXY", "-p", "go", env=variables)


@core_too
class Histories(Case):
    def reads(self, count):
        self.write("f", "some text\n" * 900)
        return [("Read", {"file_path": "f", "offset": n + 1}) for n in range(count)]

    def test_n_ctx_is_the_window(self):
        steps = [turn(each) for each in self.reads(8)] + [say("done")]
        full = error(400, "The number of tokens to keep is too great (n_keep: 9000 >= n_ctx: 8192)")
        self.mote("-p", "go", script=lambda r: full if len(r.raw) > 32000 else steps.pop(0))
        self.assertEqual(sum(len(r.raw) > 32000 for r in self.server.requests), 1)

    def test_geminis_signatures_outlast_making_room(self):
        def signed(arguments):
            made = {"id": "", "function": {"name": "Read", "arguments": json.dumps(arguments)}}
            details = [{"type": "reasoning.encrypted", "data": "x", "format": "google-gemini-v1"}]
            return stream(delta("tool_calls", tool_calls=[made], reasoning_details=details), DONE)

        script = [signed(arguments) for _, arguments in self.reads(9)] + [say("done")]
        self.mote("-p", "go", "--context-window=16000", script=script)
        replies = [m for m in self.server.requests[-1].messages if m.get("tool_calls")]
        self.assertEqual({"reasoning_details" in each for each in replies}, {True})
        self.assertIn("compaction", self.err)

    def test_reasoning_content_goes_with_every_reply_once_that_is_demanded(self):
        refusal = error(400, "The reasoning_content must be passed back")
        self.mote("-p", "go", script=[call("Read", file_path="f"), refusal, say("done")])
        self.assertEqual(self.server.requests[-1].messages[2]["reasoning_content"], "")

    @uses_extras
    def test_phase_outlasts_the_seal(self):
        def phased(pair):
            def reply(request):
                made = [(f"c{request.number}", pair[0], json.dumps(pair[1]))]
                usage = {"in": 0, "out": 0, "cached": 0}
                events = list(responses_events("Next.", made, "Hmm.", "sealed", "whole", usage))
                for each in events:
                    each.get("item", {})["phase"] = "commentary"
                return stream(*map(event, events))

            return reply

        script = [*map(phased, self.reads(9)), turn(text="done")]
        self.mote("-p", "go", "--protocol=responses", "--context-window=16000", script=script)
        said = [i for i in self.server.requests[-1].body["input"] if i.get("role") == "assistant"]
        self.assertEqual([{i.get("phase") for i in said}, "id" in said[0]], [{"commentary"}, False])

    def test_no_room_is_made_for_a_trifle(self):
        self.write("f", "fact")
        script = [call("Read", file_path="f")] * 6 + [say("done")]
        self.mote("-p", "go", "--context-window=16000", script=script, input=b"words " * 9000)
        self.assertEqual([self.server.requests[-1].results, self.err], [["fact"] * 6, ""])


class Names(Case):
    def test_fable_and_the_suffix_for_a_large_window(self):
        variables = {"ANTHROPIC_DEFAULT_FABLE_MODEL": "mine[1m]"}
        for name, sent in [("claude-x[1m]", "claude-x"), ("Fable[1M]", "mine")]:
            self.assertEqual(self.first_request("--model", name, env=variables).body["model"], sent)


class Cache(Case):
    def test_a_head_that_can_be_cached_has_a_mark_of_its_own(self):
        self.assertIsInstance(self.first_request().body["messages"][0]["content"], str)
        long = "--append-system-prompt=" + "x" * 2000
        self.assertIn("cache_control", self.first_request(long).body["messages"][0]["content"][0])
        self.mote("-p", "go", long, "--protocol=messages", script=[turn(text="done")])
        self.assertIn("cache_control", self.server.requests[0].body["system"][0])

        self.serve([say("done")])
        local = {**NO_OPENROUTER, "OPENAI_BASE_URL": self.server.url}
        self.mote("-p", "go", long, "--model=claude", env=local)
        self.assertNotIn(b"cache_control", self.server.requests[0].raw)

    def test_a_grant_changes_no_tool(self):
        self.skill("a", fields="allowed-tools: Bash", place=self.home / ".claude/skills")
        self.tool("Skill", "--permission-mode=default", name="a")
        self.assertEqual(*[request.body["tools"] for request in self.server.requests])


@core_too
class PipedImage(Case):
    def test_it_goes_as_an_image(self):
        self.mote("-p", "describe", script=[say("done")], input=b"GIF89a\1\0\1\0")
        self.assertIn(b"data:image/gif;base64,", self.server.requests[0].raw)

    def test_one_that_the_provider_refuses_fails_the_run(self):
        script = [error(400, "This model takes no images")]
        self.fails(1, "takes no images", "-p", "describe", script=script, input=b"GIF89a\1\0\1\0")
