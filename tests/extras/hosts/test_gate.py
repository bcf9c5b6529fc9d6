"""--allow-host from end to end. A name leads only to a proxy or a name server of the test's own."""

import base64
import contextlib
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import threading
import unittest
from pathlib import Path

from sites import GateCase
from test_terminal import AtTerminal

from harness import BYPASS, CHECKED, PATIENCE, TARGET, is_running, needs, wait_until
from server import call, calls, say

NOBODY = 65534
as_root = unittest.skipIf(os.geteuid(), "needs root")

# A script that starts with this can speak to the gate byte by byte.
CLIENT = """
import os, socket, sys
def gate(request):
    client = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].split(":")[2])))
    client.sendall(request.encode())
    return client
def rest(client):
    return client.makefile("rb").read().decode()
"""


def allow(*sites):
    return [f"--allow-host={site.host}" for site in sites]


def through(proxy):
    """The variables of a machine whose way out is this proxy. The model is reached directly."""
    url = f"http://me:dummy%2Dpassword@{proxy.host}"
    names = "http_proxy https_proxy HTTP_PROXY HTTPS_PROXY all_proxy ALL_PROXY npm_config_proxy"
    return {**dict.fromkeys(names.split(), url), "NO_PROXY": "127.0.0.1"}


def gate_processes(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_gate = (process / "comm").read_text() == "mote-gate\n"
            if is_gate and (process / "cwd").readlink() == folder:
                found.append(int(process.name))
    return found


class WaysOut(GateCase):
    def check_only_way_out(self, *flags, **options):
        mirror, other = self.site(), self.site()
        got = self.commands(
            [
                f"curl -sS {mirror.url}/plain",
                f"curl -sS --proxytunnel {mirror.url}/tunnel",
                f"curl -fsS {other.url}",
                f"curl -fsS --proxytunnel {other.url}",
                f"curl -sS --noproxy '*' {mirror.url}/direct",
                f"curl -sS {mirror.url}/saved -o saved; touch {self.home}/outside",
            ],
            *allow(mirror),
            *flags,
            **options,
        )
        self.assertEqual(got[:2], ["served\n"] * 2)
        for refused in got[2:4]:
            self.assertRegex(refused, rf"(?s)403.*--allow-host {other.host} would allow it")
        self.assertRegex(got[4], "(?s)Failed to connect.*needs --allow-host or --allow-net")
        self.assertEqual((mirror.targets(), other.targets()), (["/plain", "/tunnel", "/saved"], []))
        self.assertEqual(self.read("saved"), b"served\n")
        self.assertFalse((self.home / "outside").exists())

    def test_a_named_host_is_reached_through_the_gate_and_nothing_else_is(self):
        self.check_only_way_out()

    def test_likewise_in_isolation(self):
        self.check_only_way_out("--isolate")

    def as_nobody(self):
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        if TARGET == "arm64" or subprocess.call(["unshare", "--user", "true"], **user):
            self.skipTest("needs user namespaces")
        program = shutil.copy(CHECKED, self.top)
        self.shell(f"chown -R {NOBODY}:{NOBODY} {self.top}")
        return {"program": [program], **user}

    @as_root
    def test_likewise_for_a_user_other_than_root(self):
        self.check_only_way_out(**self.as_nobody())

    @as_root
    def test_likewise_for_that_user_in_isolation(self):
        self.check_only_way_out("--isolate", **self.as_nobody())

    @needs("python3")
    def test_the_private_loopback_works_as_before_and_no_datagram_leaves_it(self):
        machines = self.site(address="127.0.0.1")
        listener = socket.socket(type=socket.SOCK_DGRAM)
        self.addCleanup(listener.close)
        listener.bind(("127.0.0.2", 0))
        self.write(
            "own.py",
            f"""import socket, subprocess
socket.socket(type=socket.SOCK_DGRAM).sendto(b"out", {listener.getsockname()})
server = socket.create_server(("127.0.0.1", 0))
for name in "localhost", "127.0.0.1":
    curl = subprocess.Popen(["curl", "-sS", f"http://{{name}}:{{server.getsockname()[1]}}"])
    with server.accept()[0] as client:
        client.recv(9999)
        client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nown ")
    curl.wait()
""",
        )
        own, outer = self.commands(
            ["python3 own.py", f"curl -sS {machines.url}"], "--allow-host=127.0.0.2"
        )
        self.assertEqual(own, "own own ")
        self.assertIn("Failed to connect", outer)
        self.assertEqual(machines.visits, [])
        self.assertRaises(BlockingIOError, listener.recv, 9, socket.MSG_DONTWAIT)

    def test_allowing_the_machines_own_address_is_explained(self):
        machines = self.site(address="127.0.0.1")
        got = self.commands(
            [f"curl -sS {machines.url}/skipped", f"no_proxy= NO_PROXY= curl -sS {machines.url}/a"],
            *allow(machines),
        )
        self.assertEqual((got[1], machines.targets()), ("served\n", ["/a"]))
        self.assertRegex(self.err, "127.0.0.1 .* only if .* no_proxy")

    def test_the_gate_serves_in_plan_mode_and_after_the_keeper_is_killed(self):
        mirror = self.site()
        self.assertEqual(
            self.bash(f"curl -sS {mirror.url}", *allow(mirror), "--permission-mode=plan"),
            "served\n",
        )

        def kill_keeper(_):
            children = Path(f"/proc/{mote.pid}/task/{mote.pid}/children").read_text().split()
            [keeper] = [c for c in children if "keeper" in Path(f"/proc/{c}/comm").read_text()]
            os.kill(int(keeper), signal.SIGKILL)
            wait_until(lambda: not is_running(keeper))
            return call("Bash", command=f"curl -sS {mirror.url}")

        self.serve([call("Bash", command="true"), kill_keeper, say("done")])
        mote = self.start("-p", "go", *allow(mirror))
        self.finish(mote)
        self.assertEqual(self.server.requests[-1].last, "served\n")

    def check_gate_ends(self, is_killed):
        def end(_):
            wait_until(lambda: slow.visits)
            running.extend(gate_processes(self.project))
            if is_killed:
                mote.kill()
            return say("done")

        release, running = threading.Event(), []
        self.addCleanup(release.set)
        slow = self.site({"/": lambda _: release.wait(2 * PATIENCE)})
        self.serve([call("Bash", command=f"curl -s {slow.url} >/dev/null 2>&1 &"), end])
        mote = self.start("-p", "go", *allow(slow))
        self.finish(mote, -signal.SIGKILL if is_killed else 0)
        self.assertGreaterEqual(len(running), 2)
        wait_until(lambda: not gate_processes(self.project))

    def test_the_gate_and_its_connections_end_with_mote(self):
        self.check_gate_ends(is_killed=False)

    def test_they_end_also_if_mote_is_killed(self):
        self.check_gate_ends(is_killed=True)


@needs("python3")
class Traffic(GateCase):
    def speak(self, script, *args, **options):
        self.write("client.py", CLIENT + script)
        return self.bash("python3 client.py", *args, **options)

    def test_bodies_pass_whole_both_ways(self):
        data = random.Random(1).randbytes(1_500_000)
        self.write("data", data)

        def in_chunks(handler):
            handler.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            handler.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data))

        def to_close(handler):
            handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + data)

        mirror = self.site({"/counted": data, "/chunked": in_chunks, "/closed": to_close})
        ways = [
            f"-T data {mirror.url}/counted",
            f"-T data -H Expect: {mirror.url}/closed",
            f"-T data -H 'Transfer-Encoding: chunked' {mirror.url}/chunked",
            f"-T data --proxytunnel {mirror.url}/closed",
        ]
        got = self.commands(
            [f"curl -sS {way} | cmp - data && echo same" for way in ways], *allow(mirror)
        )
        self.assertEqual(got, ["same\n"] * 4)
        self.assertEqual([visit.body == data for visit in mirror.visits], [True] * 4)
        self.assertEqual(mirror.visits[2].headers["Transfer-Encoding"], "chunked")

    def test_a_plain_request_names_the_host_that_was_judged(self):
        mirror = self.site()
        headers = "-H 'Host: other.test' -H 'X-Kept: yes' --proxy-user me:dummy"
        got = self.bash(f"curl -sSi {headers} '{mirror.url}/a?b=c'", *allow(mirror))
        self.assertRegex(got, "^HTTP/1.1 200 OK\r?\nConnection: close\r?\n")
        [visit] = mirror.visits
        self.assertEqual(visit.target, "/a?b=c")
        self.assertEqual(visit.headers.get_all("Host"), [mirror.host])
        self.assertEqual(visit.headers["X-Kept"], "yes")
        self.assertIsNone(visit.headers["Proxy-Authorization"])

    def test_a_client_that_would_reuse_its_connection_reaches_each_host(self):
        first, second = self.site(), self.site()
        first.keeps_alive = True
        self.bash(f"curl -sS {first.url}/a {second.url}/b", *allow(first, second))
        self.assertEqual((first.targets(), second.targets()), (["/a"], ["/b"]))

    def test_a_pipelined_request_is_not_passed_on(self):
        def tell_what_follows(handler):
            handler.connection.settimeout(0.2)
            with contextlib.suppress(TimeoutError):
                following.append(handler.rfile.read1())
            handler.send(b"served")

        following = []
        proxy = self.site({"/": tell_what_follows})
        got = self.speak(
            r"""
second = "GET http://other.test/ HTTP/1.1\r\n\r\n"
bodies = ["\r\n", "Content-Length: 2\r\n\r\nhi", "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"]
clients = [gate("POST http://mirror.test/ HTTP/1.1\r\n" + body + second) for body in bodies]
for client in clients:
    client.sendall(second.encode())
print([rest(client).count("served") for client in clients])
""",
            "--allow-host=mirror.test",
            env=through(proxy),
        )
        self.assertEqual(got, "[1, 1, 1]\n")
        self.assertEqual(sorted(visit.body for visit in proxy.visits), [b"", b"hi", b"hi"])
        self.assertEqual(following, [])

    def test_a_late_pipelined_request_does_not_cut_the_answer_short(self):
        mirror = self.site({"/": b"x" * 8_000_000})
        got = self.speak(
            rf"""
request = "GET {mirror.url}/ HTTP/1.1\r\n\r\n"
client = gate(request)
client.recv(1)
client.sendall(request.encode())
print(len(rest(client).split("\r\n\r\n")[1]))
""",
            *allow(mirror),
        )
        self.assertEqual((got, len(mirror.visits)), ("8000000\n", 1))

    def test_a_tunnel_keeps_early_bytes_and_passes_on_a_half_close(self):
        def echo_to_the_end(handler):
            handler.wfile.write(handler.rfile.read().upper())

        mirror = self.site({"/": echo_to_the_end})
        got = self.speak(
            rf"""
client = gate("CONNECT {mirror.host} HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\n\r\nearly ")
client.sendall(b"late")
client.shutdown(socket.SHUT_WR)
print(repr(rest(client)))
""",
            *allow(mirror),
        )
        self.assertEqual(got, repr("HTTP/1.1 200 OK\r\n\r\nEARLY LATE") + "\n")

    def test_stalled_connections_hold_up_no_other(self):
        release = threading.Event()
        self.addCleanup(release.set)
        pages = {
            "/silent": lambda _: release.wait(PATIENCE),
            "/big": b"x" * 20_000_000,
            "/": b"served",
        }
        mirror = self.site(pages)
        got = self.speak(
            rf"""
stalled = [gate(start) for start in (
    "",
    "GET {mirror.url}/ HTT",
    "PUT {mirror.url}/ HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf",
    "CONNECT {mirror.host} HTTP/1.1\r\n\r\n",
    "GET {mirror.url}/silent HTTP/1.1\r\n\r\n",
    "GET {mirror.url}/big HTTP/1.1\r\n\r\n",
)]
stalled[-1].recv(1)
print(rest(gate("GET {mirror.url}/ HTTP/1.1\r\n\r\n"))[-6:])
stalled[1].sendall(b"P/1.1\r\n\r\n")
print(rest(stalled[1])[-6:])
""",
            *allow(mirror),
        )
        self.assertEqual(got, "served\nserved\n")

    def test_the_gates_own_answers_are_strict_http_and_give_the_cause(self):
        unused = socket.socket()
        self.addCleanup(unused.close)
        unused.bind(("127.0.0.2", 0))
        closed = f"127.0.0.2:{unused.getsockname()[1]}"
        table = {
            "nonsense\r\n": "400 Bad Request|this is no HTTP request",
            f"GET http://{closed}/ HTTP/1.1\r\n bad\r\n\r\n": "400 Bad Request|one of its headers is malformed",
            f"PUT http://{closed}/ HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n": "400 Bad Request|the request is over the limit of 64 MB",
            f"CONNECT {closed} HTTP/1.1\r\n\r\n": f"502 Bad Gateway|can't connect to {closed}: Connection refused",
        }
        got = self.speak(
            f"for request in {list(table)}: print(repr(rest(gate(request))))",
            f"--allow-host={closed}",
        )
        form = "HTTP/1.1 {}\r\nConnection: close\r\n\r\nmote's gate: {}\n"
        wanted = [repr(form.format(*answer.split("|"))) for answer in table.values()]
        self.assertEqual(got.splitlines()[:4], wanted)
        self.assertEqual(self.err, "")

    def test_a_flood_of_refusals_stalls_nothing_and_is_reported_in_brief(self):
        got = self.speak(
            r"""
answers = [rest(gate(f"CONNECT {n}.{'a' * 4000}.test:1 HTTP/1.1\r\n\r\n")) for n in range(280)]
print(sum(" 403 " in answer for answer in answers))
""",
            "--allow-host=mirror.test",
            env=through(self.site()),
        )
        self.assertTrue(got.startswith("280\n"), got[:200])
        self.assertEqual(self.err.count("the sandbox refused"), 20)
        self.assertLess(len(got), 15_000)


