"""Prints the comparison as Markdown, a row at a time."""

import json
import os
from collections.abc import Mapping

from . import home
from .scoring import Cell, is_beaten, totals
from .tools import HUTCH, TOOLS

Rows = Mapping[str, list[Cell]]


def print_row(title: str, cells: list[str]) -> None:
    print(f"| {title:<52} | {' | '.join(f'{cell:<15}' for cell in cells)} |", flush=True)


def print_header(title: str) -> None:
    print()
    print_row(title, [tool.name for tool in TOOLS])
    print_row("---", ["---"] * len(TOOLS))


def print_cells(title: str, row: list[Cell]) -> None:
    mark = " ◀" if is_beaten(row[TOOLS.index(HUTCH)], row) else ""
    print_row(title + mark, [cell.verdict.value for cell in row])


def print_totals(rows: Rows) -> None:
    counts = (totals(column) for column in zip(*rows.values(), strict=True))
    print_row(f"**Of {len(rows)}: yes / option / no**", [" / ".join(map(str, n)) for n in counts])


def print_tools() -> None:
    print(f"Linux {os.uname().release}. A ◀ marks a check in which a peer beats hutch.\n")
    for tool in TOOLS:
        version = home.shell(tool.version_line).splitlines()[0].split()[-1]
        settings = f" with `{json.dumps(tool.settings)}`" if tool.settings else ""
        print(f"- {tool.name} {version}: `{tool.line} -- COMMAND`{settings}")


def print_options(rows: Rows) -> None:
    for column, tool in enumerate(TOOLS):
        tried = {title: row[column].option for title, row in rows.items() if row[column].option}
        if tried:
            print(f"\nOptions tried for {tool.name}:\n")
        for title, option in tried.items():
            print(f"- {title}: {option}")
