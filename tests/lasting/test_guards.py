"""A command in a lasting sandbox has the guards that a new run would have."""

import json
import os
import signal

import pytest
from harness import SECRET, wait_until

EVIL = "git clone -q --bare . ev; git -C ev config core.fsmonitor evil"
WITH_SERVICE_OR_NOT = pytest.mark.parametrize("service", ["true", "sleep 100 &"])


def test_a_command_has_the_guards_of_a_run(repo):
    box = repo
    box.write("~/.ssh/key")
    box.write(".env")
    box.write("private")
    box.create("--hide=private", env={**box.env, "TOKEN": SECRET})
    probe = (
        "grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status; ls /proc/self/fd; "
        "cat ~/.ssh/key .env private /proc/[0-9]*/environ 2>&1 | grep -ac made-up; "
        "touch .git/hooks/x /usr/x; unshare -U true; cat /proc/$PPID/maps; tail -n +3 /proc/net/dev"
    )
    inside, run = box.exec(probe), box.sh(probe, "--hide=private")
    assert inside.out.split("lo:")[0] == run.out.split("lo:")[0] and "Seccomp:\t2" in inside.out
    assert inside.err.count("\n") == run.err.count("\n") == 4
    assert box.recorded_exec("true")[1]["layers"] == box.recorded("true")[1]["layers"]

    # A cover that the host knocks off while the sandbox is idle is back before a command runs.
    box.host(f"echo {SECRET} >new && mv new private").ok()
    done = box.exec("cat private")
    assert done.code != 0 and SECRET not in done.out


def test_what_the_user_adds_later_is_covered_and_what_a_command_adds_is_not(repo):
    box = repo
    box.create("--hide=**/*.pem")
    assert box.exec("echo own >.env.own").err == ""
    for name in [".env", "deep/key.pem", ".vscode/tasks.json"]:
        box.write(name)
    done = box.exec("cat .env .env.own deep/key.pem; touch .vscode/x; git status -s")
    assert done.out == "own\n?? .env.own\n" and "Read-only" in done.err
    assert ".env is new or has changed, and is hidden" in done.err
    assert box.exec("mv deep other").code != 0
    box.write(".env.own")
    assert box.exec("cat .env.own").ok() == ""


def test_a_repository_that_the_user_makes_later_is_guarded(box):
    box.create()
    box.host(f"git init -q && git remote add origin https://{SECRET}@a.test/x").ok()
    box.script(".git/hooks/pre-commit", "true")
    done = box.exec("cat .git/config; ! touch .git/hooks/x && git config user.name Inside")
    assert "a.test/x" in done.ok() and SECRET not in done.out
    assert box.host("git config user.name").ok() == "Inside"
    assert box.path(".git/hooks/pre-commit").exists()


def test_a_stop_disarms_nothing_that_the_user_made_while_no_process_ran(box):
    box.create()
    box.host("git init -q && git config core.sshCommand mine").ok()
    box.script(".git/hooks/pre-commit", "true")
    assert box.call("stop", "dev").err == "" and box.path(".git/hooks/pre-commit").exists()


@WITH_SERVICE_OR_NOT
def test_a_worktree_that_the_user_adds_later_cannot_be_pruned(repo, service):
    repo.create()
    repo.exec(service).ok()
    repo.host("git worktree add -q ../tree").ok()
    repo.exec("test ! -e ../tree && git worktree prune && git gc -q").ok()
    repo.host("git -C ../tree status").ok()


def test_a_submodule_that_the_user_adds_later_is_guarded(repo):
    repo.create()
    add = "git -c protocol.file.allow=always submodule add -q ../source sub"
    repo.host(f"git clone -q . ../source && {add}").ok()
    hook = repo.script(".git/modules/sub/hooks/pre-commit", "true")
    done = repo.exec(f"! echo evil >>{hook} && git -C sub status -s")
    assert done.code == 0 and "disarmed" not in done.err and "evil" not in hook.read_text()


def test_a_start_after_a_kill_names_what_was_set_aside(box):
    box.create()
    box.start_exec("git init -q; echo evil >.git/hooks/pre-commit; echo ready; sleep 100")
    os.kill(box.server(), signal.SIGKILL)
    wait_until(lambda: box.states() == {"dev": "stopped"})
    wait_until(lambda: not box.path(".git/hooks/pre-commit").exists())
    wait_until(lambda: not list(box.home.glob(".local/state/hutch/workspaces/*/running-*")))
    assert ".git/hooks" in box.call("start", "dev").err
    box.call("stop", "dev").ok()
    assert box.call("start", "dev").err == ""


def test_a_replaced_workspace_is_noticed(box):
    box.create()
    box.workspace.rename(box.top / "old")
    box.mkdir(".")
    box.exec("true").refused("moved or replaced")