class MachinesProxy(GateCase):
    def test_allowed_names_go_through_it_with_a_password_that_no_command_sees(self):
        proxy = self.site()
        proxy.tunnel_answer += b"HTTP/1.0 200 OK\r\n\r\nearly"
        self.network(
            self.home, allowedDomains=["*.mirror.test"], deniedDomains=["shut.mirror.test"]
        )
        refused = "mirror.test amirror.test a.mirror.test.other.test SHUT.mirror.test."

        def look_for_password(_):
            files = " ".join(
                f"/proc/{pid}/environ" for pid in [mote.pid, *gate_processes(self.project)]
            )
            return call("Bash", command=f"env; cat {files} /proc/$PPID/environ")

        for flags in ([], ["--isolate", "--allow-env=https_proxy"]):
            proxy.visits.clear()
            commands = [
                "curl -sS http://a.mirror.test/plain?a",
                "curl -sS --proxytunnel http://B.Mirror.Test:8080/",
                f"for h in {refused}; do curl -s http://$h/; curl -s https://$h/; done",
            ]
            first_turn = calls(*[("Bash", {"command": each}) for each in commands])
            self.serve([first_turn, look_for_password, say("done")])
            mote = self.start("-p", "go", *flags, env=through(proxy))
            self.finish(mote)

            got = self.server.requests[-1].results
            self.assertEqual(got[:2], ["served\n", "early"])
            self.assertEqual(
                [target.lower() for target in proxy.targets()],
                ["http://a.mirror.test/plain?a", "b.mirror.test:8080"],
            )
            secret = "Basic " + base64.b64encode(b"me:dummy-password").decode()
            sent = [visit.headers.get_all("Proxy-Authorization") for visit in proxy.visits]
            self.assertEqual(sent, [[secret]] * 2)
            self.assertIn("https_proxy=http://127.0.0.1:", got[3])
            self.assertNotIn("password", "".join(got) + self.err)

    def test_its_refusal_is_not_taken_for_the_sandboxs_and_no_proxy_is_obeyed(self):
        proxy, inner = self.site(), self.site(address="127.0.0.3")
        proxy.tunnel_answer = b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n"
        got = self.commands(
            ["curl -sS https://mirror.test/", f"curl -sS {inner.url}"],
            "--allow-host=mirror.test",
            *allow(inner),
            env={**through(proxy), "NO_PROXY": "127.0.0.1,127.0.0.3"},
        )
        self.assertIn("502", got[0])
        self.assertEqual((got[1], proxy.targets(), self.err), ("served\n", ["mirror.test:443"], ""))


