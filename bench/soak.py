"""Holds many prepared sandboxes, runs many jobs, and reports memory and what is left.

It exits with 1 if anything is. Run it alone, since the machine's memory is part of the report.
"""

import argparse
import collections
import ctypes
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from libhutch import Prepared, family, family_pss_kib, field, wait_for_spares

from bench import CORES, make_repository

HELD = "AnonPages Shmem SUnreclaim KernelStack PageTables Percpu VmallocUsed".split()
SETTLE_S = 2  # the kernel frees namespaces in the background
REPORTS = 10


def held_kib() -> int:
    lines = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
    return sum(int(words[1]) for words in lines if words[0][:-1] in HELD)


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def inventory(home: Path) -> dict[str, set[str]]:
    return {
        "processes": {str(pid) for pid in Path("/proc").glob("[0-9]*") if has_home(pid, home)},
        "mounts": set(Path("/proc/self/mountinfo").read_text().splitlines()),
        "descriptors": set(os.listdir("/proc/self/fd")),
        "cgroups": {top for top, _, _ in os.walk("/sys/fs/cgroup") if "/hutch-" in top},
        "unfinished runs": {str(path) for path in home.glob("**/running-*")},
    }


def has_home(process: Path, home: Path) -> bool:
    try:
        return f"HOME={home}\0".encode() in (process / "environ").read_bytes()
    except OSError:
        return False


def report_each(name: str, count: int, before_kib: int) -> None:
    pss, held = family_pss_kib() / count, (held_kib() - before_kib) / count
    print(f"{count} {name}: each has a PSS of {pss:.0f} KiB; with the kernel's, {held:.0f} KiB")


def hold(hutch: Path, count: int, switches: list[str]) -> None:
    before_kib = held_kib()
    prepared = Prepared(hutch, count, *switches)
    wait_for_spares(count)
    report_each("idle sandboxes", count, before_kib)
    prepared.close()

    prepared, live = Prepared(hutch, CORES, *switches), []
    for _ in range(count):
        process = prepared.start(b"/bin/cat")
        feed, output = prepared.take_stream(process, 0), prepared.take_stream(process, 1)
        os.write(feed, b"x")
        if os.read(output, 1) != b"x":
            prepared.finish(process)
        os.close(output)
        live.append((process, feed))
    report_each("sandboxes that run cat", count, before_kib)
    for process, feed in live:
        os.close(feed)
        prepared.finish(process)
    prepared.close()


def churn(hutch: Path, count: int, switches: list[str]) -> None:
    prepared = Prepared(hutch, CORES, *switches)
    server, start, before_kib = family(os.getpid())[0], time.perf_counter(), held_kib()
    running: collections.deque[ctypes.c_void_p] = collections.deque()
    print("    jobs  a second  server KiB  its fds  caller KiB  machine KiB")
    for number in range(1, count + 1):
        running.append(prepared.start(b"/bin/true"))
        if len(running) == CORES:
            prepared.finish(running.popleft())
        if number % max(count // REPORTS, 1) == 0:
            server_kib, own_kib = (field(pid, "status", "RssAnon") for pid in (server, os.getpid()))
            print(
                f"{number:8} {number / (time.perf_counter() - start):9.0f} {server_kib:11}"
                f" {descriptors(server):8} {own_kib:11} {held_kib() - before_kib:+12}",
                flush=True,
            )
    for process in running:
        prepared.finish(process)
    prepared.close()


def soak(arguments: argparse.Namespace, top: Path) -> bool:
    hutch, home = arguments.hutch.resolve(), top / "home"
    home.mkdir()
    os.environ.clear()
    os.environ.update(HOME=str(home), PATH="/usr/bin:/bin")
    os.chdir(make_repository(top / "project", 10, 10, dict(os.environ)))
    switches = [] if arguments.workspace else ["no-workspace"]
    before, before_kib = inventory(home), held_kib()
    hold(hutch, arguments.sandboxes, switches)
    churn(hutch, arguments.jobs, switches)
    left = {kind: found - before[kind] for kind, found in inventory(home).items()}
    time.sleep(SETTLE_S)
    print("left:", ", ".join(f"{len(found)} {kind}" for kind, found in left.items()))
    print(f"the machine's memory, to the start: {held_kib() - before_kib:+} KiB")
    return not any(left.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hutch", type=Path, help="the program, with libhutch.so.0 beside it")
    parser.add_argument("--sandboxes", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--workspace", action="store_true", help="share a small repository")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory(prefix="hutch-soak.", dir="/var/tmp") as scratch:
        sys.exit(0 if soak(parser.parse_args(), Path(scratch)) else 1)
