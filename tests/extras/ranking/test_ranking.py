"""More skills and tools than fit, skills that change, and the flags for authors."""

import json
import re
import shutil
import sys

from harness import BYPASS, NO_OPENROUTER, ROOT, Case
from server import call, calls, error, say, skill_follower, turn

MIGRATION = (
    "It knows every table. " * 80 + "Use when the user asks for the database migration status."
)
QUESTION = "What is the database migration status?"


class Crowd(Case):
    def setUp(self):
        super().setUp()
        for n in range(150):
            self.own(f"widget-{n}", f"Handles widget{n}. " + "It files forms neatly. " * 12)
        self.own("apple", MIGRATION)

    def own(self, name, description, body="Body.", more=""):
        self.skill(name, body, f"description: {description}\n{more}", self.home / ".claude/skills")

    def best(self, request):
        return self.mote("--match-skills", request, env=NO_OPENROUTER).split()[1:]


class Lists(Crowd):
    def test_a_message_brings_whole_descriptions_within_the_limit(self):
        request = self.first_request(prompt=f"{QUESTION} Then file the forms.")
        self.assertIn(f"match this message:]\n- apple: {MIGRATION}\n- widget", request.last)
        self.assertIn("151 skills", request.system)
        shutil.rmtree(self.home / ".claude")
        bare = self.first_request(prompt=f"{QUESTION} Then file the forms.")
        self.assertTrue(10_000 < len(request.raw) - len(bare.raw) <= 12 * 1024)

    def test_a_skill_that_a_message_names_is_listed(self):
        for name in ["forms", "notes", "theme"]:
            self.own(name, "Does a thing. " * 30)
        listed = self.first_request(prompt="Help with Forms. It files them neatly.").last
        self.assertRegex(listed, r"\n- forms|name only:.* forms\b")
        self.assertEqual([self.best("notes")[0], self.best("a theme")[0]], ["notes:", "theme:"])

    def test_the_next_matches_are_named(self):
        listed = self.first_request(prompt="File the forms of widget7.").last
        described = re.findall(r"^- (\S+):", listed, re.MULTILINE)
        named = listed.split("by name only:")[1].split()
        self.assertLess(len(described), 40)
        self.assertEqual(sorted(described + named), sorted(f"widget-{n}" for n in range(150)))

    def test_the_model_is_told_to_search_whether_or_not_anything_matched(self):
        for prompt, news in {QUESTION: "- apple", "Переведи письмо": "No skill matches"}.items():
            last = self.first_request(prompt=prompt).last
            self.assertRegex(last, "only matches words.*SkillSearch, in English")
            self.assertIn(news, last)

    def test_a_small_window_has_a_small_budget(self):
        request = self.first_request("--context-window=8192", prompt="widget7 and its forms")
        self.assertIn("- widget-7:", request.last)
        self.assertLess(len(request.last), 2200)

    def test_nothing_is_listed_twice_and_the_start_never_changes(self):
        self.converse(
            ["yes, go on", QUESTION, "and the migration status now?"], script=[say("ok")] * 3
        )
        first, second, third = self.server.requests
        self.assertEqual([first.last, third.last], ["yes, go on", "and the migration status now?"])
        self.assertTrue(
            third.raw.startswith(second.raw[:-2]) and second.raw.startswith(first.raw[:-2])
        )

    def test_the_projects_own_are_always_listed(self):
        self.skill("ours", fields="description: Ships it.")
        self.assertIn("- ours: Ships it.", self.first_request(prompt="yes").system)

    def test_the_list_of_conversations_shows_the_users_words_alone(self):
        self.first_request(prompt="widget7")
        self.assertRegex(self.mote("--list-conversations"), r"\d  widget7\n$")
        self.assertIn("- widget-7:", self.first_request("-c").messages[1]["content"])

    def test_compaction_takes_old_lists_and_leaves_the_prompts(self):
        steps = [say("ok")] * 14
        prompts = [" ".join(f"widget{10 * n + i}" for i in range(10)) for n in range(14)]
        self.converse(prompts, "--context-window=12000", script=steps)
        last = self.server.requests[-1]
        self.assertEqual(last.messages[1]["content"], prompts[0])
        self.assertIn("- widget-130:", last.last)

    def test_a_search_finds_what_is_neither_denied_nor_hidden(self):
        self.own("hidden", "Database migration.", more="disable-model-invocation: true")
        self.own("banned", "Database migration.")
        found = self.tool(
            "SkillSearch", "--disallowedTools=Skill(banned)", query="migrating databases"
        )
        self.assertEqual(found, f"- apple: {MIGRATION}\n")
        self.assertNotRegex(
            str(self.first_request("--disallowedTools=Skill", prompt=QUESTION).raw),
            "SkillSearch|apple",
        )

    def test_a_child_gets_its_own_list(self):
        self.mote("-p", "go", script=[call("Agent", prompt=QUESTION), say("1"), say("2")])
        self.assertIn(MIGRATION, self.server.requests[1].last)

    def test_a_huge_message(self):
        words = " ".join(f"w{n}x" for n in range(300_000))
        self.assertIn(
            MIGRATION, self.first_request(prompt="", input=f"{words} {QUESTION}".encode()).last
        )


