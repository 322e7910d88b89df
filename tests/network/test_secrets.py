"""--secret: the value goes to one host, over verified TLS, and never enters."""

import base64
import json
import threading
import time
from pathlib import Path

import pytest
from harness import PATIENCE_S, SECRET, finish
from mocks import allow, pins

USE = [*pins(), "--secret=TOKEN@api.test"]
STARS = "*" * len(SECRET)
BEARER = 'curl -sS -H "Authorization: Bearer $TOKEN"'


@pytest.fixture(autouse=True)
def token(box):
    box.env["TOKEN"] = SECRET


def test_it_is_swapped_in_each_style_of_header(box, web):
    script = f"""
        {BEARER} https://api.test/
        curl -sS -u "someone:$TOKEN" https://api.test/
        curl -sS -H "X-Api-Key: $TOKEN" -A "$TOKEN" -d "$TOKEN" "https://api.test/?$TOKEN"
    """
    box.sh(script, *USE).ok()
    bearer, basic, key = web.requests
    assert bearer.headers["authorization"] == f"Bearer {SECRET}"
    assert base64.b64decode(basic.headers["authorization"][6:]).decode() == f"someone:{SECRET}"
    assert key.headers["x-api-key"] == SECRET
    assert key.headers["user-agent"] == key.body.decode() == key.path[2:] != SECRET


def test_in_a_query_it_is_swapped_only_as_a_credential(box, web):
    script = """
        curl -sS "https://api.test/?a=b&access_token=$TOKEN&c=d"
        curl -sS "https://api.test/?title=$TOKEN" "https://api.test/?api_key=$TOKEN$TOKEN"
    """
    done = box.sh(script, *USE)
    assert done.ok().startswith(f"GET /?a=b&access_token={STARS}&c=d")
    assert [SECRET in request.path for request in web.requests] == [True, False, False]
    assert "sent GET api.test:443/ (2 times)" in done.err
    assert "its URL has the placeholder of $TOKEN" in done.err
    assert SECRET not in box.call("log", "--json").ok()


def test_a_secret_that_a_url_would_respell_stays_out_of_queries(box, web):
    box.env["TOKEN"] = "made/up+secret="
    done = box.sh('curl -sS "https://api.test/?api_key=$TOKEN"', *USE)
    assert done.ok().startswith("GET /?api_key=hutch-secret-") and "was not swapped" in done.err


@pytest.mark.parametrize("step", [1, 7, 1000])
def test_a_placeholder_in_a_body_is_reported_however_it_is_split(box, web, step):
    source = f"""
import http.client, os
body = ('{{"note": "%s"}}' % os.environ["TOKEN"]).encode()
peer = http.client.HTTPSConnection("api.test")
peer.request("POST", "/notes", (body[at : at + {step}] for at in range(0, len(body), {step})))
print(peer.getresponse().status)
"""
    done = box.python(source, *USE)
    assert done.ok() == "200" and b"hutch-secret-" in web.requests[0].body
    assert "sent POST api.test:443/notes: its body has the placeholder of $TOKEN" in done.err
    log = box.call("log").ok()
    assert "warning  POST api.test:443/notes" in log and "0 refused" in log


def test_it_goes_nowhere_else(box, web):
    box.env["OTHER"] = "another-made-up-one"
    script = f"""
        {BEARER} http://api.test/ https://a.test/ https://b.test/
        {BEARER} -H 'Host: a.test' https://api.test/
    """
    done = box.sh(script, *USE, *allow("api.test", "a.test"), "--secret=OTHER@b.test")
    assert "its Host header names a.test" in done.out
    assert "a secret goes only over HTTPS" in done.err and "is for another host" in done.err
    assert [request.headers["authorization"][:20] for request in web.requests] == [
        "Bearer hutch-secret-"
    ] * 3


def test_it_allows_port_443_unless_a_rule_names_the_host(box, web):
    script = "curl -s -o /dev/null -w '%{http_code} ' "
    script = f"{script} https://api.test/x; {script} http://api.test/x; {script} https://api.test/y"
    assert box.sh(script, *USE).ok() == "200 403 200"
    assert box.sh(script, *USE, "--allow=GET api.test/x").ok() == "200 200 403"
    assert box.sh(script, *USE, "--deny=api.test").out == "000 403 000 "


def test_a_host_that_cannot_be_verified_gets_nothing(box, web):
    misnamed = [*pins("other.test"), "--secret=TOKEN@other.test"]
    assert "hostname mismatch" in box.sh(f"{BEARER} https://other.test/", *misnamed).out
    del box.env["SSL_CERT_FILE"]
    done = box.sh(f"{BEARER} -k https://api.test/", *USE)
    assert "can't be verified" in done.out and "SSL_CERT_FILE" in done.err
    assert not web.requests


