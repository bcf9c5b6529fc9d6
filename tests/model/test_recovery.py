"""No run ends that could go on, and none passes for a success that is not one."""

import datetime
import json
import os
import resource

from harness import BYPASS, NO_OPENROUTER, RELEASE, Case, core_too, uses_extras
from server import DONE, call, calls, delta, error, event, plain, say, stream

READ = call("Read", file_path="f")
SOON = "Retry-After-Ms: 1\r\n"


def cap(request):
    return request.body.get("max_tokens") or request.body["max_completion_tokens"]


def tokens(request):
    return len(request.raw) // 4


def limited(refusal_for, *steps):
    """A provider that plays `steps`, but for the requests that `refusal_for` has an answer to."""
    steps = list(steps)
    return lambda request: refusal_for(request) or (steps.pop(0) if steps else say("done"))


@core_too
class Mends(Case):
    def direct(self, script, *flags, model="m", **options):
        env = {**NO_OPENROUTER, "OPENAI_BASE_URL": self.serve(script).url, "MOTE_MODEL": model}
        self.mote("-p", "go", "--max-retries=0", *flags, env=env, **options)
        return self.server.requests

    def test_a_refused_field_is_mended_once_and_remembered(self):
        for model, field, words in [
            ("m", "max_tokens", "'max_tokens' is not supported. Use 'max_completion_tokens'."),
            ("gpt-5", "max_completion_tokens", "extra_forbidden: max_completion_tokens"),
            ("m", "stream_options", "Unknown parameter: stream_options"),
        ]:
            requests = self.direct([error(400, words), READ, say("ok")], model=model)
            self.assertEqual([field in each.body for each in requests], [True, False, False])
            self.assertEqual(cap(requests[-1]), 16000)
        self.assertEqual(len(self.direct(lambda _: error(400, words), status=1)), 2)

    def test_reasoning_that_is_refused_stays_behind(self):
        made = [{"id": "a", "function": {"name": "Read", "arguments": "{}"}}]
        thinking = stream(delta(reasoning="PLAN", tool_calls=made), DONE)
        refusal = error(400, "property 'reasoning' is unsupported")
        requests = self.direct([thinking, refusal, say("ok")])
        self.assertEqual([b"PLAN" in each.raw for each in requests], [False, True, False])

    def test_a_lower_cap(self):
        for status, words, wanted in [
            (400, "Error code: 400 - the valid range of max_tokens is [1, 8192]", 8192),
            (400, "max_tokens: 16000 > 4,096, the most for claude-3-20240307", 4096),
            (402, "Use fewer max_tokens. You requested 16000, but can only afford 1234", 1234),
        ]:
            requests = self.direct([error(status, words), READ, say("ok")])
            self.assertEqual(list(map(cap, requests)), [16000, wanted, wanted])
        self.direct([error(400, "Error code: 400 - max_tokens is too large")], status=1)
        self.assertIn("check --max-tokens", self.err)

    def test_the_cap_fits_the_window(self):
        self.write("f", "x" * 9000)
        for flags in (["--context-window=8192"], ["--context-window=8192", "--max-tokens=8000"]):
            for request in self.direct([READ, say("ok")], *flags):
                self.assertTrue(2048 <= cap(request) <= 8192 - tokens(request))
        self.assertEqual(cap(self.direct([say("ok")], "--max-tokens=64000")[0]), 64000)

    def test_a_window_that_the_cap_overflows_is_learned_at_once(self):
        def refusal(request):
            words = f"maximum context length is 8192 tokens. You requested {cap(request)} output"
            return tokens(request) + cap(request) > 8192 and error(400, words)

        self.write("f", "x" * 7000)
        requests = self.direct(limited(refusal, READ))
        self.assertEqual([len(requests), requests[-1].last], [3, "x" * 7000])

    def test_any_word_for_too_large_makes_room(self):
        self.write("f", "x" * 9000)
        for status, words in [
            (413, "<h1>Too big</h1>"),
            (429, "Request too large on tokens per min: Limit 10000, Requested 12345"),
            (500, "Context size has been exceeded."),
            (400, "Range of input length should be [1, 9]"),
            (400, "Your request exceeded model token limit"),
        ]:

            def refusal(request, answer=error(status, words)):  # noqa: B008
                return tokens(request) > 10000 and answer

            requests = self.direct(limited(refusal, *[READ] * 6))
            self.assertEqual(requests[-1].last, "x" * 9000)
            self.assertIn("compaction", self.err)

    def test_a_429_is_no_overflow_whatever_it_says(self):
        self.write("f", "x" * 40000)
        limit = error(429, "Token limit reached; reduce the length of the messages", SOON)
        self.mote("-p", "go", script=[READ, READ, limit, say("ok")])
        self.assertEqual(self.server.requests[2].raw, self.server.requests[3].raw)


