"""The parts of a set-up that show only at the terminal."""

from test_terminal import AtTerminal


class SetupAtTerminal(AtTerminal):
    def test_a_ban_on_bypass_holds_for_a_later_change_of_mode(self):
        self.settings(self.home, disableBypassPermissionsMode="disable")
        self.chat([])
        self.assertIn("disableBypassPermissionsMode", self.type("/mode bypassPermissions\r"))
        self.assertIn("The mode is sandbox.", self.type("/mode\r"))
        self.leave()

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
