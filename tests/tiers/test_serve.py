"""`hutch serve` on the tiers for untrusted tenants."""

import pytest
from serving import Server


@pytest.mark.parametrize(
    "tier", ["gvisor", pytest.param("vm", marks=pytest.mark.slow)], indirect=True
)
def test_commands_files_ports_pauses_and_forks(tier):
    server = Server(tier.box, tier.options, {})
    sandbox = server.create()
    sandbox.envd("POST", "/files?path=a", b"hello").json()
    pid = sandbox.background("exec python3 -u -m http.server 8000")
    sandbox.api("POST", "/pause").json(204)
    sandbox.api("POST", "/connect").json(201)
    [listed] = sandbox.envd("POST", "/process.Process/List", {}).json()["processes"]
    assert listed["pid"] == pid
    assert sandbox.envd("GET", "/a", None, {"E2b-Sandbox-Port": "8000"}).body == b"hello"
    snapshot = sandbox.api("POST", "/snapshots").json()["snapshotID"]
    assert server.create(templateID=snapshot).run("cat ~/a; id -un").ok() == "hellouser"
    server.kill()
    (tier.box.home / ".local/state/hutch/serve/local/server.lock").unlink()
