"""Ordinary work runs with no flags. The programs are real, and their registries are on loopback."""

import base64
import functools
import hashlib
import json
import os
import re
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from sandboxed import ISOLATE, REFUSED, SECRET, Sandboxed, installed, read
from test_clients import tarball, wheel

from harness import PATH, ROOT, needs, needs_landlock, needs_namespaces, slow
from server import call, say

WORKERS = """
import multiprocessing, sys
if __name__ == "__main__":
    for method in sys.argv[1:]:
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(method, pool.map(abs, [-1, -2]))
"""
DEBIANS_JARS = Path("/usr/share/maven-repo")


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@needs_landlock(3)
class Work(Sandboxed):
    def works(self, command, *flags, **options):
        """Returns the output of a command that succeeded, and that nothing was refused to."""
        result = self.confined([f"set -e; {command}; echo WORKED"], *flags, **options)[0]
        output, found, advice = result.partition("WORKED\n")
        self.assertTrue(found, result)
        self.assertNotIn("In the sandbox", advice)
        return output

    def registry(self, folder=None):
        """Serves a folder, and returns its address. No confined command can reach it."""
        handler = functools.partial(QuietHandler, directory=folder or self.top / "registry")
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    def publish(self, name, content):
        self.write(self.top / "registry" / name, content)

    def home_files(self):
        files = [path for path in self.home.rglob("*") if ".local/state" not in str(path)]
        return {path: path.lstat().st_mtime_ns for path in files if path.is_file()}


