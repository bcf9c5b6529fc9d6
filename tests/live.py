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

    def score(self, prompt, skill, word):
        runs = [self.ask(prompt) for _ in range(10)]
        chosen = sum(made == [("Skill", skill)] for _, made in runs)
        printed = sum(result.get("result") == word for result, _ in runs)
        print(f"Of 10 runs, {chosen} chose {skill} alone and {printed} printed {word}", flush=True)
        return min(chosen, printed)

    def test_a_skill_is_chosen_and_followed(self):
        shutil.copytree(ROOT / "examples/orchard", self.project, dirs_exist_ok=True)
        self.score("Please format the source code.", "grape", "tangerine")  # for comparison
        self.assertGreater(
            self.score("What is the database migration status?", "apple", "blueberry"), 5
        )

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
        self.assertRegex(self.err, rb"Making room: .*context size")
        self.assertFalse(result["is_error"], result)
