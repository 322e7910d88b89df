"""ls, rm, prune, snapshot, restore and fork; and two commands at once."""

import pytest
from harness import finish, picture
from trees import COW, changes, sandboxes

FACTS = "~/.local/state/hutch/sandboxes/fix/layer/facts"


def test_a_bad_step_can_be_undone(box, cow):
    box.write("old/a", "a"), box.write("b", "b")
    box.sh("rm -r old b; mkdir old; echo good >old/c", *cow).ok()
    box.call("snapshot", "fix", "good").ok()
    box.call("snapshot", "fix", "good").refused("already")
    for _ in range(2):
        box.sh("echo bad >>old/c; touch b", *cow).ok()
        box.call("restore", "fix", "good").ok()
        assert box.sh("find . -type f; cat old/c", *cow).ok() == "./old/c\ngood"
    box.call("restore", "fix", "other").refused("no snapshot")
    assert sandboxes(box)["fix"]["snapshots"] == ["good"]


def test_forks_work_side_by_side(box, cow):
    box.write("shared", "old")
    box.sh("echo start >work", *cow).ok()
    for name in "ab":
        box.call("fork", "fix", name).ok()
    box.call("fork", "fix", "a").refused("already")
    box.write("shared", "new")
    runs = [
        box.start(f"echo {n} >>work; echo ready; read go; cat work shared", "--cow", f"--name={n}")
        for n in "ab"
    ]
    assert [finish(run, "\n").ok().split() for run in runs] == [["start", n, "new"] for n in "ab"]
    box.call("apply", "a").ok()
    box.call("apply", "b").refused("conflict: work")


def test_no_name_means_this_workspaces_latest(box):
    box.call("diff").refused("no sandbox belongs")
    for name in ["b", "a"]:
        box.sh(f"touch {name}", "--cow", f"--name={name}").ok()
    box.sh("touch c", "--cow", cwd=box.mkdir("../other")).ok()
    assert list(changes(box)) == ["a"]
    box.sh("true", "--cow", "--name=b").ok()
    assert list(changes(box)) == ["b"]


def test_ls_rm_and_prune(box):
    box.sh("head -c 3M /dev/urandom >large", *COW).ok()
    box.sh("true", "--cow", "--name=empty").ok()
    assert 3 << 20 < sandboxes(box)["fix"]["bytes"] < 4 << 20 and "1 added" in box.call("ls").ok()
    assert "would remove empty" in box.call("prune", "--dry-run").ok() and len(sandboxes(box)) == 2
    box.call("prune").ok()
    box.call("prune", "--older-than", "1h").ok()
    assert list(sandboxes(box)) == ["fix"]
    assert "removed fix (3." in box.call("prune", "--older-than=1ms").ok()
    box.call("rm", "fix").refused("no sandbox 'fix'")
    box.call("rm", "..").refused("can't be a name")


def test_a_sandbox_in_use_keeps_others_out(box):
    run = box.start("echo x >a; echo ready; read go; echo y >b", *COW)
    others = [
        ["apply"],
        ["rm", "fix"],
        ["snapshot", "fix", "x"],
        ["fork", "fix", "x"],
        ["run", *COW, "true"],
    ]
    for other in [box.spawn([box.hutch, *words]) for words in others]:
        finish(other).refused("in use")
    assert list(changes(box)) == ["a"] and sandboxes(box)["fix"]["in_use"]
    box.call("prune", "--older-than=1ms").ok()
    finish(run, "\n").ok()
    assert list(changes(box)) == ["a", "b"]


def test_commands_at_once_do_not_corrupt_it(box, cow):
    box.sh("touch first", *cow).ok()
    commands = [["run", *cow, "touch", f"f{n}"] if n % 3 else ["apply", "fix"] for n in range(12)]
    ends = [finish(run) for run in [box.spawn([box.hutch, *words]) for words in commands]]
    assert all(end.code == 0 or "in use" in end.err for end in ends), ends
    box.call("apply", "fix").ok()
    made = {f"f{n}" for n, end in enumerate(ends) if n % 3 and end.code == 0}
    assert set(picture(box.workspace)) == {"first", *made}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [(b"records 1", b"records 2", "later version"), (b"\0", b"", "damaged")],
)
def test_the_store_has_a_version(box, old, new, cause):
    box.sh("touch a", *COW).ok()
    box.path(FACTS).write_bytes(box.path(FACTS).read_bytes().replace(old, new, 1))
    for words in [["diff", "fix"], ["apply", "fix"], ["run", *COW, "true"]]:
        box.call(*words).refused(cause)
    box.call("prune").ok()
    assert (
        cause in sandboxes(box)["fix"]["problem"]
        and box.path(FACTS).with_name("0").joinpath("a").exists()
    )
    box.call("rm", "fix").ok()