def test_the_command_cannot_add_to_the_launchers_trust(box, web, authority):
    box.env["SSL_CERT_FILE"] = str(box.write("ca.pem", authority.certificate.read_text()))
    assert (
        box.sh("curl -sS https://api.test/; echo more >>ca.pem || echo kept", *USE).ok()
        == "GET /\nkept"
    )
    assert box.sh("echo more >>ca.pem || echo kept").ok() == "kept"
    box.env["SSL_CERT_FILE"] = str(box.write("empty.pem", "words"))
    assert "no certificate" in box.sh("true", "--allow=a.test").err
    box.sh("true", *USE).refused("SSL_CERT_FILE", "no certificate")


def test_neither_it_nor_a_key_is_anywhere_to_be_found(box, web, authority):
    box.write("keys.txt", f"TOKEN={box.env.pop('TOKEN')}\n")
    with Path(box.env["SSL_CERT_FILE"]).open("a") as bundle:
        bundle.write(authority.key.read_text())
    script = f"""
        {BEARER} https://api.test/echo; {BEARER} https://b.test/
        cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /run/hutch/* /etc/* *; echo $TOKEN
    """
    done, record = box.recorded(*USE, "--env-file=keys.txt", "sh", "-c", script)
    assert web.requests[0].headers["authorization"] == f"Bearer {SECRET}"
    explained = box.explain(*USE, "--env-file=keys.txt")
    log = box.call("log", "--json").ok()
    everything = done.out + done.err + json.dumps([record, explained]) + log
    assert "hutch-secret-" in everything and '"secrets":["TOKEN"]' in log
    assert SECRET not in everything and "PRIVATE KEY" not in everything
    assert SECRET in box.sh("cat keys.txt", "--env-file=keys.txt").ok()


def test_a_copy_in_the_command_line_or_another_variable_is_replaced(box, web):
    script = f'echo {SECRET} $COPY; curl -sS -H "X-Key: {SECRET}" https://api.test/'
    done = box.sh(script, *USE, f"--env=COPY=<{SECRET}>")
    assert SECRET not in done.ok() + done.err and "also in the command line" in done.err
    assert web.requests[0].headers["x-key"] == SECRET


def test_an_echo_is_redacted(box, web):
    def trickle():
        for byte in f"<{SECRET}>".encode():
            time.sleep(0.002)
            yield bytes([byte])

    web.routes["/trickle"] = lambda handler: handler.stream(trickle())
    script = f"""
        {BEARER} -i --compressed https://api.test/echo
        curl -sS -u "someone:$TOKEN" https://api.test/echo https://api.test/trickle
    """
    out = box.sh(script, *USE).ok()
    assert f"X-Seen: Bearer {STARS}" in out and f"Authorization: Bearer {STARS}" in out
    assert out.endswith(f"<{STARS}>") and SECRET not in out
    assert web.requests[1].headers["authorization"][18:-4] not in out


@pytest.mark.parametrize("event", [b"data: one\n\n", b"a token with no end of line"])
def test_events_are_passed_on_as_they_come(box, web, event):
    was_read = threading.Event()

    def events():
        yield b"ready\n" + event
        yield b"data: in time\n\n" if was_read.wait(PATIENCE_S / 2) else b"data: late\n\n"

    web.routes["/events"] = lambda handler: handler.stream(events())
    run = box.start(f"{BEARER} -N https://api.test/events", *USE)
    assert run.stdout.read(len(event)) == event.decode()
    was_read.set()
    assert finish(run).ok() == "data: in time"


def test_a_message_with_no_end_of_line_does_not_wait_for_a_pause(box, web):
    """At a pause for each, these would take over 200 seconds."""
    turn = threading.Semaphore(0)

    def messages():
        for number in range(800):
            yield b'{"n":%3d}' % number
            turn.acquire(timeout=PATIENCE_S)

    web.routes["/next"] = lambda handler: (turn.release(), handler.reply(""))
    web.routes["/stream"] = lambda handler: handler.stream(messages())
    source = """
import http.client
stream, other = (http.client.HTTPSConnection("api.test") for _ in range(2))
stream.request("GET", "/stream")
messages = stream.getresponse()
for _ in range(800):
    last = messages.read(9)
    other.request("GET", "/next")
    other.getresponse().read()
print(last.decode())
"""
    assert box.python(source, *USE, "--timeout=150s").ok() == '{"n":799}'


def test_http2(box, web, mocks):
    server = mocks.http2()
    script = f"""
        {BEARER} -i --http2 https://api.test:8443/ && head -c 30000000 /dev/urandom >sent
        curl -sS -T sent https://api.test:8443/mirror | cmp - sent
    """
    out = box.sh(script, *pins(), "--secret=TOKEN@api.test:8443").ok()
    assert out.startswith("HTTP/2 200") and out.count(f"Bearer {STARS}") == 3
    assert json.loads(server.stdout.readline())["authorization"] == f"Bearer {SECRET}"


