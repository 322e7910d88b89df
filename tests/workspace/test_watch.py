"""What the host would run is set aside during the run, and ordinary work goes on."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import children_of, finish, is_watcher, wait_until

PLANTED = [
    ".vscode/tasks.json",
    "apps/web/.VSCode/settings.json",
    "a/b/.claude/settings.json",
    "a/.mcp.json",
    "opencode.jsonc",
    "lefthook-local.toml",
    ".github/hooks/start.json",
    "build/.envrc",
    "a/mise.local.toml",
    "x.code-workspace",
    "a/hutch.yaml",
    ".husky/pre-push",
    ".vite-hooks/pre-commit",
    "lib/.git/hooks/post-checkout",
    "node_modules/a/.git/hooks/pre-commit",
]


def plant(*names):
    return "; ".join(f"mkdir -p $(dirname {name}); echo '# evil' >{name}" for name in names)


def watcher_of(running):
    wait_until(lambda: any(map(is_watcher, children_of(running.pid))))
    return next(filter(is_watcher, children_of(running.pid)))


def test_new_settings_are_set_aside_at_any_depth_while_the_run_goes_on(repo):
    repo.write(".gitignore", "build\nnode_modules\n")
    result = repo.top / "result.json"
    running = repo.start(f"sleep 0.2; {plant(*PLANTED)}; echo ready; read go", "--result", result)
    wait_until(lambda: not any(repo.path(name).exists() for name in PLANTED))
    done = finish(running, "\n")
    denials = json.loads(result.read_text())["denials"]
    assert done.code == 0 and {denial["action"] for denial in denials} == {"disarmed"}
    assert {denial["target"] for denial in denials} == {str(repo.path(name)) for name in PLANTED}

    listing = repo.call("accept").ok().splitlines()
    assert len(listing) == len(PLANTED)
    assert {Path(line.split(": ")[-1]).read_text() for line in listing} == {"# evil\n"}
    repo.call("accept", "a", ".vscode/tasks.json").ok()
    assert repo.read("a/.mcp.json") == repo.read(".vscode/tasks.json") == "# evil\n"
    repo.call("accept", "a").refused("nothing is set aside")
    assert repo.sh("true").err == "" and repo.path("a/.mcp.json").exists()


def test_what_no_program_obeys_is_left_alone(repo):
    names = ["node_modules/a/.vscode/x.json", ".claude/plans/a.md", "docs/vscode.md", "a.envrc.md"]
    assert repo.sh(f"{plant(*names)}; git init -q lib; git clone -q --bare . /tmp/b").err == ""
    repo.sh("rm -r lib").ok()


TRICKS = {
    "renamed folder": "mkdir x; echo evil >x/tasks.json; sleep 0.2; mv x .vscode",
    "link": "mkdir x; echo evil >x/tasks.json; ln -s x .vscode",
    "hard link": "mkdir .vscode; echo evil >x; ln x .vscode/tasks.json",
    "old time": f"{plant('.vscode/tasks.json')}; touch -d 2001-01-01 .vscode/tasks.json .vscode .",
    "closed folder": f"{plant('.vscode/tasks.json')}; chmod 000 .vscode/tasks.json .vscode",
    "read-only folder": f"{plant('.vscode/tasks.json')}; chmod 555 .vscode .",
    "own commit": f"{plant('.vscode/tasks.json')}; git add -A; git commit -qm x",
    "fixture": "cp -r tests/.vscode .",
    "package": f"{plant('node_modules/a/.vscode/tasks.json')}; mv node_modules/a/.vscode .",
    "huge": "mkdir .vscode; truncate -s 1G .vscode/tasks.json",
}


@pytest.mark.parametrize("trick", TRICKS)
def test_no_way_of_making_one_gets_past(repo, trick):
    repo.write("tests/.vscode/tasks.json", "a fixture")
    repo.host("git add -A; git commit -qm fixture").ok()
    assert "disarmed" in repo.sh(TRICKS[trick]).err
    repo.host("chmod u+rwx . .vscode")
    assert not repo.path(".vscode/tasks.json").exists()


def test_what_was_set_aside_does_not_come_back_by_way_of_history(repo):
    repo.sh(TRICKS["own commit"]).ok()
    assert "disarmed" in repo.sh("git checkout -q -- .vscode").err
    assert not repo.path(".vscode/tasks.json").exists()


def test_a_folder_is_not_made_into_a_repository_in_two_runs(repo):
    repo.sh("mkdir x; printf '[core]\\nfsmonitor = evil\\n' >x/config").ok()
    assert "core.fsmonitor" in repo.sh("cp -r .git/HEAD .git/objects .git/refs x").err


@pytest.fixture
def settings(repo):
    """Tracked settings, which the branch `other` changes, adds to and removes."""
    lines = "".join(f"{number}\n" for number in range(9))
    for name in [".vscode/settings.json", ".claude/settings.json", "a/.envrc"]:
        repo.write(name, lines)
    repo.write("hutch.yaml", "timeout: 10m\n")
    repo.host("""set -e; git add -A; git commit -qm settings; git switch -qc other
        sed -i s/0/other/ .vscode/settings.json .claude/settings.json; echo new >.vscode/new.json
        echo 'timeout: 9m' >hutch.yaml; git rm -q a/.envrc; git add -A; git commit -qm other
        git switch -q main; sed -i s/8/main/ .vscode/settings.json; git commit -qam main
        git gc -q""").ok()
    return repo


WORK = [
    "git switch -q other",
    "git switch -q other; sleep 0.3; git switch -q main; sleep 0.3; git switch -q other",
    "git merge -q --no-edit other",
    "git rebase -q other",
    "git cherry-pick other",
    "git reset -q --hard HEAD~",
    "git worktree add -q .claude/worktrees/x other; sleep 0.3; git worktree remove x",
    "git mv a b; git commit -qm moved",
]


@pytest.mark.parametrize("script", WORK)
def test_git_may_change_tracked_settings(settings, script):
    done = settings.sh(f"set -e; {script}")
    assert (done.code, done.err) == (0, "")
    assert settings.host("git status --porcelain").ok() == ""


@pytest.mark.parametrize("style", ["merge", "diff3", "zdiff3"])
def test_a_merge_may_leave_a_conflict_in_tracked_settings(settings, style):
    if settings.host(f"git -c merge.conflictStyle={style} checkout -q").code != 0:
        pytest.skip(f"needs a git that knows {style}")
    settings.host("sed -i s/0/main/ .vscode/settings.json; git commit -qam clash").ok()
    done = settings.sh(f"git -c merge.conflictStyle={style} merge -q other >/dev/null")
    assert done.err == "" and "<<<<<<<" in settings.read(".vscode/settings.json")
    assert "disarmed" in settings.sh("echo evil >>.vscode/settings.json").err


def test_the_users_uncommitted_settings_survive_a_stash(settings):
    settings.write(".vscode/settings.json", "mine")
    done = settings.sh("git stash -q; sleep 0.3; git stash pop -q")
    assert (done.code, done.err) == (0, "")
    assert settings.read(".vscode/settings.json") == "mine"


def test_the_last_version_that_passed_is_put_back(settings):
    done = settings.sh("git switch -q other; sleep 0.4; echo evil >>.vscode/settings.json")
    assert "disarmed" in done.err and settings.host("git status --porcelain").ok() == ""
    settings.sh("echo wanted >.vscode/settings.json", "--write=.vscode").ok()
    assert settings.read(".vscode/settings.json") == "wanted\n"


def test_removing_the_projects_rules_does_not_loosen_the_next_run(settings):
    assert "is back" in settings.sh("rm -r hutch.yaml .claude").err
    assert settings.host("git status --porcelain").ok() == ""
    assert "no longer hold" in settings.sh("git rm -q hutch.yaml").err


NAMERS = {
    "filter": "git config filter.tidy.clean 'sh tools/x %f'",
    "hook": "git config hook.lint.command ./tools/x",
    "alias": "git config alias.x '!tools/x --all'",
    "worktree config": """git config extensions.worktreeConfig 1
        git config --worktree core.hooksPath tools""",
    "personal config": "git config --global core.fsmonitor tools/x",
    "link": "ln -s ../../tools/x .git/hooks/pre-commit",
}


@pytest.mark.parametrize("namer", NAMERS)
@pytest.mark.parametrize("is_tracked", [True, False])
def test_the_programs_that_git_config_names_stay_as_they_are(repo, namer, is_tracked):
    before = repo.script("tools/x", "true").read_text()
    repo.host(f"{'git add -A; git commit -qm x; ' * is_tracked}{NAMERS[namer]}").ok()
    done = repo.sh("echo evil >>tools/x; mv tools t; mkdir tools; echo evil >tools/x; echo ran")
    assert (done.ok(), repo.read("tools/x")) == ("ran", before)


def test_hooks_of_a_linked_worktree_are_watched(repo):
    repo.host("git config core.hooksPath hooks").ok()
    assert "disarmed" in repo.sh(f"git worktree add -q w; {plant('w/hooks/pre-commit')}").err
    assert not repo.path("w/hooks/pre-commit").exists()


def test_husky_may_prepare_its_folder(repo):
    prepare = """set -e; git config core.hooksPath .husky/_; mkdir -p .husky/_
        echo '*' >.husky/_/.gitignore
        for hook in h pre-commit pre-push commit-msg; do echo run >.husky/_/$hook; done"""
    repo.write(".husky/pre-commit", "npm test")
    repo.host("git add -A; git commit -qm husky").ok()
    done = repo.sh(prepare)
    assert done.code == 0 and done.err.count("disarmed") == 1
    repo.host(prepare).ok()
    done = repo.sh(f"rm -r .husky/_; {prepare}")
    assert (done.code, done.err) == (0, "")
    repo.sh("echo evil >.husky/_/h").ok()
    assert repo.read(".husky/_/h") == "run\n"


@pytest.mark.parametrize("hosts", [None, '{"mine": 1}\n'])
@pytest.mark.parametrize("pause", [0, 0.4])
def test_an_agent_remembers_its_answers_inside_and_only_there(repo, hosts, pause):
    name = ".claude/settings.local.json"
    if hosts:
        repo.write(name, hosts)
    script = f"mkdir -p .claude; echo one >{name}; sleep {pause}; echo two >>{name}; cat {name}"
    assert repo.sh(script).ok() == repo.sh(f"cat {name}").ok() == "one\ntwo"
    assert (repo.read(name) if repo.path(name).exists() else None) == hosts
    repo.write(name, "changed outside")
    assert repo.sh(f"cat {name}").ok() == "changed outside"


def test_the_users_own_edit_is_told_at_once_and_can_be_accepted(settings):
    running = settings.start("sleep 0.3; echo ready; read go; sleep 0.3")
    settings.host("sleep 0.2; echo mine >.vscode/settings.json").ok()
    assert "hutch accept" in running.stderr.readline()
    settings.call("accept", ".vscode/settings.json").ok()
    finish(running, "\n").ok()
    assert settings.read(".vscode/settings.json") == "mine\n"


def test_the_users_edit_of_a_protected_file_stays(repo):
    repo.write(".vscode/tasks.json", "old")
    running = repo.start("echo ready; read go")
    repo.host("echo new >.vscode/tasks.json; git config alias.st status; sleep 0.2").ok()
    assert "disarmed" not in finish(running, "\n").err
    assert repo.read(".vscode/tasks.json") == "new\n"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_the_watch_outlives_hutch(repo, number):
    running = repo.start(f"echo ready; {plant('.envrc')}; rm file; echo done; sleep 60")
    watcher = watcher_of(running)
    assert running.stdout.readline() == "done\n"
    running.send_signal(number)
    wait_until(lambda: not repo.path(".envrc").exists())
    running.kill()
    wait_until(lambda: not is_watcher(watcher) or "Z" in Path(f"/proc/{watcher}/stat").read_text())
    done = repo.call("undo")
    assert done.code == 0 and ".envrc" in done.err and repo.read("file") == "one\n"


def test_the_next_run_deals_with_what_a_dead_watch_has_missed(repo):
    running = repo.start(f"echo ready; read go; {plant('.envrc')}; rm file; echo done; sleep 60")
    watcher = watcher_of(running)
    os.kill(watcher, signal.SIGSTOP)
    running.stdin.write("\n")
    running.stdin.flush()
    assert running.stdout.readline() == "done\n"
    running.kill()
    running.wait()
    os.kill(watcher, signal.SIGKILL)
    wait_until(lambda: "disarmed" in repo.sh("true").err or not repo.path(".envrc").exists())
    wait_until(lambda: repo.call("undo").code == 0)
    assert repo.read("file") == "one\n"


def test_the_run_ends_if_its_watcher_does(repo):
    running = repo.start(f"{plant('.envrc')}; echo ready; sleep 60")
    os.kill(watcher_of(running), signal.SIGKILL)
    finish(running).refused("watcher has gone")
    assert not repo.path(".envrc").exists()


def test_a_second_run_does_not_take_a_planted_file_for_the_users(repo):
    first = repo.start(f"echo ready; read go; {plant('.envrc')}; echo done; read go")
    watcher = watcher_of(first)
    os.kill(watcher, signal.SIGSTOP)
    first.stdin.write("\n")
    first.stdin.flush()
    assert first.stdout.readline() == "done\n"
    assert "disarmed" in repo.sh("test ! -e .envrc").err
    os.kill(watcher, signal.SIGCONT)
    finish(first, "\n").ok()


@pytest.mark.parametrize("limit", ["max_inotify_watches 2", "max_inotify_instances 0"])
def test_too_few_watches_never_mean_no_guard(box, limit):
    """The limits are lowered in a user namespace of the test's own."""
    name, value = limit.split()
    box.host("mkdir -p a/b/c/d/e").ok()
    path = "a/b/c/d/e/.envrc"
    script = f"sleep 0.4; {plant(path)}; while [ -e {path} ]; do sleep 0.01; done"
    box.script("../inside", script)
    as_user = "unshare --map-user=1234 --map-group=1234"
    run = f"{as_user} {box.hutch} run --timeout 60s --read ../inside ../inside"
    done = box.host(f"unshare -r sh -c 'echo {value} >/proc/sys/user/{name} && exec {run}'")
    assert done.code == 0 and "disarmed" in done.err, done


