"""A fresh sandbox for each command, built ahead of it. This stands on the C library."""

import ctypes
import json
import os
import pathlib
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from errno import EAGAIN

from ._command import (
    OUTPUT_BYTES,
    Command,
    Duration,
    Variables,
    as_bytes,
    check_size,
    exec_words,
    result_fields,
)
from ._options import Path, Value, to_flags
from ._program import find_program
from ._results import Error, Result, command_error

_LIBRARY = "libhutch.so.0"
_SPARES_MAX = 4096
_WAIT_MS = 100  # Python sees Ctrl-C only between waits


class _Output(ctypes.Structure):
    _fields_ = (
        ("bytes", ctypes.c_void_p),
        ("size", ctypes.c_size_t),
        ("gap", ctypes.c_size_t),
        ("omitted", ctypes.c_uint64),
    )


class _Result(ctypes.Structure):
    """As in hutch.h. What comes before `json` is in that too."""

    _fields_ = (
        ("outcome", ctypes.c_char_p),
        ("codes", ctypes.c_int * 2),
        ("message", ctypes.c_char_p),
        ("usage", ctypes.c_uint64 * 3),
        ("denials", ctypes.c_void_p),
        ("json", ctypes.c_char_p),
        ("out", _Output),
        ("err", _Output),
    )


def _load(program: str) -> ctypes.CDLL:
    """The library that belongs to this program, in a build folder or an installation."""
    folder = pathlib.Path(program).resolve().parent
    for place in [folder, folder.parent / "lib", *sorted(folder.parent.glob("lib/*-linux-*"))]:
        if (place / _LIBRARY).is_file():
            library = ctypes.CDLL(str(place / _LIBRARY))
            if not hasattr(library, "hutch_prepare"):
                raise Error(f"{program} is too old for prepared sandboxes", "unsupported")
            library.hutch_policy_new.restype = ctypes.c_void_p
            library.hutch_policy_error.restype = ctypes.c_char_p
            library.hutch_result.restype = ctypes.POINTER(_Result)
            return library
    raise Error(f"{_LIBRARY} is not installed with {program}", "unsupported")


def _check(status: int) -> None:
    if status < 0:
        raise Error(f"can't run a prepared sandbox: {os.strerror(-status)}")


@contextmanager
def _policy(library: ctypes.CDLL, flags: Sequence[str]) -> Iterator[ctypes.c_void_p]:
    if not (policy := ctypes.c_void_p(library.hutch_policy_new())):
        raise MemoryError
    try:
        for flag in flags:
            name, equals, value = os.fsencode(flag.removeprefix("--")).partition(b"=")
            if library.hutch_policy_set(policy, name, value if equals else None) < 0:
                raise Error(library.hutch_policy_error(policy).decode(errors="replace"), "usage")
        yield policy
    finally:
        library.hutch_policy_free(policy)


def _text(data: bytes, output: _Output) -> str:
    gap = f"\n[{output.omitted} bytes omitted]\n" if output.omitted else ""
    return (data[: output.gap] + gap.encode() + data[output.gap :]).decode(errors="replace")


def _read(result: _Result) -> Result:
    fields = result_fields(json.loads(result.json))
    for name, output in [("stdout", result.out), ("stderr", result.err)]:
        data = fields[f"{name}_bytes"] = ctypes.string_at(output.bytes, output.size)
        fields[name] = _text(data, output)
    return Result(**fields, truncated=result.out.omitted + result.err.omitted > 0)


def _free(library: ctypes.CDLL, handle: ctypes.c_void_p, owner: int) -> None:
    """A fork of Python must not end its parent's sandboxes."""
    if os.getpid() == owner:
        library.hutch_prepared_free(handle)


class Prepared:
    """Keeps `spares` sandboxes ready, until it is closed or Python ends. Each runs one command.

    The keywords are the options of `hutch run`, with underscores for hyphens.
    """

    def __init__(self, *, spares: int = 2, program: Path | None = None, **options: Value) -> None:
        if isinstance(spares, bool) or not isinstance(spares, int) or not 0 < spares <= _SPARES_MAX:
            raise ValueError(f"spares: give a number from 1 to {_SPARES_MAX}, not {spares!r}")
        self._library = library = _load(find_program(program, options.get("workspace")))
        self._handle, self._lock = ctypes.c_void_p(), threading.Lock()
        with _policy(library, to_flags(options)) as policy:
            _check(library.hutch_prepare(policy, spares, ctypes.byref(self._handle)))
        self._finalizer = weakref.finalize(self, _free, library, self._handle, os.getpid())

    def __enter__(self) -> "Prepared":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels the commands that still run, and removes the spares."""
        with self._lock:
            self._finalizer()

    def _start(self, words: list[str], process: ctypes.c_void_p) -> None:
        flags, command = words[: words.index("--")], words[words.index("--") + 1 :]
        argv = (ctypes.c_char_p * (len(command) + 1))(*map(os.fsencode, command))
        with _policy(self._library, flags) as more, self._lock:
            if not self._finalizer.alive:
                raise Error("the prepared sandbox is closed", "usage")
            _check(
                self._library.hutch_run_prepared(self._handle, more, argv, ctypes.byref(process))
            )

    def run(
        self,
        command: Command,
        *,
        input: str | bytes | None = None,
        timeout: Duration | None = None,
        env: Variables | None = None,
        cwd: Path | None = None,
        check: bool = False,
        max_output: int = OUTPUT_BYTES,
    ) -> Result:
        """Runs a list of words, or a string as a shell line, to its end, in a fresh sandbox."""
        library, process = self._library, ctypes.c_void_p()
        data = b"" if input is None else as_bytes("input", input)
        output_bytes = ctypes.c_size_t(check_size("max_output", max_output))
        try:
            self._start(exec_words(command, timeout, env, cwd), process)
            _check(library.hutch_limit_output(process, output_bytes))
            _check(library.hutch_feed(process, data, ctypes.c_size_t(len(data))))
            while (status := library.hutch_wait(process, _WAIT_MS)) == -EAGAIN:
                continue
            _check(status)
            if not (ended := library.hutch_result(process)):
                raise MemoryError
            result = _read(ended.contents)
        finally:
            library.hutch_free(process)
        if check and not result.ok:
            raise command_error(result)
        return result
