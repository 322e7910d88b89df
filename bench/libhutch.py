"""Just enough of libhutch, and of /proc, to measure prepared sandboxes."""

import ctypes
import os
import time
from pathlib import Path

LIBRARY = "libhutch.so.0"


class Result(ctypes.Structure):
    _fields_ = [
        ("outcome", ctypes.c_char_p),
        ("exit_code", ctypes.c_int),
        ("started", ctypes.c_int),
        ("message", ctypes.c_char_p),
    ]


def check(status: int) -> int:
    if status < 0:
        raise OSError(-status, "libhutch failed")
    return status


class Prepared:
    """Has the folder and the variables that this process has now."""

    def __init__(self, hutch: Path, spares: int, *switches: str):
        self.lib = lib = ctypes.CDLL(str(hutch.with_name(LIBRARY)))
        lib.hutch_policy_new.restype = ctypes.c_void_p
        lib.hutch_result.restype = ctypes.POINTER(Result)
        policy, self.handle = ctypes.c_void_p(lib.hutch_policy_new()), ctypes.c_void_p()
        for switch in switches:
            check(lib.hutch_policy_set(policy, switch.encode(), None))
        check(lib.hutch_prepare(policy, spares, ctypes.byref(self.handle)))
        lib.hutch_policy_free(policy)

    def start(self, *command: bytes) -> ctypes.c_void_p:
        argv, process = (ctypes.c_char_p * (len(command) + 1))(*command), ctypes.c_void_p()
        check(self.lib.hutch_run_prepared(self.handle, None, argv, ctypes.byref(process)))
        return process

    def take_stream(self, process: ctypes.c_void_p, stream: int) -> int:
        return check(self.lib.hutch_take_stream(process, stream))

    def finish(self, process: ctypes.c_void_p) -> None:
        check(self.lib.hutch_wait(process, -1))
        result = self.lib.hutch_result(process).contents
        if (result.outcome, result.exit_code) != (b"exited", 0):
            raise RuntimeError(result.outcome, result.exit_code, result.message)
        self.lib.hutch_free(process)

    def close(self) -> None:
        self.lib.hutch_prepared_free(self.handle)


def family(pid: int) -> list[int]:
    """All that descend from a process."""
    try:
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return []
    return [member for child in map(int, children) for member in [child, *family(child)]]


def field(pid: int, file: str, name: str) -> int:
    """A number from a file in /proc, or 0 if the process has gone or can't be read."""
    try:
        lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    except OSError:
        return 0
    return next((int(line.split()[1]) for line in lines if line.startswith(f"{name}:")), 0)


def family_pss_kib() -> int:
    """Only root can read that of an init."""
    return sum(field(pid, "smaps_rollup", "Pss") for pid in family(os.getpid()))


def wait_for_spares(count: int) -> None:
    """Init loads its seccomp filter last."""
    own, deadline = field(os.getpid(), "status", "Seccomp_filters"), time.monotonic() + 10 + count
    while sum(field(pid, "status", "Seccomp_filters") > own for pid in family(os.getpid())) < count:
        if time.monotonic() > deadline:
            raise RuntimeError(f"fewer than {count} spares became ready")
        time.sleep(0.2)
