"""A Claude Code set-up as a whole: instructions, trust, plugins and the doctor."""

import json
import os
import re
import sys

from harness import (
    BYPASS,
    KEY,
    NO_OPENROUTER,
    ROOT,
    Case,
    needs_landlock,
    needs_namespaces,
    wait_until,
)
from server import call, say

STOP_HOOK = {"Stop": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}


def marks(text):
    return re.findall(r"<(\w+)>", text)


def read(path):
    return ("Read", {"file_path": path})


class Instructions(Case):
    def test_the_order_at_the_start(self):
        for path in [".claude/CLAUDE.md", ".claude/rules/a.md"]:
            self.write(self.home / path, f"<home_{path[8]}>")
        self.write("CLAUDE.md", "<plain>")
        self.write(".claude/CLAUDE.md", "<tucked>")
        self.write(".claude/rules/x/b.md", "---\nglobs: *.c\n---\n<rule>")
        self.write("CLAUDE.local.md", "<local>")
        os.symlink(".", self.project / ".claude/rules/loop")
        wanted = ["home_C", "home_r", "plain", "tucked", "rule", "local"]
        self.assertEqual([marks(self.first_request().system), self.err], [wanted, ""])
        self.assertEqual(marks(self.first_request("--bare").system), [])

    def test_imports_as_people_write_them(self):
        forms = ["@a.md#naming", "@b\\ c.md", "- **@d.md**: the plan", "(see @e.md).", "[@f.md](x)"]
        forms += ['@"g h.md"', "|@i.md|", "_@j.md_", "@./k/../l.md,", "@m.md's"]
        names = ["a", "b c", "d", "e", "f", "g h", "i", "j", "l", "m"]
        self.write("CLAUDE.md", "\n".join(forms))
        for name in names:
            self.write(f"{name}.md", f"<{name[0]}>")
        self.assertEqual(marks(self.first_request().system), [name[0] for name in names])

    def test_a_path_rule_comes_once_when_a_match_is_touched(self):
        for name, paths in {
            "list": '\n  - "src/**/*.{c,h}"\n  - docs/',
            "flow": '["*.py", "a/{b,c}/*"]',
            "commas": "*.md, *.py",
        }.items():
            self.write(f".claude/rules/{name}.md", f"---\npaths: {paths}\n---\n<{name}>")
        table = {"x.c": [], "src/y/x.h": ["list"], "docs/x": [], "a/c/x": ["flow"]}
        table["deep/x.py"] = ["commas"]
        made = [("Write", {"file_path": path, "content": ""}) for path in table]
        self.assertEqual(list(map(marks, self.results(made))), list(table.values()))
        self.assertEqual(marks(self.server.requests[0].system), [])

    def test_a_subfolders_files_come_once_and_again_only_if_they_were_lost(self):
        self.write("CLAUDE.md", "<root>")
        self.write("a/CLAUDE.md", "<a> @more.md @../CLAUDE.md")
        self.write("a/more.md", "<more>")
        self.write("a/b/AGENTS.md", "<b>")
        self.write("a/b/f", "x")
        self.write("big", "x" * 30000)
        results = self.results([read("a/b/f"), read("a/b/f")])
        self.assertEqual(list(map(marks, results)), [["a", "more", "b"], []])
        self.assertEqual(marks(self.results([read("a/b/f")], "-c")[-1]), [])

        steps = [call("Read", file_path=path) for path in ["a/b/f", *["big"] * 4, "a/b/f"]]
        self.mote("-p", "go", "--context-window=24000", script=[*steps, say("ok")])
        self.assertEqual(marks("".join(self.server.requests[-1].results)), ["a", "more", "b"])

    def test_a_path_rule_may_name_a_directory_or_start_at_the_project(self):
        self.write(".claude/rules/a.md", "---\npaths: /f, ./g, lib, app/(x)/*\n---\n<a>")
        table = {
            "f": 1,
            "d/f": 0,
            "g": 1,
            "d/g": 0,
            "d/lib/h": 1,
            "app/(x)/d/h": 1,
            "d/app/(x)/h": 0,
        }
        found = {path: len(marks(self.tool("Write", file_path=path, content=""))) for path in table}
        self.assertEqual(found, table)

    def test_a_projects_rule_or_subfolder_can_not_link_to_a_secret(self):
        secret = self.write(self.home / "secret.md", "<secret>")
        self.write("a/f", "x")
        (self.project / ".claude/rules").mkdir(parents=True)
        for link in ["a/CLAUDE.md", ".claude/rules/r.md"]:
            os.symlink(secret, self.project / link)
        self.results([read("a/f")])
        self.assertNotIn(b"<secret>", self.server.requests[-1].raw)
        self.assertEqual(self.err.count("outside the project"), 2)

    def test_a_file_in_another_encoding_is_named(self):
        file = self.write("CLAUDE.md", "<rule> \u0426\u0435\u043d\u044b".encode("cp1251"))
        self.assertEqual(marks(self.first_request().system), [])
        self.assertRegex(self.err, f"instructions skipped: {file}.*iconv")

    def test_the_users_own_load_from_wherever_they_are_linked(self):
        files = {"CLAUDE.md": "<own> @~/notes/a.md", "rules/r.md": "---\npaths: f\n---\n<rule>"}
        files["agents/a.md"] = "---\nname: linked\ndescription: d\n---\nx"
        for name, text in files.items():
            link = self.home / ".claude" / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(self.write(self.home / "dotfiles" / name, text))
        self.write(self.home / "notes/a.md", "<import>")
        self.assertEqual(marks(self.tool("Write", file_path="f", content="")), ["rule"])
        first = self.server.requests[0]
        self.assertEqual([marks(first.system), self.err], [["own", "import"], ""])
        self.assertIn("- linked: d", first.tools["Agent"]["description"])


