"""A refusal names the path or the variable and what would open it. Nothing else blames the sandbox."""

from harness import Case, core_too, needs, needs_landlock, needs_namespaces


@core_too
@needs_landlock(2)
@needs_namespaces
class Explanations(Case):
    def explained(self, command, *flags, **options):
        """Returns the explanation, which the model and the user must both get, or ""."""
        result = self.bash(command, *flags, **options)
        reason = result.partition("[In the sandbox, ")[2].partition(". Nobody can grant")[0]
        self.assertEqual(self.err, f"mote: in the sandbox, {reason}\n" if reason else "", result)
        self.assertNotIn("unconfined", result)
        return reason

    def test_a_hidden_path_that_looks_missing(self):
        self.write(self.top / "other/a.txt", "")
        self.write("run.sh", "cat ../other/a.txt")
        folder = f"{self.top}/other exists, but is out of sight; --add-dir {self.top}/other or"
        self.assertIn(folder, self.explained("ls ../other"))
        self.assertIn(folder, self.explained("test -d ../other || echo none"))
        self.assertIn(f"{self.top}/other/a.txt exists, but", self.explained("sh run.sh"))
        self.assertIn(folder, self.explained("touch ../other/new"))
        self.assertIn(f"{self.top} exists, but is out of sight", self.explained("touch ../new"))

    def test_a_file_in_the_home_directory(self):
        self.write(self.home / ".toolrc", "")
        for command in "cat ~/.toolrc", 'cat "$HOME/.toolrc"':
            self.assertIn(
                ".toolrc exists, but is out of sight; sandbox.filesystem.allowRead",
                self.explained(command),
            )

    def test_a_path_with_spaces(self):
        self.write(self.top / "my files/a", "")
        self.assertIn("my files/a exists, but", self.explained(f'cat "{self.top}/my files/a"'))
        script = self.write(self.top / "my project/a.sh", "")
        self.assertEqual(self.explained(f'sh "{script}"', cwd=script.parent), "")

    def test_a_socket(self):
        self.shell("mkfifo ../agent.sock")
        self.assertIn("sandbox.excludedCommands", self.explained("echo >../agent.sock"))

    def test_a_path_that_is_read_only(self):
        self.assertIn("/usr/lib is read-only; --add-dir", self.explained("touch /usr/lib/new"))
        self.assertIn(
            "only $TMPDIR can change", self.explained("touch x", "--permission-mode=plan")
        )

    @needs("git")
    def test_a_checkout_from_a_subdirectory(self):
        self.write("top", "1")
        self.write("sub/file", "1")
        self.make_repository()
        self.shell("echo 2 >top; git commit -qam two")
        reason = self.explained("git checkout -q HEAD~", cwd=self.project / "sub")
        self.assertIn(f"--add-dir {self.project} would open the rest", reason)

    def test_a_variable(self):
        self.write("run.sh", "echo Set MY_TOKEN first; exit 1")
        for command in "echo $MY_TOKEN", "echo ${MY_TOKEN}", "sh run.sh":
            reason = self.explained(command, env={"MY_TOKEN": "x"})
            self.assertEqual(reason, "$MY_TOKEN is withheld; --allow-env MY_TOKEN would pass it")

    def test_nothing_else_is_blamed_on_the_sandbox(self):
        self.write("log", "Connection refused\nSet MY_TOKEN\nfailed to sign\n")
        self.write("locked.sh", "")
        for command in [
            "echo ModuleNotFoundError: No module named x; exit 1",
            "cat missing ../missing /run/missing.sock /usr/missing ~/missing /tmp/missing",
            "./locked.sh",
            "cat log",
            "cat log | head",
            "echo x >/tmp/mote-scratch; cat /tmp/mote-scratch /etc/passwd; rm /tmp/mote-scratch",
            "ls / /dev/null /proc/self /usr/bin/env",
            "echo a / b",
        ]:
            self.assertEqual(self.explained(command, env={"MY_TOKEN": "x"}), "", command)
