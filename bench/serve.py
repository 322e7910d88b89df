"""Measures `hutch serve` through its API. Usage: serve.py PATH_TO_HUTCH

HUTCH_BENCH_SANDBOXES says over how many sandboxes to watch its memory; by default 20,000.
"""

import http.client
import json
import os
import re
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from bench import BWRAP, CORES, in_turns, main, print_heading, report, run_timed

ROUNDS = 200
REST_S = 0.05
CLIENTS = 200
SANDBOXES = int(os.environ.get("HUTCH_BENCH_SANDBOXES", 20_000))

# As the SDKs send it.
START = json.dumps({"process": {"cmd": "/bin/bash", "args": ["-l", "-c", "echo hi"]}}).encode()


class Client:
    def __init__(self, variables: dict[str, str]) -> None:
        self.connection = http.client.HTTPConnection(variables["E2B_API_URL"].split("/")[-1])
        self.key = {"X-API-Key": variables["E2B_API_KEY"]}

    def call(self, method: str, path: str, body: bytes, headers: dict[str, str]) -> bytes:
        self.connection.request(method, path, body, headers)
        response = self.connection.getresponse()
        answer = response.read()
        if response.status >= 300:
            raise RuntimeError(answer)
        return answer

    def create(self) -> Any:
        return json.loads(self.call("POST", "/v2/sandboxes", b'{"templateID":"base"}', self.key))

    def echo_and_kill(self, sandbox: Any) -> None:
        headers = {
            "E2b-Sandbox-Id": sandbox["sandboxID"],
            "X-Access-Token": sandbox["envdAccessToken"],
            "Content-Type": "application/connect+json",
        }
        body = struct.pack(">BI", 0, len(START)) + START
        events = self.call("POST", "/process.Process/Start", body, headers)
        if b'"stdout":"aGkK"' not in events or b'"exit status 0"' not in events:
            raise RuntimeError(events)
        self.call("DELETE", f"/sandboxes/{sandbox['sandboxID']}", b"", self.key)

    def cycle(self, rest_s: float = 0) -> float:
        time.sleep(rest_s)
        start = time.perf_counter()
        self.echo_and_kill(self.create())
        return time.perf_counter() - start


def cycle_many(variables: dict[str, str], count: int) -> None:
    def work(_: int) -> None:
        client = Client(variables)
        for _ in range(count // CORES):
            client.cycle()

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(work, range(CORES)))


def anonymous_kib(pid: int) -> int:
    return int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def measure_cycles(variables: dict[str, str], top: Path) -> None:
    def bubblewrap() -> float:
        time.sleep(REST_S)
        return run_timed([*BWRAP, "/bin/true"], top, {})

    client = Client(variables)
    ours_s, peer_s = in_turns([partial(client.cycle, REST_S), bubblewrap], ROUNDS)
    report("create, echo and kill", ours_s * 1000, peer_s * 1000, "ms", "at most 3")
    [hurried_s] = in_turns([client.cycle], ROUNDS)
    report("  with no rest between them", hurried_s * 1000, peer_s * 1000, "ms", "")


def measure_crowd(variables: dict[str, str]) -> None:
    """All hold a sandbox at one time. An error ends the measurement."""
    clients = [Client(variables) for _ in range(CLIENTS)]
    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        sandboxes = list(pool.map(Client.create, clients))
        list(pool.map(Client.echo_and_kill, clients, sandboxes))
    together_s = time.perf_counter() - start
    in_turn_s = sum(clients[0].cycle() for _ in clients)
    report(f"{CLIENTS} clients at once, to one at a time", together_s, in_turn_s, "s", "no error")


def measure(binary: Path, top: Path, is_first: bool) -> None:
    print_heading("serve as root" if os.geteuid() == 0 else "serve as an ordinary user")
    (top / "home").mkdir()
    env = {"HOME": str(top / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin"}
    argv = [str(binary), "serve", "--listen=127.0.0.1:0"]
    with subprocess.Popen(argv, cwd=top, env=env, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            variables = dict(re.findall(r"export (\w+)='(.*)'", server.stdout.read()))
            measure_cycles(variables, top)
            if is_first:
                cycle_many(variables, SANDBOXES // 20)
                early_kib = anonymous_kib(server.pid)
                cycle_many(variables, SANDBOXES - SANDBOXES // 20)
                name = f"memory after {SANDBOXES:,}, to {SANDBOXES // 20:,}"
                report(name, anonymous_kib(server.pid), early_kib, "KiB", "about 1")
            measure_crowd(variables)
        finally:
            server.terminate()

    # The spares are removed once the server has gone.
    subprocess.run(["flock", top / "home/.local/state/hutch/serve/local", "true"], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), measure)