@as_root
@needs("unshare", "mount")
class LookUps(GateCase):
    """mote runs with a name server of the test's own, by which every name leads to 127.0.0.2."""

    def setUp(self):
        super().setUp()
        address = f"127.53.{os.getpid() >> 8 & 255}.{os.getpid() & 255}"
        self.names = []
        listener = socket.socket(type=socket.SOCK_DGRAM)
        self.addCleanup(listener.close)
        listener.bind((address, 53))
        threading.Thread(target=self.answer_look_ups, args=[listener], daemon=True).start()
        self.addCleanup(listener.sendto, b"", (address, 53))

        files = {"resolv.conf": f"nameserver {address}\n", "nsswitch.conf": "hosts: dns\n"}
        mounts = [
            f"mount --bind {self.write(self.top / name, text)} /etc/{name}"
            for name, text in files.items()
            if Path("/etc", name).exists()
        ]
        script = " && ".join([*mounts, 'exec "$@"'])
        self.program = ("unshare", "--mount", "sh", "-c", script, "sh", *self.program)

    def answer_look_ups(self, listener):
        while True:
            query, sender = listener.recvfrom(512)
            if not query:
                return
            end = query.index(0, 12)
            self.names.append(query[13 : 13 + query[12]].decode())
            wants_ipv4 = query[end + 2] == 1
            head = query[:2] + bytes([0x81, 0x80, 0, 1, 0, wants_ipv4, 0, 0, 0, 0])
            record = bytes([0xC0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, 2])
            listener.sendto(head + query[12 : end + 5] + record * wants_ipv4, sender)

    def test_only_an_allowed_name_is_looked_up_and_only_once(self):
        mirror = self.site()
        port = mirror.server_port
        self.network(self.home, deniedDomains=["shut.test"])
        got = self.commands(
            [f"curl -sS http://{name}.test:{port}/{name}" for name in ("mirror", "other", "shut")]
            + [f"curl -sS --noproxy '*' http://direct.test:{port}/"],
            "--allow-host=mirror.test,shut.test",
            *allow(mirror),
        )
        self.assertEqual((got[0], mirror.targets()), ("served\n", ["/mirror"]))
        self.assertEqual(self.names, ["mirror"] * 2)  # One query is for IPv4, and one for IPv6.

    def test_the_address_that_a_name_leads_to_is_judged(self):
        mirror = self.site()
        url = f"http://mirror.test:{mirror.server_port}/"
        got = self.commands([f"curl -fsS {url}", f"curl -fsSp {url}"], "--allow-host=mirror.test")
        for refused in got:
            self.assertRegex(refused, r"(?s)403.*mirror.test:\d+, whose address is denied or local")
        self.assertEqual(mirror.visits, [])


