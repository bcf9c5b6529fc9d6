"""What the sandbox shows beside the workspace can be read, and can't be changed."""

import os

from sandboxed import ISOLATE, SECRET, Sandboxed, read, write

from harness import core_too, needs, needs_landlock, needs_namespaces


@core_too
@needs_landlock(3)
class Shown(Sandboxed):
    def check_read_only(self, paths, *flags, **options):
        for path in paths:
            self.write(path, "TEXT")
        reads = [each for path in paths for each in [f"cat {path}", read(path)]]
        self.all_match("TEXT", self.confined(reads, *flags, **options))

        writes = [each for path in paths for each in [f"echo >{path}", write(path)]]
        self.all_match("Error", self.confined(writes, *flags, **options))
        self.assertEqual({self.read(path) for path in paths}, {b"TEXT"})

    @needs("git")
    def test_the_rest_of_the_repository(self):
        self.write("sub/own", "")
        self.make_repository()
        self.check_read_only([self.project / "above"], cwd=self.project / "sub")
        self.assertIn("TEXT", self.bash("git add own && cat ../above", cwd=self.project / "sub"))

    @needs("git")
    def test_but_not_in_isolation_or_if_the_repository_is_the_home_directory(self):
        self.write("above", SECRET)
        self.write("sub/own", "")
        self.make_repository()
        made = ["cat ../above", read("../above")]
        self.all_match("Error", self.confined(made, ISOLATE, cwd=self.project / "sub"))

        self.shell("git init -q; mkdir sub", self.home)
        self.write(self.home / "above", SECRET)
        self.all_match("Error", self.confined(made, cwd=self.home / "sub"))

    def test_the_users_skills_commands_and_agents(self):
        folders = [".claude/skills", ".claude/commands", ".claude/agents", ".agents/skills"]
        for flags in [], [ISOLATE]:
            self.check_read_only([self.home / each / "notes.txt" for each in folders], *flags)

    def test_a_skill_that_the_user_linked_in_also_in_isolation(self):
        skill = self.skill("mine", place=self.outside).parent
        (self.home / ".claude/skills").mkdir(parents=True)
        os.symlink(skill, self.home / ".claude/skills/mine")
        os.symlink(self.outside, self.home / ".claude/skills/no-skill")
        self.check_read_only([skill / "notes.txt"], ISOLATE)
        self.all_match("Error", self.confined([f"cat {self.secret}"], ISOLATE))

    def test_toolchains_and_what_variables_name(self):
        env = {name: self.top / name for name in ["JAVA_HOME", "RUSTUP_HOME", "PYTHONPATH"]}
        folders = [*env.values(), self.top / "kit/bin", self.top / "kit/lib", self.home / ".pyenv"]
        env["PATH"] = f"/usr/bin:/bin:{self.top}/kit/bin"
        self.check_read_only([folder / "file" for folder in folders], env=env)

    def test_a_program_that_is_linked_from_a_bin_directory_at_home(self):
        for number, name in enumerate(["bin", ".local/bin"]):
            kit = self.top / f"kit{number}"
            (self.home / name).mkdir(parents=True)
            os.symlink(self.program_at(kit / "bin/tool", "true"), self.home / name / "tool")
            env = {"PATH": f"/usr/bin:/bin:{self.home / name}"}
            self.check_read_only([kit / "lib/file"], env=env)

    def test_a_file_that_git_reads_but_not_any_path_in_its_settings(self):
        settings = f"[core]\nexcludesFile = ~/ignored\n[own]\nnotes = {self.secret}\n"
        self.write(self.home / ".gitconfig", settings)
        self.check_read_only([self.home / "ignored"])
        self.all_match("Error", self.confined([f"cat {self.secret}"]))

    @needs_namespaces
    def test_the_system(self):
        """This only asks for the right, so that a fault changes nothing on the machine."""
        folders = [each for each in ["/usr", "/etc", "/opt"] if os.path.isdir(each)]
        asked = [f"test -d {each} && ! test -w {each} && echo shown" for each in folders]
        self.assertEqual(self.confined(asked), ["shown\n"] * len(folders))

    def test_another_repository_in_tmp_that_the_user_names(self):
        for is_repository in True, False:
            folder = self.folder_in("/tmp")
            if is_repository:
                (folder / ".git").mkdir()
            self.confined([f"echo >{folder}/new"], prompt=f"See {folder}")
            self.assertEqual((folder / "new").exists(), not is_repository)