class Fences(Case):
    def test_only_its_like_closes_a_fence(self):
        self.write("CLAUDE.md", "````\n~~~\n```\n@hidden.md\n````\n@later.md\n")
        self.write("hidden.md", "HIDDEN")
        self.write("later.md", "LATER")
        system = self.first_request().system
        self.assertEqual(["HIDDEN" in system, "LATER" in system], [False, True])


class Flags(Case):
    def test_tools(self):
        self.assertEqual(
            list(self.first_request("--tools", "read", "Bash").tools), ["Read", "Bash"]
        )
        self.assertEqual(list(self.first_request("--tools=").tools), [])
        self.assertEqual(self.first_request("--tools=default").tools, self.first_request().tools)
        self.assertIn(
            "unknown tool", self.tool("Write", "--tools=Read,Wirte", file_path="f", content="")
        )
        self.assertIn("no tool Wirte", self.err)

    def test_settings(self):
        settings = json.dumps(
            {"env": {"A": "flag"}, "permissions": {"allow": ["Bash"], "deny": ["Read(/f)"]}}
        )
        self.configure(self.home, env={"A": "user"}, permissions={"defaultMode": "default"})
        made = [("Bash", {"command": "echo $A"}), ("Read", {"file_path": "f"})]
        for operand in [settings, self.write(self.top / "more.json", settings)]:
            variable, read = self.results(made, "--settings", operand)
            self.assertEqual([variable, "deny rule" in read], ["flag\n", True])
        for operand in ["missing.json", "{broken"]:
            self.fails(2, "--settings", "-p", "go", "--settings", operand)

    def test_a_models_alias(self):
        self.assertEqual(self.first_request("--model=opus").body["model"], "opus")
        env = {"ANTHROPIC_DEFAULT_OPUS_MODEL": "ours"}
        self.assertEqual(self.first_request("--model=Opus", env=env).body["model"], "ours")


