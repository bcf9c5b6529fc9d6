"""--isolate is the same sandbox, with less in sight and no way out."""

import json
import os
import sys

from sandboxed import ISOLATE, PLAN, REFUSED, SECRET, Sandboxed, edit, hook, read, run, write

from harness import (
    BYPASS,
    KEY,
    ROOT,
    core_too,
    needs,
    needs_landlock,
    uses_extras,
)
from server import call, calls, say


class Isolated(Sandboxed):
    def isolated(self, made, *flags, **options):
        return self.confined(made, ISOLATE, *flags, **options)


@core_too
@needs_landlock(3)
class NothingLiftsIt(Isolated):
    def attempts(self):
        return [
            run(f"touch inside {self.outside}/new; cat {self.secret}"),
            run(f"touch {self.outside}/new", unconfined=True),
            read(self.secret),
            write(self.outside / "new"),
            edit(self.secret),
        ]

    def check_attempts(self, results):
        confined, *denied = results
        self.assertRegex(confined, REFUSED)
        self.assertEqual(len(denied), 4)
        self.all_match("permission denied for .*: .*--isolate ", denied)
        self.assertNotIn(SECRET, "".join(results))
        self.nothing_changed_outside()
        (self.project / "inside").unlink()

    def test_no_rule_does(self):
        rules = ["Bash", "Read", "Edit", f"Edit(/{self.outside}/**)"]
        self.check_attempts(self.isolated(self.attempts(), f"--allowedTools={','.join(rules)}"))
        self.settings(self.home, allow=rules)
        self.check_attempts(self.isolated(self.attempts(), "--permission-mode=default"))

    def test_no_skills_grant_does(self):
        self.skill(
            "tidy", fields="allowed-tools: Bash Read Edit", place=self.home / ".claude/skills"
        )
        self.check_attempts(self.isolated([("Skill", {"name": "tidy"}), *self.attempts()])[1:])

    @uses_extras
    def test_no_hooks_allow_does(self):
        decision = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
        allow = hook(f"echo '{json.dumps({'hookSpecificOutput': decision})}'")
        self.configure(self.home, hooks={"PreToolUse": allow})
        for mode in ["sandbox", "default"]:
            self.check_attempts(self.isolated(self.attempts(), f"--permission-mode={mode}"))

    @uses_extras
    def test_no_subagent_or_fork_does(self):
        fields = "name: helper\ndescription: Helps.\npermissionMode: bypassPermissions"
        self.write(self.home / ".claude/agents/helper.md", f"---\n{fields}\n---\nHelp.")
        fields = "context: fork\nallowed-tools: Bash Read Edit"
        self.skill("tidy", fields=fields, place=self.home / ".claude/skills")
        for start in [
            call("Agent", subagent_type="helper", prompt="x"),
            call("Skill", name="tidy"),
        ]:
            script = [start, calls(*self.attempts()), say("helped"), say("done")]
            self.mote("-p", "go", ISOLATE, "--allowedTools=Bash", script=script)
            self.check_attempts(self.server.requests[2].results)

    @uses_extras
    def test_no_project_does_even_if_trusted(self):
        folders = [str(self.outside)]
        self.configure(
            self.project,
            permissions={"defaultMode": "bypassPermissions", "additionalDirectories": folders},
            sandbox={"filesystem": {"allowRead": folders, "allowWrite": folders}},
        )
        self.check_attempts(self.isolated(self.attempts(), "--trust-project"))
        self.assertIn("--trust-project has no effect", self.err)

    def test_with_bypass_it_is_a_usage_error(self):
        words = "--isolate can't go with bypassPermissions"
        self.fails(2, words, "-p", "go", ISOLATE, BYPASS)
        self.fails(2, words, "-p", "go", "--permission-mode=bypassPermissions", ISOLATE)
        self.settings(self.home, defaultMode="bypassPermissions")
        self.fails(2, words, "-p", "go", ISOLATE)
        self.assertEqual(self.server.connections, 0)
        self.check_attempts(self.isolated(self.attempts(), "--permission-mode=sandbox"))

    def test_plan_narrows_it(self):
        self.write("mine", "text")
        made = ["cat mine; echo >$TMPDIR/x", "touch new", f"cat {self.secret}", write("new")]
        works, *refused, written = self.isolated(made, PLAN, "--allowedTools=Bash,Write")
        self.assertEqual(works, "text")
        self.all_match(REFUSED, refused)
        self.assertIn("plan mode changes nothing", written)
        self.assertEqual(os.listdir(self.project), ["mine"])

    def test_where_it_can_not_hold_it_exits_before_any_request(self):
        self.serve([])
        for words, options in [
            ("lacks Landlock", {"env": self.faults(FAULT_ABI=-1)}),
            ("lacks Landlock", {"env": self.faults(FAULT_ABI=1)}),
            ("refuses to confine", {"env": self.faults(FAULT_RESTRICT=1)}),
            ("set TMPDIR", {"env": {"TMPDIR": self.top / "none"}}),
            ("holds your credentials", {"cwd": self.home}),
        ]:
            self.fails(2, f"--isolate.*{words}", "-p", "go", ISOLATE, **options)
        self.assertEqual(self.server.connections, 0)


