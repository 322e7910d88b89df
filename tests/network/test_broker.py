"""The broker as a process: its confinement, its death, and what hostile bytes do to it."""

import json
import os
import resource
import shutil
import signal
from pathlib import Path

import pytest
from harness import IS_SANITIZED, SECRET, finish, wait_until
from mocks import allow

PRELUDE = """
import os, random, resource, socket, ssl, struct, time, urllib.request
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
def send(data, port=80):
    peer = socket.create_connection(("a.test", port))
    peer.sendall(data)
    return peer
def works():
    return urllib.request.urlopen("https://a.test/works").read() == b"GET /works\\n"
"""

HEAD = b"POST / HTTP/1.1\r\nHost: a.test\r\n"


def brokers(run):
    children = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
    return [int(pid) for pid in children if "broker" in Path(f"/proc/{pid}/comm").read_text()]


def status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}


def peak_mib(run):
    """A sanitizer keeps freed memory, so there is nothing to measure under one."""
    return 0 if IS_SANITIZED else int(status(*brokers(run))["VmHWM"].split()[0]) >> 10


def is_gone(pid):
    try:
        return status(pid)["State"][0] == "Z"
    except OSError:
        return True


def need_descriptors(count):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most < count:
        pytest.skip(f"needs a hard limit of {count} descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def test_it_runs_only_when_needed_and_confines_itself(box):
    assert not brokers(box.start("echo ready; read end"))
    box.env["TOKEN"] = SECRET
    found = brokers(box.start("echo ready; read end", "--secret=TOKEN@a.test", "--publish=3000"))
    assert len(found) == 2
    for pid in found:
        facts = status(pid)
        assert (facts["Seccomp"], facts["NoNewPrivs"], int(facts["CapPrm"], 16)) == ("2", "1", 0)
        assert "0" not in facts["Uid"].split()

        # In the user's own namespace, it would have every right over the sandbox's.
        own_users = Path("/proc/self/uid_map").read_text()
        assert box.uid == 0 or Path(f"/proc/{pid}/uid_map").read_text() != own_users
        assert Path(f"/proc/{pid}/cmdline").read_text() == "hutch-broker\0"
        assert box.host(f"cat /proc/{pid}/environ").out == ""


def test_it_loads_openssl_only_to_read_tls(root_box):
    for rule, is_loaded in [("a.test", False), ("GET a.test/*", True)]:
        (pid,) = brokers(root_box.start("echo ready; read end", *allow(rule)))
        assert ("libcrypto" in Path(f"/proc/{pid}/maps").read_text()) == is_loaded


def test_its_death_closes_the_network(box, web):
    script = """
        curl -s a.test >/dev/null && echo ready; read go
        curl -s a.test || curl -s 192.0.2.10 || echo closed
    """
    run = box.start(script, *allow("a.test", "192.0.2.10"), f"--result={box.top}/result")
    os.kill(*brokers(run), signal.SIGKILL)
    assert "the network is closed" in run.stderr.readline()
    assert finish(run, "\n").ok() == "closed" and len(web.requests) == 1
    assert "the broker ended" in (box.top / "result").read_text()


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_it_does_not_outlive_the_run(box, ending):
    run = box.start("echo ready; read end", "--allow=a.test", "--publish=3000")
    found = brokers(run)
    assert found
    run.send_signal(ending)
    finish(run)
    wait_until(lambda: all(is_gone(pid) for pid in found))


def test_it_is_found_beside_hutch_and_never_in_the_commands_reach(box):
    broker = box.hutch.with_name("hutch-broker")
    box.hutch = shutil.copy(box.hutch, box.mkdir("../prefix/bin"))
    assert box.sh("echo ran").ok() == "ran"
    box.sh("echo ran", "--allow=a.test").refused("hutch-broker", "make install")
    folder = box.mkdir("../prefix/libexec/hutch")
    shutil.copy(broker, folder)
    assert box.sh("echo ran", "--allow=a.test").ok() == "ran"
    box.sh("echo ran", "--allow=a.test", f"--write={folder}").refused("could replace")


def test_ambiguous_and_oversized_requests_never_reach_the_host(box, web):
    cases = [
        (HEAD + b"Content-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
        (HEAD + b"Content-Length: 0\r\nContent-Length: 5\r\n\r\n", 400),
        (HEAD + b"Content-Length: +0\r\n\r\n", 400),
        (HEAD + b"Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n", 400),
        (HEAD + b"Transfer-Encoding: chunked, identity\r\n\r\n", 400),
        (HEAD + b"Host: b.test\r\n\r\n", 400),
        (HEAD + b"X: a\r\n folded\r\n\r\n", 400),
        (HEAD + b"X: a\nHost: b.test\r\n\r\n", 400),
        (HEAD + b"X: \0\r\n\r\n", 400),
        (HEAD + b"X: y\r\n" * 300 + b"\r\n", 400),
        (HEAD + b"X: " + b"y" * 70000, 431),
        (b"GET / HTTP/1.1\r\n\r\n", 400),
        (b"get / http/1.1\r\nHost: b.test\r\n\r\n", 400),
    ]
    source = f"print([int(send(data).recv(12)[9:]) for data, _ in {cases}], works())"
    assert (
        box.python(PRELUDE + source, *allow("a.test")).ok() == f"{[code for _, code in cases]} True"
    )
    assert web.seen() == ["GET /works"]


def test_broken_chunks_end_the_connection(box, web):
    data = (
        HEAD + b"Transfer-Encoding: chunked\r\n\r\n1\r\nxy\r\n0\r\n\r\nGET /next HTTP/1.1\r\n\r\n"
    )
    done = box.python(PRELUDE + f"print(send({data}).recv(12))", *allow("a.test"))
    assert done.ok() == "b'HTTP/1.1 400'" and not web.requests


def test_a_host_with_ambiguous_framing_is_not_believed(box, mocks):
    reply = b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"
    mocks.tcp(80, lambda peer: peer.recv(999) and peer.sendall(reply))
    assert "its response is malformed" in box.sh("curl -s a.test", *allow("a.test")).out


def test_malformed_tls_and_http2_and_dns(box, web):
    source = r"""
for data in [b"\xff\xff", b"\0\4\1\xff\xff\xff", b"\0\5\1\0\0\1\0"]:
    assert send(b"\x16\x03\x01" + data, 443).recv(9) == b"\x15\x03\x03\0\2\2\x32"
try:
    send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\xff" * 999).makefile("rb").read()
except ConnectionError:
    pass

stub, noise = socket.socket(type=socket.SOCK_DGRAM), random.Random(1)
stub.connect((open("/etc/resolv.conf").read().split()[1], 53))
header = struct.pack(">6H", 7, 0x100, 1, 0, 0, 0)
for question in [b"\xc0\x0c\0\1\0\1", b"\x3fshort", b"\1a" * 200 + b"\0\0\1\0\1", bytes(60000)]:
    stub.send(header + question)
    assert stub.recv(512)[3] & 15 == 1
for number in range(30000):
    stub.send(header + (noise.randbytes(40) if number % 2 else b"\x08%08d\1x\0\0\1\0\1" % number))
    stub.recv(512)
print(works())
"""
    assert box.python(PRELUDE + source, *allow("a.test")).ok() == "True"


def test_slow_senders_are_dropped_while_others_go_on(root_box, mocks):
    mocks.web()
    source = r"""
slow = [send(b"GET / HTTP/1.1\r\nHo"), send(b"\x16\x03\x01\x02\0\1", 443)]
assert urllib.request.urlopen("http://a.test/").status == 200
for _ in range(5):
    slow[0].send(b"x")
    time.sleep(1)
print(slow[0].recv(12), slow[1].recv(1))
"""
    done = root_box.python(PRELUDE + source, *allow("a.test"))
    assert done.ok() == r"b'HTTP/1.1 408' b'\x15'" and "too slowly" in done.err


def test_two_thousand_connections_are_held(box, mocks):
    need_descriptors(8192)
    mocks.echo(7000)
    source = r"""
peers = [send(b"\0", 7000) for _ in range(2000)]
assert all(peer.recv(1) == b"\0" for peer in peers)
print(sum(peer.send(b"x") and peer.recv(1) == b"x" for peer in peers))
"""
    assert box.python(PRELUDE + source, *allow("a.test:7000")).ok() == "2000"


def test_a_flood_is_shed_in_bounded_memory(box, web):
    need_descriptors(8192)
    source = r"""
peers = []
for _ in range(6000):
    try:
        peers.append(send(b"GET /" + b"x" * 20000))
    except ConnectionError:
        pass
print("ready" if works() else "stuck", flush=True)
input()
"""
    box.write("flood.py", PRELUDE + source)
    run = box.start("python3 flood.py", *allow("a.test"), f"--result={box.top}/result")
    assert peak_mib(run) < 256
    finish(run, "\n").ok()
    denials = json.loads((box.top / "result").read_text())["denials"]
    assert any("open at once" in d["message"] or "too slowly" in d["message"] for d in denials)


def test_a_reader_that_stalls_holds_the_host_back(box, web):
    sent = []

    def plenty():
        for _ in range(200):
            sent.append(1)
            yield bytes(1 << 20)

    web.routes["/plenty"] = lambda handler: handler.stream(plenty())
    source = r"""
peer = send(b"GET /plenty HTTP/1.1\r\nHost: a.test\r\n\r\n")
peer.recv(1)
time.sleep(1)
print(works())
"""
    assert box.python(PRELUDE + source, *allow("a.test")).ok() == "True"
    assert 0 < len(sent) < 100


def test_an_http2_client_that_provokes_replies_and_never_reads(box, mocks):
    """It gets to say "ready" only once the broker has ended the connection."""
    mocks.http2()
    source = r"""
peer = send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0", 8080)
try:
    peer.sendall(b"".join(b"\0\0\1\1\5%s\x82" % n.to_bytes(4, "big") for n in range(1, 4 << 20, 2)))
    while peer.recv(65536):
        pass
except ConnectionError:
    pass
print("ready", flush=True)
input()
"""
    box.write("flood.py", PRELUDE + source)
    run = box.start("python3 flood.py", *allow("a.test:8080"))
    assert peak_mib(run) < 64
    assert finish(run, "\n").code == 0
