"""Each limit bites on cgroup v2, in a scope from systemd. Every load is bounded."""

import os
from pathlib import Path

from harness import wait_until

SPIN = "timeout 6 sh -c 'while :; do :; done'"
HOG = "head -c 200M /dev/zero | tail -c 200M >/dev/null"
DROP_IN = Path("/etc/systemd/system/user@.service.d/delegate.conf")


def leftovers():
    """Unlike a glob, a walk passes over a folder that has just gone."""
    return [folder for folder, _, _ in os.walk("/sys/fs/cgroup") if "/hutch-" in folder]


def test_memory(login):
    done, result = login.run("--memory 64M", HOG)
    assert (done.code, result["outcome"]) == (137, "out-of-memory"), done
    assert result["limits"]["memory"] == "kernel" and result["scope_ms"] > 0
    done, result = login.run("", HOG)
    assert done.code == 0 and result["limits"]["memory"] == "kernel"
    assert result["peak_memory_bytes"] > 200 << 20
    wait_until(lambda: not leftovers())


def test_processes_that_start_before_the_scope_is_there_cost_it_no_limit(login):
    options = "--memory 64M --cow --allow a.test --add-host a.test=127.0.0.1"
    done, result = login.run(options, "cat /sys/fs/cgroup/memory.max")
    assert done.ok() == str(64 << 20) and result["limits"]["memory"] == "kernel"


def test_pids(login):
    forks = "for i in $(seq 20); do sleep 20 & done; echo all"
    done, result = login.run("--pids 8", forks)
    assert "all" not in done.out and result["limits"]["pids"] == "kernel"
    assert login.run("--pids 40", forks)[0].ok() == "all"


def test_cpus(login):
    done, result = login.run("--cpus 0.1", f"{SPIN} & {SPIN}; wait; cat /sys/fs/cgroup/cpu.stat")
    assert result["limits"]["cpus"] == "kernel" and "nr_throttled 0" not in done.ok()
    assert result["cpu_ms"] < 0.1 * result["wall_ms"] + 500


def test_cpu_time_counts_children_that_nobody_waits_for(login):
    script = "timeout 100 sh -c 'while :; do (seq 3000 >/dev/null &) | cat; done'"
    done, result = login.run("--cpu-time 2s", script)
    assert (done.code, result["outcome"]) == (124, "cpu-time") and result["cpu_ms"] >= 2000


def test_timeout_and_disk(login):
    assert login.run("--timeout 2s", "sleep 100")[1]["outcome"] == "timeout"
    fill = "head -c 30M /dev/zero >fill; sleep 100"
    assert login.run("--disk 10M", fill)[1]["outcome"] == "disk-full"


def test_io_rate_once_the_advice_is_followed(login, root):
    write = "dd if=/dev/zero of=file bs=64k count=32 conv=fsync"
    if login.user != "root":
        login.run("--io-rate 200K", write)[0].refused("Delegate=cpu io memory pids")
        DROP_IN.parent.mkdir(exist_ok=True)
        DROP_IN.write_text("[Service]\nDelegate=cpu io memory pids\n")
    restart = "systemctl daemon-reload; systemctl restart user@$(id -u tester)"
    try:
        root(restart).ok()
        done, result = login.run("--io-rate 200K", write)
    finally:
        DROP_IN.unlink(missing_ok=True)
        root(restart).ok()
    assert done.code == 0 and result["limits"]["io-rate"] == "kernel" and result["wall_ms"] > 8000


def test_a_lasting_sandbox_keeps_its_limit_from_login_to_login(login):
    login.sh("hutch create dev --memory 64M").ok()
    try:
        assert login.sh(f"hutch exec dev -- sh -c '{HOG}'").code == 137
        login.sh("hutch stop dev && hutch update dev --memory 512M && hutch start dev").ok()
        login.sh(f"hutch exec dev -- sh -c '{HOG}'").ok()
    finally:
        login.sh("hutch stop dev; hutch rm dev").ok()
    wait_until(lambda: not leftovers())


def test_without_linger_a_lasting_sandbox_stops_at_log_out_and_keeps_its_files(tester, root):
    tester.sh("hutch create dev && hutch exec dev -- sh -c 'echo kept >~/file'").ok()
    try:
        root("loginctl disable-linger tester").ok()
        wait_until(lambda: not leftovers())
    finally:
        root("loginctl enable-linger tester").ok()
    assert "stopped" in tester.sh("hutch ls").ok()
    assert tester.sh("hutch start dev && hutch exec dev -- sh -c 'cat ~/file'").ok() == "kept"
    tester.sh("hutch stop dev; hutch rm dev").ok()


def test_a_killed_hutch_leaves_no_cgroup(login):
    script = "hutch run -- sh -c 'touch up; sleep 100' & until [ -e up ]; do sleep 0.1; done"
    assert "hutch-" in login.sh(f"{script}; cat /proc/$!/cgroup; kill -9 $!").ok()
    wait_until(lambda: not leftovers())


def test_each_job_of_a_batch_has_its_own_limit(login):
    jobs = "".join(f'{{"command": "{HOG}", "memory": "{size}"}}\n' for size in ["64M", "512M"])
    (login.folder / "jobs").write_text(jobs)
    first, second = login.sh("hutch batch -j1 jobs").out.splitlines()
    assert (
        '"out-of-memory"' in first and '"exit_code":0' in second and '"memory":"kernel"' in second
    )
