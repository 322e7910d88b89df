"""Files in a sandbox: reading, writing, listing and watching."""

import errno
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any
from urllib.parse import quote

from ._command import Duration, User, as_bytes, check_size
from ._envd import FILESYSTEM, Reply, ask, in_envelope, resolve, send, text_in, understood
from ._lifecycle import Lifecycle
from ._operations import Handle
from ._options import Path
from ._results import CommandError, Error, SizeLimitError, TimeLimitError, errno_error
from ._steps import Steps, run_blocking, run_in_loop

_FILE_BYTES = 64 << 20
_KINDS = {"-": "file", "d": "directory", "L": "symlink"}


@dataclass(frozen=True)
class Entry:
    """A file, a folder or a link in the sandbox."""

    name: str
    path: str
    kind: str
    size: int
    mode: int
    owner: str
    group: str
    modified: datetime
    target: str | None


@dataclass(frozen=True)
class Event:
    """A change in a watched folder. The path is relative to that."""

    kind: str
    path: str


@contextmanager
def _explained(action: str, path: Path) -> Iterator[None]:
    what = f"can't {action} {os.fspath(path)!r} in the sandbox"
    try:
        yield
    except CommandError:
        raise
    except Error as error:
        cause = str(error)
        if isinstance(error, FileNotFoundError) or (
            isinstance(error, NotADirectoryError) and action == "read"
        ):
            raise errno_error(errno.ENOENT, f"{what}: there is no such file") from None
        if cause.startswith(f"cannot {action} '"):
            cause = cause.rpartition("': ")[2]
        raise type(error)(f"{what}: {cause}", error.code) from None


def _route(lifecycle: Lifecycle, method: str, path: Path, user: User | None) -> Steps[str]:
    found = yield from resolve(lifecycle, path, user)
    return f"{method} /files?path={quote(os.fsencode(found))}"


def read_bytes(
    self: Handle, path: Path, *, max_bytes: int = _FILE_BYTES, user: User | None = None
) -> Steps[bytes]:
    """Reads a file inside. One of more than `max_bytes` is an error."""
    check_size("max_bytes", max_bytes)
    try:
        with _explained("read", path):
            route = yield from _route(self._lifecycle, "GET", path, user)
            reply = yield from send(self._lifecycle, route, user=user)
            return (yield from reply.conclude(reply.read_all(max_bytes)))
    except SizeLimitError:
        raise SizeLimitError(
            f"{os.fspath(path)!r} has more than {max_bytes} bytes. "
            "Give a larger max_bytes, or use copy_out()",
            "usage",
        ) from None


def read_text(
    self: Handle, path: Path, *, max_bytes: int = _FILE_BYTES, user: User | None = None
) -> Steps[str]:
    """Reads a UTF-8 file inside."""
    return (yield from read_bytes(self, path, max_bytes=max_bytes, user=user)).decode()


def write(self: Handle, path: Path, data: str | bytes, *, user: User | None = None) -> Steps[None]:
    """Writes a file inside, and makes the folders above it."""
    content = as_bytes("data", data)
    with _explained("write", path):
        if os.fsdecode(path).endswith("/"):
            raise errno_error(errno.EISDIR, "a path that ends in '/' names a directory")
        route = yield from _route(self._lifecycle, "POST", path, user)
        reply = yield from send(self._lifecycle, route, content, user=user)
        yield from reply.conclude(reply.read_all(_FILE_BYTES))


def _read_entry(record: dict[str, Any]) -> Entry:
    # Python keeps no more than microseconds.
    modified = datetime.strptime(record["modifiedTime"][:26], "%Y-%m-%dT%H:%M:%S.%f")
    return Entry(
        text_in(record, "name"),
        text_in(record, "path"),
        _KINDS.get(record["permissions"][0], "other"),
        int(record["size"]),
        int(record["mode"]),
        text_in(record, "owner"),
        text_in(record, "group"),
        modified.replace(tzinfo=timezone.utc),
        text_in(record, "symlinkTarget") if "symlinkTarget" in record else None,
    )


