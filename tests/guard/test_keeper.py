"""The keeper and the minders: the private loopback, background jobs, and the end of processes."""

import os
import signal
import socket
import subprocess
import sys
import unittest
from pathlib import Path

from sandboxed import PYTHON, REFUSED, USER, Sandboxed, run, until_there_is

from harness import (
    BYPASS,
    core_too,
    is_running,
    needs,
    needs_landlock,
    needs_namespaces,
    uses_extras,
    wait_until,
)
from server import call, calls, say

# This leaves its session and its parent. `tail` is a name that the tests can look for.
ESCAPEE = f"rm -f up; echo >sign; (setsid tail -f sign >up &); {until_there_is('up')}"
LISTENER = """
import socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
while True:
    server.accept()[0].sendall(b"hello")
"""
REACHER = """
import socket, sys
for kind, protocol in [(socket.SOCK_STREAM, 0), (socket.SOCK_STREAM, 262), (socket.SOCK_DGRAM, 0)]:
    try:
        client = socket.socket(socket.AF_INET, kind, protocol)
        client.connect(("127.0.0.1", int(sys.argv[1])))
        client.send(b"x")
    except OSError:
        pass
print([name for _, name in socket.if_nameindex()])
"""


@core_too
@needs_landlock(3)
@needs_namespaces
@needs("python3")
class Namespaces(Sandboxed):
    def test_a_server_is_started_used_and_stopped_in_three_commands(self):
        self.write("serve.py", LISTENER)
        _, used, stopped = self.confined(
            [
                f"{PYTHON} serve.py >port & echo $! >pid; {until_there_is('port')}",
                "head -c5 </dev/tcp/127.0.0.1/$(cat port)",
                "kill $(cat pid) && while kill -0 $(cat pid) 2>/dev/null; do sleep 0.01; done",
            ]
        )
        self.assertEqual([used, stopped, self.err], ["hello", "[No output.]", ""])

    def test_the_machines_loopback_is_out_of_reach_by_any_protocol(self):
        self.write("reach.py", REACHER)
        with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=2) as udp:
            udp.bind(tcp.getsockname())
            command = f"{PYTHON} reach.py {tcp.getsockname()[1]}"
            tcp.setblocking(False)
            udp.setblocking(False)
            self.assertIn("'lo'", self.bash(command))
            self.assertRaises(BlockingIOError, tcp.accept)
            self.assertRaises(BlockingIOError, udp.recv, 1)
            self.bash(command, "--allow-net")
            self.assertEqual(udp.recv(1), b"x")

    def test_one_keeper_serves_many_commands(self):
        self.assertEqual(set(self.confined(["echo ran"] * 400)), {"ran\n"})

    @uses_extras
    def test_a_command_can_not_make_the_next_keeper_settle_for_less(self):
        later = self.write(self.home / "later.md", "LATER")
        script = [calls(run(f"mkdir {later}")), say("one"), calls(run("touch ran")), say("two")]
        self.converse(["go", f"See {later}"], script=script)
        self.assertIn("confining it failed", self.server.requests[-1].last)
        self.assertFalse((self.project / "ran").exists())

    def check_work(self, uid, **options):
        self.write("serve.py", LISTENER)
        serve = f"{PYTHON} serve.py >port & {until_there_is('port')}; id -u"
        use = "head -c5 </dev/tcp/127.0.0.1/$(cat port); kill $!; wait"
        used, hidden = self.confined([f"{serve}; {use}", f"cat {self.secret}"], **options)
        self.assertRegex(used, f"^{uid}\nhello")
        self.assertIn("No such file", hidden)
        self.assertNotIn("namespaces", self.err)
        self.assertEqual((self.project / "port").stat().st_uid, uid)

    def test_an_ordinary_user_gets_the_same_and_keeps_their_files(self):
        self.check_work(USER, **self.as_ordinary_user())

    @needs("setpriv")
    def test_a_root_without_sys_admin_uses_a_user_namespace(self):
        weaker = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin"]
        if (
            os.getuid()
            or subprocess.run([*weaker, "unshare", "-Urn", "true"], check=False).returncode
        ):
            self.skipTest("needs root, and user namespaces")
        self.check_work(0, program=[*weaker, *self.program])

    @unittest.skipIf(os.getuid(), "needs root")
    def test_root_can_work_in_another_users_workspace(self):
        self.write("theirs", "old").chmod(0o600)
        self.shell(f"chown -R {USER}:{USER} .; chmod 700 .")
        work = "set -e; cat theirs; echo new >theirs; chmod 644 theirs; cp -p theirs copy"
        self.assertEqual(self.confined([work]), ["old"])

    @needs("unshare", "mount", "setpriv")
    def test_where_no_new_proc_can_be_mounted_the_rest_holds(self):
        """Containers cover parts of /proc, and the kernel then refuses another."""
        program = self.as_ordinary_user()["program"]
        script = f'mount --bind /dev/null /proc/uptime; exec setpriv --reuid={USER} --regid={USER} --clear-groups "$@"'
        covered = ["unshare", "--mount", "sh", "-ec", script, "sh", *program]
        hidden, _ = self.confined([f"cat {self.secret}", ESCAPEE], program=covered)
        self.assertIn("No such file", hidden)
        self.assertIn("other processes' arguments are visible", self.err)
        self.assertEqual(self.running("tail"), [])


