"""Counts the source that a plain `hutch run` enters. For the method, see docs/architecture.md."""

import os
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]
BUILD = TOP / "build-traced"


def build() -> Path:
    tracer = BUILD / "launch_path.o"
    BUILD.mkdir(exist_ok=True)
    subprocess.run(["cc", "-fPIC", "-c", TOP / "bench/launch_path.c", "-o", tracer], check=True)
    options = ["-Doptimization=0", "-Dc_args=-finstrument-functions -gdwarf-4"]
    if not (BUILD / "build.ninja").exists():
        subprocess.run(
            ["meson", "setup", BUILD, TOP, *options, f"-Dc_link_args={tracer}"],
            check=True,
            stdout=subprocess.DEVNULL,
        )
    subprocess.run(["ninja", "-C", BUILD, "hutch"], check=True, stdout=subprocess.DEVNULL)
    return BUILD / "hutch"


def trace(hutch: Path, scratch: Path) -> list[int]:
    """Returns the addresses of the functions that a repository's second run enters."""
    project, marks = scratch / "project", scratch / "marks"
    project.mkdir()
    (project / "file").write_text("text\n")
    env = {"HOME": str(scratch / "home"), "PATH": "/usr/bin:/bin"}
    os.mkdir(env["HOME"])
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@a.test commit -qm a"
    subprocess.run(["sh", "-c", commit], cwd=project, env=env, check=True)
    marks.write_bytes(bytes(hutch.stat().st_size))
    for variables in [env, env | {"LAUNCH_PATH_MARKS": str(marks)}]:
        argv = [str(hutch), "run", "--", "true"]
        subprocess.run(argv, cwd=project, env=variables, stdin=subprocess.DEVNULL, check=True)
    return [address for address, mark in enumerate(marks.read_bytes()) if mark]


def function_lines(lines: list[str], first: int) -> int:
    """From its head to its closing brace. One that a macro defines has a single line."""
    return lines.index("}", first - 1) - first + 2 if lines[first - 1] == "{" else 1


def main() -> None:
    hutch = build()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        addresses = "\n".join(map(hex, trace(hutch, Path(scratch))))
    places = subprocess.check_output(["addr2line", "-e", hutch], input=addresses, text=True)

    files: dict[str, list[str]] = {}
    in_functions = 0
    for name, first in re.findall(r"\.\./src/(.*\.c):(\d+)", places):
        lines = files.setdefault(name, (TOP / "src" / name).read_text().splitlines())
        in_functions += function_lines(lines, int(first))

    folders: Counter[str] = Counter()
    for name, lines in sorted(files.items()):
        folders[name.split("/")[0]] += len(lines)
        print(f"{len(lines):6} {name}")
    print()
    for folder, count in folders.most_common():
        print(f"{count:6} {folder}")
    print(f"\n{folders.total():6} lines in {len(files)} files")
    print(f"{in_functions:6} of them in the functions that are entered")


if __name__ == "__main__":
    main()
