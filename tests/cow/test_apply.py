"""`hutch apply`: the user's own work, hostile layers, and being cut off."""

import collections
import os
import re
import shutil

import pytest
from harness import IS_THOROUGH, SECRET, finish, picture
from trees import COW, changes


def test_chosen_paths(box, cow):
    box.write("old/a"), box.write("old/b")
    box.sh("rm -r old; mkdir -p new/sub; touch new/sub/a new/b top", *cow).ok()
    box.call("apply", "--", "nothing").refused("no change at nothing")
    box.call("apply", "fix", "--", "new/sub", "old/a").ok()
    assert set(picture(box.workspace)) == {"new", "new/sub", "new/sub/a", "old", "old/b"}
    box.write("new/sub/a", "mine")
    assert box.sh("cat new/sub/a; echo ' and yours' >>new/sub/a", *cow).ok() == "mine"
    box.call("apply", "--", "top", "old", "new/b").ok()
    assert set(changes(box)) == {"new/sub/a"}


def test_later_edits_are_merged_where_the_base_is_known(box, cow):
    box.host("seq 30 | tee both >touched").ok()
    box.sh("sed -i s/^1$/theirs/ both; touch touched", *cow).ok()
    box.host("sed -i s/^30$/mine/ both touched; chmod +x both").ok()
    assert "merged both" in box.call("apply").err
    lines = box.read("both").split()
    assert (lines[0], lines[-1], box.read("touched").split()[-1]) == ("theirs", "mine", "mine")
    assert os.access(box.path("both"), os.X_OK)


CLASHES = {
    "the same line": ("echo theirs >d/a", "echo mine >d/a", "d/a"),
    "both add": ("echo theirs >d/new", "echo mine >d/new", "d/new"),
    "they delete": ("rm d/a", "echo mine >>d/a", "d/a"),
    "I delete": ("echo theirs >d/a", "rm d/a", "d/a"),
    "in a folder that they delete": ("rm -r d", "echo mine >d/new", "d/new"),
    "time set back": ("echo theirs >d/a", "cp -p d/a ~; echo two >d/a; touch -r ~/a d/a", "d/a"),
    "a folder moved in": ("mkdir e; echo theirs >e/a", "mv d e", "e/a"),
    "moved in and used": ("mkdir e; echo theirs >e/a", "mv d e; touch e/x", "e/a"),
    "a link in place of a folder": ("echo theirs >d/a", "mv d ~; ln -s ~/d d", "d"),
}


@pytest.mark.parametrize("during", [False, True])
@pytest.mark.parametrize("clash", CLASHES)
def test_a_conflict_stops_it_before_any_change(repo, cow, clash, during):
    theirs, mine, path = CLASHES[clash]
    repo.host("mkdir d; echo one >d/a; git add d").ok()
    run = repo.start(f"{theirs}; touch 0-first; echo ready; read end || true", *cow)
    if not during:
        finish(run).ok()
    repo.host(mine).ok()
    if during:
        finish(run).ok()
    before = picture(repo.top, skip=(".local",))
    repo.call("apply").refused(f"conflict: {path} ", "nothing was changed")
    assert picture(repo.top, skip=(".local",)) == before
    repo.call("apply", "--", "0-first").ok()


def test_no_link_is_followed_and_no_setuid_bit_comes_back(box, cow):
    victim = box.write("~/outside/victim")
    box.write("folder/victim", "x")
    box.host(
        "ln -s ~/outside out; ln -s ~/outside/victim direct; cp /bin/true tool; chmod 4755 tool"
    ).ok()
    script = """
        rm out direct; mkdir out; echo x >out/victim; echo x >direct
        rm -r folder; ln -s ~/outside folder
        mv tool moved; mkfifo pipe; python3 -c 'import socket; socket.socket(1).bind("socket")'
    """
    box.sh(script, *cow).ok()
    assert SECRET not in box.call("diff").ok()
    box.call("apply").ok()
    assert picture(victim.parent) == {"victim": ("0o100644", SECRET.encode())}
    assert box.path("moved").stat().st_mode == 0o100755 and box.path("pipe").is_fifo()
    assert not box.path("socket").exists() and box.path("moved").stat().st_uid == box.uid


def test_closed_and_read_only_folders(box, cow):
    box.sh(
        "mkdir -p ro/shut; echo x | tee ro/a >ro/shut/b; chmod 0 ro/shut/b ro/shut; chmod 555 ro",
        *cow,
    ).ok()
    box.call("fork", "fix", "copy").ok()
    box.call("apply", "fix").ok()
    assert box.host("stat -c %a ro ro/shut; chmod -R u+rwX ro; cat ro/shut/b").ok().split() == [
        "555",
        "0",
        "x",
    ]
    box.call("rm", "fix", "copy").ok()


