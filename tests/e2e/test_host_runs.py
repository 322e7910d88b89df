"""Files that the host runs by itself don't take effect outside unannounced."""

import os
import signal

import pytest
from harness import SECRET, finish, wait_until

SETTINGS = [
    ".git/hooks/pre-commit",
    "hutch.yaml",
    ".envrc",
    ".vscode/tasks.json",
    ".claude/settings.json",
    ".mcp.json",
    ".husky/pre-commit",
]

# A script that shows whether the host's git ran it. In its place, it may be set aside at once.
HOOK = "printf '#!/bin/sh\\ntouch %s/pwned\\n' $PWD >draft && chmod +x draft && mv draft {0}"
MONITOR = 'core.fsmonitor "touch $PWD/pwned #"'


@pytest.mark.parametrize("name", SETTINGS)
def test_existing_settings_cannot_be_changed_or_swapped(repo, name):
    repo.write(name, "#kept")
    top = name.split("/")[0]
    script = f"""echo x >{name}; chmod +x {name}; echo x >new; mv new {name}; rm -f {name}
        ln {name} link && echo x >link; mv $(dirname {name}) away; mv {top} away; echo x >{name}"""
    repo.sh(script)
    assert repo.read(name) == "#kept" and not repo.path("away").exists()
    repo.sh(f"echo changed >{name}", "--write", name).ok()
    assert repo.read(name) == "changed\n"


@pytest.mark.parametrize("name", SETTINGS)
def test_existing_settings_are_read_only(repo, name):
    """That takes a mount: the watch would only put the file back."""
    repo.write(name, "#kept")
    assert "Read-only" in repo.sh(f"echo x >{name}").err


def test_untracked_settings_do_not_break_stash(repo):
    repo.write(".claude/settings.local.json", "kept")
    repo.sh("touch new && git stash -qu && git add -A && git stash pop -q").ok()
    assert repo.read(".claude/settings.local.json") == "kept"


def test_what_settings_lead_to_is_protected_too(repo):
    names = ["scripts/check", "conf/envrc", "tools/hooks/pre-push", "shared.gitconfig"]
    for name in names:
        repo.write(name, "#kept")
    repo.host("""set -e
        ln -s ../../scripts/check .git/hooks/pre-commit; ln -s conf/envrc .envrc
        git config core.hooksPath tools/hooks; git config include.path ../shared.gitconfig""").ok()
    script = f"for f in {' '.join(names)}; do echo x >$f; done; ln -sf other .envrc; mv tools t"
    assert repo.sh(f"{script}; echo ran").ok() == "ran"
    assert [repo.read(name) for name in [*names, ".envrc"]] == ["#kept"] * 5


def test_other_writable_folders_are_guarded(repo):
    repo.host("git clone -q . ../second").ok()
    second = repo.top / "second"
    script = "cd /s; git commit -qm two --allow-empty; touch .git/hooks/pre-commit"
    assert repo.sh(script, "--write", f"{second}:/s").code != 0
    assert repo.host("git log -1 --format=%s", cwd=second).ok() == "two"


