"""Measures prepared sandboxes, through the library. Usage: prepared.py PATH_TO_HUTCH"""

import os
import shutil
import sys
import time
from pathlib import Path

from libhutch import LIBRARY, Prepared, family_pss_kib, wait_for_spares

from bench import BWRAP, in_turns, main, make_repository, print_heading, report, run_timed

BUILD = Path(sys.argv[1]).resolve().parent
ROUNDS = 100
IDLE_SPARES = 100

# Before each trial, the peer's too, so that the next spare is ready and the last has gone.
REST_S = 0.015


def until_exit(prepared: Prepared) -> float:
    """Until the newline that echo writes just before it exits."""
    time.sleep(REST_S)
    start = time.perf_counter()
    process = prepared.start(b"/bin/echo")
    output = prepared.take_stream(process, 1)
    os.read(output, 1)
    elapsed = time.perf_counter() - start
    os.close(output)
    prepared.finish(process)
    return elapsed


def until_result(prepared: Prepared) -> float:
    time.sleep(REST_S)
    start = time.perf_counter()
    prepared.finish(prepared.start(b"/bin/true"))
    return time.perf_counter() - start


def run_peer() -> float:
    time.sleep(REST_S)
    return run_timed([*BWRAP, "/bin/true"], Path.cwd(), {})


def measure_start(binary: Path, name: str, *switches: str) -> None:
    prepared = Prepared(binary, 2, *switches)
    trials = [lambda: until_exit(prepared), lambda: until_result(prepared), run_peer]
    exit_ms, result_ms, peer_ms = (1000 * median for median in in_turns(trials, ROUNDS))
    prepared.close()
    report(f"{name}, to the command's last act", exit_ms, peer_ms, "ms", "at most 0.35")
    report("  to its result", result_ms, peer_ms, "ms", "")


def measure(binary: Path, top: Path, is_first: bool) -> None:
    print_heading("As root" if os.geteuid() == 0 else "As an ordinary user")
    if is_first:
        shutil.copy(BUILD / LIBRARY, binary.parent)
    (top / "home").mkdir()
    env = {"HOME": str(top / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin", "USER": "bench"}
    os.chdir(make_repository(top / "small", 10, 10, env))
    os.environ.clear()
    os.environ.update(env)
    measure_start(binary, "in a repository")
    measure_start(binary, "no workspace", "no-workspace")
    if os.geteuid() == 0:
        prepared = Prepared(binary, IDLE_SPARES)
        wait_for_spares(IDLE_SPARES)
        report("PSS of an idle one, to 0.3 MiB", family_pss_kib() / IDLE_SPARES, 307, "KiB", "1")
        prepared.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), measure)
