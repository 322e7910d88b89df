"""Commands that run while the caller does something else, on pipes or on a terminal.

A thread reads each one's output, or it would stall as soon as a pipe was full.
"""

import base64
import codecs
import errno
import math
import os
import select
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from ._command import (
    OUTPUT_BYTES,
    SUDO,
    Command,
    User,
    Variables,
    as_bytes,
    check_size,
    command_words,
    read_result,
    sudo_words,
    variables,
)
from ._envd import PROCESS, Reply, ask, in_envelope, resolve, send, understood
from ._lifecycle import Lifecycle
from ._operations import Handle
from ._options import Path
from ._process import Capture
from ._results import (
    Chunk,
    CommandError,
    Error,
    Exit,
    SizeLimitError,
    TimeLimitError,
    errno_error,
)
from ._steps import Steps, awaitable, blocking, run_blocking

Seconds: TypeAlias = float | timedelta
Source: TypeAlias = Literal["stdout", "stderr"]

_SOURCES: dict[str, Source] = {"stdout": "stdout", "stderr": "stderr", "pty": "stdout"}
_INPUT_BYTES = 4 << 20  # in one request
_WAIT_S_MAX = 3600
_TIMED_OUT, _SIGNAL_BASE = 124, 128
_OUT_OF_MEMORY = "the sandbox ran out of memory"
_TERMINAL_SIZE = (24, 80)
_Decoder = codecs.getincrementaldecoder("utf-8")


def _seconds(timeout: Seconds | None) -> float:
    if timeout is None:
        return math.inf
    value = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
        raise ValueError(f"timeout: give seconds or a timedelta, not {timeout!r}")
    return value


def _terminal(rows: int, columns: int) -> dict[str, Any]:
    if not all(type(one) is int and 0 < one < 1 << 16 for one in (rows, columns)):
        raise ValueError(f"a terminal can't have {rows!r} rows and {columns!r} columns")
    return {"size": {"rows": rows, "cols": columns}}


