"""`hutch image pull`, from real registries and from mocks that misbehave."""

import json
import os
import pty
import signal
import socket
import tarfile
import threading

import pytest
from harness import PATIENCE_S, SECRET, finish, wait_until
from mocks import join, read_head
from oci import ARCH, Blobs, content, digest, file, images, layers_of, load, merged, stored
from registries import BASIC, LOGIN, OPEN, REFRESH_TOKEN, TOKEN, USER, serve

MOCK = "localhost:6000"


def pull(box, *words):
    return box.call("image", "pull", *words)


def log_in(box, **config):
    box.write("~/.docker/config.json", json.dumps(config))


def trust(box, authority):
    box.env["SSL_CERT_FILE"] = str(box.write("~/ca.pem", authority.certificate.read_text()))


@pytest.fixture
def blobs():
    made = Blobs()
    made.top = made.image([file("a", "one")], [file("b", "two")])
    made.last = f"/v2/app/blobs/{made.layers[-1]['digest']}"
    return made


@pytest.fixture
def web(mocks):
    return mocks.web(ports=[6000, 6443])


def test_pull_shares_layers(any_box, registries, tools):
    assert "downloading layer 1 of 1" in pull(any_box, f"{OPEN}/base").err
    done = pull(any_box, f"{OPEN}/app")
    assert "layer 2 of 2" in done.err and "layer 1" not in done.err
    assert content(layers_of(any_box, done.ok())) == content([tools.root])
    assert len(stored(any_box, "layers")) == 2 and pull(any_box, f"{OPEN}/app").err == ""
    pinned = f"{OPEN}/app@{images(any_box)[done.ok()]['digest']}"
    assert layers_of(any_box, pull(any_box, pinned).ok()) == layers_of(any_box, done.ok())
    pull(any_box, f"{OPEN}/app:nope").refused("404", "manifest unknown")


@pytest.mark.parametrize("form", ["zstd", "v2s2"])
def test_zstd_and_dockers_own_types(root_box, registries, tools, form):
    flags = {"zstd": "--dest-compress-format zstd", "v2s2": "--format v2s2"}[form]
    tools.copy("oci:layout:app", "dir:plain", "--dest-decompress")
    tools.copy("dir:plain", f"dir:{form}", f"--dest-compress {flags}")
    assert {"zstd": "+zstd", "v2s2": "vnd.docker"}[form] in tools.sh(f"cat {form}/manifest.json")
    tools.copy(f"dir:{form}", f"docker://{OPEN}/{form}", "--preserve-digests")
    name = pull(root_box, f"{OPEN}/{form}").ok()
    assert content(layers_of(root_box, name)) == content([tools.root])


def test_an_index_gives_this_machines_image(root_box, registries, tools):
    blobs, entries = Blobs(), []
    for arch, variant in [("unknown", ""), ("s390x", ""), (ARCH, "v9"), (ARCH, "")]:
        entry = blobs.image([file("arch", arch + variant)], architecture=arch)
        platform = {"os": "linux", "architecture": arch, "variant": variant}
        entries.append({**entry, "platform": platform})
    path = blobs.write(root_box.top / "many", all=blobs.index(*entries))
    tools.copy(f"oci:{path}:all", f"docker://{OPEN}/many", "--all")
    for flags, expected in [([], ARCH), (["--platform", "linux/s390x"], "s390x")]:
        name = pull(root_box, f"{OPEN}/many", *flags).ok()
        assert content(layers_of(root_box, name)) == {"arch": expected}
        assert len(stored(root_box, "layers")) == 1
    pull(root_box, f"{OPEN}/many", "--platform=linux/mips").refused("linux/mips", "linux/s390x")


def test_basic_auth_over_tls(box, registries, authority):
    pull(box, f"{BASIC}/app").refused("certificate", "SSL_CERT_FILE")
    trust(box, authority)
    log_in(box, auths={TOKEN: {"auth": LOGIN}})
    pull(box, f"{BASIC}/app").refused("401", "none stored", f"docker login {BASIC}")
    log_in(box, auths={f"https://{BASIC}/v1/": {"auth": LOGIN}})
    pull(box, f"{BASIC}/app").ok()


