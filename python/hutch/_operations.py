"""All that can be done with a sandbox, written once for both kinds of caller."""

import json
import os
from typing import TypeVar

from ._command import (
    OUTPUT_BYTES,
    Command,
    Duration,
    Variables,
    as_bytes,
    check_size,
    exec_words,
    on_path,
    read_result,
)
from ._lifecycle import Lifecycle
from ._options import Path, Value, name_word, word
from ._results import (
    Change,
    CommandError,
    Diff,
    Error,
    MissingFileError,
    Result,
    known_fields,
    printable,
)
from ._steps import Steps
from ._stream import Start

_FILE_BYTES = 64 << 20

# Another command in the sandbox could hold a read or a write up for ever.
_FILE_TIMEOUT = "5m"
_NO_SUCH_FILE = 44
_ONLY_PLAIN = """
if [ -e "$path" ] && [ ! -f "$path" ]; then echo "it is not a plain file" >&2; exit 1; fi
"""
# A file in a folder that can't be searched may well exist.
_ONLY_EXISTING = f"""
found=$path
while [ ! -e "$found" ] && [ "$found" != "${{found%/*}}" ]; do found=${{found%/*}}; done
if [ "$found" != "$path" ] && {{ [ ! -d "$found" ] || [ -x "$found" ]; }}; then
    exit {_NO_SUCH_FILE}
fi
"""
_READ = _ONLY_PLAIN + _ONLY_EXISTING + 'exec head -c "$1" "$path"'
_WRITE = _ONLY_PLAIN + 'mkdir -p "${path%/*}/" && exec cat >"$path"'

H = TypeVar("H", bound="Handle")


class Handle:
    def __init__(self, *, program: Path | None = None, **options: Value) -> None:
        self._lifecycle = Lifecycle.of_new(program, options)

    @classmethod
    def _around(cls: type[H], lifecycle: Lifecycle) -> H:
        handle = cls.__new__(cls)
        handle._lifecycle = lifecycle
        return handle

    @property
    def name(self) -> str:
        """What the hutch program calls this sandbox."""
        return self._lifecycle.name

    def __repr__(self) -> str:
        return f"<hutch.{type(self).__name__} {self.name}>"


def run(
    self: Handle,
    command: Command,
    *,
    input: str | bytes | None = None,
    timeout: Duration | None = None,
    env: Variables | None = None,
    cwd: Path | None = None,
    check: bool = False,
    max_output: int = OUTPUT_BYTES,
) -> Steps[Result]:
    """Runs a list of words, or a string as a shell line, to its end."""
    words = exec_words(command, timeout, env, cwd)
    process = yield from self._lifecycle.start_command(words, input, max_output)
    yield from process.finish()
    result = read_result(process)
    if check and not result.ok:
        raise CommandError(result)
    return result


def stream(
    self: Handle,
    command: Command,
    *,
    input: str | bytes | None = None,
    timeout: Duration | None = None,
    env: Variables | None = None,
    cwd: Path | None = None,
    check: bool = False,
    max_output: int = OUTPUT_BYTES,
) -> tuple[Start, bool]:
    """Like run(), but gives the output as it comes."""
    words = exec_words(command, timeout, env, cwd)
    return lambda: self._lifecycle.start_command(words, input, max_output), check


def _file_error(action: str, path: Path, result: Result) -> Error:
    what = f"can't {action} {os.fspath(path)!r} in the sandbox"
    if result.exit_code == _NO_SUCH_FILE:
        return MissingFileError(f"{what}: there is no such file", "not-found")
    cause = result.message or printable(result.stderr.strip()) or f"status {result.exit_code}"
    return Error(f"{what}: {cause}")


def read_bytes(self: Handle, path: Path, *, max_bytes: int = _FILE_BYTES) -> Steps[bytes]:
    """Reads a file inside. One of more than `max_bytes` is an error."""
    enough = check_size("max_bytes", max_bytes) + 1
    command = on_path(_READ, path, str(enough))
    result = yield from run(
        self, command, timeout=_FILE_TIMEOUT, max_output=max(enough, OUTPUT_BYTES)
    )
    if not result.ok:
        raise _file_error("read", path, result)
    if len(result.stdout_bytes) > max_bytes:
        raise Error(
            f"{os.fspath(path)!r} has more than {max_bytes} bytes. "
            "Give a larger max_bytes, or use copy_out()",
            "usage",
        )
    return result.stdout_bytes


