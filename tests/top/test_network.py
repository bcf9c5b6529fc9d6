"""Providers and networks: TLS, proxies, retries, limits, and what each request carries."""

import email.utils
import json
import resource
import socket
import ssl
import time
import unittest
import warnings
from itertools import pairwise

from harness import (
    BYPASS,
    KEY,
    NO_OPENROUTER,
    PATIENCE,
    RELEASE,
    Case,
    core_too,
    free_port,
    needs,
    needs_namespaces,
    uses_extras,
)
from server import (
    CLOSE,
    DONE,
    RESET,
    STREAM_HEAD,
    call,
    chunk,
    delta,
    error,
    event,
    plain,
    say,
    stream,
    turn,
)

SOON = "Retry-After-Ms: 1\r\n"
HALF = delta(
    content="half",
    tool_calls=[{"id": "a", "function": {"name": "Bash", "arguments": '{"command":"touch x"}'}}],
)
READ = call("Read", file_path="f")

# When a laptop sleeps, only its wall clock moves on. This one is ahead by the number in a file.
SHIFTED_CLOCK = """
#include <stdio.h>
#include <time.h>
time_t time(time_t *out) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  int shift = 0;
  FILE *file = fopen("shift", "r");
  fscanf(file, "%d", &shift);
  fclose(file);
  now.tv_sec += shift;
  return out ? *out = now.tv_sec : now.tv_sec;
}
"""


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def with_hosts(case, *command):
    """Returns a command for which some made-up names lead to loopback, with no name server."""
    names = "localhost localhost. app.localhost api.model.test 127.model.test localhost.model.test"
    hosts = case.write(case.top / "hosts", f"127.0.0.1 {names}\n")
    setup = f'mount --bind {hosts} /etc/hosts && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", setup, "sh", *command]


