"""The examples run in a network namespace that has only a loopback."""

import island
import pytest
from reader import Reader


@pytest.fixture
def reader(box, scratch):
    island.enter(scratch)
    reader = Reader(box)
    yield reader
    reader.close()
