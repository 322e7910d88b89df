"""Lets one piece of logic serve both blocking and asyncio callers.

The logic is a generator, which yields a descriptor to wait for, that and the most seconds to wait,
or None for a short pause. What interrupts a wait, such as Ctrl-C or a task's cancellation, is
thrown into the generator. It may then go on waiting while it tidies up.
"""

import asyncio
import functools
import select
from collections.abc import Callable, Coroutine, Generator
from contextlib import ExitStack, closing
from typing import Any, ParamSpec, TypeAlias, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Wait: TypeAlias = int | tuple[int, float] | None
Steps: TypeAlias = Generator[Wait, None, T]

_PAUSE_S = 0.01


def _split(wait: Wait) -> tuple[int | None, float | None]:
    if isinstance(wait, tuple):
        return wait
    return wait, _PAUSE_S if wait is None else None


def _wait_blocking(wait: Wait) -> None:
    fd, seconds = _split(wait)
    poll = select.poll()
    if fd is not None:
        poll.register(fd, select.POLLIN)
    poll.poll(None if seconds is None else seconds * 1000)


async def _wait_in_loop(wait: Wait) -> None:
    fd, seconds = _split(wait)
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    with ExitStack() as stack:
        if fd is not None:
            loop.add_reader(fd, ready.set)
            stack.callback(loop.remove_reader, fd)
        if seconds is not None:
            stack.callback(loop.call_later(seconds, ready.set).cancel)
        await ready.wait()


def run_blocking(steps: Steps[T]) -> T:
    with closing(steps):
        try:
            wait = next(steps)
            while True:
                try:
                    _wait_blocking(wait)
                except BaseException as interruption:
                    wait = steps.throw(interruption)
                else:
                    wait = next(steps)
        except StopIteration as end:
            value: T = end.value
            return value


async def run_in_loop(steps: Steps[T]) -> T:
    with closing(steps):
        try:
            wait = next(steps)
            while True:
                try:
                    await _wait_in_loop(wait)
                except BaseException as interruption:
                    wait = steps.throw(interruption)
                else:
                    wait = next(steps)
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
