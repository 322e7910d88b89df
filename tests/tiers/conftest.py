"""The same tests run on each tier, in a network namespace that has only a loopback."""

import json
import os
import platform
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import island
import pytest
from harness import finish
from mocks import Authority, Mocks

TIERS = ["process", "gvisor", "vm", "wasm", "landlock"]
ENGINES = {"gvisor": "runsc", "vm": f"qemu-system-{platform.machine()}", "wasm": "wasmer"}

# What a tier must refuse, with status 125 and its own name. The features are: dest, hide, protect,
# timeout, cpu-time, memory, pids, disk, cow, image, allow, secret, host-port, publish and lasting.
REFUSES = {
    "process": set(),
    "gvisor": set(),
    "vm": set(),
    "wasm": {"image", "allow", "secret", "host-port", "publish", "lasting"},
    "landlock": {
        *["dest", "hide", "protect", "cow", "image", "lasting"],
        *["allow", "secret", "host-port", "publish"],
    },
}

# What a tier has no notion of, and why. The features are: processes, signals, sockets, modes,
# getcwd, terminal size, line editing, private folders and covers.
LACKS = {
    "process": {},
    "gvisor": {"line editing": "the ptys of Debian 12's runsc know no erase key"},
    "vm": {},
    "wasm": {
        "processes": "a WASI module can't start a process",
        "signals": "a WASI module can't send or catch a signal",
        "sockets": "a WASI module can't open a socket",
        "modes": "a WASI module can't set a file's mode",
        "getcwd": "a WASI module's libc keeps the current folder to itself",
        "terminal size": "a WASI module can't ask for a terminal's size",
    },
    "landlock": {
        "private folders": "it has $HOME and $TMPDIR of its own, but can't mount them",
        "covers": "it can't mount a cover; see test_landlock.py",
    },
}


@pytest.fixture
def saved_boots(scratch):
    """Spares a box the first boot of each size that an earlier test has made."""
    shared, lent = scratch / "boots", []
    shared.mkdir(exist_ok=True)

    def link_all(source, target):
        for path in source.glob("boot-*"):
            if not (target / path.name).exists():
                path.chmod(0o644)
                os.link(path, target / path.name)

    def lend(box):
        box.mkdir("~/.local/state/hutch").chmod(0o700)
        lent.append(box.mkdir("~/.local/state/hutch/machines"))
        link_all(shared, lent[-1])

    yield lend
    for folder in lent:
        link_all(folder, shared)


ACCELERATORS = {}


def accelerator(box):
    """KVM if this user can boot a VM with it, and else emulation."""
    if box.uid not in ACCELERATORS:
        ACCELERATORS[box.uid] = os.environ.get("HUTCH_TEST_VM_ACCEL") or (
            "tcg" if box.call("run", "--isolation=vm", "--no-workspace", "true").code else "kvm"
        )
    return ACCELERATORS[box.uid]


class Tier:
    """Runs the probe. A step is a verb and its words, as a tuple or parted by spaces."""

    def __init__(self, name, box, probe):
        self.name, self.box = name, box
        self.options = [f"--isolation={name}"]
        if name == "vm":
            self.options.append(f"--vm-accel={accelerator(box)}")
        self.probe = Path(shutil.copy(probe, box.workspace))
        os.chown(self.probe, box.uid, box.gid)

    def has(self, feature):
        return feature not in LACKS[self.name]

    def needs(self, feature):
        if not self.has(feature):
            pytest.skip(LACKS[self.name][feature])

    def refuses(self, feature, *options):
        """Whether the table says that it does. If so, checks that."""
        lacks_cgroup = (self.name, feature) == ("landlock", "pids") and self.box.call(
            "explain", *self.options, *options
        ).code
        if feature not in REFUSES[self.name] and not lacks_cgroup:
            return False
        if feature == "lasting":
            done = self.box.call("create", "dev", *self.options, *options)
        else:
            done = self.run(["say ran"], *options)
        done.refused(f"--isolation {self.name}")
        return True

    def command(self, steps):
        split = (step.split() if isinstance(step, str) else step for step in steps)
        return [str(self.probe), *(str(word) for step in split for word in step)]

    def argv(self, steps, *options):
        return [self.box.hutch, "run", *self.options, *options, "--", *self.command(steps)]

    def run(self, steps, *options, **how):
        return finish(self.box.spawn(self.argv(steps, *options), **how))

    def start(self, steps, *options):
        """Waits for the probe to say "ready"."""
        process = self.box.spawn(self.argv(steps, *options))
        assert process.stdout.readline() == "ready\n", finish(process)
        return process

    def recorded(self, steps, *options):
        done = self.run(steps, *options, self.result_option())
        return done, self.result()

    def result_option(self):
        return f"--result={self.box.top / 'result.json'}"

    def result(self):
        return json.loads((self.box.top / "result.json").read_text())

    @staticmethod
    def answers(done):
        """One for each step; None where the step failed."""
        assert done.code == 0, done
        return [None if line[:1] == "!" else unquote(line) for line in done.out.splitlines()]

    def ask(self, steps, *options, **how):
        return self.answers(self.run(steps, *options, **how))

    def expect(self, table, *options, **how):
        """Runs the steps that are the keys of a table, whose values are the right answers."""
        done = self.run(table, *options, **how)
        assert dict(zip(table, self.answers(done), strict=True)) == table, done

    def ask_outside(self, steps):
        """With no sandbox, to show that the steps can succeed."""
        native = self.box.hutch.parent / "probes/probe"
        return self.answers(finish(self.box.spawn([native, *self.command(steps)[1:]])))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """An emulated VM is slow to start."""
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") else {}
        is_hung = "hung" in item.name
        if is_hung or (given.get("tier") == "vm" and "/test_vm.py::" not in item.nodeid):
            item.add_marker("costly")


@pytest.fixture(scope="session", autouse=True)
def own_network(scratch):
    island.enter(scratch)


@pytest.fixture(scope="session")
def build(scratch):
    """Compiles a C file once: for WASI if the name given ends in .wasm, and else statically."""
    folder = scratch / "probes"
    folder.mkdir(0o755)

    def compiled(source, name):
        is_wasm = name.endswith(".wasm")
        if is_wasm and not (shutil.which("clang") and Path("/usr/lib/wasm32-wasi").is_dir()):
            pytest.skip("needs clang, lld, wasi-libc and libclang-rt-dev-wasm32")
        if not (folder / name).exists():
            compiler = ["clang", "--target=wasm32-wasi"] if is_wasm else ["cc", "-static"]
            subprocess.run([*compiler, "-O1", "-o", folder / name, source], check=True)
        return folder / name

    return compiled


@pytest.fixture(params=TIERS)
def tier(request, box, saved_boots, build):
    name = request.param
    if name == "wasm":
        box.env["PATH"] += f":{request.getfixturevalue('fixtures')}/wasmer/env/bin"
    if name in ENGINES and not shutil.which(ENGINES[name], path=box.env["PATH"]):
        pytest.skip(f"needs {ENGINES[name]}")
    if name == "vm":
        saved_boots(box)
    source = Path(__file__).parent / "probe.c"
    native = build(source, "probe")
    return Tier(name, box, build(source, "probe.wasm") if name == "wasm" else native)


@pytest.fixture(scope="session")
def authority(scratch):
    return Authority(scratch / "tiers-authority")


@pytest.fixture
def mocks(authority):
    started = Mocks(authority)
    yield started
    started.close()
