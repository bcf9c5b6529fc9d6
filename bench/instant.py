"""An instant model that speaks the three protocols: it reads some files, then says "done"."""

import json
import socket
import ssl
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Event = dict[str, Any]


@dataclass
class Job:
    """What to ask of the agent, and what it did."""

    files: list[Path]
    requests: int = 0
    connections: int = 0
    bytes_sent: int = 0
    files_returned: int = 0
    first_request: bytes = b""
    lock: threading.Lock = field(default_factory=threading.Lock)

    def take(self, body: bytes) -> Path | None:
        """Notes a request, and returns the file to be read next."""
        with self.lock:
            turn = self.requests
            self.requests += 1
            self.bytes_sent += len(body)
            self.first_request = self.first_request or body
            if 0 < turn <= len(self.files):
                self.files_returned += f"end of {self.files[turn - 1].name}".encode() in body
            return self.files[turn] if turn < len(self.files) else None


def chat_completions(file: Path | None) -> list[Event]:
    delta: Event = {"content": "done"}
    if file:
        function = {"name": "Read", "arguments": json.dumps({"file_path": str(file)})}
        delta = {"tool_calls": [{"index": 0, "id": f"call_{file.stem}", "function": function}]}
    finish = "tool_calls" if file else "stop"
    return [{"choices": [{"delta": delta}]}, {"choices": [{"delta": {}, "finish_reason": finish}]}]


def messages(file: Path | None) -> list[Event]:
    block: Event = {"type": "text", "text": ""}
    delta: Event = {"type": "text_delta", "text": "done"}
    name = file.stem if file else "end"
    if file:
        block = {"type": "tool_use", "id": f"toolu_{name}", "name": "Read", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"file_path": str(file)})}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{name}", "type": "message", "role": "assistant", "model": "m"}
    stop = {"stop_reason": "tool_use" if file else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(file: Path | None) -> list[Event]:
    text = [{"type": "output_text", "text": "done"}]
    item: Event = {"type": "message", "role": "assistant", "id": "m", "content": text}
    if file:
        arguments = json.dumps({"cmd": f"cat {file}"})
        item = {"type": "function_call", "call_id": f"call_{file.stem}", "name": "exec_command"}
        item["arguments"] = arguments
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
