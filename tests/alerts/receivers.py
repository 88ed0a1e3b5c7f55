"""Loopback servers that stand in for the alert services, and hold to their documented limits."""

import json
import socket
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import ThreadingTCPServer

SECRET = "s3cr3t-t0ken"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Receiver:
    """Accepts anything. `script` holds answers to give first, each a status or (status, headers)."""

    def __init__(self):
        self.accepted, self.requests, self.script, self.url = [], [], [], ""

    def answer(self, body):
        return 200


class SlackReceiver(Receiver):
    def __init__(self, clock):
        super().__init__()
        self.clock, self.last = clock, None

    def answer(self, body):
        if self.last is not None and self.clock() - self.last < 1:
            return 429, {"Retry-After": "1"}
        limits = {"header": 150, "section": 3000}
        blocks = body["blocks"]
        if len(blocks) > 50 or not all(0 < len(block["text"]["text"]) <= limits[block["type"]] for block in blocks):
            return 400
        if any(block["type"] == "header" and block["text"]["type"] != "plain_text" for block in blocks):
            return 400
        self.last = self.clock()
        return 200


class PagerDutyReceiver(Receiver):
    def __init__(self):
        super().__init__()
        self.incidents = {}

    def answer(self, body):
        if body["routing_key"] != SECRET or len(body["dedup_key"]) > 255 or len(json.dumps(body)) > 512_000:
            return 400
        if body["event_action"] == "resolve":
            self.incidents.pop(body["dedup_key"], None)
            return 202
        payload = body["payload"]
        if not (0 < len(payload["summary"]) <= 1024 and payload["source"]):
            return 400
        if body["event_action"] != "trigger" or payload["severity"] not in ("critical", "error", "warning", "info"):
            return 400
        self.incidents[body["dedup_key"]] = payload
        return 202


@contextmanager
def listening(receiver):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            receiver.requests.append((self.command, self.path, self.headers))
            answer = receiver.script.pop(0) if receiver.script else receiver.answer(body)
            status, headers = answer if isinstance(answer, tuple) else (answer, {})
            if status < 300:
                receiver.accepted.append(body)
            self.send_response(status, f"about {self.path}")  # servers do repeat what they were sent
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_POST()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        receiver.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        try:
            yield receiver
        finally:
            server.shutdown()


@contextmanager
def dripping(start):
    """The port of a server that begins an answer, and adds a byte to it every so often."""

    def answer(connection, *_):
        with suppress(OSError):
            connection.sendall(start)
            while True:
                time.sleep(0.02)
                connection.sendall(b"a")

    with ThreadingTCPServer(("127.0.0.1", 0), answer) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
