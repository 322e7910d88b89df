"""Fixtures that run the package in this process, with a scratch home and environment."""

import asyncio
import inspect
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import hutch
import pytest
from harness import Box
from python_support import REPOSITORY


class Face:
    """Gives an object for asyncio the face of its blocking twin, so that one test serves both."""

    def __init__(self, box):
        self.box = asyncio.run(box.__aenter__())

    def __enter__(self):
        return self

    def __exit__(self, *error):
        asyncio.run(self.box.__aexit__(*error))

    def __getattr__(self, name):
        member = getattr(self.box, name)
        if not inspect.iscoroutinefunction(member):
            return member
        return lambda *args, **keywords: asyncio.run(member(*args, **keywords))


class Awaited(Face):
    def __init__(self, **options):
        super().__init__(hutch.AsyncSandbox(**options))

    def start(self, *args, **keywords):
        return Face(asyncio.run(self.box.start(*args, **keywords)))


@pytest.fixture
def host(scratch, monkeypatch):
    host = Box(scratch / "hutch", Path(tempfile.mkdtemp(dir=scratch)), os.geteuid())
    programs = host.mkdir(host.top / "bin")
    (programs / "hutch").symlink_to(host.hutch)
    monkeypatch.chdir(host.workspace)
    with mock.patch.dict(os.environ, host.env, clear=True, PATH=f"{programs}:/usr/bin:/bin"):
        yield host
    host.end_processes()


@pytest.fixture(params=[hutch.Sandbox, Awaited], ids=["blocking", "asyncio"])
def make(request, host):
    return request.param


@pytest.fixture
def sandbox(make):
    with make() as sandbox:
        yield sandbox


@pytest.fixture
def user(box):
    """A box, of root or an ordinary user, whose own Python finds the package and the program."""
    shutil.copytree(REPOSITORY / "python/hutch", box.top / "site/hutch")
    (box.mkdir(box.top / "bin") / "hutch").symlink_to(box.hutch)
    box.env |= {"PYTHONPATH": str(box.top / "site"), "PATH": f"{box.top}/bin:/usr/bin:/bin"}
    return box
