"""Sandboxes outlive the server, and end on time."""

import json
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from harness import IS_SANITIZED, wait_until
from serving import messages

TICKING = "echo; while sleep 0.02; do echo >>ticks; echo tick; done"


def test_commands_outlive_a_killed_server(serve):
    server = serve()
    sandbox = server.create(metadata={"a": "b"}, envVars={"A": "kept"})
    stream = sandbox.start(TICKING)
    pid = next(messages(stream))["event"]["start"]["pid"]
    server.kill()
    stream.connection.close()

    again = serve()
    assert again.key == server.key and again.ids("metadata=a%3Db") == [sandbox.id]
    sandbox = sandbox.through(again)
    stream = sandbox.stream("/process.Process/Connect", {"process": {"pid": pid}})
    events = messages(stream)
    assert "start" in next(events)["event"] and "data" in next(events)["event"]
    assert sandbox.run("echo $A").ok() == "kept"
    stream.connection.close()


def test_a_sandbox_expires_with_or_without_the_server(serve, box):
    server = serve("--spares=1")
    first, paused = server.create(timeout=0), server.create(timeout=0, autoPause=True)
    wait_until(lambda: first.name not in box.states() and box.states()[paused.name] == "paused")
    first.api("GET").refused(404, "not found")
    server.create(timeout=1)
    server.kill()
    wait_until(lambda: box.states() == {paused.name: "paused"})


def test_files_come_back_after_a_reboot(serve, box):
    server = serve()
    sandbox = server.create()
    sandbox.run("echo kept >a").ok()
    server.kill()
    box.call("stop", sandbox.name).ok()
    assert sandbox.through(serve()).run("cat a").ok() == "kept"


def test_a_pause_halts_the_processes_and_outlasts_a_snapshot(serve, box):
    server = serve()
    sandbox = server.create()
    stream = sandbox.start(TICKING)
    sandbox.run("until [ -e ticks ]; do sleep 0.02; done").ok()
    [ticks] = (box.home / ".local/state/hutch/sandboxes" / sandbox.name).rglob("ticks")
    sandbox.api("POST", "/pause").json(204)
    stream.connection.close()
    sandbox.api("POST", "/pause").refused(409, "paused")
    sandbox.envd("GET", "/health").refused(502, "not found")
    box.exec("true", name=sandbox.name).refused("is paused", "hutch start")

    snapshot = sandbox.api("POST", "/snapshots").json(201)["snapshotID"]
    size = ticks.stat().st_size
    assert int(server.create(templateID=snapshot).run("sleep 0.2; wc -c <ticks").ok()) == size
    assert ticks.stat().st_size == size
    sandbox.api("POST", "/connect").json(201)
    wait_until(lambda: ticks.stat().st_size > size + 2)


def test_a_template_is_a_sandbox_or_a_snapshot(serve, box):
    box.create("--no-workspace")
    box.exec("echo old >a").ok()
    box.call("snapshot", "dev", "ready").ok()
    box.exec("echo new >a").ok()
    server = serve("--template=now=dev", "--template=base=dev@ready")
    assert server.create(templateID="now").run("cat /home/user/a; rm a").ok() == "new"
    assert server.create().run("cat a").ok() == "old"
    assert box.exec("cat a").ok() == "new"


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitized envd is not static")
def test_a_template_can_be_an_image(serve, small_root):
    sandbox = serve(f"--template=small=image:{small_root}").create(templateID="small")
    assert sandbox.run("readlink /bin/sh; id -un").ok() == "busybox\nuser"


def test_a_template_that_shares_a_project_is_refused(box):
    box.create()
    box.call("serve", "--listen=127.0.0.1:0", "--no-sudo", "--template=t=dev").refused("workspace")


def test_a_repeated_request_makes_one_sandbox_and_lists_have_pages(serve):
    server = serve()
    once = [
        server.api("POST", "/sandboxes", {"templateID": "base"}, {"Idempotency-Key": "k"}).json()
        for _ in range(2)
    ]
    assert once[0] == once[1]
    ids = [once[0]["sandboxID"], server.create().id, server.create().id]
    page = server.api("GET", "/v2/sandboxes?limit=2&order=asc")
    assert [one["sandboxID"] for one in page.json()] == ids[:2]
    assert server.ids(f"order=asc&nextToken={page.headers['X-Next-Token']}") == ids[2:]


@pytest.mark.parametrize(
    "change, said", [({"version": 2}, "later version"), ({"id": "x"}, "damaged")]
)
def test_a_record_that_cannot_be_read_is_left_alone(serve, box, change, said):
    server = serve()
    sandbox = server.create()
    record = box.home / f".local/state/hutch/serve/local/{sandbox.name}.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), **change}))
    server.kill()
    box.call("serve", "--listen=127.0.0.1:0").refused(record.name, said)
    assert box.states() == {sandbox.name: "running"}


