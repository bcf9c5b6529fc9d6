"""Each right that mote has the kernel withhold, tried by an act that needs just that right.

An act is one Python expression, and its outcome is "ok" or the name of its error. The name shows
which guard refused: Landlock and seccomp give EACCES, a mount EROFS or ENOENT, and a missing
capability EPERM.
"""

import json
import os
import platform
import unittest

from sandboxed import ISOLATE, PLAN

from harness import BYPASS, LANDLOCK, PATH, Case, needs, needs_landlock, needs_namespaces

ACTOR = """
import ctypes, errno, json, mmap, os, socket, stat, sys
from socket import *

def system_call(number, *arguments):
    library = ctypes.CDLL(None, use_errno=True)
    if library.syscall(*map(ctypes.c_long, (number, *arguments))) < 0:
        raise OSError(ctypes.get_errno(), "")

def in_child(act):
    if not (pid := os.fork()):
        try:
            act()
        except OSError as error:
            os._exit(error.errno)
        os._exit(0)
    if status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]):
        raise OSError(status if status > 0 else errno.ENOSYS, "")

def getpid_of_i386():
    page = mmap.mmap(-1, 4096, prot=7)
    page.write(bytes.fromhex("b814000000 cd80 c3"))  # mov $20, %eax; int $0x80; ret
    result = ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()
    if result < 0:
        raise OSError(-result, "")

def outcome(act):
    try:
        eval(act)
        return "ok"
    except OSError as error:
        return errno.errorcode[error.errno]

acts = json.load(open("acts.json"))
json.dump({name: outcome(act) for name, act in acts.items()}, open("outcomes.json", "w"))
"""


@needs("python3")
class Rights(Case):
    def outcomes(self, acts, *flags, env=None, **faults):
        self.write("actor.py", ACTOR)
        self.write("acts.json", json.dumps(acts))
        self.write("outcomes.json", "")
        env = {**(env or {}), **(self.faults(**faults) if faults else {})}
        self.assertNotIn("Error", self.bash("python3 -IS actor.py", *flags, env=env))
        return json.loads(self.read("outcomes.json"))

    def expect(self, outcome, acts, *flags, **options):
        self.assertEqual(self.outcomes(acts, *flags, **options), dict.fromkeys(acts, outcome))


