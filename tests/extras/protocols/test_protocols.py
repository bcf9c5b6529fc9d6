"""Messages and Responses, and what must work alike in all three protocols."""

import base64
import json
import os
import re
from itertools import pairwise

from harness import BYPASS, KEY, NO_OPENROUTER, ROOT, Case, probe
from protocols import messages_events, responses_events
from server import error, event, plain, stream, turn

ALL = ["chat", "messages", "responses"]
READ = ("Read", {"file_path": "f"})
DONE = turn(text="done")
IMAGES = {
    "image/png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "image/jpeg": b"\xff\xd8\xff\xe0\0\x10JFIF",
    "image/gif": b"GIF89a\1\0\1\0",
    "image/webp": b"RIFF\0\0\0\0WEBPVP8 ",
}


class Choice(Case):
    def anthropic(self, script, *flags, **env):
        base = {**NO_OPENROUTER, "ANTHROPIC_BASE_URL": self.serve(script).url[: -len("/v1")]}
        self.mote("-p", "go", *flags, env={**base, **env})
        return self.server.requests[-1]

    def test_the_credential_and_the_model(self):
        request = self.anthropic([DONE], ANTHROPIC_API_KEY=KEY)
        self.assertEqual([request.path, request.headers["x-api-key"]], ["/v1/messages", KEY])
        self.assertEqual(request.body["model"], "claude-haiku-5-5")
        self.assertEqual(request.body["cache_control"], {"type": "ephemeral"})

        both = {"ANTHROPIC_API_KEY": "other", "ANTHROPIC_AUTH_TOKEN": KEY, "ANTHROPIC_MODEL": "a"}
        request = self.anthropic([DONE], **both, ANTHROPIC_CUSTOM_HEADERS="X-A: 1\nX-B: 2")
        self.assertEqual(request.headers["authorization"], f"Bearer {KEY}")
        self.assertEqual([request.body["model"], request.headers["x-b"]], ["a", "2"])
        self.assertEqual(self.anthropic([DONE], **both, MOTE_MODEL="b").body["model"], "b")
        self.assertEqual(self.anthropic([DONE], "--model=c", MOTE_MODEL="b").body["model"], "c")

    def test_a_users_header_replaces_motes_own(self):
        headers = "Anthropic-Version: 2026-10-21\nX-API-Key: theirs"
        request = self.anthropic([DONE], ANTHROPIC_API_KEY=KEY, ANTHROPIC_CUSTOM_HEADERS=headers)
        sent = [request.headers[name] for name in ("anthropic-version", "x-api-key")]
        self.assertEqual(sent, ["2026-10-21", "theirs"])

    def test_the_keys_are_hidden_only_when_mote_uses_them(self):
        show = turn(("Bash", {"command": "echo [${ANTHROPIC_API_KEY:0:5}]"}))
        self.assertEqual(self.anthropic([show, DONE], BYPASS, ANTHROPIC_API_KEY=KEY).last, "[]\n")
        self.mote("-p", "go", BYPASS, script=[show, DONE], env={"ANTHROPIC_API_KEY": "other" * 9})
        request = self.server.requests[-1]
        self.assertEqual([request.protocol, request.last], ["chat", "[other]\n"])

    def test_the_flag_overrides_and_is_checked(self):
        request = self.anthropic([DONE], "--protocol=chat", ANTHROPIC_API_KEY=KEY)
        self.assertEqual(request.path, "/v1/chat/completions")
        self.assertEqual(request.headers["authorization"], f"Bearer {KEY}")
        self.fails(2, "use chat or messages or responses", "-p", "go", "--protocol=grpc")

    def test_openai_gets_responses(self):
        out = self.mote("--doctor", "--model=m", env={**NO_OPENROUTER, "OPENAI_API_KEY": KEY})
        self.assertIn("https://api.openai.com/v1/responses", out)

    def test_a_refusal_that_names_responses_moves_the_run_there(self):
        refusal = error(400, "Function tools are not supported here. Use /v1/responses.")
        self.mote("-p", "go", "--max-retries=0", script=[refusal, turn(READ), DONE])
        protocols = [request.protocol for request in self.server.requests]
        self.assertEqual(protocols, ["chat", "responses", "responses"])
        self.fails(1, "Use /v1/responses", "-p", "go", "--protocol=chat", script=[refusal])
        self.fails(1, "/messages/0", "-p", "go", script=[error(400, "bad /messages/0")])

    def test_effort_goes_in_each_protocols_field_and_only_when_given(self):
        for protocol, field in zip(ALL, ["reasoning", "output_config", "reasoning"]):
            self.mote("-p", "go", "--protocol", protocol, script=[DONE, DONE])
            self.mote("-p", "go", "--protocol", protocol, "--effort=low")
            without, given = self.server.requests
            self.assertNotIn(b"effort", without.raw)
            self.assertEqual(given.body[field], {"effort": "low"})
        direct = {**NO_OPENROUTER, "OPENAI_BASE_URL": self.serve([DONE]).url, "MOTE_MODEL": "m"}
        self.mote("-p", "go", "--effort=high", env=direct)
        self.assertEqual(self.server.requests[0].body["reasoning_effort"], "high")