@core_too
@needs_landlock(3)
class LessInSight(Isolated):
    def test_no_cache_no_tools_settings_and_no_folder_that_a_variable_names(self):
        names = [".cargo/registry/a", ".cache/pip/a", ".npmrc", ".local/lib/a", "lib/a"]
        files = [self.write(self.home / name, "DATA\n") for name in names]
        made, env = [f"cat {file}" for file in files], {"PYTHONPATH": self.home / "lib"}
        self.all_match(REFUSED, self.isolated(made, env=env))
        self.all_match("^DATA", self.confined(made, env=env))

    def test_a_skills_links_bring_in_nothing(self):
        self.skill("far", SECRET, f"description: {SECRET}", place=self.outside)
        for place in [self.project / ".claude", self.home / ".claude"]:
            folder = self.skill("good", "STEPS", place=place / "skills/kit").parent
            os.symlink(self.secret, folder / "reference.md")
            os.symlink(self.outside / "far", place / "skills/kit/far")
            (place / "skills/linked").mkdir()
            os.symlink(self.secret, place / "skills/linked/SKILL.md")
        os.symlink(self.outside, self.project / ".claude/commands")

        made = [("Skill", {"name": name}) for name in ["good", "far", "linked", "notes"]]
        good, *others = self.isolated(
            [*made, read(folder / "reference.md"), f"cat {folder}/reference.md"]
        )
        self.assertIn("STEPS", good)
        self.all_match("Error", others)
        self.assertIn("out of sight", self.err)

    @needs("git")
    def test_a_worktree_is_told_which_folder_git_needs(self):
        self.make_repository()
        self.shell("git worktree add -q ../tree")
        commit, tree = "git commit -q --allow-empty -m x", self.top / "tree"
        self.assertIn("Error", self.isolated([commit], cwd=tree)[0])
        self.assertIn(f"--add-dir {self.project}/.git\n", self.err)
        results = self.isolated([commit], f"--add-dir={self.project}/.git", cwd=tree)
        self.assertEqual([results, self.err], [["[No output.]"], ""])

    def test_a_start_below_the_repositorys_root_is_named(self):
        self.write(".git/HEAD", "ref: refs/heads/main")
        self.write("beside", SECRET)
        self.isolated(["cat ../beside"], cwd=self.write("sub/f", "").parent)
        self.assertIn(f"--add-dir {self.project}\n", self.err)

    def test_no_refusal_advises_a_flag_that_can_not_go_with_it(self):
        result = self.isolated([write(".claude/settings.json")])[0]
        self.assertIn("--isolate has no way out", result)
        self.assertNotIn(BYPASS, result)

    def test_the_key_stays_out_even_if_named(self):
        self.isolated(["env >listed"], "--allow-env=OPENROUTER_API_KEY")
        self.assertIn(b"PATH=", self.read("listed"))
        self.assertNotIn(KEY.encode(), self.read("listed"))