class Words(Crowd):
    def test_any_script_in_any_case(self):
        for name, description, request in [
            ("greek", "Ελέγχει τους λογαριασμούς", "ΛΟΓΑΡΙΑΣΜΟΥΣ"),
            ("russian", "Проверяет миграции", "МИГРАЦИЯ"),
            ("czech", "Účet a žádost", "ŽÁDOST"),
            ("chinese", "检查数据库迁移的状态", "请问数据库迁移怎么样了？"),
            ("japanese", "リリースノートを作成します", "リリースノートが欲しい"),
        ]:
            self.own(name, description)
            self.assertEqual(self.best(request)[0], f"{name}:")
            self.assertIn(description, self.first_request(prompt=request).last)

    def test_short_russian_words_in_their_other_forms(self):
        self.own("russian", "Отчёт, код, база и цены.")
        for word in ["отчет", "ОТЧЁТОВ", "кодом", "коды", "базами", "базу", "цена", "ценах"]:
            self.assertEqual(self.best(word), ["russian:", word])
        self.assertEqual(self.best("кот"), [])

    def test_an_early_word_counts_for_more(self):
        self.own("one", "A quince.")
        self.own("two", "A medlar.")
        self.assertEqual(self.best("medlar quince")[0], "two:")
        self.assertEqual(self.best("quince medlar")[0], "one:")

    def test_a_name_outweighs_a_description_and_that_a_body(self):
        self.own("kumquat", "Fruit.")
        self.own("second", "A kumquat.")
        self.own("third", "Fruit.", "Kumquat.")
        self.assertEqual(self.best("Kumquats")[::3], ["kumquat:", "second:", "third:"])
        self.assertEqual(self.best("the Kumquats")[1], "Kumquats")


class Changes(Case):
    def test_a_new_or_changed_skill_is_announced_once(self):
        self.skill("old")
        self.skill("edited")
        made = [
            ("Write", {"file_path": f".claude/skills/{name}/SKILL.md", "content": "Now so."})
            for name in ["new", "edited"]
        ]
        self.converse(["a", "b", "c"], script=[calls(*made), say("1"), say("2"), say("3")])
        first, _, second, third = self.server.requests
        self.assertEqual(re.findall(r"- (\w+): Now so", second.last), ["edited", "new"])
        self.assertEqual([third.last, third.system], ["c", first.system])


