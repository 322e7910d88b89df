"""The messages, subcommands and options that the docs name are those of the program."""

import re

from pages import TOP, blocks

PAGES = [TOP / "README.md", *TOP.glob("docs/**/*.md")]


def string_literals():
    """All of the source's strings, with neighbours joined as the compiler does."""
    source = "".join(path.read_text() for path in TOP.glob("src/**/*.[ch]"))
    source = re.sub(r'"\s*\n\s*"', "", source)
    return "\n".join(re.findall(r'"((?:[^"\\\n]|\\.)*)"', source))


def test_the_messages_in_troubleshooting_exist():
    quotes = re.findall(r"^### `(.*)`$", (TOP / "docs/troubleshooting.md").read_text(), re.M)
    assert len(quotes) > 20
    literals = string_literals()
    parts = [part for quote in quotes for part in quote.split(" ... ")]
    assert [part for part in parts if part not in literals] == []


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def test_the_reference_has_every_subcommand_and_option(box):
    reference = (TOP / "docs/reference/commands.md").read_text()
    overview = box.call("--help").ok()
    names = set(re.findall(r"^  hutch (\w+)", overview, re.M)) - {"help"}
    assert "run" in names and names <= set(re.findall(r"^hutch (\w+)", reference, re.M))
    assert flags_in(box.call("run", "--help").ok()) <= flags_in(reference)


def test_examples_use_only_options_that_exist(box):
    examples = "".join(
        block.text.replace("\\\n", "")
        for page in PAGES
        for block in blocks(page.read_text())
        if block.language == "sh"
    )
    # hutch's own options end at the command, and at the latest at a "--" or a comment.
    lines = re.findall(r"^hutch (\w+)(.*?)(?: -- | # |$)", examples, re.M)
    assert len(lines) > 20
    shared = flags_in(box.call("run", "--help").ok())
    known = {name: shared | flags_in(box.call(name, "--help").ok()) for name in dict(lines)}
    assert [(name, rest) for name, rest in lines if not flags_in(rest) <= known[name]] == []
