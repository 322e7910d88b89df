"""Runs commands in hutch's sandboxes.

with hutch.Sandbox(memory="512M") as box:
    print(box.run(["python3", "-c", "print(6 * 7)"]).stdout)
"""

from ._prepared import Prepared
from ._results import Change, Chunk, CommandError, Denial, Diff, Error, Result
from ._sandbox import AsyncSandbox, Sandbox
from ._stream import AsyncStream, Stream

__all__ = [
    "AsyncSandbox",
    "AsyncStream",
    "Change",
    "Chunk",
    "CommandError",
    "Denial",
    "Diff",
    "Error",
    "Prepared",
    "Result",
    "Sandbox",
    "Stream",
]
