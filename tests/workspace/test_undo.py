"""Every run can be reviewed and taken back."""

import json
import random
import resource
import signal
import time
from pathlib import Path

import pytest
from harness import IS_THOROUGH, SECRET, finish, picture

RANDOM_WORK = (Path(__file__).parent.parent / "cow/random_work.py").read_text()
GIT_STATE = "git for-each-ref; git symbolic-ref HEAD; git stash list; git ls-files -s; git reflog"


def whole(box):
    """git rewrites its index whenever it looks at the files, so that is compared by GIT_STATE."""
    return picture(box.workspace, skip=["index"])


@pytest.fixture
def project(repo):
    repo.write("src/main.c", "".join(f"line {number}\n" for number in range(20)))
    repo.script("tools/build", "true")
    repo.write(".gitignore", "*.db\nnode_modules\ncache\n.env\n")
    repo.host("""set -e; git add -A; git commit -qm two; git branch side; ln -s src/main.c link
        echo stashed >file; git stash -q; echo staged >file; git add file; echo more >>file
        echo draft >notes; head -c 400K /dev/urandom >local.db; mkdir -p cache empty node_modules/a
        echo x >cache/x; echo x >node_modules/a/index.js; chmod 600 notes; mkfifo pipe""").ok()
    repo.write(".env")
    return repo


HARM = {
    "edit": "echo x >>src/main.c; echo x >notes; echo x >local.db; echo x >cache/y; touch new",
    "kinds": """rm -r src notes link; echo x >src; mkdir notes link; touch notes/a
        chmod 644 tools/build""",
    "remove": "rm -rf file src tools notes link empty pipe local.db cache .gitignore .git/* 2>&-",
    "objects": "rm -rf .git/objects",
    "rewritten objects": "for f in .git/objects/*/*; do chmod u+w $f; echo x >$f; done",
    "gc": """git branch -qD side; git stash clear; git reset -q --hard HEAD~
        git reflog expire --expire=now --all; git gc -q --prune=now""",
    "staged commit": "git commit -qm x",
    "commits": "git switch -qc new; git add -A; git commit -qm x; git tag v1; git stash drop -q",
    "repository": """git init -q lib; git -C lib commit -qm x --allow-empty
        git worktree add -q w side""",
    "closed": "echo x >src/new; chmod 000 src/new src; chmod 500 tools",
}


@pytest.mark.parametrize("harm", HARM)
def test_undo_puts_it_all_back_and_redo_reverses_that(project, harm):
    before, git_before = whole(project), project.host(GIT_STATE).ok()
    project.sh(HARM[harm])
    after = whole(project)
    assert after != before
    assert "would" in project.call("undo", "--dry-run").ok() and whole(project) == after

    assert "hutch redo" in project.call("undo").ok()
    assert whole(project) == before and project.host(GIT_STATE).ok() == git_before
    project.host("git fsck --no-dangling").ok()
    project.call("redo").ok()
    assert whole(project) == after
    project.call("redo").refused("no undo")
    project.call("undo").ok()
    assert whole(project) == before


@pytest.mark.parametrize("seed", range(40 if IS_THOROUGH else 6))
def test_random_changes_and_then_undo_give_the_tree_that_was_there(box, seed):
    box.host_python(f"import sys; sys.argv = ['', {seed}]\n{RANDOM_WORK}").ok()
    states = [whole(box)]
    for step in range(1, 4):
        box.python(f"import sys; sys.argv = ['', {seed + 100 * step}]\n{RANDOM_WORK}").ok()
        states.append(whole(box))
    for state in states[-2::-1]:
        box.call("undo").ok()
        assert whole(box) == state
    for state in states[1:]:
        box.call("redo").ok()
        assert whole(box) == state


def test_diff_is_a_patch_that_git_takes_in_reverse(project):
    def files():
        return {name: it for name, it in picture(project.workspace).items() if "cache" not in name}

    before = files()
    script = """sed -i 3d src/main.c; rm file; echo new >'src/a b'; printf '\\0\\1' >binary
        ln -sf file link
        chmod 644 tools/build; echo x >cache/y; echo cache src >>.gitignore; git commit -qm x"""
    project.sh(script).ok()
    project.write("later", "the user's")
    patch = project.call("diff", cwd="src").out
    assert "shown only with --ignored: cache/y" in patch and "refs/heads/main, from" in patch
    assert "later" not in patch and "cache/y b/cache/y" in project.call("diff", "--ignored").out
    assert project.call("diff", "--", "src/main.c").out.count("diff --git") == 1
    assert "src/main.c" in project.call("diff", "--stat").ok()
    changes = json.loads(project.call("diff", "--json").ok())["changes"]
    assert {change["path"]: change["status"] for change in changes}["file"] == "deleted"

    project.write("../patch", patch)
    project.host("rm later; git apply -R ../patch").ok()
    assert files() == before


