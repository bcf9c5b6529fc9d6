"""What is in sight with no flags, for commands and for all that mote reads itself."""

import os
import socket
import subprocess
from pathlib import Path

from sandboxed import (
    PYTHON,
    REFUSED,
    SECRET,
    Sandboxed,
    edit,
    hook,
    read,
    run,
    until_there_is,
    write,
)

from harness import BYPASS, LANDLOCK, core_too, needs, needs_landlock, needs_namespaces, uses_extras
from server import calls, say


@core_too
@needs_landlock(3)
class Files(Sandboxed):
    def test_the_users_files_are_out_of_sight(self):
        names = [".pypirc", ".config/gh/hosts.yml", ".ssh/id", ".claude/.credentials.json"]
        names += [".cache/token", ".local/state/mote/old.jsonl", ".claude/projects/a.jsonl"]
        paths = [self.secret, *(self.write(self.home / name, SECRET) for name in names)]
        self.skill("mine", place=self.home / ".claude/skills")
        commands = [f"cat {path}" for path in [*paths, f"/proc/self/root{self.secret}"]]
        self.all_match("permission denied", self.confined([read(path) for path in paths]))
        self.all_match(REFUSED, self.confined(commands))
        self.all_match("Permission denied", self.confined(commands, env=self.without_namespaces()))

    def test_a_denied_directory_stays_hidden_though_a_variable_names_it(self):
        self.configure(self.home, sandbox={"filesystem": {"denyRead": [str(self.top)]}})
        env = {"PYTHONPATH": self.outside}
        self.all_match(REFUSED, self.confined([f"cat {self.secret}"], env=env))

    def private_files(self):
        files = [path for path in Path("/etc").glob("*") if path.is_file()]
        private = [path for path in files if not path.stat().st_mode & 0o004]
        return private or self.skipTest("needs a private file in /etc")

    def test_so_is_what_the_system_keeps_from_other_users(self):
        private = self.private_files()
        past_the_end = ("Read", {"file_path": str(private[0]), "offset": 1_000_000})
        self.assertIn("permission denied", self.confined([past_the_end])[0])

        # Opening shows the right, and sends no byte of a real file anywhere.
        made = [": </etc/passwd && ls /usr/bin/env", read("/etc/os-release")]
        made += [f": <{path}" for path in private]
        for env in [{}, self.without_namespaces()]:
            listed, release, *refused = self.confined(made, env=env)
            self.assertEqual([listed, "ID=" in release], ["/usr/bin/env\n", True])
            self.all_match("Permission denied", refused)

    def test_a_variable_that_names_tmp_does_not_open_it(self):
        theirs = self.write(self.folder_in("/tmp") / "theirs", SECRET)
        made = [f"cat {theirs}", read(theirs)]
        self.all_match("Error", self.confined(made, env={"PYTHONPATH": "/tmp"}))

    def test_nor_does_one_that_makes_the_home_directory_a_tools(self):
        self.write(self.home / "bin/token", SECRET)
        self.all_match("Error", self.confined(["cat ~/bin/token"], env={"CARGO_HOME": self.home}))

    @needs_namespaces
    @needs("unshare")
    def test_at_any_depth_and_opt_is_shown_unless_in_isolation(self):
        if os.getuid() or not all(map(os.path.isdir, ["/opt", "/usr/local/etc"])):
            self.skipTest("needs root, /opt and /usr/local/etc")
        self.write(self.top / "system/deep/private", SECRET).chmod(0o600)
        self.write(self.top / "system/deep/public", "TEXT")
        setup = (
            f'for at in /opt /usr/local/etc; do mount --bind {self.top}/system $at; done; exec "$@"'
        )
        program = ["unshare", "--mount", "sh", "-ec", setup, "sh", *self.program]

        made = ["cat /usr/local/etc/deep/*", "cat /opt/deep/public"]
        for flags, wanted in ([], [True, True]), (["--isolate"], [True, False]):
            results = self.confined(made, *flags, program=program)
            self.assertEqual(["TEXT" in each for each in results], wanted)

    def test_a_variable_that_names_the_home_directory_or_a_relative_path_opens_nothing(self):
        self.write(self.home / "notes", SECRET)
        env = {"PYTHONPATH": self.home, "CPATH": "../outside", "PATH": "/usr/bin:/bin:../outside"}
        self.all_match(
            "Error", self.confined([read(self.home / "notes"), read(self.secret)], env=env)
        )

    @uses_extras
    def test_a_search_of_the_systems_folders_passes_that_over(self):
        names = ["passwd", self.private_files()[0].name]
        found = self.confined([("Glob", {"pattern": name, "path": "/etc"}) for name in names])
        listed = [f"/etc/{name}" in each.splitlines() for name, each in zip(names, found)]
        self.assertEqual(listed, [True, False])

    def test_so_is_a_system_file_that_a_store_of_credentials_links_to(self):
        os.symlink("/etc/group", self.home / ".netrc")
        self.all_match("Permission denied", self.confined([": </etc/group"]))

    def test_so_are_the_projects_that_a_container_keeps_in_usr_src(self):
        files = (path for path in Path("/usr/src").rglob("*") if not path.is_symlink())
        file = next(filter(Path.is_file, files), None) or self.skipTest("needs a file in /usr/src")
        self.all_match(REFUSED, self.confined([f": <{file}"]))


