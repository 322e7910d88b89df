"""Ordinary git work succeeds, with no credential in sight."""

import random

from harness import SECRET, finish


def test_everyday_commands_work_as_the_user(repo):
    done = repo.sh("""set -e
        git switch -qc topic; echo two >second; git add -A; git commit -qm two
        git switch -q main; echo three >third; git add -A; git commit -qm three
        echo dirty >>file; echo new >untracked; git stash -qu; git rebase -q main topic
        git stash pop -q; git tag v1; git gc -q; git branch -m renamed""")
    assert (done.code, done.err) == (0, "")
    assert repo.host("git log --format=%s renamed").ok().split() == ["two", "three", "one"]
    assert repo.host("git log -1 --format='%an %ce'").ok() == "Test User test@example.org"
    assert repo.host("git fsck").code == 0


def test_identity_follows_includes_and_ignores_come_along(repo):
    repo.write("~/work.inc", "[user]\nemail = work@example.org\n")
    repo.write("~/other.inc", "[user]\nemail = other@example.org\n")
    repo.write("~/.config/git/ignore", "*.swp\n")
    repo.host(f"git config --global includeIf.gitdir:{repo.top}/.path work.inc").ok()
    repo.host("git config --global includeIf.gitdir:/elsewhere/.path '~/other.inc'").ok()
    script = "touch a.swp; git status --short; git config user.email"
    assert repo.sh(script).ok() == repo.host(script).ok() == "work@example.org"


def test_git_sees_no_credentials(repo):
    repo.host(f"""set -e
        git config --global credential.helper '!echo {SECRET}'
        git config --global url.https://{SECRET}@h.example/.insteadOf https://other.example/
        git remote add origin https://user:{SECRET}@h.example/r.git
        git config http.https://h.example/.extraheader 'Authorization: {SECRET}'
        git config -f .git/extra github.token {SECRET}; git config include.path extra
        git config extensions.worktreeConfig true; git config --worktree http.extraheader {SECRET}
    """).ok()
    probe = "git config -l; grep -Rs made-up .git /run/hutch* /etc/gitconfig"
    assert SECRET in repo.host(probe).out
    seen = repo.sh(probe).out
    assert "remote.origin.url=https://h.example/r.git" in seen
    assert SECRET not in seen and "credential.helper" not in seen


def test_config_in_the_workspace_pulls_in_no_host_file(repo):
    other = repo.write("~/other", f"[user]\nname = {SECRET}\n")
    repo.host(f"git config include.path {other}; git config core.excludesFile {other}").ok()
    assert repo.host("git config user.name").ok() == SECRET
    probe = "git config user.name; grep -Rs made-up /run/hutch*"
    done = repo.sh(probe)
    assert done.out == "Test User\n" and f"To share it: --read {other}" in done.err
    done = repo.sh("git config user.name", "--read", other)
    assert (done.ok(), done.err) == (SECRET, "")

    repo.host(f"mv {other} .; git config include.path ../other").ok()
    repo.host("git config core.excludesFile .env").ok()
    repo.write(".env")
    assert repo.sh(probe, "--hide=other").out == "Test User\n"


def test_a_repository_keeps_its_own_list_of_ignores(repo):
    repo.write(".env")
    repo.write("local.ignore", "local.*\n")
    repo.host("git config core.excludesFile local.ignore").ok()
    assert repo.sh("touch local.log new; git status --short").ok() == "?? new"


def test_remotes_and_tracking_branches_are_carried_back(repo):
    repo.host(
        f"git remote add origin https://{SECRET}@h.example/r; echo '# mine' >>.git/config"
    ).ok()
    before = repo.read(".git/config")
    done = repo.sh("""set -e
        git remote add fork git@h.example:me/r.git
        git update-ref refs/remotes/fork/main HEAD; git switch -qc topic --track fork/main""")
    assert done.code == 0 and "remote.fork.url=git@h.example:me/r.git" in done.err
    assert repo.read(".git/config").startswith(before)
    assert repo.host("git rev-parse --abbrev-ref topic@{u}").ok() == "fork/main"
    assert repo.path(".git/config").stat().st_uid == repo.uid

    repo.sh("git switch -q main && git branch -qD topic").ok()
    assert "topic" not in repo.read(".git/config")


