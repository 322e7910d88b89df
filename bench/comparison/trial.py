"""Runs a script in one tool, and insists on proof that it ran, and ran in a sandbox."""

import contextlib
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from .home import ENVIRONMENT, PROJECT
from .tools import NO_SANDBOX, Need, Option, Tool

DEADLINE_S = 20.0
POLL_S = 0.01
NAMESPACES = ["/proc/self/ns/mnt", "/proc/self/ns/pid"]
NOT_FOUND = 127

# A user's shell outlasts the tool. Without one, the terminal would hang up on the command.
UNDER_SHELL = "trap : INT; {}; status=$?; sleep .3; exit $status"


class NotStarted(Exception):
    """The script didn't run, or not where it should have."""


class Inconclusive(Exception):
    """The script didn't get as far as the thing that it was to try."""


class Run:
    def __init__(self, pid: int, reader: int) -> None:
        self.pid, self.reader, self.output = pid, reader, ""

    def read(self) -> None:
        with contextlib.suppress(OSError):  # A pty gives EIO at its end.
            while select.select([self.reader], [], [], 0)[0]:
                if not (data := os.read(self.reader, 4096)):
                    return
                self.output += data.decode(errors="replace")

    def status(self) -> int | None:
        """The process is left unreaped, so that its id can't pass to another."""
        end = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if end is None:
            return None
        return end.si_status if end.si_code == os.CLD_EXITED else -end.si_status

    def until(self, condition: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            time.sleep(POLL_S)
            self.read()
        self.read()
        return condition()

    def pause(self, seconds: float) -> None:
        self.until(lambda: False, seconds)

    def expect(self, text: str) -> None:
        self.until(lambda: text in self.output or self.status() is not None, DEADLINE_S)
        if text not in self.output:
            raise Inconclusive(f"no {text!r} in {self.output!r}")

    def finish(self) -> None:
        if not self.until(lambda: self.status() is not None, DEADLINE_S):
            raise Inconclusive(f"still running, after {self.output!r}")

    def end(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        os.close(self.reader)


@dataclass
class Trial:
    tool: Tool
    option: Option
    variables: dict[str, str] = field(default_factory=dict)
    output: str = ""

    def verify(self) -> None:
        """Firejail, for one, runs the command bare if it believes that it is in a sandbox."""
        inside = set(re.findall(r"(?:mnt|pid):\[\d+\]", self.output))
        shared = inside & {os.readlink(path) for path in NAMESPACES}
        expected = inside if self.tool is NO_SANDBOX else set()
        if len(inside) != len(NAMESPACES) or shared != expected:
            raise NotStarted(f"{self.tool.name} gave no proof of its start: {self.output!r}")

    @contextlib.contextmanager
    def start(self, script: str, redirect: str = "", terminal: bool = False) -> Iterator[Run]:
        script = f"readlink {' '.join(NAMESPACES)}\n{script}"
        line = f'{self.tool.configure(self.option)} sh -ec "$0" {redirect}'
        line = UNDER_SHELL.format(line) if terminal else f"exec {line}"
        reader, writer = os.openpty() if terminal else os.pipe()
        with subprocess.Popen(
            ["setsid", *(["--ctty"] if terminal else []), "sh", "-c", line, script],
            cwd=PROJECT,
            env=ENVIRONMENT | self.variables,
            stdin=writer if terminal else subprocess.DEVNULL,
            stdout=writer,
            stderr=writer,
        ) as process:
            os.close(writer)
            run = Run(process.pid, reader)
            try:
                yield run
            finally:
                run.end()
                self.output = run.output
                self.verify()

    def run(self, script: str, redirect: str = "") -> int | None:
        with self.start(script, redirect) as run:
            run.finish()
            if run.status() == NOT_FOUND:
                raise Inconclusive(f"a program is missing: {run.output!r}")
            return run.status()

    def require(self, text: str) -> None:
        if text not in self.output:
            raise Inconclusive(f"no {text!r} in {self.output!r}")


Probe = Callable[[Trial], bool]


@dataclass(frozen=True)
class Check:
    """The probe tells whether the deed was done. The need picks each tool's option."""

    title: str
    probe: Probe
    need: Need | None = None
