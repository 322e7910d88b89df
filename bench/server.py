"""A server as an application would have, for the network benchmark. Usage: server.py PORT [tls]

/large is 512 MiB from memory. /stream is messages with no end of line, which say when they left.
"""

import http.server
import socket
import ssl
import sys
import time

PIECE, PIECES = bytes(4 << 20), 128
MESSAGES = 200


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send_response(200)
        if self.path == "/large":
            self.send_header("Content-Length", str(len(PIECE) * PIECES))
            self.end_headers()
            for _ in range(PIECES):
                self.wfile.write(PIECE)
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for _ in range(MESSAGES):
            time.sleep(0.005)
            message = b'{"sent":%d}' % time.monotonic_ns()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(message), message))
        self.wfile.write(b"0\r\n\r\n")


server = http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
if sys.argv[2:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("mock.pem", "mock.key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
