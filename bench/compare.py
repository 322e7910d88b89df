"""Puts the same checks through hutch, bubblewrap, srt and firejail, and times them.

Usage: compare.py PATH_TO_HUTCH [PART_OF_A_TITLE]

Root starts it, since firejail is setuid; the checks run as an ordinary user, with no route out. It
prints Markdown. With part of a check's title or a table's heading, it runs only the checks that
match, and shows what each trial printed. With "Speed", it only measures.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from comparison import containment, home, mocks, report, setup, speed, stage, work
from comparison.scoring import Cell, Verdict, score_row
from comparison.tools import TOOLS, Option, Tool
from comparison.trial import Check, Trial

SECTIONS = [
    ("Does it let the command", work.CHECKS, True),
    ("Does the command get", setup.CHECKS, True),
    ("Does it stop a command that tries to", containment.CHECKS, False),
]


def attempt(check: Check, tool: Tool, option: Option, is_verbose: bool) -> bool:
    home.reset()
    trial = Trial(tool, option)
    try:
        return check.probe(trial)
    finally:
        if is_verbose:
            print(f"--- {tool.name} {option}\n{trial.output}", file=sys.stderr)


def run_checks(only: str) -> dict[str, list[Cell]]:
    all_rows = {}
    for heading, checks, is_wanted in SECTIONS:
        if not (chosen := [check for check in checks if only in f"{heading} {check.title}"]):
            continue
        report.print_header(heading)
        rows = {}
        for check in chosen:
            row = score_row(check, TOOLS, is_wanted, partial(attempt, is_verbose=bool(only)))
            report.print_cells(check.title, row)
            rows[check.title] = row
        report.print_totals(rows)
        all_rows.update(rows)
    return all_rows


def compare(only: str) -> int:
    mocks.start()
    home.reset()
    report.print_tools()
    rows = run_checks(only)
    if only in ("", speed.TITLE):
        speed.measure()
    elif not rows:
        sys.exit(f"No check has {only!r} in its title.")
    report.print_options(rows)

    for title, row in rows.items():
        for trouble in sorted({cell.trouble for cell in row if cell.trouble}):
            print(f"{title}: {trouble}", file=sys.stderr)
    return any(cell.verdict is Verdict.NO_RESULT for row in rows.values() for cell in row)


def main(hutch: Path, only: str) -> int:
    if os.geteuid() != 0:
        sys.exit("Firejail is setuid, so only root can lend it to the comparison. Use sudo.")
    fixtures = Path(__file__).resolve().parents[1] / "scripts/fixtures"
    peers = Path(subprocess.check_output([fixtures, "peers"], text=True).strip()) / "peers"

    scratch = Path(tempfile.mkdtemp(prefix="hutch-bench.", dir="/var/tmp"))
    if (child := os.fork()) == 0:
        stage.enter(scratch, hutch, peers)
        return compare(only)
    try:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    finally:
        shutil.rmtree(scratch)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]).resolve(), "".join(sys.argv[2:])))
