"""The docs and the code agree, and the code keeps to its design."""

import json
import re
import shlex
from os.path import dirname, join

from harness import ROOT, Case, needs, needs_landlock
from server import call

README, CHANGELOG, MAN_PAGE = ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "docs/mote.1"
MANUAL = [README, *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [*MANUAL, CHANGELOG]
FILES = [
    file.relative_to(ROOT)
    for folder in [".", "base", "cli", "guard", "model", "extras", "extras/*"]
    for file in ROOT.glob(f"{folder}/*.[ch]")
]
CODE = {str(file): (ROOT / file).read_text() for file in FILES}


def included_by(name):
    """Lists the project's headers that a file includes, each by its path from the top."""
    written = re.findall(r'#include "(.*\.h)"', CODE[name])
    beside = [join(dirname(name), each) for each in written]
    return [near if near in CODE else far for near, far in zip(beside, written)]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links(page):
    """Returns the file and the anchor of each link that stays in the project."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / (file or page)).resolve(), anchor) for file, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


class Pages(Case):
    def test_the_manual_has_under_19000_words(self):
        words = {page.name: len(page.read_text().split()) for page in MANUAL}
        self.assertLess(sum(words.values()), 19000, words)

    def test_no_page_points_to_what_readers_lack(self):
        pointing = [page.name for page in [*PAGES, MAN_PAGE] if "../shared" in page.read_text()]
        self.assertEqual(pointing, [])

    def test_links_lead_to_a_file_of_the_project(self):
        broken = [
            f"{page.name}: {file}"
            for page in PAGES
            for file, _ in links(page)
            if not file.exists() or ROOT not in file.parents
        ]
        self.assertEqual(broken, [])

    def test_anchors_name_a_heading(self):
        broken = [
            f"{page.name}: {file.name}#{anchor}"
            for page in PAGES
            for file, anchor in links(page)
            if anchor and file.exists() and anchor not in anchors(file)
        ]
        self.assertEqual(broken, [])

    def test_the_readme_links_to_every_page(self):
        self.assertEqual(set(PAGES) - {file for file, _ in links(README)}, {README})

    def test_the_changelog_starts_with_this_version(self):
        newest = re.search(r"^## (\S+)", CHANGELOG.read_text(), re.MULTILINE)[1]
        self.assertEqual(newest, self.mote("--version").split()[1])

    def test_the_man_page_has_every_flag(self):
        manual = MAN_PAGE.read_text().replace("\\-", "-")
        flags = set(re.findall(r"--[\w-]+", self.mote("--help")))
        self.assertEqual(set(re.findall(r"--[\w-]+", manual)), flags)


class Examples(Case):
    @needs("git", "jq")
    @needs_landlock(2)
    def test_the_job_for_ci_fails_only_for_a_bug(self):
        (job,) = [each for each in blocks(ROOT / "docs/scripting.md", "sh") if "set -eu" in each]
        self.make_repository()
        self.write("new.c", "int NEW_CODE;")
        self.shell("git update-ref refs/remotes/origin/main HEAD; git add .; git commit -qm new")
        program = ["sh", "-c", f'mote() {{ {shlex.join(map(str, self.program))} "$@"; }}\n{job}']
        for bugs, status, printed in [([], 0, "true\n"), (["A leak"], 1, "A leak\nfalse\n")]:
            script = [call("StructuredOutput", bugs=bugs)]
            self.assertEqual(self.mote(program=program, script=script, status=status), printed)
            self.assertIn("NEW_CODE", self.server.requests[0].last)

    def test_mote_ignores_nothing_in_the_sample_settings(self):
        for name in ["hooks", "sandbox", "permissions", "skills"]:
            samples = [json.loads(each) for each in blocks(ROOT / f"docs/{name}.md", "json")]
            settings = [each for each in samples if isinstance(each, dict)]
            self.assertTrue(settings, name)
            for each in settings:
                report = self.mote("--doctor", "--settings", json.dumps(each))
                self.assertEqual([self.err, "ignores" in report], ["", False], each)

    @needs("make", "cc")
    def test_the_worked_example_of_a_new_tool(self):
        function, entry = blocks(ROOT / "docs/tools.md", "c")
        start = "static const Tool tools[] = {\n"
        changed = {
            "tools.c": CODE["tools.c"].replace(start, function + start + entry),
            "Makefile": (ROOT / "Makefile").read_text(),
        }
        source = self.top / "source"
        for name, text in {**CODE, **changed}.items():
            self.write(source / name, text)
        self.shell("make -s EXTRAS= CFLAGS='-O0 -Werror'", source)
        self.write("folder/b", "")
        self.write("folder/a/x", "")
        made = [
            ("List", {"path": "folder"}),
            ("List", {"path": "none"}),
            ("List", {"path": "~/.ssh"}),
            ("List", {}),
        ]
        results = self.results(made, program=[self.top / "source/mote"])
        self.assertRegex(
            "|".join(results), r"^a/\nb\n\|.*No such file.*\|.*denied.*\|.*path is missing$"
        )


class Design(Case):
    def test_the_top_level_has_seven_files(self):
        top = {name for name in CODE if "/" not in name and name.endswith(".c")}
        names = "agent executor http json schema skills tools"
        self.assertEqual(top, {f"{name}.c" for name in names.split()})

    def test_each_file_includes_one_short_header(self):
        for name, text in CODE.items():
            if name.endswith(".h"):
                self.assertLessEqual(text.count("\n"), 500, name)
            else:
                self.assertEqual(len(re.findall(r'#include ".*\.h"', text)), 1, name)

    def test_a_directorys_header_lists_its_files(self):
        for directory in {file.parent for file in FILES if len(file.parts) > 1}:
            name = "shared" if directory.name == "extras" else directory.name
            listed = re.findall(r"^//   (\w+\.c) ", CODE[f"{directory}/{name}.h"], re.MULTILINE)
            there = [file.name for file in ROOT.glob(f"{directory}/*.c")]
            self.assertEqual(sorted(listed), sorted(there), directory)

    def test_only_long_topics_have_a_header_of_their_own(self):
        headers = {name for name in CODE if name.endswith(".h")}
        usual = {f"{file.parent}/{file.parent.name}.h" for file in FILES}
        top = {"mote.h", "tool.h", "json.h", "http.h", "extras/shared.h"}
        parts = {"skills.h", "base/process.h", "base/skill_walk.h", "guard/policy.h"}
        self.assertEqual(headers - usual - top, parts)

    def test_no_header_includes_one_above_it(self):
        layers = ["base/", "json.h|http.h", "tool.h", "guard/|model/", "skills.h", "mote.h", "cli/"]

        def layer(name):
            return next(i for i, pattern in enumerate(layers) if re.match(pattern, name))

        for name in [name for name in CODE if name.endswith(".h") and "extras/" not in name]:
            for other in included_by(name):
                is_own_part = "/" in name and dirname(other) == dirname(name)
                self.assertTrue(is_own_part or layer(other) < layer(name), f"{name}: {other}")

    def test_the_core_never_names_an_extra(self):
        extras = "".join(text for name, text in CODE.items() if name.startswith("extras/"))
        names = re.findall(r"^const (?:Extension|Protocol) (\w+) =", extras, re.MULTILINE)
        self.assertIn("messages_protocol", names)
        for file, text in CODE.items():
            if not file.startswith("extras/"):
                self.assertEqual([name for name in [*names, "extras/"] if name in text], [], file)
