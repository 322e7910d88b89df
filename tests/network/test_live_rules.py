"""The network of a lasting sandbox, and `hutch update`."""

import json
import socket
import tempfile
import urllib.request
from pathlib import Path

import island
import pytest
from harness import SECRET, descendants, finish, wait_until
from mocks import allow, pins

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
HOLD = """python3 -c "
import socket, sys
peer = socket.create_connection(('{}', 7000))
def echo():
    peer.sendall(b'SSH-2.0 ready\\n')
    print(peer.recv(100).decode().split()[1], flush=True)
echo(); input(); echo()"
"""


def test_a_sandbox_with_no_network_can_be_given_one(box, web):
    box.create()
    assert box.exec("curl -s a.test").code != 0
    box.call("update", "dev", *allow("a.test")).ok()
    assert box.exec("curl -sS a.test https://a.test/s").ok() == "GET /\nGET /s"
    assert "a.test" in box.exec("cat $HUTCH").ok()
    box.call("update", "dev", *pins("registry.npmjs.org"), "--allow=@npm").ok()
    url = "https://registry.npmjs.org/mock"
    fetched, published = box.exec(f"curl -sS {url}; curl -sS -XPUT {url}").ok().split("\n")
    assert fetched == "GET /mock" and "blocked PUT" in published
    box.call("update", "dev", "--allow=no such host").refused("--allow")
    assert box.exec("curl -sS a.test").ok() == "GET /"

    box.call("stop", "dev").ok()
    box.call("start", "dev").ok()
    assert box.exec("curl -sS a.test").ok() == "GET /"
    box.call("update", "dev", "--remove", "--allow=a.test").ok()
    assert "blocked" in box.exec("curl -s a.test").out and len(web.requests) == 5


@pytest.fixture
def trusted_by_the_system(authority, scratch):
    before = Path(BUNDLE).read_text()
    folder = Path(tempfile.mkdtemp(dir=scratch))
    island.replace_file(folder, BUNDLE, before + authority.certificate.read_text())
    yield
    island.replace_file(Path(tempfile.mkdtemp(dir=scratch)), BUNDLE, before)


def test_the_broker_starts_with_the_first_rule_and_an_open_shell_trusts_it(
    box, mocks, trusted_by_the_system
):
    web = mocks.web()
    box.create()
    names = [Path(f"/proc/{pid}/comm").read_text() for pid in descendants(box.server())]
    assert names and "hutch-broker\n" not in names
    url = "https://registry.npmjs.org/mock"
    script = f"""grep -q BEGIN $SSL_CERT_FILE && echo ready; read go
        curl -sS {url} && env -i curl -sS {url} && curl -sS -XPUT {url}"""
    shell = box.start_exec(script)
    box.call("update", "dev", *pins("registry.npmjs.org"), "--allow=@npm").ok()
    assert "blocked PUT" in finish(shell, "go\n").ok() and web.seen() == ["GET /mock"] * 2


def test_the_first_rule_leaves_nothing_of_a_longer_list_of_authorities(
    box, authority, scratch, trusted_by_the_system
):
    box.create()
    folder = Path(tempfile.mkdtemp(dir=scratch))
    island.replace_file(folder, BUNDLE, authority.certificate.read_text())
    box.call("update", "dev", *allow("a.test")).ok()
    assert box.exec("grep -c BEGIN $SSL_CERT_FILE").ok() == "2"


def test_each_command_hears_of_its_own_refusals(box, web):
    box.create(*allow("a.test"))
    for _ in range(2):
        done, record = box.recorded_exec("curl -s b.test")
        assert [denial["target"] for denial in record["denials"]] == ["b.test:80"]
        assert "--allow b.test" in done.err and "times" not in done.err
    assert box.recorded_exec("curl -s a.test")[1]["denials"] == []
    lines = box.call("log", "dev", "--json").ok().splitlines()
    events = [line["event"] for line in map(json.loads, lines) if "host" in line]
    assert events == ["blocked", "blocked", "allowed"]


@pytest.mark.parametrize(
    "change",
    [["--deny=a.test"], ["--remove", "--allow=a.test:7000"], ["--remove", *pins("a.test")]],
)
def test_a_tighter_rule_cuts_the_connections_that_it_forbids_and_no_others(box, mocks, change):
    mocks.echo(7000)
    box.create(*allow("a.test:7000", "b.test:7000"))
    cut, kept = (box.start_exec(HOLD.format(host)) for host in ["a.test", "b.test"])
    box.call("update", "dev", *change).ok()
    assert finish(cut, "\n").code != 0 and finish(kept, "\n").ok() == "ready"


def test_ports_are_published_and_withdrawn(box):
    def fetch(port):
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/", timeout=60).status
        except OSError:
            return None

    box.create()
    box.exec("timeout 100 python3 -m http.server -b 127.0.0.1 8000 &").ok()
    assert not fetch(8101)
    box.call("update", "dev", "--publish=8101:8000").ok()
    wait_until(lambda: fetch(8101) == 200)
    with socket.create_server(("127.0.0.1", 8102)):
        box.call("update", "dev", "--publish=8102:8000").refused("in use")
    assert fetch(8101) == 200
    assert "publishes no port" in box.call("fork", "dev", "other").err
    box.call("update", "dev", "--publish=8102:8000", "--remove", "--publish=8101:8000").ok()
    assert (fetch(8101), fetch(8102)) == (None, 200)
    box.call("stop", "dev").ok()
    assert not fetch(8102)


def test_a_secret_is_never_stored_or_shown_to_a_command(box, web):
    env = {**box.env, "TOKEN": SECRET}
    box.create(*pins(), "--secret=TOKEN@api.test", env=env)
    script = f'curl -s -H "Authorization: $TOKEN" https://api.test; env; echo {SECRET}'
    done = box.exec(script, "--env=TOKEN", f"--env=COPY=x{SECRET}", env=env)
    assert SECRET not in done.out + done.err and "COPY=xhutch-secret" in done.out
    assert web.requests[0].headers["authorization"] == SECRET
    box.call("update", "dev", "--allow=GET b.test/docs/*").ok()
    assert box.exec("curl -sS https://b.test/docs/").ok() == "GET /docs/"

    box.call("snapshot", "dev", "first").ok()
    box.call("restore", "dev", "first").ok()
    box.call("stop", "dev").ok()
    assert box.host(f"grep -r --exclude-dir=work {SECRET} ~/.local").code == 1
    box.call("start", "dev").refused("TOKEN", "not set")


def test_a_question_reaches_the_caller(box, web):
    box.create(*pins(), "--ask")
    process = box.start_exec("echo ready; curl -sS a.test")
    assert "hutch approve" in process.stderr.readline()
    box.call("approve", "a.test", "run").ok()
    assert finish(process).ok() == "GET /"


def test_the_network_and_ports_work_with_cow(box, web):
    run = box.start("curl -sS a.test >got; echo ready; timeout 60 python3 -m http.server 8000",
                    "--cow", "--publish=8103:8000", *allow("a.test"))  # fmt: skip
    wait_until(lambda: box.host("curl -s 127.0.0.1:8103/got").out == "GET /\n")
    run.terminate()
    assert finish(run).code != 0 and not box.path("got").exists()
