"""--socket with mock servers, and --gpu with made-up devices in a mount namespace."""

import contextlib
import os
import socket

import pytest

CONNECT = """
import socket
for path in %r:
    print(socket.socket(socket.AF_UNIX).connect_ex(path) == 0)
"""


@contextlib.contextmanager
def listening(box, *names):
    with contextlib.ExitStack() as stack:
        paths = [os.path.normpath(box.path(name)) for name in names]
        for path in paths:
            box.mkdir(os.path.dirname(path))
            stack.enter_context(socket.create_server(path, family=socket.AF_UNIX))
            os.chown(path, box.uid, box.gid)
            os.chmod(path, 0o600)
        yield paths


@pytest.mark.parametrize("more", [[], ["--cow"]], ids=["live", "cow"])
def test_only_the_named_sockets_are_in_reach(box, more):
    with listening(box, "../run/a", "../run/b", "own", "../run/c", "other") as paths:
        a, b, own, *closed = paths
        probe = CONNECT % [a, "/run/db/b", own, b, *closed]
        options = ["--socket", a, "--socket", f"{b}:/var/run/db/b", "--socket", "own", *more]
        assert box.python(probe, *options).ok().split() == ["True"] * 3 + ["False"] * 3


def test_a_copy_of_the_workspace_takes_its_socket_elsewhere(box):
    with listening(box, "own"):
        box.sh("true", "--cow-copy", "--socket=own").refused("no sockets", "DEST")
        done = box.python(CONNECT % ["/run/own"], "--cow-copy", "--socket=own:/run/own")
        assert done.ok() == "True"


def test_explain_says_what_a_socket_gives_away(box):
    with listening(box, "../docker.sock", "../keys", "../db") as paths:
        env = {**box.env, "SSH_AUTH_SOCK": paths[1]}
        plan = box.explain(*(f"--socket={path}" for path in paths), env=env)
        answers = box.explain(f"--socket={paths[0]}", *(f"--path={path}" for path in paths[:2]))
        assert [one["flag"] for one in answers["paths"]] == [None, f"--socket {paths[1]}"]
        box.call("run", "--read", paths[2], "true").refused("--socket")
    assert {row["path"] for row in plan["paths"] if row["access"] == "socket"} == set(paths)
    for path, words in zip(
        paths, ["start a container", "--ssh HOST", "neither limits"], strict=True
    ):
        assert any(f"{path}:" in gap and words in gap for gap in plan["gaps"])
    box.call("run", "--socket", ".", "true").refused("not a socket")
    box.call("run", "--socket", "missing", "true").refused("Start the program")


# The GPUs are /dev/zero and /dev/full under other names.
MACHINE = """
set -e
mount -t tmpfs -o mode=755 none /dev; cd /dev; mkdir dri
node() { mknod -m $1 $2 c $3 $4; }
node 666 null 1 3; node 666 zero 1 5; node 666 full 1 7; node 666 random 1 8
node 666 urandom 1 9; node 666 tty 5 0
for folder in /sys/dev/char /sys/class /sys/bus /sys/devices/virtual /opt; do
    mount -t tmpfs -o mode=755 none $folder
done
cd "$WORKSPACE"; $HUTCH run --gpu true 2>&1 | grep -o 'no GPU device'

cd /dev; node 660 dri/renderD128 1 5; node 666 dri/card0 1 5; node 666 nvidia0 1 7
card=/sys/devices/virtual/0000:01:00.0; render=$card/drm/renderD128
mkdir -p $render /sys/class/drm /sys/bus/pci/devices /sys/devices/virtual/other /opt/other
echo 0x1002 >$card/vendor; ln -s $card $render/device
ln -s /sys/class/drm $render/subsystem; ln -s /sys/bus/pci $card/subsystem
ln -s $render /sys/dev/char/1:5; ln -s $render /sys/class/drm; ln -s $card /sys/bus/pci/devices
mkdir /opt/rocm-6; echo driver >/opt/rocm-6/library; ln -s rocm-6 /opt/rocm
cd "$WORKSPACE"; $HUTCH run --gpu true 2>&1 | grep -o 'Join the group' || true

chgrp 4321 /dev/dri/renderD128
$HUTCH explain --path /dev/dri/renderD128 --path /dev/dri/card0 | grep -o '^[^ ]*\\|--gpu'
$HUTCH run -- sh -c 'ls -d /dev/dri /dev/nvidia0 /opt/rocm 2>/dev/null || echo closed'
$HUTCH run --gpu -- sh -c '
    echo /dev/dri/* /opt/* /sys/devices/virtual/*
    head -qc1 /dev/dri/renderD128 /dev/nvidia0 | wc -c; echo >/dev/dri/renderD128
    cat /sys/dev/char/1:5/device/vendor /sys/class/drm/*/device/vendor /sys/bus/pci/devices/*/vendor
    cat /opt/rocm/library; touch /opt/rocm/new 2>/dev/null || echo read-only'

mkdir -p /opt/top/lib; echo cuda >/opt/top/lib/libcuda.so.9
ln -s libcuda.so.9 /opt/top/lib/libcuda.so.1
mount -t tmpfs -o mode=755 none /run; ln -s /opt/top /run/opengl-driver
$HUTCH run --gpu --image "$IMAGE" -- sh -c 'cat $LD_LIBRARY_PATH/libcuda.so.1; ls /dev/dri'
"""


@pytest.mark.needs("busybox")
def test_made_up_gpus_and_their_drivers_are_shared(box, small_root):
    if os.geteuid() != 0:
        pytest.skip("needs root, to make devices: run `sudo make test`")
    user = f"setpriv --reuid {box.uid} --regid {box.gid} --groups 4321"
    env = {"HUTCH": f"{user} {box.hutch}", "WORKSPACE": box.workspace, "IMAGE": small_root}
    as_root = {"user": None, "group": None, "extra_groups": None}
    box.write("../machine", MACHINE)
    done = box.host("unshare --mount sh ../machine", env={**box.env, **env}, **as_root)
    assert done.ok().splitlines() == [
        "no GPU device",
        *["Join the group"] * (box.uid != 0),
        *["/dev/dri/renderD128", "--gpu", "/dev/dri/card0"],
        "closed",
        "/dev/dri/renderD128 /opt/rocm /opt/rocm-6 /sys/devices/virtual/0000:01:00.0",
        "2",
        *["0x1002"] * 3,
        "driver",
        "read-only",
        "cuda",
        "renderD128",
    ]
