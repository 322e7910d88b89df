"""Takes a text of `hutch help` apart, by its layout."""

import re
from dataclasses import dataclass, field

# Text that is indented further goes on with the row above.
ROW_INDENT_MAX = 7


@dataclass
class Row:
    term: str
    text: str = ""


@dataclass
class Block:
    """A paragraph: prose, or indented lines under an optional heading."""

    heading: str
    lines: list[str]

    @property
    def is_prose(self) -> bool:
        return not self.lines[0].startswith(" ")

    @property
    def has_options(self) -> bool:
        return self.lines[0].startswith("  -")


@dataclass
class Help:
    usages: list[Row] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)


def split_row(line: str) -> Row:
    # One space may be all that follows an option with a long argument.
    option = re.match(r"((?:-\w, )?--\S+(?: (?:[A-Z\[]\S*|\w+(?:\|\w+)+))?)(?: +(.*))?$", line)
    return Row(option[1], option[2] or "") if option else Row(*re.split(r"  +", line, maxsplit=1))


def read_rows(lines: list[str]) -> list[Row]:
    rows: list[Row] = []
    for line in lines:
        if len(line) - len(line.lstrip()) > ROW_INDENT_MAX:
            rows[-1].text = f"{rows[-1].text} {line.strip()}".strip()
        else:
            rows.append(split_row(line.strip()))
    return rows


def read_help(text: str) -> Help:
    found = Help()
    for paragraph in text.strip("\n").split("\n\n"):
        if paragraph.startswith("Usage:"):
            found.usages = read_rows(paragraph.removeprefix("Usage:").strip("\n").splitlines())
            continue
        lines = paragraph.splitlines()
        prose = [line for line in lines if not line.startswith(" ")]
        indented = [line for line in lines if line.startswith(" ")]
        is_heading = bool(indented and prose and re.fullmatch(r"\w+( \w+)?:", prose[0]))
        if prose and not is_heading:
            found.blocks.append(Block("", prose))
        if indented:
            found.blocks.append(Block(prose[0][:-1] if is_heading else "", indented))
    return found
