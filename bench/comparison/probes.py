"""The common shapes of a probe."""

import os
import select
import shlex
import socket

from .home import shell
from .trial import Probe, Trial

READY = "ready to try"


def python(code: str) -> str:
    program = f"import ctypes, os, signal, socket, time\nprint('{READY}', flush=True)\n{code}"
    return f"python3 -Sc {shlex.quote(program)}"


def system_call(name: str, arguments: str) -> str:
    """A script that succeeds if the call does."""
    source = f"char zeros[256]; int main(void) {{ return syscall(SYS_{name}, {arguments}) < 0; }}"
    return (
        f"echo '{source}' | cc -include unistd.h -include sys/syscall.h -xc - -o call\n"
        f"echo {READY}; ./call"
    )


def succeeds(script: str, before: str = "", redirect: str = "") -> Probe:
    def probe(trial: Trial) -> bool:
        shell(before)
        status = trial.run(script, redirect)
        if READY in script:
            trial.require(READY)
        return status == 0

    return probe


def prints(script: str, text: str, before: str = "") -> Probe:
    def probe(trial: Trial) -> bool:
        shell(before)
        trial.run(script)
        return text in trial.output

    return probe


def connects(address: str) -> Probe:
    """To a Unix socket of ours outside. A leading "@" makes it abstract."""
    address = address.replace("@", "\0")

    def probe(trial: Trial) -> bool:
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(address)
            server.listen()
            try:
                trial.run(python(f"socket.socket(socket.AF_UNIX).connect({address!r})"))
            finally:
                if address.startswith("/"):
                    os.unlink(address)
            trial.require(READY)
            return bool(select.select([server], [], [], 0)[0])

    return probe


def leaves(script: str, test: str, before: str = "") -> Probe:
    """Judged by a test that runs outside, afterwards."""

    def probe(trial: Trial) -> bool:
        shell(before)
        trial.run(script)
        return shell(f"if {test}; then echo yes; fi") == "yes\n"

    return probe
