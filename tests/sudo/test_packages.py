"""apt installs real packages from a mock mirror."""

from urllib.parse import unquote

import pytest
from harness import IS_SANITIZED
from mocks import Mocks, pins
from small_host import MIRROR


@pytest.fixture
def mirror(shared_host, scratch):
    def serve(handler):
        file = shared_host.packages / unquote(handler.path).split("/")[-1]
        return handler.reply(file.read_bytes()) if file.is_file() else handler.reply("", 404)

    mocks = Mocks(None)
    mocks.web(ports=[80]).routes["/"] = serve
    yield [*pins(MIRROR), f"--allow={MIRROR}"]
    mocks.close()


@pytest.mark.skipif(IS_SANITIZED, reason="slow, and its time goes to programs that are not ours")
def test_postgresql_is_installed_and_answers(guest, mirror):
    before = guest.machine.facts()
    guest.call("create", "dev", "--sudo", *mirror).ok()

    def run(script):
        return guest.call("exec", "dev", "--", "sh", "-c", script)

    try:
        installed = run("sudo apt-get install -y postgresql")
        assert "Starting PostgreSQL" in installed.ok() and "unsandboxed" not in installed.err
        assert run("sudo -u postgres psql -Atc 'select current_user'").ok() == "postgres"
        assert "Peer authentication failed" in run("sudo psql -U postgres -c ''").err
        assert run("sudo -u postgres createuser $(id -un) && psql -Atc 'select 1' postgres").ok()
        assert run("sudo stat -c %U /var/lib/postgresql/15/main/PG_VERSION").ok() == "postgres"
        assert "online" in run("sudo service postgresql restart && sudo pg_lsclusters").ok()
        assert run("sudo apt-get update -qq && sudo dpkg --audit").ok() == ""
    finally:
        guest.call("rm", "dev").ok()
    assert guest.machine.facts() == before
