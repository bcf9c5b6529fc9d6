"""The lessons are real agents, and their page shows what they do."""

import json
import re
import shutil
import subprocess
import sys

from lesson_builder import SOURCES, build
from pages import LINK, blocks, defined_in, unlinked_functions, wrong_links

from harness import KEY, LANDLOCK, PATH, PATIENCE, ROOT, Case, free_port, needs, needs_landlock
from protocols import check_order, read_chat, require, strict_json
from server import CLOSE, Server, error, plain

PAGE = (ROOT / "docs/lessons.md").read_text()
STEPS = {int(part[0]): part for part in PAGE.split("\n## ") if part[0].isdigit()}
APPLE = "examples/orchard/.claude/skills/apple/SKILL.md"


def reply(text, *pairs, finish="stop"):
    """A whole reply with (name, arguments) calls. Arguments that are a string go as they are."""

    def make(request):
        message = {"role": "assistant", "content": text, "tool_calls": []}
        for index, (name, arguments) in enumerate(pairs):
            raw = arguments if isinstance(arguments, str) else json.dumps(arguments)
            function = {"name": name, "arguments": raw}
            message["tool_calls"].append({"id": f"c{request.number}_{index}", "function": function})
        return plain(200, {"choices": [{"message": message, "finish_reason": finish}]})

    return make


class WholeServer(Server):
    """As strict as the usual server, but for requests that are not streamed."""

    def read(self, reader):
        request = super().read(reader)
        if request:
            request.check = lambda: self.check(request)
        return request

    @staticmethod
    def check(request):
        request.body = strict_json(request.raw.decode())
        require("stream" not in request.body, "streamed")
        request.messages, tools = read_chat(request.body, request.headers)
        check_order(request.messages, request.body["model"])
        request.tools = {tool["name"]: tool for tool in tools}
        request.results = [each["content"] for each in request.messages if each["role"] == "tool"]