class Builds:
    """Each test warms a cache outside the sandbox, and then builds from it offline."""

    has_namespaces = True
    is_ordinary_user = False

    def build(self, command, env=None, **options):
        if self.is_ordinary_user:
            options |= self.as_ordinary_user()
        env = {**(env or {}), **({} if self.has_namespaces else self.without_namespaces())}
        before = self.home_files()
        output = self.works(command, env=env, **options)
        self.assertEqual(self.home_files(), before)
        self.assertRegex(self.err, "^$" if self.has_namespaces else "^.*refuses namespaces.*\n$")
        return output

    @needs("make", "cc")
    def test_c(self):
        self.write("hello.c", '#include <stdio.h>\nint main(void) { puts("from C"); }\n')
        self.assertEqual(self.build("make -s hello; ./hello"), "from C\n")

    @needs("git")
    def test_a_commit_from_a_subfolder_and_from_a_worktree(self):
        self.write("sub/f", "x")
        self.make_repository()
        self.shell("git worktree add -q ../tree")
        commit = "date +%N >new; git add new; git commit -qm new; git log -1 --format='%an %s'"
        for folder in ["project/sub", "tree", "tree/sub"]:
            self.assertEqual(self.build(commit, cwd=self.top / folder), "Test new\n")

    @slow
    @needs("cc")
    def test_cargo(self):
        toolchain = self.top / "rust"
        sysroot = installed("rustc", "--print", "sysroot")
        self.shell(f"mkdir {toolchain}; cp -r {sysroot}/bin {sysroot}/lib {toolchain}")
        manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2018"\n'
        files = {"Cargo.toml": manifest.format("dep"), "src/lib.rs": "pub const N: u8 = 42;"}
        crate = tarball({f"dep-1.0.0/{name}": text for name, text in files.items()})
        entry = {"name": "dep", "vers": "1.0.0", "deps": [], "features": {}}
        url = self.registry()
        self.publish("config.json", json.dumps({"dl": url}))
        self.publish("3/d/dep", json.dumps({**entry, "cksum": hashlib.sha256(crate).hexdigest()}))
        self.publish("dep/1.0.0/download", crate)

        mirror = (
            f'[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+{url}/"\n'
        )
        self.write(self.home / ".cargo/config.toml", mirror)
        self.write("Cargo.toml", manifest.format("app") + '[dependencies]\ndep = "1"\n')
        self.write("src/main.rs", 'fn main() { println!("{}", dep::N); }')
        path = f"{toolchain}/bin:{PATH}"
        self.shell(f"PATH={path} cargo build")

        output = self.build("touch src/main.rs; cargo run --offline", {"PATH": path})
        self.assertRegex(output, "\n42\n$")
        self.assertEqual("Compiling dep" in output, not self.has_namespaces)

    @slow
    @needs("npm", "node")
    def test_npm(self):
        url = self.registry()
        package = {"name": "dep", "version": "1.0.0"}
        files = {"package/package.json": json.dumps(package), "package/index.js": "console.log(42)"}
        packed = tarball(files)
        digest = base64.b64encode(hashlib.sha512(packed).digest()).decode()
        dist = {"tarball": f"{url}/dep.tgz", "integrity": f"sha512-{digest}"}
        versions = {"1.0.0": {**package, "dist": dist}}
        self.publish("dep.tgz", packed)
        self.publish("dep", json.dumps({"name": "dep", "versions": versions}))
        token = f"{url.removeprefix('http:')}/:_authToken={SECRET}"
        self.write(self.home / ".npmrc", f"registry={url}\naudit=false\n{token}\n")
        self.write("package.json", json.dumps({"scripts": {"test": "node node_modules/dep"}}))
        self.shell("npm install dep; rm -r node_modules")
        self.assertRegex(self.build("npm ci --offline; cat ~/.*rc; npm test"), "\n42\n$")

    @slow
    @needs("go")
    def test_go(self):
        module = "example.test/dep"
        files = {"go.mod": f"module {module}\n", "dep.go": "package dep\nconst N = 42\n"}
        packed = wheel({f"{module}@v1.0.0/{name}": text for name, text in files.items()})
        self.publish(f"{module}/@v/v1.0.0.zip", packed)
        self.publish(f"{module}/@v/v1.0.0.mod", files["go.mod"])
        self.publish(f"{module}/@v/v1.0.0.info", '{"Version": "v1.0.0"}')
        self.write(self.home / ".config/go/env", f"GOPROXY={self.registry()}\nGOSUMDB=off\n")
        self.write("go.mod", f"module app\ngo 1.18\nrequire {module} v1.0.0\n")
        self.write("main.go", f'package main\nimport "{module}"\nfunc main() {{ println(dep.N) }}')
        self.shell("go mod tidy; go build -o /dev/null .")
        self.assertEqual(self.build("go run ."), "42\n")

    @slow
    @needs("mvn", "javac")
    def test_maven(self):
        plugins = DEBIANS_JARS / "org/apache/maven/plugins"
        found = next(plugins.glob("maven-compiler-plugin/[0-9]*"), None)
        if not found or not (DEBIANS_JARS / "org/junit/junit-bom").exists():
            self.skipTest("needs Debian's libmaven-compiler-plugin-java and junit5")
        self.write(
            self.home / ".m2/settings.xml",
            f"""<settings>
            <mirrors><mirror>
              <id>own</id><mirrorOf>*</mirrorOf><url>{self.registry(DEBIANS_JARS)}</url>
            </mirror></mirrors>
            <servers><server><id>other</id><password>{SECRET}</password></server></servers>
            </settings>""",
        )
        self.write(
            "pom.xml",
            """<project><modelVersion>4.0.0</modelVersion>
            <groupId>test</groupId><artifactId>app</artifactId><version>1</version></project>""",
        )
        main = "class App { public static void main(String[] a) { System.out.println(42); } }"
        self.write("src/main/java/App.java", main)
        goal = f"org.apache.maven.plugins:maven-compiler-plugin:{found.name}:compile"
        maven = f"mvn -q -B -Dmaven.compiler.source=11 -Dmaven.compiler.target=11 {goal}"
        self.shell(f"MAVEN_OPTS=-Duser.home={self.home} {maven}; rm -r target")
        command = f"{maven} -o; cat ~/.m2/*.xml; java -cp target/classes App"
        self.assertRegex(self.build(command), "42\n$")

    def publish_wheel(self):
        name = "dep-1.0-py3-none-any.whl"
        files = {
            "dep.py": "print(42)",
            "dep-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n",
            "dep-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "dep-1.0.dist-info/RECORD": "",
        }
        self.publish(name, wheel(files))
        self.publish("simple/dep/index.html", f'<!DOCTYPE html><a href="/{name}">{name}</a>')

    @slow
    @needs("pip3")
    def test_pip(self):
        """pip never works from its cache alone, so people keep a folder of wheels."""
        self.publish_wheel()
        settings = f"[global]\nno-index = true\nindex-url = {self.registry()}\n"
        self.write(self.home / ".config/pip/pip.conf", settings)
        command = "pip3 install --target lib dep; PYTHONPATH=lib python3 -m dep"
        self.assertRegex(self.build(command, {"PIP_FIND_LINKS": self.top / "registry"}), "\n42\n$")

    @slow
    @needs("python3")
    def test_uv(self):
        (self.home / ".local/bin").mkdir(parents=True)
        shutil.copy(shutil.which("uv") or self.skipTest("needs uv"), self.home / ".local/bin")
        self.publish_wheel()
        settings = f'index-url = "{self.registry()}/simple"\npython-downloads = "never"\n'
        self.write(self.home / ".config/uv/uv.toml", settings)
        path = f"{self.home}/.local/bin:{PATH}"
        self.shell(f"PATH={path}; uv venv; uv pip install dep; rm -r .venv")

        # Without namespaces its cache starts empty.
        shutil.copytree(self.top / "registry", self.project / "wheels")
        source = "--offline" if self.has_namespaces else "--no-index --find-links wheels"
        command = f"uv venv; uv pip install {source} dep; .venv/bin/python -m dep"
        self.assertRegex(self.build(command, {"PATH": path}), "\n42\n$")

    @slow
    @needs("soffice")
    def test_libreoffice(self):
        if not self.has_namespaces:
            self.skipTest("LibreOffice insists on a socket in /tmp")
        self.write("letter.txt", "Dear reader")
        self.build("soffice --headless --convert-to pdf letter.txt")
        self.assertTrue(self.read("letter.pdf").startswith(b"%PDF"))


