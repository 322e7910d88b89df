"""Two servers that pass requests on to each other."""

import base64
import hashlib
import http.client
import socket
from urllib.parse import urlencode

import pytest
from harness import need, wait_until
from serving import KEY, messages

BYTES = {"Content-Type": "application/octet-stream"}
CERTIFY = """
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
        -subj /CN={name} -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem
"""


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports


class Nodes:
    def __init__(self, serve, box):
        self.serve, self.box, self.authority = serve, box, None
        self.ports = dict(zip(["east", "west"], free_ports(2), strict=True))
        self.options = []

    def certify(self, name):
        need("openssl")
        self.box.host(CERTIFY.format(name=name)).ok()
        return self.box.path(f"{name}.pem")

    def use_tls(self):
        self.authority = self.certify("nodes")
        self.options += [f"--{flag}={self.authority}" for flag in ["tls-cert", "peer-ca"]]
        self.options += [f"--tls-key={self.authority.with_suffix('.key')}"]

    def start(self, name, *more):
        scheme = "https" if self.authority else "http"
        peers = [f"--peer={peer}={scheme}://127.0.0.1:{port}" for peer, port in self.ports.items()]
        own = [f"--node={name}", f"--listen=127.0.0.1:{self.ports[name]}"]
        server = self.serve(*own, *peers, *self.options, *more, E2B_API_KEY=KEY)
        server.authority = self.authority
        return server


@pytest.fixture
def nodes(serve, box):
    return Nodes(serve, box)


def signed(sandbox, operation, path):
    text = f"{path}:{operation}::{sandbox.info['envdAccessToken']}"
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
    return f"/files?{urlencode({'path': path, 'signature': f'v1_{digest}'})}"


def pages(server, path, limit):
    found, query = [], {"limit": limit}
    while True:
        answer = server.api("GET", f"{path}?{urlencode(query)}")
        found.append([one["sandboxID"] for one in answer.json()])
        if "X-Next-Token" not in answer.headers:
            return found
        query["nextToken"] = answer.headers["X-Next-Token"]


def test_each_request_works_through_the_other_node(nodes):
    nodes.use_tls()
    east, west = nodes.start("east"), nodes.start("west")
    first = west.create().through(east)
    assert first.id.endswith("west") and first.api("GET").json()["clientID"] == "west"

    done = first.run("echo out; echo err >&2; exit 3")
    assert (done.code, done.out, done.err) == (3, "out\n", "err\n")
    large = bytes(range(256)) * 4096
    first.envd("POST", "/files?path=large", large, BYTES).json()
    assert first.envd("GET", "/files?path=large").body == large

    # The command's second line can only follow if its first has come through.
    response = first.start("echo ready; until [ -s go ]; do sleep 0.02; done; cat go")
    events = messages(response)
    assert "start" in next(events)["event"] and "data" in next(events)["event"]
    upload = signed(first, "write", "go")
    east.fetch("POST", upload, b"on", BYTES).json()
    assert base64.b64decode(next(events)["event"]["data"]["stdout"]) == b"on"
    assert list(events)[-1] == {}
    assert east.fetch("GET", signed(first, "read", "go")).body == b"on"
    east.fetch("GET", upload).refused(401, "invalid signature")
    first.envd("GET", "/files?path=go", headers={"X-Access-Token": "0" * 32}).refused(401, "Token")

    first.background("python3 -u -m http.server 8000")
    assert east.fetch("GET", "/go", headers={"Host": f"8000-{first.id}.a.test"}).body == b"on"

    snapshot = first.api("POST", "/snapshots", {"name": "ready"}).json(201)["snapshotID"]
    assert [one["snapshotID"] for one in east.api("GET", "/snapshots").json()] == [snapshot]
    second = east.create().through(west)
    third, fourth = east.create(templateID="ready"), east.create(templateID=snapshot)
    assert [one.id[-4:] for one in (second, third, fourth)] == ["east", "west", "west"]
    assert third.run("cat go").ok() == "on" and second.run("cat go").code == 1

    newest = [fourth.id, third.id, second.id, first.id]
    for server in (east, west):
        assert pages(server, "/v2/sandboxes", 3) == [newest[:3], newest[3:]]
        assert pages(server, "/v2/sandboxes", 1) == [[one] for one in newest]
    for one in (first, second):
        one.api("DELETE").json(204)
        one.api("GET").refused(404, "not found")
    east.api("DELETE", "/templates/ready").json(204)
    assert west.ids() == newest[:2] and west.api("GET", "/snapshots").json() == []


def test_a_peer_of_another_authority_is_not_called(nodes):
    nodes.use_tls()
    east, west = nodes.start("east", f"--peer-ca={nodes.certify('other')}"), nodes.start("west")
    east.api("GET", "/v2/sandboxes").refused(503, "certificate")
    assert west.ids() == []


@pytest.mark.parametrize("has_tls", [False, True])
def test_a_node_is_killed_midway(nodes, has_tls):
    if has_tls:
        nodes.use_tls()
    east, west = nodes.start("east"), nodes.start("west")
    near, far = east.create(), west.create().through(east)
    script = "echo ready; until [ -e go ]; do sleep 0.05; done; echo background >went"
    pid = far.background(script)

    # One stream comes from the node that is killed, and one goes through it.
    streams = [one.start("echo ready; sleep 600") for one in (far, near.through(west))]
    for events in map(messages, streams):
        assert "start" in next(events)["event"] and "data" in next(events)["event"]
    west.kill()
    for response in streams:
        with pytest.raises((http.client.IncompleteRead, OSError)) as cut:
            response.read()
        assert not isinstance(cut.value, TimeoutError)

    for answer in [
        far.api("GET"),
        far.api("DELETE"),
        far.envd("GET", "/health"),
        east.fetch("GET", "/", headers={"Host": f"8000-{far.id}.a.test"}),
        east.fetch("GET", signed(far, "read", "went")),
        east.api("GET", "/v2/sandboxes"),
    ]:
        answer.refused(503, "the node 'west' can't be reached")
    assert east.fetch("GET", "/health").status == 200
    assert near.run("echo here").ok() == "here"
    new = east.create()

    nodes.start("west")
    assert east.ids() == [new.id, far.id, near.id]
    listed = far.envd("POST", "/process.Process/List", {}).json()["processes"]
    assert len(listed) == 2 and pid in [one["pid"] for one in listed]
    far.run("touch go").ok()
    wait_until(lambda: far.envd("GET", "/files?path=went").body == b"background\n")
