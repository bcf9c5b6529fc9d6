"""The parsers that do no I/O. The probe aborts if a split of the bytes changes a result."""

import json
import random
import unittest

from harness import SHARED, Case, probe
from server import DONE, chunk, delta, event

ALPHABET = 'ab "\\/\n\t\0\x1f\x7fé€\u2028\uffff😀'


def random_text(rng):
    return "".join(rng.choices(ALPHABET, k=rng.randrange(12)))


def random_value(rng, depth=0):
    makers = [
        lambda: rng.choice([None, True, False]),
        lambda: rng.randrange(-(10**20), 10**20),
        lambda: rng.uniform(-1, 1) * 10 ** rng.randrange(-30, 30),
        lambda: random_text(rng),
        lambda: [random_value(rng, depth + 1) for _ in range(rng.randrange(4))],
        lambda: {random_text(rng): random_value(rng, depth + 1) for _ in range(rng.randrange(4))},
    ]
    return rng.choice(makers[:4] if depth > 4 else makers)()


class Json(unittest.TestCase):
    @unittest.skipUnless((SHARED / "json-conformance").is_dir(), "needs ../shared")
    def test_conformance(self):
        files = sorted((SHARED / "json-conformance").glob("*.json"))
        self.assertGreater(len(files), 300)
        for file, got in zip(files, probe("json", [file.read_bytes() for file in files])):
            with self.subTest(file.name):
                if file.name.startswith("y_"):
                    self.assertEqual(got, {"value": json.loads(file.read_bytes())})
                elif file.name.startswith("n_"):
                    self.assertIn("error", got)

    def test_round_trips_agree_with_python(self):
        rng = random.Random(1)
        values = [random_value(rng) for _ in range(1000)]
        texts = [
            json.dumps(v, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))
            for v in values
        ]
        self.assertEqual(
            probe("json", [text.encode() for text in texts]), [{"value": v} for v in values]
        )

    def test_damaged_text_is_judged_as_python_does(self):
        rng = random.Random(2)
        texts = []
        for _ in range(1000):
            text = json.dumps(random_value(rng))
            at = rng.randrange(len(text))
            texts.append(text[:at] + rng.choice(["", *'",:[]{}-.e0\\']) + text[at + 1 :])
        for text, got in zip(texts, probe("json", [text.encode() for text in texts])):
            try:
                json.loads(text)
                self.assertIn("value", got, text)
            except ValueError:
                self.assertIn("error", got, text)

    def test_writer_keeps_valid_text_and_replaces_the_rest(self):
        rng = random.Random(3)
        pool = b'a"\\\0\x80\xbf\xc0\xc3\xa9\xe0\xed\xa0\xf0\x9f\xf4\x90\xff'
        inputs = [bytes(rng.choices(pool, k=rng.randrange(10))) for _ in range(3000)]
        for raw, got in zip(inputs, probe("string", inputs)):
            self.assertEqual(got["value"].replace("\ufffd", ""), raw.decode(errors="ignore"))

    def test_surrogates_depth_and_positions(self):
        deep = b"[" * 256 + b"]" * 256
        got = probe(
            "json", [rb'"\ud83d\ude00\ud83dx\u0000"', deep, b"[" + deep + b"]", b'{\n "a": tru}']
        )
        self.assertEqual(got[0], {"value": "😀\ufffdx\0"})
        self.assertIn("value", got[1])
        self.assertIn("depth limit of 256", got[2]["error"])
        self.assertEqual(got[3], {"error": "line 2, column 7: expected a value"})


class EqualKeys(Case):
    def test_the_last_of_two_equal_keys_wins_for_rules_and_for_the_tool(self):
        self.write("open", "may be read")
        self.write("shut", "secret")
        both = '{"file_path": "%s", "file_path": "%s"}'
        made = [("Read", both % ("shut", "open")), ("Read", both % ("open", "shut"))]
        first, second = self.results(made, "--disallowedTools=Read(shut)")
        self.assertEqual(first, "may be read")
        self.assertIn("permission denied", second)


