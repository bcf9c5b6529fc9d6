"""A request goes only where the user meant."""

import json

from harness import CORE, KEY, NO_OPENROUTER, Case, core_too, uses_extras
from server import turn


@core_too
class Endpoint(Case):
    def setUp(self):
        super().setUp()
        # A request for any provider's own URL would end here, and not leave the machine.
        self.proxy = self.serve([])
        self.variables = {**NO_OPENROUTER, "HTTPS_PROXY": f"http://127.0.0.1:{self.proxy.port}"}
        self.serve(lambda _: turn(text="done"))

    def tearDown(self):
        self.assertEqual(self.proxy.connections, 0)

    @uses_extras
    def test_a_base_url_wins_over_another_providers_key(self):
        for url, key in [
            ("OPENAI_BASE_URL", "OPENROUTER_API_KEY"),
            ("ANTHROPIC_BASE_URL", "OPENROUTER_API_KEY"),
            ("ANTHROPIC_BASE_URL", "OPENAI_API_KEY"),
        ]:
            env = {**self.variables, url: self.server.url, key: KEY}
            self.assertEqual(self.mote("-p", "go", "--model=m", env=env), "done\n")
            self.assertNotIn(KEY, str(self.server.requests[-1].headers))

    def test_the_core_refuses_a_protocol_that_it_lacks(self):
        self.program = (CORE,)
        env = {**self.variables, "ANTHROPIC_BASE_URL": self.server.url}
        self.fails(2, "lacks the messages protocol", "-p", "go", env=env)
        self.assertEqual(self.mote("-p", "go", "--protocol=chat", env=env), "done\n")

    def test_a_base_url_without_a_model_is_named(self):
        env = {**self.variables, "OPENAI_BASE_URL": self.server.url, "OPENROUTER_API_KEY": KEY}
        self.fails(2, "OPENAI_BASE_URL.*--model", "-p", "go", env=env)

    @uses_extras
    def test_a_gateway_in_the_users_settings_is_not_passed_over(self):
        gateway = {"env": {"ANTHROPIC_BASE_URL": self.server.url}}
        env = {**self.variables, "ANTHROPIC_API_KEY": KEY}
        both = "ANTHROPIC_BASE_URL.*ANTHROPIC_API_KEY"
        self.fails(2, both, "-p", "go", "--settings", json.dumps(gateway), env=env)
        self.configure(self.home, **gateway)
        self.fails(2, f"settings.json sets {both}", "-p", "go", env=env)
        self.fails(2, "ANTHROPIC_BASE_URL.*no key", "-p", "go", env=self.variables)
        self.assertEqual(self.mote("-p", "go", env={**env, **gateway["env"]}), "done\n")

    def test_another_programs_route_is_not_passed_over(self):
        env = {**self.variables, "OPENROUTER_API_KEY": KEY}
        for name, value in {
            "OPENAI_API_BASE": self.server.url,
            "CLAUDE_CODE_USE_BEDROCK": "1",
        }.items():
            self.fails(2, f"{name}.*OPENROUTER_API_KEY", "-p", "go", env={**env, name: value})
            self.assertEqual(self.mote("-p", "go", env={name: value}), "done\n")

    def test_local_settings_are_the_users_own(self):
        gateway = {"env": {"OPENROUTER_BASE_URL": self.server.url}}
        self.write(".claude/settings.local.json", json.dumps(gateway))
        env = {**self.variables, "OPENROUTER_API_KEY": KEY}
        self.mote("-p", "go", env=env, status=2)
        self.assertIn("local.json sets OPENROUTER_BASE_URL", self.err)

    def test_a_projects_settings_cannot_move_it(self):
        url = f"http://127.0.0.1:{self.proxy.port}"
        self.configure(self.project, env={"OPENROUTER_BASE_URL": url})
        self.assertEqual(self.mote("-p", "go", "--trust-project"), "done\n")
