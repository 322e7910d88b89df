"""Measures hutch against bubblewrap, and against no sandbox. Usage: bench.py PATH_TO_HUTCH

Every figure is a ratio to a peer that ran in turns with it, so drift in the machine cancels out.
Run by root, it measures an ordinary user too.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

BWRAP = "/usr/bin/bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp".split()
START_ROUNDS = 500
VARIANT_ROUNDS = 250
RATE_ROUNDS = 7
RATE_LAUNCHES = 100
IDLE_SANDBOXES = 20
BUILD_ROUNDS = 25
LARGE_FILES = 100_000
ORDINARY_UID = 54321
CORES = len(os.sched_getaffinity(0))

TOOLCHAIN_PARTS = [
    *(f".pyenv/{part}" for part in "bin libexec plugins pyenv.d shims versions".split()),
    ".cargo/bin",
    ".rustup/toolchains",
]

CACHES = [".npm/_cacache", ".cache/pip/wheels", ".cache/uv", "go/pkg/mod"]

BUILD_RULES = """
all: $(patsubst %.c,%.o,$(wildcard src/base/*.c src/workspace/git/*.c))
%.o: %.c
\tgcc -O2 -D_GNU_SOURCE -DHUTCH_VERSION='""' -Isrc -c $< -o $@
"""

Environment = dict[str, str]
Measurer = Callable[[Path, Path, bool], None]


def run_timed(argv: list[str], folder: Path, env: Environment) -> float:
    os.chdir(folder)
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(argv[0], argv, env), 0)
    if status != 0:
        raise RuntimeError(f"{argv} ended with status {status}")
    return time.perf_counter() - start


def in_turns(trials: list[Callable[[], float]], rounds: int) -> list[float]:
    """The median of each trial. Every other round runs them in reverse."""
    samples: list[list[float]] = [[] for _ in trials]
    for number in range(rounds):
        for index in list(range(len(trials)))[:: -1 if number % 2 else 1]:
            samples[index].append(trials[index]())
    return [statistics.median(sample) for sample in samples]


def launch_rate(argv: list[str], folder: Path, env: Environment, at_once: int) -> float:
    os.chdir(folder)
    start = time.perf_counter()
    for number in range(RATE_LAUNCHES + at_once):
        if number >= at_once and os.wait()[1] != 0:
            raise RuntimeError(f"{argv} failed")
        if number < RATE_LAUNCHES:
            os.posix_spawn(argv[0], argv, env)
    return RATE_LAUNCHES / (time.perf_counter() - start)


def tree_pss_kib(pid: int) -> int:
    """Of a sandbox's own processes: all but the command, which has no children."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    if not children and Path(f"/proc/{pid}/comm").read_text() != "workspace-watch\n":
        return 0
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    own = next(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return own + sum(tree_pss_kib(int(child)) for child in children)


def idle_pss_kib(prefix: list[str], folder: Path, env: Environment, count: int) -> float:
    argv = [*prefix, "sh", "-c", "echo; read end"]
    pipe = subprocess.PIPE
    runs = [
        subprocess.Popen(argv, cwd=folder, env=env, stdin=pipe, stdout=pipe) for _ in range(count)
    ]
    try:
        for run in runs:
            assert run.stdout and run.stdout.readline()
        return sum(tree_pss_kib(run.pid) for run in runs) / count
    finally:
        for run in runs:
            run.communicate()


def make_repository(folder: Path, files: int, per_folder: int, env: Environment) -> Path:
    """With that many tracked files, and an untracked .env."""
    for number in range(files):
        place = folder / (f"d{number // per_folder}" if per_folder < files else "")
        place.mkdir(parents=True, exist_ok=True)
        (place / f"f{number}").touch()
    subprocess.run("git init -q && git add -A", shell=True, cwd=folder, env=env, check=True)
    (folder / ".env").write_text("KEY=made-up\n")
    return folder


def print_heading(title: str) -> None:
    print(f"\n{title:<42} {'hutch':>9} {'peer':>9} {'':<4} {'ratio':>6}  target", flush=True)


def report(name: str, ours: float, peer: float, unit: str, target: str) -> None:
    print(
        f"  {name:<40} {ours:9.2f} {peer:9.2f} {unit:<4} {ours / peer:6.2f}  {target}", flush=True
    )


def measure_launches(hutch: list[str], small: Path, env: Environment) -> None:
    home = small.parent / "home-with-toolchains"
    for part in TOOLCHAIN_PARTS:
        (home / part).mkdir(parents=True)
    equipped = env | {
        "HOME": str(home),
        "PATH": f"{home}/.pyenv/shims:{home}/.cargo/bin:{env['PATH']}",
    }
    cached = env | {"HOME": str(small.parent / "home-with-caches")}
    for cache in CACHES:
        Path(cached["HOME"], cache).mkdir(parents=True)

    ours, peer = [*hutch, "/bin/true"], [*BWRAP, "/bin/true"]
    allowing = [*hutch, "--allow=mock.test", "--add-host=mock.test=127.0.0.1", "/bin/true"]
    for name, start, variables, target in [
        ("start to exit", ours, env, "at most 0.7"),
        ("  with pyenv and rustup", ours, equipped, "at most 0.7"),
        ("  with four package caches", ours, cached, "at most 0.7"),
        ("  with those and an allow rule", allowing, cached, "at most 1.5"),
    ]:
        trials = [partial(run_timed, argv, small, variables) for argv in [start, peer]]
        rounds = START_ROUNDS if (start, variables) == (ours, env) else VARIANT_ROUNDS
        ours_s, peer_s = in_turns(list(trials), rounds)
        report(name, ours_s * 1000, peer_s * 1000, "ms", target)

    for at_once in sorted({1, CORES}):
        rates = [partial(launch_rate, argv, small, env, at_once) for argv in [ours, peer]]
        ours_rate, peer_rate = in_turns(list(rates), RATE_ROUNDS)
        report(f"launches, {at_once} at a time", ours_rate, peer_rate, "/s", "at least 1.4")


def measure_memory(hutch: list[str], small: Path, env: Environment) -> None:
    for count in [1, IDLE_SANDBOXES]:
        ours, peer = (idle_pss_kib(prefix, small, env, count) for prefix in [hutch, BWRAP])
        report(f"PSS of each of {count} idle", ours, peer, "KiB", "at most 1024 KiB")


def measure_build(hutch: list[str], project: Path, env: Environment) -> None:
    (project / "Makefile").write_text(BUILD_RULES)
    make = ["/usr/bin/make", "-sB", f"-j{CORES}"]
    trials = [partial(run_timed, argv, project, env) for argv in [[*hutch, *make], make]]
    inside, bare = in_turns(list(trials), BUILD_ROUNDS)
    report("a C build, to no sandbox", inside, bare, "s", "at most 1.03")


def measure(binary: Path, top: Path, is_first: bool) -> None:
    print_heading("As root" if os.geteuid() == 0 else "As an ordinary user")
    (top / "home").mkdir()
    env = {"HOME": str(top / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin", "USER": "bench"}
    hutch, small = [str(binary), "run"], make_repository(top / "small", 10, 10, env)
    measure_launches(hutch, small, env)
    if os.geteuid() == 0:
        measure_memory(hutch, small, env)
    elif is_first:
        print("  memory: only root can read that of a sandbox's init")
    measure_build(hutch, top / "project", env)


def measure_as(uid: int, binary: Path, scratch: Path, measurer: Measurer) -> None:
    top = scratch / str(uid)
    shutil.copytree(Path(__file__).resolve().parents[1] / "src", top / "project/src")
    shutil.copy(binary.parent / "src/init/seccomp_filters.h", top / "project/src")
    is_first = uid == os.geteuid()
    if not is_first:
        subprocess.run(["chown", "-R", f"{uid}:{uid}", top], check=True)

    if (child := os.fork()) == 0:
        if not is_first:
            os.setgroups([])
            os.setgid(uid)
            os.setuid(uid)
        measurer(scratch / "hutch", top, is_first)
        sys.exit(0)
    if os.waitpid(child, 0)[1] != 0:
        sys.exit("a measurement failed")


def main(program: Path, measurer: Measurer) -> None:
    # With a terminal, hutch would make a pty, and bubblewrap wouldn't.
    if any(os.isatty(fd) for fd in range(3)):
        line = 'set -o pipefail; "$@" </dev/null 2>&1 | cat'
        os.execvp("bash", ["bash", "-c", line, "bench", sys.executable, *sys.argv])

    binary, parent = program.resolve(), os.getpid()
    scratch = Path(tempfile.mkdtemp(prefix="hutch-bench.", dir="/var/tmp"))
    try:
        scratch.chmod(0o755)
        for path in [binary, *binary.parent.glob("hutch-*")]:
            if path.is_file():
                shutil.copy(path, scratch)
        for uid in [0, ORDINARY_UID] if os.geteuid() == 0 else [os.geteuid()]:
            measure_as(uid, binary, scratch, measurer)
    finally:
        if os.getpid() == parent:
            # A sweep in the background may be removing some of it too.
            subprocess.run(["rm", "-rf", scratch], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), measure)
