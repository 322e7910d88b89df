"""Finds the examples in a Markdown page, and compares a command's output with what is shown.

A `console` block has commands after "$ ", each followed by all that it prints. Line breaks in
that output don't count, and "..." stands for any text. An `sh` block has commands alone, and a
`python` block is a program. A command must succeed, unless it ends in a comment "# exits N".
A block is left out only if "<!-- not run: REASON -->" stands on the line before it.
"""

import re
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).parents[2]
BLOCK = re.compile(r"(?:^<!-- not run: (.+?) -->\n)?^```(\w*)\n((?s:.*?))^```$", re.M)

# What differs from one run to the next.
VARIABLE = [
    r"\d{4}-\d\d-\d\dT[\d:.]+Z",  # a time
    r"\b\d{8}-\d{6}[\w-]*",  # a run's name
    r"\b(?=[a-f]*\d)[0-9a-f]{7,}\b",  # a hash
    r"\b\d+m ago",
]


@dataclass
class Step:
    command: str
    output: str | None = None  # None if the page doesn't show it

    @property
    def status(self):
        stated = re.search(r"# exits (\d+)$", self.command)
        return int(stated[1]) if stated else 0


@dataclass
class Block:
    reason_not_to_run: str
    language: str
    text: str

    def steps(self):
        if self.language == "python":
            return [Step(f"python3 - <<'END'\n{self.text}END")]
        if self.language == "sh":
            return [Step(line) for line in re.split(r"(?<!\\)\n", self.text.strip())]
        assert self.text.startswith("$ "), self.text
        parts = re.split(r"^\$ ((?:.*\\\n)*.*)\n", self.text, flags=re.M)[1:]
        return [Step(*pair) for pair in zip(parts[::2], parts[1::2], strict=True)]


def blocks(text):
    return [Block(*found) for found in BLOCK.findall(text)]


def steady(text):
    return " ".join(re.sub("|".join(VARIABLE), "*", text).split())


def matches(shown, printed):
    parts = re.split(r"(?:^| )\.\.\.(?: |$)", steady(shown))
    return bool(re.fullmatch(".*".join(map(re.escape, parts)), steady(printed)))
