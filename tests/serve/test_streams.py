"""Bytes arrive whole, or with an error."""

import gzip
import http.client
import random
import socket

import pytest
from harness import PATIENCE_S
from serving import envelope, messages

ECHO = """python3 -uc '
import socket
listener = socket.create_server(("127.0.0.1", 8000))
print()
peer = listener.accept()[0]
assert b"upgrade: echo" in peer.recv(9999).lower()
peer.sendall(b"HTTP/1.1 101 OK\\r\\nUpgrade: echo\\r\\nConnection: Upgrade\\r\\n\\r\\nhello ")
peer.sendall(peer.recv(99).upper())'"""


def test_uploads_in_each_form_come_back_the_same(serve):
    sandbox = serve().create()
    data = random.Random(1).randbytes(1_500_000) + b"\r\n--" + bytes(500_000)
    form = b'--b\r\nContent-Disposition: form-data; name="file"; filename="d/a b"\r\n\r\n'
    form, is_form = (
        form + data + b"\r\n--b--\r\n",
        {"Content-Type": "multipart/form-data; boundary=b"},
    )
    packed = {"Content-Encoding": "gzip"}
    for path, body, headers in [
        ("?path=d/a+b", iter([data[:7], data[7:]]), {}),
        ("?path=d/a%20b", gzip.compress(data[:9]) + gzip.compress(data[9:]), packed),
        ("", form, is_form),
        ("", gzip.compress(form), is_form | packed),
    ]:
        assert sandbox.envd("POST", f"/files{path}", body, headers).json()[0]["name"] == "a b"
        assert sandbox.envd("GET", "/files?path=~/d/a+b").body == data
        sandbox.run("rm -r d").ok()

    sandbox.envd("POST", "/files", form[:-20], is_form).refused(400, "cut short")
    sandbox.envd("POST", "/files?path=a", gzip.compress(data)[:-9], packed).refused(
        400, "cut short"
    )
    sandbox.envd("POST", "/files?path=/usr/a", data).refused(403, "/usr/a")
    sandbox.run("mkfifo pipe").ok()
    sandbox.envd("GET", "/files?path=pipe").refused(400, "pipe': it is not a regular file")
    sandbox.envd("POST", "/files?path=pipe", b"a").refused(400, "pipe': it is not a regular file")


def test_output_is_whole_and_a_service_does_not_hold_up_the_end(serve):
    sandbox = serve().create()
    service = "until [ -e go ]; do sleep 0.05; done; echo late; touch alive; sleep 600"
    done = sandbox.run(f"({service}) & seq 400000; echo e >&2; exit 3")
    assert (done.code, done.err) == (3, "e\n")
    assert done.out == "".join(f"{n}\n" for n in range(1, 400001))
    sandbox.run("touch go; until [ -e alive ]; do sleep 0.05; done").ok()


def test_a_time_out_kills_the_commands_group(serve):
    sandbox = serve().create()
    *_, last = messages(
        sandbox.start("sleep 600 & echo $! >pid; wait", {"Connect-Timeout-Ms": "500"})
    )
    assert last["error"]["code"] == "deadline_exceeded"
    sandbox.run("while kill -0 $(cat pid); do sleep 0.05; done").ok()


def test_input_can_be_a_stream(serve):
    sandbox = serve().create()
    stream = sandbox.start("read a; read b; exit $((a + b))", tag="sum")
    events = messages(stream)
    next(events)
    lines = [{"data": {"input": {"stdin": text}}} for text in ["Mgo=", "Mwo="]]
    body = map(envelope, [{"start": {"process": {"tag": "sum"}}}, *lines])
    kind = {"Content-Type": "application/connect+json"}
    assert b"error" not in sandbox.envd("POST", "/process.Process/StreamInput", body, kind).body
    assert next(events)["event"]["end"]["exitCode"] == 5


@pytest.mark.needs("pkill")
def test_a_stream_that_is_cut_off_does_not_look_complete(serve, box):
    sandbox = serve().create()
    stream = sandbox.start("sleep 600")
    box.exec("pkill -9 -f /run/hutch/env[d]$", name=sandbox.name).ok()
    with pytest.raises(http.client.IncompleteRead):
        stream.read()


def test_a_watcher_keeps_events_until_they_are_fetched(serve):
    sandbox = serve().create()

    def call(method, message):
        return sandbox.envd("POST", f"/filesystem.Filesystem/{method}", message)

    watcher = call("CreateWatcher", {"path": ".", "recursive": True}).json()
    sandbox.run("seq -f %g/a/b/c 100 | xargs mkdir -p").ok()
    events = call("GetWatcherEvents", watcher).json()["events"]
    made = [f"{number}{rest}" for number in range(1, 101) for rest in ["", "/a", "/a/b", "/a/b/c"]]
    assert sorted(event["name"] for event in events) == sorted(made)
    assert {event["type"] for event in events} == {"EVENT_TYPE_CREATE"}
    assert call("GetWatcherEvents", watcher).json()["events"] == []
    inner = call("CreateWatcher", {"path": "1/a/b/c"}).json()
    call("Remove", {"path": "1/a/b/c"}).json()
    gone = call("GetWatcherEvents", inner).json()["events"]
    assert gone == [{"name": ".", "type": "EVENT_TYPE_REMOVE"}]
    call("RemoveWatcher", watcher).json()
    call("GetWatcherEvents", watcher).refused(404, "no watcher")


def test_a_move_between_mounts_says_why_it_fails(serve):
    sandbox = serve().create()
    sandbox.run("mkdir -p /tmp/a/file full/file").ok()
    route = "/filesystem.Filesystem/Move"
    sandbox.envd("POST", route, {"source": "/tmp/a", "destination": "full"}).refused(500, "empty")
    sandbox.envd("POST", route, {"source": "/tmp/a", "destination": "new"}).json()
    assert sandbox.run("ls new; ls -d /tmp/a; true").ok() == "file"


def test_a_connection_to_a_port_can_be_upgraded(serve):
    server = serve()
    sandbox = server.create()
    sandbox.background(ECHO)
    with socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE_S) as client:
        head = f"Host: 8000-{sandbox.id}.localhost\r\nUpgrade: echo\r\nConnection: Upgrade"
        client.sendall(f"GET / HTTP/1.1\r\n{head}\r\n\r\n".encode())
        heard = b""
        while not heard.endswith(b"hello "):
            heard += client.recv(999) or pytest.fail(repr(heard))
        client.sendall(b"there")
        assert heard.startswith(b"HTTP/1.1 101") and client.makefile("rb").read() == b"THERE"