@needs_namespaces
class BuildsWithNamespaces(Builds, Work):
    pass


class BuildsWithoutNamespaces(Builds, Work):
    has_namespaces = False


class BuildsOfAnOrdinaryUser(Builds, Work):
    is_ordinary_user = True


class BuildsOfThatUserWithoutNamespaces(Builds, Work):
    has_namespaces = False
    is_ordinary_user = True


class Caches(Work):
    READ = (".cargo/registry", ".m2/repository", "go/pkg/mod", ".npm/_cacache", ".cache/pip")
    BUSY = (".cache/uv", ".cache/go-build")

    def fill(self, folders):
        return " ".join(str(self.write(self.home / name / "old", "old ")) for name in folders)

    def check_writes_last_for_the_run(self, **options):
        names = self.READ + self.BUSY
        before = self.home_files()
        each = f"cd; for cache in {' '.join(names)}; do {{}}; done"
        change = each.format("mv $cache/old $cache/new; printf new >>$cache/new")
        _, later = self.confined([change, each.format("cat $cache/*")], **options)
        self.assertEqual([later, self.err], ["old new" * len(names), ""])
        self.assertEqual(self.home_files(), before)

    @needs_namespaces
    def test_writes_last_for_the_run_only(self):
        self.fill(self.READ + self.BUSY)
        self.check_writes_last_for_the_run()

    def test_likewise_for_an_ordinary_user_and_the_layers_are_removed(self):
        self.fill(self.READ + self.BUSY)
        (self.top / "temp").mkdir()
        user = self.as_ordinary_user()
        self.check_writes_last_for_the_run(env={"TMPDIR": self.top / "temp"}, **user)
        self.assertEqual(os.listdir(self.top / "temp"), [])

    def test_without_namespaces_a_cache_is_read_only_or_starts_empty(self):
        (self.top / "disk").mkdir()
        os.symlink(self.top / "disk", self.home / ".cache")
        self.fill(self.READ + self.BUSY)
        made = [f"cat ~/{name}/old; touch ~/{name}/new" for name in self.READ]
        made += [f"mkdir -p ~/{name}; touch ~/{name}/new; ls ~/{name}" for name in self.BUSY]
        *kept, first, second = self.confined(made, env=self.without_namespaces())
        self.all_match("^old .*Permission denied", kept)
        self.assertEqual([first, second], ["new\n"] * 2)
        self.assertEqual(list(self.top.rglob("new")), [])

    def test_with_the_network_open_all_start_empty_so_that_downloads_work(self):
        self.fill(self.READ)
        made = [f"mkdir -p ~/{name}; cd ~/{name}; touch new; ls" for name in self.READ]
        self.all_match("^new\n", self.confined(made, "--allow-net", env=self.without_namespaces()))
        self.assertEqual(list(self.top.rglob("new")), [])

    def test_variables_move_them_and_tokens_beside_them_stay_out_of_sight(self):
        places = {"CARGO_HOME": "registry", "XDG_CACHE_HOME": "pip", "GOMODCACHE": "."}
        env = {name: self.top / f"moved, {name}" for name in places}
        for name, part in places.items():
            self.write(env[name] / part / "old", "old ")
        self.write(env["CARGO_HOME"] / "credentials.toml", SECRET)
        self.write(env["XDG_CACHE_HOME"] / "huggingface/token", SECRET)

        files = " ".join(f'"${name}/{part}/old"' for name, part in places.items())
        tokens = '"$CARGO_HOME/credentials.toml" "$XDG_CACHE_HOME/huggingface/token"'
        for faults in [{}, self.without_namespaces()]:
            cached, hidden = self.confined([f"cat {files}", f"cat {tokens}"], env=env | faults)
            self.assertEqual(cached, "old " * 3)
            self.assertRegex(hidden, REFUSED)

    def test_tokens_and_motes_state_stay_hidden_inside_a_folder_that_is_shown(self):
        """Rust's container image has CARGO_HOME in /usr/local."""
        cargo, state = self.top / "one/cargo", self.top / "two/state"
        self.write(cargo / "registry/old", "old")
        hidden = [self.write(file, SECRET) for file in [cargo / "token", state / "mote/old"]]
        env = {"CARGO_HOME": cargo, "XDG_STATE_HOME": state}
        env["PYTHONPATH"] = f"{cargo.parent}:{state.parent}"
        made = ["cat $CARGO_HOME/registry/old", *(f"cat {file}" for file in hidden)]
        for faults in [{}, self.without_namespaces()]:
            cached, *refused = self.confined(made, env=env | faults)
            self.assertEqual(cached, "old")
            self.all_match(REFUSED, refused)

    @needs_namespaces
    def test_allow_write_makes_writes_last(self):
        self.fill([".cache/pip"])
        self.configure(self.home, sandbox={"filesystem": {"allowWrite": ["~/.cache/pip"]}})
        self.works("touch ~/.cache/pip/new")
        self.assertTrue((self.home / ".cache/pip/new").exists())


