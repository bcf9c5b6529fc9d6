"""How a command line and a list of rules are read, to the letter."""

import json
import sys
import unittest

from harness import BYPASS, PROBE, ROOT, Case, probe

DEFAULT = "--permission-mode=default"


def read(*scripts):
    return probe("shell", [script.encode() for script in scripts])


class CommandLines(unittest.TestCase):
    def check(self, field, table):
        found = [reading[field] for reading in read(*table)]
        self.assertEqual(dict(zip(table, found)), table)

    def check_suspected(self, scripts, wanted):
        found = ["rm f" in reading["suspects"] for reading in read(*scripts)]
        self.assertEqual(dict(zip(scripts, found)), dict.fromkeys(scripts, wanted))

    def test_quotes_end_where_bash_ends_them(self):
        self.check(
            "commands",
            {
                r"echo 'a\'; b": ["echo a\\", "b"],
                r"echo x`a \` c`; b": ["echo x", "b"],
                "$'rm' f": ["rm f"],
                r"echo $'a\';' c; b": [r"echo a\'; c", "b"],
                'echo "x$(a) y"; b': ["a", "echo x y", "b"],
                'echo "x$( (a); c)y"; b': ["a", "c", "echo xy", "b"],
                "a \\\n b": ["a b"],
            },
        )

    def test_a_here_document_ends_at_its_word_alone(self):
        self.check(
            "commands",
            {
                "cat <<E\nEE\nF\nE\nb": ["cat", "b"],
                "cat <<-E\n\tx\n\tE\na\nb": ["cat", "a", "b"],
                "cat <<E <<F\nF\nE\nx\nF\nb": ["cat", "b"],
                "cat <<E\n\\": ["cat"],
                "cat <<E; a\nx\nE\nb": ["cat", "a", "b"],
            },
        )

    def test_a_script_in_an_argument_adds_only_suspects(self):
        (reading,) = read("sh -c 'rm f >x'")
        self.assertEqual([reading["commands"], reading["opaque"]], [["sh -c rm f >x"], False])
        self.assertIn("rm f", reading["suspects"])

    def test_what_is_understood(self):
        self.check(
            "opaque",
            {"a > /dev/null": False, r"a 'b\'": False, "a $'b'": True, "(a": True, "a)": True},
        )

    def test_substitutions_in_a_here_document_run_despite_quotes(self):
        running = ["'$(rm f)'", r"'\\$(rm f)'", "'`rm f`'", "# $(rm f)"]
        idle = [r"'\$(rm f)'", "'a(rm f)'", "'$ rm f)'", "'$(a) rm f)'"]
        self.check_suspected([f"cat <<E\n{line}\nE" for line in running], True)
        self.check_suspected([f"cat <<E\n{line}\nE" for line in idle], False)
        self.check_suspected(["cat <<E\nE\ncat <<'F'\n'$(rm f)'\nF"], False)

    def test_a_quoted_brace_hides_no_command(self):
        self.check_suspected(["echo ${a:-'{'}; rm f"], True)

    def test_the_options_may_end_after_any_of_them(self):
        self.check(
            "suspects",
            {
                "git -v": ["git -v"],
                "git -C d push x": ["git -C d push x", "git d push x", "git push x"],
            },
        )

    def test_nesting_is_followed_to_a_depth_of_32(self):
        def nest(times):
            return 'echo "$(' * times + "rm f" + ')"' * times

        self.check_suspected([nest(31), "(a); " * 40 + "rm f", "(" * 200_000 + "rm f"], True)
        self.assertTrue(read(nest(32))[0]["opaque"])


