"""`hutch explain NAME`: a lasting sandbox, a profile, or neither. Nothing opens a connection."""

import json

import island
import pytest


@pytest.fixture(scope="module", autouse=True)
def own_network(scratch):
    island.enter(scratch)


def test_explain_takes_the_name_of_a_sandbox(box):
    box.mkdir("../data")
    options = ["--allow=a.test", "--secret=TOKEN@b.test", "--read=../data", "--cow", "--pids=77"]
    box.create(*options, env={**box.env, "TOKEN": "made-up-token"})
    box.call("update", "dev", "--allow=c.test").ok()
    elsewhere = box.mkdir("../elsewhere")
    for _ in ["running", "stopped"]:
        plan = box.explain("dev", cwd=elsewhere)
        assert (plan["sandbox"], plan["network"]) == ("dev", "filtered")
        assert {"a.test", "c.test"} <= {rule["value"] for rule in plan["network_policy"]}
        access = {entry["path"]: entry["access"] for entry in plan["paths"]}
        assert access[str(box.workspace)] == "cow" and access[str(box.top / "data")] == "read"
        assert access[str(box.home)] == "kept" and plan["limits"]["pids"]["value"] == "77"
        assert json.loads(box.call("explain", "dev", "--json").ok()) == plan
        box.call("stop", "dev").ok()
    assert "c.test" in box.call("explain", "dev").ok()
    box.call("explain", "dev", "--allow=d.test").refused("'dev' is a sandbox")
    assert box.explain("--", "dev")["sandbox"] is None


def test_explain_refuses_a_name_that_is_nothing(box):
    box.call("explain", "nosuch").refused("no sandbox or profile 'nosuch'", "put -- before")
    assert (
        "no sandbox or profile"
        in json.loads(box.call("explain", "nosuch", "--json").out)["message"]
    )
    box.sh("touch file", "--cow", "--name=layer").ok()
    box.call("explain", "layer").refused("only the changes of a run")
    assert box.explain("claude")["network"] == "filtered"
    for words in [["--", "claude"], ["--", "nosuch"], ["make", "test"], ["--cow", "make"]]:
        assert box.explain(*words)["network"] == "none"