class Languages(Work):
    @needs("python3")
    @needs_namespaces
    def test_python_with_a_venv_and_multiprocessing(self):
        self.write("workers.py", WORKERS)
        venv = "python3 -m venv --without-pip env; . env/bin/activate; which python"
        command = f"{venv}; python workers.py fork forkserver"
        wanted = f"{self.project}/env/bin/python\nfork [1, 2]\nforkserver [1, 2]\n"
        self.assertEqual(self.works(command, ISOLATE), wanted)
        self.assertEqual(self.works(command, env=self.faults(FAULT_ABI=2)), wanted)

    @needs("python3")
    def test_an_active_venv_that_lies_outside(self):
        for venv in [self.home / "env", self.folder_in("/tmp")]:
            self.shell(f"python3 -m venv --without-pip {venv}")
            self.write(next(venv.glob("lib/*/site-packages")) / "mine.py", "print('mine')")
            env = {"PATH": f"{venv}/bin:{PATH}"}
            self.assertEqual(self.works("python -c 'import mine'", env=env), "mine\n")

    @needs("java", "javac")
    def test_java_has_a_temporary_folder_and_the_private_home(self):
        """Java heeds neither TMPDIR nor HOME. Maven and Gradle keep their caches in its home."""
        self.write(
            "Hello.java",
            """import java.io.File;
            class Hello {
              public static void main(String[] args) throws Exception {
                File.createTempFile("new", "").delete();
                File home = new File(System.getProperty("user.home"));
                if (!home.equals(new File(System.getenv("HOME"))))
                  throw new Exception("its home is " + home);
              }
            }""",
        )
        self.works("javac Hello.java; java Hello")
        self.works("java Hello", env=self.without_namespaces())

    @needs("git")
    def test_a_skill_runs_its_bundled_script(self):
        shutil.copytree(ROOT / "examples/release-notes", self.home, dirs_exist_ok=True)
        self.make_repository()
        self.shell("git tag v1; touch new; git add new; git commit -qm 'Add a thing'")
        script = [lambda r: call("Bash", command=re.search(r"Run `(.*?)`", r.last)[1]), say("ok")]
        self.mote("-p", "/release-notes", ISOLATE, script=script)
        self.assertRegex(self.server.requests[1].last, r"Changes since v1:\s+\w+ Add a thing")


