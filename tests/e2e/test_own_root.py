"""--keep, --setup, and the guards of a sandbox with a root of its own."""

import os

import pytest
from harness import IS_SANITIZED, SECRET, finish, wait_until


@pytest.fixture
def with_sudo(small_root):
    return ["--image", small_root, "--sudo"]


def test_a_kept_folder_is_private_and_belongs_to_its_project(box):
    box.write("~/.agent/login")
    for expected in ["1", "2"]:
        script = "echo x >>~/.agent/log; ! test -e ~/.agent/login && wc -l <~/.agent/log"
        assert box.sh(script, "--keep=~/.agent").ok() == expected
    assert os.listdir(box.path("~/.agent")) == ["login"]
    assert box.sh("ls ~/.agent", "--keep=~/.agent", cwd=box.mkdir("../other")).ok() == ""
    assert box.sh("ls ~/.agent").code != 0
    box.sh("true", "--keep=/proc/x").refused("--keep /proc/x")
    box.sh("true", "--keep=missing").refused("creates nothing")
    assert box.sh("head -c 3000000 /dev/zero >/k/big", "--keep=/k", "--disk=1M").code == 137


def test_a_share_or_a_file_leaves_a_kept_folder_as_it_was(box):
    keep = "--keep=~/.agent"
    box.sh("echo mine >~/.agent/a", keep).ok()
    shares = [f"--read={box.write('~/.agent/b', 'host')}", f"--file={box.home}/.agent/a=given"]
    assert box.sh("cat ~/.agent/*", keep, *shares).ok() == "givenhost"
    assert box.sh("ls ~/.agent; cat ~/.agent/a", keep).ok() == "a\nmine"


def test_what_root_leaves_in_a_kept_folder_is_the_users(any_box, with_sudo):
    any_box.sh("sudo mkdir -m 700 /k/d", "--keep=/k", *with_sudo).ok()
    any_box.sh("touch /k/d/f", "--keep=/k").ok()


def test_a_signal_cancels_a_run_during_its_set_up(box, small_root):
    words = ["run", "--image", small_root, "--setup=trap '' TERM; echo up; sleep 100", "true"]
    process = box.spawn([box.hutch, *words])
    while process.stderr.readline() != "up\n":
        assert process.poll() is None
    process.terminate()
    assert finish(process).code == 143
    wait_until(lambda: not box.survivors())


def test_set_up_commands_run_once_as_root_and_see_no_files_of_the_users(any_box, small_root):
    box = any_box
    line = f"id -u >/made; echo $V >>/made; echo noise; ! ls {box.write('file')}"

    def run(*options):
        return box.sh("cat /made; ! touch /made", "--image", small_root, "--setup", line, *options)

    first, second = run("--env=V=a"), run("--env=V=a", "--env=UNRELATED=1")
    assert first.ok() == second.ok() == "0\na"
    assert "noise" in first.err and "noise" not in second.err
    assert run("--env=V=b").ok() == "0\nb"
    assert run("--env=V=b", "--setup=rm /made").out == ""
    assert box.call("prune").ok().count("removed setups/") == 3
    assert "noise" in run("--env=V=a").err


def test_a_failed_set_up_is_not_kept(box, small_root):
    options = ["--image", small_root, "--setup=touch /x; false; true", "--setup=echo later"]
    for _ in range(2):
        done = box.sh("echo ran", *options)
        done.refused("failed with status 1")
        assert "echo later" not in done.err
    box.sh("true", "--image", small_root, "--setup=sleep 60", "--timeout=200ms").refused("time")
    store = box.path("~/.local/state/hutch")
    assert not [*store.glob("setups/*"), *store.glob("roots/*")]


def test_set_up_commands_never_run_without_the_apparmor_profile(box, small_root):
    options = ["--image", small_root, "--setup=echo noise"]
    done = box.sh("true", *options, "--apparmor=no-such-profile")
    done.refused("--apparmor")
    assert "noise" not in done.err and "noise" in box.sh("true", *options).err


def test_the_root_of_a_run_goes_with_it_even_after_a_kill(any_box, with_sudo):
    box, write = any_box, "sudo sh -c 'mkdir -m 700 /srv && touch /srv/x'"
    process = box.start(f"{write} && echo ready; sleep 100", *with_sudo)
    process.kill()
    wait_until(lambda: not box.survivors())
    box.sh(write, *with_sudo).ok()
    assert not list(box.path("~/.local/state/hutch/roots").iterdir())


