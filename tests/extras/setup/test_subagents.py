"""The Agent tool, agent files, and what binds a child."""

import json

from harness import BYPASS, NO_OPENROUTER, Case, needs_landlock
from server import call, calls, say


class Subagents(Case):
    def agent(self, name, fields="", folder=None, file=None):
        text = f"---\nname: {name}\ndescription: About {name}.\n{fields}\n---\nYou are {name}."
        return self.write((folder or self.project) / f".claude/agents/{file or name}.md", text)

    def delegate(self, *flags, inside=(), tool="Agent", env=None, **arguments):
        """Returns the child's last request. The parent's result is in self.result."""
        first = call(tool, **{"prompt": "Find it.", "description": "x", **arguments})
        steps = [calls(*inside)] if inside else []
        self.serve([first, *steps, say("Found."), say("ok")])
        env = env and {**env, "OPENAI_BASE_URL": self.server.url}
        self.mote("-p", "my question", *flags, env=env)
        self.result = self.server.requests[-1].last
        return self.server.requests[-2]

    def test_a_child_sees_its_prompt_alone_and_goes_one_level_deep(self):
        self.skill("a")
        self.write("CLAUDE.md", "House rule.")
        for tool in ["Agent", "Task"]:
            child = self.delegate(tool=tool, inside=[("Agent", {"prompt": "Deeper."})])
            self.assertEqual(list(child.tools), ["Read", "Skill", "Write", "Edit", "Bash"])
            self.assertEqual([child.messages[1]["content"], self.result], ["Find it.", "Found."])
            self.assertEqual([b"my question" in child.raw, "House" in child.system], [False, True])
            self.assertIn("unknown tool", child.last)

    @needs_landlock(3)
    def test_explore_changes_nothing_whatever_the_mode(self):
        self.write("f", "needle")
        made = [("Bash", {"command": "grep -r needle .; touch x"}), ("Write", {"file_path": "x"})]
        for flags in [[], [BYPASS], ["--allowedTools=Bash"]]:
            child = self.delegate(*flags, inside=made, subagent_type="Explore")
            self.assertEqual(list(child.tools), ["Read", "Bash", "Grep", "Glob"])
            self.assertRegex(child.results[0], "(?s)f:needle.*Permission denied")
            self.assertFalse((self.project / "x").exists())
        child = self.delegate("--permission-mode=default", inside=made, subagent_type="Explore")
        self.assertIn("asks first", child.results[0])

    def test_a_file_gives_the_prompt_and_the_tools(self):
        self.agent(
            "reviewer", "tools: Read, Grep, Bash(git:*), Edit\ndisallowedTools: Edit", file="x/y"
        )
        self.agent("reviewer", "tools: Write", folder=self.home)
        self.write(".claude/agents/README.md", "About these agents.")
        child = self.delegate(subagent_type="reviewer")
        self.assertEqual(list(child.tools), ["Read", "Bash", "Grep"])
        self.assertEqual(self.err, "")
        self.assertTrue(child.system.startswith("You are reviewer."))
        self.assertIn(
            "- reviewer: About reviewer.", self.server.requests[0].tools["Agent"]["description"]
        )
        unknown = self.tool("Agent", prompt="x", subagent_type="y")
        self.assertRegex(unknown, '(?s)no agent "y".*- reviewer.*- general-purpose.*- Explore')

    def test_a_broken_file_is_named(self):
        self.write(".claude/agents/a.md", "---\nname: a\n---\nText.")
        self.first_request()
        self.assertRegex(self.err, "a.md needs both a name and a description")

    def test_a_family_counts_only_where_claude_is_served(self):
        for field, parents, wanted in [
            ("haiku", "anthropic/claude-opus-5.5", "anthropic/claude-haiku-5.5"),
            ("sonnet", "claude-haiku-4-5", "claude-sonnet-5-6"),
            ("haiku", "qwen", "qwen"),
            ("claude-opus-5-5", "qwen", "qwen"),
            ("inherit", "qwen", "qwen"),
            ("llama", "qwen", "llama"),
        ]:
            self.agent("a", f"model: {field}")
            self.delegate(subagent_type="a", env={**NO_OPENROUTER, "MOTE_MODEL": parents})
            models = [request.body["model"] for request in self.server.requests]
            self.assertEqual(models, [parents, wanted, parents])

    def test_max_turns_cuts_a_child_short(self):
        self.agent("a", "maxTurns: 2")
        step = calls(("Read", {"file_path": "f"}), text="So far.")
        self.mote(
            "-p", "go", script=[call("Agent", subagent_type="a", prompt="p"), step, step, say("ok")]
        )
        self.assertRegex(
            self.server.requests[-1].last, "cut short at its limit of 2 turns.*So far."
        )

    def test_its_skills_are_in_its_first_message(self):
        self.skill("style", "HOUSE-STYLE")
        self.agent("a", "skills:\n  - style\n  - missing")
        self.assertIn("HOUSE-STYLE", self.delegate(subagent_type="a").last)
        self.assertIn("without the skill missing", self.err)

    def test_its_lists_match_names_as_rules_do(self):
        self.agent("a", "disallowedTools: write, EDIT")
        self.assertEqual(list(self.delegate(subagent_type="a").tools), ["Read", "Bash"])

    def test_a_misspelled_name_in_its_disallowed_tools_gets_a_warning(self):
        self.agent("a", "disallowedTools: Wrte, Edit, Bsh(rm:*), WebFetch, mcp__x, Note*")
        self.assertNotIn("Edit", self.delegate(subagent_type="a").tools)
        warned = [line.split(": ")[2] for line in self.err.splitlines() if "a.md" in line]
        text = "in disallowedTools has no effect, because there is no such tool"
        self.assertEqual(warned, [f"Wrte {text}", f"Bsh {text}"])

    def test_a_pattern_among_its_tools_limits_their_calls(self):
        made = [("Bash", {"command": each}) for each in ["echo hi", "touch x", "echo; touch x"]]
        made += [("Write", {"file_path": each, "content": ""}) for each in ["docs/a", "x"]]
        for field in ["tools", "allowedTools", "allowed-tools"]:
            self.agent("a", f"{field}: Bash(echo:*), Write(./docs/**)")
            child = self.delegate(BYPASS, inside=made, subagent_type="a")
            self.assertEqual(list(child.tools), ["Write", "Bash"])
            self.assertEqual(["denied" in each for each in child.results], [0, 1, 1, 0, 1])
            self.assertFalse((self.project / "x").exists())

    def test_a_pattern_for_one_tool_does_not_limit_another(self):
        self.write("f", "TEXT")
        self.agent("a", "tools: Bash(echo:*), Read")
        child = self.delegate(inside=[("Read", {"file_path": "f"})], subagent_type="a")
        self.assertEqual(child.results, ["TEXT"])

    def test_its_mode_narrows_the_runs(self):
        made = [("Write", {"file_path": each, "content": ""}) for each in ["allowed", "x"]]
        for mode, denied in [("default", [0, 1]), ("dontAsk", [0, 1]), ("acceptEdits", [0, 0])]:
            self.agent("a", f"permissionMode: {mode}")
            child = self.delegate("--allowedTools=Edit(allowed)", inside=made, subagent_type="a")
            self.assertEqual(["denied" in each for each in child.results], denied)

    def test_of_its_mode_and_a_hook_the_stricter_wins(self):
        made = [("Write", {"file_path": "x", "content": ""})]
        for mode, verdict, wanted in [
            ("default", "allow", "permissionMode"),
            ("default", "deny", "a hook blocked it"),
            ("dontAsk", "ask", "permissionMode"),
        ]:
            self.agent("a", f"permissionMode: {mode}")
            answer = f'echo \'{{"hookSpecificOutput": {{"permissionDecision": "{verdict}"}}}}\''
            hooks = [{"matcher": "Write", "hooks": [{"type": "command", "command": answer}]}]
            self.configure(self.home, hooks={"PreToolUse": hooks})
            self.assertIn(wanted, self.delegate(inside=made, subagent_type="a").results[0])
            self.assertFalse((self.project / "x").exists())

    def test_it_does_not_start_without_a_guard_of_its_file(self):
        self.skill("f", fields="description: d\ncontext: fork\nagent: a")
        for field, words in {
            "hooks:\n  PreToolUse: x": "own hooks",
            "isolation: worktree": "no agent a worktree",
            "tools: Read\nallowedTools: Bash": "keep one",
            "permissionMode: plna": "permissionMode must be",
            "tools: Bash(git:*": "is not a rule",
        }.items():
            self.agent("a", field)
            script = [call("Agent", subagent_type="a", prompt="p")]
            self.fails(2, f"agent a can't start: .*{words}", "-p", "go", script=script)
            self.assertEqual(len(self.server.requests), 1)
            self.fails(2, f"agent a can't start: .*{words}", "-p", "/f")
            self.assertRegex(self.mote("--doctor"), f"left out +agent +a: .*{words}")

    def test_only_the_built_in_explore_goes_without_instructions(self):
        self.write("CLAUDE.md", "House rule.")
        self.agent("critic", "permissionMode: plan")
        self.assertIn("House rule.", self.delegate(subagent_type="critic").system)
        self.assertNotIn("House rule.", self.delegate(subagent_type="Explore").system)

    def test_a_fork_of_a_child_has_no_more_than_the_child(self):
        self.agent("a", "tools: Read, Skill")
        self.skill("f", fields="description: d\ncontext: fork")
        start = call("Agent", subagent_type="a", prompt="p")
        self.mote("-p", "go", script=[start, call("Skill", name="f"), say("1"), say("2"), say("3")])
        self.assertEqual([name for name in self.server.requests[2].tools], ["Read"])

    def test_a_forked_skill_runs_as_its_agent(self):
        self.agent("reader", "tools: Read")
        self.skill("f", fields="description: d\ncontext: fork\nagent: reader")
        self.mote("-p", "/f", script=[say("a"), say("b")])
        child = self.server.requests[0]
        self.assertEqual([list(child.tools), child.system[:15]], [["Read"], "You are reader."])

    def test_the_parents_rules_hooks_and_limits_bind_the_child(self):
        hook = {"matcher": "Write", "hooks": [{"type": "command", "command": "cat >log; exit 2"}]}
        self.configure(self.home, hooks={"PreToolUse": [hook]})
        made = [("Write", {"file_path": "x", "content": ""}), ("Read", {"file_path": "s"})]
        child = self.delegate("--disallowedTools=Read(s)", inside=made)
        self.assertEqual(["blocked" in child.results[0], "deny rule" in child.results[1]], [1, 1])
        self.assertEqual(json.loads(self.read("log"))["agent_type"], "general-purpose")

        script = [calls(("Agent", {"prompt": "x"}), usage={"cost": 0})]
        script.append(calls(made[1], usage={"cost": 2}))
        self.fails(1, "budget is spent", "-p", "go", "--max-budget-usd=1", script=script)

    def test_rules_and_bare_take_agents_away(self):
        for rule in ["Agent(general-purpose)", "Task"]:
            self.assertIn("deny rule", self.tool("Agent", f"--disallowedTools={rule}", prompt="x"))
        self.assertNotIn("Agent", self.first_request("--bare").tools)

    def test_a_child_that_fails_is_a_result(self):
        self.mote("-p", "go", script=[call("Agent", prompt="x"), say("a", "length"), say("ok")])
        self.assertRegex(self.server.requests[-1].last, "^Error: .*token cap")