@core_too
class Requests(Case):
    def extras(self, model, openrouter):
        url = self.serve([say("ok")]).url
        other = {"OPENROUTER_BASE_URL": None, "OPENROUTER_API_KEY": None, "OPENAI_BASE_URL": url}
        self.mote("-p", "go", "--model", model, env={} if openrouter else other)
        return {
            k: v
            for k, v in self.server.requests[0].body.items()
            if k not in ("model", "stream", "tools", "messages")
        }

    def test_a_field_goes_only_to_the_provider_that_knows_it(self):
        cap, usage = {"max_tokens": 16000}, {"stream_options": {"include_usage": True}}
        self.assertEqual(
            self.extras("anthropic/claude-x", True), {**cap, "cache_control": {"type": "ephemeral"}}
        )
        self.assertEqual(self.extras("openai/gpt-5", True), cap)
        self.assertEqual(self.extras("claude-x", False), {**cap, **usage})
        self.assertEqual(self.extras("gpt-oss", False), {**cap, **usage})
        self.assertEqual(self.extras("gpt-5", False), {"max_completion_tokens": 16000, **usage})

    @uses_extras
    def test_a_users_header_replaces_the_usual_one(self):
        custom = "user-agent: mine\nContent-Type: application/json; v=2\nUser-Agent-Id: 7"
        url = self.serve([turn(text="ok")] * 2).url.removesuffix("/v1")
        env = {**NO_OPENROUTER, "ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY}
        self.mote("-p", "go", env={**env, "ANTHROPIC_CUSTOM_HEADERS": custom})
        self.mote("-p", "go", env={**env, "ANTHROPIC_CUSTOM_HEADERS": "User-Agent-Id: 7"})
        replaced, usual = (request.headers for request in self.server.requests)
        self.assertEqual(
            [replaced["user-agent"], replaced["content-type"]], ["mine", "application/json; v=2"]
        )
        self.assertRegex(usual["user-agent"], "^mote/")

    def test_each_request_starts_with_the_one_before(self):
        self.mote("-p", "go", script=[READ] * 5 + [say("ok")])
        for before, after in pairwise(self.server.requests):
            self.assertTrue(after.raw.startswith(before.raw[: -len("]}")]))
        self.assertEqual(self.server.connections, 1)

    def test_ids_are_kept_where_legal_and_else_replaced(self):
        def turn(*ids):
            made = [
                {"index": n, "id": i, "function": {"name": "Read", "arguments": "{}"}}
                for n, i in enumerate(ids)
            ]
            return stream(delta(tool_calls=made), DONE)

        self.mote(
            "-p",
            "go",
            script=[turn("good", "", "good", "a.b:0", "x" * 41), turn("good"), say("ok")],
        )
        ids = [m["tool_call_id"] for m in self.server.requests[-1].messages if m["role"] == "tool"]
        self.assertRegex(" ".join(ids), r"^good( [a-z0-9]{9}){5}$")

    @uses_extras
    def test_reasoning_goes_back_unchanged_to_the_model_that_made_it(self):
        thought = {"type": "reasoning.text", "format": "f", "index": 0}
        sealed = {"type": "reasoning.encrypted", "data": "xyz", "index": 1}
        extra = {"google": {"thought_signature": "sig"}}
        turn = stream(
            delta(
                reasoning_content="hm",
                reasoning_details=[{**thought, "text": "a", "signature": ""}],
            ),
            delta(reasoning_content="m", reasoning_details=[{**thought, "text": "b"}]),
            delta(reasoning_details=[{**thought, "signature": "s"}, sealed]),
            delta(
                tool_calls=[
                    {
                        "id": "a",
                        "function": {"name": "Read", "arguments": "{}"},
                        "extra_content": extra,
                    }
                ]
            ),
            DONE,
        )
        self.mote("-p", "go", script=[turn, say("ok")])
        message = self.server.requests[1].messages[2]
        self.assertEqual(
            message["reasoning_details"], [{**thought, "text": "ab", "signature": "s"}, sealed]
        )
        self.assertEqual(
            [message["reasoning_content"], message["tool_calls"][0]["extra_content"]],
            ["hmm", extra],
        )
        self.assertEqual(self.first_request("-c").messages[2], message)
        self.assertNotRegex(self.first_request("-c", "--model=other").raw, b"reasoning|signature")


@core_too
class Framing(Case):
    def test_forms_of_a_reply(self):
        events = delta(content="é") + delta("stop") + DONE
        for reply in [
            [b"HTTP/1.1 100 Continue\r\n\r\n", *stream(*[bytes([byte]) for byte in events])],
            [b"HTTP/1.0 200 OK\r\n\r\n" + events, CLOSE],
            plain(200, {"choices": [{"message": {"content": "é"}}]}),
            [STREAM_HEAD + chunk(events), 600],
            [STREAM_HEAD + chunk(delta("stop", content="é")), 600],
            [STREAM_HEAD + chunk(delta("stop", content="é")), CLOSE],
        ]:
            self.assertEqual(self.mote("-p", "go", "--max-retries=0", script=[reply]), "é\n")

    @unittest.skipUnless(has_ipv6(), "needs IPv6")
    def test_ipv6(self):
        self.serve([say("ok")], host="::1")
        self.mote("-p", "go")
        self.assertEqual(self.server.requests[0].headers["host"], f"[::1]:{self.server.port}")

    def test_comments_keep_a_slow_stream_alive(self):
        reply = [
            STREAM_HEAD,
            *[chunk(b": wait\n\n"), 0.1] * 25,
            chunk(delta("stop", content="ok")),
            chunk(b""),
        ]
        self.assertEqual(
            self.mote("-p", "go", "--timeout=2", "--max-retries=0", script=[reply]), "ok\n"
        )

    def test_a_closed_idle_connection_costs_no_retry(self):
        for script in [[lambda r: [*READ(r), CLOSE], say("ok")], [READ, [RESET], say("ok")]]:
            self.assertEqual(self.mote("-p", "go", "--max-retries=0", script=script), "ok\n")
            self.assertEqual(self.server.connections, 2)

    @needs("cc")
    def test_a_connection_is_not_reused_after_a_minute_of_sleep(self):
        self.write("clock.c", SHIFTED_CLOCK)
        self.shell("cc -shared -fPIC -o clock.so clock.c")
        env = self.faults(LD_PRELOAD=self.project / "clock.so")
        for shifts, connections in [([30], 1), ([60], 2), ([-3600], 2), ([30, 60, 90], 1)]:
            self.write("shift", "0")
            sleeps = [call("Write", file_path="shift", content=str(each)) for each in shifts]
            self.mote("-p", "go", "--max-retries=0", BYPASS, script=[*sleeps, say("ok")], env=env)
            self.assertEqual(self.server.connections, connections, shifts)


@core_too
class Retries(Case):
    def test_what_is_tried_again(self):
        table = {
            **{status: error(status, "busy", SOON) for status in (408, 429, 500, 502, 503, 529)},
            "reset": [RESET],
            "closed": [CLOSE],
            "silence": [600],
            "silence halfway": [STREAM_HEAD + chunk(HALF), 600],
            "cut off": [STREAM_HEAD + chunk(HALF), CLOSE],
            "ended early": stream(HALF),
            "error in the stream": stream(
                HALF, event({"error": {"message": "x", "code": "server_error"}}), DONE
            ),
            "error in a 200": plain(200, {"error": {"message": "x", "code": 502}}),
            "empty": stream(delta("stop"), DONE),
        }
        for name, failure in table.items():
            with self.subTest(name):
                self.assertEqual(
                    self.mote("-p", "go", BYPASS, "--timeout=2", script=[failure, say("ok")]),
                    "ok\n",
                )
                self.assertEqual(self.server.requests[0].raw, self.server.requests[1].raw)
                self.assertEqual([self.err, (self.project / "x").exists()], ["", False])

    def test_what_ends_the_run_after_one_request(self):
        table = [
            *[
                (error(status, "Own words"), f"{status}: Own words")
                for status in (400, 401, 402, 403, 404, 413, 422)
            ],
            (error(429, "You exceeded your current quota"), "current quota"),
            (error(429, "Slow down", "Retry-After: 3600\r\n"), "try again in 3600 s"),
            (plain(200, {"error": {"message": "No credit", "code": 402}}), "No credit"),
            (
                plain(
                    400, {"error": {"message": "Provider error", "metadata": {"raw": "the cause"}}}
                ),
                "the cause",
            ),
            (plain(400, [{"error": {"message": "In an array"}}]), "400: In an array"),
            (plain(422, {"message": {"detail": "An object"}}), "An object"),
            (error(401, f"Bad key {KEY}"), r"Bad key \[API key hidden\]"),
            (say("half an ans", "length"), "cut off by the token cap"),
        ]
        for reply, words in table:
            self.fails(1, words, "-p", "go", script=[reply])

    def test_it_gives_up_and_says_why(self):
        self.fails(
            1,
            "503: busy; gave up after 5 retries",
            "-p",
            "go",
            script=lambda _: error(503, "busy", SOON),
        )
        self.assertEqual(len(self.server.requests), 6)
        self.fails(
            1, "silence.*--timeout", "-p", "go", "--timeout=0.2", "--max-retries=0", script=[[600]]
        )

    def test_it_waits_at_least_as_long_as_it_should(self):
        def dated(_):
            return error(
                503, "x", f"Retry-After: {email.utils.formatdate(time.time() + 3, usegmt=True)}\r\n"
            )

        for failures, least in [
            ([error(429, "x", "Retry-After: 1.5\r\n")], [1.5]),
            ([dated], [1.9]),
            ([error(500, "x")] * 2, [0.37, 0.74]),
        ]:
            self.mote("-p", "go", script=[*failures, say("ok")])
            times = [request.time for request in self.server.requests]
            for before, after, gap in zip(times, times[1:], least):
                self.assertGreaterEqual(after - before, gap)


class Limits(Case):
    """Each limit is refused within a small address space, so with the build that has no ASan."""

    def refused(self, status, words, *args, **options):
        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (200 << 20, 200 << 20))

        self.fails(status, words, *args, program=[RELEASE], preexec_fn=limit, **options)

    def test_responses(self):
        megabyte = b"x" * 2**20
        many = delta(tool_calls=[{"index": n, "function": {"name": "Read"}} for n in range(1001)])
        for words, reply in [
            ("64 KB", [b"HTTP/1.1 200 OK\r\n", *[b"X: y\r\n" * 1000] * 100]),
            ("64 KB", [b"HTTP/1.1 100 Continue\r\n\r\n" * 10_000]),
            ("64 MB", [b"HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n"]),
            ("64 MB", [STREAM_HEAD, chunk(b"data: "), *[chunk(megabyte)] * 300]),
            ("64 MB", [STREAM_HEAD, *[chunk(b"data: {\n" * 2**17)] * 300]),
            ("depth limit of 256", stream(b"data: " + b"[" * 100_000 + b"\n\n")),
            ("1000 calls", stream(many, DONE)),
        ]:
            self.refused(1, words, "-p", "go", script=[reply])

    def test_stdin(self):
        with open("/dev/zero", "rb") as endless:
            self.refused(2, "10 MB", "-p", "go", stdin=endless)

    def test_files(self):
        with self.write(".claude/skills/a/SKILL.md", "").open("w") as file:
            file.truncate(2**32)
        self.mote(
            "--list-skills",
            status=1,
            program=["sh", "-c", 'ulimit -v 100000; exec "$@"', "sh", RELEASE],
        )
        self.assertIn("limit of 1 MB", self.err)
        self.write(".claude/settings.json", "[" * 100_000)
        self.refused(2, "depth limit of 256", "-p", "go")