@core_too
@needs_landlock(3)
class BackgroundJobs(Sandboxed):
    def machines(self):
        yield {}
        yield self.without_namespaces()

    def test_confined_ones_end_with_mote_and_are_named(self):
        def look(_):
            jobs.extend(self.running("tail"))
            return say("done")

        for env in self.machines():
            jobs = []
            self.mote("-p", "go", env=env, script=[calls(run(ESCAPEE), run("true")), look])
            [job] = jobs
            self.assertFalse(is_running(job))
            self.assertIn(f"end with the sandbox: tail (pid {job})\n", self.err)
            self.assertNotIn("left running", self.err)

    def test_they_may_clean_up_first(self):
        self.write("job.sh", "trap 'sleep .1; rm lock; exit' TERM; echo >lock; sleep 600 & wait")
        self.confined([f"sh job.sh & {until_there_is('lock')}"])
        self.assertFalse((self.project / "lock").exists())

    def test_they_end_also_if_mote_is_killed(self):
        for env in self.machines():
            for number in [signal.SIGKILL, signal.SIGTERM]:
                self.serve([call("Bash", command=ESCAPEE), [600]])
                process = self.start("-p", "go", env=env)
                wait_until(lambda: len(self.server.requests) == 2)
                [job] = self.running("tail")
                process.send_signal(number)
                self.finish(process, -number if number == signal.SIGKILL else 128 + number)
                wait_until(lambda job=job: not is_running(job))

    @needs_namespaces
    def test_so_does_one_that_has_killed_its_minder(self):
        stopped, later = self.confined([f"{ESCAPEE}; kill -9 $PPID; sleep 600", "echo alive"])
        self.assertIn("its parent process was killed", stopped)
        self.assertEqual([later, self.running("tail")], ["alive\n", []])

    @needs_namespaces
    def test_mote_knows_whether_any_is_left(self):
        """While there is one, a change of the settings is taken for its work, and put back."""

        def change_settings(_):
            self.write(".claude/settings.json", "{}")
            return say("done")

        stop = "kill $(cat pid); while [ -e /proc/$(cat minder) ]; do sleep 0.01; done"
        job = "sleep 600 & echo $! >pid; echo $PPID >minder"
        for later, stays in [("true", False), ("kill -9 $(cat minder)", False), (stop, True)]:
            self.mote("-p", "go", script=[calls(run(job), run(later)), change_settings])
            self.assertEqual((self.project / ".claude/settings.json").exists(), stays)

    def test_an_unconfined_one_outlives_mote_and_is_named(self):
        job = f"({until_there_is('go')}; seq 99999; echo >done) & echo $! >pid"
        self.bash(job, BYPASS)
        self.running("bash")
        self.assertIn(
            f"left running in the background: bash (pid {int(self.read('pid'))})", self.err
        )
        self.write("go", "x")
        wait_until((self.project / "done").exists)

    def test_a_killed_keeper_is_replaced_by_one_that_confines_as_well(self):
        def kill_keeper(_):
            [keeper] = self.running("mote-keeper")
            self.end(keeper)
            wait_until(lambda: not is_running(keeper))
            return call("Bash", command=f"cat ~/.kept; cat {self.secret}")

        script = [call("Bash", command="echo kept >~/.kept"), kill_keeper, say("done")]
        self.mote("-p", "go", script=script)
        self.assertRegex(self.server.requests[-1].last, f"^kept\n.*({REFUSED})")


@core_too
@needs_landlock(6)
class WeakerMachines(Sandboxed):
    def test_without_namespaces_the_run_goes_on_after_one_warning(self):
        made = ["touch made ~/a $TMPDIR/a; sleep 600 & echo $! >pid", "kill $(cat pid)"]
        made += [f"cat {self.secret}", f"rm {self.secret}", f"touch /tmp/{self.top.name}"]
        started, stopped, *refused = self.confined(made, env=self.without_namespaces())
        self.assertEqual(["Error" in started, stopped], [False, "[No output.]"])
        self.all_match("Permission denied", refused)
        self.assertEqual(self.err.count("refuses namespaces"), 1)
        self.nothing_changed_outside()

    def test_an_older_kernel_says_what_else_is_weaker(self):
        for abi, wanted in [(6, []), (5, ["signalled"]), (2, ["emptied", "signalled"])]:
            made = [f"cat {self.secret}", f"echo >>{self.secret}"]
            self.all_match(REFUSED, self.confined(made, env=self.without_namespaces(FAULT_ABI=abi)))
            self.assertEqual(
                [each for each in ["emptied", "signalled"] if each in self.err], wanted
            )


