"""Guards that stand behind others, so that no ordinary probe would miss them."""

import os
import signal
from pathlib import Path

import pytest
from harness import finish, wait_until
from tracing import LIST_CALLS, Tracer, matching


def probe(box, tools, *options, **how):
    done = box.call("run", "--read", tools, *options, tools / "fault_probe", **how)
    return done.ok().splitlines()


def pid_of(ledger, wanted):
    [pid] = (pid for pid, name in ledger.processes().items() if name == wanted)
    return pid


def need_landlock(box):
    if box.explain()["landlock_abi"] == 0:
        pytest.skip("this kernel has no Landlock")


def test_landlock_adds_a_layer(box, tools):
    def layers(lines):
        return next(int(line.split()[-1]) for line in lines if line.startswith("landlock"))

    need_landlock(box)
    outside = box.host(f"setpriv --no-new-privs {tools}/fault_probe").ok().splitlines()
    assert layers(probe(box, tools)) == layers(outside) + 1


def test_uid_0_is_locked_out_of_capabilities(box, tools):
    no_root, no_ambient = 0x03, 0xC0
    assert f"privileges securebits {no_root | no_ambient}" in probe(box, tools)


def test_the_command_has_a_session_of_its_own(box, tools):
    assert "session own 1" in probe(box, tools)


def test_a_crash_dumps_no_core(box):
    source = "import resource; print(resource.getrlimit(resource.RLIMIT_CORE)[1])"
    assert box.python(source).ok() in ["0", "1"]


def test_roots_groups_are_dropped(root_box):
    script, how = "grep Groups /proc/self/status", {"extra_groups": [4321]}
    assert root_box.host(script, **how).ok() == "Groups:\t4321"
    assert root_box.sh(script, **how).ok() == "Groups:"


def test_mounts_honour_no_setuid_bit_and_no_device(box):
    lines = box.sh("cat /proc/self/mountinfo").ok().splitlines()
    flags = {line.split()[4]: line.split()[5].split(",") for line in lines}
    honouring = [path for path in flags if "nosuid" not in flags[path]]
    assert [path for path in honouring if not path.startswith("/proc/")] == []  # masks
    assert "nodev" in flags["/usr"] and "nodev" in flags[str(box.workspace)]
    assert "ro" in flags["/proc/sys"]


def test_unusual_sockets_are_refused(box):
    # No kernel knows this flag, so none makes a socket or loads a module.
    source = """
import errno, socket
for family, protocol in [(socket.AF_VSOCK, 0), (socket.AF_INET, socket.IPPROTO_SCTP)]:
    try:
        socket.socket(family, socket.SOCK_STREAM | 0x1000, protocol)
    except OSError as error:
        print(errno.errorcode[error.errno])"""
    assert box.host_python(source).ok().split() == ["EINVAL", "EINVAL"]
    assert box.python(source).ok().split() == ["EAFNOSUPPORT", "EPROTONOSUPPORT"]


def test_space_cannot_be_reserved_under_a_disk_limit(box):
    assert box.sh("fallocate -l 4K file").code == 0
    assert "not supported" in box.sh("fallocate -l 4K file", "--disk=1M").err


@pytest.mark.parametrize("name", ["hutch-init", "hutch-broker"])
def test_a_stopped_process_dies_with_hutch(box, ledger, name):
    """It can't see its channel close. In a session of its own, it gets no SIGHUP either."""
    running = box.start("echo ready; read end", "--allow=a.test")
    pid = pid_of(ledger, name)
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: "\nState:\tT" in Path(f"/proc/{pid}/status").read_text())
    running.kill()
    running.wait()
    ledger.wait_for_processes()


def test_a_folder_that_is_swapped_during_the_start_is_not_shared(box, ledger):
    data, other = box.mkdir("../data"), box.mkdir("../other")

    # hutch has checked the grants when it starts init, and then waits for the variables.
    running = box.spawn(
        ["sh", "-c", f"cat | {box.hutch} run --read {data} --env-file /dev/stdin id"]
    )
    wait_until(lambda: "hutch-init" in ledger.processes().values())
    other.rename(data)
    finish(running, "").refused("was replaced")


def test_the_broker_is_closed_to_its_user_and_bounded(box, ledger):
    box.start("echo ready; read end", "--allow=a.test")
    folder = Path(f"/proc/{pid_of(ledger, 'hutch-broker')}")
    assert (folder / "mem").stat().st_uid != (folder / "task").stat().st_uid
    if "libasan" not in box.host(f"ldd {box.hutch}-broker").ok():
        assert "unlimited" not in box.host(f"grep 'Max data' {folder}/limits").ok()


def test_the_broker_does_not_serve_without_landlock(box, tools):
    need_landlock(box)
    tracer = Tracer(box, tools, tools / "fault_probe")
    words = [box.hutch, "run", "--allow=a.test", "true"]
    finish(box.spawn([*tracer.prefix(LIST_CALLS), *words])).ok()
    faults = matching(tracer.failures(), "landlock_restrict_self")
    said = [finish(box.spawn([*tracer.prefix(fault), *words])).err for fault in faults]
    assert any("hutch-broker: cannot apply Landlock" in text for text in said)


def test_a_server_takes_no_requests_from_another_pid_namespace(box):
    box.create()
    script = f"{box.hutch} exec dev echo ran"
    apart = "unshare --pid --fork" + (" --map-current-user" if box.uid else "")
    assert box.host(script).ok() == "ran"
    box.host(f"{apart} {script}").refused("takes no requests")


def test_a_cgroup_has_the_processor_limit(box):
    if box.explain("--cpus=0.5")["limits"]["cpus"]["enforced"] != "kernel":
        pytest.skip("no cgroup is available")
    done = box.sh("cd /sys/fs/cgroup; cat cpu.max cpu*/cpu.cfs_quota_us", "--cpus=0.5")
    assert done.out.split()[0] == "50000"
