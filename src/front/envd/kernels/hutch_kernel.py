"""The Python kernel. interpreter_kernel.h has its protocol."""

from __future__ import annotations

import sys

# A file in the working folder must not stand in for a module of ours.
USER_PATH = sys.path[:]
sys.path[:] = filter(None, USER_PATH)

import ast  # noqa: E402
import builtins  # noqa: E402
import importlib.machinery  # noqa: E402
import linecache  # noqa: E402
import os  # noqa: E402
import signal  # noqa: E402
import site  # noqa: E402
import traceback  # noqa: E402
import types  # noqa: E402

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Coroutine, Iterator
    from importlib.machinery import ModuleSpec
    from typing import Any

INPUT_FD = 3
OWN_FILES = ("<stdin>", "<hutch_", "<frozen importlib")


def read_strings(fd: int) -> Iterator[str]:
    pieces: list[bytes] = []
    while data := os.read(fd, 65536):
        *ends, rest = data.split(b"\0")
        for end in ends:
            yield b"".join([*pieces, end]).decode()
            pieces = []
        pieces.append(rest)
    os._exit(0)


class Importer:
    """Serves our modules, and lets hutch_display adapt a library as that is imported."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources
        self.adapters: dict[str, Any] = {}

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name in self.sources:
            return importlib.machinery.ModuleSpec(name, self)  # type: ignore[arg-type]
        if name not in self.adapters:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        loader: Any = spec and spec.loader
        if isinstance(loader, importlib.machinery.SourceFileLoader):
            load = loader.exec_module

            def load_and_adapt(module: types.ModuleType) -> None:
                load(module)
                self.adapters[name](module)

            vars(loader)["exec_module"] = load_and_adapt
            return spec
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        name = module.__name__
        exec(compile(self.sources[name], f"<{name}>", "exec"), vars(module))


def dedent(code: str) -> str:
    """Takes the first line's indentation from each line that has it."""
    lines = code.split("\n")
    first = next((line for line in lines if line.strip()), "")
    indent = first[: len(first) - len(first.lstrip())]
    return "\n".join(line[len(indent) :] if line.startswith(indent) else line for line in lines)


def has_semicolon(code: str, last: ast.stmt) -> bool:
    lines = code.encode().splitlines()[(last.end_lineno or 1) - 1 :]
    return any(line[last.end_col_offset :].lstrip().startswith(b";") for line in lines[:1])


def describe_error(error: BaseException) -> dict[str, str]:
    report = traceback.TracebackException.from_exception(error)
    frames = report.stack
    while frames and not frames[0].filename.startswith("<cell "):
        del frames[0]
    frames[:] = [frame for frame in frames if not frame.filename.startswith(OWN_FILES)]
    text = "".join(report.format())
    return {"type": "error", "name": type(error).__name__, "value": str(report), "traceback": text}


class Kernel:
    def __init__(self) -> None:
        self.main = types.ModuleType("__main__")
        self.names = vars(self.main)
        self.names["__builtins__"] = builtins
        self.count = 0
        self.flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self.is_running = False
        self.loop: AbstractEventLoop | None = None

    def interrupt(self, number: int, frame: object) -> None:
        if self.is_running:
            hutch_display.interrupt()

    def wait_for(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        import asyncio

        if not self.loop or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            if task.cancel():
                self.loop.run_until_complete(asyncio.wait([task]))

    def evaluate(self, tree: ast.Module | ast.Expression, name: str) -> Any:
        mode = "exec" if isinstance(tree, ast.Module) else "eval"
        code = compile(tree, name, mode, self.flags, dont_inherit=True)
        self.flags |= code.co_flags & annotations.compiler_flag
        value = eval(code, self.names)
        is_coroutine = code.co_flags & 0x80  # inspect.CO_COROUTINE, but that is slow to import
        return self.wait_for(value) if is_coroutine else value

    def run(self, code: str) -> Any:
        """Returns the value of a last expression, unless a semicolon follows it."""
        self.count += 1
        name, code = f"<cell {self.count}>", dedent(code)
        lines = [line + "\n" for line in code.split("\n")]
        linecache.cache[name] = (len(code), None, lines, name)
        try:
            tree = ast.parse(code, name)
        except SyntaxError:
            tree = None
        if not tree:
            import hutch_magics

            tree = hutch_magics.parse(code, name, self.run)
        last = tree.body[-1] if tree.body else None
        if not isinstance(last, ast.Expr) or has_semicolon(code, last):
            return self.evaluate(tree, name)
        tree.body.pop()
        self.evaluate(tree, name)
        return self.evaluate(ast.Expression(last.value), name)

    def execute(self, code: str) -> None:
        try:
            try:
                self.is_running = True
                value = self.run(code)
                if value is not None:
                    self.names["_"] = value
                    hutch_display.show(value, is_main=True)
                hutch_display.show_figures()
            finally:
                self.is_running = False
        except BaseException as error:
            if os.getpid() != hutch_display.KERNEL_PID:
                raise
            hutch_display.send(describe_error(error))
            hutch_display.close_figures()

    def serve(self, strings: Iterator[str]) -> None:
        def read_variables() -> dict[str, str]:
            return dict(one.split("=", 1) for one in iter(strings.__next__, ""))

        # A child that the code has forked must not take calls too.
        while os.getpid() == hutch_display.KERNEL_PID:
            signal.signal(signal.SIGINT, self.interrupt)
            lasting, passing, code = read_variables(), read_variables(), next(strings)
            os.environ.update(lasting)
            before = {name: os.environ.get(name) for name in passing}
            os.environ.update(passing)
            if code:
                self.execute(code)
            for name, value in before.items():
                os.environ.pop(name, None)
                if value is not None:
                    os.environ[name] = value
            hutch_display.send(None)


def add_user_site(path: list[str]) -> None:
    """Python leaves that folder out if it is missing at the start, and pip makes it only later."""
    folder = site.getusersitepackages()
    if not site.ENABLE_USER_SITE or folder in path:
        return
    shared = site.getsitepackages()
    path.insert(next((i for i, one in enumerate(path) if one in shared), len(path)), folder)

    # A search would note that it is missing, and never look again.
    kinds = importlib.machinery
    sys.path_importer_cache[folder] = kinds.FileFinder(
        folder,
        (kinds.ExtensionFileLoader, kinds.EXTENSION_SUFFIXES),
        (kinds.SourceFileLoader, kinds.SOURCE_SUFFIXES),
        (kinds.SourcelessFileLoader, kinds.BYTECODE_SUFFIXES),
    )


def open_stream(fd: int) -> Any:
    return open(fd, "w", 1, encoding="utf-8", errors="backslashreplace", closefd=False)


if __name__ == "__main__":
    strings = read_strings(os.dup(INPUT_FD))
    os.close(INPUT_FD)
    importer = Importer({name: next(strings) for name in iter(strings.__next__, "")})
    sys.meta_path.insert(0, importer)
    import hutch_display

    importer.adapters = hutch_display.ADAPTERS
    vars(builtins)["display"] = hutch_display.display
    vars(sys).update(stdout=open_stream(1), stderr=open_stream(2))
    vars(sys).update(__stdout__=sys.stdout, __stderr__=sys.stderr)
    add_user_site(USER_PATH)
    kernel, own_module = Kernel(), sys.modules["__main__"]
    sys.modules["__main__"], sys.path[:], sys.argv = kernel.main, USER_PATH, [""]
    kernel.serve(strings)
