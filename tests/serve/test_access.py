"""Who may call the server, and what a client or a sandbox can get."""

import base64
import contextlib
import hashlib
import http.client
import re
import select
import socket
import time
from pathlib import Path

import pytest
from harness import PATIENCE_S, wait_until
from island import OTHER_V4
from mocks import allow
from serving import KEY

WEB = "python3 -u -m http.server 8000"
CURL = "for h in a b; do curl -sf -m 150 -o /dev/null http://$h.test/ && echo $h; done; true"


def test_each_route_needs_its_own_secret(serve):
    server = serve()
    mine, other = server.create(), server.create()
    for headers in [{}, {"X-API-Key": KEY}, {"X-API-Key": server.key[:-1]}]:
        server.fetch("GET", "/v2/sandboxes", None, headers).refused(401, "API key")
        server.fetch("GET", "/metrics", None, headers).refused(401, "API key")
    assert server.fetch("GET", "/health").status == 200
    assert b'hutch_sandboxes{state="running"} 2\n' in server.api("GET", "/metrics").body

    assert mine.envd("GET", "/envs").json()["E2B_SANDBOX_ID"] == mine.id
    for token in ["", server.key, other.info["envdAccessToken"]]:
        mine.envd("GET", "/envs", None, {"X-Access-Token": token}).refused(401, "Token")
    traffic = {
        "X-Access-Token": "",
        "E2b-Sandbox-Port": "49999",
        "E2B-Traffic-Access-Token": mine.info["trafficAccessToken"],
    }
    mine.envd("GET", "/files?path=/etc/passwd", None, traffic).refused(401, "Token")

    page = {"Origin": "https://page.test"}
    server.api("GET", "/v2/sandboxes", None, page).refused(403, "web pages")
    mine.envd("GET", "/envs", None, page).refused(403, "web pages")


def test_a_signed_address_opens_one_file_in_one_way(serve):
    server = serve()
    sandbox = server.create()
    sandbox.run("echo one >a; echo two >b").ok()

    def address(path="a", until=None):
        parts = ["a", "read", "", sandbox.info["envdAccessToken"], *([str(until)] if until else [])]
        digest = base64.b64encode(hashlib.sha256(":".join(parts).encode()).digest()).decode()
        signature = "v1_" + digest.rstrip("=").replace("+", "%2B")
        expiry = f"&signature_expiration={until}" if until else ""
        return f"/files?path={path}&signature={signature}{expiry}"

    answer = server.fetch("GET", address())
    assert answer.body == b"one\n" and answer.headers["Content-Security-Policy"] == "sandbox"
    assert server.fetch("GET", address() + "&path=b").body != b"two\n"
    server.fetch("GET", address("b")).refused(401, "invalid signature")
    server.fetch("POST", address(), b"x").refused(401, "invalid signature")
    server.fetch("GET", address(until=int(time.time()) - 9)).refused(401, "expired")


def test_a_port_is_reached_by_the_whole_id_or_the_traffic_token(serve):
    server = serve()
    public, private = server.create(), server.create(network={"allowPublicTraffic": False})

    def get(id, port=8000, headers=()):
        host = {"Host": f"{port}-{id}.{public.info['domain']}"}
        return server.fetch("GET", "/", None, {**host, **dict(headers)})

    for sandbox in [public, private]:
        sandbox.background(WEB)
    assert b"Directory listing" in get(public.id).body
    get(public.id, 8001).refused(502, "port is not open")
    get(public.id[:12] + "0" * 20 + "local").refused(502, "was not found")
    get(private.id).refused(403, "access-token")
    token = {"E2B-Traffic-Access-Token": private.info["trafficAccessToken"]}
    assert get(private.id, headers=token).status == 200


