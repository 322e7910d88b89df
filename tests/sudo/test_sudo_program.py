"""sudo's options, and what root may do."""

import re
from pathlib import Path

from harness import finish

CAPABILITIES = dict(
    CHOWN=0, DAC_OVERRIDE=1, FOWNER=3, FSETID=4, KILL=5, SETGID=6, SETUID=7, SETPCAP=8, SETFCAP=31
)


def lines(done):
    return done.ok().splitlines()


def test_capabilities_are_the_documented_ones(guest):
    page = (Path(__file__).parents[2] / "docs/reference/sudo.md").read_text()
    table = "".join(line for line in page.splitlines() if line.startswith("| `CAP_"))
    granted = sum(1 << CAPABILITIES[name] for name in re.findall(r"CAP_(\w+)", table))
    probe = "grep -E '^(Cap...|NoNewPrivs):' /proc/self/status | cut -f2 | xargs"
    user, root = lines(guest.sudo(f"{probe}; sudo {probe}"))
    assert [int(word, 16) for word in user.split()] == [0, 0, 0, 0, 0, 1]
    assert [int(word, 16) for word in root.split()] == [0, granted, granted, granted, 0, 1]


def test_users_and_groups(guest):
    script = """
        sudo id
        sudo -u man id
        sudo --user='#1' -g mail id
        sudo usermod -aG audio,video games && sudo -u games id -Gn
        sudo -g mail sh -c 'echo $(($(id -u) - SUDO_UID)) $(id -gn)'
        sudo -u "$(id -un)" sudo sudo -u bin id -un
    """
    assert lines(guest.sudo(script)) == [
        "uid=0(root) gid=0(root) groups=0(root)",
        "uid=6(man) gid=12(man) groups=12(man)",
        "uid=1(daemon) gid=8(mail) groups=8(mail),1(daemon)",
        "games audio video",
        "0 mail",
        "bin",
    ]


def test_other_ways_to_change_user(guest):
    script = """
        su -s /bin/sh man -c 'id -un'
        runuser -u games -- id -un
        setpriv --reuid lp --regid lp --init-groups id -un
        start-stop-daemon --start --chuid mail --exec /usr/bin/id -- -un
        su "$SUDO_USER" -c 'id -u' | grep -cx "$SUDO_UID"
    """
    assert lines(guest.as_root(script)) == ["man", "games", "lp", "mail", "1"]


def test_path_keeps_its_order_but_for_packages(guest):
    script = """
        mkdir /tmp/mine && printf '#!/bin/sh\\necho $PATH\\n' | tee /tmp/mine/id >/tmp/mine/dpkg
        chmod +x /tmp/mine/*
        PATH=/tmp/mine:/usr/bin:relative:/run/hutch/bin
        sudo id
        sudo /tmp/mine/dpkg
        sudo -D '~' pwd
    """
    assert lines(guest.sudo(script)) == [
        "/tmp/mine:/usr/bin:/run/hutch/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin:/bin",
        "/run/hutch/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/tmp/mine",
        "/root",
    ]


def test_environment_and_shells(guest):
    script = """
        export KEPT=yes
        show='echo $HOME $USER $LOGNAME $KEPT $GIVEN'
        sudo -nHS GIVEN=a -u root -- sh -c "$show" </dev/null
        sudo -E sh -c 'echo $HOME'
        sudo --preserve-env=KEPT sh -c 'echo $HOME $SUDO_UID $DEBIAN_FRONTEND' |
            sed "s/$(id -u)/me/"
        sudo sh -c 'command -v useradd'
        sudo -i pwd
        sudo -s printf '[%s]' 'a b' '' ';' '$USER'; echo
        echo 'id -u' | sudo -s
        sudo -D /etc pwd
        sudo -v && sudo -k && sudo -l | grep -c NOPASSWD
        sudo -b sh -c 'echo later' | cat
        sudo sh -c 'exit 7'; echo $?
    """
    assert lines(guest.sudo(script)) == [
        "/root root root yes a",
        str(guest.home),
        "/root me noninteractive",
        "/usr/sbin/useradd",
        "/root",
        "[a b][][;][root]",
        "0",
        "/etc",
        "1",
        "later",
        "7",
    ]


def test_refusals_name_their_cause(guest):
    causes = {
        "-e file": "does not take -e",
        "--chroot=/ id": "does not take --chroot=/",
        "-u": "-u needs a value",
        "-u absent id": "unknown user absent",
        "-g absent id": "unknown group absent",
        "-i -s": "don't go together",
        "": "no command",
        "absent": "absent: command not found",
        "-u man sudo id": "has given up root",
    }
    script = "".join(f'said=$(sudo {words} 2>&1); echo "$? $said"\n' for words in causes)
    for line, cause in zip(lines(guest.sudo(script)), causes.values(), strict=True):
        assert line.startswith("1 sudo: ") and cause in line


def test_it_does_nothing_outside_a_sandbox(box):
    done = finish(box.spawn([box.hutch.with_name("hutch-sudo"), "-u", "nobody", "id"]))
    assert (done.code, done.out) == (1, "") and "only in a sandbox" in done.err


def test_sudo_kill_reaches_every_process(guest):
    guest.script("kill", 'kill "$@"')
    script = """
        sleep 60 & own=$!
        mkfifo /tmp/ready
        sudo -u man sh -c 'echo; exec sleep 60' >/tmp/ready & other=$!
        read -r _ </tmp/ready
        sudo ./kill $own $other
        wait $own; echo $?; wait $other; echo $?
    """
    assert lines(guest.sudo(script)) == ["143", "143"]
