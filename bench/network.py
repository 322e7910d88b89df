"""Measures the broker against tinyproxy, and against no proxy. Usage: network.py PATH_TO_HUTCH

All of it runs in a network namespace that has only a loopback, against servers that it starts.
"""

import contextlib
import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import in_turns, print_heading, report

NAME = "mock.test"
SERVER = Path(__file__).resolve().with_name("server.py")
ROUNDS = 9
LARGE_BYTES = 1 << 30
HTTP, HTTPS, PROXY = 80, 443, 8888
APP, APP_TLS = 8080, 8443
SIOCSIFFLAGS = 0x8914

NGINX = f"""
daemon off; master_process off; user root root; pid nginx.pid; worker_rlimit_nofile 8192;
events {{ worker_connections 8000; }}
http {{
    access_log off; sendfile on;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .; ssl_certificate mock.pem; ssl_certificate_key mock.key;
    server {{ listen {HTTP} backlog=4096; listen {HTTPS} ssl; root www; }}
}}
"""
TINYPROXY = f"Port {PROXY}\nListen 127.0.0.1\nMaxClients 1000\nLogLevel Critical\nTimeout 600\n"
CERTIFICATE = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=mock "
    f"-keyout mock.key -out mock.pem -addext subjectAltName=DNS:{NAME}"
)


@contextlib.contextmanager
def server(argv: list[str], port: int) -> Iterator[None]:
    with subprocess.Popen(argv, env={"PATH": "/usr/bin:/usr/sbin"}) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.01)
            yield
        finally:
            process.kill()


def prepare(top: Path) -> None:
    os.chdir(top)
    for name in ["www", "home", "project"]:
        Path(name).mkdir()
    Path("www/empty").touch()
    with Path("www/large").open("wb") as large:
        large.truncate(LARGE_BYTES)
    Path("hosts").write_text(f"127.0.0.1 localhost {NAME}\n")
    subprocess.run(["mount", "--bind", "hosts", "/etc/hosts"], check=True)
    Path("nginx.conf").write_text(NGINX)
    Path("tinyproxy.conf").write_text(TINYPROXY)
    subprocess.run(CERTIFICATE.split(), check=True, capture_output=True)
    shutil.copy(SERVER.with_name("client.py"), "project")


def measure(hutch: Path, top: Path) -> None:
    env = {
        "HOME": f"{top}/home",
        "PATH": "/usr/bin:/bin",
        "SSL_CERT_FILE": f"{top}/mock.pem",
        "TOKEN": "made-up-secret",
    }

    def client(prefix: list[str], *words: object) -> float:
        argv = [*prefix, "python3", "client.py", *map(str, words)]
        return float(subprocess.check_output(argv, cwd="project", env=env))

    def inside(option: str, trial: str, port: int) -> float:
        return client(
            [str(hutch), "run", f"--add-host={NAME}=127.0.0.1", option], trial, NAME, port
        )

    def compare(name: str, trial: str, port: int, unit: str, targets: tuple[str, str]) -> None:
        outside = partial(client, [], trial, NAME, port)
        trials = [
            partial(inside, f"--allow={NAME}", trial, port),
            outside,
            partial(outside, PROXY),
        ]
        ours, direct, proxied = in_turns(list(trials), ROUNDS)
        report(f"{name}, to direct", ours, direct, unit, targets[0])
        report("  to tinyproxy", ours, proxied, unit, targets[1])

    def curl(prefix: list[str], url: str) -> float:
        argv = [*prefix, "curl", "-fsS", "-o/dev/null", "-w%{speed_download}", url]
        return float(subprocess.check_output(argv, cwd="project", env=env)) / 1e6

    def compare_curl(name: str, option: str, url: str, target: str) -> None:
        prefix = [str(hutch), "run", f"--add-host={NAME}=127.0.0.1", option]
        ours, direct = in_turns([partial(curl, prefix, url), partial(curl, [], url)], ROUNDS)
        report(f"{name}, to direct", ours, direct, "MB/s", target)

    print_heading("The network")
    plain, secure = f"http://{NAME}:{APP}/large", f"https://{NAME}:{APP_TLS}/large"
    secret = f"--secret=TOKEN@{NAME}:{APP_TLS}"
    compare_curl("curl's HTTP download", f"--allow={NAME}:{APP}", plain, "at least 0.8")
    compare_curl("curl's HTTPS download", f"--allow={NAME}:{APP_TLS}", secure, "at least 0.8")
    compare_curl("  with a secret", secret, secure, "")
    streams = [
        partial(inside, secret, "stream", APP_TLS),
        partial(client, [], "stream", NAME, APP_TLS),
    ]
    ours, direct = in_turns(list(streams), 3)
    report("a message with a secret, to direct", ours, direct, "ms", "under 2 ms more")
    compare("bulk HTTP", "bulk", HTTP, "MB/s", ("at least 0.5", "at least 3"))
    compare("bulk HTTPS", "bulk-tls", HTTPS, "MB/s", ("", ""))
    compare("new connections", "new", HTTP, "/s", ("", "at least 1"))
    held = inside(f"--allow={NAME}", "held", HTTP)
    report("connections held, to direct", held, client([], "held", NAME, HTTP), "", "2,000")


def main() -> None:
    if sys.argv[2:] != ["unshared"]:
        flags = "-nm" if os.geteuid() == 0 else "-rnm"
        os.execvp("unshare", ["unshare", flags, sys.executable, *sys.argv, "unshared"])
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", 1))

    hutch = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory(prefix="hutch-bench.", dir="/var/tmp") as top:
        Path(top).chmod(0o755)
        prepare(Path(top))
        app = [sys.executable, str(SERVER)]
        with (
            server([*app, str(APP)], APP),
            server([*app, str(APP_TLS), "tls"], APP_TLS),
            server(["nginx", "-p", top, "-c", "nginx.conf", "-e", "stderr"], HTTP),
            server(["tinyproxy", "-d", "-c", "tinyproxy.conf"], PROXY),
        ):
            measure(hutch, Path(top))


if __name__ == "__main__":
    main()