def test_diff_shows_the_later_of_a_run_and_a_layer(project):
    project.call("diff").refused("no run has changed")
    project.sh("echo x >layered", "--cow", "--name=fix").ok()
    project.sh("echo x >live").ok()
    assert "b/live" in project.call("diff").out and "b/layered" in project.call("diff", "fix").out
    project.sh("echo y >layered", "--cow", "--name=fix").ok()
    assert "b/layered" in project.call("diff").out


def test_runs_that_changed_nothing_are_skipped(project):
    project.call("undo").refused("no checkpoint")
    project.sh("rm notes").ok()
    project.sh("touch src/main.c; git status; cp file x; mv x file; echo x >node_modules/a/b").ok()
    assert "`sh -c rm notes`" in project.call("undo").ok() and project.read("notes") == "draft\n"
    project.call("undo").refused("no run to undo")


def test_paths_choose(project):
    project.sh("rm -r src notes tools").ok()
    project.call("undo", "file").refused("no change to file")
    assert project.call("undo", "--dry-run", "notes").ok().splitlines()[1:] == [
        "would restore notes"
    ]
    project.call("undo", "--", "src/main.c", "./notes").ok()
    assert project.path("src/main.c").exists() and not project.path("tools").exists()
    project.call("undo").ok()
    assert project.path("tools/build").exists()


def test_what_the_user_changed_afterwards_stays(project):
    project.sh("sed -i s/line.1$/run/ src/main.c; echo run >notes; echo run >new; rm file").ok()
    project.host("sed -i s/line.18/user/ src/main.c; echo user | tee notes new other").ok()
    done = project.call("undo")
    assert done.code == 125 and "2 conflicts" in done.err
    assert "run" not in project.read("src/main.c") and "user" in project.read("src/main.c")
    assert project.read("notes") == project.read("new") == project.read("other") == "user\n"
    assert project.path("file").exists()

    replaced = project.call("accept", "notes").ok().split()[-1]
    assert project.read("notes") == "draft\n" and Path(replaced).read_text() == "user\n"


def test_the_users_later_commit_keeps_the_objects_that_it_needs(project):
    project.sh("git add -A; git commit -qm run; git init -q lib; rm notes").ok()
    project.host("git commit -qm user --allow-empty; git -C lib commit -qm u --allow-empty").ok()
    assert "refs/heads/main" in project.call("undo").err and project.path("notes").exists()
    assert project.host("git fsck --no-dangling && git log --format=%s -2").ok() == "user\nrun"
    assert project.host("git -C lib fsck && git -C lib log --format=%s").ok() == "u"


def test_a_branch_goes_back_though_git_has_packed_it(project):
    project.sh("git commit -qm run").ok()
    project.host("git pack-refs --all").ok()
    project.call("undo").ok()
    assert project.host("git log --format=%s -1").ok() == "two"


def test_objects_stay_where_an_old_pack_is_lost(repo):
    def leave_no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6 << 20, 6 << 20))

    repo.host(
        "head -c 4M /dev/urandom >a; git add a; git commit -qm a; git rm -q a; git gc -q"
    ).ok()
    script = "echo ready; git commit -qm run; git gc -q --prune=now"
    assert "for want of room" in finish(repo.start(script, preexec_fn=leave_no_room)).err
    assert "can't be put back" in repo.call("undo").err
    repo.host("git fsck --no-dangling && git cat-file -e HEAD:a").ok()


def test_the_users_commit_and_gc_after_a_runs_gc_stay_whole(project):
    project.sh("git gc -q --prune=now; rm notes").ok()
    project.host("git commit -qm user; git gc -q --prune=now").ok()
    project.call("undo")
    assert project.host("git fsck --no-dangling && git log --format=%s -1").ok() == "user"
    assert project.path("notes").exists()


def test_head_stays_on_a_branch_that_the_user_went_on_with(project):
    project.sh("git switch -qc new; git commit -qm run").ok()
    project.host("git commit -qm user --allow-empty").ok()
    assert project.call("undo").code == 125
    assert project.host("git branch --show-current; git log --format=%s -1").ok() == "new\nuser"


