"""Limits bite on the whole tree. Each load is bounded, so it is harmless if a limit fails."""

import json
import signal
import struct

import pytest
from harness import finish, need, wait_until

SPIN = "timeout 30 sh -c 'while :; do :; done'"


def assert_ended(done, result, code, outcome, flag):
    assert (done.code, result["exit_code"], result["outcome"]) == (code, code, outcome), done
    assert result["started"] and flag in result["message"] and result["message"] in done.err
    assert "finished" not in done.out


def test_timeout_ends_a_command_that_ignores_signals(box):
    script = "trap '' TERM; setsid sleep 60 & sleep 60; echo finished"
    assert_ended(
        *box.recorded("--timeout", "300ms", "sh", "-c", script), 124, "timeout", "--timeout"
    )
    assert box.survivors() == []


def test_timeout_lets_the_command_clean_up(box):
    done = box.sh("trap 'echo cleaned; exit 0' TERM; sleep 60 & wait", "--timeout", "2s")
    assert (done.code, done.out) == (124, "cleaned\n")


def test_timeout_holds_while_hutch_is_stopped(box):
    running = box.start("echo ready; sleep 600", "--timeout", "2s")
    running.send_signal(signal.SIGSTOP)
    wait_until(lambda: box.survivors() == [running.pid])
    running.send_signal(signal.SIGCONT)
    assert finish(running).code == 124


@pytest.mark.parametrize(
    "script",
    [
        f"{SPIN} & {SPIN}; wait",
        "timeout 30 sh -c 'while :; do (seq 100000 >/dev/null &) | cat; done'",
    ],
)
def test_cpu_time_counts_the_whole_tree(box, script):
    done, result = box.recorded("--cpu-time", "500ms", "sh", "-c", script + "; echo finished")
    assert_ended(done, result, 124, "cpu-time", "--cpu-time 500ms")
    assert result["cpu_ms"] >= 500


def test_sleep_is_no_cpu_time(box):
    box.sh("sleep 1.2", "--cpu-time", "1s").ok()


HOGS = {
    "one process": "hog = b'x' * (300 << 20)",
    "many processes": "os.fork(); os.fork(); os.fork(); hog = b'x' * (40 << 20)",
    "temp files": "open('/dev/shm/hog', 'wb').writelines([b'x' * (1 << 20)] * 300)",
    "memfd": "fd = os.memfd_create('x'); [os.write(fd, b'x' * (1 << 20)) for _ in range(300)]",
    "detached segments": """
libc = ctypes.CDLL(None); libc.shmat.restype = ctypes.c_void_p
for _ in range(30):
    at = libc.shmat(libc.shmget(0, 10 << 20, 0o1600), None, 0)
    ctypes.memset(at, 1, 10 << 20); libc.shmdt(ctypes.c_void_p(at))""",
    "first thread gone": """
def grow():
    time.sleep(0.2); hog = b'x' * (300 << 20); time.sleep(3); os._exit(0)
threading.Thread(target=grow).start(); ctypes.CDLL(None).pthread_exit(None)""",
}


@pytest.mark.parametrize("hog", HOGS)
def test_memory_counts_the_whole_tree(box, hog):
    source = f"import ctypes, os, threading, time\n{HOGS[hog]}\ntime.sleep(20); print('finished')"
    done, result = box.recorded("--memory", "100M", "python3", "-c", source)
    assert_ended(done, result, 137, "out-of-memory", "--memory 100M")
    assert ("by supervision" in done.err) == (result["limits"]["memory"] == "supervised")


def on_a_small_machine(box, *words):
    """Has sysinfo(2) tell hutch, and no other process, that there are 128M of RAM."""
    need("strace")
    box.env["ASAN_OPTIONS"] = "detect_leaks=0"  # the leak checker can't run under a tracer
    lie = f"inject=sysinfo:poke_exit=@arg1={struct.pack('5Q', 0, 0, 0, 0, 128 << 20).hex()}"
    strace = ["strace", "-qqq", "-o/dev/null", "-e", "trace=sysinfo", "-e", lie]
    done = finish(box.spawn([*strace, box.hutch, "run", "--result=../result", *words]))
    return done, json.loads(box.read("../result"))


@pytest.mark.parametrize("hog", ["one process", "many processes", "memfd", "detached segments"])
def test_memory_has_a_bound_with_no_flag(box, hog):
    source = f"import ctypes, os, sys, time\n{HOGS[hog]}\ntime.sleep(int(sys.argv[1]))"
    done, result = on_a_small_machine(box, "python3", "-c", source, "20")
    assert_ended(done, result, 137, "out-of-memory", "--memory 95M (the default)")
    on_a_small_machine(box, "--memory=none", "python3", "-c", source, "1")[0].ok()
    on_a_small_machine(box, "sleep", "0.2")[0].ok()


def test_memory_that_is_shared_or_only_reserved_counts_once(box):
    source = """
import mmap, os, time
hog, reserved = b'x' * (50 << 20), mmap.mmap(-1, 1 << 30, flags=mmap.MAP_PRIVATE)
os.fork(); os.fork(); os.fork(); time.sleep(0.5)"""
    done, result = box.recorded("--memory", "150M", "python3", "-c", source)
    assert done.code == 0 and 50 << 20 < result["peak_memory_bytes"] < 150 << 20


def test_runtimes_can_see_the_memory_limit(box):
    if box.explain("--memory=256M")["limits"]["memory"]["enforced"] != "kernel":
        pytest.skip("no cgroup is available")
    script = (
        "cd /sys/fs/cgroup; f=$(ls memory.max memory/memory.limit_in_bytes); cat $f; echo -1 >$f"
    )
    done = box.sh(script, "--memory=256M")
    assert done.code != 0 and int(done.out) == 256 << 20