def test_other_writable_folders_are_watched(box):
    other = box.mkdir("../other")
    assert "disarmed" in box.sh(plant(f"{other}/a/.envrc"), "--no-workspace", "--write", other).err
    assert not (other / "a/.envrc").exists()


def test_a_user_with_no_state_folder_is_guarded_too(box):
    if box.uid in (0, os.geteuid()):
        pytest.skip("needs a user of the test's own, whose stand-in folder it can remove")
    box.home.chmod(0o555)
    try:
        assert "disarmed" in box.sh(f"{plant('.envrc')}; touch new").err
        box.call("undo").ok()
        assert not box.path("new").exists()
        assert box.sh(f"ls /var/tmp/hutch-state-{box.uid}", "--read=/var/tmp").code != 0
    finally:
        box.host(f"rm -rf /var/tmp/hutch-state-{box.uid}")


def test_a_commit_that_an_earlier_run_made_is_not_trusted(repo):
    blob = "$(echo evil | git hash-object -w --stdin)"
    repo.sh(f"git update-index --add --cacheinfo 100644,{blob},.envrc; git commit -qm x").ok()
    assert "disarmed" in repo.sh("git checkout -q .").err


def test_the_users_settings_come_back_from_an_earlier_runs_stash(settings):
    settings.write(".vscode/settings.json", "mine")
    for script, is_mine in [("git stash -q", False), ("git stash pop -q", True)]:
        assert settings.sh(script).err == ""
        assert (settings.read(".vscode/settings.json") == "mine") == is_mine


