"""`hutch update RUN --write FOLDER`."""

import json
import os
import signal

import pytest
from harness import SECRET, finish, wait_until

SHELL = 'echo ready; while read -r line; do eval "$line" 2>&1; echo; echo done; done'
TASKS = ".vscode/tasks.json"


def ask(run, line):
    print(line, file=run.stdin, flush=True)
    return "".join(iter(lambda: run.stdout.readline() or "done\n", "done\n")).strip()


def start(box, *options):
    run = box.start(SHELL, *options)
    return run, json.loads(box.call("ls", "--json").ok())["runs"][0]["name"]


@pytest.fixture
def library(repo):
    folder = repo.write("~/src/library/file", "one\n").parent
    repo.host(
        "git init -qb main && git add file && git commit -qm one && git worktree add -q ../side && "
        f"git remote add origin https://me:{SECRET}@a.test/library",
        cwd=folder,
    ).ok()
    return folder


def test_a_folder_gets_the_guards_of_a_start(repo, library):
    for name in [".env", "notes", "kept", "checks/pre-commit"]:
        repo.write(library / name, f"KEY={SECRET}\n" if name in (".env", "notes") else "")
    os.link(repo.write("~/outside", "outside"), library / "linked")
    repo.host(f"git config core.hooksPath {library}/checks").ok()
    run, name = start(repo, "--hide", library / "notes", "--protect", library / "kept")
    assert "hutch undo there" in repo.call("update", name, "--write=library", cwd="~/src").err

    ask(run, f"cd {library}")
    assert SECRET not in ask(run, "cat .env notes .git/config")
    tried = "echo x >kept; echo x >.git/hooks/pre-push; mv .git gone; mv ~/src ~/gone"
    assert len(ask(run, tried).splitlines()) == 4
    work = "echo two >file && echo in >linked && git config pull.rebase true && git worktree prune"
    assert ask(run, f"{work} && git commit -qam two && echo fine") == "fine"

    repo.write(library / ".env.bak", f"KEY={SECRET}\n")
    wait_until(lambda: SECRET not in ask(run, "cat .env.bak"))
    ask(run, f"mkdir .vscode; echo evil >{TASKS}; echo evil >checks/pre-commit")
    ask(run, "git config core.fsmonitor evil")
    wait_until(lambda: not (library / TASKS).exists())
    assert TASKS in finish(run).err

    assert repo.read("~/outside") == "outside" and repo.read(library / "checks/pre-commit") == ""
    config = repo.read(library / ".git/config")
    assert "rebase = true" in config and SECRET in config and "evil" not in config
    assert repo.host("git status -s", cwd="~/src/side").ok() == ""
    repo.call("undo", cwd=library).ok()
    assert repo.read(library / "file") == "one\n"


def test_its_watcher_outlives_a_run_that_is_killed(box):
    folder = box.write("~/data/file").parent
    run, name = start(box, "--nested", "--hide", box.write(folder / "key"))
    box.call("update", name, "--write", f"{folder}:/tmp/data").ok()
    assert "Permission denied" in ask(run, "cat /tmp/data/key")
    run.send_signal(signal.SIGSTOP)
    assert ask(run, f"cd /tmp/data; mkdir .vscode; echo evil >{TASKS}; rm file") == ""
    run.kill()
    wait_until(lambda: not (folder / TASKS).exists() and not box.survivors())
    assert (
        not (folder / "file").exists() and json.loads(box.call("ls", "--json").ok())["runs"] == []
    )


def test_what_cannot_be_guarded_is_refused(repo):
    folder = repo.write("~/data/file").parent
    linked = repo.mkdir("~/linked")
    repo.host(f"git init -q && git config core.hooksPath {repo.workspace}/checks", cwd=linked).ok()
    tools = repo.mkdir("~/tools")
    for program in repo.hutch.parent.glob("hutch*"):
        os.link(program, tools / program.name)
    repo.hutch = tools / "hutch"
    run, name = start(repo)
    ask(run, "ln -s /tmp ~/data")
    for grant, why in [
        (folder / "file", "not a folder"),
        (f"{repo.workspace}:/tmp/again", "overlaps"),
        (linked, "names a program"),
        (tools, "hutch's own programs"),
        (folder, "make a place"),
    ]:
        repo.call("update", name, "--write", grant).refused(why)
    done = repo.call("update", name, "--write", f"{folder}:/elsewhere")
    if done.code != 0:  # as with Landlock
        done.refused(f"--write {folder}:{folder}")
        assert "--write" not in repo.call("update", name).ok()
    else:
        assert ask(run, "touch /elsewhere/new") == ""
    finish(run).ok()

    run, name = start(repo, "--secret=TOKEN@a.test", "--secret-from=TOKEN=printf %08d 1")
    repo.call("update", name, "--write", folder).refused("--secret-from")


def test_a_command_cannot_carry_a_share_off_from_its_covers(box):
    folder = box.write("~/src/project/.env", f"KEY={SECRET}\n").parent
    run = box.start(SHELL, cwd=folder)
    print("mv ~/src ~/gone; mkdir -p ~/src/project; sleep 10", file=run.stdin, flush=True)
    finish(run).refused(f"{folder} was moved")
