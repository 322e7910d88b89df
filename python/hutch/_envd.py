"""Requests to envd, the program in each lasting sandbox that speaks E2B's protocol.

Each request runs it once, with HTTP on its standard streams. It has only the sandbox's rights, and
a command could tamper with it, so each answer is bounded and checked.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ._command import Duration, User, Variables, path_word, read_result, sudo_words
from ._lifecycle import Lifecycle
from ._options import Path, to_flags
from ._process import Process
from ._results import Error, SizeLimitError, command_error, errno_error, printable
from ._steps import Steps, T, followed_by

PROCESS = "POST /process.Process/"
FILESYSTEM = "POST /filesystem.Filesystem/"
ANSWER_BYTES_MAX = 64 << 20

# Another command in the sandbox could hold a request up for ever.
PATIENCE = "5m"

_PROGRAM = "/run/hutch/envd"
_OWN_FOLDER = "/proc/self/cwd"
_LINE_BYTES_MAX = 64 << 10
_ENVELOPE_BYTES = 5  # in a Connect stream: a byte of flags, and the message's length
_ENDS_STREAM = 2


@contextmanager
def understood() -> Iterator[None]:
    """For code that takes an answer apart."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise Error("the sandbox gave an answer that makes no sense") from None


def text_in(record: Mapping[str, Any], key: str) -> str:
    if not isinstance(value := record[key], str):
        raise TypeError(key)
    return value


def _failure(record: Mapping[str, Any]) -> Error:
    return errno_error(record["errno"], printable(text_in(record, "message")[:_LINE_BYTES_MAX]))


class Reply:
    """An answer as it comes."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self._unread, self._messages = bytearray(), bytearray()
        self._has_head = False
        self._length: int | None = None  # that is left, unless the body is in chunks

    def _fill(self) -> Steps[None]:
        if self.process.status is not None:
            result = read_result(self.process)
            raise Error("the sandbox's answer is cut short") if result.ok else command_error(result)
        self._unread += dict((yield from self.process.poll())).get(self.process.stdout, b"")

    def _take(self, size: int) -> Steps[bytes]:
        if not 0 <= size <= ANSWER_BYTES_MAX:
            raise SizeLimitError(f"an answer may have at most {ANSWER_BYTES_MAX} bytes")
        while len(self._unread) < size:
            yield from self._fill()
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    def _take_until(self, end: bytes) -> Steps[bytes]:
        while (size := self._unread.find(end)) < 0:
            if len(self._unread) > _LINE_BYTES_MAX:
                raise ValueError(end)
            yield from self._fill()
        return (yield from self._take(size + len(end)))[:size]

    def _read_head(self) -> Steps[None]:
        """Raises if it is a failure's."""
        self._has_head = True
        with understood():
            first, *lines = (yield from self._take_until(b"\r\n\r\n")).decode().split("\r\n")
            fields = dict(line.lower().split(": ", 1) for line in lines)
            if "transfer-encoding" not in fields:
                self._length = int(fields.get("content-length", 0))
            if not first.startswith("HTTP/1.1 2"):
                raise _failure(json.loads((yield from self.read_all(ANSWER_BYTES_MAX))))

    def read(self) -> Steps[bytes]:
        """More of the body, or nothing at its end."""
        if not self._has_head:
            yield from self._read_head()
        if self._length is not None:
            size, self._length = self._length, 0
            return (yield from self._take(size))
        with understood():
            size = int((yield from self._take_until(b"\r\n")), 16)
        self._length = None if size else 0
        return (yield from self._take(size + 2))[:size]

    def read_all(self, bytes_max: int) -> Steps[bytes]:
        body = bytearray()
        while data := (yield from self.read()):
            body += data
            if len(body) > bytes_max:
                raise SizeLimitError(f"the answer has more than {bytes_max} bytes")
        return bytes(body)

    def _take_envelope(self, size: int) -> Steps[bytes]:
        while len(self._messages) < size:
            if size > ANSWER_BYTES_MAX or not (data := (yield from self.read())):
                raise ValueError(size)
            self._messages += data
        data = bytes(self._messages[:size])
        del self._messages[:size]
        return data

    def read_message(self) -> Steps[dict[str, Any] | None]:
        """The next of a Connect stream, or None at its end."""
        with understood():
            head = yield from self._take_envelope(_ENVELOPE_BYTES)
            size = int.from_bytes(head[1:], "big")
            message = {**json.loads((yield from self._take_envelope(size)))}
            if not head[0] & _ENDS_STREAM:
                return message
            if "error" in message:
                raise _failure(message["error"])
            return None

    def conclude(self, steps: Steps[T]) -> Steps[T]:
        """After success envd ends by itself. To cancel it would kill what it has started."""

        def succeed() -> Steps[T]:
            value = yield from steps
            yield from self.process.finish()
            return value

        return followed_by(succeed(), self.process.end())

    def or_end(self, steps: Steps[T]) -> Steps[T]:
        """Ends the request if those steps fail."""
        try:
            return (yield from steps)
        except GeneratorExit:
            raise
        except BaseException:
            yield from self.process.end()
            raise


