"""A confined command leaves nothing that git or mote would later run or obey."""

import re
import shutil
from pathlib import Path

from harness import BYPASS, Case, core_too, needs, needs_landlock, needs_namespaces, wait_until
from server import call, say


class Watch(Case):
    def put_back(self, *commands, flags=(), **options):
        """Runs the commands, and returns the paths that stderr names as put back."""
        (self.top / "tmp").mkdir(exist_ok=True)
        env = {"TMPDIR": self.top / "tmp", **options.pop("env", {})}
        self.told = self.results(
            [("Bash", {"command": each}) for each in commands], *flags, env=env, **options
        )
        return re.findall(r"mote: (\S+) was put back", self.err.replace(f"{self.project}/", ""))

    def has(self, path):
        return (self.project / path).exists()


@core_too
@needs_landlock(2)
class Settings(Watch):
    def test_a_new_file_is_taken_away_kept_and_named(self):
        for file in (
            ".claude/settings.json",
            ".claude/settings.local.json",
            ".mcp.json",
            ".claude/hooks/a",
        ):
            self.assertEqual(self.put_back(f"mkdir -p .claude/hooks; echo '{{ }}' >{file}"), [file])
            self.assertFalse(self.has(file))
            self.assertIn(f"{file} was put back", self.told[0])
            rejected = re.search(r"the rejected version is (\S+)", self.err)[1]
            self.assertEqual(Path(rejected).read_text(), "{ }\n")

    def test_a_file_that_is_changed_removed_or_replaced_comes_back(self):
        file = ".claude/settings.json"
        old = self.settings(self.project, deny=["Bash(curl:*)"]).read_bytes()
        for command in [
            f"echo {{}} >{file}",
            f"sed -i s/curl/wget/ {file}",
            "rm -r .claude",
            f"rm {file}; mkdir {file}",
            f"echo {{}} >other; ln -sf ../other {file}",
            "mv .claude old; mkdir new; echo {} >new/settings.json; ln -s new .claude",
            f"echo {{}} >{file}; chmod 555 .claude",
        ]:
            self.assertTrue(self.put_back(command), command)
            self.assertEqual((self.project / file).resolve(), self.project / file)
            self.assertEqual(self.read(file), old, command)
        self.assertEqual(self.read("new/settings.json"), b"{}\n")

    def test_that_needs_no_namespaces(self):
        self.assertEqual(
            self.put_back("echo {} >.mcp.json", env=self.faults(FAULT_UNSHARE=1)), [".mcp.json"]
        )

    def test_a_background_jobs_change_is_put_back_when_the_task_ends(self):
        def answer(_):
            self.write("go", "")
            wait_until(lambda: self.has(".mcp.json"))
            return say("done")

        job = "(until [ -e go ]; do sleep 0.01; done; echo {} >.mcp.json) >/dev/null 2>&1 &"
        script = [call("Bash", command=job), answer]
        self.mote("-p", "go", script=script, env={"TMPDIR": self.top})
        self.assertEqual([self.has(".mcp.json"), self.err.count("was put back")], [False, 1])

    def test_the_users_own_changes_stay(self):
        def edit(_):
            self.write(".mcp.json", "{}")
            return call("Bash", command="true")

        self.mote("-p", "go", script=[call("Bash", command="true"), edit, say("done")])
        self.assertEqual([self.has(".mcp.json"), self.err], [True, ""])

    def test_so_do_those_of_a_command_that_the_user_let_out(self):
        self.assertEqual(
            self.put_back(
                "true", "touch .mcp.json", "true", flags=["--allowedTools=Bash(touch:*)"]
            ),
            [],
        )
        self.assertTrue(self.has(".mcp.json"))

    def test_the_users_own_settings_if_they_lie_in_the_workspace(self):
        (self.project / "config").mkdir()
        env = {"CLAUDE_CONFIG_DIR": self.project / "config"}
        self.put_back("echo {} >config/settings.json", env=env)
        self.assertFalse(self.has("config/settings.json"))

    def test_the_file_tools_ask(self):
        for path in ".mcp.json", ".claude/hooks/guard.sh":
            self.assertIn("permission denied", self.tool("Write", file_path=path, content="{}"))
        self.assertIn("Wrote", self.tool("Write", BYPASS, file_path=".mcp.json", content="{}"))
        self.assertTrue(self.has(".mcp.json"))


