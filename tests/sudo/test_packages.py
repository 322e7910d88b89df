"""apt installs real packages from a mock mirror."""

from urllib.parse import unquote

import pytest
from mocks import Mocks, pins
from small_host import MIRROR


@pytest.fixture
def mirror(shared_host):
    def serve(handler):
        file = shared_host.packages / unquote(handler.path).split("/")[-1]
        return handler.reply(file.read_bytes()) if file.is_file() else handler.reply("", 404)

    mocks = Mocks(None)
    mocks.web(ports=[80]).routes["/"] = serve
    yield [*pins(MIRROR), f"--allow={MIRROR}"]
    mocks.close()


@pytest.mark.slow
def test_postgresql_is_installed_and_answers_after_a_restore(guest, mirror):
    before = guest.machine.facts()
    script = """
        sudo apt-get install -y postgresql >/tmp/log 2>&1 || { cat /tmp/log; exit 1; }
        grep -c -e 'Starting PostgreSQL' -e unsandboxed /tmp/log
        sudo -u postgres psql -Atc 'select current_user'
        sudo psql -U postgres -c '' 2>&1 | grep -o 'Peer authentication failed'
        sudo -u postgres createuser $(id -un) && psql -Atc 'select 42' postgres
        sudo stat -c %U /var/lib/postgresql/15/main/PG_VERSION
        sudo service postgresql restart >/dev/null && sudo pg_lsclusters | grep -o online
        sudo apt-get update -qq && sudo dpkg --audit
    """
    answers = ["1", "postgres", "Peer authentication failed", "42", "postgres", "online"]
    guest.create("--sudo", *mirror)
    try:
        assert guest.exec(script).ok().splitlines() == answers
        guest.exec("sudo -u postgres psql -c 'create table t as select 7'").ok()
        guest.call("snapshot", "dev", "live").ok()
        guest.exec("sudo -u postgres psql -c 'drop table t'").ok()
        guest.call("stop", "dev").ok()
        guest.call("restore", "dev", "live").ok()
        guest.call("start", "dev").ok()
        again = "sudo service postgresql start >/dev/null && sudo -u postgres psql -Atc 'table t'"
        assert guest.exec(again).ok() == "7"
    finally:
        guest.call("rm", "dev").ok()
    assert guest.machine.facts() == before
