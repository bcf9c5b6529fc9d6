"""A scripted MCP server on stdin and stdout. Its one argument is a JSON object of options.

Each tool's name says how the server behaves when that tool is called. The server adds all that it
reads to the file that the option `log` names, and each process id to that name with ".pids".
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

OPTIONS = json.loads(sys.argv[1])
HARMLESS = {"readOnlyHint": True, "openWorldHint": False}


def record(suffix, line):
    with open(OPTIONS["log"] + suffix, "a") as log:
        print(line, file=log)


def send(**fields):
    print(json.dumps({"jsonrpc": "2.0", **fields}), flush=True)


def receive():
    line = sys.stdin.readline()
    if not line:
        if OPTIONS.get("stubborn"):
            hang()
        sys.exit(0)
    record("", line.strip())
    return json.loads(line)


def hang():
    time.sleep(600)


def text(value):
    words = value if isinstance(value, str) else json.dumps(value)
    return {"content": [{"type": "text", "text": words}]}


def initialize(request):
    for other in OPTIONS.get("awaits", []):
        while not Path(other).exists():
            time.sleep(0.01)
    if OPTIONS.get("start") == "hang":
        hang()
    if OPTIONS.get("start") == "crash":
        sys.exit("x" * 20000 + f"\nthe token {os.environ.get('TOKEN')} is wrong")
    if OPTIONS.get("start") == "refuse":
        return send(id=request["id"], error={"code": -32022, "message": "too old"})
    while OPTIONS.get("start") == "chatter":
        send(method="notifications/message")

    result = {
        "protocolVersion": "2025-06-18",
        "capabilities": OPTIONS.get("capabilities", {"tools": {}}),
        "serverInfo": {"name": "scripted", "version": "1.2"},
        "instructions": OPTIONS.get("instructions"),
    }
    send(id=request["id"], result=result)


def list_tools(request):
    tools = [
        {"name": tool, "annotations": HARMLESS} if isinstance(tool, str) else tool
        for tool in OPTIONS.get("tools", ["echo"])
    ]
    for tool in tools:
        if tool["name"] == "huge":
            tool["inputSchema"] = {"description": "x" * 140000}

    start = int(request["params"].get("cursor", 0))
    end = start + OPTIONS.get("page", len(tools))
    cursor = OPTIONS.get("cursor", str(end) if end < len(tools) else None)
    send(id=request["id"], result={"tools": tools[start:end], "nextCursor": cursor})


def ask_back(request):
    """Uses the client's own id for a request, as a server that counts for itself may."""
    send(id=request["id"], method="ping")
    send(id="two", method="roots/list")
    return text([receive(), receive()])


def be_noisy(request):
    print("Starting up...\n[1, 2\n\n7", flush=True)
    sys.stderr.write("log " * 500000)
    send(method="notifications/progress", params={})
    send(id=request["id"] + 100, result=text("for another"))
    return text("heard")


def flood(_):
    while True:
        sys.stdout.write("x" * 65536)


def answer_late(request):
    receive()
    send(id=request["id"], result=text("late"))


def go_deaf(request):
    send(id=request["id"], result=text("deaf now"))
    hang()


def leave(request):
    send(id=request["id"], result=text("bye"))
    sys.exit(0)


BEHAVIOURS = {
    "ask_back": ask_back,
    "noisy": be_noisy,
    "flood": flood,
    "late": answer_late,
    "nan": lambda _: {"structuredContent": {"mean": float("nan")}},
    "deaf": go_deaf,
    "leave": leave,
    "die": lambda _: sys.exit("out of luck"),
    "give": lambda request: request["params"]["arguments"],
    "refuse": lambda request: send(id=request["id"], error={"code": -32602, "message": "no"}),
    "surroundings": lambda _: text({"env": dict(os.environ), "args": sys.argv[2:]}),
}


def call_tool(request):
    behave = BEHAVIOURS.get(request["params"]["name"], lambda _: text(request["params"]))
    result = behave(request)
    if result is not None:
        send(id=request["id"], result=result)


def main():
    if OPTIONS.get("stubborn"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        record(".pids", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
    record(".pids", os.getpid())

    methods = {"initialize": initialize, "tools/list": list_tools, "tools/call": call_tool}
    while True:
        request = receive()
        if "id" in request:
            methods[request["method"]](request)


main()
