"""The private loopback, background jobs, what is frozen, and the end of processes."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import unittest
from pathlib import Path

from harness import (
    BYPASS,
    KEY,
    Case,
    core_too,
    is_running,
    needs,
    needs_landlock,
    needs_namespaces,
    wait_until,
)
from server import call, calls, say

PYTHON = "/usr/bin/python3"
WAIT_FOR = "until [ -s {0} ]; do sleep 0.01; done"
ESCAPEE = f"(setsid sh -c 'echo $$ >pid; exec sleep 600' &); {WAIT_FOR.format('pid')}"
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


class Commands(Case):
    def run_all(self, commands, *flags, **options):
        return self.results([("Bash", {"command": c}) for c in commands], *flags, **options)

    def pid(self, name="pid"):
        """Returns the id of a process that a test's command started, and ends it afterwards."""
        pid = int(self.read(name))
        self.addCleanup(lambda: is_running(pid) and os.kill(pid, signal.SIGKILL))
        return pid


@core_too
@needs_landlock(6)
@needs_namespaces
@needs("python3")
class Namespaces(Commands):
    def test_a_server_is_started_used_and_stopped_in_three_commands(self):
        self.write("serve.py", LISTENER)
        _, used, stopped = self.run_all(
            [
                f"{PYTHON} serve.py >port & echo $! >pid; {WAIT_FOR.format('port')}",
                "head -c5 </dev/tcp/127.0.0.1/$(cat port)",
                "kill $(cat pid) && while kill -0 $(cat pid) 2>/dev/null; do sleep 0.01; done",
            ]
        )
        self.assertEqual([used, stopped, self.err], ["hello", "[No output.]", ""])
        self.assertFalse(is_running(self.pid()))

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

    def test_a_job_outlives_a_normal_exit_and_is_named(self):
        job = f"({WAIT_FOR.format('go')}; seq 99999; echo $BASHPID >done) & echo $! >pid"
        self.bash(f"{job}; echo $PPID >minder")
        self.assertIn(f"left running in the background: bash (pid {self.pid()})", self.err)
        self.write("go", "x")
        wait_until(lambda: not is_running(int(self.read("minder"))))
        self.assertEqual(self.read("done"), self.read("pid"))

    def test_confined_jobs_end_with_a_mote_that_is_killed(self):
        for number in [signal.SIGKILL, signal.SIGTERM, signal.SIGQUIT]:
            self.serve([call("Bash", command=ESCAPEE), [600]])
            process = self.start("-p", "go")
            wait_until(lambda: len(self.server.requests) == 2)
            pid = self.pid()
            self.assertTrue(is_running(pid))
            process.send_signal(number)
            self.finish(process, -number if number == signal.SIGKILL else 128 + number)
            wait_until(lambda pid=pid: not is_running(pid))
            (self.project / "pid").unlink()

    def test_the_keeper_can_not_be_read_and_is_replaced_if_killed(self):
        keeper = "$(cut -d' ' -f4 /proc/$PPID/stat)"
        name, memory, _, after = self.run_all(
            [
                f"cat /proc/{keeper}/comm",
                f"cat /proc/{keeper}/environ /proc/{keeper}/maps; head -c1 /proc/{keeper}/mem",
                f"k={keeper}; kill -9 $k; while grep -qs 'State:.[RS]' /proc/$k/status; do :; done",
                "echo alive; touch ../x",
            ]
        )
        self.assertEqual([name, memory.count("Permission denied")], ["mote-keeper\n", 3])
        self.assertNotIn(KEY, memory)
        self.assertRegex(after, "^alive\n.*Permission denied")

    @needs("git")
    def test_hooks_can_not_be_changed_or_replaced_and_git_still_works(self):
        self.make_repository()
        hook = self.write(".git/hooks/post-commit", "#!/bin/sh\necho hooked\n")
        hook.chmod(0o755)
        *attacks, work = self.run_all(
            [
                "echo x >.git/hooks/post-commit",
                "touch .git/hooks/pre-push",
                "mv .git/hooks .git/old",
                "mv .git old",
                "ln .git/hooks/post-commit alias",
                "git config user.name Me && git commit -q --allow-empty -m x",
            ]
        )
        self.assertEqual(["Error: exit status" in result for result in attacks], [True] * 5)
        self.assertIn("git's hooks", attacks[0])
        self.assertEqual([work, hook.read_text()], ["hooked\n", "#!/bin/sh\necho hooked\n"])

    @needs("git")
    def test_hooks_that_are_missing_or_a_link_are_frozen_too(self):
        self.make_repository()
        shutil.rmtree(self.project / ".git/hooks")
        self.assertIn("Read-only", self.bash("mkdir -p .git/hooks; touch .git/hooks/x"))
        (self.project / ".git/hooks").rename(self.project / "shared")
        os.symlink("../shared", self.project / ".git/hooks")
        for result in self.run_all(["touch shared/x", "rm .git/hooks", "mv shared other"]):
            self.assertIn("Error: exit status", result)
        self.assertEqual(os.listdir(self.project / ".git/hooks"), [])

    def test_the_users_files_are_frozen_where_they_link_into_the_workspace(self):
        settings = self.write("dotfiles/settings.json", "{}")
        skill = self.skill("mine", place="dotfiles/skills")
        (self.home / ".claude/skills").mkdir(parents=True)
        os.symlink(settings, self.home / ".claude/settings.json")
        os.symlink(skill.parent, self.home / ".claude/skills/mine")
        before = [settings.read_text(), skill.read_text()]
        made = [("Write", {"file_path": str(path), "content": "x"}) for path in (settings, skill)]
        for command in [f"echo >{settings}", f"echo >{skill}", "mv dotfiles x", "touch dotfiles/y"]:
            made.append(("Bash", {"command": command}))
        self.assertEqual(["Error" in each for each in self.results(made)], [True] * 5 + [False])
        self.assertEqual([settings.read_text(), skill.read_text()], before)
        self.assertIn("denied", self.results(made[:1], "--allowedTools=Write")[0])

        refused = {"script": [calls(made[2])], "env": self.faults(FAULT_UNSHARE=1)}
        self.fails(2, "lies in a writable folder", "-p", "go", **refused)

    @unittest.skipUnless(os.getuid() == 0, "needs root, to become another user")
    @needs("git", "unshare")
    def test_an_ordinary_user_gets_the_same_and_keeps_their_files(self):
        user = {"user": 12345, "group": 12345, "extra_groups": []}
        if subprocess.run(["unshare", "-Urn", "true"], check=False, **user).returncode:
            self.skipTest("needs user namespaces")
        self.write("serve.py", LISTENER)
        self.make_repository()
        program = shutil.copy(self.program[0], self.top)
        self.shell("chown -R 12345:12345 ..; chmod 755 ..")
        serve = f"{PYTHON} serve.py >port & {WAIT_FOR.format('port')}; id -u"
        use = "head -c5 </dev/tcp/127.0.0.1/$(cat port); kill $!; git add port; git commit -qm x"
        commands = [f"{serve}; {use}", "touch .git/hooks/x"]
        used, hooks = self.run_all(commands, program=[program], **user)
        self.assertEqual([used, "Read-only" in hooks], ["12345\nhello", True])
        self.assertEqual((self.project / "port").stat().st_uid, 12345)


