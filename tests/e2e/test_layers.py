"""Namespaces, privileges, system calls, sockets and descriptors."""

import os
import platform
import socket
import sys

import pytest
from harness import SECRET, finish


def test_every_namespace_is_new(box):
    probe = "cd /proc/self/ns; readlink user mnt pid net ipc uts cgroup"
    inside, outside = box.sh(probe).ok().split(), box.host(probe).ok().split()
    assert len(inside) == 7 and not set(inside) & set(outside)


@pytest.mark.parametrize("process", ["self", "1"])
def test_no_process_has_privileges(box, process):
    lines = box.sh(f"cat /proc/{process}/status").ok().splitlines()
    status = {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}
    assert {int(status[f"Cap{kind}"], 16) for kind in ["Inh", "Prm", "Eff", "Bnd", "Amb"]} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_the_command_is_never_the_hosts_root(box):
    inside, outside, count = map(int, box.sh("cat /proc/self/uid_map").ok().split())
    assert count == 1 and inside != 0 and outside != 0
    assert box.uid == 0 or inside == outside == box.uid


IDS_PROBE = """
import errno, os
open("file", "w").close()
for call, own in [
    (os.setuid, os.getuid()),
    (os.setgid, os.getgid()),
    (lambda uid: os.chown("file", uid, -1), os.getuid()),
    (lambda gid: os.chown("file", -1, gid), os.getgid()),
]:
    call(own)
    try:
        call(own + 1)
    except OSError as error:
        print(errno.errorcode[error.errno])
"""


def test_anothers_id_is_refused_as_it_is_to_any_user(box):
    if box.uid != os.geteuid():
        box.gid += 1  # so that the uid can't pass for it
        assert box.host_python(IDS_PROBE).ok().split() == ["EPERM"] * 4
    assert box.python(IDS_PROBE).ok().split() == ["EPERM"] * 4


def test_init_cannot_be_killed_or_looked_into(box):
    script = "kill -9 1; kill -STOP 1; ls /proc/1/fd/ /proc/1/root/; cat /proc/1/mem /proc/1/comm"
    done = box.sh(f"{script}; exit 7")
    assert (done.code, done.out) == (7, "hutch-init\n")


def test_host_processes_cannot_be_signalled(box):
    victim = box.spawn(["sleep", "60"])
    assert box.host(f"kill -0 {victim.pid}").code == 0
    assert "No such process" in box.sh(f"kill -0 {victim.pid}").err


SYSCALL_PROBE = """
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
libc.syscall(*map(ctypes.c_long, %r))
print(errno.errorcode.get(ctypes.get_errno(), "ok"))
"""

# The numbers on x86-64 and arm64, harmless arguments, and the answer inside.
SYSCALLS = {
    "unshare": (272, 97, [0x10000000], "EPERM"),
    "keyctl": (250, 219, [0, -3, 0], "ENOSYS"),
    "bpf": (321, 280, [-1, 0, 0], "ENOSYS"),
    "io_uring_setup": (425, 425, [0, 0], "ENOSYS"),
    "clone3": (435, 435, [0, 0], "ENOSYS"),
    "openat2": (437, 437, [0, 0, 0, 0], "ENOSYS"),
    "ioctl TIOCSTI": (16, 29, [0, 0x1_0000_5412, 0], "EPERM"),
}


@pytest.mark.parametrize("name", SYSCALLS)
def test_dangerous_system_calls_are_refused(box, name):
    on_x86, on_arm, arguments, answer = SYSCALLS[name]
    probe = SYSCALL_PROBE % [on_x86 if platform.machine() == "x86_64" else on_arm, *arguments]
    assert box.python(probe).ok() == answer
    if box.host_python(probe).ok() == answer:
        pytest.skip(f"this host refuses {name} without hutch too")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
def test_the_32_bit_abi_is_closed(box):
    source = 'int main(void) { int r = 20; __asm__ volatile("int $0x80" : "+a"(r)); return r < 0; }'
    box.write("getpid.c", source)
    if box.host("gcc getpid.c -o getpid && ./getpid").code != 0:
        pytest.skip("this kernel has no 32-bit ABI")
    done = box.call("run", "./getpid")
    assert done.code == 1 and "refused a 32-bit program" in done.err


def test_debuggers_work_inside(box):
    assert "execve" in box.sh("strace true 2>&1").ok()


# Runs in a network namespace of its own, with nothing but a loopback and two mocks.
NETWORK_TRIAL = """
import fcntl, socket, struct, subprocess, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))
tcp = socket.create_server(("127.0.0.1", 4000))
abstract = socket.create_server("\\0mock", family=socket.AF_UNIX)
probe = '''
import socket
for family, address in [(socket.AF_INET, ("127.0.0.1", 4000)), (socket.AF_UNIX, "\\\\0mock")]:
    print(socket.socket(family).connect_ex(address) == 0)
'''
for prefix in [[], [sys.argv[1], "run"]]:
    subprocess.run([*prefix, "python3", "-c", probe], check=True, **eval(sys.argv[2]))
"""


