"""Sets help texts as man pages."""

import re
import textwrap

from commands import BORROWERS, Command
from help_text import Block, Row, read_rows

# roff would print these as hyphens, curly quotes and accents, which can't be pasted.
ESCAPES = str.maketrans(
    {"\\": r"\e", "-": r"\-", "'": r"\(aq", '"': r"\(dq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"}
)


def plain(text: str) -> str:
    return r"\&" + text.translate(ESCAPES)


def marked(term: str) -> str:
    """What is typed as it stands is bold, and what stands for something else is italic."""
    fonts = [
        rf"\f{'I' if part[0].isupper() else 'B'}{part.translate(ESCAPES)}\fR" if odd % 2 else part
        for odd, part in enumerate(re.split(r"([A-Z]+|[-a-z0-9]+)", term))
    ]
    return r"\&" + "".join(fonts)


def set_rows(rows: list[Row]) -> list[str]:
    lines = []
    for row in rows:
        lines += [".TP", marked(row.term), plain(row.text)]
    return lines


def set_usages(usages: list[Row]) -> list[str]:
    if any(row.text for row in usages):
        return set_rows(usages)
    return [line for row in usages for line in (marked(row.term), ".br")][:-1]


def set_block(block: Block) -> list[str]:
    if block.is_prose:
        return [".PP", *map(plain, block.lines)]
    if block.has_options or (not block.heading and re.match(r"  \w+  ", block.lines[0])):
        return set_rows(read_rows(block.lines))
    example = textwrap.dedent("\n".join(block.lines)).splitlines()

    # The end of an example turns hyphenation on again.
    return [".PP", ".EX", *map(plain, example), ".EE", ".nh"]


def set_blocks(blocks: list[Block]) -> list[str]:
    lines, section = [], ""
    for block in blocks:
        is_group = block.has_options and bool(block.heading)
        wanted = "OPTIONS" if block.has_options else block.heading.upper() or section
        wanted = wanted or "DESCRIPTION"
        if wanted != section:
            lines.append(f".SH {wanted}")
            section = wanted
        if is_group:
            lines.append(f".SS {block.heading}")
        body = set_block(block)
        lines += body[1:] if body[0] == ".PP" and lines[-1].startswith(".S") else body
    return lines


def title_of(command: Command) -> str:
    return f"hutch-{command.name}" if command.name else "hutch"


def set_page(command: Command, related: list[Command], version: str) -> str:
    title = title_of(command).translate(ESCAPES)
    references = [f".BR {title_of(other).translate(ESCAPES)} (1)" for other in related]
    lines = [
        f'.TH {title.upper()} 1 "" "hutch {version}" "hutch manual"',
        ".nh",
        ".ad l",
        ".SH NAME",
        rf"{title} \- {command.summary.translate(ESCAPES)}",
        ".SH SYNOPSIS",
        *set_usages(command.help.usages),
        *set_blocks(command.help.blocks),
        ".SH SEE ALSO",
        ",\n".join(references),
        ".PP",
        "The full manual is in",
        ".I share/doc/hutch",
        "under the prefix of the installation.",
    ]
    return "\n".join(lines) + "\n"


def set_pages(top: Command, version: str) -> dict[str, str]:
    """Returns each page under its file's name."""
    paged = {command.name: command for command in top.children if command.name != "help"}
    pages = {"hutch.1": set_page(top, list(paged.values()), version)}
    for name, command in paged.items():
        lenders = [paged[BORROWERS[name]]] if name in BORROWERS else []
        pages[f"{title_of(command)}.1"] = set_page(command, [top, *lenders], version)
    return pages
