"""Renames in checkpoints of formats 1 and 2, which have no copy of a large file or an ignored
directory.

Format 2 knows these by their inodes, which a sample in tests/data can't keep. So the lists are
written here, as 0.2.0 and 0.4.0 wrote them.
"""

import stat
import struct
import subprocess
import sys
import unittest

from test_undo import BIG, UndoCase

MASK = 2**64 - 1
NAME = "000000001-a0a23fad-7518-4fd6-ac5a-4a5827d57077"


def mix(value):
    value = value * 0x9E3779B97F4A7C15 & MASK
    value = (value ^ value >> 32) * 0xD6E8FEB86659FD93 & MASK
    return value ^ value >> 29


def hash_bytes(seed, data):
    value = mix(seed + len(data) + 1 & MASK)
    for at in range(0, len(data) + 1, 8):
        value = mix(value ^ int.from_bytes(data[at : at + 8], sys.byteorder))
    return value


def born_ns(path):
    seconds = subprocess.check_output(["stat", "-c", "%.9W", path], env={"PATH": "/usr/bin:/bin"})
    return int(seconds.replace(b".", b""))


def identity(path, knows_birth):
    info = path.stat()
    born = born_ns(path) if knows_birth else 0
    rest = (0, born) if path.is_dir() else (info.st_size, info.st_mtime_ns)
    facts = struct.pack("=3Q", info.st_ino, *rest)
    first = hash_bytes(0, facts)
    return b"%016x%016x" % (first, hash_bytes(first, facts))


@unittest.skipUnless(sys.platform == "linux", "needs Linux")
class Renames(UndoCase):
    knows_birth = True

    def setUp(self):
        super().setUp()
        self.change("true")
        (self.store,) = [lock.parent for lock in self.stored("lock")]
        self.sparse("large", BIG)

    def entry(self, name, number):
        """Describes the workspace itself, or a path in it that is left alone."""
        path = self.project / name
        if not path.exists():
            return bytes(64) + name.encode() + b"\0"

        info = path.stat()
        is_left_alone = name != "."
        size = int(is_left_alone) if stat.S_ISDIR(info.st_mode) else info.st_size
        digest = identity(path, self.knows_birth) if number == 2 else b""
        fields = [0, size, info.st_mode, info.st_uid, info.st_gid, digest, is_left_alone]
        return struct.pack("=QQIII35s?", *fields) + name.encode() + b"\0"

    def save(self, part, number, names):
        data = b"".join(self.entry(name, number) for name in names)
        self.write(self.store / part / NAME, data + struct.pack("=Q", hash_bytes(number, data)))

    def inodes(self):
        return {path.name: path.stat().st_ino for path in self.project.iterdir()}

    def check_format_2(self, has_record):
        self.write("cache/x", "x")
        before = self.inodes()
        self.save("checkpoints", 2, [".", "./large", "./cache"])
        (self.project / "large").rename(self.project / "big")
        (self.project / "cache").rename(self.project / "old")
        if has_record:
            self.save("records", 2, ["./big", "./old", "./large", "./cache"])

        moves = ["moved    ./big back to ./large", "moved    ./old back to ./cache"]
        self.assertCountEqual(self.undo().splitlines(), moves)
        self.assertEqual([self.inodes(), self.read("cache/x")], [before, b"x"])
        self.nothing_to_undo()

    def test_format_2_moves_them_back(self):
        self.check_format_2(has_record=True)

    def test_format_2_does_so_as_mote_small_wrote_it(self):
        self.knows_birth = False
        self.check_format_2(has_record=True)

    def test_format_2_does_so_after_a_killed_run_too(self):
        self.check_format_2(has_record=False)

    def test_format_1_has_no_inodes_so_the_file_is_named_and_kept(self):
        self.save("checkpoints", 1, [".", "./large"])
        (self.project / "large").rename(self.project / "big")
        after = self.inodes()
        self.undo(status=1)
        self.assertRegex(self.err, r"can't restore \./large:.*\n.*\./big stays")
        self.assertEqual(self.inodes(), after)
