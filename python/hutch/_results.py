"""What the package returns and raises."""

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
class Result:
    """How a command ended, and what it wrote."""

    exit_code: int
    outcome: str
    message: str | None
    stdout: str
    stderr: str
    stdout_bytes: bytes = field(repr=False)
    stderr_bytes: bytes = field(repr=False)
    truncated: bool
    wall_ms: int
    cpu_ms: int
    peak_memory_bytes: int
    denials: tuple[Denial, ...]
    error_code: str | None = None

    @property
    def ok(self) -> bool:
        """Whether it ended by itself, with status 0."""
        return self.outcome == "exited" and self.exit_code == 0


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


class Error(Exception):
    """hutch failed or refused. Its `code`, such as "busy", is for programs to tell errors apart."""

    def __init__(self, message: object, code: str = "failed") -> None:
        super().__init__(message)
        self.code = code


class MissingFileError(Error, FileNotFoundError):
    """There is no such file in the sandbox."""


class CommandError(Error):
    """A command with check=True did not succeed."""

    def __init__(self, result: Result) -> None:
        super().__init__(result, result.error_code or "failed")
        self.result = result

    def __str__(self) -> str:
        cause = self.result.message or f"the command ended with status {self.result.exit_code}"
        stderr = self.result.stderr.removesuffix(f"hutch: {cause}\n")
        return f"{cause}\n{printable(stderr[-_QUOTED_CHARACTERS_MAX:])}".rstrip()


def printable(text: str) -> str:
    """What a command wrote must not drive the terminal that shows a traceback."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def known_fields(kind: type[Any], record: Mapping[str, Any]) -> dict[str, Any]:
    """A later hutch may add fields to its JSON."""
    return {one.name: record[one.name] for one in fields(kind) if one.name in record}
