"""What the user does between two commands, and what the sandbox then sees."""

import pytest
from harness import finish, picture
from trees import changes

STATUS = "git status --porcelain"


class Sandbox:
    """One that is called "fix", whether it lasts or is run again and again."""

    def __init__(self, box, kind):
        self.box, self.kind = box, kind
        if kind == "lasting":
            box.create("--cow", name="fix")

    def sh(self, script):
        if self.kind == "lasting":
            return self.box.exec(script, name="fix")
        return self.box.sh(script, self.kind, "--name=fix")

    def start(self, script):
        if self.kind == "lasting":
            return self.box.start_exec(script, name="fix")
        return self.box.start(script, self.kind, "--name=fix")

    def apply(self, *words):
        if self.kind == "lasting":
            self.box.call("stop", "fix").ok()
        done = self.box.call("apply", "fix", *words)
        if self.kind == "lasting":
            self.box.call("start", "fix").ok()
        return done


@pytest.fixture(params=["--cow", "--cow-copy", "lasting"])
def fix(repo, request):
    repo.host("mkdir d; seq 30 | tee long >d/a; git add .; git commit -q --amend -m one").ok()
    return Sandbox(repo, request.param)


@pytest.mark.parametrize("save", ["echo mine >file", "echo mine >new; mv new file"])
@pytest.mark.parametrize("first", ["cat file", "touch file", "touch other; cat file"])
def test_a_later_edit_is_seen_and_built_on(repo, fix, first, save):
    fix.sh(f"{first}; ! cat added").ok()
    repo.host(f"{save}; echo added >added").ok()
    assert fix.sh("cat added file; echo theirs >>file").ok() == "added\nmine"
    fix.apply().ok()
    assert repo.read("file") == "mine\ntheirs\n"


def test_an_edit_to_a_file_that_the_sandbox_has_changed_is_merged_in(repo, fix):
    fix.sh("sed -i s/^1$/theirs/ long").ok()
    repo.host("sed -i s/^30$/mine/ long").ok()
    assert (
        fix.sh("grep -e theirs -e mine -e ours long; sed -i s/mine/ours/ long").ok()
        == "theirs\nmine"
    )
    fix.apply().ok()
    assert repo.host("grep -e theirs -e mine -e ours long").ok() == "theirs\nours"


@pytest.mark.parametrize(
    ("theirs", "mine"),
    [
        ("echo theirs >d/a", "echo mine >d/a"),
        ("rm -r d", "echo mine >d/a"),
        ("echo x >d/a", "rm d/a"),
    ],
)
def test_a_conflict_outlasts_later_commands(repo, fix, theirs, mine):
    fix.sh(theirs).ok()
    repo.host(mine).ok()
    assert ("both changed d/a" in fix.sh("true").err) == (mine != "rm d/a")
    fix.sh("touch other").ok()
    fix.apply().refused("conflict: d/a")


@pytest.mark.parametrize("during", [False, True])
@pytest.mark.parametrize("mine", ["true", "git checkout -qb side"])
@pytest.mark.parametrize("packing", ["true", "git gc -q"])
def test_a_sandbox_with_no_git_work_follows_the_users_commits(repo, fix, mine, packing, during):
    run = fix.start(f"echo theirs >new; touch long; {STATUS} >/dev/null; echo ready; read end")
    if not during:
        finish(run, "\n").ok()
    repo.host(f"{mine}; echo mine >file; git rm -q d/a; git commit -qam mine; {packing}").ok()
    if during:
        finish(run, "\n").ok()
    assert fix.sh(f"{STATUS}; git add new; git commit -qm theirs").ok() == "?? new"
    assert "stay" not in fix.apply().err
    assert repo.host(f"git log --format=%s; {STATUS}").ok().split() == ["theirs", "mine", "one"]


COMMITS = {
    "an edit": "echo mine >file",
    "new files": "mkdir -p e/f; echo mine | tee e/f/a >d/b",
    "a deletion": "rm -r d",
    "a link": "rm file; ln -s long file",
    "a file for a folder": "rm -r d; echo mine >d",
    "a folder for a file": "rm file; mkdir file; echo mine >file/a",
    "the same file": "sed -i s/^30$/mine/ long",
    "another branch": "git checkout -qb side; echo mine >file",
}