@core_too
@needs_landlock(3)
class Links(Sandboxed):
    def test_a_link_opens_nothing(self):
        os.symlink(self.secret, self.project / "file")
        os.symlink(self.outside, self.project / "folder")
        os.symlink(self.outside / "new", self.project / "dangling")
        made = [read("file"), read("folder/notes.md"), read("folder/../outside/notes.md")]
        made += [write("file"), write("folder/new"), write("dangling"), edit("file")]
        made += ["cat file", "ls folder/", "cat dangling", f"ln {self.secret} hard || cat hard"]
        self.all_match("Error", self.confined(made))
        self.nothing_changed_outside()

    def test_a_loop_of_links_is_named(self):
        os.symlink("loop", self.project / "loop")
        self.all_match("is a loop of symbolic links", self.confined([read("loop"), write("loop")]))

    @uses_extras
    def test_a_search_stays_in_sight(self):
        self.write("mine.md", "dummy-mine")
        os.symlink(self.secret, self.project / "file.md")
        os.symlink(self.outside, self.project / "folder")
        made = [
            ("Grep", {"pattern": "dummy", "output_mode": "content"}),
            ("Glob", {"pattern": "**/*.md"}),
            ("Glob", {"pattern": "folder/*"}),
            ("Glob", {"pattern": "../outside/*"}),
            ("Glob", {"pattern": f"{self.outside}/*"}),
            ("Glob", {"pattern": "*", "path": "folder"}),
            ("Grep", {"pattern": "dummy", "path": "folder", "output_mode": "content"}),
            ("Grep", {"pattern": "dummy", "path": "..", "output_mode": "content"}),
        ]
        results = self.confined(made)
        self.all_match("mine.md", results[:2])
        self.assertNotIn("notes.md", "".join(results))

    @uses_extras
    def test_nor_does_a_link_that_appears_after_the_decision(self):
        """A hook runs between the decision and the tool, so it wins the race every time."""
        made, swaps = [], {"f": self.secret, "d": self.outside}
        for number, (tool, arguments) in enumerate(
            [
                read("f"),
                read("d/notes.md"),
                write("f"),
                write("d/notes.md"),
                write("d/new/new"),
                edit("f"),
                edit("d/notes.md"),
                ("Grep", {"pattern": "dummy", "path": "f", "output_mode": "content"}),
                ("Grep", {"pattern": "dummy", "path": "d", "output_mode": "content"}),
                ("Glob", {"pattern": "*", "path": "d"}),
            ]
        ):
            key = "path" if "path" in arguments else "file_path"
            made.append((tool, {**arguments, key: f"{number}/{arguments[key]}"}))
            self.write(f"{number}/f", "dummy")
            self.write(f"{number}/d/notes.md", "dummy")

        links = "; ".join(f"ln -s {target} $n/{name}" for name, target in swaps.items())
        swap = f"n=$(cat count || echo 0); echo $((n + 1)) >count; rm -r $n/*; {links}"
        self.configure(self.home, hooks={"PreToolUse": hook(swap)})
        results = self.confined(made)
        self.assertEqual(self.read("count"), b"10\n")
        self.assertNotIn("notes.md", results[-1])
        self.nothing_changed_outside()

    @uses_extras
    @needs("python3")
    def test_nor_one_that_a_background_command_keeps_swapping(self):
        self.write("d/notes.md", "dummy-mine")
        self.write(self.outside / "unlisted", SECRET)
        os.symlink(self.outside, self.project / "other")
        exchange = "ctypes.CDLL(None).renameat2(-100, b'd', -100, b'other', 2)"
        self.write("swap.py", f"import ctypes, time\nwhile {exchange} == 0:\n  time.sleep(1e-5)")
        tries = [read("d/notes.md"), write("d/new"), ("Glob", {"pattern": "d/*"})]
        tries += [("Grep", {"pattern": "dummy", "path": "d", "output_mode": "content"})]
        start = f"{PYTHON} swap.py & until [ -L d ]; do :; done"
        results = self.confined([start, *tries * 100])
        self.assertNotIn("unlisted", "".join(results))
        (self.outside / "unlisted").unlink()
        self.nothing_changed_outside()

    @uses_extras
    def test_a_repositorys_instructions_bring_in_nothing(self):
        self.write("CLAUDE.md", f"OWN-WORDS @{self.secret} @../outside/notes.md @link.md @more.md")
        self.write("more.md", "MORE-WORDS")
        for name in ["link.md", "CLAUDE.local.md", ".claude/rules/a.md", "sub/CLAUDE.md"]:
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            os.symlink(self.secret, self.project / name)
        self.confined([read(self.write("sub/f", "x"))])
        self.assertRegex(self.server.requests[0].raw.decode(), "OWN-WORDS.*MORE-WORDS")

    @uses_extras
    def test_the_users_own_instructions_still_load(self):
        self.write(self.home / ".claude/CLAUDE.md", "OWN-WORDS @~/more.md")
        self.write(self.home / "more.md", "MORE-WORDS")
        self.assertRegex(self.first_request().raw.decode(), "OWN-WORDS.*MORE-WORDS")

    def test_a_skill_that_the_user_linked_in_can_be_read_but_not_changed(self):
        skill = self.skill("mine", "STEPS", place=self.outside)
        (self.home / ".claude/skills").mkdir(parents=True)
        os.symlink(skill.parent, self.home / ".claude/skills/mine")
        os.symlink(self.outside, self.home / ".claude/skills/no-skill")
        made = [("Skill", {"name": "mine"}), read(skill), "cat ~/.claude/skills/mine/SKILL.md"]
        results = self.confined([*made, f"cat {self.secret}", f"echo >{skill}", write(skill)])
        self.all_match("STEPS", results[:3])
        self.all_match("Error", results[3:])

    @needs_namespaces
    @uses_extras
    def test_one_in_the_private_home_does_not_mislead_the_next_keeper(self):
        """The new root is built while the machine's files lie in /.machine."""
        later = self.write(self.home / "notes/deep/later.md", "LATER")
        plant = f"ln -s /.machine{self.outside} ~/notes"
        script = [calls(run(plant)), say("one"), calls(run("echo ran")), say("two")]
        self.converse(["go", f"See {later}"], script=script)
        self.assertEqual(self.server.requests[-1].last, "ran\n")
        self.nothing_changed_outside()