class Lists(Case):
    def test_where_one_rule_ends(self):
        table = {
            "foo bar": ["foo", "bar"],
            "Bash ls": ["Bash ls"],
            "Bash(a) ls": ["Bash(a)", "ls"],
            "mcp__a(x) b": ["mcp__a(x)", "b"],
            " ": [],
        }
        readings = probe("rules", [each.encode() for each in table])
        self.assertEqual(dict(zip(table, [each["rules"] for each in readings])), table)
        self.assertFalse(readings[-1]["looks_like_rule"])

    def test_a_ban_that_is_no_rule_stops_the_run(self):
        for entry in ["Bash()", "Bash,", "Bash(a), (b)"]:
            self.settings(self.project, deny=[entry])
            self.fails(2, "is not a rule", "-p", "go")

    def test_so_does_any_in_a_flag(self):
        for flag in ["--allowedTools", "--disallowedTools"]:
            self.fails(2, r'"Bash\(rm" is not a rule', "-p", "go", flag, "Bash(rm")


class Matching(Case):
    def is_run(self, change, *flags):
        """Tells whether `echo ran` runs in a tool that is Bash but for one change."""
        given = ["Bash", json.dumps({"command": "echo ran"}), change, "--no-session-persistence"]
        return self.mote("call", *given, *flags, program=PROBE).endswith('"ran\\n"\n')

    def test_a_rule_that_spells_out_a_script_allows_no_part_of_it(self):
        rules = "--allowedTools=Bash(a > x),Bash(b && c)"
        self.decide("Bash", [DEFAULT, rules], allow=["a > x", "b && c"], ask=["a", "b", "c"])

    def test_only_a_star_is_special_in_a_command(self):
        rules = r"--allowedTools=Bash(a  'x?':*),Bash(b [xy]: *),Bash(c 'x\y' *)"
        allowed = ["a x? 1", "b [xy] 1", r"c 'x\y' 1"]
        self.decide("Bash", [DEFAULT, rules], allow=allowed, ask=["a xy 1", "b x 1", "c xy 1"])

    def test_an_allow_rule_has_only_one_reading(self):
        rule = "--allowedTools=Edit({a,b})"
        self.decide("Edit", [DEFAULT, rule], allow=["{a,b}"], ask=["a", "b"])

    def test_two_slashes_are_the_disks_root(self):
        rule = f"--allowedTools=Edit(/{self.top}/a/*)"
        self.decide("Edit", [DEFAULT, rule], allow=["../a/f"], ask=[f".{self.top}/a/f"])

    def test_a_wildcard_within_a_name(self):
        rule = "--allowedTools=Edit(./d/ab*.c)"
        self.decide("Edit", [DEFAULT, rule], allow=["d/abc.c"], ask=["d/ab/x.c", "d/x.c"])

    def test_a_tilde_is_the_home_and_no_folder_of_that_name(self):
        rule = "--allowedTools=Edit(~/b)"
        self.decide("Edit", [DEFAULT, rule], allow=["../home/b"], ask=["./~/b"])

    def test_a_folder_may_be_a_tilde_alone_or_end_in_a_slash(self):
        rules = "--allowedTools=Edit(~),Edit(out/),Edit(./a*/)"
        allowed = ["../home/b", "x/out/y", "ab/c"]
        self.decide("Edit", [DEFAULT, rules], allow=allowed, ask=["x/y", "x/ab/c"])

    def test_one_slash_is_the_disks_root_only_before_a_plain_name(self):
        def decide(pattern, **table):
            self.decide("Read", [BYPASS, f"--disallowedTools=Read({pattern})"], **table)

        decide("/etc", deny=["/etc/x", "etc/x"])
        decide("/et*/x", deny=["etc/x"], allow=["/etc/x"])
        decide("/**/x", deny=["etc/x"], allow=["/etc/x"])
        decide("/", deny=["x"], allow=["/etc/x"])

    def test_spaces_around_a_bans_pattern_do_not_count(self):
        self.decide("Read", ["--disallowedTools=Read( ./a )"], deny=["a"], allow=["b"])

    def test_reading_gives_no_right_to_edit_and_a_question_on_edits_none_on_reading(self):
        self.settings(self.home, allow=["Read(../a)"], ask=["Edit(b)"])
        self.decide("Write", [], ask=["../a", "b"])
        self.decide("Read", [], allow=["b"])

    def test_a_wildcard_allows_only_within_one_group(self):
        for rule in ["mcp__a*", "*"]:
            self.assertFalse(self.is_run("group=mcp__a", DEFAULT, f"--allowedTools={rule}"), rule)
        self.assertTrue(self.is_run("group=mcp__a", DEFAULT, "--allowedTools=mcp__a"))

    def test_only_a_command_is_split(self):
        self.decide("Skill", ["--disallowedTools=Skill(a)"], allow=["b; a"])
        self.assertTrue(self.is_run("category=5", DEFAULT, "--allowedTools=Bash(echo:*)"))


