"""Real clients work unconfigured, whether TLS passes through or is terminated."""

import base64
import errno
import hashlib
import io
import json
import os
import subprocess
import tarfile
import zipfile

import island
import pytest
from harness import SECRET, finish, wait_until
from mocks import allow, pins

WEBSOCKET_SERVER = """
import asyncio, ssl, sys, websockets
async def talk(peer):
    greeting = "hello " + peer.request_headers.get("Authorization", "stranger")
    await peer.send([greeting[:3], greeting[3:-4], greeting[-4:]])
    async for message in peer:
        await peer.send(message)
async def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[1], sys.argv[2])
    await websockets.serve(talk, "127.0.0.1", 8080)
    await websockets.serve(talk, "127.0.0.1", 8443, ssl=context)
    print("ready", flush=True)
    await asyncio.Future()
asyncio.run(main())
"""

WEBSOCKET_CLIENT = """
import asyncio, os, sys, websockets
async def main():
    for url in ["ws://a.test:8080/", "wss://a.test:8443/"]:
        headers = {"Authorization": os.environ["TOKEN"]}
        async with websockets.connect(url, extra_headers=headers) as peer:
            print(await peer.recv())
            for size in [1, 200, 70000]:
                await peer.send("x" * size)
                assert await peer.recv() == "x" * size
asyncio.run(main())
"""

JAVA_CLIENT = """
import java.net.URI;
import java.net.http.*;
public class Get {
    public static void main(String[] words) throws Exception {
        var request = HttpRequest.newBuilder(URI.create("https://a.test/java")).build();
        var text = HttpResponse.BodyHandlers.ofString();
        System.out.print(HttpClient.newHttpClient().send(request, text).body());
        URI.create("http://a.test/old").toURL().openStream().transferTo(System.out);
    }
}
"""


@pytest.fixture(params=["relayed", "terminated"])
def reach(request):
    """Gives the options that allow a host, in one of the two ways."""
    path = "/*" if request.param == "terminated" else ""
    return lambda host: [*pins(host), f"--allow={host}{path}"]


def test_curl(box, web, reach):
    script = "curl -sS http://a.test/one https://a.test/two; env | grep -ci proxy"
    assert box.sh(script, *reach("a.test")).out == "GET /one\nGET /two\n0\n"


def test_a_client_with_an_emptied_environment(box, web, reach):
    assert box.sh("env -i /usr/bin/curl -sS https://a.test/", *reach("a.test")).ok() == "GET /"


def test_python_and_node(box, web, reach):
    script = """
        python3 -c 'import ssl, urllib.request as r
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
print(r.urlopen("https://a.test/python", context=context).read().decode(), end="")'
        node -e 'fetch("https://a.test/node").then(r => r.text()).then(console.log)'
    """
    assert box.sh(script, *reach("a.test")).ok() == "GET /python\nGET /node"


@pytest.mark.costly
def test_java(box, web, reach):
    box.write("Get.java", JAVA_CLIENT)
    done = box.sh("java Get.java", *reach("a.test"), "--env=JAVA_TOOL_OPTIONS=-Xshare:auto")
    assert done.ok() == "GET /java\nGET /old" and "-Xshare:auto" in done.err


def test_npm(box, web):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add(box.write("~/index.js", "module.exports = 42"), "package/index.js")
        manifest = box.write("~/package.json", '{"name": "mock", "version": "1.0.0"}')
        archive.add(manifest, "package/package.json")
    digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
    dist = {"tarball": "https://registry.npmjs.org/mock.tgz", "integrity": f"sha512-{digest}"}
    versions = {"1.0.0": {"name": "mock", "version": "1.0.0", "dist": dist}}
    index = json.dumps({"name": "mock", "dist-tags": {"latest": "1.0.0"}, "versions": versions})
    web.routes["/mock.tgz"] = lambda handler: handler.reply(packed.getvalue())
    web.routes["/mock"] = lambda handler: handler.reply(index, Content_Type="application/json")
    box.write("package.json", '{"dependencies": {"mock": "1"}}')
    box.write(".npmrc", "audit=false\n")

    host, check = pins("registry.npmjs.org"), " >/dev/null && node -p 'require(\"mock\")'"
    assert box.sh("npm install" + check, *host, "--allow=@npm").ok() == "42"
    asked = {request.path for request in web.requests}
    assert asked == {"/mock", "/mock.tgz"}, "npm must not look for a newer npm in each fresh home"
    box.env["NPM_TOKEN"] = SECRET
    script = "echo '//registry.npmjs.org/:_authToken=${NPM_TOKEN}' >~/.npmrc; npm ci" + check
    assert box.sh(script, *host, "--secret=NPM_TOKEN@registry.npmjs.org").ok() == "42"
    assert web.requests[-1].headers["authorization"] == f"Bearer {SECRET}"


