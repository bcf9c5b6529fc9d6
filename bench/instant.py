"""An instant model that speaks the three protocols: it makes some calls, then says "done"."""

import json
import socket
import ssl
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Event = dict[str, Any]
NEEDLE = "needle"  # the word that Grep looks for


@dataclass
class Call:
    id: str
    name: str
    arguments: str


@dataclass
class Job:
    """What to ask of the agent, and what it did. The tool must return the end of each file."""

    files: list[Path]
    tool: str = "Read"
    arguments: dict[str, str] | None = None  # These make one call, whose result the caller checks.
    result: str = ""
    connections: int = 0
    files_returned: int = 0
    keeps_bodies: bool = False  # Otherwise only the first is kept, and the sizes of all.
    bodies: list[bytes] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def take(self, body: bytes) -> Call | None:
        """Notes a request, and returns the call to be made next."""
        with self.lock:
            turn = len(self.sizes)
            self.sizes.append(len(body))
            if self.keeps_bodies or turn == 0:
                self.bodies.append(body)
            if self.arguments and turn == 0:
                return Call("call_0", self.tool, json.dumps(self.arguments))
            if self.arguments:
                self.result = json.loads(body)["messages"][-1]["content"]
            if 0 < turn <= len(self.files):
                self.files_returned += f"end of {self.files[turn - 1].name}".encode() in body
            return self.call_for(self.files[turn]) if turn < len(self.files) else None

    def call_for(self, file: Path) -> Call:
        name, arguments = "Read", {"file_path": str(file)}
        if b'"exec_command"' in self.bodies[0]:  # Codex has no tool for reading.
            name, arguments = "exec_command", {"cmd": f"cat {file}"}
        elif self.tool == "Bash":
            # With the quotes, the request has these words only if the command ran.
            name, arguments = "Bash", {"command": f"echo end 'of' {file.name}"}
        elif self.tool == "Grep":
            name, arguments = "Grep", {"pattern": NEEDLE, "path": ".", "output_mode": "content"}
        return Call(f"call_{file.stem}", name, json.dumps(arguments))


def chat_completions(call: Call | None) -> list[Event]:
    delta: Event = {"content": "done"}
    if call:
        function = {"name": call.name, "arguments": call.arguments}
        delta = {"tool_calls": [{"index": 0, "id": call.id, "function": function}]}
    finish = "tool_calls" if call else "stop"
    return [{"choices": [{"delta": delta}]}, {"choices": [{"delta": {}, "finish_reason": finish}]}]


def messages(call: Call | None) -> list[Event]:
    block: Event = {"type": "text", "text": ""}
    delta: Event = {"type": "text_delta", "text": "done"}
    name = call.id if call else "end"
    if call:
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": call.arguments}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{name}", "type": "message", "role": "assistant", "model": "m"}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(call: Call | None) -> list[Event]:
    text = [{"type": "output_text", "text": "done"}]
    item: Event = {"type": "message", "role": "assistant", "id": "m", "content": text}
    if call:
        item = {"type": "function_call", "call_id": call.id, "name": call.name}
        item["arguments"] = call.arguments
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    return [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r", "usage": usage}},
    ]


PROTOCOLS = {
    "/v1/chat/completions": chat_completions,
    "/v1/messages": messages,
    "/v1/responses": responses,
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"
    counted = False

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        protocol = PROTOCOLS.get(self.path.split("?")[0])
        if not protocol:
            self.send_error(404)
            return
        self.server.job.connections += not self.counted
        self.counted = True
        text = ""
        for event in protocol(self.server.job.take(body)):
            text += f"event: {event['type']}\n" if "type" in event else ""
            text += f"data: {json.dumps(event)}\n\n"
        text += "data: [DONE]\n\n" if protocol is chat_completions else ""
        head = f"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: {len(text)}"
        self.wfile.write(f"{head}\r\n\r\n{text}".encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.job = Job([])
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: socket.socket | tuple[bytes, socket.socket], _: Any) -> None:
        """An agent may hang up at any time; the run checks what it did."""