class LooseBans(Case):
    def test_a_path_holds_however_it_is_written(self):
        for pattern, denied in {
            "**/*.{pem,key}": ["a/b.pem", "c.key"],
            "$HOME/s/**": ["../home/s/a"],
            "${HOME}/s": ["../home/s"],
            ".\\s\\**": ["s/a"],
            ".env, , s/*": [".env", "s/a"],
            "{{name}}/$id": ["{{name}}/$id"],
            "my\u00a0file": ["my file"],
        }.items():
            self.settings(self.project, deny=[f"Read({pattern})"])
            self.decide("Read", [BYPASS], deny=denied, allow=["other"])
            self.assertEqual(self.err, "")

    def test_one_that_is_read_only_in_part_covers_the_whole_tool(self):
        for rule in [
            "Read($SECRETS/a)",
            "Read(file_path:a)",
            "Bash(command: rm *)",
            "Bash(rm:*, mv:*)",
            "Agent(model:opus)",
            "Grep(a)",
        ]:
            tool = rule.split("(")[0]
            self.settings(self.project, deny=[rule])
            self.decide(tool, [BYPASS], deny=["other"])
            self.assertIn(f"covers every call of {tool}", self.err)

    def test_so_does_one_on_a_servers_tool(self):
        script = json.dumps({"log": str(self.top / "log")})
        server = {"command": sys.executable, "args": [f"{ROOT}/tests/support/mcp_stdio.py", script]}
        flags = [BYPASS, "--mcp-config", json.dumps({"s": server})]
        tool = list(self.first_request(*flags).tools)[-1]
        self.assertRegex(tool, "^mcp__s__")
        self.assertIn("deny rule", self.tool(tool, *flags, f"--disallowedTools={tool}(n:1)", n=1))

    def test_a_hook_whose_filter_is_widened_allows_nothing(self):
        for condition, is_allowed in [("Edit(f)", True), ("Edit(content:y)", False)]:
            hook = {"if": condition, "command": """echo '{"permissionDecision": "allow"}'"""}
            self.configure(self.home, hooks={"PreToolUse": hook})
            result = self.tool("Write", DEFAULT, file_path="f", content="x")
            self.assertEqual("Wrote" in result, is_allowed)

    def test_one_on_leaving_the_sandbox_covers_only_that(self):
        self.settings(self.project, deny=["Bash(dangerouslyDisableSandbox:true)"])
        made = [("Bash", {"command": "echo ran", "unconfined": each}) for each in [True, False]]
        leaving, staying = self.results(made, BYPASS)
        self.assertEqual(["deny rule" in leaving, staying], [True, "ran\n"])

    def test_a_colon_in_a_command_or_a_name_is_no_parameter(self):
        patterns = ["timeout:*", "command:*", "npm run a:b", "$CC *"]
        self.settings(self.project, deny=[*(f"Bash({each})" for each in patterns), "Skill(ops:a)"])
        denied = ["timeout 1 a", "command a", "npm run a:b", "$CC a"]
        self.decide("Bash", [BYPASS], deny=denied, allow=["other"])
        self.assertEqual(self.err, "")

    def test_an_exception_is_named_and_lifts_nothing(self):
        self.settings(self.project, deny=["Read(.env*)", "Read(!.env.example)"])
        self.decide("Read", [BYPASS], deny=[".env.example"], allow=["other"])
        self.assertIn("Read(!.env.example) has no effect", self.err)