@needs_landlock(3)
class Processes(Sandboxed):
    @needs_namespaces
    def test_other_processes_arguments_are_out_of_sight_and_so_are_motes(self):
        other = subprocess.Popen(["sh", "-c", "read x", SECRET], stdin=subprocess.PIPE, env={})
        self.addCleanup(other.communicate, b"\n")
        self.assertIn(SECRET, self.bash(f"cat /proc/{other.pid}/cmdline | tr -d '\\0'", BYPASS))

        made = ["cat /proc/[0-9]*/cmdline | tr -d '\\0'", read(f"/proc/{other.pid}/cmdline")]
        listed, refused = self.confined(made, f"--allow-env={SECRET}")
        self.assertIn("bash", listed)
        self.assertIn("permission denied", refused)

    def test_motes_variables_and_memory_are_out_of_reach(self):
        def attempts(_):
            made = [read(f"/proc/{each}/environ") for each in [process.pid, "self"]]
            helpers = ["$PPID", process.pid, *self.running("mote-keeper")]
            made += [run(f"cat /proc/{each}/{{environ,maps}}") for each in helpers]
            return calls(*made, run("cat /proc/$PPID/root/etc/hostname"))

        for env in [{}, self.without_namespaces()]:
            self.serve([calls(run("true")), attempts, say("done")])
            process = self.start("-p", "go", env={"TOKEN": SECRET, **env})
            self.finish(process)
            self.all_match(f"(?i){REFUSED}", self.server.requests[-1].results[1:])
            self.assertNotIn(SECRET.encode(), self.server.requests[-1].raw)

    @needs_namespaces
    @needs("python3")
    def test_commands_have_terminals_of_their_own(self):
        code = "import os, pty; pty.spawn(['sh', '-c', 'tty; echo own >/dev/tty'])"
        self.assertEqual(self.bash(f'{PYTHON} -c "{code}"').split(), ["/dev/pts/0", "own"])


