"""Measures mote, the floor, curl, Claude Code and Codex side by side. This part has no targets."""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from instant import Job, Server
from timing import (
    MOTE,
    ROOT,
    SMALL,
    Figures,
    Launch,
    Program,
    Report,
    measure,
    medians,
    mote,
    table,
)
from turns import floor, make_files, make_skills, reads, tls_server

PEERS = ROOT / "build/peers"
CLAUDE, CODEX = PEERS / "claude_agent_sdk/_bundled/claude", PEERS / "codex_cli_bin/bin/codex"
CODEX_CONFIG = """
model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
[features]
"""
CODEX_OFF = """plugins remote_plugin apps api_key_model_discovery model_catalog_lookup
daemon_updates in_app_updates"""
CLAUDE_OFF = """CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC DISABLE_TELEMETRY DISABLE_AUTOUPDATER
DISABLE_ERROR_REPORTING"""


def fetch_peers() -> None:
    if not (CLAUDE.exists() and CODEX.exists()):
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", f"--target={PEERS}"]
        subprocess.run([*pip, "claude-agent-sdk", "openai-codex-cli-bin"], check=True)


def curl(url: str, home: Path) -> Launch:
    body = f"@{home.parent}/request"
    header = "Content-Type: application/json"
    return ["curl", "-sSf", "-H", header, "--data-binary", body, f"{url}/v1/chat/completions"], {}


