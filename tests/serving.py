"""`hutch serve`, and a small client that speaks its protocol with no SDK in between."""

import base64
import http.client
import json
import re
import ssl
import struct
import tempfile
from dataclasses import dataclass
from urllib.parse import urlsplit

from harness import PATIENCE_S, Done, finish

KEY = "e2b_" + "0123456789" * 4


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self, status=None):
        assert self.status == status if status else self.status < 300, self
        return json.loads(self.body or "null")

    def refused(self, status, part):
        assert part in self.json(status)["message"], self


def envelope(message):
    data = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(data)) + data


def messages(response):
    """Those of a Connect stream. The last one says how it ended."""
    while head := response.read(5):
        yield json.loads(response.read(struct.unpack(">BI", head)[1]))


class Server:
    def __init__(self, box, options, variables):
        self.box, self.errors = box, tempfile.TemporaryFile("w+")
        argv = [box.hutch, "serve", "--listen=127.0.0.1:0", "--spares=0", *options]
        self.process = box.spawn(argv, env={**box.env, **variables}, stderr=self.errors)
        self.env = dict(re.findall(r"^export (\w+)='(.*)'$", self.process.stdout.read(), re.M))
        assert len(self.env) == 3, self.said()
        self.url, self.key = urlsplit(self.env["E2B_API_URL"]), self.env["E2B_API_KEY"]
        self.port, self.authority = self.url.port, None

    def said(self):
        self.errors.seek(0)
        return self.errors.read()

    def kill(self):
        self.process.kill()
        self.process.wait()
        assert "Sanitizer" not in self.said() and "runtime error" not in self.said(), self.said()

    def send(self, method, path, body=None, headers=()):
        """Returns the response, with its body unread."""
        if self.url.scheme == "https":
            trust = ssl.create_default_context(cafile=self.authority)
            connection = http.client.HTTPSConnection(
                self.url.netloc, timeout=PATIENCE_S, context=trust
            )
        else:
            connection = http.client.HTTPConnection(self.url.netloc, timeout=PATIENCE_S)
        if isinstance(body, dict):
            body, headers = json.dumps(body), {"Content-Type": "application/json", **dict(headers)}
        connection.request(method, path, body, dict(headers))
        response = connection.getresponse()
        response.connection = connection
        return response

    def fetch(self, method, path, body=None, headers=()):
        response = self.send(method, path, body, headers)
        try:
            return Answer(response.status, response.headers, response.read())
        finally:
            response.connection.close()

    def api(self, method, path, body=None, headers=()):
        return self.fetch(method, path, body, {"X-API-Key": self.key, **dict(headers)})

    def create(self, **config):
        return Sandbox(
            self, self.api("POST", "/v2/sandboxes", {"templateID": "base", **config}).json(201)
        )

    def ids(self, query=""):
        return [one["sandboxID"] for one in self.api("GET", f"/v2/sandboxes?{query}").json()]

    def node(self, fixtures, source, **variables):
        """Runs a module that may import the JavaScript SDKs, and `assert`."""
        source = f"import assert from 'node:assert/strict'\n{source}"
        env = {**self.box.env, **self.env, **variables}
        argv = ["node", "--input-type=module", "-e", source]
        return finish(self.box.spawn(argv, cwd=fixtures / "e2b", env=env))


class Sandbox:
    def __init__(self, server, info):
        self.server, self.info, self.id = server, info, info["sandboxID"]
        self.name = f"e2b-{self.id[:12]}"
        self.headers = {"E2b-Sandbox-Id": self.id, "X-Access-Token": info["envdAccessToken"]}

    def through(self, server):
        return Sandbox(server, self.info)

    def api(self, method, path="", body=None):
        return self.server.api(method, f"/sandboxes/{self.id}{path}", body)

    def envd(self, method, path, body=None, headers=()):
        return self.server.fetch(method, path, body, {**self.headers, **dict(headers)})

    def stream(self, path, message, headers=()):
        headers = {**self.headers, "Content-Type": "application/connect+json", **dict(headers)}
        response = self.server.send("POST", path, envelope(message), headers)
        assert response.status == 200, response.read()
        return response

    def start(self, script, headers=(), **more):
        process = {"cmd": "/bin/sh", "args": ["-c", script]}
        return self.stream("/process.Process/Start", {"process": process, **more}, headers)

    def background(self, script):
        """Starts a script, waits for its first output, hangs up, and returns its pid."""
        response = self.start(script)
        events = messages(response)
        pid = next(events)["event"]["start"]["pid"]
        assert "data" in next(events)["event"]
        response.connection.close()
        return pid

    def run(self, script, headers=()):
        response = self.start(script, headers, stdin=False)
        *events, last = messages(response)
        response.connection.close()
        assert last == {}, last
        pieces = [event["event"].get("data", {}) for event in events]
        out, err = (
            b"".join(base64.b64decode(piece.get(name, "")) for piece in pieces).decode()
            for name in ["stdout", "stderr"]
        )
        return Done(events[-1]["event"]["end"]["exitCode"], out, err)