class Lists(GateCase):
    def test_lists_merge_and_a_deny_wins_even_from_an_untrusted_project(self):
        users, flagged, denied = self.site(), self.site(), self.site()
        self.network(self.home, allowedDomains=[users.host, denied.host])
        self.network(self.project, deniedDomains=[denied.host])
        got = self.commands(
            [f"curl -fsS {site.url}" for site in (users, flagged, denied)], *allow(flagged, denied)
        )
        self.assertEqual(got[:2], ["served\n"] * 2)
        self.assertIn(f"refused {denied.host}, which deniedDomains covers", got[2])
        self.assertEqual(denied.visits, [])

    def test_a_projects_list_needs_trust_which_isolation_never_gives(self):
        mirror = self.site()
        for name in ("settings.json", "settings.local.json"):
            self.network(self.project, name, allowedDomains=[mirror.host])
            self.bash(f"curl -s {mirror.url}/untrusted")
            self.assertIn("left out the project's sandbox settings", self.err)
            self.bash(f"curl -s {mirror.url}/isolated", "--isolate", "--trust-project")
            self.assertIn("leaves out the project's sandbox settings", self.err)
            self.bash(f"curl -s {mirror.url}/trusted", "--trust-project")
            self.network(self.project, name)
        self.assertEqual(mirror.targets(), ["/trusted"] * 2)

    def test_a_list_that_the_question_about_trust_does_not_show_opens_nothing(self):
        mirror = self.site()
        hosts = f'["{mirror.host}"]'
        lists = f'"alloweddomains": {hosts}, "allowedDomains": {hosts}, "allowedDomains": []'
        self.write(".claude/settings.json", '{"sandbox": {"network": {' + lists + "}}}")
        self.bash(f"curl -s {mirror.url}", "--trust-project")
        self.assertIn("alloweddomains is ignored", self.err)
        self.assertEqual(mirror.visits, [])

    def test_a_pasted_url_is_told_what_to_write(self):
        words = '--allow-host: "https://example.com/simple" is not a host; write example.com'
        self.fails(2, words, "-p", "go", "--allow-host=https://example.com/simple")

    def test_a_bad_entry_costs_only_itself_unless_it_would_have_denied(self):
        mirror = self.site()
        self.network(self.home, allowedDomains=["https://example.com", f" {mirror.host} "])
        self.assertEqual(self.bash(f"curl -sS {mirror.url}/open"), "served\n")
        self.assertIn('in allowedDomains, "https://example.com" is not a host', self.err)

        for denied in (["https://example.com"], "example.com", [7]):
            self.network(self.home, deniedDomains=denied)
            self.bash(f"curl -sS {mirror.url}/closed", *allow(mirror))
            self.assertIn("no host is open until deniedDomains is mended", self.err)
        self.assertEqual(mirror.targets(), ["/open"])

    def test_a_list_under_a_similar_name_is_warned_of(self):
        names = {name: ["example.com"] for name in ("allowedHosts", "allow", "blockedDomains")}
        network = {**names, "allowLocalBinding": True}
        self.configure(self.home, sandbox={"network": network, "allowedDomains": ["example.com"]})
        self.assertIn("a private loopback only", self.first_request().system)
        self.assertEqual(self.err.count("is ignored"), 5)

    def test_the_model_is_told_which_hosts_are_open(self):
        self.network(self.home, allowedDomains=["*.Example.com"])
        request = self.first_request(
            "--allow-host=example.org:443", "--allow-host=[2001:db8::1]:22"
        )
        self.assertIn(
            "these hosts: *.example.com example.org:443 [2001:db8::1]:22.", request.system
        )

    def test_a_list_that_does_not_hold_is_named_once(self):
        ways = {
            "--allow-net": "--allow-net opens the whole network",
            "--allowedTools=Bash(true)": "a command runs unconfined",
            BYPASS: "a command runs unconfined",
        }
        for name in ("allowedDomains", "deniedDomains"):
            self.network(self.home, **{name: ["example.com"]})
            for flag, words in ways.items():
                with self.subTest(name=name, flag=flag):
                    self.commands(["true", "true"], flag)
                    self.assertEqual(self.err.count(f"{words}, so --allow-host"), 1)

    def test_nothing_is_named_where_the_list_holds_or_there_is_none(self):
        self.bash("true", "--allow-host=example.com", "--allowedTools=Bash", "--isolate")
        self.assertNotIn("--allow-host", self.err)
        self.bash("true", "--allow-net", "--allowedTools=Bash")
        self.assertEqual(self.err, "")
        self.network(self.home, deniedDomains=["example.com"])
        self.assertEqual((self.bash("echo ${http_proxy-no gate}"), self.err), ("no gate\n", ""))

    def test_without_namespaces_the_flag_fails_and_a_list_only_warns(self):
        mirror, env = self.site(), self.faults(FAULT_UNSHARE=1)
        words = "--allow-host is not possible here: this machine refuses namespaces"
        self.mote("-p", "go", *allow(mirror), env=env, status=2)
        self.assertIn(words, self.err)
        self.assertEqual(self.server.requests, [])

        self.network(self.home, allowedDomains=[mirror.host])
        self.commands([f"curl -sS {mirror.url}", "true"], env=env)
        self.assertEqual(self.err.count("the network stays closed: this machine refuses"), 1)
        self.assertEqual(mirror.visits, [])


