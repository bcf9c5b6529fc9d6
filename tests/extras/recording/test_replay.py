"""--replay: the recording is the model, and the tools really run."""

import json
import os
import re
import resource
import shlex
import shutil

from test_terminal import QUESTION, AtTerminal

from harness import BYPASS, NO_OPENROUTER, PATH, RELEASE, ROOT, Case, needs, needs_landlock
from server import call, calls, error, say, turn

SAMPLE = ROOT / "tests/data/recording-1.jsonl"
WINDOW = "--context-window=16000"


def bash(command):
    return "Bash", {"command": command}


def write(path, content="x"):
    return "Write", {"file_path": str(path), "content": content}


class Replays(Case):
    def setUp(self):
        super().setUp()
        self.tape = self.top / "tape.jsonl"

    def record(self, script, *args, prompt="go", **options):
        self.mote("-p", prompt, "--record", self.tape, *args, script=script, **options)

    def offline(self):
        """No key and no endpoint. A request that was sent anyway would come to this server."""
        return NO_OPENROUTER | {"HTTPS_PROXY": f"http://127.0.0.1:{self.serve([]).port}"}

    def replay(self, *args, prompt="go", env=None, **options):
        env = self.offline() | (env or {})
        out = self.mote("-p", prompt, "--replay", self.tape, *args, env=env, **options)
        self.assertEqual(self.server.connections, 0)
        return out

    def move(self, name="elsewhere"):
        """Goes on in a new folder and a new home, which have only the set-up of the old ones."""
        old = [self.project, self.home]
        self.project, self.home = self.top / name, self.top / f"{name}-home"
        for then, now in zip(old, [self.project, self.home]):
            now.mkdir()
            if (then / ".claude").exists():
                (then / ".claude").rename(now / ".claude")
            shutil.rmtree(then)

    def files(self):
        return sorted(each.name for each in self.project.iterdir())

    def has(self, path):
        return (self.project / path).exists()


class Elsewhere(Replays):
    def test_each_protocol_with_a_fork_and_a_subagent(self):
        self.skill("f", fields="description: Forks.\ncontext: fork")
        for protocol in ["chat", "messages", "responses"]:
            script = [
                turn(("Skill", {"name": "f"}), ("Agent", {"prompt": "help"}), thought="Hm."),
                lambda _: turn(write(self.project / "forked")),
                turn(text="The fork is done."),
                error(503, "busy", "Retry-After: 0.001\r\n"),
                turn(write("helped", "\ufeffü\r\n")),
                turn(text="The agent is done."),
                turn(text="done"),
            ]
            self.move(f"before-{protocol}")
            self.record(script, f"--protocol={protocol}")
            self.move(protocol)
            self.assertEqual([self.replay(), self.err], ["done\n", ""])
            self.assertEqual(self.read("forked") + self.read("helped"), "x\ufeffü\r\n".encode())

    def test_another_home_on_another_day(self):
        folder = self.skill("own", place=self.home / ".claude/skills").parent
        self.write(folder / "run.sh", 'echo "$0" | tee ran')
        script = [call("Skill", name="own"), calls(bash(f"sh {folder}/run.sh")), say("done")]
        self.record(script, BYPASS, env={"TZ": "WEST+12"})
        self.move()
        self.replay(BYPASS, env={"TZ": "EAST-14"})
        self.assertEqual(self.err, "")
        self.assertEqual(self.read("ran").decode(), f"{self.home}/.claude/skills/own/run.sh\n")

    def test_the_root_of_the_repository_moves_too(self):
        self.write(".git/HEAD", "")
        folder = self.write("part/keep", "").parent
        self.record([calls(bash(f"touch {self.project}/made")), say("done")], BYPASS, cwd=folder)
        self.move()
        self.write(".git/HEAD", "")
        self.replay(BYPASS, cwd=self.write("other/keep", "").parent)
        self.assertTrue(self.has("made"))

    def test_a_folder_with_spaces_and_quotes_stays_one_word(self):
        old = self.project
        made = [
            bash(f"touch {old}/bare '{old}/single' \"{old}/double\""),
            bash(f'echo "it\'s" \\" {old}'),
            write(old / "written"),
        ]
        self.record([calls(*made), say(f"See {old}.")], BYPASS)
        self.move('it\'s "my" $PWD; `x`')
        self.assertEqual([self.replay(BYPASS), self.err], [f"See {self.project}.\n", ""])
        self.assertEqual(self.files(), ["bare", "double", "single", "written"])

    def test_only_whole_paths_move_and_only_once(self):
        old = self.project
        staying = [f"{old}{end}" for end in ["ile", "-2", "_2", ".bak", "@tmp", "+1", "~"]]
        staying += [f"{start}{old}" for start in ["/my", ".", "~", "**", "$(pwd)", "${X}", "a[1]"]]
        staying += [f"<{old}>", f"<{old} >", f"http:/{old}/a"]
        moving = ["wc <{}/a", "{}", "{}/a", "({})", "x={}:", "file://{}/a", "{}."]
        text = " ".join(staying + moving)
        self.record([calls(write("f", text.replace("{}", str(old)))), say("done")])
        self.move()
        self.project = self.write(old / "inner/keep", "").parent
        self.replay()
        self.assertEqual(self.read("f").decode(), text.replace("{}", str(self.project)))

    @needs_landlock(2)
    def test_a_path_in_the_private_home_or_tmp(self):
        def read_both(request):
            return calls(
                *(bash(f"cat {path}") for path in re.findall(r"/\S*/file", request.results[0]))
            )

        make = bash('for d in ~ "$TMPDIR"; do echo text >$d/file; echo $d/file; done')
        for flags in ([], ["--isolate"]):
            for env in (None, self.faults(FAULT_UNSHARE=1)):
                self.record([calls(make), read_both, say("done")], *flags, env=env)
                for result in self.server.requests[-1].results[-2:]:
                    self.assertIn("text", result.splitlines())
                self.replay(*flags, env=env)
                self.assertNotIn("differs", self.err)

    def test_a_checkout_with_crlf_and_empty_lines(self):
        skill = self.skill("s", "One.\nTwo.\n")
        self.record([call("Skill", name="s"), say("a\nb")])
        self.tape.write_bytes(self.tape.read_bytes().replace(b"\n", b"\r\n\r\n\n"))
        skill.write_bytes(skill.read_bytes().replace(b"\n", b"\r\n"))
        self.assertEqual([self.replay(), self.err], ["a\nb\n", ""])

    def test_a_key_that_is_set_is_not_used(self):
        self.record([say("done")])
        self.assertEqual(self.mote("-p", "go", "--replay", self.tape, script=[]), "done\n")
        self.assertEqual(self.server.connections, 0)
        self.assertEqual(self.replay(env={"OPENAI_BASE_URL": self.server.url}), "done\n")


