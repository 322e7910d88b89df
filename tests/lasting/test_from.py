"""--from: runs, jobs and new sandboxes that start from a sandbox's saved state."""

import json
import os
import re

from harness import finish, picture
from test_stacks import STORE, sealed, wait_until_all_is_freed

FILES = "~/note /kept/note note"
LOOK = f"cat {FILES} | xargs"
CHANGE = f"echo mine | tee -a {FILES} >/tmp/note"


def test_runs_jobs_and_sandboxes_start_from_one_state(box):
    box.write("secret")
    box.mkdir("../elsewhere")
    box.create("--cow", "--keep=/kept", "--hide=secret", "--env=OWN=1")
    box.exec(f"echo base | tee {FILES}").ok()
    box.call("snapshot", "dev", "base").ok()
    box.exec("echo later >~/note").ok()
    [layer] = sealed(box)
    before = picture(layer)

    done = box.sh(f"{LOOK}; cat secret; echo $OWN; {CHANGE}", "--from=dev@base", cwd="../elsewhere")
    assert done.ok() == "base base base" and "thrown away" in done.err
    job = {"command": ["sh", "-c", f"{LOOK}; {CHANGE}"]}
    jobs = [{"id": str(n), **job} for n in range(3)] + [{"id": "now", "from": "dev", **job}]
    box.write("../jobs", "\n".join(map(json.dumps, jobs)))
    records = box.call("batch", "-j3", "--from=dev@base", "../jobs").ok().splitlines()
    seen = sorted(json.loads(record)["stdout"] for record in records)
    assert seen == ["base base base\n"] * 3 + ["later base base\n"]

    box.write("note", "the user's")
    box.sh("echo mine >new", "--from=dev@base", "--name=kept").ok()
    assert "+mine" in box.call("diff", "kept").ok()
    box.path("note").unlink()
    box.create("--from=dev@base", name="new")
    assert box.exec(f"{LOOK}; {CHANGE}", name="new").ok() == "base base base"
    assert box.exec(LOOK).ok() == "later base base"
    assert picture(layer) == before and not box.path("note").exists()
    assert sorted(box.states()) == ["dev", "kept", "new"]


def test_a_run_outlives_its_source_and_a_kill_leaves_nothing(box):
    box.create("--no-workspace")
    box.exec("echo base >~/note").ok()
    box.call("stop", "dev").ok()
    lives, dies = (
        box.start("touch ~/x; echo ready; read x; cat ~/note", "--from=dev") for _ in "ab"
    )
    box.call("rm", "dev").ok()
    box.call("prune").ok()
    assert sealed(box) and not box.path("~/x").exists()
    assert finish(lives, "\n").ok() == "base"
    dies.kill()
    wait_until_all_is_freed(box)


def test_prune_leaves_a_named_runs_home_and_a_source_in_use(box):
    box.create("--cow")
    box.call("stop", "dev").ok()
    box.call("snapshot", "dev", "base").ok()
    folder = box.path(f"{STORE}/sandboxes/dev")
    facts = folder / "layer/facts"
    facts.write_text(re.sub(r"used\0\d+", "used\0" + "1", facts.read_text()))
    for path in folder.iterdir():
        os.utime(path, (1, 1))
    assert "would remove dev" in box.call("prune", "--older-than=7d", "--dry-run").ok()

    box.sh("echo mine >~/note", "--from=dev@base", "--name=kept").ok()
    box.call("prune", "--older-than=7d").ok()
    box.call("prune").ok()
    assert sorted(box.states()) == ["dev", "kept"]
    assert box.sh("cat ~/note", "--from=kept").ok() == "mine"


def test_what_cannot_be_served_is_refused(box):
    box.create("--cow")
    for option in ["--sudo", "--image=a", "--cow=false", "--workspace=..", "--keep=/k"]:
        box.sh("true", "--from=dev", option).refused(option.split("=")[0], "conflicts", "--cow")
    box.sh("true", "--from=dev@none").refused("no snapshot 'none'")
    box.sh("true", "--from=../dev").refused("--from")
    box.sh("true", "--from=dev", "--name=dev").refused("already")
    box.sh("touch new", "--cow-copy", "--name=copy").ok()
    box.sh("true", "--from=copy").refused("hutch fork")

    box.write("hutch.yaml", "from: dev")
    box.sh("true").refused("loosens")
    box.call("trust", "--yes").ok()
    assert "(--from)" in box.call("explain").ok()


def test_a_hidden_glob_holds_in_a_folder_with_brackets(box):
    project = box.mkdir("../p[1]")
    for name in ["a.private", "a.[id]", "a.public"]:
        (project / name).write_text(name)
    box.call("create", "dev", "--hide=*.private", "--hide=a.[id]", cwd=project).ok()
    assert box.sh("cat a.*", "--from=dev").out == "a.public"


def test_a_profiles_kept_folder_is_no_conflict(box):
    box.create()
    box.exec("echo base >~/note").ok()
    script = "ls ~/.claude/mark; touch ~/.claude/mark && cat ~/note"
    for _ in range(2):
        assert box.sh(script, "--from=dev", "--profile=claude").ok() == "base"


def test_explain_looks_into_the_sealed_home(box):
    box.write("~/note", "the user's")
    box.create()
    box.exec("echo base >~/note").ok()
    box.call("stop", "dev").ok()
    box.call("snapshot", "dev", "base").ok()
    for words, access in [(["dev"], "kept"), (["--from=dev@base"], "copy")]:
        assert box.explain("--path=~/note", *words)["paths"][0]["access"] == access


def test_explain_shows_what_comes_from_the_source(box):
    box.create("--keep=/kept")
    box.call("snapshot", "dev", "base").ok()
    for source in ["dev", "dev@base"]:
        paths = box.explain("--from", source)["paths"]
        copies = {one["origin"]: one["access"] for one in paths if one["source"] == source}
        assert copies == {"home": "copy", "--keep": "copy"}


def test_a_root_comes_along(any_box, small_root):
    box = any_box
    box.create("--image", small_root, "--setup=echo made >/made", "--sudo", "--no-workspace")
    box.exec("sudo sh -c 'echo base >/note'").ok()
    for _ in range(2):
        assert box.sh("cat /made /note; sudo rm /note", "--from=dev").ok() == "made\nbase"
    box.call("rm", "dev").ok()
    wait_until_all_is_freed(box)
