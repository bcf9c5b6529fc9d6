"""A scripted model on loopback, as strict as a real provider.

A script is a list of replies. A reply is a list of pieces to send (bytes, or a pause in seconds,
or CLOSE or RESET), or a function that makes one from the Request. turn() answers in the protocol of
the request. The other helpers speak chat-completions.
"""

import contextlib
import json
import re
import socket
import struct
import threading
import time

from protocols import PROTOCOLS, Refusal, check_order, check_seals, require, seal, strict_json

CLOSE, RESET = "close", "reset"
STREAM_HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
)
DONE = b"data: [DONE]\n\n"


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def event(value):
    return b"data: " + json.dumps(value).encode() + b"\n\n"


def delta(finish=None, **fields):
    return event({"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]})


def stream(*events):
    return [STREAM_HEAD + b"".join(map(chunk, events)) + chunk(b"")]


def ending(finish, usage):
    return [delta(finish), *([event({"choices": [], "usage": usage})] if usage else []), DONE]


def say(text, finish="stop", usage=None):
    return stream(delta(content=text[:3]), delta(content=text[3:]), *ending(finish, usage))


def calls(*pairs, text=None, usage=None):
    """A turn of (name, arguments) calls. Arguments that are a string are sent as they are."""

    def reply(request):
        events = [delta(role="assistant", content=text)]
        for index, (name, arguments) in enumerate(pairs):
            raw = arguments if isinstance(arguments, str) else json.dumps(arguments)
            head = {"name": name, "arguments": raw[:5]}
            call_id = f"call_{request.number}_{index}"
            events.append(delta(tool_calls=[{"index": index, "id": call_id, "function": head}]))
            events.append(delta(tool_calls=[{"index": index, "function": {"arguments": raw[5:]}}]))
        return stream(*events, *ending("tool_calls", usage))

    return reply


def call(tool, **arguments):
    return calls((tool, arguments))


def turn(*pairs, text="", thought=None, signed=True, ending="whole", usage=None):
    """A turn in whichever protocol the request came in. `ending` is whole, cap, or a raw reason."""

    def reply(request):
        made = [
            (f"call_{request.number}_{index}", name, json.dumps(arguments))
            for index, (name, arguments) in enumerate(pairs)
        ]
        signature = seal(request.body) if signed else ""
        counts = {"in": 0, "out": 0, "cached": 0, **(usage or {})}
        return stream(*map(event, request.events(text, made, thought, signature, ending, counts)))

    return reply


def plain(status, body, headers=""):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return [f"HTTP/1.1 {status} X\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body]


def error(status, message, headers=""):
    return plain(status, {"error": {"message": message, "code": status}}, headers)


def skill_follower(request):
    """Picks the skill whose description shares most words with the task, then obeys its body."""
    word = re.search(r"exactly one word: (\w+)", request.last)
    if word or request.results:  # a result without the body is a fork's answer
        return say(word[1] if word else request.last)
    task = set(re.findall(r"\w+", request.last.lower()))
    catalog = re.findall(r"^- (\S+): (.*)$", request.system, re.MULTILINE)
    name, _ = max(catalog, key=lambda entry: len(task & set(re.findall(r"\w+", entry[1].lower()))))
    return call("Skill", name=name)


class Request:
    def __init__(self, number, path, headers, raw):
        self.number, self.path, self.headers, self.raw = number, path, headers, raw
        self.time = time.monotonic()

    def check(self):
        self.body = strict_json(self.raw.decode())
        self.protocol, read, self.events = PROTOCOLS[self.path.split("?")[0]]
        require(self.body["model"] and self.body["stream"], "no model, or not streamed")
        require(self.body.get("tools") != [], "an empty list of tools")
        self.messages, tools = read(self.body, self.headers)
        check_order(self.messages, self.body["model"])
        check_seals(self.body)
        self.system = self.messages[0]["content"]
        self.last = self.messages[-1]["content"]
        self.wants_summary = "Write a summary of this conversation" in str(self.last)
        self.results = [
            message["content"] for message in self.messages if message["role"] == "tool"
        ]
        self.tools = {tool["name"]: tool for tool in tools}


class Server:
    """Plays `script`; a function in its place answers every request."""

    def __init__(self, script, tls=None, host="127.0.0.1"):
        self.script = script if callable(script) else list(script)
        self.tls = tls
        self.requests, self.complaints, self.connections = [], [], 0
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.listener = socket.create_server((host, 0), family=family)
        self.port = self.listener.getsockname()[1]
        name = "localhost" if tls else f"[{host}]" if ":" in host else host
        self.url = f"{'https' if tls else 'http'}://{name}:{self.port}/v1"
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self):
        with contextlib.suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self.listener.accept()
                self.connections += 1
                threading.Thread(target=self.serve, args=[connection], daemon=True).start()

    def serve(self, connection):
        with contextlib.suppress(OSError), connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            wrapped = self.tls.wrap_socket(connection, server_side=True) if self.tls else connection
            with wrapped, wrapped.makefile("rb") as reader:
                while (request := self.read(reader)) and self.send(wrapped, self.answer(request)):
                    pass

    def read(self, reader):
        first = reader.readline().split()
        headers = {}
        while line := reader.readline().strip():
            name, _, value = line.decode().partition(":")
            headers[name.lower()] = value.strip()
        if "content-length" not in headers:
            return None
        raw = reader.read(int(headers["content-length"]))
        if len(raw) < int(headers["content-length"]):
            return None
        return Request(len(self.requests), first[1].decode(), headers, raw)

    def answer(self, request):
        if request.path.split("?")[0] not in PROTOCOLS:
            return error(404, "unknown path")
        try:
            request.check()
            self.requests.append(request)
            require(self.script, "more requests than the script has replies")
            reply = self.script if callable(self.script) else self.script.pop(0)
            while callable(reply):
                reply = reply(request)
            return reply
        except (Refusal, ValueError, LookupError, TypeError) as problem:
            self.complaints.append(repr(problem))
            return error(400, repr(problem))

    @staticmethod
    def send(connection, pieces):
        for piece in pieces:
            if piece is RESET:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            if piece is RESET or piece is CLOSE:
                return False
            if isinstance(piece, bytes):
                connection.sendall(piece)
            else:
                time.sleep(piece)
        return True
