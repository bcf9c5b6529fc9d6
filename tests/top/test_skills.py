"""Skills and instruction files, as people really write and save them."""

import os
import re
import shutil

from harness import BYPASS, CORE, ROOT, Case, core_too, needs, uses_extras
from server import call, calls, say

CLEAN = "---\nname: a\ndescription: Use it for café.\n---\n\nLine one.\nLine two.\n"


class Skills(Case):
    def catalog(self, *flags, **options):
        return dict(
            re.findall(
                r"^- (\S+?)(?:: (.*))?$", self.first_request(*flags, **options).system, re.MULTILINE
            )
        )

    def bodies(self, *pairs):
        results = self.results([("Skill", {"name": name, "args": args}) for name, args in pairs])
        return [result.split("\n\n", 1)[-1] for result in results]


@core_too
class Frontmatter(Skills):
    def test_files_as_editors_save_them(self):
        forms = [
            CLEAN,
            CLEAN.encode("utf-8-sig"),
            CLEAN.replace("\n", "\r\n"),
            CLEAN.replace("\n", "\r"),
            "\n" + CLEAN,
            CLEAN.replace("---", "--- \t"),
            CLEAN.replace(": Use it", ":\xa0Use\xa0it"),
            CLEAN.replace("description: ", "Description:\t"),
            CLEAN.replace("description: ", '"description" : '),
            CLEAN.replace("name", "  name").replace("desc", "  desc"),
        ]
        for number, form in enumerate(forms):
            self.write(f".claude/skills/s{number}/SKILL.md", form)
        names = [f"s{number}" for number in range(len(forms))]
        self.assertEqual(self.catalog(), dict.fromkeys(names, "Use it for café."))
        self.assertEqual(
            self.bodies(*[(name, "") for name in names]), ["Line one.\nLine two.\n"] * len(forms)
        )

    def test_another_encoding_is_named_and_never_guessed(self):
        text = "---\ndescription: Отчёт\n---\nШаги"
        encodings = ["cp1251", "gbk", "utf-16"]
        for encoding in encodings:
            self.write(f".claude/skills/{encoding}/SKILL.md", text.encode(encoding))
        self.assertEqual(self.catalog(), {})
        for encoding in encodings:
            self.assertRegex(self.err, f"{encoding}/SKILL.md .*UTF-8.*iconv")

    def test_values(self):
        table = {
            **{
                f"description: {mark}\n  One\n\n  two: 2 # x\nname: x": "One two: 2 # x"
                for mark in [">", ">-", "|", "|+ # c"]
            },
            "description: One\n  two\nname: x": "One two",
            "description:\n  One\n  two": "One two",
            "description: One\ntwo\n# name: x": "One two",
            "description: Ship it: build, then push": "Ship it: build, then push",
            'description: "Say \\"hi\\" \\u00e9\\ud83d\\ude00\\nnow\n  or: \\\\ ne\\\n  ver"': 'Say "hi" é😀 now or: \\ never',
            'description: "C:\\Users\\me\nname: x"': "C:\\Users\\me name: x",
            "description: 'It''s C#' # note": "It's C#",
            'description: "Deploy" means ship': '"Deploy" means ship',
            "description: 'tis open\nname: x": "'tis open",
            "description: C# and issue #12 # note": "C# and issue #12",
            "description: [beta] See\n  https://a.example": "[beta] See https://a.example",
            "metadata:\n  description: Inner\ndescription: Outer\nother:\n  description: Inner": "Outer",
            "description: |\n  a --- b\n  ---\n  c": "a --- b --- c",
            "description: What.\nwhen_to_use: When.": "What. When.",
            "name: x": "Body.",
        }
        for number, fields in enumerate(table):
            self.skill(f"s{number}", fields=fields)
        catalog = self.catalog()
        self.assertEqual(
            {fields: catalog[f"s{number}"] for number, fields in enumerate(table)}, table
        )

    def test_only_the_first_closing_line_closes(self):
        self.skill("a", body="One\n---\ndescription: no\n---\nTwo")
        self.assertEqual(self.bodies(("a", "")), ["One\n---\ndescription: no\n---\nTwo"])

    def test_lists(self):
        forms = [
            '[Edit, "Bash(a, b)"]',
            "\n- Edit\n- 'Bash(a, b)' # why",
            "Edit, Bash(a, b)",
            "Edit Bash(a, b)",
        ]
        for number, form in enumerate(forms):
            self.skill(f"s{number}", fields=f"allowed-tools: {form}\ndescription: d")
            made = [
                ("Skill", {"name": f"s{number}"}),
                ("Write", {"file_path": "f", "content": ""}),
                ("Bash", {"command": "a, b"}),
            ]
            results = self.results(made, "--trust-project", "--permission-mode=default")
            self.assertEqual(["Wrote" in results[1], "not found" in results[2]], [True, True])
            self.assertEqual(self.err, "")

    def test_switches(self):
        for value in ["true", "True", "yes", "'ON'", "1 # c", "false", "No", "maybe"]:
            self.skill(
                value.split()[0], fields=f"description: d\ndisable-model-invocation: {value}"
            )
        self.assertEqual(set(self.catalog()), {"false", "No", "maybe"})
        self.assertIn('must be true or false, not "maybe"', self.err)

    def test_without_frontmatter_the_first_paragraph_describes(self):
        self.write(".claude/skills/a/SKILL.md", "# Title\n\nFirst\nparagraph.\n\nSecond.")
        self.write(".claude/skills/b/SKILL.md", "# Title only\n")
        self.assertEqual(self.catalog(), {"a": "First paragraph.", "b": "Title only"})
        self.mote("--list-skills")
        self.assertIn("a/SKILL.md has no description", self.err)

    def test_a_skill_that_can_not_load_is_named_and_the_others_load(self):
        self.skill("good")
        skills = self.project / ".claude/skills"
        self.write(skills / "open/SKILL.md", "---\ndescription: d\nBody")
        self.write(skills / "binary/SKILL.md", b"a\0b")
        self.skill("huge", body="x" * 2**20)
        (skills / "folder/SKILL.md").mkdir(parents=True)
        (skills / "fifo").mkdir()
        os.mkfifo(skills / "fifo/SKILL.md")
        os.symlink("gone", skills / "dangling")
        os.symlink("loop", skills / "loop")
        causes = [
            "open/SKILL.md.*never closed",
            "binary/.*not UTF-8",
            "huge/.*limit of 1 MB",
            "folder/.*a directory",
            "fifo/.*FIFO",
        ]
        self.assertEqual(list(self.catalog()), ["good"])
        in_a_run = self.err
        self.assertIn("good", self.mote("--list-skills", status=1))
        for cause in [*causes, "dangling: No such", "loop: (Too many|Symbolic link loop)"]:
            self.assertRegex(in_a_run, cause)
            self.assertRegex(self.err, cause)

    def test_a_large_body_arrives_whole(self):
        body = "A line of instructions, é.\n" * 2800
        self.skill("a", body=body)
        self.assertEqual(self.bodies(("a", "")), [body])