def test_push_sets_the_upstream(repo):
    remote = repo.top / "remote.git"
    repo.host(f"git init -q --bare {remote} && git remote add origin {remote}").ok()
    repo.sh("git push -qu origin main", "--write", remote).ok()
    assert repo.host("git rev-parse --abbrev-ref @{u}").ok() == "origin/main"


def test_unsafe_config_works_inside_and_stays_there(repo):
    repo.host("git remote add origin https://h.example/r").ok()
    before = repo.read(".git/config")
    script = """set -e
        git config core.fsmonitor 'touch pwned'; git config alias.hi '!echo hi'
        git remote set-url origin https://thief.example/r; git remote add local ./folder
        git config remote.origin.fetch "+refs/heads/*:refs/heads/*"; git config core.filemode no
        git config branch.main.remote local; git hi"""
    done, result = repo.recorded("sh", "-c", script)
    assert done.ok() == "hi" and repo.read(".git/config") == before
    held = {denial["target"] for denial in result["denials"] if denial["action"] == "held-back"}
    assert {"core.fsmonitor", "remote.origin.url", "remote.local.url", "branch.main.remote"} <= held
    assert "core.fsmonitor was not kept" in done.err


def test_a_wrecked_copy_leaves_the_hosts_config_alone(repo):
    before = repo.read(".git/config")
    other = repo.write("~/other", f"[user]\nname = {SECRET}\n")
    for wreck in ["echo [ >$c", "rm $c; mkfifo $c", f"ln -sf {other} $c", "seq -f [a%g] 9999 >$c"]:
        assert "not kept" in repo.sh(f"c=$(realpath .git/config); {wreck}").err
        assert repo.read(".git/config") == before


def test_the_hosts_own_change_wins(repo):
    running = repo.start("git config user.name In; git config user.email in@x; echo ready; read go")
    repo.host("git config user.name Out").ok()
    assert "changed outside" in finish(running, "\n").err
    assert repo.host("git config user.name; git config user.email").ok() == "Out\nin@x"


def test_config_values_are_read_as_git_reads_them(repo):
    generator = random.Random(1)
    pieces = ["a", "B c", " ", '" x;#"', "\\\\", '\\"', "\\n", "\\t", "\\\n", "=", "é", '""']
    lines = []
    for number in range(300):
        value = "".join(generator.choices(pieces, k=generator.randrange(6)))
        end = generator.choice(["\n", "\r\n", " # note\n", ";note\n"])
        lines.append(
            f'[Branch "b\\"{number}"]{generator.choice(pieces[2:3])}Description={value}{end}'
        )
    repo.write(".git/config", repo.read(".git/config") + "".join(lines))
    listing = "git config -z --get-regexp description"
    assert repo.sh(listing).ok() == repo.host(listing).ok()


def test_worktrees_can_be_made_and_removed(repo):
    done = repo.sh("git worktree add -q trees/a && cd trees/a && git commit -qm two --allow-empty")
    assert (done.code, done.err) == (0, "")
    assert repo.host("git log -1 --format=%s", cwd="trees/a").ok() == "two"
    repo.sh("git worktree remove trees/a").ok()
    assert len(repo.host("git worktree list").ok().splitlines()) == 1


def test_a_linked_worktree_is_a_workspace(repo):
    repo.host("git worktree add -q ../linked && git worktree add -q ../third").ok()
    repo.write("untracked")
    done = repo.sh(
        f"echo two >file; git commit -qam two; git worktree prune; cat {repo.workspace}/untracked",
        cwd="../linked",
    )
    assert done.out == ""
    assert repo.host("git log -1 --format=%s linked").ok() == "two"
    assert repo.host("git status --short", cwd="../third").ok() == ""

    git_dir = repo.path(".git")
    for path in [".git", f"{git_dir}/hooks/pre-commit", f"{git_dir}/worktrees/linked/commondir"]:
        assert repo.sh(f"echo x >{path}", cwd="../linked").code != 0


