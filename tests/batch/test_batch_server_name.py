"""Nomad's certificates name a role, such as server.global.nomad, and seldom the address."""

import island
from batches import write_jobs
from mocks import Authority, Mocks


def test_the_certificate_is_checked_against_the_server_name(root_box, scratch):
    box = root_box
    island.enter(scratch)
    authority = Authority(box.top / "authority", ["server.global.nomad"])
    mocks = Mocks(authority)
    web = mocks.web(ports=[4443])
    web.routes["/v1/"] = lambda request: request.reply("the mock was reached", 403)
    box.env |= {"NOMAD_ADDR": "https://127.0.0.1:4443", "NOMAD_CACERT": str(authority.certificate)}
    write_jobs(box, {"command": "true"})
    try:
        for name, cause in [
            ("", "certificate"),
            ("client.global.nomad", "certificate"),
            ("a/b", "must be a host name"),
            ("server.global.nomad", "the mock was reached"),
        ]:
            assert web.requests == []
            box.env["NOMAD_TLS_SERVER_NAME"] = name
            box.call("batch", "jobs.jsonl", "--on=nomad").refused(cause)
    finally:
        mocks.close()
    assert {request.headers["host"] for request in web.requests} == {"127.0.0.1:4443"}
