#!/usr/bin/python3
"""Runs the end-to-end tests with a stub in hutch's place. Each must fail, or be in reasons.py.

Usage: check.py [refusing | unconfined] [PYTEST ARGUMENT...]

With no sandbox, the tests' hostile probes succeed. So they run under spare user ids, in namespaces
of their own, with the host's files read-only and with limits. hutch can't do that for them: it
would refuse the probes itself.
"""

import contextlib
import ctypes
import os
import resource
import signal
import socket
import struct
import sys
import time
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(TOP / "tests"))

import island  # noqa: E402
from island import LIBC, check  # noqa: E402

STUBS = ["refusing", "unconfined"]
FIXTURES = Path(os.environ.get("HUTCH_FIXTURES", "/var/tmp/hutch-fixtures-0")).resolve()
FIRST_SPARE_ID = 1_900_000_000
SECONDS_MAX, MEMORY_BYTES_MAX, FILE_BYTES_MAX, TASKS_MAX = 900, 6 << 30, 1 << 30, 1024

# These hold the host's sockets and private files. Each is covered by an empty tmpfs of that size.
COVERED = {"/home": "1m", "/root": "1m", "/run": "1m", "/dev": "1m", "/tmp": "1g", "/var/tmp": "4g"}
DEVICES = [Path("/dev", name) for name in ["null", "zero", "full", "random", "urandom", "tty"]]

CLONE_NEWUTS, CLONE_NEWIPC, CLONE_NEWPID = 0x4000000, 0x8000000, 0x20000000
PR_SET_PDEATHSIG, PR_SET_NO_NEW_PRIVS = 1, 38
SYS_MOUNT_SETATTR, AT_RECURSIVE, MOUNT_ATTR_RDONLY = 442, 0x8000, 1


def mount(source, target, kind="", flags=0, options=""):
    check(LIBC.mount(*map(os.fsencode, [source, target, kind]), flags, options.encode()))


def make_mounts(stub):
    mount("", "/", flags=island.MS_REC | island.MS_PRIVATE)
    read_only = struct.pack("4Q", MOUNT_ATTR_RDONLY, 0, 0, 0)
    size = ctypes.c_size_t(len(read_only))
    check(LIBC.syscall(SYS_MOUNT_SETATTR, -1, b"/", AT_RECURSIVE, read_only, size))

    mount("proc", "/proc", "proc")
    kept = {path: os.open(path, os.O_PATH) for path in [TOP, FIXTURES, *DEVICES] if path.exists()}
    for folder, size in COVERED.items():
        mode = "1777" if folder.endswith("tmp") else "755"
        mount("tmpfs", folder, "tmpfs", options=f"size={size},mode={mode}")
    for path, fd in kept.items():
        if path in DEVICES:
            path.touch()
        else:
            path.mkdir(parents=True, exist_ok=True)
        mount(f"/proc/self/fd/{fd}", path, flags=island.MS_BIND)
    mount(TOP / "tests/stubs" / stub, TOP / "build/hutch", flags=island.MS_BIND)

    for name, kind, options in [("pts", "devpts", "ptmxmode=666"), ("shm", "tmpfs", "size=1g")]:
        os.mkdir(f"/dev/{name}")
        mount(kind, f"/dev/{name}", kind, options=options)
    links = {"ptmx": "pts/ptmx", "fd": "/proc/self/fd"}
    for name, target in (links | {"stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}).items():
        os.symlink(target, f"/dev/{name}")


def run_tests(stub, arguments):
    """A new user namespace locks the mounts, so its root can't make them writable again."""
    others = island.CLONE_NEWNS | island.CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS
    check(LIBC.unshare(island.CLONE_NEWUSER | others))
    os.kill(os.getpid(), signal.SIGSTOP)  # until the parent has mapped the ids
    os.setgroups([])
    os.setgid(0)
    os.setuid(0)
    check(LIBC.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    resource.setrlimit(resource.RLIMIT_NPROC, (TASKS_MAX, TASKS_MAX))
    resource.setrlimit(resource.RLIMIT_FSIZE, (FILE_BYTES_MAX, FILE_BYTES_MAX))
    socket.sethostname("hutch-stub-check")
    island.raise_loopback()

    os.chdir(TOP)
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}
    env |= {"PYTHONPATH": str(TOP / "tests"), "HUTCH_STUB": stub, "HUTCH_FIXTURES": str(FIXTURES)}
    options = "-p stubs.plugin -n 4 --dist=loadfile --assert=plain --tb=line -rE".split()
    os.execve(sys.executable, [sys.executable, "-m", "pytest", *options, *arguments], env)


def memory_bytes():
    pages = 0
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            pages += int((path / "statm").read_text().split()[1])
    return pages * resource.getpagesize()


def be_init(stub, arguments):
    """Stays the host's root, out of the tests' reach. When it ends, all that they started ends."""
    check(LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0))
    check(LIBC.unshare(island.CLONE_NEWNS))
    os.setsid()
    os.umask(0o22)
    make_mounts(stub)
    if (tests := os.fork()) == 0:
        run_tests(stub, arguments)
    os.waitpid(tests, os.WUNTRACED)
    for name in ["uid_map", "gid_map"]:
        Path(f"/proc/{tests}/{name}").write_text(f"0 {FIRST_SPARE_ID} 65536")
    os.kill(tests, signal.SIGCONT)

    deadline = time.monotonic() + SECONDS_MAX
    while time.monotonic() < deadline and memory_bytes() < MEMORY_BYTES_MAX:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == tests:
                sys.exit(os.waitstatus_to_exitcode(ended[1]))
        time.sleep(0.1)
    sys.exit("The tests ran out of time or memory.")


def try_stub(stub, arguments):
    """Returns whether all went as it should."""
    print(f"Each test must fail against tests/stubs/{stub}:", flush=True)
    with open("/proc/self/ns/pid") as own:
        check(LIBC.unshare(CLONE_NEWPID))
        if (init := os.fork()) == 0:
            be_init(stub, arguments)
        check(LIBC.setns(own.fileno(), CLONE_NEWPID))
    return os.waitpid(init, 0)[1] == 0


def main(arguments):
    if os.geteuid() != 0:
        print("The check against stubs is skipped: it needs root, for the spare user ids.")
        return
    stubs = [arguments.pop(0)] if arguments and arguments[0] in STUBS else STUBS
    verdicts = [try_stub(stub, arguments) for stub in stubs]
    if not all(verdicts):
        sys.exit(1)


if __name__ == "__main__":
    main(sys.argv[1:])
