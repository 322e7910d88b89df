"""Commits made inside arrive as commits, and the user's own stay."""

import pytest
from harness import picture
from trees import COW, changes

TWO = "echo two >file; git commit -qam two"


def state(box, **how):
    return (
        box.host("git fsck --no-dangling && git log --format=%s && git status -s", **how)
        .ok()
        .split("\n")
    )


@pytest.mark.parametrize("packing", ["true", "git gc -q"])
def test_commits_branches_tags_and_stashes(repo, cow, packing):
    repo.host(f"git branch old; git tag -am x v0; {packing}").ok()
    script = f"""
        {TWO}; git tag v1; git branch -qD old; git tag -d v0; git checkout -qb a/config
        echo three >file; git stash -q; {packing}
    """
    repo.sh(script, *cow).ok()
    assert "refs/heads/old in .git is deleted" in repo.call("diff").ok()
    repo.host("touch file.x; git status; rm file.x").ok()
    assert "held back" not in repo.call("apply").err
    assert state(repo) == ["two", "one"] and not changes(repo)
    refs = repo.host("git for-each-ref --format='%(refname:short)%(HEAD)'").ok().split()
    assert refs == ["a/config*", "main", "stash", "v1"]


@pytest.mark.parametrize("packing", ["true", "git pack-refs --all"])
def test_a_branch_that_both_have_moved(repo, packing):
    repo.sh(TWO, *COW).ok()
    repo.host(f"touch mine; git add mine; git commit -qm mine; {packing}").ok()
    done = repo.call("apply")
    assert done.code == 0 and "hutch/fix/main" in done.err
    assert state(repo) == ["mine", "one"]
    assert repo.host("git log --format=%s hutch/fix/main").ok() == "two\none"
    assert repo.host("git merge -q --no-edit hutch/fix/main; cat file").ok() == "two"


def test_beside_a_branch_only_uncommitted_work_arrives_as_files(repo, cow):
    script = f"""
        mkdir new; seq 30 | tee new/a >ahead; git add .; {TWO}; echo more >>ahead; touch loose
    """
    repo.sh(script, *cow).ok()
    repo.host("echo mine >file; git commit -qam mine").ok()
    assert changes(repo)["file"]["branch"] == "hutch/fix/main"
    assert "ahead has changed since its commit" in repo.call("apply").err
    assert set(picture(repo.workspace)) == {"file", "loose"}
    repo.host("git merge -q --no-edit -X ours hutch/fix/main").ok()
    repo.call("apply").ok()
    assert repo.host("git status -s; tail -1 ahead").ok() == "M ahead\n?? loose\nmore"
    assert not changes(repo)


def test_a_committed_file_may_be_taken_by_name(repo):
    repo.sh(TWO, *COW).ok()
    repo.host("git commit -qm mine --allow-empty").ok()
    repo.call("apply", "--", "file").ok()
    assert state(repo) == ["mine", "one", " M file"]


@pytest.mark.parametrize("packing", ["true", "git pack-refs --all"])
@pytest.mark.parametrize("names", ["a a/b", "a a/b/c", "a/b a", "a/b/c a"])
def test_a_branch_may_be_renamed_across_a_slash(repo, cow, names, packing):
    state = "git symbolic-ref HEAD; git show-ref; cd .git; find logs -type f | sort"
    repo.host(f"git checkout -qb {names.split()[0]}; {packing}").ok()
    script = f"git branch -m {names}; git commit -q --allow-empty -m two; {state}"
    inside = repo.sh(script, *cow).ok()
    repo.call("apply").ok()
    assert repo.host(state).ok() == inside and not changes(repo)
    repo.host("git gc -q && git fsck").ok()


