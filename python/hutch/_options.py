"""Turns keywords into hutch's options. hutch checks the names and the values."""

import os
from collections.abc import Mapping, Sequence, Set
from datetime import timedelta
from typing import Any, TypeAlias

from ._results import Error

Path: TypeAlias = str | os.PathLike[str]
Scalar: TypeAlias = Path | int | float | timedelta
Value: TypeAlias = Scalar | Sequence[Scalar] | Set[Scalar] | Mapping[Any, Scalar] | None

SWITCHES = {"ask", "cow", "cow_copy", "gpu", "nested", "no_workspace", "sign", "sudo"}

# What stands between a mapping's key and its value.
_SEPARATORS = {
    "add_host": "=",
    "env": "=",
    "file": "=",
    "publish": ":",
    "read": ":",
    "secret": "@",
    "secret_from": "=",
    "socket": ":",
    "write": ":",
}
LISTS = {
    *_SEPARATORS,
    "allow",
    "any_credential",
    "deny",
    "env_file",
    "hide",
    "host_port",
    "keep",
    "inherit",
    "no_credential",
    "protect",
    "push",
    "setup",
    "ssh",
    "apparmor",
}


def word(what: str, value: object) -> str:
    """Makes an argument of a string, a path or a number."""
    if isinstance(value, bool) or not isinstance(value, str | os.PathLike | int | float):
        raise TypeError(f"{what}: give a string, a path or a number, not {type(value).__name__}")
    text = str(value) if isinstance(value, int | float) else os.fsdecode(value)
    if "\0" in text:
        # Inspect knows this mistake of a model's by the words that subprocess has for it.
        raise ValueError(f"{what}: an embedded null byte (NUL) can't be passed to a program")
    return text


def name_word(what: str, value: object) -> str:
    """Makes an argument of a sandbox's name or a tag, which hutch must not take for an option."""
    if (text := word(what, value)).startswith("-"):
        raise Error(f"{text!r} can't be a {what}. Begin with a letter or a digit", "usage")
    return text


def _scalar(name: str, value: object) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        # hutch reads no exponents, and counts nothing finer than thousandths.
        value = max(value, 0.001) if value > 0 else value
        return f"{value:.3f}".rstrip("0").rstrip(".")
    return word(name, value)


def _pair(name: str, key: object, value: object) -> str:
    if name not in _SEPARATORS:
        raise TypeError(f"{name}: only these take a mapping: {', '.join(_SEPARATORS)}")
    left, separator = word(name, key), _SEPARATORS[name]
    right = word(f"{name}[{left!r}]", value)
    if separator == "=" and separator in left:
        raise ValueError(f"{name}: the key {left!r} can't hold '='")
    if name in ("read", "socket", "write") and not right.startswith("/"):
        raise ValueError(f"{name}: the place inside must be an absolute path, not {right!r}")
    return left + separator + right


def _flags(name: str, value: object) -> list[str]:
    flag = "--" + name.removesuffix("_").replace("_", "-")
    if isinstance(value, bool) and name in SWITCHES:
        return [flag if value else f"{flag}=false"]
    if isinstance(value, bool):
        # Left empty for hutch to refuse: "false" could pass for a host or a path.
        return [f"{flag}="]
    if isinstance(value, Mapping):
        return [f"{flag}={_pair(name, *item)}" for item in value.items()]
    if not isinstance(value, Sequence | Set) or isinstance(value, str | bytes | bytearray):
        return [f"{flag}={_scalar(name, value)}"]
    if name not in LISTS and len(value) != 1:
        raise TypeError(f"{name}: only these take a list: {', '.join(sorted(LISTS))}")
    return [f"{flag}={_scalar(name, item)}" for item in value]


def to_flags(options: Mapping[str, Value]) -> list[str]:
    given = {name: value for name, value in options.items() if value is not None}
    return [flag for name, value in given.items() for flag in _flags(name, value)]