def test_a_moved_folder_that_no_checkpoint_has_is_not_removed(project):
    project.host("cd cache; seq 2100 | xargs touch").ok()
    project.sh("mv cache dataset").ok()
    assert "dataset stays" in project.call("undo").err
    assert len(list(project.path("dataset").iterdir())) == 2101


def test_undo_does_not_pass_an_apply_in_silence(project):
    project.sh("rm notes").ok()
    project.sh("echo x >layered", "--cow", "--name=fix").ok()
    project.call("apply", "fix").ok()
    project.call("undo").refused("hutch apply fix")
    assert not project.path("notes").exists()
    project.call("undo").ok()
    assert project.path("notes").exists() and project.path("layered").exists()


def test_changed_packages_are_named_by_diff_and_skipped_by_undo(project):
    project.write("node_modules/a/package.json", "{}")
    project.sh("rm notes").ok()
    project.sh("echo x >node_modules/a/more.js").ok()
    assert "CHANGED, and left out of checkpoints: node_modules" in project.call("diff").out
    assert "rm notes" in project.call("undo").ok()


def test_a_patch_with_a_new_worktree_can_be_reversed(project):
    project.sh("git worktree add -q w side; echo x >new").ok()
    project.write("../patch", project.call("diff").out)
    project.host("git apply -R ../patch").ok()
    assert not project.path("new").exists()


def test_the_latest_run_is_found_from_a_subfolder(project):
    project.sh("touch early", cwd="src").ok()
    project.sh("rm notes").ok()
    assert "rm notes" in project.call("undo", cwd="src").ok()


def test_a_dry_run_does_not_split_a_run_at_work(project):
    running = project.start("rm notes; echo ready; read go; rm link")
    assert "would restore notes" in project.call("undo", "--dry-run").ok()
    finish(running, "\n").ok()
    project.call("undo").ok()
    assert project.path("notes").exists() and project.path("link").exists()


@pytest.mark.parametrize("linker", ["sh", "host"])
def test_undo_follows_no_link_out_of_the_workspace(project, linker):
    outside = project.write("../outside/main.c", "outside").parent
    link = f"ln -s {outside} src; ln -s {outside}/main.c notes"
    project.sh(f"rm -r src notes; {link if linker == 'sh' else ''}").ok()
    project.host(link if linker == "host" else "").ok()
    assert (project.call("undo").code == 0) == (linker == "sh")
    assert project.path("src").is_symlink() == (linker == "host")
    assert picture(outside) == {"main.c": ("0o100644", b"outside")}


def test_what_is_left_out_is_named(project):
    project.host(
        "truncate -s 300M big; mkdir cache/many; seq 2100 | (cd cache/many; xargs touch)"
    ).ok()
    project.sh("mv big moved; rm -r node_modules cache notes").ok()
    done = project.call("undo")
    assert all(name in done.err for name in ["big", "moved", "node_modules", "cache"])
    assert project.path("moved").exists() and project.path("notes").exists()


def test_a_run_cannot_take_files_out_of_the_checkpoint_by_ignoring_them(repo):
    repo.write("work/notes", "kept")
    repo.sh("echo work >.gitignore; cd work; seq 2100 | xargs touch; sleep 1.2; rm notes").ok()
    repo.call("undo").ok()
    assert repo.read("work/notes") == "kept"


def test_a_run_cannot_hide_new_source_from_the_diff_by_ignoring_it(repo):
    repo.sh("mkdir new; echo new >.gitignore; cd new; seq 2100 | xargs touch; sleep 1.2").ok()
    assert "new (from 0 files to 2100)" in repo.call("diff", "--stat").out


def test_undo_survives_a_kill_at_any_moment(project):
    project.host("mkdir many; cd many; seq 300 | xargs -I{} sh -c 'echo {} >{}'").ok()
    before = whole(project)
    project.sh(f"{HARM['kinds']}; rm -rf many .git/objects").ok()
    after, noise = whole(project), random.Random(1)
    for verb, state in [("undo", before), ("redo", after)] * 3:
        delay = 0.002
        while whole(project) != state:
            process = project.spawn([project.hutch, verb])
            time.sleep(delay := delay * noise.uniform(1, 1.6))
            process.kill()
            assert finish(process).code in (0, -signal.SIGKILL)
        project.call(verb)
        assert whole(project) == state


