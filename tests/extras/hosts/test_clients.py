"""Real clients find the gate by themselves, and fetch from mirrors on loopback over TLS."""

import gzip
import hashlib
import io
import json
import random
import shutil
import subprocess
import tarfile
import zipfile
from urllib.parse import urlsplit

from sandboxed import installed
from sites import GateCase

from harness import PATH, needs


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return gzip.compress(packed.getvalue())


def wheel(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


@needs("openssl")
class Clients(GateCase):
    def setUp(self):
        super().setUp()
        tls = self.certificate("IP:127.0.0.2")
        self.authority = shutil.copy(self.top / "ca.pem", self.project)
        self.pages = {}
        self.mirror, self.other = self.site(self.pages, tls=tls), self.site(self.pages, tls=tls)

    def check(self, command, wanted, **options):
        """Runs the command in isolation, where $URL is first a refused mirror and then the open one."""
        refused, served = self.commands(
            [
                f"URL={site.url} CA={self.authority}; {command}"
                for site in (self.other, self.mirror)
            ],
            "--isolate",
            f"--allow-host={self.mirror.host}",
            **options,
        )
        self.assertIn("403", refused)
        self.assertIn(f"--allow-host {self.other.host} would allow it", refused)
        self.assertEqual(self.other.visits, [])
        self.assertRegex(served, f"{wanted}$")
        self.assertEqual(self.err.count("the sandbox refused"), 1, self.err)

    def test_curl_sees_the_mirrors_own_certificate(self):
        self.pages["/a"] = b"served"
        self.check("curl -sS --cacert $CA $URL/a", "^served")

    @needs("git")
    def test_git_clones_and_pushes(self):
        def run_backend(handler):
            visit = handler.server.visits[-1]
            url = urlsplit(visit.target)
            variables = {
                "PATH": PATH,
                "GIT_PROJECT_ROOT": str(self.top),
                "GIT_HTTP_EXPORT_ALL": "1",
                "REMOTE_USER": "test",
                "REQUEST_METHOD": visit.method,
                "PATH_INFO": url.path,
                "QUERY_STRING": url.query,
                "CONTENT_TYPE": visit.headers.get("Content-Type", ""),
            }
            output = subprocess.check_output(
                ["git", "http-backend"], input=visit.body, env=variables
            )
            length = len(output.split(b"\r\n\r\n", 1)[1])
            handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n%s" % (length, output))

        for path in ("info/refs", "git-upload-pack", "git-receive-pack"):
            self.pages[f"/hub.git/{path}"] = run_backend
        plain = self.site(self.pages)
        self.shell("git init -q --bare -b main hub.git", self.top)
        self.write("data", random.Random(1).randbytes(1_200_000))  # git sends so much in chunks.
        self.make_repository()

        self.bash(
            f"git push {plain.url}/hub.git HEAD:refs/heads/main", f"--allow-host={plain.host}"
        )
        self.assertEqual(plain.visits[-1].headers["Transfer-Encoding"], "chunked")
        clone = "GIT_SSL_CAINFO=$CA git clone -q $URL/hub.git && cmp data hub/data && echo same"
        self.check(clone, "^same\n")

    @needs("pip3")
    def test_pip(self):
        name = "sample-1.0-py3-none-any.whl"
        self.pages["/simple/sample/"] = f'<!DOCTYPE html><a href="/{name}">{name}</a>'.encode()
        self.pages[f"/{name}"] = wheel(
            {
                "sample.py": "print('installed')",
                "sample-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n",
                "sample-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
                "sample-1.0.dist-info/RECORD": "",
            }
        )
        flags = "--disable-pip-version-check --retries 1 --cert $CA --index-url $URL/simple"
        self.check(
            f"pip3 install {flags} --target lib sample && python3 lib/sample.py", "installed\n"
        )

    @needs("npm", "node")
    def test_npm(self):
        package = {"name": "sample", "version": "1.0.0"}
        files = {
            "package/package.json": json.dumps(package),
            "package/index.js": "console.log('installed')",
        }
        versions = {"1.0.0": {**package, "dist": {"tarball": f"{self.mirror.url}/sample.tgz"}}}
        self.pages["/sample.tgz"] = tarball(files)
        self.pages["/sample"] = json.dumps({"name": "sample", "versions": versions}).encode()
        self.write("package.json", "{}")
        flags = "--no-audit --no-update-notifier --fetch-retries 0 --cafile $CA --registry $URL"
        self.check(f"npm install {flags} sample && node node_modules/sample", "installed\n")

    def test_cargo(self):
        toolchain = installed("rustc", "--print", "sysroot")
        manifest = '[package]\nname = "{}"\nversion = "1.0.0"\n'
        crate = tarball(
            {"sample-1.0.0/Cargo.toml": manifest.format("sample"), "sample-1.0.0/src/lib.rs": ""}
        )
        entry = {"name": "sample", "vers": "1.0.0", "deps": [], "features": {}}
        entry["cksum"] = hashlib.sha256(crate).hexdigest()
        self.pages["/config.json"] = json.dumps({"dl": self.mirror.url}).encode()
        self.pages["/sa/mp/sample"] = json.dumps(entry).encode()
        self.pages["/sample/1.0.0/download"] = crate

        self.write("src/lib.rs", "")
        dependency = '[dependencies]\nsample = { version = "1", registry = "own" }\n'
        self.write("Cargo.toml", manifest.format("app") + dependency)
        variables = (
            "CARGO_REGISTRIES_OWN_INDEX=sparse+$URL/ CARGO_HTTP_CAINFO=$CA CARGO_NET_RETRY=0"
        )
        self.check(
            f"{variables} cargo fetch",
            "Downloaded sample v1.0.0.*\n",
            env={"PATH": f"{toolchain}/bin:{PATH}"},
        )
