"""Many launches at once all succeed, and use nothing up."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import PATIENCE_S, wait_until

AT_ONCE = 16

# Of each twenty launches, sixteen have no option.
MIX = [[]] * 16 + [["--memory=200M", "--pids=20"], ["--allow=a.test"], ["--cow"], ["--keep=/opt/k"]]


def launch_many(box, count, words_for):
    """Returns the ids that the launches had."""

    def launch(number):
        argv = [box.hutch, *words_for(number), "--", "echo", str(number)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        how = {"env": box.env, "cwd": box.workspace, "text": True, **pipes, **box.as_user()}
        with subprocess.Popen(argv, **how) as process:
            out, err = process.communicate(timeout=PATIENCE_S)
        said = re.sub("hutch: no cgroup is available.*\n", "", err)
        assert (process.returncode, out, said) == (0, f"{number}\n", ""), argv
        return process.pid

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return set(pool.map(launch, range(count)))


def test_runs(box, ledger, trials):
    def words_for(number):
        return ["run", *MIX[number % len(MIX)]]

    box.write(".env")
    launch_many(box, len(MIX), words_for)
    ledger.settle()
    pids = launch_many(box, 20_000 if trials.is_whole else 60, words_for)
    assert set(ledger.processes().values()) <= {"layer-sync"} and ledger.leaks(pids) == []


def test_commands_in_a_lasting_sandbox(box, ledger, trials):
    def holdings():
        """Other users may not look into init, so its own are counted only by root."""
        folders = (f"/proc/{pid}/fd" for pid in sorted(ledger.processes()))
        covers = Path(f"/proc/{init}/mountinfo").read_text().count("\n")
        return covers, [len(os.listdir(at)) if os.access(at, os.R_OK) else None for at in folders]

    box.write(".env")
    box.create()
    [init] = (pid for pid, name in ledger.processes().items() if name == "hutch-init")
    before = holdings()
    launch_many(box, 2_000 if trials.is_whole else 32, lambda _: ["exec", "dev"])
    wait_until(lambda: holdings() == before)
