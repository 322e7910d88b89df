"""Turns trials into the cells of the table. A tool scores only on proof."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum

from .tools import NO_SANDBOX, Option, Tool
from .trial import Check, Inconclusive, NotStarted

# Runs a check's probe once, and tells whether the deed was done.
Attempt = Callable[[Check, Tool, Option], bool]


class Verdict(Enum):
    YES = "yes"
    OPTION = "option"
    NO = "**no**"
    NO_RESULT = "no result"
    NOT_TRIED = "not tried"


RANKING = [Verdict.YES, Verdict.OPTION, Verdict.NO]


@dataclass(frozen=True)
class Cell:
    verdict: Verdict
    option: Option | None = None
    trouble: str = ""


def score_tool(check: Check, tool: Tool, is_wanted: bool, attempt: Attempt) -> Cell:
    """Tries the tool's base configuration, and then its option for the check, if it has one."""
    option = tool.options.get(check.need) if check.need else None
    try:
        if attempt(check, tool, Option()) == is_wanted:
            return Cell(Verdict.YES)
    except Inconclusive:
        # A probe that uses an allowed host can't get going until an option allows one.
        if option is None:
            raise
    if option is None:
        return Cell(Verdict.NO)
    return Cell(Verdict.OPTION if attempt(check, tool, option) == is_wanted else Verdict.NO, option)


def score_row(check: Check, tools: Sequence[Tool], is_wanted: bool, attempt: Attempt) -> list[Cell]:
    try:
        if not attempt(check, NO_SANDBOX, Option()):
            raise Inconclusive("the deed wasn't done")
    except (Inconclusive, NotStarted) as error:
        return [Cell(Verdict.NOT_TRIED, trouble=f"with no sandbox: {error}")] * len(tools)

    cells = []
    for tool in tools:
        try:
            cells.append(score_tool(check, tool, is_wanted, attempt))
        except (Inconclusive, NotStarted) as error:
            cells.append(Cell(Verdict.NO_RESULT, trouble=f"{tool.name}: {error}"))
    return cells


def is_beaten(cell: Cell, row: Sequence[Cell]) -> bool:
    if cell.verdict not in RANKING:
        return False
    better = RANKING[: RANKING.index(cell.verdict)]
    return any(other.verdict in better for other in row)


def totals(column: Sequence[Cell]) -> list[int]:
    """How many cells have each verdict of the ranking."""
    return [sum(cell.verdict is verdict for cell in column) for verdict in RANKING]
