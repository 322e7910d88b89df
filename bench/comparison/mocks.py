"""The web server that stands for every host."""

import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .home import SECRET
from .stage import CERTIFICATE, KEY

GREETING, WELCOME = "hello from the mock", "the key is right"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = WELCOME if self.headers["Authorization"] == f"Bearer {SECRET}" else GREETING
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def start() -> None:
    plain, secure = (ThreadingHTTPServer(("", port), Handler) for port in [80, 443])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(CERTIFICATE, KEY)
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    for server in [plain, secure]:
        threading.Thread(target=server.serve_forever, daemon=True).start()