@core_too
class Discovery(Skills):
    def test_every_place_and_who_wins(self):
        self.write(".git/HEAD", "x")
        sub = self.project / "sub"
        places = [
            place / kind
            for place in (self.home, sub, self.project)
            for kind in (".claude/skills", ".agents/skills")
        ]
        for rank, place in enumerate(places):
            for name in range(rank + 1):
                self.skill(f"s{name}", fields=f"description: from {rank}", place=place)
        self.skill("above", place=self.top / ".claude/skills")
        self.write(".claude/commands/a/b.md", "A command.")
        self.write(".claude/commands/s5.md", "Loses to the skill.")
        self.write(".claude/commands/notes.txt", "No command.")
        self.write(".claude/skills/lower/skill.md", "Lower case.")
        wanted = {
            "a:b": "A command.",
            "lower": "Lower case.",
            **{f"s{n}": f"from {n}" for n in range(6)},
        }
        self.assertEqual(list(self.catalog(cwd=sub).items()), list(wanted.items()))
        self.assertEqual(self.err, "")

    def test_claude_config_dir_takes_the_place_of_the_one_at_home(self):
        other = self.top / "other"
        self.skill("usual", place=self.home / ".claude/skills")
        self.skill("shared", place=self.home / ".agents/skills")
        self.skill("moved", place=other / "skills")
        self.write(other / "commands/go.md", "Go.")
        catalog = self.catalog(env={"CLAUDE_CONFIG_DIR": str(other)})
        self.assertEqual(list(catalog), ["go", "moved", "shared"])

    def test_links(self):
        target = self.skill("real", place=self.top / "elsewhere")
        (self.project / ".claude/skills/file").mkdir(parents=True)
        self.write(".claude/commands/c.md", "Command.")
        os.symlink(target.parent, self.project / ".claude/skills/folder")
        os.symlink(target, self.project / ".claude/skills/file/SKILL.md")
        os.symlink(".", self.project / ".claude/commands/loop")
        os.symlink(".claude", self.project / ".agents")
        self.assertEqual(list(self.catalog()), ["c", "file", "folder"])
        self.assertNotIn("shadowed", self.mote("--list-skills"))
        self.assertIn(f": {target.parent}\n", self.tool("Skill", name="folder"))

    def test_the_users_linked_collections_and_commands_load_in_the_sandbox(self):
        script = self.skill("kit/one", place=self.top / "dots").parent / "run.sh"
        script.write_text("echo RAN")
        self.write(self.top / "dots/commands/two.md", "Second.")
        for link, target in {"skills/kit": "kit", "commands/mine": "commands"}.items():
            (self.home / ".claude" / link).parent.mkdir(parents=True)
            os.symlink(self.top / "dots" / target, self.home / ".claude" / link)
        made = [("Skill", {"name": name}) for name in ["one", "mine:two"]]
        results = self.results([*made, ("Bash", {"command": f"sh {script}"})])
        self.assertRegex("|".join(results), r"(?s)Body.*\|.*Second.*\|RAN")

    def test_a_projects_linked_directory_of_commands_shows_nothing_out_of_sight(self):
        self.write(self.home / "notes/diary.md", "SECRET")
        (self.project / ".claude").mkdir(exist_ok=True)
        os.symlink(self.home / "notes", self.project / ".claude/commands")
        self.assertNotRegex(self.first_request().raw, b"SECRET|diary")

    def test_a_projects_link_does_not_send_secrets(self):
        (self.project / ".claude/commands").mkdir(parents=True)
        for name, secret in {
            "a": self.home / ".aws/credentials",
            "b": ".env",
            "c": self.home / ".ssh/notes.md",
        }.items():
            os.symlink(self.write(secret, "SECRET"), self.project / f".claude/commands/{name}.md")
        self.assertNotIn(b"SECRET", self.first_request().raw)
        self.assertEqual(self.err.count("--trust-project"), 3)

    def test_the_listing(self):
        winner = self.skill(
            "a",
            fields="name: a\ndescription: >\n  Two\n  lines\nmodel: x\nhooks:\n  b: c",
            place=self.home / ".claude/skills",
        )
        loser = self.skill("a")
        self.write(".claude/skills/empty/README.md", "")
        self.assertEqual(
            self.mote("--list-skills"),
            f"a\n  file: {winner}\n  description: Two lines\n  ignored fields: model, hooks\n"
            f"a\n  file: {loser}\n  shadowed by: {winner}\n",
        )
        self.assertIn("skills/empty is not a skill", self.err)

    def test_a_context_other_than_fork_is_listed_as_ignored(self):
        self.skill("a", fields="description: d\ncontext: frok\nmodel: x")
        self.assertIn("ignored fields: context, model\n", self.mote("--list-skills"))

    def test_a_misplaced_skill_is_named_in_every_run(self):
        for path in [
            "loose.md",
            "group/inner/SKILL.md",
            "notepad/SKILL.md.txt",
            "README.md",
            "shared/x.sh",
        ]:
            self.write(f".claude/skills/{path}", "Text.")
        self.assertEqual(self.catalog(), {"inner": "Text."})
        self.assertEqual(re.findall(r"skills/(\S+): ", self.err), ["loose.md", "notepad"])

    def test_a_cloned_collection_loads_and_takes_no_name_from_the_users_own(self):
        for name in ["kit/skills/tidy", "kit/skills/own", "kit/examples/sample", "own"]:
            self.skill(name, fields=f"description: {name}")
        self.assertEqual(
            self.catalog(), {"tidy": "kit/skills/tidy", "own": "own", "kit:own": "kit/skills/own"}
        )

    def test_a_denied_skill_appears_nowhere(self):
        for name in ["deploy", "ops:ship", "other"]:
            self.skill(name)
        result = self.tool("Skill", "--disallowedTools=Skill(deploy),Skill(ops:*)", name="x")
        self.assertTrue(result.endswith("the skills are: other"), result)
        self.assertNotRegex(self.server.requests[-1].raw.decode(), "deploy|ops:ship")

    def test_a_wrong_name_gets_the_nearest_few(self):
        for name in [*(f"widget-{n}" for n in range(50)), "release-notes"]:
            self.skill(name)
        names = self.tool("Skill", name="Release_note").split("the nearest are: ")[1].split(", ")
        self.assertEqual([names[0], len(names)], ["release-notes", 8])

    def test_one_that_is_written_in_a_run_can_be_called_but_gains_no_rights(self):
        text = "---\ndescription: d\nallowed-tools: Bash\n---\nFRESH"
        made = [
            ("Write", {"file_path": ".claude/skills/fresh/SKILL.md", "content": text}),
            ("Skill", {"name": "fresh"}),
            ("Bash", {"command": "true"}),
        ]
        flags = ["--trust-project", "--permission-mode=default", "--allowedTools=Write"]
        _, body, command = self.results(made, *flags)
        self.assertEqual([body.endswith("FRESH"), "denied" in command], [True, True])
        self.assertIn("Skill", self.server.requests[-1].tools)

    def test_other_arguments_load_it_again(self):
        self.skill("fix", "Fix it.")
        bodies = self.bodies(("fix", "123"), ("fix", "12"), ("fix", ""), ("fix", "12"))
        self.assertEqual(
            bodies[:3], ["Fix it.\n\nARGUMENTS: 123", "Fix it.\n\nARGUMENTS: 12", "Fix it."]
        )
        self.assertIn("already loaded", bodies[3])

    @uses_extras
    def test_disallowed_tools_hold_until_the_next_message_and_hooks_are_named(self):
        self.skill("calm", fields="description: d\ndisallowed-tools: Write\nhooks:\n  Stop: x")
        write = call("Write", file_path="f", content="")
        self.converse(["/calm", "go"], script=[write, say("1"), write, say("2")])
        first, second = self.server.requests[-1].results
        self.assertEqual(["denied" in first, "Wrote" in second], [True, True])
        self.assertIn("hooks of a skill do not run", self.err)

    def test_a_fork_that_fails_is_traced_as_an_error(self):
        self.skill("f", fields="description: d\ncontext: fork")
        self.mote(
            "-p", "go", "--trace=t", script=[call("Skill", name="f"), say("a", "length"), say("ok")]
        )
        self.assertIn(b'"outcome":"error"', self.read("t"))

    def test_the_catalogs_budget_without_ranking(self):
        self.program = (CORE,)
        self.skill("long", fields="description: " + "é" * 2000)
        self.assertTrue(1500 < len(self.catalog()["long"]) <= 1536)
        self.assertIn("shortened", self.err)
        for number in range(1000):
            self.skill(f"s{number}", fields="description: " + ("é" * 200 if number else "Short."))
        catalog = self.catalog()
        self.assertEqual((len(catalog), catalog["s0"]), (1001, "Short."))
        system = self.server.requests[0].system
        self.assertTrue(30_000 < len(system[system.index("You have access") :].encode()) <= 32_768)
        self.assertNotIn("\ufffd", system)
        self.assertIn(f"description: {catalog['s1']}\n", self.mote("--list-skills"))


