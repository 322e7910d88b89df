"""The one client of the network benchmark. Usage: client.py TRIAL HOST PORT [PROXY_PORT]

It prints one figure. With a proxy, it asks for a tunnel on each connection.
"""

import http.client
import re
import resource
import socket
import ssl
import statistics
import sys
import time

CONNECTIONS = 2000
BUFFER = memoryview(bytearray(1 << 20))

trial, host, port = sys.argv[1], sys.argv[2], int(sys.argv[3])
first_hop = ("127.0.0.1", int(sys.argv[4])) if sys.argv[4:] else (host, port)


def connect() -> socket.socket:
    """Looks the name up each time, as most clients do."""
    peer = socket.create_connection(first_hop)
    if sys.argv[4:]:
        peer.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n\r\n".encode())
        reply = b""
        while not reply.endswith(b"\r\n\r\n"):
            reply += peer.recv(4096) or b"\r\n\r\n"
        assert b" 200 " in reply, reply
    return peer


def get(peer: socket.socket, path: str, ending: str) -> int:
    peer.sendall(f"GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: {ending}\r\n\r\n".encode())
    size = peer.recv_into(BUFFER)
    assert BUFFER[:12] == b"HTTP/1.1 200", bytes(BUFFER[:size])
    while ending == "close" and (more := peer.recv_into(BUFFER)):
        size += more
    return size


def megabytes_a_second() -> float:
    peer = connect()
    if trial == "bulk-tls":
        peer = ssl.create_default_context().wrap_socket(peer, server_hostname=host)
    start = time.perf_counter()
    return get(peer, "/large", "close") / (time.perf_counter() - start) / 1e6


def connections_a_second() -> float:
    start = time.perf_counter()
    for _ in range(CONNECTIONS):
        with connect() as peer:
            get(peer, "/empty", "close")
    return CONNECTIONS / (time.perf_counter() - start)


def connections_held() -> float:
    """All are opened and used, and then all are used again."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    peers = [connect() for _ in range(CONNECTIONS)]
    return min(sum(get(peer, "/empty", "keep-alive") > 0 for peer in peers) for _ in range(2))


def milliseconds_late() -> float:
    """The median time from a message's sending to the arrival of its last byte."""
    peer = http.client.HTTPSConnection(host, port)
    peer.request("GET", "/stream")
    reply, rest, delays = peer.getresponse(), b"", []
    while piece := reply.read1():
        *whole, rest = (rest + piece).split(b"}")
        delays += [time.monotonic_ns() - int(re.sub(rb"\D", b"", one)) for one in whole]
    return statistics.median(delays) / 1e6


TRIALS = {"new": connections_a_second, "held": connections_held, "stream": milliseconds_late}
print(TRIALS.get(trial, megabytes_a_second)())
