"""A sandbox provider for Inspect. Only Inspect imports this, through the package's entry point."""

import errno
import os
import shlex
from typing import Literal, overload

import inspect_ai.util
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    sandboxenv,
)

from ._command import sudo_words
from ._results import Error, Result, SizeLimitError
from ._sandbox import AsyncSandbox

# Older releases of Inspect lack it.
_Unavailable = getattr(inspect_ai.util, "SandboxUnavailableError", RuntimeError)

_USER = "agent"
_NOT_EXECUTABLE = 126


class HutchSandboxEnvironment(SandboxEnvironment):
    """A sandbox for one sample, with a private root and none of the host's folders."""

    def __init__(self, box: AsyncSandbox) -> None:
        super().__init__()
        self.box = box

    @classmethod
    def default_concurrency(cls) -> int | None:
        return 2 * (os.cpu_count() or 1)

    def default_polling_interval(self) -> float:
        return 0.2

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        if config is not None and not isinstance(config, str):
            raise TypeError("hutch's config is the path of a file in the form of hutch.yaml")
        box = AsyncSandbox(config=config or "none", no_workspace=True, sudo=True, user=_USER)
        return {"default": cls(await box)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls).box.close(discard=True)

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        sudo = [] if user is None else sudo_words(user)
        words = ["hutch", "exec", self.box.name, "--", *sudo, "bash", "-l"]
        return SandboxConnection(type="hutch", command=shlex.join(words), container=self.box.name)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        """Nothing is retried, since a time-out here is never a daemon's hiccup."""
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        try:
            result = await self.box.run(
                cmd, input=input, cwd=cwd, env=env, user=user, timeout=timeout, max_output=limit
            )
        except Error as error:
            if error.code == "usage":
                raise
            raise _Unavailable(str(error)) from error
        _check(result)
        return ExecResult(result.ok, result.exit_code, result.stdout, result.stderr)

    async def write_file(self, file: str, contents: str | bytes) -> None:
        try:
            await self.box.write(file, contents)
        except OSError as error:
            raise _with_filename(error, file) from error

    @overload
    async def read_file(self, file: str, text: Literal[True] = True) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False]) -> bytes: ...

    async def read_file(self, file: str, text: bool = True) -> str | bytes:
        limits = SandboxEnvironmentLimits
        try:
            data = await self.box.read_bytes(file, max_bytes=limits.MAX_READ_FILE_SIZE)
        except SizeLimitError:
            raise OutputLimitExceededError(limits.MAX_READ_FILE_SIZE_STR, None) from None
        except OSError as error:
            raise _with_filename(error, file) from error
        return data.decode() if text else data


def _with_filename(error: OSError, file: str) -> OSError:
    """Inspect tells the model an error's `strerror` and `filename`."""
    if error.errno is None:
        return TimeoutError(str(error))
    return OSError(error.errno, os.strerror(error.errno), file)


def _check(result: Result) -> None:
    if result.outcome == "timeout":
        raise TimeoutError(result.message)
    if result.error_code and result.exit_code == _NOT_EXECUTABLE:
        raise PermissionError(errno.EACCES, result.message)
    if result.truncated:
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
        raise OutputLimitExceededError(limit, result.stdout + result.stderr)


sandboxenv(name="hutch")(HutchSandboxEnvironment)
