"""Gives the state folder work to lose, and tells whether an operation under a fault has."""

import contextlib
import json
import os
import reprlib
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import finish
from island import LIBC, MNT_DETACH, check
from tracing import LIST_CALLS, NO_FAULT, Tracer

MS_REMOUNT = 32
ROOMY = b"size=16m,nr_inodes=4096"

HOST = {"a": "host\n", "gone": "host\n", "same/b": "host\n", "renewed/old": "host\n"}
FIRST = "echo one >a; mkdir new; seq 2000 >new/c; rm -r gone renewed; mkdir renewed"
SECOND = "echo two >a; echo two >same/d"
FRESH = "bash -c 'echo fresh >fresh && echo written'"
LEAVE_A_SNAPSHOT = "hutch run --cow --name spare true; hutch snapshot spare empty"

# A copy's second run is killed, so that its work is yet to be taken into the layer.
STOCKS = {
    "overlay": f"""hutch run --cow --name fix sh -c '{FIRST}'; hutch snapshot fix first
        hutch run --cow --name fix sh -c '{SECOND}'; {LEAVE_A_SNAPSHOT}""",
    "copy": f"hutch run --cow-copy --name fix sh -c '{FIRST}'; {LEAVE_A_SNAPSHOT}",
    "lasting": f"""hutch create fix --cow; hutch exec fix sh -c '{FIRST}; echo one >~/e'
        hutch stop fix""",
    "unapplied": f"hutch run --cow --name fix sh -c '{FIRST}; {SECOND}'",
}

OPERATIONS = {
    "run": ("overlay", f"exec hutch run --cow --name fix {FRESH}"),
    "copy": ("copy", f"exec hutch run --cow --name fix {FRESH}"),
    "unnamed": ("overlay", f"exec hutch run --cow-copy {FRESH}"),
    "snapshot": ("overlay", "exec hutch snapshot fix second"),
    "restore": ("overlay", "exec hutch restore fix first"),
    "fork": ("overlay", "exec hutch fork fix other"),
    "rm": ("overlay", "exec hutch rm spare"),
    "prune": ("copy", "exec hutch prune"),
    "apply": ("unapplied", "exec hutch apply fix"),
    "update": ("lasting", "exec hutch update fix --pids 99"),
    "exec": ("lasting", f"hutch start fix && hutch exec fix {FRESH} && hutch stop fix"),
}


@dataclass
class Room:
    """What is left free on the disk."""

    pages: int = 1000
    files: int = 1000


def contents(top):
    """The text of each file. What is no file is a whiteout, and has None."""
    paths = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
    return {str(at.relative_to(top)): at.read_text() if at.is_file() else None for at in paths}


def clear(folder):
    script = 'chmod -R u+rwX "$0" && find "$0" -mindepth 1 -delete'
    subprocess.run(["sh", "-c", script, folder], check=True)


@contextlib.contextmanager
def small_disk(box):
    """Puts the state folder on a tmpfs."""
    disk = box.mkdir("~/.local/state")
    check(LIBC.mount(b"small", bytes(disk), b"tmpfs", 0, ROOMY))
    try:
        os.chown(disk, box.uid, box.gid)
        yield disk
    finally:
        box.end_processes()
        check(LIBC.umount2(bytes(disk), MNT_DETACH))


