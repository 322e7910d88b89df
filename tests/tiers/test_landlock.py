"""--isolation landlock. Most runs here are denied namespaces and capabilities, as in Docker."""

import contextlib
import ctypes
import errno
import os
import platform
import signal
import struct
from pathlib import Path

import pytest
from harness import IS_SANITIZED, SECRET, finish, need, wait_until

TIER = ("--isolation", "landlock")
LIBC = ctypes.CDLL(None, use_errno=True)
ABI = LIBC.syscall(444, None, 0, 1)
pytestmark = pytest.mark.skipif(ABI < 6, reason="needs the Landlock of Linux 6.12")

# clone, and then unshare, setns, mount, pivot_root and kcmp.
CLONE, FORBIDDEN = {
    "x86_64": (56, [272, 308, 165, 155, 312]),
    "aarch64": (220, [97, 268, 40, 41, 272]),
}[platform.machine()]
CLONE3, PIDFD_GETFD, NAMESPACE_FLAGS = 435, 438, 0x7E020000
DOCKER_CAPABILITIES = {0, 1, 3, 4, 5, 6, 7, 8, 10, 13, 18, 27, 29, 31}

# Runs each line as a Python statement, and prints those that succeed.
TRY_EACH = """
import ctypes, fcntl, os, resource, signal, socket, subprocess, sys
def c(name, *arguments):
    libc = ctypes.CDLL(None, use_errno=True)
    result = getattr(libc, name)(*arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result
for line in sys.argv[1:]:
    try:
        exec(line)
        print(line)
    except OSError:
        pass
"""