def test_token_auth(box, registries):
    pull(box, f"{TOKEN}/public").ok()
    pull(box, f"{TOKEN}/app").refused("401", "none stored")
    log_in(box, auths={TOKEN: {"username": USER, "password": "wrong"}})
    pull(box, f"{TOKEN}/app").refused("token server", "does not open it")
    for entry in [{"auth": LOGIN}, {"identitytoken": REFRESH_TOKEN}]:
        config = box.write("~/elsewhere/config.json", json.dumps({"auths": {TOKEN: entry}}))
        box.env["DOCKER_CONFIG"] = str(config.parent)
        pull(box, f"{TOKEN}/app").ok()
    config.write_text(f'{{"auths": {SECRET}')
    done = pull(box, f"{TOKEN}/app")
    done.refused(str(config), "line 1")
    assert SECRET[:4] not in done.err


def test_credential_helpers_are_never_found_through_the_workspace(box, registries):
    answer = json.dumps({"Username": USER, "Secret": SECRET})
    script = f"[ $1 = get ] && [ $(cat) = {TOKEN} ] && echo '{answer}'"
    box.script("~/bin/docker-credential-mock", script)
    for name in ["docker-credential-mock", "docker-credential-planted", "cat"]:
        box.script(f"bin/{name}", f"touch {box.top}/ran")
    box.env["PATH"] = f"bin:{box.path('bin')}:{box.path('~/bin')}:/usr/bin"
    for config in [{"credsStore": "mock"}, {"credsStore": "no", "credHelpers": {TOKEN: "mock"}}]:
        log_in(box, **config)
        pull(box, f"{TOKEN}/app").ok()
    log_in(box, credsStore="planted")
    pull(box, f"{TOKEN}/app").refused("docker-credential-planted is not on PATH")
    pull(box, f"{TOKEN}/public").ok()
    log_in(box, credsStore="x/../planted")
    pull(box, f"{TOKEN}/app").refused("name of a credential helper")
    assert not (box.top / "ran").exists()


@pytest.fixture
def proxied(root_box, mocks, authority):
    """A proxy that leads every name to the mock's port with TLS. Lists what it was asked for."""
    asked = []

    def tunnel(connection):
        asked.append(read_head(connection).split()[1].decode())
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(("127.0.0.1", 6443)) as server:
            join(connection, server)

    mocks.tcp(3128, tunnel)
    trust(root_box, authority)
    root_box.env["HTTPS_PROXY"] = "http://127.0.0.1:3128"
    return asked


def guard(web, route, challenge="Basic realm=mock"):
    web.routes["/v2/"] = lambda request: (
        route(request)
        if request.headers["authorization"]
        else request.reply("", 401, WWW_Authenticate=challenge)
    )


def test_dockers_names_and_the_launchers_proxy(root_box, web, blobs, proxied):
    guard(web, serve(web, blobs, blobs.top))
    log_in(root_box, auths={"https://index.docker.io/v1/": {"auth": LOGIN}})
    assert pull(root_box, "debian").ok() == "docker.io/library/debian:latest"
    assert set(proxied) == {"registry-1.docker.io:443"}
    assert web.seen()[0] == "GET /v2/library/debian/manifests/latest"


def test_a_login_follows_no_redirect(root_box, web, blobs, proxied):
    web.routes[blobs.last] = lambda request: request.reply("", 307, Location="https://b.test/blob")
    web.routes["/blob"] = lambda request: request.reply("", 401, WWW_Authenticate="Basic")
    guard(web, serve(web, blobs, blobs.top))
    log_in(root_box, auths={"a.test": {"auth": LOGIN}})
    pull(root_box, "a.test/app").refused("storage answered 401")
    web.routes["/blob"] = lambda request: request.reply(blobs[blobs.layers[-1]["digest"]])
    pull(root_box, "a.test/app").ok()
    sent = {(request.headers["host"], request.headers["authorization"]) for request in web.requests}
    assert sent == {("a.test", None), ("a.test", f"Basic {LOGIN}"), ("b.test", None)}


