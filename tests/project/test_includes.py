"""Includes point one way: up the table in docs/architecture.md, and never in a circle."""

import graphlib
import re
from pathlib import Path

TOP = Path(__file__).parents[2]
SOURCES = sorted(path.relative_to(TOP / "src") for path in TOP.glob("src/**/*.[ch]"))


def includes(source):
    """Leaves out the headers that the build writes."""
    names = re.findall(r'^#include "(.*)"', (TOP / "src" / source).read_text(), re.M)
    return [Path(name) for name in names if (TOP / "src" / name).exists()]


def test_each_folder_includes_only_from_those_above_it():
    rows = re.findall(r"^\| (`src/.*?) \|", (TOP / "docs/architecture.md").read_text(), re.M)
    order = [Path(name) for name in re.findall(r"src/([\w/]+)", " ".join(rows))]
    assert all((TOP / "src" / folder).is_dir() for folder in order)

    def rank(path):
        return order.index(next(folder for folder in path.parents if folder in order))

    assert not [
        f"{source} includes {header}"
        for source in SOURCES
        for header in includes(source)
        if rank(header) > rank(source)
    ]


def test_no_module_depends_on_itself():
    """A module is a source file together with its header."""
    graph = {}
    for source in SOURCES:
        module = source.with_suffix("")
        others = {header.with_suffix("") for header in includes(source)} - {module}
        graph.setdefault(module, set()).update(others)
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_nothing_outside_a_tiers_folder_depends_on_it():
    """So the folder can be deleted. The two tables name each tier, and the options choose one."""
    may_name = {"policy/tier.c", "policy/tier.h", "policy/options.c", "tiers/table.c"}
    for tier in ["gvisor", "landlock", "vm", "wasm"]:
        folder = Path("tiers", tier)
        outside = [source for source in SOURCES if folder not in source.parents]
        assert not [
            source for source in outside if any(folder in h.parents for h in includes(source))
        ]
        naming = {
            str(source)
            for source in outside
            if re.search(rf"\bTIER_{tier.upper()}\b", (TOP / "src" / source).read_text())
        }
        assert "tiers/table.c" in naming and naming <= may_name
