"""These tests and their registries run in a network namespace that has only a loopback."""

import island
import pytest
from mocks import Authority, Mocks
from registries import Registries
from tools import Tools


@pytest.fixture(scope="session", autouse=True)
def own_network(scratch):
    island.enter(scratch)


@pytest.fixture(scope="session")
def authority(scratch):
    names = ["localhost", "a.test", "b.test", "registry-1.docker.io"]
    return Authority(scratch / "registry-authority", names)


@pytest.fixture
def mocks(authority):
    started = Mocks(authority)
    yield started
    started.close()


@pytest.fixture(scope="session")
def tools(scratch):
    return Tools(scratch / "made-by-tools")


@pytest.fixture(scope="session")
def registries(own_network, scratch, authority, tools):
    started = Registries(scratch / "registries", authority, tools)
    yield started
    started.close()