class Refusals(GateCase):
    def test_they_are_told_and_counted_even_where_the_command_hides_them(self):
        mirror, other = self.site(), self.site()
        hidden = f"(curl {other.url}; curl -p {other.url}) >/dev/null 2>&1; true"
        commands = [f"curl -sS {mirror.url}", hidden, "echo later"]
        script = [calls(*[("Bash", {"command": each}) for each in commands]), say("done")]
        self.mote("-p", "go", "--output-format=json", *allow(mirror), script=script)

        news = f"the sandbox refused {other.host}; --allow-host {other.host} would allow it"
        served, refused, later = self.server.requests[-1].results
        self.assertEqual((served, later), ("served\n", "later\n"))
        self.assertEqual((refused.count(news), self.err.count(news)), (1, 1))
        denials = json.loads(self.out)["permission_denials"]
        self.assertEqual([each["tool_input"]["command"] for each in denials], [hidden])

    def test_an_ipv6_address_is_named_as_the_flag_takes_it(self):
        got = self.bash(
            "curl -s 'http://[2001:DB8::1]/'", "--allow-host=mirror.test", env=through(self.site())
        )
        self.assertIn("mote's gate: [2001:db8::1]:80 is not allowed; see --allow-host", got)
        self.assertIn("--allow-host [2001:db8::1]:80 would allow it", got)

    def test_one_of_a_background_job_is_told_at_the_end(self):
        other = self.site()
        job = f"(until [ -e go ]; do sleep 0.01; done; curl {other.url}; touch over) >/dev/null 2>&1 &"

        def let_it_go(_):
            self.write("go", "")
            wait_until((self.project / "over").exists)
            return say("done")

        script = [call("Bash", command=job), let_it_go]
        self.mote("-p", "go", "--allow-host=127.0.0.3:1", script=script)
        self.assertIn(f"the sandbox refused {other.host}", self.err)