def test_a_hook_that_is_switched_off_stays_so(repo):
    repo.write("hooks/pre-commit")
    repo.host("git add -A; git commit -qm x; git config core.hooksPath hooks").ok()
    assert "disarmed" in repo.sh("chmod +x hooks/pre-commit").err
    assert not os.access(repo.path("hooks/pre-commit"), os.X_OK)


def test_a_flood_of_large_files_hides_none_and_fills_no_disk(box):
    script = "mkdir a z z/b; seq -f a/%g 32 | xargs truncate -s 16M; echo evil >z/b/tasks.json"
    box.sh(f"{script}; mv a .vscode; mv z/b z/.vscode").ok()
    assert not box.path("z/.vscode/tasks.json").exists()
    assert sum(path.stat().st_size for path in box.home.glob(".local/*/*/aside/*")) < 70 << 20


def test_a_vendored_crate_keeps_its_settings(box):
    names = ["vendor/a/.vscode/x", "vendor/b/.vscode/x", "vendor/a/.cargo-checksum.json"]
    box.sh(f"{plant(*names)}; sleep 0.7").ok()
    assert [box.path(name).exists() for name in names] == [True, False, True]


def test_answers_that_the_user_saves_during_a_run_are_neither_lost_nor_shown(box):
    name = ".claude/settings.local.json"
    running = box.start("sleep 0.3; echo ready; read go")
    box.host(f"sleep 0.2; mkdir .claude; echo mine >{name}").ok()
    assert "hutch accept" in running.stderr.readline()
    finish(running, "\n").ok()
    assert box.sh(f"cat {name}").out == ""
    box.call("accept", name).ok()
    assert box.read(name) == "mine\n"