@needs("openssl")
@core_too
class Tls(Case):
    def trust(self):
        return {"SSL_CERT_FILE": self.top / "ca.pem"}

    def test_a_job_over_one_connection_with_sni(self):
        context, names = self.certificate("DNS:localhost,IP:127.0.0.1"), []
        context.sni_callback = lambda _, name, __: names.append(name)
        self.serve([READ, say("ok"), say("ok")], tls=context)
        self.mote("-p", "go", input=b"x" * 5_000_000, env=self.trust())
        self.shell("mkdir certs; cp ../ca.pem certs; openssl rehash certs")
        self.mote(
            "-p",
            "go",
            env={
                "SSL_CERT_DIR": "certs",
                "OPENROUTER_BASE_URL": self.server.url.replace("localhost", "127.0.0.1"),
            },
        )
        self.assertEqual(names, ["localhost", None])

    def test_a_bad_certificate_is_final_and_the_key_is_not_sent(self):
        for why, options, trusted, host in [
            ("local issuer", {}, False, "localhost"),
            ("hostname mismatch", {"names": "DNS:other.invalid"}, True, "localhost"),
            ("IP address mismatch", {}, True, "127.0.0.1"),
            ("expired", {"days": -1}, True, "localhost"),
        ]:
            url = self.serve([], tls=self.certificate(**options)).url.replace("localhost", host)
            self.fails(
                1,
                f"certificate.*{why}",
                "-p",
                "go",
                env={"OPENROUTER_BASE_URL": url, **(self.trust() if trusted else {})},
            )
            self.assertEqual([self.server.connections, self.server.requests], [1, []])
        self.fails(2, "check SSL_CERT_FILE", "-p", "go", env={"SSL_CERT_FILE": "none"})

    def test_a_trusted_intermediate_needs_no_root_and_vouches_only_for_its_own(self):
        new = "openssl req -x509 -nodes -newkey ed25519"
        self.shell(
            f"""{new} -keyout root.key -out root.pem -subj /CN=root
            {new} -keyout ca.key -out ca.pem -subj /CN=team -CA root.pem -CAkey root.key
            {new} -keyout other.key -out other.pem -subj /CN=team -CA root.pem -CAkey root.key""",
            self.top,
        )
        self.serve([say("ok")], tls=self.certificate())
        self.assertEqual(self.mote("-p", "go", env=self.trust()), "ok\n")
        self.fails(
            1, "certificate.*refused", "-p", "go", env={"SSL_CERT_FILE": self.top / "other.pem"}
        )

    def test_old_tls_is_refused(self):
        context = self.certificate()
        context.set_ciphers("ALL:@SECLEVEL=0")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_1
        self.serve([], tls=context)
        self.fails(1, "TLS 1.2 or later", "-p", "go", env=self.trust())

    @needs("nginx")
    def test_behind_nginx(self):
        self.certificate()
        self.write("f", "x" * 40_000)
        port, upstream = free_port(), self.serve([READ] * 7 + [say("é" * 50_000)]).port
        temp = "".join(
            f"{kind}_temp_path {self.top}/{kind};"
            for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        )
        self.write(
            self.top / "nginx.conf",
            f"""daemon off; master_process off; pid {self.top}/nginx.pid; events {{}}
            http {{ access_log off; {temp} keepalive_requests 3; gzip on; gzip_types *;
              server {{ listen 127.0.0.1:{port} ssl; ssl_certificate leaf.pem; ssl_certificate_key leaf.key;
                location / {{ proxy_pass http://127.0.0.1:{upstream}; proxy_http_version 1.1; }} }} }}""",
        )
        self.peer(["nginx", "-e", "stderr", "-c", self.top / "nginx.conf"], port)
        env = {**self.trust(), "OPENROUTER_BASE_URL": f"https://localhost:{port}/v1"}
        self.assertEqual(self.mote("-p", "go", "--max-retries=0", env=env), "é" * 50_000 + "\n")
        self.fails(1, "413 Request Entity Too Large", "-p", "go", input=b"x" * 9_000_000, env=env)

    @needs("tinyproxy")
    @needs_namespaces
    def test_through_tinyproxy(self):
        port = free_port()
        self.write(
            self.top / "proxy.conf",
            f"Port {port}\nListen 127.0.0.1\nTimeout 60\nBasicAuth me pass-word\n",
        )
        self.peer(with_hosts(self, "tinyproxy", "-d", "-c", self.top / "proxy.conf"), port)
        proxy = f"me:pass%2Dword@127.0.0.1:{port}"
        self.serve([READ, say("ok")], tls=self.certificate("DNS:api.model.test"))
        self.server.url = self.server.url.replace("localhost", "api.model.test")
        self.fails(
            1,
            "proxy.*refused.*40[17]",
            "-p",
            "go",
            env={**self.trust(), "HTTPS_PROXY": f"http://me:wrong@127.0.0.1:{port}"},
        )
        self.assertNotIn("wrong", self.err)
        self.assertEqual(
            self.mote("-p", "go", env={**self.trust(), "https_proxy": f"http://{proxy}/"}), "ok\n"
        )
        self.assertNotIn("proxy-authorization", self.server.requests[0].headers)

        self.serve([READ, say("ok")])
        self.server.url = self.server.url.replace("127.0.0.1", "api.model.test")
        self.assertEqual(self.mote("-p", "go", env={"HTTP_PROXY": proxy}), "ok\n")
        self.assertIn("tinyproxy", self.server.requests[0].headers["via"])


