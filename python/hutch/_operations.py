"""What can be done with a sandbox as a whole, written once for both kinds of caller."""

import json
import os
import re
from typing import TypeVar

from ._command import (
    OUTPUT_BYTES,
    Command,
    Duration,
    User,
    Variables,
    exec_words,
    path_word,
    read_result,
)
from ._lifecycle import Lifecycle
from ._options import Path, Value, name_word, to_flags, word
from ._results import Change, Diff, Error, Result, command_error, known_fields
from ._steps import Steps
from ._stream import Start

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
    user: User | None = None,
    check: bool = False,
    max_output: int = OUTPUT_BYTES,
) -> Steps[Result]:
    """Runs a list of words, or a string as a shell line, to its end."""
    words = exec_words(command, timeout, env, cwd, user)
    process = yield from self._lifecycle.start_command(words, input, max_output)
    yield from process.finish()
    result = read_result(process)
    if check and not result.ok:
        raise command_error(result)
    return result


def stream(
    self: Handle,
    command: Command,
    *,
    input: str | bytes | None = None,
    timeout: Duration | None = None,
    env: Variables | None = None,
    cwd: Path | None = None,
    user: User | None = None,
    check: bool = False,
    max_output: int = OUTPUT_BYTES,
) -> tuple[Start, bool]:
    """Like run(), but gives the output as it comes."""
    words = exec_words(command, timeout, env, cwd, user)
    return lambda: self._lifecycle.start_command(words, input, max_output), check


def publish(self: Handle, port: int, host_port: int = 0) -> Steps[int]:
    """Puts a port of the sandbox on the host's localhost, and returns its number there."""
    for name, value in [("port", port), ("host_port", host_port)]:
        if isinstance(value, bool) or not isinstance(value, int):
            raise TypeError(f"{name}: give a number, not {type(value).__name__}")
    update = self._lifecycle.manage("update", f"--publish={host_port}:{port}", is_quiet=True)
    process = yield from self._lifecycle.locked(update)
    if host_port:
        return host_port
    if chosen := re.search(rf"port {port} is published at \S*:(\d+)$", process.stderr.text(), re.M):
        return int(chosen[1])
    raise Error(f"the sandbox {self.name} is not running", "stopped")


def set_timeout(self: Handle, timeout: Duration | None) -> Steps[None]:
    """Has the sandbox stop that long from now, in place of any earlier limit. None is never."""
    flags = to_flags({"timeout": "none" if timeout is None else timeout})
    yield from self._lifecycle.locked(self._lifecycle.manage("update", *flags, is_quiet=True))


def _on_host(path: Path) -> str:
    text = path_word(path)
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