def test_another_registry_behind_a_redirect_gets_only_its_own_token(root_box, web, blobs, proxied):
    challenge = 'Bearer realm="https://b.test/token",scope="repository:there:pull"'
    web.routes["/v2/app/"] = lambda request: (
        request.reply("", 307, Location=f"https://b.test{request.path.replace('app', 'there', 1)}")
        if request.headers["authorization"]
        else request.reply("", 401, WWW_Authenticate="Basic")
    )
    web.routes["/token"] = lambda request: request.reply('{"token": "anonymous"}')
    guard(web, serve(web, blobs, blobs.top), challenge)
    log_in(root_box, auths={"a.test": {"auth": LOGIN}})
    name = pull(root_box, "a.test/app").ok()
    assert content(layers_of(root_box, name)) == {"a": "one", "b": "two"}
    assert "GET /token?scope=repository%3Athere%3Apull" in web.seen()
    sent = {(request.headers["host"], request.headers["authorization"]) for request in web.requests}
    assert sent == {
        *[("a.test", None), ("a.test", f"Basic {LOGIN}")],
        *[("b.test", None), ("b.test", "Bearer anonymous")],
    }


def test_a_short_rate_limit_is_waited_out(root_box, web, blobs):
    waits = ["3600", "1"]

    def limit(request):
        if not waits:
            return route(request)
        request.reply("", 429, Retry_After=waits.pop(0))

    web.routes[blobs.last] = limit
    route = serve(web, blobs, blobs.top)
    pull(root_box, f"{MOCK}/app").refused("429", "rate limit")
    done = pull(root_box, f"{MOCK}/app")
    assert done.ok() and "a wait of 1 s" in done.err


def test_podmans_logins_are_read(box, web, blobs):
    guard(web, serve(web, blobs, blobs.top))
    log_in(box, auths={"elsewhere.test": {"auth": LOGIN}})
    box.env["XDG_RUNTIME_DIR"] = str(box.mkdir("~/run"))
    pull(box, f"{MOCK}/app").refused("none stored")
    for name in ["~/run/containers/auth.json", "~/.config/containers/auth.json", "~/named"]:
        path = box.write(name, json.dumps({"auths": {MOCK: {"auth": LOGIN}}}))
        if name == "~/named":
            box.env["REGISTRY_AUTH_FILE"] = str(path)
        pull(box, f"{MOCK}/app").ok()
        path.unlink()


def test_only_a_local_registry_may_do_without_tls(root_box, mocks, web, blobs, proxied):
    log_in(root_box, auths={"a.test": {"auth": LOGIN}})
    guard(web, None, f'Bearer realm="http://{MOCK}/token"')
    pull(root_box, "a.test/app").refused("has no TLS")
    for target, cause in [(f"http://{MOCK}/x", "has no TLS"), ("file:///etc/passwd", "HTTPS")]:
        web.routes["/v2/"] = lambda request, to=target: request.reply("", 302, Location=to)
        pull(root_box, "a.test/app").refused(cause)
    assert {request.headers["host"] for request in web.requests} == {"a.test"}

    plain = mocks.web(address="192.0.2.10", ports=[6000])
    root_box.env["NO_PROXY"] = "192.0.2.10"
    pull(root_box, "192.0.2.10:6000/app").refused("Only a registry on localhost")
    assert plain.requests == []


def test_a_registry_that_lies_leaves_nothing(box, web, blobs):
    route, last = serve(web, blobs, blobs.top), blobs[blobs.layers[-1]["digest"]]
    tag = "/v2/app/manifests/latest"
    for path, answer, cause in [
        (blobs.last, lambda r: r.reply(last[:-1] + b"!"), "corrupt"),
        (blobs.last, lambda r: r.reply(last + b"!"), "sent more than"),
        (blobs.last, lambda r: r.reply("", 302, Location=r.path), "more than 5 times"),
        (tag, lambda r: r.reply(" " * (5 << 20)), "sent more than"),
        (tag, lambda r: r.reply("<html>"), "not valid JSON"),
        (tag, lambda r: r.reply("", A="a" * 40000, B="b" * 40000), "headers that are too long"),
        (tag, lambda r: r.reply("{}", Docker_Content_Digest=digest(b"")), "corrupt"),
        (tag, lambda r: r.reply('{"schemaVersion": 1}'), "schema version 2"),
        (tag, lambda r: r.reply("", 401, WWW_Authenticate="Negotiate"), "neither Basic"),
        (tag, lambda r: r.reply('{"errors": [{"message": "\\u001b"}]}', 429), "429: \\x1b"),
    ]:
        web.routes = {path: answer, "/v2/": route}
        pull(box, f"{MOCK}/app").refused(cause)
        assert stored(box) == []
    pull(box, f"{MOCK}/app@{digest(b'other')}").refused("corrupt")
    pull(box, "localhost:1/app").refused("cannot fetch from")