def act_like_docker():
    load, equals, has_bit, give, refuse = 0x20, 0x15, 0x45, 0x06, 0x50000
    steps = [(load, 0, 0, 0), (equals, 0, 1, CLONE3), (give, 0, 0, refuse | errno.ENOSYS)]
    for number in [*FORBIDDEN, PIDFD_GETFD]:
        steps += [(equals, 0, 1, number), (give, 0, 0, refuse | errno.EPERM)]
    steps += [(equals, 0, 3, CLONE), (load, 0, 0, 16), (has_bit, 0, 1, NAMESPACE_FLAGS)]
    steps += [(give, 0, 0, refuse | errno.EPERM), (give, 0, 0, 0x7FFF0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    for capability in set(range(64)) - DOCKER_CAPABILITIES:
        LIBC.prctl(24, capability, 0, 0, 0)
    assert LIBC.prctl(38, 1, 0, 0, 0) == 0
    assert LIBC.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0


CONTAINED = {"preexec_fn": act_like_docker}


@pytest.fixture(autouse=True)
def private_place(box):
    place = box.mkdir(box.top / "temp")
    box.env["TMPDIR"] = str(place)
    yield place
    assert list(place.iterdir()) == []


def sh(box, script, *options, **how):
    return box.sh(script, *TIER, *options, **CONTAINED, **how)


def start(box, script):
    return box.start(script, *TIER, **CONTAINED)


def try_inside(box, lines, *options):
    words = ["run", *TIER, *options, "--", "python3", "-c", TRY_EACH, *lines]
    return box.call(*words, **CONTAINED).ok().splitlines()


def assert_only_outside(box, lines, *options):
    assert try_inside(box, lines, *options) == []
    assert finish(box.spawn(["python3", "-c", TRY_EACH, *lines])).ok().splitlines() == lines


def with_abi(box, abi):
    """The start of a command line on which the kernel claims to have another Landlock."""
    need("strace")
    if IS_SANITIZED:
        pytest.skip("the sanitizers don't work under strace")
    call = "landlock_create_ruleset"
    return ["strace", "-o/dev/null", f"-etrace={call}", f"-einject={call}:retval={abi}"]


def test_it_is_offered_and_never_chosen(box):
    box.sh("touch ran", **CONTAINED).refused("Or use --isolation landlock", "weaker")
    assert not box.path("ran").exists()
    done = sh(box, "echo text >ran; exit 7")
    assert done.code == 7 and box.path("ran").stat().st_uid == box.uid
    assert done.err.count("\n") == 1 and "the weaker tier" in done.err


def test_explain_and_the_result_claim_only_what_is_there(repo):
    done, record = repo.recorded(*TIER, "true")
    plan = repo.explain(*TIER)
    layers = ["no-capabilities", "no-new-privs", "seccomp", "landlock"]
    assert record["layers"] == plan["layers"] == layers
    assert "temp" not in record["limits"] and record["limits"].keys() == plan["limits"].keys()
    assert ("pids" in record["limits"]) != ("nothing bounds its processes" in done.err)
    assert {path["access"] for path in plan["paths"]} == {"read", "write", "device", "private"}
    assert "NOT PROTECTED on this tier: .git/config, .git/hooks" in plan["gaps"][-1]
    assert "loopback" not in repo.call("explain", *TIER).ok()


def test_ordinary_work(repo):
    repo.script("~/tools/bin/tool", "echo tool")
    repo.env["PATH"] += f":{repo.home}/tools/bin"
    script = """set -e
        mkdir a b; echo 1 >a/f; chmod 751 a/f; touch -d 2001-01-01 a/f; ln -s f a/l; touch -h a/l
        chmod g+s b; cp -a a "$TMPDIR"; tar -cf ~/t.tar a; tar -C b -xf ~/t.tar; mv a/f b/g
        git add -A; git commit -qm two; git log -1 --format=%an; tool; ~/tools/bin/tool
        stat -c '%a %y' b/g b/a/f "$TMPDIR/a/f" | cut -c1-8 | uniq; nice taskset -p 1 $$ >/dev/null
        mkdir -p ~/x/y; chmod 0 ~/x"""
    done = sh(repo, script)
    assert done.ok().splitlines() == ["Test User", "tool", "tool", "751 2001"]
    assert done.err.count("\n") == 2, done


def test_files_outside_the_grants(box):
    key, shown = box.write("~/.ssh/key"), box.write("~/shown/file")
    lines = [
        f"open('{key}')",
        f"os.listdir('{box.home}')",
        f"open('{shown}', 'a')",
        f"os.truncate('{shown}', 1)",
        f"os.link('{shown}', 'hard')",
        f"open('{box.top}/new', 'w')",
        "os.close(os.open('/dev/shm', os.O_TMPFILE | os.O_RDWR))",
        "open('/proc/self/oom_score_adj', 'w')",
    ]
    assert try_inside(box, [f"open('{shown}')"], "--read", shown.parent)
    assert_only_outside(box, lines, "--read", shown.parent)


def changes_to(path):
    fd = f"os.open('{path}', os.O_RDONLY)"
    return [
        f"os.chmod('{path}', 0o666)",
        f"os.chmod({fd}, 0o664)",
        f"os.chmod('/proc/self/fd/%d' % os.open('{path}', os.O_PATH), 0o660)",
        f"os.chmod('{path.name}', 0o640, dir_fd=os.open('{path.parent}', os.O_PATH))",
        f"os.chown('{path}', -1, os.getgid())",
        f"os.lchown('{path}', -1, os.getgid())",
        f"c('fchownat', os.open('{path}', os.O_PATH), b'', -1, os.getgid(), 0x1000)",
        f"os.utime('{path}')",
        f"os.utime({fd}, (5, 6))",
        f"os.setxattr('{path}', 'user.a', b'1')",
        f"os.setxattr({fd}, 'user.b', b'2')",
        f"os.removexattr('{path}', 'user.a')",
    ]


def test_modes_owners_times_and_attributes(box):
    outside, inside = box.write("~/shown/file"), box.write("file")
    box.path("link").symlink_to(outside)
    flags = f"fd = os.open('{outside}', 0); fcntl.ioctl(fd, 0x40086602, "
    flags += "fcntl.ioctl(fd, 0x80086601, bytes(8)))"
    lines = [*changes_to(outside), flags, "os.chmod('link', 0o600)", "os.chmod('..', 0o755)"]
    assert_only_outside(box, lines, "--read", outside.parent)

    assert try_inside(box, changes_to(inside)) == changes_to(inside)
    assert (inside.stat().st_mode & 0o777, inside.stat().st_mtime) == (0o640, 6)
    assert os.listxattr(inside) == ["user.b"] and os.getxattr(inside, "user.b") == b"2"


def test_a_file_can_go_to_the_users_second_group(box):
    if box.uid == os.geteuid():
        pytest.skip("needs root, to give an ordinary user a second group")
    file, group = box.write("file"), box.gid + 1
    sh(box, f"chgrp {group} file", extra_groups=[group]).ok()
    assert file.stat().st_gid == group


def test_no_setuid_or_setgid_file(box):
    box.write("file")
    lines = [f"os.chmod('file', {mode})" for mode in (0o4755, 0o2755)]
    assert_only_outside(box, [*lines, "os.open('new', os.O_CREAT, 0o6755)"])


def test_other_processes(box):
    other = box.spawn(["sleep", "60"]).pid
    lines = [
        f"os.kill({other}, signal.SIGCONT)",
        f"signal.pidfd_send_signal(os.pidfd_open({other}), signal.SIGCONT)",
        f"open('/proc/{other}/environ').read()",
        f"os.readlink('/proc/{other}/cwd')",
        f"resource.prlimit({other}, resource.RLIMIT_NOFILE, (99, 99))",
        f"os.setpriority(os.PRIO_PROCESS, {other}, 19)",
        f"os.sched_setaffinity({other}, os.sched_getaffinity(0))",
        f"os.sched_setscheduler({other}, os.SCHED_BATCH, os.sched_param(0))",
        "os.setpgid(0, 0); os.setpriority(os.PRIO_PGRP, 0, 19)",
        "c('shmctl', c('shmget', 0, 4096, 0o600), 0, None)",
    ]
    assert_only_outside(box, lines)
    init = ["os.kill(os.getppid(), 0)", "open(f'/proc/{os.getppid()}/environ').read()"]
    assert try_inside(box, [*init, "os.setpriority(os.PRIO_PROCESS, os.getppid(), 19)"]) == []


@pytest.mark.parametrize("box", ["root"], indirect=True)
def test_root_has_no_privilege(box):
    status = sh(box, "grep -E '^(CapPrm|CapEff|CapAmb)' /proc/self/status | cut -f2 | uniq").ok()
    assert int(status, 16) == 0
    os.chown(box.workspace, 54329, 54329)
    box.path("../temp").chmod(0o1777)
    assert sh(box, "touch ~/a b; chmod 600 b; id -u; id -G").ok() == "54329\n54329"
    sh(box, "true", "--write", box.mkdir("~/out")).refused("shuts that user out")


SERVERS = """
import socket, subprocess, sys
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
held = [socket.create_server(("127.0.0.1", 7001))]
for name in ["\\0mock", "stream"]:
    held.append(socket.create_server(name, family=socket.AF_UNIX))
held.append(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
held[-1].bind("datagram")
sys.exit(subprocess.run(sys.argv[1:]).returncode)
"""


@pytest.mark.parametrize("abi", sorted({6, ABI}))
def test_no_network_and_no_host_socket(box, abi):
    need("ip")
    if box.uid == 0:
        island = ["unshare", "--net"]
    else:
        island = ["unshare", "--net", "--map-current-user", "--keep-caps"]
    box.env["PATH"] += ":/usr/sbin"
    pair = "socket.socketpair()"
    lines = [
        "socket.create_connection(('127.0.0.1', 7001))",
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', 7001))",
        "socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)",
        "socket.socket(socket.AF_UNIX).connect('\\0mock')",
        "socket.socket(socket.AF_UNIX).connect('stream')",
        "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', 'datagram')",
        "socket.socketpair(type=socket.SOCK_RAW)[0].sendto(b'x', 'datagram')",
    ]
    own = "s = socket.create_server('own', family=1); socket.socket(1).connect('own')"

    def successes(*prefix):
        probe = ["python3", "-c", TRY_EACH, pair, own, *lines]
        done = finish(box.spawn([*island, "python3", "-c", SERVERS, *prefix, *probe]))
        for name in ["stream", "datagram", "own"]:
            box.path(name).unlink(missing_ok=True)
        return done.ok().splitlines()

    claim = with_abi(box, abi) if abi != ABI else []
    assert successes(*claim, box.hutch, "run", *TIER) == ([pair, own] if abi >= 9 else [pair])
    assert successes() == [pair, own, *lines]


def test_a_kernel_that_cannot_scope_signals_is_refused(box):
    finish(box.spawn([*with_abi(box, 5), box.hutch, "run", *TIER, "true"])).refused("Linux 6.12")


STRAYS = "touch ~/file; (trap '' TERM HUP; setsid sleep 60 &); echo ready"


def test_no_process_outlives_the_run(box):
    bystander = box.spawn(["sleep", "60"], cwd="/")
    sh(box, STRAYS).ok()
    assert sh(box, f"{STRAYS}; trap '' TERM; sleep 60", "--timeout", "100ms").code == 124
    assert box.survivors() == [] and bystander.poll() is None


def named(box, name):
    for pid in box.survivors():
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == f"{name}\n":
                return pid
    raise AssertionError(f"there is no {name}")


@pytest.mark.parametrize(
    "victims", [["hutch"], ["hutch-init"], ["hutch-init", "hutch"], ["sandbox-reaper", "hutch"]]
)
def test_nothing_is_left_when_hutch_is_killed(box, private_place, victims):
    run = start(box, f"{STRAYS}; sleep 60")
    for pid in [named(box, name) for name in victims]:
        os.kill(pid, signal.SIGKILL)
    done = finish(run)
    wait_until(lambda: box.survivors() == [])
    if victims == ["hutch-init"]:
        assert done.code == 125 and "init was killed" in done.err
    if len(victims) == 2:
        sh(box, "true").ok()
    assert list(private_place.iterdir()) == []


def test_runs_are_kept_apart(box):
    first = start(box, 'echo "$HOME" >where; echo mine >~/file; echo ready; read -r _; cat ~/file')
    assert "denied" in sh(box, 'cat "$(cat where)/file"').err
    assert finish(first, "\n").ok() == "mine"


def test_terminal(terminal):
    terminal.run("hutch run --isolation landlock sh -c 'stty size </dev/tty; read x; echo got $x'")
    terminal.expect("24 80")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.expect("prompt> ")
    terminal.run("fg")
    terminal.expect("landlock")
    terminal.type("it\n")
    terminal.expect("got it")
    assert terminal.status() == 0


def test_limits_count_the_command_alone(box):
    def outcome(script, *options):
        return box.recorded(*TIER, *options, "--", "sh", "-c", script)[1]["outcome"]

    hog = "import time; held = b'x' * (96 << 20); print(flush=True); time.sleep({})"
    box.spawn(["python3", "-c", hog.format(30)]).stdout.readline()
    assert outcome("sleep 0.1", "--memory", "48M") == "exited"
    assert outcome(f'python3 -c "{hog.format(5)}"', "--memory", "48M") == "out-of-memory"
    assert outcome("timeout 5 sh -c 'while :; do :; done'", "--cpu-time", "100ms") == "cpu-time"
    assert outcome('head -c 4M /dev/zero >"$TMPDIR/big"', "--disk", "1M") == "disk-full"

    done = sh(box, "sleep 1 & sleep 1 & echo three; sleep 1 & echo four", "--pids", "3")
    if done.code == 125:
        done.refused("--pids without a cgroup")
    else:
        assert done.out == "three\n"


def test_hiding_in_a_read_only_share(box):
    share = box.write("~/share/open").parent
    hidden = [box.write("~/share/sub/file"), box.write("~/share/keys/key").parent]
    options = ["--read", share, "--hide", hidden[0], "--hide", hidden[1]]
    assert sh(box, f"cat {share}/open; ls {share}/sub", *options).ok() == SECRET + "file"
    lines = [f"open('{hidden[0]}')", f"open('{hidden[1]}/key')", f"os.listdir('{hidden[1]}')"]
    assert_only_outside(box, lines, *options)

    state = box.write("~/.local/state/hutch/file")
    assert sh(box, "cat ~/share/open", "--read", box.home).ok() == SECRET
    assert_only_outside(box, [f"open('{state}')", "os.listdir('/dev')"], "--read", "/")


def test_what_cannot_be_enforced_is_refused(box):
    box.write("sub/file")
    for options in [
        ["--hide", "sub/file"],
        ["--protect", "sub"],
        ["--read", "sub"],
        ["--read", f"{box.home}:/elsewhere"],
        ["--write", box.home],
        ["--allow", "example.invalid"],
        ["--publish", "7001"],
        ["--cow"],
        ["--keep", "~/kept"],
        ["--file", "/file=text"],
        ["--sudo"],
    ]:
        sh(box, "echo ran", *options).refused("--isolation landlock can't")
    box.write(".env")
    sh(box, "cat .env").refused("can't hide", f"--write {box.workspace}/.env")
    assert sh(box, "cat .env", "--write", ".env").ok() == SECRET


def test_changes_to_what_the_host_runs_are_undone_or_reported(repo):
    repo.script(".git/hooks/pre-push", "true")
    repo.script(".git/hooks/pre-commit", "true")
    repo.write(".vscode/tasks.json", "{}")
    repo.host("git config core.pager less").ok()
    _, record = repo.recorded(*TIER, "git", "config", "user.name", "Other")
    assert record["denials"] == []

    script = """git config user.email b@example.org; git config core.fsmonitor ./evil
        echo evil | tee -a .git/hooks/pre-commit .git/hooks/post-merge .vscode/tasks.json
        chmod 0 .git/hooks .git ."""
    _, record = repo.recorded(*TIER, "sh", "-c", script)

    # A file may also be reported, if the watcher meets it while its folder is being closed.
    found = {Path(one["target"]).name for one in record["denials"] if one["action"] == "disarmed"}
    assert found == {"config", "pre-commit", "post-merge", "tasks.json"}
    for folder in [".", ".git", ".git/hooks"]:
        repo.path(folder).chmod(0o755)
    assert repo.read(".vscode/tasks.json") == "{}"
    assert repo.path(".git/hooks/pre-push").exists()
    config = repo.host("git config --local --list").ok()
    assert "evil" not in config and all(part in config for part in ["less", "Other", "b@example"])

    assert "disarmed" in sh(repo, "mv .git other; ln -s other .git; echo x >.git/hooks/new").err
    assert not repo.path(".git/hooks/new").exists()
    assert "can't check" in sh(repo, f"rm .git; ln -s {repo.mkdir('../unwatched')} .git").err
    assert os.readlink(repo.path(".git")) == "other"
