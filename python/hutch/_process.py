"""One run of the hutch program: its pipes, and its end. Nothing here blocks on the command."""

import fcntl
import json
import os
import select
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from io import FileIO
from weakref import WeakSet

from ._results import Error
from ._steps import Steps, followed_by

_READ_BYTES = 1 << 16
_RECORD_BYTES_MAX = 16 << 20

# A child that the caller forks, as multiprocessing does, would keep our pipes from ending. So no
# fork happens while we hold a program's ends of them, and a child closes its copies of ours.
NO_FORKS = threading.RLock()
_STARTED: "WeakSet[Process]" = WeakSet()


def _after_fork_in_child() -> None:
    NO_FORKS.release()
    for process in _STARTED:
        process.disown()


os.register_at_fork(
    before=NO_FORKS.acquire, after_in_parent=NO_FORKS.release, after_in_child=_after_fork_in_child
)


class Capture:
    """Keeps the start and the end of some output."""

    def __init__(self, bytes_max: int) -> None:
        self._head, self._tail = bytearray(), bytearray()
        self._bytes_max = bytes_max
        self.omitted = 0

    def add(self, data: bytes) -> None:
        room = self._bytes_max // 2 - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        excess = max(len(self._head) + len(self._tail) - self._bytes_max, 0)
        del self._tail[:excess]
        self.omitted += excess

    def data(self) -> bytes:
        return b"".join([self._head, self._tail])

    def text(self) -> str:
        gap = f"\n[{self.omitted} bytes omitted]\n" if self.omitted else ""
        return b"".join([self._head, gap.encode(), self._tail]).decode(errors="replace")


def above_streams(fd: int) -> int:
    """If the caller has closed a standard stream, a new descriptor could pass for it."""
    if fd > 2:
        return fd
    try:
        return fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3)
    finally:
        os.close(fd)


