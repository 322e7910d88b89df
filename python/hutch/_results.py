"""What the package returns and raises."""

import errno
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

_QUOTED_CHARACTERS_MAX = 2000


@dataclass(frozen=True)
class Denial:
    """Something that hutch blocked or undid."""

    action: str
    target: str
    message: str


@dataclass(frozen=True)
class Exit:
    """How a command ended, and what it wrote."""

    exit_code: int
    outcome: str
    message: str | None
    stdout: str
    stderr: str
    stdout_bytes: bytes = field(repr=False)
    stderr_bytes: bytes = field(repr=False)
    truncated: bool
    denials: tuple[Denial, ...]

    @property
    def ok(self) -> bool:
        """Whether it ended by itself, with status 0."""
        return self.outcome == "exited" and self.exit_code == 0


@dataclass(frozen=True)
class Result(Exit):
    """An Exit with what the command used, which is not known of one in the background."""

    wall_ms: int
    cpu_ms: int
    peak_memory_bytes: int
    error_code: str | None = None


@dataclass(frozen=True)
class Chunk:
    """A piece of output. A character that is split between two is in the second one's text."""

    source: Literal["stdout", "stderr"]
    text: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Change:
    """A path that differs from the host's."""

    path: str
    status: str
    kind: str
    risky: str | None
    conflict: bool


@dataclass(frozen=True)
class Diff:
    """The changes that a copy-on-write sandbox holds. It is false if there are none."""

    patch: str
    changes: tuple[Change, ...]

    def __bool__(self) -> bool:
        return bool(self.patch)


@dataclass(frozen=True)
class SandboxInfo:
    """A lasting sandbox. `ports` has the host's address for each port that is published."""

    name: str
    state: str
    workspace: str | None
    ports: Mapping[int, str]


class Error(Exception):
    """hutch failed or refused. Its `code`, such as "busy", is for programs to tell errors apart."""

    def __init__(self, message: object, code: str = "failed") -> None:
        super().__init__(message)
        self.code = code


class MissingFileError(Error, FileNotFoundError):
    """There is no such file in the sandbox."""

    errno = errno.ENOENT


class _PermissionError(Error, PermissionError):
    errno = errno.EACCES


class _IsADirectoryError(Error, IsADirectoryError):
    errno = errno.EISDIR


class _NotADirectoryError(Error, NotADirectoryError):
    errno = errno.ENOTDIR


class _ProcessLookupError(Error, ProcessLookupError):
    errno = errno.ESRCH


class _BrokenPipeError(Error, BrokenPipeError):
    errno = errno.EPIPE


class LimitError(Error):
    """A limit was reached. Each kind has a subclass."""


class TimeLimitError(LimitError, TimeoutError):
    """A time-out has passed, or the processor time is used up."""


class MemoryLimitError(LimitError):
    """The sandbox ran out of memory."""


class DiskLimitError(LimitError):
    """The sandbox has no more room for files."""


class SizeLimitError(LimitError):
    """There is more data than the caller allowed for, or than one call can carry."""


class CommandError(Error):
    """A command with check=True did not succeed."""

    def __init__(self, result: Result) -> None:
        super().__init__(result, result.error_code or "failed")
        self.result = result

    def __str__(self) -> str:
        cause = self.result.message or f"the command ended with status {self.result.exit_code}"
        stderr = self.result.stderr.removesuffix(f"hutch: {cause}\n")
        return f"{cause}\n{printable(stderr[-_QUOTED_CHARACTERS_MAX:])}".rstrip()


class _CommandTimeLimitError(CommandError, TimeLimitError):
    pass


class _CommandMemoryLimitError(CommandError, MemoryLimitError):
    pass


class _CommandDiskLimitError(CommandError, DiskLimitError):
    pass


_BY_OUTCOME: dict[str, type[CommandError]] = {
    "timeout": _CommandTimeLimitError,
    "cpu-time": _CommandTimeLimitError,
    "out-of-memory": _CommandMemoryLimitError,
    "disk-full": _CommandDiskLimitError,
}
_BY_ERRNO: dict[int, tuple[type[Error], str]] = {
    errno.ENOENT: (MissingFileError, "not-found"),
    errno.EACCES: (_PermissionError, "failed"),
    errno.EPERM: (_PermissionError, "failed"),
    errno.EROFS: (_PermissionError, "failed"),
    errno.EISDIR: (_IsADirectoryError, "failed"),
    errno.ENOTDIR: (_NotADirectoryError, "failed"),
    errno.ESRCH: (_ProcessLookupError, "not-found"),
    errno.EPIPE: (_BrokenPipeError, "failed"),
    errno.ETIMEDOUT: (TimeLimitError, "failed"),
    errno.ENOSPC: (DiskLimitError, "failed"),
    errno.EDQUOT: (DiskLimitError, "failed"),
    errno.EFBIG: (SizeLimitError, "failed"),
    errno.ENOSYS: (Error, "unsupported"),
    errno.EINVAL: (Error, "usage"),
}


def command_error(result: Result) -> CommandError:
    return _BY_OUTCOME.get(result.outcome, CommandError)(result)


def errno_error(number: int, message: str) -> Error:
    kind, code = _BY_ERRNO.get(number, (Error, "failed"))
    return kind(message, code)


def printable(text: str) -> str:
    """What a command wrote must not drive the terminal that shows a traceback."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def known_fields(kind: type[Any], record: Mapping[str, Any]) -> dict[str, Any]:
    """A later hutch may add fields to its JSON."""
    return {one.name: record[one.name] for one in fields(kind) if one.name in record}