@core_too
@needs_landlock(2)
@needs("git")
class Git(Watch):
    def setUp(self):
        super().setUp()
        self.write("sub/file", "")
        self.make_repository()

    def config(self, folder="."):
        return self.shell(f"git -C {folder} config --local -l")

    def test_settings_that_name_a_program_or_a_file(self):
        names = [
            *("core.hooksPath", "core.fsmonitor", "core.editor", "core.pager", "core.sshCommand"),
            *("core.askPass", "credential.https://a.invalid.helper", "diff.a]b.textconv"),
            *("merge.x.driver", "filter.x.smudge", "gpg.ssh.program", "mergetool.x.cmd"),
            *("include.path", "includeIf.gitdir:/x/.path", "pager.log", "remote.x.uploadpack"),
            *("core.worktree", "protocol.ext.allow", "url.ext::x.insteadOf"),
        ]
        commands = [f"git config -f .git/config '{name}' /dev/null" for name in names]
        commands += [
            f"git config alias.x '{value}'"
            for value in ("!echo a; b", "rebase -x a", "config a.b c")
        ]
        commands += ["git config core.hooksPath true", "git config include.path cat"]
        commands.append("git remote add x ext::a && git config --unset remote.x.fetch")
        before = self.config()
        self.assertEqual(self.put_back(*commands), [".git/config"] * len(commands))
        self.assertEqual(self.config(), before)

    def test_the_rest_of_such_a_change_stays_and_the_users_programs_come_back(self):
        self.shell("git config core.editor vi; git config core.pager less")
        self.put_back(
            "git config core.editor x; git config --unset core.pager; git config user.name Me"
        )
        self.assertEqual(
            self.shell("for k in core.editor core.pager user.name; do git config $k; done"),
            "vi\nless\nMe\n",
        )

    def test_ordinary_work_is_left_alone(self):
        self.shell("git config core.editor vi; echo : >.git/hooks/pre-push")
        commands = [
            "git config user.name 'Hey!' && git config alias.st status && git config core.pager cat || :",
            "git config --unset core.pager; git config core.fsmonitor false; git config x.y 'a -c b'",
            "git remote add origin https://a.invalid/editor.git",
            "git checkout -qb editor --track HEAD && git commit -q --allow-empty -m x",
            "echo '# pager = x' >>.git/config",
            "git config remote.origin.partialCloneFilter blob:none",
            "git init -q new && git clone -q . copy && git worktree add -q tree",
            "git add -A 2>/dev/null; rm -rf new copy",
        ]
        self.assertEqual(self.put_back(*commands), [])
        self.assertEqual([each for each in self.told if "Error" in each], [])
        self.assertIn("remote.origin.url", self.config())

    def test_settings_in_unusual_spellings(self):
        before = self.config()
        for text in [
            "[CORE]PAGER=x\n",
            "[core]\n # \\\n editor = x\n",
            '[alias]\n y = \\\n"!x"\n',
            '[alias]\n y = \\\r\n"!x"\n',
            '[alias "a\\"]"]\n y = "!a#b"\n',
            "[core]\n\0\npager = x\n",
            "[core\npager = x\n",
        ]:
            self.write("more", text)
            self.assertEqual(self.put_back("cat more >>.git/config"), [".git/config"], text)
            self.assertEqual(self.config(), before)

    def test_hooks(self):
        hook = self.write(".git/hooks/pre-push", "OLD")
        commands = [
            "echo : >.git/hooks/pre-commit",
            f"echo x >{hook}",
            f"chmod +x {hook}",
            f"rm {hook}",
        ]
        self.assertEqual(len(self.put_back(*commands)), 4)
        self.assertEqual(
            [self.has(".git/hooks/pre-commit"), hook.read_text(), hook.stat().st_mode & 0o100],
            [False, "OLD", 0],
        )

    def test_hooks_and_settings_wherever_the_configuration_puts_them(self):
        self.write("shared.config", "[core]\nhooksPath = .husky/_\n")
        self.write("scripts/check", "OLD")
        (self.project / ".husky/_").mkdir(parents=True)
        (self.project / ".husky/pre-push").symlink_to("../scripts/check")
        self.shell("git config include.path ../shared.config")
        paths = [".husky/_/pre-commit", ".husky/pre-commit", "scripts/check", "shared.config"]
        self.assertEqual(self.put_back(*(f"echo 'pager = x' >>{path}" for path in paths)), paths)
        self.assertIn(
            "permission denied", self.tool("Write", file_path="scripts/check", content="")
        )

    def test_hooks_that_the_users_own_configuration_puts_in_the_workspace(self):
        self.shell("git config --global core.hooksPath hooks")
        self.assertEqual(
            self.put_back("mkdir hooks; echo : >hooks/pre-commit"), ["hooks/pre-commit"]
        )

    def test_another_setting_does_not_make_a_file_a_hook(self):
        self.shell("git config own.notes sub")
        self.assertEqual(self.put_back("echo x >sub/file"), [])

    def test_a_file_tool_does_not_write_through_a_hard_link(self):
        self.bash("ln .git/config copy")
        self.assertIn("permission denied", self.tool("Write", file_path="copy", content="x"))

    def test_a_nested_repository(self):
        plant = (
            "git init -q {0} && git -C {0} config core.fsmonitor x && echo : >{1}/hooks/pre-commit"
        )
        commands = [
            plant.format("a", "a/.git"),
            plant.format("b", "b").replace("init", "init --bare"),
        ]
        self.assertEqual(len(self.put_back(*commands)), 4)
        self.assertNotIn("fsmonitor", self.config("a") + self.config("b"))

    @needs_namespaces
    def test_one_that_moves_to_the_real_tmp(self):
        folder = Path("/tmp", self.top.name)
        self.addCleanup(shutil.rmtree, folder)
        self.put_back(f"git init -q {folder} && git -C {folder} config core.pager x")
        self.assertNotIn("pager", self.config(folder))

    def test_one_that_git_would_enter_is_mended_before_the_next_command(self):
        plant = "git init -q a && git -C a commit -q --allow-empty -m x && git -C a config core.pager x && git add a"
        self.put_back(plant, "cat a/.git/config")
        self.assertNotIn("pager", self.told[1])

    def test_a_pointer_to_a_repository_that_is_not_watched(self):
        self.assertEqual(self.put_back("echo /var/x >.git/commondir"), [".git/commondir"])
        self.assertEqual(self.put_back("echo gitdir: /var/x >sub/.git"), ["sub/.git"])
        self.assertEqual(self.put_back("ln -s /var/x sub/.git"), ["sub/.git"])

    def test_from_a_subdirectory_and_a_worktree(self):
        self.shell("git worktree add -q ../tree")
        for cwd in self.project / "sub", self.top / "tree":
            self.assertEqual(self.put_back("git config core.pager x", cwd=cwd), [".git/config"])

    def test_an_unconfined_command_finds_nothing_planted(self):
        plant = "git init -q a && git -C a config core.pager x"
        self.put_back(plant, "cat a/.git/config", flags=["--allowedTools=Bash(cat:*)"])
        self.assertNotIn("pager = x", self.told[1])
