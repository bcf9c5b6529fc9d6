"""Summaries, and /compact."""

import json
import os
import pty
import select

from harness import KEY, PATIENCE, Case, wait_until
from server import call, calls, error, say

WINDOW = "--context-window=16000"


def writes(count):
    return [call("Write", file_path=f"f{n}", content=f"line {n}\n" * 500) for n in range(count)]


def model(*steps, summary=None):
    steps = list(steps)

    def answer(request):
        if request.wants_summary:
            return summary or say("SUMMED-UP")
        return steps.pop(0) if steps else say("done")

    return answer


def texts(request):
    return [
        message["content"] for message in request.messages[1:] if message["content"] != "Noted."
    ]


class Summaries(Case):
    def asked(self):
        return [request for request in self.server.requests if request.wants_summary]

    def hooks(self, **commands):
        self.configure(
            self.home, hooks={event: [{"command": each}] for event, each in commands.items()}
        )

    def test_a_summary_replaces_the_old_turns_and_is_rare(self):
        lines = self.converse(
            ["plan", "carry it out"], WINDOW, script=model(say("THE-PLAN"), *writes(30))
        )
        first, last = self.asked()[0], self.server.requests[-1]
        before = self.server.requests[first.number - 1]
        self.assertEqual(
            [first.messages[: len(before.messages)], first.tools], [before.messages, before.tools]
        )
        self.assertIn("THE-PLAN", texts(first))
        self.assertRegex(texts(last)[0], "(?s)^.Earlier parts.*SUMMED-UP$")
        self.assertEqual(
            [texts(last)[1], b"line 29" in last.raw, b"THE-PLAN" in last.raw],
            ["carry it out", True, False],
        )
        boundaries = [
            line["compact_metadata"]["trigger"]
            for line in lines
            if line.get("subtype") == "compact_boundary"
        ]
        self.assertEqual(boundaries, ["auto"] * len(self.asked()))
        self.assertLessEqual(len(boundaries), 5)

    def test_a_window_that_is_learned_from_an_error_gets_one_too(self):
        answer = model(say("THE-PLAN"), *writes(20))
        full = error(400, "maximum context length is 16000 tokens")
        self.converse(["plan", "go"], script=lambda r: full if len(r.raw) > 64000 else answer(r))
        self.assertIn("THE-PLAN", texts(self.asked()[0]))

    def test_a_conversation_that_is_resumed_in_a_smaller_window_is_summed_up_in_parts(self):
        self.mote("-p", "go", script=model(*writes(25)))
        self.mote("-p", "-c", "more", WINDOW, script=model())
        sent = b"".join(request.raw for request in self.server.requests)
        self.assertEqual([n for n in range(25) if b"line %d\\" % n not in sent], [])
        self.assertLess(max(len(request.raw) for request in self.server.requests), 64000)

    def test_a_call_in_its_reply_is_not_run_and_it_counts_as_a_turn(self):
        reply = calls(("Write", {"file_path": "ran", "content": ""}), text="SUMMED-UP")
        self.mote("-p", "go", WINDOW, script=model(*writes(12), summary=reply))
        self.assertFalse((self.project / "ran").exists())
        count = self.asked()[0].number + 1
        self.mote("-p", "go", WINDOW, f"--max-turns={count}", script=model(*writes(12)), status=1)
        self.assertEqual(len(self.server.requests), count)

    def test_without_one_whole_exchanges_go(self):
        script = model(say("Dropped."), *writes(30), summary=error(400, "no"))
        self.converse(["DROP-THE-TABLE", "write"], WINDOW, script=script)
        mark, order, *_ = texts(self.server.requests[-1])
        self.assertEqual([mark[:14], order], ["[Earlier parts", "write"])
        self.assertIn("without a summary", self.err)

    def test_the_file_keeps_all_and_a_resumed_run_starts_from_the_summary(self):
        self.skill("rules", "THE-RULES")
        self.mote("-p", "go", WINDOW, script=model(call("Skill", name="rules"), *writes(12)))
        before = self.server.requests[-1]
        self.assertIn(b"THE-RULES", before.raw)
        saved = next(self.home.rglob("*.jsonl")).read_text()
        self.assertEqual(
            [saved.count("Wrote "), json.loads(saved.split("\n")[0])["format"]], [12, 1]
        )
        self.assertEqual(self.first_request("-c", WINDOW).messages[:-2], before.messages)

    def test_compact_with_a_focus_and_hooks(self):
        self.first_request(prompt="OLD-WORDS")
        self.hooks(PreCompact="cat >log; echo FROM-HOOK")
        self.assertEqual(self.mote("-p", "-c", "/compact the tests", script=model()), "")
        self.assertRegex(self.asked()[0].last, r"the tests\s+FROM-HOOK")
        given = json.loads(self.read("log"))
        self.assertEqual([given["trigger"], given["custom_instructions"]], ["manual", "the tests"])
        summary, newest = texts(self.first_request("-c"))
        self.assertEqual([summary[-9:], newest], ["SUMMED-UP", "go"])

    def test_compact_sends_the_id_of_an_alias_that_was_just_chosen(self):
        self.first_request()
        self.serve(model())
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        variables = {"ANTHROPIC_DEFAULT_SONNET_MODEL": "the-full-id"}
        self.start("-c", env=variables, stdin=terminal, stdout=terminal, stderr=terminal)
        for sign, line in [(b"> ", b"/model sonnet\r"), (b"The model is", b"/compact\r")]:
            shown = b""
            while sign not in shown:
                self.assertTrue(select.select([keyboard], [], [], PATIENCE)[0], shown)
                shown += os.read(keyboard, 65536)
            os.write(keyboard, line)
        wait_until(self.asked)
        self.assertEqual(self.asked()[0].body["model"], "the-full-id")

    def test_session_start_runs_after_one(self):
        self.hooks(SessionStart='grep -q \'"source":"compact\' && echo REMEMBER || :')
        self.converse(["a", "/compact", "b"], script=model())
        self.assertEqual(self.server.requests[-1].last, "b\n\nREMEMBER")
        self.mote("-p", "go", WINDOW, script=model(*writes(12)))
        self.assertEqual(self.server.requests[self.asked()[0].number + 1].last, "REMEMBER")

    def test_a_compact_that_fails_changes_nothing(self):
        self.fails(1, "nothing to summarise", "-p", "/compact")
        self.first_request()
        file = next(self.home.rglob("*.jsonl"))
        before = file.read_bytes()
        for reply in [error(400, "no"), say("half", "length"), call("Read", file_path="f")]:
            self.mote("-p", "-c", "/compact", script=lambda _, reply=reply: reply, status=1)
        self.hooks(PreCompact="exit 2")
        self.mote("-p", "-c", "/compact", script=[], status=1)
        self.assertEqual(file.read_bytes(), before)

    def test_a_call_or_its_markup_is_no_summary_and_is_asked_about_once_more(self):
        remark = calls(("Read", {"file_path": "f"}), text="Let me look.")
        for wrong in [remark, say('<tool_call>{"name": "Read"}')]:
            self.first_request(prompt="OLD-WORDS")
            self.mote("-p", "-c", "/compact", script=[wrong, wrong], status=1)
            self.assertIn("OLD-WORDS", texts(self.first_request("-c")))
            self.mote("-p", "-c", "/compact", script=[wrong, say(f"SUMMED-UP {KEY}")])
            self.assertRegex(texts(self.first_request("-c"))[0], r"SUMMED-UP \[API key hidden\]$")
        self.assertFalse(any(KEY in file.read_text() for file in self.home.rglob("*.jsonl")))

    def test_an_order_that_is_kept_for_its_skill_keeps_its_answer(self):
        self.skill("push", "Push it.")
        self.skill("rules")
        steps = [say("PUSHED"), call("Skill", name="rules")]
        self.converse(["/push", "read", "/compact", "hello"], script=model(*steps))
        _, order, answer, *_ = texts(self.server.requests[-1])
        self.assertEqual([order[-8:], answer], ["Push it.", "PUSHED"])

    def test_what_no_summary_covers_is_named(self):
        self.converse(["word " * 400] * 200, "--context-window=200000", script=model())
        self.mote("-p", "-c", "go on", WINDOW, script=model())
        self.assertIn("without a summary", self.err)
        self.assertIn("only some of them", texts(self.server.requests[-1])[0])

    def test_a_summary_is_not_summed_up_again(self):
        steps = [call("Write", file_path=f"f{n}", content="x" * 10000) for n in range(8)]
        self.mote("-p", "go", "--context-window=4096", script=model(*steps))
        self.assertLessEqual(len(self.asked()), 8)
