"""A command outlives its terminal, and `hutch attach` returns to it."""

import os

import pytest
from harness import wait_until
from terminal import Terminal

# Like Node, it draws again only if the size has changed.
FULL_SCREEN = r"""
import os, signal, tty
tty.setraw(0)
size = os.get_terminal_size()
def on_resize(*_):
    global size
    if size != (size := os.get_terminal_size()):
        os.write(1, b"drawn")
signal.signal(signal.SIGWINCH, on_resize)
os.write(1, b"\033[?1049h\033[?2004h\033[?1000h\033[>5uready")
while os.read(0, 1) != b"q":
    pass
os.write(1, b"\033[?1000l")
os._exit(7)
"""
MODES = "\033[?1049h\033[?2004h\033[?1000h\033[>5u"


@pytest.fixture(autouse=True)
def sandbox(box):
    box.create()


def start(box, command):
    terminal = Terminal(box)
    terminal.run(f"hutch exec dev {command}")
    terminal.expect("ready")
    return terminal


def close(terminal):
    os.close(terminal.master)
    os.close(terminal.far)


def await_log(box, text):
    wait_until(lambda: text in box.call("log", "dev").ok())


def test_a_full_screen_program_lives_on_and_moves_between_terminals(box, terminal):
    box.write("draw.py", FULL_SCREEN)
    close(start(box, "python3 draw.py"))
    await_log(box, "command 1 is detached")

    second = Terminal(box)
    second.run("hutch attach dev")
    second.expect(MODES)

    terminal.run("hutch attach dev")
    assert "1: python3 draw.py (on another terminal)" in terminal.expect("no command in 'dev' is")
    assert terminal.status() == 125
    terminal.resize(30, 100)
    terminal.run("hutch attach dev 1")
    terminal.expect(MODES)
    terminal.expect("drawn")
    second.expect("\033[?1049l")
    second.expect("\033[5n")
    second.type("\033[0n")
    second.expect("To return to it: hutch attach dev 1")
    assert second.status() == 129
    close(second)

    terminal.type("q")
    terminal.expect("\033[5n")
    terminal.type("\033[0n")
    assert terminal.status() == 7


def test_output_and_status_are_kept_for_each_command(box, terminal):
    wait = "echo ready; until [ -e go ]; do sleep 0.02; done"
    much = r"printf '\033[?25l'; seq 150000; printf '\033[6n\033]52;c;eA==\007last'"
    box.write("much", f"{wait}; {much}; exit 3")
    box.write("little", f"{wait}; echo short; exit 4")
    for name in ["much", "little"]:
        close(start(box, f"sh {name}"))
    for number in [1, 2]:
        await_log(box, f"command {number} is detached")
    box.write("go")
    await_log(box, "1: status 3")
    await_log(box, "2: status 4")
    assert (
        "sh much (ended with status 3). To return to it: hutch attach dev 1" in box.call("ls").out
    )

    terminal.run("hutch attach dev")
    listed = terminal.expect("2 commands in 'dev' are detached")
    assert "1: sh much (ended with status 3)" in listed and "2: sh little" in listed
    assert terminal.status() == 125
    terminal.run("hutch attach dev 1")
    terminal.expect("only the last 256K")
    terminal.expect("\033[?25l")
    shown = terminal.expect("last")
    assert 250_000 < len(shown) < 310_000 and "\033" not in shown
    assert shown.split()[-30000:] == [str(number) for number in range(120001, 150001)]
    assert terminal.status() == 3
    terminal.run("hutch attach dev")
    terminal.expect("short")
    assert terminal.status() == 4
    terminal.run("hutch attach dev")
    terminal.expect("has a terminal to return to")


def test_a_command_with_another_stream_ends_with_its_terminal(box):
    box.write("wait", "echo ready; exec sleep 100")
    close(start(box, "sh wait </dev/null"))
    await_log(box, "exit")
    assert box.exec("ps -C sleep -o args=; true").ok() == ""
    box.call("attach", "dev").refused("needs a terminal")
    box.call("attach", "dev", "1x").refused("usage: hutch attach")
    box.call("attach", "other").refused("no sandbox 'other'")
