"""The ways out of a conflict."""

import pytest
from harness import picture
from trees import COW, changes

CLASHES = {
    "the same line": ("echo theirs >d/a", "echo mine >d/a"),
    "both add": ("echo theirs >d/new", "echo mine >d/new"),
    "they delete": ("rm d/a", "echo mine >d/a"),
    "I delete": ("echo theirs >d/a", "rm d/a"),
    "I delete the folder": ("echo theirs >d/a", "rm -r d"),
    "they delete the folder": ("rm -r d", "echo mine >d/a"),
    "they make the folder anew": ("rm -r d; mkdir d; echo theirs >d/a", "echo mine >d/a"),
    "their file, my folder": ("echo theirs >e", "mkdir e; echo mine >e/a"),
    "their folder, my file": ("mkdir e; echo theirs >e/a", "echo mine >e"),
}


def discarded(box):
    found = picture(box.path("~/.local/state/hutch/sandboxes/fix/discarded"))
    return {content for _, content in found.values() if content}


@pytest.mark.parametrize("side", ["--ours", "--theirs"])
@pytest.mark.parametrize("clash", CLASHES)
def test_one_side_is_taken_and_the_other_is_kept(box, cow, clash, side):
    theirs, mine = CLASHES[clash]
    for top in [".", "../twin"]:
        box.write(f"{top}/d/a", "one\n")
    box.sh(f"{theirs}; touch plain", *cow).ok()
    box.host(mine).ok()
    winner, loser = (mine, theirs) if side == "--ours" else (theirs, mine)
    box.host(f"{winner}; touch plain", cwd="../twin").ok()
    box.call("apply").refused("--ours|--theirs")
    box.call("apply", side).ok()
    assert picture(box.workspace) == picture(box.top / "twin") and not changes(box)
    assert discarded(box) == {f"{word}\n".encode() for word in ["mine", "theirs"] if word in loser}


@pytest.mark.parametrize("first", ["true", "rm -r d; mkdir d"])
def test_each_path_may_go_its_own_way(box, cow, first):
    box.write("d/a"), box.write("d/b"), box.write("d/c")
    box.sh(f"{first}; echo theirs | tee d/a d/b >d/c", *cow).ok()
    box.host("echo mine | tee d/a d/b >d/c").ok()
    box.call("apply", "--ours", "--theirs").refused("not both")
    box.call("apply", "fix", "--ours", "--", "d/a").ok()
    box.call("apply", "fix", "--theirs", "--", "d/b").ok()
    assert box.host("cat d/*").ok().split() == ["mine", "theirs", "mine"]
    assert list(changes(box)) == ["d/c"] and changes(box)["d/c"]["conflict"]


def test_theirs_does_not_take_what_is_risky(box):
    box.sh("echo theirs >.envrc", *COW).ok()
    box.write(".envrc", "mine")
    assert "held back .envrc" in box.call("apply", "--theirs").err and box.read(".envrc") == "mine"


def test_a_file_that_the_user_has_resolved_is_accepted(repo, cow):
    repo.sh("echo theirs >file; touch plain", *cow).ok()
    repo.write("file", "mine\n")
    repo.call("apply").refused("conflict: file")
    repo.host("touch file").ok()
    repo.call("apply").refused("conflict: file")
    repo.write("file", "both\n")
    assert changes(repo)["file"]["resolved"] and not changes(repo)["file"]["conflict"]
    assert "kept your side of file" in repo.call("apply").err
    assert repo.read("file") == "both\n" and repo.path("plain").exists() and not changes(repo)
    assert discarded(repo) == {b"theirs\n"}


def test_a_resolution_does_not_cover_what_the_sandbox_did_later(repo):
    repo.sh("echo theirs >file", *COW).ok()
    repo.write("file", "mine\n")
    repo.call("apply").refused("conflict: file")
    repo.write("file", "both\n")
    repo.sh("echo later >>file", *COW).ok()
    repo.call("apply").refused("conflict: file")


def test_a_reftable_is_never_taken_in_part(repo):
    tables = repo.write(".git/reftable/tables.list", "old.ref\n").parent
    repo.write(".git/reftable/old.ref", "old")
    repo.sh("cd .git/reftable; mv old.ref all.ref; echo all.ref >tables.list", *COW).ok()
    repo.host("echo mine >mine.ref; echo mine.ref >>tables.list", cwd=tables).ok()
    before = picture(tables)
    repo.call("apply", "--allow-risky", "--theirs").refused("can't merge", "--ours")
    repo.call("apply", "--allow-risky", "--ours").ok()
    assert picture(tables) == before and list(repo.home.rglob("discarded/*/.git/*/all.ref"))
