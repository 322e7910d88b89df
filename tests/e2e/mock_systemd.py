"""Runs hutch under a stand-in for systemd's private socket, and prints what it saw, as JSON.

Usage: unshare --mount --cgroup python3 mock_systemd.py grant|refuse HUTCH WORD...
The command must make the file "ran", print a line, and then read one.
"""

import json
import os
import re
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

ERROR, SIGNAL = 3, 4
TOP = Path("/sys/fs/cgroup") / f"mock-systemd-{os.getpid()}"


def string(text):
    return struct.pack("=I", len(text)) + text.encode() + b"\0"


def message(kind, member, text):
    fields, body = b"\3\1s\0" + string(member), string(text)
    head = struct.pack("=cBBBIII", b"l", kind, 1, 1, len(body), 1, len(fields))
    return head + fields + bytes(-len(fields) % 8) + body


def read_request(peer):
    request = peer.recv(4096)
    assert request.startswith(b"\0AUTH EXTERNAL\r\nDATA\r\nBEGIN\r\n") and len(request) > 256
    unit = re.search(rb"hutch-[-\w]+\.scope", request)[0].decode()
    at = request.index(b"PIDs\0\2au\0") + len(b"PIDs\0\2au\0") + 3
    (size,) = struct.unpack_from("=I", request, at)
    return unit, struct.unpack_from(f"={size // 4}I", request, at + 4)


def serve(peer, grants):
    unit, pids = read_request(peer)
    peer.sendall(b"DATA\r\nOK 00\r\n" + message(SIGNAL, "JobRemoved", "another.scope"))
    peer.sendall(message(SIGNAL, "JobNew", unit))
    time.sleep(0.2)
    ran_early = Path("ran").exists()
    if grants:
        (TOP / unit).mkdir()
        for pid in pids:
            (TOP / unit / "cgroup.procs").write_text(str(pid))
    for byte in message(SIGNAL, "JobRemoved", unit) if grants else message(ERROR, "", "No"):
        peer.sendall(bytes([byte]))
    return pids, ran_early


def cgroup_of(pid):
    return re.search(r"^0::(.*)", Path(f"/proc/{pid}/cgroup").read_text(), re.M)[1]


def main(answer, *argv):
    # The cgroup namespace's root is the cgroup that we were started in.
    subprocess.run(["mount", "-t", "tmpfs", "none", "/run"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "none", "/sys/fs"], check=True)
    TOP.parent.mkdir()
    subprocess.run(["mount", "-t", "cgroup2", "none", TOP.parent], check=True)
    Path("/run/systemd/system").mkdir(parents=True)
    manager = socket.create_server("/run/systemd/private", family=socket.AF_UNIX)
    manager.settimeout(20)

    (TOP / "login").mkdir(parents=True)
    enter = ["sh", "-c", f'echo 0 >{TOP}/login/cgroup.procs && exec "$@"', "sh"]
    try:
        with subprocess.Popen(
            [*enter, *argv], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as run:
            peer, _ = manager.accept()
            pids, ran_early = serve(peer, answer == "grant")
            assert run.stdout.readline() and pids[0] == run.pid
            print(json.dumps({"ran_early": ran_early, "cgroups": list(map(cgroup_of, pids))}))
            run.communicate(b"\n")
    finally:
        for folder, _, _ in os.walk(TOP, topdown=False):
            os.rmdir(folder)
    sys.exit(run.returncode)


if __name__ == "__main__":
    main(*sys.argv[1:])
