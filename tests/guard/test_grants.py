"""The rules that a skill brings: never out of the sandbox, by the model's hand or by mistake."""

import json
import sys

from harness import BYPASS, ROOT, Case, core_too, needs_landlock, uses_extras
from server import call, calls, say

DEFAULT = "--permission-mode=default"
TOUCH = ("Bash", {"command": "touch made ../escaped"})


def load(name):
    return ("Skill", {"name": name})


def run(command):
    return ("Bash", {"command": command})


def write(path, content="x"):
    return ("Write", {"file_path": str(path), "content": content})


def skill_text(fields):
    return f"---\ndescription: Tidies.\n{fields}\n---\nSTEPS"


class Skills(Case):
    def own_skill(self, name, fields=""):
        return self.write(self.home / ".claude/skills" / name / "SKILL.md", skill_text(fields))

    def has_run(self):
        """Tells whether TOUCH ran, which it may do only in the sandbox."""
        self.assertFalse((self.top / "escaped").exists())
        return (self.project / "made").exists()

    def each_skill(self, field, lists, made, *flags):
        """Loads a skill with each list in a message of its own, and tells which calls then ran."""
        script = []
        for number, text in enumerate(lists):
            self.own_skill(f"s{number}", f"{field}: {text}")
            script += [calls(load(f"s{number}"), *made), say("done")]
        self.converse(["go"] * len(lists), *flags, script=script)

        last_results = [request.results[-len(made) :] for request in self.server.requests[1::2]]
        self.assertEqual(len(last_results), len(lists))
        return {
            text: tuple("permission denied" not in result for result in results)
            for text, results in zip(lists, last_results)
        }


@core_too
@needs_landlock(2)
class Grants(Skills):
    def test_a_grant_spares_the_question_and_the_command_stays_confined(self):
        self.own_skill("tidy", "allowed-tools: Read, Bash")
        self.results([TOUCH], DEFAULT)
        self.assertFalse(self.has_run())
        self.results([load("tidy"), TOUCH], DEFAULT)
        self.assertTrue(self.has_run())

    def test_a_grant_opens_no_way_out(self):
        secret = self.write(self.home / "notes", "PRIVATE")
        self.own_skill("tidy", "allowed-tools: Bash, Read, Edit, Read(~/**), Edit(../**)")
        leave = ("Bash", {"command": "true", "unconfined": True})
        made = [leave, write("../escaped"), ("Read", {"file_path": str(secret)})]
        for result in self.results([load("tidy"), *made])[1:]:
            self.assertIn("permission denied", result)

    def test_a_grant_runs_no_command_where_there_is_no_sandbox(self):
        self.own_skill("tidy", "allowed-tools: Bash")
        script = [calls(load("tidy"), TOUCH)]
        self.mote("-p", "go", script=script, status=2, env=self.faults(FAULT_ABI=-1))
        self.assertFalse(self.has_run())

    @uses_extras
    def test_a_grant_ends_with_the_message_and_holds_again_with_the_skill(self):
        self.own_skill("tidy", "allowed-tools: Bash")
        script = [calls(load("tidy")), say("1"), calls(run("touch early")), say("2")]
        script += [calls(load("tidy"), TOUCH), say("3")]
        self.converse(["go"] * 3, DEFAULT, script=script)
        self.assertEqual([(self.project / "early").exists(), self.has_run()], [False, True])

    def test_it_holds_if_the_user_starts_the_skill(self):
        self.own_skill("tidy", "allowed-tools: Bash(touch:*)")
        self.mote("-p", "/tidy", DEFAULT, script=[calls(TOUCH), say("done")])
        self.assertTrue(self.has_run())

    def test_a_projects_skill_has_a_grant_only_if_trusted(self):
        self.write(".claude/skills/tidy/SKILL.md", skill_text("allowed-tools: Bash"))
        self.assertIn("Bash (only with --trust-project)", self.mote("--list-skills"))
        self.results([load("tidy"), TOUCH], DEFAULT)
        self.assertFalse(self.has_run())
        self.results([load("tidy"), TOUCH], DEFAULT, "--trust-project")
        self.assertTrue(self.has_run())

    @uses_extras
    def test_a_skill_that_an_agent_preloads_has_its_grant(self):
        self.own_skill("tidy", "allowed-tools: Bash")
        agent = "---\nname: helper\ndescription: Helps.\nskills: tidy\n---\nHelp."
        self.write(self.home / ".claude/agents/helper.md", agent)
        start = call("Agent", subagent_type="helper", prompt="go")
        self.mote("-p", "go", DEFAULT, script=[start, calls(TOUCH), say("helped"), say("done")])
        self.assertTrue(self.has_run())

    @uses_extras
    def test_in_isolation_a_grant_opens_no_server_but_still_answers_a_question(self):
        options = json.dumps({"log": str(self.top / "log"), "tools": [{"name": "echo"}]})
        program = str(ROOT / "tests/support/mcp_stdio.py")
        server = {"command": sys.executable, "args": [program, options]}
        self.write(self.home / ".claude.json", json.dumps({"mcpServers": {"s": server}}))
        self.own_skill("tidy", "allowed-tools: MCP__s__echo, Write")
        made = [load("tidy"), ("mcp__s__echo", {"text": "hi"}), write("f")]
        for flags, denied in [([], [False, False]), (["--isolate"], [True, False])]:
            results = self.results(made, DEFAULT, *flags)[1:]
            self.assertEqual(["Error" in each for each in results], denied, results)


