"""A small Debian stands in for the host's system folders, which are too large to copy in a test."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import island
from harness import Box

MIRROR = "mirror.test"
REPLACED = ["usr", "etc", "var/lib", "var/cache", "var/log"]
LEFT_OUT = ["lib/*/gconv", "share/doc", "share/info", "share/locale", "share/man/*"]


class Host:
    def __init__(self, top, fixtures, programs):
        self.top, self.packages = top, fixtures / "debian" / "packages"
        top.chmod(0o755)
        archive = fixtures / "debian" / "root.tar"
        parts = [f"./{name}" for name in [*REPLACED, "bin", "lib", "lib64", "sbin"]]
        how = ["--numeric-owner", *(f"--exclude=./usr/{name}/*" for name in LEFT_OUT)]
        subprocess.run(["tar", *how, "-C", top, "-xf", archive, *parts], check=True)
        self.lend([*programs, *Path("/usr/bin").glob("new[ug]idmap")])
        self.write("/etc/apt/sources.list", f"deb [trusted=yes] http://{MIRROR}/ ./\n")
        index = (self.packages / "Packages").read_text()
        self.write(f"/var/lib/apt/lists/{MIRROR}_._Packages", index)

    def lend(self, programs):
        """Copies what hutch needs to run there."""
        for program in programs:
            listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
            for library in map(Path, re.findall(r"=> (/\S+)", listing)):
                if not self.path(library).exists():
                    shutil.copy(library, self.path("/usr/local/lib"))
            if program.is_relative_to("/usr"):
                shutil.copy(program, self.path(program))
        subprocess.run(["/sbin/ldconfig", "-r", self.top], check=True)

    def path(self, name):
        return self.top / str(name).lstrip("/")

    def write(self, name, text, mode=0o644):
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def append(self, name, text):
        if text not in self.path(name).read_text():
            self.write(name, self.path(name).read_text() + text)

    def facts(self):
        """Any change to a file shows here."""
        return {path: path.lstat().st_ctime_ns for path in self.top.rglob("*")}


class Guest(Box):
    """A box whose processes take `host` for their machine."""

    def __init__(self, box, host, state, has_range):
        self.__dict__.update(box.__dict__)
        self.machine, self.state = host, self.mkdir(state)
        self.env["XDG_STATE_HOME"] = str(state)
        if has_range:
            host.append("/etc/passwd", f"ranged:*:{self.uid}:{self.uid}::/:/bin/sh\n")
            for name in ["/etc/subuid", "/etc/subgid"]:
                host.append(name, f"ranged:{island.FIRST_SUBORDINATE_ID}:65536\n")

    def as_user(self):
        return {"preexec_fn": self.move_in}

    def move_in(self):
        island.check(island.LIBC.unshare(island.CLONE_NEWNS))
        for name in REPLACED:
            source, target = bytes(self.machine.path(name)), f"/{name}".encode()
            island.check(island.LIBC.mount(source, target, None, island.MS_BIND, None))
        os.setgroups([])
        os.setgid(self.gid)
        os.setuid(self.uid)

    def sudo(self, script, *options, **how):
        return self.sh(script, "--sudo", *options, **how)

    def as_root(self, script):
        self.write("script", script)
        return self.sudo("sudo sh -e script")

    def copies(self, outlines=False):
        stored = (self.state / "hutch" / "systems").iterdir()
        return sorted(path for path in stored if ("-outline-" in path.name) == outlines)
