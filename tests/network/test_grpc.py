"""gRPC and the parts of HTTP/2 that it leans on, with real clients and servers."""

import struct
from pathlib import Path

import pytest
from harness import SECRET
from mocks import allow

CLIENT = """
import asyncio, os, grpc

async def failure(call):
    try:
        await call
    except grpc.RpcError as error:
        return f"{error.code().name} {error.details()}"

async def converse(call, words):
    for word in words:
        await call.write(word)
        assert await call.read() == word

async def main(port):
    where = f"a.test:{port}"
    channel = (grpc.aio.insecure_channel(where) if port == 8080
               else grpc.aio.secure_channel(where, grpc.ssl_channel_credentials()))
    unary = channel.unary_unary("/mock.Echo/Unary")
    mirror = channel.stream_stream("/mock.Echo/Mirror")
    token = [("authorization", os.environ.get("TOKEN", "none"))]
    call = unary(b"x" * 3_000_000, metadata=token)
    print(len(await call), (await call.trailing_metadata())["seen"])
    await converse(mirror(), [b"one", b"two"])

    calls = [mirror() for _ in range(150)]
    await asyncio.wait_for(asyncio.gather(*(converse(call, [b"all open"]) for call in calls)), 60)
    for call in calls:
        await call.done_writing()
    print({(await call.code()).name for call in calls})
    print(await failure(channel.unary_unary("/mock.Echo/Missing")(b"")))
    print(await failure(channel.unary_unary("/mock.Other/Call")(b"")))

asyncio.run(main(int(os.environ["PORT"])))
"""


@pytest.fixture
def server(web, mocks, authority):
    pytest.importorskip("grpc")
    script = Path(__file__).parent / "grpc_server.py"
    return mocks.program("python3", script, authority.key, authority.leaf)


@pytest.mark.parametrize(
    ("port", "guard"),
    [(8080, "none"), (8443, "secret"), (8443, "path")]
    + [pytest.param(*case, marks=pytest.mark.slow) for case in [(8080, "path"), (8443, "none")]],
)
def test_calls_of_every_kind(box, server, port, guard):
    box.env["TOKEN"] = SECRET
    options = allow(f"POST a.test:{port}/mock.Echo/*" if guard == "path" else f"a.test:{port}")
    options += ["--secret=TOKEN@a.test"] if guard == "secret" else []
    lines = box.python(CLIENT, f"--env=PORT={port}", *options).ok().splitlines()
    assert lines[:3] == [
        f"3000000 {'*' * len(SECRET) if guard == 'secret' else 'none'}",
        "{'OK'}",
        "NOT_FOUND no such thing",
    ]
    assert server.stdout.readline().strip() == (SECRET if guard == "secret" else "none")
    refusal = f"PERMISSION_DENIED hutch: blocked POST a.test:{port}/mock.Other/Call: no rule"
    assert lines[3].startswith(refusal if guard == "path" else "UNIMPLEMENTED")


def test_a_refused_connection_ends_the_call_with_its_reason(box, web):
    pytest.importorskip("grpc")
    source = """
import grpc
for channel in [grpc.insecure_channel("b.test:8080"),
                grpc.secure_channel("a.test:8443", grpc.ssl_channel_credentials())]:
    error = channel.unary_unary("/mock.Echo/Unary").future(b"", timeout=20).exception()
    print(error.code().name, error.details())
"""
    done = box.python(source, *allow("a.test:8443/*"))
    uncovered, unreachable = done.ok().splitlines()
    assert uncovered.startswith("PERMISSION_DENIED hutch: blocked b.test:8080: no rule allows it")
    assert unreachable.startswith("UNAVAILABLE") and "could not reach a.test:8443" in done.err


def frame(kind, flags=0, payload=b""):
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, 0) + payload


SETTINGS, PING, GOAWAY = 4, 6, 7
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def test_a_host_that_speaks_first_hears_keepalives_and_can_complain(box, mocks):
    complaint = struct.pack(">II", 0, 11) + b"too_many_pings"

    def serve(connection):
        connection.sendall(frame(SETTINGS, 0, struct.pack(">HI", 5, 20000)))
        heard = b""
        while b"keepaliv" not in heard and (more := connection.recv(999)):
            heard += more
        connection.sendall(frame(PING, 1, b"keepaliv") + frame(GOAWAY, 0, complaint))
        connection.recv(1)

    mocks.tcp(8080, serve)
    source = f"""
import socket, time
peer = socket.create_connection(("a.test", 8080), 20)
time.sleep(0.1)
peer.sendall({PREFACE + frame(SETTINGS) + frame(PING, 0, b"keepaliv")})
print(peer.makefile("rb").read().hex())
"""
    heard = bytes.fromhex(box.python(source, *allow("a.test:8080")).ok())
    assert struct.pack(">HI", 5, 20000) not in heard
    assert heard.count(frame(PING, 1, b"keepaliv")) == 1 and frame(GOAWAY, 0, complaint) in heard