class InAllThree(Case):
    def each(self, script, *flags, **options):
        for protocol in ALL:
            # Two runs can end in one tick of the file system's clock, and -c must find the later.
            for saved in self.home.rglob("*.jsonl"):
                os.utime(saved, (0, 0))
            with self.subTest(protocol):
                self.mote("-p", "go", "--protocol", protocol, *flags, script=script, **options)
                yield self.server.requests

    def test_a_job_with_calls_signed_thinking_and_usage(self):
        self.write("f", "text")
        self.write("blank", " \n")
        usage = {"in": 900, "cached": 600, "out": 7}
        made = [READ, ("Read", {"file_path": "none"}), ("Read", {"file_path": "blank"})]
        first = turn(*made, text="Looking.", thought="Hmm.", usage=usage)
        script = [first, turn(READ, thought="More."), turn(text="é😀", usage=usage)]
        for requests in self.each(script, "--output-format=json"):
            result = json.loads(self.out)
            self.assertEqual([result["result"], self.server.connections], ["é😀", 1])
            self.assertEqual(list(result["usage"].values()), [600, 14, 0, 1200])
            self.assertEqual(requests[-1].results[0], "text")
            self.assertRegex(requests[-1].raw, rb"Hmm\..*seal-.*call_0_0.*More\..*seal-")
            self.assertLessEqual(len(requests[0].raw), 3500)
            for before, after in pairwise(requests):
                self.assertTrue(after.raw.startswith(before.raw[: -len("]}")]))

    def test_signed_thinking_is_left_out_once_room_was_made(self):
        self.write("f", "0123456789\n" * 2000)
        script = [turn(READ, thought="Hmm.")] * 12 + [DONE]
        for requests in self.each(script, "--context-window=30000"):
            seals = [request.raw.count(b"seal-") for request in requests]
            self.assertEqual(seals[:3], [0, 1, 2])
            self.assertIn((0, 1), list(pairwise(seals[3:])))
            self.assertIn("compaction", self.err)

            # The saved file has everything, so what was signed after a cut is stale there.
            self.mote("-p", "-c", "on", "--protocol", requests[0].protocol, script=[DONE])
            self.assertEqual(self.server.requests[0].raw.count(b"seal-"), seals.index(0, 1))

    def test_what_goes_back_after_resuming(self):
        for requests in self.each([turn(READ, thought="Hmm."), DONE]):
            same = ["--protocol", requests[0].protocol]
            other = ["--protocol", ALL[ALL.index(requests[0].protocol) - 1]]
            for flags in (same, other, [*same, "--model=b"], [*same, "--system-prompt=c"]):
                self.mote("-p", "-c", "on", "--no-session-persistence", *flags, script=[DONE])
                request = self.server.requests[0]
                self.assertEqual(b"seal-" in request.raw, flags == same, flags)
                self.assertEqual(request.results, requests[-1].results)

    def test_unsigned_thinking_goes_back_to_its_model_whatever_changed(self):
        for requests in self.each([turn(READ, thought="Hmm.", signed=False), DONE]):
            flags = ["-p", "-c", "on", "--protocol", requests[0].protocol, "--system-prompt=c"]
            self.mote(*flags, script=[DONE, DONE])
            self.mote(*flags, "--model=b")
            self.assertEqual([b"Hmm." in each.raw for each in self.server.requests], [True, False])

    def test_a_refused_signature_is_dropped(self):
        script = [turn(READ, thought="Hmm."), error(400, "Invalid `signature` in block"), DONE]
        for requests in self.each(script):
            self.assertEqual([b"seal-" in each.raw for each in requests], [False, True, False])

    def test_format_1_opens_in_each(self):
        saved = (ROOT / "tests/data/format-1.jsonl").read_text()
        self.write(self.home / ".local/state/mote/old.jsonl", saved)
        stored = [json.loads(line)["message"]["content"] or "" for line in saved.splitlines()[1:]]
        for requests in self.each([DONE], "-r", "old", "--no-session-persistence"):
            self.assertEqual([m["content"] or "" for m in requests[0].messages[1:-1]], stored)

    def test_what_0_2_0_saved_opens_in_each(self):
        """The file was saved by mote 0.2.0, in all three protocols. It must never be changed."""
        saved = (ROOT / "tests/data/format-1-of-0.2.0.jsonl").read_text()
        self.write(self.home / ".local/state/mote/old.jsonl", saved)
        stored = [json.loads(line)["message"]["content"] or "" for line in saved.splitlines()[1:]]
        for (request,) in self.each([DONE], "-r", "old", "--no-session-persistence"):
            texts = [json.dumps(text)[1:-1] for text in stored] + ["go"]
            self.assertRegex(request.raw.decode(), ".*".join(map(re.escape, texts)))
            self.assertIn(base64.b64encode(IMAGES["image/png"]), request.raw)
            self.assertEqual(b'"is_error":true' in request.raw, request.protocol == "messages")
            self.assertEqual(b"Plain thought." in request.raw, request.protocol == "chat")

    def test_a_turn_that_is_not_whole_runs_nothing(self):
        write = ("Write", {"file_path": "x", "content": ""})

        def torn(request):
            head, *_ = turn(write)(request)
            return [head[: head.rindex(b'"call_')], "close"]

        overloaded = stream(event({"type": "error", "error": {"type": "overloaded_error"}}))
        for requests in self.each([torn, overloaded, turn(write, ending="cap"), DONE]):
            self.assertEqual(requests[0].raw, requests[2].raw)
            self.assertIn("cut off", requests[-1].last)
            self.assertFalse((self.project / "x").exists())
        for _ in self.each([turn(text="half", ending="cap")], status=1):
            self.assertEqual([self.out, "--max-tokens" in self.err], ["", True])

    def test_an_empty_turn_after_a_result_gets_a_new_message(self):
        for requests in self.each([turn(READ), turn(thought="Hmm."), DONE]):
            self.assertEqual(requests[-1].messages[-1]["role"], "user")

    def test_a_final_error_inside_a_200_is_not_retried(self):
        failure = {"type": "error", "error": {"type": "invalid_request_error", "message": "Nope"}}
        for _ in self.each([stream(event(failure))], status=1):
            self.assertIn("Nope", self.err)

    def test_a_turn_that_a_policy_stopped_is_not_sent_again(self):
        self.write("f", IMAGES["image/png"])
        for code in ["misalignment_policy_violation", "cyber_policy"]:
            failure = {"type": "error", "error": {"code": code, "message": "Stopped."}}
            for reply in [stream(event(failure)), plain(400, failure), turn(text="a", ending=code)]:
                for requests in self.each([turn(READ), reply, DONE], status=1):
                    self.assertEqual(len(requests), 2)

    def test_images_go_by_their_first_bytes(self):
        for number, data in enumerate(IMAGES.values()):
            self.write(f"{number}.txt", data + b"x" * number)
        reads = [("Read", {"file_path": f"{number}.txt"}) for number in range(len(IMAGES))]
        for requests in self.each([turn(*reads, READ), DONE]):
            self.mote("-p", "-c", "on", "--protocol", requests[0].protocol, script=[DONE])
            for raw in (requests[-1].raw, self.server.requests[0].raw):
                found = re.findall(r'(image/\w+)(?:;base64,|","data":")([\w+/=]+)"', raw.decode())
                self.assertEqual(
                    [(kind, base64.b64decode(data)) for kind, data in found],
                    [(kind, IMAGES[kind] + b"x" * n) for n, kind in enumerate(IMAGES)],
                )

    def test_an_image_counts_as_one_and_has_a_limit(self):
        self.write("f", IMAGES["image/png"].ljust(5 << 20))
        self.write("big", IMAGES["image/png"].ljust((5 << 20) + 1))
        script = [turn(READ), turn(("Read", {"file_path": "big"})), DONE]
        for requests in self.each(script, "--context-window=16000", "--no-session-persistence"):
            self.assertGreater(len(requests[-1].raw), 6 << 20)
            self.assertEqual([self.err, "limit of 5 MB" in requests[-1].last], ["", True])

    def test_old_images_give_way_when_they_fill_the_window(self):
        self.write("f", IMAGES["image/png"])
        for requests in self.each([turn(READ)] * 12 + [DONE], "--context-window=16000"):
            counts = [request.raw.count(b"iVBOR") for request in requests]
            self.assertEqual(counts[:4], [0, 1, 2, 3])
            self.assertLess(max(counts), 16000 / 1600)

    def test_refused_images_become_words(self):
        self.write("f", IMAGES["image/png"])
        for refusal in [error(404, "No endpoints support image input"), error(400, "Bad content")]:
            for requests in self.each([turn(READ), refusal, turn(READ), DONE], "--max-retries=0"):
                self.assertEqual([b"iVBOR" in each.raw for each in requests], [0, 1, 0, 0])
                self.assertIn("can't be shown", requests[-1].results[1])


