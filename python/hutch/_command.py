"""A command in a sandbox: from its arguments to its result."""

import json
import os
import re
import signal
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, TypeAlias

from ._options import Path, Scalar, to_flags, word
from ._process import Process
from ._results import Denial, Error, Result, known_fields

Command: TypeAlias = str | Sequence[Path]
Duration: TypeAlias = float | str | timedelta
User: TypeAlias = str | int
Variables: TypeAlias = Mapping[str, Scalar] | Sequence[str]

OUTPUT_BYTES = 1 << 20
_HUTCH_FAILED, _NOT_FOUND = 125, 127
SUDO = "/run/hutch/bin/sudo"  # whatever PATH the command is given
_NO_FOLDER = re.compile("(the guest says: )?cannot enter ")
_SET_BY_SUDO = ("HOME", "USER", "LOGNAME", "SHELL")


def path_word(path: Path) -> str:
    if not (text := word("path", path)):
        raise ValueError("the path is empty")
    return text


def as_bytes(what: str, data: str | bytes) -> bytes:
    if not isinstance(data, str | bytes | bytearray | memoryview):
        raise TypeError(f"{what}: give str or bytes, not {type(data).__name__}")
    return data.encode() if isinstance(data, str) else bytes(data)


def check_size(what: str, size: int) -> int:
    if isinstance(size, bool) or not isinstance(size, int) or size < 0:
        raise ValueError(f"{what}: give a number of bytes, not {size!r}")
    return size


def command_words(command: Command) -> list[str]:
    if isinstance(command, bytes) or not isinstance(command, Sequence):
        raise TypeError(f"command: give a string or a list, not {type(command).__name__}")
    parts: Sequence[Path] = ["sh", "-c", "--", command] if isinstance(command, str) else command
    if not (argv := [word("command", part) for part in parts]):
        raise ValueError("command: the list is empty")
    return argv


def variables(env: Variables | None) -> dict[str, str]:
    """One that is given by name alone has our value, if we have one."""
    found = {}
    for flag in to_flags({"env": env}):
        name, equals, value = flag.removeprefix("--env=").partition("=")
        if equals or name in os.environ:
            found[name] = value if equals else os.environ[name]
    return found


def sudo_words(user: User, env: Variables | None = None, cwd: Path | None = None) -> list[str]:
    """What goes before a command. The folder may be one that only that user can enter."""
    name = word("user", user)
    words = [SUDO, "-u", f"#{name}" if name.isdecimal() else name]
    if cwd is not None:
        words += ["-D", path_word(cwd)]
    kept = [f"{key}={value}" for key, value in variables(env).items() if key in _SET_BY_SUDO]
    return [*words, *kept, "--"]


def exec_words(
    command: Command,
    timeout: Duration | None,
    env: Variables | None,
    cwd: Path | None,
    user: User | None = None,
) -> list[str]:
    """What follows `hutch exec NAME`."""
    argv, flags = command_words(command), to_flags({"timeout": timeout, "env": env})
    if user is not None:
        return [*flags, "--", *sudo_words(user, env, cwd), *argv]
    if cwd is not None:
        flags.append(f"--cwd={path_word(cwd)}")
    return [*flags, "--", *argv]


def start_exec(
    argv: Sequence[str],
    environment: Mapping[str, str],
    input: str | bytes | None,
    max_output: int,
    keeps_stdin: bool,
) -> Process:
    return Process(
        argv,
        environment,
        input=b"" if input is None else as_bytes("input", input),
        keeps_stdin=keeps_stdin,
        output_bytes_max=check_size("max_output", max_output),
        cancel_signal=signal.SIGALRM,
        has_record=True,
    )


def result_fields(record: dict[str, Any]) -> dict[str, Any]:
    """A Result's, from hutch's JSON. Raises if hutch failed, as opposed to the command."""
    fields: dict[str, Any] = {"wall_ms": 0, "cpu_ms": 0, "peak_memory_bytes": 0}
    fields.update(known_fields(Result, record))
    if record["outcome"] == "error" and record["exit_code"] == _HUTCH_FAILED:
        if not _NO_FOLDER.match(record["message"]):
            raise Error(record["message"], record["error_code"])
        fields.update(exit_code=_NOT_FOUND, error_code="cannot-run")
    fields["denials"] = tuple(Denial(**known_fields(Denial, one)) for one in record["denials"])
    return fields


def read_result(process: Process) -> Result:
    try:
        record = json.loads(process.record.data())
    except ValueError:
        raise process.error() from None
    if "outcome" not in record:
        raise process.error()
    return Result(
        **result_fields(record),
        stdout=process.stdout.text(),
        stderr=process.stderr.text(),
        stdout_bytes=process.stdout.data(),
        stderr_bytes=process.stderr.data(),
        truncated=process.stdout.omitted + process.stderr.omitted > 0,
    )