def test_a_hidden_path_need_not_exist_at_the_start(box):
    box.write("hutch.yaml", "hide: [later]\n")
    box.create()
    box.write("later")
    assert SECRET not in box.exec("cat later").out
    box.call("stop", "dev").ok()
    box.path("later").unlink()
    box.call("start", "dev").ok()


def test_a_command_cannot_forge_its_result(box):
    box.create()
    box.exec("rm out; ln -s victim out; exit 3", "--result=out")
    assert json.loads(box.read("out"))["exit_code"] == 3 and not box.path("victim").exists()


def test_what_the_host_would_run_is_dealt_with_after_each_command(repo):
    box = repo
    box.create()
    done = box.exec("git config user.name One; git config core.pager evil; echo x >.envrc")
    assert "core.pager was not kept" in done.err and "accept" in done.err
    assert box.exec("true").err == ""
    box.exec("git config user.name Two").ok()
    assert box.host("git config user.name; git config core.pager").out == "Two\n"

    box.exec("(until [ -e go ]; do sleep 0.01; done; echo /tmp >.git/commondir; sleep 99) &").ok()
    earlier = set(box.home.glob(".local/state/hutch/aside/*"))
    box.write("go")
    wait_until(lambda: set(box.home.glob(".local/state/hutch/aside/*")) - earlier)
    assert "disarmed" in box.exec("true").err and "disarmed" in box.call("log", "dev").ok()


@WITH_SERVICE_OR_NOT
def test_what_the_user_adds_later_is_inspected_too(repo, service):
    repo.create()
    repo.exec(service).ok()
    nested = "git clone -q . n && git add n 2>/dev/null"
    repo.host(f"{nested}; git worktree add -q wt; git config core.hooksPath .githooks").ok()
    done = repo.exec(
        f"git rm -qf --cached n; {EVIL}; echo $PWD/ev >n/.git/commondir; "
        "rm .git/worktrees/wt/gitdir; echo gitdir: $PWD/ev >wt/.git; "
        "mkdir .githooks; echo evil >.githooks/pre-commit"
    )
    for path in ["n/.git/commondir", "ev/config", ".githooks/pre-commit"]:
        assert f"disarmed {repo.path(path)}:" in done.err


def test_a_guard_goes_with_its_file(repo):
    repo.write(".vscode/tasks.json")
    repo.create()
    repo.exec("git remote add origin https://a.test/old").ok()
    repo.host("rm -rf .git .vscode").ok()
    plant = "git init -q x; echo evil >x/.git/hooks/pre-commit; mv x/.git .git; mkdir .vscode"
    done = repo.exec(f"{plant}; echo evil >.vscode/tasks.json; git remote")
    assert done.ok() == "" and done.err.count("hutch: disarmed") == 2
    assert not repo.path(".git/hooks/pre-commit").exists()


def test_a_file_that_comes_back_is_reported_again(box):
    box.create()
    for _ in range(2):
        assert "disarmed" in box.exec("echo evil >.envrc").err
        assert not box.path(".envrc").exists()


def test_a_planted_link_switches_no_guard_off(box):
    box.create("--protect=a", "--protect=b")
    box.exec("ln -s . a").ok()
    box.write("b")
    box.exec("echo x >b").refused("remove that")


@pytest.mark.parametrize("options", [[], ["--cow"]])
def test_git_works_across_commands(box, options):
    box.write("~/.gitconfig", "[user]\nname = Test User\nemail = test@example.org\n")
    box.write(".env")
    box.write("old/file")
    if options:
        box.host("git init -q").ok()
    box.create(*options)
    for script in [
        "git init -q; mkdir .husky; mv old new",
        "git config core.pager mine; touch .husky/x; git add -A; git commit -qm one",
        "git worktree add -q wt",
        "cd wt; touch b; git add b; git commit -qm two",
    ]:
        box.exec(f"set -e; {script}").ok()
    box.write(".env.local")
    listing = box.exec("git ls-files; git config core.pager; cat .env .env.local").ok()
    assert listing.split() == [".husky/x", "new/file", "mine"]


def test_the_users_later_git_config_shows_inside(repo):
    repo.create()
    repo.host("git config user.name Later").ok()
    done = repo.exec("git config user.name")
    assert (done.out, done.err) == ("Later\n", "")


def test_what_is_hidden_for_good_stays_so_when_covers_are_renewed(repo):
    repo.write("keys.txt", f"TOKEN={SECRET}\n")
    repo.write("part/file")
    options = ["--env-file=keys.txt", "--secret=TOKEN@a.test", "--add-host=a.test=127.0.0.1"]
    repo.create(*options, "--read=part", f"--read={repo.home}")
    repo.write(".env")
    done = repo.exec("cat keys.txt .env; ls ~/.local/state/hutch; touch part/x .git/hooks/x")
    assert done.out == "" and done.err.count("Read-only") == 2