class Tools(Case):
    def flags(self, count, description="It is neat."):
        tools = [{"name": f"widget{n}", "description": description} for n in range(count)]
        options = {"log": str(self.top / "log"), "tools": [*tools, "echo"]}
        entry = {
            "command": sys.executable,
            "args": [str(ROOT / "tests/support/mcp_stdio.py"), json.dumps(options)],
        }
        return "--allowedTools=mcp__s", "--mcp-config", json.dumps({"s": entry})

    def test_too_many_or_too_large_are_listed_by_name(self):
        for count, text, is_deferred in [
            (100, "d", False),
            (130, "d", True),
            (20, "d" * 2000, True),
        ]:
            request = self.first_request(*self.flags(count, text))
            facts = [
                "ToolSearch" in request.tools,
                "mcp__s__echo" not in request.tools,
                "mcp__s__echo" in request.system,
            ]
            self.assertEqual(facts, [is_deferred] * 3)

    def test_every_tool_that_a_search_names_is_loaded(self):
        names = self.first_request(*self.flags(130, "d")).system.split()[-8:]
        self.tool("ToolSearch", *self.flags(130, "d"), query="select:" + ",".join(names))
        self.assertEqual(set(names) - set(self.server.requests[-1].tools), set())

    def test_what_is_found_joins_later_requests_up_to_a_limit(self):
        searches = [
            call("ToolSearch", query=" ".join(f"widget{5 * n + i}" for i in range(5)))
            for n in range(40)
        ]
        self.mote(
            "-p", "go", *self.flags(200), script=[*searches, call("mcp__s__echo", a=1), say("ok")]
        )
        self.assertIn("mcp__s__widget4", self.server.requests[1].tools)
        last = self.server.requests[-1]
        self.assertTrue(100 < len(last.tools) <= 128 and "mcp__s__widget199" in last.tools)
        self.assertIn('"a": 1', last.last)

    def test_signed_reasoning_does_not_outlive_a_change_of_tools(self):
        script = [turn(("ToolSearch", {"query": "widget7"}), thought="Hm."), turn(text="ok")]
        self.mote("-p", "go", "--protocol=messages", *self.flags(200), script=script)
        self.assertIn("mcp__s__widget7", self.server.requests[1].tools)