@core_too
@needs_landlock(6)
class Asking(Commands):
    def test_without_namespaces_landlock_confines_and_the_first_result_says_so(self):
        first, network, files, stopped = self.run_all(
            [
                "sleep 600 & echo $! >pid",
                f"exec 3<>/dev/tcp/127.0.0.1/{self.serve([]).port}",
                "touch ../x",
                "kill $(cat pid)",
            ],
            env=self.faults(FAULT_UNSHARE=1),
        )
        self.pid()
        self.assertRegex(first, "refuses namespaces.*hooks is not protected; TCP is closed.*UDP")
        self.assertRegex(network, "(?s)Permission denied.*--allow-net")
        self.assertEqual(["Permission denied" in files, stopped], [True, "[No output.]"])

    def test_unconfined_asks(self):
        leave = {"command": "touch ../x", "unconfined": True}
        self.assertRegex(
            self.tool("Bash", **leave),
            "outside the sandbox; --allowedTools 'Bash.touch ../x.' would",
        )
        plan = ["--permission-mode=plan", "--allowedTools=Bash"]
        self.assertIn("plan mode", self.tool("Bash", *plan, **leave))
        self.assertFalse((self.top / "x").exists())
        self.tool("Bash", "--allowedTools=Bash(touch:*)", **leave)
        self.assertTrue((self.top / "x").exists())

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
            ["repository's history" in result for result in self.run_all(asked + free)],
            [True] * len(asked) + [False] * len(free),
        )
        self.assertTrue((self.project / ".git/objects/x").exists())

    def test_the_hint_comes_when_the_output_shows_the_sandbox(self):
        self.write("log", "Permission denied")
        commands = ["touch ../x 2>&1 | tail", "touch ../x", "false", "ls none", "cat log", "./log"]
        hinted = ["It ran confined" in result for result in self.run_all(commands)]
        self.assertEqual(hinted, [True, True, False, False, False, False])

    def test_a_cache_is_made_for_a_named_program_or_its_project_only(self):
        self.bash("echo good cargos")
        self.assertEqual([(self.home / name).exists() for name in ("go", ".cargo")], [False, False])
        self.write("go.mod", "")
        self.bash("true")
        self.assertTrue((self.home / "go/pkg").is_dir())

    def test_what_a_store_links_to_is_hidden_like_the_store(self):
        (self.home / ".ssh").mkdir()
        os.symlink(self.write(self.home / "dotfiles/key", "SECRET"), self.home / ".ssh/id")
        self.write(self.home / "dotfiles/vimrc", "open")
        made = [
            ("Read", {"file_path": "~/dotfiles/key"}),
            ("Bash", {"command": "cat ~/dotfiles/*"}),
        ]
        read, listed = self.results(made)
        self.assertEqual(["protected" in read, "SECRET" in listed, "open" in listed], [1, 0, 1])


