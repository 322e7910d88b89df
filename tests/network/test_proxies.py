"""The launcher's proxies, and the addresses that its VPN gives to names."""

import island
import pytest
from harness import SECRET

LOGIN = "some%3Aone:made%2Dup"
FETCH = 'curl -sS https://a.test/1 http://a.test/2 https://api.test/3 -H "X-Key: $TOKEN"'


def test_socks5_carries_every_protocol_and_shows_no_password(box, web, mocks):
    asked = mocks.socks(1080, (b"some:one", b"made-up"))
    mocks.dns({})
    mocks.echo(2222, b"first\n")
    box.env |= {"ALL_PROXY": f"SOCKS5H://{LOGIN}@127.0.0.1\r\n", "TOKEN": SECRET}
    options = ["--allow=a.test", "--allow=a.test:2222", "--secret=TOKEN@api.test"]
    out = box.sh(f"{FETCH}; bash -c 'head -n1 </dev/tcp/a.test/2222'; env", *options).ok()
    assert out.startswith("GET /1\nGET /2\nGET /3\nfirst\n") and "made" not in out
    assert asked == ["a.test:443", "a.test:80", "api.test:443", "a.test:2222"]
    assert web.requests[2].headers["x-key"] == SECRET
    assert not any(request.headers["proxy-authorization"] for request in web.requests)
    assert "made" not in box.call("explain", "--allow=a.test").ok()

    for login, cause in [("some:made-up@", "turned the login down"), ("", "wants a login")]:
        box.env["ALL_PROXY"] = f"socks5://{login}127.0.0.1:1080"
        done = box.sh("curl -s a.test", "--allow=a.test")
        assert cause in done.out and cause in done.err and "made-up" not in done.out + done.err


@pytest.mark.parametrize(
    ("scheme", "host"),
    [("socks5", island.OTHER_V4), ("socks4", island.OTHER_V4), ("socks4a", "a.test")],
)
def test_socks_is_told_the_address_that_was_checked(box, web, mocks, scheme, host):
    asked = mocks.socks(1080)
    mocks.dns({"a.test": [island.OTHER_V4], "b.test": ["127.0.0.1"], "api.test": ["198.18.0.5"]})
    box.env["all_proxy"] = f"{scheme}://127.0.0.1:1080"
    out = box.sh("curl -s a.test b.test api.test", "--allow=*.test").ok().splitlines()
    assert out[0] == out[2] == "GET /" and "a loopback address" in out[1]
    assert asked == [f"{host}:80", "api.test:80"]


def test_an_https_proxy_is_verified(box, web, mocks):
    heads = mocks.proxy(3443, tls=True)
    mocks.dns({"b.test": ["127.0.0.1"], "other.test": ["127.0.0.1"]})
    box.env["ALL_PROXY"] = f"https://{LOGIN}@b.test:3443"
    web.routes["/large"] = lambda request: request.reply(request.body * 3)
    large = "head -c 3000000 /dev/zero | curl -sS -T- -HExpect: https://a.test/large | wc -c"
    for rule in ["a.test", "a.test/*"]:
        script = f"curl -sS https://a.test/1 a.test/2; {large}"
        assert box.sh(script, f"--allow={rule}").ok() == "GET /1\nGET http://a.test/2\n9000000"
    assert len(heads) == 6 and all("Basic c29tZTpvbmU6bWFkZS11cA==" in head for head in heads)

    box.env["ALL_PROXY"] = f"https://{LOGIN}@other.test:3443"
    assert "the proxy: its certificate" in box.sh("curl -s a.test", "--allow=a.test").out
    box.env["ALL_PROXY"] = f"https://{LOGIN}@b.test:3443"
    del box.env["SSL_CERT_FILE"]
    assert "with that in SSL_CERT_FILE" in box.sh("curl -s a.test", "--allow=a.test").out
    assert len(heads) == 6


