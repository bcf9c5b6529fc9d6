"""The static file in bare surroundings, and building and installing as a user would."""

import os
import shutil
import ssl
import subprocess
import sys
import unittest
from pathlib import Path

from harness import PATH, ROOT, STATIC, TARGET, Case, needs, needs_namespaces, slow
from server import skill_follower

JOB = ["-p", "What is the database migration status?"]
TRIMMED = ROOT / "build/openssl-musl"
STORES = {
    "Debian": "etc/ssl/certs/ca-certificates.crt",
    "Fedora": "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "older Fedora": "etc/pki/tls/certs/ca-bundle.crt",
    "SUSE": "etc/ssl/ca-bundle.pem",
    "Alpine": "etc/ssl/cert.pem",
}


def copy_project(target):
    shutil.copytree(
        ROOT,
        target,
        ignore=shutil.ignore_patterns(".git", "build", "mote", "mote-*", ".*_cache", "SHA256SUMS"),
    )
    return target


@unittest.skipUnless(STATIC.exists(), "needs make static")
@unittest.skipIf(TARGET, "is about the usual build")
@needs_namespaces
@needs("openssl", "chroot", "strace")
class OneFile(Case):
    """The project directory is the root of a chroot that has no HOME, passwd, shell or library."""

    def setUp(self):
        super().setUp()
        shutil.copy(STATIC, self.project / "mote")
        shutil.copytree(ROOT / "examples/orchard", self.project, dirs_exist_ok=True)
        self.write("etc/hosts", "127.0.0.1 localhost\n")
        self.serve(skill_follower, tls=self.certificate())
        self.authority = (self.top / "ca.pem").read_bytes()
        self.chroot = ["chroot", self.project, "/mote"]

    def answers(self, program=None, **env):
        self.assertEqual(
            self.mote(*JOB, program=program or self.chroot, env={"HOME": None, **env}),
            "blueberry\n",
        )

    def refuses(self, **env):
        self.mote(*JOB, program=self.chroot, env={"HOME": None, **env}, status=1)
        self.assertIn("certificate", self.err)

    def test_it_is_small_and_opens_no_shared_object(self):
        self.assertLess(STATIC.stat().st_size, 6_000_000)
        self.write("ca.pem", self.authority)
        self.write("etc/nsswitch.conf", "passwd: systemd sss\nhosts: mdns4 resolve myhostname\n")
        self.answers(
            ["strace", "-o", "../log", "-e", "trace=file", *self.chroot], SSL_CERT_FILE="/ca.pem"
        )
        opened = (self.top / "log").read_text().split('execve("/mote"')[1]
        self.assertIn("/etc/hosts", opened)
        self.assertNotRegex(opened, r"\.so\b|openssl\.cnf")

    def test_each_systems_trust_store(self):
        self.refuses()
        for system, path in STORES.items():
            with self.subTest(system):
                bundle = self.write(path, self.authority)
                self.answers()
                self.refuses(SSL_CERT_DIR="/etc")
                bundle.unlink()

    def test_a_hashed_directory_spares_the_bundle(self):
        self.write("etc/ssl/certs/ca.pem", self.authority)
        self.shell("openssl rehash etc/ssl/certs")
        self.answers(["strace", "-o", "../log", "-e", "trace=file", *self.chroot])
        self.assertNotIn("ca-certificates.crt", (self.top / "log").read_text())

    def test_embedded_roots_serve_only_where_there_is_no_store(self):
        source = copy_project(self.top / "source")
        self.write(source / "none.pem", "")
        self.assertIn(
            "CA_BUNDLE", self.shell("! make build/roots.inc CA_BUNDLE=none.pem 2>&1", source)
        )

        # The authority comes last in a bundle with comments and CRLF line ends.
        self.shell(
            "openssl req -x509 -newkey ed25519 -nodes -keyout other.key -out other.pem -subj /CN=other",
            self.top,
        )
        other = (self.top / "other.pem").read_bytes()
        roots = b"# A comment\n".join([other, other, self.authority])
        self.write(source / "roots.pem", roots.replace(b"\n", b"\r\n"))
        self.shell("make -s static EXTRAS= CFLAGS=-O0 CA_BUNDLE=roots.pem", source)
        shutil.copy(source / "mote-static", self.project / "mote")
        self.answers()
        self.refuses(SSL_CERT_DIR="/etc")
        for path in [STORES["SUSE"], "etc/ssl/certs/01234567.0"]:
            store = self.write(path, other)
            self.refuses()
            store.unlink()

    def test_a_read_only_disk(self):
        self.write(STORES["Debian"], self.authority)
        setup = f'mount --bind -o ro {self.project} {self.project} && exec "$@"'
        self.answers(["unshare", "--mount", "sh", "-c", setup, "sh", *self.chroot], HOME="/")
        self.assertIn("Read-only file system", self.err)

    @needs("dnsmasq", "ip")
    def test_dns(self):
        self.write(STORES["Debian"], self.authority)
        self.write("etc/resolv.conf", "nameserver 127.0.0.1\n")
        self.certificate("DNS:model.test")
        command = ["unshare", "--net", sys.executable, __file__, self.top]
        done = subprocess.run(
            command,
            env={"PATH": PATH, "PYTHONPATH": ROOT / "tests/support"},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.stdout, "blueberry\n", done.stderr)
        self.assertIn("can't look up other.test", done.stderr)