def test_a_cut_download_is_tried_again(root_box, web, blobs):
    def cut(request):
        del web.routes[blobs.last]
        request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nstart")
        request.close_connection = True

    web.routes[blobs.last] = cut
    serve(web, blobs, blobs.top)
    name = pull(root_box, f"{MOCK}/app").ok()
    assert content(layers_of(root_box, name)) == {"a": "one", "b": "two"}
    assert web.seen().count(f"GET {blobs.last}") == 2


@pytest.fixture
def gate(web, blobs):
    """Holds back the last layer until it is set."""
    opened = threading.Event()
    web.routes[blobs.last] = lambda request: opened.wait(PATIENCE_S) and route(request)
    route = serve(web, blobs, blobs.top)
    yield opened
    opened.set()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_pull_leaves_nothing_half_made(box, web, blobs, gate, number):
    process = box.spawn([box.hutch, "image", "pull", f"{MOCK}/app"])
    wait_until(lambda: f"GET {blobs.last}" in web.seen())
    process.send_signal(number)
    assert finish(process).code == -number and images(box) == {}
    wait_until(lambda: not box.survivors())
    assert stored(box) == (stored(box, "drafts") if number == signal.SIGKILL else [])
    gate.set()
    pull(box, f"{MOCK}/app").ok()
    assert stored(box, "drafts") == []


def test_pulls_and_rm_at_once(any_box, web, blobs, gate):
    first = Blobs()
    path = first.write(any_box.top / "first", a=first.image([file("a", "one")]))
    any_box.call("image", "import", path, "first").ok()
    processes = [any_box.spawn([any_box.hutch, "image", "pull", f"{MOCK}/app"]) for _ in range(3)]
    wait_until(lambda: web.seen().count(f"GET {blobs.last}") == 3)
    any_box.call("image", "rm", "first").ok()
    gate.set()
    [name] = {finish(process).ok() for process in processes}
    assert content(layers_of(any_box, name)) == {"a": "one", "b": "two"}
    assert len(stored(any_box)) == 3


def test_a_terminal_gets_bars(root_box, web, blobs):
    serve(web, blobs, blobs.top)
    ours, theirs = pty.openpty()
    root_box.call("image", "pull", f"{MOCK}/app", stderr=theirs).ok()
    os.write(theirs, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(ours, 65536)
    for step in [b"downloading", b"unpacking"]:
        assert b"\rhutch: %s layer 2 of 2 [====================]" % step in shown
    os.close(ours)
    os.close(theirs)


@pytest.mark.costly
def test_debian_from_mmdebstrap_arrives_whole(root_box, registries, tools, fixtures):
    root = fixtures / "debian/root.tar"
    tools.sh(f"""
        umoci init --layout debian && umoci new --image debian:12
        umoci raw add-layer --image debian:12 {root}
    """)
    tools.copy("oci:debian:12", f"docker://{OPEN}/debian:12")
    [layer] = layers_of(root_box, pull(root_box, f"{OPEN}/debian:12").ok())
    with tarfile.open(root) as archive:
        members = [info for info in archive if not info.isdev()]
        assert len(merged([layer])) + 1 == len(members) > 5000
        for info in members:
            path = layer / info.name
            assert path.lstat().st_gid - layer.stat().st_gid == info.gid
            assert not info.issym() or os.readlink(path) == info.linkname
            assert not info.isfile() or path.read_bytes() == archive.extractfile(info).read()
    query = root_box.sh("dpkg-query -Wf '${Status}' apt", "--image", f"{OPEN}/debian:12")
    assert query.ok() == "install ok installed"


def test_naming_a_layer_of_another_image_does_not_get_it(box, blobs, web):
    load(box, [file("a", "one")], name="private")
    serve(web, blobs, blobs.top)
    web.routes = {
        f"/v2/app/blobs/{blobs.layers[0]['digest']}": lambda request: request.reply("", 404),
        **web.routes,
    }
    pull(box, f"{MOCK}/app").refused("layer 1", "404")