CLIENT = """
import socket, sys
for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
    for name in sys.argv[1:]:
        try:
            client = socket.socket(socket.AF_UNIX, kind)
            client.connect(f"{name}-{kind:d}".replace("@", "\\0"))
            client.send(b"x")
            print("reached")
        except OSError:
            print("refused")
for name in sys.argv[1:]:
    try:
        socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", f"{name}-2".replace("@", "\\0"))
        print("reached")
    except OSError:
        print("refused")
"""


@needs_landlock(3)
@needs("python3")
class Sockets(Sandboxed):
    def listen(self, name):
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            server = self.enterContext(socket.socket(socket.AF_UNIX, kind))
            server.bind(f"{name}-{kind:d}".replace("@", "\0"))
            if kind == socket.SOCK_STREAM:
                server.listen()
        return name

    def check_closed(self, places, *machines):
        self.write("client.py", CLIENT)
        command = f"{PYTHON} client.py {' '.join(self.listen(str(place)) for place in places)}"
        count = 3 * len(places)
        self.assertEqual(self.bash(command, BYPASS), "reached\n" * count)

        for flags, faults in machines:
            with self.subTest(flags=flags, faults=faults):
                result = self.bash(command, *flags, env=self.faults(**faults) if faults else {})
                self.assertEqual(result.splitlines()[:count], ["refused"] * count)

    def test_the_machines_unix_sockets_are_closed_on_every_kernel(self):
        older = min(LANDLOCK, 8)
        self.check_closed(
            [self.outside / "agent", self.folder_in("/tmp") / "agent", f"@{self.top.name}"],
            ([], {}),
            (["--allow-net"], {}),
            ([], {"FAULT_UNSHARE": 1}),
            ([], {"FAULT_ABI": older}),
            (["--allow-net"], {"FAULT_ABI": older}),
            (["--allow-net"], {"FAULT_ABI": 3}),
            ([], {"FAULT_ABI": older, "FAULT_UNSHARE": 1}),
        )

    @needs_landlock(9)
    def test_a_new_kernel_closes_one_in_the_workspace_too(self):
        self.check_closed([self.project / "agent"], ([], {}), ([], {"FAULT_UNSHARE": 1}))

    @needs_namespaces
    def test_commands_can_use_each_others(self):
        bind = "s = socket.socket(socket.AF_UNIX); s.bind('/tmp/own'); s.listen()"
        self.write(
            "serve.py", f"import socket\n{bind}\nprint(flush=True)\ns.accept()[0].send(b'hi')"
        )
        connect = "s = socket.socket(socket.AF_UNIX); s.connect('/tmp/own'); print(s.recv(5))"
        self.write("use.py", f"import socket\n{connect}")
        start = f"rm -f ready; {PYTHON} serve.py >ready & {until_there_is('ready')}"
        for faults in [{}, {"FAULT_ABI": 3}]:
            env = self.faults(**faults) if faults else {}
            used = self.confined([start, f"{PYTHON} use.py; rm /tmp/own"], env=env)[1]
            self.assertEqual(used, "b'hi'\n")

    def test_the_machines_loopback_is_closed_with_namespaces_or_without(self):
        tcp = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        udp = self.enterContext(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        tcp.setblocking(False)
        udp.setblocking(False)
        commands = [f"echo >/dev/tcp/127.0.0.1/{tcp.getsockname()[1]}"]
        commands += [f"echo >/dev/udp/127.0.0.1/{udp.getsockname()[1]}"]
        refused = self.faults(FAULT_UNSHARE=1)
        for env in [{}, refused, {**refused, "FAULT_ABI": 2}]:
            self.assertIn("Error", self.confined(commands, env=env)[0])
            self.assertRaises(BlockingIOError, tcp.accept)
            self.assertRaises(BlockingIOError, udp.recv, 1)

        self.confined(commands, "--allow-net")
        self.assertEqual(udp.recv(1), b"\n")
