"""A sandbox from its creation to its removal, and the hutch processes that act on it."""

import json
import logging
import os
import signal
import threading
from collections.abc import Sequence

from ._cleanup import CleanupProcess
from ._command import start_exec
from ._options import Path, Value, name_word, to_flags
from ._process import Process, without_prefix
from ._program import find_program
from ._results import Error, SandboxInfo
from ._steps import Steps, T, followed_by

_OUTPUT_BYTES_MAX = 256 << 20
_LOG = logging.getLogger("hutch")


def _log_messages(messages: str) -> None:
    for line in without_prefix(messages).splitlines():
        _LOG.warning("hutch: %s", line)


def _succeed(process: Process) -> Steps[Process]:
    yield from process.finish()
    if process.status != 0:
        raise process.error()
    return process


def list_sandboxes(*, program: Path | None = None) -> Steps[list[SandboxInfo]]:
    """The user's lasting sandboxes, whoever made them. attach() takes their names."""
    argv = [find_program(program, None), "ls", "--json"]
    process = yield from _succeed(
        Process(argv, os.environ, output_bytes_max=_OUTPUT_BYTES_MAX, cancel_signal=signal.SIGINT)
    )
    return [
        SandboxInfo(
            one["name"],
            one["state"],
            one["workspace"],
            {port["port"]: port["published"] for port in one["ports"] if port["published"]},
        )
        for one in json.loads(process.stdout.data())["sandboxes"]
        if one["state"]
    ]


class Lifecycle:
    """It makes its sandbox with `flags`, or forks it from `source`, or attaches to `name`."""

    def __init__(
        self,
        program: str,
        environment: dict[str, str],
        *,
        flags: list[str] | None = None,
        source: str | None = None,
        name: str | None = None,
    ) -> None:
        self.name = f"py-{os.urandom(6).hex()}" if name is None else name
        self._is_ours = name is None
        self._program = program
        self._environment = environment
        self._flags = flags
        self._source = source
        self._has_begun = False
        self._cleanup: CleanupProcess | None = None
        self._is_closed = False
        self._lock = threading.Lock()
        self._owner_pid = os.getpid()
        self.start_folder: str | None = None  # inside, once it is known
        self.default_contexts: dict[str, str] = {}  # the id for each language

    @classmethod
    def of_new(cls, program: Path | None, options: dict[str, Value]) -> "Lifecycle":
        flags = to_flags(options)
        found = find_program(program, options.get("workspace"))
        return cls(found, dict(os.environ), flags=flags)

    @classmethod
    def of_existing(cls, program: Path | None, name: str) -> "Lifecycle":
        return cls(find_program(program, None), dict(os.environ), name=name_word("name", name))

    def fork(self, tag: str | None) -> Steps["Lifecycle"]:
        self._check_open()
        source = self.name if tag is None else f"{self.name}@{name_word('tag', tag)}"
        fork = Lifecycle(self._program, self._environment, source=source)
        yield from self.locked(fork.create())
        return fork

    def locked(self, steps: Steps[T]) -> Steps[T]:
        """One thread or task at a time may stop, copy or remove the sandbox."""
        if os.getpid() != self._owner_pid:
            # In a forked child, nobody would release the lock.
            return (yield from steps)
        while not self._lock.acquire(blocking=False):
            yield None
        try:
            return (yield from steps)
        finally:
            self._lock.release()

    def _check_open(self) -> None:
        if self._is_closed:
            raise Error(f"the sandbox {self.name} is closed", "usage")
        if not self._has_begun:
            raise Error("the sandbox has not been started. Use 'async with', or await it", "usage")

    def _call(
        self, words: Sequence[str], cancel_signal: int | None = None, folder: str | None = "/"
    ) -> Process:
        self._check_open()
        return Process(
            [self._program, *words],
            self._environment,
            output_bytes_max=_OUTPUT_BYTES_MAX,
            cancel_signal=cancel_signal,
            folder=folder,
            held_fds=[self._cleanup.fileno()] if self._cleanup else [],
        )

    def _bring_up(self) -> Steps[None]:
        if self._flags is not None:
            # As from a terminal: SIGINT reaches the server too, and create clears up after it.
            words = ["create", self.name, *self._flags]
            process = yield from _succeed(self._call(words, signal.SIGINT, folder=None))
        else:
            if self._source is not None:
                process = yield from _succeed(self._call(["fork", self._source, self.name]))
                _log_messages(process.stderr.text())
            process = yield from self.manage("start", is_quiet=True)
        if self._cleanup:
            self._cleanup.mark_created()
        _log_messages(process.stderr.text())

    def create(self) -> Steps[None]:
        if self._has_begun or self._is_closed:
            self._check_open()
            return
        if self._is_ours:
            self._cleanup = CleanupProcess(self._program, self.name, self._environment)
        self._has_begun = True
        try:
            yield from self._bring_up()
        except GeneratorExit:
            raise
        except BaseException as failure:
            try:
                yield from self.close(discard=True)
            except Error as later:
                raise failure from later
            raise

    def close(self, discard: bool) -> Steps[None]:
        # A forked child that leaves its parent's `with` block must not take the sandbox along.
        if self._is_closed or os.getpid() != self._owner_pid:
            return
        self._is_closed = True
        if self._cleanup:
            _log_messages((yield from self._cleanup.finish(discard)))

    def manage(self, subcommand: str, *words: str, is_quiet: bool = False) -> Steps[Process]:
        """It is not cut short, which could leave the sandbox stopped or a change half made."""
        process = yield from _succeed(self._call([subcommand, self.name, *words]))
        if not is_quiet:
            _log_messages(process.stderr.text())
        return process

    def while_stopped(self, steps: Steps[T]) -> Steps[T]:
        def stop_first() -> Steps[T]:
            yield from self.manage("stop", is_quiet=True)
            return (yield from steps)

        self._check_open()
        return followed_by(stop_first(), self.manage("start", is_quiet=True))

    def _wait_until_unlocked(self) -> Steps[None]:
        while self._lock.locked() and os.getpid() == self._owner_pid:
            yield None
        self._check_open()

    def copy(self, source: str, target: str) -> Steps[None]:
        yield from self._wait_until_unlocked()
        process = yield from _succeed(self._call(["cp", source, target], signal.SIGALRM))
        _log_messages(process.stderr.text())

    def start_command(
        self,
        words: Sequence[str],
        input: str | bytes | None,
        max_output: int,
        keeps_stdin: bool = False,
    ) -> Steps[Process]:
        yield from self._wait_until_unlocked()

        # Variables are passed on as they are now, but for those that lead to hutch's state.
        pinned = ("HOME", "XDG_STATE_HOME")
        environment = {name: value for name, value in os.environ.items() if name not in pinned}
        environment |= {name: value for name, value in self._environment.items() if name in pinned}
        argv = [self._program, "exec", self.name, *words]
        return start_exec(argv, environment, input, max_output, keeps_stdin)