def test_no_request_can_make_a_record_that_is_unreadable(serve):
    server = serve()
    deep = "[" * 2047 + "]" * 2047
    large = "[" + "0.1," * 250_000 + "1]"
    for member in [
        f'"secure":{deep}',
        f'"autoResume":{{"enabled":{large}}}',
        f'"autoResume":{{"other":{large}}}',
        f'"network":{{"maskRequestHost":{large}}}',
    ]:
        body = f'{{"templateID":"base",{member}}}'.encode()
        assert server.api("POST", "/sandboxes", body).status in (400, 501), member[:30]
    sandbox = server.create(network={"unknown": None})
    assert sandbox.api("GET").json()["network"] == {}


def test_a_busy_client_cannot_keep_a_sandbox_past_its_end(serve):
    sandbox = serve().create(timeout=1)
    end = time.monotonic() + 1.01

    def keep_busy(_):
        while time.monotonic() < end:
            sandbox.api("POST", "/snapshots")
        return sandbox.api("POST", "/snapshots").status

    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(keep_busy, range(12))) == {404}


def test_waking_gives_five_minutes_at_least_and_keeps_within_a_lowered_timeout(serve):
    server = serve()
    resumes = {"autoPause": True, "autoResume": {"enabled": True}}
    brief, long = (server.create(timeout=seconds, **resumes) for seconds in [0, 3600])
    for sandbox in [brief, long]:
        assert sandbox.api("POST", "/pause").status in (204, 409)
    server.kill()
    server = serve("--timeout=10m")
    for sandbox, seconds in [(brief.through(server), 300), (long.through(server), 600)]:
        sandbox.run("true").ok()
        info = sandbox.api("GET").json()
        start, end = (datetime.fromisoformat(info[name][:-1]) for name in ["startedAt", "endAt"])
        assert (end - start).total_seconds() == seconds


def test_one_that_was_removed_by_hand_still_expires(serve, box):
    server = serve()
    sandbox = server.create(autoPause=True)
    box.call("rm", "--force", sandbox.name).ok()
    sandbox.api("POST", "/timeout", {"timeout": 0}).json(204)
    wait_until(lambda: server.ids() == [])


@pytest.mark.slow
@pytest.mark.parametrize("box", ["root"], indirect=True)
def test_a_removal_that_fails_is_tried_again(serve, box):
    server = serve()
    sandbox = server.create()
    with server.send("GET", "/health") as response:
        response.read()
    pid, connection = server.process.pid, response.connection
    soft, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, hard))
    connection.request("DELETE", f"/sandboxes/{sandbox.id}", headers={"X-API-Key": server.key})
    assert connection.getresponse().status == 500
    connection.close()
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (soft, hard))
    wait_until(lambda: box.states() == {})


def test_a_sandbox_that_is_stopped_or_removed_by_hand_says_so(serve, box):
    server = serve()
    sandbox = server.create()
    box.call("stop", sandbox.name).ok()
    sandbox.envd("GET", "/health").refused(502, "Connect to it again")
    sandbox.api("POST", "/connect").json(200)
    assert sandbox.run("echo back").ok() == "back"
    box.call("rm", sandbox.name).ok()
    sandbox.envd("GET", "/health").refused(502, "was not found")
    sandbox.api("POST", "/connect").refused(404, "removed")
    assert server.ids() == []


def test_restarts_and_forks_cannot_pile_up_files_past_the_disk_limit(serve, box):
    server = serve("--disk=4M")
    sandbox = server.create()
    fill = "head -c 3M /dev/zero >$(mktemp -p ~)"
    sandbox.run(fill).ok()
    sandbox.api("POST", "/pause", {"memory": False}).json(204)
    sandbox.api("POST", "/connect").json()
    sandbox.run(fill).ok()
    fork = server.create(templateID=sandbox.api("POST", "/snapshots").json(201)["snapshotID"])
    fork.run(fill).ok()

    snapshot = fork.api("POST", "/snapshots").json(201)["snapshotID"]
    server.api("POST", "/v2/sandboxes", {"templateID": snapshot}).refused(409, "--disk 4M")
    fork.api("POST", "/pause").json(204)
    fork.api("POST", "/connect").json()
    fork.api("POST", "/pause", {"memory": False}).json(204)
    fork.api("POST", "/connect").refused(409, "--disk 4M")
    assert sorted(server.ids()) == sorted([sandbox.id, fork.id])