def test_a_sandbox_has_nothing_of_the_hosts_unless_it_is_named(serve, box):
    box.write("~/.gitconfig", "[user]\nname = Test User\n")
    box.write("~/.npmrc", "registry=https://a.test/\n")
    box.write("hutch.yaml", "env: {FROM_FILE: 1}\n")
    tool, named = box.script("~/tools/bin/tool", "true"), box.write("named/file", "shared")
    path = f"{tool.parent}:{box.env['PATH']}"
    server = serve(
        f"--read={named.parent}:/home/user/in",
        E2B_API_KEY=KEY,
        PATH=path,
        GIT_AUTHOR_NAME="Test User",
    )
    seen = (
        server.create()
        .run(f"cat in/file; env; cat $GIT_CONFIG_SYSTEM; ls -A . {box.top}; true")
        .out
    )
    assert seen.startswith("shared") and "HOME=/home/user\n" in seen
    for word in [KEY, "Test User", "npmrc", "FROM_FILE", "tools", "project"]:
        assert word not in seen


@pytest.mark.needs("curl")
def test_a_client_can_only_narrow_the_rules(serve, web):
    server = serve(*allow("a.test", "b.test"))
    sandbox = server.create()
    assert sandbox.run(CURL).ok() == "a\nb"
    for network, reached in [
        ({"allowOut": ["b.test"], "denyOut": ["0.0.0.0/0"]}, "b"),
        ({"allow_internet_access": False}, ""),
        ({"denyOut": ["b.test"]}, "a"),
        ({"allowOut": ["0.0.0.0/0"]}, "a\nb"),
    ]:
        sandbox.api("PUT", "/network", network).json(204)
        assert sandbox.run(CURL).ok() == reached
    assert server.create(allow_internet_access=False).run(CURL).ok() == ""

    wider = {"allowOut": ["api.test"]}
    sandbox.api("PUT", "/network", wider).refused(403, "--allow api.test")
    server.api("POST", "/sandboxes", {"templateID": "base", "network": wider}).refused(
        403, "api.test"
    )

    server.kill()
    assert sandbox.through(serve(*allow("b.test"))).run(CURL).ok() == "b"


@pytest.mark.needs("curl")
def test_closing_the_network_closes_a_secrets_host_too(serve, web, box, authority):
    trust = str(box.write("ca.pem", authority.certificate.read_text()))
    server = serve(*allow(), "--secret=TOKEN@a.test", TOKEN="made-up-token", SSL_CERT_FILE=trust)
    script = CURL.replace("http:", "https:")
    assert server.create().run(script).ok() == "a"
    assert server.create(allow_internet_access=False).run(script).ok() == ""


@pytest.mark.needs("curl")
def test_a_sandbox_cannot_call_the_server(serve, web, authority):
    tls = [f"--tls-cert={authority.leaf}", f"--tls-key={authority.key}"]
    rules = [f"--add-host=a.test={OTHER_V4}", "--allow=a.test:*", f"--allow={OTHER_V4}:*"]
    server = serve("--listen=0.0.0.0:0", *tls, *rules)
    server.url = server.url._replace(netloc=f"localhost:{server.port}")
    server.authority = authority.certificate
    sandbox = server.create()
    with socket.create_server((OTHER_V4, 0)) as neighbour:
        neighbour.settimeout(PATIENCE_S)
        port = neighbour.getsockname()[1]
        sandbox.background(f"echo; curl -s -m 150 http://{OTHER_V4}:{port}")
        neighbour.accept()[0].close()
    for host in [OTHER_V4, "a.test", "127.0.0.1"]:
        assert sandbox.run(f"curl -sk -m 150 https://{host}:{server.port}/health").out == ""


@pytest.mark.parametrize(
    "options, key, said",
    [
        (["--listen=0.0.0.0:0"], "", "--tls-cert"),
        (["--listen=[::]:0"], "", "--tls-cert"),
        (["--listen=localhost"], "", "an address and a port"),
        ([], "short", "at least 16"),
        (["--listen=127.0.0.1:45678", "--host-port=45678"], "", "call the server"),
        (["--publish=8000"], "", "can't take --publish"),
        (["--node=a", "--peer=b=http://a.test:1"], KEY, "https://"),
        (["--no-sudo", "--template=t=missing"], "", "--template t"),
        (["--isolation=landlock"], "", "landlock"),
    ],
)
def test_options_that_are_unsafe_or_wrong_are_refused(root_box, options, key, said):
    env = {**root_box.env, "E2B_API_KEY": key}
    root_box.call("serve", "--listen=127.0.0.1:0", *options, env=env).refused(said)


