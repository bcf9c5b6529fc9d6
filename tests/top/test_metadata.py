"""Each field of a Tool has a consumer: change the field, and the executor acts differently."""

import json

from harness import BYPASS, PROBE, Case, needs_landlock

READ = {"file_path": "a"}
WRITE = {"file_path": "b", "content": "x"}


class Metadata(Case):
    def call(self, tool, arguments, change, *flags):
        self.write("a", "text")
        usual = ["--trace=/dev/stdout", "--no-session-persistence"]
        given = [tool, json.dumps(arguments), change, *usual, *flags]
        out = self.mote("call", *given, program=PROBE)
        self.trace, self.offered, result = map(json.loads, out.splitlines())
        return result

    def test_name_and_description(self):
        self.assertIn("unknown tool", self.call("Read", READ, "name=View"))
        self.assertEqual(self.offered[0]["name"], "View")
        self.assertEqual(self.call("Read", READ, "description=New."), "text")
        self.assertEqual(self.offered[0]["description"], "New.")

    def test_params_feed_both_schema_and_validation(self):
        self.assertIn("offset is missing", self.call("Read", READ, "required=1"))
        self.assertEqual(self.offered[0]["parameters"]["required"], ["file_path", "offset"])

    def test_category(self):
        rule = "--disallowedTools=Edit(a)"
        self.assertEqual(self.call("Read", READ, "nothing=", rule), "text")
        self.assertIn("deny rule Edit(a)", self.call("Read", READ, "category=1", rule))

    def test_risk(self):
        read_only = {"file_path": "/etc/passwd"}
        self.assertIn("root:", self.call("Read", read_only, "nothing="))
        self.assertIn("outside the workspace", self.call("Read", read_only, "risk=1"))
        self.assertIn("Wrote", self.call("Write", WRITE, "nothing="))
        self.assertIn("can't be confined", self.call("Write", WRITE, "risk=2"))

    def test_requires_approval(self):
        mode = "--permission-mode=default"
        self.assertIn("permission denied", self.call("Write", WRITE, "nothing=", mode))
        self.assertIn("Wrote", self.call("Write", WRITE, "requires_approval=0", mode))
        self.assertIn("permission denied", self.call("Read", READ, "requires_approval=1", mode))

    def test_needs_person(self):
        self.assertIn("wants a person", self.call("Read", READ, "needs_person=1", BYPASS))

    def test_side_effect(self):
        mode = "--permission-mode=plan"
        self.assertEqual(
            (self.call("Read", READ, "nothing=", mode), len(self.offered)), ("text", 1)
        )
        self.assertIn("plan mode", self.call("Read", READ, "side_effect=1", mode))
        self.assertEqual(self.offered, [])

    def test_idempotent(self):
        for value, attempts in [(1, 3), (0, 1)]:
            result = self.call("Read", READ, f"idempotent={value}")
            self.assertRegex(result, "(Input/output|I/O) error")
            self.assertEqual(self.trace["attempts"], attempts)

    def test_timeout(self):
        command = {"command": "sleep 0.3; echo woke"}
        self.assertEqual(self.call("Bash", command, "nothing=", BYPASS), "woke\n")
        self.assertIn(
            "timed out", self.call("Bash", {"command": "sleep 60"}, "timeout_ms=50", BYPASS)
        )
        self.write("long", "\n" * 5_000_000)
        self.assertIn(
            "timed out",
            self.call("Read", {"file_path": "long", "offset": 4_999_999}, "timeout_ms=1"),
        )

    def test_alias_and_group(self):
        self.assertEqual(self.call("Read", READ, "alias=Read"), "text")
        self.assertEqual(self.offered[0]["name"], "Other")
        rule = "--disallowedTools=mcp__a"
        self.assertEqual(self.call("Read", READ, "nothing=", rule), "text")
        self.assertIn("deny rule", self.call("Read", READ, "group=mcp__a", rule))

    def test_a_ready_schema_replaces_that_of_the_params(self):
        self.call("Read", READ, 'schema={"type":"object"}')
        self.assertEqual(self.offered[0]["parameters"], {"type": "object"})

    def test_a_fallback_is_what_rules_see(self):
        self.assertIn("deny rule", self.call("Read", {}, "fallback=a", "--disallowedTools=Read(a)"))

    @needs_landlock(2)
    def test_lifts_sandbox(self):
        command = {"command": "echo ran", "unconfined": True}
        self.assertIn("outside the sandbox", self.call("Bash", command, "nothing="))
        self.assertRegex(self.call("Bash", command, "lifts_sandbox=0"), "^ran")

    def test_version(self):
        self.call("Read", READ, "version=7.1")
        self.assertEqual(self.trace["version"], "7.1")
