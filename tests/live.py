"""Against real servers: ./test.sh --live. examples/local-model.sh starts and names llama.cpp."""

import json
import os
import re
import secrets
import shutil

import harness
from harness import NO_OPENROUTER, ROOT, Case, free_port
from server import calls, say

PROTOCOLS = ["chat", "messages", "responses"]
QUESTION = "What is the database migration status?"
harness.PATIENCE = 1800


def local_model():
    env = {name: os.environ[name] for name in ("OPENAI_BASE_URL", "MOTE_MODEL")}
    return {**env, **NO_OPENROUTER, "OPENAI_API_KEY": "dummy"}


class Live(Case):
    def ask(self, prompt, *flags, program=None):
        """Returns the JSON result, and the (tool, subject) of each call that worked."""
        trace = self.top / "trace"
        trace.write_text("")
        limits = ["--max-turns=5", "--max-tokens=1000", "--output-format=json", f"--trace={trace}"]
        process = self.start("-p", prompt, *limits, *flags, env=local_model(), program=program)
        out, self.err = process.communicate(timeout=harness.PATIENCE)
        lines = map(json.loads, trace.read_text().splitlines())
        return json.loads(out), [
            (line["tool"], line["subject"]) for line in lines if line["outcome"] == "ok"
        ]

    def ask_in_a_new_orchard(self, prompt):
        """The folder's name is in the prompt, and sways a small model, so each run has its own.

        Such a model also sometimes rambles for minutes, so a reply gets few tokens.
        """
        self.setUp()
        shutil.copytree(ROOT / "examples/orchard", self.project, dirs_exist_ok=True)
        return self.ask(prompt, "--max-tokens=120")

    def score(self, prompt, skill, word):
        runs = [self.ask_in_a_new_orchard(prompt) for _ in range(10)]
        chosen = sum([subject for _, subject in made] == [skill] for _, made in runs)
        printed = sum(result.get("result") == word for result, _ in runs)
        print(f"Of 10 runs, {chosen} chose {skill} alone and {printed} printed {word}", flush=True)
        return min(chosen, printed)

    def test_a_skill_is_chosen_and_followed(self):
        self.assertGreater(self.score("Please format the source code.", "grape", "tangerine"), 5)
        self.assertGreater(self.score(QUESTION, "apple", "blueberry"), 5)

    def test_the_job_is_done_by_each_program_and_in_each_protocol(self):
        shutil.copytree(ROOT / "examples/orchard", self.project, dirs_exist_ok=True)
        programs = [(ROOT / "your_program.sh", "chat"), (ROOT / "mote-core", "chat")]
        for program, protocol in programs + [(ROOT / "mote", each) for each in PROTOCOLS[1:]]:
            runs = [self.ask(QUESTION, "--protocol", protocol, program=[program]) for _ in range(3)]
            good = [run for run in runs if run[0].get("result") == "blueberry"]
            print(f"{program.name} on {protocol}: {len(good)} of 3 printed blueberry", flush=True)
            with self.subTest(program=program.name, protocol=protocol):
                self.assertTrue(good, runs)
                self.assertEqual([subject for _, subject in good[0][1]], ["apple"])
                self.assertGreater(good[0][0]["usage"]["output_tokens"], 0)

    def test_the_orchards_evals_are_run(self):
        shutil.copytree(ROOT / "examples/orchard", self.project, dirs_exist_ok=True)
        process = self.start("--test-skills", "--max-tokens=120", env=local_model())
        out, err = process.communicate(timeout=harness.PATIENCE)
        print(f"The orchard's evals:\n{out.decode()}", end="", flush=True)
        passed, failed = map(int, re.search(rb"(\d+) passed, (\d+) failed", out).groups())
        self.assertEqual([passed + failed, process.returncode], [5, bool(failed)], err)
        self.assertGreater(passed, failed)

    def test_a_summary_takes_the_place_of_the_conversation(self):
        self.ask("We decided to name the new library Walnut. Reply with: OK", "--max-tokens=120")
        result, _ = self.ask("/compact the name", "-c")
        self.assertFalse(result["is_error"], result)
        summary, _ = self.first_request("-c").messages[1:]
        print(f"The summary: {summary['content']}", flush=True)
        self.assertIn("Walnut", summary["content"])

    def test_a_file_is_read(self):
        self.write("note.txt", "The password is walnut.\n")
        result, made = self.ask("Read the file note.txt and tell me the password.")
        self.assertEqual(made[0][0], "Read")
        self.assertIn("walnut", result.get("result", ""), result)

    def test_a_file_is_written(self):
        result, _ = self.ask("Write the content 'hello' to the file greeting.txt.")
        self.assertEqual(self.read("greeting.txt").strip(), b"hello", result)

    def test_a_real_overflow_is_recovered_from(self):
        """The file's one line overflows the server's 4,096 tokens, of which mote is not told."""
        self.write("log.txt", " ".join(str(number * 7919) for number in range(3000)))
        result, made = self.ask("Read the file log.txt.", "--verbose")
        self.assertEqual(made[0][0], "Read")
        self.assertRegex(self.err, rb"Compacting: .*context size")
        self.assertFalse(result["is_error"], result)


class ThroughLiteLlm(Case):
    """The proxy translates each protocol for the scripted server, which checks what arrives."""

    def test_a_job_with_calls_in_each_protocol(self):
        def model(request):
            usage = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 105}
            if request.results:
                return say("+".join(request.results), usage=usage)
            reads = [("Read", {"file_path": name}) for name in ("a", "b")]
            return calls(*reads, text="Looking.", usage=usage)

        # LiteLLM passes a protocol on as it is to a provider that it believes to speak it.
        upstream = {"api_base": self.serve(model).url, "api_key": "dummy"}
        routes = {"chat": "hosted_vllm/m", "messages": "hosted_vllm/m", "responses": "deepseek/m"}
        models = [
            {"model_name": name, "litellm_params": {"model": route, **upstream}}
            for name, route in routes.items()
        ]
        settings = {"model_list": models, "litellm_settings": {"drop_params": True}}
        config = self.write(self.top / "litellm.yaml", json.dumps(settings))
        port, key = free_port(), f"sk-{secrets.token_hex(32)}"
        command = [ROOT / "build/litellm/bin/litellm", "--config", config, "--host", "127.0.0.1"]
        offline = {
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        }
        self.peer(
            [*command, "--port", str(port), "--telemetry", "False"],
            port,
            LITELLM_MASTER_KEY=key,
            **offline,
        )

        self.write("a", "one")
        self.write("b", "twö")
        proxy = f"http://127.0.0.1:{port}"
        for protocol in PROTOCOLS:
            env = {"OPENAI_BASE_URL": f"{proxy}/v1", "OPENAI_API_KEY": key}
            if protocol == "messages":
                env = {"ANTHROPIC_BASE_URL": proxy, "ANTHROPIC_API_KEY": key}
            flags = ["--protocol", protocol, "--model", protocol, "--output-format=json"]
            with self.subTest(protocol):
                result = json.loads(self.mote("-p", "go", *flags, env={**NO_OPENROUTER, **env}))
                self.assertEqual([result["result"], result["num_turns"]], ["one+twö", 2])
                self.assertGreater(result["usage"]["input_tokens"], 0)
