"""What --allow and --deny let through, and how the rest is refused."""

import json

import island
import pytest
from mocks import allow, pins

STATUS = "curl -s -o /dev/null -w '%{http_code} ' --path-as-is"


def statuses(box, options, *requests):
    return box.sh("; ".join(f"{STATUS} {request}" for request in requests), *options).out.split()


def test_with_no_rule_there_is_no_network(box, web):
    assert box.host("curl -sS http://127.0.0.1/").ok() == "GET /"
    for options in [[], pins(), [*pins(), "--deny=b.test"]]:
        assert statuses(box, options, "a.test", "127.0.0.1", island.OTHER_V4) == ["000"] * 3
    assert not box.path("~/.local/state/hutch/logs").exists()


@pytest.mark.parametrize("rule", ["a.test", "A.Test.", " a.test ", "http://a.test/", "a.test:80"])
def test_spellings_of_one_host(box, web, rule):
    requests = ["a.test", "A.TEST.", "b.test", "xa.test", "x.a.test", "a.test:81"]
    assert statuses(box, allow(rule), *requests) == ["200", "200", "403", "403", "403", "403"]


def test_wildcards_and_denials(box, web):
    names = ["x.wild.test", "y.x.wild.test", "wild.test", "xwild.test", "no.wild.test"]
    options = [*pins(*names), "--deny=no.wild.test", "--allow=*.wild.test", "--allow=no.wild.test"]
    assert statuses(box, options, *names) == ["200", "200", "403", "403", "403"]


def test_a_refusal_is_told_everywhere(box, web, mocks):
    script = "curl -si pypi.org; curl -s pypi.org >/dev/null; cat /run/hutch/refusals; curl -sS https://b.test"
    done, record = box.recorded(*allow("a.test"), "sh", "-c", script)
    advice = "no rule allows it. To allow it: --allow pypi.org, or --allow @pypi"
    assert done.out.startswith("HTTP/1.1 403") and done.out.count(advice) == 2
    assert done.err.count(advice) == 1 and "hutch: blocked pypi.org:80 (2 times)" in done.err
    assert record["denials"][0]["message"] == f"blocked pypi.org:80 (2 times): {advice}"
    assert "access denied" in done.err
    denials = [(denial["action"], denial["target"]) for denial in record["denials"]]
    assert denials == [("blocked", "pypi.org:80"), ("blocked", "b.test:443")]
    assert mocks.connection_count == 0


def test_only_allowed_names_are_resolved_upstream(box, web, mocks):
    asked = mocks.dns({"a.test": ["127.0.0.1"], "leak.test": ["127.0.0.1"]})
    options = ["--allow=a.test", "--allow=gone.test", "--allow=127.0.0.1/32", "--deny=no.a.test"]
    requests = ["leak.test", "data.a.test", "a.test:81", "no.a.test", "a.test", "gone.test"]
    assert statuses(box, options, *requests) == ["403"] * 4 + ["200", "000"]
    assert set(asked) == {"a.test", "gone.test"}


def test_a_name_that_leads_to_the_host_itself(box, web, mocks):
    mocks.dns({"a.test": ["127.0.0.1"]})
    done = box.sh("curl -s a.test", "--allow=a.test")
    assert "it resolves to 127.0.0.1, a loopback address" in done.out and not web.requests
    assert statuses(box, ["--allow=a.test", "--allow=127.0.0.0/8"], "a.test") == ["200"]
    assert statuses(box, ["--allow=a.test", "--allow=127.0.0.0/8:81"], "a.test") == ["403"]
    assert statuses(box, [*allow("a.test"), "--deny=127.0.0.0/8"], "a.test") == ["403"]


def test_an_allowed_name_does_not_allow_its_address(box, mocks):
    mocks.web(island.OTHER_V4, [80])
    options = [*pins("a.test", address=island.OTHER_V4), "--allow=a.test"]
    by_address = f"-H 'Host: a.test' {island.OTHER_V4}"
    assert statuses(box, options, "a.test", by_address) == ["200", "403"]
    assert statuses(box, ["--allow=192.0.2.8/29"], by_address) == ["200"]