@needs("make", "cc")
class Lessons(Case):
    def serve(self, script, **options):
        self.server = WholeServer(script, **options)
        self.addCleanup(self.server.close)
        return self.server

    def each(self, first, last=4):
        """Yields the number of each of these lessons, and makes it the program to run."""
        for number in range(first, last + 1):
            self.program = build(number, self.top)
            yield number

    def results(self, pairs, **options):
        script = [reply(None, *pairs), reply("done")]
        self.assertEqual(self.mote("-p", "go", script=script, **options), "done\n")
        return self.server.requests[-1].results

    def complaint(self, *args, status=1, **options):
        """Returns the last line on stderr of a run that fails."""
        self.assertEqual(self.mote(*args, status=status, **options), "")
        return self.err.splitlines()[-1]

    def test_a_request_goes_out_and_both_bodies_are_shown(self):
        offered = {1: [], 2: ["Read"], 3: ["Read", "Write"], 4: ["Read", "Write", "Skill"]}
        offered[5] = ["Shell", "Sandbox"]
        for number in self.each(1, 5):
            self.assertEqual(self.mote("-p", 'it\'s "é"\n', script=[reply("twö")]), "twö\n")
            (request,) = self.server.requests
            self.assertEqual(request.headers["authorization"], f"Bearer {KEY}")
            self.assertEqual(request.body["model"], "anthropic/claude-haiku-4.5")
            self.assertEqual(request.messages[1:], [{"role": "user", "content": 'it\'s "é"\n'}])
            self.assertEqual(list(request.tools), offered[number])
            self.assertIn(request.raw.decode(), self.err)
            self.assertRegex(self.err, r'<<< 200\n\{"choices": ')
            self.assertNotIn(KEY, self.err)

    def test_the_variables_choose_the_server_and_the_model(self):
        for _ in self.each(1):
            url = self.serve([reply("ok")]).url + "/"
            self.mote("-p", "go", env={"OPENROUTER_BASE_URL": url, "MOTE_MODEL": "other"})
            self.assertEqual(self.server.requests[0].body["model"], "other")

    def test_a_bad_start_is_explained(self):
        nobody = f"http://127.0.0.1:{free_port()}"
        for _ in self.each(1):
            self.assertIn("-p PROMPT", self.complaint("go", status=2))
            for name, value, words in [
                ("OPENROUTER_API_KEY", None, "set OPENROUTER_API_KEY"),
                ("OPENROUTER_API_KEY", "two\nlines", "set OPENROUTER_API_KEY"),
                ("OPENROUTER_BASE_URL", "127.0.0.1", "OPENROUTER_BASE_URL: it must start with"),
                ("OPENROUTER_BASE_URL", nobody, "can't connect"),
            ]:
                self.assertIn(words, self.complaint("-p", "go", env={name: value}))

    def test_a_providers_error_is_reported(self):
        for _ in self.each(1):
            for answer, words in [
                (error(402, "no credit"), "HTTP 402: no credit"),
                (plain(200, {"error": {"message": "overloaded"}}), "HTTP 200: overloaded"),
                (plain(502, b"<h1>Bad gateway</h1>"), "HTTP 502: <h1>Bad gateway</h1>"),
                (plain(200, b"not JSON"), "HTTP 200: not JSON"),
                (plain(500, b""), "HTTP 500"),
                (plain(200, {"choices": []}), "the reply holds no message"),
                ([plain(200, b"{}")[0][:-1], CLOSE], "closed the connection early"),
            ]:
                self.assertIn(words, self.complaint("-p", "go", script=[answer]))

    def test_an_answer_that_was_cut_off_is_marked(self):
        for _ in self.each(1):
            self.assertEqual(self.mote("-p", "go", script=[reply("ha", finish="length")]), "ha\n")
            self.assertIn("cut off at 1024 tokens", self.err)

    def test_each_request_carries_the_whole_conversation(self):
        self.write("a", "one")
        self.write("b", "")
        read_a, read_b = [("Read", {"file_path": name}) for name in "ab"]
        for _ in self.each(2):
            script = [reply("Looking.", read_a, read_b), reply(None, read_a), reply("done")]
            self.assertEqual(self.mote("-p", "go", script=script), "done\n")
            _, second, third = self.server.requests
            self.assertEqual(third.messages[:5], second.messages)
            self.assertEqual(third.messages[2]["content"], "Looking.")
            self.assertEqual(third.results, ["one", "[The file is empty.]", "one"])

    def test_a_bad_call_becomes_a_result(self):
        self.write("binary", b"a\0b")
        self.write("huge", "x" * (2**20 + 1))
        files = {
            "none": "No such file",
            ".": "a directory",
            "binary": "not UTF-8",
            "huge": "over the limit",
        }
        malformed = ['{"file_path": ', "", "[]", {}, {"file_path": 7}]
        made = [("Bash", {"command": "true"})]
        made += [("Read", {"file_path": name}) for name in files]
        made += [("Read", arguments) for arguments in malformed]

        for number in self.each(2):
            reason = "No such file" if number == 2 else "with the string file_path"
            expected = ['no tool "Bash"', *files.values(), *[reason] * len(malformed)]
            for result, words in zip(self.results(made), expected, strict=True):
                self.assertRegex(result, f"^Error: .*{words}")

    def test_the_loop_has_an_end(self):
        for _ in self.each(2):
            last = self.complaint("-p", "go", script=reply(None, ("Read", {"file_path": "none"})))
            self.assertIn("no answer after 10 turns", last)
            self.assertEqual(len(self.server.requests), 10)

    def test_the_schema_comes_from_the_registry(self):
        properties = {
            "file_path": {"type": "string", "description": "The file to write"},
            "content": {"type": "string", "description": "The whole content"},
        }
        for _ in self.each(3):
            self.mote("-p", "go", script=[reply("done")])
            self.assertEqual(
                self.server.requests[0].tools["Write"]["parameters"],
                {"type": "object", "properties": properties, "required": list(properties)},
            )

    def test_only_a_yes_lets_a_file_be_written(self):
        for number in self.each(3):
            names = ["no", "blank", "yes", "unanswered"]
            made = [("Write", {"file_path": f"{number}/{name}", "content": "é"}) for name in names]
            made.insert(0, ("Write", {"file_path": f"{number}/invalid"}))
            refused = "Error: the user said no"
            invalid = "Error: give a JSON object with the string content"
            results = self.results(made, input=b"n\n\ny\n")
            self.assertEqual(results, [invalid, refused, refused, "Saved.", refused])
            self.assertEqual([file.name for file in self.project.glob(f"{number}/*")], ["yes"])
            self.assertEqual(self.read(f"{number}/yes"), "é".encode())

    def test_a_body_is_sent_only_when_its_skill_is_called(self):
        self.program = build(4, self.top)
        self.skill("a", "First body.", "name: a\ndescription: For this.")
        self.skill("b", "Second body.", "description: For that.")
        self.write(".claude/skills/c/SKILL.md", "---\r\ndescription: Never closed.")
        self.write(".claude/skills/plain/SKILL.md", "No frontmatter.")
        self.write(".claude/skills/stray", "")

        results = self.results([("Skill", {"name": name}) for name in ("a", "c", "../a")])
        unknown = 'Error: there is no skill "../a"'
        self.assertEqual(results, ["First body.", "[The skill is empty.]", unknown])
        first, second = self.server.requests
        catalog = "\n\n- a: For this.\n- b: For that.\n- c: Never closed.\n\n"
        self.assertIn(catalog, first.messages[0]["content"])
        self.assertNotIn(b"First body", first.raw)
        self.assertNotIn(b"Second body", second.raw)

    def commands(self, tool, *commands, **options):
        """Runs each command in lesson 5, with the user's yes."""
        self.program = build(5, self.top)
        made = [(tool, {"command": command}) for command in commands]
        return self.results(made, input=b"y\n" * len(made), **options)

    def test_a_command_gets_no_key_and_no_input_and_its_output_is_cut(self):
        made = ["cat; echo key=$OPENROUTER_API_KEY", "echo oh >&2; exit 3", "yes | head -c 99999"]
        expected = ["key=\n[Done.]", "oh\n[Failed.]", "y\n" * 10000 + "[Done.]"]
        self.assertEqual(self.commands("Shell", *made), expected)

    def test_only_a_yes_lets_a_command_run(self):
        self.program = build(5, self.top)
        made = [(tool, {"command": "touch made"}) for tool in ("Shell", "Sandbox")]
        self.assertEqual(self.results(made, input=b"n\n"), ["Error: the user said no"] * 2)
        self.assertEqual(list(self.project.iterdir()), [])

    @needs_landlock(3)
    def test_a_confined_command_changes_only_its_own_folder(self):
        old = self.write(self.home / "old", "text")
        (self.project / "link").symlink_to(old)
        made = [
            "echo more >> ../home/old",
            "echo more >> link",
            "rm ../home/old",
            "mkdir ../home/new",
            "ln -s old ../home/new",
            f"{sys.executable} -Ic \"import os; os.truncate('link', 0)\"",
        ]
        allowed = (
            "mkdir d && cat link > d/f && echo new > d/f && cat d/f link 2>/dev/null && rm -r d"
        )
        *refused, inside = self.commands("Sandbox", *made, allowed)
        for result in refused:
            self.assertRegex(result, r"(?s)Permission denied.*\[Failed.\]$")
        self.assertEqual(inside, "new\ntext[Done.]")
        self.assertEqual([list(self.home.iterdir()), old.read_text()], [[old], "text"])

    def test_a_command_that_cannot_be_confined_is_not_run(self):
        (result,) = self.commands("Sandbox", "touch made", env=self.faults(FAULT_RESTRICT="1"))
        self.assertIn("not run, because it needs Linux with Landlock", result)
        self.assertEqual(list(self.project.iterdir()), [])