class Evals(Case):
    def cases(self, cases, name="triggers.json"):
        self.write(f".claude/skills/apple/evals/{name}", json.dumps(cases))

    def setUp(self):
        super().setUp()
        self.skill("apple")
        self.skill("grape")

    def test_the_orchards_own(self):
        orchard = shutil.copytree(ROOT / "examples/orchard", self.top / "orchard")
        self.assertRegex(
            self.mote("--test-skills", "apple", "grape", script=skill_follower, cwd=orchard),
            r"^[1-9]\d* passed, 0 failed",
        )

    def test_every_form_and_each_kind_of_failure(self):
        self.cases(
            [{"query": "a", "should_trigger": True}, {"query": "b", "should_trigger": False}]
        )
        self.cases({"evals": [{"prompt": "c"}]}, "x.json")
        self.cases(
            {
                "cases": [
                    {"question": "d", "expected_skill": None},
                    {"question": "e", "expected_skill": "apple"},
                ]
            },
            "y.json",
        )
        both = calls(("Skill", {"name": "apple"}), ("Skill", {"name": "grape"}))
        apple, called = call("Skill", name="apple"), 'called Skill {"name": "apple"}'
        script = [apple, apple, both, call("Bash", command="touch ran"), say("Hm."), say("No.")]
        self.assertEqual(
            self.mote("--test-skills", script=script, status=1).splitlines(),
            [
                f'FAIL apple should not load for "b"; the model chose apple, and {called}',
                f'FAIL apple should load for "c"; the model chose apple, grape, and {called} '
                + called.replace("apple", "grape"),
                'FAIL apple should load for "e"; the model chose no skill, and answered "No."',
                "2 passed, 3 failed",
            ],
        )
        self.assertEqual([(self.project / "ran").exists(), list(self.home.iterdir())], [False, []])

    def test_a_case_for_a_shorter_name_is_not_one_for_this_skill(self):
        self.skill("pineapple")
        shutil.rmtree(self.project / ".claude/skills/apple")
        expected = ["apple", "pineapple", "shop:pineapple"]
        cases = [{"query": name, "expected_skill": name} for name in expected]
        self.write(".claude/skills/pineapple/evals/t.json", json.dumps(cases))
        out = self.mote("--test-skills", script=call("Skill", name="pineapple"), status=1)
        self.assertRegex(out, '^FAIL pineapple should not load for "apple".*\n2 passed, 1 failed')

    def test_the_model_may_look_around_first_but_nothing_runs(self):
        self.cases([{"query": "a"}])
        self.configure(self.home, hooks={"UserPromptSubmit": [{"command": "touch ran"}]})
        look = calls(("Bash", {"command": "ls; touch ran"}), ("Fly", {}))
        script = [look, look, look, call("Skill", name="apple")]
        self.assertEqual(self.mote("--test-skills", BYPASS, script=script), "1 passed, 0 failed\n")
        results = self.server.requests[-1].results
        self.assertEqual(["was not run" in each for each in results], [True] * 6)
        self.assertFalse((self.project / "ran").exists())

    def test_a_model_that_only_looks_around_is_given_up(self):
        self.cases([{"query": "a"}])
        out = self.mote("--test-skills", script=call("Bash", command="ls"), status=1)
        self.assertIn("no skill, and" + ' called Bash {"command": "ls"}' * 4 + "\n", out)

    def test_a_skill_that_is_called_as_a_tool_counts(self):
        self.cases([{"query": "a"}])
        self.assertEqual(self.mote("--test-skills", script=call("apple")), "1 passed, 0 failed\n")

    def test_a_wrong_call_of_a_skill_loads_none(self):
        self.cases([{"query": "a"}])
        script = [calls(("Skill", {"name": "pear"}), ("Skill", "{"), ("Skill", {})), say("No.")]
        out = self.mote("--test-skills", script=script, status=1)
        self.assertRegex(out, "chose no skill, and called Skill .*pear")

    def test_repeats_give_each_rate_and_pass_at_a_half(self):
        self.cases([{"query": name} for name in "abc"])
        yes, no = call("Skill", name="apple"), say("No.")
        script = [yes] * 4 + [no, yes, no, yes] + [no, no, no, yes]
        out = self.mote("--test-skills", "--repeat=4", script=script, status=1)
        self.assertEqual(
            [line.split(";")[0] for line in out.splitlines()],
            [
                'PASS apple should load for "a" (4 of 4)',
                'PASS apple should load for "b" (2 of 4)',
                'FAIL apple should load for "c" (1 of 4)',
                "2 passed, 1 failed",
            ],
        )
        self.assertEqual(len({each.raw for each in self.server.requests}), 3)
        out = self.mote("--test-skills", "--repeat=3", script=[yes, no, no] * 3, status=1)
        self.assertIn("0 passed, 3 failed", out)
        self.fails(2, "above 0", "--test-skills", "--repeat=0")

    def test_a_reply_that_broke_off_passes_nothing(self):
        self.cases([{"query": "a", "should_trigger": False}, {"query": "b"}])
        apple = ("Skill", {"name": "apple"})
        for ending, words in [("network_error", "broke off"), ("cap", "cut off")]:
            script = [turn(text="I", ending=ending), *[turn(apple, ending=ending)] * 4]
            out = self.mote("--test-skills", "--max-retries=0", script=script, status=1)
            self.assertRegex(out, f"^(FAIL .*{words}.*\n){{2}}0 passed, 2 failed")
        self.assertEqual(self.mote("--test-skills", script=[error(401, "who?")], status=1), "")
        self.assertIn("who?", self.err)

    def test_calls_that_are_cut_off_do_not_show_that_a_skill_stays_unloaded(self):
        self.cases([{"query": "a", "should_trigger": False}])
        script = [call("Bash", command="ls")] * 3 + [turn(("Skill", {"name": "ap"}), ending="cap")]
        self.assertIn("0 passed", self.mote("--test-skills", script=script, status=1))

    def test_checks_that_are_skipped_are_named_once(self):
        case = {"id": 1, "prompt": "a", "files": [], "expectations": ["It rhymes."]}
        self.cases({"evals": [case, {**case, "rubric": "Be kind."}]})
        self.mote("--test-skills", script=call("Skill", name="apple"))
        self.assertRegex(self.err, "only the choice .* and not: expectations, rubric\n$")

    def test_a_search_is_followed_and_the_budget_is_minded(self):
        self.cases([{"query": "a"}] * 2)
        script = [call("SkillSearch", query="things"), call("Skill", name="apple")]
        self.assertEqual(self.mote("--test-skills", script=script * 2), "2 passed, 0 failed\n")
        self.mote("--test-skills", "--max-total-tokens=1000", script=script, status=1)
        self.assertIn("--max-total-tokens", self.err)

    def test_what_can_not_be_read_is_named(self):
        self.fails(1, "no cases", "--test-skills")
        self.fails(2, "no skill aple", "--test-skills", "aple")
        self.write(".claude/skills/apple/evals/bad.json", "[{")
        self.mote("--test-skills", status=1)
        self.assertIn("bad.json: line 1", self.err)
