"""The servers, their clients and all mocks run in a network namespace that has only a loopback."""

import island
import pytest
from mocks import NAMES, Authority, Mocks
from serving import Server


@pytest.fixture(scope="session", autouse=True)
def own_network(scratch):
    island.enter(scratch)


@pytest.fixture
def serve(box):
    """Starts a server with those options. A first sudo takes seconds, so a test must ask for it."""
    servers = []

    def start(*options, sudo=False, **variables):
        options = options if sudo else ["--no-sudo", *options]
        servers.append(Server(box, options, variables))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
    for lock in box.home.glob(".local/state/hutch/serve/*/server.lock"):
        lock.unlink()


@pytest.fixture(scope="session")
def authority(scratch):
    made = Authority(scratch / "serve-authority", [*NAMES, "localhost"])
    made.key.chmod(0o644)
    return made


@pytest.fixture
def web(box, authority):
    """A web server on ports 80 and 443."""
    mocks = Mocks(authority)
    yield mocks.web()
    mocks.close()