def test_http2_streams_both_ways_at_once(box, web, mocks):
    mocks.http2()
    source = """
        const peer = require("http2").connect("https://api.test:8443");
        const talk = () => new Promise((done) => {
            const stream = peer.request({ ":path": "/mirror", ":method": "POST" });
            let turns = 0;
            stream.on("data", () => ++turns < 5 ? stream.write("data: next\\n\\n") : stream.end());
            stream.on("end", () => done(turns)).write("data: first\\n\\n");
        });
        Promise.all(Array.from({ length: 250 }, talk))
            .then((all) => { console.log(all.reduce((a, b) => a + b)); peer.close(); });
    """
    done = box.call("run", *pins(), "--secret=TOKEN@api.test:8443", "node", "-e", source)
    assert done.ok() == "1250"


def test_each_sandbox_has_its_own_authority_and_placeholder(box):
    script = """
        tac /run/hutch/ca-extra.pem | sed /BEGIN/q | tac >/tmp/own.pem
        openssl verify -x509_strict -check_ss_sig -CAfile /tmp/own.pem /tmp/own.pem >&2 || exit
        cksum </tmp/own.pem; echo $TOKEN
    """
    one, other = (box.sh(script, *USE).ok().split("\n") for _ in range(2))
    assert one[0] != other[0] and one[1] != other[1]


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("MISSING@api.test", SECRET, "not set"),
        ("TOKEN@api.test", "", "empty"),
        ("TOKEN@api.test", SECRET + "\r\nX: y", "control character"),
        ("TOKEN@api.test", "echo", "also in the command line"),
        ("ghp_0123456789@api.test", SECRET, "with no $"),
        ("TOKEN@*.test", SECRET, "one host"),
        ("TOKEN@http://api.test", SECRET, "HTTPS"),
        (f"TOKEN={SECRET}@api.test", SECRET, "VARIABLE@HOST"),
    ],
)
def test_bad_secrets_are_refused_without_being_repeated(box, option, value, cause):
    box.env["TOKEN"] = value
    done = box.sh("echo ran", f"--secret={option}")
    done.refused("--secret", cause)
    assert SECRET not in done.err and "ghp_" not in done.err


def test_a_file_of_secrets_cannot_be_read_by_another_way(box):
    keys = box.write(".env", f"TOKEN={box.env.pop('TOKEN')}\n")
    assert box.sh("cat .env", *USE, "--env-file=.env").ok() == ""
    assert SECRET not in box.sh("cat .env", *USE, "--env-file=.env", "--read=.env").out
    with keys.open() as stream:
        box.sh("cat", *USE, "--env-file=/dev/stdin", stdin=stream).refused("holds a secret")
    piped = box.host(
        f"cat .env | {box.hutch} run {USE[-1]} --env-file=/dev/stdin sh -c 'cat; echo $TOKEN'"
    )
    assert piped.ok().startswith("hutch-secret-")


def test_a_secret_within_a_rule_or_another_secret(box):
    done = box.sh("true", *USE, f"--allow=GET api.test/{SECRET}/*")
    done.refused("also in --allow")
    assert SECRET not in done.err
    box.env["BOTH"] = f"{SECRET}:password"
    assert "password" not in box.sh(f"echo {SECRET}:password", *USE, "--secret=BOTH@a.test").ok()


def test_redaction_cannot_be_switched_off(box, web):
    script = """
        curl -s -H 'Accept_Encoding: gzip' https://api.test/
        openssl s_client -alpn other -connect api.test:443
    """
    assert "this port carries only HTTP, HTTPS and SSH" in box.sh(script, *USE).err
    assert "gzip" not in str(web.requests[0].headers)


def test_tls_that_is_not_http_is_told_how_to_pass(box, web, mocks):
    mocks.echo(993, b"* OK\r\n", tls=True)
    options = allow("api.test:993")
    source = """
import socket, ssl
peer = socket.create_connection(("api.test", 993))
print(ssl.create_default_context().wrap_socket(peer, server_hostname="api.test").recv(4))
"""
    assert "--secret VARIABLE@api.test:443" in box.python(source, *options, *USE).err
    assert box.python(source, *options, "--secret=TOKEN@api.test:443").ok() == "b'* OK'"


def test_a_stalled_http2_stream_does_not_hold_up_the_others(box, web, mocks):
    mocks.http2()
    source = """
        const peer = require("http2").connect("https://api.test:8443", { maxSessionMemory: 999 });
        peer.on("connect", async () => {
            peer.setLocalWindowSize(1 << 30);
            let size = 0;
            const streams = Array.from({ length: 12 }, () => peer.request({ ":path": "/large" }));
            for (const stream of streams.reverse())
                for await (const piece of stream) size += piece.length;
            console.log(size >> 20);
            peer.close();
        });
    """
    assert (
        box.call("run", *pins(), "--secret=TOKEN@api.test:8443", "node", "-e", source).ok() == "36"
    )
