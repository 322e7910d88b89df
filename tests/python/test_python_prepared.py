"""hutch.Prepared."""

import os

import hutch
import pytest
from harness import IS_SANITIZED

# The library lies beside it.
BUILT = os.path.abspath(os.environ.get("HUTCH", "build/hutch"))


@pytest.mark.skipif(IS_SANITIZED, reason="Python can't load a sanitized library")
def test_each_command_gets_a_fresh_sandbox(host):
    with pytest.raises(hutch.Error, match="memory"):
        hutch.Prepared(program=BUILT, memory="much")
    with hutch.Prepared(program=BUILT, no_workspace=True, env={"A": "1"}) as prepared:
        first = prepared.run("cat >/tmp/left; cat /tmp/left; echo $A$B", input="x", env={"B": 2})
        assert (first.ok, first.stdout) == (True, "x12\n")
        with pytest.raises(hutch.CommandError, match="No such file"):
            prepared.run(["cat", "/tmp/left"], check=True)
        assert prepared.run(["pwd"], cwd="/tmp").stdout == "/tmp\n"
        assert prepared.run(["no-such-program"], cwd="/tmp").error_code == "cannot-run"
        assert prepared.run(["pwd"], cwd="/absent").message.startswith("cannot enter /absent")
        long = prepared.run(["seq", "1000"], max_output=4)
        assert long.truncated and long.stdout_bytes == b"1\n0\n" and "omitted" in long.stdout
    assert host.survivors() == [os.getpid()]
    with pytest.raises(hutch.Error, match="closed"):
        prepared.run("true")
