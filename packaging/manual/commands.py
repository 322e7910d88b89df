"""What each subcommand takes, as its help and the option table have it."""

import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field

from help_text import Help, Row, read_help, read_rows

# The help of these says in words whose options they take. Those of create lack only --result,
# which they refuse too, and --name.
BORROWERS = {"update": "create", "mcp": "create", "batch": "create", "serve": "create"}

# Each completion.* file has a function for each of these sources.
SOURCES = {
    "NAME": ["sandboxes"],
    "NAME[@TAG]": ["sandboxes"],
    "NAME:PATH": ["sandbox_paths"],
    "TAG": ["snapshots"],
    "PATH": ["files"],
    "PATH[:TAG]": ["files"],
    "FILE": ["files"],
    "COMMAND": ["command"],
}


@dataclass
class Value:
    """What may stand in one place: fixed words, and sources that the shell asks each time."""

    words: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)

    def add(self, other: "Value") -> None:
        self.words += [word for word in other.words if word not in self.words]
        self.sources += [source for source in other.sources if source not in self.sources]


@dataclass
class Option:
    flag: str
    help: str = ""
    argument: str = ""  # empty for a switch
    value: Value = field(default_factory=Value)
    repeats: bool = False


@dataclass
class Command:
    name: str  # such as "run" or "image pull"; empty for hutch itself
    summary: str
    help: Help
    options: dict[str, Option] = field(default_factory=dict)
    places: list[Value] = field(default_factory=list)
    last_repeats: bool = False
    after_dashes: Value | None = None
    children: list["Command"] = field(default_factory=list)

    @property
    def runs_another(self) -> bool:
        return bool(self.places) and "command" in self.places[-1].sources

    def family(self) -> list["Command"]:
        return [self, *(member for child in self.children for member in child.family())]

    def offer(self, place: int, value: Value) -> None:
        self.places += [Value() for _ in range(len(self.places), place + 1)]
        self.places[place].add(value)


def forms_of(usage: Row) -> list[list[str]]:
    """Spells out "hutch stop | start NAME" and the like, without the "hutch"."""
    tokens = re.findall(r"\[(?:[^][]|\[[^]]*\])*\]|\S+", usage.term)[1:]
    forms: list[list[str]] = [[]]
    for before, token in zip(["", *tokens], tokens, strict=False):
        if before == "|":
            forms.append([token] if token[0].islower() else [forms[0][0], token])
        elif token != "|":
            forms[-1].append(token)
    return forms


class Reader:
    def __init__(self, describe: str) -> None:
        self.describe = describe
        self.lists: dict[str, list[str]] = defaultdict(list)
        for line in self.ask("--lists").splitlines():
            name, item = line.split()
            self.lists[name].append(item)

    def ask(self, word: str) -> str:
        return subprocess.check_output([self.describe, word], text=True)

    def option_value(self, flag: str, argument: str, group: str) -> Value:
        value = Value()
        if re.fullmatch(r"[a-z]+(\|[a-z]+)+", argument):
            value.words = argument.split("|")
        elif argument == "TIER":
            value.words = self.lists["tiers"]
        elif argument == "RULE":
            value.words = self.lists["presets"]
        elif flag in self.lists["paths"]:
            value.sources = ["folders" if argument == "DIR" else "files"]
        elif argument == "FILE":
            value.sources = ["files"]
        elif flag == "--profile":
            value = Value([*self.lists["profiles"], "none"], ["profiles"])
        elif flag == "--name":
            value.sources = ["sandboxes"]
        elif flag in ("--env", "--secret"):
            value.sources = ["variables"]
        elif group == "Limits":
            value.words = ["none"]
        return value

    def add_option(self, command: Command, row: Row, group: str = "") -> None:
        words = row.term.replace(",", "").split()
        argument = "" if words[-1].startswith("-") else words.pop()
        for flag in words:
            value = self.option_value(flag, argument, group)
            repeats = flag in self.lists["repeatable"]
            command.options.setdefault(flag, Option(flag, row.text, argument, value, repeats))

    def place_value(self, command: Command, token: str) -> Value:
        value = Value()
        for name in token.split("|"):
            if name == "ANSWER":
                value.words += [row.term for row in read_rows(command.help.blocks[-1].lines)]
            elif name != "NAME" or command.name.split()[0] not in ("create", "image"):
                value.sources += SOURCES.get(name, [])
        return value

    def add_form(self, command: Command, tokens: list[str]) -> None:
        place = 0
        for token in tokens:
            token = token[1:-1] if token.startswith("[") else token
            token = token.removesuffix(" OPTIONS")
            if token.startswith("-- "):
                command.after_dashes = self.place_value(command, token[3:].rstrip("."))
            elif token.startswith("-") and token != "--":
                for term in token.split("|"):
                    self.add_option(command, Row(term))
            elif token not in ("OPTIONS", "--", "ARG..."):
                command.offer(place, self.place_value(command, token.rstrip(".")))
                command.last_repeats |= token.endswith("...") or token == "COMMAND"
                place += 1

    def read_command(self, name: str, summary: str, text: Help) -> Command:
        command = Command(name, summary, text)
        borrowed = read_help(self.ask(BORROWERS[name])).blocks if name in BORROWERS else []
        for block in text.blocks + borrowed:
            for row in read_rows(block.lines) if block.has_options else []:
                self.add_option(command, row, block.heading)

        path = name.split()
        for form in (form for usage in text.usages for form in forms_of(usage)):
            if form[: len(path)] != path:
                continue
            rest = form[len(path) :]
            if rest and rest[0].isalpha() and rest[0].islower():
                command.children.append(self.read_child(command, rest[0]))
            else:
                self.add_form(command, rest)
        self.add_option(command, Row("--help", "show the help"))
        return command

    def read_child(self, parent: Command, word: str) -> Command:
        tables = [b for b in parent.help.blocks if not b.is_prose and not b.heading]
        texts = {row.term: row.text for table in tables for row in read_rows(table.lines)}
        return self.read_command(f"{parent.name} {word}", texts[word].split(". ")[0], parent.help)

    def read_subcommand(self, name: str, row: Row) -> Command:
        """A row of the overview may sum up several, so a page's own summary goes first."""
        text = read_help(self.ask(name))
        own = [usage.text for usage in text.usages if forms_of(usage)[0][0] == name]
        is_shared = len({form[0] for form in forms_of(row)}) > 1
        return self.read_command(name, (own[0] if is_shared else "") or row.text, text)

    def read_all(self) -> Command:
        overview = read_help(self.ask(""))
        top = Command("", "run a command that you don't trust in a sandbox", overview)
        rows: dict[str, Row] = {}
        for row in overview.usages:
            for form in forms_of(row):
                rows.setdefault(form[0], row)
        del rows["help"]
        found = {name: self.read_subcommand(name, row) for name, row in rows.items()}
        found["run"].offer(0, Value(self.lists["profiles"], ["profiles"]))
        helper = Command("help", "show a command's help", overview, places=[Value(list(found))])
        top.children = [*found.values(), helper]
        self.add_option(top, Row("--help", "show the help"))
        self.add_option(top, Row("--version", "show the version"))
        return top
