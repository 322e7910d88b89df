"""Commands and sandboxes end when they should: on close, cancellation, Ctrl-C and a kill."""

import asyncio
import os
import signal
import sys

import hutch
import pytest
from harness import finish, wait_until
from python_support import HOLDER, holder_lives


def start(user, source):
    return user.spawn([sys.executable, "-c", f"import hutch, os, sys\n{source}"])


def test_close(make, host):
    with make() as box:
        box.run(HOLDER.replace("wait", "true"), check=True)
        assert holder_lives(host) and host.states() == {box.name: "running"}
    assert not holder_lives(host) and host.states() == {}
    box.close()
    for action in [lambda: box.run("true"), box.diff]:
        with pytest.raises(hutch.Error, match="is closed"):
            action()


def test_a_sandbox_that_was_removed_from_outside(sandbox, host):
    host.call("rm", sandbox.name).ok()
    with pytest.raises(hutch.Error, match="there is no sandbox") as caught:
        sandbox.run("true")
    assert caught.value.code == "not-found"


async def cancel_when(condition, work):
    task = asyncio.ensure_future(work)
    await asyncio.to_thread(wait_until, lambda: task.done() or condition())
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_cancelling_a_task_ends_its_command_alone(host):
    async def main():
        with pytest.raises(hutch.Error, match="async with"):
            await hutch.AsyncSandbox().run("true")
        box = await hutch.AsyncSandbox()
        other = asyncio.create_task(box.run("until [ -e go ]; do sleep 0.01; done", timeout=60))
        await cancel_when(host.path("ready").exists, box.run(HOLDER))
        assert not holder_lives(host)
        await box.write("go", "")
        assert (await other).ok
        await box.close()

    asyncio.run(main())


def test_cancelling_a_creation(host, small_root):
    setup = f"sleep 60.{os.getpid()}"

    def setup_runs():
        return host.host(f"pgrep -xf '{setup}'").code == 0

    box = hutch.AsyncSandbox(image=small_root, sudo=True, setup=setup)
    asyncio.run(cancel_when(setup_runs, box))
    assert host.states() == {} and not setup_runs()


def test_ctrl_c_ends_the_command_and_not_the_sandbox(user):
    source = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
with hutch.Sandbox() as box:
    try:
        box.run({HOLDER!r})
    except KeyboardInterrupt:
        print(box.run("flock -n lock echo free").stdout)
"""
    python = start(user, source)
    wait_until(user.path("ready").exists)
    python.send_signal(signal.SIGINT)
    assert finish(python).ok() == "free" and user.states() == {}


def test_the_sandbox_goes_when_python_is_killed(user):
    python = start(user, f"hutch.Sandbox().run({HOLDER!r})")
    wait_until(user.path("ready").exists)
    assert holder_lives(user) and list(user.states().values()) == ["running"]
    python.kill()
    assert finish(python).err == ""
    assert user.states() == {} and not holder_lives(user)


def test_changes_stay_when_python_is_killed(user):
    source = "box = hutch.Sandbox(cow=True); box.write('work', 'done'); os.kill(os.getpid(), 9)"
    said = finish(start(user, source)).err
    [(name, state)] = user.states().items()
    assert state == "stopped" and f"hutch apply {name}" in said
    assert "+done" in user.call("diff", name).ok()


def test_a_kill_during_creation_leaves_nothing(user):
    # This hutch stops where the real one has made the sandbox's folder, but not yet its records.
    # A shell can lose a SIGINT that comes just before its exec.
    slow = user.script(
        user.top / "bin/slow",
        f"""[ "$1" = create ] || exec {user.hutch} "$@"
        mkdir -p -m 700 ~/.local/state/hutch
        mkdir -p -m 700 ~/.local/state/hutch/sandboxes/"$2"
        exec python3 -c 'import time; open("ready", "w"); time.sleep(200)'
        """,
    )
    python = start(user, f"hutch.Sandbox(program={str(slow)!r}, cow=True)")
    wait_until(user.path("ready").exists)
    python.kill()
    assert finish(python).err == ""
    assert os.listdir(user.path("~/.local/state/hutch/sandboxes")) == []


def test_a_forked_child_neither_takes_nor_holds_the_sandbox(user):
    source = """
with hutch.Sandbox() as box:
    if os.fork() == 0:
        sys.exit()
    os.wait()
    reader, writer = os.pipe()
    if os.fork() == 0:
        os.close(writer)
        os._exit(len(os.read(reader, 1)))
    print(box.run("echo alive").stdout)
"""
    assert finish(start(user, source)).ok() == "alive" and user.states() == {}


def test_a_forked_child_neither_holds_up_nor_ends_a_command(user):
    # Each Popen is preceded by another thread's attempt to fork. Those children outlast the block.
    source = """
import subprocess, threading
reader, writer = os.pipe()
def fork():
    if os.fork() == 0:
        os.close(writer)
        os._exit(len(os.read(reader, 1)))
def popen(*args, real=subprocess.Popen, **keywords):
    thread = threading.Thread(target=fork)
    thread.start()
    thread.join(0.02)
    return real(*args, **keywords)
subprocess.Popen = popen
with hutch.Sandbox() as box, box.stream("wc -c", input=bytes(1 << 20)) as stream:
    fork()
    if os.fork() == 0:
        sys.exit()
    os.wait()
    print(*(chunk.text for chunk in stream))
"""
    assert finish(start(user, source)).ok() == "1048576" and user.states() == {}


def test_a_python_with_no_standard_streams(user):
    source = """
os.closerange(0, 3)
with hutch.Sandbox() as box:
    box.write("file", box.run(["cat"], input="text").stdout)
"""
    finish(start(user, source)).ok()
    assert user.read("file") == "text" and user.states() == {}