@pytest.mark.parametrize("mine", COMMITS)
def test_a_sandbox_with_commits_stays_where_it_is(repo, fix, mine):
    look = f"git branch --show-current; git rev-parse @; {STATUS}; cat file long d/a"
    before = fix.sh(f"sed -i s/^1$/theirs/ long; git commit -qam theirs; {look}").ok()
    repo.host(f"{COMMITS[mine]}; git add -A; git commit -qm mine").ok()
    done = fix.sh(look)
    assert done.ok() == before and "stays where it was" in done.err
    assert set(changes(repo)) == {"long"}
    assert fix.sh(f"git reset -q --hard; {look}").ok() == before

    files = picture(repo.workspace)
    branch = "main" if mine == "another branch" else "hutch/fix/main"
    assert f"git merge {branch}" in fix.apply().err
    assert picture(repo.workspace) == files and not changes(repo)
    assert (
        repo.host(f"git merge -q --no-edit {branch} >&2; {STATUS}; head -1 long").ok() == "theirs"
    )
    assert fix.sh(f"git rev-parse @; {STATUS}").ok() == repo.host("git rev-parse @").ok()


def test_a_sandbox_that_has_only_staged_stays_too(repo, fix):
    fix.sh("touch new; git add new").ok()
    repo.host("sed -i s/^30$/mine/ long; git commit -qam mine").ok()
    assert fix.sh(f"{STATUS}; sed -i s/^1$/theirs/ long").ok() == "A  new"
    fix.apply().ok()
    assert (
        repo.host("git branch; grep -e theirs -e mine -e ours long; ls new").ok()
        == "* main\ntheirs\nmine\nnew"
    )


def test_a_commit_that_left_the_index_alone(repo, fix):
    fix.sh("git update-ref HEAD $(git commit-tree -p @ -m theirs @^{tree})").ok()
    repo.host("echo mine >file; git commit -qam mine").ok()
    assert fix.sh(f"{STATUS}; git log -1 --format=%s").ok() == "theirs"


def test_uncommitted_edits_show_in_a_sandbox_that_stays(repo, fix):
    fix.sh("git commit -qm theirs --allow-empty").ok()
    repo.host("echo mine >file; git commit -qam mine; echo more >>long").ok()
    assert fix.sh(STATUS).ok() == "M long"


def test_files_are_pinned_beside_one_that_is_hidden(repo):
    repo.write("d/key")
    repo.host("echo d/key >.gitignore; echo a >d/a; git add .; git commit -qm two").ok()
    repo.create("--cow", "--hide=d/key")
    repo.exec("git commit -qm theirs --allow-empty").ok()
    repo.host("echo mine >d/a; git commit -qam mine").ok()
    assert repo.exec("cat d/a d/key; touch d/new; ls d").out.split() == ["a", "a", "key", "new"]


def test_a_folder_that_the_overlay_cannot_let_go_of_is_not_taken_for_seen(repo):
    repo.write("d/key"), repo.write("d/a", "one"), repo.write("e/key"), repo.write("e/a", "mine")
    repo.create("--cow", "--hide=d/key")
    repo.host("mv d old; mv e d").ok()
    assert "Stop it, and start it again" in repo.exec("echo theirs >>d/a").err
    repo.call("stop", "dev").ok()
    repo.call("apply").refused("conflict: d/a")


@pytest.mark.parametrize("place", ["../linked", "d"])
def test_a_workspace_whose_git_folder_lies_elsewhere(repo, cow, place):
    repo.host("mkdir d; touch d/file d/mine mine; git add .; git commit -qm two").ok()
    repo.host("git worktree add -q ../linked").ok()
    repo.sh("echo theirs >file; git commit -qm theirs file", *cow, cwd=place).ok()
    repo.host("echo mine >mine; git commit -qam mine", cwd=place).ok()
    assert repo.sh(f"{STATUS} .; cat mine", *cow, cwd=place).ok() == ""
    merge = repo.call("apply", cwd=place).err.split("with: ")[1].splitlines()[0]
    assert repo.host(f"{merge} -q --no-edit; cat file mine", cwd=place).ok() == "theirs\nmine"


def test_a_second_apply_goes_on_from_the_first(repo, fix):
    fix.sh("echo x >.envrc").ok()
    for turn in "ab":
        repo.host(f"echo mine {turn} >>file; git commit -qam mine").ok()
        fix.sh(f"echo theirs {turn} >>file; git commit -qam theirs").ok()
        assert "stay" not in fix.apply().err
    assert repo.host(f"git branch; {STATUS}; wc -l <file").ok() == "* main\n5"


def test_an_edit_is_seen_while_a_service_runs(repo):
    repo.create("--cow")
    service = repo.start_exec("cat file >/dev/null; echo ready; read end")
    repo.host("echo mine >new; mv new file").ok()
    assert repo.exec("cat file").ok() == "mine"
    finish(service, "\n").ok()
