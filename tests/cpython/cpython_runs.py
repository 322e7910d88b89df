"""Runs a module of CPython's tests bare, under `hutch run`, or under --cow."""

import contextlib
import fcntl
import json
import os
import signal
import struct
import tempfile
import termios
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import island
from harness import Box, wait_until

MODULE_LIMIT_S = 1800
DRIVER = Path(__file__).with_name("cpython_driver.py")

SECOND_GROUP = 54320

# Bare root is root only of namespaces of its own. To the host, it is this ordinary id.
POWERLESS_ROOT = island.FIRST_SUBORDINATE_ID

# test_posix gives a file to the id 2**31.
ROOT_MAP = f"0 {POWERLESS_ROOT} 65535\n{2**31} {POWERLESS_ROOT + 65535} 1\n"


def enter_island(scratch):
    """There the ordinary user has an account and a group, as every user has in a sandbox."""
    island.enter(scratch)
    groups = Path("/etc/group").read_text() + f"{island.SSH_USER}:x:{island.ssh_uid()}:\n"
    island.replace_file(Path(tempfile.mkdtemp(dir=scratch)), "/etc/group", groups)


def new_box(scratch, who, way):
    root = POWERLESS_ROOT if way == "bare" else 0
    uid = root if who == "root" else island.ssh_uid()
    return Box(scratch / "hutch", Path(tempfile.mkdtemp(dir=scratch)), uid)


def spawn_as_powerless_root(box, argv, **how):
    """The shell waits for its ids, and what it then starts has the capabilities."""
    unshare = ["unshare", "--user", "--mount", "--uts", "--ipc"]
    script = 'until grep -q . /proc/self/gid_map; do sleep 0.01; done; exec "$@"'
    process = box.spawn([*unshare, "sh", "-c", script, "sh", *argv], **how)
    folder = Path(f"/proc/{process.pid}")
    wait_until(lambda: os.readlink(folder / "ns/user") != os.readlink("/proc/self/ns/user"))
    for name in ["uid_map", "gid_map"]:
        (folder / name).write_text(ROOT_MAP)
    return process


def spawn(box, way, argv, **how):
    """Temporary files go to the workspace, except in `run`, which so tries the private /tmp."""
    in_workspace = ["env", f"TMPDIR={box.mkdir('tmp')}"]
    prefix = {
        "bare": in_workspace,
        "run": [box.hutch, "run", "--"],
        "cow": [box.hutch, "run", "--cow", "--", *in_workspace],
    }[way]
    argv = ["setsid", "--ctty", *prefix, *argv]
    if box.uid == POWERLESS_ROOT:
        return spawn_as_powerless_root(box, argv, **how)
    if box.uid != 0:
        how["extra_groups"] = [box.gid, SECOND_GROUP]
    return box.spawn(argv, **how)


@contextlib.contextmanager
def idle_terminal():
    master, far = os.openpty()
    with open(master, "rb"), open(far, "rb"):
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        yield far


def run_module(box, way, module, names):
    """Gives each case's outcomes, with a detail for each."""
    box.write(DRIVER.name, DRIVER.read_text())
    argv = ["python3", DRIVER.name, module, *names]

    # Files, since a process that a test leaves behind would keep a pipe open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err, idle_terminal() as tty:
        process = spawn(box, way, argv, stdin=tty, stdout=out, stderr=err)
        try:
            process.wait(timeout=MODULE_LIMIT_S)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            box.end_processes()
        out.seek(0)
        err.seek(0)
        assert process.returncode == 0, f"{way}: {err.read().decode(errors='replace')}"
        return json.load(out)


def run_ways(scratch, who, ways, module, names=()):
    """Each in a fresh workspace, and side by side, since these tests mostly wait."""
    with ThreadPoolExecutor() as pool:
        runs = {
            way: pool.submit(run_module, new_box(scratch, who, way), way, module, names)
            for way in ways
        }
    return {way: run.result() for way, run in runs.items()}
