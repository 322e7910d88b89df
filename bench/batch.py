"""Measures a batch against bubblewrap under xargs. Usage: batch.py PATH_TO_HUTCH"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from bench import BWRAP, CORES, Environment, main, make_repository, print_heading, report

JOBS = 10_000


def peak_kib(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:"))


def run_batch(argv: list[str], project: Path, env: Environment) -> tuple[float, list[int]]:
    """Returns its rate, and its peak memory after a tenth of the jobs and near the end."""
    jobs = project.parent / "jobs.jsonl"
    jobs.write_text((json.dumps({"command": ["/bin/true"]}) + "\n") * JOBS)
    pipe, start, peaks = subprocess.PIPE, time.perf_counter(), []
    with subprocess.Popen([*argv, jobs], cwd=project, env=env, stdout=pipe, stderr=pipe) as batch:
        assert batch.stdout and batch.stderr
        for number, _ in enumerate(batch.stdout):
            if number in (JOBS // 10, JOBS - 200):
                peaks.append(peak_kib(batch.pid))
        if batch.wait() != 0:
            raise RuntimeError(batch.stderr.read())
    return JOBS / (time.perf_counter() - start), peaks


def run_peer(count: int, project: Path, env: Environment) -> float:
    argv, start = ["xargs", "-n1", f"-P{CORES}", *BWRAP], time.perf_counter()
    subprocess.run(argv, input=b"/bin/true\n" * count, cwd=project, env=env, check=True)
    return time.perf_counter() - start


def measure(binary: Path, top: Path, is_first: bool) -> None:
    print_heading("As root" if os.geteuid() == 0 else "As an ordinary user")
    (top / "home").mkdir()
    env = {"HOME": str(top / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin", "USER": "bench"}
    project = make_repository(top / "small", 10, 10, env)
    before_s = run_peer(JOBS // 2, project, env)
    rate, (early, late) = run_batch([str(binary), "batch", f"-j{CORES}"], project, env)
    peer_rate = JOBS / (before_s + run_peer(JOBS // 2, project, env))
    report("10,000 jobs, to bubblewrap under xargs", rate, peer_rate, "/s", "at least 3")
    report("  peak memory, to that after 1,000", late, early, "KiB", "about 1")


if __name__ == "__main__":
    main(Path(sys.argv[1]), measure)
