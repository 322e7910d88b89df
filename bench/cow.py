"""Measures --cow, and diff, snapshot and apply. Usage: cow.py PATH_TO_HUTCH"""

import os
import shutil
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import bench
from bench import BWRAP, CORES, LARGE_FILES, Environment, in_turns, report, run_timed

START_ROUNDS = 60
REVIEW_ROUNDS = 15
CHANGED_FILES = 100
SMALL_ROUNDS = 200
LAYER_FILES = 20_000
WORK_FILES = 5_000
WORK_ROUNDS = 5

# Prints the seconds that each step takes. A run's first look at each file is the dear one.
WORK = """
import subprocess, sys, time
unpack = f"tar xf tree.tar --no-same-owner --one-top-level={sys.argv[1]}"
for step in ["git status", "git status", unpack]:
    start = time.perf_counter()
    subprocess.run(step, shell=True, check=True, stdout=subprocess.DEVNULL)
    print(time.perf_counter() - start)
"""


def time_review(hutch: str, folder: Path, env: Environment, words: list[str], files: int) -> float:
    """Of one subcommand, on a new sandbox that has changed so many files."""
    quietly = partial(subprocess.run, cwd=folder, env=env, check=True, capture_output=True)
    script = f"for i in $(seq 0 {files - 1}); do echo x >>d$((i / 100))/f$i; done"
    quietly([hutch, "run", "--cow", "--name=bench", "sh", "-c", script])
    os.sync()
    seconds = run_timed(
        ["/bin/sh", "-c", 'exec "$@" >/dev/null 2>&1', "sh", hutch, *words], folder, env
    )
    quietly([hutch, "rm", "bench"])
    return seconds


def measure_reviews(hutch: str, large: Path, env: Environment) -> None:
    tenth = bench.make_repository(large.parent / "tenth", LARGE_FILES // 10, 100, env)
    for words in [["diff", "bench"], ["snapshot", "bench", "one"], ["apply", "bench"]]:
        cases = [(large, CHANGED_FILES), (tenth, CHANGED_FILES), (large, 10 * CHANGED_FILES)]
        trials = [partial(time_review, hutch, folder, env, words, n) for folder, n in cases]
        usual, smaller_tree, larger_change = (
            s * 1000 for s in in_turns(list(trials), REVIEW_ROUNDS)
        )
        report(f"{words[0]}, with 10 times the tree", usual, smaller_tree, "ms", "about 1")
        report("  with 10 times the change", larger_change, usual, "ms", "")


def measure_starts(hutch: str, small: Path, env: Environment) -> None:
    starts = [[hutch, "run", "--cow", "/bin/true"], [hutch, "run", "/bin/true"]]
    trials = [partial(run_timed, argv, small, env) for argv in [*starts, [*BWRAP, "/bin/true"]]]
    ours, plain, peer = (s * 1000 for s in in_turns(list(trials), SMALL_ROUNDS))
    report("start to exit", ours, peer, "ms", "at most 1.0")
    report("  what --cow adds", ours - plain, peer, "ms", "at most 0.3")

    run = ["/bin/sh", "-c", 'exec "$@" 2>/dev/null', "sh", hutch, "run", "--cow"]
    fill = f"for d in $(seq {LAYER_FILES // 100}); do mkdir $d; (cd $d; touch $(seq 100)); done"
    run_timed([*run, "--name=full", "sh", "-c", fill], small, env)
    os.sync()
    starts = [[*run, f"--name={name}", "/bin/true"] for name in ["full", "empty"]]
    trials = [partial(run_timed, argv, small, env) for argv in starts]
    full, empty = (s * 1000 for s in in_turns(list(trials), START_ROUNDS))
    report("  on 20,000 changed files, to none", full, empty, "ms", "at most 2")


def measure_work(hutch: str, folder: Path, env: Environment) -> None:
    quietly = partial(subprocess.run, cwd=folder, env=env, check=True, capture_output=True)
    folder.mkdir()
    for number in range(WORK_FILES):
        (folder / f"d{number // 100}").mkdir(exist_ok=True)
        (folder / f"d{number // 100}/f{number}").write_text("a line.\n" * 512)

    # Git reads a file again for as long as it is no older than the index.
    script = """set -e; touch -d yesterday d*/*; tar cf tree.tar d*; printf 'tree*' >.gitignore
        git init -q; git add -A; git -c user.name=a -c user.email=a@a.test commit -qm a"""
    quietly(script, shell=True)
    inside: list[list[float]] = []
    outside: list[list[float]] = []
    for number in range(WORK_ROUNDS):
        for times, prefix in [(inside, [hutch, "run", "--cow"]), (outside, ["env"])]:
            os.sync()
            out = quietly([*prefix, "/usr/bin/python3", "-c", WORK, f"tree{number}"]).stdout
            times.append([float(line) * 1000 for line in out.split()])
    for step, name in enumerate(["a run's first git status", "a later one", "unpacking a tree"]):
        ours, peer = (statistics.median(row[step] for row in rows) for rows in [inside, outside])
        report(f"{name}, to outside", ours, peer, "ms", "at most 1.5")


def measure_build(hutch: str, project: Path, env: Environment) -> None:
    (project / "Makefile").write_text(bench.BUILD_RULES)
    bare = shutil.copytree(project, project.with_name("bare"))
    make = ["/bin/sh", "-c", 'exec "$@" 2>/dev/null', "sh"], ["/usr/bin/make", "-sB", f"-j{CORES}"]
    inside = partial(run_timed, [*make[0], hutch, "run", "--cow", *make[1]], project, env)
    outside = partial(run_timed, [*make[0], *make[1]], bare, env)
    ours, peer = in_turns([inside, outside], bench.BUILD_ROUNDS)
    report("a C build, to no sandbox", ours, peer, "s", "at most 1.1")


def measure(binary: Path, top: Path, is_first: bool) -> None:
    bench.print_heading("--cow as root" if os.geteuid() == 0 else "--cow as an ordinary user")
    (top / "home").mkdir()
    hutch, env = (
        str(binary),
        {"HOME": str(top / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin", "USER": "bench"},
    )
    measure_starts(hutch, bench.make_repository(top / "small", 10, 10, env), env)
    measure_work(hutch, top / "work", env)
    large = bench.make_repository(top / "large", LARGE_FILES, 100, env)
    os.sync()
    starts = [[hutch, "run", "--cow", "/bin/true"], [*BWRAP, "/bin/true"]]
    ours, peer = in_turns([partial(run_timed, argv, large, env) for argv in starts], START_ROUNDS)
    report("start to exit, among 100,000 files", ours * 1000, peer * 1000, "ms", "")
    if is_first:
        measure_reviews(hutch, large, env)
    measure_build(hutch, top / "project", env)


if __name__ == "__main__":
    bench.main(Path(sys.argv[1]), measure)