class _Running:
    def __init__(
        self, lifecycle: Lifecycle, reply: Reply, has_terminal: bool, max_output: int
    ) -> None:
        self.pid = 0
        self._lifecycle, self._reply, self._has_terminal = lifecycle, reply, has_terminal
        self._max_output = max_output
        self._lock = threading.Lock()  # for all that follows
        self._captures = {source: Capture(max_output) for source in _SOURCES.values()}
        self._decoders = {source: _Decoder("replace") for source in _SOURCES.values()}
        self._chunks: deque[Chunk] = deque()
        self._chunk_bytes = self._lost_bytes = 0
        self._waiters: set[int] = set()
        self._timer: threading.Timer | None = None
        self._has_timed_out = False
        self._ending: Exit | Exception | None = None

    def __repr__(self) -> str:
        return f"<hutch.{type(self).__name__} {self.pid} in {self._lifecycle.name}>"

    @property
    def running(self) -> bool:
        return self._ending is None

    @property
    def stdout(self) -> str:
        """What it has written so far. On a terminal, that is everything."""
        with self._lock:
            return self._captures["stdout"].text()

    @property
    def stderr(self) -> str:
        with self._lock:
            return self._captures["stderr"].text()

    def set_timeout(self, timeout: Seconds | None) -> None:
        """Ends it that long from now, in place of any earlier limit. None is never."""
        seconds = _seconds(timeout)
        with self._lock:
            if self._timer:
                self._timer.cancel()
            if self.running and seconds < threading.TIMEOUT_MAX:
                self._timer = threading.Timer(seconds, self._time_out)
                self._timer.daemon = True
                self._timer.start()

    def _time_out(self) -> None:
        self._has_timed_out = True
        self._reply.process.cancel()

    def _begin(self, timeout: Seconds | None) -> Steps[None]:
        """The limit holds from the outset, since another command could hold the start up."""
        self.set_timeout(timeout)
        try:
            self.pid = yield from self._reply.or_end(_read_pid(self._reply))
        except BaseException as error:
            self.set_timeout(None)
            if self._has_timed_out and isinstance(error, CommandError):
                raise TimeLimitError("out of time before the command had started") from None
            raise
        threading.Thread(target=self._attend, name=f"hutch-{self.pid}", daemon=True).start()

    def _wake_waiters(self) -> None:
        for fd in self._waiters:
            with suppress(BlockingIOError):
                os.write(fd, b"!")

    def _add(self, source: Source, data: bytes, is_last: bool = False) -> None:
        with self._lock:
            self._captures[source].add(data)
            if (text := self._decoders[source].decode(data, is_last)) or data:
                self._chunks.append(Chunk(source, text, data))
            self._chunk_bytes += len(data)
            while self._chunk_bytes > self._max_output and len(self._chunks) > 1:
                size = len(self._chunks.popleft().data)
                self._chunk_bytes -= size
                self._lost_bytes += size
            self._wake_waiters()

    def _follow(self) -> Steps[tuple[int, str]]:
        """Returns the exit code and the outcome."""
        with understood():
            while True:
                event = ((yield from self._reply.read_message()) or {})["event"]
                for name, encoded in event.get("data", {}).items():
                    self._add(_SOURCES[name], base64.b64decode(encoded))
                if end := event.get("end"):
                    if end["exited"]:
                        return int(end["exitCode"]), "exited"
                    return _SIGNAL_BASE + int(end["signal"]), "signaled"

    def _run_to_end(self) -> Exit:
        try:
            exit_code, outcome = run_blocking(self._reply.conclude(self._follow()))
            result, message = read_result(self._reply.process), None
            # hutch sees only envd's end, so this blames a failure on the limit as it would.
            if exit_code != 0 and _OUT_OF_MEMORY in result.stderr:
                outcome, message = "out-of-memory", _OUT_OF_MEMORY
        except CommandError as error:
            result = error.result
            exit_code, outcome, message = result.exit_code, result.outcome, result.message
            if self._has_timed_out:
                exit_code, outcome = _TIMED_OUT, "timeout"
                message = "out of time: the command reached its time-out"
        for source in self._captures:
            self._add(source, b"", is_last=True)
        out, err = self._captures.values()
        outputs = (out.text(), err.text(), out.data(), err.data(), out.omitted + err.omitted > 0)
        return Exit(exit_code, outcome, message, *outputs, result.denials)

    def _attend(self) -> None:
        ending: Exit | Exception
        try:
            ending = self._run_to_end()
        except Exception as error:
            ending = error
        with self._lock:
            self._ending = ending
            self._wake_waiters()
        self.set_timeout(None)

    def _until(self, condition: Callable[[], object], timeout: Seconds | None) -> Steps[None]:
        deadline = time.monotonic() + _seconds(timeout)
        reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        try:
            with self._lock:
                self._waiters.add(writer)
            while not condition():
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeLimitError("the wait is over, and the command goes on")
                yield reader, min(left, _WAIT_S_MAX)
                with suppress(BlockingIOError):
                    os.read(reader, select.PIPE_BUF)
        finally:
            with self._lock:
                self._waiters.discard(writer)
            os.close(reader)
            os.close(writer)

    def _wait(self, timeout: Seconds | None = None) -> Steps[Exit]:
        """Waits for its end. If `timeout` passes first, it raises, and the command goes on."""
        yield from self._until(lambda: self._ending, timeout)
        if isinstance(self._ending, Exception):
            raise self._ending
        assert self._ending
        return self._ending

    def _read(self, timeout: Seconds | None = None) -> Steps[Chunk | None]:
        """Waits for the next piece of output. There is None after the last."""
        while True:
            yield from self._until(lambda: self._chunks or self._ending, timeout)
            with self._lock:
                lost, self._lost_bytes = self._lost_bytes, 0
                if lost:
                    raise SizeLimitError(f"{lost} bytes were dropped: over max_output lay unread")
                if self._chunks:
                    self._chunk_bytes -= len(self._chunks[0].data)
                    return self._chunks.popleft()
                if isinstance(self._ending, Exception):
                    raise self._ending
                if self._ending:
                    return None

    def _kill(self) -> Steps[None]:
        """Ends it and all that it started, if it still runs, and waits for that."""
        self._reply.process.cancel()
        yield from self._until(lambda: self._ending, None)

    def _ask(self, method: str, **message: object) -> Steps[None]:
        # Another command may have its pid by now.
        if not self.running:
            raise errno_error(errno.ESRCH, "the command has ended")
        message["process"] = {"pid": self.pid}
        yield from ask(self._lifecycle, PROCESS + method, message)

    def _signal(self, number: int) -> Steps[None]:
        """Sends a signal to its process group."""
        return self._ask("SendSignal", signal=int(number))

    def _write(self, data: str | bytes) -> Steps[None]:
        """Writes to its standard input, or types on its terminal."""
        content, name = as_bytes("data", data), "pty" if self._has_terminal else "stdin"
        for at in range(0, len(content), _INPUT_BYTES):
            encoded = base64.b64encode(content[at : at + _INPUT_BYTES]).decode()
            yield from self._ask("SendInput", input={name: encoded})

    def _close_stdin(self) -> Steps[None]:
        """Ends its input. On a terminal, write "\\x04" instead."""
        return self._ask("CloseStdin")

    def _resize(self, rows: int, columns: int) -> Steps[None]:
        """Changes the size of its terminal."""
        return self._ask("Update", pty=_terminal(rows, columns))


