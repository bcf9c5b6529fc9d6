"""Commands get the user's environment variables and tools' settings, without the secrets in them."""

from harness import Case, core_too, needs, needs_landlock, uses_extras

SECRET = "dummy-secret"


@core_too
@needs_landlock(2)
class Variables(Case):
    def passed(self, variables, *flags):
        lines = self.bash("env", *flags, env=variables).splitlines()
        return [name for name in variables if any(line.startswith(f"{name}=") for line in lines)]

    def test_a_name_that_looks_secret_is_withheld(self):
        names = "GITHUB_TOKEN AWS_SECRET_ACCESS_KEY PGPASSWORD DB_PASS npm_config__auth MYSQL_PWD"
        names += " STRIPE_APIKEY SENTRY_DSN SSH_AUTH_SOCK GH_PAT BW_SESSION SLACK_WEBHOOK_URL"
        names += " API_KEY2 API_TOKENS AWS_CREDS DB_PSW MNEMONIC"
        self.assertEqual(self.passed(dict.fromkeys(names.split(), "x")), [])

    def test_so_is_a_value(self):
        values = ["postgres://me:word@db.invalid/x", "ghp_" + "a" * 36, "x sk-" + "a" * 17]
        values += ["https://a.invalid https://me@b.invalid", "Server=a;Password=b"]
        values += ["-----BEGIN PRIVATE KEY-----", "postgres://me:a/b@db/x", "me:a@tcp(db:3306)/x"]
        self.assertEqual(self.passed({f"V{n}": value for n, value in enumerate(values)}), [])

    def test_the_others_pass(self):
        plain = {
            "CFLAGS": "-O2",
            "GIT_AUTHOR_NAME": "Me",
            "GIT_CONFIG_KEY_0": "core.abbrev",
            "MIRROR": "https://mirror.invalid/@scope/a https://mirror.invalid:8443/@scope/a",
            "MAX_TOKENS": "9",
            "REMOTE": "ssh://git@host.invalid/a",
            "TOKENIZERS_PARALLELISM": "1",
            "KEYBOARD": "sk-latin",
            "PWD": self.project,
            "PATH": "/usr/bin:/bin:/opt/sk-" + "a" * 20,
        }
        self.assertEqual(self.passed(plain), list(plain))

    def test_the_model_is_told_the_names_and_the_user_can_pass_one(self):
        variables = dict.fromkeys(["A_TOKEN", "B_TOKEN", "C_TOKEN"], SECRET)
        self.assertEqual(
            self.passed(variables, "--allow-env=A_TOKEN,C_TOKEN"), ["A_TOKEN", "C_TOKEN"]
        )
        self.assertIn("are withheld: B_TOKEN.", self.server.requests[0].system)

    def test_the_settings_can_withhold_any_other(self):
        entries = [{"name": "PLA*", "mode": "deny"}]
        self.configure(self.project, sandbox={"credentials": {"envVars": entries}})
        self.assertEqual(self.passed({"PLAIN": "x", "OTHER": "x"}, "--allow-env=PLAIN"), ["OTHER"])

    def test_that_setting_stops_a_run_whose_commands_would_all_run_outside(self):
        self.configure(self.home, sandbox={"credentials": {"envVars": ["PLAIN"]}})
        for flag in "--allowedTools=Bash", "--permission-mode=bypassPermissions":
            self.fails(2, "sandbox.credentials, which can't hold", "-p", "go", flag)

    @needs("git")
    def test_git_works_if_a_setting_among_its_variables_is_withheld(self):
        env = {
            "GIT_CONFIG_VALUE_0": "Authorization: x",
            "GIT_CONFIG_KEY_0": "http.extraHeader",
            "GIT_CONFIG_COUNT": "1",
        }
        self.assertEqual(self.bash("git init -q && git config core.bare", env=env), "false\n")

    def test_gits_harmless_variables_outlast_another_that_is_withheld(self):
        env = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "a.b", "GIT_CONFIG_VALUE_0": "c"}
        self.assertEqual(self.bash("echo $GIT_CONFIG_COUNT", env={**env, "A_TOKEN": "x"}), "1\n")

    def test_isolation_passes_only_a_short_list(self):
        variables = {"CFLAGS": "-O2", "CI": "1", "MINE": "x"}
        self.assertEqual(self.passed(variables, "--isolate", "--allow-env=MINE"), ["CI", "MINE"])

    @uses_extras
    def test_those_of_the_settings_are_judged_alike(self):
        self.configure(self.home, env={"MY_TOKEN": SECRET, "MY_MODE": "fast"})
        result = self.bash("env")
        self.assertEqual([SECRET in result, "MY_MODE=fast" in result], [False, True])


