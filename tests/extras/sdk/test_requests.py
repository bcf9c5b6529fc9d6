"""What a calling program asks for holds or is refused, and its last result agrees with the status."""

import json

from harness import Case
from server import call, error, say

FORMATS = ["--input-format=stream-json", "--output-format=stream-json"]


def user(content):
    return {"type": "user", "message": {"role": "user", "content": content}}


def control(subtype, **fields):
    return {"type": "control_request", "request_id": "1", "request": {"subtype": subtype, **fields}}


class Requests(Case):
    def feed(self, lines, script, status=0):
        given = "".join(json.dumps(line) + "\n" for line in lines).encode()
        out = self.mote(*FORMATS, input=given, script=script, status=status)
        return [json.loads(line) for line in out.splitlines()]

    def test_only_the_listed_skills_exist(self):
        self.skill("kept", "KEPT BODY")
        self.skill("dropped", "DROPPED BODY")
        script = [call("Skill", name="dropped"), call("Skill", name="kept"), say("ok")]
        answer, *_ = self.feed([control("initialize", skills=["kept"]), user("go")], script)
        self.assertEqual(answer["response"]["subtype"], "success")
        first, _, last = self.server.requests
        self.assertEqual(["kept" in first.system, b"dropped" in first.raw], [True, False])
        self.assertEqual([b"KEPT BODY" in last.raw, b"DROPPED BODY" in last.raw], [True, False])

    def test_an_empty_list_hides_every_skill(self):
        self.skill("dropped")
        self.feed([control("initialize", skills=[]), user("go")], [say("ok")])
        self.assertNotIn("Skill", self.server.requests[0].tools)

    def test_nothing_runs_after_a_guard_was_refused(self):
        for request, words in [
            (control("initialize", hooks={"PreToolUse": [{}]}), "hooks"),
            (control("initialize", agents={"critic": {}}), "agents"),
            (control("initialize", skills="kept"), "skills"),
            (control("initialize", onlyTheseTools=[]), "onlyTheseTools"),
            (control("initialize", mayWrite=False), "mayWrite"),
            (control("set_permission_mode", mode="plan"), "set_permission_mode"),
        ]:
            answer, *_ = self.feed([request, user("go")], [], status=2)
            self.assertIn(words, answer["response"]["error"])
            self.assertEqual(self.server.connections, 0)

    def test_options_that_ask_for_nothing_are_taken(self):
        idle = control("initialize", hooks=None, agents={}, skills=None, forwardSubagentText=True)
        self.assertEqual(self.feed([idle, user("go")], [say("ok")])[-1]["result"], "ok")

    def test_a_message_with_a_block_that_mote_cannot_send_fails(self):
        blocks = [{"type": "text", "text": "Sum it up"}, {"type": "document", "source": {}}]
        result = self.feed([user(blocks)], [], status=2)[-1]
        self.assertIn("document", result["errors"][0])

    def test_the_last_result_agrees_with_the_status(self):
        for lines, script, status in [
            ([user("a"), user("b")], [say("ok"), error(401, "Bad key")], 1),
            ([user("a"), user("b")], [error(401, "Bad key"), say("ok")], 0),
            ([{"type": "odd"}, user("a")], [say("ok")], 2),
        ]:
            self.assertEqual(self.feed(lines, script, status)[-1]["is_error"], bool(status))
