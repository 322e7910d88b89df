"""Drives the real binary. `host` runs a probe with no sandbox, to show that it can succeed."""

import json
import os
import shutil
import socket
import stat
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

SECRET = "made-up-secret"
IS_SANITIZED = "sanitized" in os.environ.get("HUTCH", "")
IS_THOROUGH = bool(os.environ.get("HUTCH_TEST_ALL"))

# A bound for a run that hangs, far above what any needs, even under emulation.
PATIENCE_S = 180


@dataclass
class Done:
    code: int
    out: str
    err: str

    def ok(self):
        assert self.code == 0, self
        return self.out.strip()

    def refused(self, *parts):
        assert self.code == 125 and self.out == "", self
        for part in parts:
            assert part in self.err, self


def need(*programs):
    """A missing program skips the test, or fails it under `make test-all`."""
    for program in programs:
        if not shutil.which(program, path="/usr/bin:/bin:/usr/sbin:/sbin"):
            give_up = pytest.fail if os.environ.get("HUTCH_TEST_COMPLETE") else pytest.skip
            give_up(f"needs {program}, which `make test-all` installs")


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


def finish(process, text=None):
    out, err = process.communicate(text, timeout=PATIENCE_S)
    assert "Sanitizer" not in (err or "") and "runtime error" not in (err or ""), err
    return Done(process.returncode, out, err)


def picture(top, skip=(".git",)):
    """The kind, mode and content of all that lies in a folder."""
    found = {}
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name not in skip]
        for path in (Path(folder, name) for name in folders + files if name not in skip):
            mode = path.lstat().st_mode
            readable = stat.S_ISREG(mode) and os.access(path, os.R_OK)
            content = os.readlink(path) if stat.S_ISLNK(mode) else readable and path.read_bytes()
            found[str(path.relative_to(top))] = (oct(mode), content)
    return found


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def is_watcher(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text() == "workspace-watch\n"
    except OSError:
        return False


def descendants(pid, with_watchers=False):
    """The workspace's watcher comes and goes by itself."""
    children = [child for child in children_of(pid) if with_watchers or not is_watcher(child)]
    return children + [deeper for child in children for deeper in descendants(child, with_watchers)]


class Box:
    def __init__(self, hutch, top, uid):
        self.hutch, self.top, self.uid = hutch, top, uid
        self.gid = os.getegid() if uid == os.geteuid() else uid
        self.home, self.workspace = top / "home", top / "project"
        self.env = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        self.processes = []
        top.chmod(0o755)
        os.chown(top, uid, self.gid)
        self.mkdir(self.home)
        self.mkdir(self.workspace)

    def path(self, name):
        name = str(name)
        return self.home / name[2:] if name.startswith("~/") else self.workspace / name

    def mkdir(self, name):
        path = Path(os.path.normpath(self.path(name)))
        if not path.exists():
            self.mkdir(path.parent)
            path.mkdir(0o755)
            os.chown(path, self.uid, self.gid)
        return path

    def write(self, name, text=SECRET, mode=0o644):
        path = self.mkdir(self.path(name).parent) / self.path(name).name
        path.write_text(text)
        os.chown(path, self.uid, self.gid)
        path.chmod(mode)
        return path

    def script(self, name, body):
        return self.write(name, f"#!/bin/sh\n{body}\n", 0o755)

    def read(self, name):
        return self.path(name).read_text()

    def as_user(self):
        if self.uid == os.geteuid():
            return {}
        return {"user": self.uid, "group": self.gid, "extra_groups": []}

    def spawn(self, argv, cwd=".", **how):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        how = {"env": self.env, **pipes, **self.as_user(), **how}
        argv = [str(word) for word in argv]
        process = subprocess.Popen(argv, cwd=self.path(cwd), text=True, errors="replace", **how)
        self.processes.append(process)
        return process

    def end_processes(self):
        for control in self.home.glob(".local/state/hutch/sandboxes/*/control"):
            self.call("stop", control.parent.name)
        for process in self.processes:
            process.kill()
            process.wait()

    def call(self, *words, **how):
        if not IS_SANITIZED or words[:1] not in [("create",), ("start",), ("fork",)]:
            return finish(self.spawn([self.hutch, *words], **how))
        # A sanitized broker keeps standard error for its reports, so a pipe would never end.
        with tempfile.TemporaryFile("w+") as errors:
            done = finish(self.spawn([self.hutch, *words], **how, stderr=errors))
            errors.seek(0)
            return Done(done.code, done.out, errors.read())

    def host(self, script, **how):
        return finish(self.spawn(["sh", "-c", script], **how))

    def sh(self, script, *options, **how):
        return self.call("run", *options, "--", "sh", "-c", script, **how)

    def python(self, source, *options, **how):
        return self.call("run", *options, "--", "python3", "-c", source, **how)

    def host_python(self, source, **how):
        return finish(self.spawn(["python3", "-c", source], **how))

    def start(self, script, *options, **how):
        """Starts a script that prints "ready", and waits for that."""
        process = self.spawn([self.hutch, "run", *options, "--", "sh", "-c", script], **how)
        assert process.stdout.readline() == "ready\n", finish(process)
        return process

    def recorded(self, *words):
        """Runs with --result, and returns what happened and the record of it."""
        path = self.top / "result.json"
        done = self.call("run", "--result", path, *words)
        return done, json.loads(path.read_text())

    def create(self, *options, name="dev", **how):
        self.call("create", name, *options, **how).ok()

    def exec(self, script, *options, name="dev", **how):
        return self.call("exec", name, *options, "--", "sh", "-c", script, **how)

    def start_exec(self, script, *options, name="dev"):
        """Like start(), in a lasting sandbox."""
        process = self.spawn([self.hutch, "exec", name, *options, "--", "sh", "-c", script])
        assert process.stdout.readline() == "ready\n", finish(process)
        return process

    def recorded_exec(self, script, *options):
        path = self.top / "result.json"
        return self.exec(script, "--result", path, *options), json.loads(path.read_text())

    def states(self):
        rows = json.loads(self.call("ls", "--json").ok())["sandboxes"]
        return {row["name"]: row["state"] for row in rows}

    def server(self, name="dev"):
        """The process that listens on a lasting sandbox's socket."""
        folder = os.open(self.home / ".local/state/hutch/sandboxes" / name, os.O_PATH)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as control:
            control.connect(f"/proc/self/fd/{folder}/control")
            os.close(folder)
            return control.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)

    def explain(self, *options, **how):
        return json.loads(self.call("explain", "--json", *options, **how).ok())

    def survivors(self):
        """The live processes that were started in this box's folders, or that name them."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if str(self.top) in os.readlink(entry / "cwd"):
                    found.append(int(entry.name))
            except OSError:
                continue
        return found
