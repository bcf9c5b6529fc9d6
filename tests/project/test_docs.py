"""The docs and the code agree, and the code keeps to its design."""

import re
import shutil

from harness import ROOT, Case, needs, needs_landlock

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = {file.name: file.read_text() for file in ROOT.glob("*.[ch]")}
EXTRAS = {file.name: file.read_text() for file in ROOT.glob("extras/*.[ch]")}


class Docs(Case):
    def test_each_function_and_file_that_the_guide_names_exists(self):
        guide = (ROOT / "docs/reading-guide.md").read_text()
        defined = set(
            re.findall(r"^\w[^\n;=(]*\b(\w+)\([^;{]*\{$", "".join(SOURCES.values()), re.MULTILINE)
        )
        named = set(re.findall(r"\b(\w+)\(\)", guide))
        self.assertGreater(len(named), 30)
        self.assertEqual(named - defined, set())
        files = set(re.findall(r"\b\w+\.[ch]\b", guide))
        self.assertEqual([set(SOURCES) - files, files - {*SOURCES, *EXTRAS}], [set(), {"ration.c"}])
        listed = re.findall(r"&(\w+)_(?:extension|protocol)", EXTRAS["extras.c"])
        self.assertEqual({f"{name}.c" for name in listed} - files, set())

    @needs_landlock(2)
    def test_the_guide_shows_the_real_system_prompt(self):
        shutil.copytree(ROOT / "examples/orchard", self.project, dirs_exist_ok=True)
        system = self.first_request().system.replace(
            str(self.project), "/src/mote/examples/orchard"
        )
        system = re.sub(r"Date: .*", "Date: 2026-12-25. System: Linux on x86_64.", system)
        self.assertIn(
            " ".join(system.split()), " ".join((ROOT / "docs/reading-guide.md").read_text().split())
        )

    def test_links_lead_somewhere(self):
        links = [
            page.parent / link
            for page in PAGES
            for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
        ]
        self.assertEqual([link for link in links if not link.exists()], [])
        self.assertEqual(set(PAGES[1:]) - set(links), set())

    def test_anchors_name_a_heading(self):
        for page in PAGES:
            for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text()):
                headings = re.findall(
                    r"^#+ (.*)", (page.parent / (link or page)).read_text(), re.MULTILINE
                )
                self.assertIn(anchor, [each.lower().replace(" ", "-") for each in headings], page)

    def test_the_man_page_has_every_flag(self):
        manual = (ROOT / "docs/mote.1").read_text().replace("\\-", "-")
        flags = set(re.findall(r"--[\w-]+", self.mote("--help")))
        self.assertEqual(set(re.findall(r"--[\w-]+", manual)), flags)

    @needs("make", "cc")
    def test_the_worked_example_of_a_new_tool(self):
        function, entry = re.findall(
            r"```c\n(.*?)```", (ROOT / "docs/tools.md").read_text(), re.DOTALL
        )
        start = "static const Tool tools[] = {\n"
        for name, text in {**SOURCES, "Makefile": (ROOT / "Makefile").read_text()}.items():
            self.write(self.top / "source" / name, text.replace(start, function + start + entry))
        self.shell("make -s CFLAGS='-O0 -Werror'", self.top / "source")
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

    @needs("make", "cc")
    def test_the_exercise_that_adds_an_extra(self):
        (extra,) = re.findall(
            r"```c\n(.*?)```", (ROOT / "docs/reading-guide.md").read_text(), re.DOTALL
        )
        source = self.top / "source"
        for name, text in {**SOURCES, "Makefile": (ROOT / "Makefile").read_text()}.items():
            self.write(source / name, text)
        for name, text in {**EXTRAS, "ration.c": extra}.items():
            text = text.replace(
                "    &terminal_extension,", "&terminal_extension, &ration_extension,"
            )
            text = text.replace(
                "Extension plugins_extension,", "Extension plugins_extension, ration_extension,"
            )
            self.write(source / "extras" / name, text)
        self.shell("make -s CFLAGS='-O0 -Werror'", source)
        self.write("f", "text")
        made = [("Read", {"file_path": "f"})] * 2
        first, second = self.results(made, "--max-calls=1", program=[source / "mote"])
        self.assertEqual([first, "no calls are left" in second], ["text", True])


@needs("nm")
class Design(Case):
    def symbols(self, name):
        """Returns the symbols that an object file defines, and those that it uses."""
        lines = [
            line.split()[-2:] for line in self.shell(f"nm -g '{ROOT}/build/{name}.o'").splitlines()
        ]
        defined = {symbol for kind, symbol in lines if kind != "U"}
        return defined, {symbol for _, symbol in lines} - defined

    def test_calls_go_down_the_list_in_the_header(self):
        order = re.findall(r"^//   (\w+)\.c ", SOURCES["mote.h"], re.MULTILINE)
        self.assertEqual({f"{name}.c" for name in order}, set(SOURCES) - {"mote.h"})
        above = set()
        for name in order:
            defined, used = self.symbols(name)
            self.assertEqual(used & above, set(), name)
            above |= defined
        self.assertIn("executor_run", above)

    def test_an_extra_calls_only_those_before_it_in_their_header(self):
        order = re.findall(r"^//   (\w+)\.c ", EXTRAS["extras.h"], re.MULTILINE)
        self.assertEqual(
            {f"{name}.c" for name in order}, {file for file in EXTRAS if file.endswith(".c")}
        )
        later = set()
        for name in reversed(order):
            defined, used = self.symbols(f"extras/{name}")
            self.assertEqual(used & later, set(), name)
            later |= defined
        self.assertIn("state_folder", later)

    def test_the_core_never_names_an_extra(self):
        names = set(EXTRAS) | {"extras/"}
        for file in {file for file in EXTRAS if file.endswith(".c")} - {"extras.c"}:
            names |= self.symbols(f"extras/{file[:-2]}")[0]
        self.assertIn("messages_protocol", names)
        pattern = r"\b(" + "|".join(map(re.escape, names)) + r")\b"
        for file, text in SOURCES.items():
            self.assertEqual(re.findall(pattern, text), [], file)