class Conversations(Replays):
    def test_summaries_may_come_at_other_turns(self):
        steps = [calls(write(f"f{n}", f"line {n}\n" * 500)) for n in range(20)] + [say("done")]
        self.record(lambda r: say("SUMMED-UP") if r.wants_summary else steps.pop(0), WINDOW)
        for name, flags, has_summary in [
            ("same", [WINDOW], True),
            ("earlier", ["--context-window=15000"], True),
            ("never", [], False),
        ]:
            self.move(name)
            self.assertEqual([self.replay(*flags), self.has("f19")], ["done\n", True])
            (saved,) = self.home.glob(".local/state/mote/*.jsonl")
            self.assertEqual("SUMMED-UP" in saved.read_text(), has_summary)
            self.assertNotIn("without a summary", self.err)

    def test_a_model_that_made_mistakes(self):
        script = [
            calls(("Fly", {}), ("Read", "{not json"), ("Read", {"file_path": "none"})),
            turn(write("cut"), ending="cap"),
            turn(ending="malformed_function_call"),
            say('<tool_call>{"name": "Read"}</tool_call>'),
            calls(write("~/denied"), write("made")),
            say("done"),
        ]
        self.record(script)
        self.move()
        self.assertEqual(self.replay(), "done\n")
        self.assertEqual(self.files(), ["made"])
        self.assertNotIn("differs", self.err)

    def test_a_subagent_whose_request_failed_takes_no_reply_of_its_parent(self):
        script = [call("Agent", prompt="help"), error(404, "gone"), calls(write("f")), say("done")]
        self.record(script)
        self.move()
        self.assertEqual([self.replay(), self.has("f")], ["done\n", True])

    def test_a_typed_answer(self):
        schema = '--json-schema={"type": "object"}'
        self.record([say("prose"), call("StructuredOutput", n=1)], schema)
        self.assertEqual(json.loads(self.replay(schema)), {"n": 1})

    def test_several_prompts_and_one_too_few(self):
        self.converse(["one", "two"], "--record", self.tape, script=[say("1"), say("2")])
        lines = self.converse(["one", "two"], "--replay", self.tape, env=self.offline())
        self.assertEqual([each["result"] for each in lines if "result" in each], ["1", "2"])
        self.replay(prompt="one", status=1)
        self.assertRegex(self.err, "^mote: the run is over, but .* has more replies")

    def test_work_that_a_hook_asked_for_is_not_left_out_in_silence(self):
        hook = {"command": "test -e made || { echo make it >&2; exit 2; }"}
        self.configure(self.home, hooks={"Stop": [hook]})
        self.record([say("early"), calls(write("made")), say("done")])
        self.move()
        self.assertEqual([self.replay(), self.err], ["done\n", ""])
        self.move("bare")
        self.replay("--bare", status=1)
        self.assertIn("has more replies", self.err)
        result = json.loads(self.replay("--bare", "--output-format=json", status=1))
        self.assertEqual([result["is_error"], "more replies" in result["errors"][0]], [True, True])