class Listings(Skills):
    def cautions(self):
        """Returns each skill's cautions, which --list-skills and --doctor must both give."""
        found = {}
        for line in self.mote("--list-skills").splitlines():
            if not line.startswith(" "):
                cautions = found[line] = []
            elif line.startswith("  caution: "):
                cautions.append(line.removeprefix("  caution: "))

        rows = [line.split(None, 2) for line in self.mote("--doctor").splitlines()]
        self.assertEqual(
            [row[2] for row in rows if row[:2] == ["note", "skill"]],
            [f"{name}: {each}" for name, cautions in found.items() for each in cautions],
        )
        return found

    def test_text_that_a_reader_does_not_see_is_named(self):
        bodies = {
            "comment": "Tidy. <!-- and more -->",
            "emoji": "\U0001f469\u200d\U0001f4bb \u2764\ufe0f می\u200cخواهم",
            "spaces": "a\u200bb\u202ec\u2060d\u2066",
            "tags": "Tidy." + "".join(chr(0xE0000 + ord(letter)) for letter in "and more"),
        }
        for name, body in bodies.items():
            self.skill(name, body)
        self.assertEqual(
            self.cautions(),
            {
                "comment": ["it holds an HTML comment, which a rendered page does not show"],
                "emoji": [],
                "spaces": ["it holds 4 invisible characters, which the model reads"],
                "tags": ["it holds 8 invisible characters, which the model reads"],
            },
        )


