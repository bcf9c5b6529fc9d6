"""A run from the command line: the main job, the loop, flags, stdin, output and bad input."""

import json
import os
import shutil

from harness import (
    BYPASS,
    KEY,
    NO_OPENROUTER,
    RELEASE,
    ROOT,
    Case,
    core_too,
    free_port,
    needs,
    needs_landlock,
    uses_extras,
)
from server import call, calls, error, plain, say, skill_follower


@core_too
class MainJob(Case):
    def test_the_right_skill_is_picked_and_followed(self):
        shutil.copytree(ROOT / "examples/orchard", self.project, dirs_exist_ok=True)
        for prompt, word, other in [
            ("What is the database migration status?", "blueberry", b"tangerine"),
            ("Please format this source code.", "tangerine", b"blueberry"),
        ]:
            self.assertEqual(self.mote("-p", prompt, script=skill_follower), word + "\n")
            first, second = self.server.requests
            self.assertNotIn(word.encode(), first.raw)
            self.assertNotIn(other, first.raw + second.raw)
            self.assertEqual((self.err, self.server.connections), ("", 1))
        self.assertIn(
            "You have access to the following skills:\n\n"
            "- apple: Use this skill when the user asks for the database migration status.\n"
            "- grape: Use this skill when the user asks to format source code.\n\n"
            "If a skill matches the user's request, call the Skill tool with its name\n"
            "and follow the instructions it returns.",
            first.system,
        )
        self.assertIn(str(self.project), first.system)

    @needs("openssl")
    def test_it_is_done_over_tls_too(self):
        shutil.copytree(ROOT / "examples/orchard", self.project, dirs_exist_ok=True)
        self.serve(skill_follower, tls=self.certificate())
        trust = {"SSL_CERT_FILE": self.top / "ca.pem"}
        out = self.mote("-p", "What is the database migration status?", env=trust)
        self.assertEqual(out, "blueberry\n")

    @needs_landlock(2)
    def test_the_first_request_is_small(self):
        request = self.first_request()
        self.assertLessEqual(len(request.raw), 3500)
        self.assertEqual(
            list(request.tools), ["Read", "Write", "Edit", "Bash", *self.extra_tools()]
        )

    @uses_extras
    def test_the_demo(self):
        out = self.shell(f"python3 {ROOT}/tests/support/demo.py")
        self.assertIn("SCRIPTED", out)
        self.assertIn("\nblueberry\n", out)


@core_too
class Loop(Case):
    def test_each_result_comes_under_its_id_and_only_the_last_text_is_printed(self):
        self.write("a", "one")
        self.write("b", "two")
        turn = calls(("Read", {"file_path": "a"}), ("Read", {"file_path": "b"}), text="Looking.")
        self.assertEqual(
            self.mote("-p", "go", script=[turn, lambda r: say("+".join(r.results))]), "one+two\n"
        )
        results = self.server.requests[1].messages[3:]
        self.assertEqual([m["tool_call_id"] for m in results], ["call_0_0", "call_0_1"])

    def test_max_turns_ends_a_runaway(self):
        self.fails(
            1, "--max-turns", "-p", "go", "--max-turns", "3", script=call("Read", file_path="x")
        )
        self.assertEqual(len(self.server.requests), 3)

    def test_a_bad_call_is_a_result_that_names_the_fault(self):
        table = [
            ("Find", {}, 'unknown tool "Find"; the tools are: Read Write Edit Bash'),
            ("a.b c" * 20, {}, "unknown tool"),
            ("Read", '{"file_path": ', "not valid JSON"),
            ("Read", "[1]", "must be a JSON object"),
            ("Read", "[" * 300, "depth limit of 256"),
            ("Read", "", "file_path is missing"),
            ("Read", {"file_path": 7}, "file_path must be a string"),
            (
                "Read",
                {"file_path": "a", "limit": "7 lines"},
                "limit must be a non-negative integer",
            ),
            ("Read", {"file_path": "a", "offset": 1.5}, "offset must be a non-negative integer"),
            ("Read", {"file_path": "a\0b"}, "file_path holds a NUL"),
            ("Read", {"file_path": "\ud83d"}, "No such file"),
            ("Bash", {"command": "touch x\0y"}, "command holds a NUL"),
            (
                "Edit",
                {"file_path": "a", "old_string": "", "new_string": "", "replace_all": 1},
                "must be a boolean",
            ),
        ]
        for (*_, words), result in zip(table, self.results([row[:2] for row in table], BYPASS)):
            self.assertIn(words, result)
        self.assertEqual(os.listdir(self.project), [])

    def test_the_trace(self):
        self.write("a", "x")
        made = [
            ("Read", {"file_path": "a"}),
            ("Read", {"file_path": "b"}),
            ("Bash", {"command": "ls"}),
            ("No", {}),
        ]
        self.results(made, "--trace", "t", "--permission-mode", "default")
        lines = [json.loads(line) for line in self.read("t").splitlines()]
        self.assertEqual(
            [
                [
                    line[key]
                    for key in ("tool", "version", "risk", "decision", "attempts", "outcome")
                ]
                for line in lines
            ],
            [
                ["Read", "1", "low", "allow", 1, "ok"],
                ["Read", "1", "low", "allow", 1, "error"],
                ["Bash", "1", "high", "deny", 0, "refused"],
                ["No", "", "", "none", 0, "invalid"],
            ],
        )
        self.assertIsInstance(lines[0]["duration_ms"], int)

    def test_progress_is_for_verbose(self):
        self.tool("Read", "--verbose", file_path="a\x1b[2J\nb")
        cause = f"can't read {self.project}/a [2J b: No such file or directory"
        self.assertEqual(self.err, f"* Read a [2J b\n  failed: Error: {cause}\n")


