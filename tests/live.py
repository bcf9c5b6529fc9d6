"""Against a real model: ./test.sh --live. examples/local-model.sh names its server."""

import json
import os
import shutil

import harness
from harness import ROOT, Case

harness.PATIENCE = 1800


class Live(Case):
    def ask(self, prompt, *flags):
        """Returns the JSON result, and the (tool, subject) of each call that worked."""
        env = {name: os.environ[name] for name in ("OPENAI_BASE_URL", "MOTE_MODEL")}
        env |= {"OPENROUTER_BASE_URL": None, "OPENROUTER_API_KEY": None, "OPENAI_API_KEY": "dummy"}
        trace = self.top / "trace"
        trace.write_text("")
        limits = ["--max-turns=5", "--max-tokens=1000", "--output-format=json", f"--trace={trace}"]
        process = self.start("-p", prompt, *limits, *flags, env=env)
        out, self.err = process.communicate(timeout=harness.PATIENCE)
        lines = map(json.loads, trace.read_text().splitlines())
        return json.loads(out), [
            (line["tool"], line["subject"]) for line in lines if line["outcome"] == "ok"
        ]

    def test_a_skill_is_chosen_and_followed(self):
        shutil.copytree(ROOT / "examples/orchard", self.project, dirs_exist_ok=True)
        runs = [self.ask("What is the database migration status?") for _ in range(10)]
        chosen = sum(made == [("Skill", "apple")] for _, made in runs)
        printed = sum(result.get("result") == "blueberry" for result, _ in runs)
        print(
            f"{os.environ['MOTE_MODEL']}: of 10 runs, {chosen} chose apple alone and {printed} printed blueberry",
            flush=True,
        )
        self.assertGreater(min(chosen, printed), 5, runs)

    def test_a_file_is_read(self):
        self.write("note.txt", "The password is walnut.\n")
        result, made = self.ask("Read the file note.txt and tell me the password.")
        self.assertEqual(made[0][0], "Read")
        self.assertIn("walnut", result.get("result", ""), result)

    def test_a_file_is_written(self):
        result, _ = self.ask("Write the content 'hello' to the file greeting.txt.")
        self.assertEqual(self.read("greeting.txt").strip(), b"hello", result)

    def test_a_real_overflow_is_recovered_from(self):
        """The server's context is 4,096 tokens, and mote is not told so."""
        self.write("log.txt", "".join(f"entry {number * 7919}\n" for number in range(3000)))
        result, made = self.ask("Read the file log.txt.", "--verbose")
        self.assertEqual(made[0][0], "Read")
        self.assertRegex(self.err, rb"Making room: .*context size")
        self.assertFalse(result["is_error"], result)