class Store:
    def __init__(self, box, ledger, tools, disk, operation):
        self.box, self.ledger, self.disk, self.operation = box, ledger, disk, operation
        self.stock, self.script = OPERATIONS[operation]
        self.sandboxes, self.template = disk / "hutch/sandboxes", box.top / "template"
        self.tracer = Tracer(box, tools, os.path.realpath(shutil.which("bash")))
        box.env["PATH"] += f":{box.hutch.parent}"
        self.fill()
        subprocess.run(["chmod", "-R", "u+rwX", disk], check=True)
        subprocess.run(["cp", "-a", disk, self.template], check=True)

        self.before = self.picture()
        assert self.before["fix"]["new/c"] and not {"gone", "renewed/old"} & set(self.before["fix"])
        self.reset()
        self.operate(LIST_CALLS).ok()
        self.failures = list(self.past_start(self.tracer.failures()))
        self.kills = list(self.past_start(self.tracer.kills()))
        self.after = self.picture()

    def past_start(self, faults):
        """Until a process has named the sandboxes' folder or a layer, it can lose nothing."""
        begun = set()
        for fault in faults:
            process = fault.call.split(":")[0]
            if fault.path in [str(self.sandboxes), "layer"] or self.is_keeper(process):
                begun.add(process)
            if ":execve:" in fault.call:
                begun.discard(process)
            if process in begun:
                yield fault

    def is_keeper(self, process):
        """It is born with the sandbox open."""
        return self.operation == "exec" and process == "0.1.1"

    def fill(self):
        clear(self.box.workspace)
        for name, text in HOST.items():
            self.box.write(name, text)
        self.box.host(f"set -e; {STOCKS[self.stock]}").ok()
        if self.stock == "copy":
            running = self.box.start(f"{SECOND}; echo ready; read end", "--cow", "--name=fix")
            running.kill()
            finish(running)
            self.ledger.wait_for_processes()

    def reset(self):
        clear(self.disk)
        if self.stock == "unapplied":
            self.fill()
        else:
            subprocess.run(["cp", "-a", self.template / "hutch", self.disk], check=True)

    def resize(self, options):
        check(LIBC.mount(None, bytes(self.disk), None, MS_REMOUNT, options))

    def leave(self, room):
        disk = os.statvfs(self.disk)
        pages, files = disk.f_blocks - disk.f_bfree, disk.f_files - disk.f_ffree
        self.resize(b"nr_blocks=%d,nr_inodes=%d" % (pages + room.pages, files + room.files))

    def operate(self, fault):
        argv = [*self.tracer.prefix(fault), "sh", "-c", self.script]
        done = finish(self.box.spawn(argv))
        self.resize(ROOMY)
        is_lasting = self.stock == "lasting"
        self.ledger.wait_for_processes(lambda: is_lasting and self.box.call("stop", "fix"))
        return done

    def view(self, layer):
        words = (layer / "facts").read_text().split("\0")
        if "sealed" in words and "whole workspace" not in words:
            beneath = self.view(self.disk / "hutch/sealed" / words[words.index("sealed") + 1])
        else:
            beneath = contents(self.box.workspace)
        opaque = [at.name for at in layer.glob("0/*") if "user.overlay.opaque" in os.listxattr(at)]
        files = {name: text for name, text in beneath.items() if name.split("/")[0] not in opaque}
        files |= contents(layer / "0")
        files |= {f"~/{name}": text for name, text in contents(layer / "home").items()}
        return {name: text for name, text in files.items() if text is not None}

    def picture(self):
        """The host's files, and those that each sandbox and snapshot would show."""
        rows = json.loads(self.box.call("ls", "--json").ok())["sandboxes"]
        found = {"host": contents(self.box.workspace)}
        for row in rows:
            assert not row["problem"], row["problem"]
            name, folder = row["name"].split("-")[0], self.sandboxes / row["name"]
            found[name] = self.view(folder / "layer")
            found |= {f"{name}@{t}": self.view(folder / "snapshots" / t) for t in row["snapshots"]}
            if row["state"]:
                found[f"{name}'s options"] = (folder / "recipe").read_text()
        return found

    def litter(self):
        folders = (path for path in self.sandboxes.glob("*/*") if path.is_dir())
        found = [path for path in folders if path.name not in ["layer", "snapshots", "scratch"]]
        return found + [at for at in self.sandboxes.iterdir() if not (at / "layer/facts").exists()]

    def attempt(self, fault):
        self.reset()
        if isinstance(fault, Room):
            self.leave(fault)
            fault = NO_FAULT
        done = self.operate(fault)
        is_done = done.code == 0 or "written" in done.out
        self.tracer.check_ending(fault, done)
        if self.stock == "unapplied" and not is_done:
            again = self.box.call("apply", "fix")
            assert again.code == 0, f"after {done}: {again}"
            is_done = True
        elif self.stock != "unapplied":
            self.box.call("prune").ok()

        now = self.picture()
        if not is_done:
            now.get("fix", {}).pop("fresh", None)
            now.pop(self.box.workspace.name, None)
        for key in now.keys() | self.before.keys() | self.after.keys():
            allowed = [self.after.get(key)] + ([] if is_done else [self.before.get(key)])
            assert now.get(key) in allowed, f"{key} is {reprlib.repr(now.get(key))}: {done}"
        assert not self.litter(), f"it left {self.litter()}: {done}"
        return "done" if done.code == 0 else "failed"
