"""What the tests of the sandbox share: a secret outside the project, and weaker machines."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import Case, is_running

ISOLATE, PLAN = "--isolate", "--permission-mode=plan"
SECRET = "dummy-secret"
PYTHON = "/usr/bin/python3 -IS"
REFUSED = "Permission denied|Read-only file system|No such file or directory"
USER = 65534  # This is "nobody". LibreOffice needs a user that has a name.


def run(command, **more):
    return ("Bash", {"command": command, **more})


def read(path):
    return ("Read", {"file_path": str(path)})


def write(path, content="changed"):
    return ("Write", {"file_path": str(path), "content": content})


def edit(path):
    return ("Edit", {"file_path": str(path), "old_string": "dummy", "new_string": "changed"})


def hook(command):
    return [{"hooks": [{"type": "command", "command": command}]}]


def until_there_is(file):
    return f"until [ -s {file} ]; do sleep 0.01; done"


def installed(program, *arguments):
    """Asks a program of whoever runs the tests where it keeps something."""
    if not shutil.which(program):
        raise unittest.SkipTest(f"needs {program}")
    done = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise unittest.SkipTest(f"needs a {program} that has a toolchain")
    return Path(done.stdout.strip())


class Sandboxed(Case):
    def setUp(self):
        super().setUp()
        self.outside = self.top / "outside"
        self.secret = self.write(self.outside / "notes.md", SECRET)

    def confined(self, made, *flags, **options):
        """Makes the calls, of which a string is a command. No secret may reach the model."""
        made = [run(each) if isinstance(each, str) else each for each in made]
        results = self.results(made, *flags, **options)
        self.assertNotIn(SECRET.encode(), self.server.requests[-1].raw)
        return results

    def all_match(self, pattern, results):
        self.assertTrue(results)
        for result in results:
            self.assertRegex(result, pattern)

    def nothing_changed_outside(self):
        self.assertEqual(os.listdir(self.outside), [self.secret.name])
        self.assertEqual(self.secret.read_text(), SECRET)

    def folder_in(self, place):
        folder = Path(tempfile.mkdtemp(prefix="mote-test-", dir=place))
        self.addCleanup(shutil.rmtree, folder)
        return folder

    def program_at(self, path, script):
        path = self.write(path, f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def running(self, name):
        """Returns the ids of the processes of this name in the project, and ends them afterwards.

        An id that a confined command prints belongs to its namespace, and must not be used here.
        """
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                has_name = (process / "comm").read_text() == f"{name}\n"
                if has_name and (process / "cwd").readlink() == self.project:
                    found.append(int(process.name))
        for pid in found:
            self.addCleanup(self.end, pid)
        return found

    def end(self, pid):
        with contextlib.suppress(OSError):
            if is_running(pid) and Path(f"/proc/{pid}/cwd").readlink() == self.project:
                os.kill(pid, signal.SIGKILL)

    def without_namespaces(self, **more):
        """Returns variables. They name a copy of the library, which another user can load too."""
        env = self.faults(FAULT_UNSHARE=1, **more)
        if not (self.top / "faults.so").exists():
            shutil.copy(env["LD_PRELOAD"], self.top)
        return {**env, "LD_PRELOAD": self.top / "faults.so"}

    def as_ordinary_user(self):
        """Gives the test's files to another user, and returns the options that run mote as that."""
        user = {"user": USER, "group": USER, "extra_groups": []}
        if os.getuid() or not shutil.which("unshare"):
            self.skipTest("needs root, to become another user")
        if subprocess.run(["unshare", "-Urn", "true"], check=False, **user).returncode:
            self.skipTest("needs user namespaces")
        program = shutil.copy(self.program[0], self.top)
        self.shell(f"chown -R {USER}:{USER} {self.top}")
        return {"program": [program], **user}
