"""Lets one piece of logic serve both blocking and asyncio callers.

The logic is a generator, which yields a descriptor to wait for, or None for a short pause. What
interrupts a wait, such as Ctrl-C or a task's cancellation, is thrown into the generator. It may
then go on waiting while it tidies up.
"""

import asyncio
import functools
import select
from collections.abc import Callable, Coroutine, Generator
from contextlib import closing
from typing import Any, ParamSpec, TypeAlias, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Steps: TypeAlias = Generator[int | None, None, T]

_PAUSE_MS = 10


def _wait_blocking(fd: int | None) -> None:
    poll = select.poll()
    if fd is not None:
        poll.register(fd, select.POLLIN)
    poll.poll(_PAUSE_MS if fd is None else None)


async def _wait_in_loop(fd: int | None) -> None:
    if fd is None:
        return await asyncio.sleep(_PAUSE_MS / 1000)
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(fd, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(fd)


def run_blocking(steps: Steps[T]) -> T:
    with closing(steps):
        try:
            fd = next(steps)
            while True:
                try:
                    _wait_blocking(fd)
                except BaseException as interruption:
                    fd = steps.throw(interruption)
                else:
                    fd = next(steps)
        except StopIteration as end:
            value: T = end.value
            return value


async def run_in_loop(steps: Steps[T]) -> T:
    with closing(steps):
        try:
            fd = next(steps)
            while True:
                try:
                    await _wait_in_loop(fd)
                except BaseException as interruption:
                    fd = steps.throw(interruption)
                else:
                    fd = next(steps)
        except StopIteration as end:
            value: T = end.value
            return value


def blocking(logic: Callable[P, Steps[T]]) -> Callable[P, T]:
    @functools.wraps(logic)
    def method(*args: P.args, **keywords: P.kwargs) -> T:
        return run_blocking(logic(*args, **keywords))

    return method


def awaitable(logic: Callable[P, Steps[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(logic)
    async def method(*args: P.args, **keywords: P.kwargs) -> T:
        return await run_in_loop(logic(*args, **keywords))

    return method


def followed_by(steps: Steps[T], tidy: Steps[object]) -> Steps[T]:
    """A try and its finally. A generator that is being closed can't wait, and skips the second."""
    try:
        value = yield from steps
    except GeneratorExit:
        raise
    except BaseException:
        yield from tidy
        raise
    yield from tidy
    return value