@pytest.mark.parametrize("packing", ["true", "git pack-refs --all"])
@pytest.mark.parametrize("mine, theirs", [("a", "a/b"), ("a/b", "a")])
def test_a_branch_that_has_no_room_is_set_aside_with_head(repo, mine, theirs, packing):
    repo.sh(f"git checkout -qb {theirs}; git commit -q --allow-empty -m two", *COW).ok()
    repo.host(f"git branch {mine}; {packing}").ok()
    assert f"in the way of refs/heads/{theirs}" in repo.call("apply").err
    assert repo.host("git branch --show-current").ok() == f"hutch/fix/{theirs}"
    assert (
        repo.host(f"git log --format=%s HEAD; git log --format=%s {mine}").ok() == "two\none\none"
    )
    repo.host("git gc -q && git fsck").ok()


def test_what_the_user_has_staged_stays_staged(repo):
    repo.sh(TWO, *COW).ok()
    repo.host("touch mine; git add mine").ok()
    repo.call("apply").ok()
    assert state(repo) == ["two", "one", "A  mine"]


@pytest.mark.parametrize("version", [2, 4])
def test_a_merged_index_is_the_one_that_git_would_make(repo, version):
    repo.host("mkdir d; touch d/a d.c gone run; git add .; git commit -q --amend -m one").ok()
    repo.host(f"git update-index --index-version {version}; cp -a . ../expected").ok()
    theirs = "echo x >d/b; git add d/b; git update-index --skip-worktree d.c"
    ours = "git rm -q gone; chmod +x run; ln -s d é; git add run é; touch later; git add -N later"
    repo.sh(theirs, *COW).ok()
    assert not repo.path("d/b").exists()
    repo.host(f"{ours}; cd ../expected; {ours}; {theirs}").ok()
    repo.call("apply").ok()
    listing = "git fsck --no-progress && git ls-files -sv && git status --porcelain=2"
    assert repo.host(listing).ok() == repo.host(listing, cwd="../expected").ok()


def test_a_staged_file_clashes_with_a_staged_folder(repo):
    stage = "git update-index --add --cacheinfo 100644,$(git rev-parse @:file),"
    repo.sh(stage + "a/b", *COW).ok()
    repo.host(stage + "a").ok()
    assert "what you have staged clashes" in repo.call("apply").err
    assert repo.host("git ls-files").ok().split() == ["a", "file"]


def test_a_stale_index_does_not_undo_the_users_commit(repo):
    repo.sh("touch new; git add new", *COW).ok()
    repo.host(TWO).ok()
    repo.call("apply").ok()
    assert state(repo) == ["two", "one", "?? new"]


@pytest.mark.parametrize("place", ["../linked", "sub"])
def test_a_workspace_whose_git_folder_lies_elsewhere(repo, cow, place):
    repo.host("mkdir sub; touch sub/file; git add sub; git commit -q --amend -m one").ok()
    repo.host("git worktree add -q ../linked").ok()
    before = picture(repo.workspace, skip=())
    repo.sh(
        f"{TWO}; echo x >$(git rev-parse --git-common-dir)/hooks/post-merge", *cow, cwd=place
    ).ok()
    assert picture(repo.workspace, skip=()) == before
    repo.host(
        f"{repo.hutch} diff | git apply --check --verbose 2>&1 | grep Checking", cwd=place
    ).ok()
    assert "held back" in repo.call("apply", cwd=place).err
    assert (
        state(repo, cwd=place) == ["two", "one"] and not repo.path(".git/hooks/post-merge").exists()
    )


def test_new_worktrees_and_repositories(repo, cow):
    repo.write(".git/info/exclude", "/tree\n/nested\n")
    script = f"""
        git worktree add -q tree; (cd tree; {TWO})
        git init -q nested; git -C nested commit -qm new --allow-empty
    """
    repo.sh(script, *cow).ok()
    assert "held back" not in repo.call("apply").err
    assert state(repo, cwd="tree") == ["two", "one"] and state(repo, cwd="nested") == ["new"]


def test_config_comes_back_key_by_key(repo):
    repo.host("git remote add origin https://someone:made-up@example.org/x").ok()
    repo.sh(
        f"git config core.fsmonitor 'touch {repo.home}/ran; :'; git config user.name Other; {TWO}",
        *COW,
    ).ok()
    assert "core.fsmonitor" in repo.call("diff").ok()
    assert "held back core.fsmonitor" in repo.call("apply").err
    config = repo.read(".git/config")
    assert "Other" in config and "made-up" in config and "fsmonitor" not in config
    assert state(repo) == ["two", "one"] and not repo.path("~/ran").exists()
    repo.call("apply", "--allow-risky").ok()
    assert "fsmonitor" in repo.read(".git/config")


