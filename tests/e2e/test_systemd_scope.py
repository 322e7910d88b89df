"""Asking a mock of systemd for a scope. tests/guest has the real one, and the limits that bite."""

import json
import re
from pathlib import Path

from harness import finish

MOCK = Path(__file__).with_name("mock_systemd.py")


def run_under_mock(box, answer):
    """--cpu-time needs no controller, so it works where cgroup v1 has them all."""
    run = [box.hutch, "run", "--memory=none", "--cpu-time=1m", "--"]
    command = ["sh", "-c", "touch ran; echo ready; read end"]
    done = finish(
        box.spawn(["unshare", "--mount", "--cgroup", "python3", MOCK, answer, *run, *command])
    )
    return json.loads(done.ok()), done.err


def test_init_is_born_ahead_of_the_scope_and_the_command_waits_for_it(root_box):
    seen, said = run_under_mock(root_box, "grant")
    supervisor, init = seen["cgroups"]
    assert not seen["ran_early"] and said == ""
    assert supervisor.endswith(".scope/hutch-supervisor")
    assert re.search(r"\.scope/hutch-\d+-\d+-\w+$", init)


def test_a_refusal_leaves_the_limit_to_supervision(root_box):
    seen, said = run_under_mock(root_box, "refuse")
    assert all(path.endswith("/login") for path in seen["cgroups"])
    assert "no cgroup is available for --cpu-time" in said
