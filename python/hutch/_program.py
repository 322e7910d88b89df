"""Finds the hutch program, away from where a sandboxed command could have planted one."""

import os
import pathlib

from ._options import Path
from ._results import Error


def _is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def _lies_in(place: str, project: Path) -> bool:
    """A folder that holds the user's home is no project, so what is deeper in it doesn't count."""
    folder, top = (pathlib.Path(os.path.realpath(one)) for one in (place, project))
    if pathlib.Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(top):
        return folder == top
    return folder.is_relative_to(top) or pathlib.Path(place).is_relative_to(top)


def find_program(given: Path | None, workspace: object) -> str:
    """Returns an absolute path."""
    if given is not None and (not isinstance(given, str) or "/" in given):
        if not _is_program(os.fspath(given)):
            raise Error(f"program={os.fspath(given)!r} is not an executable file", "usage")
        return os.path.join(os.getcwd(), given)

    name, passed_over = given or "hutch", ""
    projects = [one for one in (".", workspace) if isinstance(one, str | os.PathLike)]
    for folder in os.get_exec_path():
        path = os.path.join(folder, name)
        if not _is_program(path):
            continue
        if os.path.isabs(folder) and not any(_lies_in(folder, one) for one in projects):
            return path
        passed_over = f", apart from {path}, which a sandboxed command could have put there"
    raise Error(
        f"the {name} program is not on PATH{passed_over}. This package only drives it: "
        "install it with 'make install' in hutch's source, or give its path as program=",
        "unsupported",
    )
