"""Trust follows what a file grants: through edits, into worktrees, and from the first format."""

import hashlib
import os
import subprocess

import pytest
from harness import wait_until

SHARES = "read: [~/private]\n"
TRUSTED = """write: [~/a, ~/b]
read: [~/b/sub, ~/private]
allow: [a.test, b.test]
deny: c.test
env: [A=1, A=2]
pids: 9000
timeout: 1h
"""


@pytest.fixture(autouse=True)
def private(box):
    box.write("~/private")


def is_trusted(box, cwd="."):
    done = box.call("explain", cwd=cwd)
    assert done.code == 0 or "loosens the sandbox" in done.err, done
    assert done.code != 0 or "trusted" not in done.err
    return done.code == 0


def commit_and_trust(repo, text):
    repo.write("hutch.yaml", text)
    repo.host("git add -A && git commit -qm settings").ok()
    repo.call("trust", "--yes").ok()


def birth(path):
    return subprocess.check_output(["stat", "-c%.9W", path], text=True).strip()


@pytest.fixture
def trees(repo):
    if float(birth(repo.workspace)) == 0:
        pytest.skip("this file system records no times of birth")
    return repo


def test_only_a_change_that_loosens_asks_again(box):
    box.mkdir("~/a")
    box.mkdir("~/b/sub")
    box.write("hutch.yaml", TRUSTED)
    box.call("trust", "--yes").ok()
    box.write("hutch.yaml", "\ufeff# why\r\n" + "\r\n".join(reversed(TRUSTED.splitlines())))
    assert is_trusted(box)
    for old, new, holds in [
        ("a.test, b.test", "b.test", True),
        ("c.test", "[d.test, c.test]", True),
        ("9000", "8000", True),
        ("pids: 9000", "", True),
        ("1h", "59m", True),
        ("~/a, ~/b]\nread: [", "~/b]\nread: [~/a, ", True),
        (", ~/private", "", True),
        ("b.test", "d.test", False),
        ("9000", "9001", False),
        ("1h", "61m", False),
        ("timeout: 1h", "", False),
        ("A=1, A=2", "A=2, A=1", False),
        ("~/b/sub, ", "", False),
        ("deny: c.test", "", False),
    ]:
        box.write("hutch.yaml", TRUSTED.replace(old, new))
        assert is_trusted(box) == holds, (old, new)
    box.sh("true").refused("its 'deny' has changed since you trusted it")


def test_an_edit_that_widens_by_leaving_out_or_by_order_asks_again(box):
    box.env["TOKEN"] = "made-up-token"
    narrow = "allow: [GET a.test/x, b.test]\n"
    for trusted, edited, holds in [
        (narrow, "allow: b.test", True),
        (narrow + "secret: TOKEN@a.test", "allow: b.test\nsecret: TOKEN@a.test", False),
        ("publish: ['0.0.0.0:80:80', none]", "publish: [none, '0.0.0.0:80:80']", False),
    ]:
        box.write("hutch.yaml", trusted)
        box.call("trust", "--yes").ok()
        box.write("hutch.yaml", edited)
        assert is_trusted(box) == holds, edited


def test_a_worktree_shares_trust_until_it_is_forgotten(trees):
    trees.write("data/file", "main's")
    commit_and_trust(trees, "read: [~/private, 'data:/in']\n")
    trees.host("git worktree add -q ../fix && git clone -q . ../clone").ok()
    trees.write("../fix/data/file", "its own")
    assert trees.sh("cat /in/file", cwd="../fix").ok() == "its own"
    assert not is_trusted(trees, "../clone")

    trees.write("../fix/hutch.yaml", "write: ~/private")
    assert not is_trusted(trees, "../fix")
    trees.call("trust", "--yes", cwd="../fix").ok()
    trees.write("hutch.yaml", "write: ~/private")
    assert is_trusted(trees)
    trees.call("trust", "--forget").ok()
    assert not is_trusted(trees) and not is_trusted(trees, "../fix")


@pytest.mark.parametrize("path", ["../data", "..:/in"])
def test_a_path_that_means_something_else_in_a_worktree_asks_again(trees, path):
    for name in ["../data", "../far/data"]:
        trees.mkdir(name)
    commit_and_trust(trees, f"read: '{path}'\n")
    trees.host("git worktree add -q ../near && git worktree add -q ../far/fix").ok()
    assert not is_trusted(trees, "../far/fix")
    assert is_trusted(trees, "../near") == (path == "../data")


def test_a_worktree_gains_nothing_by_a_link_or_by_naming_the_trusted_one(trees):
    trees.write("data/file")
    commit_and_trust(trees, "write: data\n")
    trees.host("git worktree add -q ../fix").ok()
    assert is_trusted(trees, "../fix")
    trees.host("rm -r data && ln -s ~ data", cwd="../fix").ok()
    assert not is_trusted(trees, "../fix")
    trees.write("../fix/hutch.yaml", f"write: {trees.workspace}/data\n")
    assert not is_trusted(trees, "../fix")


def test_no_folder_can_pose_as_a_worktree(trees):
    shared = trees.mkdir("../shared")
    commit_and_trust(trees, f"{SHARES}write: {shared}\n")
    poser = trees.write("../poser/hutch.yaml", SHARES).parent
    git = trees.workspace / ".git"

    def clock_has_moved():
        probe = trees.write("../probe")
        is_later = birth(probe) != birth(poser)
        probe.unlink()
        return is_later

    wait_until(clock_has_moved)
    trees.host(f"for at in ../fix inner {shared}/tree; do git worktree add -q $at; done").ok()
    assert is_trusted(trees, "../fix")
    trees.write(shared / "tree/hutch.yaml", SHARES)
    trees.call("explain", cwd="inner").refused("not trusted", "since it lies inside another")
    trees.call("explain", cwd=shared / "tree").refused("not trusted", "shared for writing")

    for target in [git, git / "worktrees/fix"]:
        trees.write("../poser/.git", f"gitdir: {target}\n")
        assert not is_trusted(trees, poser)
    trees.write(".git/worktrees/fix/gitdir", f"{poser}/.git\n")
    assert trees.host("git branch --show-current", cwd=poser).ok() == "fix"
    trees.call("explain", cwd=poser).refused("not trusted", "not made by git worktree add")


def write_first_format(box, text):
    def digest(string):
        return hashlib.sha256(os.fsencode(string)).hexdigest()

    path = box.workspace / "hutch.yaml"
    record = f"hutch trust 1\nsha256 {digest(text)}\n{path}\n"
    return box.write(f"~/.local/state/hutch/trusted/{digest(path)}", record, 0o600)


def test_trust_in_the_first_format_holds_and_is_brought_up_to_date(trees):
    commit_and_trust(trees, SHARES)
    record = write_first_format(trees, SHARES)
    trees.write("hutch.yaml", "write: ~/private")
    assert not is_trusted(trees) and record.read_text().startswith("hutch trust 1\n")
    trees.write("hutch.yaml", SHARES)
    assert is_trusted(trees) and record.read_text().startswith("hutch trust 2\n")
    trees.write("hutch.yaml", SHARES + "# why\n")
    assert is_trusted(trees)

    trees.host("git checkout -q . && git worktree add -q ../fix").ok()
    write_first_format(trees, SHARES)
    assert is_trusted(trees, "../fix")
    record.write_text(record.read_text().replace("trust 2", "trust 3"))
    assert not is_trusted(trees)
