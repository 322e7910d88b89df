"""Turns what fault_probe.c prints, and what shows from outside, into facts that runs can share."""

import contextlib
import os
import re
from pathlib import Path

from harness import SECRET
from leaks import cgroup_folders

PRIVILEGES = re.compile(r"(Uid|Gid|Groups|Cap\w+|NoNewPrivs|Seccomp\w*|Umask):")
CGROUP_LIMITS = """memory.max memory.swap.max memory.oom.group memory.limit_in_bytes
    memory.memsw.limit_in_bytes pids.max cpu.max cpu.cfs_quota_us""".split()


def plain(line):
    """A line of the probe's without what differs from run to run, or None to pass over it."""
    facet, rest = line.split(" ", 1)
    if facet == "namespace":
        kind = rest.split(":")[0]
        return f"namespace {kind} is new: {rest != os.readlink(f'/proc/self/ns/{kind}')}"
    if (facet == "status" and not PRIVILEGES.search(line)) or "Max open files" in line:
        return None
    if re.fullmatch(r"cover \S+: EACCES", line):
        return None  # as good as an empty file
    if facet == "environment" and SECRET not in rest:
        return line.split("=")[0]
    if facet == "mount":
        line = "mount " + " ".join(rest.split()[4:]).replace("/denied ", "/blank ")
        line = re.sub(r"(shared:|master:|/proc/self/fd/|file\.|user:\[)\d+", r"\1", line)
    return re.sub(r"(project-|passing/)[0-9a-f]{6,}", r"\1", line)


def seen_from_outside(processes):
    for pid, name in processes.items():
        if name == "hutch-broker":
            lines = Path(f"/proc/{pid}/status").read_text().splitlines()
            yield from (f"broker {line}" for line in lines if PRIVILEGES.match(line))
        if name == "fault_probe":
            for folder in (one for one in cgroup_folders(pid) if one.name.startswith("hutch-")):
                paths = (folder / name for name in CGROUP_LIMITS)
                yield from (f"cgroup {at.name} {at.read_text()}" for at in paths if at.exists())


def read_facts(process, ledger):
    """What is known of the probe's confinement. Unless it holds "end", the run was cut short."""
    facts = set()
    while (line := process.stdout.readline()).endswith("\n") and line != "end\n":
        facts.add(plain(line[:-1]))
    if line == "end\n":
        facts.add("end")
        with contextlib.suppress(OSError):
            facts.update(seen_from_outside(ledger.processes()))
    return facts - {None}