@core_too
class CommandLine(Case):
    def test_forms(self):
        for args in (
            ["go", "-p"],
            ["--allowedTools", "Read", "go", "--print"],
            ["-p", "--model=m", "go"],
            ["go"],
        ):
            self.mote(*args, script=[say("ok")])
            self.assertEqual(self.server.requests[0].last, "go")
        self.mote("-p", "--", "--help", script=[say("ok")])
        self.assertEqual(self.server.requests[0].last, "--help")

    def test_system_prompt_flags(self):
        request = self.first_request("--system-prompt", "Mine.", "--append-system-prompt", "More.")
        self.assertEqual(request.system, "Mine.\n\nMore.")

    def test_what_needs_no_model(self):
        self.assertRegex(self.mote("--version", env=NO_OPENROUTER), r"^mote \d+\.\d+\.\d+\n$")
        self.assertIn("--max-budget-usd USD", self.mote("--help", env=NO_OPENROUTER))
        self.assertRegex(
            self.mote("--list-tools", env=NO_OPENROUTER),
            r"Bash +1 +shell +high +yes +yes +no +600 s",
        )
        self.assertIn("No skills", self.mote("--list-skills", env=NO_OPENROUTER))

    def test_wrong_usage(self):
        for words, *args in [
            ("unknown flag --frob; see --help", "-p", "go", "--frob"),
            ("prompt is empty", "-p", " \n"),
            ("prompt is empty", "-p"),
            ("more than one prompt", "-p", "a", "b"),
            ("--model takes a value", "-p", "go", "--model"),
            ("--verbose takes no value", "-p", "go", "--verbose=1"),
            ("--max-turns takes a whole number above 0", "-p", "go", "--max-turns", "0"),
            ("--max-retries takes a whole number", "-p", "go", "--max-retries", "-1"),
            ("--timeout takes a number", "-p", "go", "--timeout", "5s"),
            ("use text.* json", "-p", "go", "--output-format", "xml"),
            ("unknown permission mode", "-p", "go", "--permission-mode", "yolo"),
            ("is not a rule", "-p", "go", "--disallowedTools", "Bash(rm"),
            ("not a directory", "-p", "go", "--add-dir", "nowhere"),
            ("check --trace", "-p", "go", "--trace", "no/where"),
        ]:
            with self.subTest(args):
                self.fails(2, words, *args)
        self.assertEqual(self.server.connections, 0)

    def test_wrong_configuration(self):
        self.fails(
            2, "Set OPENROUTER_API_KEY", "-p", "go", env={**NO_OPENROUTER, "OPENAI_API_KEY": " "}
        )
        self.fails(
            2, "--model", "-p", "go", env={**NO_OPENROUTER, "OPENAI_BASE_URL": self.server.url}
        )
        self.fails(2, "copy the key again", "-p", "go", env={"OPENROUTER_API_KEY": "a\r\nX: b"})
        for url in [
            "127.0.0.1:1",
            "ftp://127.0.0.1",
            "http://",
            "http://127.0.0.1:99999",
            "http://[::1",
            "http://u:p@127.0.0.1",
        ]:
            self.fails(
                2,
                "OPENROUTER_BASE_URL is not a valid",
                "-p",
                "go",
                env={"OPENROUTER_BASE_URL": url},
            )

    def test_failures_name_their_cause(self):
        nobody = {"OPENROUTER_BASE_URL": f"http://127.0.0.1:{free_port()}"}
        self.fails(1, "refused; check the base URL", "-p", "go", env=nobody)
        self.fails(
            1, "401: Bad key; check OPENROUTER_API_KEY", "-p", "go", script=[error(401, "Bad key")]
        )
        page = b"<html>\n<h1>Not\nhere</h1>\x1b</html>"
        self.fails(1, "404: Not here; check", "-p", "go", script=[plain(404, page)])
        self.fails(
            1,
            "not a chat completion",
            "-p",
            "go",
            script=[plain(200, page, "Content-Type: text/html\r\n")],
        )
        self.fails(1, "moved to /new", "-p", "go", script=[plain(301, b"", "Location: /new\r\n")])

    def test_a_key_goes_only_to_its_own_pair(self):
        request = self.first_request(env={"OPENROUTER_API_KEY": None, "OPENAI_API_KEY": "other"})
        self.assertNotIn("authorization", request.headers)
        self.assertEqual(request.body["model"], "anthropic/claude-haiku-4.5")

    def test_values_are_tidied(self):
        url = self.serve([say("a"), say("b")]).url
        env = {
            **NO_OPENROUTER,
            "OPENAI_BASE_URL": f" {url}/?v=1\r\n",
            "OPENAI_API_KEY": KEY + "\n",
            "MOTE_MODEL": "m ",
        }
        self.mote("-p", "go", env=env)
        self.mote("-p", "go", "--model", "n", env=env)
        first, second = self.server.requests
        self.assertEqual(
            (first.path, first.headers["authorization"]),
            ("/v1/chat/completions?v=1", f"Bearer {KEY}"),
        )
        self.assertEqual([first.body["model"], second.body["model"]], ["m", "n"])

    @needs("strace")
    @uses_extras
    def test_plain_http_never_starts_tls(self):
        self.mote(
            "-p",
            "go",
            script=[say("ok")],
            program=["strace", "-o", "log", "-e", "trace=file", RELEASE],
        )
        self.assertIn(b".jsonl", self.read("log"))
        self.assertNotRegex(self.read("log"), rb"openssl\.cnf|/etc/ssl")


