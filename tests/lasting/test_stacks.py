"""Snapshots and forks on sealed layers: what they share and hold, and when space is freed."""

import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import finish, picture, wait_until

STORE = "~/.local/state/hutch"
FILL = "mkdir -p {0}; cd {0}; seq 200 | xargs touch; head -c 1000000 /dev/urandom >large"
PLACES = ["$HOME", "."]
LOOK = "for top in $HOME .; do (cd $top; find t -type f 2>&- | xargs -r grep -H .); echo; done"


def sealed(box):
    return sorted(box.path(STORE).glob("sealed/*"))


def wait_until_all_is_freed(box):
    wait_until(lambda: not sealed(box) and not list(box.path(STORE).glob("trash/*")))


def rows(box):
    return {row["name"]: row for row in json.loads(box.call("ls", "--json").ok())["sandboxes"]}


def test_an_idle_sandbox_is_sealed_with_no_copy(box):
    box.write("~/.cache/uv/host")
    box.create("--no-workspace")
    own = "mkdir ~/.cache/yarn; echo kept | tee /tmp/t ~/.cache/yarn/own >~/.cache/uv/own"
    box.exec(f"{FILL.format('~/d')}; {own}").ok()
    box.write("~/.cache/yarn/host")
    inode = box.path(f"{STORE}/sandboxes/dev/layer/home/d/large").stat().st_ino
    temporary = "find /tmp/* /var/tmp/t -printf '%p %M %s %T@ %n %l\\n' | sort"
    box.exec("cd /tmp; mkdir -pm 2755 a/b; cp /bin/true a/b; ln -s t soft; cp t /var/tmp").ok()
    listed = box.exec(temporary).ok()
    box.call("snapshot", "dev", "base").ok()
    after = box.exec(temporary)
    assert (after.ok(), after.err) == (listed, "")
    [layer] = sealed(box)
    assert (layer / "home/d/large").stat().st_ino == inode
    before = picture(layer / "home")

    box.call("fork", "dev@base", "a", "b").ok()
    change = "cat /tmp/t; echo more >>~/d/1; rm ~/d/2; perl -e 'rename $ARGV[0], $ARGV[1] or die'"
    assert box.exec(f"{change} ~/d ~/e").ok() == "kept"
    box.call("rm", "dev", "b").ok()
    look = "ls ~/d | wc -l; cat ~/d/1 ~/.cache/*/own; stat -c %h ~/d/large"
    assert box.exec(look, name="a").ok().split() == ["201", "kept", "kept", "1"]
    assert sealed(box) == [layer] and picture(layer / "home") == before
    assert 1_000_000 < rows(box)["a"]["bytes"] < 1_500_000
    box.call("rm", "a").ok()
    wait_until_all_is_freed(box)


def test_folders_keep_their_attributes_on_top_of_a_stack_and_when_renamed(any_box, small_root):
    box = any_box
    box.create("--image", small_root, "--sudo", "--cow", "--keep=/kept")
    box.exec("mkdir -p /kept/a/db; sudo chown 2 / /kept/a/db; sudo chmod 751 /").ok()
    box.call("stop", "dev").ok()
    layer = box.path(f"{STORE}/sandboxes/dev/layer")
    for top in ["0", "home"]:
        os.setxattr(layer / top, "user.note", b"kept")
    box.call("snapshot", "dev", "base").ok()
    assert [os.getxattr(layer / top, "user.note") for top in ["0", "home"]] == [b"kept"] * 2

    look = "mv /kept/a /kept/b; sudo stat -c %a:%u / /kept/b/db"
    assert box.sh(look, "--from=dev@base").ok().split() == ["751:2", "755:2"]


def test_a_kept_folder_can_belong_to_another_user(any_box, small_root):
    box, look = any_box, "sudo sh -c 'stat -c %a:%u /kept; cat /kept/data'"
    box.create("--image", small_root, "--sudo", "--keep=/kept")
    box.exec("echo rows >/kept/data; sudo chown 2:2 /kept; sudo chmod 750 /kept").ok()
    for command in [["stop", "dev"], ["start", "dev"], ["snapshot", "dev", "base"]]:
        box.call(*command).ok()
    assert box.exec(look).ok() == box.sh(look, "--from=dev@base").ok() == "750:2\nrows"


SERVICE = """
import mmap, os, sys
os.chdir(os.environ["HOME"])
log, mapped = open("log", "wb", 0), open("mapped", "w+b")
mapped.truncate(1)
page = mmap.mmap(mapped.fileno(), 1)
mapped.close()
for letter in b"abc":
    page[0] = letter
    log.write(bytes([letter]))
    print("ready", flush=True)
    sys.stdin.readline()
"""


