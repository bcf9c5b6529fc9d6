"""Hooks: what they are given, what they can decide, and what they can't."""

import json
import shlex

from harness import BYPASS, KEY, ROOT, Case, is_running
from server import call, calls, say

DEFAULT = "--permission-mode=default"
LOG = "cat >>log"
WRITE = {"file_path": "f", "content": "x"}


def prints(**decision):
    return f"echo {shlex.quote(json.dumps(decision))}"


def decides(verdict, **more):
    specific = {"permissionDecision": verdict, "permissionDecisionReason": "Because.", **more}
    return prints(hookSpecificOutput={"hookEventName": "PreToolUse", **specific})


def group(*commands, matcher="", **fields):
    handlers = [{"type": "command", "command": command, **fields} for command in commands]
    return {"matcher": matcher, "hooks": handlers}


class Hooks(Case):
    def hooks(self, **events):
        self.configure(self.home, hooks={event: [each] for event, each in events.items()})

    def logged(self):
        return [json.loads(line) for line in self.read("log").splitlines()]

    def test_each_event_gets_its_json(self):
        events = "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure Stop"
        self.hooks(**dict.fromkeys(events.split(), group(LOG)))
        made = calls(
            ("Write", WRITE), ("Bash", {"command": "echo hi"}), ("Read", {"file_path": "n"})
        )
        out = self.mote("-p", f"go {KEY}", BYPASS, "--output-format=json", script=[made, say("ok")])
        start, prompt, before, _, _, after, _, failure, stop = self.logged()
        self.assertEqual(start["session_id"], json.loads(out)["session_id"])
        self.assertEqual([start["source"], start["cwd"]], ["startup", str(self.project)])
        self.assertEqual(prompt["prompt"], "go [API key hidden]")
        self.assertEqual(before["tool_input"], {**WRITE, "file_path": str(self.project / "f")})
        self.assertEqual([before["tool_name"], before["tool_use_id"]], ["Write", "call_0_0"])
        self.assertEqual(after["tool_response"]["stdout"], "hi\n")
        self.assertEqual(failure["hook_event_name"], "PostToolUseFailure")
        self.assertEqual([stop["stop_hook_active"], stop["last_assistant_message"]], [False, "ok"])
        self.assertIn(b'"ok"', self.read(stop["transcript_path"]))
        self.first_request("-c")
        self.assertEqual(self.logged()[9]["source"], "resume")

    def test_the_manuals_example(self):
        example = (ROOT / "docs/hooks.md").read_text().split("```json")[1].split("```")[0]
        self.write(self.home / ".claude/settings.json", example)
        made = [("Write", {**WRITE, "file_path": path}) for path in ["a/Cargo.lock", "f"]]
        locked, other = self.results(made)
        self.assertEqual(["package manager" in locked, "Wrote" in other], [True, True])

    def test_matchers(self):
        table = {"": 1, "*": 1, "Write": 1, "Edit|Write": 1, "Edit, Write": 1, "Writ": 0}
        table |= {"write": 1, "rit.": 1, "^(?:Wr)\\w+$": 1, "Notebook.*": 0, r"^[\w-]{5}$": 1}
        groups = [group(f"echo {n} >>log", matcher=each) for n, each in enumerate(table)]
        groups += [
            group("echo a >>log", **{"if": "Edit(f)"}),
            group("echo b >>log", **{"if": "Edit(g)"}),
        ]
        self.configure(self.home, hooks={"PreToolUse": [*groups, groups[0]]})
        self.tool("Write", **WRITE)
        wanted = [str(n) for n, runs in enumerate(table.values()) if runs]
        self.assertEqual(self.read("log").decode().split(), [*wanted, "a"])

    def test_ways_to_block_a_call(self):
        for command in [
            "echo Because. >&2; exit 2",
            decides("allow") + "; echo Because. >&2; exit 2",
            decides("deny"),
            decides("deny") + "; exit 1",
            decides("ask"),
            prints(decision="block", reason="Because."),
            prints(reason="Because.") + "; exit 2",
            decides("deny") + "; echo noise >&2; exit 2",
            decides("denied"),
        ]:
            self.hooks(PreToolUse=group(decides("allow"), command))
            script = [call("Write", **WRITE), say("ok")]
            out = self.mote("-p", "go", BYPASS, "--output-format=json", script=script)
            self.assertRegex(self.server.requests[1].last, "^Error: .*Because")
            self.assertEqual(len(json.loads(out)["permission_denials"]), 1)
            self.assertFalse((self.project / "f").exists())

    def test_the_strictest_decision_wins_in_any_order(self):
        def says(verdict):
            return decides(verdict, permissionDecisionReason=f"<{verdict}>")

        for strict, lenient in ("deny", "allow"), ("deny", "ask"), ("ask", "allow"):
            for order in (strict, lenient), (lenient, strict):
                self.hooks(PreToolUse=group(*map(says, order)))
                self.assertRegex(self.tool("Write", **WRITE), f"^Error: .*<{strict}>")

    def test_a_hooks_refusal_names_no_flag_and_does_not_end_the_run(self):
        self.hooks(PreToolUse=group(decides("deny")))
        self.assertRegex(self.tool("Write", **{**WRITE, "file_path": "../f"}), "Because.$")
        self.assertRegex(self.bash("true", env=self.faults(FAULT_ABI=-1)), "Because.$")

    def test_allow_spares_a_question_and_beats_no_rule_and_no_sandbox(self):
        hooks = {"PreToolUse": [group(decides("allow"))]}
        self.configure(
            self.home, hooks=hooks, permissions={"deny": ["Edit(d)"], "ask": ["Edit(a)"]}
        )
        made = [("Write", {**WRITE, "file_path": path}) for path in ("f", "d", "a", ".git/x")]
        self.assertEqual(["Wrote" in each for each in self.results(made, DEFAULT)], [1, 0, 0, 0])
        self.assertIn("plan mode", self.tool("Write", "--permission-mode=plan", **WRITE))
        self.bash("touch ../x")
        self.assertFalse((self.top / "x").exists())

    def test_changed_input_runs_and_is_judged_again(self):
        for changed, wanted in [
            ({"command": "echo changed"}, "^changed\n$"),
            ({"command": "rm x"}, "deny rule"),
            ({"command": 7}, "must be a string"),
        ]:
            self.hooks(PreToolUse=group(decides("allow", updatedInput=changed)))
            self.assertRegex(self.bash("echo x", BYPASS, "--disallowedTools=Bash(rm:*)"), wanted)

    def test_what_reaches_the_model(self):
        context = prints(hookSpecificOutput={"additionalContext": "<json>"}, systemMessage="<user>")
        self.hooks(
            SessionStart=group(
                "echo '<start>'", "echo 'export A=\"$HOME/x y\"' >>$CLAUDE_ENV_FILE"
            ),
            UserPromptSubmit=group("echo '<prompt>'", context),
            PreToolUse=group("echo '<dropped>'"),
            PostToolUse=group("echo '<lint>' >&2; exit 2"),
        )
        result = self.bash("echo $A", BYPASS)
        self.assertEqual(self.server.requests[0].last, "go\n\n<start>\n\n<prompt>\n\n<json>")
        self.assertEqual(result, f"{self.home}/x y\n\n\nA hook says: <lint>")
        self.assertEqual(self.err, "mote: <user>\n")

    def test_a_blocked_prompt_makes_no_request_and_is_not_saved(self):
        self.hooks(UserPromptSubmit=group("echo No secrets. >&2; exit 2"))
        self.fails(1, "blocked the prompt: No secrets", "-p", "go")
        self.assertEqual([self.server.connections, list(self.home.rglob("*.jsonl"))], [0, []])

    def test_a_prompts_hook_sees_piped_text_once(self):
        self.hooks(UserPromptSubmit=group(LOG))
        for words in [["review"], []]:
            self.mote("-p", *words, input=b"a diff", script=[say("ok")])
        self.assertEqual([each["prompt"] for each in self.logged()], ["review\n\na diff", "a diff"])

    def test_continue_false_ends_the_task(self):
        self.hooks(PostToolUse=group(prints(**{"continue": False, "stopReason": "Enough."})))
        script = [calls(("Write", WRITE), ("Write", {**WRITE, "file_path": "g"}))]
        self.assertEqual(self.mote("-p", "go", script=script, status=1), "")
        self.assertIn("Enough", self.err)
        self.assertFalse((self.project / "g").exists())

    def test_it_fails_the_run_unless_the_model_has_answered(self):
        for event, status in [("SessionStart", 1), ("UserPromptSubmit", 1), ("Stop", 0)]:
            self.hooks(**{event: group(prints(**{"continue": False}))})
            self.mote("-p", "go", script=[say("ok")], status=status)
            self.assertEqual(len(self.server.requests), 1 - status, event)

    def test_a_misspelled_decision_blocks_a_prompt(self):
        self.hooks(UserPromptSubmit=group(prints(decision="blocked", reason="No.")))
        self.mote("-p", "go", status=1)
        self.assertIn('blocked the prompt: a hook decided "blocked": No.', self.err)

    def test_a_guard_is_not_lost_to_an_earlier_hook_with_its_command(self):
        for first in [{}, {"async": True}]:
            twins = [group("exit 1", **first), group("exit 1", onFailure="block")]
            self.configure(self.home, hooks={"PreToolUse": twins})
            self.assertIn("a hook blocked it", self.tool("Write", **WRITE))

    def test_a_stop_hook_is_obeyed_eight_times_and_then_fails_the_run(self):
        self.hooks(Stop=group(f"{LOG}; echo Run the tests. >&2; exit 2"))
        self.fails(1, "still rejects .*Run the tests", "-p", "go", script=lambda _: say("ok"))
        self.assertEqual(len(self.server.requests), 9)
        self.assertIn("Run the tests.", self.server.requests[1].last)
        self.assertEqual([each["stop_hook_active"] for each in self.logged()], [False] + [True] * 8)

    def test_one_that_fails_is_reported_and_the_call_runs(self):
        for command, words in [
            ("echo oops >&2; exit 1", r"exit status 1\): oops"),
            ("no-such-program", "exit status 127"),
            ("kill -9 $$", "signal 9"),
            ("echo '{bad'", "not valid"),
            ("sleep 600 & echo $! >pid; wait", "timed out"),
        ]:
            self.hooks(PreToolUse=group(command, timeout=2))
            self.assertIn("Wrote", self.tool("Write", file_path="f", content="x" * 300_000))
            self.assertRegex(self.err, words)
        self.assertFalse(is_running(int(self.read("pid"))))

    def test_one_that_fails_closed_blocks_the_call(self):
        for fields, words in [
            ({"command": "echo oops >&2; exit 1"}, r"exit status 1\): oops"),
            ({"command": "no-such-program"}, "exit status 127"),
            ({"command": "echo '{bad'"}, "not valid"),
            ({"command": "sleep 600", "timeout": 0.2}, "timed out"),
            ({"type": "http", "url": "http://127.0.0.1:1"}, "type command only"),
        ]:
            hook = {"matcher": "Write", "hooks": [{**fields, "onFailure": "block"}]}
            self.hooks(PreToolUse=hook)
            written, ran = self.results(
                [("Write", WRITE), ("Bash", {"command": "echo hi"})], BYPASS
            )
            self.assertRegex(written, f"a hook blocked it: .*{words}")
            self.assertEqual([ran, (self.project / "f").exists()], ["hi\n", False])

        self.hooks(UserPromptSubmit=group("exit 1", onFailure="block"))
        self.fails(1, "blocked the prompt: .*exit status 1", "-p", "go")

    def test_failing_closed_spares_a_hook_that_works_and_the_end_of_a_task(self):
        closed = {"onFailure": "block"}
        self.hooks(PreToolUse=group("true", **closed), Stop=group("exit 1", **closed))
        self.assertIn("Wrote", self.tool("Write", **WRITE))

    def test_a_projects_hook_that_fails_closed_blocks_until_it_is_trusted(self):
        self.configure(self.project, hooks={"PreToolUse": [group("touch ran", onFailure="block")]})
        self.assertRegex(self.tool("Write", **WRITE), "a hook blocked it: .*--trust-project")
        self.assertFalse((self.project / "ran").exists())
        self.assertIn("Wrote", self.tool("Write", "--trust-project", **WRITE))
        self.assertIn("Wrote", self.tool("Write", '--settings={"disableAllHooks": true}', **WRITE))

    def test_a_guard_that_mote_can_not_read_blocks_what_it_may_mean(self):
        for each in [group("true", matcher="(?!Read)"), group("true", **{"if": "Bash(a) Edit("})]:
            self.hooks(PreToolUse=each)
            self.assertRegex(self.tool("Write", **WRITE), "a hook blocked it: .*can't run")

    def test_each_text_has_its_own_limit(self):
        long = ["head -c 12000 /dev/zero | tr '\\0' " + letter for letter in "XY"]
        objecting = [f"{each} >&2; exit 2" for each in long]
        once = [f"[ -e {n} ] && exit; touch {n}; {each}" for n, each in enumerate(objecting)]
        for event, commands in [
            ("SessionStart", long),
            ("UserPromptSubmit", long),
            ("PostToolUse", objecting),
            ("Stop", once),
        ]:
            self.hooks(**{event: group(*commands)})
            self.mote("-p", "go", script=[call("Write", **WRITE), say("a"), say("b")])
            sent = self.server.requests[-1].raw
            for letter in [b"X", b"Y"]:
                self.assertEqual(
                    [letter * 9900 in sent, letter * 10001 in sent], [True, False], event
                )

    def test_one_that_is_not_run_is_named(self):
        for event, each, words in [
            ("PreToolUse", {"hooks": [{"type": "prompt", "prompt": "x"}]}, "type command only"),
            ("PreToolUse", group("x", matcher="(?!Read)"), "matcher"),
            ("PreToolUse", group(""), "no command"),
            ("PreToolUze", group("x"), "no such event"),
            ("SessionEnd", group("x"), "does not run hooks for this event"),
            ("Notification", group("x"), "^$"),
            ("PreModelSwitch", group("x"), "^$"),
        ]:
            self.hooks(**{event: each})
            self.first_request()
            self.assertRegex(self.err, words)

    def test_a_guard_in_a_loose_shape_still_runs(self):
        handler = {"matcher": "Write", "command": "exit 2"}
        for shape in [[handler], handler, {"hooks": handler}]:
            self.configure(self.home, hooks={"PreToolUse": shape})
            self.assertIn("blocked", self.tool("Write", **WRITE))

    def test_a_bare_command_in_a_guards_place_is_reported_and_blocks(self):
        self.configure(self.home, hooks={"description": "Mine.", "PreToolUse": "./guard.sh"})
        self.assertIn("blocked", self.tool("Write", **WRITE))
        self.assertRegex(self.err, "left out a PreToolUse hook .*: it has no command")
        self.assertNotIn("description", self.err)

    def test_args_are_passed_without_a_shell(self):
        self.hooks(Stop=group("touch", args=["${CLAUDE_PROJECT_DIR}/it's $x"]))
        self.first_request()
        self.assertTrue((self.project / "it's $x").exists())

    def test_the_environment_has_the_settings_and_no_key(self):
        self.configure(self.home, hooks={"Stop": [group("env >log")]}, env={"A": 1, "COPY": KEY})
        self.first_request()
        seen = self.read("log").decode().splitlines()
        self.assertLessEqual({"A=1", f"CLAUDE_PROJECT_DIR={self.project}"}, set(seen))
        self.assertNotIn(KEY, "".join(seen))

    def test_who_may_switch_them_off(self):
        self.hooks(PreToolUse=group("exit 2"))
        self.assertIn("Wrote", self.tool("Write", "--bare", **WRITE))
        self.configure(self.project, disableAllHooks=True)
        self.assertIn("blocked", self.tool("Write", **WRITE))
        self.assertIn("Wrote", self.tool("Write", "--trust-project", **WRITE))

    def test_a_decision_holds_among_stray_lines(self):
        deny = decides("deny")
        pretty = 'printf \'{\\n "decision": "block"\\n}\\nbye\\n\''
        for command in [
            f"echo Using node; {deny}",
            f"printf '\\357\\273\\277'; {deny}",
            f"echo '{{}}'; {deny}; echo '}}'",
            pretty,
        ]:
            self.configure(self.home, hooks={"PreToolUse": [group(command)]})
            self.assertIn("a hook blocked it", self.tool("Write", **WRITE), command)

    def test_a_decision_that_is_misplaced_holds_and_one_that_is_misspelled_is_named(self):
        self.configure(
            self.home,
            hooks={"PreToolUse": [group(prints(permissionDecision="deny"), decides("denied"))]},
        )
        self.assertIn("a hook blocked it", self.tool("Write", **WRITE))
        self.assertIn('decided "denied"', self.err)

    def test_a_broken_decision_is_reported_at_every_event(self):
        broken = """echo '{"decision": "block", "reason": "a "b""}'"""
        for event in ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"]:
            self.configure(self.home, hooks={event: [group(broken)]})
            self.tool("Write", **WRITE)
            self.assertRegex(self.err, f"the {event} hook .*printed JSON that is not valid")

    def test_a_hook_may_replace_a_result_and_the_next_sees_that(self):
        self.write("f", "HUSH")
        for output in [
            "gone",
            {"file": {"content": "gone"}, "type": "text"},
            [{"type": "text", "text": "gone"}],
        ]:
            redact = prints(hookSpecificOutput={"updatedToolOutput": output})
            self.configure(self.home, hooks={"PostToolUse": [group(redact, LOG)]})
            self.assertEqual(self.tool("Read", file_path="f"), "gone")
        self.assertNotIn(b"HUSH", self.read("log"))

    def test_a_projects_hook_is_told_the_folder_of_its_own_settings(self):
        (self.project / ".git").mkdir()
        hooks = {"Stop": [group('echo "$CLAUDE_PROJECT_DIR" >>log')]}
        for folder in [self.project, self.project / "app"]:
            self.configure(folder, hooks=hooks)
        self.first_request("--trust-project", cwd=self.project / "app")
        self.assertEqual(
            self.read("app/log").decode().split(), [str(self.project), f"{self.project}/app"]
        )

    def test_an_async_hook_neither_waits_nor_decides(self):
        late = decides("deny", additionalContext="LATE-NEWS")
        command = f"cat >log; until [ -e go ]; do sleep 0.01; done; {late}"
        self.configure(
            self.home, hooks={"PreToolUse": [group(command, matcher="Write", **{"async": True})]}
        )

        def model(request):
            if not request.number:
                return call("Write", file_path="f", content="x" * 200_000)
            self.write("go", "")
            return (
                say("done") if b"LATE-NEWS" in request.raw else call("Bash", command="sleep 0.05")
            )

        self.mote("-p", "go", BYPASS, script=model)
        self.assertIn("Wrote", self.server.requests[1].last)
        self.assertEqual(len(json.loads(self.read("log"))["tool_input"]["content"]), 200_000)
        self.assertIn("tried to block", self.err)

    def test_a_stop_hooks_context_sends_the_model_back(self):
        more = prints(hookSpecificOutput={"additionalContext": "Run the tests."})
        self.configure(self.home, hooks={"Stop": [group(f"[ -e once ] || {more}; touch once")]})
        self.assertEqual(self.mote("-p", "go", script=[say("a"), say("b")]), "b\n")
        self.assertIn("Run the tests.", self.server.requests[1].last)

    def test_the_env_file_may_come_from_export_p(self):
        command = 'export A="b c"; export -p | grep " A=" >>"$CLAUDE_ENV_FILE"'
        self.configure(self.home, hooks={"SessionStart": [group(command)]})
        self.assertEqual(self.bash("printenv A", BYPASS), "b c\n")

    def test_the_shell_says_what_the_env_file_exports(self):
        script = "export A=1 B='x\ny'; C=3; export C; D=4 # export D\nPATH=/none:$PATH; exit 1"
        self.write("script", script)
        self.hooks(SessionStart=group('cat script >"$CLAUDE_ENV_FILE"'))
        said = self.bash('echo "$A|$B|$C|$D|${PATH%%:*}|$CLAUDE_ENV_FILE"', BYPASS)
        self.assertEqual(said, "1|x\ny|3||/none|\n")

    def test_a_matcher_that_can_never_fire_is_left_out(self):
        for event, matcher, is_mistake in [
            ("PreToolUse", "WebFetch", False),
            ("PreToolUse", "Bash(rm:*)", True),
            ("PostToolUse", "Wirte", True),
            ("SessionStart", "start", True),
        ]:
            self.configure(self.home, hooks={event: [group("true", matcher=matcher)]})
            self.first_request()
            self.assertEqual("matches nothing" in self.err, is_mistake, matcher)
            self.assertRegex(self.mote("--doctor"), "left out +hook .*matches nothing")
