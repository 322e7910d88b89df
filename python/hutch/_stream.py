"""A command's output as it comes."""

import codecs
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Literal, TypeAlias

from ._command import read_result
from ._process import Process
from ._results import Chunk, Error, Result, command_error
from ._steps import Steps, run_blocking, run_in_loop

Start: TypeAlias = Callable[[], Steps[Process]]
_Decoder = codecs.getincrementaldecoder("utf-8")


class _Reader:
    def __init__(self, start: Start, check: bool) -> None:
        self._start, self._check = start, check
        self._process: Process | None = None
        self._result: Result | None = None
        self._is_over = False
        self._chunks: deque[Chunk] = deque()
        self._decoders = {source: _Decoder("replace") for source in ("stdout", "stderr")}

    @property
    def result(self) -> Result:
        """How the command ended, once all of its output has been read."""
        if self._result is None:
            raise Error(
                "there is no result, because the stream has not been read to its end", "usage"
            )
        return self._result

    def _open(self) -> Steps[Process]:
        if self._is_over:
            raise Error(
                "this stream is over. To run the command again, call stream() again", "usage"
            )
        self._process = self._process or (yield from self._start())
        return self._process

    def _add(self, source: Literal["stdout", "stderr"], data: bytes, is_last: bool) -> None:
        text = self._decoders[source].decode(data, is_last)
        if text or data:
            self._chunks.append(Chunk(source, text, data))

    def _next(self) -> Steps[Chunk | None]:
        process = yield from self._open()
        while not self._chunks and process.status is None:
            output = dict((yield from process.poll()))
            self._add("stdout", output.get(process.stdout, b""), process.status is not None)
            self._add("stderr", output.get(process.stderr, b""), process.status is not None)
        if self._chunks:
            return self._chunks.popleft()
        self._result = read_result(process)
        if self._check and not self._result.ok:
            raise command_error(self._result)
        return None

    def _close(self) -> Steps[None]:
        was_over, self._is_over = self._is_over, True
        if self._process and not was_over:
            yield from self._process.end()


class Stream(_Reader):
    """Yields chunks. Leaving its loop or its `with` block ends the command."""

    def __enter__(self) -> "Stream":
        run_blocking(self._open())
        return self

    def __exit__(self, *_: object) -> None:
        run_blocking(self._close())

    def __iter__(self) -> Iterator[Chunk]:
        with self:
            while chunk := run_blocking(self._next()):
                yield chunk


class AsyncStream(_Reader):
    """Yields chunks. Leaving its `async with` block ends the command."""

    async def __aenter__(self) -> "AsyncStream":
        await run_in_loop(self._open())
        return self

    async def __aexit__(self, *_: object) -> None:
        await run_in_loop(self._close())

    async def __aiter__(self) -> AsyncIterator[Chunk]:
        async with self:
            while chunk := await run_in_loop(self._next()):
                yield chunk