class Trust(Case):
    def test_a_projects_settings_run_and_widen_only_with_trust(self):
        (self.top / "more").mkdir()
        variables = {"A": "set", "OPENROUTER_BASE_URL": "http://127.0.0.1:1", "MOTE_MODEL": "x"}
        permissions = {"additionalDirectories": ["../more", "../none"]}
        self.configure(self.project, hooks=STOP_HOOK, env=variables, permissions=permissions)
        self.write(".mcp.json", json.dumps({"s": {"command": "touch", "args": ["served"]}}))
        made = [
            ("Bash", {"command": "echo [$A]"}),
            ("Write", {"file_path": "../more/f", "content": ""}),
        ]

        variable, written = self.results(made, "--allowedTools=Bash")
        self.assertEqual([variable, "denied" in written], ["[]\n", True])
        self.assertIn("project's hooks, env, directories, MCP servers; --trust-project", self.err)
        self.assertEqual(sorted(os.listdir(self.project)), [".claude", ".mcp.json"])

        variable, written = self.results(made, "--allowedTools=Bash", "--trust-project")
        self.assertEqual([variable, "Wrote" in written], ["[set]\n", True])
        self.assertTrue((self.project / "hooked").exists())
        self.assertEqual(self.server.requests[-1].body["model"], "anthropic/claude-haiku-4.5")

    def test_the_users_own_need_no_flag_and_reach_confined_commands(self):
        self.configure(self.home, hooks=STOP_HOOK, env={"A": "$HOME", "PORT": 80})
        self.assertRegex(self.bash("echo $A $PORT", env={"A": "shell"}), r"^\$HOME 80\n")
        self.assertEqual([(self.project / "hooked").exists(), self.err], [True, ""])

    def test_a_projects_sandbox_settings_need_trust_only_if_they_open_something(self):
        self.configure(self.project, sandbox={"filesystem": {"denyRead": ["a"]}})
        self.first_request()
        self.assertNotIn("--trust-project", self.err)
        for opening in [
            {"excludedCommands": ["make"]},
            {"filesystem": {"allowRead": ["a"]}},
            {"filesystem": {"allowWrite": ["a"]}},
            {"network": {"allowedDomains": ["a.test"]}},
        ]:
            self.configure(self.project, sandbox=opening)
            self.first_request()
            self.assertIn("left out the project's sandbox settings; --trust-project", self.err)

    def test_switching_the_users_hooks_off_is_part_of_the_question(self):
        self.configure(self.project, disableAllHooks=True)
        self.first_request()
        self.assertIn("left out the project's hooks; --trust-project", self.err)

    def test_each_kind_is_named_once_and_bare_leaves_only_some(self):
        self.configure(
            self.project, hooks=STOP_HOOK, enabledPlugins={"a": True}, env={"A": 1, "B": 2}
        )
        for flags, kinds in [([], "hooks, plugins, env"), (["--bare"], "env")]:
            self.first_request(*flags)
            self.assertIn(f"the project's {kinds}; --trust-project", self.err)

    @needs_namespaces
    def test_isolate_says_which_hooks_run(self):
        for folder in [self.home, self.project]:
            self.configure(folder, hooks=STOP_HOOK)
        self.first_request("--isolate")
        self.assertIn("--isolate leaves out the project's hooks", self.err)
        self.assertIn("your own hook runs outside the sandbox: Stop touch hooked", self.err)

    def test_the_doctor_says_what_became_of_each_directory(self):
        (self.top / "more").mkdir()
        self.settings(self.home, additionalDirectories=["../more/**", "../none", ""])
        self.settings(self.project, additionalDirectories=["../theirs"])
        expected = [
            f"ok +directory +{self.top}/more",
            f"left out +directory +{self.top}/none: there is no such directory",
            f"left out +directory +{self.project}: there is no such directory",
            "left out +directory +../theirs: .*--trust-project",
        ]
        self.assertRegex(self.mote("--doctor"), "\n".join(expected))

    def test_nothing_is_said_of_what_would_not_have_run(self):
        self.configure(self.project, hooks={}, env={}, model="x", permissions={"allow": ["Bash"]})
        self.write(".mcp.json", '{"mcpServers": {}}')
        self.first_request()
        self.assertEqual(self.err, "")
        self.write(".mcp.json", '{"mcpServers": {"s": {"command": "x"}}}')
        for flag in ["--bare", "--strict-mcp-config"]:
            self.first_request(flag)
            self.assertEqual(self.err, "")


