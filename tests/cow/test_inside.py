"""Under --cow the workspace is an ordinary folder inside, and untouched outside."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import SECRET, finish, picture
from trees import COW, changes, sandboxes

WORK = Path(__file__).with_name("random_work.py").read_text()


@pytest.mark.parametrize("seed", range(4))
def test_random_work_then_apply_equals_the_same_work_done_directly(box, cow, seed):
    twin = box.mkdir("../twin")

    def work(where, *prefix, turn):
        return finish(box.spawn([*prefix, "python3", "-c", WORK, seed * 10 + turn], cwd=where)).ok()

    assert work(".", turn=0) == work(twin, turn=0)
    before = picture(box.workspace)
    for turn in [1, 2]:
        assert work(".", box.hutch, "run", *cow, turn=turn) == work(twin, turn=turn)
    assert picture(box.workspace) == before != picture(twin)

    box.host(
        f"cp -a . ../patched && {box.hutch} diff >../patch && cd ../patched && git apply ../patch"
    ).ok()
    patched, direct = (picture(top) for top in [box.top / "patched", twin])
    files = [
        {path: entry[1] for path, entry in side.items() if entry[1] is not False}
        for side in [patched, direct]
    ]
    assert files[0] == files[1]

    box.call("apply").ok()
    assert picture(box.workspace) == direct and box.call("diff").ok() == ""
    assert work(".", box.hutch, "run", *cow, turn=3) == work(twin, turn=3)
    box.call("apply").ok()
    assert picture(box.workspace) == picture(twin)


def test_the_host_is_untouched_whatever_happens(repo, cow):
    repo.write(".vscode/tasks.json", "{}")
    before = picture(repo.workspace, skip=())
    script = "git config user.name X; git commit -qm x --allow-empty; rm -rf * .[gv]*; chmod 0 ."
    assert "hutch diff fix" in repo.sh(script, *cow).err
    run = repo.start("chmod 755 .; echo late >late; echo ready; read end", "--name=other", cow[0])
    run.send_signal(signal.SIGKILL)
    finish(run)
    assert picture(repo.workspace, skip=()) == before
    assert "late" in changes(repo, "other")


def test_a_folder_from_before_can_be_renamed(repo, cow):
    repo.write("src/deep/er/a", "a")
    repo.write("one/b", "b")
    repo.write("other/c", "c")
    repo.host(
        "ln -s deep src/link; chmod 555 src/deep; touch -d 2001-01-01 src/deep/er; git add -A"
    ).ok()
    source = """
import ctypes, os, subprocess
held = open("src/deep/er/a")
subprocess.run("git mv src lib", shell=True, check=True)
assert ctypes.CDLL(None).renameat2(-100, b"one", -100, os.path.abspath("other/").encode(), 2) == 0
print(held.read(), os.listdir("one"), sorted(os.listdir()), oct(os.stat("lib/deep").st_mode))
print(os.stat("lib/link/er").st_mtime < 1e9)
"""
    listing = "['.git', 'file', 'lib', 'one', 'other']"
    assert repo.python(source, *cow).ok() == f"a ['c'] {listing} 0o40555\nTrue"
    repo.call("apply").ok()
    assert repo.read("lib/link/er/a") == "a" and not repo.path("src").exists()


def test_hidden_files_stay_hidden(repo, cow):
    repo.write(".env")
    repo.write("keys/id")
    done = repo.sh(
        "cat .env keys/id; mv keys moved; cat moved/id; echo x >new; ls", *cow, "--hide=keys/id"
    )
    assert SECRET not in done.out and "moved" not in done.out
    repo.call("apply").ok()
    assert repo.read(".env") == repo.read("keys/id") == SECRET


def test_a_run_with_no_changes_leaves_no_sandbox(repo, cow):
    done, record = repo.recorded(cow[0], "sh", "-c", "touch file; git status --short")
    assert (done.ok(), done.err, record["sandbox"], sandboxes(repo)) == ("", "", None, {})
    done, record = repo.recorded(cow[0], "sh", "-c", "echo >new; exit 3")
    assert done.code == 3 and list(sandboxes(repo)) == [record["sandbox"]]
    assert f"hutch apply {record['sandbox']}" in done.err and "1 added" in done.err


def test_the_same_name_goes_on(repo, cow):
    repo.sh("echo 1 >count; git remote add up https://example.org/x", *cow).ok()
    assert repo.sh("cat count; git remote", *COW).ok() == "1\nup"
    repo.sh("true", *COW, cwd=repo.mkdir("../elsewhere")).refused("belongs to")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--name=fix"], "needs --cow"),
        (["--cow", "--name=../x"], "can't be a name"),
        (["--cow", "--no-workspace"], "needs a workspace"),
        (["--cow", "--write=.:/other"], "overlaps"),
        (["--cow", "--write=.."], "overlaps"),
    ],
)
def test_options_that_would_lead_past_the_layer(box, options, cause):
    box.sh("echo ran", *options).refused(cause)


def test_fsync_is_not_switched_off(box):
    mount = box.sh('grep " $PWD " /proc/self/mountinfo', "--cow").ok()
    assert "upperdir=" in mount and "volatile" not in mount


def test_the_disk_limit_counts_the_layer(box, cow):
    done = box.sh("head -c 60M /dev/zero >large; sleep 60", *cow, "--disk=5M")
    assert done.code == 137 and not box.path("large").exists()


def in_own_mounts(box, prepare, script):
    """Runs as the box's user, after root has made some mounts that only they see."""
    if os.geteuid() != 0:
        pytest.skip("needs root: run `sudo make test`")
    user = f"setpriv --reuid {box.uid} --regid {box.gid} --clear-groups"
    line = f'{prepare} && chown -R {box.uid}:{box.gid} . ~ && exec {user} sh -ec "$0"'
    env = {**box.env, "PATH": f"{box.hutch.parent}:/usr/bin:/usr/sbin:/bin"}
    return finish(
        subprocess.Popen(
            ["unshare", "-m", "sh", "-c", line, script],
            cwd=box.workspace,
            env=env,
            text=True,
            stdout=-1,
            stderr=-1,
        )
    )