def stat(self: Handle, path: Path, *, user: User | None = None) -> Steps[Entry]:
    """Describes what is at a path. A link is described, and not followed."""
    with _explained("find", path):
        message = {"path": (yield from resolve(self._lifecycle, path, user))}
        answer = yield from ask(self._lifecycle, FILESYSTEM + "Stat", message, user=user)
    with understood():
        return _read_entry(answer["entry"])


def list_folder(
    self: Handle, path: Path = ".", *, depth: int = 1, user: User | None = None
) -> Steps[list[Entry]]:
    """What a folder holds, in the order of the names, down to `depth` levels."""
    if isinstance(depth, bool) or not isinstance(depth, int) or depth < 1:
        raise ValueError(f"depth: give a number from 1 up, not {depth!r}")
    with _explained("list", path):
        message = {"path": (yield from resolve(self._lifecycle, path, user)), "depth": depth}
        answer = yield from ask(self._lifecycle, FILESYSTEM + "ListDir", message, user=user)
    with understood():
        return [_read_entry(one) for one in answer["entries"]]


class _Watcher:
    def __init__(
        self, box: Handle, path: Path, recursive: bool, timeout: Duration | None, user: User | None
    ) -> None:
        self._lifecycle, self._path, self._recursive = box._lifecycle, path, bool(recursive)
        self._timeout, self._user = timeout, user
        self._reply: Reply | None = None
        self._is_over = False

    def _open(self) -> Steps[Reply]:
        if self._is_over:
            raise Error("this watch is over. To begin another, call watch() again", "usage")
        if self._reply is None:
            with _explained("watch", self._path):
                path = yield from resolve(self._lifecycle, self._path, self._user)
                body = in_envelope({"path": path, "recursive": self._recursive})
                route = FILESYSTEM + "WatchDir"
                reply = yield from send(
                    self._lifecycle, route, body, timeout=self._timeout, user=self._user
                )
                yield from reply.or_end(reply.read_message())
            self._reply = reply
        return self._reply

    def _next(self) -> Steps[Event | None]:
        reply = yield from self._open()
        try:
            message = yield from reply.read_message()
        except TimeLimitError:
            return None
        if message is None:
            return None
        with understood():
            event = message["filesystem"]
            return Event(event["type"].removeprefix("EVENT_TYPE_").lower(), text_in(event, "name"))

    def _close(self) -> Steps[None]:
        was_over, self._is_over = self._is_over, True
        if self._reply and not was_over:
            yield from self._reply.process.end()


class Watch(_Watcher):
    """Yields events. Leaving its loop or its `with` block ends it."""

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        run_blocking(self._close())

    def __iter__(self) -> Iterator[Event]:
        with self:
            while event := run_blocking(self._next()):
                yield event


class AsyncWatch(_Watcher):
    """Yields events. It begins at `async with`, and ends with that block."""

    async def __aenter__(self) -> "AsyncWatch":
        await run_in_loop(self._open())
        return self

    async def __aexit__(self, *_: object) -> None:
        await run_in_loop(self._close())

    async def __aiter__(self) -> AsyncIterator[Event]:
        async with self:
            while event := await run_in_loop(self._next()):
                yield event


def watch(
    self: Handle,
    path: Path = ".",
    *,
    recursive: bool = False,
    timeout: Duration | None = None,
    user: User | None = None,
) -> Steps[Watch]:
    """Gives the changes in a folder from now on, until `timeout` has passed."""
    watcher = Watch(self, path, recursive, timeout, user)
    yield from watcher._open()
    return watcher


def watch_async(
    self: Handle,
    path: Path = ".",
    *,
    recursive: bool = False,
    timeout: Duration | None = None,
    user: User | None = None,
) -> AsyncWatch:
    """Gives the changes in a folder from `async with` on, until `timeout` has passed."""
    return AsyncWatch(self, path, recursive, timeout, user)
