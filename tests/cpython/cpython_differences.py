"""The cases that end otherwise in a sandbox on purpose. docs/compatibility.md explains them."""

from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass
class Difference:
    reason: str
    endings: dict  # for each pattern of cases, how they end inside
    users: tuple = ("root", "user")
    is_on_every_host: bool = False  # if not, the cases may lack what they need bare too


DELIBERATE = [
    Difference(
        "the command is never root",
        {
            "test_os.ChownFileTests.test_chown_with_root": "skip",
            "test_os.ChownFileTests.test_chown_without_permission": "pass",
            "test_posix.PosixGroupsTester.test_initgroups": "skip",
            "test_posix.PosixGroupsTester.test_setgroups": "skip",
            "test_shutil.TestMove.test_move_dir_permission_denied": "skip",
            "test_shutil.TestRmTree.test_on_error": "pass",
            "test_shutil.TestWhich*.test_non_matching_mode": "pass",
            "test_socket.GeneralModuleTests.test_sethostname": "skip",
        },
        users=("root",),
        is_on_every_host=True,
    ),
    Difference(
        "only the user's first group is mapped",
        {"test_os.ChownFileTests.test_chown_gid": "error"},
        users=("user",),
    ),
    Difference(
        "unusual protocols are filtered",
        {
            "test_socket.*UDPLITE*Test.*": "error",
            "test_socket.*SCTP*Test.*": "skip",
            "test_socket.*CANTest.*": "skip",
            "test_socket.ISOTPTest.*": "skip",
            "test_socket.J1939Test.*": "skip",
            "test_socket.*RDSTest.*": "skip",
            "test_socket.TIPC*Test.*": "error",
            "test_socket.BasicBluetoothTest.*": "skip",
            "test_socket.LinuxKernelCryptoAPI.*": "skip",
        },
    ),
]


def matches(name, pattern):
    return fnmatchcase(name, f"test.{pattern}")


def listed(who):
    for difference in DELIBERATE:
        if who in difference.users:
            for pattern, inside in difference.endings.items():
                yield pattern, inside, difference


def kind(outcomes):
    return "+".join(sorted(outcomes)) or "not run"


def is_same(bare, inside):
    return kind(bare) == kind(inside) and bare.get("skip") == inside.get("skip")


def complaint(who, name, bare, inside):
    """Why a case should not have these outcomes, or None."""
    for pattern, expected, difference in listed(who):
        if not matches(name, pattern):
            continue
        if difference.is_on_every_host and is_same(bare, inside):
            return "is listed, but does not differ"
        if kind(inside) == expected or (kind(bare) == "skip" and is_same(bare, inside)):
            return None
        return f"should give {expected}, since {difference.reason}"
    return None if is_same(bare, inside) else "differs, and is not listed"


def unused_patterns(who, module, names):
    return [
        pattern
        for pattern, _, _ in listed(who)
        if pattern.startswith(f"{module}.") and not any(matches(name, pattern) for name in names)
    ]