def read_text(self: Handle, path: Path, *, max_bytes: int = _FILE_BYTES) -> Steps[str]:
    """Reads a UTF-8 file inside."""
    return (yield from read_bytes(self, path, max_bytes=max_bytes)).decode()


def write(self: Handle, path: Path, data: str | bytes) -> Steps[None]:
    """Writes a file inside, and makes the folders above it."""
    command, content = on_path(_WRITE, path), as_bytes("data", data)
    result = yield from run(self, command, input=content, timeout=_FILE_TIMEOUT)
    if not result.ok:
        raise _file_error("write", path, result)


def _on_host(path: Path) -> str:
    if not (text := word("path", path)):
        raise ValueError("the path is empty")
    return text if os.path.isabs(text) else os.path.join(os.getcwd(), text)


def copy_in(self: Handle, source: Path, target: Path) -> Steps[None]:
    """Copies a file or a folder from the host."""
    return self._lifecycle.copy(_on_host(source), f"{self.name}:{word('path', target)}")


def copy_out(self: Handle, source: Path, target: Path) -> Steps[None]:
    """Copies a file or a folder to the host."""
    return self._lifecycle.copy(f"{self.name}:{word('path', source)}", _on_host(target))


def _with_tag(lifecycle: Lifecycle, subcommand: str, tag: str) -> Steps[None]:
    yield from lifecycle.locked(lifecycle.manage(subcommand, name_word("tag", tag), is_quiet=True))


def snapshot(self: Handle, tag: str) -> Steps[None]:
    """Saves home, kept folders, the root under sudo, and the workspace under cow."""
    return _with_tag(self._lifecycle, "snapshot", tag)


def restore(self: Handle, tag: str) -> Steps[None]:
    """Goes back to a snapshot. Every process in the sandbox ends."""
    return _with_tag(self._lifecycle, "restore", tag)


def _read_diff(lifecycle: Lifecycle) -> Steps[Diff]:
    listing = yield from lifecycle.manage("diff", "--json", is_quiet=True)
    patch = yield from lifecycle.manage("diff", is_quiet=True)
    if listing.stdout.omitted or patch.stdout.omitted:
        raise Error(
            f"the changes are too large to return. To see them: hutch diff {lifecycle.name}"
        )
    changes = json.loads(listing.stdout.data())["changes"]
    return Diff(
        patch.stdout.data().decode(errors="surrogateescape"),
        tuple(Change(**known_fields(Change, one)) for one in changes),
    )


def _read_current_diff(lifecycle: Lifecycle) -> Steps[Diff]:
    """A sandbox that works on a whole copy shows its changes only once it has stopped."""
    process = yield from lifecycle.manage("update", "--json", is_quiet=True)
    sandbox = json.loads(process.stdout.data())
    if sandbox["method"] == "copy" and sandbox["state"] == "running":
        return (yield from lifecycle.while_stopped(_read_diff(lifecycle)))
    return (yield from _read_diff(lifecycle))


def diff(self: Handle) -> Steps[Diff]:
    """Shows what has changed in the workspace under cow."""
    return self._lifecycle.locked(_read_current_diff(self._lifecycle))


def apply(self: Handle, *, allow_risky: bool = False) -> Steps[Diff]:
    """Brings the changes to the host, and returns those held back. Every process inside ends."""
    lifecycle = self._lifecycle

    def transfer() -> Steps[Diff]:
        yield from lifecycle.manage("apply", *["--allow-risky"] * bool(allow_risky), is_quiet=True)
        return (yield from _read_diff(lifecycle))

    def checked() -> Steps[Diff]:
        # Without cow there is nothing to apply, and that must not cost the sandbox its services.
        yield from lifecycle.manage("diff", "--stat", is_quiet=True)
        return (yield from lifecycle.while_stopped(transfer()))

    return lifecycle.locked(checked())


def close(self: Handle, *, discard: bool = False) -> Steps[None]:
    """Removes the sandbox. One that holds changes under cow is only stopped, unless `discard`.

    One that attach() gave is left as it is.
    """
    return self._lifecycle.locked(self._lifecycle.close(discard))
