"""--isolation changes the boundary and nothing else: network rules, secrets and ports."""

import shutil
import socket

import island
from harness import PATIENCE_S, SECRET, finish
from mocks import allow, pins


def curl(*words):
    return ("sh", " ".join(["curl -fs --max-time 60", *words]))


def greet(mocks, port, address="127.0.0.1"):
    mocks.tcp(port, lambda peer: peer.sendall(b"hello"), address)
    return f"dial {address} {port}"


def test_there_is_no_network_by_default(box, tier, mocks):
    tier.needs("sockets")
    steps = [greet(mocks, 7000), greet(mocks, 7000, island.OTHER_V4)]
    tier.expect(dict.fromkeys(steps))
    assert mocks.connection_count == 0
    assert tier.ask_outside(steps) == ["hello", "hello"]


def test_rules_decide_what_is_in_reach(box, tier, mocks, authority):
    options = [*allow("a.test", "api.test"), "--deny=api.test"]
    if tier.refuses("allow", *options):
        return
    box.env["SSL_CERT_FILE"] = str(shutil.copy(authority.certificate, box.top))
    web = mocks.web()
    table = {
        curl("http://a.test/plain"): "GET /plain\n",
        curl("https://a.test/secure"): "GET /secure\n",
        curl("http://b.test/unlisted"): None,
        curl("https://api.test/denied"): None,
    }
    tier.expect(table, *options, tier.result_option())
    assert web.seen() == ["GET /plain", "GET /secure"]
    blocked = {one["target"] for one in tier.result()["denials"] if one["action"] == "blocked"}
    assert blocked == {"b.test:80", "api.test:443"}


def test_a_secret_reaches_its_host_and_never_the_command(box, tier, mocks, authority):
    box.env["TOKEN"] = SECRET
    options = [*pins(), "--secret=TOKEN@api.test"]
    if tier.refuses("secret", "--secret=TOKEN@api.test"):
        return
    box.env["SSL_CERT_FILE"] = str(shutil.copy(authority.certificate, box.top))
    web = mocks.web()
    bearer = '-H "Authorization: Bearer $TOKEN"'
    steps = ["env TOKEN", curl(bearer, "https://api.test/echo"), curl(bearer, "https://a.test/")]
    placeholder, echoed, _ = tier.ask(steps, *options, "--allow=a.test")
    assert placeholder and SECRET not in placeholder + echoed
    sent = [request.headers["authorization"] for request in web.requests]
    assert sent == [f"Bearer {SECRET}", f"Bearer {placeholder}"]


def test_a_host_port_is_the_only_one_in_reach(box, tier, mocks):
    if not tier.refuses("host-port", "--host-port=7000"):
        tier.expect({greet(mocks, 7000): "hello", greet(mocks, 7001): None}, "--host-port=7000")


def test_a_published_port_reaches_a_server_inside(box, tier):
    if tier.refuses("publish", "--publish=7080:3000"):
        return
    running = tier.start(["serve 3000 hello"], "--publish=7080:3000")
    with socket.create_connection(("127.0.0.1", 7080), PATIENCE_S) as peer:
        assert peer.recv(5, socket.MSG_WAITALL) == b"hello"
        peer.sendall(b"you")
    assert finish(running).ok() == "you"


def test_a_closed_port_looks_closed(box, tier, mocks):
    if tier.refuses("allow", *allow("a.test:*")):
        return
    mocks.echo(7000)
    knock = "bash -c ': </dev/tcp/a.test/{}' 2>&1 | grep -om1 refused || echo open"
    table = {("sh", knock.format(7000)): "open\n", ("sh", knock.format(7001)): "refused\n"}
    tier.expect(table, *allow("a.test:*"))