class Http(unittest.TestCase):
    def test_random_responses(self):
        rng = random.Random(4)
        responses, wanted = [], []
        for _ in range(100):
            parts = [b"x" + random_text(rng).encode() for _ in range(rng.randrange(5))]
            body = b"".join(parts)
            interim = rng.choice(
                [b"", b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 103 Hints\r\nX: no\r\n\r\n"]
            )
            chunks = b"".join(
                chunk(part).replace(b"\r\n", rng.choice([b"\r\n", b";a=b\r\n"]), 1)
                for part in parts
            )
            rest = rng.choice(
                [
                    b"content-length: %d\r\n\r\n%s" % (len(body), body),
                    b"Transfer-Encoding: Chunked\r\n\r\n" + chunks + b"0\r\nTrailer: 1\r\n\r\n",
                ]
            )
            responses.append(interim + b"HTTP/1.1 200 OK\r\nx:  yes \r\n" + rest)
            wanted.append(
                {"status": 200, "done": True, "keep_alive": True, "x": "yes", "body": body.decode()}
            )
        self.assertEqual(probe("http", responses), wanted)

    def test_when_the_connection_can_not_serve_again(self):
        responses = [
            b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nhi",
            b"HTTP/1.1 200 OK\nConnection: Close\nContent-Length: 2\n\nhi",
            b"HTTP/1.1 200\r\n\r\nhi",
            b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi and more",
        ]
        self.assertEqual(
            [(got["body"], got["keep_alive"]) for got in probe("http", responses)],
            [("hi", False)] * 4,
        )

    def test_malformed_responses(self):
        chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
        table = {
            b"SSH-2.0-OpenSSH\r\n": "does not speak HTTP",
            b"HTTP/1.1\r\n": "does not speak HTTP",
            b"HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n": "malformed length",
            chunked + b"zz\r\n": "malformed length",
            chunked + b"1\r\nab\r\n": "longer than it says",
            chunked + b"ffffffffffffffffff\r\n": "64 MB",
        }
        for words, got in zip(table.values(), probe("http", list(table))):
            self.assertIn(words, got["error"])


def part(name=None, arguments=None, **fields):
    return {**fields, "function": {"name": name, "arguments": arguments}}


def parts(*fragments):
    return b"".join(delta(tool_calls=[fragment]) for fragment in fragments)


END = delta("tool_calls") + DONE
A, B = ["Read", '{"a":1}'], ["Bash", '{"b":2}']
CALL_STREAMS = {
    "no index": (
        parts(part(*A, id="x"), part("Bash", '{"b"', id="y"), part(None, ":2}")) + END,
        [A, B],
    ),
    "no index, matched by id": (
        parts(part("Read", '{"a"', id="x"), part(*B, id="y"), part(None, ":1}", id="x")) + END,
        [A, B],
    ),
    "no index and no id": (parts(part(*A), part(*A), part(*B)) + END, [A, A, B]),
    "index always 0": (parts(part(*A, id="x", index=0), part(*B, id="y", index=0)) + END, [A, B]),
    "interleaved": (
        parts(
            part("Read", '{"a"', id="x", index=0),
            part("Bash", '{"b"', id="y", index=1),
            part(None, ":1}", index=0),
            part(None, ":2}", index=1),
        )
        + END,
        [A, B],
    ),
    "a new id on each fragment": (
        parts(part("Read", '{"a"', id="x", index=0), part("", ":1}", id="y", index=0)) + END,
        [A],
    ),
    "one index twice in a chunk": (
        delta(tool_calls=[part("Read", '{"a"', index=3), part(None, ":1}", index=3)]) + END,
        [A],
    ),
    "repeated name": (
        parts(part("Read", '{"a"', id="x", index=0), part("Read", ":1}", id="x", index=0)) + END,
        [A],
    ),
    "split name": (parts(part("Re", "", id="x", index=0), part("ad", A[1], index=0)) + END, [A]),
    "empty ids": (parts(part(*A, id="", index=0), part(*B, id="", index=1)) + END, [A, B]),
    "one id twice": (parts(part(*A, id="x", index=0), part(*B, id="x", index=1)) + END, [A, B]),
    "never named": (parts(part(None, "{}", index=0), part(*B, index=1)) + END, [B]),
    "arguments as an object": (parts(part("Read", {"a": 1}, index=0)) + END, [A]),
    "empty arguments": (parts(part("Read", "", index=0)) + END, [["Read", "{}"]]),
    "finish_reason twice": (parts(part(*A)) + delta("tool_calls") + END, [A]),
    "stop beside calls": (parts(part(*A)) + delta("stop") + DONE, [A]),
    "cut by the token cap": (parts(part(*A)) + delta("length") + DONE, []),
    "a plain reply": (
        json.dumps({"choices": [{"message": {"tool_calls": [part(*A), part(*B)]}}]}).encode(),
        [A, B],
    ),
}

HELLO = delta(content="hé") + delta(content="llo")
TEXT_STREAMS = {
    "no [DONE]": HELLO + delta("stop"),
    "no finish_reason": HELLO + DONE,
    "no last line end": HELLO + delta("stop").strip(),
    "a torn usage event": HELLO + delta("stop") + b'data: {"usa',
    "empty choices, no delta": event({"choices": []}) + event({"choices": [{}]}) + HELLO + DONE,
    "null and empty fields": delta(content=None, tool_calls=None)
    + delta(tool_calls=[])
    + HELLO
    + DONE,
    "comments and other fields": b": PROCESSING\n\nevent: x\nid: 1\n" + HELLO + b":\n" + DONE,
    "CRLF": (HELLO + DONE).replace(b"\n", b"\r\n"),
    "CR": (HELLO + DONE).replace(b"\n", b"\r"),
    "no space": (HELLO + DONE).replace(b"data: ", b"data:"),
    "no blank lines": (HELLO + DONE).replace(b"\n\n", b"\n"),
    "an event of several lines": (HELLO + DONE).replace(b'"delta":', b'\r\ndata: "delta":'),
    "a byte-order mark": b"\xef\xbb\xbf" + HELLO + DONE,
    "a character split between events": (HELLO + DONE)
    .replace(b"\\u00e9", b"\xc3")
    .replace(b"llo", b"\xa9llo"),
    "content in parts": delta(
        content=[{"type": "text", "text": "hé"}, {"type": "text", "text": "llo"}]
    )
    + DONE,
    "junk after [DONE]": HELLO + DONE + b"data: junk\n\n",
    "a padded plain reply": b"\n\n"
    + json.dumps({"choices": [{"message": {"content": "héllo"}}]}, indent=1).encode(),
}

BROKEN_STREAMS = {
    "nothing": b"",
    "no ending": HELLO,
    "a torn event": HELLO + b'data: {"choi',
    "an event that is not JSON": HELLO + b"data: oops\n\n" + DONE,
    "an error event": HELLO + event({"error": {"message": "x"}}) + DONE,
    "an error after the finish": HELLO + delta("stop") + event({"error": {"message": "x"}}),
    "an error in the choice": event({"choices": [{"delta": {"content": "a"}, "error": {}}]}) + DONE,
    "an error line": HELLO + b'error: {"message": "x"}\n\n' + DONE,
    "finish_reason error": HELLO + delta("error") + DONE,
    "a torn plain reply": b'{"choices": [{"message": {"content": "h',
    "a plain reply with no choice": b'{"choices": []}',
}


class Streams(unittest.TestCase):
    def test_calls(self):
        got = probe("stream", [raw for raw, _ in CALL_STREAMS.values()])
        for (name, (_, wanted)), reply in zip(CALL_STREAMS.items(), got):
            with self.subTest(name):
                self.assertEqual(reply.get("calls"), wanted)

    def test_text(self):
        for name, reply in zip(TEXT_STREAMS, probe("stream", list(TEXT_STREAMS.values()))):
            with self.subTest(name):
                self.assertEqual(reply.get("text"), "héllo")

    def test_a_broken_stream_is_no_turn(self):
        for name, reply in zip(BROKEN_STREAMS, probe("stream", list(BROKEN_STREAMS.values()))):
            with self.subTest(name):
                self.assertIn("error", reply)

    def test_random_streams(self):
        rng = random.Random(5)
        texts = [[random_text(rng) for _ in range(rng.randrange(4))] for _ in range(30)]
        streams = [b"".join(delta(content=piece) for piece in pieces) + DONE for pieces in texts]
        streams = [raw.replace(b"\n", rng.choice([b"\n", b"\r\n", b"\r"])) for raw in streams]
        self.assertEqual(
            [reply["text"] for reply in probe("stream", streams)], list(map("".join, texts))
        )
