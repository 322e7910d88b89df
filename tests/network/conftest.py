"""These tests and their mocks run in a network namespace that has only a loopback."""

import shutil

import island
import pytest
from mocks import Authority, Mocks


@pytest.fixture(scope="session", autouse=True)
def own_network(scratch):
    island.enter(scratch)


@pytest.fixture(scope="session")
def authority(scratch):
    return Authority(scratch / "authority")


@pytest.fixture
def mocks(authority):
    started = Mocks(authority)
    yield started
    started.close()


@pytest.fixture
def web(box, mocks, authority):
    """A web server on ports 80 and 443, whose authority the launcher trusts."""
    box.env["SSL_CERT_FILE"] = str(shutil.copy(authority.certificate, box.top))
    return mocks.web()