FORKS = """
import os, time
count = 1
try:
    while count < 40:
        if os.fork() == 0:
            time.sleep(30); os._exit(0)
        count += 1
except BlockingIOError:
    pass
print(count)
"""


def test_pids_counts_this_sandbox_alone(box):
    box.start("for i in $(seq 20); do sleep 60 & done; echo ready; wait")
    assert box.python(FORKS, "--pids", "10").ok() == "10"
    assert box.python(FORKS, "--pids", "none").ok() == "40"


def test_defaults_bound_processes_temp_space_and_memory(box):
    source = """
import os, resource
temp = os.statvfs('/tmp')
print(resource.getrlimit(resource.RLIMIT_NPROC)[1], temp.f_blocks * temp.f_frsize, temp.f_files,
      os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE'))"""
    done, result = box.recorded("python3", "-c", source)
    tasks, temp_bytes, temp_files, ram = map(int, done.ok().split())
    assert 0 < tasks <= 4097 and 0 < temp_bytes < ram / 3 and temp_files > 0
    assert result["limits"]["pids"] == result["limits"]["temp"] == "kernel"

    plan = box.explain()
    assert result["limits"] == {name: one["enforced"] for name, one in plan["limits"].items()}
    assert result["limits"]["disk"] == "supervised" and done.err == ""
    has_gap = any("--memory" in gap for gap in plan["gaps"])
    assert result["limits"]["memory"] == ("supervised" if has_gap else "kernel")
    assert box.recorded("--no-workspace", "true")[1]["limits"]["disk"] == "kernel"
    assert box.recorded("--memory=none", "--disk=none", "true")[1]["limits"] == {"pids": "kernel"}


def test_cpus_holds_the_tree_back(box):
    spin = "timeout 2 sh -c 'while :; do :; done'"
    done, result = box.recorded("--cpus", "0.2", "sh", "-c", f"{spin} & {spin}; wait")
    assert done.code == 0 and "cpus" in result["limits"]
    assert result["cpu_ms"] < 0.2 * result["wall_ms"] + 400


FILLS = {
    "temp": "head -c 60M /dev/zero >/tmp/fill",
    "workspace": "head -c 60M /dev/zero >fill",
    "both, each within the limit": "head -c 7M /dev/zero | tee fill >~/fill",
    "grant": "for i in $(seq 60); do head -c 1M /dev/zero >/out/$i; done",
    "deleted file": "exec 3>fill; rm fill; head -c 60M /dev/zero >&3",
    "closed folder": "mkdir d; exec 3>d/fill; chmod 0 d; head -c 60M /dev/zero >&3",
    "reserved": "fallocate -x -l 60M fill",
}


@pytest.mark.parametrize("fill", FILLS)
def test_disk_counts_all_that_is_written(box, fill):
    options = ["--disk", "10M", "--write", f"{box.mkdir('../out')}:/out"]
    done, result = box.recorded(*options, "sh", "-c", FILLS[fill] + "; sleep 20; echo finished")
    assert_ended(done, result, 137, "disk-full", "--disk 10M")


def test_disk_catches_a_quick_run_and_redirected_output(box):
    assert box.sh("head -c 2M /dev/zero >fill", "--disk", "1M").code == 137
    assert box.host(f"{box.hutch} run --disk 1M head -c 2M /dev/zero >~/log").code == 137


def test_disk_sees_into_a_folder_that_is_closed_from_the_start(box):
    script = "mkdir -m 300 closed; head -c 60M /dev/zero >closed/fill; sleep 20"
    assert box.sh(script, "--disk", "10M").code == 137


def test_disk_ignores_what_was_there_and_what_others_write(box):
    box.host("head -c 20M /dev/zero >old").ok()
    script = "echo ready; read go; echo x >>old; mv old older; head -c 5M /dev/zero >new; sleep 0.2"
    running = box.start(script, "--disk", "10M")
    box.host("head -c 30M /dev/zero >~/others").ok()
    finish(running, "\n").ok()


@pytest.mark.parametrize(
    "script",
    [
        "dd if=/dev/zero of=file bs=256k count=16 oflag=direct",
        "dd if=old of=/dev/null bs=256k iflag=direct",
        "dd if=/dev/zero of=file bs=256k count=16 conv=fsync",
    ],
)
def test_io_rate_holds_the_tree_back_or_is_refused(box, script):
    box.host("head -c 4M /dev/zero >old; sync old").ok()
    done, result = box.recorded("--io-rate", "4M", "sh", "-c", script)
    if not result["started"]:
        assert box.uid != 0
        done.refused("io controller")
    else:
        # A limit can only make it slower, so a busy machine can't fail this.
        assert done.code == 0 and result["wall_ms"] > 600


def test_io_rate_covers_output_that_hutch_relays(root_box):
    run = f"{root_box.hutch} run --io-rate 1M --result ../result head -c 2M /dev/zero >~/out"
    root_box.host(run).ok()
    assert json.loads(root_box.read("../result"))["wall_ms"] > 1200
    assert root_box.path("~/out").stat().st_size == 2 << 20


def test_work_done_for_the_command_is_its_cpu_time(box):
    source = "import os\nfor _ in range(200000): os.chmod('.', 0o2755)\nprint('finished')"
    done, result = box.recorded("--cpu-time", "300ms", "python3", "-c", source)
    assert_ended(done, result, 124, "cpu-time", "--cpu-time")


def test_buffered_writes_are_paced_where_the_kernel_does_not(root_box):
    script = "for i in $(seq 8); do head -c 1M /dev/zero >$i; sleep 0.03; done"
    done, result = root_box.recorded("--io-rate", "4M", "sh", "-c", script)
    assert done.code == 0
    assert result["limits"]["io-rate"] == "kernel" or result["wall_ms"] > 1200
