"""Runs commands in hutch's sandboxes.

with hutch.Sandbox(memory="512M") as box:
    print(box.run(["python3", "-c", "print(6 * 7)"]).stdout)
"""

from ._background import AsyncCommandHandle, CommandHandle
from ._code import CodeError, Context, Execution, Output
from ._files import AsyncWatch, Entry, Event, Watch
from ._prepared import Prepared
from ._results import (
    Change,
    Chunk,
    CommandError,
    Denial,
    Diff,
    DiskLimitError,
    Error,
    Exit,
    LimitError,
    MemoryLimitError,
    Result,
    SandboxInfo,
    SizeLimitError,
    TimeLimitError,
)
from ._sandbox import AsyncSandbox, Sandbox
from ._stream import AsyncStream, Stream

__all__ = [
    "AsyncCommandHandle",
    "AsyncSandbox",
    "AsyncStream",
    "AsyncWatch",
    "Change",
    "Chunk",
    "CodeError",
    "CommandError",
    "CommandHandle",
    "Context",
    "Denial",
    "Diff",
    "DiskLimitError",
    "Entry",
    "Error",
    "Event",
    "Execution",
    "Exit",
    "LimitError",
    "MemoryLimitError",
    "Output",
    "Prepared",
    "Result",
    "Sandbox",
    "SandboxInfo",
    "SizeLimitError",
    "Stream",
    "TimeLimitError",
    "Watch",
]
