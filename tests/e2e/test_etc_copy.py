"""What a sandbox sees of /etc, on made-up systems."""

import hashlib
import os

import pytest
from harness import SECRET, finish

TOKEN = "a1b2c3d4e5f6a7b8c9d0e1f2"
COPIES = "/var/tmp/hutch-etc-0"
IN_STATE = "~/.local/state/hutch/etc"

# Each of these is as its package shipped it.
SHIPPED = {
    "dpkg/tool.conf": "from dpkg\n",
    "pacman/tool.conf": "from pacman\n",
    "rpm/tool.conf": "from rpm\n",
    "rpm/split.conf": "across two pages\n",
    "own/password.conf": f"password = {SECRET}\n",
    "own/token.conf": f"Authorization {TOKEN}\n",
    "closed/file.conf": "closed file\n",
    "shut/folder.conf": "closed folder\n",
    "zsh/zprofile": "PATH=/\n",
}


def digest(kind, name):
    return hashlib.new(kind, SHIPPED[name].encode()).hexdigest()


@pytest.fixture
def on_system(root_box):
    """Runs a script on a host with nothing but this in /etc, and three package databases."""
    box = root_box
    for name, text in SHIPPED.items():
        box.write(f"../etc/{name}", text, 0o600 if name.startswith("closed") else 0o644)
    box.path("../etc/shut").chmod(0o750)
    for name in ["dpkg/edited.conf", "k3s/k3s.yaml", "environment"]:
        os.utime(box.write(f"../etc/{name}"), (10**9, 10**9))  # as cp -p leaves it
    box.write("../etc/inputrc", "first\n")
    for name, target in [("on", "tool.conf"), ("off", "edited.conf"), ("usr", "/usr/bin/env")]:
        box.path(f"../etc/dpkg/{name}").symlink_to(target)

    by_dpkg = [name for name in SHIPPED if not name.startswith(("pacman", "rpm"))]
    conffiles = "".join(f" /etc/{name} {digest('md5', name)}\n" for name in by_dpkg)
    box.write("../lib/dpkg/status", f"Conffiles:\n{conffiles} /etc/dpkg/edited.conf {'0' * 32}\n")
    backup = f"%BACKUP%\netc/pacman/tool.conf\t{digest('md5', 'pacman/tool.conf')}\n"
    box.write("../lib/pacman/local/tool-1-1/files", backup)
    whole, split = digest("sha256", "rpm/tool.conf"), digest("sha256", "rpm/split.conf")
    box.write("../lib/sysimage/rpmdb.sqlite", f"\0{whole}\0{split[:20]}\0\0\0\7{split[20:]}\0")
    box.path("../lib/rpm").symlink_to("sysimage")

    def run(script):
        mounts = f"""mount --bind ../etc /etc; mount --bind ../lib /var/lib; H={box.hutch}
        mkdir -p ../copies; mkdir -pm 700 {COPIES}; mount --bind ../copies {COPIES}"""
        return finish(box.spawn(["unshare", "-m", "sh", "-ec", f"{mounts}\n{script}"])).ok()

    return run


def test_only_what_was_shipped_and_holds_no_credential_is_shown(on_system):
    listed, explained = on_system(
        "$H run -- sh -c 'cd /etc; grep -Rs -l . */; ls -d */; cat environment || true'; echo ==\n"
        "$H explain --path /etc/dpkg/on; $H explain --path /etc/k3s/k3s.yaml || true"
    ).split("==")
    assert set(listed.split()) == set(
        "dpkg/ dpkg/tool.conf dpkg/on dpkg/usr pacman/ pacman/tool.conf "
        "rpm/ rpm/tool.conf rpm/split.conf".split()
    )
    assert "/etc/dpkg/tool.conf is read-only" in explained
    assert "--read /etc/k3s/k3s.yaml" in explained


def test_options_decide_over_the_copy(on_system):
    shown = on_system(
        "$H run --hide /etc/rpm --hide /etc/inputrc --read /etc/dpkg/edited.conf -- "
        "sh -c 'cat /etc/rpm/* /etc/inputrc /etc/dpkg/*.conf; touch /etc/dpkg/x || echo sealed'"
    )
    assert shown.split("\n") == [SECRET + "from dpkg", "sealed"]


def test_the_copy_follows_the_host_and_outlasts_its_users(on_system):
    shown = on_system(
        f"""mkfifo go up
        $H run -- sh -c 'echo >up; read _ <go; cat /etc/inputrc' & read _ <up
        echo second >/etc/inputrc
        for i in 1 2 3; do $H run -- cat /etc/inputrc & all="$all $!"; done; wait $all
        echo >go; wait
        echo Package: x >/var/lib/dpkg/status; $H run -- test ! -e /etc/dpkg/tool.conf
        ls -A {COPIES} | wc -l
        chown 1 {COPIES}; $H run true; ls -A {IN_STATE} | wc -l
        rm -r {IN_STATE}; touch {IN_STATE}; $H run -- cat /etc/inputrc"""
    )
    assert shown.split() == ["second"] * 3 + ["first", "1", "1", "second"]


def test_one_copy_serves_every_home_and_no_command_can_change_it(on_system):
    shown = on_system(
        f"""$H run true; mkdir ../other; HOME=$(cd ../other; pwd)
        $H run true; test ! -e {IN_STATE}
        $H run --write {COPIES}/* true 2>&1 | grep -o 'no command may write'
        mount -t tmpfs none /mnt; cp $H /mnt; mount -t tmpfs none /var/tmp; cd /mnt
        HOME=/mnt ./hutch run --no-workspace --write /var/tmp -- sh -c \\
            'mkdir /var/tmp/free; touch {COPIES}/planted || echo hidden'
        ls /var/tmp; ls -A {COPIES} | wc -l"""
    )
    assert shown.split("\n") == ["no command may write", "hidden", "free", "hutch-etc-0", "1"]


def test_etc_is_whole_where_no_overlay_can_be_mounted(on_system):
    """The kernel stacks overlays only two deep, and the copy lies on two here."""
    on_system("$H run true")
    shown = on_system(
        f"""mkdir ../empty
        for i in 1 2; do mount -t overlay -o lowerdir={COPIES}:../empty none {COPIES}; done
        $H run -- sh -c 'cat /etc/dpkg/on /etc/hostname; grep " /etc " /proc/mounts'"""
    )
    assert shown.startswith("from dpkg\nhutch\n") and " /etc tmpfs ro," in shown


def test_a_file_that_was_missed_can_be_shared_later(on_system):
    shown = on_system(
        """$H create dev >/dev/null; $H exec dev test ! -e /etc/k3s/k3s.yaml
        $H update dev --read /etc/k3s >/dev/null; $H exec dev cat /etc/k3s/k3s.yaml"""
    )
    assert shown == SECRET