def test_what_is_unsupported_or_too_much_gets_an_error(serve):
    server = serve("--max-sandboxes=1", "--timeout=10m")

    def create(**config):
        return server.api("POST", "/sandboxes", {"templateID": "base", **config})

    create(templateID="dev").refused(404, "--template")
    create(timeout=601).refused(400, "at most 10m")
    create(envVars={"A": 1}).refused(400, "envVars")
    create(envVars={"A": "x" * 40_000}).refused(413, "32 KiB")
    create(volumeMounts=[{"name": "a"}]).refused(501, "volumeMounts")
    create(network={"egressProxy": {"address": "a.test:1"}}).refused(501, "egressProxy")
    server.api("POST", "/sandboxes", b"{").refused(400, "JSON")
    server.api("POST", "/sandboxes", b" " * 2_000_000).refused(413, "1024 KiB")
    server.api("POST", "/sandboxes", iter([b" " * 2_000_000])).refused(413, "1024 KiB")
    server.api("POST", "/v3/templates", {}).refused(501, "/v3/templates")

    sandbox = server.create()
    create().refused(429, "--max-sandboxes")
    sandbox.api("POST", "/timeout", {"timeout": 601}).refused(400, "at most 10m")
    sandbox.api("POST", "/snapshots", {"memory": True}).refused(501, "memory")
    sandbox.envd("GET", "/files?path=a&username=root").refused(401, "no sudo")
    sandbox.api("DELETE").json(204)
    assert create().status == 201


# Under `ulimit -n 600` a server takes 50 connections. Past this many it closes the oldest idle one.
CROWDED = 44


def admit(server):
    """Returns a connection, once the server has let go of those that it closed to make room."""
    connection = http.client.HTTPConnection(server.url.netloc, timeout=PATIENCE_S)

    def count():
        connection.request("GET", "/metrics", headers={"X-API-Key": server.key})
        return int(re.search(rb"\nhutch_connections (\d+)", connection.getresponse().read())[1])

    wait_until(lambda: count() <= CROWDED)
    return connection.sock


def crowd(server, request, count=60):
    """Connections that each send that and fall silent."""
    connections = []
    for _ in range(count):
        connections.append(admit(server))
        connections[-1].sendall(request.encode())

    # The server's time limit would have closed all that were open, and not just the oldest.
    assert count == 1 or not select.select([connections[CROWDED - 4]], [], [], 0)[0]
    return connections


def test_idle_and_slow_clients_hold_up_nobody(serve, box):
    box.hutch = box.script("limited", f'ulimit -n 600; exec {box.hutch} "$@"')
    server = serve()
    sandbox = server.create()
    unread = sandbox.start("yes")
    idle = crowd(server, "GET /health HTTP/1.1\r\nHost")
    assert sandbox.run("echo served").ok() == "served"
    assert unread.read(1_000_000)
    for connection in [*idle, unread.connection]:
        connection.close()


def test_a_body_that_never_comes_does_not_keep_its_connection(serve, box):
    box.hutch = box.script("limited", f'ulimit -n 600; exec {box.hutch} "$@"')
    with socket.create_server(("127.0.0.1", 0)) as peer:
        url = f"http://127.0.0.1:{peer.getsockname()[1]}"
        server = serve("--node=a", f"--peer=b={url}", E2B_API_KEY=KEY)
        head = f"POST / HTTP/1.1\r\nHost: 80-{'0' * 32}b\r\nContent-Length: 9\r\n\r\n"
        silent = crowd(server, head)
        assert server.fetch("GET", "/health").status == 200
    for connection in silent:
        connection.close()


RAW_SERVICE = """exec python3 -uc '
import socket, sys, time
with socket.create_server(("127.0.0.1", 8000)) as listener:
    print()
    one = listener.accept()[0]
    head = one.recv(9999)
    %s'"""