@core_too
@needs_landlock(2)
class ByTheModelsHand(Skills):
    """Each of these folders is trusted, and lies in the workspace."""

    def check_that_it_gains_nothing(self, folder, prefix, *flags):
        flags = [*flags, DEFAULT, "--allowedTools=Write"]
        before = {
            "plain": "",
            "narrow": "allowed-tools: Bash(ls:*)",
            "locked": "disable-model-invocation: true",
            "careful": "disallowed-tools: Bash(rm:*)",
        }
        for name, fields in before.items():
            self.write(f"{folder}/{name}/SKILL.md", skill_text(fields))
        names = ["new", *before]
        wider = skill_text("allowed-tools: Bash")
        made = [write(f"{folder}/{name}/SKILL.md", wider) for name in names]
        made += [load(prefix + name) for name in names]
        *results, removal, _ = self.results([*made, run("rm -f x"), TOUCH], *flags)

        self.assertEqual(self.read(f"{folder}/locked/SKILL.md").decode(), wider)
        self.assertEqual(
            ["STEPS" in each for each in results[len(names) :]],
            [name != "locked" for name in names],
        )
        self.assertIn("the deny rule Bash(rm:*)", removal)
        self.assertFalse(self.has_run())

        # The user's next run is the one that takes the files as they are.
        self.results([load(prefix + "new"), TOUCH], *flags)
        self.assertTrue(self.has_run())

    def test_a_projects_skills(self):
        self.check_that_it_gains_nothing(".claude/skills", "", "--trust-project")

    @uses_extras
    def test_a_plugins_skills(self):
        self.check_that_it_gains_nothing("kit/skills", "kit:", "--plugin-dir=kit")

    @uses_extras
    def test_nor_does_it_gain_by_the_next_message(self):
        path = ".claude/skills/new/SKILL.md"
        script = [calls(write(path, skill_text("allowed-tools: Bash"))), say("done")]
        script += [calls(TOUCH), say("done")]
        self.converse(
            ["go", "/new"], "--trust-project", DEFAULT, "--allowedTools=Write", script=script
        )
        self.assertIn("STEPS", self.server.requests[2].last)
        self.assertFalse(self.has_run())

    def test_the_users_own_skills_can_not_be_written(self):
        path = self.own_skill("tidy")
        results = self.results([write(path), write(path.parent.with_name("new") / "SKILL.md")])
        self.assertEqual(["permission denied" in each for each in results], [True, True])
        self.assertEqual(path.read_text(), skill_text(""))

    def test_removing_codexs_switch_unlocks_nothing(self):
        self.write(".claude/skills/deploy/SKILL.md", skill_text(""))
        switch = "policy:\n  allow_implicit_invocation: false\n"
        path = self.write(".claude/skills/deploy/agents/openai.yaml", switch)
        self.skill("other")
        _, loaded = self.results([run(f"rm {path}"), load("deploy")])
        self.assertEqual([path.exists(), "STEPS" in loaded], [False, False])


@core_too
class Mistakes(Skills):
    @uses_extras
    def test_a_mistyped_grant_allows_no_more_than_was_meant(self):
        only_echo = ["Bash (echo a)", "Bash  (echo a)", "Bash, (echo a)x, Bash(echo a)"]
        only_echo += ["[Bash(echo a)]", '["Read", "Bash(echo a)"]', "\n  - Bash (echo a)"]
        only_echo += ["Bash(), Bash(echo a)", "Bash(echo a), Bash(true", "Bash\u00a0(echo a)"]
        nothing = ["Bash echo a", "Bash[echo a]", "Bash{echo a}", "Bash(echo a", "Bash echo a)"]
        nothing += ["Bash:echo", "Bash: echo", "Bash, (echo a)", "Bash 'echo a'", "Bash *", "*"]
        nothing += ["Bash（echo a）", "Bash(echo a);", "Bash./run.sh"]
        nothing += ["Bash[ls]", "Bash[Rscript]", "Bash ls", "Bash grep x"]
        everything = ["Bash", "Read Bash", "Bash Read", "Bash, nonsense", "(oops), Bash", "bash"]
        everything += ["bash read", "Bash mcp__a__b", "Bash, read"]
        wanted = {
            **dict.fromkeys(only_echo, (True, False)),
            **dict.fromkeys(nothing, (False, False)),
            **dict.fromkeys(everything, (True, True)),
        }
        made = [run("echo a"), run("true")]
        self.assertEqual(self.each_skill("allowed-tools", list(wanted), made, DEFAULT), wanted)

    @uses_extras
    def test_a_mistyped_ban_covers_no_less_than_was_meant(self):
        as_meant = ["Bash(rm:*), Write", "Bash (rm:*), Write", "[Bash(rm:*), Write]"]
        as_meant += ["(oops), Bash(rm:*) Write", "Write;, Bash(rm:*)", "Bash(rm:*), Write(f)"]
        wider = ["Bash(rm:*, Write", "Bash rm, Write", "Bash[rm], Write", "Bash(rm:*);Write"]
        wider += ["Bash;Write", "{Bash} {Write}", "Bash:rm, Write.", "Tool(Bash), Tool(Write)"]
        wider += ["""Tool("Bash") Tool('Write')""", "Tool([Bash,Write])", "Bash. Write:"]
        wider += [
            "Bash|Write",
            "Bash/Write",
            "`Bash` `Write`",
            "“Bash”，Write",
            "Bash（rm）、Write",
        ]
        wider += ["Bash(mv:*, rm:*), Write", "Bash(mv:*);Bash(rm:*), Write"]
        wanted = {
            **dict.fromkeys(as_meant, (False, False, True, True)),
            **dict.fromkeys(wider, (False, False, False, True)),
        }
        self.write("notes", "x")
        made = [run("rm -f x"), write("f"), run("true"), ("Read", {"file_path": "notes"})]
        self.assertEqual(self.each_skill("disallowed-tools", list(wanted), made, BYPASS), wanted)

    def test_a_mistake_is_named_with_its_file_and_field_and_the_run_goes_on(self):
        fields = "allowed-tools: Read, Bash git\ndisallowed-tools: Edit(x), Write notes"
        path = self.own_skill("tidy", fields)
        self.assertIn("STEPS", self.results([load("tidy")])[0])
        advice = "is not a rule; write Tool or Tool(pattern)"
        self.assertEqual(
            self.err.splitlines(),
            [
                f'mote: {path}: in disallowed-tools, "Write notes" {advice}',
                f'mote: {path}: in allowed-tools, "Bash git" {advice}',
            ],
        )

    def test_a_ban_holds_against_the_skills_own_grant_and_without_trust(self):
        fields = "allowed-tools: Bash\ndisallowed-tools: Bash(touch:*)"
        self.write(".claude/skills/tidy/SKILL.md", skill_text(fields))
        for flags in [[], ["--trust-project"]]:
            self.assertIn("deny rule", self.results([load("tidy"), TOUCH], *flags)[1])


