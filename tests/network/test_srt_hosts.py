"""The hosts and ports that --srt-settings opens."""

import json

import island
from mocks import pins

FLAG = "--srt-settings=srt.json"
NAMES = ["a.test", "b.test", "wild.test", "x.wild.test", "no.wild.test"]


def reached(box, network, requests, *options):
    box.write("srt.json", json.dumps({"network": network}))
    box.call("trust", "--yes", "srt.json").ok()
    script = f"for r in {requests}; do curl -fso /dev/null $r && echo $r; done; true"
    return " ".join(box.sh(script, FLAG, *options).ok().split())


def test_domains_and_ports(box, mocks):
    mocks.web(ports=(80, 81))
    requests = "a.test a.test:81 b.test b.test:81 wild.test x.wild.test no.wild.test"
    allowed = {"allowedDomains": ["A.test", "b.test:81", "*.wild.test"]}
    for denied, expected in [
        ([], "a.test a.test:81 b.test:81 x.wild.test no.wild.test"),
        (["no.wild.test", "a.test:80"], "a.test:81 b.test:81 x.wild.test"),
        (["*:81"], "a.test x.wild.test no.wild.test"),
        (["*"], ""),
    ]:
        network = {**allowed, "deniedDomains": denied}
        assert reached(box, network, requests, *pins(*NAMES)) == expected
    origins = {rule["value"]: rule.get("from") for rule in box.explain(FLAG)["network_policy"]}
    assert origins["a.test:*"] == "srt.json:network.allowedDomains"


def test_where_a_name_may_lead(box, mocks):
    mocks.web(ports=[80])
    mocks.web(island.OTHER_V4, ports=[80])
    options = [*pins("a.test"), *pins("b.test", address=island.OTHER_V4)]
    both, network = "a.test b.test", {"allowedDomains": ["a.test", "b.test"]}
    assert reached(box, network, both, *options) == "a.test"
    network["allowedDomains"].append(island.OTHER_V4)
    assert reached(box, network, both, *options) == both
    network["deniedResolvedAddresses"] = ["127.0.0.0/8"]
    assert reached(box, network, both, *options) == "b.test"