class Process:
    """Its `cancel_signal` goes to its group on cancellation, and if Python dies.

    With none, it is left to finish. With `has_record`, --result follows the sandbox's name, and
    `record` gets the result. Otherwise it gets any error, as a line of JSON. With
    `keeps_stdin`, its standard input stays open after `input`.
    """

    def __init__(
        self,
        argv: Sequence[str],
        environment: Mapping[str, str],
        *,
        output_bytes_max: int,
        cancel_signal: int | None,
        folder: str | None = "/",
        input: bytes = b"",
        keeps_stdin: bool = False,
        has_record: bool = False,
        held_fds: Sequence[int] = (),
    ) -> None:
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
            raise Error("SIGCHLD is ignored in this process, so hutch's failures could not be seen")
        self.stdout, self.stderr = Capture(output_bytes_max), Capture(output_bytes_max)
        self.record = Capture(_RECORD_BYTES_MAX)
        self.status: int | None = None
        self._input, self._cancel_signal = memoryview(input), cancel_signal
        self._keeps_stdin = keeps_stdin
        try:
            with NO_FORKS, ExitStack() as self._ours, ExitStack() as self._theirs:
                self._epoll = self._ours.enter_context(select.epoll())
                self._start(list(argv), environment, folder, has_record, held_fds)
                self._ours = self._ours.pop_all()
                _STARTED.add(self)
        except OSError as error:
            raise Error(f"can't start {argv[0]}: {error.strerror}") from error

    def disown(self) -> None:
        """Leaves it to the process that started it."""
        self._cancel_signal = None
        self._ours.close()

    def _pipe(self, mode: str, events: int) -> tuple[FileIO, int]:
        reader, writer = (above_streams(fd) for fd in os.pipe())
        ours, theirs = (writer, reader) if mode == "w" else (reader, writer)
        self._theirs.callback(os.close, theirs)
        file = self._ours.enter_context(FileIO(ours, mode))
        os.set_blocking(ours, False)
        self._epoll.register(ours, events)
        return file, theirs

    def _start(
        self,
        argv: list[str],
        environment: Mapping[str, str],
        folder: str | None,
        has_record: bool,
        held_fds: Sequence[int],
    ) -> None:
        self._stdin, stdin_fd = self._pipe("w", select.EPOLLOUT)
        (stdout, stdout_fd), (stderr, stderr_fd), (record, record_fd) = (
            self._pipe("r", select.EPOLLIN) for _ in range(3)
        )
        self._outputs = {stdout: self.stdout, stderr: self.stderr, record: self.record}

        # Nothing is written to this pipe. Each side learns from it that the other has gone.
        self._lifeline, lifeline_fd = self._pipe("w", select.EPOLLERR)
        if has_record:
            argv.insert(3, f"--result=/dev/fd/{record_fd}")
        self._child = subprocess.Popen(
            argv,
            stdin=stdin_fd,
            stdout=stdout_fd,
            stderr=stderr_fd,
            pass_fds=[record_fd, lifeline_fd, *held_fds],
            env={**environment, "HUTCH_ERROR_FD": str(record_fd)},
            cwd=folder,
            start_new_session=True,
        )
        if self._cancel_signal:
            fcntl.fcntl(lifeline_fd, fcntl.F_SETSIG, self._cancel_signal)
            fcntl.fcntl(lifeline_fd, fcntl.F_SETOWN, -self._child.pid)
            fcntl.fcntl(lifeline_fd, fcntl.F_SETFL, os.O_ASYNC)

    def _close_pipe(self, pipe: FileIO) -> None:
        # A copy in a child that has just been forked would keep it in the set.
        self._epoll.unregister(pipe)
        pipe.close()

    def _feed(self) -> None:
        try:
            self._input = self._input[self._stdin.write(self._input) or 0 :]
        except BrokenPipeError:
            self._input = self._input[:0]
        if not self._input and self._keeps_stdin:
            self._epoll.unregister(self._stdin)
        elif not self._input:
            self._close_pipe(self._stdin)

    def _gather(self, pipe: FileIO, bytes_max: int) -> bytes:
        data: bytes | None = pipe.read(bytes_max)
        if data == b"":
            self._close_pipe(pipe)
        self._outputs[pipe].add(data or b"")
        return data or b""

    def poll(self) -> Steps[list[tuple[Capture, bytes]]]:
        """Waits for something to happen, and returns the output that has come."""
        yield self._epoll.fileno()
        ready = dict(self._epoll.poll(0))
        has_ended = self._lifeline.fileno() in ready
        if not self._stdin.closed and self._stdin.fileno() in ready:
            self._feed()
        output = []
        for pipe, capture in self._outputs.items():
            if not pipe.closed and has_ended:
                output.append((capture, self._gather(pipe, fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ))))
            elif not pipe.closed and pipe.fileno() in ready:
                output.append((capture, self._gather(pipe, _READ_BYTES)))
        if has_ended:
            self.status = self._child.wait()
            self._ours.close()
        return output

    def _drain(self) -> Steps[None]:
        while self.status is None:
            yield from self.poll()

    def cancel(self) -> None:
        """Any thread may call this."""
        if self._cancel_signal and self._child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, self._cancel_signal)

    def end(self) -> Steps[None]:
        """Cancels it if it still runs, and waits for it."""
        try:
            self.cancel()
            if not self._epoll.closed:
                yield from self._drain()
        finally:
            self._ours.close()

    def finish(self) -> Steps[None]:
        return followed_by(self._drain(), self.end())

    def error(self) -> Error:
        """Why it failed, with all that it said."""
        if self.status is not None and self.status < 0:
            return Error(f"hutch was killed by signal {-self.status}")
        message = without_prefix(self.stderr.text()) or f"hutch ended with status {self.status}"
        try:
            return Error(message, json.loads(self.record.data().splitlines()[-1])["error_code"])
        except (IndexError, ValueError):
            return Error(message)


def without_prefix(messages: str) -> str:
    return "\n".join(line.removeprefix("hutch: ") for line in messages.splitlines())
