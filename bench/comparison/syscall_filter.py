"""Compiles a seccomp filter for bubblewrap, which brings none and leaves that to its user."""

import ctypes
import errno
import termios
from pathlib import Path

ALLOW, REFUSE = 0x7FFF0000, 0x50000 | errno.EPERM
MASKED_EQUAL = 7


class Comparison(ctypes.Structure):
    """libseccomp's scmp_arg_cmp."""

    _fields_ = [
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    ]


def write(path: Path) -> None:
    """It refuses the keyring calls, and TIOCSTI."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(ALLOW))
    rules: dict[bytes, list[Comparison]] = {
        b"add_key": [],
        b"keyctl": [],
        b"request_key": [],
        b"ioctl": [Comparison(1, MASKED_EQUAL, 0xFFFFFFFF, termios.TIOCSTI)],
    }
    statuses = []
    for name, tests in rules.items():
        number = library.seccomp_syscall_resolve_name(name)
        array = (Comparison * len(tests))(*tests)
        statuses.append(library.seccomp_rule_add_array(context, REFUSE, number, len(tests), array))
    with path.open("wb") as file:
        statuses.append(library.seccomp_export_bpf(context, file.fileno()))
    library.seccomp_release(context)
    if any(statuses):
        raise OSError(-min(statuses), "can't compile bubblewrap's filter")
