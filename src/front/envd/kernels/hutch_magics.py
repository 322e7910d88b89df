"""The part of IPython's syntax that programs use most: !command, %magic and %%magic."""

from __future__ import annotations

import ast
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable

LINE = re.compile(r"(\s*)((?:[\w.]+\s*=\s*)?)([!%].*)", re.S)
CELL = re.compile(r"\s*%%(\S+)[ \t]*([^\n]*)\n?(.*)", re.S)
REFERENCE = re.compile(r"(?<![$\\])\{(([A-Za-z_]\w*)[^{}]*)\}|(?<!\\)\$([A-Za-z_]\w*)")
SHELL = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"

run_code: Callable[[str], object]


class UsageError(Exception):
    pass


def call(function: str, *arguments: object) -> str:
    return f"__import__('hutch_magics').{function}(*{arguments!r})"


def parse(code: str, name: str, run: Callable[[str], object]) -> ast.Module:
    """Rewrites only the lines that Python rejects, so those in a string stay as they are."""
    global run_code
    run_code = run
    if cell := CELL.match(code):
        return ast.parse(call("run_cell", *cell.groups()), name)
    lines = code.split("\n")
    while True:
        try:
            return ast.parse("\n".join(lines), name)
        except SyntaxError as error:
            first = last = min(error.lineno or 1, len(lines)) - 1
            while lines[last].endswith("\\") and last + 1 < len(lines):
                last += 1
            line = LINE.match("\n".join(lines[first : last + 1]).replace("\\\n", " "))
            if not line:
                raise
        indent, target, text = line.groups()
        rewritten = indent + target + call("run_line", text.strip(), bool(target))
        lines[first : last + 1] = [rewritten] + [""] * (last - first)


def expand(text: str, names: dict[str, object]) -> str:
    """Fills in {expression} and $name, where they begin with one of the code's own names."""

    def value(match: re.Match[str]) -> str:
        is_known = (match[2] or match[3]) in names
        return str(eval(match[1] or match[3], names)) if is_known else match[0]

    return REFERENCE.sub(value, text)


def shell(command: str, captures: bool = False) -> list[str] | None:
    sys.stdout.flush()
    output = subprocess.PIPE if captures else None
    done = subprocess.run([SHELL, "-c", command], stdout=output, text=True, errors="replace")
    vars(sys.modules["__main__"])["_exit_code"] = done.returncode
    return done.stdout.splitlines() if captures else None


def timed(run: Callable[[], object]) -> object:
    start = time.perf_counter()
    value = run()
    print(f"Wall time: {time.perf_counter() - start:.3g} s")
    return value


def variable(text: str) -> object:
    name, *value = re.split(r"\s*=\s*|\s+", text, maxsplit=1)
    if not value:
        return os.environ[name] if name else dict(os.environ)
    os.environ[name] = value[0]
    return None


def run_line(text: str, captures: bool) -> object:
    frame = sys._getframe(1)
    magic, _, rest = text.partition(" ")
    if magic == "%time":
        return timed(lambda: run_code(rest))
    text = expand(text, {**frame.f_globals, **frame.f_locals})
    rest = text.partition(" ")[2].strip()
    if text.startswith("!"):
        try:
            return shell(text[1:], captures)
        finally:
            __import__("importlib").invalidate_caches()  # it may have installed a package
    if magic == "%pip":
        return run_line(f"!{shlex.quote(sys.executable)} -m pip {rest}", captures)
    if magic in ("%ls", "%cat", "%mkdir", "%cp", "%mv", "%rm"):
        return shell(text[1:], captures)
    if magic == "%cd":
        os.chdir(os.path.expanduser(" ".join(shlex.split(rest)) or "~"))
        print(os.getcwd())
    elif magic == "%pwd":
        return os.getcwd()
    elif magic == "%env":
        return variable(rest)
    elif magic != "%matplotlib":  # plots are always inline
        raise UsageError(f"hutch has no {magic}: it has !, %pip, %cd, %pwd, %env and %time")
    return None


def run_cell(magic: str, arguments: str, body: str) -> object:
    words = shlex.split(arguments)
    if magic == "time" and not words:
        return timed(lambda: run_code(body))
    if magic in ("bash", "sh") and not words:
        status = subprocess.call([magic, "-c", body])
        if status:
            raise subprocess.CalledProcessError(status, magic)
    elif magic == "writefile" and words and words[:-1] in ([], ["-a"]):
        with open(os.path.expanduser(words[-1]), "a" if words[:-1] else "w") as file:
            file.write(body if body.endswith("\n") else body + "\n")
    else:
        line = f"%%{magic} {arguments}".strip()
        raise UsageError(f"hutch has no {line}: it has %%bash, %%sh, %%time and %%writefile FILE")
    return None
