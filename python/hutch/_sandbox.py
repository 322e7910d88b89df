"""The two classes of sandbox: one blocks, and one is for asyncio."""

import functools
from collections.abc import Callable, Generator
from typing import Any

from . import _code, _files
from . import _operations as operations
from ._background import AsyncCommandHandle, CommandHandle, Starter, start
from ._lifecycle import Lifecycle, list_sandboxes
from ._options import Path, Value
from ._steps import P, T, awaitable, blocking, run_blocking, run_in_loop
from ._stream import AsyncStream, Start, Stream


def _streaming(
    logic: Callable[P, tuple[Start, bool]], kind: Callable[[Start, bool], T]
) -> Callable[P, T]:
    @functools.wraps(logic)
    def method(*args: P.args, **keywords: P.kwargs) -> T:
        return kind(*logic(*args, **keywords))

    return method


class Sandbox(Starter[CommandHandle]):
    """A running sandbox, which lasts until it is closed or Python ends.

    The keywords are the options of `hutch create`, with underscores for hyphens. `program` is the
    path of the hutch program, if that is not on PATH.
    """

    def __init__(self, *, program: Path | None = None, **options: Value) -> None:
        super().__init__(program=program, **options)
        run_blocking(self._lifecycle.create())

    @classmethod
    def attach(cls, name: str, *, program: Path | None = None) -> "Sandbox":
        """A lasting sandbox that exists. It is started if need be, and outlasts close()."""
        box = cls._around(Lifecycle.of_existing(program, name))
        run_blocking(box._lifecycle.create())
        return box

    def fork(self, tag: str | None = None) -> "Sandbox":
        """A new sandbox with this one's options, and its files as they are or as `tag` has them."""
        return self._around(run_blocking(self._lifecycle.fork(tag)))

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    run = blocking(operations.run)
    stream = _streaming(operations.stream, Stream)
    _command_handle = CommandHandle
    start = blocking(start)
    run_code = blocking(_code.run_code)
    create_context = blocking(_code.create_context)
    list_contexts = blocking(_code.list_contexts)
    restart_context = blocking(_code.restart_context)
    remove_context = blocking(_code.remove_context)
    read_bytes = blocking(_files.read_bytes)
    read_text = blocking(_files.read_text)
    write = blocking(_files.write)
    stat = blocking(_files.stat)
    list = blocking(_files.list_folder)
    watch = blocking(_files.watch)
    publish = blocking(operations.publish)
    set_timeout = blocking(operations.set_timeout)
    list_all = staticmethod(blocking(list_sandboxes))
    copy_in = blocking(operations.copy_in)
    copy_out = blocking(operations.copy_out)
    snapshot = blocking(operations.snapshot)
    restore = blocking(operations.restore)
    diff = blocking(operations.diff)
    apply = blocking(operations.apply)
    close = blocking(operations.close)


class AsyncSandbox(Starter[AsyncCommandHandle]):
    """A Sandbox for asyncio. It starts at `async with`, or when it is awaited."""

    @classmethod
    def attach(cls, name: str, *, program: Path | None = None) -> "AsyncSandbox":
        """A lasting sandbox that exists. It is started if need be, and outlasts close()."""
        return cls._around(Lifecycle.of_existing(program, name))

    async def fork(self, tag: str | None = None) -> "AsyncSandbox":
        """A new sandbox with this one's options, and its files as they are or as `tag` has them."""
        return self._around(await run_in_loop(self._lifecycle.fork(tag)))

    async def __aenter__(self) -> "AsyncSandbox":
        await run_in_loop(self._lifecycle.locked(self._lifecycle.create()))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, "AsyncSandbox"]:
        return self.__aenter__().__await__()

    run = awaitable(operations.run)
    stream = _streaming(operations.stream, AsyncStream)
    _command_handle = AsyncCommandHandle
    start = awaitable(start)
    run_code = awaitable(_code.run_code)
    create_context = awaitable(_code.create_context)
    list_contexts = awaitable(_code.list_contexts)
    restart_context = awaitable(_code.restart_context)
    remove_context = awaitable(_code.remove_context)
    read_bytes = awaitable(_files.read_bytes)
    read_text = awaitable(_files.read_text)
    write = awaitable(_files.write)
    stat = awaitable(_files.stat)
    list = awaitable(_files.list_folder)
    watch = _files.watch_async
    publish = awaitable(operations.publish)
    set_timeout = awaitable(operations.set_timeout)
    list_all = staticmethod(awaitable(list_sandboxes))
    copy_in = awaitable(operations.copy_in)
    copy_out = awaitable(operations.copy_out)
    snapshot = awaitable(operations.snapshot)
    restore = awaitable(operations.restore)
    diff = awaitable(operations.diff)
    apply = awaitable(operations.apply)
    close = awaitable(operations.close)
