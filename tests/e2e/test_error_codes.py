"""Errors come with a code, wherever a program can look for one."""

import fcntl
import json
import os
import re
from pathlib import Path

import pytest

TOP = Path(__file__).parents[2]


def code_of(box, *words):
    """Runs a subcommand that must fail, with its errors sent to standard output."""
    done = box.call(*words, env={**box.env, "HUTCH_ERROR_FD": "1"})
    error = json.loads(done.out)
    assert done.code >= 125 and error["version"] == 1 and error["message"] in done.err
    return error["error_code"]


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("usage", "frobnicate"),
        ("usage", "create dev --memroy 1G"),
        ("usage", "create dev --memory lots"),
        ("usage", "create a/b"),
        ("usage", "snapshot dev"),
        ("not-found", "stop dev"),
        ("not-found", "rm dev"),
        ("not-found", "exec dev true"),
        ("not-found", "run --profile nothing true"),
        ("unsupported", "create dev --isolation landlock"),
        ("cannot-run", "run no-such-program"),
        ("failed", "run --read missing true"),
    ],
)
def test_a_refusal(box, code, line):
    assert code_of(box, *line.split()) == code


def test_any_bytes_in_a_message_make_one_line_of_json(box):
    done = box.call("diff", 'a"b\\c\nd\x1b\udcffé', "--json")
    [line] = done.out.splitlines()
    assert done.err == f"hutch: {json.loads(line)['message']}\n"


def test_a_lasting_sandbox(box):
    box.create()
    assert code_of(box, "create", "dev") == "name-taken"
    assert "hutch rm" not in box.call("create", "dev").err
    box.call("snapshot", "dev", "one").ok()
    assert code_of(box, "snapshot", "dev", "one") == "name-taken"
    assert code_of(box, "restore", "dev", "two") == "not-found"

    # These two come from the sandbox's server.
    assert code_of(box, "update", "dev", "--memory", "1G") == "usage"
    assert code_of(box, "exec", "dev", "no-such-program") == "cannot-run"

    box.call("stop", "dev").ok()
    assert box.recorded_exec("true")[1]["error_code"] == "stopped"
    folder = os.open(box.path("~/.local/state/hutch/sandboxes/dev"), os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    assert code_of(box, "rm", "dev") == "busy"
    os.close(folder)


def test_a_conflict(box):
    box.write("file", "old\n")
    box.sh("echo theirs >file", "--cow", "--name=work").ok()
    box.write("file", "ours\n")
    assert code_of(box, "apply", "work") == "conflict"


def test_a_result_has_the_code_in_place_of_the_line(box):
    assert box.recorded("false")[1]["error_code"] is None
    box.write("hutch.yaml", "allow: [example.test]\n")
    done = box.call("run", "--result=/dev/stdout", "true", env={**box.env, "HUTCH_ERROR_FD": "1"})
    result = json.loads(done.out)
    assert (result["outcome"], result["error_code"]) == ("error", "untrusted")


@pytest.mark.parametrize("subcommand", ["diff", "explain", "log", "update"])
def test_whoever_asks_for_json_gets_the_error_as_json(box, subcommand):
    done = box.call(subcommand, "nothing", "--json")
    assert done.code == 125 and json.loads(done.out)["error_code"] == "not-found"
    box.call(subcommand, "nothing").refused("nothing")


def test_the_command_gets_neither_the_descriptor_nor_the_variable(box):
    inside = "test ! -e /proc/self/fd/7 && echo ${HUTCH_ERROR_FD-unset}"
    assert box.host(f"HUTCH_ERROR_FD=7 {box.hutch} run sh -c '{inside}' 7>&1").ok() == "unset"


@pytest.mark.parametrize("value", ["", "x", "-1", "9", "4294967297"])
def test_a_descriptor_that_is_not_open_is_refused(box, value):
    box.call("ls", env={**box.env, "HUTCH_ERROR_FD": value}).refused("HUTCH_ERROR_FD")


def test_the_reference_lists_every_code():
    names = re.findall(r'\[ERROR_\w+\] = "(.+)"', (TOP / "src/base/error.c").read_text())
    page = (TOP / "docs/reference/errors.md").read_text()
    assert sorted(names) == sorted(re.findall(r"^\| `([a-z-]+)` \|", page, re.M))
