"""Keywords as options, and finding the program."""

import json
import os
from datetime import timedelta
from pathlib import Path

import hutch
import pytest
from hutch import _options
from python_support import REPOSITORY


def test_the_kinds_of_option_are_the_programs():
    schema = json.loads((REPOSITORY / "schema/hutch.schema.json").read_text())["properties"]
    options = {name.replace("-", "_"): one for name, one in schema.items()}
    assert _options.SWITCHES == {name for name in options if options[name].get("type") == "boolean"}
    assert _options.LISTS == {name for name in options if '"array"' in json.dumps(options[name])}


def test_each_kind_of_value(host):
    with hutch.Sandbox(
        no_workspace=True,
        sudo=False,
        image=None,
        memory=256 << 20,
        pids=100,
        timeout=timedelta(minutes=10),
        cpu_time=1e2,
        read={host.write("data", "shared "): "/in/data"},
        write=[host.mkdir("a"), host.mkdir("b")],
        file={"/in/text": "a=b\n--cow\n"},
        env={"N": 1, "P": Path("/x")},
    ) as box:
        assert box.run("cat /in/data /in/text; echo $N$P").stdout == "shared a=b\n--cow\n1/x\n"
        stored = set(host.call("update", box.name).ok().splitlines())
    assert stored > {"--no-workspace", "--memory=268435456", "--timeout=600", "--cpu-time=100"}
    assert stored > {f"--write={host.path('a')}", f"--write={host.path('b')}", "--pids=100"}
    assert host.states() == {}


def test_mappings_for_the_network():
    options = {"secret": {"K": "a.test"}, "add_host": {"a.test": "::1"}, "publish": {8080: 80}}
    flags = ["--secret=K@a.test", "--add-host=a.test=::1", "--publish=8080:80"]
    assert _options.to_flags(options) == flags


def test_what_is_left_of_a_deadline_is_not_rounded_to_nothing():
    assert _options.to_flags({"timeout": 0.0002}) == ["--timeout=0.001"]


def test_false_overrides_the_definition(host):
    host.write("hutch.yaml", "cow: true\n")
    with hutch.Sandbox() as layered, hutch.Sandbox(cow=False) as plain:
        layered.write("one", "")
        plain.write("two", "")
    assert not host.path("one").exists() and host.path("two").exists()
    assert host.states() == {layered.name: "stopped"}


def test_mistakes_are_refused_and_leave_nothing(make, host):
    for options, kind, message in [
        ({"memroy": "1G"}, hutch.Error, r"^unknown option --memroy\. Did you mean --memory\?$"),
        ({"memory": "lots"}, hutch.Error, "'lots' is not a size"),
        ({"read": "absent", "cow": True}, hutch.Error, "absent"),
        ({"env": False}, hutch.Error, "--env needs a value"),
        ({"help": True}, hutch.Error, "unknown option --help"),
        ({"sudo": "no"}, hutch.Error, "takes no value"),
        ({"workspace": ["a", "b"]}, TypeError, "only these take a list"),
        ({"hide": {"a": "b"}}, TypeError, "only these take a mapping"),
        ({"env": {"A": None}}, TypeError, r"env\['A'\]"),
        ({"env": {"A=B": "C"}}, ValueError, "can't hold '='"),
        ({"read": {"a": "b"}}, ValueError, "absolute"),
    ]:
        with pytest.raises(kind, match=message):
            make(**options)
    assert host.states() == {}


def test_the_program_is_never_taken_from_the_project(host):
    for planted in ["hutch", "venv/bin/hutch"]:
        host.script(planted, f"touch {host.top}/ran; exit 1")
    real = os.environ["PATH"]
    os.environ["PATH"] = f":.:venv/bin:{host.workspace}:{host.workspace}/venv/bin"
    with pytest.raises(hutch.Error, match="not on PATH, apart from .*program="):
        hutch.Sandbox()
    os.environ["PATH"] += f":{real}"
    with hutch.Sandbox() as box:
        assert box.run(["true"]).ok
    assert not (host.top / "ran").exists()
    with pytest.raises(hutch.Error, match="status 1"):
        hutch.Sandbox(program="./hutch")
    assert (host.top / "ran").exists()


def test_a_missing_program(host):
    os.environ["PATH"] = str(host.mkdir("~/empty"))
    with pytest.raises(hutch.Error, match="not on PATH.*make install"):
        hutch.Sandbox()
    with pytest.raises(hutch.Error, match="'/absent' is not an executable file"):
        hutch.Sandbox(program="/absent")
    with hutch.Sandbox(program=host.hutch) as box:
        assert box.run(["/bin/true"]).ok