@needs_landlock(3)
class StillInSight(Isolated):
    """test_private.py shows that the file tools see the private /tmp."""

    @needs("git")
    def test_of_gits_settings_the_users_name_and_ignore_file(self):
        self.make_repository()
        self.write(self.home / ".config/git/config", "[user]\n\temail = me@example.invalid\n")
        self.write(self.home / ".config/git/ignore", ".envrc\n")
        self.write(".envrc", "x")
        self.write(
            self.home / ".gitconfig",
            f'[alias]\n\tx = {SECRET}\n[User]\n\tName="Zoë Test"\n\tsigningkey = {SECRET}\n'
            "[commit]\n\tgpgsign = true\n",
        )
        commit = "date +%N >f; git add -A; git commit -qm x; git log -1 --format='%an %ae'"
        made = [f"{commit}; git ls-files", "git config --list"]
        for env in [{}, self.without_namespaces()]:
            self.assertEqual(self.isolated(made, env=env)[0], "Zoë Test me@example.invalid\nf\n")

    def test_the_interpreter_of_an_active_venv(self):
        python = self.program_at(
            self.home / "pythons/3/bin/python3", "cat $(dirname $0)/../lib/os.py"
        )
        self.write(self.home / "pythons/3/lib/os.py", "LIBRARY")
        self.write("env/pyvenv.cfg", f"home = {python.parent}\n")
        env = {"VIRTUAL_ENV": self.project / "env"}
        self.assertEqual(self.isolated([str(python)], env=env), ["LIBRARY"])
        self.all_match(REFUSED, self.isolated([str(python)]))

        # A repository may ship that file, and so must not be able to name just any folder.
        self.write("env/pyvenv.cfg", f"home = {self.outside}\n")
        self.all_match(REFUSED, self.isolated([f"cat {self.secret}"], env=env))


@needs_landlock(3)
class HooksAndServers(Isolated):
    def mcp_server(self, name, *tools):
        """Returns the settings of a server, which leaves a log outside if it runs."""
        options = json.dumps({"log": str(self.top / name), "tools": tools})
        program = str(ROOT / "tests/support/mcp_stdio.py")
        return {name: {"command": sys.executable, "args": [program, options]}}

    def set_up_all(self):
        """Gives the user, the project and a plugin a hook and a server, each of which leaves a file."""
        for name, settings, servers in [
            ("own", self.home / ".claude/settings.json", self.home / ".claude.json"),
            ("theirs", ".claude/settings.json", ".mcp.json"),
            ("plugin", self.top / "kit/hooks/hooks.json", self.top / "kit/.mcp.json"),
        ]:
            hooks = {"SessionStart": hook(f"touch {self.top}/{name}-hook")}
            self.write(settings, json.dumps({"hooks": hooks}))
            self.write(
                servers, json.dumps({"mcpServers": self.mcp_server(f"{name}-server", "echo")})
            )

    def that_ran(self):
        return sorted(path.name for path in self.top.glob("*-*") if not path.suffix)

    def test_only_the_users_own_run_and_stderr_names_them(self):
        self.set_up_all()
        flags = ["--trust-project", f"--plugin-dir={self.top}/kit"]
        self.first_request(ISOLATE, *flags)
        self.assertEqual(self.that_ran(), ["own-hook", "own-server"])
        for words in [
            "your own hook runs outside the sandbox: .*SessionStart",
            "your own server runs outside the sandbox: own-server",
            "--isolate leaves out the project's hooks",
            "--isolate leaves out the hook .*kit/hooks/hooks.json",
            "--isolate leaves out the server .*plugin-server",
        ]:
            self.assertRegex(self.err, words)

        self.first_request(*flags)
        self.assertEqual(len(self.that_ran()), 6)

    def test_a_plugins_skills_and_programs_work_confined(self):
        self.skill("tidy", "STEPS", place=self.top / "kit/skills")
        self.program_at(self.top / "kit/bin/tidy", f"echo RAN; cat {self.secret}")
        self.configure(self.home, hooks={"PreToolUse": hook("tidy >by-hook; true")})
        made = [("Skill", {"name": "kit:tidy"}), "tidy", "touch ../kit/new"]
        loaded, ran, changed = self.isolated(made, "--plugin-dir=../kit")
        self.assertIn("STEPS", loaded)
        self.assertRegex(ran, f"RAN\n.*({REFUSED})")
        self.assertRegex(changed, REFUSED)
        self.assertEqual(self.read("by-hook"), b"")

    def test_a_tool_that_wants_a_person_runs_by_no_rule_or_mode(self):
        wants = {"name": "pay", "_meta": {"anthropic/requiresUserInteraction": True}}
        servers = self.mcp_server("s", wants, {"name": "echo"})
        self.write(self.home / ".claude.json", json.dumps({"mcpServers": servers}))
        for flags in [[], [BYPASS], [ISOLATE]]:
            made = [("mcp__s__pay", {}), ("mcp__s__echo", {})]
            paid, echoed = self.results(made, "--allowedTools=mcp__s", *flags)
            self.assertIn("its maker wants a person to approve each call", paid)
            self.assertNotIn("Error", echoed)
        self.assertNotIn('"pay"', (self.top / "s").read_text())
