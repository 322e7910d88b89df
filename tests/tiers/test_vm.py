"""Saved boots, and a VM's own root and disk."""

import os
import stat

import pytest
from harness import SECRET, wait_until

pytestmark = pytest.mark.parametrize("tier", ["vm"], indirect=True)


def test_emulation_is_never_chosen_silently(box, tier):
    box.call("run", "--vm-accel=tcg", "true").refused("--isolation vm")
    if box.host("test -w /dev/kvm").code != 0:
        box.call("run", "--isolation=vm", "true").refused("/dev/kvm", "--vm-accel tcg")


def test_runs_from_one_saved_boot_share_nothing(box, tier):
    script = "head -c 16 /dev/urandom | od -An -tx8; cat /tmp/mark; echo x >/tmp/mark; date +%s"
    (*first, _), (*second, now) = (box.sh(script, *tier.options).ok().split() for _ in range(2))
    assert len(first) == len(second) == 2 and not set(first) & set(second)
    assert abs(int(now) - box.write("now").stat().st_mtime) < 30
    pruned = box.call("prune", "--dry-run").ok()
    assert "machines/boot-" in pruned and "(0)" not in pruned


def test_root_is_real_and_the_hosts_guards_still_hold(repo, tier, small_root):
    box = repo
    box.write(".env")
    shown = box.write("../shown/file", "shown")
    attack = f"""
        mkdir /raw && mount -t tmpfs none /raw && mknod /raw/null c 1 3 && echo real
        mount -t virtiofs live /raw || exit
        for top in '' /raw; do
            umount $top$PWD/.env $top$PWD/.git/hooks
            mount -o remount,rw $top{shown.parent}
            cat $top$PWD/.env $top/proc/1/root/$PWD/.env
            echo x >$top{shown}
            echo x >$top$PWD/.git/hooks/pre-commit
        done
        cp /bin/busybox marked; chown 0:0 marked; chmod 6755 marked; mknod device c 1 3
        true
    """
    options = [*tier.options, "--sudo", f"--image={small_root}", f"--read={shown.parent}"]
    done = box.call("run", *options, "--", "sudo", "sh", "-c", attack)
    assert done.ok() == "real" and SECRET not in done.err
    assert shown.read_text() == "shown" and not box.path(".git/hooks/pre-commit").exists()
    marked = box.path("marked").stat()
    assert marked.st_uid == box.uid and not marked.st_mode & (stat.S_ISUID | stat.S_ISGID)
    assert not os.path.lexists(box.path("device"))


def test_the_disk_is_kept_and_goes_into_snapshots(box, tier, small_root):
    box.create(*tier.options, "--sudo", f"--image={small_root}")
    box.exec("sudo sh -c 'echo one >/etc/mark; chown daemon /etc/mark'").ok()
    box.call("snapshot", "dev", "first").ok()
    box.exec("sudo sh -c 'echo two >/etc/mark'").ok()
    box.path("link").symlink_to("/etc/passwd")
    for path in ["/etc/mark", "/tmp", "link"]:
        box.call("cp", f"dev:{path}", "../out").refused("the VM's own")
    box.call("cp", box.write("../in", "home"), "dev:~/file").ok()

    box.call("stop", "dev").ok()
    box.call("start", "dev").ok()
    assert box.exec("cat /etc/mark ~/file").ok() == "two\nhome"
    box.call("stop", "dev").ok()
    box.call("restore", "dev", "first").ok()
    box.call("start", "dev").ok()
    assert box.exec("cat /etc/mark; stat -c %U /etc/mark").ok() == "one\ndaemon"
    assert not (small_root / "etc/mark").exists()


def test_a_daemon_that_starts_with_the_vm_is_watched(box, tier, small_root):
    box.create(*tier.options, "--sudo", f"--image={small_root}", "--disk=30M")
    box.script("dockerd", "dd if=/dev/zero of=/big bs=1M count=60 conv=fsync; sleep 100")
    box.exec("sudo sh -c 'cp dockerd /bin && mkdir -p /var/lib/docker/containers/one'").ok()
    box.call("stop", "dev").ok()
    box.call("start", "dev").ok()
    wait_until(lambda: box.states() == {"dev": "stopped"})
    assert "--disk 30M" in box.call("log", "dev").ok()


def test_a_shutdown_from_inside_is_told_as_such(box, tier, small_root):
    options = [*tier.options, "--sudo", f"--image={small_root}"]
    done = box.sh("sudo sh -c 'echo o >/proc/sysrq-trigger'; sleep 60", *options)
    assert done.code == 125 and "shut down from inside" in done.err, done
