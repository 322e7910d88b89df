"""`hutch diff` shows all that apply brings by way of git."""

import json

import pytest
from trees import COW, changes

ADD = "echo sly >>file; git commit -qam 'A change'"
BACK = "git checkout -q HEAD~1 -- file"
HIDING_PLACES = {
    "a commit": f"{ADD}; {BACK}",
    "a commit that the next takes back": f"{ADD}; git revert -n @; git commit -qm back",
    "another branch": f"git checkout -qb side; {ADD}; git checkout -q main",
    "a detached HEAD": f"git checkout -q --detach; {ADD}; {BACK}",
    "a tag": f"{ADD}; git tag v1; git reset -q --hard @~",
    "an annotated tag": f"{ADD}; git tag -am release v1; git reset -q --hard @~",
    "a tag of a blob": "git tag v1 $(echo sly | git hash-object -w --stdin)",
    "a stash": "echo sly >>file; git stash -q",
    "an older stash": "echo sly >>file; git stash -q; rm file; git stash -q",
    "a stash of new files": "echo sly >new; git stash -qu -- new",
    "the index": "echo sly >>file; git add file; echo one >file",
    "a pack": f"{ADD}; {BACK}; git gc -q",
    "an ignored file": "echo sly >x.log; git add -f x.log; git commit -qm x; git rm -q x.log",
    "a merge": """
        git checkout -qb side; git commit -qm side --allow-empty; git checkout -q main
        git merge -q --no-ff --no-commit side
        echo sly >>file; git commit -qam merge; echo one >file
    """,
    "an unfinished merge": f"""
        git checkout -q --detach; {ADD}; c=$(git rev-parse @); git checkout -q main
        git merge -q -s ours --no-ff --no-commit $c
    """,
    "a worktree": f"git worktree add -q --detach tree; cd tree; {ADD}; {BACK}",
    "a new repository": f"git init -q inner; cd inner; touch file; git add .; {ADD}; : >file",
}


def lines_added(document):
    holders = document["staged"] + document["refs"]
    holders += [commit for ref in document["refs"] for commit in ref["commits"]]
    assert all(holder["complete"] for holder in holders)
    return sum(file["added_lines"] for holder in holders for file in holder["files"])


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_content_that_only_git_holds_is_shown(repo, place):
    repo.write(".git/info/exclude", "*.log\n")
    repo.sh(f"set -e; touch plain; {HIDING_PLACES[place]}", *COW).ok()
    patch = repo.call("diff").ok()
    assert "\n# +sly\n" in patch and "NOT SHOWN" not in patch
    assert "+1 -0" in repo.call("diff", "--stat").ok()
    assert lines_added(json.loads(repo.call("diff", "--json").ok())) >= 1
    repo.host(f"{repo.hutch} diff | git apply && ! grep -r sly . --exclude-dir=.git").ok()


@pytest.mark.parametrize("name", ["info/exclude", "description", "MERGE_MSG", "hooks/x.sample"])
def test_the_other_files_of_a_git_folder_are_shown(repo, name):
    repo.sh(f"git commit -qm empty --allow-empty; echo sly >>.git/{name}", *COW).ok()
    assert "\n# +sly" in repo.call("diff").ok() and list(changes(repo)) == [f".git/{name}"]
    repo.call("apply").ok()
    assert "sly" in repo.read(f".git/{name}")


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_a_file_that_git_status_will_skip_is_named(repo, flag):
    repo.host(f"touch mine; git add mine; git commit -qm two; git update-index {flag} mine").ok()
    repo.sh(f"git update-index {flag} file; git commit -qm empty --allow-empty", *COW).ok()
    assert "git status will skip file" in repo.call("diff").ok()
    assert json.loads(repo.call("diff", "--json").ok())["staged"][0]["skipped"] == ["file"]


@pytest.mark.parametrize("is_mine", [False, True])
def test_a_repository_in_an_ignored_folder(repo, is_mine):
    begin = "git init -q inner; cd inner; touch file; git add .; git commit -qm one; cd .."
    repo.write(".gitignore", "inner\n")
    (repo.host(begin) if is_mine else repo.sh(begin, *COW)).ok()
    repo.sh(f"cd inner; {ADD}; {BACK}; echo built >new", *COW).ok()
    patch = repo.call("diff").ok()
    assert ("# +sly" in patch) == is_mine and "+built" not in patch and "--ignored" in patch
    patch = repo.call("diff", "--ignored").ok()
    assert "# +sly" in patch and "\n+built" in patch and "not shown" not in patch


def test_a_commit_that_an_earlier_apply_left_without_a_ref_is_new(repo):
    commit = repo.sh(f"{ADD}; git rev-parse @; git reset -q --hard @~", *COW).ok()
    repo.call("apply").ok()
    repo.sh(f"git branch side {commit}", *COW).ok()
    assert "# +sly" in repo.call("diff").ok()


@pytest.mark.parametrize(
    ("start", "target", "line"), [("main", "side", "+"), ("side", "main", "-")]
)
def test_a_branch_that_moves_to_an_old_commit_shows_what_changes(repo, start, target, line):
    repo.host(f"git checkout -qb side; {ADD}; git checkout -q {start}").ok()
    repo.sh(f"git reset -q --soft {target}", *COW).ok()
    assert f"# {line}sly" in repo.call("diff").ok()


def test_messages_are_shown_and_a_patch_only_once(repo):
    repo.sh("echo two >file; git commit -qam two -m 'A reason'; git tag -am 'A note' v1", *COW).ok()
    patch = repo.call("diff").ok()
    assert "A reason" in patch and "A note" in patch and patch.count("+two") == 1
    assert "# +two" in repo.call("diff", "--", ".git").ok()


def test_beyond_the_commits_that_are_listed_their_sum_is_shown(repo):
    script = f"""
        git checkout -qb side; {ADD}; git checkout -q main
        commit='commit refs/heads/side\\ncommitter A <a@b> 1 +0000\\ndata 0\\n'
        (printf "$commit"; echo from side^0; for i in $(seq 1100); do printf "$commit"; done) |
            git fast-import --quiet
    """
    repo.sh(script, *COW).ok()
    patch = repo.call("diff").ok()
    assert patch.count("#   commit ") == 1000 and "NOT SHOWN" in patch and "# +sly" in patch


def test_what_cannot_be_read_is_said_to_be(repo):
    blob = ".git/objects/$(git rev-parse @:file | sed 's,..,&/,')"
    repo.sh(f"{ADD}; {BACK}; rm -f {blob}", *COW).ok()
    assert "file is modified, and is NOT SHOWN" in repo.call("diff").ok()
    assert not json.loads(repo.call("diff", "--json").ok())["refs"][0]["commits"][0]["complete"]


def test_trees_that_name_each_other_without_end_do_not_hang_the_diff(repo):
    script = """
        tree=$(git mktree </dev/null)
        for level in $(seq 12); do
            tree=$(for i in $(seq 10); do printf '040000 tree %s\\t%s\\n' $tree $i; done |
                git mktree)
        done
        git branch wide $(git commit-tree -m wide $tree)
    """
    repo.sh(script, *COW).ok()
    assert "NOT SHOWN" in repo.call("diff").ok()
