"""Measures the tiers against their bare engines. Usage: tiers.py PATH_TO_HUTCH"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import Environment, in_turns, main, make_repository, print_heading, report, run_timed

GVISOR_ROUNDS = 30
VM_ROUNDS = 7
EXEC_ROUNDS = 100

TRIVIAL_INIT = "#include <sys/reboot.h>\nint main(void) { return reboot(RB_AUTOBOOT); }\n"
BARE_MACHINE = "microvm,rtc=on,pit=on,pic=on"
BARE_OPTIONS = "console=ttyS0 quiet panic=-1 reboot=t"


def measure_gvisor(hutch: str, project: Path, env: Environment) -> None:
    bare = [shutil.which("runsc") or "runsc", "--rootless", "--network=none", "--ignore-cgroups"]
    commands = [[hutch, "run", "--isolation=gvisor", "/bin/true"], [*bare, "do", "/bin/true"]]
    ours_s, peer_s = in_turns(
        [partial(run_timed, a, project, env) for a in commands], GVISOR_ROUNDS
    )
    report("gvisor, to runsc do", ours_s * 1000, peer_s * 1000, "ms", "at most 1.2")


def make_initramfs(folder: Path) -> Path:
    compiler = ["cc", "-static", "-Os", "-xc", "-", "-o", "init"]
    subprocess.run(compiler, input=TRIVIAL_INIT, text=True, cwd=folder, check=True)
    pack = "echo init | busybox cpio -o -H newc >initramfs 2>/dev/null"
    subprocess.run(pack, shell=True, cwd=folder, check=True)
    return folder / "initramfs"


def find_kernel() -> Path:
    """The one that hutch prefers."""
    return max(Path("/boot").glob("vmlinuz-*"), key=lambda path: ("-cloud" in path.name, path.name))


def counter_khz() -> int:
    """An emulated guest is slow to find this out, and hutch tells its own."""
    line = Path("/proc/cpuinfo").read_text().split("cpu MHz")[1].splitlines()[0]
    return int(float(line.split(":")[1]) * 1000)


def measure_vm(hutch: str, project: Path, env: Environment) -> None:
    accel = os.environ.get("HUTCH_BENCH_ACCEL", "tcg")
    options = ["--isolation=vm", f"--vm-accel={accel}"]
    bare = [
        *[shutil.which("qemu-system-x86_64") or "qemu", "-M", BARE_MACHINE, "-accel", accel],
        *["-m", "512", "-nodefaults", "-display", "none", "-serial", "null", "-no-reboot"],
        *["-kernel", str(find_kernel()), "-initrd", str(make_initramfs(project.parent))],
        *["-append", f"{BARE_OPTIONS} tsc_early_khz={counter_khz()}"],
    ]
    run = partial(run_timed, [hutch, "run", *options, "/bin/true"], project, env)

    def run_first() -> float:
        subprocess.run([hutch, "prune"], env=env, check=True, stdout=subprocess.DEVNULL)
        return run()

    trials: list[Callable[[], float]] = [run_first, run, partial(run_timed, bare, project, env)]
    first_s, ours_s, peer_s = in_turns(trials, VM_ROUNDS)
    report(
        f"vm ({accel}), to bare QEMU's boot", ours_s * 1000, peer_s * 1000, "ms", "1.2, then 0.3"
    )
    report("  the first, which saves a boot", first_s * 1000, peer_s * 1000, "ms", "")

    subprocess.run([hutch, "create", "dev", *options], cwd=project, env=env, check=True)
    try:
        argv = [hutch, "exec", "dev", "/bin/true"]
        (exec_s,) = in_turns([partial(run_timed, argv, project, env)], EXEC_ROUNDS)
    finally:
        subprocess.run([hutch, "rm", "dev"], env=env, check=True)
    report("exec in a VM, to bare QEMU's boot", exec_s * 1000, peer_s * 1000, "ms", "under 0.05")
    report("  to a start from the saved boot", exec_s * 1000, ours_s * 1000, "ms", "")


def measure(binary: Path, top: Path, is_first: bool) -> None:
    print_heading("As root" if os.geteuid() == 0 else "As an ordinary user")
    (top / "home").mkdir()
    env = {"HOME": str(top / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin", "USER": "bench"}
    project = make_repository(top / "small", 10, 10, env)
    measure_gvisor(str(binary), project, env)
    if os.uname().machine == "x86_64":
        measure_vm(str(binary), project, env)


if __name__ == "__main__":
    main(Path(sys.argv[1]), measure)
