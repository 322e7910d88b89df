"""Sandboxes outlive the server, and end on time."""

import json

import pytest
from harness import wait_until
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
    server.kill()
    record = box.home / f".local/state/hutch/serve/local/{sandbox.name}.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), **change}))
    box.call("serve", "--listen=127.0.0.1:0").refused(record.name, said)
    assert box.states() == {sandbox.name: "running"}