@core_too
@unittest.skipUnless(sys.platform == "linux", "needs /proc")
class Ending(Commands):
    def test_a_timeout_stops_all_that_the_command_started_and_nothing_else(self):
        earlier = ("Bash", {"command": "sleep 600 & echo $! >earlier"})
        slow = ("Bash", {"command": f"{ESCAPEE}; timeout 600 sleep 600 | cat", "timeout": 2000})
        for flags in [[], [BYPASS]]:
            self.assertIn("timed out", self.results([earlier, slow], *flags)[1])
            self.assertEqual([is_running(self.pid("earlier")), is_running(self.pid())], [1, 0])
            (self.project / "pid").unlink()

    def test_each_part_of_a_pipeline_may_clean_up(self):
        self.write("job.sh", "trap 'sleep .1; rm lock; exit' TERM; echo >lock; sleep 600 & wait")
        self.serve([call("Bash", command="sh job.sh | tail")])
        process = self.start("-p", "go", BYPASS)
        wait_until((self.project / "lock").exists)
        process.send_signal(signal.SIGHUP)
        self.finish(process, 129)
        self.assertFalse((self.project / "lock").exists())

    def test_background_output_neither_blocks_nor_leaks(self):
        chatty = f"({WAIT_FOR.format('go')}; seq 99999; echo >done) &"
        commands = [chatty, *["sleep 0.01 &"] * 60, f"echo >go; {WAIT_FOR.format('done')}; echo ok"]
        for flags in [[], [BYPASS]]:
            program = ["sh", "-c", 'rm -f go done; ulimit -n 40; exec "$@"', "sh", *self.program]
            self.assertEqual(self.run_all(commands, *flags, program=program)[-1], "ok\n")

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
            r"last\r": "last",
        }
        self.assertEqual(self.run_all([f"printf '{text}'" for text in table]), list(table.values()))
        self.assertEqual(self.bash(r"printf 'a\033['; sleep 0.1; printf '31mb'"), "ab")

    def test_a_long_command_runs(self):
        text = 'it\'s "$x" `y` \\ é\n' * 30000
        self.assertEqual(self.bash(f"cat >o <<'E'\n{text}E\necho $0 $#"), "bash 0\n")
        self.assertEqual(self.read("o").decode(), text)
        self.assertIn("too long", self.bash(": " + "x" * 9_000_000, "--context-window=9999999"))