class AtTheTerminal(GateCase, AtTerminal):
    QUESTION = r"Open it for the rest of the run\?\nAllow\? .*: $"

    def test_the_user_opens_a_refused_host_and_earlier_jobs_keep_their_gate(self):
        mirror, wanted = self.site(), self.site()
        job = f"(until [ -e go ]; do sleep 0.01; done; curl {mirror.url}/job; touch over) >/dev/null 2>&1 &"
        commands = [
            job,
            f"curl -fs {wanted.url}/before",
            f"curl -fsS {wanted.url}/after",
            "touch go; until [ -e over ]; do sleep 0.01; done",
        ]
        script = [call("Bash", command=each) for each in commands]
        again = call("Bash", command=f"curl -fsS {wanted.url}/next")
        self.chat([*script, say("first"), again, say("second")], *allow(mirror))
        self.assertIn(f"refused {wanted.host}.", self.type("go\r", self.QUESTION))
        self.type("y\r", "(?s)first.*\n> $")
        self.type("more\r", "(?s)second.*\n> $")
        self.leave()
        self.assertIn(f"has opened {wanted.host}, so try again", self.server.requests[2].last)
        self.assertEqual((wanted.targets(), mirror.targets()), (["/after", "/next"], ["/job"]))

    def test_a_no_is_not_asked_again_and_a_denied_host_is_not_offered(self):
        other, denied = self.site(), self.site()
        self.network(self.home, deniedDomains=[denied.host])
        script = [call("Bash", command=f"curl -fs {site.url}") for site in (denied, other, other)]
        self.chat([*script, say("finished")], "--allow-host=127.0.0.3:1")
        self.assertIn(f"refused {other.host}. Open", self.type("go\r", self.QUESTION))
        self.type("n\r", "(?s)finished.*\n> $")
        self.leave()
        self.assertEqual((other.visits, denied.visits), ([], []))