class CommandHandle(_Running):
    """A command in the background. Leaving its `with` block kills it."""

    wait = blocking(_Running._wait)
    read = blocking(_Running._read)
    kill = blocking(_Running._kill)
    signal = blocking(_Running._signal)
    write = blocking(_Running._write)
    close_stdin = blocking(_Running._close_stdin)
    resize = blocking(_Running._resize)

    def __enter__(self) -> "CommandHandle":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def __iter__(self) -> Iterator[Chunk]:
        while chunk := self.read():
            yield chunk


class AsyncCommandHandle(_Running):
    """A command in the background. Leaving its `async with` block kills it."""

    wait = awaitable(_Running._wait)
    read = awaitable(_Running._read)
    kill = awaitable(_Running._kill)
    signal = awaitable(_Running._signal)
    write = awaitable(_Running._write)
    close_stdin = awaitable(_Running._close_stdin)
    resize = awaitable(_Running._resize)

    async def __aenter__(self) -> "AsyncCommandHandle":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.kill()

    async def __aiter__(self) -> AsyncIterator[Chunk]:
        while chunk := await self.read():
            yield chunk


R = TypeVar("R", bound=_Running)


class Starter(Handle, Generic[R]):
    _command_handle: type[R]


def _read_pid(reply: Reply) -> Steps[int]:
    try:
        message = yield from reply.read_message()
    except Error as error:
        if str(error).startswith(f"cannot run '{SUDO}'"):
            raise Error("user: only a sandbox with sudo=True has others", "cannot-run") from None
        if str(error).startswith("cannot run "):
            error.code = "cannot-run"
        raise
    with understood():
        return int((message or {})["event"]["start"]["pid"])


def start(
    self: Starter[R],
    command: Command,
    *,
    stdin: bool = False,
    pty: bool | tuple[int, int] = False,
    timeout: Seconds | None = None,
    env: Variables | None = None,
    cwd: Path | None = None,
    user: User | None = None,
    max_output: int = OUTPUT_BYTES,
) -> Steps[R]:
    """Starts a command in the background. `pty` gives it a terminal, of (rows, columns)."""
    argv, lifecycle = command_words(command), self._lifecycle
    check_size("max_output", max_output)
    _seconds(timeout)
    message: dict[str, Any] = {"stdin": bool(stdin)}
    defaults = {}
    if pty:
        message["pty"] = _terminal(*(_TERMINAL_SIZE if pty is True else pty))
        defaults = {} if "TERM" in variables(env) else {"TERM": "xterm-256color"}
    if user is not None:
        argv, cwd = [*sudo_words(user, env, cwd), *argv], None
    folder = yield from resolve(lifecycle, "." if cwd is None else cwd)
    message["process"] = {"cmd": argv[0], "args": argv[1:], "cwd": folder, "envs": defaults}

    body = in_envelope(message)
    reply = yield from send(lifecycle, PROCESS + "Start", body, timeout=None, env=env)
    running = self._command_handle(lifecycle, reply, bool(pty), max_output)
    yield from running._begin(timeout)
    return running
