"""libgit2 runs only in hutch-libgit2, and a bug in it gets nothing."""

import shutil
import subprocess
from pathlib import Path

import pytest
from harness import children_of, finish, wait_until
from trees import COW

TASKS = ["--text", "--objects", "--find-in-history"]
ALL = set("read write create chmod unlink socket signal ptrace exec".split())
COMMIT = "echo sly >new; git add new; git commit -qm new; rm new"


@pytest.fixture(scope="session")
def probe_library(scratch):
    library, source = scratch / "libgit2_probe.so", Path(__file__).with_name("libgit2_probe.c")
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True)
    library.chmod(0o755)
    return library


@pytest.fixture
def plant_bug(repo, probe_library):
    """Gives the box programs of its own, with the probe in hutch-libgit2."""
    real, folder = repo.hutch.parent, repo.mkdir(repo.top / "programs")
    repo.write("~/probe/secret")

    def plant(mode):
        for name in ["hutch", "hutch-review"]:
            shutil.copy(real / name, folder)
        repo.script(
            folder / "hutch-libgit2",
            f"""export TASK=$1 MODE={mode} PROBE={repo.path("~/probe")} LD_PRELOAD={probe_library}
            ASAN_OPTIONS=verify_asan_link_order=0 exec {real}/hutch-libgit2 "$@" """,
        )
        repo.hutch = folder / "hutch"

    return plant


def abilities(repo):
    """Runs each task. Gives what each could do, before and after it confined itself."""
    repo.write(".envrc", "one\n")
    repo.host("git add .; git commit -qm a; echo two >.envrc; git commit -qam b").ok()
    assert "disarmed" not in repo.sh("git checkout -q @~").err
    repo.sh(COMMIT, *COW).ok()
    assert "\n# +sly" in repo.call("diff", "fix").ok()
    found = {}
    for task, when, *actions in map(str.split, repo.read("~/probe/log").splitlines()):
        found.setdefault((task, when), set()).update(actions)
    assert all(found[task, "before"] == ALL for task in TASKS)
    return [found[task, "after"] for task in TASKS]


def test_a_bug_can_do_nothing(repo, plant_bug):
    if repo.explain()["landlock_abi"] == 0:
        pytest.skip("this kernel has no Landlock")
    plant_bug("tries")
    assert abilities(repo) == [set(), set(), set()]


def test_without_landlock_it_can_only_read(repo, plant_bug):
    plant_bug("no-landlock")
    assert abilities(repo) == [set(), {"read"}, {"read"}]


def test_a_forged_object_is_not_believed(repo, plant_bug):
    plant_bug("lies")
    repo.sh(COMMIT, *COW).ok()
    patch = repo.call("diff").ok()
    assert "new is added, and is NOT SHOWN" in patch and "fib" not in patch


@pytest.mark.parametrize("options", [COW, []], ids=["apply", "undo"])
def test_its_death_does_not_pass_for_a_conflict(repo, plant_bug, options):
    command, real = "apply" if options else "undo", repo.hutch
    repo.write("file", "1\n2\n3\n4\n5\n")
    repo.sh("sed -i s/1/theirs/ file", *options).ok()
    repo.host("sed -i s/5/ours/ file").ok()
    before = repo.read("file")
    plant_bug("dies")
    repo.call(command).refused("cannot get an answer from hutch-libgit2")
    assert repo.read("file") == before
    repo.hutch = real
    repo.call(command).ok()
    assert repo.read("file") == ("theirs" if options else "1") + "\n2\n3\n4\nours\n"


def test_its_processes_show_their_filter(repo):
    repo.sh(f"{COMMIT}; seq 100000 >long", *COW).ok()
    repo.env["TOKEN"] = "made-up"
    diff = repo.spawn([repo.hutch, "diff"])  # It stalls, since nothing reads its output.
    diff.stdout.readline()
    wait_until(lambda: len(children_of(diff.pid)) == 2)
    for pid in children_of(diff.pid):
        status = Path(f"/proc/{pid}/status").read_text()
        assert "Seccomp:\t2" in status and "NoNewPrivs:\t1" in status
        assert repo.host(f"cat /proc/{pid}/environ").out == ""
    assert "libgit2.so" not in Path(f"/proc/{diff.pid}/maps").read_text()
    finish(diff).ok()


WAYS_OUT = {
    "copy": "cp -r ~/other/objects .git/",
    "alternates": "echo ~/other/objects >.git/objects/info/alternates",
    "link": "ln -s ~/other/objects/pack/* .git/objects/pack/",
}


@pytest.mark.parametrize("where", ["layer", "host"])
@pytest.mark.parametrize("way", WAYS_OUT)
def test_objects_outside_the_repository_are_not_read(repo, way, where):
    """The copy shows that the object would be printed if it were read."""
    if (way, where) == ("link", "host") and repo.explain()["landlock_abi"] == 0:
        pytest.skip("this kernel has no Landlock")
    blob = repo.host("""git init -q --bare ~/other; cd ~/other
        git tag b $(echo private | git hash-object -w --stdin); git gc -q; git rev-parse b""").ok()
    script = f"echo {blob} >.git/refs/tags/b"
    if where == "host":
        repo.host(WAYS_OUT[way]).ok()
    else:
        script += f"; {WAYS_OUT[way].replace('~', str(repo.home))}"
    repo.sh(script, *COW, "--read=~/other").ok()
    patch = repo.call("diff").ok()
    assert ("+private" in patch, "NOT SHOWN" in patch) == (way == "copy", way != "copy")


def test_a_repository_that_borrows_objects_gets_no_wrong_result(repo):
    repo.host("""set -e; echo two >file; echo kept >other; git add .; git commit -qm two
        git clone -q --bare --no-hardlinks . ~/lender; rm -r .git/objects/??
        echo ~/lender/objects >.git/objects/info/alternates""").ok()
    script = "git checkout -qb old HEAD~; echo new >new; git add new; git commit -qm new; >draft"
    repo.sh(script, *COW, "--read=~/lender").ok()
    repo.host("echo mine >mine; git add mine; git commit -qm mine").ok()
    assert "borrowed from another repository" in repo.call("diff").ok()
    repo.call("apply").refused("nothing was changed", "git repack -a")
    assert repo.host("git status --porcelain").ok() == ""

    repo.host("git repack -qa").ok()
    repo.call("apply").ok()
    assert repo.host("git status --porcelain").ok() == "?? draft"
