#!/usr/bin/python3
"""Switches off each guard in guards.ini, in a scratch copy, and sees that its test then fails.

Usage: tests/faults/mutate.py [PART OF A GUARD'S NAME]...
"""

import configparser
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
SIGN_OF_LIFE = "tests/faults/test_mutate.py::test_a_run_works"

# A test that waits for what a missing guard would have done need not wait for minutes.
PYTEST = "import sys, harness, pytest; harness.PATIENCE_S = 30; sys.exit(pytest.main())"


@dataclass
class Guard:
    name: str
    file: str
    old: str
    new: str
    test: str
    program: str = "hutch"
    needs: str = ""

    def patch(self, source: str) -> str:
        """Spaces and line breaks don't count."""
        pattern = r"\s*".join(map(re.escape, self.old.split()))
        patched, count = re.subn(pattern, lambda _: self.new, source)
        if count != 1:
            raise ValueError(f"{self.name}: src/{self.file} has its old text {count} times")
        return patched


def load_guards() -> list[Guard]:
    table = configparser.ConfigParser(interpolation=None)
    table.read_string(Path(__file__).with_name("guards.ini").read_text())
    return [Guard(name, **table[name]) for name in table.sections()]


def run(*argv: str | Path, cwd: Path) -> None:
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{argv[0]} failed:\n{done.stdout}{done.stderr}")


def run_tests(programs: Path, *words: str) -> subprocess.CompletedProcess[str]:
    variables = {"HUTCH": str(programs / "hutch"), "HUTCH_TEST_ALL": "1", "PYTHONPATH": "tests"}
    argv = [sys.executable, "-c", PYTEST, "--tb=short", *words]
    return subprocess.run(
        argv, cwd=TOP, env=os.environ | variables, capture_output=True, text=True, check=False
    )


class Workshop:
    """Holds the copy, the programs as they ship, and those with one guard off."""

    def __init__(self, top: Path) -> None:
        self.top, self.whole, self.mutant = top, top / "whole", top / "mutant"
        sources = [path for path in TOP.iterdir() if not path.name.startswith((".", "build"))]
        run("cp", "-r", *sources, top, cwd=TOP)
        run("meson", "setup", "build", "-Dtests=disabled", "-Dbuildtype=plain", cwd=top)
        run("ninja", "-j1", "-C", "build", "programs", cwd=top)
        self.whole.mkdir()
        for program in [*top.glob("build/hutch*"), top / "build/libhutch.so.0"]:
            if program.is_file():
                shutil.copy(program, self.whole)
        shutil.copytree(self.whole, self.mutant)

    def build_without(self, guard: Guard) -> None:
        path = self.top / "src" / guard.file
        source = path.read_text()
        path.write_text(guard.patch(source))
        run("ninja", "-j1", "-C", "build", guard.program, cwd=self.top)
        path.write_text(source)
        shutil.copy(self.top / "build" / guard.program, self.mutant)

    def judge(self, guard: Guard) -> str:
        """A program that can run nothing would fail any test, which shows nothing of the guard."""
        self.build_without(guard)
        try:
            done = run_tests(self.mutant, "-x", SIGN_OF_LIFE, f"tests/{guard.test}")
            if f"\nFAILED {SIGN_OF_LIFE}" in done.stdout:
                return "BROKEN"
            return "noticed" if done.returncode == 1 and "\nFAILED " in done.stdout else "MISSED"
        finally:
            shutil.copy(self.whole / guard.program, self.mutant)


def main(parts: list[str]) -> int:
    guards = [one for one in load_guards() if any(part in one.name for part in parts or [""])]
    if os.geteuid() != 0:
        print(f"Passing over {sum(one.needs == 'root' for one in guards)} guards that need root.")
        guards = [one for one in guards if one.needs != "root"]
    if not guards:
        sys.exit(__doc__)

    with tempfile.TemporaryDirectory(prefix="hutch-mutate.") as top:
        workshop = Workshop(Path(top))
        unpatched = run_tests(workshop.whole, *sorted({f"tests/{one.test}" for one in guards}))
        if unpatched.returncode != 0:
            sys.exit(f"With every guard on, the tests must pass:\n{unpatched.stdout}")
        noticed = 0
        for guard in guards:
            verdict = workshop.judge(guard)
            noticed += verdict == "noticed"
            print(f"{verdict:8} {guard.name}", flush=True)
    print(f"{noticed} of {len(guards)} guards were noticed to be off.")
    return 0 if noticed == len(guards) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