def squeeze(text):
    return " ".join(text.split())


class LessonsPage(Case):
    def test_each_lesson_is_short_and_keeps_the_one_before(self):
        self.assertEqual([list(SOURCES), list(STEPS)], [[1, 2, 3, 4, 5]] * 2)
        for file in SOURCES.values():
            self.assertLessEqual(file.read_text().count("\n"), 300, file)

        # A mend in one lesson must reach the others. Only these functions change on the way.
        changing = {
            (1, 2): {"ask", "answer"},
            (2, 3): {"offer_read", "execute", "answer"},
            (3, 4): {"answer"},
            (3, 5): {"run_read", "run_write", "check_call", "execute"},
        }
        function = re.compile(r"^(\w[^\n;=(]*\b(\w+)\([^;{]*\{$.*?^\})", re.MULTILINE | re.DOTALL)
        for (earlier, number), names in changing.items():
            before = function.findall(SOURCES[earlier].read_text())
            after = SOURCES[number].read_text()
            self.assertEqual({name for code, name in before if code not in after}, names)

    def test_the_snippets_are_in_the_lessons(self):
        for number, step in STEPS.items():
            self.assertTrue(blocks("c", step))
            for snippet in blocks("c", step):
                self.assertIn(squeeze(snippet), squeeze(SOURCES[number].read_text()))
        self.assertEqual(blocks("markdown", PAGE), [(ROOT / APPLE).read_text()])

    def test_the_functions_that_it_names_exist(self):
        for number, step in STEPS.items():
            self.assertTrue(unlinked_functions(step) and LINK.search(step))
            self.assertEqual(unlinked_functions(step) - defined_in(SOURCES[number]), set())
        self.assertEqual(unlinked_functions(PAGE.split("\n## ")[0]), set())
        self.assertEqual(wrong_links(PAGE), [])

    def play(self, number, *prompt, typed="n\n"):
        """Returns the exit status, and all that the reader sees."""
        done = subprocess.run(
            [sys.executable, "lessons/play.py", str(number), *prompt],
            cwd=self.project,
            env={"HOME": str(self.home), "PATH": PATH, "CFLAGS": "-O0"},
            input=typed,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        return done.returncode, done.stdout

    def apply(self, diff, path):
        lines = diff.splitlines(keepends=True)
        old = "".join(line[1:] for line in lines if line[0] != "+")
        new = "".join(line[1:] for line in lines if line[0] != "-")
        text = self.read(path).decode()
        self.assertEqual(text.count(old), 1, old)
        self.write(path, text.replace(old, new))

    @needs("make", "cc")
    def test_each_step_runs_and_breaks_as_the_page_says(self):
        """The copy has nothing of mote but the lessons' library."""
        for name in ["Makefile", "json.c", "json.h", "http.c", "http.h"]:
            shutil.copy(ROOT / name, self.project)
        for name in ["base", "lessons", "examples/orchard"]:
            shutil.copytree(ROOT / name, self.project / name)
        self.shell("make -s lessons CFLAGS='-O0 -Werror'")

        self.assertRegex(self.play(2, "What is in missing.txt?")[1], r"No such file.*\n$")
        self.assertRegex(self.play(3, typed="y\n")[1], r"Saved.\n\[The lesson made greeting.txt")
        self.assertRegex(self.play(4, "Please format the source code.")[1], r"\ntangerine\n$")

        unknown = "I can't tell from what you have sent me."
        for number, whole, broken, status in [
            (1, unknown, "HTTP 400: bad request: there is no role human", 1),
            (2, "The password is walnut.", "no answer after 10 turns", 1),
            (3, "the user said no", "[The lesson made greeting.txt.]", 0),
            (4, "blueberry", unknown, 0),
        ]:
            (excerpt,) = blocks("text", STEPS[number])
            code, shown = self.play(number)
            self.assertIn(excerpt, shown)
            self.assertEqual([code, shown.endswith(f"{whole}\n")], [0, True], shown)

            (diff,) = blocks("diff", STEPS[number])
            self.apply(diff, APPLE if number == 4 else SOURCES[number].relative_to(ROOT))
            code, shown = self.play(number)
            self.assertEqual([code, shown.endswith(f"{broken}\n")], [status, True], shown)
            self.assertIn(f"`{broken}`", STEPS[number])

        if LANDLOCK > 0:
            self.check_the_fifth_step()

    def check_the_fifth_step(self):
        succeeded, refused = [excerpt.strip() for excerpt in blocks("text", STEPS[5])]
        code, shown = self.play(5, typed="y\ny\n")
        self.assertEqual(code, 0, shown)
        self.assertLess(shown.index(succeeded), shown.index(refused))
        self.assertTrue(shown.endswith("[The lesson made ../outside.txt.]\n"), shown)

        (diff,) = blocks("diff", STEPS[5])
        self.apply(diff, SOURCES[5].relative_to(ROOT))
        shown = self.play(5, typed="y\ny\n")[1]
        self.assertNotIn(refused, shown)
        self.assertIn("\nThe tool said: [Done.]\n", shown)
        self.assertIn("`The tool said: [Done.]`", STEPS[5])