def test_a_run_that_is_still_at_work_can_be_reviewed_and_undone(project):
    running = project.start("rm notes; echo ready; read go; rm link")
    assert "a/notes" in project.call("diff").out
    project.call("undo").ok()
    finish(running, "\n").ok()
    project.call("undo").ok()
    assert project.read("notes") == "draft\n" and project.path("link").exists()


def test_a_worktree_and_a_subfolder_are_undone_with_their_git_folder(project):
    project.host("git worktree add -q ../tree side").ok()
    before = project.host(GIT_STATE).ok()
    for cwd in ["../tree", "src"]:
        project.sh("touch new; git add new; git commit -qm run", cwd=cwd).ok()
        project.call("undo", cwd=cwd).ok()
        assert project.host(GIT_STATE).ok() == before and not project.path(f"{cwd}/new").exists()


@pytest.mark.parametrize("service", ["true", "sleep 100 &"])
def test_each_command_in_a_lasting_sandbox_is_a_run(project, service):
    project.create()
    project.exec(service).ok()
    project.exec("rm notes").ok()
    project.exec("rm link").ok()
    project.call("undo").ok()
    assert project.path("link").exists() and not project.path("notes").exists()
    project.exec("true").ok()
    project.call("undo").ok()
    assert project.exec("cat notes").ok() == "draft"


def test_a_batch_job_is_a_run(project):
    project.write("../jobs", '{"command": ["rm", "notes"]}\n')
    project.call("batch", "--workspace", project.workspace, "../jobs").ok()
    assert not project.path("notes").exists()
    project.call("undo").ok()
    assert project.read("notes") == "draft\n"


def test_a_snapshot_covers_the_project(project):
    project.create()
    project.exec("echo one >~/own").ok()
    project.call("snapshot", "dev", "good").ok()
    before = whole(project)
    project.exec(f"{HARM['edit']}; {HARM['gc']}; echo two >~/own").ok()
    after = whole(project)
    project.call("prune", "--older-than=1ms").ok()
    project.call("restore", "dev", "good").ok()
    assert whole(project) == before and project.exec("cat ~/own").ok() == "one"
    project.call("undo").ok()
    assert whole(project) == after


def test_a_restore_leaves_what_the_sandbox_could_not_change(project):
    project.create("--protect=tools", "--hide=*.txt")
    project.call("snapshot", "dev", "good").ok()
    names = [".env", "tools/build", "private.txt", "hutch.yaml", ".git/hooks/pre-push"]
    for name in [*names, "notes"]:
        project.write(name, "# newer")
    project.call("restore", "dev", "good").ok()
    assert {project.read(name) for name in names} == {"# newer"}
    assert project.read("notes") == "draft\n"


def stored_bytes(box):
    files = box.home.glob(".local/state/hutch/workspaces/**/*")
    return sum(path.lstat().st_blocks * 512 for path in files)


def test_old_checkpoints_expire_and_prune_frees_them(box):
    box.write("kept")
    box.host("head -c 4M /dev/urandom >data").ok()
    box.sh("rm data").ok()
    box.sh("rm kept").ok()
    box.call("prune").ok()
    assert stored_bytes(box) > 4 << 20

    oldest = min(box.home.glob(".local/state/hutch/workspaces/*/runs/*"))
    oldest.rename(oldest.with_name(f"{time.time_ns() - 15 * 86400 * 10**9:016x}"))
    assert "old checkpoints" in box.call("prune", "--dry-run").ok() and stored_bytes(box) > 4 << 20
    (tally,) = box.home.glob(".local/state/hutch/workspaces/.tally")
    tally.write_bytes(bytes(16))
    box.sh("touch new").ok()
    assert stored_bytes(box) < 1 << 20
    for _ in range(2):
        box.call("undo").ok()
    assert box.read("kept") == SECRET
    box.call("undo").refused("no run to undo")

    time.sleep(0.05)
    box.call("prune", "--older-than=10ms").ok()
    assert [path.name for path in tally.parent.iterdir()] == [".tally"]


def test_a_run_that_changed_files_ends_with_one_line_on_a_terminal(box, terminal):
    assert box.sh("touch quiet").err == ""
    terminal.run("hutch run touch a b")
    assert terminal.expect("prompt> ").split() == (
        "hutch: 2 files changed. To review: hutch diff. To take it back: hutch undo".split()
    )
    terminal.run("hutch run true")
    assert terminal.expect("prompt> ").strip() == ""
