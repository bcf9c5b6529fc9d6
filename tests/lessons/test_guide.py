"""The reading guide matches the code, its commands print what it shows, and its answers are right."""

import json
import re
import shutil
import sys
from pathlib import Path

from pages import LINK, blocks, unlinked_functions, wrong_links

from harness import BYPASS, ROOT, Case, needs, needs_landlock, wait_until
from server import calls, say

GUIDE = (ROOT / "docs/reading-guide.md").read_text()
FOLDERS = ["base", "cli", "guard", "model", "extras"]
FILES = [
    *ROOT.glob("*.[ch]"),
    *(file for name in FOLDERS for file in ROOT.glob(f"{name}/**/*.[ch]")),
]
APPLE = "examples/orchard/.claude/skills/apple/SKILL.md"


def comparable(output):
    """Takes out what differs between runs, and the line breaks that the page adds."""
    output = re.sub(r"/tmp/\w+", "/tmp/scratch", output)
    return "".join(re.sub(r"Date: .*", "Date:", output).split())


class GuideText(Case):
    def test_each_function_links_to_the_file_that_defines_it(self):
        self.assertGreater(len(LINK.findall(GUIDE)), 30)
        self.assertEqual(wrong_links(GUIDE), [])
        self.assertEqual(unlinked_functions(GUIDE), set())

    def test_each_file_that_it_names_exists(self):
        named = set(re.findall(r"\b\w+\.[ch]\b", GUIDE))
        self.assertEqual(named - {file.name for file in FILES}, {"ration.c"})

    def test_it_names_every_extra_and_no_other(self):
        named = re.findall(r"`(\w+)/`", GUIDE.split("## The extras")[1])
        there = {file.parent.name for file in ROOT.glob("extras/*/*.c")}
        self.assertEqual(set(named), {"extras", *there})

    def test_each_word_of_the_glossary_is_in_a_header(self):
        headers = "".join(file.read_text() for file in FILES if file.suffix == ".h").lower()
        words = re.findall(r"\*\*(.*?)\*\*", GUIDE.split("## Glossary")[1].lower())
        self.assertLessEqual({"keeper", "minder", "seal"}, set(words))
        self.assertEqual([word for word in words if word not in headers], [])


@needs("make", "cc")
class GuideAtWork(Case):
    def copy_checkout(self):
        """The objects come along with their times, so make compiles only what a test changes."""
        self.source = self.top / "source"
        for name in ["build/plain", *FOLDERS, "lessons", "examples/orchard"]:
            if (ROOT / name).exists():
                drafts = shutil.ignore_patterns("*.o.*")
                shutil.copytree(ROOT / name, self.source / name, ignore=drafts)
        for file in [ROOT / "Makefile", *ROOT.glob("*.[ch]")]:
            shutil.copy2(file, self.source)

    def change(self, name, old, new):
        """Replaces the first match."""
        text = (self.source / name).read_text()
        self.assertIn(old, text)
        self.write(self.source / name, text.replace(old, new, 1))

    def type(self, command):
        python = Path(sys.executable).parent
        return self.shell(f"export PATH='{python}':$PATH; exec </dev/null; {command}", self.source)

    @needs("jq")
    @needs_landlock(2)
    def test_each_command_prints_what_the_page_shows(self):
        self.copy_checkout()
        steps = "".join(blocks("console", GUIDE)).split("$ ")[1:]
        self.assertGreater(len(steps), 7)
        for step in steps:
            command, shown = step.split("\n", 1)
            self.assertEqual(comparable(self.type(command)), comparable(shown), command)

        recording = (self.source / "build/job.jsonl").read_text()
        self.assertNotIn("tangerine", recording)

    def test_a_fork_does_not_get_the_question(self):
        self.copy_checkout()
        self.change(APPLE, "name: apple\n", "name: apple\ncontext: fork\n")
        self.assertIn("blueberry", self.type("lessons/play.py mote --record build/job.jsonl"))

        lines = map(json.loads, (self.source / "build/job.jsonl").read_text().splitlines())
        requests = [json.dumps(line["request"]) for line in lines if "request" in line]
        self.assertEqual(["What is the database" in each for each in requests], [True, False, True])
        self.assertEqual(["exactly one word" in each for each in requests], [False, True, False])

    def test_the_exercises_that_change_the_code(self):
        """They share one build, which takes most of the time."""
        self.copy_checkout()
        self.change("tools.c", ".risk = RISK_LOW", ".risk = RISK_MEDIUM")

        example = (ROOT / "docs/tools.md").read_text().split("## Adding a tool")[1]
        function, entry = blocks("c", example)
        start = "static const Tool tools[] = {\n"
        self.change("tools.c", start, function + start + entry)

        (extra,) = blocks("c", GUIDE)
        self.write(self.source / "extras/ration/ration.c", extra)
        start = "static const Extension *const built_extensions[] = {"
        listed = f"extern const Extension ration_extension;\n{start} &ration_extension,"
        self.change("extras/extras.c", start, listed)

        self.type("make -s CFLAGS='-O0 -Werror'")
        self.program = [self.source / "mote"]
        self.write("f", "text")
        self.check_the_riskier_read()
        self.check_the_list_tool()
        self.check_the_ration()

    def check_the_riskier_read(self):
        skill = self.skill("mine", place=self.home / ".claude/skills")
        paths = ["f", skill, "/etc/passwd"]
        inside, in_skill, outside = self.results([("Read", {"file_path": str(p)}) for p in paths])
        self.assertEqual([inside, in_skill], ["text", skill.read_text()])
        self.assertIn("it is outside the workspace", outside)

    def check_the_list_tool(self):
        made = [("List", {"path": "."}), ("List", {"path": "~/.ssh"})]
        here, secret = self.results(made, "--permission-mode=plan")
        self.assertIn("List", self.server.requests[0].tools)
        self.assertEqual(here, "f\n")
        self.assertIn("that path is protected", secret)

    def check_the_ration(self):
        read = ("Read", {"file_path": "f"})
        script = [
            calls(("Agent", {"prompt": "Read."})),
            calls(read, read),
            say("read"),
            say("done"),
        ]
        self.mote("-p", "go", "--max-calls=2", script=script)
        first, second = self.server.requests[2].results
        self.assertEqual(first, "text")
        self.assertIn("no calls are left", second)

    def test_a_killed_command_is_not_run_again(self):
        command = "echo ran >> log; while [ -e log ]; do sleep 0.1; done"
        self.serve([calls(("Bash", {"command": command}))])
        process = self.start("-p", "go", BYPASS)
        wait_until((self.project / "log").exists)
        process.kill()
        process.communicate()
        (self.project / "log").unlink()

        self.mote("-c", "-p", "go on", BYPASS, script=[say("done")])
        (told,) = re.findall(r'the call "(.*?)"', " ".join(GUIDE.split()))
        self.assertIn(told, self.server.requests[0].raw.decode())
        self.assertFalse((self.project / "log").exists())
