"""`hutch cp`."""

import os

from harness import SECRET

LIST = "find . -printf '%p %y %m %l\\n' | sort; cat d/f; stat -c %Y d/f"


def test_a_tree_goes_in_and_comes_out_whole(box):
    box.create("--no-workspace")
    box.host("mkdir -p t/d t/empty; echo x >t/d/f; ln -s d/f t/l; touch -d 2001-01-01 t/d/f").ok()
    box.host('cd t; for i in $(seq 500); do : >"n $i"; done; chmod 750 d d/f').ok()
    listing = box.host(LIST, cwd="t").ok()
    box.call("cp", "t", "dev:/tmp").ok()
    assert box.exec(f"cd /tmp/t; {LIST}").ok() == listing
    box.call("cp", "dev:/tmp/t", "back").ok()
    assert box.host(LIST, cwd="back").ok() == listing

    box.call("cp", "t/d/.", "dev:~").ok()
    box.call("cp", "dev:f", "renamed").ok()
    assert box.read("renamed") == "x\n"


def test_it_sees_and_may_do_only_what_a_command_can(box):
    key = box.write("~/.ssh/key")
    box.write("private")
    box.write("plain", "text")
    box.create("--hide=private")
    box.exec(f"ln -s {key} /tmp/link; ln -s {box.top} /tmp/top").ok()
    out = box.mkdir("../out")
    box.host(f"echo {SECRET} >new && mv new private").ok()
    for path in [key, "/tmp/link", "private", "/proc/1/root/etc/passwd", "/dev/zero"]:
        box.call("cp", f"dev:{path}", out).refused()
    box.call("cp", "plain", "dev:/usr").refused("Read-only")
    box.call("cp", "plain", "dev:/tmp/top/escaped").ok()
    assert not list(out.iterdir()) and not (box.top / "escaped").exists()


def test_no_link_that_a_sandbox_planted_is_followed_on_the_host(box):
    key = box.write("~/.ssh/key")
    box.create()
    plant = (
        f"ln -s {key.parent} keys; mkdir -p out/t; ln -s {key} out/t/f; ln -s {key.parent} out/t/z"
    )
    box.exec(f"{plant}; mkdir -p /tmp/t/z; echo evil | tee /tmp/t/f /tmp/t/z/key").ok()
    box.call("cp", "keys/key", "dev:/tmp").refused("planted")
    box.call("cp", "dev:/tmp/t/z/key", "keys").refused("planted")
    box.call("cp", "dev:/tmp/t", "out").refused("in the way")
    assert key.read_text() == SECRET and box.read("out/t/f") == "evil\n"

    box.call("cp", "out", "dev:/tmp").ok()
    assert box.exec("readlink /tmp/out/t/z").ok() == str(key.parent)


def test_what_cannot_be_copied_is_named(box):
    box.create()
    box.exec("mkdir -p /tmp/t d/e; mkfifo /tmp/t/pipe; : >/tmp/t/file").ok()
    done = box.call("cp", "dev:/tmp/t", ".")
    assert done.code == 0 and "/tmp/t/pipe" in done.err and os.listdir(box.path("t")) == ["file"]
    box.call("cp", "dev:missing", ".").refused("missing", "in the sandbox")
    box.call("cp", "missing", "dev:").refused("missing")
    box.call("cp", "t/file", "dev:no/such/").refused("no/such")
    box.call("cp", "a", "b").refused("NAME:PATH")
    box.call("stop", "dev").ok()
    box.call("cp", "dev:/tmp/t", ".").refused("hutch start dev")


def test_a_copy_out_spares_the_hosts_special_files_and_names_risky_ones(repo):
    box = repo
    box.create()
    box.exec(
        "mkdir -p /tmp/o/.git/hooks; cd /tmp/o; umask 0; touch .envrc .git/hooks/pre-commit"
    ).ok()
    os.mkfifo(box.top / "pipe")
    box.call("cp", "dev:file", box.top / "pipe").refused("not a file")
    box.call("cp", "dev:/tmp/o/.git", ".").refused("git folder")
    assert not box.path(".git/hooks/pre-commit").exists()
    assert "may run" in box.call("cp", "dev:/tmp/o/.envrc", ".git/x").err
    done = box.call("cp", "dev:/tmp/o", "new", umask=0o022)
    assert done.code == 0 and "new/.envrc" in done.err and "new/.git" in done.err
    assert box.path("new/.envrc").stat().st_mode & 0o777 == 0o644

    box.path("~/link").symlink_to(box.write("~/target"))
    box.call("cp", "dev:/proc/version", box.path("~/link")).ok()
    assert box.read("~/target").startswith("Linux")
