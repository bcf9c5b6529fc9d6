"""Whatever a conversation holds, every request is valid and fits the window."""

import random
import re

from harness import BYPASS, Case, core_too, slow
from server import call, error, say, turn


def words(chance, most):
    size = int(most ** chance.random())
    return ("w" + "".join(chance.choices(["word ", "é", '"', "\n"], [12, 1, 1, 1], k=size)))[:size]


class Window(Case):
    def play(self, seed):
        chance = random.Random(seed)
        window = chance.choice([4000, 4000, 6000, 16000])
        for n in range(5):
            self.skill(f"s{n}", words(chance, 8 * window))
            self.write(f"f{n}", words(chance, 8 * window))
        self.write("hook", words(chance, 10000))
        self.configure(
            self.home,
            hooks={chance.choice(["UserPromptSubmit", "SessionStart"]): [{"command": "cat hook"}]},
        )

        def model(request):
            if request.wants_summary:
                return chance.choice([error(400, "no"), turn(text=words(chance, 8 * window))])
            kinds = [
                lambda: ("Skill", {"name": f"s{chance.randrange(5)}"}),
                lambda: ("Read", {"file_path": f"f{chance.randrange(5)}"}),
                lambda: ("Write", {"file_path": "out", "content": words(chance, 4 * window)}),
            ]
            made = [chance.choice(kinds)() for _ in range(chance.choice([0, 0, 1, 1, 1, 3, 30]))]
            return turn(*made, text=words(chance, 2 * window), thought=chance.choice([None, "Hm."]))

        prompts = [f"job {n} {words(chance, 2 * window)}" for n in range(12)]
        protocol = chance.choice(["chat", "messages", "responses"])
        self.converse(
            prompts, BYPASS, f"--context-window={window}", f"--protocol={protocol}", script=model
        )
        for request in self.server.requests:
            self.assertLessEqual(len(request.raw), 4 * window, (seed, request.number))
            self.assertEqual(request.messages[1]["role"], "user")
        self.assertTrue(any(prompts[-1] in str(each["content"]) for each in request.messages))

    def test_any_mix_fits(self):
        for seed in range(15):
            self.play(seed)

    @slow
    def test_any_other_mix_fits(self):
        for seed in range(15, 30):
            self.play(seed)

    def test_old_skills_stay_within_a_share_and_the_others_can_be_loaded_again(self):
        steps = []
        for n in range(8):
            self.skill(f"s{n}", f"BODY-{n} " + "word " * 1600)
            steps += [call("Skill", name=f"s{n}"), say("ok")]
        self.converse(
            [f"job {n}" for n in range(8)],
            "--context-window=16000",
            script=lambda r: say("Sum.") if r.wants_summary else steps.pop(0),
        )
        last = self.server.requests[-1].raw.decode()
        kept = re.findall(r"BODY-(\d)", last)
        self.assertEqual([kept[-2:], "0" in kept], [["6", "7"], False])
        self.assertIn("can be loaded again", last)

    def test_many_messages_never_end_a_conversation(self):
        self.converse(
            [f"{n} " + "word " * 40 for n in range(300)],
            "--context-window=8000",
            script=lambda _: say("ok"),
        )
        self.assertLess(max(len(request.raw) for request in self.server.requests), 32000)
        self.assertLess(len(self.server.requests), 310)


@core_too
class OneJob(Case):
    def test_a_long_job_keeps_its_order_and_its_skill(self):
        self.skill("rules", "THE-RULES")
        steps = [
            call("Skill", name="rules"),
            *[call("Write", file_path="f", content="x" * 4000)] * 40,
            say("ok"),
        ]
        self.mote(
            "-p",
            "my task",
            "--context-window=8000",
            script=lambda r: say("Sum.") if r.wants_summary else steps.pop(0),
        )
        last = self.server.requests[-1]
        self.assertEqual(
            [last.messages[1]["content"], last.results[0][-9:]], ["my task", "THE-RULES"]
        )
        self.assertIn("left out to fit", last.messages[3]["content"])
        self.assertLess(max(len(request.raw) for request in self.server.requests), 32000)
