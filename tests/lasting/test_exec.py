"""Commands in a lasting sandbox: streams, signals, time limits and guards."""

import json
import os
import signal
import subprocess

import pytest
from harness import finish, wait_until


def sleepers(box):
    return sorted(box.exec("ps -C sleep -o args=; true").ok().replace("sleep ", "").split())


def test_a_command_has_its_own_streams_status_and_variables(box):
    box.create("--env=KEPT=a", "--env=OTHER=b")
    words = ["exec", "dev", "--env=OTHER=c", "--env=PASSED", "sh", "-c"]
    script = "cat; echo $KEPT $OTHER $PASSED $UNPASSED; echo oops >/dev/stderr; exit 7"
    env = {**box.env, "PASSED": "d", "UNPASSED": "e"}
    done = finish(box.spawn([box.hutch, *words, script], env=env), "in\n")
    assert (done.code, done.out, done.err) == (7, "in\na c d\n", "oops\n")
    assert box.exec("echo $OTHER $PASSED").ok() == "b"
    assert box.exec("pwd", cwd=box.mkdir("sub")).ok() == str(box.workspace / "sub")
    assert box.exec("pwd", cwd=box.home).ok() == str(box.workspace)
    assert box.exec("kill -USR1 $$").code == 128 + signal.SIGUSR1
    assert box.call("exec", "dev", "no-such-program").code == 127
    assert box.call("exec", "dev", box.write("plain")).code == 126


def test_all_output_arrives_in_order_and_a_closed_reader_ends_the_writer(box):
    box.create()
    hutch = f"{box.hutch} exec dev --"
    assert box.host(f"{hutch} head -c 30000000 /dev/zero | wc -c").ok() == "30000000"
    both = "sh -c 'for i in 1 2 3; do echo $i; echo e$i >&2; done'"
    assert box.host(f"{hutch} {both} 2>&1").ok().split() == ["1", "e1", "2", "e2", "3", "e3"]
    assert box.host(f"{hutch} yes | head -n 1").ok() == "y"
    box.write("lines", "a\nb\n")
    assert box.host(f"({hutch} true; cat) <lines; {hutch} cat <lines").ok() == "a\nb\na\nb"


def test_a_service_lives_on_and_holds_no_pipe_of_the_callers(box):
    box.create()
    service = "for i in $(seq 3000); do seq 9000; echo $i >/tmp/count; sleep 0.01; done"
    assert box.exec(f"({service}) >&2 & echo started").ok() == "started"
    wait_until(lambda: int(box.exec("cat /tmp/count").out or 0) > 10)


def test_many_run_at_once(box):
    box.create()
    script = "echo ready; read word; echo $word-$N"
    running = [box.start_exec(script, f"--env=N={number}") for number in range(40)]
    for number, process in enumerate(running):
        assert finish(process, "got\n").ok() == f"got-{number}"


def test_a_time_limit_ends_all_that_the_command_started_and_nothing_else(box):
    box.create()
    box.exec("sleep 101 &").ok()
    other = box.start_exec("echo ready; exec sleep 102")
    script = "trap '' TERM; (setsid sleep 103 &); sleep 104"
    done, record = box.recorded_exec(script, "--timeout=300ms")
    assert (done.code, record["outcome"], record["sandbox"]) == (124, "timeout", "dev")
    assert sleepers(box) == ["101", "102"] and other.poll() is None


@pytest.mark.parametrize("name", ["KILL", "STOP"])
def test_a_command_cannot_slip_its_time_limit_by_way_of_its_reaper(box, name):
    box.create()
    box.exec("sleep 101 &").ok()
    done = box.exec(f"(setsid sleep 103 &); kill -{name} $PPID; sleep 104", "--timeout=500ms")
    assert done.code == (137 if name == "KILL" else 124)
    assert sleepers(box) == ["101"]


def test_signals_reach_the_command_and_it_ends_with_its_caller(box):
    box.create()
    process = box.start_exec("trap 'echo caught; exit 3' TERM; echo ready; sleep 100 & wait")
    process.terminate()
    done = finish(process)
    assert (done.code, done.out) == (3, "caught\n")

    process = box.start_exec("setsid sleep 101 & echo ready; wait")
    wait_until(lambda: "101" in sleepers(box))
    process.kill()
    wait_until(lambda: "101" not in sleepers(box))


def test_a_stop_asks_first_and_cancels_running_commands(box):
    box.create()
    box.exec("(trap 'echo tidy >~/last; exit' TERM; : >/tmp/up; sleep 100 & wait) &").ok()
    process = box.start_exec("until [ -e /tmp/up ]; do :; done; echo ready; exec sleep 100")
    box.call("stop", "dev").ok()
    done = finish(process)
    assert done.code == 128 + signal.SIGTERM and "stopped" in done.err
    assert not box.survivors()
    box.call("start", "dev").ok()
    assert box.exec("cat ~/last").ok() == "tidy"


def test_a_command_has_its_callers_terminal_type(box):
    box.create("--env=LANG=C", env={**box.env, "TERM": "dumb"})
    assert box.exec("echo $TERM $LANG", env={**box.env, "TERM": "vt100"}).ok() == "vt100 C"


