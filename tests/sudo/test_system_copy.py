"""What the copy of the host's system folders holds, and how it is kept."""

import os
import subprocess

import island
import pytest
from harness import SECRET, finish

TOKEN = "madeup7token7for7a7test"


def plant_secrets(host):
    for name in [
        "/etc/service.conf",
        "/etc/environment",
        "/etc/apt/auth.conf.d/private.conf",
        "/etc/apt/keyrings/client.key",
        "/var/cache/debconf/config.dat",
        "/var/lib/service/data",
        f"/var/lib/service/{SECRET}/data",
        "/var/log/service.log",
        f"/var/lib/apt/lists/b.test_{TOKEN}_Packages",
        f"/usr/local/closed/{SECRET}",
    ]:
        host.write(name, SECRET)
    host.path("/usr/local/closed").chmod(0o750)
    host.write("/usr/local/bin/private", SECRET, 0o640)
    host.write("/etc/ssl/certs/key.pem", SECRET, 0o600)
    host.write("/etc/apt/apt.conf.d/proxy", f'Acquire::http::Proxy "http://me:{SECRET}@a.test";\n')
    host.write("/etc/pam.d/database", f"auth required pam_mysql.so passwd={SECRET}\n")
    host.write("/etc/apt/sources.list.d/a.list", f"deb http://me:{SECRET}@a.test/ ./\n")
    host.write("/etc/apt/sources.list.d/b.sources", f"URIs: https://b.test/{TOKEN}/\n")
    host.append("/etc/apt/sources.list", f"# {SECRET}\n")
    host.append("/etc/bash.bashrc", f"export KEY={SECRET}\n")
    host.append("/etc/login.defs", f"# password: {SECRET}\nUID_MIN 2000\n")
    host.append("/etc/shadow", f"service:{SECRET}:::::::\n")
    host.append("/etc/passwd", f"service:{SECRET}:900:900::/:\n{SECRET}:x:1234:1234::/:/bin/sh\n")
    host.append("/etc/group", f"service:{SECRET}:900:{SECRET},service\n")
    host.path("/etc/rc2.d").mkdir(exist_ok=True)
    host.path("/etc/rc2.d/link").symlink_to(f"/var/lib/service/{SECRET}")
    os.mkfifo(host.path("/usr/local/fifo"))


def found_in(folder):
    search = f"grep -rlsF -e {SECRET} -e {TOKEN} .; find -name '*{SECRET}*' -o -lname '*{SECRET}*'"
    return subprocess.check_output(search, shell=True, cwd=folder, text=True).split()


@pytest.mark.costly
def test_it_holds_no_secrets(lone_guest):
    guest, host = lone_guest, lone_guest.machine
    plant_secrets(host)
    assert len(found_in(host.top)) > 20
    script = """
        ! sudo cat /usr/local/bin/private /usr/local/closed/* /etc/ssl/certs/key.pem
        ! cat /usr/local/bin/private
        sudo ls /usr/local/closed
        sudo grep -h -e ^service -e '^UID_MIN 2' /etc/passwd /etc/shadow /etc/group /etc/login.defs
        sudo stat -c '%U %a %n' /var/lib/service
        cat /etc/apt/sources.list /etc/debian_version
    """
    os.chown(host.path("/var/lib/service"), 900, 900)

    # The user may read these, but not everyone.
    for name in ["/usr/local/bin/private", "/usr/local/closed"]:
        os.chown(host.path(name), 0, guest.gid)
    done = guest.sudo(script)
    assert done.ok().splitlines() == [
        "service:x:900:900::/:",
        "service:*:::::::",
        "service:x:900:service",
        "UID_MIN 2000",
        "service 755 /var/lib/service",
        "deb [trusted=yes] http://mirror.test/ ./",
        host.path("/etc/debian_version").read_text().strip(),
    ]
    (copy,) = guest.copies()
    assert found_in(copy) == []
    odd = ["find", copy, "-type", "f", "-perm", "/6000", "-o", "!", "-type", "f,d,l"]
    assert subprocess.check_output(odd) == b""


def test_it_is_made_once_and_follows_the_host(lone_guest):
    guest, host = lone_guest, lone_guest.machine
    command = [guest.hutch, "run", "--sudo", "--", "true"]
    rivals = [finish(process) for process in [guest.spawn(command) for _ in range(3)]]
    assert [done.code for done in rivals] == [0, 0, 0]
    assert sum("copying the system folders" in done.err for done in rivals) == 1
    (first,) = guest.copies()
    inode = (first / "var/lib/dpkg/info/apt.list").stat().st_ino

    # The same size and time, but other bytes.
    edited = host.path("/var/lib/dpkg/info/apt.md5sums")
    before = edited.stat()
    edited.write_text(edited.read_text().upper())
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert guest.sudo("true").err == ""

    user = guest.start("echo ready; read -r _; cat /etc/debian_version", "--sudo")
    leftover = guest.mkdir(first.with_name(".new-interrupted") / "usr").parent
    host.append("/var/lib/dpkg/status", "\n\n\n")
    assert guest.sudo("cat /var/lib/dpkg/info/apt.md5sums").out == edited.read_text()
    (second,) = set(guest.copies()) - {first}
    assert first.exists() and not leftover.exists()
    assert (second / "var/lib/dpkg/info/apt.list").stat().st_ino == inode
    assert finish(user, "\n").ok()

    host.append("/var/lib/dpkg/status", "\n\n\n\n\n\n")
    guest.sudo("true").ok()
    assert len(guest.copies()) == 1 and guest.copies()[0] not in [first, second]

    # As pip would, which changes nothing that the copy follows.
    host.write("/usr/local/lib/python3/new/file", "")
    guest.sudo("sudo rm -r /usr/local/lib/python3/new").ok()
    assert len(guest.copies(outlines=True)) == (guest.uid != 0)


def test_too_little_room_is_told_first(guest):
    guest.state = guest.mkdir(guest.top / "tight")
    guest.env["XDG_STATE_HOME"] = str(guest.state)
    options = f"size=32m,uid={guest.uid},gid={guest.gid},mode=700".encode()
    island.check(island.LIBC.mount(b"tmpfs", bytes(guest.state), b"tmpfs", 0, options))
    try:
        guest.sudo("echo ran").refused("MiB are free", "XDG_STATE_HOME")
        assert guest.copies() == []
    finally:
        island.check(island.LIBC.umount(bytes(guest.state)))
