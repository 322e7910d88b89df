"""The servers, their clients and all mocks run in a network namespace that has only a loopback."""

import island
import pytest
from serving import Server


@pytest.fixture(scope="session", autouse=True)
def own_network(scratch):
    island.enter(scratch)


@pytest.fixture
def serve(box):
    """Starts a server with those options."""
    servers = []

    def start(*options, **variables):
        servers.append(Server(box, options, variables))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
    for lock in box.home.glob(".local/state/hutch/serve/*/server.lock"):
        lock.unlink()
