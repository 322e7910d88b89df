"""An older Landlock gives what it has, and hutch names what it lacks."""

import json
import socket

CONNECT = "python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('agent')\""


def explain(login):
    return json.loads(login.sh("hutch explain --json").ok())


def test_the_layer_is_on_and_the_gap_is_named(tester):
    plan = explain(tester)
    assert 2 <= plan["landlock_abi"] < 9 and "landlock" in tester.run("", "true")[1]["layers"]
    assert any("socket" in gap for gap in plan["gaps"])
    checks = json.loads(tester.sh("hutch doctor --json").ok())["checks"]
    status = {check["name"]: check["status"] for check in checks}
    assert (status["landlock"], status["host-sockets"]) == ("ok", "gap")


def test_a_cover_keeps_a_socket_out_of_reach_where_landlock_cannot(tester):
    path = tester.folder / "agent"
    with socket.create_server(str(path), family=socket.AF_UNIX):
        path.chmod(0o777)
        assert tester.run("", CONNECT)[0].code == 1
        assert tester.run("--socket agent", CONNECT)[0].code == 0


def test_a_file_given_as_input_cannot_be_truncated(tester):
    """Landlock before ABI 3 lets truncate() through."""
    cut = "python3 -c \"import os; os.truncate('/dev/stdin', 0)\""
    assert tester.sh(f"echo kept >~/input; hutch run -- {cut} <~/input; cat ~/input").ok() == "kept"
    assert tester.sh(f"{cut} <~/input; cat ~/input").ok() == ""


def test_the_landlock_tier_runs_only_where_it_can_hold(tester):
    done, _ = tester.run("--isolation landlock", "echo ran; ls /home/tester")
    if explain(tester)["landlock_abi"] < 6:
        done.refused("6.12")
    else:
        assert done.out == "ran\n" and "Permission denied" in done.err
