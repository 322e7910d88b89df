"""Moves this process into namespaces of its own, from which no packet can leave."""

import ctypes
import fcntl
import functools
import os
import socket
import struct
import tempfile
from pathlib import Path

# Further addresses of the loopback, from the ranges for documentation.
OTHER_V4, OTHER_V6 = "192.0.2.10", "2001:db8::10"
SSH_USER = "mock"
FIRST_SUBORDINATE_ID = 1_500_000_000

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
MNT_DETACH = 2
SIOCSIFFLAGS, SIOCSIFADDR, SIOCSIFNETMASK = 0x8914, 0x8916, 0x891C
LIBC = ctypes.CDLL(None, use_errno=True)


def check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def ssh_uid():
    return os.geteuid() or 54322


def replace_file(folder, path, text):
    copy = folder / Path(path).name
    copy.write_text(text)
    copy.chmod(0o644)

    # A mount on an earlier copy would keep that from being removed.
    LIBC.umount2(path.encode(), MNT_DETACH)
    check(LIBC.mount(bytes(copy), path.encode(), None, MS_BIND, None))


def grant_subordinate_ids(folder, uid):
    """In a mount namespace of this process's own, so the host's files stay as they are."""
    if (
        "ranged:" in Path("/etc/subuid").read_text()
        and "ranged:" in Path("/etc/passwd").read_text()
    ):
        return
    check(LIBC.unshare(CLONE_NEWNS))
    check(LIBC.mount(None, b"/", None, MS_REC | MS_PRIVATE, None))
    folder = Path(tempfile.mkdtemp(dir=folder))
    account = f"ranged:*:{uid}:{uid}::/:/bin/sh\n"
    replace_file(folder, "/etc/passwd", Path("/etc/passwd").read_text() + account)
    for path in ["/etc/subuid", "/etc/subgid"]:
        replace_file(folder, path, f"ranged:{FIRST_SUBORDINATE_ID}:65536\n")


def has_ipv6():
    return Path("/proc/sys/net/ipv6").exists()


def set_ipv6(is_on):
    if not has_ipv6():
        return
    Path("/proc/sys/net/ipv6/conf/lo/disable_ipv6").write_text("0" if is_on else "1")
    if is_on:
        with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as control:
            address = socket.inet_pton(socket.AF_INET6, OTHER_V6)
            fcntl.ioctl(control, SIOCSIFADDR, struct.pack("16sIi", address, 128, 1))


def set_device(name, is_up):
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", name.encode(), is_up))


def set_alias(name, address, mask="255.255.255.255"):
    with socket.socket() as control:
        for request, value in [(SIOCSIFADDR, address), (SIOCSIFNETMASK, mask)]:
            packed = struct.pack(
                "16sHH4s16x", name.encode(), socket.AF_INET, 0, socket.inet_aton(value)
            )
            fcntl.ioctl(control, request, packed)


def raise_loopback():
    set_device("lo", True)
    set_alias("lo:1", OTHER_V4)
    set_ipv6(True)


@functools.cache
def enter(folder):
    folder = Path(tempfile.mkdtemp(dir=folder))
    uid, gid = os.geteuid(), os.getegid()
    check(LIBC.unshare(CLONE_NEWNS | CLONE_NEWNET | (CLONE_NEWUSER if uid else 0)))
    if uid:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    check(LIBC.mount(None, b"/", None, MS_REC | MS_PRIVATE, None))
    raise_loopback()

    # This setting belongs to the new namespace.
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    replace_file(folder, "/etc/resolv.conf", "nameserver 127.0.0.1\nsearch corp.test\n")
    replace_file(folder, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
    for path in filter(os.path.exists, ["/etc/npmrc", "/etc/pip.conf"]):
        replace_file(folder, path, "")
    account = f"{SSH_USER}:*:{ssh_uid()}:{gid}::/:/bin/sh\n"
    replace_file(folder, "/etc/passwd", account + Path("/etc/passwd").read_text())