@core_too
@needs_landlock(2)
class Asking(Sandboxed):
    def test_removing_the_repository_asks(self):
        self.write(".git/objects/x", "")
        self.write("sub/.git/HEAD", "")
        asked = ["rm -rf .git", "/bin/rm -r ./.git/", "rm -rf .[!.]*", "cd sub && rm -rf ../.git"]
        asked += ["rm -rf .git/*", 'sudo rm -rf "$PWD/.git"', "rm -r ../project", "(cd a); rm .git"]
        free = [
            "rm -f .git/index.lock",
            "cd sub && rm -rf .git",
            "rm -rf * .github",
            "echo rm .git",
        ]
        self.assertEqual(
            ["repository's history" in result for result in self.confined(asked + free)],
            [True] * len(asked) + [False] * len(free),
        )
        self.assertTrue((self.project / ".git/objects/x").exists())


@core_too
@unittest.skipUnless(sys.platform == "linux", "needs /proc")
class Ending(Sandboxed):
    def test_a_timeout_stops_all_that_the_command_started_and_nothing_else(self):
        def look(request):
            counts = [len(self.running(name)) for name in ("sleep", "tail", "cat")]
            return say(f"{'timed out' in request.last} {counts}")

        slow = run(f"{ESCAPEE}; timeout 600 sleep 600 | cat", timeout=2000)
        for flags in [[], [BYPASS]]:
            script = [calls(run("sleep 600 &"), slow), look]
            self.assertEqual(self.mote("-p", "go", *flags, script=script), "True [1, 0, 0]\n")

    def test_each_part_of_a_pipeline_may_clean_up(self):
        self.write("job.sh", "trap 'sleep .1; rm lock; exit' TERM; echo >lock; sleep 600 & wait")
        self.serve([call("Bash", command="sh job.sh | tail")])
        process = self.start("-p", "go", BYPASS)
        wait_until((self.project / "lock").exists)
        process.send_signal(signal.SIGHUP)
        self.finish(process, 129)
        self.assertFalse((self.project / "lock").exists())

    def test_background_output_neither_blocks_nor_leaks(self):
        chatty = f"({until_there_is('go')}; seq 99999; echo >done) &"
        commands = [chatty, *["sleep 0.01 &"] * 60, f"echo >go; {until_there_is('done')}; echo ok"]
        for flags in [[], [BYPASS]]:
            program = ["sh", "-c", 'rm -f go done; ulimit -n 40; exec "$@"', "sh", *self.program]
            self.assertEqual(self.confined(commands, *flags, program=program)[-1], "ok\n")

    def test_a_command_inherits_no_descriptor_of_motes(self):
        with open(os.devnull) as extra:
            listed = self.bash("ls /proc/$$/fd; :", BYPASS, pass_fds=[extra.fileno()])
        self.assertEqual(listed.split(), ["0", "1", "2"])

    def test_sigterm_is_heeded_during_a_blocked_write(self):
        self.serve([say("x" * 999_999)])
        process = self.start("-p", "go")
        wait_until(lambda: "pipe" in Path(f"/proc/{process.pid}/wchan").read_text())
        process.terminate()
        self.assertEqual(process.wait(60), 143)

    def test_no_editor_or_pager_opens(self):
        env = {"EDITOR": "vi", "GIT_EDITOR": "vi", "PAGER": "less"}
        self.assertEqual(self.bash("echo $EDITOR $GIT_EDITOR $PAGER", env=env), "true true cat\n")

    def test_the_model_sees_what_a_person_would(self):
        table = {
            r"\033[1;32mok\033[0m \033]0;title\007\033(Bnow\n": "ok now\n",
            r"a\n10%%\r20%%\r\033[K100%%\nb": "a\n100%\nb",
            r"dos\r\nfile\r\n": "dos\r\nfile\r\n",
            r"\r 10%%|#  |\r 90%%|###|\n": " 90%|###|\n",
            r"Objects: 1/2\rObjects: 2/2\rDeltas: 1/1\r\n": "Objects: 2/2\rDeltas: 1/1\r\n",
        }
        self.assertEqual(
            self.confined([f"printf '{text}'" for text in table]), list(table.values())
        )
        self.assertEqual(self.bash(r"printf 'a\033['; sleep 0.1; printf '31mb'"), "ab")

    def test_a_lone_cr_erases_no_data(self):
        texts = ["ann\r 1\nbob\r 2\n", "50%\r 40%\n", "50%\r,40%\r\n", "one\rtwo\rthree\r"]
        texts += ["1/2/2020\r1/3/2020\r1/4/2020\r", "ann 5%\rbob 6%\rcy 7%\r"]
        files = [self.write(str(number), text) for number, text in enumerate(texts)]
        self.assertEqual(self.confined([f"cat {file}" for file in files]), texts)

    def test_a_long_command_runs(self):
        text = 'it\'s "$x" `y` \\ é\n' * 30000
        self.assertEqual(self.bash(f"cat >o <<'E'\n{text}E\necho $0 $#"), "bash 0\n")
        self.assertEqual(self.read("o").decode(), text)
        self.assertIn("too long", self.bash(": " + "x" * 9_000_000, "--context-window=9999999"))