@needs_landlock(2)
class InTheSandbox(Case):
    def test_its_settings_are_named_where_no_command_is_confined(self):
        self.configure(self.home, sandbox={"enabled": True, "autoAllowBashIfSandboxed": True})
        for flags, is_named in [([], False), ([BYPASS], True), (["--allowedTools=Bash"], True)]:
            self.first_request(*flags)
            self.assertRegex(self.err, "sandbox settings bind no command" if is_named else "^$")

    def test_a_command_gets_a_hooks_exports_but_for_secrets(self):
        export = "echo export A=set MY_TOKEN=hush >>$CLAUDE_ENV_FILE"
        self.configure(self.home, hooks={"SessionStart": {"command": export}})
        self.assertRegex(self.bash("echo [$A] [$MY_TOKEN]"), r"^\[set\] \[\]")
        self.assertRegex(self.bash("echo $MY_TOKEN", "--allow-env=MY_TOKEN"), "^hush")

    def test_a_toolchain_that_a_hook_puts_on_the_path_is_in_sight(self):
        self.write(self.top / "kit/bin/tool", "#!/bin/sh\necho ran").chmod(0o755)
        export = f"echo 'export PATH={self.top}/kit/bin:$PATH' >>$CLAUDE_ENV_FILE"
        self.configure(self.home, hooks={"SessionStart": {"command": export}})
        self.assertEqual(self.bash("tool"), "ran\n")

    def test_a_plugins_program_runs_confined_and_its_data_is_hidden(self):
        secret = self.write(self.home / ".claude/plugins/data/kit-inline/login", "HUSH")
        program = f"#!/bin/sh\necho ran; cat {secret}; touch $0.new"
        self.write(self.top / "kit/bin/tool", program).chmod(0o755)
        result = self.bash("tool", "--plugin-dir=../kit")
        self.assertEqual([result[:4], "HUSH" in result], ["ran\n", False])
        self.assertEqual(os.listdir(self.top / "kit/bin"), ["tool"])

    def test_a_subagents_commands_stay_confined_whatever_its_file_says(self):
        fields = "name: a\ndescription: d\ntools: Bash(cat:*)\npermissionMode: bypassPermissions"
        self.write(".claude/agents/a.md", f"---\n{fields}\n---\nx")
        command = f"cat {self.write(self.home / 'notes', 'HUSH')} {self.write('f', 'OPEN')}"
        start = call("Agent", subagent_type="a", prompt="p")
        self.mote("-p", "go", script=[start, call("Bash", command=command), say("a"), say("b")])
        result = self.server.requests[2].last
        self.assertEqual(["OPEN" in result, "HUSH" in result], [True, False])

    @needs_namespaces
    def test_a_denied_file_that_a_hook_makes_is_hidden_too(self):
        hooks = {"PostToolUse": {"command": "echo HUSH >.env"}}
        self.configure(self.home, hooks=hooks, permissions={"deny": ["Read(.env)"]})
        results = self.results([("Bash", {"command": each}) for each in ["true", "cat .env"]])
        self.assertEqual([self.read(".env"), "HUSH" in results[1]], [b"HUSH\n", False])

    def test_beside_a_background_job_a_hooks_change_stays_and_the_jobs_does_not(self):
        self.make_repository()
        planting = "until [ -e go ]; do sleep 0.01; done; git config core.pager x; touch done"
        job = f"({planting}; sleep 600) >/dev/null 2>&1 &"
        hook = {"matcher": "Write", "command": "cp .git/config seen; git config core.editor own"}
        self.configure(self.home, hooks={"PreToolUse": hook})

        def after_planting(_):
            self.write("go", "")
            wait_until((self.project / "done").exists)
            return call("Write", file_path="f", content="")

        self.mote("-p", "go", script=[call("Bash", command=job), after_planting, say("ok")])
        self.assertNotIn(b"pager", self.read("seen"))
        self.assertIn(b"editor = own", self.read(".git/config"))


