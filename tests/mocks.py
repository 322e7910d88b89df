"""The servers that stand in for the internet. Each keeps a record of what reached it."""

import contextlib
import gzip
import http.server
import select
import socket
import ssl
import struct
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

from harness import PATIENCE_S, need

NAMES = ["a.test", "b.test", "api.test", "*.wild.test", "registry.npmjs.org", "pypi.org"]


def pins(*names, address="127.0.0.1"):
    return [f"--add-host={name}={address}" for name in names or ["a.test", "b.test", "api.test"]]


def allow(*rules):
    """Options that allow these, with the usual names pinned to the mocks."""
    return [*pins(), *(f"--allow={rule}" for rule in rules)]


class Authority:
    def __init__(self, folder, names=NAMES):
        folder.mkdir()
        self.certificate, self.leaf, self.key = (folder / n for n in ["ca.pem", "leaf.pem", "key"])
        new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        names = ",".join(f"DNS:{name}" for name in names)
        script = f"""
            {new} -subj /CN=mock-authority -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign
            {new} -subj /CN=mock -keyout key -out leaf.pem -CA ca.pem -CAkey ca.key \\
                -addext basicConstraints=CA:FALSE -addext 'subjectAltName={names}'
        """
        subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(self.leaf, self.key)


@dataclass
class Request:
    method: str
    path: str
    headers: object
    body: bytes


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def read_body(self):
        if self.headers["transfer-encoding"] != "chunked":
            return self.rfile.read(int(self.headers["content-length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        while self.rfile.readline().strip():
            pass
        return body

    def reply(self, body, status=200, **headers):
        body = body.encode() if isinstance(body, str) else body
        if "gzip" in (self.headers["accept-encoding"] or "") and self.path == "/echo":
            body, headers["Content-Encoding"] = gzip.compress(body), "gzip"
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, pieces):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def answer(self):
        self.body = self.read_body()
        if len(self.body) < int(self.headers["content-length"] or 0):
            raise ConnectionError("the request broke off")
        self.server.requests.append(Request(self.command, self.path, self.headers, self.body))
        for prefix, route in self.server.routes.items():
            if self.path.startswith(prefix):
                return route(self)
        if self.path == "/echo":
            seen = self.headers["authorization"] or "none"
            return self.reply(str(self.headers).encode() + self.body, X_Seen=seen)
        self.reply(f"{self.command} {self.path}\n")

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_OPTIONS = answer


class Web:
    def __init__(self):
        self.requests, self.routes = [], {}

    def seen(self):
        return [f"{request.method} {request.path}" for request in self.requests]


def join(one, other):
    peers = {one: other, other: one}
    while ready := select.select(list(peers), [], [], PATIENCE_S)[0]:
        if not (data := ready[0].recv(65536)):
            return
        peers[ready[0]].sendall(data)


def read_head(connection):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head


def accept_socks4(read, send, login):
    _, port, address = struct.unpack(">BH4s", read(7))
    texts = [b"".join(iter(lambda: read(1) or b"\0", b"\0")) for _ in range(1 + (address[0] == 0))]
    host = socket.inet_ntoa(address) if address[0] else texts[1].decode()
    return host, port, b"\0\x5a" + bytes(6)


def accept_socks5(read, send, login):
    def counted():
        return read(read(1)[0])

    method = b"\2" if login else b"\0"
    if method not in counted():
        send(b"\5\xff")
        raise ConnectionError("no method fits")
    send(b"\5" + method)
    if login:
        is_known = (read(1), counted(), counted()) == (b"\1", *login)
        send(b"\1\0" if is_known else b"\1\1")
        if not is_known:
            raise ConnectionError("the login is wrong")
    host = counted().decode() if read(4) == b"\5\1\0\3" else socket.inet_ntoa(read(4))
    return host, int.from_bytes(read(2), "big"), b"\5\0\0\1" + bytes(6)


class Mocks:
    def __init__(self, authority):
        self.authority = authority
        self.sockets, self.threads, self.processes = [], [], []
        self.connection_count = 0

    def close(self):
        for listener in self.sockets:
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
        for thread in self.threads:
            thread.join()
        for listener in self.sockets:
            listener.close()
        for process in self.processes:
            process.kill()
            process.communicate()

    def run(self, listener, loop):
        self.sockets.append(listener)
        self.threads.append(threading.Thread(target=loop, daemon=True))
        self.threads[-1].start()

    def tcp(self, port, serve, address="127.0.0.1", tls=False):
        """Calls `serve` with each connection, on a thread of its own."""
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        listener = socket.create_server((address, port), family=family, backlog=4096)

        def attend(connection):
            with contextlib.suppress(OSError, ValueError), connection:
                if not tls:
                    return serve(connection)
                with self.authority.context.wrap_socket(connection, server_side=True) as secured:
                    serve(secured)

        def accept():
            with contextlib.suppress(OSError):
                while connection := listener.accept()[0]:
                    self.connection_count += 1
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=attend, args=[connection], daemon=True).start()

        self.run(listener, accept)

    def web(self, address="127.0.0.1", ports=(80, 443)):
        web = Web()
        for port in ports:
            self.tcp(port, lambda peer: Handler(peer, ("", 0), web), address, port % 1000 == 443)
        return web

    def echo(self, port, greeting=b"", **how):
        def serve(connection):
            connection.sendall(greeting)
            while data := connection.recv(65536):
                connection.sendall(data)

        self.tcp(port, serve, **how)

    def dns(self, records):
        """Answers for IPv4 addresses. Returns the names that it is asked about."""
        listener, asked = socket.socket(type=socket.SOCK_DGRAM), []
        listener.bind(("127.0.0.1", 53))

        def answer():
            while (packet := listener.recvfrom(512))[0]:
                query, at, labels = packet[0], 12, []
                while size := query[at]:
                    labels.append(query[at + 1 : at + 1 + size].decode())
                    at += size + 1
                asked.append(name := ".".join(labels))
                found = records.get(name, []) if query[at + 2] == 1 else []
                flags = 0x8180 if name in records else 0x8183
                reply = (
                    query[:2] + struct.pack(">5H", flags, 1, len(found), 0, 0) + query[12 : at + 5]
                )
                for address in found:
                    reply += struct.pack(">3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(address)
                listener.sendto(reply, packet[1])

        self.run(listener, answer)
        return asked

    def proxy(self, port, tls=False, https_port=443):
        """Leads every request to the web server. Returns the heads that it is sent."""
        heads = []

        def serve(connection):
            heads.append((head := read_head(connection)).decode())
            is_tunnel = head.startswith(b"CONNECT")
            with socket.create_connection(("127.0.0.1", https_port if is_tunnel else 80)) as server:
                if is_tunnel:
                    connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    server.sendall(head)
                join(connection, server)

        self.tcp(port, serve, tls=tls)
        return heads

    def socks(self, port, login=None, to_port=None):
        """Leads every host to the loopback. Returns the hosts and ports that it is asked for."""
        asked = []

        def serve(connection):
            def read(size):
                return connection.recv(size, socket.MSG_WAITALL)

            speak = {b"\4": accept_socks4, b"\5": accept_socks5}[read(1)]
            host, wanted, success = speak(read, connection.sendall, login)
            asked.append(f"{host}:{wanted}")
            with socket.create_connection(("127.0.0.1", to_port or wanted)) as server:
                connection.sendall(success)
                join(connection, server)

        self.tcp(port, serve)
        return asked

    def program(self, *argv):
        """Starts a server that prints "ready"."""
        process = subprocess.Popen(
            argv, stdout=subprocess.PIPE, text=True, env={"PATH": "/usr/bin"}
        )
        self.processes.append(process)
        assert process.stdout.readline() == "ready\n"
        return process

    def http2(self):
        """On port 8443 with TLS, and on 8080 without. It prints a line for each request."""
        need("node")
        script = Path(__file__).parent / "network/http2_server.js"
        return self.program("node", script, self.authority.key, self.authority.leaf)