def claude(*flags: str, prompt: str = "go", **variables: str) -> Program:
    quiet = dict.fromkeys(CLAUDE_OFF.split(), "1")
    return lambda url, _: (
        [CLAUDE, "-p", prompt, *flags],
        {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy", **quiet, **variables},
    )


def codex(more_config: str = "", prompt: str = "go") -> Program:
    def launch(url: str, home: Path) -> Launch:
        features = "".join(f"{name} = false\n" for name in CODEX_OFF.split())
        config = CODEX_CONFIG.format(url=url) + features + more_config
        (home / ".codex").mkdir()
        (home / ".codex/config.toml").write_text(config)
        return [CODEX, "exec", "--skip-git-repo-check", prompt], {"MOCK_KEY": "dummy"}

    return launch


def first_requests(top: Path, server: Server) -> dict[str, Figures]:
    """Runs each agent with 1,000 skills, and with 250 MCP tools. Sizes need only one run.

    The prompt names one of the skills' 20 topics. mote lists those that match it best. Claude Code
    names all, and describes a few. Codex names about half, and describes none.

    All three hold the tools' definitions back until the model searches for them. mote and Claude
    Code name each tool, and Codex names only the server.
    """
    prompt = "Help me with the invoices."
    command, args = sys.executable, [str(ROOT / "bench/mcp_tools.py"), "250"]
    servers = {"mcpServers": {"records": {"command": command, "args": args}}}
    flag = f"--mcp-config={json.dumps(servers)}"
    config = f'[mcp_servers.records]\ncommand = "{command}"\nargs = {args}\nrequired = true\n'

    # Codex looks for skills in another directory.
    make_skills(top / "1000", 1000)
    shutil.copytree(top / "1000/.claude", top / "1000 for codex/.agents")
    (top / "empty").mkdir()

    with_skills = {
        "mote skills": mote(prompt=prompt),
        "messages skills": mote("--protocol=messages", prompt=prompt),
        "responses skills": mote("--protocol=responses", prompt=prompt),
        "claude skills": claude(prompt=prompt),
    }
    with_tools = {
        "mote tools": mote(flag),
        "messages tools": mote("--protocol=messages", flag),
        "responses tools": mote("--protocol=responses", flag),
        # At a URL that is not Anthropic's, Claude Code may not defer tools unless asked to.
        "claude tools": claude(flag, ENABLE_TOOL_SEARCH="true"),
        "codex tools": codex(config),
    }

    got = {}
    for programs, directory, sign in [
        (with_skills, "1000", rb"skill-\d"),
        ({"codex skills": codex(prompt=prompt)}, "1000 for codex", rb"skill-\d"),
        (with_tools, "empty", rb"mcp__records|- records"),
    ]:
        for name, program in programs.items():
            got[name] = measure(program, server, top / directory, Job([]))
            if not re.search(sign, got[name].job.bodies[0]):
                sys.exit(f"{name}: the first request shows no sign of them")
    return got


def measure_peers(top: Path, runs: int) -> Report:
    plain, secure = Server(), tls_server(top.parent)
    files = make_files(top / "work")
    make_skills(top / "200", 200)
    (top / "request").write_bytes(reads(mote(), plain, files, 0)().job.bodies[0])
    small = mote(program=SMALL)

    quick = {
        "curl 0": reads(curl, plain, files, 0),
        "floor tls": floor(secure, files, 0),
        "mote tls": reads(mote(), secure, files, 0),
        "small tls": reads(small, secure, files, 0),
        "curl tls": reads(curl, secure, files, 0),
        "mote 200": lambda: measure(mote(), plain, top / "200", Job([])),
        "small 200": lambda: measure(small, plain, top / "200", Job([])),
    }
    slow = {}
    for count in (0, 50):
        quick[f"floor {count}"] = floor(plain, files, count)
        quick[f"mote {count}"] = reads(mote(), plain, files, count)
        quick[f"small {count}"] = reads(small, plain, files, count)
        quick[f"messages {count}"] = reads(mote("--protocol=messages"), plain, files, count)
        quick[f"responses {count}"] = reads(mote("--protocol=responses"), plain, files, count)
        slow[f"claude {count}"] = reads(claude(), plain, files, count)
        slow[f"codex {count}"] = reads(codex(), plain, files, count)

    return Report(
        first_requests(top, plain) | medians(quick, runs) | medians(slow, min(runs, 5)), []
    )


def versions(top: Path) -> str:
    found = []
    for name, program in {
        "mote": mote(),
        "curl": curl,
        "Claude Code": claude(),
        "Codex": codex(),
    }.items():
        home = top / f"home of {name}"
        home.mkdir()
        command, variables = program("http://127.0.0.1:1", home)
        printed = subprocess.check_output(
            [command[0], "--version"],
            env={"HOME": str(home), **variables},
            stderr=subprocess.DEVNULL,
            text=True,
        )
        found.append(name + " " + re.findall(r"\d+\.\d+\.\d+", printed)[0])
    return ", ".join(found)


def comparison(got: dict[str, Figures]) -> str:
    columns = {
        "floor": "Floor",
        "mote": "mote, chat",
        "small": "mote-small, chat",
        "curl": "curl",
        "messages": "mote, Messages",
        "claude": "Claude Code",
        "responses": "mote, Responses",
        "codex": "Codex",
    }

    def row(title: str, kind: str, show: Callable[[Figures], str]) -> list[str]:
        keys = [f"{name} {kind}" for name in columns]
        return [title, *(show(got[key]) if key in got else "" for key in keys)]

    programs = {"mote": MOTE, "small": SMALL, "claude": CLAUDE, "codex": CODEX}
    sizes = {name: f"{file.stat().st_size / 1e6:.1f}" for name, file in programs.items()}
    return table(
        [
            ["", *columns.values()],
            row("One turn: CPU, ms", "0", lambda f: f"{f.cpu_ms:,.1f}"),
            row("One turn: wall, ms", "0", lambda f: f"{f.wall_ms:,.1f}"),
            row("One turn over TLS: CPU, ms", "tls", lambda f: f"{f.cpu_ms:,.1f}"),
            row("One turn with 200 skills: CPU, ms", "200", lambda f: f"{f.cpu_ms:,.1f}"),
            row("50 reads: CPU, ms", "50", lambda f: f"{f.cpu_ms:,.1f}"),
            row("50 reads: peak RSS, MB", "50", lambda f: f"{f.rss_mb:,.1f}"),
            row("50 reads: connections", "50", lambda f: str(f.job.connections)),
            row("First request, bytes", "0", lambda f: f"{len(f.job.bodies[0]):,}"),
            row("With 1,000 skills", "skills", lambda f: f"{f.job.sizes[0]:,}"),
            row("With 250 MCP tools", "tools", lambda f: f"{f.job.sizes[0]:,}"),
            ["Main executable, MB", *(sizes.get(name, "") for name in columns)],
        ]
    )


def headline(got: dict[str, Figures]) -> str:
    def row(title: str, turns: int, show: Callable[[Figures], str]) -> list[str]:
        return [title, *(show(got[f"{n} {turns}"]) for n in ("floor", "mote", "claude", "codex"))]

    return table(
        [
            ["", "Floor", "mote", "Claude Code", "Codex"],
            row("CPU for one turn, ms", 0, lambda f: f"{f.cpu_ms:,.1f}"),
            row("CPU for 50 turns, ms", 50, lambda f: f"{f.cpu_ms:,.1f}"),
            row("Peak memory in those, MB", 50, lambda f: f"{f.rss_mb:,.1f}"),
            row("First request, KB", 0, lambda f: f"{f.job.sizes[0] / 1000:.1f}"),
        ]
    )