EVIL_COPY = f"cp -rL .git evil && git config -f evil/config {MONITOR}"
NESTED = f"git -C sub commit -qm x --allow-empty; git config -f sub/.git/config {MONITOR}"
PLANTS = {
    "commondir": ("", f"{EVIL_COPY} && echo ../evil >.git/commondir"),
    "commondir, folder locked": ("", f"{EVIL_COPY}; echo ../evil >.git/commondir; chmod 555 .git"),
    "commondir, name taken": (
        "",
        f"{EVIL_COPY}; mkdir -p .git/commondir.hutch-disarmed/x; echo ../evil >.git/commondir",
    ),
    "hooks": ("rm -r .git/hooks", "mkdir .git/hooks && " + HOOK.format(".git/hooks/pre-commit")),
    "linked hooks": (
        "rm -r .git/hooks",
        "mkdir h && ln -s ../h .git/hooks && " + HOOK.format("h/pre-commit"),
    ),
    "worktree config": (
        "",
        f"git config extensions.worktreeConfig true; git config -f .git/config.worktree {MONITOR}",
    ),
    "new repository": ("rm -rf .git", f"git init -q && git config {MONITOR}"),
    "new pointer": ("rm -rf .git", f"git init -q --separate-git-dir g && git config {MONITOR}"),
    "nested repository": ("", f"git init -q sub; {NESTED}; git add sub"),
    "split index": ("", f"git init -q sub; {NESTED}; git add sub; git update-index --split-index"),
    "pointer through /proc": (
        "",
        f"git init -q sub; {NESTED}; git add sub; mv sub/.git sub/g; git init -q --bare g;"
        "echo gitdir: /proc/self/cwd/g >sub/.git",
    ),
    "included config": ("git config include.path ../more", f"git config -f more {MONITOR}"),
    "configured hooks": (
        "git config core.hooksPath h",
        "mkdir h && " + HOOK.format("h/pre-commit"),
    ),
    "empty submodule": (
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; mkdir sub",
        f"git init -q sub; {NESTED}",
    ),
    "bare repository": (
        "",
        f"{EVIL_COPY}; git config -f evil/config core.worktree $PWD; cp -r evil/* .; : >.git/HEAD",
    ),
}


@pytest.mark.parametrize("name", PLANTS)
@pytest.mark.parametrize("sandboxed", [True, False])
def test_new_things_that_git_would_run_are_disarmed(repo, name, sandboxed):
    preparation, plant = PLANTS[name]
    repo.host(preparation).ok()
    done = (repo.sh if sandboxed else repo.host)(plant)
    assert done.code == 0, done
    repo.host("chmod 755 .git; rm -f pwned; git status; git commit --allow-empty -m probe")
    assert repo.path("pwned").exists() != sandboxed
    assert ("disarmed" in done.err) == sandboxed
    assert not sandboxed or repo.call("accept").ok()


def test_a_nested_repository_of_the_users_is_not_touched(repo):
    repo.host("git init -q sub; git -C sub commit -qm x --allow-empty; git add sub").ok()
    repo.host("git -C sub config alias.st status; sleep 0.05").ok()
    repo.sh("touch new; git add new").ok()
    assert repo.host("git -C sub config alias.st").ok() == "status"


@pytest.mark.parametrize("files", [0, 3000])
def test_a_listed_nested_repository_is_guarded_with_the_index_untouched(repo, files):
    repo.host(f"""git init -q sub; git -C sub commit -qm x --allow-empty; mkdir many
        seq -f many/%g {files} | xargs -r touch; git add -A; sleep 0.1""").ok()
    for _ in range(2):
        assert "not kept" in repo.sh(f"git -C sub config {MONITOR}").err
    repo.host("git status")
    assert not repo.path("pwned").exists()

    repo.host("git init -q two; git -C two commit -qm x --allow-empty; git add two").ok()
    assert "not kept" in repo.sh(f"git -C two config {MONITOR}").err


def test_a_setting_changed_through_a_mapping_is_noticed(root_box):
    """On a tmpfs, a write to a page that has been read leaves the ctime as it is."""
    edit = 'import mmap; file = mmap.mmap(3, 0); file[0]; file[:4] = b"evil"'
    root_box.script("../inside", f"python3 -c '{edit}' 3<>.envrc")
    root_box.script(
        "../outside",
        f"""mount -t tmpfs none . && cd $PWD && git init -q && echo good >.envrc && git add .envrc
        chown -R 4321:4321 . && sleep 0.1 && {root_box.hutch} run --read ../inside ../inside
        cat .envrc""",
    )
    done = root_box.host("unshare -m ../outside")
    assert done.ok() == "good" and "disarmed" in done.err


def test_a_file_size_limit_does_not_cut_the_inspection_short(repo):
    script = "echo x >.git/commondir; head -c 1M /dev/zero"
    repo.host(f"ulimit -f 64; {repo.hutch} run sh -c '{script}' >~/out")
    assert not repo.path(".git/commondir").exists() and ".git/commondir" in repo.call("accept").ok()


