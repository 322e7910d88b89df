"""Measures --cow, and diff, snapshot and apply. Usage: cow.py PATH_TO_HUTCH"""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import bench
from bench import BWRAP, CORES, LARGE_FILES, Environment, in_turns, report, run_timed

START_ROUNDS = 60
REVIEW_ROUNDS = 15
CHANGED_FILES = 100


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
    large = bench.make_repository(top / "large", LARGE_FILES, 100, env)
    os.sync()
    starts = [[hutch, "run", "--cow", "/bin/true"], [*BWRAP, "/bin/true"]]
    ours, peer = in_turns([partial(run_timed, argv, large, env) for argv in starts], START_ROUNDS)
    report("start to exit, among 100,000 files", ours * 1000, peer * 1000, "ms", "at most 1.0")
    if is_first:
        measure_reviews(hutch, large, env)
    measure_build(hutch, top / "project", env)


if __name__ == "__main__":
    bench.main(Path(sys.argv[1]), measure)
