"""Turns Python's values into results, and sends them."""

from __future__ import annotations

import _thread
import binascii
import functools
import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

EVENTS_FD = 4
KERNEL_PID = os.getpid()

# For each member of a result, its media type. A value offers it as _repr_NAME_().
FORMATS = {
    "html": "text/html",
    "markdown": "text/markdown",
    "svg": "image/svg+xml",
    "png": "image/png",
    "jpeg": "image/jpeg",
    "pdf": "application/pdf",
    "latex": "text/latex",
    "json": "application/json",
    "javascript": "application/javascript",
}
MEMBERS = {"text/plain": "text", **{media: name for name, media in FORMATS.items()}}


class Events:
    """An interrupt waits while a line is written, since half of one would spoil the next."""

    def __init__(self) -> None:
        self.fd = os.dup(EVENTS_FD)
        os.close(EVENTS_FD)
        self.lock = _thread.allocate_lock()
        self.writer: int | None = None
        self.is_interrupted = False

    def interrupt(self) -> None:
        self.is_interrupted = self.writer == _thread.get_ident()
        if not self.is_interrupted:
            raise KeyboardInterrupt

    def send(self, event: dict[str, Any] | None) -> None:
        """None ends the call."""
        for stream in sys.__stdout__, sys.__stderr__, sys.stdout, sys.stderr:
            try:
                stream.flush()  # type: ignore[union-attr]
            except Exception:
                continue
        if os.getpid() != KERNEL_PID:
            return
        line = memoryview((json.dumps(event) if event else "").encode() + b"\n")
        with self.lock:
            self.writer = _thread.get_ident()
            while line:
                line = line[os.write(self.fd, line) :]
            self.writer = None
        if self.is_interrupted:
            self.interrupt()


events = Events()
send, interrupt = events.send, events.interrupt


def plain(value: Any, otherwise: Any = None) -> Any:
    """As JSON can hold it. What it can't goes through `otherwise`, or raises TypeError."""
    kind = type(value)
    if value is None or kind in (str, int, bool):
        return value
    if kind is float:
        return value if value - value == 0 else None
    if isinstance(value, (list, tuple)):
        return [plain(one, otherwise) for one in value]
    if isinstance(value, dict):
        members = {str(key): plain(one, otherwise) for key, one in value.items()}
        if len(members) < len(value):
            raise TypeError("two keys have one spelling")
        return members
    if kind.__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(kind, "isoformat"):
        return value.isoformat()
    if kind.__module__.startswith("numpy") and hasattr(kind, "tolist"):
        # tolist() makes a number of a time in nanoseconds.
        return plain((value.astype(str) if value.dtype.kind in "mM" else value).tolist(), otherwise)
    if otherwise:
        return otherwise(value)
    raise TypeError(f"{kind.__name__} is not JSON")


def is_a(value: object, module: str, name: str) -> bool:
    """Imports nothing: there can be no such value before its module is there."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def offered(value: object, name: str, **options: None) -> Any:
    method = f"_repr_{name}_"
    if isinstance(value, type) or not callable(getattr(type(value), method, None)):
        return None
    try:
        data = getattr(value, method)(**options)
    except NotImplementedError:
        return None
    except Exception as error:
        print(f"{type(value).__name__}.{method}() failed: {error!r}", file=sys.stderr)
        return None
    return data[0] if isinstance(data, tuple) and data else data  # the second is metadata


def encode(data: Any) -> Any:
    if isinstance(data, bytes):
        return binascii.b2a_base64(data, newline=False).decode()
    return plain(data, str)


def describe_bundle(bundle: dict[str, Any]) -> dict[str, Any]:
    result = {MEMBERS[media]: encode(data) for media, data in bundle.items() if media in MEMBERS}
    extra = {media: encode(data) for media, data in bundle.items() if media not in MEMBERS}
    return {**result, "extra": extra} if extra else result


def describe(value: Any) -> dict[str, Any]:
    # E2B gives a string as its repr() without the quotes.
    result: dict[str, Any] = {"text": repr(value)[1:-1] if type(value) is str else repr(value)}
    bundle = offered(value, "mimebundle", include=None, exclude=None)
    if isinstance(bundle, dict):
        result.update(describe_bundle(bundle))
    for name in FORMATS:
        if name not in result and (data := offered(value, name)) is not None:
            result[name] = encode(data)
    if is_a(value, "matplotlib.figure", "Figure"):
        import hutch_plots

        result.update(hutch_plots.describe(value))
    try:
        if isinstance(value, (list, dict)):
            result.setdefault("json", plain(value))
        elif is_a(value, "pandas", "DataFrame") and value.columns.is_unique:
            result["data"] = plain({name: column.tolist() for name, column in value.items()}, str)
    except (TypeError, RecursionError):
        pass
    return result


def show(value: object, is_main: bool = False) -> None:
    send({"type": "result", **describe(value), "is_main_result": is_main})


def display(*values: Any, raw: bool = False, **ignored: object) -> None:
    """Adds each value to the results. With `raw`, each maps media types to data."""
    for value in values:
        if raw:
            send({"type": "result", **describe_bundle(value), "is_main_result": False})
        else:
            show(value)


def show_figures() -> None:
    if "hutch_plots" in sys.modules:
        sys.modules["hutch_plots"].show_figures()


def close_figures() -> None:
    if "hutch_plots" in sys.modules:
        sys.modules["hutch_plots"].close_figures()


def adapt_matplotlib(matplotlib: Any) -> None:
    """MPLBACKEND would do, but child processes would inherit it, and can't import the module."""
    matplotlib.rcParams["backend"] = "module://hutch_plots"


def adapt_axes(module: Any) -> None:
    """A box plot is drawn as plain lines, so its numbers are kept for hutch_charts."""
    draw = module.Axes.bxp

    @functools.wraps(draw)
    def draw_and_keep(axes: Any, bxpstats: Any, *more: Any, **options: Any) -> Any:
        parts = draw(axes, bxpstats, *more, **options)
        axes.hutch_boxes = bxpstats, parts
        return parts

    module.Axes.bxp = draw_and_keep


def adapt_pillow(module: Any) -> None:
    """As on E2B, an image that is shown, or saved under a name, is a result."""
    save = module.Image.save

    def save_and_show(image: Any, fp: Any, *more: Any, **options: Any) -> None:
        save(image, fp, *more, **options)
        if isinstance(fp, str) and sys._getframe(1).f_globals.get("__name__") == "__main__":
            show(image)

    module.Image.save = save_and_show
    module.Image.show = lambda image, title=None: show(image)


def adapt_ipython(module: Any) -> None:
    module.display = display


ADAPTERS = {
    "matplotlib": adapt_matplotlib,
    "matplotlib.axes": adapt_axes,
    "PIL.Image": adapt_pillow,
    "IPython.display": adapt_ipython,
}
