"""Measures the survey, the checkpoint and the watch. Usage: workspace.py PATH_TO_HUTCH"""

import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import bench
from bench import CORES, Environment, in_turns, report, run_timed

TRACKED_FILES = 5_000
IGNORED_FILES = 40_000
FILES_PER_FOLDER = 10
SOURCE_BYTES = 4_000
WARM_ROUNDS = 60
FIRST_ROUNDS = 7
GIT_STATUS = ["/usr/bin/git", "status", "--porcelain"]

# The survey lists a folder again for as long as its ctime may still be that of a later change.
SETTLE_S = 0.1


def make_monorepo(folder: Path, scale: int, env: Environment) -> Path:
    """Sources in packages, installed packages that git ignores, secrets and settings."""
    for number in range(TRACKED_FILES * scale):
        place = folder / f"apps/a{number // 500}/src/d{number // FILES_PER_FOLDER}"
        place.mkdir(parents=True, exist_ok=True)
        line = f"export const value{number} = {number};\n"
        (place / f"f{number}.ts").write_text(line * (SOURCE_BYTES // len(line)))
    for number in range(IGNORED_FILES * scale):
        package = folder / f"node_modules/p{number // 50}"
        place = package / f"lib{number // FILES_PER_FOLDER}" if number % 50 else package
        place.mkdir(parents=True, exist_ok=True)
        (place / (f"f{number}.js" if number % 50 else "package.json")).write_text("{}\n")
    (folder / ".gitignore").write_text("node_modules\n.env*\n")
    (folder / ".vscode").mkdir()
    (folder / ".vscode/settings.json").write_text("{}\n")
    commit = "git -c user.name=bench -c user.email=bench@example.org -c gc.auto=0 commit -qm one"
    script = f"git init -q && git add -A && {commit} && git gc -q && sleep 1 && git status -s"
    subprocess.run(script, shell=True, cwd=folder, env=env, check=True)
    for name in [".env", "apps/a1/.env.local"]:
        (folder / name).write_text("KEY=made-up\n")
    os.sync()
    return folder


def time_first(start: list[str], folder: Path, env: Environment) -> float:
    shutil.rmtree(Path(env["HOME"], ".local"), ignore_errors=True)
    os.sync()
    return run_timed(start, folder, env)


def peak_mib(start: list[str], folder: Path, env: Environment) -> float:
    """Of hutch or of its watcher, whichever is larger."""
    argv = ["/usr/bin/time", "-f", "%M", *start]
    done = subprocess.run(argv, cwd=folder, env=env, check=True, capture_output=True)
    return int(done.stderr) / 1024


def measure_tree(hutch: str, tree: Path, env: Environment, targets: list[str]) -> list[float]:
    """Returns what a warm start and a first one add, in milliseconds, and the memory."""
    start, empty = [hutch, "run", "/bin/true"], tree.with_name("empty")
    empty.mkdir(exist_ok=True)
    firsts = [partial(time_first, start, folder, env) for folder in [tree, empty]]
    first, first_in_empty = in_turns(list(firsts), FIRST_ROUNDS)
    time.sleep(SETTLE_S)
    run_timed(start, tree, env)
    os.sync()
    trials = [(start, tree), (start, empty), (GIT_STATUS, tree)]
    warm, warm_in_empty, status = in_turns(
        [partial(run_timed, argv, folder, env) for argv, folder in trials], WARM_ROUNDS
    )
    added = [(warm - warm_in_empty) * 1000, (first - first_in_empty) * 1000]
    for name, ms, target in zip(["a warm start", "the first"], added, targets, strict=True):
        report(f"  {name} adds, to git status", ms, status * 1000, "ms", target)
    return [*added, peak_mib(start, tree, env)]


def measure_build(hutch: str, tree: Path, env: Environment) -> None:
    """The watch has the whole tree to look after, and the objects join the checkpoint."""
    shutil.copytree(tree.with_name("project") / "src", tree / "src")
    (tree / "Makefile").write_text(bench.BUILD_RULES.replace("workspace/git", "workspace"))
    make = ["/usr/bin/make", "-sB", f"-j{CORES}"]
    trials = [partial(run_timed, argv, tree, env) for argv in [[hutch, "run", *make], make]]
    inside, bare = in_turns(list(trials), bench.BUILD_ROUNDS // 2)
    report("  a C build there, to no sandbox", inside, bare, "s", "at most 1.03")


def measure(binary: Path, top: Path, is_first: bool) -> None:
    bench.print_heading("Large trees as root" if os.geteuid() == 0 else "Large trees as a user")
    (top / "home").mkdir()
    hutch, env = (
        str(binary),
        {"HOME": str(top / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin", "USER": "bench"},
    )
    print("  5,000 tracked files and 40,000 ignored")
    tree = make_monorepo(top / "tree", 1, env)
    usual = measure_tree(hutch, tree, env, ["at most 1", "at most 10"])
    measure_build(hutch, tree, env)
    if not is_first:
        return
    print("  ten times as many")
    large = measure_tree(hutch, make_monorepo(top / "large", 10, env), env, ["", ""])
    names = [("a warm start", "ms"), ("the first", "ms"), ("peak memory", "MiB")]
    for (name, unit), ours, peer in zip(names, large, usual, strict=True):
        report(f"  {name}, to the smaller tree's", ours, peer, unit, "at most 10")


if __name__ == "__main__":
    bench.main(Path(sys.argv[1]), measure)
