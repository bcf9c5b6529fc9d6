"""The parts of a set-up that show only at the terminal."""

from test_terminal import QUESTION, AtTerminal

from harness import needs_landlock, needs_namespaces
from server import call, say


class SetupAtTerminal(AtTerminal):
    def test_a_ban_on_bypass_holds_for_a_later_change_of_mode(self):
        self.settings(self.home, disableBypassPermissionsMode="disable")
        self.chat([])
        self.assertIn("disableBypassPermissionsMode", self.type("/mode bypassPermissions\r"))
        self.assertIn("The mode is sandbox.", self.type("/mode\r"))
        self.leave()

    def answer_the_question(self, key, *flags):
        self.configure(self.project, env={"A": "approved"})
        self.open([], *flags)
        self.assertIn(f"The settings of {self.project}", self.expect(r"\[N\]o:"))
        shown = self.type(f"{key}\r")
        self.leave()
        return shown

    def is_approved(self, *flags):
        return "approved" in self.bash("echo $A", *flags)

    def test_only_a_yes_that_may_be_saved_is_remembered(self):
        self.assertIn("left out the project's env", self.answer_the_question("n"))
        self.assertNotIn("left out", self.answer_the_question("y", "--no-session-persistence"))
        self.assertFalse(self.is_approved())
        self.assertNotIn("remember", self.answer_the_question("y"))
        self.assertTrue(self.is_approved())

    def test_a_yes_that_can_not_be_saved_is_named(self):
        self.write(self.home / ".local/state/mote/trust", "")
        self.assertIn("can't remember that", self.answer_the_question("y"))

    @needs_namespaces
    def test_an_approval_does_not_count_with_isolate(self):
        self.answer_the_question("y")
        self.assertFalse(self.is_approved("--isolate", "--allow-env=A"))

    def test_an_approval_lapses_when_the_project_would_open_more(self):
        approved = {"env": {"A": "1"}, "sandbox": {"excludedCommands": ["make"]}}
        self.configure(self.project, **approved)
        self.open([])
        self.assertIn('excludedCommands ["make"]', self.expect(r"\[N\]o:"))
        self.type("y\r")
        self.leave()

        for change, lapses in [
            ({"model": "x"}, False),
            ({"sandbox": {"excludedCommands": ["make", "sh"]}}, True),
            ({"disableAllHooks": True}, True),
        ]:
            self.configure(self.project, **{**approved, **change})
            self.first_request()
            self.assertEqual("left out the project's" in self.err, lapses, change)


@needs_landlock(2)
class SandboxAtTerminal(AtTerminal):
    def offers_a_way_out(self, *flags):
        self.chat([say("ok")], *flags)
        self.type("go\r")
        self.leave()
        return "unconfined" in str(self.server.requests[0].tools["Bash"])

    def test_a_way_out_is_offered_only_where_it_could_be_granted(self):
        self.assertTrue(self.offers_a_way_out())
        self.assertFalse(self.offers_a_way_out("--isolate"))
        self.assertFalse(self.offers_a_way_out("--permission-mode=plan"))
        self.configure(self.home, sandbox={"allowUnsandboxedCommands": False})
        self.assertFalse(self.offers_a_way_out())

    def test_an_ordinary_yes_runs_a_command_in_the_sandbox(self):
        self.chat([call("Bash", command="touch x ../x"), say("ok")], "--permission-mode=default")
        self.type("go\r", QUESTION)
        self.type("y\r")
        self.leave()
        self.assertEqual(list(self.top.rglob("x")), [self.project / "x"])

    def test_a_denied_command_brings_no_question(self):
        self.chat([call("Bash", command="touch x"), say("ok")], "--disallowedTools=Bash(touch:*)")
        self.assertNotIn("Allow?", self.type("go\r", "ok\n|Allow"))
        self.expect()
        self.leave()
        self.assertIn("deny rule", self.server.requests[-1].last)