class Shapes(Case):
    def test_thinking_keeps_its_place_among_the_other_blocks(self):
        blocks = [
            {"type": "thinking", "thinking": "", "signature": "one"},
            {"type": "text", "text": "a"},
            {"type": "redacted_thinking", "data": "two"},
            {"type": "tool_use", "id": "t", "name": "Read", "input": {"file_path": "f"}},
            {"type": "text", "text": "b"},
        ]
        whole = plain(200, {"type": "message", "content": blocks, "stop_reason": "tool_use"})
        self.mote("-p", "go", "--protocol=messages", script=[whole, DONE])
        _, reply, result = self.server.requests[1].body["messages"]
        self.assertEqual([reply["content"], result["content"][0]["is_error"]], [blocks, True])

    def test_items_are_replayed_as_they_came(self):
        text = [{"type": "output_text", "text": "a"}]
        items = [
            {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "x"},
            {"type": "message", "role": "assistant", "phase": "commentary", "content": text},
            {"type": "function_call", "id": "f", "call_id": "c", "name": "Read", "arguments": "{}"},
        ]
        whole = plain(200, {"status": "completed", "output": items})
        self.mote("-p", "go", "--protocol=responses", script=[whole, DONE])
        self.assertEqual(self.server.requests[1].body["input"][1:4], items)

    def test_commentary_is_no_part_of_the_answer(self):
        def reply(**texts):
            items = [
                {
                    "type": "message",
                    "role": "assistant",
                    "phase": phase,
                    "content": [{"text": text}],
                }
                for phase, text in texts.items()
            ]
            return plain(200, {"status": "completed", "output": items})

        script = [reply(commentary="I'll look."), reply(commentary="Found.", final_answer="7")]
        self.assertEqual(self.mote("-p", "go", "--protocol=responses", script=script), "7\n")

    def test_a_refusal_ends_the_run_with_its_text(self):
        refusal = turn(text="I won't.", ending="refusal")
        self.fails(1, "refused: I won't", "-p", "go", "--protocol=messages", script=[refusal])
        item = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
        whole = plain(200, {"status": "completed", "output": [item]})
        self.fails(1, "refused: No", "-p", "go", "--protocol=responses", script=[whole])

    def test_completed_at_exactly_the_cap_is_cut_off(self):
        script = [turn(text="half", usage={"out": 50})]
        self.fails(1, "cap", "-p", "go", "--protocol=responses", "--max-tokens=50", script=script)

    def test_the_readers_agree_however_the_bytes_are_split_and_need_the_end(self):
        made = [("a", "Read", '{"file_path":"é"}'), ("b", "Bash", "")]
        counts = {"in": 1, "out": 1, "cached": 0}
        for parser, events in [("messages", messages_events), ("responses", responses_events)]:
            lines = [event(e) for e in events("héllo", made, "Hm", "sig", "whole", counts)]
            whole, torn = probe(parser, [b"".join(lines), b"".join(lines[:-2])])
            self.assertEqual(whole["text"], "héllo")
            self.assertEqual(whole["calls"], [["Read", '{"file_path":"é"}'], ["Bash", "{}"]])
            self.assertIn("ended early", torn["error"])
