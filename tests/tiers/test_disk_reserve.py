"""The disk's reserve. Each test fills a small tmpfs, in a mount namespace of its own."""

import json
import os

import island
import pytest
from harness import finish

MIB = 1 << 20
SIZE = 200 * MIB
RESERVE = SIZE // 10

# Slow enough for a busy machine to sample. It ends by itself when the disk is full.
FILL = "for i in $(seq 500); do head -c 512K /dev/zero || exit 9; sleep 0.004; done"


@pytest.fixture(autouse=True)
def small_disk(box, scratch):
    if os.geteuid() != 0:
        pytest.skip("needs root, to mount a file system: run `sudo make test-all`")
    island.enter(scratch)
    options = f"size={SIZE},nr_inodes=4000,mode=755,uid={box.uid},gid={box.gid}".encode()
    island.check(island.LIBC.mount(b"tmpfs", bytes(box.workspace), b"tmpfs", 0, options))
    yield
    island.check(island.LIBC.umount2(bytes(box.workspace), island.MNT_DETACH))


def free_bytes(box):
    status = os.statvfs(box.workspace)
    return status.f_bavail * status.f_frsize


def assert_stopped(done):
    assert done.code == 137 and "disk full" in done.err and "--disk none" in done.err, done


FILLS = {
    "file": f"{FILL} >fill",
    "deleted file": f"exec >fill; rm fill; {FILL}",
    "closed folder": f"mkdir d; exec >d/fill; chmod 0 d; {FILL}",
    "orphans": FILL.replace("head -c 512K /dev/zero || exit 9", "(head -c 512K /dev/zero >$i &)"),
}


@pytest.mark.parametrize("fill", FILLS)
def test_a_run_leaves_a_reserve(box, fill):
    done, result = box.recorded("sh", "-c", FILLS[fill])
    assert_stopped(done)
    assert (result["outcome"], result["limits"]["disk"]) == ("disk-full", "supervised")
    assert "last 20M" in done.err and free_bytes(box) > 0


def test_only_disk_none_gives_up_the_reserve(box):
    box.host("head -c 100M /dev/zero >old").ok()
    box.write("hutch.yaml", "disk: 150M")
    assert_stopped(box.sh(FILLS["file"]))
    box.host("rm fill").ok()
    assert box.sh(FILLS["file"], "--disk=none").code == 9 and free_bytes(box) == 0


def test_only_a_little_can_be_taken_without_writing_it(box):
    box.sh("fallocate -l 16M small").ok()
    for size in ["17M", "4G"]:
        assert "not supported" in box.sh(f"fallocate -l {size} large").err
    box.sh("fallocate -l 17M large", "--disk=none").ok()


def test_landlocks_private_folders_leave_it_too(box):
    box.env["TMPDIR"] = str(box.mkdir("temp"))
    assert_stopped(box.sh(f"{FILL} >$HOME/fill", "--isolation=landlock", "--no-workspace"))


def test_inodes_have_a_reserve_too(box):
    script = "for i in $(seq 250); do touch $(seq -f $i.%g 20) || exit 9; sleep 0.004; done"
    done = box.sh(script)
    assert_stopped(done)
    assert "inodes" in done.err and os.statvfs(box.workspace).f_favail > 0


def test_a_run_may_use_all_but_the_reserve(box):
    box.sh(f"head -c {SIZE - RESERVE - MIB} /dev/zero >fill; sleep 0.3").ok()


def test_a_disk_that_was_low_already_can_be_used_but_not_filled(box):
    box.host(f"head -c {SIZE - 15 * MIB} /dev/zero >old").ok()
    box.sh("head -c 8M /dev/zero >new; sleep 0.3; rm new").ok()
    assert_stopped(box.sh(f"{FILL.replace('512K', '64K')} >fill"))
    assert free_bytes(box) > 0


@pytest.mark.parametrize("shared", [".", "part"])
def test_what_others_write_ends_no_run(box, shared):
    script = "echo ready; read go; rm -f note; sleep 0.3; echo finished"
    running = box.start(script, cwd=box.mkdir(shared))
    assert box.host(f"{FILL} >others").code == 9
    assert finish(running, "\n").ok() == "finished"
    box.sh("sleep 0.3", cwd=shared).ok()


def test_output_that_goes_to_a_file_leaves_it_too(box):
    box.script("~/bin/fill", FILL)
    options = ["--no-workspace", f"--read={box.path('~/bin')}:/tools"]
    assert_stopped(box.host(f"{box.hutch} run {' '.join(options)} /tools/fill >log"))
    box.host("rm log").ok()
    box.create(*options)
    assert_stopped(box.host(f"{box.hutch} exec dev /tools/fill >log"))
    assert free_bytes(box) > 0 and box.states() == {"dev": "running"}

    box.call("stop", "dev").ok()
    box.call("update", "dev", "--disk=none").ok()
    box.call("start", "dev").ok()
    assert "No space left" in box.host(f"{box.hutch} exec dev /tools/fill >log").err


def test_a_lasting_sandbox_stops_and_can_be_tidied(box):
    box.create()
    assert_stopped(box.exec(FILLS["file"], "--result=../result"))
    assert json.loads(box.read("../result"))["limits"]["disk"] == "supervised"
    box.call("start", "dev").ok()
    box.exec("rm fill").ok()
    assert free_bytes(box) > SIZE - MIB
