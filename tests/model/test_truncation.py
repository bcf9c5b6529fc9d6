"""A server that cuts the prompt in silence, and servers that only look as if they did."""

from harness import Case, core_too
from server import calls, say

READ = ("Read", {"file_path": "f"})


def model(count, reads):
    """Reads a file so many times. `count` gives the usage for a request."""
    steps = [READ] * reads

    def answer(request):
        usage = count(request)
        if request.wants_summary or not steps:
            return say(f"saw {len(request.raw)}", usage=usage)
        return calls(steps.pop(), usage=usage)

    return answer


def at_most(window):
    return lambda request: {"prompt_tokens": min(len(request.raw) // 4, window)}


@core_too
class Truncation(Case):
    def test_a_prompt_that_cannot_fit_fails_the_run(self):
        for text in [
            "plain old words\n" * 3000,
            "простые слова\n" * 3000,
            "  if (!a->b[i]) { c(&d, e); }\n" * 1000,
            "这是一句很普通的话。" * 1500,
        ]:
            script = model(at_most(4096), 0)
            self.fails(1, "read only 4096 tokens", "-p", "go", input=text.encode(), script=script)

    def test_a_conversation_is_compacted_and_the_answer_comes_from_one_that_fits(self):
        for words, reads in [(600, 12), (9000, 1)]:
            self.write("f", "word " * words)
            answer = self.mote("-p", "go", script=model(at_most(4000), reads))
            self.assertLess(int(answer.split()[1]), 16000)
            self.assertIn("compaction", self.err)

    def test_a_prompt_that_is_still_cut_after_compaction_fails_the_run(self):
        self.write("f", "word " * 3000)
        script = model(lambda r: at_most(4096)(r) if r.number else None, 1)
        self.mote("-p", "go", input=b"word " * 4000, script=script, status=1)
        self.assertEqual([self.out, "read only 4096" in self.err], ["", True])

    def assert_undisturbed(self, count):
        self.mote("-p", "go", script=model(count, 8))
        self.assertEqual([len(self.server.requests), self.err], [9, ""])

    def test_cheap_images_are_no_sign(self):
        self.write("f", b"\x89PNG\r\n\x1a\n" + bytes(64))
        self.assert_undisturbed(lambda r: {"prompt_tokens": 1100 + 90 * r.number})

    def test_padding_is_no_sign(self):
        self.write("f", ("a" + " " * 98 + "\n") * 200)
        self.assert_undisturbed(lambda r: {"prompt_tokens": 1100 + 500 * r.number})

    def test_cached_tokens_that_are_counted_apart_or_not_at_all_are_no_sign(self):
        self.write("f", "word " * 1200)
        self.assert_undisturbed(lambda _: {"prompt_tokens": 1600})
        self.assert_undisturbed(
            lambda r: {
                "prompt_tokens": 3000,
                "prompt_tokens_details": {"cached_tokens": max(len(r.raw) // 3 - 3000, 0)},
            }
        )
