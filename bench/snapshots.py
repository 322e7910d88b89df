"""Measures snapshot, fork, restore, rm and --from. Usage: snapshots.py PATH_TO_HUTCH

With HUTCH_BENCH_LARGE=1, it measures ten times the size too, which takes minutes.
"""

import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import bench
from bench import Environment, report, run_timed

FILES, FILE_BYTES = 14_000, 16_357  # 229 MB
ROUNDS = 9
START_ROUNDS = 50
FORKS = 100

FILL = """
import os, sys
files, size = map(int, sys.argv[1:])
os.chdir(os.environ["HOME"])
for n in range(files):
    os.makedirs(f"d{n // 100}", exist_ok=True)
    with open(f"d{n // 100}/f{n}", "wb") as file:
        file.write(bytes(size))
"""


def disk_kib(folder: Path) -> int:
    return int(subprocess.run(["du", "-sk", folder], capture_output=True).stdout.split()[0])


def measure_state(hutch: str, small: Path, env: Environment, files: int, size: int) -> None:
    def timed(*words: str) -> float:
        return run_timed([hutch, *words], small, env) * 1000

    call = partial(subprocess.run, cwd=small, env=env, check=True)
    call([hutch, "create", "big", "--no-workspace"])
    call([hutch, "exec", "big", "--", "python3", "-c", FILL, str(files), str(size)])
    os.sync()
    start = statistics.median(timed("run", "/bin/true") for _ in range(START_ROUNDS))
    samples = {"the first snapshot, of it running": [timed("snapshot", "big", "base")]}
    for state in ["running", "stopped"]:
        for n in range(ROUNDS):
            call([hutch, "start", "big"])
            call([hutch, "exec", "big", "--", "sh", "-c", "echo x >>~/d0/f0"])
            if state == "stopped":
                call([hutch, "stop", "big"])
            for name, words in [
                (f"snapshot, {state}", ["snapshot", "big", f"{state}{n}"]),
                (f"fork, {state}", ["fork", "big@base", "other"]),
                (f"run --from, {state}", ["run", "--from=big@base", "/bin/true"]),
                (f"rm, {state}", ["rm", "other"]),
                (f"restore, {state}", ["restore", "big", "base"]),
            ]:
                samples.setdefault(name, []).append(timed(*words))
    print(f"  {files * size / 1e6:.0f} MB in {files:,} files, to a cold start")
    for name, times in samples.items():
        report(f"  {name}", statistics.median(times), start, "ms", "at most 5")

    store = Path(env["HOME"], ".local/state/hutch")
    forks = [f"f{n}" for n in range(FORKS)]
    call([hutch, "prune"], stdout=subprocess.DEVNULL)
    one = disk_kib(store)
    call([hutch, "fork", "big@base", *forks])
    report(
        f"  disk with {FORKS} forks, to none", disk_kib(store) / 1024, one / 1024, "MiB", "< 1.01"
    )
    call([hutch, "rm", "big", *forks])
    call([hutch, "prune"], stdout=subprocess.DEVNULL)


def measure(binary: Path, top: Path, is_first: bool) -> None:
    bench.print_heading("snapshots as root" if os.geteuid() == 0 else "snapshots as a user")
    (top / "home").mkdir()
    env = {"HOME": str(top / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin", "USER": "bench"}
    small = bench.make_repository(top / "small", 10, 10, env)
    measure_state(str(binary), small, env, FILES, FILE_BYTES)
    if is_first and os.environ.get("HUTCH_BENCH_LARGE"):
        measure_state(str(binary), small, env, 10 * FILES, FILE_BYTES)


if __name__ == "__main__":
    bench.main(Path(sys.argv[1]), measure)
