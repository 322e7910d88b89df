"""Commands in the background, terminals, and what can change while a sandbox runs."""

import os
import signal
import socket
import time
from contextlib import suppress

import hutch
import island
import pytest
from harness import PATIENCE_S, wait_until
from python_support import HOLDER, TIMEOUTS_S, holder_lives


@pytest.fixture(scope="session")
def no_route_out(scratch):
    island.enter(scratch)


def replaces_in_time(owner, first, second):
    """Sets two time-outs. Returns whether the first had yet to pass."""
    began = time.monotonic()
    owner.set_timeout(first)
    with suppress(hutch.Error):
        owner.set_timeout(second)
    return time.monotonic() - began < first


def test_publish_and_list_all(no_route_out, sandbox):
    server = """
import socket
with socket.create_server(("127.0.0.1", 8000)) as server:
    print(flush=True)
    server.accept()[0].sendall(b"hello")
"""
    with sandbox.start(["/usr/bin/python3", "-c", server]) as handle:
        handle.read(PATIENCE_S)
        port = sandbox.publish(8000)
        assert sandbox.publish(8000) == port
        with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as connection:
            assert connection.recv(5) == b"hello"
    [one] = sandbox.list_all()
    assert (one.name, one.state) == (sandbox.name, "running")
    assert one.ports == {8000: f"localhost:{port}"}


def test_input_and_output_while_it_runs(sandbox, host):
    line = 'read a; echo "$a $B $PWD"; cat >&2; exit 3'
    with sandbox.start(line, stdin=True, env={"B": "b"}, cwd=host.mkdir("sub").name) as handle:
        handle.write("a\n")
        assert handle.read(PATIENCE_S).text == handle.stdout == f"a b {host.workspace}/sub\n"
        with pytest.raises(TimeoutError):
            handle.wait(0.01)
        assert handle.running
        data = os.urandom(900_000)
        handle.write(data)
        handle.close_stdin()
        end = handle.wait()
        assert (end.exit_code, end.outcome, end.stderr_bytes) == (3, "exited", data)
        with pytest.raises(ProcessLookupError):
            handle.write("late")


def test_it_goes_on_unread(sandbox, host):
    handle = sandbox.start("head -c 3000000 /dev/zero; touch done", max_output=100_000)
    wait_until(host.path("done").exists)
    end = handle.wait()
    assert end.ok and end.truncated and len(end.stdout_bytes) == 100_000
    with pytest.raises(hutch.SizeLimitError, match="dropped"):
        handle.read()


def test_signal_kill_and_timeout(sandbox, host):
    handle = sandbox.start(["sleep", "60"])
    with pytest.raises(BrokenPipeError):
        handle.write("it has no input")
    handle.signal(signal.SIGUSR1)
    assert (handle.wait().outcome, handle.wait().exit_code) == ("signaled", 128 + signal.SIGUSR1)

    with sandbox.start(HOLDER) as handle:
        assert handle.read(PATIENCE_S).text == "ready\n" and holder_lives(host)
    assert not holder_lives(host) and handle.wait().outcome == "cancelled"

    for seconds in TIMEOUTS_S:
        handle = sandbox.start("sleep 600")
        if replaces_in_time(handle, seconds, 600):
            break
    with pytest.raises(TimeoutError):
        handle.wait(seconds + 0.2)
    handle.set_timeout(0)
    assert (handle.wait().outcome, handle.wait().exit_code) == ("timeout", 124)

    with pytest.raises(hutch.Error, match="no-such-program") as caught:
        sandbox.start(["no-such-program"])
    assert caught.value.code == "cannot-run"
    with pytest.raises(hutch.Error, match="sudo=True"):
        sandbox.start("true", user="root")
    assert "with --sudo" in sandbox.run("true", user="root").message


def test_terminal(sandbox):
    with sandbox.start("stty size; read a; stty size; echo $TERM >&2", pty=(10, 20)) as handle:
        wait_until(lambda: "10 20" in handle.stdout)
        handle.resize(30, 40)
        handle.write("\r")
        assert handle.wait().stdout.split() == ["10", "20", "30", "40", "xterm-256color"]


def test_closing_the_sandbox_ends_a_handle(host):
    with hutch.Sandbox() as box:
        handle = box.start(["sleep", "60"])
    wait_until(lambda: not handle.running)


def test_a_sandboxs_timeout_can_change(host):
    for seconds in TIMEOUTS_S:
        with hutch.Sandbox(no_workspace=True) as box:
            if replaces_in_time(box, seconds, None):
                assert box.run(f"sleep {seconds + 0.1}").ok
                box.set_timeout(0.05)
                wait_until(lambda: host.states() == {box.name: "stopped"})
                return
    pytest.fail("no time-out was replaced in time")


@pytest.mark.slow
def test_a_longer_timeout_outlasts_inits_backstop(host):
    for seconds in TIMEOUTS_S[1:]:
        began = time.monotonic()
        with hutch.Sandbox(no_workspace=True, timeout=seconds) as box:
            with suppress(hutch.Error):
                box.set_timeout(600)
            if time.monotonic() - began < seconds:
                assert box.run(f"sleep {seconds + 1.5}").ok
                return
    pytest.fail("no time-out was replaced in time")
