"""Signals, orphans and the terminal."""

import json
import os
import random
import signal
import termios
import time
from pathlib import Path

import pytest
from harness import finish, wait_until


def test_sigterm_runs_the_trap(box):
    running = box.start("trap 'echo trapped; exit 3' TERM; echo ready; while :; do sleep 1; done")
    running.terminate()
    done = finish(running)
    assert (done.code, done.out) == (3, "trapped\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_cancels_the_run(box, number):
    running = box.start(
        "echo ready; exec sleep 60",
        "--result=../result",
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    running.send_signal(number)
    assert finish(running).code == 128 + number
    assert json.loads(box.read("../result"))["outcome"] == "cancelled"


def test_ignored_signals_stay_ignored(box):
    def ignore():
        for number in [signal.SIGHUP, signal.SIGCHLD]:
            signal.signal(number, signal.SIG_IGN)

    running = box.start("echo ready; read go; exit 4", preexec_fn=ignore)
    running.send_signal(signal.SIGHUP)
    assert finish(running, "\n").code == 4


def test_init_reaps_and_nothing_outlives_the_command(box):
    script = """(true &); until [ $(ps -e --no-headers | grep -c defunct) = 0 ]; do sleep 0.01; done
        setsid sleep 60 >/dev/null 2>&1 &"""
    box.sh(script).ok()
    assert box.survivors() == []


def test_nothing_outlives_a_killed_hutch(box):
    running = box.start("setsid sleep 60 & echo ready; sleep 60")
    assert box.survivors()
    running.kill()
    wait_until(lambda: box.survivors() == [])


def test_nothing_outlives_a_hutch_killed_during_set_up(box):
    generator = random.Random(1)
    for _ in range(60):
        running = box.spawn([box.hutch, "run", "sh", "-c", "sleep 600 & wait"])
        time.sleep(generator.uniform(0, 0.012))
        running.kill()
        finish(running)
    wait_until(lambda: box.survivors() == [])
    assert box.sh("echo ran").ok() == "ran"


def test_cgroups_are_removed_even_after_a_kill(box):
    if box.explain()["limits"]["memory"]["enforced"] != "kernel":
        pytest.skip("no cgroup is available")

    def cgroups(process):
        folders = (path for path, _, _ in os.walk("/sys/fs/cgroup"))
        return [path for path in folders if "/hutch-" in path and f"-{process.pid}-" in path]

    for end in ["terminate", "kill"]:
        running = box.start("echo ready; exec sleep 60", "--cpus=1", "--pids=9")
        assert cgroups(running)
        getattr(running, end)()
        finish(running)
        wait_until(lambda running=running: box.sh("true").code == 0 and not cgroups(running))


def test_the_command_has_a_private_terminal(terminal):
    before = termios.tcgetattr(terminal.far)
    terminal.run(
        "hutch run sh -c 'stat -Lc %d /dev/stdin /dev/stdout /dev/stderr && : </dev/tty && exit 5'"
    )
    devices = {int(terminal.expect("\r\n")) for _ in range(3)}
    assert len(devices) == 1 and os.fstat(terminal.far).st_dev not in devices
    assert terminal.status() == 5
    assert termios.tcgetattr(terminal.far) == before


def test_the_size_follows_the_window(terminal):
    terminal.run("hutch run sh -c 'trap \"stty size; exit\" WINCH; stty size; sleep 60 & wait'")
    terminal.expect("24 80")
    terminal.resize(40, 120)
    terminal.expect("40 120")
    assert terminal.status() in [0, 128 + signal.SIGWINCH]


@pytest.mark.parametrize("redirection", ["", "</dev/null", "| cat"])
def test_ctrl_c_interrupts(terminal, redirection):
    terminal.run(f"hutch run sh -c 'echo started; exec sleep 60' {redirection}")
    terminal.expect("started")
    terminal.type("\x03")
    assert terminal.status() == 130


@pytest.mark.parametrize("redirection", ["", "</dev/null"])
@pytest.mark.parametrize("shell", ["eval", "bash -c"])
def test_ctrl_c_ends_the_loop_around_hutch(terminal, shell, redirection):
    run = f"hutch run sh -c 'echo started; exec sleep 60' {redirection}"
    terminal.run(f'{shell} "for i in 1 2; do {run}; echo went-on; done"')
    terminal.expect("started")
    terminal.type("\x03")
    assert "went-on" not in terminal.expect("prompt> ")


def sleeper_states(box):
    states = set()
    for pid in box.survivors():
        try:
            name, state = Path(f"/proc/{pid}/stat").read_text().split()[1:3]
        except OSError:
            continue  # it has ended since it was listed
        if name == "(sleep)":
            states.add(state)
    return states


@pytest.mark.parametrize("redirection", ["", "| cat"])
def test_ctrl_z_stops_everything_and_fg_goes_on(box, terminal, redirection):
    script = "setsid sleep 60 & echo started; read word; echo got-$word"
    terminal.run(f"hutch run sh -c '{script}' {redirection}")
    terminal.expect("started")
    wait_until(lambda: sleeper_states(box))
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.expect("prompt> ")
    assert termios.tcgetattr(terminal.far)[3] & termios.ICANON

    wait_until(lambda: sleeper_states(box) == {"T"})
    terminal.run("fg")
    wait_until(lambda: "T" not in sleeper_states(box))
    terminal.type("back\n")
    terminal.expect("got-back")
    assert terminal.status() == 0


def test_the_command_cannot_suspend_its_guard(terminal):
    terminal.run("hutch run --timeout 1s sh -c 'kill -TSTP $$; echo went-on; kill -STOP $$'")
    terminal.expect("went-on")
    assert terminal.status() == 124


def test_a_pipeline_passes_lines_and_the_end_of_input(terminal):
    terminal.run("hutch run sh -c 'echo started; cat' | tr a-z A-Z")
    terminal.type("typed\n\x04")
    assert terminal.expect("TYPED\r\n").count("typed") == 1
    assert terminal.status() == 0


def test_a_password_is_not_echoed_in_a_pipeline(terminal):
    terminal.run("hutch run python3 -c 'import getpass; print(len(getpass.getpass()))' | cat")
    terminal.expect("Password: ")
    terminal.type("hunter2\r")
    assert "hunter2" not in terminal.expect("7\r\n")


def test_a_background_run_leaves_the_terminal_alone(terminal):
    terminal.run("hutch run sh -c 'echo started; sleep 1' & wait $!")
    terminal.expect("started")
    assert termios.tcgetattr(terminal.far)[3] & termios.ICANON
    terminal.expect("Done")
    assert terminal.status() == 0


def test_all_output_arrives(terminal):
    terminal.run("hutch run seq 20000")
    assert terminal.expect("prompt> ").split() == [str(n) for n in range(1, 20001)]