@core_too
class Waits(Case):
    def first_wait(self, refusal):
        self.serve(lambda _: refusal)
        process = self.start("-p", "go")
        line = process.stderr.readline().decode()
        process.terminate()
        self.finish(process, 143)
        return line

    def test_a_delay_is_found_in_the_body_and_on_a_402_and_is_shown(self):
        gemini = {"message": "You exceeded your current quota", "details": [{"retryDelay": "33s"}]}
        for refusal, seconds in [
            (plain(429, [{"error": gemini}]), "33.0"),
            (error(429, "Please try again in 1m2.5s."), "62.5"),
            (error(429, "Please retry after 7 seconds."), "7.0"),
            (error(402, "In flight", "Retry-After: 9\r\n"), "9.0"),
        ]:
            self.assertIn(f"Retrying in {seconds} s", self.first_wait(refusal))

    def test_the_pauses_for_a_rate_limit_add_up_to_over_a_minute(self):
        total = 0
        for earlier in range(5):
            self.serve([error(429, "x", SOON)] * earlier + [error(429, "Too many requests")])
            process = self.start("-p", "go")
            total += float(process.stderr.readline().split()[3])
            process.terminate()
            self.finish(process, 143)
        self.assertGreater(total, 60)

    def test_a_spent_quota_ends_the_run_at_once(self):
        for body in [
            {"code": "insufficient_quota", "message": "Try again in 1s"},
            {"message": "Used up.", "details": {"error_code": "enforced_spend_limit_reached"}},
            {"message": "You exceeded your current quota: RequestsPerDay", "retryDelay": "1s"},
        ]:
            self.fails(1, "credit and limits", "-p", "go", script=[plain(429, {"error": body})])


