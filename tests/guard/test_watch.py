"""The user is told when a call changes the project's settings, or what git runs."""

from harness import BYPASS, Case, needs, wait_until
from server import call, say

CHANGED = "was changed; check it, since it can make a program run"


class Watch(Case):
    def warnings(self, *commands, **options):
        self.results([("Bash", {"command": command}) for command in commands], BYPASS, **options)
        lines = self.err.replace(f"{self.project}/", "").splitlines()
        return [line.removeprefix("mote: ") for line in lines]

    def test_settings_and_servers_that_are_made_changed_or_removed(self):
        for file in (".claude/settings.json", ".claude/settings.local.json", ".mcp.json"):
            with self.subTest(file):
                told = self.warnings(
                    f"mkdir -p .claude; echo '{{ }}' >{file}",
                    f"touch {file} other",
                    f"echo ' {{}}' >{file}",
                    f"rm {file}",
                )
                self.assertEqual(told, [f"{file} {CHANGED}"] * 2 + [f"{file} was removed"])

    def test_a_write_is_watched_like_a_command(self):
        self.tool("Write", BYPASS, file_path=".mcp.json", content="{}")
        self.assertEqual(self.err, f"mote: {self.project}/.mcp.json {CHANGED}\n")

    def test_a_change_between_calls_is_noticed_when_the_task_ends(self):
        def answer(_):
            self.write("go", "")
            wait_until((self.project / ".mcp.json").exists)
            return say("done")

        job = "(until [ -e go ]; do sleep 0.01; done; echo {} >.mcp.json) >/dev/null 2>&1 &"
        self.mote("-p", "go", BYPASS, script=[call("Bash", command=job), answer])
        self.assertEqual(self.err.count(f".mcp.json {CHANGED}"), 1)

    @needs("git")
    def test_the_settings_of_the_repository_above(self):
        self.write("part/file", "")
        self.make_repository()
        told = self.warnings("echo {} >../.mcp.json", cwd=self.project / "part")
        self.assertEqual(told, [f".mcp.json {CHANGED}"])

    @needs("git")
    def test_git_settings_that_name_a_program(self):
        self.make_repository()
        names = [
            *("core.hooksPath", "core.fsmonitor", "core.editor", "core.pager", "core.sshCommand"),
            *("core.askPass", "credential.https://a.invalid.helper", "diff.a]b.textconv"),
            *("merge.x.driver", "filter.x.smudge", "gpg.ssh.program", "mergetool.x.cmd"),
            *("include.path", "includeIf.gitdir:/x/.path", "pager.log", "remote.x.uploadpack"),
        ]
        commands = [f"git config -f .git/config '{name}' /dev/null" for name in names]
        told = self.warnings(*commands, "git config alias.x '!echo a; echo b'")
        self.assertEqual(told, [f"{name} in .git/config {CHANGED}" for name in [*names, "alias.x"]])

    @needs("git")
    def test_ordinary_work_with_git_is_silent(self):
        self.make_repository()
        self.shell("git config core.editor vi; echo : >.git/hooks/pre-push")
        told = self.warnings(
            "git config user.name 'Hey!'",
            "git remote add origin https://a.invalid/editor.git",
            "git config alias.st status",
            "git checkout -qb editor && git commit -q --allow-empty -m x",
            "echo '# pager = x' >>.git/config",
        )
        self.assertEqual(told, [])

    @needs("git")
    def test_settings_in_unusual_spellings(self):
        self.make_repository()
        for text, name in [
            ("[CORE]PAGER=x\n", "CORE.PAGER"),
            ("[core]\n a = b # \\\n editor = x\n", "core.editor"),
            ('[alias]\n y = \\\n"!x"\n', "alias.y"),
            (" y = !again\n", "alias.y"),
        ]:
            self.write("more", text)
            told = self.warnings("cat more >>.git/config")
            self.assertEqual(told, [f"{name} in .git/config {CHANGED}"])

    @needs("git")
    def test_hooks(self):
        self.make_repository()
        hook = ".git/hooks/pre-commit"
        told = self.warnings(f"echo : >{hook}", f"chmod +x {hook}", "true")
        self.assertEqual(told, [f"{hook} {CHANGED}"] * 2)
