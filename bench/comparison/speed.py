"""The benchmark's ratios, for all four tools in their base configurations."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from bench import in_turns, run_timed

from . import home
from .probes import READY
from .report import print_header, print_row
from .tools import BUBBLEWRAP, NO_SANDBOX, TOOLS, Option, Tool
from .trial import Trial

TITLE = "Speed"
START_ROUNDS, BUILD_ROUNDS, BUILD_FILES = 40, 9, 30

BUILD_RULES = "all: $(patsubst %.c,%.o,$(wildcard *.c))\n"
SOURCE = '#include <stdio.h>\n#include <stdlib.h>\nint main(void) { return puts("hello"); }\n'


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """With a terminal, hutch would make a pty, and the others wouldn't."""
    saved = [os.dup(fd) for fd in range(3)]
    with open(os.devnull, "r+b") as null:
        for fd in range(3):
            os.dup2(null.fileno(), fd)
    try:
        yield
    finally:
        for fd, copy in enumerate(saved):
            os.dup2(copy, fd)
            os.close(copy)


def median_times_s(tools: list[Tool], command: str, rounds: int) -> list[float]:
    trials = []
    for tool in tools:
        # Only a tool that really makes a sandbox may be timed.
        Trial(tool, Option()).run("true")
        line = f"{tool.configure(Option())} {command}"
        name, *words = line.replace("$PWD", str(home.PROJECT)).split()
        argv = [str(shutil.which(name, path=home.ENVIRONMENT["PATH"])), *words]
        trials.append(partial(run_timed, argv, home.PROJECT, home.ENVIRONMENT))
    with silenced():
        return in_turns(list(trials), rounds)


def tree_anonymous_kib(pid: int) -> int:
    """Of a process and all beneath it, but for the idle command."""
    process = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    if status["Name"].strip() == "sleep":
        return 0
    children = " ".join(path.read_text() for path in process.glob("task/*/children")).split()
    own = int(status.get("RssAnon", "0").split()[0])
    return own + sum(tree_anonymous_kib(int(child)) for child in children)


def idle_kib(tool: Tool) -> int:
    with Trial(tool, Option()).start(f"echo {READY}; exec sleep 1") as run:
        run.expect(READY)
        run.pause(0.3)
        size_kib = tree_anonymous_kib(run.pid)
        run.finish()
        return size_kib


def print_ratios(title: str, values: Sequence[float], base: float, form: str) -> None:
    print_row(title, [f"{value / base:.2f} ({form.format(value)})" for value in values])


def measure() -> None:
    print_header(TITLE)
    home.reset()
    peer = TOOLS.index(BUBBLEWRAP)
    starts_ms = [time_s * 1000 for time_s in median_times_s(TOOLS, "/bin/true", START_ROUNDS)]
    print_ratios("Start to exit, to bubblewrap's", starts_ms, starts_ms[peer], "{:.1f} ms")

    sizes_kib = [idle_kib(tool) for tool in TOOLS]
    print_ratios("Idle anonymous memory, to bubblewrap's", sizes_kib, sizes_kib[peer], "{} KiB")

    (home.PROJECT / "Makefile").write_text(BUILD_RULES)
    for number in range(BUILD_FILES):
        (home.PROJECT / f"part{number}.c").write_text(SOURCE)
    bare_s, *builds_s = median_times_s([NO_SANDBOX, *TOOLS], "make -sB", BUILD_ROUNDS)
    print_ratios("A start and a small C build, to no sandbox", builds_s, bare_s, "{:.2f} s")
