"""A scripted MCP server over streamable HTTP on loopback, as strict as the Python SDK's."""

import json
import threading

from server import CLOSE, STREAM_HEAD, Server, chunk, plain

HARMLESS = {"readOnlyHint": True, "openWorldHint": False}


def events(*messages):
    return b"".join(
        chunk(b"event: message\r\ndata: %s\r\n\r\n" % json.dumps(message).encode())
        for message in messages
    )


def text(words):
    return {"content": [{"type": "text", "text": words}]}


class McpServer(Server):
    """`intercept` sees each request first, and may return a reply in place of the usual one."""

    def __init__(self, intercept=None, streams=True, tls=None):
        self.intercept, self.streams = intercept, streams
        self.sessions, self.is_initialized = 0, False
        self.got_answer = threading.Event()
        super().__init__([], tls=tls)
        self.url = self.url.replace("/v1", "/mcp")

    def methods(self):
        return [request.method for request in self.requests]

    def answer(self, request):
        request.body = json.loads(request.raw) if request.raw else {"method": "DELETE"}
        request.method = request.body.get("method", "answer")
        self.requests.append(request)
        return (self.intercept and self.intercept(request)) or self.usual_reply(request)

    def usual_reply(self, request):
        if request.headers["accept"] != "application/json, text/event-stream":
            return plain(406, b"")
        if request.method == "initialize":
            self.sessions += 1
            self.is_initialized = False
            return self.reply(request, {"protocolVersion": "v1", "capabilities": {"tools": {}}})

        if request.headers.get("mcp-session-id") != f"s{self.sessions}":
            return plain(404, b"")
        if request.headers.get("mcp-protocol-version") != "v1":
            return plain(400, b"wrong version")
        if request.method == "notifications/initialized":
            self.is_initialized = True
        if request.method == "answer":
            self.got_answer.set()
        if not request.method.startswith("tools/"):
            return plain(202, b"")

        if not self.is_initialized:
            return plain(400, b"not initialized")
        if request.method == "tools/list":
            names = ["echo", "ping", "hang", "cut", "forget"]
            tools = [{"name": name, "annotations": HARMLESS} for name in names]
            return self.reply(request, {"tools": tools})
        return self.call_tool(request, request.body["params"]["name"])

    def call_tool(self, request, name):
        if name == "ping":
            return self.ping_then_reply(request)
        if name == "hang":
            return [STREAM_HEAD]
        if name == "cut":
            return [STREAM_HEAD, chunk(b'data: {"id"'), CLOSE]

        reply = self.reply(request, text(json.dumps(request.body["params"]["arguments"])))
        if name == "forget":
            self.sessions += 1
        return reply

    def ping_then_reply(self, request):
        yield STREAM_HEAD + events({"id": request.body["id"], "method": "ping"})
        self.got_answer.wait()
        yield events({"id": request.body["id"], "result": text("pinged")})

    def reply(self, request, result):
        """A stream is left open after the result, as the protocol allows."""
        message = {"jsonrpc": "2.0", "id": request.body["id"], "result": result}
        session = f"mcp-session-id: s{self.sessions}\r\n"
        if not self.streams:
            return plain(200, message, session)
        head = STREAM_HEAD[:-2] + session.encode() + b"\r\n"
        priming = chunk(b"id: 1\r\ndata:\r\n\r\n")
        return [head, priming, events({"method": "notifications/message"}, message)]
