"""Code that runs in an interpreter, which keeps its state between calls."""

import base64
import io
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from ._command import Duration, Variables, check_size, read_result, variables
from ._envd import ANSWER_BYTES_MAX, Reply, ask, resolve, send, text_in, understood
from ._operations import Handle
from ._options import Path, word
from ._results import CommandError, Denial, Result, SizeLimitError, TimeLimitError
from ._steps import Steps

_TEXTS = ("text", "html", "markdown", "latex", "svg")
_BINARIES = ("png", "jpeg", "pdf")
_ALIASES = {"": "python", "py": "python", "js": "javascript", "ts": "typescript", "sh": "bash"}


@dataclass(frozen=True)
class Context:
    """An interpreter with a state of its own."""

    id: str
    language: str
    cwd: str


@dataclass(frozen=True)
class Output:
    """A value or a plot that the code showed, in each form that it has."""

    is_main: bool = False
    text: str | None = None
    html: str | None = field(default=None, repr=False)
    markdown: str | None = field(default=None, repr=False)
    latex: str | None = field(default=None, repr=False)
    svg: str | None = field(default=None, repr=False)
    png: bytes | None = field(default=None, repr=False)
    jpeg: bytes | None = field(default=None, repr=False)
    pdf: bytes | None = field(default=None, repr=False)
    json: Any = field(default=None, repr=False)
    table: Mapping[str, list[Any]] | None = field(default=None, repr=False)
    chart: Mapping[str, Any] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class CodeError:
    """What ended the code, such as an exception that it raised."""

    name: str
    message: str
    traceback: str


@dataclass(frozen=True)
class Execution:
    """All that one call of run_code() gave."""

    stdout: str
    stderr: str
    results: tuple[Output, ...]
    error: CodeError | None
    denials: tuple[Denial, ...]

    @property
    def ok(self) -> bool:
        return self.error is None

    @property
    def text(self) -> str | None:
        """The value of the last expression."""
        return next((one.text for one in self.results if one.is_main), None)


def _read_output(record: dict[str, Any]) -> Output:
    forms: dict[str, Any] = {name: text_in(record, name) for name in _TEXTS if name in record}
    forms |= {name: base64.b64decode(record[name]) for name in _BINARIES if name in record}
    if "data" in record:
        forms["table"] = {name: [*column] for name, column in record["data"].items()}
    if "chart" in record:
        forms["chart"] = {**record["chart"]}
    return Output(bool(record.get("is_main_result")), json=record.get("json"), **forms)


def _read_execution(body: bytearray, ended: Result) -> Execution:
    texts: dict[str, list[str]] = {"stdout": [], "stderr": []}
    results, error = [], None
    with understood():
        # One line at a time, since a list of very short ones would take far more memory.
        for record in (json.loads(line) for line in io.BytesIO(body) if line.endswith(b"\n")):
            if record["type"] in texts:
                texts[record["type"]].append(text_in(record, "text"))
            elif record["type"] == "result":
                results.append(_read_output(record))
            elif record["type"] == "error":
                error = CodeError(*(text_in(record, key) for key in ("name", "value", "traceback")))
    stdout, stderr = ("".join(parts) for parts in texts.values())
    if ended.outcome in ("timeout", "cpu-time"):
        error = CodeError("Timeout", ended.message or "", "")
    return Execution(stdout, stderr + ended.stderr, tuple(results), error, ended.denials)


def _gather(reply: Reply, body: bytearray, max_output: int) -> Steps[None]:
    while data := (yield from reply.read()):
        body += data
        if len(body) > max_output:
            raise SizeLimitError(f"the code gave more than max_output, {max_output} bytes")


def _id(context: Context | str) -> str:
    if not (text := context.id if isinstance(context, Context) else word("context", context)):
        raise ValueError("context: the id is empty")
    return text


def run_code(
    self: Handle,
    code: str,
    *,
    language: str | None = None,
    context: Context | str | None = None,
    env: Variables | None = None,
    timeout: Duration | None = None,
    max_output: int = ANSWER_BYTES_MAX,
) -> Steps[Execution]:
    """Runs code in a context, or else in this object's own for that language, or for Python."""
    if not isinstance(code, str):
        raise TypeError(f"code: give a string, not {type(code).__name__}")
    if language is not None and context is not None:
        raise ValueError("give a language or a context, not both")
    check_size("max_output", max_output)
    message = {"code": code, "env_vars": variables(env)}

    def execute(id: str) -> Steps[Execution]:
        request, body = json.dumps({**message, "context_id": id}).encode(), bytearray()
        try:
            reply = yield from send(self._lifecycle, "POST /execute", request, timeout=timeout)
            yield from reply.conclude(_gather(reply, body, max_output))
        except CommandError as error:
            if not isinstance(error, TimeLimitError):
                raise
            return _read_execution(body, error.result)
        return _read_execution(body, read_result(reply.process))

    if context is not None:
        return (yield from execute(_id(context)))

    # envd's own default contexts would start at home, and not where commands do.
    defaults, language = self._lifecycle.default_contexts, word("language", language or "").lower()
    language = _ALIASES.get(language, language)
    if known := defaults.get(language):
        try:
            return (yield from execute(known))
        except ProcessLookupError:
            if defaults.get(language) == known:
                defaults.pop(language, None)
    made = yield from create_context(self, language)
    if (chosen := defaults.setdefault(language, made.id)) != made.id:
        yield from remove_context(self, made)
    return (yield from execute(chosen))


def _read_context(record: dict[str, Any]) -> Context:
    return Context(*(text_in(record, key) for key in ("id", "language", "cwd")))


def create_context(self: Handle, language: str = "python", *, cwd: Path = ".") -> Steps[Context]:
    """Starts another interpreter, which lasts until it is removed or the sandbox stops."""
    folder = yield from resolve(self._lifecycle, cwd)
    message = {"language": word("language", language), "cwd": folder}
    answer = yield from ask(self._lifecycle, "POST /contexts", message)
    with understood():
        return _read_context(answer)


def list_contexts(self: Handle) -> Steps[list[Context]]:
    """Every context in the sandbox, whoever made it."""
    answer = yield from ask(self._lifecycle, "GET /contexts")
    with understood():
        return [_read_context(one) for one in answer]


def restart_context(self: Handle, context: Context | str | None = None) -> Steps[None]:
    """Ends its code and throws its state away. With none, that is done to this object's own."""
    if context is not None:
        yield from ask(self._lifecycle, f"POST /contexts/{quote(_id(context), safe='')}/restart")
        return
    for own in [*self._lifecycle.default_contexts.values()]:
        with suppress(ProcessLookupError):
            yield from restart_context(self, own)


def remove_context(self: Handle, context: Context | str) -> Steps[None]:
    """Ends its interpreter."""
    yield from ask(self._lifecycle, f"DELETE /contexts/{quote(_id(context), safe='')}")
