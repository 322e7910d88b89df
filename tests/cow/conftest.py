import pytest


@pytest.fixture(params=["--cow", "--cow-copy"])
def cow(request):
    """The options for a sandbox called "fix", by each method."""
    return [request.param, "--name=fix"]