def run_with_dns(top):
    """The part of test_dns that runs inside a network namespace of its own."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    case = Case()
    case.top, case.home = top, top / "home"
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(top / "leaf.pem", top / "leaf.key")
    url = case.serve(skill_follower, tls=context).url
    flags = "--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --listen-address=127.0.0.1 --bind-interfaces"
    try:
        case.peer(
            ["dnsmasq", *flags.split(), "--local=/test/", "--host-record=model.test,127.0.0.1"], 53
        )
        for host in ["model.test", "other.test"]:
            env = {"PATH": PATH, "OPENROUTER_BASE_URL": url.replace("localhost", host)}
            subprocess.run(
                ["chroot", top / "project", "/mote", *JOB],
                env=env,
                stdin=subprocess.DEVNULL,
                check=False,
            )
    finally:
        case.doCleanups()


@unittest.skipIf(TARGET, "is about the usual build")
@needs("git", "make", "cc")
class Building(Case):
    def runs_the_job(self, program, **env):
        orchard = shutil.copytree(
            ROOT / "examples/orchard", self.top / "orchard", dirs_exist_ok=True
        )
        self.assertEqual(
            self.mote(*JOB, script=skill_follower, program=[program], cwd=orchard, env=env),
            "blueberry\n",
        )

    @slow
    def test_installing_from_a_clone_and_from_the_archive(self):
        self.project = copy_project(self.top / "source")
        self.make_repository()
        self.shell(
            f"make -s dist; cd ..; tar xzf source/mote-*.tar.gz; git clone -q file://{self.project} clone"
        )
        for number, directory in enumerate(["clone", "mote-[0-9]*"]):
            stage = self.top / f"stage {number}"
            self.shell(
                f"cd {directory}; make -s install CFLAGS=-O0 PREFIX=/opt DESTDIR='{stage}'; rm -rf \"$PWD\"",
                self.top,
            )
            self.assertTrue((stage / "opt/share/man/man1/mote.1").is_file())
            self.runs_the_job(stage / "opt/bin/mote")

    def test_the_core_builds_without_the_extras(self):
        source = copy_project(self.top / "source")
        shutil.rmtree(source / "extras")
        self.shell("make -s core CFLAGS='-O0 -Werror'", source)
        self.runs_the_job(source / "mote-core")
        for flag in ["--continue", "--undo", "--mcp-config=x"]:
            self.fails(2, "unknown flag", "-p", "go", flag, program=[source / "mote-core"])

    def test_each_extra_builds_alone_and_a_new_choice_is_rebuilt(self):
        source = copy_project(self.top / "source")
        helps = {}
        for extra in [directory.name for directory in (source / "extras").glob("*/")] + [
            "mcp sdk",
            "",
        ]:
            if "." not in extra:
                self.shell(f"make -s -j2 EXTRAS='{extra}' CFLAGS='-O0 -Werror'", source)
                self.runs_the_job(source / "mote")
                helps[extra] = self.mote("--help", program=[source / "mote"])
        flags = ["--mcp-config", "--plugin-dir", "--input-format", "--undo"]
        self.assertEqual([flag in helps["mcp sdk"] for flag in flags], [True, False, True, False])
        self.assertEqual([flag in helps["terminal"] for flag in flags], [False, False, False, True])
        self.assertEqual([flag for flag in flags if flag in helps[""]], [])

        self.shell("make -s CFLAGS=-O0; make -q; touch json.c", source)
        self.assertIn("--undo", self.mote("--help", program=[source / "mote"]))
        self.assertEqual(self.shell("make -n", source).count(" -c "), 1)
        self.assertIn("no extra nope", self.shell("! make EXTRAS=nope 2>&1", source))

    def test_several_first_runs_at_once(self):
        program = [copy_project(self.top / "source") / "your_program.sh"]
        runs = [self.start("--version", program=program) for _ in range(3)]
        for run in runs:
            self.assertRegex(self.finish(run), "^mote ")

    @slow
    @needs("aarch64-linux-gnu-gcc")
    @unittest.skipUnless(
        Path("/usr/lib/aarch64-linux-gnu/libssl.a").exists(), "needs libssl-dev:arm64"
    )
    @unittest.skipUnless(TRIMMED.exists(), "needs make small")
    def test_two_clones_give_the_same_release(self):
        """The clones share one OpenSSL for musl, which takes minutes to build."""
        self.project = copy_project(self.top / "source")
        self.make_repository()
        sums = []
        for directory in ["one", "another/one"]:
            self.shell(f"git clone -q source {directory}", self.top)
            shutil.copytree(TRIMMED, self.top / directory / "build/openssl-musl")
            self.shell("make -s -j2 release", self.top / directory)
            self.shell("sha256sum -c SHA256SUMS", self.top / directory)
            sums.append((self.top / directory / "SHA256SUMS").read_text())
        self.assertEqual([sums[0], sums[0].count("\n")], [sums[1], 4])
        self.assertIn(" mote-small\n", sums[0])
        for name in ["mote-static", "mote-static-arm64"]:
            self.assertLess((self.top / "one" / name).stat().st_size, 6_000_000)

    def test_your_program_builds_when_needed_and_works_through_a_link(self):
        source = copy_project(self.top / "a directory")
        link = self.top / "link"
        os.symlink(source / "your_program.sh", link)
        self.fails(2, "build-essential", "--version", program=[link], env={"CC": "no-such-cc"})
        self.fails(2, "libssl-dev", "--version", program=[link], env={"CFLAGS": "-nostdinc"})
        self.runs_the_job(link, PATH=None)
        self.assertEqual([self.err, (source / "mote").exists()], ["", False])
        self.runs_the_job(link, CC="no-such-cc")

        # The quick build gives way to ./mote, but only while that is up to date.
        self.write(source / "mote", "#!/bin/sh\necho optimised").chmod(0o755)
        self.assertEqual(self.mote(program=[link]), "optimised\n")
        os.utime(source / "mote", (0, 0))
        self.runs_the_job(link, CC="no-such-cc")

        main = source / "cli/main.c"
        main.write_text(main.read_text() + "#error changed\n")
        self.mote("--version", program=[link], status=2)
        self.assertIn("#error changed", self.err)


if __name__ == "__main__":
    run_with_dns(Path(sys.argv[1]))