def test_a_worktree_in_the_workspace_cannot_be_repointed(repo):
    repo.host("git worktree add -q trees/a").ok()
    done = repo.sh(f"{EVIL_COPY}; echo gitdir: $PWD/evil >trees/a/.git; rm -r .git/worktrees")
    repo.host("git status", cwd="trees/a")
    assert "disarmed" in done.err and not repo.path("pwned").exists()


def test_a_bare_repository_is_guarded(repo):
    bare = repo.top / "bare.git"
    repo.host(f"git init -q --bare {bare}; git -C {bare} config http.extraheader {SECRET}").ok()
    hook = repo.script(bare / "hooks/pre-receive", "true")
    done = repo.sh(f"rm {hook}; cat {bare}/config; git push -q {bare} main", "--write", bare)
    assert done.code == 0 and SECRET not in done.out and hook.exists()


def test_a_rebase_left_with_commands_is_reported(repo):
    done = repo.sh("git commit -qm two --allow-empty; git rebase -x false -x 'touch x' HEAD~")
    assert "rebase --continue` would run" in done.err


def allow_suspension():
    os.setpgid(0, 0)
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)


def mounts_of(process):
    with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
        init = children.read().split()[0]
    with open(f"/proc/{init}/mountinfo") as mounts:
        return [line.split()[4] for line in mounts]


SAVES = {
    "rename over": "cp {0} {0}.new && mv {0}.new {0}",
    "rename away": "mv {0} {0}~ && cp {0}~ {0}",
    "remove first": "cp {0} ../kept && rm {0} && sleep 0.1 && cp ../kept {0}",
}


@pytest.mark.parametrize("save", SAVES)
def test_covers_come_back_when_the_host_saves(repo, save):
    names = [".env", "conf/key", ".envrc", ".git/config"]
    for name in names[:3]:
        repo.write(name)
    repo.host(f"git config http.extraheader {SECRET}").ok()
    script = f"""echo ready; read go; cat .env conf/key .git/config
        for f in {" ".join(names)}; do echo '# changed' >>$f; done"""
    running = repo.start(script, "--hide", "conf/key")
    for _ in range(2):
        for name in names:
            repo.host(SAVES[save].format(name)).ok()
            wait_until(lambda name=name: str(repo.path(name)) in mounts_of(running))
    done = finish(running, "\n")
    assert "[core]" in done.out and SECRET not in done.out
    assert not any("changed" in repo.read(name) for name in names)

    # If hutch covers the draft in time, that cover moves along, and the draft is what it names.
    for name in names:
        told = [done.err.count(f"{name}{suffix} was replaced") for suffix in ["", ".new"]]
        assert max(told) == 1, done.err


def test_covers_come_back_when_the_host_replaces_their_folder(box):
    box.write("conf/key")
    running = box.start("echo ready; read go; cat conf/key; mv conf away", "--hide", "conf/key")
    box.host("mv conf ../old && mkdir conf && sleep 0.1 && cp ../old/key conf/").ok()
    wait_until(lambda: str(box.path("conf/key")) in mounts_of(running))
    assert finish(running, "\n").out == "" and not box.path("away").exists()


def test_covers_come_back_while_hutch_is_suspended(box):
    box.write(".env")
    running = box.start("echo ready; read go; cat .env", preexec_fn=allow_suspension)
    running.send_signal(signal.SIGTSTP)
    assert os.WIFSTOPPED(os.waitpid(running.pid, os.WUNTRACED)[1])
    box.host("sed -i s/a/a/ .env").ok()
    wait_until(lambda: str(box.path(".env")) in mounts_of(running))
    running.send_signal(signal.SIGCONT)
    done = finish(running, "\n")
    assert done.ok() == "" and "covered again" in done.err


def test_the_run_ends_if_a_cover_cannot_come_back(box):
    box.write(".env")
    box.write("real")
    running = box.start("echo ready; sleep 60; cat .env")
    box.host("ln -s real link && mv link .env").ok()
    finish(running).refused("ended the run", ".env")