def test_open_files_and_mappings_reach_no_snapshot_afterwards(box):
    box.create("--no-workspace")
    box.exec(f"{FILL.format('~/d')}; mkdir ~/gone; touch ~/gone/x").ok()
    service = box.start_exec(f"python3 -c '{SERVICE}'")
    for tag in "ab":
        box.call("snapshot", "dev", tag).ok()
        print(file=service.stdin, flush=True)
        assert service.stdout.readline() == "ready\n"
        box.exec("rm -rf ~/gone").ok()
    finish(service, "\n").ok()

    assert len(list(box.path(STORE).glob("sealed/*/home/d/large"))) == 1
    for tag, expected in [("a", "aad gone"), ("b", "babd")]:
        box.call("restore", "dev", tag).ok()
        assert box.exec("cd; cat mapped log; echo $(ls -d d gone 2>&-)").ok() == expected


def test_a_copy_is_built_on_only_while_it_shows_what_the_sandbox_sees(box):
    box.create("--cow")
    for tag, script in [("made", "mkdir d; touch d/t; echo kept >~/f"), ("removed", "rm -r d")]:
        box.exec(script).ok()
        box.call("snapshot", "dev", tag).ok()
    box.write("d/mine", "mine\n")
    box.call("fork", "dev", "a").ok()
    assert box.exec("cat d/*", name="a").ok() == "mine"

    # After a power cut, the boot is another, and a copy's files may be empty.
    for copy in box.path(STORE).glob("sealed/*/home/f"):
        copy.write_text("")
    record = box.path(f"{STORE}/sandboxes/dev/layer/copied")
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    record.write_text(record.read_text().replace(boot, "another"))
    box.call("fork", "dev", "b").ok()
    assert box.exec("cat ~/f", name="b").ok() == "kept"