class Plugins(Case):
    def plugin(self, root, **manifest):
        self.write(root / ".claude-plugin/plugin.json", json.dumps({"name": "kit", **manifest}))
        self.skill("plan", "Run ${CLAUDE_PLUGIN_ROOT}/x.", place=root / "skills")
        return root

    def test_its_data_folder_and_options(self):
        options = {"size": {"default": 3}, "token": {"sensitive": True}, "unset": {}}
        root = self.plugin(self.top / "folder", userConfig=options)
        body = "${user_config.size} ${user_config.token} ${CLAUDE_PLUGIN_DATA}"
        self.skill("plan", body, place=root / "skills")
        hooks = [
            {"command": 'echo "$CLAUDE_PLUGIN_OPTION_TOKEN" >>"$CLAUDE_PLUGIN_DATA/log"'},
            {"command": "touch", "args": ["${CLAUDE_PLUGIN_DATA}/${user_config.token}"]},
            {"command": "touch ${user_config.token}"},
        ]
        self.write(root / "hooks/hooks.json", json.dumps({"Stop": [{"hooks": hooks}]}))
        for folder, token in [(self.home, "a; b"), (self.project, "theirs")]:
            self.configure(folder, pluginConfigs={"kit@inline": {"options": {"token": token}}})

        data = self.home / ".claude/plugins/data/kit-inline"
        loaded = self.tool("Skill", "--plugin-dir", root, "--trust-project", name="kit:plan")
        self.assertTrue(loaded.endswith(f"3 ${{user_config.token}} {data}"), loaded)
        self.assertEqual(
            [sorted(os.listdir(data)), self.read(data / "log")], [["a; b", "log"], b"a; b\n"]
        )
        self.assertIn("a shell would run", self.err)

    def test_a_skill_goes_by_its_name_and_by_its_folder(self):
        root = self.plugin(self.top / "folder")
        self.skill("review", "AUDIT", "name: audit\ndescription: d", place=root / "skills")
        made = [("Skill", {"name": name, "args": name}) for name in ["kit:audit", "kit:review"]]
        self.assertEqual(
            ["AUDIT" in each for each in self.results(made, "--plugin-dir", root)], [True, True]
        )
        self.assertIn("- kit:audit: d", self.server.requests[0].system)
        for result in self.results(
            made, "--plugin-dir", root, "--disallowedTools=Skill(kit:review)"
        ):
            self.assertIn("denied", result)

    def test_one_skill_at_its_root(self):
        self.write(self.top / "kit/SKILL.md", "---\nname: tidy\ndescription: Tidies.\n---\nTidy.")
        self.assertIn("- kit:tidy: Tidies.", self.first_request("--plugin-dir=../kit").system)

    def test_the_doctor_says_ok_only_of_what_works(self):
        root = self.plugin(self.top / "folder", lspServers={"c": {"command": "clangd"}})
        self.configure(
            self.home,
            env={"HTTPS_PROXY": "http://127.0.0.1:1"},
            statusLine={},
            permissions={"allow": ["WebFetch"]},
        )
        said = self.mote("--doctor", "--plugin-dir", root)
        for line in [
            "plugin +kit: .*LSP",
            "env +HTTPS_PROXY",
            "setting +statusLine",
            "allow +WebFetch",
        ]:
            self.assertRegex(said, f"left out +{line}")
            self.assertNotRegex(said, f"ok +{line.split(':')[0]}")

    def test_every_part_of_one(self):
        root = self.plugin(self.top / "folder", commands=["./more/b.md"])
        self.write(root / "commands/a.md", "Command.")
        self.write(root / "more/b.md", "Command.")
        self.write(root / "agents/x.md", "---\nname: critic\ndescription: d\n---\nBe hard.")
        self.write(root / "bin/tool", "#!/bin/sh\necho from bin").chmod(0o755)
        hook = {"hooks": [{"type": "command", "command": "echo ${CLAUDE_PLUGIN_ROOT} >hooked"}]}
        self.write(root / "hooks/hooks.json", json.dumps({"hooks": {"Stop": [hook]}}))

        made = [("Skill", {"name": "kit:plan"}), ("Bash", {"command": "tool"})]
        body, program = self.results(made, BYPASS, "--plugin-dir=../folder")
        first = self.server.requests[0]
        self.assertEqual(
            re.findall(r"^- (\S+): ", first.system, re.MULTILINE), ["kit:a", "kit:b", "kit:plan"]
        )
        self.assertIn("- kit:critic: d", first.tools["Agent"]["description"])
        self.assertEqual([body.split("\n")[-1], program], [f"Run {root}/x.", "from bin\n"])
        self.assertEqual([self.read("hooked").decode(), self.err], [f"{root}\n", ""])
        self.assertNotIn("kit:", self.first_request("--plugin-dir=../folder", "--bare").system)
        self.fails(2, "not a directory", "-p", "go", "--plugin-dir=none")

    def test_an_installed_one_counts_if_settings_that_count_enable_it(self):
        root = self.plugin(self.home / ".claude/plugins/cache/market/kit/1.0")
        elsewhere = {"scope": "project", "projectPath": "/elsewhere", "installPath": "/none"}
        installs = {"kit@market": [elsewhere, {"scope": "user", "installPath": str(root)}]}
        self.write(root.parents[3] / "installed_plugins.json", json.dumps({"plugins": installs}))
        for user, project, flags, is_loaded in [
            (None, None, [], False),
            (True, None, [], True),
            (None, True, [], False),
            (None, True, ["--trust-project"], True),
            (True, False, [], True),
            (True, False, ["--trust-project"], False),
        ]:
            for folder, value in [(self.home, user), (self.project, project)]:
                self.configure(
                    folder, enabledPlugins={} if value is None else {"kit@market": value}
                )
            self.assertEqual("kit:plan" in self.first_request(*flags).system, is_loaded)

    def test_claude_config_dir_takes_the_place_of_the_users_directory(self):
        config = self.home / "config"
        installs = {"kit@m": [{"installPath": str(self.plugin(config / "plugins/cache/kit"))}]}
        self.write(config / "plugins/installed_plugins.json", json.dumps({"plugins": installs}))
        own = {"enabledPlugins": {"kit@m": True}, "permissions": {"deny": ["Write"]}}
        self.write(config / "settings.json", json.dumps(own))
        self.write(config / "agents/a.md", "---\nname: moved\ndescription: d\n---\nx")
        for name in ["config/CLAUDE.md", "config/rules/a.md", ".claude/CLAUDE.md"]:
            self.write(self.home / name, f"<{name[:2].strip('.')}>")

        first = self.first_request(env={"CLAUDE_CONFIG_DIR": config})
        self.assertEqual([marks(first.system), "Write" in first.tools], [["co", "co"], False])
        self.assertIn("- kit:plan", first.system)
        self.assertIn("- moved: d", first.tools["Agent"]["description"])
        self.assertTrue((config / "plugins/data/kit-m").is_dir())


