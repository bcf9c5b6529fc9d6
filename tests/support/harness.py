"""What the tests share: a scratch home and project, and mote started from an empty environment."""

import ctypes
import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from server import Server, calls, say

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
CORE = ROOT / "build/mote-core-checked"

# MOTE_TARGET runs the tests on another build. Each is given as the command for mote and the probe.
TARGET = os.environ.get("MOTE_TARGET", "")
QEMU = shutil.which("qemu-aarch64-static")
MOTE, PROBE = {
    "": ([ROOT / "build/mote-checked"], [ROOT / "build/probe"]),
    "musl": ([ROOT / "mote-small"], [ROOT / "build/probe-musl"]),
    "arm64": ([QEMU, ROOT / "mote-static-arm64"], [QEMU, ROOT / "build/probe-arm64"]),
}[TARGET]
DECISIONS = ROOT / "build/decisions"

# MOTE_BUILD names a folder with all three programs, such as those of a mutant.
BUILD = os.environ.get("MOTE_BUILD")
if BUILD:
    MOTE, PROBE = [Path(BUILD, "mote")], [Path(BUILD, "probe")]
    DECISIONS = Path(BUILD, "decisions")
CHECKED = MOTE[-1]
RELEASE, STATIC = ROOT / "mote", ROOT / "mote-static"
KEY = "dummy-key-0123456789abcdef"
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
BYPASS = "--dangerously-skip-permissions"
ON_LINUX = sys.platform == "linux" and TARGET != "arm64"  # QEMU does not pass Landlock on.
LANDLOCK = ctypes.CDLL(None).syscall(444, 0, 0, 1) if ON_LINUX else 0
PEERS = ROOT / "build/python/bin"  # .ci/run installs the real peers here.
NO_OPENROUTER = {"OPENROUTER_API_KEY": None, "OPENROUTER_BASE_URL": None}
PATIENCE = int(os.environ.get("MOTE_PATIENCE", "90"))  # seconds until a test counts as hung


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name, path=PATH)]
    return unittest.skipIf(missing, f"needs {' and '.join(missing)}")


def core_too(case):
    """Marks a class whose tests also run against mote-core, but for those marked uses_extras."""
    case.runs_on_core = True
    return case


def uses_extras(test):
    test.uses_extras = True
    return test


def needs_landlock(abi):
    return unittest.skipIf(abi > LANDLOCK, f"needs Landlock ABI {abi}")


def can_unshare():
    command = ["unshare", "--mount", "--net", "true"]
    return (
        shutil.which("unshare")
        and not subprocess.run(command, capture_output=True, check=False).returncode
    )


slow = unittest.skipUnless(os.environ.get("MOTE_SLOW"), "is slow, and needs MOTE_SLOW=1")
needs_namespaces = unittest.skipUnless(can_unshare(), "needs mount and network namespaces")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except OSError:
        return False


def probe(command, inputs):
    """Gives each input to a parser in probe.c, and returns the JSON that it prints for each."""
    framed = b"".join(b"%d\n%s" % (len(item), item) for item in inputs)
    done = subprocess.run([*PROBE, command], input=framed, capture_output=True, env={}, check=False)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    outputs = [json.loads(line.decode()) for line in done.stdout.split(b"\n")[:-1]]
    assert len(outputs) == len(inputs)
    return outputs