def test_pip(box, web, reach):
    wheel, name = io.BytesIO(), "mock-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("mock.py", "print(42)")
        archive.writestr(
            "mock-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: mock\nVersion: 1.0\n"
        )
        archive.writestr("mock-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("mock-1.0.dist-info/RECORD", "")
    page = f'<!DOCTYPE html><a href="/files/{name}">{name}</a>'
    web.routes["/simple/mock"] = lambda handler: handler.reply(page, Content_Type="text/html")
    web.routes["/files/"] = lambda handler: handler.reply(wheel.getvalue())
    script = "python3 -m pip install -q --disable-pip-version-check -t . mock && python3 mock.py"
    assert box.sh(script, *reach("pypi.org")).ok() == "42"


def serve_git(box, handler):
    path, _, query = handler.path.partition("?")
    env = {
        **box.env,
        "GIT_PROJECT_ROOT": str(box.home),
        "GIT_HTTP_EXPORT_ALL": "1",
        "REMOTE_USER": "someone",
        "REQUEST_METHOD": handler.command,
        "PATH_INFO": path,
        "QUERY_STRING": query,
        "CONTENT_TYPE": handler.headers["content-type"] or "",
    }
    command = ["git", "http-backend"]
    done = subprocess.run(
        command, input=handler.body, env=env, capture_output=True, **box.as_user()
    )
    head, _, body = done.stdout.partition(b"\r\n\r\n")
    handler.reply(body, **dict(line.split(": ", 1) for line in head.decode().split("\r\n")))


def test_git_over_https_with_a_secret(repo, web):
    repo.host("git clone -q --bare . ~/remote.git").ok()
    basic = "Basic " + base64.b64encode(f"someone:{SECRET}".encode()).decode()

    def guarded(handler):
        if handler.headers["authorization"] == basic:
            return serve_git(repo, handler)
        handler.reply("", 401, WWW_Authenticate='Basic realm="mock"')

    web.routes["/remote.git"] = guarded
    repo.env["TOKEN"] = SECRET
    script = """
        git clone -q https://someone:$TOKEN@a.test/remote.git /tmp/copy && cd /tmp/copy
        head -c 3000000 /dev/urandom >large && git add large && git commit -qm two && git push -q
    """
    repo.sh(script, *pins(), "--secret=TOKEN@a.test").ok()
    assert repo.host("git -C ~/remote.git log --format=%s").ok() == "two\none"


def test_git_may_fetch_but_not_push(repo, web):
    repo.host("git clone -q --bare . ~/remote.git").ok()
    web.routes["/remote.git"] = lambda handler: serve_git(repo, handler)
    script = (
        "git clone -q https://a.test/remote.git /tmp/c && cd /tmp/c && git push -q origin @:new"
    )
    done = repo.sh(script, *allow("GET a.test/*", "POST a.test/*/git-upload-pack"))
    assert done.code != 0 and "--allow 'POST a.test/remote.git/git-receive-pack'" in done.err
    repo.sh(script, *allow("a.test")).ok()


def test_git_over_ssh(repo, mocks):
    server = repo.top / "server"
    repo.host(f"git clone -q --bare . {server}/remote.git").ok()
    subprocess.run(["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", server / "key"], check=True)
    repo.write("key", (server / "key").read_text(), 0o600)
    subprocess.run(["chown", "-R", str(island.ssh_uid()), server], check=True)
    settings = [f"HostKey {server}/key", f"AuthorizedKeysFile {server}/key.pub", "StrictModes no"]
    sshd = ["/usr/sbin/sshd", "-i", "-f/dev/null", *(f"-o{setting}" for setting in settings)]
    how = {"user": island.ssh_uid(), "env": {}, "cwd": "/"}
    mocks.tcp(22, lambda peer: subprocess.run(sshd, stdin=peer, stdout=peer, **how))

    script = f"""
        export GIT_SSH_COMMAND="ssh -i $PWD/key -o StrictHostKeyChecking=no"
        git clone -q {island.SSH_USER}@a.test:{server}/remote.git /tmp/copy && cat /tmp/copy/file
    """
    assert repo.sh(script, "--read=key", *allow("a.test:22")).ok() == "one"
    done = repo.sh(f"({script}) 2>&1", *allow("a.test"))
    assert done.code != 0 and "To allow it: --allow a.test:22" in done.out


def test_websockets(box, mocks, web, authority):
    mocks.program("python3", "-c", WEBSOCKET_SERVER, authority.leaf, authority.key)
    options = allow("a.test:8080", "a.test:8443")
    assert box.python(WEBSOCKET_CLIENT, *options, "--env=TOKEN=x").ok() == "hello x\nhello x"

    box.env["TOKEN"] = SECRET
    plain, secure = box.python(WEBSOCKET_CLIENT, *options, "--secret=TOKEN@a.test").ok().split("\n")
    assert plain.startswith("hello hutch-secret-") and secure == "hello " + "*" * len(SECRET)


@pytest.mark.parametrize("port", [25, 443])
def test_a_server_that_speaks_first(box, mocks, port):
    mocks.echo(port, b"220 ready\r\n")
    source = f"import socket; print(socket.create_connection(('a.test', {port})).recv(99))"
    assert box.python(source, *allow(f"a.test:{port}")).ok() == r"b'220 ready\r\n'"


@pytest.mark.parametrize("first", [b"\0\1binary", b"PING\r\n", b"word"])
def test_other_protocols_pass_whole_and_may_half_close(box, mocks, first):
    mocks.echo(5432)
    source = f"""
import os, socket, threading
peer, data = socket.create_connection(("a.test", 5432)), os.urandom(20_000_000)
peer.sendall({first})
assert peer.recv(99) == {first}
threading.Thread(target=lambda: (peer.sendall(b"\\n" + data), peer.shutdown(1))).start()
print(peer.makefile("rb").read() == b"\\n" + data)
"""
    assert box.python(source, *allow("a.test:5432")).ok() == "True"


def test_large_bodies_arrive_whole(box, web, reach):
    data = os.urandom(20_000_000)
    box.write("sent", "").write_bytes(data)
    web.routes["/back"] = lambda handler: handler.reply(handler.body)
    web.routes["/chunks"] = lambda handler: handler.stream([handler.body[:7], handler.body[7:]])
    script = """
        for url in http://a.test https://a.test; do
            curl -sS -T sent $url/back | cmp - sent && curl -sS -T - $url/chunks <sent | cmp - sent
        done
    """
    assert box.sh(script, *reach("a.test")).ok() == ""
    assert [request.body == data for request in web.requests] == [True] * 4


def test_what_is_sent_just_before_the_end_arrives(box, mocks):
    received = []
    mocks.tcp(9000, lambda peer: received.append(len(peer.makefile("rb").read())))
    source = "import socket; socket.create_connection(('a.test', 9000)).sendall(bytes(1000000))"
    box.python(source, *allow("a.test:9000")).ok()
    wait_until(lambda: received)
    assert received == [1000000]


def test_the_first_instruction_can_connect(box, web):
    words = [box.hutch, "run", *allow("a.test"), "curl", "-sS", "http://a.test/"]
    assert {finish(run).ok() for run in [box.spawn(words) for _ in range(12)]} == {"GET /"}


@pytest.mark.skipif(not island.has_ipv6(), reason="this kernel has no IPv6")
def test_hosts_and_addresses_of_either_family(box, mocks):
    mocks.web(island.OTHER_V6, [80])
    mocks.web(island.OTHER_V4, [80])
    both = [*pins("a.test", address=island.OTHER_V6), *pins("a.test", address=island.OTHER_V4)]
    assert box.sh("curl -sS a.test/6", both[0], "--allow=a.test").ok() == "GET /6"
    for address in [f"[{island.OTHER_V6}]", island.OTHER_V4]:
        assert box.sh(f"curl -sS {address}/", f"--allow={address}").ok() == "GET /"
    assert (
        "--allow '[2001:db8::10]'" in box.sh("curl -sS [2001:db8::10]", "--allow=[2001:db8::1]").out
    )

    island.set_ipv6(False)
    try:
        assert box.sh("curl -sS a.test/4", *both, "--allow=a.test").ok() == "GET /4"
    finally:
        island.set_ipv6(True)


def test_localhost_stays_the_sandboxes_own(box, web):
    source = """
import socket
with socket.create_server(("0.0.0.0", 8000)):
    socket.create_connection(("localhost", 8000))
print(socket.socket().connect_ex(("127.0.0.1", 80)))
"""
    assert box.python(source, *allow("a.test", "127.0.0.0/8")).ok() == str(errno.ECONNREFUSED)


def test_names_resolve_when_the_hosts_etc_is_shared(box, web):
    assert box.sh("curl -sS https://a.test/", *allow("a.test"), "--read=/etc").ok() == "GET /"


def test_urgent_data_does_not_stall_a_connection(box, mocks):
    mocks.echo(7000)
    source = r"""
import socket
peer = socket.create_connection(("a.test", 7000))
peer.send(b"\0"), peer.recv(1), peer.send(b"!", socket.MSG_OOB), peer.send(b"after")
print(peer.recv(5, socket.MSG_WAITALL))
"""
    assert box.python(source, *allow("a.test:7000")).ok() == "b'after'"


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 2\r\nContent-Length: 2\r\n\r\nhi",
        b"Connection: Transfer-Encoding\r\nTransfer-Encoding: chunked\r\n\r\n2 \r\nhi\r\n0\r\n\r\n",
        b"Server: old\n\nhi",
    ],
)
def test_untidy_responses_get_through(box, mocks, rest):
    mocks.tcp(80, lambda peer: peer.recv(999) and peer.sendall(b"HTTP/1.1 200 OK\r\n" + rest))
    assert box.sh("curl -sS a.test", *allow("a.test")).ok() == "hi"