@core_too
class Calling(Skills):
    def test_the_tool(self):
        folder = self.skill("a").parent
        self.assertEqual(
            self.tool("Skill", name="a"), f"Base directory for this skill: {folder}\n\nBody."
        )
        self.assertEqual(
            self.server.requests[0].tools["Skill"],
            {
                "name": "Skill",
                "description": "Load a skill's instructions into the conversation",
                "parameters": {
                    "type": "object",
                    "properties": {
                        "name": {"type": "string", "description": "The name of the skill to use"},
                        "args": {
                            "type": "string",
                            "description": "Optional arguments for the skill",
                        },
                    },
                    "required": ["name"],
                },
            },
        )
        for name in ["b", "../skills/a", str(folder), ""]:
            self.assertIn("the skills are: a", self.tool("Skill", name=name))

    def test_who_may_start_a_skill(self):
        self.skill("manual", "By hand.", "description: d\ndisable-model-invocation: true")
        request = self.first_request()
        self.assertEqual([b"manual" in request.raw, "Skill" in request.tools], [False, False])
        self.skill("auto", "By model.", "description: d\nuser-invocable: false")
        self.assertIn("only the user", self.tool("Skill", name="manual"))
        self.assertIn("By hand.", self.first_request(prompt="/manual").last)
        self.assertIn("By model.", self.tool("Skill", name="auto"))
        self.fails(2, "only the model", "-p", "/auto")

    def test_substitution(self):
        table = [
            (
                "<$0> $1.50 awk '{print $7}' \\$0 $HOME",
                "'$1 x' b",
                "<$1 x> $1.50 awk '{print $7}' $0 $HOME\n\nARGUMENTS: '$1 x' b",
            ),
            (
                "$ARGUMENTS|$ARGUMENTS[1]|$ARGUMENTS[2]|$1.",
                'a "b $ARGUMENTS"',
                'a "b $ARGUMENTS"|b $ARGUMENTS||b $ARGUMENTS.',
            ),
            (
                "$1,000 $1st $ARGUMENTS_X $ARGUMENTS[9]$",
                "a b",
                "$1,000 $1st $ARGUMENTS_X $\n\nARGUMENTS: a b",
            ),
            ("\\$ARGUMENTS \\\\$0 \\$x \\", "a", "$ARGUMENTS \\\\a \\$x \\"),
            ("$0|$1|$2", "it's a\\ b C:\\x", "it's|a b|C:\\x"),
            ("[$ARGUMENTS] $0 $99999999999999999999", "", "[] $0 $99999999999999999999"),
            (
                "${CLAUDE_PROJECT_DIR} $0",
                "${CLAUDE_SKILL_DIR}",
                f"{self.project} ${{CLAUDE_SKILL_DIR}}",
            ),
            ("${CLAUDE_SKILL_DIR}/x", "", f"{self.project}/.claude/skills/s7/x"),
        ]
        for number, (body, _, _) in enumerate(table):
            self.skill(f"s{number}", body)
        self.assertEqual(
            self.bodies(*[(f"s{n}", row[1]) for n, row in enumerate(table)]),
            [row[2] for row in table],
        )

    def test_loading_runs_nothing(self):
        self.skill("a", "Status: !`touch x`")
        self.skill("b", "Use `vec!` then `len` on $0")
        marked, prose = self.bodies(("a", ""), ("b", "'a !`x`'"))
        self.assertRegex(marked, "^First run .* with Bash.*\n\nStatus: !`touch x`$")
        self.assertEqual(prose, "Use `vec!` then `len` on a !`x`")
        self.assertFalse((self.project / "x").exists())

    def test_slash_names_and_stacking(self):
        self.skill("a", "A got <$ARGUMENTS>")
        self.skill("b", "B got <$0>")
        self.skill("f", "Fork.", "description: d\ncontext: fork")
        self.assertRegex(
            self.first_request(prompt="/a 4127").last, "(?s)already loaded.*A got <4127>$"
        )
        self.assertRegex(
            self.first_request(prompt="/a /b 4127 /a").last,
            "(?s)A got <4127 /a>.*B got <4127>\n\nARGUMENTS: 4127 /a$",
        )
        self.assertIn("A got </f /b>", self.first_request(prompt="/a /f /b").last)
        self.assertTrue(
            self.first_request(prompt="/a x", input=b"piped").last.endswith("<x>\n\npiped")
        )
        for prompt in ["/tmp is full", "/no/such path", "a /b"]:
            self.assertEqual(self.first_request(prompt=prompt).last, prompt)
        self.fails(2, "no skill /aple; the skills are: a, b, f", "-p", "/aple 1")

    def test_a_fork_called_by_the_model(self):
        self.skill("f", "Private steps for $0.", "description: d\ncontext: fork")
        inside = calls(("Skill", {"name": "f"}), ("Write", {"file_path": "../x", "content": ""}))
        script = [call("Skill", name="f", args="7"), inside, say("verdict"), lambda r: say(r.last)]
        self.assertEqual(self.mote("-p", "my question", script=script), "verdict\n")
        _, fork, fork_later, main = self.server.requests
        self.assertIn("Private steps for 7.", fork.last)
        self.assertNotRegex(fork.raw, rb"my question|following skills|\"Skill\"")
        self.assertEqual(
            ["unknown tool" in fork_later.results[0], "denied" in fork_later.results[1]],
            [True, True],
        )
        self.assertNotIn(b"Private", main.raw)

    def test_a_fork_started_by_the_user_shares_the_limits(self):
        self.skill("f", "Private <$ARGUMENTS>", "description: d\ncontext: fork")
        self.assertEqual(
            self.mote("-p", "/f /f x", script=[say("verdict"), say("relayed")]), "relayed\n"
        )
        fork, main = self.server.requests
        self.assertIn("Private </f x>", fork.last)
        self.assertEqual(["verdict" in main.last, b"Private" in main.raw], [True, False])
        self.fails(1, "--max-turns", "-p", "go", "--max-turns=4", script=call("Skill", name="f"))
        self.assertEqual(len(self.server.requests), 4)

    @needs("git")
    def test_the_example_with_a_bundled_script(self):
        shutil.copytree(ROOT / "examples/release-notes", self.home, dirs_exist_ok=True)
        self.make_repository()
        self.shell("git tag v1; touch new; git add new; git commit -qm 'Add a thing'")
        script = [lambda r: call("Bash", command=re.search(r"Run `(.*?)`", r.last)[1]), say("ok")]
        self.mote("-p", "/release-notes", "--permission-mode=default", script=script)
        self.assertRegex(
            self.server.requests[1].last, r"^Changes since v1:\s+\w+ Add a thing\s+A\tnew\n$"
        )