def test_the_hosts_loopback_and_abstract_sockets_are_out_of_reach(box):
    own_network = ["unshare", "--net"] + (["-c", "--keep-caps"] if os.geteuid() != 0 else [])
    trial = [*own_network, sys.executable, "-c", NETWORK_TRIAL, box.hutch, box.as_user()]
    done = finish(box.spawn(trial, user=None, group=None, extra_groups=None))
    assert done.ok().split() == ["True", "True", "False", "False"]


def test_the_only_interface_is_a_working_loopback(box):
    source = """
import socket
server = socket.create_server(("localhost", 0))
socket.create_connection((socket.gethostname(), server.getsockname()[1]))
routes = open("/proc/net/route").readlines()[1:]
print(routes, [name for _, name in socket.if_nameindex() if name.startswith(("lo", "e", "w"))])
"""
    assert box.python(source).ok() == "[] ['lo']"


@pytest.mark.parametrize("option", ["--read", "--write", "--workspace"])
def test_host_sockets_in_a_grant_are_refused(box, option):
    path = box.mkdir("../sockets") / "agent"
    probe = f"import socket; print(socket.socket(socket.AF_UNIX).connect_ex('{path}') == 0)"
    with socket.create_server(str(path), family=socket.AF_UNIX):
        path.chmod(0o777)
        assert box.host_python(probe).ok() == "True"
        assert box.python(probe, option, path.parent, "--hide", path).ok() == "False"
        box.sh("true", "--write", path).refused("socket")

        plan = box.explain(option, path.parent)
        if plan["landlock_abi"] >= 9:
            assert box.python(probe, option, path.parent).ok() == "False"
        else:
            assert any("socket" in gap for gap in plan["gaps"])


def test_local_ipc_works(box):
    source = """
import multiprocessing, os, pty, socket
for path in ["/tmp/s", "s", "\\0s"]:
    server = socket.create_server(path, family=socket.AF_UNIX)
    socket.socket(socket.AF_UNIX).connect(path)
master, far = pty.openpty()
os.write(master, b"line\\n")
with multiprocessing.Pool(2) as pool:
    print(pool.map(abs, [-1]), os.read(far, 9), open(os.ttyname(far)).isatty())
"""
    assert box.python(source).ok() == "[1] b'line\\n' True"


def test_no_descriptor_is_inherited(box):
    with open(box.write("~/secret")) as file:
        probe, how = f"cat /proc/self/fd/{file.fileno()}", {"pass_fds": [file.fileno()]}
        assert box.host(probe, **how).ok() == SECRET
        assert box.sh(probe, **how).out == ""
        assert box.call("run", "ls", "/proc/self/fd", **how).ok().split() == ["0", "1", "2", "3"]


def test_a_folder_as_input_is_refused(box):
    box.host(f"{box.hutch} run true <~").refused("folder")


def test_an_input_file_cannot_be_changed(box):
    path = box.write("~/input", "kept")
    script = "chmod 666 /dev/stdin; echo x >/dev/stdin; echo ran"
    assert box.host(f"{box.hutch} run sh -c '{script}' <{path}").ok() == "ran"
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("kept", 0o644)


def test_input_that_is_not_read_is_left_for_the_next_reader(box):
    path = box.write("~/input", "one\ntwo\nthree\n", 0o600)
    script = f"{{ {box.hutch} run true; {box.hutch} run sh -c 'read line'; cat; }} <{path}"
    assert box.host(script).ok() == "two\nthree"

    script = f"{{ read line; {box.hutch} run sh -c 'echo 123 >>/dev/stdin'; cat; }} <{path}"
    assert box.host(script).ok() == "two\nthree"


def test_dev_stdout_works_for_pipes_and_files(box):
    box.write("~/input", "in\n", 0o600)
    run = (
        f"{box.hutch} run bash -c 'cat /dev/stdin <(echo fd) >>/dev/stdout; echo err >>/dev/stderr'"
    )
    assert box.host(f"cat ~/input | {run} 2>&1 | cat").ok().split() == ["in", "fd", "err"]
    box.host(f"{run} <~/input >>~/log 2>&1 && {run} <~/input >/dev/null 2>&1").ok()
    assert box.read("~/log").split() == ["in", "fd", "err"]


def test_large_and_closed_streams(box):
    run = f"{box.hutch} run"
    box.host(f"umask 77; seq 300000 >~/in; {run} cat <~/in >~/out; cmp ~/in ~/out").ok()
    assert box.host(f"{run} yes | head -1").ok() == "y"
    assert box.host(f"{run} sh -c 'cat; ls /proc/$$/fd >list' <&- >&-; cat list").ok()
