"""These tests run on a small host, in a network namespace that has only a loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import island
import pytest
from small_host import Guest, Host


@pytest.fixture(scope="session")
def new_host(scratch, fixtures):
    if os.geteuid() != 0:
        pytest.skip("needs root, to stand in for the host: run `sudo make test-all`")
    island.enter(scratch)

    def make():
        host = Host(Path(tempfile.mkdtemp(dir=scratch)), fixtures, list(scratch.glob("hutch*")))
        trial = subprocess.run(["/usr/sbin/chroot", host.top, "newuidmap"], capture_output=True)
        if b"GLIBC" in trial.stderr:
            pytest.skip("this machine's programs need a newer C library than the small host has")
        return host

    return make


@pytest.fixture(scope="session")
def shared_host(new_host):
    return new_host()


def has_range(request):
    return request.node.callspec.params["any_box"] == "subids"


@pytest.fixture
def guest(request, any_box, shared_host, scratch):
    """Tests that leave the host alone share one copy of it for each user."""
    return Guest(any_box, shared_host, scratch / f"state-{any_box.uid}", has_range(request))


@pytest.fixture
def lone_guest(request, any_box, new_host):
    guest = Guest(any_box, new_host(), any_box.top / "state", has_range(request))
    yield guest
    guest.end_processes()
    for folder in [guest.machine.top, guest.state]:
        shutil.rmtree(folder)