def send(
    lifecycle: Lifecycle,
    route: str,
    body: bytes = b"",
    *,
    timeout: Duration | None = PATIENCE,
    env: Variables | None = None,
    user: User | None = None,
) -> Steps[Reply]:
    """It doesn't wait for the answer. The caller must conclude the reply, or end its process."""
    head = f"{route} HTTP/1.1\r\nHost: sandbox\r\nContent-Type: application/json\r\n"
    request = f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
    argv = [_PROGRAM]
    if user is not None:
        # Or, as root, envd would give new files to the one who called sudo.
        argv = [*sudo_words(user)[:-1], "SUDO_UID=0", "SUDO_GID=0", "--", _PROGRAM]
    words = [*to_flags({"timeout": timeout, "env": env}), "--", *argv]
    process = yield from lifecycle.start_command(words, request, _LINE_BYTES_MAX, keeps_stdin=True)
    return Reply(process)


def ask(
    lifecycle: Lifecycle, route: str, message: object = None, *, user: User | None = None
) -> Steps[Any]:
    body = b"" if message is None else json.dumps(message).encode()
    reply = yield from send(lifecycle, route, body, user=user)
    answer = yield from reply.conclude(reply.read_all(ANSWER_BYTES_MAX))
    with understood():
        return json.loads(answer or b"null")


def in_envelope(message: object) -> bytes:
    data = json.dumps(message).encode()
    return len(data).to_bytes(_ENVELOPE_BYTES, "big") + data


def _link_target(lifecycle: Lifecycle, path: str, user: User | None) -> Steps[str]:
    """Where a link leads in the end, or the path itself for anything else."""
    try:
        answer = yield from ask(lifecycle, FILESYSTEM + "Stat", {"path": path}, user=user)
    except FileNotFoundError:
        return path
    with understood():
        return text_in({"symlinkTarget": path, **answer["entry"]}, "symlinkTarget")


def resolve(lifecycle: Lifecycle, path: Path, user: User | None = None) -> Steps[str]:
    """Gives a path that means to envd what this one does to a command.

    envd begins a relative path at home, and takes away the name before a "..", even a link's.
    """
    text = path_word(path)
    if text != "~" and not text.startswith(("/", "~/")):
        if lifecycle.start_folder is None:
            folder = yield from _link_target(lifecycle, _OWN_FOLDER, None)
            # JSON can't carry a name that isn't UTF-8.
            lifecycle.start_folder = _OWN_FOLDER if "\ufffd" in folder else folder
        text = f"{lifecycle.start_folder}/{text}"
    found, *names = text.split("/")
    for name in names:
        if name == "..":
            found = yield from _link_target(lifecycle, found or "/", user)
        found += f"/{name}"
    return found
