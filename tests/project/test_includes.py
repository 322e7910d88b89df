"""Includes point one way: up the table of folders in docs/architecture.md."""

import re
from pathlib import Path

TOP = Path(__file__).parents[2]


def test_each_folder_includes_only_from_those_above_it():
    rows = re.findall(r"^\| (`src/.*?) \|", (TOP / "docs/architecture.md").read_text(), re.M)
    order = re.findall(r"src/(\w+)", " ".join(rows))
    assert sorted(order) == sorted(path.name for path in TOP.glob("src/*") if path.is_dir())
    downward = [
        f"{path.relative_to(TOP)} includes from {folder}"
        for path in TOP.glob("src/*/*.[ch]")
        for folder in re.findall(r'^#include "(\w+)/', path.read_text(), re.M)
        if order.index(folder) > order.index(path.parent.name)
    ]
    assert not downward