def test_a_retry_opens_another_tunnel_and_plain_http_gets_no_secret(box, web, mocks):
    heads = mocks.proxy(3443, tls=True)
    mocks.dns({"b.test": ["127.0.0.1"]})
    box.env["ALL_PROXY"] = "https://b.test:3443"
    web.routes["/3"] = lambda request: request.reply(
        "done\n", 200 if "fresh" in request.headers["x-key"] else 401
    )
    used = box.home / "used"
    command = f"printf made-up-; test -e {used} && echo fresh || echo stale; touch {used}"
    options = [f"--secret-from=TOKEN={command}", "--secret=TOKEN@api.test", "--allow=api.test"]
    script = 'curl -fsS https://api.test/3 http://api.test/4 -H "X-Key: $TOKEN"'
    assert box.sh(script, *options).ok() == "done\nGET http://api.test/4"
    assert [head.split()[0] for head in heads] == ["CONNECT", "CONNECT", "GET"]
    assert "made-up" not in heads[2]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("ftp://me:made-up@b.test", "its scheme is not"),
        ("socks5://me:made-up%00@b.test", "%00"),
        (f"socks5://me:{'made-up' * 40}@b.test", "255 bytes"),
        ("socks5h://me:made-up@b.test:x", "socks5h://[USER:PASSWORD@]HOST:PORT"),
    ],
    ids=["scheme", "nul", "long", "port"],
)
def test_a_bad_proxy_names_its_cause(box, url, cause):
    box.env["ALL_PROXY"] = url
    done = box.sh("true", "--allow=a.test")
    done.refused("$ALL_PROXY", cause)
    assert "made-up" not in done.err


@pytest.fixture
def vpn():
    """Addresses of this namespace's loopback. 198.18.0.1 stands for the VPN's own device."""
    island.set_alias("lo:2", "198.18.0.1", "255.255.0.0")
    island.set_alias("lo:3", "100.64.0.7")
    yield
    island.set_device("lo:2", False)
    island.set_device("lo:3", False)


def test_fake_addresses_pass_only_if_the_resolver_makes_them_up(box, mocks, vpn):
    web = mocks.web("0.0.0.0", [80])
    records = {"a.test": ["198.18.0.5"], "b.test": ["198.18.0.1"], "x.wild.test": ["198.18.0.6"]}
    mocks.dns(records)
    script = "curl -s a.test b.test x.wild.test"
    options = ["--allow=a.test", "--allow=b.test", "--allow=*.wild.test"]
    assert box.sh(script, *options).ok().count("a reserved address") == 3

    records["fake-ip-probe.example.com"] = ["198.18.0.9"]
    named, own, chosen = box.sh(script, *options).ok().splitlines()
    assert named == "GET /" and "a reserved address" in own
    assert "in full: --allow x.wild.test" in chosen
    assert "forbids it" in box.sh("curl -s a.test", *options, "--deny=198.18.0.0/15").ok()
    assert len(web.requests) == 1


def test_a_tailnets_machines_go_only_by_their_own_names(box, mocks, vpn):
    web = mocks.web("100.64.0.7", [80])
    mocks.dns({name: ["100.64.0.7"] for name in ["db.tail1.ts.net", "db.corp.test", "a.test"]})
    options = ["--allow=*.tail1.ts.net", "--allow=db", "--allow=a.test"]
    out = box.sh("curl -s db.tail1.ts.net/1 db/2 a.test/3", *options).ok()
    assert "a private address" in out and web.seen() == ["GET /1", "GET /2"]


def test_plain_http_passes_by_a_proxy_for_https_however_late_it_speaks(box, web, mocks):
    heads = mocks.proxy(3128)
    mocks.dns({"a.test": ["127.0.0.1"]})
    box.env["HTTPS_PROXY"] = "127.0.0.1:3128"
    script = r"""exec 3<>/dev/tcp/a.test/80; sleep 0.1
        printf 'GET /late HTTP/1.0\r\nHost: a.test\r\n\r\n' >&3; tail -n1 <&3"""
    done = box.call("run", "--allow=a.test", "--allow=127.0.0.1:80", "--", "bash", "-c", script)
    assert done.ok() == "GET /late" and heads == []
    assert "a.test:80" in box.call("log").ok()


def test_a_closed_port_looks_closed_through_socks(box, mocks):
    asked = mocks.socks(1080)
    mocks.dns({})
    mocks.echo(7000, b"open\n")
    box.env["ALL_PROXY"] = "socks5h://127.0.0.1:1080"
    script = "bash -c ': </dev/tcp/a.test/7001 || echo closed; head -n1 </dev/tcp/a.test/7000'"
    assert box.sh(script, "--allow=a.test:*").ok() == "closed\nopen"
    assert asked == ["a.test:7001", "a.test:7000"]
