"""Finds what hutch has left behind: processes, cgroups, mounts and files."""

import contextlib
import os
import re
import signal
import time
from pathlib import Path

from harness import PATIENCE_S, descendants
from island import LIBC, check

PR_SET_CHILD_SUBREAPER = 36
WALL = 0x40000000

# Logs, caches and checkpoints, which hutch keeps on purpose.
KEPT = re.compile(
    r"home/\.local/state/hutch/(logs|machines|images|aside|workspaces(?!.*/running-))\b"
)


def cgroup_folders(pid="self"):
    """Where a process is in each hierarchy."""
    rows = (line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines())
    return [Path(f"/sys/fs/cgroup/{name}{path}") for _, name, path in rows]


def family():
    """Our descendants, while processes come and go."""
    while True:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return set(descendants(os.getpid(), with_watchers=True))


def name_of(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip()
    except OSError:
        return ""


def mounts():
    return set(Path("/proc/thread-self/mountinfo").read_text().splitlines())


def kill(pid):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


class Ledger:
    """While it is open, orphans become this process's children, so none can slip from view."""

    def __init__(self, box):
        self.box = box
        box.env["TMPDIR"] = str(box.mkdir("../temp"))
        self.parents = [folder for folder in cgroup_folders() if folder.is_dir()]
        self.strangers = family()
        self.settle()

    def __enter__(self):
        check(LIBC.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
        return self

    def __exit__(self, *_):
        self.box.end_processes()
        self.wait_for_processes(meanwhile=self.kill_all)
        check(LIBC.prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0))

    def settle(self):
        """Takes the files and mounts that are there now as the ones that should be."""
        self.files_before, self.mounts_before = self.files(), mounts()

    def files(self):
        start = len(f"{self.box.top}/")
        paths = (
            f"{folder}/{name}"[start:]
            for folder, folders, files in os.walk(self.box.top)
            for name in folders + files
        )
        return {path for path in paths if not KEPT.match(path)}

    def processes(self):
        """The names of those that the test has started, and of their descendants, by id."""
        return {pid: name_of(pid) for pid in family() - self.strangers}

    def kill_all(self):
        for pid in self.processes():
            kill(pid)

    def unreaped(self):
        for pid in self.processes():
            with contextlib.suppress(ChildProcessError):
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | WALL)
        return self.processes()

    def wait_for_processes(self, meanwhile=lambda: None):
        deadline = time.monotonic() + PATIENCE_S
        while left := self.unreaped():
            assert time.monotonic() < deadline, f"processes live on: {left}"
            meanwhile()
            time.sleep(0.002)

    def cgroups(self, pids):
        """Those of the supervisors that had these ids. One that is in use again is another's."""
        prefix = f"hutch-{os.stat('/proc/self/ns/pid').st_ino}-"
        return [
            str(parent / name)
            for parent in self.parents
            for name in os.listdir(parent)
            if name.startswith(prefix)
            and (pid := int(name.split("-")[2])) in pids
            and not name_of(pid)
            and (parent / name).exists()
        ]

    def leaks(self, pids):
        """With them, the files that have gone."""
        self.wait_for_processes()
        files = self.files() ^ self.files_before
        return [*self.cgroups(pids), *(mounts() - self.mounts_before), *sorted(files)]
