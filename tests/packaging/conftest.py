import pytest
from installs import make_ok


@pytest.fixture(scope="session")
def installed(scratch):
    prefix = scratch / "installed"
    make_ok("install", f"PREFIX={prefix}")
    return prefix