@core_too
@needs_namespaces
class Proxies(Case):
    def route(self, host, listening="127.0.0.1", **env):
        """Runs a job against a server of this name, and returns who got the request."""
        proxy = self.serve([say("proxy")])
        server = self.serve([say("server")], host=listening)
        env = {name: value.format(port=server.port) for name, value in env.items()}
        env["OPENROUTER_BASE_URL"] = f"http://{host}:{server.port}/v1"
        env["HTTP_PROXY"] = f"127.0.0.1:{proxy.port}"

        # The mock is no real proxy, so it matters only that it was reached.
        run = self.start(
            "-p", "go", "--max-retries=0", env=env, program=with_hosts(self, *self.program)
        )
        out, _ = run.communicate(timeout=PATIENCE)
        if proxy.connections:
            return "proxy"
        return out.decode().strip()

    def test_no_proxy(self):
        for entry in ["*", "a, API.model.test", ".model.test", "api.model.test:{port}"]:
            self.assertEqual(self.route("api.model.test", no_proxy=entry), "server", entry)
        for entry in ["", "del.test", "api.model.test:1", "a.api.model.test"]:
            self.assertEqual(self.route("api.model.test", NO_PROXY=entry), "proxy", entry)

    def test_loopback_is_reached_directly(self):
        for host in ["127.0.0.1", "LocalHost", "localhost.", "app.localhost", "0.0.0.0"]:
            self.assertEqual(self.route(host), "server", host)
        self.assertEqual(self.route("127.0.0.2", "127.0.0.2", NO_PROXY="other.test"), "server")
        for host in ["127.model.test", "localhost.model.test"]:
            self.assertEqual(self.route(host), "proxy", host)

    @unittest.skipUnless(has_ipv6(), "needs IPv6")
    def test_ipv6_loopback_is_reached_directly(self):
        for host in ["[::1]", "[0:0:0:0:0:0:0:1]", "[::]"]:
            self.assertEqual(self.route(host, "::1"), "server", host)
        self.assertEqual(self.route("[::ffff:127.0.0.1]"), "server")

    def test_a_proxy_that_cannot_be_used_is_named(self):
        for proxy, status, words in [
            ("socks5://127.0.0.1:1", 2, "HTTP_PROXY must look like"),
            (f"127.0.0.1:{free_port()}", 1, "check the proxy"),
        ]:
            env = {"OPENROUTER_BASE_URL": "http://api.model.test/v1", "HTTP_PROXY": proxy}
            self.fails(status, words, "-p", "go", env=env)


