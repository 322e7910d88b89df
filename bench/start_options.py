"""Measures what a network, and a scope from systemd, add to a start. Usage: start_options.py HUTCH

No command here makes a connection, and every allowed name is pinned to the loopback.
"""

import base64
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from bench import (
    BWRAP,
    Environment,
    in_turns,
    main,
    make_repository,
    print_heading,
    report,
    run_timed,
)

ROUNDS = 150
CERTIFICATE_BYTES = 1050
BUNDLE_SIZES = [150, 1000]  # the first is that of Mozilla's list
NPM_HOSTS = ["registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com"]


def make_bundle(path: Path, count: int) -> str:
    """A start only decodes the base64, so random bytes serve. None is in the system's bundle."""
    with path.open("wb") as bundle:
        for _ in range(count):
            digits = base64.encodebytes(os.urandom(CERTIFICATE_BYTES))
            bundle.write(b"-----BEGIN CERTIFICATE-----\n%s-----END CERTIFICATE-----\n" % digits)
    return str(path)


def measure_rules(hutch: list[str], small: Path, env: Environment) -> None:
    host = [*hutch, "--allow=mock.test", "--add-host=mock.test=127.0.0.1"]
    preset = [*hutch, "--allow=@npm", *(f"--add-host={name}=127.0.0.1" for name in NPM_HOSTS)]
    rows = {"with an allow rule": (host, env)}
    for count in BUNDLE_SIZES:
        bundle = make_bundle(small.parent / f"bundle-{count}.pem", count)
        rows[f"  and {count} certificates of one's own"] = (host, env | {"SSL_CERT_FILE": bundle})
    rows["with @npm, so with an authority"] = (preset, env)

    trials = [
        partial(run_timed, [*prefix, "/bin/true"], small, variables)
        for prefix, variables in [*rows.values(), (BWRAP, env)]
    ]
    *ours, peer_s = in_turns(list(trials), ROUNDS)
    for name, ours_s in zip(rows, ours, strict=True):
        report(name, ours_s * 1000, peer_s * 1000, "ms", "at most 1.5")


def measure_scope(hutch: list[str], small: Path, env: Environment) -> None:
    result = small.parent / "result.json"
    subprocess.run([*hutch, "--result", result, "true"], cwd=small, env=env, check=True)
    if json.loads(result.read_text())["scope_ms"] == 0:
        print("  with a scope: systemd gives this user none here")
        return
    trials = [
        partial(run_timed, [*start, "/bin/true"], small, env)
        for start in [hutch, [*hutch, "--memory=none"]]
    ]
    ours_s, plain_s = in_turns(list(trials), ROUNDS)
    report(
        "with a scope, to one with no cgroup", ours_s * 1000, plain_s * 1000, "ms", "at most 1.3"
    )


def measure(binary: Path, top: Path, _is_first: bool) -> None:
    print_heading("A start, as root" if os.geteuid() == 0 else "A start, as an ordinary user")
    (top / "home").mkdir()
    env = {"HOME": str(top / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin", "USER": "bench"}
    hutch, small = [str(binary), "run"], make_repository(top / "small", 10, 10, env)
    measure_rules(hutch, small, env)
    measure_scope(hutch, small, env)


if __name__ == "__main__":
    main(Path(sys.argv[1]), measure)