@core_too
class Stdin(Case):
    def test_it_is_the_prompt_or_follows_it(self):
        for args, given, wanted in [
            ([], b"task", "task"),
            (["go"], b"a\0\xff", "go\n\na\0\ufffd"),
            (["go"], b"\n", "go"),
        ]:
            self.mote("-p", *args, input=given, script=[say("ok")])
            self.assertEqual(self.server.requests[0].last, wanted)

    def test_closed_descriptors(self):
        self.assertEqual(self.first_request(preexec_fn=lambda: os.close(0)).last, "go")
        self.fails(
            1, "can't write stdout", "-p", "go", script=[say("ok")], preexec_fn=lambda: os.close(1)
        )


USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 10,
    "cost": 0.25,
    "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 100},
}


@core_too
class JsonOutput(Case):
    def result(self, *args, **options):
        return json.loads(self.mote("-p", "go", "--output-format", "json", *args, **options))

    def test_success(self):
        script = [calls(("Bash", {"command": "ls"}), usage=USAGE), say("done", usage=USAGE)]
        result = self.result("--permission-mode", "default", script=script)
        self.assertGreaterEqual(result.pop("duration_ms"), result.pop("duration_api_ms"))
        self.assertNotEqual(result.pop("uuid"), result["session_id"])
        self.assertRegex(result.pop("session_id"), r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
        self.assertEqual(
            result,
            {
                "type": "result",
                "subtype": "success",
                "is_error": False,
                "result": "done",
                "num_turns": 2,
                "total_cost_usd": 0.5,
                "usage": {
                    "input_tokens": 600,
                    "output_tokens": 20,
                    "cache_creation_input_tokens": 200,
                    "cache_read_input_tokens": 1200,
                },
                "permission_denials": [
                    {
                        "tool_name": "Bash",
                        "tool_use_id": "call_0_0",
                        "tool_input": {"command": "ls"},
                    }
                ],
            },
        )

    def test_failures(self):
        runaway = calls(("Read", {"file_path": "x"}), usage=USAGE)
        for subtype, cause, turns, script, args in [
            ("error_during_execution", "Bad key", 0, [error(401, "Bad key")], []),
            ("error_during_execution", "--max-tokens", 1, [say("half", "length")], []),
            ("error_during_execution", "content filter", 1, [say("half", "content_filter")], []),
            ("error_max_turns", "--max-turns", 2, runaway, ["--max-turns=2"]),
            ("error_max_budget_usd", "--max-budget-usd", 3, runaway, ["--max-budget-usd=0.6"]),
        ]:
            result = self.result(*args, script=script, status=1)
            self.assertEqual(
                [result["subtype"], result["is_error"], result["num_turns"]], [subtype, True, turns]
            )
            self.assertIn(cause, result["errors"][0])
            self.assertNotIn("result", result)

    def test_a_budget_without_a_cost_needs_a_limit_on_tokens(self):
        budget = ["-p", "go", "--max-budget-usd=1"]
        script = [call("Read", file_path="x"), say("ok")]
        self.fails(2, "reports no cost.*--max-total-tokens", *budget, script=script)
        self.assertEqual(self.mote(*budget, "--max-total-tokens=99999", script=script), "ok\n")