class Typed(Replays, AtTerminal):
    def test_the_terminal_shows_the_text_and_asks_as_ever(self):
        self.record([calls(write("made"), text="I will write."), say("It is written.")])
        self.move()
        self.chat([], "--replay", self.tape, "--permission-mode=default")
        self.assertIn("I will write.", self.type("go\n", QUESTION))
        self.assertIn("It is written.", self.type("y\n"))
        self.assertEqual([self.files(), self.server.connections], [["made"], 0])


class Changes(Replays):
    def record_script(self, text):
        self.write("run.sh", text)
        self.record([calls(bash("sh run.sh"), write("a")), calls(write("b")), say("done")], BYPASS)
        self.move()

    def test_a_call_that_now_fails_stops_the_run(self):
        self.record_script("true")
        self.write("run.sh", "echo no such option; exit 3")
        self.assertEqual(self.replay(BYPASS, status=1), "")
        self.assertRegex(self.err, r'Bash\(sh run.sh\) was "ok" .* now "error": no such option')
        self.assertEqual([self.has("a"), self.has("b")], [False, False])

        result = json.loads(self.replay(BYPASS, "--output-format=json", status=1))
        self.assertIn("no such option", result["errors"][0])

    def test_so_does_one_that_now_works(self):
        self.record_script("false")
        self.write("run.sh", "true")
        self.replay(BYPASS, status=1)
        self.assertIn('was "error" in the recording, but is now "ok"', self.err)

    @needs_landlock(2)
    def test_so_does_one_that_the_sandbox_now_hinders_whatever_its_status(self):
        secret = self.write(self.home / "notes/file", "text")
        script = [calls(bash(f"cat {secret}; true")), say("done")]
        self.record(list(script), BYPASS)
        self.replay(status=1)
        self.assertRegex(self.err, r"the sandbox now hinders Bash\(cat ")

        self.record(list(script))
        self.assertEqual(self.replay(), "done\n")

    def test_piped_input_that_is_missing_is_shown(self):
        self.record([say("done")], input=b"the diff")
        self.replay()
        self.assertIn('"\\nthe diff" is now ""', self.err)

    def test_a_failure_in_a_subagent_stops_its_parent_too(self):
        self.write("f", "text")
        made = calls(("Agent", {"prompt": "help"}), write("after"))
        self.record([made, call("Read", file_path="f"), say("read"), say("done")])
        self.move()
        self.replay(status=1)
        self.assertRegex(self.err, r"^mote: Read\(f\) was .*No such file.*\n$")
        self.assertFalse(self.has("after"))

    def test_a_recording_grants_nothing(self):
        self.record([calls(bash("touch ran")), calls(write("~/.profile")), say("done")], BYPASS)
        self.move()
        self.replay("--permission-mode=default", status=1)
        self.assertRegex(self.err, r'Bash\(touch ran\) was "ok" .* now "refused"')
        self.assertFalse(self.has("ran"))
        self.replay("--allowedTools=Bash", status=1)
        self.assertRegex(self.err, r'Write\(~/.profile\) was "ok" .* now "refused"')
        self.assertEqual([self.has("ran"), (self.home / ".profile").exists()], [True, False])

    def test_of_other_words_the_first_line_is_shown(self):
        self.skill("s", "Same.\nOld step.\nOld end.")
        self.write("f", "same\nold\nold end")
        self.write("grown", "same")
        reads = [("Read", {"file_path": name}) for name in ["f", "grown"]]
        self.record([calls(("Skill", {"name": "s"}), *reads), say("done")])
        self.skill("s", "Same.\nNew step.\nNew end.")
        self.write("f", "same\nnew\nnew end")
        self.write("grown", "same\nmore")
        self.assertEqual(self.replay(prompt="go on"), "done\n")
        self.assertEqual(
            self.err.splitlines(),
            [
                'mote: the prompt differs from the recording: "go" is now "go on"',
                'mote: Skill(s) differs from the recording: "Old step." is now "New step."',
                'mote: Read(f) differs from the recording: "old" is now "new"',
                'mote: Read(grown) differs from the recording: "" is now "more"',
            ],
        )

    def test_a_difference_far_into_a_line_or_in_its_spaces_can_be_seen(self):
        self.record([say("done")], prompt="€" * 500 + "old end")
        self.replay(prompt="€" * 500 + "new end")
        self.assertRegex(self.err, '€old end" is now ".{30,100}€new end"')
        self.replay(prompt="€" * 500 + "old   end")
        self.assertIn('€old   end"', self.err)


