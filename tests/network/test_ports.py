"""--publish and --host-port."""

import socket

import island
import pytest
from harness import finish

SERVER = """python3 -c '
import socket
family = socket.AF_INET6 if ":" in "{0}" else socket.AF_INET
server = socket.create_server(("{0}", 3000), family=family)
print("ready", flush=True)
peer = server.accept()[0]
peer.sendall(b"hello " + peer.recv(9) * 500000)'
"""


def talk(address, port):
    with socket.create_connection((address, port)) as peer:
        peer.sendall(b"you")
        return peer.makefile("rb").read() == b"hello " + b"you" * 500000


@pytest.mark.parametrize("bound", ["127.0.0.1", "::1", "0.0.0.0"])
def test_a_published_port_reaches_a_server_however_it_is_bound(box, bound):
    if ":" in bound and not island.has_ipv6():
        pytest.skip("this kernel has no IPv6")
    run = box.start(SERVER.format(bound), "--publish=3000")
    with pytest.raises(ConnectionRefusedError):
        talk(island.OTHER_V4, 3000)
    assert talk("localhost", 3000)
    assert finish(run).err == ""
    with pytest.raises(ConnectionRefusedError):
        talk("localhost", 3000)


def test_another_address_and_port_beside_other_rules(box):
    options = [f"--publish={island.OTHER_V4}:8080:3000", "--allow=a.test"]
    run = box.start(SERVER.format("127.0.0.1"), *options)
    assert talk(island.OTHER_V4, 8080)
    finish(run).ok()


def test_publishing_opens_no_way_out(box, web):
    script = f"curl -s localhost || curl -s {island.OTHER_V4} || curl -s a.test || echo closed"
    assert box.sh(script, "--publish=3000").ok() == "closed"


def test_a_port_in_use_is_refused(box, mocks):
    mocks.echo(3000)
    box.sh("echo ran", "--publish=3000").refused("localhost:3000", "in use", "HOSTPORT:3000")


def test_a_host_port_is_the_only_one_in_reach(box, web, mocks):
    mocks.web(ports=[8000])
    script = "curl -sS localhost/a 127.0.0.1/b; curl -s localhost:8000 || echo closed"
    assert box.sh(script, "--host-port=80").ok() == "GET /a\nGET /b\nclosed"
    assert "--host-port" in box.call("log").ok()


def test_a_host_port_with_no_server_says_so(box):
    done = box.sh("curl -s localhost:8000", "--host-port=8000")
    assert done.code != 0 and "could not reach localhost:8000" in done.err


def test_the_most_ports_that_may_be_given(box):
    options = [
        f"--{flag}={base + i}"
        for flag, base in [("publish", 3000), ("host-port", 4000)]
        for i in range(64)
    ]
    assert box.sh("echo ran", *options).ok() == "ran"
    box.sh("echo ran", *options, "--publish=5000").refused("more than 64")