def test_an_open_websocket_is_not_taken_for_idle(serve, box):
    box.hutch = box.script("limited", f'ulimit -n 600; exec {box.hutch} "$@"')
    server = serve()
    sandbox = server.create()
    sandbox.background(
        RAW_SERVICE
        % r'one.send(b"HTTP/1.1 101 OK\r\nUpgrade: a\r\n\r\n"); one.recv(1); one.send(head)'
    )
    head = f"GET / HTTP/1.1\r\nHost: 8000-{sandbox.id}\r\nAuthorization: Bearer {server.key}\r\n"
    [tunnel] = crowd(server, head + "Connection: Upgrade\r\nUpgrade: a\r\n\r\n", 1)
    assert b" 101 " in tunnel.recv(9999)
    idle = crowd(server, "")
    tunnel.send(b"x")
    echoed = tunnel.recv(9999).decode()
    assert "Upgrade: a" in echoed and server.key not in echoed
    for connection in [*idle, tunnel]:
        connection.close()


def test_a_service_that_hangs_does_not_keep_the_requests_of_those_who_left(serve):
    server = serve()

    def children():
        lists = Path(f"/proc/{server.process.pid}/task").glob("*/children")
        with contextlib.suppress(OSError):
            return {pid for one in lists for pid in one.read_text().split()}

    before, sandbox = children(), server.create()
    assert before
    sandbox.background(RAW_SERVICE % 'open("called", "w"); time.sleep(600)')
    head = f"POST / HTTP/1.1\r\nHost: 8000-{sandbox.id}\r\nContent-Length: 9\r\n\r\n"
    [visitor] = crowd(server, head, 1)
    stop = "until [ -e called ]; do sleep 0.02; done; grep -lxz 8000 /proc/[0-9]*/cmdline"
    sandbox.run(f"kill -STOP $({stop} | cut -d/ -f3 | grep -vx $$); true").ok()
    visitor.close()
    wait_until(lambda: children() == before)


def test_a_host_port_is_not_one_of_the_sandboxs(serve, web):
    server = serve("--host-port=80")
    sandbox = server.create()
    server.fetch("GET", "/", None, {"Host": f"80-{sandbox.id}"}).refused(403, "--host-port")


@pytest.mark.needs("curl")
@pytest.mark.parametrize("rules", [[], ["--allow=GET a.test/*"]])
def test_a_secret_that_the_server_has_dropped_opens_nothing(serve, web, box, authority, rules):
    trust = str(box.write("ca.pem", authority.certificate.read_text()))
    variables = {"TOKEN": "made-up-token", "SSL_CERT_FILE": trust}
    server = serve(*allow(), *rules, "--secret=TOKEN@a.test", **variables)
    script = CURL.replace("http:", "https:")
    sandbox = server.create()
    assert sandbox.run(script).ok() == "a"
    server.kill()
    assert sandbox.through(serve(*allow("b.test"), **variables)).run(script).ok() == "b"


def test_a_copy_of_an_old_snapshot_gets_the_present_options(serve, box):
    shared = box.write("shared/file", "old").parent
    box.create("--no-workspace")
    old = [f"--read={shared}:/home/user/in", "--env=A=old", "--env=B=last", "--template=t=dev"]
    server = serve("--nested", *old)
    snapshot = server.create(templateID="t").api("POST", "/snapshots").json(201)["snapshotID"]
    server.kill()
    server = serve("--nested", "--env=A=new", "--env=B=first", "--env=B=last")
    assert server.create(templateID=snapshot).run("cat in/file; echo $A $B").ok() == "new last"
    server.kill()
    server = serve("--nested", f"--workspace={shared}")
    server.api("POST", "/sandboxes", {"templateID": snapshot}).refused(409, "workspace")


def test_a_sandbox_that_cannot_take_the_new_rules_is_halted(serve, box):
    server = serve("--allow=GET a.test/*", "--secret=TOKEN@a.test", TOKEN="made-up-token")
    sandbox = server.create()
    server.kill()
    assert "--secret would allow" in serve("--secret=TOKEN@a.test", TOKEN="made-up-token").said()
    assert box.states() == {sandbox.name: "paused"}