ROUND_TRIP = """
    mkdir -p old/sub; echo a >old/sub/a; echo b >b
    hutch run --cow --name fix sh -c 'mv old new; rm b; mkdir old; echo c >old/c'
    test -f b; hutch snapshot fix one; hutch restore fix one; hutch apply fix; find . -type f | sort
"""


@pytest.mark.parametrize("kind", ["tmpfs", "xfs", "btrfs", "overlay"])
def test_other_file_systems(box, kind):
    top = box.top
    if kind in ["xfs", "btrfs"] and (
        not os.access("/dev/loop-control", os.W_OK)
        or kind not in Path("/proc/filesystems").read_text()
    ):
        pytest.skip(f"needs {kind} and loop devices")
    make = {
        "tmpfs": "mount -t tmpfs -o size=32M x fs",
        "overlay": "mkdir l u w; mount -t overlay -o lowerdir=l,upperdir=u,workdir=w x fs",
    }.get(
        kind,
        f"truncate -s 320M image; mkfs.{kind} -q image >/dev/null; mount -o loop image fs",
    )
    prepare = f"cd {top}; mkdir fs; {make}; export HOME={top}/fs/home; mkdir ~ fs/p; cd fs/p"
    done = in_own_mounts(box, prepare, ROUND_TRIP)
    assert done.ok() == "./new/sub/a\n./old/c"
    assert ("works on a copy" in done.err) == (kind == "overlay")


def test_a_mount_in_the_workspace_means_a_copy(box):
    script = """
        echo a >part/a; hutch run --cow sh -c 'cat part/a; echo b >part/b'
        ls part; hutch apply; ls part
    """
    done = in_own_mounts(box, "mkdir part; mount -t tmpfs -o size=1M x part", script)
    assert done.ok().split() == ["a", "a", "a", "b"] and "holds a mount" in done.err


def test_a_disk_that_is_really_full(box):
    script = """
        echo old >a; hutch run --cow --name fix sh -c 'echo new >a; head -c 600K /dev/urandom >b'
        head -c 600K /dev/zero >filler; hutch apply || ls -A; rm filler; hutch apply; ls -A; cat a
    """
    done = in_own_mounts(box, 'mount -t tmpfs -o size=1M x . && cd "$PWD"', script)
    assert done.ok().split() == ["a", "filler", "a", "b", "new"] and "No space left" in done.err


def test_a_rename_that_fails_leaves_the_folder_as_it_was(box):
    box.write("a/one"), box.write("b/two")
    assert box.sh("cd a; mv -T ../a ../b || ls", "--cow").ok() == "one" and not sandboxes(box)