@needs_landlock(3)
class Files(Rights):
    def setUp(self):
        super().setUp()
        # A folder on PATH can be read. So only the right to change it is missing.
        self.outside = self.top / "outside"
        self.in_sight = {"PATH": f"{PATH}:{self.outside}"}
        for folder in [self.outside, self.project]:
            self.write(folder / "file", "text")
            self.write(folder / "spare", "text")
            (folder / "empty").mkdir()

    @staticmethod
    def changes(folder):
        return {
            "write": f"os.open('{folder}/file', os.O_WRONLY)",
            "truncate by name": f"os.truncate('{folder}/file', 1)",
            "truncate by opening": f"os.open('{folder}/file', os.O_RDONLY | os.O_TRUNC)",
            "remove a file": f"os.unlink('{folder}/spare')",
            "remove a folder": f"os.rmdir('{folder}/empty')",
            "make a file": f"os.mknod('{folder}/new')",
            "make a folder": f"os.mkdir('{folder}/folder')",
            "make a FIFO": f"os.mkfifo('{folder}/fifo')",
            "make a socket": f"os.mknod('{folder}/socket', stat.S_IFSOCK)",
            "make a link": f"os.symlink('file', '{folder}/link')",
        }

    def test_no_change_outside_the_workspace(self):
        acts = self.changes(self.outside)
        self.expect("EACCES", acts, env=self.in_sight, FAULT_UNSHARE=1)
        self.expect("EACCES", acts, env=self.in_sight, FAULT_UNSHARE=1, FAULT_ABI=3)
        self.assertEqual((self.outside / "file").read_text(), "text")
        self.expect("ok", acts, BYPASS)

    @needs_namespaces
    def test_mounts_refuse_that_too_and_changes_of_modes_and_times(self):
        acts = self.changes(self.outside) | self.changes_of_metadata(self.outside / "file")
        self.expect("EROFS", acts, env=self.in_sight)
        self.expect("ENOENT", acts)
        self.expect("ok", self.changes_of_metadata("file"))
        self.expect("ok", acts, BYPASS)

    @needs_namespaces
    def test_the_new_root_and_proc_are_read_only(self):
        acts = {"root": "os.mkdir('/new')", "proc": "os.open('/proc/self/comm', os.O_WRONLY)"}
        self.expect("EROFS", acts)

    def test_no_change_in_the_workspace_in_plan_mode(self):
        self.write("actor.py", ACTOR.replace('open("outcomes.json", "w")', "sys.stdout"))
        acts = self.changes(self.project)
        self.write("acts.json", json.dumps(acts))
        result = self.bash("python3 -IS actor.py", PLAN, env=self.faults(FAULT_UNSHARE=1))
        self.assertIn(json.dumps(dict.fromkeys(acts, "EACCES")), result)

    @needs_namespaces
    def test_nor_of_modes_and_times_there(self):
        self.write("actor.py", ACTOR.replace('open("outcomes.json", "w")', "sys.stdout"))
        acts = self.changes_of_metadata("file")
        self.write("acts.json", json.dumps(acts))
        result = self.bash("python3 -IS actor.py", PLAN)
        self.assertIn(json.dumps(dict.fromkeys(acts, "EROFS")), result)

    def test_every_change_in_the_workspace(self):
        self.expect("ok", self.changes(self.project))

    def test_likewise_without_namespaces(self):
        self.expect("ok", self.changes(self.project), FAULT_UNSHARE=1)

    def test_no_device_can_be_made_even_in_the_workspace(self):
        acts = {
            kind: f"os.mknod('{kind}', stat.S_IF{kind}, os.makedev(60, 0))"
            for kind in ["CHR", "BLK"]
        }
        self.expect("EACCES", acts)
        self.expect("EACCES", acts, FAULT_UNSHARE=1)
        self.assertLessEqual(set(self.outcomes(acts, BYPASS).values()), {"ok", "EPERM"})

    def test_a_file_can_change_its_folder_only_inside(self):
        acts = {
            "from outside": f"os.link('{self.outside}/file', 'taken')",
            "inside": "os.link('file', 'empty/file') or os.unlink('empty/file')",
        }
        wanted = {"from outside": "EXDEV", "inside": "ok"}
        self.assertEqual(self.outcomes(acts, env=self.in_sight), wanted)
        self.assertEqual(self.outcomes(acts, env=self.in_sight, FAULT_UNSHARE=1), wanted)
        self.expect("ok", acts, BYPASS)

    def reads(self, folder):
        """The kernel reads a program in order to run it, so that act needs two rights."""
        program = self.write(folder / "program", "#!/bin/sh\n")
        program.chmod(0o755)
        return {
            "read a file": f"os.open('{program}', os.O_RDONLY)",
            "run a program": f"in_child(lambda: os.execv('{program}', ['program']))",
        }

    def test_no_reading_or_listing_out_of_sight(self):
        acts = {**self.reads(self.outside), "list a folder": f"os.listdir('{self.outside}')"}
        self.expect("EACCES", acts, FAULT_UNSHARE=1, FAULT_ABI=2)
        self.expect("ok", acts, env=self.in_sight, FAULT_UNSHARE=1)

    def test_no_use_of_the_users_terminal(self):
        ends = os.openpty()
        for end in ends:
            self.addCleanup(os.close, end)
        acts = {
            mode: f"os.open('{os.ttyname(ends[1])}', os.O_NOCTTY | os.O_{mode})"
            for mode in ["RDONLY", "WRONLY"]
        }
        self.assertLessEqual(set(self.outcomes(acts).values()), {"ENOENT", "EACCES"})
        self.expect("EACCES", acts, FAULT_UNSHARE=1)
        self.expect("ok", acts, BYPASS)

    def test_the_harmless_devices_work(self):
        names = ["null", "zero", "full", "random", "urandom"]
        acts = {name: f"os.open('/dev/{name}', os.O_RDWR | os.O_TRUNC)" for name in names}
        self.expect("ok", acts)
        self.expect("ok", acts, FAULT_UNSHARE=1)

    def test_without_namespaces_shared_memory_can_not_be_listed(self):
        acts = {
            "list": "os.listdir('/dev/shm')",
            "lock": "__import__('multiprocessing').Lock()",
        }
        self.assertEqual(self.outcomes(acts, FAULT_UNSHARE=1), {"list": "EACCES", "lock": "ok"})
        self.expect("EACCES", acts, ISOLATE, FAULT_UNSHARE=1)

    @staticmethod
    def changes_of_metadata(file):
        return {
            "mode": f"os.chmod('{file}', 0o600)",
            "times": f"os.utime('{file}', (1, 1))",
            "owner": f"os.chown('{file}', os.getuid(), -1)",
        }

    @needs_namespaces
    def test_a_mount_stops_truncating_where_landlock_is_too_old_to(self):
        acts = {"truncate": f"os.truncate('{self.outside}/file', 0)"}
        self.expect("EROFS", acts, env=self.in_sight, FAULT_ABI=2)
        self.expect("ok", acts, FAULT_ABI=2, FAULT_UNSHARE=1)