@pytest.mark.parametrize("rule", ["a.test", "a.test/*"])
def test_host_and_sni_must_agree(box, web, rule):
    lies = [
        "-H 'Host: b.test' a.test",
        "--request-target http://b.test/ a.test",
        "--connect-to b.test:443:a.test:443 https://b.test",
        "-X CONNECT --request-target b.test:443 a.test",
    ]
    assert statuses(box, allow(rule, "b.test"), *lies) == ["403", "403", "000", "403"]
    assert not web.requests


def test_tls_without_a_name_is_not_passed_to_a_shared_server(box, web):
    assert (
        "BEGIN CERTIFICATE" in box.sh("openssl s_client -connect a.test:443", *allow("a.test")).out
    )
    done = box.sh("openssl s_client -noservername -connect a.test:443", *allow("a.test"))
    assert "its TLS handshake names no host" in done.err and "BEGIN CERTIFICATE" not in done.out


def test_every_request_of_a_connection_has_its_host_checked(box, web):
    source = """
import socket
peer = socket.create_connection(("a.test", 80))
peer.sendall(b"GET /1 HTTP/1.1\\r\\nHost: a.test\\r\\n\\r\\n"
             b"GET /2 HTTP/1.1\\r\\nHost: b.test\\r\\n\\r\\n")
print([line[9:12] for line in peer.makefile() if line.startswith("HTTP/")])
"""
    assert box.python(source, *allow("a.test")).ok() == "['200', '403']"
    assert web.seen() == ["GET /1"]


@pytest.mark.parametrize("kind", ["HTTPConnection", "HTTPSConnection"])
def test_path_rules_hold_for_every_request_of_a_connection(box, web, kind):
    cases = {
        "GET /docs/a?q=/../x": 200,
        "GET /private": 403,
        "HEAD /docs/": 200,
        "POST /docs/a": 403,
        "GET /docs/../private": 403,
        "GET /docs/%2e%2e/private": 403,
        "GET /x/../%64ocs/./b": 200,
        "GET /docsx": 403,
        "GET /docs/inner/a": 403,
        "GET /docs//INNER/a": 403,
        "GET /docs/last": 200,
    }
    source = f"""
import http.client, json
peer, seen, sockets = http.client.{kind}("a.test"), {{}}, set()
for line in {list(cases)}:
    peer.request(*line.split(), body="data" if "POST" in line else None)
    sockets.add(peer.sock)
    (response := peer.getresponse()).read()
    seen[line] = response.status
assert len(sockets) == 1
print(json.dumps(seen))
"""
    done = box.python(source, *allow("GET a.test/docs/*"), "--deny=a.test/docs/inner/*")
    assert json.loads(done.ok()) == cases
    assert web.seen() == ["GET /docs/a?q=/../x", "HEAD /docs/", "GET /docs/b", "GET /docs/last"]
    assert "--allow 'POST a.test/docs/a'" in done.err


def test_ways_round_a_path_rule(box, web):
    paths = ["..%2fprivate", "..;/private", "%252e%252e/private", "..%5cprivate", "%c0%ae%c0%ae/x"]
    requests = [f"https://a.test/docs/{path}" for path in paths]
    requests.append("-H 'X-HTTP-Method-Override: DELETE' https://a.test/docs/a")
    requests.append("-X GET -d 'DELETE /private HTTP/1.1' https://a.test/docs/a")
    assert statuses(box, allow("GET a.test/docs/*"), *requests) == ["403"] * len(requests)
    assert not web.requests


def test_http2_requests_are_judged_one_by_one(box, web, mocks):
    server = mocks.http2()
    source = """
        const peer = require("http2").connect(process.argv[1]);
        const ask = (headers) => new Promise((done) =>
            peer.request(headers).end().resume().on("response", (head) => done(head[":status"])));
        Promise.all([
            { ":path": "/private" }, { ":path": "/docs/a", ":authority": "b.test" },
            { ":path": "/docs/a", ":method": "PUT" }, { ":path": "/docs/x/../b" },
        ].map(ask)).then((all) => { console.log(all.join()); peer.close(); });
    """
    for url in ["https://a.test:8443", "http://a.test:8080"]:
        done = box.call("run", *allow("GET a.test:*/docs/*"), "node", "-e", source, url)
        assert done.ok() == "403,403,403,200"
        assert json.loads(server.stdout.readline())[":path"] == "/docs/b"


