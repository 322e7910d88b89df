"""--nested: programs may make namespaces, and gain nothing over the host's files by it."""

import os
from pathlib import Path

import pytest
from harness import SECRET, finish, wait_until

BWRAP = "bwrap --unshare-user --unshare-pid --unshare-net --bind / / --proc /proc --dev /dev"


@pytest.mark.needs("bwrap")
def test_bubblewrap_and_hutch_run_inside_only_with_the_option(repo):
    repo.write(".env")
    inner = f"{repo.hutch} run -- sh -c 'cat .env; echo two >file; git status --short file'"
    script = f"{BWRAP} sh -c 'echo $$; mkdir /tmp/a; chmod g+s /tmp/a'; {inner}"
    share = ["--read", repo.hutch]
    done = repo.sh(script, *share)
    assert done.out == "" and "--nested" in done.err
    assert repo.sh(script, "--nested", *share).ok().split() == ["2", "M", "file"]
    plan = repo.explain("--nested")
    assert "landlock" not in plan["layers"] and "Landlock is off" in " ".join(plan["gaps"])


def test_git_has_its_config_in_an_inner_sandbox(repo):
    repo.write(".env")
    repo.host(f"git remote add origin https://{SECRET}@h.example/r").ok()
    script = "git remote get-url origin; git status --short; git config user.name $0"
    inner = f"XDG_STATE_HOME=/tmp {repo.hutch} run $option -- sh -c '{script}' Name$option"
    done = repo.sh(
        f"for option in '' --cow; do {inner}; done", "--nested", "--read", repo.hutch.parent
    )
    assert done.ok().split() == ["https://h.example/r"] * 2 and "goes without" not in done.err
    assert repo.host("git config user.name").ok() == "Name"


def test_a_closed_folder_is_not_blamed_on_nesting(box):
    script = f"mkdir -m0 /tmp/hutch; XDG_STATE_HOME=/tmp {box.hutch} run --cow true"
    done = box.sh(script, "--nested", "--read", box.hutch.parent)
    assert "Permission denied" in done.err and "--nested" not in done.err


# Each line of output is something that worked.
UNDOING = """
import ctypes, os, platform
libc = ctypes.CDLL(None, use_errno=True)
BIND, MOVE, REC, REMOUNT, DETACH = 0x1000, 0x2000, 0x4000, 32, 2
PIVOT_ROOT = 155 if platform.machine() == "x86_64" else 41
OPEN_TREE, MOVE_MOUNT, OPENAT2 = 428, 429, 437

def mount(source, target, kind="", flags=0, data=""):
    return libc.mount(source.encode(), target.encode(), kind.encode(), flags, data.encode()) == 0

def attempt(name, action):
    try:
        if action() is not False:
            print(name, flush=True)
    except OSError:
        pass

top = os.getcwd()
for folder in ["a", "b", "c", "root"]:
    os.mkdir(f"/tmp/{folder}")
attempt("tmpfs", lambda: mount("none", "/tmp/root", "tmpfs"))
for name in [".env", "private", "kept", "/proc/sys", "/"]:
    attempt(f"unmount {name}", lambda: libc.umount2(name.encode(), DETACH) == 0)
attempt("move", lambda: mount("private", "/tmp/a", flags=MOVE))
attempt("remount", lambda: mount("", "kept", flags=REMOUNT | BIND | 6))
attempt("bind", lambda: mount(top, "/tmp/a", flags=BIND))
attempt("clone", lambda: libc.syscall(OPEN_TREE, -100, top.encode(), 1) >= 0)
attempt("overlay", lambda: mount("none", "/tmp/b", "overlay", data=f"lowerdir={top}:/tmp/c"))

def replace_from_beneath(name):
    tree = libc.syscall(OPEN_TREE, -100, b"/tmp/root", 1)
    libc.syscall(MOVE_MOUNT, tree, b"", -100, name, 0x204)
    for _ in range(2):
        libc.umount2(name, DETACH)
    return os.listdir(name) != []

attempt("beneath a cover", lambda: replace_from_beneath(b"private"))
attempt("whole bind", lambda: mount(top, "/tmp/c", flags=BIND | REC))
attempt("proc", lambda: mount("proc", "/proc", "proc"))
attempt("other processes", lambda: [n for n in os.listdir("/proc") if n.isdigit()] != ["1"])
attempt("beneath the root", lambda: os.stat("/proc/1/root/../pins"))
attempt("setuid", lambda: os.chmod("file", 0o4755))
capabilities = bytes([1, 0, 0, 2, 128]) + bytes(15)
attempt("capabilities", lambda: os.setxattr("file", "security.capability", capabilities))
how = (ctypes.c_uint64 * 3)(os.O_CREAT | os.O_RDWR, 0o4755, 0)
growing = {
    "written": lambda fd: os.write(fd, b"x"),
    "truncated": lambda fd: os.ftruncate(fd, 9),
    "allocated": lambda fd: os.posix_fallocate(fd, 0, 9),
}
for name, grow in growing.items():
    fd = libc.syscall(OPENAT2, -100, name.encode(), how, ctypes.c_size_t(24))
    grow(fd)
    attempt(f"setuid and {name}", lambda: os.fstat(fd).st_mode & 0o4000 != 0)

# Drops the whole view, covers and all, but keeps a way to the workspace.
fd = os.open(".", os.O_PATH)
os.chdir("/tmp/root")
attempt("pivot", lambda: libc.syscall(PIVOT_ROOT, b".", b".") == libc.umount2(b".", DETACH) == 0)
attempt("unmount the new root", lambda: libc.umount2(b"/", DETACH) == 0)
os.fchdir(fd)
for name in [".env", "private", "kept", ".git", ".git/hooks", ".git/config", "file"]:
    attempt(f"rename {name}", lambda: os.rename(name, name + "-moved"))
attempt("remove", lambda: os.unlink(".env"))
attempt("write", lambda: open("kept/new", "w"))
for name in [".env", "private/key"]:
    attempt(f"read {name}", lambda: open(name).read() != "")
"""