@core_too
@needs_landlock(2)
class Copies(Case):
    def copy(self, path, text, *flags):
        self.write(self.home / path, text.replace("SECRET", SECRET))
        result = self.bash(f"cd; cat {path}", *flags)
        self.assertNotIn(SECRET, result)
        return result

    def test_npm_keeps_its_mirror(self):
        text = "registry=https://me:SECRET@mirror.invalid/\r\n; was SECRET\r\n"
        text += "//mirror.invalid/:_authToken=SECRET\r\nfund=false\r\n"
        self.assertEqual(
            self.copy(".npmrc", text), "registry=https://mirror.invalid/\nfund=false\n"
        )

    def test_a_secret_may_take_several_lines(self):
        text = '[registry]\ntoken = """\nSECRET==\n"""\nretry = 2\n[a]\npassword =\n  x: SECRET\n[net]\n'
        text += 'header = "Bearer SECRET"\n'
        self.assertEqual(
            self.copy(".cargo/config.toml", text), "[registry]\nretry = 2\n[a]\n[net]\n"
        )

    def test_a_secret_in_an_inline_table(self):
        text = (
            '[install]\nregistry = { url = "https://a.invalid", token = "SECRET" }\nexact = true\n'
        )
        self.assertEqual(self.copy(".bunfig.toml", text), "[install]\nexact = true\n")

    def test_maven_keeps_its_mirror(self):
        mirror = "<mirror><url>https://mirror.invalid</url></mirror><passphrase/>"
        secrets = (
            "<servers><server><id>SECRET</id></server></servers><a.password>\nSECRET\n</a.password>"
        )
        secrets += "<url>jdbc:a?password=SECRET</url><sonar.login>SECRET</sonar.login>"
        text = f"<settings>{secrets}{mirror}</settings>"
        self.assertEqual(self.copy(".m2/settings.xml", text), f"<settings>{mirror}</settings>")

    def test_a_deny_rule_keeps_a_file_from_being_copied(self):
        self.copy(".npmrc", "a=SECRET", "--disallowedTools=Read(~/.npmrc)")

    @needs("git")
    def test_git_keeps_its_includes_and_its_ignore_file(self):
        self.make_repository()
        self.write(self.home / "ignored", ".envrc\n")
        self.write(".envrc", "")
        work = f"[user]\nemail = work@example.invalid\n[github]\ntoken = {SECRET}\n"
        self.write(self.home / "work", work + "[include]\npath = work-too\n")
        self.write(self.home / "work-too", "[alias]\nst = status -s\n")
        self.write(
            self.home / ".gitconfig",
            f'[includeIf "gitdir:{self.project}/"]\npath = ~/work\n[core]\nexcludesFile = ~/ignored\n'
            f'[url "https://me:{SECRET}@a.invalid/"]\ninsteadOf = a:\n'
            f"[http]\nextraHeader = {SECRET}\n[alias]\nup = !curl -d token={SECRET}\n",
        )
        self.assertEqual(self.bash("git st; git config user.email"), "work@example.invalid\n")
        self.assertNotIn(SECRET, self.bash("git config -l; grep -r . ~"))
        self.assertNotIn("alias", self.bash("git config -l", "--isolate"))

    @needs("git")
    def test_git_trusts_another_users_repository_only_in_isolation(self):
        ask = "git config --global safe.directory"
        self.assertEqual(self.bash(ask, "--isolate"), "*\n")
        self.write(self.home / ".gitconfig", "[user]\nname = Me\n")
        self.assertEqual(self.bash(ask, "--isolate"), "*\n")
        self.assertNotIn("*", self.bash(ask))

    def test_git_files_that_include_each_other(self):
        self.assertIn(
            "name = Me", self.copy(".gitconfig", "[include]\npath=.gitconfig\n[user]\nname = Me")
        )
