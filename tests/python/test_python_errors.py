"""Every hutch.Error has a code."""

import pickle

import hutch
import pytest


def code_of(action, *args, **keywords):
    with pytest.raises(hutch.Error) as caught:
        action(*args, **keywords)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.code, str(copy)) == (caught.value.code, str(caught.value))
    return copy.code


def test_creation(make, host):
    assert code_of(make, memory="lots") == "usage"
    host.write("hutch.yaml", "allow: [example.test]\n")
    assert code_of(make) == "untrusted"


def test_methods(sandbox, host):
    assert sandbox.run("false").error_code is None
    assert code_of(sandbox.run, "false", check=True) == "failed"
    assert code_of(sandbox.run, ["no-such-program"], check=True) == "cannot-run"
    assert code_of(sandbox.read_text, "missing") == code_of(sandbox.restore, "one") == "not-found"
    sandbox.snapshot("one")
    assert code_of(sandbox.snapshot, "one") == "name-taken"
    assert code_of(sandbox.diff) == "usage"
    host.call("stop", sandbox.name).ok()
    assert code_of(sandbox.run, "true") == code_of(sandbox.copy_out, "a", "b") == "stopped"


def test_a_failed_removal_is_not_taken_for_a_missing_sandbox(host):
    box = hutch.Sandbox(cow=True)
    host.write(f"~/.local/state/hutch/sandboxes/{box.name}/layer/journal")
    with pytest.raises(hutch.Error, match="was cut off") as caught:
        box.close(discard=True)
    assert "error_code" not in str(caught.value)
