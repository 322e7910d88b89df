"""Debian's docker-registry, three times over one store; and a mock for what it would never do."""

import base64
import json
import socket
import subprocess
import time
from urllib.parse import parse_qs, urlsplit

from harness import SECRET, need, wait_until
from mocks import Mocks

OPEN, BASIC, TOKEN = "localhost:5000", "localhost:5001", "localhost:5002"
USER, REFRESH_TOKEN = "someone", "made-up-refresh-token"
LOGIN = base64.b64encode(f"{USER}:{SECRET}".encode()).decode()


def is_listening(host):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(host.split(":")[1]))) == 0


def encode(data):
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    return base64.urlsafe_b64encode(data).rstrip(b"=")


class Registries:
    def __init__(self, folder, authority, tools):
        need("docker-registry", "htpasswd")
        folder.mkdir()
        self.folder, self.mocks = folder, Mocks(authority)
        tools.sh(f"""
            cd {folder} && htpasswd -Bbc -C 4 passwords {USER} {SECRET}
            openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=issuer -keyout key -out issuer.pem
        """)
        self.mocks.web(ports=[5003]).routes["/token"] = self.issue
        tls = {"certificate": str(authority.leaf), "key": str(authority.key)}
        token = {"realm": "http://localhost:5003/token", "service": "mock", "issuer": "issuer"}
        self.start(OPEN, {})
        self.start(BASIC, {"tls": tls}, auth={"htpasswd": {"realm": "mock", "path": "passwords"}})
        self.start(TOKEN, {}, auth={"token": {**token, "rootcertbundle": "issuer.pem"}})
        wait_until(lambda: all(map(is_listening, [OPEN, BASIC, TOKEN])))
        for tag, name in [("base", "base"), ("app", "app"), ("app", "public")]:
            tools.copy(f"oci:layout:{tag}", f"docker://{OPEN}/{name}")

    def start(self, host, http, **more):
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(self.folder / "data")}},
            "http": {"addr": host.replace("localhost", "127.0.0.1"), **http},
        }
        (self.folder / host).write_text(json.dumps({**config, **more}))
        quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
        argv = ["docker-registry", "serve", host]
        env = {"PATH": "/usr/bin:/bin"}
        self.mocks.processes.append(subprocess.Popen(argv, cwd=self.folder, env=env, **quiet))

    def issue(self, request):
        """Anyone may pull "public". The rest need the login."""
        fields = parse_qs(request.body.decode() or urlsplit(request.path).query)
        _, name, action = fields["scope"][0].split(":")
        is_known = request.headers["authorization"] == f"Basic {LOGIN}"
        if request.headers["authorization"] and not is_known:
            return request.reply("", 401)
        is_known |= fields.get("refresh_token") == [REFRESH_TOKEN]
        access = [{"type": "repository", "name": name, "actions": [action]}]
        claims = {"iss": "issuer", "aud": fields["service"][0], "exp": int(time.time()) + 600}
        claims["access"] = access if is_known or name == "public" else []
        chain = ["".join((self.folder / "issuer.pem").read_text().splitlines()[1:-1])]
        signed = encode({"alg": "RS256", "x5c": chain}) + b"." + encode(claims)
        argv = ["openssl", "dgst", "-sha256", "-sign", self.folder / "key"]
        token = signed + b"." + encode(subprocess.check_output(argv, input=signed))
        key = "access_token" if request.command == "POST" else "token"
        request.reply(json.dumps({key: token.decode()}))

    def close(self):
        self.mocks.close()


def serve(web, blobs, top):
    """Every tag of every repository is `top`. Earlier routes come first."""

    def route(request):
        name = request.path.split("/")[-1]
        request.reply(blobs[name if name in blobs else top["digest"]])

    web.routes["/v2/"] = route
    return route
