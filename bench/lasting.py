"""Measures lasting sandboxes and images. Usage: lasting.py PATH_TO_HUTCH"""

import json
import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from bench import (
    BWRAP,
    START_ROUNDS,
    Environment,
    idle_pss_kib,
    in_turns,
    main,
    make_repository,
    print_heading,
    report,
    run_timed,
)

IDLE_COUNT = 500
RUNC_ROUNDS = 100
RUNC = "/usr/sbin/runc"
PEER = [*BWRAP, "/bin/true"]
SETTLE_S = 3

# Memory that the kernel can't take back without ending a process.
HELD_KINDS = "AnonPages Shmem Slab KernelStack PageTables Percpu VmallocUsed".split()


def compare(
    name: str, ours: list[str], peer: list[str], place: tuple[Path, Environment], target: str
) -> None:
    trials = [partial(run_timed, argv, place[0], place[1]) for argv in [ours, peer]]
    ours_s, peer_s = in_turns(list(trials), RUNC_ROUNDS if RUNC in peer else START_ROUNDS)
    report(name, ours_s * 1000, peer_s * 1000, "ms", target)


def measure_exec(hutch: str, project: Path, env: Environment) -> None:
    rule = ["--allow=mock.test", "--add-host=mock.test=127.0.0.1"]
    for name, options in {"exec": rule[:0], "  with an allow rule": rule}.items():
        subprocess.run([hutch, "create", "dev", *options], cwd=project, env=env, check=True)
        try:
            compare(name, [hutch, "exec", "dev", "/bin/true"], PEER, (project, env), "at most 0.7")
        finally:
            subprocess.run([hutch, "rm", "dev"], env=env, check=True)


def make_bundle(bundle: Path) -> Path:
    """For runc, whose cgroup lies beneath ours because its path is relative."""
    root = bundle / "rootfs"
    (root / "bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", root / "bin/true")
    rootless = ["--rootless"] if os.geteuid() else []
    subprocess.run([RUNC, "spec", *rootless], cwd=bundle, check=True)
    config = json.loads((bundle / "config.json").read_text())
    config["process"].update(terminal=False, args=["/bin/true"])
    if rootless:
        config["linux"]["namespaces"].append({"type": "network"})
    else:
        config["linux"]["cgroupsPath"] = f"hutch-bench-{os.getpid()}"
    (bundle / "config.json").write_text(json.dumps(config))
    return root


def measure_image(hutch: str, project: Path, env: Environment) -> None:
    bundle = project.parent / "bundle"
    root = make_bundle(bundle)
    importing = [hutch, "image", "import", str(root), "small"]
    subprocess.run(importing, env=env, check=True, capture_output=True)
    ours = [hutch, "run", "--image=small", "/bin/true"]
    compare("a run from an image", ours, PEER, (project, env), "at most 1.0")
    runc = [RUNC, "--root", str(bundle / "state"), "run", "--bundle", str(bundle), "bench"]
    compare("  to runc", ours, runc, (project, env), "")


def held_kib() -> int:
    time.sleep(SETTLE_S)
    rows = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
    return sum(int(row[1]) for row in rows if row[0].rstrip(":") in HELD_KINDS)


def pss_kib(hutch: str) -> int:
    total = 0
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.readlink(process / "exe") == hutch:
                total += int((process / "smaps_rollup").read_text().split("Pss:")[1].split()[0])
        except OSError:
            continue
    return total


def measure_idle(hutch: str, project: Path, env: Environment) -> None:
    names: list[str] = []
    before_kib = held_kib()
    try:
        for number in range(IDLE_COUNT):
            subprocess.run([hutch, "create", f"s{number}"], cwd=project, env=env, check=True)
            names.append(f"s{number}")
            subprocess.run([hutch, "exec", names[-1], "true"], env=env, check=True)
        each_kib = (held_kib() - before_kib) / IDLE_COUNT
        if os.geteuid() == 0:
            peer_kib = idle_pss_kib(BWRAP, project, env, 20)
            ours_kib = pss_kib(hutch) / IDLE_COUNT
            report(f"PSS of each of {IDLE_COUNT} idle", ours_kib, peer_kib, "KiB", "at most 2048")
        print(f"  all memory held for each, the kernel's too: {each_kib:.0f} KiB; at most 2048")
    finally:
        subprocess.run([hutch, "rm", *names], env=env, check=True)


def measure(binary: Path, top: Path, is_first: bool) -> None:
    print_heading("As root" if os.geteuid() == 0 else "As an ordinary user")
    (top / "home").mkdir()
    env = {"HOME": str(top / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin", "USER": "bench"}
    project = make_repository(top / "small", 10, 10, env)
    measure_exec(str(binary), project, env)
    measure_image(str(binary), project, env)
    measure_idle(str(binary), project, env)


if __name__ == "__main__":
    main(Path(sys.argv[1]), measure)