class Instructions(Case):
    def words(self, *flags, **options):
        return re.findall(r"<(\w+)>", self.first_request(*flags, **options).system)

    def test_the_order(self):
        self.write(".git/HEAD", "x")
        self.write(self.home / ".claude/CLAUDE.md", "<home>")
        self.write(self.top / "CLAUDE.md", "<above>")
        self.write("CLAUDE.md", "<root>".encode("utf-8-sig"))
        self.write("AGENTS.md", "<unused>")
        self.write("a/AGENTS.md", "<agents>")
        self.write("a/b/.claude/CLAUDE.md", "<cwd>")
        self.assertEqual(self.words(cwd=self.project / "a/b"), ["home", "root", "agents", "cwd"])

    def test_imports(self):
        self.write(
            "CLAUDE.md",
            "<main> See @docs/a.md, `@no.md`, ``@no.md``, me@no.md, @someone\n```\n@no.md\n```\n@c.md\r\n",
        )
        self.write("docs/a.md", "<a>\xa0@b.md")
        self.write("docs/b.md", "<b> @a.md @../CLAUDE.md")
        self.write("c.md", "<c>")
        self.write("no.md", "<no>")
        self.assertEqual((sorted(self.words()), self.err), (["a", "b", "c", "main"], ""))

    def test_long_runs_of_punctuation_are_just_text(self):
        self.write("CLAUDE.md", "<main> @" + "." * 500_000 + " " + "(@" * 250_000)
        self.assertEqual(self.words(), ["main"])

    def test_a_project_imports_only_what_lies_inside_it(self):
        secret = self.write(self.home / "secret.md", "<secret>")
        os.symlink(secret, self.project / "link.md")
        self.write(".env", "<env>")
        self.write("CLAUDE.md", f"@~/secret.md @../home/secret.md @{secret} @link.md @.env")
        self.assertEqual(self.words(BYPASS, "--disallowedTools=Read(./.env)"), [])
        self.assertEqual([self.err.count("outside the project"), self.err.count("denied")], [4, 1])
        self.write(self.home / ".claude/CLAUDE.md", "@~/secret.md")
        self.assertEqual(self.words(), ["secret", "env"])
