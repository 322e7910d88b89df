"""SIGKILL at a random moment leaves nothing, and loses no file that the command had written."""

import platform
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from harness import PATIENCE_S, finish
from leaks import kill

FILES = 10
ENGINES = {"gvisor": "runsc", "vm": f"qemu-system-{platform.machine()}"}

# By the names of their processes. An engine is all that runs in init's place, or beneath it.
VICTIMS = {
    "supervisor": ("hutch",),
    "init": ("hutch-init",),
    "broker": ("hutch-broker",),
    "helper": ("hutch-review",),
    "engine": ("hutch-engine", "runsc", "exe", "virtiofsd", ENGINES["vm"][:15]),
}

KINDS = {
    "overlay": (["--cow"], ["supervisor", "init", "broker", "helper"]),
    "copy": (["--cow-copy"], ["supervisor", "init", "broker", "helper"]),
    "lasting": (["--cow"], ["supervisor", "init", "broker"]),
    "gvisor": (["--cow", "--isolation=gvisor"], ["supervisor", "engine", "broker"]),
    "vm": (["--cow", "--isolation=vm", "--vm-accel=tcg"], ["supervisor", "engine", "broker"]),
}
ROUNDS = {"gvisor": 10, "vm": 4}


class Writer:
    """Runs commands in one sandbox. Each names a file when it has written it."""

    def __init__(self, box, ledger, kind):
        self.box, self.ledger, self.is_lasting = box, ledger, kind == "lasting"
        self.options = [*KINDS[kind][0], "--allow=a.test"]
        self.written, self.count = [], 0
        if self.is_lasting:
            box.create(*self.options, name="fix")
            box.call("stop", "fix").ok()

    def spawn(self, script, options):
        argv = [self.box.hutch, "run", "--name=fix", *options, "--", "sh", "-c", script]
        if self.is_lasting:
            steps = '"$0" start fix && "$0" exec fix -- sh -c "$1" && "$0" stop fix'
            argv = ["sh", "-c", steps, self.box.hutch, script]
        return self.box.spawn(
            argv, stderr=subprocess.DEVNULL if self.is_lasting else subprocess.PIPE
        )

    def start(self):
        self.count += 1
        names = " ".join(f"{self.count}.{number}" for number in range(FILES))
        return self.spawn(f"for f in {names}; do echo $f >$f && echo $f; done", self.options)

    def finish(self, process):
        done = finish(process)
        self.ledger.wait_for_processes(lambda: self.is_lasting and self.box.call("stop", "fix"))
        return done

    def take(self, process):
        done = self.finish(process)
        self.written += done.out.split("\n")[:-1]
        assert done.code != 0 or len(done.out.split()) == FILES, done
        return done

    def read_back(self):
        return self.finish(self.spawn(f"cat {' '.join(self.written)}", ["--cow"])).ok().split()


def is_stub(pid):
    """gVisor has one for each of the guest's processes, and can hang if it is killed."""
    try:
        return not Path(f"/proc/{pid}/cmdline").read_text().strip("\0")
    except OSError:
        return True


def strike(ledger, process, names, random):
    """Kills a process of one of those names, as soon as there is one. Returns all that lived."""
    deadline = time.monotonic() + PATIENCE_S
    while process.poll() is None and time.monotonic() < deadline:
        processes = ledger.processes()
        if found := [pid for pid, name in processes.items() if name in names and not is_stub(pid)]:
            kill(random.choice(found))
            return set(processes)
    return set()


def list_cases():
    for kind in KINDS:
        marks = {"overlay": [], "vm": pytest.mark.slow}.get(kind, pytest.mark.costly)
        yield pytest.param(kind, marks=marks)


@pytest.mark.parametrize("kind", list(list_cases()))
def test_a_kill_loses_nothing_and_leaves_nothing(box, ledger, trials, kind):
    if kind in ENGINES and not shutil.which(ENGINES[kind]):
        pytest.skip(f"needs {ENGINES[kind]}")
    writer = Writer(box, ledger, kind)
    for _ in range(2):
        start = time.monotonic()
        writer.take(writer.start()).ok()
        duration_s = time.monotonic() - start
    ledger.settle()

    def attempt(victim):
        process = writer.start()
        time.sleep(trials.random.uniform(0, duration_s))
        pids = strike(ledger, process, VICTIMS[victim], trials.random)
        done = writer.take(process)
        assert writer.read_back() == writer.written, f"work was lost: {done}"
        leaks = [leak for leak in ledger.leaks({process.pid, *pids}) if "/fix/" not in leak]
        assert not leaks, f"it left {leaks}: {done}"
        return "killed" if pids else "too late"

    victims = KINDS[kind][1] * ROUNDS.get(kind, 30)
    trials.run(trials.choose(victims, 2 if kind in ENGINES else 5), attempt)