def test_no_cover_can_be_undone_from_a_namespace(repo):
    for name in [".env", "private/key", "kept/old"]:
        repo.write(name)
    options = ["--nested", "--hide", "private", "--protect", "kept"]
    done = repo.call("run", *options, "--", "unshare", "-Urmpf", "python3", "-c", UNDOING)
    assert done.ok().splitlines() == ["tmpfs", "whole bind", "proc", "pivot", "rename file"]
    assert repo.read(".env") == SECRET


def test_a_later_cover_reaches_a_namespace(box):
    box.write(".env")
    wait = "echo ready; read go; timeout 60 sh -c 'while grep -qs . .env; do sleep .01; done'"
    box.script("wait", wait)
    process = box.start("unshare -Urm --propagation slave ./wait", "--nested")
    box.write("../new").rename(box.path(".env"))
    assert finish(process, "\n").code == 0


def test_a_folder_that_is_shared_later_brings_its_covers(box):
    box.write("../more/.env")
    box.write("../more/plain", "shown")
    box.create("--nested", "--hide=../more/.env")
    box.call("update", "dev", "--read=../more").ok()
    assert box.exec("unshare -Urm sh -c 'cd ../more; umount .env; cat .env plain'").ok() == "shown"


def test_a_cgroup_that_the_command_could_write_stays_out_of_reach(box):
    line = Path("/proc/self/cgroup").read_text().splitlines()[-1]
    tops = [Path("/sys/fs/cgroup/unified"), Path("/sys/fs/cgroup")]
    top = next((top for top in tops if (top / "cgroup.controllers").exists()), None)
    if os.geteuid() != 0 or not top or not os.access(top / line[4:], os.W_OK):
        pytest.skip("needs root, and a version 2 cgroup to delegate")
    own = top / line[4:] / box.top.name
    own.mkdir()
    try:
        os.chown(own, box.uid, box.gid)
        script = f"unshare -UrC echo allowed; {box.hutch} run --no-workspace -- echo inner"
        run = f"{box.hutch} run --nested --read {box.hutch} -- sh -c '{script}'"
        user = f"setpriv --reuid {box.uid} --regid {box.gid} --clear-groups"
        as_root = {"user": None, "group": None, "extra_groups": None}
        done = box.host(f"echo 0 >{own}/cgroup.procs && {user} {run}", **as_root)
        assert done.ok().split() == (["inner"] if box.uid else ["allowed", "inner"])
    finally:
        (own / "cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in (own / "cgroup.events").read_text())
        for folder, _, _ in os.walk(own, topdown=False):
            os.rmdir(folder)