def test_history_is_not_destroyed(repo):
    repo.sh("for f in .git/objects/??/*; do rm -f $f; echo x >$f; done", "--cow").ok()
    repo.sh("rm -rf .git; true", *COW).ok()
    assert "it removes a repository" in repo.call("apply").err
    assert state(repo) == ["one"]


def test_a_trap_among_the_objects_does_not_hang_the_diff(repo):
    script = f"{TWO}; f=.git/objects/$(git rev-parse @ | sed 's,..,&/,'); rm -f $f; mkfifo $f"
    repo.sh(script, *COW).ok()
    assert "a link or a FIFO in a git folder" in repo.call("diff").ok()


def test_it_waits_for_no_git_that_is_at_work(repo):
    repo.sh(TWO, *COW).ok()
    repo.write(".git/index.lock", "")
    repo.call("apply").refused("index.lock")


CLASH = """
    git checkout -qb side; echo side >other; git add other; git commit -qm side
    git checkout -q main; echo main >other; git add other; git commit -qm main
"""


@pytest.mark.parametrize(
    ("theirs", "mine", "arrives"),
    [
        (TWO, "git merge side", "main"),
        (TWO, "echo staged >file; git add file; git show @:file >file", "main"),
        (f"git checkout -q --detach; {TWO}", "git commit -qm mine --allow-empty", "HEAD"),
        (f"git checkout -qb feat/x; {TWO}", "git checkout -qb feat", "feat/x"),
        (f"git checkout -qb feat; {TWO}", "git checkout -qb feat/x", "feat"),
        (TWO, "git checkout -qb hutch; git branch -f main side", "main"),
        ("git branch -D side", "git checkout -q side", None),
        ("git reflog expire --expire=now --all", "true", None),
        ("rm -r .git/worktrees", "true", None),
        ("rm .git/HEAD; mkdir .git/HEAD", "true", None),
        ("git rebase side; git show main:other >other", "true", None),
    ],
)
def test_the_users_git_state_stays(repo, theirs, mine, arrives):
    repo.host(f"{CLASH} echo x >>file; git stash -q; git worktree add -q ../linked").ok()
    repo.sh(theirs, *COW)
    repo.host(mine)
    look = "git diff --cached; git rev-parse @; git stash list; git reflog; git -C ../linked log"
    before = repo.host(look).ok()
    repo.call("apply").ok()
    assert repo.host(look).ok() == before
    if arrives:
        subjects = repo.host(
            f"git for-each-ref --format='%(subject)' 'refs/heads/hutch*/fix/{arrives}'"
        )
        assert subjects.ok() == "two"


@pytest.mark.parametrize("mine", ["git gc -q", "git checkout -qb other; git checkout -q main"])
def test_what_moves_nothing_is_not_taken_for_a_move(repo, mine):
    repo.sh(TWO, *COW).ok()
    repo.host(mine).ok()
    assert "stays" not in repo.call("apply").err and state(repo) == ["two", "one"]


def test_a_rebase_may_be_finished_inside(repo, cow):
    repo.host(f"{CLASH} git rebase side")
    repo.sh("echo both >other; git add other; GIT_EDITOR=true git rebase --continue", *cow).ok()
    repo.call("apply").ok()
    assert state(repo) == ["main", "side", "one"] and not repo.path(".git/rebase-merge").exists()


def test_a_packed_replacement_does_not_get_through(repo):
    script = f"""
        old=$(git rev-parse @); {TWO}; echo "$old refs/replace/$(git rev-parse @)" >.git/packed-refs
        mkdir -p .git/refs/replace/$(git rev-parse @)
    """
    repo.sh(script, *COW).ok()
    repo.call("apply").ok()
    assert state(repo) == ["two", "one"]
