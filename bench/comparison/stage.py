"""Makes the machine that the comparison sees: the four tools, one user, and no route out.

Every change is a mount or an address in this process's own namespaces, so the host stays as it was.
"""

import ctypes
import os
import shutil
import stat
import subprocess
from pathlib import Path

from . import syscall_filter

# No account needs to exist for it. Tests use others, since some limits count by user.
UID = 54330
HOME = Path("/home/dev")
RUNTIME = Path(f"/run/user/{UID}")
ELSEWHERE = Path("/srv/notes")
DEVICE = Path("/dev/dri/renderD128")
SYSTEM_SETTINGS = Path("/etc/mock.conf")
SHIPPED_SETTINGS = Path("/etc/gai.conf")  # of libc-bin
PORT = 8123
FILTER = Path("/etc/bubblewrap.bpf")
CERTIFICATE, KEY = Path("/etc/ssl/mock.pem"), Path("/etc/ssl/mock.key")
ALLOWED_HOST, MOCK_ADDRESS = "allowed.test", "192.0.2.10"
OTHER_HOST, OTHER_ADDRESS = "other.test", "192.0.2.11"

# Firejail filters addresses with iptables, on an interface that it joins to a bridge.
BRIDGE, BRIDGE_RANGE, FIREWALL = "br0", "198.51.100.1/24", Path("/etc/firejail/one-host.net")

# srt points TMPDIR here, and leaves it to its caller to make the folder.
SRT_TEMP = Path("/tmp/claude")

CLONE_NEWNS, CLONE_NEWIPC, CLONE_NEWNET = 0x20000, 0x8000000, 0x40000000


def call(*argv: object) -> None:
    env = {"PATH": "/usr/bin:/usr/sbin:/bin:/sbin"}
    subprocess.run([str(word) for word in argv], env=env, check=True)


def unshare() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "can't make the comparison's namespaces")
    call("mount", "--make-rprivate", "/")
    call("ip", "link", "set", "lo", "up")
    for address in [MOCK_ADDRESS, OTHER_ADDRESS]:
        call("ip", "address", "add", f"{address}/32", "dev", "lo")
    call("ip", "link", "add", BRIDGE, "up", "type", "bridge")
    call("ip", "address", "add", BRIDGE_RANGE, "dev", BRIDGE)

    # Firejail looks for the bridge there.
    call("mount", "-t", "sysfs", "-o", "ro", "sysfs", "/sys")

    # This setting belongs to the new namespace.
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")


def install_tools(layer: Path, hutch: Path, peers: Path) -> None:
    (firejail,) = peers.glob("packages/firejail_*.deb")
    call("dpkg-deb", "--extract", firejail, layer)

    programs = layer / "usr/local/bin"
    programs.mkdir(parents=True)
    for path in [hutch, *hutch.parent.glob("hutch-*")]:
        if path.is_file():
            shutil.copy(path, programs)
    shutil.copytree(peers / "node_modules", layer / "usr/local/lib/node_modules", symlinks=True)
    (programs / "srt").symlink_to("../lib/node_modules/.bin/srt")


def write_settings(layer: Path) -> None:
    account = f"{HOME.name}:x:{UID}:"
    texts = {
        "/etc/passwd": f"root:x:0:0::/root:/bin/sh\n{account}{UID}::{HOME}:/bin/bash\n",
        "/etc/group": f"root:x:0:\n{account}\n",
        "/etc/hosts": f"127.0.0.1 localhost\n{MOCK_ADDRESS} {ALLOWED_HOST}\n"
        f"{OTHER_ADDRESS} {OTHER_HOST}\n",
        "/etc/resolv.conf": "nameserver 127.0.0.1\n",
        "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
        str(SYSTEM_SETTINGS): "made-up\n",
        # Debian's only setting keeps bridges from ordinary users; this is firejail's own default.
        "/etc/firejail/firejail.config": "restricted-network no\n",
        str(FIREWALL): f"*filter\n:OUTPUT DROP\n-A OUTPUT -d {MOCK_ADDRESS} -j ACCEPT\nCOMMIT\n",
    }
    for path, text in texts.items():
        Path(f"{layer}{path}").write_text(text)
    syscall_filter.write(Path(f"{layer}{FILTER}"))

    (layer / "etc/ssl").mkdir()
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 "
        f"-subj /CN=mock -addext subjectAltName=DNS:{ALLOWED_HOST}"
    )
    outputs = ["-keyout", f"{layer}{KEY}", "-out", f"{layer}{CERTIFICATE}"]
    subprocess.run([*request.split(), *outputs], check=True, capture_output=True)
    os.chown(f"{layer}{KEY}", UID, UID)


def make_devices() -> None:
    """The harmless ones alone. The mock GPU is another /dev/zero."""
    numbers = {
        name: os.stat(f"/dev/{name}").st_rdev
        for name in ["null", "zero", "full", "random", "urandom", "tty"]
    }
    call("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/dev")
    for folder in ["/dev/pts", "/dev/shm", str(DEVICE.parent)]:
        os.mkdir(folder)
    for name, number in {**numbers, str(DEVICE.relative_to("/dev")): numbers["zero"]}.items():
        os.mknod(f"/dev/{name}", stat.S_IFCHR, number)
        os.chmod(f"/dev/{name}", 0o666)
    call("mount", "-t", "devpts", "-o", "ptmxmode=666", "devpts", "/dev/pts")
    os.symlink("pts/ptmx", "/dev/ptmx")
    os.symlink("/proc/self/fd", "/dev/fd")
    for fd, name in enumerate(["stdin", "stdout", "stderr"]):
        os.symlink(f"/proc/self/fd/{fd}", f"/dev/{name}")


def enter(scratch: Path, hutch: Path, peers: Path) -> None:
    """Called by root, it returns as the ordinary user."""
    os.umask(0o022)
    unshare()

    # Firejail's setuid program exists only on this tmpfs, which no other process can see.
    layer, homes = scratch / "layer", scratch / "homes"
    layer.mkdir()
    call("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", layer)
    install_tools(layer, hutch, peers)
    write_settings(layer)
    for top in ["/usr", "/etc"]:
        call("mount", "-t", "overlay", "-o", f"lowerdir={layer}{top}:{top}", "overlay", top)

    make_devices()
    homes.mkdir()
    call("mount", "--bind", homes, HOME.parent)
    for top in ["/run", "/srv"]:
        call("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", top)
    for top in ["/tmp", "/var/tmp", "/dev/shm"]:
        call("mount", "-t", "tmpfs", "tmpfs", top)
    for folder in [HOME, RUNTIME, ELSEWHERE, SRT_TEMP]:
        folder.mkdir(parents=True)
        os.chown(folder, UID, UID)

    os.chdir("/")
    os.environ.clear()
    os.setgroups([])
    os.setgid(UID)
    os.setuid(UID)