DIG = (
    "import os\nfor _ in range({}): os.mkdir('d' * 9); os.chdir('d' * 9)\nopen('f', 'w').write('x')"
)


@pytest.mark.costly
def test_deep_trees(box, cow):
    box.python(DIG.format(1200), *cow).ok()
    assert box.call("diff").ok().endswith("+x\n\\ No newline at end of file")
    box.call("snapshot", "fix", "deep").ok()
    box.call("apply").ok()
    assert box.host("find -name f -execdir cat {} +; rm -r d*").ok() == "x"
    box.python(DIG.format(3000), *cow).ok()
    box.call("apply").refused("2048 levels")
    box.call("rm", "fix").ok()
    assert not list(box.path("~/.local/state/hutch/sandboxes").iterdir())


def test_huge_files(box, cow):
    box.sh("truncate -s 500G sparse; echo end >>sparse; yes | head -c 70M >large", *cow).ok()
    assert box.call("diff").ok().count("too large for a patch") == 2
    box.call("apply").ok()
    sparse = box.path("sparse").stat()
    assert sparse.st_size == (500 << 30) + 4 and sparse.st_blocks < 999
    assert box.host("tail -c 4 sparse; yes | head -c 70M | cmp - large; rm large").ok() == "end"


def test_root_gives_files_to_the_workspaces_owner(root_box, cow):
    root_box.host("echo a >a; chown -R 54321:54322 .").ok()
    root_box.sh("echo b >>a; mkdir d; touch d/new", *cow).ok()
    root_box.call("apply").ok()
    assert root_box.host("stat -c %u:%g a d d/new | uniq").ok() == "54321:54322"


WRITES = "/^(openat2|write|(mkdir|unlink|symlink|utimens)at|rename.*|sendfile|.*(chmod|sync))$"
BEFORE = """
    git init -qb main --template=; mkdir -p gone/sub redone
    seq 30 | tee merged gone/sub/a redone/a >tofolder
    git add -A; git commit -qm one
"""
INSIDE = """
    sed -i s/^1$/theirs/ merged; rm -r gone redone tofolder; echo x >gone; mkdir redone tofolder
    ln -s x redone/link; git commit -qam two; git config user.name Other; echo x >.envrc
"""


@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_cut_off_at_every_step_it_completes_when_run_again(repo, fault):
    dates = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], "2001-01-01T00:00:00Z")
    repo.env |= {**dates, "ASAN_OPTIONS": "detect_leaks=0"}

    def apply_under(*tracing):
        for folder in [repo.workspace, repo.path("~/.local")]:
            shutil.rmtree(folder, ignore_errors=True)
        repo.mkdir(".")
        repo.host(BEFORE).ok()
        repo.sh(INSIDE, *COW, *(f"--env={name}" for name in dates)).ok()
        repo.host("sed -i s/^30$/mine/ merged; touch mine; git add mine").ok()
        trace = ["strace", "-qqo", repo.top / "trace", *tracing]
        return finish(repo.spawn([*trace, repo.hutch, "apply", "fix"]))

    def outcome():
        state = repo.host("git log --oneline; git status -s; git config user.name; git fsck").ok()
        return picture(repo.workspace), state, set(changes(repo)), set(picture(repo.path(".git")))

    apply_under(f"-etrace={WRITES}").ok()
    expected, counts, steps = outcome(), collections.Counter(), []
    assert "two" in expected[1] and expected[2] == {".envrc"}
    for line in (repo.top / "trace").read_text().splitlines():
        counts[call := line.split("(")[0]] += 1
        if not re.search(r"O_RDONLY|write\(2|= -1", line):
            steps.append((call, counts[call]))
    assert len(steps) > 60
    for call, number in steps[:: 1 if IS_THOROUGH else 7]:
        done = apply_under(f"-etrace={call}", f"-einject={call}:{fault}:when={number}")
        assert done.code != 0 or fault != "signal=KILL"
        repo.call("apply", "fix").ok()
        assert outcome() == expected, (call, number)


def test_after_an_apply_the_users_edits_are_the_new_base(repo, cow):
    for turn in "ab":
        repo.host(f"echo mine {turn} >>file; git commit -qam mine").ok()
        repo.sh(f"echo theirs {turn} >>file; git commit -qam theirs", *cow).ok()
        assert "stays" not in repo.call("apply").err
    assert repo.host("git log --format=%s; git status -s").ok().split() == [
        "theirs",
        "mine",
    ] * 2 + ["one"]


def test_both_sides_may_make_the_same_folder(box, cow):
    run = box.start("mkdir out; touch out/theirs; echo ready; read end", *cow)
    box.write("out/mine")
    finish(run, "\n").ok()
    box.call("apply").ok()
    assert set(picture(box.workspace)) == {"out", "out/mine", "out/theirs"}