def test_a_command_that_runs_out_of_memory_leaves_the_sandbox_running(box):
    box.create("--memory=64M")
    box.exec("sleep 101 &").ok()
    hog = "python3 -c \"import time; x = b'x' * 200_000_000; time.sleep(20)\""
    done, record = box.recorded_exec(hog)
    assert (done.code, record["outcome"]) == (137, "out-of-memory")
    assert sleepers(box) == ["101"]


def test_a_service_that_runs_out_of_memory_is_the_only_one_to_go(box):
    box.create("--memory=64M")
    hog = "python3 -c \"import time; x = b'x' * 200_000_000; time.sleep(20)\""
    box.exec(f"mkfifo ~/go ~/end; (cat ~/go; {hog}; echo $? >~/end) >/dev/null 2>&1 &").ok()
    assert box.exec(": >~/go; cat ~/end").ok() == "137"


def test_the_process_limit_holds_for_all_commands_together(box):
    box.create("--pids=8")
    box.exec("for i in 1 2 3 4; do sleep 100 & done").ok()
    done = box.exec("for i in 1 2 3 4 5; do sleep 100 & done")
    assert done.code != 0 and "fork" in done.err


@pytest.mark.parametrize("place", ["big", "~/big"])
def test_the_disk_limit_stops_the_sandbox(box, place):
    box.create("--disk=2M")
    box.exec(f"head -c 1000000 /dev/zero >{place}").ok()
    done, record = box.recorded_exec(f"head -c 2000000 /dev/zero >>{place}")
    assert (done.code, record["outcome"]) == (137, "disk-full")
    wait_until(lambda: box.states() == {"dev": "stopped"})
    box.call("start", "dev").ok()
    box.exec(f"rm {place}").ok()


def test_the_disk_limit_leaves_out_what_others_write(box):
    box.create("--disk=2M")
    box.host("head -c 50000000 /dev/zero >../elsewhere").ok()
    box.exec("sleep 1.2").ok()


def test_the_disk_limit_covers_output_to_a_file(box):
    box.create("--disk=2M")
    with open(box.top / "out", "w") as out:
        done = box.exec("head -c 100000000 /dev/zero; sleep 20", stdout=out)
    assert done.code == 137 and (box.top / "out").stat().st_size < 50_000_000


@pytest.mark.parametrize("limit", ["--timeout=1s", "--cpu-time=300ms"])
def test_a_time_limit_of_the_sandbox_stops_it(box, limit):
    box.create(limit)
    done = box.exec("timeout 30 sh -c 'while :; do :; done'")
    assert done.code in [124, 125] and box.call("stop", "dev").code == 0
    assert "the run reached its limit" in box.call("log", "dev").ok()


def test_a_command_has_a_terminal_with_job_control(box, terminal):
    box.create()
    terminal.run("hutch exec dev sh -c 'tty; stty size; read word; echo got-$word; sleep 60'")
    terminal.expect("/dev/pts/")
    terminal.expect("24 80")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.run("fg")
    terminal.expect("sleep 60")
    terminal.type("back\n")
    terminal.expect("got-back")
    terminal.type("\x03")
    assert terminal.status() == 130

    terminal.run("hutch exec dev sh -c 'setsid timeout 60 yes & sleep 0.2; exit 4'")
    assert terminal.status() == 4


def test_bad_requests_are_explained(box):
    box.call("exec", "dev", "true").refused("no sandbox 'dev'")
    box.call("create", "--sudo").refused("name comes first")
    box.call("create", "dev", "make").refused("takes no command")
    box.call("create", "dev", "--name=other").refused("has its name already")
    box.call("create", "dev", "--result=x").refused("hutch exec NAME --result")
    box.call("create", "dev", "--env-file=/dev/stdin", stdin=subprocess.DEVNULL).refused("again")
    box.call("create", "dev", "--read=missing").refused("missing")
    assert box.states() == {}
    box.create()
    box.call("create", "dev").refused("already")
    box.call("exec", "dev").refused("no command")
    box.call("exec", "dev", "--memory=1G", "true").refused("whole sandbox")
    box.call("run", "--cow", "--name=dev", "true").refused("hutch exec dev")
    box.call("diff", "dev").refused("without --cow")
    box.call("stop", "dev").ok()
    done, record = box.recorded_exec("true")
    done.refused("hutch start dev")
    assert not record["started"]
    box.sh("true", "--cow", "--name=once").ok()
    box.call("exec", "once", "true").refused("hutch run --cow --name once")
    box.call("start", "once").refused("hutch run --cow --name once")


def test_the_log_tells_of_commands_and_survives_a_stop(box):
    box.create()
    box.exec("exit 3")
    os.kill(box.server(), signal.SIGTERM)
    wait_until(lambda: box.states() == {"dev": "stopped"})
    box.call("start", "dev").ok()
    lines = [json.loads(line) for line in box.call("log", "dev", "--json").ok().splitlines()]
    assert [line["event"] for line in lines] == ["start", "exec", "exit", "stop", "start"]
    assert "exit 3" in lines[1]["message"] and "status 3" in lines[2]["message"]