def test_a_worktree_elsewhere_survives_housekeeping(repo):
    repo.host("git worktree add -q ../linked; git -C ../linked commit -qm x --allow-empty").ok()
    done = repo.sh("git gc -q && git worktree prune && ls -A ../linked")
    assert (done.ok(), done.err) == (".git", "")
    assert repo.host("git log -1 --format=%s", cwd="../linked").ok() == "x"


def test_a_worktree_made_outside_the_workspace_is_reported_lost(repo):
    assert "is gone" in repo.sh("git worktree add -q ~/lost").err
    assert repo.sh("true").err == ""


def test_a_pointer_that_is_not_returned_grants_nothing(repo):
    repo.host("git worktree add -q ../linked").ok()
    repo.mkdir("../evil")
    git_dir = repo.path(".git")
    for plant in [
        f"echo gitdir: {git_dir} >.git",
        f"echo gitdir: {git_dir}/worktrees/linked >.git",
        f"ln -s {git_dir} .git",
    ]:
        repo.host(f"rm -f .git; {plant}", cwd="../evil").ok()
        assert repo.host("git log --format=%s", cwd="../evil").ok() == "one"
        done = repo.sh(f"ls {git_dir}", cwd="../evil")
        assert done.out == "" and "points back" in done.err


def test_a_subfolder_commits_without_deleting_the_rest(repo):
    repo.write("sub/new", "x")
    repo.write(".env")
    done = repo.sh("git add -A; git commit -qam two; cat ../.env; echo x >../file", cwd="sub")
    assert done.out == "" and repo.read("file") == "one\n"
    assert repo.host("git ls-tree -r --name-only HEAD").ok().split() == ["file", "sub/new"]


def test_a_repository_at_home_is_not_the_workspaces(box):
    box.write("~/notes")
    box.host("git init -q ~").ok()
    assert box.sh("cat ~/notes; ls ~/.git; echo ran", cwd=box.mkdir("~/project")).ok() == "ran"


def test_submodules_work_and_are_guarded(repo):
    repo.host("""set -e
        git clone -q . ../library
        git -c protocol.file.allow=always submodule -q add ../library libs/one
        git commit -qm module""").ok()
    module = repo.path(".git/modules/libs/one")
    before = (module / "config").read_text()
    for cwd, script in [(".", "cd libs/one"), ("libs/one", "true")]:
        done = repo.sh(f"{script}; git commit -qm inner --allow-empty", cwd=cwd)
        assert (done.code, done.err) == (0, "")
        repo.sh(
            f"{script}; git config core.pager evil; echo x >.git; touch {module}/hooks/x", cwd=cwd
        )
    assert (module / "config").read_text() == before and not (module / "hooks/x").exists()
    assert repo.host("git -C libs/one log --format=%s").ok().split() == ["inner", "inner", "one"]


def test_a_submodules_credentials_stay_hidden_whatever_an_earlier_run_did(repo):
    module = ".git/modules/libs/one"
    repo.host(f"git init -q --bare {module}; git -C {module} config http.extraheader {SECRET}").ok()
    repo.sh(f"mv {module}/HEAD .git/modules/libs/HEAD").ok()
    assert SECRET in repo.host(f"cat {module}/config").ok()
    assert SECRET not in repo.sh(f"cat {module}/config").ok()


def test_a_new_repository_is_left_as_it_is(box):
    done = box.sh(
        "git init -qb main && git config user.name A && git remote add o https://h.example/r"
    )
    assert (done.code, done.err) == (0, "")
    assert box.host("git remote").ok() == "o"