def test_root_is_held_by_the_same_guards(any_box, with_sudo):
    box = any_box
    box.host("git init -q").ok()
    box.write("private")
    box.write("../data/file")
    options = [*with_sudo, "--hide=private", "--read=../data"]
    probes = [
        "grep made-up private",
        "touch ../data/x",
        "touch .git/hooks/x",
        "umount private",
        "mount -t tmpfs x /tmp",
        "unshare -U true",
        "mknod /null c 1 3",
        "hostname other",
        "ip link set lo down",
        "cat /proc/1/environ",
        "echo 1 >/proc/sys/net/ipv4/ip_forward",
    ]
    script = "".join(f"sudo sh -c '{probe}' && echo '{probe}'\n" for probe in probes)
    done = box.sh(f"{script} sudo id -u", *options)
    assert done.ok() == "0" and SECRET not in done.err


def test_root_leaves_no_file_that_is_setuid_or_anothers(any_box, with_sudo):
    box = any_box
    script = "mkdir -m 700 d; cp /bin/busybox d/f; chown -R daemon:daemon d; chmod 6755 d/f"
    box.sh(f"sudo sh -ec '{script}'", *with_sudo).ok()
    for path, mode in [("d", 0o700), ("d/f", 0o755)]:
        st = box.path(path).stat()
        assert (st.st_uid, st.st_gid, st.st_mode & 0o7777) == (box.uid, box.gid, mode)


def test_root_cannot_give_a_file_capabilities(root_box):
    source = """import os, struct
open('f', 'w').close()
os.setxattr('f', 'user.note', b'fine')
os.setxattr('f', 'security.capability', struct.pack('6I', 0x03000001, 128, 0, 0, 0, 1000))"""
    done = root_box.call("run", "--sudo", "--", "sudo", "python3", "-c", source)
    assert "not supported" in done.err and os.listxattr(root_box.path("f")) == ["user.note"]


@pytest.mark.skipif(IS_SANITIZED, reason="only a static hutch runs without the real /usr")
def test_root_gets_only_what_anyone_may_read_of_the_hosts_usr(root_box):
    """In a mount namespace in which /usr is a folder of the test's."""
    box = root_box
    box.write("../usr/open", "public")
    box.write("../usr/closed", mode=0o600)
    box.write("../usr/shut/file").parent.chmod(0o700)
    box.write("../usr/hidden")
    box.sh("true", "--sudo").ok()
    box.host("cp /bin/busybox ../usr/cat; cp /bin/busybox .").ok()
    run = f"{box.hutch} run --sudo --hide /usr/hidden -- sudo /usr/cat"
    files = "/usr/closed /usr/shut/file /usr/hidden /usr/open"
    script = f"./busybox mount --bind ../usr /usr; {run} {files}"
    done = finish(box.spawn(["unshare", "-m", "./busybox", "sh", "-c", script]))
    assert done.out == "public", done


def test_the_disk_limit_sees_past_other_users_and_counts_only_the_run(any_box, with_sudo):
    script = "sudo sh -c 'mkdir -m 700 /srv; echo ready; read go; sleep 1.2'"
    run = any_box.start(script, *with_sudo, "--disk=2M")
    any_box.host("head -c 50000000 /dev/zero >../elsewhere").ok()
    finish(run, "\n").ok()


@pytest.mark.parametrize("limit", ["--pids=20", "--disk=2M"])
def test_limits_hold_for_other_users(any_box, with_sudo, limit):
    fill = "mkdir -m 700 /srv; head -c 40000000 /dev/zero >/srv/big"
    fork = "for i in $(seq 40); do sleep 60 & done"
    script = f"sudo sh -ec '{fork if 'pids' in limit else fill}'"
    assert any_box.sh(script, *with_sudo).code == 0
    assert any_box.sh(script, *with_sudo, limit).code != 0


def test_a_service_can_take_a_low_port(box, with_sudo):
    script = "sudo httpd -p 80 -h /etc && wget -qO- 127.0.0.1/hostname"
    assert box.sh(script, *with_sudo).ok() == "hutch"


def test_shares_cannot_hide_the_system(box, small_root):
    box.sh("true", "--image", small_root, "--read=/").refused("root of its own")
    box.sh("true", "--image", small_root, "--read=.:/bin/sh/x").refused("not a folder")