@core_too
class LongJobs(Case):
    def long_job(self, *flags, turn=READ, turns=150):
        """Returns the accepted requests of a job against a server that refuses over 40,000 tokens."""
        self.write("f", "0123456789 abcdefgh\n" * 1000)
        self.skill("rules", "Always say please. " * 100)
        accepted = []

        def model(request):
            if len(request.raw) / 4 > 40_000:
                return error(400, "This endpoint's maximum context length is 40000 tokens")
            if request.wants_summary:
                return say("Under way.")
            accepted.append(request)
            return (
                call("Skill", name="rules")
                if len(accepted) == 1
                else turn
                if len(accepted) < turns + 2
                else say("done")
            )

        self.assertEqual(self.mote("-p", "my task", *flags, script=model), "done\n")
        self.assertEqual(accepted[-1].messages[1]["content"], "my task")
        self.assertEqual(accepted[-1].results[0].count("please"), 100)
        return accepted

    @uses_extras
    def test_near_the_window_old_output_is_masked_in_large_steps(self):
        accepted = self.long_job("--context-window=40000")
        self.assertEqual(len(accepted), len(self.server.requests))
        self.assertTrue(all(len(request.last) == 20_000 for request in accepted[2:]))
        self.assertIn("Output removed", accepted[-1].results[1])
        breaks = sum(
            not after.raw.startswith(before.raw[:-2]) for before, after in pairwise(accepted)
        )
        self.assertLess(breaks, len(accepted) / 2.5)
        saved = next(self.home.rglob("*.jsonl")).read_text()
        self.assertEqual(
            sum(
                len(json.loads(line).get("message", {}).get("content") or "") == 20_000
                for line in saved.splitlines()
            ),
            150,
        )

    def test_an_overflow_is_learned_from_and_costs_no_retry(self):
        accepted = self.long_job("--max-retries=0")
        self.assertEqual(len(self.server.requests) - len(accepted), 1)

    def test_whole_turns_go_if_masking_is_not_enough(self):
        accepted = self.long_job(
            "--context-window=40000",
            turn=call("Write", file_path="g", content="x" * 20_000),
            turns=30,
        )
        self.assertLess(len(accepted[-1].results), 8)

    def test_reported_tokens_correct_the_estimate(self):
        def model(request):
            usage = {"prompt_tokens": len(request.raw) // 2}
            made = {"id": "", "function": {"name": "Read", "arguments": '{"file_path":"f"}'}}
            return (
                stream(delta(tool_calls=[made]), event({"usage": usage}), DONE)
                if request.number < 20
                else say("done")
            )

        self.write("f", "x" * 10_000)
        self.mote("-p", "go", "--context-window=40000", script=model)
        self.assertLess(max(len(request.raw) for request in self.server.requests) / 2, 40_000)

    def test_the_newest_result_goes_last_of_all(self):
        self.write("f", "x" * 40_000)
        too_long = error(400, "prompt is too long")
        self.mote("-p", "go", script=[READ, too_long, say("ok")])
        self.assertIn("Output removed", self.server.requests[-1].last)
        self.fails(1, "too long; nothing more can be left out", "-p", "go", script=[too_long])
