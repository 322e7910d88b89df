"""The provider for Inspect, against Inspect itself."""

import asyncio
import importlib

import pytest
from python_support import REPOSITORY

pytestmark = pytest.mark.costly
pytest.importorskip("inspect_ai", reason="Inspect is not installed: pip install inspect-ai")


def in_a_sample(check):
    from inspect_ai.util._sandbox.registry import registry_find_sandboxenv

    assert 'hutch = "hutch._inspect"' in (REPOSITORY / "pyproject.toml").read_text()
    importlib.import_module("hutch._inspect")
    provider = registry_find_sandboxenv("hutch")

    async def main():
        environments = await provider.sample_init("task", None, {})
        try:
            return await check(environments["default"])
        finally:
            await provider.sample_cleanup("task", None, environments, False)

    return asyncio.run(main())


def test_self_check(host):
    from inspect_ai.util._sandbox.self_check import self_check

    results = in_a_sample(self_check)
    assert results and {name: why for name, why in results.items() if why is not True} == {}
    assert host.states() == {}


def test_no_folder_of_the_hosts_is_shared(host):
    paths = [str(host.write("file")), str(host.write("~/file"))]

    async def look(environment):
        return [(await environment.exec(["test", "-e", one])).success for one in ["/usr", *paths]]

    assert in_a_sample(look) == [True, False, False]
