"""The audit log, and the network's part of `hutch explain`."""

import json
import os
import pty
import select

import pytest
from harness import PATIENCE_S, SECRET
from mocks import allow

LOGS = "~/.local/state/hutch/logs"


def log(box, *words, **how):
    return [json.loads(line) for line in box.call("log", "--json", *words, **how).ok().split("\n")]


def test_each_decision_is_logged(box, web):
    script = "curl -s a.test/?query b.test/docs/a b.test/other api.test a.test:81"
    box.sh(script, *allow("a.test:*", "GET b.test/docs/*"))
    start, *decisions, end = log(box)
    assert (start["version"], start["project"], start["command"]) == (1, str(box.workspace), "sh")
    assert [
        (d["event"], d["host"], d.get("path"), d.get("rule") or d["reason"]) for d in decisions
    ] == [
        ("allowed", "a.test", None, "a.test:*"),
        ("allowed", "b.test", None, "GET b.test/docs/*"),
        ("allowed", "b.test", "/docs/a", "GET b.test/docs/*"),
        ("blocked", "b.test", "/other", "no-rule"),
        ("blocked", "api.test", None, "no-rule"),
        ("failed", "a.test", None, "unreachable"),
    ]
    assert (end["allowed"], end["refused"], end["unlogged"]) == (3, 3, 0)
    assert "blocked  GET b.test:80/other" in box.call("log").ok()


def test_the_log_of_this_project_comes_first(box):
    checks = json.loads(box.call("doctor", "--json").ok())["checks"]
    assert [check["status"] for check in checks if check["name"] == "network"] == ["ok"]
    assert "no log yet" in box.call("log").err
    box.call("run", "--allow=a.test", "true").ok()
    box.call("run", "--allow=a.test", "echo", cwd=box.mkdir("../other")).ok()
    assert log(box)[0]["command"] == "true" and log(box, cwd="..")[0]["command"] == "echo"
    runs = log(box, "--list")
    assert log(box, runs[1]["run"])[0] == runs[1]
    box.call("log", "../x").refused("--list")


def test_the_sandbox_cannot_alter_the_log(box):
    script = (
        f"curl -s b.test; rm -r {LOGS} || mv ~/.local ~/x || echo >/run/hutch/refusals || echo kept"
    )
    assert box.sh(script, "--allow=a.test", f"--write={box.home}").out.endswith("kept\n")
    assert [line["event"] for line in log(box)] == ["start", "blocked", "end"]


def test_hostile_names_cannot_drive_the_terminal(box, web):
    request = r"GET /\xc2\x9b31m\xff'$(x) HTTP/1.1\r\nHost: a.test\r\n\r\n"
    source = f"""import socket; socket.create_connection(('a.test', 80)).send(b"{request}")"""
    done = box.python(source, *allow("a.test/docs"))
    assert "blocked" in done.err and (done.err + box.call("log").ok()).isascii()
    assert "$(" not in done.err.split("To allow it")[1]


def test_a_flood_neither_fills_the_disk_nor_hides_what_follows(box, web):
    source = r"""
import socket, threading
peer = socket.create_connection(("a.test", 80))
request = b"GET /" + b"x" * 150 + b" HTTP/1.1\r\nHost: a.test\r\n\r\n"
threading.Thread(target=lambda: (peer.sendall(request * 20000), peer.shutdown(1))).start()
while peer.recv(65536): pass
socket.create_connection(("b.test", 80)).close()
"""
    assert "(20000 times)" in box.python(source, *allow("a.test/docs")).err
    assert next(box.path(LOGS).iterdir()).stat().st_size < 5 << 20
    *_, last, end = log(box)
    assert last["host"] == "b.test" and end["refused"] == 20001 and end["unlogged"] > 0


def test_old_logs_are_removed_but_not_those_in_use(box):
    box.start("echo ready; read end", "--allow=a.test")
    (in_use,) = box.path(LOGS).iterdir()
    for number in range(120):
        box.write(f"{LOGS}/{in_use.stem}{number:03}.jsonl", "")
    box.sh("true", "--allow=a.test").ok()
    assert len(list(box.path(LOGS).iterdir())) == 101 and in_use.exists()


def test_a_damaged_log_is_shown_as_far_as_it_can_be(box):
    box.sh("curl -s b.test", "--allow=a.test")
    (path,) = box.path(LOGS).iterdir()
    path.write_text(path.read_text().replace("\n", "\nnonsense\n", 1))
    done = box.call("log")
    assert done.code == 125 and "b.test" in done.out and "line 2" in done.err


def test_a_run_that_can_have_no_log_says_so(box):
    box.env["XDG_STATE_HOME"] = str(box.write("~/file"))
    done = box.sh("echo ran", "--allow=a.test")
    assert done.ok() == "ran" and "no audit log" in done.err
    box.sh("echo ran", "--ask").refused("XDG_STATE_HOME")


def test_the_trifecta(box):
    closed = box.explain()
    assert closed["network"] == "none" and not closed["trifecta"]["complete"]
    assert not box.explain("--no-workspace", "--allow=@github")["trifecta"]["complete"]
    assert not box.explain("--allow=a.test", "--deny=a.test")["trifecta"]["complete"]

    options = ["--allow=@pypi", "--allow=pypi.org", "--allow=GET a.test/*", "--allow=PUT b.test/x"]
    legs = box.explain(*options)["trifecta"]
    assert legs["complete"] and legs["private_data"] == [str(box.workspace)]
    assert legs["uploads"] == ["pypi.org", "PUT b.test/x"] and len(legs["way_out"]) == 5
    text = box.call("explain", *options).ok()
    assert "Warning" in text and "may accept uploads: pypi.org, PUT b.test/x" in text

    box.env["TOKEN"] = SECRET
    explained = box.explain("--no-workspace", "--secret=TOKEN@api.test")
    assert explained["trifecta"]["complete"] and explained["network"] == "filtered"
    assert {"kind": "allow", "value": "api.test:443", "origin": "--secret"} in explained[
        "network_policy"
    ]


def test_a_person_at_a_terminal_hears_of_a_refusal_during_the_run(box):
    master, terminal = pty.openpty()
    run = box.start(
        "curl -s b.test >/dev/null; echo ready; read end", "--allow=a.test", stderr=terminal
    )
    assert select.select([master], [], [], PATIENCE_S)[0] and run.poll() is None
    assert b"--allow b.test" in os.read(master, 999)
    os.close(master)
    os.close(terminal)


@pytest.mark.parametrize(
    ("options", "notice"),
    [
        (["--allow=@github", "--allow=GET api.github.com/repos/*"], "holds nothing back"),
        (["--allow=npm"], "--allow @npm"),
        (["--allow=127.0.0.1:5432"], "--host-port 5432"),
        (["--add-host=a.test=127.0.0.1"], "--allow a.test"),
    ],
)
def test_an_option_that_does_less_than_it_seems_gets_a_notice(box, options, notice):
    assert any(notice in gap for gap in box.explain(*options)["gaps"])
