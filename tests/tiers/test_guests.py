"""What only a tier with a kernel of its own has to get right: the engine, and lasting guests."""

import json
import os
import platform
import signal
import socket
from pathlib import Path

import island
import pytest
from harness import PATIENCE_S, SECRET, descendants, finish, wait_until

pytestmark = pytest.mark.parametrize("tier", ["gvisor", "vm"], indirect=True)

PROGRAMS = {"gvisor": "runsc", "vm": "qemu-system-x86_64"}


SERVER = """
import socket
listener = socket.create_server(("127.0.0.1", 3000))
print("ready")
peer = listener.accept()[0]
peer.sendall(b"hello")
print(peer.recv(3).decode())
"""


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}


def running(top, *programs):
    """The processes beneath `top` that run one of those programs."""

    def program_of(pid):
        words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
        return Path(words[0]).name

    return [pid for pid in descendants(top) if program_of(pid).startswith(programs)]


def is_gone(pid):
    return not Path(f"/proc/{pid}").exists()


def test_the_kernel_is_another_and_the_engine_is_confined(box, tier):
    process = tier.start(["say ready", ("sh", "uname -rv"), "line"])
    assert process.stdout.readline().strip() != f"{platform.release()} {platform.version()}%0A"
    engines = running(process.pid, PROGRAMS[tier.name], "virtiofsd")
    assert engines
    for pid in engines:
        status = status_of(pid)
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
        assert status["Uid"].split()[0] != "0" and len(status["NSpid"].split()) > 1
        if tier.name == "vm":
            assert int(status["CapEff"], 16) == 0
    finish(process, "\n").ok()


def test_a_crashed_engine_is_reported_and_leaves_nothing(box, tier):
    process = tier.start(["say ready", "linger"], tier.result_option())
    all_of_it = descendants(process.pid)
    os.kill(running(process.pid, PROGRAMS[tier.name])[0], signal.SIGKILL)
    done = finish(process)
    assert done.code == 125 and "killed by signal 9" in done.err, done
    assert (tier.result()["outcome"], tier.result()["started"]) == ("error", True)
    assert all(map(is_gone, all_of_it))


def test_a_hung_engine_is_reported_and_leaves_nothing(box, tier):
    process = tier.start(["say ready", "linger"])
    all_of_it = descendants(process.pid)
    for pid in running(process.pid, PROGRAMS[tier.name]):
        os.kill(pid, signal.SIGSTOP)
    done = finish(process)
    assert done.code == 125 and "has hung" in done.err, done
    assert all(map(is_gone, all_of_it))


def test_a_missing_engine_names_its_package(box, tier):
    def hide_engine():
        program = f"/usr/bin/{PROGRAMS[tier.name]}".encode()
        island.check(island.LIBC.unshare(island.CLONE_NEWNS))
        island.check(island.LIBC.mount(b"/dev/null", program, None, island.MS_BIND, None))

    how = {"preexec_fn": hide_engine, "user": None, "group": None}
    advice = f"apt-get install {'runsc' if tier.name == 'gvisor' else 'qemu-system-x86'}"
    tier.run(["say ran"], **how).refused(advice)
    checks = json.loads(box.call("doctor", "--json", **how).ok())["checks"]
    assert advice in {check["name"]: check["fix"] for check in checks}[f"isolation-{tier.name}"]


def test_what_it_cannot_honour_is_refused(box, tier):
    for option in ["--setup=true", "--read=/sys/kernel", *["--sudo"] * (tier.name == "gvisor")]:
        tier.run(["say ran"], option).refused(f"--isolation {tier.name}")


def test_services_outlive_their_command_and_others_time_limits(box, tier):
    box.create(*tier.options)
    box.exec("sleep 101 &").ok()
    done, record = box.recorded_exec("(setsid sleep 103 &); sleep 104", "--timeout=2s")
    assert (done.code, record["outcome"]) == (124, "timeout")
    assert box.exec("ps -C sleep -o args=").ok() == "sleep 101"


def test_an_idle_guest_is_held_still_and_later_files_are_guarded(repo, tier):
    box = repo
    box.create(*tier.options)
    for _ in range(10):
        box.exec("true | cat | cat").ok()
    engines = running(box.server(), PROGRAMS[tier.name])
    assert engines
    wait_until(lambda: all(status_of(pid)["State"][0] == "T" for pid in engines))

    # What is written before the server has inspected the frozen guest counts as the command's.
    # It answers no request until then.
    box.call("update", "dev", "--pids=99").refused("while the sandbox runs")
    box.write(".env")
    box.write("late/.env")
    box.write(".vscode/tasks.json")
    done = box.exec("cat .env; touch .vscode/x .git/hooks/x; mv .git moved; mv late moved")
    assert not box.path("moved").exists(), done
    assert SECRET not in done.out and done.err.count("Read-only") == 2, done


def test_a_pinned_folder_that_the_user_removes_frees_no_other(box, tier):
    names = ["a", "b", "c"]
    for name in names:
        box.write(f"{name}/.env")
    steps = ["say ready", "line", ("sh", "for d in a c; do mv $d moved-$d; done")]
    process = tier.start(steps)
    box.host("rm -r b").ok()
    finish(process, "\n")
    assert sorted(path.parent.name for path in box.workspace.glob("*/.env")) == ["a", "c"]


def test_ports_and_files_cross_while_it_runs(box, tier):
    box.create(*tier.options, "--publish=7081:3001")
    server = box.spawn([box.hutch, "exec", "dev", "--", "python3", "-uc", SERVER])
    assert server.stdout.readline() == "ready\n"
    box.call("update", "dev", "--publish=7080:3000").ok()
    with socket.create_connection(("127.0.0.1", 7080), PATIENCE_S) as peer:
        assert peer.recv(5, socket.MSG_WAITALL) == b"hello"
        peer.sendall(b"you")
    assert finish(server).ok() == "you"

    box.call("cp", box.write("../in", "one"), "dev:/tmp/file").ok()
    box.exec("echo +two >>/tmp/file").ok()
    box.call("cp", "dev:/tmp/file", "../out").ok()
    assert box.read("../out") == "one+two\n"


def test_job_control_from_the_keyboard(box, tier, terminal):
    script = "echo up; read word; echo got-$word; read rest"
    terminal.run(f"hutch run {' '.join(tier.options)} sh -c '{script}'")
    terminal.expect("up\r\n")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.run("fg")
    terminal.expect("read rest")
    terminal.type("back\n")
    terminal.expect("got-back")
    terminal.type("\x03")
    assert terminal.status() == 130


def test_a_prompt_can_use_the_terminal_itself(box, tier, terminal):
    script = "exec </dev/tty; stty -echo; echo ask >/dev/tty; read word; echo got-${#word}"
    terminal.run(f"hutch run {' '.join(tier.options)} sh -c '{script}'")
    terminal.expect("ask\r\n")
    terminal.type("hidden\n")
    assert "hidden" not in terminal.expect("got-6")


def test_a_sanitized_program_runs(box, tier):
    box.host("echo 'int main(void) { return 7; }' | cc -fsanitize=address -xc -").ok()
    done = box.call("run", *tier.options, "--env=ASAN_OPTIONS=detect_leaks=0", "./a.out")
    assert done.code == 7, done
