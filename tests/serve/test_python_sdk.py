"""E2B's own Python SDK, unchanged, in what it does differently from the JavaScript one."""

import importlib.util
import os
import sys
import textwrap
from collections.abc import Callable

import pytest
from harness import Box, finish
from serving import Server

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("e2b"), reason="needs E2B's Python SDK: pip install e2b"
)


def run(box: Box, server: Server, source: str) -> None:
    """In a process of its own, which gets the server's variables and none of the caller's."""
    env = {**box.env, **server.env, "PYTHONPATH": os.pathsep.join(sys.path)}
    argv = [sys.executable, "-B", "-c", textwrap.dedent(source) + "print('done')"]
    assert finish(box.spawn(argv, env=env)).ok() == "done"


def test_polled_watchers_and_generated_models(serve: Callable[[], Server], box: Box) -> None:
    source = r"""
    from datetime import datetime, timedelta, timezone
    from e2b import Sandbox, SandboxQuery

    box = Sandbox.create(metadata={"a b": "c+d%"})
    box.files.make_dir("top/sub")
    deep, shallow = box.files.watch_dir("top", recursive=True), box.files.watch_dir("top")
    news = lambda watch: [(one.name, one.type.value) for one in watch.get_new_events()]
    box.files.write("top/sub/empty", "")
    assert news(deep) == [("sub/empty", "create")]
    assert news(deep) == news(shallow) == []
    deep.stop()
    box.files.rename("top/sub", "top/other")
    assert news(shallow) == [("sub", "rename"), ("other", "create")]

    # A model raises if a member that it requires is missing.
    since = datetime.now(timezone.utc) - timedelta(hours=1)
    [listed] = Sandbox.list(SandboxQuery(metadata={"a b": "c+d%"})).next_items()
    assert listed.sandbox_id == box.sandbox_id
    assert since < listed.started_at == box.get_info().started_at
    assert box.get_metrics(start=since)[0].mem_used > 0
    assert box.kill() and not box.kill()
    """
    run(box, serve(), source)


def test_async_streams(serve: Callable[[], Server], box: Box) -> None:
    source = r"""
    import asyncio, io
    from e2b import AsyncSandbox, TimeoutException

    async def main():
        box = await AsyncSandbox.create()
        data = bytes(range(256)) * 4096
        await box.files.write("data", io.BytesIO(data), gzip=True)
        pieces = await box.files.read("data", format="stream")
        assert b"".join([piece async for piece in pieces]) == data

        runs = await asyncio.gather(*(box.commands.run(f"echo {i}") for i in range(4)))
        assert [one.stdout for one in runs] == ["0\n", "1\n", "2\n", "3\n"]

        sleeper = await box.commands.run("sleep 600", background=True)
        await box.kill()
        [end] = await asyncio.gather(sleeper.wait(), return_exceptions=True)
        assert isinstance(end, TimeoutException), repr(end)

    asyncio.run(main())
    """
    run(box, serve(), source)