class Damage(Replays):
    def setUp(self):
        super().setUp()
        self.record([calls(write("a")), calls(write("b")), say("done")])
        self.lines = self.tape.read_text().splitlines(keepends=True)
        self.move()

    def refuses(self, words, lines):
        self.tape.write_text("".join(lines))
        self.assertEqual(self.replay(status=1), "")
        self.assertRegex(self.err, f"^mote: .*tape.jsonl {words}.*\n$")

    def test_no_tool_runs_for_what_can_not_be_read(self):
        header, *rest = self.lines
        self.refuses("is damaged at line 7", [*self.lines[:-1], self.lines[-1][:-9]])
        self.refuses("is damaged at line 4", [header, "\n\n", "<<<<<<< HEAD\n", *rest])
        self.refuses("is damaged at line 2", [header, "[]\n", *rest])
        self.refuses("is no recording", [])
        self.refuses("is no recording", rest)
        self.refuses(".*newer mote", [json.dumps({**json.loads(header), "recording": 2})])
        self.assertEqual(self.files(), [])
        self.fails(2, "--replay: .*No such file", "-p", "go", "--replay=none")

    def test_one_that_ends_early_or_lacks_a_line_never_passes(self):
        for count in range(1, len(self.lines)):
            self.move(f"short-{count}")
            self.refuses("ends early", self.lines[:count])
        for gone in range(1, len(self.lines) - 1):
            self.tape.write_text("".join(self.lines[:gone] + self.lines[gone + 1 :]))
            self.replay(status=1)

    def test_one_past_the_limit_is_not_read(self):
        os.truncate(self.tape, 2**30 + 1)
        self.fails(2, "over the limit of 1 GB", "-p", "go", "--replay", self.tape)

    def test_requests_and_responses_take_no_memory(self):
        failed = json.dumps({"request": "x" * 2**20, "response": "y" * 2**20}) + "\n"
        self.tape.write_text("".join([self.lines[0], failed * 40, *self.lines[1:]]))
        self.replay(
            program=[RELEASE],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (40 * 2**20,) * 2),
        )
        self.assertEqual(self.files(), ["a", "b"])

    def test_a_reply_of_the_wrong_shape(self):
        for reply in [5, {}, {"choices": []}]:
            self.refuses("ends early, is damaged", [*self.lines[:2], json.dumps({"reply": reply})])

    def test_what_a_later_mote_may_add_is_passed_over(self):
        lines = [json.dumps({**json.loads(line), "new": 1}) for line in self.lines]
        self.tape.write_text('\n{"other": 1}\n'.join(lines))
        self.assertEqual([self.replay(), self.err], ["done\n", ""])


class Kept(Replays):
    def test_the_sample_of_format_1(self):
        """Users commit recordings, so the sample must never be made anew."""
        self.skill("f", fields="description: Forks.\ncontext: fork")
        flags = ["--replay", SAMPLE, BYPASS]
        lines = self.converse(["go", "/compact", "go on"], *flags, env=self.offline())
        answers = [each["result"] for each in lines if each["type"] == "result"]
        self.assertEqual(answers, [f"It is in {self.project}.", "", "There is no more."])
        self.assertEqual(self.read("copy").decode(), f"{self.home}\n")
        self.assertRegex(self.err, "^mote: summarised the conversation in.*\n$")

    @needs("git")
    @needs_landlock(2)
    def test_the_ci_job_of_the_docs(self):
        page = (ROOT / "docs/recording.md").read_text()
        (job,) = re.findall(r"```sh\n(#!/bin/sh\n.*?)```", page, re.DOTALL)
        example = shutil.copytree(ROOT / "examples/release-notes", self.top / "a check out")
        program = self.write(
            self.top / "bin/mote", f'#!/bin/sh\nexec {shlex.join(map(str, self.program))} "$@"'
        )
        program.chmod(0o755)
        temp = self.write(self.top / "temp folder/keep", "").parent
        env = self.offline() | {"PATH": f"{program.parent}:{PATH}", "TMPDIR": temp}
        options = {"program": ["sh"], "env": env, "cwd": example}
        self.assertIn("## Fixed", self.mote("-c", job, **options))
        self.assertNotIn("differs", self.err)

        self.write(example / ".claude/skills/release-notes/scripts/changes.sh", "git lgo")
        self.mote("-c", job, **options, status=1)
        self.assertRegex(self.err, "changes.sh.*lgo")
        self.assertEqual(self.server.connections, 0)
