"""Tool calls that come as text: what runs, what is sent back, and what is an answer."""

import json

from harness import Case, core_too, uses_extras
from server import say, turn


def block(name="Write", **arguments):
    arguments = arguments or {"file_path": "made", "content": "x"}
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


@core_too
class Markup(Case):
    def answer_to(self, text, *flags):
        return self.mote("-p", "go", *flags, script=[turn(text=text), turn(text="done")])

    @uses_extras
    def test_blocks_alone_run_in_each_protocol_and_keep_their_text(self):
        content = 'a "</tool_call>" \\'
        text = f"{block(file_path='f', content=content)}\n {block('Read', file_path='f')}\n"
        for protocol in ["chat", "messages", "responses"]:
            self.assertEqual(self.answer_to(text, "--protocol", protocol), "done\n")
            request = self.server.requests[1]
            self.assertEqual([request.messages[2]["content"], request.last], [text, content])
            (self.project / "f").unlink()

    def test_they_may_follow_thinking_and_need_no_arguments(self):
        self.answer_to(f"<think>{block()}</think>\n" + '<tool_call>{"name": "Fly"}</tool_call>')
        self.assertEqual(len(self.server.requests[1].results), 1)
        self.assertIn("Fly", self.server.requests[1].last)
        self.assertFalse((self.project / "made").exists())

    def test_they_meet_the_guards(self):
        self.answer_to(block(), "--disallowedTools=Write(made)")
        self.assertRegex(self.server.requests[1].results[0], "^Error")
        self.assertFalse((self.project / "made").exists())

    def test_what_cannot_run_is_sent_back_whatever_it_names(self):
        self.skill("pear")
        for text in [
            f"First this.\n{block()}",
            f"{block()}\nThat is how.",
            f'The page says "{block()}".',
            block() + '<tool_call>{"name": "Fly", "arguments": {"}}</tool_call>',
            block()[: -len("</tool_call>")],
            block().replace("arguments", "parameters"),
            "<tool_call></tool_call>",
            "Sure. <function=fly></function>",
            f"I will use `pear`: {block()}",
            f"```xml\n{block()}\n```",
            '<|python_tag|>{"name": "fly"}',
            '{"name": "pear", "arguments": {}}',
            '{"name": "pear", "arguments": {}}\n{"name": "pear", "arguments": {\n</tool_call>',
            '```json\n{"type": "function", "function": {"name": "pear", "arguments": {}}}\n```',
            '<tools>{"name": "pear", "arguments": {}}</tools>',
            '[{"name": "Write", "parameters": {}}]',
        ]:
            with self.subTest(text):
                self.assertEqual(self.answer_to(text), "done\n")
                self.assertIn("as text", self.server.requests[1].last)
                self.assertFalse((self.project / "made").exists())

    def test_a_quotation_or_a_mention_is_an_answer(self):
        self.skill("pear")
        for text in [
            f"Like this:\n```\n{block()}\n```",
            f"```python\nCALL = {block()!r}\n```",
            'Use `pear`, or `<tool_call>{"name": "pear"}</tool_call>`.',
            "> " + block().replace("\n", ""),
            "Qwen puts <tool_call> and </tool_call> around a call.",
            '{"name": "pear"}',
            '{"name": "Ada", "arguments": {}}',
        ]:
            self.assertEqual(self.answer_to(text), text + "\n")
            self.assertFalse((self.project / "made").exists())

    def test_a_reply_that_was_cut_off_runs_nothing(self):
        self.fails(1, "token cap", "-p", "go", script=[say(block(), "length")])
        self.assertFalse((self.project / "made").exists())

    @uses_extras
    def test_a_recording_replays_them_once(self):
        tape = self.top / "tape"
        self.answer_to(block(), f"--record={tape}")
        (self.project / "made").unlink()
        self.assertEqual(self.mote("-p", "go", f"--replay={tape}"), "done\n")
        self.assertEqual(self.read("made"), b"x")