class Toolchains(Work):
    def test_a_skills_script_is_found_under_the_home(self):
        for place in [".claude", ".agents"]:
            self.program_at(self.home / place / "skills/tidy/run", f"echo {place}")
        output = self.works("~/.claude/skills/tidy/run; $HOME/.agents/skills/tidy/run")
        self.assertEqual(output, ".claude\n.agents\n")

    def test_a_program_that_is_installed_as_a_link(self):
        tool = self.program_at(
            self.home / "apps/kit/bin/tool", f"cat {self.home}/apps/kit/lib/data"
        )
        self.write(self.home / "apps/kit/lib/data", "DATA")
        links = self.home / ".local/bin"
        links.mkdir(parents=True)
        os.symlink(tool, links / "tool")
        os.symlink(self.secret, links / "notes")
        results = self.confined(["tool", "cat ~/.local/bin/notes"], env={"PATH": f"{links}:{PATH}"})
        self.assertEqual(results[0], "DATA")

    def test_a_folder_on_path_shows_its_toolchain_and_nothing_beside_it(self):
        tool = self.program_at(self.home / "kit/bin/tool", f"cat {self.home}/kit/lib/data")
        self.write(self.home / "kit/lib/data", "DATA")
        self.program_at(self.home / "bin/other", "echo OTHER")
        hidden = [self.write(self.home / name, SECRET) for name in ["kit/share/a", "lib/a", "a"]]
        os.symlink(self.secret, tool.with_name("link"))
        os.symlink(self.outside, self.home / "kit/include")
        os.symlink(self.outside, self.project / "bin")

        folders = [tool.parent, self.home / "bin", self.home, self.project / "bin", PATH]
        folders += ["..", self.outside.relative_to("/")]
        made = [f"cat {path}" for path in [*hidden, tool.with_name("link"), self.secret]]
        env = {"PATH": ":".join(map(str, folders))}
        ran, *refused = self.confined(["tool; other", *made, f"echo >{tool}"], env=env)
        self.assertEqual(ran, "DATAOTHER\n")
        self.all_match(REFUSED, refused)

    def test_the_programs_of_pipx_and_uv_run(self):
        (self.home / ".local/bin").mkdir(parents=True)
        for name, place in [("one", "pipx/venvs"), ("two", "uv/tools")]:
            program = self.program_at(self.home / ".local/share" / place / name, f"echo {name}")
            os.symlink(program, self.home / ".local/bin" / name)
        env = {"PATH": f"{self.home}/.local/bin:{PATH}"}
        self.assertEqual(self.works("one; two", env=env), "one\ntwo\n")

    def test_build_variables_show_their_folders_but_never_the_home(self):
        header = self.write(self.home / "sdk/include/a.h", "HEADER")
        release = self.write(self.top / "jdk/release", "RELEASE")
        beside = self.write(self.home / "beside", SECRET)
        env = {"CFLAGS": f"-O2 -I{header.parent} -I{self.home}", "JAVA_HOME": release.parent}
        os.symlink(self.outside, self.project / "lib")
        env["PYTHONPATH"] = f"{self.top}:/:../outside:{self.project}/lib"
        made = [f"cat {header}", read(release), f"cat {beside} {self.secret}"]
        self.assertEqual(self.confined(made, env=env)[:2], ["HEADER", "RELEASE"])
        self.all_match("Error", self.confined(made))

    def test_the_settings_may_name_them_too(self):
        tool = self.program_at(self.home / "kit/bin/tool", "echo ran")
        self.configure(self.home, env={"PATH": f"{tool.parent}:{PATH}"})
        self.assertEqual(self.works("tool"), "ran\n")

    def test_pyenv_with_only_its_shims_on_path(self):
        root = installed("pyenv", "root")
        versions = sorted(root.glob("versions/3.*"))
        if not versions:
            self.skipTest("needs a Python that pyenv installed")
        self.write(".python-version", versions[0].name)
        command = "python3 -c 'import sys, json; print(sys.prefix)'"
        output = self.works(command, env={"PATH": f"{root}/shims:{PATH}"})
        self.assertEqual(output, f"{versions[0]}\n")

    @needs("cc")
    def test_rustup_builds_and_cargos_token_stays_out_of_sight(self):
        installed("rustup", "which", "cargo")
        os.symlink(installed("rustup", "show", "home"), self.home / ".rustup")
        self.write(self.home / ".cargo/credentials.toml", SECRET)
        programs = self.home / ".cargo/bin"
        programs.mkdir()
        shutil.copy(shutil.which("rustup"), programs)
        for name in ["cargo", "rustc"]:
            os.symlink("rustup", programs / name)

        build = "cargo init -q --vcs none --name m; cargo run -q --offline"
        env = {"PATH": f"{programs}:{PATH}", "RUSTUP_DIST_SERVER": self.registry()}
        built, hidden = self.confined([build, "cat ~/.cargo/credentials.toml"], env=env)
        self.assertRegex(built, r"^Hello, world!\n")
        self.assertRegex(hidden, REFUSED)

    @needs("node")
    def test_the_layout_of_nvm(self):
        """nvm is a function of the user's shell. All that it leaves to a program is PATH."""
        version = self.home / ".nvm/versions/node/v20.0.0"
        self.program_at(version / "bin/node", f'exec {shutil.which("node", path=PATH)} "$@"')
        self.write(version / "lib/node_modules/tool/words.js", "module.exports = 'from nvm'")
        script = "#!/usr/bin/env node\nconsole.log(require('./words'))"
        self.write(version / "lib/node_modules/tool/cli.js", script).chmod(0o755)
        os.symlink("../lib/node_modules/tool/cli.js", version / "bin/tool")
        self.write(version / "etc/npmrc", SECRET)

        command = f"which node; tool; cat {version}/etc/* 2>/dev/null || true"
        result = self.confined([command], env={"PATH": f"{version}/bin:{PATH}"})[0]
        self.assertRegex(result, f"^{version}/bin/node\nfrom nvm\n")