@core_too
class Endings(Case):
    def test_only_known_reasons_are_whole(self):
        for reason in ["STOP", "End_Turn", "eos", "eos_token", "stop_sequence", "function_call"]:
            self.assertEqual(self.mote("-p", "go", script=[say("all", reason)]), "all\n")
        for reason in ["abort", "network_error", "brand_new"]:
            self.fails(1, reason, "-p", "go", "--max-retries=0", script=[say("half", reason)])
        self.assertEqual(self.mote("-p", "go", script=[say("half", "abort"), say("all")]), "all\n")

    def test_a_later_stop_does_not_take_back_a_length(self):
        reply = stream(delta("length", content="half"), delta("stop"), DONE)
        self.fails(1, "token cap", "-p", "go", script=[reply])

    def test_a_refusal_is_shown_and_not_retried(self):
        reply = stream(delta(refusal="I can't "), delta("stop", refusal="help."), DONE)
        self.fails(1, "the model refused: I can't help.", "-p", "go", script=[reply])

    def test_a_full_window_is_not_blamed_on_the_cap(self):
        full = say("half", "length", {"prompt_tokens": 8150, "completion_tokens": 42})
        self.fails(1, "context window is full", "-p", "go", script=[full])
        self.write("f", "x" * 30000)
        self.assertEqual(self.mote("-p", "go", script=[READ, full, say("all")]), "all\n")
        self.assertIn("Output removed", self.server.requests[-1].last)

    def test_a_cap_is_no_sign_of_a_full_window(self):
        self.write("f", "x" * 30000)
        cut = delta("length", tool_calls=[{"function": {"name": "Write"}}])
        for counts in [(9000, 4096), (4096, 4096), (9000, 0), (9000, 37)]:
            usage = dict(zip(["prompt_tokens", "completion_tokens"], counts))
            self.mote(
                "-p", "go", script=[READ, stream(cut, event({"usage": usage}), DONE), say("ok")]
            )
            self.assertEqual(self.server.requests[-1].results, ["x" * 30000])

    def test_an_error_is_judged_by_its_own_whole_words(self):
        self.write("f", b"\x89PNG\r\n\x1a\n" + bytes(64))
        prompt = "mind the context window"
        for body in [
            {"error": {"message": "capacity is provisioning"}},
            {"error": {"message": "busy", "input": prompt}, "request": {"image": prompt}},
            {"error": {"message": f"could not serve '{prompt}' in time"}},
        ]:
            self.mote("-p", prompt, script=[READ, plain(503, body, SOON), say("ok")])
            self.assertEqual(self.server.requests[1].raw, self.server.requests[2].raw)

    def test_a_limit_on_tokens_needs_no_cost_and_no_counts(self):
        self.write("f", "x" * 8000)
        usage = {
            "prompt_tokens": 900,
            "completion_tokens": 100,
            "prompt_tokens_details": {"cached_tokens": 800},
        }
        for step, most in [(calls(("Read", {"file_path": "f"}), usage=usage), 3000), (READ, 5000)]:
            self.fails(
                1,
                "raise --max-total-tokens",
                "-p",
                "go",
                f"--max-total-tokens={most}",
                script=[step] * 3,
            )
            self.assertEqual(len(self.server.requests), 3)

    @uses_extras
    def test_kimis_ids_go_back_to_kimi_alone(self):
        made = {"id": "functions.Read:0", "function": {"name": "Read", "arguments": "{}"}}
        step = stream(delta(tool_calls=[made]), DONE)
        self.mote("-p", "go", "--model=kimi", script=[step, step, say("ok")])
        ids = [each.get("tool_call_id") for each in self.server.requests[-1].messages[3::2]]
        self.assertEqual(ids, ["functions.Read:0", "functions.Read:1"])
        self.assertEqual(self.first_request("-c").messages[3]["tool_call_id"], "functions_Read_0")

    def test_an_effort_that_the_model_lacks_is_dropped(self):
        lacks = error(400, "This model does not support the effort parameter.")
        self.mote("-p", "go", "--effort=high", script=[lacks, say("ok")])
        self.assertEqual([b"effort" in each.raw for each in self.server.requests], [True, False])
        self.assertIn("effort is rejected", self.err)

    def test_a_stall_is_nudged_a_bounded_number_of_times(self):
        cut = stream(delta("length", tool_calls=[{"function": {"name": "Write"}}]), DONE)
        for reply, nudge, words in [
            (cut, "cut off", "raise --max-tokens"),
            (say("Now:\n<tool_call>\n<function=Bash>"), "as text", "written as text"),
            (say('```json\n{"name": "Read", "arguments": {}}\n```'), "as text", "written as text"),
        ]:
            script = [reply, reply, reply, READ] * 2 + [say("ok")]
            self.assertEqual(self.mote("-p", "go", script=script), "ok\n")
            self.assertIn(nudge, self.server.requests[1].last)
            self.fails(1, words, "-p", "go", script=[reply] * 4)

    def test_an_answer_may_speak_of_calls(self):
        for text in [
            "Qwen writes `<tool_call>` before Bash.",
            "It looks like this:\n```\n<tool_call>Bash</tool_call>\n```",
            '{"name": "Ada", "arguments": []}',
            "A <think> tag is kept here.",
        ]:
            self.assertEqual(self.mote("-p", "go", script=[say(text)]), text + "\n")

    def test_a_leading_think_block_is_no_part_of_the_answer(self):
        first = calls(("Read", {"file_path": "f"}), text="<think>plan</think>")
        script = [first, say("\n<think>a\nb</think>\n\n42")]
        self.assertEqual(self.mote("-p", "go", script=script), "42\n")
        self.assertIn(b"plan", self.server.requests[1].raw)
        self.fails(1, "empty", "-p", "go", "--max-retries=0", script=[say("<think>for ever")])

    def test_the_same_failure_is_pointed_out_and_then_ends_the_run(self):
        self.fails(1, "same failing call 10 times", "-p", "go", script=lambda _: READ)
        told = ["Do not repeat" in result for result in self.server.requests[-1].results]
        self.assertEqual(told, [False, False] + [True] * 7)

    def test_other_repeats_are_free(self):
        self.write("there", "x")
        there = call("Read", file_path="there")
        counter = call("Bash", command="echo >>n; wc -l n; false")
        for script in [[there] * 12, [READ, READ, there] * 6, [counter] * 11]:
            self.mote("-p", "go", BYPASS, script=[*script, say("ok")])
            self.assertNotIn(b"Do not repeat", self.server.requests[-1].raw)

    def test_a_number_or_a_boolean_as_text_is_taken(self):
        self.write("f", "a\na\n")
        edit = {"file_path": "f", "old_string": "a", "new_string": "b", "replace_all": "True"}
        made = [("Edit", edit), ("Read", {"file_path": "f", "offset": "2"})]
        self.assertEqual(self.results(made)[1], "b\n")

    def test_a_budget_needs_a_cost_or_a_limit_on_tokens(self):
        flags = ["-p", "go", "--max-budget-usd=1"]
        write = call("Write", file_path="made", content="")
        self.fails(2, "no cost.*--max-total-tokens", *flags, script=[write])
        self.assertFalse((self.project / "made").exists())
        self.mote(*flags, "--max-total-tokens=9000", script=[write, say("ok")])
        self.assertEqual(self.err, "")

    def test_a_key_of_ones_own_counts_in_the_budget(self):
        usage = {"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}}
        script = [calls(("Read", {"file_path": "f"}), usage=usage)]
        self.fails(1, r"spent, at \$1.1", "-p", "go", "--max-budget-usd=1", script=script)


@core_too
class Forks(Case):
    def setUp(self):
        super().setUp()
        self.skill("f", "Private.", "description: d\ncontext: fork")

    def test_one_that_fails_is_a_result(self):
        self.mote("-p", "go", script=[call("Skill", name="f"), say("a", "length"), say("ok")])
        self.assertRegex(self.server.requests[-1].last, "^Error: .*did not finish.*token cap")

    def test_one_whose_agent_is_missing_does_not_run(self):
        self.skill("g", "Private.", "description: d\ncontext: fork\nagent: nobody")
        self.fails(1, "no agent nobody", "-p", "/g", script=[])
        self.assertRegex(self.tool("Skill", name="g"), "^Error: .*no agent nobody")

    def test_its_answer_is_trimmed(self):
        self.mote("-p", "go", script=[call("Skill", name="f"), say("x" * 99000), say("ok")])
        self.assertLessEqual(len(self.server.requests[-1].last), 50000)
        self.assertIn("bytes cut", self.server.requests[-1].last)

    @uses_extras
    def test_only_its_answer_is_saved(self):
        script = [call("Skill", name="f"), call("Read", file_path="inner"), say("verdict")]
        self.mote("-p", "go", script=[*script, say("ok")])
        saved = "".join(file.read_text() for file in self.home.rglob("*.jsonl"))
        self.assertEqual([saved.count(word) for word in ("Private", "inner", "verdict")], [0, 0, 1])


@core_too
class LongConversations(Case):
    def test_a_large_prompt_does_not_erase_small_turns(self):
        self.write("f", "a fact\n" * 100)
        self.mote("-p", "go", input=b"diff line\n" * 60000, script=[READ] * 8 + [say("ok")])
        self.assertEqual([self.server.requests[-1].results, self.err], [["a fact\n" * 100] * 8, ""])

    def test_an_answer_is_not_dropped_while_removing_output_is_enough(self):
        self.write("f", "x" * 20000)
        step = calls(("Read", {"file_path": "f"}), text="A finding.")
        self.mote("-p", "go", "--context-window=30000", script=[step] * 12 + [say("ok")])
        self.assertEqual(self.server.requests[-1].raw.count(b"A finding."), 12)

    def test_a_skill_is_loaded_once_for_each_text(self):
        self.skill("a", "Body for <$ARGUMENTS>.")
        same, other = ("Skill", {"name": "a"}), ("Skill", {"name": "a", "args": "x"})
        results = self.results([same, other, same])
        self.assertEqual(["Body" in result for result in results], [True, True, False])
        self.mote("-p", "/a", script=[calls(same), say("ok")])
        self.assertEqual(self.server.requests[-1].raw.count(b"Body"), 1)

    def test_a_skill_that_the_model_has_only_quoted_is_not_loaded_yet(self):
        self.skill("a")
        body = self.tool("Skill", name="a")
        self.mote("-p", "go", script=[calls(("Skill", {"name": "a"}), text=body), say("ok")])
        self.assertEqual(self.server.requests[-1].results, [body])

    @uses_extras
    def test_one_oversized_message_does_not_end_a_conversation(self):
        self.serve(limited(lambda r: len(r.raw) > 100_000 and error(400, "prompt is too long")))
        self.mote("-p", "hello")
        self.mote("-p", "-c", "see this log", input=b"line\n" * 50000, status=1)
        self.mote("-p", "-c", "never mind")
        first, answer, large, _, last = [
            m["content"] for m in self.server.requests[-1].messages[1:]
        ]
        self.assertEqual([first, answer, last], ["hello", "done", "never mind"])
        self.assertRegex(large, "(?s)^see this log.*Removed to fit")

    def test_pieces_of_reasoning_are_joined(self):
        def piece(**fields):
            return delta(thinking_blocks=[{"type": "thinking", **fields}])

        summary = delta(reasoning_details=[{"type": "reasoning.summary", "summary": "ab"}])
        pieces = [piece(thinking="x"), piece(thinking="y"), piece(thinking="xy", signature="s")]
        made = delta(tool_calls=[{"id": "a", "function": {"name": "Read"}}])
        self.mote("-p", "go", script=[stream(*[summary] * 3, *pieces, made, DONE), say("ok")])
        reply = self.server.requests[1].messages[2]
        self.assertEqual(
            [reply["reasoning_details"], reply["thinking_blocks"]],
            [
                [{"type": "reasoning.summary", "summary": "ababab"}],
                [{"type": "thinking", "thinking": "xy", "signature": "s"}],
            ],
        )

    @uses_extras
    def test_memory_is_linear_in_fragments(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (100 << 20, 100 << 20))

        content = '{"}' * 20000
        pieces = json.dumps({"file_path": "o", "content": content}).replace("{", "\0{").split("\0")
        functions = [{"name": "Write", "arguments": piece} for piece in pieces]
        events = [
            event({"choices": [{"delta": {"tool_calls": [{"function": f}]}}]}) for f in functions
        ]
        script = [stream(*events, DONE), say("ok")]
        self.mote("-p", "go", script=script, program=[RELEASE], preexec_fn=limit)
        self.assertEqual(self.read("o").decode(), content)


@core_too
class Surroundings(Case):
    def test_the_model_is_told_the_date_the_system_and_the_sandbox(self):
        before = datetime.date.today()
        system = self.first_request().system
        self.assertTrue(str(before) in system or str(datetime.date.today()) in system)
        self.assertIn(f"{os.uname().sysname} on {os.uname().machine}", system)
        self.assertIn("sandbox", system)
        self.assertNotIn("sandbox", self.first_request(BYPASS).system)
