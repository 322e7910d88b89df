"""Measures the first --sudo on this machine's own system. Usage: sudo.py PATH_TO_HUTCH"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from bench import BWRAP, in_turns, main, print_heading, report, run_timed

ROUNDS = 20
WALK = ["/bin/sh", "-c", "du -s /usr >/dev/null 2>&1; true"]


def measure(binary: Path, top: Path, is_first: bool) -> None:
    print_heading("As root" if os.geteuid() == 0 else "As an ordinary user")
    (top / "home").mkdir()
    env = {"HOME": str(top / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin", "USER": "bench"}
    ours = [str(binary), "run", "--sudo", "--no-workspace", "--", "sudo", "true"]
    try:
        run_timed(WALK, top, env)
        first_s, walk_s = run_timed(ours, top, env), run_timed(WALK, top, env)
        report("the first --sudo, beside du -s /usr", first_s, walk_s, "s", "a few seconds")
        trials = [partial(run_timed, argv, top, env) for argv in [ours, [*BWRAP, "/bin/true"]]]
        ours_s, peer_s = in_turns(list(trials), ROUNDS)
        report("a later one", ours_s * 1000, peer_s * 1000, "ms", "")
    finally:
        subprocess.run([binary, "prune"], env=env, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main(Path(sys.argv[1]), measure)