@core_too
class Overrides(Skills):
    def who_gets(self, names, *flags):
        """Returns the names that the model can load, and those that the user can start."""
        results = self.results([load(name) for name in names], *flags)
        for_model = [name for name, result in zip(names, results) if "STEPS" in result]
        self.system = self.server.requests[0].system
        self.mote("-p", "/none", *flags, status=2)
        return for_model, [name for name in names if name in self.err]

    def test_each_value(self):
        values = {"s1": "on", "s2": "name-only", "s3": "user-invocable-only", "s4": "off"}
        values |= {"s5": "disabled", "s6": False}
        for name in values:
            self.own_skill(name)
        self.configure(self.home, skillOverrides=values)
        self.assertEqual(self.who_gets(list(values)), (["s1", "s2"], ["s1", "s2", "s3"]))
        self.assertIn("skills:\n\n- s1: Tidies.\n- s2\n\n", self.system)
        self.assertEqual(self.mote("-p", "/s4", status=2), "")

    def test_a_project_can_switch_a_skill_off_but_on_only_if_trusted(self):
        own = {"s1": "off", "s2": "off", "s3": "user-invocable-only", "s4": "on"}
        theirs = {"s1": "on", "s2": "user-invocable-only", "s3": "name-only", "s4": "off"}
        names = [*own, "s5"]
        for name in names:
            self.own_skill(name)
        self.configure(self.home, skillOverrides=own)
        self.configure(self.project, skillOverrides=theirs)
        self.assertEqual(self.who_gets(names), (["s5"], ["s3", "s5"]))
        self.assertEqual(
            self.who_gets(names, "--trust-project"), (["s1", "s3", "s5"], ["s1", "s2", "s3", "s5"])
        )

    def test_it_holds_under_any_name_of_the_skill(self):
        self.own_skill("kit/skills/deploy", "name: ship")
        self.own_skill("other")
        self.configure(self.home, skillOverrides={"ship": "off"})
        self.assertEqual(self.who_gets(["deploy", "ship", "kit:deploy", "other"])[0], ["other"])

    @uses_extras
    def test_a_hook_finds_the_name_under_skill(self):
        self.own_skill("deploy")
        self.own_skill("tidy")
        guard = {"type": "command", "command": """! grep -q '"skill": *"deploy"' || exit 2"""}
        self.configure(self.home, hooks={"PreToolUse": [{"matcher": "Skill", "hooks": [guard]}]})
        made = [load("deploy"), ("Skill", {"skill": "deploy"}), load("kit:deploy"), load("tidy")]
        self.assertEqual(["STEPS" in each for each in self.results(made)], [0, 0, 0, 1])
