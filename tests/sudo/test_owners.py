"""Each script gives the same answers with subordinate ids as when they are emulated."""

import platform
import random
import subprocess

import pytest


def test_files_keep_their_owners(guest):
    script = """
        cd /srv
        install -d -o man -g mail -m 755 folder
        install -o games -m 400 /dev/null folder/file
        chgrp audio folder/file
        ln -s folder/file link && chown lp link
        ln folder/file hard && mv hard moved
        cp -p folder/file copy
        chown bin /etc/debian_version
        touch back && chown man:man back && chown 0:0 back
        setpriv --reuid man --regid lp --clear-groups sh -ec '
            mkdir folder/made; echo >folder/made/new; cat folder/made/new >/dev/null'
        tar -cf all.tar folder && mkdir out && tar -C out -xf all.tar
    """
    owners = {
        "folder": "man:mail",
        "folder/file": "lp:audio",
        "link": "root:root",
        "moved": "lp:audio",
        "copy": "lp:audio",
        "/etc/debian_version": "bin:root",
        "back": "root:root",
        "folder/made": "man:lp",
        "folder/made/new": "man:lp",
        "out/folder/made/new": "man:lp",
        "/etc/shadow": "root:shadow",
    }
    guest.write("script", script)
    show = f"sudo -D /srv stat -c %U:%G {' '.join(owners)}"
    assert guest.sudo(f"sudo sh -e script && {show}").ok().split() == list(owners.values())


def test_writing_to_a_file_does_not_take_it_over(guest):
    script = """
        install -o games -m 666 /dev/null /srv/file
        runuser -u man -- sh -c 'echo >>/srv/file; ! chown lp /srv/file'
        stat -c %U /srv/file
        stat -c %U - </srv/file
        stat -Lc %U /dev/fd/3 3</srv/file
        ! chown man /srv/absent
    """
    done = guest.as_root(script)
    assert done.ok().split() == ["games"] * 3
    for reason in ["Operation not permitted", "No such file"]:
        assert reason in done.err


@pytest.mark.parametrize("any_box", ["user"], indirect=True)
def test_the_user_may_have_a_large_id(guest):
    guest.uid = guest.gid = 1_234_567
    guest.state = guest.top / "state"
    guest.env["XDG_STATE_HOME"] = str(guest.state)
    subprocess.run(["chown", "-R", "1234567:1234567", guest.top], check=True)
    script = """
        chown $SUDO_UID:$SUDO_GID /srv && stat -c %u:%g /srv
        runuser -u $SUDO_USER -- sh -c 'id -u; stat -c %u /proc/$$'
    """
    assert guest.as_root(script).ok().split() == ["1234567:1234567", "1234567", "1234567"]


def test_a_daemon_outlives_sudo_and_is_known_by_its_user(guest):
    daemon = "start-stop-daemon --pidfile /run/nap.pid --name sleep"
    script = f"""
        sudo {daemon} --start -m --background --chuid man --startas /bin/sleep -- 60 | cat
        until sudo {daemon} --status --user man; do sleep 0.01; done
        sudo {daemon} --status --user games || echo not-games
        sudo {daemon} --stop --user man --retry 5 && echo stopped
        while grep -qs hutch-owners /proc/[0-9]*/comm; do sleep 0.01; done
    """
    assert guest.sudo(script, "--timeout=30s").ok().split() == ["not-games", "stopped"]


def test_signals_and_job_control(guest):
    script = """
        state() { cut -d' ' -f3 /proc/$1/stat; }
        sleep 60 & nap=$!
        kill -STOP $nap
        until state $nap | grep -qi t; do sleep 0.01; done
        sleep 0.1; state $nap | tr t T
        kill -CONT $nap
        until state $nap | grep -q S; do sleep 0.01; done
        kill $nap; wait $nap || echo $?
    """
    assert guest.as_root(script).ok().split() == ["T", "143"]


# x86-64's numbers for setuid, setgid, setreuid, setregid, setresuid, setresgid, setfsuid, setfsgid.
CALLS = {105: 1, 106: 1, 113: 2, 114: 2, 117: 3, 119: 3, 122: 1, 123: 1}
TRIAL = r"""
    $| = 1;
    while (<>) {
        fork and wait and next;
        for (split /;/) {
            my ($number, @ids) = map { $_ + 0 } split;
            my $result = syscall($number, @ids);
            my @now = ("\0" x 4) x 6;
            syscall(118, @now[0 .. 2]);
            syscall(120, @now[3 .. 5]);
            print $result < 0 ? "error " . ($! + 0) : $result, " @{[unpack 'L*', join '', @now]};";
        }
        print "\n";
        POSIX::_exit(0);
    }
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="makes system calls by number")
def test_changes_of_ids_follow_the_kernel(guest):
    chance = random.Random(1)
    steps = [
        " ".join(map(str, [number, *chance.choices([-1, 0, 0, 5, 6], k=CALLS[number])]))
        for number in chance.choices(list(CALLS), k=6 * 300)
    ]
    trials = [";".join(steps[i : i + 6]) for i in range(0, len(steps), 6)]
    guest.write("steps", "\n".join(trials) + "\n")
    guest.write("trial", TRIAL)
    command = ["perl", "-MPOSIX", "trial", "steps"]
    expected = subprocess.check_output(command, cwd=guest.workspace, text=True).splitlines()
    assert len(expected) == 300 and "error 1 " in "".join(expected)
    assert guest.sudo("sudo " + " ".join(command)).ok().splitlines() == expected