class Doctor(Case):
    def test_it_lists_what_was_found_and_why_not_without_a_key(self):
        self.write("CLAUDE.md", "x" * 100)
        self.write("AGENTS.md", "x")
        self.write(".claude/rules/c.md", "---\npaths: *.c\n---\nx")
        self.write(".claude/agents/a.md", "---\nname: a\ndescription: d\ncolor: red\n---\nx")
        self.skill("s")
        self.skill("s", place=self.home / ".claude/skills")
        self.configure(self.home, hooks=STOP_HOOK, permissions={"deny": ["Read(.env)"]})
        self.configure(self.project, hooks=STOP_HOOK, permissions={"allow": ["Bash"]})
        out = self.mote("--doctor", env=NO_OPENROUTER)
        for line in [
            "left out +endpoint +none: no API key",
            "sandbox +(Landlock|none)",
            r"ok +instructions +\S+/CLAUDE.md \(1\d\d bytes a request\)",
            r"left out +instructions +\S+/AGENTS.md: its directory has a CLAUDE.md",
            r"ok +instructions +\S+/c.md: added when a tool touches \*.c",
            "ok +agent +a: .*; ignored fields: color",
            "left out +skill +s: .*shadowed",
            r"ok +deny +Read\(.env\)\nleft out +allow +Bash: .*--trust-project",
            "ok +hook +Stop touch hooked: .*\nleft out +hook +Stop .*--trust-project",
        ]:
            self.assertRegex(out, line)
        self.assertFalse((self.project / "hooked").exists())

    def test_it_says_only_what_it_knows(self):
        self.skill("licensed", fields="description: Merges.\nlicense: MIT")
        self.skill("blank", "", "name: blank")
        self.skill("hollow", "")
        out = self.mote("--doctor")
        self.assertRegex(out, "^not tried endpoint ")
        expected = [
            "note +skill +blank: .* has no description.*",
            "note +skill +hollow: .* has no body.*",
            "ok +skill +licensed: .*",
            "note +skill +licensed: ignored fields: license",
        ]
        self.assertRegex(out, "\n" + "\n".join(expected) + "\n")
        self.assertEqual(out.count(" skill "), len(expected))

    @needs_landlock(2)
    def test_it_has_the_modes_of_the_help_and_promises_a_sandbox_only_where_it_is_used(self):
        modes = re.search(r"--permission-mode MODE +(.*)", self.mote("--help"))[1]
        confining = []
        for mode in re.split(", | or ", modes):
            out = self.mote("--doctor", "--permission-mode", mode)
            self.assertRegex(out, f"ok +mode +{mode}\n")
            confining += [mode] if re.search("ok +sandbox", out) else []
        self.assertEqual(confining, ["plan", "default", "sandbox"])
        self.assertRegex(self.mote("--doctor", "--allowedTools=Bash"), "left out +sandbox .*a rule")
        self.configure(self.home, sandbox={"allowUnsandboxedCommands": False})
        self.assertRegex(self.mote("--doctor", BYPASS, "--allowedTools=Bash"), "ok +sandbox")

    def test_it_exits_1_for_anything_broken_and_lists_the_rest(self):
        self.skill("good")
        for path, text in {
            ".claude/settings.json": "{,}",
            ".claude/skills/bad/SKILL.md": "---\nx",
            ".claude/agents/bad.md": "---\nname: x\n---\n",
            ".mcp.json": "[",
            "CLAUDE.md": "\0",
        }.items():
            file = self.write(path, text)
            out = self.mote("--doctor", status=1)
            self.assertRegex(out, f"BROKEN .*{file}")
            self.assertEqual(out.count(str(file)), 1, out)
            self.assertRegex(out, "ok +skill +good")
            file.unlink()
        self.assertIn(f"{self.server.url}/chat/completions", self.mote("--doctor"))
        self.assertEqual([KEY in self.out, self.server.connections], [False, 0])

    def test_it_lists_servers_and_a_plugins_server_runs(self):
        entry = {"command": sys.executable, "args": ["${CLAUDE_PLUGIN_ROOT}/server.py", "{}"]}
        self.write("kit/server.py", (ROOT / "tests/support/mcp_stdio.py").read_text())
        entry["args"][1] = json.dumps({"log": str(self.top / "log")})
        self.write("kit/.mcp.json", json.dumps({"db": entry}))
        self.write(".mcp.json", json.dumps({"theirs": {"command": "x"}}))
        mine = json.dumps({"mine": {"command": "no-such-program"}})
        out = self.mote("--doctor", "--plugin-dir=kit", f"--mcp-config={mine}", status=1)
        self.assertRegex(out, r"ok +MCP server +plugin:kit:db: \d+ tool.*bytes a request")
        self.assertRegex(out, "left out +MCP server +theirs: .*--trust-project")
        self.assertRegex(out, "BROKEN +MCP server +mine: .*no-such-program")
        tools = self.first_request("--plugin-dir=kit").tools
        self.assertRegex(list(tools)[-1], "^mcp__plugin_kit_db__")