@pytest.mark.parametrize("is_copied", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_removing_its_own_sealed_file_is_no_change_to_yours(box, is_copied):
    box.create("--cow")
    box.exec("mkdir d; touch d/t f").ok()
    if not is_copied:
        box.call("stop", "dev").ok()
    box.call("snapshot", "dev", "made").ok()
    box.call("start", "dev").ok()
    box.exec("rm -r d f; echo new >new").ok()
    name = "a" if is_copied else "dev"
    if is_copied:
        box.call("fork", "dev", name).ok()
    for path in ["d/mine", "f"]:
        box.write(path, "mine\n")
    done = box.exec("cat f; rm f", name=name)
    assert done.ok() == "mine" and "can't see your new d," in done.err
    box.call("stop", name).ok()
    box.call("apply", name).ok()
    assert box.host("grep -r . | sort").ok().split() == ["d/mine:mine", "new:new"]


def test_a_snapshot_renews_no_limit(box):
    box.create("--disk=3M", "--no-workspace")
    box.exec(FILL.format("~/d")).ok()
    box.call("snapshot", "dev", "base").ok()
    assert box.exec("head -c 2500000 /dev/zero >~/more").code == 137


@pytest.mark.parametrize("options", [["--cow"], []])
def test_diff_shows_what_came_after_a_snapshot(repo, options):
    repo.create(*options)
    repo.exec("echo two >file; mkdir d; echo old >d/old; echo same >same").ok()
    repo.call("snapshot", "dev", "base").ok()
    repo.exec("echo three >file; rm -r d; echo new >new; touch same").ok()
    found = json.loads(repo.call("diff", "dev@base", "--json").ok())
    assert found["snapshot"] == "base"
    assert {one["path"]: one["status"] for one in found["changes"]} == {
        "file": "modified",
        "d/old": "deleted",
        "new": "added",
    }
    patch = repo.call("diff", "dev@base", "--", "file").ok()
    assert "-two\n+three" in patch and "new" not in patch
    repo.call("diff", "dev@other").refused("no snapshot 'other'")
    if not options:
        repo.path(f"{STORE}/sandboxes/dev/snapshots/base/checkpoint").unlink()
        repo.call("diff", "dev@base").refused("an older hutch made the snapshot")


def test_a_stack_follows_the_host_and_is_applied(repo):
    repo.write("long", "".join(f"{n}\n" for n in range(30)))
    work = "echo alike >file; sed -i s/^1$/theirs/ long; mkdir d; echo new >d/new"
    repo.sh(work, "--cow", "--name=fix").ok()
    repo.call("fork", "fix", "other").ok()
    [layer] = sealed(repo)
    before = picture(layer)

    for text in ["alike", "later"]:
        repo.host(f"echo {text} >file; sed -i s/^29$/mine/ long").ok()
        seen = repo.sh("cat file; grep -e theirs -e mine long", "--cow", "--name=fix").ok()
        assert seen.split() == [text, "theirs", "mine"]
    repo.call("apply", "fix", "--", "long").ok()
    assert "b/file" not in (patch := repo.call("diff", "fix").ok()) and "b/d/new" in patch
    assert repo.read("file") == "later\n" and "theirs" in repo.read("long")
    assert "+alike" in repo.call("diff", "other").ok() and picture(layer) == before


@pytest.mark.slow
def test_a_deep_stack_is_flattened(box):
    for step in range(11):
        script = (
            f"rm -rf d{step - 1} e; mkdir d{step} e; echo {step} | tee d{step}/f e/{step} >>log"
        )
        box.sh(script, "--cow", "--name=fix").ok()
        box.call("snapshot", "fix", f"t{step}").ok()
        if step > 0:
            box.call("snapshot", "--remove", "fix", f"t{step - 1}").ok()
    wait_until(lambda: len(sealed(box)) <= 6)
    seen = box.sh("find . -mindepth 1 | sort; wc -l <log", "--cow", "--name=fix").ok()
    assert seen.split() == ["./d10", "./d10/f", "./e", "./e/10", "./log", "11"]


def records(**values):
    pairs = "".join(f"{key.replace('_', ' ')}\0{value}\0" for key, value in values.items())
    return f"hutch records 1\n{pairs}hutch records 1\n"


def test_whole_copies_of_the_first_format_open(box):
    """Each snapshot of that was a whole copy of the layer, and no layer lay on another."""
    box.write("deleted")
    folder = f"{STORE}/sandboxes/dev"
    box.write(f"{folder}/recipe", records(folder=box.workspace, word_0="--cow"))
    now = time.time_ns()
    for place, text in [("layer", "new"), ("snapshots/old", "old")]:
        facts = records(
            workspace=box.workspace, lasting="yes", method="overlay", began=now, used=now
        )
        box.write(f"{folder}/{place}/facts", facts)
        for name in ["0/w", "home/h"]:
            box.write(f"{folder}/{place}/{name}", text + "\n")
        os.mknod(box.path(f"{folder}/{place}/0/deleted"), 0o20000)
    box.path(STORE).chmod(0o700)

    box.call("start", "dev").ok()
    assert "-old\n+new" in box.call("diff", "dev@old").ok()
    box.call("fork", "dev", "new").ok()
    box.call("restore", "dev", "old").ok()
    for name, text in [("dev", "old"), ("new", "new")]:
        assert box.exec("cat w ~/h; ls", name=name).ok().split() == [text, text, "w"]

    # A hutch that knows only that format needs one of these, and would miss the sealed layers.
    keys = box.read(f"{folder}/layer/facts").removeprefix("hutch records 1\n").split("\0")[::2]
    assert not {"workspace", "lasting"} & set(keys)


class Model:
    """Each state is a pair of dictionaries, for the files in t/ of home and of the workspace."""

    def __init__(self, box, seed):
        self.box, self.random = box, random.Random(seed)
        self.states, self.made = {"dev": ({}, {})}, 0
        box.create("--cow")

    def look(self, name):
        self.box.call("start", name).ok()
        parts = (self.box.exec(LOOK, name=name).out + "\n").splitlines()
        cut = parts.index("")
        return tuple(dict(x.split(":") for x in part if x) for part in (parts[:cut], parts[cut:]))

    def write(self, name):
        self.box.call("start", name).ok()
        state, lines = tuple(map(dict, self.states[name])), ["set -e"]
        for _ in range(6):
            place = self.random.randrange(2)
            top, files = PLACES[place], state[place]
            folder, other = (f"t/{letter}" for letter in self.random.sample("abc", 2))
            inside = [path for path in files if path.startswith(folder)]
            kind = self.random.choice(["write", "write", "write", "remove", "clear", "move"])
            if kind == "write" or not inside:
                path, text = f"{folder}/{self.random.randrange(3)}", self.new_name()
                lines.append(f"mkdir -p {top}/{folder}; echo {text} >{top}/{path}")
                files[path] = text
            elif kind == "remove":
                lines.append(f"rm {top}/{inside[0]}")
                del files[inside[0]]
            else:
                lines.append(f"rm -rf {top}/{other}")
                moved = {path: files.pop(path) for path in list(files) if path.startswith(other)}
                if kind == "move":
                    lines.append(f"mv {top}/{folder} {top}/{other}")
                    moved = {path.replace(folder, other): files.pop(path) for path in inside}
                    files.update(moved)
        if self.random.random() < 0.3:
            lines.append("sleep 1000 &")
        self.box.exec("\n".join(lines), name=name).ok()
        self.states[name] = state

    def new_name(self):
        self.made += 1
        return f"n{self.made}"

    def call(self, *words, changes):
        """One that is killed has done all or nothing. `changes` has None for what goes."""
        process = self.box.spawn([self.box.hutch, *words])
        if self.random.random() < 0.3:
            time.sleep(self.random.random() * 0.015)
            process.kill()
        done = finish(process)
        assert done.code in (0, -9), done
        if done.code != 0:
            # This waits for the turn of whatever the killed command has left running.
            self.box.call("snapshot", "--remove", words[1].split("@")[0], "none")
            listed = rows(self.box)
            there = {*listed, *(f"{n}@{t}" for n, row in listed.items() for t in row["snapshots"])}
            changes = {
                key: state
                for key, state in changes.items()
                if (key in there) == (state is not None)
                and (words[0] != "restore" or self.look(key) == state)
            }
        self.states = {key: state for key, state in (self.states | changes).items() if state}

    def step(self):
        names = [key for key in self.states if "@" not in key]
        name, new = self.random.choice(names), self.new_name()
        tags = [key for key in self.states if key.startswith(name + "@")]
        source = self.random.choice([name, *tags])
        kind = self.random.choice(["write"] * 3 + ["snapshot"] * 3 + ["fork", "back", "stop", "rm"])
        if kind == "snapshot":
            self.call("snapshot", name, new, changes={f"{name}@{new}": self.states[name]})
        elif kind == "fork":
            self.box.call("stop", name).ok()
            self.call("fork", source, new, changes={new: self.states[source]})
        elif kind == "back" and source != name:
            self.call("restore", *source.split("@"), changes={name: self.states[source]})
        elif kind == "stop":
            self.box.call("stop", name).ok()
        elif kind == "rm" and len(names) > 1:
            self.call("rm", name, changes=dict.fromkeys([name, *tags]))
        else:
            self.write(name)

    def check(self):
        names = [key for key in self.states if "@" not in key]
        for key in [*names, *(key for key in self.states if "@" in key)]:
            if "@" in key:
                self.box.call("restore", *key.split("@")).ok()
            assert self.look(key.split("@")[0]) == self.states[key], key
        self.box.call("rm", *names).ok()
        wait_until_all_is_freed(self.box)


LONG = [pytest.param(seed, 120, marks=pytest.mark.slow) for seed in (2, 3)]


@pytest.mark.parametrize(("seed", "steps"), [(1, 15), *LONG])
def test_a_random_mix_with_kills_matches_a_model(box, seed, steps):
    model = Model(box, seed)
    for _ in range(steps):
        model.step()
    model.check()


@pytest.mark.parametrize("steps", [3, pytest.param(25, marks=pytest.mark.slow)])
def test_commands_at_once_wait_or_work(box, steps):
    box.create("--no-workspace")
    box.exec(FILL.format("~/d")).ok()
    box.call("snapshot", "dev", "base").ok()
    look = "ls ~/d | wc -l"

    def work(seed):
        chance = random.Random(seed)
        for step in range(steps):
            new = f"n{seed}-{step}"
            kind = ["exec", "fork", "snapshot", "restore", "kill"][
                chance.randrange(5) if step else seed % 5
            ]
            if kind == "fork":
                box.call("fork", chance.choice(["dev", "dev@base"]), new).ok()
                assert box.exec(look, name=new).ok() == "201"
                box.call("rm", new).ok()
            elif kind == "snapshot":
                box.call("snapshot", "dev", new).ok()
            elif kind == "restore":
                box.call("restore", "dev", "base").ok()
            elif kind == "kill":
                words = chance.choice([["restore", "dev", "base"], ["snapshot", "dev", new]])
                process = box.spawn([box.hutch, *words])
                time.sleep(chance.random() * 0.03)
                process.kill()
            assert box.exec(f"touch ~/{new}; {look}").ok() == "201"

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(work, range(5)))
    assert not box.path("~/d").exists() and len(sealed(box)) > 0
    box.call("rm", "dev").ok()
    wait_until_all_is_freed(box)
