"""Forks, and sandboxes that Python did not make."""

import asyncio

import hutch
import pytest


def test_a_fork_has_files_of_its_own_and_an_attached_sandbox_stays(host):
    host.create("--env=WHO=dev")
    host.call("stop", "dev").ok()
    with hutch.Sandbox.attach("dev") as box:
        box.write("~/state", "old")
        box.snapshot("old")
        box.write("~/state", "new")
        with box.fork() as now, box.fork("old") as then:
            assert now.run("cat ~/state; echo $WHO; rm ~/state").stdout == "newdev\n"
            assert [one.read_text("~/state") for one in (box, then)] == ["new", "old"]
        with pytest.raises(hutch.Error, match="absent"):
            box.fork("absent")

    async def in_a_loop():
        async with hutch.AsyncSandbox.attach("dev") as box, await box.fork() as fork:
            return await fork.read_text("~/state")

    assert asyncio.run(in_a_loop()) == "new"
    assert host.states() == {"dev": "running"}
    for name, code in [("absent", "not-found"), ("--help", "usage")]:
        with pytest.raises(hutch.Error) as caught:
            hutch.Sandbox.attach(name)
        assert caught.value.code == code