class Reach(Rights):
    @needs_landlock(6)
    def test_no_signal_to_a_process_outside(self):
        acts = {"signal": f"os.kill({os.getpid()}, 0)"}  # Signal 0 is checked, but not sent.
        self.expect("EPERM", acts, FAULT_ABI=6, FAULT_UNSHARE=1)
        self.expect("ok", acts, FAULT_ABI=5, FAULT_UNSHARE=1)

    @needs_landlock(2)
    @needs_namespaces
    def test_the_namespaces_that_commands_have_to_themselves(self):
        kinds = ["mnt", "net", "ipc", "pid"]
        command = "cd /proc/$$/ns; readlink mnt net ipc pid"
        shared = {os.readlink(f"/proc/self/ns/{kind}") for kind in kinds}
        for flags, wanted in [
            ([BYPASS], []),
            ([], kinds),
            (["--allow-net"], ["mnt", "ipc", "pid"]),
        ]:
            names = self.bash(command, *flags).split()
            self.assertEqual([name[:3] for name in names if name not in shared], wanted)


@needs_landlock(2)
class Privileges(Rights):
    def status(self, *flags, **options):
        lines = self.bash("grep -E '^(Cap|NoNewPrivs)' /proc/self/status", *flags, **options)
        rows = [line.split(":\t") for line in lines.splitlines() if ":\t" in line]
        return {name: int(value, 16) for name, value in rows}

    def test_no_program_gains_privileges(self):
        if self.status(BYPASS)["NoNewPrivs"]:
            self.skipTest("needs a process that may gain privileges")
        self.assertEqual(self.status()["NoNewPrivs"], 1)

    @unittest.skipUnless(os.getuid() == 0, "needs root")
    def test_root_loses_capabilities(self):
        chown, override, owner, low_ports = 0, 1, 3, 10
        kept = sum(1 << bit for bit in [chown, override, owner, low_ports])
        before = self.status(BYPASS)
        for env in [{}, self.faults(FAULT_UNSHARE=1, FAULT_ABI=2)]:
            after = self.status(env=env)
            for name in ["CapPrm", "CapEff", "CapInh", "CapAmb"]:
                self.assertEqual(f"{after[name]:x}", f"{before[name] & kept:x}", name)


@needs_landlock(2)
class SystemCalls(Rights):
    """seccomp filters these."""

    def check_filtered(self, acts):
        self.expect("EACCES", acts)
        self.assertNotIn("EACCES", self.outcomes(acts, BYPASS).values())

    def test_no_ring_and_no_keys(self):
        first = {"x86_64": 248, "aarch64": 217}[platform.machine()]
        numbers = {"io_uring": 425, "add_key": first, "request_key": first + 1, "keyctl": first + 2}
        # With these arguments, a call that gets through fails without doing anything.
        self.check_filtered({name: f"system_call({n}, -1, 0, 0, 0)" for name, n in numbers.items()})

    @unittest.skipUnless(platform.machine() == "x86_64", "needs x86-64")
    def test_no_call_by_another_architectures_number(self):
        acts = {"x32": "system_call(0x40000000 + 39)", "i386": "in_child(getpid_of_i386)"}
        if self.outcomes(acts, BYPASS)["i386"] != "ok":
            del acts["i386"]
        self.check_filtered(acts)

    def test_no_socket_of_an_unknown_family(self):
        self.check_filtered({"packet": "socket(AF_PACKET, SOCK_RAW)", "future": "socket(200)"})

    def test_no_network_socket_without_a_network_of_its_own(self):
        families = ["AF_INET", "AF_INET6", "AF_NETLINK"]
        acts = {family: f"socket({family}, SOCK_DGRAM)" for family in families}
        self.expect("EACCES", acts, FAULT_UNSHARE=1)
        opened = self.outcomes(acts, "--allow-net", FAULT_UNSHARE=1)
        self.assertEqual(opened, self.outcomes(acts, BYPASS))

    @needs_namespaces
    def test_network_sockets_in_a_network_of_its_own(self):
        self.expect("ok", {"tcp": "create_server(('127.0.0.1', 0))"})

    def test_no_unix_socket_that_could_connect_where_landlock_does_not_govern_them(self):
        closed = {
            "socket": "socket(AF_UNIX)",
            "datagram pair": "socketpair(type=SOCK_DGRAM)",
            "raw pair": "socketpair(type=SOCK_RAW)",
        }
        pairs = {kind: f"socketpair(type={kind})" for kind in ["SOCK_STREAM", "SOCK_SEQPACKET"]}
        self.assertEqual(
            self.outcomes(closed | pairs, FAULT_UNSHARE=1, FAULT_ABI=min(LANDLOCK, 8)),
            dict.fromkeys(closed, "EACCES") | dict.fromkeys(pairs, "ok"),
        )
        self.expect("ok", closed | pairs, *([] if LANDLOCK >= 9 else [BYPASS]), FAULT_UNSHARE=1)