class Case(unittest.TestCase):
    maxDiff = None
    program = tuple(MOTE)

    def setUp(self):
        # Not under /tmp, where a confined command may write.
        self.top = Path(tempfile.mkdtemp(prefix="mote-test-", dir="/var/tmp")).resolve()
        self.addCleanup(shutil.rmtree, self.top, ignore_errors=True)
        self.home, self.project = self.top / "home", self.top / "project"
        self.home.mkdir()
        self.project.mkdir()
        self.server = None

    def write(self, path, content):
        path = self.project / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def read(self, path):
        return (self.project / path).read_bytes()

    def skill(self, name, body="Body.", fields="description: Does things.", place=".claude/skills"):
        return self.write(Path(place) / name / "SKILL.md", f"---\n{fields}\n---\n{body}")

    def settings(self, folder, name="settings.json", **permissions):
        return self.write(folder / ".claude" / name, json.dumps({"permissions": permissions}))

    def shell(self, command, cwd=None):
        environment = {"HOME": str(self.home), "PATH": PATH}
        done = subprocess.run(
            ["sh", "-ec", command],
            cwd=cwd or self.project,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def make_repository(self):
        self.write(self.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")
        self.shell("git init -q . && git add -A && git commit -q --allow-empty -m start")

    def serve(self, script, **options):
        self.server = Server(script, **options)
        self.addCleanup(self.server.close)
        return self.server

    def peer(self, command, port, **variables):
        """Starts another program's server for the length of the test."""
        environment = {"HOME": str(self.home), "PATH": PATH, **variables}
        process = subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        self.addCleanup(process.wait)
        self.addCleanup(process.terminate)
        wait_until(lambda: process.poll() is not None or is_listening(port))
        self.assertIsNone(process.poll())

    def certificate(self, names="DNS:localhost", days=2):
        """Makes a server's TLS context, signed by the authority in self.top / 'ca.pem'."""
        new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        if not (self.top / "ca.pem").exists():
            self.shell(
                f"openssl req -x509 {new_key} -keyout ca.key -out ca.pem -subj /CN=test-ca",
                self.top,
            )
        self.shell(
            f"openssl req {new_key} -keyout leaf.key -subj /CN=leaf -addext subjectAltName={names} |"
            f"openssl x509 -req -CA ca.pem -CAkey ca.key -days {days} -copy_extensions copy -out leaf.pem",
            self.top,
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.top / "leaf.pem", self.top / "leaf.key")
        return context

    def environment(self, changes=None):
        """A value of None takes a variable out."""
        base = {
            "HOME": self.home,
            "PATH": PATH,
            "OPENROUTER_BASE_URL": (self.server or self.serve([])).url,
            "OPENROUTER_API_KEY": KEY,
            "ASAN_OPTIONS": "exitcode=99:verify_asan_link_order=0",
            "UBSAN_OPTIONS": "exitcode=99",
        }
        return {
            name: str(value)
            for name, value in {**base, **(changes or {})}.items()
            if value is not None
        }

    def start(self, *args, env=None, cwd=None, program=None, **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            **options,
        }
        process = subprocess.Popen(
            [*(program or self.program), *args],
            env=self.environment(env),
            cwd=cwd or self.project,
            **options,
        )
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0, stdin=None):
        out, err = process.communicate(stdin, timeout=PATIENCE)
        self.out, self.err = (out or b"").decode(), (err or b"").decode()
        self.assertEqual(self.server.complaints, [])
        self.assertEqual(process.returncode, status, self.err)
        return self.out

    def mote(self, *args, script=None, status=0, input=None, **options):
        """Runs mote to its end, checks the exit status, and returns stdout."""
        if script is not None:
            self.serve(script)
        if input is not None:
            options["stdin"] = subprocess.PIPE
        return self.finish(self.start(*args, **options), status, input)

    def fails(self, status, words, *args, **options):
        """Checks for one line on stderr that matches `words`, and nothing on stdout."""
        self.assertEqual(self.mote(*args, status=status, **options), "")
        self.assertEqual(self.err.count("\n"), 1, self.err)
        self.assertRegex(self.err, words)

    def extra_tools(self, *more):
        return [] if self.program == (CORE,) else ["Agent", *more]

    def configure(self, folder, name="settings.json", **settings):
        return self.write(folder / ".claude" / name, json.dumps(settings))

    def first_request(self, *args, prompt="go", **options):
        self.mote("-p", prompt, *args, script=[say("done")], **options)
        return self.server.requests[0]

    def converse(self, prompts, *args, **options):
        """Sends each prompt as a message of one conversation, and returns the lines that came out."""
        lines = [{"type": "user", "message": {"role": "user", "content": each}} for each in prompts]
        feed = "".join(json.dumps(line) + "\n" for line in lines).encode()
        formats = ["--input-format=stream-json", "--output-format=stream-json"]
        out = self.mote(*formats, *args, input=feed, **options)
        return [json.loads(line) for line in out.splitlines()]

    def results(self, pairs, *args, prompt="go", **options):
        """Makes the (tool, arguments) calls in one turn, and returns what the model got back."""
        self.assertEqual(
            self.mote("-p", prompt, *args, script=[calls(*pairs), say("done")], **options), "done\n"
        )
        return self.server.requests[-1].results

    def tool(self, tool, *args, env=None, cwd=None, **arguments):
        return self.results([(tool, arguments)], *args, env=env, cwd=cwd)[0]

    def bash(self, command, *args, **options):
        return self.results([("Bash", {"command": command})], *args, **options)[0]

    def decide(self, tool, flags, **table):
        """`table` maps each verdict to the subjects that must get it."""
        wanted = {subject: verdict for verdict, subjects in table.items() for subject in subjects}
        framed = b"".join(
            b"%d\n%s" % (len(subject.encode()), subject.encode()) for subject in wanted
        )
        verdicts = self.mote("decide", tool, *flags, program=PROBE, input=framed).split()
        self.assertEqual(dict(zip(wanted, verdicts)), wanted)

    @staticmethod
    def faults(**wanted):
        """The environment that makes faults.c act."""
        if TARGET:
            raise unittest.SkipTest("needs a build that can preload a library")
        return {"LD_PRELOAD": os.fspath(ROOT / "build/faults.so"), **wanted}