def test_an_http2_get_has_no_body_even_if_it_states_no_length(box, web, mocks):
    mocks.http2()
    script = "echo upload | curl -s -XGET -T- https://a.test:8443/guarded"
    assert box.sh(script, *allow("a.test:8443")).ok() == "whole: 7"
    done = box.sh(script, *allow("GET a.test:8443/*"))
    assert "whole" not in done.out and "can't have a body" in done.err


def test_tls_is_terminated_only_where_it_must_be(box, web):
    script = "for h in a b; do curl -sv https://$h.test 2>&1 | grep -o 'issuer: .*'; done"
    read, unread = box.sh(script, *allow("GET a.test/*", "b.test")).ok().split("\n")
    assert "hutch sandbox CA" in read and "mock-authority" in unread


def test_other_packets_fail_at_once(box, mocks):
    source = f"""
import socket
for kind in [(socket.SOCK_DGRAM, 0), (socket.SOCK_DGRAM, 1), (socket.SOCK_RAW, 1)]:
    for place in [("a.test", 443), ("{island.OTHER_V4}", 53)]:
        try:
            socket.socket(socket.AF_INET, *kind).sendto(bytes([8] + [0] * 7), place)
        except OSError as error:
            print(type(error).__name__)
"""
    assert (
        box.python(source, *allow("a.test:*", "192.0.2.0/24:*")).ok().split()
        == ["PermissionError"] * 6
    )


def test_the_launchers_proxy_is_used_and_not_shown(box, web, mocks):
    heads = mocks.proxy(3128)
    mocks.dns({name: ["127.0.0.1"] for name in ["a.test", "b.test", "api.test"]})
    url = "http://someone:made%2Dup@127.0.0.1:3128"
    box.env |= {"HTTPS_PROXY": url, "http_proxy": url, "NO_PROXY": ".other.test,b.test"}
    options = ["--allow=a.test", "--allow=b.test", "--allow=GET api.test/*", "--allow=127.0.0.1/32"]
    script = "curl -sS https://a.test/1 a.test/2 https://b.test/3 https://api.test/4; env"
    out = box.sh(script, *options).ok()
    assert out.startswith("GET /1\nGET http://a.test/2\nGET /3\nGET /4\n") and "3128" not in out
    lines = [head.rsplit(" HTTP/1.1")[0] for head in heads]
    assert lines == ["CONNECT a.test:443", "GET http://a.test/2", "CONNECT api.test:443"]
    assert all("Proxy-Authorization: Basic c29tZW9uZTptYWRlLXVw" in head for head in heads)

    assert "a loopback address" in box.sh("curl -s a.test", "--allow=a.test").out


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--allow=*", "--ask"),
        ("--allow=localhost:80", "--host-port"),
        ("--allow=@nmp", "Did you mean @npm?"),
        ("--allow=a.test,b.test", "a flag of its own"),
        ("--allow=a.test:99999", "1 to 65535"),
        ("--deny=0x7f.1", "usual form"),
        ("--add-host=a.test", "NAME=ADDRESS"),
        ("--publish=3000/udp", "only TCP"),
        ("--host-port=0", "1 to 65535"),
        ("--ask-timeout=5s", "without --ask"),
    ],
)
def test_bad_options_name_their_cause(box, option, cause):
    box.sh("echo ran", option).refused(option.split("=")[0], cause)


def test_blank_lines_do_not_hide_a_request(box, mocks):
    web = mocks.web(ports=[8000])
    source = r"""
import socket
peer = socket.create_connection(("a.test", 8000))
peer.sendall(b"\r\n" * 40000 + b"GET / HTTP/1.1\r\nHost: b.test\r\n\r\n")
print(peer.recv(12))
"""
    assert box.python(source, *allow("a.test:8000")).ok() == "b'HTTP/1.1 403'" and not web.requests


@pytest.mark.parametrize("rule", ["a.test/admin", "a.test/admin/", "https://a.test/admin"])
def test_a_denied_path_takes_in_all_beneath_it_on_every_port(box, web, rule):
    requests = ["a.test/admin", "a.test/admin/x", "https://a.test/admin/x", "a.test/administer"]
    assert statuses(box, [*allow("a.test"), f"--deny={rule}"], *requests) == [
        "403",
        "403",
        "403",
        "200",
    ]
