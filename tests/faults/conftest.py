"""These tests run in mount and network namespaces of their own, from which no packet can leave."""

import subprocess
from pathlib import Path

import island
import pytest
from leaks import Ledger
from trials import Trials


@pytest.fixture(scope="session", autouse=True)
def own_namespaces(scratch):
    island.enter(scratch)


@pytest.fixture(scope="session")
def tools(scratch):
    """A folder with the tracer and the probe."""
    folder = scratch / "fault-tools"
    folder.mkdir()
    for name, flag in [("fault_tracer", "-lseccomp"), ("fault_probe", "-static")]:
        source = Path(__file__).with_name(f"{name}.c")
        subprocess.run(["cc", "-D_GNU_SOURCE", "-o", folder / name, source, flag], check=True)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    return folder


@pytest.fixture
def ledger(box):
    with Ledger(box) as opened:
        yield opened


@pytest.fixture(params=["sample", pytest.param("whole", marks=pytest.mark.slow)])
def trials(request):
    return Trials(request.node.name, is_whole=request.param == "whole")
